/* The memory that holds records on their way to disk. Running out of it is the back-pressure. */
#ifndef LMQ_LOG_BUDGET_H
#define LMQ_LOG_BUDGET_H

#include "log/job.h"

#include <pthread.h>

/* The size of a full batch. Buffers of this size are reused, which spares their page faults. */
#define LMQ_BLOCK_BYTES 65536

struct lmq_engine;

struct lmq_budget {
    uint64_t limit;
    uint64_t used;
    struct lmq_list waiters; /* served in order, so that a large record is not starved */
    void *spares;            /* free blocks, each pointing to the next; they fit in the limit */
    uint64_t spare_bytes;
    struct lmq_job tidy;
};

void lmq_budget_init(struct lmq_budget *budget, uint64_t limit);

/* Waits until `size` bytes fit; a size past the limit fits once nothing else is in use. Returns
 * 0, LIBMQ_EFULL or LIBMQ_ECLOSED. The room lasts until the lock is released. */
int lmq_budget_await(struct lmq_engine *engine, size_t size, pthread_cond_t *cond,
                     int64_t timeout_ms);

/* A buffer, counted against the budget whether or not it fits. NULL if there is no memory. */
void *lmq_budget_take(struct lmq_engine *engine, size_t size);
void lmq_budget_give(struct lmq_engine *engine, void *buffer, size_t size);

/* The same for memory that is allocated elsewhere. */
void lmq_budget_charge(struct lmq_budget *budget, size_t size);
void lmq_budget_refund(struct lmq_budget *budget, size_t size);

void lmq_budget_release_spares(struct lmq_budget *budget);

#endif
