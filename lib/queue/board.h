/* A work queue, which in here is a board. Everything needs the engine lock.
 *
 * Each record of the topic is looked at once, at the head. Most then become part of a backlog,
 * which is only a count, and are read again when their turn nears. A job that is near its turn,
 * delayed, out or dead is a task, with a record in the journal. So memory and the journal follow
 * the jobs that are in play, not the backlog.
 *
 *   board.c    its life cycle                  charter.c   creating, changing and deleting it
 *   load.c     replaying it                    save.c      writing what has changed
 *   scan.c     from records to tasks           route.c     which records it takes
 *   backlog.c  jobs that are only counted      tap.c       reading single records
 *   flow.c     from state to state             seen.c      which ids it has had
 *   claim.c    claiming                        settle.c    what workers do with their jobs
 *   dead.c     dead letters                    joint.c     finishing jobs in a transaction
 *   upkeep.c   what it does unasked            floor.c     letting records go
 *   blame.c    crashes and timeouts            amend.c     storing a change of charter
 *   inspect.c  counting and peeking            job.c       a job as the host sees it
 *   calendar.c jobs that wait for a date       lease.c     how long a job is out
 *   growth.c   adding partitions in order      expiry.c    expired jobs that are still in line
 */
#ifndef LMQ_QUEUE_BOARD_H
#define LMQ_QUEUE_BOARD_H

#include "base/map.h"
#include "client/above.h"
#include "client/events.h"
#include "format/queue.h"
#include "queue/tap.h"
#include "queue/tasks.h"

/* How many records or tasks are dealt with at one go. */
#define LMQ_STEP 512
/* How many ready jobs are made tasks ahead of their turn. */
#define LMQ_READY_AHEAD 256
/* A backlog is left alone while this many jobs wait for their keys. */
#define LMQ_MAX_BLOCKED 100000
/* A job that is out for longer than this is logged and counted. */
#define LMQ_LONG_HOLD_MS INT64_C(300000)

struct lmq_board;

/* One partition, as one queue sees it. */
struct lmq_feed {
    struct lmq_board *board;
    struct lmq_log *log;
    int32_t partition;
    bool has_progress; /* in the journal */
    struct lmq_progress progress;
    struct lmq_watch watch; /* on its log, or on the board's `behind` */
    struct lmq_hold hold;   /* at the floor, once that is synced */
    struct lmq_link unsaved;
    struct lmq_link loss;
    struct lmq_map tickets; /* by offset: of all its tasks while loading, and then of duplicates */
};

struct lmq_ids {
    struct lmq_seen *ring;
    size_t size;
    size_t capacity;
    struct lmq_map slots; /* from 1, by the first half of the hash */
    int64_t serial;       /* of the latest */
    int64_t saved_serial;
    int64_t forget_after; /* a deadline */
    int64_t warn_after;   /* likewise */
    int64_t forgotten;    /* before their time, since the store was opened */
};

/* What has changed is counted, so that a call can wait for just its own changes. */
struct lmq_savings {
    struct lmq_line new_tasks; /* these two are linked through `next_unsaved` */
    struct lmq_line changed_tasks;
    size_t new_count;
    struct lmq_list feeds;
    uint64_t changes;
    uint64_t encoded;
    uint64_t written;
    int64_t written_end;     /* in the journal */
    struct lmq_buffer pairs; /* encoded, and not yet written */
    struct lmq_journal_write write;
    bool is_writing;
    bool must_drain; /* a new task may have the key of one that is yet to be deleted */
    uint64_t failures;
    struct libmq_error failure;
};

struct lmq_board {
    struct lmq_boards *boards;
    uint64_t id;
    struct lmq_id_text id_text;
    char
        address[2 * sizeof(struct lmq_id_text)]; /* what libmq.only says of a record for it alone */
    uint32_t references;
    pthread_cond_t cond; /* a write has ended, or a turn */
    struct lmq_charter charter;
    struct lmq_topic *topic; /* a reference; NULL until its topic is known */
    struct lmq_link sibling;
    struct lmq_link reached; /* during a search for a cycle of dead letters */
    bool is_live;
    bool is_deleted;
    bool has_promised; /* a worker has settled a job, and that is yet to be written */

