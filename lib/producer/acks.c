/* What became of a producer's records, and the calls that wait to hear it. They go on working after
 * the store has closed, so that no outcome is lost. */
#include "producer/private.h"

#include <inttypes.h>
#include <stdlib.h>

static struct lmq_producer_buffer *buffer_of(const struct lmq_pending_ack *pending)
{
    return (struct lmq_producer_buffer *)pending->append.buffer;
}

static int32_t untaken(const struct lmq_pending_ack *pending)
{
    return pending->append.batch.count - pending->taken;
}

/* For acks that the host will never take. */
LMQ_LOCKED static void drop_acks(struct lmq_pending_ack *pending)
{
    if (pending->loss_link.list)
        LMQ_OWNER(pending->loss_link.list, struct libmq_producer, losses)->dropped_records +=
            untaken(pending);
    lmq_list_remove(&pending->loss_link);
}

LMQ_LOCKED static void destroy_pending_ack(struct lmq_pending_ack *pending)
{
    drop_acks(pending);
    free(pending->tokens);
    free(pending);
}

LMQ_LOCKED static void free_pending_ack(struct lmq_pending_ack *pending)
{
    buffer_of(pending)->route->pending_acks--;
    destroy_pending_ack(pending);
}

static struct lmq_pending_ack *first_pending_ack(const struct libmq_producer *producer)
{
    return LMQ_LIST_FIRST(&producer->pending_acks, struct lmq_pending_ack, append.link);
}

LMQ_LOCKED static void drop_first(struct libmq_producer *producer)
{
    struct lmq_pending_ack *pending =
        LMQ_LIST_POP(&producer->pending_acks, struct lmq_pending_ack, append.link);
    producer->pending_ack_bytes -= pending->append.overhead;
    free_pending_ack(pending);
}

/* Takes the pending ack's next ack. Returns whether that was its last. */
static bool next_ack(struct libmq_ack *ack, struct lmq_pending_ack *pending)
{
    const struct lmq_append *append = &pending->append;
    const int32_t index = pending->taken;
    *ack = (struct libmq_ack){
        .token = pending->tokens ? pending->tokens[index] : pending->first_token + (uint64_t)index,
        .topic = lmq_topic_name(pending->topic),
        .partition = pending->partition,
        .status = pending->status,
        .offset = pending->status == 0 && append->sink_claim == 0
                      ? append->end.offset - append->batch.count + index
                      : LIBMQ_OFFSET_NONE,
        .records = pending->is_one_request ? append->batch.count : 1,
    };
    pending->taken += ack->records;
    return pending->taken == append->batch.count;
}

LMQ_LOCKED static void discard_post(struct lmq_post *post, struct libmq_events *events)
{
    struct lmq_pending_ack *pending = LMQ_OWNER(post, struct lmq_pending_ack, post);
    lmq_events_count_ack(events, pending->append.overhead, false);
    lmq_topic_drop(pending->topic);
    destroy_pending_ack(pending);
}

LMQ_LOCKED static bool take_post(struct lmq_post *post, struct libmq_events *events,
                                 struct libmq_event *event, struct libmq_error *error)
{
    struct lmq_pending_ack *pending = LMQ_OWNER(post, struct lmq_pending_ack, post);
    struct libmq_ack ack;
    if (lmq_events_are_closed(events))
        drop_acks(pending);
    const bool is_last = next_ack(&ack, pending);
    lmq_events_name(events, pending->topic, ack.partition);
    event->context = pending->context;
    event->token = ack.token;
    event->first_offset = ack.offset;
    event->end_offset = ack.offset >= 0 ? ack.offset + ack.records : LIBMQ_OFFSET_NONE;
    /* A retry is not stored, and the time of its first copy is not kept. */
    if (pending->has_append_time && ack.status == 0 && !pending->append.is_retry)
        event->timestamp = pending->append.batch.max_timestamp;
    /* The queue's close reports what was lost, and an aborted record was not to be kept. */
    event->status = pending->is_aborted && lmq_events_are_closed(events) ? 0 : ack.status;
    if (event->status != 0) {
        lmq_error_set(error, ack.status, "%s-%" PRId32 ": %s: %s", ack.topic, ack.partition,
                      libmq_strerror(ack.status),
                      pending->system_error ? strerror(pending->system_error)
                      : pending->is_aborted ? "its transaction was aborted"
                                            : "earlier records failed, or the topic was deleted");
        lmq_error_place(error, ack.topic, ack.partition);
        error->system_error = pending->system_error;
    }
    return is_last;
}

