#include "queue/fixture.h"

#include "queue/private.h"

#include <stdio.h>

RESTART_TEST(a_delayed_job_comes_at_its_time_and_holds_up_no_other)
{
    const struct libmq_job *job;
    fixture_open(NULL, NULL);
    const int64_t at = date() + HOUR_MS;
    SEND("month", .delay_ms = 30 * DAY_MS);
    SEND("hour", .deliver_at = at);
    SEND("also", .deliver_at = at);
    SEND("past", .deliver_at = 1);
    put(producer, "t", "now");
    ck_assert_str_eq(work_off("q"), "past now");
    RESTART();
    COUNTS(0, 0, 3, 0);
    ck_assert_str_eq(peek_words(store, LIBMQ_JOB_DELAYED), "hour also month");
    OK(libmq_claim(worker, LIBMQ_FOREVER, &job, ERR));
    ck_assert(bytes_are(job->message->value, "hour") && date() >= at && date() < at + 20);
    OK(libmq_job_ack(worker, job, ERR));
    ck_assert_str_eq(work_off("q"), "also");
    sim_run(store, 30 * DAY_MS - HOUR_MS - 1000);
    NOTHING_IS_READY();
    sim_run(store, 2000);
    claim_word("month");
    fixture_close();
}

LOOP_TEST(a_step_of_the_calendar_neither_expires_nor_hastens_a_job, 2)
{
    fixture_open(NULL, NULL);
    SEND("fresh", .ttl_ms = HOUR_MS);
    SEND("later", .delay_ms = HOUR_MS);
    sim.date_offset_ms += _i ? DAY_MS : -DAY_MS;
    ck_assert_str_eq(work_off("q"), "fresh");
    sim_run(store, HOUR_MS + 100);
    ck_assert_str_eq(work_off("q"), "later");
    fixture_close();
}

/* The calendar is a day slow or fast when the jobs are sent. It is corrected under the open store,
 * before or after a restart. */
LOOP_TEST(a_job_for_a_date_comes_then_although_the_calendar_is_corrected, 6)
{
    const int64_t error_ms = _i % 2 ? DAY_MS : -DAY_MS;
    const struct libmq_job *job;
    struct libmq_job *delayed;
    fixture_open(NULL, NULL);
    const int64_t at = date() + DAY_MS + HOUR_MS;
    sim.date_offset_ms += error_ms;
    SEND("dated", .deliver_at = at, .ttl_ms = 60000);
    SEND("delayed", .delay_ms = DAY_MS + 2 * HOUR_MS);
    COUNTS(0, 0, 2, 0);
    if (_i / 2 == 1)
        restart(BY_CLOSE);
    sim.date_offset_ms -= error_ms;
    if (_i / 2 == 2)
        restart(BY_CLOSE);
    OK(libmq_queue_peek(store, "q", LIBMQ_JOB_DELAYED, 1, &delayed, ERR));
    ck_assert_int_eq(delayed->due, at);
    libmq_free(delayed);
    OK(libmq_claim(worker, LIBMQ_FOREVER, &job, ERR));
    ck_assert(bytes_are(job->message->value, "dated") && date() >= at && date() < at + 20);
    fixture_close();
}

TEST(a_correction_past_its_date_makes_a_job_ready_unasked_with_its_whole_time_to_live)
{
    fixture_open(NULL, NULL);
    SEND("dated", .deliver_at = date() + HOUR_MS, .ttl_ms = 60000);
    sim_run(store, 10000);
    sim.date_offset_ms += DAY_MS;
    sim_run(store, 1100);
    const struct lmq_queue *queue = lmq_table_item(&lmq_store_queues(store)->by_name, 0);
    /* Any call would make the queue look at the calendar. */
    ck_assert_int_eq(queue->entries.counts[LMQ_JOB_READY], 1);
    sim_run(store, 50000);
    claim_word("dated");
    fixture_close();
}

/* The queue has taken the jobs up before the downtime, or has not seen them yet. */
LOOP_TEST(a_long_downtime_counts_once_towards_delays_and_never_towards_expiry, 2)
{
    struct libmq_store *reader;
    const struct libmq_header ttl = {{"libmq.ttl", 9}, {"60000", 5}};
    const struct libmq_record stamped = {
        .value = {"stamped", 7}, .headers = &ttl, .header_count = 1};
    fixture_open(NULL, NULL);
    sim_run(store, HOUR_MS);
    SEND("brief", .ttl_ms = 60000);
    OK(libmq_produce_wait(producer, "t", 0, &stamped, LIBMQ_FOREVER, NULL, ERR));
    SEND("week", .delay_ms = 7 * DAY_MS);
    SEND("month", .delay_ms = 31 * DAY_MS);
    if (_i)
        COUNTS(2, 0, 2, 0);
    OK(libmq_close(store, ERR));
    sim.date_offset_ms += 20 * DAY_MS;
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    ck_assert_str_eq(counts_of(reader), "3 0 1 0");
    OK(libmq_close(reader, ERR));

    store = scene_open(&sim);
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    ck_assert_str_eq(counts_of(reader), "3 0 1 0");
    OK(libmq_close(reader, ERR));
    restart(BY_POWER_CUT);
    ck_assert_str_eq(work_off("q"), "brief stamped week");
    sim_run(store, 11 * DAY_MS - HOUR_MS);
    NOTHING_IS_READY();
    sim_run(store, 2 * HOUR_MS);
    ck_assert_str_eq(work_off("q"), "month");
    fixture_close();
}

