/* Records go in as ready-made batches, since only those can keep the codec that they came with. */
#include "admin/import.h"

#include "producer/producer.h"

#include <stdlib.h>

#define MIN_BUFFER_BYTES ((size_t)LMQ_KIB)
/* Of all buffers together. With very many partitions, batches get smaller instead. */
#define MAX_BUFFER_BYTES ((size_t)8 * LMQ_MIB)

LMQ_UNLOCKED static int read_settings(struct lmq_sink *sink, struct libmq_store *store,
                                      struct libmq_error *err)
{
    struct libmq_topic_info *info;
    const int rc = libmq_topic_describe(store, sink->topic, &info, err);
    if (rc != 0)
        return rc;
    sink->codec = lmq_codec_of(info->options->compression);
    sink->rules.needs_key = info->options->cleanup != LIBMQ_CLEANUP_DELETE;
    libmq_free(info);
    return lmq_codec_check(sink->codec, err);
}

int lmq_sink_open(struct lmq_sink *sink, struct libmq_store *store, const char *topic,
                  int32_t partition, struct libmq_error *err)
{
    *sink = (struct lmq_sink){.topic = topic, .partition = partition};
    struct lmq_topic_limits limits;
    int rc = libmq_producer_open(store, NULL, &sink->producer, err);
    if (rc != 0 || (rc = lmq_producer_limits(sink->producer, topic, &limits, err)) != 0 ||
        (rc = read_settings(sink, store, err)) != 0)
        return rc;
    if (partition != LIBMQ_ANY_PARTITION && (partition < 0 || partition >= limits.partitions))
        return lmq_fail_partition(topic, limits.partitions, partition, err);
    if (!(sink->buffers = calloc((size_t)limits.partitions, sizeof *sink->buffers)))
        return lmq_fail_memory(err);
    sink->partitions = limits.partitions;
    sink->partitioner = limits.partitioner;
    sink->rules.max_message_bytes = limits.max_message_bytes;
    sink->max_batch_bytes = limits.max_batch_bytes;
    return 0;
}

LMQ_UNLOCKED static int send_batch(struct lmq_sink *sink, struct lmq_sink_buffer *buffer,
                                   struct libmq_error *err)
{
    struct lmq_builder *batch = &buffer->batch;
    if (batch->count == 0)
        return 0;
    lmq_builder_finish(batch);
    lmq_builder_compress(batch, buffer->codec);
    const int rc =
        libmq_produce_batch(sink->producer, sink->topic, (int32_t)(buffer - sink->buffers),
                            batch->data, batch->size, 0, err);
    sink->accepted += rc == 0 ? batch->count : 0;
    batch->count = 0;
    return rc;
}

static void release(struct lmq_sink *sink, struct lmq_sink_buffer *buffer)
{
    sink->buffer_bytes -= buffer->batch.capacity;
    free(buffer->batch.data);
    buffer->batch = (struct lmq_builder){0};
}

/* Sends every buffer's batch until one fails, and releases them all. */
LMQ_UNLOCKED static int empty_buffers(struct lmq_sink *sink, int rc, struct libmq_error *err)
{
    for (int32_t i = 0; i < sink->partitions; i++) {
        if (rc == 0)
            rc = send_batch(sink, &sink->buffers[i], err);
        release(sink, &sink->buffers[i]);
    }
    return rc;
}

static int widen(struct lmq_sink *sink, struct lmq_builder *batch, size_t capacity,
                 struct libmq_error *err)
{
    if (capacity <= batch->capacity)
        return 0;
    uint8_t *data = realloc(batch->data, capacity);
    if (!data)
        return lmq_fail_memory(err);
    sink->buffer_bytes += capacity - batch->capacity;
    batch->data = data;
    batch->capacity = (uint32_t)capacity;
    return 0;
}

LMQ_UNLOCKED static int add_to_buffer(struct lmq_sink *sink, struct lmq_sink_buffer *buffer,
                                      const struct libmq_record *record, struct libmq_error *err)
{
    struct lmq_builder *batch = &buffer->batch;
    const size_t fields_size = lmq_record_fields_size(record);
    int rc = 0;
    while (rc == 0 && batch->count > 0) {
        if (lmq_builder_add(batch, record, fields_size, record->timestamp))
            return 0;
        rc = batch->capacity < sink->max_batch_bytes
                 ? widen(sink, batch, LMQ_MIN(2 * (size_t)batch->capacity, sink->max_batch_bytes),
                         err)
                 : send_batch(sink, buffer, err);
    }
    const size_t least = LMQ_MIN(MIN_BUFFER_BYTES, sink->max_batch_bytes);
    if (rc != 0 ||
        (rc = widen(sink, batch, LMQ_MAX(lmq_batch_size_of_one(fields_size), least), err)) != 0)
        return rc;
    lmq_builder_start(batch, batch->data, batch->capacity, record->timestamp);
    lmq_builder_add(batch, record, fields_size, record->timestamp);
    if (batch->capacity > sink->max_batch_bytes) {
        rc = send_batch(sink, buffer, err);
        release(sink, buffer);
    }
    return rc;
}

static int32_t place(const struct lmq_sink *sink, struct libmq_bytes key)
{
    if (sink->partition != LIBMQ_ANY_PARTITION)
        return sink->partition;
    return key.data ? lmq_partition_of(sink->partitioner, key, sink->partitions) : 0;
}

int lmq_sink_add(struct lmq_sink *sink, const struct libmq_message *message, enum lmq_codec codec,
                 struct libmq_error *err)
{
    const struct libmq_record record = {.key = message->key,
                                        .value = message->value,
                                        .headers = message->headers,
                                        .header_count = message->header_count,
                                        .timestamp = message->timestamp};
    struct lmq_sink_buffer *buffer = &sink->buffers[place(sink, record.key)];
    if (sink->codec != LMQ_CODEC_NONE)
        codec = sink->codec;
    int rc = codec == buffer->codec ? 0 : send_batch(sink, buffer, err);
    buffer->codec = codec;
    if (rc == 0)
        rc = add_to_buffer(sink, buffer, &record, err);
    return sink->buffer_bytes > MAX_BUFFER_BYTES ? empty_buffers(sink, rc, err) : rc;
}

int lmq_sink_close(struct lmq_sink *sink, int rc, int64_t *stored, struct libmq_error *err)
{
    *stored = 0;
    if (!sink->producer)
        return rc;
    rc = empty_buffers(sink, rc, err);
    free(sink->buffers);
    const int flushed = libmq_flush(sink->producer, LIBMQ_FOREVER, rc == 0 ? err : NULL);
    *stored = sink->accepted;
    /* Only failures have acks. Once they are taken, the close has nothing left to report. */
    for (const struct libmq_ack *ack;
         libmq_poll_ack(sink->producer, LIBMQ_FOREVER, &ack, NULL) == 0;)
        *stored -= ack->records;
    libmq_producer_close(sink->producer, NULL);
    return rc != 0 ? rc : flushed;
}
