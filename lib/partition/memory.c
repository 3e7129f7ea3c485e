/* The log of a memory topic. */
#include "format/decoder.h"
#include "partition/private.h"

#include <assert.h>
#include <stdlib.h>

struct lmq_memory {
    struct lmq_budget *budget;
    struct lmq_list blocks LMQ_GUARDED; /* of all its partitions, oldest first */
    uint64_t block_bytes LMQ_GUARDED;   /* the part of the budget that those take */
    enum libmq_when_full when_full LMQ_GUARDED;
};

struct lmq_stored_block {
    struct lmq_block block;
    struct lmq_link link;
    struct lmq_log *log;     /* while it is on the list */
    struct lmq_space *space; /* which takes the buffer back */
    uint8_t *buffer;         /* NULL if the bytes follow this struct */
    uint32_t capacity;       /* of that buffer */
    uint32_t references LMQ_GUARDED;
};

struct lmq_memory *lmq_memory_new(struct lmq_disk *disk)
{
    struct lmq_memory *memory = calloc(1, sizeof *memory);
    if (memory && (memory->budget = lmq_budget_new(lmq_disk_runtime(disk))))
        return memory;
    free(memory);
    return NULL;
}

void lmq_memory_free(struct lmq_memory *memory)
{
    if (memory)
        lmq_budget_free(memory->budget);
    free(memory);
}

void lmq_memory_configure(struct lmq_memory *memory, uint64_t limit, enum libmq_when_full when_full)
{
    if (when_full != memory->when_full)
        lmq_budget_dismiss(memory->budget);
    memory->when_full = when_full;
    lmq_budget_set_limit(memory->budget, limit);
}

struct lmq_budget *lmq_memory_budget(const struct lmq_memory *memory)
{
    return memory->budget;
}

uint64_t lmq_memory_open_bytes(const struct lmq_memory *memory)
{
    return lmq_budget_used(memory->budget) - memory->block_bytes;
}

static size_t cost_of(const struct lmq_stored_block *stored)
{
    static_assert(sizeof *stored <= LMQ_BLOCK_OVERHEAD, "the budget counts all of a block");
    return LMQ_BLOCK_OVERHEAD + LMQ_MAX(stored->block.size, stored->capacity);
}

static bool reserve_slot(struct lmq_blocks *blocks)
{
    const size_t count = blocks->end - blocks->first;
    const size_t item_size = sizeof(struct lmq_stored_block *);
    if (blocks->first > count) {
        memmove(blocks->items, blocks->items + blocks->first, count * item_size);
        blocks->first = 0;
        blocks->end = count;
    }
    return lmq_grow(&blocks->items, &blocks->capacity, blocks->end + 1, item_size);
}

int lmq_memory_append(struct lmq_log *log, struct lmq_builder *batch,
                      struct lmq_producer_state *state, struct libmq_error *err)
{
    struct lmq_blocks *blocks = &log->blocks;
    const struct lmq_range range = {blocks->end_offset, blocks->end_offset + batch->count};
    /* A batch that was collected early must not take a whole buffer of the topic's room. */
    const bool copies = batch->size < batch->capacity / 2;
    struct lmq_stored_block *stored =
        reserve_slot(blocks) ? malloc(sizeof *stored + (copies ? batch->size : 0)) : NULL;
    if (!stored)
        return lmq_fail_memory(err);
    lmq_batch_set_base_offset(batch->data, range.first);
    *stored = (struct lmq_stored_block){
        .block = {copies ? memcpy(stored + 1, batch->data, batch->size) : batch->data, batch->size,
                  range.first, range.end, batch->max_timestamp},
        .log = log,
        .space = log->space,
        .buffer = copies ? NULL : batch->data,
        .capacity = copies ? 0 : batch->capacity,
        .references = 1,
    };
    lmq_budget_charge(log->budget, cost_of(stored) - stored->capacity);
    if (!copies)
        batch->data = NULL;
    blocks->items[blocks->end++] = stored;
    blocks->bytes += batch->size;
    blocks->end_offset = range.end;
    log->memory->block_bytes += cost_of(stored);
    lmq_list_push(&log->memory->blocks, &stored->link);
    if (state)
        lmq_producer_table_add(log->producers, state,
                               &(struct lmq_batch_facts){batch->stamp, range, batch->size, false});
    return 0;
}