RESTART_TEST(an_expired_job_is_counted_and_never_delivered)
{
    fixture_open(NULL, NULL);
    SEND("short", .ttl_ms = 1000);
    SEND("long", .ttl_ms = HOUR_MS);
    SEND("both", .ttl_ms = 1000, .delay_ms = 60000);
    RESTART();
    sim_run(store, 60500);
    ck_assert_str_eq(work_off("q"), "long both");
    RESTART();
    ck_assert_int_eq(queue_info(store, "q").expired, 1);
    COUNTS(0, 0, 0, 0);
    fixture_close();
}

static void send_many(uint64_t first, uint64_t count, const struct libmq_record_options *options)
{
    uint8_t value[16];
    for (uint64_t number = first; number < first + count; number++) {
        numbered_value(number, value, sizeof value);
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){.value = {value, sizeof value}, .options = options},
                         ERR));
    }
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
}

LOOP_TEST(a_backlog_expires_with_no_worker, 2)
{
    fixture_open(NULL, QUEUE_OPTIONS(.dead_letter_topic = _i ? "dead" : NULL));
    send_many(0, 3000, RECORD_OPTIONS(.ttl_ms = 5000));
    sim_run(store, 9000);
    ck_assert_int_eq(partition_of(store, "dead", 0).records > 3000, _i);
    const struct libmq_queue_info info = queue_info(store, "q");
    ck_assert_int_eq(info.expired, 3000);
    ck_assert_int_eq(info.dead_lettered, _i * 3000);
    COUNTS(0, 0, 0, 0);
    fixture_close();
}

RESTART_TEST(higher_priorities_go_first_from_anywhere_in_a_backlog)
{
    fixture_open(NULL, NULL);
    send_many(2001, 1500, NULL);
    send_many(1000, 500, RECORD_OPTIONS(.priority = 4));
    send_many(3501, 499, NULL);
    send_many(0, 1000, RECORD_OPTIONS(.priority = 9));
    COUNTS(3499, 0, 0, 0);
    RESTART();
    send_many(1500, 501, RECORD_OPTIONS(.priority = 4));
    ck_assert_uint_eq(work_off_numbered(0), 4000);
    fixture_close();
}

RESTART_TEST(an_id_is_dropped_within_its_window_of_time)
{
    fixture_open(TOPIC_OPTIONS(.partitions = 3), QUEUE_OPTIONS(.dedupe_ms = HOUR_MS));
    SEND("a=first", .id = "x");
    ck_assert_str_eq(work_off("q"), "a=first");
    RESTART();
    sim_run(store, HOUR_MS - 60000);
    SEND("b=copy", .id = "x");
    SEND("c=copy", .id = "x", .delay_ms = 10);
    sim_run(store, 120000);
    SEND("a=anew", .id = "x");
    SEND("a=copy", .id = "x");
    ck_assert_str_eq(work_off("q"), "a=anew");
    RESTART();
    ck_assert_int_eq(queue_info(store, "q").duplicates, 3);
    fixture_close();
}

RESTART_TEST(only_the_latest_ids_are_remembered)
{
    static const char *const ids[] = {"a", "b", "c", "d", "e"};
    fixture_open(NULL, QUEUE_OPTIONS(.dedupe_count = 3));
    for (size_t i = 0; i < LMQ_COUNT(ids); i++)
        SEND(ids[i], .id = ids[i]);
    ck_assert_str_eq(work_off("q"), "a b c d e");
    ck_assert_int_eq(metric_sum(store, "queue_forgotten_ids"), 2);
    ck_assert_str_eq(logged(), "queue \"q\" forgets ids before `dedupe_ms` is over, 1 so far, and "
                               "may miss duplicates: more arrive than `dedupe_count`\n");
    RESTART();
    for (size_t i = LMQ_COUNT(ids); i-- > 0;)
        SEND(ids[i], .id = ids[i]);
    ck_assert_str_eq(work_off("q"), "b a");
    sim_run(store, HOUR_MS);
    SEND("f", .id = "f");
    ck_assert_int_eq(queue_info(store, "q").forgotten_ids, 2);
    fixture_close();
}

