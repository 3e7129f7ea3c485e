/* Every kind of call at once, on real threads, ending in a close under their feet. The simulation
 * has one thread, so this is where a sanitizer gets to see the locking. */
#include "support/random.h"
#include "support/store.h"

#include <pthread.h>
#include <stdatomic.h>

#define CHANGES (stride() > 1 ? 20 : 60)
#define HANDLES 8
#define LARGEST 90000

static struct libmq_store *stores[2]; /* the writer's, and a read-only one */
static atomic_long produced;
static atomic_long consumed;

static const char *any_topic(struct random *random)
{
    return random_one_in(random, 2) ? "a" : "b";
}

static void *produce(void *producer)
{
    static _Thread_local uint8_t value[LARGEST];
    struct random random = {(uint64_t)atomic_fetch_add(&produced, 1)};
    const struct libmq_ack *ack;
    for (int rc = 0; rc != LIBMQ_ECLOSED;) {
        const struct libmq_record record = {
            .value = {value,
                      8 + random_below(&random, random_one_in(&random, 50) ? LARGEST - 8 : 900)}};
        const uint64_t choice = random_below(&random, 100);
        numbered_value(choice, value, record.value.size);
        if (choice < 3)
            rc = libmq_produce_wait(producer, any_topic(&random), -1, &record, (int64_t)choice - 1,
                                    &ack, ERR);
        else if (choice < 4)
            rc = libmq_flush(producer, LIBMQ_FOREVER, ERR);
        else if (choice < 8)
            rc = libmq_poll_ack(producer, 0, &ack, ERR);
        else
            rc = libmq_produce(producer, any_topic(&random), -1, &record, ERR);
        atomic_fetch_add_explicit(&produced, rc == 0, memory_order_relaxed);
        if (rc != LIBMQ_ENOTOPIC && rc != LIBMQ_ETIMEDOUT && rc != LIBMQ_ECLOSED &&
            rc != LIBMQ_ENOTWRITTEN && rc != LIBMQ_EFULL)
            OK(rc);
    }
    libmq_producer_close(producer, NULL);
    return NULL;
}

static int consume_once(struct libmq_consumer *consumer, struct random *random)
{
    const struct libmq_message *message;
    const uint64_t choice = random_below(random, 2000);
    if (choice < 20)
        return libmq_subscribe(consumer, any_topic(random), ERR);
    if (choice < 21)
        return libmq_unsubscribe(consumer, any_topic(random), ERR);
    if (choice < 40)
        return libmq_commit(consumer, ERR);
    if (choice < 42)
        return libmq_seek(consumer, any_topic(random), LIBMQ_ALL_PARTITIONS, LIBMQ_OFFSET_START,
                          ERR);
    if (choice < 43)
        return libmq_seek_time(consumer, any_topic(random), LIBMQ_ALL_PARTITIONS, 5, ERR);
    const int rc = libmq_poll(consumer, (int64_t)choice % 2, &message, ERR);
    REQUIRE(rc != 0 || number_of(message->value) < 100);
    atomic_fetch_add_explicit(&consumed, rc == 0, memory_order_relaxed);
    return rc;
}

static void *consume(void *consumer)
{
    struct random random = {(uint64_t)atomic_fetch_add(&consumed, 1)};
    for (int rc; (rc = consume_once(consumer, &random)) != LIBMQ_ECLOSED;)
        if (rc != LIBMQ_ENOTOPIC && rc != LIBMQ_ETIMEDOUT && rc != LIBMQ_EINVAL &&
            rc != LIBMQ_ENOTOWNER && rc != LIBMQ_EREADONLY)
            OK(rc);
    OK(libmq_consumer_close(consumer, ERR));
    return NULL;
}

static void change_topics(struct random *random)
{
    const char *topic = any_topic(random);
    if (random_one_in(random, 8))
        libmq_topic_delete(stores[0], topic, NULL);
    OK(libmq_topic_ensure(stores[0], topic, NULL, ERR));
    libmq_topic_alter(
        stores[0], topic,
        TOPIC_OPTIONS(.partitions = 1 + (int32_t)random_below(random, 5), .sync_interval_ms = 5,
                      .durability = random_one_in(random, 2) ? LIBMQ_DURABLE : LIBMQ_BUFFERED,
                      .segment_bytes = random_one_in(random, 2) ? 100000 : 1 << 21),
        NULL);
    struct libmq_slice *slice;
    const int rc = libmq_slice_open(stores[random_below(random, 2)], topic, 0, LIBMQ_OFFSET_END, 10,
                                    NULL, &slice, ERR);
    OK(rc == LIBMQ_ETIMEDOUT ? 0 : rc);
    libmq_slice_close(slice);
}

BACKEND_TEST(producers_consumers_followers_and_changes_race_until_the_store_closes)
{
    struct random random = {1};
    pthread_t threads[HANDLES];
    OK(libmq_open("store",
                  STORE_OPTIONS(.backend = BACKEND, .max_open_files = 4,
                                .memory_bytes = _i ? 256 << 10 : 4 << 20),
                  &stores[0], ERR));
    OK(libmq_open("store", STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY, .max_open_files = 4),
                  &stores[1], ERR));
    change_topics(&random);
    for (size_t i = 0; i < HANDLES; i++) {
        struct libmq_consumer *consumer = NULL;
        if (i >= 3)
            OK(libmq_consumer_open(stores[i >= 6], CONSUMER_OPTIONS(.group = i == 7 ? NULL : "g"),
                                   &consumer, ERR));
        REQUIRE(pthread_create(&threads[i], NULL, consumer ? consume : produce,
                               consumer ? (void *)consumer : open_producer(stores[0])) == 0);
    }
    for (int i = 0; i < CHANGES || produced < 5000 || consumed < 5000; i++)
        change_topics(&random);

    const int rc = libmq_close(stores[0], ERR);
    OK(rc == LIBMQ_ENOTWRITTEN && strstr(test_error.message, "was deleted") ? 0 : rc);
    OK(libmq_close(stores[1], ERR));
    for (size_t i = 0; i < HANDLES; i++)
        pthread_join(threads[i], NULL);
    struct libmq_finding *findings;
    OK(libmq_verify("store", NULL, &findings, ERR));
    ck_assert_msg(!findings, "%s", findings ? findings->message : "");
}
