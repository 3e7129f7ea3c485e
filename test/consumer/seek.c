#include "support/query.h"
#include "support/random.h"

enum {
    RECORDS = 6000
};

static int64_t timestamps[RECORDS];

/* Times drift upwards with jitter, and now and then one is far off. */
static void fill(struct libmq_store *store, struct random *random)
{
    struct libmq_producer *producer = open_producer(store);
    const uint64_t jitter = UINT64_C(1) << random_below(random, 14);
    for (int64_t i = 0; i < RECORDS; i++) {
        uint8_t value[400];
        const size_t size = 8 + random_below(random, sizeof value - 8);
        timestamps[i] =
            1 + (random_one_in(random, 2000) ? (int64_t)random_below(random, UINT64_C(12) * RECORDS)
                                             : 10 * i + (int64_t)random_below(random, jitter));
        numbered_value((uint64_t)i, value, size);
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){.value = {value, size}, .timestamp = timestamps[i]},
                         ERR));
        if (random_one_in(random, 100))
            OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
}

static void require_at(struct libmq_consumer *consumer, int64_t offset)
{
    for (int64_t i = offset; i < offset + 2 && i < RECORDS; i++) {
        const struct libmq_message *message = next_message(consumer);
        REQUIRE(message->offset == i && number_of(message->value) == (uint64_t)i);
    }
    REQUIRE(offset + 2 < RECORDS || drain(consumer) == 0);
}

static void probe(struct libmq_store *store, struct random *random)
{
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    for (int i = 0; i < 60; i++) {
        const int64_t offset = (int64_t)random_below(random, RECORDS + 1);
        OK(libmq_seek(consumer, "t", 0, offset, ERR));
        require_at(consumer, offset);

        const int64_t time =
            i < 2 ? i * INT64_MAX : timestamps[offset % RECORDS] + (int64_t)(i % 3) - 1;
        int64_t expected = 0;
        int64_t found;
        while (expected < RECORDS && timestamps[expected] < time)
            expected++;
        OK(libmq_offset_at_time(store, "t", 0, time, &found, ERR));
        REQUIRE(found == expected);
        OK(libmq_seek_time(consumer, "t", 0, time, ERR));
        require_at(consumer, expected);
    }
    OK(libmq_consumer_close(consumer, ERR));
}

static void seek_around(uint64_t seed)
{
    struct random random = {seed};
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 30000 << 2 * (seed % 4)),
                          ERR));
    fill(store, &random);
    probe(store, &random);
    struct libmq_store *follower = open_read_only();
    probe(follower, &random);
    OK(libmq_close(follower, ERR));
    OK(libmq_close(store, ERR));
    store = open_store(LIBMQ_BACKEND_AUTO);
    probe(store, &random);
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_close(store, ERR));
}

TEST(seeks_by_offset_and_by_unordered_time_match_a_search_of_every_record)
{
    for_each_seed(8, seek_around);
}

TEST(start_and_end_apply_to_each_partition)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 3);
    append_numbered(store, "t", 0, 0, 10, 8);
    append_numbered(store, "t", 1, 0, 5, 8);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    next_message(consumer);
    OK(libmq_seek(consumer, "t", LIBMQ_ALL_PARTITIONS, LIBMQ_OFFSET_END, ERR));
    append_numbered(store, "t", 1, 5, 1, 8);
    ck_assert_int_eq(drain(consumer), 1);
    OK(libmq_seek(consumer, "t", 1, LIBMQ_OFFSET_START, ERR));
    ck_assert_int_eq(drain(consumer), 6);
    OK(libmq_seek_time(consumer, "t", LIBMQ_ALL_PARTITIONS, 0, ERR));
    ck_assert_int_eq(drain(consumer), 16);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_seek_out_of_range_gives_the_bounds_and_moves_nothing)
{
    static const int64_t offsets[] = {6, INT64_MAX, LIBMQ_OFFSET_NONE, INT64_MIN};
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 3);
    struct libmq_consumer *consumer;
    append_numbered(store, "t", 0, 0, 10, 8);
    append_numbered(store, "t", 1, 0, 5, 8);
    OK(libmq_consumer_open(store, NULL, &consumer, ERR));
    OK(libmq_assign(consumer, "t", 0, ERR));
    OK(libmq_assign(consumer, "t", 1, ERR));
    next_message(consumer);
    for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++) {
        FAILS(LIBMQ_ERANGE, libmq_seek(consumer, "t", 1, offsets[i], ERR));
        ck_assert(test_error.first_offset == 0 && test_error.end_offset == 5);
        ck_assert(strcmp(test_error.topic, "t") == 0 && test_error.partition == 1);
    }
    FAILS(LIBMQ_ERANGE, libmq_seek(consumer, "t", LIBMQ_ALL_PARTITIONS, 7, ERR));
    FAILS(LIBMQ_ENOTOWNER, libmq_seek(consumer, "t", 2, 0, ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_seek(consumer, "t", 3, 0, ERR));
    FAILS(LIBMQ_ENOTOWNER, libmq_seek(consumer, "u", 0, 0, ERR));
    FAILS(LIBMQ_EINVAL, libmq_seek_time(consumer, "t", 0, -1, ERR));
    ck_assert_int_eq(drain(consumer), 14);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}
