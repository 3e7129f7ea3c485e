/* Verify, repair and backup, where there are transactions. */
#include "txn/fixture.h"

#include "admin/admin.h"
#include "admin/fixture.h"

#include <stdio.h>
#include <stdlib.h>

static struct sim sim;

/* A closed store whose t-0 has three segments or more. Gives what is committed. */
static const char *stage_transactions(void)
{
    static char committed[256];
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.segment_bytes = 1024));
    struct libmq_producer *producer = open_named(store, "p");
    size_t size = 0;
    for (int i = 0; i < 10; i++) {
        size +=
            (size_t)snprintf(committed + size, sizeof committed - size, "%s%d", i ? " " : "", i);
        commit_words(producer, committed + size - 1);
        abort_words(producer, "x");
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
    ck_assert_uint_eq(run_verify(&sim, "store").findings, 0);
    return committed;
}

LOOP_TEST(a_lost_or_damaged_ledger_is_reported_and_rebuilt, 4)
{
    const char *committed = stage_transactions();
    struct libmq_store *store;
    int64_t records;
    if (_i % 2)
        file_delete(&sim, "t-0/ledger");
    else
        file_flip(&sim, "t-0/ledger", 400);
    const struct tally tally = run_verify(&sim, "store");
    ck_assert_uint_eq(tally.damage, 1);
    ck_assert_str_eq(tally.file, "t-0/ledger");
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
    HOLDS(store, "t", committed);
    OK(libmq_close(store, ERR));
    if (_i / 2)
        ck_assert_uint_eq(run_repair(&sim, false).damage, 0);

    store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_BAD_METADATA), _i < 2);
    HOLDS(store, "t", committed);
    struct libmq_producer *producer = open_named(store, "p");
    OK(libmq_producer_stored(producer, "t", 0, &records, ERR));
    ck_assert_int_eq(records, 10);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
    ck_assert_uint_eq(run_verify(&sim, "store").findings, 0);
    sim_free(&sim);
}

/* Returns how many records are left. */
static size_t check_nothing_aborted_shows(void)
{
    struct libmq_store *store = scene_open(&sim);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const struct libmq_message *message;
    size_t count = 0;
    for (int rc; (rc = libmq_poll(consumer, 0, &message, ERR)) != LIBMQ_ETIMEDOUT;) {
        if (rc == LIBMQ_ECORRUPT)
            OK(libmq_seek(consumer, "t", 0, test_error.end_offset, ERR));
        REQUIRE(rc == LIBMQ_ECORRUPT || (rc == 0 && !bytes_are(message->value, "x")));
        count += rc == 0;
    }
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(store, ERR));
    return count;
}

LOOP_TEST(no_damage_and_no_repair_brings_out_an_aborted_record, 4)
{
    const bool loses_ledger = _i % 2;
    for (size_t position = 0; position < 600; position += 7) {
        test_context("byte %zu", position);
        stage_transactions();
        file_flip(&sim, SEGMENT(0), 8 * position);
        if (loses_ledger)
            file_delete(&sim, "t-0/ledger");
        if (_i / 2) {
            OK(run_repair(&sim, false).rc);
            REQUIRE(run_verify(&sim, "store").damage == 0);
        }
        REQUIRE(check_nothing_aborted_shows() >= 9);
        sim_free(&sim);
    }
}

/* The first two are an aborted batch's, and the third is a committed one's. */
LOOP_TEST(what_a_repair_brings_back_after_the_ledger_was_rebuilt_keeps_its_fate, 3)
{
    stage_transactions();
    file_delete(&sim, "t-0/ledger");
    file_flip(&sim, SEGMENT(0), _i < 2 ? 8 * (147 + 10) : 0);
    /* With a second spoiled header, a reader gives up on what lies between. */
    if (_i == 1)
        file_flip(&sim, SEGMENT(0), 8 * (69 + 10));
    check_nothing_aborted_shows();
    OK(run_repair(&sim, false).rc);
    ck_assert_uint_ge(check_nothing_aborted_shows(), _i == 1 ? 9 : 10);
    sim_free(&sim);
}

