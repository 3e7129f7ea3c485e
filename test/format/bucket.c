#include "format/bucket.h"
#include "format/journal.h"
#include "support/test.h"

static struct lmq_calendar_steps most_steps(void)
{
    struct lmq_calendar_steps steps = {.count = LMQ_MAX_CALENDAR_STEPS};
    for (int64_t i = 0; i < LMQ_MAX_CALENDAR_STEPS; i++)
        steps.items[i] = (struct lmq_calendar_step){.last_bucket = 100 * i,
                                                    .after_ms = i << 38,
                                                    .seen_ms = (i << 38) + 1000,
                                                    .skew_ms = i % 2 ? i << 30 : -(i << 30)};
    return steps;
}

/* The result points into `pairs`. */
static struct libmq_bytes value_of(const struct lmq_calendar_steps *steps, struct lmq_buffer *pairs)
{
    struct libmq_record record;
    lmq_calendar_steps_encode(1, steps, pairs);
    struct lmq_input in = lmq_input_of((struct libmq_bytes){pairs->data, pairs->size});
    REQUIRE(lmq_pair_take(&in, &record));
    return record.value;
}

TEST(calendar_steps_come_back_as_they_were)
{
    const struct lmq_calendar_steps steps = most_steps();
    struct lmq_calendar_steps found;
    struct lmq_buffer pairs = {0};
    ck_assert_int_eq(lmq_calendar_steps_decode(value_of(&steps, &pairs), &found), 0);
    ck_assert_uint_eq(found.count, steps.count);
    REQUIRE(memcmp(found.items, steps.items, sizeof steps.items) == 0);
    lmq_buffer_free(&pairs);
}

TEST(a_step_that_is_cut_short_and_one_too_many_are_refused)
{
    const struct lmq_calendar_steps steps = most_steps();
    const uint8_t zeros[4 * (LMQ_MAX_CALENDAR_STEPS + 1)] = {0};
    struct lmq_calendar_steps found;
    struct lmq_buffer pairs = {0};
    struct libmq_bytes value = value_of(&steps, &pairs);
    value.size--;
    ck_assert_int_eq(lmq_calendar_steps_decode(value, &found), LIBMQ_ECORRUPT);
    ck_assert_uint_eq(found.count, 0);
    ck_assert_int_eq(lmq_calendar_steps_decode((struct libmq_bytes){zeros, sizeof zeros}, &found),
                     LIBMQ_ECORRUPT);
    lmq_buffer_free(&pairs);
}
