/* Carries out what plan.c decides: on the I/O thread, or on a thread that would only wait for it.
 */
#include "base/map.h"
#include "commit/private.h"

#include <assert.h>
#include <stdlib.h>

LMQ_MAY_UNLOCK static void take_step(struct lmq_writer *writer, enum lmq_step step, bool by_caller)
{
    assert(writer->active || step == LMQ_STEP_ACTIVATE);
    switch (step) {
    case LMQ_STEP_ACTIVATE:
        lmq_writer_activate(writer);
        break;
    case LMQ_STEP_COLLECT:
        lmq_writer_collect(writer->log);
        break;
    case LMQ_STEP_PREPARE:
    case LMQ_STEP_COMPRESS:
        lmq_preparation_start(writer, step == LMQ_STEP_COMPRESS, by_caller);
        break;
    case LMQ_STEP_WRITE:
        lmq_active_write(writer, by_caller);
        break;
    case LMQ_STEP_SYNC:
        lmq_active_sync(writer, by_caller);
        break;
    case LMQ_STEP_DEACTIVATE:
        lmq_writer_deactivate(writer);
        break;
    case LMQ_STEP_NONE:
        break;
    }
}

LMQ_MAY_UNLOCK static void run_steps(struct lmq_task *task)
{
    struct lmq_writer *writer = LMQ_OWNER(task, struct lmq_writer, step_task);
    for (enum lmq_step step; (step = lmq_next_step(writer)) != LMQ_STEP_NONE;)
        take_step(writer, step, false);
}

void lmq_writer_drive(struct lmq_partition_buffer *buffer)
{
    struct lmq_writer *writer = lmq_writer_of(buffer->log);
    const struct lmq_active_io *active = writer->active;
    const bool is_idle = (!active || (!active->writing && !active->syncing)) &&
                         writer->queued_bytes < LMQ_BULK_BYTES;
    for (enum lmq_step step; is_idle && (step = lmq_next_step(writer)) != LMQ_STEP_NONE;) {
        if (buffer->unsettled == 0 && step != LMQ_STEP_DEACTIVATE)
            break;
        take_step(writer, step, true);
    }
    lmq_writer_kick(writer->log);
}

void lmq_writer_hurry(struct lmq_partition_buffer *buffer)
{
    struct lmq_writer *writer = lmq_writer_of(buffer->log);
    enum lmq_step step;
    while (buffer->unsettled > 0 && (step = lmq_next_step(writer)) != LMQ_STEP_NONE &&
           step != LMQ_STEP_SYNC)
        take_step(writer, step, true);
    lmq_writer_kick(writer->log);
}

bool lmq_writer_is_busy(const struct lmq_log *log)
{
    const struct lmq_writer *writer = lmq_writer_of(log);
    return writer->queue.first || writer->unsynced.first;
}

/* ---- Rolls ---- */

void lmq_writer_ask_roll(struct lmq_log *log)
{
    lmq_writer_of(log)->roll_due = !lmq_log_problem(log);
    lmq_writer_kick(log);
}

bool lmq_writer_is_rolling(const struct lmq_log *log)
{
    return lmq_writer_of(log)->roll_due;
}

int lmq_writer_roll(struct lmq_log *log, struct libmq_error *err)
{
    const struct lmq_writer *writer = lmq_writer_of(log);
    lmq_writer_ask_roll(log);
    while (writer->roll_due && !lmq_log_problem(log))
        lmq_wait_for_progress(writer->runtime, LMQ_NEVER);
    if (lmq_log_problem(log))
        return lmq_log_fail(log, err);
    return lmq_io_check(-writer->roll_failure, "start a new segment in", lmq_log_name(log), err);
}

/* ---- Syncs ---- */

uint64_t lmq_writer_next_sync(const struct lmq_log *log)
{
    const struct lmq_active_io *active = lmq_writer_of(log)->active;
    return lmq_scatter((uintptr_t)log) + (uint64_t)lmq_log_counters(log)->syncs +
           (active && active->syncing);
}

LMQ_MAY_UNLOCK static void ask_sync(struct lmq_writer *writer, int64_t offset, bool by_caller)
{
    const struct lmq_active_io *active = writer->active;
    if (active && active->syncing && active->covered.end.offset >= offset)
        return;
    writer->sync_due = true;
    if (by_caller && lmq_next_step(writer) == LMQ_STEP_SYNC) {
        take_step(writer, LMQ_STEP_SYNC, true);
        if (lmq_next_step(writer) == LMQ_STEP_DEACTIVATE)
            take_step(writer, LMQ_STEP_DEACTIVATE, true);
    }
    lmq_writer_kick(writer->log);
}

