/* A commit record that decodes must encode to the same key, offset and metadata. The input is a
 * byte that gives the value's size, the value, and the key. An empty value stands for none. */
#include "fuzz/fuzz.h"

#include "format/commit.h"

#include <stdlib.h>

static void seed(const char *group, int64_t offset, const char *metadata)
{
    const struct lmq_commit commit = {{{1, 2, 3}}, 7, offset, true, {metadata, strlen(metadata)}};
    struct lmq_commit_record encoded;
    struct lmq_buffer input = {0};
    lmq_commit_encode(group, &commit, &encoded);
    lmq_put(&input, &(uint8_t){(uint8_t)encoded.record.value.size}, 1);
    lmq_put(&input, encoded.value, encoded.record.value.size);
    lmq_put(&input, encoded.key, encoded.record.key.size);
    fuzz_seed(input.data, input.size);
    lmq_buffer_free(&input);
}

void fuzz_make_seeds(void)
{
    char longest[LIBMQ_MAX_GROUP_NAME + 1] = "";
    memset(longest, 'g', LIBMQ_MAX_GROUP_NAME);
    seed("g", 1000, "");
    seed("g", LIBMQ_OFFSET_NONE, "");
    seed("g", LMQ_ENROLMENT, "");
    seed(longest, 1000, "a note");
}

static void check_encoding(const char *group, const struct lmq_commit *commit,
                           const struct libmq_message *message)
{
    struct lmq_commit_record encoded;
    lmq_commit_encode(group, commit, &encoded);
    REQUIRE(encoded.record.key.size == message->key.size &&
            memcmp(encoded.key, message->key.data, message->key.size) == 0);
    REQUIRE(encoded.record.value.size == message->value.size);
    if (!message->value.data)
        return;
    const size_t skipped = message->value.size - commit->metadata.size;
    REQUIRE(memcmp(encoded.value, message->value.data, sizeof commit->offset) == 0 &&
            memcmp(encoded.value + skipped, (const uint8_t *)message->value.data + skipped,
                   commit->metadata.size) == 0);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    if (size == 0 || data[0] >= size)
        return;
    uint8_t *value = data[0] > 0 ? fuzz_copy(data + 1, data[0]) : NULL;
    const struct libmq_message message = {.value = {value, data[0]},
                                          .key = {data + 1 + data[0], size - 1 - data[0]}};
    char group[LIBMQ_MAX_GROUP_NAME + 1];
    struct lmq_commit commit;
    const int rc = lmq_commit_decode(&message, group, &commit);
    if (rc == 0) {
        REQUIRE(*group && (uint32_t)commit.partition < LIBMQ_MAX_PARTITIONS);
        REQUIRE(value ? commit.offset >= 0 || commit.offset == LMQ_ENROLMENT
                      : commit.offset == LIBMQ_OFFSET_NONE);
        check_encoding(group, &commit, &message);
    } else {
        REQUIRE(rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED);
    }
    free(value);
}
