/* The cleaner as the store sees it: its start and end, and its view of groups and of the clock. */
#include "client/consumer.h"

#include "log/retention.h"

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
    if (topic && lmq_topic_awaits_group(store, topic))
        return 0;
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

static bool clock_is_outdated(const struct libmq_store *store)
{
    return lmq_clock_is_outdated(&store->engine.clock, store->catalogue.clock);
}

static void keep_clock(struct lmq_job *job)
{
    struct libmq_store *store = LMQ_OWNER(job, struct libmq_store, clock_keeper);
    if (!clock_is_outdated(store))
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
    if (engine->cleaner.running && clock_is_outdated(store_of(engine)))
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