    struct lmq_feed **feeds;
    size_t feed_count;
    size_t feed_capacity;
    size_t turn;
    struct lmq_list behind;
    struct lmq_list losses;
    int64_t backlogs[LMQ_PRIORITIES]; /* in the partitions that can be read */
    int64_t scanned;                  /* offsets, since the store was opened */
    int64_t most_expired;             /* that a listing has counted */
    struct libmq_error *unreadable; /* why a read-only store could not follow its topic; or NULL */
    struct lmq_ids ids;
    bool is_scanning; /* a turn at these two, and at changing the charter */
    struct lmq_tap head_tap;
    struct lmq_tap backlog_tap;

    struct lmq_tasks tasks;
    struct lmq_line ready[LMQ_PRIORITIES];
    struct lmq_line suspects;  /* ready, and out in a crash before */
    struct lmq_line doomed;    /* dead, and to be moved to the dead-letter topic */
    struct lmq_line dead;      /* staying */
    struct lmq_map keys;       /* the line of those who wait for each key that is taken */
    struct lmq_list leases;    /* by deadline */
    struct lmq_list recent;    /* the leases that are not yet held for long, oldest first */
    struct lmq_list idlers;    /* workers that wait in a claim */
    struct lmq_list listeners; /* workers that wait for an event */
    struct lmq_savings savings;
    int64_t skew_ms;      /* the store's clock minus the calendar, as the dated tasks have it */
    uint32_t claim_count; /* since it was last tended */
    bool is_churning;     /* it has asked for the journal's larger segments */

    struct lmq_job tick;
    struct lmq_link needy;
    bool is_tending;   /* a turn at the dead and the delayed */
    bool is_redriving; /* and one at the dead letters */
    bool is_cramped;   /* the log callback has heard that it has no room */
    bool floor_is_stale;
    int64_t next_expiry; /* of a ready task, at the earliest; by the store's clock */
    int64_t tend_at;     /* these are deadlines */
    int64_t sweep_after;
    int64_t floor_after;
    int64_t bury_after;
    int64_t squeeze_after;
};

/* A store's boards. */
struct lmq_boards {
    struct libmq_store *store;
    struct lmq_table by_id;
    struct lmq_table by_name; /* those that are live */
    struct lmq_board *latest; /* that was looked up */
    bool has_started;
    bool is_running;
    bool is_changing;         /* a turn at the charters */
    struct lmq_task *suspect; /* the one that is out, or NULL */
    struct lmq_list needy;
    struct lmq_job upkeep;
};

static inline struct lmq_engine *lmq_board_engine(const struct lmq_board *board)
{
    return &board->boards->store->engine;
}

static inline int64_t lmq_board_now(const struct lmq_board *board)
{
    return lmq_clock_now(&lmq_board_engine(board)->clock);
}

/* The same by the monotonic clock, for deadlines. */
static inline int64_t lmq_board_ticks(const struct lmq_board *board)
{
    return lmq_engine_ticks(lmq_board_engine(board));
}

static inline struct lmq_queue_key
lmq_task_key(const struct lmq_board *board, const struct lmq_task *task, enum lmq_journal_kind kind)
{
    return (struct lmq_queue_key){kind, board->id, task->partition, task->offset};
}

/* Its partition is missing, so it waits in no line until the store is opened with that put back. */
static inline bool lmq_task_is_stranded(const struct lmq_board *board, const struct lmq_task *task)
{
    return task->body <= 0 && !lmq_log_readable(board->feeds[task->partition]->log);
}

/* ---- board.c ---- */

/* The store's, which are made on first use. NULL if there is no memory. */
struct lmq_boards *lmq_boards_of(struct libmq_store *store);
void lmq_boards_clear(struct lmq_boards *boards);

/* The second makes one that has no charter, if need be. Each may give NULL. */
struct lmq_board *lmq_board_by_id(struct lmq_boards *boards, uint64_t id);
struct lmq_board *lmq_board_get(struct lmq_boards *boards, uint64_t id);

/* Gives a reference. `boards` may be NULL. */
int lmq_board_find(const struct lmq_boards *boards, const char *name, struct lmq_board **board,
                   struct libmq_error *err);
void lmq_board_drop(struct lmq_board *board);

/* lmq_enter() on a writable store, and lmq_board_find(). The second undoes both. */
int lmq_board_enter(struct libmq_store *store, const char *name, struct lmq_board **board,
                    struct libmq_error *err);
int lmq_board_leave(struct lmq_board *board, int rc);

int lmq_queue_name_check(const char *name, struct libmq_error *err);

/* Returns 0 unless it is deleted, or its store is closing. */
int lmq_board_check(const struct lmq_board *board, struct libmq_error *err);

