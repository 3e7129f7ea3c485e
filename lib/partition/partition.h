/* A log holds one partition's start, end, producer table and waiting readers. Its batches are in
 * segments. The most recent are in the write-ahead log and in memory, until they are spilled to a
 * segment. A memory topic's batches are in blocks of memory.
 *
 * This module reads batches. The commit module writes them, and the cleaner removes them. */
#ifndef LMQ_PARTITION_PARTITION_H
#define LMQ_PARTITION_PARTITION_H

#include "base/histogram.h"
#include "format/decoder.h"
#include "format/producer_table.h"
#include "segment/segment.h"
#include "wal/wal.h"

struct lmq_log;
struct lmq_memory; /* the blocks of one memory topic, which its partitions share */

/* ---- Life cycle ---- */

/* Everything that these fields point to must outlast the log. */
struct lmq_log_options {
    const char *topic;
    struct lmq_identity identity;
    int32_t partitioner;
    struct lmq_account *account; /* the topic's, or NULL */
    struct lmq_memory *memory;   /* NULL for a log on disk */
    struct lmq_wal *wal;         /* NULL for a log that is never loaded */
    bool is_journal;
};

/* Returns NULL if there is no memory. A log on disk must then be loaded, or started empty. */
struct lmq_log *lmq_log_new(struct lmq_disk *disk, const struct lmq_log_options *options);

/* Frees a log that is retired, and tells its listeners. */
void lmq_log_free(struct lmq_log *log);

/* Says that everything before `offset` was once synced, as a stored commit shows. The load then
 * takes no damage there for an unfinished write. */
void lmq_log_expect_synced(struct lmq_log *log, int64_t offset);
int64_t lmq_log_expected_synced_end(const struct lmq_log *log);

/* Reads the files, recovers their tail, and adds the log's part of the replay. Damage is reported
 * as findings, and is no error. */
LMQ_UNLOCKED int lmq_log_load(struct lmq_log *log, struct libmq_error *err);

/* Makes an empty log's directory now, for a new journal or a repair. */
LMQ_UNLOCKED int lmq_log_create(struct lmq_log *log, int64_t start, struct libmq_error *err);

/* Brings a read-only log up to what its writer has stored. */
LMQ_UNLOCKED int lmq_log_follow(struct lmq_log *log, struct libmq_error *err);

/* Brings it only up to what lmq_wal_follow() has last read. Returns 1 if its files were loaded
 * in this call or since the last. They may then be ahead of the replay. */
LMQ_UNLOCKED int lmq_log_catch_up(struct lmq_log *log, struct libmq_error *err);

/* Fails the log's unacknowledged batches, waits for its I/O to end, and closes its files for good.
 * `is_deleted` says that the files are about to be deleted. */
LMQ_UNLOCKED void lmq_log_retire(struct lmq_log *log, bool is_deleted);

/* Saves the index and the producer table of a log that has no I/O left, and then retires it.
 * Returns LIBMQ_EUNKNOWN if it has lost writes. */
LMQ_UNLOCKED int lmq_log_close(struct lmq_log *log, struct libmq_error *err);

/* Rewrites the metadata files that a repair has found damaged or out of date. */
LMQ_UNLOCKED int lmq_log_finish_repair(struct lmq_log *log, struct libmq_error *err);

/* ---- What never changes ---- */

/* The name is TOPIC-PARTITION. It is also the name of the log's directory. */
const char *lmq_log_name(const struct lmq_log *log);
const char *lmq_log_topic(const struct lmq_log *log);
int32_t lmq_log_partition(const struct lmq_log *log);
const struct lmq_identity *lmq_log_identity(const struct lmq_log *log);
int32_t lmq_log_partitioner(const struct lmq_log *log);
bool lmq_log_is_journal(const struct lmq_log *log);

/* Whether a backup is running, so that the files of the log's segments should stay as they are. A
 * shortage of space comes before any backup. */
LMQ_LOCKED bool lmq_log_is_held_by_backup(const struct lmq_log *log);

struct lmq_runtime *lmq_log_runtime(const struct lmq_log *log);
struct lmq_io *lmq_log_io(const struct lmq_log *log);
struct lmq_usage *lmq_log_usage(const struct lmq_log *log);

/* Returns the memory budget that the log's unwritten batches count against. */
struct lmq_budget *lmq_log_budget(const struct lmq_log *log);

