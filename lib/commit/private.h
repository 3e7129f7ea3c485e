/* plan.c      what a writer does next        turns.c    which logs may write at once
 * append.c    queuing and settling batches   writer.c   carrying out the plan
 * sequence.c  telling a retry from a gap     marker.c   a transaction's markers
 * active.c    writes and syncs               journal.c  writing to the journal
 * prepare.c   rolls and compression          replay.c   opening and reading the journal
 */
#ifndef LMQ_COMMIT_PRIVATE_H
#define LMQ_COMMIT_PRIVATE_H

#include "commit/commit.h"

/* This many queued bytes are worth writing while a sync runs. */
#define LMQ_BULK_BYTES (256 * LMQ_KIB)

#define LMQ_MAX_PIECES 128
#define LMQ_PAD_PIECES 16

struct lmq_committer {
    struct lmq_runtime *runtime;
    struct lmq_space *space;
    struct lmq_disk *disk;
    struct lmq_committer_listener *listener;

    /* A writer is active from its first write until all is synced. It holds its descriptor that
     * long, so that no write-back error can be lost. So the number of active writers is limited. */
    uint32_t max_active;
    uint32_t active_count LMQ_GUARDED;
    struct lmq_list active LMQ_GUARDED;  /* least recently written first */
    struct lmq_list waiting LMQ_GUARDED; /* writers that wait to become active */
    int32_t shortfall LMQ_GUARDED;       /* waiting writers, minus active ones asked to yield */

    int64_t overlap_bytes LMQ_GUARDED; /* written behind the syncs that are running */
    uint64_t unsettled LMQ_GUARDED;    /* appends, of all partition buffers */
};

/* The I/O in progress of an active writer. */
struct lmq_active_io {
    struct lmq_writer *writer;
    struct lmq_segment *segment; /* pinned, once the log is prepared */
    struct lmq_request write;
    struct lmq_request sync;
    struct lmq_summary covered; /* by the sync */
    int64_t sync_began_ns;
    int64_t overlap_bytes; /* written behind the sync */
    int64_t batch_bytes;   /* of the write, without its padding */
    uint32_t partial;      /* bytes of the first queued batch that are written */
    bool preparing;        /* or compressing; nothing else starts meanwhile */
    bool compressing;
    bool writing;
    bool syncing;
    bool has_written;
    bool must_yield; /* to a waiting writer */
    bool overlapped; /* the write began during a sync */
    bool sync_turn;  /* a write that began after the last sync has ended */
    struct iovec pieces[LMQ_MAX_PIECES + LMQ_PAD_PIECES];
};

struct lmq_writer {
    struct lmq_log_listener listener;
    struct lmq_committer *committer;
    struct lmq_runtime *runtime;
    struct lmq_log *log;
    struct lmq_files *files; /* NULL for a memory log */

    struct lmq_list buffers LMQ_GUARDED;  /* those with an open batch */
    struct lmq_list queue LMQ_GUARDED;    /* appends to be written */
    struct lmq_list unsynced LMQ_GUARDED; /* appends that are written and wait for a sync */
    int64_t queued_bytes LMQ_GUARDED;
    int64_t sync_interval_ms LMQ_GUARDED;    /* as last configured, to notice when it shrinks */
    uint32_t small_writes LMQ_GUARDED;       /* in a row */
    bool sync_due LMQ_GUARDED;               /* whether or not an append waits for it */
    bool roll_due LMQ_GUARDED;               /* the last segment is to be finished */
    int roll_failure LMQ_GUARDED;            /* the errno of the last roll that was due */
    bool needs_reserve LMQ_GUARDED;          /* a write that may draw on it found the disk full */
    int64_t next_place_check_ns LMQ_GUARDED; /* a later write first checks that the file is there */
    uint32_t sync_waiters LMQ_GUARDED;

    struct lmq_active_io *active LMQ_GUARDED; /* or NULL */
    struct lmq_link turn;                     /* on the committer's `active` or `waiting` */
    struct lmq_task step_task;
    struct lmq_task preparation;
    struct lmq_task sync_timer;
    struct lmq_task room_timer; /* while it is posted, writes wait for room on the disk */
};

struct lmq_journal {
    struct lmq_committer *committer;
    struct lmq_journal_listener *listener;
    struct lmq_log *log;

