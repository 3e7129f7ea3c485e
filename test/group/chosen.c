/* Commits of chosen offsets, commits that nobody waits for, and automatic ones. */
#include "group/members.h"

#include <errno.h>

#define INTERVAL_MS INT64_C(100)

static void assert_commit(struct libmq_store *store, int64_t offset, const char *metadata)
{
    struct libmq_position *list;
    OK(libmq_group_positions(store, "g", &list, ERR));
    ck_assert_int_eq(list->offset, offset);
    ck_assert_str_eq(list->metadata, metadata);
    libmq_free(list);
}

static void fail_next_write(struct sim *sim)
{
    sim->trap = (struct sim_trap){.event = SIM_FAIL, .calls = SIM_WRITE, .number = EIO};
}

static const char *long_metadata(size_t size)
{
    static char text[LIBMQ_MAX_METADATA + 2];
    memset(text, 'm', size);
    text[size] = '\0';
    return text;
}

TEST(metadata_outlasts_compaction_and_a_power_cut)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    const char *filler = long_metadata(LIBMQ_MAX_METADATA);
    OK(libmq_commit_offsets(a, OFFSET("t", 0, 2, "kept"), 1, ERR));
    for (int i = 0; i < 200; i++)
        OK(libmq_commit_offsets(a, OFFSET("t", 1, 1, filler), 1, ERR));
    leave_group(a);
    sim_run(store, INTERVAL_MS);
    ck_assert_uint_lt(directory_bytes(&sim, "__journal-0"), 100 * LIBMQ_MAX_METADATA);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_commit(store, 2, "kept");
    scene_end(&sim, store);
}

TEST(commits_that_nobody_waits_for_are_compacted_too)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    const char *filler = long_metadata(LIBMQ_MAX_METADATA);
    OK(libmq_commit_offsets(a, OFFSET("t", 0, 2, "old"), 1, ERR));
    for (int i = 0; i < 200; i++)
        OK(libmq_commit_async(a, OFFSET("t", 1, 1, filler), 1, 0, ERR));
    OK(libmq_commit_async(a, OFFSET("t", 0, 3, NULL), 1, 0, ERR));
    leave_group(a);
    sim_run(store, INTERVAL_MS);
    ck_assert_uint_lt(directory_bytes(&sim, "__journal-0"), 100 * LIBMQ_MAX_METADATA);
    OK(libmq_close(store, ERR));

    struct libmq_group_info *groups;
    store = scene_open(&sim);
    assert_commit(store, 3, "");
    OK(libmq_group_list(store, &groups, ERR));
    ck_assert_ptr_null(groups->next);
    libmq_free(groups);
    scene_end(&sim, store);
}

TEST(one_refused_offset_stores_none)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    struct libmq_consumer *b = join_group(store, MEMBER(), "t");
    const struct {
        struct libmq_offset offset;
        int code;
    } cases[] = {
        {{"t", 1, 1, NULL}, LIBMQ_ENOTOWNER},
        {{"u", 0, 1, NULL}, LIBMQ_ENOTOWNER},
        {{"t", 2, 1, NULL}, LIBMQ_ENOPARTITION},
        {{"t", 0, 4, NULL}, LIBMQ_ERANGE},
        {{"t", 0, LIBMQ_OFFSET_END, NULL}, LIBMQ_ERANGE},
        {{NULL, 0, 1, NULL}, LIBMQ_EINVAL},
        {{"t", 0, 1, long_metadata(LIBMQ_MAX_METADATA + 1)}, LIBMQ_ETOOBIG},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct libmq_offset pair[] = {{"t", 0, 2, "good"}, cases[i].offset};
        FAILS(cases[i].code, libmq_commit_offsets(a, pair, 2, ERR));
        FAILS(cases[i].code, libmq_commit_async(a, pair, 2, 0, ERR));
    }
    leave_group(a);
    assert_commit(store, LIBMQ_OFFSET_NONE, "");
    ck_assert_int_eq(drain(b), 6);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(the_next_owner_waits_for_a_commit_that_is_on_its_way)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    drain(a);
    append_numbered(store, "t", 1, 3, 1, 8);
    sim.stalled = true;
    OK(libmq_commit_async(a, NULL, 0, 0, ERR));
    struct libmq_consumer *b = join_group(store, MEMBER(), "t");
    sim_run(store, INTERVAL_MS);
    ck_assert_int_eq(progress_of(b), LIBMQ_AWAITING_PARTITION);
    assert_holds(a, "t0");
    sim_heal(&sim);
    sim_run(store, INTERVAL_MS);
    ck_assert_int_eq(next_message(b)->offset, 3);
    leave_group(a);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(committing_the_same_offset_again_keeps_metadata_that_is_on_its_way)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(), "t");
    drain(a);
    OK(libmq_commit_async(a, OFFSET("t", 0, 3, "kept"), 1, 0, ERR));
    OK(libmq_commit(a, ERR));
    assert_commit(store, 3, "kept");
    leave_group(a);
    scene_end(&sim, store);
}

