/* The journal's records for work queues. They follow the rules of journal.h. */
#ifndef LMQ_FORMAT_QUEUE_H
#define LMQ_FORMAT_QUEUE_H

#include "format/journal.h"

#define LMQ_PRIORITIES (LIBMQ_MAX_PRIORITY + 1)

struct lmq_queue_key {
    enum lmq_journal_kind kind;
    uint64_t queue;
    int32_t partition; /* for an id that was seen, its slot */
    int64_t offset;    /* of a job or a body; a bucket's number; or LMQ_KEY_OF_* */
};

/* A progress key with this offset is that of the partition's overflows. */
#define LMQ_KEY_OF_OVERFLOWS 1
/* With this one, it is that of the queue's calendar steps (format/bucket.h). */
#define LMQ_KEY_OF_STEPS 2

int lmq_queue_key_decode(const struct libmq_message *message, struct lmq_queue_key *key);

/* Adds a record with any value. An absent one deletes. */
void lmq_queue_put(struct lmq_buffer *pairs, struct lmq_queue_key key, struct libmq_bytes value);

/* A queue's bindings, from some offsets on. Its backlog is only a count, so it must be able to tell
 * again which records it took. */
struct lmq_bindings_version {
    int64_t *starts; /* by partition; 0 for any further ones */
    size_t start_count;
    struct lmq_buffer bindings;
    struct lmq_buffer others; /* of a catch-all: those of the topic's other queues */
};

struct lmq_queue_definition {
    char name[LIBMQ_MAX_QUEUE_NAME + 1];
    char dead_letter_topic[LIBMQ_MAX_TOPIC_NAME + 1];
    struct lmq_id topic;
    int64_t rank; /* a later queue on the topic has a higher one */
    int64_t lease_ms;
    int64_t backoff_ms;
    int64_t max_backoff_ms;
    int64_t dedupe_ms;
    int32_t dedupe_count;
    int32_t max_attempts; /* or LIBMQ_UNLIMITED */
    bool ordered;
    bool catch_all;
    bool start_at_end;
    bool unique_ids;
    bool is_paused;
    struct lmq_bindings_version *versions; /* at least one, oldest first */
    size_t version_count;
};

static inline struct lmq_bindings_version *
lmq_latest_version(const struct lmq_queue_definition *definition)
{
    return &definition->versions[definition->version_count - 1];
}

static inline int64_t lmq_bindings_version_start(const struct lmq_bindings_version *version,
                                                 int32_t partition)
{
    return (size_t)partition < version->start_count ? version->starts[partition] : 0;
}

void lmq_queue_definition_encode(uint64_t queue, const struct lmq_queue_definition *definition,
                                 struct lmq_buffer *pairs);

/* May return LIBMQ_ENOMEM too. Free it even after a failure. */
int lmq_queue_definition_decode(struct libmq_bytes value, struct lmq_queue_definition *definition);
void lmq_queue_definition_free(struct lmq_queue_definition *definition);
void lmq_bindings_version_free(struct lmq_bindings_version *version);

enum lmq_tally {
    LMQ_TALLY_COMPLETED,
    LMQ_TALLY_DEAD_LETTERED,
    LMQ_TALLY_EXPIRED,
    LMQ_TALLY_DUPLICATES,
    LMQ_TALLY_LOST,
    LMQ_TALLY_UNMATCHED,
    LMQ_TALLY_CANCELLED,
    LMQ_TALLIES
};

/* The most overflows that one partition may have. */
#define LMQ_MAX_OVERFLOWS 128

/* A backlog's first job that is still wanted. It is a cache, and is not stored. */
struct lmq_oldest_job {
    int64_t offset;
    int64_t ready_at; /* 0 if nothing is known */
    int64_t expires;
};

/* The jobs of one priority that are only counted, and the skipped records among them. An overflow
 * is a backlog that has only the jobs of one busy key. */
struct lmq_backlog {
    int64_t next; /* they are from here up to the head, or up to an overflow's `end` */
    int64_t count;
    int64_t first_expiry; /* none expires sooner, by the store's clock; 0 if none ever does */
    int64_t end;
    uint32_t key; /* the hash of an overflow's key; else 0 */
    uint8_t priority;
    struct lmq_oldest_job oldest;
};

/* How far a queue has got in one partition. */
struct lmq_progress {
    int64_t head;    /* every record before it has been looked at */
    int64_t floor;   /* none before it is needed */
    uint64_t digest; /* of the offsets that have a job's record, so that a missing one shows */
    struct lmq_range unreported; /* offsets that were lost, of which no worker has heard */
    int64_t tallies[LMQ_TALLIES];
    struct lmq_backlog backlogs[LMQ_PRIORITIES];
    /* Progress is stored with nearly every ack, and overflows change far less often. So they have a
     * record of their own, and the progress has their digest, so that a missing one shows. */
    int64_t overflow_digest;
    struct lmq_backlog *overflows;
    size_t overflow_count;
    size_t overflow_capacity;
    /* These two are the whole queue's, so the last progress record in the journal has them. */
    uint64_t bucket_digest; /* of the numbers of its buckets, so that a missing one shows */
    int64_t downtime_ms;    /* see bucket.h */
};

