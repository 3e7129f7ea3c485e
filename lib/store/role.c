/* What a role means for the modules above the logs.
 *
 * A follower keeps its groups, transactions and queues as a read-only store does: as a view of the
 * journal. To lead, it builds them again as an open would. */
#include "store/private.h"

bool lmq_store_serves_as_leader(const struct libmq_store *store)
{
    return lmq_committer_leadership(store->committer).has_committed &&
           !lmq_runtime_is_passive(store->runtime) && !store->is_taking_over;
}

void lmq_store_take_role_turn(struct libmq_store *store)
{
    while (store->role_is_busy)
        lmq_wait_for_progress(store->runtime, LMQ_NEVER);
    store->role_is_busy = true;
}

void lmq_store_end_role_turn(struct libmq_store *store)
{
    store->role_is_busy = false;
    lmq_signal_progress(store->runtime);
}

uint64_t *lmq_store_follow_count(struct libmq_store *store)
{
    return &store->follow_count;
}

int lmq_store_pause_inbox(struct libmq_store *store, struct libmq_error *err)
{
    return store->owner ? store->owner_hooks->pause(store->owner, err) : 0;
}

void lmq_store_resume_inbox(struct libmq_store *store)
{
    if (store->owner)
        store->owner_hooks->resume(store->owner);
}

/* ---- Following ---- */

int lmq_store_become_follower(struct libmq_store *store, int64_t epoch, struct libmq_error *err)
{
    const enum libmq_role role = lmq_committer_role(store->committer);
    if (role == LIBMQ_LEADER)
        return lmq_fail(err, LIBMQ_EBUSY,
                        "the store is a leader; close it and open it again to make it a follower");
    if (role == LIBMQ_STANDALONE && (lmq_catalogue_topics(store->catalogue)->count > 0 ||
                                     lmq_log_written_end(lmq_journal_log(store->journal)) > 0))
        return lmq_fail(err, LIBMQ_EDIVERGED,
                        "the store has data of its own, so it can lead but not follow; give a "
                        "follower an empty directory");
    if (role == LIBMQ_STANDALONE && store->handles.first)
        return lmq_fail(err, LIBMQ_EBUSY, "close the store's producers and consumers first");
    lmq_runtime_set_passive(store->runtime, true);
    return lmq_committer_promise(store->committer, epoch, err);
}

/* This fails for a halted log, which would otherwise serve records that the leader has removed. */
LMQ_MAY_UNLOCK static int follow_start(void *context, struct lmq_log *log, struct libmq_error *err)
{
    (void)context;
    const int64_t start = LMQ_MIN(lmq_log_leader_cleaned(log)->start, lmq_log_high_watermark(log));
    return lmq_log_is_readable(log) && start > lmq_log_start(log) ? lmq_log_trim(log, start, err)
                                                                  : 0;
}

int lmq_store_begin_round(struct libmq_store *store, int64_t update, struct libmq_error *err)
{
    if (lmq_cleaner_is_running(store->cleaner))
        lmq_cleaner_stop(store->cleaner);
    const int rc = lmq_committer_begin_round(store->committer, update, err);
    lmq_store_alert_handles(store);
    return rc;
}

int lmq_store_end_round(struct libmq_store *store, bool is_whole, struct libmq_error *err)
{
    int rc = is_whole ? lmq_partitions_visit(store->catalogue, follow_start, NULL, err) : 0;
    if (rc != 0 || (rc = lmq_committer_end_round(store->committer, is_whole, err)) != 0 ||
        !is_whole)
        return rc;
    lmq_cleaner_start(store->cleaner);
    lmq_cleaner_schedule(lmq_journal_log(store->journal), 0);
    lmq_store_alert_handles(store);
    return 0;
}

void lmq_store_forget_journal(struct libmq_store *store)
{
    lmq_unlock(store->runtime);
    lmq_store_lock_topics(store);
    lmq_lock(store->runtime);
    lmq_journal_rewind(store->journal);
    store->replayed_end = 0;
    lmq_store_unlock_topics(store);
}

/* ---- Taking over ---- */

int lmq_store_learn_commits(struct libmq_store *store, int64_t update, struct libmq_error *err)
{
    if (store->role_is_busy || !lmq_runtime_is_passive(store->runtime))
        return 0;
    lmq_store_take_role_turn(store);
    lmq_committer_agree(store->committer, update);
    const int rc = lmq_store_apply_updates(store, err);
    lmq_store_end_role_turn(store);
    return rc;
}

