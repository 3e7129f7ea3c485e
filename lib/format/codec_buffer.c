/* The buffer that the codecs expand into. */
#include "format/codec_parts.h"

#include <stdlib.h>

/* A full batch of ours, so that the usual one takes a single allocation. */
#define FIRST_CAPACITY ((size_t)64 * LMQ_KIB)

int lmq_plain_reserve(struct lmq_buffer *plain, size_t wanted, size_t limit)
{
    if (wanted > limit + 1 - plain->size)
        return LIBMQ_ETOOBIG;
    if (plain->data && wanted <= plain->capacity - plain->size)
        return 0;
    /* Not lmq_buffer_reserve(), whose steps would pass the limit. */
    const size_t step = LMQ_MAX(2 * plain->capacity, FIRST_CAPACITY);
    const size_t capacity = LMQ_MAX(plain->size + wanted, LMQ_MIN(step, limit + 1));
    uint8_t *data = realloc(plain->data, capacity);
    if (!data)
        return LIBMQ_ENOMEM;
    plain->data = data;
    plain->capacity = capacity;
    return 0;
}
