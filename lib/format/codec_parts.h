/* Between codec.c and the file of each codec. The build defines LMQ_WITHOUT_ZLIB and the like for
 * the libraries that it leaves out. No size here is past LMQ_MAX_BATCH_BYTES. */
#ifndef LMQ_FORMAT_CODEC_PARTS_H
#define LMQ_FORMAT_CODEC_PARTS_H

#include "format/codec.h"

/* Fills the empty `packed`. False if memory is short. */
typedef bool lmq_compress_fn(const uint8_t *data, size_t size, struct lmq_buffer *packed);

/* Fills the empty `plain`, with the results of lmq_codec_expand(). It may pass `limit` by a byte,
 * so that a stream of just that size has room to reach its end. */
typedef int lmq_expand_fn(const uint8_t *data, size_t size, size_t limit, struct lmq_buffer *plain);

lmq_compress_fn lmq_gzip_compress, lmq_snappy_compress, lmq_lz4_compress, lmq_zstd_compress;
lmq_expand_fn lmq_gzip_expand, lmq_snappy_expand, lmq_lz4_expand, lmq_zstd_expand;

/* The bytes that a codec may add to `plain` as it is. */
static inline size_t lmq_plain_room(const struct lmq_buffer *plain, size_t limit)
{
    return LMQ_MIN(plain->capacity, limit + 1) - plain->size;
}

/* Makes that at least `wanted`, for output that is known to be real. Returns 0, LIBMQ_ETOOBIG or
 * LIBMQ_ENOMEM. */
int lmq_plain_reserve(struct lmq_buffer *plain, size_t wanted, size_t limit);

#endif
