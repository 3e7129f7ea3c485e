/* A hash table from one number to another, which is never 0. Zeroed memory is an empty one. */
#ifndef LMQ_BASE_MAP_H
#define LMQ_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lmq_cell {
    uint64_t key;
    uint64_t value;
};

struct lmq_map {
    struct lmq_cell *cells;
    size_t count;
    size_t capacity; /* a power of two */
};

/* Gives 0 if the key is not there. */
uint64_t lmq_map_get(const struct lmq_map *map, uint64_t key);

/* Makes room for one more key. False if there is no memory. */
bool lmq_map_reserve(struct lmq_map *map);

/* There must be room for a new key. A value of 0 removes it. */
void lmq_map_set(struct lmq_map *map, uint64_t key, uint64_t value);

void lmq_map_free(struct lmq_map *map);

/* Spreads a number over all 64 bits. No two give the same. */
static inline uint64_t lmq_scatter(uint64_t number)
{
    number = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return number ^ number >> 32;
}

#endif
