/* Which partition a record goes to, and in what order it arrives. */
#include "support/host.h"
#include "support/query.h"
#include "support/rig.h"
#include "topic/topic.h"

#include <stdatomic.h>
#include <stdio.h>

static int32_t partition_taken(struct libmq_producer *producer, int32_t partition, const char *key)
{
    const struct libmq_ack *ack;
    OK(libmq_produce_wait(producer, "t", partition, &(struct libmq_record){.key = bytes_of(key)},
                          LIBMQ_FOREVER, &ack, ERR));
    return ack->partition;
}

TEST(a_named_partition_overrides_the_key_and_must_exist)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 3);
    struct libmq_producer *producer = open_producer(store);
    for (int32_t i = 0; i < 3; i++) {
        ck_assert_int_eq(partition_taken(producer, i, "key"), i);
        ck_assert_int_eq(end_offset(store, "t", i), 1);
    }
    FAILS(LIBMQ_ENOPARTITION, libmq_produce(producer, "t", 3, TEXT_RECORD("x"), ERR));
    SAYS("its partitions are 0 to 2");
    FAILS(LIBMQ_ENOPARTITION, libmq_produce(producer, "t", -2, TEXT_RECORD("x"), ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_produce(producer, "u", 0, TEXT_RECORD("x"), ERR));
    FAILS(LIBMQ_EINVAL, libmq_produce(producer, "__journal", 0, TEXT_RECORD("x"), ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

LOOP_TEST(a_key_goes_where_the_topics_partitioner_says_also_once_it_has_grown, 2)
{
    const enum libmq_partitioner rule = _i ? LIBMQ_PARTITIONER_MURMUR2 : LIBMQ_PARTITIONER_XXH3;
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.partitioner = rule), ERR));
    struct libmq_producer *producer = open_producer(store);
    for (int32_t partitions = 1; partitions < 10; partitions += 4) {
        OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = partitions), ERR));
        for (int i = 0; i < 30; i++) {
            char key[16] = ""; /* an empty key is a key too */
            if (i > 3)
                snprintf(key, sizeof key, "%d", i);
            REQUIRE(partition_taken(producer, LIBMQ_ANY_PARTITION, key) ==
                    lmq_partition_of(rule, bytes_of(key), partitions));
        }
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(keyless_records_that_are_awaited_go_round_the_partitions)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 4);
    struct libmq_producer *producer = open_producer(store);
    for (int i = 0; i < 40; i++)
        partition_taken(producer, LIBMQ_ANY_PARTITION, NULL);
    for (int32_t i = 0; i < 4; i++)
        ck_assert_int_eq(end_offset(store, "t", i), 10);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(producers_of_one_record_each_do_not_all_pick_one_partition)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 2);
    for (uint64_t i = 0; i < 60; i++)
        append_numbered(store, "t", LIBMQ_ANY_PARTITION, i, 1, 8);
    ck_assert(end_offset(store, "t", 0) > 0 && end_offset(store, "t", 1) > 0);
    OK(libmq_close(store, ERR));
}

TEST(keyless_records_stick_to_a_partition_while_its_batch_is_open)
{
    struct libmq_store *store = rig_open(NULL);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    struct libmq_producer *producer = open_producer(store);
    rig_stall();
    for (int i = 0; i < 20; i++)
        OK(libmq_produce(producer, "t", LIBMQ_ANY_PARTITION, TEXT_RECORD("x"), ERR));
    rig_resume();
    OK(libmq_producer_close(producer, ERR));
    const int64_t first = end_offset(store, "t", 0);
    ck_assert(first == 0 || first == 20);
    ck_assert_int_eq(end_offset(store, "t", 1), 20 - first);
    OK(libmq_close(store, ERR));
}

BACKEND_TEST(a_stream_of_keyless_records_spreads_evenly)
{
    struct libmq_store *store = open_with_topic(BACKEND, 5);
    append_numbered(store, "t", LIBMQ_ANY_PARTITION, 0, 60000, 100);
    for (int32_t i = 0; i < 5; i++)
        ck_assert_double_eq_tol((double)end_offset(store, "t", i), 12000, 1500);
    OK(libmq_close(store, ERR));
}

enum {
    WRITERS = 6,
    RECORDS_EACH = 8000,
    MAX_PARTITIONS = 8
};

struct writer {
    struct libmq_store *store;
    uint8_t id;
};

