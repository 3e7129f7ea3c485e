#include "format/commit.h"

#include "format/journal.h"

enum key_field {
    AT_TOPIC = 1,
    AT_PARTITION = 17,
    AT_GROUP = 21
};

enum value_field {
    AT_FLAGS = 8,
    VALUE_BYTES = 9
};

#define FLAG_SYNCED 1
#define FLAG_ENROLS 2

void lmq_commit_encode(const char *group, const struct lmq_commit *commit,
                       struct lmq_commit_record *out)
{
    const size_t length = strlen(group);
    out->key[0] = LMQ_KIND_COMMIT;
    memcpy(out->key + AT_TOPIC, &commit->topic, sizeof commit->topic);
    lmq_store32(out->key + AT_PARTITION, (uint32_t)commit->partition);
    memcpy(out->key + AT_GROUP, group, length);
    const bool enrols = commit->offset == LMQ_ENROLMENT;
    lmq_store64(out->value, enrols ? 0 : (uint64_t)commit->offset);
    out->value[AT_FLAGS] = enrols ? FLAG_ENROLS : commit->is_synced ? FLAG_SYNCED : 0;
    if (commit->metadata.size > 0)
        memcpy(out->value + VALUE_BYTES, commit->metadata.data, commit->metadata.size);
    out->record = (struct libmq_record){
        .key = {out->key, AT_GROUP + length},
        .value = {out->value, VALUE_BYTES + commit->metadata.size},
    };
    if (commit->offset == LIBMQ_OFFSET_NONE)
        out->record.value = (struct libmq_bytes){NULL, 0};
}

int lmq_commit_decode(const struct libmq_message *message, char group[LIBMQ_MAX_GROUP_NAME + 1],
                      struct lmq_commit *commit)
{
    const uint8_t *key = message->key.data;
    const uint8_t *value = message->value.data;
    if (message->key.size > 0 && key[0] != LMQ_KIND_COMMIT)
        return LIBMQ_EUNSUPPORTED;
    if (message->key.size <= AT_GROUP || message->key.size > AT_GROUP + LIBMQ_MAX_GROUP_NAME ||
        (value && (message->value.size < VALUE_BYTES ||
                   message->value.size > VALUE_BYTES + LIBMQ_MAX_METADATA)))
        return LIBMQ_ECORRUPT;

    const size_t length = message->key.size - AT_GROUP;
    memcpy(group, key + AT_GROUP, length);
    group[length] = '\0';
    memcpy(&commit->topic, key + AT_TOPIC, sizeof commit->topic);
    commit->partition = (int32_t)lmq_load32(key + AT_PARTITION);
    commit->offset = value ? (int64_t)lmq_load64(value) : LIBMQ_OFFSET_NONE;
    commit->is_synced = value && value[AT_FLAGS] & FLAG_SYNCED;
    commit->metadata = (struct libmq_bytes){value ? value + VALUE_BYTES : NULL,
                                            value ? message->value.size - VALUE_BYTES : 0};
    const bool sound = strlen(group) == length && commit->partition >= 0 &&
                       commit->partition < LIBMQ_MAX_PARTITIONS && (!value || commit->offset >= 0);
    if (commit->offset == 0 && value[AT_FLAGS] == FLAG_ENROLS)
        commit->offset = LMQ_ENROLMENT;
    return sound ? 0 : LIBMQ_ECORRUPT;
}
