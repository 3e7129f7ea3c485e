#include "base/bytes.h"
#include "support/test.h"

#include <inttypes.h>

TEST(integers_are_big_endian_at_any_alignment)
{
    uint8_t bytes[15] = {0};
    lmq_store16(bytes + 1, 0x0102);
    lmq_store32(bytes + 3, 0x03040506);
    lmq_store64(bytes + 7, 0x0708090a0b0c0d0e);
    for (size_t i = 0; i < sizeof bytes; i++)
        REQUIRE(bytes[i] == i);
    ck_assert_uint_eq(lmq_load16(bytes + 1), 0x0102);
    ck_assert_uint_eq(lmq_load32(bytes + 3), 0x03040506);
    ck_assert_uint_eq(lmq_load64(bytes + 7), 0x0708090a0b0c0d0e);
}

TEST(varints_are_zigzag_with_the_low_bits_first)
{
    static const struct {
        int64_t value;
        const char *bytes;
    } cases[] = {{-1, "\x01"},      {1, "\x02"},
                 {-64, "\x7f"},     {64, "\x80\x01"},
                 {300, "\xd8\x04"}, {INT64_MIN, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"}};
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        uint8_t bytes[LMQ_MAX_VARINT];
        const size_t size = (size_t)(lmq_varint_store(bytes, cases[i].value) - bytes);
        ck_assert_uint_eq(size, strlen(cases[i].bytes));
        ck_assert_mem_eq(bytes, cases[i].bytes, size);
    }
}

static void check_varint(int64_t value)
{
    uint8_t bytes[LMQ_MAX_VARINT + 1];
    int64_t loaded;
    test_context("value %" PRId64, value);
    memset(bytes, 0xff, sizeof bytes);
    const uint8_t *end = lmq_varint_store(bytes, value);
    REQUIRE((size_t)(end - bytes) == lmq_varint_size(value));
    REQUIRE(lmq_varint_load(bytes, end, &loaded) == end && loaded == value);
    REQUIRE(lmq_varint_load(bytes, bytes + sizeof bytes, &loaded) == end && loaded == value);
    for (const uint8_t *cut = bytes; cut < end; cut++)
        REQUIRE(!lmq_varint_load(bytes, cut, &loaded));
}

TEST(varints_of_every_width_come_back_whole_or_not_at_all)
{
    for (int bit = 0; bit < 63; bit++)
        for (int64_t step = -1; step <= 1; step++) {
            check_varint((INT64_C(1) << bit) + step);
            check_varint(-(INT64_C(1) << bit) + step);
        }
    check_varint(INT64_MAX);
    check_varint(INT64_MIN);
}

TEST(a_varint_past_64_bits_is_refused)
{
    uint8_t bytes[16];
    int64_t value;
    memset(bytes, 0x80, sizeof bytes);
    ck_assert_ptr_null(lmq_varint_load(bytes, bytes + sizeof bytes, &value));
    bytes[9] = 2;
    ck_assert_ptr_null(lmq_varint_load(bytes, bytes + sizeof bytes, &value));
}
