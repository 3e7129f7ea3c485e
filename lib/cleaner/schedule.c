/* When the cleaner checks each log, and which records it must keep. */
#include "cleaner/private.h"

/* Runs of the timer are at least this far apart, so that logs which are due together share one. */
#define TIMER_GAP_MS 20
/* A consumer that commits every record must not cost a manifest for each. */
#define AFTER_COMMIT_MS 1000
/* Nothing tells the writer that a backup has ended, so it looks this often. */
#define BACKUP_POLL_MS 100

void lmq_cleaner_post_sweep(struct lmq_cleaner *cleaner)
{
    if (cleaner->running && (cleaner->due.first || cleaner->may_be_full))
        lmq_task_post_background(cleaner->runtime, &cleaner->sweep, 0);
}

LMQ_LOCKED static void set_timer(struct lmq_cleaner *cleaner, int64_t due_ns)
{
    struct lmq_task *timer = &cleaner->timer;
    if (lmq_task_is_posted(timer) && timer->timer.due <= due_ns + TIMER_GAP_MS * LMQ_NS_PER_MS)
        return;
    lmq_task_withdraw(timer);
    const int64_t delay_ms = (due_ns - lmq_now_ns(cleaner->runtime)) / LMQ_NS_PER_MS + 1;
    lmq_task_post_background(cleaner->runtime, timer, LMQ_MAX(delay_ms, TIMER_GAP_MS));
}

void lmq_cleaner_schedule(struct lmq_log *log, int64_t delay_ms)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    struct lmq_cleaner *cleaner = cleaning->cleaner;
    if (!cleaning->member.list || !cleaner->running || cleaning->due.list)
        return;
    const int64_t now = lmq_now_ns(cleaner->runtime);
    const int64_t wanted = lmq_deadline(cleaner->runtime, LMQ_MAX(delay_ms, 0));
    const int64_t at = LMQ_MAX(wanted, cleaning->retry_at_ns);
    if (at == LMQ_NEVER || (cleaning->timed.heap && cleaning->timed.due <= at))
        return;
    lmq_timer_heap_remove(&cleaning->timed);
    if (at <= now) {
        lmq_list_push(&cleaner->due, &cleaning->due);
        lmq_cleaner_post_sweep(cleaner);
    } else {
        lmq_timer_heap_add(&cleaner->timed, &cleaning->timed, at);
        set_timer(cleaner, at);
    }
}

void lmq_cleaning_unschedule(struct lmq_cleaning *cleaning)
{
    lmq_list_remove(&cleaning->due);
    lmq_timer_heap_remove(&cleaning->timed);
}

bool lmq_cleaner_has_passed(struct lmq_log *log, int64_t ms, int64_t period_ms)
{
    const int64_t left_ms = period_ms - LMQ_MAX(lmq_clock_now(lmq_log_runtime(log)) - ms, 0);
    if (left_ms > 0)
        lmq_cleaner_schedule(log, left_ms);
    return left_ms <= 0;
}

void lmq_cleaner_on_timer(struct lmq_task *task)
{
    struct lmq_cleaner *cleaner = LMQ_OWNER(task, struct lmq_cleaner, timer);
    const int64_t now = lmq_now_ns(cleaner->runtime);
    while (lmq_timer_heap_due(&cleaner->timed) <= now) {
        struct lmq_cleaning *cleaning = LMQ_OWNER(cleaner->timed.first, struct lmq_cleaning, timed);
        lmq_timer_heap_remove(&cleaning->timed);
        lmq_list_push(&cleaner->due, &cleaning->due);
    }
    if (cleaner->timed.first)
        set_timer(cleaner, lmq_timer_heap_due(&cleaner->timed));
    lmq_cleaner_post_sweep(cleaner);
}

void lmq_cleaner_note_commit(struct lmq_log *log)
{
    if (lmq_log_settings(log)->until_committed)
        lmq_cleaner_schedule(log, lmq_usage_is_near_cap(lmq_log_usage(log)) ? 0 : AFTER_COMMIT_MS);
}

bool lmq_cleaner_yields_to_backup(struct lmq_log *log)
{
    if (!lmq_log_is_held_by_backup(log))
        return false;
    lmq_cleaner_schedule(log, BACKUP_POLL_MS);
    return true;
}

void lmq_cleaner_back_off(struct lmq_log *log, const struct libmq_error *failure)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    struct lmq_runtime *runtime = lmq_log_runtime(log);
    if (lmq_log_problem(log))
        return;
    if (!lmq_runtime_is_closing(runtime))
        lmq_notice(runtime, LIBMQ_LOG_WARNING, "cannot clean %s for now: %s", lmq_log_name(log),
                   failure->message);
    cleaning->retry_at_ns = lmq_deadline(runtime, LMQ_CLEANER_RETRY_MS);
    lmq_cleaning_unschedule(cleaning);
    lmq_cleaner_schedule(log, 0);
    lmq_space_wake(cleaning->cleaner->space);
}

bool lmq_log_claim(struct lmq_log *log)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    cleaning->is_contested = cleaning->is_claimed;
    cleaning->is_claimed = true;
    return !cleaning->is_contested;
}

void lmq_log_release(struct lmq_log *log)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    cleaning->is_claimed = false;
    lmq_signal_progress(lmq_log_runtime(log));
    if (cleaning->is_contested)
        lmq_cleaner_schedule(log, 0);
}

bool lmq_log_has_unknown_holds(const struct lmq_log *log)
{
    return lmq_log_files(log) && !lmq_log_is_journal(log) &&
           lmq_journal_is_damaged(lmq_cleaning_of(log)->cleaner->journal);
}

int lmq_log_fail_unknown_holds(const struct lmq_log *log, struct libmq_error *err)
{
    lmq_error_set(err, LIBMQ_ECORRUPT, "%s: " LMQ_JOURNAL_DAMAGE, lmq_log_name(log));
    return lmq_log_name_in_error(log, LIBMQ_ECORRUPT, err);
}

int64_t lmq_log_cleanable_end(const struct lmq_log *log)
{
    if (lmq_log_has_unknown_holds(log))
        return lmq_log_start(log);
    const struct lmq_hold *hold = lmq_log_first_hold(log);
    const int64_t end = lmq_log_removable_end(log);
    const struct lmq_cleaned *leader = lmq_log_leader_cleaned(log);
    if (lmq_runtime_is_passive(lmq_log_runtime(log)) && !lmq_log_is_journal(log))
        return LMQ_MIN(end, LMQ_MAX(leader->start, leader->compacted_end));
    return hold ? LMQ_MIN(end, LMQ_MAX(hold->offset, lmq_log_start(log))) : end;
}

size_t lmq_log_compactable_segments(struct lmq_log *log)
{
    struct lmq_files *files = lmq_log_files(log);
    const size_t count = lmq_files_number_of(files, lmq_log_cleanable_end(log));
    const int64_t lag_ms = lmq_log_settings(log)->min_lag_ms;
    for (size_t i = 0; lag_ms > 0 && i < count; i++)
        if (!lmq_cleaner_has_passed(log, lmq_files_summary(files, i)->last_append_ms, lag_ms))
            return i;
    return count;
}
