/* What the cases share. */
#include "survey.h"

#include <stdio.h>
#include <stdlib.h>

_Thread_local struct libmq_error failure;

void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "mqsurvey: %s failed: %s\n", what, failure.message);
    _Exit(EXIT_FAILURE);
}

struct name numbered(const char *prefix, int number)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s%08x", prefix, scattered(number));
    return name;
}

uint32_t scattered(int number)
{
    const uint32_t mixed = (uint32_t)number * 0x9e3779b1U;
    return mixed ^ mixed >> 15;
}

struct libmq_store *open_with_topic(const struct libmq_topic_options *options)
{
    struct libmq_store *store;
    CALL(libmq_open, "store", NULL, &store);
    CALL(libmq_topic_ensure, store, "t", options);
    return store;
}

void close_store(struct libmq_store *store)
{
    CALL(libmq_close, store);
}

struct libmq_producer *open_producer(struct libmq_store *store)
{
    struct libmq_producer *producer;
    CALL(libmq_producer_open, store, NULL, &producer);
    return producer;
}

struct libmq_consumer *subscribe(struct libmq_store *store, const char *group, const char *topic)
{
    struct libmq_consumer *consumer;
    CALL(libmq_consumer_open, store, OPTIONS(consumer, .group = group), &consumer);
    CALL(libmq_subscribe, consumer, topic);
    return consumer;
}

struct libmq_record sample_record(const int *number)
{
    static const char text[] =
        "{\"order\":48213,\"customer\":\"c-2931\",\"items\":[{\"name\":\"green "
        "tea\",\"quantity\":2},"
        "{\"name\":\"basmati rice\",\"quantity\":1}],\"currency\":\"EUR\",\"total\":1740,\"gift\":"
        "false,\"note\":\"leave it at the door, and ring twice\",\"placed\":1767225600}";
    const uint32_t choice = scattered(*number);
    return (struct libmq_record){.key = {number, sizeof *number},
                                 .value = {text + choice % 31, 20 + (choice >> 8) % 161}};
}

void fill(struct libmq_store *store, int count)
{
    struct libmq_producer *producer = open_producer(store);
    for (int i = 0; i < count; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_produce, producer, "t", LIBMQ_ANY_PARTITION, &record);
    }
    CALL(libmq_producer_close, producer);
}

void drain(struct libmq_consumer *consumer, int count)
{
    const struct libmq_message *message;
    for (int i = 0; i < count; i++)
        CALL(libmq_poll, consumer, LIBMQ_FOREVER, &message);
}

void *pointers(int count)
{
    static void **all;
    free(all);
    require((all = calloc((size_t)count, sizeof *all)), "calloc");
    return all;
}
