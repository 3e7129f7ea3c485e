/* The committer's life cycle, and the calls that concern the whole write-ahead log. */
#include "commit/private.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

/* A write of this much is large. It is less if the log's files or the memory budget are small. */
#define LARGE_BYTES (256 * LMQ_KIB)
#define LARGE_WRITES_IN_LIMIT 8

struct lmq_committer *lmq_committer_new(struct lmq_disk *disk, struct lmq_wal *wal)
{
    struct lmq_committer *committer = malloc(sizeof *committer);
    if (!committer)
        return NULL;
    *committer = (struct lmq_committer){
        .runtime = lmq_disk_runtime(disk),
        .space = lmq_disk_space(disk),
        .disk = disk,
        .wal = wal,
        .linger_timer.run = lmq_on_linger_timer,
        .frames = {.step_task.run = lmq_frames_run_steps, .waiters.timer.run = lmq_on_gather_timer},
        .replication = {.role = LIBMQ_STANDALONE, .announce_timer.run = lmq_on_announce_timer},
        /* The other half is left to readers. */
        .max_active = lmq_disk_max_open_files(disk) / 2,
    };
    lmq_frames_init(&committer->frames);
    lmq_checkpoint_init(&committer->checkpoint);
    return committer;
}

LMQ_UNCHECKED void lmq_committer_free(struct lmq_committer *committer)
{
    if (!committer)
        return;
    lmq_buffer_free(&committer->frames.encoder.out);
    lmq_buffer_free(&committer->frames.summary.out);
    lmq_buffer_free(&committer->frames.last_summary.out);
    lmq_buffer_free(&committer->checkpoint.encoder.out);
    lmq_replica_free(&committer->replication.replica);
    lmq_updates_free(&committer->replication.updates);
    lmq_update_free(committer->replication.in_frame);
    free(committer);
}

struct lmq_disk *lmq_committer_disk(const struct lmq_committer *committer)
{
    return committer->disk;
}

struct lmq_wal *lmq_committer_wal(const struct lmq_committer *committer)
{
    return committer->wal;
}

void lmq_committer_listen(struct lmq_committer *committer, struct lmq_committer_listener *listener)
{
    committer->listener = listener;
}

LMQ_UNCHECKED void lmq_committer_listen_as_leader(struct lmq_committer *committer,
                                                  struct lmq_leader_listener *listener)
{
    committer->replication.listener = listener;
}

int64_t lmq_committer_next_lsn(const struct lmq_committer *committer)
{
    return committer->frames.cursor.lsn;
}

struct lmq_committer_status lmq_committer_status(const struct lmq_committer *committer)
{
    const struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    return (struct lmq_committer_status){
        .counters = &committer->frames.counters,
        .wal_bytes =
            committer->is_started ? committer->frames.cursor.position + checkpoint->old_bytes : 0,
        .checkpoints = checkpoint->count,
        .failed_checkpoints = checkpoint->failures,
        .is_checkpointing = checkpoint->stage != LMQ_CHECKPOINT_IDLE,
        .is_halted = committer->problem != LMQ_PROBLEM_NONE,
    };
}

/* Waits until no frame is on its way, and all that are written are synced. Returns false if the
 * write of one has failed meanwhile, or the store has halted. */
LMQ_MAY_UNLOCK static bool sync_frames(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    const uint64_t failures = frames->failures;
    frames->sync_waiters++;
    while (frames->is_busy || frames->syncing_lsn > 0 ||
           (!committer->problem &&
            (frames->is_needed || frames->synced_lsn < frames->cursor.lsn - 1))) {
        frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, frames->cursor.lsn - 1);
        lmq_committer_kick(committer);
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
    }
    frames->sync_waiters--;
    return frames->failures == failures && !committer->problem;
}

/* ---- Starting ---- */

