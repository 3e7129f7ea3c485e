#include "base/checksum.h"

/* Compiled in, so that a host needs no libxxhash to link or run. */
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t lmq_xxh3(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}
