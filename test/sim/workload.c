/* The random operations of a history that write, and the choice among all of them. */
#include "base/bytes.h"
#include "format/codec.h"
#include "sim/history.h"
#include "support/query.h"

bool workload_succeeded(struct workload *w, int rc)
{
    const bool is_explained =
        w->has_faults || sim_is_dead(w->store) ||
        (rc == LIBMQ_ENOTWRITTEN && strstr(test_error.message, "was deleted"));
    if (rc != 0 && !is_explained)
        model_violate(w->model, "a call failed for no reason: %s", test_error.message);
    if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_ERANGE)
        model_violate(w->model, "%s", test_error.message);
    return rc == 0;
}

static uint64_t below(struct workload *w, uint64_t bound)
{
    return random_below(&w->random, bound);
}

struct model_topic *workload_pick_topic(struct workload *w)
{
    const size_t first = below(w, MODEL_TOPICS);
    for (size_t i = 0; i < MODEL_TOPICS; i++) {
        struct model_topic *topic = &w->model->topics[(first + i) % MODEL_TOPICS];
        if (topic->shape.partitions > 0)
            return topic;
    }
    return NULL;
}

static void take_acks(struct workload *w, const struct workload_producer *producer,
                      int64_t timeout_ms)
{
    const struct libmq_ack *ack;
    while (producer->handle && libmq_poll_ack(producer->handle, timeout_ms, &ack, ERR) == 0)
        model_ack(w->model, ack, !sim_is_dead(w->store));
}

static struct workload_producer *pick_producer(struct workload *w)
{
    struct workload_producer *producer = &w->producers[below(w, WORKLOAD_PRODUCERS)];
    if (!producer->handle) {
        OK(libmq_producer_open(w->store, PRODUCER_OPTIONS(.acks = true), &producer->handle, ERR));
        producer->id = w->producer_ids++;
    }
    return producer;
}

static void produce_one(struct workload *w, const struct workload_producer *producer,
                        const struct model_topic *topic, int32_t partition, bool waits)
{
    static struct model_contents contents;
    const uint32_t largest = below(w, 4) == 0 ? w->temper.largest_value : 60;
    const uint64_t number =
        model_add(w->model, (struct model_record){
                                .generation = topic->generation,
                                .producer = producer->id,
                                .partition = partition,
                                .size = 8 + (uint32_t)below(w, largest),
                                .timestamp = 1 + (int64_t)(w->model->record_count + below(w, 50)),
                                .durable = topic->shape.durability == LIBMQ_DURABLE,
                                .keyed = topic->policy == MODEL_COMPACTS,
                                .tombstone = topic->policy == MODEL_COMPACTS && below(w, 5) == 0,
                            });
    model_contents(number, &w->model->records[number], &contents);

    const struct libmq_ack *ack = NULL;
    const int64_t timeout_ms = below(w, 3) ? LIBMQ_FOREVER : 1;
    const int rc =
        waits ? libmq_produce_wait(producer->handle, topic->name, partition, &contents.record,
                                   timeout_ms, &ack, ERR)
              : libmq_produce(producer->handle, topic->name, partition, &contents.record, ERR);
    if (ack)
        model_ack(w->model, ack, true);
    if (rc == LIBMQ_ETIMEDOUT || rc == 0)
        return;
    if (rc != LIBMQ_EFULL)
        workload_succeeded(w, rc);
    if (!waits || (rc != LIBMQ_EUNKNOWN && !sim_is_dead(w->store)))
        model_ack(w->model,
                  &(struct libmq_ack){number, topic->name, partition, LIBMQ_ENOTWRITTEN, -1, 1},
                  true);
    take_acks(w, producer, 0);
}

void workload_produce(struct workload *w)
{
    const struct model_topic *topic = workload_pick_topic(w);
    if (!topic)
        return;
    const struct workload_producer *producer = pick_producer(w);
    const int32_t partition = (int32_t)below(w, (uint64_t)topic->shape.partitions + 1) - 1;
    const bool waits = below(w, 5) == 0;
    const uint64_t most = below(w, 8) ? 5 : waits ? 200 : 60;
    for (uint64_t left = 1 + below(w, most); left > 0 && !sim_is_dead(w->store); left--) {
        produce_one(w, producer, topic, partition, waits);
        if (below(w, 6) == 0)
            sim_step(w->store);
    }
}

