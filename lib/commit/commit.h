/* Every record becomes durable through this module.
 *
 * A producer's records go through a partition buffer into their partition's log. Offsets, the state
 * of jobs and producers' names go into the journal, in atomic writes. A callback settles each
 * append and each journal write exactly once, as acknowledged or failed.
 *
 * All logs share the write-ahead log, so one sync covers whatever is waiting. Only a large write
 * goes straight to its segment. A checkpoint later moves the rest there, and frees the write-ahead
 * log. */
#ifndef LMQ_COMMIT_COMMIT_H
#define LMQ_COMMIT_COMMIT_H

#include "format/marker.h"
#include "partition/partition.h"

#include <stdatomic.h>

/* ---- The committer: what the writers of a store's logs share ---- */

struct lmq_committer;

/* Returns NULL if there is no memory. */
struct lmq_committer *lmq_committer_new(struct lmq_disk *disk, struct lmq_wal *wal);
void lmq_committer_free(struct lmq_committer *committer);

struct lmq_disk *lmq_committer_disk(const struct lmq_committer *committer);

struct lmq_wal *lmq_committer_wal(const struct lmq_committer *committer);

/* The cleaner's callbacks. */
struct lmq_committer_listener {
    /* A log has been made. Called without the lock. Returns false if there is no memory. */
    bool (*log_made)(struct lmq_committer_listener *listener, struct lmq_log *log);
    /* A requested roll has ended, with a NULL `failure` if it succeeded. Called with the lock,
     * which it must not release. */
    void (*roll_ended)(struct lmq_committer_listener *listener, struct lmq_log *log,
                       const struct libmq_error *failure);
    /* A write has found the disk full. Returns whether space is about to be freed. Called with the
     * lock, which it must not release. */
    bool (*disk_full)(struct lmq_committer_listener *listener);

    /* The store is being written to. Called once a second at most, with the lock, which it must not
     * release. */
    void (*used)(struct lmq_committer_listener *listener);
};

void lmq_committer_listen(struct lmq_committer *committer, struct lmq_committer_listener *listener);

/* Calls lmq_log_new(), and gives the log a writer. */
LMQ_UNLOCKED struct lmq_log *lmq_committer_new_log(struct lmq_committer *committer,
                                                   const struct lmq_log_options *options);

/* A checkpoint saves the catalogue with the logs' ends. The catalogue embeds this struct, and sets
 * its fields under the lock. The committer sets only `has_changed` and `is_saved`, to true. */
struct lmq_catalogue_source {
    struct lmq_buffer bytes; /* as last read or encoded */
    int64_t lsn;             /* of the last frame whose changes those have */
    bool has_changed;        /* since then */
    bool is_saved;           /* the catalogue's own file has those bytes */

    /* Brings the fields up to date. Called with the lock, which it must not release. */
    int (*encode)(struct lmq_catalogue_source *source, int64_t lsn, struct libmq_error *err);
};

/* Starts to take writes, once every log is loaded. If the store has no write-ahead log yet, this
 * makes one, with a first checkpoint and a catalogue of the current version. After a failure the
 * store can only be read, and a finding says so. */
LMQ_UNLOCKED int lmq_committer_start(struct lmq_committer *committer, const struct lmq_id *store,
                                     struct lmq_catalogue_source *catalogue,
                                     struct libmq_error *err);

/* Waits until every append is settled and every log is synced. The store must be closing. */
LMQ_MAY_UNLOCK void lmq_committer_drain(struct lmq_committer *committer);

/* Makes the last checkpoint of a drained store. If that fails, the next open replays the log. */
LMQ_MAY_UNLOCK void lmq_committer_stop(struct lmq_committer *committer);

struct lmq_committer_status {
    const struct lmq_log_counters *counters; /* the writes and syncs of the write-ahead log */
    int64_t wal_bytes;                       /* about what an open would replay */
    uint64_t checkpoints;
    uint64_t failed_checkpoints;
    bool is_checkpointing;
    bool is_halted;
};

