#include "support/host.h"
#include "support/query.h"
#include "support/random.h"

#include <stdatomic.h>

static void close_all(struct libmq_consumer *a, struct libmq_consumer *b, struct libmq_store *store)
{
    OK(libmq_consumer_close(a, ERR));
    OK(libmq_consumer_close(b, ERR));
    OK(libmq_close(store, ERR));
}

enum {
    SLOTS = 6
};

/* Returns how many partitions went from one member that is still there to another. */
static int check_shares(struct libmq_consumer *const members[SLOTS], uint64_t held[SLOTS],
                        int32_t partitions)
{
    uint64_t all = 0;
    int least = partitions;
    int most = 0;
    int given_up = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        const uint64_t before = held[i];
        held[i] = members[i] ? partitions_held(members[i]) : 0;
        if (!members[i])
            continue;
        const int count = __builtin_popcountll(held[i]);
        REQUIRE((all & held[i]) == 0);
        all |= held[i];
        least = count < least ? count : least;
        most = count > most ? count : most;
        given_up += __builtin_popcountll(before & ~held[i]);
    }
    REQUIRE(all == (UINT64_C(1) << partitions) - 1 && most - least <= 1);
    return given_up;
}

static void come_and_go(uint64_t seed)
{
    struct random random = {seed};
    int32_t partitions = 1 + (int32_t)random_below(&random, 12);
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, partitions);
    struct libmq_consumer *members[SLOTS] = {open_subscriber(store, "g", "t")};
    uint64_t held[SLOTS] = {0};
    check_shares(members, held, partitions);
    for (int step = 1; step <= 100; step++) {
        const size_t i = 1 + random_below(&random, SLOTS - 1);
        OK(libmq_consumer_close(members[i], ERR));
        members[i] = members[i] ? NULL : open_subscriber(store, "g", "t");
        const int given_up = check_shares(members, held, partitions);
        REQUIRE(given_up == __builtin_popcountll(held[i]));
        if (step % 40 == 0) {
            partitions += 3;
            OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = partitions), ERR));
            REQUIRE(check_shares(members, held, partitions) == 0);
        }
    }
    for (size_t i = 0; i < SLOTS; i++)
        OK(libmq_consumer_close(members[i], ERR));
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_close(store, ERR));
}

TEST(members_hold_even_shares_and_only_a_newcomer_takes_from_others)
{
    for_each_seed(10, come_and_go);
}

static size_t count_positions(struct libmq_consumer *consumer)
{
    struct libmq_position *list;
    size_t count = 0;
    OK(libmq_consumer_positions(consumer, &list, ERR));
    for (const struct libmq_position *item = list; item; item = item->next)
        count++;
    libmq_free(list);
    return count;
}

TEST(topics_of_one_partition_do_not_all_go_to_one_member)
{
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_consumer *members[2];
    for (size_t i = 0; i < 2; i++) {
        OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.group = "g"), &members[i], ERR));
        for (char name[2] = "a"; name[0] <= 'f'; name[0]++) {
            OK(libmq_topic_ensure(store, name, NULL, ERR));
            OK(libmq_subscribe(members[i], name, ERR));
        }
    }
    ck_assert_uint_eq(count_positions(members[0]), 3);
    ck_assert_uint_eq(count_positions(members[1]), 3);
    close_all(members[0], members[1], store);
}

static struct libmq_store *open_with_backlog(void)
{
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 2);
    append_numbered(store, "t", 0, 0, 10, 8);
    append_numbered(store, "t", 1, 0, 10, 8);
    return store;
}

