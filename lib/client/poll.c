/* A consumer's life cycle, and its reading. Partitions with records take turns of one run each. */
#include "client/consumer.h"

#include <stdlib.h>

/* More at once would only push the first ones out of the cache. */
#define MAX_MESSAGES_AT_ONCE 1024

static void on_reassigned(struct lmq_member *member)
{
    struct libmq_consumer *consumer = LMQ_OWNER(member, struct libmq_consumer, member);
    consumer->reassigned = true;
    lmq_handle_alert(&consumer->handle);
}

int libmq_consumer_open(struct libmq_store *store, const struct libmq_consumer_options *options,
                        struct libmq_consumer **consumer, struct libmq_error *err)
{
    if (!consumer)
        return lmq_fail_null(err, "consumer");
    *consumer = NULL;
    struct libmq_consumer_options ours;
    int rc = lmq_sized_read(&ours, sizeof ours, options, "libmq_consumer_options", err);
    if (rc != 0 || (ours.group && (rc = lmq_group_name_check(ours.group, err)) != 0) ||
        (rc = lmq_enter(store, err)) != 0)
        return rc;

    struct libmq_consumer *made = calloc(1, sizeof *made);
    if (!made ||
        (ours.group && !(made->member.group = lmq_group_get(&store->offsets.groups, ours.group)))) {
        free(made);
        return lmq_leave(store, lmq_fail_memory(err));
    }
    if (made->member.group)
        made->member.group->members++;
    made->member.changed = on_reassigned;
    made->start_at_end = ours.start_at_end;
    lmq_handle_attach(&made->handle, store);
    lmq_ahead_init(&made->ahead, &store->engine, &made->handle.cond);
    *consumer = made;
    return lmq_leave(store, 0);
}

static void name_topic(struct libmq_consumer *consumer, struct lmq_topic *topic)
{
    if (topic)
        topic->references++;
    if (consumer->named)
        lmq_topic_drop(consumer->named);
    consumer->named = topic;
}

int libmq_consumer_close(struct libmq_consumer *consumer, struct libmq_error *err)
{
    const int rc = consumer ? lmq_check_process(consumer->handle.store, err) : 0;
    if (!consumer || rc != 0)
        return rc;
    struct lmq_table *subscriptions = &consumer->subscriptions;
    lmq_lock(&consumer->handle.store->engine);
    while (subscriptions->count > 0)
        lmq_subscription_drop(subscriptions->rows[subscriptions->count - 1].item);
    if (consumer->member.group) {
        consumer->member.group->members--;
        lmq_group_release(consumer->member.group);
    }
    name_topic(consumer, NULL);
    lmq_ahead_close(&consumer->ahead);
    lmq_handle_detach(&consumer->handle);

    lmq_table_free(subscriptions);
    lmq_decoder_free(&consumer->decoder);
    lmq_buffer_free(&consumer->window);
    free(consumer->messages);
    free(consumer);
    return 0;
}

int libmq_wakeup(struct libmq_consumer *consumer, struct libmq_error *err)
{
    const int rc =
        consumer ? lmq_enter(consumer->handle.store, err) : lmq_fail_null(err, "consumer");
    if (rc != 0)
        return rc;
    consumer->woken = true;
    lmq_handle_alert(&consumer->handle);
    return lmq_leave(consumer->handle.store, 0);
}

/* Says once of each deleted topic that it is gone, and stops reading it. */
static int report_deletion(struct libmq_consumer *consumer, struct libmq_error *err)
{
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        if (subscription->topic->deleted) {
            const int rc = lmq_store_confirm(consumer->handle.store, subscription->topic, 0, err);
            lmq_subscription_drop(subscription);
            return rc;
        }
    }
    consumer->has_deleted_topic = false;
    return 0;
}

static int attend(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (consumer->handle.store->engine.closing)
        return lmq_fail_closed(err);
    if (consumer->woken) {
        consumer->woken = false;
        return lmq_fail(err, LIBMQ_EWOKEN, "libmq_wakeup() ended the poll");
    }
    int rc = lmq_consumer_refresh(consumer, err);
    if (rc == 0 && consumer->has_deleted_topic)
        rc = report_deletion(consumer, err);
    if (rc == 0 && consumer->subscriptions.count == 0)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the consumer has no topic; subscribe or assign first");
    if (rc == 0)
        atomic_store_explicit(&consumer->handle.attention, false, memory_order_relaxed);
    return rc;
}

/* Returns 1 with a message; 0 once the run has ended. */
static int continue_run(struct libmq_consumer *consumer, struct libmq_error *err)
{
    const struct lmq_cursor *cursor = consumer->current;
    lmq_cursor_claim(cursor);
    lmq_decoder_forget(&consumer->decoder);
    const enum lmq_decoded result = lmq_decoder_next(&consumer->decoder, &consumer->message);
    if (result == LMQ_DECODED_MESSAGE)
        return 1;
    int rc = 0;
    if (result != LMQ_DECODED_END) {
        rc = lmq_log_blame(cursor->log, lmq_decoder_fail(&consumer->decoder, result, err), err);
        lmq_error_prefix(err, "%s", cursor->log->directory);
    }
    lmq_consumer_park(consumer);
    lmq_cursor_relax(cursor);
    return rc;
}

