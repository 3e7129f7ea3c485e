/* Which of its topic's records a queue still needs, and which jobs are worth moving to the journal.
 * A job is parked if it will wait long enough for that. */
#ifndef LMQ_QUEUE_SURVEY_H
#define LMQ_QUEUE_SURVEY_H

#include "queue/private.h"

/* Near a cap, a job that has been out for this long is parked. */
#define LMQ_PRESSED_HOLD_MS 1000

/* One partition's jobs that still need their records. */
struct lmq_survey {
    int64_t floor;
    int64_t entry_floor;  /* of all but those in buckets */
    int64_t busy_floor;   /* of all but the parked */
    int64_t parked;       /* of those whose records are unwanted */
    int64_t parked_bytes; /* at most */
    int64_t goal;         /* where the log could start if they moved */
    int64_t freed_bytes;  /* about, by that */
    bool is_pressed;
};

/* Fills one survey for each of the first `count` partitions. */
LMQ_LOCKED void lmq_queue_survey(const struct lmq_queue *queue, struct lmq_survey *all,
                                 size_t count);

LMQ_LOCKED bool lmq_survey_wants_moved(const struct lmq_queue *queue,
                                       const struct lmq_survey *survey,
                                       const struct lmq_job_entry *entry, int64_t now);

/* Returns a bucket that may have jobs to be moved, or whose records are lost; or NULL. Buckets wait
 * until the entries have been moved, so that there is room for theirs. */
LMQ_LOCKED struct lmq_bucket *lmq_survey_next_bucket(const struct lmq_queue *queue,
                                                     const struct lmq_survey *all, size_t count);

#endif
