/* Where reading starts in each partition: the meaning of --from and --since. */
#ifndef MQCTL_ORIGIN_H
#define MQCTL_ORIGIN_H

#include "report.h"

enum origin_kind {
    ORIGIN_DEFAULT, /* the group's commit, or else the earliest record */
    ORIGIN_OFFSET,  /* which may be LIBMQ_OFFSET_START */
    ORIGIN_BEFORE_END,
    ORIGIN_TIME
};

struct origin {
    enum origin_kind kind;
    int64_t value;
};

/* Each text is NULL if its flag was not given. */
enum status origin_parse(const char *from, const char *since, struct origin *origin);

/* For any but a time: gives the offset to seek to, which the partition may no longer hold; or
 * LIBMQ_OFFSET_NONE. */
int origin_find(const struct origin *origin, struct libmq_store *store, const char *topic,
                const struct libmq_partition_info *partition, enum libmq_isolation isolation,
                int64_t *offset, struct libmq_error *err);

#endif
