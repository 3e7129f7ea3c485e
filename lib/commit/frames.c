/* Writing and syncing the frames of the write-ahead log.
 *
 * A frame whose write fails is erased, and its batches are rejected. A failed sync is never
 * retried, since the kernel may have dropped the pages. The whole store halts instead. */
#include "commit/private.h"

#include <errno.h>

/* Below this a write is quicker done than handed to a kernel worker. */
#define DIRECT_WRITE_BYTES (64 * LMQ_KIB)

/* Full frames that follow each other share a sync, up to this much. */
#define MAX_UNSYNCED_BYTES (8 * LMQ_MIB)

/* A sync is a third quicker if it only overwrites. So while a file is used for the first time,
 * and its syncs are small, a frame adds zeros to it now and then, for the next ones to overwrite.
 */
#define PAD_AFTER_SYNCS 16
#define PAD_FOR_FRAMES 64
#define MIN_PAD_BYTES (64 * LMQ_KIB)
#define MAX_PAD_BYTES LMQ_MIB

/* How often a busy store checks that its files are in place, and moves the synced mark. */
#define PLACE_CHECK_MS 500

/* ---- Failures ---- */

void lmq_committer_halt(struct lmq_committer *committer, enum lmq_problem problem, int number)
{
    struct libmq_error failure;
    if (committer->problem)
        return;
    committer->problem = problem;
    committer->problem_number = number;
    lmq_committer_fail(committer, &failure);
    if (problem != LMQ_PROBLEM_UNRECOVERED && problem != LMQ_PROBLEM_RESIGNED)
        lmq_notice(committer->runtime, LIBMQ_LOG_ERROR, "%s", failure.message);
    lmq_checkpoint_fail(committer, &failure);
    LMQ_LIST_EACH (writer, &committer->writers, struct lmq_writer, member) {
        lmq_log_halt(writer->log, problem, number);
        lmq_writer_review(writer);
    }
    if (committer->frames.change) {
        const struct lmq_topic_write *change = committer->frames.change;
        failure.code = change->lsn > 0 || change->update > 0 ? LIBMQ_EUNKNOWN : failure.code;
        lmq_change_end(committer, &failure);
    }
    lmq_peers_wake(committer, true);
    lmq_signal_progress(committer->runtime);
}

void lmq_committer_give_up(struct lmq_committer *committer, const struct libmq_error *cause)
{
    if (committer->problem)
        return;
    committer->replication.failure = *cause;
    lmq_committer_halt(committer, LMQ_PROBLEM_OUT_OF_STEP, cause->system_error);
}

void lmq_frames_check_in_place(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    const struct lmq_wal_header file = frames->cursor.file;
    const int64_t synced_lsn = frames->synced_lsn;
    const bool needs_catalogue = lmq_runtime_needs_catalogue(committer->runtime);
    frames->next_place_check_ns = lmq_deadline(committer->runtime, PLACE_CHECK_MS);
    frames->is_busy = true;
    lmq_unlock(committer->runtime);
    const bool is_displaced = lmq_wal_is_displaced(committer->wal, file.sequence, needs_catalogue);
    if (!is_displaced && synced_lsn >= file.first_lsn)
        lmq_wal_mark_synced(committer->wal, &file, synced_lsn);
    lmq_lock(committer->runtime);
    frames->is_busy = false;
    if (is_displaced)
        lmq_committer_halt(committer, LMQ_PROBLEM_DISPLACED, ESTALE);
    else
        committer->listener->used(committer->listener);
}

/* A large write that the frame was to tell of can't be taken back, so its log halts. */
LMQ_LOCKED static void take_back(struct lmq_writer *writer, const struct libmq_error *cause)
{
    const bool had_batches = writer->framed.first;
    lmq_log_unstage(writer->log);
    lmq_writer_note_moved(writer);
    writer->carrying_end = writer->carried_end;
    for (struct lmq_append *a; (a = LMQ_LIST_POP(&writer->framed, struct lmq_append, link));)
        lmq_append_reject(a, cause);
    if (had_batches)
        lmq_writer_reject(writer, cause);
    const struct lmq_append *last = LMQ_OWNER(writer->unsynced.last, struct lmq_append, link);
    if (last && last->end.offset > writer->logged_end)
        lmq_log_halt(writer->log, LMQ_PROBLEM_SYNC_FAILED, cause->system_error);
    lmq_writer_review(writer);
}

