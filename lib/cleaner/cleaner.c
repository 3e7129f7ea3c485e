/* The cleaner's life cycle, its callbacks from the modules below, and its check of each log. */
#include "cleaner/private.h"

#include <stdlib.h>

LMQ_MAY_UNLOCK static void check_log(struct lmq_cleaning *cleaning)
{
    struct lmq_cleaner *cleaner = cleaning->cleaner;
    struct lmq_log *log = cleaning->log;
    struct libmq_error failure;
    /* Finding what to drop walks every log, so it is done only when a cap is near. */
    cleaner->may_be_full |= lmq_usage_is_near_cap(lmq_log_usage(log));
    if (lmq_log_problem(log) || lmq_cleaner_yields_to_backup(log) || !lmq_log_claim(log))
        return;
    cleaner->listener->clock_used(cleaner->listener);
    if (lmq_log_is_journal(log))
        lmq_journal_fit_segments(cleaner->journal);
    if (lmq_log_retain(log, false, &failure) != 0)
        lmq_cleaner_back_off(log, &failure);
    else if (lmq_log_settings(log)->compacts)
        lmq_compactor_consider(log);
    lmq_log_release(log);
}

LMQ_MAY_UNLOCK static void sweep(struct lmq_task *task)
{
    struct lmq_cleaner *cleaner = LMQ_OWNER(task, struct lmq_cleaner, sweep);
    if (task->runs > 1)
        return;
    if (cleaner->due.first)
        check_log(LMQ_LIST_POP(&cleaner->due, struct lmq_cleaning, due));
    /* Retention comes first unless someone waits, since what it frees need not be dropped. */
    if (cleaner->may_be_full && cleaner->running &&
        (!cleaner->due.first || lmq_space_has_waiters(cleaner->space) || cleaner->disk_is_full)) {
        lmq_cleaner_drop_oldest(cleaner);
        /* A write that still finds no room asks again. */
        cleaner->disk_is_full = false;
    }
    lmq_cleaner_post_sweep(cleaner);
}

/* ---- Listening to each log ---- */

LMQ_LOCKED static void follow_settings(struct lmq_cleaning *cleaning)
{
    struct lmq_cleaner *cleaner = cleaning->cleaner;
    const struct lmq_log_settings *settings = lmq_log_settings(cleaning->log);
    const bool has_policy = settings->retention_ms || settings->retention_bytes ||
                            settings->until_committed || settings->compacts ||
                            settings->when_full == LIBMQ_FULL_DROP_OLDEST ||
                            lmq_log_leader_cleaned(cleaning->log)->start > 0;
    lmq_list_remove(&cleaning->member);
    lmq_cleaning_unschedule(cleaning);
    if (!settings->compacts)
        lmq_list_remove(&cleaning->dirty);
    cleaning->is_contested = cleaning->is_contested && cleaning->is_claimed;
    if (has_policy && lmq_log_files(cleaning->log) && !lmq_runtime_is_read_only(cleaner->runtime))
        lmq_list_push(&cleaner->logs, &cleaning->member);
    cleaning->retry_at_ns = 0;
    cleaning->is_unreadable = false;
    lmq_cleaner_schedule(cleaning->log, 0);
}

LMQ_LOCKED static void on_log_event(struct lmq_log_listener *listener, enum lmq_log_event event)
{
    struct lmq_cleaning *cleaning = LMQ_OWNER(listener, struct lmq_cleaning, listener);
    switch (event) {
    case LMQ_LOG_CONFIGURED:
    case LMQ_LOG_LEADER_CLEANED:
        follow_settings(cleaning);
        break;
    case LMQ_LOG_GREW:
        lmq_cleaner_schedule(cleaning->log, LMQ_UPKEEP_DELAY_MS);
        break;
    case LMQ_LOG_ROLLED:
        lmq_cleaner_schedule(cleaning->log, 0);
        break;
    case LMQ_LOG_HALTED:
    case LMQ_LOG_REVISED:
    case LMQ_LOG_ENDS_MOVED:
        break;
    }
}

LMQ_MAY_UNLOCK static void retire(struct lmq_log_listener *listener)
{
    struct lmq_cleaning *cleaning = LMQ_OWNER(listener, struct lmq_cleaning, listener);
    lmq_list_remove(&cleaning->member);
    lmq_cleaning_unschedule(cleaning);
    lmq_compactor_abandon(lmq_compactor_of(cleaning->log), cleaning->log);
    while (cleaning->is_claimed || cleaning->passes > 0)
        lmq_wait_for_progress(cleaning->cleaner->runtime, LMQ_NEVER);
    lmq_list_remove(&cleaning->dirty);
}

static void free_cleaning(struct lmq_log_listener *listener)
{
    free(LMQ_OWNER(listener, struct lmq_cleaning, listener));
}

/* ---- Listening to the committer ---- */

static bool on_log_made(struct lmq_committer_listener *listener, struct lmq_log *log)
{
    struct lmq_cleaning *cleaning = malloc(sizeof *cleaning);
    if (!cleaning)
        return false;
    *cleaning = (struct lmq_cleaning){
        .listener = {on_log_event, retire, free_cleaning},
        .cleaner = LMQ_OWNER(listener, struct lmq_cleaner, committer_listener),
        .log = log,
    };
    lmq_log_listen(log, LMQ_LOG_CLEANER, &cleaning->listener);
    return true;
}

