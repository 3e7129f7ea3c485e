/* Entering a call on a consumer, which first catches up with what has happened since its last. */
#include "consumer/private.h"

LMQ_LOCKED static void rewind_cursor(struct libmq_consumer *consumer, struct lmq_cursor *cursor)
{
    const int64_t committed = lmq_group_partition_committed(lmq_cursor_partition(cursor));
    if (committed != LIBMQ_OFFSET_NONE)
        cursor->resume_offset = committed;
    if (lmq_cursor_rests_at(cursor, cursor->resume_offset))
        return;
    lmq_ahead_forget(&consumer->ahead, cursor->log);
    lmq_cursor_move(cursor, cursor->resume_offset);
}

void lmq_consumer_follow_outcome(struct libmq_consumer *consumer)
{
    const bool rewinds = consumer->outcome_due == LMQ_REWIND;
    struct lmq_walk walk = {0};
    consumer->outcome_due = LMQ_NOTHING_DUE;
    if (rewinds) {
        lmq_consumer_end_run(consumer);
        consumer->handed = NULL;
    }
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        cursor->input_number = 0;
        if (rewinds && !lmq_log_memory(cursor->log))
            rewind_cursor(consumer, cursor);
    }
    lmq_consumer_yield(consumer);
}

void lmq_consumer_note_change(struct libmq_consumer *consumer, struct lmq_topic *topic)
{
    for (size_t i = 0; i < consumer->changed_count; i++)
        if (consumer->changed[i] == topic)
            return;
    consumer->any_may_have_changed |= !topic || consumer->changed_count == LMQ_MAX_NOTED_CHANGES;
    if (!consumer->any_may_have_changed)
        consumer->changed[consumer->changed_count++] = lmq_topic_hold(topic);
    while (consumer->any_may_have_changed && consumer->changed_count > 0)
        lmq_topic_drop(consumer->changed[--consumer->changed_count]);
}

LMQ_LOCKED static bool update_all(struct libmq_consumer *consumer, bool topics_changed)
{
    consumer->any_may_have_changed = false;
    for (size_t i = 0; i < consumer->subscriptions.count; i++)
        if (!lmq_subscription_update(lmq_table_item(&consumer->subscriptions, i), LMQ_START_ZERO))
            return false;
    return !topics_changed || lmq_consumer_match(consumer, LMQ_START_ZERO);
}

LMQ_LOCKED static bool update_changed(struct libmq_consumer *consumer, bool topics_changed)
{
    bool has_room = true;
    while (has_room && consumer->changed_count > 0) {
        struct lmq_topic *topic = consumer->changed[--consumer->changed_count];
        struct lmq_subscription *known =
            lmq_table_find(&consumer->subscriptions, lmq_topic_name(topic));
        has_room = (!known || lmq_subscription_update(known, LMQ_START_ZERO)) &&
                   (!topics_changed || lmq_consumer_match_topic(consumer, topic, LMQ_START_ZERO));
        lmq_topic_drop(topic);
    }
    /* An update can itself cause more changes than are noted. */
    return has_room && (!consumer->any_may_have_changed || update_all(consumer, topics_changed));
}

int lmq_consumer_refresh(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (consumer->outcome_due)
        lmq_consumer_follow_outcome(consumer);
    while (consumer->reassigned || consumer->handle.topics_changed) {
        const bool topics_changed = lmq_handle_take_topics(&consumer->handle);
        consumer->reassigned = false;
        consumer->has_news = true;
        if (!update_changed(consumer, topics_changed)) {
            lmq_consumer_note_change(consumer, NULL);
            lmq_handle_note_topics(&consumer->handle);
            return lmq_fail_memory(err);
        }
    }
    return 0;
}

int lmq_consumer_follow(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = 0;
    struct lmq_walk walk = {0};
    for (const struct lmq_cursor *cursor; rc == 0 && (cursor = lmq_cursor_next(consumer, &walk));)
        rc = lmq_follow_log(consumer->handle.store, cursor->log, err);
    if (rc == 0)
        rc = lmq_follow_topics(consumer->handle.store, err);
    return rc != 0 ? rc : lmq_consumer_refresh(consumer, err);
}

int lmq_consumer_step_in(struct libmq_consumer *consumer, struct libmq_error *err)
{
    consumer->in_call = true;
    lmq_consumer_note_offset(consumer);
    return lmq_consumer_refresh(consumer, err);
}

int lmq_consumer_enter(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (!consumer)
        return lmq_fail_null(err, "consumer");
    int rc = lmq_enter(consumer->handle.store, err);
    if (rc != 0)
        return rc;
    rc = lmq_consumer_step_in(consumer, err);
    return rc == 0 ? 0 : lmq_consumer_leave(consumer, rc);
}

int lmq_consumer_check_not_in_callback(const struct libmq_consumer *consumer,
                                       struct libmq_error *err)
{
    if (!consumer || !consumer->in_callback)
        return 0;
    return lmq_fail(err, LIBMQ_EINVAL,
                    "a consumer's callback can't poll, close, or change what it reads");
}

int lmq_consumer_enter_alone(struct libmq_consumer *consumer, struct libmq_error *err)
{
    const int rc = lmq_consumer_check_not_in_callback(consumer, err);
    return rc != 0 ? rc : lmq_consumer_enter(consumer, err);
}
