/* Tells the user that an unfinished transaction keeps records from being read. */
#ifndef MQCTL_HOLDUP_H
#define MQCTL_HOLDUP_H

#include "report.h"

/* What a follower saw of one partition at its last look. It starts as zeros. */
struct holdup {
    int64_t stable_offset;
    int looks; /* in a row that found it held at that offset */
};

/* Says nothing unless the partition is held. */
void holdup_report(const char *topic, const struct libmq_partition_info *partition);

/* Reports, once, each partition that is held at the same offset as at the last call. Short
 * transactions pass in silence. `holdups` is indexed by partition. */
enum status holdup_watch(struct holdup *holdups, struct libmq_store *store, const char *topic,
                         int32_t partition);

#endif
