#include "log/append.h"

#include "log/memory.h"

bool lmq_append_start(struct lmq_append *append, struct lmq_lane *lane, size_t capacity,
                      int64_t timestamp)
{
    struct lmq_engine *engine = lane->log->engine;
    uint8_t *data = lmq_spare_take(engine, capacity);
    if (!data)
        return false;
    lmq_budget_charge(lane->log->budget, capacity);
    *append = (struct lmq_append){.lane = lane,
                                  .claim = lmq_log_claim_for(lane->log, capacity),
                                  .codec = lane->log->settings.codec,
                                  .durable = lane->log->settings.durable};
    lmq_space_add(engine, lane->log->space, 0, append->claim);
    lmq_builder_start(&append->batch, data, capacity, timestamp);
    if (lane != lane->log->gatherer)
        lmq_writer_end_gathering(lane->log);
    lane->unsettled++;
    engine->appends++;
    return true;
}

void lmq_append_compress(struct lmq_append *append)
{
    if (!append->codec)
        return;
    append->plain_size = append->batch.size;
    lmq_builder_compress(&append->batch, append->codec);
    append->codec = LMQ_CODEC_NONE;
}

void lmq_append_release(struct lmq_append *append)
{
    const struct lmq_log *log = append->lane->log;
    if (!append->batch.data)
        return;
    lmq_space_add(log->engine, log->space, 0, -append->claim);
    lmq_budget_refund(log->budget, append->batch.capacity);
    lmq_spare_give(log->engine, append->batch.data, append->batch.capacity);
    append->batch.data = NULL;
}

void lmq_append_cancel(struct lmq_append *append)
{
    lmq_append_release(append);
    if (append->source)
        lmq_append_note_settled(append, NULL);
    append->lane->unsettled--;
    append->lane->log->engine->appends--;
}

void lmq_append_settle(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_lane *lane = append->lane;
    struct lmq_engine *engine = lane->log->engine;
    lmq_append_release(append);
    lmq_budget_refund(lane->log->budget, append->charged);
    struct lmq_log_counters *counters = &lane->log->counters;
    if (!append->is_retry) {
        *(failure ? &counters->failed_records : &counters->records) += append->batch.count;
        counters->bytes += failure ? 0 : append->batch.size;
    }
    lane->unsettled--;
    lane->failed |= failure != NULL;
    if (--engine->appends == 0 && engine->closing)
        pthread_cond_broadcast(&engine->quiet);
    if (append->source)
        lmq_append_note_settled(append, failure);
    lane->settled(append, failure);
}

static void reject(struct lmq_append *append, const struct libmq_error *cause)
{
    const struct lmq_log *log = append->lane->log;
    struct libmq_error failure;
    lmq_error_set(&failure, LIBMQ_ENOTWRITTEN, "records for %s were not written: %s",
                  log->directory, cause->message);
    failure.system_error = cause->system_error;
    lmq_log_blame(log, failure.code, &failure);
    lmq_append_settle(append, &failure);
}

void lmq_lane_enqueue(struct lmq_append *append)
{
    struct lmq_lane *lane = append->lane;
    struct lmq_log *log = lane->log;
    lmq_list_remove(&lane->link);
    atomic_store_explicit(&lane->open, NULL, memory_order_relaxed);
    struct libmq_error cause;
    if (log->problem) {
        lmq_log_fail(log, &cause);
    } else if (lane->failed) {
        lmq_error_set(&cause, LIBMQ_ENOTWRITTEN, "earlier ones failed");
    } else if (lane->veto && *lane->veto) {
        lmq_error_set(&cause, *lane->veto, "%s", libmq_strerror(*lane->veto));
    } else if (!log->memory) {
        if (append->source)
            lmq_append_note_queued(append);
        lmq_list_push(&log->queue, &append->link);
        log->queued_bytes += append->batch.size;
        append->charged = append->overhead;
        lmq_budget_charge(log->budget, append->charged);
        return;
    } else if (lmq_memory_append(log, append, &cause) == 0) {
        if (append->source)
            lmq_append_note_written(append, append->end.offset - append->batch.count);
        lmq_append_settle(append, NULL);
        lmq_log_wake_watches(log);
        return;
    }
    reject(append, &cause);
}

void lmq_lane_offer(struct lmq_append *append)
{
    struct lmq_lane *lane = append->lane;
    atomic_store_explicit(&lane->open, append, memory_order_relaxed);
    lmq_list_push(&lane->log->lanes, &lane->link);
}

void lmq_lane_collect(struct lmq_lane *lane)
{
    if (!lane->link.list)
        return;
    lmq_list_remove(&lane->link);
    struct lmq_append *append = atomic_exchange_explicit(&lane->open, NULL, memory_order_acquire);
    if (append == LMQ_BORROWED(lane))
        return;
    lmq_builder_finish(&append->batch);
    lmq_lane_enqueue(append);
}

void lmq_log_collect(struct lmq_log *log)
{
    while (log->lanes.first)
        lmq_lane_collect(LMQ_LIST_FIRST(&log->lanes, struct lmq_lane, link));
}

void lmq_log_reject(struct lmq_log *log, const struct libmq_error *cause)
{
    do {
        for (struct lmq_append *a; (a = LMQ_LIST_POP(&log->queue, struct lmq_append, link));)
            reject(a, cause);
        lmq_log_collect(log);
    } while (log->queue.first);
    log->queued_bytes = 0;
}
