/* A consumer's life cycle, and its timers. */
#include "consumer/private.h"

#include "format/binding.h"

#include <stdlib.h>

#define MAX_TIMER_MS INT64_C(31536000000)
#define MAX_SPIN_US 1000000
#define MATCH_RETRY_MS 10

LMQ_LOCKED static void on_stall_timer(struct lmq_task *task)
{
    struct libmq_consumer *consumer = LMQ_OWNER(task, struct libmq_consumer, stall_timer);
    if (consumer->owes_poll && !consumer->in_call &&
        !lmq_runtime_is_closing(lmq_consumer_runtime(consumer)) &&
        ++consumer->quiet_ticks > LMQ_STALL_TICKS)
        lmq_consumer_expire(consumer);
    /* A poll that takes no lock shows no sign of life, so the next is made to take it. */
    lmq_handle_flag(&consumer->handle);
    lmq_consumer_watch_for_stall(consumer);
}

LMQ_LOCKED static void on_commit_timer(struct lmq_task *task)
{
    struct libmq_consumer *consumer = LMQ_OWNER(task, struct libmq_consumer, commit_timer);
    consumer->commit_due = true;
    lmq_handle_alert(&consumer->handle);
}

/* Taking the event asks for one poll. If that finds a message, it posts the event again. */
static bool take_poll_post(struct lmq_post *post, struct libmq_events *events,
                           struct libmq_event *event, struct libmq_error *error)
{
    (void)events;
    (void)event;
    (void)error;
    lmq_handle_flag(&LMQ_OWNER(post, struct libmq_consumer, poll_post)->handle);
    return true;
}

/* A new topic keeps every record until the consumers whose patterns match it have subscribed. One
 * that allows eviction must not cause that wait, even if it makes no call. */
LMQ_LOCKED static bool needs_matching(const struct libmq_consumer *consumer)
{
    return consumer->handle.topics_changed && consumer->has_pattern &&
           lmq_consumer_allows_eviction(consumer) &&
           !lmq_runtime_is_closing(lmq_consumer_runtime(consumer));
}

LMQ_LOCKED static void on_match_task(struct lmq_task *task)
{
    struct libmq_consumer *consumer = LMQ_OWNER(task, struct libmq_consumer, match_task);
    if (!needs_matching(consumer))
        return;
    if (consumer->in_call || consumer->in_callback)
        lmq_task_post_background(lmq_consumer_runtime(consumer), task, MATCH_RETRY_MS);
    else
        lmq_consumer_match_in_memory(consumer);
}

LMQ_LOCKED static void on_alert(struct lmq_handle *handle)
{
    struct libmq_consumer *consumer = (struct libmq_consumer *)handle;
    if (needs_matching(consumer))
        lmq_task_post_background(lmq_consumer_runtime(consumer), &consumer->match_task, 0);
    lmq_consumer_wake(consumer);
}

LMQ_LOCKED static void on_topic_changed(struct lmq_handle *handle, struct lmq_topic *topic)
{
    lmq_consumer_note_change((struct libmq_consumer *)handle, topic);
}

LMQ_LOCKED static void on_reassigned(struct lmq_member *member, struct lmq_subscriber *subscriber)
{
    struct libmq_consumer *consumer = LMQ_OWNER(member, struct libmq_consumer, member);
    consumer->reassigned = true;
    lmq_consumer_note_change(
        consumer,
        subscriber ? LMQ_OWNER(subscriber, struct lmq_subscription, subscriber)->topic : NULL);
    lmq_events_signal(consumer->options.events, &consumer->assignment_post, LIBMQ_EVENT_ASSIGNMENT,
                      consumer->options.context);
    lmq_handle_alert(&consumer->handle);
}

static int read_options(struct libmq_consumer_options *ours,
                        const struct libmq_consumer_options *theirs, struct libmq_error *err)
{
    int rc = lmq_sized_read(ours, sizeof *ours, theirs, "libmq_consumer_options", err);
    if (ours->stall_timeout_ms == LIBMQ_FOREVER)
        ours->stall_timeout_ms = 0;
    if (ours->auto_commit_ms == LIBMQ_FOREVER)
        ours->auto_commit_ms = 0;
    if (rc != 0 || (ours->group && (rc = lmq_group_name_check(ours->group, err)) != 0) ||
        (rc = lmq_check_number("assignor", (int)ours->assignor, LIBMQ_ASSIGN_HOST, err)) != 0 ||
        (rc = lmq_check_isolation(ours->isolation, err)) != 0 ||
        (rc = lmq_check_number("auto_commit_ms", ours->auto_commit_ms, MAX_TIMER_MS, err)) != 0 ||
        (rc = lmq_check_number("stall_timeout_ms", ours->stall_timeout_ms, MAX_TIMER_MS, err)) !=
            0 ||
        (rc = lmq_check_number("spin_us", ours->spin_us, MAX_SPIN_US, err)) != 0)
        return rc;
    if (ours->name && strnlen(ours->name, LIBMQ_MAX_MEMBER_NAME + 1) > LIBMQ_MAX_MEMBER_NAME)
        return lmq_fail(err, LIBMQ_EINVAL, "a member's `name` has at most %d bytes",
                        LIBMQ_MAX_MEMBER_NAME);
    if ((ours->assignor == LIBMQ_ASSIGN_CALLBACK) != (ours->assign != NULL))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "`assign` and LIBMQ_ASSIGN_CALLBACK go together; set both or neither");
    if (!ours->group && (ours->assignor || ours->auto_commit_ms || ours->stall_timeout_ms))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "an assignor, auto-commit or a stall timeout needs a `group`");
    return 0;
}

LMQ_LOCKED static int join(struct libmq_consumer *consumer, struct libmq_store *store,
                           struct libmq_error *err)
{
    const struct libmq_consumer_options *options = &consumer->options;

