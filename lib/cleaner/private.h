/* schedule.c   when each log is checked        compactor.c  which log is compacted, and when
 * retention.c  moving a log's start            drop.c       dropping the oldest for room
 * keymap.c     the latest offset of each key   calls.c      cleaning that a call waits for
 * pass.c       one pass of compaction          cleaner.c    life cycle, and checking a log
 * latest.c     which records a pass keeps
 * outdated.c   more keys than a map holds      spool.c      lists in a scratch file
 */
#ifndef LMQ_CLEANER_PRIVATE_H
#define LMQ_CLEANER_PRIVATE_H

#include "base/timer_heap.h"
#include "cleaner/cleaner.h"

struct lmq_pass;

/* A compactor makes one pass at a time. */
struct lmq_compactor {
    struct lmq_task task;
    struct lmq_cleaner *cleaner;
    struct lmq_list queue LMQ_GUARDED;
    struct lmq_log *log LMQ_GUARDED;   /* that it is compacting, or NULL */
    struct lmq_pass *pass LMQ_GUARDED; /* NULL while a call has taken over */
    uint32_t callers LMQ_GUARDED;      /* who wait to take over */
};

struct lmq_cleaner {
    struct lmq_runtime *runtime;
    struct lmq_space *space;
    struct lmq_disk *disk;
    struct lmq_committer *committer;
    const struct lmq_journal *journal;
    struct lmq_cleaner_listener *listener;
    struct lmq_committer_listener committer_listener;
    struct lmq_space_listener space_listener;

    bool running LMQ_GUARDED;
    struct lmq_list logs LMQ_GUARDED;        /* those with a policy */
    struct lmq_list due LMQ_GUARDED;         /* logs to check now */
    struct lmq_timer_heap timed LMQ_GUARDED; /* logs to check later */
    bool may_be_full LMQ_GUARDED;            /* so it should look for something to drop */
    bool disk_is_full LMQ_GUARDED;           /* a write waits for one segment to be dropped */
    struct lmq_task sweep;
    struct lmq_task timer;

    /* The journal has a compactor of its own, so that it never waits for a large topic. */
    struct lmq_compactor compactors[2];
};

/* The cleaner's state for one log. */
struct lmq_cleaning {
    struct lmq_log_listener listener;
    struct lmq_cleaner *cleaner;
    struct lmq_log *log;

    struct lmq_link member;             /* on the cleaner's `logs` */
    struct lmq_link due;                /* on the cleaner's list of that name */
    struct lmq_timer_node timed;        /* or in its heap */
    struct lmq_link dirty;              /* on a compactor's queue */
    int64_t retry_at_ns LMQ_GUARDED;    /* after a failure */
    int64_t outdated_bytes LMQ_GUARDED; /* see lmq_journal_note_outdated() */
    int64_t wanted_end LMQ_GUARDED;     /* a pass is due up to here, for those; or 0 */
    uint32_t passes LMQ_GUARDED;        /* that have begun and not ended */
    bool is_claimed LMQ_GUARDED;
    bool is_contested LMQ_GUARDED;  /* another thread wants the claim */
    bool is_unreadable LMQ_GUARDED; /* to compaction */
};

static inline struct lmq_cleaning *lmq_cleaning_of(const struct lmq_log *log)
{
    return LMQ_OWNER(lmq_log_listener(log, LMQ_LOG_CLEANER), struct lmq_cleaning, listener);
}

/* ---- schedule.c ---- */

/* Cancels the log's next check. */
void lmq_cleaning_unschedule(struct lmq_cleaning *cleaning);

/* Posts the sweep, if it has anything to do. */
LMQ_LOCKED void lmq_cleaner_post_sweep(struct lmq_cleaner *cleaner);

/* Moves the timed logs whose time has come to `due`. */
LMQ_LOCKED void lmq_cleaner_on_timer(struct lmq_task *task);

/* Whether `period_ms` has passed since `ms`. If not, this schedules a check for when it has. */
LMQ_LOCKED bool lmq_cleaner_has_passed(struct lmq_log *log, int64_t ms, int64_t period_ms);

