/* A work queue looks at each record of its topic once, at its head. Most records then become part
 * of a backlog, which is only a count, and are read again when their turn nears. A job that is near
 * its turn, delayed, leased or dead has an entry, with a record in the journal. So memory and the
 * journal grow with the jobs that are in play, and not with the backlog.
 *
 *   entries.c        the table of entries          scan.c          from records to entries
 *   record_reader.c  reading single records        refill.c        from the backlog to entries
 *   lookup.c         finding a queue               expiry.c        expired jobs that still wait
 *   schedule.c       timers, and waking workers    worker.c        a worker's life cycle
 *   save.c           writing what has changed      claim.c         claiming jobs
 *   route.c          which records it takes        settle.c        acks and failures
 *   seen.c           which ids it has had          transaction.c   acks in a transaction
 *   calendar.c       jobs that wait for a date     dead.c          dead letters
 *   demand.c         whether it has work           floor.c         letting records go
 *   blame.c          crashes and timeouts          queue.c         a queue's life cycle
 *   flow.c           from state to state           maintenance.c   its background work
 *   job.c            a job as the host sees it     load.c          replaying it
 *   lease.c          how long a job is out         definition.c    creating and changing it
 *   backlog.c        jobs that are only counted    amend.c         storing such a change
 *   peek.c           looking at jobs               growth.c        adding partitions in order
 *   inspect.c        counting them                 hooks.c         what the store needs
 */
#ifndef LMQ_QUEUE_PRIVATE_H
#define LMQ_QUEUE_PRIVATE_H

#include "base/map.h"
#include "format/queue.h"
#include "producer/producer.h"
#include "queue/entries.h"
#include "queue/queue.h"
#include "queue/record_reader.h"

/* How many records or entries are dealt with at one go. */
#define LMQ_STEP 512
/* How many ready jobs are made entries ahead of their turn. */
#define LMQ_READY_AHEAD 256
/* A backlog is left alone while this many jobs wait for their keys. */
#define LMQ_MAX_BLOCKED 100000
/* A job that is out for longer than this is logged and counted. */
#define LMQ_LONG_HOLD_MS INT64_C(300000)

/* How soon work that has found another thread at it is tried again. */
#define LMQ_CONTESTED_MS 10

/* The least time between two raises of the floor. */
#define LMQ_FLOOR_GAP_MS 1000

#define LMQ_LONG_HOLD_NS (LMQ_LONG_HOLD_MS * LMQ_NS_PER_MS)

struct lmq_queue;

/* One partition, as one queue sees it. */
struct lmq_queue_partition {
    struct lmq_queue *queue;
    struct lmq_log *log;
    int32_t partition;
    bool has_progress; /* in the journal */
    struct lmq_progress progress;
    int64_t end_at_open;    /* the records before it were sent before the store was opened */
    struct lmq_watch watch; /* on its log, or on the queue's `behind` */
    struct lmq_hold hold;   /* at the floor, once that is synced */
    struct lmq_link unsaved;
    struct lmq_link loss;
    struct lmq_map
        handles; /* by offset: of all its entries while loading, and then of duplicates */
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
struct lmq_save_state {
    struct lmq_line new_entries; /* these two are linked through `next_unsaved` */
    struct lmq_line changed_entries;
    size_t new_count;
    struct lmq_list parts;
    uint64_t changes;
    uint64_t encoded;
    uint64_t written;
    int64_t written_end;     /* in the journal */
    struct lmq_buffer pairs; /* encoded, and not yet written */
    struct lmq_journal_write write;
    bool is_writing;
    bool must_drain; /* a new entry may have the key of one that is yet to be deleted */
    uint64_t failures;
    struct libmq_error failure;
};

struct lmq_queue {
    struct lmq_queues *queues;
    uint64_t id;
    struct lmq_id_text id_text;
    char
        address[2 * sizeof(struct lmq_id_text)]; /* what libmq.only says of a record for it alone */
    uint32_t references LMQ_GUARDED;
    pthread_cond_t cond; /* a write has ended, or a turn */
    struct lmq_queue_definition definition LMQ_GUARDED;
    struct lmq_topic *topic; /* a reference. It is set once, before the queue is in use */
    struct lmq_link sibling LMQ_GUARDED;
    struct lmq_link reached LMQ_GUARDED; /* during a search for a cycle of dead letters */
    bool is_live LMQ_GUARDED;
    bool is_deleted LMQ_GUARDED;
    bool has_promised LMQ_GUARDED; /* a worker has settled a job, and that is yet to be written */