/* Exactly one of these is not NULL. */
struct lmq_files *lmq_log_files(const struct lmq_log *log);
struct lmq_memory *lmq_log_memory(const struct lmq_log *log);

/* Names the partition in `err`, and returns `code`. */
int lmq_log_name_in_error(const struct lmq_log *log, int code, struct libmq_error *err);

/* ---- Listeners: how the modules above keep their own state for each log ---- */

enum lmq_log_role {
    LMQ_LOG_WRITER,
    LMQ_LOG_CLEANER,
    LMQ_LOG_ROLES
};

enum lmq_log_event {
    LMQ_LOG_CONFIGURED,
    LMQ_LOG_HALTED,
    LMQ_LOG_GREW, /* it has a first unspilled batch, or its last segment has a first or a sync */
    LMQ_LOG_ROLLED,
    LMQ_LOG_REVISED, /* its start has moved, or segments were rewritten */
    LMQ_LOG_LEADER_CLEANED,
    LMQ_LOG_ENDS_MOVED, /* the write-ahead log should record lmq_log_ends() again */
};

struct lmq_log_listener {
    /* Called with the lock, which it must not release. */
    void (*notify)(struct lmq_log_listener *listener, enum lmq_log_event event);
    /* Called with the lock, which it may release. It must not use the log after it returns. */
    void (*retire)(struct lmq_log_listener *listener);
    /* Called with or without the lock, so it must only free memory. */
    void (*free)(struct lmq_log_listener *listener);
};

/* A listener is set before the log is used, and stays. */
void lmq_log_listen(struct lmq_log *log, enum lmq_log_role role, struct lmq_log_listener *listener);
struct lmq_log_listener *lmq_log_listener(const struct lmq_log *log, enum lmq_log_role role);

/* ---- Settings ---- */

struct lmq_log_settings {
    bool durable;
    int64_t segment_bytes;
    int64_t segment_ms;
    int64_t sync_interval_ms;
    enum lmq_codec codec;
    enum libmq_when_full when_full;
    int64_t retention_ms; /* these two are 0 for no limit */
    int64_t retention_bytes;
    bool until_committed;
    bool compacts;
    int64_t grace_ms;   /* for tombstones */
    int64_t min_lag_ms; /* compaction leaves younger records alone */
};

/* Records that are accepted from now on get these settings. Setting only the segment size notifies
 * no listener. */
LMQ_LOCKED void lmq_log_configure(struct lmq_log *log, struct lmq_log_settings settings);
LMQ_LOCKED void lmq_log_set_segment_bytes(struct lmq_log *log, int64_t bytes);
const struct lmq_log_settings *lmq_log_settings(const struct lmq_log *log);

/* ---- Problems ---- */

/* A problem stops a log's appends until the store is reopened. A problem that is later in this list
 * overrides an earlier one. */
enum lmq_problem {
    LMQ_PROBLEM_NONE,
    LMQ_PROBLEM_RESIGNED,    /* a leader is closing, with updates that are not committed */
    LMQ_PROBLEM_OUT_OF_STEP, /* a replica could not keep to its leader, or could not take over */
    LMQ_PROBLEM_UNWRITABLE,  /* a sync of its files failed, but the write-ahead log has its records
                              */
    LMQ_PROBLEM_SYNC_FAILED,
    LMQ_PROBLEM_DISPLACED,   /* its files were removed or replaced while it was open */
    LMQ_PROBLEM_UNRECOVERED, /* there was no room to make the tail safe */
    LMQ_PROBLEM_MISSING,     /* from here on it can't be read either */
    LMQ_PROBLEM_RESTARTING,  /* this one ends once a follower has removed the log's files */
    LMQ_PROBLEM_FOREIGN,
    LMQ_PROBLEM_DELETED
};

LMQ_LOCKED enum lmq_problem lmq_log_problem(const struct lmq_log *log);
LMQ_LOCKED bool lmq_log_is_readable(const struct lmq_log *log);

/* Sets the problem, with the errno behind it. Whatever is not yet acknowledged then fails. */
LMQ_LOCKED void lmq_log_halt(struct lmq_log *log, enum lmq_problem problem, int number);

/* Halts the log after a failed sync of one of its files. */
LMQ_LOCKED void lmq_log_note_failed_sync(struct lmq_log *log, int number);

