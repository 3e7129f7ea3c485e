#include "log/memory.h"

#include "format/decoder.h"

#include <stdlib.h>

void lmq_memory_configure(struct lmq_memory *memory, uint64_t limit, enum libmq_when_full when_full)
{
    if (when_full != memory->when_full)
        lmq_budget_dismiss(&memory->budget);
    memory->budget.limit = limit;
    memory->when_full = when_full;
    /* The limit may have risen for someone who waits. */
    lmq_budget_refund(&memory->budget, 0);
}

void lmq_memory_adopt(struct lmq_memory *memory, struct lmq_log *log)
{
    log->memory = memory;
    log->budget = &memory->budget;
}

static size_t cost_of(const struct lmq_block *block)
{
    return sizeof *block + LMQ_MAX(block->size, block->capacity);
}

static bool reserve_slot(struct lmq_log *log)
{
    const size_t count = log->block_end - log->first_block;
    if (log->first_block > count) {
        memmove(log->blocks, log->blocks + log->first_block, count * sizeof(struct lmq_block *));
        log->first_block = 0;
        log->block_end = count;
    }
    return lmq_grow(&log->blocks, &log->block_capacity, log->block_end + 1,
                    sizeof(struct lmq_block *));
}

int lmq_memory_append(struct lmq_log *log, struct lmq_append *append, struct libmq_error *err)
{
    struct lmq_builder *batch = &append->batch;
    /* A batch that was collected early must not take a whole buffer of the topic's room. */
    const bool copies = batch->size < batch->capacity / 2;
    struct lmq_block *block =
        reserve_slot(log) ? malloc(sizeof *block + (copies ? batch->size : 0)) : NULL;
    if (!block)
        return lmq_fail_memory(err);
    lmq_batch_set_base_offset(batch->data, log->visible.offset);
    *block = (struct lmq_block){
        .log = log,
        .data = copies ? memcpy(block + 1, batch->data, batch->size) : batch->data,
        .size = batch->size,
        .capacity = copies ? 0 : batch->capacity,
        .references = 1,
        .base_offset = log->visible.offset,
        .end_offset = log->visible.offset + batch->count,
        .max_timestamp = batch->max_timestamp,
    };
    lmq_budget_charge(log->budget, cost_of(block) - block->capacity);
    if (!copies)
        batch->data = NULL;
    log->blocks[log->block_end++] = block;
    log->block_bytes += block->size;
    log->memory->in_blocks += cost_of(block);
    lmq_list_push(&log->memory->blocks, &block->link);
    log->visible.offset = append->end.offset = block->end_offset;
    return 0;
}

void lmq_block_drop(struct lmq_engine *engine, struct lmq_block *block)
{
    if (!block || --block->references > 0)
        return;
    if (block->capacity)
        lmq_spare_give(engine, block->data, block->capacity);
    free(block);
}

static void remove_first(struct lmq_log *log)
{
    struct lmq_block *block = log->blocks[log->first_block++];
    log->start = LMQ_MAX(log->start, block->end_offset);
    log->block_bytes -= block->size;
    log->memory->in_blocks -= cost_of(block);
    lmq_list_remove(&block->link);
    lmq_budget_refund(log->budget, cost_of(block));
    lmq_block_drop(log->engine, block);
}

void lmq_memory_make_room(struct lmq_memory *memory, size_t size)
{
    while (memory->blocks.first && !lmq_budget_fits(&memory->budget, size)) {
        const struct lmq_block *oldest = LMQ_LIST_FIRST(&memory->blocks, struct lmq_block, link);
        oldest->log->upkeep.removed[LMQ_DROPPED] += oldest->end_offset - oldest->log->start;
        remove_first(oldest->log);
    }
}

static void advance(struct lmq_log *log, int64_t offset, enum lmq_cause cause)
{
    log->upkeep.removed[cause] += LMQ_MAX(offset - log->start, 0);
    log->start = LMQ_MAX(log->start, offset);
    while (log->first_block < log->block_end && log->blocks[log->first_block]->end_offset <= offset)
        remove_first(log);
}

void lmq_memory_release(struct lmq_log *log, int64_t offset)
{
    log->released = LMQ_MAX(log->released, offset);
    advance(log, offset, LMQ_EXPIRED);
}

void lmq_memory_trim(struct lmq_log *log, int64_t offset)
{
    advance(log, offset, LMQ_TRIMMED);
}

void lmq_memory_clear(struct lmq_log *log)
{
    while (log->first_block < log->block_end)
        remove_first(log);
    free(log->blocks);
    log->blocks = NULL;
    log->first_block = log->block_end = log->block_capacity = 0;
}

static size_t index_of(const struct lmq_log *log, int64_t offset)
{
    size_t low = log->first_block;
    for (size_t high = log->block_end; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (log->blocks[middle]->end_offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct lmq_block *lmq_memory_read(struct lmq_log *log, int64_t offset)
{
    struct lmq_block *block = log->blocks[index_of(log, offset)];
    block->references++;
    return block;
}

int lmq_memory_find_time(const struct lmq_log *log, int64_t timestamp, int64_t *offset,
                         struct libmq_error *err)
{
    int rc = 0;
    *offset = log->start;
    for (size_t i = log->first_block; rc == 0 && i < log->block_end; i++) {
        const struct lmq_block *block = log->blocks[i];
        if (block->max_timestamp >= timestamp)
            rc = lmq_first_record(block->data, block->size, offset, &timestamp, err);
    }
    if (rc == 0)
        *offset = log->visible.offset;
    return LMQ_MIN(rc, 0);
}

int lmq_memory_lag(const struct lmq_log *log, int64_t offset, int64_t *bytes, int64_t *timestamp,
                   struct libmq_error *err)
{
    int rc = 0;
    *bytes = 0;
    *timestamp = INT64_MIN;
    for (size_t i = index_of(log, offset); i < log->block_end; i++) {
        const struct lmq_block *block = log->blocks[i];
        *bytes += block->size;
        if (rc == 0)
            rc = lmq_first_record(block->data, block->size, &offset, timestamp, err);
    }
    return LMQ_MIN(rc, 0);
}
