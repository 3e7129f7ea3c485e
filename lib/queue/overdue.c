/* Counting the jobs that are due but not lined up. A bucket is read for that only if some of its
 * jobs are not due yet, or some may have expired. */
#include "queue/paging.h"

static void count_job(struct lmq_overdue *overdue, const struct lmq_job_entry *job, int64_t now)
{
    if (job->state != LMQ_JOB_DELAYED || job->due >= now)
        return;
    overdue->count++;
    if (lmq_has_expired(job->expires, now))
        overdue->expired++;
    else
        overdue->oldest = LMQ_MIN(overdue->oldest, job->due);
}

LMQ_MAY_UNLOCK static int count_bucket(struct lmq_queue *queue, const struct lmq_bucket *bucket,
                                       int64_t now, struct lmq_bucket_reader *reader,
                                       struct lmq_overdue *overdue, struct libmq_error *err)
{
    const int64_t first = lmq_job_entry_at(&queue->entries, bucket->handle)->due;
    if (bucket->is_unreadable || first >= now)
        return 0;
    if (bucket->span_ms < now - first && bucket->least_ttl_ms > now - first) {
        overdue->count += bucket->count;
        overdue->oldest = LMQ_MIN(overdue->oldest, first);
        return 0;
    }
    const int rc = lmq_bucket_read(queue, reader, bucket->number, bucket->end, err);
    for (struct lmq_job_entry job; lmq_bucket_next_job(queue, reader, &job);)
        count_job(overdue, &job, now);
    return LMQ_MIN(rc, 0);
}

int lmq_queue_count_overdue(struct lmq_queue *queue, struct lmq_overdue *overdue,
                            struct libmq_error *err)
{
    const struct lmq_job_entries *entries = &queue->entries;
    const int64_t now = lmq_queue_now(queue);
    struct lmq_bucket_reader reader = {0};
    *overdue = (struct lmq_overdue){.oldest = INT64_MAX};
    if (queue->is_deleted)
        return lmq_queue_check(queue, err);
    lmq_queue_advance(queue);
    if (!queue->overdue)
        return 0;
    int rc = lmq_queue_write_buckets(queue, err);
    LMQ_LIST_EACH (generation, &queue->buckets.generations, struct lmq_generation, link)
        LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link)
            rc = rc != 0 ? rc : count_bucket(queue, bucket, now, &reader, overdue, err);
    lmq_record_reader_free(&reader.records);
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++)
        count_job(overdue, lmq_job_entry_at(entries, handle), now);
    return rc;
}
