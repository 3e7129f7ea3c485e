/* libmq_produce_many() must do what one call for each record does. */
#include "sim/scene.h"
#include "support/fixture.h"
#include "support/random.h"

#include <pthread.h>

#define RECORDS 3000
#define PARTITIONS 3
#define MOST_BYTES 400

static struct sim sim;
static struct libmq_record records[RECORDS];
static uint8_t values[RECORDS][MOST_BYTES];

static void make_plain_records(void)
{
    for (size_t i = 0; i < RECORDS; i++) {
        numbered_value(i, values[i], VALUE_BYTES);
        records[i] = (struct libmq_record){.value = {values[i], VALUE_BYTES}};
    }
}

static void make_mixed_records(struct random *random)
{
    static const struct libmq_header header = {{"name", 4}, {"value", 5}};
    for (size_t i = 0; i < RECORDS; i++) {
        const size_t size = 8 + random_below(random, MOST_BYTES - 8);
        numbered_value(i, values[i], size);
        records[i] = (struct libmq_record){.key = {values[i - i % 5], 8},
                                           .value = {values[i], size},
                                           .headers = &header,
                                           .header_count = random_below(random, 50) == 0,
                                           .timestamp = i % 3 ? 0 : 1000 + (int64_t)i};
    }
}

static void assert_same_partition(struct libmq_store *store, int32_t partition)
{
    struct libmq_consumer *many;
    struct libmq_consumer *single;
    OK(libmq_consumer_open(store, NULL, &many, ERR));
    OK(libmq_consumer_open(store, NULL, &single, ERR));
    OK(libmq_assign(many, "t", partition, ERR));
    OK(libmq_assign(single, "single", partition, ERR));
    const int64_t end = end_offset(store, "single", partition);
    REQUIRE(end > 0 && end_offset(store, "t", partition) == end);
    for (int64_t i = 0; i < end; i++) {
        const struct libmq_message *got = next_message(many);
        const struct libmq_message *expected = next_message(single);
        const uint64_t number = number_of(got->value);
        REQUIRE(number == number_of(expected->value) && got->value.size == expected->value.size);
        REQUIRE(got->header_count == expected->header_count && got->key.size == 8);
        REQUIRE(records[number].timestamp ? got->timestamp == expected->timestamp
                                          : got->timestamp >= expected->timestamp);
    }
    OK(libmq_consumer_close(many, ERR));
    OK(libmq_consumer_close(single, ERR));
}

static void produce_both_ways(uint64_t seed)
{
    struct random random = {seed};
    const struct libmq_topic_options *topic = TOPIC_OPTIONS(.partitions = PARTITIONS);
    struct libmq_store *store = scene_start(&sim, seed, topic);
    OK(libmq_topic_create(store, "single", topic, ERR));
    make_mixed_records(&random);
    struct libmq_producer *producer = open_producer(store);
    for (size_t i = 0; i < RECORDS; i++)
        OK(libmq_produce(producer, "single", LIBMQ_ANY_PARTITION, &records[i], ERR));
    for (size_t next = 0, accepted; next < RECORDS; next += accepted) {
        const size_t count = random_below(&random, RECORDS - next + 1) / 4 + 1;
        OK(libmq_produce_many(producer, "t", LIBMQ_ANY_PARTITION, records + next, count, &accepted,
                              ERR));
        REQUIRE(accepted == count);
        sim_run(store, (int64_t)random_below(&random, 4));
    }
    OK(libmq_producer_close(producer, ERR));
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    for (int32_t i = 0; i < PARTITIONS; i++)
        assert_same_partition(store, i);
    scene_end(&sim, store);
}

TEST(many_records_are_stored_as_they_would_be_one_by_one)
{
    for_each_seed(5, produce_both_ways);
}

TEST(each_of_many_records_gets_its_own_ack_and_keyless_ones_are_spread)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, PARTITIONS);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.acks = true));
    bool is_acked[RECORDS] = {0};
    const struct libmq_ack *ack;
    size_t accepted;
    make_plain_records();
    OK(libmq_produce_many(producer, "t", LIBMQ_ANY_PARTITION, records, RECORDS, &accepted, ERR));
    for (size_t i = 0; i < RECORDS; i++) {
        OK(libmq_poll_ack(producer, LIBMQ_FOREVER, &ack, ERR));
        REQUIRE(ack->status == 0 && ack->token < RECORDS && !is_acked[ack->token]);
        is_acked[ack->token] = true;
    }
    for (int32_t i = 0; i < PARTITIONS; i++)
        ck_assert_int_gt(end_offset(store, "t", i), RECORDS / PARTITIONS / 4);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_bad_record_ends_the_call_and_those_before_it_are_stored)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_producer *producer = open_producer(store);
    size_t accepted = 1;
    make_plain_records();
    FAILS(LIBMQ_EINVAL, libmq_produce_many(producer, "t", 0, records, 1, NULL, ERR));
    SAYS("`accepted`");
    FAILS(LIBMQ_EINVAL, libmq_produce_many(producer, "t", 0, NULL, 1, &accepted, ERR));
    SAYS("`records`");
    ck_assert_uint_eq(accepted, 0);
    FAILS(LIBMQ_EINVAL, libmq_produce_many(NULL, "t", 0, records, 1, &accepted, ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_produce_many(producer, "t", 1, records, 1, &accepted, ERR));
    OK(libmq_produce_many(producer, "t", 0, NULL, 0, &accepted, ERR));
    records[700].timestamp = -5;
    FAILS(LIBMQ_EINVAL, libmq_produce_many(producer, "t", 0, records, RECORDS, &accepted, ERR));
    ck_assert_uint_eq(accepted, 700);
    OK(libmq_producer_close(producer, ERR));
    assert_numbered(store, "t", 0, 700);
    OK(libmq_close(store, ERR));
}

#define PASSES 30

static void *read_every_pass(void *consumer)
{
    const struct libmq_message *message;
    for (int i = 0; i < PASSES * RECORDS; i++) {
        OK(libmq_poll(consumer, LIBMQ_FOREVER, &message, ERR));
        REQUIRE(number_of(message->value) == (uint64_t)i % RECORDS);
    }
    return NULL;
}

/* The reader comes for the open batch while the call has it. Nothing flushes. */
DURABILITY_TEST(a_reader_gets_many_records_in_order_while_they_are_added)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.durability = DURABILITY));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    pthread_t reader;
    size_t accepted;
    make_plain_records();
    OK(pthread_create(&reader, NULL, read_every_pass, consumer));
    for (int i = 0; i < PASSES; i++)
        OK(libmq_produce_many(producer, "t", 0, records, RECORDS, &accepted, ERR));
    OK(pthread_join(reader, NULL));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}
