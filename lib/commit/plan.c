/* Decides where a log's batches are written, and what happens next. Nothing here changes anything.
 *
 * A small write goes into a frame of the write-ahead log, which all logs share. While a sync of
 * that runs, batches gather for the next. That is the group commit. The batches are spilled to
 * their segment later.
 *
 * A large write goes straight to the segment, behind the log's unspilled batches. A frame then says
 * how far the segment is written, and both files are synced side by side. A leader makes no
 * large writes, since its segments must get only what is committed. */
#include "commit/private.h"

/* This many unsynced bytes of a segment are worth syncing without waiting for one more write. */
#define EAGER_SYNC_BYTES (4 * LMQ_MIB)

/* An open reads again the batches that the saved producer table lacks. The table is saved along the
 * way once it lacks the first amount. The second is worth interrupting the writes for. */
#define TABLE_DUE_BYTES (16 * LMQ_MIB)
#define TABLE_OVERDUE_BYTES (128 * LMQ_MIB)

bool lmq_may_use_reserve(const struct lmq_writer *writer, const struct lmq_append *append)
{
    /* Until a marker is written, its transaction's records can't be trimmed. */
    return lmq_log_is_journal(writer->log) || lmq_append_is_marker(append);
}

bool lmq_must_wait_for_reserve(const struct lmq_writer *writer, const struct lmq_append *append)
{
    return lmq_reserve_is_short(writer->committer->space) && !lmq_may_use_reserve(writer, append);
}

bool lmq_has_large_write(const struct lmq_writer *writer)
{
    return lmq_log_large_end(writer->log) > 0;
}

bool lmq_is_in_bulk(const struct lmq_writer *writer)
{
    return lmq_has_large_write(writer) &&
           writer->bulk_end > lmq_files_synced(writer->files)->end.offset;
}

/* ---- Where the next batch goes ---- */

/* A log that can't write to the disk takes this way too. It then finds out whether it still can't,
 * so that the write-ahead log does not fill with records that have nowhere to go. */
bool lmq_goes_to_segment(const struct lmq_writer *writer)
{
    const struct lmq_append *next = lmq_first_queued(writer);
    return next && !next->atomic &&
           ((writer->queued_bytes >= writer->committer->large_bytes &&
             !lmq_uses_updates(writer->committer)) ||
            lmq_is_in_bulk(writer) || writer->skips_wal ||
            (writer->active && writer->active->partial > 0) ||
            lmq_must_wait_for_reserve(writer, next) ||
            (writer->spill_failure && !lmq_may_use_reserve(writer, next)));
}

bool lmq_may_frame(const struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    const bool uses_queue = active && (active->preparing == LMQ_STEP_COMPRESS ||
                                       (active->writing && active->spill.batches.size == 0));
    return !uses_queue && !lmq_is_in_bulk(writer) && !lmq_log_problem(writer->log) &&
           !lmq_goes_to_segment(writer);
}

/* ---- The segment ---- */

LMQ_LOCKED static bool writes_queue(const struct lmq_writer *writer)
{
    return lmq_goes_to_segment(writer) && !lmq_task_is_posted(&writer->room_timer) &&
           (writer->is_urgent || writer->queued_bytes >= writer->committer->large_bytes ||
            (writer->active && writer->active->partial > 0));
}

/* Returns the recent item that must be written next, or NULL. */
LMQ_LOCKED static const struct lmq_recent_item *next_to_spill(const struct lmq_writer *writer)
{
    const bool is_wanted = writer->spill_end > 0 || writes_queue(writer);
    const struct lmq_recent_item *item = is_wanted && !lmq_task_is_posted(&writer->room_timer)
                                             ? lmq_log_first_unspilled(writer->log)
                                             : NULL;
    return item && (item->first < writer->spill_end || writes_queue(writer)) ? item : NULL;
}

/* A roll comes after the spill, unless that waits for the room which a finished segment can give.
 */
bool lmq_roll_is_ripe(const struct lmq_writer *writer)
{
    const struct lmq_recent_item *item =
        writer->roll_due ? lmq_log_first_unspilled(writer->log) : NULL;
    return writer->roll_due && (!item || item->first >= writer->spill_end ||
                                (lmq_task_is_posted(&writer->room_timer) &&
                                 lmq_files_written(writer->files)->end.position > 0));
}

