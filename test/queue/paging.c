/* Delayed jobs that wait in buckets. Each job's value and id are its offset in partition 0. */
#include "queue/fixture.h"

#include "queue/paging.h"
#include "support/shortage.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define JOBS 600
/* It shares no factor with any number of jobs here, so each job gets a turn of its own. */
#define STEP 2477
#define TURN_MS 1000
#define SMALL 40
/* A bucket holds no copy of a record of this size. */
#define LARGE 1100

static uint64_t sent;

/* About 40 jobs then make a generation. */
static void page_early(void)
{
    struct lmq_paging *paging = &the_queue()->paging;
    paging->least_bytes = paging->most_bytes = INT64_C(40) * LMQ_LEAST_WEIGHT;
    paging->bucket_jobs = 8;
    paging->ready_jobs = 4;
}

static void start(const struct libmq_topic_options *topic, const struct libmq_queue_options *queue)
{
    fixture_open(topic, queue);
    page_early();
    sent = 0;
}

static void send_one(size_t size, const char *key, struct libmq_record_options options)
{
    uint8_t value[LARGE];
    char id[24];
    numbered_value(sent, value, size);
    snprintf(id, sizeof id, "%" PRIu64, sent++);
    options.size = sizeof options;
    options.id = id;
    const struct libmq_record record = {
        .key = {key, key ? strlen(key) : 0}, .value = {value, size}, .options = &options};
    OK(libmq_produce(producer, "t", 0, &record, ERR));
}

static void take_in(void)
{
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    queue_info(store, "q");
    sim_run(store, 200);
}

static uint64_t turn_of(uint64_t number, uint64_t count)
{
    return number * STEP % count;
}

/* The jobs are due in an hour, one every TURN_MS. */
static void send_scattered(uint64_t count, size_t size, struct libmq_record_options options)
{
    const bool is_dated = options.deliver_at;
    const int64_t first = options.deliver_at;
    for (uint64_t i = 0; i < count; i++) {
        const int64_t wait_ms = (int64_t)turn_of(i, count) * TURN_MS;
        options.deliver_at = is_dated ? first + wait_ms : 0;
        options.delay_ms = is_dated ? 0 : HOUR_MS + wait_ms;
        send_one(size, "k", options);
    }
    take_in();
    REQUIRE(the_queue()->buckets.job_count > (int64_t)count / 2);
}

#define SCATTER(size, ...) send_scattered(JOBS, size, (struct libmq_record_options){__VA_ARGS__})

static uint64_t finish_next(int64_t timeout_ms)
{
    const struct libmq_job *job;
    OK(libmq_claim(worker, timeout_ms, &job, ERR));
    const uint64_t number = number_of(job->message->value);
    REQUIRE(number == (uint64_t)job->message->offset);
    OK(libmq_job_ack_async(worker, job, ERR));
    return number;
}

static void finish_turns(uint64_t first, uint64_t end, int64_t timeout_ms)
{
    for (uint64_t turn = first; turn < end; turn++)
        ck_assert_uint_eq(turn_of(finish_next(timeout_ms), JOBS), turn);
}

static void assert_all_done(int64_t completed)
{
    NOTHING_IS_READY();
    COUNTS(0, 0, 0, 0);
    ck_assert_int_eq(queue_info(store, "q").completed, completed);
    ck_assert_int_eq(queue_info(store, "q").lost, 0);
    REQUIRE(!the_queue()->buckets.generations.first);
}

LOOP_TEST(jobs_come_once_and_in_their_order_through_restarts, 6)
{
    start(NULL, NULL);
    SCATTER(_i < 3 ? SMALL : LARGE, .size = 0);
    OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    restart(_i % 3);
    COUNTS(0, 0, 600, 0);
    NOTHING_IS_READY();
    finish_turns(0, JOBS / 3, LIBMQ_FOREVER);
    NOTHING_IS_READY();
    OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    restart(_i % 3);
    page_early();
    sim_run(store, DAY_MS);
    COUNTS(400, 0, 0, 0);
    finish_turns(JOBS / 3, JOBS, 0);
    assert_all_done(JOBS);
    ck_assert_int_lt(records_in_journal(), JOBS + 10);
    fixture_close();
}