/* Halts a log that is being loaded, and reports that as a finding. */
LMQ_UNLOCKED void lmq_log_report_problem(struct lmq_log *log, enum lmq_problem problem, int number);

/* Halts the log if the next open would not find its last segment. `fd` is that segment's, or -1. */
LMQ_MAY_UNLOCK void lmq_log_check_in_place(struct lmq_log *log, int fd);

/* Describes the problem, and returns the code for a call that it stops. */
LMQ_LOCKED int lmq_log_fail(const struct lmq_log *log, struct libmq_error *err);

/* Whether records that the log has written may not be stored. lmq_log_fail_unsynced() describes
 * that. */
LMQ_LOCKED bool lmq_log_has_lost_writes(const struct lmq_log *log);
LMQ_LOCKED int lmq_log_fail_unsynced(const struct lmq_log *log, struct libmq_error *err);

/* What the store does once its journal is found damaged. */
#define LMQ_JOURNAL_DAMAGE                                                                         \
    "the journal is damaged, and may have lost queues or groups, so no record is removed; create " \
    "any that are missing again, and then repair the store"

/* Notes that records of the journal before `end` can't be read. lmq_log_read() does this itself. */
LMQ_LOCKED void lmq_log_note_damage(struct lmq_log *log, int64_t end);
LMQ_LOCKED bool lmq_log_is_damaged(const struct lmq_log *log);
LMQ_LOCKED int64_t lmq_log_damaged_end(const struct lmq_log *log);

/* ---- Offsets and size ---- */

LMQ_LOCKED int64_t lmq_log_start(const struct lmq_log *log);

/* The high watermark is the offset after the last acknowledged record. Readers stop there. The safe
 * end is the lower of that and the synced end. */
LMQ_LOCKED int64_t lmq_log_high_watermark(const struct lmq_log *log);
LMQ_LOCKED int64_t lmq_log_synced_end(const struct lmq_log *log);
LMQ_LOCKED int64_t lmq_log_safe_end(const struct lmq_log *log);

/* Returns how far a reader may go. For committed records that is the last stable offset. */
LMQ_LOCKED int64_t lmq_log_end(const struct lmq_log *log, enum libmq_isolation isolation);

/* Returns lmq_log_end() without trailing markers and aborted records. It may be before the
 * start. */
LMQ_LOCKED int64_t lmq_log_records_end(const struct lmq_log *log, enum libmq_isolation isolation);

/* These count offsets from `offset`, or from the start if that is later. The backlog ends at
 * lmq_log_records_end(), and the other count at the high watermark. */
LMQ_LOCKED int64_t lmq_log_backlog(const struct lmq_log *log, enum libmq_isolation isolation,
                                   int64_t offset);
LMQ_LOCKED int64_t lmq_log_records_from(const struct lmq_log *log, int64_t offset);

/* Returns 0 if `offset` is from the start to the high watermark, else LIBMQ_ERANGE or the problem.
 */
LMQ_LOCKED int lmq_log_check_offset(const struct lmq_log *log, int64_t offset,
                                    struct libmq_error *err);

/* Turns LIBMQ_OFFSET_START and LIBMQ_OFFSET_END into offsets, and checks the result. */
LMQ_LOCKED int lmq_log_resolve(const struct lmq_log *log, enum libmq_isolation isolation,
                               int64_t *offset, struct libmq_error *err);

/* These give the number and size of the records held, and the number ever removed for each enum
 * lmq_cause. */
LMQ_LOCKED int64_t lmq_log_records(const struct lmq_log *log);
LMQ_LOCKED int64_t lmq_log_bytes(const struct lmq_log *log);
LMQ_LOCKED const int64_t *lmq_log_removed(const struct lmq_log *log);

/* Counts the segments that have a file. */
LMQ_LOCKED size_t lmq_log_segment_count(const struct lmq_log *log);

/* ---- Counters, since the store was opened ---- */

struct lmq_log_counters {
    int64_t records;
    int64_t bytes;
    int64_t failed_records;
    int64_t bytes_read;
    int64_t writes;
    int64_t syncs;
    struct lmq_histogram sync_us;
};

const struct lmq_log_counters *lmq_log_counters(const struct lmq_log *log);
void lmq_counters_add(struct lmq_log_counters *sum, const struct lmq_log_counters *more);

LMQ_LOCKED void lmq_log_count_batch(struct lmq_log *log, const struct lmq_builder *batch,
                                    bool has_failed);