LOOP_TEST(a_failure_that_nobody_waited_for_comes_from_the_next_commit_or_the_close, 2)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(.auto_commit_ms = _i * INTERVAL_MS), "t");
    OK(libmq_commit_offsets(a, OFFSET("t", 0, 1, NULL), 1, ERR));
    fail_next_write(&sim);
    OK(libmq_commit_async(a, OFFSET("t", 0, 2, NULL), 1, 0, ERR));
    sim_run(store, INTERVAL_MS);
    FAILS(LIBMQ_ENOTWRITTEN, libmq_commit(a, ERR));
    assert_commit(store, 1, "");
    OK(libmq_commit(a, ERR));

    drain(a);
    fail_next_write(&sim);
    OK(libmq_commit_async(a, OFFSET("t", 0, 2, NULL), 1, 0, ERR));
    sim_run(store, INTERVAL_MS);
    FAILS(LIBMQ_ENOTWRITTEN, libmq_consumer_close(a, ERR));
    scene_end(&sim, store);
}

TEST(auto_commit_stores_only_what_a_later_poll_moved_past)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 1, 5);
    struct libmq_consumer *a = join_group(store, MEMBER(.auto_commit_ms = INTERVAL_MS), "t");
    next_message(a);
    sim_run(store, 2 * INTERVAL_MS);
    assert_commit(store, LIBMQ_OFFSET_NONE, "");
    next_message(a);
    sim_run(store, 2 * INTERVAL_MS);
    assert_commit(store, 1, "");
    next_message(a);
    next_message(a);
    leave_group(a);
    assert_commit(store, 3, "");
    scene_end(&sim, store);
}

TEST(auto_commit_does_not_go_back_behind_a_commit_of_the_host)
{
    struct sim sim;
    const struct libmq_message *messages[5];
    size_t count;
    struct libmq_store *store = group_scene(&sim, 1, 5);
    struct libmq_consumer *a = join_group(store, MEMBER(.auto_commit_ms = INTERVAL_MS), "t");
    OK(libmq_poll_many(a, 0, messages, 5, &count, ERR));
    ck_assert_uint_eq(count, 5);
    OK(libmq_commit_offsets(a, OFFSET("t", 0, 3, "mine"), 1, ERR));
    leave_group(a);
    assert_commit(store, 3, "mine");
    scene_end(&sim, store);
}

TEST(auto_commit_hands_a_partition_over_with_nothing_read_twice)
{
    struct sim sim;
    struct libmq_store *store = group_scene(&sim, 2, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(.auto_commit_ms = INT32_MAX), "t");
    for (int i = 0; i < 4; i++)
        next_message(a);
    struct libmq_consumer *b = join_group(store, MEMBER(), "t");
    ck_assert_int_eq(drain(a), 0);
    sim_run(store, INTERVAL_MS);
    ck_assert_int_eq(drain(b), 2);
    leave_group(a);
    leave_group(b);
    scene_end(&sim, store);
}

TEST(a_failed_auto_commit_is_made_again)
{
    struct sim sim;
    const struct libmq_message *message;
    struct libmq_store *store = group_scene(&sim, 1, 3);
    struct libmq_consumer *a = join_group(store, MEMBER(.auto_commit_ms = INTERVAL_MS), "t");
    OK(libmq_commit(a, ERR));
    drain(a);
    fail_next_write(&sim);
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll(a, 5 * INTERVAL_MS, &message, ERR));
    ck_assert_uint_eq(sim.failures, 1);
    assert_commit(store, 3, "");
    leave_group(a);
    scene_end(&sim, store);
}
