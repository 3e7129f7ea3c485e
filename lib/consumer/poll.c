/* A consumer's reading. Partitions with records take turns of one run each. */
#include "consumer/private.h"

#include <inttypes.h>

/* More at once would only push the first ones out of the cache. */
#define MAX_MESSAGES_AT_ONCE 1024
/* A buffer that is enough for a few records stays while the consumer waits. */
#define MAX_IDLE_BYTES (4 * LMQ_KIB)
/* A few microseconds. */
#define PAUSES_BEFORE_YIELD 150

/* Says once of each deleted topic that it is gone, and stops reading it. */
LMQ_MAY_UNLOCK static int report_deletion(struct libmq_consumer *consumer, struct libmq_error *err)
{
    for (size_t i = consumer->subscriptions.count; i-- > 0;) {
        struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
        if (lmq_topic_is_deleted(subscription->topic)) {
            /* Topics come and go under a pattern. */
            const int rc =
                subscription->by_pattern
                    ? 0
                    : lmq_store_confirm(consumer->handle.store, subscription->topic, 0, err);
            lmq_subscription_drop(subscription);
            if (rc != 0)
                return rc;
        }
    }
    consumer->has_deleted_topic = false;
    return 0;
}

LMQ_MAY_UNLOCK static int attend(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (lmq_runtime_is_closing(lmq_consumer_runtime(consumer)))
        return lmq_fail_closed(err);
    if (consumer->woken) {
        consumer->woken = false;
        return lmq_fail(err, LIBMQ_EWOKEN, "libmq_consumer_wakeup() ended the poll");
    }
    lmq_handle_clear_flag(&consumer->handle);
    int rc = lmq_consumer_rebalance(consumer, err);
    if (rc == 0 && consumer->commit_due &&
        (rc = lmq_consumer_auto_commit(consumer, false, err)) == 0)
        consumer->commit_due = false;
    if (rc == 0 && consumer->has_deleted_topic)
        rc = report_deletion(consumer, err);
    if (rc == 0 && consumer->subscriptions.count == 0 && !consumer->has_pattern)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the consumer has no topic; subscribe or assign first");
    return rc;
}

/* Whether attend() has more to do: its own work may have raised some. */
LMQ_LOCKED static bool needs_attending(const struct libmq_consumer *consumer)
{
    return consumer->reassigned || consumer->handle.topics_changed || consumer->woken ||
           consumer->has_news || consumer->expired || consumer->outcome_due ||
           lmq_runtime_is_closing(lmq_consumer_runtime(consumer));
}

/* Returns 1 with a message; 0 once the run has ended. */
LMQ_MAY_UNLOCK static int continue_run(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct lmq_cursor *cursor = consumer->current;
    lmq_cursor_claim(cursor);
    const enum lmq_decoded result =
        lmq_log_decode(cursor->log, &consumer->decoder, &consumer->message);
    if (result == LMQ_DECODED_MESSAGE) {
        consumer->handed = cursor;
        consumer->has_polled = true;
        lmq_consumer_plan_commit(consumer);
        return 1;
    }
    int rc = 0;
    if (result != LMQ_DECODED_END) {
        rc = lmq_log_name_in_error(cursor->log, lmq_decoder_fail(&consumer->decoder, result, err),
                                   err);
        lmq_error_prefix(err, "%s", lmq_log_name(cursor->log));
    }
    lmq_consumer_end_run(consumer);
    lmq_cursor_yield(cursor);
    return rc;
}

/* Says once what went before the cursor got there, and moves it on. */
LMQ_LOCKED static int report_loss(struct lmq_cursor *cursor, struct lmq_range lost,
                                  struct libmq_error *err)
{
    const struct lmq_log *log = cursor->log;
    if (lmq_log_memory(log) && cursor->subscription->consumer->options.binding_count > 0)
        lmq_error_set(err, LIBMQ_ELOST,
                      "%s: the records at offsets %" PRId64 "-%" PRId64
                      " that match the bindings were deleted before they were read",
                      lmq_log_name(log), lost.first, lost.end - 1);
    else
        lmq_error_set(err, LIBMQ_ELOST,
                      "%s: offsets %" PRId64 "-%" PRId64 ", %" PRId64
                      " in all, were deleted before they were read",
                      lmq_log_name(log), lost.first, lost.end - 1, lost.end - lost.first);
    lmq_error_range(err, lost.first, lost.end);
    lmq_cursor_claim(cursor);
    lmq_cursor_move(cursor, lost.end);
    lmq_cursor_yield(cursor);
    return lmq_log_name_in_error(log, LIBMQ_ELOST, err);
}

