/* A log's writes and syncs, and what follows from their results.
 *
 * A failed write keeps the whole batches that it wrote, and fails all that are behind them. A
 * failed sync is never retried, since the kernel may have dropped the pages: the log halts. */
#include "log/flight.h"

#include "log/files.h"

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

void lmq_log_retry_or_reject(struct lmq_log *log, const struct libmq_error *cause)
{
    if (cause->code == LIBMQ_ENOSPC && lmq_cleaner_free_disk(log->engine)) {
        lmq_writer_end_gathering(log);
        lmq_engine_post_later(log->engine, &log->room_timer, ROOM_RETRY_MS);
        return;
    }
    lmq_notice(log->engine, LIBMQ_LOG_ERROR, "records for %s were not written: %s", log->directory,
               cause->message);
    lmq_log_reject(log, cause);
}

/* Acknowledges, in order, the written batches that need wait no longer. */
static void acknowledge(struct lmq_log *log)
{
    const int64_t before = log->visible.offset;
    struct lmq_append *append;
    while ((append = LMQ_LIST_FIRST(&log->unsynced, struct lmq_append, link)) &&
           (append->end.offset <= log->synced.end.offset || (!append->durable && !log->problem))) {
        lmq_list_pop(&log->unsynced);
        log->visible = append->end;
        lmq_append_settle(append, NULL);
    }
    if (log->visible.offset > before)
        lmq_log_wake_watches(log);
}

static void note_written(struct lmq_log *log, struct lmq_append *append, int64_t date)
{
    struct lmq_segment *segment = log->flight->segment;
    struct lmq_summary *summary = &segment->summary;
    const int64_t position = summary->end.position;
    if (position == 0) {
        struct lmq_batch first = {0};
        lmq_batch_parse(append->batch.data, &first);
        summary->head_crc = first.crc;
        summary->first_append_ms = date;
        lmq_cleaner_call(log, LMQ_CHECKPOINT_DELAY_MS);
    }
    summary->last_append_ms = date;
    summary->end.offset += append->batch.count;
    summary->end.position += append->batch.size;
    if (!lmq_append_is_marker(append))
        summary->end.max_timestamp =
            LMQ_MAX(summary->end.max_timestamp, append->batch.max_timestamp);
    if (append->source) {
        summary->stamped_end = summary->end.offset;
        lmq_append_note_written(append, summary->end.offset - append->batch.count);
    }
    lmq_segment_mark(segment, summary->end);

    append->end = summary->end;
    log->queued_bytes -= append->batch.size;
    lmq_log_count_growth(log);
    lmq_append_release(append);
    lmq_list_push(&log->unsynced, &append->link);
    if (!append->durable)
        lmq_engine_post_later(log->engine, &log->sync_timer, log->settings.sync_interval_ms);
}

static void fail_write(struct lmq_log *log, int number)
{
    const struct lmq_path path =
        lmq_segment_path(log->directory, log->flight->segment->summary.base, LMQ_SEGMENT_SUFFIX);
    struct libmq_error cause;
    lmq_error_set_system(&cause, number, "cannot write %s", path.text);
    log->junk = true;
    log->padded_to = LMQ_MAX(log->padded_to, log->flight->write.position);
    log->flight->partial = 0;
    lmq_log_count_growth(log);
    log->needs_reserve = cause.code == LIBMQ_ENOSPC && lmq_may_draw(log, lmq_first_queued(log)) &&
                         log->engine->reserve.size > 0;
    if (!log->needs_reserve)
        lmq_log_retry_or_reject(log, &cause);
}

/* Whether padding already holds all that the first queued batch lacks. It would then be read as
 * whole, so it must not be reported as not written. */
static bool is_made_whole(const struct lmq_log *log, int64_t written)
{
    const struct lmq_builder *batch = &lmq_first_queued(log)->batch;
    if (log->flight->segment->summary.end.position + batch->size > log->padded_to)
        return false;
    while (written < batch->size && batch->data[written] == 0)
        written++;
    return written == batch->size;
}

static void finish_write(struct lmq_flight *flight)
{
    struct lmq_log *log = flight->log;
    struct lmq_engine *engine = log->engine;
    const int64_t result = flight->write.result;
    flight->writing = false;
    flight->has_written = true;
    flight->sync_turn |= !flight->overlapped && !flight->syncing;
    engine->writes++;
    log->counters.writes++;
    lmq_list_remove(&log->berth);
    lmq_list_push(&engine->flying, &log->berth);
    if (result <= 0) {
        fail_write(log, result < 0 ? (int)-result : EIO);
        return;
    }
    if (flight->syncing) {
        flight->overlap_bytes += result;
        engine->overlap_bytes += result;
    }
    if (result > flight->batch_bytes)
        log->padded_to = LMQ_MAX(log->padded_to, flight->write.position + result);
    engine->bytes_written += (uint64_t)LMQ_MIN(result, flight->batch_bytes);
    const int64_t date = lmq_clock_now(&engine->clock);
    int64_t left = flight->partial + LMQ_MIN(result, flight->batch_bytes);
    while (left > 0 && (left >= lmq_first_queued(log)->batch.size || is_made_whole(log, left))) {
        struct lmq_append *append = LMQ_LIST_POP(&log->queue, struct lmq_append, link);
        left = LMQ_MAX(left - append->batch.size, 0);
        note_written(log, append, date);
    }
    flight->partial = (uint32_t)left;
    acknowledge(log);
}

