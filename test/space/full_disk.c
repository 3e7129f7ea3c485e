/* A disk that runs out of inodes, or fills before a cap is reached. */
#include "cleaner/removal.h"

#include <errno.h>
#include <stdio.h>

#define RECORD_BYTES 1000

static struct sim sim;

static void take_every_inode(void)
{
    sim.disk.max_inodes = sim_disk_inodes(&sim.disk);
}

/* The store stays open, is closed, or crashes. Another program takes each inode that it can. */
LOOP_TEST(with_no_inodes_left_a_store_commits_and_trims_and_then_goes_on, 3)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.segment_bytes = 16 * KIB));
    OK(libmq_topic_create(store, "u", NULL, ERR));
    append_batches(store, 10, 10, RECORD_BYTES);
    checkpoint(store);
    take_every_inode();
    struct libmq_producer *producer = open_producer(store);
    uint8_t value[RECORD_BYTES];
    do {
        sim_run(store, 1);
        numbered_value((uint64_t)end_offset(store, "t", 0), value, sizeof value);
    } while (libmq_produce_wait(producer, "t", 0,
                                &(struct libmq_record){.value = {value, sizeof value}},
                                LIBMQ_FOREVER, NULL, ERR) == 0);
    ck_assert(test_error.code == LIBMQ_ENOTWRITTEN && test_error.system_error == ENOSPC);
    OK(libmq_producer_close(producer, ERR));
    if (_i == 1)
        OK(libmq_close(store, ERR));
    else if (_i == 2)
        scene_kill(&sim, store);
    take_every_inode();
    store = _i ? scene_open(&sim) : store;

    const int64_t end = end_offset(store, "t", 0);
    OK(libmq_group_commit(store, "g", &(struct libmq_offset){"t", 0, end, NULL}, 1, ERR));
    take_every_inode();
    OK(libmq_topic_delete(store, "u", ERR));
    take_every_inode();
    OK(libmq_trim(store, "t", 0, LIBMQ_OFFSET_END, ERR));
    append_batches(store, 3, 10, RECORD_BYTES);
    assert_range(store, end, end + 30);
    scene_end(&sim, store);
}

/* With a cap that is larger than the disk, or none; in one segment or many; for blocks or inodes.
 */
LOOP_TEST(a_drop_oldest_topic_drops_when_the_disk_fills_first, 5)
{
    struct libmq_store *store = scene_start(
        &sim, 1,
        TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST, .max_bytes = _i % 2 ? 64 * MIB : 0,
                      .segment_bytes = _i / 2 == 1 ? 0 : 128 * KIB));
    if (_i == 4)
        sim.disk.max_inodes = sim_disk_inodes(&sim.disk) + 20;
    else
        sim.disk.capacity = sim.disk.used + MIB;
    append_batches(store, 50, 100, RECORD_BYTES);
    checkpoint(store);
    const int64_t start = start_of(store);
    ck_assert_int_gt(start, 3000);
    ck_assert(_i / 2 == 1 || start < 4600);
    ck_assert_int_eq(counted(store, "store_dropped_records"), start);
    assert_range(store, start, 5000);
    scene_end(&sim, store);
}

TEST(on_a_full_disk_a_topic_that_never_drops_takes_its_room_from_one_that_does)
{
    struct libmq_store *store = scene_start_limited(
        &sim, 1, 256 * KIB,
        TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST, .segment_bytes = 128 * KIB));
    OK(libmq_topic_create(store, "alarms", NULL, ERR));
    sim.disk.capacity = sim.disk.used + MIB;
    append_batches(store, 20, 100, RECORD_BYTES);
    append_numbered(store, "alarms", 0, 0, 800, RECORD_BYTES);
    assert_numbered(store, "alarms", 0, 800);

    /* With nothing left to drop, a write fails and does not wait. */
    static const uint8_t large[MIB];
    struct libmq_producer *producer = open_producer(store);
    FAILS(LIBMQ_ENOTWRITTEN,
          libmq_produce_wait(producer, "alarms", 0, &(struct libmq_record){.value = {large, MIB}},
                             LIBMQ_FOREVER, NULL, ERR));
    ck_assert_int_eq(test_error.system_error, ENOSPC);
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

static void commit_in_turn(struct libmq_store *store, int groups, int count)
{
    char metadata[LIBMQ_MAX_METADATA] = "";
    memset(metadata, 'm', sizeof metadata - 1);
    for (int i = 0; i < count; i++) {
        char group[16];
        snprintf(group, sizeof group, "g%d", i % groups);
        OK(libmq_group_commit(store, group, &(struct libmq_offset){"t", 0, i % 10, metadata}, 1,
                              ERR));
    }
}

/* In the first case, the write-ahead log could grow into what the journal has drawn from the
 * reserve and freed. In the second, the live commits alone are larger than the reserve. */
LOOP_TEST(commits_go_on_for_good_on_a_disk_that_another_program_has_filled, 2)
{
    const int groups = _i ? 400 : 60;
    sim_init(&sim, 1);
    sim.disk_size = 64 * MIB;
    struct libmq_store *store = scene_open(&sim);
    OK(libmq_topic_create(store, "t", NULL, ERR));
    append_batches(store, 1, 10, RECORD_BYTES);
    commit_in_turn(store, groups, _i * groups);
    checkpoint(store);
    sim.disk.capacity = sim.disk.used;
    commit_in_turn(store, groups, 800);
    ck_assert_int_eq(commit_of(store, "g9", 0).offset, 9);
    scene_end(&sim, store);
}
