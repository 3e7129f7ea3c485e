/* The life of a group, with each of its allocations failing in turn. */
#include "group/members.h"
#include "support/shortage.h"

#define PARTITIONS 2
#define RECORDS 3

/* Only one allocation fails, so a second try must succeed. */
#define RETRY(call)                                                                                \
    do {                                                                                           \
        if ((call) != 0)                                                                           \
            OK(call);                                                                              \
    } while (0)

static void deal(void *context, struct libmq_group_state *group)
{
    (void)context;
    const struct libmq_member *member = NULL;
    for (struct libmq_placement *p = group->placements; p; p = p->next) {
        member = member && member->next ? member->next : group->members;
        p->member = member->topic_count ? member->id : 0;
    }
}

static void read_all(struct libmq_consumer *consumer, int64_t *reached)
{
    const struct libmq_message *message;
    for (int rc; (rc = libmq_poll(consumer, 10, &message, ERR)) != LIBMQ_ETIMEDOUT;) {
        if (rc == LIBMQ_ENOMEM)
            continue;
        OK(rc);
        REQUIRE(message->offset <= reached[message->partition]);
        reached[message->partition] += message->offset == reached[message->partition];
    }
}

static void live(struct libmq_store *store, const struct libmq_consumer_options *options)
{
    struct libmq_consumer *a;
    struct libmq_consumer *b;
    struct libmq_group_state *state;
    struct libmq_position *list;
    int64_t reached[PARTITIONS] = {0};
    RETRY(libmq_consumer_open(store, options, &a, ERR));
    RETRY(libmq_subscribe(a, "t", ERR));
    read_all(a, reached);
    RETRY(libmq_consumer_open(store, options, &b, ERR));
    RETRY(libmq_subscribe_pattern(b, "t", ERR));
    read_all(a, reached);
    read_all(b, reached);
    RETRY(libmq_group_describe(store, "g", &state, ERR));
    for (const struct libmq_placement *p = state->placements; p; p = p->next)
        REQUIRE(reached[p->partition] == RECORDS &&
                p->owner == libmq_consumer_id(p->partition == 0 ? a : b));
    libmq_free(state);
    RETRY(libmq_pause(a, "t", 0, ERR));
    RETRY(libmq_commit_offsets(a, OFFSET("t", 0, RECORDS, "note"), 1, ERR));
    RETRY(libmq_commit_async(b, NULL, 0, 0, ERR));
    /* A close releases the consumer even if it fails. */
    libmq_consumer_close(b, NULL);
    libmq_consumer_close(a, NULL);
    RETRY(libmq_group_positions(store, "g", &list, ERR));
    REQUIRE(list->offset == RECORDS && strcmp(list->metadata, "note") == 0);
    libmq_free(list);
    RETRY(libmq_group_reset(store, "g", NULL, LIBMQ_ALL_PARTITIONS, 1, NULL, &list, ERR));
    libmq_free(list);
    RETRY(libmq_group_delete(store, "g", ERR));
    FAILS(LIBMQ_ENOGROUP, libmq_group_describe(store, "g", &state, ERR));
}

LOOP_TEST(a_group_goes_on_after_any_one_allocation_fails, 2)
{
    bool failed = true;
    for (long successes = 0; failed; successes++) {
        struct sim sim;
        struct listener listener = {0};
        struct libmq_store *store = group_scene(&sim, PARTITIONS, RECORDS);
        test_context("after %ld allocations", successes);
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        live(store, MEMBER(.assignor = _i ? LIBMQ_ASSIGN_CALLBACK : LIBMQ_ASSIGN_RANGE,
                           .assign = _i ? deal : NULL, .rebalance = hear, .context = &listener,
                           .auto_commit_ms = 5));
        failed = shortage_disarm(SHORTAGE_OF_MEMORY);
        scene_end(&sim, store);
    }
}