RESTART_TEST(duplicates_deep_in_a_backlog_are_neither_counted_nor_delivered)
{
    fixture_open(NULL, NULL);
    send_many(0, 1000, NULL);
    for (uint64_t number = 1000; number < 1010; number++) {
        char id[24];
        snprintf(id, sizeof id, "%d", (int)number);
        send_many(number, 3, RECORD_OPTIONS(.id = id));
    }
    COUNTS(1010, 0, 0, 0);
    RESTART();
    ck_assert_uint_eq(work_off_numbered(0), 1010);
    COUNTS(0, 0, 0, 0);
    fixture_close();
}

RESTART_TEST(one_job_of_a_key_is_out_at_a_time_and_a_retry_keeps_its_turn)
{
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    SEND("a=far", .delay_ms = DAY_MS);
    put(producer, "t", "a=1 a=2 b=1 free free a=3 b=2");
    const struct libmq_job *first = claim_word("a=1");
    ck_assert_str_eq(work_off("q"), "b=1 free free b=2");
    OK(libmq_job_fail(worker, first, 5000, NULL, ERR));
    RESTART();
    NOTHING_IS_READY();
    COUNTS(2, 0, 2, 0);
    sim_run(store, 5000);
    OK(libmq_job_reject(worker, claim_word("a=1"), NULL, ERR));
    claim_word("a=2");
    NOTHING_IS_READY();
    RESTART();
    ck_assert_str_eq(work_off("q"), "a=2 a=3");
    fixture_close();
}

TEST(a_busy_key_with_a_long_line_holds_up_no_other)
{
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    for (int i = 0; i < 5000; i++)
        OK(libmq_produce(producer, "t", 0,
                         &(struct libmq_record){.key = bytes_of("hot"), .value = bytes_of("hot")},
                         ERR));
    put(producer, "t", "cold=1");
    claim_word("hot");
    claim_word("cold=1");
    NOTHING_IS_READY();
    fixture_close();
}

TEST(terms_may_come_as_plain_headers_and_bad_ones_are_refused)
{
    struct libmq_header header = {bytes_of("libmq.delay"), bytes_of("5000")};
    struct libmq_record record = {.value = bytes_of("a"), .headers = &header, .header_count = 1};
    char long_text[LIBMQ_MAX_JOB_TEXT + 2] = {0};
    memset(long_text, 'x', sizeof long_text - 1);
    fixture_open(NULL, NULL);
    OK(libmq_produce(producer, "t", 0, &record, ERR));
    header.value = bytes_of("5s");
    FAILS(LIBMQ_EINVAL, libmq_produce(producer, "t", 0, &record, ERR));
    SAYS("libmq.delay is reserved for a number");
    const struct {
        struct libmq_record_options options;
        int code;
        const char *says;
    } cases[] = {
        {*RECORD_OPTIONS(.priority = 10), LIBMQ_EINVAL, "`priority` can't be 10"},
        {*RECORD_OPTIONS(.delay_ms = -1), LIBMQ_EINVAL, "`delay_ms`"},
        {*RECORD_OPTIONS(.ttl_ms = INT64_MAX), LIBMQ_EINVAL, "`ttl_ms`"},
        {*RECORD_OPTIONS(.delay_ms = 1, .deliver_at = 1), LIBMQ_EINVAL, "not both"},
        {*RECORD_OPTIONS(.id = ""), LIBMQ_EINVAL, "`id` is empty"},
        {*RECORD_OPTIONS(.routing_key = long_text), LIBMQ_ETOOBIG, "`routing_key`"},
    };
    for (size_t i = 0; i < LMQ_COUNT(cases); i++) {
        FAILS(cases[i].code,
              libmq_produce(producer, "t", 0, &(struct libmq_record){.options = &cases[i].options},
                            ERR));
        SAYS(cases[i].says);
    }
    sim_run(store, 4900);
    COUNTS(0, 0, 1, 0);
    sim_run(store, 200);
    ck_assert_str_eq(work_off("q"), "a");
    fixture_close();
}

TEST(a_job_that_is_due_when_it_is_seen_does_not_pass_an_earlier_one_of_its_key)
{
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    SEND("k=1", .delay_ms = 50);
    COUNTS(0, 0, 1, 0);
    SEND("k=2", .delay_ms = 50);
    /* No timer has rung when the queue next looks. */
    sim.now += 60 * INT64_C(1000000);
    COUNTS(2, 0, 0, 0);
    ck_assert_str_eq(work_off("q"), "k=1 k=2");
    fixture_close();
}

