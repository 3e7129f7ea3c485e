/* A pass reads again all that is already compacted. So a pass is made only when the log has at
 * least as many new bytes. That keeps the work in proportion to what is produced, and the log
 * within twice the size of its live records. */
#include "cleaner/private.h"

/* Less than this is not worth finishing a segment for. */
#define LEAST_ROLL_BYTES (4 * LMQ_MIB)
#define CONTESTED_DELAY_MS 2
/* With room to spare, the journal's writers go on while a pass waits for its syncs. */
#define SPARE_JOURNAL_SEGMENTS 3
/* A pass for the journal's tombstones alone waits a millisecond for so many bytes that it reads. */
#define JOURNAL_BYTES_PER_MS (16 * LMQ_KIB)

/* The segments of a log that may be compacted. */
struct backlog {
    int64_t clean_bytes;
    int64_t bytes;
    int64_t first_append_ms;
};

struct lmq_compactor *lmq_compactor_of(const struct lmq_log *log)
{
    return &lmq_cleaning_of(log)->cleaner->compactors[lmq_log_is_journal(log)];
}

LMQ_LOCKED static struct backlog measure(struct lmq_log *log)
{
    struct lmq_files *files = lmq_log_files(log);
    struct backlog backlog = {0};
    for (size_t i = lmq_log_compactable_segments(log); i-- > 0;) {
        const struct lmq_summary *summary = lmq_files_summary(files, i);
        const bool is_dirty = summary->end.offset >
                              LMQ_MAX(lmq_files_cleanup(files)->compacted_end, lmq_log_start(log));
        *(is_dirty ? &backlog.bytes : &backlog.clean_bytes) += summary->end.position;
        backlog.first_append_ms = is_dirty ? summary->first_append_ms : backlog.first_append_ms;
    }
    return backlog;
}

LMQ_LOCKED static bool has_expired_tombstones(struct lmq_log *log, int64_t extra_ms)
{
    return lmq_files_cleanup(lmq_log_files(log))->tombstones_end > 0 && lmq_log_may_purge(log) &&
           lmq_cleaner_has_passed(log, lmq_files_cleanup(lmq_log_files(log))->tombstones_ms,
                                  lmq_log_settings(log)->grace_ms + extra_ms);
}

/* On a full disk, the journal can grow only by what the reserve holds. */
LMQ_LOCKED static bool is_short_of_room(const struct lmq_log *log)
{
    return lmq_usage_is_near_cap(lmq_log_usage(log)) ||
           (lmq_log_is_journal(log) && lmq_reserve_is_short(lmq_cleaning_of(log)->cleaner->space));
}

LMQ_LOCKED static bool is_wanted(const struct lmq_log *log)
{
    const int64_t end = lmq_cleaning_of(log)->wanted_end;
    return end > 0 && lmq_log_last_summary(log).base >= end;
}

LMQ_LOCKED static bool is_worth_a_pass(struct lmq_log *log, const struct backlog *backlog)
{
    const bool may_wait = lmq_log_is_journal(log) && !is_short_of_room(log);
    return is_wanted(log) ||
           has_expired_tombstones(log,
                                  may_wait ? backlog->clean_bytes / JOURNAL_BYTES_PER_MS : 0) ||
           (backlog->bytes > 0 &&
            (backlog->bytes >= backlog->clean_bytes || is_short_of_room(log) ||
             lmq_cleaner_has_passed(log, backlog->first_append_ms,
                                    lmq_log_settings(log)->segment_ms)));
}

LMQ_LOCKED static void post(struct lmq_compactor *compactor, int64_t delay_ms)
{
    const bool has_work =
        compactor->log ? compactor->pass != NULL : compactor->queue.first && !compactor->callers;
    if (has_work && compactor->cleaner->running)
        lmq_task_post_background(compactor->cleaner->runtime, &compactor->task, delay_ms);
}

