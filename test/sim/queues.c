#include "sim/queues.h"

#include "base/bytes.h"
#include "queue/private.h"
#include "support/query.h"
#include "support/shortage.h"

#include <stdio.h>
#include <stdlib.h>

#define LEASE_MS 1500
#define MONTH_MS INT64_C(2592000000)
#define MAX_VALUE 600

const char *const queue_model_queues[QUEUE_MODEL_QUEUES] = {"ordered", "plain", "rest"};

static const struct {
    const char *key;
    bool takers[QUEUE_MODEL_QUEUES];
} routes[] = {
    {"a.x", {true, false, false}},
    {"b", {false, true, false}},
    {"both", {true, true, false}},
    {"a.x.y", {false, false, true}},
};

static uint64_t below(struct queue_model *l, uint64_t bound)
{
    return random_below(&l->workload->random, bound);
}

static bool succeeded(struct queue_model *l, int rc)
{
    l->workload->must_end |= rc == LIBMQ_EUNKNOWN;
    if (rc == LIBMQ_ELOST)
        model_violate(l->workload->model, "%s", test_error.message);
    return workload_succeeded(l->workload, rc);
}

void queue_model_init(struct queue_model *l, struct workload *workload)
{
    *l = (struct queue_model){.workload = workload, .record_count = 1};
}

void queue_model_free(struct queue_model *l)
{
    free(l->records);
}

/* Lowers the limits that a history would otherwise never reach. */
static void crowd_early(struct queue_model *l, enum queue_model_queue which)
{
    struct lmq_queue *queue;
    if (lmq_queue_enter(l->workload->store, queue_model_queues[which], &queue, NULL) != 0)
        return;
    queue->crowded_queue = 0;
    queue->crowded_key = 5;
    if (below(l, 4)) {
        queue->paging.least_bytes = queue->paging.most_bytes = INT64_C(300) << below(l, 5);
        queue->paging.bucket_jobs = 1 + below(l, 5);
        queue->paging.ready_jobs = (int64_t)below(l, 8);
    }
    lmq_queue_leave(queue, 0);
}

static void make_queues(struct queue_model *l)
{
    static const char *const bindings[][2] = {{"a.*", "both"}, {"b.#", "both"}};
    const struct temper *temper = &l->workload->temper;
    struct libmq_store *store = l->workload->store;
    const enum libmq_durability durability =
        temper->buffered_odds <= 2 ? LIBMQ_BUFFERED : LIBMQ_DURABLE;
    int rc = libmq_topic_ensure(
        store, "jobs",
        TOPIC_OPTIONS(.partitions = 2, .segment_bytes = LMQ_MIN(temper->segment_bytes, 4000),
                      .durability = durability, .retention_committed = LIBMQ_ON),
        ERR);
    if (rc == 0 &&
        (rc = libmq_topic_ensure(store, "dead", TOPIC_OPTIONS(.durability = durability), ERR)) == 0)
        rc = libmq_topic_ensure(store, "output", NULL, ERR);
    for (enum queue_model_queue i = 0; rc == 0 && i < QUEUE_MODEL_QUEUES; i++)
        rc = libmq_queue_ensure(
            store, queue_model_queues[i], "jobs",
            QUEUE_OPTIONS(.bindings = i == QUEUE_MODEL_CATCH_ALL ? NULL : bindings[i],
                          .binding_count = i == QUEUE_MODEL_CATCH_ALL ? 0 : 2,
                          .dead_letter_topic = i == QUEUE_MODEL_ORDERED ? "dead" : NULL,
                          .lease_ms = i == QUEUE_MODEL_CATCH_ALL ? 0 : LEASE_MS, .backoff_ms = 50,
                          .dedupe_ms = MONTH_MS, .max_attempts = QUEUE_MODEL_ATTEMPTS,
                          .ordered = i == QUEUE_MODEL_ORDERED, .unique_ids = i == QUEUE_MODEL_PLAIN,
                          .catch_all = i == QUEUE_MODEL_CATCH_ALL),
            ERR);
    for (enum queue_model_queue i = 0; i < QUEUE_MODEL_QUEUES; i++)
        crowd_early(l, i);
    l->has_queues =
        succeeded(l, rc) && succeeded(l, libmq_producer_open(store, NULL, &l->producer, ERR));
}

