/* Jobs that wait in buckets, while the calendar is set and the store is looked after. Each job's
 * value is its offset in partition 0. */
#include "queue/fixture.h"

#include "admin/admin.h"
#include "admin/fixture.h"
#include "queue/paging.h"
#include "sim/backups.h"

#define JOBS 200
/* These have no time to live, and keep the others from being lined up. */
#define AHEAD 10
#define TURN_MS 10000

static uint64_t sent;

enum waiting {
    LINED_UP,
    IN_HEAP,
    IN_BUCKETS
};

/* Chooses where most jobs are once they are due. */
static void wait_as(enum waiting waiting)
{
    struct lmq_paging *paging = &the_queue()->paging;
    if (waiting != LINED_UP)
        paging->ready_jobs = 4;
    if (waiting == IN_BUCKETS) {
        paging->least_bytes = paging->most_bytes = INT64_C(40) * LMQ_LEAST_WEIGHT;
        paging->bucket_jobs = 8;
    }
}

static void send_one(size_t size, const struct libmq_record_options *options)
{
    uint8_t value[1100];
    numbered_value(sent++, value, size);
    const struct libmq_record record = {.value = {value, size}, .options = options};
    OK(libmq_produce(producer, "t", 0, &record, ERR));
}

static void take_in(void)
{
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
    queue_info(store, "q");
    sim_run(store, 200);
}

/* The jobs' dates start in ten hours, and each job lives for one hour. */
static void start_with_dates(enum waiting waiting)
{
    fixture_open(NULL, NULL);
    wait_as(waiting);
    const int64_t now = date();
    for (sent = 0; sent < AHEAD;)
        send_one(8, RECORD_OPTIONS(.deliver_at = now + HOUR_MS));
    for (int64_t i = 0; i < JOBS; i++)
        send_one(8,
                 RECORD_OPTIONS(.deliver_at = now + 10 * HOUR_MS + i * TURN_MS, .ttl_ms = HOUR_MS));
    take_in();
    REQUIRE(waiting != IN_BUCKETS || the_queue()->buckets.job_count > JOBS / 2);
}

static void set_calendar(int64_t step_ms)
{
    sim.date_offset_ms += step_ms;
    sim_run(store, 2000);
}

static void restart_as(enum waiting waiting)
{
    restart(BY_KILL);
    wait_as(waiting);
}

static void assert_ready(uint64_t first, int64_t count)
{
    ck_assert_int_eq(queue_info(store, "q").ready, count);
    ck_assert_int_eq((int64_t)work_off_numbered(first), count);
}

/* The step leaves the dates ahead, or passes them. A restart comes before the expiry, or after. */
LOOP_TEST(jobs_expire_on_time_after_the_calendar_is_set_forward, 18)
{
    const enum waiting waiting = (enum waiting)(_i % 3);
    const bool passes = _i / 3 % 2;
    start_with_dates(waiting);
    set_calendar(passes ? 20 * HOUR_MS : 5 * HOUR_MS);
    if (_i / 6 == 1)
        restart_as(waiting);
    sim_run(store, passes ? 2 * HOUR_MS : 7 * HOUR_MS);
    if (_i / 6 == 2)
        restart_as(waiting);
    assert_ready(0, AHEAD);
    ck_assert_int_eq(queue_info(store, "q").expired, JOBS);
    fixture_close();
}

/* The calendar is set while the store is closed. */
LOOP_TEST(jobs_whose_dates_have_passed_at_an_open_live_from_then_on, 6)
{
    const enum waiting waiting = (enum waiting)(_i % 3);
    start_with_dates(waiting);
    set_calendar(-DAY_MS);
    restart_as(waiting);
    OK(libmq_close(store, ERR));
    sim.date_offset_ms += DAY_MS + 11 * HOUR_MS;
    store = scene_open(&sim);
    wait_as(waiting);
    ck_assert_int_eq(queue_info(store, "q").ready, AHEAD + JOBS);
    sim_run(store, 2 * HOUR_MS);
    if (_i / 3)
        restart_as(waiting);
    ck_assert_int_eq(queue_info(store, "q").ready, AHEAD);
    fixture_close();
}

LOOP_TEST(setting_the_calendar_back_revives_no_job_that_has_expired, 6)
{
    const enum waiting waiting = (enum waiting)(_i % 3);
    start_with_dates(waiting);
    sim_run(store, 12 * HOUR_MS);
    set_calendar(-3 * HOUR_MS);
    if (_i / 3)
        restart_as(waiting);
    sim_run(store, 3 * HOUR_MS / 2);
    assert_ready(0, AHEAD);
    fixture_close();
}