/* Makes sure that it has this many feeds. */
bool lmq_board_grow(struct lmq_board *board, size_t count);

/* Ties it to its topic, and gives it a feed and a hold for each partition that has none. */
bool lmq_board_attach(struct lmq_board *board, struct lmq_topic *topic);

/* Puts one that is attached into use. There must be room for its name. */
void lmq_board_publish(struct lmq_board *board);
void lmq_board_remove(struct lmq_board *board);

/* Waits for a flag such as `is_scanning`, and sets it; and clears it again. */
void lmq_board_take_turn(struct lmq_board *board, bool *flag);
void lmq_board_end_turn(struct lmq_board *board, bool *flag);

/* ---- load.c ---- */

/* Builds a read-only store's boards as they are now, for lmq_boards_clear(). Releases the lock. */
int lmq_boards_snapshot(struct lmq_boards *boards, struct libmq_error *err);

/* ---- save.c ---- */

void lmq_task_touch(struct lmq_board *board, lmq_ticket ticket);
void lmq_feed_touch(struct lmq_feed *feed);

/* Waits until that many changes are written, or synced too. Releases the lock. What could not be
 * written is tried again by the next call. */
int lmq_board_write(struct lmq_board *board, uint64_t changes, int64_t deadline,
                    struct libmq_error *err);
int lmq_board_sync(struct lmq_board *board, uint64_t changes, int64_t deadline,
                   struct libmq_error *err);

/* Whether the journal can grow by this much, and still have room for claims and acks. */
bool lmq_board_has_spare_room(const struct lmq_board *board, int64_t bytes);

/* ---- route.c ---- */

bool lmq_board_takes(const struct lmq_board *board, int32_t partition, int64_t offset,
                     const struct lmq_terms *terms);

/* ---- seen.c ---- */

/* Returns 1 if another record has lately had the id; else it remembers it, or fails for memory. */
int lmq_board_has_seen(struct lmq_board *board, struct libmq_bytes id, struct lmq_seen record);

/* These two are for loading, and fail only for memory. */
bool lmq_ids_put(struct lmq_ids *ids, size_t slot, const struct lmq_seen *seen);
bool lmq_ids_index(struct lmq_ids *ids);

/* These two make room under a cap. They need the turn at scanning, and release the lock. The first
 * forgets the ids that are out of date, and the second the older half of all. */
int lmq_board_forget_old_ids(struct lmq_board *board, struct libmq_error *err);
int lmq_board_shed_ids(struct lmq_board *board, struct libmq_error *err);

/* ---- scan.c ---- */

void lmq_feed_wake(struct lmq_watch *watch);
void lmq_feed_count_debt(struct lmq_feed *feed);

/* Notes that `count` jobs went with these offsets. */
void lmq_feed_lose(struct lmq_feed *feed, struct lmq_range range, int64_t count);

/* When a record's job expires, by the store's clock; or 0. */
int64_t lmq_board_expiry_of(const struct lmq_board *board, const struct libmq_message *message,
                            const struct lmq_terms *terms);

/* Makes a task of a record. False if there is no memory. */
bool lmq_feed_add_job(struct lmq_feed *feed, const struct libmq_message *message,
                      const struct lmq_terms *terms);

/* Under a cap, new tasks and ids must not take the room that finishing jobs needs. */
bool lmq_board_may_add_tasks(const struct lmq_board *board);
bool lmq_board_may_scan(const struct lmq_board *board);

/* How many offsets it has yet to look at. */
int64_t lmq_board_unseen(const struct lmq_board *board);

enum lmq_scanned {
    LMQ_SCANNED_SOME,
    LMQ_SCANNED_NONE,
    LMQ_SCANNED_ALL_THERE_WAS /* in one partition; more has come since */
};

/* These three need the turn at scanning, and release the lock. The first keeps a batch for the
 * journal small. The second moves the head and the backlogs up to the start of the log. The third
 * takes one step, and returns an enum lmq_scanned or an error. */
int lmq_board_prepare_step(struct lmq_board *board, struct libmq_error *err);
void lmq_feed_follow_start(struct lmq_feed *feed);
int lmq_board_scan(struct lmq_board *board, struct libmq_error *err);

/* Looks at every record that is there now, if it has room to. Releases the lock. */
int lmq_board_catch_up(struct lmq_board *board, struct libmq_error *err);

/* ---- backlog.c ---- */

void lmq_backlog_count(struct lmq_feed *feed, int priority, int64_t count);