LMQ_LOCKED static void fail_frame(struct lmq_committer *committer, int number)
{
    struct lmq_frames *frames = &committer->frames;
    struct libmq_error cause;
    lmq_error_set_system(&cause, number, "cannot write %s",
                         lmq_wal_path(frames->cursor.file.sequence).text);
    lmq_notice(committer->runtime, LIBMQ_LOG_ERROR, "%s", cause.message);
    frames->is_busy = frames->is_writing = false;
    frames->failures++;
    frames->failure_number = number;
    frames->wanted_lsn = LMQ_MIN(frames->wanted_lsn, frames->cursor.lsn - !frames->is_needed);
    lmq_checkpoint_fail(committer, &cause);
    for (struct lmq_writer *w; (w = LMQ_LIST_POP(&frames->in_frame, struct lmq_writer, in_frame));)
        take_back(w, &cause);

    /* The frame may have held what other replicas count on. */
    if (committer->replication.replica.has_role)
        lmq_committer_halt(committer, LMQ_PROBLEM_UNWRITABLE, number);
    if (frames->change && frames->change->lsn == frames->cursor.lsn)
        lmq_change_end(committer, &cause);

    /* The other file may take writes where this one does not. */
    lmq_checkpoint_make_room(committer);
    lmq_signal_progress(committer->runtime);
}

/* ---- Writes ---- */

LMQ_LOCKED static void note_logged(struct lmq_writer *writer, int64_t lsn)
{
    for (struct lmq_append *a; (a = LMQ_LIST_POP(&writer->framed, struct lmq_append, link));)
        lmq_writer_note_written(writer, a, false);
    writer->logged_end =
        lmq_uses_updates(writer->committer) ? lmq_log_written_end(writer->log) : writer->framed_end;
    writer->logged_lsn = lsn;
    writer->carried_end = writer->carrying_end;
    if (!writer->has_unsynced.list)
        lmq_list_push(&writer->committer->frames.unsynced, &writer->has_unsynced);
}

LMQ_LOCKED static void finish_frame(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    const struct lmq_frame *frame = &frames->frame;
    const struct lmq_wal_encoder spare = frames->last_summary;
    frames->last_summary = frames->summary;
    frames->summary = spare;
    frames->has_last_summary = !lmq_uses_updates(committer);
    frames->cursor.position += frame->size;
    frames->cursor.lsn++;
    frames->cursor.run = frame->run;
    frames->unsynced_bytes += frame->size;
    frames->vouched_lsn = frame->synced_lsn;
    frames->content_lsn = frames->has_content ? frame->lsn : frames->content_lsn;
    frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, frames->has_durable ? frame->lsn : 0);
    frames->has_just_written = frames->syncing_lsn == 0 &&
                               (!frames->is_full || frames->unsynced_bytes >= MAX_UNSYNCED_BYTES);
    frames->is_busy = frames->is_writing = frames->needs_header = false;
    committer->checkpoint.carried_bytes += (int64_t)frames->carried;

    lmq_quorum_note_written(committer);

    /* A callback may queue more, so every log takes note of the frame before any is reviewed. */
    LMQ_LIST_EACH (writer, &frames->in_frame, struct lmq_writer, in_frame)
        note_logged(writer, frame->lsn);
    frames->waiters.is_after_write = true;
    for (struct lmq_writer *w; (w = LMQ_LIST_POP(&frames->in_frame, struct lmq_writer, in_frame));)
        lmq_writer_review(w);
    frames->waiters.is_after_write = false;
    if (frames->encoder.out.capacity > 2 * MAX_PAD_BYTES)
        lmq_buffer_free(&frames->encoder.out);
    lmq_checkpoint_consider(committer);
}

/* Returns where the bytes in the encoder start in the file. */
LMQ_LOCKED static int64_t start_of_write(const struct lmq_frames *frames)
{
    return frames->needs_header ? 0 : frames->cursor.position;
}

/* Sets the request up for the bytes that are yet to be written. */
LMQ_LOCKED static void aim(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    const struct lmq_buffer *out = &frames->encoder.out;
    frames->piece = (struct iovec){out->data + frames->written, out->size - frames->written};
    frames->write.fd = lmq_wal_fd(committer->wal, frames->cursor.file.sequence);
    frames->write.pieces = &frames->piece;
    frames->write.piece_count = 1;
    frames->write.position = start_of_write(frames) + (int64_t)frames->written;
    frames->write.writes_back = frames->is_full && frames->has_durable;
}

