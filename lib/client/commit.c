/* A consumer's commits. Each is refused whole if the consumer does not hold one of its partitions.
 */
#include "client/pledge.h"

#include <stdlib.h>

/* A commit that nobody waits for. */
struct errand {
    struct lmq_commit_call call;
    struct lmq_post post;
    struct libmq_consumer *consumer;
    uint64_t token;
    bool is_automatic;
};

void lmq_plan_free(const struct lmq_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        free(plan->commits[i].metadata);
    free(plan->commits);
}

static int fail_not_owner(const struct lmq_log *log, const char *why, struct libmq_error *err)
{
    lmq_error_set(err, LIBMQ_ENOTOWNER, "%s %s; nothing was committed", log->directory, why);
    return lmq_log_blame(log, LIBMQ_ENOTOWNER, err);
}

int lmq_plan_add(struct lmq_plan *plan, struct lmq_share *share, const struct lmq_log *log,
                 int64_t offset, const char *metadata, struct libmq_error *err)
{
    const size_t length = metadata ? strnlen(metadata, LIBMQ_MAX_METADATA + 1) : 0;
    if (length > LIBMQ_MAX_METADATA)
        return lmq_fail(err, LIBMQ_ETOOBIG, "a commit's metadata has at most %d bytes",
                        LIBMQ_MAX_METADATA);
    char *copy = length ? malloc(length + 1) : NULL;
    if ((length && !copy) ||
        !lmq_grow(&plan->commits, &plan->capacity, plan->count + 1, sizeof *plan->commits)) {
        free(copy);
        return lmq_fail_memory(err);
    }
    plan->commits[plan->count++] = (struct lmq_new_commit){
        .share = share,
        .partition = log->identity.partition,
        .offset = offset,
        .vouches = offset <= log->synced.end.offset,
        .metadata = copy ? memcpy(copy, metadata, length + 1) : NULL,
    };
    return 0;
}

static int add(struct lmq_plan *plan, const struct lmq_cursor *cursor, int64_t offset,
               const char *metadata, struct libmq_error *err)
{
    if (cursor->subscription->assigned &&
        (lmq_cursor_seat(cursor)->owner || lmq_cursor_seat(cursor)->target))
        return fail_not_owner(cursor->log, "is held by a subscriber of the group", err);
    return lmq_plan_add(plan, cursor->subscription->share, cursor->log, offset, metadata, err);
}

int lmq_check_commit(const struct lmq_log *log, const struct libmq_offset *chosen,
                     struct libmq_error *err)
{
    /* What was read may have gone since. */
    const bool is_sound =
        chosen->offset >= 0 && chosen->offset <= log->visible.offset && lmq_log_readable(log);
    return is_sound ? 0 : lmq_log_check_offset(log, chosen->offset, err);
}

int lmq_plan_check_unpledged(const struct lmq_plan *plan, struct libmq_error *err)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->commits[i].share->seats[plan->commits[i].partition].pledged)
            return lmq_fail(err, LIBMQ_EBUSY,
                            "a transaction is to commit the group's offset; resolve that first");
    return 0;
}

/* Adds the offset unless the group has it already. */
static int add_if_new(struct lmq_plan *plan, const struct lmq_cursor *cursor, int64_t offset,
                      struct libmq_error *err)
{
    const struct lmq_seat *seat = lmq_cursor_seat(cursor);
    if ((seat->committed == offset && seat->committing == 0) || !lmq_log_readable(cursor->log))
        return 0;
    /* A commit on its way may fail, so it is made again, but must not lose its metadata. */
    const struct lmq_new_commit *latest = seat->latest;
    return add(plan, cursor, offset, latest && latest->offset == offset ? latest->metadata : NULL,
               err);
}

static int plan_positions(const struct libmq_consumer *consumer, struct lmq_plan *plan,
                          struct libmq_error *err)
{
    struct lmq_walk walk = {0};
    int rc = 0;
    for (const struct lmq_cursor *cursor; rc == 0 && (cursor = lmq_cursor_next(consumer, &walk));)
        rc = add_if_new(plan, cursor, cursor->offset, err);
    return rc;
}

static int plan_offset(const struct libmq_consumer *consumer, const struct libmq_offset *chosen,
                       struct lmq_plan *plan, struct libmq_error *err)
{
    struct lmq_subscription *subscription;
    int rc = lmq_subscription_find(consumer, chosen->topic, &subscription, err);
    if (rc != 0 ||
        (rc = lmq_store_confirm(consumer->handle.store, subscription->topic, 0, err)) != 0 ||
        (rc = lmq_topic_check_partition(subscription->topic, chosen->partition, err)) != 0)
        return rc;
    const struct lmq_cursor *cursor = subscription->cursors[chosen->partition];
    if (!cursor)
        return fail_not_owner(subscription->topic->logs[chosen->partition],
                              "is not held by this consumer", err);
    rc = lmq_check_commit(cursor->log, chosen, err);
    return rc != 0 ? rc : add(plan, cursor, chosen->offset, chosen->metadata, err);
}

