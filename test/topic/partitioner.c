#include "base/bytes.h"
#include "support/store.h"
#include "topic/topic.h"

#include <stdio.h>

enum {
    KEYS = 20000
};

/* Stored data depends on these. The xxh3 homes are from libxxhash and the jump hash in
 * floating point, and the murmur2 ones from kafka-python. */
TEST(a_key_has_the_same_home_in_every_release)
{
    static const int32_t counts[] = {3, 12, 100000};
    static const struct {
        const char *key;
        int32_t xxh3[3];
        int32_t murmur2[3];
    } cases[] = {
        {"", {0, 0, 52560}, {0, 9, 46681}},
        {"a", {1, 8, 52287}, {1, 4, 2524}},
        {"id", {1, 1, 89746}, {1, 7, 99167}},
        {"key", {0, 0, 39177}, {1, 1, 46281}},
        {"user", {1, 1, 12597}, {2, 2, 6574}},
        {"order-1234", {0, 0, 8798}, {0, 0, 18744}},
        {"\xff\xfe\x80", {0, 11, 6257}, {0, 3, 57251}},
        {"a key that is longer than any one word", {1, 1, 58992}, {1, 7, 46183}},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++)
        for (size_t k = 0; k < LMQ_COUNT(counts); k++) {
            const struct libmq_bytes key = bytes_of(cases[i].key);
            test_context("key %zu among %d partitions", i, (int)counts[k]);
            REQUIRE(lmq_partition_of(LIBMQ_PARTITIONER_XXH3, key, counts[k]) == cases[i].xxh3[k]);
            REQUIRE(lmq_partition_of(LIBMQ_PARTITIONER_MURMUR2, key, counts[k]) ==
                    cases[i].murmur2[k]);
        }
}

static int32_t home_of(enum libmq_partitioner partitioner, int number, int32_t partitions)
{
    char key[24];
    snprintf(key, sizeof key, "user-%d", number);
    const int32_t home = lmq_partition_of(partitioner, bytes_of(key), partitions);
    REQUIRE(home >= 0 && home < partitions);
    return home;
}

TEST(a_new_partition_takes_its_share_of_keys_and_no_other_key_moves)
{
    for (int32_t before = 1; before < 10; before++) {
        int moved = 0;
        for (int key = 0; key < KEYS; key++) {
            const int32_t home = home_of(LIBMQ_PARTITIONER_XXH3, key, before + 1);
            REQUIRE(home == before || home == home_of(LIBMQ_PARTITIONER_XXH3, key, before));
            moved += home == before;
        }
        ck_assert_double_eq_tol(moved * (before + 1.0) / KEYS, 1, 0.1);
    }
}

LOOP_TEST(similar_keys_spread_evenly, 2)
{
    int counts[16] = {0};
    for (int key = 0; key < KEYS; key++)
        counts[home_of(_i == 0 ? LIBMQ_PARTITIONER_XXH3 : LIBMQ_PARTITIONER_MURMUR2, key, 16)]++;
    for (size_t i = 0; i < LMQ_COUNT(counts); i++)
        ck_assert_double_eq_tol(counts[i] * 16.0 / KEYS, 1, 0.12);
}
