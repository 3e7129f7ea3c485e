#include "base/checksum.h"
#include "support/random.h"
#include "support/test.h"

/* The hardware path takes three stretches at once, of 4096 bytes and then of 512. */
enum {
    LONG_STEP = 3 * 4096,
    SHORT_STEP = 3 * 512,
    MAX_SIZE = 2 * LONG_STEP + 2 * SHORT_STEP
};

/* The definition: one bit at a time. */
static uint32_t add_byte(uint32_t crc, uint8_t byte)
{
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++)
        crc = crc & 1 ? crc >> 1 ^ 0x82f63b78U : crc >> 1;
    return crc;
}

TEST(crc32c_has_the_standard_check_value)
{
    ck_assert_uint_eq(lmq_crc32c("123456789", 9), 0xe3069283);
    ck_assert_uint_eq(lmq_crc32c_portable("123456789", 9), 0xe3069283);
    ck_assert_uint_eq(lmq_crc32c(NULL, 0), 0);
}

static bool is_near_a_stride(size_t size)
{
    return size < 100 || (size + 9) % SHORT_STEP <= 18;
}

TEST(both_crc32c_paths_match_the_definition_at_each_length_and_alignment)
{
    static uint8_t bytes[MAX_SIZE + 8];
    random_fill(&(struct random){1}, bytes, sizeof bytes);
    for (size_t shift = 0; shift < 8; shift++) {
        const uint8_t *data = bytes + shift;
        uint32_t crc = UINT32_MAX;
        for (size_t size = 0; size < MAX_SIZE; crc = add_byte(crc, data[size++])) {
            if (!is_near_a_stride(size) && size % 8 != shift)
                continue;
            test_context("%zu bytes at alignment %zu", size, shift);
            REQUIRE(lmq_crc32c(data, size) == ~crc && lmq_crc32c_narrow(data, size) == ~crc);
            REQUIRE(!is_near_a_stride(size) || lmq_crc32c_portable(data, size) == ~crc);
        }
    }
}

TEST(xxh3_is_the_64_bit_variant_and_uses_its_seed)
{
    ck_assert_uint_eq(lmq_xxh3("", 0, 0), 0x2d06800538d394c2);
    ck_assert_uint_eq(lmq_xxh3("order-1234", 10, 0), 0x4f4985270c164f6a);
    ck_assert_uint_ne(lmq_xxh3("order-1234", 10, 1), 0x4f4985270c164f6a);
}
