#include "client/consumer.h"

#include <inttypes.h>
#include <stdlib.h>

struct move {
    struct lmq_cursor *cursor;
    int64_t offset;
};

struct moves {
    struct move *items;
    size_t count;
    size_t capacity;
};

/* Adds held cursors to `moves`, and claims them: the lock is about to be released. */
static bool claim_cursors(const struct lmq_subscription *subscription, int32_t first, int32_t end,
                          struct moves *moves)
{
    for (int32_t i = first; i < end; i++) {
        struct lmq_cursor *cursor = subscription->cursors[i];
        if (!cursor)
            continue;
        if (!lmq_grow(&moves->items, &moves->capacity, moves->count + 1, sizeof *moves->items))
            return false;
        moves->items[moves->count++] = (struct move){cursor, cursor->offset};
        lmq_cursor_claim(cursor);
    }
    return true;
}

static int relax_and_leave(struct libmq_consumer *consumer, struct moves *moves, int rc)
{
    for (size_t i = 0; i < moves->count; i++)
        lmq_cursor_relax(moves->items[i].cursor);
    free(moves->items);
    /* The next poll must claim the current partition again before it goes on with its run. */
    atomic_store_explicit(&consumer->handle.attention, true, memory_order_relaxed);
    return lmq_leave(consumer->handle.store, rc);
}

static int claim_for_seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                          struct moves *moves, struct libmq_error *err)
{
    struct lmq_subscription *subscription;
    int rc = lmq_subscription_find(consumer, topic, &subscription, err);
    if (rc != 0)
        return rc;
    if (subscription->topic->deleted)
        return lmq_store_confirm(consumer->handle.store, subscription->topic, 0, err);
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    if (!all && (rc = lmq_topic_check_partition(subscription->topic, partition, err)) != 0)
        return rc;
    if (!all && !subscription->cursors[partition]) {
        const struct lmq_log *log = subscription->topic->logs[partition];
        lmq_error_set(err, LIBMQ_ENOTOWNER, "%s is not held by this consumer", log->directory);
        return lmq_log_blame(log, LIBMQ_ENOTOWNER, err);
    }
    return claim_cursors(subscription, all ? 0 : partition,
                         all ? subscription->partitions : partition + 1, moves)
               ? 0
               : lmq_fail_memory(err);
}

typedef int locate_fn(struct lmq_log *log, int64_t goal, int64_t *offset, struct libmq_error *err);

static int seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                locate_fn *locate, int64_t goal, struct libmq_error *err)
{
    struct moves moves = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    rc = claim_for_seek(consumer, topic, partition, &moves, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++)
        rc = locate(moves.items[i].cursor->log, goal, &moves.items[i].offset, err);
    if (moves.count > 0)
        rc = lmq_store_confirm(consumer->handle.store, moves.items[0].cursor->subscription->topic,
                               rc, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++) {
        struct lmq_cursor *cursor = moves.items[i].cursor;
        if (cursor == consumer->current)
            lmq_consumer_park(consumer);
        lmq_ahead_forget(&consumer->ahead, cursor->log);
        cursor->offset = moves.items[i].offset;
        lmq_cursor_requeue(cursor);
    }
    return relax_and_leave(consumer, &moves, rc);
}

static int locate_offset(struct lmq_log *log, int64_t goal, int64_t *offset,
                         struct libmq_error *err)
{
    const int rc = lmq_follow_log(log, err);
    *offset = goal;
    return rc != 0 ? rc : lmq_log_resolve(log, offset, err);
}

int libmq_seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
               int64_t offset, struct libmq_error *err)
{
    return seek(consumer, topic, partition, locate_offset, offset, err);
}

int libmq_seek_time(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                    int64_t timestamp, struct libmq_error *err)
{
    return seek(consumer, topic, partition, lmq_find_time, timestamp, err);
}