/* A frame that lacks only its last bytes could yet turn out whole, so its header is erased. */
LMQ_MAY_UNLOCK static void undo_write(struct lmq_committer *committer, int number)
{
    static const uint8_t zeros[LMQ_FRAME_HEADER] = {0};
    struct lmq_frames *frames = &committer->frames;
    struct lmq_io *io = lmq_runtime_io(committer->runtime);
    const int fd = frames->write.fd;
    const int64_t position = frames->cursor.position;
    const int64_t size =
        LMQ_MIN(start_of_write(frames) + (int64_t)frames->written - position, LMQ_FRAME_HEADER);
    int result = 0;
    if (size > 0) {
        lmq_unlock(committer->runtime);
        if ((result = lmq_write_all(io, fd, zeros, (size_t)size, position)) == 0)
            result = io->sync(io, fd, LMQ_SYNC_WAL_UNDONE);
        lmq_lock(committer->runtime);
    }
    if (result == 0) {
        fail_frame(committer, number);
        return;
    }
    lmq_committer_halt(committer, LMQ_PROBLEM_SYNC_FAILED, -result);
    finish_frame(committer);
}

/* Takes the result of a write, and does the rest of it here. That is rare. */
void lmq_frames_finish_write(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_request *write = &frames->write;
    for (bool may_retry = true; may_retry;) {
        const int64_t result = write->result ? write->result : -EIO;
        frames->counters.writes++;
        lmq_space_note_write(committer->space, LMQ_MAX(result, 0));
        frames->written += (size_t)LMQ_MAX(result, 0);
        if (result > 0)
            lmq_wal_note_written(committer->wal, frames->cursor.file.sequence,
                                 write->position + result);
        if (frames->written >= frames->frame_end) {
            finish_frame(committer);
            return;
        }
        aim(committer);
        lmq_unlock(committer->runtime);
        if ((may_retry =
                 result > 0 || lmq_reserve_draw(committer->space, lmq_system_code((int)-result))))
            lmq_request_perform(lmq_runtime_io(committer->runtime), write);
        lmq_lock(committer->runtime);
    }
    undo_write(committer, write->result < 0 ? (int)-write->result : EIO);
}

/* The I/O queue's callback must keep the lock, so the step task goes on from here. */
LMQ_LOCKED static void on_written(struct lmq_request *request)
{
    struct lmq_committer *committer = LMQ_OWNER(request, struct lmq_committer, frames.write);
    committer->frames.has_result = true;
    lmq_task_post(committer->runtime, &committer->frames.step_task);
}

LMQ_LOCKED static void pad(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_buffer *out = &frames->encoder.out;
    const int64_t size = frames->frame.size;
    const int64_t end = frames->cursor.position + size;
    if (frames->small_syncs < PAD_AFTER_SYNCS || frames->unsynced_bytes + size >= MIN_PAD_BYTES ||
        end <= lmq_wal_length(committer->wal, frames->cursor.file.sequence))
        return;
    const int64_t wanted = LMQ_MIN(LMQ_MAX(PAD_FOR_FRAMES * size, MIN_PAD_BYTES), MAX_PAD_BYTES);
    const int64_t zeros = LMQ_MIN(wanted, lmq_wal_capacity(committer->wal) - end);
    if (zeros > 0 && lmq_buffer_reserve(out, out->size + (size_t)zeros)) {
        memset(out->data + out->size, 0, (size_t)zeros);
        out->size += (size_t)zeros;
    }
}

void lmq_frames_write(struct lmq_committer *committer, bool by_caller)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_buffer *out = &frames->encoder.out;
    if (lmq_now_ns(committer->runtime) >= frames->next_place_check_ns) {
        lmq_frames_check_in_place(committer);
        return;
    }
    const bool has_frame = lmq_frame_gather(committer);
    if (committer->replication.failure.code != 0)
        lmq_committer_give_up(committer, &committer->replication.failure);
    if (!has_frame)
        return;
    frames->is_busy = frames->is_writing = true;
    if (out->failed || out->size > UINT32_MAX) {
        fail_frame(committer, ENOMEM);
        return;
    }
    const size_t header_bytes = frames->needs_header ? LMQ_WAL_HEADER_BYTES : 0;
    frames->frame_end = out->size;
    frames->frame.size = (uint32_t)(out->size - header_bytes);
    pad(committer);
    aim(committer);

    const bool is_direct = by_caller || frames->frame.size < DIRECT_WRITE_BYTES;
    const struct lmq_wal_cursor cursor = frames->cursor;
    const struct lmq_frame frame = frames->frame;
    struct lmq_request *write = &frames->write;
    uint8_t *data = out->data + header_bytes;
    if (by_caller)
        lmq_unlock(committer->runtime);
    else
        lmq_unlock_without_waking(committer->runtime);
    lmq_frame_seal(data, &frame, cursor.file.salt, cursor.position);
    if (is_direct)
        lmq_request_perform(lmq_runtime_io(committer->runtime), write);
    lmq_lock(committer->runtime);
    if (is_direct)
        lmq_frames_finish_write(committer);
    else
        lmq_runtime_submit(committer->runtime, write);
}

