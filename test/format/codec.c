#include "support/broker.h"

#include "format/admit.h"
#include "format/decoder.h"
#include "support/random.h"
#include "support/shortage.h"

#include <stdlib.h>

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})
#define XERIAL 0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0, 0, 0, 0, 1, 0, 0, 0, 1
#define LZ4_MAGIC 0x04, 0x22, 0x4d, 0x18
#define ZSTD_MAGIC 0x28, 0xb5, 0x2f, 0xfd

/* A batch's records as the codec packs them. */
static struct lmq_buffer packed_records(enum lmq_codec codec, int32_t count)
{
    struct broker_log log = {0};
    BROKER_ADD(&log, .count = count, .codec = codec);
    log.bytes.size -= LMQ_BATCH_HEADER;
    memmove(log.bytes.data, log.bytes.data + LMQ_BATCH_HEADER, log.bytes.size);
    return log.bytes;
}

/* `text` is what they should give, or NULL if they are malformed. */
static void assert_expands(enum lmq_codec codec, const uint8_t *data, size_t size, const char *text)
{
    struct lmq_buffer plain = {0};
    FAILS(text ? 0 : LIBMQ_ECORRUPT,
          lmq_codec_expand(codec, data, size, LMQ_MAX_BATCH_BYTES, &plain));
    REQUIRE(!text || bytes_are((struct libmq_bytes){plain.data, plain.size}, text));
    ck_assert_uint_le(plain.capacity, 64 * LMQ_KIB);
    lmq_buffer_free(&plain);
}

CODEC_TEST(records_come_back_as_they_were_packed)
{
    for (int32_t count = 1; count <= 10000; count *= 10) {
        struct lmq_buffer original = packed_records(LMQ_CODEC_NONE, count);
        struct lmq_buffer packed = packed_records(codec, count);
        struct lmq_buffer plain = {0};
        OK(lmq_codec_expand(codec, packed.data, packed.size, original.size, &plain));
        REQUIRE(plain.size == original.size && memcmp(plain.data, original.data, plain.size) == 0);
        FAILS(LIBMQ_ETOOBIG,
              lmq_codec_expand(codec, packed.data, packed.size, original.size - 1, &plain));
        lmq_buffer_free(&plain);
        FAILS(LIBMQ_ETOOBIG,
              lmq_codec_expand(codec, packed.data, packed.size, original.size / 2, &plain));
        ck_assert_uint_le(plain.capacity, original.size / 2 + 1);
        lmq_buffer_free(&plain);
        lmq_buffer_free(&packed);
        lmq_buffer_free(&original);
    }
}

CODEC_TEST(a_batch_that_would_not_shrink_or_is_compressed_already_stays_as_it_is)
{
    uint8_t noise[1000];
    random_fill(&(struct random){1}, noise, sizeof noise);
    for (int round = 0; round < 2; round++) {
        struct broker_log log = {0};
        if (round == 0)
            BROKER_ADD(&log, .records = &(struct libmq_record){.value = {noise, sizeof noise}},
                       .count = 1);
        else
            BROKER_ADD(&log, .count = 5000, .codec = codec);
        const size_t size = log.bytes.size;
        struct lmq_builder builder = {.data = test_realloc(NULL, size), .size = (uint32_t)size};
        memcpy(builder.data, log.bytes.data, size);
        lmq_builder_compress(&builder, codec);
        REQUIRE(builder.size == size && memcmp(builder.data, log.bytes.data, size) == 0);
        free(builder.data);
        lmq_buffer_free(&log.bytes);
    }
}

CODEC_TEST(a_shortage_leaves_a_batch_plain_and_is_never_taken_for_damage)
{
    struct broker_log log = {0};
    struct lmq_decoder decoder = {0};
    BROKER_ADD(&log, .count = 1000);
    struct lmq_builder builder = {.data = log.bytes.data, .size = (uint32_t)log.bytes.size};
    for (long successes = 0; builder.size == log.bytes.size; successes++) {
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        lmq_builder_compress(&builder, codec);
        REQUIRE(shortage_disarm(SHORTAGE_OF_MEMORY) == (builder.size == log.bytes.size));
    }
    enum lmq_decoded result = LMQ_DECODED_NO_MEMORY;
    for (long successes = 0; result != LMQ_DECODED_END; successes++) {
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        result = lmq_decoder_check(&decoder, builder.data, builder.size);
        REQUIRE(shortage_disarm(SHORTAGE_OF_MEMORY) == (result == LMQ_DECODED_NO_MEMORY));
        REQUIRE(result == LMQ_DECODED_NO_MEMORY || decoder.offset == 1000);
        lmq_decoder_free(&decoder);
    }
    lmq_buffer_free(&log.bytes);
}

