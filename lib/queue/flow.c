/*   delayed -> blocked -> ready -> leased -> in a transaction -> finished
 *      ^                    ^         |
 *      +--------------------+---------+----> dead ----> finished
 */
#include "queue/private.h"

#include <stdlib.h>

/* Marks a key as taken even if nobody waits for it. */
#define TAKEN (UINT64_C(1) << 63)

#define WARNING_GAP_MS 60000

static struct lmq_line waiting_for(const struct lmq_queue *queue, uint32_t key)
{
    const uint64_t value = lmq_map_get(&queue->keys, key) & ~TAKEN;
    return (struct lmq_line){(lmq_job_handle)(value >> 32), (lmq_job_handle)value};
}

static void set_waiting(struct lmq_queue *queue, uint32_t key, struct lmq_line line)
{
    lmq_map_set(&queue->keys, key, TAKEN | (uint64_t)line.first << 32 | line.last);
}

/* Without memory the count stays too low, which costs only more entries. */
LMQ_LOCKED static void count_waiter(struct lmq_queue *queue, uint32_t key, int change)
{
    const int64_t count = (int64_t)lmq_map_get(&queue->key_waiters, key);
    if (count > 0 || (change > 0 && lmq_map_reserve(&queue->key_waiters)))
        lmq_map_set(&queue->key_waiters, key, (uint64_t)(count + change));
    /* The key's overflow may be needed now. */
    if (count + change <= 0 && queue->overflowing.first)
        lmq_queue_wake_workers(queue, false);
}

LMQ_LOCKED static struct lmq_line *ready_line(struct lmq_queue *queue,
                                              const struct lmq_job_entry *entry)
{
    return lmq_job_entry_is_suspect(queue, entry) ? &queue->suspects
                                                  : &queue->ready[entry->priority];
}

LMQ_LOCKED static void make_ready(struct lmq_queue *queue, lmq_job_handle handle, bool first)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    if (entry->state == LMQ_JOB_LEASED || entry->state == LMQ_JOB_IN_TRANSACTION)
        entry->due = lmq_queue_now(queue);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_READY);
    if (lmq_job_entry_is_stranded(queue, entry))
        return;
    (first ? lmq_line_push_front : lmq_line_push)(&queue->entries, ready_line(queue, entry),
                                                  handle);
    if (entry->expires && entry->expires < queue->next_expiry) {
        queue->next_expiry = entry->expires;
        lmq_queue_arm(queue);
    }
    lmq_queue_wake_workers(queue, false);
}

void lmq_job_entry_delay(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_DELAYED);
    lmq_heap_push(&queue->entries, handle);
    if (entry->heap_index == 0 || queue->entries.dated_count == 1)
        lmq_queue_arm(queue);
}

bool lmq_job_entry_take_key(struct lmq_queue *queue, struct lmq_job_entry *entry)
{
    if (entry->key && !entry->has_key && !lmq_map_get(&queue->keys, entry->key)) {
        set_waiting(queue, entry->key, (struct lmq_line){0});
        entry->has_key = true;
    }
    return !entry->key || entry->has_key;
}

/* Workers find no job from here on, though jobs of other keys may be ready. */
LMQ_LOCKED static void warn_of_blocked(struct lmq_queue *queue)
{
    struct lmq_runtime *runtime = lmq_queue_runtime(queue);
    if (lmq_runtime_is_passive(runtime) || lmq_queue_ticks(queue) < queue->warn_after)
        return;
    queue->warn_after = lmq_deadline(runtime, WARNING_GAP_MS);
    lmq_notice(runtime, LIBMQ_LOG_WARNING,
               "queue %s has %d jobs waiting for their keys, and reads more only as they finish; "
               "retry or cancel the jobs that are stuck",
               lmq_quote(queue->definition.name).text, LMQ_MAX_BLOCKED);
}

