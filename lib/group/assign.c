/* Membership, and the passing of seats from their owners to their targets. */
#include "group/group.h"

#include "base/error.h"

void lmq_seat_hand_over(struct lmq_seat *seat)
{
    if (seat->owner == seat->target)
        return;
    if (seat->owner) {
        seat->owner->member->changed(seat->owner->member);
        if (seat->busy || seat->told)
            return;
        seat->owner = NULL;
    }
    if (seat->committing > 0 || !seat->target)
        return;
    seat->owner = seat->target;
    seat->tenure++;
    seat->owner->member->changed(seat->owner->member);
}

void lmq_share_hand_over(struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++)
        lmq_seat_hand_over(&share->seats[i]);
}

void lmq_seat_yield(struct lmq_seat *seat)
{
    seat->busy = false;
    if (!seat->told)
        lmq_seat_hand_over(seat);
}

void lmq_seat_release(struct lmq_seat *seat)
{
    seat->owner = NULL;
    seat->busy = seat->told = false;
    lmq_seat_hand_over(seat);
}

static void deal_all(const struct lmq_group *group)
{
    uint64_t last = 0;
    for (size_t i = 0; i < group->shares.count; i++) {
        struct lmq_share *share = group->shares.rows[i].item;
        if (share->subscribers.first && !share->forgotten) {
            lmq_assign_round_robin(share, &last);
            lmq_share_hand_over(share);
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
        LMQ_LIST_EACH (member, &group->roll, struct lmq_member, link)
            member->changed(member);
}

void lmq_share_balance(struct lmq_share *share)
{
    struct lmq_group *group = share->group;
    share->balanced_count = share->seat_count;
    group->rebalances++;
    lmq_group_start_generation(group);
    if (group->assignor == LIBMQ_ASSIGN_ROUND_ROBIN)
        deal_all(group);
    else if (group->assignor == LIBMQ_ASSIGN_STICKY && share->subscribers.first)
        lmq_assign_sticky(share);
    else if (group->assignor == LIBMQ_ASSIGN_RANGE && share->subscribers.first)
        lmq_assign_range(share);
    lmq_share_hand_over(share);
}

void lmq_share_join(struct lmq_share *share, struct lmq_subscriber *subscriber)
{
    struct lmq_link *before = share->subscribers.last;
    while (before &&
           LMQ_OWNER(before, struct lmq_subscriber, link)->member->id > subscriber->member->id)
        before = before->previous;
    lmq_list_insert(&share->subscribers, before, &subscriber->link);
    lmq_share_balance(share);
}

void lmq_share_leave(struct lmq_share *share, struct lmq_subscriber *subscriber)
{
    lmq_list_remove(&subscriber->link);
    for (size_t i = 0; i < share->seat_count; i++) {
        struct lmq_seat *seat = &share->seats[i];
        if (seat->owner == subscriber) {
            seat->owner = NULL;
            seat->busy = seat->told = false;
        }
        /* A seat that was on its way to the leaver can stay where it is. */
        if (seat->target == subscriber)
            lmq_seat_retarget(seat, seat->owner);
    }
    lmq_share_balance(share);
}

void lmq_share_drop_sharer(struct lmq_share *share)
{
    if (--share->sharers == 0)
        for (size_t i = 0; i < share->seat_count; i++)
            share->seats[i].initial = LIBMQ_OFFSET_NONE;
}

int lmq_group_join(struct lmq_group *group, struct lmq_member *member, enum libmq_assignor assignor,
                   struct libmq_error *err)
{
    if (group->members > 0 && group->assignor != assignor)
        return lmq_fail(err, LIBMQ_EINVAL, "the members of group %s use another assignor",
                        lmq_quote(group->name).text);
    group->assignor = assignor;
    lmq_group_start_generation(group);
    group->members++;
    member->group = group;
    member->id = ++group->groups->last_number;
    lmq_list_push(&group->roll, &member->link);
    return 0;
}

void lmq_group_leave(struct lmq_member *member)
{
    lmq_list_remove(&member->link);
    member->group->members--;
    lmq_group_start_generation(member->group);
    lmq_group_release(member->group);
}