static void flush(struct workload *w)
{
    const struct workload_producer *producer = pick_producer(w);
    const int rc = libmq_flush(producer->handle, below(w, 3) ? LIBMQ_FOREVER : 2, ERR);
    if (rc != LIBMQ_ETIMEDOUT)
        workload_succeeded(w, rc);
    take_acks(w, producer, 0);
}

static void close_producer(struct workload *w, struct workload_producer *producer)
{
    take_acks(w, producer, LIBMQ_FOREVER);
    OK(libmq_producer_close(producer->handle, ERR));
    producer->handle = NULL;
}

static void replace_producer(struct workload *w)
{
    close_producer(w, pick_producer(w));
}

static void pass_time(struct workload *w)
{
    if (below(w, 20) == 0)
        w->sim->date_offset_ms += (int64_t)below(w, 2000000000) - 1000000000;
    sim_run(w->store, (int64_t)below(w, below(w, 3) ? 5 : 1200));
    for (size_t i = 0; i < WORKLOAD_PRODUCERS; i++)
        take_acks(w, &w->producers[i], 0);
}

/* What the store says is synced, it has promised. */
static void describe(struct workload *w)
{
    struct model_topic *topic = workload_pick_topic(w);
    struct libmq_partition_info *infos = NULL;
    if (topic)
        OK(libmq_partition_describe(w->store, topic->name, LIBMQ_ALL_PARTITIONS, &infos, ERR));
    for (const struct libmq_partition_info *info = infos; info; info = info->next) {
        struct model_partition *partition = &topic->partitions[info->partition];
        if (info->end_offset < partition->acked_end && !w->follower)
            model_violate(w->model, "%s-%d hides acknowledged records", topic->name,
                          info->partition);
        partition->acked_end = LMQ_MAX(partition->acked_end, info->end_offset);
        partition->safe_end = LMQ_MAX(partition->safe_end, info->synced_offset);
    }
    libmq_free(infos);
}

static void settle_change(struct workload *w, struct model_topic *topic, struct model_shape wanted,
                          int rc)
{
    if (workload_succeeded(w, rc)) {
        model_reshape(w->model, topic, wanted);
    } else if (rc == LIBMQ_EUNKNOWN || sim_is_dead(w->store)) {
        topic->other = wanted;
        topic->in_doubt = w->must_end = true;
    }
}

static void choose_policy(struct workload *w, struct model_topic *topic,
                          struct libmq_topic_options *options)
{
    const enum lmq_codec codec = (enum lmq_codec)(below(w, 3) ? 0 : below(w, 5));
    options->compression =
        lmq_codec_check(codec, NULL) == 0 ? (enum libmq_compression)(codec + 1) : 0;
    options->force = true;
    if (topic->shape.partitions > 0)
        return;
    topic->policy =
        w->temper.removes ? (enum model_policy)LMQ_MIN(below(w, 5), MODEL_COMPACTS) : MODEL_KEEPS;
    const uint64_t limit = topic->policy == MODEL_EXPIRES ? 1 + below(w, 4) : 0;
    if (topic->policy == MODEL_COMPACTS) {
        options->cleanup = LIBMQ_CLEANUP_COMPACT;
        options->delete_retention_ms = below(w, 2) ? 1 : 700;
    } else if (limit == 1) {
        options->retention_ms = 1 + (int64_t)below(w, 3000);
    } else if (limit == 2) {
        options->retention_committed = LIBMQ_ON;
    } else if (limit == 3 && w->temper.largest_value < 60000) {
        options->max_bytes = LMQ_MIB;
        options->when_full = LIBMQ_FULL_DROP_OLDEST;
    } else if (limit > 0) {
        options->retention_bytes = 2 * w->temper.segment_bytes;
    }
}

