/* Filling a frame with whatever is waiting: batches of any logs, commits of transactions, a change
 * to a topic, carried batches, and the ends of logs. On a leader the first three make up an update.
 * A lack of memory fails the whole frame. */
#include "commit/private.h"

#include <errno.h>

/* A frame is encoded under the lock, so it takes no more batches once it has this much. */
#define FULL_FRAME_BYTES (512 * LMQ_KIB)

enum room {
    ROOM_NOW,
    ROOM_LATER, /* once the files have grown, or a checkpoint has got on */
    ROOM_NEVER
};

/* Records leave a part of the file to commits, and those leave some to ends and summaries. */
LMQ_LOCKED static enum room room_for(struct lmq_committer *committer, int64_t size, bool is_record)
{
    struct lmq_frames *frames = &committer->frames;
    const struct lmq_budget *budget = lmq_space_budget(committer->space);
    const int64_t capacity = lmq_wal_capacity(committer->wal);
    const int64_t limit = capacity / 8 * (is_record ? 6 : 7);

    /* An update has no other way, so a very large one goes once a usual one would. */
    if (lmq_uses_updates(committer))
        size = LMQ_MIN(size, committer->large_bytes);
    const bool fits = frames->cursor.position + committer->checkpoint.old_bytes +
                          (int64_t)(frames->encoder.out.size + frames->summary.out.size) + size <=
                      limit;
    if (fits && (!is_record ||
                 lmq_budget_recent(budget) + (uint64_t)size <= lmq_budget_recent_limit(budget)))
        return ROOM_NOW;
    if (!fits && !frames->cannot_grow && capacity < lmq_space_wal_bytes(committer->space)) {
        frames->wants_growth = true;
        return ROOM_LATER;
    }
    return size <= limit / 2 && lmq_checkpoint_make_room(committer) ? ROOM_LATER : ROOM_NEVER;
}

LMQ_LOCKED static bool is_full(struct lmq_frames *frames)
{
    return frames->is_full = frames->encoder.out.size >= FULL_FRAME_BYTES;
}

LMQ_LOCKED static void take_ends(struct lmq_writer *writer)
{
    lmq_list_remove(&writer->moved);
    lmq_writer_put_ends(writer, &writer->committer->frames.encoder);
}

/* Makes the writer a part of the frame. Its ends go first, since a large write may lie between its
 * last batch and its next. They are never part of an update. */
LMQ_LOCKED static void include(struct lmq_writer *writer)
{
    if (writer->in_frame.list)
        return;
    lmq_list_push(&writer->committer->frames.in_frame, &writer->in_frame);
    writer->framed_end = lmq_log_written_end(writer->log);
    if (writer->moved.list && !lmq_uses_updates(writer->committer))
        take_ends(writer);
}

LMQ_LOCKED static const struct lmq_identity *identity_of(const struct lmq_writer *writer)
{
    static const struct lmq_identity journal_in_update;
    return lmq_log_is_journal(writer->log) && lmq_uses_updates(writer->committer)
               ? &journal_in_update
               : lmq_log_identity(writer->log);
}

LMQ_LOCKED static void note_content(struct lmq_committer *committer)
{
    committer->frames.has_content = committer->checkpoint.has_fresh = true;
}

LMQ_LOCKED static void take_append(struct lmq_writer *writer)
{
    struct lmq_frames *frames = &writer->committer->frames;
    struct lmq_append *append = LMQ_LIST_POP(&writer->queue, struct lmq_append, link);
    const struct lmq_builder *batch = &append->batch;
    include(writer);
    lmq_list_push(&writer->framed, &append->link);
    writer->queued_bytes -= batch->size;
    if (lmq_uses_updates(writer->committer)) {
        append->update = writer->committer->replication.framed + 1;
        append->durable = true;
    }
    frames->has_durable |= append->durable;
    note_content(writer->committer);
    if (batch->count > LMQ_NO_LIMIT - writer->framed_end) {
        frames->encoder.out.failed = true;
        return;
    }
    const struct lmq_recent_item item = {.first = writer->framed_end,
                                         .end = writer->framed_end + batch->count,
                                         .clock_ms = frames->frame.clock_ms,
                                         .size = batch->size,
                                         .is_plain = append->is_plain};
    writer->framed_end = item.end;
    lmq_batch_set_base_offset(batch->data, item.first);
    lmq_wal_put_batch(&frames->encoder, identity_of(writer), batch->data, batch->size,
                      item.is_plain, 0);
    frames->encoder.out.failed |= !lmq_log_stage(writer->log, item, batch->data);
    lmq_append_free_batch(append);
}

