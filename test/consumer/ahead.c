/* How much is read ahead of a consumer with a backlog. */
#include "consumer/private.h"
#include "sim/scene.h"
#include "support/query.h"

#define PARTITIONS 8
#define SMALL_RECORDS 1500

static struct sim sim;

/* Reads the whole topic, and gives the most runs of at least `size` that were ever held. */
static size_t most_runs_held(struct libmq_store *store, int64_t ms_per_100, size_t size)
{
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    const struct libmq_message *message;
    size_t most = 0;
    for (int polled = 0; libmq_poll(consumer, 0, &message, ERR) == 0; polled++) {
        size_t held = 0;
        sim_step(store);
        if (polled % 100 == 0)
            sim_run(store, ms_per_100);
        LMQ_LIST_EACH (fetch, &consumer->ahead.fetched, struct lmq_fetch, stream.link)
            held += fetch->run.size >= size;
        most = LMQ_MAX(most, held);
    }
    OK(libmq_consumer_close(consumer, ERR));
    return most;
}

TEST(only_a_fast_consumer_gets_many_runs)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    append_numbered(store, "t", 0, 0, 40000, 100);
    sim_run(store, 1000);
    ck_assert_uint_eq(most_runs_held(store, 0, 1), LMQ_AHEAD_RUNS);
    ck_assert_uint_eq(most_runs_held(store, 1, 1), LMQ_AHEAD_FEW_RUNS);
    scene_end(&sim, store);
}

TEST(few_large_records_are_held_however_fast_it_is)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.partitions = PARTITIONS));
    for (int32_t i = 0; i < PARTITIONS; i++) {
        append_numbered(store, "t", i, 0, SMALL_RECORDS, 100);
        append_numbered(store, "t", i, SMALL_RECORDS, 1, 1 << 20);
    }
    sim_run(store, 1000);
    const size_t most = most_runs_held(store, 0, 1 << 20);
    ck_assert(most > 0 && most <= LMQ_AHEAD_FEW_RUNS + 1);
    scene_end(&sim, store);
}
