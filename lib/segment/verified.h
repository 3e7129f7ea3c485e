/* The ranges of one segment that slices have verified, so that the next reader of the same batches
 * need not. A rewritten segment or a new topic has a new struct lmq_segment, and so starts with
 * none. Nothing here locks; a segment's ranges are under the cache lock. */
#ifndef LMQ_SEGMENT_VERIFIED_H
#define LMQ_SEGMENT_VERIFIED_H

#include "format/partition.h"

/* Each reader extends a range of its own, until that meets another. */
#define LMQ_VERIFIED_RANGES 4

struct lmq_verified_range {
    int64_t from_position;
    struct lmq_mark to;
    int64_t verified_ns; /* the monotonic time of its oldest check */
};

/* Zeroed, it holds no range. */
struct lmq_verified {
    struct lmq_verified_range ranges[LMQ_VERIFIED_RANGES];
};

/* Gives the end of what was verified from `from` on, or else `from`. In both of these functions, a
 * range that is older than `oldest_ns` does not count. */
struct lmq_mark lmq_verified_end(const struct lmq_verified *verified, struct lmq_mark from,
                                 int64_t oldest_ns);

/* Joins the range to those that it touches. If there is no room, the shortest is forgotten. */
void lmq_verified_add(struct lmq_verified *verified, struct lmq_verified_range added,
                      int64_t oldest_ns);

#endif
