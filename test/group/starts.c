/* Where a consumer starts in partitions and topics that came while it was away. */
#include "sim/scene.h"
#include "support/fixture.h"

static struct sim sim;

static struct libmq_consumer *open_at_end(struct libmq_store *store)
{
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.group = "g", .start_at_end = true), &consumer,
                           ERR));
    return consumer;
}

static struct libmq_consumer *open_with_pattern(struct libmq_store *store, const char *group)
{
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.group = group), &consumer, ERR));
    OK(libmq_subscribe_pattern(consumer, "new.*", ERR));
    return consumer;
}

enum way {
    SUBSCRIBED,
    ASSIGNED,
    BY_PATTERN,
    WAYS
};

static int64_t read_and_commit(struct libmq_store *store, enum way way)
{
    struct libmq_consumer *consumer = open_at_end(store);
    OK(way == SUBSCRIBED ? libmq_subscribe(consumer, "t", ERR)
       : way == ASSIGNED ? libmq_assign(consumer, "t", LIBMQ_ALL_PARTITIONS, ERR)
                         : libmq_subscribe_pattern(consumer, "t.*", ERR));
    const int64_t count = drain(consumer);
    OK(libmq_commit(consumer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    return count;
}

LOOP_TEST(a_group_that_started_at_the_end_reads_what_was_added_while_it_was_stopped, WAYS)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    append_numbered(store, "t", 0, 0, 7, 8);
    ck_assert_int_eq(read_and_commit(store, (enum way)_i), 0);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 3), ERR));
    OK(libmq_topic_create(store, "t2", NULL, ERR));
    append_numbered(store, "t", 2, 0, 5, 8);
    append_numbered(store, "t2", 0, 0, 20, 8);
    OK(libmq_close(store, ERR));
    store = scene_open(&sim);
    ck_assert_int_eq(read_and_commit(store, (enum way)_i), _i == BY_PATTERN ? 25 : 5);
    scene_end(&sim, store);
}

TEST(a_first_commit_on_one_partition_keeps_where_the_group_started_on_the_others)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.partitions = 2));
    append_numbered(store, "t", 1, 0, 7, 8);
    struct libmq_consumer *consumer = open_at_end(store);
    OK(libmq_subscribe(consumer, "t", ERR));
    OK(libmq_commit_offsets(consumer, &(struct libmq_offset){.topic = "t"}, 1, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    append_numbered(store, "t", 1, 7, 2, 8);
    OK(libmq_close(store, ERR));
    store = scene_open(&sim);
    ck_assert_int_eq(read_and_commit(store, SUBSCRIBED), 2);
    scene_end(&sim, store);
}

TEST(a_group_starts_at_the_end_of_a_further_topic_that_it_names)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    OK(libmq_topic_create(store, "u", NULL, ERR));
    OK(libmq_group_commit(store, "g", &(struct libmq_offset){.topic = "u"}, 1, ERR));
    append_numbered(store, "t", 0, 0, 7, 8);
    ck_assert_int_eq(read_and_commit(store, SUBSCRIBED), 0);
    scene_end(&sim, store);
}

/* The topic is in memory, and the subscribers have groups or not; or it keeps what is uncommitted.
 * The slow one then polls, or closes. */
LOOP_TEST(a_new_topic_keeps_its_first_records_for_each_pattern_that_matches, 6)
{
    const bool on_disk = _i / 2 == 2;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_consumer *fast = open_with_pattern(store, _i / 2 ? "fast" : NULL);
    struct libmq_consumer *slow = open_with_pattern(store, _i / 2 ? "slow" : NULL);
    OK(libmq_topic_create(store, "new",
                          on_disk ? TOPIC_OPTIONS(.retention_committed = LIBMQ_ON)
                                  : TOPIC_OPTIONS(.durability = LIBMQ_MEMORY),
                          ERR));
    append_numbered(store, "new", 0, 0, 3, 8);
    ck_assert_int_eq(drain(fast), 3);
    if (on_disk)
        OK(libmq_commit(fast, ERR));
    sim_run(store, 5000);
    ck_assert_int_eq(partition_of(store, "new", 0).start_offset, 0);
    if (_i % 2)
        ck_assert_int_eq(drain(slow), 3);
    if (_i % 2 && on_disk)
        OK(libmq_commit(slow, ERR));
    OK(libmq_consumer_close(slow, ERR));
    sim_run(store, 5000);
    ck_assert_int_eq(partition_of(store, "new", 0).start_offset, 3);
    OK(libmq_consumer_close(fast, ERR));
    scene_end(&sim, store);
}

/* A new topic or a new partition; with a group or without. */
LOOP_TEST(records_that_went_before_a_subscriber_noticed_their_partition_are_reported, 4)
{
    const struct libmq_message *message;
    const int32_t partition = _i % 2;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    if (partition > 0)
        OK(libmq_topic_create(store, "new", NULL, ERR));
    struct libmq_consumer *consumer = open_with_pattern(store, _i / 2 ? "g" : NULL);
    OK(partition > 0 ? libmq_topic_alter(store, "new", TOPIC_OPTIONS(.partitions = 2), ERR)
                     : libmq_topic_create(store, "new", NULL, ERR));
    append_numbered(store, "new", partition, 0, 5, 8);
    OK(libmq_trim(store, "new", partition, 3, ERR));
    FAILS(LIBMQ_ELOST, libmq_poll(consumer, 0, &message, ERR));
    ck_assert(test_error.first_offset == 0 && test_error.end_offset == 3);
    ck_assert_int_eq(drain(consumer), 2);
    OK(libmq_consumer_close(consumer, ERR));
    scene_end(&sim, store);
}
