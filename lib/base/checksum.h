/* CRC32C guards Kafka's batches; XXH3 guards libmq's own files and places keys. */
#ifndef LMQ_BASE_CHECKSUM_H
#define LMQ_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

uint32_t lmq_crc32c(const void *data, size_t size);

/* What lmq_crc32c() falls back on without wide vectors, and without a CRC instruction. */
uint32_t lmq_crc32c_narrow(const void *data, size_t size);
uint32_t lmq_crc32c_portable(const void *data, size_t size);

uint64_t lmq_xxh3(const void *data, size_t size, uint64_t seed);
void lmq_xxh3_128(const void *data, size_t size, uint64_t seed, uint32_t hash[4]);

#endif
