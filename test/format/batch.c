#include "format/decoder.h"
#include "support/sample.h"
#include "support/shortage.h"
#include "support/store.h"

#include <stdlib.h>

/* Where the header keeps these, and where the first record of `two_records` does. */
enum {
    AT_LENGTH = 8,
    AT_MAGIC = 16,
    AT_ATTRIBUTES = 21,
    AT_LAST_DELTA = 23,
    AT_COUNT = 57,
    AT_RECORD_LENGTH = 61,
    AT_OFFSET_DELTA = 64,
    AT_KEY_LENGTH = 65,
    AT_HEADER_COUNT = 69,
    AT_HEADER_NAME_LENGTH = 70
};

/* As kafka-python encodes the two records of the first test. */
static const uint8_t two_records[] = {
    0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x45, 0x00, 0x00,
    0x00, 0x00, 0x02, 0x81, 0xe6, 0x3e, 0x9d, 0x00, 0x00, 0x00, 0x00, 0x00, 0x01, 0x00,
    0x00, 0x00, 0x00, 0x00, 0x00, 0x03, 0xe8, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x03,
    0xe8, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
    0xff, 0x00, 0x00, 0x00, 0x02, 0x18, 0x00, 0x00, 0x00, 0x02, 0x6b, 0x02, 0x76, 0x02,
    0x02, 0x68, 0x02, 0x78, 0x0c, 0x00, 0x01, 0x02, 0x01, 0x00, 0x00};

static bool add(struct lmq_builder *builder, const struct libmq_record *record)
{
    return lmq_builder_add(builder, record, lmq_record_fields_size(record), record->timestamp);
}

TEST(a_batch_has_the_bytes_that_a_kafka_client_writes)
{
    uint8_t data[sizeof two_records];
    struct lmq_builder builder;
    const struct libmq_header header = {bytes_of("h"), bytes_of("x")};
    lmq_builder_start(&builder, data, sizeof data, 1000);
    ck_assert(add(&builder,
                  &(struct libmq_record){bytes_of("k"), bytes_of("v"), &header, 1, 1000, NULL}));
    ck_assert(add(&builder, &(struct libmq_record){.value = bytes_of(""), .timestamp = 999}));
    ck_assert(!add(&builder, &(struct libmq_record){.timestamp = 5000}));
    lmq_builder_finish(&builder);
    ck_assert_mem_eq(data, two_records, sizeof data);
}

/* Fills a batch, leaving `random` at the first record that did not fit. */
static struct lmq_batch build(struct random *random, uint8_t *data, size_t capacity, int64_t base)
{
    struct lmq_builder builder;
    struct lmq_batch batch;
    struct sample sample;
    struct random ahead = *random;
    sample_draw(&ahead, &sample);
    int64_t latest = sample.record.timestamp;
    lmq_builder_start(&builder, data, capacity, latest);
    for (; add(&builder, &sample.record); sample_draw(&ahead, &sample)) {
        REQUIRE(builder.count > 1 ||
                builder.size == lmq_batch_size_of_one(lmq_record_fields_size(&sample.record)));
        latest = LMQ_MAX(latest, sample.record.timestamp);
        *random = ahead;
    }
    lmq_builder_finish(&builder);
    lmq_batch_set_base_offset(data, base);
    REQUIRE(lmq_batch_parse(data, &batch) && lmq_batch_intact(data, &batch));
    REQUIRE(batch.size == builder.size && batch.max_timestamp == latest);
    REQUIRE(batch.base_offset == base && batch.end_offset == base + builder.count);
    return batch;
}

