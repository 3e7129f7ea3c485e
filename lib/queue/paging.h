/* Moving delayed jobs between entries and buckets, which buckets.h describes. A bucket is made or
 * deleted only with the turn at scanning, in one batch with the records of its jobs. */
#ifndef LMQ_QUEUE_PAGING_H
#define LMQ_QUEUE_PAGING_H

#include "queue/private.h"

static inline struct lmq_queue_key lmq_bucket_key(const struct lmq_queue *queue, int64_t number)
{
    return (struct lmq_queue_key){LMQ_KIND_BUCKET, queue->id, 0, number};
}

/* ---- paging.c ---- */

/* Notes a bucket, and makes its entry. That is in no heap until the bucket is scheduled, for which
 * the caller must reserve room there. Returns as lmq_bucket_add() does. */
LMQ_LOCKED int lmq_queue_add_bucket(struct lmq_queue *queue, int64_t number,
                                    struct libmq_bytes value, struct lmq_bucket **bucket);
LMQ_LOCKED void lmq_queue_schedule_bucket(struct lmq_queue *queue, struct lmq_bucket *bucket);

/* Frees a bucket and its entry, and stores nothing. */
LMQ_LOCKED void lmq_queue_forget_bucket(struct lmq_queue *queue, struct lmq_bucket *bucket);

/* Goes through the jobs of one bucket. A zeroed one is ready for use. */
struct lmq_bucket_reader {
    struct lmq_record_reader records;
    int64_t number;
    int64_t end;
    struct lmq_input items;
    struct lmq_bucket_item item; /* the last that was taken */
};

/* Starts on the bucket that has this number and `end`. Returns 1, or 0 if its record is gone or
 * damaged. A bucket that the queue still has is then marked as unreadable. */
LMQ_MAY_UNLOCK int lmq_bucket_read(struct lmq_queue *queue, struct lmq_bucket_reader *reader,
                                   int64_t number, int64_t end, struct libmq_error *err);

/* Gives the next job as a copy of a delayed entry, or returns false. If its item has a body, its
 * `body` is the bucket's record. */
LMQ_LOCKED bool lmq_bucket_next_job(const struct lmq_queue *queue, struct lmq_bucket_reader *reader,
                                    struct lmq_job_entry *job);

/* ---- page_out.c ---- */

/* Pages out delayed jobs if they take too much memory. After a failure they stay in memory. */
LMQ_MAY_UNLOCK void lmq_queue_page_out(struct lmq_queue *queue);

/* ---- page_in.c ---- */

/* Replaces a bucket with delayed entries, unless it turns out to be unreadable. */
LMQ_MAY_UNLOCK int lmq_queue_page_in(struct lmq_queue *queue, struct lmq_bucket *bucket,
                                     struct libmq_error *err);

/* Pages in buckets of this priority that are due, until enough jobs are ready. */
LMQ_MAY_UNLOCK int lmq_queue_page_in_due(struct lmq_queue *queue, int priority,
                                         struct libmq_error *err);

/* After damage, a partition's head may have gone back past jobs that are in buckets. This drops
 * those jobs, so that each is found only once. It must succeed before the head moves on. */
LMQ_MAY_UNLOCK int lmq_queue_page_in_stale(struct lmq_queue *queue, struct libmq_error *err);

/* Deletes every bucket, and adds the number of their jobs to `*count`. */
LMQ_MAY_UNLOCK int lmq_queue_cancel_buckets(struct lmq_queue *queue, int64_t *count,
                                            struct libmq_error *err);

/* ---- overdue.c ---- */

/* The delayed jobs that are due, but are not lined up yet. */
struct lmq_overdue {
    int64_t count;
    int64_t expired; /* of those */
    int64_t oldest;  /* when the first that has not expired became due; or INT64_MAX */
};

/* The result is right for the entries as they are when it returns. */
LMQ_MAY_UNLOCK int lmq_queue_count_overdue(struct lmq_queue *queue, struct lmq_overdue *overdue,
                                           struct libmq_error *err);

#endif
