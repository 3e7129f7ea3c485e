#include "client/producer.h"

#include "topic/partitioner.h"

#define MIN_BATCH_BYTES 1024
#define PREFETCH_BYTES 576
#define INLINE static inline __attribute__((always_inline))

/* A record that has been checked and routed. */
struct parcel {
    struct lmq_wrapped wrapped;
    struct lmq_route *route;
    int32_t partition;
    bool sticky;
    size_t fields_size;
};

static int fail_partition(const struct lmq_route *route, int32_t partition, struct libmq_error *err)
{
    return lmq_fail_partition(route->topic->entry.name, route->partitions, partition, err);
}

INLINE int wrap(struct libmq_producer *producer, const char *topic, int32_t partition,
                const struct libmq_record *record, struct parcel *parcel, struct libmq_error *err)
{
    if (!producer || !topic || !record)
        return lmq_fail_null(err, !producer ? "producer" : !topic ? "topic" : "record");
    struct lmq_route *route = producer->last_route;
    int rc;
    if ((!route || !lmq_handle_is_calm(&producer->handle) ||
         strcmp(route->topic->entry.name, topic) != 0) &&
        (rc = lmq_route_find(producer, topic, &route, err)) != 0)
        return rc;

    *parcel = (struct parcel){
        .wrapped = {record, producer->accepted, record->timestamp ? record->timestamp : LMQ_NOW},
        .route = route,
        .partition = partition};
    const bool is_plain =
        lmq_bytes_are_sound(record->key, route->max_message_bytes) &&
        lmq_bytes_are_sound(record->value, route->max_message_bytes - record->key.size) &&
        record->timestamp >= 0 && record->header_count == 0 && !record->options &&
        (!route->needs_key || record->key.data);
    if (!is_plain && (rc = lmq_record_check(route, &parcel->wrapped, err)) != 0)
        return rc;
    parcel->fields_size = lmq_record_fields_size(parcel->wrapped.record);

    if (partition != LIBMQ_ANY_PARTITION)
        return partition >= 0 && partition < route->partitions
                   ? 0
                   : fail_partition(route, partition, err);
    parcel->sticky = route->partitions > 1 && !record->key.data;
    if (parcel->sticky && route->sticky_bytes >= route->max_batch_bytes)
        lmq_route_unstick(route);
    parcel->partition = parcel->sticky || route->partitions == 1
                            ? route->sticky
                            : lmq_partition_of(route->partitioner, record->key, route->partitions);
    return 0;
}

static bool list_tokens(struct lmq_receipt *receipt)
{
    const size_t count = (size_t)receipt->append.batch.count;
    const bool were_listed = receipt->tokens;
    if (!lmq_grow(&receipt->tokens, &receipt->token_capacity, 2 * count + 16,
                  sizeof *receipt->tokens))
        return false;
    receipt->append.overhead = sizeof *receipt + receipt->token_capacity * sizeof *receipt->tokens;
    for (size_t i = 0; !were_listed && i < count; i++)
        receipt->tokens[i] = receipt->first_token + i;
    return true;
}

INLINE bool note_token(struct lmq_receipt *receipt, uint64_t token)
{
    const size_t index = (size_t)receipt->append.batch.count;
    if (!receipt->tokens && token == receipt->first_token + index)
        return true;
    if ((!receipt->tokens || index >= receipt->token_capacity) && !list_tokens(receipt))
        return false;
    receipt->tokens[index] = token;
    return true;
}

INLINE void count_accepted(struct libmq_producer *producer, const struct parcel *parcel)
{
    producer->accepted++;
    if (parcel->sticky)
        parcel->route->sticky_bytes += parcel->fields_size;
}

/* The checksum is taken here, outside the lock, while the batch is still in this core's cache. */
static void hand_over(struct lmq_producer_lane *lane, struct lmq_append *append, bool full)
{
    struct lmq_log *log = lane->lane.log;
    lmq_builder_finish(&append->batch);
    lmq_append_compress(append);
    lmq_lock(log->engine);
    if (full)
        lane->next_capacity = 4 * append->batch.capacity;
    lmq_lane_enqueue(append);
    lmq_writer_kick(log);
    lmq_unlock(log->engine);
}

INLINE bool add_to_open_batch(struct libmq_producer *producer, const struct parcel *parcel)
{
    struct lmq_producer_lane *lane = parcel->route->stops[parcel->partition].lane;
    if (!lane)
        return false;
    int64_t timestamp = parcel->wrapped.timestamp;
    if (timestamp == LMQ_NOW) {
        struct lmq_io *io = producer->handle.store->engine.io;
        timestamp = io->date(io);
    }
    struct lmq_append *append = lmq_lane_borrow(&lane->lane);
    if (!append)
        return false;
    /* The buffer was last read on another core. */
    const struct lmq_builder *batch = &append->batch;
    if (batch->capacity - batch->size > PREFETCH_BYTES) {
        __builtin_prefetch(batch->data + batch->size + PREFETCH_BYTES - 64, 1);
        __builtin_prefetch(batch->data + batch->size + PREFETCH_BYTES, 1);
    }
    const bool added =
        note_token((struct lmq_receipt *)append, parcel->wrapped.token) &&
        lmq_builder_add(&append->batch, parcel->wrapped.record, parcel->fields_size, timestamp);
    if (!added || !lmq_lane_return(&lane->lane, append))
        hand_over(lane, append, !added);
    return added;
}