int lmq_plan_make(struct libmq_consumer *consumer, const struct libmq_offset *offsets, size_t count,
                  struct lmq_plan *plan, struct libmq_error *err)
{
    if (!consumer->member.group)
        return lmq_fail(err, LIBMQ_EINVAL, "a consumer needs a `group` in its options to commit");
    int rc = lmq_check_writable(consumer->handle.store, err);
    if (rc == 0 && consumer->commit_failure.code != 0) {
        rc = lmq_error_copy(err, &consumer->commit_failure);
        consumer->commit_failure.code = 0;
    }
    if (rc == 0 && consumer->expired)
        rc = lmq_fail(
            err, LIBMQ_ENOTOWNER,
            "the consumer stalled, and its partitions went to others; nothing was committed");
    if (rc == 0 && !offsets)
        rc = plan_positions(consumer, plan, err);
    for (size_t i = 0; rc == 0 && offsets && i < count; i++)
        rc = plan_offset(consumer, &offsets[i], plan, err);
    return rc;
}

/* The input of a transaction counts with it or not at all. */
static int plan_own(struct libmq_consumer *consumer, const struct libmq_offset *offsets,
                    size_t count, struct lmq_plan *plan, struct libmq_error *err)
{
    if (consumer->pledge && !consumer->pledge->is_over)
        return lmq_fail(err, LIBMQ_EBUSY,
                        "the consumer is in a transaction, which commits for it; end that first");
    const int rc = lmq_plan_make(consumer, offsets, count, plan, err);
    return rc != 0 ? rc : lmq_plan_check_unpledged(plan, err);
}

struct lmq_cursor *lmq_commit_cursor(const struct libmq_consumer *consumer,
                                     const struct lmq_new_commit *commit)
{
    const struct lmq_topic *topic =
        lmq_catalogue_find_id(&consumer->handle.store->catalogue, &commit->share->topic);
    const struct lmq_subscription *subscription =
        topic ? lmq_table_find(&consumer->subscriptions, topic->entry.name) : NULL;
    return subscription ? subscription->cursors[commit->partition] : NULL;
}

/* Another member would go on from these commits, so a cursor that is there can let its seat pass.
 */
static void count_as_committed(const struct libmq_consumer *consumer, const struct lmq_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        struct lmq_cursor *cursor = lmq_commit_cursor(consumer, &plan->commits[i]);
        if (cursor && lmq_cursor_rests_at(cursor, plan->commits[i].offset))
            cursor->resume_offset = plan->commits[i].offset;
    }
}

/* Keeps an automatic commit from going back behind what the host says of its latest poll. */
static void note_chosen(struct libmq_consumer *consumer, const struct lmq_plan *plan)
{
    for (size_t i = 0; consumer->handed && i < plan->count; i++)
        consumer->handed_is_committed |=
            lmq_commit_cursor(consumer, &plan->commits[i]) == consumer->handed &&
            plan->commits[i].offset >= consumer->message.offset;
}

void lmq_consumer_relax(struct libmq_consumer *consumer)
{
    struct lmq_walk walk = {0};
    for (struct lmq_cursor *cursor; (cursor = lmq_cursor_next(consumer, &walk));) {
        const struct lmq_seat *seat = lmq_cursor_seat(cursor);
        if (seat && lmq_cursor_rests_at(cursor, seat->committed) && seat->committing == 0)
            cursor->resume_offset = seat->committed;
        lmq_cursor_relax(cursor);
    }
    /* The next poll must claim the current partition again before it goes on with its run. */
    lmq_handle_flag(&consumer->handle);
}

static int commit_and_wait(struct libmq_consumer *consumer, const struct libmq_offset *offsets,
                           size_t count, struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    struct lmq_offsets *log = &consumer->handle.store->offsets;
    /* Making room releases the lock, so each try has a plan of its own. */
    do {
        plan.count = 0;
        if ((rc = plan_own(consumer, offsets, count, &plan, err)) != 0) {
            lmq_plan_free(&plan);
            return lmq_consumer_leave(consumer, rc);
        }
        if (plan.count > 0)
            rc = lmq_offsets_commit(log, plan.commits, plan.count, err);
    } while (rc == LIBMQ_EFULL && lmq_journal_make_room(log->journal));
    if (rc != 0)
        lmq_error_prefix(err, "cannot commit");
    if (rc == 0)
        note_chosen(consumer, &plan);
    if (rc == 0 && !offsets)
        consumer->auto_commit_failure.code = 0;
    if (rc == 0)
        consumer->has_lost_input = false;
    free(plan.commits);
    lmq_consumer_relax(consumer);
    return lmq_consumer_leave(consumer, rc);
}

