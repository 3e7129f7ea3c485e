#include "format/decoder.h"

#include "base/error.h"
#include "format/binding.h"
#include "format/terms.h"

#include <inttypes.h>
#include <stdlib.h>

/* A buffer that has grown past this is given back as soon as its batch is done with. */
#define MAX_KEPT_BYTES LMQ_MIB

void lmq_decoder_start(struct lmq_decoder *decoder, const uint8_t *run, size_t size, int64_t offset)
{
    decoder->at = decoder->batch_end = decoder->quick_end = run;
    decoder->run_end = size ? run + size : run;
    decoder->batch = (struct lmq_batch){0};
    decoder->left = 0;
    decoder->offset = decoder->idle_from = decoder->idle_end = offset;
}

void lmq_decoder_move(struct lmq_decoder *decoder, const uint8_t *to)
{
    decoder->run_end = to + lmq_decoder_unread(decoder);
    decoder->batch_end = to + ((uintptr_t)decoder->batch_end - (uintptr_t)decoder->at);
    decoder->at = decoder->quick_end = to;
}

void lmq_decoder_free(struct lmq_decoder *decoder)
{
    free(decoder->headers);
    lmq_buffer_free(&decoder->plain);
    *decoder = (struct lmq_decoder){0};
}

static inline const uint8_t *load_field(const uint8_t *at, const uint8_t *end,
                                        struct libmq_bytes *field)
{
    int64_t length;
    at = lmq_varint_load(at, end, &length);
    if (!at || length < -1 || length > end - at)
        return NULL;
    *field = length < 0 ? (struct libmq_bytes){NULL, 0} : (struct libmq_bytes){at, (size_t)length};
    return at + field->size;
}

static enum lmq_decoded load_headers(struct lmq_decoder *decoder, const uint8_t *at,
                                     const uint8_t *end, struct libmq_message *message)
{
    int64_t count;
    at = lmq_varint_load(at, end, &count);
    if (!at || count < 0 || count > (end - at) / 2 || count > LIBMQ_MAX_HEADERS)
        return LMQ_DECODED_MALFORMED;
    if ((size_t)count > decoder->header_capacity - decoder->header_count) {
        /* Growing would move the headers of messages that the caller still holds. */
        if (decoder->header_count > 0)
            return LMQ_DECODED_CROWDED;
        if (!lmq_grow(&decoder->headers, &decoder->header_capacity, (size_t)count + 1024,
                      sizeof *decoder->headers))
            return LMQ_DECODED_NO_MEMORY;
    }
    struct libmq_header *headers = count ? decoder->headers + decoder->header_count : NULL;
    for (int64_t i = 0; i < count; i++) {
        at = load_field(at, end, &headers[i].name);
        if (!at || !headers[i].name.data || !(at = load_field(at, end, &headers[i].value)))
            return LMQ_DECODED_MALFORMED;
    }
    message->headers = headers;
    message->header_count = (size_t)count;
    return at == end ? LMQ_DECODED_MESSAGE : LMQ_DECODED_MALFORMED;
}

/* Loads the record at `*next`, and moves that past it. */
static inline __attribute__((always_inline)) enum lmq_decoded
load_record(struct lmq_decoder *decoder, const uint8_t **next, const uint8_t *records_end,
            struct libmq_message *message)
{
    const struct lmq_batch *batch = &decoder->batch;
    int64_t length;
    int64_t time_delta;
    int64_t offset_delta;
    const uint8_t *at = lmq_varint_load(*next, records_end, &length);
    if (!at || length < 1 || length > records_end - at)
        return LMQ_DECODED_MALFORMED;
    const uint8_t *end = at + length;
    /* Either fault would otherwise hide records: bytes past the last, or an offset used twice. */
    if ((decoder->left == 1 && end != records_end) ||
        !(at = lmq_varint_load(at + 1, end, &time_delta)) ||
        !(at = lmq_varint_load(at, end, &offset_delta)) || offset_delta < decoder->min_delta ||
        offset_delta > batch->end_offset - batch->base_offset - decoder->left ||
        !(at = load_field(at, end, &message->key)) || !(at = load_field(at, end, &message->value)))
        return LMQ_DECODED_MALFORMED;

    if (end - at == 1 && *at == 0) {
        message->headers = NULL;
        message->header_count = 0;
    } else {
        const enum lmq_decoded result = load_headers(decoder, at, end, message);
        if (result != LMQ_DECODED_MESSAGE)
            return result;
    }
    message->offset = batch->base_offset + offset_delta;
    message->timestamp = batch->attributes & LMQ_BATCH_APPEND_TIME
                             ? batch->max_timestamp
                             : (int64_t)((uint64_t)batch->base_timestamp + (uint64_t)time_delta);
    *next = end;
    decoder->left--;
    decoder->min_delta = offset_delta + 1;
    return LMQ_DECODED_MESSAGE;
}

