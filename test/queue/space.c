#include "queue/fixture.h"

#include "admin/admin.h"

static int64_t start_of_t(void)
{
    return partition_of(store, "t", 0).start_offset;
}

RESTART_TEST(no_policy_takes_an_unfinished_job_and_finished_ones_go)
{
    const struct libmq_topic_options *policies[] = {
        TOPIC_OPTIONS(.segment_bytes = 4096, .retention_ms = 1000),
        TOPIC_OPTIONS(.segment_bytes = 4096, .retention_bytes = 4096),
        TOPIC_OPTIONS(.segment_bytes = 4096, .retention_committed = LIBMQ_ON),
    };
    fixture_open(policies[_i], NULL);
    append_batches(store, 40, 20, 50);
    sim_run(store, HOUR_MS);
    OK(libmq_clean(store, NULL, ERR));
    RESTART();
    sim_run(store, HOUR_MS);
    ck_assert_int_eq(start_of_t(), 0);
    ck_assert_uint_eq(work_off_numbered(0), 800);
    sim_run(store, 5000);
    ck_assert_int_gt(start_of_t(), 650);
    fixture_close();
}

TEST(compaction_spares_unfinished_jobs)
{
    fixture_open(TOPIC_OPTIONS(.cleanup = LIBMQ_CLEANUP_COMPACT), NULL);
    SEND("k=later", .delay_ms = DAY_MS);
    put(producer, "t", "k=1 k=2 k=3");
    OK(libmq_clean(store, NULL, ERR));
    ck_assert_str_eq(work_off("q"), "k=1 k=2 k=3");
    OK(libmq_clean(store, NULL, ERR));
    HOLDS(store, "t", "k=3");
    sim_run(store, DAY_MS);
    ck_assert_str_eq(work_off("q"), "k=later");
    fixture_close();
}

TEST(a_trim_stops_at_the_first_unfinished_job)
{
    fixture_open(NULL, NULL);
    put(producer, "t", "a b c");
    OK(libmq_job_ack_async(worker, claim_word("a"), ERR));
    FAILS(LIBMQ_EBUSY, libmq_trim(store, "t", 0, 2, ERR));
    SAYS("queue \"q\" has an unfinished job at offset 1");
    OK(libmq_trim(store, "t", 0, 1, ERR));
    restart(BY_POWER_CUT);
    ck_assert_str_eq(work_off("q"), "b c");
    fixture_close();
}

RESTART_TEST(jobs_that_wait_for_a_month_or_are_dead_pin_no_segments)
{
    int64_t bases[4];
    const struct libmq_job *job;
    fixture_open(TOPIC_OPTIONS(.segment_bytes = 4096, .retention_ms = HOUR_MS), NULL);
    SEND("k=month", .delay_ms = 30 * DAY_MS, .routing_key = "r");
    put(producer, "t", "dead");
    OK(libmq_job_reject(worker, claim_word("dead"), NULL, ERR));
    append_batches(store, 20, 20, 50);
    ck_assert_uint_eq(work_off_numbered(2), 400);
    sim_run(store, 2 * HOUR_MS);
    ck_assert_int_eq(start_of_t(), 402);
    ck_assert_uint_eq(list_segments(&sim, bases, 4), 1);
    OK(libmq_clean(store, NULL, ERR));
    RESTART();
    OK(libmq_queue_redrive(store, "q", NULL, ERR));
    ck_assert_str_eq(work_off("q"), "dead");
    sim_run(store, 30 * DAY_MS);
    job = claim_word("k=month");
    ck_assert(job->message->offset == 0 && bytes_are(job->message->key, "k") &&
              bytes_are(job->routing_key, "r"));
    OK(libmq_job_ack(worker, job, ERR));
    /* Its definition, and its progress. */
    ck_assert_int_eq(records_in_journal(), 2);
    fixture_close();
}

RESTART_TEST(many_small_delayed_jobs_do_not_pin_a_few_large_finished_ones)
{
    fixture_open(TOPIC_OPTIONS(.segment_bytes = 1 << 17, .retention_committed = LIBMQ_ON), NULL);
    for (int i = 0; i < 600; i++)
        SEND("later", .delay_ms = 30 * DAY_MS);
    COUNTS(0, 0, 600, 0);
    RESTART();
    append_batches(store, 20, 1, 100000);
    ck_assert_uint_eq(work_off_numbered(600), 20);
    sim_run(store, 10000);
    ck_assert_int_gt(start_of_t(), 615);
    COUNTS(0, 0, 600, 0);
    fixture_close();
}