RESTART_TEST(jobs_that_were_paged_in_and_lined_up_keep_their_order_through_a_restart)
{
    start(NULL, QUEUE_OPTIONS(.ordered = true));
    SCATTER(SMALL, .size = 0);
    sim_run(store, DAY_MS);
    finish_turns(0, 10, 0);
    RESTART();
    finish_turns(10, JOBS, 0);
    fixture_close();
}

/* In the second case, the jobs are due before the queue has seen them. */
LOOP_TEST(with_the_least_budget_many_jobs_take_few_entries_and_few_reads_of_the_topic, 2)
{
    const uint64_t count = 40000;
    fixture_open(NULL, QUEUE_OPTIONS(.dedupe_count = 1));
    OK(libmq_close(store, ERR));
    OK(sim_open(&sim, STORE_OPTIONS(.memory_bytes = 256 * 1024), &store, ERR));
    libmq_producer_close(producer, NULL);
    producer = open_producer(store);
    libmq_worker_close(worker, NULL);
    OK(libmq_worker_open(store, "q", NULL, &worker, ERR));
    const int64_t first = date() + (_i ? -DAY_MS : HOUR_MS);
    for (sent = 0; sent < count;)
        send_one(
            SMALL, NULL,
            (struct libmq_record_options){.deliver_at = first + (int64_t)turn_of(sent, count)});
    take_in();
    ck_assert_int_lt(the_queue()->entries.last, _i ? 19000 : 10000);
    sim_run(store, DAY_MS);
    ck_assert_int_eq(queue_info(store, "q").ready, (int64_t)count);
    const int64_t before = metric_sum(store, "topic_read_bytes");
    for (uint64_t turn = 0; turn < count; turn++) {
        const uint64_t number = finish_next(0);
        REQUIRE(_i || turn_of(number, count) == turn);
        REQUIRE(the_queue()->entries.last < 20000);
    }
    ck_assert_int_lt(metric_sum(store, "topic_read_bytes") - before, (int64_t)count * 400);
    assert_all_done((int64_t)count);
    fixture_close();
}

TEST(jobs_for_one_moment_come_by_their_offsets_without_all_being_paged_in)
{
    start(NULL, NULL);
    for (const int64_t at = date() + HOUR_MS; sent < JOBS;)
        send_one(SMALL, NULL, (struct libmq_record_options){.deliver_at = at});
    take_in();
    sim_run(store, DAY_MS);
    for (uint64_t number = 0; number < JOBS; number++) {
        ck_assert_uint_eq(finish_next(0), number);
        ck_assert_int_lt(the_queue()->entries.counts[LMQ_JOB_READY], 5);
        ck_assert_int_lt(the_queue()->entries.counts[LMQ_JOB_DELAYED], 60);
    }
    fixture_close();
}

TEST(an_urgent_job_passes_those_that_are_overdue_and_a_plain_one_does_not)
{
    start(NULL, QUEUE_OPTIONS(.ordered = true));
    SCATTER(SMALL, .size = 0);
    send_one(SMALL, "other", (struct libmq_record_options){.delay_ms = 2 * HOUR_MS, .priority = 5});
    take_in();
    sim_run(store, DAY_MS);
    send_one(SMALL, "k", (struct libmq_record_options){0});
    take_in();
    ck_assert_uint_eq(finish_next(0), JOBS);
    finish_turns(0, JOBS, 0);
    ck_assert_uint_eq(finish_next(0), JOBS + 1);
    fixture_close();
}

TEST(a_new_job_waits_for_all_that_were_due_before_it)
{
    start(NULL, NULL);
    SCATTER(SMALL, .size = 0);
    sim_run(store, DAY_MS);
    finish_turns(0, 4, 0);
    send_one(SMALL, "k", (struct libmq_record_options){0});
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    finish_turns(4, JOBS, 0);
    ck_assert_uint_eq(finish_next(0), JOBS);
    fixture_close();
}

