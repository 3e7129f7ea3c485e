/* The assignors choose each partition's target. Subscribers are in the order of their members'
 * ids. */
#include "group/private.h"

/* The load on this topic decides. The member's load on all topics breaks a tie, so that many small
 * topics don't all go to one member. */
static bool is_lighter(const struct lmq_subscriber *a, const struct lmq_subscriber *b)
{
    return a->load < b->load || (a->load == b->load && a->member->load < b->member->load);
}

static struct lmq_subscriber *least_loaded(const struct lmq_group_topic *group_topic)
{
    struct lmq_subscriber *least =
        LMQ_LIST_FIRST(&group_topic->subscribers, struct lmq_subscriber, link);
    LMQ_LIST_EACH (other, &group_topic->subscribers, struct lmq_subscriber, link)
        if (is_lighter(other, least))
            least = other;
    return least;
}

static bool evens_out(const struct lmq_subscriber *from, const struct lmq_subscriber *to)
{
    return from->load > to->load + 1 ||
           (from->load > to->load && from->member->load > to->member->load + 1);
}

/* Says how many partitions each subscriber gives up: one at a time, from the most loaded. */
static void plan_moves(const struct lmq_group_topic *group_topic)
{
    for (;;) {
        struct lmq_subscriber *least = least_loaded(group_topic);
        struct lmq_subscriber *most = least;
        LMQ_LIST_EACH (other, &group_topic->subscribers, struct lmq_subscriber, link)
            if (is_lighter(most, other))
                most = other;
        if (!evens_out(most, least))
            return;
        lmq_subscriber_add_load(most, -1);
        lmq_subscriber_add_load(least, 1);
        most->surplus++;
        least->surplus--;
    }
}

LMQ_LOCKED static void carry_out_moves(struct lmq_group_topic *group_topic, bool busy_too)
{
    struct lmq_link *taker = group_topic->subscribers.first;
    for (size_t i = group_topic->partition_count; i-- > 0;) {
        struct lmq_group_partition *part = &group_topic->partitions[i];
        if (part->target->surplus <= 0 || (part->busy && part->owner == part->target && !busy_too))
            continue;
        while (LMQ_OWNER(taker, struct lmq_subscriber, link)->surplus >= 0)
            taker = taker->next;
        part->target->surplus--;
        part->target = LMQ_OWNER(taker, struct lmq_subscriber, link);
        part->target->surplus++;
    }
}

void lmq_assign_sticky(struct lmq_group_topic *group_topic)
{
    for (size_t i = 0; i < group_topic->partition_count; i++)
        if (!group_topic->partitions[i].target)
            lmq_group_partition_retarget(&group_topic->partitions[i], least_loaded(group_topic));
    plan_moves(group_topic);
    /* Idle partitions go first, since they can move at once. */
    carry_out_moves(group_topic, false);
    carry_out_moves(group_topic, true);
}

void lmq_assign_range(struct lmq_group_topic *group_topic)
{
    size_t waiting = 0;
    for (const struct lmq_link *link = group_topic->subscribers.first; link; link = link->next)
        waiting++;
    size_t next = 0;
    for (struct lmq_link *link = group_topic->subscribers.first; waiting > 0;
         link = link->next, waiting--)
        for (const size_t end =
                 next + (group_topic->partition_count - next + waiting - 1) / waiting;
             next < end; next++)
            lmq_group_partition_retarget(&group_topic->partitions[next],
                                         LMQ_OWNER(link, struct lmq_subscriber, link));
}

void lmq_assign_round_robin(struct lmq_group_topic *group_topic, uint64_t *last)
{
    struct lmq_link *link = group_topic->subscribers.first;
    while (link && LMQ_OWNER(link, struct lmq_subscriber, link)->member->id <= *last)
        link = link->next;
    for (size_t i = 0; i < group_topic->partition_count; i++) {
        struct lmq_subscriber *next =
            LMQ_OWNER(link ? link : group_topic->subscribers.first, struct lmq_subscriber, link);
        lmq_group_partition_retarget(&group_topic->partitions[i], next);
        *last = next->member->id;
        link = next->link.next;
    }
}
