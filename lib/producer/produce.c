#include "producer/private.h"

#define MIN_BATCH_BYTES 1024
/* A smaller batch is compressed only once it is joined with others. */
#define WORTH_COMPRESSING_BYTES (16 * LMQ_KIB)

/* So many records at most share one reading of the clock. They take a few microseconds. */
#define MAX_RUN_RECORDS 256

#define PREFETCH_BYTES 576
#define INLINE static inline __attribute__((always_inline))

/* A record that has been checked and routed. */
struct outgoing {
    struct lmq_wrapped wrapped;
    struct lmq_route *route;
    int32_t partition;
    bool sticky;
    size_t fields_size;
};

static int fail_partition(const struct lmq_route *route, int32_t partition, struct libmq_error *err)
{
    return lmq_fail_partition(lmq_topic_name(route->topic), route->partitions, partition, err);
}

/* Whether the record needs no closer check, and is stored as it is. */
INLINE bool is_plain(const struct lmq_route *route, const struct libmq_record *record)
{
    return lmq_bytes_are_sound(record->key, route->max_message_bytes) &&
           lmq_bytes_are_sound(record->value, route->max_message_bytes - record->key.size) &&
           record->timestamp >= 0 && record->header_count == 0 && !record->options &&
           (!route->needs_key || record->key.data);
}

/* Returning the struct would copy it with wide loads, which stall behind its narrow stores. */
INLINE void start_outgoing(struct outgoing *outgoing, struct lmq_route *route, int32_t partition,
                           const struct libmq_record *record)
{
    outgoing->wrapped.record = record;
    outgoing->wrapped.token = route->producer->accepted;
    outgoing->wrapped.timestamp = record->timestamp ? record->timestamp : LMQ_NOW;
    outgoing->wrapped.is_mandatory = false;
    outgoing->route = route;
    outgoing->partition = partition;
    outgoing->sticky = false;
}

/* Fills in the rest for a record that has been checked. */
INLINE void place(struct outgoing *outgoing)
{
    struct lmq_route *route = outgoing->route;
    const struct libmq_record *record = outgoing->wrapped.record;
    if (route->uses_append_time)
        outgoing->wrapped.timestamp = LMQ_NOW;
    outgoing->fields_size = lmq_record_fields_size(record);
    if (outgoing->partition != LIBMQ_ANY_PARTITION)
        return;
    outgoing->sticky = route->partitions > 1 && !record->key.data;
    if (outgoing->sticky && route->sticky_bytes >= route->max_batch_bytes)
        lmq_route_unstick(route);
    outgoing->partition =
        outgoing->sticky || route->partitions == 1
            ? route->sticky
            : lmq_partition_of(route->partitioner, record->key, route->partitions);
}

LMQ_UNLOCKED INLINE int try_to_wrap(struct libmq_producer *producer, const char *topic,
                                    int32_t partition, const struct libmq_record *record,
                                    struct outgoing *outgoing, struct libmq_error *err)
{
    if (!producer || !topic || !record)
        return lmq_fail_null(err, !producer ? "producer" : !topic ? "topic" : "record");
    struct lmq_route *route = producer->last_route;
    int rc;
    if ((!route || !lmq_handle_may_skip_lock(&producer->handle) ||
         strcmp(lmq_topic_name(route->topic), topic) != 0) &&
        (rc = lmq_route_find(producer, topic, &route, err)) != 0)
        return rc;

    start_outgoing(outgoing, route, partition, record);
    if (!is_plain(route, record) && (rc = lmq_record_check(route, &outgoing->wrapped, err)) != 0)
        return rc;
    if (partition != LIBMQ_ANY_PARTITION && (partition < 0 || partition >= route->partitions))
        return fail_partition(route, partition, err);
    if (producer->sender) {
        lmq_sending_aim(route, (struct lmq_destination){partition, outgoing->wrapped.is_mandatory});
        outgoing->partition = 0;
    }
    place(outgoing);
    return 0;
}