void lmq_job_entry_line_up(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    if (entry->due == 0)
        entry->due = lmq_queue_now(queue);
    if (lmq_job_entry_take_key(queue, entry)) {
        make_ready(queue, handle, false);
        return;
    }
    struct lmq_line line = waiting_for(queue, entry->key);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_BLOCKED);
    lmq_line_push(&queue->entries, &line, handle);
    set_waiting(queue, entry->key, line);
    count_waiter(queue, entry->key, 1);
    if (queue->entries.counts[LMQ_JOB_BLOCKED] == LMQ_MAX_BLOCKED)
        warn_of_blocked(queue);
}

void lmq_job_entry_offer(struct lmq_queue *queue, lmq_job_handle handle)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    /* Clocks count whole milliseconds, so only the next one is sure to be late enough. */
    if (entry->due > 0 && entry->due >= lmq_queue_now(queue))
        lmq_job_entry_delay(queue, handle);
    else
        lmq_job_entry_line_up(queue, handle);
}

LMQ_LOCKED static void pass_key(struct lmq_queue *queue, struct lmq_job_entry *entry)
{
    if (!entry->has_key)
        return;
    struct lmq_line line = waiting_for(queue, entry->key);
    const lmq_job_handle heir = lmq_line_pop(&queue->entries, &line);
    entry->has_key = false;
    if (!heir) {
        lmq_map_set(&queue->keys, entry->key, 0);
        return;
    }
    set_waiting(queue, entry->key, line);
    count_waiter(queue, entry->key, -1);
    lmq_job_entry_at(&queue->entries, heir)->has_key = true;
    make_ready(queue, heir, false);
}

LMQ_LOCKED static void make_suspects_wait(struct lmq_queue *queue, struct lmq_job_entry *entry)
{
    struct lmq_queues *queues = queue->queues;
    queues->suspect = entry;
    queues->suspect_queue = queue;
    queues->suspect_deadline =
        lmq_deadline(lmq_queue_runtime(queue), lmq_job_entry_suspect_wait_ms(entry));
    lmq_queue_arm(queue);
}

void lmq_queues_release_suspect(struct lmq_queues *queues)
{
    queues->suspect = NULL;
    queues->suspect_queue = NULL;
    for (size_t i = 0; i < queues->by_name.count; i++) {
        struct lmq_queue *queue = lmq_table_item(&queues->by_name, i);
        if (queue->suspects.first)
            lmq_queue_wake_workers(queue, false);
    }
}

/* Every change of an entry starts here. It marks the entry for saving, and lets the next suspect
 * out if the others were waiting for this one. */
LMQ_LOCKED static struct lmq_job_entry *change(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    lmq_job_entry_touch(queue, handle);
    if (queue->queues->suspect == entry)
        lmq_queues_release_suspect(queue->queues);
    return entry;
}

bool lmq_job_entry_leave_line(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entries *entries = &queue->entries;
    const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    if (entry->state == LMQ_JOB_READY)
        return lmq_line_remove(entries, &queue->suspects, handle) ||
               lmq_line_remove(entries, &queue->ready[entry->priority], handle);
    if (entry->state == LMQ_JOB_DELAYED)
        return lmq_heap_remove(entries, handle);
    if (entry->state == LMQ_JOB_DEAD)
        return lmq_line_remove(entries, &queue->dead_to_move, handle) ||
               lmq_line_remove(entries, &queue->dead, handle);
    if (entry->state != LMQ_JOB_BLOCKED)
        return false;
    struct lmq_line line = waiting_for(queue, entry->key);
    lmq_line_remove(entries, &line, handle);
    set_waiting(queue, entry->key, line);
    count_waiter(queue, entry->key, -1);
    return true;
}

LMQ_LOCKED static void lease(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    lmq_job_entry_touch(queue, handle);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_LEASED);
    entry->due = lmq_queue_now(queue);
}

bool lmq_job_entry_take_back(struct lmq_queue *queue, lmq_job_handle handle)
{
    if (!lmq_job_entry_leave_line(queue, handle))
        return false;
    lease(queue, handle);
    return true;
}

void lmq_job_entry_release(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = change(queue, handle);
    entry->attempts = (uint16_t)LMQ_MAX(entry->attempts - 1, 0);
    entry->excused = LMQ_MIN(entry->excused, entry->attempts);
    make_ready(queue, handle, true);
}

