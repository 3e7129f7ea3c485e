/* Retention and compaction as the store sees them: the public calls, and the cleaner's view of
 * groups and of the catalogue. */
#include "client/store.h"

#include "client/above.h"
#include "log/retention.h"

#include <inttypes.h>
#include <stdlib.h>

static struct libmq_store *store_of(struct lmq_engine *engine)
{
    return LMQ_OWNER(engine, struct libmq_store, engine);
}

static int64_t least_commit(const struct lmq_log *log)
{
    struct libmq_store *store = store_of(log->engine);
    const struct lmq_topic *topic = lmq_catalogue_find_id(&store->catalogue, &log->identity.topic);
    /* An enrolment may have failed. */
    if (topic)
        lmq_upkeep_enrol(store, topic);
    const int64_t least = lmq_groups_least_commit(&store->offsets.groups, &log->identity.topic,
                                                  log->identity.partition);
    /* With no group, it is up to the queues, if there are any. */
    return least < INT64_MAX ? least : log->holds.first ? log->visible.offset : 0;
}

void lmq_upkeep_enrol(struct libmq_store *store, const struct lmq_topic *topic)
{
    const struct lmq_table *groups = &store->offsets.groups.by_name;
    if (topic->entry.settings[LMQ_SETTING_RETENTION_COMMITTED] != LIBMQ_ON ||
        !store->engine.cleaner.running)
        return;
    for (size_t i = 0; i < groups->count; i++) {
        const struct lmq_group *group = groups->rows[i].item;
        struct lmq_share *share = lmq_table_find(&group->shares, topic->id_text.text);
        /* One with no reader is on its way out. */
        if (share && share->readers > 0)
            lmq_offsets_enrol(&store->offsets, share);
    }
}

static void on_committed(struct lmq_offsets *offsets, const struct lmq_share *share,
                         int32_t partition)
{
    struct libmq_store *store = LMQ_OWNER(offsets, struct libmq_store, offsets);
    const struct lmq_topic *topic = lmq_catalogue_find_id(&store->catalogue, &share->topic);
    if (topic && partition < topic->entry.partitions)
        lmq_cleaner_note_commit(topic->logs[partition]);
}

static bool clock_has_stepped(const struct libmq_store *store)
{
    return lmq_clock_has_stepped(&store->engine.clock, store->catalogue.clock);
}

static void keep_clock(struct lmq_job *job)
{
    struct libmq_store *store = LMQ_OWNER(job, struct libmq_store, clock_keeper);
    if (!clock_has_stepped(store))
        return;
    lmq_unlock(&store->engine);
    /* Whoever has the lock may be waiting for a chore, and saves the clock with its change. */
    if (pthread_mutex_trylock(&store->admin) == 0) {
        lmq_catalogue_save(&store->catalogue, NULL);
        pthread_mutex_unlock(&store->admin);
    }
    lmq_lock(&store->engine);
}

static void check_clock(struct lmq_engine *engine)
{
    if (engine->cleaner.running && clock_has_stepped(store_of(engine)))
        lmq_engine_post_chore(engine, &store_of(engine)->clock_keeper, 0);
}

void lmq_upkeep_init(struct libmq_store *store)
{
    store->engine.cleaner.committed = least_commit;
    store->engine.cleaner.check_clock = check_clock;
    store->offsets.committed = on_committed;
    store->clock_keeper.run = keep_clock;
}

/* A tail that recovery kept was dated before the clock had seen every other log. */
static void date_tail(struct lmq_log *log)
{
    if (log->problem || log->memory ||
        log->synced.end.offset <= LMQ_MAX(log->saved.end.offset, log->synced.base))
        return;
    log->synced.last_append_ms = lmq_log_last(log)->summary.last_append_ms =
        lmq_clock_now(&log->engine->clock);
}

static void visit_logs(const struct libmq_store *store, void (*visit)(struct lmq_log *log))
{
    for (size_t i = 0; i < store->catalogue.by_name.count; i++) {
        const struct lmq_topic *topic = store->catalogue.by_name.rows[i].item;
        for (int32_t k = 0; lmq_topic_exists(topic) && k < topic->entry.partitions; k++)
            visit(topic->logs[k]);
    }
}

void lmq_upkeep_start(struct libmq_store *store)
{
    struct lmq_engine *engine = &store->engine;
    lmq_reserve_refill(engine, NULL);
    lmq_lock(engine);
    visit_logs(store, date_tail);
    lmq_cleaner_start(engine);
    lmq_unlock(engine);
}

/* Else a series of short-lived processes would never remove anything. */
void lmq_upkeep_finish(struct libmq_store *store)
{
    struct lmq_engine *engine = &store->engine;
    lmq_lock(engine);
    if (engine->cleaner.running) {
        lmq_cleaner_stop(engine);
        lmq_engine_cancel_chore(engine, &store->clock_keeper);
        keep_clock(&store->clock_keeper);
        visit_logs(store, lmq_log_tidy);
        lmq_log_tidy(store->journal.log);
        lmq_writers_drain(engine);
    }
    lmq_unlock(engine);
}

