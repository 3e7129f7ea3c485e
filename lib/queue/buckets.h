/* A queue may have more delayed jobs than fit in memory. It then pages them out: it sorts them by
 * their due times, and stores them in buckets (format/bucket.h) in place of their entries. The
 * buckets that are made together are a generation. A bucket is paged in when its first job is due.
 * So the heaps merge the generations, as in an external sort, and only about one bucket of each is
 * in memory.
 *
 * This file has what stays in memory of a bucket. paging.h has what a queue does with it. */
#ifndef LMQ_QUEUE_BUCKETS_H
#define LMQ_QUEUE_BUCKETS_H

#include "base/list.h"
#include "format/bucket.h"
#include "queue/entries.h"

/* A generation's jobs in one partition, with some that have been paged in since. A job whose item
 * has no body is a reference: it needs its record in the topic. */
struct lmq_generation_part {
    int64_t first;
    int64_t end; /* 0 if there are none */
    int64_t first_reference;
    int64_t references;
    int64_t reference_bytes; /* at most */
};

struct lmq_generation {
    struct lmq_link link;
    int64_t number;
    struct lmq_list buckets;
    struct lmq_generation_part *parts; /* by partition */
    size_t part_count;
    size_t part_capacity;
    int64_t buckets_made;
    int64_t buckets_with_references; /* that it has now */
    uint32_t pins; /* while there are any, its jobs need their records even if they have bodies */
    bool is_stale; /* it has jobs that are past their partition's head */
};

struct lmq_bucket {
    struct lmq_link link;
    struct lmq_generation *generation;
    int64_t number;
    int64_t end;             /* the journal's offset after its record; 0 until that is written */
    int64_t date;            /* of its first job, as it is stored; or 0 */
    int64_t span_ms;         /* from the first due time to the last, at most */
    int64_t least_ttl_ms;    /* from a job's due time to its expiry; or INT64_MAX */
    int64_t first;           /* the least offset of its jobs, in any partition */
    int64_t first_reference; /* likewise; or INT64_MAX */
    int64_t room;            /* that the store's cap keeps for paging it in */
    int32_t size;            /* of its value */
    lmq_job_handle handle;
    int32_t count;
    int32_t references;
    bool is_unreadable; /* its entry is then in no heap */
};

/* Zeroed, it is empty. */
struct lmq_buckets {
    struct lmq_list generations; /* the oldest first */
    struct lmq_map by_number;
    int64_t last_number;
    int64_t job_count;
    int64_t bytes;
    uint64_t digest; /* of the numbers */
    int64_t room;    /* the sum of the buckets' */
};

/* Returns NULL if there is none. */
struct lmq_bucket *lmq_bucket_find(const struct lmq_buckets *buckets, int64_t number);

/* Notes a bucket that has this value, and gives its first item. The number must be free. Returns
 * LIBMQ_ECORRUPT or LIBMQ_ENOMEM on failure. */
int lmq_bucket_add(struct lmq_buckets *buckets, int64_t number, struct libmq_bytes value,
                   struct lmq_bucket **bucket, struct lmq_bucket_item *first);

/* Raises each partition's first offsets as far as the remaining buckets show. The result is exact
 * if there is one partition. */
void lmq_generation_narrow(struct lmq_generation *generation);

/* A generation goes with its last bucket. */
void lmq_bucket_remove(struct lmq_buckets *buckets, struct lmq_bucket *bucket);
void lmq_buckets_free(struct lmq_buckets *buckets);

#endif
