/* A store, and the way into and out of it that every public call takes.
 *
 * libmq_close() ends a store's work, but its memory lasts until the last handle is closed, so that
 * handles close in any order. */
#ifndef LMQ_CLIENT_STORE_H
#define LMQ_CLIENT_STORE_H

#include "group/offsets.h"
#include "topic/catalogue.h"
#include "txn/transaction.h"

/* A read-only store has nobody to tell it of new records, so a waiting call looks this often. */
#define LMQ_FOLLOW_INTERVAL_MS 20

struct lmq_boards;

struct libmq_store {
    struct lmq_engine engine;
    bool *in_parent;
    bool owns_io;
    pthread_mutex_t admin; /* for changes to the catalogue, and for following a writer's */
    struct lmq_catalogue catalogue;
    struct lmq_journal journal;
    struct lmq_offsets offsets;
    struct lmq_coordinator coordinator;
    struct lmq_boards *boards; /* its work queues; NULL until it has had one */

    /* Under the engine lock. */
    struct lmq_list handles;
    struct lmq_list event_queues;
    uint32_t references;
    uint32_t calls;
    uint64_t aborts; /* of transactions, as their producers have heard of them */
    struct lmq_list pattern_consumers;
    struct lmq_log_counters of_deleted_topics; /* so that the store's counters never fall */
    int64_t removed_from_deleted_topics[LMQ_CAUSES];
    struct lmq_job clock_keeper;
    bool is_inspected;          /* a call has built the queues of a read-only store */
    struct libmq_error unheard; /* a failure that only a close has returned; else `code` is 0 */
    int64_t unheard_records;    /* that producers lost, and no flush has reported */
};

/* What producers and consumers have in common. */
struct lmq_handle {
    struct libmq_store *store;
    const bool *in_parent;
    atomic_bool attention; /* the next call must not take the path that has no lock */
    struct lmq_link link;
    pthread_cond_t cond;
    bool topics_changed;
    /* These are called with the engine lock, and may be NULL: on each alert; and twice by a closing
     * store, once every call has left it and once every record is settled. */
    void (*alerted)(struct lmq_handle *handle);
    void (*store_closing)(struct lmq_handle *handle);
    void (*store_closed)(struct lmq_handle *handle);
};

static inline bool lmq_handle_is_calm(const struct lmq_handle *handle)
{
    return *handle->in_parent && !atomic_load_explicit(&handle->attention, memory_order_relaxed);
}

/* Makes its next call take the lock, and wakes nobody. */
static inline void lmq_handle_flag(struct lmq_handle *handle)
{
    atomic_store_explicit(&handle->attention, true, memory_order_relaxed);
}

/* These need the engine lock. */
void lmq_handle_attach(struct lmq_handle *handle, struct libmq_store *store);
void lmq_handle_alert(struct lmq_handle *handle);
void lmq_store_keep_unheard(struct libmq_store *store, const struct libmq_error *failure);

/* These release it. The store may be gone afterwards. */
void lmq_handle_detach(struct lmq_handle *handle);
void lmq_store_drop(struct libmq_store *store);

int lmq_check_process(const struct libmq_store *store, struct libmq_error *err);
int lmq_check_timeout(int64_t timeout_ms, struct libmq_error *err);
int lmq_check_number(const char *name, int64_t value, int64_t max, struct libmq_error *err);
int lmq_check_isolation(enum libmq_isolation isolation, struct libmq_error *err);

/* Checks a limit in milliseconds, and turns LIBMQ_FOREVER into the longest. */
int lmq_period_read(const char *name, int64_t *ms, struct libmq_error *err);

int lmq_check_writable(const struct libmq_store *store, struct libmq_error *err);
/* Refuses a memory topic's log on a read-only store. */
int lmq_check_in_reach(const struct lmq_log *log, struct libmq_error *err);
int lmq_fail_closed(struct libmq_error *err);
/* Returns `cause`, with the number of accepted records that have failed. */
int lmq_fail_lost_records(struct libmq_error *err, int64_t records,
                          const struct libmq_error *cause);

/* On success takes the engine lock, and holds off the close until lmq_leave(), which returns `rc`.
 */
int lmq_enter(struct libmq_store *store, struct libmq_error *err);
int lmq_leave(struct libmq_store *store, int rc);

/* Comes back after a call has left to run the host's own code, which must neither hold the lock nor
 * delay a close. It fails if the store has closed meanwhile; the call must then only leave. */

int lmq_step_in(struct libmq_store *store, struct libmq_error *err);

/* The rest are called between lmq_enter() and lmq_leave(). On a read-only store they release the
 * lock to see what the writer has done; on another they do nothing, but that a memory log shows its
 * open batches. */
int lmq_follow_topics(struct libmq_store *store, struct libmq_error *err);
int lmq_follow_journal(struct libmq_store *store, struct libmq_error *err);
int lmq_follow_log(struct lmq_log *log, struct libmq_error *err);
int lmq_follow_everything(struct libmq_store *store, struct libmq_error *err);

