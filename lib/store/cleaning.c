/* What the cleaner needs of the store, and its start and end. */
#include "store/private.h"

static struct libmq_store *store_of(struct lmq_cleaner_listener *listener)
{
    return LMQ_OWNER(listener, struct libmq_store, cleaner_listener);
}

void lmq_store_enrol(struct libmq_store *store, const struct lmq_topic *topic)
{
    if (lmq_topic_entry(topic)->settings[LMQ_SETTING_RETENTION_COMMITTED] == LIBMQ_ON &&
        lmq_cleaner_is_running(store->cleaner) && !lmq_runtime_is_passive(store->runtime))
        lmq_groups_enrol(store->groups, topic);
}

LMQ_LOCKED static int64_t least_commit(struct lmq_cleaner_listener *listener,
                                       const struct lmq_log *log)
{
    struct libmq_store *store = store_of(listener);
    const struct lmq_identity *identity = lmq_log_identity(log);
    const struct lmq_topic *topic = lmq_catalogue_find_id(store->catalogue, &identity->topic);
    /* An earlier enrolment may have failed. */
    if (topic)
        lmq_store_enrol(store, topic);
    if (topic && lmq_store_awaits_topic(store, topic, true))
        return 0;
    const int64_t least =
        lmq_groups_least_commit(store->groups, &identity->topic, identity->partition);
    if (least < INT64_MAX)
        return least;
    /* With no group, only the holds of queues keep records. With no queue either, all are kept. */
    return lmq_log_first_hold(log) ? lmq_log_high_watermark(log) : 0;
}

/* A deleted topic or queue leaves no tombstones for what it had. */
LMQ_LOCKED static bool is_obsolete(struct lmq_cleaner_listener *listener,
                                   const struct libmq_message *message)
{
    const struct libmq_store *store = store_of(listener);
    if (lmq_runtime_is_passive(store->runtime) && message->offset >= store->replayed_end)
        return false;
    return lmq_is_of_queue(message) ? store->queue_hooks->is_obsolete(store, message)
                                    : lmq_groups_is_obsolete(store->groups, message);
}

LMQ_LOCKED static bool clock_is_outdated(const struct libmq_store *store)
{
    return lmq_clock_is_outdated(store->runtime, lmq_catalogue_head(store->catalogue)->clock);
}

LMQ_LOCKED static void on_clock_used(struct lmq_cleaner_listener *listener)
{
    struct libmq_store *store = store_of(listener);
    if (lmq_cleaner_is_running(store->cleaner) && clock_is_outdated(store)) {
        lmq_catalogue_touch(store->catalogue);
        lmq_committer_ask_checkpoint(store->committer);
    }
}

void lmq_cleaning_init(struct libmq_store *store)
{
    store->cleaner_listener =
        (struct lmq_cleaner_listener){least_commit, is_obsolete, on_clock_used};
}

LMQ_LOCKED static int date_tail(void *context, struct lmq_log *log, struct libmq_error *err)
{
    (void)context;
    (void)err;
    if (!lmq_log_problem(log))
        lmq_files_date_recovered_tail(lmq_log_files(log));
    return 0;
}

void lmq_cleaning_date_tails(struct libmq_store *store)
{
    lmq_lock(store->runtime);
    lmq_partitions_visit(store->catalogue, date_tail, NULL, NULL);
    lmq_unlock(store->runtime);
}

void lmq_cleaning_start(struct libmq_store *store)
{
    lmq_reserve_refill(store->space, NULL);
    lmq_lock(store->runtime);
    if (lmq_journal_log(store->journal))
        lmq_usage_excuse_journal(lmq_log_usage(lmq_journal_log(store->journal)));
    if (lmq_check_serving(store, NULL) == 0)
        lmq_cleaner_start(store->cleaner);
    lmq_unlock(store->runtime);
}

/* All are started first, so that their syncs overlap. */
LMQ_LOCKED static int start_spill(void *context, struct lmq_log *log, struct libmq_error *err)
{
    (void)context;
    (void)err;
    lmq_writer_ask_spill(log);
    return 0;
}

LMQ_MAY_UNLOCK static int clean_at_close(void *context, struct lmq_log *log,
                                         struct libmq_error *err)
{
    (void)context;
    (void)err;
    lmq_log_clean_at_close(log);
    return 0;
}

/* Without this last check, a series of short-lived processes would never remove anything. */
void lmq_cleaning_finish(struct libmq_store *store)
{
    lmq_lock(store->runtime);
    if (lmq_cleaner_is_running(store->cleaner)) {
        lmq_cleaner_stop(store->cleaner);
        if (clock_is_outdated(store))
            lmq_catalogue_touch(store->catalogue);
        lmq_partitions_visit(store->catalogue, start_spill, NULL, NULL);
        lmq_partitions_visit(store->catalogue, clean_at_close, NULL, NULL);
        lmq_log_clean_at_close(lmq_journal_log(store->journal));
        lmq_committer_drain(store->committer);
    }
    lmq_unlock(store->runtime);
}
