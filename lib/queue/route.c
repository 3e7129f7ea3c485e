#include "queue/private.h"

#include "format/binding.h"

static bool is_addressed(const struct lmq_topic *topic, struct libmq_bytes only)
{
    /* The header means nothing once its record is copied to another topic. */
    const size_t size = sizeof lmq_topic_id_text(topic) - 1;
    return only.size > size && memcmp(only.data, lmq_topic_id_text(topic), size) == 0;
}

LMQ_LOCKED static bool version_takes(const struct lmq_queue *queue,
                                     const struct lmq_bindings_version *version,
                                     const struct lmq_terms *terms)
{
    if (is_addressed(queue->topic, terms->only))
        return terms->only.size == strlen(queue->address) &&
               memcmp(terms->only.data, queue->address, terms->only.size) == 0;
    return lmq_bindings_match(&version->bindings, terms->route) ||
           (queue->definition.catch_all && !lmq_bindings_match(&version->others, terms->route));
}

bool lmq_queue_takes(const struct lmq_queue *queue, int32_t partition, int64_t offset,
                     const struct lmq_terms *terms)
{
    const struct lmq_bindings_version *version = lmq_latest_version(&queue->definition);
    while (version > queue->definition.versions &&
           lmq_bindings_version_start(version, partition) > offset)
        version--;
    return version_takes(queue, version, terms);
}

bool lmq_topic_has_taker(struct lmq_topic *topic, const struct lmq_terms *terms)
{
    LMQ_LIST_EACH (queue, lmq_topic_queues(topic), struct lmq_queue, sibling)
        if (version_takes(queue, lmq_latest_version(&queue->definition), terms))
            return true;
    return false;
}