void lmq_job_entry_retry(struct lmq_queue *queue, lmq_job_handle handle)
{
    lmq_job_entry_excuse_crashes(change(queue, handle));
    make_ready(queue, handle, false);
}

void lmq_job_entry_note_failure(struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                enum lmq_death cause, const char *reason)
{
    const size_t size = reason && lmq_queue_has_spare_room(queue, 0) ? strlen(reason) : 0;
    lmq_note_set_failure(&queue->entries.notes, entry, (uint8_t)cause,
                         (struct libmq_bytes){reason, size});
}

void lmq_job_entry_fail(struct lmq_queue *queue, lmq_job_handle handle, enum lmq_death death,
                        int64_t delay_ms, const char *reason)
{
    struct lmq_job_entry *entry = change(queue, handle);
    lmq_job_entry_excuse_crashes(entry);
    if (lmq_job_entry_is_out_of_attempts(queue, entry)) {
        lmq_job_entry_kill(queue, handle, death, reason);
        return;
    }
    lmq_job_entry_note_failure(queue, entry, death, reason);
    if (delay_ms > 0) {
        entry->due = lmq_queue_now(queue) + delay_ms;
        lmq_job_entry_delay(queue, handle);
        lmq_queue_doubt_floor(queue);
    } else {
        make_ready(queue, handle, false);
    }
}

void lmq_job_entry_kill(struct lmq_queue *queue, lmq_job_handle handle, enum lmq_death death,
                        const char *reason)
{
    struct lmq_job_entry *entry = change(queue, handle);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_DEAD);
    entry->death = (uint8_t)death;
    /* Without memory or room for its reason, it is dead all the same. */
    entry->reason = reason && lmq_queue_has_spare_room(queue, 0) ? strdup(reason) : NULL;
    pass_key(queue, entry);
    lmq_line_push(&queue->entries, &queue->dead_to_move, handle);
    lmq_queue_maintain_in(queue, 0);
    lmq_queue_doubt_floor(queue);
}

void lmq_job_entry_finish(struct lmq_queue *queue, lmq_job_handle handle, enum lmq_tally tally)
{
    struct lmq_job_entry *entry = change(queue, handle);
    struct lmq_queue_partition *part = queue->parts[entry->partition];
    if (lmq_job_entry_is_in_backlog(entry))
        lmq_map_set(&part->handles, (uint64_t)entry->offset, 0);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_FINISHED);
    pass_key(queue, entry);
    if (tally < LMQ_TALLIES)
        part->progress.tallies[tally]++;
    lmq_queue_partition_touch(part);
    lmq_queue_doubt_floor(queue);
}

void lmq_job_entry_revive(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_job_entry *entry = change(queue, handle);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_READY);
    entry->attempts = entry->excused = 0;
    entry->expires = 0;
    lmq_job_entry_line_up(queue, handle);
}

/* The lines are emptied whole, and the blocked entries go first so that no key is passed on. */
int64_t lmq_queue_cancel_waiting(struct lmq_queue *queue)
{
    struct lmq_job_entries *entries = &queue->entries;
    const int64_t count = entries->counts[LMQ_JOB_READY] + entries->counts[LMQ_JOB_BLOCKED] +
                          entries->counts[LMQ_JOB_DELAYED];
    memset(queue->ready, 0, sizeof queue->ready);
    queue->suspects = (struct lmq_line){0};
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        entries->heaps[i].size = 0;
    queue->overdue = 0;
    lmq_map_free(&queue->key_waiters);
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        if (entry->state != LMQ_JOB_BLOCKED)
            continue;
        set_waiting(queue, entry->key, (struct lmq_line){0});
        lmq_job_entry_finish(queue, handle, LMQ_TALLY_CANCELLED);
    }
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        if (entry->state == LMQ_JOB_READY || entry->state == LMQ_JOB_DELAYED)
            lmq_job_entry_finish(queue, handle, LMQ_TALLY_CANCELLED);
    }
    return count;
}

