/* lz4: one frame of independent blocks. Kafka's Java client reads nothing else, so nothing else
 * gets into a store, or is found in a broker's files. */
#include "format/codec_parts.h"

#ifndef LMQ_WITHOUT_LZ4

#include <lz4frame.h>

bool lmq_lz4_compress(const uint8_t *data, size_t size, struct lmq_buffer *packed)
{
    const LZ4F_preferences_t preferences = {
        .frameInfo = {.blockSizeID = LZ4F_max64KB, .blockMode = LZ4F_blockIndependent}};
    if (!lmq_buffer_reserve(packed, LZ4F_compressFrameBound(size, &preferences)))
        return false;
    packed->size = LZ4F_compressFrame(packed->data, packed->capacity, data, size, &preferences);
    return !LZ4F_isError(packed->size);
}

/* A shortage must not pass for damage. The shared library tells errors apart only by name. */
static int code_of(LZ4F_errorCode_t error)
{
    return strstr(LZ4F_getErrorName(error), "allocation") ? LIBMQ_ENOMEM : LIBMQ_ECORRUPT;
}

static int expand_frame(LZ4F_dctx *context, const uint8_t *data, size_t size, size_t limit,
                        struct lmq_buffer *plain)
{
    LZ4F_frameInfo_t frame;
    size_t done = size;
    size_t result = LZ4F_getFrameInfo(context, &frame, data, &done);
    if (LZ4F_isError(result))
        return code_of(result);
    if (frame.frameType != LZ4F_frame || frame.blockMode != LZ4F_blockIndependent || frame.dictID)
        return LIBMQ_ECORRUPT;
    do {
        const int rc = lmq_plain_reserve(plain, 1, limit);
        if (rc != 0)
            return rc;
        size_t made = lmq_plain_room(plain, limit);
        size_t taken = size - done;
        result =
            LZ4F_decompress(context, plain->data + plain->size, &made, data + done, &taken, NULL);
        if (LZ4F_isError(result))
            return code_of(result);
        if (made == 0 && taken == 0 && result != 0)
            return LIBMQ_ECORRUPT;
        plain->size += made;
        done += taken;
    } while (result != 0);
    return done == size ? 0 : LIBMQ_ECORRUPT;
}

int lmq_lz4_expand(const uint8_t *data, size_t size, size_t limit, struct lmq_buffer *plain)
{
    LZ4F_dctx *context;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)))
        return LIBMQ_ENOMEM;
    const int rc = expand_frame(context, data, size, limit, plain);
    LZ4F_freeDecompressionContext(context);
    return rc;
}

#endif
