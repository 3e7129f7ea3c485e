#include "client/pledge.h"

#include "format/binding.h"

#include <stdlib.h>

/* A stall is noticed within a quarter more than its timeout. */
#define STALL_TICKS 4
#define MAX_TIMER_MS INT64_C(31536000000)
#define MAX_SPIN_US 1000000

static struct lmq_engine *engine_of(const struct libmq_consumer *consumer)
{
    return &consumer->handle.store->engine;
}

static void watch_for_stall(struct libmq_consumer *consumer)
{
    const int64_t timeout_ms = consumer->options.stall_timeout_ms;
    if (timeout_ms > 0 && consumer->owes_poll && !consumer->in_call && !consumer->expired &&
        !engine_of(consumer)->closing)
        lmq_engine_post_chore(engine_of(consumer), &consumer->stall_timer,
                              (timeout_ms + STALL_TICKS - 1) / STALL_TICKS);
}

static void on_stall_timer(struct lmq_job *job)
{
    struct libmq_consumer *consumer = LMQ_OWNER(job, struct libmq_consumer, stall_timer);
    if (consumer->owes_poll && !consumer->in_call && !engine_of(consumer)->closing &&
        ++consumer->quiet_ticks > STALL_TICKS)
        lmq_consumer_expire(consumer);
    /* A poll that takes no lock shows no sign of life, so the next is made to take it. */
    lmq_handle_flag(&consumer->handle);
    watch_for_stall(consumer);
}

static void on_commit_timer(struct lmq_job *job)
{
    struct libmq_consumer *consumer = LMQ_OWNER(job, struct libmq_consumer, commit_timer);
    consumer->commit_due = true;
    lmq_handle_alert(&consumer->handle);
}

void lmq_consumer_plan_commit(struct libmq_consumer *consumer)
{
    if (consumer->options.auto_commit_ms > 0 && !engine_of(consumer)->closing)
        lmq_engine_post_chore(engine_of(consumer), &consumer->commit_timer,
                              consumer->options.auto_commit_ms);
}

/* Taking the event asks for one poll. If that finds a message, it posts the event again. */
static bool take_poll_post(struct lmq_post *post, struct libmq_events *events)
{
    (void)events;
    lmq_handle_flag(&LMQ_OWNER(post, struct libmq_consumer, poll_post)->handle);
    return true;
}

static void ask_for_poll(struct libmq_consumer *consumer)
{
    if (!consumer->in_call && !engine_of(consumer)->closing)
        lmq_events_signal(consumer->options.events, &consumer->poll_post, LIBMQ_EVENT_POLL,
                          consumer->options.context);
    watch_for_stall(consumer);
}

void lmq_consumer_nudge(struct libmq_consumer *consumer)
{
    consumer->owes_poll = true;
    atomic_store_explicit(&consumer->nudged, true, memory_order_relaxed);
    pthread_cond_signal(&consumer->handle.cond);
    ask_for_poll(consumer);
}

static void on_alert(struct lmq_handle *handle)
{
    lmq_consumer_nudge((struct libmq_consumer *)handle);
}

static void on_reassigned(struct lmq_member *member)
{
    struct libmq_consumer *consumer = LMQ_OWNER(member, struct libmq_consumer, member);
    consumer->reassigned = true;
    lmq_events_signal(consumer->options.events, &consumer->assignment_post, LIBMQ_EVENT_ASSIGNMENT,
                      consumer->options.context);
    lmq_handle_alert(&consumer->handle);
}

int lmq_consumer_leave(struct libmq_consumer *consumer, int rc)
{
    consumer->in_call = false;
    consumer->quiet_ticks = 0;
    if (consumer->owes_poll)
        ask_for_poll(consumer);
    else
        lmq_events_withdraw(consumer->options.events, &consumer->poll_post);
    return lmq_leave(consumer->handle.store, rc);
}

int lmq_consumer_enter(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = consumer ? lmq_enter(consumer->handle.store, err) : lmq_fail_null(err, "consumer");
    if (rc != 0)
        return rc;
    consumer->in_call = true;
    lmq_consumer_note_offset(consumer);
    rc = lmq_consumer_refresh(consumer, err);
    return rc == 0 ? 0 : lmq_consumer_leave(consumer, rc);
}

static int check_not_in_callback(const struct libmq_consumer *consumer, struct libmq_error *err)
{
    if (!consumer || !consumer->in_callback)
        return 0;
    return lmq_fail(err, LIBMQ_EINVAL,
                    "a consumer's callback can't poll, close, or change what it reads");
}

int lmq_consumer_enter_alone(struct libmq_consumer *consumer, struct libmq_error *err)
{
    const int rc = check_not_in_callback(consumer, err);
    return rc != 0 ? rc : lmq_consumer_enter(consumer, err);
}

