#include "format/commit.h"
#include "support/random.h"
#include "support/test.h"

static char group[LIBMQ_MAX_GROUP_NAME + 1];
static struct lmq_commit decoded;

static int decode(const struct libmq_record *record)
{
    return lmq_commit_decode(&(struct libmq_message){.key = record->key, .value = record->value},
                             group, &decoded);
}

static void round_trip(uint64_t seed)
{
    struct random random = {seed};
    char name[LIBMQ_MAX_GROUP_NAME + 1] = {0};
    const size_t length = seed == 1 ? LIBMQ_MAX_GROUP_NAME : 1 + random_below(&random, 100);
    for (size_t i = 0; i < length; i++)
        name[i] = (char)(1 + random_below(&random, 255));
    struct lmq_commit commit = {.is_synced = random_one_in(&random, 2)};
    random_fill(&random, &commit.topic, sizeof commit.topic);
    commit.partition = (int32_t)random_below(&random, LIBMQ_MAX_PARTITIONS);
    commit.offset = (int64_t)(random_next(&random) >> 1);

    struct lmq_commit_record encoded;
    lmq_commit_encode(name, &commit, &encoded);
    OK(decode(&encoded.record));
    REQUIRE(strcmp(group, name) == 0 && lmq_id_equal(&decoded.topic, &commit.topic));
    REQUIRE(decoded.partition == commit.partition && decoded.offset == commit.offset &&
            decoded.is_synced == commit.is_synced);
}

TEST(a_commit_comes_back)
{
    for_each_seed(500, round_trip);
}

TEST(an_enrolment_a_deletion_and_a_commit_of_offset_0_stay_apart)
{
    static const int64_t offsets[] = {LMQ_ENROLMENT, LIBMQ_OFFSET_NONE, 0};
    struct lmq_commit_record encoded;
    for (size_t i = 0; i < 2 * LMQ_COUNT(offsets); i++) {
        const struct lmq_commit commit = {.offset = offsets[i / 2], .is_synced = i % 2};
        lmq_commit_encode("g", &commit, &encoded);
        OK(decode(&encoded.record));
        ck_assert_int_eq(decoded.offset, commit.offset);
        ck_assert_int_eq(decoded.is_synced, commit.is_synced && commit.offset == 0);
    }
}

TEST(a_cut_commit_is_damaged)
{
    struct lmq_commit_record encoded;
    lmq_commit_encode("g", &(struct lmq_commit){0}, &encoded);
    for (struct libmq_record cut = encoded.record; cut.key.size-- > 0;)
        FAILS(LIBMQ_ECORRUPT, decode(&cut));
    for (struct libmq_record cut = encoded.record; cut.value.size-- > 0;)
        FAILS(LIBMQ_ECORRUPT, decode(&cut));
    FAILS(LIBMQ_ECORRUPT, decode(&(struct libmq_record){0}));
}

TEST(a_commit_of_an_impossible_place_is_damaged)
{
    static const struct lmq_commit commits[] = {
        {.partition = -1}, {.partition = LIBMQ_MAX_PARTITIONS}, {.offset = -1}};
    struct lmq_commit_record encoded;
    for (size_t i = 0; i < LMQ_COUNT(commits); i++) {
        lmq_commit_encode("g", &commits[i], &encoded);
        FAILS(LIBMQ_ECORRUPT, decode(&encoded.record));
    }
    lmq_commit_encode("name", &(struct lmq_commit){0}, &encoded);
    encoded.key[encoded.record.key.size - 2] = '\0';
    FAILS(LIBMQ_ECORRUPT, decode(&encoded.record));
}

TEST(a_later_kind_of_record_is_unsupported)
{
    struct lmq_commit_record encoded;
    lmq_commit_encode("g", &(struct lmq_commit){0}, &encoded);
    encoded.key[0]++;
    FAILS(LIBMQ_EUNSUPPORTED, decode(&encoded.record));
}
