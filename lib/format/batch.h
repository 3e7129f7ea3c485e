/* Kafka record batches, magic 2: the only thing that a segment holds. libmq(5) has the layout. */
#ifndef LMQ_FORMAT_BATCH_H
#define LMQ_FORMAT_BATCH_H

#include "base/bytes.h"

#include <libmq.h>

#define LMQ_BATCH_HEADER 61
#define LMQ_MAX_MESSAGE_BYTES (256 * LMQ_MIB)
/* Room for the largest record, with the lengths of the most headers. */
#define LMQ_MAX_BATCH_BYTES (LMQ_MAX_MESSAGE_BYTES + LMQ_MIB)

#define LMQ_BATCH_CODEC 0x07
#define LMQ_BATCH_APPEND_TIME 0x08
#define LMQ_BATCH_TRANSACTIONAL 0x10
#define LMQ_BATCH_CONTROL 0x20
#define LMQ_BATCH_DELETE_HORIZON 0x40

/* Kafka's mark of a record that has no timestamp. Only ready-made batches and imports bring it. */
#define LMQ_NO_TIMESTAMP (-1)

struct lmq_batch {
    int64_t base_offset;
    int64_t end_offset;
    int64_t base_timestamp;
    int64_t max_timestamp;
    uint32_t size; /* with the header */
    uint32_t crc;
    int64_t producer_id;
    int32_t leader_epoch;
    int32_t count;
    int32_t sequence;
    int16_t epoch;
    uint16_t attributes;
};

/* Whose a batch is. */
struct lmq_stamp {
    int64_t producer_id; /* or -1, and then so are the next two */
    int32_t sequence;
    int16_t epoch;
    uint16_t kind; /* LMQ_BATCH_TRANSACTIONAL, with LMQ_BATCH_CONTROL for a marker; or 0 */
};

#define LMQ_NO_STAMP ((struct lmq_stamp){-1, -1, -1, 0})

static inline uint16_t lmq_batch_kind(const struct lmq_batch *batch)
{
    return batch->attributes & (LMQ_BATCH_TRANSACTIONAL | LMQ_BATCH_CONTROL);
}

static inline struct lmq_stamp lmq_batch_stamp(const struct lmq_batch *batch)
{
    return (struct lmq_stamp){batch->producer_id, batch->sequence, batch->epoch,
                              lmq_batch_kind(batch)};
}

/* Reads LMQ_BATCH_HEADER bytes. False if they can't start a batch. */
bool lmq_batch_parse(const uint8_t *data, struct lmq_batch *batch);

/* Checks the CRC over batch->size bytes. It leaves out offset, length and leader epoch. */
bool lmq_batch_intact(const uint8_t *data, const struct lmq_batch *batch);

/* Where the first plausible header in [data, end) starts, or NULL. */
const uint8_t *lmq_batch_search(const uint8_t *data, const uint8_t *end, struct lmq_batch *batch);

void lmq_batch_set_base_offset(uint8_t *data, int64_t base_offset);

/* Sets the bytes that the CRC leaves out, for a batch of `size`. */
void lmq_batch_reframe(uint8_t *data, uint32_t size, int64_t base_offset);

/* The size and the magic that the first 17 bytes claim. */
int64_t lmq_batch_claimed_size(const uint8_t *data);
int lmq_batch_magic(const uint8_t *data);

/* Changes one field, and the CRC with it. */
void lmq_batch_set_max_timestamp(uint8_t *data, uint32_t size, int64_t timestamp);

/* Gives all its records this timestamp, as Kafka's LogAppendTime does, and changes the CRC. */
void lmq_batch_set_append_time(uint8_t *data, uint32_t size, int64_t timestamp);

/* Changes the attributes and the size, and the CRC with them. */
void lmq_batch_set_attributes(uint8_t *data, uint32_t size, uint16_t attributes);

/* Changes whose it is, and the CRC with that. */
void lmq_batch_set_stamp(uint8_t *data, uint32_t size, struct lmq_stamp stamp);

/* Has decoders pass over a batch in memory, as they do over a marker. This spoils its CRC. */
void lmq_batch_hide(uint8_t *data);

/* A batch of LMQ_BATCH_HEADER bytes that takes up `span` offsets and holds no record. */
void lmq_batch_make_empty(uint8_t *data, int64_t base_offset, int32_t span);

/* The size of the record that these bytes start, if it can be a batch's `index`th; else 0. */
int64_t lmq_record_peek(const uint8_t *data, size_t size, int64_t index);

/* Encodes records into memory that the caller owns. */
struct lmq_builder {
    uint8_t *data;
    uint32_t size;
    uint32_t capacity;
    int32_t count;
    int64_t base_timestamp;
    int64_t max_timestamp;
    struct lmq_stamp stamp;
};

