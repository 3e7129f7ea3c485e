#include "client/consumer.h"

#include <stdlib.h>

static bool is_shared(const struct lmq_subscription *subscription)
{
    return subscription->subscriber.link.list;
}

struct lmq_seat *lmq_cursor_seat(const struct lmq_cursor *cursor)
{
    const struct lmq_share *share = cursor->subscription->share;
    return share ? &share->seats[cursor->log->identity.partition] : NULL;
}

static struct lmq_seat *owned_seat(const struct lmq_cursor *cursor)
{
    struct lmq_seat *seat = lmq_cursor_seat(cursor);
    return seat && seat->owner == &cursor->subscription->subscriber &&
                   seat->tenure == cursor->tenure
               ? seat
               : NULL;
}

void lmq_cursor_claim(const struct lmq_cursor *cursor)
{
    struct lmq_seat *seat = owned_seat(cursor);
    if (seat)
        seat->busy = true;
}

void lmq_cursor_relax(const struct lmq_cursor *cursor)
{
    struct lmq_seat *seat = owned_seat(cursor);
    if (seat && cursor->offset == cursor->resume_offset)
        lmq_seat_yield(seat);
}

void lmq_cursor_requeue(struct lmq_cursor *cursor)
{
    lmq_list_remove(&cursor->watch.link);
    lmq_list_push(&cursor->subscription->consumer->ready, &cursor->watch.link);
}

void lmq_consumer_park(struct libmq_consumer *consumer)
{
    struct lmq_cursor *cursor = consumer->current;
    if (!cursor)
        return;
    cursor->offset = consumer->decoder.offset;
    consumer->current = NULL;
    lmq_decoder_start(&consumer->decoder, NULL, 0, 0);
    lmq_cursor_requeue(cursor);
}

static void on_readable(struct lmq_watch *watch)
{
    struct lmq_cursor *cursor = (struct lmq_cursor *)watch;
    lmq_cursor_requeue(cursor);
    pthread_cond_signal(&cursor->subscription->consumer->handle.cond);
}

static void drop_cursor(struct lmq_subscription *subscription, int32_t partition)
{
    struct lmq_cursor *cursor = subscription->cursors[partition];
    if (!cursor)
        return;
    if (subscription->consumer->current == cursor)
        lmq_consumer_park(subscription->consumer);
    lmq_ahead_forget(&subscription->consumer->ahead, cursor->log);
    lmq_list_remove(&cursor->watch.link);
    free(cursor);
    subscription->cursors[partition] = NULL;
}

/* `initial` is where to start if the group has not committed. */
static bool add_cursor(struct lmq_subscription *subscription, int32_t partition, int64_t initial)
{
    struct lmq_cursor *cursor = malloc(sizeof *cursor);
    if (!cursor)
        return false;
    struct lmq_log *log = subscription->topic->logs[partition];
    *cursor =
        (struct lmq_cursor){.watch.wake = on_readable, .subscription = subscription, .log = log};
    const struct lmq_seat *seat = lmq_cursor_seat(cursor);
    cursor->offset = seat && seat->committed != LIBMQ_OFFSET_NONE ? seat->committed : initial;
    cursor->tenure = seat ? seat->tenure : 0;
    /* A commit that outlived buffered records is moved back only by the next writer. */
    if (log->engine->read_only)
        cursor->offset = LMQ_MIN(cursor->offset, log->visible.offset);
    cursor->resume_offset = cursor->offset;
    subscription->cursors[partition] = cursor;
    lmq_cursor_requeue(cursor);
    return true;
}

static int64_t initial_offset(const struct lmq_subscription *subscription, int32_t partition,
                              bool at_end)
{
    const struct lmq_log *log = subscription->topic->logs[partition];
    return at_end ? log->visible.offset : log->start;
}

static bool make_room(struct lmq_subscription *subscription)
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

