/* The runtime is what all parts of a store share: one lock, the threads, the clock, and the host's
 * log function.
 *
 * The I/O thread owns the I/O queue and runs short tasks. Tasks that wait for the disk run on
 * background threads, so that they delay no append. Those threads start on demand. If none can be
 * started, a waiting thread runs their tasks. A stepped runtime has no threads at all. A waiting
 * caller does their work, so that a test replays exactly.
 *
 * The lock is never held while waiting for the disk. lib/README.md gives the order of the locks. */
#ifndef LMQ_RUNTIME_RUNTIME_H
#define LMQ_RUNTIME_RUNTIME_H

#include "base/bytes.h"
#include "base/error.h"
#include "base/locking.h"
#include "base/public.h"
#include "base/thread.h"
#include "base/timer_heap.h"
#include "format/catalogue.h"
#include "io/io.h"

struct lmq_runtime;

/* ---- Life cycle ---- */

struct lmq_runtime_options {
    struct lmq_io *io;
    enum libmq_backend backend;
    bool read_only;
    bool sends;    /* it is read-only too, and reads nothing of the store but its topics */
    bool diskless; /* the store has no directory */
    bool stepped;
    libmq_log_fn *log;
    void *log_context;
};

/* Returns NULL if there is no memory. No thread runs until lmq_runtime_start(). */
struct lmq_runtime *lmq_runtime_new(const struct lmq_runtime_options *options);
LMQ_UNLOCKED int lmq_runtime_start(struct lmq_runtime *runtime, struct libmq_error *err);

/* Marks the store as closing, and wakes every thread in lmq_wait() to see that. */
LMQ_LOCKED void lmq_runtime_begin_closing(struct lmq_runtime *runtime);
LMQ_LOCKED bool lmq_runtime_is_closing(const struct lmq_runtime *runtime);

/* Ends the threads. The lock works until the runtime is freed. */
LMQ_UNLOCKED void lmq_runtime_stop(struct lmq_runtime *runtime);
void lmq_runtime_free(struct lmq_runtime *runtime);

struct lmq_io *lmq_runtime_io(const struct lmq_runtime *runtime);
bool lmq_runtime_is_read_only(const struct lmq_runtime *runtime);

/* A passive store changes nothing by itself. It is read-only, or it is a follower, which stores
 * only what its leader has decided. */
bool lmq_runtime_is_passive(const struct lmq_runtime *runtime);
void lmq_runtime_set_passive(struct lmq_runtime *runtime, bool is_follower);

bool lmq_runtime_is_sender(const struct lmq_runtime *runtime);
bool lmq_runtime_is_diskless(const struct lmq_runtime *runtime);
bool lmq_runtime_is_stepped(const struct lmq_runtime *runtime);

/* Returns the back end in use. `*reason` says why it was chosen, and lasts as long as the runtime.
 * `reason` may be NULL. */
enum libmq_backend lmq_runtime_backend(const struct lmq_runtime *runtime, const char **reason);

/* ---- The lock, and waiting ---- */

LMQ_ACQUIRES void lmq_lock(struct lmq_runtime *runtime);
LMQ_RELEASES void lmq_unlock(struct lmq_runtime *runtime);

/* Leaves finished waiters asleep until the next unlock. The I/O thread uses this to start the next
 * write before it spends time on waking threads. */
LMQ_RELEASES void lmq_unlock_without_waking(struct lmq_runtime *runtime);

/* Releases the lock for a moment, in which other threads can get it. */
LMQ_MAY_UNLOCK void lmq_let_others_in(struct lmq_runtime *runtime);

/* Reads the monotonic clock. */
int64_t lmq_now_ns(const struct lmq_runtime *runtime);

/* Returns the monotonic time `timeout_ms` from now, or LMQ_NEVER for LIBMQ_FOREVER. */
int64_t lmq_deadline(const struct lmq_runtime *runtime, int64_t timeout_ms);

/* Sleeps on `cond`, and may wake for no reason. Past the deadline it returns false at once. */
LMQ_MAY_UNLOCK bool lmq_wait(struct lmq_runtime *runtime, pthread_cond_t *cond, int64_t deadline);

