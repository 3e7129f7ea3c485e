/* What became of a producer's records, and the calls that wait to hear it. They go on working after
 * the store has closed, so that no outcome is lost. */
#include "client/producer.h"

#include <inttypes.h>
#include <stdlib.h>

static struct lmq_producer_lane *lane_of(const struct lmq_receipt *receipt)
{
    return (struct lmq_producer_lane *)receipt->append.lane;
}

static int32_t untaken(const struct lmq_receipt *receipt)
{
    return receipt->append.batch.count - receipt->taken;
}

/* For acks that the host will never take. */
static void drop_acks(struct lmq_receipt *receipt)
{
    if (receipt->loss_link.list)
        LMQ_OWNER(receipt->loss_link.list, struct libmq_producer, losses)->dropped_records +=
            untaken(receipt);
    lmq_list_remove(&receipt->loss_link);
}

static void destroy_receipt(struct lmq_receipt *receipt)
{
    drop_acks(receipt);
    free(receipt->tokens);
    free(receipt);
}

static void free_receipt(struct lmq_receipt *receipt)
{
    lane_of(receipt)->route->receipts--;
    destroy_receipt(receipt);
}

static struct lmq_receipt *first_receipt(const struct libmq_producer *producer)
{
    return LMQ_LIST_FIRST(&producer->receipts, struct lmq_receipt, append.link);
}

static void drop_first(struct libmq_producer *producer)
{
    struct lmq_receipt *receipt =
        LMQ_LIST_POP(&producer->receipts, struct lmq_receipt, append.link);
    producer->receipt_bytes -= receipt->append.overhead;
    free_receipt(receipt);
}

/* Takes the receipt's next ack. Returns whether that was its last. */
static bool next_ack(struct libmq_ack *ack, struct lmq_receipt *receipt)
{
    const struct lmq_append *append = &receipt->append;
    const int32_t index = receipt->taken;
    *ack = (struct libmq_ack){
        .token = receipt->tokens ? receipt->tokens[index] : receipt->first_token + (uint64_t)index,
        .topic = receipt->topic->entry.name,
        .partition = receipt->partition,
        .status = receipt->status,
        .offset = receipt->status == 0 ? append->end.offset - append->batch.count + index
                                       : LIBMQ_OFFSET_NONE,
        .records = receipt->is_one_request ? append->batch.count : 1,
    };
    receipt->taken += ack->records;
    return receipt->taken == append->batch.count;
}

static void discard_post(struct lmq_post *post, struct libmq_events *events)
{
    struct lmq_receipt *receipt = LMQ_OWNER(post, struct lmq_receipt, post);
    events->ack_bytes -= receipt->append.overhead;
    lmq_topic_drop(receipt->topic);
    destroy_receipt(receipt);
}

static bool take_post(struct lmq_post *post, struct libmq_events *events)
{
    struct lmq_receipt *receipt = LMQ_OWNER(post, struct lmq_receipt, post);
    struct libmq_event *event = &events->event;
    struct libmq_ack ack;
    if (events->closed)
        drop_acks(receipt);
    const bool is_last = next_ack(&ack, receipt);
    lmq_events_name(events, receipt->topic, ack.partition);
    event->context = receipt->context;
    event->token = ack.token;
    event->first_offset = ack.offset;
    event->end_offset = ack.status == 0 ? ack.offset + ack.records : LIBMQ_OFFSET_NONE;
    if ((event->status = ack.status) != 0) {
        lmq_error_set(&events->error, ack.status, "%s-%" PRId32 ": %s: %s", ack.topic,
                      ack.partition, libmq_strerror(ack.status),
                      receipt->system_error ? strerror(receipt->system_error)
                                            : "earlier ones failed, or the topic is gone");
        lmq_error_place(&events->error, ack.topic, ack.partition);
        events->error.system_error = receipt->system_error;
    }
    return is_last;
}

static void post_receipt(struct libmq_producer *producer, struct lmq_receipt *receipt)
{
    struct libmq_events *events = producer->options.events;
    lane_of(receipt)->route->receipts--;
    receipt->topic->references++;
    receipt->context = producer->options.context;
    receipt->post =
        (struct lmq_post){.kind = LIBMQ_EVENT_ACK, .take = take_post, .discard = discard_post};
    events->ack_bytes += receipt->append.overhead;
    lmq_events_post(events, &receipt->post);
}

