#include "cleaner/keymap.h"

#include "base/bytes.h"
#include "base/checksum.h"

#include <stdlib.h>

/* Past this the search for a free slot grows long. */
#define FULL_FIFTHS 4

#define SLOTS_PER_WORD 8
#define BYTES_PER_WORD (sizeof(uint64_t) + SLOTS_PER_WORD * sizeof(struct lmq_key_slot))

bool lmq_keymap_init(struct lmq_keymap *map, int64_t keys, size_t max_bytes, uint64_t seed)
{
    const size_t most = LMQ_MIN(max_bytes / BYTES_PER_WORD, UINT32_MAX / SLOTS_PER_WORD);
    const size_t words = (size_t)LMQ_MIN(keys / (SLOTS_PER_WORD / 2) + 2, (int64_t)most);
    *map = (struct lmq_keymap){.filter = calloc(words, BYTES_PER_WORD), .seed = seed};
    if (!map->filter)
        return false;
    map->slots = (struct lmq_key_slot *)(map->filter + words);
    map->capacity = words * SLOTS_PER_WORD;
    return true;
}

void lmq_keymap_free(struct lmq_keymap *map)
{
    free(map->filter);
    *map = (struct lmq_keymap){0};
}

size_t lmq_keymap_bytes(const struct lmq_keymap *map)
{
    return map->capacity / SLOTS_PER_WORD * BYTES_PER_WORD;
}

struct probe {
    uint32_t hash[4];
    size_t home;
    uint64_t bits; /* of the filter's word for that slot */
};

static struct probe probe_for(const struct lmq_keymap *map, struct libmq_bytes key)
{
    struct probe probe = {0};
    lmq_xxh3_128(key.data, key.size, map->seed, probe.hash);
    probe.home = (size_t)((uint64_t)probe.hash[0] * map->capacity >> 32);
    for (unsigned shift = 0; shift < 30; shift += 6)
        probe.bits |= UINT64_C(1) << (probe.hash[1] >> shift & 63);
    return probe;
}

/* The slot that has the key, or the free one that it would go to. */
static struct lmq_key_slot *find(const struct lmq_keymap *map, const struct probe *probe)
{
    size_t at = probe->home;
    while (map->slots[at].distance &&
           memcmp(map->slots[at].hash, probe->hash, sizeof probe->hash) != 0)
        at = at + 1 < map->capacity ? at + 1 : 0;
    return &map->slots[at];
}

bool lmq_keymap_put(struct lmq_keymap *map, struct libmq_bytes key, int64_t offset)
{
    if (map->count == 0)
        map->base = offset;
    const struct probe probe = probe_for(map, key);
    struct lmq_key_slot *slot = find(map, &probe);
    if (offset - map->base >= UINT32_MAX ||
        (!slot->distance && map->count >= map->capacity / 5 * FULL_FIFTHS))
        return false;
    map->count += !slot->distance;
    map->filter[probe.home / SLOTS_PER_WORD] |= probe.bits;
    memcpy(slot->hash, probe.hash, sizeof probe.hash);
    slot->distance = (uint32_t)(offset - map->base + 1);
    return true;
}

/* Where a log takes many passes, most keys that each looks up are absent. */
int64_t lmq_keymap_get(const struct lmq_keymap *map, struct libmq_bytes key)
{
    if (map->count == 0)
        return -1;
    const struct probe probe = probe_for(map, key);
    if (~map->filter[probe.home / SLOTS_PER_WORD] & probe.bits)
        return -1;
    const uint32_t distance = find(map, &probe)->distance;
    return distance ? map->base + distance - 1 : -1;
}