TEST(a_repair_and_a_backup_leave_a_prepared_transaction_to_its_host)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    commit_words(producer, "a");
    begin_with(producer, "b");
    OK(libmq_transaction_prepare(producer, "l", ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
    file_delete(&sim, "t-0/manifest");
    ck_assert_uint_eq(run_repair(&sim, false).damage, 0);
    OK(lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", NULL, ERR));
    for (int i = 0; i < 2; i++) {
        OK(sim_open_path(&sim, i ? "copy" : "store", NULL, &store, ERR));
        HOLDS(store, "t", "a");
        OK(libmq_transaction_resolve(store, "l", true, ERR));
        HOLDS(store, "t", "a b");
        OK(libmq_close(store, ERR));
    }
    sim_free(&sim);
}

static void abort_once_the_journal_is_copied(void *store, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)done_bytes, (void)total_bytes;
    if (sim_find(sim.disk.root, "copy/t-0") && count_transactions(store, 0) > 0)
        OK(libmq_transaction_resolve(store, "l", false, ERR));
}

TEST(one_that_is_aborted_during_a_backup_is_whole_in_the_copy)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    const struct libmq_maintenance_options options = {sizeof options, false,
                                                      abort_once_the_journal_is_copied, store};
    OK(libmq_topic_create(store, "u", NULL, ERR));
    begin_with(producer, "debit");
    put(producer, "u", "credit");
    OK(libmq_transaction_prepare(producer, "l", ERR));
    OK(lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", &options, ERR));
    ck_assert_uint_eq(count_transactions(store, 0), 0);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
    OK(sim_open_path(&sim, "copy", NULL, &store, ERR));
    OK(libmq_transaction_resolve(store, "l", true, ERR));
    HOLDS(store, "t", "debit");
    HOLDS(store, "u", "credit");
    scene_end(&sim, store);
}

/* A host that works between the calls of a backup. Each transaction takes one record from "in", and
 * puts it to "t" and "u". */
static struct {
    struct libmq_store *store;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    struct random random;
    int stage;
    char word[32];
    int64_t committed;
    int turns_left;
} busy;

static void take_a_step(void)
{
    const int stage = busy.stage++ % 4;
    if (stage == 0) {
        OK(libmq_transaction_begin(busy.producer, busy.consumer, ERR));
        const int offset = (int)next_message(busy.consumer)->offset;
        snprintf(busy.word, sizeof busy.word, "%d=%d", offset % 3, offset);
    } else if (stage < 3) {
        put(busy.producer, stage == 1 ? "t" : "u", busy.word);
    } else if (random_one_in(&busy.random, 3)) {
        OK(libmq_transaction_abort(busy.producer, ERR));
    } else {
        OK(libmq_transaction_commit(busy.producer, ERR));
        busy.committed++;
    }
}

static void keep_busy(void *context)
{
    (void)context;
    if (busy.turns_left == 0 || !random_one_in(&busy.random, 10))
        return;
    busy.turns_left--;
    for (uint64_t steps = random_below(&busy.random, 12); steps > 0; steps--)
        take_a_step();
    if (random_one_in(&busy.random, 10))
        OK(libmq_clean(busy.store, NULL, ERR));
}

/* It must have the last value of each key, and nothing from `count` on. */
static void check_copy(struct libmq_store *copy, const char *topic, int64_t count)
{
    struct libmq_consumer *consumer = open_subscriber(copy, NULL, topic);
    const struct libmq_message *message;
    int64_t last = -1;
    while (libmq_poll(consumer, 0, &message, ERR) == 0) {
        char word[32] = "";
        memcpy(word, message->value.data, message->value.size);
        const int64_t number = strtol(word + 2, NULL, 10);
        REQUIRE(number == last + 1 || (*topic == 'u' && number > last && number <= count - 3));
        last = number;
    }
    REQUIRE(test_error.code == LIBMQ_ETIMEDOUT && last == count - 1);
    OK(libmq_consumer_close(consumer, ERR));
}

static void back_up_beside_transactions(uint64_t seed)
{
    memset(&busy, 0, sizeof busy);
    busy.random.state = seed;
    busy.store = scene_start(&sim, seed, TOPIC_OPTIONS(.segment_bytes = 1024));
    OK(libmq_topic_create(busy.store, "in", NULL, ERR));
    OK(libmq_topic_create(
        busy.store, "u",
        TOPIC_OPTIONS(.segment_bytes = 1024, .cleanup = seed % 2 ? LIBMQ_CLEANUP_COMPACT : 0),
        ERR));
    append_numbered(busy.store, "in", 0, 0, 500, 8);
    busy.producer = open_producer(busy.store);
    busy.consumer = open_subscriber(busy.store, "g", "in");
    for (uint64_t steps = random_below(&busy.random, 60); steps > 0; steps--)
        take_a_step();

    const int64_t before = busy.committed;
    sim.interlude = keep_busy;
    busy.turns_left = 30;
    OK(lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", NULL, ERR));
    busy.turns_left = 30;
    REQUIRE(run_verify(&sim, "store").damage == 0);
    sim.interlude = NULL;
    OK(libmq_consumer_close(busy.consumer, ERR));
    OK(libmq_producer_close(busy.producer, ERR));
    scene_cut_power(&sim, busy.store);

    struct libmq_store *copy;
    REQUIRE(run_verify(&sim, "copy").damage == 0);
    OK(sim_open_path(&sim, "copy", STORE_OPTIONS(.mode = LIBMQ_OPEN_EXISTING), &copy, ERR));
    struct libmq_consumer *consumer = open_subscriber(copy, "g", "in");
    const int64_t count = next_message(consumer)->offset;
    OK(libmq_consumer_close(consumer, ERR));
    REQUIRE(count >= before);
    check_copy(copy, "t", count);
    check_copy(copy, "u", count);
    scene_end(&sim, copy);
}

TEST(a_backup_of_a_live_store_has_each_transaction_whole_or_not_at_all)
{
    for_each_seed(rounds(50, 150), back_up_beside_transactions);
}
