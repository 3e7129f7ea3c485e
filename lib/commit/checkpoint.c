/* A checkpoint frees the older file of the write-ahead log. It takes these steps:
 *
 *   switch to the other file; spill and sync each log that has batches in the older one; save the
 *   logs' ends and the catalogue
 *
 * With a role, the spills wait until the older file's updates are committed.
 *
 * Commits go on meanwhile. Batches that can't reach their segment are carried forward: they are
 * written again into the new file. Room for that is kept until each log has done its part, so
 * producers slow down evenly if a checkpoint falls behind. */
#include "commit/private.h"

#include <errno.h>

#define RETRY_MS 1000

/* Less than this is not worth a checkpoint, however small the files are. */
#define LEAST_FRESH_BYTES (16 * LMQ_KIB)

/* How long copies of removed records may stay in the files of a quiet store. */
#define ERASURE_DELAY_MS 60000

/* A sync waits behind whatever else the disk is doing. So few logs spill at a time, unless someone
 * waits for the checkpoint. Even then there is a limit, since each spill takes a buffer. */
#define GENTLE_SPILLS 2
#define HURRIED_SPILLS 32

int lmq_committer_fail(const struct lmq_committer *committer, struct libmq_error *err)
{
    const char *cause = strerror(committer->problem_number);
    if (committer->problem == LMQ_PROBLEM_RESIGNED)
        return lmq_fail(err, LIBMQ_ECLOSED, "the leader is closing");
    if (committer->problem == LMQ_PROBLEM_OUT_OF_STEP)
        lmq_error_set(err, LIBMQ_EIO, "the replica has stopped until it is reopened: %s",
                      committer->replication.failure.message);
    else if (committer->problem == LMQ_PROBLEM_UNWRITABLE)
        lmq_error_set(err, LIBMQ_EIO,
                      "the replica has stopped until it is reopened, since it could not write its "
                      "write-ahead log (%s)",
                      cause);
    else if (committer->problem == LMQ_PROBLEM_UNRECOVERED)
        lmq_error_set(err, LIBMQ_EIO,
                      "the store takes no writes, since recovery could not finish (%s); fix that "
                      "and reopen the store",
                      cause);
    else if (committer->problem == LMQ_PROBLEM_DISPLACED)
        lmq_error_set(err, LIBMQ_EIO,
                      "the store's files or its directory were removed or replaced, so records may "
                      "be lost; it takes no writes until it is reopened");
    else
        lmq_error_set(
            err, LIBMQ_EIO,
            "a sync of the write-ahead log failed (%s), so the last writes may or may not "
            "be stored; the store takes no more until it is reopened",
            cause);
    if (err)
        err->system_error = committer->problem_number;
    return LIBMQ_EIO;
}

int lmq_committer_check(const struct lmq_committer *committer, struct libmq_error *err)
{
    return committer->problem ? lmq_committer_fail(committer, err) : 0;
}

LMQ_LOCKED static void post_step(struct lmq_committer *committer)
{
    lmq_task_post(committer->runtime, &committer->checkpoint.step_task);
}

void lmq_committer_ask_checkpoint(struct lmq_committer *committer)
{
    committer->checkpoint.is_due = true;
    if (committer->is_started)
        post_step(committer);
}

void lmq_checkpoint_consider(struct lmq_committer *committer)
{
    const struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const struct lmq_frames *frames = &committer->frames;
    const struct lmq_budget *budget = lmq_space_budget(committer->space);
    if (checkpoint->stage != LMQ_CHECKPOINT_IDLE || checkpoint->is_due)
        return;
    const int64_t limit = frames->cannot_grow ? lmq_wal_capacity(committer->wal)
                                              : lmq_space_wal_bytes(committer->space);
    const int64_t fresh = frames->cursor.position - checkpoint->carried_bytes;
    const int64_t memory_limit = (int64_t)lmq_budget_recent_limit(budget);

    /* Carried batches keep their room and their memory, so they must not start one after another.
     */
    if (fresh >= LMQ_MAX((limit - checkpoint->carried_bytes) / 2, LEAST_FRESH_BYTES) ||
        ((int64_t)lmq_budget_recent(budget) >= memory_limit / 2 && fresh >= memory_limit / 8))
        lmq_committer_ask_checkpoint(committer);
}