/* ---- Syncs ---- */

LMQ_LOCKED static void on_idle_timer(struct lmq_task *task)
{
    struct lmq_committer *committer = LMQ_OWNER(task, struct lmq_committer, frames.idle_timer);
    struct lmq_frames *frames = &committer->frames;
    if (frames->cursor.lsn != frames->idle_lsn) {
        lmq_frames_set_idle_timer(committer);
    } else if (lmq_frames_owe_another(committer) && !lmq_runtime_is_closing(committer->runtime)) {
        frames->next_place_check_ns = 0;
        lmq_frames_want_another(committer);
    }
    lmq_committer_kick(committer);
}

LMQ_LOCKED static void finish_sync(struct lmq_committer *committer, bool by_caller)
{
    struct lmq_frames *frames = &committer->frames;
    const int64_t lsn = frames->syncing_lsn;
    const int64_t now = lmq_now_ns(committer->runtime);
    frames->syncing_lsn = 0;
    frames->counters.syncs++;
    lmq_histogram_add(&frames->counters.sync_us, (now - frames->sync_began_ns) / 1000);
    lmq_waiters_note_synced(committer, by_caller, now);
    lmq_space_note_sync_ended(committer->space);
    if (frames->sync.result < 0)
        lmq_committer_halt(committer, LMQ_PROBLEM_SYNC_FAILED, (int)-frames->sync.result);
    if (committer->problem) {
        lmq_signal_progress(committer->runtime);
        return;
    }
    frames->synced_lsn = lsn;
    if (frames->change && frames->change->lsn > 0 && frames->change->lsn <= lsn)
        lmq_change_end(committer, NULL);
    for (struct lmq_link *link = frames->unsynced.first, *next; link; link = next) {
        struct lmq_writer *writer = LMQ_OWNER(link, struct lmq_writer, has_unsynced);
        next = link->next;
        writer->synced_end = writer->covered_end;
        if (writer->logged_lsn <= lsn && writer->synced_end >= writer->logged_end)
            lmq_list_remove(link);
        lmq_writer_review(writer);
    }
    lmq_quorum_note_synced(committer);
    if (committer->checkpoint.stage != LMQ_CHECKPOINT_IDLE)
        lmq_task_post(committer->runtime, &committer->checkpoint.step_task);
    if (frames->sync_waiters > 0)
        lmq_signal_progress(committer->runtime);
    lmq_frames_set_idle_timer(committer);
}

LMQ_LOCKED static void on_synced(struct lmq_request *request)
{
    struct lmq_committer *committer = LMQ_OWNER(request, struct lmq_committer, frames.sync);
    finish_sync(committer, false);
    lmq_committer_kick(committer);
}

void lmq_frames_sync(struct lmq_committer *committer, bool by_caller)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_request *sync = &frames->sync;
    frames->syncing_lsn = frames->cursor.lsn - 1;
    frames->has_just_written = false;
    frames->small_syncs = frames->unsynced_bytes < MIN_PAD_BYTES
                              ? LMQ_MIN(frames->small_syncs + 1, PAD_AFTER_SYNCS)
                              : 0;
    frames->unsynced_bytes = 0;
    frames->sync_began_ns = lmq_now_ns(committer->runtime);
    sync->fd = lmq_wal_fd(committer->wal, frames->cursor.file.sequence);
    LMQ_LIST_EACH (writer, &frames->unsynced, struct lmq_writer, has_unsynced)
        writer->covered_end =
            lmq_uses_updates(committer) ? writer->recorded_end : writer->logged_end;
    committer->replication.covered = committer->replication.written;
    lmq_space_note_sync_begun(committer->space);
    if (!by_caller) {
        lmq_runtime_submit(committer->runtime, sync);
        return;
    }
    lmq_committer_kick(committer);
    lmq_unlock(committer->runtime);
    lmq_request_perform(lmq_runtime_io(committer->runtime), sync);
    lmq_lock(committer->runtime);
    finish_sync(committer, true);
}

void lmq_frames_init(struct lmq_frames *frames)
{
    frames->write.done = on_written;
    frames->sync = (struct lmq_request){.site = LMQ_SYNC_WAL, .done = on_synced};
    frames->idle_timer.run = on_idle_timer;
}
