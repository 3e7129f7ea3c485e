/* When records are written and synced, and what becomes of them when that fails. */
#include "format/partition.h"
#include "sim/scene.h"
#include "store/store.h"
#include "support/query.h"

#include <errno.h>
#include <stdlib.h>

static struct sim sim;

static int produce(struct libmq_producer *producer, int32_t partition, uint64_t number, size_t size)
{
    static uint8_t value[1 << 20];
    numbered_value(number, value, size);
    return libmq_produce(producer, "t", partition, &(struct libmq_record){.value = {value, size}},
                         ERR);
}

static struct libmq_partition_info describe(struct libmq_store *store)
{
    struct libmq_partition_info *list;
    OK(libmq_partition_describe(store, "t", 0, &list, ERR));
    const struct libmq_partition_info info = *list;
    libmq_free(list);
    return info;
}

TEST(one_sync_acknowledges_all_who_came_during_the_last)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producers[50];
    const struct libmq_stats before = stats_of(store);
    sim.syncs_stalled = true;
    for (uint64_t i = 0; i < 50; i++) {
        OK(produce(producers[i] = open_producer(store), 0, i, 100));
        sim_run(store, 1);
    }
    ck_assert_int_eq(end_offset(store, "t", 0), 0);
    sim.syncs_stalled = false;
    for (size_t i = 0; i < 50; i++)
        OK(libmq_producer_close(producers[i], ERR));
    ck_assert_uint_eq(stats_of(store).syncs - before.syncs, 2);
    ck_assert_uint_eq(stats_of(store).writes - before.writes, 2);
    assert_numbered(store, "t", 0, 50);
    scene_end(&sim, store);
}

TEST(a_large_write_during_a_sync_is_not_acknowledged_by_it)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    sim.syncs_stalled = true;
    OK(produce(producer, 0, 0, 1 << 20));
    sim_run(store, 50);
    OK(produce(producer, 0, 1, 1 << 20));
    sim_run(store, 50);
    ck_assert_uint_gt(stats_of(store).bytes_written, 2 << 20);

    sim.syncs_stalled = false;
    sim.trap = (struct sim_trap){SIM_POWER_CUT, SIM_SYNC, LMQ_SYNC_RECORDS, true, 1, 0, 0};
    FAILS(LIBMQ_EUNKNOWN, libmq_producer_close(producer, ERR));
    ck_assert_int_le(end_offset(store, "t", 0), 1);
    libmq_close(store, NULL);
    sim_free(&sim);
}

/* Fails the sync of the write-ahead log, or else that of a large write. */
static void fail_one_sync(uint64_t seed)
{
    const bool is_large = seed % 4 < 2;
    struct libmq_store *store = scene_start(&sim, seed, TOPIC_OPTIONS(.partitions = 2));
    struct libmq_producer *producer = open_producer(store);
    append_batches(store, 1, 3, 16);
    checkpoint(store);
    sim.trap = (struct sim_trap){
        SIM_FAIL, SIM_SYNC, is_large ? LMQ_SYNC_RECORDS : LMQ_SYNC_WAL, true, 0, EIO, 0};
    OK(produce(producer, 0, 3, is_large ? 300000 : 4000));
    FAILS(LIBMQ_EUNKNOWN, libmq_flush(producer, seed % 2 ? LIBMQ_FOREVER : 1000, ERR));
    REQUIRE(test_error.system_error == EIO && test_error.partition == 0);

    sim_run(store, 500);
    const uint64_t syncs = stats_of(store).syncs;
    FAILS(LIBMQ_EIO, produce(producer, 0, 4, 16));
    sim_run(store, 5000);
    REQUIRE(stats_of(store).syncs == syncs && describe(store).problem);
    REQUIRE(stats_of(store).halted == !is_large);
    assert_numbered(store, "t", 0, 3);
    FAILS(is_large ? 0 : LIBMQ_EIO, produce(producer, 1, 0, 16));
    OK(libmq_producer_close(producer, ERR));
    FAILS(LIBMQ_EUNKNOWN, libmq_close(store, ERR));

    /* The pages read back well, but are not on the disk until recovery writes them again. */
    store = scene_open(&sim);
    append_batches(store, 1, 3, 16);
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    assert_numbered(store, "t", 0, 7);
    scene_end(&sim, store);
}