LMQ_UNLOCKED INLINE int wrap(struct libmq_producer *producer, const char *topic, int32_t partition,
                             const struct libmq_record *record, struct outgoing *outgoing,
                             struct libmq_error *err)
{
    int rc;
    do
        rc = try_to_wrap(producer, topic, partition, record, outgoing, err);
    while (rc != 0 && lmq_sending_reconsider(producer, rc));
    return rc;
}

static bool list_tokens(struct lmq_pending_ack *pending)
{
    const size_t count = (size_t)pending->append.batch.count;
    const bool were_listed = pending->tokens;
    if (!lmq_grow(&pending->tokens, &pending->token_capacity, 2 * count + 16,
                  sizeof *pending->tokens))
        return false;
    pending->append.overhead = sizeof *pending + pending->token_capacity * sizeof *pending->tokens;
    for (size_t i = 0; !were_listed && i < count; i++)
        pending->tokens[i] = pending->first_token + i;
    return true;
}

INLINE bool note_token(struct lmq_pending_ack *pending, uint64_t token)
{
    const size_t index = (size_t)pending->append.batch.count;
    if (!pending->tokens && token == pending->first_token + index)
        return true;
    if ((!pending->tokens || index >= pending->token_capacity) && !list_tokens(pending))
        return false;
    pending->tokens[index] = token;
    return true;
}

INLINE void count_accepted(struct libmq_producer *producer, const struct outgoing *outgoing)
{
    producer->accepted++;
    if (outgoing->sticky)
        outgoing->route->sticky_bytes += outgoing->fields_size;
}

/* The checksum is taken here, outside the lock, while the batch is still in this core's cache. */
LMQ_UNLOCKED static void hand_over(struct lmq_producer_buffer *buffer, struct lmq_append *append,
                                   bool full)
{
    struct lmq_log *log = buffer->base.log;
    lmq_builder_finish(&append->batch);
    if (append->batch.size >= WORTH_COMPRESSING_BYTES)
        lmq_append_compress(append);
    lmq_lock(lmq_log_runtime(log));
    if (full)
        buffer->next_capacity = 4 * append->batch.capacity;
    lmq_partition_buffer_enqueue(append);
    lmq_producer_note_batch(buffer);
    lmq_unlock(lmq_log_runtime(log));
}

/* Adds the record to a borrowed batch, if it fits. */
INLINE bool add(struct lmq_append *append, const struct outgoing *outgoing, int64_t timestamp)
{
    /* The buffer was last read on another core. */
    const struct lmq_builder *batch = &append->batch;
    if (batch->capacity - batch->size > PREFETCH_BYTES) {
        lmq_prefetch_for_write(batch->data + batch->size + PREFETCH_BYTES - 64);
        lmq_prefetch_for_write(batch->data + batch->size + PREFETCH_BYTES);
    }
    return note_token((struct lmq_pending_ack *)append, outgoing->wrapped.token) &&
           lmq_builder_add(&append->batch, outgoing->wrapped.record, outgoing->fields_size,
                           timestamp);
}

LMQ_UNLOCKED INLINE void give_back(struct lmq_producer_buffer *buffer, struct lmq_append *append,
                                   bool full)
{
    if (full || !lmq_partition_buffer_return(&buffer->base, append))
        hand_over(buffer, append, full);
}

INLINE int64_t date_of(const struct libmq_producer *producer)
{
    struct lmq_io *io = lmq_store_io(producer->handle.store);
    return io->date(io);
}

LMQ_UNLOCKED INLINE bool add_to_open_batch(struct libmq_producer *producer,
                                           const struct outgoing *outgoing)
{
    struct lmq_producer_buffer *buffer = outgoing->route->slots[outgoing->partition].buffer;
    if (!buffer)
        return false;
    const int64_t timestamp =
        outgoing->wrapped.timestamp == LMQ_NOW ? date_of(producer) : outgoing->wrapped.timestamp;
    struct lmq_append *append = lmq_partition_buffer_borrow(&buffer->base);
    if (!append)
        return false;
    const bool added = add(append, outgoing, timestamp);
    give_back(buffer, append, !added);
    return added;
}

