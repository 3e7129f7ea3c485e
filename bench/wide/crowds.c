/* Calls on one thing, while the store has many of its kind. */
#include "survey.h"

#define HOUR_MS 3600000

/* Each queue has a topic of its own, and gets one job. */
static void queues(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_queue_info *infos;
    start();
    for (int i = 0; i < size; i++) {
        const struct name name = numbered("q", i);
        const struct libmq_record record = sample_record(&i);
        struct libmq_worker *worker;
        const struct libmq_job *job;
        CALL(libmq_topic_create, store, name.text, NULL);
        CALL(libmq_queue_create, store, name.text, name.text, NULL);
        CALL(libmq_queue_alter, store, name.text, OPTIONS(queue, .max_attempts = 3));
        CALL(libmq_produce, producer, name.text, 0, &record);
        CALL(libmq_worker_open, store, name.text, NULL, &worker);
        CALL(libmq_claim, worker, LIBMQ_FOREVER, &job);
        CALL(libmq_job_fail, worker, job, HOUR_MS + scattered(i) % HOUR_MS, NULL);
        CALL(libmq_worker_close, worker);
    }
    CALL(libmq_queue_list, store, &infos);
    libmq_free(infos);
    for (int i = 0; i < size; i++)
        CALL(libmq_queue_delete, store, numbered("q", i).text);
    stop();
    close_store(store);
}

/* One worker holds all the jobs, on leases of scattered lengths. */
static void leases(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    const struct libmq_job **jobs = pointers(size);
    struct libmq_worker *worker;
    struct libmq_job *listed;
    fill(store, size);
    CALL(libmq_queue_create, store, "q", "t", OPTIONS(queue, .lease_ms = HOUR_MS));
    CALL(libmq_worker_open, store, "q", OPTIONS(worker, .max_jobs = (uint32_t)size), &worker);
    start();
    for (int i = 0; i < size; i++)
        CALL(libmq_claim, worker, LIBMQ_FOREVER, &jobs[i]);
    for (int i = 0; i < size; i++)
        CALL(libmq_job_extend, worker, jobs[i], HOUR_MS + scattered(i) % HOUR_MS);
    CALL(libmq_queue_peek, store, "q", LIBMQ_JOB_LEASED, 100, &listed);
    libmq_free(listed);
    for (int i = 0; i < size; i += 2) {
        CALL(libmq_job_release, worker, jobs[i]);
        CALL(libmq_job_reject, worker, jobs[i + 1], "it is a survey");
    }
    CALL(libmq_worker_flush, worker, LIBMQ_FOREVER);
    CALL(libmq_queue_discard, store, "q", NULL);
    stop();
    close_store(store);
}

/* One consumer holds all the partitions, and steers each in turn. */
static void partitions(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = size));
    struct libmq_consumer *consumer = subscribe(store, "g", "t");
    struct libmq_position *positions;
    enum libmq_progress progress;
    int64_t offset;
    fill(store, 10 * size);
    drain(consumer, 10 * size);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_pause, consumer, "t", i);
        CALL(libmq_offset_at_time, store, "t", i, 0, &offset);
        CALL(libmq_seek, consumer, "t", i, offset);
        CALL(libmq_commit_offsets, consumer, &(struct libmq_offset){"t", i, offset, NULL}, 1);
        CALL(libmq_group_committed, store, "g", "t", i, &positions);
        libmq_free(positions);
        CALL(libmq_resume, consumer, "t", i);
    }
    CALL(libmq_consumer_progress, consumer, &progress);
    CALL(libmq_consumer_positions, consumer, &positions);
    libmq_free(positions);
    CALL(libmq_unsubscribe, consumer, "t");
    stop();
}

static void producers(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer **all = pointers(size);
    struct libmq_producer_info *infos;
    int64_t stored;
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        const struct name name = numbered("p", i);
        CALL(libmq_producer_open, store, OPTIONS(producer, .name = name.text), &all[i]);
        CALL(libmq_produce, all[i], "t", 0, &record);
        CALL(libmq_producer_stored, all[i], "t", 0, &stored);
    }
    CALL(libmq_producer_list, store, &infos);
    libmq_free(infos);
    for (int i = 0; i < size; i++) {
        CALL(libmq_producer_close, all[i]);
        CALL(libmq_producer_forget, store, numbered("p", i).text);
    }
    stop();
    close_store(store);
}

/* Each group has one member, and all read the same topic. */
static void groups(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_consumer **members = pointers(size);
    struct libmq_group_info *infos;
    struct libmq_group_state *state;
    fill(store, 1);
    start();
    for (int i = 0; i < size; i++) {
        members[i] = subscribe(store, numbered("g", i).text, "t");
        drain(members[i], 1);
        CALL(libmq_commit, members[i]);
        CALL(libmq_group_describe, store, numbered("g", i).text, &state);
        libmq_free(state);
    }
    CALL(libmq_group_list, store, &infos);
    libmq_free(infos);
    for (int i = 0; i < size; i++)
        CALL(libmq_consumer_close, members[i]);
    stop();
    close_store(store);
}

const struct survey_case crowd_cases[] = {
    {"many-queues", "queues", 500, queues},
    {"many-leases", "jobs", 5000, leases},
    {"many-partitions", "partitions", 1000, partitions},
    {"many-producers", "producers", 1000, producers},
    {"many-groups", "groups", 1000, groups},
    {0},
};