int64_t lmq_next_base(const struct lmq_writer *writer)
{
    const struct lmq_log_settings *settings = lmq_log_settings(writer->log);
    const struct lmq_summary *summary = lmq_files_written(writer->files);
    const struct lmq_recent_item *item = next_to_spill(writer);
    const struct lmq_append *next = writes_queue(writer) ? lmq_first_queued(writer) : NULL;

    /* Lost offsets are stored as a gap between two segments. */
    if (item && item->size == 0)
        return item->end;
    if (summary->end.position == 0)
        return LMQ_NO_ROLL;
    if (lmq_roll_is_ripe(writer))
        return summary->end.offset;

    /* A marker must get in when there is no room for another segment. */
    if (!item && (!next || lmq_append_is_marker(next)))
        return LMQ_NO_ROLL;
    const int64_t size = item ? item->size : next->batch.size;
    const int64_t clock_ms = item ? item->clock_ms : lmq_clock_now(writer->runtime);
    return summary->end.position + size > settings->segment_bytes ||
                   clock_ms - summary->first_append_ms >= settings->segment_ms
               ? summary->end.offset
               : LMQ_NO_ROLL;
}

bool lmq_must_refill(const struct lmq_writer *writer)
{
    return lmq_reserve_is_short(writer->committer->space) && !lmq_log_is_journal(writer->log) &&
           (next_to_spill(writer) ||
            (writes_queue(writer) && !lmq_append_is_marker(lmq_first_queued(writer))));
}

/* Whether the writer must sync everything and deactivate before its next write. It must do so to
 * prepare the files again, or to yield to a waiting writer. */
LMQ_LOCKED static bool must_deactivate(const struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    if (!active->segment || active->writing || active->partial > 0 ||
        active->spill.batches.size > 0)
        return false;
    return lmq_files_have_failed_write(writer->files) || lmq_roll_is_ripe(writer) ||
           lmq_next_base(writer) != LMQ_NO_ROLL || lmq_must_refill(writer) ||
           (active->has_written && (active->must_yield || lmq_log_producers_are_unsaved(
                                                              writer->log, TABLE_OVERDUE_BYTES)));
}

LMQ_LOCKED static enum lmq_step next_preparation(const struct lmq_writer *writer)
{
    const struct lmq_log *log = writer->log;
    const struct lmq_files *files = writer->files;
    const bool rolls = lmq_next_base(writer) != LMQ_NO_ROLL || lmq_files_last_is_pending(files);
    if (rolls && lmq_files_acknowledged(files).offset < lmq_files_written(files)->end.offset)
        return LMQ_STEP_NONE;
    if (lmq_log_snapshot_end(log) < 0 &&
        lmq_log_producers_are_unsaved(log, rolls ? 0 : TABLE_DUE_BYTES))
        return LMQ_STEP_SNAPSHOT;
    return lmq_log_snapshot_end(log) > lmq_log_synced_end(log) ? LMQ_STEP_NONE : LMQ_STEP_PREPARE;
}

int64_t lmq_spillable_end(const struct lmq_writer *writer)
{
    return lmq_uses_updates(writer->committer) ? lmq_log_safe_end(writer->log)
                                               : lmq_log_high_watermark(writer->log);
}

/* Returns the step towards the next write, or NONE while that waits for the write-ahead log. Only
 * acknowledged batches are spilled, so that no segment shows a commit that a power cut undoes. */
LMQ_LOCKED static enum lmq_step next_write(const struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    const struct lmq_recent_item *item = next_to_spill(writer);
    if (active->spill.batches.size > 0)
        return LMQ_STEP_WRITE;
    if (!item && !writer->framed.first && writes_queue(writer) && lmq_first_queued(writer)->codec)
        return LMQ_STEP_COMPRESS; /* the final size decides whether it needs a new segment */
    if (!active->segment)
        return next_preparation(writer);
    if (item)
        return item->end <= lmq_spillable_end(writer) ? LMQ_STEP_JOIN : LMQ_STEP_NONE;
    return writes_queue(writer) && !writer->framed.first && !lmq_uses_updates(writer->committer)
               ? LMQ_STEP_WRITE
               : LMQ_STEP_NONE;
}

/* `is_last` says that no write is about to follow. */
LMQ_LOCKED static bool wants_sync(const struct lmq_writer *writer, bool is_ending, bool is_last)
{
    const struct lmq_summary *written = lmq_files_written(writer->files);
    const struct lmq_summary *synced = lmq_files_synced(writer->files);
    const struct lmq_append *next = lmq_first_queued(writer);
    const bool is_bulky = written->end.position - synced->end.position >= EAGER_SYNC_BYTES;
    if (writer->sync_due || is_ending || (next && next->atomic))
        return true;
    if (writer->spill_end > synced->end.offset &&
        (written->end.offset >= writer->spill_end || is_last || is_bulky))
        return true;
    if (lmq_is_in_bulk(writer))
        return is_bulky || (writer->is_urgent && (is_last || writer->active->sync_turn));
    return is_last && (!lmq_has_large_write(writer) || lmq_runtime_is_closing(writer->runtime));
}

