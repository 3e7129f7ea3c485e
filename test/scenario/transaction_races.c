/* Readers of every kind race commits, aborts, rolls, compaction and restarts, on real threads. A
 * value says what is to become of its transaction, and readers must meet only one kind. */
#include "support/random.h"
#include "txn/fixture.h"

#include <pthread.h>
#include <stdatomic.h>

#define WRITERS 2
#define READERS 4
#define TRANSACTIONS 40

struct value {
    uint32_t writer;
    uint32_t transaction; /* an odd one is aborted */
};

static struct libmq_store *stores[2]; /* the writer's, and a read-only one */
static atomic_uint ending[WRITERS];   /* the last transaction of which the end has begun */
static atomic_int writers_left;
static atomic_long checked;

static void *write_transactions(void *argument)
{
    const uint32_t writer = *(const uint32_t *)argument;
    atomic_uint *mine = &ending[writer];
    struct value value = {writer, *mine};
    struct random random = {value.writer + value.transaction};
    struct libmq_producer *producer = open_producer(stores[0]);
    for (int i = 0; i < TRANSACTIONS; i++) {
        value.transaction++;
        OK(libmq_transaction_begin(producer, NULL, ERR));
        for (uint64_t left = 1 + random_below(&random, 30); left > 0; left--) {
            const uint8_t key = (uint8_t)random_below(&random, 50);
            const struct libmq_record record = {
                .key = {&key, 1}, .value = {&value, sizeof value}, .timestamp = value.transaction};
            OK(libmq_produce(producer, "t", 0, &record, ERR));
            if (random_one_in(&random, 10))
                OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
        }
        *mine = value.transaction;
        OK((*mine % 2 ? libmq_transaction_abort : libmq_transaction_commit)(producer, ERR));
        if (i % 10 == 5)
            OK(libmq_clean(stores[0], "t", ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    writers_left--;
    return NULL;
}

static void check(const struct libmq_message *message)
{
    struct value value;
    REQUIRE(message->value.size == sizeof value);
    memcpy(&value, message->value.data, sizeof value);
    REQUIRE(value.transaction % 2 == 0 && value.transaction <= ending[value.writer]);
    checked++;
}

static void poll_from(struct libmq_consumer *consumer, int64_t timestamp)
{
    const struct libmq_message *messages[8];
    size_t count;
    int rc;
    OK(libmq_seek_time(consumer, "t", 0, timestamp, ERR));
    while ((rc = libmq_poll_many(consumer, 1, messages, 8, &count, ERR)) == 0)
        for (size_t i = 0; i < count; i++)
            check(messages[i]);
    FAILS(LIBMQ_ETIMEDOUT, rc);
}

static void slice_from(struct libmq_store *store, int64_t timestamp)
{
    const struct libmq_message *message;
    struct libmq_reader *reader;
    struct libmq_slice *slice;
    int64_t offset;
    int rc;
    OK(libmq_offset_at_time(store, "t", 0, timestamp, &offset, ERR));
    while ((rc = libmq_slice_open(store, "t", 0, offset, 1, NULL, &slice, ERR)) == 0) {
        OK(libmq_reader_open(NULL, &reader, ERR));
        offset = feed_slice(reader, slice);
        while ((rc = libmq_reader_next(reader, &message, ERR)) == 0)
            check(message);
        FAILS(LIBMQ_EAGAIN, rc);
        libmq_reader_close(reader);
    }
    FAILS(LIBMQ_ETIMEDOUT, rc);
}

static void *read_everything(void *store)
{
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    struct random random = {(uint64_t)checked++};
    do {
        const int64_t timestamp = (int64_t)random_below(&random, ending[0] + 2);
        if (random_one_in(&random, 2))
            poll_from(consumer, timestamp);
        else
            slice_from(store, timestamp);
    } while (writers_left > 0);
    OK(libmq_consumer_close(consumer, ERR));
    return NULL;
}

BACKEND_TEST(no_open_or_aborted_record_is_delivered)
{
    uint32_t writers[WRITERS] = {0, 1};
    pthread_t threads[WRITERS + READERS];
    for (int run = 0; run < 3; run++) {
        stores[0] = open_store(BACKEND);
        OK(libmq_topic_ensure(
            stores[0], "t", TOPIC_OPTIONS(.segment_bytes = 4096, .cleanup = LIBMQ_CLEANUP_COMPACT),
            ERR));
        if (run == 0)
            stores[1] = open_read_only();
        writers_left = WRITERS;
        for (size_t i = 0; i < WRITERS + READERS; i++)
            REQUIRE(pthread_create(&threads[i], NULL,
                                   i < WRITERS ? write_transactions : read_everything,
                                   i < WRITERS ? (void *)&writers[i] : stores[i % 2]) == 0);
        for (size_t i = 0; i < WRITERS + READERS; i++)
            pthread_join(threads[i], NULL);
        OK(libmq_close(stores[0], ERR));
    }
    OK(libmq_close(stores[1], ERR));
    ck_assert_int_gt(checked, 100);
}
