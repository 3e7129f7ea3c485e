/* The public calls that choose what a consumer reads. */
#include "consumer/private.h"

#define MAX_PATTERN 1024

/* A group with a commit has run before. A partition with no commit was then added while the group
 * was stopped, and must not be skipped. Only `group_topic` is considered, unless it is NULL. */
LMQ_LOCKED static enum lmq_start first_start(const struct libmq_consumer *consumer,
                                             const struct lmq_group_topic *group_topic)
{
    const struct lmq_group *group = consumer->member.group;
    const bool has_committed = group_topic ? lmq_group_topic_has_commit(group_topic)
                                           : group && lmq_group_has_commit(group);
    return consumer->options.start_at_end && !has_committed ? LMQ_START_END : LMQ_START_EARLIEST;
}

LMQ_LOCKED static bool assign_partitions(struct lmq_subscription *subscription, int32_t partition)
{
    const enum lmq_start start = first_start(subscription->consumer, subscription->group_topic);
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    for (int32_t i = all ? 0 : partition; i < (all ? subscription->partitions : partition + 1); i++)
        if (!lmq_cursor_add(subscription, i, start))
            return false;
    return true;
}

LMQ_LOCKED static int take_topic(struct libmq_consumer *consumer, struct lmq_topic *topic,
                                 bool assigned, int32_t partition, struct libmq_error *err)
{
    if (lmq_check_in_reach(lmq_topic_log(topic, 0), err) != 0)
        return LIBMQ_EREADONLY;
    struct lmq_subscription *subscription = lmq_subscription_current(consumer, topic);
    if (subscription && subscription->assigned != assigned)
        return lmq_fail(err, LIBMQ_EINVAL, "topic \"%s\" is already %s; unsubscribe from it first",
                        lmq_topic_name(topic), assigned ? "subscribed to" : "assigned");
    const bool is_new = !subscription;
    if (is_new && !(subscription = lmq_subscription_new(consumer, topic, assigned)))
        return lmq_fail_memory(err);
    subscription->by_pattern = false;
    if (lmq_subscription_update(subscription, is_new
                                                  ? first_start(consumer, subscription->group_topic)
                                                  : LMQ_START_ZERO) &&
        (!assigned || assign_partitions(subscription, partition)))
        return 0;
    if (is_new)
        lmq_subscription_drop(subscription);
    return lmq_fail_memory(err);
}

LMQ_MAY_UNLOCK static int follow_topic(struct libmq_store *store, const struct lmq_topic *topic,
                                       struct libmq_error *err)
{
    int rc = 0;
    for (int32_t i = 0; rc == 0 && i < lmq_topic_partitions(topic); i++)
        rc = lmq_follow_log(store, lmq_topic_log(topic, i), err);
    return rc;
}

/* The consumer would start from a commit that is about to be replaced, and repeat that input. */
LMQ_LOCKED static int check_no_transaction(const struct libmq_consumer *consumer,
                                           const struct lmq_topic *topic, int32_t partition,
                                           struct libmq_error *err)
{
    const struct lmq_group *group = consumer->member.group;
    const struct lmq_group_topic *group_topic = lmq_group_find_topic(group, topic);
    for (int32_t i = 0; group_topic && i < lmq_group_topic_partition_count(group_topic); i++)
        if (lmq_group_partition_is_in_transaction(lmq_group_topic_partition(group_topic, i)) &&
            (partition == LIBMQ_ALL_PARTITIONS || partition == i))
            return lmq_fail(
                err, LIBMQ_EBUSY,
                "%s: an unfinished transaction holds the group's offset; commit or abort it first",
                lmq_log_name(lmq_topic_log(topic, i)));
    return 0;
}

LMQ_UNLOCKED static int add_topic(struct libmq_consumer *consumer, const char *name, bool assigned,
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
        rc = follow_topic(store, topic, err);
    else if ((rc = lmq_topic_check_partition(topic, partition, err)) == 0)
        rc = lmq_follow_log(store, lmq_topic_log(topic, partition), err);
    if ((rc = lmq_store_confirm(store, topic, rc, err)) == 0 && assigned)
        rc = check_no_transaction(consumer, topic, partition, err);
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

/* Drops the marked subscriptions, after the host has been told that their partitions are
 * revoked. */
LMQ_MAY_UNLOCK static int drop_unwanted(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        cursor->leaving |= cursor->subscription->unwanted;
    const int rc = lmq_consumer_revoke(consumer, err);
    for (size_t i = consumer->subscriptions.count; i-- > 0;) {
        struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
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
    if (lmq_consumer_matches(consumer, subscription->topic))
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

/* Follows the matching topics, so that a start at the end uses their present ends. */
LMQ_MAY_UNLOCK static int follow_matches(const struct libmq_consumer *consumer,
                                         struct libmq_error *err)
{
    struct libmq_store *store = consumer->handle.store;
    const struct lmq_table *topics = lmq_catalogue_topics(lmq_store_catalogue(store));
    int rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        struct lmq_topic *topic = lmq_table_item(topics, i);
        lmq_topic_hold(topic);
        rc = lmq_consumer_matches(consumer, topic) ? follow_topic(store, topic, err) : 0;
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
    rc = lmq_consumer_enter_alone(consumer, err);
    if (rc != 0) {
        if (pattern)
            regfree(&compiled);
        return rc;
    }
    lmq_consumer_drop_pattern(consumer);
    consumer->pattern = compiled;
    consumer->has_pattern = pattern;
    lmq_handle_set_pattern(&consumer->handle, consumer->has_pattern);
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
        subscription->unwanted =
            subscription->by_pattern && !lmq_consumer_matches(consumer, subscription->topic);
    }
    lmq_consumer_rejoin(consumer);
    if ((rc = follow_matches(consumer, err)) == 0 &&
        !lmq_consumer_match(consumer, first_start(consumer, NULL)))
        rc = lmq_fail_memory(err);
    const int dropped = drop_unwanted(consumer, rc == 0 ? err : NULL);
    if (rc == 0 && (rc = dropped) == 0)
        rc = lmq_consumer_assign(consumer, err);
    lmq_consumer_note_change(consumer, NULL);
    lmq_handle_note_topics(&consumer->handle);
    return lmq_consumer_leave(consumer, rc);
}
