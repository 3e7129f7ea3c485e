/* kernel-writer STORE uring|plain: appends and commits until it is killed. */
#include "kernel/load.h"
#include "support/random.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#define MAX_OUTSTANDING 64

static void announce(enum kind kind, int32_t partition, int64_t end)
{
    REQUIRE(printf("%s %" PRId32 " %" PRId64 "\n", kind_names[kind], partition, end) > 0);
}

static _Noreturn void *consume(void *store)
{
    struct libmq_consumer *consumer = open_subscriber(store, GROUP, kind_names[DURABLE]);
    for (;;) {
        const struct libmq_message *messages[16];
        size_t count;
        OK(libmq_poll_many(consumer, LIBMQ_FOREVER, messages, 16, &count, ERR));
        OK(libmq_commit(consumer, ERR));
        announce(COMMIT, messages[0]->partition, messages[count - 1]->offset + 1);
    }
}

/* Announces the acknowledgements that have come, after waiting for one if `waits`. */
static int take_acks(struct libmq_producer *producer, bool waits)
{
    const struct libmq_ack *ack;
    int count = 0;
    for (int rc; (rc = libmq_poll_ack(producer, waits && !count ? LIBMQ_FOREVER : 0, &ack, ERR)) !=
                 LIBMQ_ETIMEDOUT;
         count++) {
        OK(rc);
        REQUIRE(ack->status == 0);
        announce(strcmp(ack->topic, kind_names[DURABLE]) == 0 ? DURABLE : BUFFERED, ack->partition,
                 ack->offset + 1);
    }
    return count;
}

static _Noreturn void produce(struct libmq_store *store)
{
    int64_t ends[COMMIT][PARTITIONS];
    for (enum kind topic = DURABLE; topic < COMMIT; topic++)
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            ends[topic][partition] = end_offset(store, kind_names[topic], partition);
    struct random random = {(uint64_t)ends[DURABLE][0]};
    struct libmq_producer *producer;
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.acks = true), &producer, ERR));
    for (int outstanding = 1;; outstanding++) {
        uint8_t value[MAX_VALUE_BYTES];
        const enum kind topic = random_one_in(&random, 16) ? BUFFERED : DURABLE;
        const int32_t partition = (int32_t)random_below(&random, PARTITIONS);
        const size_t size = value_at(partition, ends[topic][partition]++, value);
        OK(libmq_produce(producer, kind_names[topic], partition,
                         &(struct libmq_record){.value = {value, size}}, ERR));
        outstanding -= take_acks(producer, outstanding == MAX_OUTSTANDING);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3 && setvbuf(stdout, NULL, _IOLBF, BUFSIZ) == 0);
    const enum libmq_backend backend =
        strcmp(argv[2], "uring") == 0 ? LIBMQ_BACKEND_URING : LIBMQ_BACKEND_PLAIN;
    struct libmq_store *store;
    OK(libmq_open(argv[1], STORE_OPTIONS(.backend = backend), &store, ERR));
    OK(libmq_topic_ensure(store, kind_names[DURABLE],
                          TOPIC_OPTIONS(.partitions = PARTITIONS, .segment_bytes = 65536), ERR));
    OK(libmq_topic_ensure(store, kind_names[BUFFERED],
                          TOPIC_OPTIONS(.partitions = PARTITIONS, .durability = LIBMQ_BUFFERED,
                                        .sync_interval_ms = 86400000),
                          ERR));
    pthread_t consumer;
    REQUIRE(pthread_create(&consumer, NULL, consume, store) == 0);
    produce(store);
}