TEST(a_partition_moves_only_once_what_was_polled_is_committed)
{
    struct libmq_store *store = open_with_backlog();
    struct libmq_consumer *first = open_subscriber(store, "g", "t");
    ck_assert_int_eq(drain(first), 20);
    struct libmq_consumer *second = open_subscriber(store, "g", "t");
    append_numbered(store, "t", 0, 10, 1, 8);
    append_numbered(store, "t", 1, 10, 1, 8);
    ck_assert_int_eq(drain(second), 0);
    ck_assert_int_eq(progress_of(second), LIBMQ_AWAITING_PARTITION);
    ck_assert_int_eq(drain(first), 2);

    append_numbered(store, "t", 0, 11, 1, 8);
    append_numbered(store, "t", 1, 11, 1, 8);
    OK(libmq_commit(first, ERR));
    const struct libmq_message *message = next_message(second);
    ck_assert_int_eq(message->offset, 11);
    FAILS(LIBMQ_ENOTOWNER, libmq_seek(first, "t", message->partition, 0, ERR));
    ck_assert_int_eq(drain(first), 1);
    ck_assert_int_eq(progress_of(second), LIBMQ_CAUGHT_UP);
    close_all(first, second, store);
}

TEST(a_partition_that_was_not_polled_moves_at_once)
{
    struct libmq_store *store = open_with_backlog();
    struct libmq_consumer *first = open_subscriber(store, "g", "t");
    const int32_t busy = next_message(first)->partition;
    struct libmq_consumer *second = open_subscriber(store, "g", "t");
    ck_assert_uint_eq(partitions_held(first), 1U << busy);
    ck_assert_int_eq(drain(second), 10);
    ck_assert_int_eq(drain(first), 9);
    close_all(first, second, store);
}

TEST(a_partition_lost_in_the_middle_of_a_batch_is_read_no_further)
{
    struct libmq_store *store = open_with_backlog();
    struct libmq_consumer *first = open_subscriber(store, "g", "t");
    for (int i = 0; i < 13; i++)
        next_message(first);
    OK(libmq_commit(first, ERR));
    struct libmq_consumer *second = open_subscriber(store, "g", "t");
    ck_assert_int_eq(drain(first) + drain(second), 7);
    close_all(first, second, store);
}

TEST(what_a_leaver_had_not_committed_comes_again)
{
    struct libmq_store *store = open_with_backlog();
    struct libmq_consumer *first = open_subscriber(store, "g", "t");
    struct libmq_consumer *second = open_subscriber(store, "g", "t");
    ck_assert_int_eq(drain(second), 10);
    for (int i = 0; i < 4; i++)
        next_message(first);
    OK(libmq_commit(first, ERR));
    ck_assert_int_eq(drain(first), 6);
    OK(libmq_unsubscribe(first, "t", ERR));
    ck_assert_int_eq(next_message(second)->offset, 4);
    ck_assert_int_eq(drain(second), 5);
    close_all(first, second, store);
}

TEST(an_assigned_consumer_cannot_commit_over_a_subscriber)
{
    struct libmq_store *store = open_with_backlog();
    struct libmq_consumer *subscriber = open_subscriber(store, "g", "t");
    struct libmq_consumer *outsider;
    OK(libmq_consumer_open(store, CONSUMER_OPTIONS(.group = "g"), &outsider, ERR));
    OK(libmq_assign(outsider, "t", 1, ERR));
    ck_assert_int_eq(drain(outsider), 10);
    FAILS(LIBMQ_ENOTOWNER, libmq_commit(outsider, ERR));
    ck_assert_int_eq(commit_of(store, "g", 1).offset, LIBMQ_OFFSET_NONE);
    OK(libmq_unsubscribe(subscriber, "t", ERR));
    OK(libmq_commit(outsider, ERR));
    ck_assert_int_eq(commit_of(store, "g", 1).offset, 10);
    close_all(subscriber, outsider, store);
}

TEST(a_group_that_starts_at_the_end_skips_nothing_when_a_partition_moves)
{
    const struct libmq_consumer_options *options =
        CONSUMER_OPTIONS(.group = "g", .start_at_end = true);
    struct libmq_store *store = open_with_backlog();
    struct libmq_consumer *members[2];
    for (size_t i = 0; i < 2; i++) {
        OK(libmq_consumer_open(store, options, &members[i], ERR));
        OK(libmq_subscribe(members[i], "t", ERR));
        append_numbered(store, "t", 0, 10 + i, 1, 8);
        append_numbered(store, "t", 1, 10 + i, 1, 8);
    }
    ck_assert_int_eq(drain(members[0]), 2);
    ck_assert_int_eq(drain(members[1]), 2);
    close_all(members[0], members[1], store);
}