/* While a durable log is being synced, only a bulk of full batches is worth writing. The limit
 * makes a stalled disk push back, rather than fill the page cache. */
LMQ_LOCKED static bool waits_for_sync(const struct lmq_writer *writer)
{
    const struct lmq_committer *committer = writer->committer;
    const struct lmq_append *next = lmq_first_queued(writer);
    if (!writer->active->syncing || !lmq_log_settings(writer->log)->durable ||
        (next && !next->durable) || writer->active->spill.batches.size > 0)
        return false;
    return writer->queued_bytes < committer->large_bytes ||
           committer->overlap_bytes >= (int64_t)lmq_budget_limit(lmq_log_budget(writer->log));
}

enum lmq_step lmq_next_step(const struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    if (!writer->files || !writer->committer->is_started || (active && active->preparing))
        return LMQ_STEP_NONE;
    if (lmq_log_problem(writer->log))
        return active && !active->writing && !active->syncing ? LMQ_STEP_DEACTIVATE : LMQ_STEP_NONE;
    const bool collects = writer->buffers.first && writer->is_urgent &&
                          (lmq_is_in_bulk(writer) || writes_queue(writer));
    const bool has_work = collects || lmq_roll_is_ripe(writer) || writes_queue(writer) ||
                          next_to_spill(writer) || (active && active->spill.batches.size > 0);
    if (!active)
        return has_work && !writer->turn.list ? LMQ_STEP_ACTIVATE : LMQ_STEP_NONE;

    const bool is_dirty = lmq_files_written(writer->files)->end.position >
                          lmq_files_synced(writer->files)->end.position;
    const bool is_ending = must_deactivate(writer);
    const bool is_last = is_ending || (!has_work && !active->writing);
    if (is_dirty && !active->syncing && wants_sync(writer, is_ending, is_last))
        return LMQ_STEP_SYNC;
    if (active->writing)
        return LMQ_STEP_NONE;
    if (is_last)
        return !is_dirty && !active->syncing ? LMQ_STEP_DEACTIVATE : LMQ_STEP_NONE;
    if (waits_for_sync(writer))
        return LMQ_STEP_NONE;
    return collects && !active->syncing ? LMQ_STEP_COLLECT : next_write(writer);
}

/* ---- The write-ahead log ---- */

enum lmq_frame_step lmq_next_frame_step(const struct lmq_committer *committer)
{
    const struct lmq_frames *frames = &committer->frames;
    const struct lmq_replication *replication = &committer->replication;
    const int64_t written_lsn = frames->cursor.lsn - 1;
    const bool is_syncing = frames->syncing_lsn > 0;
    if (!committer->is_started || committer->problem || frames->is_busy)
        return LMQ_FRAME_NONE;
    if (committer->checkpoint.stage == LMQ_CHECKPOINT_SWITCHING)
        return is_syncing                         ? LMQ_FRAME_NONE
               : written_lsn > frames->synced_lsn ? LMQ_FRAME_SYNC
                                                  : LMQ_FRAME_SWITCH;
    if (frames->wants_growth)
        return LMQ_FRAME_GROW;
    const bool is_gathering = lmq_waiters_are_gathering(&frames->waiters);
    if (is_gathering && !frames->is_urgent)
        return LMQ_FRAME_NONE;

    const bool has_work =
        frames->ready.first || frames->is_needed ||
        (frames->commits.first && !frames->commits_are_blocked) ||
        committer->checkpoint.carrying.first ||
        (replication->framed < replication->replica.last && !replication->updates_are_blocked);
    if (!is_syncing && !is_gathering &&
        LMQ_MIN(frames->wanted_lsn, written_lsn) > frames->synced_lsn &&
        (frames->has_just_written || !has_work))
        return LMQ_FRAME_SYNC;
    return has_work && (!is_syncing || frames->is_urgent) ? LMQ_FRAME_WRITE : LMQ_FRAME_NONE;
}

/* Outside its updates, the log of a store with a role tells only of what is committed. */
void lmq_writer_put_ends(const struct lmq_writer *writer, struct lmq_wal_encoder *encoder)
{
    const struct lmq_log *log = writer->log;
    if (lmq_log_is_void(log)) {
        lmq_wal_put_discard(encoder, lmq_log_identity(log));
        return;
    }
    struct lmq_ends ends = lmq_log_ends(log);
    if (lmq_uses_updates(writer->committer) && ends.large_end == 0)
        ends.end = lmq_log_high_watermark(log);
    lmq_wal_put_ends(encoder, lmq_log_identity(log), &ends);
    if (lmq_log_lags_in_cleaning(log))
        lmq_wal_put_cleaned(encoder, lmq_log_identity(log), lmq_log_leader_cleaned(log));
}
