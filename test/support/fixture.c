#include "support/fixture.h"

#include <poll.h>

struct libmq_store *open_with(const char *path, const struct libmq_topic_options *topic)
{
    struct libmq_store *store;
    OK(libmq_open(path, NULL, &store, ERR));
    OK(libmq_topic_create(store, "t", topic, ERR));
    return store;
}

struct libmq_producer *producer_with(struct libmq_store *store,
                                     const struct libmq_producer_options *options)
{
    struct libmq_producer *producer;
    OK(libmq_producer_open(store, options, &producer, ERR));
    return producer;
}

struct libmq_consumer *consumer_with(struct libmq_store *store,
                                     const struct libmq_consumer_options *options)
{
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, options, &consumer, ERR));
    OK(libmq_subscribe(consumer, "t", ERR));
    return consumer;
}

int produce_number(struct libmq_producer *producer, int32_t partition, uint64_t number)
{
    uint8_t value[VALUE_BYTES];
    numbered_value(number, value, sizeof value);
    return libmq_produce(producer, "t", partition,
                         &(struct libmq_record){.value = {value, sizeof value}}, ERR);
}

int64_t fill(struct libmq_producer *producer, int64_t first)
{
    int64_t next = first;
    int rc;
    while ((rc = produce_number(producer, 0, (uint64_t)next)) == 0)
        next++;
    FAILS(LIBMQ_EFULL, rc);
    return next - first;
}

struct libmq_events *open_events(struct libmq_store *store)
{
    struct libmq_events *events;
    OK(libmq_events_open(store, &events, ERR));
    return events;
}

static bool poll_events(const struct libmq_events *events, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = libmq_events_fd(events), .events = POLLIN}, 1, timeout_ms) ==
           1;
}

bool is_readable(const struct libmq_events *events)
{
    return poll_events(events, 0);
}

const struct libmq_event *await_event(struct libmq_events *events)
{
    const struct libmq_event *event;
    while (!poll_events(events, -1))
        continue;
    OK(libmq_events_next(events, &event, ERR));
    return event;
}

const struct libmq_event *await_kind(struct libmq_events *events, enum libmq_event_kind kind)
{
    const struct libmq_event *event;
    do
        event = await_event(events);
    while (event->kind != kind);
    return event;
}
