#include "client/pledge.h"

#include <stdlib.h>

static struct lmq_seat *seat_of(const struct lmq_new_commit *commit)
{
    return &commit->share->seats[commit->partition];
}

static void encode(const struct lmq_participant *participant, struct lmq_buffer *pairs)
{
    const struct lmq_plan *plan = &((const struct lmq_pledge *)participant)->plan;
    for (size_t i = 0; i < plan->count; i++) {
        struct lmq_commit_record encoded;
        lmq_new_commit_encode(&plan->commits[i], &encoded);
        lmq_pair_put(pairs, &encoded.record);
    }
}

static void tell(struct libmq_consumer *consumer, enum lmq_verdict_due verdict)
{
    consumer->verdict_due = LMQ_MAX(consumer->verdict_due, verdict);
    lmq_handle_alert(&consumer->handle);
}

static void finish(struct lmq_participant *participant, bool committed)
{
    struct lmq_pledge *pledge = (struct lmq_pledge *)participant;
    for (size_t i = 0; i < pledge->plan.count; i++) {
        struct lmq_new_commit *commit = &pledge->plan.commits[i];
        struct lmq_seat *seat = seat_of(commit);
        if (committed)
            lmq_offsets_apply(&pledge->store->offsets, commit);
        seat->pledged = seat->pledged && !pledge->holds_seats;
        if (pledge->holds_seats && --seat->committing == 0 && !seat->owner)
            lmq_seat_hand_over(seat);
        commit->share->users--;
        lmq_share_release(commit->share);
    }
    lmq_plan_free(&pledge->plan);
    pledge->plan = (struct lmq_plan){0};
    pledge->is_over = true;
    if (!pledge->consumer)
        return;
    /* The host may be at work on a message that will now come again. */
    pledge->consumer->has_lost_input |= !committed && pledge->consumer->has_polled;
    tell(pledge->consumer, committed ? LMQ_RELAX : LMQ_REWIND);
}

static void destroy(struct lmq_participant *participant)
{
    struct lmq_pledge *pledge = (struct lmq_pledge *)participant;
    if (pledge->consumer)
        pledge->consumer->pledge = NULL;
    free(pledge);
}

static int fail_too_many(struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_ETOOBIG, "a transaction commits at most %d offsets",
                    LIBMQ_MAX_TRANSACTION_PARTITIONS);
}

static int fail_in_memory(const char *topic, struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_EINVAL,
                    "topic \"%s\" is in memory, so a transaction can't consume from it", topic);
}

static int check_topics(const struct libmq_consumer *consumer, struct libmq_error *err)
{
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        if (subscription->share->transient)
            return fail_in_memory(subscription->topic->entry.name, err);
    }
    return 0;
}

int lmq_pledge_check(const struct libmq_consumer *consumer, const struct libmq_store *store,
                     struct libmq_error *err)
{
    if (consumer->handle.store != store)
        return lmq_fail(err, LIBMQ_EINVAL, "the consumer belongs to another store");
    if (!consumer->member.group || consumer->options.auto_commit_ms)
        return lmq_fail(err, LIBMQ_EINVAL,
                        "a transaction's consumer needs a `group`, and no `auto_commit_ms`");
    if (consumer->pledge && !consumer->pledge->is_over)
        return lmq_fail(err, LIBMQ_EBUSY, "the consumer is in another transaction");
    return check_topics(consumer, err);
}

int lmq_consumer_check_abort(struct libmq_consumer *consumer, uint64_t last_abort,
                             struct libmq_error *err)
{
    struct lmq_walk walk = {0};
    if (last_abort == 0 || consumer->verdict_due == LMQ_REWIND)
        return 0;
    lmq_consumer_note_offset(consumer);
    if (consumer->verdict_due)
        lmq_consumer_follow_verdict(consumer);
    for (const struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        if (cursor->aborts_before >= last_abort ||
            lmq_cursor_rests_at(cursor, cursor->resume_offset))
            continue;
        tell(consumer, LMQ_REWIND);
        return lmq_log_blame(
            cursor->log,
            lmq_fail(err, LIBMQ_EABORTED,
                     "%s: the consumer was not in the producer's aborted transaction, and a commit "
                     "would skip what it polled before that; it is rewound, so poll again",
                     cursor->log->directory),
            err);
    }
    return 0;
}

