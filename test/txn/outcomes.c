#include "txn/fixture.h"

#include "support/shortage.h"

#include <errno.h>

static struct sim sim;
static struct libmq_store *store;
static struct libmq_producer *producer;

static void start(const struct libmq_topic_options *topic)
{
    store = scene_start(&sim, 1, topic);
    OK(libmq_topic_create(store, "u", NULL, ERR));
    producer = open_producer(store);
}

static void finish(void)
{
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

static void lose_power(void)
{
    sim_cut_power(&sim);
    libmq_producer_close(producer, NULL);
    libmq_close(store, NULL);
    sim_heal(&sim);
    store = scene_open(&sim);
    producer = open_producer(store);
}

LOOP_TEST(records_in_two_topics_count_together_once_committed, 2)
{
    start(TOPIC_OPTIONS(.durability = _i ? LIBMQ_BUFFERED : LIBMQ_DURABLE));
    begin_with(producer, "a");
    put(producer, "u", "b");
    HOLDS(store, "t", "");
    ck_assert_uint_eq(count_transactions(store, LIBMQ_TRANSACTION_OPEN), 1);
    OK(libmq_transaction_commit(producer, ERR));
    ck_assert_uint_eq(count_transactions(store, 0), 0);
    begin_with(producer, "c");
    put(producer, "u", "d");
    lose_power();
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_TRANSACTION), 2);
    put(producer, "t", "e");
    HOLDS(store, "t", "a e");
    HOLDS(store, "u", "b");
    finish();
}

TEST(an_abandoned_one_times_out_and_its_late_commit_leaves_the_next_untouched)
{
    start(NULL);
    struct libmq_producer *slow =
        producer_with(store, PRODUCER_OPTIONS(.transaction_timeout_ms = 1000));
    begin_with(slow, "late");
    put(producer, "t", "a");
    sim_run(store, 900);
    HOLDS(store, "t", "");
    sim_run(store, 200);
    HOLDS(store, "t", "a");

    begin_with(producer, "next");
    FAILS(LIBMQ_EABORTED, libmq_produce(slow, "t", 0, TEXT_RECORD("later"), ERR));
    FAILS(LIBMQ_EABORTED, libmq_transaction_commit(slow, ERR));
    SAYS("transaction_timeout_ms");
    HOLDS(store, "t", "a");
    commit_words(slow, "again");
    OK(libmq_transaction_commit(producer, ERR));
    HOLDS(store, "t", "a next again");
    OK(libmq_producer_close(slow, ERR));
    finish();
}

TEST(closing_the_producer_or_the_store_aborts)
{
    start(NULL);
    begin_with(producer, "a");
    OK(libmq_producer_close(producer, ERR));
    producer = open_producer(store);
    put(producer, "t", "b");
    HOLDS(store, "t", "b");
    begin_with(producer, "c");
    OK(libmq_close(store, ERR));
    FAILS(LIBMQ_ECLOSED, libmq_transaction_commit(producer, ERR));
    OK(libmq_producer_close(producer, ERR));
    store = scene_open(&sim);
    ck_assert_uint_eq(count_findings(store, 0), 0);
    ck_assert_int_eq(partition_of(store, "t", 0).stable_offset, 5);
    HOLDS(store, "t", "b");
    scene_end(&sim, store);
}

TEST(one_may_be_far_larger_than_the_memory_budget)
{
    sim_init(&sim, 1);
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 << 10), &store, ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 1 << 20), ERR));
    producer = open_producer(store);
    OK(libmq_transaction_begin(producer, NULL, ERR));
    for (uint64_t i = 0; i < 50000; i++)
        OK(produce_number(producer, 0, i));
    ck_assert_uint_le(stats_of(store).memory_bytes, 256 << 10);
    OK(libmq_transaction_commit(producer, ERR));
    lose_power();
    struct libmq_consumer *consumer = open_subscriber(store, NULL, "t");
    ck_assert_int_eq(drain(consumer), 50000);
    OK(libmq_consumer_close(consumer, ERR));
    finish();
}

TEST(a_record_that_fails_takes_the_transaction_with_it)
{
    start(NULL);
    begin_with(producer, "a");
    sim.trap = (struct sim_trap){SIM_FAIL, SIM_WRITE, .number = EIO};
    OK(libmq_produce(producer, "u", 0, TEXT_RECORD("b"), ERR));
    FAILS(LIBMQ_EABORTED, libmq_transaction_commit(producer, ERR));
    commit_words(producer, "c");
    HOLDS(store, "t", "c");
    finish();
}

