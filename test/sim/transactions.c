#include "sim/transactions.h"

#include "base/bytes.h"
#include "format/batch.h"
#include "support/query.h"
#include "support/shortage.h"

#include <stdio.h>
#include <stdlib.h>

#define REMOTE_ID 7
#define REMOTE_RECORDS 2
#define TIMEOUT_MS 900
#define MAX_VALUE 3000

const char *const txn_model_topics[TXN_MODEL_TOPICS] = {"kept", "compacted", "expiring", "input"};
const char *const txn_model_names[TXN_MODEL_WORKERS] = {"first", "second", NULL};

static uint64_t below(struct txn_model *t, uint64_t bound)
{
    return random_below(&t->workload->random, bound);
}

static bool is_dead(const struct txn_model *t)
{
    return sim_is_dead(t->workload->store);
}

static bool succeeded(struct txn_model *t, int rc)
{
    t->workload->must_end |= rc == LIBMQ_EUNKNOWN;
    /* These are the aborts that need no fault. */
    if (rc == LIBMQ_EABORTED && (strstr(test_error.message, "transaction_timeout_ms") ||
                                 strstr(test_error.message, "its consumer")))
        return false;
    return workload_succeeded(t->workload, rc);
}

void txn_model_init(struct txn_model *t, struct workload *workload)
{
    *t = (struct txn_model){.workload = workload, .txn_count = 1, .record_count = 1};
}

void txn_model_free(struct txn_model *t)
{
    free(t->txns);
    free(t->records);
}

static size_t add_txn(struct txn_model *t, size_t worker, unsigned fates)
{
    t->txns = test_realloc(t->txns, (t->txn_count + 1) * sizeof *t->txns);
    t->txns[t->txn_count] = (struct txn){fates, worker};
    return t->txn_count++;
}

static uint64_t add_record(struct txn_model *t, size_t txn, enum txn_model_topic topic,
                           int32_t partition)
{
    t->records = test_realloc(t->records, (t->record_count + 1) * sizeof *t->records);
    t->records[t->record_count] = (struct txn_model_record){txn, topic, partition, -1, -1, -1, 0};
    return t->record_count++;
}

static void make_topics(struct txn_model *t)
{
    const struct temper *temper = &t->workload->temper;
    int rc = 0;
    for (enum txn_model_topic i = 0; rc == 0 && i < TXN_MODEL_TOPICS; i++) {
        const bool is_buffered = temper->buffered_odds <= 2 && i != TXN_MODEL_EXPIRING;
        rc = libmq_topic_ensure(
            t->workload->store, txn_model_topics[i],
            TOPIC_OPTIONS(.partitions = TXN_MODEL_PARTITIONS,
                          .segment_bytes = LMQ_MIN(temper->segment_bytes, 8000),
                          .durability = is_buffered ? LIBMQ_BUFFERED : LIBMQ_DURABLE,
                          .cleanup = i == TXN_MODEL_COMPACTED ? LIBMQ_CLEANUP_COMPACT : 0,
                          .retention_bytes = i == TXN_MODEL_EXPIRING ? 2000 : 0),
            ERR);
    }
    t->has_topics = succeeded(t, rc);
}

/* ---- Workers ---- */

static void take_acks(struct txn_model *t, struct libmq_producer *producer)
{
    const struct libmq_ack *ack;
    while (producer && libmq_poll_ack(producer, LIBMQ_FOREVER, &ack, ERR) == 0)
        if (ack->status == 0)
            txn_model_place(t, ack->token, ack->offset);
}

/* It lets go of a partition in the middle of a transaction. */
static void let_go(void *context, struct libmq_consumer *consumer, enum libmq_rebalance change,
                   const struct libmq_position *partitions)
{
    (void)context, (void)consumer, (void)change, (void)partitions;
}

static int open_producer_of(struct txn_model *t, size_t index, struct libmq_producer **producer)
{
    return libmq_producer_open(t->workload->store,
                               PRODUCER_OPTIONS(.acks = true, .name = txn_model_names[index],
                                                .transaction_timeout_ms = TIMEOUT_MS),
                               producer, ERR);
}

static void abandon(struct txn_model *t, struct txn_model_worker *worker)
{
    if (worker->txn && t->txns[worker->txn].fates == FATE_OPEN)
        t->txns[worker->txn].fates = FATE_ABORTED;
    worker->txn = 0;
}

static void close_worker(struct txn_model *t, struct txn_model_worker *worker)
{
    take_acks(t, worker->producer);
    libmq_producer_close(worker->producer, NULL);
    worker->producer = NULL;
    abandon(t, worker);
}

static bool produce(struct txn_model *t, struct txn_model_worker *worker, uint64_t number)
{
    const struct txn_model_record *record = &t->records[number];
    const uint64_t key = number % TXN_MODEL_KEYS;
    const size_t size = 8 + below(t, LMQ_MIN(t->workload->temper.largest_value, MAX_VALUE));
    uint8_t value[8 + MAX_VALUE];
    numbered_value(number, value, size);
    const struct libmq_record_options options = {.size = sizeof options, .token = number};
    const int rc =
        libmq_produce(worker->producer, txn_model_topics[record->topic], record->partition,
                      &(struct libmq_record){.key = {&key, sizeof key},
                                             .value = {value, size},
                                             .timestamp = (int64_t)number,
                                             .options = &options},
                      ERR);
    if (succeeded(t, rc))
        return true;
    succeeded(t, libmq_transaction_abort(worker->producer, ERR));
    abandon(t, worker);
    return false;
}

