/* Callbacks, stalls and pauses, on the simulated clock. */
#include "group/members.h"

#define STALL_MS INT64_C(1000)
#define LISTENING(...) MEMBER(.rebalance = hear, .context = __VA_ARGS__)

static void commit_and_keep_hold(struct listener *listener, struct libmq_consumer *consumer,
                                 enum libmq_rebalance change)
{
    const struct libmq_message *message;
    FAILS(LIBMQ_EINVAL, libmq_poll(consumer, 0, &message, ERR));
    FAILS(LIBMQ_EINVAL, libmq_unsubscribe(consumer, "t", ERR));
    FAILS(LIBMQ_EINVAL, libmq_consumer_close(consumer, ERR));
    if (change != LIBMQ_REVOKED)
        return;
    OK(libmq_commit(consumer, ERR));
    drain(listener->other);
    ck_assert_uint_eq(partitions_held(listener->other) & partitions_held(consumer), 0);
    ck_assert_int_eq(progress_of(consumer), LIBMQ_CAUGHT_UP);
    ck_assert(partitions_held(consumer) != 0);
}

TEST(a_partition_passes_on_only_after_its_revocation_has_returned)
{
    struct sim sim;
    struct listener first = {.then = commit_and_keep_hold};
    struct listener second = {0};
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, LISTENING(&first), "t");
    ck_assert_int_eq(drain(a), 6);
    assert_heard(&first, "+t0 +t1");
    struct libmq_consumer *b = first.other = join_group(store, LISTENING(&second), "t");
    drain(a);
    assert_heard(&first, "-t1");
    assert_heard(&second, "");
    ck_assert_int_eq(drain(b), 0);
    assert_heard(&second, "+t1");
    leave_group(a);
    assert_heard(&first, "-t0");
    assert_heard(&second, "");
    ck_assert_int_eq(drain(b), 0);
    OK(libmq_unsubscribe(b, "t", ERR));
    assert_heard(&second, "+t0 -t0 -t1");
    leave_group(b);
    scene_end(&sim, store);
}

static void seek_and_pause(struct listener *listener, struct libmq_consumer *consumer,
                           enum libmq_rebalance change)
{
    (void)listener;
    if (change != LIBMQ_ASSIGNED)
        return;
    OK(libmq_seek(consumer, "t", 0, 2, ERR));
    OK(libmq_pause(consumer, "t", 1, ERR));
}

TEST(an_assignment_callback_can_seek_and_pause_before_the_first_message)
{
    struct sim sim;
    struct listener listener = {.then = seek_and_pause};
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, LISTENING(&listener), "t");
    ck_assert_int_eq(drain(a), 1);
    leave_group(a);
    scene_end(&sim, store);
}

TEST(a_pause_holds_the_place_in_a_batch_and_ends_with_the_assignment)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    const int32_t partition = next_message(a)->partition;
    OK(libmq_pause(a, "t", partition, ERR));
    ck_assert_int_eq(drain(a), 3);
    OK(libmq_resume(a, "t", partition, ERR));
    ck_assert_int_eq(next_message(a)->offset, 1);
    OK(libmq_pause(a, "t", LIBMQ_ALL_PARTITIONS, ERR));
    OK(libmq_commit(a, ERR));
    append_numbered(store, "t", 1, 3, 1, 8);
    ck_assert_int_eq(drain(a), 0);

    struct libmq_consumer *b = join_group(store, MEMBER(), "t");
    FAILS(LIBMQ_ENOTOWNER, libmq_resume(a, "t", 1, ERR));
    leave_group(b);
    ck_assert_int_eq(next_message(a)->partition, 1);
    leave_group(a);
    scene_end(&sim, store);
}

TEST(a_stalled_member_loses_its_share_cannot_commit_and_rejoins_on_its_next_poll)
{
    struct sim sim;
    struct listener listener = {0};
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a =
        join_group(store, LISTENING(&listener, .stall_timeout_ms = STALL_MS), "t");
    struct libmq_consumer *b = join_group(store, MEMBER(), "t");
    next_message(a);
    sim_run(store, STALL_MS - 1);
    assert_holds(b, "t1");
    sim_run(store, STALL_MS / 2);
    ck_assert_int_eq(drain(b), 6);
    OK(libmq_commit(b, ERR));

    ck_assert_int_eq(progress_of(a), LIBMQ_AWAITING_PARTITION);
    FAILS(LIBMQ_ENOTOWNER, libmq_commit(a, ERR));
    FAILS(LIBMQ_ENOTOWNER, libmq_commit_offsets(a, OFFSET("t", 0, 1, NULL), 1, ERR));
    FAILS(LIBMQ_ENOTOWNER, libmq_commit_async(a, OFFSET("t", 0, 1, NULL), 1, 0, ERR));
    ck_assert_int_eq(drain(a), 0);
    assert_heard(&listener, "+t0 !t0 +t1");
    ck_assert_int_eq(commit_of(store, "g", 0).offset, 3);
    leave_group(a);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(a_member_that_works_through_one_batch_slowly_has_not_stalled)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 20);
    struct libmq_consumer *a = join_group(store, MEMBER(.stall_timeout_ms = STALL_MS), "t");
    for (int64_t offset = 0; offset < 20; offset++) {
        ck_assert_int_eq(next_message(a)->offset, offset);
        sim_run(store, STALL_MS - 1);
    }
    OK(libmq_commit(a, ERR));
    leave_group(a);
    scene_end(&sim, store);
}

