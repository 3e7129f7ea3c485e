/* The calls of an event loop. */
#include "survey.h"

#include <poll.h>

static void take_events(struct libmq_events *events, enum libmq_event_kind kind, int count)
{
    struct pollfd readable = {.fd = libmq_events_fd(events), .events = POLLIN};
    for (const struct libmq_event *event; count > 0;) {
        if (libmq_events_next(events, &event, NULL) != 0 || !event) {
            poll(&readable, 1, -1);
            continue;
        }
        require(event->status == 0 || event->status == LIBMQ_ECANCELED, "an event");
        libmq_slice_close(event->slice);
        count -= event->kind == kind && event->status == 0;
    }
}

static struct libmq_events *open_events(struct libmq_store *store)
{
    struct libmq_events *events;
    CALL(libmq_events_open, store, &events);
    return events;
}

static void acks(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = 16));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer;
    CALL(libmq_producer_open, store, OPTIONS(producer, .events = events), &producer);
    start();
    for (int i = 1; i <= size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_produce, producer, "t", LIBMQ_ANY_PARTITION, &record);
        if (i % 1000 == 0)
            take_events(events, LIBMQ_EVENT_ACK, 1000);
    }
    stop();
    CALL(libmq_events_close, events);
    close_store(store);
}

/* Each partition gets two requests, of which one is cancelled. */
static void waiting_requests(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = size));
    struct libmq_events *events = open_events(store);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_request *cancelled;
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_request_readable, events, "t", i, 0, 0, NULL);
        CALL(libmq_request_readable, events, "t", i, 0, 0, &cancelled);
        libmq_request_cancel(cancelled);
        CALL(libmq_produce, producer, "t", i, &record);
    }
    take_events(events, LIBMQ_EVENT_READABLE, size);
    stop();
}

static void slices(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_events *events = open_events(store);
    fill(store, 100 * size);
    start();
    for (int i = 0; i < size; i++)
        CALL(libmq_request_slice, events, "t", 0, scattered(i) % (uint32_t)(100 * size), NULL, 0,
             NULL);
    take_events(events, LIBMQ_EVENT_SLICE, size);
    stop();
    close_store(store);
}

static int describe(void *store, struct libmq_error *err)
{
    struct libmq_topic_info *topic;
    const int rc = libmq_topic_describe(store, "t", &topic, err);
    libmq_free(topic);
    return rc;
}

static void calls(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_events *events = open_events(store);
    start();
    for (int i = 0; i < size; i++)
        CALL(libmq_request_call, events, describe, store, 0, NULL);
    take_events(events, LIBMQ_EVENT_CALL, size);
    stop();
    close_store(store);
}

static void commits(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_events *events = open_events(store);
    struct libmq_consumer *consumer;
    fill(store, size);
    CALL(libmq_consumer_open, store, OPTIONS(consumer, .group = "g", .events = events), &consumer);
    CALL(libmq_subscribe, consumer, "t");
    start();
    for (int i = 1; i <= size; i++) {
        drain(consumer, 1);
        CALL(libmq_commit_async, consumer, NULL, 0, 0);
        if (i % 1000 == 0)
            take_events(events, LIBMQ_EVENT_COMMIT, 1000);
    }
    stop();
    close_store(store);
}

const struct survey_case event_cases[] = {
    {"event-acks", "records", 200000, acks},
    {"event-readable", "requests", 1000, waiting_requests},
    {"event-slices", "requests", 1000, slices},
    {"event-calls", "requests", 1000, calls},
    {"event-commits", "commits", 20000, commits},
    {0},
};