LMQ_LOCKED static void on_roll_ended(struct lmq_committer_listener *listener, struct lmq_log *log,
                                     const struct libmq_error *failure)
{
    (void)listener;
    if (failure)
        lmq_cleaner_back_off(log, failure);
    else
        lmq_cleaner_schedule(log, 0);
}

LMQ_LOCKED static bool on_disk_full(struct lmq_committer_listener *listener)
{
    struct lmq_cleaner *cleaner = LMQ_OWNER(listener, struct lmq_cleaner, committer_listener);
    if (!cleaner->running ||
        (!lmq_cleaner_can_drop(cleaner) && !lmq_disk_is_freeing(cleaner->disk)))
        return false;
    cleaner->disk_is_full = cleaner->may_be_full = true;
    return lmq_task_try_background(cleaner->runtime, &cleaner->sweep);
}

LMQ_LOCKED static void on_used(struct lmq_committer_listener *listener)
{
    struct lmq_cleaner *cleaner = LMQ_OWNER(listener, struct lmq_cleaner, committer_listener);
    cleaner->listener->clock_used(cleaner->listener);
}

/* ---- Listening to the caps ---- */

LMQ_LOCKED static void on_near_cap(struct lmq_space_listener *listener)
{
    struct lmq_cleaner *cleaner = LMQ_OWNER(listener, struct lmq_cleaner, space_listener);
    cleaner->may_be_full = true;
    lmq_cleaner_post_sweep(cleaner);
}

LMQ_LOCKED static void on_at_cap(struct lmq_space_listener *listener,
                                 const struct lmq_account *account)
{
    const struct lmq_cleaner *cleaner = LMQ_OWNER(listener, struct lmq_cleaner, space_listener);
    LMQ_LIST_EACH (cleaning, &cleaner->logs, struct lmq_cleaning, member) {
        const struct lmq_log_settings *settings = lmq_log_settings(cleaning->log);
        if (lmq_usage_is_in(lmq_log_usage(cleaning->log), account) &&
            (settings->compacts || settings->until_committed))
            lmq_cleaner_schedule(cleaning->log, 0);
    }
    on_near_cap(listener);
}

LMQ_LOCKED static int64_t droppable(struct lmq_space_listener *listener,
                                    const struct lmq_account *account)
{
    return lmq_cleaner_droppable(LMQ_OWNER(listener, struct lmq_cleaner, space_listener), account);
}

/* ---- Life cycle ---- */

struct lmq_cleaner *lmq_cleaner_new(struct lmq_committer *committer,
                                    const struct lmq_journal *journal,
                                    struct lmq_cleaner_listener *listener)
{
    struct lmq_disk *disk = lmq_committer_disk(committer);
    struct lmq_cleaner *cleaner = malloc(sizeof *cleaner);
    if (!cleaner)
        return NULL;
    *cleaner = (struct lmq_cleaner){
        .runtime = lmq_disk_runtime(disk),
        .space = lmq_disk_space(disk),
        .disk = disk,
        .committer = committer,
        .journal = journal,
        .listener = listener,
        .committer_listener = {on_log_made, on_roll_ended, on_disk_full, on_used},
        .space_listener = {on_near_cap, on_at_cap, droppable},
        .sweep.run = sweep,
        .timer.run = lmq_cleaner_on_timer,
    };
    for (size_t i = 0; i < LMQ_COUNT(cleaner->compactors); i++)
        lmq_compactor_init(&cleaner->compactors[i], cleaner);
    lmq_committer_listen(committer, &cleaner->committer_listener);
    lmq_space_listen(cleaner->space, &cleaner->space_listener);
    return cleaner;
}

void lmq_cleaner_free(struct lmq_cleaner *cleaner)
{
    free(cleaner);
}

void lmq_cleaner_start(struct lmq_cleaner *cleaner)
{
    cleaner->running = true;
    lmq_disk_start_freeing(cleaner->disk);
    /* The journal is checked when it rolls. Leaving it out here spares most stores a thread. */
    LMQ_LIST_EACH (cleaning, &cleaner->logs, struct lmq_cleaning, member)
        if (!lmq_log_is_journal(cleaning->log) || cleaning->outdated_bytes > 0)
            lmq_cleaner_schedule(cleaning->log, 0);
}

void lmq_cleaner_stop(struct lmq_cleaner *cleaner)
{
    cleaner->running = false;
    lmq_task_cancel(cleaner->runtime, &cleaner->sweep);
    lmq_task_cancel(cleaner->runtime, &cleaner->timer);
    for (size_t i = 0; i < LMQ_COUNT(cleaner->compactors); i++)
        lmq_compactor_abandon(&cleaner->compactors[i], NULL);
    lmq_disk_stop_freeing(cleaner->disk);
}

bool lmq_cleaner_is_running(const struct lmq_cleaner *cleaner)
{
    return cleaner->running;
}
