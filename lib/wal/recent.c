#include "wal/wal.h"

#include <stdlib.h>

/* A log that drops this much at once is busy enough to fill the same memory again. That is several
 * times as quick as touching new pages. A later and smaller drop gives the memory back. */
#define BUSY_DROP_BYTES (2 * LMQ_MIB)

void lmq_recent_free(struct lmq_recent *recent)
{
    lmq_buffer_free(&recent->bytes);
    free(recent->block);
    *recent = (struct lmq_recent){0};
}

size_t lmq_recent_memory(const struct lmq_recent *recent)
{
    return recent->bytes.size + recent->count * sizeof *recent->items;
}

bool lmq_recent_add(struct lmq_recent *recent, struct lmq_recent_item item, const uint8_t *data)
{
    if (!lmq_grow(&recent->block, &recent->capacity, recent->dropped + recent->count + 1,
                  sizeof item))
        return false;
    recent->items = recent->block + recent->dropped;
    if (!lmq_buffer_reserve(&recent->bytes, recent->bytes.size + item.size))
        return false;
    item.position = recent->bytes.size;
    lmq_put(&recent->bytes, data, item.size);
    recent->items[recent->count++] = item;
    return true;
}

struct lmq_buffer lmq_recent_take_bytes(struct lmq_recent *recent)
{
    const struct lmq_buffer bytes = recent->bytes;
    recent->bytes = (struct lmq_buffer){0};
    return bytes;
}

size_t lmq_recent_find(const struct lmq_recent *recent, int64_t offset)
{
    /* Most searches end at the first item, or past the last. */
    if (recent->count == 0 || recent->items[0].end > offset)
        return 0;
    size_t high = recent->count;
    for (size_t low = recent->items[high - 1].end <= offset ? high : 0; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (recent->items[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return high;
}

static size_t position_of(const struct lmq_recent *recent, size_t number)
{
    return number < recent->count ? recent->items[number].position : recent->bytes.size;
}

int64_t lmq_recent_bytes(const struct lmq_recent *recent, int64_t first, int64_t end)
{
    return first < end ? (int64_t)(position_of(recent, lmq_recent_find(recent, end)) -
                                   position_of(recent, lmq_recent_find(recent, first)))
                       : 0;
}

/* Moves the last `count` items of an array to its start. With `shrinks`, it gives back the rest. */
static void keep_last(void *array, size_t *capacity, size_t skip, size_t count, size_t item_size,
                      bool shrinks)
{
    uint8_t *items;
    memcpy(&items, array, sizeof items);
    if (count == 0)
        return;
    memmove(items, items + skip * item_size, count * item_size);
    if (shrinks && (items = realloc(items, count * item_size))) {
        memcpy(array, &items, sizeof items);
        *capacity = count;
    }
}

/* The rest is moved only once a third is dropped, so that many small drops take linear time. */
void lmq_recent_drop_before(struct lmq_recent *recent, int64_t offset)
{
    const size_t count = lmq_recent_find(recent, offset);
    const size_t size = position_of(recent, count);
    if (count == recent->count) {
        lmq_recent_free(recent);
        return;
    }
    recent->items += count;
    recent->dropped += count;
    recent->count -= count;
    if (size <= recent->bytes.size / 3)
        return;
    recent->bytes.size -= size;
    keep_last(&recent->block, &recent->capacity, recent->dropped, recent->count,
              sizeof *recent->items, true);
    keep_last(&recent->bytes.data, &recent->bytes.capacity, size, recent->bytes.size, 1,
              size < BUSY_DROP_BYTES);
    recent->items = recent->block;
    recent->dropped = 0;
    for (size_t i = 0; i < recent->count; i++)
        recent->items[i].position -= size;
}

void lmq_recent_drop_after(struct lmq_recent *recent, int64_t offset)
{
    const size_t count = lmq_recent_find(recent, offset);
    recent->bytes.size = position_of(recent, count);
    if ((recent->count = count) == 0)
        lmq_recent_free(recent);
}
