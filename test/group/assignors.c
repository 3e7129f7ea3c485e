#include "group/members.h"

#include <stdio.h>

static void add_topic(struct libmq_store *store, const char *name, int32_t partitions)
{
    OK(libmq_topic_create(store, name, TOPIC_OPTIONS(.partitions = partitions), ERR));
}

static struct libmq_group_state *describe(struct libmq_store *store)
{
    struct libmq_group_state *state;
    OK(libmq_group_describe(store, "g", &state, ERR));
    return state;
}

static uint64_t generation_of(struct libmq_store *store)
{
    struct libmq_group_state *state = describe(store);
    const uint64_t generation = state->generation;
    libmq_free(state);
    return generation;
}

TEST(range_keeps_like_numbers_together)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 3, 0);
    add_topic(store, "u", 3);
    struct libmq_consumer *a = join_group(store, MEMBER(.assignor = LIBMQ_ASSIGN_RANGE), "t");
    struct libmq_consumer *b = join_group(store, MEMBER(.assignor = LIBMQ_ASSIGN_RANGE), "u");
    assert_holds(a, "t0 t1 t2");
    assert_holds(b, "u0 u1 u2");
    OK(libmq_subscribe(a, "u", ERR));
    OK(libmq_subscribe(b, "t", ERR));
    assert_holds(a, "t0 t1 u0 u1");
    assert_holds(b, "t2 u2");
    leave_group(a);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(round_robin_deals_on_from_one_topic_to_the_next)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 3, 0);
    add_topic(store, "u", 3);
    struct libmq_consumer *a = join_group(store, MEMBER(.assignor = LIBMQ_ASSIGN_ROUND_ROBIN), "t");
    struct libmq_consumer *b = join_group(store, MEMBER(.assignor = LIBMQ_ASSIGN_ROUND_ROBIN), "t");
    assert_holds(a, "t0 t2");
    assert_holds(b, "t1");
    OK(libmq_subscribe(a, "u", ERR));
    OK(libmq_subscribe(b, "u", ERR));
    /* Either topic may be dealt first. */
    ck_assert_uint_eq(partitions_held(a), 7);
    ck_assert_uint_eq(partitions_held(b), 7);
    leave_group(a);
    assert_holds(b, "t0 t1 t2 u0 u1 u2");
    leave_group(b);
    scene_end(&sim, store);
}

LOOP_TEST(a_spare_member_idles_until_a_partition_is_added, LIBMQ_ASSIGN_ROUND_ROBIN + 1)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 2);
    struct libmq_consumer *a = join_group(store, MEMBER(.assignor = (enum libmq_assignor)_i), "t");
    struct libmq_consumer *b = join_group(store, MEMBER(.assignor = (enum libmq_assignor)_i), "t");
    ck_assert_int_eq(drain(b), 0);
    ck_assert_int_eq(progress_of(b), LIBMQ_CAUGHT_UP);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    append_numbered(store, "t", 1, 0, 3, 8);
    ck_assert_int_eq(drain(b), 3);
    ck_assert_int_eq(drain(a), 2);
    leave_group(a);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(sticky_moves_only_the_partitions_of_a_leaver)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 13, 0);
    struct libmq_consumer *members[5];
    uint64_t held[5];
    for (size_t i = 0; i < 5; i++)
        members[i] = join_group(store, MEMBER(), "t");
    for (size_t gone = 0; gone < 5; gone++) {
        for (size_t i = gone; i < 5; i++)
            held[i] = partitions_held(members[i]);
        leave_group(members[gone]);
        for (size_t i = gone + 1; i < 5; i++) {
            const uint64_t now = partitions_held(members[i]);
            ck_assert_uint_eq(now & ~held[gone], held[i]);
            ck_assert_int_ge(__builtin_popcountll(now), 13 / (4 - (int)gone));
        }
    }
    scene_end(&sim, store);
}

