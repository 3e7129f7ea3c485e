/* What a store makes of the calendar when it is opened. */
#include "cleaner/removal.h"

#include <stdio.h>

#define DAY_MS (24 * HOUR_MS)

static struct sim sim;
static char warning[1024];

static void keep_warning(void *context, enum libmq_log_level level, const char *message)
{
    (void)context;
    if (level == LIBMQ_LOG_WARNING)
        snprintf(warning, sizeof warning, "%s", message);
}

/* A closed store with five records that are kept for a week. */
static void start_closed(void)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.retention_ms = 7 * DAY_MS));
    append_batches(store, 1, 5, 100);
    OK(libmq_close(store, ERR));
}

static struct libmq_store *open_after(int64_t step_ms)
{
    struct libmq_store *store;
    sim.date_offset_ms += step_ms;
    warning[0] = '\0';
    OK(sim_open(&sim, STORE_OPTIONS(.log = keep_warning), &store, ERR));
    return store;
}

/* Opens the store, appends five records, cleans and closes it. Returns the start. */
static int64_t visit_after(int64_t step_ms)
{
    struct libmq_store *store = open_after(step_ms);
    append_batches(store, 1, 5, 100);
    OK(libmq_clean(store, NULL, ERR));
    const int64_t start = start_of(store);
    OK(libmq_close(store, ERR));
    return start;
}

/* Ahead by a month or by ten years; and the wrong open ends in a close or in a power cut. */
LOOP_TEST(a_calendar_that_is_far_ahead_deletes_nothing_and_leaves_no_skew, 4)
{
    const int64_t error_ms = _i % 2 ? 10 * YEAR_MS : 30 * DAY_MS;
    start_closed();
    ck_assert_int_eq(visit_after(error_ms), 0);
    ck_assert_ptr_nonnull(strstr(warning, _i % 2 ? "closed for 3652 days" : "closed for 30 days"));
    struct libmq_store *store = open_after(HOUR_MS);
    sim_run(store, HOUR_MS);
    assert_range(store, 0, 10);
    if (_i / 2)
        scene_cut_power(&sim, store);
    else
        OK(libmq_close(store, ERR));

    store = open_after(6 * DAY_MS - error_ms);
    ck_assert_str_eq(warning, "");
    sim_run(store, DAY_MS - 3 * HOUR_MS);
    assert_range(store, 0, 10);
    sim_run(store, 3 * HOUR_MS);
    assert_range(store, 10, 10);
    scene_end(&sim, store);
}

TEST(a_calendar_that_is_wrong_at_each_boot_and_then_put_right_deletes_nothing)
{
    start_closed();
    for (int boot = 0; boot < 4; boot++) {
        ck_assert_int_eq(visit_after(10 * YEAR_MS), 0);
        ck_assert_int_eq(visit_after(DAY_MS - 10 * YEAR_MS), 0);
    }
    sim_free(&sim);
}

/* It stays open afterwards, or is closed again. */
LOOP_TEST(the_records_of_a_store_that_was_closed_for_a_year_come_to_expire, 2)
{
    start_closed();
    struct libmq_store *store = open_after(YEAR_MS);
    sim_run(store, HOUR_MS);
    assert_range(store, 0, 5);
    if (_i) {
        OK(libmq_close(store, ERR));
        store = open_after(7 * DAY_MS);
    }
    sim_run(store, _i ? MINUTE_MS : 7 * DAY_MS);
    assert_range(store, 5, 5);
    scene_end(&sim, store);
}

/* The first long downtime is real, or is another wrong date. */
LOOP_TEST(one_long_downtime_does_not_make_the_next_count, 2)
{
    start_closed();
    ck_assert_int_eq(visit_after(_i ? 3650 * DAY_MS : 15 * DAY_MS), 0);
    ck_assert_int_eq(visit_after(_i ? 50 * DAY_MS : 10 * YEAR_MS), 0);
    ck_assert_ptr_nonnull(strstr(warning, "do not count"));
    sim_free(&sim);
}

TEST(a_long_downtime_in_the_past_does_not_excuse_a_wrong_calendar)
{
    start_closed();
    struct libmq_store *store = open_after(YEAR_MS);
    sim_run(store, 20 * DAY_MS);
    append_batches(store, 1, 5, 100);
    OK(libmq_close(store, ERR));
    ck_assert_int_eq(visit_after(YEAR_MS), 5);
    sim_free(&sim);
}

TEST(time_for_which_a_store_was_open_and_idle_is_not_downtime)
{
    struct libmq_store *store = scene_start(&sim, 1, TOPIC_OPTIONS(.retention_ms = 60 * DAY_MS));
    append_batches(store, 1, 5, 100);
    sim_run(store, 59 * DAY_MS);
    OK(libmq_close(store, ERR));
    store = open_after(2 * DAY_MS);
    sim_run(store, MINUTE_MS);
    assert_range(store, 5, 5);
    scene_end(&sim, store);
}
