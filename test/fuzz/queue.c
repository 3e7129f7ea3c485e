/* The input is pairs for the journal, on top of a store whose queue has a job in every state.
 * Whatever they say, the store must open, and its queues must come to an end. */
#include "fuzz/fuzz.h"

#include "queue/private.h"
#include "sim/scene.h"
#include "store/store.h"
#include "support/query.h"

#define MAX_CLAIMS 2000

static struct libmq_store *stage(struct sim *sim)
{
    struct libmq_store *store =
        scene_start(sim, 1, TOPIC_OPTIONS(.partitions = 2, .retention_committed = LIBMQ_ON));
    struct libmq_producer *producer = open_producer(store);
    struct lmq_io *io = lmq_runtime_io(lmq_store_runtime(store));
    struct libmq_worker *worker;
    const struct libmq_job *job;
    OK(libmq_topic_create(store, "dead", NULL, ERR));
    OK(libmq_queue_create(store, "q", "t", QUEUE_OPTIONS(.ordered = true, .dedupe_count = 4), ERR));
    OK(libmq_queue_create(store, "unique", "t", QUEUE_OPTIONS(.unique_ids = true), ERR));
    struct lmq_queue *queue = lmq_table_find(&lmq_store_queues(store)->by_name, "q");
    queue->paging.least_bytes = queue->paging.most_bytes = INT64_C(2) * LMQ_LEAST_WEIGHT;
    const struct libmq_record waiting[] = {
        {.options = RECORD_OPTIONS(.delay_ms = 500)},
        {.options = RECORD_OPTIONS(.deliver_at = io->date(io) + 2500, .ttl_ms = 1000)}};
    for (int i = 0; i < 5; i++)
        OK(libmq_produce(producer, "t", i % 2, &waiting[i / 2 % 2], ERR));
    for (int i = 0; i < 8; i++) {
        const char id[] = {(char)('a' + i % 7), '\0'};
        const struct libmq_record record = {
            .key = {id, (size_t)i % 2},
            .options = RECORD_OPTIONS(.id = id, .priority = i % 2, .delay_ms = i ? 0 : 100000)};
        OK(libmq_produce(producer, "t", i % 2, &record, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_worker_open(store, "q", NULL, &worker, ERR));
    OK(libmq_claim(worker, 0, &job, ERR));
    OK(libmq_job_reject(worker, job, "why", ERR));
    sim->date_offset_ms += 1000;
    OK(libmq_claim(worker, 0, &job, ERR));
    OK(libmq_job_fail(worker, job, 0, "not now", ERR));
    OK(libmq_worker_close(worker, ERR));
    OK(libmq_clean(store, "t", ERR));
    REQUIRE(queue->steps.count == 1);
    return store;
}

static struct lmq_buffer seeds;

static int collect(struct lmq_journal_listener *listener, const struct libmq_message *message)
{
    (void)listener;
    const size_t start = seeds.size;
    lmq_pair_put(&seeds, &(struct libmq_record){.key = message->key, .value = message->value});
    fuzz_seed(seeds.data + start, seeds.size - start);
    return 0;
}

void fuzz_make_seeds(void)
{
    struct sim sim;
    struct libmq_store *store = stage(&sim);
    OK(lmq_journal_replay_to(lmq_store_journal(store),
                             &(struct lmq_journal_listener){.apply = collect}, ERR));
    fuzz_seed(seeds.data, seeds.size);
    lmq_buffer_free(&seeds);
    scene_end(&sim, store);
}

static void work_off(struct libmq_store *store, const char *queue)
{
    struct libmq_worker *worker;
    struct libmq_job *jobs;
    const struct libmq_job *job;
    for (enum libmq_job_state state = LIBMQ_JOB_READY; state <= LIBMQ_JOB_DEAD; state++) {
        libmq_queue_peek(store, queue, state, 100, &jobs, NULL);
        libmq_free(jobs);
    }
    for (char id[] = "a"; *id <= 'g'; ++*id) {
        const struct libmq_job_filter filter = {.size = sizeof filter, .id = id};
        libmq_job_find(store, queue, &filter, &jobs, NULL);
        libmq_free(jobs);
        if (*id % 2)
            libmq_job_control(store, queue, &filter,
                              *id % 4 == 1 ? LIBMQ_JOB_RETRY : LIBMQ_JOB_CANCEL, NULL, NULL);
    }
    libmq_queue_control(store, queue, LIBMQ_QUEUE_RESUME, NULL, NULL);
    libmq_queue_redrive(store, queue, NULL, NULL);
    OK(libmq_worker_open(store, queue, NULL, &worker, ERR));
    for (int claims = 0, rc = 0; rc == 0 || rc == LIBMQ_ELOST; claims++) {
        REQUIRE(claims < MAX_CLAIMS);
        if ((rc = libmq_claim(worker, 100, &job, ERR)) != 0)
            continue;
        fuzz_digest(job->message, 0);
        if (claims % 3 == 0)
            libmq_job_fail(worker, job, 0, NULL, NULL);
        else
            libmq_job_ack_async(worker, job, NULL);
    }
    OK(libmq_worker_close(worker, ERR));
    libmq_queue_control(store, queue, LIBMQ_QUEUE_PURGE, NULL, NULL);
}

void fuzz_run(const uint8_t *data, size_t size)
{
    struct lmq_input in = {data, data + size, false};
    struct lmq_buffer pairs = {0};
    struct libmq_queue_info *queues;
    struct lmq_queue_key key;
    struct sim sim;
    for (struct libmq_record record; lmq_pair_take(&in, &record);) {
        const struct libmq_message message = {.key = record.key};
        if (lmq_is_of_queue(&message) && lmq_queue_key_decode(&message, &key) == 0 &&
            key.partition < 64)
            lmq_pair_put(&pairs, &record);
    }
    if (pairs.size == 0)
        return;
    struct libmq_store *store = stage(&sim);
    lmq_lock(lmq_store_runtime(store));
    OK(lmq_journal_store(lmq_store_journal(store), &pairs, NULL, ERR));
    lmq_unlock(lmq_store_runtime(store));
    lmq_buffer_free(&pairs);
    scene_kill(&sim, store);
    for (int round = 0; round < 2; round++) {
        store = scene_open(&sim);
        libmq_queue_list(store, &queues, NULL);
        for (const struct libmq_queue_info *queue = queues; queue; queue = queue->next)
            work_off(store, queue->name);
        libmq_free(queues);
        sim_run(store, 3000);
        libmq_clean(store, NULL, NULL);
        libmq_close(store, NULL);
    }
    sim_free(&sim);
}
