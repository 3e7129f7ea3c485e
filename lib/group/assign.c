#include "group/group.h"

static void hand_over(struct lmq_seat *seat)
{
    if (seat->owner == seat->target || seat->busy)
        return;
    if (seat->owner)
        seat->owner->member->changed(seat->owner->member);
    seat->owner = seat->target;
    seat->tenure++;
    if (seat->owner)
        seat->owner->member->changed(seat->owner->member);
}

void lmq_seat_yield(struct lmq_seat *seat)
{
    seat->busy = false;
    hand_over(seat);
}

static void weigh(struct lmq_subscriber *subscriber, int32_t change)
{
    if (subscriber) {
        subscriber->load += change;
        subscriber->member->load += change;
    }
}

static void retarget(struct lmq_seat *seat, struct lmq_subscriber *target)
{
    weigh(seat->target, -1);
    weigh(target, 1);
    seat->target = target;
}

/* The load on this topic comes first; the load on all breaks a tie, so that many small topics
 * don't all go to one member. */
static bool is_lighter(const struct lmq_subscriber *a, const struct lmq_subscriber *b)
{
    return a->load < b->load || (a->load == b->load && a->member->load < b->member->load);
}

static struct lmq_subscriber *least_loaded(const struct lmq_share *share)
{
    struct lmq_subscriber *least = LMQ_LIST_FIRST(&share->subscribers, struct lmq_subscriber, link);
    LMQ_LIST_EACH (other, &share->subscribers, struct lmq_subscriber, link)
        if (is_lighter(other, least))
            least = other;
    return least;
}

static bool evens_out(const struct lmq_subscriber *from, const struct lmq_subscriber *to)
{
    return from->load > to->load + 1 ||
           (from->load > to->load && from->member->load > to->member->load + 1);
}

/* Says how many seats each subscriber gives up: one at a time, from the most loaded. */
static void plan_moves(const struct lmq_share *share)
{
    for (;;) {
        struct lmq_subscriber *least = least_loaded(share);
        struct lmq_subscriber *most = least;
        LMQ_LIST_EACH (other, &share->subscribers, struct lmq_subscriber, link)
            if (is_lighter(most, other))
                most = other;
        if (!evens_out(most, least))
            return;
        weigh(most, -1);
        weigh(least, 1);
        most->surplus++;
        least->surplus--;
    }
}

static void carry_out_moves(struct lmq_share *share, bool busy_too)
{
    struct lmq_link *taker = share->subscribers.first;
    for (size_t i = share->seat_count; i-- > 0;) {
        struct lmq_seat *seat = &share->seats[i];
        if (seat->target->surplus <= 0 || (seat->busy && seat->owner == seat->target && !busy_too))
            continue;
        while (LMQ_OWNER(taker, struct lmq_subscriber, link)->surplus >= 0)
            taker = taker->next;
        seat->target->surplus--;
        seat->target = LMQ_OWNER(taker, struct lmq_subscriber, link);
        seat->target->surplus++;
    }
}

void lmq_share_balance(struct lmq_share *share)
{
    if (!share->subscribers.first)
        return;
    for (size_t i = 0; i < share->seat_count; i++)
        if (!share->seats[i].target)
            retarget(&share->seats[i], least_loaded(share));
    plan_moves(share);
    /* Idle seats go first, since they can move at once. */
    carry_out_moves(share, false);
    carry_out_moves(share, true);
    for (size_t i = 0; i < share->seat_count; i++)
        hand_over(&share->seats[i]);
}

void lmq_share_join(struct lmq_share *share, struct lmq_subscriber *subscriber)
{
    lmq_list_push(&share->subscribers, &subscriber->link);
    lmq_share_balance(share);
}

void lmq_share_leave(struct lmq_share *share, struct lmq_subscriber *subscriber)
{
    lmq_list_remove(&subscriber->link);
    for (size_t i = 0; i < share->seat_count; i++) {
        struct lmq_seat *seat = &share->seats[i];
        if (seat->owner == subscriber) {
            seat->owner = NULL;
            seat->busy = false;
        }
        /* A seat that was on its way to the leaver can stay where it is. */
        if (seat->target == subscriber)
            retarget(seat, seat->owner);
        if (!share->subscribers.first)
            seat->initial = LIBMQ_OFFSET_NONE;
    }
    lmq_share_balance(share);
}
