/* Counts records between offsets. Where compaction or transactions leave gaps, that takes reading
 * them. */
#ifndef MQCTL_COUNT_H
#define MQCTL_COUNT_H

#include <libmq.h>

/* How many records the partition holds before `offset`, which is within it. */
int count_before(struct libmq_store *store, const char *topic,
                 const struct libmq_partition_info *partition, int64_t offset, int64_t *count,
                 struct libmq_error *err);

/* Where its last `count` records start. */
int count_back(struct libmq_store *store, const char *topic,
               const struct libmq_partition_info *partition, enum libmq_isolation isolation,
               int64_t count, int64_t *offset, struct libmq_error *err);

#endif
