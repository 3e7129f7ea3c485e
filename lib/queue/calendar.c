/* Entries are due by the store's clock, which ignores changes to the calendar. A job with
 * `deliver_at` waits for a time of the calendar, so its entry is moved whenever that is set.
 * The queue also stores those steps, so that a job in a bucket can be moved in the same way later.
 */
#include "queue/private.h"

#include <stdlib.h>

/* Two clocks are never read at quite the same moment. A smaller change than this is ignored, or
 * jobs for one time would be put out of order. */
#define JITTER_MS 10

/* A smaller step is not worth storing every expiry again. */
#define LEAST_STORED_STEP_MS 1000

/* A job that was due before the step stays due, as it would if it had been lined up. Returns false
 * for such a job. A job that the step makes overdue could not have been claimed sooner, so it keeps
 * its whole time to live. */
static bool move(struct lmq_job_entry *entry, int64_t step_ms, const struct lmq_calendar_step *step)
{
    if (step_ms > 0 && entry->due < step->after_ms)
        return false;
    const int64_t until_seen = step->seen_ms - entry->due;
    if (entry->expires)
        entry->expires = LMQ_MAX(entry->expires + LMQ_MAX(step_ms, LMQ_MIN(until_seen, 0)), 1);
    entry->due = LMQ_MAX(entry->due + step_ms, 1);
    return true;
}

/* A step to the calendar as the queue has it now, which may have come at any time. */
LMQ_LOCKED static struct lmq_calendar_step present_step(const struct lmq_queue *queue)
{
    return (struct lmq_calendar_step){.last_bucket = queue->buckets.last_number,
                                      .seen_ms = lmq_queue_now(queue),
                                      .skew_ms = queue->skew_ms};
}

/* ---- The steps that buckets have waited through ---- */

static void remove_step(struct lmq_calendar_steps *steps, size_t index)
{
    steps->count--;
    memmove(steps->items + index, steps->items + index + 1,
            (steps->count - index) * sizeof *steps->items);
}

static int64_t size_of(const struct lmq_calendar_step *step)
{
    return llabs(step->skew_ms - step[-1].skew_ms);
}

/* Joins the smallest step to the one after it. That can make no job early. */
static void join_smallest(struct lmq_calendar_steps *steps)
{
    size_t least = 1;
    for (size_t i = 2; i + 1 < steps->count; i++)
        if (size_of(&steps->items[i]) < size_of(&steps->items[least]))
            least = i;
    steps->items[least + 1].after_ms = steps->items[least].after_ms;
    remove_step(steps, least);
}

/* `first_bucket` is the least number of a bucket with dates. */
LMQ_LOCKED static void note_step(struct lmq_queue *queue, struct lmq_calendar_step step,
                                 int64_t first_bucket)
{
    struct lmq_calendar_steps *steps = &queue->steps;
    while (steps->count > 0 && steps->items[0].last_bucket < first_bucket)
        remove_step(steps, 0);
    if (steps->count == LMQ_MAX_CALENDAR_STEPS)
        join_smallest(steps);
    steps->items[steps->count++] = step;
    queue->saving.has_new_step = true;
    lmq_queue_partition_touch(queue->parts[0]);
}

void lmq_job_entry_replay_steps(const struct lmq_queue *queue, struct lmq_job_entry *entry,
                                int64_t date, int64_t bucket)
{
    const struct lmq_calendar_step present = present_step(queue);
    int64_t skew_ms = entry->due - date;
    for (size_t i = 0; i < queue->steps.count; i++) {
        const struct lmq_calendar_step *step = &queue->steps.items[i];
        if (bucket > step->last_bucket)
            continue;
        move(entry, step->skew_ms - skew_ms, step);
        skew_ms = step->skew_ms;
    }
    move(entry, present.skew_ms - skew_ms, &present);
}

/* The skew that a bucket which is not scheduled yet has last followed. */
LMQ_LOCKED static int64_t last_skew_of(const struct lmq_queue *queue,
                                       const struct lmq_bucket *bucket)
{
    const struct lmq_calendar_steps *steps = &queue->steps;
    if (steps->count > 0 && bucket->number <= steps->items[steps->count - 1].last_bucket)
        return steps->items[steps->count - 1].skew_ms;
    return lmq_job_entry_at(&queue->entries, bucket->handle)->due - bucket->date;
}

