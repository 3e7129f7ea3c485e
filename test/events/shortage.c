/* A host's event loop, with each of its allocations failing in turn. */
#include "support/shortage.h"

#include "format/batch.h"
#include "support/fixture.h"

#include <stdio.h>

struct host {
    struct libmq_store *store;
    struct libmq_events *events;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    int owed; /* events, for what was accepted */
};

static bool worked(int rc)
{
    if (rc != 0 && rc != LIBMQ_ENOMEM && rc != LIBMQ_ENOTWRITTEN)
        test_fail(__FILE__, __LINE__, "%d: %s", rc, test_error.message);
    return rc == 0;
}

static void work(struct host *host)
{
    const struct libmq_record *record = TEXT_RECORD("x");
    const struct libmq_message *message;
    struct libmq_metric *metrics;
    uint8_t batch[128];
    struct lmq_builder builder;
    lmq_builder_start(&builder, batch, sizeof batch, 1);
    REQUIRE(lmq_builder_add(&builder, record, lmq_record_fields_size(record), 1));
    lmq_builder_finish(&builder);

    if (!worked(libmq_events_open(host->store, &host->events, ERR)) ||
        !worked(libmq_producer_open(host->store, PRODUCER_OPTIONS(.events = host->events),
                                    &host->producer, ERR)) ||
        !worked(libmq_consumer_open(host->store,
                                    CONSUMER_OPTIONS(.group = "g", .events = host->events),
                                    &host->consumer, ERR)) ||
        !worked(libmq_subscribe(host->consumer, "t", ERR)))
        return;
    host->owed += worked(libmq_request_readable(host->events, "t", 0, 0, 0, NULL, ERR));
    host->owed += worked(libmq_request_slice(host->events, "t", 0, 0,
                                             SLICE_OPTIONS(.read_ahead = true), 0, NULL, ERR));
    host->owed += worked(libmq_produce(host->producer, "t", 0, record, ERR));
    const bool accepted =
        worked(libmq_produce_batch(host->producer, "t", 0, batch, builder.size, 0, ERR));
    host->owed += accepted;
    if (worked(libmq_flush(host->producer, LIBMQ_FOREVER, ERR)) && accepted)
        worked(libmq_poll(host->consumer, 0, &message, ERR));
    host->owed += worked(libmq_commit_async(host->consumer, NULL, 0, 0, ERR));
    if (worked(libmq_metrics(host->store, &metrics, ERR)))
        libmq_free(metrics);
}

static void settle(struct host *host)
{
    OK(libmq_consumer_close(host->consumer, ERR));
    OK(libmq_producer_close(host->producer, ERR));
    int64_t stored = end_offset(host->store, "t", 0);
    OK(libmq_close(host->store, ERR));
    for (const struct libmq_event *event; libmq_events_next(host->events, &event, NULL) == 0;) {
        host->owed -= event->kind != LIBMQ_EVENT_CLOSED;
        stored -= event->kind == LIBMQ_EVENT_ACK && event->status == 0;
        libmq_slice_close(event->slice);
    }
    REQUIRE(host->owed == 0 && stored == 0);
    OK(libmq_events_close(host->events, ERR));
}

DURABILITY_TEST(whatever_was_accepted_ends_in_one_event)
{
    bool was_short = true;
    for (long successes = 0; was_short; successes++) {
        char path[32];
        snprintf(path, sizeof path, "%ld", successes);
        test_context("after %ld allocations", successes);
        struct host host = {.store = open_with(DURABILITY == LIBMQ_MEMORY ? NULL : path, NULL)};
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        work(&host);
        was_short = shortage_disarm(SHORTAGE_OF_MEMORY);
        settle(&host);
    }
}
