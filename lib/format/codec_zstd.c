/* zstd. Ours is one frame that states its size, without which python3-kafka stops at 1 MiB. Java
 * clients stream theirs, and state none. */
#include "format/codec_parts.h"

#ifndef LMQ_WITHOUT_ZSTD

#include <zstd.h>
#include <zstd_errors.h>

/* A block's header, and one byte to repeat. */
#define MIN_BLOCK_BYTES 4

bool lmq_zstd_compress(const uint8_t *data, size_t size, struct lmq_buffer *packed)
{
    if (!lmq_buffer_reserve(packed, ZSTD_compressBound(size)))
        return false;
    packed->size = ZSTD_compress(packed->data, packed->capacity, data, size, ZSTD_CLEVEL_DEFAULT);
    return !ZSTD_isError(packed->size);
}

/* The streaming decoder allocates whatever window a frame asks for. This one needs none, and
 * starting over in twice the room at most triples the work. */
static int expand_frame(ZSTD_DCtx *context, const uint8_t *data, size_t size, size_t limit,
                        struct lmq_buffer *plain)
{
    for (;;) {
        const size_t room = lmq_plain_room(plain, limit);
        const size_t made =
            ZSTD_decompressDCtx(context, plain->data + plain->size, room, data, size);
        if (!ZSTD_isError(made)) {
            plain->size += made;
            return 0;
        }
        /* A block that overruns its own bound asks for more room however much there is. */
        if (ZSTD_getErrorCode(made) != ZSTD_error_dstSize_tooSmall ||
            room / ZSTD_BLOCKSIZE_MAX > size / MIN_BLOCK_BYTES)
            return LIBMQ_ECORRUPT;
        const int rc = lmq_plain_reserve(plain, room + 1, limit);
        if (rc != 0)
            return rc;
    }
}

/* The library may also have decoders for formats from before 1.0, which Kafka never used. */
static bool starts_with_magic(const uint8_t *data, size_t size)
{
    uint32_t magic = 0;
    memcpy(&magic, data, LMQ_MIN(size, sizeof magic));
    magic = le32toh(magic);
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static int expand_frames(ZSTD_DCtx *context, const uint8_t *data, size_t size, size_t limit,
                         struct lmq_buffer *plain)
{
    int rc;
    do {
        if (!starts_with_magic(data, size))
            return LIBMQ_ECORRUPT;
        const size_t frame = ZSTD_findFrameCompressedSize(data, size);
        if (ZSTD_isError(frame))
            return LIBMQ_ECORRUPT;
        rc = expand_frame(context, data, frame, limit, plain);
        data += frame;
        size -= frame;
    } while (rc == 0 && size > 0);
    return rc;
}

int lmq_zstd_expand(const uint8_t *data, size_t size, size_t limit, struct lmq_buffer *plain)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    const int rc = context ? expand_frames(context, data, size, limit, plain) : LIBMQ_ENOMEM;
    ZSTD_freeDCtx(context);
    return rc;
}

#endif
