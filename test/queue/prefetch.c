/* Jobs that come ready in another order than that of their records. */
#include "queue/fixture.h"

#define JOBS 6000
#define JOB_BYTES 400
/* It shares no factor with JOBS, so each job gets a turn of its own. */
#define STEP 2477

/* The job with this number is the `turn`th to be due. Its record has that number's offset. */
static uint64_t number_at(uint64_t turn)
{
    return turn * STEP % JOBS;
}

static void send_scattered(void)
{
    static int64_t turns[JOBS];
    for (uint64_t turn = 0; turn < JOBS; turn++)
        turns[number_at(turn)] = (int64_t)turn;
    for (uint64_t number = 0; number < JOBS; number++) {
        uint64_t value[JOB_BYTES / sizeof(uint64_t)] = {number, ~number};
        const struct libmq_record record = {
            .value = {value, sizeof value},
            .options = RECORD_OPTIONS(.delay_ms = HOUR_MS + turns[number] * 10000)};
        OK(libmq_produce(producer, "t", 0, &record, ERR));
    }
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    NOTHING_IS_READY();
}

static uint64_t claim_and_ack(void)
{
    const struct libmq_job *job;
    uint64_t start[2];
    OK(libmq_claim(worker, 0, &job, ERR));
    REQUIRE(job->message->value.size == JOB_BYTES);
    memcpy(start, job->message->value.data, sizeof start);
    REQUIRE(start[0] == (uint64_t)job->message->offset && start[1] == ~start[0]);
    OK(libmq_job_ack(worker, job, ERR));
    return start[0];
}

RESTART_TEST(scattered_jobs_come_in_their_order_and_their_records_are_read_a_few_times_at_most)
{
    fixture_open(NULL, NULL);
    send_scattered();
    RESTART();
    sim_run(store, DAY_MS);
    const int64_t before = metric_sum(store, "topic_read_bytes");
    for (uint64_t turn = 0; turn < JOBS; turn++)
        ck_assert_uint_eq(claim_and_ack(), number_at(turn));
    NOTHING_IS_READY();
    ck_assert_int_lt(metric_sum(store, "topic_read_bytes") - before, INT64_C(4) * JOBS * JOB_BYTES);
    fixture_close();
}

TEST(a_job_that_takes_the_place_of_a_prefetched_one_gets_its_own_record)
{
    fixture_open(NULL, NULL);
    send_scattered();
    sim_run(store, DAY_MS);
    for (uint64_t turn = 0; turn < JOBS / 2; turn++)
        claim_and_ack();
    OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    SEND("urgent", .priority = 9);
    OK(libmq_job_ack(worker, claim_word("urgent"), ERR));
    REQUIRE(claim_and_ack() == number_at(JOBS / 2));
    fixture_close();
}
