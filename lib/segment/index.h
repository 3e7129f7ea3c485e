/* A segment's index in memory: its marks, in order. Nothing here locks. */
#ifndef LMQ_SEGMENT_INDEX_H
#define LMQ_SEGMENT_INDEX_H

#include "segment/segment.h"

#define LMQ_RECENT_MARKS 4

struct lmq_index {
    struct lmq_mark *marks;
    size_t count;
    size_t capacity;
    int64_t saved_position; /* marks up to here are in the file, or can be found again */
    bool loaded;            /* the file's marks were merged in */
    /* Where slices ended, since the next will start there. Their timestamps are unknown. */
    struct lmq_mark recent[LMQ_RECENT_MARKS];
    unsigned next_recent;
};

void lmq_index_free(struct lmq_index *index);

/* Keeps the mark unless it is close to another, or memory is short. */
bool lmq_index_add(struct lmq_index *index, struct lmq_mark mark);
void lmq_index_remember(struct lmq_index *index, struct lmq_mark mark);
void lmq_index_merge(struct lmq_index *index, const struct lmq_mark *marks, size_t count);

/* Frees the marks that the file has. */
void lmq_index_shrink(struct lmq_index *index);

/* Counts the marks whose key is at most `value`. */
size_t lmq_index_rank(const struct lmq_index *index, enum lmq_index_key key, int64_t value);

/* Returns the last mark whose key is at most `value`, or else `first`. */
struct lmq_mark lmq_index_floor(const struct lmq_index *index, enum lmq_index_key key,
                                int64_t value, struct lmq_mark first);

#endif
