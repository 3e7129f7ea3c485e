/* Finding room for a batch; and batches that come ready-made. */
#include "client/producer.h"

#include "format/admit.h"

#include <inttypes.h>
#include <stdlib.h>

static void signal_room(struct libmq_producer *producer)
{
    lmq_events_signal(producer->options.events, &producer->room, LIBMQ_EVENT_ROOM,
                      producer->options.context);
}

static void on_room(struct lmq_room_waiter *waiter)
{
    signal_room(LMQ_OWNER(waiter, struct lmq_route, room_waiter)->producer);
}

static void on_space(struct lmq_space_waiter *waiter)
{
    signal_room(LMQ_OWNER(waiter, struct lmq_route, space_waiter)->producer);
}

void lmq_route_stop_waiting(struct lmq_route *route)
{
    if (route->space_waiter.link.list) {
        lmq_list_remove(&route->space_waiter.link);
        signal_room(route->producer);
    }
    struct lmq_list *waiters = route->room_waiter.link.list;
    if (!waiters)
        return;
    lmq_list_remove(&route->room_waiter.link);
    lmq_budget_refund(LMQ_OWNER(waiters, struct lmq_budget, waiters), 0);
    signal_room(route->producer);
}

static int fail_full(struct lmq_producer_lane *lane, size_t capacity, int64_t timeout_ms,
                     struct libmq_error *err)
{
    struct lmq_route *route = lane->route;
    const struct lmq_log *log = lane->lane.log;
    if (route->producer->options.events && !route->room_waiter.link.list) {
        route->room_waiter = (struct lmq_room_waiter){.size = capacity, .notify = on_room};
        lmq_budget_watch(log->budget, &route->room_waiter);
    }
    lmq_error_set(
        err, LIBMQ_EFULL,
        "%s: the record was not accepted: the %s %" PRIu64
        " bytes of memory stayed full for %" PRId64 " ms, as %s",
        log->directory, log->memory ? "topic's" : "store's", log->budget->limit, timeout_ms,
        log->memory ? "it has no subscriber, or one is behind" : "the disk is not keeping up");
    return lmq_log_blame(log, LIBMQ_EFULL, err);
}

static int fail_capped(struct lmq_producer_lane *lane, int64_t claim, struct libmq_error *err)
{
    struct lmq_route *route = lane->route;
    struct lmq_log *log = lane->lane.log;
    if (route->producer->options.events && !route->space_waiter.link.list) {
        route->space_waiter =
            (struct lmq_space_waiter){.log = log, .claim = claim, .notify = on_space};
        lmq_space_watch(&route->space_waiter);
    }
    return lmq_log_blame(log, lmq_space_fail(log, claim, "the record", err), err);
}

/* Headers and framing can make a batch larger than its records. */
static int check_batch(const struct lmq_log *log, size_t capacity, struct libmq_error *err)
{
    const int64_t share = log->memory ? 0 : lmq_cap_share(lmq_log_cap(log));
    if (share == 0 || (int64_t)capacity <= share + share / 16)
        return 0;
    return lmq_fail(
        err, LIBMQ_ETOOBIG,
        "a batch of %zu bytes is too large for topic \"%s\", whose cap on the disk allows %" PRId64,
        capacity, log->topic, share);
}

static int check_backlog(struct libmq_producer *producer, struct libmq_error *err)
{
    const struct libmq_events *events = producer->options.events;
    const size_t bytes =
        (producer->options.acks ? producer->receipt_bytes : 0) + (events ? events->ack_bytes : 0);
    if (bytes <= producer->handle.store->engine.budget.limit / 4)
        return 0;
    /* It comes behind those acks. */
    signal_room(producer);
    return lmq_fail(err, LIBMQ_EFULL, "the record was not accepted: too many acks wait for %s",
                    events ? "libmq_events_next()" : "libmq_poll_ack()");
}

static bool drops_oldest(const struct lmq_log *log)
{
    return log->memory && log->memory->when_full == LIBMQ_FULL_DROP_OLDEST;
}

/* Many open batches can fill a memory topic with next to nothing. Collecting them trims them. */
static void trim_open_batches(const struct lmq_topic *topic, size_t size)
{
    const struct lmq_budget *budget = &topic->memory.budget;
    if (lmq_budget_fits(budget, size) ||
        budget->used - topic->memory.in_blocks <= budget->limit / 4)
        return;
    for (int32_t i = 0; i < topic->entry.partitions; i++)
        lmq_log_collect(topic->logs[i]);
}

