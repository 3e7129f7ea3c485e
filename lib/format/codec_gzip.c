/* gzip: one member is written, and any number are read, as Java's GZIPInputStream reads them. */
#include "format/codec_parts.h"

#ifndef LMQ_WITHOUT_ZLIB

#define ZLIB_CONST
#include <zlib.h>

/* zlib's way to ask for the gzip wrapper in place of its own. */
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define DEFAULT_MEMORY_LEVEL 8

bool lmq_gzip_compress(const uint8_t *data, size_t size, struct lmq_buffer *packed)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    bool done = lmq_buffer_reserve(packed, deflateBound(&stream, size));
    if (done) {
        stream.next_out = packed->data;
        stream.avail_out = (uInt)packed->capacity;
        done = deflate(&stream, Z_FINISH) == Z_STREAM_END;
        packed->size = stream.total_out;
    }
    deflateEnd(&stream);
    return done;
}

static int inflate_all(z_stream *stream, size_t limit, struct lmq_buffer *plain)
{
    int rc;
    while ((rc = lmq_plain_reserve(plain, 1, limit)) == 0) {
        stream->next_out = plain->data + plain->size;
        stream->avail_out = (uInt)lmq_plain_room(plain, limit);
        int result = inflate(stream, Z_NO_FLUSH);
        plain->size = (size_t)(stream->next_out - plain->data);
        if (result == Z_STREAM_END && stream->avail_in == 0)
            break;
        if (result == Z_STREAM_END)
            result = inflateReset(stream);
        /* There was room, so Z_BUF_ERROR means that the input ended early. */
        if (result != Z_OK)
            return result == Z_MEM_ERROR ? LIBMQ_ENOMEM : LIBMQ_ECORRUPT;
    }
    return rc;
}

int lmq_gzip_expand(const uint8_t *data, size_t size, size_t limit, struct lmq_buffer *plain)
{
    z_stream stream = {.next_in = data, .avail_in = (uInt)size};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return LIBMQ_ENOMEM;
    const int rc = inflate_all(&stream, limit, plain);
    inflateEnd(&stream);
    return rc;
}

#endif