TEST(a_failed_sync_is_never_retried_and_leaves_no_hole)
{
    for_each_seed(30, fail_one_sync);
}

TEST(a_failed_sync_of_buffered_records_fails_the_close)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.durability = LIBMQ_BUFFERED));
    append_batches(store, 1, 3, 16);
    sim.trap = (struct sim_trap){SIM_FAIL, SIM_SYNC, LMQ_SYNC_WAL, true, 0, EIO, 0};
    FAILS(LIBMQ_EUNKNOWN, libmq_close(store, ERR));
    SAYS("sync");
    sim_free(&sim);
}

TEST(a_full_disk_fails_the_later_records_too_and_names_them)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    sim.disk.capacity = sim.disk.used + 300000;
    for (uint64_t i = 0; i < 100; i++)
        OK(produce(producer, 0, i, 10000));
    sim_run(store, 100);
    sim.disk.capacity = 0;
    FAILS(LIBMQ_ENOTWRITTEN, produce(producer, 0, 100, 1000));
    ck_assert_int_eq(test_error.system_error, ENOSPC);

    uint64_t next = (uint64_t)end_offset(store, "t", 0);
    ck_assert(next > 0 && next < 30);
    for (const struct libmq_ack *ack; libmq_poll_ack(producer, 0, &ack, ERR) == 0; next++) {
        REQUIRE(ack->token == next && ack->status == LIBMQ_ENOTWRITTEN);
        OK(produce(producer, 0, next, 10000));
    }
    OK(libmq_producer_close(producer, ERR));
    assert_numbered(store, "t", 0, 100);
    scene_end(&sim, store);
}

LOOP_TEST(a_failure_that_only_a_close_has_returned_fails_the_stores_close, 2)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    sim.disk.capacity = sim.disk.used + 10000;
    OK(produce(producer, 0, 0, 300000));
    if (_i == 0)
        FAILS(LIBMQ_ENOTWRITTEN, libmq_producer_close(producer, ERR));
    FAILS(LIBMQ_ENOTWRITTEN, libmq_close(store, ERR));
    if (_i == 1)
        FAILS(LIBMQ_ENOTWRITTEN, libmq_producer_close(producer, ERR));
    ck_assert_uint_eq(file_bytes(&sim, SEGMENT(0))->size, 0);
    sim_free(&sim);
}

TEST(failures_that_nobody_takes_do_not_pile_up)
{
    sim_init(&sim, 1);
    struct libmq_store *store;
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 << 10), &store, ERR));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    struct libmq_producer *producer = open_producer(store);
    for (uint64_t i = 0; i < 3000; i++) {
        sim.trap = (struct sim_trap){SIM_FAIL, SIM_WRITE, .number = EIO};
        OK(produce(producer, 0, i, 16));
        FAILS(LIBMQ_ENOTWRITTEN, libmq_flush(producer, LIBMQ_FOREVER, ERR));
    }
    uint64_t kept = 0;
    uint64_t last = 0;
    for (const struct libmq_ack *ack; libmq_poll_ack(producer, 0, &ack, ERR) == 0; kept++)
        last = ack->token;
    ck_assert(kept > 100 && kept < 1000 && last == 2999);
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