TEST(the_journal_stays_small_however_many_jobs_have_passed)
{
    fixture_open(NULL, NULL);
    append_numbered(store, "t", 0, 0, 60000, 8);
    COUNTS(60000, 0, 0, 0);
    ck_assert_uint_lt(directory_bytes(&sim, "__journal-0"), 30000);
    ck_assert_uint_eq(work_off_numbered(0), 60000);
    ck_assert_uint_lt(directory_bytes(&sim, "__journal-0"), 4000000);
    fixture_close();
}

RESTART_TEST(jobs_that_a_full_topic_drops_are_reported_once_and_counted)
{
    const struct libmq_job *job;
    fixture_open(TOPIC_OPTIONS(.max_bytes = 1 << 20, .when_full = LIBMQ_FULL_DROP_OLDEST), NULL);
    append_batches(store, 60, 100, 400);
    sim_run(store, 3000);
    RESTART();
    const int64_t start = start_of_t();
    ck_assert_int_gt(start, 3000);
    ck_assert_int_eq(queue_info(store, "q").ready, 6000 - start);
    FAILS(LIBMQ_ELOST, libmq_claim(worker, 0, &job, ERR));
    ck_assert(test_error.first_offset == 0 && test_error.end_offset == start);
    ck_assert_int_eq((int64_t)work_off_numbered((uint64_t)start), 6000 - start);
    ck_assert_int_eq(queue_info(store, "q").lost, start);
    fixture_close();
}

TEST(a_queue_that_takes_some_records_counts_just_its_own_losses)
{
    static const char filler[400];
    const struct libmq_job *job;
    fixture_open(TOPIC_OPTIONS(.max_bytes = 1 << 20, .when_full = LIBMQ_FULL_DROP_OLDEST),
                 QUEUE_OPTIONS(.bindings = (const char *[]){"mine"}, .binding_count = 1));
    for (int i = 0; i < 10000; i++) {
        const struct libmq_record record = {.key = bytes_of(i % 10 ? "else" : "mine"),
                                            .value = {filler, sizeof filler}};
        OK(libmq_produce(producer, "t", 0, &record, ERR));
        if (i % 200 == 199) {
            OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
            sim_run(store, 200);
        }
    }
    const int64_t lost = (start_of_t() + 9) / 10;
    ck_assert_int_gt(lost, 500);
    ck_assert_int_eq(queue_info(store, "q").lost, lost);
    ck_assert_int_eq(queue_info(store, "q").ready, 1000 - lost);
    FAILS(LIBMQ_ELOST, libmq_claim(worker, 0, &job, ERR));
    ck_assert(test_error.first_offset == 0 && test_error.end_offset <= start_of_t());
    fixture_close();
}

TEST(the_jobs_of_a_missing_partition_wait_and_the_others_go_on)
{
    const struct libmq_job *job;
    fixture_open(TOPIC_OPTIONS(.partitions = 2), NULL);
    for (int32_t i = 0; i < 2; i++)
        append_numbered(store, "t", i, 0, 1000, 8);
    COUNTS(2000, 0, 0, 0);
    for (int32_t there = 1; there >= 0; there--) {
        OK(libmq_close(store, ERR));
        sim_rename(&sim.disk, sim_find(sim.disk.root, "store"), there ? "t-0" : "away",
                   there ? "away" : "t-0");
        store = scene_open(&sim);
        restart(BY_CLOSE);
        ck_assert_int_eq(queue_info(store, "q").ready, there ? 2000 : 1000);
        for (int i = 0; i < 1000; i++) {
            OK(libmq_claim(worker, 0, &job, ERR));
            ck_assert(job->message->partition == there && job->message->offset == i);
            OK(libmq_job_ack_async(worker, job, ERR));
        }
        NOTHING_IS_READY();
    }
    fixture_close();
}