TEST(an_overflow_waits_for_the_overdue_jobs_and_leaves_the_queue_idle)
{
    start(NULL, QUEUE_OPTIONS(.ordered = true));
    the_queue()->crowded_queue = 0;
    the_queue()->crowded_key = 10;
    while (sent < 50)
        send_one(SMALL, "busy", (struct libmq_record_options){0});
    while (sent < 100)
        send_one(SMALL, NULL, (struct libmq_record_options){.delay_ms = HOUR_MS});
    take_in();
    for (int i = 0; i < 9; i++)
        finish_next(0);
    const struct libmq_job *job;
    OK(libmq_claim(worker, 0, &job, ERR));
    sim_run(store, DAY_MS);
    OK(libmq_job_ack_async(worker, job, ERR));
    ck_assert_int_eq(lmq_queue_hunger(the_queue()), -1);
    sim_run(store, DAY_MS);
    for (int i = 10; i < 100; i++)
        finish_next(0);
    assert_all_done(100);
    fixture_close();
}

static int64_t count_listed(struct libmq_store *from, enum libmq_job_state state, size_t limit,
                            uint64_t first_turn)
{
    struct libmq_job *jobs;
    int64_t count = 0;
    OK(libmq_queue_peek(from, "q", state, limit, &jobs, ERR));
    for (const struct libmq_job *job = jobs; job; job = job->next, count++) {
        REQUIRE(job->state == state);
        REQUIRE(state != LIBMQ_JOB_DELAYED ||
                turn_of(number_of(job->message->value), JOBS) == first_turn + (uint64_t)count);
    }
    libmq_free(jobs);
    return count;
}

/* 300 jobs are due. The first 100 of those have expired. */
LOOP_TEST(listings_show_jobs_that_are_due_as_ready_or_expired, 4)
{
    start(NULL, NULL);
    const int64_t first = date() + HOUR_MS;
    SCATTER(_i % 2 ? LARGE : SMALL, .deliver_at = first, .ttl_ms = 200 * TURN_MS);
    OK(libmq_close(store, ERR));
    sim.now += (first + 300 * TURN_MS - TURN_MS / 2 - date()) * LMQ_NS_PER_MS;
    struct libmq_store *from = _i / 2 ? open_reader() : scene_open(&sim);
    const struct libmq_queue_info info = queue_info(from, "q");
    ck_assert_int_eq(info.ready, 200);
    ck_assert_int_eq(info.expired, 100);
    ck_assert_int_eq(info.delayed, 300);
    ck_assert_int_eq((info.oldest_ready_ms + TURN_MS / 4) / (TURN_MS / 2), 399);
    ck_assert_int_eq(count_listed(from, LIBMQ_JOB_READY, SIZE_MAX, 0), 200);
    ck_assert_int_eq(count_listed(from, LIBMQ_JOB_READY, 30, 0), 30);
    ck_assert_int_eq(count_listed(from, LIBMQ_JOB_DELAYED, SIZE_MAX, 300), 300);
    ck_assert_int_eq(count_listed(from, LIBMQ_JOB_DELAYED, 30, 300), 30);
    ck_assert_int_eq(count_listed(from, LIBMQ_JOB_DELAYED, 0, 300), 0);
    OK(libmq_close(from, ERR));
    store = scene_open(&sim);
    fixture_close();
}

static void assert_found(struct libmq_store *from, const struct libmq_job_filter *filter,
                         uint64_t number, enum libmq_job_state state)
{
    struct libmq_job *jobs;
    OK(libmq_job_find(from, "q", filter, &jobs, ERR));
    REQUIRE(number_of(jobs->message->value) == number && jobs->state == state && !jobs->next);
    libmq_free(jobs);
}