static int count_poll_events(struct libmq_events *events)
{
    const struct libmq_event *event;
    int count = 0;
    while (libmq_events_next(events, &event, NULL) == 0)
        count += event->kind == LIBMQ_EVENT_POLL;
    return count;
}

TEST(an_idle_member_stays_whether_it_waits_in_a_poll_or_for_events)
{
    struct sim sim;
    struct listener listener = {0};
    struct libmq_events *events;
    const struct libmq_message *message;
    struct libmq_store *store = group_scene(&sim, 1, 0);
    OK(libmq_events_open(store, &events, ERR));
    struct libmq_consumer *a = join_group(
        store, LISTENING(&listener, .stall_timeout_ms = STALL_MS, .events = events), "t");
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll(a, 100 * STALL_MS, &message, ERR));
    for (uint64_t i = 0; i < 3; i++) {
        sim_run(store, 100 * STALL_MS);
        ck_assert_int_eq(count_poll_events(events), 0);
        append_numbered(store, "t", 0, i, 1, 8);
        ck_assert_int_eq(count_poll_events(events), 1);
        ck_assert_int_eq(drain(a), 1);
    }
    assert_heard(&listener, "+t0");
    leave_group(a);
    OK(libmq_events_close(events, ERR));
    scene_end(&sim, store);
}

TEST(a_stall_does_not_change_where_a_group_started)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 5);
    OK(libmq_topic_create(store, "u", NULL, ERR));
    append_numbered(store, "u", 0, 0, 5, 8);
    struct libmq_consumer *a =
        join_group(store, MEMBER(.start_at_end = true, .stall_timeout_ms = STALL_MS), "t");
    append_numbered(store, "t", 0, 5, 1, 8);
    sim_run(store, 2 * STALL_MS);
    assert_holds(a, "");
    OK(libmq_subscribe(a, "u", ERR));
    ck_assert_int_eq(drain(a), 1);
    leave_group(a);
    scene_end(&sim, store);
}

static void stall(struct listener *listener, struct libmq_consumer *consumer,
                  enum libmq_rebalance change)
{
    (void)consumer;
    (void)change;
    sim_run(listener->store, 2 * STALL_MS);
}

TEST(a_poll_ends_even_if_every_callback_stalls)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 1);
    struct listener listener = {.then = stall, .store = store};
    struct libmq_consumer *a =
        join_group(store, LISTENING(&listener, .stall_timeout_ms = STALL_MS), "t");
    ck_assert_int_eq(drain(a), 0);
    listener.then = NULL;
    ck_assert_int_eq(drain(a), 1);
    assert_heard(&listener, "+t0 !t0 +t0");
    leave_group(a);
    scene_end(&sim, store);
}

TEST(a_partition_lost_before_it_could_be_revoked_is_still_reported)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 0);
    struct listener listener = {.store = store};
    OK(libmq_topic_create(store, "u", NULL, ERR));
    struct libmq_consumer *a =
        join_group(store, LISTENING(&listener, .stall_timeout_ms = STALL_MS), "t");
    OK(libmq_subscribe(a, "u", ERR));
    drain(a);
    OK(libmq_topic_delete(store, "u", ERR));
    listener.then = stall;
    leave_group(a);
    assert_heard(&listener, "+t0 +u0 !u0 !t0");
    scene_end(&sim, store);
}

static void stall_in_revocation(struct listener *listener, struct libmq_consumer *consumer,
                                enum libmq_rebalance change)
{
    if (change != LIBMQ_REVOKED)
        return;
    stall(listener, consumer, change);
    assert_holds(listener->other, "t0 t1");
    FAILS(LIBMQ_ENOTOWNER, libmq_commit(consumer, ERR));
    OK(libmq_close(listener->store, ERR));
}

TEST(a_member_stuck_in_a_callback_blocks_neither_the_others_nor_the_close)
{
    struct sim sim;
    const struct libmq_message *message;
    struct libmq_store *store = group_scene(&sim, 2, 1);
    struct listener listener = {.then = stall_in_revocation, .store = store};
    struct libmq_consumer *a =
        join_group(store, LISTENING(&listener, .stall_timeout_ms = STALL_MS), "t");
    drain(a);
    listener.other = join_group(store, MEMBER(), "t");
    FAILS(LIBMQ_ECLOSED, libmq_poll(a, 0, &message, ERR));
    leave_group(a);
    leave_group(listener.other);
    sim_free(&sim);
}