LMQ_LOCKED struct lmq_committer_status lmq_committer_status(const struct lmq_committer *committer);

/* ---- The write-ahead log ---- */

/* Gives the I/O thread a turn at the frames, if there is work. */
LMQ_LOCKED void lmq_committer_kick(struct lmq_committer *committer);

/* Use this in place of a kick before waiting, with no time limit, until `*unsettled` is 0. If the
 * write-ahead log is idle, the calling thread writes the frame itself, and with `syncs` also syncs
 * it. That saves three thread wake-ups. */
LMQ_MAY_UNLOCK void lmq_committer_drive(struct lmq_committer *committer, const size_t *unsettled,
                                        bool syncs);

/* Drives the log, and then sleeps unless `*unsettled` is 0, until the second call wakes it. It may
 * return earlier, so the caller must go on to wait for its own condition. */
LMQ_MAY_UNLOCK void lmq_committer_await(struct lmq_committer *committer, struct lmq_waiter *waiter,
                                        const size_t *unsettled);
LMQ_LOCKED void lmq_committer_wake(struct lmq_committer *committer, struct lmq_waiter *waiter);

/* Nothing that is queued from now on goes into an earlier frame than this. */
LMQ_LOCKED int64_t lmq_committer_next_lsn(const struct lmq_committer *committer);

/* These start a checkpoint, and the second waits for it. With `erases`, it also empties the files
 * of the write-ahead log, which may have copies of removed records. */
LMQ_LOCKED void lmq_committer_ask_checkpoint(struct lmq_committer *committer);
LMQ_MAY_UNLOCK int lmq_committer_checkpoint(struct lmq_committer *committer, bool erases,
                                            struct libmq_error *err);

/* Whether anything has changed since the last checkpoint. */
LMQ_LOCKED bool lmq_committer_needs_checkpoint(const struct lmq_committer *committer);

/* Has such a checkpoint made within a minute, unless the files are overwritten meanwhile. */
LMQ_LOCKED void lmq_committer_erase_later(struct lmq_committer *committer);

/* A topic's new entry in the catalogue. The caller embeds this struct, and sets the first two
 * fields. `stored` is called with the lock once the frame is synced, and must not release it. */
struct lmq_topic_write {
    const struct lmq_entry *entry;
    void (*stored)(struct lmq_topic_write *write);
    int64_t lsn;
    int64_t update; /* that it is, in a store with a role */
    size_t unsettled;
    struct libmq_error failure;
};

/* Writes and syncs the entry. Only one thread at a time may call this. */
LMQ_MAY_UNLOCK int lmq_committer_change_topic(struct lmq_committer *committer,
                                              struct lmq_topic_write *change,
                                              struct libmq_error *err);

/* ---- Records ----
 *
 * A partition buffer keeps one producer's batches for one log in order. An append is one batch,
 * from its start until it is settled. The producer may leave a batch open, and add to it without
 * the lock. The log's writer takes that batch when the disk is ready for it.
 *
 * The producer embeds both structs. It may read every field, but sets only the first group of
 * each. */

struct lmq_partition_buffer;
struct lmq_atomic_write;

/* A sink takes a partition buffer's batches in place of the log's writer. Whoever embeds it,
 * zeroed, settles them or adds them to an atomic write. */
struct lmq_batch_sink {
    struct lmq_list open_buffers; /* those with an open batch */
    struct lmq_list appends;      /* the finished batches, in order */
    int64_t claimed;              /* the sum of the unsettled batches' `sink_claim` */
};

/* Where a sender's records are to go in their topic. */
struct lmq_destination {
    int32_t partition; /* or LIBMQ_ANY_PARTITION */
    bool is_mandatory;
};