/* ---- Producing ---- */

static int send_job(struct queue_model *l, uint64_t number, size_t route,
                    struct libmq_record_options options)
{
    const struct queue_model_record *record = &l->records[number];
    uint8_t value[8 + MAX_VALUE];
    const size_t size = 8 + below(l, LMQ_MIN(l->workload->temper.largest_value, MAX_VALUE));
    numbered_value(number, value, size);
    options.routing_key = routes[route].key;
    options.priority = record->priority;
    return libmq_produce(l->producer, "jobs", record->key % 2,
                         &(struct libmq_record){
                             .key = {&record->key, 1}, .value = {value, size}, .options = &options},
                         ERR);
}

static uint64_t add_record(struct queue_model *l, struct queue_model_record record)
{
    l->records = test_realloc(l->records, (l->record_count + 1) * sizeof *l->records);
    l->records[l->record_count] = record;
    return l->record_count++;
}

static int produce_one(struct queue_model *l)
{
    const size_t route = below(l, LMQ_COUNT(routes));
    const uint64_t kind = below(l, 12);
    char id[24];
    const struct libmq_record_options options = {
        .size = sizeof options,
        .id = kind < 9 ? id : NULL,
        .delay_ms = kind == 2 || kind == 9    ? MONTH_MS
                    : kind == 3 || kind == 10 ? 1 + (int64_t)below(l, 2000)
                                              : 0,
        .ttl_ms = kind == 4 || (kind == 10 && !below(l, 3)) ? 1 + (int64_t)below(l, 2000) : 0,
    };
    struct queue_model_record record = {.key = (uint8_t)below(l, QUEUE_MODEL_KEYS),
                                        .priority = below(l, 5) ? 0 : 7,
                                        .is_delayed = options.delay_ms,
                                        .expires = options.ttl_ms};
    struct queue_model_record twin = record;
    twin.is_twin = record.has_id = options.id;
    for (size_t i = 0; i < QUEUE_MODEL_QUEUES; i++)
        record.duties[i] = (struct duty){.is_taken = routes[route].takers[i] ? PERHAPS : SURELY_NOT,
                                         .not_before = queue_model_now(l) + options.delay_ms};
    const uint64_t number = add_record(l, record);
    snprintf(id, sizeof id, "%zu", (size_t)number);
    const int rc = send_job(l, number, route, options);
    /* Its twin is stored only if it is, since a partition has no holes. */
    return rc == 0 && kind == 0 ? send_job(l, add_record(l, twin), route, options) : rc;
}

static void produce(struct queue_model *l)
{
    const size_t first = l->record_count;
    int rc = 0;
    /* A large burst makes a backlog. */
    for (uint64_t left = 1 + below(l, below(l, 60) ? 6 : 900); rc == 0 && left > 0; left--)
        rc = produce_one(l);
    const int flushed = libmq_flush(l->producer, LIBMQ_FOREVER, rc == 0 ? ERR : NULL);
    if (!succeeded(l, rc != 0 ? rc : flushed) || l->workload->temper.buffered_odds <= 2)
        return;
    for (size_t i = first; i < l->record_count; i++)
        for (struct duty *duty = l->records[i].duties;
             duty < l->records[i].duties + QUEUE_MODEL_QUEUES; duty++)
            duty->is_taken = duty->is_taken == PERHAPS ? SURELY : duty->is_taken;
}

/* ---- Working ---- */

