#include "base/histogram.h"

#include "base/bytes.h"

/* The top three bits of a value pick its bucket: four for each power of two. */
static size_t bucket_of(uint64_t value)
{
    const unsigned shift = 61U - (unsigned)__builtin_clzll(value | 4);
    return LMQ_MIN(4 * shift + (size_t)(value >> shift), LMQ_HISTOGRAM_BUCKETS - 1);
}

static int64_t top_of(size_t bucket)
{
    if (bucket == LMQ_HISTOGRAM_BUCKETS - 1)
        return INT64_MAX;
    return bucket < 4 ? (int64_t)bucket : (int64_t)((bucket % 4 + 5) << (bucket / 4 - 1)) - 1;
}

void lmq_histogram_add(struct lmq_histogram *histogram, int64_t value)
{
    histogram->counts[bucket_of((uint64_t)value)]++;
    histogram->max = LMQ_MAX(histogram->max, value);
    histogram->total += LMQ_MIN(value, INT64_MAX - histogram->total);
}

void lmq_histogram_merge(struct lmq_histogram *into, const struct lmq_histogram *from)
{
    /* Most are empty, and this then looks at one bucket. */
    const size_t last = bucket_of((uint64_t)from->max);
    for (size_t i = 0; i <= last; i++)
        into->counts[i] += from->counts[i];
    into->max = LMQ_MAX(into->max, from->max);
    into->total += LMQ_MIN(from->total, INT64_MAX - into->total);
}

int64_t lmq_histogram_quantile(const struct lmq_histogram *histogram, unsigned thousandths)
{
    uint64_t total = 0;
    const size_t last = bucket_of((uint64_t)histogram->max);
    for (size_t i = 0; i <= last; i++)
        total += histogram->counts[i];
    size_t bucket = 0;
    for (uint64_t seen = histogram->counts[0]; seen * 1000 < total * thousandths;)
        seen += histogram->counts[++bucket];
    return LMQ_MIN(top_of(bucket), histogram->max);
}
