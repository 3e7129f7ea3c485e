/* A consumer's part in a transaction: the offsets that it is to commit, and its rewind after an
 * abort. */
#include "consumer/private.h"

#include <stdlib.h>

LMQ_LOCKED static void tell(struct libmq_consumer *consumer, enum lmq_outcome_due due)
{
    consumer->outcome_due = LMQ_MAX(consumer->outcome_due, due);
    lmq_handle_alert(&consumer->handle);
}

LMQ_LOCKED static void on_finished(struct lmq_txn_offsets_listener *listener, bool committed)
{
    struct lmq_txn_input *input = LMQ_OWNER(listener, struct lmq_txn_input, listener);
    input->is_over = true;
    if (!input->consumer)
        return;
    /* The host may be at work on a message that will now come again. */
    input->consumer->has_lost_input |= !committed && input->consumer->has_polled;
    tell(input->consumer, committed ? LMQ_YIELD : LMQ_REWIND);
}

LMQ_LOCKED static void on_destroyed(struct lmq_txn_offsets_listener *listener)
{
    struct lmq_txn_input *input = LMQ_OWNER(listener, struct lmq_txn_input, listener);
    if (input->consumer)
        input->consumer->input = NULL;
    free(input);
}

static int fail_in_memory(const char *topic, struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_EINVAL,
                    "topic \"%s\" is in memory, so a transaction can't consume from it", topic);
}

LMQ_LOCKED static int check_topics(const struct libmq_consumer *consumer, struct libmq_error *err)
{
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
        if (lmq_group_topic_is_transient(subscription->group_topic))
            return fail_in_memory(lmq_topic_name(subscription->topic), err);
    }
    return 0;
}

int lmq_consumer_check_joinable(const struct libmq_consumer *consumer,
                                const struct libmq_store *store, struct libmq_error *err)
{
    if (consumer->handle.store != store)
        return lmq_fail(err, LIBMQ_EINVAL, "the consumer belongs to another store");
    if (!consumer->member.group || consumer->options.auto_commit_ms)
        return lmq_fail(err, LIBMQ_EINVAL,
                        "a transaction's consumer needs a `group`, and no `auto_commit_ms`");
    if (consumer->input && !consumer->input->is_over)
        return lmq_fail(err, LIBMQ_EBUSY, "the consumer is in another transaction");
    return check_topics(consumer, err);
}

int lmq_consumer_check_abort(struct libmq_consumer *consumer, uint64_t last_abort,
                             struct libmq_error *err)
{
    struct lmq_walk walk = {0};
    if (last_abort == 0 || consumer->outcome_due == LMQ_REWIND)
        return 0;
    lmq_consumer_note_offset(consumer);
    if (consumer->outcome_due)
        lmq_consumer_follow_outcome(consumer);
    for (const struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        if (cursor->aborts_before >= last_abort ||
            lmq_cursor_rests_at(cursor, cursor->resume_offset))
            continue;
        tell(consumer, LMQ_REWIND);
        return lmq_log_name_in_error(
            cursor->log,
            lmq_fail(err, LIBMQ_EABORTED,
                     "%s: the consumer polled messages before an earlier transaction was aborted, "
                     "and a commit would skip them; it is rewound, so poll again",
                     lmq_log_name(cursor->log)),
            err);
    }
    return 0;
}

struct lmq_txn_input *lmq_txn_input_new(struct libmq_store *store,
                                        struct lmq_transaction *transaction,
                                        struct libmq_consumer *consumer)
{
    struct lmq_txn_input *input = malloc(sizeof *input);
    if (!input)
        return NULL;
    *input = (struct lmq_txn_input){
        .listener = {on_finished, on_destroyed},
        .groups = lmq_store_groups(store),
        .consumer = consumer,
        .is_chosen = !consumer,
        .is_by_proxy = !consumer,
    };
    if (!(input->offsets = lmq_txn_offsets_new(input->groups, transaction, &input->listener))) {
        free(input);
        return NULL;
    }
    if (consumer && consumer->input)
        consumer->input->consumer = NULL;
    if (consumer)
        consumer->input = input;
    return input;
}

struct libmq_consumer *lmq_txn_input_consumer(const struct lmq_txn_input *input)
{
    return input->consumer;
}

bool lmq_txn_input_is_by_proxy(const struct lmq_txn_input *input)
{
    return input->is_by_proxy;
}

void lmq_txn_input_abort(struct lmq_txn_input *input)
{
    lmq_txn_offsets_abort(input->offsets);
}