static void claim(struct queue_model *l)
{
    const enum queue_model_queue queue = (enum queue_model_queue)below(l, QUEUE_MODEL_QUEUES);
    struct queue_model_hand *hand = &l->hands[queue];
    const int64_t began = queue_model_now(l);
    size_t count;
    if (!hand->worker)
        OK(libmq_worker_open(l->workload->store, queue_model_queues[queue], NULL, &hand->worker,
                             ERR));
    if (hand->count == QUEUE_MODEL_HELD)
        return;
    const int rc = libmq_claim_many(hand->worker, below(l, 4) ? 0 : 100, hand->jobs + hand->count,
                                    1 + below(l, QUEUE_MODEL_HELD - hand->count), &count, ERR);
    l->failed_claims[queue] += rc != 0 && rc != LIBMQ_ETIMEDOUT;
    if (rc == LIBMQ_ETIMEDOUT || !succeeded(l, rc))
        return;
    bool is_alone = count == 1;
    for (size_t i = 0; i < hand->count; i++)
        is_alone = is_alone && hand->safe_until[i] <= queue_model_now(l);
    for (; count > 0; count--, l->claims++) {
        const struct libmq_job *job = hand->jobs[hand->count];
        struct duty *duty = &l->records[number_of(job->message->value)].duties[queue];
        queue_model_check_claim(l, queue, job);
        duty->was_held_alone |= is_alone;
        hand->claims[hand->count] = duty->claims;
        hand->safe_until[hand->count++] =
            queue == QUEUE_MODEL_CATCH_ALL ? INT64_MAX : began + LEASE_MS;
    }
}

static int finish_jointly(struct queue_model *l, struct queue_model_hand *hand,
                          const struct libmq_job *job, struct duty *duty)
{
    uint8_t value[8];
    numbered_value(number_of(job->message->value), value, sizeof value);
    int rc = libmq_transaction_begin(l->producer, NULL, ERR);
    if (rc != 0 ||
        (rc = libmq_produce(l->producer, "output", 0,
                            &(struct libmq_record){.value = {value, sizeof value}}, ERR)) != 0) {
        libmq_job_release(hand->worker, job, NULL);
        duty->attempts = 0;
    } else if ((rc = libmq_transaction_add_job(l->producer, hand->worker, job, ERR)) == 0 &&
               below(l, 4)) {
        duty->is_joint = true;
        duty->is_finished = PERHAPS;
        if ((rc = libmq_transaction_commit(l->producer, ERR)) == 0)
            duty->is_finished = SURELY;
    }
    libmq_transaction_abort(l->producer, NULL);
    return rc;
}

/* `must_count` is set if nobody can have the job but this worker. */
static int deal_with(struct queue_model *l, enum queue_model_queue queue,
                     const struct libmq_job *job, struct duty *duty, bool must_count)
{
    struct libmq_worker *worker = l->hands[queue].worker;
    const uint64_t choice = below(l, 12);
    const int64_t began = queue_model_now(l);
    int rc;
    if (choice < 2 && queue == QUEUE_MODEL_PLAIN) {
        /* An expired lease may take the job out of a later attempt's back-off, and then abort. */
        duty->not_before = 0;
        return finish_jointly(l, &l->hands[queue], job, duty);
    }
    if (choice < 7) {
        if ((rc = (choice < 4 ? libmq_job_ack : libmq_job_ack_async)(worker, job, ERR)) !=
            LIBMQ_EEXPIRED) {
            duty->is_finished = rc == 0 && choice < 4 ? SURELY : PERHAPS;
            duty->is_settled = true;
            duty->is_joint = false;
        } else if (must_count) {
            model_violate(l->workload->model, "a late ack did not count");
        }
    } else if (choice == 7) {
        duty->attempts = LMQ_MAX(duty->attempts - 1, 0);
        rc = libmq_job_release(worker, job, ERR);
    } else if (choice == 8) {
        duty->may_be_dead = true;
        rc = libmq_job_reject(worker, job, "no", ERR);
    } else if ((rc = libmq_job_fail(worker, job, choice == 9 ? 0 : LIBMQ_BACK_OFF, "not now",
                                    ERR)) == 0) {
        duty->failures++;
        if (choice > 9)
            duty->not_before = duty->may_be_dead ? 0 : began + 50;
    }
    return rc;
}

