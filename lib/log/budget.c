#include "log/budget.h"

#include "log/engine.h"

#include <stdlib.h>

#define TIDY_DELAY_MS 500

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
    if (engine->flights > 0)
        lmq_engine_post_chore(engine, job, TIDY_DELAY_MS);
    else
        lmq_budget_release_spares(&engine->budget);
}

void lmq_budget_init(struct lmq_budget *budget, uint64_t limit)
{
    *budget = (struct lmq_budget){.limit = limit, .tidy.run = tidy};
}

static void wake_first(struct lmq_budget *budget)
{
    struct lmq_room_waiter *first;
    while ((first = LMQ_LIST_FIRST(&budget->waiters, struct lmq_room_waiter, link)) &&
           lmq_budget_fits(budget, first->size)) {
        if (first->cond) {
            pthread_cond_signal(first->cond);
            return;
        }
        lmq_list_pop(&budget->waiters);
        first->notify(first);
    }
}

void lmq_budget_watch(struct lmq_budget *budget, struct lmq_room_waiter *waiter)
{
    lmq_list_push(&budget->waiters, &waiter->link);
    wake_first(budget);
}

void lmq_budget_dismiss(struct lmq_budget *budget)
{
    for (struct lmq_room_waiter *waiter;
         (waiter = LMQ_LIST_POP(&budget->waiters, struct lmq_room_waiter, link));) {
        if (waiter->cond)
            pthread_cond_signal(waiter->cond);
        else
            waiter->notify(waiter);
    }
}

int lmq_budget_await(struct lmq_engine *engine, struct lmq_budget *budget, size_t size,
                     pthread_cond_t *cond, int64_t timeout_ms)
{
    if (!budget->waiters.first && lmq_budget_fits(budget, size))
        return 0;

    const int64_t deadline = lmq_engine_deadline(engine, timeout_ms);
    struct lmq_room_waiter waiter = {.cond = cond, .size = size};
    int rc = 0;
    lmq_budget_watch(budget, &waiter);
    while (rc == 0 && !(budget->waiters.first == &waiter.link && lmq_budget_fits(budget, size))) {
        if (!lmq_engine_wait(engine, cond, deadline))
            rc = LIBMQ_EFULL;
        else if (engine->closing)
            rc = LIBMQ_ECLOSED;
        else if (!waiter.link.list)
            rc = LIBMQ_EAGAIN;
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

void *lmq_spare_take(struct lmq_engine *engine, size_t size)
{
    return size == LMQ_BLOCK_BYTES && engine->budget.spares ? pop_spare(&engine->budget)
                                                            : malloc(size);
}

void lmq_spare_give(struct lmq_engine *engine, void *buffer, size_t size)
{
    struct lmq_budget *budget = &engine->budget;
    if (size != LMQ_BLOCK_BYTES || engine->closing ||
        budget->used + budget->spare_bytes + size > budget->limit) {
        free(buffer);
        return;
    }
    memcpy(buffer, &budget->spares, sizeof budget->spares);
    budget->spares = buffer;
    budget->spare_bytes += size;
    lmq_engine_post_chore(engine, &budget->tidy, TIDY_DELAY_MS);
}