LMQ_MAY_UNLOCK static int read_run(struct libmq_consumer *consumer, struct lmq_cursor *cursor,
                                   struct lmq_run *run, struct libmq_error *err)
{
    struct lmq_log *log = cursor->log;
    if (lmq_log_memory(log) && lmq_log_is_readable(log)) {
        lmq_consumer_keep_alive(consumer, cursor->topic, lmq_memory_read(log, cursor->offset));
        *run = (struct lmq_run){consumer->block->data, consumer->block->size};
        return 0;
    }
    lmq_consumer_keep_alive(consumer, cursor->topic, NULL);
    const int rc = lmq_log_memory(log)
                       ? lmq_log_fail(log, err)
                       : lmq_ahead_read(&consumer->ahead, cursor->topic, log, cursor->offset,
                                        &cursor->place, &consumer->window, run, err);
    return lmq_store_confirm(consumer->handle.store, cursor->topic, rc, err);
}

LMQ_MAY_UNLOCK static int start_run(struct libmq_consumer *consumer, struct lmq_cursor *cursor,
                                    struct libmq_error *err)
{
    struct lmq_log *log = cursor->log;
    if (lmq_log_memory(log) && cursor->offset == lmq_log_high_watermark(log))
        lmq_writer_collect(log);
    if (lmq_log_files(log) && cursor->offset < lmq_log_start(log) &&
        cursor->offset >= lmq_log_start(log) - lmq_files_cleanup(lmq_log_files(log))->idle_head)
        cursor->offset = lmq_log_start(log);
    if (lmq_log_is_readable(log) && cursor->offset < lmq_log_start(log)) {
        struct lmq_range lost = {cursor->offset, lmq_log_start(log)};
        const enum lmq_next next =
            lmq_log_memory(log) ? lmq_cursor_look_ahead(cursor, &lost) : LMQ_NEXT_MISSED;
        if (next == LMQ_NEXT_MISSED)
            return report_loss(cursor, lost, err);
        if (next == LMQ_NEXT_START) {
            lmq_cursor_move(cursor, lmq_log_start(log));
            return 0;
        }
    }
    if (lmq_log_is_readable(log) &&
        cursor->offset >= lmq_log_end(log, consumer->options.isolation)) {
        lmq_log_watch(log, &cursor->watch);
        return 0;
    }
    struct lmq_run run = {0};
    lmq_cursor_claim(cursor);
    const int rc = read_run(consumer, cursor, &run, err);
    if (rc != 0) {
        lmq_cursor_requeue(cursor);
        lmq_cursor_yield(cursor);
        /* The next turn says that the topic has gone, or the records. */
        return lmq_topic_is_deleted(cursor->topic) ||
                       (rc == LIBMQ_ERANGE && cursor->offset < lmq_log_start(log))
                   ? 0
                   : rc;
    }
    lmq_log_count_read(log, (int64_t)run.size);
    consumer->current = cursor;
    consumer->message.topic = lmq_log_topic(log);
    consumer->message.partition = lmq_log_partition(log);
    /* A kept block may have records from before its base, which were released or trimmed. */
    const int64_t first =
        consumer->block ? LMQ_MAX(cursor->offset, consumer->block->base_offset) : cursor->offset;
    lmq_decoder_start(&consumer->decoder, run.data, run.size, first);
    consumer->decoder.idle_from = cursor->delivered;
    return 0;
}

static bool is_notified(const struct libmq_consumer *consumer)
{
    return atomic_load_explicit(&consumer->notified, memory_order_relaxed);
}

/* Returns whether something happened meanwhile. */
LMQ_MAY_UNLOCK static bool spin(struct libmq_consumer *consumer, int64_t deadline)
{
    struct lmq_runtime *runtime = lmq_consumer_runtime(consumer);
    if (consumer->options.spin_us == 0 || lmq_runtime_is_stepped(runtime) || deadline == 0)
        return false;
    atomic_store_explicit(&consumer->notified, false, memory_order_relaxed);
    lmq_unlock(runtime);
    const int64_t until = lmq_now_ns(runtime) + consumer->options.spin_us * 1000;
    /* A yield is a system call, which an answer that comes at once should not have to wait out. */
    for (int i = 0; i < PAUSES_BEFORE_YIELD && !is_notified(consumer); i++)
        lmq_spin_pause();
    while (!is_notified(consumer) && lmq_now_ns(runtime) < LMQ_MIN(until, deadline))
        lmq_spin_yield();
    lmq_lock(runtime);
    return is_notified(consumer);
}

