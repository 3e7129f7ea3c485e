/* What a record may hold. */
#include "support/query.h"
#include "support/sample.h"
#include "support/shortage.h"

#include <stdlib.h>
#include <time.h>

static void round_trip(uint64_t seed)
{
    struct libmq_store *store = open_store(backend_of_run((int)(seed % 2)));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 100000), ERR));
    append_samples(store, seed, 5000, 1000);
    OK(libmq_close(store, ERR));

    store = open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    struct random random = {seed};
    for (int64_t offset = 0; offset < 5000; offset++) {
        const struct libmq_message *message = next_message(consumer);
        REQUIRE(message->offset == offset && message_is_next(message, &random));
        REQUIRE(message->partition == 0 && strcmp(message->topic, "t") == 0);
    }
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_copy_keeps_a_timestamp_that_would_mean_now_or_none)
{
    static const int64_t stamps[] = {-1, 0, 7, 0};
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    OK(libmq_topic_create(store, "t", NULL, ERR));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_record record = {.timestamp = -2,
                                  .options = RECORD_OPTIONS(.keeps_timestamp = true)};
    FAILS(LIBMQ_EINVAL, libmq_produce(producer, "t", 0, &record, ERR));
    for (size_t i = 0; i < 4; i++) {
        record.timestamp = stamps[i];
        OK(libmq_produce(producer, "t", 0, &record, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    for (size_t i = 0; i < 4; i++)
        ck_assert_int_eq(next_message(consumer)->timestamp, stamps[i]);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(absent_and_empty_fields_headers_and_timestamps_come_back)
{
    for_each_seed(4, round_trip);
}

static int64_t date_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

TEST(a_timestamp_of_zero_means_now)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    int64_t last = date_on(CLOCK_REALTIME_COARSE);
    append_numbered(store, "t", 0, 0, 20000, 8);
    const int64_t after = date_on(CLOCK_REALTIME);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    for (int i = 0; i < 20000; i++) {
        const int64_t timestamp = next_message(consumer)->timestamp;
        REQUIRE(timestamp >= last && timestamp <= after);
        last = timestamp;
    }
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(extreme_timestamps_are_kept_and_found)
{
    static const int64_t timestamps[] = {1, INT64_C(1) << 32, 1700000000123456789, 2, INT64_MAX, 1};
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_producer *producer = open_producer(store);
    for (size_t i = 0; i < 6; i++)
        OK(libmq_produce(producer, "t", 0, &(struct libmq_record){.timestamp = timestamps[i]},
                         ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));

    store = open_store(LIBMQ_BACKEND_AUTO);
    ck_assert_uint_eq(count_findings(store, 0), 0);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    for (size_t i = 0; i < 6; i++)
        ck_assert_int_eq(next_message(consumer)->timestamp, timestamps[i]);
    OK(libmq_seek_time(consumer, "t", 0, INT64_MAX, ERR));
    ck_assert_int_eq(next_message(consumer)->offset, 4);
    OK(libmq_seek_time(consumer, "t", 0, (INT64_C(1) << 32) + 1, ERR));
    ck_assert_int_eq(next_message(consumer)->offset, 2);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

static void assert_refused(struct libmq_producer *producer, int code,
                           const struct libmq_record *record, const char *reason)
{
    FAILS(code, libmq_produce(producer, "t", 0, record, ERR));
    SAYS(reason);
    FAILS(code, libmq_produce_wait(producer, "t", 0, record, LIBMQ_FOREVER, NULL, ERR));
    SAYS(reason);
}

#define RECORD(...) (&(struct libmq_record){__VA_ARGS__})
#define WITH_HEADER(...) RECORD(.headers = &(struct libmq_header){__VA_ARGS__}, .header_count = 1)

TEST(a_bad_record_is_refused_and_takes_no_number)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_producer *producer = open_producer(store);
    const struct libmq_ack *ack;
    assert_refused(producer, LIBMQ_EINVAL, RECORD(.key = {NULL, 1}), "key has a size but no data");
    assert_refused(producer, LIBMQ_EINVAL, RECORD(.value = {NULL, 1}), "value has a size");
    assert_refused(producer, LIBMQ_EINVAL, RECORD(.timestamp = -1), "timestamp");
    assert_refused(producer, LIBMQ_EINVAL, RECORD(.timestamp = INT64_MIN), "timestamp");
    assert_refused(producer, LIBMQ_EINVAL, RECORD(.header_count = 1), "`headers` is NULL");
    assert_refused(producer, LIBMQ_EINVAL, WITH_HEADER(.value = bytes_of("v")), "has no name");
    assert_refused(producer, LIBMQ_EINVAL, WITH_HEADER(bytes_of("h"), {NULL, 1}), "header 0");
    assert_refused(producer, LIBMQ_EINVAL, WITH_HEADER(.name = bytes_of("libmq.x")), "reserved");
    assert_refused(producer, LIBMQ_EINVAL, RECORD(.options = &(struct libmq_record_options){0}),
                   "libmq_record_options");
    assert_refused(producer, LIBMQ_ETOOBIG, RECORD(.value = {"", SIZE_MAX}), "max.message.bytes");
    assert_refused(producer, LIBMQ_ETOOBIG, RECORD(.key = {"", 2}, .value = {"", SIZE_MAX - 1}),
                   "max.message.bytes");
    assert_refused(producer, LIBMQ_ETOOBIG, RECORD(.value = {"", (size_t)1 << 31}), "too large");
    assert_refused(producer, LIBMQ_ETOOBIG, WITH_HEADER(bytes_of("h"), {"", SIZE_MAX}),
                   "too large");

    OK(libmq_produce_wait(producer, "t", 0, WITH_HEADER(.name = bytes_of("libmq")), LIBMQ_FOREVER,
                          &ack, ERR));
    ck_assert(ack->token == 0 && ack->offset == 0);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(the_size_limit_counts_key_value_and_headers_and_can_be_altered)
{
    static const char bytes[100];
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.max_message_bytes = 100), ERR));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_header header = {{bytes, 10}, {bytes, 20}};
    const struct libmq_record record = {{bytes, 30}, {bytes, 40}, &header, 1, 0, NULL};
    OK(libmq_produce(producer, "t", 0, &record, ERR));
    OK(libmq_produce(producer, "t", 0, RECORD(.key = {bytes, 100}), ERR));
    assert_refused(producer, LIBMQ_ETOOBIG, RECORD(.key = {bytes, 100}, .value = {bytes, 1}),
                   "101 bytes");
    header.value.size++;
    assert_refused(producer, LIBMQ_ETOOBIG, &record, "max.message.bytes is 100");
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.max_message_bytes = 101), ERR));
    OK(libmq_produce(producer, "t", 0, &record, ERR));
    OK(libmq_producer_close(producer, ERR));
    ck_assert_int_eq(end_offset(store, "t", 0), 3);
    OK(libmq_close(store, ERR));
}

