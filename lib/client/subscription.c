#include "client/consumer.h"

#include <stdlib.h>

#define MAX_PATTERN 1024

int lmq_consumer_follow(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = 0;
    struct lmq_walk walk = {0};
    for (const struct lmq_cursor *cursor; rc == 0 && (cursor = lmq_cursor_next(consumer, &walk));)
        rc = lmq_follow_log(cursor->log, err);
    if (rc == 0)
        rc = lmq_follow_topics(consumer->handle.store, err);
    return rc != 0 ? rc : lmq_consumer_refresh(consumer, err);
}

void lmq_subscription_drop(struct lmq_subscription *subscription)
{
    struct lmq_table *table = &subscription->consumer->subscriptions;
    for (int32_t i = 0; i < subscription->partitions; i++)
        lmq_cursor_drop(subscription, i);
    if (subscription->subscriber.link.list)
        lmq_share_leave(subscription->share, &subscription->subscriber);
    if (lmq_subscription_is_shared(subscription))
        lmq_share_drop_sharer(subscription->share);
    lmq_list_remove(&subscription->link);
    lmq_topic_reclaim(subscription->topic);
    if (subscription->share) {
        subscription->share->readers--;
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
    if (subscription->share) {
        subscription->share->users++;
        subscription->share->readers++;
        subscription->share->sharers += !assigned;
        subscription->share->transient = lmq_entry_is_in_memory(&topic->entry);
    }
    if ((group && !subscription->share) || !lmq_subscription_make_room(subscription)) {
        lmq_subscription_drop(subscription);
        return NULL;
    }
    if (lmq_entry_is_in_memory(&topic->entry))
        lmq_list_push(&topic->subscriptions, &subscription->link);
    if (group && !assigned && !consumer->expired)
        lmq_share_join(subscription->share, &subscription->subscriber);
    if (group)
        lmq_upkeep_enrol(consumer->handle.store, topic);
    return subscription;
}

/* A group that has committed has been here before. What has no commit came while it was stopped,
 * and must not be skipped. `share` narrows that to one topic, unless it is NULL. */
static enum lmq_start first_start(const struct libmq_consumer *consumer,
                                  const struct lmq_share *share)
{
    const struct lmq_group *group = consumer->member.group;
    const bool has_committed =
        share ? lmq_share_has_commit(share) : group && lmq_group_has_commit(group);
    return consumer->options.start_at_end && !has_committed ? LMQ_START_END : LMQ_START_EARLIEST;
}

static bool assign_partitions(struct lmq_subscription *subscription, int32_t partition)
{
    const enum lmq_start start = first_start(subscription->consumer, subscription->share);
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    for (int32_t i = all ? 0 : partition; i < (all ? subscription->partitions : partition + 1); i++)
        if (!lmq_cursor_add(subscription, i, start))
            return false;
    return true;
}

/* One with this topic's name, unless that was an earlier topic's. */
static struct lmq_subscription *current_subscription(const struct libmq_consumer *consumer,
                                                     const struct lmq_topic *topic)
{
    struct lmq_subscription *subscription =
        lmq_table_find(&consumer->subscriptions, topic->entry.name);
    if (!subscription || subscription->topic == topic)
        return subscription;
    lmq_subscription_drop(subscription);
    return NULL;
}

static int take_topic(struct libmq_consumer *consumer, struct lmq_topic *topic, bool assigned,
                      int32_t partition, struct libmq_error *err)
{
    if (lmq_check_in_reach(topic->logs[0], err) != 0)
        return LIBMQ_EREADONLY;
    struct lmq_subscription *subscription = current_subscription(consumer, topic);
    if (subscription && subscription->assigned != assigned)
        return lmq_fail(err, LIBMQ_EINVAL, "topic \"%s\" is already %s; unsubscribe from it first",
                        topic->entry.name, assigned ? "subscribed to" : "assigned");
    const bool is_new = !subscription;
    if (is_new && !(subscription = new_subscription(consumer, topic, assigned)))
        return lmq_fail_memory(err);
    subscription->by_pattern = false;
    if (lmq_subscription_update(subscription, is_new ? first_start(consumer, subscription->share)
                                                     : LMQ_START_ZERO) &&
        (!assigned || assign_partitions(subscription, partition)))
        return 0;
    if (is_new)
        lmq_subscription_drop(subscription);
    return lmq_fail_memory(err);
}

static int follow_topic(const struct lmq_topic *topic, struct libmq_error *err)
{
    int rc = 0;
    for (int32_t i = 0; rc == 0 && i < topic->entry.partitions; i++)
        rc = lmq_follow_log(topic->logs[i], err);
    return rc;
}

/* It would start from a commit that is about to be replaced, and repeat that input. */
static int check_not_pledged(const struct libmq_consumer *consumer, const struct lmq_topic *topic,
                             int32_t partition, struct libmq_error *err)
{
    const struct lmq_group *group = consumer->member.group;
    const struct lmq_share *share =
        group ? lmq_table_find(&group->shares, topic->id_text.text) : NULL;
    for (size_t i = 0; share && i < share->seat_count; i++)
        if (share->seats[i].pledged &&
            (partition == LIBMQ_ALL_PARTITIONS || (size_t)partition == i))
            return lmq_fail(err, LIBMQ_EBUSY,
                            "%s: a transaction is to commit the group's offset; resolve that first",
                            topic->logs[i]->directory);
    return 0;
}

static int add_topic(struct libmq_consumer *consumer, const char *name, bool assigned,
                     int32_t partition, struct libmq_error *err)
{
    int rc = lmq_consumer_enter_alone(consumer, err);
    if (rc != 0)
        return rc;
    struct libmq_store *store = consumer->handle.store;
    struct lmq_topic *topic;
    if ((consumer->member.group && (rc = lmq_follow_journal(store, err)) != 0) ||
        (rc = lmq_store_topic(store, name, &topic, err)) != 0)
        return lmq_consumer_leave(consumer, rc);

    if (partition == LIBMQ_ALL_PARTITIONS)
        rc = follow_topic(topic, err);
    else if ((rc = lmq_topic_check_partition(topic, partition, err)) == 0)
        rc = lmq_follow_log(topic->logs[partition], err);
    if ((rc = lmq_store_confirm(store, topic, rc, err)) == 0 && assigned)
        rc = check_not_pledged(consumer, topic, partition, err);
    if (rc == 0) {
        lmq_consumer_rejoin(consumer);
        rc = take_topic(consumer, topic, assigned, partition, err);
    }
    if (rc == 0)
        lmq_topic_reclaim(topic);
    lmq_topic_drop(topic);
    lmq_handle_flag(&consumer->handle);
    return lmq_consumer_leave(consumer, rc != 0 ? rc : lmq_consumer_assign(consumer, err));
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

/* The longest match is taken, so it is the whole name if that can match at all. */
static bool matches(const struct libmq_consumer *consumer, const struct lmq_topic *topic)
{
    const char *name = topic->entry.name;
    regmatch_t match;
    return consumer->has_pattern && lmq_topic_exists(topic) &&
           regexec(&consumer->pattern, name, 1, &match, 0) == 0 && match.rm_so == 0 &&
           name[match.rm_eo] == '\0' &&
           !(lmq_entry_is_in_memory(&topic->entry) && consumer->handle.store->engine.read_only);
}

bool lmq_consumer_match(struct libmq_consumer *consumer, enum lmq_start start)
{
    const struct lmq_table *topics = &consumer->handle.store->catalogue.by_name;
    for (size_t i = 0; consumer->has_pattern && i < topics->count; i++) {
        struct lmq_topic *topic = topics->rows[i].item;
        const struct lmq_subscription *known =
            lmq_table_find(&consumer->subscriptions, topic->entry.name);
        if ((known && known->topic == topic) || !matches(consumer, topic))
            continue;
        current_subscription(consumer, topic);
        struct lmq_subscription *subscription = new_subscription(consumer, topic, false);
        if (subscription)
            subscription->by_pattern = true;
        if (!subscription || !lmq_subscription_update(subscription, start))
            return false;
    }
    return true;
}

/* A group's members count as one, and a member that has stalled holds nothing back. */
static bool is_yet_to_subscribe(const struct libmq_consumer *consumer,
                                const struct lmq_topic *topic)
{
    if (!consumer->handle.topics_changed || consumer->expired)
        return false;
    const struct lmq_group *group = consumer->member.group;
    const struct lmq_share *share =
        group ? lmq_table_find(&group->shares, topic->id_text.text) : NULL;
    const struct lmq_subscription *known =
        lmq_table_find(&consumer->subscriptions, topic->entry.name);
    return !(share && share->subscribers.first) && !(known && known->topic == topic) &&
           matches(consumer, topic);
}

static bool awaits(const struct libmq_store *store, const struct lmq_topic *topic, bool groups_only)
{
    LMQ_LIST_EACH (consumer, &store->pattern_consumers, struct libmq_consumer, pattern_link)
        if ((consumer->member.group || !groups_only) && is_yet_to_subscribe(consumer, topic))
            return true;
    return false;
}

bool lmq_topic_awaits_subscriber(const struct libmq_store *store, const struct lmq_topic *topic)
{
    return awaits(store, topic, false);
}

bool lmq_topic_awaits_group(const struct libmq_store *store, const struct lmq_topic *topic)
{
    return awaits(store, topic, true);
}

void lmq_topics_reclaim(const struct libmq_store *store)
{
    const struct lmq_table *topics = &store->catalogue.by_name;
    for (size_t i = 0; !store->engine.closing && i < topics->count; i++) {
        const struct lmq_topic *topic = topics->rows[i].item;
        for (int32_t k = 0; lmq_topic_exists(topic) && k < topic->entry.partitions; k++)
            lmq_cleaner_note_commit(topic->logs[k]);
        lmq_topic_reclaim(topic);
    }
}

void lmq_consumer_drop_pattern(struct libmq_consumer *consumer)
{
    if (!consumer->has_pattern)
        return;
    consumer->has_pattern = false;
    regfree(&consumer->pattern);
    lmq_list_remove(&consumer->pattern_link);
    if (consumer->handle.topics_changed)
        lmq_topics_reclaim(consumer->handle.store);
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

/* Drops the subscriptions that are marked, once the host has had its say on their partitions. */
static int drop_unwanted(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        cursor->leaving |= cursor->subscription->unwanted;
    const int rc = lmq_consumer_revoke(consumer, err);
    for (size_t i = consumer->subscriptions.count; i-- > 0;) {
        struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        if (subscription->unwanted)
            lmq_subscription_drop(subscription);
    }
    return rc;
}

int libmq_unsubscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err)
{
    struct lmq_subscription *subscription;
    int rc = lmq_consumer_enter_alone(consumer, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_subscription_find(consumer, topic, &subscription, err)) != 0)
        return lmq_consumer_leave(consumer, rc);
    if (matches(consumer, subscription->topic))
        return lmq_consumer_leave(
            consumer,
            lmq_fail(err, LIBMQ_EINVAL,
                     "the consumer's pattern matches topic \"%s\"; change the pattern", topic));
    subscription->unwanted = true;
    return lmq_consumer_leave(consumer, drop_unwanted(consumer, err));
}

static int compile(regex_t *compiled, const char *pattern, struct libmq_error *err)
{
    if (strnlen(pattern, MAX_PATTERN + 1) > MAX_PATTERN)
        return lmq_fail(err, LIBMQ_ETOOBIG, "a pattern has at most %d bytes", MAX_PATTERN);
    const int result = regcomp(compiled, pattern, REG_EXTENDED);
    if (result == 0)
        return 0;
    char cause[128];
    regerror(result, compiled, cause, sizeof cause);
    return lmq_fail(err, LIBMQ_EINVAL, "%s is not a valid regular expression: %s",
                    lmq_quote(pattern).text, cause);
}

/* So that a start at the end is at the end as it is now. */
static int follow_matches(const struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct libmq_store *store = consumer->handle.store;
    const struct lmq_table *topics = &store->catalogue.by_name;
    int rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        struct lmq_topic *topic = topics->rows[i].item;
        topic->references++;
        rc = matches(consumer, topic) ? follow_topic(topic, err) : 0;
        lmq_topic_drop(topic);
    }
    return rc;
}