LMQ_LOCKED void lmq_log_count_read(struct lmq_log *log, int64_t bytes);
LMQ_LOCKED void lmq_log_count_write(struct lmq_log *log);
LMQ_LOCKED void lmq_log_count_sync(struct lmq_log *log, int64_t duration_us);

/* ---- Waiting readers ---- */

/* A watch is woken once, when the log has more to read or is gone. The caller embeds it, and sets
 * only `wake`. That is called with the lock, and must not release it. */
struct lmq_watch {
    struct lmq_link link;
    void (*wake)(struct lmq_watch *watch);
};

void lmq_log_watch(struct lmq_log *log, struct lmq_watch *watch);
LMQ_LOCKED bool lmq_log_is_watched(const struct lmq_log *log);
LMQ_LOCKED void lmq_log_wake_watches(struct lmq_log *log);

/* ---- Holds ---- */

/* A hold keeps records from retention, compaction and trimming. Only dropping the oldest ignores
 * it. A queue embeds it, and sets all but `link`. `pressed` is called with the lock, and must not
 * release it. */
struct lmq_hold {
    struct lmq_link link;
    int64_t offset;   /* the first that is kept */
    int64_t head;     /* the queue has yet to look at the records from here on */
    const char *name; /* of the queue */
    void (*pressed)(
        struct lmq_hold *hold); /* the hold is keeping the cleaner from removing records */
};

void lmq_log_add_hold(struct lmq_log *log, struct lmq_hold *hold);

/* Call this when a hold's `head` has moved, or a hold was taken off its list. */
LMQ_LOCKED void lmq_log_note_holds(struct lmq_log *log);

/* Returns the hold with the lowest offset, or NULL. */
const struct lmq_hold *lmq_log_first_hold(const struct lmq_log *log);

/* The cleaner says how far it would remove records if there were no holds. Each hold before that
 * offset gets a call to `pressed`. */
LMQ_LOCKED void lmq_log_press_holds(struct lmq_log *log, int64_t unwanted_end);
LMQ_LOCKED int64_t lmq_log_unwanted_end(const struct lmq_log *log);

/* ---- The end of a log on disk ---- */

/* Returns the offset after the last batch that is written, to a frame or to a segment. */
LMQ_LOCKED int64_t lmq_log_written_end(const struct lmq_log *log);
LMQ_LOCKED struct lmq_ends lmq_log_ends(const struct lmq_log *log);

/* Returns the end of the last large write, or 0 once the segment is synced that far. */
LMQ_LOCKED int64_t lmq_log_large_end(const struct lmq_log *log);

/* A recent batch is unspilled until it is written to a segment, and is dropped when that is synced.
 * The first unspilled item is NULL if there is none. */
LMQ_LOCKED const struct lmq_recent *lmq_log_recent(const struct lmq_log *log);
LMQ_LOCKED const struct lmq_recent_item *lmq_log_first_unspilled(const struct lmq_log *log);
LMQ_LOCKED int64_t lmq_log_unspilled_bytes(const struct lmq_log *log);

/* Describes the last segment as if the unspilled batches were in it. */
LMQ_LOCKED struct lmq_summary lmq_log_last_summary(const struct lmq_log *log);

/* How long work that is not urgent waits, so that one turn covers many writes. */
#define LMQ_UPKEEP_DELAY_MS 500

/* ---- Appending. Only the commit module calls these. ---- */

/* A batch is staged among the recent ones while its frame is written, so that taking note of it
 * can't fail. Staging returns false if there is no memory. Unstaging drops all that are staged. */
LMQ_LOCKED bool lmq_log_stage(struct lmq_log *log, struct lmq_recent_item item,
                              const uint8_t *data);
LMQ_LOCKED void lmq_log_unstage(struct lmq_log *log);

/* Adds the recent batches that end within the range to `copy`, which may then be read without the
 * lock. Freeing it needs the lock. Returns false if there is no memory. */
LMQ_LOCKED bool lmq_log_share_recent(const struct lmq_log *log, struct lmq_range range,
                                     struct lmq_recent *copy);

/* Call this for recent batches that outlast a checkpoint. They would keep the memory of the batches
 * that were logged beside them. */
LMQ_LOCKED void lmq_log_repack(struct lmq_log *log);

/* These take note of the log's next batch: a staged one whose frame is written, or one of a large
 * write to the last segment. `state` is its producer's, or NULL. `commits` matters only for a
 * marker. */
