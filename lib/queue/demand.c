/* What a queue has for its workers, and whether it has room to take in more. */
#include "queue/private.h"

/* With no more entries or ids than this, the journal's room is not the queue's fault. */
#define FEW LMQ_STEP

bool lmq_queue_may_add_entries(const struct lmq_queue *queue)
{
    const struct lmq_job_entries *entries = &queue->entries;
    /* A backlogged job must be able to run, or the room that its id takes would never be free. */
    const int64_t left_out = entries->counts[LMQ_JOB_FREE] + entries->counts[LMQ_JOB_BACKLOGGED] +
                             entries->counts[LMQ_JOB_BUCKET];
    return entries->last - left_out + queue->buckets.job_count <= FEW ||
           lmq_queue_has_spare_room(queue, 0);
}

bool lmq_queue_may_scan(const struct lmq_queue *queue)
{
    const int64_t ids = (int64_t)queue->ids.slots.count + queue->entries.counts[LMQ_JOB_BACKLOGGED];
    return queue->behind.first &&
           (ids <= FEW ? lmq_queue_may_add_entries(queue) : lmq_queue_has_spare_room(queue, 0));
}

int lmq_queue_top(const struct lmq_queue *queue)
{
    int priority = LIBMQ_MAX_PRIORITY;
    if (queue->suspects.first && !queue->queues->suspect)
        return priority;
    while (priority >= 0 && !queue->ready[priority].first)
        priority--;
    return priority;
}

LMQ_LOCKED static int backlog_hunger(const struct lmq_queue *queue)
{
    int priority =
        queue->entries.counts[LMQ_JOB_BLOCKED] < LMQ_MAX_BLOCKED ? LIBMQ_MAX_PRIORITY : -1;
    while (priority >= 0 && (queue->backlogs[priority] == 0 || queue->ready[priority].first))
        priority--;
    struct lmq_queue_partition *part;
    const struct lmq_backlog *overflow =
        queue->overflowing.first ? lmq_queue_hungry_overflow(queue, &part) : NULL;
    if (overflow)
        priority = LMQ_MAX(priority, overflow->priority);
    return priority >= 0 && lmq_queue_may_add_entries(queue) ? priority : -1;
}

/* Overdue jobs have their room already. */
int lmq_queue_hunger(const struct lmq_queue *queue)
{
    const int of_backlog = backlog_hunger(queue);
    for (int priority = LIBMQ_MAX_PRIORITY; queue->overdue && priority > of_backlog; priority--)
        if (lmq_queue_is_overdue(queue, priority) && !queue->ready[priority].first)
            return priority;
    return of_backlog;
}

bool lmq_queue_may_have_work(const struct lmq_queue *queue)
{
    if (queue->definition.is_paused)
        return queue->losses.first;
    return lmq_queue_top(queue) >= 0 || lmq_queue_hunger(queue) >= 0 || queue->losses.first ||
           lmq_queue_may_scan(queue);
}
