#include "sim/trade.h"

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

const char *const trade_topics[TRADE_TOPICS] = {"kept", "compacted", "expiring", "input"};
const char *const trade_names[TRADE_WORKERS] = {"first", "second", NULL};

static uint64_t below(struct trade *t, uint64_t bound)
{
    return random_below(&t->workload->random, bound);
}

static bool is_dead(const struct trade *t)
{
    return sim_is_dead(t->workload->store);
}

static bool succeeded(struct trade *t, int rc)
{
    t->workload->must_end |= rc == LIBMQ_EUNKNOWN;
    /* These are the aborts that need no fault. */
    if (rc == LIBMQ_EABORTED && (strstr(test_error.message, "transaction_timeout_ms") ||
                                 strstr(test_error.message, "its consumer")))
        return false;
    return workload_succeeded(t->workload, rc);
}

void trade_init(struct trade *t, struct workload *workload)
{
    *t = (struct trade){.workload = workload, .deal_count = 1, .record_count = 1};
}

void trade_free(struct trade *t)
{
    free(t->deals);
    free(t->records);
}

static size_t add_deal(struct trade *t, size_t worker, unsigned fates)
{
    t->deals = test_realloc(t->deals, (t->deal_count + 1) * sizeof *t->deals);
    t->deals[t->deal_count] = (struct deal){fates, worker};
    return t->deal_count++;
}

static uint64_t add_record(struct trade *t, size_t deal, enum trade_topic topic, int32_t partition)
{
    t->records = test_realloc(t->records, (t->record_count + 1) * sizeof *t->records);
    t->records[t->record_count] = (struct trade_record){deal, topic, partition, -1, -1, -1, 0};
    return t->record_count++;
}

static void make_topics(struct trade *t)
{
    const struct temper *temper = &t->workload->temper;
    int rc = 0;
    for (enum trade_topic i = 0; rc == 0 && i < TRADE_TOPICS; i++) {
        const bool is_buffered = temper->buffered_odds <= 2 && i != TRADE_EXPIRING;
        rc = libmq_topic_ensure(
            t->workload->store, trade_topics[i],
            TOPIC_OPTIONS(.partitions = TRADE_PARTITIONS,
                          .segment_bytes = LMQ_MIN(temper->segment_bytes, 8000),
                          .durability = is_buffered ? LIBMQ_BUFFERED : LIBMQ_DURABLE,
                          .cleanup = i == TRADE_COMPACTED ? LIBMQ_CLEANUP_COMPACT : 0,
                          .retention_bytes = i == TRADE_EXPIRING ? 2000 : 0),
            ERR);
    }
    t->has_topics = succeeded(t, rc);
}

/* ---- Workers ---- */

static void take_acks(struct trade *t, struct libmq_producer *producer)
{
    const struct libmq_ack *ack;
    while (producer && libmq_poll_ack(producer, LIBMQ_FOREVER, &ack, ERR) == 0)
        if (ack->status == 0)
            trade_place(t, ack->token, ack->offset);
}

/* It lets go of a partition in the middle of a transaction. */
static void let_go(void *context, struct libmq_consumer *consumer, enum libmq_rebalance change,
                   const struct libmq_position *partitions)
{
    (void)context, (void)consumer, (void)change, (void)partitions;
}

static int open_producer_of(struct trade *t, size_t index, struct libmq_producer **producer)
{
    return libmq_producer_open(t->workload->store,
                               PRODUCER_OPTIONS(.acks = true, .name = trade_names[index],
                                                .transaction_timeout_ms = TIMEOUT_MS),
                               producer, ERR);
}

static void abandon(struct trade *t, struct trade_worker *worker)
{
    if (worker->deal && t->deals[worker->deal].fates == FATE_OPEN)
        t->deals[worker->deal].fates = FATE_ABORTED;
    worker->deal = 0;
}

static void close_worker(struct trade *t, struct trade_worker *worker)
{
    take_acks(t, worker->producer);
    libmq_producer_close(worker->producer, NULL);
    worker->producer = NULL;
    abandon(t, worker);
}

