#include "txn/fixture.h"

static struct sim sim;

static int64_t progress(struct libmq_producer *producer, int32_t partition)
{
    int64_t records;
    OK(libmq_producer_stored(producer, "t", partition, &records, ERR));
    return records;
}

static struct lmq_stamp stamp_of(const struct libmq_producer *producer, int32_t sequence)
{
    return STAMP(libmq_producer_id(producer), libmq_producer_epoch(producer), sequence);
}

TEST(a_replaced_producer_can_neither_write_nor_commit)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *old = open_named(store, "p");
    put(old, "t", "a");
    begin_with(old, "b");
    OK(libmq_produce(old, "t", 0, TEXT_RECORD("c"), ERR));
    struct libmq_producer *new = open_named(store, "p");
    ck_assert_int_eq(libmq_producer_id(new), libmq_producer_id(old));
    ck_assert_int_eq(libmq_producer_epoch(new), libmq_producer_epoch(old) + 1);

    begin_with(new, "d");
    FAILS(LIBMQ_EFENCED, libmq_produce(old, "t", 0, TEXT_RECORD("e"), ERR));
    SAYS("a later producer has taken the name \"p\"");
    FAILS(LIBMQ_EFENCED, libmq_transaction_commit(old, ERR));
    FAILS(LIBMQ_EFENCED, libmq_transaction_begin(old, NULL, ERR));
    FAILS(LIBMQ_EFENCED, send_batch(old, stamp_of(old, 3), "f"));
    OK(libmq_producer_close(old, ERR));
    OK(libmq_transaction_commit(new, ERR));
    HOLDS(store, "t", "a d");
    OK(libmq_producer_close(new, ERR));
    scene_end(&sim, store);
}

TEST(a_remote_client_from_before_a_restart_is_fenced)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_named(store, "p");
    const struct lmq_stamp stale = stamp_of(producer, 1);
    OK(send_batch(producer, stamp_of(producer, 0), "a"));
    OK(libmq_producer_close(producer, ERR));
    scene_cut_power(&sim, store);

    store = scene_open(&sim);
    ck_assert_int_eq(offer(store, stale, "b"), LIBMQ_EINVAL);
    producer = open_named(store, "p");
    FAILS(LIBMQ_EFENCED, send_batch(producer, stale, "b"));
    OK(send_batch(producer, stamp_of(producer, 0), "c"));
    OK(libmq_producer_close(producer, ERR));
    HOLDS(store, "t", "a c");
    scene_end(&sim, store);
}

TEST(a_remote_clients_batches_can_be_in_a_transaction)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_named(store, "p");
    struct lmq_stamp stamp = stamp_of(producer, 0);
    stamp.kind = LMQ_BATCH_TRANSACTIONAL;
    FAILS(LIBMQ_EINVAL, send_batch(producer, stamp, "a"));
    SAYS("has no open transaction");
    for (; stamp.sequence < 2; stamp.sequence++) {
        OK(libmq_transaction_begin(producer, NULL, ERR));
        FAILS(LIBMQ_EINVAL, send_batch(producer, stamp_of(producer, stamp.sequence), "plain"));
        OK(send_batch(producer, stamp, stamp.sequence ? "b" : "a"));
        OK(send_batch(producer, stamp, stamp.sequence ? "b" : "a"));
        OK((stamp.sequence ? libmq_transaction_commit : libmq_transaction_abort)(producer, ERR));
    }
    HOLDS(store, "t", "b");
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