/* After a failure, a closing store tries again only when a caller asks. It has no time to wait. */
LMQ_LOCKED static bool is_backing_off(const struct lmq_committer *committer)
{
    const struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    return lmq_task_is_posted(&checkpoint->retry_timer) ||
           (checkpoint->failure.code != 0 && !checkpoint->is_asked_again &&
            lmq_runtime_is_closing(committer->runtime));
}

bool lmq_checkpoint_make_room(struct lmq_committer *committer)
{
    const struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    if (checkpoint->stage != LMQ_CHECKPOINT_IDLE) {
        post_step(committer);
        return true;
    }
    if (!checkpoint->has_fresh || is_backing_off(committer))
        return false;
    lmq_committer_ask_checkpoint(committer);
    return true;
}

/* ---- The logs' parts ---- */

LMQ_LOCKED static bool has_done_part(const struct lmq_writer *writer)
{
    const struct lmq_summary *saved = lmq_files_saved(writer->files);
    return LMQ_MAX(saved ? saved->end.offset : 0, writer->carried_end) >= writer->checkpoint_end;
}

LMQ_LOCKED static void enlist_writers(struct lmq_committer *committer)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    checkpoint->stage = LMQ_CHECKPOINT_SPILLING;
    LMQ_LIST_EACH (writer, &committer->writers, struct lmq_writer, member) {
        const struct lmq_recent *recent = lmq_log_recent(writer->log);
        if (has_done_part(writer))
            continue;
        writer->checkpoint_bytes =
            lmq_recent_bytes(recent, writer->carried_end, writer->checkpoint_end) +
            LMQ_WAL_BATCH_OVERHEAD +
            LMQ_WAL_ENTRY_OVERHEAD * (int64_t)lmq_recent_find(recent, writer->checkpoint_end);
        checkpoint->old_bytes += writer->checkpoint_bytes;
        lmq_list_push(&checkpoint->pending, &writer->part);
    }
    post_step(committer);
}

/* Once the older file's updates are committed, each log's part is all that it has acknowledged. */
LMQ_LOCKED static void assign_parts(struct lmq_committer *committer)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const struct lmq_replica *replica = &committer->replication.replica;
    checkpoint->stage = LMQ_CHECKPOINT_AWAITING_COMMIT;
    if (replica->committed < LMQ_MIN(checkpoint->older_update, replica->last))
        return;
    checkpoint->has_parts = true;
    LMQ_LIST_EACH (writer, &committer->writers, struct lmq_writer, member) {
        const struct lmq_log *log = writer->log;
        const bool has_part = lmq_log_recent(log)->count > 0 || lmq_has_large_write(writer);
        const int64_t end = committer->replication.makes_updates ? lmq_log_high_watermark(log)
                                                                 : lmq_log_written_end(log);
        writer->checkpoint_end = has_part ? end : 0;
        writer->carrying_end = writer->carried_end = 0;
    }
    enlist_writers(committer);
}

void lmq_checkpoint_note_switch(struct lmq_committer *committer)
{
    committer->checkpoint.has_older_file = true;
    committer->checkpoint.has_parts = false;
    committer->checkpoint.older_update = committer->replication.framed;
    assign_parts(committer);
}

LMQ_LOCKED static void leave_list(struct lmq_writer *writer)
{
    struct lmq_checkpoint *checkpoint = &writer->committer->checkpoint;
    checkpoint->spilling_count -= writer->part.list == &checkpoint->spilling;
    lmq_list_remove(&writer->part);
}

void lmq_checkpoint_end_part(struct lmq_writer *writer)
{
    struct lmq_committer *committer = writer->committer;
    if (!writer->part.list)
        return;
    leave_list(writer);
    committer->checkpoint.old_bytes -= writer->checkpoint_bytes;
    post_step(committer);
}

