/* The age of the oldest ready job. An entry knows when it became ready. Of a backlog only the first
 * job matters, so one record is read, and its time is kept until that job leaves. */
#include "queue/private.h"

struct oldest {
    int64_t now;
    int64_t ready_at;
    struct lmq_record_reader reader;
};

static void look_at_entries(const struct lmq_job_entries *entries, struct oldest *oldest)
{
    int64_t left = entries->counts[LMQ_JOB_READY] + entries->counts[LMQ_JOB_BLOCKED];
    for (lmq_job_handle handle = 1; left > 0 && handle <= entries->last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        if (entry->state != LMQ_JOB_READY && entry->state != LMQ_JOB_BLOCKED)
            continue;
        left--;
        if (!lmq_has_expired(entry->expires, oldest->now))
            oldest->ready_at = LMQ_MIN(oldest->ready_at, entry->due);
    }
}

LMQ_LOCKED static bool is_wanted(const struct lmq_queue_partition *part,
                                 const struct lmq_backlog *backlog, int64_t now)
{
    const struct lmq_oldest_job *job = &backlog->oldest;
    return job->ready_at > 0 && job->offset >= backlog->next &&
           !lmq_backlog_is_skipped(part, job->offset) && !lmq_has_expired(job->expires, now);
}

LMQ_MAY_UNLOCK static int look_at_backlog(const struct lmq_queue_partition *part,
                                          struct lmq_backlog *backlog, struct oldest *oldest,
                                          struct libmq_error *err)
{
    const struct libmq_message *message = &oldest->reader.message;
    int64_t offset = LMQ_MAX(backlog->next, backlog->oldest.offset);
    struct lmq_terms terms;
    while (!is_wanted(part, backlog, oldest->now)) {
        const int found = lmq_queue_read_next(part, &oldest->reader, &offset,
                                              lmq_backlog_end(&part->progress, backlog), err);
        if (found != 1)
            return found;
        if (lmq_backlog_has(part, backlog, message, &terms))
            backlog->oldest = (struct lmq_oldest_job){
                message->offset, lmq_queue_ready_time_of(part, message, &terms),
                lmq_queue_expiry_of(part, message, &terms)};
    }
    oldest->ready_at = LMQ_MIN(oldest->ready_at, backlog->oldest.ready_at);
    return 0;
}

/* Under a cap, the queue may have no room to scan its new records. Those count as ready. */
LMQ_MAY_UNLOCK static int look_at_unscanned(const struct lmq_queue_partition *part,
                                            struct oldest *oldest, struct libmq_error *err)
{
    const struct libmq_message *message = &oldest->reader.message;
    int64_t offset = part->progress.head;
    struct lmq_terms terms;
    const int found = lmq_queue_read_next(part, &oldest->reader, &offset,
                                          lmq_log_end(part->log, LIBMQ_READ_COMMITTED), err);
    if (found != 1)
        return found;
    lmq_terms_read(message, &terms);
    const int64_t ready_at = lmq_queue_ready_time_of(part, message, &terms);
    oldest->ready_at = LMQ_MIN(oldest->ready_at, ready_at);
    return 0;
}

int lmq_queue_oldest_age(struct lmq_queue *queue, int64_t overdue_since, int64_t *age_ms,
                         struct libmq_error *err)
{
    struct oldest oldest = {.ready_at = overdue_since};
    int rc = 0;
    lmq_queue_take_turn(queue, &queue->is_scanning);
    oldest.now = lmq_queue_now(queue);
    look_at_entries(&queue->entries, &oldest);
    for (size_t i = 0; rc == 0 && i < queue->part_count && queue->parts[i]->log; i++) {
        struct lmq_queue_partition *part = queue->parts[i];
        if (!lmq_log_is_readable(part->log))
            continue;
        for (size_t k = 0; rc == 0 && k < lmq_progress_backlog_count(&part->progress); k++)
            if (lmq_progress_backlog(&part->progress, k)->count > 0)
                rc = look_at_backlog(part, lmq_progress_backlog(&part->progress, k), &oldest, err);
        if (rc == 0 && queue->behind.first && !lmq_queue_may_scan(queue))
            rc = look_at_unscanned(part, &oldest, err);
    }
    lmq_queue_end_turn(queue, &queue->is_scanning);
    lmq_record_reader_free(&oldest.reader);
    *age_ms = oldest.ready_at < oldest.now ? oldest.now - oldest.ready_at : 0;
    return rc;
}
