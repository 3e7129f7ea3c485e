/* For the targets that take record batches. */
#include "fuzz/fuzz.h"

#include "base/checksum.h"
#include "format/decoder.h"
#include "support/broker.h"

#include <stdlib.h>

static void add_batch(struct lmq_buffer *run, int64_t base_offset,
                      const struct libmq_record *records, size_t count)
{
    uint8_t data[2 * LMQ_DECODER_MARGIN];
    struct lmq_builder builder;
    lmq_builder_start(&builder, data, sizeof data, 1000);
    for (size_t i = 0; i < count; i++)
        REQUIRE(lmq_builder_add(&builder, &records[i], lmq_record_fields_size(&records[i]),
                                1000 + records[i].timestamp));
    lmq_builder_finish(&builder);
    lmq_batch_set_base_offset(data, base_offset);
    lmq_put(run, data, builder.size);
}

static void seed_compressed(enum lmq_codec codec)
{
    struct broker_log log = {0};
    BROKER_ADD(&log, .count = 3, .codec = codec);
    fuzz_seed(log.bytes.data, log.bytes.size);
    BROKER_ADD(&log, .count = 1);
    BROKER_ADD(&log, .count = 2, .gap = 2, .codec = codec);
    fuzz_seed(log.bytes.data, log.bytes.size);
    lmq_buffer_free(&log.bytes);
}

void fuzz_seed_batches(void)
{
    static const uint8_t zeros[LMQ_DECODER_MARGIN];
    const struct libmq_header headers[] = {{bytes_of("name"), bytes_of("value")},
                                           {bytes_of(""), bytes_of(NULL)}};
    const struct libmq_record records[] = {
        {.key = bytes_of("key"), .value = bytes_of("value")},
        {.timestamp = -100},
        {.key = bytes_of(""), .value = {zeros, 70}, .timestamp = 100},
        {.headers = headers, .header_count = LMQ_COUNT(headers), .timestamp = 100000},
        {.value = bytes_of("")},
    };
    uint8_t gap[LMQ_BATCH_HEADER];
    struct lmq_buffer run = {0};
    add_batch(&run, 0, records, LMQ_COUNT(records));
    fuzz_seed(run.data, run.size);

    lmq_batch_make_empty(gap, 5, 3);
    lmq_put(&run, gap, sizeof gap);
    add_batch(&run, 8, records, 2);
    fuzz_seed(run.data, run.size);

    /* Enough bytes after the others for the decoder to take its quick path. */
    add_batch(&run, 10, &(struct libmq_record){.value = {zeros, sizeof zeros}}, 1);
    fuzz_seed(run.data, run.size);
    lmq_buffer_free(&run);

    for (enum lmq_codec codec = LMQ_CODEC_GZIP; codec <= LMQ_CODEC_ZSTD; codec++)
        if (has_codec(codec))
            seed_compressed(codec);
}

void fuzz_batches(const uint8_t *data, size_t size, void (*run)(const uint8_t *, size_t))
{
    uint8_t *copy = fuzz_copy(data, size);
    run(copy, size);
    fuzz_sign_batches(copy, size);
    run(copy, size);
    free(copy);
}

static uint64_t digest_field(struct libmq_bytes field, uint64_t hash)
{
    REQUIRE(field.data || field.size == 0);
    return field.data ? lmq_xxh3(field.data, field.size, hash) : hash * 31 + 1;
}

uint64_t fuzz_digest(const struct libmq_message *message, uint64_t hash)
{
    const int64_t numbers[] = {message->offset, message->timestamp};
    hash = lmq_xxh3(numbers, sizeof numbers, hash);
    hash = digest_field(message->value, digest_field(message->key, hash));
    for (size_t i = 0; i < message->header_count; i++)
        hash =
            digest_field(message->headers[i].value, digest_field(message->headers[i].name, hash));
    return hash;
}