struct lmq_append {
    struct lmq_builder batch; /* its buffer is given back once it is written */
    size_t overhead;          /* the producer's memory for it, which counts while it is queued */
    enum lmq_codec codec;     /* that it is yet to be compressed with */
    bool is_plain;            /* libmq has made it, and has not compressed it */
    bool durable;             /* it is acknowledged only once it is synced */
    struct lmq_link link;     /* free for the producer's use once it is settled */
    struct lmq_destination destination; /* these two are only for a sender */
    int64_t sink_claim;

    struct lmq_partition_buffer *buffer;
    struct lmq_mark end; /* set once it is written. Only a large write has a position */
    int64_t update;      /* that it is part of, in a store with a role */
    bool is_large;
    uint32_t plain_size; /* before it was compressed, or 0 */
    size_t charged;      /* to the memory budget, beside its buffer */
    int64_t claim;       /* of disk space, until it is written */
    struct lmq_producer_state
        *state;              /* NULL without a producer id; the fields below are then unused */
    struct lmq_list retries; /* that wait for its outcome */
    bool is_retry;
    bool is_queued;
    bool commits;              /* if it is a marker */
    int64_t transaction_first; /* of a commit marker's records */

    struct lmq_atomic_write *atomic; /* NULL unless it is part of one */
    struct lmq_link atomic_link;
    bool has_arrived; /* at the head of its queue */
};

struct lmq_partition_buffer {
    struct lmq_log *log;
    struct lmq_batch_sink *sink; /* or NULL */
    const int *veto; /* or NULL. While it is a LIBMQ_E* code, batches fail and are not queued */
    /* Called with the lock, which it must not release. `failure` is NULL for an acknowledgement. */
    void (*settled)(struct lmq_append *append, const struct libmq_error *failure);

    _Atomic(struct lmq_append *) open;
    struct lmq_link link;
    size_t unsettled;
    bool failed; /* so later batches fail too, and leave no hole in the producer's records */
};

/* Returns how much disk space a batch of this size must claim. */
LMQ_LOCKED int64_t lmq_partition_buffer_claim_for(const struct lmq_partition_buffer *buffer,
                                                  size_t size);

/* Gives `append` a buffer from the budget, or returns false if there is no memory. The caller must
 * then offer or enqueue it with at least one record, or else cancel it. */
LMQ_LOCKED bool lmq_append_start(struct lmq_append *append, struct lmq_partition_buffer *buffer,
                                 size_t capacity, int64_t timestamp);

/* Undoes lmq_append_start(). The caller must be inside a public call, so that the store can't
 * close. */
LMQ_LOCKED void lmq_append_cancel(struct lmq_append *append);

/* Compresses a finished batch, if that is due. Whoever has the batch calls this without the lock. A
 * small one is better left to be joined with others first. */
void lmq_append_compress(struct lmq_append *append);

/* Pins the producer's state in the log until the append is settled. Returns false if there is no
 * memory. */
LMQ_LOCKED bool lmq_append_attribute(struct lmq_append *append, int64_t producer_id);

/* Checks the sequence of an attributed batch that a client has numbered. Returns 0 if it comes
 * next, and 1 if it is a retry. A retry must not be enqueued. It is settled with its first copy, or
 * at once if that is settled already. */
LMQ_LOCKED int lmq_append_check_sequence(struct lmq_append *append, struct libmq_error *err);

/* Makes `append` its partition buffer's open batch. */
void lmq_partition_buffer_offer(struct lmq_append *append);

/* Queues a finished batch. It was either never offered, or borrowed and not returned. */
LMQ_LOCKED void lmq_partition_buffer_enqueue(struct lmq_append *append);

/* Finishes and queues the open batch, if there is one. If it is borrowed, its return will fail. */
LMQ_LOCKED void lmq_partition_buffer_collect(struct lmq_partition_buffer *buffer);

/* Lets a partition buffer take batches again after one has failed. */
LMQ_LOCKED void lmq_partition_buffer_resume(struct lmq_partition_buffer *buffer);

/* Collects the open batches of a sink's partition buffers. The second then fails all of its batches
 * as not written. */
