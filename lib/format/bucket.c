#include "format/bucket.h"

#include "format/batch.h"

void lmq_bucket_begin(struct lmq_buffer *value, int64_t generation)
{
    lmq_put_varint(value, generation);
}

void lmq_bucket_put(struct lmq_buffer *value, const struct lmq_bucket_item *item)
{
    uint8_t job[LMQ_MAX_JOB_VALUE];
    lmq_put_varint(value, item->partition);
    lmq_put_varint(value, item->offset);
    lmq_pair_put(
        value, &(struct libmq_record){.key = lmq_job_store(job, &item->job), .value = item->body});
}

int64_t lmq_bucket_take_generation(struct lmq_input *in)
{
    return lmq_take_varint(in, 0, INT64_MAX);
}

bool lmq_bucket_take(struct lmq_input *in, struct lmq_bucket_item *item)
{
    const struct lmq_job_record *job = &item->job;
    struct libmq_record pair;
    if (in->at == in->end)
        return false;
    item->partition = (int32_t)lmq_take_varint(in, 0, LIBMQ_MAX_PARTITIONS - 1);
    item->offset = lmq_take_varint(in, 0, INT64_MAX - 2);
    if (!lmq_pair_take(in, &pair) || !pair.key.data || lmq_job_decode(pair.key, &item->job) != 0 ||
        job->fate != LMQ_FATE_WAITING || job->is_ready || job->id || job->due == 0) {
        in->failed = true;
        return false;
    }
    item->body = pair.value;
    return true;
}

void lmq_body_put(struct lmq_buffer *out, const struct libmq_message *message)
{
    const struct libmq_record record = lmq_record_of(message);
    const size_t fields_size = lmq_record_fields_size(&record);
    /* The length, the attributes, the timestamp and the offset come before the fields. */
    const size_t most = fields_size + (size_t)3 * LMQ_MAX_VARINT;
    out->failed = out->failed || !lmq_buffer_reserve(out, out->size + most);
    if (out->failed)
        return;
    struct lmq_builder builder = {.data = out->data + out->size, .capacity = (uint32_t)most};
    lmq_builder_add(&builder, &record, fields_size, message->timestamp);
    out->size += builder.size;
}