/* Whether its acks go to a queue of events. */
static bool has_events(const struct libmq_producer *producer)
{
    return producer->options.events && !producer->options.events->closed;
}

static void note_failure(struct libmq_producer *producer, struct lmq_receipt *receipt,
                         const struct libmq_error *failure)
{
    struct lmq_producer_lane *lane = lane_of(receipt);
    const bool is_unknown = failure->code == LIBMQ_EUNKNOWN;
    if (!producer->refusing || is_unknown)
        producer->failure = *failure;
    if ((!producer->losses.first && producer->dropped_records == 0) || is_unknown)
        producer->loss = *failure;
    lmq_list_push(&producer->losses, &receipt->loss_link);
    if (!lane->failed_link.list)
        lmq_list_push(&producer->failed_lanes, &lane->failed_link);
    producer->refusing = true;
    lmq_handle_alert(&producer->handle);

    /* A caller who never asks which records failed must not run out of memory for it. */
    const uint64_t limit = producer->handle.store->engine.budget.limit / 4;
    while (!producer->options.acks && producer->receipt_bytes > limit &&
           first_receipt(producer)->reported)
        drop_first(producer);
}

void lmq_receipt_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_receipt *receipt = (struct lmq_receipt *)append;
    struct lmq_producer_lane *lane = lane_of(receipt);
    struct libmq_producer *producer = lane->route->producer;
    const bool is_awaited = receipt == producer->awaited;

    if (LMQ_MAX(append->batch.size, append->plain_size) < append->batch.capacity / 4)
        lane->next_capacity /= 2;
    if (failure && producer->holder.transaction)
        lmq_transaction_doom(producer->holder.transaction, failure);
    receipt->status = failure ? failure->code : 0;
    receipt->system_error = failure ? failure->system_error : 0;
    if (--producer->unsettled == 0 || is_awaited || producer->wants_each)
        pthread_cond_signal(&producer->handle.cond);

    if (is_awaited) {
        lmq_vigil_end(&producer->handle.store->engine, &producer->vigil);
        producer->awaited = NULL;
        next_ack(&producer->ack, receipt);
        if (failure)
            lmq_error_copy(producer->awaited_err, failure);
        /* It was the lane's last record, and the waiting call returns its failure. */
        lane->lane.failed = lane->failed_link.list != NULL;
    } else if (failure) {
        note_failure(producer, receipt, failure);
    }
    if (!is_awaited && has_events(producer)) {
        post_receipt(producer, receipt);
        return;
    }
    if (is_awaited || (!failure && !producer->options.acks)) {
        free_receipt(receipt);
        return;
    }
    lmq_list_push(&producer->receipts, &append->link);
    producer->receipt_bytes += receipt->append.overhead;
}

/* What is still open on a failed lane fails now, so that what is sent again comes first. */
static void stop_refusing(struct libmq_producer *producer)
{
    while (producer->failed_lanes.first) {
        struct lmq_producer_lane *lane =
            LMQ_LIST_FIRST(&producer->failed_lanes, struct lmq_producer_lane, failed_link);
        lmq_lane_collect(&lane->lane);
        lane->lane.failed = false;
        lmq_list_remove(&lane->failed_link);
    }
    producer->refusing = false;
}

static void mark_reported(const struct libmq_producer *producer)
{
    for (struct lmq_link *link = producer->receipts.last; link; link = link->previous) {
        struct lmq_receipt *receipt = LMQ_OWNER(link, struct lmq_receipt, append.link);
        if (receipt->reported)
            break;
        receipt->reported = true;
    }
}

int lmq_producer_report(struct libmq_producer *producer, struct libmq_error *err)
{
    stop_refusing(producer);
    mark_reported(producer);
    return lmq_error_copy(err, &producer->failure);
}

int64_t lmq_producer_lost_records(const struct libmq_producer *producer)
{
    int64_t records = producer->dropped_records;
    LMQ_LIST_EACH (receipt, &producer->losses, struct lmq_receipt, loss_link)
        records += untaken(receipt);
    return records;
}

