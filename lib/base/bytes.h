/* Big-endian integers and Kafka's zigzag varints, at any alignment. */
#ifndef LMQ_BASE_BYTES_H
#define LMQ_BASE_BYTES_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LMQ_KIB (INT64_C(1) << 10)
#define LMQ_MIB (INT64_C(1) << 20)
#define LMQ_GIB (INT64_C(1) << 30)
#define LMQ_MAX_VARINT 10

#define LMQ_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LMQ_MAX(a, b) ((a) > (b) ? (a) : (b))
#define LMQ_COUNT(array) (sizeof(array) / sizeof *(array))

/* For qsort() and bsearch(), of numbers or of structs that start with one. */
static inline int lmq_compare_int64(const void *a, const void *b)
{
    const int64_t first = *(const int64_t *)a;
    const int64_t second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static inline uint16_t lmq_load16(const uint8_t *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return be16toh(value);
}

static inline uint32_t lmq_load32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return be32toh(value);
}

static inline uint64_t lmq_load64(const uint8_t *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return be64toh(value);
}

static inline void lmq_store16(uint8_t *at, uint16_t value)
{
    value = htobe16(value);
    memcpy(at, &value, sizeof value);
}

static inline void lmq_store32(uint8_t *at, uint32_t value)
{
    value = htobe32(value);
    memcpy(at, &value, sizeof value);
}

static inline void lmq_store64(uint8_t *at, uint64_t value)
{
    value = htobe64(value);
    memcpy(at, &value, sizeof value);
}

static inline uint64_t lmq_zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0);
}

static inline size_t lmq_varint_size(int64_t value)
{
    /* Nine 64ths stands in for the seven bits that a byte carries. */
    const unsigned top_bit = 63U - (unsigned)__builtin_clzll(lmq_zigzag(value) | 1);
    return (top_bit * 9 + 73) / 64;
}

/* Returns the byte after the varint. */
static inline uint8_t *lmq_varint_store(uint8_t *at, int64_t value)
{
    uint64_t bits = lmq_zigzag(value);
    for (; bits >= 0x80; bits >>= 7)
        *at++ = (uint8_t)(bits | 0x80);
    *at++ = (uint8_t)bits;
    return at;
}

/* Returns the byte after the varint, or NULL if it runs into `end` or past 64 bits. */
static inline const uint8_t *lmq_varint_load(const uint8_t *at, const uint8_t *end, int64_t *value)
{
    uint64_t bits = 0;
    if (end - at >= 2 && (at[0] & at[1] & 0x80) == 0) {
        bits = *at++;
        if (bits >= 0x80)
            bits = (bits & 0x7f) | (uint64_t)*at++ << 7;
    } else {
        for (unsigned shift = 0;; shift += 7) {
            if (at == end || (shift == 63 && *at > 1))
                return NULL;
            bits |= (uint64_t)(*at & 0x7f) << shift;
            if (*at++ < 0x80)
                break;
        }
    }
    *value = (int64_t)((bits >> 1) ^ (0 - (bits & 1)));
    return at;
}

#endif