LOOP_TEST(a_producer_that_resumes_from_its_progress_writes_each_record_once, 20)
{
    struct libmq_store *store = scene_start(
        &sim, (uint64_t)_i + 1,
        TOPIC_OPTIONS(.segment_bytes = 2048, .durability = _i % 2 ? LIBMQ_BUFFERED : 0));
    for (int64_t next = 0; next < 300; store = scene_open(&sim)) {
        struct libmq_producer *producer = open_named(store, "p");
        next = progress(producer, 0);
        sim.trap = (struct sim_trap){SIM_POWER_CUT, SIM_WRITE | SIM_SYNC,
                                     .after = (long)random_below(&sim.random, 30)};
        for (int64_t i = next; i < 300 && produce_number(producer, 0, (uint64_t)i) == 0; i++)
            if (i % 7 == 0)
                sim_run(store, 1);
        libmq_producer_close(producer, NULL);
        libmq_close(store, NULL);
        sim_heal(&sim);
    }
    assert_numbered(store, "t", 0, 300);
    scene_end(&sim, store);
}

TEST(progress_counts_removed_records_and_no_aborted_ones)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.partitions = 2));
    struct libmq_producer *producer = open_named(store, "p");
    put(producer, "t", "a b");
    OK(produce_number(producer, 1, 0));
    abort_words(producer, "c d e");
    commit_words(producer, "f");
    OK(libmq_trim(store, "t", LIBMQ_ALL_PARTITIONS, LIBMQ_OFFSET_END, ERR));
    OK(libmq_producer_close(producer, ERR));
    scene_cut_power(&sim, store);

    store = scene_open(&sim);
    producer = open_named(store, "p");
    ck_assert_int_eq(progress(producer, 0), 3);
    ck_assert_int_eq(progress(producer, LIBMQ_ALL_PARTITIONS), 4);
    FAILS(LIBMQ_EBUSY, libmq_producer_forget(store, "p", ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_producer_forget(store, "p", ERR));
    FAILS(LIBMQ_ENOTFOUND, libmq_producer_forget(store, "p", ERR));
    scene_cut_power(&sim, store);

    store = scene_open(&sim);
    producer = open_named(store, "p");
    ck_assert_int_eq(progress(producer, LIBMQ_ALL_PARTITIONS), 0);
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

TEST(epochs_wrap_around_and_the_journal_stays_small)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer;
    for (int32_t i = 0; i <= INT16_MAX + 1; i++) {
        producer = open_named(store, "p");
        REQUIRE(libmq_producer_epoch(producer) == (i & INT16_MAX));
        if (i >= INT16_MAX)
            put(producer, "t", i > INT16_MAX ? "b" : "a");
        OK(libmq_producer_close(producer, ERR));
    }
    HOLDS(store, "t", "a b");
    sim_run(store, 2000);
    ck_assert_uint_lt(directory_bytes(&sim, "__journal-0"), 1 << 20);
    scene_end(&sim, store);
}

TEST(names_are_any_text_within_the_limit_and_are_listed_in_order)
{
    char longest[LIBMQ_MAX_PRODUCER_NAME + 2] = "";
    struct libmq_producer *producer;
    struct libmq_producer_info *names;
    int64_t records;
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    memset(longest, 'z', LIBMQ_MAX_PRODUCER_NAME + 1);
    FAILS(LIBMQ_EINVAL,
          libmq_producer_open(store, PRODUCER_OPTIONS(.name = longest), &producer, ERR));
    FAILS(LIBMQ_EINVAL, libmq_producer_open(store, PRODUCER_OPTIONS(.name = ""), &producer, ERR));
    SAYS("1 to 255 bytes");
    OK(libmq_producer_close(open_named(store, longest + 1), ERR));
    OK(libmq_producer_close(open_named(store, "../\n\xff"), ERR));
    producer = open_producer(store);
    ck_assert_int_eq(libmq_producer_id(producer), -1);
    FAILS(LIBMQ_EINVAL, libmq_producer_stored(producer, "t", 0, &records, ERR));
    OK(libmq_producer_close(producer, ERR));
    scene_cut_power(&sim, store);

    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
    OK(libmq_producer_list(store, &names, ERR));
    ck_assert_str_eq(names->name, "../\n\xff");
    ck_assert_str_eq(names->next->name, longest + 1);
    ck_assert(names->id >= LIBMQ_FIRST_NAMED_ID && !names->next->next);
    libmq_free(names);
    scene_end(&sim, store);
}
