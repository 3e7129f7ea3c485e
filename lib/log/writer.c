/* Moves a log's batches to disk: at most one write and one sync at a time, overlapped.
 *
 * A sync acknowledges what had been written whole when it began. While it runs, small batches stay
 * open and gather records, which is the group commit; a bulk of full batches is written meanwhile.
 *
 * A log is "in flight" from its first write until all is synced. It holds its descriptor that long,
 * so that no write-back error can be lost. Flights are limited, and logs take turns at them.
 *
 * A failed write keeps the whole batches that it wrote, and fails all that are behind them. A
 * failed sync is never retried, since the kernel may have dropped the pages: the log halts. */
#include "log/append.h"
#include "log/files.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#define MAX_PIECES 128
#define MAX_WRITE_BYTES (2 * LMQ_MIB)
/* Below this a write is quicker done than handed to a kernel worker. */
#define DIRECT_WRITE_BYTES (16 * LMQ_KIB)
/* Enough to be worth writing while a sync runs. */
#define BULK_BYTES (256 * LMQ_KIB)
/* Enough to be worth syncing without waiting for one more write. */
#define EAGER_SYNC_BYTES (4 * LMQ_MIB)

/* A sync is a third quicker if the file's size stays the same. So a log that keeps making small
 * writes adds zeros to one now and then, for the next ones to overwrite. */
#define PAD_AFTER_WRITES 64
#define PAD_PIECES 16
#define PAD_PIECE_BYTES 4096

struct lmq_flight {
    struct lmq_log *log;
    struct lmq_segment *segment; /* pinned, once the log is prepared */
    struct lmq_request write;
    struct lmq_request sync;
    struct lmq_summary covered; /* by the sync */
    int64_t sync_began;
    int64_t overlap_bytes; /* written behind the sync */
    int64_t batch_bytes;   /* of the write, without its padding */
    uint32_t partial;      /* bytes of the first queued batch that are written */
    bool preparing;
    bool writing;
    bool syncing;
    bool has_written;
    bool gives_way;  /* to a starved log */
    bool overlapped; /* the write began during a sync */
    bool sync_turn;  /* a write that began after the last sync has ended */
    struct iovec pieces[MAX_PIECES + PAD_PIECES];
};

enum move {
    MOVE_NONE,
    MOVE_BOARD,
    MOVE_COLLECT,
    MOVE_PREPARE,
    MOVE_WRITE,
    MOVE_SYNC,
    MOVE_LAND
};

static const struct lmq_append *first_queued(const struct lmq_log *log)
{
    return LMQ_LIST_FIRST(&log->queue, struct lmq_append, link);
}

static bool needs_roll(const struct lmq_log *log)
{
    const struct lmq_summary *summary = &lmq_log_last(log)->summary;
    const struct lmq_append *next = first_queued(log);
    struct lmq_io *io = log->engine->io;
    return next && summary->end.position > 0 &&
           (summary->end.position + next->batch.size > log->settings.segment_bytes ||
            io->date(io) - summary->first_append_ms >= log->settings.segment_ms);
}

/* Whether the flight must end before the next write: to be prepared anew, or to give way. */
static bool must_land(const struct lmq_log *log)
{
    const struct lmq_flight *flight = log->flight;
    return flight->segment && flight->partial == 0 && !flight->writing &&
           (log->junk || needs_roll(log) || (flight->has_written && flight->gives_way));
}

static enum move next_move(const struct lmq_log *log)
{
    const struct lmq_flight *flight = log->flight;
    const bool pending = log->queue.first || log->lanes.first;
    if (!flight)
        return pending && !log->memory && !log->berth.list ? MOVE_BOARD : MOVE_NONE;
    if (flight->preparing)
        return MOVE_NONE;
    if (log->problem)
        return flight->writing || flight->syncing ? MOVE_NONE : MOVE_LAND;

    const int64_t written = lmq_log_last(log)->summary.end.position;
    const int64_t dirty = written - log->synced.end.position;
    const bool landing = must_land(log);
    const bool last_write = landing || (!pending && !flight->writing);
    const bool awaited = log->unsynced.first || landing || log->engine->closing;
    if (dirty > 0 && !flight->syncing &&
        (log->sync_due ||
         (awaited && (last_write || flight->sync_turn || dirty >= EAGER_SYNC_BYTES))))
        return MOVE_SYNC;
    if (flight->writing)
        return MOVE_NONE;
    if (last_write)
        return dirty == 0 && !flight->syncing ? MOVE_LAND : MOVE_NONE;

    if (flight->syncing && log->settings.durable) {
        /* The limit makes a stalled disk push back, rather than fill the page cache. */
        const bool has_room = log->engine->overlap_bytes < (int64_t)log->engine->budget.limit;
        return log->queued_bytes >= BULK_BYTES && has_room ? MOVE_WRITE : MOVE_NONE;
    }
    if (log->lanes.first)
        return MOVE_COLLECT;
    return flight->segment ? MOVE_WRITE : MOVE_PREPARE;
}

