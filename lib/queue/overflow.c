/* In an ordered queue, each job that waits for its key has an entry. One busy key could fill the
 * memory that is allowed for those, and the queue would then read no jobs of other keys. So a busy
 * key gets an overflow: a backlog of its own, which only counts the key's further jobs. They are
 * read again when the key's line has run out.
 *
 * While a key has an overflow, all its later jobs of that priority join it. That keeps them in
 * order. Each overflow reads its range of the log separately, so only busy keys get one. */
#include "queue/private.h"

/* About what one step of scanning can add to the journal. */
#define STEP_BYTES ((int64_t)LMQ_STEP * 128)

struct lmq_backlog *lmq_overflow_find(const struct lmq_queue_partition *part, uint32_t key,
                                      uint8_t priority)
{
    for (size_t i = 0; i < part->progress.overflow_count; i++) {
        struct lmq_backlog *overflow = &part->progress.overflows[i];
        if (overflow->key == key && overflow->priority == priority)
            return overflow;
    }
    return NULL;
}

LMQ_LOCKED static bool needs_overflow(const struct lmq_queue_partition *part, uint32_t key)
{
    const struct lmq_queue *queue = part->queue;
    /* Its jobs of other priorities would keep the line from running out. */
    for (size_t i = 0; i < part->progress.overflow_count; i++)
        if (part->progress.overflows[i].key == key)
            return true;
    /* An entry is better while there is room, since its record can be moved out of the log. */
    return (int64_t)lmq_map_get(&queue->key_waiters, key) >= queue->crowded_key &&
           (queue->entries.counts[LMQ_JOB_BLOCKED] >= queue->crowded_queue ||
            !lmq_queue_has_spare_room(queue, STEP_BYTES));
}

struct lmq_backlog *lmq_overflow_start(struct lmq_queue_partition *part, uint32_t key,
                                       uint8_t priority)
{
    struct lmq_progress *progress = &part->progress;
    if (!key || progress->overflow_count == LMQ_MAX_OVERFLOWS || !needs_overflow(part, key) ||
        !lmq_grow(&progress->overflows, &progress->overflow_capacity, progress->overflow_count + 1,
                  sizeof *progress->overflows))
        return NULL;
    if (!part->overflowing.list)
        lmq_list_push(&part->queue->overflowing, &part->overflowing);
    struct lmq_backlog *overflow = &progress->overflows[progress->overflow_count++];
    *overflow = (struct lmq_backlog){.key = key, .priority = priority};
    return overflow;
}

void lmq_overflows_drop_empty(struct lmq_queue_partition *part)
{
    struct lmq_progress *progress = &part->progress;
    for (size_t i = progress->overflow_count; i-- > 0;)
        if (progress->overflows[i].count == 0)
            progress->overflows[i] = progress->overflows[--progress->overflow_count];
    if (progress->overflow_count == 0)
        lmq_list_remove(&part->overflowing);
}

struct lmq_backlog *lmq_queue_hungry_overflow(const struct lmq_queue *queue,
                                              struct lmq_queue_partition **part)
{
    struct lmq_backlog *best = NULL;
    LMQ_LIST_EACH (each, &queue->overflowing, struct lmq_queue_partition, overflowing) {
        for (size_t i = 0; i < each->progress.overflow_count; i++) {
            struct lmq_backlog *overflow = &each->progress.overflows[i];
            if (overflow->count == 0 || (best && best->priority >= overflow->priority) ||
                lmq_queue_is_overdue(queue, overflow->priority) ||
                lmq_map_get(&queue->key_waiters, overflow->key))
                continue;
            best = overflow;
            *part = each;
        }
    }
    return best;
}