LMQ_LOCKED void lmq_log_note_logged(struct lmq_log *log, const struct lmq_builder *batch,
                                    struct lmq_producer_state *state, bool commits);
LMQ_LOCKED struct lmq_mark lmq_log_note_large(struct lmq_log *log, const struct lmq_builder *batch,
                                              struct lmq_producer_state *state, bool commits,
                                              int64_t clock_ms);

/* Takes note of acknowledged recent batches that were written to the last segment. */
LMQ_LOCKED void lmq_log_note_spilled(struct lmq_log *log, const struct lmq_buffer *batches,
                                     int64_t first_ms, int64_t last_ms);
LMQ_LOCKED void lmq_log_note_segment_synced(struct lmq_log *log, const struct lmq_summary *synced);

/* Moves the high watermark. `in_segment` is NULL unless the batch was a large write. */
LMQ_LOCKED void lmq_log_acknowledge(struct lmq_log *log, int64_t end,
                                    const struct lmq_mark *in_segment);
LMQ_LOCKED void lmq_log_set_synced_end(struct lmq_log *log, int64_t offset);

/* Holds readers of committed records back at this offset, or nowhere for INT64_MAX. It is the first
 * of a transaction whose commit marker is written and not yet synced. */
LMQ_LOCKED void lmq_log_set_undecided(struct lmq_log *log, int64_t offset);

/* Whether the producer table has changed, by batches of at least this size, since it was saved. */
LMQ_LOCKED bool lmq_log_producers_are_unsaved(const struct lmq_log *log, int64_t bytes);

/* Encodes the producer table for the next lmq_log_prepare() to save. That must wait until the log
 * is synced up to lmq_log_snapshot_end(), which is -1 if there is no snapshot. */
LMQ_LOCKED void lmq_log_snapshot_producers(struct lmq_log *log);
LMQ_LOCKED int64_t lmq_log_snapshot_end(const struct lmq_log *log);
LMQ_LOCKED void lmq_log_discard_snapshot(struct lmq_log *log);

/* Makes the files ready for a write, and gives the last segment, pinned. See lmq_files_prepare().
 * Once a finished segment is removed, only the saved table knows its producers. So a roll needs a
 * snapshot if any are unsaved. */
LMQ_MAY_UNLOCK int lmq_log_prepare(struct lmq_log *log, int64_t next_base,
                                   struct lmq_segment **segment, int *fd, struct libmq_error *err);

/* ---- Replicas ---- */

/* Adds a committed batch to a follower's recent ones, and makes it readable. Returns false if there
 * is no memory. */
LMQ_LOCKED bool lmq_log_add_committed(struct lmq_log *log, struct lmq_recent_item item,
                                      const uint8_t *data, const struct lmq_batch *batch);

/* Pins the state of a ready-made batch's producer, or gives NULL if it has none. `commits` is set
 * for a commit marker. Returns false if there is no memory. */
LMQ_LOCKED bool lmq_log_pin_producer_of(struct lmq_log *log, const uint8_t *data,
                                        const struct lmq_batch *batch,
                                        struct lmq_producer_state **state, bool *commits);

/* These give what was removed from this log, and what its leader is known to have removed. */
LMQ_LOCKED struct lmq_cleaned lmq_log_cleaned(const struct lmq_log *log);
LMQ_LOCKED const struct lmq_cleaned *lmq_log_leader_cleaned(const struct lmq_log *log);
LMQ_LOCKED bool lmq_log_lags_in_cleaning(const struct lmq_log *log);

/* Takes note of what the leader has removed. Returns whether that is news. */
LMQ_LOCKED bool lmq_log_raise_cleaned(struct lmq_log *log, const struct lmq_cleaned *cleaned);

/* A follower starts a log afresh in two steps, after halting it as LMQ_PROBLEM_RESTARTING. Between
 * them, the write-ahead log must record that it is void. */
LMQ_LOCKED void lmq_log_void(struct lmq_log *log);
LMQ_LOCKED bool lmq_log_is_void(const struct lmq_log *log);
LMQ_MAY_UNLOCK int lmq_log_restart(struct lmq_log *log, int64_t base, int64_t sparse_end,
                                   struct libmq_error *err);

