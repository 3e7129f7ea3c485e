/* A log's writes and syncs, and what follows from their results.
 *
 * A failed write keeps the whole batches that it wrote, and fails all that are behind them. A
 * failed sync is never retried, since the kernel may have dropped the pages. The log halts instead.
 */
#include "commit/private.h"

#include <errno.h>

#define MAX_WRITE_BYTES (2 * LMQ_MIB)
/* Below this a write is quicker done than handed to a kernel worker. */
#define DIRECT_WRITE_BYTES (16 * LMQ_KIB)

/* A sync is a third quicker if the file's size stays the same. So a log that keeps making small
 * writes adds zeros to one now and then, for the next ones to overwrite. */
#define PAD_AFTER_WRITES 64
#define PAD_PIECE_BYTES 4096

#define PLACE_CHECK_MS 1000
#define ROOM_RETRY_MS 5

void lmq_writer_retry_or_reject(struct lmq_writer *writer, const struct libmq_error *cause)
{
    struct lmq_committer_listener *listener = writer->committer->listener;
    if (cause->code == LIBMQ_ENOSPC && listener->disk_full(listener)) {
        lmq_task_post_later(writer->runtime, &writer->room_timer, ROOM_RETRY_MS);
        return;
    }
    lmq_notice(writer->runtime, LIBMQ_LOG_ERROR, "records for %s were not written: %s",
               lmq_log_name(writer->log), cause->message);
    lmq_writer_reject(writer, cause);
}

/* Acknowledges written batches in order. A durable batch must be synced first. */
LMQ_LOCKED static void acknowledge(struct lmq_writer *writer)
{
    const int64_t before = lmq_log_high_watermark(writer->log);
    struct lmq_append *append;
    while ((append = LMQ_LIST_FIRST(&writer->unsynced, struct lmq_append, link)) &&
           (append->end.offset <= lmq_log_synced_end(writer->log) ||
            (!append->durable && !lmq_log_problem(writer->log)))) {
        lmq_list_pop(&writer->unsynced);
        lmq_files_acknowledge(writer->files, append->end);
        lmq_append_settle(append, NULL);
    }
    if (lmq_log_high_watermark(writer->log) > before)
        lmq_log_wake_watches(writer->log);
}

LMQ_LOCKED static void note_written(struct lmq_writer *writer, struct lmq_append *append,
                                    int64_t date)
{
    lmq_append_unqueue(append);
    append->end = lmq_log_append(writer->log, &append->batch, append->state, append->commits, date);
    writer->queued_bytes -= append->batch.size;
    lmq_append_release(append);
    lmq_list_push(&writer->unsynced, &append->link);
    if (!append->durable)
        lmq_task_post_later(writer->runtime, &writer->sync_timer,
                            lmq_log_settings(writer->log)->sync_interval_ms);
}

LMQ_LOCKED static void fail_write(struct lmq_writer *writer, int number)
{
    const struct lmq_path path = lmq_segment_path(
        lmq_log_name(writer->log), lmq_files_written(writer->files)->base, LMQ_SEGMENT_SUFFIX);
    struct libmq_error cause;
    lmq_error_set_system(&cause, number, "cannot write %s", path.text);
    lmq_files_note_failed_write(writer->files, writer->active->write.position);
    writer->active->partial = 0;
    writer->needs_reserve = cause.code == LIBMQ_ENOSPC &&
                            lmq_may_use_reserve(writer, lmq_first_queued(writer)) &&
                            lmq_reserve_has_blocks(writer->committer->space);
    if (!writer->needs_reserve)
        lmq_writer_retry_or_reject(writer, &cause);
}

/* Whether the unwritten rest of the first queued batch is all zeros, and lies in padding. Recovery
 * would then find the batch whole, so it must not be reported as not written. */
