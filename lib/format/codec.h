/* Kafka's four compression codecs, framed as its clients frame them. */
#ifndef LMQ_FORMAT_CODEC_H
#define LMQ_FORMAT_CODEC_H

#include "format/batch.h"

/* As in a batch's attributes. */
enum lmq_codec {
    LMQ_CODEC_NONE,
    LMQ_CODEC_GZIP,
    LMQ_CODEC_SNAPPY,
    LMQ_CODEC_LZ4,
    LMQ_CODEC_ZSTD
};

/* Returns LIBMQ_EUNSUPPORTED, naming the codec, if this build lacks it. */
int lmq_codec_check(enum lmq_codec codec, struct libmq_error *err);

/* Compresses a finished batch in place, and sets its header and the builder's size to match. It
 * stays as it is if it would not shrink, if memory is short, or if the build lacks the codec. */
void lmq_builder_compress(struct lmq_builder *builder, enum lmq_codec codec);

#endif
