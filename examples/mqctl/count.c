#include "count.h"

#include <sys/param.h>

struct walker {
    struct libmq_consumer *consumer;
    enum libmq_isolation isolation;
    const char *topic;
    int32_t partition;
    int64_t count;  /* of the records that the last walk passed */
    int64_t offset; /* after them */
};

static bool has_gaps(const struct libmq_partition_info *partition)
{
    return partition->records < partition->end_offset - partition->start_offset;
}

static int open_walker(struct walker *walker, struct libmq_store *store, struct libmq_error *err)
{
    const struct libmq_consumer_options options = {.size = sizeof options,
                                                   .isolation = walker->isolation};
    const int rc = libmq_consumer_open(store, &options, &walker->consumer, err);
    return rc != 0 ? rc : libmq_assign(walker->consumer, walker->topic, walker->partition, err);
}

/* Passes at most `limit` records in [from, end). Those that can't be read don't count. */
static int walk(struct walker *walker, int64_t from, int64_t end, int64_t limit,
                struct libmq_error *err)
{
    walker->count = 0;
    walker->offset = from;
    int rc = libmq_seek(walker->consumer, walker->topic, walker->partition, from, err);
    /* A running host has removed them meanwhile. */
    if (rc == LIBMQ_ERANGE)
        rc =
            libmq_seek(walker->consumer, walker->topic, walker->partition, LIBMQ_OFFSET_START, err);
    while (rc == 0 && walker->count < limit && walker->offset < end) {
        const struct libmq_message *message;
        rc = libmq_poll(walker->consumer, 0, &message, err);
        if (rc == 0) {
            walker->count += message->offset < end;
            walker->offset = MIN(message->offset + 1, end);
        } else if (rc == LIBMQ_ELOST ||
                   (rc == LIBMQ_ECORRUPT && err->end_offset > walker->offset)) {
            walker->offset = err->end_offset;
            rc =
                libmq_seek(walker->consumer, walker->topic, walker->partition, walker->offset, err);
        }
    }
    return rc == LIBMQ_ETIMEDOUT ? 0 : rc;
}

int count_before(struct libmq_store *store, const char *topic,
                 const struct libmq_partition_info *partition, int64_t offset, int64_t *count,
                 struct libmq_error *err)
{
    *count = MIN(offset - partition->start_offset, partition->records);
    if (!has_gaps(partition) || offset == partition->end_offset)
        return 0;
    struct walker walker = {.topic = topic, .partition = partition->partition};
    int rc = open_walker(&walker, store, err);
    if (rc == 0)
        rc = walk(&walker, partition->start_offset, offset, INT64_MAX, err);
    *count = walker.count;
    libmq_consumer_close(walker.consumer, NULL);
    return rc;
}

/* Reads ever longer stretches from the end, so that a few records cost little in a long log. */
static int search_back(struct walker *walker, const struct libmq_partition_info *partition,
                       int64_t count, struct libmq_error *err)
{
    for (int64_t end = partition->end_offset; end > partition->start_offset;) {
        const int64_t length = MAX(count, partition->end_offset - end);
        const int64_t from = MAX(partition->start_offset, end - length);
        const int rc = walk(walker, from, end, INT64_MAX, err);
        if (rc != 0)
            return rc;
        if (walker->count >= count)
            return walk(walker, from, end, walker->count - count, err);
        count -= walker->count;
        end = from;
    }
    walker->offset = partition->start_offset;
    return 0;
}

int count_back(struct libmq_store *store, const char *topic,
               const struct libmq_partition_info *partition, enum libmq_isolation isolation,
               int64_t count, int64_t *offset, struct libmq_error *err)
{
    *offset = MAX(partition->start_offset, partition->end_offset - count);
    if ((!has_gaps(partition) && !partition->has_transactions) || count == 0 ||
        *offset == partition->start_offset)
        return 0;
    struct walker walker = {
        .isolation = isolation, .topic = topic, .partition = partition->partition};
    int rc = open_walker(&walker, store, err);
    if (rc == 0)
        rc = search_back(&walker, partition, count, err);
    *offset = walker.offset;
    libmq_consumer_close(walker.consumer, NULL);
    return rc;
}