void lmq_block_drop(struct lmq_block *block)
{
    if (!block)
        return;
    struct lmq_stored_block *stored = LMQ_OWNER(block, struct lmq_stored_block, block);
    if (--stored->references > 0)
        return;
    if (stored->buffer)
        lmq_space_give_buffer(stored->space, stored->buffer, stored->capacity);
    free(stored);
}

LMQ_LOCKED static void remove_first(struct lmq_log *log)
{
    struct lmq_blocks *blocks = &log->blocks;
    struct lmq_stored_block *stored = blocks->items[blocks->first++];
    blocks->start_offset = LMQ_MAX(blocks->start_offset, stored->block.end_offset);
    blocks->bytes -= stored->block.size;
    log->memory->block_bytes -= cost_of(stored);
    lmq_list_remove(&stored->link);
    lmq_budget_refund(log->budget, cost_of(stored));
    lmq_block_drop(&stored->block);
}

LMQ_LOCKED static void advance(struct lmq_log *log, int64_t offset, enum lmq_cause cause)
{
    struct lmq_blocks *blocks = &log->blocks;
    blocks->removed[cause] += LMQ_MAX(offset - blocks->start_offset, 0);
    blocks->start_offset = LMQ_MAX(blocks->start_offset, offset);
    while (blocks->first < blocks->end && blocks->items[blocks->first]->block.end_offset <= offset)
        remove_first(log);
}

void lmq_memory_make_room(struct lmq_memory *memory, size_t size)
{
    while (memory->blocks.first && !lmq_budget_fits(memory->budget, size)) {
        const struct lmq_stored_block *oldest =
            LMQ_LIST_FIRST(&memory->blocks, struct lmq_stored_block, link);
        advance(oldest->log, oldest->block.end_offset, LMQ_DROPPED);
    }
}

void lmq_memory_release(struct lmq_log *log, int64_t offset)
{
    log->blocks.released = LMQ_MAX(log->blocks.released, offset);
    advance(log, offset, LMQ_EXPIRED);
}

int64_t lmq_memory_released(const struct lmq_log *log)
{
    return log->blocks.released;
}

void lmq_memory_trim(struct lmq_log *log, int64_t offset)
{
    advance(log, offset, LMQ_TRIMMED);
}

void lmq_memory_clear(struct lmq_log *log)
{
    struct lmq_blocks *blocks = &log->blocks;
    while (blocks->first < blocks->end)
        remove_first(log);
    free(blocks->items);
    blocks->items = NULL;
    blocks->first = blocks->end = blocks->capacity = 0;
}

LMQ_LOCKED static size_t index_of(const struct lmq_log *log, int64_t offset)
{
    size_t low = log->blocks.first;
    for (size_t high = log->blocks.end; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (log->blocks.items[middle]->block.end_offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct lmq_block *lmq_memory_read(struct lmq_log *log, int64_t offset)
{
    struct lmq_stored_block *stored = log->blocks.items[index_of(log, offset)];
    stored->references++;
    return &stored->block;
}

int lmq_memory_find_time(const struct lmq_log *log, int64_t timestamp, int64_t *offset,
                         struct libmq_error *err)
{
    int rc = 0;
    *offset = lmq_log_start(log);
    for (size_t i = log->blocks.first; rc == 0 && i < log->blocks.end; i++) {
        const struct lmq_block *block = &log->blocks.items[i]->block;
        if (block->max_timestamp >= timestamp)
            rc = lmq_first_record(block->data, block->size, offset, &timestamp, err);
    }
    if (rc == 0)
        *offset = lmq_log_high_watermark(log);
    return LMQ_MIN(rc, 0);
}

int lmq_memory_lag(const struct lmq_log *log, int64_t offset, int64_t *bytes, int64_t *timestamp,
                   struct libmq_error *err)
{
    int rc = 0;
    *bytes = 0;
    *timestamp = INT64_MIN;
    for (size_t i = index_of(log, offset); i < log->blocks.end; i++) {
        const struct lmq_block *block = &log->blocks.items[i]->block;
        *bytes += block->size;
        if (rc == 0)
            rc = lmq_first_record(block->data, block->size, &offset, timestamp, err);
    }
    return LMQ_MIN(rc, 0);
}
