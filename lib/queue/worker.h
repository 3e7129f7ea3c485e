#ifndef LMQ_QUEUE_WORKER_H
#define LMQ_QUEUE_WORKER_H

#include "queue/board.h"

struct libmq_worker {
    struct lmq_handle handle;
    struct lmq_board *board;
    struct libmq_worker_options options;
    struct lmq_tap tap;

    /* Under the engine lock. */
    struct lmq_list leases;
    struct lmq_map held;  /* their addresses, so that a job which it does not hold is never read */
    struct lmq_link idle; /* on the board's `idlers` or `listeners` */
    struct lmq_post post;
    uint64_t changes; /* of the board, up to the worker's last */
    bool woken;
};

/* lmq_enter(), for a worker whose queue is still there. */
int lmq_worker_enter(struct libmq_worker *worker, struct libmq_error *err);

static inline int64_t lmq_worker_lease_ms(const struct libmq_worker *worker)
{
    return worker->options.lease_ms ? worker->options.lease_ms : worker->board->charter.lease_ms;
}

/* Frees a lease that has ended. */
void lmq_worker_let_go(struct libmq_worker *worker, struct lmq_lease *lease);

/* Ends a lease at no cost, unless it has run out, and frees it. */
void lmq_worker_give_back(struct libmq_worker *worker, struct lmq_lease *lease);

/* Has a worker with events hear of the next job that it could claim. */
void lmq_worker_listen(struct libmq_worker *worker);

#endif
