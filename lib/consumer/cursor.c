/* The partitions that a consumer holds, and where it is in each. */
#include "consumer/private.h"

#include <stdlib.h>

#define ALL_OFFSETS ((struct lmq_range){0, INT64_MAX})

struct lmq_group_partition *lmq_cursor_partition(const struct lmq_cursor *cursor)
{
    const struct lmq_group_topic *group_topic = cursor->subscription->group_topic;
    return group_topic ? lmq_group_topic_partition(group_topic, cursor->partition) : NULL;
}

struct lmq_group_partition *lmq_cursor_owned_partition(const struct lmq_cursor *cursor)
{
    struct lmq_group_partition *part = lmq_cursor_partition(cursor);
    return part && lmq_group_partition_owner(part) == &cursor->subscription->subscriber &&
                   lmq_group_partition_owner_epoch(part) == cursor->owner_epoch
               ? part
               : NULL;
}

void lmq_cursor_claim(struct lmq_cursor *cursor)
{
    struct lmq_group_partition *part = lmq_cursor_owned_partition(cursor);
    if (lmq_cursor_rests_at(cursor, cursor->resume_offset))
        cursor->aborts_before = lmq_coordinator_aborts(
            lmq_store_coordinator(cursor->subscription->consumer->handle.store));
    if (part)
        lmq_group_partition_keep(part);
}

void lmq_cursor_yield(const struct lmq_cursor *cursor)
{
    struct lmq_group_partition *part = lmq_cursor_owned_partition(cursor);
    if (part && lmq_cursor_rests_at(cursor, cursor->resume_offset))
        lmq_group_partition_yield(part);
}

void lmq_cursor_requeue(struct lmq_cursor *cursor)
{
    struct libmq_consumer *consumer = cursor->subscription->consumer;
    lmq_list_remove(&cursor->watch.link);
    if (!cursor->paused) {
        lmq_list_push(&consumer->ready, &cursor->watch.link);
        consumer->owes_poll = true;
    }
}

struct lmq_cursor *lmq_cursor_next(const struct libmq_consumer *consumer, struct lmq_walk *walk)
{
    for (; walk->topic < consumer->subscriptions.count; walk->topic++, walk->partition = 0) {
        const struct lmq_subscription *subscription =
            lmq_table_item(&consumer->subscriptions, walk->topic);
        while (walk->partition < subscription->partitions)
            if (subscription->cursors[walk->partition++])
                return subscription->cursors[walk->partition - 1];
    }
    return NULL;
}

int64_t lmq_subscription_hold(const struct lmq_subscription *subscription, int32_t partition)
{
    const struct lmq_cursor *cursor =
        partition < subscription->partitions ? subscription->cursors[partition] : NULL;
    if (!lmq_subscription_is_shared(subscription))
        return cursor ? cursor->offset : subscription->assigned ? INT64_MAX : 0;
    const struct lmq_group_partition *part =
        lmq_subscription_shared_partition(subscription, partition);
    if (subscription->consumer->expired)
        return INT64_MAX;
    return !part ? 0
                 : LMQ_MAX(lmq_group_partition_committed(part) != LIBMQ_OFFSET_NONE
                               ? lmq_group_partition_committed(part)
                               : lmq_group_partition_initial(part),
                           0);
}

LMQ_LOCKED static void reclaim(struct lmq_topic *topic, int32_t partition)
{
    const struct libmq_store *store = NULL;
    struct lmq_log *log = lmq_topic_log(topic, partition);
    int64_t passed = INT64_MAX;
    LMQ_LIST_EACH (subscription, lmq_topic_subscriptions(topic), struct lmq_subscription, link) {
        store = subscription->consumer->handle.store;
        const int64_t hold = lmq_subscription_hold(subscription, partition);
        passed = LMQ_MIN(passed, hold);
        /* Nothing more can be released, whatever the others hold. */
        if (passed <= lmq_memory_released(log))
            break;
    }
    /* With no subscriber, records wait for one. */
    if (passed != INT64_MAX && passed > lmq_memory_released(log) &&
        !lmq_store_awaits_topic(store, topic, false))
        lmq_memory_release(log, passed);
    lmq_budget_evict(lmq_log_budget(log));
}

