/* Consumer groups: who reads which partition, and how far each has been committed. Topics are known
 * by id alone. Everything here needs the engine lock.
 *
 * The assignor gives each partition a `target`. It passes from its `owner` to the target as soon as
 * the owner has nothing of it uncommitted, or lets it go, and keeps flowing to the owner until
 * then. The target gets it only once the owner's commits are durable. */
#ifndef LMQ_GROUP_GROUP_H
#define LMQ_GROUP_GROUP_H

#include "base/list.h"
#include "base/table.h"
#include "format/id.h"

#include <libmq.h>

struct lmq_identity;
struct lmq_new_commit;

struct lmq_groups {
    struct lmq_table by_name;
    uint64_t last_number; /* of ids and generations, which are never used twice */
};

/* It lasts while it has a member or a commit. */
struct lmq_group {
    struct lmq_groups *groups;
    struct lmq_table shares; /* by topic id */
    struct lmq_list roll;    /* of members, by id */
    uint32_t members;
    enum libmq_assignor assignor;
    uint64_t generation;
    bool awaits_callback;
    bool is_unplaced;         /* the callback or the host has yet to answer this generation */
    bool has_unstored_starts; /* it has started at the end of partitions, and not committed since */
    int64_t rebalances;
    int64_t commits;
    char name[];
};

struct lmq_member {
    struct lmq_link link;
    struct lmq_group *group;
    uint64_t id;
    char name[LIBMQ_MAX_MEMBER_NAME + 1];
    int64_t load; /* partitions that it is the target of */
    void (*changed)(
        struct lmq_member *member); /* it has gained, lost or is asked for a partition */
};

/* A member's subscription to one topic. */
struct lmq_subscriber {
    struct lmq_link link;
    struct lmq_member *member;
    int32_t load;
    int32_t surplus; /* while balancing: seats to give up, or if negative to take */
};

/* A group's state for one partition. */
struct lmq_seat {
    int64_t committed;                   /* or LIBMQ_OFFSET_NONE */
    int64_t initial;                     /* where subscribers start if nothing is committed */
    uint32_t committing;                 /* commits on their way to disk */
    const struct lmq_new_commit *latest; /* of those, or NULL */
    uint32_t tenure; /* counts owners, so that one who lost and regained it can tell */
    struct lmq_subscriber *owner;
    struct lmq_subscriber *target;
    bool busy;    /* the owner has moved on from the commit */
    bool told;    /* the owner's host knows that it has the seat, and must be told before it goes */
    bool pledged; /* one of the commits on their way is a transaction's */
    bool vouches;
    bool enrolled;  /* the log has that, in place of a commit */
    char *metadata; /* or NULL */
};

/* A group's state for one topic. It lasts while it has a user or a commit. */
struct lmq_share {
    struct lmq_group *group;
    struct lmq_id topic;
    struct lmq_id_text id_text;
    struct lmq_seat *seats;
    size_t seat_count;
    size_t seat_capacity;
    size_t balanced_count; /* of seats, when it was last balanced */
    struct lmq_list subscribers;
    uint32_t sharers; /* the subscribers, and those who have stalled and may come back */
    uint32_t readers; /* subscriptions, assigned ones too */
    uint32_t users;
    bool transient; /* the topic is in memory, and so are its commits */
    bool forgotten; /* the topic is deleted */
};

int lmq_group_name_check(const char *name, struct libmq_error *err);

/* These fail only for lack of memory. Release a group or share that may have become unused. */
struct lmq_group *lmq_group_get(struct lmq_groups *groups, const char *name);
struct lmq_share *lmq_share_get(struct lmq_group *group, const struct lmq_id *topic);
bool lmq_share_reserve(struct lmq_share *share, int32_t partitions);
void lmq_group_release(struct lmq_group *group);
void lmq_share_release(struct lmq_share *share);

/* The first three at once: a share that has a seat for the partition, or NULL and no change. */
struct lmq_share *lmq_groups_seat(struct lmq_groups *groups, const char *name,
                                  const struct lmq_identity *identity);

/* Whether the journal has anything for it. */
bool lmq_share_is_stored(const struct lmq_share *share);

bool lmq_share_has_commit(const struct lmq_share *share);
bool lmq_group_has_commit(const struct lmq_group *group);

/* `metadata` becomes the seat's. */
void lmq_seat_commit(struct lmq_seat *seat, int64_t offset, bool vouches, char *metadata);

/* Gives the subscribers of a topic its new partitions. */
void lmq_groups_grow_topic(struct lmq_groups *groups, const struct lmq_id *topic,
                           int32_t partitions);

/* Drops the commits of a share, and releases it. */
void lmq_share_forget(struct lmq_share *share);
void lmq_groups_forget_topic(struct lmq_groups *groups, const struct lmq_id *topic);

/* The earliest commit on a partition among the groups that read its topic; 0 if one has none there,
 * and INT64_MAX if there is no such group. */
int64_t lmq_groups_least_commit(const struct lmq_groups *groups, const struct lmq_id *topic,
                                int32_t partition);

/* Drops every commit. */
void lmq_groups_clear(struct lmq_groups *groups);

/* Visits every share. The visitor may forget the one that it is given. */
typedef void lmq_share_fn(void *context, struct lmq_share *share);
void lmq_groups_visit(struct lmq_groups *groups, lmq_share_fn *visit, void *context);

/* ---- assign.c ---- */

/* The first member chooses the assignor. Returns LIBMQ_EINVAL for a later one that wants another.
 */
int lmq_group_join(struct lmq_group *group, struct lmq_member *member, enum libmq_assignor assignor,
                   struct libmq_error *err);
void lmq_group_leave(struct lmq_member *member);

/* Makes earlier placements stale, and asks for new ones where a callback or the host gives them. */
void lmq_group_start_generation(struct lmq_group *group);

void lmq_share_join(struct lmq_share *share, struct lmq_subscriber *subscriber);
void lmq_share_leave(struct lmq_share *share, struct lmq_subscriber *subscriber);

/* For a sharer that is gone for good. After the last, new subscribers choose where to start. */
void lmq_share_drop_sharer(struct lmq_share *share);

/* Starts a generation, and has the assignor give out the seats. */
void lmq_share_balance(struct lmq_share *share);

/* For assignors: sets who should have a seat; then moves those that can move. */
void lmq_seat_retarget(struct lmq_seat *seat, struct lmq_subscriber *target);
void lmq_share_hand_over(struct lmq_share *share);
void lmq_seat_hand_over(struct lmq_seat *seat);

/* The first says that the owner has nothing uncommitted; the second that it lets the seat go. */
void lmq_seat_yield(struct lmq_seat *seat);
void lmq_seat_release(struct lmq_seat *seat);

/* ---- assignor.c: each needs the share to have a subscriber ---- */

void lmq_assign_sticky(struct lmq_share *share);
void lmq_assign_range(struct lmq_share *share);

/* `*last` is the id of the member who was dealt the last seat, of any topic. */
void lmq_assign_round_robin(struct lmq_share *share, uint64_t *last);

#endif
