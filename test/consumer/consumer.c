#include "support/host.h"
#include "support/query.h"
#include "support/sample.h"

#include <time.h>

static struct libmq_consumer *open_consumer(struct libmq_store *store)
{
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, NULL, &consumer, ERR));
    return consumer;
}

static void finish(struct libmq_consumer *consumer, struct libmq_store *store)
{
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_subscription_gains_new_partitions_and_an_assignment_does_not)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 3);
    struct libmq_consumer *subscriber = open_subscriber(store, NULL, "t");
    struct libmq_consumer *all = open_consumer(store);
    struct libmq_consumer *some = open_consumer(store);
    OK(libmq_assign(all, "t", LIBMQ_ALL_PARTITIONS, ERR));
    OK(libmq_assign(some, "t", 1, ERR));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 4), ERR));
    for (int32_t i = 0; i < 4; i++)
        append_numbered(store, "t", i, 0, UINT64_C(1) << i, 8);
    ck_assert_int_eq(drain(subscriber), 1 + 2 + 4 + 8);
    ck_assert_int_eq(drain(all), 1 + 2 + 4);
    ck_assert_int_eq(drain(some), 2);
    OK(libmq_assign(some, "t", 3, ERR));
    OK(libmq_assign(some, "t", 1, ERR));
    OK(libmq_subscribe(subscriber, "t", ERR));
    ck_assert_int_eq(drain(some), 8);
    ck_assert_int_eq(drain(subscriber), 0);
    OK(libmq_consumer_close(all, ERR));
    OK(libmq_consumer_close(some, ERR));
    finish(subscriber, store);
}

TEST(a_topic_is_subscribed_to_or_assigned_until_it_is_dropped)
{
    const struct libmq_message *message;
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_consumer *consumer = open_consumer(store);
    append_numbered(store, "t", 0, 0, 10, 8);
    FAILS(LIBMQ_ENOTOPIC, libmq_subscribe(consumer, "u", ERR));
    FAILS(LIBMQ_ENOPARTITION, libmq_assign(consumer, "t", 1, ERR));
    FAILS(LIBMQ_ENOTOWNER, libmq_unsubscribe(consumer, "t", ERR));
    FAILS(LIBMQ_EINVAL, libmq_poll(consumer, LIBMQ_FOREVER, &message, ERR));
    SAYS("subscribe or assign first");

    OK(libmq_subscribe(consumer, "t", ERR));
    FAILS(LIBMQ_EINVAL, libmq_assign(consumer, "t", 0, ERR));
    OK(libmq_unsubscribe(consumer, next_message(consumer)->topic, ERR));
    FAILS(LIBMQ_EINVAL, libmq_poll(consumer, 0, &message, ERR));
    OK(libmq_assign(consumer, "t", 0, ERR));
    FAILS(LIBMQ_EINVAL, libmq_subscribe(consumer, "t", ERR));
    ck_assert_int_eq(drain(consumer), 10);
    FAILS(LIBMQ_EINVAL, libmq_commit(consumer, ERR));
    SAYS("`group`");
    finish(consumer, store);
}

TEST(start_at_end_skips_only_what_was_there_on_subscribing)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_consumer *consumer;
    append_numbered(store, "t", 0, 0, 10, 8);
    OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.start_at_end = true), &consumer, ERR));
    OK(libmq_subscribe(consumer, "t", ERR));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    append_numbered(store, "t", 0, 10, 1, 8);
    append_numbered(store, "t", 1, 0, 2, 8);
    ck_assert_int_eq(drain(consumer), 3);
    finish(consumer, store);
}

static void poll_in_bunches(uint64_t seed)
{
    static const struct libmq_message *messages[3000];
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    append_samples(store, seed, 10000, 2500);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    struct random records = {seed};
    struct random sizes = {~seed};
    size_t most = 0;
    size_t count;
    for (int64_t offset = 0; offset < 10000;) {
        const size_t capacity = 1 + random_below(&sizes, random_one_in(&sizes, 4) ? 3000 : 5);
        OK(libmq_poll_many(consumer, 0, messages, capacity, &count, ERR));
        REQUIRE(count >= 1 && count <= capacity);
        most = count > most ? count : most;
        for (size_t i = 0; i < count; i++) {
            REQUIRE(messages[i]->offset == offset++ && message_is_next(messages[i], &records));
            REQUIRE(messages[i]->partition == 0 && strcmp(messages[i]->topic, "t") == 0);
        }
    }
    REQUIRE(most > 100);
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll_many(consumer, 0, messages, 10, &count, ERR));
    REQUIRE(count == 0);
    OK(libmq_topic_delete(store, "t", ERR));
    finish(consumer, store);
}

TEST(messages_polled_together_are_all_valid_at_once_with_their_headers)
{
    for_each_seed(3, poll_in_bunches);
}

TEST(a_message_stays_valid_through_calls_that_are_not_polls)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    append_numbered(store, "t", 0, 0, 10, 100);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    const struct libmq_message *message = next_message(consumer);
    OK(libmq_commit(consumer, ERR));
    OK(libmq_seek(consumer, "t", 0, 5, ERR));
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    OK(libmq_subscribe(consumer, "t", ERR));
    OK(libmq_close(store, ERR));
    ck_assert_str_eq(message->topic, "t");
    ck_assert(message->offset == 0 && number_of(message->value) == 0);
    OK(libmq_consumer_close(consumer, ERR));
}

