/* What the tests of groups share: members of the group "g", and a record of their callbacks. */
#ifndef TEST_GROUP_MEMBERS_H
#define TEST_GROUP_MEMBERS_H

#include "sim/scene.h"
#include "support/query.h"

#define MEMBER(...) CONSUMER_OPTIONS(.group = "g", __VA_ARGS__)
#define OFFSET(...) (&(struct libmq_offset){__VA_ARGS__})
#define RESET(...)                                                                                 \
    (&(struct libmq_reset_options){.size = sizeof(struct libmq_reset_options), __VA_ARGS__})

/* A simulated store whose topic "t" has `records` in each partition. */
struct libmq_store *group_scene(struct sim *sim, int32_t partitions, uint64_t records);

/* Subscribes to `topic`, unless that is NULL. */
struct libmq_consumer *join_group(struct libmq_store *store,
                                  const struct libmq_consumer_options *options, const char *topic);
void leave_group(struct libmq_consumer *consumer);

/* Asserts what the consumer holds, such as "t0 t1 u0". */
void assert_holds(struct libmq_consumer *consumer, const char *expected);

/* The context for hear(), which writes "+t0" for assigned, "-t0" for revoked and "!t0" for lost. */
struct listener {
    char heard[256];
    void (*then)(struct listener *listener, struct libmq_consumer *consumer,
                 enum libmq_rebalance change);
    struct libmq_store *store; /* these two are for `then` */
    struct libmq_consumer *other;
};
libmq_rebalance_fn hear;

/* Asserts what was heard since the last time. */
void assert_heard(struct listener *listener, const char *expected);

#endif
