/* Consumer groups: who reads which partition, and how far each has been committed. Topics are known
 * by id alone. Everything here needs the engine lock.
 *
 * The assignor gives each partition a `target`. It passes from its `owner` to the target as soon as
 * the owner has nothing of it uncommitted, and keeps flowing to the owner until then. */
#ifndef LMQ_GROUP_GROUP_H
#define LMQ_GROUP_GROUP_H

#include "base/list.h"
#include "base/table.h"
#include "format/id.h"

#include <libmq.h>

struct lmq_groups {
    struct lmq_table by_name;
};

/* It lasts while it has a member or a commit. */
struct lmq_group {
    struct lmq_groups *groups;
    struct lmq_table shares; /* by topic id */
    uint32_t members;
    char name[];
};

struct lmq_member {
    struct lmq_group *group;
    int64_t load;                               /* partitions that it is the target of */
    void (*changed)(struct lmq_member *member); /* it has gained or lost a partition */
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
    int64_t committed;   /* or LIBMQ_OFFSET_NONE */
    int64_t initial;     /* where subscribers start if nothing is committed */
    uint32_t committing; /* commits on their way to disk */
    uint32_t tenure;     /* counts owners, so that one who lost and regained it can tell */
    struct lmq_subscriber *owner;
    struct lmq_subscriber *target;
    bool busy; /* the owner has moved on from the commit */
    bool vouches;
};

/* A group's state for one topic. It lasts while it has a user or a commit. */
struct lmq_share {
    struct lmq_group *group;
    struct lmq_id topic;
    struct lmq_id_text id_text;
    struct lmq_seat *seats;
    size_t seat_count;
    size_t seat_capacity;
    struct lmq_list subscribers;
    uint32_t users;
    bool forgotten; /* the topic is deleted */
};

int lmq_group_name_check(const char *name, struct libmq_error *err);

/* These fail only for lack of memory. Release a group or share that may have become unused. */
struct lmq_group *lmq_group_get(struct lmq_groups *groups, const char *name);
struct lmq_share *lmq_share_get(struct lmq_group *group, const struct lmq_id *topic);
bool lmq_share_reserve(struct lmq_share *share, int32_t partitions);
void lmq_group_release(struct lmq_group *group);
void lmq_share_release(struct lmq_share *share);

/* Drops the commits of a share, and releases it. */
void lmq_share_forget(struct lmq_share *share);
void lmq_groups_forget_topic(struct lmq_groups *groups, const struct lmq_id *topic);

/* Visits every share. The visitor may forget the one that it is given. */
typedef void lmq_share_fn(void *context, struct lmq_share *share);
void lmq_groups_visit(struct lmq_groups *groups, lmq_share_fn *visit, void *context);

/* ---- assign.c ---- */

void lmq_share_join(struct lmq_share *share, struct lmq_subscriber *subscriber);
void lmq_share_leave(struct lmq_share *share, struct lmq_subscriber *subscriber);

/* Spreads the seats evenly, moving as few as it can. */
void lmq_share_balance(struct lmq_share *share);

/* Says that the owner has nothing uncommitted, which lets the seat pass to its target. */
void lmq_seat_yield(struct lmq_seat *seat);

#endif
