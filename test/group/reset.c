/* Resetting, deleting and measuring a group from outside. */
#include "group/members.h"

#include "base/thread.h"

/* Three batches of one record each, with the timestamps 1000, 2000 and 3000. */
static struct libmq_store *timed_scene(struct sim *sim)
{
    struct libmq_store *store = group_scene(sim, 2, 0);
    struct libmq_producer *producer = open_producer(store);
    for (int64_t i = 1; i <= 3; i++)
        OK(libmq_produce_wait(producer, "t", 0, &(struct libmq_record){.timestamp = 1000 * i},
                              LIBMQ_FOREVER, NULL, ERR));
    OK(libmq_producer_close(producer, ERR));
    return store;
}

static struct libmq_store *open_reader(struct sim *sim)
{
    struct libmq_store *reader;
    OK(sim_open(sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    return reader;
}

static int64_t reset_to(struct libmq_store *store, int64_t to,
                        const struct libmq_reset_options *reset)
{
    struct libmq_position *list;
    OK(libmq_group_reset(store, "g", "t", 0, to, reset, &list, ERR));
    ck_assert_ptr_null(list->next);
    const int64_t offset = list->offset;
    libmq_free(list);
    return offset;
}

TEST(a_reset_goes_to_an_offset_an_end_or_a_time)
{
    const struct {
        int64_t to;
        const struct libmq_reset_options *reset;
        int64_t offset;
    } cases[] = {
        {2, NULL, 2},
        {LIBMQ_OFFSET_START, NULL, 0},
        {LIBMQ_OFFSET_END, NULL, 3},
        {1500, RESET(.by_time = true), 1},
        {3001, RESET(.by_time = true), 3},
    };
    struct sim sim;
    struct libmq_store *store = timed_scene(&sim);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        ck_assert_int_eq(reset_to(store, cases[i].to, cases[i].reset), cases[i].offset);
        scene_cut_power(&sim, store);
        store = scene_open(&sim);
        struct libmq_consumer *a = join_group(store, MEMBER(), "t");
        ck_assert_int_eq(drain(a), 3 - cases[i].offset);
        leave_group(a);
    }
    scene_end(&sim, store);
}

TEST(a_reset_that_is_refused_or_dry_changes_nothing)
{
    struct sim sim;
    struct libmq_store *store = timed_scene(&sim);
    struct libmq_store *reader = open_reader(&sim);
    FAILS(LIBMQ_ENOGROUP, libmq_group_reset(store, "g", NULL, 0, 0, NULL, NULL, ERR));
    reset_to(store, 1, NULL);
    FAILS(LIBMQ_ERANGE,
          libmq_group_reset(store, "g", NULL, LIBMQ_ALL_PARTITIONS, 2, NULL, NULL, ERR));
    FAILS(LIBMQ_ERANGE, libmq_group_reset(store, "g", "t", 0, LIBMQ_OFFSET_NONE, NULL, NULL, ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_group_reset(store, "g", "u", 0, 0, NULL, NULL, ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_group_reset(store, "g", "t", 2, 0, NULL, NULL, ERR));
    FAILS(LIBMQ_EINVAL,
          libmq_group_reset(store, "g", "t", 0, -5, RESET(.by_time = true), NULL, ERR));
    FAILS(LIBMQ_EREADONLY, libmq_group_reset(reader, "g", "t", 0, 0, NULL, NULL, ERR));
    FAILS(LIBMQ_EREADONLY, libmq_group_delete(reader, "g", ERR));
    ck_assert_int_eq(reset_to(reader, LIBMQ_OFFSET_END, RESET(.dry_run = true)), 3);

    struct libmq_consumer *a = join_group(store, MEMBER(), NULL);
    FAILS(LIBMQ_EBUSY, libmq_group_reset(store, "g", "t", 0, 0, NULL, NULL, ERR));
    FAILS(LIBMQ_EBUSY, libmq_group_delete(store, "g", ERR));
    ck_assert_int_eq(reset_to(store, 2, RESET(.dry_run = true)), 2);
    ck_assert_int_eq(commit_of(store, "g", 0).offset, 1);
    leave_group(a);
    OK(libmq_close(reader, ERR));
    scene_end(&sim, store);
}

TEST(a_deleted_group_is_gone_for_a_reader_and_after_a_power_cut)
{
    struct sim sim;
    struct libmq_position *list;
    struct libmq_store *store = timed_scene(&sim);
    struct libmq_store *reader = open_reader(&sim);
    reset_to(store, 1, NULL);
    ck_assert_int_eq(commit_of(reader, "g", 0).offset, 1);
    OK(libmq_group_delete(store, "g", ERR));
    FAILS(LIBMQ_ENOGROUP, libmq_group_delete(store, "g", ERR));
    FAILS(LIBMQ_ENOGROUP, libmq_group_positions(reader, "g", &list, ERR));
    OK(libmq_close(reader, ERR));
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    FAILS(LIBMQ_ENOGROUP, libmq_group_positions(store, "g", &list, ERR));
    scene_end(&sim, store);
}

TEST(lag_is_given_in_records_bytes_and_age)
{
    struct sim sim;
    struct libmq_store *store = timed_scene(&sim);
    const int64_t batch_bytes = (int64_t)partition_of(store, "t", 0).bytes / 3;
    for (int64_t offset = 0; offset <= 3; offset++) {
        reset_to(store, offset, NULL);
        const struct libmq_position position = commit_of(store, "g", 0);
        const int64_t date = sim.date_offset_ms + sim.now / LMQ_NS_PER_MS;
        ck_assert_int_eq(position.lag, 3 - offset);
        ck_assert_int_eq(position.lag_bytes, (3 - offset) * batch_bytes);
        ck_assert_int_eq(position.lag_ms, offset < 3 ? date - 1000 * (offset + 1) : 0);
    }
    scene_end(&sim, store);
}