LMQ_LOCKED static void post_pending_ack(struct libmq_producer *producer,
                                        struct lmq_pending_ack *pending)
{
    struct libmq_events *events = producer->options.events;
    buffer_of(pending)->route->pending_acks--;
    lmq_topic_hold(pending->topic);
    pending->context = producer->options.context;
    pending->post =
        (struct lmq_post){.kind = LIBMQ_EVENT_ACK, .take = take_post, .discard = discard_post};
    lmq_events_count_ack(events, pending->append.overhead, true);
    lmq_events_post(events, &pending->post);
}

/* Whether its acks go to a queue of events. */
LMQ_LOCKED static bool has_events(const struct libmq_producer *producer)
{
    return producer->options.events && !lmq_events_are_closed(producer->options.events);
}

LMQ_LOCKED static void note_failure(struct libmq_producer *producer,
                                    struct lmq_pending_ack *pending,
                                    const struct libmq_error *failure)
{
    struct lmq_producer_buffer *buffer = buffer_of(pending);
    const bool is_unknown = failure->code == LIBMQ_EUNKNOWN;
    if (!producer->refusing || is_unknown)
        producer->failure = *failure;
    if ((!producer->losses.first && producer->dropped_records == 0) || is_unknown)
        producer->loss = *failure;
    lmq_list_push(&producer->losses, &pending->loss_link);
    if (!buffer->failed_link.list)
        lmq_list_push(&producer->failed_buffers, &buffer->failed_link);
    producer->refusing = true;
    lmq_handle_alert(&producer->handle);

    /* A caller who never asks which records failed must not run out of memory for it. */
    const uint64_t limit =
        lmq_budget_limit(lmq_space_budget(lmq_store_space(producer->handle.store))) / 4;
    while (!producer->options.acks && producer->pending_ack_bytes > limit &&
           first_pending_ack(producer)->reported)
        drop_first(producer);
}

void lmq_pending_ack_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_pending_ack *pending = (struct lmq_pending_ack *)append;
    struct lmq_producer_buffer *buffer = buffer_of(pending);
    struct libmq_producer *producer = buffer->route->producer;
    const bool is_awaited = pending == producer->awaited;

    if (LMQ_MAX(append->batch.size, append->plain_size) < append->batch.capacity / 4)
        buffer->next_capacity /= 2;
    pending->is_aborted = failure && failure->code == LIBMQ_ENOTWRITTEN && !failure->system_error &&
                          producer->identity.veto == LIBMQ_EABORTED;
    if (failure && producer->identity.transaction)
        lmq_transaction_abort_soon(producer->identity.transaction, failure);
    pending->status = failure ? failure->code : 0;
    pending->system_error = failure ? failure->system_error : 0;
    if (--producer->unsettled == 0 || is_awaited || producer->wants_each)
        pthread_cond_signal(&producer->handle.cond);

    if (producer->unsettled == 0 || is_awaited)
        lmq_committer_wake(lmq_store_committer(producer->handle.store), &producer->waiter);

    if (is_awaited) {
        producer->awaited = NULL;
        next_ack(&producer->ack, pending);
        if (failure)
            lmq_error_copy(producer->awaited_err, failure);
        /* It was the partition buffer's last record, and the waiting call returns its failure. */
        if (!buffer->failed_link.list)
            lmq_partition_buffer_resume(&buffer->base);
    } else if (failure) {
        note_failure(producer, pending, failure);
    }
    if (!is_awaited && has_events(producer)) {
        post_pending_ack(producer, pending);
        return;
    }
    if (is_awaited || (!failure && !producer->options.acks)) {
        free_pending_ack(pending);
        return;
    }
    lmq_list_push(&producer->pending_acks, &append->link);
    producer->pending_ack_bytes += pending->append.overhead;
}

/* What is still open on a failed partition buffer fails now, so that what is sent again comes
 * first. */
LMQ_LOCKED static void stop_refusing(struct libmq_producer *producer)
{
    while (producer->failed_buffers.first) {
        struct lmq_producer_buffer *buffer =
            LMQ_LIST_FIRST(&producer->failed_buffers, struct lmq_producer_buffer, failed_link);
        lmq_partition_buffer_collect(&buffer->base);
        lmq_partition_buffer_resume(&buffer->base);
        lmq_list_remove(&buffer->failed_link);
    }
    producer->refusing = false;
}

