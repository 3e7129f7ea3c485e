#ifndef LMQ_QUEUE_WORKER_H
#define LMQ_QUEUE_WORKER_H

#include "queue/private.h"

struct libmq_worker {
    struct lmq_handle handle;
    struct lmq_queue *queue;
    struct libmq_worker_options options;
    struct lmq_record_reader reader;

    struct lmq_list leases LMQ_GUARDED;
    /* This has the leases' addresses, so that a job which the worker does not hold is never read.
     */
    struct lmq_map held LMQ_GUARDED;
    struct lmq_link idle; /* on the queue's `idlers` or `listeners` */
    struct lmq_post post;
    uint64_t changes LMQ_GUARDED; /* the number of the worker's last change to the queue */
    bool woken LMQ_GUARDED;
};

/* Wakes the worker, or posts its event. It is defined in schedule.c. */
LMQ_LOCKED void lmq_worker_tell(struct libmq_worker *worker);

/* Enters the store, and fails if the worker's queue has been deleted. */
LMQ_ACQUIRES_IF_OK int lmq_worker_enter(struct libmq_worker *worker, struct libmq_error *err);

LMQ_LOCKED static inline int64_t lmq_worker_lease_ms(const struct libmq_worker *worker)
{
    return worker->options.lease_ms ? worker->options.lease_ms : worker->queue->definition.lease_ms;
}

/* Frees a lease that has ended. */
void lmq_worker_let_go(struct libmq_worker *worker, struct lmq_lease *lease);

/* Frees a lease. If it is still running, its job is ready again and the attempt does not count. */
LMQ_LOCKED void lmq_worker_give_back(struct libmq_worker *worker, struct lmq_lease *lease);

/* Arranges for a worker with events to get one when it could next claim a job. */
LMQ_LOCKED void lmq_worker_listen(struct libmq_worker *worker);

#endif