static int resolve(struct lmq_log *log, int64_t *offset, struct libmq_error *err)
{
    if (log->memory)
        lmq_log_collect(log);
    if (*offset >= 0)
        *offset = LMQ_MAX(*offset, log->start);
    const int rc = log->problem ? lmq_log_fail(log, err)
                                : lmq_log_resolve(log, LIBMQ_READ_COMMITTED, offset, err);
    if (rc != 0 || *offset <= lmq_log_cleanable_end(log))
        return rc;
    if (*offset > lmq_log_removable_end(log))
        lmq_error_set(err, LIBMQ_EBUSY,
                      "%s: an unfinished transaction starts at offset %" PRId64
                      ", so it can't be trimmed further",
                      log->directory, lmq_log_removable_end(log));
    else
        lmq_error_set(err, LIBMQ_EBUSY,
                      "%s: queue %s has an unfinished job at offset %" PRId64
                      ", so it can't be trimmed further",
                      log->directory, lmq_quote(lmq_log_first_hold(log)->name).text,
                      lmq_log_cleanable_end(log));
    return lmq_log_blame(log, LIBMQ_EBUSY, err);
}

static int trim_log(struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    int rc = resolve(log, &offset, err);
    if (rc == 0 && log->memory)
        lmq_memory_trim(log, offset);
    else if (rc == 0 && (rc = lmq_log_trim(log, offset, err)) != 0)
        lmq_error_prefix(err, "cannot trim %s", log->directory);
    return rc == 0 ? 0 : lmq_log_blame(log, rc, err);
}

static int trim_topic(const struct lmq_topic *topic, int32_t partition, int64_t offset,
                      struct libmq_error *err)
{
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    const int32_t first = all ? 0 : partition;
    int rc = lmq_topic_check_partition(topic, first, err);
    const int32_t end = rc != 0 ? first : all ? topic->entry.partitions : first + 1;
    for (int32_t i = first; rc == 0 && i < end; i++)
        rc = resolve(topic->logs[i], &(int64_t){offset}, err);
    for (int32_t i = first; rc == 0 && i < end; i++)
        rc = trim_log(topic->logs[i], offset, err);
    return rc;
}

int libmq_trim(struct libmq_store *store, const char *topic, int32_t partition, int64_t offset,
               struct libmq_error *err)
{
    struct lmq_topic *found;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) == 0 &&
        (rc = lmq_store_topic(store, topic, &found, err)) == 0) {
        lmq_queues_let_go(store, found);
        rc = trim_topic(found, partition, offset, err);
        lmq_topic_drop(found);
    }
    return lmq_leave(store, rc);
}

/* One log's failure does not keep the others from being cleaned. `rc` is the first so far. */
static int clean_log(struct lmq_log *log, int rc, struct libmq_error *err)
{
    struct libmq_error failure;
    if (!log || log->memory || lmq_log_clean(log, &failure) == 0 || rc != 0)
        return rc;
    lmq_error_prefix(&failure, "cannot clean %s", log->directory);
    lmq_log_blame(log, failure.code, &failure);
    return lmq_error_copy(err, &failure);
}

static int clean_topic(const struct lmq_topic *topic, int rc, struct libmq_error *err)
{
    for (int32_t i = 0; i < topic->entry.partitions; i++)
        rc = clean_log(topic->logs[i], rc, err);
    return rc;
}

/* A reference to each, and then NULL. NULL if there is no memory. */
static struct lmq_topic **hold_topics(const struct libmq_store *store)
{
    const struct lmq_table *table = &store->catalogue.by_name;
    struct lmq_topic **topics = calloc(table->count + 1, sizeof(struct lmq_topic *));
    for (size_t i = 0, count = 0; topics && i < table->count; i++)
        if (lmq_topic_exists(table->rows[i].item))
            (topics[count++] = table->rows[i].item)->references++;
    return topics;
}

static int clean_all(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_topic **topics = hold_topics(store);
    if (!topics)
        return lmq_fail_memory(err);
    int rc = 0;
    for (size_t i = 0; topics[i]; i++) {
        const int cleaned = clean_topic(topics[i], rc, err);
        rc = topics[i]->deleted ? rc : cleaned;
        lmq_topic_drop(topics[i]);
    }
    free(topics);
    return clean_log(store->journal.log, rc, err);
}

static int clean(struct libmq_store *store, const struct lmq_topic *topic, struct libmq_error *err)
{
    int rc = 0;
    /* The first round shows the queues which of their jobs are in the way. */
    for (int round = 0; rc == 0 && round < (store->boards ? 2 : 1); round++) {
        lmq_queues_let_go(store, topic);
        rc = topic ? clean_topic(topic, 0, err) : clean_all(store, err);
    }
    return rc;
}

int libmq_clean(struct libmq_store *store, const char *topic, struct libmq_error *err)
{
    struct lmq_topic *found = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) == 0 &&
        (!topic || (rc = lmq_store_topic(store, topic, &found, err)) == 0))
        rc = clean(store, found, err);
    if (found)
        lmq_topic_drop(found);
    return lmq_leave(store, rc);
}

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
            log->problem == LMQ_PROBLEM_SYNC_FAILED)
            rc = lmq_log_fail_unsynced(log, err);
    }
    free(ends);
    return rc;
}

static int sync_all(struct libmq_store *store, int64_t deadline, struct libmq_error *err)
{
    struct lmq_topic **topics = hold_topics(store);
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
