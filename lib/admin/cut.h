/* A cut is where a backup ends a partition, so that the copy has each transaction whole or not at
 * all.
 *
 * The journal is copied first, with the outcome of every transaction that was committed by then. A
 * commit marker says where its outcome is in the journal. A partition is cut before the first
 * marker whose outcome the copy lacks. The records of the copied outcomes all lie before that. */
#ifndef LMQ_ADMIN_CUT_H
#define LMQ_ADMIN_CUT_H

#include "store/store.h"

struct lmq_cutter {
    struct lmq_table baselines; /* producer tables from before the journal was copied */
    int64_t horizon;            /* the end of the journal's copy */
};

/* Takes the baselines of a read-only store. */
int lmq_cutter_start(struct lmq_cutter *cutter, struct libmq_store *store, struct libmq_error *err);
void lmq_cutter_free(struct lmq_cutter *cutter);

struct lmq_cut {
    size_t segment_count;
    struct lmq_summary last;
    struct lmq_buffer producers; /* its file, or empty; for the caller to free */
};

/* Returns LIBMQ_EAGAIN if the log must be followed first, and LIBMQ_ESTALE if a rewrite has mixed
 * later transactions with the earlier. */
LMQ_UNLOCKED int lmq_cut_find(const struct lmq_cutter *cutter, struct lmq_log *log,
                              struct lmq_cut *cut, struct libmq_error *err);

#endif