static void *write_mixed(void *argument)
{
    const struct writer *writer = argument;
    struct libmq_producer *producer = open_producer(writer->store);
    for (uint64_t number = 0; number < RECORDS_EACH; number++) {
        static _Thread_local uint8_t value[20000];
        const size_t size = number % 1001 == 0 ? sizeof value : 8 + number % 50;
        const struct libmq_header header = {bytes_of("writer"), {&writer->id, 1}};
        const struct libmq_record record = {
            {number % 3 ? NULL : value, number % 3 ? 0 : 1}, {value, size}, &header, 1, 0, NULL};
        numbered_value(number, value, size);
        if (number % 500 == 499)
            OK(libmq_produce_wait(producer, "t", LIBMQ_ANY_PARTITION, &record, LIBMQ_FOREVER, NULL,
                                  ERR));
        else
            OK(libmq_produce(producer, "t", LIBMQ_ANY_PARTITION, &record, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    return NULL;
}

static void check_order(const struct libmq_message *message)
{
    static bool seen[WRITERS][RECORDS_EACH];
    static uint64_t floor[WRITERS][MAX_PARTITIONS];
    static int64_t offsets[MAX_PARTITIONS];
    const uint8_t id = *(const uint8_t *)message->headers[0].value.data;
    const uint64_t number = number_of(message->value);
    REQUIRE(message->offset == offsets[message->partition]++);
    REQUIRE(number >= floor[id][message->partition] && !seen[id][number]);
    floor[id][message->partition] = number + 1;
    seen[id][number] = true;
}

BACKEND_TEST(each_producer_keeps_its_order_while_the_topic_grows_and_changes)
{
    struct libmq_store *store;
    OK(libmq_open("store", STORE_OPTIONS(.backend = BACKEND, .memory_bytes = 256 << 10), &store,
                  ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 100000), ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    struct writer writers[WRITERS];
    pthread_t threads[WRITERS];
    for (size_t i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){store, (uint8_t)i};
        threads[i] = start_thread(write_mixed, &writers[i]);
    }
    for (int count = 1; count <= WRITERS * RECORDS_EACH; count++) {
        const struct libmq_message *message;
        OK(libmq_poll(consumer, LIBMQ_FOREVER, &message, ERR));
        check_order(message);
        const int32_t partitions = 1 + count / 2000;
        if (count % 2000 == 0 && partitions <= MAX_PARTITIONS)
            OK(libmq_topic_alter(
                store, "t",
                TOPIC_OPTIONS(.partitions = partitions,
                              .durability = partitions % 2 ? LIBMQ_DURABLE : LIBMQ_BUFFERED),
                ERR));
    }
    for (size_t i = 0; i < WRITERS; i++)
        join_thread(threads[i]);
    ck_assert_int_eq(drain(consumer), 0);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(one_producer_serves_topics_in_turn_and_follows_one_that_is_made_again)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 3);
    struct libmq_producer *producer = open_producer(store);
    OK(libmq_topic_create(store, "u", NULL, ERR));
    for (char name[2] = "t"; end_offset(store, "u", 0) < 5; name[0] ^= 't' ^ 'u')
        OK(libmq_produce_wait(producer, name, 0, TEXT_RECORD("x"), LIBMQ_FOREVER, NULL, ERR));
    ck_assert_int_eq(end_offset(store, "t", 0), 5);
    OK(libmq_topic_delete(store, "t", ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_produce(producer, "t", 0, TEXT_RECORD("x"), ERR));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_produce(producer, "t", 2, TEXT_RECORD("x"), ERR));
    ck_assert_int_eq(partition_taken(producer, LIBMQ_ANY_PARTITION, NULL), 0);
    ck_assert_int_eq(end_offset(store, "t", 0), 1);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

static atomic_int outcomes;

static void *write_until_deleted(void *store)
{
    struct libmq_producer *producer;
    const struct libmq_ack *ack;
    int64_t outstanding = 0;
    int rc;
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.acks = true), &producer, ERR));
    while ((rc = libmq_produce(producer, "t", LIBMQ_ANY_PARTITION, TEXT_RECORD("x"), ERR)) !=
           LIBMQ_ENOTOPIC) {
        REQUIRE(rc == 0 || rc == LIBMQ_ENOTWRITTEN);
        outstanding += rc == 0;
        for (; libmq_poll_ack(producer, 0, &ack, ERR) == 0; outstanding--)
            outcomes++;
    }
    for (; libmq_poll_ack(producer, LIBMQ_FOREVER, &ack, ERR) == 0; outstanding--)
        REQUIRE(strcmp(ack->topic, "t") == 0 &&
                (ack->status == 0 || ack->status == LIBMQ_ENOTWRITTEN));
    REQUIRE(outstanding == 0);
    OK(libmq_producer_close(producer, ERR));
    return NULL;
}

BACKEND_TEST(each_record_has_one_outcome_when_its_topic_is_deleted_under_it)
{
    struct libmq_store *store = open_store(BACKEND);
    for (int round = 0; round < 10; round++) {
        OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.partitions = 3, .segment_bytes = 20000),
                              ERR));
        outcomes = 0;
        const pthread_t threads[] = {start_thread(write_until_deleted, store),
                                     start_thread(write_until_deleted, store)};
        AWAIT(outcomes > 100 * round);
        OK(libmq_topic_delete(store, "t", ERR));
        join_thread(threads[0]);
        join_thread(threads[1]);
        REQUIRE(stats_of(store).memory_bytes == 0 && stats_of(store).open_files == 0);
    }
    OK(libmq_close(store, ERR));
}