LOOP_TEST(a_job_in_a_bucket_can_be_found_cancelled_and_hurried, 2)
{
    struct libmq_job *jobs;
    start(NULL, NULL);
    SCATTER(_i ? LARGE : SMALL, .size = 0);
    OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    const int64_t paged = the_queue()->buckets.job_count;
    struct libmq_store *reader = open_reader();
    assert_found(reader, FILTER(.id = "77"), 77, LIBMQ_JOB_DELAYED);
    OK(libmq_close(reader, ERR));
    assert_found(store, FILTER(.id = "77"), 77, LIBMQ_JOB_DELAYED);
    assert_found(store, FILTER(.by_offset = true, .offset = 201), 201, LIBMQ_JOB_DELAYED);
    FAILS(LIBMQ_ENOTFOUND,
          libmq_job_find(store, "q", FILTER(.id = "77", .state = LIBMQ_JOB_READY), &jobs, ERR));
    ck_assert_int_eq(the_queue()->buckets.job_count, paged);

    ck_assert_int_eq(control_job(FILTER(.id = "77"), LIBMQ_JOB_CANCEL), 1);
    ck_assert_int_eq(control_job(FILTER(.by_offset = true, .offset = 201), LIBMQ_JOB_RETRY), 1);
    restart(BY_POWER_CUT);
    COUNTS(1, 0, 598, 0);
    ck_assert_uint_eq(finish_next(0), 201);
    page_early();
    sim_run(store, DAY_MS);
    assert_found(store, FILTER(.id = "78", .state = LIBMQ_JOB_READY), 78, LIBMQ_JOB_READY);
    ck_assert_int_eq(control_job(FILTER(.id = "78"), LIBMQ_JOB_RETRY), 0);
    ck_assert_int_eq(control_job(FILTER(.id = "78"), LIBMQ_JOB_CANCEL), 1);
    for (int i = 0; i < JOBS - 3; i++) {
        const uint64_t number = finish_next(0);
        REQUIRE(number != 77 && number != 78 && number != 201);
    }
    assert_all_done(JOBS - 2);
    fixture_close();
}

/* Cancelling a job pages in its bucket. */
static void remove_first_bucket_in_time(void *calls_left)
{
    if ((*(long *)calls_left)-- > 0)
        return;
    sim.interlude = NULL;
    control_job(FILTER(.id = "0"), LIBMQ_JOB_CANCEL);
    records_in_journal();
}

LOOP_TEST(a_read_only_store_misses_no_job_whose_bucket_the_writer_removes_meanwhile, 2)
{
    bool has_struck = true;
    for (long call = 0; has_struck; call++) {
        struct libmq_job *jobs;
        long calls_left = call;
        test_context("call %ld", call);
        start(NULL, NULL);
        while (sent < 100)
            send_one(SMALL, NULL, (struct libmq_record_options){.delay_ms = HOUR_MS});
        take_in();
        records_in_journal();
        struct libmq_store *reader = open_reader();
        sim.interlude = remove_first_bucket_in_time;
        sim.interlude_context = &calls_left;
        OK(_i ? libmq_job_find(reader, "q", FILTER(.id = "1"), &jobs, ERR)
              : libmq_queue_peek(reader, "q", LIBMQ_JOB_DELAYED, SIZE_MAX, &jobs, ERR));
        has_struck = !sim.interlude;
        sim.interlude = NULL;
        int64_t others = 0;
        for (const struct libmq_job *job = jobs; job; job = job->next)
            others += job->message->offset > 0;
        ck_assert_int_eq(others, _i ? 1 : 99);
        libmq_free(jobs);
        OK(libmq_close(reader, ERR));
        fixture_close();
    }
}

