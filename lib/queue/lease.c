/* How long a job is out. A lease that has run out stays with its worker until it is settled. */
#include "queue/private.h"

#include <inttypes.h>

#define SWEEP_GAP_MS 1000

LMQ_LOCKED static void set_deadline(struct lmq_queue *queue, struct lmq_lease *lease,
                                    int64_t deadline)
{
    if (!lease->running.list)
        lmq_list_push(&queue->leases, &lease->running);
    lmq_timer_heap_remove(&lease->end);
    lmq_timer_heap_add(&queue->lease_ends, &lease->end, deadline);
    if (!lmq_task_is_posted(&queue->tick) ||
        queue->tick.timer.due > lmq_queue_lease_deadline(queue))
        lmq_queue_arm(queue);
}

void lmq_lease_start(struct lmq_queue *queue, struct lmq_lease *lease, int64_t lease_ms)
{
    lease->began = lmq_queue_ticks(queue);
    lmq_list_push(&queue->recent, &lease->recent);
    set_deadline(queue, lease, lease->began + lease_ms * LMQ_NS_PER_MS);
}

void lmq_lease_extend(struct lmq_queue *queue, struct lmq_lease *lease, int64_t lease_ms)
{
    set_deadline(queue, lease, lmq_queue_ticks(queue) + lease_ms * LMQ_NS_PER_MS);
}

lmq_job_handle lmq_lease_end(struct lmq_lease *lease)
{
    const lmq_job_handle handle = lease->handle;
    lmq_timer_heap_remove(&lease->end);
    lmq_list_remove(&lease->running);
    lmq_list_remove(&lease->recent);
    lease->handle = 0;
    return handle;
}

void lmq_lease_regain(struct lmq_queue *queue, struct lmq_lease *lease, bool needs_key)
{
    if (lease->handle || lease->first_handle > queue->entries.last)
        return;
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, lease->first_handle);
    if (entry->partition != lease->message.partition || entry->offset != lease->message.offset)
        return;
    const bool takes_key = needs_key && entry->key && !entry->has_key;
    if (takes_key && (lmq_map_get(&queue->keys, entry->key) || !lmq_map_reserve(&queue->keys)))
        return;
    if (!lmq_job_entry_take_back(queue, lease->first_handle))
        return;
    if (takes_key)
        lmq_job_entry_take_key(queue, entry);
    lease->handle = lease->first_handle;
}

LMQ_LOCKED static void time_out(struct lmq_queue *queue, lmq_job_handle handle, bool was_alone)
{
    if (was_alone) {
        lmq_job_entry_fail(queue, handle, LMQ_DIED_TIMED_OUT, 0, NULL);
        return;
    }
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    lmq_job_entry_excuse(entry, 1);
    lmq_job_entry_note_failure(queue, entry, LMQ_DIED_TIMED_OUT, NULL);
    lmq_job_entry_retry(queue, handle);
}

void lmq_queue_check_leases(struct lmq_queue *queue)
{
    const int64_t now = queue->leases.first ? lmq_queue_ticks(queue) : 0;
    struct lmq_lease *lease;
    while (lmq_timer_heap_due(&queue->lease_ends) <= now) {
        lease = LMQ_OWNER(queue->lease_ends.first, struct lmq_lease, end);
        time_out(queue, lmq_lease_end(lease), lease->is_alone);
    }
    while ((lease = LMQ_LIST_FIRST(&queue->recent, struct lmq_lease, recent)) &&
           lease->began + LMQ_LONG_HOLD_NS <= now) {
        lmq_list_remove(&lease->recent);
        lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_WARNING,
                   "%s-%" PRId32 ": a worker of queue %s has held the job at offset %" PRId64
                   " for five minutes; if it is stuck, close the worker or set `lease_ms`",
                   lease->message.topic, lease->message.partition,
                   lmq_quote(queue->definition.name).text, lease->message.offset);
    }
}

int64_t lmq_queue_count_long_held(const struct lmq_queue *queue)
{
    const int64_t latest = lmq_queue_now(queue) - LMQ_LONG_HOLD_MS;
    int64_t count = 0;
    LMQ_LIST_EACH (lease, &queue->leases, struct lmq_lease, running)
        count += !lease->recent.list;
    /* A read-only store has no leases, but the journal has the time of each claim. */
    for (lmq_job_handle handle = 1;
         lmq_runtime_is_passive(lmq_queue_runtime(queue)) && handle <= queue->entries.last;
         handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        count += entry->state == LMQ_JOB_LEASED && entry->due > 0 && entry->due <= latest;
    }
    return count;
}

void lmq_queue_advance(struct lmq_queue *queue)
{
    lmq_queue_check_leases(queue);
    lmq_queue_line_up_due(queue);
}

void lmq_queue_on_tick(struct lmq_task *task)
{
    struct lmq_queue *queue = LMQ_OWNER(task, struct lmq_queue, tick);
    lmq_queue_advance(queue);
    if (lmq_queue_suspect_deadline(queue) <= lmq_queue_ticks(queue))
        lmq_queues_release_suspect(queue->queues);
    if (lmq_queue_sweep_deadline(queue) <= lmq_queue_ticks(queue)) {
        lmq_queue_sweep(queue, false);
        queue->sweep_after = lmq_deadline(lmq_queue_runtime(queue), SWEEP_GAP_MS);
    }
    if (queue->maintain_at <= lmq_queue_ticks(queue)) {
        queue->maintain_at = LMQ_NEVER;
        if (!queue->due.list)
            lmq_list_push(&queue->queues->due, &queue->due);
        lmq_task_post_background(lmq_queue_runtime(queue), &queue->queues->maintenance, 0);
    }
    lmq_queue_arm(queue);
}
