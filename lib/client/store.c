#include "client/store.h"

#include "format/terms.h"
#include "log/load.h"

#include <inttypes.h>
#include <stdlib.h>

int lmq_check_process(const struct libmq_store *store, struct libmq_error *err)
{
    if (*store->in_parent)
        return 0;
    return lmq_fail(err, LIBMQ_EFORKED,
                    "this handle was opened before fork(), and works only in the parent");
}

int lmq_check_timeout(int64_t timeout_ms, struct libmq_error *err)
{
    if (timeout_ms >= LIBMQ_NO_WAIT)
        return 0;
    return lmq_fail(err, LIBMQ_EINVAL,
                    "a timeout can't be %" PRId64 ": use milliseconds, 0 or LIBMQ_FOREVER",
                    timeout_ms);
}

int lmq_check_number(const char *name, int64_t value, int64_t max, struct libmq_error *err)
{
    return value >= 0 && value <= max
               ? 0
               : lmq_fail(err, LIBMQ_EINVAL, "`%s` can't be %" PRId64 ": it is from 0 to %" PRId64,
                          name, value, max);
}

int lmq_period_read(const char *name, int64_t *ms, struct libmq_error *err)
{
    if (*ms == LIBMQ_FOREVER)
        *ms = LMQ_MAX_PERIOD_MS;
    return lmq_check_number(name, *ms, LMQ_MAX_PERIOD_MS, err);
}

int lmq_check_isolation(enum libmq_isolation isolation, struct libmq_error *err)
{
    return (unsigned)isolation > LIBMQ_READ_UNCOMMITTED
               ? lmq_fail(err, LIBMQ_EINVAL, "`isolation` can't be %d", (int)isolation)
               : 0;
}

int lmq_check_writable(const struct libmq_store *store, struct libmq_error *err)
{
    return store->engine.read_only ? lmq_fail(err, LIBMQ_EREADONLY, "the store is open read-only")
                                   : 0;
}

int lmq_check_in_reach(const struct lmq_log *log, struct libmq_error *err)
{
    if (!log->memory || !log->engine->read_only)
        return 0;
    return lmq_fail(
        err, LIBMQ_EREADONLY,
        "topic \"%s\" is in the memory of the store's writer, and only that can read it",
        log->topic);
}

int lmq_fail_closed(struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_ECLOSED, "the store is closed");
}

int lmq_fail_lost_records(struct libmq_error *err, int64_t records, const struct libmq_error *cause)
{
    const bool is_unknown = cause->code == LIBMQ_EUNKNOWN;
    lmq_error_copy(err, cause);
    lmq_error_prefix(err, "%" PRId64 " accepted %s %s", records,
                     records == 1 ? "record" : "records",
                     is_unknown     ? "may be lost"
                     : records == 1 ? "was lost"
                                    : "were lost");
    return cause->code;
}

int lmq_enter(struct libmq_store *store, struct libmq_error *err)
{
    const int rc = store ? lmq_check_process(store, err) : lmq_fail_null(err, "store");
    if (rc != 0)
        return rc;
    lmq_lock(&store->engine);
    if (store->engine.closing) {
        lmq_unlock(&store->engine);
        return lmq_fail_closed(err);
    }
    store->calls++;
    return 0;
}

int lmq_leave(struct libmq_store *store, int rc)
{
    /* It has no I/O thread to do this. */
    if (store->engine.read_only || store->engine.diskless)
        lmq_notices_deliver(&store->engine);
    if (--store->calls == 0 && store->engine.closing)
        pthread_cond_broadcast(&store->engine.quiet);
    lmq_unlock(&store->engine);
    return rc;
}

int lmq_step_in(struct libmq_store *store, struct libmq_error *err)
{
    lmq_lock(&store->engine);
    store->calls++;
    return store->engine.closing ? lmq_fail_closed(err) : 0;
}

void lmq_store_drop(struct libmq_store *store)
{
    const bool last = --store->references == 0;
    lmq_unlock(&store->engine);
    if (!last)
        return;
    if (store->owns_io)
        store->engine.io->destroy(store->engine.io);
    lmq_table_free(&store->offsets.groups.by_name);
    free(store->boards);
    lmq_engine_destroy(&store->engine);
    pthread_mutex_destroy(&store->admin);
    lmq_parent_flag_free(store->in_parent);
    free(store);
}

void lmq_handle_attach(struct lmq_handle *handle, struct libmq_store *store)
{
    handle->store = store;
    handle->in_parent = store->in_parent;
    lmq_cond_init(&handle->cond);
    lmq_list_push(&store->handles, &handle->link);
    store->references++;
}

void lmq_handle_detach(struct lmq_handle *handle)
{
    lmq_list_remove(&handle->link);
    pthread_cond_destroy(&handle->cond);
    lmq_store_drop(handle->store);
}

void lmq_handle_alert(struct lmq_handle *handle)
{
    lmq_handle_flag(handle);
    pthread_cond_signal(&handle->cond);
    if (handle->alerted)
        handle->alerted(handle);
}

void lmq_store_keep_unheard(struct libmq_store *store, const struct libmq_error *failure)
{
    if (store->unheard.code != LIBMQ_EUNKNOWN)
        store->unheard = *failure;
}

int lmq_follow_topics(struct libmq_store *store, struct libmq_error *err)
{
    if (!store->engine.read_only)
        return 0;
    lmq_unlock(&store->engine);
    pthread_mutex_lock(&store->admin);
    const int rc = lmq_catalogue_follow(&store->catalogue, err);
    pthread_mutex_unlock(&store->admin);
    lmq_lock(&store->engine);
    return rc;
}