void lmq_job_entry_lose(struct lmq_queue *queue, lmq_job_handle handle)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    lmq_queue_partition_lose(queue->parts[entry->partition],
                             (struct lmq_range){entry->offset, entry->offset + 1}, 1);
    lmq_job_entry_finish(queue, handle, LMQ_TALLIES);
}

LMQ_LOCKED static bool has_lost_record(const struct lmq_queue *queue,
                                       const struct lmq_job_entry *entry)
{
    return !entry->body && entry->offset < lmq_log_start(queue->parts[entry->partition]->log);
}

/* Drops an entry whose record is gone or whose time to live is over, and returns whether it did.
 * The entry must be in no line. */
LMQ_LOCKED static bool is_dropped_out(struct lmq_queue *queue, lmq_job_handle handle)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    struct lmq_queue_partition *part = queue->parts[entry->partition];
    if (has_lost_record(queue, entry)) {
        lmq_job_entry_lose(queue, handle);
        return true;
    }
    if (entry->state != LMQ_JOB_READY || !entry->expires || entry->expires > lmq_queue_now(queue))
        return false;
    part->progress.tallies[LMQ_TALLY_EXPIRED]++;
    lmq_queue_partition_touch(part);
    if (queue->definition.dead_letter_topic[0])
        lmq_job_entry_kill(queue, handle, LMQ_DIED_EXPIRED, NULL);
    else
        lmq_job_entry_finish(queue, handle, LMQ_TALLIES);
    return true;
}

lmq_job_handle lmq_queue_take(struct lmq_queue *queue, bool is_first)
{
    for (int top; (top = lmq_queue_top(queue)) >= 0 && top >= lmq_queue_hunger(queue);) {
        const bool is_suspected = queue->suspects.first && !queue->queues->suspect;
        struct lmq_line *line = is_suspected ? &queue->suspects : &queue->ready[top];
        struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, line->first);
        if (!is_first && (is_suspected || lmq_job_entry_goes_alone(queue, entry)))
            break;
        const lmq_job_handle handle = lmq_line_pop(&queue->entries, line);
        if (is_dropped_out(queue, handle))
            continue;
        lease(queue, handle);
        entry->attempts = (uint16_t)LMQ_MIN(entry->attempts + 1, UINT16_MAX);
        if (is_suspected)
            make_suspects_wait(queue, entry);
        return handle;
    }
    return 0;
}

/* Dropping an entry may pass its key to another, which joins the line and is checked too. */
LMQ_LOCKED static void sweep_line(struct lmq_queue *queue, struct lmq_line *line)
{
    struct lmq_line kept = {0};
    for (lmq_job_handle handle; (handle = lmq_line_pop(&queue->entries, line));) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        if (is_dropped_out(queue, handle))
            continue;
        lmq_line_push(&queue->entries, &kept, handle);
        if (entry->state == LMQ_JOB_READY && entry->expires)
            queue->next_expiry = LMQ_MIN(queue->next_expiry, entry->expires);
    }
    *line = kept;
}

LMQ_LOCKED static void sweep_the_rest(struct lmq_queue *queue)
{
    struct lmq_job_entries *entries = &queue->entries;
    sweep_line(queue, &queue->dead);
    sweep_line(queue, &queue->dead_to_move);
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        if (lmq_job_entry_is_in_backlog(entry) &&
            !lmq_backlogs_cover(queue->parts[entry->partition], entry)) {
            lmq_job_entry_finish(queue, handle, LMQ_TALLIES);
        } else if (entry->state == LMQ_JOB_DELAYED && has_lost_record(queue, entry)) {
            lmq_heap_remove(entries, handle);
            lmq_job_entry_lose(queue, handle);
        }
    }
}

void lmq_queue_sweep(struct lmq_queue *queue, bool all)
{
    queue->next_expiry = INT64_MAX;
    if (all)
        sweep_the_rest(queue);
    sweep_line(queue, &queue->suspects);
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        sweep_line(queue, &queue->ready[i]);
}
