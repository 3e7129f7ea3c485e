/* The topics that a consumer reads. */
#include "consumer/private.h"

#include <stdlib.h>

void lmq_subscription_drop(struct lmq_subscription *subscription)
{
    struct lmq_table *table = &subscription->consumer->subscriptions;
    for (int32_t i = 0; i < subscription->partitions; i++)
        lmq_cursor_drop(subscription, i);
    if (subscription->subscriber.link.list)
        lmq_group_topic_leave(subscription->group_topic, &subscription->subscriber);

    lmq_list_remove(&subscription->link);
    lmq_topic_reclaim(subscription->topic);
    if (subscription->group_topic)
        lmq_group_topic_close(subscription->group_topic, !subscription->assigned);
    lmq_table_remove(table, lmq_topic_name(subscription->topic));
    lmq_topic_drop(subscription->topic);
    free(subscription->cursors);
    free(subscription->removals);
    free(subscription);
}

struct lmq_subscription *lmq_subscription_new(struct libmq_consumer *consumer,
                                              struct lmq_topic *topic, bool assigned)
{
    struct lmq_group *group = consumer->member.group;
    struct lmq_subscription *subscription = malloc(sizeof *subscription);
    if (!subscription ||
        !lmq_table_add(&consumer->subscriptions, lmq_topic_name(topic), subscription)) {
        free(subscription);
        return NULL;
    }
    *subscription = (struct lmq_subscription){
        .consumer = consumer,
        .topic = topic,
        .group_topic = group ? lmq_group_topic_open(group, topic, !assigned) : NULL,
        .subscriber.member = &consumer->member,
        .assigned = assigned,
    };
    lmq_topic_hold(topic);
    if ((group && !subscription->group_topic) || !lmq_subscription_make_room(subscription)) {
        lmq_subscription_drop(subscription);
        return NULL;
    }
    if (lmq_entry_is_in_memory(lmq_topic_entry(topic))) {
        lmq_list_push(lmq_topic_subscriptions(topic), &subscription->link);
        if (lmq_consumer_allows_eviction(consumer))
            lmq_topic_enable_eviction(topic);
    }
    if (group && !assigned && !consumer->expired)
        lmq_group_topic_join(subscription->group_topic, &subscription->subscriber);
    if (group)
        lmq_store_enrol(consumer->handle.store, topic);
    return subscription;
}

struct lmq_subscription *lmq_subscription_current(const struct libmq_consumer *consumer,
                                                  const struct lmq_topic *topic)
{
    struct lmq_subscription *subscription =
        lmq_table_find(&consumer->subscriptions, lmq_topic_name(topic));
    if (!subscription || subscription->topic == topic)
        return subscription;
    lmq_subscription_drop(subscription);
    return NULL;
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

bool lmq_consumer_match_topic(struct libmq_consumer *consumer, struct lmq_topic *topic,
                              enum lmq_start start)
{
    const struct lmq_subscription *known =
        lmq_table_find(&consumer->subscriptions, lmq_topic_name(topic));
    if ((known && known->topic == topic) || !lmq_consumer_matches(consumer, topic))
        return true;
    lmq_subscription_current(consumer, topic);
    struct lmq_subscription *subscription = lmq_subscription_new(consumer, topic, false);
    if (subscription)
        subscription->by_pattern = true;
    if (!subscription || !lmq_subscription_update(subscription, start))
        return false;
    if (lmq_consumer_allows_eviction(consumer))
        lmq_topic_reclaim(topic);
    return true;
}

bool lmq_consumer_match(struct libmq_consumer *consumer, enum lmq_start start)
{
    const struct lmq_table *topics =
        lmq_catalogue_topics(lmq_store_catalogue(consumer->handle.store));
    for (size_t i = 0; consumer->has_pattern && i < topics->count; i++)
        if (!lmq_consumer_match_topic(consumer, lmq_table_item(topics, i), start))
            return false;
    return true;
}

/* A subscription to a deleted topic of the same name can be dropped here, unless a poll that takes
 * no lock may be reading from it, or the host has yet to hear of the deletion. */
static bool can_replace(const struct lmq_subscription *known, const struct lmq_topic *topic)
{
    const struct lmq_cursor *current = known->consumer->current;
    return known->topic != topic && known->by_pattern &&
           !(current && current->subscription == known);
}

void lmq_consumer_match_in_memory(struct libmq_consumer *consumer)
{
    const struct lmq_table *topics =
        lmq_catalogue_topics(lmq_store_catalogue(consumer->handle.store));
    for (size_t i = 0; i < topics->count; i++) {
        struct lmq_topic *topic = lmq_table_item(topics, i);
        struct lmq_subscription *known =
            lmq_table_find(&consumer->subscriptions, lmq_topic_name(topic));
        if (!lmq_entry_is_in_memory(lmq_topic_entry(topic)) ||
            (known && !can_replace(known, topic)) || !lmq_consumer_matches(consumer, topic))
            continue;
        if (known)
            lmq_subscription_drop(known);
        /* Without memory now, the consumer's next call tries again. */
        struct lmq_subscription *subscription = lmq_subscription_new(consumer, topic, false);
        if (subscription)
            subscription->by_pattern = true;
        lmq_topic_reclaim(topic);
    }
}

void lmq_topics_reclaim(const struct libmq_store *store)
{
    const struct lmq_table *topics = lmq_catalogue_topics(lmq_store_catalogue(store));
    for (size_t i = 0; !lmq_runtime_is_closing(lmq_store_runtime(store)) && i < topics->count;
         i++) {
        struct lmq_topic *topic = lmq_table_item(topics, i);
        for (int32_t k = 0; lmq_topic_exists(topic) && k < lmq_topic_partitions(topic); k++)
            lmq_cleaner_note_commit(lmq_topic_log(topic, k));
        lmq_topic_reclaim(topic);
    }
}

void lmq_consumer_drop_pattern(struct libmq_consumer *consumer)
{
    if (!consumer->has_pattern)
        return;
    consumer->has_pattern = false;
    regfree(&consumer->pattern);
    lmq_handle_set_pattern(&consumer->handle, false);
    if (consumer->handle.topics_changed)
        lmq_topics_reclaim(consumer->handle.store);
}
