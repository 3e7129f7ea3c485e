/* One partition: a run of segments, of which the last takes appends.
 *
 *   append.h    how batches get in          read.h      how they get out
 *   writer.c    when they are written       files.h     the files around the segments
 *   load.h      opening and recovery        memory.h    a log with no files
 *   ledger.h    producers and transactions  journal.h   the store's own log
 *   cleaner.h   how records go again        space.h     what they may take of the disk
 */
#ifndef LMQ_LOG_LOG_H
#define LMQ_LOG_LOG_H

#include "base/histogram.h"
#include "format/codec.h"
#include "log/engine.h"
#include "log/ledger.h"

struct lmq_log_settings {
    bool durable;
    int64_t segment_bytes;
    int64_t segment_ms;
    int64_t sync_interval_ms;
    enum lmq_codec codec;
    enum libmq_when_full when_full;
    int64_t retention_ms; /* these two are 0 for no limit */
    int64_t retention_bytes;
    bool until_committed;
    bool compacts;
    int64_t grace_ms; /* for tombstones */
};

/* Why a log takes no appends until the store is opened again. */
enum lmq_problem {
    LMQ_PROBLEM_NONE,
    LMQ_PROBLEM_SYNC_FAILED,
    LMQ_PROBLEM_DISPLACED,   /* its files were removed or replaced while it was open */
    LMQ_PROBLEM_UNRECOVERED, /* there was no room to make the tail safe */
    LMQ_PROBLEM_MISSING,     /* with these three it can't be read either */
    LMQ_PROBLEM_FOREIGN,
    LMQ_PROBLEM_DELETED
};

/* A wish to hear, once, that the log has more to read or is gone. */
struct lmq_watch {
    struct lmq_link link;
    void (*wake)(struct lmq_watch *watch); /* called with the engine lock */
};

/* Keeps records from retention, compaction and trimming. Only dropping the oldest ignores it. */
struct lmq_hold {
    struct lmq_link link;
    int64_t offset;   /* the first that is kept */
    int64_t head;     /* its queue has yet to look at the records from here on */
    const char *name; /* of the queue that needs it */
    void (*pressed)(struct lmq_hold *hold); /* it is in the cleaner's way */
};

/* Since the store was opened. */
struct lmq_log_counters {
    int64_t records;
    int64_t bytes;
    int64_t failed_records;
    int64_t bytes_read;
    int64_t writes;
    int64_t syncs;
    struct lmq_histogram sync_us;
};

void lmq_counters_add(struct lmq_log_counters *sum, const struct lmq_log_counters *more);

struct lmq_flight;
struct lmq_lane;
struct lmq_block;
struct lmq_memory;

struct lmq_log {
    struct lmq_engine *engine;
    struct lmq_identity identity;
    struct lmq_budget *budget;
    struct lmq_space *space; /* its topic's, or NULL */
    struct lmq_memory
        *memory; /* NULL unless it is a memory topic's, which has blocks in place of segments */
    const char *topic;     /* borrowed */
    const char *directory; /* TOPIC-PARTITION, which is also its name in messages */
    int64_t vouched;       /* for loading: a stored commit shows that this much was synced */
    int32_t partitioner;   /* only passed on to the manifest */

    /* An internal log may use the reserves. Compaction also drops the records that its owner calls
     * obsolete; that function is called without the lock. */
    bool is_internal;
    bool (*is_obsolete)(void *owner, const struct libmq_message *message);
    void *owner;

    /* Held for any change to the files around the segments. */
    pthread_mutex_t files;
    struct lmq_summary saved; /* what the durable end holds */
    int64_t saved_sequence;
    uint64_t manifest_stamp; /* for a read-only log, to notice a change */
    bool manifest_stale;     /* the file does not list what is here */
    bool end_stale;          /* the durable end is damaged or missing */
    bool names_synced;

    /* Changed under both `files` and the engine lock, so either is enough to read them. */
    struct lmq_segment **segments;
    size_t segment_count;
    size_t segment_capacity;
    int64_t start;
    struct lmq_upkeep upkeep;
    bool unborn; /* the last segment has no file yet: it follows a damaged one */

    /* The rest is under the engine lock. */
    struct lmq_log_settings settings;
    struct lmq_mark visible;   /* in the last segment: acknowledged, and so readable */
    struct lmq_summary synced; /* the last segment, as far as it is on stable storage */
    enum lmq_problem problem;
    int problem_number; /* the errno behind it */
    struct lmq_list watches;
    int64_t owed; /* its part of the store's */
    struct lmq_list holds;
    int64_t unwanted_end; /* how far the cleaner would have gone without them */
    struct lmq_log_counters counters;
    struct lmq_ledger *ledger; /* or NULL */

    struct lmq_block **blocks; /* those from `first_block` up to `block_end` are in use */
    size_t first_block;
    size_t block_end;
    size_t block_capacity;
    int64_t block_bytes;
    int64_t released; /* what went before this offset had been polled by all who were there */