/* Works like lmq_wait(), but pthread_cancel() can end the thread here. `cancelled` is then called
 * with the lock. It must finish the public call and release the lock. */
typedef void lmq_cancelled_fn(void *context);
LMQ_MAY_UNLOCK bool lmq_wait_cancellable(struct lmq_runtime *runtime, pthread_cond_t *cond,
                                         int64_t deadline, lmq_cancelled_fn *cancelled,
                                         void *context);

/* All rare waits, such as for a roll or for a background task, share one condition variable. A
 * thread that finishes such work signals progress. Each waiter then checks its own condition. */
LMQ_MAY_UNLOCK bool lmq_wait_for_progress(struct lmq_runtime *runtime, int64_t deadline);
LMQ_LOCKED void lmq_signal_progress(struct lmq_runtime *runtime);

/* Counts the threads that are asleep in the calls above, so that a test can wait for them. */
LMQ_LOCKED size_t lmq_runtime_sleepers(const struct lmq_runtime *runtime);

/* A waiter is a wait with no time limit, such as for a sync. One system call wakes all waiters with
 * the same `turn`, after the lock is released. With condition variables they would all wake only to
 * queue for the lock. The caller embeds this struct, zeroed. */
struct lmq_waiter {
    _Atomic uint32_t bit; /* of the futex; 0 while nobody waits */
    bool holds_next_sync; /* for the committer's own use */
};

/* Returns false at once if this thread may have to run tasks meanwhile, or another uses the waiter.
 * The caller must then use lmq_wait(). */
LMQ_MAY_UNLOCK bool lmq_waiter_wait(struct lmq_runtime *runtime, struct lmq_waiter *waiter,
                                    uint64_t turn);

/* Returns whether a thread was waiting. */
LMQ_LOCKED bool lmq_waiter_finish(struct lmq_runtime *runtime, struct lmq_waiter *waiter);

/* ---- Tasks ---- */

/* A task is work for one of the threads. The caller embeds it, zeroed, and sets only `run`. */
struct lmq_task {
    /* Called with the lock, which it may release for a while. */
    void (*run)(struct lmq_task *task);
    struct lmq_link link;
    struct lmq_timer_node timer; /* `due` is a deadline */
    uint32_t runs;               /* in progress on background threads */
};

/* These give the task to the I/O thread, so it must not wait for the disk. No call that posts a
 * task changes one that is already posted. */
LMQ_LOCKED void lmq_task_post(struct lmq_runtime *runtime, struct lmq_task *task);
LMQ_LOCKED void lmq_task_post_later(struct lmq_runtime *runtime, struct lmq_task *task,
                                    int64_t delay_ms);
LMQ_LOCKED void lmq_task_post_soon(struct lmq_runtime *runtime, struct lmq_task *task,
                                   int64_t delay_ns);

/* Gives the task to a background thread. */
LMQ_LOCKED void lmq_task_post_background(struct lmq_runtime *runtime, struct lmq_task *task,
                                         int64_t delay_ms);
/* Does the same with no delay. If no thread can be started, it posts nothing and returns false. */
LMQ_LOCKED bool lmq_task_try_background(struct lmq_runtime *runtime, struct lmq_task *task);

static inline bool lmq_task_is_posted(const struct lmq_task *task)
{
    return task->link.list || task->timer.heap;
}

/* Takes a posted task back. The task may still be running. */
static inline void lmq_task_withdraw(struct lmq_task *task)
{
    lmq_list_remove(&task->link);
    lmq_timer_heap_remove(&task->timer);
}

/* Withdraws the task, and waits until it is not running. */
LMQ_MAY_UNLOCK void lmq_task_cancel(struct lmq_runtime *runtime, struct lmq_task *task);

/* A host's task is a background task that may wait for other ones. So only a few run at once, and
 * each may start a thread beyond the usual number. They begin in order. Posting fails if no thread
 * can be started. The task calls lmq_host_task_end() as it ends. Withdrawing fails if it has begun.
 */
