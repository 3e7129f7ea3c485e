/* What reading and writing a JSON string both need to know about its bytes. */
#ifndef MQCTL_CHARACTERS_H
#define MQCTL_CHARACTERS_H

#include <endian.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Of one byte, or of each byte in a vector. */
#define CHARACTERS_ARE_SPECIAL(x) (((x) < ' ') | ((x) > '~') | ((x) == '"') | ((x) == '\\'))

/* Copies the bytes at the start that are printable ASCII, other than a double quote or a backslash.
 * Returns their number. It may overwrite up to `size` bytes. */
static inline size_t characters_copy_plain(char *to, const unsigned char *from, size_t size)
{
    unsigned char block __attribute__((vector_size(16)));
    size_t count = 0;
    for (; size - count >= sizeof block; count += sizeof block) {
        memcpy(&block, from + count, sizeof block);
        memcpy(to + count, &block, sizeof block);
        const signed char marks __attribute__((vector_size(16))) = CHARACTERS_ARE_SPECIAL(block);
#ifdef __SSE2__
        const int bits = _mm_movemask_epi8((__m128i)marks);
        if (bits != 0)
            return count + (size_t)__builtin_ctz((unsigned)bits);
#else
        uint64_t halves[2];
        memcpy(halves, &marks, sizeof halves);
        if (halves[0] != 0)
            return count + (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
        if (halves[1] != 0)
            return count + 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8;
#endif
    }
    for (; count < size && !CHARACTERS_ARE_SPECIAL(from[count]); count++)
        to[count] = (char)from[count];
    return count;
}

/* The length of the first character in UTF-8, as RFC 3629 has it, or 0 if it is none. `size` is at
 * least 1. */
size_t characters_first_length(const unsigned char *data, size_t size);

#endif
