/* Threads that end, stores that close and processes that fork, with work under way. */
#include "support/host.h"
#include "support/query.h"
#include "support/rig.h"

#include <stdatomic.h>

static int produce_number(struct libmq_producer *producer, uint64_t number)
{
    uint8_t value[200];
    numbered_value(number, value, sizeof value);
    return libmq_produce(producer, "t", 0, &(struct libmq_record){.value = {value, sizeof value}},
                         ERR);
}

static void produce_numbers(struct libmq_producer *producer, uint64_t first, uint64_t end)
{
    for (uint64_t number = first; number < end; number++)
        OK(produce_number(producer, number));
}

static void assert_stored(int64_t count)
{
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    ck_assert_uint_eq(count_findings(store, 0), 0);
    assert_numbered(store, "t", 0, count);
    OK(libmq_close(store, ERR));
}

struct host {
    enum libmq_backend backend;
    struct libmq_store *store;
    struct libmq_producer *producer;
};

static void *open_produce_and_exit(void *argument)
{
    struct host *host = argument;
    host->store = rig_open(STORE_OPTIONS(.backend = host->backend));
    OK(libmq_topic_create(host->store, "t", NULL, ERR));
    host->producer = open_producer(host->store);
    produce_numbers(host->producer, 0, 5000);
    rig_stall();
    produce_numbers(host->producer, 5000, 10000);
    return NULL;
}

BACKEND_TEST(records_outlive_the_thread_that_opened_the_store_and_produced_them)
{
    struct host host = {.backend = BACKEND};
    join_thread(start_thread(open_produce_and_exit, &host));
    rig_resume();
    AWAIT(end_offset(host.store, "t", 0) == 10000);
    OK(libmq_producer_close(host.producer, ERR));
    OK(libmq_close(host.store, ERR));
    assert_stored(10000);
}

BACKEND_TEST(a_close_syncs_what_open_handles_accepted_and_leaves_nothing_running)
{
    const size_t descriptors = count_descriptors();
    struct libmq_store *store = open_with_topic(BACKEND, 1);
    struct libmq_producer *producer;
    const struct libmq_ack *ack;
    const struct libmq_message *message;
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.acks = true), &producer, ERR));
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    produce_numbers(producer, 0, 100);
    OK(libmq_poll(consumer, LIBMQ_FOREVER, &message, ERR));
    produce_numbers(producer, 100, 10000);
    ck_assert_uint_gt(count_library_threads(), 0);
    OK(libmq_close(store, ERR));
    ck_assert_uint_eq(count_descriptors(), descriptors);
    AWAIT(count_library_threads() == 0);
    assert_stored(10000);

    FAILS(LIBMQ_ECLOSED, produce_number(producer, 10000));
    FAILS(LIBMQ_ECLOSED, libmq_poll(consumer, LIBMQ_FOREVER, &message, ERR));
    FAILS(LIBMQ_ECLOSED, libmq_commit(consumer, ERR));
    FAILS(LIBMQ_ECLOSED, libmq_seek(consumer, "t", 0, 0, ERR));
    FAILS(LIBMQ_ECLOSED, libmq_subscribe(consumer, "t", ERR));
    OK(libmq_flush(producer, 0, ERR));
    for (int64_t offset = 0; offset < 10000; offset++) {
        OK(libmq_poll_ack(producer, 0, &ack, ERR));
        REQUIRE(ack->status == 0 && ack->offset == offset);
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
}

TEST(handles_close_in_every_order)
{
    const size_t descriptors = count_descriptors();
    OK(libmq_close(open_with_topic(LIBMQ_BACKEND_AUTO, 1), ERR));
    for (uint64_t order = 0; order < 24; order++) {
        struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
        struct libmq_producer *producer = open_producer(store);
        struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
        struct libmq_slice *slice;
        OK(produce_number(producer, 2 * order));
        OK(libmq_slice_open(store, "t", 0, 0, LIBMQ_FOREVER, NULL, &slice, ERR));
        next_message(consumer);
        OK(produce_number(producer, 2 * order + 1));
        char left[] = "spcl";
        for (uint64_t digits = order, count = 4; count > 0; digits /= count--) {
            const char next = left[digits % count];
            left[digits % count] = left[count - 1];
            OK(libmq_close(next == 's' ? store : NULL, ERR));
            OK(libmq_producer_close(next == 'p' ? producer : NULL, ERR));
            OK(libmq_consumer_close(next == 'c' ? consumer : NULL, ERR));
            libmq_slice_close(next == 'l' ? slice : NULL);
        }
    }
    ck_assert_uint_eq(count_descriptors(), descriptors);
    assert_stored(48);
}

static void *poll_until_closed(void *consumer)
{
    const struct libmq_message *message;
    int rc;
    while ((rc = libmq_poll(consumer, LIBMQ_FOREVER, &message, ERR)) == 0)
        if (message->offset % 100 == 0 && (rc = libmq_commit(consumer, ERR)) != 0)
            break;
    FAILS(LIBMQ_ECLOSED, rc);
    OK(libmq_consumer_close(consumer, ERR));
    return NULL;
}

static void *slice_until_closed(void *store)
{
    struct libmq_slice *slice;
    FAILS(LIBMQ_ECLOSED, libmq_slice_open(store, "t", 0, 0, LIBMQ_FOREVER, NULL, &slice, ERR));
    return NULL;
}