LMQ_MAY_UNLOCK static void report_halt(struct lmq_committer *committer)
{
    struct libmq_error failure;
    lmq_committer_fail(committer, &failure);
    lmq_unlock(committer->runtime);
    lmq_report(committer->runtime, lmq_finding(LIBMQ_FOUND_UNAVAILABLE, "", -1), "%s",
               failure.message);
    lmq_lock(committer->runtime);
}

LMQ_LOCKED static void take_over(struct lmq_committer *committer, const struct lmq_wal_start *start)
{
    struct lmq_frames *frames = &committer->frames;
    const int64_t limit = LMQ_MIN(lmq_space_wal_bytes(committer->space),
                                  (int64_t)lmq_budget_limit(lmq_space_budget(committer->space)));
    committer->large_bytes = LMQ_MIN(LARGE_BYTES, limit / LARGE_WRITES_IN_LIMIT);
    frames->cursor = start->cursor;
    frames->synced_lsn = frames->vouched_lsn = start->cursor.lsn - 1;
    frames->last_summary.out = start->summary;
    frames->has_last_summary = start->has_summary;
    frames->content_lsn = start->has_summary ? frames->synced_lsn : 0;
    frames->vouched_lsn -= start->has_summary;
    committer->replication.replica = start->replica;
    committer->replication.updates = start->updates;
    committer->replication.role = start->replica.has_role ? LIBMQ_FOLLOWER : LIBMQ_STANDALONE;
    committer->replication.replica_is_due = start->replica.has_role && start->is_damaged;
    lmq_replication_restart_counts(&committer->replication);
    committer->checkpoint.saved = start->replayed_from;
    committer->checkpoint.has_fresh =
        start->cursor.lsn > start->replayed_from.lsn && !start->is_new;
    LMQ_LIST_EACH (writer, &committer->writers, struct lmq_writer, member)
        writer->logged_end = lmq_log_written_end(writer->log);
}

/* Makes durable what recovery has changed, before any write builds on it. */
LMQ_MAY_UNLOCK static void resume(struct lmq_committer *committer,
                                  const struct lmq_wal_start *start)
{
    if (start->has_older_file)
        lmq_checkpoint_note_switch(committer);
    if (committer->frames.moved.first || committer->replication.replica_is_due) {
        lmq_frames_want_another(committer);
        if (!sync_frames(committer))
            lmq_committer_halt(committer, LMQ_PROBLEM_UNRECOVERED,
                               committer->frames.failure_number);
    }

    /* Lost frames' numbers are used again, and the catalogue must not claim to have those. */
    const bool is_ahead = committer->catalogue->lsn >= committer->frames.cursor.lsn;
    struct libmq_error failure;
    committer->catalogue->has_changed |= is_ahead;
    if ((start->is_damaged || is_ahead) &&
        lmq_committer_checkpoint(committer, false, &failure) != 0 && is_ahead)
        lmq_committer_halt(committer, LMQ_PROBLEM_UNRECOVERED, failure.system_error);
    lmq_frames_set_idle_timer(committer);
}

LMQ_MAY_UNLOCK static int begin(struct lmq_committer *committer, struct libmq_error *err)
{
    committer->catalogue->has_changed = true;
    const int rc = lmq_checkpoint_save_first(committer, err);
    while (lmq_list_pop(&committer->frames.moved))
        continue;
    return rc;
}

int lmq_committer_start(struct lmq_committer *committer, const struct lmq_id *store,
                        struct lmq_catalogue_source *catalogue, struct libmq_error *err)
{
    struct lmq_io *io = lmq_runtime_io(committer->runtime);
    struct lmq_wal_start start = {0};
    struct libmq_error failure;
    uint32_t run;
    int rc = lmq_io_check(io->random(io, &run, sizeof run), "make", "an id", &failure);
    if (rc == 0)
        rc = lmq_wal_start(committer->wal, store, &start, &failure);