static bool produce_new(struct txn_model *t, struct txn_model_worker *worker,
                        enum txn_model_topic topic)
{
    return produce(t, worker,
                   add_record(t, worker->txn, topic, (int32_t)below(t, TXN_MODEL_PARTITIONS)));
}

static void begin(struct txn_model *t, struct txn_model_worker *worker)
{
    const size_t index = (size_t)(worker - t->workers);
    if (!worker->producer && !succeeded(t, open_producer_of(t, index, &worker->producer)))
        return;
    worker->consumes = below(t, 3);
    if (worker->consumes && !worker->consumer) {
        OK(libmq_consumer_open(
            t->workload->store,
            CONSUMER_OPTIONS(.group = TXN_MODEL_GROUP, .rebalance = below(t, 2) ? let_go : NULL),
            &worker->consumer, ERR));
        OK(libmq_subscribe(worker->consumer, txn_model_topics[TXN_MODEL_INPUT], ERR));
    }
    const int rc =
        libmq_transaction_begin(worker->producer, worker->consumes ? worker->consumer : NULL, ERR);
    if (rc == LIBMQ_EBUSY || !succeeded(t, rc))
        return;
    worker->txn = add_txn(t, index, FATE_OPEN);
    /* So that its fate can be told for good. */
    produce_new(t, worker, TXN_MODEL_KEPT);
}

static void work(struct txn_model *t, struct txn_model_worker *worker)
{
    for (uint64_t left = 1 + below(t, 8); left > 0 && worker->txn; left--) {
        const struct libmq_message *input;
        if (!worker->consumes || below(t, 2)) {
            produce_new(t, worker, (enum txn_model_topic)below(t, TXN_MODEL_INPUT));
        } else if (libmq_poll(worker->consumer, 0, &input, ERR) == 0) {
            const uint64_t number = add_record(t, worker->txn, TXN_MODEL_KEPT, input->partition);
            t->records[number].input_partition = input->partition;
            t->records[number].input_offset = input->offset;
            produce(t, worker, number);
        }
        if (below(t, 4) == 0)
            sim_step(t->workload->store);
    }
}

/* A call that was to give the transaction the fate `goal` has returned. */
static void settle(struct txn_model *t, size_t txn, enum fate goal, int rc)
{
    const unsigned all = t->txns[txn].fates;
    if (succeeded(t, rc))
        txn_model_narrow(t, txn, goal, "a call said so");
    else if (rc != LIBMQ_EUNKNOWN && !is_dead(t))
        txn_model_narrow(t, txn, all & ~(unsigned)goal, "a call failed");
}

static void finish(struct txn_model *t, struct txn_model_worker *worker)
{
    const size_t txn = worker->txn;
    const uint64_t choice = below(t, 8);
    const enum fate goal = choice < 2 ? FATE_ABORTED : choice < 4 ? FATE_PREPARED : FATE_COMMITTED;
    char label[24];
    snprintf(label, sizeof label, "%zu", txn);
    worker->txn = 0;
    t->txns[txn].fates = FATE_ABORTED | goal;
    if (goal == FATE_ABORTED)
        succeeded(t, libmq_transaction_abort(worker->producer, ERR));
    else
        settle(t, txn, goal,
               goal == FATE_PREPARED ? libmq_transaction_prepare(worker->producer, label, ERR)
                                     : libmq_transaction_commit(worker->producer, ERR));
    take_acks(t, worker->producer);
}

static void advance(struct txn_model *t)
{
    struct txn_model_worker *worker = &t->workers[below(t, TXN_MODEL_WORKERS)];
    if (!worker->txn)
        begin(t, worker);
    if (worker->txn)
        work(t, worker);
    if (worker->txn && below(t, 2))
        finish(t, worker);
}

static void resolve(struct txn_model *t)
{
    size_t txn = 1;
    while (txn < t->txn_count && t->txns[txn].fates != FATE_PREPARED)
        txn++;
    if (txn == t->txn_count)
        return;
    const enum fate goal = below(t, 3) ? FATE_COMMITTED : FATE_ABORTED;
    char label[24];
    snprintf(label, sizeof label, "%zu", txn);
    t->txns[txn].fates |= goal;
    settle(t, txn, goal,
           libmq_transaction_resolve(t->workload->store, label, goal == FATE_COMMITTED, ERR));
}

