/* The layout is in libmq(5). */
#include "batch.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define CRC32C_POLYNOMIAL 0x82f63b78U
#define TRANSACTIONAL 0x10U
#define MAGIC 2
#define NO_TIMESTAMP (-1)

/* Where the header's fields start. */
enum {
    AT_LENGTH = 8,
    AT_LEADER_EPOCH = 12,
    AT_MAGIC = 16,
    AT_CRC = 17,
    AT_ATTRIBUTES = 21,
    AT_LAST_OFFSET_DELTA = 23,
    AT_BASE_TIMESTAMP = 27,
    AT_MAX_TIMESTAMP = 35,
    AT_PRODUCER = 43,
    AT_COUNT = 57,
    HEADER_BYTES = 61
};

/* An uncompressed batch that is being made. */
struct draft {
    FILE *stream;
    int64_t first_offset;
    int64_t end_offset;
    int64_t base_timestamp;
    int64_t max_timestamp;
    uint32_t records;
};

static uint32_t get32(const unsigned char *field)
{
    uint32_t value;
    memcpy(&value, field, sizeof value);
    return be32toh(value);
}

static void set32(unsigned char *field, uint32_t value)
{
    memcpy(field, &(uint32_t){htobe32(value)}, sizeof value);
}

static void set64(unsigned char *field, int64_t value)
{
    memcpy(field, &(uint64_t){htobe64((uint64_t)value)}, sizeof value);
}

static uint32_t crc32c(const unsigned char *data, size_t size)
{
    static uint32_t table[256];
    for (uint32_t byte = 0; byte < 256 && table[255] == 0; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC32C_POLYNOMIAL : 0);
        table[byte] = crc;
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ data[i]) & 0xff];
    return ~crc;
}

/* With no producer id, epoch or sequence: each is -1. */
static void seal_plain(unsigned char *batch, size_t size)
{
    memset(batch + AT_PRODUCER, 0xff, AT_COUNT - AT_PRODUCER);
    set32(batch + AT_CRC, crc32c(batch + AT_ATTRIBUTES, size - AT_ATTRIBUTES));
}

/* Each put_ function returns how many bytes it takes. With a NULL stream it only measures. */

static size_t put_varint(FILE *stream, int64_t value)
{
    size_t size = 0;
    uint64_t rest = (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
    do {
        if (stream)
            fputc((int)(rest & 0x7f) | (rest > 0x7f ? 0x80 : 0), stream);
        size++;
    } while ((rest >>= 7) > 0);
    return size;
}

static size_t put_bytes(FILE *stream, struct libmq_bytes bytes)
{
    const size_t size = put_varint(stream, bytes.data ? (int64_t)bytes.size : -1);
    if (stream && bytes.data)
        fwrite(bytes.data, 1, bytes.size, stream);
    return size + bytes.size;
}

/* All of a record but its length. */
static size_t put_body(FILE *stream, const struct draft *draft, const struct libmq_message *record)
{
    size_t size = put_varint(stream, 0); /* the byte of attributes */
    size += put_varint(stream,
                       (int64_t)((uint64_t)record->timestamp - (uint64_t)draft->base_timestamp));
    size += put_varint(stream, record->offset - draft->first_offset);
    size += put_bytes(stream, record->key);
    size += put_bytes(stream, record->value);
    size += put_varint(stream, (int64_t)record->header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        size += put_bytes(stream, record->headers[i].name);
        size += put_bytes(stream, record->headers[i].value);
    }
    return size;
}

static int copy_records(struct draft *draft, const struct batch *batch, struct libmq_error *err)
{
    const struct libmq_reader_options options = {.size = sizeof options,
                                                 .first_offset = draft->first_offset,
                                                 .max_batch_bytes = LIBMQ_UNLIMITED};
    struct libmq_reader *reader;
    const struct libmq_message *record;
    int rc = libmq_reader_open(&options, &reader, err);
    if (rc == 0)
        rc = libmq_reader_feed(reader, batch->data, batch->size, err);
    while (rc == 0 && (rc = libmq_reader_next(reader, &record, err)) == 0 &&
           record->offset < draft->end_offset) {
        if (draft->records++ == 0)
            draft->base_timestamp = record->timestamp;
        draft->max_timestamp = MAX(draft->max_timestamp, record->timestamp);
        put_varint(draft->stream, (int64_t)put_body(NULL, draft, record));
        put_body(draft->stream, draft, record);
    }
    libmq_reader_close(reader);
    return rc == LIBMQ_EAGAIN ? 0 : rc;
}

static void fill_header(unsigned char *data, size_t size, const struct draft *draft)
{
    set64(data, draft->first_offset);
    set32(data + AT_LENGTH, (uint32_t)(size - AT_LEADER_EPOCH));
    data[AT_MAGIC] = MAGIC;
    set32(data + AT_LAST_OFFSET_DELTA, (uint32_t)(draft->end_offset - draft->first_offset - 1));
    set64(data + AT_BASE_TIMESTAMP, draft->base_timestamp);
    set64(data + AT_MAX_TIMESTAMP, draft->max_timestamp);
    set32(data + AT_COUNT, draft->records);
    seal_plain(data, size);
}

static enum status write_part(struct batch *batch, int64_t first, int64_t end,
                              struct output *output)
{
    static const unsigned char header[HEADER_BYTES];
    char *data = NULL;
    size_t size = 0;
    struct draft draft = {open_memstream(&data, &size), first, end, NO_TIMESTAMP, NO_TIMESTAMP, 0};
    if (!draft.stream)
        return FAIL("out of memory");
    struct libmq_error err;
    fwrite(header, 1, sizeof header, draft.stream);
    enum status status = check(copy_records(&draft, batch, &err), &err);
    const bool has_failed = ferror(draft.stream);
    if (fclose(draft.stream) != 0 || has_failed || !data)
        status = FAIL("out of memory");
    if (status == STATUS_OK) {
        fill_header((unsigned char *)data, size, &draft);
        output_add(output, data, size);
        batch->records = draft.records;
    }
    free(data);
    return status;
}

struct batch batch_at(unsigned char *data)
{
    const int64_t first = (int64_t)((uint64_t)get32(data) << 32 | get32(data + sizeof(uint32_t)));
    return (struct batch){.data = data,
                          .size = AT_LEADER_EPOCH + (size_t)get32(data + AT_LENGTH),
                          .first_offset = first,
                          .end_offset = first + get32(data + AT_LAST_OFFSET_DELTA) + 1,
                          .records = get32(data + AT_COUNT)};
}

enum status batch_write(struct batch *batch, int64_t first, int64_t end, struct output *output)
{
    if (batch->first_offset < first || batch->end_offset > end)
        return write_part(batch, MAX(batch->first_offset, first), MIN(batch->end_offset, end),
                          output);
    if (batch->data[AT_ATTRIBUTES + 1] & TRANSACTIONAL) {
        batch->data[AT_ATTRIBUTES + 1] &= (unsigned char)~TRANSACTIONAL;
        seal_plain(batch->data, batch->size);
    }
    output_add(output, batch->data, batch->size);
    return STATUS_OK;
}
