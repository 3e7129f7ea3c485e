/* Reads single records, and keeps the run around the last, since the next is mostly in it. These
 * are called with the engine lock, and release it to read or to expand a batch. */
#ifndef LMQ_QUEUE_TAP_H
#define LMQ_QUEUE_TAP_H

#include "format/decoder.h"
#include "log/read.h"

/* Zeroed memory is an empty one. */
struct lmq_tap {
    const struct lmq_log *log;
    struct lmq_buffer window;
    struct lmq_place place;
    struct lmq_run run;
    struct lmq_range range; /* of the run */
    struct lmq_decoder decoder;
    struct lmq_decoder body_decoder;
    struct libmq_message message; /* the last that was found */
};

/* Returns 1 with the first committed record from `offset` up to `end`, or 0 if there is none. */
int lmq_tap_find(struct lmq_tap *tap, struct lmq_log *log, int64_t offset, int64_t end,
                 struct libmq_error *err);

/* Puts the job's record in place of the journal's that holds it. False if it holds none. */
bool lmq_tap_unwrap(struct lmq_tap *tap);

void lmq_tap_free(struct lmq_tap *tap);

#endif
