/* A commit record that decodes must encode to the same key and offset. The input is a byte that
 * gives the value's size, the value, and the key. */
#include "fuzz/fuzz.h"

#include "format/commit.h"

#include <stdlib.h>

static void seed(const char *group)
{
    struct lmq_commit_record encoded;
    struct lmq_buffer input = {0};
    lmq_commit_encode(group, &(struct lmq_commit){{{1, 2, 3}}, 7, 1000, true}, &encoded);
    lmq_put(&input, &(uint8_t){sizeof encoded.value}, 1);
    lmq_put(&input, encoded.value, sizeof encoded.value);
    lmq_put(&input, encoded.key, encoded.record.key.size);
    fuzz_seed(input.data, input.size);
    lmq_buffer_free(&input);
}

void fuzz_make_seeds(void)
{
    char longest[LIBMQ_MAX_GROUP_NAME + 1] = "";
    memset(longest, 'g', LIBMQ_MAX_GROUP_NAME);
    seed("g");
    seed(longest);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    if (size == 0 || data[0] >= size)
        return;
    uint8_t *value = fuzz_copy(data + 1, data[0]);
    const struct libmq_message message = {.value = {value, data[0]},
                                          .key = {data + 1 + data[0], size - 1 - data[0]}};
    char group[LIBMQ_MAX_GROUP_NAME + 1];
    struct lmq_commit commit;
    const int rc = lmq_commit_decode(&message, group, &commit);
    if (rc == 0) {
        struct lmq_commit_record encoded;
        REQUIRE(*group && commit.offset >= 0 && (uint32_t)commit.partition < LIBMQ_MAX_PARTITIONS);
        lmq_commit_encode(group, &commit, &encoded);
        REQUIRE(encoded.record.key.size == message.key.size &&
                memcmp(encoded.key, message.key.data, message.key.size) == 0 &&
                memcmp(encoded.value, value, sizeof commit.offset) == 0);
    } else {
        REQUIRE(rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED);
    }
    free(value);
}
