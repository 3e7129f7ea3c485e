#include "holdup.h"

#include <inttypes.h>

void holdup_report(const char *topic, const struct libmq_partition_info *partition)
{
    if (partition->stable_offset < partition->end_offset)
        report("%s-%" PRId32 ": an unfinished transaction holds back offsets %" PRId64 "-%" PRId64
               "; mqctl transactions lists it",
               topic, partition->partition, partition->stable_offset, partition->end_offset - 1);
}

enum status holdup_watch(struct holdup *holdups, struct libmq_store *store, const char *topic,
                         int32_t partition)
{
    struct libmq_partition_info *partitions;
    struct libmq_error err;
    const int rc = libmq_partition_describe(store, topic, partition, &partitions, &err);
    for (const struct libmq_partition_info *each = partitions; each; each = each->next) {
        struct holdup *holdup = &holdups[each->partition];
        if (each->stable_offset != holdup->stable_offset)
            *holdup = (struct holdup){.stable_offset = each->stable_offset};
        if (each->stable_offset < each->end_offset && ++holdup->looks == 2)
            holdup_report(topic, each);
    }
    libmq_free(partitions);
    return check(rc, &err);
}