LOOP_TEST(a_stalled_disk_pushes_back_within_the_budget, 2)
{
    const uint64_t budget = 1 << 20;
    sim_init(&sim, 1);
    struct libmq_store *store;
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = (int64_t)budget), &store, ERR));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    struct libmq_producer *producer = open_producer(store);
    *(_i ? &sim.syncs_stalled : &sim.stalled) = true;

    const int64_t start = sim.now;
    uint64_t accepted = 0;
    int rc;
    while ((rc = produce(producer, 0, accepted, 1000)) == 0)
        REQUIRE(++accepted < 4 * budget / 1000 && stats_of(store).memory_bytes <= budget + 1024);
    FAILS(LIBMQ_EFULL, rc);
    ck_assert_int_eq((sim.now - start) / LMQ_NS_PER_S, 30);
    FAILS(LIBMQ_ETIMEDOUT, libmq_flush(producer, 10, ERR));

    sim_heal(&sim);
    OK(produce(producer, 0, accepted, 1000));
    OK(libmq_producer_close(producer, ERR));
    assert_numbered(store, "t", 0, (int64_t)accepted + 1);
    checkpoint(store);
    ck_assert_uint_eq(stats_of(store).memory_bytes, 0);
    scene_end(&sim, store);
}

LOOP_TEST(a_buffered_topic_that_is_synced_on_request_survives_a_power_cut, 2)
{
    struct libmq_store *store = scene_start(
        &sim, 1,
        TOPIC_OPTIONS(.partitions = 3, .durability = LIBMQ_BUFFERED, .sync_interval_ms = 3600000));
    for (int32_t i = 0; i < 3; i++)
        append_numbered(store, "t", i, 0, 100, 50);
    ck_assert_int_eq(partition_of(store, "t", 2).synced_offset, 0);
    OK(libmq_sync(store, _i ? "t" : NULL, LIBMQ_FOREVER, ERR));
    FAILS(LIBMQ_ENOTOPIC, libmq_sync(store, "absent", 0, ERR));
    OK(libmq_topic_create(store, "m", TOPIC_OPTIONS(.durability = LIBMQ_MEMORY), ERR));
    append_numbered(store, "m", 0, 0, 1, 50);
    OK(libmq_sync(store, "m", 0, ERR));
    scene_cut_power(&sim, store);
    store = scene_open(&sim);
    for (int32_t i = 0; i < 3; i++)
        ck_assert_int_eq(end_offset(store, "t", i), 100);
    scene_end(&sim, store);
}

TEST(buffered_records_are_read_at_once_and_synced_after_the_interval)
{
    struct libmq_store *store =
        scene_start(&sim, 1, TOPIC_OPTIONS(.durability = LIBMQ_BUFFERED, .sync_interval_ms = 200));
    append_batches(store, 1, 3, 16);
    assert_numbered(store, "t", 0, 3);
    sim_run(store, 190);
    ck_assert_int_eq(describe(store).synced_offset, 0);
    append_batches(store, 1, 3, 16);
    sim_run(store, 20);
    ck_assert_int_eq(describe(store).synced_offset, 6);
    scene_end(&sim, store);
}

TEST(a_shorter_sync_interval_applies_to_what_is_waiting)
{
    struct libmq_store *store = scene_start(
        &sim, 1, TOPIC_OPTIONS(.durability = LIBMQ_BUFFERED, .sync_interval_ms = 3600000));
    append_batches(store, 1, 3, 16);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.sync_interval_ms = 10), ERR));
    append_batches(store, 1, 3, 16);
    sim_run(store, 30);
    ck_assert_int_eq(describe(store).synced_offset, 6);
    scene_end(&sim, store);
}

TEST(a_shorter_sync_interval_syncs_at_once_what_has_waited_longer)
{
    struct libmq_store *store =
        scene_start(&sim, 1, TOPIC_OPTIONS(.durability = LIBMQ_BUFFERED, .sync_interval_ms = 1000));
    append_batches(store, 1, 3, 16);
    sim_run(store, 700);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.sync_interval_ms = 500), ERR));
    sim_run(store, 30);
    ck_assert_int_eq(describe(store).synced_offset, 3);
    scene_end(&sim, store);
}