    struct lmq_queue_partition **parts LMQ_GUARDED;
    size_t part_count LMQ_GUARDED;
    size_t part_capacity LMQ_GUARDED;
    size_t turn LMQ_GUARDED;
    struct lmq_list behind LMQ_GUARDED;
    struct lmq_list losses LMQ_GUARDED;
    int64_t backlogs[LMQ_PRIORITIES] LMQ_GUARDED; /* in the partitions that can be read */
    int64_t scanned LMQ_GUARDED;                  /* offsets, since the store was opened */
    int64_t most_expired LMQ_GUARDED;             /* that a listing has counted */
    struct libmq_error *unreadable
        LMQ_GUARDED; /* why a read-only store could not follow its topic; or NULL */
    struct lmq_ids ids LMQ_GUARDED;
    bool is_scanning LMQ_GUARDED; /* a turn at these two, and at changing the definition */
    struct lmq_record_reader head_reader LMQ_GUARDED;
    struct lmq_record_reader backlog_reader LMQ_GUARDED;

    struct lmq_job_entries entries LMQ_GUARDED;
    struct lmq_line ready[LMQ_PRIORITIES] LMQ_GUARDED;
    struct lmq_line suspects LMQ_GUARDED;     /* ready, and out in a crash before */
    struct lmq_line dead_to_move LMQ_GUARDED; /* dead, and to be moved to the dead-letter topic */
    struct lmq_line dead LMQ_GUARDED;         /* staying */
    struct lmq_map keys LMQ_GUARDED;    /* the line of those who wait for each key that is taken */
    struct lmq_list leases LMQ_GUARDED; /* by deadline */
    struct lmq_list recent
        LMQ_GUARDED; /* the leases that are not yet held for long, oldest first */
    struct lmq_list idlers LMQ_GUARDED;    /* workers that wait in a claim */
    struct lmq_list listeners LMQ_GUARDED; /* workers that wait for an event */
    struct lmq_save_state saving LMQ_GUARDED;
    int64_t skew_ms
        LMQ_GUARDED; /* the store's clock minus the calendar, as the dated entries have it */
    uint32_t claim_count LMQ_GUARDED; /* since it was last maintained */
    bool is_churning LMQ_GUARDED;     /* it has asked for the journal's larger segments */

