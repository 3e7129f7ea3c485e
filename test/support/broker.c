#include "support/broker.h"

#include "support/shortage.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SOFT_BYTES 200

/* Positions in a batch, from libmq(5). */
enum {
    AT_EPOCH = 12,
    AT_PRODUCER = 43,
    AT_COUNT = 57
};

bool has_codec(enum lmq_codec codec)
{
    const int rc = lmq_codec_check(codec, ERR);
    REQUIRE(rc == 0 ||
            (rc == LIBMQ_EUNSUPPORTED && strstr(test_error.message, lmq_codec_name(codec))));
    return rc == 0;
}

enum libmq_compression compression_of(enum lmq_codec codec)
{
    return (enum libmq_compression)(LIBMQ_COMPRESSION_NONE + codec);
}

static void fill_softly(char *text, int64_t number)
{
    memset(text, '.', SOFT_BYTES);
    snprintf(text, SOFT_BYTES, "%" PRId64, number);
}

struct libmq_bytes soft_value(int64_t number)
{
    static char text[SOFT_BYTES];
    fill_softly(text, number);
    return (struct libmq_bytes){text, sizeof text};
}

bool is_soft_value(struct libmq_bytes value, int64_t number)
{
    char text[SOFT_BYTES];
    fill_softly(text, number);
    return value.size == sizeof text && memcmp(value.data, text, sizeof text) == 0;
}

static struct libmq_record record_of(const struct broker_batch *batch, int32_t index,
                                     int64_t offset)
{
    return batch->records
               ? batch->records[index]
               : (struct libmq_record){.value = soft_value(offset), .timestamp = 1000 + offset};
}

size_t broker_add(struct broker_log *log, const struct broker_batch *batch)
{
    size_t capacity = LMQ_BATCH_HEADER;
    for (int32_t i = 0; i < batch->count; i++) {
        const struct libmq_record record = record_of(batch, i, 0);
        capacity += lmq_record_fields_size(&record) + 4 * LMQ_MAX_VARINT;
    }
    struct lmq_builder builder;
    lmq_builder_start(&builder, test_realloc(NULL, capacity), capacity,
                      batch->count ? record_of(batch, 0, log->next_offset).timestamp : -1);
    /* The builder takes its count for the next record's offset. */
    for (int32_t i = 0; i < batch->count; i++, builder.count += batch->gap) {
        const struct libmq_record record = record_of(batch, i, log->next_offset + builder.count);
        REQUIRE(
            lmq_builder_add(&builder, &record, lmq_record_fields_size(&record), record.timestamp));
    }
    builder.count = LMQ_MAX(builder.count, batch->gap);
    if (batch->attributes & LMQ_BATCH_APPEND_TIME)
        builder.max_timestamp = batch->append_time;
    lmq_builder_finish(&builder);
    lmq_batch_set_base_offset(builder.data, log->next_offset);
    lmq_store32(builder.data + AT_EPOCH, (uint32_t)batch->leader_epoch);
    lmq_store32(builder.data + AT_COUNT, (uint32_t)batch->count);
    if (batch->producer_id)
        lmq_store64(builder.data + AT_PRODUCER, (uint64_t)batch->producer_id);
    lmq_batch_set_attributes(builder.data, builder.size, batch->attributes);
    const uint32_t plain_size = builder.size;
    lmq_builder_compress(&builder, batch->codec);
    REQUIRE((builder.size < plain_size) == (batch->codec != LMQ_CODEC_NONE));

    const size_t position = log->bytes.size;
    lmq_put(&log->bytes, builder.data, builder.size);
    log->next_offset += builder.count;
    free(builder.data);
    return position;
}

void broker_mark(struct broker_log *log, int64_t producer_id, enum broker_marker marker)
{
    const uint8_t key[4] = {[3] = (uint8_t)marker};
    const uint8_t value[6] = {0};
    const struct libmq_record record = {.key = {key, sizeof key}, .value = {value, sizeof value}};
    BROKER_ADD(log, .records = &record, .count = 1,
               .attributes = LMQ_BATCH_TRANSACTIONAL | LMQ_BATCH_CONTROL,
               .producer_id = producer_id);
}

void broker_add_old(struct broker_log *log, uint8_t magic, const char *value)
{
    uint8_t head[34] = {[16] = magic};
    const size_t size = magic == 0 ? 26 : 34;
    lmq_store64(head, (uint64_t)log->next_offset++);
    lmq_store32(head + 8, (uint32_t)(size - 12 + strlen(value)));
    lmq_store32(head + size - 8, UINT32_MAX);
    lmq_store32(head + size - 4, (uint32_t)strlen(value));
    lmq_put(&log->bytes, head, size);
    lmq_put(&log->bytes, value, strlen(value));
}

void broker_pad(struct broker_log *log, size_t zeros)
{
    REQUIRE(lmq_buffer_reserve(&log->bytes, log->bytes.size + zeros));
    memset(log->bytes.data + log->bytes.size, 0, zeros);
    log->bytes.size += zeros;
}

void broker_save(struct broker_log *log, const char *path)
{
    const struct lmq_buffer *bytes = &log->bytes;
    FILE *file = fopen(path, "wb");
    REQUIRE(file && !bytes->failed);
    REQUIRE(bytes->size == 0 || fwrite(bytes->data, bytes->size, 1, file) == 1);
    REQUIRE(fclose(file) == 0);
    lmq_buffer_free(&log->bytes);
}