void lmq_consumer_lend(struct libmq_consumer *consumer, struct lmq_topic *topic,
                       struct lmq_block *block)
{
    lmq_block_drop(engine_of(consumer), consumer->block);
    consumer->block = block;
    if (topic)
        topic->references++;
    if (consumer->named)
        lmq_topic_drop(consumer->named);
    consumer->named = topic;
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
        return lmq_fail(err, LIBMQ_EINVAL, "`assign` and LIBMQ_ASSIGN_CALLBACK go together");
    if (!ours->group && (ours->assignor || ours->auto_commit_ms || ours->stall_timeout_ms))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "an assignor, auto-commit or a stall timeout needs a `group`");
    return 0;
}

static int join(struct libmq_consumer *consumer, struct libmq_store *store, struct libmq_error *err)
{
    const struct libmq_consumer_options *options = &consumer->options;
    struct lmq_group *group = lmq_group_get(&store->offsets.groups, options->group);
    if (options->name)
        memcpy(consumer->member.name, options->name, strlen(options->name));
    consumer->member.changed = on_reassigned;
    return group ? lmq_group_join(group, &consumer->member, options->assignor, err)
                 : lmq_fail_memory(err);
}

int libmq_consumer_open(struct libmq_store *store, const struct libmq_consumer_options *options,
                        struct libmq_consumer **consumer, struct libmq_error *err)
{
    if (!consumer)
        return lmq_fail_null(err, "consumer");
    *consumer = NULL;
    struct libmq_consumer_options ours;
    int rc = read_options(&ours, options, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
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
    made->poll_post.take = take_poll_post;
    made->stall_timer.run = on_stall_timer;
    made->commit_timer.run = on_commit_timer;
    lmq_events_hold(ours.events);
    lmq_handle_attach(&made->handle, store);
    lmq_ahead_init(&made->ahead, &store->engine, ours.isolation, &made->handle.cond);
    *consumer = made;
    return lmq_leave(store, 0);
}

uint64_t libmq_consumer_id(const struct libmq_consumer *consumer)
{
    return consumer ? consumer->member.id : 0;
}

static int revoke_all(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = consumer->options.rebalance || consumer->options.auto_commit_ms
                 ? lmq_consumer_enter(consumer, err)
                 : LIBMQ_ECLOSED;
    if (rc != 0)
        return rc == LIBMQ_ECLOSED ? 0 : rc;
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));)
        cursor->leaving = true;
    rc = lmq_consumer_leave(consumer, lmq_consumer_revoke(consumer, err));
    return rc == LIBMQ_ECLOSED ? 0 : rc;
}

static void leave_everything(struct libmq_consumer *consumer)
{
    struct lmq_engine *engine = engine_of(consumer);
    struct lmq_table *subscriptions = &consumer->subscriptions;
    consumer->in_call = true;
    if (consumer->pledge)
        consumer->pledge->consumer = NULL;
    lmq_consumer_drop_pattern(consumer);
    while (subscriptions->count > 0)
        lmq_subscription_drop(subscriptions->rows[subscriptions->count - 1].item);
    for (struct lmq_cursor *cursor;
         (cursor = LMQ_LIST_POP(&consumer->lost, struct lmq_cursor, watch.link));) {
        lmq_topic_drop(cursor->topic);
        free(cursor);
    }
    if (consumer->member.group)
        lmq_group_leave(&consumer->member);
    while (consumer->pending_commits > 0)
        lmq_engine_wait(engine, &consumer->handle.cond, LMQ_NEVER);
    lmq_ahead_close(&consumer->ahead);
    lmq_engine_cancel_chore(engine, &consumer->stall_timer);
    lmq_engine_cancel_chore(engine, &consumer->commit_timer);
    lmq_consumer_lend(consumer, NULL, NULL);
    lmq_events_withdraw(consumer->options.events, &consumer->poll_post);
    lmq_events_withdraw(consumer->options.events, &consumer->assignment_post);
    lmq_events_drop(consumer->options.events);
}

int libmq_consumer_close(struct libmq_consumer *consumer, struct libmq_error *err)
{
    int rc = consumer ? lmq_check_process(consumer->handle.store, err) : 0;
    if (!consumer || rc != 0 || (rc = check_not_in_callback(consumer, err)) != 0)
        return rc;
    rc = revoke_all(consumer, err);
    lmq_lock(engine_of(consumer));
    lmq_consumer_note_offset(consumer);
    leave_everything(consumer);
    if (rc == 0 && consumer->commit_failure.code != 0)
        rc = lmq_error_copy(err, &consumer->commit_failure);
    if (rc == 0 && consumer->auto_commit_failure.code != 0)
        rc = lmq_error_copy(err, &consumer->auto_commit_failure);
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
    const int rc =
        consumer ? lmq_enter(consumer->handle.store, err) : lmq_fail_null(err, "consumer");
    if (rc != 0)
        return rc;
    consumer->woken = true;
    lmq_handle_alert(&consumer->handle);
    return lmq_leave(consumer->handle.store, 0);
}