CODEC_TEST(a_cut_stream_or_one_with_bytes_after_it_is_malformed)
{
    struct lmq_buffer packed = packed_records(codec, 20);
    for (size_t size = 0; size < packed.size; size++) {
        test_context("%zu bytes", size);
        /* xerial's framing has no end mark, so its header alone is an empty stream. */
        assert_expands(codec, packed.data, size,
                       codec == LMQ_CODEC_SNAPPY && size == 16 ? "" : NULL);
    }
    lmq_put(&packed, "x", 1);
    assert_expands(codec, packed.data, packed.size, NULL);
    lmq_buffer_free(&packed);
}

CODEC_TEST(streams_are_joined_where_the_java_client_joins_them)
{
    struct lmq_buffer one = packed_records(codec, 3);
    struct lmq_buffer two = packed_records(codec, 3);
    struct lmq_buffer plain = {0};
    lmq_put(&two, one.data, one.size);
    OK(lmq_codec_expand(codec, one.data, one.size, LMQ_MIB, &plain));
    const size_t size = plain.size;
    FAILS(codec == LMQ_CODEC_LZ4 ? LIBMQ_ECORRUPT : 0,
          lmq_codec_expand(codec, two.data, two.size, LMQ_MIB, &plain));
    REQUIRE(codec == LMQ_CODEC_LZ4 ||
            (plain.size == 2 * size && memcmp(plain.data, plain.data + size, size) == 0));
    lmq_buffer_free(&plain);
    lmq_buffer_free(&two);
    lmq_buffer_free(&one);
}

TEST(snappy_is_read_in_both_framings_and_a_claimed_length_takes_no_memory)
{
    const enum lmq_codec codec = LMQ_CODEC_SNAPPY;
    NEED_CODEC(codec);
    assert_expands(codec, BYTES(2, 4, 'h', 'i'), "hi");
    assert_expands(codec, BYTES(XERIAL, 0, 0, 0, 4, 2, 4, 'h', 'i', 0, 0, 0, 3, 1, 0, '!'), "hi!");
    assert_expands(codec, BYTES(0x80, 0x80, 0x80, 0x40, 4, 'h', 'i'), NULL);
    assert_expands(codec, BYTES(XERIAL, 0xff, 0xff, 0xff, 0xff, 2, 4, 'h', 'i'), NULL);
}

TEST(lz4_is_written_and_read_with_independent_blocks_only)
{
    const enum lmq_codec codec = LMQ_CODEC_LZ4;
    NEED_CODEC(codec);
    struct lmq_buffer packed = packed_records(codec, 1000);
    ck_assert_mem_eq(packed.data, ((const uint8_t[]){LZ4_MAGIC, 0x60, 0x40, 0x82}), 7);
    lmq_buffer_free(&packed);
    assert_expands(codec, BYTES(LZ4_MAGIC, 0x60, 0x40, 0x82, 2, 0, 0, 0x80, 'h', 'i', 0, 0, 0, 0),
                   "hi");
    assert_expands(codec, BYTES(LZ4_MAGIC, 0x40, 0x40, 0xc0, 2, 0, 0, 0x80, 'h', 'i', 0, 0, 0, 0),
                   NULL);
}

TEST(a_zstd_frame_needs_no_size_and_neither_its_window_nor_its_claim_takes_memory)
{
    const enum lmq_codec codec = LMQ_CODEC_ZSTD;
    NEED_CODEC(codec);
    /* A window of 1 GiB, and no size. */
    assert_expands(codec, BYTES(ZSTD_MAGIC, 0, 0xa0, 0x11, 0, 0, 'h', 'i'), "hi");
    /* A size of 128 MiB. */
    assert_expands(codec, BYTES(ZSTD_MAGIC, 0xa0, 0, 0, 0, 8, 0x11, 0, 0, 'h', 'i'), NULL);
    assert_expands(codec, BYTES(0x27, 0xb5, 0x2f, 0xfd, 0, 0, 0xc0, 0, 0), NULL);
}

static void assert_next(struct lmq_decoder *decoder, struct libmq_message *message, int64_t offset)
{
    REQUIRE(lmq_decoder_next(decoder, message) == LMQ_DECODED_MESSAGE);
    REQUIRE(message->offset == offset && message->timestamp == 1000 + offset &&
            is_soft_value(message->value, offset));
}

