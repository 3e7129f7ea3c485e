#include "base/checksum.h"

/* Compiled in, so that a host needs no libxxhash to link or run. */
#define XXH_INLINE_ALL
#include <string.h>
#include <xxhash.h>

uint64_t lmq_xxh3(const void *data, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, size, seed);
}

void lmq_xxh3_128(const void *data, size_t size, uint64_t seed, uint32_t hash[4])
{
    const XXH128_hash_t whole = XXH3_128bits_withSeed(data, size, seed);
    memcpy(hash, &whole, sizeof whole);
}
