/* Many lists of small items, which share one scratch file. Each list keeps one block in memory. A
 * list is read back in no particular order. Nothing here locks, and a failure is a negative errno.
 */
#ifndef LMQ_CLEANER_SPOOL_H
#define LMQ_CLEANER_SPOOL_H

#include "segment/segment.h"

/* A spool's file takes at most 1/8 more than its items do. */
#define LMQ_SPOOL_LEAST_BLOCK 512

struct lmq_spool;

/* The lists' blocks take about `memory` in all, but no less than LMQ_SPOOL_LEAST_BLOCK each. The
 * size of an item is a multiple of 8, up to 32. Close the spool even after a failure. */
int lmq_spool_open(struct lmq_io *io, const struct lmq_files *files, size_t lists, size_t item_size,
                   size_t memory, struct lmq_spool **spool);

/* Accepts NULL. */
void lmq_spool_close(struct lmq_spool *spool);

int lmq_spool_put(struct lmq_spool *spool, size_t list, const void *item);
int64_t lmq_spool_count(const struct lmq_spool *spool, size_t list);

/* Gives some items of a list. A failure ends the reading. */
typedef int lmq_spool_visit_fn(void *context, const void *items, size_t count);
int lmq_spool_read(struct lmq_spool *spool, size_t list, lmq_spool_visit_fn *visit, void *context);

#endif
