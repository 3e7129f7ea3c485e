/* libmq with default settings, and one call for each record, except in libmq-many. */
#include "subject.h"

#include <stdlib.h>

#define INPUT_TOPIC "input"
#define INPUT_GROUP "bench"
#define RECORDS_PER_CALL 100

struct store {
    struct libmq_store *handle;
    const struct workload *work;
};

struct writer {
    struct libmq_store *store;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer; /* of the input, or NULL */
    const struct workload *work;
};

static struct store *open_on(enum libmq_backend backend, const char *directory,
                             const struct workload *work)
{
    const struct libmq_store_options options = {.size = sizeof options, .backend = backend};
    const struct libmq_topic_options topic = {.size = sizeof topic,
                                              .partitions = (int32_t)work->partitions};
    struct libmq_error err;
    struct store *store = allocate(1, sizeof *store);
    store->work = work;
    check_libmq(libmq_open(directory, &options, &store->handle, &err), &err);
    check_libmq(libmq_topic_ensure(store->handle, BENCH_TOPIC, &topic, &err), &err);
    return store;
}

static void *open_default(const char *directory, const struct workload *work)
{
    return open_on(LIBMQ_BACKEND_AUTO, directory, work);
}

static void *open_plain(const char *directory, const struct workload *work)
{
    return open_on(LIBMQ_BACKEND_PLAIN, directory, work);
}

struct libmq_store *subject_libmq_handle(void *store)
{
    return ((struct store *)store)->handle;
}

static void close_store(void *handle)
{
    struct store *store = handle;
    struct libmq_error err;
    check_libmq(libmq_close(store->handle, &err), &err);
    free(store);
}

static void *open_writer(void *handle)
{
    const struct store *store = handle;
    struct libmq_error err;
    struct writer *writer = allocate(1, sizeof *writer);
    writer->store = store->handle;
    writer->work = store->work;
    check_libmq(libmq_producer_open(store->handle, NULL, &writer->producer, &err), &err);
    return writer;
}

static void close_writer(void *handle)
{
    struct writer *writer = handle;
    struct libmq_error err;
    check_libmq(libmq_producer_close(writer->producer, &err), &err);
    check_libmq(libmq_consumer_close(writer->consumer, &err), &err);
    free(writer);
}

static void *join(const char *directory, const struct workload *work)
{
    const struct libmq_store_options options = {.size = sizeof options, .mode = LIBMQ_OPEN_SENDER};
    struct store store = {.work = work};
    struct libmq_error err;
    check_libmq(libmq_open(directory, &options, &store.handle, &err), &err);
    return open_writer(&store);
}

static void leave(void *handle)
{
    struct libmq_store *store = ((struct writer *)handle)->store;
    struct libmq_error err;
    close_writer(handle);
    check_libmq(libmq_close(store, &err), &err);
}

static void point_at(struct libmq_record *record, const struct workload *work, uint64_t number)
{
    const unsigned char *bytes = record_at(work, number);
    record->key = (struct libmq_bytes){work->key_bytes ? bytes : NULL, work->key_bytes};
    record->value = (struct libmq_bytes){bytes + work->key_bytes, work->value_bytes};
}

static void produce_all(const struct writer *writer, uint64_t first, uint64_t end)
{
    struct libmq_record record = {0};
    struct libmq_error err;
    for (uint64_t number = first; number < end; number++) {
        point_at(&record, writer->work, number);
        check_libmq(
            libmq_produce(writer->producer, BENCH_TOPIC, LIBMQ_ANY_PARTITION, &record, &err), &err);
    }
}

static void append_in_transaction(void *handle, uint64_t first, uint64_t end)
{
    const struct writer *writer = handle;
    struct libmq_error err;
    check_libmq(libmq_transaction_begin(writer->producer, writer->consumer, &err), &err);
    produce_all(writer, first, end);
    check_libmq(libmq_transaction_commit(writer->producer, &err), &err);
}

static void append(void *handle, uint64_t first, uint64_t end)
{
    const struct writer *writer = handle;
    struct libmq_record record = {0};
    struct libmq_error err;
    if (end - first == 1) {
        point_at(&record, writer->work, first);
        check_libmq(libmq_produce_wait(writer->producer, BENCH_TOPIC, LIBMQ_ANY_PARTITION, &record,
                                       LIBMQ_FOREVER, NULL, &err),
                    &err);
        return;
    }
    produce_all(writer, first, end);
    check_libmq(libmq_flush(writer->producer, LIBMQ_FOREVER, &err), &err);
}

static void append_many(void *handle, uint64_t first, uint64_t end)
{
    const struct writer *writer = handle;
    struct libmq_record records[RECORDS_PER_CALL] = {0};
    struct libmq_error err;
    for (size_t accepted; first < end; first += accepted) {
        size_t count = 0;
        for (; count < COUNT_OF(records) && first + count < end; count++)
            point_at(&records[count], writer->work, first + count);
        check_libmq(libmq_produce_many(writer->producer, BENCH_TOPIC, LIBMQ_ANY_PARTITION, records,
                                       count, &accepted, &err),
                    &err);
    }
    check_libmq(libmq_flush(writer->producer, LIBMQ_FOREVER, &err), &err);
}

static void tally_keyed(struct tally *tally, const struct libmq_message *message,
                        unsigned char *joined)
{
    const struct workload *work = tally->work;
    if (message->key.size != work->key_bytes || message->value.size != work->value_bytes)
        die("libmq: the record at offset %" PRId64 " has changed its size", message->offset);
    memcpy(joined, message->key.data, work->key_bytes);
    memcpy(joined + work->key_bytes, message->value.data, work->value_bytes);
    tally_add(tally, joined, record_bytes(work));
}

