/* log.c             settings and listeners     view.c    a reader's pinned segment
 * problem.c         why a log has halted       read.c    reading runs of batches
 * offsets.c         where it starts and ends   span.c    finding a slice's bytes
 * holds.c           holds, and its cost        search.c  by time, position and lag
 * producer_table.c  producers, transactions    memory.c  blocks in place of files
 * producer_state.c  queued sequence numbers    tail.c    appends, and the last segment
 * producer_file.c   saving the table           life.c    making and retiring a log
 * load.c            loading and following      replay.c  its part of the replay
 * recent.c          batches kept in memory     follow.c  a follower's log
 * producer_copy.c   a table for a follower
 */
#ifndef LMQ_PARTITION_PRIVATE_H
#define LMQ_PARTITION_PRIVATE_H

#include "partition/partition.h"

struct lmq_stored_block;

/* Blocks in order of offset. Those from `first` up to `end` are in use. */
struct lmq_block_array {
    struct lmq_stored_block **items;
    size_t first;
    size_t end;
    size_t capacity;
};

/* A memory log's batches. */
struct lmq_blocks {
    struct lmq_block_array whole; /* these tile the offsets from the start to the end */
    struct lmq_block_array kept;  /* these lie before the start */
    int64_t kept_lost_end;
    struct lmq_range passed; /* kept blocks here may have records that nobody needs */
    int64_t bytes;
    int64_t start_offset;
    int64_t end_offset;
    int64_t released;
    int64_t removed[LMQ_CAUSES];
};

struct lmq_log {
    struct lmq_runtime *runtime;
    struct lmq_space *space;
    struct lmq_usage *usage;
    struct lmq_budget *budget;
    struct lmq_files *files;
    struct lmq_wal *wal;
    struct lmq_memory *memory;
    struct lmq_files_listener files_listener;
    struct lmq_log_listener *listeners[LMQ_LOG_ROLES];
    const char *topic;
    const char *name;
    struct lmq_identity identity;
    int32_t partitioner;
    bool is_journal;
    bool has_loaded_files;       /* since lmq_log_catch_up(); it is under the files' lock */
    int64_t expected_synced_end; /* only the thread that opens the store uses this */

    struct lmq_log_settings settings LMQ_GUARDED;
    enum lmq_problem problem LMQ_GUARDED;
    int problem_number LMQ_GUARDED;
    bool is_damaged LMQ_GUARDED;
    int64_t damaged_end LMQ_GUARDED;
    struct lmq_list watches LMQ_GUARDED;
    struct lmq_list holds LMQ_GUARDED;
    int64_t unwanted_end LMQ_GUARDED;
    struct lmq_log_counters counters LMQ_GUARDED;
    struct lmq_blocks blocks LMQ_GUARDED;

    /* These are for a log on disk. */
    int64_t written_end LMQ_GUARDED;
    int64_t high_watermark LMQ_GUARDED;
    int64_t synced_end LMQ_GUARDED;
    int64_t large_end LMQ_GUARDED; /* 0 once the segment is synced that far */
    int64_t undecided LMQ_GUARDED;
    size_t recent_memory LMQ_GUARDED; /* as the budget has counted it */
    struct lmq_buffer snapshot LMQ_GUARDED;
    int64_t snapshot_end LMQ_GUARDED;
    bool has_snapshot LMQ_GUARDED;
    bool is_void LMQ_GUARDED;
    bool lacks_producers LMQ_GUARDED;
    uint32_t restarts LMQ_GUARDED;
    struct lmq_cleaned leader_cleaned LMQ_GUARDED;
    struct lmq_task index_task;
    struct lmq_task deletion_task; /* for files that have left the manifest */

    /* This changes under the runtime lock, and in a read-only store under the files' lock too. */
    struct lmq_recent recent;

    /* The table is NULL until a batch has a producer id. It changes under the runtime lock. In a
     * read-only store it changes under the files' lock too, so there either is enough to read
     * it. */
    struct lmq_producer_table *producers;
};

/* ---- log.c ---- */

LMQ_LOCKED void lmq_log_notify(const struct lmq_log *log, enum lmq_log_event event);

/* ---- holds.c ---- */

/* Brings the log's part in the accounts of space up to date. */
LMQ_LOCKED void lmq_log_count_cost(struct lmq_log *log);

/* ---- producer_table.c ---- */

/* What the producer table needs to know about a batch. */
struct lmq_batch_facts {
    struct lmq_stamp stamp;
    struct lmq_range range;
    uint32_t size;
    bool commits; /* if it is a marker */
};

