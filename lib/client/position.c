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
    lmq_handle_flag(&consumer->handle);
    return lmq_consumer_leave(consumer, rc);
}

static int claim_chosen(struct libmq_consumer *consumer, const char *topic, int32_t partition,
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

typedef int locate_fn(struct lmq_log *log, enum libmq_isolation isolation, int64_t goal,
                      int64_t *offset, struct libmq_error *err);

static int seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                locate_fn *locate, int64_t goal, struct libmq_error *err)
{
    struct moves moves = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    rc = claim_chosen(consumer, topic, partition, &moves, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++)
        rc = locate(moves.items[i].cursor->log, consumer->options.isolation, goal,
                    &moves.items[i].offset, err);
    if (moves.count > 0)
        rc = lmq_store_confirm(consumer->handle.store, moves.items[0].cursor->subscription->topic,
                               rc, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++) {
        struct lmq_cursor *cursor = moves.items[i].cursor;
        if (cursor == consumer->current)
            lmq_consumer_park(consumer);
        lmq_ahead_forget(&consumer->ahead, cursor->log);
        if (cursor == consumer->handed)
            consumer->handed = NULL;
        lmq_cursor_move(cursor, moves.items[i].offset);
        cursor->aborts_before = consumer->handle.store->aborts;
        lmq_consumer_plan_commit(consumer);
    }
    return relax_and_leave(consumer, &moves, rc);
}

static int locate_offset(struct lmq_log *log, enum libmq_isolation isolation, int64_t goal,
                         int64_t *offset, struct libmq_error *err)
{
    const int rc = lmq_follow_log(log, err);
    *offset = goal;
    return rc != 0 ? rc : lmq_log_resolve(log, isolation, offset, err);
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

static int set_paused(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                      bool paused, struct libmq_error *err)
{
    struct moves moves = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    rc = claim_chosen(consumer, topic, partition, &moves, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++) {
        struct lmq_cursor *cursor = moves.items[i].cursor;
        if (cursor->paused == paused)
            continue;
        cursor->paused = paused;
        if (cursor == consumer->current)
            lmq_consumer_park(consumer);
        lmq_ahead_forget(&consumer->ahead, cursor->log);
        lmq_cursor_requeue(cursor);
    }
    return relax_and_leave(consumer, &moves, rc);
}

int libmq_pause(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                struct libmq_error *err)
{
    return set_paused(consumer, topic, partition, true, err);
}

int libmq_resume(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                 struct libmq_error *err)
{
    return set_paused(consumer, topic, partition, false, err);
}

static enum libmq_progress progress_of(const struct libmq_consumer *consumer)
{
    const struct lmq_group *group = consumer->member.group;
    /* Its share is yet to be decided. */
    enum libmq_progress progress = consumer->expired || (group && group->is_unplaced)
                                       ? LIBMQ_AWAITING_PARTITION
                                       : LIBMQ_CAUGHT_UP;
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = consumer->subscriptions.rows[i].item;
        if (subscription->topic->deleted && !subscription->by_pattern)
            return LIBMQ_BEHIND;
        for (int32_t k = 0; k < subscription->partitions; k++) {
            const struct lmq_cursor *cursor = subscription->cursors[k];
            if (cursor && !cursor->paused &&
                (cursor->offset < lmq_log_records_end(cursor->log, consumer->options.isolation) ||
                 !lmq_log_readable(cursor->log)))
                return LIBMQ_BEHIND;
            if (!cursor && subscription->share && !subscription->topic->deleted &&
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
    return lmq_consumer_leave(consumer, rc);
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
    struct lmq_walk walk = {0};
    for (const struct lmq_cursor *cursor; rc == 0 && (cursor = lmq_cursor_next(consumer, &walk));) {
        const struct lmq_seat *seat = lmq_cursor_seat(cursor);
        struct libmq_position *position =
            lmq_list_position(&chain, cursor->log, cursor->offset, seat ? seat->metadata : NULL);
        if (position) {
            position->end_offset = lmq_log_end(cursor->log, consumer->options.isolation);
            position->lag =
                lmq_log_backlog(cursor->log, consumer->options.isolation, cursor->offset);
        }
    }
    return lmq_consumer_leave(consumer, lmq_chain_finish(&chain, rc, positions, err));
}
