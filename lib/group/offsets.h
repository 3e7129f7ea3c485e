/* The log of committed offsets: an ordinary compacted log, in which a key's last record holds. */
#ifndef LMQ_GROUP_OFFSETS_H
#define LMQ_GROUP_OFFSETS_H

#include "group/group.h"
#include "log/append.h"
#include "log/read.h"

#define LMQ_OFFSETS_TOPIC "__offsets"

struct lmq_offsets {
    struct lmq_groups groups;
    struct lmq_log *log;
    int64_t replayed; /* these three are under the store's `admin` */
    int64_t purged_end;
    struct lmq_place place;

    /* Called with the engine lock when a commit has taken effect. */
    void (*committed)(struct lmq_offsets *offsets, const struct lmq_share *share,
                      int32_t partition);
};

struct lmq_new_commit {
    struct lmq_share *share;
    int32_t partition;
    int64_t offset; /* LIBMQ_OFFSET_NONE deletes the commit */
    bool vouches;
    char *metadata; /* or NULL. The commit frees it, unless it passes to the seat */
};

/* Commits on their way to disk. Each takes effect in its seat once it is durable. */
struct lmq_commit_call {
    struct lmq_lane lane;
    struct lmq_offsets *offsets;
    struct lmq_new_commit *commits;
    size_t count;
    bool is_packed;
    bool needs_disk;            /* not all are on memory topics */
    struct libmq_error failure; /* `code` is 0 if there is none */
    void (*done)(struct lmq_commit_call *call);
};

/* These are called without the engine lock. `create` makes the log; otherwise it is replayed. */
int lmq_offsets_open(struct lmq_offsets *offsets, struct lmq_engine *engine,
                     const struct lmq_id *store, bool create, struct libmq_error *err);
int lmq_offsets_follow(struct lmq_offsets *offsets, struct libmq_error *err);
int lmq_offsets_close(struct lmq_offsets *offsets, struct libmq_error *err);

/* Starts a call whose commits, count and `done` are set. It may be done before this returns. */
void lmq_offsets_begin(struct lmq_offsets *offsets, struct lmq_commit_call *call);

/* The same, but it waits, releasing the engine lock meanwhile. */
int lmq_offsets_commit(struct lmq_offsets *offsets, struct lmq_new_commit *commits, size_t count,
                       pthread_cond_t *cond, struct libmq_error *err);

/* After a commit was refused for want of room: compacts, releasing the engine lock meanwhile.
 * Returns whether anything has changed, so that another try may succeed. */
bool lmq_offsets_make_room(struct lmq_offsets *offsets);

/* Stores, without waiting, that a group reads a topic, unless the log shows that already. */
void lmq_offsets_enrol(struct lmq_offsets *offsets, struct lmq_share *share);

/* ---- replay.c ---- */

/* Applies the records from `replayed` on. Called without the engine lock. */
int lmq_offsets_replay(struct lmq_offsets *offsets, struct libmq_error *err);

#endif