/* Returns whether the queued batches are rejected, since a leader has too few followers. */
LMQ_LOCKED static bool lacks_followers(struct lmq_writer *writer)
{
    struct libmq_error cause;
    if (!lmq_uses_updates(writer->committer) || writer->committer->replication.has_enough)
        return false;
    lmq_quorum_fail(writer->committer, &cause);
    lmq_writer_reject(writer, &cause);
    return true;
}

/* The write-ahead log has no room for the first queued batch, and no checkpoint will make any. */
LMQ_LOCKED static void do_without_room(struct lmq_writer *writer, bool has_offsets)
{
    struct libmq_error cause = writer->committer->checkpoint.failure;
    if (!lmq_uses_updates(writer->committer)) {
        writer->skips_wal = true;
    } else if (has_offsets && lmq_may_use_reserve(writer, lmq_first_queued(writer))) {
        take_append(writer);
    } else {
        if (cause.code == 0 || !has_offsets)
            lmq_error_set_system(&cause, has_offsets ? ENOSPC : EOVERFLOW, "cannot log them");
        lmq_writer_reject(writer, &cause);
    }
}

LMQ_LOCKED static void take_queue(struct lmq_writer *writer)
{
    struct lmq_committer *committer = writer->committer;
    struct lmq_frames *frames = &committer->frames;
    if (lmq_may_frame(writer))
        lmq_writer_collect(writer->log);
    for (const struct lmq_append *next; (next = lmq_first_queued(writer)) && !next->atomic &&
                                        lmq_may_frame(writer) && !is_full(frames) &&
                                        !lacks_followers(writer);) {
        const int64_t end =
            writer->in_frame.list ? writer->framed_end : lmq_log_written_end(writer->log);
        const bool has_offsets = next->batch.count <= LMQ_NO_LIMIT - end;
        const enum room room = !has_offsets
                                   ? ROOM_NEVER
                                   : room_for(committer, next->batch.size + LMQ_WAL_BATCH_OVERHEAD,
                                              !lmq_may_use_reserve(writer, next));
        if (room == ROOM_LATER) {
            lmq_list_remove(&writer->ready);
            lmq_list_push(&frames->blocked, &writer->ready);
            break;
        }
        if (room == ROOM_NOW)
            take_append(writer);
        else
            do_without_room(writer, has_offsets);
    }
    lmq_writer_schedule(writer);
}

/* A commit that no checkpoint makes room for is written all the same, as it has no other way. */
LMQ_LOCKED static void take_commit(struct lmq_committer *committer, struct lmq_atomic_write *atomic)
{
    struct lmq_frames *frames = &committer->frames;
    const struct lmq_append *first =
        LMQ_LIST_FIRST(&atomic->appends, struct lmq_append, atomic_link);
    int64_t size = 0;
    if (lacks_followers(lmq_writer_of(first->buffer->log)))
        return;
    LMQ_LIST_EACH (append, &atomic->appends, struct lmq_append, atomic_link)
        size += append->batch.size + LMQ_WAL_BATCH_OVERHEAD;
    if (room_for(committer, size, atomic->has_records) == ROOM_LATER) {
        frames->commits_are_blocked = true;
        return;
    }
    lmq_list_remove(&atomic->link);
    LMQ_LIST_EACH (append, &atomic->appends, struct lmq_append, atomic_link)
        include(lmq_writer_of(append->buffer->log));
    lmq_wal_put_transaction(&frames->encoder, atomic->first_lsn, atomic->count);
    LMQ_LIST_EACH (append, &atomic->appends, struct lmq_append, atomic_link)
        take_append(lmq_writer_of(append->buffer->log));
    LMQ_LIST_EACH (append, &atomic->appends, struct lmq_append, atomic_link)
        lmq_writer_schedule(lmq_writer_of(append->buffer->log));
}

LMQ_LOCKED static void carry(struct lmq_writer *writer)
{
    struct lmq_frames *frames = &writer->committer->frames;
    const struct lmq_recent *recent = lmq_log_recent(writer->log);
    const size_t before = frames->encoder.out.size;
    include(writer);
    size_t i = lmq_recent_find(recent, writer->carrying_end);
    for (; i < recent->count && recent->items[i].end <= writer->checkpoint_end && !is_full(frames);
         i++) {
        const struct lmq_recent_item *item = &recent->items[i];
        if (item->size > 0)
            lmq_wal_put_batch(&frames->encoder, lmq_log_identity(writer->log),
                              lmq_recent_data(item), item->size, item->is_plain,
                              LMQ_MAX(frames->frame.clock_ms - item->clock_ms, 0));
        writer->carrying_end = item->end;
    }
    frames->carried += frames->encoder.out.size - before;
    frames->has_content = true;
    if (i == recent->count || recent->items[i].end > writer->checkpoint_end) {
        writer->carrying_end = writer->checkpoint_end;
        lmq_checkpoint_end_part(writer);
    }
}