RESTART_TEST(a_failed_job_keeps_its_attempts_and_its_reason)
{
    const struct libmq_job *job;
    struct libmq_job *jobs;
    start(NULL, NULL);
    while (sent < JOBS)
        send_one(SMALL, NULL, (struct libmq_record_options){0});
    take_in();
    for (int i = 0; i < JOBS; i++) {
        OK(libmq_claim(worker, 0, &job, ERR));
        OK(libmq_job_fail(worker, job, HOUR_MS, "the service is down", ERR));
    }
    take_in();
    REQUIRE(the_queue()->buckets.job_count > JOBS / 2);
    RESTART();
    OK(libmq_job_find(store, "q", FILTER(.id = "5"), &jobs, ERR));
    ck_assert_str_eq(jobs->cause, "failed");
    ck_assert_str_eq(jobs->reason, "the service is down");
    libmq_free(jobs);
    sim_run(store, DAY_MS);
    OK(libmq_queue_peek(store, "q", LIBMQ_JOB_READY, 1, &jobs, ERR));
    ck_assert_str_eq(jobs->reason, "the service is down");
    libmq_free(jobs);
    for (int i = 0; i < JOBS; i++) {
        OK(libmq_claim(worker, 0, &job, ERR));
        ck_assert_int_eq(job->attempts, 2);
        OK(libmq_job_ack_async(worker, job, ERR));
    }
    fixture_close();
}

TEST(a_unique_id_is_taken_however_many_jobs_wait)
{
    start(NULL, QUEUE_OPTIONS(.unique_ids = true));
    while (sent < JOBS)
        send_one(SMALL, NULL, (struct libmq_record_options){.delay_ms = HOUR_MS});
    take_in();
    SEND("twin", .id = "3");
    COUNTS(0, 0, 600, 0);
    fixture_close();
}

RESTART_TEST(a_purge_deletes_the_buckets)
{
    start(NULL, QUEUE_OPTIONS(.dedupe_count = 1));
    SCATTER(SMALL, .size = 0);
    ck_assert_int_eq(control_queue(LIBMQ_QUEUE_PURGE), JOBS);
    RESTART();
    sim_run(store, DAY_MS);
    assert_all_done(0);
    ck_assert_int_eq(queue_info(store, "q").cancelled, JOBS);
    ck_assert_int_lt(records_in_journal(), 5);
    fixture_close();
}

TEST(a_deleted_queue_keeps_no_room_under_the_cap_while_a_worker_is_open)
{
    fixture_open(NULL, NULL);
    OK(libmq_close(store, ERR));
    OK(sim_open(&sim, STORE_OPTIONS(.max_bytes = 16 * LMQ_MIB), &store, ERR));
    restart(BY_CLOSE);
    page_early();
    sent = 0;
    SCATTER(SMALL, .size = 0);
    OK(libmq_queue_delete(store, "q", ERR));
    records_in_journal();
    const struct lmq_account *account = lmq_space_account(lmq_store_space(store));
    const int64_t used = lmq_account_used(account);
    OK(libmq_worker_close(worker, ERR));
    worker = NULL;
    ck_assert_int_eq(lmq_account_used(account), used);
    fixture_close();
}

LOOP_TEST(jobs_follow_the_calendar_only_if_they_wait_for_a_date, 4)
{
    start(NULL, NULL);
    SCATTER(SMALL, .deliver_at = _i % 2 ? date() + HOUR_MS : 0);
    sim.date_offset_ms -= 2 * HOUR_MS;
    if (_i / 2) {
        sim_run(store, 2000);
        restart(BY_CLOSE);
    }
    sim_run(store, 2 * HOUR_MS);
    ck_assert_int_eq(queue_info(store, "q").ready, _i % 2 ? 0 : JOBS);
    sim_run(store, 2 * HOUR_MS);
    finish_turns(0, JOBS, 0);
    fixture_close();
}

TEST(a_long_downtime_counts_once)
{
    start(NULL, NULL);
    while (sent < JOBS)
        send_one(SMALL, NULL,
                 (struct libmq_record_options){.delay_ms = (sent % 2 ? 31 : 7) * DAY_MS});
    take_in();
    OK(libmq_close(store, ERR));
    sim.date_offset_ms += 20 * DAY_MS;
    struct libmq_store *reader = open_reader();
    ck_assert_str_eq(counts_of(reader), "300 0 300 0");
    OK(libmq_close(reader, ERR));
    store = scene_open(&sim);
    restart(BY_POWER_CUT);
    page_early();
    COUNTS(300, 0, 300, 0);
    while (sent < 2 * JOBS)
        send_one(SMALL, NULL, (struct libmq_record_options){.delay_ms = 12 * DAY_MS});
    take_in();
    restart(BY_CLOSE);
    sim_run(store, 11 * DAY_MS - HOUR_MS);
    COUNTS(300, 0, 900, 0);
    sim_run(store, 2 * HOUR_MS);
    COUNTS(600, 0, 600, 0);
    sim_run(store, DAY_MS);
    COUNTS(1200, 0, 0, 0);
    fixture_close();
}