TEST(a_partition_added_under_a_group_that_starts_at_the_end_is_read_whole)
{
    const struct libmq_consumer_options *options =
        CONSUMER_OPTIONS(.group = "g", .start_at_end = true);
    struct libmq_store *store = open_with_topic(LIBMQ_BACKEND_AUTO, 1);
    struct libmq_consumer *members[2];
    OK(libmq_consumer_open(store, options, &members[0], ERR));
    OK(libmq_consumer_open(store, options, &members[1], ERR));
    OK(libmq_subscribe(members[0], "t", ERR));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    append_numbered(store, "t", 1, 0, 5, 8);
    OK(libmq_subscribe(members[1], "t", ERR));
    ck_assert_int_eq(drain(members[0]) + drain(members[1]), 5);
    close_all(members[0], members[1], store);
}

enum {
    PARTITIONS = 5,
    RECORDS_EACH = 3000,
    MEMBERS = 4
};

static struct {
    struct libmq_store *store;
    bool commits_before_leaving;
    _Atomic int64_t reached[PARTITIONS]; /* one past the furthest that any member has got */
    atomic_uint_fast64_t seeds;
} race;

static bool race_is_over(void)
{
    for (size_t i = 0; i < PARTITIONS; i++)
        if (race.reached[i] < RECORDS_EACH)
            return false;
    return true;
}

static void note_delivery(const struct libmq_message *message)
{
    int64_t expected = message->offset;
    REQUIRE(number_of(message->value) == (uint64_t)message->offset);
    if (!atomic_compare_exchange_strong(&race.reached[message->partition], &expected, expected + 1))
        REQUIRE(message->offset < expected && !race.commits_before_leaving);
}

static void *join_read_and_leave(void *argument)
{
    struct random random = {++race.seeds};
    while (!race_is_over()) {
        struct libmq_consumer *consumer = open_subscriber(race.store, "g", "t");
        for (uint64_t polls = random_below(&random, 60); polls > 0 && !race_is_over(); polls--) {
            const struct libmq_message *messages[8];
            size_t count;
            const int rc = libmq_poll_many(consumer, 1, messages, 1 + polls % 8, &count, ERR);
            REQUIRE(rc == 0 || rc == LIBMQ_ETIMEDOUT);
            for (size_t i = 0; i < count; i++)
                note_delivery(messages[i]);
            if (rc != 0 || random_one_in(&random, 10))
                OK(libmq_commit(consumer, ERR));
        }
        if (race.commits_before_leaving)
            OK(libmq_commit(consumer, ERR));
        OK(libmq_consumer_close(consumer, ERR));
    }
    return argument;
}

/* Members that always commit before they leave see no record twice either. */
LOOP_TEST(no_record_is_skipped_while_members_join_and_leave_on_threads, 4)
{
    race.store = open_with_topic(BACKEND, PARTITIONS);
    race.commits_before_leaving = _i / 2;
    pthread_t threads[MEMBERS];
    for (size_t i = 0; i < MEMBERS; i++)
        threads[i] = start_thread(join_read_and_leave, NULL);
    for (uint64_t first = 0; first < RECORDS_EACH; first += 100)
        for (int32_t i = 0; i < PARTITIONS; i++)
            append_numbered(race.store, "t", i, first, 100, 16);
    for (size_t i = 0; i < MEMBERS; i++)
        join_thread(threads[i]);
    for (int32_t i = 0; race.commits_before_leaving && i < PARTITIONS; i++)
        ck_assert_int_eq(commit_of(race.store, "g", i).offset, RECORDS_EACH);
    OK(libmq_close(race.store, ERR));
}
