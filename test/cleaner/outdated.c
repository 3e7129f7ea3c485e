/* Finding outdated records through scratch files. */
#include "cleaner/outdated.h"

#include "cleaner/removal.h"
#include "store/store.h"

#include <errno.h>

#define RECORDS 30000
#define MEMORY (64 * KIB)

static struct sim sim;

static struct lmq_outdated *open_outdated(struct libmq_store *store, struct lmq_range offsets)
{
    const struct lmq_log *log =
        lmq_topic_log(lmq_catalogue_find(lmq_store_catalogue(store), "t"), 0);
    struct lmq_outdated *outdated;
    append_batches(store, 1, 1, 10);
    checkpoint(store);
    OK(lmq_outdated_open(&(struct lmq_outdated_options){lmq_log_io(log), lmq_log_files(log),
                                                        offsets, RECORDS, MEMORY},
                         &outdated));
    return outdated;
}

static int add(struct lmq_outdated *outdated, int64_t key, int64_t offset)
{
    const struct libmq_message message = {.key = {&key, sizeof key}, .offset = offset};
    struct lmq_keyed record;
    lmq_keyed_set(&record, &message, 7);
    return lmq_outdated_add(outdated, &record);
}

/* The offsets are dense, or span thousands of windows. There are few keys, or many. */
LOOP_TEST(exactly_the_records_with_a_later_one_of_their_key_are_outdated, 4)
{
    const int64_t first = INT64_C(1) << 40;
    const int64_t gap = _i % 2 ? 9973 : 1;
    const int64_t keys = _i / 2 ? 11000 : 3;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct lmq_outdated *outdated =
        open_outdated(store, (struct lmq_range){first, first + RECORDS * gap});
    const uint64_t used = sim.disk.used;
    for (int64_t i = 0; i < RECORDS; i++)
        REQUIRE(add(outdated, i % keys, first + i * gap) == 0);
    REQUIRE(add(outdated, 0, first) == -EFBIG);
    int result;
    while ((result = lmq_outdated_resolve(outdated)) == 1)
        REQUIRE((int64_t)(sim.disk.used - used) <= lmq_outdated_cost(RECORDS));
    OK(result);
    for (int64_t i = RECORDS; i-- > 0;) {
        REQUIRE(lmq_outdated_has(outdated, first + i * gap) == (i < RECORDS - keys));
        REQUIRE(gap == 1 || lmq_outdated_has(outdated, first + i * gap + 1) == 0);
    }
    REQUIRE(lmq_outdated_has(outdated, first - 1) == 0);
    lmq_outdated_close(outdated);
    scene_end(&sim, store);
}

TEST(a_shard_with_more_keys_than_fit_is_a_failure)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct lmq_outdated *outdated = open_outdated(store, (struct lmq_range){0, RECORDS});
    for (int64_t i = 0; i < RECORDS; i++)
        REQUIRE(add(outdated, i, i) == 0);
    ck_assert_int_eq(lmq_outdated_resolve(outdated), -EFBIG);
    lmq_outdated_close(outdated);
    scene_end(&sim, store);
}