/* Finds or adds the producer, and makes the table if there is none. Adding one may evict idle
 * producers. Returns NULL if there is no memory. */
struct lmq_producer_state *lmq_producer_state_get(const struct lmq_log *log,
                                                  struct lmq_producer_table **place, int64_t id);

void lmq_producer_table_add(struct lmq_producer_table *producers, struct lmq_producer_state *state,
                            const struct lmq_batch_facts *facts);

/* Notes offsets that could not be read. Any transactional batch there counts as aborted. Returns
 * false if there is no memory. */
bool lmq_producer_table_add_unreadable(const struct lmq_log *log,
                                       struct lmq_producer_table **producers,
                                       struct lmq_range range);

void lmq_producer_state_conclude(struct lmq_producer_table *producers,
                                 struct lmq_producer_state *state, bool commits);

/* Forgets the aborted transactions of which the log has no record left. */
void lmq_producer_table_prune(struct lmq_log *log);

/* ---- producer_file.c ---- */

/* Gives NULL if there is no file. */
int lmq_producer_table_read(const struct lmq_log *log, struct lmq_producer_table **producers,
                            struct libmq_error *err);

/* Saves the snapshot, if there is one. The caller has the files' lock, and syncs the directory. */
LMQ_UNLOCKED int lmq_producer_table_save(struct lmq_log *log, struct libmq_error *err);

/* A load uses this to bring a producer table up to date from a log's batches. */
struct lmq_catch_up {
    struct lmq_log *log;
    struct lmq_producer_table **producers;
};

/* Adds a segment's batches from `from` to the end of `summary`, unless the table has them already.
 * `next_base` is past that end if records are missing. */
LMQ_UNLOCKED int lmq_producer_table_catch_up(const struct lmq_catch_up *catch_up,
                                             struct lmq_segment *segment, struct lmq_mark from,
                                             const struct lmq_summary *summary, int64_t next_base,
                                             struct libmq_error *err);

/* Adds one recent item in the same way. Returns false if there is no memory. */
LMQ_UNLOCKED bool lmq_producer_table_take_recent(const struct lmq_catch_up *catch_up,
                                                 const struct lmq_recent_item *item,
                                                 const uint8_t *data);

/* Unless `rc` is a failure, does that for each batch from lmq_log_share_recent(). It then frees
 * them, and returns the first failure. */
LMQ_UNLOCKED int lmq_producer_table_take_shared(const struct lmq_catch_up *catch_up,
                                                struct lmq_recent *shared, int rc,
                                                struct libmq_error *err);

/* ---- recent.c and tail.c ---- */

/* Brings the memory budget up to date after the recent batches have changed. */
LMQ_LOCKED void lmq_log_count_recent(struct lmq_log *log);

LMQ_UNLOCKED void lmq_log_save_index(struct lmq_log *log, bool closing);

/* Saves the producer table if the segments have all its batches. This needs the files' lock. */
LMQ_UNLOCKED int lmq_log_save_producers(struct lmq_log *log, struct libmq_error *err);

/* Saves the index and the producer table. A failure is only a notice. */
LMQ_UNLOCKED void lmq_log_close_files(struct lmq_log *log);

/* ---- replay.c. These need the replay's lock. ---- */

/* Returns where a log ends with its tail, if it ends at `at` without. */
int64_t lmq_tail_reach(const struct lmq_tail *tail, int64_t at);

/* Extends the tail over offsets that must not be used again. All before `synced_end` were synced.
 */
void lmq_tail_allow_for_losses(struct lmq_tail *tail, int64_t at, int64_t synced_end);

/* Makes the tail's batches readable, as far as it reaches. */
LMQ_UNLOCKED int lmq_log_take_tail(struct lmq_log *log, struct lmq_tail *tail,
                                   struct libmq_error *err);

/* Keeps the rest of the tail of a log that has a problem, so that checkpoints carry it along. */
LMQ_UNLOCKED int lmq_log_keep_tail(struct lmq_log *log, const struct lmq_tail *tail,
                                   struct libmq_error *err);

/* ---- memory.c ---- */

LMQ_LOCKED void lmq_memory_clear(struct lmq_log *log);

/* Counts the records of the kept blocks that end after `offset`. */
LMQ_LOCKED int64_t lmq_memory_count_kept(const struct lmq_log *log, int64_t offset);
LMQ_LOCKED int lmq_memory_find_time(const struct lmq_log *log, int64_t timestamp, int64_t *offset,
                                    struct libmq_error *err);
LMQ_LOCKED int lmq_memory_lag(const struct lmq_log *log, int64_t offset, int64_t *bytes,
                              int64_t *timestamp, struct libmq_error *err);

#endif
