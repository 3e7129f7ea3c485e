/* Cleaning shares a disk with the appends, and a sync waits behind whatever the disk is doing. So
 * cleaning goes in small steps, and rests after each that met a sync. It never rests for so long
 * that it falls behind the appends, nor when space is short. These are called without the lock. */
#ifndef LMQ_LOG_PACE_H
#define LMQ_LOG_PACE_H

#include "log/engine.h"

struct lmq_step {
    int64_t began;
    uint64_t syncs;
    uint64_t bytes_written;
};

struct lmq_step lmq_step_begin(struct lmq_engine *engine);

/* The step has made up for this many appended bytes. `*topic` is an account or NULL, and is read
 * under the lock. */
void lmq_step_end(struct lmq_engine *engine, struct lmq_space *const *topic, struct lmq_step step,
                  int64_t bytes);

/* Freeing a large file at once stalls the disk. So open it with the first before it is deleted, and
 * then give the result to the second. That frees it in steps, if nobody else has it, and closes it.
 */
int lmq_shredder_open(struct lmq_engine *engine, const char *path);
void lmq_shredder_close(struct lmq_engine *engine, struct lmq_space *const *topic, int fd);

#endif