/* With a store for its context, it also deletes the topic "u". */
static void give_all_to_the_newest(void *context, struct libmq_group_state *group)
{
    const struct libmq_member *newest = group->members;
    while (newest->next)
        newest = newest->next;
    for (struct libmq_placement *p = group->placements; p; p = p->next) {
        p->member = newest->topic_count ? newest->id : 0;
        if (context && strcmp(p->topic, "u") == 0)
            OK(libmq_topic_delete(context, "u", ERR));
    }
}

#define BY_CALLBACK(...) MEMBER(.assignor = LIBMQ_ASSIGN_CALLBACK, .assign = __VA_ARGS__)

TEST(a_callback_assigns_on_each_change)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 1);
    struct libmq_consumer *a = join_group(store, BY_CALLBACK(give_all_to_the_newest), "t");
    assert_holds(a, "t0 t1");
    struct libmq_consumer *b = join_group(store, BY_CALLBACK(give_all_to_the_newest), "t");
    assert_holds(a, "");
    assert_holds(b, "t0 t1");
    leave_group(b);
    ck_assert_int_eq(drain(a), 2);
    leave_group(a);
    scene_end(&sim, store);
}

TEST(a_topic_deleted_while_the_callback_assigns_is_not_its_fault)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 1);
    struct libmq_consumer *a =
        join_group(store, BY_CALLBACK(give_all_to_the_newest, .context = store), NULL);
    OK(libmq_subscribe_pattern(a, ".*", ERR));
    add_topic(store, "u", 1);
    ck_assert_int_eq(drain(a), 1);
    assert_holds(a, "t0");
    leave_group(a);
    scene_end(&sim, store);
}

static void give_to_a_stranger(void *context, struct libmq_group_state *group)
{
    (void)context;
    for (struct libmq_placement *p = group->placements; p; p = p->next)
        p->member = UINT64_MAX;
}

TEST(a_callback_that_names_no_member_fails_the_poll)
{
    struct sim sim;
    const struct libmq_message *message;
    struct libmq_store *store = group_scene(&sim, 1, 1);
    struct libmq_consumer *a = join_group(store, BY_CALLBACK(give_to_a_stranger), NULL);
    FAILS(LIBMQ_EINVAL, libmq_subscribe(a, "t", ERR));
    FAILS(LIBMQ_EINVAL, libmq_poll(a, 0, &message, ERR));
    SAYS("has no member");
    assert_holds(a, "");
    leave_group(a);
    scene_end(&sim, store);
}

TEST(a_host_assigns_one_generation_and_keeps_the_fencing)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 1);
    struct libmq_consumer *a =
        join_group(store, MEMBER(.assignor = LIBMQ_ASSIGN_HOST, .name = "first"), "t");
    const uint64_t old = generation_of(store);
    struct libmq_consumer *b = join_group(store, MEMBER(.assignor = LIBMQ_ASSIGN_HOST), "t");
    const uint64_t generation = generation_of(store);
    struct libmq_placement one = {.topic = "t", .partition = 1, .member = libmq_consumer_id(a)};
    ck_assert_int_eq(drain(a), 0);
    ck_assert_int_eq(progress_of(a), LIBMQ_AWAITING_PARTITION);
    FAILS(LIBMQ_ESTALE, libmq_group_assign(store, "g", old, &one, ERR));
    OK(libmq_group_assign(store, "g", generation, &one, ERR));
    ck_assert_int_eq(drain(a), 1);

    one.member = libmq_consumer_id(b);
    OK(libmq_group_assign(store, "g", generation, &one, ERR));
    struct libmq_group_state *state = describe(store);
    ck_assert_str_eq(state->members->name, "first");
    ck_assert_uint_eq(state->members->topic_count, 1);
    ck_assert_str_eq(state->members->topics[0], "t");
    ck_assert_uint_eq(state->placements->member, 0);
    ck_assert_uint_eq(state->placements->next->member, libmq_consumer_id(b));
    ck_assert_uint_eq(state->placements->next->owner, libmq_consumer_id(a));
    libmq_free(state);
    ck_assert_int_eq(progress_of(b), LIBMQ_AWAITING_PARTITION);
    OK(libmq_commit(a, ERR));
    FAILS(LIBMQ_ENOTOWNER, libmq_commit_offsets(a, OFFSET("t", 1, 0, NULL), 1, ERR));

    struct libmq_placement bad = {.topic = "t", .partition = 2, .member = one.member};
    one = (struct libmq_placement){.next = &bad, .topic = "t", .member = one.member};
    FAILS(LIBMQ_ENOPARTITION, libmq_group_assign(store, "g", generation, &one, ERR));
    assert_holds(b, "t1");
    leave_group(a);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(a_pattern_follows_topics_as_they_come_and_go)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 1);
    struct libmq_consumer *a = join_group(store, MEMBER(.start_at_end = true), NULL);
    OK(libmq_subscribe_pattern(a, "t|u", ERR));
    add_topic(store, "uu", 1);
    for (int life = 0; life < 2; life++) {
        add_topic(store, "u", 1);
        append_numbered(store, "u", 0, 0, 3, 8);
        ck_assert_int_eq(drain(a), 3);
        assert_holds(a, "t0 u0");
        OK(libmq_commit(a, ERR));
        OK(libmq_topic_delete(store, "u", ERR));
    }
    ck_assert_int_eq(drain(a), 0);
    assert_holds(a, "t0");
    leave_group(a);
    scene_end(&sim, store);
}