    lmq_lock(committer->runtime);
    committer->catalogue = catalogue;
    committer->frames.run = run | 1;
    take_over(committer, &start);
    if (rc == 0 && start.is_new)
        rc = begin(committer, &failure);
    if ((committer->is_started = rc == 0))
        resume(committer, &start);
    else
        lmq_committer_halt(committer, LMQ_PROBLEM_UNRECOVERED, failure.system_error);
    if (committer->problem)
        report_halt(committer);
    lmq_unlock(committer->runtime);
    return rc == 0 ? 0 : lmq_error_copy(err, &failure);
}

/* ---- Changes to topics ---- */

int lmq_committer_change_topic(struct lmq_committer *committer, struct lmq_topic_write *change,
                               struct libmq_error *err)
{
    struct lmq_frames *frames = &committer->frames;
    assert(!frames->change);
    if (committer->problem)
        return lmq_committer_fail(committer, err);
    change->lsn = 0;
    change->update = lmq_id_equal(&change->entry->id, &committer->replication.changed_topic)
                         ? committer->replication.changing_update
                         : 0;
    change->unsettled = 1;
    change->failure.code = 0;
    frames->change = change;
    frames->is_needed = true;
    lmq_committer_drive(committer, &change->unsettled, true);
    while (change->unsettled > 0)
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
    return change->failure.code == 0 ? 0 : lmq_error_copy(err, &change->failure);
}

bool lmq_committer_topics_are_settled(const struct lmq_committer *committer)
{
    const struct lmq_topic_write *change = committer->frames.change;
    const struct lmq_replication *replication = &committer->replication;
    return !change || (replication->makes_updates &&
                       (change->update == 0 || change->update > replication->replica.committed));
}

/* ---- Closing ---- */

void lmq_committer_drain(struct lmq_committer *committer)
{
    lmq_committer_hurry_all(committer);
    LMQ_LIST_EACH (writer, &committer->active, struct lmq_writer, turn)
        lmq_writer_kick(writer);
    while (committer->unsettled > 0 || committer->active_count > 0)
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
    if (committer->is_started)
        sync_frames(committer);
}

bool lmq_committer_needs_checkpoint(const struct lmq_committer *committer)
{
    const struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const struct lmq_frames *frames = &committer->frames;
    return frames->cursor.lsn > checkpoint->saved.lsn || frames->moved.first ||
           checkpoint->has_older_file || checkpoint->is_due ||
           lmq_task_is_posted(&checkpoint->erasure_timer) || committer->catalogue->has_changed ||
           !committer->catalogue->is_saved;
}

void lmq_committer_stop(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    if (!committer->is_started)
        return;
    while (checkpoint->stage != LMQ_CHECKPOINT_IDLE) {
        checkpoint->callers++;
        lmq_task_post(committer->runtime, &checkpoint->step_task);
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
        checkpoint->callers--;
    }
    if (committer->replication.recorded < committer->replication.replica.committed)
        lmq_frames_want_another(committer);
    sync_frames(committer);
    if (frames->counters.writes > 0 && !committer->problem)
        lmq_frames_check_in_place(committer);

    /* Both files are emptied, so a closed store keeps its records in its segments alone. */
    if (lmq_committer_needs_checkpoint(committer) || frames->counters.writes > 0)
        lmq_committer_checkpoint(committer, true, NULL);
    checkpoint->is_due = false;
    while (checkpoint->stage != LMQ_CHECKPOINT_IDLE)
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
    lmq_committer_drain(committer);
    committer->is_started = false;
    lmq_task_cancel(committer->runtime, &checkpoint->save_task);
    lmq_task_withdraw(&committer->linger_timer);
    lmq_task_withdraw(&committer->replication.announce_timer);
    lmq_task_withdraw(&frames->step_task);
    lmq_task_withdraw(&frames->idle_timer);
    lmq_task_withdraw(&frames->waiters.timer);
    lmq_task_withdraw(&checkpoint->step_task);
    lmq_task_withdraw(&checkpoint->retry_timer);
    lmq_task_withdraw(&checkpoint->erasure_timer);
}