static void settle(struct queue_model *l)
{
    const enum queue_model_queue queue = (enum queue_model_queue)below(l, QUEUE_MODEL_QUEUES);
    struct queue_model_hand *hand = &l->hands[queue];
    for (uint64_t left = below(l, 4); left > 0 && hand->count > 0; left--) {
        const size_t at = below(l, hand->count--);
        const struct libmq_job *job = hand->jobs[at];
        const int64_t safe_until = hand->safe_until[at];
        struct queue_model_record *record = &l->records[number_of(job->message->value)];
        struct duty *duty = &record->duties[queue];
        const bool must_count = hand->claims[at] == duty->claims && !record->expires &&
                                !duty->is_finished &&
                                !(queue == QUEUE_MODEL_ORDERED && duty->may_be_dead);
        hand->jobs[at] = hand->jobs[hand->count];
        hand->claims[at] = hand->claims[hand->count];
        hand->safe_until[at] = hand->safe_until[hand->count];
        const int rc = deal_with(l, queue, job, duty, must_count);
        if (rc == LIBMQ_EEXPIRED && queue_model_now(l) < safe_until)
            model_violate(l->workload->model, "a lease ran out early");
        else if (rc != LIBMQ_EEXPIRED)
            succeeded(l, rc);
    }
}

static void flush(struct queue_model *l)
{
    const size_t queue = below(l, QUEUE_MODEL_QUEUES);
    if (!l->hands[queue].worker ||
        !succeeded(l, libmq_worker_flush(l->hands[queue].worker, LIBMQ_FOREVER, ERR)))
        return;
    for (size_t i = 1; i < l->record_count; i++)
        if (l->records[i].duties[queue].is_settled)
            l->records[i].duties[queue].is_finished = SURELY;
}

static void redrive(struct queue_model *l)
{
    const size_t queue = below(l, QUEUE_MODEL_QUEUES);
    for (size_t i = 1; i < l->record_count; i++) {
        struct duty *duty = &l->records[i].duties[queue];
        if (duty->may_be_dead || l->records[i].expires)
            duty->attempts = duty->failures = 0;
    }
    succeeded(l, libmq_queue_redrive(l->workload->store, queue_model_queues[queue], NULL, ERR));
}

static void clean(struct queue_model *l)
{
    succeeded(l, libmq_clean(l->workload->store, NULL, ERR));
}

static void pass_time(struct queue_model *l)
{
    sim_run(l->workload->store, (int64_t)below(l, below(l, 3) ? 30 : 1800));
}

void queue_model_step(struct queue_model *l)
{
    static const struct {
        uint64_t weight;
        void (*run)(struct queue_model *queue_model);
    } operations[] = {
        {16, produce},
        {28, claim},
        {31, settle},
        {3, flush},
        {2, redrive},
        {4, clean},
        {8, pass_time},
        {6, queue_model_handle_job},
        {2, queue_model_control},
    };
    size_t chosen = 0;
    for (uint64_t draw = below(l, 100); draw >= operations[chosen].weight; chosen++)
        draw -= operations[chosen].weight;
    (l->has_queues ? operations[chosen].run : make_queues)(l);
}

void queue_model_end(struct queue_model *l)
{
    for (size_t queue = 0; queue < QUEUE_MODEL_QUEUES; queue++) {
        struct queue_model_hand *hand = &l->hands[queue];
        for (size_t i = 0; i < hand->count && !sim_is_dead(l->workload->store); i++)
            l->records[number_of(hand->jobs[i]->message->value)].duties[queue].attempts = 0;
        libmq_worker_close(hand->worker, NULL);
        *hand = (struct queue_model_hand){0};
    }
    libmq_producer_close(l->producer, NULL);
    l->producer = NULL;
    l->has_queues = false;
}
