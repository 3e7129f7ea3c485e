/* Reading a backlog's records again, to make entries of the jobs whose turn is near. */
#include "queue/private.h"

/* Some jobs never came, and nothing says where they were. */
LMQ_LOCKED static void write_off(struct lmq_queue_partition *part, int priority)
{
    const int64_t missing = part->progress.backlogs[priority].count;
    lmq_backlog_count(part, priority, -missing);
    lmq_queue_partition_lose(part, (struct lmq_range){0, part->progress.head}, missing);
}

LMQ_LOCKED static bool draw(struct lmq_queue_partition *part, int priority,
                            const struct libmq_message *message)
{
    struct lmq_terms terms;
    if (!lmq_backlog_has(part, priority, message, &terms))
        return true;
    const lmq_job_handle duplicate =
        (lmq_job_handle)lmq_map_get(&part->handles, (uint64_t)message->offset);
    if (duplicate)
        lmq_job_entry_finish(part->queue, duplicate, LMQ_TALLIES);
    else if (!lmq_queue_partition_add_job(part, message, &terms))
        return false;
    lmq_backlog_count(part, priority, -1);
    return true;
}

LMQ_MAY_UNLOCK static int refill_from(struct lmq_queue_partition *part, int priority,
                                      struct libmq_error *err)
{
    struct lmq_record_reader *reader = &part->queue->backlog_reader;
    struct lmq_backlog *backlog = &part->progress.backlogs[priority];
    struct libmq_error failure;
    lmq_queue_partition_follow_start(part);
    lmq_queue_follow_calendar(part->queue);
    for (int i = 0; i < LMQ_READY_AHEAD && backlog->count > 0 && !part->queue->is_deleted; i++) {
        const int found =
            lmq_record_reader_find(reader, part->log, backlog->next, part->progress.head, &failure);
        if (found == LIBMQ_ECORRUPT)
            lmq_backlog_skip(part, priority, LMQ_MAX(failure.end_offset, backlog->next + 1));
        else if (found < 0)
            return backlog->next < lmq_log_start(part->log) ? 0 : lmq_error_copy(err, &failure);
        else if (!found)
            write_off(part, priority);
        else if (!draw(part, priority, &reader->message))
            return lmq_fail_memory(err);
        else
            backlog->next = reader->message.offset + 1;
        lmq_queue_partition_touch(part);
    }
    return 0;
}

int lmq_queue_refill(struct lmq_queue *queue, int priority, struct libmq_error *err)
{
    const int rc = lmq_queue_prepare_step(queue, err);
    if (rc != 0 || queue->backlogs[priority] == 0)
        return rc;
    struct lmq_queue_partition *part;
    do
        part = queue->parts[queue->turn = (queue->turn + 1) % queue->part_count];
    while (part->progress.backlogs[priority].count == 0 || !part->log ||
           !lmq_log_is_readable(part->log));
    return refill_from(part, priority, err);
}
