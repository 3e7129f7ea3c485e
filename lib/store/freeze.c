/* Freezing partitions that are moving to another store.
 *
 * First no new transaction may join them, and those that have must end. Then they refuse records,
 * and those that were accepted are written and synced. Only then is the freeze stored. So a frozen
 * partition never grows, and a crash before that leaves it as it was. */
#include "store/private.h"

#define LOOK_MS 1

LMQ_LOCKED static bool has_offsets_in_transaction(const struct libmq_store *store,
                                                  const struct lmq_topic *topic, int32_t partition)
{
    const struct lmq_table *groups = lmq_groups_by_name(store->groups);
    for (size_t i = 0; i < groups->count; i++) {
        const struct lmq_group_topic *read = lmq_group_find_topic(lmq_table_item(groups, i), topic);
        if (read && partition < lmq_group_topic_partition_count(read) &&
            lmq_group_partition_is_in_transaction(lmq_group_topic_partition(read, partition)))
            return true;
    }
    return false;
}

LMQ_LOCKED static bool has_transaction(const struct libmq_store *store,
                                       const struct lmq_topic *topic, int32_t partition)
{
    const struct lmq_producer_table *producers =
        lmq_log_producer_table(lmq_topic_log(topic, partition));
    for (size_t i = 0; producers && i < producers->count; i++)
        if (producers->states[i]->is_enlisted || producers->states[i]->open_records > 0)
            return true;
    return has_offsets_in_transaction(store, topic, partition);
}

LMQ_MAY_UNLOCK static int pause_briefly(struct libmq_store *store, struct libmq_error *err)
{
    lmq_wait_for_progress(store->runtime, lmq_deadline(store->runtime, LOOK_MS));
    return lmq_runtime_is_closing(store->runtime) ? lmq_fail_closed(err) : 0;
}

LMQ_MAY_UNLOCK static int await_transactions(struct libmq_store *store,
                                             const struct lmq_topic *topic, int32_t partition,
                                             int64_t deadline, struct libmq_error *err)
{
    const struct lmq_log *log = lmq_topic_log(topic, partition);
    int rc = 0;
    while (rc == 0 && has_transaction(store, topic, partition)) {
        if (lmq_now_ns(store->runtime) >= deadline) {
            lmq_error_set(err, LIBMQ_EBUSY,
                          "%s is part of an open or prepared transaction; commit or abort that, "
                          "and run the move again",
                          lmq_log_name(log));
            return lmq_log_name_in_error(log, LIBMQ_EBUSY, err);
        }
        rc = pause_briefly(store, err);
    }
    return rc;
}

LMQ_MAY_UNLOCK static int drain(struct libmq_store *store, struct lmq_log *log,
                                struct libmq_error *err)
{
    int rc = 0;
    while (rc == 0 && lmq_writer_has_unsettled(log)) {
        lmq_writer_collect(log);
        lmq_writer_note_batch(log, true);
        rc = pause_briefly(store, err);
    }
    return rc != 0 ? rc : lmq_writer_sync(log, lmq_log_written_end(log), LMQ_NEVER, err);
}

static int check_unchanged(const struct lmq_topic *topic, const struct lmq_freeze_request *request,
                           struct libmq_error *err)
{
    if (lmq_topic_exists(topic) && lmq_topic_partitions(topic) == request->partitions &&
        memcmp(lmq_topic_id(topic), request->topic_id.data, sizeof(struct lmq_id)) == 0)
        return 0;
    return lmq_fail(err, LIBMQ_EBUSY,
                    "the topic was deleted or got more partitions during the move");
}

LMQ_LOCKED static int check(const struct libmq_store *store, struct lmq_topic *topic,
                            const struct lmq_freeze_request *request,
                            const struct lmq_freezing *freezing, struct libmq_error *err)
{
    int rc = check_unchanged(topic, request, err);
    if (rc != 0)
        return rc;
    if (lmq_topic_freezing(topic))
        return lmq_fail(err, LIBMQ_EBUSY, "another move is freezing the topic; try again");
    if (lmq_topic_queues(topic)->first)
        return lmq_fail(err, LIBMQ_EBUSY,
                        "the topic has a work queue, whose jobs can't move; let the queue finish, "
                        "and delete it");
    if (lmq_journal_is_damaged(store->journal))
        return lmq_fail(err, LIBMQ_ECORRUPT,
                        "the journal is damaged, and may have lost commits; repair the store");
    for (int32_t i = freezing->first; rc == 0 && i < freezing->end; i++)
        if (lmq_log_problem(lmq_topic_log(topic, i)))
            rc = lmq_log_fail(lmq_topic_log(topic, i), err);
    return rc;
}