LMQ_MAY_UNLOCK static int replay_as_leader(struct libmq_store *store, struct libmq_error *err)
{
    store->queue_hooks->await_inspections(store);
    lmq_unlock(store->runtime);
    lmq_store_lock_topics(store);
    lmq_lock(store->runtime);
    lmq_journal_rewind(store->journal);
    lmq_runtime_set_passive(store->runtime, false);
    lmq_committer_make_updates(store->committer);
    lmq_unlock(store->runtime);
    const int rc = lmq_journal_follow(store->journal, err);
    lmq_lock(store->runtime);
    lmq_groups_end_replay(store->groups);
    lmq_groups_expect_synced(store->groups);
    lmq_store_unlock_topics(store);
    return rc;
}

LMQ_MAY_UNLOCK static int take_over(struct libmq_store *store, struct libmq_error *err)
{
    int rc = lmq_store_apply_updates(store, err);
    if (rc == 0)
        rc = lmq_partitions_visit(store->catalogue, follow_start, NULL, err);
    if (rc != 0)
        return rc;
    store->is_taking_over = true;
    if (lmq_cleaner_is_running(store->cleaner))
        lmq_cleaner_stop(store->cleaner);
    if ((rc = replay_as_leader(store, err)) != 0)
        return rc;
    lmq_unlock(store->runtime);
    rc = lmq_recovery_finish(store, err);
    lmq_lock(store->runtime);
    if (rc != 0)
        return rc;
    lmq_cleaner_start(store->cleaner);
    store->is_taking_over = false;
    lmq_store_alert_handles(store);
    return 0;
}

LMQ_MAY_UNLOCK static void on_takeover_task(struct lmq_task *task)
{
    struct libmq_store *store = LMQ_OWNER(task, struct libmq_store, takeover_task);
    struct libmq_error failure;
    lmq_store_take_role_turn(store);
    if (take_over(store, &failure) != 0) {
        lmq_error_prefix(&failure, "cannot take over as the leader");
        lmq_committer_give_up(store->committer, &failure);
    } else if (store->owner) {
        store->owner_hooks->take_over(store->owner);
    }
    lmq_store_end_role_turn(store);
}

/* A store that was standalone has everything running already. */
LMQ_LOCKED static void on_took_office(struct lmq_leader_listener *listener)
{
    struct libmq_store *store = LMQ_OWNER(listener, struct libmq_store, leader_listener);
    if (lmq_runtime_is_passive(store->runtime))
        lmq_task_post_background(store->runtime, &store->takeover_task, 0);
    lmq_signal_progress(store->runtime);
}

/* The cleaner's own updates would keep the store from coming to rest. */
int lmq_store_stand_alone(struct libmq_store *store, struct libmq_error *err)
{
    lmq_store_take_role_turn(store);
    lmq_cleaner_stop(store->cleaner);
    int rc = lmq_store_pause_inbox(store, err);
    if (rc == 0)
        rc = lmq_committer_stand_alone(store->committer, err);
    lmq_store_resume_inbox(store);
    lmq_cleaner_start(store->cleaner);
    lmq_store_end_role_turn(store);
    return rc;
}

/* ---- Opening and closing ---- */

void lmq_role_init(struct libmq_store *store)
{
    store->leader_listener.took_office = on_took_office;
    store->takeover_task.run = on_takeover_task;
    lmq_committer_listen_as_leader(store->committer, &store->leader_listener);
}

struct inspection {
    bool is_whole;
    bool has_lost_records;
};

LMQ_LOCKED static int inspect(void *context, struct lmq_log *log, struct libmq_error *err)
{
    struct inspection *inspection = context;
    (void)err;
    if (!lmq_log_is_readable(log))
        inspection->has_lost_records = true;
    else if (!inspection->is_whole)
        lmq_log_set_lacks_producers(log, lmq_log_start(log) > 0 ||
                                             lmq_files_cleanup(lmq_log_files(log))->sparse_end > 0);
    return 0;
}

int lmq_role_resume(struct libmq_store *store, struct libmq_error *err)
{
    struct inspection inspection = {lmq_committer_replica(store->committer)->is_whole, false};
    lmq_partitions_visit(store->catalogue, inspect, &inspection, NULL);
    inspect(&inspection, lmq_journal_log(store->journal), NULL);
    for (const struct libmq_finding *f = lmq_runtime_findings(store->runtime)->first; f;
         f = f->next)
        inspection.has_lost_records |= f->kind == LIBMQ_FOUND_LOST_RECORDS;
    return inspection.has_lost_records ? lmq_store_disown(store, err) : 0;
}

void lmq_role_stop(struct libmq_store *store)
{
    lmq_lock(store->runtime);
    lmq_committer_resign(store->committer, lmq_store_serves_as_leader(store));
    lmq_task_cancel(store->runtime, &store->takeover_task);
    lmq_unlock(store->runtime);
}
