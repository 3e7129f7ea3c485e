/* The log of a memory topic: its batches stay in the buffers that they were encoded into, and every
 * reader decodes them in place. Everything here needs the engine lock. */
#ifndef LMQ_LOG_MEMORY_H
#define LMQ_LOG_MEMORY_H

#include "log/append.h"

/* What the partitions of one memory topic share. */
struct lmq_memory {
    struct lmq_budget budget;
    struct lmq_list blocks; /* oldest first */
    uint64_t in_blocks;     /* of the budget; the rest that is used is in open batches */
    enum libmq_when_full when_full;
};

/* One batch. A reader's reference keeps its bytes, but not its place in the log or the budget. */
struct lmq_block {
    struct lmq_link link;
    struct lmq_log *log;
    uint8_t *data;
    uint32_t size;
    uint32_t capacity; /* 0 if the bytes follow this struct */
    uint32_t references;
    int64_t base_offset;
    int64_t end_offset;
    int64_t max_timestamp;
};

void lmq_memory_configure(struct lmq_memory *memory, uint64_t limit,
                          enum libmq_when_full when_full);

/* Makes a new log one of the topic's. Needs no lock. */
void lmq_memory_adopt(struct lmq_memory *memory, struct lmq_log *log);

/* Takes over the batch's bytes, and makes it visible. */
int lmq_memory_append(struct lmq_log *log, struct lmq_append *append, struct libmq_error *err);

/* Drops the topic's oldest batches until `size` bytes fit, or there are none. */
void lmq_memory_make_room(struct lmq_memory *memory, size_t size);

/* Lets go of what is before `offset`, which every subscriber has passed. */
void lmq_memory_release(struct lmq_log *log, int64_t offset);
/* Lets go of it although they have not. */
void lmq_memory_trim(struct lmq_log *log, int64_t offset);
void lmq_memory_clear(struct lmq_log *log);

/* A reference to the batch that holds `offset`, which is from the start to before the end. */
struct lmq_block *lmq_memory_read(struct lmq_log *log, int64_t offset);
void lmq_block_drop(struct lmq_engine *engine, struct lmq_block *block);

/* As lmq_log_find_time() and lmq_log_lag(). */
int lmq_memory_find_time(const struct lmq_log *log, int64_t timestamp, int64_t *offset,
                         struct libmq_error *err);
int lmq_memory_lag(const struct lmq_log *log, int64_t offset, int64_t *bytes, int64_t *timestamp,
                   struct libmq_error *err);

#endif