/* Adds plain records to open batches, as far as that goes, and returns how many. Those that follow
 * each other into one batch borrow it once. */
LMQ_UNLOCKED static size_t add_run(struct lmq_route *route, int32_t partition,
                                   const struct libmq_record *records, size_t count)
{
    struct libmq_producer *producer = route->producer;
    const int64_t now = date_of(producer);
    struct lmq_producer_buffer *buffer = NULL;
    struct lmq_append *append = NULL;
    size_t added = 0;
    for (; added < count && is_plain(route, &records[added]) &&
           lmq_handle_may_skip_lock(&producer->handle);
         added++) {
        struct outgoing outgoing;
        start_outgoing(&outgoing, route, partition, &records[added]);
        place(&outgoing);
        if (route->slots[outgoing.partition].buffer != buffer) {
            if (append)
                give_back(buffer, append, false);
            buffer = route->slots[outgoing.partition].buffer;
            append = buffer ? lmq_partition_buffer_borrow(&buffer->base) : NULL;
        }
        const int64_t timestamp = outgoing.wrapped.timestamp;
        if (!append || !add(append, &outgoing, timestamp == LMQ_NOW ? now : timestamp))
            break;
        count_accepted(producer, &outgoing);
    }
    if (append)
        give_back(buffer, append, false);
    return added;
}

/* Puts the record into a new batch, which stays open unless the record is large or `awaited`. */
LMQ_MAY_UNLOCK static int start_batch(struct libmq_producer *producer, struct outgoing *outgoing,
                                      bool awaited, int64_t timeout_ms, struct libmq_error *err)
{
    struct lmq_route *route = outgoing->route;
    if (outgoing->sticky && route->sticky_bytes > 0) {
        lmq_route_unstick(route);
        outgoing->partition = route->sticky;
    }
    /* The route does not know of a freeze that is under way. */
    for (int32_t tries = 1; outgoing->sticky && tries < route->partitions &&
                            !lmq_topic_takes_records(route->topic, outgoing->partition);
         tries++)
        outgoing->partition = (outgoing->partition + 1) % route->partitions;
    struct lmq_producer_buffer *buffer = lmq_route_buffer(route, outgoing->partition);
    if (!buffer)
        return lmq_fail_memory(err);
    struct lmq_log *log = buffer->base.log;
    if (buffer->base.link.list) {
        lmq_partition_buffer_collect(&buffer->base);
        lmq_producer_note_batch(buffer);
    }
    /* Nobody would come for an open batch in memory, and its acks are wanted now. */
    const bool is_alone = awaited || (lmq_log_memory(log) && producer->options.events);

    const size_t size = lmq_batch_size_of_one(outgoing->fields_size);
    const bool is_large = size > route->max_batch_bytes / 4;
    const size_t wanted = LMQ_MAX(LMQ_MAX(buffer->next_capacity, MIN_BATCH_BYTES), 4 * size);
    const size_t capacity = is_large || is_alone
                                ? size
                                : lmq_usage_fit_batch(lmq_log_usage(log), size,
                                                      LMQ_MIN(wanted, route->max_batch_bytes));

    struct lmq_pending_ack *pending;
    const int rc = lmq_pending_ack_new(buffer, capacity, outgoing->wrapped.token,
                                       outgoing->wrapped.timestamp, timeout_ms, &pending, err);
    if (rc != 0)
        return rc;

    struct lmq_builder *batch = &pending->append.batch;
    if (is_large) {
        lmq_unlock(lmq_log_runtime(log));
        lmq_builder_add(batch, outgoing->wrapped.record, outgoing->fields_size,
                        batch->base_timestamp);
        lmq_builder_finish(batch);
        lmq_append_compress(&pending->append);
        lmq_lock(lmq_log_runtime(log));
    } else {
        lmq_builder_add(batch, outgoing->wrapped.record, outgoing->fields_size,
                        batch->base_timestamp);
        if (is_alone)
            lmq_builder_finish(batch);
    }
    producer->awaited = awaited ? pending : NULL;
    count_accepted(producer, outgoing);
    if (is_large || is_alone)
        lmq_partition_buffer_enqueue(&pending->append);
    else
        lmq_partition_buffer_offer(&pending->append);

    return 0;
}

