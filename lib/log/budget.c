#include "log/budget.h"

#include "log/engine.h"

#include <stdlib.h>

#define TIDY_DELAY_MS 500

struct waiter {
    struct lmq_link link;
    pthread_cond_t *cond;
    size_t size;
};

static void *pop_spare(struct lmq_budget *budget)
{
    void *block = budget->spares;
    memcpy(&budget->spares, block, sizeof budget->spares);
    budget->spare_bytes -= LMQ_BLOCK_BYTES;
    return block;
}

void lmq_budget_release_spares(struct lmq_budget *budget)
{
    while (budget->spares)
        free(pop_spare(budget));
}

/* An idle store gives its memory back. */
static void tidy(struct lmq_job *job)
{
    struct lmq_engine *engine = LMQ_OWNER(job, struct lmq_engine, budget.tidy);
    if (engine->appends > 0)
        lmq_engine_post_chore(engine, job, TIDY_DELAY_MS);
    else
        lmq_budget_release_spares(&engine->budget);
}

void lmq_budget_init(struct lmq_budget *budget, uint64_t limit)
{
    *budget = (struct lmq_budget){.limit = limit, .tidy.run = tidy};
}

static bool fits(const struct lmq_budget *budget, size_t size)
{
    return budget->used == 0 || budget->used + size <= budget->limit;
}

static void wake_first(const struct lmq_budget *budget)
{
    const struct waiter *first = LMQ_LIST_FIRST(&budget->waiters, struct waiter, link);
    if (first && fits(budget, first->size))
        pthread_cond_signal(first->cond);
}

int lmq_budget_await(struct lmq_engine *engine, size_t size, pthread_cond_t *cond,
                     int64_t timeout_ms)
{
    struct lmq_budget *budget = &engine->budget;
    if (!budget->waiters.first && fits(budget, size))
        return 0;

    const int64_t deadline = lmq_engine_deadline(engine, timeout_ms);
    struct waiter waiter = {.cond = cond, .size = size};
    int rc = 0;
    lmq_list_push(&budget->waiters, &waiter.link);
    while (rc == 0 && !(budget->waiters.first == &waiter.link && fits(budget, size))) {
        if (!lmq_engine_wait(engine, cond, deadline))
            rc = LIBMQ_EFULL;
        else if (engine->closing)
            rc = LIBMQ_ECLOSED;
    }
    lmq_list_remove(&waiter.link);
    wake_first(budget);
    return rc;
}

void lmq_budget_charge(struct lmq_budget *budget, size_t size)
{
    budget->used += size;
    while (budget->spares && budget->used + budget->spare_bytes > budget->limit)
        free(pop_spare(budget));
}

void lmq_budget_refund(struct lmq_budget *budget, size_t size)
{
    budget->used -= size;
    wake_first(budget);
}

void *lmq_budget_take(struct lmq_engine *engine, size_t size)
{
    struct lmq_budget *budget = &engine->budget;
    void *buffer = size == LMQ_BLOCK_BYTES && budget->spares ? pop_spare(budget) : malloc(size);
    if (buffer)
        lmq_budget_charge(budget, size);
    return buffer;
}

void lmq_budget_give(struct lmq_engine *engine, void *buffer, size_t size)
{
    struct lmq_budget *budget = &engine->budget;
    lmq_budget_refund(budget, size);
    if (size != LMQ_BLOCK_BYTES || engine->closing) {
        free(buffer);
        return;
    }
    memcpy(buffer, &budget->spares, sizeof budget->spares);
    budget->spares = buffer;
    budget->spare_bytes += size;
    lmq_engine_post_chore(engine, &budget->tidy, TIDY_DELAY_MS);
}