static void read_all(void *handle, struct tally *tally)
{
    const struct store *store = handle;
    unsigned char *joined = allocate(record_bytes(store->work), 1);
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    struct libmq_error err;
    int rc;
    check_libmq(libmq_consumer_open(store->handle, NULL, &consumer, &err), &err);
    check_libmq(libmq_subscribe(consumer, BENCH_TOPIC, &err), &err);
    while ((rc = libmq_poll(consumer, 0, &message, &err)) == 0) {
        if (message->key.data)
            tally_keyed(tally, message, joined);
        else
            tally_add(tally, message->value.data, message->value.size);
    }
    if (rc != LIBMQ_ETIMEDOUT)
        check_libmq(rc, &err);
    check_libmq(libmq_consumer_close(consumer, &err), &err);
    free(joined);
}

static void fill_input(void *handle)
{
    const struct store *store = handle;
    const struct workload *work = store->work;
    const struct libmq_topic_options topic = {.size = sizeof topic,
                                              .partitions = (int32_t)work->threads};
    struct libmq_error err;
    check_libmq(libmq_topic_create(store->handle, INPUT_TOPIC, &topic, &err), &err);
    struct writer *writer = open_writer(handle);
    for (uint64_t number = 0; number < input_records(work); number++) {
        const struct libmq_record record = {.value = {input_at(work, number), record_bytes(work)}};
        const int32_t partition = (int32_t)(number / input_partition_records(work));
        check_libmq(libmq_produce(writer->producer, INPUT_TOPIC, partition, &record, &err), &err);
    }
    close_writer(writer);
}

static void open_input(void *handle, unsigned partition)
{
    struct writer *writer = handle;
    const struct libmq_consumer_options options = {.size = sizeof options, .group = INPUT_GROUP};
    struct libmq_error err;
    check_libmq(libmq_consumer_open(writer->store, &options, &writer->consumer, &err), &err);
    check_libmq(libmq_assign(writer->consumer, INPUT_TOPIC, (int32_t)partition, &err), &err);
}

static void transact(void *handle, const struct transaction *transaction)
{
    const struct writer *writer = handle;
    const struct libmq_message *message;
    struct libmq_error err;
    check_libmq(libmq_poll(writer->consumer, 0, &message, &err), &err);
    input_check(writer->work, transaction, "libmq", message->value.data, message->value.size);
    append_in_transaction(handle, transaction->output.first, transaction->output.end);
}

static void read_offsets(void *handle, uint64_t *offsets)
{
    const struct store *store = handle;
    struct libmq_position *positions;
    struct libmq_error err;
    check_libmq(libmq_group_positions(store->handle, INPUT_GROUP, &positions, &err), &err);
    for (const struct libmq_position *position = positions; position; position = position->next)
        if (position->offset != LIBMQ_OFFSET_NONE)
            offsets[position->partition] = (uint64_t)position->offset;
    libmq_free(positions);
}

static void send_slices(void *handle, int socket)
{
    const struct store *store = handle;
    struct libmq_error err;
    for (int64_t offset = 0; offset < (int64_t)store->work->records;) {
        struct libmq_slice *slice;
        check_libmq(libmq_slice_open(store->handle, BENCH_TOPIC, 0, offset, 0, NULL, &slice, &err),
                    &err);
        check_libmq(libmq_slice_send(slice, socket, &err), &err);
        offset = libmq_slice_describe(slice)->end_offset;
        libmq_slice_close(slice);
    }
}

static void open_queue(void *handle)
{
    const struct store *store = handle;
    struct libmq_error err;
    check_libmq(libmq_queue_create(store->handle, BENCH_QUEUE, BENCH_TOPIC, NULL, &err), &err);
}

static void work(void *handle, bool waits, struct tally *tally)
{
    const struct store *store = handle;
    struct libmq_worker *worker;
    const struct libmq_job *job;
    struct libmq_error err;
    int rc;
    check_libmq(libmq_worker_open(store->handle, BENCH_QUEUE, NULL, &worker, &err), &err);
    while ((rc = libmq_claim(worker, 0, &job, &err)) == 0) {
        tally_add(tally, job->message->value.data, job->message->value.size);
        check_libmq((waits ? libmq_job_ack : libmq_job_ack_async)(worker, job, &err), &err);
    }
    check_libmq(rc == LIBMQ_ETIMEDOUT ? libmq_worker_close(worker, &err) : rc, &err);
}

const struct subject subject_libmq = {
    .name = "libmq",
    .open = open_default,
    .close = close_store,
    .writer_open = open_writer,
    .writer_close = close_writer,
    .join = join,
    .leave = leave,
    .append = append,
    .read = read_all,
    .input_fill = fill_input,
    .input_open = open_input,
    .transact = transact,
    .read_offsets = read_offsets,
    .send = send_slices,
    .queue_open = open_queue,
    .work = work,
};

const struct subject subject_libmq_txn = {
    .name = "libmq-txn",
    .open = open_default,
    .close = close_store,
    .writer_open = open_writer,
    .writer_close = close_writer,
    .append = append_in_transaction,
    .read = read_all,
};

const struct subject subject_libmq_many = {
    .name = "libmq-many",
    .open = open_default,
    .close = close_store,
    .writer_open = open_writer,
    .writer_close = close_writer,
    .append = append_many,
    .read = read_all,
};

const struct subject subject_libmq_plain = {
    .name = "libmq-plain",
    .open = open_plain,
    .close = close_store,
    .writer_open = open_writer,
    .writer_close = close_writer,
    .append = append,
    .read = read_all,
};