static void round_trip(uint64_t seed)
{
    static uint8_t run[4 * 8192];
    struct random random = {seed};
    const int64_t base = (int64_t)(random_next(&random) >> 2);
    const uint64_t skip = random_next(&random);
    struct random replay = random;
    size_t size = 0;
    int64_t end = base;
    for (size_t capacity = 2048; capacity <= 8192; capacity += 2048) {
        const struct lmq_batch batch = build(&random, run + size, capacity, end);
        size += batch.size;
        end = batch.end_offset;
    }

    const int64_t first = base + (int64_t)(skip % (uint64_t)(end - base));
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    lmq_decoder_start(&decoder, run, size, first);
    for (int64_t offset = base; offset < end; offset++) {
        struct sample sample;
        sample_draw(&replay, &sample);
        if (offset < first)
            continue;
        lmq_decoder_forget(&decoder);
        REQUIRE(lmq_decoder_next(&decoder, &message) == LMQ_DECODED_MESSAGE);
        REQUIRE(message.offset == offset && message_is(&message, &sample.record));
    }
    REQUIRE(lmq_decoder_next(&decoder, &message) == LMQ_DECODED_END && decoder.offset == end);
    lmq_decoder_free(&decoder);
}

TEST(records_of_every_shape_come_back_from_any_offset)
{
    for_each_seed(300, round_trip);
}

static bool lies_within(struct libmq_bytes field, const uint8_t *data, size_t size)
{
    const uint8_t *at = field.data;
    return at ? at >= data && field.size <= (size_t)(data + size - at) : field.size == 0;
}

