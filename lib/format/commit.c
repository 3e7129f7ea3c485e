#include "format/commit.h"

#define KIND_COMMIT 1

enum key_field {
    AT_TOPIC = 1,
    AT_PARTITION = 17,
    AT_GROUP = 21
};

enum value_field {
    AT_FLAGS = 8,
    VALUE_BYTES = 9
};

#define FLAG_VOUCHES 1

void lmq_commit_encode(const char *group, const struct lmq_commit *commit,
                       struct lmq_commit_record *out)
{
    const size_t length = strlen(group);
    out->key[0] = KIND_COMMIT;
    memcpy(out->key + AT_TOPIC, &commit->topic, sizeof commit->topic);
    lmq_store32(out->key + AT_PARTITION, (uint32_t)commit->partition);
    memcpy(out->key + AT_GROUP, group, length);
    lmq_store64(out->value, (uint64_t)commit->offset);
    out->value[AT_FLAGS] = commit->vouches ? FLAG_VOUCHES : 0;
    out->record = (struct libmq_record){
        .key = {out->key, AT_GROUP + length},
        .value = {out->value, VALUE_BYTES},
    };
}

int lmq_commit_decode(const struct libmq_message *message, char group[LIBMQ_MAX_GROUP_NAME + 1],
                      struct lmq_commit *commit)
{
    const uint8_t *key = message->key.data;
    const uint8_t *value = message->value.data;
    if (message->key.size > 0 && key[0] != KIND_COMMIT)
        return LIBMQ_EUNSUPPORTED;
    if (message->key.size <= AT_GROUP || message->key.size > AT_GROUP + LIBMQ_MAX_GROUP_NAME ||
        message->value.size < VALUE_BYTES)
        return LIBMQ_ECORRUPT;

    const size_t length = message->key.size - AT_GROUP;
    memcpy(group, key + AT_GROUP, length);
    group[length] = '\0';
    memcpy(&commit->topic, key + AT_TOPIC, sizeof commit->topic);
    commit->partition = (int32_t)lmq_load32(key + AT_PARTITION);
    commit->offset = (int64_t)lmq_load64(value);
    commit->vouches = value[AT_FLAGS] & FLAG_VOUCHES;
    const bool sound = strlen(group) == length && commit->partition >= 0 &&
                       commit->partition < LIBMQ_MAX_PARTITIONS && commit->offset >= 0;
    return sound ? 0 : LIBMQ_ECORRUPT;
}