    struct lmq_list lanes;    /* those with an open batch */
    struct lmq_list queue;    /* appends to be written */
    struct lmq_list unsynced; /* appends that are written and wait for a sync */
    int64_t queued_bytes;
    int64_t next_place_check; /* a write from then on first checks that the file is in place */
    int64_t padded_to;        /* the last segment's file holds zeros from its batches up to here */
    uint32_t small_writes;    /* in a row */
    bool junk;                /* a failed write may have left bytes after the last whole batch */
    bool sync_due;            /* the sync interval has passed */
    bool prepared;            /* its files are ready for appends; only the writer touches this */
    bool roll_due;            /* the cleaner wants the last segment finished */
    bool needs_reserve;       /* a write that may draw on it found the disk full */
    int roll_failure;         /* the errno of the last roll that was due */
    uint32_t awaited;         /* calls that wait on `quiet` for a sync or a roll */
    const struct lmq_lane *gatherer; /* whose burst the next sync waits for, or NULL */
    struct lmq_flight *flight;
    struct lmq_link berth; /* on the engine's `flying` or `starved` */
    struct lmq_job pump;
    struct lmq_job preparation;
    struct lmq_job sync_timer;
    struct lmq_job gather_timer;
    struct lmq_job room_timer; /* while it is set, writes wait for room on the disk */
    struct lmq_job checkpoint;

    int64_t cost; /* in the accounts of space, with these two */
    int64_t sealed_cost;
    int64_t aside_cost;       /* of files that are no segment's */
    struct lmq_list unlisted; /* segments whose files are yet to be deleted; they count apart */

    struct lmq_link tended; /* these three are on the cleaner's lists */
    struct lmq_link look;
    struct lmq_link dirty;
    int64_t damaged_end; /* in an internal log, the end of the last damage that was read; or 0 */
    int64_t look_at;
    int64_t resting_until; /* after a failure */
    uint32_t passes;
    bool is_claimed;
    bool is_contested;  /* another wants the claim */
    bool is_unreadable; /* to compaction */
    bool is_condemned;  /* its topic's deletion is durable */
};

/* A log with no segments, to be made or loaded. Neither needs the lock. */
struct lmq_log *lmq_log_new(struct lmq_engine *engine, const char *topic,
                            const struct lmq_identity *identity);
void lmq_log_free(struct lmq_log *log);

/* Fails what is not yet acknowledged, waits for its I/O to end, and lets go of its files for good.
 * Called without the lock. */
void lmq_log_retire(struct lmq_log *log);

/* Saves the durable end and the index of a log that has no I/O left, and then retires it. Returns
 * LIBMQ_EUNKNOWN if it has lost writes. Called without the lock. */
int lmq_log_close(struct lmq_log *log, struct libmq_error *err);

/* Records that are accepted from now on get these settings. */
void lmq_log_configure(struct lmq_log *log, struct lmq_log_settings settings);

static inline struct lmq_segment *lmq_log_last(const struct lmq_log *log)
{
    return log->segments[log->segment_count - 1];
}

static inline bool lmq_log_readable(const struct lmq_log *log)
{
    return log->problem < LMQ_PROBLEM_MISSING;
}

/* The number of the segment that holds `offset`, or else of the first. Needs either lock. */
size_t lmq_log_segment_at(const struct lmq_log *log, int64_t offset);

/* One past the last record that is both acknowledged and synced. */
static inline int64_t lmq_log_safe_end(const struct lmq_log *log)
{
    return LMQ_MIN(log->synced.end.offset, log->visible.offset);
}

/* The hold with the least offset, or NULL. */
struct lmq_hold *lmq_log_first_hold(const struct lmq_log *log);

/* Records before this are needed by no transaction and no hold. It may be INT64_MAX. */
int64_t lmq_log_cleanable_end(const struct lmq_log *log);

/* Whether any record may be needed by a queue or group that a damaged journal has lost. Nothing is
 * then removed until a repair, but by dropping the oldest. The second describes that. */
static inline bool lmq_log_has_unknown_holds(const struct lmq_log *log)
{
    return log->engine->journal_is_damaged && !log->is_internal && !log->memory;
}

int lmq_log_fail_unknown_holds(const struct lmq_log *log, struct libmq_error *err);

/* Notes that an internal log can't be read in the range that `failure` gives. */
void lmq_log_note_damage(struct lmq_log *log, const struct libmq_error *failure);

/* How many records it holds. */
int64_t lmq_log_records(const struct lmq_log *log);

/* Describes `problem`, and returns the code for a call that it stops. */
int lmq_log_fail(const struct lmq_log *log, struct libmq_error *err);

/* Whether records that it has written may not be stored. The second describes that. */
static inline bool lmq_log_has_lost_writes(const struct lmq_log *log)
{
    return log->problem == LMQ_PROBLEM_SYNC_FAILED || log->problem == LMQ_PROBLEM_DISPLACED;
}

int lmq_log_fail_unsynced(const struct lmq_log *log, struct libmq_error *err);

/* Returns 0 if `offset` is from the start to the visible end, else LIBMQ_ERANGE or the problem. */
int lmq_log_check_offset(const struct lmq_log *log, int64_t offset, struct libmq_error *err);

/* Turns LIBMQ_OFFSET_START and LIBMQ_OFFSET_END into offsets, and checks the result. */
int lmq_log_resolve(const struct lmq_log *log, enum libmq_isolation isolation, int64_t *offset,
                    struct libmq_error *err);

int64_t lmq_log_bytes(const struct lmq_log *log);

/* How many offsets there are from `offset`, or from the start if that is later, to the end. */
static inline int64_t lmq_log_records_from(const struct lmq_log *log, int64_t offset)
{
    const int64_t first = offset > log->start ? offset : log->start;
    return first < log->visible.offset ? log->visible.offset - first : 0;
}

/* Names the partition in `err`, and returns `code`. Needs no lock. */
int lmq_log_blame(const struct lmq_log *log, int code, struct libmq_error *err);

void lmq_log_wake_watches(struct lmq_log *log);

#endif
