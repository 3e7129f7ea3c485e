#include "topic/topic.h"

#include <inttypes.h>
#include <stdlib.h>

struct lmq_topic *lmq_topic_new(const struct lmq_entry *stored)
{
    struct lmq_topic *topic = malloc(sizeof *topic);
    if (!topic)
        return NULL;
    *topic = (struct lmq_topic){
        .entry = *stored,
        .stored = *stored,
        .id_text = lmq_id_text(&stored->id),
        .references = 1,
    };
    topic->entry.partitions = 0;
    return topic;
}

void lmq_topic_drop(struct lmq_topic *topic)
{
    if (--topic->references > 0)
        return;
    for (size_t i = 0; i < topic->log_count; i++)
        lmq_log_free(topic->logs[i]);
    free(topic->logs);
    free(topic);
}

int lmq_fail_partition(const char *topic, int32_t partitions, int32_t partition,
                       struct libmq_error *err)
{
    if (partitions == 1)
        return lmq_fail(err, LIBMQ_ENOPARTITION,
                        "topic \"%s\" has no partition %" PRId32 "; its only partition is 0", topic,
                        partition);
    return lmq_fail(err, LIBMQ_ENOPARTITION,
                    "topic \"%s\" has no partition %" PRId32 "; its partitions are 0 to %" PRId32,
                    topic, partition, partitions - 1);
}

int lmq_topic_check_partition(const struct lmq_topic *topic, int32_t partition,
                              struct libmq_error *err)
{
    if (partition >= 0 && partition < topic->entry.partitions)
        return 0;
    return lmq_fail_partition(topic->entry.name, topic->entry.partitions, partition, err);
}

void lmq_topic_publish(struct lmq_topic *topic, struct lmq_engine *engine)
{
    topic->entry.partitions = topic->stored.partitions;
    memcpy(topic->entry.settings, topic->stored.settings, sizeof topic->entry.settings);
    lmq_memory_configure(&topic->memory, (uint64_t)topic->entry.settings[LMQ_SETTING_MEMORY_BYTES],
                         (enum libmq_when_full)topic->entry.settings[LMQ_SETTING_WHEN_FULL]);
    for (int32_t i = 0; i < topic->entry.partitions; i++)
        lmq_log_configure(topic->logs[i], lmq_settings_for_log(&topic->entry, engine));
    lmq_space_configure(engine, &topic->space, topic->entry.settings[LMQ_SETTING_MAX_BYTES]);
}

int lmq_topic_add_logs(struct lmq_topic *topic, struct lmq_engine *engine, int32_t count,
                       struct libmq_error *err)
{
    lmq_lock(engine);
    const bool has_room =
        lmq_grow(&topic->logs, &topic->log_capacity, (size_t)count, sizeof(struct lmq_log *));
    lmq_unlock(engine);
    if (!has_room)
        return lmq_fail_memory(err);
    for (; topic->log_count < (size_t)count; topic->log_count++) {
        const struct lmq_identity identity = {topic->entry.id, (int32_t)topic->log_count};
        if (!(topic->logs[topic->log_count] = lmq_log_new(engine, topic->entry.name, &identity)))
            return lmq_fail_memory(err);
        topic->logs[topic->log_count]->partitioner =
            (int32_t)topic->stored.settings[LMQ_SETTING_PARTITIONER];
        topic->logs[topic->log_count]->space = &topic->space;
        if (lmq_entry_is_in_memory(&topic->stored))
            lmq_memory_adopt(&topic->memory, topic->logs[topic->log_count]);
    }
    return 0;
}

void lmq_topic_discard_logs(struct lmq_topic *topic)
{
    while (topic->log_count > (size_t)topic->entry.partitions) {
        struct lmq_log *log = topic->logs[--topic->log_count];
        lmq_log_retire(log);
        lmq_log_free(log);
    }
}