int lmq_follow_journal(struct libmq_store *store, struct libmq_error *err)
{
    if (!store->engine.read_only)
        return 0;
    lmq_unlock(&store->engine);
    pthread_mutex_lock(&store->admin);
    int rc = lmq_journal_follow(&store->journal, err);
    if (rc == 0 && (rc = lmq_catalogue_follow(&store->catalogue, err)) == 0)
        lmq_commits_vouch(store);
    pthread_mutex_unlock(&store->admin);
    lmq_lock(&store->engine);
    lmq_offsets_end_replay(&store->offsets);
    return rc;
}

int lmq_follow_log(struct lmq_log *log, struct libmq_error *err)
{
    if (log->memory)
        lmq_log_collect(log);
    if (!log->engine->read_only)
        return 0;
    lmq_unlock(log->engine);
    const int rc = lmq_log_follow(log, err);
    lmq_lock(log->engine);
    if (rc != 0 || lmq_log_end(log, LIBMQ_READ_COMMITTED) == log->visible.offset)
        return rc;
    return lmq_follow_abandoned(LMQ_OWNER(log->engine, struct libmq_store, engine), log, err);
}

int lmq_follow_everything(struct libmq_store *store, struct libmq_error *err)
{
    const struct lmq_table *topics = &store->catalogue.by_name;
    int rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        struct lmq_topic *topic = topics->rows[i].item;
        topic->references++;
        for (int32_t k = 0; rc == 0 && lmq_topic_exists(topic) && k < topic->entry.partitions; k++)
            rc = lmq_follow_log(topic->logs[k], err);
        lmq_topic_drop(topic);
    }
    return rc;
}

int lmq_partitions_visit(struct libmq_store *store, lmq_log_visit_fn *visit, void *context,
                         struct libmq_error *err)
{
    const struct lmq_table *topics = &store->catalogue.by_name;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        const struct lmq_topic *topic = topics->rows[i].item;
        for (int32_t k = 0;
             rc == 0 && k < topic->entry.partitions && !lmq_entry_is_in_memory(&topic->entry); k++)
            rc = visit(context, topic->logs[k], err);
    }
    return rc;
}

int lmq_store_topic(struct libmq_store *store, const char *name, struct lmq_topic **topic,
                    struct libmq_error *err)
{
    int rc = name ? lmq_follow_topics(store, err) : lmq_fail_null(err, "topic");
    if (rc != 0)
        return rc;
    if ((*topic = lmq_catalogue_find(&store->catalogue, name))) {
        (*topic)->references++;
        return 0;
    }
    rc = lmq_topic_name_check(name, err);
    return rc != 0 ? rc : lmq_fail(err, LIBMQ_ENOTOPIC, "there is no topic \"%s\"", name);
}

struct lmq_topic **lmq_store_topics(const struct libmq_store *store)
{
    const struct lmq_table *table = &store->catalogue.by_name;
    struct lmq_topic **topics = calloc(table->count + 1, sizeof(struct lmq_topic *));
    for (size_t i = 0, count = 0; topics && i < table->count; i++)
        if (lmq_topic_exists(table->rows[i].item))
            (topics[count++] = table->rows[i].item)->references++;
    return topics;
}

int lmq_store_confirm(struct libmq_store *store, const struct lmq_topic *topic, int rc,
                      struct libmq_error *err)
{
    const int followed = lmq_follow_topics(store, rc == 0 ? err : NULL);
    if (!topic->deleted)
        return rc != 0 ? rc : followed;
    lmq_error_set(err, LIBMQ_ENOTOPIC, "topic \"%s\" was deleted", topic->entry.name);
    lmq_error_place(err, topic->entry.name, -1);
    return LIBMQ_ENOTOPIC;
}

bool lmq_store_wait(struct libmq_store *store, pthread_cond_t *cond, int64_t deadline,
                    lmq_cancelled_fn *cancelled, void *context)
{
    struct lmq_engine *engine = &store->engine;
    const int64_t look =
        engine->read_only ? lmq_engine_deadline(engine, LMQ_FOLLOW_INTERVAL_MS) : LMQ_NEVER;
    return lmq_engine_wait_cancellable(engine, cond, LMQ_MIN(deadline, look), cancelled, context) ||
           look < deadline;
}

int libmq_recovery(struct libmq_store *store, struct libmq_finding **findings,
                   struct libmq_error *err)
{
    if (!findings)
        return lmq_fail_null(err, "findings");
    *findings = NULL;
    const int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    for (const struct libmq_finding *f = store->engine.reports.findings.first; f; f = f->next)
        lmq_findings_add(&chain, f);
    return lmq_leave(store, lmq_chain_finish(&chain, 0, findings, err));
}

int libmq_store_stats(struct libmq_store *store, struct libmq_stats *stats, struct libmq_error *err)
{
    const int rc = stats ? lmq_enter(store, err) : lmq_fail_null(err, "stats");
    if (rc != 0)
        return rc;
    struct lmq_engine *engine = &store->engine;
    struct libmq_stats ours = {
        .backend = engine->backend,
        .backend_reason = engine->backend_reason,
        .open_files = lmq_cache_open_count(&engine->cache),
        .memory_bytes = engine->budget.used,
        .bytes_written = engine->bytes_written,
        .writes = engine->writes,
        .syncs = engine->syncs,
        .disk_bytes = (uint64_t)lmq_space_used(&engine->space),
        .max_bytes = engine->space.cap ? engine->space.cap : LIBMQ_UNLIMITED,
    };
    const struct lmq_id_text id = lmq_id_text(&store->catalogue.store);
    memcpy(ours.id, id.text, sizeof id.text);
    return lmq_leave(store, lmq_sized_write(stats, &ours, sizeof ours, "libmq_stats", err));
}