/* Counts the finished segments before the first that has an unfinished transaction or job, or a
 * record younger than the minimum lag. For a young one, this schedules a check. */
LMQ_LOCKED size_t lmq_log_compactable_segments(struct lmq_log *log);

/* Returns lmq_log_is_held_by_backup(), and if that is true schedules another check. */
LMQ_LOCKED bool lmq_cleaner_yields_to_backup(struct lmq_log *log);

/* Reports the failure, and leaves the log alone for LMQ_CLEANER_RETRY_MS. */
LMQ_LOCKED void lmq_cleaner_back_off(struct lmq_log *log, const struct libmq_error *failure);

/* A thread must have a log's claim to change its start or its finished segments. A thread that
 * fails to get it is next, provided that it tries again when progress is signalled. */
LMQ_LOCKED bool lmq_log_claim(struct lmq_log *log);
LMQ_LOCKED void lmq_log_release(struct lmq_log *log);

/* ---- retention.c. These need the claim. ---- */

/* Removes the records whose retention has ended, and schedules the next check. It asks for a roll
 * if that frees more. With `exactly`, retention.bytes applies by the batch and not by the
 * segment. */
LMQ_MAY_UNLOCK int lmq_log_retain(struct lmq_log *log, bool exactly, struct libmq_error *err);

/* Moves the start up to `offset`, which is synced, and deletes the segments wholly before it. */
LMQ_MAY_UNLOCK int lmq_log_advance(struct lmq_log *log, int64_t offset, enum lmq_cause cause,
                                   struct libmq_error *err);

/* ---- pass.c ---- */

enum lmq_pass_kind {
    LMQ_PASS_KEYS,
    LMQ_PASS_HEAD /* only rewrites the first segment, without what is before the start */
};

LMQ_LOCKED int lmq_pass_begin(struct lmq_log *log, enum lmq_pass_kind kind, struct lmq_pass **pass,
                              struct libmq_error *err);

/* Returns 1 if there is more to do, LIBMQ_EAGAIN if another thread has the claim, or 0 when the
 * pass is over. It is over at once if the topic is no longer compacted. */
LMQ_MAY_UNLOCK int lmq_pass_step(struct lmq_pass *pass, struct libmq_error *err);

/* Accepts NULL, and a pass that is unfinished. */
LMQ_MAY_UNLOCK void lmq_pass_end(struct lmq_pass *pass);

/* Begins a pass, takes all its steps, and ends it. */
LMQ_MAY_UNLOCK int lmq_pass_run(struct lmq_log *log, enum lmq_pass_kind kind,
                                struct libmq_error *err);

/* Whether tombstones may be removed. They must stay while older records of their keys may remain,
 * as those do in a damaged journal. */
LMQ_LOCKED bool lmq_log_may_purge(const struct lmq_log *log);

/* ---- compactor.c ---- */

void lmq_compactor_init(struct lmq_compactor *compactor, struct lmq_cleaner *cleaner);
struct lmq_compactor *lmq_compactor_of(const struct lmq_log *log);

/* Queues the log if it is worth compacting. Otherwise this schedules a check for when it may be. */
LMQ_LOCKED void lmq_compactor_consider(struct lmq_log *log);

/* Compacts up to `offset` on the caller's thread. With 0, it compacts only if a pass is
 * worthwhile. */
LMQ_MAY_UNLOCK int lmq_log_compact(struct lmq_log *log, int64_t offset, struct libmq_error *err);

/* Ends the compactor's work on `log`, or on any log if that is NULL. */
LMQ_MAY_UNLOCK void lmq_compactor_abandon(struct lmq_compactor *compactor,
                                          const struct lmq_log *log);

/* ---- drop.c ---- */

/* Whether any segment of the store may be dropped. */
LMQ_LOCKED bool lmq_cleaner_can_drop(const struct lmq_cleaner *cleaner);
LMQ_LOCKED int64_t lmq_cleaner_droppable(const struct lmq_cleaner *cleaner,
                                         const struct lmq_account *account);

/* Drops one segment, if a cap is near or the disk is full. */
LMQ_MAY_UNLOCK void lmq_cleaner_drop_oldest(struct lmq_cleaner *cleaner);

#endif