/* Visits every partition that has files, until a visit fails. The topics must not change meanwhile.
 */
typedef int lmq_log_visit_fn(void *context, struct lmq_log *log, struct libmq_error *err);
int lmq_partitions_visit(struct libmq_store *store, lmq_log_visit_fn *visit, void *context,
                         struct libmq_error *err);

/* Gives a reference, for lmq_topic_drop(). */
int lmq_store_topic(struct libmq_store *store, const char *name, struct lmq_topic **topic,
                    struct libmq_error *err);

/* A reference to each topic, and then NULL, for free(). NULL if there is no memory. */
struct lmq_topic **lmq_store_topics(const struct libmq_store *store);

/* Passes on `rc`, the result of a read, unless the topic is deleted: its files may then have been
 * missing, or another topic's. */
int lmq_store_confirm(struct libmq_store *store, const struct lmq_topic *topic, int rc,
                      struct libmq_error *err);

/* Sleeps as lmq_engine_wait_cancellable(), but on a read-only store only until it is time to look
 * again. */
bool lmq_store_wait(struct libmq_store *store, pthread_cond_t *cond, int64_t deadline,
                    lmq_cancelled_fn *cancelled, void *context);

/* ---- open.c ---- */

struct lmq_opening {
    struct lmq_io *io;
    bool stepped; /* start no thread */
    int (*read_catalogue)(struct lmq_catalogue *catalogue, struct libmq_error *err);
};

/* libmq_open() on any io, which it takes over even if it fails. */
int lmq_store_open(const struct lmq_opening *opening, const char *path,
                   const struct libmq_store_options *options, struct libmq_store **store,
                   struct libmq_error *err);

/* ---- downtime.c ---- */

/* Moves the clock on by as much of the time since the last close as can be believed. Called without
 * the lock, once the logs are loaded. */
void lmq_store_count_downtime(struct libmq_store *store);

/* ---- unfinished.c ---- */

/* For a read-only log that has an open transaction. If no writer is running, it gives each such
 * transaction the outcome that the next writer will, so that later records are not hidden. It
 * releases the lock meanwhile. */
int lmq_follow_abandoned(struct libmq_store *store, struct lmq_log *log, struct libmq_error *err);

/* ---- topics.c ---- */

/* libmq_offset_at_time() for one log. Releases the lock meanwhile. */
int lmq_find_time(struct lmq_log *log, enum libmq_isolation isolation, int64_t timestamp,
                  int64_t *offset, struct libmq_error *err);

/* ---- groups.c ---- */

/* Adds a position to a list; `offset` may be LIBMQ_OFFSET_NONE. */
struct libmq_position *lmq_list_position(struct lmq_chain *chain, const struct lmq_log *log,
                                         int64_t offset, const char *metadata);

/* Returns LIBMQ_ENOGROUP if it has neither members nor commits. */
int lmq_group_find(const struct libmq_store *store, const char *name, struct lmq_group **group,
                   struct libmq_error *err);

/* Gathers the group's topics by name, each with a reference. */
int lmq_group_topics(struct libmq_store *store, const char *name, struct lmq_table *topics,
                     struct libmq_error *err);

/* ---- placement.c ---- */

/* libmq_group_describe() and libmq_group_assign(), inside a call. */
int lmq_group_state(const struct libmq_store *store, const struct lmq_group *group,
                    struct libmq_group_state **state, struct libmq_error *err);
int lmq_group_place(const struct libmq_store *store, struct lmq_group *group, uint64_t generation,
                    const struct libmq_placement *placements, struct libmq_error *err);

/* ---- upkeep.c: what the cleaner needs of the store ---- */

/* These are called without the lock: first, once the store is loaded, and when it is drained. */
void lmq_upkeep_init(struct libmq_store *store);
void lmq_upkeep_start(struct libmq_store *store);
void lmq_upkeep_finish(struct libmq_store *store);

/* Has each group that reads a topic with retention.committed stored as one that does. */
void lmq_upkeep_enrol(struct libmq_store *store, const struct lmq_topic *topic);

/* ---- outcomes.c: these are called without the lock ---- */

void lmq_outcomes_init(struct libmq_store *store);

/* Has the journal's compaction drop what belongs to nothing any more. It may have the lock. */
void lmq_outcomes_attach(struct libmq_store *store);

/* Lets the stored transactions and queues vouch for their logs, before those are loaded. */
void lmq_outcomes_vouch(struct libmq_store *store);

/* Afterwards: finishes the committed ones, takes up the prepared, aborts the rest, and starts the
 * queues. */
int lmq_outcomes_recover(struct libmq_store *store, struct libmq_error *err);

/* ---- rewind.c ---- */

/* Drops commits on topics that are gone, and lets the others vouch for their logs. */
void lmq_commits_vouch(struct libmq_store *store);

/* Moves back, durably, each commit that a lost tail has left past the end of its log. */
int lmq_commits_rewind(struct libmq_store *store, struct libmq_error *err);

#endif