LMQ_LOCKED static void take_change(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    struct lmq_topic_write *change = frames->change;
    struct lmq_replication *replication = &committer->replication;
    if (!change || change->lsn > 0 ||
        (replication->makes_updates &&
         (change->update == 0 || change->update > replication->replica.committed)))
        return;
    change->lsn = frames->cursor.lsn;
    if (change->update > replication->replica.committed)
        lmq_committer_note_committed(committer, change->update);
    lmq_wal_put_change(&frames->encoder, change->entry);
    lmq_wal_put_change(&frames->summary, change->entry);
    frames->has_durable = true;
    note_content(committer);
}

LMQ_LOCKED static void take_batches(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    while (!is_full(frames)) {
        if (frames->commits.first && !frames->commits_are_blocked)
            take_commit(committer, LMQ_LIST_FIRST(&frames->commits, struct lmq_atomic_write, link));
        else if (frames->ready.first)
            take_queue(LMQ_LIST_POP(&frames->ready, struct lmq_writer, ready));
        else
            break;
    }
}

/* ---- Updates ---- */

/* A checkpoint that waits for a commit makes no room, and the news of that commit may be behind
 * this update in the stream. The leader's own log limits how much is uncommitted. */
LMQ_LOCKED static bool has_room_for_update(struct lmq_committer *committer, size_t size)
{
    const struct lmq_checkpoint *checkpoint = &committer->checkpoint;
    const enum room room = size == 0 || checkpoint->stage == LMQ_CHECKPOINT_AWAITING_COMMIT
                               ? ROOM_NOW
                               : room_for(committer, (int64_t)size, true);
    committer->replication.updates_are_blocked = room == ROOM_LATER;
    if (room != ROOM_NEVER || checkpoint->failure.code == 0)
        return room != ROOM_LATER;
    committer->replication.failure = checkpoint->failure;
    return false;
}

/* Takes the updates that were given to this replica whole. */
LMQ_LOCKED static void take_given_updates(struct lmq_committer *committer)
{
    struct lmq_replication *replication = &committer->replication;
    struct lmq_wal_encoder *encoder = &committer->frames.encoder;
    for (const struct lmq_update *update;
         (update = lmq_updates_find(&replication->updates, replication->framed + 1)) &&
         !is_full(&committer->frames) && has_room_for_update(committer, update->size);) {
        const size_t start = lmq_wal_begin_update(encoder, ++replication->framed);
        lmq_put(&encoder->out, update->entries, update->size);
        lmq_wal_end_update(encoder, start);
        note_content(committer);
    }
}

LMQ_LOCKED static void take_cleaned(struct lmq_committer *committer)
{
    struct lmq_list *writers = &committer->replication.cleaned;
    for (const struct lmq_writer *writer;
         committer->replication.has_enough &&
         (writer = LMQ_LIST_POP(writers, struct lmq_writer, cleaned));) {
        if (!lmq_log_is_readable(writer->log))
            continue;
        const struct lmq_cleaned cleaned = lmq_log_cleaned(writer->log);
        lmq_wal_put_cleaned(&committer->frames.encoder, lmq_log_identity(writer->log), &cleaned);
    }
}

void lmq_change_end(struct lmq_committer *committer, const struct libmq_error *failure)
{
    struct lmq_topic_write *change = committer->frames.change;
    committer->frames.change = NULL;
    change->unsettled = 0;
    if (failure)
        change->failure = *failure;
    else
        change->stored(change);
    lmq_signal_progress(committer->runtime);
}

/* A change to a topic is an update by itself. What else is waiting gets the next frame. */
LMQ_LOCKED static bool propose_change(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    struct libmq_error failure;
    if (!frames->change || frames->change->update > 0)
        return false;
    if (!committer->replication.has_enough) {
        lmq_quorum_fail(committer, &failure);
        lmq_change_end(committer, &failure);
        return false;
    }
    frames->change->update = committer->replication.framed + 1;
    frames->is_needed = committer->replication.cleaned.first;
    lmq_wal_put_change(&frames->encoder, frames->change->entry);
    return true;
}