    /* Only the thread that opens or follows the journal uses these. */
    int64_t replayed;
    int64_t purged_end;
    struct lmq_place place;
};

static inline struct lmq_writer *lmq_writer_of(const struct lmq_log *log)
{
    return LMQ_OWNER(lmq_log_listener(log, LMQ_LOG_WRITER), struct lmq_writer, listener);
}

static inline const struct lmq_append *lmq_first_queued(const struct lmq_writer *writer)
{
    return LMQ_LIST_FIRST(&writer->queue, struct lmq_append, link);
}

static inline bool lmq_append_is_marker(const struct lmq_append *append)
{
    return append->batch.stamp.kind & LMQ_BATCH_CONTROL;
}

/* ---- plan.c ---- */

enum lmq_step {
    LMQ_STEP_NONE,
    LMQ_STEP_ACTIVATE,
    LMQ_STEP_COLLECT,
    LMQ_STEP_PREPARE,
    LMQ_STEP_COMPRESS,
    LMQ_STEP_WRITE,
    LMQ_STEP_SYNC,
    LMQ_STEP_DEACTIVATE
};

LMQ_LOCKED enum lmq_step lmq_next_step(const struct lmq_writer *writer);

/* Only journal writes and markers may use the reserve. Other appends wait while it is short. */
bool lmq_may_use_reserve(const struct lmq_writer *writer, const struct lmq_append *append);
LMQ_LOCKED bool lmq_must_wait_for_reserve(const struct lmq_writer *writer,
                                          const struct lmq_append *append);

/* These say what must be done before the next write. lmq_needs_preparing() covers every reason. */
bool lmq_needs_new_segment(const struct lmq_writer *writer);
LMQ_LOCKED bool lmq_must_refill(const struct lmq_writer *writer);
LMQ_LOCKED bool lmq_needs_preparing(const struct lmq_writer *writer);

/* ---- append.c ---- */

/* Gives back the append's buffer and its claim on the disk, if it still has them. */
LMQ_LOCKED void lmq_append_release(struct lmq_append *append);

/* Tells the producer's state that the append is no longer queued. */
LMQ_LOCKED void lmq_append_unqueue(struct lmq_append *append);

LMQ_LOCKED void lmq_append_settle(struct lmq_append *append, const struct libmq_error *failure);

/* Fails every queued or open batch as not written. `cause` says why. */
LMQ_LOCKED void lmq_writer_reject(struct lmq_writer *writer, const struct libmq_error *cause);

/* ---- active.c ---- */

/* These submit a request to the I/O queue. With `by_caller`, the calling thread does the I/O
 * itself. */
LMQ_MAY_UNLOCK void lmq_active_write(struct lmq_writer *writer, bool by_caller);
LMQ_MAY_UNLOCK void lmq_active_sync(struct lmq_writer *writer, bool by_caller);

/* Handles queued batches that could not be written. If the disk is full and a segment can be
 * dropped, they are tried again shortly. Otherwise they are rejected, with a notice. */
LMQ_LOCKED void lmq_writer_retry_or_reject(struct lmq_writer *writer,
                                           const struct libmq_error *cause);

/* ---- prepare.c ---- */

/* Starts to prepare the files, or to compress the queued batches. */
LMQ_MAY_UNLOCK void lmq_preparation_start(struct lmq_writer *writer, bool compresses,
                                          bool by_caller);
LMQ_MAY_UNLOCK void lmq_preparation_run(struct lmq_task *task);

/* Ends a roll that is due, if any. `failure` is NULL if it was made. */
LMQ_LOCKED void lmq_writer_end_roll(struct lmq_writer *writer, const struct libmq_error *failure);

/* ---- turns.c ---- */

/* Makes the writer active. If too many are active, it waits in line for one to deactivate. */
LMQ_LOCKED void lmq_writer_activate(struct lmq_writer *writer);
LMQ_LOCKED void lmq_writer_deactivate(struct lmq_writer *writer);

/* Fails the unacknowledged batches of a halted log, once none of its requests is running. */
LMQ_LOCKED void lmq_writer_abandon(struct lmq_writer *writer);

/* ---- writer.c ---- */

/* Works like lmq_writer_drive() for batches that need no sync. It only writes, and does that even
 * while a sync runs. */
LMQ_MAY_UNLOCK void lmq_writer_hurry(struct lmq_partition_buffer *buffer);

#endif
