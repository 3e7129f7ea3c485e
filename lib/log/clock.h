/* The clock that ages records, in milliseconds. It starts from the calendar, and then runs evenly
 * whatever is done to that. The catalogue keeps the difference, so that a step which the store has
 * seen does not count at its next open either. Nothing here needs a lock. */
#ifndef LMQ_LOG_CLOCK_H
#define LMQ_LOG_CLOCK_H

#include "format/catalogue.h"
#include "io/io.h"

#define LMQ_DAY_MS INT64_C(86400000)

/* A calendar that says that a store was closed for longer than this may well be wrong. */
#define LMQ_PLAUSIBLE_DOWNTIME_MS (14 * LMQ_DAY_MS)

struct lmq_clock {
    struct lmq_io *io;
    /* These two change only while the store opens. */
    int64_t origin_ms;
    int64_t downtime_ms; /* that the calendar shows, and the clock has not counted */
};

/* Goes on from the last reading, which is zero if there is none. A downtime that is not plausible
 * is left in `downtime_ms`, for the caller to count once every stored time has been witnessed. */
void lmq_clock_start(struct lmq_clock *clock, struct lmq_io *io, struct lmq_reading last);
void lmq_clock_advance(struct lmq_clock *clock, int64_t ms);

static inline int64_t lmq_clock_now(const struct lmq_clock *clock)
{
    return clock->origin_ms + clock->io->uptime(clock->io);
}

/* Moves it up to a time that is stored, so that nothing lies in its future. */
void lmq_clock_witness(struct lmq_clock *clock, int64_t ms);

struct lmq_reading lmq_clock_read(const struct lmq_clock *clock);

/* Whether the calendar has stepped since a reading, or the reading is so old that the next open
 * would take the time since then for downtime. */
bool lmq_clock_is_outdated(const struct lmq_clock *clock, struct lmq_reading last);

#endif