LMQ_LOCKED static bool is_made_whole(const struct lmq_writer *writer, int64_t written)
{
    const struct lmq_builder *batch = &lmq_first_queued(writer)->batch;
    if (lmq_files_written(writer->files)->end.position + batch->size >
        lmq_files_padded_end(writer->files))
        return false;
    while (written < batch->size && batch->data[written] == 0)
        written++;
    return written == batch->size;
}

LMQ_LOCKED static void finish_write(struct lmq_active_io *active)
{
    struct lmq_writer *writer = active->writer;
    const int64_t result = active->write.result;
    active->writing = false;
    active->has_written = true;
    active->sync_turn |= !active->overlapped && !active->syncing;
    lmq_space_note_write(writer->committer->space,
                         LMQ_MAX(LMQ_MIN(result, active->batch_bytes), 0));
    lmq_log_count_write(writer->log);
    lmq_list_remove(&writer->turn);
    lmq_list_push(&writer->committer->active, &writer->turn);
    if (result <= 0) {
        fail_write(writer, result < 0 ? (int)-result : EIO);
        return;
    }
    if (active->syncing) {
        active->overlap_bytes += result;
        writer->committer->overlap_bytes += result;
    }
    if (result > active->batch_bytes)
        lmq_files_note_padding(writer->files, active->write.position + result);
    const int64_t date = lmq_clock_now(writer->runtime);
    int64_t left = active->partial + LMQ_MIN(result, active->batch_bytes);
    while (left > 0 &&
           (left >= lmq_first_queued(writer)->batch.size || is_made_whole(writer, left))) {
        struct lmq_append *append = LMQ_LIST_POP(&writer->queue, struct lmq_append, link);
        left = LMQ_MAX(left - append->batch.size, 0);
        note_written(writer, append, date);
    }
    active->partial = (uint32_t)left;
    acknowledge(writer);
}

LMQ_LOCKED static void finish_sync(struct lmq_active_io *active)
{
    struct lmq_writer *writer = active->writer;
    active->syncing = false;
    lmq_space_note_sync_ended(writer->committer->space);
    lmq_log_count_sync(writer->log, (lmq_now_ns(writer->runtime) - active->sync_began_ns) / 1000);
    writer->committer->overlap_bytes -= active->overlap_bytes;
    active->overlap_bytes = 0;
    if (active->sync.result < 0) {
        lmq_log_halt(writer->log, LMQ_PROBLEM_SYNC_FAILED, (int)-active->sync.result);
        return;
    }
    lmq_log_note_synced(writer->log, &active->covered);
    acknowledge(writer);
    if (writer->sync_waiters > 0)
        lmq_signal_progress(writer->runtime);
    /* Under a bulk load one sync follows another, and this is the open batches' only chance. */
    lmq_writer_collect(writer->log);
}

LMQ_LOCKED static void on_written(struct lmq_request *request)
{
    struct lmq_active_io *active = LMQ_OWNER(request, struct lmq_active_io, write);
    finish_write(active);
    lmq_writer_kick(active->writer->log);
}

LMQ_LOCKED static void on_synced(struct lmq_request *request)
{
    struct lmq_active_io *active = LMQ_OWNER(request, struct lmq_active_io, sync);
    finish_sync(active);
    lmq_writer_kick(active->writer->log);
}

/* Gives offsets to the batches of the next write, and lists them. Returns their size. */
LMQ_LOCKED static int64_t gather(struct lmq_writer *writer)
{
    struct lmq_active_io *active = writer->active;
    const struct lmq_mark end = lmq_files_written(writer->files)->end;
    const int64_t room =
        LMQ_MIN(MAX_WRITE_BYTES, lmq_log_settings(writer->log)->segment_bytes - end.position);
    int64_t offset = end.offset;
    int64_t size = 0;
    int count = 0;
    LMQ_LIST_EACH (append, &writer->queue, struct lmq_append, link) {
        const struct lmq_builder *batch = &append->batch;
        const uint32_t skip = count == 0 ? active->partial : 0;
        if (count == LMQ_MAX_PIECES || (count > 0 && lmq_must_wait_for_reserve(writer, append)) ||
            append->codec || (count > 0 && size + batch->size > room) ||
            batch->count > INT64_MAX - 1 - offset)
            break;
        lmq_batch_set_base_offset(batch->data, offset);
        active->pieces[count++] = (struct iovec){batch->data + skip, batch->size - skip};
        offset += batch->count;
        size += batch->size;
    }
    active->write.pieces = active->pieces;
    active->write.piece_count = count;
    active->write.position = end.position + active->partial;
    active->batch_bytes = size - active->partial;
    return size;
}

