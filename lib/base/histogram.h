/* Counts of values in buckets that are at most a quarter wider than their lower bound. */
#ifndef LMQ_BASE_HISTOGRAM_H
#define LMQ_BASE_HISTOGRAM_H

#include <stdint.h>

/* Up to 2^28: four minutes, in microseconds. Larger values count in the last. */
#define LMQ_HISTOGRAM_BUCKETS 108

struct lmq_histogram {
    uint64_t counts[LMQ_HISTOGRAM_BUCKETS];
    int64_t max;
    int64_t total; /* of all the values */
};

void lmq_histogram_add(struct lmq_histogram *histogram, int64_t value);
void lmq_histogram_merge(struct lmq_histogram *into, const struct lmq_histogram *from);

/* A value that at least this many thousandths of all are not above; 0 if there are none. */
int64_t lmq_histogram_quantile(const struct lmq_histogram *histogram, unsigned thousandths);

#endif