struct lmq_pledge *lmq_pledge_new(struct libmq_store *store, struct lmq_transaction *transaction,
                                  struct libmq_consumer *consumer)
{
    struct lmq_pledge *pledge = malloc(sizeof *pledge);
    if (!pledge)
        return NULL;
    *pledge = (struct lmq_pledge){
        .participant = {.encode = encode, .finish = finish, .destroy = destroy},
        .store = store,
        .consumer = consumer,
    };
    lmq_list_push(&transaction->participants, &pledge->participant.link);
    if (consumer && consumer->pledge)
        consumer->pledge->consumer = NULL;
    if (consumer)
        consumer->pledge = pledge;
    return pledge;
}

/* Moves the commits into the pledge, where each replaces an earlier one for its partition. */
static int take_over(struct lmq_pledge *pledge, struct lmq_plan *more, struct libmq_error *err)
{
    struct lmq_plan *plan = &pledge->plan;
    size_t count = plan->count;
    for (size_t i = 0; i < more->count; i++)
        count += !lmq_commit_cursor(pledge->consumer, &more->commits[i])->pledged;
    if (count > LIBMQ_MAX_TRANSACTION_PARTITIONS)
        return fail_too_many(err);
    if (!lmq_grow(&plan->commits, &plan->capacity, count, sizeof *plan->commits))
        return lmq_fail_memory(err);
    for (size_t i = 0; i < more->count; i++) {
        struct lmq_cursor *cursor = lmq_commit_cursor(pledge->consumer, &more->commits[i]);
        if (cursor->pledged) {
            free(plan->commits[cursor->pledged - 1].metadata);
        } else {
            cursor->pledged = ++plan->count;
            more->commits[i].share->users++;
        }
        plan->commits[cursor->pledged - 1] = more->commits[i];
    }
    more->count = 0;
    return 0;
}

static int add(struct lmq_pledge *pledge, const struct libmq_offset *offsets, size_t count,
               struct libmq_error *err)
{
    struct lmq_plan more = {0};
    int rc = check_topics(pledge->consumer, err);
    if (rc == 0 && (rc = lmq_plan_make(pledge->consumer, offsets, count, &more, err)) == 0)
        rc = take_over(pledge, &more, err);
    lmq_plan_free(&more);
    return rc;
}

int lmq_pledge_add(struct lmq_pledge *pledge, const struct libmq_offset *offsets, size_t count,
                   struct libmq_error *err)
{
    const int rc = add(pledge, offsets, count, err);
    pledge->is_chosen |= rc == 0;
    return rc;
}

int lmq_pledge_add_by_proxy(struct lmq_pledge *pledge, const char *group,
                            const struct libmq_offset *offsets, size_t count,
                            struct libmq_error *err)
{
    struct lmq_plan *plan = &pledge->plan;
    struct lmq_plan more = {0};
    int rc = plan->count + count > LIBMQ_MAX_TRANSACTION_PARTITIONS
                 ? fail_too_many(err)
                 : lmq_plan_by_proxy(pledge->store, group, offsets, count, &more, err);
    for (size_t i = 0; rc == 0 && i < more.count; i++)
        if (more.commits[i].share->transient)
            rc = fail_in_memory(offsets[i].topic, err);
    if (rc == 0 &&
        !lmq_grow(&plan->commits, &plan->capacity, plan->count + count, sizeof *plan->commits))
        rc = lmq_fail_memory(err);
    /* Of two for one partition, the later holds, in the journal and in the seat. */
    for (size_t i = 0; rc == 0 && i < more.count; i++)
        plan->commits[plan->count++] = more.commits[i];
    more.count = rc == 0 ? 0 : more.count;
    lmq_plan_let_go(&more);
    lmq_plan_free(&more);
    return rc;
}

static int check_nothing_lost(const struct lmq_pledge *pledge, struct libmq_error *err)
{
    if (pledge->is_by_proxy)
        return 0;
    if (!pledge->consumer)
        return lmq_fail(err, LIBMQ_ENOTOWNER, "its consumer was closed");
    if (pledge->consumer->has_lost_input || pledge->consumer->expired)
        return lmq_fail(err, LIBMQ_ENOTOWNER,
                        "its consumer has lost a partition that it had read from, or was rewound");
    return 0;
}

/* Output must not outlive the buffered records that it was made from. */
static int sync_input(struct lmq_pledge *pledge, size_t number, struct libmq_error *err)
{
    const struct lmq_new_commit commit = pledge->plan.commits[number];
    struct lmq_topic *topic =
        lmq_catalogue_find_id(&pledge->store->catalogue, &commit.share->topic);
    pledge->plan.commits[number].vouches = true;
    if (!topic || commit.offset <= topic->logs[commit.partition]->synced.end.offset)
        return 0;
    topic->references++;
    const int rc = lmq_writer_sync(topic->logs[commit.partition], commit.offset, err);
    lmq_topic_drop(topic);
    return rc;
}