static void finish_sync(struct lmq_flight *flight)
{
    struct lmq_log *log = flight->log;
    flight->syncing = false;
    log->engine->syncs++;
    log->engine->running_syncs--;
    log->counters.syncs++;
    lmq_histogram_add(&log->counters.sync_us,
                      (lmq_engine_ticks(log->engine) - flight->sync_began) / 1000);
    log->engine->overlap_bytes -= flight->overlap_bytes;
    flight->overlap_bytes = 0;
    if (flight->sync.result < 0) {
        lmq_writer_halt(log, LMQ_PROBLEM_SYNC_FAILED, (int)-flight->sync.result);
        return;
    }
    log->synced = flight->covered;
    acknowledge(log);
    if (log->awaited > 0)
        pthread_cond_broadcast(&log->engine->quiet);
    lmq_engine_post_chore(log->engine, &log->checkpoint, LMQ_CHECKPOINT_DELAY_MS);
    /* Under a bulk load one sync follows another, and this is the open batches' only chance. */
    lmq_log_collect(log);
}

static void on_written(struct lmq_request *request)
{
    struct lmq_flight *flight = LMQ_OWNER(request, struct lmq_flight, write);
    finish_write(flight);
    lmq_writer_kick(flight->log);
}

static void on_synced(struct lmq_request *request)
{
    struct lmq_flight *flight = LMQ_OWNER(request, struct lmq_flight, sync);
    finish_sync(flight);
    lmq_writer_kick(flight->log);
}

/* Gives offsets to the batches of the next write, and lists them. Returns their size. */
static int64_t gather(struct lmq_log *log)
{
    struct lmq_flight *flight = log->flight;
    const struct lmq_mark end = flight->segment->summary.end;
    const int64_t room = LMQ_MIN(MAX_WRITE_BYTES, log->settings.segment_bytes - end.position);
    int64_t offset = end.offset;
    int64_t size = 0;
    int count = 0;
    LMQ_LIST_EACH (append, &log->queue, struct lmq_append, link) {
        const struct lmq_builder *batch = &append->batch;
        const uint32_t skip = count == 0 ? flight->partial : 0;
        if (count == LMQ_MAX_PIECES || (count > 0 && lmq_must_wait_for_reserve(log, append)) ||
            append->codec || (count > 0 && size + batch->size > room) ||
            batch->count > INT64_MAX - 1 - offset)
            break;
        lmq_batch_set_base_offset(batch->data, offset);
        flight->pieces[count++] = (struct iovec){batch->data + skip, batch->size - skip};
        offset += batch->count;
        size += batch->size;
    }
    flight->write.pieces = flight->pieces;
    flight->write.piece_count = count;
    flight->write.position = end.position + flight->partial;
    flight->batch_bytes = size - flight->partial;
    return size;
}

static void pad(struct lmq_log *log)
{
    static const uint8_t zeros[PAD_PIECE_BYTES] = {0};
    struct lmq_flight *flight = log->flight;
    int64_t end = flight->write.position + flight->batch_bytes;
    if (log->small_writes < PAD_AFTER_WRITES || end <= log->padded_to || lmq_log_cap(log) > 0 ||
        log->engine->reserve.is_short)
        return;
    for (int i = 0; i < LMQ_PAD_PIECES && (end += PAD_PIECE_BYTES) <= log->settings.segment_bytes;
         i++)
        flight->pieces[flight->write.piece_count++] = lmq_piece(zeros, sizeof zeros);
}

static void check_place(struct lmq_log *log)
{
    const int64_t now = lmq_engine_ticks(log->engine);
    if (now < log->next_place_check)
        return;
    log->next_place_check = now + PLACE_CHECK_MS * LMQ_NS_PER_MS;
    /* No other write may start, nor the flight end, while the lock is released. */
    log->flight->writing = true;
    lmq_writer_check_place(log, log->flight->write.fd);
    log->flight->writing = false;
}

void lmq_flight_write(struct lmq_log *log, bool by_caller)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_flight *flight = log->flight;
    struct lmq_request *write = &flight->write;
    check_place(log);
    if (log->problem)
        return;
    const int64_t size = gather(log);
    if (size == 0) {
        fail_write(log, EOVERFLOW);
        return;
    }
    flight->writing = true;
    flight->overlapped = flight->syncing || log->gatherer;
    /* A buffered log has no sync to pace it, and would chase its producers with tiny writes. */
    const bool is_small = size < DIRECT_WRITE_BYTES && log->settings.durable;
    log->small_writes = is_small ? LMQ_MIN(log->small_writes + 1, PAD_AFTER_WRITES) : 0;
    pad(log);
    write->writes_back = log->settings.durable && flight->overlapped;
    /* A kernel worker is often put behind a busy producer, and then starts only when that waits. */
    const bool is_urgent = log->gatherer && engine->flights == 1 && size <= MAX_WRITE_BYTES;
    if (!by_caller && !is_small && !is_urgent) {
        write->done = on_written;
        engine->queue->submit(engine->queue, write);
        return;
    }
    (by_caller ? lmq_unlock : lmq_unlock_quietly)(engine);
    lmq_request_perform(engine->io, write);
    lmq_lock(engine);
    finish_write(flight);
}

void lmq_flight_sync(struct lmq_log *log, bool by_caller)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_flight *flight = log->flight;
    flight->covered = flight->segment->summary;
    flight->syncing = true;
    engine->running_syncs++;
    flight->sync_began = lmq_engine_ticks(engine);
    flight->sync_turn = false;
    log->sync_due = false;
    lmq_list_remove(&log->sync_timer.link);
    if (!by_caller) {
        flight->sync.done = on_synced;
        engine->queue->submit(engine->queue, &flight->sync);
        return;
    }
    lmq_writer_kick(log);
    lmq_unlock(engine);
    lmq_request_perform(engine->io, &flight->sync);
    lmq_lock(engine);
    finish_sync(flight);
}