static inline void lmq_builder_start(struct lmq_builder *builder, uint8_t *data, size_t capacity,
                                     int64_t timestamp)
{
    builder->data = data;
    builder->size = LMQ_BATCH_HEADER;
    builder->capacity = (uint32_t)capacity;
    builder->count = 0;
    builder->stamp = LMQ_NO_STAMP;
    builder->base_timestamp = builder->max_timestamp = timestamp;
}

/* Describes a finished batch. Its `count` is that of its offsets, which may be more than it has
 * records. */
static inline struct lmq_builder lmq_builder_around(uint8_t *data, const struct lmq_batch *batch)
{
    return (struct lmq_builder){.data = data,
                                .size = batch->size,
                                .capacity = batch->size,
                                .count = (int32_t)(batch->end_offset - batch->base_offset),
                                .base_timestamp = batch->base_timestamp,
                                .max_timestamp = batch->max_timestamp,
                                .stamp = lmq_batch_stamp(batch)};
}

/* Writes the header, with a base offset of 0. */
void lmq_builder_finish(const struct lmq_builder *builder);

/* Adds the records of a whole, uncompressed batch that libmq made. Returns false, with nothing
 * added, if they do not fit or are malformed. */
bool lmq_builder_join(struct lmq_builder *builder, const uint8_t *data,
                      const struct lmq_batch *batch);

/* Finishes a batch for a rewrite, whose batches may take up more offsets than they have records,
 * and need not start where any did before. Such a batch repeats its base offset under its CRC. */
void lmq_builder_finish_at(const struct lmq_builder *builder, int64_t base_offset, int32_t span);
bool lmq_batch_proves_base(const uint8_t *data, const struct lmq_batch *batch);

static inline struct libmq_record lmq_record_of(const struct libmq_message *message)
{
    return (struct libmq_record){message->key,          message->value,     message->headers,
                                 message->header_count, message->timestamp, NULL};
}

static inline int64_t lmq_field_length(struct libmq_bytes field)
{
    return field.data ? (int64_t)field.size : -1;
}

static inline size_t lmq_field_size(struct libmq_bytes field)
{
    return lmq_varint_size(lmq_field_length(field)) + field.size;
}

static inline uint8_t *lmq_field_store(uint8_t *at, struct libmq_bytes field)
{
    at = lmq_varint_store(at, lmq_field_length(field));
    if (field.data)
        memcpy(at, field.data, field.size);
    return at + field.size;
}

/* The encoded size of a record's key, value and headers. */
static inline __attribute__((always_inline)) size_t
lmq_record_fields_size(const struct libmq_record *record)
{
    size_t size = lmq_field_size(record->key) + lmq_field_size(record->value) +
                  lmq_varint_size((int64_t)record->header_count);
    for (size_t i = 0; i < record->header_count; i++)
        size += lmq_field_size(record->headers[i].name) + lmq_field_size(record->headers[i].value);
    return size;
}

/* The size of a batch that holds only a record with `fields_size`. */
static inline size_t lmq_batch_size_of_one(size_t fields_size)
{
    const size_t body = 3 + fields_size;
    return LMQ_BATCH_HEADER + lmq_varint_size((int64_t)body) + body;
}

/* Adds a record if it fits, `index` offsets after the batch's first. Timestamps are
 * LMQ_NO_TIMESTAMP at least. */
static inline __attribute__((always_inline)) bool
lmq_builder_add_at(struct lmq_builder *builder, int32_t index, const struct libmq_record *record,
                   size_t fields_size, int64_t timestamp)
{
    const int64_t delta = (int64_t)((uint64_t)timestamp - (uint64_t)builder->base_timestamp);
    const size_t body = 1 + lmq_varint_size(delta) + lmq_varint_size(index) + fields_size;
    const size_t size = lmq_varint_size((int64_t)body) + body;
    if (size > builder->capacity - builder->size)
        return false;

    uint8_t *at = builder->data + builder->size;
    builder->size += (uint32_t)size;
    builder->count++;
    builder->max_timestamp = LMQ_MAX(builder->max_timestamp, timestamp);

    at = lmq_varint_store(at, (int64_t)body);
    *at++ = 0; /* attributes */
    at = lmq_varint_store(at, delta);
    at = lmq_varint_store(at, index);
    at = lmq_field_store(at, record->key);
    at = lmq_field_store(at, record->value);
    at = lmq_varint_store(at, (int64_t)record->header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        at = lmq_field_store(at, record->headers[i].name);
        at = lmq_field_store(at, record->headers[i].value);
    }
    return true;
}

/* The same, at the next offset. */
static inline __attribute__((always_inline)) bool lmq_builder_add(struct lmq_builder *builder,
                                                                  const struct libmq_record *record,
                                                                  size_t fields_size,
                                                                  int64_t timestamp)
{
    return lmq_builder_add_at(builder, builder->count, record, fields_size, timestamp);
}

#endif