LMQ_LOCKED static void pad(struct lmq_writer *writer)
{
    static const uint8_t zeros[PAD_PIECE_BYTES] = {0};
    struct lmq_active_io *active = writer->active;
    int64_t end = active->write.position + active->batch_bytes;
    if (writer->small_writes < PAD_AFTER_WRITES || end <= lmq_files_padded_end(writer->files) ||
        lmq_usage_cap(lmq_log_usage(writer->log)) > 0 ||
        lmq_reserve_is_short(writer->committer->space))
        return;
    for (int i = 0; i < LMQ_PAD_PIECES &&
                    (end += PAD_PIECE_BYTES) <= lmq_log_settings(writer->log)->segment_bytes;
         i++)
        active->pieces[active->write.piece_count++] = lmq_piece(zeros, sizeof zeros);
}

LMQ_MAY_UNLOCK static void check_place(struct lmq_writer *writer)
{
    const int64_t now = lmq_now_ns(writer->runtime);
    if (now < writer->next_place_check_ns)
        return;
    writer->next_place_check_ns = now + PLACE_CHECK_MS * LMQ_NS_PER_MS;
    /* No other write may start, nor the writer become inactive, while the lock is released. */
    writer->active->writing = true;
    lmq_log_check_in_place(writer->log, writer->active->write.fd);
    writer->active->writing = false;
}

void lmq_active_write(struct lmq_writer *writer, bool by_caller)
{
    struct lmq_active_io *active = writer->active;
    struct lmq_request *write = &active->write;
    check_place(writer);
    if (lmq_log_problem(writer->log))
        return;
    const int64_t size = gather(writer);
    if (size == 0) {
        fail_write(writer, EOVERFLOW);
        return;
    }
    active->writing = true;
    active->overlapped = active->syncing;
    /* A buffered log has no sync to slow it, and would chase its producers with tiny writes. */
    const bool is_small = size < DIRECT_WRITE_BYTES && lmq_log_settings(writer->log)->durable;
    writer->small_writes = is_small ? LMQ_MIN(writer->small_writes + 1, PAD_AFTER_WRITES) : 0;
    pad(writer);
    write->writes_back = lmq_log_settings(writer->log)->durable && active->overlapped;
    if (!by_caller && !is_small) {
        write->done = on_written;
        lmq_runtime_submit(writer->runtime, write);
        return;
    }
    if (by_caller)
        lmq_unlock(writer->runtime);
    else
        lmq_unlock_without_waking(writer->runtime);
    lmq_request_perform(lmq_log_io(writer->log), write);
    lmq_lock(writer->runtime);
    finish_write(active);
}

void lmq_active_sync(struct lmq_writer *writer, bool by_caller)
{
    struct lmq_active_io *active = writer->active;
    active->covered = *lmq_files_written(writer->files);
    active->syncing = true;
    lmq_space_note_sync_begun(writer->committer->space);
    active->sync_began_ns = lmq_now_ns(writer->runtime);
    active->sync_turn = false;
    writer->sync_due = false;
    lmq_task_withdraw(&writer->sync_timer);
    if (!by_caller) {
        active->sync.done = on_synced;
        lmq_runtime_submit(writer->runtime, &active->sync);
        return;
    }
    lmq_writer_kick(writer->log);
    lmq_unlock(writer->runtime);
    lmq_request_perform(lmq_log_io(writer->log), &active->sync);
    lmq_lock(writer->runtime);
    finish_sync(active);
}