/* Puts the record into a new batch, which stays open unless the record is large or `awaited`. */
static int start_batch(struct libmq_producer *producer, struct parcel *parcel, bool awaited,
                       int64_t timeout_ms, struct libmq_error *err)
{
    struct lmq_route *route = parcel->route;
    if (parcel->sticky && route->sticky_bytes > 0) {
        lmq_route_unstick(route);
        parcel->partition = route->sticky;
    }
    struct lmq_producer_lane *lane = lmq_route_lane(route, parcel->partition);
    if (!lane)
        return lmq_fail_memory(err);
    struct lmq_log *log = lane->lane.log;
    lmq_lane_collect(&lane->lane);
    /* Nobody would come for an open batch in memory, and its acks are wanted now. */
    const bool is_alone = awaited || (log->memory && producer->options.events);

    const size_t size = lmq_batch_size_of_one(parcel->fields_size);
    const bool is_large = size > route->max_batch_bytes / 4;
    const size_t wanted = LMQ_MAX(LMQ_MAX(lane->next_capacity, MIN_BATCH_BYTES), 4 * size);
    const size_t capacity =
        is_large || is_alone
            ? size
            : lmq_log_fit_batch(log, size, LMQ_MIN(wanted, route->max_batch_bytes));
    if (awaited)
        lmq_writer_end_gathering(log);
    else if (lane->flushes_bulk && !lane->open_link.list)
        lmq_writer_gather(&lane->lane);
    lane->burst_bytes += awaited ? 0 : capacity;
    if (!lane->open_link.list)
        lmq_list_push(&producer->open_lanes, &lane->open_link);

    struct lmq_receipt *receipt;
    const int rc = lmq_receipt_new(lane, capacity, parcel->wrapped.token, parcel->wrapped.timestamp,
                                   timeout_ms, &receipt, err);
    if (rc != 0)
        return rc;

    struct lmq_builder *batch = &receipt->append.batch;
    if (is_large)
        lmq_unlock(log->engine);
    lmq_builder_add(batch, parcel->wrapped.record, parcel->fields_size, batch->base_timestamp);
    if (is_large || is_alone)
        lmq_builder_finish(batch);
    if (is_large) {
        lmq_append_compress(&receipt->append);
        lmq_lock(log->engine);
    }
    producer->awaited = awaited ? receipt : NULL;
    count_accepted(producer, parcel);
    if (is_large || is_alone)
        lmq_lane_enqueue(&receipt->append);
    else
        lmq_lane_offer(&receipt->append);

    return 0;
}

static int produce_in_new_batch(struct libmq_producer *producer, struct parcel parcel,
                                struct libmq_error *err)
{
    int rc = lmq_enter(producer->handle.store, err);
    if (rc != 0)
        return rc;
    if ((rc = start_batch(producer, &parcel, false, producer->options.timeout_ms, err)) == 0)
        lmq_writer_kick(producer->last_lane->lane.log);
    return lmq_leave(producer->handle.store, rc);
}

int libmq_produce(struct libmq_producer *producer, const char *topic, int32_t partition,
                  const struct libmq_record *record, struct libmq_error *err)
{
    struct parcel parcel;
    const int rc = wrap(producer, topic, partition, record, &parcel, err);
    if (rc != 0)
        return rc;
    if (!add_to_open_batch(producer, &parcel))
        return produce_in_new_batch(producer, parcel, err);
    count_accepted(producer, &parcel);
    return 0;
}

static int await_record(struct libmq_producer *producer, int64_t deadline, struct libmq_error *err)
{
    struct lmq_lane *lane = &producer->last_lane->lane;
    if (deadline == LMQ_NEVER && producer->awaited)
        lmq_writer_drive(lane);
    else
        lmq_writer_kick(lane->log);
    if (deadline == LMQ_NEVER && producer->awaited && !lane->log->engine->stepped)
        lmq_vigil_keep(lane->log->engine, &producer->vigil, lmq_writer_next_sync(lane->log));
    while (producer->awaited &&
           lmq_engine_wait(lane->log->engine, &producer->handle.cond, deadline))
        continue;
    if (!producer->awaited)
        return producer->ack.status;
    producer->awaited = NULL;
    return lmq_fail(err, LIBMQ_ETIMEDOUT,
                    "%s: the record is not acknowledged yet, and is still on its way",
                    lane->log->directory);
}

int libmq_produce_wait(struct libmq_producer *producer, const char *topic, int32_t partition,
                       const struct libmq_record *record, int64_t timeout_ms,
                       const struct libmq_ack **ack, struct libmq_error *err)
{
    struct parcel parcel;
    if (ack)
        *ack = NULL;
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc != 0 || (rc = wrap(producer, topic, partition, record, &parcel, err)) != 0 ||
        (rc = lmq_enter(producer->handle.store, err)) != 0)
        return rc;

    const int64_t deadline = lmq_engine_deadline(&producer->handle.store->engine, timeout_ms);
    /* As unsigned, LIBMQ_FOREVER is the longest. */
    const int64_t patience =
        deadline == 0
            ? 0
            : (int64_t)LMQ_MIN((uint64_t)timeout_ms, (uint64_t)producer->options.timeout_ms);
    producer->awaited_err = err;
    if ((rc = start_batch(producer, &parcel, true, patience, err)) == 0)
        rc = await_record(producer, deadline, err);
    if (rc == 0 && ack)
        *ack = &producer->ack;
    return lmq_leave(producer->handle.store, rc);
}
