/* Writing and reading records. */
#include "survey.h"

#include <pthread.h>

#define THREADS 16

static void produce_with(int size, const struct libmq_topic_options *options)
{
    struct libmq_store *store = open_with_topic(options);
    start();
    fill(store, size);
    stop();
    close_store(store);
}

static void produce(int size)
{
    produce_with(size, NULL);
}

static void produce_spread(int size)
{
    produce_with(size, OPTIONS(topic, .partitions = 300));
}

static void produce_compressed(int size)
{
    produce_with(size, OPTIONS(topic, .compression = LIBMQ_COMPRESSION_LZ4));
}

static void produce_to_topics_in_turn(int size)
{
    struct name names[50];
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    for (int i = 0; i < 50; i++)
        CALL(libmq_topic_create, store, (names[i] = numbered("t", i)).text, NULL);
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_produce, producer, names[scattered(i) % 50].text, 0, &record);
    }
    CALL(libmq_producer_close, producer);
    stop();
    close_store(store);
}

static void produce_with_acks(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer;
    const struct libmq_ack *ack;
    int acks = 0;
    CALL(libmq_producer_open, store, OPTIONS(producer, .acks = true), &producer);
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_produce, producer, "t", 0, &record);
        while (i % 1000 == 0 && libmq_poll_ack(producer, 0, &ack, NULL) == 0)
            acks++;
    }
    for (; acks < size; acks++)
        CALL(libmq_poll_ack, producer, LIBMQ_FOREVER, &ack);
    stop();
    close_store(store);
}

static void flush_spread(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = 200));
    struct libmq_producer *producer = open_producer(store);
    start();
    for (int i = 1; i <= size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_produce, producer, "t", LIBMQ_ANY_PARTITION, &record);
        if (i % 80 == 0)
            CALL(libmq_flush, producer, LIBMQ_FOREVER);
    }
    stop();
    close_store(store);
}

static void transact(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = 8));
    struct libmq_producer *producer = open_producer(store);
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_transaction_begin, producer, NULL);
        CALL(libmq_produce, producer, "t", LIBMQ_ANY_PARTITION, &record);
        CALL((i % 4 ? libmq_transaction_commit : libmq_transaction_abort), producer);
    }
    stop();
    close_store(store);
}

static void poll_from(int size, const struct libmq_topic_options *options)
{
    struct libmq_store *store = open_with_topic(options);
    fill(store, size);
    start();
    drain(subscribe(store, NULL, "t"), size);
    stop();
    close_store(store);
}

static void poll_one_partition(int size)
{
    poll_from(size, NULL);
}

static void poll_spread(int size)
{
    poll_from(size, OPTIONS(topic, .partitions = 300));
}

static void poll_compressed(int size)
{
    poll_from(size, OPTIONS(topic, .compression = LIBMQ_COMPRESSION_LZ4));
}

static void decode_slices(int size)
{
    static char bytes[1 << 20];
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_reader *reader;
    fill(store, size);
    CALL(libmq_reader_open, NULL, &reader);
    start();
    for (int count = 0; count < size;) {
        struct libmq_slice *slice;
        const struct libmq_message *message;
        size_t copied;
        CALL(libmq_slice_open, store, "t", 0, count, 0, NULL, &slice);
        CALL(libmq_slice_copy, slice, bytes, sizeof bytes, &copied);
        CALL(libmq_reader_feed, reader, bytes, copied);
        while (libmq_reader_next(reader, &message, NULL) == 0)
            count++;
        libmq_slice_close(slice);
    }
    stop();
    close_store(store);
}

/* The log grows with the count of seeks. */
static void seek(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    fill(store, size * 500);
    struct libmq_consumer *consumer = subscribe(store, NULL, "t");
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_seek, consumer, "t", 0, scattered(i) % (uint32_t)(size * 500));
        drain(consumer, 1);
    }
    stop();
    close_store(store);
}

/* ---- Between threads ---- */

struct share {
    struct libmq_store *store;
    struct libmq_consumer *consumer; /* or NULL, to produce */
    int count;
};

static void *do_share(void *argument)
{
    const struct share *share = argument;
    if (share->consumer)
        drain(share->consumer, share->count);
    else
        fill(share->store, share->count);
    return NULL;
}

static void pass(int size, int producers, int consumers)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .durability = LIBMQ_MEMORY));
    struct share shares[THREADS + 1];
    pthread_t threads[THREADS + 1];
    for (int i = 0; i < producers + consumers; i++)
        shares[i] = i < consumers ? (struct share){store, subscribe(store, NULL, "t"), size}
                                  : (struct share){store, NULL, size / producers};
    start();
    for (int i = 0; i < producers + consumers; i++)
        require(pthread_create(&threads[i], NULL, do_share, &shares[i]) == 0, "pthread_create");
    for (int i = 0; i < producers + consumers; i++)
        pthread_join(threads[i], NULL);
    stop();
    close_store(store);
}

static void pass_to_one(int size)
{
    pass(size, 1, 1);
}

static void fan_out(int size)
{
    pass(size, 1, THREADS);
}

static void fan_in(int size)
{
    pass(size, THREADS, 1);
}

const struct survey_case record_cases[] = {
    {"produce", "records", 400000, produce},
    {"produce-300-partitions", "records", 400000, produce_spread},
    {"produce-50-topics", "records", 400000, produce_to_topics_in_turn},
    {"produce-lz4", "records", 400000, produce_compressed},
    {"produce-acks", "records", 400000, produce_with_acks},
    {"produce-flush-80", "records", 80000, flush_spread},
    {"transaction", "commits", 1000, transact},
    {"poll", "records", 400000, poll_one_partition},
    {"poll-300-partitions", "records", 400000, poll_spread},
    {"poll-lz4", "records", 400000, poll_compressed},
    {"slice-and-reader", "records", 400000, decode_slices},
    {"seek", "seeks", 1000, seek},
    {"memory-1-to-1", "records", 400000, pass_to_one},
    {"memory-1-to-16", "records", 400000, fan_out},
    {"memory-16-to-1", "records", 400000, fan_in},
    {0},
};