LMQ_LOCKED bool lmq_host_task_post(struct lmq_runtime *runtime, struct lmq_task *task);
LMQ_LOCKED void lmq_host_task_end(struct lmq_runtime *runtime);
LMQ_LOCKED bool lmq_host_task_withdraw(struct lmq_runtime *runtime, struct lmq_task *task);

/* Whether a background task is the next, and a thread is free to run it. */
LMQ_LOCKED bool lmq_task_is_about_to_run(const struct lmq_runtime *runtime,
                                         const struct lmq_task *task);

/* Starts a write or a sync. Only the I/O thread may call this. That thread later calls the
 * request's `done` with the lock, which `done` must not release. */
void lmq_runtime_submit(struct lmq_runtime *runtime, struct lmq_request *request);

/* Gives the threads of a stepped runtime one turn. It waits until `deadline` at most. */
LMQ_MAY_UNLOCK void lmq_runtime_step(struct lmq_runtime *runtime, int64_t deadline);

/* ---- The store's clock ----
 *
 * Records age by this clock, in milliseconds. It starts from the calendar, and then runs evenly
 * whatever is done to the calendar. The catalogue stores the difference, so that a step which the
 * store has seen does not count at its next open either. The clock is set while the store
 * opens, and a follower moves it up to its leader's. These calls need no lock. */

#define LMQ_DAY_MS INT64_C(86400000)

/* A calendar that says that a store was closed for longer than this may well be wrong. */
#define LMQ_PLAUSIBLE_DOWNTIME_MS (14 * LMQ_DAY_MS)

int64_t lmq_clock_now(const struct lmq_runtime *runtime);
struct lmq_reading lmq_clock_read(const struct lmq_runtime *runtime);

/* Starts the clock from the last stored reading, which is zero if there is none. An implausible
 * downtime is not counted here. The caller decides on it after the clock has observed every stored
 * time. */
void lmq_clock_start(struct lmq_runtime *runtime, struct lmq_reading last);
int64_t lmq_clock_uncounted_ms(const struct lmq_runtime *runtime);
void lmq_clock_set(struct lmq_runtime *runtime, bool counts_downtime);

/* Moves the clock up to a stored time, so that nothing lies in its future. */
void lmq_clock_observe(struct lmq_runtime *runtime, int64_t ms);

/* Whether the calendar has stepped since a reading, or the reading is so old that the next open
 * would take the time since then for downtime. */
bool lmq_clock_is_outdated(const struct lmq_runtime *runtime, struct lmq_reading last);

/* ---- The catalogue's file ---- */

/* From the first call on, a missing catalogue means that the store's files are being removed. A
 * store that is being created or repaired may write before it has one. */
LMQ_LOCKED void lmq_runtime_require_catalogue(struct lmq_runtime *runtime);
LMQ_LOCKED bool lmq_runtime_needs_catalogue(const struct lmq_runtime *runtime);

/* ---- Notices for the host's log function, and the findings of an open ---- */

LMQ_PRINTF(3, 4)
LMQ_LOCKED void lmq_notice(struct lmq_runtime *runtime, enum libmq_log_level level,
                           const char *format, ...);

/* Calls the log function for each notice that is waiting. */
LMQ_MAY_UNLOCK void lmq_notices_deliver(struct lmq_runtime *runtime);

/* Delivers or drops the notices of the open. The I/O thread delivers later notices. Later findings
 * are not kept. */
LMQ_MAY_UNLOCK void lmq_runtime_end_opening(struct lmq_runtime *runtime, bool drops_notices);

/* Makes a finding that has no offsets. */
struct libmq_finding lmq_finding(enum libmq_finding_kind kind, const char *topic,
                                 int32_t partition);

/* Keeps a finding with this message, and makes a notice of it. */
LMQ_PRINTF(3, 4)
LMQ_UNLOCKED void lmq_report(struct lmq_runtime *runtime, struct libmq_finding finding,
                             const char *format, ...);

/* Findings are added only while the store opens, so reading them needs no lock. */
const struct lmq_chain *lmq_runtime_findings(const struct lmq_runtime *runtime);

/* Adds a copy of a finding to a list. */
void lmq_findings_add(struct lmq_chain *chain, const struct libmq_finding *finding);

#endif
