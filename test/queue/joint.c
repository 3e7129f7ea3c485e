/* Jobs in transactions. Their follow-ups go to "dead", which is just another topic here. */
#include "queue/fixture.h"

static void begin_job(const char *word)
{
    const struct libmq_job *job = claim_word(word);
    OK(libmq_transaction_begin(producer, NULL, ERR));
    put(producer, "dead", word);
    OK(libmq_transaction_add_job(producer, worker, job, ERR));
}

RESTART_TEST(an_ack_and_its_follow_up_count_together)
{
    fixture_open(NULL, NULL);
    put(producer, "t", "a b");
    begin_job("a");
    OK(libmq_transaction_commit(producer, ERR));
    begin_job("b");
    sim_run(store, 40000);
    COUNTS(0, 1, 0, 0);
    restart(_i);
    HOLDS(store, "dead", "a");
    ck_assert_int_eq(queue_info(store, "q").completed, 1);
    ck_assert_str_eq(work_off("q"), "b");
    fixture_close();
}

TEST(an_abort_is_a_failed_attempt)
{
    struct libmq_job *dead;
    fixture_open(NULL, QUEUE_OPTIONS(.max_attempts = 2));
    put(producer, "t", "a");
    begin_job("a");
    OK(libmq_transaction_abort(producer, ERR));
    begin_job("a");
    sim_run(store, 61000);
    FAILS(LIBMQ_EABORTED, libmq_transaction_commit(producer, ERR));
    OK(libmq_queue_peek(store, "q", LIBMQ_JOB_DEAD, 1, &dead, ERR));
    ck_assert_str_eq(dead->cause, "aborted");
    libmq_free(dead);
    HOLDS(store, "dead", "");
    fixture_close();
}

TEST(a_job_that_another_worker_has_taken_over_aborts_the_transaction)
{
    fixture_open(NULL, QUEUE_OPTIONS(.lease_ms = 100));
    put(producer, "t", "a");
    const struct libmq_job *job = claim_word("a");
    FAILS(LIBMQ_EINVAL, libmq_transaction_add_job(producer, worker, job, ERR));
    SAYS("begin one first");
    OK(libmq_transaction_begin(producer, NULL, ERR));
    put(producer, "dead", "a");
    sim_run(store, 200);
    const struct libmq_job *again = claim_word("a");
    FAILS(LIBMQ_EEXPIRED, libmq_transaction_add_job(producer, worker, job, ERR));
    FAILS(LIBMQ_EABORTED, libmq_transaction_commit(producer, ERR));
    HOLDS(store, "dead", "");
    OK(libmq_job_ack(worker, again, ERR));
    fixture_close();
}

TEST(a_late_job_that_nobody_has_counts_with_its_transaction_whenever_the_process_dies)
{
    for (long calls = 0, has_struck = true; has_struck; calls++) {
        test_context("call %ld", calls);
        fixture_open(NULL, QUEUE_OPTIONS(.lease_ms = 100));
        put(producer, "t", "a");
        const struct libmq_job *job = claim_word("a");
        OK(libmq_transaction_begin(producer, NULL, ERR));
        put(producer, "dead", "a");
        /* No timer has rung when the job is added. */
        sim.now += 200 * INT64_C(1000000);
        OK(libmq_transaction_add_job(producer, worker, job, ERR));
        sim.trap = (struct sim_trap){SIM_KILL, SIM_WRITE | SIM_SYNC, .after = calls};
        const int rc = libmq_transaction_commit(producer, NULL);
        sim_run(store, 100);
        has_struck = sim_is_dead(store);
        restart(BY_KILL);
        const bool is_back = *work_off("q");
        ck_assert(has_struck ? rc != 0 || !is_back : rc == 0 && !is_back);
        HOLDS(store, "dead", is_back ? "" : "a");
        fixture_close();
    }
}

LOOP_TEST(a_prepared_transaction_keeps_its_job_and_its_key_through_restarts, 6)
{
    const bool commits = _i % 2;
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    put(producer, "t", "k=1 k=2");
    begin_job("k=1");
    OK(libmq_transaction_prepare(producer, "label", ERR));
    for (int i = 0; i < 2; i++) {
        restart(_i / 2);
        NOTHING_IS_READY();
    }
    OK(libmq_transaction_resolve(store, "label", commits, ERR));
    if (!commits)
        ck_assert_int_eq(claim_word("k=1")->attempts, 2);
    restart(_i / 2);
    ck_assert_str_eq(work_off("q"), commits ? "k=2" : "k=1 k=2");
    HOLDS(store, "dead", commits ? "k=1" : "");
    fixture_close();
}

TEST(a_queue_sees_only_what_is_committed)
{
    const struct libmq_job *job;
    fixture_open(NULL, NULL);
    abort_words(producer, "aborted");
    begin_with(producer, "a");
    NOTHING_IS_READY();
    OK(libmq_transaction_commit(producer, ERR));
    OK(libmq_claim(worker, 0, &job, ERR));
    ck_assert(bytes_are(job->message->value, "a"));
    COUNTS(0, 1, 0, 0);
    fixture_close();
}

TEST(a_queue_may_be_deleted_under_a_transaction)
{
    fixture_open(NULL, NULL);
    put(producer, "t", "a");
    begin_job("a");
    OK(libmq_queue_delete(store, "q", ERR));
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    OK(libmq_transaction_commit(producer, ERR));
    restart(BY_POWER_CUT);
    ck_assert_str_eq(work_off("q"), "a");
    fixture_close();
}
