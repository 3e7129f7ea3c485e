/* Giving a group topic's partitions to its subscribers, as those come and go. */
#include "group/private.h"

void lmq_group_topic_hand_over(struct lmq_group_topic *group_topic)
{
    for (size_t i = 0; i < group_topic->partition_count; i++)
        lmq_group_partition_hand_over(&group_topic->partitions[i]);
}

LMQ_LOCKED static void assign_all_round_robin(const struct lmq_group *group)
{
    uint64_t last = 0;
    for (size_t i = 0; i < group->topics_read.count; i++) {
        struct lmq_group_topic *group_topic = lmq_table_item(&group->topics_read, i);
        if (group_topic->subscribers.first && !group_topic->forgotten) {
            lmq_assign_round_robin(group_topic, &last);
            lmq_group_topic_hand_over(group_topic);
        }
    }
}

void lmq_group_start_generation(struct lmq_group *group)
{
    group->generation = ++group->groups->last_number;
    group->awaits_callback = group->assignor == LIBMQ_ASSIGN_CALLBACK;
    group->is_unplaced = group->assignor >= LIBMQ_ASSIGN_CALLBACK;
    /* Any member may be the one to run the callback, or to tell its host. */
    if (group->assignor >= LIBMQ_ASSIGN_CALLBACK)
        LMQ_LIST_EACH (member, &group->member_list, struct lmq_member, link)
            member->changed(member, NULL);
}

void lmq_group_topic_balance(struct lmq_group_topic *group_topic)
{
    struct lmq_group *group = group_topic->group;
    group_topic->balanced_count = group_topic->partition_count;
    group->rebalances++;
    lmq_group_start_generation(group);
    if (group->assignor == LIBMQ_ASSIGN_ROUND_ROBIN)
        assign_all_round_robin(group);
    else if (group->assignor == LIBMQ_ASSIGN_STICKY && group_topic->subscribers.first)
        lmq_assign_sticky(group_topic);
    else if (group->assignor == LIBMQ_ASSIGN_RANGE && group_topic->subscribers.first)
        lmq_assign_range(group_topic);
    lmq_group_topic_hand_over(group_topic);
}

void lmq_group_topic_join(struct lmq_group_topic *group_topic, struct lmq_subscriber *subscriber)
{
    struct lmq_link *before = group_topic->subscribers.last;
    while (before &&
           LMQ_OWNER(before, struct lmq_subscriber, link)->member->id > subscriber->member->id)
        before = before->previous;
    lmq_list_insert(&group_topic->subscribers, before, &subscriber->link);
    lmq_group_topic_balance(group_topic);
}

void lmq_group_topic_leave(struct lmq_group_topic *group_topic, struct lmq_subscriber *subscriber)
{
    lmq_list_remove(&subscriber->link);
    for (size_t i = 0; i < group_topic->partition_count; i++) {
        struct lmq_group_partition *part = &group_topic->partitions[i];
        if (part->owner == subscriber) {
            part->owner = NULL;
            part->busy = part->told = false;
        }
        /* A partition that was on its way to this subscriber can stay with its owner. */
        if (part->target == subscriber)
            lmq_group_partition_retarget(part, part->owner);
    }
    lmq_group_topic_balance(group_topic);
}

void lmq_group_topic_drop_subscription(struct lmq_group_topic *group_topic)
{
    if (--group_topic->subscriptions == 0)
        for (size_t i = 0; i < group_topic->partition_count; i++)
            group_topic->partitions[i].initial = LIBMQ_OFFSET_NONE;
}

void lmq_group_topic_assign_new_partitions(struct lmq_group_topic *group_topic)
{
    if (group_topic->partition_count > group_topic->balanced_count)
        lmq_group_topic_balance(group_topic);
}

void lmq_group_topic_offer_start(struct lmq_group_topic *group_topic, int32_t partition,
                                 int64_t offset, bool is_end)
{
    if (group_topic->partitions[partition].initial == LIBMQ_OFFSET_NONE)
        group_topic->partitions[partition].initial = offset;
    group_topic->group->has_unstored_starts |= is_end;
}
