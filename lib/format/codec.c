#include "format/codec_parts.h"

#include "base/error.h"

#include <stdlib.h>

struct method {
    lmq_compress_fn *compress;
    lmq_expand_fn *expand;
};

static const struct method methods[LMQ_BATCH_CODEC + 1] = {
    [LMQ_CODEC_NONE] = {NULL, NULL},
#ifndef LMQ_WITHOUT_ZLIB
    [LMQ_CODEC_GZIP] = {lmq_gzip_compress, lmq_gzip_expand},
#endif
#ifndef LMQ_WITHOUT_SNAPPY
    [LMQ_CODEC_SNAPPY] = {lmq_snappy_compress, lmq_snappy_expand},
#endif
#ifndef LMQ_WITHOUT_LZ4
    [LMQ_CODEC_LZ4] = {lmq_lz4_compress, lmq_lz4_expand},
#endif
#ifndef LMQ_WITHOUT_ZSTD
    [LMQ_CODEC_ZSTD] = {lmq_zstd_compress, lmq_zstd_expand},
#endif
};

static const struct method *method_of(enum lmq_codec codec)
{
    return (size_t)codec < LMQ_COUNT(methods) && methods[codec].expand ? &methods[codec] : NULL;
}

const char *lmq_codec_name(enum lmq_codec codec)
{
    static const char *const names[] = {"none", "gzip", "snappy", "lz4", "zstd"};
    return (size_t)codec < LMQ_COUNT(names) ? names[codec] : "an unknown codec";
}

int lmq_codec_check(enum lmq_codec codec, struct libmq_error *err)
{
    if (codec == LMQ_CODEC_NONE || method_of(codec))
        return 0;
    if (codec > LMQ_CODEC_ZSTD)
        return lmq_fail(err, LIBMQ_EUNSUPPORTED, "this version of libmq knows no codec %u",
                        (unsigned)codec);
    return lmq_fail(err, LIBMQ_EUNSUPPORTED,
                    "this build of libmq lacks %s; build it with the %s library installed",
                    lmq_codec_name(codec),
                    codec == LMQ_CODEC_GZIP ? "zlib" : lmq_codec_name(codec));
}

void lmq_builder_compress(struct lmq_builder *builder, enum lmq_codec codec)
{
    const struct method *method = method_of(codec);
    struct lmq_batch batch;
    if (!method || !lmq_batch_parse(builder->data, &batch) ||
        lmq_batch_codec(&batch) != LMQ_CODEC_NONE)
        return;
    uint8_t *records = builder->data + LMQ_BATCH_HEADER;
    const size_t size = builder->size - LMQ_BATCH_HEADER;
    struct lmq_buffer packed = {0};
    if (method->compress(records, size, &packed) && packed.size < size) {
        memcpy(records, packed.data, packed.size);
        builder->size = (uint32_t)(LMQ_BATCH_HEADER + packed.size);
        lmq_batch_set_attributes(builder->data, builder->size,
                                 (uint16_t)(batch.attributes | codec));
    }
    lmq_buffer_free(&packed);
}

int lmq_codec_expand(enum lmq_codec codec, const uint8_t *data, size_t size, size_t limit,
                     struct lmq_buffer *plain)
{
    const struct method *method = method_of(codec);
    plain->size = 0;
    int rc = method ? lmq_plain_reserve(plain, 1, limit) : LIBMQ_EUNSUPPORTED;
    if (rc == 0)
        rc = method->expand(data, size, limit, plain);
    return rc == 0 && plain->size > limit ? LIBMQ_ETOOBIG : rc;
}
