/* Which topics a consumer's pattern matches. */
#include "consumer/private.h"

/* The longest match is taken, so it is the whole name if that can match at all. */
bool lmq_consumer_matches(const struct libmq_consumer *consumer, const struct lmq_topic *topic)
{
    const char *name = lmq_topic_name(topic);
    regmatch_t match;
    return consumer->has_pattern && lmq_topic_exists(topic) &&
           regexec(&consumer->pattern, name, 1, &match, 0) == 0 && match.rm_so == 0 &&
           name[match.rm_eo] == '\0' &&
           !(lmq_entry_is_in_memory(lmq_topic_entry(topic)) &&
             lmq_runtime_is_read_only(lmq_consumer_runtime(consumer)));
}

/* A group's members count as one, and a member that has stalled holds nothing back. */
bool lmq_consumer_awaits_topic(const struct lmq_handle *handle, const struct lmq_topic *topic,
                               bool groups_only)
{
    const struct libmq_consumer *consumer = (const struct libmq_consumer *)handle;
    if (!handle->topics_changed || consumer->expired || (groups_only && !consumer->member.group))
        return false;
    const struct lmq_group *group = consumer->member.group;
    const struct lmq_group_topic *group_topic = lmq_group_find_topic(group, topic);
    const struct lmq_subscription *known =
        lmq_table_find(&consumer->subscriptions, lmq_topic_name(topic));
    return !(group_topic && lmq_group_topic_has_subscriber(group_topic)) &&
           !(known && known->topic == topic) && lmq_consumer_matches(consumer, topic);
}
