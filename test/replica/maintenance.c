/* What read-only opens, backups and damage mean for a replica. */
#include "admin/admin.h"
#include "cleaner/removal.h"
#include "replica/fixture.h"

#include <errno.h>

/* The fourth record is in the leader's write-ahead log, and is not committed. */
static void start(void)
{
    replicas_start(NULL, NULL);
    append_to(A, 3, 100);
    await_level(B, A);
    node_disconnect(B);
    append_in_vain(A, 3);
    cluster_run(&replicas, 2000);
}

TEST(a_read_only_open_sees_only_what_is_committed)
{
    struct libmq_store *store;
    start();
    OK(sim_open(&A->sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &store, ERR));
    assert_numbered(store, "t", 0, 3);
    OK(node_connect(B, A));
    cluster_run(&replicas, 1000);
    assert_numbered(store, "t", 0, 4);
    OK(libmq_close(store, ERR));
    replicas_end();
}

TEST(a_backup_has_only_what_is_committed_and_an_id_of_its_own)
{
    struct libmq_replica_info *info;
    struct libmq_store *copy;
    start();
    OK(lmq_backup(sim_io(&A->sim, false), sim_io(&C->sim, true), "store", "copy", NULL, ERR));
    OK(sim_open_path(&C->sim, "copy", NULL, &copy, ERR));
    OK(libmq_replica_describe(copy, &info, ERR));
    ck_assert_int_eq(info->role, LIBMQ_FOLLOWER);
    ck_assert_str_ne(info->id, A->id);
    libmq_free(info);
    OK(libmq_replica_detach(copy, ERR));
    assert_numbered(copy, "t", 0, 3);
    OK(libmq_close(copy, ERR));
    replicas_end();
}

TEST(a_replica_that_has_lost_records_is_no_longer_a_member)
{
    char id[sizeof B->id];
    replicas_start(NULL, NULL);
    append_to(A, 3, 100);
    await_level(B, A);
    checkpoint(B->store);
    memcpy(id, B->id, sizeof id);
    OK(node_close(B));
    file_cut(&B->sim, SEGMENT(0), 150);
    OK(node_open(B));
    ck_assert_str_ne(B->id, id);
    FAILS(LIBMQ_EDIVERGED, refusal(B, A));
    SAYS("damaged");
    append_in_vain(A, 3);
    replicas_end();
}

TEST(a_leader_that_stops_before_a_commit_keeps_the_record_for_the_next_epoch)
{
    start();
    crash(A);
    assert_numbered(A->store, "t", 0, 3);
    node_reopen(A);
    take_over(A, 2, NODE_BIT(B));
    assert_numbered(A->store, "t", 0, 4);
    replicas_end();
}

TEST(a_follower_that_could_not_follow_a_trim_does_not_lead_until_it_has)
{
    replicas_start(NULL, NULL);
    append_to(A, 6, 100);
    await_level(B, A);
    B->sim.trap = (struct sim_trap){.event = SIM_FAIL,
                                    .calls = SIM_SYNC,
                                    .site = LMQ_SYNC_RECORDS,
                                    .at_site = true,
                                    .number = EIO};
    checkpoint(B->store);
    node_enter(A);
    OK(libmq_trim(A->store, "t", 0, 4, ERR));
    node_leave(A);
    crash(A);

    OK(node_lead(B, 2, NODE_BIT(A)));
    OK(node_connect(A, B));
    cluster_run(&replicas, 1000);
    ck_assert(!node_info(B).is_ready);
    crash(B);
    take_over(B, 3, NODE_BIT(A));
    assert_range(B->store, 4, 6);
    replicas_end();
}
