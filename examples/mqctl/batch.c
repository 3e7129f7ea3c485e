/* The layout is in libmq(5). */
#include "batch.h"

#include <endian.h>
#include <string.h>

#define CRC32C_POLYNOMIAL 0x82f63b78U
#define TRANSACTIONAL 0x10U

/* Where the header's fields start. */
enum {
    AT_LENGTH = 8,
    AT_LEADER_EPOCH = 12,
    AT_CRC = 17,
    AT_ATTRIBUTES = 21,
    AT_PRODUCER = 43,
    AT_COUNT = 57
};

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