LMQ_LOCKED static void review_part(struct lmq_writer *writer)
{
    if (has_done_part(writer)) {
        lmq_checkpoint_end_part(writer);
    } else if (lmq_log_problem(writer->log) || writer->spill_end < writer->checkpoint_end) {
        leave_list(writer);
        lmq_list_push(&writer->committer->checkpoint.carrying, &writer->part);
    }
}

LMQ_LOCKED static void spill(struct lmq_committer *committer)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const struct lmq_frames *frames = &committer->frames;
    const int64_t old_bytes = checkpoint->old_bytes;
    for (struct lmq_link *link = checkpoint->spilling.first, *next; link; link = next) {
        next = link->next;
        review_part(LMQ_OWNER(link, struct lmq_writer, part));
    }
    const bool is_awaited = checkpoint->callers > 0 || frames->blocked.first ||
                            frames->commits_are_blocked ||
                            committer->replication.updates_are_blocked;
    const uint32_t limit =
        is_awaited ? LMQ_MIN(committer->max_active, HURRIED_SPILLS) : GENTLE_SPILLS;
    for (struct lmq_writer *writer;
         checkpoint->spilling_count < limit &&
         (writer = LMQ_LIST_POP(&checkpoint->pending, struct lmq_writer, part));) {
        lmq_list_push(&checkpoint->spilling, &writer->part);
        checkpoint->spilling_count++;
        if (!has_done_part(writer))
            lmq_writer_ask_spill(writer->log);
        review_part(writer);
    }
    if (checkpoint->old_bytes < old_bytes)
        lmq_frames_unblock(committer);
}

/* ---- Saving ---- */

LMQ_LOCKED static int encode(struct lmq_committer *committer, struct libmq_error *err)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const struct lmq_frames *frames = &committer->frames;
    struct lmq_catalogue_source *catalogue = committer->catalogue;
    const int rc =
        catalogue->has_changed ? catalogue->encode(catalogue, frames->synced_lsn, err) : 0;
    if (rc != 0)
        return rc;

    /* If the new file has nothing but ends, a replay need not read it. */
    const bool is_empty = !checkpoint->has_fresh && checkpoint->carried_bytes == 0;
    checkpoint->start = is_empty ? frames->cursor : lmq_wal_cursor_at_start(&frames->cursor.file);
    lmq_wal_encoder_reset(&checkpoint->encoder);
    lmq_wal_begin_checkpoint(&checkpoint->encoder, &checkpoint->start,
                             &committer->replication.replica, &catalogue->bytes);
    LMQ_LIST_EACH (writer, &committer->writers, struct lmq_writer, member) {
        const struct lmq_ends ends = lmq_log_ends(writer->log);
        if (ends.has_files || ends.end > 0 || lmq_log_is_void(writer->log))
            lmq_writer_put_ends(writer, &checkpoint->encoder);
        if (writer->carried_end > 0)
            lmq_log_repack(writer->log);
    }
    return 0;
}

LMQ_MAY_UNLOCK static int save(struct lmq_committer *committer, struct libmq_error *err)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    struct lmq_catalogue_source *catalogue = committer->catalogue;
    struct lmq_wal_encoder encoder = checkpoint->encoder;
    const struct lmq_buffer *new_catalogue = catalogue->is_saved ? NULL : &catalogue->bytes;
    const int64_t older = checkpoint->erases ? checkpoint->start.file.sequence + 1 : -1;
    checkpoint->encoder = (struct lmq_wal_encoder){0};
    lmq_unlock(committer->runtime);
    int rc = lmq_wal_save_checkpoint(committer->wal, &encoder, new_catalogue, err);
    if (rc == 0 && older >= 0)
        rc = lmq_io_check(lmq_wal_erase(committer->wal, older), "empty", lmq_wal_path(older).text,
                          err);
    lmq_buffer_free(&encoder.out);
    lmq_lock(committer->runtime);
    if (rc == 0) {
        catalogue->is_saved = true;
        checkpoint->saved = checkpoint->start;
    }
    return rc;
}

int lmq_checkpoint_save_first(struct lmq_committer *committer, struct libmq_error *err)
{
    const int rc = encode(committer, err);
    return rc != 0 ? rc : save(committer, err);
}

