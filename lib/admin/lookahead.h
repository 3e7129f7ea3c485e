/* Tells a dump how a batch's transaction ends, by reading ahead to its marker. */
#ifndef LMQ_ADMIN_LOOKAHEAD_H
#define LMQ_ADMIN_LOOKAHEAD_H

#include "admin/import.h"
#include "store/store.h"

/* It starts as zeros. */
struct lmq_lookahead {
    int64_t end_position;          /* as far as it has read: to the end of the file, or to damage */
    struct lmq_txn_tracker at_end; /* the transactions that are open there */
    struct lmq_txn_tracker here;   /* those that are open at the dump's position */
};

/* Takes each intact batch in turn, just after `scan` has passed it, and sets `aborted` and
 * `undecided` in `info`. */
int lmq_lookahead_judge(struct lmq_lookahead *ahead, const struct lmq_scan *scan,
                        struct libmq_batch_info *info, struct libmq_error *err);

void lmq_lookahead_free(struct lmq_lookahead *ahead);

#endif