LMQ_LOCKED void lmq_batch_sink_collect(struct lmq_batch_sink *sink);
LMQ_LOCKED void lmq_batch_sink_reject(struct lmq_batch_sink *sink, const struct libmq_error *cause);

/* Acknowledges or fails a batch that is on no list. */
LMQ_LOCKED void lmq_append_settle(struct lmq_append *append, const struct libmq_error *failure);

/* `open` has this value while the batch is borrowed. */
#define LMQ_BORROWED(buffer) ((struct lmq_append *)(void *)(buffer))

/* Takes the open batch, or NULL, to add to it. Only the partition buffer's producer may call this.
 */
static inline struct lmq_append *lmq_partition_buffer_borrow(struct lmq_partition_buffer *buffer)
{
    struct lmq_append *append =
        atomic_exchange_explicit(&buffer->open, LMQ_BORROWED(buffer), memory_order_acquire);
    if (!append)
        atomic_store_explicit(&buffer->open, NULL, memory_order_relaxed);
    return append;
}

/* Returns false if the writer came for the batch meanwhile. The producer must then finish and
 * enqueue it. */
static inline bool lmq_partition_buffer_return(struct lmq_partition_buffer *buffer,
                                               struct lmq_append *append)
{
    struct lmq_append *expected = LMQ_BORROWED(buffer);
    return atomic_compare_exchange_strong_explicit(&buffer->open, &expected, append,
                                                   memory_order_release, memory_order_relaxed);
}

/* ---- A log's writer ---- */

/* Call one of these after offering or enqueuing a batch. If nobody waits for the batch, it lingers
 * for a moment. The second is for a batch that someone waits for. It wakes no thread, so call
 * lmq_committer_kick() or lmq_committer_drive() afterwards. */
LMQ_LOCKED void lmq_writer_note_batch(struct lmq_log *log, bool is_awaited);
LMQ_LOCKED void lmq_writer_hurry(struct lmq_log *log);

/* Collects the open batch of each of the log's partition buffers. */
LMQ_LOCKED void lmq_writer_collect(struct lmq_log *log);

/* Whether any batch has been started and is not settled. */
LMQ_LOCKED bool lmq_writer_has_unsettled(const struct lmq_log *log);

/* Whether any batch is queued, or waits for a sync. */
LMQ_LOCKED bool lmq_writer_is_busy(const struct lmq_log *log);

/* Returns how far the log's records would outlast a power cut. On a leader that is as far as they
 * are committed, which the synced end shows only later. */
LMQ_LOCKED int64_t lmq_writer_durable_end(const struct lmq_log *log);

/* Syncs everything before `offset`, and waits for that. */
LMQ_MAY_UNLOCK int lmq_writer_sync(struct lmq_log *log, int64_t offset, int64_t deadline,
                                   struct libmq_error *err);

/* Whether the next sync of the write-ahead log will make everything before `offset` safe. */
LMQ_LOCKED bool lmq_writer_has_logged(const struct lmq_log *log, int64_t offset);

/* Works like lmq_wait_for_progress(), but also wakes after the log's next sync. */
LMQ_MAY_UNLOCK bool lmq_writer_await_sync(struct lmq_log *log, int64_t deadline);

/* These write the log's recent batches to its segments, and sync those. The second waits for that.
 */
LMQ_LOCKED void lmq_writer_ask_spill(struct lmq_log *log);
LMQ_MAY_UNLOCK int lmq_writer_spill(struct lmq_log *log, struct libmq_error *err);

/* These spill what the disk has room for, and then start a new segment unless the last is empty.
 * Only lmq_writer_roll() waits for that. */
LMQ_LOCKED void lmq_writer_ask_roll(struct lmq_log *log);
LMQ_LOCKED bool lmq_writer_is_rolling(const struct lmq_log *log);
LMQ_MAY_UNLOCK int lmq_writer_roll(struct lmq_log *log, struct libmq_error *err);

/* ---- A transaction's markers ---- */

