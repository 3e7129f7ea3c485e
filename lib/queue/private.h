/* A work queue looks at each record of its topic once, at its head. Most records then become part
 * of a backlog, which is only a count, and are read again when their turn nears. A job that is near
 * its turn, delayed, leased or dead has an entry, with a record in the journal. So memory and the
 * journal grow with the jobs that are in play, and not with the backlog. When there are many
 * delayed jobs, most of them wait in buckets in the journal, and have no entries (buckets.h).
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
 *   notes.c          an entry's id and failure     search.c        finding chosen jobs
 *   duplicates.c     which records it skips        job_control.c   cancelling and retrying them
 *   overflow.c       the backlog of a busy key     queue_control.c pausing and purging
 *   age.c            the oldest ready job          letters.c       dead letters yet to return
 *   carrier.c        producing for a queue         redrive.c       returning them
 *   prefetch.c       reading scattered records     directory.c     finding entries in a replay
 *   heap.c           the order of delayed jobs     buckets.c       the table of buckets
 *   due.c            lining up those that are due  paging.c        reading a bucket
 *   overdue.c        counting those that wait      page_out.c      from entries to buckets
 *   show.c           copies of entries             page_in.c       from buckets to entries
 *   survey.c         which records it needs        find.c          listing chosen jobs
 */
#ifndef LMQ_QUEUE_PRIVATE_H
#define LMQ_QUEUE_PRIVATE_H

#include "base/map.h"
#include "format/queue.h"
#include "producer/producer.h"
#include "queue/buckets.h"
#include "queue/directory.h"
#include "queue/prefetch.h"
#include "queue/queue.h"

/* How many records or entries are dealt with at one go. */
#define LMQ_STEP 512
/* How many ready jobs are made entries ahead of their turn. */
#define LMQ_READY_AHEAD 256
/* No more entries are made from a backlog while this many jobs wait for their keys. */
#define LMQ_MAX_BLOCKED 100000
/* Once the first number of jobs wait for keys, a key that has the second gets an overflow. */
#define LMQ_CROWDED_QUEUE (LMQ_MAX_BLOCKED / 2)
#define LMQ_CROWDED_KEY 1024
/* The bodies that are paged in with their jobs are kept in memory, up to this much. */
#define LMQ_MAX_CACHED_BYTES (16 * LMQ_MIB)
/* A job that is out for longer than this is logged and counted. */
#define LMQ_LONG_HOLD_MS INT64_C(300000)

/* Work that finds another thread doing the same is tried again after this long. */
#define LMQ_CONTESTED_MS 10

/* A partition's floor is the first offset that the queue still needs. Raising it walks every entry,
 * so it is done at most this often. */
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
    int64_t stored_overflows; /* the digest of the journal's record of them */
    int64_t move_end;         /* the records of waiting jobs before it are being moved */
    int64_t end_at_open;      /* the records before it were sent before the store was opened */
    struct lmq_watch watch;   /* on its log, or on the queue's `behind` */
    struct lmq_hold hold;     /* at the floor, once that is synced */
    struct lmq_link unsaved;
    struct lmq_link loss;
    struct lmq_link overflowing;
    struct lmq_map handles; /* by offset: those of its entries that are in a backlog */
};

struct lmq_ids {
    struct lmq_seen *ring;
    size_t size;
    size_t capacity;
    struct lmq_map slots; /* from 1, by the first half of the hash */
    int64_t serial;       /* the serial number of the latest id */
    int64_t saved_serial;
    int64_t forget_after; /* a deadline: when old ids are next forgotten */
    int64_t warn_after;   /* a deadline: when the next warning may be logged */
    int64_t report_after; /* a deadline: when the next duplicate may be logged */
    int64_t forgotten;    /* ids forgotten early since the store was opened */
};

/* Changes are numbered, so that a call can wait for its own changes and no later ones. */
struct lmq_save_state {
    struct lmq_line new_entries; /* these two are linked through `next_unsaved` */
    struct lmq_line changed_entries;
    size_t new_count;
    struct lmq_list parts;
    uint64_t changes;
    uint64_t encoded;
    uint64_t written;
    int64_t written_end;            /* in the journal */
    struct lmq_buffer pairs;        /* encoded, and not yet written */
    struct lmq_buffer bucket_pairs; /* these end the next batch */
    int64_t *bucket_end;            /* gets the journal's offset after them; or NULL */
    bool has_new_step;              /* of the calendar */
    struct lmq_journal_write write;
    bool is_writing;
    bool must_drain; /* a new entry may have the key of one that is yet to be deleted */
    uint64_t failures;
    struct libmq_error failure;
};

/* When delayed jobs are paged out. Tests lower the first four. */
struct lmq_paging {
    int64_t least_bytes; /* the delayed entries may weigh this much, whatever the budget */
    int64_t most_bytes;
    size_t bucket_jobs; /* the most in one bucket */
    int64_t ready_jobs; /* jobs that are due are lined up until this many are ready */
    int64_t kept_bytes; /* about the weight of those that can't be paged out */
    lmq_job_handle last_looked_at;
    bool has_stale; /* some generation may be stale */
};