static bool produce(struct trade *t, struct trade_worker *worker, uint64_t number)
{
    const struct trade_record *record = &t->records[number];
    const uint64_t key = number % TRADE_KEYS;
    const size_t size = 8 + below(t, LMQ_MIN(t->workload->temper.largest_value, MAX_VALUE));
    uint8_t value[8 + MAX_VALUE];
    numbered_value(number, value, size);
    const struct libmq_record_options options = {.size = sizeof options, .token = number};
    const int rc = libmq_produce(worker->producer, trade_topics[record->topic], record->partition,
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

static bool produce_new(struct trade *t, struct trade_worker *worker, enum trade_topic topic)
{
    return produce(t, worker,
                   add_record(t, worker->deal, topic, (int32_t)below(t, TRADE_PARTITIONS)));
}

static void begin(struct trade *t, struct trade_worker *worker)
{
    const size_t index = (size_t)(worker - t->workers);
    if (!worker->producer && !succeeded(t, open_producer_of(t, index, &worker->producer)))
        return;
    worker->consumes = below(t, 3);
    if (worker->consumes && !worker->consumer) {
        OK(libmq_consumer_open(
            t->workload->store,
            CONSUMER_OPTIONS(.group = TRADE_GROUP, .rebalance = below(t, 2) ? let_go : NULL),
            &worker->consumer, ERR));
        OK(libmq_subscribe(worker->consumer, trade_topics[TRADE_INPUT], ERR));
    }
    const int rc =
        libmq_transaction_begin(worker->producer, worker->consumes ? worker->consumer : NULL, ERR);
    if (rc == LIBMQ_EBUSY || !succeeded(t, rc))
        return;
    worker->deal = add_deal(t, index, FATE_OPEN);
    /* So that its fate can be told for good. */
    produce_new(t, worker, TRADE_KEPT);
}

static void work(struct trade *t, struct trade_worker *worker)
{
    for (uint64_t left = 1 + below(t, 8); left > 0 && worker->deal; left--) {
        const struct libmq_message *input;
        if (!worker->consumes || below(t, 2)) {
            produce_new(t, worker, (enum trade_topic)below(t, TRADE_INPUT));
        } else if (libmq_poll(worker->consumer, 0, &input, ERR) == 0) {
            const uint64_t number = add_record(t, worker->deal, TRADE_KEPT, input->partition);
            t->records[number].input_partition = input->partition;
            t->records[number].input_offset = input->offset;
            produce(t, worker, number);
        }
        if (below(t, 4) == 0)
            sim_step(t->workload->store);
    }
}

/* A call that was to give the deal the fate `goal` has returned. */
static void settle(struct trade *t, size_t deal, enum fate goal, int rc)
{
    const unsigned all = t->deals[deal].fates;
    if (succeeded(t, rc))
        trade_narrow(t, deal, goal, "a call said so");
    else if (rc != LIBMQ_EUNKNOWN && !is_dead(t))
        trade_narrow(t, deal, all & ~(unsigned)goal, "a call failed");
}

static void finish(struct trade *t, struct trade_worker *worker)
{
    const size_t deal = worker->deal;
    const uint64_t choice = below(t, 8);
    const enum fate goal = choice < 2 ? FATE_ABORTED : choice < 4 ? FATE_PREPARED : FATE_COMMITTED;
    char label[24];
    snprintf(label, sizeof label, "%zu", deal);
    worker->deal = 0;
    t->deals[deal].fates = FATE_ABORTED | goal;
    if (goal == FATE_ABORTED)
        succeeded(t, libmq_transaction_abort(worker->producer, ERR));
    else
        settle(t, deal, goal,
               goal == FATE_PREPARED ? libmq_transaction_prepare(worker->producer, label, ERR)
                                     : libmq_transaction_commit(worker->producer, ERR));
    take_acks(t, worker->producer);
}

static void advance(struct trade *t)
{
    struct trade_worker *worker = &t->workers[below(t, TRADE_WORKERS)];
    if (!worker->deal)
        begin(t, worker);
    if (worker->deal)
        work(t, worker);
    if (worker->deal && below(t, 2))
        finish(t, worker);
}

static void resolve(struct trade *t)
{
    size_t deal = 1;
    while (deal < t->deal_count && t->deals[deal].fates != FATE_PREPARED)
        deal++;
    if (deal == t->deal_count)
        return;
    const enum fate goal = below(t, 3) ? FATE_COMMITTED : FATE_ABORTED;
    char label[24];
    snprintf(label, sizeof label, "%zu", deal);
    t->deals[deal].fates |= goal;
    settle(t, deal, goal,
           libmq_transaction_resolve(t->workload->store, label, goal == FATE_COMMITTED, ERR));
}

/* A named worker is fenced by its successor; the other is just closed. */
static void replace(struct trade *t)
{
    const size_t index = below(t, TRADE_WORKERS);
    struct trade_worker *worker = &t->workers[index];
    struct libmq_producer *successor = NULL;
    if (succeeded(t, open_producer_of(t, index, &successor)) && worker->deal &&
        trade_names[index] && libmq_transaction_commit(worker->producer, ERR) != LIBMQ_EFENCED)
        model_violate(t->workload->model, "a replaced producer was not fenced");
    close_worker(t, worker);
    worker->producer = successor;
    if (below(t, 2)) {
        OK(libmq_consumer_close(worker->consumer, ERR));
        worker->consumer = NULL;
    }
}

/* ---- Beside them ---- */

static struct libmq_producer *plain_producer(struct trade *t)
{
    if (!t->plain)
        OK(libmq_producer_open(t->workload->store, PRODUCER_OPTIONS(.acks = true), &t->plain, ERR));
    return t->plain;
}

static void feed(struct trade *t)
{
    const struct libmq_ack *ack;
    for (uint64_t left = 1 + below(t, 10); left > 0; left--)
        succeeded(t, libmq_produce(plain_producer(t), trade_topics[TRADE_INPUT],
                                   (int32_t)below(t, TRADE_PARTITIONS), TEXT_RECORD("input"), ERR));
    while (libmq_poll_ack(t->plain, LIBMQ_FOREVER, &ack, ERR) == 0)
        continue;
}

static int send_remote_batch(struct trade *t)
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
    return libmq_produce_batch(plain_producer(t), trade_topics[TRADE_EXPIRING], 0, bytes,
                               batch.size, 0, ERR);
}

/* It goes on only once it has an answer, and asks again even then, as if that was lost. */
static void send_remote(struct trade *t)
{
    const struct libmq_ack *ack;
    if (!t->remote_record ||
        (t->deals[t->records[t->remote_record].deal].fates == FATE_COMMITTED && below(t, 2))) {
        const size_t deal = add_deal(t, TRADE_WORKERS, FATE_OPEN | FATE_COMMITTED);
        t->remote_sequence += t->remote_record ? REMOTE_RECORDS : 0;
        t->remote_record = t->record_count;
        for (int i = 0; i < REMOTE_RECORDS; i++)
            add_record(t, deal, TRADE_EXPIRING, 0);
    }
    for (uint64_t copies = 1 + below(t, 2); copies > 0; copies--) {
        const int rc = send_remote_batch(t);
        if (rc == LIBMQ_ESEQUENCE || rc == LIBMQ_ENOTFOUND)
            model_violate(t->workload->model, "%s", test_error.message);
        succeeded(t, rc);
    }
    while (libmq_poll_ack(t->plain, LIBMQ_FOREVER, &ack, ERR) == 0) {
        for (int i = 0; ack->status == 0 && i < REMOTE_RECORDS; i++) {
            trade_place(t, t->remote_record + (size_t)i, ack->offset + i);
            trade_narrow(t, t->records[t->remote_record].deal, FATE_COMMITTED, "it has an ack");
        }
    }
}

static void clean(struct trade *t)
{
    struct libmq_store *store = t->workload->store;
    succeeded(t, below(t, 3) ? libmq_clean(store, NULL, ERR)
                             : libmq_trim(store, trade_topics[TRADE_EXPIRING], LIBMQ_ALL_PARTITIONS,
                                          LIBMQ_OFFSET_END, ERR));
}

static void pass_time(struct trade *t)
{
    sim_run(t->workload->store, (int64_t)below(t, below(t, 3) ? 5 : 1200));
}

void trade_step(struct trade *t)
{
    static const struct {
        uint64_t weight;
        void (*run)(struct trade *trade);
    } operations[] = {
        {40, advance}, {8, resolve},   {4, replace},     {8, feed},
        {6, clean},    {8, pass_time}, {20, trade_read}, {6, send_remote},
    };
    size_t chosen = 0;
    for (uint64_t draw = below(t, 100); draw >= operations[chosen].weight; chosen++)
        draw -= operations[chosen].weight;
    (t->has_topics ? operations[chosen].run : make_topics)(t);
}

void trade_end(struct trade *t)
{
    for (struct trade_worker *worker = t->workers; worker < t->workers + TRADE_WORKERS; worker++) {
        close_worker(t, worker);
        OK(libmq_consumer_close(worker->consumer, ERR));
        worker->consumer = NULL;
    }
    libmq_producer_close(t->plain, NULL);
    t->plain = NULL;
}