/* Most of the topic's records are finished jobs, so moving the others pays. */
static void bury(size_t size)
{
    SCATTER(size, .size = 0);
    while (sent < 4 * JOBS)
        send_one(size, NULL, (struct libmq_record_options){0});
    take_in();
    ck_assert_uint_eq(work_off_numbered(JOBS), 3 * JOBS);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.retention_committed = LIBMQ_ON), ERR));
}

LOOP_TEST(jobs_in_buckets_let_their_records_go_and_still_run, 6)
{
    start(TOPIC_OPTIONS(.segment_bytes = 16384), NULL);
    bury(_i < 3 ? SMALL : LARGE);
    sim_run(store, 20000);
    ck_assert_int_gt(partition_of(store, "t", 0).start_offset, 3 * JOBS);
    ck_assert_int_gt(the_queue()->buckets.job_count, JOBS / 2);
    assert_found(store, FILTER(.id = "77"), 77, LIBMQ_JOB_DELAYED);
    finish_turns(0, JOBS / 2, LIBMQ_FOREVER);
    OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    restart(_i % 3);
    OK(libmq_clean(store, NULL, ERR));
    finish_turns(JOBS / 2, JOBS, LIBMQ_FOREVER);
    assert_all_done(4 * JOBS);
    fixture_close();
}

TEST(large_jobs_that_were_moved_are_not_read_again_for_each_generation)
{
    static const uint8_t value[16000];
    const struct libmq_record record = {.value = {value, sizeof value},
                                        .options = RECORD_OPTIONS(.delay_ms = DAY_MS)};
    const uint64_t count = 1000;
    start(TOPIC_OPTIONS(.segment_bytes = LMQ_MIB, .retention_committed = LIBMQ_ON), NULL);
    the_queue()->paging.least_bytes = 500 * LMQ_LEAST_WEIGHT;
    const uint64_t before = sim.bytes_read;
    for (uint64_t i = 1; i <= count; i++) {
        OK(libmq_produce(producer, "t", 0, &record, ERR));
        if (i % 100 == 0) {
            take_in();
            sim_run(store, 5000);
        }
    }
    ck_assert_int_ge(the_queue()->buckets.job_count, 500);
    ck_assert_uint_lt((sim.bytes_read - before) / (count * sizeof value), 25);
    fixture_close();
}

LOOP_TEST(finished_jobs_can_be_trimmed_while_later_ones_of_their_generation_wait, 2)
{
    start(NULL, NULL);
    while (sent < 100)
        send_one(_i ? LARGE : SMALL, NULL, (struct libmq_record_options){.delay_ms = HOUR_MS});
    take_in();
    sim_run(store, DAY_MS);
    for (int64_t offset = 0; offset < 100; offset++) {
        ck_assert_int_eq((int64_t)finish_next(0), offset);
        OK(libmq_trim(store, "t", 0, offset + 1, ERR));
        if (offset == 50)
            restart(BY_POWER_CUT);
    }
    assert_all_done(100);
    fixture_close();
}

TEST(a_trim_stops_at_a_job_that_is_nearly_due_in_a_bucket)
{
    start(NULL, NULL);
    SCATTER(LARGE, .size = 0);
    sim_run(store, DAY_MS);
    FAILS(LIBMQ_EBUSY, libmq_trim(store, "t", 0, JOBS / 2, ERR));
    finish_turns(0, JOBS, 0);
    fixture_close();
}

