#include "base/map.h"

#include <stdlib.h>

#define LEAST_CELLS 16

static size_t home_of(const struct lmq_map *map, uint64_t key)
{
    return (size_t)lmq_scatter(key) & (map->capacity - 1);
}

/* The key's cell, or the empty one that it would take. */
static size_t find(const struct lmq_map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->cells[at].value != 0 && map->cells[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return at;
}

uint64_t lmq_map_get(const struct lmq_map *map, uint64_t key)
{
    return map->count > 0 ? map->cells[find(map, key)].value : 0;
}

bool lmq_map_reserve(struct lmq_map *map)
{
    if (map->count < map->capacity / 4 * 3)
        return true;
    struct lmq_map larger = {NULL, map->count, map->capacity ? 2 * map->capacity : LEAST_CELLS};
    if (!(larger.cells = calloc(larger.capacity, sizeof *larger.cells)))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->cells[i].value != 0)
            larger.cells[find(&larger, map->cells[i].key)] = map->cells[i];
    free(map->cells);
    *map = larger;
    return true;
}

/* Moves up each later cell that a search could no longer reach. */
static void close_gap(struct lmq_map *map, size_t gap)
{
    const size_t mask = map->capacity - 1;
    for (size_t at = (gap + 1) & mask; map->cells[at].value != 0; at = (at + 1) & mask) {
        if (((at - home_of(map, map->cells[at].key)) & mask) >= ((at - gap) & mask)) {
            map->cells[gap] = map->cells[at];
            gap = at;
        }
    }
    map->cells[gap].value = 0;
}

void lmq_map_set(struct lmq_map *map, uint64_t key, uint64_t value)
{
    if (value == 0 && map->count == 0)
        return;
    const size_t at = find(map, key);
    const bool was_there = map->cells[at].value != 0;
    if (value != 0) {
        map->cells[at] = (struct lmq_cell){key, value};
        map->count += !was_there;
    } else if (was_there) {
        close_gap(map, at);
        map->count--;
    }
}

void lmq_map_free(struct lmq_map *map)
{
    free(map->cells);
    *map = (struct lmq_map){0};
}
