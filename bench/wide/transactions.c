/* Transactions, beyond a plain commit. */
#include "survey.h"

static void produce_one(struct libmq_producer *producer, int number)
{
    const struct libmq_record record = sample_record(&number);
    CALL(libmq_produce, producer, "t", LIBMQ_ANY_PARTITION, &record);
}

/* All are prepared before the first is resolved. */
static void prepare_and_resolve(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_transaction_info *transactions;
    start();
    for (int i = 0; i < size; i++) {
        struct libmq_producer *producer = open_producer(store);
        CALL(libmq_transaction_begin, producer, NULL);
        produce_one(producer, i);
        CALL(libmq_transaction_prepare, producer, numbered("label", i).text);
        CALL(libmq_producer_close, producer);
    }
    CALL(libmq_transaction_list, store, &transactions);
    libmq_free(transactions);
    for (int i = size; i-- > 0;)
        CALL(libmq_transaction_resolve, store, numbered("label", i).text, i % 2);
    stop();
    close_store(store);
}

/* Every other one is aborted, and a reader then passes over those. */
static void abort_and_read(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_transaction_begin, producer, NULL);
        produce_one(producer, i);
        CALL(libmq_transaction_add_group_offsets, producer, "g",
             &(struct libmq_offset){.topic = "t"}, 1);
        CALL(i % 2 ? libmq_transaction_abort : libmq_transaction_commit, producer);
    }
    drain(subscribe(store, NULL, "t"), size / 2);
    stop();
    close_store(store);
}

static void finish_jobs(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_worker *worker;
    const struct libmq_job *job;
    fill(store, size);
    CALL(libmq_queue_create, store, "q", "t", NULL);
    CALL(libmq_worker_open, store, "q", NULL, &worker);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_claim, worker, LIBMQ_FOREVER, &job);
        CALL(libmq_transaction_begin, producer, NULL);
        produce_one(producer, i);
        CALL(libmq_transaction_add_job, producer, worker, job);
        CALL(libmq_transaction_commit, producer);
    }
    stop();
    close_store(store);
}

const struct survey_case transaction_cases[] = {
    {"transaction-prepare", "commits", 1000, prepare_and_resolve},
    {"transaction-abort", "commits", 2000, abort_and_read},
    {"transaction-job", "commits", 2000, finish_jobs},
    {0},
};