#define LMQ_PAGING_DEFAULTS                                                                        \
    {                                                                                              \
        .least_bytes = 2 * LMQ_MIB, .most_bytes = LMQ_GIB, .bucket_jobs = 256, .ready_jobs = 8192  \
    }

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
    struct lmq_list overflowing LMQ_GUARDED;      /* the readable partitions that have overflows */
    int64_t backlogs[LMQ_PRIORITIES] LMQ_GUARDED; /* in the partitions that can be read */
    int64_t scanned LMQ_GUARDED;                  /* offsets, since the store was opened */
    int64_t most_expired LMQ_GUARDED;             /* that a listing has counted */
    struct libmq_error *unreadable
        LMQ_GUARDED; /* why a read-only store could not follow its topic; or NULL */
    struct lmq_ids ids LMQ_GUARDED;
    bool is_scanning
        LMQ_GUARDED; /* set by the thread that uses the two readers, or changes the definition */
    struct lmq_record_reader head_reader LMQ_GUARDED;
    struct lmq_record_reader backlog_reader LMQ_GUARDED;
    struct lmq_prefetch prefetch LMQ_GUARDED;

    struct lmq_job_entries entries LMQ_GUARDED;
    struct lmq_job_directory directory LMQ_GUARDED; /* until the entries are put in their lines */
    struct lmq_buckets buckets LMQ_GUARDED;
    struct lmq_paging paging LMQ_GUARDED;
    uint64_t stored_bucket_digest LMQ_GUARDED; /* as the replay has found it */
    int64_t downtime_ms LMQ_GUARDED;           /* see format/bucket.h */
    uint32_t overdue LMQ_GUARDED;              /* a bit for each priority; see due.c */
    struct lmq_line ready[LMQ_PRIORITIES] LMQ_GUARDED;
    struct lmq_line suspects LMQ_GUARDED;     /* ready, and out in a crash before */
    struct lmq_line dead_to_move LMQ_GUARDED; /* dead, and to be moved to the dead-letter topic */
    struct lmq_line dead LMQ_GUARDED;         /* dead, and kept in the queue */
    struct lmq_map keys LMQ_GUARDED; /* the line of those who wait for each key that is taken */
    struct lmq_map key_waiters LMQ_GUARDED; /* the length of each such line that is not empty */
    int64_t crowded_queue LMQ_GUARDED;      /* LMQ_CROWDED_QUEUE, unless a test has lowered it */
    int64_t crowded_key LMQ_GUARDED;        /* likewise */
    struct lmq_list leases LMQ_GUARDED;     /* that are running, oldest first */
    struct lmq_timer_heap lease_ends LMQ_GUARDED;
    struct lmq_list recent
        LMQ_GUARDED; /* the leases that are not yet held for long, oldest first */
    struct lmq_list idlers LMQ_GUARDED;    /* workers that wait in a claim */
    struct lmq_list listeners LMQ_GUARDED; /* workers that wait for an event */
    struct lmq_save_state saving LMQ_GUARDED;
    int64_t skew_ms
        LMQ_GUARDED; /* the store's clock minus the calendar, as the dated entries have it */
    bool has_moved_expiries LMQ_GUARDED;         /* while it was loaded, to follow the calendar */
    int64_t calendar_read_ms LMQ_GUARDED;        /* when `skew_ms` was last known to be right */
    struct lmq_calendar_steps steps LMQ_GUARDED; /* that its buckets have waited through */
    uint32_t claim_count LMQ_GUARDED;            /* since it was last maintained */
    bool is_churning LMQ_GUARDED; /* it has asked for the journal's larger segments */

    struct lmq_task tick LMQ_GUARDED;
    struct lmq_link due LMQ_GUARDED;
    bool is_maintaining LMQ_GUARDED; /* set by the thread that moves dead and delayed jobs */
    bool is_redriving LMQ_GUARDED;   /* set by the thread that redrives dead letters */
    bool is_cramped LMQ_GUARDED;     /* the log callback has heard that it has no room */
    bool floor_is_stale LMQ_GUARDED;
    int64_t next_expiry LMQ_GUARDED; /* of a ready entry, at the earliest; by the store's clock */
    int64_t maintain_at LMQ_GUARDED; /* these are deadlines */
    int64_t sweep_after LMQ_GUARDED;
    int64_t floor_after LMQ_GUARDED;
    int64_t move_dead_after LMQ_GUARDED;
    int64_t squeeze_after LMQ_GUARDED;
    int64_t warn_after LMQ_GUARDED;
};

