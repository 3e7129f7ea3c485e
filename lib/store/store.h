/* The store makes the modules below it, and opens and closes them. It also has the public calls
 * that need no handle. Every public call enters and leaves the store through this header.
 *
 * libmq_close() ends a store's work, but its memory lasts until the last handle is closed. So
 * handles may close in any order. */
#ifndef LMQ_STORE_STORE_H
#define LMQ_STORE_STORE_H

#include "format/terms.h"
#include "group/group.h"
#include "inbox/inbox.h"

/* ---- Its parts, which last as long as it does ---- */

struct lmq_queues;

struct lmq_runtime *lmq_store_runtime(const struct libmq_store *store);
struct lmq_io *lmq_store_io(const struct libmq_store *store);
struct lmq_space *lmq_store_space(const struct libmq_store *store);
struct lmq_disk *lmq_store_disk(const struct libmq_store *store);
struct lmq_committer *lmq_store_committer(const struct libmq_store *store);
struct lmq_journal *lmq_store_journal(const struct libmq_store *store);
struct lmq_catalogue *lmq_store_catalogue(const struct libmq_store *store);
struct lmq_coordinator *lmq_store_coordinator(const struct libmq_store *store);
struct lmq_groups *lmq_store_groups(const struct libmq_store *store);
struct lmq_queues *lmq_store_queues(const struct libmq_store *store);
struct lmq_inbox_positions *lmq_store_inbox_positions(struct libmq_store *store);

/* Returns NULL unless the store is open as a sender. */
struct lmq_sender *lmq_store_sender(const struct libmq_store *store);

/* The lock on the topics guards changes to the catalogue, and following a writer's files. */
void lmq_store_lock_topics(struct libmq_store *store);
void lmq_store_unlock_topics(struct libmq_store *store);

/* A reference keeps the store's memory. Dropping the last one frees the store. */
LMQ_LOCKED void lmq_store_hold(struct libmq_store *store);
LMQ_RELEASES void lmq_store_drop(struct libmq_store *store);

/* Drops a reference and keeps the lock. The caller must have another reference. */
LMQ_LOCKED void lmq_store_drop_spare(struct libmq_store *store);

/* Keeps a failure that only the close of a handle has returned, since hosts seldom check that.
 * libmq_close() returns it again. `records` is how many accepted records it has cost, or 0. */
LMQ_LOCKED void lmq_store_keep_unreported(struct libmq_store *store,
                                          const struct libmq_error *failure, int64_t records);

/* ---- Opening ---- */

/* Takes a queue's counts, without `options`. If its records could not be read, `is_current` is
 * false, and the counts leave them out. Called with the lock, which it must not release. */
typedef void lmq_queue_visit_fn(void *context, const struct libmq_queue_info *queue,
                                bool is_current);

/* The queue module is above this one, so whoever opens a store passes in its callbacks. `create`
 * and `destroy` are called without the lock. The others are called with it, and keep it unless
 * their comment says otherwise. */
struct lmq_queue_hooks {
    struct lmq_queues *(*create)(struct libmq_store *store); /* NULL if there is no memory */
    void (*destroy)(struct lmq_queues *queues);

    /* These are the steps of an open. `replay` takes a record of the journal, and `restore` one of
     * a prepared transaction. Both return a code with no message. `start` may release the lock. */
    int (*replay)(struct libmq_store *store, const struct libmq_message *message);
    void (*expect_synced)(struct libmq_store *store);
    int (*restore)(struct libmq_store *store, struct lmq_transaction *transaction,
                   const struct libmq_message *message);
    int (*start)(struct libmq_store *store, struct libmq_error *err);

    /* A close calls `stop` once calls have left, `finish` once transactions have ended, and `clear`
     * once the journal is closed. `stop` and `finish` may release the lock. */
    void (*stop)(struct libmq_store *store);
    void (*finish)(struct libmq_store *store);
    void (*clear)(struct libmq_store *store);

    /* A topic was created, changed or deleted. */
    void (*follow_topic)(struct libmq_store *store, struct lmq_topic *topic);
    /* Whether a record of the journal is of a queue that is gone. */
    bool (*is_obsolete)(const struct libmq_store *store, const struct libmq_message *message);
    /* Whether any queue would take a record with these terms. */
    bool (*has_taker)(struct lmq_topic *topic, const struct lmq_terms *terms);