/* Decodes from a copy of just the right size, so that a sanitizer sees any read past it. */
static enum lmq_decoded decode(const uint8_t *bytes, size_t size, int *count)
{
    uint8_t *data = memcpy(test_realloc(NULL, size), bytes, size);
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    enum lmq_decoded result;
    int64_t last = -1;
    lmq_decoder_start(&decoder, data, size, 0);
    for (*count = 0; (result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE;
         ++*count) {
        REQUIRE(message.offset > last);
        last = message.offset;
        REQUIRE(lies_within(message.key, data, size) && lies_within(message.value, data, size));
        for (size_t i = 0; i < message.header_count; i++)
            REQUIRE(lies_within(message.headers[i].name, data, size) &&
                    lies_within(message.headers[i].value, data, size));
        lmq_decoder_forget(&decoder);
    }
    REQUIRE(lmq_decoder_next(&decoder, &message) == result);
    if (result != LMQ_DECODED_END)
        FAILS(result == LMQ_DECODED_NO_CODEC ? LIBMQ_EUNSUPPORTED : LIBMQ_ECORRUPT,
              lmq_decoder_fail(&decoder, result, ERR));
    lmq_decoder_free(&decoder);
    free(data);
    return result;
}

static enum lmq_decoded decode_with(size_t at, uint8_t byte, int *count)
{
    uint8_t data[sizeof two_records];
    memcpy(data, two_records, sizeof data);
    data[at] = byte;
    return decode(data, sizeof data, count);
}

TEST(a_batch_that_is_cut_anywhere_yields_nothing)
{
    for (size_t size = 1; size < sizeof two_records; size++) {
        int count;
        REQUIRE(decode(two_records, size, &count) == LMQ_DECODED_MALFORMED && count == 0);
    }
}

TEST(each_impossible_field_is_malformed)
{
    static const struct {
        size_t at;
        uint8_t byte;
    } cases[] = {
        {0, 0x80},
        {AT_LENGTH, 0x7f},
        {AT_LENGTH + 3, 48},
        {AT_MAGIC, 1},
        {AT_LAST_DELTA, 0xff},
        {AT_COUNT, 0xff},
        {AT_COUNT + 3, 3},
        {AT_RECORD_LENGTH, 0},
        {AT_RECORD_LENGTH, 0x16},
        {AT_RECORD_LENGTH, 0x1a},
        {AT_RECORD_LENGTH, 0x7e},
        {AT_OFFSET_DELTA, 1},
        {AT_OFFSET_DELTA, 4},
        {AT_KEY_LENGTH, 3},
        {AT_KEY_LENGTH, 0x20},
        {AT_HEADER_COUNT, 1},
        {AT_HEADER_COUNT, 4},
        {AT_HEADER_NAME_LENGTH, 1},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        int count;
        test_context("byte %zu is %#x", cases[i].at, cases[i].byte);
        REQUIRE(decode_with(cases[i].at, cases[i].byte, &count) == LMQ_DECODED_MALFORMED);
        REQUIRE(count == 0);
    }
}

TEST(records_beyond_the_count_or_out_of_order_are_malformed_rather_than_skipped)
{
    int count;
    ck_assert_int_eq(decode_with(AT_COUNT + 3, 1, &count), LMQ_DECODED_MALFORMED);
    ck_assert_int_eq(decode_with(AT_COUNT + 3, 0, &count), LMQ_DECODED_MALFORMED);
    ck_assert_int_eq(decode_with(AT_OFFSET_DELTA, 2, &count), LMQ_DECODED_MALFORMED);
}

/* Far from the end of a run, small records take a shorter way through the decoder. */
TEST(a_wrong_count_or_offset_is_noticed_early_in_a_long_batch_too)
{
    enum {
        RECORD_BYTES = 7
    };
    uint8_t data[3 * LMQ_DECODER_MARGIN];
    struct lmq_builder builder;
    int count;
    lmq_builder_start(&builder, data, sizeof data, 1);
    while (add(&builder, &(struct libmq_record){.timestamp = 1}))
        continue;
    lmq_builder_finish(&builder);
    ck_assert_int_eq(decode(data, builder.size, &count), LMQ_DECODED_END);

    data[AT_OFFSET_DELTA + 10 * RECORD_BYTES] = (uint8_t)lmq_zigzag(9);
    ck_assert_int_eq(decode(data, builder.size, &count), LMQ_DECODED_MALFORMED);
    ck_assert_int_eq(count, 10);
    lmq_store32(data + AT_COUNT, 5);
    ck_assert_int_eq(decode(data, builder.size, &count), LMQ_DECODED_MALFORMED);
    ck_assert_int_eq(count, 4);
}

TEST(a_batch_with_an_unknown_codec_is_refused)
{
    int count;
    ck_assert_int_eq(decode_with(AT_ATTRIBUTES + 1, 5, &count), LMQ_DECODED_NO_CODEC);
    SAYS("an unknown codec");
    ck_assert(test_error.first_offset == 0 && test_error.end_offset == 2);
}

TEST(a_control_batch_delivers_nothing)
{
    int count;
    ck_assert_int_eq(decode_with(AT_ATTRIBUTES + 1, LMQ_BATCH_CONTROL, &count), LMQ_DECODED_END);
    ck_assert_int_eq(count, 0);
}

static void garble(uint64_t seed)
{
    uint8_t data[2048];
    struct random random = {seed};
    const struct lmq_batch batch = build(&random, data, sizeof data, 0);
    for (int round = 0; round < 10; round++) {
        int count;
        const size_t at = LMQ_BATCH_HEADER + random_below(&random, batch.size - LMQ_BATCH_HEADER);
        data[at] = (uint8_t)random_next(&random);
        decode(data, batch.size, &count);
        REQUIRE(count <= batch.count);
    }
}

TEST(garbled_records_never_point_outside_their_batch)
{
    for_each_seed(1000, garble);
}

TEST(the_crc_covers_every_bit_from_the_attributes_on)
{
    for (size_t bit = (size_t)AT_MAGIC * 8; bit < sizeof two_records * 8; bit++) {
        uint8_t data[sizeof two_records];
        struct lmq_batch batch;
        memcpy(data, two_records, sizeof data);
        data[bit / 8] ^= (uint8_t)(1U << bit % 8);
        REQUIRE(!lmq_batch_parse(data, &batch) || !lmq_batch_intact(data, &batch));
    }
}

TEST(a_search_finds_a_header_after_junk)
{
    uint8_t data[100 + sizeof two_records];
    struct lmq_batch batch;
    memset(data, 0xff, 100);
    data[AT_MAGIC] = 2;
    memcpy(data + 100, two_records, sizeof two_records);
    ck_assert_ptr_eq(lmq_batch_search(data, data + sizeof data, &batch), data + 100);
    ck_assert_uint_eq(batch.size, sizeof two_records);
    ck_assert_ptr_null(lmq_batch_search(data, data + 100 + LMQ_BATCH_HEADER - 1, &batch));
}