/* A named worker is fenced by its successor; the other is just closed. */
static void replace(struct txn_model *t)
{
    const size_t index = below(t, TXN_MODEL_WORKERS);
    struct txn_model_worker *worker = &t->workers[index];
    struct libmq_producer *successor = NULL;
    if (succeeded(t, open_producer_of(t, index, &successor)) && worker->txn &&
        txn_model_names[index] && libmq_transaction_commit(worker->producer, ERR) != LIBMQ_EFENCED)
        model_violate(t->workload->model, "a replaced producer was not fenced");
    close_worker(t, worker);
    worker->producer = successor;
    if (below(t, 2)) {
        OK(libmq_consumer_close(worker->consumer, ERR));
        worker->consumer = NULL;
    }
}

/* ---- Beside them ---- */

static struct libmq_producer *plain_producer(struct txn_model *t)
{
    if (!t->plain)
        OK(libmq_producer_open(t->workload->store, PRODUCER_OPTIONS(.acks = true), &t->plain, ERR));
    return t->plain;
}

static void feed(struct txn_model *t)
{
    const struct libmq_ack *ack;
    for (uint64_t left = 1 + below(t, 10); left > 0; left--)
        succeeded(t, libmq_produce(plain_producer(t), txn_model_topics[TXN_MODEL_INPUT],
                                   (int32_t)below(t, TXN_MODEL_PARTITIONS), TEXT_RECORD("input"),
                                   ERR));
    while (libmq_poll_ack(t->plain, LIBMQ_FOREVER, &ack, ERR) == 0)
        continue;
}

static int send_remote_batch(struct txn_model *t)
{
    uint8_t bytes[256];
    struct lmq_builder batch;
    lmq_builder_start(&batch, bytes, sizeof bytes, (int64_t)t->remote_record);
    batch.stamp = (struct lmq_stamp){REMOTE_ID, t->remote_sequence, 0, 0};
    for (uint64_t number = t->remote_record; batch.count < REMOTE_RECORDS; number++) {
        uint8_t value[16];
        numbered_value(number, value, sizeof value);
        const struct libmq_record record = {.value = {value, sizeof value}};
        lmq_builder_add(&batch, &record, lmq_record_fields_size(&record), (int64_t)number);
    }
    lmq_builder_finish(&batch);
    return libmq_produce_batch(plain_producer(t), txn_model_topics[TXN_MODEL_EXPIRING], 0, bytes,
                               batch.size, 0, ERR);
}

/* It goes on only once it has an answer, and asks again even then, as if that was lost. */
static void send_remote(struct txn_model *t)
{
    const struct libmq_ack *ack;
    if (!t->remote_record ||
        (t->txns[t->records[t->remote_record].txn].fates == FATE_COMMITTED && below(t, 2))) {
        const size_t txn = add_txn(t, TXN_MODEL_WORKERS, FATE_OPEN | FATE_COMMITTED);
        t->remote_sequence += t->remote_record ? REMOTE_RECORDS : 0;
        t->remote_record = t->record_count;
        for (int i = 0; i < REMOTE_RECORDS; i++)
            add_record(t, txn, TXN_MODEL_EXPIRING, 0);
    }
    for (uint64_t copies = 1 + below(t, 2); copies > 0; copies--) {
        const int rc = send_remote_batch(t);
        if (rc == LIBMQ_ESEQUENCE || rc == LIBMQ_ENOTFOUND)
            model_violate(t->workload->model, "%s", test_error.message);
        succeeded(t, rc);
    }
    while (libmq_poll_ack(t->plain, LIBMQ_FOREVER, &ack, ERR) == 0) {
        for (int i = 0; ack->status == 0 && i < REMOTE_RECORDS; i++) {
            txn_model_place(t, t->remote_record + (size_t)i, ack->offset + i);
            txn_model_narrow(t, t->records[t->remote_record].txn, FATE_COMMITTED, "it has an ack");
        }
    }
}

static void clean(struct txn_model *t)
{
    struct libmq_store *store = t->workload->store;
    succeeded(t, below(t, 3) ? libmq_clean(store, NULL, ERR)
                             : libmq_trim(store, txn_model_topics[TXN_MODEL_EXPIRING],
                                          LIBMQ_ALL_PARTITIONS, LIBMQ_OFFSET_END, ERR));
}

static void pass_time(struct txn_model *t)
{
    sim_run(t->workload->store, (int64_t)below(t, below(t, 3) ? 5 : 1200));
}

void txn_model_step(struct txn_model *t)
{
    static const struct {
        uint64_t weight;
        void (*run)(struct txn_model *txn_model);
    } operations[] = {
        {40, advance}, {8, resolve},   {4, replace},         {8, feed},
        {6, clean},    {8, pass_time}, {20, txn_model_read}, {6, send_remote},
    };
    size_t chosen = 0;
    for (uint64_t draw = below(t, 100); draw >= operations[chosen].weight; chosen++)
        draw -= operations[chosen].weight;
    (t->has_topics ? operations[chosen].run : make_topics)(t);
}

void txn_model_end(struct txn_model *t)
{
    for (struct txn_model_worker *worker = t->workers; worker < t->workers + TXN_MODEL_WORKERS;
         worker++) {
        close_worker(t, worker);
        OK(libmq_consumer_close(worker->consumer, ERR));
        worker->consumer = NULL;
    }
    libmq_producer_close(t->plain, NULL);
    t->plain = NULL;
}
