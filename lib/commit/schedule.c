/* Lining writers up for the steps that plan.c finds for them.
 *
 * A batch is written at once if anyone waits for it. Otherwise it lingers for a moment, so that a
 * burst of records and the flush that ends it share one sync. */
#include "commit/private.h"

/* How long after its last sync an idle store writes a frame that says so. */
#define IDLE_MS 100

#define LINGER_MS 2
#define MAX_LINGER_MS 50

void lmq_committer_kick(struct lmq_committer *committer)
{
    struct lmq_task *task = &committer->frames.step_task;
    if (!lmq_task_is_posted(task) && lmq_next_frame_step(committer) != LMQ_FRAME_NONE)
        lmq_task_post(committer->runtime, task);
}

/* An atomic write is ready once its batches are at the front of their queues. A large write in
 * front of one must be synced, since a commit must not outlast its records. */
LMQ_LOCKED static void arrive(const struct lmq_writer *writer, struct lmq_append *append)
{
    struct lmq_atomic_write *atomic = append->atomic;
    if (append->has_arrived || lmq_has_large_write(writer))
        return;
    for (; append && append->atomic == atomic;
         append = LMQ_OWNER(append->link.next, struct lmq_append, link)) {
        append->has_arrived = true;
        atomic->arrived++;
    }
    if (atomic->arrived == atomic->count)
        lmq_list_push(&writer->committer->frames.commits, &atomic->link);
}

LMQ_LOCKED static void offer_to_frames(struct lmq_writer *writer)
{
    struct lmq_frames *frames = &writer->committer->frames;
    struct lmq_append *next = lmq_first_queued(writer);
    if (next && next->atomic) {
        arrive(writer, next);
        return;
    }
    if (!writer->is_urgent || writer->ready.list == &frames->blocked)
        return;
    const struct lmq_append *last = LMQ_OWNER(writer->queue.last, struct lmq_append, link);
    frames->is_urgent |= last ? !last->durable : !lmq_log_settings(writer->log)->durable;
    if (!writer->ready.list)
        lmq_list_push(&frames->ready, &writer->ready);
}

void lmq_writer_schedule(struct lmq_writer *writer)
{
    if (writer->queue.first || writer->buffers.first) {
        if (lmq_may_frame(writer))
            offer_to_frames(writer);
    } else if (!lmq_is_in_bulk(writer)) {
        writer->is_urgent = writer->skips_wal = false;
        lmq_list_remove(&writer->linger);
        lmq_list_remove(&writer->ready);
    }
    if (!lmq_task_is_posted(&writer->step_task) && lmq_next_step(writer) != LMQ_STEP_NONE)
        lmq_task_post(writer->runtime, &writer->step_task);
}

void lmq_writer_kick(struct lmq_writer *writer)
{
    lmq_writer_schedule(writer);
    lmq_committer_kick(writer->committer);
}

/* ---- Lingering ---- */

void lmq_writer_hurry(struct lmq_log *log)
{
    struct lmq_writer *writer = lmq_writer_of(log);
    if (!writer->files)
        return;
    writer->is_urgent = true;
    lmq_list_remove(&writer->linger);
    lmq_writer_schedule(writer);
}

void lmq_committer_hurry_all(struct lmq_committer *committer)
{
    while (committer->lingering.first)
        lmq_writer_hurry(LMQ_LIST_FIRST(&committer->lingering, struct lmq_writer, linger)->log);
    lmq_committer_kick(committer);
}

void lmq_writer_linger_anew(struct lmq_writer *writer)
{
    struct lmq_committer *committer = writer->committer;
    if (writer->is_urgent)
        return;
    writer->linger_since_ns = lmq_now_ns(writer->runtime);
    lmq_list_remove(&writer->linger);
    lmq_list_push(&committer->lingering, &writer->linger);
    lmq_task_post_later(writer->runtime, &committer->linger_timer, LINGER_MS);
}

/* The more partitions a burst is spread over, the longer they linger. Each then has the time to
 * fill a batch, or under a heavy load a large write. */
LMQ_LOCKED static int64_t linger_ms(const struct lmq_committer *committer)
{
    int64_t ms = LINGER_MS;
    for (const struct lmq_link *link = committer->lingering.first;
         link && link->next && ms < MAX_LINGER_MS; link = link->next)
        ms++;
    return ms;
}

/* The timer is not withdrawn when its writers are hurried, since setting it again would wake the
 * I/O thread. */
void lmq_on_linger_timer(struct lmq_task *task)
{
    struct lmq_committer *committer = LMQ_OWNER(task, struct lmq_committer, linger_timer);
    const int64_t now = lmq_now_ns(committer->runtime);
    const int64_t limit_ms = linger_ms(committer);

    /* Those that have lingered for half the time go along with the first. */
    int64_t least_ns = limit_ms * LMQ_NS_PER_MS;
    for (const struct lmq_writer *writer;
         (writer = LMQ_LIST_FIRST(&committer->lingering, struct lmq_writer, linger));
         least_ns = limit_ms * LMQ_NS_PER_MS / 2) {
        const int64_t age_ns = now - writer->linger_since_ns;
        if (age_ns < least_ns) {
            lmq_task_post_later(committer->runtime, task, limit_ms - age_ns / LMQ_NS_PER_MS);
            break;
        }
        lmq_writer_hurry(writer->log);
    }
    lmq_committer_kick(committer);
}

