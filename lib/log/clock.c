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
    *clock = (struct lmq_clock){io, last.ms - io->uptime(io), LMQ_MAX(now - last.ms, 0)};
    if (last.ms == 0 || clock->downtime_ms <= LMQ_PLAUSIBLE_DOWNTIME_MS)
        lmq_clock_advance(clock, clock->downtime_ms);
}

void lmq_clock_advance(struct lmq_clock *clock, int64_t ms)
{
    clock->origin_ms += ms;
    clock->downtime_ms = LMQ_MAX(clock->downtime_ms - ms, 0);
}

void lmq_clock_witness(struct lmq_clock *clock, int64_t ms)
{
    const int64_t ahead = LMQ_MIN(ms, LMQ_MAX_CLOCK_MS / 2) - lmq_clock_now(clock);
    lmq_clock_advance(clock, LMQ_MAX(ahead, 0));
}

struct lmq_reading lmq_clock_read(const struct lmq_clock *clock)
{
    const int64_t now = LMQ_MIN(lmq_clock_now(clock), LMQ_MAX_CLOCK_MS);
    const int64_t skew_ms = now - clock->io->date(clock->io);
    return (struct lmq_reading){now, llabs(skew_ms) < LEAST_STEP_MS ? 0 : skew_ms};
}

bool lmq_clock_is_outdated(const struct lmq_clock *clock, struct lmq_reading last)
{
    const struct lmq_reading now = lmq_clock_read(clock);
    return llabs(now.skew_ms - last.skew_ms) >= LEAST_STEP_MS || now.ms - last.ms >= LMQ_DAY_MS;
}
