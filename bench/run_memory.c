/* What should take no more memory as it grows. Each runs in a process of its own. */
#include "run.h"

#include <sys/resource.h>
#include <unistd.h>

#define FEW_DESCRIPTORS 256
/* Long enough for checkpoints, and for the kernel to end the ring's idle workers. */
#define CALM_SECONDS 7

struct errand {
    const struct trial *trial;
    struct sample sample;
    void *link;
};

static struct sample measure(void (*run)(void *errand), const struct trial *trial)
{
    struct errand errand = {trial, {.records = trial->work.records}, NULL};
    run_apart(run, &errand, sizeof errand);
    empty_directory(trial->directory.text);
    return errand.sample;
}

static void *take_all(void *state)
{
    const struct errand *errand = state;
    const struct workload *work = &errand->trial->work;
    struct tally tally = tally_start(work, errand->trial->subject->name);
    void *end = subject_libmq_durable.end_open(errand->link, SIDE_FAR);
    subject_libmq_durable.take(end, work->records, &tally);
    tally_finish(&tally);
    return NULL;
}

static void pass_through(void *state)
{
    struct errand *errand = state;
    const struct workload *work = &errand->trial->work;
    resident_growth();
    errand->link = subject_libmq_durable.open(errand->trial->directory.text, work);
    const pthread_t taker = start_thread(take_all, errand);
    subject_libmq_durable.give(subject_libmq_durable.end_open(errand->link, SIDE_NEAR), 0,
                               work->records);
    pthread_join(taker, NULL);
    errand->sample.memory_bytes = resident_growth();
}

struct sample run_resident(const struct trial *trial)
{
    return measure(pass_through, trial);
}

/* Record N has the key N modulo the workload's count, and goes to that partition too if
 * `is_spread`. */
static void produce(struct libmq_store *store, const struct workload *work, uint64_t count,
                    bool is_spread)
{
    struct libmq_producer *producer;
    struct libmq_error err;
    check_libmq(libmq_producer_open(store, NULL, &producer, &err), &err);
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t key = i % work->records;
        const struct libmq_record record = {.key = {&key, sizeof key},
                                            .value = {record_at(work, key), work->value_bytes}};
        check_libmq(
            libmq_produce(producer, BENCH_TOPIC, is_spread ? (int32_t)key : 0, &record, &err),
            &err);
    }
    check_libmq(libmq_producer_close(producer, &err), &err);
}

/* Ends the program unless the topic has just the workload's count of records, from `first` on. */
static void check_held(struct libmq_store *store, const struct workload *work, int64_t first)
{
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    struct libmq_error err;
    uint64_t count = 0;
    check_libmq(libmq_consumer_open(store, NULL, &consumer, &err), &err);
    check_libmq(libmq_subscribe(consumer, BENCH_TOPIC, &err), &err);
    while (libmq_poll(consumer, 0, &message, &err) == 0 && message->offset >= first)
        count++;
    if (count != work->records)
        die("libmq: %" PRIu64 " records came back, not %" PRIu64, count, work->records);
    check_libmq(libmq_consumer_close(consumer, &err), &err);
}

/* Of the other threads. */
static long count_sleeps(void)
{
    struct rusage all;
    struct rusage ours;
    must(getrusage(RUSAGE_THREAD, &ours), "getrusage");
    must(getrusage(RUSAGE_SELF, &all), "getrusage");
    return all.ru_nvcsw - ours.ru_nvcsw;
}

static void lie_idle(void *state)
{
    struct errand *errand = state;
    const struct workload *work = &errand->trial->work;
    const struct libmq_topic_options topic = {.size = sizeof topic,
                                              .partitions = (int32_t)work->records};
    struct libmq_store *store;
    struct libmq_error err;
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, FEW_DESCRIPTORS}), "setrlimit");
    check_libmq(libmq_open(errand->trial->directory.text, NULL, &store, &err), &err);
    const double empty = heap_bytes();
    check_libmq(libmq_topic_create(store, BENCH_TOPIC, &topic, &err), &err);
    produce(store, work, work->records, true);
    check_held(store, work, 0);
    sleep(CALM_SECONDS);
    const long sleeps = count_sleeps();
    sleep(1);
    errand->sample.wakeups = (double)(count_sleeps() - sleeps);
    errand->sample.memory_bytes = (heap_bytes() - empty) / (double)work->records;
}

struct sample run_idle(const struct trial *trial)
{
    return measure(lie_idle, trial);
}

static void compact(void *state)
{
    struct errand *errand = state;
    const struct workload *work = &errand->trial->work;
    const struct libmq_topic_options topic = {.size = sizeof topic,
                                              .cleanup = LIBMQ_CLEANUP_COMPACT};
    struct libmq_store *store;
    struct libmq_error err;
    check_libmq(libmq_open(errand->trial->directory.text, NULL, &store, &err), &err);
    check_libmq(libmq_topic_create(store, BENCH_TOPIC, NULL, &err), &err);
    produce(store, work, 2 * work->records, false);
    check_libmq(libmq_close(store, &err), &err);
    level_the_field(errand->trial, work->records * work->value_bytes);
    resident_growth();

    check_libmq(libmq_open(errand->trial->directory.text, NULL, &store, &err), &err);
    const double began = seconds_on(CLOCK_MONOTONIC);
    check_libmq(libmq_topic_alter(store, BENCH_TOPIC, &topic, &err), &err);
    check_libmq(libmq_clean(store, BENCH_TOPIC, &err), &err);
    errand->sample.seconds = seconds_on(CLOCK_MONOTONIC) - began;
    errand->sample.memory_bytes = resident_growth();
    check_held(store, work, (int64_t)work->records);
}

struct sample run_keys(const struct trial *trial)
{
    return measure(compact, trial);
}