int lmq_pledge_complete(struct lmq_pledge *pledge, struct libmq_error *err)
{
    int rc = check_nothing_lost(pledge, err);
    if (rc == 0 && !pledge->is_chosen)
        rc = add(pledge, NULL, 0, err);
    for (size_t i = 0; rc == 0 && i < pledge->plan.count; i++)
        rc = sync_input(pledge, i, err);
    return rc;
}

static void hold_seat(const struct lmq_new_commit *commit)
{
    seat_of(commit)->committing++;
    seat_of(commit)->pledged = true;
}

static int check_seat(const struct lmq_pledge *pledge, const struct lmq_new_commit *commit,
                      struct libmq_error *err)
{
    const struct lmq_cursor *cursor = lmq_commit_cursor(pledge->consumer, commit);
    const struct lmq_seat *seat = seat_of(commit);
    if (!cursor || (cursor->subscription->assigned && (seat->owner || seat->target)))
        return lmq_fail(err, LIBMQ_ENOTOWNER, "its consumer no longer holds a partition");

    return 0;
}

int lmq_pledge_hold(struct lmq_pledge *pledge, struct libmq_error *err)
{
    int rc = pledge->consumer ? lmq_consumer_refresh(pledge->consumer, err) : 0;
    if (rc == 0)
        rc = check_nothing_lost(pledge, err);
    for (size_t i = 0; rc == 0 && pledge->consumer && i < pledge->plan.count; i++)
        rc = check_seat(pledge, &pledge->plan.commits[i], err);
    if (rc != 0 || (rc = lmq_plan_check_unpledged(&pledge->plan, err)) != 0)
        return rc;
    for (size_t i = 0; i < pledge->plan.count; i++)
        hold_seat(&pledge->plan.commits[i]);
    pledge->holds_seats = true;
    if (pledge->consumer) {
        pledge->consumer->has_polled = false;
        lmq_handle_flag(&pledge->consumer->handle);
    }
    return 0;
}

int64_t lmq_pledge_bytes(const struct lmq_pledge *pledge)
{
    size_t bytes = 0;
    for (size_t i = 0; i < pledge->plan.count; i++)
        bytes += lmq_commit_bytes(pledge->plan.commits[i].share, pledge->plan.commits[i].metadata);
    return (int64_t)bytes;
}

void lmq_pledge_rewind(const struct lmq_pledge *pledge)
{
    if (!pledge->consumer)
        return;
    pledge->consumer->has_lost_input = false;
    tell(pledge->consumer, LMQ_REWIND);
}

int lmq_pledge_restore(struct lmq_pledge *pledge, const struct libmq_record *record)
{
    struct lmq_plan *plan = &pledge->plan;
    struct lmq_new_commit commit;
    if (!lmq_grow(&plan->commits, &plan->capacity, plan->count + 1, sizeof *plan->commits))
        return LIBMQ_ENOMEM;
    const int rc = lmq_commit_load(
        &pledge->store->offsets.groups,
        &(struct libmq_message){.key = record->key, .value = record->value}, &commit);
    if (rc != 0)
        return rc;
    commit.share->users++;
    hold_seat(&commit);
    plan->commits[plan->count++] = commit;
    pledge->holds_seats = true;
    return 0;
}

static void rewind_cursor(struct libmq_consumer *consumer, struct lmq_cursor *cursor)
{
    const int64_t committed = lmq_cursor_seat(cursor)->committed;
    if (committed != LIBMQ_OFFSET_NONE)
        cursor->resume_offset = committed;
    if (lmq_cursor_rests_at(cursor, cursor->resume_offset))
        return;
    lmq_ahead_forget(&consumer->ahead, cursor->log);
    lmq_cursor_move(cursor, cursor->resume_offset);
}

void lmq_consumer_follow_verdict(struct libmq_consumer *consumer)
{
    const bool rewinds = consumer->verdict_due == LMQ_REWIND;
    struct lmq_walk walk = {0};
    consumer->verdict_due = LMQ_NO_VERDICT;
    if (rewinds) {
        lmq_consumer_park(consumer);
        consumer->handed = NULL;
    }
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        cursor->pledged = 0;
        if (rewinds && !cursor->log->memory)
            rewind_cursor(consumer, cursor);
    }
    lmq_consumer_relax(consumer);
}
