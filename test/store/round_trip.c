#include "support/store.h"

#include <time.h>

BACKEND_TEST(records_come_back_after_rolls_and_a_reopen)
{
    struct libmq_store *store = open_store(BACKEND);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 1 << 20), ERR));
    append_numbered(store, "t", 0, 0, 100000, 100);
    assert_numbered(store, "t", 0, 100000);
    OK(libmq_close(store, ERR));

    store = open_store(BACKEND);
    ck_assert_uint_eq(count_findings(store, 0), 0);
    append_numbered(store, "t", 0, 100000, 10, 100000);
    struct libmq_store *follower = open_read_only();
    assert_numbered(follower, "t", 0, 100010);
    OK(libmq_close(follower, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_default_timestamp_is_never_before_the_call)
{
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_producer *producer = open_producer(store);
    OK(libmq_topic_create(store, "t", NULL, ERR));
    for (int i = 0; i < 200000; i++) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        const int64_t before = now.tv_sec * 1000 + now.tv_nsec / 1000000;
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){.value = {&before, sizeof before}}, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const struct libmq_message *message;
    for (int i = 0; i < 200000; i++) {
        int64_t before;
        OK(libmq_poll(consumer, 0, &message, ERR));
        memcpy(&before, message->value.data, sizeof before);
        REQUIRE(message->timestamp >= before);
    }
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}