    /* These four may release the lock. `let_go` advances the holds of the topic's queues, or of
     * all queues for NULL, and returns whether there are any. `check_growth` refuses new partitions
     * that could disorder a queue's jobs. */
    bool (*let_go)(struct libmq_store *store, const struct lmq_topic *topic);
    int (*check_growth)(struct lmq_topic *topic, struct libmq_error *err);
    void (*await_inspections)(struct libmq_store *store); /* of a passive store's queues */
    int (*measure)(struct libmq_store *store, lmq_queue_visit_fn *visit, void *context,
                   struct libmq_error *err);
};

/* The module that serves the inbox is above this one too. Two are called without the lock: `start`
 * once the store is open for writing, and `stop` before it begins to close. `take_over` is called
 * with the lock, once a follower has become the leader. */
struct lmq_owner;
struct lmq_owner_hooks {
    struct lmq_owner *(*start)(struct libmq_store *store); /* NULL if there is no memory */
    void (*stop)(struct lmq_owner *owner);
    void (*take_over)(struct lmq_owner *owner);
    int (*pause)(struct lmq_owner *owner,
                 struct libmq_error *err); /* these two may release the lock */
    void (*resume)(struct lmq_owner *owner);
};

/* Put these around a change from standalone to leader, or back. No sender's record is stored in
 * between. The first takes in all that senders were told is stored, or fails. Call the second even
 * then. */
LMQ_MAY_UNLOCK int lmq_store_pause_inbox(struct libmq_store *store, struct libmq_error *err);
LMQ_MAY_UNLOCK void lmq_store_resume_inbox(struct libmq_store *store);

struct lmq_opening {
    struct lmq_io *io;
    bool stepped; /* start no thread */
    int (*read_catalogue)(struct lmq_catalogue *catalogue, struct libmq_error *err);
    const struct lmq_queue_hooks *queue_hooks;
    const struct lmq_owner_hooks *owner_hooks; /* NULL leaves the inbox alone */
};

/* This is libmq_open() on any io. It takes over the io even if it fails. */
LMQ_UNLOCKED int lmq_store_open(const struct lmq_opening *opening, const char *path,
                                const struct libmq_store_options *options,
                                struct libmq_store **store, struct libmq_error *err);

/* Locks and prepares a backup's destination, which must not be a store already. */
int lmq_store_directory_claim_empty(struct lmq_io *io, const char *path, struct libmq_error *err);

/* ---- Public calls ---- */

/* A successful lmq_enter() takes the lock, and keeps the store from closing until lmq_leave(). That
 * returns `rc`. */
LMQ_ACQUIRES_IF_OK int lmq_enter(struct libmq_store *store, struct libmq_error *err);
LMQ_RELEASES int lmq_leave(struct libmq_store *store, int rc);

/* A call leaves the store to run the host's code, which must neither hold the lock nor delay a
 * close. This enters again. It fails if the store has closed meanwhile, and the call must then only
 * leave. */
LMQ_ACQUIRES int lmq_step_in(struct libmq_store *store, struct libmq_error *err);

int lmq_check_process(const struct libmq_store *store, struct libmq_error *err);
int lmq_check_timeout(int64_t timeout_ms, struct libmq_error *err);
int lmq_check_number(const char *name, int64_t value, int64_t max, struct libmq_error *err);
int lmq_check_isolation(enum libmq_isolation isolation, struct libmq_error *err);

/* Checks a limit in milliseconds, and turns LIBMQ_FOREVER into the longest. */
int lmq_period_read(const char *name, int64_t *ms, struct libmq_error *err);

LMQ_LOCKED int lmq_check_writable(const struct libmq_store *store, struct libmq_error *err);
/* Refuses a memory topic's log on a read-only store. */
int lmq_check_in_reach(const struct lmq_log *log, struct libmq_error *err);
int lmq_fail_closed(struct libmq_error *err);
/* Returns `cause`, with the number of accepted records that have failed. */
int lmq_fail_lost_records(struct libmq_error *err, int64_t records,
                          const struct libmq_error *cause);

/* ---- A sender's calls ---- */

/* `store` may be NULL. */
bool lmq_is_sender(const struct libmq_store *store);

/* Refuses a sender. `what` is as in "a sender can't WHAT". */
int lmq_check_not_sender(const struct libmq_store *store, const char *what,
                         struct libmq_error *err);

/* Each of these is a whole public call, which the store's owner makes. `list` points to the
 * caller's pointer. It and `number` may be NULL. */
LMQ_UNLOCKED int lmq_ask(struct libmq_store *store, const struct lmq_call *call,
                         struct libmq_error *err);
LMQ_UNLOCKED int lmq_ask_for_list(struct libmq_store *store, const struct lmq_call *call,
                                  void *list, struct libmq_error *err);