/* What is in the way is an open producer, a job that is yet to be seen, or one that is out. */
LOOP_TEST(an_ordered_queue_refuses_new_partitions_while_a_job_may_be_on_its_way, 3)
{
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    put(producer, "t", "k=1");
    if (_i == 0)
        ck_assert_str_eq(work_off("q"), "k=1");
    else
        restart(BY_KILL);
    const struct libmq_job *job = _i == 2 ? claim_word("k=1") : NULL;
    FAILS(LIBMQ_EBUSY, libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2), ERR));
    SAYS("the ordered queue \"q\"");
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 1, .retention_ms = DAY_MS), ERR));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 2, .force = true), ERR));
    if (job)
        OK(libmq_job_ack(worker, job, ERR));
    work_off("q");
    OK(libmq_producer_close(producer, ERR));
    producer = open_producer(store);
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 3), ERR));
    fixture_close();
}

TEST(an_ordered_queue_does_not_start_on_records_whose_keys_have_moved)
{
    const struct libmq_queue_options *ordered = QUEUE_OPTIONS(.ordered = true);
    fixture_open(TOPIC_OPTIONS(.partitions = 2), NULL);
    for (char word[] = "a=1"; word[0] <= 'z'; word[0]++)
        send_with(word, NULL);
    OK(libmq_queue_create(store, "before", "t", ordered, ERR));
    OK(libmq_queue_delete(store, "before", ERR));
    OK(libmq_topic_alter(store, "t", TOPIC_OPTIONS(.partitions = 4), ERR));
    restart(BY_CLOSE);
    FAILS(LIBMQ_EBUSY, libmq_queue_create(store, "after", "t", ordered, ERR));
    SAYS("start the queue at the end");
    FAILS(LIBMQ_EINVAL, libmq_queue_alter(store, "q", ordered, ERR));
    OK(libmq_queue_create(store, "end", "t", QUEUE_OPTIONS(.ordered = true, .start_at_end = true),
                          ERR));
    OK(libmq_queue_create(store, "forced", "t", QUEUE_OPTIONS(.ordered = true, .force = true),
                          ERR));
    OK(libmq_queue_ensure(store, "forced", "t", ordered, ERR));
    fixture_close();
}

RESTART_TEST(jobs_that_expire_behind_others_are_not_counted_or_shown_as_ready)
{
    struct libmq_store *reader;
    fixture_open(NULL, QUEUE_OPTIONS(.ordered = true));
    put(producer, "t", "k=first");
    SEND("k=blocked", .ttl_ms = 5000);
    send_many(0, 1000, NULL);
    send_many(5000, 700, RECORD_OPTIONS(.ttl_ms = 5000));
    send_many(1000, 300, RECORD_OPTIONS(.ttl_ms = HOUR_MS));
    COUNTS(2002, 0, 0, 0);
    sim_run(store, 6000);
    RESTART();
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    for (int i = 0; i < 2; i++) {
        struct libmq_job *jobs;
        int64_t shown = 0;
        ck_assert_int_eq(metric_sum(i ? store : reader, "queue_ready_jobs"), 1301);
        ck_assert_int_eq(metric_sum(i ? store : reader, "queue_expired_jobs"), 701);
        OK(libmq_queue_peek(i ? store : reader, "q", LIBMQ_JOB_READY, SIZE_MAX, &jobs, ERR));
        for (const struct libmq_job *job = jobs; job; job = job->next)
            shown++;
        ck_assert_int_eq(shown, 1301);
        libmq_free(jobs);
    }
    OK(libmq_close(reader, ERR));
    const struct libmq_job *first = claim_word("k=first");
    ck_assert_uint_eq(work_off_numbered(0), 1300);
    OK(libmq_job_ack(worker, first, ERR));
    NOTHING_IS_READY();
    ck_assert_int_eq(queue_info(store, "q").expired, 701);
    fixture_close();
}

TEST(counting_reads_only_the_start_of_a_backlog_in_which_nothing_has_expired)
{
    fixture_open(NULL, NULL);
    send_many(0, 20000, NULL);
    send_many(20000, 20000, RECORD_OPTIONS(.ttl_ms = HOUR_MS));
    COUNTS(40000, 0, 0, 0);
    restart(BY_CLOSE);
    const uint64_t before = sim.bytes_read;
    COUNTS(40000, 0, 0, 0);
    const uint64_t after = sim.bytes_read;
    ck_assert_uint_lt(after - before, (uint64_t)partition_of(store, "t", 0).bytes / 4);
    COUNTS(40000, 0, 0, 0);
    ck_assert_uint_eq(sim.bytes_read, after);
    fixture_close();
}
