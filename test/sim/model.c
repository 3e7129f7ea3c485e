#include "sim/model.h"

#include "base/bytes.h"
#include "support/random.h"
#include "support/shortage.h"
#include "support/store.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define NOISE_STARTS 4093

static void clear_partition(struct model_partition *partition)
{
    free(partition->numbers);
    *partition = (struct model_partition){0};
    for (size_t i = 0; i < MODEL_GROUPS; i++)
        partition->commits[i].offset = LIBMQ_OFFSET_NONE;
}

void model_init(struct model *model, size_t group_name_length)
{
    /* The second's directories are named like partitions of the first. */
    static const char *const names[MODEL_TOPICS] = {"a", "a-1", "b"};
    *model = (struct model){.record_count = 1};
    for (size_t i = 0; i < MODEL_TOPICS; i++) {
        model->topics[i].name = names[i];
        model_reshape(model, &model->topics[i], (struct model_shape){0});
    }
    for (size_t i = 0; i < MODEL_GROUPS; i++)
        memset(model->groups[i], 'g' + (int)i, group_name_length);
}

void model_free(struct model *model)
{
    for (size_t i = 0; i < MODEL_TOPICS; i++)
        model_reshape(model, &model->topics[i], (struct model_shape){0});
    free(model->records);
}

bool model_violate(struct model *model, const char *format, ...)
{
    va_list ap;
    va_start(ap, format);
    if (!model->violation[0])
        vsnprintf(model->violation, sizeof model->violation, format, ap);
    va_end(ap);
    return false;
}

void model_reshape(struct model *model, struct model_topic *topic, struct model_shape shape)
{
    if (shape.partitions == 0) {
        topic->generation = ++model->generations;
        for (size_t i = 0; i < MODEL_PARTITIONS; i++)
            clear_partition(&topic->partitions[i]);
    }
    topic->shape = shape;
    topic->in_doubt = false;
}

struct model_topic *model_topic_named(struct model *model, const char *name)
{
    for (size_t i = 0; i < MODEL_TOPICS; i++)
        if (strcmp(model->topics[i].name, name) == 0)
            return &model->topics[i];
    return NULL;
}

uint64_t model_add(struct model *model, struct model_record record)
{
    if (model->record_count >= model->record_capacity) {
        model->record_capacity = 2 * model->record_count + 64;
        model->records = test_realloc(model->records, model->record_capacity * sizeof record);
    }
    record.offset = -1;
    model->records[model->record_count] = record;
    return model->record_count++;
}

void model_contents(uint64_t number, const struct model_record *record, struct model_contents *out)
{
    static uint8_t noise[MODEL_MAX_VALUE + NOISE_STARTS];
    if (!noise[0] && !noise[1])
        random_fill(&(struct random){0}, noise, sizeof noise);
    memcpy(out->value, noise + number % NOISE_STARTS, record->size);
    /* So that some batches compress. */
    if (number % 4 == 0)
        memset(out->value, 'z', record->size);
    memcpy(out->value, &number, sizeof number);
    out->key = model_key(number);
    out->header = (struct libmq_header){
        bytes_of("h"), {out->value, record->tombstone ? sizeof number : number % 8}};
    out->options = (struct libmq_record_options){.size = sizeof out->options, .token = number};
    out->record = (struct libmq_record){
        .key = number % 3 || record->keyed ? (struct libmq_bytes){&out->key, sizeof out->key}
                                           : bytes_of(NULL),
        .value =
            record->tombstone ? bytes_of(NULL) : (struct libmq_bytes){out->value, record->size},
        .headers = &out->header,
        .header_count = number % 5 == 0 || record->tombstone,
        .timestamp = record->timestamp,
        .options = &out->options,
    };
}

/* Notes that a record is at an offset, and that neither has been seen with another. */
static bool place(struct model *model, struct model_topic *topic, int32_t index, int64_t offset,
                  uint64_t number)
{
    struct model_record *record = &model->records[number];
    if (index < 0 || index >= MODEL_PARTITIONS || offset < 0 ||
        (size_t)offset >= model->record_count)
        return model_violate(model, "record %" PRIu64 " is at an impossible place", number);
    struct model_partition *partition = &topic->partitions[index];
    if ((size_t)offset >= partition->capacity) {
        const size_t capacity = 2 * (size_t)offset + 64;
        partition->numbers = test_realloc(partition->numbers, capacity * sizeof number);
        memset(partition->numbers + partition->capacity, 0,
               (capacity - partition->capacity) * sizeof number);
        partition->capacity = capacity;
    }
    if (partition->numbers[offset] && partition->numbers[offset] != number)
        return model_violate(model,
                             "two values at one offset: %s-%d at %" PRId64 " has records %" PRIu64
                             " and %" PRIu64,
                             topic->name, index, offset, partition->numbers[offset], number);
    if ((record->offset >= 0 && record->offset != offset) ||
        (record->partition >= 0 && record->partition != index))
        return model_violate(model,
                             "duplicated or moved: record %" PRIu64 " is at %s-%d, %" PRId64
                             " and at partition %d, %" PRId64,
                             number, topic->name, index, offset, record->partition, record->offset);
    partition->numbers[offset] = number;
    partition->seen_end = LMQ_MAX(partition->seen_end, offset + 1);
    record->partition = index;
    record->offset = offset;
    return true;
}