void lmq_writer_kick(struct lmq_log *log)
{
    /* A memory log's readers collect its open batches themselves, once they are awake. */
    if (log->memory && log->lanes.first)
        lmq_log_wake_watches(log);
    else if (!log->pump.link.list && next_move(log) != MOVE_NONE)
        lmq_engine_post(log->engine, &log->pump);
}

/* Tells one flight to give way for each starved log, those that have written least lately first. */
static void make_way(struct lmq_engine *engine)
{
    for (struct lmq_link *link = engine->flying.first; link && engine->shortfall > 0;
         link = link->next) {
        struct lmq_log *log = LMQ_OWNER(link, struct lmq_log, berth);
        engine->shortfall -= !log->flight->gives_way;
        log->flight->gives_way = true;
        lmq_writer_kick(log);
    }
}

static void board(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    if (engine->flights >= engine->max_flights) {
        lmq_list_push(&engine->starved, &log->berth);
        engine->shortfall++;
        make_way(engine);
        return;
    }
    struct lmq_flight *flight = malloc(sizeof *flight);
    if (!flight) {
        struct libmq_error cause;
        lmq_error_set_system(&cause, ENOMEM, "cannot start a write");
        lmq_log_reject(log, &cause);
        return;
    }
    memset(flight, 0, offsetof(struct lmq_flight, pieces));
    flight->log = log;
    log->flight = flight;
    engine->flights++;
    lmq_list_push(&engine->flying, &log->berth);
}

/* Fails all that a halted log has not acknowledged. No request of it is running. */
static void abandon(struct lmq_log *log)
{
    struct libmq_error failure;
    lmq_log_fail(log, &failure);
    struct libmq_error of_written = failure;
    if (log->problem == LMQ_PROBLEM_DELETED)
        of_written.code = LIBMQ_ENOTWRITTEN;
    else
        lmq_log_fail_unsynced(log, &of_written);
    /* A batch that lacks only zeros at its end could yet turn out whole. */
    if (log->flight && log->flight->partial > 0)
        lmq_list_push(&log->unsynced, lmq_list_pop(&log->queue));
    for (struct lmq_append *a; (a = LMQ_LIST_POP(&log->unsynced, struct lmq_append, link));)
        lmq_append_settle(a, &of_written);
    lmq_log_reject(log, &failure);
}

static void land(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    if (log->problem)
        abandon(log);
    if (log->flight->segment)
        lmq_segment_unpin(log->flight->segment);
    engine->shortfall += log->flight->gives_way;
    free(log->flight);
    log->flight = NULL;
    lmq_list_remove(&log->berth);
    engine->flights--;
    if (engine->closing || log->problem)
        pthread_cond_broadcast(&engine->quiet);

    while (engine->flights < engine->max_flights && engine->starved.first) {
        struct lmq_log *next = LMQ_LIST_POP(&engine->starved, struct lmq_log, berth);
        engine->shortfall--;
        board(next);
        lmq_writer_kick(next);
    }
    make_way(engine);
}

void lmq_writer_halt(struct lmq_log *log, enum lmq_problem problem, int number)
{
    if (problem <= log->problem)
        return;
    log->problem = problem;
    log->problem_number = number;
    if (problem == LMQ_PROBLEM_SYNC_FAILED) {
        struct libmq_error failure;
        lmq_log_fail_unsynced(log, &failure);
        lmq_notice(log->engine, LIBMQ_LOG_ERROR, "%s", failure.message);
    }
    if (log->flight) {
        lmq_writer_kick(log);
    } else {
        log->engine->shortfall -= log->berth.list != NULL;
        lmq_list_remove(&log->berth);
        abandon(log);
    }
}

static void reject_queued(struct lmq_log *log, const struct libmq_error *cause)
{
    lmq_notice(log->engine, LIBMQ_LOG_ERROR, "records for %s were not written: %s", log->directory,
               cause->message);
    lmq_log_reject(log, cause);
}

static void prepare(struct lmq_log *log)
{
    struct lmq_flight *flight = log->flight;
    struct libmq_error cause;
    const bool roll = needs_roll(log);
    lmq_unlock(log->engine);
    const int rc = lmq_log_prepare(log, roll, &flight->segment, &flight->write.fd, &cause);
    lmq_lock(log->engine);
    flight->preparing = false;
    flight->sync.fd = flight->write.fd;
    if (rc != 0 && !log->problem)
        reject_queued(log, &cause);
}

static void run_preparation(struct lmq_job *job)
{
    struct lmq_log *log = LMQ_OWNER(job, struct lmq_log, preparation);
    if (log->problem)
        log->flight->preparing = false;
    else
        prepare(log);
    lmq_writer_kick(log);
}

static void start_preparing(struct lmq_log *log, bool by_caller)
{
    struct lmq_engine *engine = log->engine;
    log->flight->preparing = true;
    /* Its syncs must not hold up the I/O thread, unless there is no other. */
    if (by_caller || (log->prepared && !log->junk && !needs_roll(log)) ||
        !lmq_engine_run_chore(engine, &log->preparation))
        prepare(log);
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
    }
    summary->last_append_ms = date;
    summary->end.offset += append->batch.count;
    summary->end.position += append->batch.size;
    summary->end.max_timestamp = LMQ_MAX(summary->end.max_timestamp, append->batch.max_timestamp);
    lmq_segment_mark(segment, summary->end);

    append->end = summary->end;
    log->queued_bytes -= append->batch.size;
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
    log->flight->partial = 0;
    reject_queued(log, &cause);
}

