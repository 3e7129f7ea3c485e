#include "replica/fixture.h"

#include <errno.h>

#define RECORD_BYTES 10000
#define MEMORY_BYTES (1 << 20)

static void start(uint64_t records)
{
    replicas_start(STORE_OPTIONS(.memory_bytes = MEMORY_BYTES),
                   TOPIC_OPTIONS(.segment_bytes = 1 << 20));
    append_to(A, records, RECORD_BYTES);
}

static void checkpoint_leader(void)
{
    node_enter(A);
    checkpoint(A->store);
    node_leave(A);
}

TEST(a_new_follower_is_sent_whole_segments_from_their_files)
{
    start(500);
    checkpoint_leader();
    follow(C, A);
    assert_numbered(C->store, "t", 0, 500);
    ck_assert_uint_gt(C->file_bytes_received, 490 * RECORD_BYTES);
    ck_assert_uint_lt(C->bytes_received, 510 * RECORD_BYTES);
    replicas_end();
}

TEST(a_follower_that_fell_behind_takes_only_what_it_lacks)
{
    start(300);
    follow(C, A);
    node_reopen(C);
    append_to(A, 200, RECORD_BYTES);
    C->bytes_received = 0;
    follow(C, A);
    assert_numbered(C->store, "t", 0, 500);
    ck_assert_uint_lt(C->bytes_received, 205 * RECORD_BYTES);
    replicas_end();
}

TEST(a_follower_resumes_after_a_power_cut_and_meanwhile_neither_serves_nor_leads)
{
    struct libmq_topic_info *topics;
    start(1000);
    checkpoint_leader();
    OK(node_connect(C, A));
    while (C->bytes_received < 600 * RECORD_BYTES)
        cluster_turn(&replicas);
    crash(C);
    FAILS(LIBMQ_ENOTLEADER, libmq_topic_list(C->store, &topics, ERR));
    SAYS("yet to catch up");
    FAILS(LIBMQ_ENOTLEADER, node_lead(C, 2, 0));
    FAILS(LIBMQ_ENOTLEADER, libmq_replica_detach(C->store, ERR));
    C->bytes_received = 0;
    follow(C, A);
    assert_numbered(C->store, "t", 0, 1000);
    ck_assert_uint_lt(C->bytes_received, 550 * RECORD_BYTES);
    replicas_end();
}

TEST(a_follower_catches_up_while_its_leader_works)
{
    start(500);
    OK(node_connect(C, A));
    for (int i = 0; !node_follower_info(A, C).is_caught_up; i++) {
        REQUIRE(i < 500);
        append_to(A, 1, RECORD_BYTES);
    }
    ck_assert_int_gt(end_offset(A->store, "t", 0), 501);
    await_level(C, A);
    assert_numbered(C->store, "t", 0, end_offset(A->store, "t", 0));
    replicas_end();
}

TEST(a_stalled_follower_holds_neither_memory_nor_disk)
{
    start(300);
    OK(node_connect(C, A));
    while (C->bytes_received < 50 * RECORD_BYTES)
        cluster_turn(&replicas);
    C->is_cut_off = true;
    for (int i = 0; i < 20; i++) {
        append_to(A, 100, RECORD_BYTES);
        REQUIRE(stats_of(A->store).memory_bytes <= MEMORY_BYTES);
    }
    node_enter(A);
    OK(libmq_trim(A->store, "t", 0, 2290, ERR));
    OK(libmq_clean(A->store, NULL, ERR));
    node_leave(A);
    ck_assert_uint_lt(directory_bytes(&A->sim, "t-0"), 2 << 20);
    C->is_cut_off = false;
    cluster_run(&replicas, 100);
    if (!C->leader)
        OK(node_connect(C, A));
    await_level(C, A);
    const struct libmq_partition_info info = partition_of(C->store, "t", 0);
    ck_assert(info.start_offset == 2290 && info.end_offset == 2300);
    replicas_end();
}

TEST(a_topic_that_was_made_again_is_copied_afresh)
{
    start(10);
    follow(C, A);
    node_disconnect(C);
    node_enter(A);
    OK(libmq_topic_delete(A->store, "t", ERR));
    OK(libmq_topic_create(A->store, "t", NULL, ERR));
    node_leave(A);
    append_to(A, 2000, 1000);
    follow(C, A);
    assert_numbered(C->store, "t", 0, 2000);
    replicas_end();
}

/* A rewrite of the first segment makes the records after the start plain too. */
TEST(a_named_producers_count_survives_a_trim_that_passes_the_follower)
{
    struct libmq_producer *producer;
    int64_t stored;
    start(1);
    node_enter(A);
    OK(libmq_producer_open(A->store, PRODUCER_OPTIONS(.name = "p"), &producer, ERR));
    for (int i = 0; i < 10; i++) {
        OK(libmq_produce(producer, "t", 0, TEXT_RECORD("counted"), ERR));
        OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_trim(A->store, "t", 0, 5, ERR));
    OK(libmq_clean(A->store, NULL, ERR));
    node_leave(A);
    follow(C, A);
    crash(C);
    OK(libmq_replica_detach(C->store, ERR));
    OK(libmq_producer_open(C->store, PRODUCER_OPTIONS(.name = "p"), &producer, ERR));
    OK(libmq_producer_stored(producer, "t", 0, &stored, ERR));
    ck_assert_int_eq(stored, 10);
    OK(libmq_producer_close(producer, ERR));
    replicas_end();
}

/* The frame that voids the partition may be in the page cache alone when the next open reads it. */
LOOP_TEST(a_partition_is_not_removed_for_a_frame_whose_sync_failed, 6)
{
    replicas_start(NULL, NULL);
    append_to(A, 3, 100);
    follow(C, A);
    checkpoint(C->store);
    node_disconnect(C);
    append_to(A, 3, 100);
    node_enter(A);
    OK(libmq_trim(A->store, "t", 0, 5, ERR));
    node_leave(A);
    node_reopen(A);
    take_over(A, 2, NODE_BIT(B));

    OK(node_connect(C, A));
    C->sim.trap = (struct sim_trap){.event = SIM_FAIL,
                                    .calls = SIM_SYNC,
                                    .site = LMQ_SYNC_WAL,
                                    .at_site = true,
                                    .after = _i,
                                    .number = EIO};
    cluster_run(&replicas, 100);
    node_close(C);
    C->sim.trap = (struct sim_trap){
        .event = SIM_POWER_CUT, .calls = SIM_SYNC, .site = LMQ_SYNC_WAL_KEPT, .at_site = true};
    node_open(C);
    sim_heal(&C->sim);
    node_close(C);
    OK(node_open(C));
    ck_assert_uint_eq(count_findings(C->store, LIBMQ_FOUND_LOST_RECORDS), 0);
    follow(C, A);
    ck_assert_int_eq(end_offset(C->store, "t", 0), 6);
    replicas_end();
}
