/* Stored data lasts: every release must read the stores under test/stored as they were written. */
#include "base/bytes.h"
#include "support/host.h"
#include "support/tree.h"
#include "upgrade/contents.h"

#include <spawn.h>

/* The last was closed, and the others have crashed. */
static const char *const names[] = {"v1", "v2", "v1-closed"};

static void copy_store(const char *name)
{
    char *const argv[] = {(char[]){"cp"},    (char[]){"-R"},    (char[]){"--no-preserve=mode"},
                          stored_path(name), (char[]){"store"}, NULL};
    pid_t child;
    REQUIRE(posix_spawnp(&child, "cp", NULL, NULL, argv, environ) == 0);
    join_child(child);
}

static void verify_finds_no_damage(void)
{
    struct libmq_finding *findings;
    OK(libmq_verify("store", NULL, &findings, ERR));
    for (const struct libmq_finding *f = findings; f; f = f->next)
        ck_assert_msg(!f->damage, "%s", f->message);
    libmq_free(findings);
}

static const struct {
    const char *topic;
    int32_t partition;
    uint32_t segments;
    int64_t end;
} partitions[] = {{"long", 0, 2, 95}, {"shapes", 0, 1, 5}, {"tuned", 0, 3, 60}, {"tuned", 1, 1, 0}};

LOOP_TEST(each_has_every_kind_of_file, 3)
{
    const bool has_wal = _i == 1;
    copy_store(names[_i]);
    ck_assert_uint_eq(tree_count("store/*/manifest"), has_wal ? 6 : 8);
    ck_assert_uint_eq(tree_count("store/*/end"), has_wal ? 0 : 8);
    ck_assert_uint_eq(tree_count("store/libmq.wal.?"), has_wal ? 2 : 0);
    ck_assert_uint_eq(tree_count("store/*/*.log"), has_wal ? 11 : 13);
    ck_assert_uint_eq(tree_count("store/*/ledger"), !has_wal);
    ck_assert_uint_eq(tree_count("store/*/*.seal"), 5);
    ck_assert_uint_eq(tree_count("store/long-0/*.index"), 1);
    ck_assert_uint_eq(tree_count("store/tuned-0/*.damaged"), 1);
    ck_assert_uint_eq(tree_count("store/shapes-0/*.torn"), 1);
}

LOOP_TEST(each_is_read_verified_and_backed_up_without_a_change, 3)
{
    copy_store(names[_i]);
    const uint64_t stamp = tree_stamp("store");
    struct libmq_store *store = open_read_only();
    ck_assert_uint_eq(count_findings(store, 0), 0);
    assert_stored(store);
    for (size_t i = 0; i < LMQ_COUNT(partitions); i++) {
        const struct libmq_partition_info info =
            partition_of(store, partitions[i].topic, partitions[i].partition);
        REQUIRE(info.start_offset == 0 && info.end_offset == partitions[i].end &&
                (info.segments == partitions[i].segments || info.end_offset == 0));
    }
    OK(libmq_close(store, ERR));
    verify_finds_no_damage();
    OK(libmq_backup("store", "copy", NULL, ERR));
    ck_assert_uint_eq(tree_stamp("store"), stamp);
    OK(libmq_open("copy", NULL, &store, ERR));
    assert_stored(store);
    OK(libmq_close(store, ERR));
}

static void assert_tail_was_kept(struct libmq_store *store, bool has_crashed)
{
    struct libmq_finding *findings;
    bool kept = false;
    OK(libmq_recovery(store, &findings, ERR));
    for (const struct libmq_finding *f = findings; f; f = f->next) {
        ck_assert_msg(f->kind == LIBMQ_FOUND_UNCLEAN_STOP || f->kind == LIBMQ_FOUND_TRANSACTION,
                      "%s", f->message);
        kept |= strcmp(f->topic, "long") == 0 && f->first_offset == 90 && f->end_offset == 95;
    }
    REQUIRE(kept == has_crashed);
    libmq_free(findings);
}

LOOP_TEST(each_is_recovered_and_takes_more_records_on_each_back_end, 2 * 3)
{
    copy_store(names[_i / 2]);
    struct libmq_store *store = open_store(BACKEND);
    assert_tail_was_kept(store, _i / 2 < 2);
    assert_stored(store);
    for (size_t i = 0; i < LMQ_COUNT(partitions); i++)
        append_numbered(store, partitions[i].topic, partitions[i].partition, i, 1, 8);
    OK(libmq_close(store, ERR));

    verify_finds_no_damage();
    store = open_store(BACKEND);
    ck_assert_uint_eq(count_findings(store, 0), count_findings(store, LIBMQ_FOUND_TRANSACTION));
    assert_stored(store);
    for (size_t i = 0; i < LMQ_COUNT(partitions); i++) {
        const char *topic = partitions[i].topic;
        struct libmq_consumer *consumer;
        OK(libmq_consumer_open(store, NULL, &consumer, ERR));
        OK(libmq_assign(consumer, topic, partitions[i].partition, ERR));
        OK(libmq_seek(consumer, topic, partitions[i].partition, partitions[i].end, ERR));
        ck_assert_uint_eq(number_of(next_message(consumer)->value), i);
        ck_assert_int_eq(drain(consumer), 0);
        OK(libmq_consumer_close(consumer, ERR));
    }
    OK(libmq_close(store, ERR));
}

LOOP_TEST(each_has_a_prepared_transaction_that_commits_with_its_offset, 3)
{
    copy_store(names[_i]);
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_producer *producer;
    int64_t progress;
    OK(libmq_transaction_resolve(store, "a label", true, ERR));
    ck_assert_int_eq(commit_of(store, "within", 0).offset, 1);
    OK(libmq_producer_open(store, PRODUCER_OPTIONS(.name = "dealer"), &producer, ERR));
    OK(libmq_producer_stored(producer, "dealt", 0, &progress, ERR));
    REQUIRE(progress == 2 && libmq_producer_epoch(producer) == 1);
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));
}

TEST(the_jobs_in_stored_buckets_keep_their_order_and_run)
{
    struct libmq_store *store;
    struct libmq_worker *worker;
    struct libmq_job *jobs;
    const struct libmq_job *job;
    int64_t count = 0;
    copy_store("v2-buckets");
    OK(libmq_open("store", NULL, &store, ERR));
    ck_assert_uint_eq(count_findings(store, 0), 0);
    OK(libmq_queue_peek(store, "q", LIBMQ_JOB_DELAYED, SIZE_MAX, &jobs, ERR));
    OK(libmq_worker_open(store, "q", NULL, &worker, ERR));
    for (const struct libmq_job *listed = jobs; listed; listed = listed->next, count++) {
        const struct libmq_job_filter filter = {
            .size = sizeof filter, .by_offset = true, .offset = count};
        REQUIRE(listed->message->offset == count);
        OK(libmq_job_control(store, "q", &filter, LIBMQ_JOB_RETRY, NULL, ERR));
        OK(libmq_claim(worker, 0, &job, ERR));
        ck_assert_uint_eq(number_of(job->message->value), (uint64_t)count);
        OK(libmq_job_ack(worker, job, ERR));
    }
    ck_assert_int_eq(count, 12);
    libmq_free(jobs);
    OK(libmq_worker_close(worker, ERR));
    OK(libmq_close(store, ERR));
}