/* Whether a record is one of those that a backlog of this priority counts. */
bool lmq_backlog_has(const struct lmq_feed *feed, int priority, const struct libmq_message *message,
                     struct lmq_terms *terms);

/* The highest priority whose backlog should be drawn on, or -1. */
int lmq_board_hunger(const struct lmq_board *board);

/* These two need the turn at scanning, and release the lock. The first passes over records that are
 * gone, up to `end`. The second takes one step. */
void lmq_backlog_skip(struct lmq_feed *feed, int priority, int64_t end);
int lmq_board_refill(struct lmq_board *board, int priority, struct libmq_error *err);

/* ---- expiry.c ---- */

/* Whether a job that expires at this time, or with 0 never, has done so. */
static inline bool lmq_has_expired(int64_t expires, int64_t now)
{
    return expires > 0 && expires <= now;
}

/* Notes that a job of the backlog expires at this time, or with 0 never. */
static inline void lmq_backlog_note_expiry(struct lmq_backlog *backlog, int64_t expires)
{
    if (expires > 0 && (backlog->first_expiry == 0 || expires < backlog->first_expiry))
        backlog->first_expiry = expires;
}

/* Counts the jobs that have expired behind others, in a backlog or waiting for their key. It counts
 * among those that are there at the call, and then releases the lock. */
int lmq_board_count_expired(struct lmq_board *board, int64_t *count, struct libmq_error *err);

/* ---- flow.c ---- */

/* Makes a task that is in no line delayed, blocked or ready. If it does not have its key, the map
 * of keys must have room. */
void lmq_task_offer(struct lmq_board *board, lmq_ticket ticket);

/* Makes it delayed even if it is due, so that it can't pass another that is. */
void lmq_task_delay(struct lmq_board *board, lmq_ticket ticket);

/* Returns whether it has its key now, or needs none. The same goes for the map. */
bool lmq_task_take_key(struct lmq_board *board, struct lmq_task *task);

/* Takes a task that is waiting or dead out of its line, and makes it leased at no cost. Returns
 * false if it is in no line, since a worker or a transaction has it. */
bool lmq_task_take_back(struct lmq_board *board, lmq_ticket ticket);

/* These three take a task that was out. After the first its attempt does not count, and after the
 * second it is ready whatever its attempts. */
void lmq_task_release(struct lmq_board *board, lmq_ticket ticket);
void lmq_task_retry(struct lmq_board *board, lmq_ticket ticket);
void lmq_task_fail(struct lmq_board *board, lmq_ticket ticket, enum lmq_death death,
                   int64_t delay_ms, const char *reason);

/* These take a task that is in no line. `tally` may be LMQ_TALLIES, for none. */
void lmq_task_kill(struct lmq_board *board, lmq_ticket ticket, enum lmq_death death,
                   const char *reason);
void lmq_task_finish(struct lmq_board *board, lmq_ticket ticket, enum lmq_tally tally);
void lmq_task_lose(struct lmq_board *board, lmq_ticket ticket);

/* Leases the task that is next, or gives 0. One that goes alone is taken only if `is_first`. */
lmq_ticket lmq_board_take(struct lmq_board *board, bool is_first);

/* Lets the next suspect out. */
void lmq_boards_acquit(struct lmq_boards *boards);

/* The highest priority that has a task to take, or -1. */
int lmq_board_top(const struct lmq_board *board);

/* Ends the leases that have run out, and offers the tasks that are due. */
void lmq_board_advance(struct lmq_board *board);

/* Rids the ready tasks of those that have expired; and with `all`, any task of a lost record. */
void lmq_board_sweep(struct lmq_board *board, bool all);

/* ---- blame.c ---- */

/* Whether the attempt that the task is in, or was last in, is the last that it may have. */
bool lmq_task_is_out_of_attempts(const struct lmq_board *board, const struct lmq_task *task);

/* Whether a ready task must wait until no other suspect is out in the store. */
bool lmq_task_is_suspect(const struct lmq_board *board, const struct lmq_task *task);

/* Whether it must be the only job of its claim. */
static inline bool lmq_task_goes_alone(const struct lmq_board *board, const struct lmq_task *task)
{
    return task->excused > 0 || board->boards->suspect == task;
}

/* Called when an attempt has ended in this process, which shows that the job can run. */
void lmq_task_excuse_crashes(struct lmq_task *task);

/* Deals with a task whose lease has run out. */
void lmq_task_time_out(struct lmq_board *board, lmq_ticket ticket, bool was_alone);