LMQ_UNLOCKED int lmq_ask_for_number(struct libmq_store *store, const struct lmq_call *call,
                                    int64_t *number, struct libmq_error *err);

/* ---- Moving partitions ---- */

/* Freezes partitions durably, or has the store's owner do so. It works like a public call. */
LMQ_UNLOCKED int lmq_store_freeze(struct libmq_store *store, const char *name,
                                  const struct lmq_freeze_request *request,
                                  struct libmq_error *err);

/* ---- Inside a call ---- */

/* These bring a read-only store up to what its writer has done. On a writing store they do nothing,
 * except that a memory log's open batches are collected. */
LMQ_MAY_UNLOCK int lmq_follow_topics(struct libmq_store *store, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_follow_journal(struct libmq_store *store, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_follow_log(struct libmq_store *store, struct lmq_log *log,
                                  struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_follow_everything(struct libmq_store *store, struct libmq_error *err);

/* Gives a reference, for lmq_topic_drop(). */
LMQ_MAY_UNLOCK int lmq_store_topic(struct libmq_store *store, const char *name,
                                   struct lmq_topic **topic, struct libmq_error *err);

/* Returns a NULL-terminated array with a reference to each topic, or NULL if there is no memory.
 * The caller frees the array. */
LMQ_LOCKED struct lmq_topic **lmq_store_topics(const struct libmq_store *store);

/* Returns `rc`, the result of a read, unless the topic is deleted. In that case the files may have
 * been missing or another topic's, so it returns LIBMQ_ENOTOPIC. */
LMQ_MAY_UNLOCK int lmq_store_confirm(struct libmq_store *store, const struct lmq_topic *topic,
                                     int rc, struct libmq_error *err);

/* Works like lmq_wait_cancellable(). A read-only store also wakes when it is time to look for new
 * records. */
LMQ_MAY_UNLOCK bool lmq_store_wait(struct libmq_store *store, pthread_cond_t *cond,
                                   int64_t deadline, lmq_cancelled_fn *cancelled, void *context);

/* This is libmq_offset_at_time() for one log. */
LMQ_MAY_UNLOCK int lmq_find_time(struct libmq_store *store, struct lmq_log *log,
                                 enum libmq_isolation isolation, int64_t timestamp, int64_t *offset,
                                 struct libmq_error *err);

/* Adds a position to a list; `offset` may be LIBMQ_OFFSET_NONE. */
LMQ_LOCKED struct libmq_position *lmq_list_position(struct lmq_chain *chain,
                                                    const struct lmq_log *log, int64_t offset,
                                                    const char *metadata);

/* Calls lmq_groups_enrol() if the topic has retention.committed. */
LMQ_LOCKED void lmq_store_enrol(struct libmq_store *store, const struct lmq_topic *topic);

/* Whether any work queue would take a record with these terms. */
LMQ_LOCKED bool lmq_store_has_taker(const struct libmq_store *store, struct lmq_topic *topic,
                                    const struct lmq_terms *terms);

/* ---- Replicas ---- */

#define LMQ_TAKING_OVER                                                                            \
    "the leader has yet to take over, for which its in-sync followers must confirm its epoch"

/* Refuses reads while a follower catches up, and while a new leader builds its state. */
LMQ_LOCKED int lmq_check_serving(const struct libmq_store *store, struct libmq_error *err);
LMQ_LOCKED bool lmq_store_serves_as_leader(const struct libmq_store *store);

/* This is libmq_replica_describe(). */
LMQ_MAY_UNLOCK int lmq_store_describe_replica(struct libmq_store *store,
                                              struct libmq_replica_info **info,
                                              struct libmq_error *err);

/* Gives a replica that has lost records a new id, and lets all its updates take effect. It does
 * nothing to a standalone store. */
LMQ_MAY_UNLOCK int lmq_store_disown(struct libmq_store *store, struct libmq_error *err);

/* A thread must have the turn to change the role, and to make the calls below. */
LMQ_MAY_UNLOCK void lmq_store_take_role_turn(struct libmq_store *store);
LMQ_LOCKED void lmq_store_end_role_turn(struct libmq_store *store);

LMQ_MAY_UNLOCK int lmq_store_become_follower(struct libmq_store *store, int64_t epoch,
                                             struct libmq_error *err);

/* Points to the count of the handles that have followed. */
LMQ_LOCKED uint64_t *lmq_store_follow_count(struct libmq_store *store);

/* Lets the updates that are committed and synced take effect. A failure halts the store. */
LMQ_MAY_UNLOCK int lmq_store_apply_updates(struct libmq_store *store, struct libmq_error *err);

/* Applies the updates that an earlier leader has committed, unless this one is taking over. */
LMQ_MAY_UNLOCK int lmq_store_learn_commits(struct libmq_store *store, int64_t update,
                                           struct libmq_error *err);

/* Ends the role of a leader that has taken over. */
LMQ_MAY_UNLOCK int lmq_store_stand_alone(struct libmq_store *store, struct libmq_error *err);

/* Finds the log that an update names, or returns NULL. */
LMQ_LOCKED struct lmq_log *lmq_store_find_log(const struct libmq_store *store,
                                              const struct lmq_identity *identity);

/* The store serves no reads and cleans nothing from the start of a round until it is whole. */
LMQ_MAY_UNLOCK int lmq_store_begin_round(struct libmq_store *store, int64_t update,
                                         struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_store_end_round(struct libmq_store *store, bool is_whole,
                                       struct libmq_error *err);

/* Forgets what was replayed from a journal that is now copied afresh. */
LMQ_MAY_UNLOCK void lmq_store_forget_journal(struct libmq_store *store);

/* ---- Handles ---- */

/* Producers, consumers and workers embed a handle, and set only its callbacks. */
struct lmq_handle {
    struct libmq_store *store;
    const bool *in_parent;
    atomic_bool attention; /* the next call must not take the path that has no lock */
    struct lmq_link link;
    pthread_cond_t cond; /* for the handle's own waits */
    bool topics_changed;

    /* These may be NULL. They are called with the lock, and must not release it. `alerted` follows
     * each alert. A closing store calls `store_closing` once every call has left it, and
     * `store_closed` once every record is settled. */
    void (*alerted)(struct lmq_handle *handle);
    void (*store_closing)(struct lmq_handle *handle);
    void (*store_closed)(struct lmq_handle *handle);
    /* Called before lmq_handle_note_topics(), for a topic that was made, altered or deleted. */
    void (*topic_changed)(struct lmq_handle *handle, struct lmq_topic *topic);
    /* Whether the handle will subscribe to a new topic, and so may need all its records. */
    bool (*awaits_topic)(const struct lmq_handle *handle, const struct lmq_topic *topic,
                         bool groups_only);
    struct lmq_link pattern_link;
};

/* A handle keeps a reference to its store, so detaching may free the store. */
LMQ_LOCKED void lmq_handle_attach(struct lmq_handle *handle, struct libmq_store *store);
LMQ_RELEASES void lmq_handle_detach(struct lmq_handle *handle);

static inline bool lmq_handle_may_skip_lock(const struct lmq_handle *handle)
{
    return *handle->in_parent && !atomic_load_explicit(&handle->attention, memory_order_relaxed);
}

/* Makes the handle's next call take the lock. This wakes no thread. */
static inline void lmq_handle_flag(struct lmq_handle *handle)
{
    atomic_store_explicit(&handle->attention, true, memory_order_relaxed);
}

static inline void lmq_handle_clear_flag(struct lmq_handle *handle)
{
    atomic_store_explicit(&handle->attention, false, memory_order_relaxed);
}

/* Flags the handle, and wakes a call that waits on it. */
void lmq_handle_alert(struct lmq_handle *handle);
LMQ_LOCKED void lmq_store_alert_handles(const struct libmq_store *store);

/* Alerts the handle that topics have changed. lmq_handle_take_topics() reads and clears that
 * flag. */
void lmq_handle_note_topics(struct lmq_handle *handle);
LMQ_LOCKED bool lmq_handle_take_topics(struct lmq_handle *handle);

/* A consumer with a pattern learns of a new topic only in its next call. Until then the topic must
 * keep its records. lmq_store_awaits_topic() asks all such consumers, or only those in groups. */
void lmq_handle_set_pattern(struct lmq_handle *handle, bool has_pattern);
bool lmq_store_awaits_topic(const struct libmq_store *store, const struct lmq_topic *topic,
                            bool groups_only);

/* A queue of events embeds this to hear of the store's close, and sets only the callbacks. Both are
 * called with the lock. Only `end_request` may release it. */
struct lmq_close_watch {
    struct lmq_link link;
    /* Ends one request that is still running, and returns whether there was one. */
    bool (*end_request)(struct lmq_close_watch *watch);
    void (*closed)(struct lmq_close_watch *watch);
};

void lmq_store_watch_close(struct libmq_store *store, struct lmq_close_watch *watch);

#endif