void lmq_topic_reclaim(struct lmq_topic *topic)
{
    for (int32_t i = 0; lmq_topic_subscriptions(topic)->first && i < lmq_topic_partitions(topic);
         i++) {
        lmq_memory_note_passed(lmq_topic_log(topic, i), ALL_OFFSETS);
        reclaim(topic, i);
    }
}

void lmq_cursor_move(struct lmq_cursor *cursor, int64_t offset)
{
    cursor->delivered = cursor->offset = offset;
    lmq_cursor_requeue(cursor);
    if (!lmq_log_memory(cursor->log))
        return;
    lmq_memory_note_passed(cursor->log, (struct lmq_range){cursor->resume_offset, offset});
    cursor->resume_offset = offset;
    if (lmq_cursor_owned_partition(cursor))
        lmq_group_topic_note_polled(cursor->subscription->group_topic, cursor->partition, offset);
    reclaim(cursor->topic, cursor->partition);
}

void lmq_consumer_note_offset(struct libmq_consumer *consumer)
{
    if (consumer->current) {
        consumer->current->offset = consumer->decoder.offset;
        consumer->current->delivered = lmq_decoder_delivered(&consumer->decoder);
    }
}

void lmq_consumer_end_run(struct libmq_consumer *consumer)
{
    struct lmq_cursor *cursor = consumer->current;
    if (!cursor)
        return;
    const int64_t offset = consumer->decoder.offset;
    const int64_t delivered = lmq_decoder_delivered(&consumer->decoder);
    consumer->current = NULL;
    lmq_decoder_start(&consumer->decoder, NULL, 0, 0);
    lmq_cursor_move(cursor, offset);
    cursor->delivered = delivered;
}

LMQ_LOCKED static void on_readable(struct lmq_watch *watch)
{
    struct lmq_cursor *cursor = (struct lmq_cursor *)watch;
    lmq_cursor_requeue(cursor);
    lmq_consumer_wake(cursor->subscription->consumer);
}

void lmq_cursor_drop(struct lmq_subscription *subscription, int32_t partition)
{
    struct libmq_consumer *consumer = subscription->consumer;
    struct lmq_cursor *cursor = subscription->cursors[partition];
    if (!cursor)
        return;
    if (consumer->current == cursor)
        lmq_consumer_end_run(consumer);
    if (consumer->handed == cursor)
        consumer->handed = NULL;
    consumer->has_lost_input |=
        cursor->input_number || !lmq_cursor_rests_at(cursor, cursor->resume_offset);
    lmq_ahead_forget(&consumer->ahead, cursor->log);
    lmq_list_remove(&cursor->watch.link);
    subscription->cursors[partition] = NULL;
    /* The partition's next owner may need less of what is kept. */
    if (lmq_log_memory(cursor->log))
        lmq_memory_note_passed(cursor->log, ALL_OFFSETS);
    if (!cursor->told) {
        free(cursor);
        return;
    }
    lmq_topic_hold(cursor->topic);
    lmq_list_push(&consumer->lost, &cursor->watch.link);
    consumer->has_news = true;
}

LMQ_LOCKED static int64_t initial_offset(struct lmq_subscription *subscription, int32_t partition,
                                         enum lmq_start start)
{
    const struct lmq_log *log = lmq_topic_log(subscription->topic, partition);
    if (start == LMQ_START_END)
        return lmq_log_end(log, subscription->consumer->options.isolation);
    if (start == LMQ_START_ZERO)
        return 0;
    return lmq_log_memory(log) ? lmq_subscription_start_earliest(subscription, partition)
                               : lmq_log_start(log);
}

