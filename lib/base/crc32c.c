/* A CRC register is a polynomial over GF(2) with its bits reflected: the top bit is x^0. */
#include "base/checksum.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#define POLYNOMIAL 0x82f63b78U

/* A CRC is linear, so a byte's entry is the sum of the entries of its bits. */
#define BITS1(sum) (sum), (sum) ^ 0xf26b8303U
#define BITS2(sum) BITS1(sum), BITS1((sum) ^ 0xe13b70f7U)
#define BITS3(sum) BITS2(sum), BITS2((sum) ^ 0xc79a971fU)
#define BITS4(sum) BITS3(sum), BITS3((sum) ^ 0x8ad958cfU)
#define BITS5(sum) BITS4(sum), BITS4((sum) ^ 0x105ec76fU)
#define BITS6(sum) BITS5(sum), BITS5((sum) ^ 0x20bd8edeU)
#define BITS7(sum) BITS6(sum), BITS6((sum) ^ 0x417b1dbcU)

static const uint32_t byte_table[256] = {BITS7(0U), BITS7(POLYNOMIAL)};

uint32_t lmq_crc32c_portable(const void *data, size_t size)
{
    const uint8_t *at = data;
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = byte_table[(crc ^ at[i]) & 0xff] ^ crc >> 8;
    return ~crc;
}

#if defined(__x86_64__)
#include <immintrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#define CRC_WORD(crc, word) _mm_crc32_u64(crc, word)
#define CRC_BYTE(crc, byte) _mm_crc32_u8((uint32_t)(crc), byte)
#define HAVE_HARDWARE() __builtin_cpu_supports("sse4.2")
#elif defined(__aarch64__)
#include <sys/auxv.h>
#ifdef __clang__
#define HARDWARE __attribute__((target("crc")))
#define CRC_WORD(crc, word) __builtin_arm_crc32cd((uint32_t)(crc), word)
#define CRC_BYTE(crc, byte) __builtin_arm_crc32cb((uint32_t)(crc), byte)
#else
#define HARDWARE __attribute__((target("+crc")))
#define CRC_WORD(crc, word) __builtin_aarch64_crc32cx((uint32_t)(crc), word)
#define CRC_BYTE(crc, byte) __builtin_aarch64_crc32cb((uint32_t)(crc), byte)
#endif
#define HAVE_HARDWARE() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif

#ifdef HARDWARE

/* The instruction takes three cycles but can start every cycle, so three stretches of input run
 * side by side. Multiplying by x^(8 * bytes) then moves a register past the stretches after it. */
struct stride {
    size_t bytes;
    uint32_t past_one;
    uint32_t past_two;
};

static const struct stride strides[] = {
    {4096, 0x35d73a62, 0x28461564},
    {512, 0x74c360a4, 0xe4172b16},
};

static uint64_t word_at(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

HARDWARE static uint64_t multiply(uint64_t a, uint32_t b)
{
    uint64_t product = 0;
    for (; b != 0; b &= b - 1)
        product ^= a << __builtin_ctz(b);
    /* The instruction reduces the high half of the product, which is here its low 32 bits. */
    product <<= 1;
    return CRC_WORD(0, product << 32) ^ product >> 32;
}

HARDWARE static uint64_t three_stretches(uint64_t crc, const uint8_t *at, const struct stride *s)
{
    uint64_t second = 0;
    uint64_t third = 0;
    for (const uint8_t *end = at + s->bytes; at < end; at += 8) {
        crc = CRC_WORD(crc, word_at(at));
        second = CRC_WORD(second, word_at(at + s->bytes));
        third = CRC_WORD(third, word_at(at + 2 * s->bytes));
    }
    return multiply(crc, s->past_two) ^ multiply(second, s->past_one) ^ third;
}

HARDWARE static uint32_t crc32c_hardware(uint64_t crc, const uint8_t *at, size_t size)
{
    for (size_t i = 0; i < sizeof strides / sizeof *strides; i++) {
        const size_t step = 3 * strides[i].bytes;
        for (; size >= step; at += step, size -= step)
            crc = three_stretches(crc, at, &strides[i]);
    }
    for (; size >= 8; at += 8, size -= 8)
        crc = CRC_WORD(crc, word_at(at));
    for (; size > 0; at++, size--)
        crc = CRC_BYTE(crc, *at);
    return ~(uint32_t)crc;
}

#endif

#ifdef __x86_64__

#define FOLD_BYTES 256

/* Three times as fast again, by carry-less multiplication. Times x^(8 * FOLD_BYTES), a block leaves
 * the same remainder where the next block lies, so all of them fold into the last. */
__attribute__((target("avx512f,vpclmulqdq"))) static uint32_t crc32c_folding(const uint8_t *at,
                                                                             size_t size)
{
    /* For the high and the low half of 16 bytes: x^2015 and x^2079, as the product shifts by 33. */
    const __m512i factors = _mm512_broadcast_i32x4(_mm_set_epi64x(0xb9e02b86, 0xdcb17aa4));
    __m512i block[FOLD_BYTES / sizeof(__m512i)];
    memcpy(block, at, FOLD_BYTES);
    block[0] = _mm512_xor_si512(block[0], _mm512_maskz_set1_epi32(1, -1));
    for (at += FOLD_BYTES, size -= FOLD_BYTES; size >= FOLD_BYTES;
         at += FOLD_BYTES, size -= FOLD_BYTES) {
#pragma GCC unroll 4
        for (size_t i = 0; i < FOLD_BYTES / sizeof *block; i++) {
            const __m512i low = _mm512_clmulepi64_epi128(block[i], factors, 0x00);
            const __m512i high = _mm512_clmulepi64_epi128(block[i], factors, 0x11);
            block[i] = _mm512_xor_si512(_mm512_xor_si512(low, high),
                                        _mm512_loadu_si512(at + i * sizeof *block));
        }
    }
    uint8_t folded[FOLD_BYTES];
    memcpy(folded, block, FOLD_BYTES);
    return crc32c_hardware(~crc32c_hardware(0, folded, FOLD_BYTES), at, size);
}

#endif

uint32_t lmq_crc32c_narrow(const void *data, size_t size)
{
#ifdef HARDWARE
    if (HAVE_HARDWARE())
        return crc32c_hardware(UINT32_MAX, data, size);
#endif
    return lmq_crc32c_portable(data, size);
}

uint32_t lmq_crc32c(const void *data, size_t size)
{
#ifdef __x86_64__
    if (size >= 4 * FOLD_BYTES && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("vpclmulqdq"))
        return crc32c_folding(data, size);
#endif
    return lmq_crc32c_narrow(data, size);
}