void lmq_producer_end_burst(struct libmq_producer *producer)
{
    for (struct lmq_producer_lane *lane;
         (lane = LMQ_LIST_POP(&producer->open_lanes, struct lmq_producer_lane, open_link));) {
        lane->flushes_bulk = lane->burst_bytes >= LMQ_BULK_BYTES;
        lane->burst_bytes = 0;
        if (lane->lane.log->memory)
            lmq_lane_collect(&lane->lane);
        else
            lmq_writer_end_gathering(lane->lane.log);
    }
}

void lmq_producer_await(struct libmq_producer *producer, int64_t deadline)
{
    lmq_producer_end_burst(producer);
    struct lmq_engine *engine = &producer->handle.store->engine;
    struct lmq_lane *lane = producer->last_lane ? &producer->last_lane->lane : NULL;
    /* Several partitions are better synced side by side, by the I/O thread. */
    if (deadline == LMQ_NEVER && lane && lane->unsettled > 0 &&
        lane->unsettled == producer->unsettled)
        lmq_writer_drive(lane);
    while (producer->unsettled > 0 && lmq_engine_wait(engine, &producer->handle.cond, deadline))
        continue;
    stop_refusing(producer);
}

int lmq_producer_flush(struct libmq_producer *producer, int64_t timeout_ms, struct libmq_error *err)
{
    lmq_producer_await(producer, lmq_engine_deadline(&producer->handle.store->engine, timeout_ms));
    const int64_t lost = lmq_producer_lost_records(producer);
    while (producer->losses.first)
        lmq_list_pop(&producer->losses);
    producer->dropped_records = 0;
    if (lost > 0) {
        mark_reported(producer);
        return lmq_fail_lost_records(err, lost, &producer->loss);
    }
    if (producer->unsettled == 0)
        return 0;
    return lmq_fail(err, LIBMQ_ETIMEDOUT,
                    "some records were not acknowledged within %" PRId64
                    " ms, and are still on their way",
                    timeout_ms);
}

static int lock_producer(const struct libmq_producer *producer, int64_t timeout_ms,
                         struct libmq_error *err)
{
    int rc =
        producer ? lmq_check_process(producer->handle.store, err) : lmq_fail_null(err, "producer");
    if (rc == 0 && (rc = lmq_check_timeout(timeout_ms, err)) == 0)
        lmq_lock(&producer->handle.store->engine);
    return rc;
}

int libmq_flush(struct libmq_producer *producer, int64_t timeout_ms, struct libmq_error *err)
{
    int rc = lock_producer(producer, timeout_ms, err);
    if (rc != 0)
        return rc;
    rc = lmq_producer_flush(producer, timeout_ms, err);
    lmq_unlock(&producer->handle.store->engine);
    return rc;
}

static void take_ack(struct libmq_producer *producer)
{
    struct lmq_receipt *receipt = first_receipt(producer);
    const bool is_last = next_ack(&producer->ack, receipt);
    if (receipt->status != 0 && !receipt->reported && producer->refusing)
        stop_refusing(producer);
    if (is_last)
        drop_first(producer);
}

int libmq_poll_ack(struct libmq_producer *producer, int64_t timeout_ms,
                   const struct libmq_ack **ack, struct libmq_error *err)
{
    if (!ack)
        return lmq_fail_null(err, "ack");
    *ack = NULL;
    int rc = lock_producer(producer, timeout_ms, err);
    if (rc != 0)
        return rc;
    struct lmq_engine *engine = &producer->handle.store->engine;
    const int64_t deadline = lmq_engine_deadline(engine, timeout_ms);
    lmq_producer_end_burst(producer);
    producer->wants_each = true;
    while (!producer->receipts.first && producer->unsettled > 0 &&
           lmq_engine_wait(engine, &producer->handle.cond, deadline))
        continue;
    producer->wants_each = false;
    if (producer->receipts.first) {
        take_ack(producer);
        *ack = &producer->ack;
    } else {
        rc = lmq_fail(err, LIBMQ_ETIMEDOUT,
                      producer->unsettled > 0 ? "no record has been settled yet"
                                              : "no record is outstanding");
    }
    lmq_unlock(engine);
    return rc;
}

void lmq_receipts_free(struct libmq_producer *producer)
{
    while (producer->receipts.first)
        drop_first(producer);
}
