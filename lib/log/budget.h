/* The memory that holds records on their way to disk. Running out of it is the back-pressure. */
#ifndef LMQ_LOG_BUDGET_H
#define LMQ_LOG_BUDGET_H

#include "log/job.h"

#include <pthread.h>

/* The size of a full batch. Buffers of this size are reused, which spares their page faults. */
#define LMQ_BLOCK_BYTES 65536

struct lmq_engine;

struct lmq_room_waiter {
    struct lmq_link link;
    size_t size;
    pthread_cond_t *cond; /* of a call that waits; else it is taken off the list, and */
    void (*notify)(struct lmq_room_waiter *waiter); /* this is called */
};

/* The engine has one for all that goes to disk, and each memory topic one of its own. */
struct lmq_budget {
    uint64_t limit;
    uint64_t used;
    uint64_t in_maps;        /* of that, by compaction, which no record should have to wait out */
    struct lmq_list waiters; /* served in order, so that a large record is not starved */
    void *spares;            /* free blocks, each pointing to the next; they fit in the limit */
    uint64_t spare_bytes;
    struct lmq_job tidy;
};

void lmq_budget_init(struct lmq_budget *budget, uint64_t limit);

/* A size past the limit fits once no other record is there. */
static inline bool lmq_budget_fits(const struct lmq_budget *budget, size_t size)
{
    return budget->used == budget->in_maps || budget->used + size <= budget->limit;
}

/* Waits until `size` bytes fit. Returns 0, LIBMQ_EFULL, LIBMQ_ECLOSED, or LIBMQ_EAGAIN if it was
 * dismissed. The room lasts until the lock is released. */
int lmq_budget_await(struct lmq_engine *engine, struct lmq_budget *budget, size_t size,
                     pthread_cond_t *cond, int64_t timeout_ms);

/* Has the waiter notified, once, when its size fits. */
void lmq_budget_watch(struct lmq_budget *budget, struct lmq_room_waiter *waiter);

/* Sends every waiter away, to ask again. */
void lmq_budget_dismiss(struct lmq_budget *budget);

/* Counts memory against the budget, whether or not it fits. */
void lmq_budget_charge(struct lmq_budget *budget, size_t size);
void lmq_budget_refund(struct lmq_budget *budget, size_t size);

/* malloc() and free(), through the engine's spares. */
void *lmq_spare_take(struct lmq_engine *engine, size_t size);
void lmq_spare_give(struct lmq_engine *engine, void *buffer, size_t size);

void lmq_budget_release_spares(struct lmq_budget *budget);

#endif