int libmq_subscribe_pattern(struct libmq_consumer *consumer, const char *pattern,
                            struct libmq_error *err)
{
    regex_t compiled = {0};
    int rc = pattern ? compile(&compiled, pattern, err) : 0;
    if (rc != 0)
        return rc;
    if ((rc = lmq_consumer_enter_alone(consumer, err)) != 0) {
        if (pattern)
            regfree(&compiled);
        return rc;
    }
    lmq_consumer_drop_pattern(consumer);
    consumer->pattern = compiled;
    consumer->has_pattern = pattern;
    if (pattern)
        lmq_list_push(&consumer->handle.store->pattern_consumers, &consumer->pattern_link);
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        subscription->unwanted =
            subscription->by_pattern && !matches(consumer, subscription->topic);
    }
    lmq_consumer_rejoin(consumer);
    if ((rc = follow_matches(consumer, err)) == 0 &&
        !lmq_consumer_match(consumer, first_start(consumer, NULL)))
        rc = lmq_fail_memory(err);
    const int dropped = drop_unwanted(consumer, rc == 0 ? err : NULL);
    if (rc == 0 && (rc = dropped) == 0)
        rc = lmq_consumer_assign(consumer, err);
    consumer->handle.topics_changed = true;
    lmq_handle_alert(&consumer->handle);
    return lmq_consumer_leave(consumer, rc);
}