static enum lmq_decoded expand_batch(struct lmq_decoder *decoder)
{
    if (decoder->plain_in_use)
        return LMQ_DECODED_CROWDED;
    const size_t asked = decoder->max_batch_bytes;
    const size_t limit = asked ? LMQ_MIN(asked, (size_t)LMQ_MAX_BATCH_BYTES) : LMQ_MAX_BATCH_BYTES;
    switch (lmq_codec_expand(lmq_batch_codec(&decoder->batch), decoder->at,
                             (size_t)(decoder->batch_end - decoder->at),
                             limit - LMQ_MIN(limit, LMQ_BATCH_HEADER), &decoder->plain)) {
    case 0:
        decoder->plain_at = decoder->plain.data;
        return LMQ_DECODED_MESSAGE;
    case LIBMQ_EUNSUPPORTED:
        return LMQ_DECODED_NO_CODEC;
    case LIBMQ_ENOMEM:
        return LMQ_DECODED_NO_MEMORY;
    case LIBMQ_ETOOBIG:
        /* No such batch is ever stored, so in a store it is damage. */
        return asked ? LMQ_DECODED_TOO_BIG : LMQ_DECODED_MALFORMED;
    default:
        return LMQ_DECODED_MALFORMED;
    }
}

static void release_if_large(struct lmq_decoder *decoder)
{
    if (decoder->plain.capacity > MAX_KEPT_BYTES && !decoder->plain_in_use)
        lmq_buffer_free(&decoder->plain);
}

/* Out of line, so that the way of an uncompressed record stays short. */
static __attribute__((noinline)) enum lmq_decoded load_compressed(struct lmq_decoder *decoder,
                                                                  struct libmq_message *message)
{
    enum lmq_decoded result;
    if (!decoder->plain_at && (result = expand_batch(decoder)) != LMQ_DECODED_MESSAGE) {
        release_if_large(decoder);
        return result;
    }
    result = load_record(decoder, &decoder->plain_at, decoder->plain.data + decoder->plain.size,
                         message);

    if (decoder->left == 0)
        decoder->at = decoder->batch_end;
    return result;
}

/* Moves to the next batch that has something to deliver. */
static enum lmq_decoded enter_batch(struct lmq_decoder *decoder)
{
    struct lmq_batch *batch = &decoder->batch;
    decoder->plain_at = NULL;
    release_if_large(decoder);
    while (decoder->left == 0) {
        decoder->idle_from = lmq_decoder_delivered(decoder);
        decoder->idle_end = decoder->offset = LMQ_MAX(decoder->offset, batch->end_offset);
        decoder->at = decoder->batch_end;
        if (decoder->at == decoder->run_end)
            return LMQ_DECODED_END;
        struct lmq_batch next;
        if (decoder->run_end - decoder->at < LMQ_BATCH_HEADER ||
            !lmq_batch_parse(decoder->at, &next) || next.size > decoder->run_end - decoder->at)
            return LMQ_DECODED_MALFORMED;
        *batch = next;
        decoder->batch_end = decoder->at + batch->size;
        decoder->at += LMQ_BATCH_HEADER;
        decoder->min_delta = 0;
        const bool is_plain =
            !(batch->attributes & (LMQ_BATCH_CODEC | LMQ_BATCH_APPEND_TIME)) && !decoder->bindings;
        decoder->quick_end = is_plain && decoder->run_end - decoder->at > LMQ_DECODER_MARGIN
                                 ? decoder->run_end - LMQ_DECODER_MARGIN
                                 : decoder->at;
        if (batch->end_offset > decoder->offset &&
            (!(batch->attributes & LMQ_BATCH_CONTROL) || decoder->wants_control))
            decoder->left = batch->count;
    }
    return LMQ_DECODED_MESSAGE;
}

bool lmq_decoder_must_expand(struct lmq_decoder *decoder)
{
    return (decoder->left > 0 || enter_batch(decoder) == LMQ_DECODED_MESSAGE) &&
           decoder->batch.attributes & LMQ_BATCH_CODEC && !decoder->plain_at;
}