TEST(jobs_in_buckets_whose_records_are_dropped_are_reported)
{
    const struct libmq_job *job;
    start(TOPIC_OPTIONS(.max_bytes = 1 << 20, .when_full = LIBMQ_FULL_DROP_OLDEST), NULL);
    SCATTER(LARGE, .size = 0);
    sim_run(store, DAY_MS);
    while (sent < 3 * JOBS)
        send_one(LARGE, NULL, (struct libmq_record_options){0});
    take_in();
    sim_run(store, 5000);
    const struct libmq_queue_info info = queue_info(store, "q");
    ck_assert_int_ge(info.lost, JOBS / 2);
    ck_assert_int_eq(info.lost + info.ready, 3 * JOBS);
    FAILS(LIBMQ_ELOST, libmq_claim(worker, 0, &job, ERR));
    for (int64_t i = 0; i < info.ready; i++)
        finish_next(0);
    NOTHING_IS_READY();
    fixture_close();
}

/* Deletes a bucket behind the queue's back. */
static void lose_bucket(int64_t number)
{
    struct lmq_buffer pairs = {0};
    struct lmq_queue *queue;
    OK(lmq_queue_enter(store, "q", &queue, ERR));
    lmq_queue_put(&pairs, lmq_bucket_key(queue, number), (struct libmq_bytes){NULL, 0});
    OK(lmq_queue_leave(queue, lmq_journal_store(lmq_store_journal(store), &pairs, NULL, ERR)));
    lmq_buffer_free(&pairs);
    records_in_journal();
}

/* In the second case, the queue meets the loss while it runs. */
LOOP_TEST(after_a_bucket_is_lost_the_next_open_finds_each_job_again_and_only_once, 2)
{
    bool has_come[JOBS] = {0};
    start(NULL, NULL);
    SCATTER(SMALL, .size = 0);
    lose_bucket(3);
    if (_i) {
        sim_run(store, DAY_MS);
        for (int i = 0; i < JOBS - 8; i++)
            finish_next(0);
        NOTHING_IS_READY();
        COUNTS(0, 0, 8, 0);
        REQUIRE(strstr(logged(), "has 8 delayed jobs of queue \"q\"; reopen the store"));
        sim_run(store, 5000);
    }
    OK(libmq_worker_flush(worker, LIBMQ_FOREVER, ERR));
    struct libmq_store *reader = open_reader();
    const struct libmq_queue_info seen = queue_info(reader, "q");
    OK(libmq_close(reader, ERR));
    restart(BY_KILL);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_REWOUND), 1);
    page_early();
    sim_run(store, DAY_MS);
    const int64_t ready = queue_info(store, "q").ready;
    ck_assert_int_eq(seen.ready + seen.delayed, ready);
    ck_assert_int_ge(ready, _i ? 8 : JOBS);
    for (int64_t i = 0; i < ready; i++) {
        const uint64_t number = finish_next(0);
        REQUIRE(!has_come[number]);
        has_come[number] = true;
    }
    NOTHING_IS_READY();
    restart(BY_CLOSE);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_REWOUND), 0);
    COUNTS(0, 0, 0, 0);
    fixture_close();
}

/* Strikes at one call while jobs are paged out, lose their records, and are paged in. With
 * SIM_NOTHING it is an allocation that fails. */
static bool strike_at(enum sim_event event, long call)
{
    const uint64_t count = 100;
    bool has_come[100] = {0};
    start(TOPIC_OPTIONS(.segment_bytes = 4096, .retention_committed = LIBMQ_ON), NULL);
    sim.disk.random.state += (uint64_t)call;
    while (sent < count)
        send_one(SMALL, NULL,
                 (struct libmq_record_options){.delay_ms = 5000 + (int64_t)turn_of(sent, count)});
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    sim.trap = (struct sim_trap){event, SIM_ANY, .after = call, .number = EIO};
    if (event == SIM_NOTHING)
        shortage_arm(SHORTAGE_OF_MEMORY, call);
    for (int second = 0; second < 7 && !sim_is_dead(store); second++)
        sim_run(store, 1000);
    const bool struck =
        event == SIM_NOTHING ? shortage_disarm(SHORTAGE_OF_MEMORY) : !sim.trap.event;
    restart(event == SIM_POWER_CUT ? BY_POWER_CUT : BY_KILL);
    ck_assert_uint_eq(count_findings(store, LIBMQ_FOUND_REWOUND), 0);
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t number = finish_next(10000);
        REQUIRE(!has_come[number]);
        has_come[number] = true;
    }
    assert_all_done((int64_t)count);
    fixture_close();
    return struck;
}