/* Of two moves that race for a partition, only the first to come here may go on. */
LMQ_UNLOCKED static int store_frozen(struct libmq_store *store, const struct lmq_topic *topic,
                                     const struct lmq_freeze_request *request,
                                     const struct lmq_freezing *freezing, struct libmq_error *err)
{
    const struct lmq_entry *entry = lmq_topic_entry(topic);
    struct lmq_moves_encoder moves = {0};
    for (int32_t i = 0; i < entry->partitions; i++) {
        const struct lmq_move old = lmq_moves_find(entry->moves, i);
        const bool is_named = i >= freezing->first && i < freezing->end;
        const bool is_free = old.ownership == LMQ_OWNED ||
                             (old.ownership == LMQ_FROZEN &&
                              (request->force || lmq_id_equal(&old.store, &freezing->move.store)));
        if (is_named && !is_free) {
            lmq_buffer_free(&moves.bytes);
            return lmq_fail_moved(lmq_topic_log(topic, i), &old, err);
        }
        lmq_moves_add(&moves, is_named ? &freezing->move : &old);
    }
    return lmq_catalogue_store_moves(store->catalogue, *entry, &moves, err);
}

/* The lock on the topics is taken last, since records from the inbox may need it to settle. */
LMQ_MAY_UNLOCK static int freeze(struct libmq_store *store, struct lmq_topic *topic,
                                 const struct lmq_freeze_request *request,
                                 struct lmq_freezing *freezing, struct libmq_error *err)
{
    const int64_t deadline = lmq_deadline(store->runtime, request->timeout_ms);
    int rc = 0;
    lmq_topic_set_freezing(topic, freezing);
    for (int32_t i = freezing->first; rc == 0 && i < freezing->end; i++)
        rc = await_transactions(store, topic, i, deadline, err);
    freezing->refuses_records = rc == 0;
    for (int32_t i = freezing->first; rc == 0 && i < freezing->end; i++)
        rc = drain(store, lmq_topic_log(topic, i), err);
    if (rc == 0) {
        lmq_unlock(store->runtime);
        lmq_store_lock_topics(store);
        if ((rc = check_unchanged(topic, request, err)) == 0)
            rc = store_frozen(store, topic, request, freezing, err);
        lmq_store_unlock_topics(store);
        lmq_lock(store->runtime);
    }
    lmq_topic_set_freezing(topic, NULL);
    return rc;
}

/* A request may come from a file that any sender wrote. */
static bool is_sound(const struct lmq_freeze_request *request)
{
    return request && request->path && request->topic_id.size == sizeof(struct lmq_id) &&
           request->store_id.size == sizeof(struct lmq_id) && request->first >= 0 &&
           request->first < request->end && request->end <= request->partitions &&
           request->timeout_ms >= LIBMQ_FOREVER;
}

int lmq_store_freeze(struct libmq_store *store, const char *name,
                     const struct lmq_freeze_request *request, struct libmq_error *err)
{
    if (!is_sound(request))
        return lmq_fail(err, LIBMQ_EINVAL, "the request to freeze partitions is malformed");
    if (lmq_is_sender(store))
        return lmq_ask(
            store, &(struct lmq_call){.kind = LMQ_CALL_FREEZE, .topic = name, .freeze = request},
            err);
    struct lmq_id destination;
    memcpy(&destination, request->store_id.data, sizeof destination);
    struct lmq_freezing freezing = {.first = request->first,
                                    .end = request->end,
                                    .move = lmq_move_make(LMQ_FROZEN, &destination, request->path)};
    struct lmq_topic *topic;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) != 0 ||
        (rc = lmq_store_topic(store, name, &topic, err)) != 0)
        return lmq_leave(store, rc);
    if ((rc = check(store, topic, request, &freezing, err)) == 0 && !request->dry_run)
        rc = freeze(store, topic, request, &freezing, err);
    lmq_topic_drop(topic);
    return lmq_leave(store, rc);
}
