/* A ready-made batch is either refused and leaves nothing, or stored so that all of it is read. */
#include "fuzz/fuzz.h"

#include "format/batch.h"

void fuzz_make_seeds(void)
{
    fuzz_seed_batches();
}

static void offer(const uint8_t *data, size_t size)
{
    struct libmq_store *store;
    const struct libmq_message *message;
    OK(libmq_open(NULL, NULL, &store, ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.max_message_bytes = 4096), ERR));
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const int rc = libmq_produce_batch(producer, "t", 0, data, size, 0, ERR);
    OK(libmq_producer_close(producer, ERR));

    const int64_t count = rc == 0 ? lmq_load32(data + LMQ_BATCH_HEADER - 4) : 0;
    REQUIRE((rc == 0) == (count > 0) && end_offset(store, "t", 0) == count);
    for (int64_t i = 0; i < count; i++) {
        OK(libmq_poll(consumer, 0, &message, ERR));
        REQUIRE(message->offset == i && message->timestamp >= LMQ_NO_TIMESTAMP);
        REQUIRE(message->key.size + message->value.size <= 4096);
        fuzz_digest(message, 0);
    }
    FAILS(LIBMQ_ETIMEDOUT, libmq_poll(consumer, 0, &message, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
}

void fuzz_run(const uint8_t *data, size_t size)
{
    fuzz_batches(data, size, offer);
}