TEST(the_numbers_of_records_that_wait_for_a_sync_count_against_the_budget)
{
    const uint64_t budget = 1 << 20;
    sim_init(&sim, 1);
    struct libmq_store *store;
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = (int64_t)budget), &store, ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.partitions = 6), ERR));
    struct libmq_producer *producer = open_producer(store);
    sim.syncs_stalled = true;
    /* The producer takes turns among partitions, so it must list each record's number. */
    const uint64_t count = 6000;
    for (uint64_t i = 0; i < count; i++)
        OK(produce(producer, (int32_t)(i % 6), i, 8));
    FAILS(LIBMQ_ETIMEDOUT, libmq_flush(producer, 10, ERR));
    /* The records are written and their buffers are free, so only the numbers are left. */
    ck_assert_uint_gt(stats_of(store).bytes_written, count * 15);
    ck_assert_uint_ge(stats_of(store).memory_bytes, count * sizeof(uint64_t));
    sim_heal(&sim);
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

TEST(buffered_records_need_no_sync_however_many_partitions_they_go_to)
{
    struct libmq_store *store =
        scene_start(&sim, 1,
                    TOPIC_OPTIONS(.partitions = 500, .durability = LIBMQ_BUFFERED,
                                  .sync_interval_ms = 3600000));
    sim_run(store, 1000);
    const uint64_t syncs = stats_of(store).syncs;
    for (int32_t i = 0; i < 1000; i++)
        append_numbered(store, "t", i % 500, (uint64_t)i / 500, 1, 16);
    sim_run(store, 1000);
    ck_assert_uint_eq(stats_of(store).syncs, syncs);
    scene_end(&sim, store);
}

static long calls_before_roll;

static void roll_once(void *store)
{
    if (calls_before_roll-- != 0)
        return;
    append_batches(store, 1, 1, 1000);
    checkpoint(store);
}

TEST(a_follower_finds_no_fault_with_a_roll_that_ends_at_any_moment)
{
    for (long calls = 0; calls_before_roll <= 0; calls++) {
        struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.segment_bytes = 1024));
        struct libmq_store *follower;
        append_batches(store, 1, 3, 16);
        checkpoint(store);
        file_put(&sim, SEGMENT(3), "", 0);
        calls_before_roll = calls;
        sim.interlude = roll_once;
        sim.interlude_context = store;
        OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &follower, ERR));
        sim.interlude = NULL;
        REQUIRE(count_findings(follower, 0) == 0);
        OK(libmq_close(follower, ERR));
        scene_end(&sim, store);
    }
}

TEST(a_follower_that_finds_nothing_new_reads_little)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    struct libmq_store *follower;
    append_batches(store, 100, 3, 16);
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &follower, ERR));
    sim.bytes_read = 0;
    ck_assert_int_eq(end_offset(follower, "t", 0), 300);
    ck_assert_uint_lt(sim.bytes_read, 16000);
    OK(libmq_close(follower, ERR));
    scene_end(&sim, store);
}

TEST(a_record_accepted_once_the_topic_is_durable_waits_for_its_sync)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.durability = LIBMQ_BUFFERED));
    struct libmq_producer *producer = open_producer(store);
    OK(produce(producer, 0, 0, 16));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.durability = LIBMQ_DURABLE), ERR));
    OK(produce(producer, 0, 1, 16));
    OK(libmq_producer_close(producer, ERR));
    ck_assert_int_eq(describe(store).synced_offset, 2);
    scene_end(&sim, store);
}

TEST(an_idle_store_does_nothing_after_a_second)
{
    struct libmq_store *store = scene_start(&sim, 1, NULL);
    append_batches(store, 3, 1000, 100);
    sim_run(store, 1000);
    const uint64_t calls = sim.calls;
    sim_run(store, INT64_C(30) * 86400 * 1000);
    ck_assert_uint_eq(sim.calls, calls);
    scene_end(&sim, store);
}

/* A frame ends in a zero, and the padding has one there already. So only the erasure of its header
 * keeps it from being replayed, and that needs its sync. */