/* In the later cases, there are more steps than the queue remembers. */
LOOP_TEST(setting_the_calendar_back_delays_only_the_jobs_that_were_not_due, 6)
{
    const int64_t due = 101;
    start_with_dates((enum waiting)(_i % 3));
    sim_run(store, 10 * HOUR_MS + (due - 1) * TURN_MS + TURN_MS / 2);
    set_calendar(-3 * HOUR_MS);
    for (int i = 0; _i / 3 && i < 30; i++)
        set_calendar(i % 2 ? 50 : -50);
    assert_ready(0, AHEAD + due);
    sim_run(store, 3 * HOUR_MS - 2 * 60000);
    NOTHING_IS_READY();
    sim_run(store, HOUR_MS / 2);
    assert_ready(AHEAD + (uint64_t)due, JOBS - due);
    fixture_close();
}

/* The calendar is set either way, with the store open or closed. */
LOOP_TEST(jobs_that_are_due_keep_their_order_through_a_step_and_a_restart, 12)
{
    const enum waiting waiting = (enum waiting)(_i % 3);
    start_with_dates(waiting);
    sim_run(store, 2 * HOUR_MS);
    ck_assert_int_eq(queue_info(store, "q").ready, AHEAD);
    sim.date_offset_ms += _i / 3 % 2 ? HOUR_MS / 2 : -HOUR_MS / 2;
    sim_run(store, _i / 6 * 2000);
    restart_as(waiting);
    assert_ready(0, AHEAD);
    fixture_close();
}

LOOP_TEST(a_job_that_was_due_stays_ahead_of_a_later_one_of_its_key_through_a_restart, 2)
{
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    wait_as(_i ? IN_BUCKETS : LINED_UP);
    for (sent = 0; sent <= JOBS; sent++) {
        uint8_t value[8];
        numbered_value(sent, value, sizeof value);
        const struct libmq_record record = {
            .key = {"k", 1},
            .value = {value, sizeof value},
            .options = RECORD_OPTIONS(.delay_ms = sent < JOBS ? HOUR_MS : 0)};
        if (sent == JOBS)
            sim_run(store, 2 * HOUR_MS);
        OK(libmq_produce(producer, "t", 0, &record, ERR));
    }
    take_in();
    restart(BY_CLOSE);
    assert_ready(0, JOBS + 1);
    fixture_close();
}

/* The buckets have the only copies of the jobs' records. */
static void start_with_moved_jobs(void)
{
    fixture_open(TOPIC_OPTIONS(.segment_bytes = 16384), NULL);
    wait_as(IN_BUCKETS);
    for (sent = 0; sent < 4 * JOBS;)
        send_one(sent % 2 ? 1100 : 8, RECORD_OPTIONS(.delay_ms = sent < JOBS ? HOUR_MS : 0));
    take_in();
    ck_assert_uint_eq(work_off_numbered(JOBS), 3 * JOBS);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.retention_committed = LIBMQ_ON), ERR));
    sim_run(store, 20000);
    ck_assert_int_gt(partition_of(store, "t", 0).start_offset, JOBS);
    ck_assert_int_gt(the_queue()->buckets.job_count, JOBS / 2);
}

TEST(a_backup_has_the_jobs_in_buckets_and_a_repair_finds_nothing_in_it)
{
    start_with_moved_jobs();
    records_in_journal();
    OK(lmq_backup(sim_io(&sim, false), sim_io(&sim, true), "store", "copy", NULL, ERR));
    OK(libmq_close(store, ERR));
    backup_restore(&sim);
    const struct tally repaired = run_repair(&sim, false);
    OK(repaired.rc);
    ck_assert_uint_eq(repaired.findings, 0);
    store = scene_open(&sim);
    restart(BY_CLOSE);
    COUNTS(0, 0, 200, 0);
    sim_run(store, HOUR_MS);
    assert_ready(0, JOBS);
    fixture_close();
}

RESTART_TEST(the_buckets_go_with_their_topic)
{
    start_with_moved_jobs();
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_topic_create(store, "t", NULL, ERR));
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    restart(_i);
    COUNTS(0, 0, 0, 0);
    ck_assert_int_lt(records_in_journal(), 5);
    fixture_close();
}

TEST(cleaning_removes_the_few_jobs_of_a_deleted_topic_from_a_compacted_journal)
{
    start_with_moved_jobs();
    OK(libmq_clean(store, NULL, ERR));
    const uint64_t before = directory_bytes(&sim, LMQ_JOURNAL_TOPIC "-0");
    OK(libmq_topic_delete(store, "t", ERR));
    OK(libmq_clean(store, NULL, ERR));
    ck_assert_uint_lt(directory_bytes(&sim, LMQ_JOURNAL_TOPIC "-0"), before / 10);
    fixture_close();
}
