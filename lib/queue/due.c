/* Lining up the delayed jobs that are due, in the order of their due times.
 *
 * Only so many are lined up ahead of the workers, so that the rest can be paged out. And none may
 * pass a bucket that is due earlier. A priority that has jobs waiting for either reason is overdue.
 * The public calls show those jobs as ready. */
#include "queue/private.h"

#define MEMORY_RETRY_MS 100

/* Returns the soonest entry that can be lined up, or 0. It also finds the overdue priorities. */
LMQ_LOCKED static lmq_job_handle next_due(const struct lmq_queue *queue, int64_t now,
                                          uint32_t *overdue)
{
    const struct lmq_job_entries *entries = &queue->entries;
    lmq_job_handle best = 0;
    *overdue = 0;
    for (int priority = 0; priority < LMQ_PRIORITIES; priority++) {
        const lmq_job_handle handle = lmq_heap_first(entries, priority);
        const struct lmq_job_entry *entry = handle ? lmq_job_entry_at(entries, handle) : NULL;
        if (!entry || entry->due >= now)
            continue;
        if (entry->state == LMQ_JOB_BUCKET || !lmq_queue_wants_ready(queue, priority))
            *overdue |= 1U << priority;
        else if (!best || lmq_job_entry_is_sooner(entry, lmq_job_entry_at(entries, best)))
            best = handle;
    }
    return best;
}

void lmq_queue_line_up_before(struct lmq_queue *queue, int64_t time)
{
    struct lmq_job_entries *entries = &queue->entries;
    const int64_t now = lmq_queue_now(queue);
    for (lmq_job_handle handle; (handle = next_due(queue, LMQ_MIN(time, now), &queue->overdue));) {
        struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        lmq_heap_remove(entries, handle);
        entry->keeps_turn |= entry->is_stored;
        if (queue->definition.ordered && !lmq_map_reserve(&queue->keys))
            entry->due = now + MEMORY_RETRY_MS;
        lmq_job_entry_offer(queue, handle);
    }
}

void lmq_queue_line_up_due(struct lmq_queue *queue)
{
    const struct lmq_job_entries *entries = &queue->entries;
    const uint32_t before = queue->overdue;
    if (entries->counts[LMQ_JOB_DELAYED] + entries->counts[LMQ_JOB_BUCKET] == 0) {
        queue->overdue = 0;
        return;
    }
    if (entries->dated_count > 0)
        lmq_queue_follow_calendar(queue);
    lmq_queue_line_up_before(queue, INT64_MAX);
    if (queue->overdue & ~before) {
        lmq_queue_wake_workers(queue, false);
        lmq_queue_maintain_in(queue, 0);
    }
    if (before & ~queue->overdue)
        lmq_queue_arm(queue);
}
