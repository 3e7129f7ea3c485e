/* Where consume and export stop in a partition.
 *
 * That is the end which the partition had at the start, unless compaction overtakes the reader. It
 * may then remove a key's record before the reader comes to it, because a newer one is past the
 * end. So the end moves on, and the reader makes another round. */
#ifndef MQCTL_BOUND_H
#define MQCTL_BOUND_H

#include "report.h"

struct bound {
    int64_t end;
    int64_t unseen;  /* offsets of this round, less one for each record that the caller has read */
    int64_t removed; /* records that the partition had lost to any cause when the round began */
    int rounds;
};

/* Starts a round from `offset` to the last record that `isolation` shows. */
struct bound bound_start(const struct libmq_partition_info *partition,
                         enum libmq_isolation isolation, int64_t offset);

/* Call it on reaching the end. It moves the end if a key may have been missed, and fails if that
 * keeps happening. */
enum status bound_extend(struct bound *bound, struct libmq_store *store, const char *topic,
                         int32_t partition, enum libmq_isolation isolation);

#endif
