#include "queue/worker.h"

#include <inttypes.h>

/* With a job at hand, a claim looks no further than this for a more urgent one. With none, it
 * then sees whether it should end. */
#define MAX_STEPS_AHEAD 64
#define MAX_BYTES_AT_ONCE (16 * LMQ_MIB)

LMQ_LOCKED static int report_loss(struct lmq_queue *queue, struct libmq_error *err)
{
    struct lmq_queue_partition *part =
        LMQ_LIST_POP(&queue->losses, struct lmq_queue_partition, loss);
    const struct lmq_range range = part->progress.unreported;
    lmq_error_set(err, LIBMQ_ELOST,
                  "%s: queue %s has lost jobs among offsets %" PRId64 "-%" PRId64
                  ", whose records were dropped or damaged",
                  lmq_log_name(part->log), lmq_quote(queue->definition.name).text, range.first,
                  range.end - 1);
    lmq_error_range(err, range.first, range.end);
    part->progress.unreported = (struct lmq_range){0};
    lmq_queue_partition_touch(part);
    return lmq_log_name_in_error(part->log, LIBMQ_ELOST, err);
}

/* Brings the most urgent job within reach. A failure to read matters only if there is no other. */
LMQ_MAY_UNLOCK static int look_ahead(struct lmq_queue *queue, struct libmq_error *err)
{
    int rc = 0;
    for (int steps = 0; rc == 0 && !queue->losses.first && steps < 2 * MAX_STEPS_AHEAD; steps++) {
        const int top = lmq_queue_top(queue);
        const int hunger = lmq_queue_hunger(queue);
        const bool scans = lmq_queue_may_scan(queue) && steps < MAX_STEPS_AHEAD &&
                           (top < 0 || !queue->is_scanning);
        if (!scans && hunger <= top)
            break;
        if (queue->is_scanning) {
            lmq_wait(lmq_queue_runtime(queue), &queue->cond, LMQ_NEVER);
            continue;
        }
        queue->is_scanning = true;
        rc = scans ? lmq_queue_scan(queue, err) : lmq_queue_refill(queue, hunger, err);
        if (rc != 0 && scans && hunger > top && lmq_queue_refill(queue, hunger, NULL) == 0)
            rc = LMQ_SCANNED_NONE;
        lmq_queue_end_turn(queue, &queue->is_scanning);
    }
    const int top = lmq_queue_top(queue);
    return top >= 0 && top >= lmq_queue_hunger(queue) ? 0 : LMQ_MIN(rc, 0);
}

/* Returns 1 with a new lease at the end of the worker's, or 0 if the job is lost. */
LMQ_MAY_UNLOCK static int hand_out(struct libmq_worker *worker, lmq_job_handle handle,
                                   struct libmq_error *err)
{
    struct lmq_queue *queue = worker->queue;
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    const int found = lmq_prefetch_fetch(queue, handle, &worker->reader, err);
    struct lmq_lease *lease = found == 1 && lmq_map_reserve(&worker->held)
                                  ? lmq_lease_new(queue, entry, &worker->reader.message)
                                  : NULL;
    if (lease) {
        lease->handle = lease->first_handle = handle;
        lmq_map_set(&worker->held, (uintptr_t)lease, 1);
        lmq_list_push(&worker->leases, &lease->held);
        return 1;
    }
    (found == 0 ? lmq_job_entry_lose : lmq_job_entry_release)(queue, handle);
    return found == 1 ? lmq_fail_memory(err) : found;
}

/* Returns 0 if it has none, or any. */
LMQ_MAY_UNLOCK static int gather(struct libmq_worker *worker, const struct libmq_job **jobs,
                                 size_t capacity, size_t *count, struct libmq_error *err)
{
    struct lmq_queue *queue = worker->queue;
    int rc = 0;
    for (int64_t bytes = 0; rc >= 0 && *count < capacity && bytes < MAX_BYTES_AT_ONCE;) {
        rc = queue->definition.is_paused ? 0 : look_ahead(queue, err);
        const lmq_job_handle handle = rc == 0 && !queue->is_deleted && !queue->definition.is_paused
                                          ? lmq_queue_take(queue, *count == 0)
                                          : 0;
        if (!handle)
            break;
        const bool goes_alone =
            lmq_job_entry_goes_alone(queue, lmq_job_entry_at(&queue->entries, handle));
        if ((rc = hand_out(worker, handle, err)) != 1)
            continue;
        const struct lmq_lease *lease = LMQ_OWNER(worker->leases.last, struct lmq_lease, held);
        jobs[(*count)++] = &lease->job;
        bytes += goes_alone ? MAX_BYTES_AT_ONCE : (int64_t)lease->message.value.size;
    }
    return *count > 0 ? 0 : LMQ_MIN(rc, 0);
}

/* Starts the worker's last `count` leases. */
LMQ_LOCKED static void start_leases(struct libmq_worker *worker, size_t count)
{
    struct lmq_link *first = worker->leases.last;
    for (size_t left = count; left > 1; left--)
        first = first->previous;
    /* Of the earlier leases that still run, only the latest can have been alone until now. */
    struct lmq_lease *other = LMQ_OWNER(first->previous, struct lmq_lease, held);
    while (other && !other->handle)
        other = LMQ_OWNER(other->held.previous, struct lmq_lease, held);
    if (other)
        other->is_alone = false;
    for (struct lmq_link *link = first; link; link = link->next) {
        struct lmq_lease *lease = LMQ_OWNER(link, struct lmq_lease, held);
        lease->is_alone = count == 1 && !other;
        lmq_lease_start(worker->queue, lease, lmq_worker_lease_ms(worker));
    }
}