/* The caller embeds this struct, and sets only `done`. That is called with the lock, and must not
 * release it. */
struct lmq_marker_write {
    void (*done)(struct lmq_marker_write *write, const struct libmq_error *failure);
    struct lmq_partition_buffer buffer;
    struct lmq_append append;
};

/* Starts to write and sync a marker for this producer and epoch. The log must have no problem.
 * Returns false if there is no memory, and then `done` is never called. */
LMQ_LOCKED bool lmq_marker_submit(struct lmq_marker_write *write, struct lmq_log *log,
                                  struct lmq_producer_state *state, int16_t epoch, bool commits);

/* ---- The journal ----
 *
 * The journal is an ordinary compacted log, in which a key's last record is its value. Commits,
 * producers' names, transactions and queues share it, so one write can change them all at once. */

/* This text says what losing records of the journal means. */
#define LMQ_JOURNAL_LOSS                                                                           \
    "groups and queues may get some records again, and queues, producers' names and unfinished "   \
    "transactions may be lost"

struct lmq_journal;

/* The store's callbacks for a replay. Both are called with the lock, and must not release it. */
struct lmq_journal_listener {
    /* Returns 0, LIBMQ_ECORRUPT, LIBMQ_EUNSUPPORTED or LIBMQ_ENOMEM. */
    int (*apply)(struct lmq_journal_listener *listener, const struct libmq_message *message);
    /* Undoes all that `apply` did. */
    void (*clear)(struct lmq_journal_listener *listener);
};

/* Returns NULL if there is no memory. */
struct lmq_journal *lmq_journal_new(struct lmq_committer *committer,
                                    struct lmq_journal_listener *listener);
void lmq_journal_free(struct lmq_journal *journal);

/* With `create`, opening makes the journal's files. Otherwise it replays them. Only one thread at a
 * time may call these. */
LMQ_UNLOCKED int lmq_journal_open(struct lmq_journal *journal, const struct lmq_id *store,
                                  bool create, struct libmq_error *err);
LMQ_UNLOCKED int lmq_journal_follow(struct lmq_journal *journal, struct libmq_error *err);
LMQ_UNLOCKED int lmq_journal_close(struct lmq_journal *journal, struct libmq_error *err);

/* That thread may also ask how far the replay has come, and have the next one start over. */
int64_t lmq_journal_replayed(const struct lmq_journal *journal);
LMQ_LOCKED void lmq_journal_rewind(struct lmq_journal *journal);

/* Follows the journal of a read-only store or a follower, and replays all of it to another
 * listener. */
LMQ_UNLOCKED int lmq_journal_replay_to(const struct lmq_journal *journal,
                                       struct lmq_journal_listener *listener,
                                       struct libmq_error *err);

/* Returns NULL unless the journal is open. A store with no directory has no journal. */
struct lmq_log *lmq_journal_log(const struct lmq_journal *journal);

/* Whether some records can't be read, so that queues, groups and transactions may be missing. */
LMQ_LOCKED bool lmq_journal_is_damaged(const struct lmq_journal *journal);

/* A busy journal gets larger segments if the disk can spare them. That saves syncs, since each
 * segment costs the same number to finish and to compact. */
LMQ_LOCKED void lmq_journal_set_busy(const struct lmq_journal *journal, bool is_busy);

/* Sizes the journal's segments, and the store's reserve, for what the journal holds now. */
LMQ_MAY_UNLOCK void lmq_journal_fit_segments(const struct lmq_journal *journal);

/* Whether this many bytes fit in the room that the store's cap keeps for the journal. */
LMQ_LOCKED bool lmq_journal_has_room(const struct lmq_journal *journal, int64_t bytes);

/* One atomic write. The caller embeds this struct, and sets only the first two fields. */
struct lmq_journal_write {
    bool is_lazy; /* it is done once it is written, and is synced later */
    /* May be NULL. Called with the lock, which it must not release. It may free the struct, unless
     * that was passed to lmq_journal_await() or lmq_journal_hurry(). */
    void (*done)(struct lmq_journal_write *write, const struct libmq_error *failure);