    struct lmq_task tick LMQ_GUARDED;
    struct lmq_link due LMQ_GUARDED;
    bool is_maintaining LMQ_GUARDED; /* a turn at the dead and the delayed */
    bool is_redriving LMQ_GUARDED;   /* and one at the dead letters */
    bool is_cramped LMQ_GUARDED;     /* the log callback has heard that it has no room */
    bool floor_is_stale LMQ_GUARDED;
    int64_t next_expiry LMQ_GUARDED; /* of a ready entry, at the earliest; by the store's clock */
    int64_t maintain_at LMQ_GUARDED; /* these are deadlines */
    int64_t sweep_after LMQ_GUARDED;
    int64_t floor_after LMQ_GUARDED;
    int64_t move_dead_after LMQ_GUARDED;
    int64_t squeeze_after LMQ_GUARDED;
};

/* A store's queues. */
struct lmq_queues {
    struct libmq_store *store;
    struct lmq_table by_id LMQ_GUARDED;
    struct lmq_table by_name LMQ_GUARDED; /* those that are live */
    struct lmq_queue *latest LMQ_GUARDED; /* that was looked up */
    bool has_started LMQ_GUARDED;
    bool is_running LMQ_GUARDED;
    bool is_inspected LMQ_GUARDED; /* a call has built the queues of a read-only store */
    bool is_changing LMQ_GUARDED;  /* a turn at the definitions */
    struct lmq_job_entry *suspect LMQ_GUARDED;   /* the one that the others wait for, or NULL */
    struct lmq_queue *suspect_queue LMQ_GUARDED; /* its queue, or NULL */
    int64_t suspect_deadline LMQ_GUARDED;        /* when the others stop waiting for it */
    struct lmq_list due LMQ_GUARDED;
    struct lmq_task maintenance LMQ_GUARDED;
};

static inline struct lmq_runtime *lmq_queue_runtime(const struct lmq_queue *queue)
{
    return lmq_store_runtime(queue->queues->store);
}

static inline int64_t lmq_queue_now(const struct lmq_queue *queue)
{
    return lmq_clock_now(lmq_queue_runtime(queue));
}

/* The same by the monotonic clock, for deadlines. */
static inline int64_t lmq_queue_ticks(const struct lmq_queue *queue)
{
    return lmq_now_ns(lmq_queue_runtime(queue));
}

static inline struct lmq_queue_key lmq_job_entry_key(const struct lmq_queue *queue,
                                                     const struct lmq_job_entry *entry,
                                                     enum lmq_journal_kind kind)
{
    return (struct lmq_queue_key){kind, queue->id, entry->partition, entry->offset};
}

/* Its partition is missing, so it waits in no line until the store is opened with that put back. */
LMQ_LOCKED static inline bool lmq_job_entry_is_stranded(const struct lmq_queue *queue,
                                                        const struct lmq_job_entry *entry)
{
    return entry->body <= 0 && !lmq_log_is_readable(queue->parts[entry->partition]->log);
}

/* ---- lookup.c ---- */

/* Gives NULL if there is none. */
LMQ_LOCKED struct lmq_queue *lmq_queue_by_id(struct lmq_queues *queues, uint64_t id);

/* Gives a reference. `queues` may be NULL. */
LMQ_LOCKED int lmq_queue_find(const struct lmq_queues *queues, const char *name,
                              struct lmq_queue **queue, struct libmq_error *err);
LMQ_LOCKED void lmq_queue_drop(struct lmq_queue *queue);

/* lmq_enter() on a writable store, and lmq_queue_find(). The second undoes both. */
LMQ_ACQUIRES_IF_OK int lmq_queue_enter(struct libmq_store *store, const char *name,
                                       struct lmq_queue **queue, struct libmq_error *err);
LMQ_RELEASES int lmq_queue_leave(struct lmq_queue *queue, int rc);

int lmq_queue_name_check(const char *name, struct libmq_error *err);

/* Returns 0 unless it is deleted, or its store is closing. */
LMQ_LOCKED int lmq_queue_check(const struct lmq_queue *queue, struct libmq_error *err);

/* Waits for a flag such as `is_scanning`, and sets it; and clears it again. */
LMQ_MAY_UNLOCK void lmq_queue_take_turn(struct lmq_queue *queue, bool *flag);
void lmq_queue_end_turn(struct lmq_queue *queue, bool *flag);

struct lmq_id_text lmq_queue_id_text(uint64_t id);

/* ---- schedule.c ---- */

/* When a lease will next run out, or become long. */
int64_t lmq_queue_lease_deadline(const struct lmq_queue *queue);

/* When the store's other suspects stop waiting for one of this queue; or LMQ_NEVER. */
LMQ_LOCKED int64_t lmq_queue_suspect_deadline(const struct lmq_queue *queue);

/* Tells workers that there may be a job; or with `all`, that they should look in any case. */
LMQ_LOCKED void lmq_queue_wake_workers(struct lmq_queue *queue, bool all);

/* Has its timer ring for the first thing that is due. */
LMQ_LOCKED void lmq_queue_arm(struct lmq_queue *queue);

/* Has it maintained, after this delay at the latest. */
LMQ_LOCKED void lmq_queue_maintain_in(struct lmq_queue *queue, int64_t delay_ms);

/* Has every dead job that it holds moved, if it has a dead-letter topic. */
LMQ_LOCKED void lmq_queue_retry_dead(struct lmq_queue *queue);

/* Has the floor raised before long. */
LMQ_LOCKED void lmq_queue_doubt_floor(struct lmq_queue *queue);

/* When expired jobs should next be swept out. */
LMQ_LOCKED int64_t lmq_queue_sweep_deadline(const struct lmq_queue *queue);

/* Has it maintained by this deadline. */
LMQ_LOCKED void lmq_queue_maintain_at(struct lmq_queue *queue, int64_t deadline);

/* ---- save.c ---- */

LMQ_LOCKED void lmq_job_entry_touch(struct lmq_queue *queue, lmq_job_handle handle);
LMQ_LOCKED void lmq_queue_partition_touch(struct lmq_queue_partition *part);

/* Waits until that many changes are written, or synced too. Releases the lock. What could not be
 * written is tried again by the next call. */
LMQ_MAY_UNLOCK int lmq_queue_write(struct lmq_queue *queue, uint64_t changes, int64_t deadline,
                                   struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_queue_sync(struct lmq_queue *queue, uint64_t changes, int64_t deadline,
                                  struct libmq_error *err);

/* Whether the journal can grow by this much, and still have room for claims and acks. */
LMQ_LOCKED bool lmq_queue_has_spare_room(const struct lmq_queue *queue, int64_t bytes);

/* Notes that `count` jobs went with these offsets. */
LMQ_LOCKED void lmq_queue_partition_lose(struct lmq_queue_partition *part, struct lmq_range range,
                                         int64_t count);

/* ---- route.c ---- */

LMQ_LOCKED bool lmq_queue_takes(const struct lmq_queue *queue, int32_t partition, int64_t offset,
                                const struct lmq_terms *terms);

/* ---- seen.c ---- */

/* Returns 1 if another record has lately had the id; else it remembers it, or fails for memory. */
LMQ_LOCKED int lmq_queue_has_seen(struct lmq_queue *queue, struct libmq_bytes id,
                                  struct lmq_seen record);

/* These two are for loading, and fail only for memory. */
bool lmq_ids_put(struct lmq_ids *ids, size_t slot, const struct lmq_seen *seen);
bool lmq_ids_index(struct lmq_ids *ids);

/* These two make room under a cap. They need the turn at scanning, and release the lock. The first
 * forgets the ids that are out of date, and the second the older half of all. */
LMQ_MAY_UNLOCK int lmq_queue_forget_old_ids(struct lmq_queue *queue, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_queue_shed_ids(struct lmq_queue *queue, struct libmq_error *err);

/* ---- calendar.c ---- */

/* Brings `skew_ms` up to date, and moves the dated entries if the calendar has been set. */
LMQ_LOCKED void lmq_queue_follow_calendar(struct lmq_queue *queue);

/* Ties an entry that has its `due` to this time of the calendar, until it is due. */
LMQ_LOCKED void lmq_job_entry_set_date(struct lmq_queue *queue, struct lmq_job_entry *entry,
                                       int64_t date);

/* The store's clock leaves out a long downtime, but delays count it. This takes the due time of a
 * job from before the open, and gives the earlier one that it has now. */
int64_t lmq_queue_due_after_downtime(const struct lmq_queue *queue, int64_t due);

/* ---- demand.c ---- */

/* Under a cap, new entries and ids must not take the room that finishing jobs needs. */
LMQ_LOCKED bool lmq_queue_may_add_entries(const struct lmq_queue *queue);
LMQ_LOCKED bool lmq_queue_may_scan(const struct lmq_queue *queue);

/* The highest priority whose backlog should be drawn on, or -1. */
LMQ_LOCKED int lmq_queue_hunger(const struct lmq_queue *queue);

/* The highest priority that has an entry to take, or -1. */
LMQ_LOCKED int lmq_queue_top(const struct lmq_queue *queue);

LMQ_LOCKED bool lmq_queue_may_have_work(const struct lmq_queue *queue);

/* ---- blame.c ---- */

/* Whether the attempt that the entry is in, or was last in, is the last that it may have. */
LMQ_LOCKED bool lmq_job_entry_is_out_of_attempts(const struct lmq_queue *queue,
                                                 const struct lmq_job_entry *entry);

/* Whether a ready entry must wait until no other suspect is out in the store. */
LMQ_LOCKED bool lmq_job_entry_is_suspect(const struct lmq_queue *queue,
                                         const struct lmq_job_entry *entry);

/* How long the other suspects wait for this one, once it is out. */
int64_t lmq_job_entry_suspect_wait_ms(const struct lmq_job_entry *entry);

/* Whether it must be the only job of its claim. */
LMQ_LOCKED static inline bool lmq_job_entry_goes_alone(const struct lmq_queue *queue,
                                                       const struct lmq_job_entry *entry)
{
    return entry->excused > 0 || queue->queues->suspect == entry;
}

/* Called when an attempt has ended in this process, which shows that the job can run. */
void lmq_job_entry_excuse_crashes(struct lmq_job_entry *entry);

/* These two are for an open. The first counts the suspects that the last process left out. The
 * second takes any entry that it left out, and returns whether that must die. */
LMQ_LOCKED int64_t lmq_queues_count_suspects_out(const struct lmq_queues *queues);
LMQ_LOCKED bool lmq_job_entry_note_crash(const struct lmq_queue *queue, struct lmq_job_entry *entry,
                                         int64_t suspects);

/* Keeps its latest attempt from counting towards the limit. */
void lmq_job_entry_excuse(struct lmq_job_entry *entry, int attempts);

/* ---- flow.c ---- */

/* Makes an entry that is in no line delayed, blocked or ready. If it does not have its key, the map
 * of keys must have room. */
LMQ_LOCKED void lmq_job_entry_offer(struct lmq_queue *queue, lmq_job_handle handle);

/* Makes it delayed even if it is due, so that it can't pass another that is. */
LMQ_LOCKED void lmq_job_entry_delay(struct lmq_queue *queue, lmq_job_handle handle);

/* Returns whether it has its key now, or needs none. The same goes for the map. */
bool lmq_job_entry_take_key(struct lmq_queue *queue, struct lmq_job_entry *entry);

/* Takes an entry that is waiting or dead out of its line, and makes it leased at no cost. Returns
 * false if it is in no line, since a worker or a transaction has it. */
LMQ_LOCKED bool lmq_job_entry_take_back(struct lmq_queue *queue, lmq_job_handle handle);

/* These three take an entry that was out. After the first its attempt does not count, and after the
 * second it is ready whatever its attempts. */
LMQ_LOCKED void lmq_job_entry_release(struct lmq_queue *queue, lmq_job_handle handle);
LMQ_LOCKED void lmq_job_entry_retry(struct lmq_queue *queue, lmq_job_handle handle);
LMQ_LOCKED void lmq_job_entry_fail(struct lmq_queue *queue, lmq_job_handle handle,
                                   enum lmq_death death, int64_t delay_ms, const char *reason);

/* These take an entry that is in no line. `tally` may be LMQ_TALLIES, for none. */
LMQ_LOCKED void lmq_job_entry_kill(struct lmq_queue *queue, lmq_job_handle handle,
                                   enum lmq_death death, const char *reason);
LMQ_LOCKED void lmq_job_entry_finish(struct lmq_queue *queue, lmq_job_handle handle,
                                     enum lmq_tally tally);
LMQ_LOCKED void lmq_job_entry_lose(struct lmq_queue *queue, lmq_job_handle handle);

/* Leases the entry that is next, or gives 0. One that goes alone is taken only if `is_first`. */
LMQ_LOCKED lmq_job_handle lmq_queue_take(struct lmq_queue *queue, bool is_first);

/* Lets the next suspect out. */
LMQ_LOCKED void lmq_queues_release_suspect(struct lmq_queues *queues);

/* Rids the ready entries of those that have expired; and with `all`, any entry of a lost record. */
LMQ_LOCKED void lmq_queue_sweep(struct lmq_queue *queue, bool all);

/* ---- job.c ---- */

struct lmq_lease {
    struct libmq_job job;
    struct libmq_message message;
    struct lmq_lease *self;      /* as the host has it only to read */
    lmq_job_handle handle;       /* 0 once it has run out */
    lmq_job_handle first_handle; /* kept after that, when it may have passed to another entry */
    bool was_in_crash;
    bool is_alone; /* its worker has had no other running lease since this one began */
    int64_t began; /* these two are by the monotonic clock */
    int64_t deadline;
    struct lmq_link timed;
    struct lmq_link recent;
    struct lmq_link held;
};

/* Finds the entry's record. Returns 1; or 0 if that is lost. Releases the lock. */
LMQ_MAY_UNLOCK int lmq_job_entry_fetch(struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                       struct lmq_record_reader *reader, struct libmq_error *err);

/* A copy in one allocation, or NULL. */
LMQ_LOCKED struct lmq_lease *lmq_lease_new(const struct lmq_queue *queue,
                                           const struct lmq_job_entry *entry,
                                           const struct libmq_message *message);

const char *lmq_death_name(enum lmq_death death);

/* ---- lease.c ---- */

/* Ends the leases that have run out, and offers the entries that are due. */
LMQ_LOCKED void lmq_queue_advance(struct lmq_queue *queue);

LMQ_LOCKED void lmq_lease_start(struct lmq_queue *queue, struct lmq_lease *lease, int64_t lease_ms);
LMQ_LOCKED void lmq_lease_extend(struct lmq_queue *queue, struct lmq_lease *lease,
                                 int64_t lease_ms);

/* Gives its handle, which may be 0. */
lmq_job_handle lmq_lease_end(struct lmq_lease *lease);

/* Gives a lease that has run out its handle back, if nobody has the job. With `needs_key`, the job
 * must also be able to go out again, so no other job may have its key. */
LMQ_LOCKED void lmq_lease_regain(struct lmq_queue *queue, struct lmq_lease *lease, bool needs_key);

/* Ends the leases that have run out, and logs those that have become long. */
LMQ_LOCKED void lmq_queue_check_leases(struct lmq_queue *queue);

/* How many jobs have been out for longer than LMQ_LONG_HOLD_MS. */
LMQ_LOCKED int64_t lmq_queue_count_long_held(const struct lmq_queue *queue);

/* The entry of its timer. */
LMQ_LOCKED void lmq_queue_on_tick(struct lmq_task *task);

/* ---- backlog.c ---- */

LMQ_LOCKED void lmq_backlog_count(struct lmq_queue_partition *part, int priority, int64_t count);

/* Whether a record is one of those that a backlog of this priority counts. */
LMQ_LOCKED bool lmq_backlog_has(const struct lmq_queue_partition *part, int priority,
                                const struct libmq_message *message, struct lmq_terms *terms);

/* With the turn at scanning: passes over records that are gone, up to `end`. */
LMQ_MAY_UNLOCK void lmq_backlog_skip(struct lmq_queue_partition *part, int priority, int64_t end);

/* ---- scan.c ---- */

LMQ_LOCKED void lmq_queue_partition_wake(struct lmq_watch *watch);
LMQ_LOCKED void lmq_queue_partition_count_debt(struct lmq_queue_partition *part);

/* When a record's job expires, by the store's clock; or 0. */
LMQ_LOCKED int64_t lmq_queue_expiry_of(const struct lmq_queue_partition *part,
                                       const struct libmq_message *message,
                                       const struct lmq_terms *terms);

/* Makes an entry of a record. False if there is no memory. */
LMQ_LOCKED bool lmq_queue_partition_add_job(struct lmq_queue_partition *part,
                                            const struct libmq_message *message,
                                            const struct lmq_terms *terms);

/* How many offsets it has yet to look at. */
LMQ_LOCKED int64_t lmq_queue_unseen(const struct lmq_queue *queue);

enum lmq_scanned {
    LMQ_SCANNED_SOME,
    LMQ_SCANNED_NONE,
    LMQ_SCANNED_ALL_THERE_WAS /* in one partition; more has come since */
};

/* These three need the turn at scanning, and release the lock. The first keeps a batch for the
 * journal small. The second moves the head and the backlogs up to the start of the log. The third
 * takes one step, and returns an enum lmq_scanned or an error. */
LMQ_MAY_UNLOCK int lmq_queue_prepare_step(struct lmq_queue *queue, struct libmq_error *err);
LMQ_MAY_UNLOCK void lmq_queue_partition_follow_start(struct lmq_queue_partition *part);
LMQ_MAY_UNLOCK int lmq_queue_scan(struct lmq_queue *queue, struct libmq_error *err);

/* Looks at every record that is there now, if it has room to. Releases the lock. */
LMQ_MAY_UNLOCK int lmq_queue_catch_up(struct lmq_queue *queue, struct libmq_error *err);

/* ---- refill.c ---- */

/* With the turn at scanning: takes one step. */
LMQ_MAY_UNLOCK int lmq_queue_refill(struct lmq_queue *queue, int priority, struct libmq_error *err);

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
LMQ_MAY_UNLOCK int lmq_queue_count_expired(struct lmq_queue *queue, int64_t *count,
                                           struct libmq_error *err);

/* ---- transaction.c ---- */

/* Has a leased or dead entry finished by the transaction. False if there is no memory. */
LMQ_LOCKED bool lmq_job_entry_join_transaction(struct lmq_queue *queue, lmq_job_handle handle,
                                               struct lmq_transaction *transaction);

/* ---- peek.c ---- */

/* Releases the lock. */
LMQ_MAY_UNLOCK int lmq_queue_peek(struct lmq_queue *queue, enum libmq_job_state state, size_t limit,
                                  struct lmq_chain *chain, struct libmq_error *err);

/* ---- dead.c ---- */

/* Moves some of the dead jobs. */
LMQ_MAY_UNLOCK int lmq_queue_move_dead(struct lmq_queue *queue, struct libmq_error *err);

/* ---- floor.c ---- */

/* Moves long-waiting jobs out of the cleaner's way, and raises the holds. Returns 1 if there are
 * more to move. */
LMQ_MAY_UNLOCK int lmq_queue_raise_floor(struct lmq_queue *queue, struct libmq_error *err);

/* ---- queue.c ---- */

LMQ_LOCKED void lmq_queues_clear(struct lmq_queues *queues);

/* Makes one that has no definition, if need be. Gives NULL if there is no memory. */
LMQ_LOCKED struct lmq_queue *lmq_queue_get(struct lmq_queues *queues, uint64_t id);

/* Makes sure that it has this many partitions. */
LMQ_LOCKED bool lmq_queue_grow(struct lmq_queue *queue, size_t count);

/* Ties it to its topic, and gives it a partition and a hold for each partition that has none. */
LMQ_LOCKED bool lmq_queue_attach(struct lmq_queue *queue, struct lmq_topic *topic);

/* Puts one that is attached into use. There must be room for its name. */
LMQ_LOCKED void lmq_queue_publish(struct lmq_queue *queue);
LMQ_LOCKED void lmq_queue_remove(struct lmq_queue *queue);

/* ---- growth.c ---- */

/* Fails if a stored key is not in the partition that the topic's partitioner now gives it. */
LMQ_MAY_UNLOCK int lmq_topic_check_keys(struct lmq_topic *topic, struct libmq_error *err);

/* ---- maintenance.c ---- */

LMQ_MAY_UNLOCK void lmq_queues_on_maintenance(struct lmq_task *task);

/* ---- load.c ---- */

/* Builds a read-only store's queues as they are now, for lmq_queues_clear(). Releases the lock. */
LMQ_MAY_UNLOCK int lmq_queues_snapshot(struct lmq_queues *queues, struct libmq_error *err);

/* ---- The store's hooks, which store/store.h describes ---- */

LMQ_LOCKED int lmq_queues_replay(struct libmq_store *store, const struct libmq_message *message);
LMQ_LOCKED void lmq_queues_expect_synced(struct libmq_store *store);
LMQ_LOCKED int lmq_queues_restore(struct libmq_store *store, struct lmq_transaction *transaction,
                                  const struct libmq_message *message);
LMQ_MAY_UNLOCK int lmq_queues_start(struct libmq_store *store, struct libmq_error *err);
LMQ_MAY_UNLOCK void lmq_queues_stop(struct libmq_store *store);
LMQ_MAY_UNLOCK void lmq_queues_finish(struct libmq_store *store);
LMQ_LOCKED void lmq_queues_close(struct libmq_store *store);
LMQ_LOCKED void lmq_queues_follow_topic(struct libmq_store *store, struct lmq_topic *topic);
LMQ_MAY_UNLOCK bool lmq_queues_let_go(struct libmq_store *store, const struct lmq_topic *topic);
LMQ_MAY_UNLOCK int lmq_queues_check_growth(struct lmq_topic *topic, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_queues_measure(struct libmq_store *store, lmq_queue_visit_fn *visit,
                                      void *context, struct libmq_error *err);
LMQ_LOCKED bool lmq_queues_disown(const struct libmq_store *store,
                                  const struct libmq_message *message);
LMQ_LOCKED bool lmq_topic_has_taker(struct lmq_topic *topic, const struct lmq_terms *terms);

#endif
