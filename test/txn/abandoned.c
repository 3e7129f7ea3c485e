/* What a read-only store makes of the transactions of a writer that has died. */
#include "txn/fixture.h"

#include <stdio.h>

static struct sim sim;

static struct libmq_store *open_reader(void)
{
    struct libmq_store *reader;
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    return reader;
}

/* Leaves "open" in a transaction of the producer that it returns, with "plain" behind it. */
static struct libmq_producer *interleave(struct libmq_store *store)
{
    struct libmq_producer *producer = open_producer(store);
    struct libmq_producer *other = open_producer(store);
    begin_with(producer, "open");
    put(other, "t", "plain");
    OK(libmq_producer_close(other, ERR));
    return producer;
}

static void die(struct libmq_store *store, struct libmq_producer *producer)
{
    sim_kill(&sim);
    libmq_producer_close(producer, NULL);
    libmq_close(store, NULL);
}

TEST(an_open_transaction_holds_a_reader_back_only_while_its_writer_lives)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = interleave(store);
    struct libmq_store *reader = open_reader();
    struct libmq_consumer *consumer = open_subscriber(reader, NULL, "t");
    ck_assert_str_eq(poll_words(consumer), "");
    die(store, producer);
    ck_assert_str_eq(poll_words(consumer), "plain");
    HOLDS(reader, "t", "plain");
    ck_assert_uint_eq(count_transactions(reader, 0), 0);

    store = scene_open(&sim);
    producer = open_producer(store);
    commit_words(producer, "next");
    ck_assert_str_eq(poll_words(consumer), "next");
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    OK(libmq_close(reader, ERR));
    scene_end(&sim, store);
}

TEST(a_prepared_transaction_holds_a_reader_back_with_no_writer_too)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = interleave(store);
    OK(libmq_transaction_prepare(producer, "label", ERR));
    die(store, producer);
    store = open_reader();
    HOLDS(store, "t", "");
    scene_end(&sim, store);
}

static long calls_until_restart;

/* A new writer finishes the transaction, and deletes its outcome from the journal. */
static void restart_in_time(void *context)
{
    (void)context;
    if (calls_until_restart-- == 0)
        OK(libmq_close(scene_open(&sim), ERR));
}

/* The writer dies at each step of its commit, and the next one runs at each step of the read. */
TEST(a_reader_gives_the_outcome_that_the_next_writer_does)
{
    int outcomes[2] = {0};
    for (long step = 0, died = true; died; step++) {
        for (long call = 0, restarted = true; restarted; call++) {
            test_context("a death at %ld, and a restart at %ld", step, call);
            struct libmq_store *store = scene_start(&sim, 1, NULL);
            struct libmq_producer *producer = interleave(store);
            struct libmq_store *reader = open_reader();
            sim.trap = (struct sim_trap){.event = SIM_KILL, .calls = SIM_ANY, .after = step};
            libmq_transaction_commit(producer, NULL);
            died = sim_is_dead(store);
            die(store, producer);
            sim_heal(&sim);

            calls_until_restart = call;
            sim.interlude = restart_in_time;
            char seen[32];
            snprintf(seen, sizeof seen, "%.31s", read_words(reader, "t", LIBMQ_READ_COMMITTED));
            sim.interlude = NULL;
            restarted = calls_until_restart < 0;
            OK(libmq_close(reader, ERR));
            store = scene_open(&sim);
            REQUIRE(strcmp(seen, read_words(store, "t", LIBMQ_READ_COMMITTED)) == 0);
            outcomes[strcmp(seen, "open plain") == 0]++;
            scene_end(&sim, store);
        }
    }
    ck_assert(outcomes[0] > 0 && outcomes[1] > 0);
}
