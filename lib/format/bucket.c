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

size_t lmq_body_store(uint8_t *out, size_t capacity, const struct libmq_message *message)
{
    const struct libmq_record record = lmq_record_of(message);
    struct lmq_builder builder = {.capacity = (uint32_t)capacity};
    builder.data = out;
    lmq_builder_add(&builder, &record, lmq_record_fields_size(&record), message->timestamp);
    return builder.size;
}
