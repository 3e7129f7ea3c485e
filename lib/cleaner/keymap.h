/* The latest offset of each key in a stretch of a log. A key is known by a seeded 128-bit hash, so
 * its size does not matter, and nobody can choose two keys that collide. Nothing here locks. */
#ifndef LMQ_CLEANER_KEYMAP_H
#define LMQ_CLEANER_KEYMAP_H

#include <libmq.h>

struct lmq_key_slot {
    uint32_t hash[4];
    uint32_t distance; /* from `base`, plus 1; or 0 in a free slot */
};

struct lmq_keymap {
    struct lmq_key_slot *slots;
    /* A few bits for each key. Unlike the slots, it stays in the processor's cache. */
    uint64_t *filter;
    size_t capacity; /* a multiple of 8 */
    size_t count;
    uint64_t seed;
    int64_t base; /* the first offset */
};

/* Makes room for `keys`, as far as `max_bytes` allows. */
bool lmq_keymap_init(struct lmq_keymap *map, int64_t keys, size_t max_bytes, uint64_t seed);
void lmq_keymap_free(struct lmq_keymap *map);

size_t lmq_keymap_bytes(const struct lmq_keymap *map);

/* Offsets must rise from call to call. Returns false, with nothing changed, if the map is full. */
bool lmq_keymap_put(struct lmq_keymap *map, struct libmq_bytes key, int64_t offset);

/* Returns -1 if the key is not in the map. */
int64_t lmq_keymap_get(const struct lmq_keymap *map, struct libmq_bytes key);

#endif
