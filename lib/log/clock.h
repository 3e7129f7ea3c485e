/* The clock that ages records, in milliseconds. It starts from the calendar, and then runs evenly
 * whatever is done to that. The catalogue keeps the difference, so that a step which the store has
 * seen does not count at its next open either. Nothing here needs a lock. */
#ifndef LMQ_LOG_CLOCK_H
#define LMQ_LOG_CLOCK_H

#include "format/catalogue.h"
#include "io/io.h"

struct lmq_clock {
    struct lmq_io *io;
    int64_t origin_ms; /* changes only while the store opens */
};

void lmq_clock_start(struct lmq_clock *clock, struct lmq_io *io, struct lmq_reading last);

static inline int64_t lmq_clock_now(const struct lmq_clock *clock)
{
    return clock->origin_ms + clock->io->uptime(clock->io);
}

/* Moves it up to a time that is stored, so that nothing lies in its future. */
void lmq_clock_witness(struct lmq_clock *clock, int64_t ms);

struct lmq_reading lmq_clock_read(const struct lmq_clock *clock);

/* Whether the calendar has stepped since a reading. */
bool lmq_clock_has_stepped(const struct lmq_clock *clock, struct lmq_reading since);

#endif