LMQ_LOCKED static void mark_reported(const struct libmq_producer *producer)
{
    for (struct lmq_link *link = producer->pending_acks.last; link; link = link->previous) {
        struct lmq_pending_ack *pending = LMQ_OWNER(link, struct lmq_pending_ack, append.link);
        if (pending->reported)
            break;
        pending->reported = true;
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
    LMQ_LIST_EACH (pending, &producer->losses, struct lmq_pending_ack, loss_link)
        records += untaken(pending);
    return records;
}

void lmq_producer_collect(struct libmq_producer *producer)
{
    for (struct lmq_producer_buffer *buffer;
         (buffer = LMQ_LIST_POP(&producer->open_buffers, struct lmq_producer_buffer, open_link));) {
        lmq_partition_buffer_collect(&buffer->base);
        if (buffer->base.unsettled > 0 && !producer->sink)
            lmq_writer_hurry(buffer->base.log);
    }
}

void lmq_producer_drive(struct libmq_producer *producer, const size_t *unsettled, int64_t deadline)
{
    struct lmq_committer *committer = lmq_store_committer(producer->handle.store);
    if (producer->sender && deadline == LMQ_NEVER)
        lmq_sender_drive(producer->sender, unsettled);
    else if (producer->sender && *unsettled > 0)
        lmq_sender_kick(producer->sender, true);
    else if (deadline == LMQ_NEVER)
        lmq_committer_await(committer, &producer->waiter, unsettled);
    else
        lmq_committer_kick(committer);
}

void lmq_producer_await(struct libmq_producer *producer, int64_t deadline)
{
    lmq_producer_collect(producer);
    struct lmq_runtime *runtime = lmq_store_runtime(producer->handle.store);
    lmq_producer_drive(producer, &producer->unsettled, deadline);
    while (producer->unsettled > 0 && lmq_wait(runtime, &producer->handle.cond, deadline))
        continue;
    stop_refusing(producer);
}

int lmq_producer_flush(struct libmq_producer *producer, int64_t timeout_ms, struct libmq_error *err)
{
    lmq_producer_await(producer,
                       lmq_deadline(lmq_store_runtime(producer->handle.store), timeout_ms));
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

LMQ_ACQUIRES_IF_OK static int lock_producer(const struct libmq_producer *producer,
                                            int64_t timeout_ms, struct libmq_error *err)
{
    int rc =
        producer ? lmq_check_process(producer->handle.store, err) : lmq_fail_null(err, "producer");
    if (rc == 0 && (rc = lmq_check_timeout(timeout_ms, err)) == 0)
        lmq_lock(lmq_store_runtime(producer->handle.store));
    return rc;
}

int libmq_flush(struct libmq_producer *producer, int64_t timeout_ms, struct libmq_error *err)
{
    int rc = lock_producer(producer, timeout_ms, err);
    if (rc != 0)
        return rc;
    rc = lmq_producer_flush(producer, timeout_ms, err);
    lmq_unlock(lmq_store_runtime(producer->handle.store));
    return rc;
}

LMQ_LOCKED static void take_ack(struct libmq_producer *producer)
{
    struct lmq_pending_ack *pending = first_pending_ack(producer);
    const bool is_last = next_ack(&producer->ack, pending);
    if (pending->status != 0 && !pending->reported && producer->refusing)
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
    struct lmq_runtime *runtime = lmq_store_runtime(producer->handle.store);
    const int64_t deadline = lmq_deadline(runtime, timeout_ms);
    lmq_producer_collect(producer);
    lmq_producer_drive(producer, &producer->unsettled, 0);
    producer->wants_each = true;
    while (!producer->pending_acks.first && producer->unsettled > 0 &&
           lmq_wait(runtime, &producer->handle.cond, deadline))
        continue;
    producer->wants_each = false;
    if (producer->pending_acks.first) {
        take_ack(producer);
        *ack = &producer->ack;
    } else {
        rc = lmq_fail(err, LIBMQ_ETIMEDOUT,
                      producer->unsettled > 0 ? "no record has been acknowledged or has failed yet"
                                              : "no record is outstanding");
    }
    lmq_unlock(runtime);
    return rc;
}

void lmq_pending_acks_free(struct libmq_producer *producer)
{
    while (producer->pending_acks.first)
        drop_first(producer);
}