void lmq_writer_note_batch(struct lmq_log *log, bool is_awaited)
{
    struct lmq_writer *writer = lmq_writer_of(log);
    const struct lmq_budget *budget = lmq_log_budget(log);
    if (!writer->files) {
        /* A memory log's readers collect its open batches themselves, once they are awake. */
        if (writer->buffers.first)
            lmq_log_wake_watches(log);
        return;
    }
    if (is_awaited)
        lmq_writer_hurry(log);
    else if (!writer->linger.list)
        lmq_writer_linger_anew(writer);
    lmq_writer_kick(writer);

    /* A producer is about to wait for the memory. */
    if (lmq_budget_used(budget) > lmq_budget_limit(budget) / 8 * 7)
        lmq_committer_hurry_all(writer->committer);
}

/* ---- Asking for frames and syncs ---- */

void lmq_writer_note_moved(struct lmq_writer *writer)
{
    if (!writer->moved.list)
        lmq_list_push(&writer->committer->frames.moved, &writer->moved);
}

void lmq_frames_want_recorded(struct lmq_committer *committer)
{
    struct lmq_replication *replication = &committer->replication;
    replication->wanted = LMQ_MAX(replication->wanted, replication->framed);
    if (replication->recorded < replication->replica.committed)
        lmq_frames_want_another(committer);
}

/* Until a later frame says that one was synced, damage to it would look like a torn write. Until
 * one records a commit, other processes don't see its records. */
bool lmq_frames_owe_another(const struct lmq_committer *committer)
{
    const struct lmq_frames *frames = &committer->frames;
    return frames->moved.first ||
           committer->replication.recorded < committer->replication.replica.committed ||
           LMQ_MIN(frames->content_lsn, frames->synced_lsn) > frames->vouched_lsn;
}

void lmq_frames_set_idle_timer(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    if (lmq_task_is_posted(&frames->idle_timer) || !lmq_frames_owe_another(committer) ||
        !committer->is_started)
        return;
    frames->idle_lsn = frames->cursor.lsn;
    lmq_task_post_later(committer->runtime, &frames->idle_timer, IDLE_MS);
}

int64_t lmq_frames_want_another(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    frames->is_needed = true;
    return frames->wanted_lsn = frames->cursor.lsn + frames->is_writing;
}

void lmq_writer_want_frames_synced(struct lmq_writer *writer)
{
    struct lmq_frames *frames = &writer->committer->frames;
    const int64_t end = lmq_log_written_end(writer->log);
    if (lmq_uses_updates(writer->committer))
        lmq_frames_want_recorded(writer->committer);
    else if (writer->moved.list && writer->logged_end < end)
        lmq_frames_want_another(writer->committer);
    else if (writer->in_frame.list && writer->logged_end < end)
        frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, frames->cursor.lsn);
    else
        frames->wanted_lsn = LMQ_MAX(frames->wanted_lsn, writer->logged_lsn);
}

void lmq_writer_want_sync(struct lmq_writer *writer)
{
    const struct lmq_active_io *active = writer->active;
    const int64_t covered_end = active && active->syncing ? active->covered.end.offset : 0;
    writer->sync_due |= lmq_log_large_end(writer->log) > covered_end;
    lmq_writer_want_frames_synced(writer);
    lmq_writer_schedule(writer);
}

void lmq_frames_unblock(struct lmq_committer *committer)
{
    struct lmq_frames *frames = &committer->frames;
    frames->commits_are_blocked = committer->replication.updates_are_blocked = false;
    for (struct lmq_writer *w; (w = LMQ_LIST_POP(&frames->blocked, struct lmq_writer, ready));)
        lmq_writer_schedule(w);
}

void lmq_writer_tell_checkpoint(struct lmq_writer *writer)
{
    struct lmq_checkpoint *checkpoint = &writer->committer->checkpoint;
    if (writer->part.list == &checkpoint->spilling)
        lmq_task_post(writer->runtime, &checkpoint->step_task);
}

/* ---- Asking for spills and rolls ---- */

void lmq_writer_want_spill(struct lmq_writer *writer)
{
    writer->spill_end = lmq_log_written_end(writer->log);
    if (lmq_uses_updates(writer->committer) && lmq_log_synced_end(writer->log) < writer->spill_end)
        lmq_frames_want_recorded(writer->committer);
}

void lmq_writer_ask_spill(struct lmq_log *log)
{
    struct lmq_writer *writer = lmq_writer_of(log);
    if (!lmq_log_problem(log) && (lmq_log_recent(log)->count > 0 || lmq_has_large_write(writer)))
        lmq_writer_want_spill(writer);
    lmq_writer_kick(writer);
}

void lmq_writer_ask_roll(struct lmq_log *log)
{
    struct lmq_writer *writer = lmq_writer_of(log);
    if (writer->roll_due)
        return;
    writer->roll_failure = 0;
    writer->roll_due = !lmq_log_problem(log) &&
                       (!lmq_files_are_absent(writer->files) || lmq_log_first_unspilled(log));
    lmq_writer_ask_spill(log);
}
