/* How batches get into a log.
 *
 * A lane is one writer's way into one log, and keeps its batches in order. It may leave a batch
 * open and add to it without the engine lock; the log takes the batch when the disk is ready for
 * it, so there is no linger to tune. Every append is settled exactly once. */
#ifndef LMQ_LOG_APPEND_H
#define LMQ_LOG_APPEND_H

#include "format/batch.h"
#include "log/log.h"

#include <stdatomic.h>

/* Enough to be worth writing while a sync runs, or is put off. */
#define LMQ_BULK_BYTES (256 * LMQ_KIB)

struct lmq_lane;

struct lmq_append {
    struct lmq_link link;
    struct lmq_lane *lane;
    struct lmq_builder batch; /* its bytes are given back once written */
    struct lmq_mark end;      /* set once written */
    size_t overhead;          /* the owner's memory for it, which counts while it is queued */
    size_t charged;
    int64_t claim;        /* of disk space, until it is written */
    uint32_t plain_size;  /* before it was compressed, or 0 */
    enum lmq_codec codec; /* that it is yet to be compressed with */
    bool durable;         /* as the topic was when it accepted the batch */

    struct lmq_source *source; /* NULL unless the batch has a producer id; the rest go with it */
    struct lmq_list retries;   /* that wait for its outcome */
    bool is_retry;
    bool is_queued;
    bool commits; /* if it is a marker */
};

static inline bool lmq_append_is_marker(const struct lmq_append *append)
{
    return append->batch.stamp.kind & LMQ_BATCH_CONTROL;
}

struct lmq_lane {
    _Atomic(struct lmq_append *) open;
    struct lmq_log *log;
    struct lmq_link link;
    size_t unsettled;
    const int *veto; /* or NULL. While it is a LIBMQ_E* code, batches fail and are not queued */
    bool failed; /* later batches fail too, so that there is no hole, until the owner clears it */
    /* Called with the engine lock. `failure` is NULL for an acknowledgement. */
    void (*settled)(struct lmq_append *append, const struct libmq_error *failure);
};

/* Gives `append` a buffer from the budget. False if there is no memory. It must then be offered
 * or enqueued, with at least one record. */
bool lmq_append_start(struct lmq_append *append, struct lmq_lane *lane, size_t capacity,
                      int64_t timestamp);

/* Compresses a finished batch, if that is due. Called without the lock, by whoever has it. */
void lmq_append_compress(struct lmq_append *append);

/* Undoes its start, for a call that holds off the store's close. */
void lmq_append_cancel(struct lmq_append *append);

/* Makes `append` the lane's open batch. */
void lmq_lane_offer(struct lmq_append *append);

/* Queues a finished batch: one that was never offered, or was borrowed and not returned. */
void lmq_lane_enqueue(struct lmq_append *append);

/* Finishes and queues the open batch, if there is one and it is not borrowed. If it is borrowed,
 * its return will fail. */
void lmq_lane_collect(struct lmq_lane *lane);

/* Stands in `open` while the batch is borrowed. */
#define LMQ_BORROWED(lane) ((struct lmq_append *)(void *)(lane))

/* Takes the open batch, or NULL, to add to it. Only the lane's owner calls; it needs no lock. */
static inline struct lmq_append *lmq_lane_borrow(struct lmq_lane *lane)
{
    struct lmq_append *append =
        atomic_exchange_explicit(&lane->open, LMQ_BORROWED(lane), memory_order_acquire);
    if (!append)
        atomic_store_explicit(&lane->open, NULL, memory_order_relaxed);
    return append;
}

/* False if the log came for the batch meanwhile: then the owner must finish and enqueue it. */
static inline bool lmq_lane_return(struct lmq_lane *lane, struct lmq_append *append)
{
    struct lmq_append *expected = LMQ_BORROWED(lane);
    return atomic_compare_exchange_strong_explicit(&lane->open, &expected, append,
                                                   memory_order_release, memory_order_relaxed);
}

/* Has the I/O thread look at the log, if there is something for it to do. Call this or
 * lmq_writer_drive() after offering or enqueuing. */
void lmq_writer_kick(struct lmq_log *log);

/* For a caller that is about to wait, without a limit, for the lane's batches. If the log is idle
 * it does the write and the sync itself, which saves three thread wake-ups. Releases the lock. */
void lmq_writer_drive(struct lmq_lane *lane);

/* The same for batches that need no sync: it only writes, beside a running sync too. */
void lmq_writer_hurry(struct lmq_lane *lane);

/* For a lane that is likely to add a bulk and then wait for it. A sync of its first few records
 * would only be in the way of the one that covers them all, so an idle log puts that off: for 2 ms
 * at most, and only until the second of these, or until anything has to wait for it. */
void lmq_writer_gather(const struct lmq_lane *lane);
void lmq_writer_end_gathering(struct lmq_log *log);

/* Numbers the sync that will most likely cover what is queued now; each log in its own way. */
uint64_t lmq_writer_next_sync(const struct lmq_log *log);

/* Has the last segment finished, unless it is empty. The cleaner is called when that is done. */
void lmq_writer_ask_roll(struct lmq_log *log);

/* These release the lock. The first also waits for that roll; the second has everything before
 * `offset` synced. */
int lmq_writer_roll(struct lmq_log *log, struct libmq_error *err);
int lmq_writer_sync_by(struct lmq_log *log, int64_t offset, int64_t deadline,
                       struct libmq_error *err);

static inline int lmq_writer_sync(struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    return lmq_writer_sync_by(log, offset, LMQ_NEVER, err);
}

/* Sets the log's problem, and fails whatever is not yet acknowledged. */
void lmq_writer_halt(struct lmq_log *log, enum lmq_problem problem, int number);

/* Halts the log if the next open would not find its last segment. Writes and syncs to a file that
 * has been removed succeed, so nothing else would show it. `fd` is the segment's descriptor, or -1.
 * Releases the lock meanwhile. */
void lmq_writer_check_place(struct lmq_log *log, int fd);

/* Waits until every append of a closing engine is settled and every log is synced. */
void lmq_writers_drain(struct lmq_engine *engine);

void lmq_writer_init(struct lmq_log *log);

/* For the writer. */
void lmq_append_release(struct lmq_append *append);
void lmq_append_settle(struct lmq_append *append, const struct libmq_error *failure);
void lmq_log_collect(struct lmq_log *log);

/* Fails all that is queued or open as not written. `cause` says why. */
void lmq_log_reject(struct lmq_log *log, const struct libmq_error *cause);

#endif