LOOP_TEST(one_that_fills_a_cap_or_the_disk_can_be_aborted_and_its_space_had_back, 2)
{
    start(TOPIC_OPTIONS(.max_bytes = _i ? 0 : 4 << 20, .when_full = LIBMQ_FULL_REJECT,
                        .segment_bytes = 1 << 18));
    sim.disk.capacity = _i ? sim.disk.used + (1 << 20) : 0;
    OK(libmq_transaction_begin(producer, NULL, ERR));
    for (uint64_t i = 0; produce_number(producer, 0, i) == 0; i++)
        if (i % 100 == 0)
            sim_run(store, 1);
    OK(libmq_transaction_abort(producer, ERR));
    ck_assert_uint_eq(count_transactions(store, 0), 0);
    OK(libmq_trim(store, "t", 0, LIBMQ_OFFSET_END, ERR));
    sim_run(store, 5000);
    commit_words(producer, "a");
    HOLDS(store, "t", "a");
    finish();
}

TEST(a_topic_that_is_deleted_meanwhile_takes_its_share_along)
{
    start(NULL);
    begin_with(producer, "a");
    put(producer, "u", "b");
    OK(libmq_topic_delete(store, "u", ERR));
    OK(libmq_topic_create(store, "u", NULL, ERR));
    put(producer, "u", "c");
    OK(libmq_transaction_commit(producer, ERR));
    lose_power();
    HOLDS(store, "t", "a");
    HOLDS(store, "u", "c");
    finish();
}

TEST(memory_topics_and_calls_out_of_turn_are_refused)
{
    start(NULL);
    OK(libmq_topic_create(store, "m", TOPIC_OPTIONS(.durability = LIBMQ_MEMORY), ERR));
    FAILS(LIBMQ_EINVAL, libmq_transaction_commit(producer, ERR));
    SAYS("begin one first");
    OK(libmq_transaction_abort(producer, ERR));
    put(producer, "m", "before");
    struct libmq_consumer *consumer = open_subscriber(store, "g", "m");
    FAILS(LIBMQ_EINVAL, libmq_transaction_begin(producer, consumer, ERR));
    SAYS("can't consume from it");
    OK(libmq_consumer_close(consumer, ERR));
    consumer = open_subscriber(store, NULL, "t");
    FAILS(LIBMQ_EINVAL, libmq_transaction_begin(producer, consumer, ERR));
    SAYS("needs a `group`");
    OK(libmq_consumer_close(consumer, ERR));

    begin_with(producer, "a");
    FAILS(LIBMQ_EINVAL, libmq_transaction_begin(producer, NULL, ERR));
    FAILS(LIBMQ_EINVAL, libmq_produce(producer, "m", 0, TEXT_RECORD("x"), ERR));
    SAYS("can't produce to it");
    FAILS(LIBMQ_EINVAL, libmq_transaction_prepare(producer, "", ERR));
    FAILS(LIBMQ_EINVAL, libmq_transaction_add_offsets(producer, NULL, NULL, 0, ERR));
    FAILS(LIBMQ_EINVAL, libmq_transaction_commit(NULL, ERR));
    OK(libmq_transaction_commit(producer, ERR));
    HOLDS(store, "t", "a");
    finish();
}

LOOP_TEST(a_prepared_one_outlasts_its_timeout_and_restarts_until_it_is_resolved, 2)
{
    struct libmq_transaction_info *listed;
    start(NULL);
    begin_with(producer, "a");
    put(producer, "u", "b");
    OK(libmq_transaction_prepare(producer, "order 1", ERR));
    FAILS(LIBMQ_EINVAL, libmq_produce(producer, "t", 0, TEXT_RECORD("x"), ERR));
    FAILS(LIBMQ_EBUSY, libmq_transaction_begin(producer, NULL, ERR));
    sim_run(store, 120000);
    lose_power();
    begin_with(producer, "c");
    FAILS(LIBMQ_EEXIST, libmq_transaction_prepare(producer, "order 1", ERR));
    OK(libmq_transaction_commit(producer, ERR));
    lose_power();

    HOLDS(store, "t", "");
    OK(libmq_transaction_list(store, &listed, ERR));
    ck_assert(listed->state == LIBMQ_TRANSACTION_PREPARED && !listed->next);
    ck_assert_str_eq(listed->label, "order 1");
    ck_assert_int_eq(listed->partitions, 2);
    libmq_free(listed);
    OK(libmq_transaction_resolve(store, "order 1", _i, ERR));
    FAILS(LIBMQ_ENOTFOUND, libmq_transaction_resolve(store, "order 1", !_i, ERR));
    lose_power();
    HOLDS(store, "t", _i ? "a c" : "c");
    HOLDS(store, "u", _i ? "b" : "");
    finish();
}

