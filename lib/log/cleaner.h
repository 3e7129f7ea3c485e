/* When records are removed. All of it is done in short chores, so that it delays no append, and a
 * store with nothing to expire does not wake.
 *
 *   cleaner.c     which log is looked at, and when      retention.c   what goes from its start
 *   compactor.c   which log is compacted, and when      pass.h        how
 *   ghost.c       deleted files that are still open     revise.c      how segments go, safely
 *
 * Whoever changes a log's start or its finished segments has its claim. */
#ifndef LMQ_LOG_CLEANER_H
#define LMQ_LOG_CLEANER_H

#include "log/job.h"

#include <libmq.h>

#define LMQ_CLEANER_RETRY_MS 5000

struct lmq_engine;
struct lmq_log;
struct lmq_pass;
struct lmq_segment;
struct lmq_space;

/* Makes one pass at a time. */
struct lmq_compactor {
    struct lmq_job job;
    struct lmq_engine *engine;
    struct lmq_list queue; /* of logs */
    struct lmq_log *log;   /* that it is at, or NULL */
    struct lmq_pass *pass; /* NULL while a call has taken over */
    uint32_t callers;      /* who wait to */
};

struct lmq_cleaner {
    bool running;
    struct lmq_list tended; /* logs with a policy */
    struct lmq_list due;    /* of those, the ones to look at now, */
    struct lmq_list timed;  /* and later */
    struct lmq_list ghosts;
    struct lmq_list leaving; /* ghosts that are being closed */
    struct lmq_job sweep;
    struct lmq_job alarm;
    struct lmq_job reaper;
    bool may_be_full;
    bool disk_is_full; /* a write waits for one segment to be dropped */
    int64_t slice_timeout_ms;
    /* The second is for internal logs, which must not wait for a large topic. */
    struct lmq_compactor compactors[2];

    /* These are the store's, and are called with the engine lock. */
    int64_t (*committed)(const struct lmq_log *log); /* by every group; 0 if there is none */
    void (*check_clock)(struct lmq_engine *engine);
};

/* ---- cleaner.c ---- */

void lmq_cleaner_init(struct lmq_engine *engine, int64_t slice_timeout_ms);
void lmq_cleaner_start(struct lmq_engine *engine);

/* Ends its chores. May release the lock. */
void lmq_cleaner_stop(struct lmq_engine *engine);

/* The first follows a log's new settings. The second, which may release the lock, waits until
 * nobody cleans a log that is halted. */
void lmq_cleaner_enlist(struct lmq_log *log);
void lmq_cleaner_forget(struct lmq_log *log);

/* Has the log looked at, after this delay at the latest. */
void lmq_cleaner_call(struct lmq_log *log, int64_t delay_ms);

/* Whether `period_ms` has passed since `ms`. If not, the log is looked at when it has. */
bool lmq_cleaner_has_passed(struct lmq_log *log, int64_t ms, int64_t period_ms);

/* Has it looked at, soon if space is short, when a group has committed on it. */
void lmq_cleaner_note_commit(struct lmq_log *log);

/* Says what failed, and leaves the log alone for a while. */
void lmq_cleaner_back_off(struct lmq_log *log, const struct libmq_error *failure);

/* The first has the oldest records dropped if a cap is near. The second is for a cap that has
 * stopped a batch, and asks every policy under it for what it can free. */
void lmq_cleaner_relieve(struct lmq_engine *engine);
void lmq_cleaner_press(struct lmq_engine *engine, const struct lmq_space *space);

/* For a write that has found the disk full: has the oldest segment dropped that may be. Returns
 * whether there is one, so that the write is worth trying again. */
bool lmq_cleaner_free_disk(struct lmq_engine *engine);

/* How much room in this account can be had by dropping. */
int64_t lmq_cleaner_droppable(const struct lmq_engine *engine, const struct lmq_space *space);

/* One who fails to claim is next, if it tries again when `quiet` is signalled. */
bool lmq_log_claim(struct lmq_log *log);
void lmq_log_release(struct lmq_log *log);

/* ---- compactor.c ---- */

void lmq_compactor_init(struct lmq_compactor *compactor, struct lmq_engine *engine);

/* Queues a log that is worth compacting, or has it looked at again when it may be. */
void lmq_compactor_consider(struct lmq_log *log);

/* Compacts up to `offset`, on the caller's thread; or with 0, only if it is worth it. These may
 * release the lock. */
int lmq_log_compact(struct lmq_log *log, int64_t offset, struct libmq_error *err);

/* For one who has just appended to an internal log: compacts it, if the cleaner is far behind. */
void lmq_log_keep_up(struct lmq_log *log);

/* Gives up its work on one log, or with NULL on any. */
void lmq_compactor_abandon(struct lmq_compactor *compactor, const struct lmq_log *log);

/* ---- ghost.c ---- */

void lmq_ghosts_init(struct lmq_engine *engine);

/* Takes over a reference to a deleted segment, and its `cost` in the accounts. May release the
 * lock. */
void lmq_ghost_add(struct lmq_engine *engine, struct lmq_space *topic, struct lmq_segment *segment,
                   int64_t cost);

/* Whether one is likely to go in a moment, as only a read holds it. */
bool lmq_ghosts_are_leaving(const struct lmq_engine *engine);

/* What they take of this account. */
int64_t lmq_ghosts_cost(const struct lmq_engine *engine, const struct lmq_space *space);

/* The first leaves a topic's ghosts to the store. The second lets go of all, releasing the lock. */
void lmq_ghosts_disown(struct lmq_engine *engine, const struct lmq_space *topic);
void lmq_ghosts_clear(struct lmq_engine *engine);

#endif