/* Gives back the memory that reading a backlog took. */
LMQ_LOCKED static void rest(struct libmq_consumer *consumer)
{
    lmq_ahead_rest(&consumer->ahead);
    lmq_consumer_keep_alive(consumer, consumer->named, NULL);
    if (consumer->window.capacity > MAX_IDLE_BYTES)
        lmq_buffer_free(&consumer->window);
    if (consumer->decoder.plain.capacity > MAX_IDLE_BYTES)
        lmq_buffer_free(&consumer->decoder.plain);
}

/* The consumer is left as after a poll that timed out. */
LMQ_RELEASES static void on_cancelled(void *context)
{
    struct libmq_consumer *consumer = context;
    lmq_handle_flag(&consumer->handle);
    consumer->owes_poll = consumer->ready.first || needs_attending(consumer);
    lmq_consumer_leave(consumer, 0);
}

LMQ_MAY_UNLOCK static int find_message(struct libmq_consumer *consumer, int64_t timeout_ms,
                                       struct libmq_error *err)
{
    struct libmq_store *store = consumer->handle.store;
    const int64_t deadline = lmq_deadline(lmq_store_runtime(store), timeout_ms);
    bool has_looked = !lmq_runtime_is_read_only(lmq_store_runtime(store));
    int rc = 0;
    consumer->handed = NULL;
    consumer->handed_is_committed = false;
    while (rc == 0 && (rc = attend(consumer, err)) == 0) {
        if (consumer->expired && lmq_now_ns(lmq_store_runtime(store)) >= deadline) {
            /* Else a callback that always stalls would keep this poll from ever returning. */
            rc =
                lmq_fail(err, LIBMQ_ETIMEDOUT,
                         "the consumer stalled in its callback for longer than `stall_timeout_ms`");
        } else if (needs_attending(consumer)) {
            continue;
        } else if (consumer->current) {
            rc = continue_run(consumer, err);
        } else if ((rc = lmq_check_serving(store, err)) != 0) {
            break;
        } else if (consumer->ready.first) {
            rc = start_run(consumer, LMQ_LIST_POP(&consumer->ready, struct lmq_cursor, watch.link),
                           err);
        } else if (!has_looked) {
            rc = lmq_consumer_follow(consumer, err);
            has_looked = true;
        } else {
            rest(consumer);
            has_looked = !lmq_runtime_is_read_only(lmq_store_runtime(store));
            if (!spin(consumer, deadline) &&
                !lmq_store_wait(store, &consumer->handle.cond, deadline, on_cancelled, consumer))
                rc = lmq_fail(err, LIBMQ_ETIMEDOUT, "no record arrived in time");
        }
    }
    consumer->owes_poll =
        consumer->expired ||
        (rc != LIBMQ_ETIMEDOUT && !(rc == LIBMQ_EINVAL && consumer->subscriptions.count == 0));
    if (rc < 0)
        lmq_handle_flag(&consumer->handle);
    return rc == 1 ? 0 : rc;
}

LMQ_UNLOCKED static int poll_with_lock(struct libmq_consumer *consumer, int64_t timeout_ms,
                                       const struct libmq_message **message,
                                       struct libmq_error *err)
{
    if (!message)
        return lmq_fail_null(err, "message");
    *message = NULL;
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc != 0)
        return rc;
    rc = lmq_consumer_enter_alone(consumer, err);
    if (rc != 0)
        return rc;
    if ((rc = find_message(consumer, timeout_ms, err)) == 0)
        *message = &consumer->message;
    return lmq_consumer_leave(consumer, rc);
}

int libmq_poll(struct libmq_consumer *consumer, int64_t timeout_ms,
               const struct libmq_message **message, struct libmq_error *err)
{
    if (consumer && message && timeout_ms >= LIBMQ_NO_WAIT &&
        lmq_handle_may_skip_lock(&consumer->handle)) {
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
