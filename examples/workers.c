/* A pool of workers, with retries and a dead-letter topic.
 *
 *   workers STORE [JOB]...
 *
 * It adds the jobs to a queue, and works until that is empty. The job "flaky" fails twice, "bad"
 * always does, and "poison" kills the process. Run it again after that, and it goes on. */
#include <libmq.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORKERS 4

static void check(int rc, const struct libmq_error *err)
{
    if (rc != 0) {
        fprintf(stderr, "workers: %s\n", err->message);
        exit(EXIT_FAILURE);
    }
}

static bool is(const struct libmq_job *job, const char *text)
{
    const struct libmq_bytes value = job->message->value;
    return value.size == strlen(text) && memcmp(value.data, text, value.size) == 0;
}

/* Returns why it failed, or NULL. */
static const char *perform(const struct libmq_job *job)
{
    if (is(job, "poison"))
        raise(SIGKILL);
    if (is(job, "bad") || (is(job, "flaky") && job->attempts < 3))
        return "the printer is on fire";
    printf("%.*s done in attempt %d\n", (int)job->message->value.size,
           (const char *)job->message->value.data, (int)job->attempts);
    fflush(stdout);
    return NULL;
}

static bool is_empty(struct libmq_store *store)
{
    struct libmq_queue_info *queue;
    struct libmq_error err;
    check(libmq_queue_describe(store, "printing", &queue, &err), &err);
    const int64_t jobs = queue->ready + queue->leased + queue->delayed + queue->dead;
    libmq_free(queue);
    return jobs == 0;
}

static void *work(void *store)
{
    struct libmq_worker *worker;
    struct libmq_error err;
    check(libmq_worker_open(store, "printing", NULL, &worker, &err), &err);
    for (;;) {
        const struct libmq_job *job;
        int rc = libmq_claim(worker, 50, &job, &err);
        if (rc == LIBMQ_ETIMEDOUT && is_empty(store))
            break;
        if (rc == 0) {
            const char *failure = perform(job);
            rc = failure ? libmq_job_fail(worker, job, LIBMQ_BACK_OFF, failure, &err)
                         : libmq_job_ack(worker, job, &err);
        }
        check(rc == LIBMQ_ETIMEDOUT ? 0 : rc, &err);
    }
    check(libmq_worker_close(worker, &err), &err);
    return NULL;
}

int main(int argc, char **argv)
{
    const struct libmq_queue_options queue = {
        .size = sizeof queue, .dead_letter_topic = "failed-jobs", .backoff_ms = 10};
    struct libmq_store *store;
    struct libmq_producer *producer;
    struct libmq_error err;
    pthread_t threads[WORKERS];
    if (argc < 2) {
        fputs("usage: workers STORE [JOB]...\n", stderr);
        return 2;
    }
    check(libmq_open(argv[1], NULL, &store, &err), &err);
    check(libmq_topic_ensure(store, "jobs", NULL, &err), &err);
    check(libmq_topic_ensure(store, "failed-jobs", NULL, &err), &err);
    check(libmq_queue_ensure(store, "printing", "jobs", &queue, &err), &err);

    check(libmq_producer_open(store, NULL, &producer, &err), &err);
    for (int i = 2; i < argc; i++) {
        const struct libmq_record record = {.value = {argv[i], strlen(argv[i])}};
        check(libmq_produce(producer, "jobs", LIBMQ_ANY_PARTITION, &record, &err), &err);
    }
    check(libmq_producer_close(producer, &err), &err);

    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&threads[i], NULL, work, store) != 0)
            return EXIT_FAILURE;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
    check(libmq_close(store, &err), &err);
    return EXIT_SUCCESS;
}
