/* One line of progress on standard error, if that is a terminal and the work turns out long. */
#ifndef MQCTL_METER_H
#define MQCTL_METER_H

#include <libmq.h>

struct meter {
    const char *activity;
    bool is_enabled;
    int64_t due_ms;
    int columns; /* that the line takes now */
    uint64_t done_bytes;
};

struct meter meter_start(const char *activity);

/* A libmq_meter_fn, whose context is a struct meter. */
void meter_update(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* Options that make a maintenance call update the meter. */
struct libmq_maintenance_options meter_options(struct meter *meter);

/* Call it before anything else is written to the terminal. */
void meter_erase(struct meter *meter);

#endif
