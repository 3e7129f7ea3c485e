/* snappy. Java clients frame it as the xerial library does: a header, then blocks, each behind its
 * length. librdkafka sends one raw block. The first is written, and both are read. */
#include "format/codec_parts.h"

#ifndef LMQ_WITHOUT_SNAPPY

#include <snappy-c.h>

#define MAGIC_BYTES 8
#define LENGTH_BYTES 4
#define BLOCK_BYTES ((size_t)32 * LMQ_KIB)

/* The magic, the version, and the oldest version that can read it. No raw block starts so, since
 * its first element would be a copy, with nothing to copy from. */
static const uint8_t header[] = {0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0, 0, 0, 0, 1, 0, 0, 0, 1};

bool lmq_snappy_compress(const uint8_t *data, size_t size, struct lmq_buffer *packed)
{
    lmq_put(packed, header, sizeof header);
    for (size_t done = 0; done < size; done += BLOCK_BYTES) {
        const size_t part = LMQ_MIN(size - done, BLOCK_BYTES);
        size_t length = snappy_max_compressed_length(part);
        if (!lmq_buffer_reserve(packed, packed->size + LENGTH_BYTES + length))
            return false;
        uint8_t *at = packed->data + packed->size;
        if (snappy_compress((const char *)data + done, part, (char *)at + LENGTH_BYTES, &length) !=
            SNAPPY_OK)
            return false;
        lmq_store32(at, (uint32_t)length);
        packed->size += LENGTH_BYTES + length;
    }
    return !packed->failed;
}

static int expand_block(const uint8_t *data, size_t size, size_t limit, struct lmq_buffer *plain)
{
    const char *block = (const char *)data;
    size_t length;
    if (snappy_uncompressed_length(block, size, &length) != SNAPPY_OK)
        return LIBMQ_ECORRUPT;
    /* The length is only a claim, until a dry run has borne it out. */
    if (length > lmq_plain_room(plain, limit) &&
        snappy_validate_compressed_buffer(block, size) != SNAPPY_OK)
        return LIBMQ_ECORRUPT;
    const int rc = lmq_plain_reserve(plain, length, limit);
    if (rc != 0)
        return rc;
    if (snappy_uncompress(block, size, (char *)plain->data + plain->size, &length) != SNAPPY_OK)
        return LIBMQ_ECORRUPT;
    plain->size += length;
    return 0;
}

static bool starts_with_header(const uint8_t *data, size_t size)
{
    return size >= sizeof header && memcmp(data, header, MAGIC_BYTES) == 0;
}

int lmq_snappy_expand(const uint8_t *data, size_t size, size_t limit, struct lmq_buffer *plain)
{
    if (!starts_with_header(data, size))
        return expand_block(data, size, limit, plain);
    int rc = 0;
    for (size_t taken; rc == 0 && size > 0; data += taken, size -= taken) {
        /* Streams may be joined end to end. */
        if (starts_with_header(data, size)) {
            taken = sizeof header;
            continue;
        }
        if (size < LENGTH_BYTES || lmq_load32(data) > size - LENGTH_BYTES)
            return LIBMQ_ECORRUPT;
        taken = LENGTH_BYTES + (size_t)lmq_load32(data);
        rc = expand_block(data + LENGTH_BYTES, taken - LENGTH_BYTES, limit, plain);
    }
    return rc;
}

#endif
