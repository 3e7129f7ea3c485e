/* A backlog is a count of the jobs of one priority, from an offset up to the head. */
#include "queue/private.h"

/* Counting again reads what is left, so a longer backlog learns of a loss only at its end. */
#define MAX_RECOUNT 1000000

void lmq_backlog_count(struct lmq_queue_partition *part, int priority, int64_t count)
{
    part->progress.backlogs[priority].count += count;
    part->queue->backlogs[priority] += count;
}

bool lmq_backlog_has(const struct lmq_queue_partition *part, int priority,
                     const struct libmq_message *message, struct lmq_terms *terms)
{
    lmq_terms_read(message, terms);
    return terms->priority == priority && !lmq_terms_delay(terms) &&
           lmq_queue_takes(part->queue, part->partition, message->offset, terms);
}

/* The most that it can have from `offset` on. What can't be read counts, as it will be met again.
 */
LMQ_MAY_UNLOCK static int64_t count_from(struct lmq_queue_partition *part, int priority,
                                         int64_t offset)
{
    struct lmq_record_reader *reader = &part->queue->backlog_reader;
    const int64_t head = part->progress.head;
    struct libmq_error failure;
    struct lmq_terms terms;
    int64_t count = 0;
    int found = head - offset <= MAX_RECOUNT ? 1 : -1;
    while (found == 1 &&
           (found = lmq_record_reader_find(reader, part->log, offset, head, &failure)) == 1) {
        count += lmq_backlog_has(part, priority, &reader->message, &terms);
        offset = reader->message.offset + 1;
    }
    return found < 0 ? count + head - offset : count;
}

void lmq_backlog_skip(struct lmq_queue_partition *part, int priority, int64_t end)
{
    struct lmq_backlog *backlog = &part->progress.backlogs[priority];
    const int64_t head = part->progress.head;
    const struct lmq_range range = {backlog->next, LMQ_MIN(end, head)};
    const bool has_all = backlog->count >= head - range.first;
    const int64_t left = has_all ? head - range.end : count_from(part, priority, range.end);
    const int64_t missing = LMQ_MAX(backlog->count - left, 0);
    backlog->next = range.end;
    lmq_backlog_count(part, priority, -missing);
    lmq_queue_partition_lose(part, range, missing);
    lmq_queue_partition_touch(part);
}
