/* What the partitions of a store share: one lock, its threads, a memory budget and descriptors.
 *
 * The I/O thread owns the queue and runs jobs. Chore threads, started as they are needed, run
 * work that waits for the disk, so that it delays no other partition's appends. If none can be
 * started, whoever waits runs the chores. A stepped engine has no thread of either kind: whoever
 * waits runs their steps instead, so that a test on one thread replays exactly.
 *
 * Locks are taken in this order: a store's `admin`, a log's `files`, the reserve's `lock`, the
 * engine's `lock`, the cache's `lock`. The engine lock is never held across a call that waits for
 * the disk. Unless it says otherwise, every function in this folder needs it held. */
#ifndef LMQ_LOG_ENGINE_H
#define LMQ_LOG_ENGINE_H

#include "base/thread.h"
#include "io/io.h"
#include "log/budget.h"
#include "log/cleaner.h"
#include "log/clock.h"
#include "log/job.h"
#include "log/report.h"
#include "log/reserve.h"
#include "log/segment.h"
#include "log/space.h"

#define LMQ_MAX_CHORE_THREADS 8

struct lmq_engine {
    struct lmq_io *io;
    bool read_only;
    bool diskless;
    bool stepped;
    enum libmq_backend backend;
    /* It also keeps the fields above, which each record reads, off the lock's cache line. */
    char backend_reason[160];

    pthread_mutex_t lock;
    _Atomic uint32_t gong;    /* counts the wakes of vigils */
    uint32_t due_bits;        /* of the vigils to wake, once the lock is free */
    bool closing;             /* no new work is accepted */
    bool journal_is_damaged;  /* so queues, groups and transactions may be missing */
    pthread_cond_t quiet;     /* something that others wait out has ended */
    struct lmq_list sleepers; /* in lmq_engine_wait() */
    struct lmq_budget budget;
    struct lmq_cache cache;
    struct lmq_reports reports;
    struct lmq_clock clock;
    struct lmq_cleaner cleaner;
    struct lmq_reserve reserve;
    struct lmq_space space;
    struct lmq_list space_waiters;
    int64_t disk_size; /* or 0 */

    struct lmq_list flying;  /* logs that hold a descriptor for writing */
    struct lmq_list starved; /* logs that wait for one */
    uint32_t flights;
    uint32_t max_flights;
    int32_t shortfall;     /* starved logs, less the flights that have been told to give way */
    int64_t overlap_bytes; /* written behind the syncs that are running */
    uint64_t appends;      /* accepted and not yet settled */
    uint64_t bytes_written;
    uint64_t writes;
    uint64_t syncs;
    uint32_t running_syncs;

    struct lmq_io_queue *queue;
    int start_result; /* positive until the I/O thread has opened the queue */
    struct lmq_list jobs;
    struct lmq_list timers; /* by due time, as are chores */
    struct lmq_list chores;

    pthread_cond_t chore_bell;
    pthread_t io_thread;
    pthread_t chore_threads[LMQ_MAX_CHORE_THREADS];
    uint32_t chore_thread_count;
    uint32_t busy_chore_threads;
    bool has_io_thread;
    bool lacks_thread; /* the last try to start a chore thread failed, so waiters run the chores */

    bool asleep; /* the I/O thread needs a wake to see a new job */
    bool stopping;
};

/* These four are called without the lock. `options` has its defaults filled in. */
void lmq_engine_init(struct lmq_engine *engine, struct lmq_io *io,
                     const struct libmq_store_options *options, bool stepped);
int lmq_engine_start(struct lmq_engine *engine, struct libmq_error *err);
void lmq_engine_stop(struct lmq_engine *engine);
void lmq_engine_destroy(struct lmq_engine *engine);

void lmq_lock_contended(struct lmq_engine *engine);

static inline void lmq_lock(struct lmq_engine *engine)
{
    if (pthread_mutex_trylock(&engine->lock) != 0)
        lmq_lock_contended(engine);
}

void lmq_unlock_and_wake(struct lmq_engine *engine);

static inline void lmq_unlock(struct lmq_engine *engine)
{
    if (engine->due_bits)
        lmq_unlock_and_wake(engine);
    else
        pthread_mutex_unlock(&engine->lock);
}

/* For the I/O thread, which gets the disk going again before it wakes anyone. */
static inline void lmq_unlock_quietly(struct lmq_engine *engine)
{
    pthread_mutex_unlock(&engine->lock);
}

/* A wait with no limit that many threads may share, as for a sync. Those with one bit are woken by
 * one system call, and only once the lock is free; a signal for each, under the lock, would have
 * them all wake just to queue for it. */
struct lmq_vigil {
    _Atomic uint32_t bit; /* 0 while nobody waits */
};

/* Releases the lock until the vigil is ended. Those that will end together should have one `turn`.
 */
void lmq_vigil_keep(struct lmq_engine *engine, struct lmq_vigil *vigil, uint64_t turn);
void lmq_vigil_end(struct lmq_engine *engine, struct lmq_vigil *vigil);

/* The monotonic clock, in nanoseconds. Needs no lock. */
static inline int64_t lmq_engine_ticks(const struct lmq_engine *engine)
{
    return engine->io->now(engine->io);
}

/* The deadline `timeout_ms` from now; LMQ_NEVER for LIBMQ_FOREVER. Needs no lock. */
int64_t lmq_engine_deadline(const struct lmq_engine *engine, int64_t timeout_ms);

/* Sleeps on `cond`, and may wake for no reason. False, without sleeping, past the deadline. */
bool lmq_engine_wait(struct lmq_engine *engine, pthread_cond_t *cond, int64_t deadline);

/* The same, but pthread_cancel() can end the thread here, unless `cancelled` is NULL. That function
 * is then called with the lock, and must finish the public call and release the lock. */
typedef void lmq_cancelled_fn(void *context);
bool lmq_engine_wait_cancellable(struct lmq_engine *engine, pthread_cond_t *cond, int64_t deadline,
                                 lmq_cancelled_fn *cancelled, void *context);

/* Sets `closing` and wakes every waiter to see it. */
void lmq_engine_begin_closing(struct lmq_engine *engine);

/* Each leaves a job that is already waiting as it is. */
void lmq_engine_post(struct lmq_engine *engine, struct lmq_job *job);
void lmq_engine_post_later(struct lmq_engine *engine, struct lmq_job *job, int64_t delay_ms);
void lmq_engine_post_chore(struct lmq_engine *engine, struct lmq_job *job, int64_t delay_ms);

/* Posts a chore that is due now. False, with nothing posted, if there is no thread to run it. */
bool lmq_engine_run_chore(struct lmq_engine *engine, struct lmq_job *job);

/* Whether a chore that is due will start without waiting for another to end. */
static inline bool lmq_engine_has_spare_thread(const struct lmq_engine *engine)
{
    return engine->busy_chore_threads < engine->chore_thread_count;
}

/* Makes every waiting chore due now. */
void lmq_engine_hurry_chores(struct lmq_engine *engine);

/* Afterwards the chore is neither waiting nor running. May release the lock. */
void lmq_engine_cancel_chore(struct lmq_engine *engine, struct lmq_job *job);

/* One turn of both threads of a stepped engine, which waits until `deadline` at most. */
void lmq_engine_step(struct lmq_engine *engine, int64_t deadline);

#endif