/* A store's queues. */
struct lmq_queues {
    struct libmq_store *store;
    struct lmq_table by_id LMQ_GUARDED;
    struct lmq_table by_name LMQ_GUARDED; /* those that are live */
    struct lmq_queue *latest LMQ_GUARDED; /* the result of the last lookup */
    bool has_started LMQ_GUARDED;
    bool is_running LMQ_GUARDED;
    bool is_inspected LMQ_GUARDED; /* a call has built the queues of a passive store */
    bool is_outdated LMQ_GUARDED;  /* the journal has lost a record since these were built */
    bool is_changing LMQ_GUARDED;  /* set by the thread that changes a definition */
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

/* The time by the monotonic clock, which deadlines use. */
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

/* Beside a writer, compaction may take a job's bucket or body after the queues were built. The job
 * may still be there, in a later record. */
LMQ_LOCKED static inline void lmq_queue_note_missing_record(const struct lmq_queue *queue)
{
    queue->queues->is_outdated |= lmq_runtime_is_passive(lmq_queue_runtime(queue));
}

/* Whether the entry's partition is missing. Such an entry is in no line, so it is not handed out
 * until the store is reopened with that partition. */
LMQ_LOCKED static inline bool lmq_job_entry_is_stranded(const struct lmq_queue *queue,
                                                        const struct lmq_job_entry *entry)
{
    return entry->body <= 0 && !lmq_log_is_readable(queue->parts[entry->partition]->log);
}

LMQ_LOCKED static inline bool lmq_queue_is_overdue(const struct lmq_queue *queue, int priority)
{
    return queue->overdue >> priority & 1;
}

/* Whether more of this priority's jobs that are due should be lined up. */
LMQ_LOCKED static inline bool lmq_queue_wants_ready(const struct lmq_queue *queue, int priority)
{
    return !queue->ready[priority].first ||
           queue->entries.counts[LMQ_JOB_READY] < queue->paging.ready_jobs;
}

static inline bool lmq_bytes_say(struct libmq_bytes bytes, const char *text)
{
    return bytes.data && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

/* ---- lookup.c ---- */

/* Returns NULL if no queue has that id. */
LMQ_LOCKED struct lmq_queue *lmq_queue_by_id(struct lmq_queues *queues, uint64_t id);

/* Finds a queue by name, and gives a reference that the caller must drop. `queues` may be NULL. */
LMQ_LOCKED int lmq_queue_find(const struct lmq_queues *queues, const char *name,
                              struct lmq_queue **queue, struct libmq_error *err);
LMQ_LOCKED void lmq_queue_drop(struct lmq_queue *queue);

/* lmq_queue_enter() enters a writable store and finds the queue. lmq_queue_leave() drops the queue
 * and leaves the store. */
LMQ_ACQUIRES_IF_OK int lmq_queue_enter(struct libmq_store *store, const char *name,
                                       struct lmq_queue **queue, struct libmq_error *err);
LMQ_RELEASES int lmq_queue_leave(struct lmq_queue *queue, int rc);

int lmq_queue_name_check(const char *name, struct libmq_error *err);

/* Fails if the queue is deleted or its store is closing. */
LMQ_LOCKED int lmq_queue_check(const struct lmq_queue *queue, struct libmq_error *err);

/* A flag such as `is_scanning` keeps other threads out of some work while the lock is released.
 * Taking the turn waits until the flag is clear, and sets it. Ending the turn clears it. */
LMQ_MAY_UNLOCK void lmq_queue_take_turn(struct lmq_queue *queue, bool *flag);
void lmq_queue_end_turn(struct lmq_queue *queue, bool *flag);

struct lmq_id_text lmq_queue_id_text(uint64_t id);

/* ---- schedule.c ---- */

/* When a lease will next run out, or become long. */
int64_t lmq_queue_lease_deadline(const struct lmq_queue *queue);

/* When the store's other suspects stop waiting for one of this queue; or LMQ_NEVER. */
LMQ_LOCKED int64_t lmq_queue_suspect_deadline(const struct lmq_queue *queue);

/* Tells workers that a job may be ready. It wakes one waiting worker, or with `all` every one. */
LMQ_LOCKED void lmq_queue_wake_workers(struct lmq_queue *queue, bool all);

/* Sets the queue's timer for its earliest deadline. */
LMQ_LOCKED void lmq_queue_arm(struct lmq_queue *queue);

/* Schedules the queue's maintenance to run within this delay. */
LMQ_LOCKED void lmq_queue_maintain_in(struct lmq_queue *queue, int64_t delay_ms);

/* Schedules another try at moving every dead job to the dead-letter topic, if there is one. */
LMQ_LOCKED void lmq_queue_retry_dead(struct lmq_queue *queue);

/* Notes that the floor may be able to rise, and schedules the maintenance that raises it. */
LMQ_LOCKED void lmq_queue_doubt_floor(struct lmq_queue *queue);

/* When expired jobs should next be swept out. */
LMQ_LOCKED int64_t lmq_queue_sweep_deadline(const struct lmq_queue *queue);

/* Schedules the queue's maintenance to run by this deadline. */
LMQ_LOCKED void lmq_queue_maintain_at(struct lmq_queue *queue, int64_t deadline);

/* ---- save.c ---- */

LMQ_LOCKED void lmq_job_entry_touch(struct lmq_queue *queue, lmq_job_handle handle);
LMQ_LOCKED void lmq_queue_partition_touch(struct lmq_queue_partition *part);

/* Makes sure that the very next batch has the entry, which must have no change waiting. */
LMQ_LOCKED void lmq_job_entry_touch_at_once(struct lmq_queue *queue, lmq_job_handle handle);

/* Takes over records of buckets, which end the next batch. Once that is written, `*end` gets the
 * journal's offset after it, unless `end` is NULL. The last such change must have been written. */
LMQ_LOCKED void lmq_queue_save_bucket_change(struct lmq_queue *queue, struct lmq_buffer *pairs,
                                             int64_t *end);

LMQ_LOCKED struct lmq_job_record lmq_job_entry_record(const struct lmq_queue *queue,
                                                      const struct lmq_job_entry *entry);

/* Both wait until the changes up to number `changes` are written, and lmq_queue_sync() until they
 * are synced. A change that could not be written is tried again by the next call. */
LMQ_MAY_UNLOCK int lmq_queue_write(struct lmq_queue *queue, uint64_t changes, int64_t deadline,
                                   struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_queue_sync(struct lmq_queue *queue, uint64_t changes, int64_t deadline,
                                  struct libmq_error *err);

/* The first waits until every change so far is written, and fails if the queue is deleted. The
 * second does that only if a bucket has yet to be written, and so can't be read. */
LMQ_MAY_UNLOCK int lmq_queue_write_all(struct lmq_queue *queue, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_queue_write_buckets(struct lmq_queue *queue, struct libmq_error *err);

/* Whether the journal can grow by this much, and still have room for claims and acks. */
LMQ_LOCKED bool lmq_queue_has_spare_room(const struct lmq_queue *queue, int64_t bytes);

/* Notes that `count` jobs were lost with these offsets, so that a claim can report them. */
LMQ_LOCKED void lmq_queue_partition_lose(struct lmq_queue_partition *part, struct lmq_range range,
                                         int64_t count);

/* ---- route.c ---- */

LMQ_LOCKED bool lmq_queue_takes(const struct lmq_queue *queue, int32_t partition, int64_t offset,
                                const struct lmq_terms *terms);

/* ---- seen.c ---- */

/* Returns 1 if another record has recently had the id. Otherwise it remembers the id, which fails
 * if there is no memory. */
LMQ_LOCKED int lmq_queue_has_seen(struct lmq_queue *queue, struct libmq_bytes id,
                                  struct lmq_seen record);

/* These rebuild the ids when the journal is replayed. They return false if there is no memory. */
bool lmq_ids_put(struct lmq_ids *ids, size_t slot, const struct lmq_seen *seen);
bool lmq_ids_index(struct lmq_ids *ids);

/* These make room under a cap, and need the turn at scanning. lmq_queue_forget_old_ids() forgets
 * the ids that are out of date. lmq_queue_shed_ids() forgets the older half of all ids. */
LMQ_MAY_UNLOCK int lmq_queue_forget_old_ids(struct lmq_queue *queue, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_queue_shed_ids(struct lmq_queue *queue, struct libmq_error *err);

/* ---- duplicates.c ---- */

/* The hash by which a queue with unique ids knows this id; or 0 if it keeps none. */
LMQ_LOCKED uint64_t lmq_queue_unique_id(const struct lmq_queue *queue, struct libmq_bytes id);

/* Returns 1 if the queue must skip this record, which has an id; 0 if not, or LIBMQ_ENOMEM. */
LMQ_LOCKED int lmq_queue_is_duplicate(struct lmq_queue *queue, const struct lmq_terms *terms,
                                      struct lmq_seen record);

/* Counts a duplicate, and logs it unless another was logged lately. */
LMQ_LOCKED void lmq_queue_report_duplicate(struct lmq_queue_partition *part, int64_t offset,
                                           struct libmq_bytes id);

/* ---- calendar.c ---- */

/* Brings `skew_ms` up to date, and moves the dated entries if the calendar has been set. */
LMQ_LOCKED void lmq_queue_follow_calendar(struct lmq_queue *queue);

/* Makes an entry due at this time of the calendar, even if the calendar is set meanwhile. The
 * entry's `due` must be set already. */
LMQ_LOCKED void lmq_job_entry_set_date(struct lmq_queue *queue, struct lmq_job_entry *entry,
                                       int64_t date);

/* Makes an entry whose `due` fits the calendar as it is now follow its later changes. */
LMQ_LOCKED void lmq_job_entry_mark_dated(struct lmq_queue *queue, struct lmq_job_entry *entry);

/* Takes a job with this date as its bucket has it, and moves it as the calendar has moved the
 * entries since. */
LMQ_LOCKED void lmq_job_entry_replay_steps(const struct lmq_queue *queue,
                                           struct lmq_job_entry *entry, int64_t date,
                                           int64_t bucket);

/* Notes a step if the calendar has been set since the loaded buckets last followed it. Call this
 * before they are scheduled. */
LMQ_LOCKED void lmq_queue_resume_calendar(struct lmq_queue *queue);

/* The store's clock leaves out a long downtime, but delays count it. This takes the due time of a
 * job from before the open, and gives the earlier one that it has now. */
int64_t lmq_queue_due_after_downtime(const struct lmq_queue *queue, int64_t due);

/* ---- demand.c ---- */

/* Under a cap, new entries and ids must not take the room that finishing jobs needs. */
LMQ_LOCKED bool lmq_queue_may_add_entries(const struct lmq_queue *queue);
LMQ_LOCKED bool lmq_queue_may_scan(const struct lmq_queue *queue);

/* Returns the highest priority that needs more ready entries, and can get them; or -1. */
LMQ_LOCKED int lmq_queue_hunger(const struct lmq_queue *queue);

/* Returns the highest priority that has a ready entry, or -1. */
LMQ_LOCKED int lmq_queue_top(const struct lmq_queue *queue);

LMQ_LOCKED bool lmq_queue_may_have_work(const struct lmq_queue *queue);

/* ---- blame.c ---- */

/* Whether the attempt that the entry is in, or was last in, is the last that it may have. */
LMQ_LOCKED bool lmq_job_entry_is_out_of_attempts(const struct lmq_queue *queue,
                                                 const struct lmq_job_entry *entry);

/* Whether a ready entry is suspected of crashing the process. Suspects go out one at a time. */
LMQ_LOCKED bool lmq_job_entry_is_suspect(const struct lmq_queue *queue,
                                         const struct lmq_job_entry *entry);

/* How long the other suspects wait for this one, once it is out. */
int64_t lmq_job_entry_suspect_wait_ms(const struct lmq_job_entry *entry);

/* Whether the entry must be the only job of its claim, so that a crash or timeout can be blamed on
 * it. */
LMQ_LOCKED static inline bool lmq_job_entry_goes_alone(const struct lmq_queue *queue,
                                                       const struct lmq_job_entry *entry)
{
    return entry->excused > 0 || queue->queues->suspect == entry;
}

/* Called when an attempt has ended in this process, which shows that the job can run. */
void lmq_job_entry_excuse_crashes(struct lmq_job_entry *entry);

/* An open calls these. The first counts the suspects that were out when the last process ended. The
 * second notes the crash in an entry that was out, and returns whether the job must die. */
LMQ_LOCKED int64_t lmq_queues_count_suspects_out(const struct lmq_queues *queues);
LMQ_LOCKED bool lmq_job_entry_note_crash(const struct lmq_queue *queue, struct lmq_job_entry *entry,
                                         int64_t suspects);

/* Keeps this many of the entry's attempts from counting towards `max_attempts`. */
void lmq_job_entry_excuse(struct lmq_job_entry *entry, int attempts);

/* ---- flow.c ---- */

/* Makes an entry delayed, blocked or ready. The entry must be in no line. Unless it has its key
 * already, the caller must have reserved room in `keys`. */
LMQ_LOCKED void lmq_job_entry_offer(struct lmq_queue *queue, lmq_job_handle handle);

/* The same for an entry that is known to be due. Its `due` is when it became ready, or 0 for now.
 */
LMQ_LOCKED void lmq_job_entry_line_up(struct lmq_queue *queue, lmq_job_handle handle);

/* Takes a waiting or dead entry out of its line. Returns false if it was in none. */
LMQ_LOCKED bool lmq_job_entry_leave_line(struct lmq_queue *queue, lmq_job_handle handle);

/* Makes a dead entry, which is in no line, ready with no attempts and no time to live. The caller
 * must have reserved room in `keys`. */
LMQ_LOCKED void lmq_job_entry_revive(struct lmq_queue *queue, lmq_job_handle handle);

/* Cancels the ready, blocked and delayed entries, and returns how many there were. The queue must
 * have no buckets. */
LMQ_LOCKED int64_t lmq_queue_cancel_waiting(struct lmq_queue *queue);

/* Makes the entry delayed even if it is due, so that it can't overtake one that was due earlier. */
LMQ_LOCKED void lmq_job_entry_delay(struct lmq_queue *queue, lmq_job_handle handle);

/* Gives the entry its key if that is free. Returns whether the entry has its key or needs none. The
 * caller must have reserved room in `keys`. */
bool lmq_job_entry_take_key(struct lmq_queue *queue, struct lmq_job_entry *entry);

/* Takes a waiting or dead entry out of its line, and leases it without counting an attempt. Returns
 * false if a worker or a transaction has the entry. */
LMQ_LOCKED bool lmq_job_entry_take_back(struct lmq_queue *queue, lmq_job_handle handle);

/* These end the attempt of an entry that was out. Releasing it does not count the attempt. Retrying
 * it makes it ready even if it has no attempts left. Failing it kills it if it has none left. */
LMQ_LOCKED void lmq_job_entry_release(struct lmq_queue *queue, lmq_job_handle handle);
LMQ_LOCKED void lmq_job_entry_retry(struct lmq_queue *queue, lmq_job_handle handle);
LMQ_LOCKED void lmq_job_entry_fail(struct lmq_queue *queue, lmq_job_handle handle,
                                   enum lmq_death death, int64_t delay_ms, const char *reason);

/* Notes why the entry's last attempt ended, for listings. Without memory or room for the reason,
 * the job is retried all the same. */
LMQ_LOCKED void lmq_job_entry_note_failure(struct lmq_queue *queue,
                                           const struct lmq_job_entry *entry, enum lmq_death cause,
                                           const char *reason);

/* These need an entry that is in no line. A `tally` of LMQ_TALLIES leaves the job uncounted. */
LMQ_LOCKED void lmq_job_entry_kill(struct lmq_queue *queue, lmq_job_handle handle,
                                   enum lmq_death death, const char *reason);
LMQ_LOCKED void lmq_job_entry_finish(struct lmq_queue *queue, lmq_job_handle handle,
                                     enum lmq_tally tally);
LMQ_LOCKED void lmq_job_entry_lose(struct lmq_queue *queue, lmq_job_handle handle);

/* Leases the next entry, or returns 0. An entry that must go alone is taken only if `is_first` says
 * that the claim has no job yet. */
LMQ_LOCKED lmq_job_handle lmq_queue_take(struct lmq_queue *queue, bool is_first);

/* Stops the store's suspects from waiting for the one that is out, and wakes their workers. */
LMQ_LOCKED void lmq_queues_release_suspect(struct lmq_queues *queues);

/* Removes the ready entries that have expired. With `all`, it also removes the delayed and dead
 * entries whose records are lost. */
LMQ_LOCKED void lmq_queue_sweep(struct lmq_queue *queue, bool all);

/* ---- due.c ---- */

LMQ_LOCKED void lmq_queue_line_up_due(struct lmq_queue *queue);

/* For an open: only the jobs that were due before this time. It wakes no maintenance. */
LMQ_LOCKED void lmq_queue_line_up_before(struct lmq_queue *queue, int64_t time);

/* ---- job.c ---- */

struct lmq_lease {
    struct libmq_job job;
    struct libmq_message message;
    struct lmq_lease *self;      /* a writable pointer, since the host's is const */
    lmq_job_handle handle;       /* 0 once it has run out */
    lmq_job_handle first_handle; /* kept after that, when it may have passed to another entry */
    bool was_in_crash;
    bool is_alone; /* its worker has had no other running lease since this one began */
    int64_t began; /* these two are by the monotonic clock */
    struct lmq_timer_node end;
    struct lmq_link running;
    struct lmq_link recent;
    struct lmq_link held;
};

/* Reads the entry's record into `reader`. Returns 1, or 0 if the record is lost. */
LMQ_MAY_UNLOCK int lmq_job_entry_fetch(struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                       struct lmq_record_reader *reader, struct libmq_error *err);

/* Makes a lease with its own copy of the message, in one allocation. Returns NULL if there is no
 * memory. */
LMQ_LOCKED struct lmq_lease *lmq_lease_new(const struct lmq_queue *queue,
                                           const struct lmq_job_entry *entry,
                                           const struct libmq_message *message);

/* The same for a listing, from a copy of an entry. `cause` and `reason` describe its last failure,
 * and may be NULL. */
LMQ_LOCKED int lmq_job_show(const struct lmq_queue *queue, const struct lmq_job_entry *copy,
                            const struct libmq_message *message, const char *cause,
                            const char *reason, struct lmq_chain *chain, struct libmq_error *err);

/* The same for a dead letter of the queue. */
LMQ_LOCKED int lmq_job_show_letter(const struct lmq_queue *queue,
                                   const struct libmq_message *letter, struct lmq_chain *chain,
                                   struct libmq_error *err);

/* Returns 0 for an entry that is no job. */
enum libmq_job_state lmq_job_entry_public_state(const struct lmq_job_entry *entry);

const char *lmq_death_name(enum lmq_death death);

/* ---- show.c ---- */

/* Does what lmq_job_entry_fetch() does, for a copy whose original may have moved its record. The
 * message lasts until the lock is released. */
LMQ_MAY_UNLOCK int lmq_job_copy_fetch(struct lmq_queue *queue, struct lmq_job_entry *copy,
                                      struct lmq_record_reader *reader, struct libmq_error *err);

/* Adds the job to a listing, and returns 1; or 0 if its record is gone. A job that is in a bucket
 * needs the turn at scanning. */
LMQ_MAY_UNLOCK int lmq_job_copy_show(struct lmq_queue *queue, struct lmq_job_entry *copy,
                                     struct lmq_record_reader *reader, struct lmq_chain *chain,
                                     struct libmq_error *err);

/* ---- lease.c ---- */

/* Ends the leases that have run out, and offers the entries that are due. */
LMQ_LOCKED void lmq_queue_advance(struct lmq_queue *queue);

LMQ_LOCKED void lmq_lease_start(struct lmq_queue *queue, struct lmq_lease *lease, int64_t lease_ms);
LMQ_LOCKED void lmq_lease_extend(struct lmq_queue *queue, struct lmq_lease *lease,
                                 int64_t lease_ms);

/* Ends a lease and returns its entry's handle, or 0 if the lease had already run out. */
lmq_job_handle lmq_lease_end(struct lmq_lease *lease);

/* Gives an expired lease its entry back if no other worker has the job, so that a late ack counts.
 * With `needs_key`, it does so only if no other job has the entry's key. */
LMQ_LOCKED void lmq_lease_regain(struct lmq_queue *queue, struct lmq_lease *lease, bool needs_key);

/* Ends the leases that have run out, and logs those that have become long. */
LMQ_LOCKED void lmq_queue_check_leases(struct lmq_queue *queue);

/* How many jobs have been out for longer than LMQ_LONG_HOLD_MS. */
LMQ_LOCKED int64_t lmq_queue_count_long_held(const struct lmq_queue *queue);

/* The queue's timer runs this. */
LMQ_LOCKED void lmq_queue_on_tick(struct lmq_task *task);

/* ---- backlog.c ---- */

/* The hash of a record's key in an ordered queue; else 0. */
LMQ_LOCKED uint32_t lmq_queue_key_of(const struct lmq_queue *queue,
                                     const struct libmq_message *message);

LMQ_LOCKED void lmq_backlog_count(struct lmq_queue_partition *part, struct lmq_backlog *backlog,
                                  int64_t count);

/* Counts one more record, at the backlog's end. An `expires` of 0 means never. */
LMQ_LOCKED void lmq_backlog_append(struct lmq_queue_partition *part, struct lmq_backlog *backlog,
                                   int64_t offset, int64_t expires);

/* Whether a record in the backlog's range is one of those that it counts. */
LMQ_LOCKED bool lmq_backlog_has(const struct lmq_queue_partition *part,
                                const struct lmq_backlog *backlog,
                                const struct libmq_message *message, struct lmq_terms *terms);

/* Whether some backlog still counts the record of this entry, which has no delay. */
bool lmq_backlogs_cover(struct lmq_queue_partition *part, const struct lmq_job_entry *entry);

/* Whether a record that a backlog counts is a duplicate, or a cancelled job. */
LMQ_LOCKED bool lmq_backlog_is_skipped(const struct lmq_queue_partition *part, int64_t offset);

/* Makes the backlog that counts this record pass over it. Only the record's offset, priority and
 * key are read. Returns false if there is no memory. */
LMQ_LOCKED bool lmq_backlog_mark_skipped(struct lmq_queue_partition *part,
                                         const struct lmq_job_entry *record);

/* Moves a backlog up to `end`, past records that are gone. It needs the turn at scanning. */
LMQ_MAY_UNLOCK void lmq_backlog_skip(struct lmq_queue_partition *part, struct lmq_backlog *backlog,
                                     int64_t end);

/* Returns 1 with the first record from `*offset` up to `end`, and moves `*offset` past it; or 0 if
 * there is none. It passes over records that are removed or damaged. */
LMQ_MAY_UNLOCK int lmq_queue_read_next(const struct lmq_queue_partition *part,
                                       struct lmq_record_reader *reader, int64_t *offset,
                                       int64_t end, struct libmq_error *err);

/* ---- overflow.c ---- */

/* Returns NULL if this key has no overflow at this priority. */
struct lmq_backlog *lmq_overflow_find(const struct lmq_queue_partition *part, uint32_t key,
                                      uint8_t priority);

/* Starts an empty overflow if the key needs one, and else returns NULL. This and the next need the
 * turn at scanning, and move the partition's other overflows in memory. */
LMQ_LOCKED struct lmq_backlog *lmq_overflow_start(struct lmq_queue_partition *part, uint32_t key,
                                                  uint8_t priority);
LMQ_LOCKED void lmq_overflows_drop_empty(struct lmq_queue_partition *part);

/* Returns the most urgent overflow whose key has no job waiting in memory, or NULL. Like any
 * backlog, an overflow waits for the overdue jobs of its priority. */
LMQ_LOCKED struct lmq_backlog *lmq_queue_hungry_overflow(const struct lmq_queue *queue,
                                                         struct lmq_queue_partition **part);

/* ---- scan.c ---- */

LMQ_LOCKED void lmq_queue_partition_wake(struct lmq_watch *watch);
LMQ_LOCKED void lmq_queue_partition_count_debt(struct lmq_queue_partition *part);

/* When a record's job expires, by the store's clock; or 0. */
LMQ_LOCKED int64_t lmq_queue_expiry_of(const struct lmq_queue_partition *part,
                                       const struct libmq_message *message,
                                       const struct lmq_terms *terms);

/* When the job of a record with no delay became ready, by the store's clock. */
LMQ_LOCKED int64_t lmq_queue_ready_time_of(const struct lmq_queue_partition *part,
                                           const struct libmq_message *message,
                                           const struct lmq_terms *terms);

/* Makes an entry for a record. Returns false if there is no memory. */
LMQ_LOCKED bool lmq_queue_partition_add_job(struct lmq_queue_partition *part,
                                            const struct libmq_message *message,
                                            const struct lmq_terms *terms);

/* Returns how many offsets the queue has not scanned yet. */
LMQ_LOCKED int64_t lmq_queue_unseen(const struct lmq_queue *queue);

enum lmq_scanned {
    LMQ_SCANNED_SOME,
    LMQ_SCANNED_NONE,
    LMQ_SCANNED_ALL_THERE_WAS /* in one partition; more has come since */
};

/* These need the turn at scanning. lmq_queue_prepare_step() writes pending changes, so that no
 * batch for the journal grows large, and pages jobs out. lmq_queue_partition_follow_start() moves
 * the head and the backlogs up to the start of the log. lmq_queue_scan() scans one step, and
 * returns an enum lmq_scanned or an error. */
LMQ_MAY_UNLOCK int lmq_queue_prepare_step(struct lmq_queue *queue, struct libmq_error *err);
LMQ_MAY_UNLOCK void lmq_queue_partition_follow_start(struct lmq_queue_partition *part);
LMQ_MAY_UNLOCK int lmq_queue_scan(struct lmq_queue *queue, struct libmq_error *err);

/* Scans every record that the topic has now. It stops early if a cap leaves no room. */
LMQ_MAY_UNLOCK int lmq_queue_catch_up(struct lmq_queue *queue, struct libmq_error *err);

/* ---- refill.c ---- */

/* Makes the next jobs of this priority ready: those that are overdue, or else those of a backlog.
 * It needs the turn at scanning. */
LMQ_MAY_UNLOCK int lmq_queue_refill(struct lmq_queue *queue, int priority, struct libmq_error *err);

/* ---- expiry.c ---- */

/* Whether a job has expired. An `expires` of 0 means never. */
static inline bool lmq_has_expired(int64_t expires, int64_t now)
{
    return expires > 0 && expires <= now;
}

/* Notes when a job of the backlog expires. An `expires` of 0 means never. */
static inline void lmq_backlog_note_expiry(struct lmq_backlog *backlog, int64_t expires)
{
    if (expires > 0 && (backlog->first_expiry == 0 || expires < backlog->first_expiry))
        backlog->first_expiry = expires;
}

/* Counts the expired jobs that are still in a backlog or waiting for their key. Jobs that arrive
 * during the call are not counted. */
LMQ_MAY_UNLOCK int lmq_queue_count_expired(struct lmq_queue *queue, int64_t *count,
                                           struct libmq_error *err);

/* ---- age.c ---- */

/* Gives how long the oldest ready job has been ready, or 0 if there is none. The caller gives
 * when the oldest overdue job became due, or INT64_MAX. */
LMQ_MAY_UNLOCK int lmq_queue_oldest_age(struct lmq_queue *queue, int64_t overdue_since,
                                        int64_t *age_ms, struct libmq_error *err);

/* ---- inspect.c ---- */

/* Brings the queue up to date with its topic and the clock. */
LMQ_MAY_UNLOCK int lmq_queue_refresh(struct lmq_queue *queue, struct libmq_error *err);

/* Waits until no call has built the queues of a passive store. */
LMQ_MAY_UNLOCK void lmq_queues_await_inspections(struct libmq_store *store);

/* ---- transaction.c ---- */

/* Adds a leased or dead entry to the transaction, whose commit then finishes it. Returns false if
 * there is no memory. */
LMQ_LOCKED bool lmq_job_entry_join_transaction(struct lmq_queue *queue, lmq_job_handle handle,
                                               struct lmq_transaction *transaction);

/* ---- peek.c ---- */

/* Adds copies of up to `limit` jobs in this state to `chain`. */
LMQ_MAY_UNLOCK int lmq_queue_peek(struct lmq_queue *queue, enum libmq_job_state state, size_t limit,
                                  struct lmq_chain *chain, struct libmq_error *err);

/* ---- dead.c ---- */

/* Moves some of the dead jobs to the dead-letter topic. */
LMQ_MAY_UNLOCK int lmq_queue_move_dead(struct lmq_queue *queue, struct libmq_error *err);

/* ---- floor.c ---- */

/* Copies the records of long-waiting jobs into the journal, so that the cleaner can remove the
 * originals, and raises the holds. Returns 1 if there are more to copy. */
LMQ_MAY_UNLOCK int lmq_queue_raise_floor(struct lmq_queue *queue, struct libmq_error *err);

/* ---- queue.c ---- */

LMQ_LOCKED void lmq_queues_clear(struct lmq_queues *queues);

/* Returns the queue with this id, and makes one with no definition if there is none. Returns NULL
 * if there is no memory. */
LMQ_LOCKED struct lmq_queue *lmq_queue_get(struct lmq_queues *queues, uint64_t id);

/* Gives the queue at least this many partitions. Returns false if there is no memory. */
LMQ_LOCKED bool lmq_queue_grow(struct lmq_queue *queue, size_t count);

/* Connects the queue to its topic, and places a hold on each partition that is new to it. Returns
 * false if there is no memory. */
LMQ_LOCKED bool lmq_queue_attach(struct lmq_queue *queue, struct lmq_topic *topic);

/* Makes an attached queue visible by name. The caller must have reserved room in `by_name`. */
LMQ_LOCKED void lmq_queue_publish(struct lmq_queue *queue);
LMQ_LOCKED void lmq_queue_remove(struct lmq_queue *queue);

/* Removes a queue that is gone for good, and has its records cleaned out of the journal. */
LMQ_LOCKED void lmq_queue_discard(struct lmq_queue *queue);

/* ---- growth.c ---- */

/* Fails if a stored key is not in the partition that the topic's partitioner now gives it. */
LMQ_MAY_UNLOCK int lmq_topic_check_keys(struct lmq_topic *topic, struct libmq_error *err);

/* ---- maintenance.c ---- */

LMQ_MAY_UNLOCK void lmq_queues_on_maintenance(struct lmq_task *task);

/* ---- load.c ---- */

/* Builds a read-only store's queues as they are now. The caller frees them with lmq_queues_clear().
 */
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
LMQ_LOCKED bool lmq_queues_is_obsolete(const struct libmq_store *store,
                                       const struct libmq_message *message);
LMQ_LOCKED bool lmq_topic_has_taker(struct lmq_topic *topic, const struct lmq_terms *terms);

#endif
