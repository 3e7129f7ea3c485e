#include "cleaner/keymap.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/pages.h"

/* Past this the search for a free slot grows long. */
#define FULL_FIFTHS 4

#define SLOTS_PER_WORD 8
#define BYTES_PER_WORD (sizeof(uint64_t) + SLOTS_PER_WORD * sizeof(struct lmq_keyed))

void lmq_keyed_set(struct lmq_keyed *record, const struct libmq_message *message, uint64_t seed)
{
    record->end = message->offset + 1;
    lmq_xxh3_128(message->key.data, message->key.size, seed, record->hash);
}

bool lmq_keymap_init(struct lmq_keymap *map, int64_t keys, size_t max_bytes)
{
    const size_t most = LMQ_MIN(max_bytes / BYTES_PER_WORD, UINT32_MAX / SLOTS_PER_WORD);
    const size_t words = (size_t)LMQ_MIN(keys / (SLOTS_PER_WORD / 2) + 2, (int64_t)most);
    *map = (struct lmq_keymap){.filter = lmq_pages_new_present(words * BYTES_PER_WORD)};
    if (!map->filter)
        return false;
    map->slots = (struct lmq_keyed *)(map->filter + words);
    map->capacity = words * SLOTS_PER_WORD;
    return true;
}

void lmq_keymap_free(struct lmq_keymap *map)
{
    lmq_pages_free(map->filter, lmq_keymap_bytes(map));
    *map = (struct lmq_keymap){0};
}

size_t lmq_keymap_bytes(const struct lmq_keymap *map)
{
    return map->capacity / SLOTS_PER_WORD * BYTES_PER_WORD;
}

static size_t home_of(const struct lmq_keymap *map, const struct lmq_keyed *record)
{
    return (size_t)((uint64_t)record->hash[0] * map->capacity >> 32);
}

/* The key's bits in the filter's word for its home slot. */
static uint64_t bits_of(const struct lmq_keyed *record)
{
    uint64_t bits = 0;
    for (unsigned shift = 0; shift < 30; shift += 6)
        bits |= UINT64_C(1) << (record->hash[1] >> shift & 63);
    return bits;
}

/* The slot that has the key, or the free one that it would go to. */
static struct lmq_keyed *find(const struct lmq_keymap *map, const struct lmq_keyed *record)
{
    size_t at = home_of(map, record);
    while (map->slots[at].end &&
           memcmp(map->slots[at].hash, record->hash, sizeof record->hash) != 0)
        at = at + 1 < map->capacity ? at + 1 : 0;
    return &map->slots[at];
}

bool lmq_keymap_put(struct lmq_keymap *map, const struct lmq_keyed *record, int64_t *outdated_end)
{
    struct lmq_keyed *slot = find(map, record);
    if (!slot->end && map->count >= map->capacity / 5 * FULL_FIFTHS)
        return false;
    map->count += !slot->end;
    map->filter[home_of(map, record) / SLOTS_PER_WORD] |= bits_of(record);
    *outdated_end = LMQ_MIN(slot->end, record->end);
    if (slot->end < record->end)
        *slot = *record;
    return true;
}

/* Most keys of the older segments are absent. */
bool lmq_keymap_has_later(const struct lmq_keymap *map, const struct lmq_keyed *record)
{
    return !(~map->filter[home_of(map, record) / SLOTS_PER_WORD] & bits_of(record)) &&
           find(map, record)->end > record->end;
}
