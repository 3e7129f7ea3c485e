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

int origin_seek(const struct origin *origin, struct libmq_consumer *consumer, const char *topic,
                const struct libmq_partition_info *partition, struct libmq_error *err);

#endif
