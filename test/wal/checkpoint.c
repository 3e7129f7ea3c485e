/* Checkpoints that fail, that find the disk full, and that readers race. */
#include "store/store.h"
#include "wal/fixture.h"

#include <errno.h>

static struct sim sim;

static void fail_a_sync_of_the_segment(uint64_t seed)
{
    struct libmq_store *store =
        scene_start_limited(&sim, seed, 64 * KIB, TOPIC_OPTIONS(.partitions = 2));
    append_batches(store, 10, 3, 100);
    sim.trap = (struct sim_trap){SIM_FAIL, SIM_SYNC, LMQ_SYNC_RECORDS, true, 0, EIO, 0};
    checkpoint(store);
    FAILS(LIBMQ_EIO, append_one(store, 0, 30, 16));

    /* Both files are used several times over, and each time the batches are carried along. */
    for (uint64_t i = 0; i < 200; i++)
        OK(append_one(store, 1, i, 1000));
    REQUIRE(stats_of(store).checkpoints > 4);
    assert_numbered(store, "t", 0, 30);
    if (seed % 2)
        sim_cut_power(&sim);
    libmq_close(store, NULL);

    /* The pages read back well, but are not on the disk until they are written again. */
    store = scene_open(&sim);
    checkpoint(store);
    checkpoint(store);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_numbered(store, "t", 0, 30);
    assert_numbered(store, "t", 1, 200);
    scene_end(&sim, store);
}

TEST(batches_whose_segment_fails_its_sync_stay_in_the_log_until_they_are_written_again)
{
    for_each_seed(20, fail_a_sync_of_the_segment);
}

static uint64_t recent_memory(struct libmq_store *store)
{
    lmq_lock(lmq_store_runtime(store));
    const uint64_t bytes = lmq_budget_recent(lmq_space_budget(lmq_store_space(store)));
    lmq_unlock(lmq_store_runtime(store));
    return bytes;
}

TEST(batches_that_are_carried_do_not_keep_the_memory_of_those_that_were_logged_beside_them)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.partitions = 2));
    for (uint64_t i = 0; i < 30; i++) {
        OK(append_one(store, 0, i, 100));
        OK(append_one(store, 1, 2 * i, 30000));
        OK(append_one(store, 1, 2 * i + 1, 30000));
    }
    ck_assert_uint_lt(recent_memory(store), 32 * LMQ_BLOCK_BYTES);
    ck_assert_uint_gt(recent_memory(store), 60 * 30000);
    lmq_lock(lmq_store_runtime(store));
    lmq_log_note_failed_sync(lmq_topic_log(lmq_catalogue_find(lmq_store_catalogue(store), "t"), 0),
                             EIO);
    lmq_unlock(lmq_store_runtime(store));
    checkpoint(store);
    ck_assert_uint_lt(recent_memory(store), 3 * LMQ_BLOCK_BYTES);
    assert_numbered(store, "t", 0, 30);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_numbered(store, "t", 0, 30);
    checkpoint(store);
    ck_assert_uint_eq(recent_memory(store), 0);
    scene_end(&sim, store);
}

TEST(a_checkpoint_that_fails_at_any_call_loses_nothing_and_is_tried_again)
{
    long call = 0;
    for (bool struck = true; struck; call++) {
        test_context("call %ld", call);
        struct libmq_store *store = scene_start(&sim, (uint64_t)call, NULL);
        append_batches(store, 3, 3, 100);
        sim.trap = (struct sim_trap){SIM_FAIL, SIM_OPEN | SIM_WRITE | SIM_NAMES, .after = call};
        const bool has_failed = try_checkpoint(store) != 0;
        struck = !sim.trap.event;
        sim_heal(&sim);
        REQUIRE(metric_sum(store, "store_failed_checkpoints") == has_failed);
        sim_run(store, 5000);
        REQUIRE(stats_of(store).checkpoints == 1 && file_bytes(&sim, SEGMENT(0))->size > 900);
        append_batches(store, 1, 3, 100);
        scene_cut_power(&sim, store);
        store = scene_open(&sim);
        assert_numbered(store, "t", 0, 12);
        scene_end(&sim, store);
    }
    ck_assert_int_gt(call, 10);
}