/* These two go through all of a partition's backlogs, with its overflows last. */
static inline size_t lmq_progress_backlog_count(const struct lmq_progress *progress)
{
    return LMQ_PRIORITIES + progress->overflow_count;
}

static inline struct lmq_backlog *lmq_progress_backlog(struct lmq_progress *progress, size_t number)
{
    return number < LMQ_PRIORITIES ? &progress->backlogs[number]
                                   : &progress->overflows[number - LMQ_PRIORITIES];
}

static inline int64_t lmq_backlog_end(const struct lmq_progress *progress,
                                      const struct lmq_backlog *backlog)
{
    return backlog->key ? backlog->end : progress->head;
}

/* The start of the earliest backlog, or else the head. */
int64_t lmq_progress_first_needed(const struct lmq_progress *progress);

/* These leave out the overflows themselves. */
void lmq_progress_encode(struct lmq_queue_key key, const struct lmq_progress *progress,
                         int64_t overflow_digest, struct lmq_buffer *pairs);
int lmq_progress_decode(struct libmq_bytes value, struct lmq_progress *progress);

/* Gives 0 if no overflow has any jobs. */
int64_t lmq_overflows_digest(const struct lmq_progress *progress);

/* These take the progress's key, and touch only its overflows. An absent value means none. The
 * decoder may return LIBMQ_ENOMEM too. */
void lmq_overflows_encode(struct lmq_queue_key key, const struct lmq_progress *progress,
                          struct lmq_buffer *pairs);
int lmq_overflows_decode(struct libmq_bytes value, struct lmq_progress *progress);

enum lmq_fate {
    LMQ_FATE_WAITING,
    LMQ_FATE_LEASED,
    LMQ_FATE_DEAD,
    LMQ_FATE_SKIPPED,   /* a duplicate or a cancelled job, in a backlog */
    LMQ_FATE_COMPLETED, /* these two are written by a transaction, and are yet to be counted */
    LMQ_FATE_DEAD_LETTERED,
    LMQ_FATE_BACKLOGGED /* in a backlog; the record is there to keep its id */
};

enum lmq_death {
    LMQ_DIED_FAILED,
    LMQ_DIED_REJECTED,
    LMQ_DIED_TIMED_OUT,
    LMQ_DIED_CRASHED,
    LMQ_DIED_ABORTED,
    LMQ_DIED_EXPIRED
};

struct lmq_job_record {
    enum lmq_fate fate;
    enum lmq_death death;
    uint8_t priority;
    uint8_t crashes; /* in a row, while it was leased */
    uint8_t bulk;    /* the number of bits in its record's size */
    uint16_t attempts;
    uint16_t excused; /* attempts that do not count towards `max_attempts` */
    uint32_t key;     /* a hash, in an ordered queue; or 0 */
    /* These two are by the store's clock, or 0. A leased job's `due` is the time of its claim. */
    int64_t due;
    int64_t expires;
    int64_t date;    /* `due` by the calendar, if the job waits for a date; or 0 */
    uint64_t id;     /* a hash, in a queue with unique ids; or 0 */
    bool is_ready;   /* `due` is when it became ready */
    bool has_failed; /* it is not dead, and `death` and `reason` describe its last failure */
    struct libmq_bytes reason;
};

/* The most that a job's value takes. */
#define LMQ_MAX_JOB_VALUE (11 * LMQ_MAX_VARINT + sizeof(uint64_t) + LIBMQ_MAX_JOB_TEXT)

/* Encodes only the value, into that much memory. */
struct libmq_bytes lmq_job_store(uint8_t *value, const struct lmq_job_record *job);
void lmq_job_encode(struct lmq_queue_key key, const struct lmq_job_record *job,
                    struct lmq_buffer *pairs);
int lmq_job_decode(struct libmq_bytes value, struct lmq_job_record *job);

/* A job's record, moved out of its topic, as a batch of one. */
void lmq_body_encode(struct lmq_queue_key key, const struct libmq_message *message,
                     struct lmq_buffer *pairs);

/* An id, and the record that brought it. */
struct lmq_seen {
    int64_t serial; /* from 1 */
    uint64_t hash[2];
    int64_t sent;
    int64_t offset;
    int32_t partition;
};

void lmq_seen_encode(struct lmq_queue_key key, const struct lmq_seen *seen,
                     struct lmq_buffer *pairs);
int lmq_seen_decode(struct libmq_bytes value, struct lmq_seen *seen);

#endif