static int64_t now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

LOOP_TEST(a_poll_times_out_no_sooner_than_asked, 2)
{
    const struct libmq_message *message;
    OK(libmq_close(open_with_topic(LIBMQ_BACKEND_AUTO, 1), ERR));
    struct libmq_store *store = _i ? open_read_only() : open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const int64_t start = now_ms();
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll(consumer, 50, &message, ERR));
    ck_assert_int_ge(now_ms() - start, 50);
    ck_assert_ptr_null(message);
    finish(consumer, store);
}

struct poll {
    struct libmq_consumer *consumer;
    int rc;
};

static void *poll_once(void *argument)
{
    struct poll *poll = argument;
    const struct libmq_message *message;
    poll->rc = libmq_poll(poll->consumer, LIBMQ_FOREVER, &message, ERR);
    return NULL;
}

static pthread_t block_in_poll(struct libmq_store *store, struct poll *poll)
{
    const pthread_t thread = start_thread(poll_once, poll);
    await_sleepers(store, 1);
    return thread;
}

BACKEND_TEST(a_blocked_poll_ends_with_a_record_a_wakeup_or_a_deletion)
{
    struct libmq_store *store = open_with_topic(BACKEND, 1);
    struct poll poll = {.consumer = open_subscriber(store, NULL, "t")};
    pthread_t thread = block_in_poll(store, &poll);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    append_numbered(store, "t", 1, 0, 1, 8);
    join_thread(thread);
    ck_assert_int_eq(poll.rc, 0);

    thread = block_in_poll(store, &poll);
    OK(libmq_consumer_wakeup(poll.consumer, ERR));
    join_thread(thread);
    ck_assert_int_eq(poll.rc, LIBMQ_EWOKEN);

    thread = block_in_poll(store, &poll);
    OK(libmq_topic_delete(store, "t", ERR));
    join_thread(thread);
    ck_assert_int_eq(poll.rc, LIBMQ_ENOTOPIC);
    finish(poll.consumer, store);
}

TEST(an_early_wakeup_ends_the_next_poll_only_and_costs_no_record)
{
    const struct libmq_message *message;
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    append_numbered(store, "t", 0, 0, 10, 8);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    next_message(consumer);
    OK(libmq_consumer_wakeup(consumer, ERR));
    OK(libmq_consumer_wakeup(consumer, ERR));
    OK(libmq_commit(consumer, ERR));
    FAILS(LIBMQ_EWOKEN, libmq_poll(consumer, 0, &message, ERR));
    ck_assert_int_eq(drain(consumer), 9);
    finish(consumer, store);
}

TEST(a_deleted_topic_is_reported_once_and_the_others_go_on)
{
    const struct libmq_message *message;
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    OK(libmq_topic_create(store, "u", NULL, ERR));
    append_numbered(store, "t", 0, 0, 10, 8);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    OK(libmq_subscribe(consumer, "u", ERR));
    ck_assert_str_eq(next_message(consumer)->topic, "t");
    append_numbered(store, "u", 0, 0, 3, 8);
    OK(libmq_topic_delete(store, "t", ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_seek(consumer, "t", 0, 0, ERR));
    OK(libmq_commit(consumer, ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_poll(consumer, 0, &message, ERR));
    ck_assert_str_eq(test_error.topic, "t");
    ck_assert_int_eq(drain(consumer), 3);
    finish(consumer, store);
}

TEST(no_partition_waits_for_the_backlog_of_another)
{
    enum {
        EACH = 4000
    };
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 3);
    append_numbered(store, "t", 0, 0, EACH, 1000);
    append_numbered(store, "t", 1, 0, EACH, 1000);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    int counts[3] = {0};
    for (int i = 0; i < 2 * EACH + 1; i++) {
        if (i == EACH / 2)
            append_numbered(store, "t", 2, 0, 1, 8);
        counts[next_message(consumer)->partition]++;
        REQUIRE(counts[0] - counts[1] < EACH / 4 && counts[1] - counts[0] < EACH / 4);
        REQUIRE(i < EACH || counts[2] == 1);
    }
    finish(consumer, store);
}

TEST(positions_and_progress_follow_each_message)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 2);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert_int_eq(progress_of(consumer), LIBMQ_CAUGHT_UP);
    append_numbered(store, "t", 1, 0, 5, 8);
    for (int64_t offset = 1; offset <= 5; offset++) {
        struct libmq_position *list;
        REQUIRE(progress_of(consumer) == LIBMQ_BEHIND);
        next_message(consumer);
        OK(libmq_consumer_positions(consumer, &list, ERR));
        const struct libmq_position *second = list->next;
        REQUIRE(list->partition == 0 && list->offset == 0 && list->lag == 0);
        REQUIRE(strcmp(second->topic, "t") == 0 && second->partition == 1 && !second->next);
        REQUIRE(second->offset == offset && second->end_offset == 5 && second->lag == 5 - offset);
        libmq_free(list);
    }
    ck_assert_int_eq(progress_of(consumer), LIBMQ_CAUGHT_UP);
    finish(consumer, store);
}

TEST(no_wait_is_a_timeout_of_zero_and_forever_is_no_stall_timeout)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.stall_timeout_ms = LIBMQ_FOREVER), &consumer,
                           ERR));
    OK(libmq_subscribe(consumer, "t", ERR));
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll(consumer, LIBMQ_NO_WAIT, &message, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}