/* No job leaves before its attempt is with the kernel, where a crash of the process can't take it.
 */
LMQ_MAY_UNLOCK static int record_attempts(struct libmq_worker *worker, size_t *count,
                                          struct libmq_error *err)
{
    struct lmq_queue *queue = worker->queue;
    const uint64_t changes = queue->saving.changes;
    queue->claim_count++;
    lmq_journal_keep_up(lmq_store_journal(queue->queues->store));
    int rc = lmq_queue_write(queue, changes, LMQ_NEVER, err);
    if (rc == 0 && (rc = lmq_queue_check(queue, err)) == 0)
        start_leases(worker, *count);
    for (; rc != 0 && *count > 0; --*count)
        lmq_worker_give_back(worker, LMQ_OWNER(worker->leases.last, struct lmq_lease, held));
    return rc;
}

LMQ_LOCKED static int attend(struct libmq_worker *worker, struct libmq_error *err)
{
    struct lmq_queue *queue = worker->queue;
    const int rc = lmq_queue_check(queue, err);
    if (rc != 0)
        return rc;
    if (worker->woken) {
        worker->woken = false;
        return lmq_fail(err, LIBMQ_EWOKEN, "libmq_worker_wakeup() ended the claim");
    }
    if (worker->held.count >= worker->options.max_jobs)
        return lmq_fail(err, LIBMQ_EFULL,
                        "the worker holds its `max_jobs`, %" PRIu32
                        "; acknowledge, fail or release one first",
                        worker->options.max_jobs);
    lmq_queue_advance(queue);
    return queue->losses.first ? report_loss(queue, err) : 0;
}

/* Past its deadline, a claim still looks at as many records as were waiting when it first found no
 * job, so that "none is ready" is true. An event loop is called again instead. */
LMQ_LOCKED static bool is_overdue(const struct libmq_worker *worker, int64_t deadline,
                                  int64_t *goal)
{
    const struct lmq_queue *queue = worker->queue;
    if (*goal < 0)
        *goal = queue->scanned + lmq_queue_unseen(queue);
    return lmq_queue_ticks(queue) >= deadline && lmq_queue_top(queue) < 0 && !queue->losses.first &&
           (worker->options.events || (queue->scanned >= *goal && lmq_queue_hunger(queue) < 0));
}

LMQ_LOCKED static int fail_timed_out(const struct lmq_queue *queue, struct libmq_error *err)
{
    if (queue->definition.is_paused)
        return lmq_fail(err, LIBMQ_ETIMEDOUT, "queue %s is paused, so it hands out no jobs",
                        lmq_quote(queue->definition.name).text);
    return lmq_fail(err, LIBMQ_ETIMEDOUT, "no job was ready in time");
}

/* Every claim ends here, also one whose thread is cancelled while it waits. */
LMQ_RELEASES static void leave(void *context)
{
    struct libmq_worker *worker = context;
    lmq_list_remove(&worker->idle);
    if (worker->queue->idlers.first && lmq_queue_may_have_work(worker->queue))
        lmq_queue_wake_workers(worker->queue, false);
    lmq_worker_listen(worker);
    lmq_leave(worker->handle.store, 0);
}

LMQ_MAY_UNLOCK static int claim(struct libmq_worker *worker, int64_t timeout_ms,
                                const struct libmq_job **jobs, size_t capacity, size_t *count,
                                struct libmq_error *err)
{
    struct lmq_queue *queue = worker->queue;
    struct lmq_runtime *runtime = lmq_queue_runtime(queue);
    const int64_t deadline = lmq_deadline(runtime, timeout_ms);
    int64_t goal = -1;
    int rc;
    lmq_list_remove(&worker->idle);
    while (
        (rc = attend(worker, err)) == 0 &&
        (rc = gather(worker, jobs, LMQ_MIN(capacity, worker->options.max_jobs - worker->held.count),
                     count, err)) == 0) {
        if (*count > 0)
            return record_attempts(worker, count, err);
        if (worker->woken || lmq_queue_check(queue, NULL) != 0)
            continue;
        if (lmq_queue_may_have_work(queue)) {
            if (is_overdue(worker, deadline, &goal))
                return fail_timed_out(queue, err);
            continue;
        }
        lmq_record_reader_free(&worker->reader);
        lmq_prefetch_clear(&queue->prefetch);
        lmq_list_push(&queue->idlers, &worker->idle);
        const bool is_in_time =
            lmq_wait_cancellable(runtime, &worker->handle.cond, deadline, leave, worker);
        lmq_list_remove(&worker->idle);
        if (!is_in_time)
            return fail_timed_out(queue, err);
    }
    return rc;
}

int libmq_claim_many(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **jobs,
                     size_t capacity, size_t *count, struct libmq_error *err)
{
    if (!jobs || !count)
        return lmq_fail_null(err, jobs ? "count" : "jobs");
    *count = 0;
    if (capacity == 0)
        return lmq_fail(err, LIBMQ_EINVAL, "`capacity` must be at least 1");
    int rc = lmq_check_timeout(timeout_ms, err);
    jobs[0] = NULL;
    if (rc != 0)
        return rc;
    rc = lmq_worker_enter(worker, err);
    if (rc != 0)
        return rc;
    rc = claim(worker, timeout_ms, jobs, capacity, count, err);
    leave(worker);
    jobs[0] = rc == 0 ? jobs[0] : NULL;
    return rc;
}

int libmq_claim(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **job,
                struct libmq_error *err)
{
    size_t count;
    return job ? libmq_claim_many(worker, timeout_ms, job, 1, &count, err)
               : lmq_fail_null(err, "job");
}
