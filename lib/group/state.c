/* What other modules may read of a group and of its topics. */
#include "group/private.h"

const char *lmq_group_name(const struct lmq_group *group)
{
    return group->name;
}

uint32_t lmq_group_members(const struct lmq_group *group)
{
    return group->members;
}

enum libmq_assignor lmq_group_assignor(const struct lmq_group *group)
{
    return group->assignor;
}

uint64_t lmq_group_generation(const struct lmq_group *group)
{
    return group->generation;
}

int64_t lmq_group_rebalances(const struct lmq_group *group)
{
    return group->rebalances;
}

int64_t lmq_group_commits(const struct lmq_group *group)
{
    return group->commits;
}

const struct lmq_table *lmq_group_topics(const struct lmq_group *group)
{
    return &group->topics_read;
}

bool lmq_group_is_unplaced(const struct lmq_group *group)
{
    return group->is_unplaced;
}

bool lmq_group_awaits_callback(const struct lmq_group *group)
{
    return group->awaits_callback;
}

struct lmq_group_topic *lmq_group_find_topic(const struct lmq_group *group,
                                             const struct lmq_topic *topic)
{
    return group ? lmq_table_find(&group->topics_read, lmq_topic_id_text(topic)) : NULL;
}

const struct lmq_id *lmq_group_topic_id(const struct lmq_group_topic *group_topic)
{
    return &group_topic->topic;
}

int32_t lmq_group_topic_partition_count(const struct lmq_group_topic *group_topic)
{
    return (int32_t)group_topic->partition_count;
}

bool lmq_group_topic_is_transient(const struct lmq_group_topic *group_topic)
{
    return group_topic->transient;
}

bool lmq_group_topic_has_subscriber(const struct lmq_group_topic *group_topic)
{
    return group_topic->subscribers.first;
}

bool lmq_group_topic_has_several_subscribers(const struct lmq_group_topic *group_topic)
{
    return group_topic->subscribers.first != group_topic->subscribers.last;
}

struct lmq_group_partition *lmq_group_topic_partition(const struct lmq_group_topic *group_topic,
                                                      int32_t partition)
{
    return &group_topic->partitions[partition];
}
