/* A worker's life cycle, and how it is told of jobs. */
#include "queue/worker.h"

#include <stdlib.h>

#define DEFAULT_MAX_JOBS 256

void lmq_worker_listen(struct libmq_worker *worker)
{
    lmq_list_remove(&worker->idle);
    if (!worker->options.events)
        return;
    const bool has_room = worker->held.count < worker->options.max_jobs;
    if (worker->woken || (has_room && lmq_queue_may_have_work(worker->queue))) {
        lmq_worker_tell(worker);
        return;
    }
    lmq_events_withdraw(worker->options.events, &worker->post);
    if (has_room)
        lmq_list_push(&worker->queue->listeners, &worker->idle);
}

int lmq_worker_enter(struct libmq_worker *worker, struct libmq_error *err)
{
    if (!worker)
        return lmq_fail_null(err, "worker");
    int rc = lmq_enter(worker->handle.store, err);
    if (rc == 0 && (rc = lmq_queue_check(worker->queue, err)) != 0)
        lmq_leave(worker->handle.store, rc);
    return rc;
}

void lmq_worker_let_go(struct libmq_worker *worker, struct lmq_lease *lease)
{
    lmq_map_set(&worker->held, (uintptr_t)lease, 0);
    lmq_list_remove(&lease->held);
    free(lease);
}

void lmq_worker_give_back(struct libmq_worker *worker, struct lmq_lease *lease)
{
    const lmq_job_handle handle = lmq_lease_end(lease);
    lmq_worker_let_go(worker, lease);
    if (handle && !worker->queue->is_deleted) {
        lmq_job_entry_release(worker->queue, handle);
        worker->changes = worker->queue->saving.changes;
    }
}

static int read_options(struct libmq_worker_options *ours,
                        const struct libmq_worker_options *theirs, struct libmq_error *err)
{
    const int rc = lmq_sized_read(ours, sizeof *ours, theirs, "libmq_worker_options", err);
    ours->max_jobs = ours->max_jobs ? ours->max_jobs : DEFAULT_MAX_JOBS;
    return rc != 0 ? rc : lmq_period_read("lease_ms", &ours->lease_ms, err);
}

int libmq_worker_open(struct libmq_store *store, const char *queue,
                      const struct libmq_worker_options *options, struct libmq_worker **worker,
                      struct libmq_error *err)
{
    if (!worker)
        return lmq_fail_null(err, "worker");
    *worker = NULL;
    struct libmq_worker_options ours;
    struct lmq_queue *found;
    int rc = read_options(&ours, options, err);
    if (rc != 0)
        return rc;
    rc = lmq_queue_enter(store, queue, &found, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_events_check(ours.events, store, err)) != 0)
        return lmq_queue_leave(found, rc);
    if (!(*worker = malloc(sizeof **worker)))
        return lmq_queue_leave(found, lmq_fail_memory(err));
    **worker = (struct libmq_worker){.queue = found, .options = ours};
    lmq_events_hold(ours.events);
    lmq_handle_attach(&(*worker)->handle, store);
    lmq_worker_listen(*worker);
    return lmq_leave(store, 0);
}

int libmq_worker_flush(struct libmq_worker *worker, int64_t timeout_ms, struct libmq_error *err)
{
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc != 0)
        return rc;
    rc = lmq_worker_enter(worker, err);
    if (rc != 0)
        return rc;
    struct libmq_store *store = worker->handle.store;
    rc = lmq_queue_sync(worker->queue, worker->changes,
                        lmq_deadline(lmq_store_runtime(store), timeout_ms), err);
    return lmq_leave(store, rc);
}

int libmq_worker_wakeup(struct libmq_worker *worker, struct libmq_error *err)
{
    if (!worker)
        return lmq_fail_null(err, "worker");
    const int rc = lmq_enter(worker->handle.store, err);
    if (rc != 0)
        return rc;
    worker->woken = true;
    lmq_worker_tell(worker);
    return lmq_leave(worker->handle.store, 0);
}

int libmq_worker_close(struct libmq_worker *worker, struct libmq_error *err)
{
    int rc = worker ? lmq_check_process(worker->handle.store, err) : 0;
    if (!worker || rc != 0)
        return rc;
    struct libmq_store *store = worker->handle.store;
    /* A store that is closing stores all this itself. */
    const bool is_open = lmq_step_in(store, NULL) == 0;
    lmq_list_remove(&worker->idle);
    while (worker->leases.last)
        lmq_worker_give_back(worker, LMQ_OWNER(worker->leases.last, struct lmq_lease, held));
    if (is_open && worker->changes > 0)
        rc = lmq_queue_sync(worker->queue, worker->changes, LMQ_NEVER, err);
    lmq_prefetch_clear(&worker->queue->prefetch);
    lmq_events_withdraw(worker->options.events, &worker->post);
    lmq_events_drop(worker->options.events);
    lmq_queue_leave(worker->queue, 0);
    lmq_lock(lmq_store_runtime(store));
    lmq_handle_detach(&worker->handle);
    lmq_record_reader_free(&worker->reader);
    lmq_map_free(&worker->held);
    free(worker);
    return rc;
}