static bool follow_seats(struct lmq_subscription *subscription, bool at_end)
{
    struct lmq_share *share = subscription->share;
    bool has_new_seats = false;
    /* A partition that the group's other subscribers have yet to notice came after they began. */
    at_end = at_end && share->subscribers.first == share->subscribers.last;
    for (int32_t i = 0; i < subscription->partitions; i++) {
        has_new_seats |= !share->seats[i].target;
        if (share->seats[i].initial == LIBMQ_OFFSET_NONE)
            share->seats[i].initial = initial_offset(subscription, i, at_end);
    }
    if (has_new_seats)
        lmq_share_balance(share);
    for (int32_t i = 0; i < subscription->partitions; i++) {
        if (subscription->cursors[i] && !owned_seat(subscription->cursors[i]))
            drop_cursor(subscription, i);
        if (share->seats[i].owner == &subscription->subscriber && !subscription->cursors[i] &&
            !add_cursor(subscription, i, share->seats[i].initial))
            return false;
    }
    return true;
}

/* Makes the cursors match what is held. `at_end` applies to partitions that are new to it. */
static bool update(struct lmq_subscription *subscription, bool at_end)
{
    if (subscription->topic->deleted) {
        for (int32_t i = 0; i < subscription->partitions; i++)
            drop_cursor(subscription, i);
        return subscription->consumer->has_deleted_topic = true;
    }
    if (!make_room(subscription))
        return false;
    if (is_shared(subscription))
        return follow_seats(subscription, at_end);
    for (int32_t i = 0; !subscription->assigned && i < subscription->partitions; i++)
        if (!subscription->cursors[i] &&
            !add_cursor(subscription, i, initial_offset(subscription, i, at_end)))
            return false;
    return true;
}

int lmq_consumer_refresh(struct libmq_consumer *consumer, struct libmq_error *err)
{
    while (consumer->reassigned || consumer->handle.topics_changed) {
        consumer->reassigned = consumer->handle.topics_changed = false;
        for (size_t i = 0; i < consumer->subscriptions.count; i++)
            if (!update(consumer->subscriptions.rows[i].item, false)) {
                consumer->member.changed(&consumer->member);
                return lmq_fail_memory(err);
            }
    }
    return 0;
}

int lmq_consumer_enter(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = consumer ? lmq_enter(consumer->handle.store, err) : lmq_fail_null(err, "consumer");
    if (rc != 0)
        return rc;
    if (consumer->current)
        consumer->current->offset = consumer->decoder.offset;
    rc = lmq_consumer_refresh(consumer, err);
    return rc == 0 ? 0 : lmq_leave(consumer->handle.store, rc);
}

int lmq_consumer_follow(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (!consumer->handle.store->engine.read_only)
        return 0;
    int rc = 0;
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        for (int32_t k = 0; rc == 0 && k < subscription->partitions; k++)
            if (subscription->cursors[k])
                rc = lmq_follow_log(subscription->cursors[k]->log, err);
    }
    if (rc == 0)
        rc = lmq_follow_topics(consumer->handle.store, err);
    return rc != 0 ? rc : lmq_consumer_refresh(consumer, err);
}

void lmq_subscription_drop(struct lmq_subscription *subscription)
{
    struct lmq_table *table = &subscription->consumer->subscriptions;
    for (int32_t i = 0; i < subscription->partitions; i++)
        drop_cursor(subscription, i);
    if (is_shared(subscription))
        lmq_share_leave(subscription->share, &subscription->subscriber);
    if (subscription->share) {
        subscription->share->users--;
        lmq_share_release(subscription->share);
    }
    lmq_table_remove(table, subscription->topic->entry.name);
    lmq_topic_drop(subscription->topic);
    free(subscription->cursors);
    free(subscription);
}