LMQ_LOCKED static bool is_half_outdated(const struct lmq_log *log)
{
    return lmq_cleaning_of(log)->outdated_bytes >=
           LMQ_MAX(lmq_usage_stored(lmq_log_usage(log)) / 2, LEAST_ROLL_BYTES);
}

void lmq_journal_note_outdated(const struct lmq_journal *journal, int64_t bytes)
{
    struct lmq_log *log = lmq_journal_log(journal);
    lmq_cleaning_of(log)->outdated_bytes += bytes;
    if (is_half_outdated(log))
        lmq_cleaner_schedule(log, LMQ_UPKEEP_DELAY_MS);
}

/* Asks for a pass even if nothing is new, since deleting a topic outdates records without a write.
 */
LMQ_LOCKED static void want_pass(struct lmq_log *log, int64_t end)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    cleaning->outdated_bytes = 0;
    cleaning->wanted_end = LMQ_MAX(cleaning->wanted_end, end);
}

void lmq_compactor_consider(struct lmq_log *log)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    struct lmq_compactor *compactor = lmq_compactor_of(log);
    const struct backlog backlog = measure(log);
    const struct lmq_summary last = lmq_log_last_summary(log);
    if (cleaning->dirty.list || compactor->log == log || cleaning->is_unreadable ||
        lmq_log_has_unknown_holds(log))
        return;
    if (is_half_outdated(log)) {
        want_pass(log, lmq_log_high_watermark(log));
        /* The records that outdate the others may be in the last segment, which no pass reads. */
        lmq_writer_ask_roll(log);
    }
    if (!lmq_files_last_is_pending(lmq_log_files(log)) && is_worth_a_pass(log, &backlog)) {
        lmq_list_push(&compactor->queue, &cleaning->dirty);
        post(compactor, 0);
    } else if (last.end.position > 0 && !lmq_log_is_journal(log) &&
               (lmq_usage_is_at_cap(lmq_log_usage(log)) ||
                backlog.bytes + last.end.position >=
                    LMQ_MAX(backlog.clean_bytes, LEAST_ROLL_BYTES) ||
                lmq_cleaner_has_passed(log, last.first_append_ms,
                                       lmq_log_settings(log)->segment_ms))) {
        lmq_writer_ask_roll(log);
    }
}

LMQ_LOCKED static void leave(struct lmq_compactor *compactor)
{
    struct lmq_log *log = compactor->log;
    compactor->log = NULL;
    lmq_signal_progress(compactor->cleaner->runtime);
    lmq_cleaner_schedule(log, 0);
    post(compactor, 0);
}

/* The log lasts until its pass ends, since lmq_compactor_abandon() waits for that. */
LMQ_MAY_UNLOCK static void end_pass(struct lmq_compactor *compactor)
{
    struct lmq_pass *pass = compactor->pass;
    compactor->pass = NULL;
    lmq_pass_end(pass);
    leave(compactor);
}

LMQ_MAY_UNLOCK static void run(struct lmq_task *task)
{
    struct lmq_compactor *compactor = LMQ_OWNER(task, struct lmq_compactor, task);
    struct libmq_error failure;
    int rc = 0;
    if (task->runs > 1 || (compactor->log ? !compactor->pass : compactor->callers > 0))
        return;
    if (!compactor->log) {
        if (!compactor->queue.first)
            return;
        compactor->log = LMQ_LIST_POP(&compactor->queue, struct lmq_cleaning, dirty)->log;
        rc = lmq_pass_begin(compactor->log, LMQ_PASS_KEYS, &compactor->pass, &failure);
    }
    struct lmq_log *log = compactor->log;

    /* A pass that only paused would keep its claim, and trims would wait for the whole backup. */
    if (rc == 0 && compactor->callers == 0 && lmq_cleaner_yields_to_backup(log)) {
        end_pass(compactor);
        return;
    }
    if (rc == 0 && ((rc = lmq_pass_step(compactor->pass, &failure)) == 1 || rc == LIBMQ_EAGAIN)) {
        post(compactor, rc == 1 ? 0 : CONTESTED_DELAY_MS);
        return;
    }
    /* Trying again would only find the same bytes. The journal's next pass steps over them. */
    lmq_cleaning_of(log)->is_unreadable =
        (rc == LIBMQ_ECORRUPT && !lmq_log_is_journal(log)) || rc == LIBMQ_EUNSUPPORTED;
    if (rc != 0)
        lmq_cleaner_back_off(log, &failure);
    end_pass(compactor);
}

