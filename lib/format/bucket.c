#include "format/bucket.h"

#include "format/batch.h"

/* No sum of a few such times overflows. */
#define MAX_STEP_MS (INT64_C(1) << 60)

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

void lmq_calendar_steps_encode(uint64_t queue, const struct lmq_calendar_steps *steps,
                               struct lmq_buffer *pairs)
{
    struct lmq_buffer value = {0};
    for (size_t i = 0; i < steps->count; i++) {
        const struct lmq_calendar_step *step = &steps->items[i];
        lmq_put_varint(&value, step->last_bucket);
        lmq_put_varint(&value, step->after_ms);
        lmq_put_varint(&value, step->seen_ms);
        lmq_put_varint(&value, step->skew_ms);
    }
    lmq_queue_put(pairs, (struct lmq_queue_key){LMQ_KIND_PROGRESS, queue, 0, LMQ_KEY_OF_STEPS},
                  (struct libmq_bytes){value.data, value.size});
    pairs->failed |= value.failed;
    lmq_buffer_free(&value);
}

int lmq_calendar_steps_decode(struct libmq_bytes value, struct lmq_calendar_steps *steps)
{
    steps->count = 0;
    if (!value.data)
        return 0;
    struct lmq_input in = lmq_input_of(value);
    while (!in.failed && in.at < in.end && steps->count < LMQ_MAX_CALENDAR_STEPS) {
        struct lmq_calendar_step *step = &steps->items[steps->count++];
        step->last_bucket = lmq_take_varint(&in, 0, INT64_MAX / 2);
        step->after_ms = lmq_take_varint(&in, 0, MAX_STEP_MS);
        step->seen_ms = lmq_take_varint(&in, 0, MAX_STEP_MS);
        step->skew_ms = lmq_take_varint(&in, -MAX_STEP_MS, MAX_STEP_MS);
    }
    if (lmq_input_done(&in))
        return 0;
    steps->count = 0;
    return LIBMQ_ECORRUPT;
}
