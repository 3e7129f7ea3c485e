#include "client/pledge.h"

#include <stdlib.h>

struct lmq_seat *lmq_cursor_seat(const struct lmq_cursor *cursor)
{
    const struct lmq_share *share = cursor->subscription->share;
    return share ? &share->seats[cursor->log->identity.partition] : NULL;
}

struct lmq_seat *lmq_cursor_owned_seat(const struct lmq_cursor *cursor)
{
    struct lmq_seat *seat = lmq_cursor_seat(cursor);
    return seat && seat->owner == &cursor->subscription->subscriber &&
                   seat->tenure == cursor->tenure
               ? seat
               : NULL;
}

void lmq_cursor_claim(struct lmq_cursor *cursor)
{
    struct lmq_seat *seat = lmq_cursor_owned_seat(cursor);
    if (lmq_cursor_rests_at(cursor, cursor->resume_offset))
        cursor->aborts_before = cursor->subscription->consumer->handle.store->aborts;
    if (seat)
        seat->busy = true;
}

void lmq_cursor_relax(const struct lmq_cursor *cursor)
{
    struct lmq_seat *seat = lmq_cursor_owned_seat(cursor);
    if (seat && lmq_cursor_rests_at(cursor, cursor->resume_offset))
        lmq_seat_yield(seat);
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
            consumer->subscriptions.rows[walk->topic].item;
        while (walk->partition < subscription->partitions)
            if (subscription->cursors[walk->partition++])
                return subscription->cursors[walk->partition - 1];
    }
    return NULL;
}

/* The first offset that a subscription has yet to pass; INT64_MAX if it does not read there. */
static int64_t hold_of(const struct lmq_subscription *subscription, int32_t partition)
{
    const struct lmq_cursor *cursor =
        partition < subscription->partitions ? subscription->cursors[partition] : NULL;
    if (!lmq_subscription_is_shared(subscription))
        return cursor ? cursor->offset : subscription->assigned ? INT64_MAX : 0;
    const struct lmq_share *share = subscription->share;
    const struct lmq_seat *seat =
        (size_t)partition < share->seat_count ? &share->seats[partition] : NULL;
    if (subscription->consumer->expired)
        return INT64_MAX;
    return !seat
               ? 0
               : LMQ_MAX(seat->committed != LIBMQ_OFFSET_NONE ? seat->committed : seat->initial, 0);
}

static void reclaim(const struct lmq_topic *topic, int32_t partition)
{
    int64_t passed = INT64_MAX;
    LMQ_LIST_EACH (subscription, &topic->subscriptions, struct lmq_subscription, link) {
        const int64_t hold = hold_of(subscription, partition);
        passed = LMQ_MIN(passed, hold);
    }
    struct lmq_log *log = topic->logs[partition];
    /* With no subscriber, records wait for one. */
    if (passed != INT64_MAX &&
        !lmq_topic_awaits_subscriber(LMQ_OWNER(log->engine, struct libmq_store, engine), topic))
        lmq_memory_release(log, passed);
}

void lmq_topic_reclaim(const struct lmq_topic *topic)
{
    for (int32_t i = 0; topic->subscriptions.first && i < topic->entry.partitions; i++)
        reclaim(topic, i);
}

void lmq_cursor_move(struct lmq_cursor *cursor, int64_t offset)
{
    cursor->delivered = cursor->offset = offset;
    lmq_cursor_requeue(cursor);
    if (!cursor->log->memory)
        return;
    struct lmq_seat *seat = lmq_cursor_owned_seat(cursor);
    cursor->resume_offset = offset;
    if (seat && !cursor->subscription->share->forgotten)
        seat->committed = offset;
    reclaim(cursor->topic, cursor->log->identity.partition);
}

void lmq_consumer_note_offset(struct libmq_consumer *consumer)
{
    if (consumer->current) {
        consumer->current->offset = consumer->decoder.offset;
        consumer->current->delivered = lmq_decoder_delivered(&consumer->decoder);
    }
}

void lmq_consumer_park(struct libmq_consumer *consumer)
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

static void on_readable(struct lmq_watch *watch)
{
    struct lmq_cursor *cursor = (struct lmq_cursor *)watch;
    lmq_cursor_requeue(cursor);
    lmq_consumer_nudge(cursor->subscription->consumer);
}

void lmq_cursor_drop(struct lmq_subscription *subscription, int32_t partition)
{
    struct libmq_consumer *consumer = subscription->consumer;
    struct lmq_cursor *cursor = subscription->cursors[partition];
    if (!cursor)
        return;
    if (consumer->current == cursor)
        lmq_consumer_park(consumer);
    if (consumer->handed == cursor)
        consumer->handed = NULL;
    consumer->has_lost_input |=
        cursor->pledged || !lmq_cursor_rests_at(cursor, cursor->resume_offset);
    lmq_ahead_forget(&consumer->ahead, cursor->log);
    lmq_list_remove(&cursor->watch.link);
    subscription->cursors[partition] = NULL;
    if (!cursor->told) {
        free(cursor);
        return;
    }
    cursor->topic->references++;
    lmq_list_push(&consumer->lost, &cursor->watch.link);
    consumer->has_news = true;
}