/* Produces small records to every partition until one is refused. Returns how many each has. */
static int64_t fill(struct libmq_store *store, int32_t partitions)
{
    for (int64_t end = end_offset(store, "t", 0);; end++) {
        for (int32_t i = partitions - 1; i >= 0; i--) {
            const int64_t own_end = end_offset(store, "t", i);
            const int rc = own_end > end ? 0 : append_one(store, i, (uint64_t)own_end, 1000);
            if (rc == LIBMQ_EFULL || (rc == LIBMQ_ENOTWRITTEN && test_error.system_error == ENOSPC))
                return end;
            OK(rc);
        }
        REQUIRE(end < 100000);
    }
}

/* Under a cap or on a full disk; and with or without a crash when it is full. */
LOOP_TEST(a_full_store_reads_commits_acks_and_trims_and_then_takes_records_again, 4)
{
    struct libmq_store *store;
    struct libmq_worker *worker;
    const struct libmq_job *job;
    sim_init(&sim, 1);
    sim.disk_size = _i % 2 ? 8 * MIB : 0;
    OK(sim_open(&sim, STORE_OPTIONS(.max_bytes = _i % 2 ? 0 : 4 * MIB), &store, ERR));
    OK(libmq_topic_create(store, "t",
                          TOPIC_OPTIONS(.partitions = 3, .when_full = LIBMQ_FULL_REJECT), ERR));
    OK(libmq_topic_create(store, "jobs", NULL, ERR));
    OK(libmq_queue_create(store, "q", "jobs", NULL, ERR));
    append_numbered(store, "jobs", 0, 0, 500, 16);
    sim.disk.capacity = (size_t)sim.disk_size;
    const int64_t end = fill(store, 3);
    ck_assert_int_gt(3 * end * 1000, 2 * MIB);
    if (_i / 2) {
        scene_cut_power(&sim, store);
        store = scene_open(&sim);
    }

    assert_numbered(store, "t", 0, end);
    OK(libmq_worker_open(store, "q", NULL, &worker, ERR));
    for (int64_t i = 0; i < 3000; i++) {
        OK(libmq_group_commit(store, "g", &(struct libmq_offset){"t", 0, i % end, NULL}, 1, ERR));
        if (i >= 500)
            continue;
        OK(libmq_claim(worker, 0, &job, ERR));
        OK(libmq_job_ack(worker, job, ERR));
    }
    OK(libmq_worker_close(worker, ERR));
    OK(libmq_trim(store, "t", LIBMQ_ALL_PARTITIONS, end, ERR));
    sim_run(store, 2000);
    const int64_t later = fill(store, 3);
    ck_assert_int_gt(later, end + end / 2);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_range(store, end, later);
    ck_assert(_i % 2 || sim.disk.most_used <= 4 * MIB);
    libmq_close(store, NULL);
    sim_free(&sim);
}

TEST(commits_go_on_while_a_checkpoint_waits_for_a_segment)
{
    struct libmq_store *store = scene_start_limited(&sim, 1, MIB, NULL);
    sim.stalls_site = true;
    sim.stalled_site = LMQ_SYNC_RECORDS;
    uint64_t end = 0;
    for (; !stats_of(store).checkpointing; sim_step(store))
        OK(append_one(store, 0, end++, 1000));
    for (int i = 0; i < 100; i++)
        OK(append_one(store, 0, end++, 1000));
    ck_assert(stats_of(store).checkpointing && stats_of(store).checkpoints == 0);
    sim_heal(&sim);
    sim_run(store, 1000);
    ck_assert_uint_eq(stats_of(store).checkpoints, 1);
    assert_numbered(store, "t", 0, (int64_t)end);
    scene_end(&sim, store);
}

TEST(recent_batches_stay_within_the_memory_budget)
{
    struct libmq_store *store;
    sim_init(&sim, 1);
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 * KIB), &store, ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.partitions = 50), ERR));
    for (uint64_t i = 0; i < 3000; i++) {
        OK(append_one(store, (int32_t)(i % 50), i / 50, 1000));
        REQUIRE(stats_of(store).memory_bytes <= 256 * KIB);
    }
    assert_numbered(store, "t", 49, 60);
    scene_end(&sim, store);
}