    struct lmq_partition_buffer buffer;
    struct lmq_append append;
    struct lmq_journal_waiter *waiter;
};

/* Queues the key and value pairs as one batch, whatever a cap says. The caller must then start,
 * hurry or await the write. `done` is called later, and only if this succeeds. */
LMQ_LOCKED int lmq_journal_enqueue(const struct lmq_journal *journal,
                                   struct lmq_journal_write *write, const struct lmq_buffer *pairs,
                                   struct libmq_error *err);

/* Starts the queued writes on the I/O thread. */
LMQ_LOCKED void lmq_journal_start(const struct lmq_journal *journal);

/* Does a lazy write on this thread, unless another is writing a frame. It never waits for a sync.
 */
LMQ_MAY_UNLOCK void lmq_journal_hurry(struct lmq_journal_write *write);

/* Waits for the write, and returns its outcome. If the write-ahead log is idle, this thread does
 * the I/O. The lock must not have been released since the write was queued. */
LMQ_MAY_UNLOCK int lmq_journal_await(struct lmq_journal_write *write, struct libmq_error *err);

/* Returns the offset after the last record of a write that is done. */
static inline int64_t lmq_journal_write_end(const struct lmq_journal_write *write)
{
    return write->append.end.offset;
}

/* Queues the pairs and awaits them. `end` may be NULL. */
LMQ_MAY_UNLOCK int lmq_journal_store(const struct lmq_journal *journal,
                                     const struct lmq_buffer *pairs, int64_t *end,
                                     struct libmq_error *err);

struct lmq_committer *lmq_journal_committer(const struct lmq_journal *journal);

/* ---- The commit of a transaction ---- */

/* An atomic write puts a journal write, and commit markers or records, into one frame, behind all
 * that their logs have queued. The caller embeds this struct, zeroed, and sets the first two
 * fields. It then adds the parts, and submits or cancels the write without releasing the lock. */
struct lmq_atomic_write {
    /* Called with the lock, which it must not release. With no parts, the submission calls it. */
    void (*done)(struct lmq_atomic_write *write, const struct libmq_error *failure);
    int64_t first_lsn; /* none of the transaction's records is in an earlier frame */

    /* Called for each of its batches, which has been settled and may have been freed. */
    void (*part_settled)(struct lmq_atomic_write *write, const struct libmq_error *failure);
    bool has_records;
    struct lmq_link link;
    struct lmq_list appends;
    size_t count;
    size_t arrived;
    size_t unsettled;
    struct libmq_error failure;
};

/* The callbacks of these two parts are never called. */
LMQ_LOCKED int lmq_atomic_add_marker(struct lmq_atomic_write *write,
                                     struct lmq_marker_write *marker, struct lmq_log *log,
                                     struct lmq_producer_state *state, int16_t epoch,
                                     struct libmq_error *err);
LMQ_LOCKED int lmq_atomic_add_journal(struct lmq_atomic_write *write,
                                      const struct lmq_journal *journal,
                                      struct lmq_journal_write *part,
                                      const struct lmq_buffer *pairs, struct libmq_error *err);
LMQ_LOCKED void lmq_atomic_cancel(struct lmq_atomic_write *write);

/* The second takes a sink's finished batches, if the first has accepted them. The write must then
 * be submitted. Their partition buffers' callbacks are called as usual. */
LMQ_LOCKED int lmq_atomic_check_records(const struct lmq_batch_sink *sink, struct libmq_error *err);
LMQ_LOCKED void lmq_atomic_add_records(struct lmq_atomic_write *write, struct lmq_batch_sink *sink);

/* Call lmq_committer_kick() or lmq_committer_drive() afterwards. */
LMQ_LOCKED void lmq_atomic_submit(struct lmq_atomic_write *write);

