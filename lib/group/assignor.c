/* Who should have which seat. Subscribers are in the order of their members' ids. */
#include "group/group.h"

static void weigh(struct lmq_subscriber *subscriber, int32_t change)
{
    if (subscriber) {
        subscriber->load += change;
        subscriber->member->load += change;
    }
}

void lmq_seat_retarget(struct lmq_seat *seat, struct lmq_subscriber *target)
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

void lmq_assign_sticky(struct lmq_share *share)
{
    for (size_t i = 0; i < share->seat_count; i++)
        if (!share->seats[i].target)
            lmq_seat_retarget(&share->seats[i], least_loaded(share));
    plan_moves(share);
    /* Idle seats go first, since they can move at once. */
    carry_out_moves(share, false);
    carry_out_moves(share, true);
}

void lmq_assign_range(struct lmq_share *share)
{
    size_t waiting = 0;
    for (const struct lmq_link *link = share->subscribers.first; link; link = link->next)
        waiting++;
    size_t next = 0;
    for (struct lmq_link *link = share->subscribers.first; waiting > 0;
         link = link->next, waiting--)
        for (const size_t end = next + (share->seat_count - next + waiting - 1) / waiting;
             next < end; next++)
            lmq_seat_retarget(&share->seats[next], LMQ_OWNER(link, struct lmq_subscriber, link));
}

void lmq_assign_round_robin(struct lmq_share *share, uint64_t *last)
{
    struct lmq_link *link = share->subscribers.first;
    while (link && LMQ_OWNER(link, struct lmq_subscriber, link)->member->id <= *last)
        link = link->next;
    for (size_t i = 0; i < share->seat_count; i++) {
        struct lmq_subscriber *next =
            LMQ_OWNER(link ? link : share->subscribers.first, struct lmq_subscriber, link);
        lmq_seat_retarget(&share->seats[i], next);
        *last = next->member->id;
        link = next->link.next;
    }
}
