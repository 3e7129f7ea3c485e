/* A host that cancels its threads. */
#include "support/fixture.h"

#include <fcntl.h>

static struct libmq_store *store;
static bool is_finished;

static void join_cancelled(pthread_t thread)
{
    void *result;
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void *poll_forever(void *consumer)
{
    const struct libmq_message *message;
    libmq_poll(consumer, LIBMQ_FOREVER, &message, NULL);
    return NULL;
}

BACKEND_TEST(a_thread_that_waits_in_a_poll_ends_and_its_consumer_goes_on)
{
    store = open_with_topic(BACKEND, 1);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    const pthread_t thread = start_thread(poll_forever, consumer);
    await_sleepers(store, 1);
    REQUIRE(pthread_cancel(thread) == 0);
    join_cancelled(thread);
    append_numbered(store, "t", 0, 0, 3, 8);
    ck_assert_int_eq(drain(consumer), 3);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

static void *await_slice(void *unused)
{
    struct libmq_slice *slice;
    libmq_slice_open(store, "t", 0, 0, LIBMQ_FOREVER, NULL, &slice, NULL);
    return unused;
}

BACKEND_TEST(a_thread_that_waits_for_a_slice_ends_and_the_store_goes_on)
{
    store = open_with_topic(BACKEND, 1);
    const pthread_t thread = start_thread(await_slice, NULL);
    await_sleepers(store, 1);
    REQUIRE(pthread_cancel(thread) == 0);
    join_cancelled(thread);
    append_numbered(store, "t", 0, 0, 3, 8);
    OK(libmq_close(store, ERR));
}

static void reach_a_cancellation_point(void *context, struct libmq_consumer *consumer,
                                       enum libmq_rebalance change,
                                       const struct libmq_position *partitions)
{
    (void)context;
    (void)consumer;
    (void)change;
    (void)partitions;
    pthread_testcancel();
}

static void meter(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context;
    (void)done_bytes;
    (void)total_bytes;
    pthread_testcancel();
}

static void produce_and_consume(int sink)
{
    struct libmq_events *events;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    struct libmq_slice *slice;
    const struct libmq_event *event;
    OK(libmq_events_open(store, &events, ERR));
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.name = "p", .events = events), &producer, ERR));
    OK(libmq_consumer_open(store,
                           CONSUMER_OPTIONS(.group = "g", .rebalance = reach_a_cancellation_point),
                           &consumer, ERR));
    OK(libmq_subscribe(consumer, "t", ERR));
    append_numbered(store, "t", 0, 0, 1000, 1000);
    OK(libmq_transaction_begin(producer, consumer, ERR));
    REQUIRE(drain(consumer) == 1000);
    OK(libmq_produce(producer, "t", 0, TEXT_RECORD("x"), ERR));
    OK(libmq_transaction_commit(producer, ERR));
    OK(libmq_events_next(events, &event, ERR));
    OK(libmq_slice_open(store, "t", 0, 0, 0, NULL, &slice, ERR));
    OK(libmq_slice_send(slice, sink, ERR));
    libmq_slice_close(slice);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_events_close(events, ERR));
}

static void *live_with_a_cancellation_pending(void *backend)
{
    struct libmq_finding *findings;
    const struct libmq_maintenance_options metered = {.size = sizeof metered, .meter = meter};
    const int sink = open("/dev/null", O_WRONLY);
    REQUIRE(pthread_cancel(pthread_self()) == 0);
    store = open_store(*(const enum libmq_backend *)backend);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 200000), ERR));
    produce_and_consume(sink);
    OK(libmq_trim(store, "t", 0, 500, ERR));
    OK(libmq_backup("store", "copy", &metered, ERR));
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_close(store, ERR));
    OK(libmq_repair("copy", &metered, &findings, ERR));
    REQUIRE(!findings);
    is_finished = true;
    pthread_testcancel();
    return NULL;
}

BACKEND_TEST(a_call_that_does_not_wait_for_a_record_finishes_before_its_thread_ends)
{
    enum libmq_backend backend = BACKEND;
    join_cancelled(start_thread(live_with_a_cancellation_pending, &backend));
    ck_assert(is_finished);
}
