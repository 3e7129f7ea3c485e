/* The workload's jobs wait for a month, while one worker does others that are ready. */
#include "run.h"

#define MONTH_MS INT64_C(2592000000)
#define READY_JOBS 50000

static void add_jobs(struct libmq_store *store, const struct workload *work, uint64_t count,
                     int64_t delay_ms)
{
    struct libmq_record_options options = {.size = sizeof options};
    const struct libmq_record record = {.value = {record_at(work, 0), work->value_bytes},
                                        .options = &options};
    struct libmq_producer *producer;
    struct libmq_queue_info *info;
    struct libmq_error err;
    check_libmq(libmq_producer_open(store, NULL, &producer, &err), &err);
    for (uint64_t i = 0; i < count; i++) {
        options.delay_ms = delay_ms ? delay_ms + (int64_t)(i * 7919 % 86400000) : 0;
        check_libmq(libmq_produce(producer, BENCH_TOPIC, 0, &record, &err), &err);
    }
    check_libmq(libmq_producer_close(producer, &err), &err);
    check_libmq(libmq_queue_describe(store, BENCH_QUEUE, &info, &err), &err);
    if ((uint64_t)info->delayed != work->records)
        die("libmq: %" PRId64 " jobs are waiting", info->delayed);
    libmq_free(info);
}

/* Closes the store, opens it again, and gives what the heap then holds. */
static double reopen(const struct trial *trial, struct libmq_store **store)
{
    struct libmq_error err;
    check_libmq(libmq_close(*store, &err), &err);
    check_libmq(libmq_open(trial->directory.text, NULL, store, &err), &err);
    return heap_bytes();
}

struct sample run_waiting(const struct trial *trial)
{
    struct sample sample = {.records = READY_JOBS};
    struct libmq_store *store = NULL;
    struct libmq_worker *worker;
    const struct libmq_job *job;
    struct libmq_error err;
    reopen(trial, &store);
    check_libmq(libmq_topic_create(store, BENCH_TOPIC, NULL, &err), &err);
    check_libmq(libmq_queue_create(store, BENCH_QUEUE, BENCH_TOPIC, NULL, &err), &err);
    const double empty = reopen(trial, &store);
    add_jobs(store, &trial->work, trial->work.records, MONTH_MS);
    sample.memory_bytes = (reopen(trial, &store) - empty) / (double)trial->work.records;
    add_jobs(store, &trial->work, READY_JOBS, 0);
    check_libmq(libmq_worker_open(store, BENCH_QUEUE, NULL, &worker, &err), &err);
    level_the_field(trial, 0);

    const double began = seconds_on(CLOCK_MONOTONIC);
    for (int i = 0; i < READY_JOBS; i++) {
        check_libmq(libmq_claim(worker, 0, &job, &err), &err);
        check_libmq(libmq_job_ack_async(worker, job, &err), &err);
    }
    sample.seconds = seconds_on(CLOCK_MONOTONIC) - began;
    check_libmq(libmq_worker_close(worker, &err), &err);
    check_libmq(libmq_close(store, &err), &err);
    empty_directory(trial->directory.text);
    return sample;
}
