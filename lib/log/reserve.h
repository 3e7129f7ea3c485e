/* Files that hold some of the disk back: one has blocks, and a few empty ones have inodes. When the
 * disk is full, the reserve gives way a piece at a time to the small writes that get a store out of
 * that: commits, manifests and the catalogue. Records are written only while it is whole. These are
 * called without the engine lock. */
#ifndef LMQ_LOG_RESERVE_H
#define LMQ_LOG_RESERVE_H

#include "io/file.h"

#include <pthread.h>

#define LMQ_RESERVE_NAME "libmq.reserve"

struct lmq_engine;

struct lmq_reserve {
    pthread_mutex_t lock; /* taken after a log's `files` */
    int64_t goal;         /* 0 if there is no file */
    /* These two are changed under both this lock and the engine's. */
    int64_t size;
    bool is_short;
};

/* Finds the file, and cuts it if it is past the goal. */
void lmq_reserve_open(struct lmq_engine *engine, int64_t goal);

/* Makes it whole, or as large as the disk allows. Only a lack of space is a failure. */
int lmq_reserve_refill(struct lmq_engine *engine, struct libmq_error *err);

/* Whether a write that ended in `rc` lacked space, and some was freed for it to try again. */
bool lmq_reserve_draw(struct lmq_engine *engine, int rc);

/* Calls lmq_file_write() or lmq_file_replace(), drawing as much as it takes. */
typedef int lmq_put_fn(struct lmq_io *io, const char *path, const struct lmq_buffer *contents,
                       enum lmq_sync_site site, struct libmq_error *err);
int lmq_reserve_put(struct lmq_engine *engine, lmq_put_fn *put, const char *path,
                    const struct lmq_buffer *contents, enum lmq_sync_site site,
                    struct libmq_error *err);

#endif