bool lmq_writer_await_sync(struct lmq_log *log, int64_t deadline)
{
    struct lmq_writer *writer = lmq_writer_of(log);
    writer->sync_waiters++;
    const bool has_waited = lmq_wait_for_progress(writer->runtime, deadline);
    writer->sync_waiters--;
    return has_waited;
}

LMQ_LOCKED static bool lacks_sync(const struct lmq_log *log, int64_t offset)
{
    return lmq_log_synced_end(log) < offset && !lmq_log_problem(log);
}

int lmq_writer_sync(struct lmq_log *log, int64_t offset, int64_t deadline, struct libmq_error *err)
{
    while (lacks_sync(log, offset)) {
        ask_sync(lmq_writer_of(log), offset, deadline == LMQ_NEVER);
        if (lacks_sync(log, offset) && !lmq_writer_await_sync(log, deadline))
            return lmq_fail(err, LIBMQ_ETIMEDOUT, "%s is not synced yet", lmq_log_name(log));
    }
    return lmq_log_problem(log) ? lmq_log_fail(log, err) : 0;
}

LMQ_LOCKED static void on_sync_timer(struct lmq_task *task)
{
    struct lmq_writer *writer = LMQ_OWNER(task, struct lmq_writer, sync_timer);
    writer->sync_due = true;
    lmq_writer_kick(writer->log);
}

LMQ_LOCKED static void on_room_timer(struct lmq_task *task)
{
    lmq_writer_kick(LMQ_OWNER(task, struct lmq_writer, room_timer)->log);
}

/* ---- Life cycle ---- */

LMQ_LOCKED static void follow_settings(struct lmq_writer *writer)
{
    const int64_t interval_ms = lmq_log_settings(writer->log)->sync_interval_ms;
    /* An open batch has the durability that it was opened with, so later records need another. */
    lmq_writer_collect(writer->log);
    writer->sync_due |=
        lmq_task_is_posted(&writer->sync_timer) && interval_ms < writer->sync_interval_ms;
    writer->sync_interval_ms = interval_ms;
    lmq_writer_kick(writer->log);
}

LMQ_LOCKED static void on_log_event(struct lmq_log_listener *listener, enum lmq_log_event event)
{
    struct lmq_writer *writer = LMQ_OWNER(listener, struct lmq_writer, listener);
    if (event == LMQ_LOG_CONFIGURED)
        follow_settings(writer);
    else if (event == LMQ_LOG_HALTED)
        lmq_writer_abandon(writer);
}

LMQ_MAY_UNLOCK static void retire(struct lmq_log_listener *listener)
{
    struct lmq_writer *writer = LMQ_OWNER(listener, struct lmq_writer, listener);
    while (writer->active)
        lmq_wait_for_progress(writer->runtime, LMQ_NEVER);
    lmq_task_cancel(writer->runtime, &writer->preparation);
    lmq_task_withdraw(&writer->step_task);
    lmq_task_withdraw(&writer->sync_timer);
    lmq_task_withdraw(&writer->room_timer);
}

static void free_writer(struct lmq_log_listener *listener)
{
    free(LMQ_OWNER(listener, struct lmq_writer, listener));
}

struct lmq_log *lmq_committer_new_log(struct lmq_committer *committer,
                                      const struct lmq_log_options *options)
{
    struct lmq_writer *writer = malloc(sizeof *writer);
    struct lmq_log *log = writer ? lmq_log_new(committer->disk, options) : NULL;
    if (!log) {
        free(writer);
        return NULL;
    }
    *writer = (struct lmq_writer){
        .listener = {on_log_event, retire, free_writer},
        .committer = committer,
        .runtime = committer->runtime,
        .log = log,
        .files = lmq_log_files(log),
        .step_task.run = run_steps,
        .preparation.run = lmq_preparation_run,
        .sync_timer.run = on_sync_timer,
        .room_timer.run = on_room_timer,
    };
    lmq_log_listen(log, LMQ_LOG_WRITER, &writer->listener);
    if (committer->listener->log_made(committer->listener, log))
        return log;
    lmq_log_free(log);
    return NULL;
}