int libmq_commit(struct libmq_consumer *consumer, struct libmq_error *err)
{
    return commit_and_wait(consumer, NULL, 0, err);
}

int libmq_commit_offsets(struct libmq_consumer *consumer, const struct libmq_offset *offsets,
                         size_t count, struct libmq_error *err)
{
    return offsets ? commit_and_wait(consumer, offsets, count, err) : lmq_fail_null(err, "offsets");
}

static bool take_errand(struct lmq_post *post, struct libmq_events *events)
{
    const struct errand *errand = LMQ_OWNER(post, struct errand, post);
    events->event.token = errand->token;
    if ((events->event.status = errand->call.failure.code) != 0)
        events->error = errand->call.failure;
    return true;
}

static void discard_errand(struct lmq_post *post, struct libmq_events *events)
{
    (void)events;
    free(LMQ_OWNER(post, struct errand, post));
}

static void on_errand_done(struct lmq_commit_call *call)
{
    struct errand *errand = (struct errand *)call;
    struct libmq_consumer *consumer = errand->consumer;
    struct libmq_events *events = consumer->options.events;
    free(call->commits);
    if (--consumer->pending_commits == 0)
        pthread_cond_signal(&consumer->handle.cond);
    if (call->failure.code != 0)
        lmq_error_prefix(&call->failure, "an earlier commit failed");
    if (events && !events->closed && !errand->is_automatic) {
        errand->post = (struct lmq_post){.kind = LIBMQ_EVENT_COMMIT,
                                         .context = consumer->options.context,
                                         .take = take_errand,
                                         .discard = discard_errand};
        lmq_events_post(events, &errand->post);
        return;
    }
    if (errand->is_automatic)
        consumer->auto_commit_failure = call->failure;
    else if (call->failure.code != 0)
        consumer->commit_failure = call->failure;
    if (call->failure.code != 0 && errand->is_automatic)
        lmq_consumer_plan_commit(consumer);
    free(errand);
}

static int send_errand(struct libmq_consumer *consumer, const struct lmq_plan *plan, uint64_t token,
                       bool is_automatic, struct libmq_error *err)
{
    struct errand *errand = NULL;
    if (consumer->pending_commits >= LMQ_MAX_PENDING_COMMITS && !is_automatic) {
        lmq_plan_free(plan);
        return lmq_fail(err, LIBMQ_EFULL,
                        "%d commits are on their way already, as the disk is not keeping up",
                        LMQ_MAX_PENDING_COMMITS);
    }
    if (!(errand = malloc(sizeof *errand))) {
        lmq_plan_free(plan);
        return lmq_fail_memory(err);
    }
    *errand = (struct errand){
        .call = {.commits = plan->commits, .count = plan->count, .done = on_errand_done},
        .consumer = consumer,
        .token = token,
        .is_automatic = is_automatic,
    };
    consumer->pending_commits++;
    count_as_committed(consumer, plan);
    if (!is_automatic)
        note_chosen(consumer, plan);
    lmq_offsets_begin(&consumer->handle.store->offsets, &errand->call);
    lmq_consumer_relax(consumer);
    return 0;
}

int libmq_commit_async(struct libmq_consumer *consumer, const struct libmq_offset *offsets,
                       size_t count, uint64_t token, struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    if ((rc = plan_own(consumer, offsets, count, &plan, err)) != 0)
        lmq_plan_free(&plan);
    else
        rc = send_errand(consumer, &plan, token, false, err);
    return lmq_consumer_leave(consumer, rc);
}

/* The host has not moved past a message until it has polled again, or committed it itself. */
static int64_t passed_offset(const struct libmq_consumer *consumer, const struct lmq_cursor *cursor)
{
    return cursor == consumer->handed && !lmq_cursor_rests_at(cursor, cursor->resume_offset)
               ? consumer->message.offset
               : cursor->offset;
}

int lmq_consumer_auto_commit(struct libmq_consumer *consumer, bool leaving_only,
                             struct libmq_error *err)
{
    struct lmq_plan plan = {0};
    struct lmq_walk walk = {0};
    int rc = 0;
    for (const struct lmq_cursor *cursor; rc == 0 && (cursor = lmq_cursor_next(consumer, &walk));) {
        if ((leaving_only && !cursor->leaving) || lmq_cursor_seat(cursor)->pledged ||
            (cursor == consumer->handed && consumer->handed_is_committed))
            continue;
        rc = add_if_new(&plan, cursor, passed_offset(consumer, cursor), err);
        /* An assigned partition that a subscriber holds is not ours to commit. */
        if (rc == LIBMQ_ENOTOWNER)
            rc = 0;
    }
    if (rc == 0 && plan.count > 0)
        return send_errand(consumer, &plan, 0, true, err);
    lmq_plan_free(&plan);
    return rc;
}
