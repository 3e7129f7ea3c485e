/* Decides when a log's batches go to disk: at most one write and one sync at a time, overlapped.
 *
 * A sync acknowledges what had been written whole when it began. While it runs, small batches stay
 * open and gather records, which is the group commit; a bulk of full batches is written meanwhile.
 *
 * A log is "in flight" from its first write until all is synced. It holds its descriptor that long,
 * so that no write-back error can be lost. Flights are limited, and logs take turns at them. */
#include "base/map.h"
#include "log/files.h"
#include "log/flight.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#define GATHER_MS 2

/* Enough to be worth syncing without waiting for one more write. */
#define EAGER_SYNC_BYTES (4 * LMQ_MIB)

enum move {
    MOVE_NONE,
    MOVE_BOARD,
    MOVE_COLLECT,
    MOVE_PREPARE,
    MOVE_COMPRESS,
    MOVE_WRITE,
    MOVE_SYNC,
    MOVE_LAND
};

static bool is_outgrown(const struct lmq_log *log)
{
    const struct lmq_summary *summary = &lmq_log_last(log)->summary;
    const struct lmq_append *next = lmq_first_queued(log);
    /* A marker must get in when there is no room for another segment. */
    return next && !lmq_append_is_marker(next) && summary->end.position > 0 &&
           (summary->end.position + next->batch.size > log->settings.segment_bytes ||
            lmq_clock_now(&log->engine->clock) - summary->first_append_ms >=
                log->settings.segment_ms);
}

static bool must_refill(const struct lmq_log *log)
{
    return log->queue.first && lmq_must_wait_for_reserve(log, lmq_first_queued(log));
}

static bool needs_preparing(const struct lmq_log *log)
{
    return log->junk || log->roll_due || is_outgrown(log) || must_refill(log);
}

/* Whether the flight must end before the next write: to be prepared anew, or to give way. */
static bool must_land(const struct lmq_log *log)
{
    const struct lmq_flight *flight = log->flight;
    return flight->segment && flight->partial == 0 && !flight->writing &&
           (needs_preparing(log) || (flight->has_written && flight->gives_way));
}

static enum move next_write(const struct lmq_log *log)
{
    const struct lmq_append *next = lmq_first_queued(log);
    /* Its size decides whether it needs a new segment. */
    if (next && next->codec)
        return MOVE_COMPRESS;
    return log->flight->segment ? MOVE_WRITE : MOVE_PREPARE;
}

static enum move next_move(const struct lmq_log *log)
{
    const struct lmq_flight *flight = log->flight;
    const bool pending =
        ((log->queue.first || log->lanes.first) && !log->room_timer.link.list) || log->roll_due;
    if (!flight)
        return pending && !log->memory && !log->berth.list ? MOVE_BOARD : MOVE_NONE;
    if (flight->preparing)
        return MOVE_NONE;
    if (log->problem)
        return flight->writing || flight->syncing ? MOVE_NONE : MOVE_LAND;

    const int64_t written = lmq_log_last(log)->summary.end.position;
    const int64_t dirty = written - log->synced.end.position;
    const bool landing = must_land(log);
    if (log->gatherer && !landing && !flight->gives_way && !log->sync_due && !log->engine->closing)
        return !flight->writing && log->queued_bytes >= LMQ_BULK_BYTES ? next_write(log)
                                                                       : MOVE_NONE;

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

