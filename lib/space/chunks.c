/* The memory of recent batches. All logs put theirs into the same blocks, in the order of the
 * write-ahead log, and a checkpoint frees them in about that order. So no byte is moved as a log
 * grows, and the blocks are used again, also for the batches on their way. */
#include "space/private.h"

#include <assert.h>
#include <stdlib.h>

/* In a smaller budget, the unused parts of a few blocks would matter. */
#define LEAST_BLOCKS_IN_BUDGET 64

static_assert(LMQ_BLOCK_BYTES - 1 <= UINT16_MAX, "an extent can start anywhere in a block");

struct lmq_chunk {
    struct lmq_space *space; /* whose budget counts it, or NULL */
    uint8_t *data;           /* a block, or else the bytes after this struct */
    bool is_block;
    uint32_t capacity;
    uint32_t used;
    uint64_t held; /* the sizes of its extents, once for each holder */
};

static size_t room_in(const struct lmq_chunk *chunk)
{
    return chunk ? chunk->capacity - chunk->used : 0;
}

/* A read-only store has no checkpoints, so one idle log could keep a block for each batch. */
LMQ_LOCKED static bool uses_blocks(const struct lmq_space *space)
{
    return space->budget.limit / LMQ_BLOCK_BYTES >= LEAST_BLOCKS_IN_BUDGET &&
           !lmq_runtime_is_read_only(space->runtime);
}

LMQ_UNCHECKED static struct lmq_chunk *new_chunk(struct lmq_space *space, uint32_t size)
{
    const bool takes_block = space && size <= LMQ_BLOCK_BYTES && uses_blocks(space);
    struct lmq_chunk *chunk = malloc(sizeof *chunk + (takes_block ? 0 : size));
    if (!chunk)
        return NULL;
    *chunk = (struct lmq_chunk){
        .space = space, .is_block = takes_block, .capacity = takes_block ? LMQ_BLOCK_BYTES : size};
    chunk->data = takes_block ? lmq_space_take_buffer(space, LMQ_BLOCK_BYTES) : (void *)(chunk + 1);
    if (!chunk->data) {
        free(chunk);
        return NULL;
    }
    if (space)
        lmq_budget_count_recent(&space->budget, 0, sizeof *chunk + chunk->capacity);
    return chunk;
}

LMQ_UNCHECKED bool lmq_extent_copy(struct lmq_extent *extent, struct lmq_space *space,
                                   const uint8_t *data, uint32_t size)
{
    struct lmq_chunk *chunk =
        space && size <= room_in(space->filling) ? space->filling : new_chunk(space, size);
    if (!chunk)
        return false;
    *extent = (struct lmq_extent){chunk, size, (uint16_t)chunk->used};
    chunk->used += size;
    chunk->held += size;
    if (space && room_in(chunk) > room_in(space->filling))
        space->filling = chunk;
    memcpy(chunk->data + extent->start, data, size);
    return true;
}

uint8_t *lmq_extent_data(const struct lmq_extent *extent)
{
    return extent->chunk ? extent->chunk->data + extent->start : NULL;
}

void lmq_extent_hold(const struct lmq_extent *extent)
{
    if (extent->chunk)
        extent->chunk->held += extent->size;
}

LMQ_UNCHECKED void lmq_extent_drop(const struct lmq_extent *extent)
{
    struct lmq_chunk *chunk = extent->chunk;
    if (!chunk || (chunk->held -= extent->size) > 0)
        return;
    struct lmq_space *space = chunk->space;
    if (space) {
        space->filling = space->filling == chunk ? NULL : space->filling;
        lmq_budget_count_recent(&space->budget, sizeof *chunk + chunk->capacity, 0);
    }
    if (chunk->is_block)
        lmq_space_give_buffer(space, chunk->data, chunk->capacity);
    free(chunk);
}

void lmq_extent_repack(struct lmq_extent *extent)
{
    const struct lmq_extent old = *extent;
    if (old.chunk && old.chunk != old.chunk->space->filling &&
        old.chunk->held < old.chunk->capacity / 2 &&
        lmq_extent_copy(extent, old.chunk->space, lmq_extent_data(&old), old.size))
        lmq_extent_drop(&old);
}
