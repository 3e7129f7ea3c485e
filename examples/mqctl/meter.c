#include "meter.h"

#include "moment.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define QUIET_MS 500
#define REDRAW_MS 100
#define MIB_SHIFT 20

struct meter meter_start(const char *activity)
{
    return (struct meter){
        .activity = activity,
        .is_enabled = isatty(STDERR_FILENO),
        .due_ms = clock_ms(CLOCK_MONOTONIC) + QUIET_MS,
    };
}

void meter_update(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct meter *meter = context;
    meter->done_bytes = done_bytes;
    if (!meter->is_enabled || clock_ms(CLOCK_MONOTONIC) < meter->due_ms)
        return;
    meter->due_ms = clock_ms(CLOCK_MONOTONIC) + REDRAW_MS;
    const int percent =
        done_bytes < total_bytes ? (int)(100 * (double)done_bytes / (double)total_bytes) : 100;
    fputc('\r', stderr);
    meter->columns = fprintf(stderr, "%s: %3d%%, %" PRIu64 " of %" PRIu64 " MiB", meter->activity,
                             percent, done_bytes >> MIB_SHIFT, total_bytes >> MIB_SHIFT);
    fflush(stderr);
}

struct libmq_maintenance_options meter_options(struct meter *meter)
{
    return (struct libmq_maintenance_options){
        .size = sizeof(struct libmq_maintenance_options),
        .meter = meter_update,
        .context = meter,
    };
}

void meter_erase(struct meter *meter)
{
    if (meter->columns > 0) {
        fprintf(stderr, "\r%*s\r", meter->columns, "");
        fflush(stderr);
    }
    meter->columns = 0;
}