LOOP_TEST(a_frame_that_lacks_only_its_last_byte_does_not_come_back, 2)
{
    int64_t most = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct libmq_store *store = scene_start(&sim, seed, NULL);
        struct libmq_producer *producer = open_producer(store);
        append_batches(store, 20, 3, 16);
        sim.omits_site = _i;
        sim.omitted_site = LMQ_SYNC_WAL_UNDONE;
        sim.trap = (struct sim_trap){.event = SIM_SHORT_THEN_FAIL, .number = EIO, .keep_back = 1};
        sim.second_trap = (struct sim_trap){SIM_POWER_CUT, SIM_SYNC, LMQ_SYNC_WAL, true, 0, 0, 0};
        OK(produce(producer, 0, 60, 16));
        FAILS(LIBMQ_ENOTWRITTEN, libmq_producer_close(producer, ERR));
        sim_heal(&sim);
        scene_cut_power(&sim, store);
        store = scene_open(&sim);
        most = LMQ_MAX(most, end_offset(store, "t", 0));
        scene_end(&sim, store);
    }
    ck_assert_int_eq(most, 60 + _i);
}

TEST(partitions_take_turns_at_few_descriptors)
{
    sim_init(&sim, 1);
    struct libmq_store *store;
    OK(sim_open(&sim, STORE_OPTIONS(.max_open_files = 4), &store, ERR));
    OK(libmq_topic_create(
        store, "t",
        TOPIC_OPTIONS(.partitions = 50, .durability = LIBMQ_BUFFERED, .sync_interval_ms = 86400000),
        ERR));
    struct libmq_producer *producer = open_producer(store);
    for (uint64_t i = 0; i < 50 * 20; i++) {
        OK(produce(producer, (int32_t)(i % 50), i / 50, 16));
        sim_step(store);
    }
    OK(libmq_flush(producer, 60000, ERR));
    for (int32_t i = 0; i < 50; i++)
        assert_numbered(store, "t", i, 20);
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
    ck_assert_int_le(sim.most_descriptors, 4 + 2 + 1);
}

/* Makes the partition start at `base`, as if that many records had come and gone. */
static void start_at(int64_t base)
{
    struct lmq_manifest manifest;
    struct lmq_buffer bytes = {0};
    const struct sim_bytes *old = file_bytes(&sim, "t-0/manifest");
    OK(lmq_manifest_decode(old->data, old->size, &manifest, ERR));
    manifest.start = manifest.bases[0] = base;
    OK(lmq_manifest_encode(&manifest, &bytes, ERR));
    file_put(&sim, "t-0/manifest", bytes.data, bytes.size);
    file_put(&sim, SEGMENT(base), "", 0);
    lmq_buffer_free(&bytes);
    free(manifest.bases);
}

LOOP_TEST(offsets_pass_every_power_of_two_and_are_refused_at_the_last, 3)
{
    const int64_t base = (int64_t[]){INT32_MAX, UINT32_MAX, INT64_MAX - 51}[_i] - 50;
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.segment_bytes = 1024));
    append_batches(store, 1, 1, 16);
    OK(libmq_close(store, ERR));
    start_at(base);
    store = scene_open(&sim);
    append_batches(store, 10, 10, 16);
    struct libmq_consumer *consumer = open_subscriber(store, "g", "t");
    FAILS(LIBMQ_ERANGE, libmq_seek(consumer, "t", 0, base - 1, ERR));
    OK(libmq_seek(consumer, "t", 0, base + 45, ERR));
    OK(libmq_commit(consumer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    scene_cut_power(&sim, store);

    store = scene_open(&sim);
    consumer = open_subscriber(store, "g", "t");
    const struct libmq_message *message;
    for (int64_t offset = base + 45; offset < base + 100; offset++) {
        OK(libmq_poll(consumer, 0, &message, ERR));
        REQUIRE(message->offset == offset && number_of(message->value) == (uint64_t)offset);
    }
    struct libmq_producer *producer = open_producer(store);
    OK(produce(producer, 0, 0, 16));
    FAILS(_i == 2 ? LIBMQ_ENOTWRITTEN : 0, libmq_flush(producer, LIBMQ_FOREVER, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_consumer_close(consumer, ERR));
    scene_end(&sim, store);
}
