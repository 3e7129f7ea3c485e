/* A codec keeps to its limit on any input, and gives back whatever it has packed. The first byte
 * chooses it. */
#include "fuzz/fuzz.h"

#include "support/broker.h"
#include "support/shortage.h"

#include <stdlib.h>

#define LIMIT ((size_t)300000)

void fuzz_make_seeds(void)
{
    for (enum lmq_codec codec = LMQ_CODEC_GZIP; codec <= LMQ_CODEC_ZSTD; codec++) {
        for (int32_t count = 1; has_codec(codec) && count <= 400; count *= 20) {
            struct broker_log log = {0};
            BROKER_ADD(&log, .count = count, .codec = codec);
            uint8_t *seed = log.bytes.data + LMQ_BATCH_HEADER - 1;
            *seed = (uint8_t)codec;
            fuzz_seed(seed, log.bytes.size - LMQ_BATCH_HEADER + 1);
            lmq_buffer_free(&log.bytes);
        }
    }
    const uint8_t raw_snappy[] = {LMQ_CODEC_SNAPPY, 2, 4, 'h', 'i'};
    fuzz_seed(raw_snappy, sizeof raw_snappy);
}

static void expand(enum lmq_codec codec, const uint8_t *data, size_t size)
{
    struct lmq_buffer plain = {0};
    struct lmq_buffer again = {0};
    const int rc = lmq_codec_expand(codec, data, size, LIMIT, &plain);
    REQUIRE(rc == 0 || rc == LIBMQ_ECORRUPT || rc == LIBMQ_ETOOBIG);
    REQUIRE(plain.capacity <= LIMIT + 1);
    if (rc == 0 && plain.size > 0) {
        REQUIRE(lmq_codec_expand(codec, data, size, plain.size - 1, &again) != 0);
        OK(lmq_codec_expand(codec, data, size, plain.size, &again));
        REQUIRE(again.size == plain.size && memcmp(again.data, plain.data, plain.size) == 0);
    }
    lmq_buffer_free(&again);
    lmq_buffer_free(&plain);
}

static void round_trip(enum lmq_codec codec, const uint8_t *data, size_t size)
{
    const size_t whole = LMQ_BATCH_HEADER + size;
    struct lmq_builder builder = {
        .data = test_realloc(NULL, whole), .size = (uint32_t)whole, .count = 1};
    struct lmq_buffer plain = {0};
    struct lmq_batch batch;
    memcpy(builder.data + LMQ_BATCH_HEADER, data, size);
    lmq_builder_finish(&builder);
    lmq_builder_compress(&builder, codec);
    REQUIRE(lmq_batch_parse(builder.data, &batch) && batch.size == builder.size &&
            lmq_batch_intact(builder.data, &batch));
    REQUIRE(lmq_batch_codec(&batch) == (builder.size < whole ? codec : LMQ_CODEC_NONE));
    if (builder.size < whole) {
        OK(lmq_codec_expand(codec, builder.data + LMQ_BATCH_HEADER, builder.size - LMQ_BATCH_HEADER,
                            size, &plain));
        REQUIRE(plain.size == size && memcmp(plain.data, data, size) == 0);
    }
    lmq_buffer_free(&plain);
    free(builder.data);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    const enum lmq_codec codec =
        size ? (enum lmq_codec)(data[0] & LMQ_BATCH_CODEC) : LMQ_CODEC_NONE;
    if (codec == LMQ_CODEC_NONE || lmq_codec_check(codec, NULL) != 0)
        return;
    expand(codec, data + 1, size - 1);
    round_trip(codec, data + 1, size - 1);
}
