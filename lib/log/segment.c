#include "log/segment.h"

#include "log/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_DIGITS 20

struct lmq_path lmq_segment_path(const char *directory, int64_t base, const char *suffix)
{
    char name[NAME_DIGITS + 32];
    snprintf(name, sizeof name, "%0*" PRId64 "%s", NAME_DIGITS, base, suffix);
    return lmq_path(directory, name);
}

struct lmq_path lmq_draft_path(const char *directory, const struct lmq_summary *summary)
{
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".%" PRId64 LMQ_DRAFT_SUFFIX, summary->edition);
    return lmq_segment_path(directory, summary->base, suffix);
}

int lmq_segment_open_file(const struct lmq_segment *segment, const char *directory,
                          enum lmq_open_how how)
{
    struct lmq_io *io = segment->cache->io;
    const struct lmq_summary *summary = &segment->summary;
    const int fd = segment->may_be_draft
                       ? io->open(io, lmq_draft_path(directory, summary).text, how)
                       : -ENOENT;
    return fd != -ENOENT
               ? fd
               : io->open(io, lmq_segment_path(directory, summary->base, LMQ_SEGMENT_SUFFIX).text,
                          how);
}

const char *lmq_segment_name_parse(const char *name, int64_t *base)
{
    if (strspn(name, "0123456789") != NAME_DIGITS)
        return NULL;
    *base = strtoll(name, NULL, 10);
    return *base == INT64_MAX ? NULL : name + NAME_DIGITS;
}

void lmq_cache_init(struct lmq_cache *cache, struct lmq_io *io, uint32_t limit, bool read_only)
{
    *cache = (struct lmq_cache){.io = io, .limit = limit, .read_only = read_only};
    pthread_mutex_init(&cache->lock, NULL);
}

void lmq_cache_destroy(struct lmq_cache *cache)
{
    pthread_mutex_destroy(&cache->lock);
}

uint32_t lmq_cache_open_count(struct lmq_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    const uint32_t count = cache->open;
    pthread_mutex_unlock(&cache->lock);
    return count;
}

/* Takes an unpinned segment's descriptor, or -1, for the caller to close outside the lock. */
static int evict(struct lmq_segment *segment)
{
    const int fd = segment->fd;
    if (fd >= 0) {
        lmq_list_remove(&segment->link);
        lmq_index_shrink(&segment->index);
        segment->fd = -1;
        segment->cache->open--;
    }
    return fd;
}

static int evict_over(struct lmq_cache *cache, uint32_t limit)
{
    if (cache->open <= limit || !cache->idle.first)
        return -1;
    return evict(LMQ_LIST_FIRST(&cache->idle, struct lmq_segment, link));
}

static void unlock_and_close(struct lmq_cache *cache, int fd)
{
    pthread_mutex_unlock(&cache->lock);
    if (fd >= 0)
        cache->io->close(cache->io, fd);
}

struct lmq_segment *lmq_segment_new(struct lmq_cache *cache, int64_t base)
{
    struct lmq_segment *segment = malloc(sizeof *segment);
    if (segment)
        *segment = (struct lmq_segment){
            .summary = {.base = base, .end = lmq_first_mark(base)},
            .cache = cache,
            .shredder = -1,
            .fd = -1,
            .references = 1,
        };
    return segment;
}

void lmq_segment_hold(struct lmq_segment *segment)
{
    pthread_mutex_lock(&segment->cache->lock);
    segment->references++;
    pthread_mutex_unlock(&segment->cache->lock);
}

void lmq_segment_drop(struct lmq_segment *segment)
{
    struct lmq_cache *cache = segment->cache;
    pthread_mutex_lock(&cache->lock);
    const bool last = --segment->references == 0;
    unlock_and_close(cache, last ? evict(segment) : -1);
    if (last && segment->shredder >= 0)
        cache->io->close(cache->io, segment->shredder);
    if (last) {
        lmq_index_free(&segment->index);
        free(segment);
    }
}

void lmq_segment_retire(struct lmq_segment *segment)
{
    pthread_mutex_lock(&segment->cache->lock);
    segment->retired = true;
    pthread_mutex_unlock(&segment->cache->lock);
}

bool lmq_segment_is_shared(const struct lmq_segment *segment)
{
    pthread_mutex_lock(&segment->cache->lock);
    const bool is_shared = segment->references > 1;
    pthread_mutex_unlock(&segment->cache->lock);
    return is_shared;
}

/* Called with the lock, which it releases. `opened` is a descriptor to use if there is none. */
static int pin_and_unlock(struct lmq_segment *segment, int opened)
{
    if (segment->fd < 0 && !segment->retired && opened >= 0) {
        segment->fd = opened;
        segment->cache->open++;
        opened = -1;
    }
    int fd = segment->fd;
    if (fd >= 0) {
        lmq_list_remove(&segment->link);
        segment->pins++;
    } else {
        fd = segment->retired ? -ESTALE : opened;
    }
    /* Another thread may have taken the place that was made for ours. */
    unlock_and_close(segment->cache,
                     opened >= 0 ? opened : evict_over(segment->cache, segment->cache->limit));
    return fd;
}

int lmq_segment_pin(struct lmq_segment *segment, const char *directory)
{
    struct lmq_cache *cache = segment->cache;
    pthread_mutex_lock(&cache->lock);
    if (segment->fd >= 0 || segment->retired)
        return pin_and_unlock(segment, -1);
    unlock_and_close(cache, evict_over(cache, cache->limit - 1));

    int opened = lmq_segment_open_file(segment, directory,
                                       cache->read_only ? LMQ_OPEN_READ : LMQ_OPEN_UPDATE);
    /* The manifest changes before the file does, so looking at it afterwards is enough. */
    const int listed = cache->read_only ? lmq_manifest_check(segment, directory) : 0;
    if (listed != 0 && opened >= 0)
        cache->io->close(cache->io, opened);
    opened = listed != 0 ? listed : opened;
    pthread_mutex_lock(&cache->lock);
    return pin_and_unlock(segment, opened);
}

int lmq_segment_pin_to_read(struct lmq_segment *segment, const char *directory)
{
    struct lmq_cache *cache = segment->cache;
    const int fd = lmq_segment_pin(segment, directory);
    pthread_mutex_lock(&cache->lock);
    const bool is_extra = fd >= 0 && segment->pins == 1 && cache->open > cache->limit;
    pthread_mutex_unlock(&cache->lock);
    if (!is_extra)
        return fd;
    /* The kernel gives out the lowest free number, so every descriptor below `fd` is in use. */
    const uint64_t limit = cache->io->descriptor_limit(cache->io);
    if ((uint64_t)fd < limit - LMQ_MIN(cache->limit, limit / 4))
        return fd;
    lmq_segment_unpin(segment);
    return -EMFILE;
}

void lmq_segment_unpin(struct lmq_segment *segment)
{
    struct lmq_cache *cache = segment->cache;
    pthread_mutex_lock(&cache->lock);
    if (--segment->pins == 0)
        lmq_list_push(&cache->idle, &segment->link);
    unlock_and_close(cache, evict_over(cache, cache->limit));
}

struct lmq_index *lmq_segment_index(struct lmq_segment *segment)
{
    pthread_mutex_lock(&segment->cache->lock);
    return &segment->index;
}

void lmq_segment_index_done(struct lmq_segment *segment)
{
    pthread_mutex_unlock(&segment->cache->lock);
}

bool lmq_segment_mark(struct lmq_segment *segment, struct lmq_mark mark)
{
    const bool kept = lmq_index_add(lmq_segment_index(segment), mark);
    lmq_segment_index_done(segment);
    return kept;
}