TEST(a_new_pattern_drops_only_what_the_old_one_alone_brought)
{
    struct sim sim;
    struct listener listener = {0};
    struct libmq_store *store = group_scene(&sim, 1, 0);
    add_topic(store, "u", 1);
    add_topic(store, "v", 1);
    struct libmq_consumer *a =
        join_group(store, MEMBER(.rebalance = hear, .context = &listener), "t");
    OK(libmq_subscribe_pattern(a, "[tu]", ERR));
    drain(a);
    assert_heard(&listener, "+t0 +u0");
    FAILS(LIBMQ_EINVAL, libmq_unsubscribe(a, "u", ERR));
    FAILS(LIBMQ_EINVAL, libmq_subscribe_pattern(a, "(", ERR));
    OK(libmq_subscribe_pattern(a, "v", ERR));
    drain(a);
    assert_heard(&listener, "-u0 +v0");
    OK(libmq_subscribe_pattern(a, NULL, ERR));
    assert_holds(a, "t0");
    leave_group(a);
    scene_end(&sim, store);
}

TEST(options_that_make_no_sense_are_refused)
{
    struct sim sim;
    char name[LIBMQ_MAX_MEMBER_NAME + 2];
    snprintf(name, sizeof name, "%*d", LIBMQ_MAX_MEMBER_NAME + 1, 0);
    const struct libmq_consumer_options *const refused[] = {
        MEMBER(.assignor = LIBMQ_ASSIGN_RANGE), /* not the group's */
        MEMBER(.assignor = LIBMQ_ASSIGN_HOST + 1), MEMBER(.assignor = LIBMQ_ASSIGN_CALLBACK),
        MEMBER(.assign = give_to_a_stranger),      MEMBER(.auto_commit_ms = -2),
        MEMBER(.stall_timeout_ms = INT64_MAX),     MEMBER(.name = name),
        CONSUMER_OPTIONS(.auto_commit_ms = 1),
    };
    struct libmq_store *store = group_scene(&sim, 1, 0);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    struct libmq_consumer *b;
    for (size_t i = 0; i < sizeof refused / sizeof refused[0]; i++)
        FAILS(LIBMQ_EINVAL, libmq_consumer_open(store, refused[i], &b, ERR));
    FAILS(LIBMQ_EINVAL, libmq_group_assign(store, "g", generation_of(store), NULL, ERR));
    FAILS(LIBMQ_ENOGROUP, libmq_group_assign(store, "other", 1, NULL, ERR));
    FAILS(LIBMQ_EINVAL, libmq_group_describe(store, "g", NULL, ERR));
    leave_group(a);
    scene_end(&sim, store);
}