/* ---- Replicas ----
 *
 * Only one thread at a time may change the role or work as a follower. */

/* The store's callback. It is called with the lock, and must not release it. */
struct lmq_leader_listener {
    /* The first update of this leader's epoch is committed. */
    void (*took_office)(struct lmq_leader_listener *listener);
};

void lmq_committer_listen_as_leader(struct lmq_committer *committer,
                                    struct lmq_leader_listener *listener);

LMQ_LOCKED enum libmq_role lmq_committer_role(const struct lmq_committer *committer);
LMQ_LOCKED const struct lmq_replica *lmq_committer_replica(const struct lmq_committer *committer);

/* Returns the problem of a store that has halted, or 0. */
LMQ_LOCKED int lmq_committer_check(const struct lmq_committer *committer, struct libmq_error *err);

/* Returns LIBMQ_ENOTWRITTEN for a leader with too few replicas in sync. */
LMQ_LOCKED int lmq_committer_check_quorum(const struct lmq_committer *committer,
                                          struct libmq_error *err);

/* Halts a replica that has failed halfway through a committed update or a change of role. */
LMQ_LOCKED void lmq_committer_give_up(struct lmq_committer *committer,
                                      const struct libmq_error *cause);

/* Calls lmq_replica_rename() for a store with a role that has lost records, and stores that. */
LMQ_MAY_UNLOCK int lmq_committer_disown(struct lmq_committer *committer, struct libmq_error *err);

/* Takes the role away from a leader that has no in-sync followers. */
LMQ_MAY_UNLOCK int lmq_committer_stand_alone(struct lmq_committer *committer,
                                             struct libmq_error *err);

/* Returns NULL unless the update is still in memory. Every uncommitted one is. */
LMQ_LOCKED const struct lmq_update *lmq_committer_update(const struct lmq_committer *committer,
                                                         int64_t number);

/* Returns the next update that is committed and has yet to take effect, or NULL. The caller applies
 * its entries, and then takes note of it, without releasing the lock. */
LMQ_LOCKED const struct lmq_update *
lmq_committer_next_to_apply(const struct lmq_committer *committer);
LMQ_LOCKED int lmq_writer_apply(struct lmq_log *log, const struct lmq_wal_entry *batch,
                                int64_t clock_ms, struct libmq_error *err);
LMQ_LOCKED void lmq_writer_follow_cleaning(struct lmq_log *log, const struct lmq_cleaned *cleaned);
LMQ_LOCKED void lmq_committer_note_committed(struct lmq_committer *committer, int64_t number);

/* An update that changes a topic is applied as a change of the store's own. This has the frame with
 * that change commit the update. An `update` of 0 ends that. */
LMQ_LOCKED void lmq_committer_expect_change(struct lmq_committer *committer,
                                            const struct lmq_id *topic, int64_t update);

/* ---- A follower ---- */

/* Makes the store a follower, and stores the promise of an epoch. */
LMQ_MAY_UNLOCK int lmq_committer_promise(struct lmq_committer *committer, int64_t epoch,
                                         struct libmq_error *err);

/* Takes a leader's epoch and history, and drops the updates that it lacks. */
LMQ_MAY_UNLOCK int lmq_committer_accept_leader(struct lmq_committer *committer,
                                               const struct lmq_replica *leader,
                                               struct libmq_error *err);

/* These add the next update, write and sync all that were added, and take the leader's commit
 * point. */
