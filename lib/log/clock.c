#include "log/clock.h"

#include "base/bytes.h"

#include <stdlib.h>

/* Less than this is the time between reading two clocks, or a leap second. */
#define LEAST_STEP_MS 2000

void lmq_clock_start(struct lmq_clock *clock, struct lmq_io *io, struct lmq_reading last)
{
    /* The step may have been undone since, or not. The earlier answer can't expire a record too
     * soon, so the later one holds only if it is the nearer to the last reading. */
    const int64_t date = io->date(io);
    const int64_t earlier = date + LMQ_MIN(last.skew_ms, 0);
    const int64_t later = date + LMQ_MAX(last.skew_ms, 0);
    const int64_t now = later - last.ms < last.ms - earlier ? later : earlier;
    *clock = (struct lmq_clock){io, LMQ_MAX(now, last.ms) - io->uptime(io)};
}

void lmq_clock_witness(struct lmq_clock *clock, int64_t ms)
{
    const int64_t ahead = LMQ_MIN(ms, LMQ_MAX_CLOCK_MS / 2) - lmq_clock_now(clock);
    clock->origin_ms += LMQ_MAX(ahead, 0);
}

struct lmq_reading lmq_clock_read(const struct lmq_clock *clock)
{
    const int64_t now = LMQ_MIN(lmq_clock_now(clock), LMQ_MAX_CLOCK_MS);
    const int64_t skew_ms = now - clock->io->date(clock->io);
    return (struct lmq_reading){now, llabs(skew_ms) < LEAST_STEP_MS ? 0 : skew_ms};
}

bool lmq_clock_has_stepped(const struct lmq_clock *clock, struct lmq_reading since)
{
    return llabs(lmq_clock_read(clock).skew_ms - since.skew_ms) >= LEAST_STEP_MS;
}