/* A log that was started afresh knows nothing of the producers of removed records. Its leader
 * encodes the table as it was at the offset `end`, or nothing if it has none. That returns
 * LIBMQ_EAGAIN if the table is no longer known there. The follower must have spilled the log up to
 * `end`. It then merges and saves that table. */
LMQ_LOCKED bool lmq_log_lacks_producers(const struct lmq_log *log);
LMQ_LOCKED void lmq_log_set_lacks_producers(struct lmq_log *log, bool lacks);
LMQ_UNLOCKED int lmq_log_encode_producers_at(struct lmq_log *log, int64_t end,
                                             struct lmq_buffer *out, struct libmq_error *err);
LMQ_UNLOCKED int lmq_log_adopt_producers(struct lmq_log *log, struct lmq_input table,
                                         struct libmq_error *err);

/* ---- Producers and transactions ----
 *
 * A log's producer table has a producer state for each producer that numbers its batches. A log
 * whose batches have no producer id has no table. Other modules may read both structs, but change
 * them only through these calls.
 *
 * A batch enters the table when it is written. */

/* A partition always remembers this many of its latest unnamed producers. It remembers more until
 * it or the whole store reaches its limit. Each producer takes about 200 bytes of memory. */
#define LMQ_KEPT_PRODUCERS 1024
#define LMQ_PARTITION_PRODUCERS 100000
#define LMQ_STORE_PRODUCERS 250000

/* These give NULL if there is none. */
const struct lmq_producer_table *lmq_log_producer_table(const struct lmq_log *log);
struct lmq_producer_state *lmq_log_find_producer(const struct lmq_log *log, int64_t id);

/* Iterates over the producers that have an open transaction, oldest first. Pass NULL to start. */
struct lmq_producer_state *lmq_log_next_open(const struct lmq_log *log,
                                             const struct lmq_producer_state *state);

/* Finds or adds a producer's state, which stays until it is unpinned. Returns NULL if there is no
 * memory. */
LMQ_LOCKED struct lmq_producer_state *lmq_log_pin_producer(struct lmq_log *log, int64_t id);
LMQ_LOCKED void lmq_producer_state_pin(struct lmq_producer_state *state);
LMQ_LOCKED void lmq_producer_state_unpin(struct lmq_producer_state *state);

/* Says whether a transaction has yet to write its marker here. */
LMQ_LOCKED void lmq_producer_state_set_enlisted(struct lmq_producer_state *state, bool is_enlisted);

/* A queued batch advances the expected sequence. If it fails, so do all batches behind it, and the
 * sequence falls back. A batch is unqueued when it is written or has failed. */
LMQ_LOCKED void lmq_producer_state_note_queued(struct lmq_producer_state *state,
                                               const struct lmq_builder *batch);
LMQ_LOCKED void lmq_producer_state_note_unqueued(struct lmq_producer_state *state);

/* Returns the epoch of the producer's latest batch, whether queued or written. */
int16_t lmq_producer_state_epoch(const struct lmq_producer_state *state);
int32_t lmq_producer_state_next_sequence(const struct lmq_producer_state *state, int16_t epoch);

/* Makes sure that the producer's next abort needs no memory. */
bool lmq_producer_state_reserve(struct lmq_producer_state *state);

/* Ends the producer's open transaction, if any, without a marker. */
void lmq_log_conclude(struct lmq_log *log, struct lmq_producer_state *state, bool commits);

/* Forgets the producers that are `unwanted`, unless a reader or a batch still needs them.
 * `unwanted` is called with the lock, and must not release it. */
typedef bool lmq_producer_state_test(const void *context, const struct lmq_producer_state *state);
void lmq_log_purge_producers(struct lmq_log *log, lmq_producer_state_test *unwanted,
                             const void *context);

/* Returns the aborted transaction that this batch belongs to, or NULL. */
const struct lmq_range *lmq_log_aborted(const struct lmq_log *log, const struct lmq_batch *batch);

/* Returns the first offset of the oldest unfinished transaction, or INT64_MAX. Records may be
 * removed or rewritten only before it. */
LMQ_LOCKED int64_t lmq_log_removable_end(const struct lmq_log *log);

/* ---- Reading a log on disk ----
 *
 * These see only what is acknowledged. Damage gives LIBMQ_ECORRUPT, with the offsets that it costs.
 */

#define LMQ_RECENT_GENERATION (-1)

/* A place remembers where a reader's last run ended, so that the next needs no search. It starts
 * zeroed. */