    if (flight->syncing && log->settings.durable &&
        (!log->queue.first || lmq_first_queued(log)->durable)) {
        /* The limit makes a stalled disk push back, rather than fill the page cache. */
        const bool has_room = log->engine->overlap_bytes < (int64_t)log->engine->budget.limit;
        return log->queued_bytes >= LMQ_BULK_BYTES && has_room ? next_write(log) : MOVE_NONE;
    }
    return log->lanes.first ? MOVE_COLLECT : next_write(log);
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

/* `failure` is NULL if it was made. */
static void end_roll(struct lmq_log *log, const struct libmq_error *failure)
{
    if (!log->roll_due)
        return;
    log->roll_due = false;
    log->roll_failure = !failure ? 0 : failure->system_error ? failure->system_error : ENOMEM;
    if (failure)
        lmq_cleaner_back_off(log, failure);
    else
        lmq_cleaner_call(log, 0);
    pthread_cond_broadcast(&log->engine->quiet);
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
        end_roll(log, &cause);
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
    end_roll(log, &failure);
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
    lmq_space_wake(log->engine);
    pthread_cond_broadcast(&log->engine->quiet);
    if (lmq_log_has_lost_writes(log)) {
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

void lmq_writer_check_place(struct lmq_log *log, int fd)
{
    struct lmq_io *io = log->engine->io;
    const struct lmq_summary last = lmq_log_last(log)->summary;
    lmq_unlock(log->engine);
    const struct lmq_path path = lmq_segment_path(log->directory, last.base, LMQ_SEGMENT_SUFFIX);
    const bool is_displaced =
        io->is_replaced(io) || io->is_displaced(io, fd, path.text, last.end.position);
    lmq_lock(log->engine);
    if (is_displaced)
        lmq_writer_halt(log, LMQ_PROBLEM_DISPLACED, ESTALE);
}

static void prepare(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_flight *flight = log->flight;
    struct libmq_error cause;
    const bool was_due = log->roll_due;
    const bool refills = must_refill(log);
    const bool draws = log->needs_reserve;
    /* Only the cleaner's rolls are worth what is left of the reserve. */
    const bool roll =
        was_due ? lmq_log_last(log)->summary.end.position > 0 : is_outgrown(log) && !refills;
    log->needs_reserve = false;
    lmq_unlock(engine);
    int rc = 0;
    if (draws && !lmq_reserve_draw(engine, LIBMQ_ENOSPC))
        rc = lmq_fail_system(&cause, ENOSPC, "cannot write to %s", log->directory);
    if (rc == 0)
        rc = lmq_log_prepare(log, roll, &flight->segment, &flight->write.fd, &cause);
    const int refilled = rc == 0 && refills ? lmq_reserve_refill(engine, &cause) : 0;
    lmq_lock(engine);
    flight->sync.fd = flight->write.fd;
    if (was_due)
        end_roll(log, rc == 0 ? NULL : &cause);
    if ((rc != 0 || refilled != 0) && !log->problem && log->queue.first)
        lmq_log_retry_or_reject(log, &cause);
}

/* Batches that were collected come uncompressed, since that is done under the lock. */
static void compress_queued(struct lmq_log *log)
{
    const struct lmq_link *last = log->queue.last;
    for (struct lmq_link *link = log->queue.first; link; link = link == last ? NULL : link->next) {
        struct lmq_append *append = LMQ_OWNER(link, struct lmq_append, link);
        const int64_t size = append->batch.size;
        if (!append->codec)
            continue;
        lmq_unlock(log->engine);
        lmq_append_compress(append);
        lmq_lock(log->engine);
        log->queued_bytes += append->batch.size - size;
    }
}

static void get_ready(struct lmq_log *log)
{
    if (!log->problem)
        (log->flight->compressing ? compress_queued : prepare)(log);
    log->flight->preparing = false;
}

static void run_preparation(struct lmq_job *job)
{
    struct lmq_log *log = LMQ_OWNER(job, struct lmq_log, preparation);
    get_ready(log);
    lmq_writer_kick(log);
}

static void start_preparing(struct lmq_log *log, bool compresses, bool by_caller)
{
    const bool is_quick = !compresses && log->prepared && !needs_preparing(log);
    log->flight->preparing = true;
    log->flight->compressing = compresses;
    /* It must not hold up the I/O thread, unless there is no other. */
    if (by_caller || is_quick || !lmq_engine_run_chore(log->engine, &log->preparation))
        get_ready(log);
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
    case MOVE_COMPRESS:
        start_preparing(log, move == MOVE_COMPRESS, by_caller);
        break;
    case MOVE_WRITE:
        lmq_flight_write(log, by_caller);
        break;
    case MOVE_SYNC:
        lmq_flight_sync(log, by_caller);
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
    for (enum move move; (move = next_move(log)) != MOVE_NONE;) {
        make(log, move, false);
        /* The write may have been made here, and a busy producer has the next one ready by now. */
        if (move == MOVE_WRITE && log->gatherer) {
            lmq_writer_kick(log);
            break;
        }
    }
}

void lmq_writer_drive(struct lmq_lane *lane)
{
    struct lmq_log *log = lane->log;
    const struct lmq_flight *flight = log->flight;
    const bool idle =
        (!flight || (!flight->writing && !flight->syncing)) && log->queued_bytes < LMQ_BULK_BYTES;
    for (enum move move; idle && (move = next_move(log)) != MOVE_NONE;) {
        if (lane->unsettled == 0 && move != MOVE_LAND)
            break;
        make(log, move, true);
    }
    lmq_writer_kick(log);
}

void lmq_writer_hurry(struct lmq_lane *lane)
{
    struct lmq_log *log = lane->log;
    for (enum move move;
         lane->unsettled > 0 && (move = next_move(log)) != MOVE_NONE && move != MOVE_SYNC;)
        make(log, move, true);
    lmq_writer_kick(log);
}

void lmq_writer_gather(const struct lmq_lane *lane)
{
    struct lmq_log *log = lane->log;
    if (log->flight || log->queue.first || log->lanes.first || log->problem ||
        !log->settings.durable)
        return;
    log->gatherer = lane;
    lmq_engine_post_later(log->engine, &log->gather_timer, GATHER_MS);
}

void lmq_writer_end_gathering(struct lmq_log *log)
{
    if (!log->gatherer)
        return;
    log->gatherer = NULL;
    lmq_list_remove(&log->gather_timer.link);
    lmq_writer_kick(log);
}

static void on_gather_timer(struct lmq_job *job)
{
    lmq_writer_end_gathering(LMQ_OWNER(job, struct lmq_log, gather_timer));
}

uint64_t lmq_writer_next_sync(const struct lmq_log *log)
{
    return lmq_scatter((uintptr_t)log) + (uint64_t)log->counters.syncs +
           (log->flight && log->flight->syncing);
}

void lmq_writer_ask_roll(struct lmq_log *log)
{
    log->roll_due = !log->problem;
    lmq_writer_kick(log);
}

int lmq_writer_roll(struct lmq_log *log, struct libmq_error *err)
{
    lmq_writer_ask_roll(log);
    while (log->roll_due && !log->problem)
        lmq_engine_wait(log->engine, &log->engine->quiet, LMQ_NEVER);
    if (log->problem)
        return lmq_log_fail(log, err);
    return lmq_io_check(-log->roll_failure, "start a new segment in", log->directory, err);
}

static void ask_sync(struct lmq_log *log, int64_t offset, bool by_caller)
{
    const struct lmq_flight *flight = log->flight;
    if (flight && flight->syncing && flight->covered.end.offset >= offset)
        return;
    log->sync_due = true;
    if (by_caller && next_move(log) == MOVE_SYNC) {
        make(log, MOVE_SYNC, true);
        if (next_move(log) == MOVE_LAND)
            make(log, MOVE_LAND, true);
    }
    lmq_writer_kick(log);
}

int lmq_writer_sync_by(struct lmq_log *log, int64_t offset, int64_t deadline,
                       struct libmq_error *err)
{
    bool is_late = false;
    log->awaited++;
    while (log->synced.end.offset < offset && !log->problem && !is_late) {
        ask_sync(log, offset, deadline == LMQ_NEVER);
        if (log->synced.end.offset < offset && !log->problem)
            is_late = !lmq_engine_wait(log->engine, &log->engine->quiet, deadline);
    }
    log->awaited--;
    if (is_late)
        return lmq_fail(err, LIBMQ_ETIMEDOUT, "%s is not synced yet", log->directory);
    return log->problem ? lmq_log_fail(log, err) : 0;
}

static void on_sync_timer(struct lmq_job *job)
{
    struct lmq_log *log = LMQ_OWNER(job, struct lmq_log, sync_timer);
    log->sync_due = true;
    lmq_writer_kick(log);
}

static void on_room_timer(struct lmq_job *job)
{
    lmq_writer_kick(LMQ_OWNER(job, struct lmq_log, room_timer));
}

void lmq_writer_init(struct lmq_log *log)
{
    log->room_timer.run = on_room_timer;
    log->pump.run = pump;
    log->preparation.run = run_preparation;
    log->sync_timer.run = on_sync_timer;
    log->gather_timer.run = on_gather_timer;
}

void lmq_writers_drain(struct lmq_engine *engine)
{
    LMQ_LIST_EACH (log, &engine->flying, struct lmq_log, berth)
        lmq_writer_kick(log);
    while (engine->appends > 0 || engine->flights > 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
}