CODEC_TEST(messages_stay_valid_until_they_are_forgotten)
{
    struct broker_log log = {0};
    struct lmq_decoder decoder = {0};
    struct libmq_message messages[5];
    BROKER_ADD(&log, .count = 2, .codec = codec);
    BROKER_ADD(&log, .count = 2);
    BROKER_ADD(&log, .count = 2, .codec = codec, .gap = 3);
    lmq_decoder_start(&decoder, log.bytes.data, log.bytes.size, 1);
    for (int64_t offset = 1; offset < 4; offset++)
        assert_next(&decoder, &messages[offset], offset);
    ck_assert_int_eq(lmq_decoder_next(&decoder, &messages[4]), LMQ_DECODED_CROWDED);
    REQUIRE(is_soft_value(messages[1].value, 1));
    lmq_decoder_forget(&decoder);
    assert_next(&decoder, &messages[0], 4);
    assert_next(&decoder, &messages[1], 8);
    ck_assert_int_eq(lmq_decoder_next(&decoder, &messages[2]), LMQ_DECODED_END);
    REQUIRE(decoder.offset == 12 && is_soft_value(messages[0].value, 4));
    lmq_decoder_free(&decoder);
    lmq_buffer_free(&log.bytes);
}

CODEC_TEST(a_large_buffer_is_given_back_once_its_messages_are_forgotten)
{
    struct broker_log log = {0};
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    struct libmq_message none;
    BROKER_ADD(&log, .count = 10000, .codec = codec);
    lmq_decoder_start(&decoder, log.bytes.data, log.bytes.size, 9999);
    assert_next(&decoder, &message, 9999);
    ck_assert_int_eq(lmq_decoder_next(&decoder, &none), LMQ_DECODED_END);
    REQUIRE(is_soft_value(message.value, 9999));
    lmq_decoder_forget(&decoder);
    ck_assert_int_eq(lmq_decoder_next(&decoder, &none), LMQ_DECODED_END);
    ck_assert_uint_eq(decoder.plain.capacity, 0);
    lmq_decoder_free(&decoder);
    lmq_buffer_free(&log.bytes);
}

CODEC_TEST(records_that_are_not_in_the_codec_s_format_are_reported_with_their_offsets)
{
    struct broker_log log = {.next_offset = 5};
    struct lmq_decoder decoder = {0};
    BROKER_ADD(&log, .count = 2, .attributes = (uint16_t)codec);
    const enum lmq_decoded result = lmq_decoder_check(&decoder, log.bytes.data, log.bytes.size);
    FAILS(LIBMQ_ECORRUPT, lmq_decoder_fail(&decoder, result, ERR));
    SAYS(lmq_codec_name(codec));
    REQUIRE(test_error.first_offset == 5 && test_error.end_offset == 7);
    lmq_decoder_free(&decoder);
    lmq_buffer_free(&log.bytes);
}

static int admit(const struct broker_batch *batch, uint32_t claimed_count,
                 struct lmq_admission rules)
{
    struct broker_log log = {0};
    broker_add(&log, batch);
    struct lmq_builder builder = {.data = log.bytes.data, .size = (uint32_t)log.bytes.size};
    lmq_store32(builder.data + 23, claimed_count - 1);
    lmq_store32(builder.data + 57, claimed_count);
    lmq_batch_set_attributes(builder.data, builder.size, (uint16_t)batch->codec);
    const int rc = lmq_batch_admit(&builder, &rules, ERR);
    lmq_buffer_free(&log.bytes);
    return rc;
}

CODEC_TEST(a_ready_made_batch_is_checked_inside_its_compression)
{
    const struct broker_batch three = {.count = 3, .codec = codec};
    const struct lmq_admission rules = {.max_message_bytes = 200};
    OK(admit(&three, 3, rules));
    FAILS(LIBMQ_ECORRUPT, admit(&three, 2, rules));
    FAILS(LIBMQ_ECORRUPT, admit(&three, 4, rules));
    FAILS(LIBMQ_ETOOBIG, admit(&three, 3, (struct lmq_admission){.max_message_bytes = 199}));
    FAILS(LIBMQ_EINVAL, admit(&three, 3, (struct lmq_admission){200, .needs_key = true}));
    SAYS("record 0 of the batch: it has no key");
    FAILS(LIBMQ_ETOOBIG, admit(&(struct broker_batch){.count = 6000, .codec = codec}, 6000, rules));
    SAYS("expand past");
}
