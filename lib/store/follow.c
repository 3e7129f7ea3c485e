/* Finding topics inside a call. A read-only store first sees what its writer has done. */
#include "store/private.h"

#include <stdlib.h>

/* A read-only store has nobody to tell it of new records, so a waiting call looks this often. */
#define FOLLOW_INTERVAL_MS 20

int lmq_check_serving(const struct libmq_store *store, struct libmq_error *err)
{
    const struct lmq_replica *replica = lmq_committer_replica(store->committer);
    if (replica->has_role && !replica->is_whole)
        return lmq_fail(err, LIBMQ_ENOTLEADER, LMQ_CATCHING_UP);
    return store->is_taking_over ? lmq_fail(err, LIBMQ_ENOTLEADER, LMQ_TAKING_OVER) : 0;
}

int lmq_follow_topics(struct libmq_store *store, struct libmq_error *err)
{
    if (!lmq_runtime_is_read_only(store->runtime))
        return lmq_check_serving(store, err);
    lmq_unlock(store->runtime);
    lmq_store_lock_topics(store);
    const int rc = lmq_catalogue_follow(store->catalogue, err);
    lmq_store_unlock_topics(store);
    lmq_lock(store->runtime);
    return rc;
}

int lmq_follow_journal(struct libmq_store *store, struct libmq_error *err)
{
    int rc = lmq_check_serving(store, err);
    if (rc != 0 || !lmq_runtime_is_passive(store->runtime))
        return rc;
    lmq_unlock(store->runtime);
    lmq_store_lock_topics(store);
    lmq_lock(store->runtime);

    /* A follower may have begun to catch up or to lead meanwhile. */
    if ((rc = lmq_check_serving(store, err)) != 0 || !lmq_runtime_is_passive(store->runtime)) {
        lmq_store_unlock_topics(store);
        return rc;
    }
    store->replayed_end = 0;
    lmq_unlock(store->runtime);
    rc = lmq_journal_follow(store->journal, err);
    if (rc == 0 && lmq_runtime_is_read_only(store->runtime))
        rc = lmq_catalogue_follow(store->catalogue, err);
    lmq_lock(store->runtime);
    if (rc == 0) {
        store->replayed_end = lmq_journal_replayed(store->journal);
        lmq_groups_expect_synced(store->groups);
    }
    lmq_store_unlock_topics(store);
    lmq_groups_end_replay(store->groups);
    return rc;
}

/* If no writer is running, gives each open transaction the outcome that the next writer will. */
LMQ_MAY_UNLOCK static int follow_abandoned(struct libmq_store *store, struct lmq_log *log,
                                           struct libmq_error *err)
{
    struct lmq_runtime *runtime = store->runtime;
    const int64_t end = lmq_log_high_watermark(log);
    lmq_unlock(runtime);
    const bool has_writer = store->io->is_locked(store->io, LMQ_LOCK_NAME);
    lmq_lock(runtime);
    if (has_writer)
        return 0;
    /* Whoever wrote the records before `end` is gone, so the journal has all that it decided. */
    int rc = lmq_follow_journal(store, err);
    /* A new writer may have deleted an outcome since, but only after it wrote the marker. */
    lmq_unlock(runtime);
    rc = rc != 0 ? rc : lmq_log_follow(log, err);
    lmq_lock(runtime);
    return rc != 0 ? rc : lmq_transactions_decide_abandoned(store->coordinator, log, end, err);
}

/* A log lets go of its recent batches only when it is followed. So after each of the writer's
 * checkpoints, all that have any are. */
LMQ_MAY_UNLOCK static void free_recent_batches(struct libmq_store *store)
{
    lmq_unlock(store->runtime);
    lmq_wal_lock(store->wal);
    const uint64_t restarts = lmq_wal_restarts(store->wal);
    lmq_wal_unlock(store->wal);
    lmq_lock(store->runtime);
    struct lmq_topic **topics = restarts != store->wal_restarts ? lmq_store_topics(store) : NULL;
    store->wal_restarts = restarts;
    for (size_t i = 0; topics && topics[i]; i++) {
        for (int32_t k = 0; k < lmq_topic_partitions(topics[i]); k++) {
            struct lmq_log *log = lmq_topic_log(topics[i], k);
            if (lmq_log_recent(log)->count == 0)
                continue;
            lmq_unlock(store->runtime);
            lmq_log_catch_up(log, NULL);
            lmq_lock(store->runtime);
        }
        lmq_topic_drop(topics[i]);
    }
    free(topics);
}

int lmq_follow_log(struct libmq_store *store, struct lmq_log *log, struct libmq_error *err)
{
    if (lmq_log_memory(log))
        lmq_writer_collect(log);
    if (!lmq_runtime_is_read_only(store->runtime))
        return 0;
    lmq_unlock(store->runtime);
    const int rc = lmq_log_follow(log, err);
    lmq_lock(store->runtime);
    if (rc == 0)
        free_recent_batches(store);
    if (rc != 0 || lmq_log_end(log, LIBMQ_READ_COMMITTED) == lmq_log_high_watermark(log))
        return rc;
    return follow_abandoned(store, log, err);
}

int lmq_follow_everything(struct libmq_store *store, struct libmq_error *err)
{
    const struct lmq_table *topics = lmq_catalogue_topics(store->catalogue);
    int rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        struct lmq_topic *topic = lmq_table_item(topics, i);
        lmq_topic_hold(topic);
        for (int32_t k = 0; rc == 0 && lmq_topic_exists(topic) && k < lmq_topic_partitions(topic);
             k++)
            rc = lmq_follow_log(store, lmq_topic_log(topic, k), err);
        lmq_topic_drop(topic);
    }
    return rc;
}

int lmq_store_topic(struct libmq_store *store, const char *name, struct lmq_topic **topic,
                    struct libmq_error *err)
{
    const int rc = lmq_follow_topics(store, err);
    return rc != 0 ? rc : lmq_catalogue_get(store->catalogue, name, topic, err);
}

struct lmq_topic **lmq_store_topics(const struct libmq_store *store)
{
    const struct lmq_table *table = lmq_catalogue_topics(store->catalogue);
    struct lmq_topic **topics = calloc(table->count + 1, sizeof(struct lmq_topic *));
    for (size_t i = 0, count = 0; topics && i < table->count; i++)
        if (lmq_topic_exists(lmq_table_item(table, i)))
            topics[count++] = lmq_topic_hold(lmq_table_item(table, i));
    return topics;
}

int lmq_store_confirm(struct libmq_store *store, const struct lmq_topic *topic, int rc,
                      struct libmq_error *err)
{
    const int followed = lmq_follow_topics(store, rc == 0 ? err : NULL);
    if (!lmq_topic_is_deleted(topic))
        return rc != 0 ? rc : followed;
    lmq_error_set(err, LIBMQ_ENOTOPIC, "topic \"%s\" was deleted", lmq_topic_name(topic));
    lmq_error_place(err, lmq_topic_name(topic), -1);
    return LIBMQ_ENOTOPIC;
}

bool lmq_store_wait(struct libmq_store *store, pthread_cond_t *cond, int64_t deadline,
                    lmq_cancelled_fn *cancelled, void *context)
{
    struct lmq_runtime *runtime = store->runtime;
    const int64_t look =
        lmq_runtime_is_read_only(runtime) ? lmq_deadline(runtime, FOLLOW_INTERVAL_MS) : LMQ_NEVER;
    return lmq_wait_cancellable(runtime, cond, LMQ_MIN(deadline, look), cancelled, context) ||
           look < deadline;
}
