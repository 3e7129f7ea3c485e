/* What follows from a log's writes and syncs: acknowledging its batches, or failing them.
 *
 * A batch is safe once a frame has it, or says that the segment has it, and that frame is synced. A
 * large write, and everything behind it, also needs its segment synced. */
#include "commit/private.h"

#include <errno.h>

/* A log spills without waiting for a checkpoint once it has this much, or a segment's worth. */
#define SPILL_BYTES (4 * LMQ_MIB)

void lmq_writer_end_roll(struct lmq_writer *writer, const struct libmq_error *failure)
{
    struct lmq_committer_listener *listener = writer->committer->listener;
    if (!writer->roll_due)
        return;
    writer->roll_due = false;
    writer->roll_failure = !failure ? 0 : failure->system_error ? failure->system_error : ENOMEM;
    listener->roll_ended(listener, writer->log, failure);
    lmq_signal_progress(writer->runtime);
}

/* Readers must not see a transaction's records until its commit is synced. */
LMQ_LOCKED static void hold_readers_back(const struct lmq_writer *writer)
{
    int64_t offset = INT64_MAX;
    LMQ_LIST_EACH (append, &writer->unsynced, struct lmq_append, link)
        if (append->commits)
            offset = LMQ_MIN(offset, append->transaction_first);
    lmq_log_set_undecided(writer->log, offset);
}

void lmq_writer_note_written(struct lmq_writer *writer, struct lmq_append *append, bool is_large)
{
    struct lmq_log *log = writer->log;
    if (append->commits)
        append->transaction_first =
            append->state->open_records > 0 ? append->state->open.first : INT64_MAX;
    lmq_append_unqueue(append);
    if ((append->is_large = is_large)) {
        if (!lmq_has_large_write(writer))
            writer->large_from = lmq_log_written_end(log);
        append->end = lmq_log_note_large(log, &append->batch, append->state, append->commits,
                                         lmq_clock_now(writer->runtime));
        writer->bulk_end = append->durable ? append->end.offset : writer->bulk_end;
    } else {
        lmq_log_note_logged(log, &append->batch, append->state, append->commits);
        append->end.offset = lmq_log_written_end(log);
        writer->sync_due |= append->durable && lmq_has_large_write(writer);
    }
    lmq_append_release(append);
    lmq_list_push(&writer->unsynced, &append->link);
    if (append->commits)
        hold_readers_back(writer);
    if (!append->durable)
        lmq_task_post_later(writer->runtime, &writer->sync_timer,
                            lmq_log_settings(log)->sync_interval_ms);
}

/* Returns how much of what frames have up to `end` does not depend on an unsynced large write. */
LMQ_LOCKED static int64_t backed_end(const struct lmq_writer *writer, int64_t end)
{
    return lmq_has_large_write(writer) ? LMQ_MIN(end, writer->large_from) : end;
}

/* A durable batch must be synced, and one in an update must be committed. */
LMQ_LOCKED static bool is_safe(const struct lmq_writer *writer, const struct lmq_append *append)
{
    if (append->update > 0)
        return append->update <= writer->committer->replication.replica.committed;
    return append->end.offset <= (append->durable || lmq_log_problem(writer->log)
                                      ? lmq_log_synced_end(writer->log)
                                      : writer->logged_end);
}

/* Acknowledges written batches in order. */
LMQ_LOCKED static void acknowledge(struct lmq_writer *writer)
{
    struct lmq_log *log = writer->log;
    const int64_t before = lmq_log_high_watermark(log);
    bool has_committed = false;
    for (struct lmq_append *append;
         (append = LMQ_LIST_FIRST(&writer->unsynced, struct lmq_append, link)) &&
         is_safe(writer, append);) {
        lmq_list_pop(&writer->unsynced);
        lmq_log_acknowledge(log, append->end.offset, append->is_large ? &append->end : NULL);
        has_committed |= append->commits;
        lmq_append_settle(append, NULL);
    }
    if (has_committed)
        hold_readers_back(writer);
    if (lmq_log_high_watermark(log) > before)
        lmq_log_wake_watches(log);
}

/* A halted log's batches that frames have share the fate of those frames. So this fails the rest
 * only once none of those is left, and no request is running. */
LMQ_LOCKED static void fail_the_rest(struct lmq_writer *writer)
{
    struct lmq_log *log = writer->log;
    const struct lmq_append *first = LMQ_LIST_FIRST(&writer->unsynced, struct lmq_append, link);
    lmq_writer_tell_checkpoint(writer);
    if (writer->active || writer->in_frame.list)
        return;
    if (first && !writer->committer->problem &&
        first->end.offset <= backed_end(writer, writer->logged_end)) {
        struct lmq_frames *frames = &writer->committer->frames;
        frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, writer->logged_lsn);
        return;
    }
    struct libmq_error failure;
    lmq_log_fail(log, &failure);
    struct libmq_error of_written = failure;
    if (lmq_log_problem(log) == LMQ_PROBLEM_DELETED && !writer->committer->problem)
        of_written.code = LIBMQ_ENOTWRITTEN;
    else
        lmq_log_fail_unsynced(log, &of_written);
    for (struct lmq_append *a; (a = LMQ_LIST_POP(&writer->unsynced, struct lmq_append, link));)
        lmq_append_settle(a, &of_written);
    lmq_writer_end_roll(writer, &failure);
    lmq_writer_reject(writer, &failure);
    lmq_signal_progress(writer->runtime);
}

/* This runs for every batch, so it looks at the files only if it may have to. */
LMQ_LOCKED static void consider_spilling(struct lmq_writer *writer)
{
    const struct lmq_log *log = writer->log;
    const int64_t enough = LMQ_MIN(lmq_log_settings(log)->segment_bytes, SPILL_BYTES);
    if (writer->spill_end > 0 && writer->spill_end <= lmq_files_synced(writer->files)->end.offset)
        writer->spill_end = 0;
    if (writer->spill_end == 0 && !writer->spill_failure &&
        lmq_recent_bytes(lmq_log_recent(log), 0, INT64_MAX) >= enough &&
        lmq_log_unspilled_bytes(log) >= enough)
        lmq_writer_want_spill(writer);
}

void lmq_writer_review(struct lmq_writer *writer)
{
    struct lmq_log *log = writer->log;
    if (!lmq_log_is_void(log))
        lmq_log_set_synced_end(
            log, LMQ_MAX(lmq_log_synced_end(log), backed_end(writer, writer->synced_end)));
    acknowledge(writer);
    if (lmq_log_problem(log))
        fail_the_rest(writer);
    else
        consider_spilling(writer);
    LMQ_LIST_EACH (sleeper, &writer->sleepers, struct lmq_sync_sleeper, link) {
        sleeper->unsettled = sleeper->offset > lmq_log_synced_end(log) && !lmq_log_problem(log);
        if (sleeper->unsettled == 0)
            lmq_committer_wake(writer->committer, &sleeper->waiter);
    }
    if (writer->sync_waiters > 0)
        lmq_signal_progress(writer->runtime);
    lmq_writer_schedule(writer);
}