LMQ_LOCKED int lmq_committer_add_update(struct lmq_committer *committer, int64_t clock_ms,
                                        struct lmq_input entries, struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_committer_sync_updates(struct lmq_committer *committer,
                                              struct libmq_error *err);
LMQ_LOCKED void lmq_committer_agree(struct lmq_committer *committer, int64_t number);

/* A round of catching up copies the records that the leader had at one update. Between these two
 * calls the follower is not whole. */
LMQ_MAY_UNLOCK int lmq_committer_begin_round(struct lmq_committer *committer, int64_t update,
                                             struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_committer_end_round(struct lmq_committer *committer, bool is_whole,
                                           struct libmq_error *err);

/* Batches that are being copied. The caller embeds this struct, zeroed, and must await them. After
 * one has failed, so do all later ones. */
struct lmq_copying {
    size_t unsettled;
    struct libmq_error failure;
};

/* Queues a verified batch, which must be the log's next. */
LMQ_LOCKED int lmq_writer_copy(struct lmq_log *log, struct lmq_copying *copying,
                               const uint8_t *data, const struct lmq_batch *batch,
                               struct libmq_error *err);
LMQ_MAY_UNLOCK int lmq_copying_await(struct lmq_committer *committer, struct lmq_copying *copying,
                                     struct libmq_error *err);

/* Removes all of a log's records, so that it can be copied afresh from `base` on. Offsets before
 * `sparse_end` may then have no record. The cleaner must be stopped, and no batch unsettled. */
LMQ_MAY_UNLOCK int lmq_writer_restart(struct lmq_log *log, int64_t base, int64_t sparse_end,
                                      struct libmq_error *err);

/* ---- A leader ---- */

#define LMQ_UNCONFIRMED (-1)

/* An in-sync follower. */
struct lmq_in_sync {
    struct lmq_id id;
    int64_t confirmed; /* the last update that it has synced, or LMQ_UNCONFIRMED */
};

/* A connected follower, in sync or not. The caller embeds this struct, and sets all but `link`.
 * `wake` says that there may be more to send. It is called with the lock, and must not release it.
 */
struct lmq_peer {
    struct lmq_link link;
    struct lmq_id id;
    int64_t confirmed;
    void (*wake)(struct lmq_peer *peer);
};

struct lmq_leadership {
    bool epoch_is_stored;
    bool has_committed; /* the first update of its epoch */
    bool has_enough;    /* members to take writes */
    int64_t agreed;     /* the commit point */
    int64_t announced;  /* followers must hear of this commit point, even with no update to send */
    int64_t written;    /* the last update that may be sent */
    const struct lmq_in_sync *members;
    size_t member_count;
    size_t minimum;
    const struct lmq_list *peers;
};

LMQ_LOCKED struct lmq_leadership lmq_committer_leadership(const struct lmq_committer *committer);

/* Starts an epoch, and stores that. `store` is the id of a store that gets its first role. Nothing
 * is committed until the members are set. */
LMQ_MAY_UNLOCK int lmq_committer_lead(struct lmq_committer *committer, const struct lmq_id *store,
                                      int64_t epoch, struct libmq_error *err);

/* A leader that was a follower calls this once it has applied every update. */
LMQ_LOCKED void lmq_committer_make_updates(struct lmq_committer *committer);

/* `minimum` counts the leader too. */
LMQ_LOCKED void lmq_committer_set_members(struct lmq_committer *committer, const struct lmq_id *ids,
                                          size_t count, size_t minimum);
LMQ_LOCKED const struct lmq_in_sync *lmq_committer_member(const struct lmq_committer *committer,
                                                          const struct lmq_id *id);

LMQ_LOCKED void lmq_committer_add_peer(struct lmq_committer *committer, struct lmq_peer *peer);
LMQ_LOCKED void lmq_committer_confirm(struct lmq_committer *committer, struct lmq_peer *peer,
                                      int64_t update);

/* Whether the catalogue's stored entries are those of the commit point. */
LMQ_LOCKED bool lmq_committer_topics_are_settled(const struct lmq_committer *committer);

/* Waits until the in-sync followers know what a trim has removed. It does nothing unless the store
 * leads. */
LMQ_MAY_UNLOCK int lmq_committer_await_replicas(struct lmq_committer *committer,
                                                struct libmq_error *err);

/* The first step of a close. It fails whatever would wait for a follower. */
LMQ_MAY_UNLOCK void lmq_committer_resign(struct lmq_committer *committer, bool is_serving);

#endif