bool lmq_cursor_add(struct lmq_subscription *subscription, int32_t partition, enum lmq_start start)
{
    struct lmq_cursor *cursor = subscription->cursors[partition];
    if (cursor || !(cursor = malloc(sizeof *cursor)))
        return cursor;
    struct lmq_log *log = lmq_topic_log(subscription->topic, partition);
    *cursor = (struct lmq_cursor){.watch.wake = on_readable,
                                  .subscription = subscription,
                                  .topic = subscription->topic,
                                  .log = log,
                                  .partition = partition};
    const struct lmq_group_partition *part = lmq_cursor_partition(cursor);
    if (part && lmq_group_partition_committed(part) != LIBMQ_OFFSET_NONE)
        cursor->offset = lmq_group_partition_committed(part);
    else
        cursor->offset = part && !subscription->assigned
                             ? lmq_group_partition_initial(part)
                             : initial_offset(subscription, partition, start);
    cursor->owner_epoch = part ? lmq_group_partition_owner_epoch(part) : 0;
    /* A commit that outlived buffered records is moved back only by the next writer. */
    if (lmq_runtime_is_read_only(lmq_log_runtime(log)))
        cursor->offset = LMQ_MIN(cursor->offset, lmq_log_high_watermark(log));
    cursor->delivered = cursor->resume_offset = cursor->offset =
        LMQ_MAX(cursor->offset, lmq_memory_released(log));
    subscription->cursors[partition] = cursor;
    subscription->consumer->has_news = true;
    lmq_cursor_requeue(cursor);
    return true;
}

bool lmq_subscription_make_room(struct lmq_subscription *subscription)
{
    const int32_t partitions = lmq_topic_partitions(subscription->topic);
    if (!lmq_grow(&subscription->cursors, &subscription->cursor_capacity, (size_t)partitions,
                  sizeof(struct lmq_cursor *)) ||
        (subscription->group_topic &&
         !lmq_group_topic_reserve(subscription->group_topic, partitions)))
        return false;
    while (subscription->partitions < partitions)
        subscription->cursors[subscription->partitions++] = NULL;
    return true;
}

LMQ_LOCKED static bool follow_partitions(struct lmq_subscription *subscription,
                                         enum lmq_start start)
{
    struct lmq_group_topic *group_topic = subscription->group_topic;
    /* A partition that the other subscribers have not noticed was added after they began. */
    if (lmq_group_topic_has_several_subscribers(group_topic))
        start = LMQ_START_ZERO;
    for (int32_t i = 0; lmq_group_topic_has_subscriber(group_topic) && i < subscription->partitions;
         i++)
        lmq_group_topic_offer_start(group_topic, i, initial_offset(subscription, i, start),
                                    start == LMQ_START_END);
    lmq_group_topic_assign_new_partitions(group_topic);
    for (int32_t i = 0; i < subscription->partitions; i++) {
        if (subscription->cursors[i] && !lmq_cursor_owned_partition(subscription->cursors[i]))
            lmq_cursor_drop(subscription, i);
        if (lmq_group_partition_owner(lmq_group_topic_partition(group_topic, i)) ==
                &subscription->subscriber &&
            !lmq_cursor_add(subscription, i, start))
            return false;
    }
    return true;
}

bool lmq_subscription_update(struct lmq_subscription *subscription, enum lmq_start start)
{
    if (lmq_topic_is_deleted(subscription->topic)) {
        for (int32_t i = 0; i < subscription->partitions; i++)
            lmq_cursor_drop(subscription, i);
        return subscription->consumer->has_deleted_topic = true;
    }
    if (!lmq_subscription_make_room(subscription))
        return false;
    if (lmq_subscription_is_shared(subscription))
        return follow_partitions(subscription, start);
    for (int32_t i = 0; !subscription->assigned && i < subscription->partitions; i++)
        if (!lmq_cursor_add(subscription, i, start))
            return false;
    return true;
}

void lmq_consumer_yield(struct libmq_consumer *consumer)
{
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        const struct lmq_group_partition *part = lmq_cursor_partition(cursor);
        if (part && lmq_cursor_rests_at(cursor, lmq_group_partition_committed(part)) &&
            !lmq_group_partition_is_committing(part))
            cursor->resume_offset = lmq_group_partition_committed(part);
        lmq_cursor_yield(cursor);
    }
    /* The next poll must claim the current partition again before it goes on with its run. */
    lmq_handle_flag(&consumer->handle);
}
