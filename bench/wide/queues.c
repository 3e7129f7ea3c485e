/* Jobs. */
#include "survey.h"

#include <unistd.h>

#define DAY_MS 86400000
#define SPREAD_MS 2000
#define BATCH 100

enum terms {
    PLAIN,
    WITH_IDS,
    SOON,  /* due at scattered times within SPREAD_MS */
    LATER, /* and within a day */
    LATER_WITH_IDS,
};

static struct libmq_store *open_with_queue(const struct libmq_queue_options *options)
{
    struct libmq_store *store = open_with_topic(NULL);
    CALL(libmq_queue_ensure, store, "q", "t", options);
    return store;
}

/* It returns once the queue has looked at every job. */
static void enqueue(struct libmq_store *store, int count, enum terms terms)
{
    struct libmq_producer *producer = open_producer(store);
    struct libmq_queue_info *queue;
    for (int i = 0; i < count; i++) {
        struct libmq_record record = sample_record(&i);
        const struct name id =
            terms == WITH_IDS || terms == LATER_WITH_IDS ? numbered("job", i) : (struct name){""};
        const struct libmq_record_options options = {
            .size = sizeof options,
            .id = *id.text ? id.text : NULL,
            .delay_ms = terms == SOON    ? SPREAD_MS + scattered(i) % SPREAD_MS
                        : terms >= LATER ? DAY_MS + scattered(i) % DAY_MS
                                         : 0};
        record.options = terms == PLAIN ? NULL : &options;
        CALL(libmq_produce, producer, "t", 0, &record);
    }
    CALL(libmq_producer_close, producer);
    CALL(libmq_queue_describe, store, "q", &queue);
    libmq_free(queue);
}

static void work(struct libmq_store *store, int count, size_t batch)
{
    struct libmq_worker *worker;
    const struct libmq_job *jobs[BATCH];
    CALL(libmq_worker_open, store, "q", NULL, &worker);
    for (size_t claimed; count > 0; count -= (int)claimed) {
        CALL(libmq_claim_many, worker, LIBMQ_FOREVER, jobs, batch, &claimed);
        for (size_t i = 0; i < claimed; i++)
            CALL(libmq_job_ack_async, worker, jobs[i]);
    }
    CALL(libmq_worker_close, worker);
}

static void run_through(int size, const struct libmq_queue_options *options, enum terms terms,
                        size_t batch)
{
    struct libmq_store *store = open_with_queue(options);
    start();
    enqueue(store, size, terms);
    work(store, size, batch);
    stop();
    close_store(store);
}

static void one_at_a_time(int size)
{
    run_through(size, NULL, PLAIN, 1);
}

static void in_batches(int size)
{
    run_through(size, NULL, PLAIN, BATCH);
}

static void with_ids(int size)
{
    run_through(size, NULL, WITH_IDS, BATCH);
}

static void in_order(int size)
{
    run_through(size, OPTIONS(queue, .ordered = true), PLAIN, BATCH);
}

static void there_and_back(int size)
{
    struct libmq_store *store = open_with_queue(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_worker *worker;
    const struct libmq_job *job;
    CALL(libmq_worker_open, store, "q", NULL, &worker);
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_produce_wait, producer, "t", 0, &record, LIBMQ_FOREVER, NULL);
        CALL(libmq_claim, worker, LIBMQ_FOREVER, &job);
        CALL(libmq_job_ack, worker, job);
    }
    stop();
    close_store(store);
}

static void delay(int size)
{
    struct libmq_store *store = open_with_queue(NULL);
    start();
    enqueue(store, size, LATER);
    close_store(store);
    close_store(open_with_queue(NULL));
    stop();
}

static void work_off_delayed(int size)
{
    struct libmq_store *store = open_with_queue(NULL);
    enqueue(store, size, SOON);
    usleep(2 * SPREAD_MS * 1000);
    start();
    work(store, size, BATCH);
    stop();
    close_store(store);
}

/* Retention wants the records gone, so the delayed jobs are moved into the journal. */
static void move_delayed(int size)
{
    struct libmq_store *store = open_with_queue(NULL);
    for (int i = 0; i < size; i += 1000) {
        enqueue(store, 1000, LATER);
        enqueue(store, 2000, PLAIN);
    }
    work(store, 2 * size, BATCH);
    start();
    CALL(libmq_topic_alter, store, "t", OPTIONS(topic, .retention_ms = 1));
    CALL(libmq_clean, store, "t");
    stop();
    close_store(store);
}

static void fail_and_redrive(int size)
{
    struct libmq_store *store = open_with_queue(OPTIONS(queue, .max_attempts = 1));
    struct libmq_worker *worker;
    const struct libmq_job *job;
    enqueue(store, size, PLAIN);
    CALL(libmq_worker_open, store, "q", NULL, &worker);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_claim, worker, LIBMQ_FOREVER, &job);
        CALL(libmq_job_fail, worker, job, 0, "it is a survey");
    }
    CALL(libmq_queue_redrive, store, "q", NULL);
    CALL(libmq_queue_control, store, "q", LIBMQ_QUEUE_PURGE, NULL);
    stop();
    close_store(store);
}

static void find(int size)
{
    struct libmq_store *store = open_with_queue(NULL);
    const struct name id = numbered("job", size - 1);
    struct libmq_job *jobs;
    enqueue(store, size, WITH_IDS);
    start();
    CALL(libmq_job_find, store, "q",
         &(struct libmq_job_filter){.size = sizeof(struct libmq_job_filter), .id = id.text}, &jobs);
    stop();
    close_store(store);
}

/* The store has a hundred delayed jobs for each one that is cancelled. */
static void cancel(int size)
{
    struct libmq_store *store = open_with_queue(OPTIONS(queue, .unique_ids = true));
    enqueue(store, 100 * size, LATER_WITH_IDS);
    start();
    for (int i = 0; i < size; i++) {
        const struct name id = numbered("job", 100 * i);
        const struct libmq_job_filter filter = {.size = sizeof filter, .id = id.text};
        CALL(libmq_job_control, store, "q", &filter, LIBMQ_JOB_CANCEL, NULL);
    }
    stop();
    close_store(store);
}

const struct survey_case queue_cases[] = {
    {"job", "jobs", 30000, one_at_a_time},
    {"job-batches", "jobs", 100000, in_batches},
    {"job-ids", "jobs", 100000, with_ids},
    {"job-ordered", "jobs", 100000, in_order},
    {"job-there-and-back", "jobs", 1000, there_and_back},
    {"job-delay-reopen", "jobs", 300000, delay},
    {"job-delayed-work-off", "jobs", 100000, work_off_delayed},
    {"job-delayed-move", "jobs", 100000, move_delayed},
    {"job-delayed-cancel", "jobs", 500, cancel},
    {"job-fail-redrive-purge", "jobs", 20000, fail_and_redrive},
    {"job-find", "jobs", 100000, find},
    {0},
};