LMQ_LOCKED static void finish(struct lmq_committer *committer, const struct libmq_error *failure)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    checkpoint->stage = LMQ_CHECKPOINT_IDLE;
    if (failure) {
        if (!committer->problem && checkpoint->failure.code == 0)
            lmq_notice(committer->runtime, LIBMQ_LOG_WARNING,
                       "a checkpoint failed, and no record is at risk: %s", failure->message);
        checkpoint->failure = *failure;
        checkpoint->failures++;
        checkpoint->wants_erasure |= checkpoint->erases;
        checkpoint->is_due = true;
        if (!committer->problem && !lmq_runtime_is_closing(committer->runtime))
            lmq_task_post_later(committer->runtime, &checkpoint->retry_timer, RETRY_MS);
    } else {
        checkpoint->failure.code = 0;
        checkpoint->has_older_file = committer->frames.cannot_grow = false;
        checkpoint->count++;
        lmq_checkpoint_consider(committer);
        post_step(committer);
    }
    checkpoint->erases = false;
    lmq_frames_unblock(committer);
    lmq_committer_kick(committer);
    lmq_signal_progress(committer->runtime);
}

LMQ_LOCKED static void end_parts(const struct lmq_list *writers)
{
    while (writers->first)
        lmq_checkpoint_end_part(LMQ_LIST_FIRST(writers, struct lmq_writer, part));
}

void lmq_checkpoint_fail(struct lmq_committer *committer, const struct libmq_error *failure)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    if (checkpoint->stage == LMQ_CHECKPOINT_IDLE || checkpoint->stage == LMQ_CHECKPOINT_SAVING)
        return;
    end_parts(&checkpoint->pending);
    end_parts(&checkpoint->spilling);
    end_parts(&checkpoint->carrying);
    lmq_buffer_free(&checkpoint->encoder.out);
    finish(committer, failure);
}

LMQ_MAY_UNLOCK static void run_save(struct lmq_task *task)
{
    struct lmq_committer *committer = LMQ_OWNER(task, struct lmq_committer, checkpoint.save_task);
    struct libmq_error failure;
    finish(committer, save(committer, &failure) == 0 ? NULL : &failure);
}

/* ---- Steps ---- */

LMQ_LOCKED static void begin(struct lmq_committer *committer)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    checkpoint->is_due = checkpoint->is_asked_again = false;
    if (checkpoint->has_older_file && checkpoint->has_parts)
        enlist_writers(committer);
    else if (checkpoint->has_older_file)
        assign_parts(committer);
    else
        checkpoint->stage = LMQ_CHECKPOINT_SWITCHING;
}

/* The checkpoint says how far the logs are written, so the frames that show it must be synced. It
 * also names the new file, whose header goes out with its first frame. */
LMQ_LOCKED static void encode_when_ready(struct lmq_committer *committer)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    struct lmq_frames *frames = &committer->frames;
    struct libmq_error failure;
    if (checkpoint->pending.first || checkpoint->spilling.first || checkpoint->carrying.first)
        return;
    if (frames->needs_header) {
        if (frames->is_writing)
            frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, frames->cursor.lsn);
        else
            lmq_frames_want_another(committer);
    } else if (encode(committer, &failure) != 0) {
        lmq_checkpoint_fail(committer, &failure);
    } else {
        const struct lmq_replication *replication = &committer->replication;
        checkpoint->needed_lsn =
            replication->recorded < replication->replica.committed || replication->replica_is_due
                ? lmq_frames_want_another(committer)
                : frames->cursor.lsn - 1 + frames->is_writing;
        frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, checkpoint->needed_lsn);
        checkpoint->stage = LMQ_CHECKPOINT_SYNCING;
    }
}

/* A closing follower will hear of no more commits, so it leaves its log to the next open. */
LMQ_LOCKED static void await_commit(struct lmq_committer *committer)
{
    committer->replication.updates_are_blocked = false;
    if (committer->replication.makes_updates || !lmq_runtime_is_closing(committer->runtime))
        return;
    committer->checkpoint.stage = LMQ_CHECKPOINT_IDLE;
    lmq_signal_progress(committer->runtime);
}