struct lmq_place {
    int64_t segment_base;
    int64_t generation; /* LMQ_RECENT_GENERATION if the run came from the recent batches */
    struct lmq_mark mark;
    uint32_t restarts; /* of the log */
    bool wants_one;    /* the reader sets this for a run of little more than its first batch */
};

/* A run is a stretch of whole, verified batches inside a reader's buffer. */
struct lmq_run {
    const uint8_t *data;
    size_t size;
};

/* Reads a run whose first batch holds `offset`. The run is empty at lmq_log_end(). For committed
 * records, aborted batches are hidden, as markers always are. */
LMQ_UNLOCKED int lmq_log_read(struct lmq_log *log, enum libmq_isolation isolation, int64_t offset,
                              struct lmq_place *place, struct lmq_buffer *window,
                              struct lmq_run *run, struct libmq_error *err);

/* Moves `*offset`, a segment's base, to the batch that holds that segment's byte at `position`. */
LMQ_MAY_UNLOCK int lmq_log_find_position(struct lmq_log *log, int64_t position, int64_t *offset,
                                         struct libmq_error *err);

/* A span is a stretch of whole batches in a file, or in a copy of recent batches. Either lasts
 * until lmq_span_release(). */
struct lmq_span {
    uint8_t *copy;               /* or NULL */
    struct lmq_segment *segment; /* or NULL */
    int fd;
    struct lmq_mark from;
    struct lmq_mark to;
    int64_t first_offset; /* what lies from here up to `from` is left out; `to` may be `from` */
    int64_t unread_end;   /* the position up to which finding it has read only headers */
    int64_t empty_end;    /* with `skip_empty`: no record lies from the offset up to here; or 0 */
    struct libmq_aborted *aborted; /* for the caller to free, also after a failure */
    size_t aborted_count;
    size_t aborted_capacity;
};

/* Finds a span that starts at `offset` or before. `offset` must be before lmq_log_end(), and the
 * options must have their defaults filled in. Unless it must verify, or meets damage, a hole in the
 * index or a transaction, it reads only batch headers. */
LMQ_UNLOCKED int lmq_log_span(struct lmq_log *log, int64_t offset,
                              const struct libmq_slice_options *options, struct lmq_span *span,
                              struct libmq_error *err);
/* Does nothing to a span that is zeroed or released. */
void lmq_span_release(struct lmq_span *span);

/* ---- Reading any log ---- */

/* Calls lmq_decoder_next() on a run of this log. Decompression and filtering run without the
 * lock. */
LMQ_MAY_UNLOCK enum lmq_decoded lmq_log_decode(const struct lmq_log *log,
                                               struct lmq_decoder *decoder,
                                               struct libmq_message *message);

/* Finds the first record with at least this timestamp, or else the end. If damage may hide it, the
 * answer is where the damage starts, so that a reader hears of it. */
LMQ_MAY_UNLOCK int lmq_log_find_time(struct lmq_log *log, enum libmq_isolation isolation,
                                     int64_t timestamp, int64_t *offset, struct libmq_error *err);

/* Measures how far a reader at `offset` is behind. `bytes` counts from the start of its batch.
 * `timestamp` is that of its next record, and is negative if there is none. */
LMQ_MAY_UNLOCK int lmq_log_lag(struct lmq_log *log, int64_t offset, int64_t *bytes,
                               int64_t *timestamp, struct libmq_error *err);

/* ---- Memory topics ----
 *
 * Their batches stay in the buffers that they were encoded into, and every reader decodes them in
 * place.
 *
 * A full topic may evict a log's first block while a subscriber with bindings still needs some of
 * its records. Those stay behind as a kept block, before the log's start. Only consumers read kept
 * blocks. */

/* Returns NULL if there is no memory. Freeing NULL does nothing. */
struct lmq_memory *lmq_memory_new(struct lmq_disk *disk);
void lmq_memory_free(struct lmq_memory *memory);

LMQ_LOCKED void lmq_memory_configure(struct lmq_memory *memory, uint64_t limit,
                                     enum libmq_when_full when_full);
struct lmq_budget *lmq_memory_budget(const struct lmq_memory *memory);

/* Returns how much of the topic's budget is taken by batches that are still open. */
LMQ_LOCKED uint64_t lmq_memory_open_bytes(const struct lmq_memory *memory);

