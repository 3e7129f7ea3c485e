/* A segment, and the cache that bounds how many have a descriptor open. These functions take only
 * the cache's own lock. Those that may open or close a file are called without the engine's. */
#ifndef LMQ_LOG_SEGMENT_H
#define LMQ_LOG_SEGMENT_H

#include "io/file.h"
#include "log/index.h"
#include "log/verified.h"

#include <pthread.h>
#include <stdatomic.h>

struct lmq_cache {
    struct lmq_io *io;
    pthread_mutex_t lock;
    struct lmq_list idle; /* open and not pinned, least recently used first */
    uint32_t open;
    uint32_t limit; /* pins may exceed it */
    bool read_only;
};

struct lmq_segment {
    /* Under the engine lock. The summary of the last segment grows as whole batches are written. */
    struct lmq_summary summary;
    bool cut_short;     /* the file ends at `intact`, before the summary does */
    bool swapped;       /* or is another segment's altogether */
    uint32_t found_crc; /* then these are of its first batch */
    int64_t found_base;
    struct lmq_mark intact;
    bool may_be_draft; /* its file may still have the draft's name */

    /* Once it is unlisted, and then a ghost. */
    struct lmq_link haunt;
    struct lmq_space *space;
    int64_t cost;
    int64_t deleted_at;
    int shredder;        /* a descriptor of its own, from lmq_shredder_open() */
    atomic_bool expired; /* its file was emptied */

    /* Under the cache lock. */
    struct lmq_cache *cache;
    struct lmq_link link;
    int fd;
    uint32_t pins;
    uint32_t references;
    bool retired; /* its name may already stand for another file */
    struct lmq_index index;
    struct lmq_verified verified;

    /* In a read-only store: the manifest that it was loaded from. Neither changes. */
    uint64_t manifest_stamp;
    int64_t manifest_edition;
};

#define LMQ_SEGMENT_SUFFIX ".log"
#define LMQ_SEAL_SUFFIX ".seal"
#define LMQ_INDEX_SUFFIX ".index"
#define LMQ_TORN_SUFFIX ".torn"
#define LMQ_DAMAGED_SUFFIX ".damaged"

struct lmq_path lmq_segment_path(const char *directory, int64_t base, const char *suffix);

/* Where a rewritten segment is written. */
struct lmq_path lmq_draft_path(const char *directory, const struct lmq_summary *summary);

/* Opens the segment's file, past the cache. */
int lmq_segment_open_file(const struct lmq_segment *segment, const char *directory,
                          enum lmq_open_how how);

/* Splits a file name into its base offset and suffix. NULL if it does not start with an offset. */
const char *lmq_segment_name_parse(const char *name, int64_t *base);

void lmq_cache_init(struct lmq_cache *cache, struct lmq_io *io, uint32_t limit, bool read_only);
void lmq_cache_destroy(struct lmq_cache *cache);
uint32_t lmq_cache_open_count(struct lmq_cache *cache);

/* An empty segment with one reference, or NULL. It touches no file. */
struct lmq_segment *lmq_segment_new(struct lmq_cache *cache, int64_t base);
void lmq_segment_hold(struct lmq_segment *segment);
void lmq_segment_drop(struct lmq_segment *segment);

/* Whether there is more than one reference. */
bool lmq_segment_is_shared(const struct lmq_segment *segment);

/* Those who have it pinned read on; nobody else opens it again. */
void lmq_segment_retire(struct lmq_segment *segment);

/* Gives a descriptor that stays open until the unpin, or a negative errno: -ESTALE if it is
 * retired, or if the writer of a read-only store has deleted or rewritten it. */
int lmq_segment_pin(struct lmq_segment *segment, const char *directory);
void lmq_segment_unpin(struct lmq_segment *segment);

/* The same for a reader. Past the cache's limit, it gives -EMFILE rather than take one of the last
 * descriptors of the process, which appends need. */
int lmq_segment_pin_to_read(struct lmq_segment *segment, const char *directory);

/* The segment's index, with the cache lock held until lmq_segment_index_done(). */
struct lmq_index *lmq_segment_index(struct lmq_segment *segment);
void lmq_segment_index_done(struct lmq_segment *segment);

/* Offers the index a mark. Returns whether it was kept. */
bool lmq_segment_mark(struct lmq_segment *segment, struct lmq_mark mark);

/* Where the readable batches of a finished segment end. */
static inline struct lmq_mark lmq_segment_end(const struct lmq_segment *segment)
{
    return segment->cut_short ? segment->intact : segment->summary.end;
}

#endif
