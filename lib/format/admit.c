#include "format/admit.h"

#include "base/error.h"
#include "format/decoder.h"
#include "format/terms.h"

#include <inttypes.h>

#define FRAME_BYTES 17

int lmq_batch_check_frame(const uint8_t *data, size_t size, struct libmq_error *err)
{
    if (size >= FRAME_BYTES && lmq_batch_magic(data) < 2)
        return lmq_fail(err, LIBMQ_EUNSUPPORTED,
                        "the batch has Kafka's old message format, magic %d; send magic 2",
                        lmq_batch_magic(data));
    if (size < LMQ_BATCH_HEADER || lmq_batch_magic(data) != 2)
        return lmq_fail(err, LIBMQ_ECORRUPT, "the bytes are not a Kafka record batch");
    if (lmq_batch_claimed_size(data) != (int64_t)size)
        return lmq_fail(err, LIBMQ_ECORRUPT,
                        "the batch claims %" PRId64
                        " bytes, but %zu were given; send one whole batch",
                        lmq_batch_claimed_size(data), size);
    return 0;
}

static int check_header(const uint8_t *data, struct lmq_batch *batch, struct libmq_error *err)
{
    if (!lmq_batch_parse(data, batch) || batch->count != batch->end_offset)
        return lmq_fail(err, LIBMQ_ECORRUPT,
                        "the batch's count of records does not match its offsets");
    if (!lmq_batch_intact(data, batch))
        return lmq_fail(err, LIBMQ_ECORRUPT, "the batch fails its checksum");
    if (batch->attributes & ~(LMQ_BATCH_CODEC | LMQ_BATCH_TRANSACTIONAL))
        return lmq_fail(
            err, LIBMQ_EUNSUPPORTED,
            "the batch has attributes %#x: it is of a kind that only a broker may write",
            batch->attributes);
    if (batch->producer_id >= 0 ? batch->epoch < 0 || batch->sequence < 0 : lmq_batch_kind(batch))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "the batch is idempotent or transactional, but lacks a producer id, an "
                        "epoch or a sequence");
    return 0;
}

int lmq_record_admit(const struct libmq_message *message, const struct lmq_admission *rules,
                     struct libmq_error *err)
{
    size_t size = message->key.size + message->value.size;
    for (size_t i = 0; i < message->header_count; i++) {
        size += message->headers[i].name.size + message->headers[i].value.size;
        if (lmq_header_check(&message->headers[i], err) != 0) {
            lmq_error_prefix(err, "header %zu", i);
            return LIBMQ_EINVAL;
        }
    }
    if (message->timestamp < LMQ_NO_TIMESTAMP)
        return lmq_fail(err, LIBMQ_EINVAL, "it has a negative timestamp, %" PRId64,
                        message->timestamp);
    if (rules->needs_key && !message->key.data)
        return lmq_fail(err, LIBMQ_EINVAL, "it has no key, which a compacted topic needs");
    if (size > rules->max_message_bytes)
        return lmq_fail(err, LIBMQ_ETOOBIG, "it has %zu bytes, and max.message.bytes is %zu", size,
                        rules->max_message_bytes);
    return 0;
}

static size_t shortest_encoding(const struct libmq_message *message, const struct lmq_batch *batch)
{
    const struct libmq_record record = lmq_record_of(message);
    const int64_t delta = (int64_t)((uint64_t)message->timestamp - (uint64_t)batch->base_timestamp);
    const size_t body = 1 + lmq_varint_size(delta) + lmq_varint_size(message->offset) +
                        lmq_record_fields_size(&record);
    return lmq_varint_size((int64_t)body) + body;
}

int lmq_batch_admit(struct lmq_builder *builder, const struct lmq_admission *rules,
                    struct libmq_error *err)
{
    struct lmq_batch batch;
    lmq_batch_reframe(builder->data, builder->size, 0);
    int rc = check_header(builder->data, &batch, err);
    if (rc != 0)
        return rc;

    struct lmq_decoder decoder = {.max_batch_bytes = rules->max_message_bytes + LMQ_MIB};
    struct libmq_message message;
    enum lmq_decoded result = LMQ_DECODED_END;
    size_t shortest = 0;
    size_t actual = builder->size - LMQ_BATCH_HEADER;
    builder->count = batch.count;
    builder->stamp = batch.producer_id < 0 ? LMQ_NO_STAMP : lmq_batch_stamp(&batch);
    builder->max_timestamp = LMQ_NO_TIMESTAMP;
    lmq_decoder_start(&decoder, builder->data, builder->size, 0);
    while (rc == 0 && (result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE) {
        if ((rc = lmq_record_admit(&message, rules, err)) != 0)
            lmq_error_prefix(err, "record %" PRId64 " of the batch", message.offset);
        if (batch.attributes & LMQ_BATCH_CODEC)
            actual = decoder.plain.size;
        builder->max_timestamp = LMQ_MAX(builder->max_timestamp, message.timestamp);
        shortest += shortest_encoding(&message, &batch);
        lmq_decoder_forget(&decoder);
    }
    if (rc == 0 && result != LMQ_DECODED_END) {
        rc = lmq_decoder_fail(&decoder, result, err);
        lmq_error_prefix(err, "in the batch");
    }
    lmq_decoder_free(&decoder);
    /* Ours reads a padded varint, but a decoder that stops at five bytes would be stuck on it. */
    if (rc == 0 && shortest != actual)
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "the batch has a varint that is longer than it need be");
    if (rc == 0 && builder->max_timestamp != batch.max_timestamp)
        lmq_batch_set_max_timestamp(builder->data, builder->size, builder->max_timestamp);
    return rc;
}