/* Whether padding already holds all that the first queued batch lacks. It would then be read as
 * whole, so it must not be reported as not written. */
static bool is_made_whole(const struct lmq_log *log, int64_t written)
{
    const struct lmq_builder *batch = &first_queued(log)->batch;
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
    const int64_t date = engine->io->date(engine->io);
    int64_t left = flight->partial + LMQ_MIN(result, flight->batch_bytes);
    while (left > 0 && (left >= first_queued(log)->batch.size || is_made_whole(log, left))) {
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
    log->counters.syncs++;
    lmq_histogram_add(&log->counters.sync_us,
                      (log->engine->io->now(log->engine->io) - flight->sync_began) / 1000);
    log->engine->overlap_bytes -= flight->overlap_bytes;
    flight->overlap_bytes = 0;
    if (flight->sync.result < 0) {
        lmq_writer_halt(log, LMQ_PROBLEM_SYNC_FAILED, (int)-flight->sync.result);
        return;
    }
    log->synced = flight->covered;
    acknowledge(log);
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
        if (count == MAX_PIECES || (count > 0 && size + batch->size > room) ||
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
    if (log->small_writes < PAD_AFTER_WRITES || end <= log->padded_to)
        return;
    for (int i = 0; i < PAD_PIECES && (end += PAD_PIECE_BYTES) <= log->settings.segment_bytes; i++)
        flight->pieces[flight->write.piece_count++] = lmq_piece(zeros, sizeof zeros);
}

static void start_write(struct lmq_log *log, bool by_caller)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_flight *flight = log->flight;
    struct lmq_request *write = &flight->write;
    const int64_t size = gather(log);
    if (size == 0) {
        fail_write(log, EOVERFLOW);
        return;
    }
    flight->writing = true;
    flight->overlapped = flight->syncing;
    /* A buffered log has no sync to pace it, and would chase its producers with tiny writes. */
    const bool is_small = size < DIRECT_WRITE_BYTES && log->settings.durable;
    log->small_writes = is_small ? LMQ_MIN(log->small_writes + 1, PAD_AFTER_WRITES) : 0;
    pad(log);
    if (!by_caller && !is_small) {
        write->done = on_written;
        engine->queue->submit(engine->queue, write);
        return;
    }
    lmq_unlock(engine);
    write->result = engine->io->write(engine->io, write->fd, write->pieces, write->piece_count,
                                      write->position);
    lmq_lock(engine);
    finish_write(flight);
}

static void start_sync(struct lmq_log *log, bool by_caller)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_flight *flight = log->flight;
    flight->covered = flight->segment->summary;
    flight->syncing = true;
    flight->sync_began = engine->io->now(engine->io);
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
    flight->sync.result = engine->io->sync(engine->io, flight->sync.fd, LMQ_SYNC_RECORDS);
    lmq_lock(engine);
    finish_sync(flight);
}

static void make(struct lmq_log *log, enum move move, bool by_caller)
{
    assert(log->flight || move == MOVE_BOARD);
    switch (move) {
    case MOVE_BOARD:
        board(log);
        break;
    case MOVE_COLLECT:
        lmq_log_collect(log);
        break;
    case MOVE_PREPARE:
        start_preparing(log, by_caller);
        break;
    case MOVE_WRITE:
        start_write(log, by_caller);
        break;
    case MOVE_SYNC:
        start_sync(log, by_caller);
        break;
    case MOVE_LAND:
        land(log);
        break;
    case MOVE_NONE:
        break;
    }
}

static void pump(struct lmq_job *job)
{
    struct lmq_log *log = LMQ_OWNER(job, struct lmq_log, pump);
    for (enum move move; (move = next_move(log)) != MOVE_NONE;)
        make(log, move, false);
}

void lmq_writer_drive(struct lmq_lane *lane)
{
    struct lmq_log *log = lane->log;
    const struct lmq_flight *flight = log->flight;
    const bool idle =
        (!flight || (!flight->writing && !flight->syncing)) && log->queued_bytes < BULK_BYTES;
    for (enum move move; idle && (move = next_move(log)) != MOVE_NONE;) {
        if (lane->unsettled == 0 && move != MOVE_LAND)
            break;
        make(log, move, true);
    }
    lmq_writer_kick(log);
}

static void on_sync_timer(struct lmq_job *job)
{
    struct lmq_log *log = LMQ_OWNER(job, struct lmq_log, sync_timer);
    log->sync_due = true;
    lmq_writer_kick(log);
}

void lmq_writer_init(struct lmq_log *log)
{
    log->pump.run = pump;
    log->preparation.run = run_preparation;
    log->sync_timer.run = on_sync_timer;
}

void lmq_writers_drain(struct lmq_engine *engine)
{
    LMQ_LIST_EACH (log, &engine->flying, struct lmq_log, berth)
        lmq_writer_kick(log);
    while (engine->appends > 0 || engine->flights > 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
}