/* Passes over the message unless it is wanted. */
static __attribute__((noinline)) bool is_filtered_out(struct lmq_decoder *decoder,
                                                      const struct libmq_message *message)
{
    struct lmq_terms terms;
    lmq_terms_read(message, &terms);
    if (lmq_bindings_match(decoder->bindings, terms.route))
        return false;
    decoder->idle_from = lmq_decoder_delivered(decoder);
    decoder->idle_end = decoder->offset = message->offset + 1;
    return true;
}

enum lmq_decoded lmq_decoder_next(struct lmq_decoder *decoder, struct libmq_message *message)
{
    if (lmq_decoder_quick(decoder, message))
        return LMQ_DECODED_MESSAGE;
    do {
        enum lmq_decoded result;
        if (decoder->left == 0 && (result = enter_batch(decoder)) != LMQ_DECODED_MESSAGE)
            return result;
        result = decoder->batch.attributes & LMQ_BATCH_CODEC
                     ? load_compressed(decoder, message)
                     : load_record(decoder, &decoder->at, decoder->batch_end, message);
        if (result != LMQ_DECODED_MESSAGE)
            return result;
    } while (message->offset < decoder->offset ||
             (decoder->bindings && is_filtered_out(decoder, message)));
    decoder->plain_in_use |= (decoder->batch.attributes & LMQ_BATCH_CODEC) != 0;
    decoder->offset = message->offset + 1;
    decoder->header_count += message->header_count;
    return LMQ_DECODED_MESSAGE;
}

enum lmq_decoded lmq_decoder_take_bare(struct lmq_decoder *decoder, struct libmq_bytes record,
                                       struct libmq_message *message)
{
    lmq_decoder_forget(decoder);
    lmq_decoder_start(decoder, record.data, record.size, 0);
    decoder->batch.end_offset = decoder->left = 1;
    decoder->min_delta = 0;
    decoder->batch_end = decoder->run_end;
    return lmq_decoder_next(decoder, message);
}

enum lmq_decoded lmq_decoder_check(struct lmq_decoder *decoder, const uint8_t *run, size_t size)
{
    struct libmq_message message;
    enum lmq_decoded result;
    lmq_decoder_start(decoder, run, size, 0);
    do
        lmq_decoder_forget(decoder);
    while ((result = lmq_decoder_next(decoder, &message)) == LMQ_DECODED_MESSAGE);
    return result;
}

int lmq_first_record(const uint8_t *run, size_t size, int64_t *offset, int64_t *timestamp,
                     struct libmq_error *err)
{
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    enum lmq_decoded result;
    lmq_decoder_start(&decoder, run, size, *offset);
    while ((result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE &&
           message.timestamp < *timestamp)
        lmq_decoder_forget(&decoder);
    const bool found = result == LMQ_DECODED_MESSAGE;
    *offset = found ? message.offset : decoder.offset;
    *timestamp = found ? message.timestamp : *timestamp;
    const int rc =
        found || result == LMQ_DECODED_END ? found : lmq_decoder_fail(&decoder, result, err);
    lmq_decoder_free(&decoder);
    return rc;
}

int lmq_decoder_fail(const struct lmq_decoder *decoder, enum lmq_decoded result,
                     struct libmq_error *err)
{
    if (result == LMQ_DECODED_NO_MEMORY)
        return lmq_fail_memory(err);

    const int64_t first = LMQ_MAX(decoder->offset, decoder->batch.base_offset);
    const int64_t end = LMQ_MAX(first, decoder->batch.end_offset);
    const enum lmq_codec codec = lmq_batch_codec(&decoder->batch);
    int rc;
    if (result == LMQ_DECODED_NO_CODEC)
        rc = lmq_fail(err, LIBMQ_EUNSUPPORTED,
                      "offsets %" PRId64 "-%" PRId64
                      " are compressed with %s, which this build lacks",
                      first, end - 1, lmq_codec_name(codec));
    else if (result == LMQ_DECODED_TOO_BIG)
        rc = lmq_fail(err, LIBMQ_ETOOBIG,
                      "offsets %" PRId64 "-%" PRId64 " expand past the limit of %zu bytes a batch",
                      first, end - 1,
                      LMQ_MIN(decoder->max_batch_bytes, (size_t)LMQ_MAX_BATCH_BYTES));
    else if (codec != LMQ_CODEC_NONE && decoder->left > 0 && !decoder->plain_at)
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "offsets %" PRId64 "-%" PRId64 " hold malformed %s data",
                      first, end - 1, lmq_codec_name(codec));
    else
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "offsets %" PRId64 "-%" PRId64 " hold malformed records",
                      first, end - 1);
    lmq_error_range(err, first, end);
    return rc;
}