static int await_room(struct lmq_producer_lane *lane, size_t capacity, int64_t timeout_ms,
                      struct libmq_error *err)
{
    struct libmq_producer *producer = lane->route->producer;
    struct lmq_log *log = lane->lane.log;
    const size_t size = capacity + (log->memory ? sizeof(struct lmq_block) : 0);
    const int64_t claim = lmq_log_claim_for(log, capacity);
    const int64_t deadline = lmq_log_cap(log) ? lmq_engine_deadline(log->engine, timeout_ms) : 0;
    int rc = check_batch(log, capacity, err);
    if (rc != 0 || (rc = check_backlog(producer, err)) != 0)
        return rc;
    if (log->memory)
        trim_open_batches(lane->route->topic, size);
    if (log->gatherer &&
        (!lmq_budget_fits(log->budget, size) || lmq_log_room(log, claim) != LMQ_ROOM_NOW))
        lmq_writer_end_gathering(log);

    bool is_capped;
    /* Each wait releases the lock, and so may cost the other kind of room. */
    do {
        const bool rejects = log->settings.when_full == LIBMQ_FULL_REJECT;
        timeout_ms = log->memory && rejects ? 0 : timeout_ms;
        rc = lmq_space_await(log, claim, &producer->handle.cond, deadline);
        if (!(is_capped = rc != 0) && !drops_oldest(log))
            rc = lmq_budget_await(log->engine, log->budget, size, &producer->handle.cond,
                                  timeout_ms);
    } while (rc == LIBMQ_EAGAIN ||
             (rc == 0 && !log->problem && lmq_log_room(log, claim) != LMQ_ROOM_NOW));

    if (rc == LIBMQ_ECLOSED)
        return lmq_fail_closed(err);
    if (producer->holder.veto)
        return lmq_holder_fail(&producer->holder, err);
    if (producer->refusing)
        return lmq_producer_report(producer, err);
    if (log->problem)
        return lmq_log_fail(log, err);
    if (rc == LIBMQ_EFULL)
        return is_capped ? fail_capped(lane, claim, err) : fail_full(lane, size, timeout_ms, err);
    return rc;
}

/* For a batch whose buffer is charged already. No record is dropped for one that is then refused.
 */
static void drop_to_fit(const struct lmq_log *log)
{
    if (drops_oldest(log))
        lmq_memory_make_room(log->memory, sizeof(struct lmq_block));
}

static int reserve(struct lmq_producer_lane *lane, size_t capacity, uint64_t token,
                   int64_t timestamp, int64_t timeout_ms, struct lmq_receipt **receipt,
                   struct libmq_error *err)
{
    struct lmq_route *route = lane->route;
    struct lmq_io *io = lane->lane.log->engine->io;
    const int rc = await_room(lane, capacity, timeout_ms, err);
    if (rc != 0)
        return rc;
    if (!(*receipt = malloc(sizeof **receipt)))
        return lmq_fail_memory(err);
    **receipt = (struct lmq_receipt){.first_token = token,
                                     .topic = route->topic,
                                     .partition = lane->lane.log->identity.partition};
    if (!lmq_append_start(&(*receipt)->append, &lane->lane, capacity,
                          timestamp == LMQ_NOW ? io->date(io) : timestamp)) {
        free(*receipt);
        return lmq_fail_memory(err);
    }
    (*receipt)->append.overhead = sizeof **receipt;
    route->receipts++;
    route->producer->unsettled++;
    route->producer->last_lane = lane;
    return 0;
}

/* Undoes reserve(), and returns `rc`. */
static int cancel(struct lmq_producer_lane *lane, struct lmq_receipt *receipt, int rc,
                  struct libmq_error *err)
{
    lmq_append_cancel(&receipt->append);
    lane->route->receipts--;
    lane->route->producer->unsettled--;
    free(receipt);
    return lmq_log_blame(lane->lane.log, rc, err);
}

