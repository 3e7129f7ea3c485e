/* When a queue's timer rings, when it is maintained, and when its workers are woken. */
#include "queue/worker.h"

/* Finding the floor walks every entry. */
#define ENTRIES_PER_MS_OF_GAP 1000
#define MAX_TICK_MS INT64_C(86400000)
/* Nothing announces that the calendar was set, so it is read this often while a job waits for it.
 */
#define CALENDAR_GAP_MS 1000

int64_t lmq_queue_lease_deadline(const struct lmq_queue *queue)
{
    const struct lmq_lease *oldest = LMQ_LIST_FIRST(&queue->recent, struct lmq_lease, recent);
    return LMQ_MIN(lmq_timer_heap_due(&queue->lease_ends),
                   oldest ? oldest->began + LMQ_LONG_HOLD_NS : LMQ_NEVER);
}

int64_t lmq_queue_suspect_deadline(const struct lmq_queue *queue)
{
    return queue->queues->suspect_queue == queue ? queue->queues->suspect_deadline : LMQ_NEVER;
}

/* The deadline for the end of a millisecond by the store's clock. */
static int64_t deadline_at(const struct lmq_queue *queue, int64_t time)
{
    if (time == INT64_MAX)
        return LMQ_NEVER;
    return lmq_queue_ticks(queue) +
           LMQ_MIN(LMQ_MAX(time + 1 - lmq_queue_now(queue), 0), MAX_TICK_MS) * LMQ_NS_PER_MS;
}

int64_t lmq_queue_sweep_deadline(const struct lmq_queue *queue)
{
    const int64_t expiry = deadline_at(queue, queue->next_expiry);
    return LMQ_MAX(expiry, queue->sweep_after);
}

/* An overdue priority waits for its workers, and not for a time. */
LMQ_LOCKED static int64_t next_due_time(const struct lmq_queue *queue)
{
    int64_t due = INT64_MAX;
    for (int priority = 0; priority < LMQ_PRIORITIES; priority++) {
        const lmq_job_handle first = lmq_heap_first(&queue->entries, priority);
        if (first && !lmq_queue_is_overdue(queue, priority))
            due = LMQ_MIN(due, lmq_job_entry_at(&queue->entries, first)->due);
    }
    return due;
}

void lmq_queue_arm(struct lmq_queue *queue)
{
    struct lmq_task *tick = &queue->tick;
    if (!queue->queues->is_running || !queue->is_live)
        return;
    const int64_t of_calendar =
        queue->entries.dated_count > 0 ? lmq_queue_now(queue) + CALENDAR_GAP_MS : INT64_MAX;
    const int64_t of_delay = deadline_at(queue, LMQ_MIN(next_due_time(queue), of_calendar));
    const int64_t of_sweep = lmq_queue_sweep_deadline(queue);
    const int64_t of_lease =
        LMQ_MIN(lmq_queue_lease_deadline(queue), lmq_queue_suspect_deadline(queue));
    const int64_t due = LMQ_MIN(LMQ_MIN(of_delay, of_sweep), LMQ_MIN(of_lease, queue->maintain_at));
    if (lmq_task_is_posted(tick) && due != LMQ_NEVER && tick->timer.due <= due + LMQ_NS_PER_MS)
        return;
    lmq_task_withdraw(tick);
    if (due != LMQ_NEVER) {
        const int64_t left = due - lmq_queue_ticks(queue);
        lmq_task_post_later(lmq_queue_runtime(queue), tick,
                            (LMQ_MAX(left, 0) + LMQ_NS_PER_MS - 1) / LMQ_NS_PER_MS);
    }
}

void lmq_queue_maintain_at(struct lmq_queue *queue, int64_t deadline)
{
    if (deadline < queue->maintain_at) {
        queue->maintain_at = deadline;
        lmq_queue_arm(queue);
    }
}

void lmq_queue_maintain_in(struct lmq_queue *queue, int64_t delay_ms)
{
    lmq_queue_maintain_at(queue, lmq_deadline(lmq_queue_runtime(queue), delay_ms));
}

LMQ_LOCKED static bool is_pressed(const struct lmq_queue *queue)
{
    return lmq_usage_is_near_cap(lmq_log_usage(lmq_topic_log(queue->topic, 0)));
}

void lmq_queue_doubt_floor(struct lmq_queue *queue)
{
    if (queue->floor_is_stale && !is_pressed(queue))
        return;
    if (!queue->floor_is_stale)
        queue->floor_after =
            lmq_deadline(lmq_queue_runtime(queue),
                         LMQ_FLOOR_GAP_MS + queue->entries.last / ENTRIES_PER_MS_OF_GAP);
    queue->floor_is_stale = true;
    if (is_pressed(queue)) {
        const int64_t soon = lmq_deadline(lmq_queue_runtime(queue), LMQ_CONTESTED_MS);
        queue->floor_after = LMQ_MIN(queue->floor_after, soon);
    }
    lmq_queue_maintain_at(queue, queue->floor_after);
}

void lmq_queue_retry_dead(struct lmq_queue *queue)
{
    lmq_line_join(&queue->entries, &queue->dead_to_move, &queue->dead);
    queue->move_dead_after = 0;
    lmq_queue_maintain_in(queue, 0);
}

void lmq_worker_tell(struct libmq_worker *worker)
{
    lmq_list_remove(&worker->idle);
    pthread_cond_signal(&worker->handle.cond);
    lmq_events_signal(worker->options.events, &worker->post, LIBMQ_EVENT_CLAIM,
                      worker->options.context);
}

void lmq_queue_wake_workers(struct lmq_queue *queue, bool all)
{
    /* A worker in a claim is sure to come, and wakes the next. The one that came last is warmest.
     */
    for (bool more = true; more && queue->idlers.last; more = all) {
        struct libmq_worker *worker = LMQ_OWNER(queue->idlers.last, struct libmq_worker, idle);
        lmq_list_remove(&worker->idle);
        pthread_cond_signal(&worker->handle.cond);
    }
    while (queue->listeners.first)
        lmq_worker_tell(LMQ_LIST_FIRST(&queue->listeners, struct libmq_worker, idle));
}
