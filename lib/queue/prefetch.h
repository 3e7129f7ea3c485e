/* Jobs that were delayed or retried come ready in an order of their own, so their records lie
 * scattered. Fetching each would read a whole run of batches. So the records of the next ready jobs
 * are read in the order of their offsets, and copies are kept. The copies are only a cache. */
#ifndef LMQ_QUEUE_PREFETCH_H
#define LMQ_QUEUE_PREFETCH_H

#include "queue/entries.h"
#include "queue/record_reader.h"

struct lmq_queue;

/* A zeroed one is ready for use. Only prefetch.c uses the fields. */
struct lmq_prefetch {
    struct lmq_job_place *plan; /* in the order of the logs */
    size_t planned;
    size_t done;
    size_t claims; /* since the plan was made */
    bool is_busy;  /* a thread plans or reads, and has released the lock */
    struct lmq_record_reader reader;
    struct lmq_buffer copies;
    struct lmq_map positions; /* in `copies`, plus 1, by the job's handle */
};

/* Does what lmq_job_entry_fetch() does, for a claim. The message lasts until the lock is released.
 */
LMQ_MAY_UNLOCK int lmq_prefetch_fetch(struct lmq_queue *queue, lmq_job_handle handle,
                                      struct lmq_record_reader *reader, struct libmq_error *err);

/* Gives back the memory, unless a thread is using it. */
void lmq_prefetch_clear(struct lmq_prefetch *prefetch);

#endif
