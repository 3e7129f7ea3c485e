/* The latest offset of each key in a stretch of a log. A key is known by a seeded 128-bit hash, so
 * its size does not matter, and nobody can choose two keys that collide. Nothing here locks. */
#ifndef LMQ_CLEANER_KEYMAP_H
#define LMQ_CLEANER_KEYMAP_H

#include <libmq.h>

/* A record, by its key's hash and its offset. */
struct lmq_keyed {
    uint32_t hash[4];
    int64_t end; /* the offset plus 1; or 0 in a free slot */
};

struct lmq_keymap {
    struct lmq_keyed *slots;
    /* A few bits for each key. Unlike the slots, it stays in the processor's cache. */
    uint64_t *filter;
    size_t capacity; /* a multiple of 8 */
    size_t count;
};

void lmq_keyed_set(struct lmq_keyed *record, const struct libmq_message *message, uint64_t seed);

/* Makes room for `keys`, as far as `max_bytes` allows. */
bool lmq_keymap_init(struct lmq_keymap *map, int64_t keys, size_t max_bytes);
void lmq_keymap_free(struct lmq_keymap *map);

size_t lmq_keymap_bytes(const struct lmq_keymap *map);

/* Keeps the later of this record and any other of its key, and gives the `end` of the earlier one
 * or 0. Returns false, with nothing changed, if the map is full. */
bool lmq_keymap_put(struct lmq_keymap *map, const struct lmq_keyed *record, int64_t *outdated_end);

/* Whether the map has a later record of this one's key. */
bool lmq_keymap_has_later(const struct lmq_keymap *map, const struct lmq_keyed *record);

#endif