BACKEND_TEST(a_record_of_the_default_limit_is_delivered_between_small_ones)
{
    const size_t limit = 16 << 20;
    struct libmq_store *store = open_with_topic(BACKEND, 1);
    struct libmq_producer *producer = open_producer(store);
    uint8_t *value = memset(test_realloc(NULL, limit + 1), 'x', limit + 1);
    const struct libmq_record largest = {.value = {value, limit}, .timestamp = 1};
    assert_refused(producer, LIBMQ_ETOOBIG, RECORD(.value = {value, limit + 1}), "too large");
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("before"), ERR));
    OK(libmq_produce(producer, "t", 0, &largest, ERR));
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("after"), ERR));
    OK(libmq_producer_close(producer, ERR));

    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert(bytes_are(next_message(consumer)->value, "before"));
    ck_assert(message_is(next_message(consumer), &largest));
    ck_assert(bytes_are(next_message(consumer)->value, "after"));
    free(value);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(records_of_sizes_around_a_batch_and_a_read_come_back)
{
    static const size_t edges[] = {256, 1024, 16 << 10, 64 << 10, 256 << 10};
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_producer *producer = open_producer(store);
    uint8_t *value = test_realloc(NULL, 256 << 10);
    uint64_t number = 0;
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++)
        for (size_t size = edges[i] - 80; size < edges[i] - 60; size++) {
            numbered_value(number++, value, size);
            OK(libmq_produce(producer, "t", 0, RECORD(.value = {value, size}), ERR));
        }
    OK(libmq_producer_close(producer, ERR));
    assert_numbered(store, "t", 0, (int64_t)number);
    free(value);
    OK(libmq_close(store, ERR));
}

TEST(a_record_may_have_the_most_headers_and_no_more)
{
    static struct libmq_header headers[LIBMQ_MAX_HEADERS + 1];
    for (size_t i = 0; i <= LIBMQ_MAX_HEADERS; i++)
        headers[i] = (struct libmq_header){{"name", i % 5}, {"value", i % 6}};
    struct libmq_record record = {
        .headers = headers, .header_count = LIBMQ_MAX_HEADERS + 1, .timestamp = 1};
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_producer *producer = open_producer(store);
    assert_refused(producer, LIBMQ_ETOOBIG, &record, "65535 headers");
    record.header_count--;
    OK(libmq_produce_wait(producer, "t", 0, &record, LIBMQ_FOREVER, NULL, ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert(message_is(next_message(consumer), &record));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}