static int start_run(struct libmq_consumer *consumer, struct lmq_cursor *cursor,
                     struct libmq_error *err)
{
    struct lmq_log *log = cursor->log;
    struct lmq_topic *topic = cursor->subscription->topic;
    if (lmq_log_readable(log) && cursor->offset >= log->visible.offset) {
        lmq_list_push(&log->watches, &cursor->watch.link);
        return 0;
    }
    struct lmq_run run;
    lmq_cursor_claim(cursor);
    int rc = lmq_ahead_read(&consumer->ahead, topic, log, cursor->offset, &cursor->place,
                            &consumer->window, &run, err);
    if ((rc = lmq_store_confirm(consumer->handle.store, topic, rc, err)) != 0) {
        lmq_cursor_requeue(cursor);
        lmq_cursor_relax(cursor);
        return topic->deleted ? 0 : rc;
    }
    name_topic(consumer, topic);
    consumer->current = cursor;
    consumer->message.topic = log->topic;
    consumer->message.partition = log->identity.partition;
    lmq_decoder_start(&consumer->decoder, run.data, run.size, cursor->offset);
    return 0;
}

static int find_message(struct libmq_consumer *consumer, int64_t timeout_ms,
                        struct libmq_error *err)
{
    struct libmq_store *store = consumer->handle.store;
    const int64_t deadline = lmq_engine_deadline(&store->engine, timeout_ms);
    bool has_looked = false;
    int rc = 0;
    while (rc == 0 && (rc = attend(consumer, err)) == 0) {
        if (consumer->current) {
            rc = continue_run(consumer, err);
        } else if (consumer->ready.first) {
            rc = start_run(consumer, LMQ_LIST_POP(&consumer->ready, struct lmq_cursor, watch.link),
                           err);
        } else if (!has_looked) {
            lmq_ahead_rest(&consumer->ahead);
            rc = lmq_consumer_follow(consumer, err);
            has_looked = true;
        } else if (lmq_store_wait(store, &consumer->handle.cond, deadline)) {
            has_looked = false;
        } else {
            rc = lmq_fail(err, LIBMQ_ETIMEDOUT, "no record arrived in time");
        }
    }
    return rc == 1 ? 0 : rc;
}

static int poll_with_lock(struct libmq_consumer *consumer, int64_t timeout_ms,
                          const struct libmq_message **message, struct libmq_error *err)
{
    if (!message)
        return lmq_fail_null(err, "message");
    *message = NULL;
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc != 0 || (rc = lmq_consumer_enter(consumer, err)) != 0)
        return rc;
    if ((rc = find_message(consumer, timeout_ms, err)) == 0)
        *message = &consumer->message;
    return lmq_leave(consumer->handle.store, rc);
}

int libmq_poll(struct libmq_consumer *consumer, int64_t timeout_ms,
               const struct libmq_message **message, struct libmq_error *err)
{
    if (consumer && message && timeout_ms >= LIBMQ_FOREVER &&
        lmq_handle_is_calm(&consumer->handle)) {
        lmq_decoder_forget(&consumer->decoder);
        if (lmq_decoder_quick(&consumer->decoder, &consumer->message) ||
            lmq_decoder_next(&consumer->decoder, &consumer->message) == LMQ_DECODED_MESSAGE) {
            *message = &consumer->message;
            return 0;
        }
    }
    return poll_with_lock(consumer, timeout_ms, message, err);
}

int libmq_poll_many(struct libmq_consumer *consumer, int64_t timeout_ms,
                    const struct libmq_message **messages, size_t capacity, size_t *count,
                    struct libmq_error *err)
{
    if (count)
        *count = 0;
    if (!consumer || !messages || !count)
        return lmq_fail_null(err, !consumer ? "consumer" : !messages ? "messages" : "count");
    if (capacity == 0)
        return lmq_fail(err, LIBMQ_EINVAL, "`capacity` must be at least 1");
    capacity = LMQ_MIN(capacity, MAX_MESSAGES_AT_ONCE);
    if (!lmq_grow(&consumer->messages, &consumer->message_capacity, capacity,
                  sizeof *consumer->messages))
        return lmq_fail_memory(err);
    const int rc = libmq_poll(consumer, timeout_ms, &messages[0], err);
    if (rc != 0)
        return rc;

    size_t taken = 1;
    for (struct libmq_message *next = consumer->messages;
         taken < capacity && lmq_decoder_next(&consumer->decoder, next) == LMQ_DECODED_MESSAGE;
         next++) {
        next->topic = consumer->message.topic;
        next->partition = consumer->message.partition;
        messages[taken++] = next;
    }
    *count = taken;
    return 0;
}
