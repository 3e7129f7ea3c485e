/* Committed offsets, on their way into the journal and back out of it. */
#ifndef LMQ_GROUP_OFFSETS_H
#define LMQ_GROUP_OFFSETS_H

#include "format/commit.h"
#include "group/group.h"
#include "log/journal.h"

struct lmq_offsets {
    struct lmq_groups groups;
    struct lmq_journal *journal;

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

/* Whether a record of the journal is a commit that has left the groups, as with its topic. */
bool lmq_offsets_disown(const struct lmq_offsets *offsets, const struct libmq_message *message);

/* The most that a commit's record takes. */
size_t lmq_commit_bytes(const struct lmq_share *share, const char *metadata);

/* Starts a call whose commits, count and `done` are set. It may be done before this returns. */
void lmq_offsets_begin(struct lmq_offsets *offsets, struct lmq_commit_call *call);

/* The same, but it waits, releasing the engine lock meanwhile. */
int lmq_offsets_commit(struct lmq_offsets *offsets, struct lmq_new_commit *commits, size_t count,
                       struct libmq_error *err);

/* For a commit that reaches the journal by other means: its record, and then its effect. */
void lmq_new_commit_encode(const struct lmq_new_commit *commit, struct lmq_commit_record *out);
void lmq_offsets_apply(struct lmq_offsets *offsets, struct lmq_new_commit *commit);

/* Stores, without waiting, that a group reads a topic, unless the log shows that already. */
void lmq_offsets_enrol(struct lmq_offsets *offsets, struct lmq_share *share);

/* ---- replay.c ---- */

/* These return a bare code. The first makes the share and the seat that a record is for, and the
 * second also applies it. The third releases the shares that were left with nothing. */
int lmq_commit_load(struct lmq_groups *groups, const struct libmq_message *message,
                    struct lmq_new_commit *loaded);
int lmq_offsets_replay(struct lmq_offsets *offsets, const struct libmq_message *message);
void lmq_offsets_end_replay(struct lmq_offsets *offsets);

#endif
