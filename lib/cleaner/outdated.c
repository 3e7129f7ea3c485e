#include "cleaner/outdated.h"

#include "base/pages.h"

#include <errno.h>
#include <stdlib.h>

/* The map for a shard of this many records stays in the processor's cache. */
#define SHARD_RECORDS 16384
#define MAX_WINDOWS 65536
#define WORD_BITS 64

struct lmq_outdated {
    struct lmq_outdated_options options;
    int64_t added;

    struct lmq_spool *shards; /* NULL once they are resolved */
    size_t shard_count;
    size_t resolved;
    struct lmq_keymap map;

    struct lmq_spool *windows;
    int window_bits; /* a window has 2 to this power offsets */
    uint64_t *bitmap;
    size_t bitmap_words;
    int64_t loaded; /* the window that the bitmap shows; or -1 */
};

int64_t lmq_outdated_cost(int64_t records)
{
    const int64_t bytes = records * (int64_t)(sizeof(struct lmq_keyed) + sizeof(int64_t));
    return 2 * lmq_file_cost(1) + bytes + bytes / 8;
}

/* A quarter of the memory each goes to the shards' blocks, the map, the windows' blocks and the
 * bitmap. */
int lmq_outdated_open(const struct lmq_outdated_options *options, struct lmq_outdated **outdated)
{
    const size_t share = options->memory / 4;
    const int64_t span = options->offsets.end - options->offsets.first;
    struct lmq_outdated *made = *outdated = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    *made = (struct lmq_outdated){
        .options = *options,
        .shard_count =
            (size_t)LMQ_MIN(options->records / (int64_t)LMQ_MIN(SHARD_RECORDS, share / 128) + 1,
                            (int64_t)(share / LMQ_SPOOL_LEAST_BLOCK)),
        .window_bits = 63 - __builtin_clzll((uint64_t)share * 8),
        .loaded = -1};
    const int64_t windows = (span >> made->window_bits) + 1;
    if (windows > MAX_WINDOWS)
        return -EFBIG;
    made->bitmap_words = (size_t)(LMQ_MIN(span, INT64_C(1) << made->window_bits) / WORD_BITS + 1);
    if (!(made->bitmap = lmq_pages_new(made->bitmap_words * sizeof *made->bitmap)))
        return -ENOMEM;
    const int result = lmq_spool_open(options->io, options->files, made->shard_count,
                                      sizeof(struct lmq_keyed), share, &made->shards);
    return result != 0 ? result
                       : lmq_spool_open(options->io, options->files, (size_t)windows,
                                        sizeof(int64_t), share, &made->windows);
}

void lmq_outdated_close(struct lmq_outdated *outdated)
{
    if (!outdated)
        return;
    lmq_spool_close(outdated->shards);
    lmq_spool_close(outdated->windows);
    lmq_pages_free(outdated->bitmap, outdated->bitmap_words * sizeof *outdated->bitmap);
    free(outdated);
}

int lmq_outdated_add(struct lmq_outdated *outdated, const struct lmq_keyed *record)
{
    /* The map goes by other words of the hash. */
    const size_t shard = (size_t)((uint64_t)record->hash[3] * outdated->shard_count >> 32);
    return outdated->added++ < outdated->options.records
               ? lmq_spool_put(outdated->shards, shard, record)
               : -EFBIG;
}

static int map_records(void *context, const void *items, size_t count)
{
    struct lmq_outdated *outdated = context;
    const struct lmq_keyed *records = items;
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++) {
        int64_t end;
        if (!lmq_keymap_put(&outdated->map, &records[i], &end))
            return -EFBIG;
        const int64_t distance = end - 1 - outdated->options.offsets.first;
        if (end > 0)
            result = lmq_spool_put(outdated->windows, (size_t)(distance >> outdated->window_bits),
                                   &distance);
    }
    return result;
}

int lmq_outdated_resolve(struct lmq_outdated *outdated)
{
    if (outdated->resolved == outdated->shard_count) {
        lmq_spool_close(outdated->shards);
        outdated->shards = NULL;
        return 0;
    }
    const size_t shard = outdated->resolved++;
    if (!lmq_keymap_init(&outdated->map, lmq_spool_count(outdated->shards, shard),
                         outdated->options.memory / 4))
        return -ENOMEM;
    const int result = lmq_spool_read(outdated->shards, shard, map_records, outdated);
    lmq_keymap_free(&outdated->map);
    return result == 0 ? 1 : result;
}

static size_t place_in_window(const struct lmq_outdated *outdated, int64_t distance)
{
    return (size_t)(distance & ((INT64_C(1) << outdated->window_bits) - 1));
}

static int set_bits(void *context, const void *items, size_t count)
{
    const struct lmq_outdated *outdated = context;
    const int64_t *distances = items;
    for (size_t i = 0; i < count; i++) {
        const size_t place = place_in_window(outdated, distances[i]);
        outdated->bitmap[place / WORD_BITS] |= UINT64_C(1) << place % WORD_BITS;
    }
    return 0;
}

int lmq_outdated_has(struct lmq_outdated *outdated, int64_t offset)
{
    const struct lmq_range *offsets = &outdated->options.offsets;
    if (offset < offsets->first || offset >= offsets->end)
        return 0;
    const int64_t window = (offset - offsets->first) >> outdated->window_bits;
    if (lmq_spool_count(outdated->windows, (size_t)window) == 0)
        return 0;
    if (window != outdated->loaded) {
        memset(outdated->bitmap, 0, outdated->bitmap_words * sizeof *outdated->bitmap);
        const int result = lmq_spool_read(outdated->windows, (size_t)window, set_bits, outdated);
        outdated->loaded = result == 0 ? window : -1;
        if (result != 0)
            return result;
    }
    const size_t place = place_in_window(outdated, offset - offsets->first);
    return (int)(outdated->bitmap[place / WORD_BITS] >> place % WORD_BITS & 1);
}
