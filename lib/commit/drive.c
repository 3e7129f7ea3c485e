/* Taking the steps that plan.c finds for the write-ahead log: on the I/O thread, or on a thread
 * that would only wait for it. */
#include "commit/private.h"

/* ---- The files ---- */

LMQ_MAY_UNLOCK static void grow(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;

    /* A checkpoint that is being saved may be emptying the other file. Its end unblocks writers. */
    frames->wants_growth = false;
    if (committer->checkpoint.erases)
        return;

    /* What is free while the reserve is short came out of it, and the journal will need it again.
     */
    const bool may_grow = !lmq_reserve_is_short(committer->space);
    frames->is_busy = true;
    lmq_unlock(committer->runtime);
    const bool has_grown = may_grow && lmq_wal_grow(committer->wal);
    lmq_lock(committer->runtime);
    frames->is_busy = false;
    frames->cannot_grow = !has_grown;
    lmq_frames_unblock(committer);
}

LMQ_MAY_UNLOCK static void switch_files(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    struct lmq_io *io = lmq_runtime_io(committer->runtime);
    struct lmq_wal_header file = frames->cursor.file;
    file.sequence++;
    file.first_lsn = frames->cursor.lsn;
    checkpoint->erases = checkpoint->wants_erasure;
    checkpoint->wants_erasure = false;

    /* A large commit may have made the file longer than its limit. */
    const bool erases = checkpoint->erases || lmq_wal_length(committer->wal, file.sequence) >
                                                  lmq_space_wal_bytes(committer->space);
    frames->is_busy = true;
    lmq_unlock(committer->runtime);
    int result = io->random(io, &file.salt, sizeof file.salt);
    if (result == 0 && erases)
        result = lmq_wal_erase(committer->wal, file.sequence);
    lmq_lock(committer->runtime);
    frames->is_busy = false;

    struct libmq_error failure;
    if (lmq_io_check(result, "start", lmq_wal_path(file.sequence).text, &failure) != 0)
        lmq_checkpoint_fail(committer, &failure);
    if (checkpoint->stage != LMQ_CHECKPOINT_SWITCHING)
        return;
    frames->cursor = lmq_wal_cursor_at_start(&file);
    frames->needs_header = true;
    checkpoint->has_fresh = false;
    checkpoint->carried_bytes = 0;
    lmq_checkpoint_note_switch(committer);
    lmq_frames_unblock(committer);
}

/* ---- Steps ---- */

LMQ_MAY_UNLOCK static void take_step(struct lmq_committer *committer, enum lmq_frame_step step,
                                     bool by_caller)
{
    if (step == LMQ_FRAME_WRITE)
        lmq_frames_write(committer, by_caller);
    else if (step == LMQ_FRAME_SYNC)
        lmq_frames_sync(committer, by_caller);
    else if (step == LMQ_FRAME_GROW)
        grow(committer);
    else
        switch_files(committer);
    if (committer->frames.sync_waiters > 0)
        lmq_signal_progress(committer->runtime);
}

/* Frames that need no sync may keep coming, so other tasks get a turn after each. */
void lmq_frames_run_steps(struct lmq_task *task)
{
    struct lmq_committer *committer = LMQ_OWNER(task, struct lmq_committer, frames.step_task);
    bool has_written = committer->frames.has_result;
    committer->frames.has_result = false;
    if (has_written)
        lmq_frames_finish_write(committer);
    for (enum lmq_frame_step step; (step = lmq_next_frame_step(committer)) != LMQ_FRAME_NONE &&
                                   !(has_written && step == LMQ_FRAME_WRITE);
         has_written |= step == LMQ_FRAME_WRITE)
        take_step(committer, step, false);
    if (committer->frames.sync_waiters > 0)
        lmq_signal_progress(committer->runtime);
    lmq_committer_kick(committer);
}

void lmq_committer_drive(struct lmq_committer *committer, const size_t *unsettled, bool syncs)
{
    enum lmq_frame_step step = LMQ_FRAME_NONE;
    while (step != LMQ_FRAME_SYNC && *unsettled > 0 &&
           (step = lmq_next_frame_step(committer)) != LMQ_FRAME_NONE &&
           (syncs || step != LMQ_FRAME_SYNC))
        take_step(committer, step, true);
    lmq_committer_kick(committer);
}

void lmq_committer_await(struct lmq_committer *committer, struct lmq_waiter *waiter,
                         const size_t *unsettled)
{
    if (*unsettled > 0)
        lmq_waiters_arrive(committer);
    lmq_committer_drive(committer, unsettled, true);
    if (*unsettled > 0)
        lmq_waiters_sleep(committer, waiter);
}
