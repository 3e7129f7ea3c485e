/* libmq_sync(). */
#include "client/store.h"

#include <stdlib.h>

/* All are asked first, so that their syncs overlap. */
static int sync_topic(const struct lmq_topic *topic, int64_t deadline, struct libmq_error *err)
{
    const size_t count =
        lmq_entry_is_in_memory(&topic->entry) ? 0 : (size_t)topic->entry.partitions;
    int64_t *ends = calloc(count + 1, sizeof *ends);
    int rc = ends ? 0 : lmq_fail_memory(err);
    for (size_t i = 0; rc == 0 && i < count; i++)
        lmq_writer_sync_by(topic->logs[i], ends[i] = topic->logs[i]->visible.offset, 0, NULL);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        struct lmq_log *log = topic->logs[i];
        if (log->synced.end.offset < ends[i] &&
            (rc = lmq_writer_sync_by(log, ends[i], deadline, err)) != 0 &&
            lmq_log_has_lost_writes(log))
            rc = lmq_log_fail_unsynced(log, err);
    }
    free(ends);
    return rc;
}

static int sync_all(struct libmq_store *store, int64_t deadline, struct libmq_error *err)
{
    struct lmq_topic **topics = lmq_store_topics(store);
    int rc = topics ? 0 : lmq_fail_memory(err);
    for (size_t i = 0; topics && topics[i]; i++) {
        const int synced = sync_topic(topics[i], deadline, rc == 0 ? err : NULL);
        rc = rc != 0 || topics[i]->deleted ? rc : synced;
        lmq_topic_drop(topics[i]);
    }
    free(topics);
    return rc;
}

int libmq_sync(struct libmq_store *store, const char *topic, int64_t timeout_ms,
               struct libmq_error *err)
{
    struct lmq_topic *found;
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    const int64_t deadline = lmq_engine_deadline(&store->engine, timeout_ms);
    if ((rc = lmq_check_writable(store, err)) == 0 && !topic) {
        rc = sync_all(store, deadline, err);
    } else if (rc == 0 && (rc = lmq_store_topic(store, topic, &found, err)) == 0) {
        rc = lmq_store_confirm(store, found, sync_topic(found, deadline, err), err);
        lmq_topic_drop(found);
    }
    return lmq_leave(store, rc);
}
