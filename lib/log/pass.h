/* One pass of compaction over a log's finished segments, in steps of one read each.
 *
 * It first maps the keys of what is new, as far as half the memory budget allows. Then it goes
 * through the segments from the oldest, and rewrites those that hold a record which the map shows
 * to be outdated. Small neighbours are joined on the way. Each rewrite takes effect on its own, and
 * loses only outdated records, so a crash may come between any two.
 *
 * A pass stops short of any unfinished transaction. A rewrite drops markers and aborted records,
 * and makes committed ones plain. It goes from the oldest, so no record outlives its marker.
 *
 * A tombstone goes in a later pass than the records that it deletes, once the grace period has run
 * from then. These need the engine lock, and release it meanwhile. */
#ifndef LMQ_LOG_PASS_H
#define LMQ_LOG_PASS_H

#include "log/log.h"

enum lmq_pass_kind {
    LMQ_PASS_KEYS,
    LMQ_PASS_HEAD /* only rewrites the first segment, without what is before the start */
};

int lmq_pass_begin(struct lmq_log *log, enum lmq_pass_kind kind, struct lmq_pass **pass,
                   struct libmq_error *err);

/* Returns 1 if there is more to do, LIBMQ_EAGAIN if another has the claim, or 0 at its end, which
 * comes at once if the topic is no longer compacted. */
int lmq_pass_step(struct lmq_pass *pass, struct libmq_error *err);

/* Accepts NULL, and a pass that is unfinished. */
void lmq_pass_end(struct lmq_pass *pass);

/* All three. */
int lmq_pass_run(struct lmq_log *log, enum lmq_pass_kind kind, struct libmq_error *err);

/* A tombstone must stay while older records of its key may, as they do in a damaged journal. */
static inline bool lmq_log_may_purge(const struct lmq_log *log)
{
    return log->damaged_end == 0 && !lmq_log_has_unknown_holds(log);
}

#endif