/* By a trim and a wait, by a clean, by compaction, or with their topic. */
LOOP_TEST(the_log_keeps_no_copy_of_records_that_were_removed, 4)
{
    struct libmq_store *store = scene_start(
        &sim, 1, TOPIC_OPTIONS(.cleanup = _i == 2 ? LIBMQ_CLEANUP_COMPACT : 0, .segment_ms = 1000));
    struct libmq_producer *producer = open_producer(store);
    for (int i = 0; i < 2; i++)
        OK(libmq_produce_wait(producer, "t", 0,
                              &(struct libmq_record){.key = bytes_of("k"),
                                                     .value = bytes_of(i ? "public" : "a secret")},
                              LIBMQ_FOREVER, NULL, ERR));
    OK(libmq_producer_close(producer, ERR));
    ck_assert(disk_has_text(&sim, "a secret"));
    if (_i < 2)
        OK(libmq_trim(store, "t", 0, LIBMQ_OFFSET_END, ERR));
    if (_i == 3)
        OK(libmq_topic_delete(store, "t", ERR));
    if (_i == 1)
        OK(libmq_clean(store, "t", ERR));
    else
        sim_run(store, 5 * MINUTE_MS);
    sim_disk_settle(&sim.disk);
    scene_cut_power(&sim, store);
    ck_assert(!disk_has_text(&sim, "a secret"));
    sim_free(&sim);
}

/* ---- Readers in the middle of batches that a checkpoint joins ---- */

static void append_singly(struct libmq_store *store, int count)
{
    for (int i = 0; i < count; i++)
        OK(append_one(store, 0, (uint64_t)end_offset(store, "t", 0), 100));
}

LOOP_TEST(a_reader_goes_on_at_its_offset, 2)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_store *source = store;
    if (_i)
        OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &source, ERR));
    struct libmq_consumer *consumer = open_subscriber(source, NULL, "t");
    for (uint64_t next = 0; next < 70;) {
        append_singly(store, 10);
        for (int i = 0; i < 7; i++) {
            if (i == 3)
                checkpoint(store);
            REQUIRE(number_of(next_message(consumer)->value) == next++);
        }
    }
    ck_assert_int_eq(drain(consumer), 30);
    OK(libmq_consumer_close(consumer, ERR));
    if (_i)
        OK(libmq_close(source, ERR));
    scene_end(&sim, store);
}

TEST(a_slice_keeps_its_bytes_while_both_files_are_used_again)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_slice *slices[2];
    uint8_t bytes[2][4096];
    size_t copied[2];
    append_singly(store, 10);
    for (int i = 0; i < 2; i++)
        OK(libmq_slice_open(store, "t", 0, 4, 0, NULL, &slices[i], ERR));
    for (int i = 0; i < 2; i++) {
        OK(libmq_slice_copy(slices[i], bytes[i], sizeof bytes[i], &copied[i], ERR));
        libmq_slice_close(slices[i]);
        for (int k = 0; k < 3; k++) {
            checkpoint(store);
            append_singly(store, 20);
        }
    }
    ck_assert(copied[0] > 600 && copied[0] == copied[1]);
    ck_assert_mem_eq(bytes[0], bytes[1], copied[0]);
    scene_end(&sim, store);
}

static long calls_before_reuse;

static void reuse_both_files(void *store)
{
    if (calls_before_reuse-- != 0)
        return;
    for (int i = 0; i < 2; i++) {
        checkpoint(store);
        append_singly(store, 5);
    }
}

TEST(a_read_only_open_finds_every_record_whenever_the_files_are_used_again)
{
    long call = 0;
    for (; calls_before_reuse <= 0; call++) {
        test_context("call %ld", call);
        struct libmq_store *store = scene_start(&sim, 1, NULL);
        struct libmq_store *follower;
        append_singly(store, 5);
        checkpoint(store);
        append_singly(store, 5);
        calls_before_reuse = call;
        sim.interlude = reuse_both_files;
        sim.interlude_context = store;
        OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &follower, ERR));
        REQUIRE(end_offset(follower, "t", 0) >= 10);
        sim.interlude = NULL;
        REQUIRE(count_findings(follower, 0) == 0);
        assert_numbered(follower, "t", 0, end_offset(store, "t", 0));
        OK(libmq_close(follower, ERR));
        scene_end(&sim, store);
    }
    ck_assert_int_gt(call, 20);
}