/* Moves the commits into the transaction, where each replaces an earlier one for its partition. */
LMQ_LOCKED static int take_over(struct lmq_txn_input *input, struct lmq_plan *more,
                                struct libmq_error *err)
{
    const struct lmq_plan *plan = lmq_txn_offsets_plan(input->offsets);
    size_t count = plan->count;
    for (size_t i = 0; i < more->count; i++)
        count += !lmq_commit_cursor(input->consumer, &more->commits[i])->input_number;
    const int rc = lmq_txn_offsets_reserve(input->offsets, count, err);
    for (size_t i = 0; rc == 0 && i < more->count; i++) {
        struct lmq_cursor *cursor = lmq_commit_cursor(input->consumer, &more->commits[i]);
        if (!cursor->input_number)
            cursor->input_number = plan->count + 1;
        lmq_txn_offsets_put(input->offsets, cursor->input_number - 1, more, i);
    }
    return rc;
}

LMQ_MAY_UNLOCK static int add(struct lmq_txn_input *input, const struct libmq_offset *offsets,
                              size_t count, struct libmq_error *err)
{
    struct lmq_plan more = {0};
    int rc = check_topics(input->consumer, err);
    if (rc == 0 && (rc = lmq_plan_make(input->consumer, offsets, count, &more, err)) == 0)
        rc = take_over(input, &more, err);
    lmq_plan_free(&more);
    return rc;
}

int lmq_txn_input_add(struct lmq_txn_input *input, const struct libmq_offset *offsets, size_t count,
                      struct libmq_error *err)
{
    /* Even if these are refused, positions that the host did not choose must not stand in. */
    input->is_chosen = true;
    const int rc = lmq_consumer_step_in(input->consumer, err);
    return rc != 0 ? rc : add(input, offsets, count, err);
}

int lmq_txn_input_add_by_proxy(struct lmq_txn_input *input, const char *group,
                               const struct libmq_offset *offsets, size_t count,
                               struct libmq_error *err)
{
    const size_t before = lmq_txn_offsets_plan(input->offsets)->count;
    struct lmq_plan more = {0};
    int rc = lmq_txn_offsets_reserve(input->offsets, before + count, err);
    if (rc == 0)
        rc = lmq_plan_by_proxy(&more, input->groups, group, offsets, count, err);
    for (size_t i = 0; rc == 0 && i < more.count; i++)
        if (lmq_group_topic_is_transient(more.commits[i].group_topic))
            rc = fail_in_memory(offsets[i].topic, err);
    /* Of two for one partition, the later holds, in the journal and in the partition. */
    for (size_t i = 0; rc == 0 && i < more.count; i++)
        lmq_txn_offsets_put(input->offsets, before + i, &more, i);
    lmq_plan_free(&more);
    return rc;
}

LMQ_LOCKED static int check_nothing_lost(const struct lmq_txn_input *input, struct libmq_error *err)
{
    if (input->is_by_proxy)
        return 0;
    if (!input->consumer)
        return lmq_fail(err, LIBMQ_ENOTOWNER, "its consumer was closed");
    if (input->consumer->has_lost_input || input->consumer->expired)
        return lmq_fail(err, LIBMQ_ENOTOWNER,
                        "its consumer has lost a partition that it had read from, or was rewound");
    return 0;
}

int lmq_txn_input_complete(struct lmq_txn_input *input, struct libmq_error *err)
{
    int rc = check_nothing_lost(input, err);
    if (rc == 0 && !input->is_chosen)
        rc = add(input, NULL, 0, err);
    return rc != 0 ? rc : lmq_txn_offsets_sync_input(input->offsets, err);
}

LMQ_LOCKED static int check_partition(const struct lmq_txn_input *input,
                                      const struct lmq_new_commit *commit, struct libmq_error *err)
{
    const struct lmq_cursor *cursor = lmq_commit_cursor(input->consumer, commit);
    const struct lmq_group_partition *part =
        lmq_group_topic_partition(commit->group_topic, commit->partition);
    if (!cursor || (cursor->subscription->assigned &&
                    (lmq_group_partition_owner(part) || lmq_group_partition_target(part))))
        return lmq_fail(err, LIBMQ_ENOTOWNER, "its consumer no longer holds a partition");

    return 0;
}

int lmq_txn_input_hold(struct lmq_txn_input *input, struct libmq_error *err)
{
    int rc = input->consumer ? lmq_consumer_refresh(input->consumer, err) : 0;
    if (rc == 0)
        rc = check_nothing_lost(input, err);
    const struct lmq_plan *plan = lmq_txn_offsets_plan(input->offsets);
    for (size_t i = 0; rc == 0 && input->consumer && i < plan->count; i++)
        rc = check_partition(input, &plan->commits[i], err);
    if (rc != 0 || (rc = lmq_txn_offsets_hold(input->offsets, err)) != 0)
        return rc;
    if (input->consumer) {
        input->consumer->has_polled = false;
        lmq_handle_flag(&input->consumer->handle);
    }
    return 0;
}

void lmq_txn_input_rewind(const struct lmq_txn_input *input)
{
    if (!input->consumer)
        return;
    input->consumer->has_lost_input = false;
    tell(input->consumer, LMQ_REWIND);
}
