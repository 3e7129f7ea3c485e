/* libmq between threads: a topic for each direction, and one call for each record. */
#include "subject.h"

#include <stdlib.h>

/* Longer than a sleeping thread takes to wake, so that one sleep does not lead to the next. */
#define SPIN_US 200

static const char *const inboxes[SIDES] = {[SIDE_NEAR] = "near", [SIDE_FAR] = "far"};

struct link {
    struct libmq_store *store;
    const struct workload *work;
    int64_t spin_us;
};

struct end {
    const struct workload *work;
    const char *outbox;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
};

static struct link *open_link(const char *directory, const struct workload *work,
                              enum libmq_durability durability, int64_t spin_us)
{
    const struct libmq_topic_options topic = {.size = sizeof topic, .durability = durability};
    struct libmq_error err;
    struct link *link = allocate(1, sizeof *link);
    *link = (struct link){.work = work, .spin_us = spin_us};
    check_libmq(libmq_open(directory, NULL, &link->store, &err), &err);
    for (size_t i = 0; i < SIDES; i++)
        check_libmq(libmq_topic_create(link->store, inboxes[i], &topic, &err), &err);
    return link;
}

static void *open_memory(const char *directory, const struct workload *work)
{
    (void)directory;
    return open_link(NULL, work, LIBMQ_MEMORY, 0);
}

static void *open_spinning(const char *directory, const struct workload *work)
{
    (void)directory;
    return open_link(NULL, work, LIBMQ_MEMORY, SPIN_US);
}

static void *open_durable(const char *directory, const struct workload *work)
{
    return open_link(directory, work, LIBMQ_DURABLE, 0);
}

static void close_link(void *handle)
{
    struct link *link = handle;
    struct libmq_error err;
    check_libmq(libmq_close(link->store, &err), &err);
    free(link);
}

static void *open_end(void *handle, enum side side)
{
    const struct link *link = handle;
    const struct libmq_consumer_options options = {.size = sizeof options,
                                                   .spin_us = link->spin_us};
    struct libmq_error err;
    struct end *end = allocate(1, sizeof *end);
    end->work = link->work;
    end->outbox = inboxes[side == SIDE_NEAR ? SIDE_FAR : SIDE_NEAR];
    check_libmq(libmq_producer_open(link->store, NULL, &end->producer, &err), &err);
    check_libmq(libmq_consumer_open(link->store, &options, &end->consumer, &err), &err);
    check_libmq(libmq_subscribe(end->consumer, inboxes[side], &err), &err);
    return end;
}

static void close_end(void *handle)
{
    struct end *end = handle;
    struct libmq_error err;
    check_libmq(libmq_producer_close(end->producer, &err), &err);
    check_libmq(libmq_consumer_close(end->consumer, &err), &err);
    free(end);
}

static void give(void *handle, uint64_t first, uint64_t stop)
{
    const struct end *end = handle;
    struct libmq_record record = {.value.size = end->work->value_bytes};
    struct libmq_error err;
    for (uint64_t number = first; number < stop; number++) {
        record.value.data = record_at(end->work, number);
        check_libmq(libmq_produce(end->producer, end->outbox, LIBMQ_ANY_PARTITION, &record, &err),
                    &err);
    }
}

static void take(void *handle, uint64_t count, struct tally *tally)
{
    const struct end *end = handle;
    const struct libmq_message *message;
    struct libmq_error err;
    for (uint64_t i = 0; i < count; i++) {
        check_libmq(libmq_poll(end->consumer, LIBMQ_FOREVER, &message, &err), &err);
        tally_add(tally, message->value.data, message->value.size);
    }
}

#define LINK_CALLS                                                                                 \
    .close = close_link, .end_open = open_end, .end_close = close_end, .give = give, .take = take

const struct subject subject_libmq_memory = {
    .name = "libmq-memory", .open = open_memory, LINK_CALLS};
const struct subject subject_libmq_spin = {.name = "libmq-spin", .open = open_spinning, LINK_CALLS};
const struct subject subject_libmq_durable = {
    .name = "libmq-durable", .open = open_durable, LINK_CALLS};
