#include "cleaner/spool.h"

#include "base/checksum.h"
#include "base/pages.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_BLOCK_BYTES (64 * LMQ_KIB)

/* A list's full blocks are in the file, each with a link to the one before. Only this process reads
 * them, so they are in its byte order. */
struct block {
    uint64_t checksum; /* of all that follows. A wrong item could cost a record that is needed */
    int64_t previous;  /* its position plus 1; or 0 */
    uint8_t items[];
};

struct list {
    size_t used; /* items in its block in memory */
    int64_t count;
};

struct lmq_spool {
    struct lmq_io *io;
    int fd;
    int64_t size;
    size_t item_size;
    size_t block_items;
    size_t block_bytes;
    uint8_t *blocks; /* one for each list, and a last one for reading */
    size_t list_count;
    struct list lists[];
};

int lmq_spool_open(struct lmq_io *io, const struct lmq_files *files, size_t lists, size_t item_size,
                   size_t memory, struct lmq_spool **spool)
{
    const size_t most = LMQ_MIN(LMQ_MAX(memory / lists, LMQ_SPOOL_LEAST_BLOCK), MAX_BLOCK_BYTES);
    struct lmq_spool *made = *spool = calloc(1, sizeof *made + lists * sizeof *made->lists);
    if (!made)
        return -ENOMEM;
    made->io = io;
    made->item_size = item_size;
    made->block_items = (most - sizeof(struct block)) / item_size;
    made->block_bytes = sizeof(struct block) + made->block_items * item_size;
    made->list_count = lists;
    made->blocks = lmq_pages_new((lists + 1) * made->block_bytes);
    made->fd = made->blocks ? lmq_files_open_scratch(files) : -ENOMEM;
    return LMQ_MIN(made->fd, 0);
}

void lmq_spool_close(struct lmq_spool *spool)
{
    if (!spool)
        return;
    if (spool->fd >= 0)
        spool->io->close(spool->io, spool->fd);
    lmq_pages_free(spool->blocks, (spool->list_count + 1) * spool->block_bytes);
    free(spool);
}

static struct block *block_of(const struct lmq_spool *spool, size_t list)
{
    return (void *)(spool->blocks + list * spool->block_bytes);
}

static uint64_t checksum_of(const struct lmq_spool *spool, const struct block *block,
                            int64_t position)
{
    return lmq_xxh3(&block->previous, spool->block_bytes - sizeof block->checksum,
                    (uint64_t)position);
}

static int write_block(struct lmq_spool *spool, size_t list)
{
    struct block *block = block_of(spool, list);
    block->checksum = checksum_of(spool, block, spool->size);
    const int result = lmq_write_all(spool->io, spool->fd, block, spool->block_bytes, spool->size);
    if (result != 0)
        return result;
    block->previous = spool->size + 1;
    spool->size += (int64_t)spool->block_bytes;
    spool->lists[list].used = 0;
    return 0;
}

int lmq_spool_put(struct lmq_spool *spool, size_t list, const void *item)
{
    struct list *chosen = &spool->lists[list];
    const int result = chosen->used == spool->block_items ? write_block(spool, list) : 0;
    if (result != 0)
        return result;
    memcpy(block_of(spool, list)->items + chosen->used++ * spool->item_size, item,
           spool->item_size);
    chosen->count++;
    return 0;
}

int64_t lmq_spool_count(const struct lmq_spool *spool, size_t list)
{
    return spool->lists[list].count;
}

int lmq_spool_read(struct lmq_spool *spool, size_t list, lmq_spool_visit_fn *visit, void *context)
{
    const struct block *block = block_of(spool, list);
    struct block *next = block_of(spool, spool->list_count);
    int result = visit(context, block->items, spool->lists[list].used);
    while (result == 0 && block->previous) {
        const int64_t position = block->previous - 1;
        const int64_t size =
            spool->io->read(spool->io, spool->fd, next, spool->block_bytes, position);
        block = next;
        if (size != (int64_t)spool->block_bytes ||
            block->checksum != checksum_of(spool, block, position))
            return size < 0 ? (int)size : -EIO;
        result = visit(context, block->items, spool->block_items);
    }
    return result;
}
