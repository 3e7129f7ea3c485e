/* New partitions move keys from one partition to another, and nothing stored says which of two
 * records in different partitions was sent first. So a topic with an ordered queue may grow only
 * while no job is on its way. */
#include "queue/private.h"

LMQ_LOCKED static bool has_unfinished_jobs(const struct lmq_queue *queue)
{
    const int64_t *counts = queue->entries.counts;
    int64_t count = counts[LMQ_JOB_READY] + counts[LMQ_JOB_BLOCKED] + counts[LMQ_JOB_DELAYED] +
                    counts[LMQ_JOB_LEASED] + counts[LMQ_JOB_IN_TRANSACTION];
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
