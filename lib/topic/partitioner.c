#include "topic/private.h"

#include "base/checksum.h"

/* Lamping and Veach's jump consistent hash. As partitions are added one by one, a key jumps to the
 * nth with chance 1/n; the hash seeds a generator that says where its next jump would be. */
static int32_t jump(uint64_t state, int32_t partitions)
{
    uint64_t home = 0;
    for (;;) {
        state = state * UINT64_C(2862933555777941757) + 1;
        const uint64_t draw = (state >> 33) + 1;
        const uint64_t scaled = (home + 1) << 31;
        if (scaled >= draw * (uint64_t)partitions)
            return (int32_t)home;
        /* The result is scaled / draw. A reciprocal need not wait for the last jump, and it is
         * rarely off by one. */
        const uint64_t reciprocal = (uint64_t)(int64_t)(0x1p63 / (double)(int64_t)draw);
        home = (home + 1) * reciprocal >> 32;
        if (__builtin_expect(scaled - home * draw >= draw, 0))
            home = scaled / draw;
    }
}

/* MurmurHash2 with the seed of Kafka's Java client. */
static uint32_t murmur2(const uint8_t *at, size_t size)
{
    const uint32_t factor = 0x5bd1e995;
    uint32_t hash = 0x9747b28c ^ (uint32_t)size;
    uint32_t word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le32toh(word) * factor;
        hash = hash * factor ^ (word ^ word >> 24) * factor;
    }
    if (size > 0) {
        word = 0;
        memcpy(&word, at, size);
        hash = (hash ^ le32toh(word)) * factor;
    }
    hash = (hash ^ hash >> 13) * factor;
    return hash ^ hash >> 15;
}

int32_t lmq_partition_of(enum libmq_partitioner partitioner, struct libmq_bytes key,
                         int32_t partitions)
{
    if (partitioner == LIBMQ_PARTITIONER_MURMUR2)
        return (int32_t)((murmur2(key.data, key.size) & INT32_MAX) % (uint32_t)partitions);
    return jump(lmq_xxh3(key.data, key.size, 0), partitions);
}
