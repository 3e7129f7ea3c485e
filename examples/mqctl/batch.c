/* The layout is in libmq(5). */
#include "batch.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define CRC32C_POLYNOMIAL 0x82f63b78U
#define TRANSACTIONAL 0x10U

/* Where the header's fields start. Those that are not named here stay 0. */
enum {
    AT_LENGTH = 8,
    AT_LEADER_EPOCH = 12,
    AT_MAGIC = 16,
    AT_CRC = 17,
    AT_ATTRIBUTES = 21,
    AT_FIRST_TIMESTAMP = 27,
    AT_MAX_TIMESTAMP = 35,
    AT_PRODUCER = 43,
    AT_COUNT = 57,
    AT_RECORDS = 61
};

/* With no `data` it only measures. */
struct pen {
    unsigned char *data;
    size_t size;
};

static void put(struct pen *pen, const void *data, size_t size)
{
    if (pen->data && data)
        memcpy(pen->data + pen->size, data, size);
    pen->size += size;
}

/* A zigzag varint, in which 1 stands for -1: absent. */
static void put_length(struct pen *pen, size_t length, bool is_present)
{
    uint64_t rest = is_present ? (uint64_t)length << 1 : 1;
    for (; rest >= 0x80; rest >>= 7)
        put(pen, &(unsigned char){(unsigned char)(rest | 0x80)}, 1);
    put(pen, &(unsigned char){(unsigned char)rest}, 1);
}

static void put_bytes(struct pen *pen, struct libmq_bytes bytes)
{
    put_length(pen, bytes.size, bytes.data != NULL);
    put(pen, bytes.data, bytes.size);
}

static void put_record(struct pen *pen, const struct libmq_record *record)
{
    static const unsigned char attributes_and_deltas[3] = {0};
    put(pen, attributes_and_deltas, sizeof attributes_and_deltas);
    put_bytes(pen, record->key);
    put_bytes(pen, record->value);
    put_length(pen, record->header_count, true);
    for (size_t i = 0; i < record->header_count; i++) {
        put_bytes(pen, record->headers[i].name);
        put_bytes(pen, record->headers[i].value);
    }
}

static void set_field(unsigned char *field, uint32_t value)
{
    memcpy(field, &(uint32_t){htobe32(value)}, sizeof value);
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
    set_field(batch + AT_CRC, crc32c(batch + AT_ATTRIBUTES, size - AT_ATTRIBUTES));
}

void *batch_of_one(const struct libmq_record *record, size_t *size)
{
    struct pen body = {0};
    put_record(&body, record);
    struct pen prefix = {.size = AT_RECORDS};
    put_length(&prefix, body.size, true);
    *size = prefix.size + body.size;

    unsigned char *batch = calloc(1, *size);
    if (!batch)
        return NULL;
    struct pen pen = {batch, AT_RECORDS};
    put_length(&pen, body.size, true);
    put_record(&pen, record);
    set_field(batch + AT_LENGTH, (uint32_t)(*size - AT_LEADER_EPOCH));
    batch[AT_MAGIC] = 2;
    const uint64_t timestamp = htobe64((uint64_t)record->timestamp);
    memcpy(batch + AT_FIRST_TIMESTAMP, &timestamp, sizeof timestamp);
    memcpy(batch + AT_MAX_TIMESTAMP, &timestamp, sizeof timestamp);
    set_field(batch + AT_COUNT, 1);
    seal_plain(batch, *size);
    return batch;
}

void batches_make_plain(unsigned char *data, size_t size)
{
    for (unsigned char *batch = data; batch < data + size;) {
        uint32_t length;
        memcpy(&length, batch + AT_LENGTH, sizeof length);
        const size_t batch_size = AT_LEADER_EPOCH + (size_t)be32toh(length);
        if (batch[AT_ATTRIBUTES + 1] & TRANSACTIONAL) {
            batch[AT_ATTRIBUTES + 1] &= (unsigned char)~TRANSACTIONAL;
            seal_plain(batch, batch_size);
        }
        batch += batch_size;
    }
}