LMQ_UNLOCKED static int produce_in_new_batch(struct libmq_producer *producer,
                                             struct outgoing outgoing, struct libmq_error *err)
{
    int rc = lmq_enter(producer->handle.store, err);
    if (rc != 0)
        return rc;
    if ((rc = start_batch(producer, &outgoing, false, producer->options.timeout_ms, err)) == 0)
        lmq_producer_note_batch(producer->last_buffer);
    return lmq_leave(producer->handle.store, rc);
}

int libmq_produce(struct libmq_producer *producer, const char *topic, int32_t partition,
                  const struct libmq_record *record, struct libmq_error *err)
{
    struct outgoing outgoing;
    const int rc = wrap(producer, topic, partition, record, &outgoing, err);
    if (rc != 0)
        return rc;
    if (!add_to_open_batch(producer, &outgoing))
        return produce_in_new_batch(producer, outgoing, err);
    count_accepted(producer, &outgoing);
    return 0;
}

int libmq_produce_many(struct libmq_producer *producer, const char *topic, int32_t partition,
                       const struct libmq_record *records, size_t count, size_t *accepted,
                       struct libmq_error *err)
{
    if (!accepted)
        return lmq_fail_null(err, "accepted");
    *accepted = 0;
    if (!producer || !topic || (!records && count > 0))
        return lmq_fail_null(err, !producer ? "producer" : !topic ? "topic" : "records");
    while (*accepted < count) {
        const int rc = libmq_produce(producer, topic, partition, &records[*accepted], err);
        if (rc != 0)
            return rc;
        /* A sender must check where each record is to go, and may take the lock for that. */
        if (++*accepted < count && !producer->sender)
            *accepted += add_run(producer->last_route, partition, records + *accepted,
                                 LMQ_MIN(count - *accepted, MAX_RUN_RECORDS));
    }
    return 0;
}

LMQ_MAY_UNLOCK static int await_record(struct libmq_producer *producer, int64_t deadline,
                                       struct libmq_error *err)
{
    struct lmq_partition_buffer *buffer = &producer->last_buffer->base;
    if (!producer->sink)
        lmq_writer_hurry(buffer->log);
    lmq_producer_drive(producer, &buffer->unsettled, deadline);
    while (producer->awaited &&
           lmq_wait(lmq_log_runtime(buffer->log), &producer->handle.cond, deadline))
        continue;
    if (!producer->awaited)
        return producer->ack.status;
    producer->awaited = NULL;
    return lmq_fail(err, LIBMQ_ETIMEDOUT,
                    "%s: the record is not acknowledged yet, and is still on its way",
                    lmq_log_name(buffer->log));
}

int libmq_produce_wait(struct libmq_producer *producer, const char *topic, int32_t partition,
                       const struct libmq_record *record, int64_t timeout_ms,
                       const struct libmq_ack **ack, struct libmq_error *err)
{
    struct outgoing outgoing;
    if (ack)
        *ack = NULL;
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc != 0 || (rc = wrap(producer, topic, partition, record, &outgoing, err)) != 0)
        return rc;
    rc = lmq_enter(producer->handle.store, err);
    if (rc != 0)
        return rc;

    const int64_t deadline = lmq_deadline(lmq_store_runtime(producer->handle.store), timeout_ms);
    /* As unsigned, LIBMQ_FOREVER is the longest. */
    const int64_t patience =
        deadline == 0
            ? 0
            : (int64_t)LMQ_MIN((uint64_t)timeout_ms, (uint64_t)producer->options.timeout_ms);
    producer->awaited_err = err;
    if ((rc = start_batch(producer, &outgoing, true, patience, err)) == 0)
        rc = await_record(producer, deadline, err);
    if (rc == 0 && ack)
        *ack = &producer->ack;
    return lmq_leave(producer->handle.store, rc);
}
