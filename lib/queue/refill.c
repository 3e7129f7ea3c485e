/* Reading a backlog's records again, to make entries of the jobs whose turn is near. */
#include "queue/paging.h"

/* An overflow's jobs lie among those of other keys, so one step of it reads more records. */
#define OVERFLOW_READS (16 * LMQ_READY_AHEAD)

/* Some jobs never came, and nothing says where they were. */
LMQ_LOCKED static void write_off(struct lmq_queue_partition *part, struct lmq_backlog *backlog)
{
    const int64_t missing = backlog->count;
    lmq_backlog_count(part, backlog, -missing);
    lmq_queue_partition_lose(part, (struct lmq_range){0, part->progress.head}, missing);
}

/* Returns whether the record has passed from the main backlog to its key's overflow. */
LMQ_LOCKED static bool divert(struct lmq_queue_partition *part, const struct libmq_message *message,
                              const struct lmq_terms *terms, lmq_job_handle handle)
{
    struct lmq_queue *queue = part->queue;
    const uint32_t key = lmq_queue_key_of(queue, message);
    struct lmq_backlog *overflow = lmq_overflow_find(part, key, terms->priority);
    if (!overflow && !(overflow = lmq_overflow_start(part, key, terms->priority)))
        return false;
    lmq_backlog_append(part, overflow, message->offset, lmq_queue_expiry_of(part, message, terms));
    /* Version 0.1 stored no key for a duplicate. */
    if (handle && lmq_job_entry_at(&queue->entries, handle)->key != key) {
        lmq_job_entry_at(&queue->entries, handle)->key = key;
        lmq_job_entry_touch(queue, handle);
    }
    return true;
}

/* Takes a record out of a backlog. `handle` is its entry, if it has one already. */
LMQ_LOCKED static bool admit(struct lmq_queue_partition *part, const struct libmq_message *message,
                             const struct lmq_terms *terms, lmq_job_handle handle)
{
    struct lmq_queue *queue = part->queue;
    if (!handle)
        return lmq_queue_partition_add_job(part, message, terms);
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    if (entry->state == LMQ_JOB_SKIPPED) {
        lmq_job_entry_finish(queue, handle, LMQ_TALLIES);
        return true;
    }
    if (entry->key && !lmq_map_reserve(&queue->keys))
        return false;
    lmq_map_set(&part->handles, (uint64_t)message->offset, 0);
    lmq_job_entry_touch(queue, handle);
    lmq_job_entry_line_up(queue, handle);
    return true;
}

LMQ_LOCKED static bool draw(struct lmq_queue_partition *part, struct lmq_backlog *backlog,
                            const struct libmq_message *message)
{
    struct lmq_terms terms;
    if (!lmq_backlog_has(part, backlog, message, &terms))
        return true;
    const lmq_job_handle handle =
        (lmq_job_handle)lmq_map_get(&part->handles, (uint64_t)message->offset);
    const bool is_diverted = !backlog->key && divert(part, message, &terms, handle);
    if (!is_diverted && !admit(part, message, &terms, handle))
        return false;
    lmq_backlog_count(part, backlog, -1);
    return true;
}

LMQ_MAY_UNLOCK static int refill_from(struct lmq_queue_partition *part, struct lmq_backlog *backlog,
                                      struct libmq_error *err)
{
    struct lmq_record_reader *reader = &part->queue->backlog_reader;
    const int reads = backlog->key ? OVERFLOW_READS : LMQ_READY_AHEAD;
    const int64_t goal = LMQ_MAX(backlog->count - LMQ_READY_AHEAD, 0);
    struct libmq_error failure;
    lmq_queue_follow_calendar(part->queue);
    for (int i = 0; i < reads && backlog->count > goal && !part->queue->is_deleted; i++) {
        const int found = lmq_record_reader_find(
            reader, part->log, backlog->next, lmq_backlog_end(&part->progress, backlog), &failure);
        if (found == LIBMQ_ECORRUPT)
            lmq_backlog_skip(part, backlog, LMQ_MAX(failure.end_offset, backlog->next + 1));
        else if (found < 0)
            return backlog->next < lmq_log_start(part->log) ? 0 : lmq_error_copy(err, &failure);
        else if (!found)
            write_off(part, backlog);
        else if (!draw(part, backlog, &reader->message))
            return lmq_fail_memory(err);
        else
            backlog->next = reader->message.offset + 1;
        lmq_queue_partition_touch(part);
    }
    return 0;
}

LMQ_LOCKED static struct lmq_queue_partition *next_in_turn(struct lmq_queue *queue, int priority)
{
    struct lmq_queue_partition *part;
    do
        part = queue->parts[queue->turn = (queue->turn + 1) % queue->part_count];
    while (part->progress.backlogs[priority].count == 0 || !part->log ||
           !lmq_log_is_readable(part->log));
    return part;
}

int lmq_queue_refill(struct lmq_queue *queue, int priority, struct libmq_error *err)
{
    struct lmq_queue_partition *part = NULL;
    int rc = lmq_queue_prepare_step(queue, err);
    if (rc != 0)
        return rc;
    if (lmq_queue_is_overdue(queue, priority))
        return lmq_queue_page_in_due(queue, priority, err);
    struct lmq_backlog *backlog = lmq_queue_hungry_overflow(queue, &part);
    if (!backlog || backlog->priority < priority) {
        if (queue->backlogs[priority] == 0)
            return 0;
        part = next_in_turn(queue, priority);
        backlog = &part->progress.backlogs[priority];
    }
    lmq_queue_partition_follow_start(part);
    rc = refill_from(part, backlog, err);
    lmq_overflows_drop_empty(part);
    return rc;
}