    if (options->name)
        memcpy(consumer->member.name, options->name, strlen(options->name));
    consumer->member.changed = on_reassigned;
    return lmq_group_join(lmq_store_groups(store), options->group, &consumer->member,
                          options->assignor, err);
}

int libmq_consumer_open(struct libmq_store *store, const struct libmq_consumer_options *options,
                        struct libmq_consumer **consumer, struct libmq_error *err)
{
    if (!consumer)
        return lmq_fail_null(err, "consumer");
    *consumer = NULL;
    if (lmq_is_sender(store))
        return lmq_check_not_sender(store, "read records; open it read-only too", err);
    struct libmq_consumer_options ours;
    int rc = read_options(&ours, options, err);
    if (rc != 0)
        return rc;
    rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_events_check(ours.events, store, err)) != 0 ||
        (ours.auto_commit_ms && (rc = lmq_check_writable(store, err)) != 0))
        return lmq_leave(store, rc);

    struct libmq_consumer *made = calloc(1, sizeof *made);
    if (!made)
        return lmq_leave(store, lmq_fail_memory(err));
    made->options = ours;
    if ((rc = lmq_bindings_add(&made->bindings, ours.bindings, ours.binding_count, err)) != 0 ||
        (ours.group && (rc = join(made, store, err)) != 0)) {
        lmq_buffer_free(&made->bindings);
        free(made);
        return lmq_leave(store, rc);
    }
    made->options.group = made->options.name = NULL;
    made->options.bindings = NULL;
    made->decoder.bindings = ours.binding_count > 0 ? &made->bindings : NULL;
    made->handle.alerted = on_alert;
    made->handle.topic_changed = on_topic_changed;
    made->handle.awaits_topic = lmq_consumer_awaits_topic;
    made->poll_post.take = take_poll_post;
    made->match_task.run = on_match_task;
    made->stall_timer.run = on_stall_timer;
    made->commit_timer.run = on_commit_timer;
    lmq_events_hold(ours.events);
    lmq_handle_attach(&made->handle, store);
    lmq_ahead_init(&made->ahead, lmq_store_runtime(store), ours.isolation, &made->handle.cond);
    *consumer = made;
    return lmq_leave(store, 0);
}

uint64_t libmq_consumer_id(const struct libmq_consumer *consumer)
{
    return consumer ? consumer->member.id : 0;
}

LMQ_UNLOCKED static int revoke_all(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (!consumer->options.rebalance && !consumer->options.auto_commit_ms)
        return 0;
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc == LIBMQ_ECLOSED ? 0 : rc;
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        cursor->leaving = true;
    rc = lmq_consumer_leave(consumer, lmq_consumer_revoke(consumer, err));
    return rc == LIBMQ_ECLOSED ? 0 : rc;
}

LMQ_MAY_UNLOCK static void leave_everything(struct libmq_consumer *consumer)
{
    struct lmq_runtime *runtime = lmq_consumer_runtime(consumer);
    struct lmq_table *subscriptions = &consumer->subscriptions;
    consumer->in_call = true;
    if (consumer->input)
        consumer->input->consumer = NULL;
    lmq_consumer_drop_pattern(consumer);
    while (subscriptions->count > 0)
        lmq_subscription_drop(lmq_table_item(subscriptions, subscriptions->count - 1));
    for (struct lmq_cursor *cursor;
         (cursor = LMQ_LIST_POP(&consumer->lost, struct lmq_cursor, watch.link));) {
        lmq_topic_drop(cursor->topic);
        free(cursor);
    }
    if (consumer->member.group)
        lmq_group_leave(&consumer->member);
    while (consumer->pending_commits > 0)
        lmq_wait(runtime, &consumer->handle.cond, LMQ_NEVER);
    lmq_ahead_close(&consumer->ahead);
    lmq_task_cancel(runtime, &consumer->match_task);
    lmq_task_cancel(runtime, &consumer->stall_timer);
    lmq_task_cancel(runtime, &consumer->commit_timer);
    lmq_consumer_keep_alive(consumer, NULL, NULL);
    lmq_events_withdraw(consumer->options.events, &consumer->poll_post);
    lmq_events_withdraw(consumer->options.events, &consumer->assignment_post);
    lmq_events_drop(consumer->options.events);
}

int libmq_consumer_close(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = consumer ? lmq_check_process(consumer->handle.store, err) : 0;
    if (!consumer || rc != 0 || (rc = lmq_consumer_check_not_in_callback(consumer, err)) != 0)
        return rc;
    rc = revoke_all(consumer, err);
    lmq_lock(lmq_consumer_runtime(consumer));
    lmq_consumer_note_offset(consumer);
    leave_everything(consumer);
    if (rc == 0 && consumer->commit_failure.code != 0)
        rc = lmq_error_copy(err, &consumer->commit_failure);
    if (rc == 0 && consumer->auto_commit_failure.code != 0)
        rc = lmq_error_copy(err, &consumer->auto_commit_failure);
    lmq_consumer_note_change(consumer, NULL); /* drops the topics that were noted */
    lmq_handle_detach(&consumer->handle);

    lmq_table_free(&consumer->subscriptions);
    lmq_decoder_free(&consumer->decoder);
    lmq_buffer_free(&consumer->window);
    lmq_buffer_free(&consumer->bindings);
    free(consumer->messages);
    free(consumer);
    return rc;
}

int libmq_consumer_wakeup(struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (!consumer)
        return lmq_fail_null(err, "consumer");
    const int rc = lmq_enter(consumer->handle.store, err);
    if (rc != 0)
        return rc;
    consumer->woken = true;
    lmq_handle_alert(&consumer->handle);
    return lmq_leave(consumer->handle.store, 0);
}