LOOP_TEST(a_crash_or_failure_at_any_call_loses_no_job_and_doubles_none, 4)
{
    static const enum sim_event events[] = {SIM_POWER_CUT, SIM_KILL, SIM_FAIL, SIM_NOTHING};
    long call = 0;
    do
        test_context("call %ld", call);
    while (strike_at(events[_i], call += stride()));
    ck_assert_int_gt(call, 40);
}

static int64_t reserve_bytes(void)
{
    struct lmq_io *io = lmq_runtime_io(lmq_store_runtime(store));
    return io->size(io, LMQ_RESERVE_NAME);
}

/* The journal has about 40 MiB, in segments of 2 MiB. */
static void make_large_journal(void)
{
    fixture_open(NULL, QUEUE_OPTIONS(.dedupe_count = 1));
    the_queue()->paging.most_bytes = 0;
    for (sent = 0; sent < 44000;)
        send_one(900, NULL, (struct libmq_record_options){.delay_ms = HOUR_MS});
    take_in();
    sim_run(store, 10000);
    ck_assert_int_eq(reserve_bytes(), 5 * LMQ_MIB);
}

LOOP_TEST(a_large_journal_gives_its_room_back_unasked, 2)
{
    make_large_journal();
    if (_i)
        OK(libmq_queue_delete(store, "q", ERR));
    else
        control_queue(LIBMQ_QUEUE_PURGE);
    sim_run(store, 10000);
    ck_assert_uint_lt(directory_bytes(&sim, LMQ_JOURNAL_TOPIC "-0"), LMQ_MIB);
    ck_assert_int_eq(reserve_bytes(), LMQ_MIB);
    fixture_close();
}

/* Nothing is written to the journal after its last pass. */
LOOP_TEST(a_compacted_journal_gives_back_the_room_of_a_deleted_topic_unasked, 2)
{
    make_large_journal();
    OK(libmq_clean(store, NULL, ERR));
    OK(libmq_topic_delete(store, "t", ERR));
    if (_i) {
        OK(libmq_close(store, ERR));
        OK(sim_open(&sim, NULL, &store, ERR));
    }
    sim_run(store, 10000);
    ck_assert_uint_lt(directory_bytes(&sim, LMQ_JOURNAL_TOPIC "-0"), LMQ_MIB);
    fixture_close();
}

TEST(a_large_journal_keeps_a_reserve_with_which_it_is_worked_off_on_a_full_disk)
{
    make_large_journal();
    restart(BY_CLOSE);
    ck_assert_int_eq(reserve_bytes(), 5 * LMQ_MIB);
    sim.disk.capacity = sim.disk.used;
    for (uint64_t number = 0; number < sent; number++)
        REQUIRE(finish_next(LIBMQ_FOREVER) == number);
    fixture_close();
}

/* The cap is a little above the store's size, or well below it. */
LOOP_TEST(a_large_journal_is_worked_off_under_a_cap_that_came_later, 2)
{
    make_large_journal();
    OK(libmq_close(store, ERR));
    const int64_t cap = _i ? 16 * LMQ_MIB : (int64_t)sim.disk.used;
    OK(sim_open(&sim, STORE_OPTIONS(.max_bytes = cap), &store, ERR));
    restart(BY_CLOSE);
    for (uint64_t number = 0; number < sent; number++)
        REQUIRE(finish_next(LIBMQ_FOREVER) == number);
    fixture_close();
}