TEST(a_prepared_one_commits_on_a_full_disk)
{
    start(NULL);
    begin_with(producer, "a");
    OK(libmq_transaction_prepare(producer, "l", ERR));
    struct libmq_producer *filler = open_producer(store);
    sim.disk.capacity = sim.disk.used + 100000;
    for (uint64_t i = 0; libmq_produce_wait(filler, "u", 0, TEXT_RECORD("filling"), LIBMQ_FOREVER,
                                            NULL, NULL) == 0;)
        REQUIRE(i++ < 100000);
    libmq_producer_close(filler, NULL);
    OK(libmq_transaction_commit(producer, ERR));
    HOLDS(store, "t", "a");
    finish();
}

TEST(a_names_prepared_one_is_not_aborted_by_its_successor)
{
    start(NULL);
    struct libmq_producer *old = open_named(store, "p");
    begin_with(old, "a");
    OK(libmq_transaction_prepare(old, "l", ERR));
    struct libmq_producer *new = open_named(store, "p");
    FAILS(LIBMQ_EFENCED, libmq_transaction_abort(old, ERR));
    FAILS(LIBMQ_EBUSY, libmq_transaction_begin(new, NULL, ERR));
    put(new, "t", "b");
    OK(libmq_transaction_resolve(store, "l", true, ERR));
    abort_words(new, "c");
    HOLDS(store, "t", "a b");
    OK(libmq_producer_close(old, ERR));
    OK(libmq_producer_close(new, ERR));
    finish();
}

static int transact(struct libmq_consumer *consumer, bool prepares)
{
    const struct libmq_message *message;
    int rc = libmq_transaction_begin(producer, consumer, ERR);
    if (rc == 0 && (rc = libmq_poll(consumer, 0, &message, ERR)) == 0)
        rc = libmq_produce(producer, "u", 0, TEXT_RECORD("b"), ERR);
    if (rc == 0 && prepares)
        rc = libmq_transaction_prepare(producer, "l", ERR);
    return rc != 0 ? rc : libmq_transaction_commit(producer, ERR);
}

LOOP_TEST(it_is_all_or_nothing_whichever_allocation_fails, 2)
{
    bool was_short = true;
    for (long successes = 0; was_short; successes++) {
        test_context("after %ld allocations", successes);
        start(NULL);
        put(producer, "t", "a");
        struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
        shortage_arm(SHORTAGE_OF_MEMORY, successes);
        const int rc = transact(consumer, _i);
        was_short = shortage_disarm(SHORTAGE_OF_MEMORY);
        if (rc != 0) {
            REQUIRE(was_short);
            OK(libmq_transaction_abort(producer, ERR));
            sim_run(store, 1000);
            OK(transact(consumer, _i));
        }
        OK(libmq_consumer_close(consumer, ERR));
        lose_power();
        HOLDS(store, "u", "b");
        REQUIRE(commit_of(store, "g", 0).offset == 1);
        finish();
    }
}

TEST(a_batch_of_an_aborted_transaction_is_no_retry_in_the_next)
{
    start(NULL);
    OK(libmq_transaction_begin(producer, NULL, ERR));
    const struct lmq_stamp stamp = {libmq_producer_id(producer), 0, libmq_producer_epoch(producer),
                                    LMQ_BATCH_TRANSACTIONAL};
    OK(send_batch(producer, stamp, "a"));
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    OK(libmq_transaction_abort(producer, ERR));
    OK(libmq_transaction_begin(producer, NULL, ERR));
    FAILS(LIBMQ_ESEQUENCE, send_batch(producer, stamp, "a"));
    SAYS("aborted transaction");
    finish();
}

LOOP_TEST(the_ack_of_an_aborted_record_says_so_and_fails_no_close, 2)
{
    const struct libmq_event *event;
    struct libmq_producer *aborting;
    start(NULL);
    struct libmq_events *events = open_events(store);
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.events = events), &aborting, ERR));
    OK(libmq_transaction_begin(aborting, NULL, ERR));
    OK(libmq_produce(aborting, "t", 0, TEXT_RECORD("a"), ERR));
    OK(libmq_transaction_abort(aborting, ERR));
    if (_i) {
        OK(libmq_events_next(events, &event, ERR));
        ck_assert_int_eq(event->status, LIBMQ_ENOTWRITTEN);
        ck_assert_ptr_nonnull(strstr(event->error->message, "its transaction was aborted"));
    }
    OK(libmq_producer_close(aborting, ERR));
    OK(libmq_events_close(events, ERR));
    finish();
}