static void promise(struct model_partition *partition, int64_t offset, bool safe)
{
    partition->acked_end = LMQ_MAX(partition->acked_end, offset + 1);
    if (safe)
        partition->safe_end = LMQ_MAX(partition->safe_end, offset + 1);
}

bool model_ack(struct model *model, const struct libmq_ack *ack, bool trusted)
{
    struct model_topic *topic = model_topic_named(model, ack->topic);
    if (!topic || ack->token == 0 || ack->token >= model->record_count ||
        model->records[ack->token].outcome != OUTCOME_UNKNOWN)
        return model_violate(model, "an ack for no outstanding record: token %" PRIu64, ack->token);
    struct model_record *record = &model->records[ack->token];
    if (record->generation != topic->generation)
        return true;
    if (ack->status == 0) {
        record->outcome = OUTCOME_DONE;
        if (!place(model, topic, ack->partition, ack->offset, ack->token))
            return false;
        promise(&topic->partitions[ack->partition], ack->offset, record->durable);
    } else if (ack->status == LIBMQ_ENOTWRITTEN && trusted) {
        record->outcome = OUTCOME_FAILED;
        if (record->offset >= 0 && !topic->in_doubt)
            return model_violate(model, "record %" PRIu64 " was read, then reported as not written",
                                 ack->token);
    }
    return true;
}

static bool same_bytes(struct libmq_bytes a, struct libmq_bytes b)
{
    return !a.data == !b.data && a.size == b.size &&
           (!a.data || !b.data || memcmp(a.data, b.data, a.size) == 0);
}

static bool has_contents(const struct libmq_message *message, uint64_t number,
                         const struct model_record *record)
{
    static struct model_contents expected;
    model_contents(number, record, &expected);
    return same_bytes(message->key, expected.record.key) &&
           same_bytes(message->value, expected.record.value) &&
           message->timestamp == record->timestamp &&
           message->header_count == expected.record.header_count &&
           (message->header_count == 0 ||
            (same_bytes(message->headers->name, expected.header.name) &&
             same_bytes(message->headers->value, expected.header.value)));
}

bool model_read(struct model *model, struct model_topic *topic, int32_t partition,
                const struct libmq_message *message, bool safe)
{
    uint64_t number = 0;
    const struct libmq_bytes numbered =
        !message->value.data && message->header_count ? message->headers->value : message->value;
    if (numbered.data && numbered.size >= sizeof number)
        memcpy(&number, numbered.data, sizeof number);
    if (number == 0 || number >= model->record_count ||
        !has_contents(message, number, &model->records[number]))
        return model_violate(model, "%s-%d at %" PRId64 " holds bytes that were never produced",
                             topic->name, partition, message->offset);
    const struct model_record *record = &model->records[number];
    if (record->generation != topic->generation || record->outcome >= OUTCOME_FAILED)
        return model_violate(
            model, "resurrected: %s-%d at %" PRId64 " holds record %" PRIu64 ", which %s",
            topic->name, partition, message->offset, number,
            record->outcome == OUTCOME_FAILED ? "was reported as not written" : "was gone");
    if (record->removed)
        return model_violate(model, "resurrected: %s-%d at %" PRId64 " had been removed",
                             topic->name, partition, message->offset);
    if (!place(model, topic, partition, message->offset, number))
        return false;
    promise(&topic->partitions[partition], message->offset, safe || record->durable);
    return true;
}

bool model_can_follow(const struct model_topic *topic, const struct model_commit *commit)
{
    return topic->policy == MODEL_KEEPS ||
           (topic->policy != MODEL_COMPACTS && commit->offset != LIBMQ_OFFSET_NONE);
}

bool model_deliver(struct model *model, struct model_commit *commit, const void *reader,
                   int64_t offset, int64_t end)
{
    if (commit->reader && commit->reader != reader)
        return model_violate(model,
                             "a partition passed to a member while another had not committed");
    const int64_t expected = commit->reader ? commit->position : LMQ_MAX(commit->offset, 0);
    if (offset != expected)
        return model_violate(model, "%s: a group got offset %" PRId64 " in place of %" PRId64,
                             offset > expected ? "skipped" : "repeated", offset, expected);
    commit->reader = end == commit->offset ? NULL : reader;
    commit->position = end;
    return true;
}