static void change_topic(struct workload *w)
{
    struct model_topic *topic = &w->model->topics[below(w, MODEL_TOPICS)];
    struct model_shape wanted = topic->shape;
    if (wanted.partitions > 0 && below(w, 3) == 0) {
        settle_change(w, topic, (struct model_shape){0},
                      libmq_topic_delete(w->store, topic->name, ERR));
        return;
    }
    const int32_t added = (int32_t)below(w, 3);
    wanted.partitions = LMQ_MIN(MODEL_PARTITIONS, LMQ_MAX(1, wanted.partitions + added));
    wanted.durability = below(w, w->temper.buffered_odds) ? LIBMQ_DURABLE : LIBMQ_BUFFERED;
    struct libmq_topic_options *options =
        TOPIC_OPTIONS(.partitions = wanted.partitions, .durability = wanted.durability,
                      .segment_bytes = w->temper.segment_bytes,
                      .segment_ms = below(w, 4) ? 0 : 500);
    choose_policy(w, topic, options);
    settle_change(w, topic, wanted,
                  (topic->shape.partitions ? libmq_topic_alter : libmq_topic_create)(
                      w->store, topic->name, options, ERR));
}

static void remove_records(struct workload *w)
{
    struct model_topic *topic = workload_pick_topic(w);
    if (topic->policy == MODEL_KEEPS || below(w, topic->policy == MODEL_COMPACTS ? 5 : 2)) {
        workload_succeeded(w, libmq_clean(w->store, below(w, 3) ? topic->name : NULL, ERR));
        return;
    }
    const int32_t index = (int32_t)below(w, (uint64_t)topic->shape.partitions);
    struct model_partition *partition = &topic->partitions[index];
    const int64_t end = end_offset(w->store, topic->name, index);
    const int64_t offset = below(w, 4) ? (int64_t)below(w, (uint64_t)end + 1) : end;
    partition->may_start = LMQ_MAX(partition->may_start, offset);
    if (workload_succeeded(w, libmq_trim(w->store, topic->name, index, offset, ERR))) {
        partition->start = LMQ_MAX(partition->start, offset);
        partition->acked_end = LMQ_MAX(partition->acked_end, offset);
        partition->safe_end = LMQ_MAX(partition->safe_end, offset);
    }
}

static void replace_member(struct workload *w)
{
    workload_leave(w, &w->members[below(w, WORKLOAD_MEMBERS)]);
}

static void commit_a_lot(struct workload *w)
{
    for (int i = 0; i < (w->temper.commits_a_lot ? 60 : 1) && !sim_is_dead(w->store); i++) {
        workload_seek(w);
        workload_commit(w);
    }
}

void workload_step(struct workload *w)
{
    static const struct {
        uint64_t weight;
        void (*run)(struct workload *workload);
    } operations[] = {
        {31, workload_produce}, {2, workload_pause},   {1, workload_reset}, {8, flush},
        {1, replace_producer},  {10, pass_time},       {3, describe},       {4, change_topic},
        {14, workload_poll},    {10, workload_commit}, {4, commit_a_lot},   {2, replace_member},
        {5, workload_slice},    {5, workload_follow},  {5, remove_records},
    };
    size_t chosen = 0;
    for (uint64_t draw = below(w, 105); draw >= operations[chosen].weight; chosen++)
        draw -= operations[chosen].weight;
    if (workload_pick_topic(w))
        operations[chosen].run(w);
    else
        change_topic(w);
}

int workload_end(struct workload *w)
{
    /* Either order must work. */
    const bool store_first = below(w, 2) && !w->has_faults && !w->sim->trap.event;
    int rc = 0;
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        workload_leave(w, &w->members[i]);
    if (store_first)
        rc = libmq_close(w->store, ERR);
    for (size_t i = 0; i < WORKLOAD_PRODUCERS; i++)
        take_acks(w, &w->producers[i], LIBMQ_FOREVER);
    for (size_t i = 0; i < WORKLOAD_PRODUCERS; i++) {
        OK(libmq_producer_close(w->producers[i].handle, ERR));
        w->producers[i].handle = NULL;
    }
    if (!store_first)
        rc = libmq_close(w->store, ERR);
    OK(libmq_events_close(w->events, ERR));
    w->events = NULL;
    OK(libmq_close(w->follower, ERR));
    w->store = w->follower = NULL;
    w->must_end = false;
    return rc;
}
