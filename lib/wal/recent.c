#include "wal/wal.h"

#include <stdlib.h>

static struct lmq_recent_item *allocation_of(const struct lmq_recent *recent)
{
    return recent->items ? recent->items - recent->dropped : NULL;
}

static void drop_bytes(const struct lmq_recent *recent, size_t first, size_t end)
{
    while (first < end)
        lmq_extent_drop(&recent->items[first++].bytes);
}

void lmq_recent_free(struct lmq_recent *recent)
{
    drop_bytes(recent, 0, recent->count);
    free(allocation_of(recent));
    *recent = (struct lmq_recent){0};
}

size_t lmq_recent_memory(const struct lmq_recent *recent)
{
    return recent->capacity * sizeof *recent->items;
}

static int64_t position_of(const struct lmq_recent *recent, size_t number)
{
    if (number < recent->count)
        return recent->items[number].position;
    return number > 0 ? recent->items[number - 1].position + recent->items[number - 1].size : 0;
}

/* Puts the item after the last, but does not count it yet. Returns NULL if there is no memory. */
static struct lmq_recent_item *put(struct lmq_recent *recent, const struct lmq_recent_item *item)
{
    struct lmq_recent_item *all = allocation_of(recent);
    if (!lmq_grow(&all, &recent->capacity, recent->dropped + recent->count + 1, sizeof *item))
        return NULL;
    recent->items = all + recent->dropped;
    struct lmq_recent_item *added = &recent->items[recent->count];
    *added = *item;
    added->position = position_of(recent, recent->count);
    return added;
}

bool lmq_recent_add(struct lmq_recent *recent, struct lmq_space *space,
                    const struct lmq_recent_item *item, const uint8_t *data)
{
    struct lmq_recent_item *added = put(recent, item);
    if (!added)
        return false;
    added->bytes = (struct lmq_extent){0};
    if (item->size > 0 && !lmq_extent_copy(&added->bytes, space, data, item->size))
        return false;
    recent->count++;
    return true;
}

bool lmq_recent_share(struct lmq_recent *recent, const struct lmq_recent_item *item)
{
    if (!put(recent, item))
        return false;
    lmq_extent_hold(&item->bytes);
    recent->count++;
    return true;
}

void lmq_recent_repack(struct lmq_recent *recent)
{
    for (size_t i = 0; i < recent->count; i++)
        lmq_extent_repack(&recent->items[i].bytes);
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

int64_t lmq_recent_bytes(const struct lmq_recent *recent, int64_t first, int64_t end)
{
    return first < end ? position_of(recent, lmq_recent_find(recent, end)) -
                             position_of(recent, lmq_recent_find(recent, first))
                       : 0;
}

/* The rest is moved only once a third is dropped, so that many small drops take linear time. */
void lmq_recent_drop_before(struct lmq_recent *recent, int64_t offset)
{
    const size_t count = lmq_recent_find(recent, offset);
    if (count == recent->count) {
        lmq_recent_free(recent);
        return;
    }
    drop_bytes(recent, 0, count);
    recent->items += count;
    recent->dropped += count;
    recent->count -= count;
    if (recent->dropped <= recent->count / 2)
        return;
    const size_t size = recent->count * sizeof *recent->items;
    recent->items = memmove(allocation_of(recent), recent->items, size);
    recent->dropped = 0;
    struct lmq_recent_item *smaller = realloc(recent->items, size);
    if (smaller) {
        recent->items = smaller;
        recent->capacity = recent->count;
    }
}

void lmq_recent_drop_after(struct lmq_recent *recent, int64_t offset)
{
    const size_t count = lmq_recent_find(recent, offset);
    drop_bytes(recent, count, recent->count);
    if ((recent->count = count) == 0)
        lmq_recent_free(recent);
}