/* These two are for an open. The first counts the suspects that the last process left out. The
 * second takes any task that it left out, and returns whether that must die. */
int64_t lmq_boards_count_suspects_out(const struct lmq_boards *boards);
bool lmq_task_note_crash(const struct lmq_board *board, struct lmq_task *task, int64_t suspects);

/* ---- calendar.c ---- */

/* Brings `skew_ms` up to date, and moves the dated tasks if the calendar has been set. */
void lmq_board_follow_calendar(struct lmq_board *board);

/* Ties a task that has its `due` to this time of the calendar, until it is due. */
void lmq_task_set_date(struct lmq_board *board, struct lmq_task *task, int64_t date);

/* ---- job.c ---- */

struct lmq_lease {
    struct libmq_job job;
    struct libmq_message message;
    struct lmq_lease *self;  /* as the host has it only to read */
    lmq_ticket ticket;       /* 0 once it has run out */
    lmq_ticket first_ticket; /* kept after that, when it may have passed to another task */
    bool was_in_crash;
    bool is_alone; /* its worker has had no other running lease since this one began */
    int64_t began; /* these two are by the monotonic clock */
    int64_t deadline;
    struct lmq_link timed;
    struct lmq_link recent;
    struct lmq_link held;
};

/* Finds the task's record. Returns 1; or 0 if that is lost. Releases the lock. */
int lmq_task_fetch(struct lmq_board *board, const struct lmq_task *task, struct lmq_tap *tap,
                   struct libmq_error *err);

/* A copy in one allocation, or NULL. */
struct lmq_lease *lmq_lease_new(const struct lmq_board *board, const struct lmq_task *task,
                                const struct libmq_message *message);

const char *lmq_death_name(enum lmq_death death);

/* ---- lease.c ---- */

void lmq_lease_start(struct lmq_board *board, struct lmq_lease *lease, int64_t lease_ms);
void lmq_lease_extend(struct lmq_board *board, struct lmq_lease *lease, int64_t lease_ms);

/* Gives its ticket, which may be 0. */
lmq_ticket lmq_lease_end(struct lmq_lease *lease);

/* Gives a lease that has run out its ticket back, if nobody has the job. With `needs_key`, the job
 * must also be able to go out again, so no other job may have its key. */
void lmq_lease_regain(struct lmq_board *board, struct lmq_lease *lease, bool needs_key);

/* Ends the leases that have run out, and logs those that have become long. The second gives the
 * deadline for doing that again. */
void lmq_board_check_leases(struct lmq_board *board);
int64_t lmq_board_lease_deadline(const struct lmq_board *board);

/* How many jobs have been out for longer than LMQ_LONG_HOLD_MS. */
int64_t lmq_board_count_long_held(const struct lmq_board *board);

/* ---- peek.c ---- */

/* Releases the lock. */
int lmq_board_peek(struct lmq_board *board, enum libmq_job_state state, size_t limit,
                   struct lmq_chain *chain, struct libmq_error *err);

/* ---- worker.c ---- */

bool lmq_board_may_have_work(const struct lmq_board *board);

/* Tells workers that there may be a job; or with `all`, that they should look in any case. */
void lmq_board_rouse(struct lmq_board *board, bool all);

/* ---- joint.c ---- */

/* Has a leased or dead task finished by the transaction. False if there is no memory. */
bool lmq_task_pledge(struct lmq_board *board, lmq_ticket ticket,
                     struct lmq_transaction *transaction);

/* ---- dead.c and floor.c: with the turn at tending; they release the lock ---- */

/* Moves some of the doomed. */
int lmq_board_bury(struct lmq_board *board, struct libmq_error *err);

/* Moves long-waiting jobs out of the cleaner's way, and raises the holds. Returns 1 if there are
 * more to move. */
int lmq_board_raise_floor(struct lmq_board *board, struct libmq_error *err);

/* ---- upkeep.c ---- */

void lmq_board_on_tick(struct lmq_job *job);
void lmq_boards_on_upkeep(struct lmq_job *job);

/* Has its timer ring for the first thing that is due. */
void lmq_board_arm(struct lmq_board *board);

/* Has it tended, after this delay at the latest. */
void lmq_board_tend_in(struct lmq_board *board, int64_t delay_ms);

/* Has every dead job that it holds moved, if it has a dead-letter topic. */
void lmq_board_retry_dead(struct lmq_board *board);

/* Has the floor raised before long. */
void lmq_board_doubt_floor(struct lmq_board *board);

#endif