/* Adds the cursor to `commits`, unless the group has its offset already. */
static int plan_commit(const struct lmq_cursor *cursor, struct lmq_new_commit *commits,
                       size_t *count, struct libmq_error *err)
{
    const struct lmq_seat *seat = lmq_cursor_seat(cursor);
    const struct lmq_log *log = cursor->log;
    if (seat->committed == cursor->offset || !lmq_log_readable(log))
        return 0;
    if (seat->owner && seat->owner != &cursor->subscription->subscriber) {
        lmq_error_set(err, LIBMQ_ENOTOWNER,
                      "%s is held by a subscriber of the group; nothing was committed",
                      log->directory);
        return lmq_log_blame(log, LIBMQ_ENOTOWNER, err);
    }
    commits[(*count)++] = (struct lmq_new_commit){
        .share = cursor->subscription->share,
        .partition = log->identity.partition,
        .offset = cursor->offset,
        .vouches = cursor->offset <= log->synced.end.offset,
    };
    return 0;
}

static int commit_cursors(struct libmq_consumer *consumer, const struct moves *moves,
                          struct libmq_error *err)
{
    struct lmq_new_commit *commits = calloc(moves->count + 1, sizeof *commits);
    size_t count = 0;
    int rc = commits ? 0 : lmq_fail_memory(err);
    for (size_t i = 0; rc == 0 && i < moves->count; i++)
        rc = plan_commit(moves->items[i].cursor, commits, &count, err);
    if (rc == 0 && count > 0 &&
        (rc = lmq_offsets_commit(&consumer->handle.store->offsets, commits, count,
                                 &consumer->handle.cond, err)) != 0)
        lmq_error_prefix(err, "cannot commit");
    for (size_t i = 0; i < moves->count; i++) {
        struct lmq_cursor *cursor = moves->items[i].cursor;
        if (rc == 0 || lmq_cursor_seat(cursor)->committed == cursor->offset)
            cursor->resume_offset = cursor->offset;
    }
    free(commits);
    return rc;
}

int libmq_commit(struct libmq_consumer *consumer, struct libmq_error *err)
{
    struct moves moves = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    if (!consumer->member.group)
        rc = lmq_fail(err, LIBMQ_EINVAL, "a consumer needs a `group` in its options to commit");
    else
        rc = lmq_check_writable(consumer->handle.store, err);
    for (size_t i = 0; rc == 0 && i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        if (!claim_cursors(subscription, 0, subscription->partitions, &moves))
            rc = lmq_fail_memory(err);
    }
    if (rc == 0)
        rc = commit_cursors(consumer, &moves, err);
    return relax_and_leave(consumer, &moves, rc);
}

static enum libmq_progress progress_of(const struct libmq_consumer *consumer)
{
    enum libmq_progress progress = LIBMQ_CAUGHT_UP;
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        if (subscription->topic->deleted)
            return LIBMQ_BEHIND;
        for (int32_t k = 0; k < subscription->partitions; k++) {
            const struct lmq_cursor *cursor = subscription->cursors[k];
            if (cursor &&
                (cursor->offset < cursor->log->visible.offset || !lmq_log_readable(cursor->log)))
                return LIBMQ_BEHIND;
            if (!cursor && subscription->share &&
                subscription->share->seats[k].target == &subscription->subscriber)
                progress = LIBMQ_AWAITING_PARTITION;
        }
    }
    return progress;
}

int libmq_consumer_progress(struct libmq_consumer *consumer, enum libmq_progress *progress,
                            struct libmq_error *err)
{
    int rc = progress ? lmq_consumer_enter(consumer, err) : lmq_fail_null(err, "progress");
    if (rc != 0)
        return rc;
    if ((rc = lmq_consumer_follow(consumer, err)) == 0)
        *progress = progress_of(consumer);
    return lmq_leave(consumer->handle.store, rc);
}

int libmq_consumer_positions(struct libmq_consumer *consumer, struct libmq_position **positions,
                             struct libmq_error *err)
{
    if (!positions)
        return lmq_fail_null(err, "positions");
    *positions = NULL;
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    rc = lmq_consumer_follow(consumer, err);
    for (size_t i = 0; rc == 0 && i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        for (int32_t k = 0; k < subscription->partitions; k++)
            if (subscription->cursors[k])
                lmq_list_position(&chain, subscription->cursors[k]->log,
                                  subscription->cursors[k]->offset);
    }
    return lmq_leave(consumer->handle.store, lmq_chain_finish(&chain, rc, positions, err));
}
