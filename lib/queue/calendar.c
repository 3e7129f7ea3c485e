/* Entries are due by the store's clock, which ignores changes to the calendar. A job with
 * `deliver_at` waits for a time of the calendar, so its entry is moved whenever that is set. */
#include "queue/private.h"

#include <stdlib.h>

/* Two clocks are never read at quite the same moment. A smaller change than this is ignored, or
 * jobs for one time would be put out of order. */
#define JITTER_MS 10

/* A job that the change makes overdue could not have been claimed sooner, so it keeps its whole
 * time to live. */
static void move(const struct lmq_queue *queue, struct lmq_job_entry *entry, int64_t step_ms)
{
    const int64_t until_now = lmq_queue_now(queue) - entry->due;
    if (entry->expires)
        entry->expires = LMQ_MAX(entry->expires + LMQ_MAX(step_ms, LMQ_MIN(until_now, 0)), 1);
    entry->due = LMQ_MAX(entry->due + step_ms, 1);
}

void lmq_queue_follow_calendar(struct lmq_queue *queue)
{
    struct lmq_io *io = lmq_runtime_io(lmq_queue_runtime(queue));
    struct lmq_job_entries *entries = &queue->entries;
    /* In this order, a pause between the two readings can only make a job late. */
    const int64_t date = io->date(io);
    const int64_t step_ms = lmq_queue_now(queue) - date - queue->skew_ms;
    if (llabs(step_ms) <= JITTER_MS)
        return;
    queue->skew_ms += step_ms;
    if (entries->dated_count == 0)
        return;
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++)
        if (lmq_job_entry_at(entries, handle)->is_dated)
            move(queue, lmq_job_entry_at(entries, handle), step_ms);
    lmq_heaps_rebuild(entries);
    lmq_queue_arm(queue);
}

void lmq_job_entry_move_to_date(const struct lmq_queue *queue, struct lmq_job_entry *entry,
                                int64_t date)
{
    move(queue, entry, date + queue->skew_ms - entry->due);
}

void lmq_job_entry_set_date(struct lmq_queue *queue, struct lmq_job_entry *entry, int64_t date)
{
    lmq_job_entry_move_to_date(queue, entry, date);
    queue->entries.dated_count += !entry->is_dated;
    entry->is_dated = true;
}

/* If the calendar is wrong, the job only comes early. Its expiry is never moved, since that could
 * destroy it. */
int64_t lmq_queue_due_after_downtime(const struct lmq_queue *queue, int64_t due)
{
    return LMQ_MAX(due - lmq_clock_uncounted_ms(lmq_queue_runtime(queue)), 1);
}
