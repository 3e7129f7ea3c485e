/* What happens when a memory topic is full. */
#include "support/fixture.h"

static struct libmq_producer *open_impatient(struct libmq_store *store)
{
    return producer_with(store, PRODUCER_OPTIONS(.timeout_ms = LIBMQ_NO_WAIT));
}

MEMORY_TEST(a_full_topic_keeps_its_bound_and_stalls_no_other)
{
    struct libmq_store *store = OPEN_MEMORY(.memory_bytes = SMALL_BOUND);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.timeout_ms = 5));
    const int64_t count = fill(producer, 0);
    SAYS("no subscriber");
    ck_assert_int_gt(count * VALUE_BYTES, SMALL_BOUND / 2);
    ck_assert_int_le(metric_sum(store, "topic_memory_bytes"), SMALL_BOUND);
    OK(libmq_topic_create(store, "other", NULL, ERR));
    OK(libmq_produce_wait(producer, "other", 0, TEXT_RECORD("x"), LIBMQ_FOREVER, NULL, ERR));
    assert_numbered(store, "t", 0, count);
    OK(produce_number(producer, 0, 0));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

MEMORY_TEST(a_topic_that_rejects_makes_no_producer_wait)
{
    struct libmq_store *store =
        OPEN_MEMORY(.memory_bytes = SMALL_BOUND, .when_full = LIBMQ_FULL_REJECT);
    struct libmq_producer *producer =
        producer_with(store, PRODUCER_OPTIONS(.timeout_ms = LIBMQ_FOREVER));
    assert_numbered(store, "t", 0, fill(producer, 0));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

MEMORY_TEST(a_record_past_the_bound_is_taken_once_the_topic_is_empty)
{
    struct libmq_store *store = OPEN_MEMORY(.memory_bytes = SMALL_BOUND);
    append_numbered(store, "t", 0, 0, 1, (size_t)4 * SMALL_BOUND);
    assert_numbered(store, "t", 0, 1);
    OK(libmq_close(store, ERR));
}

LOOP_TEST(batches_that_are_barely_begun_do_not_fill_the_topic, 2)
{
    struct libmq_store *store =
        open_with(NULL, TOPIC_OPTIONS(.partitions = 64, .memory_bytes = SMALL_BOUND,
                                      .when_full = _i ? LIBMQ_FULL_DROP_OLDEST : LIBMQ_FULL_BLOCK));
    struct libmq_producer *producer = open_impatient(store);
    for (int32_t i = 0; i < 64; i++)
        OK(libmq_produce(producer, "t", i, TEXT_RECORD("x"), ERR));
    ck_assert_int_eq(metric_sum(store, "topic_records"), 64);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

#define STREAM 20000

struct tally {
    struct libmq_consumer *consumer;
    int64_t lost;
};

/* Each offset must be either delivered or reported, once and in order. */
static void *account_for_stream(void *argument)
{
    struct tally *tally = argument;
    const struct libmq_message *message;
    for (int64_t next = 0; next < STREAM;) {
        const int rc = libmq_poll(tally->consumer, LIBMQ_FOREVER, &message, ERR);
        if (rc == 0) {
            REQUIRE(message->offset == next && number_of(message->value) == (uint64_t)next);
            next++;
        } else {
            REQUIRE(rc == LIBMQ_ELOST && test_error.first_offset == next &&
                    test_error.end_offset > next);
            tally->lost += test_error.end_offset - next;
            next = test_error.end_offset;
        }
    }
    OK(libmq_consumer_close(tally->consumer, ERR));
    return NULL;
}

MEMORY_TEST(subscribers_are_told_just_which_records_were_dropped)
{
    struct libmq_store *store =
        OPEN_MEMORY(.memory_bytes = SMALL_BOUND, .when_full = LIBMQ_FULL_DROP_OLDEST);
    struct libmq_producer *producer = open_impatient(store);
    struct tally racing = {.consumer = open_subscriber(store, NULL, "t")};
    struct tally late = {.consumer = open_subscriber(store, "g", "t")};
    const pthread_t thread = start_thread(account_for_stream, &racing);
    for (uint64_t i = 0; i < STREAM; i++)
        OK(produce_number(producer, 0, i));
    join_thread(thread);
    ck_assert_int_le(metric_sum(store, "topic_memory_bytes"), SMALL_BOUND);
    account_for_stream(&late);
    ck_assert_int_gt(late.lost, 0);
    ck_assert_int_eq(late.lost, metric_sum(store, "topic_dropped_records"));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

struct waiter {
    struct libmq_producer *producer;
    pthread_t thread;
    int rc;
};

static void *produce_one(void *argument)
{
    struct waiter *waiter = argument;
    waiter->rc = produce_number(waiter->producer, 0, 0);
    return NULL;
}

/* A store whose topic is full, with a producer that waits for room without a limit. */
static struct libmq_store *start_waiting(struct waiter *waiter)
{
    struct libmq_store *store = open_with(NULL, TOPIC_OPTIONS(.memory_bytes = SMALL_BOUND));
    append_numbered(store, "t", 0, 0, 1, SMALL_BOUND);
    waiter->producer = producer_with(store, PRODUCER_OPTIONS(.timeout_ms = LIBMQ_FOREVER));
    waiter->thread = start_thread(produce_one, waiter);
    await_sleepers(store, 1);
    return store;
}

static int end_waiting(struct waiter *waiter)
{
    join_thread(waiter->thread);
    OK(libmq_producer_close(waiter->producer, ERR));
    return waiter->rc;
}

LOOP_TEST(a_waiting_producer_follows_a_change_of_settings, 3)
{
    const struct libmq_topic_options *changes[] = {
        TOPIC_OPTIONS(.memory_bytes = 1 << 20),
        TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST),
        TOPIC_OPTIONS(.when_full = LIBMQ_FULL_REJECT),
    };
    struct waiter waiter;
    struct libmq_store *store = start_waiting(&waiter);
    OK(libmq_topic_alter(store, "t", changes[_i], ERR));
    ck_assert_int_eq(end_waiting(&waiter), _i == 2 ? LIBMQ_EFULL : 0);
    OK(libmq_close(store, ERR));
}

TEST(a_waiting_producer_goes_on_when_the_slow_subscriber_closes)
{
    struct waiter waiter;
    struct libmq_store *store = start_waiting(&waiter);
    struct libmq_consumer *slow = open_subscriber(store, "slow", "t");
    struct libmq_consumer *quick = open_subscriber(store, "quick", "t");
    ck_assert_int_eq(drain(quick), 1);
    OK(libmq_consumer_close(slow, ERR));
    ck_assert_int_eq(end_waiting(&waiter), 0);
    ck_assert_int_eq(drain(quick), 1);
    OK(libmq_consumer_close(quick, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_waiting_producer_hears_that_its_topic_was_deleted)
{
    struct waiter waiter;
    struct libmq_store *store = start_waiting(&waiter);
    OK(libmq_topic_delete(store, "t", ERR));
    ck_assert_int_eq(end_waiting(&waiter), LIBMQ_ENOTOPIC);
    OK(libmq_close(store, ERR));
}

TEST(a_waiting_producer_hears_that_the_store_has_closed)
{
    struct waiter waiter;
    OK(libmq_close(start_waiting(&waiter), ERR));
    ck_assert_int_eq(end_waiting(&waiter), LIBMQ_ECLOSED);
}
