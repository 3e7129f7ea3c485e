#ifndef LMQ_QUEUE_WORKER_H
#define LMQ_QUEUE_WORKER_H

#include "queue/private.h"

struct libmq_worker {
    struct lmq_handle handle;
    struct lmq_queue *queue;
    struct libmq_worker_options options;
    struct lmq_record_reader reader;

    struct lmq_list leases LMQ_GUARDED;
    struct lmq_map held
        LMQ_GUARDED;      /* their addresses, so that a job which it does not hold is never read */
    struct lmq_link idle; /* on the queue's `idlers` or `listeners` */
    struct lmq_post post;
    uint64_t changes LMQ_GUARDED; /* of the queue, up to the worker's last */
    bool woken LMQ_GUARDED;
};

/* Wakes it, or posts its event. This one is in schedule.c. */
LMQ_LOCKED void lmq_worker_tell(struct libmq_worker *worker);

/* lmq_enter(), for a worker whose queue is still there. */
LMQ_ACQUIRES_IF_OK int lmq_worker_enter(struct libmq_worker *worker, struct libmq_error *err);

LMQ_LOCKED static inline int64_t lmq_worker_lease_ms(const struct libmq_worker *worker)
{
    return worker->options.lease_ms ? worker->options.lease_ms : worker->queue->definition.lease_ms;
}

/* Frees a lease that has ended. */
void lmq_worker_let_go(struct libmq_worker *worker, struct lmq_lease *lease);

/* Ends a lease at no cost, unless it has run out, and frees it. */
LMQ_LOCKED void lmq_worker_give_back(struct libmq_worker *worker, struct lmq_lease *lease);

/* Has a worker with events hear of the next job that it could claim. */
LMQ_LOCKED void lmq_worker_listen(struct libmq_worker *worker);

#endif
