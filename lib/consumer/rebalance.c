/* A consumer handles changes to its partitions here, on its host's thread. A callback may use the
 * consumer, and other threads go on meanwhile. So only flags are trusted after a callback. */
#include "consumer/private.h"

#include <stdlib.h>

LMQ_RELEASES static void step_out(struct libmq_consumer *consumer)
{
    consumer->in_callback = true;
    /* The flag makes a poll from the callback take the lock, where it is refused. */
    lmq_handle_flag(&consumer->handle);
    lmq_consumer_leave(consumer, 0);
}

LMQ_ACQUIRES static int step_in(struct libmq_consumer *consumer, struct libmq_error *err)
{
    const int rc = lmq_step_in(consumer->handle.store, err);
    consumer->in_callback = false;
    consumer->in_call = true;
    return rc != 0 ? rc : lmq_consumer_refresh(consumer, err);
}

LMQ_MAY_UNLOCK static int tell(struct libmq_consumer *consumer, enum libmq_rebalance change,
                               const struct lmq_chain *chain, struct libmq_error *err)
{
    if (!chain->first)
        return 0;
    step_out(consumer);
    LMQ_UNCANCELLED(
        consumer->options.rebalance(consumer->options.context, consumer, change, chain->first));
    libmq_free(chain->first);
    return step_in(consumer, err);
}

static bool is_whole(const struct lmq_chain *chain)
{
    if (chain->failed)
        libmq_free(chain->first);
    return !chain->failed;
}

LMQ_MAY_UNLOCK static int tell_lost(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_chain chain = {0};
    LMQ_LIST_EACH (cursor, &consumer->lost, struct lmq_cursor, watch.link)
        lmq_list_position(&chain, cursor->log, cursor->offset, NULL);
    if (!is_whole(&chain))
        return lmq_fail_memory(err);
    for (struct lmq_cursor *cursor;
         (cursor = LMQ_LIST_POP(&consumer->lost, struct lmq_cursor, watch.link));) {
        lmq_topic_drop(cursor->topic);
        free(cursor);
    }
    return tell(consumer, LIBMQ_LOST, &chain, err);
}

LMQ_MAY_UNLOCK static int tell_assigned(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_chain chain = {0};
    struct lmq_walk walk = {0};
    for (const struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        if (!cursor->told)
            lmq_list_position(&chain, cursor->log, cursor->offset, NULL);
    if (!is_whole(&chain))
        return lmq_fail_memory(err);
    walk = (struct lmq_walk){0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        struct lmq_group_partition *part = lmq_cursor_owned_partition(cursor);
        cursor->told = true;
        if (part)
            lmq_group_partition_note_told(part);
    }
    return tell(consumer, LIBMQ_ASSIGNED, &chain, err);
}

LMQ_MAY_UNLOCK static int tell_revoked(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_chain chain = {0};
    struct lmq_walk walk = {0};
    for (const struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        if (cursor->leaving && cursor->told)
            lmq_list_position(&chain, cursor->log, cursor->offset, NULL);
    if (!is_whole(&chain))
        return lmq_fail_memory(err);
    walk = (struct lmq_walk){0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        cursor->told = cursor->told && !cursor->leaving;
    return tell(consumer, LIBMQ_REVOKED, &chain, err);
}

int lmq_consumer_revoke(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = 0;
    /* More may be lost while the host hears of the first. */
    while (rc == 0 && consumer->lost.first)
        rc = tell_lost(consumer, err);
    if (rc == 0)
        rc = tell_revoked(consumer, err);
    if (rc == 0 && consumer->options.auto_commit_ms)
        rc = lmq_consumer_auto_commit(consumer, true, err);

    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; rc == 0 && (cursor = lmq_cursor_next(consumer, &walk));) {
        if (!cursor->leaving)
            continue;
        struct lmq_group_partition *part = lmq_cursor_owned_partition(cursor);
        lmq_cursor_drop(cursor->subscription, cursor->partition);
        if (part)
            lmq_group_partition_release(part);
    }
    return rc;
}

int lmq_consumer_assign(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_group *group = consumer->member.group;
    int rc = 0;
    while (rc == 0 && group && lmq_group_awaits_callback(group)) {
        struct libmq_group_state *state;
        const uint64_t generation = lmq_group_generation(group);
        if ((rc = lmq_group_state(group, &state, err)) != 0)
            break;
        lmq_group_set_awaits_callback(group, false);
        step_out(consumer);
        LMQ_UNCANCELLED(consumer->options.assign(consumer->options.context, state));
        if ((rc = step_in(consumer, err)) == 0)
            rc = lmq_group_place(group, generation, state->placements, err);
        libmq_free(state);
        /* The group changed during the callback, so the next generation will be placed instead. */
        if (rc == LIBMQ_ESTALE)
            rc = 0;
        else if (rc != 0)
            lmq_group_set_awaits_callback(group, true);
    }
    return rc != 0 ? rc : lmq_consumer_refresh(consumer, err);
}

void lmq_consumer_expire(struct libmq_consumer *consumer)
{
    struct lmq_runtime *runtime = lmq_consumer_runtime(consumer);
    consumer->expired = true;
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
        if (subscription->subscriber.link.list)
            lmq_group_topic_leave(subscription->group_topic, &subscription->subscriber);
        lmq_topic_reclaim(subscription->topic);
    }
    if (consumer->has_pattern && consumer->handle.topics_changed)
        lmq_topics_reclaim(consumer->handle.store);
    consumer->member.changed(&consumer->member, NULL);
    lmq_notice(runtime, LIBMQ_LOG_WARNING,
               "member %s of group %s has stalled, and has lost its partitions; poll more often, "
               "or raise `stall_timeout_ms`",
               lmq_quote(consumer->member.name).text,
               lmq_quote(lmq_group_name(consumer->member.group)).text);
}

void lmq_consumer_rejoin(struct libmq_consumer *consumer)
{
    if (!consumer->expired)
        return;
    consumer->expired = false;
    consumer->reassigned = true;
    lmq_consumer_note_change(consumer, NULL);
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
        if (lmq_subscription_is_shared(subscription))
            lmq_group_topic_join(subscription->group_topic, &subscription->subscriber);
    }
}

/* A consumer with neither a callback nor auto-commit keeps a partition until it commits.
 * Returns whether there is anything to revoke. */
LMQ_LOCKED static bool mark_what_must_go(struct libmq_consumer *consumer)
{
    bool must_revoke = consumer->lost.first;
    const bool lets_go = consumer->options.rebalance || consumer->options.auto_commit_ms;
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor;
         consumer->member.group && (cursor = lmq_cursor_next(consumer, &walk));) {
        const struct lmq_group_partition *part = lmq_cursor_owned_partition(cursor);
        cursor->leaving |= part &&
                           lmq_group_partition_target(part) != lmq_group_partition_owner(part) &&
                           (lets_go || lmq_log_memory(cursor->log));
        must_revoke |= cursor->leaving;
    }
    return must_revoke;
}

int lmq_consumer_rebalance(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc;
    lmq_consumer_rejoin(consumer);
    do {
        if ((rc = lmq_consumer_assign(consumer, err)) != 0 || !consumer->has_news)
            return rc;
        consumer->has_news = false;
        if ((!mark_what_must_go(consumer) || (rc = lmq_consumer_revoke(consumer, err)) == 0) &&
            (rc = lmq_consumer_refresh(consumer, err)) == 0 && consumer->options.rebalance &&
            !consumer->lost.first)
            rc = tell_assigned(consumer, err);
    } while (rc == 0 && !consumer->expired);
    consumer->has_news = true;
    return rc;
}