int lmq_receipt_new(struct lmq_producer_lane *lane, size_t capacity, uint64_t token,
                    int64_t timestamp, int64_t timeout_ms, struct lmq_receipt **receipt,
                    struct libmq_error *err)
{
    const enum lmq_codec codec = lane->lane.log->settings.codec;
    int rc = codec ? lmq_codec_check(codec, err) : 0;
    if (rc != 0 || (rc = reserve(lane, capacity, token, timestamp, timeout_ms, receipt, err)) != 0)
        return rc;
    if ((rc = lmq_receipt_stamp(*receipt, err)) != 0)
        return cancel(lane, *receipt, rc, err);
    drop_to_fit(lane->lane.log);
    return 0;
}

/* Returns 1 for a retry, which is then taken care of. */
static int attribute(struct lmq_producer_lane *lane, struct lmq_receipt *receipt,
                     struct libmq_error *err)
{
    const struct lmq_holder *holder = &lane->route->producer->holder;
    struct lmq_log *log = lane->lane.log;
    struct lmq_builder *batch = &receipt->append.batch;
    const bool is_numbered = batch->stamp.producer_id >= 0;
    /* The lock has been released since these were checked. */
    if (log->problem || holder->veto)
        return log->problem ? lmq_log_fail(log, err) : lmq_holder_fail(holder, err);
    const int rc = lmq_receipt_stamp(receipt, err);
    if (rc != 0 || !receipt->append.source)
        return rc;
    if (is_numbered)
        return lmq_append_check_sequence(&receipt->append, err);
    lmq_unlock(log->engine);
    lmq_batch_set_stamp(batch->data, batch->size, batch->stamp);
    lmq_lock(log->engine);
    return 0;
}

static int take_batch(struct lmq_producer_lane *lane, const void *batch, size_t size,
                      uint64_t token, struct libmq_error *err)
{
    struct libmq_producer *producer = lane->route->producer;
    struct lmq_log *log = lane->lane.log;
    struct lmq_receipt *receipt;
    lmq_lane_collect(&lane->lane);
    int rc = reserve(lane, size, token ? token : producer->accepted, 1,
                     producer->options.timeout_ms, &receipt, err);
    if (rc != 0)
        return rc;

    /* It is the copy that is checked, so the sender can't change it afterwards. */
    struct lmq_builder *copy = &receipt->append.batch;
    receipt->append.codec = LMQ_CODEC_NONE;
    const struct lmq_admission rules = {lane->route->max_message_bytes,
                                        lmq_entry_is_compacted(&lane->route->topic->entry)};
    lmq_unlock(log->engine);
    memcpy(copy->data, batch, size);
    copy->size = (uint32_t)size;
    rc = lmq_batch_admit(copy, &rules, err);
    lmq_lock(log->engine);
    receipt->is_one_request = true;
    if (rc != 0 || (rc = attribute(lane, receipt, err)) < 0)
        return cancel(lane, receipt, rc, err);
    producer->accepted++;
    if (rc == 0) {
        drop_to_fit(log);
        lmq_lane_enqueue(&receipt->append);
        lmq_writer_kick(log);
    }
    return 0;
}

int libmq_produce_batch(struct libmq_producer *producer, const char *topic, int32_t partition,
                        const void *batch, size_t size, uint64_t token, struct libmq_error *err)
{
    if (!producer || !topic || !batch)
        return lmq_fail_null(err, !producer ? "producer" : !topic ? "topic" : "batch");
    struct lmq_route *route;
    int rc = lmq_route_find(producer, topic, &route, err);
    if (rc != 0)
        return rc;
    if (partition < 0 || partition >= route->partitions)
        return lmq_fail_partition(topic, route->partitions, partition, err);
    if (size > route->max_message_bytes + LMQ_MIB)
        return lmq_fail(err, LIBMQ_ETOOBIG,
                        "a batch of %zu bytes is more than 1 MiB past the max.message.bytes of "
                        "topic \"%s\", %zu",
                        size, topic, route->max_message_bytes);
    if ((rc = lmq_batch_check_frame(batch, size, err)) != 0 ||
        (rc = lmq_enter(producer->handle.store, err)) != 0)
        return rc;
    struct lmq_producer_lane *lane = lmq_route_lane(route, partition);
    return lmq_leave(producer->handle.store,
                     lane ? take_batch(lane, batch, size, token, err) : lmq_fail_memory(err));
}
