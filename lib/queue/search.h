/* Finds the jobs that a filter chooses. A queue has no index of ids, so that may read its whole
 * backlog, and workers must be able to go on meanwhile. So a search has three steps. The first
 * reads records, and notes where the matching ones are. The second has the turn at scanning, and
 * reads what was paged out meanwhile. The third, which never releases the lock, sees what has
 * become of each job. */
#ifndef LMQ_QUEUE_SEARCH_H
#define LMQ_QUEUE_SEARCH_H

#include "queue/private.h"

/* Set the first two fields, and zero the rest. */
struct lmq_search {
    struct lmq_queue *queue;
    const struct libmq_job_filter *filter;
    struct lmq_record_reader reader;
    /* Copies of entries, by partition and offset. A job with no entry has a `next` of 0, and the
     * state LMQ_JOB_BACKLOGGED unless it is in a bucket. */
    struct lmq_job_entry *jobs;
    size_t count;
    size_t capacity;
    size_t matched;       /* the later ones have yet to be compared with the filter's id */
    int64_t last_bucket;  /* those up to this number have been read */
    bool may_have_missed; /* a job that was paged in */
};

int lmq_job_filter_read(struct libmq_job_filter *ours, const struct libmq_job_filter *theirs,
                        struct libmq_error *err);

LMQ_MAY_UNLOCK int lmq_search_read(struct lmq_search *search, struct libmq_error *err);

/* The caller must have the turn at scanning from this call until it has used the results. */
LMQ_MAY_UNLOCK int lmq_search_catch_up(struct lmq_search *search, struct libmq_error *err);

/* Gives an entry to each job that was found in a bucket. */
LMQ_MAY_UNLOCK int lmq_search_page_in(struct lmq_search *search, struct libmq_error *err);

LMQ_LOCKED void lmq_search_resolve(struct lmq_search *search);
void lmq_search_free(struct lmq_search *search);

/* Returns LIBMQ_ENOTFOUND, with a message that describes the filter. */
LMQ_LOCKED int lmq_search_fail(const struct lmq_search *search, struct libmq_error *err);

/* find.c: adds the matching jobs and dead letters to `chain`. The queue must be refreshed. */
LMQ_MAY_UNLOCK int lmq_queue_find_jobs(struct lmq_queue *queue,
                                       const struct libmq_job_filter *filter,
                                       struct lmq_chain *chain, struct libmq_error *err);

#endif