LMQ_LOCKED static void make_update(struct lmq_committer *committer)
{
    struct lmq_replication *replication = &committer->replication;
    struct lmq_frames *frames = &committer->frames;
    struct lmq_buffer *out = &frames->encoder.out;
    const size_t start = lmq_wal_begin_update(&frames->encoder, replication->framed + 1);
    const size_t first_entry = out->size;
    if (!propose_change(committer)) {
        take_cleaned(committer);
        take_batches(committer);
    }
    if (out->size == first_entry && !out->failed) {
        out->size = start;
        return;
    }
    lmq_wal_end_update(&frames->encoder, start);
    note_content(committer);
    if (!out->failed && lmq_updates_reserve(&replication->updates))
        replication->in_frame = lmq_update_new(
            ++replication->framed, frames->frame.clock_ms,
            (struct lmq_input){out->data + first_entry, out->data + out->size, false});
    out->failed |= !replication->in_frame;
}

/* Every frame of a store with a role is synced, since it may be the first to record a commit. */
LMQ_LOCKED static void record_commit(struct lmq_committer *committer)
{
    struct lmq_replication *replication = &committer->replication;
    struct lmq_frames *frames = &committer->frames;
    frames->frame.epoch = replication->replica.promised_epoch;
    frames->frame.committed = replication->recorded = replication->replica.committed;
    if (!lmq_uses_updates(committer))
        return;
    frames->has_durable = true;
    LMQ_LIST_EACH (writer, &frames->unsynced, struct lmq_writer, has_unsynced)
        writer->recorded_end = lmq_log_high_watermark(writer->log);
}

/* ---- The whole frame ---- */

LMQ_LOCKED static void begin(struct lmq_committer *committer)
{
    static const uint8_t header[LMQ_FRAME_HEADER] = {0};
    struct lmq_frames *frames = &committer->frames;
    lmq_wal_encoder_reset(&frames->encoder);
    lmq_wal_encoder_reset(&frames->summary);
    frames->has_content = frames->has_durable = frames->is_full = frames->is_urgent = false;
    frames->carried = frames->written = 0;
    frames->frame = (struct lmq_frame){
        .run = frames->run,
        .previous_run = frames->cursor.run,
        .lsn = frames->cursor.lsn,
        .synced_lsn = frames->synced_lsn,
        .clock_ms = LMQ_MIN(lmq_clock_now(committer->runtime), LMQ_MAX_CLOCK_MS)};
    if (frames->needs_header)
        lmq_wal_header_encode(&frames->cursor.file, &frames->encoder.out);
    lmq_put(&frames->encoder.out, header, sizeof header);
    if (frames->has_last_summary)
        lmq_wal_put_bytes(&frames->encoder, LMQ_WAL_SUMMARY, &frames->last_summary.out);
}

LMQ_LOCKED static void take_contents(struct lmq_committer *committer)
{
    struct lmq_replication *replication = &committer->replication;
    struct lmq_frames *frames = &committer->frames;
    const struct lmq_list *carrying = &committer->checkpoint.carrying;
    take_change(committer);
    if (replication->replica_is_due) {
        replication->replica_is_due = false;
        lmq_wal_put_replica(&frames->encoder, &replication->replica);
        note_content(committer);
    }
    take_given_updates(committer);
    if (!lmq_uses_updates(committer))
        take_batches(committer);
    else if (replication->makes_updates && replication->framed == replication->replica.last)
        make_update(committer);
    while (carrying->first && !is_full(frames))
        carry(LMQ_LIST_FIRST(carrying, struct lmq_writer, part));
}

bool lmq_frame_gather(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    const bool is_needed = frames->is_needed;
    frames->is_needed = false;
    begin(committer);
    take_contents(committer);
    if (!frames->has_content && !is_needed)
        return false;
    frames->is_urgent |= frames->is_full;
    for (struct lmq_writer *writer;
         (writer = LMQ_LIST_FIRST(&frames->moved, struct lmq_writer, moved));) {
        include(writer);
        if (writer->moved.list)
            take_ends(writer);
    }
    record_commit(committer);
    LMQ_LIST_EACH (writer, &frames->in_frame, struct lmq_writer, in_frame)
        lmq_wal_put_reached(&frames->summary, lmq_log_identity(writer->log), writer->framed_end);
    frames->encoder.out.failed |= frames->summary.out.failed;
    return true;
}
