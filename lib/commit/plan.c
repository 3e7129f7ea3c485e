/* Decides when a log's batches go to disk. At most one write and one sync run at a time, and they
 * overlap. A sync acknowledges what had been written whole when it began.
 *
 * While a sync runs, small batches stay open and gather records. That is the group commit. Only a
 * bulk of full batches is written meanwhile. */
#include "commit/private.h"

/* This many unsynced bytes are worth syncing without waiting for one more write. */
#define EAGER_SYNC_BYTES (4 * LMQ_MIB)

bool lmq_may_use_reserve(const struct lmq_writer *writer, const struct lmq_append *append)
{
    /* Until a marker is written, its transaction's records can't be trimmed. */
    return lmq_log_is_journal(writer->log) || lmq_append_is_marker(append);
}

bool lmq_must_wait_for_reserve(const struct lmq_writer *writer, const struct lmq_append *append)
{
    return lmq_reserve_is_short(writer->committer->space) && !lmq_may_use_reserve(writer, append);
}

bool lmq_needs_new_segment(const struct lmq_writer *writer)
{
    const struct lmq_log_settings *settings = lmq_log_settings(writer->log);
    const struct lmq_summary *summary = lmq_files_written(writer->files);
    const struct lmq_append *next = lmq_first_queued(writer);
    /* A marker must get in when there is no room for another segment. */
    return next && !lmq_append_is_marker(next) && summary->end.position > 0 &&
           (summary->end.position + next->batch.size > settings->segment_bytes ||
            lmq_clock_now(writer->runtime) - summary->first_append_ms >= settings->segment_ms);
}

bool lmq_must_refill(const struct lmq_writer *writer)
{
    return writer->queue.first && lmq_must_wait_for_reserve(writer, lmq_first_queued(writer));
}

bool lmq_needs_preparing(const struct lmq_writer *writer)
{
    return lmq_files_have_failed_write(writer->files) || writer->roll_due ||
           lmq_needs_new_segment(writer) || lmq_must_refill(writer);
}

/* Whether the writer must sync everything and deactivate before its next write. It must do so to
 * prepare the files again, or to yield to a waiting writer. */
LMQ_LOCKED static bool must_deactivate(const struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    return active->segment && active->partial == 0 && !active->writing &&
           (lmq_needs_preparing(writer) || (active->has_written && active->must_yield));
}

LMQ_LOCKED static enum lmq_step next_write(const struct lmq_writer *writer)
{
    const struct lmq_append *next = lmq_first_queued(writer);
    /* Compression comes first, since the batch's final size decides whether it needs a new
     * segment. */
    if (next && next->codec)
        return LMQ_STEP_COMPRESS;
    return writer->active->segment ? LMQ_STEP_WRITE : LMQ_STEP_PREPARE;
}

enum lmq_step lmq_next_step(const struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    const bool pending = ((writer->queue.first || writer->buffers.first) &&
                          !lmq_task_is_posted(&writer->room_timer)) ||
                         writer->roll_due;
    if (!active)
        return pending && writer->files && !writer->turn.list ? LMQ_STEP_ACTIVATE : LMQ_STEP_NONE;
    if (active->preparing)
        return LMQ_STEP_NONE;
    if (lmq_log_problem(writer->log))
        return active->writing || active->syncing ? LMQ_STEP_NONE : LMQ_STEP_DEACTIVATE;

    const int64_t written = lmq_files_written(writer->files)->end.position;
    const int64_t dirty = written - lmq_files_synced(writer->files)->end.position;
    const bool is_ending = must_deactivate(writer);
    const bool last_write = is_ending || (!pending && !active->writing);
    const bool awaited =
        writer->unsynced.first || is_ending || lmq_runtime_is_closing(writer->runtime);
    if (dirty > 0 && !active->syncing &&
        (writer->sync_due ||
         (awaited && (last_write || active->sync_turn || dirty >= EAGER_SYNC_BYTES))))
        return LMQ_STEP_SYNC;
    if (active->writing)
        return LMQ_STEP_NONE;
    if (last_write)
        return dirty == 0 && !active->syncing ? LMQ_STEP_DEACTIVATE : LMQ_STEP_NONE;

    if (active->syncing && lmq_log_settings(writer->log)->durable &&
        (!writer->queue.first || lmq_first_queued(writer)->durable)) {
        /* The limit makes a stalled disk push back, rather than fill the page cache. */
        const bool has_room = writer->committer->overlap_bytes <
                              (int64_t)lmq_budget_limit(lmq_log_budget(writer->log));
        return writer->queued_bytes >= LMQ_BULK_BYTES && has_room ? next_write(writer)
                                                                  : LMQ_STEP_NONE;
    }
    return writer->buffers.first ? LMQ_STEP_COLLECT : next_write(writer);
}

void lmq_writer_kick(struct lmq_log *log)
{
    struct lmq_writer *writer = lmq_writer_of(log);
    /* A memory log's readers collect its open batches themselves, once they are awake. */
    if (!writer->files && writer->buffers.first)
        lmq_log_wake_watches(log);
    else if (!lmq_task_is_posted(&writer->step_task) && lmq_next_step(writer) != LMQ_STEP_NONE)
        lmq_task_post(writer->runtime, &writer->step_task);
}
