/* Decides when a log's batches go to disk: at most one write and one sync at a time, overlapped.
 *
 * A sync acknowledges what had been written whole when it began. While it runs, small batches stay
 * open and gather records, which is the group commit; a bulk of full batches is written meanwhile.
 *
 * A log is "in flight" from its first write until all is synced. It holds its descriptor that long,
 * so that no write-back error can be lost. Flights are limited, and logs take turns at them. */
#include "log/files.h"
#include "log/flight.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

/* Enough to be worth writing while a sync runs. */
#define BULK_BYTES (256 * LMQ_KIB)
/* Enough to be worth syncing without waiting for one more write. */
#define EAGER_SYNC_BYTES (4 * LMQ_MIB)

enum move {
    MOVE_NONE,
    MOVE_BOARD,
    MOVE_COLLECT,
    MOVE_PREPARE,
    MOVE_WRITE,
    MOVE_SYNC,
    MOVE_LAND
};

static bool needs_roll(const struct lmq_log *log)
{
    const struct lmq_summary *summary = &lmq_log_last(log)->summary;
    const struct lmq_append *next = lmq_first_queued(log);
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
        lmq_log_reject_aloud(log, &cause);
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
