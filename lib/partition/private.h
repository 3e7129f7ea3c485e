/* log.c             settings and listeners     view.c    a reader's pinned segment
 * problem.c         why a log has halted       read.c    reading runs of batches
 * offsets.c         where it starts and ends   span.c    finding a slice's bytes
 * holds.c           holds, and its cost        search.c  by time, position and lag
 * producer_table.c  producers, transactions    memory.c  blocks in place of files
 * producer_state.c  queued sequence numbers    tail.c    appends and checkpoints
 * producer_file.c   saving the table           life.c    making and retiring a log
 * load.c            loading and following
 */
#ifndef LMQ_PARTITION_PRIVATE_H
#define LMQ_PARTITION_PRIVATE_H

#include "partition/partition.h"

struct lmq_stored_block;

/* A memory log's batches. Those from `first` up to `end` are in use. */
struct lmq_blocks {
    struct lmq_stored_block **items;
    size_t first;
    size_t end;
    size_t capacity;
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
    struct lmq_memory *memory;
    struct lmq_files_listener files_listener;
    struct lmq_log_listener *listeners[LMQ_LOG_ROLES];
    const char *topic;
    const char *name;
    struct lmq_identity identity;
    int32_t partitioner;
    bool is_journal;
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
    struct lmq_task checkpoint;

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
struct lmq_producer_state *lmq_producer_state_get(struct lmq_producer_table **place, int64_t id);

void lmq_producer_table_add(struct lmq_producer_table *producers, struct lmq_producer_state *state,
                            const struct lmq_batch_facts *facts);

/* Notes offsets that could not be read. Any transactional batch there counts as aborted. Returns
 * false if there is no memory. */
bool lmq_producer_table_add_unreadable(struct lmq_producer_table **producers,
                                       struct lmq_range range);

void lmq_producer_state_conclude(struct lmq_producer_table *producers,
                                 struct lmq_producer_state *state, bool commits);

/* Forgets the aborted transactions of which the log has no record left. */
void lmq_producer_table_prune(struct lmq_log *log);

/* ---- producer_file.c ---- */

/* Gives NULL if there is no file. */
int lmq_producer_table_read(const struct lmq_log *log, struct lmq_producer_table **producers,
                            struct libmq_error *err);

/* Saves the table if it has changed and all its batches are synced. Unless `now` is set, it saves
 * only after enough batches to shorten a recovery. The caller has the files' lock, and syncs the
 * directory. */
LMQ_UNLOCKED int lmq_producer_table_save(struct lmq_log *log, bool now, struct libmq_error *err);

/* ---- tail.c ---- */

/* Saves the durable end, and the index and the producer table if that is due. A failure is only a
 * notice.
 */
LMQ_UNLOCKED void lmq_log_checkpoint(struct lmq_log *log, bool closing);

/* ---- memory.c ---- */

LMQ_LOCKED void lmq_memory_clear(struct lmq_log *log);
LMQ_LOCKED int lmq_memory_find_time(const struct lmq_log *log, int64_t timestamp, int64_t *offset,
                                    struct libmq_error *err);
LMQ_LOCKED int lmq_memory_lag(const struct lmq_log *log, int64_t offset, int64_t *bytes,
                              int64_t *timestamp, struct libmq_error *err);

#endif