static struct lmq_subscription *new_subscription(struct libmq_consumer *consumer,
                                                 struct lmq_topic *topic, bool assigned)
{
    struct lmq_group *group = consumer->member.group;
    struct lmq_subscription *subscription = malloc(sizeof *subscription);
    if (!subscription ||
        !lmq_table_add(&consumer->subscriptions, topic->entry.name, subscription)) {
        free(subscription);
        return NULL;
    }
    *subscription = (struct lmq_subscription){
        .consumer = consumer,
        .topic = topic,
        .share = group ? lmq_share_get(group, &topic->entry.id) : NULL,
        .subscriber.member = &consumer->member,
        .assigned = assigned,
    };
    topic->references++;
    if (subscription->share)
        subscription->share->users++;
    if ((group && !subscription->share) || !make_room(subscription)) {
        lmq_subscription_drop(subscription);
        return NULL;
    }
    if (group && !assigned)
        lmq_share_join(subscription->share, &subscription->subscriber);
    return subscription;
}

static bool assign_partitions(struct lmq_subscription *subscription, int32_t partition)
{
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    const bool at_end = subscription->consumer->start_at_end;
    for (int32_t i = all ? 0 : partition; i < (all ? subscription->partitions : partition + 1); i++)
        if (!subscription->cursors[i] &&
            !add_cursor(subscription, i, initial_offset(subscription, i, at_end)))
            return false;
    return true;
}

static int take_topic(struct libmq_consumer *consumer, struct lmq_topic *topic, bool assigned,
                      int32_t partition, struct libmq_error *err)
{
    struct lmq_subscription *subscription =
        lmq_table_find(&consumer->subscriptions, topic->entry.name);
    if (subscription && subscription->topic != topic) {
        lmq_subscription_drop(subscription);
        subscription = NULL;
    }
    if (subscription && subscription->assigned != assigned)
        return lmq_fail(err, LIBMQ_EINVAL, "topic \"%s\" is already %s; unsubscribe from it first",
                        topic->entry.name, assigned ? "subscribed to" : "assigned");
    const bool is_new = !subscription;
    if (is_new && !(subscription = new_subscription(consumer, topic, assigned)))
        return lmq_fail_memory(err);
    if (update(subscription, is_new && consumer->start_at_end) &&
        (!assigned || assign_partitions(subscription, partition)))
        return 0;
    if (is_new)
        lmq_subscription_drop(subscription);
    return lmq_fail_memory(err);
}

static int add_topic(struct libmq_consumer *consumer, const char *name, bool assigned,
                     int32_t partition, struct libmq_error *err)
{
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    struct libmq_store *store = consumer->handle.store;
    struct lmq_topic *topic;
    if ((consumer->member.group && (rc = lmq_follow_offsets(store, err)) != 0) ||
        (rc = lmq_store_topic(store, name, &topic, err)) != 0)
        return lmq_leave(store, rc);

    if (partition != LIBMQ_ALL_PARTITIONS &&
        (rc = lmq_topic_check_partition(topic, partition, err)) == 0)
        rc = lmq_follow_log(topic->logs[partition], err);
    for (int32_t i = 0; partition == LIBMQ_ALL_PARTITIONS && rc == 0 && i < topic->entry.partitions;
         i++)
        rc = lmq_follow_log(topic->logs[i], err);
    if ((rc = lmq_store_confirm(store, topic, rc, err)) == 0)
        rc = take_topic(consumer, topic, assigned, partition, err);
    lmq_topic_drop(topic);
    return lmq_leave(store, rc);
}

int libmq_subscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err)
{
    return add_topic(consumer, topic, false, LIBMQ_ALL_PARTITIONS, err);
}

int libmq_assign(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                 struct libmq_error *err)
{
    return add_topic(consumer, topic, true, partition, err);
}

int lmq_subscription_find(const struct libmq_consumer *consumer, const char *topic,
                          struct lmq_subscription **subscription, struct libmq_error *err)
{
    if (!topic)
        return lmq_fail_null(err, "topic");
    if ((*subscription = lmq_table_find(&consumer->subscriptions, topic)))
        return 0;
    return lmq_fail(err, LIBMQ_ENOTOWNER,
                    "the consumer does not read topic %s; subscribe or assign first",
                    lmq_quote(topic).text);
}

int libmq_unsubscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err)
{
    struct lmq_subscription *subscription;
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_subscription_find(consumer, topic, &subscription, err)) == 0)
        lmq_subscription_drop(subscription);
    return lmq_leave(consumer->handle.store, rc);
}
