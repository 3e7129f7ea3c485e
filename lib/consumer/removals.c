/* What a reader has missed, and what is kept for it, before the start of a memory log. A reader is
 * a consumer on its own, or a group. */
#include "consumer/private.h"

#include <stdlib.h>

struct lmq_group_partition *
lmq_subscription_shared_partition(const struct lmq_subscription *subscription, int32_t partition)
{
    return lmq_subscription_is_shared(subscription) &&
                   partition < lmq_group_topic_partition_count(subscription->group_topic)
               ? lmq_group_topic_partition(subscription->group_topic, partition)
               : NULL;
}

struct lmq_removals *lmq_subscription_removals(struct lmq_subscription *subscription,
                                               int32_t partition)
{
    if (lmq_subscription_is_shared(subscription)) {
        struct lmq_group_partition *part =
            lmq_subscription_shared_partition(subscription, partition);
        return part ? lmq_group_partition_removals(part) : NULL;
    }
    const size_t known = subscription->removal_count;
    if (!lmq_grow(&subscription->removals, &subscription->removal_count, (size_t)partition + 1,
                  sizeof *subscription->removals))
        return NULL;
    for (size_t i = known; i < subscription->removal_count; i++)
        subscription->removals[i] = (struct lmq_removals){0};
    return &subscription->removals[partition];
}

int64_t lmq_subscription_start_earliest(struct lmq_subscription *subscription, int32_t partition)
{
    const struct lmq_log *log = lmq_topic_log(subscription->topic, partition);
    const int64_t start = lmq_log_start(log);
    const struct lmq_block *kept = lmq_memory_find_kept(log, 0);
    const struct lmq_group_partition *part =
        lmq_subscription_shared_partition(subscription, partition);
    /* A group that has a position is no new reader, and keeps what it knows. */
    if (!kept || (part && (lmq_group_partition_committed(part) != LIBMQ_OFFSET_NONE ||
                           lmq_group_partition_initial(part) != LIBMQ_OFFSET_NONE)))
        return start;
    struct lmq_removals *removals = lmq_subscription_removals(subscription, partition);
    /* Without the memory, the first poll reports the kept records as lost. */
    if (removals)
        *removals = (struct lmq_removals){.checked_end = start, .kept = {kept->base_offset, start}};
    return kept->base_offset;
}

void lmq_removals_extend(struct lmq_range *range, int64_t offset, struct lmq_range added)
{
    if (added.first >= added.end)
        return;
    if (range->end > LMQ_MAX(range->first, offset))
        added = (struct lmq_range){LMQ_MIN(LMQ_MAX(range->first, offset), added.first),
                                   LMQ_MAX(range->end, added.end)};
    *range = added;
}

void lmq_removals_catch_up(struct lmq_removals *removals, const struct lmq_log *log, int64_t offset)
{
    const struct lmq_range dropped = {LMQ_MAX(offset, removals->kept.first),
                                      LMQ_MIN(removals->kept.end, lmq_memory_kept_lost_end(log))};
    const struct lmq_range unchecked = {LMQ_MAX(offset, removals->checked_end), lmq_log_start(log)};
    lmq_removals_extend(&removals->missed, offset, dropped);
    lmq_removals_extend(&removals->missed, offset, unchecked);
    removals->kept.first = LMQ_MAX(removals->kept.first, dropped.end);
    removals->checked_end = unchecked.end;
}

enum lmq_next lmq_cursor_look_ahead(const struct lmq_cursor *cursor, struct lmq_range *missed)
{
    const int64_t offset = cursor->offset;
    struct lmq_removals *removals =
        lmq_subscription_removals(cursor->subscription, cursor->partition);
    if (!removals) {
        *missed = (struct lmq_range){offset, lmq_log_start(cursor->log)};
        return LMQ_NEXT_MISSED;
    }
    lmq_removals_catch_up(removals, cursor->log, offset);
    const struct lmq_block *kept =
        offset < removals->kept.end ? lmq_memory_find_kept(cursor->log, offset) : NULL;
    *missed = (struct lmq_range){LMQ_MAX(offset, removals->missed.first), removals->missed.end};
    if (missed->first >= missed->end)
        return kept ? LMQ_NEXT_KEPT : LMQ_NEXT_START;
    if (kept && kept->end_offset <= missed->first)
        return LMQ_NEXT_KEPT;
    /* The cursor is about to pass over the block's first records too. */
    if (kept)
        missed->first = LMQ_MIN(missed->first, LMQ_MAX(offset, kept->base_offset));
    return LMQ_NEXT_MISSED;
}