static int64_t initial_offset(const struct lmq_subscription *subscription, int32_t partition,
                              enum lmq_start start)
{
    const struct lmq_log *log = subscription->topic->logs[partition];
    if (start == LMQ_START_END)
        return lmq_log_end(log, subscription->consumer->options.isolation);
    return start == LMQ_START_ZERO ? 0 : log->start;
}

bool lmq_cursor_add(struct lmq_subscription *subscription, int32_t partition, enum lmq_start start)
{
    struct lmq_cursor *cursor = subscription->cursors[partition];
    if (cursor || !(cursor = malloc(sizeof *cursor)))
        return cursor;
    struct lmq_log *log = subscription->topic->logs[partition];
    *cursor = (struct lmq_cursor){.watch.wake = on_readable,
                                  .subscription = subscription,
                                  .topic = subscription->topic,
                                  .log = log};
    const struct lmq_seat *seat = lmq_cursor_seat(cursor);
    if (seat && seat->committed != LIBMQ_OFFSET_NONE)
        cursor->offset = seat->committed;
    else
        cursor->offset = seat && !subscription->assigned
                             ? seat->initial
                             : initial_offset(subscription, partition, start);
    cursor->tenure = seat ? seat->tenure : 0;
    /* A commit that outlived buffered records is moved back only by the next writer. */
    if (log->engine->read_only)
        cursor->offset = LMQ_MIN(cursor->offset, log->visible.offset);
    cursor->delivered = cursor->resume_offset = cursor->offset =
        LMQ_MAX(cursor->offset, log->released);
    subscription->cursors[partition] = cursor;
    subscription->consumer->has_news = true;
    lmq_cursor_requeue(cursor);
    return true;
}

bool lmq_subscription_make_room(struct lmq_subscription *subscription)
{
    const int32_t partitions = subscription->topic->entry.partitions;
    if (!lmq_grow(&subscription->cursors, &subscription->cursor_capacity, (size_t)partitions,
                  sizeof(struct lmq_cursor *)) ||
        (subscription->share && !lmq_share_reserve(subscription->share, partitions)))
        return false;
    while (subscription->partitions < partitions)
        subscription->cursors[subscription->partitions++] = NULL;
    return true;
}

static bool follow_seats(struct lmq_subscription *subscription, enum lmq_start start)
{
    struct lmq_share *share = subscription->share;
    /* A partition that the group's other subscribers have yet to notice came after they began. */
    if (share->subscribers.first != share->subscribers.last)
        start = LMQ_START_ZERO;
    for (int32_t i = 0; share->subscribers.first && i < subscription->partitions; i++)
        if (share->seats[i].initial == LIBMQ_OFFSET_NONE)
            share->seats[i].initial = initial_offset(subscription, i, start);
    share->group->has_unstored_starts |= start == LMQ_START_END;
    if (share->seat_count > share->balanced_count)
        lmq_share_balance(share);
    for (int32_t i = 0; i < subscription->partitions; i++) {
        if (subscription->cursors[i] && !lmq_cursor_owned_seat(subscription->cursors[i]))
            lmq_cursor_drop(subscription, i);
        if (share->seats[i].owner == &subscription->subscriber &&
            !lmq_cursor_add(subscription, i, start))
            return false;
    }
    return true;
}

bool lmq_subscription_update(struct lmq_subscription *subscription, enum lmq_start start)
{
    if (subscription->topic->deleted) {
        for (int32_t i = 0; i < subscription->partitions; i++)
            lmq_cursor_drop(subscription, i);
        return subscription->consumer->has_deleted_topic = true;
    }
    if (!lmq_subscription_make_room(subscription))
        return false;
    if (lmq_subscription_is_shared(subscription))
        return follow_seats(subscription, start);
    for (int32_t i = 0; !subscription->assigned && i < subscription->partitions; i++)
        if (!lmq_cursor_add(subscription, i, start))
            return false;
    return true;
}

int lmq_consumer_refresh(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (consumer->verdict_due)
        lmq_consumer_follow_verdict(consumer);
    while (consumer->reassigned || consumer->handle.topics_changed) {
        const bool topics_changed = consumer->handle.topics_changed;
        consumer->reassigned = consumer->handle.topics_changed = false;
        consumer->has_news = true;
        bool has_room = true;
        for (size_t i = 0; has_room && i < consumer->subscriptions.count; i++)
            has_room =
                lmq_subscription_update(consumer->subscriptions.rows[i].item, LMQ_START_ZERO);
        if (!has_room || (topics_changed && !lmq_consumer_match(consumer, LMQ_START_ZERO))) {
            consumer->handle.topics_changed = true;
            lmq_handle_alert(&consumer->handle);
            return lmq_fail_memory(err);
        }
    }
    return 0;
}