/* The batch is met at the head, in a backlog, or as tasks. */
LOOP_TEST(a_damaged_batch_is_reported_and_the_other_jobs_go_on, 3)
{
    const int64_t first = _i == 2 ? 100 : 600;
    const struct libmq_job *job;
    int64_t done = 0;
    fixture_open(NULL, NULL);
    append_batches(store, 10, 100, 100);
    checkpoint(store);
    if (_i > 0)
        COUNTS(1000, 0, 0, 0);
    const size_t size = file_bytes(&sim, SEGMENT(0))->size;
    file_flip(&sim, SEGMENT(0), 8 * (size * (size_t)(first + 99) / 1000));
    for (int rc; (rc = libmq_claim(worker, 0, &job, ERR)) != LIBMQ_ETIMEDOUT;) {
        if (rc == 0)
            OK(libmq_job_ack_async(worker, job, ERR));
        else
            ck_assert(rc == LIBMQ_ELOST && test_error.first_offset >= first &&
                      test_error.end_offset <= first + 100);
        done += rc == 0;
    }
    ck_assert(done >= 900 && done < 1000);
    ck_assert_int_eq(queue_info(store, "q").lost, 1000 - done);
    fixture_close();
}

TEST(damage_to_any_byte_of_the_journal_loses_no_job_unnoticed)
{
    const char *path = "__journal-0/00000000000000000000.log";
    size_t rewinds = 0;
    for (size_t at = 0, size = 1; at < size; at += 23) {
        test_context("byte %zu", at);
        fixture_open(NULL, NULL);
        SEND("later", .delay_ms = 1000, .id = "1");
        put(producer, "t", "a b c");
        claim_word("a");
        OK(libmq_job_ack(worker, claim_word("b"), ERR));
        put(producer, "t", "d");
        claim_word("c");
        OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
        restart(BY_KILL);
        OK(libmq_close(store, ERR));
        size = file_bytes(&sim, path)->size;
        file_flip(&sim, path, 8 * (at % size));
        store = scene_open(&sim);
        rewinds += count_findings(store, LIBMQ_FOUND_REWOUND);
        OK(libmq_queue_ensure(store, "q", "t", NULL, ERR));
        sim_run(store, 2000);
        const char *words = work_off("q");
        ck_assert_msg(strstr(words, "later") && strchr(words, 'c') && strchr(words, 'd') &&
                          (words[0] == 'a' || strstr(words, " a")),
                      "%s", words);
        fixture_close();
    }
    ck_assert_uint_gt(rewinds, 0);
}

TEST(a_backup_has_the_queue_as_it_was)
{
    struct libmq_store *copy;
    fixture_open(NULL, NULL);
    put(producer, "t", "a b");
    SEND("later", .delay_ms = HOUR_MS);
    OK(libmq_job_ack(worker, claim_word("a"), ERR));
    OK(lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", NULL, ERR));
    OK(sim_open_path(&sim, "copy", NULL, &copy, ERR));
    ck_assert_str_eq(counts_of(copy), "1 0 1 0");
    ck_assert_str_eq(peek_words(copy, LIBMQ_JOB_READY), "b");
    OK(libmq_close(copy, ERR));
    fixture_close();
}

static void work_off_and_clean_in_time(void *calls_left)
{
    if ((*(long *)calls_left)-- > 0)
        return;
    sim.interlude = NULL;
    work_off_numbered(0);
    OK(libmq_clean(store, "t", ERR));
    checkpoint(store);
    REQUIRE(start_of_t() > 0);
}

TEST(a_reader_does_not_count_as_lost_what_the_writer_finishes_and_removes_meanwhile)
{
    bool has_struck = true;
    for (long call = 0; has_struck; call++) {
        long calls_left = call;
        test_context("call %ld", call);
        fixture_open(TOPIC_OPTIONS(.segment_bytes = 4096, .retention_committed = LIBMQ_ON), NULL);
        append_batches(store, 20, 20, 50);
        sim_run(store, 2000);
        struct libmq_store *reader = open_reader();
        sim.interlude = work_off_and_clean_in_time;
        sim.interlude_context = &calls_left;
        ck_assert_int_eq(queue_info(reader, "q").lost, 0);
        has_struck = !sim.interlude;
        sim.interlude = NULL;
        OK(libmq_close(reader, ERR));
        fixture_close();
    }
}