LMQ_MAY_UNLOCK static void step(struct lmq_task *task)
{
    struct lmq_committer *committer = LMQ_OWNER(task, struct lmq_committer, checkpoint.step_task);
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    if (checkpoint->stage == LMQ_CHECKPOINT_IDLE && checkpoint->is_due && !committer->problem &&
        !is_backing_off(committer))
        begin(committer);
    if (checkpoint->stage == LMQ_CHECKPOINT_AWAITING_COMMIT)
        assign_parts(committer);
    if (checkpoint->stage == LMQ_CHECKPOINT_AWAITING_COMMIT)
        await_commit(committer);
    if (checkpoint->stage == LMQ_CHECKPOINT_SPILLING) {
        spill(committer);
        encode_when_ready(committer);
    }
    if (checkpoint->stage == LMQ_CHECKPOINT_SYNCING &&
        committer->frames.synced_lsn >= checkpoint->needed_lsn) {
        checkpoint->stage = LMQ_CHECKPOINT_SAVING;
        if (!lmq_task_try_background(committer->runtime, &checkpoint->save_task))
            run_save(&checkpoint->save_task);
    }
    lmq_committer_kick(committer);
}

LMQ_LOCKED static void on_retry_timer(struct lmq_task *task)
{
    post_step(LMQ_OWNER(task, struct lmq_committer, checkpoint.retry_timer));
}

int lmq_committer_checkpoint(struct lmq_committer *committer, bool erases, struct libmq_error *err)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const int64_t sequence = committer->frames.cursor.file.sequence;
    const uint64_t failures = checkpoint->failures;
    const struct lmq_replication *replication = &committer->replication;
    if (!committer->is_started)
        return committer->problem ? lmq_committer_fail(committer, err) : 0;
    checkpoint->wants_erasure |= erases;

    /* The caller may be the very thread that would bring the news of the commit. */
    if (!replication->makes_updates && replication->replica.committed < replication->replica.last) {
        lmq_committer_ask_checkpoint(committer);
        return 0;
    }
    checkpoint->callers++;
    post_step(committer);
    while (!committer->problem && checkpoint->failures == failures &&
           (checkpoint->saved.file.sequence <= sequence ||
            (erases && (checkpoint->wants_erasure || checkpoint->erases)))) {
        if (checkpoint->stage == LMQ_CHECKPOINT_IDLE) {
            lmq_task_withdraw(&checkpoint->retry_timer);
            checkpoint->is_asked_again = true;
            lmq_committer_ask_checkpoint(committer);
        }
        lmq_wait_for_progress(committer->runtime, LMQ_NEVER);
    }
    checkpoint->callers--;
    if (committer->problem)
        return lmq_committer_fail(committer, err);
    return checkpoint->failures == failures ? 0 : lmq_error_copy(err, &checkpoint->failure);
}

/* ---- Erasing copies of removed records ---- */

void lmq_committer_erase_later(struct lmq_committer *committer)
{
    struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    if (lmq_task_is_posted(&checkpoint->erasure_timer) || !committer->is_started)
        return;
    checkpoint->erasure_sequence = committer->frames.cursor.file.sequence;
    lmq_task_post_later(committer->runtime, &checkpoint->erasure_timer, ERASURE_DELAY_MS);
}

/* A busy store overwrites its files anyway, and emptying them would stall it. */
LMQ_LOCKED static void on_erasure_timer(struct lmq_task *task)
{
    struct lmq_committer *committer =
        LMQ_OWNER(task, struct lmq_committer, checkpoint.erasure_timer);
    if (committer->frames.cursor.file.sequence > committer->checkpoint.erasure_sequence + 2) {
        lmq_committer_erase_later(committer);
        return;
    }
    committer->checkpoint.wants_erasure = true;
    lmq_committer_ask_checkpoint(committer);
}

void lmq_checkpoint_init(struct lmq_checkpoint *checkpoint)
{
    checkpoint->step_task.run = step;
    checkpoint->save_task.run = run_save;
    checkpoint->retry_timer.run = on_retry_timer;
    checkpoint->erasure_timer.run = on_erasure_timer;
}
