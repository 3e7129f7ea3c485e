/* What producers and consumers tell a host's event loop. */
#include "sim/scene.h"
#include "support/fixture.h"
#include "support/rig.h"

#include <sched.h>
#include <sys/epoll.h>

DURABILITY_TEST(the_descriptor_is_readable_just_while_there_is_an_event)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.durability = DURABILITY));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    const struct libmq_event *event;
    struct epoll_event ready = {.events = EPOLLIN};
    const int loop = epoll_create1(0);
    REQUIRE(epoll_ctl(loop, EPOLL_CTL_ADD, libmq_events_fd(events), &ready) == 0);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3; i++)
            OK(produce_number(producer, 0, 0));
        OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
        for (int i = 0; i < 3; i++) {
            REQUIRE(epoll_wait(loop, &ready, 1, 0) == 1 && epoll_wait(loop, &ready, 1, 0) == 1);
            OK(libmq_events_next(events, &event, ERR));
        }
        ck_assert_int_eq(epoll_wait(loop, &ready, 1, 0), 0);
        FAILS(LIBMQ_EAGAIN, libmq_events_next(events, &event, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

DURABILITY_TEST(acks_carry_tokens_and_offsets_and_outlast_their_producer)
{
    struct libmq_store *store =
        open_with("store", TOPIC_OPTIONS(.partitions = 2, .durability = DURABILITY));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer =
        producer_with(store, PRODUCER_OPTIONS(.events = events, .context = store));
    for (uint64_t i = 0; i < 100; i++) {
        const struct libmq_record_options options = {.size = sizeof options, .token = 7 * i + 1};
        OK(libmq_produce(producer, "t", 1, &(struct libmq_record){.options = &options}, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_topic_delete(store, "t", ERR));
    for (int64_t i = 0; i < 100; i++) {
        const struct libmq_event *event = await_event(events);
        REQUIRE(event->kind == LIBMQ_EVENT_ACK && event->status == 0 && !event->error);
        REQUIRE(event->token == 7 * (uint64_t)i + 1 && event->context == store);
        REQUIRE(strcmp(event->topic, "t") == 0 && event->partition == 1);
        REQUIRE(event->first_offset == i && event->end_offset == i + 1);
    }
    ck_assert(!is_readable(events));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

LOOP_TEST(a_refused_producer_hears_when_a_memory_topic_has_room, 2)
{
    struct libmq_store *store = open_with(NULL, TOPIC_OPTIONS(.memory_bytes = SMALL_BOUND));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    const int64_t count = fill(producer, 0);
    ck_assert_int_le(metric_sum(store, "topic_memory_bytes"), SMALL_BOUND);
    for (int64_t i = 0; i < count; i++)
        REQUIRE(await_event(events)->kind == LIBMQ_EVENT_ACK);
    ck_assert(!is_readable(events));
    if (_i == 0)
        assert_numbered(store, "t", 0, count);
    else
        OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST), ERR));
    ck_assert_int_eq(await_event(events)->kind, LIBMQ_EVENT_ROOM);
    OK(produce_number(producer, 0, 0));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

TEST(a_refused_producer_hears_when_the_disk_has_caught_up)
{
    struct libmq_store *store = rig_open(STORE_OPTIONS(.memory_bytes = 256 << 10));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    rig_stall();
    const int64_t count = fill(producer, 0);
    rig_resume();
    await_kind(events, LIBMQ_EVENT_ROOM);
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    assert_numbered(store, "t", 0, count);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

TEST(acks_that_nobody_takes_hold_the_producer_back)
{
    struct libmq_store *store;
    OK(libmq_open(NULL, STORE_OPTIONS(.memory_bytes = 256 << 10), &store, ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST), ERR));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    fill(producer, 0);
    SAYS("too many acks");
    await_kind(events, LIBMQ_EVENT_ROOM);
    OK(produce_number(producer, 0, 0));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

#define STREAM 3000

struct sender {
    struct libmq_store *store;
    int32_t partition;
};

static void *send_stream(void *argument)
{
    const struct sender *sender = argument;
    struct libmq_producer *producer = open_producer(sender->store);
    for (uint64_t i = 0; i < STREAM; i++) {
        OK(produce_number(producer, sender->partition, i));
        if (i % 16 == 0)
            sched_yield();
    }
    OK(libmq_producer_close(producer, ERR));
    return NULL;
}

DURABILITY_TEST(one_poll_for_each_event_misses_no_record)
{
    struct libmq_store *store =
        open_with("store", TOPIC_OPTIONS(.partitions = 2, .durability = DURABILITY,
                                         .memory_bytes = SMALL_BOUND));
    struct libmq_events *events = open_events(store);
    struct libmq_consumer *consumer =
        consumer_with(store, CONSUMER_OPTIONS(.group = "g", .events = events));
    struct sender senders[] = {{store, 0}, {store, 1}};
    const pthread_t threads[] = {start_thread(send_stream, &senders[0]),
                                 start_thread(send_stream, &senders[1])};
    for (uint64_t next[2] = {0}; next[0] < STREAM || next[1] < STREAM;) {
        const struct libmq_message *message;
        await_kind(events, LIBMQ_EVENT_POLL);
        const int rc = libmq_poll(consumer, 0, &message, ERR);
        REQUIRE(rc == LIBMQ_ETIMEDOUT ||
                (rc == 0 && number_of(message->value) == next[message->partition]++));
    }
    join_thread(threads[0]);
    join_thread(threads[1]);
    ck_assert_int_eq(drain(consumer), 0);
    ck_assert(!is_readable(events));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

static void discard_events(struct libmq_events *events)
{
    while (is_readable(events))
        await_event(events);
}

DURABILITY_TEST(members_hear_of_assignments_and_only_the_owner_of_a_record)
{
    struct libmq_store *store =
        open_with("store", TOPIC_OPTIONS(.partitions = 2, .durability = DURABILITY));
    struct libmq_events *events = open_events(store);
    int names[2];
    struct libmq_consumer *first = consumer_with(
        store, CONSUMER_OPTIONS(.group = "g", .events = events, .context = &names[0]));
    drain(first);
    discard_events(events);
    struct libmq_consumer *second = consumer_with(
        store, CONSUMER_OPTIONS(.group = "g", .events = events, .context = &names[1]));
    while (await_kind(events, LIBMQ_EVENT_ASSIGNMENT)->context != &names[0])
        continue;
    ck_assert_int_eq(drain(first) + drain(second) + drain(first), 0);
    discard_events(events);

    append_numbered(store, "t", partitions_held(second) == 1 ? 0 : 1, 0, 1, 8);
    const struct libmq_event *event = await_event(events);
    REQUIRE(event->kind == LIBMQ_EVENT_POLL && event->context == &names[1]);
    ck_assert(!is_readable(events));
    OK(libmq_consumer_close(first, ERR));
    OK(libmq_consumer_close(second, ERR));
    OK(libmq_events_close(events, ERR));
    OK(libmq_close(store, ERR));
}

TEST(no_call_of_an_event_loop_waits_for_a_stalled_disk)
{
    struct sim sim;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    struct libmq_consumer *member =
        consumer_with(store, CONSUMER_OPTIONS(.group = "g", .events = events));
    const struct libmq_event *event;
    append_batches(store, 2, 5, 8);
    ck_assert_int_eq(drain(member), 10);
    discard_events(events);

    sim.stalled = true;
    OK(produce_number(producer, 0, 10));
    OK(libmq_commit_async(member, NULL, 0, 41, ERR));
    OK(libmq_request_slice(events, "t", 0, 0, NULL, 42, NULL, ERR));
    FAILS(LIBMQ_EAGAIN, libmq_events_next(events, &event, ERR));
    sim.stalled = false;

    /* A simulated store works only while a call waits. */
    const struct libmq_message *message;
    ck_assert_int_ge(drain(consumer), 10);
    while (libmq_poll(consumer, 1000, &message, ERR) == 0)
        continue;
    uint64_t tokens[LIBMQ_EVENT_CLOSED + 1] = {0};
    while (libmq_events_next(events, &event, ERR) == 0) {
        REQUIRE(event->status == 0);
        tokens[event->kind] += event->token + 1;
        libmq_slice_close(event->slice);
    }
    REQUIRE(tokens[LIBMQ_EVENT_ACK] == 1 && tokens[LIBMQ_EVENT_COMMIT] == 42 &&
            tokens[LIBMQ_EVENT_SLICE] == 43);
    ck_assert_int_eq(commit_of(store, "g", 0).offset, 10);
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_consumer_close(member, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_events_close(events, ERR));
    scene_end(&sim, store);
}

TEST(a_failed_record_is_an_event_and_fails_a_close_that_drops_it)
{
    struct sim sim;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    OK(produce_number(producer, 0, 0));
    OK(produce_number(producer, 0, 1));
    sim.failure_odds = 1;
    const int failure = libmq_flush(producer, LIBMQ_FOREVER, ERR);
    sim.failure_odds = 0;
    REQUIRE(failure == LIBMQ_ENOTWRITTEN || failure == LIBMQ_EUNKNOWN);
    const struct libmq_event *event = await_event(events);
    REQUIRE(event->status == failure && event->error->code == failure);
    REQUIRE(event->token == 0 && event->first_offset == LIBMQ_OFFSET_NONE);
    FAILS(failure, libmq_events_close(events, ERR));
    OK(libmq_producer_close(producer, ERR));
    scene_kill(&sim, store);
    scene_end(&sim, scene_open(&sim));
}

/* Returns a bit for each token. Nothing may come twice, nor after the store's farewell. */
static unsigned take_outcomes(struct libmq_events *events)
{
    const struct libmq_event *event;
    unsigned seen = 0;
    for (bool closed = false; libmq_events_next(events, &event, ERR) == 0;) {
        REQUIRE(!closed);
        closed = event->kind == LIBMQ_EVENT_CLOSED;
        REQUIRE(!(seen & event->token));
        seen |= (unsigned)event->token;
        libmq_slice_close(event->slice);
    }
    return seen;
}

LOOP_TEST(each_request_ends_once_whatever_the_order_of_closing, 48)
{
    enum {
        STORE,
        EVENTS,
        PRODUCER,
        CONSUMERS
    };
    struct libmq_store *store =
        open_with("store", TOPIC_OPTIONS(.partitions = 2,
                                         .durability = _i % 2 ? LIBMQ_MEMORY : LIBMQ_DURABLE));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = producer_with(store, PRODUCER_OPTIONS(.events = events));
    struct libmq_consumer *first =
        consumer_with(store, CONSUMER_OPTIONS(.group = "g", .events = events));
    struct libmq_consumer *second =
        consumer_with(store, CONSUMER_OPTIONS(.group = "g", .events = events));
    const struct libmq_record_options options = {.size = sizeof options, .token = 1};
    OK(libmq_request_slice(events, "t", 0, 0, NULL, 2, NULL, ERR));
    OK(libmq_request_readable(events, "t", 1, 0, 4, NULL, ERR));
    OK(libmq_produce(producer, "t", 0, &(struct libmq_record){.options = &options}, ERR));
    OK(libmq_commit_async(first, NULL, 0, 8, ERR));

    int order[] = {STORE, EVENTS, PRODUCER, CONSUMERS};
    bool store_closed = false;
    for (int left = 4, code = _i / 2; left > 0; code /= left--) {
        const int next = order[code % left];
        order[code % left] = order[left - 1];
        if (next == STORE) {
            OK(libmq_close(store, ERR));
            store_closed = true;
        } else if (next == EVENTS) {
            REQUIRE(!store_closed || take_outcomes(events) == 15);
            OK(libmq_events_close(events, ERR));
        } else if (next == PRODUCER) {
            OK(libmq_producer_close(producer, ERR));
        } else {
            OK(libmq_consumer_close(first, ERR));
            OK(libmq_consumer_close(second, ERR));
        }
    }
}

TEST(nothing_comes_after_the_store_has_closed)
{
    struct libmq_store *store = open_with("store", TOPIC_OPTIONS(.partitions = 2));
    struct libmq_events *events = open_events(store);
    struct libmq_consumer *first =
        consumer_with(store, CONSUMER_OPTIONS(.group = "g", .events = events));
    struct libmq_consumer *second =
        consumer_with(store, CONSUMER_OPTIONS(.group = "g", .events = events));
    OK(libmq_close(store, ERR));
    await_kind(events, LIBMQ_EVENT_CLOSED);
    OK(libmq_consumer_close(first, ERR));
    ck_assert(!is_readable(events));
    OK(libmq_consumer_close(second, ERR));
    OK(libmq_events_close(events, ERR));
}