static _Atomic int64_t accepted;

static void *produce_until_closed(void *producer)
{
    int rc;
    while ((rc = produce_number(producer, (uint64_t)accepted)) == 0)
        accepted++;
    FAILS(LIBMQ_ECLOSED, rc);
    OK(libmq_producer_close(producer, ERR));
    return NULL;
}

static void *close_store(void *store)
{
    OK(libmq_close(store, ERR));
    return NULL;
}

BACKEND_TEST(a_close_ends_blocked_calls_and_waits_for_a_stalled_disk)
{
    struct libmq_store *store =
        rig_open(STORE_OPTIONS(.backend = BACKEND, .memory_bytes = 256 << 10));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    rig_stall();
    const pthread_t reader = start_thread(poll_until_closed, open_subscriber(store, "g", "t"));
    const pthread_t slicer = start_thread(slice_until_closed, store);
    const pthread_t writer = start_thread(produce_until_closed, open_producer(store));
    await_sleepers(store, 3);
    const pthread_t closer = start_thread(close_store, store);
    join_thread(reader);
    join_thread(slicer);
    rig_resume();
    join_thread(writer);
    join_thread(closer);
    ck_assert_int_gt(accepted, 0);
    assert_stored(accepted);
}

BACKEND_TEST(a_close_that_races_busy_handles_keeps_just_what_was_accepted)
{
    OK(libmq_close(open_with_topic(BACKEND, 1), ERR));
    for (int64_t round = 1; round <= 20; round++) {
        struct libmq_store *store;
        OK(libmq_open("store", STORE_OPTIONS(.backend = BACKEND, .memory_bytes = 256 << 10), &store,
                      ERR));
        REQUIRE(end_offset(store, "t", 0) == accepted);
        const int64_t goal = accepted + 50 * round;
        const pthread_t reader = start_thread(poll_until_closed, open_subscriber(store, "g", "t"));
        const pthread_t writer = start_thread(produce_until_closed, open_producer(store));
        AWAIT(accepted >= goal);
        OK(libmq_close(store, ERR));
        join_thread(reader);
        join_thread(writer);
    }
    assert_stored(accepted);
}

struct handles {
    struct libmq_store *store;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    struct libmq_slice *slice;
};

static _Noreturn void use_in_child(const struct handles *parents)
{
    const struct libmq_message *message;
    struct libmq_producer *producer;
    size_t count;
    char byte;
    FAILS(LIBMQ_EFORKED, produce_number(parents->producer, 0));
    FAILS(LIBMQ_EFORKED, libmq_flush(parents->producer, LIBMQ_FOREVER, ERR));
    FAILS(LIBMQ_EFORKED, libmq_poll(parents->consumer, 0, &message, ERR));
    FAILS(LIBMQ_EFORKED, libmq_commit(parents->consumer, ERR));
    FAILS(LIBMQ_EFORKED, libmq_consumer_wakeup(parents->consumer, ERR));
    FAILS(LIBMQ_EFORKED, libmq_slice_copy(parents->slice, &byte, 1, &count, ERR));
    FAILS(LIBMQ_EFORKED, libmq_slice_send(parents->slice, -1, ERR));
    FAILS(LIBMQ_EFORKED, libmq_producer_open(parents->store, NULL, &producer, ERR));
    FAILS(LIBMQ_EFORKED, libmq_topic_delete(parents->store, "t", ERR));
    libmq_slice_close(parents->slice);
    FAILS(LIBMQ_EFORKED, libmq_producer_close(parents->producer, ERR));
    FAILS(LIBMQ_EFORKED, libmq_consumer_close(parents->consumer, ERR));
    FAILS(LIBMQ_EFORKED, libmq_close(parents->store, ERR));
    _exit(0);
}

BACKEND_TEST(a_forked_child_is_refused_and_harms_nothing_of_the_parents)
{
    struct handles handles = {.store = open_with_topic(BACKEND, 1)};
    struct libmq_store *second;
    append_numbered(handles.store, "t", 0, 0, 1000, 8);
    handles.producer = open_producer(handles.store);
    handles.consumer = open_subscriber(handles.store, "g", "t");
    OK(libmq_slice_open(handles.store, "t", 0, 0, 0, NULL, &handles.slice, ERR));
    for (uint64_t round = 1; round <= 10; round++) {
        next_message(handles.consumer);
        produce_numbers(handles.producer, 1000 * round, 1000 * (round + 1));
        const pid_t child = start_child();
        if (child == 0)
            use_in_child(&handles);
        join_child(child);
    }
    FAILS(LIBMQ_ELOCKED, libmq_open("store", NULL, &second, ERR));
    OK(libmq_producer_close(handles.producer, ERR));
    ck_assert_int_eq(drain(handles.consumer), 11000 - 10);
    libmq_slice_close(handles.slice);
    OK(libmq_consumer_close(handles.consumer, ERR));
    OK(libmq_close(handles.store, ERR));
    assert_stored(11000);
}

BACKEND_TEST(a_child_that_lives_on_does_not_keep_a_closed_store_locked)
{
    struct libmq_store *store = open_with_topic(BACKEND, 1);
    const pid_t child = start_child();
    if (child == 0)
        _exit(pause());
    append_numbered(store, "t", 0, 0, 1000, 200);
    OK(libmq_close(store, ERR));
    assert_stored(1000);
    kill_child(child);
}
