/* A file is either refused and leaves nothing, or imported so that all that is counted is read. */
#include "fuzz/fuzz.h"

#include "admin/import.h"
#include "sim/scene.h"
#include "support/broker.h"

#define PARTITIONS 3

void fuzz_make_seeds(void)
{
    struct broker_log log = {0};
    fuzz_seed_batches();
    for (int64_t producer = 1; producer <= 2; producer++)
        BROKER_ADD(&log, .count = 1, .attributes = LMQ_BATCH_TRANSACTIONAL,
                   .producer_id = producer);
    broker_mark(&log, 1, BROKER_ABORT);
    broker_mark(&log, 2, BROKER_COMMIT);
    BROKER_ADD(&log, .count = 1, .attributes = LMQ_BATCH_APPEND_TIME, .append_time = 5);
    broker_pad(&log, 100);
    fuzz_seed(log.bytes.data, log.bytes.size);
    for (uint8_t magic = 0; magic < 2; magic++) {
        log.bytes.size = 0;
        broker_add_old(&log, magic, "old");
        fuzz_seed(log.bytes.data, log.bytes.size);
    }
    lmq_buffer_free(&log.bytes);
}

static int import_file(struct libmq_store *store, const uint8_t *data, size_t size,
                       int64_t *records)
{
    struct sim sim;
    sim_init(&sim, 1);
    sim_make(&sim.disk, sim.disk.root, "store", true);
    file_put(&sim, "file", data, size);
    struct lmq_io *io = sim_io(&sim, false);
    const int rc = lmq_import(io, store, "t", LIBMQ_ANY_PARTITION,
                              (const char *const[]){"store/file"}, 1, records, ERR);
    io->destroy(io);
    sim_free(&sim);
    return rc;
}

static void offer(const uint8_t *data, size_t size)
{
    struct libmq_store *store;
    const struct libmq_message *message;
    int64_t records;
    OK(libmq_open(NULL, NULL, &store, ERR));
    OK(libmq_topic_create(
        store, "t",
        TOPIC_OPTIONS(.partitions = PARTITIONS, .max_message_bytes = 4096, .memory_bytes = LMQ_GIB),
        ERR));
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const int rc = import_file(store, data, size, &records);
    REQUIRE(rc == 0 || (records == 0 && strstr(test_error.message, "\"store/file\", byte ")));
    for (int64_t i = 0; i < records; i++) {
        OK(libmq_poll(consumer, 0, &message, ERR));
        REQUIRE(message->key.data || message->partition == 0);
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