LMQ_LOCKED static bool needs_pass(struct lmq_log *log, int64_t offset)
{
    const struct backlog backlog = measure(log);
    if (!lmq_log_settings(log)->compacts)
        return false;
    if (offset == 0)
        return !lmq_cleaning_of(log)->is_unreadable && is_worth_a_pass(log, &backlog);
    return (backlog.bytes > 0 && lmq_files_cleanup(lmq_log_files(log))->compacted_end < offset) ||
           is_wanted(log) || has_expired_tombstones(log, 0);
}

int lmq_log_compact(struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    struct lmq_compactor *compactor = lmq_compactor_of(log);
    compactor->callers++;
    if (compactor->pass && lmq_task_is_posted(&compactor->task)) {
        lmq_task_withdraw(&compactor->task);
        post(compactor, 0);
    }
    while (compactor->log)
        lmq_wait_for_progress(lmq_log_runtime(log), LMQ_NEVER);
    compactor->callers--;
    compactor->log = log;
    lmq_list_remove(&lmq_cleaning_of(log)->dirty);
    if (offset > 0 && lmq_cleaning_of(log)->outdated_bytes > 0)
        want_pass(log, offset);
    int rc = 0;
    /* Under a steady load there are always more tombstones, so only two passes may end past
     * `offset`. */
    for (int spare = 2; rc == 0 && spare > 0 && !lmq_log_problem(log) && needs_pass(log, offset);
         spare -= lmq_files_cleanup(lmq_log_files(log))->compacted_end >= offset)
        rc = lmq_pass_run(log, LMQ_PASS_KEYS, err);
    leave(compactor);
    return rc == 0 && lmq_log_problem(log) ? lmq_log_fail(log, err) : rc;
}

void lmq_journal_keep_up(const struct lmq_journal *journal)
{
    struct lmq_log *log = lmq_journal_log(journal);
    struct libmq_error failure;
    if (lmq_log_problem(log) || !lmq_cleaning_of(log)->cleaner->running)
        return;
    const struct backlog backlog = measure(log);
    const int64_t segment_bytes = lmq_log_settings(log)->segment_bytes;
    const int64_t spare =
        lmq_usage_cap(lmq_log_usage(log))
            ? 0
            : LMQ_MAX(SPARE_JOURNAL_SEGMENTS * segment_bytes, backlog.clean_bytes / 2);
    const int64_t allowed = is_short_of_room(log) ? 0 : backlog.clean_bytes + spare;
    if (backlog.bytes > allowed + segment_bytes &&
        lmq_cleaning_of(log)->retry_at_ns <= lmq_now_ns(lmq_log_runtime(log)) &&
        !lmq_cleaner_yields_to_backup(log) && lmq_log_compact(log, 0, &failure) != 0)
        lmq_cleaner_back_off(log, &failure);
}

void lmq_compactor_abandon(struct lmq_compactor *compactor, const struct lmq_log *log)
{
    struct lmq_runtime *runtime = compactor->cleaner->runtime;
    if (!log)
        lmq_task_cancel(runtime, &compactor->task);
    while (compactor->log && (!log || compactor->log == log)) {
        if (compactor->pass && compactor->task.runs == 0)
            end_pass(compactor);
        else
            lmq_wait_for_progress(runtime, LMQ_NEVER);
    }
}

void lmq_compactor_init(struct lmq_compactor *compactor, struct lmq_cleaner *cleaner)
{
    *compactor = (struct lmq_compactor){.task.run = run, .cleaner = cleaner};
}