void lmq_queue_resume_calendar(struct lmq_queue *queue)
{
    struct lmq_buckets *buckets = &queue->buckets;
    int64_t first_bucket = INT64_MAX;
    bool has_stepped = false;
    /* A new bucket must not get a number that a step applies to. */
    for (size_t i = 0; i < queue->steps.count; i++)
        buckets->last_number = LMQ_MAX(buckets->last_number, queue->steps.items[i].last_bucket);
    LMQ_LIST_EACH (generation, &buckets->generations, struct lmq_generation, link) {
        LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link) {
            if (!bucket->date)
                continue;
            first_bucket = LMQ_MIN(first_bucket, bucket->number);
            has_stepped |= llabs(queue->skew_ms - last_skew_of(queue, bucket)) > JITTER_MS;
        }
    }
    if (has_stepped)
        note_step(queue, present_step(queue), first_bucket);
}

/* ---- Entries ---- */

/* The state alone does not say so while the queue is loaded. */
static bool is_lined_up(const struct lmq_job_entry *entry)
{
    return entry->keeps_turn && lmq_job_entry_is_ready(entry);
}

LMQ_LOCKED static void move_all(struct lmq_queue *queue, int64_t step_ms, int64_t after_ms)
{
    struct lmq_job_entries *entries = &queue->entries;
    struct lmq_calendar_step step = present_step(queue);
    int64_t first_bucket = INT64_MAX;
    step.after_ms = after_ms;
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++) {
        struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        if (!entry->is_dated)
            continue;
        const bool has_moved = (step_ms < 0 || !is_lined_up(entry)) && move(entry, step_ms, &step);
        if (entry->state == LMQ_JOB_BUCKET) {
            /* Its later jobs may have moved without the first. */
            lmq_bucket_find(&queue->buckets, entry->bucket)->span_ms += has_moved ? 0 : step_ms;
            first_bucket = LMQ_MIN(first_bucket, entry->bucket);
        } else if (!has_moved || (entry->expires && llabs(step_ms) >= LEAST_STORED_STEP_MS)) {
            /* An open could not tell when the step was, so it would move the job differently. */
            lmq_job_entry_touch(queue, handle);
        }
    }
    if (first_bucket != INT64_MAX)
        note_step(queue, step, first_bucket);
    lmq_heaps_rebuild(entries);
    lmq_queue_arm(queue);
}

void lmq_queue_follow_calendar(struct lmq_queue *queue)
{
    struct lmq_io *io = lmq_runtime_io(lmq_queue_runtime(queue));
    const int64_t last_read_ms = queue->calendar_read_ms;
    /* In this order, a pause between the two readings can only make a job late. */
    const int64_t date = io->date(io);
    queue->calendar_read_ms = lmq_queue_now(queue);
    const int64_t step_ms = queue->calendar_read_ms - date - queue->skew_ms;
    if (llabs(step_ms) <= JITTER_MS)
        return;
    queue->skew_ms += step_ms;
    if (queue->entries.dated_count > 0)
        move_all(queue, step_ms, last_read_ms);
}

void lmq_job_entry_mark_dated(struct lmq_queue *queue, struct lmq_job_entry *entry)
{
    queue->entries.dated_count += !entry->is_dated;
    entry->is_dated = true;
}

void lmq_job_entry_set_date(struct lmq_queue *queue, struct lmq_job_entry *entry, int64_t date)
{
    const struct lmq_calendar_step present = present_step(queue);
    const int64_t step_ms = date + present.skew_ms - entry->due;
    move(entry, step_ms, &present);
    queue->has_moved_expiries |= entry->expires && llabs(step_ms) >= LEAST_STORED_STEP_MS;
    lmq_job_entry_mark_dated(queue, entry);
}

/* If the calendar is wrong, the job only comes early. Its expiry is never moved, since that could
 * destroy it. */
int64_t lmq_queue_due_after_downtime(const struct lmq_queue *queue, int64_t due)
{
    return LMQ_MAX(due - lmq_clock_uncounted_ms(lmq_queue_runtime(queue)), 1);
}