/* Drops the topic's oldest batches until `size` bytes fit, or there are none. */
LMQ_LOCKED void lmq_memory_make_room(struct lmq_memory *memory, size_t size);

/* Appends a batch, which is readable at once. If the log takes over the batch's buffer, it sets
 * `batch->data` to NULL. */
LMQ_LOCKED int lmq_memory_append(struct lmq_log *log, struct lmq_builder *batch,
                                 struct lmq_producer_state *state, struct libmq_error *err);

/* Frees the records before `offset`, which every subscriber has passed. lmq_memory_released()
 * returns the highest such offset. */
LMQ_LOCKED void lmq_memory_release(struct lmq_log *log, int64_t offset);
LMQ_LOCKED int64_t lmq_memory_released(const struct lmq_log *log);

/* Frees the records before `offset`, even if a subscriber has not read them. */
LMQ_LOCKED void lmq_memory_trim(struct lmq_log *log, int64_t offset);

/* What each block takes of the budget, beside its bytes. */
#define LMQ_BLOCK_OVERHEAD 96

/* A block holds one batch. A reference keeps its bytes, but not its place in the log or the
 * budget. */
struct lmq_block {
    const uint8_t *data;
    uint32_t size;
    int32_t records; /* fewer than its offsets in a kept block */
    int64_t base_offset;
    int64_t end_offset;
    int64_t max_timestamp;
};

/* Returns a reference to the first block, kept or not, that ends after `offset`. There must be one.
 * Dropping NULL does nothing. */
LMQ_LOCKED struct lmq_block *lmq_memory_read(struct lmq_log *log, int64_t offset);
LMQ_LOCKED void lmq_block_drop(struct lmq_block *block);

/* Is told before a trim or drop-oldest removes a block's records, from the log's start up to `end`.
 * It is called with the lock, and must not release it. */
typedef void lmq_dropping_fn(void *context, struct lmq_log *log, const struct lmq_block *block,
                             int64_t end);
LMQ_LOCKED void lmq_memory_watch_drops(struct lmq_memory *memory, lmq_dropping_fn *dropping,
                                       void *context);

/* These leave kept blocks out, and return NULL if there is no other. */
LMQ_LOCKED struct lmq_log *lmq_memory_oldest_log(const struct lmq_memory *memory);
LMQ_LOCKED const struct lmq_block *lmq_memory_first(const struct lmq_log *log);

/* What is to be left of a block. */
struct lmq_remainder {
    int32_t records;
    uint8_t *batch; /* of just those records, from malloc(); or NULL to keep the block's own */
    uint32_t size;
    enum lmq_cause cause; /* for the records that go */
};

/* Moves the log's start past its first block, and keeps a copy of the remainder. Returns false,
 * with nothing changed, if there is no memory. */
LMQ_LOCKED bool lmq_memory_evict(struct lmq_log *log, const struct lmq_remainder *remainder);

/* Says that fewer subscribers may now need the kept blocks at these offsets. */
LMQ_LOCKED void lmq_memory_note_passed(struct lmq_log *log, struct lmq_range passed);

/* Either gives what is still needed of a kept block, or returns false to leave it as it is. The
 * caller frees the remainder's batch. It is called with the lock, and must not release it. */
typedef bool lmq_thin_fn(void *context, struct lmq_log *log, const struct lmq_block *block,
                         struct lmq_remainder *remainder);

/* Thins the kept blocks that were passed since the last call. Returns whether any has changed. */
LMQ_LOCKED bool lmq_memory_thin(struct lmq_log *log, lmq_thin_fn *thin, void *context);

LMQ_LOCKED bool lmq_memory_has_kept(const struct lmq_memory *memory);

/* Returns the first kept block that ends after `offset`, or NULL. */
LMQ_LOCKED const struct lmq_block *lmq_memory_find_kept(const struct lmq_log *log, int64_t offset);

/* Returns the end of the last kept block that a trim or drop-oldest has removed, or 0. */
LMQ_LOCKED int64_t lmq_memory_kept_lost_end(const struct lmq_log *log);

/* What one consumer, or one group, knows about the offsets before a memory log's start. It starts
 * zeroed, and belongs to the consumer module. */
struct lmq_removals {
    int64_t checked_end;     /* before this, every record that it wants is in one of the ranges */
    struct lmq_range kept;   /* spans the kept blocks that it needs */
    struct lmq_range missed; /* from the first record that it has lost to the last */
};

#endif
