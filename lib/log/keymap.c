#include "log/keymap.h"

#include "base/bytes.h"
#include "base/checksum.h"

#include <stdlib.h>

/* Most look-ups are for keys that are absent, and past this their search grows long. */
#define FULL_FIFTHS 4

bool lmq_keymap_init(struct lmq_keymap *map, int64_t keys, size_t max_bytes, uint64_t seed)
{
    const size_t most = LMQ_MIN(max_bytes / sizeof *map->slots, UINT32_MAX);
    const size_t capacity = LMQ_MIN(2 * (size_t)LMQ_MIN(keys, (int64_t)most) + 8, most);
    *map = (struct lmq_keymap){.slots = calloc(capacity, sizeof *map->slots), .seed = seed};
    map->capacity = map->slots ? capacity : 0;
    return map->slots;
}

void lmq_keymap_free(struct lmq_keymap *map)
{
    free(map->slots);
    *map = (struct lmq_keymap){0};
}

/* The slot that has the key, or the free one that it would go to. */
static struct lmq_key_slot *find(const struct lmq_keymap *map, struct libmq_bytes key,
                                 uint32_t hash[4])
{
    lmq_xxh3_128(key.data, key.size, map->seed, hash);
    size_t at = (size_t)((uint64_t)hash[0] * map->capacity >> 32);
    while (map->slots[at].distance &&
           memcmp(map->slots[at].hash, hash, sizeof map->slots->hash) != 0)
        at = at + 1 < map->capacity ? at + 1 : 0;
    return &map->slots[at];
}

bool lmq_keymap_put(struct lmq_keymap *map, struct libmq_bytes key, int64_t offset)
{
    uint32_t hash[4];
    if (map->count == 0)
        map->base = offset;
    struct lmq_key_slot *slot = find(map, key, hash);
    if (offset - map->base >= UINT32_MAX ||
        (!slot->distance && map->count >= map->capacity / 5 * FULL_FIFTHS))
        return false;
    map->count += !slot->distance;
    memcpy(slot->hash, hash, sizeof hash);
    slot->distance = (uint32_t)(offset - map->base + 1);
    return true;
}

int64_t lmq_keymap_get(const struct lmq_keymap *map, struct libmq_bytes key)
{
    uint32_t hash[4];
    const uint32_t distance = map->count ? find(map, key, hash)->distance : 0;
    return distance ? map->base + distance - 1 : -1;
}
