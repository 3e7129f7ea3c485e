#include "base/histogram.h"

#include "support/test.h"

TEST(a_quantile_is_at_most_a_quarter_above_the_true_one)
{
    for (int64_t value = 0; value < 200000000; value += value / 50 + 1) {
        struct lmq_histogram histogram = {0};
        lmq_histogram_add(&histogram, value);
        REQUIRE(lmq_histogram_quantile(&histogram, 500) == value);
        lmq_histogram_add(&histogram, INT64_MAX);
        const int64_t median = lmq_histogram_quantile(&histogram, 500);
        REQUIRE(median >= value && median <= value + value / 4);
        REQUIRE(lmq_histogram_quantile(&histogram, 501) == INT64_MAX);
    }
}

TEST(merged_histograms_weigh_each_value_alike)
{
    struct lmq_histogram all = {0};
    struct lmq_histogram slow = {0};
    ck_assert_int_eq(lmq_histogram_quantile(&all, 990), 0);
    for (int i = 0; i < 990; i++)
        lmq_histogram_add(&all, 3);
    for (int i = 0; i < 10; i++)
        lmq_histogram_add(&slow, 5000);
    lmq_histogram_merge(&all, &slow);
    ck_assert_int_eq(lmq_histogram_quantile(&all, 990), 3);
    ck_assert_int_eq(lmq_histogram_quantile(&all, 999), 5000);
}
