/* New partitions move keys from one partition to another, and nothing stored says which of two
 * records in different partitions was sent first. So a topic with an ordered queue may grow only
 * while no job is on its way. Likewise, an ordered queue may start only on records whose keys have
 * not moved. */
#include "queue/private.h"

#include <inttypes.h>

LMQ_LOCKED static bool has_unfinished_jobs(const struct lmq_queue *queue)
{
    const int64_t *counts = queue->entries.counts;
    int64_t count = counts[LMQ_JOB_READY] + counts[LMQ_JOB_BLOCKED] + counts[LMQ_JOB_DELAYED] +
                    counts[LMQ_JOB_LEASED] + counts[LMQ_JOB_IN_TRANSACTION] +
                    queue->buckets.job_count;
    for (size_t i = 0; i < queue->part_count && queue->parts[i]->log; i++) {
        const struct lmq_progress *progress = &queue->parts[i]->progress;
        count += progress->head < lmq_log_high_watermark(queue->parts[i]->log);
        for (int k = 0; k < LMQ_PRIORITIES; k++)
            count += progress->backlogs[k].count;
    }
    return count > 0;
}

/* The first ordered queue on the topic whose rank is at least this. */
LMQ_LOCKED static struct lmq_queue *next_ordered(struct lmq_topic *topic, int64_t rank)
{
    LMQ_LIST_EACH (queue, lmq_topic_queues(topic), struct lmq_queue, sibling)
        if (queue->definition.ordered && queue->definition.rank >= rank)
            return queue;
    return NULL;
}

int lmq_queues_check_growth(struct lmq_topic *topic, struct libmq_error *err)
{
    /* Queues may come and go while the lock is released. */
    int64_t rank = 0;
    for (struct lmq_queue *queue; (queue = next_ordered(topic, rank));) {
        rank = queue->definition.rank + 1;
        queue->references++;
        lmq_queue_catch_up(queue, NULL);
        lmq_queue_drop(queue);
    }
    LMQ_LIST_EACH (queue, lmq_topic_queues(topic), struct lmq_queue, sibling)
        if (queue->definition.ordered &&
            (lmq_topic_has_producer(topic) || has_unfinished_jobs(queue)))
            return lmq_fail(err, LIBMQ_EBUSY,
                            "keys would move, and their new jobs could overtake the old ones in "
                            "the ordered queue %s; first close the topic's producers and finish "
                            "the queue's jobs, or force the change",
                            lmq_quote(queue->definition.name).text);
    return 0;
}

LMQ_MAY_UNLOCK static int check_keys_in(struct lmq_topic *topic, int32_t partition,
                                        struct lmq_record_reader *reader, struct libmq_error *err)
{
    const enum libmq_partitioner partitioner =
        (enum libmq_partitioner)lmq_topic_entry(topic)->settings[LMQ_SETTING_PARTITIONER];
    const struct libmq_message *message = &reader->message;
    struct lmq_log *log = lmq_topic_log(topic, partition);
    const int64_t end = lmq_log_high_watermark(log);
    struct libmq_error failure;
    for (int64_t offset = 0; offset < end && lmq_log_is_readable(log);) {
        offset = LMQ_MAX(offset, lmq_log_start(log));
        const int found = lmq_record_reader_find(reader, log, offset, end, &failure);
        if (found == 0)
            break;
        if (found < 0 && found != LIBMQ_ECORRUPT && offset >= lmq_log_start(log))
            return lmq_error_copy(err, &failure);
        /* Damaged records never become jobs, and the queue reports them itself. */
        if (found < 0) {
            offset = LMQ_MAX(offset + 1, found == LIBMQ_ECORRUPT ? failure.end_offset : 0);
            continue;
        }
        offset = message->offset + 1;
        if (message->key.data &&
            lmq_partition_of(partitioner, message->key, lmq_topic_partitions(topic)) != partition)
            return lmq_fail(err, LIBMQ_EBUSY,
                            "%s: the key at offset %" PRId64 " now belongs in another partition, "
                            "as after adding partitions, so its jobs could run out of order; trim "
                            "the old records, start the queue at the end, or force it",
                            lmq_log_name(log), message->offset);
    }
    return 0;
}

/* Nothing stored says whether the topic has grown, so the keys themselves are read. */
int lmq_topic_check_keys(struct lmq_topic *topic, struct libmq_error *err)
{
    struct lmq_record_reader reader = {0};
    int rc = 0;
    for (int32_t i = 0;
         rc == 0 && lmq_topic_partitions(topic) > 1 && i < lmq_topic_partitions(topic); i++)
        rc = check_keys_in(topic, i, &reader, err);
    lmq_record_reader_free(&reader);
    return rc;
}
