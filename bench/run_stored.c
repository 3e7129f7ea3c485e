/* What should take no longer in a large store than in a small one. */
#include "run.h"

#define OPENS 20
#define SEEKS 2000
/* Acknowledged just before the crash, so that the open has them to check. */
#define LAST_RECORDS 100000

static struct libmq_store *open_store(const struct trial *trial, double *seconds)
{
    struct libmq_store *store;
    struct libmq_error err;
    const double began = seconds_on(CLOCK_MONOTONIC);
    check_libmq(libmq_open(trial->directory.text, NULL, &store, &err), &err);
    *seconds += seconds_on(CLOCK_MONOTONIC) - began;
    return store;
}

static int64_t close_store(struct libmq_store *store)
{
    struct libmq_partition_info *info;
    struct libmq_error err;
    check_libmq(libmq_partition_describe(store, BENCH_TOPIC, 0, &info, &err), &err);
    const int64_t end = info->end_offset;
    libmq_free(info);
    check_libmq(libmq_close(store, &err), &err);
    return end;
}

static uint64_t last_records(const struct trial *trial)
{
    return trial->work.records < LAST_RECORDS ? trial->work.records : LAST_RECORDS;
}

static void append_and_crash(void *state)
{
    const struct trial *trial = state;
    const struct subject *subject = trial->subject;
    subject->append(subject->writer_open(subject->open(trial->directory.text, &trial->work)), 0,
                    last_records(trial));
}

struct sample run_open(const struct trial *trial)
{
    struct sample sample = {.records = 1};
    struct trial copy = *trial;
    int64_t end = 0;
    level_the_field(trial, 0);
    for (int i = 0; i < OPENS; i++)
        end = close_store(open_store(trial, &sample.seconds));
    sample.seconds /= OPENS;
    run_apart(append_and_crash, &copy, sizeof copy);
    if (close_store(open_store(trial, &sample.other_seconds)) != end + (int64_t)last_records(trial))
        die("libmq: records are missing after a crash");
    return sample;
}

static const struct libmq_message *next_message(struct libmq_consumer *consumer,
                                                const struct workload *work)
{
    const struct libmq_message *message;
    struct libmq_error err;
    check_libmq(libmq_poll(consumer, 0, &message, &err), &err);
    if (message->value.size != work->value_bytes ||
        memcmp(message->value.data, record_at(work, (uint64_t)message->offset),
               work->value_bytes) != 0)
        die("libmq: record %" PRId64 " is not what was written", message->offset);
    return message;
}

struct sample run_seek(const struct trial *trial)
{
    const struct workload *work = &trial->work;
    struct sample sample = {.records = SEEKS};
    struct libmq_store *store = open_store(trial, &(double){0});
    struct libmq_consumer *consumer;
    struct libmq_error err;
    int64_t times[SEEKS];
    check_libmq(libmq_consumer_open(store, NULL, &consumer, &err), &err);
    check_libmq(libmq_subscribe(consumer, BENCH_TOPIC, &err), &err);
    level_the_field(trial, 0);

    const double began = seconds_on(CLOCK_MONOTONIC);
    for (uint64_t i = 0; i < SEEKS; i++) {
        const int64_t offset = (int64_t)(record_hash(&i, sizeof i) % work->records);
        check_libmq(libmq_seek(consumer, BENCH_TOPIC, 0, offset, &err), &err);
        const struct libmq_message *message = next_message(consumer, work);
        if (message->offset != offset)
            die("libmq: a seek to offset %" PRId64 " has missed", offset);
        times[i] = message->timestamp;
    }
    const double between = seconds_on(CLOCK_MONOTONIC);
    for (size_t i = 0; i < SEEKS; i++) {
        check_libmq(libmq_seek_time(consumer, BENCH_TOPIC, 0, times[i], &err), &err);
        if (next_message(consumer, work)->timestamp != times[i])
            die("libmq: a seek to time %" PRId64 " has missed", times[i]);
    }
    sample.seconds = between - began;
    sample.other_seconds = seconds_on(CLOCK_MONOTONIC) - between;
    check_libmq(libmq_consumer_close(consumer, &err), &err);
    close_store(store);
    return sample;
}
