/* A part of a batch. Each replica joins and compacts batches for itself, so a follower's log may
 * end in the middle of one of its leader's. Such a batch has no producer id. */
#include "format/decoder.h"
#include "replica/private.h"

#include <stdlib.h>

/* What a record takes beside its fields, at most. */
#define RECORD_OVERHEAD (1 + 3 * LMQ_MAX_VARINT)

static bool add_record(struct lmq_builder *builder, struct lmq_buffer *out,
                       const struct libmq_message *message, int64_t base)
{
    const struct libmq_record record = lmq_record_of(message);
    const size_t fields_size = lmq_record_fields_size(&record);
    const size_t capacity = builder->size + fields_size + RECORD_OVERHEAD;
    if (capacity > UINT32_MAX || !lmq_buffer_reserve(out, out->size + capacity))
        return false;
    builder->data = out->data + out->size;
    builder->capacity = (uint32_t)capacity;
    if (builder->count == 0)
        builder->base_timestamp = builder->max_timestamp = message->timestamp;

    return lmq_builder_add_at(builder, (int32_t)(message->offset - base), &record, fields_size,
                              message->timestamp);
}

/* Adds to `out` a batch that takes up just these offsets, with the records that this one has there.
 */
static int cut_batch(const uint8_t *data, const struct lmq_batch *batch, struct lmq_range range,
                     struct lmq_buffer *out, struct libmq_error *err)
{
    const int32_t span = (int32_t)(range.end - range.first);
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    struct lmq_builder builder;
    enum lmq_decoded result;
    bool has_memory = lmq_buffer_reserve(out, out->size + LMQ_BATCH_HEADER);
    lmq_builder_start(&builder, NULL, 0, 0);
    lmq_decoder_start(&decoder, data, batch->size, range.first);
    while ((result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE && has_memory &&
           message.offset < range.end) {
        has_memory = add_record(&builder, out, &message, range.first);
        lmq_decoder_forget(&decoder);
    }
    const int rc = !has_memory ? lmq_fail_memory(err)
                   : result == LMQ_DECODED_MESSAGE || result == LMQ_DECODED_END
                       ? 0
                       : lmq_decoder_fail(&decoder, result, err);
    lmq_decoder_free(&decoder);
    if (rc != 0)
        return rc;
    if (builder.count == 0) {
        lmq_batch_make_empty(out->data + out->size, range.first, span);
    } else {
        lmq_builder_finish_at(&builder, range.first, span);
        if (batch->attributes & LMQ_BATCH_APPEND_TIME)
            lmq_batch_set_attributes(builder.data, builder.size, LMQ_BATCH_APPEND_TIME);
        lmq_builder_compress(&builder, (enum lmq_codec)(batch->attributes & LMQ_BATCH_CODEC));
    }
    out->size += builder.size;
    return 0;
}

int lmq_span_copy(const struct lmq_log *log, const struct lmq_span *span, struct lmq_range wanted,
                  struct lmq_buffer *out, struct libmq_error *err)
{
    struct lmq_io *io = lmq_log_io(log);
    const size_t size = (size_t)(span->to.position - span->from.position);
    uint8_t *read = span->copy ? NULL : malloc(size);
    const uint8_t *data = span->copy ? span->copy + span->from.position : read;
    int rc = data ? 0 : lmq_fail_memory(err);
    if (read && io->read(io, span->fd, read, size, span->from.position) != (int64_t)size)
        rc = lmq_fail(err, LIBMQ_EIO, "cannot read a segment of %s", lmq_log_name(log));
    struct lmq_batch batch;
    for (size_t at = 0; rc == 0 && at < size && lmq_batch_parse(data + at, &batch) &&
                        batch.size <= size - at && batch.base_offset < wanted.end;
         at += batch.size) {
        const struct lmq_range range = {LMQ_MAX(batch.base_offset, wanted.first),
                                        LMQ_MIN(batch.end_offset, wanted.end)};
        if (range.first == batch.base_offset && range.end == batch.end_offset)
            lmq_put(out, data + at, batch.size);
        else
            rc = cut_batch(data + at, &batch, range, out, err);
    }
    free(read);
    return rc == 0 && out->failed ? lmq_fail_memory(err) : rc;
}
