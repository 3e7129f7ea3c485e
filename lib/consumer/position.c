#include "consumer/private.h"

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

/* Adds held cursors to `moves`. It claims them too, since the lock is about to be released. */
LMQ_LOCKED static bool claim_cursors(const struct lmq_subscription *subscription, int32_t first,
                                     int32_t end, struct moves *moves)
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

LMQ_RELEASES static int yield_and_leave(struct libmq_consumer *consumer, struct moves *moves,
                                        int rc)
{
    for (size_t i = 0; i < moves->count; i++)
        lmq_cursor_yield(moves->items[i].cursor);
    free(moves->items);
    /* The next poll must claim the current partition again before it goes on with its run. */
    lmq_handle_flag(&consumer->handle);
    return lmq_consumer_leave(consumer, rc);
}

LMQ_MAY_UNLOCK static int claim_chosen(struct libmq_consumer *consumer, const char *topic,
                                       int32_t partition, struct moves *moves,
                                       struct libmq_error *err)
{
    struct lmq_subscription *subscription;
    int rc = lmq_subscription_find(consumer, topic, &subscription, err);
    if (rc != 0)
        return rc;
    if (lmq_topic_is_deleted(subscription->topic))
        return lmq_store_confirm(consumer->handle.store, subscription->topic, 0, err);
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    if (!all && (rc = lmq_topic_check_partition(subscription->topic, partition, err)) != 0)
        return rc;
    if (!all && !subscription->cursors[partition]) {
        const struct lmq_log *log = lmq_topic_log(subscription->topic, partition);
        lmq_error_set(err, LIBMQ_ENOTOWNER, "%s is not held by this consumer", lmq_log_name(log));
        return lmq_log_name_in_error(log, LIBMQ_ENOTOWNER, err);
    }
    return claim_cursors(subscription, all ? 0 : partition,
                         all ? subscription->partitions : partition + 1, moves)
               ? 0
               : lmq_fail_memory(err);
}

typedef int locate_fn(struct libmq_store *store, struct lmq_log *log,
                      enum libmq_isolation isolation, int64_t goal, int64_t *offset,
                      struct libmq_error *err);

LMQ_UNLOCKED static int seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                             locate_fn *locate, int64_t goal, struct libmq_error *err)
{
    struct moves moves = {0};
    int rc = lmq_consumer_enter(consumer, err);
    if (rc != 0)
        return rc;
    rc = claim_chosen(consumer, topic, partition, &moves, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++)
        rc = locate(consumer->handle.store, moves.items[i].cursor->log, consumer->options.isolation,
                    goal, &moves.items[i].offset, err);
    if (moves.count > 0)
        rc = lmq_store_confirm(consumer->handle.store, moves.items[0].cursor->subscription->topic,
                               rc, err);
    for (size_t i = 0; rc == 0 && i < moves.count; i++) {
        struct lmq_cursor *cursor = moves.items[i].cursor;
        if (cursor == consumer->current)
            lmq_consumer_end_run(consumer);
        lmq_ahead_forget(&consumer->ahead, cursor->log);
        if (cursor == consumer->handed)
            consumer->handed = NULL;
        lmq_cursor_move(cursor, moves.items[i].offset);
        cursor->aborts_before =
            lmq_coordinator_aborts(lmq_store_coordinator(consumer->handle.store));
        lmq_consumer_plan_commit(consumer);
    }
    return yield_and_leave(consumer, &moves, rc);
}

LMQ_MAY_UNLOCK static int locate_offset(struct libmq_store *store, struct lmq_log *log,
                                        enum libmq_isolation isolation, int64_t goal,
                                        int64_t *offset, struct libmq_error *err)
{
    const int rc = lmq_follow_log(store, log, err);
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

LMQ_UNLOCKED static int set_paused(struct libmq_consumer *consumer, const char *topic,
                                   int32_t partition, bool paused, struct libmq_error *err)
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
            lmq_consumer_end_run(consumer);
        lmq_ahead_forget(&consumer->ahead, cursor->log);
        lmq_cursor_requeue(cursor);
    }
    return yield_and_leave(consumer, &moves, rc);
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

LMQ_LOCKED static enum libmq_progress progress_of(const struct libmq_consumer *consumer)
{
    const struct lmq_group *group = consumer->member.group;
    /* The group has yet to decide which partitions this consumer gets. */
    enum libmq_progress progress = consumer->expired || (group && lmq_group_is_unplaced(group))
                                       ? LIBMQ_AWAITING_PARTITION
                                       : LIBMQ_CAUGHT_UP;
    for (size_t i = 0; i < consumer->subscriptions.count; i++) {
        const struct lmq_subscription *subscription = lmq_table_item(&consumer->subscriptions, i);
        if (lmq_topic_is_deleted(subscription->topic) && !subscription->by_pattern)
            return LIBMQ_BEHIND;
        for (int32_t k = 0; k < subscription->partitions; k++) {
            const struct lmq_cursor *cursor = subscription->cursors[k];
            if (cursor && !cursor->paused &&
                (cursor->offset < lmq_log_records_end(cursor->log, consumer->options.isolation) ||
                 !lmq_log_is_readable(cursor->log)))
                return LIBMQ_BEHIND;
            if (!cursor && subscription->group_topic &&
                !lmq_topic_is_deleted(subscription->topic) &&
                lmq_group_partition_target(lmq_group_topic_partition(
                    subscription->group_topic, k)) == &subscription->subscriber)
                progress = LIBMQ_AWAITING_PARTITION;
        }
    }
    return progress;
}

int libmq_consumer_progress(struct libmq_consumer *consumer, enum libmq_progress *progress,
                            struct libmq_error *err)
{
    if (!progress)
        return lmq_fail_null(err, "progress");
    int rc = lmq_consumer_enter(consumer, err);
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
        const struct lmq_group_partition *part = lmq_cursor_partition(cursor);
        struct libmq_position *position = lmq_list_position(
            &chain, cursor->log, cursor->offset, part ? lmq_group_partition_metadata(part) : NULL);
        if (position) {
            position->end_offset = lmq_log_end(cursor->log, consumer->options.isolation);
            position->lag =
                lmq_log_backlog(cursor->log, consumer->options.isolation, cursor->offset);
        }
    }
    return lmq_consumer_leave(consumer, lmq_chain_finish(&chain, rc, positions, err));
}
