/* Kafka's four compression codecs, framed as its clients frame them. No call keeps any state. */
#ifndef LMQ_FORMAT_CODEC_H
#define LMQ_FORMAT_CODEC_H

#include "base/buffer.h"
#include "format/batch.h"

/* As in a batch's attributes. */
enum lmq_codec {
    LMQ_CODEC_NONE,
    LMQ_CODEC_GZIP,
    LMQ_CODEC_SNAPPY,
    LMQ_CODEC_LZ4,
    LMQ_CODEC_ZSTD
};

/* It may be a number that Kafka has yet to give a meaning. */
static inline enum lmq_codec lmq_batch_codec(const struct lmq_batch *batch)
{
    return (enum lmq_codec)(batch->attributes & LMQ_BATCH_CODEC);
}

/* As the `compression.type` setting spells it. */
const char *lmq_codec_name(enum lmq_codec codec);

/* Returns LIBMQ_EUNSUPPORTED, naming the codec, if this build lacks it. */
int lmq_codec_check(enum lmq_codec codec, struct libmq_error *err);

/* Compresses a finished batch in place, and sets its header and the builder's size to match. It
 * stays as it is if it would not shrink, if memory is short, or if the build lacks the codec. */
void lmq_builder_compress(struct lmq_builder *builder, enum lmq_codec codec);

/* Replaces the contents of `plain`, which grows only as output arrives, and never past `limit` and
 * one byte. Returns 0, LIBMQ_ECORRUPT, LIBMQ_ETOOBIG, LIBMQ_ENOMEM or LIBMQ_EUNSUPPORTED. */
int lmq_codec_expand(enum lmq_codec codec, const uint8_t *data, size_t size, size_t limit,
                     struct lmq_buffer *plain);

#endif
