/* A producer numbers its records in each partition, from 0 in each epoch. What is queued counts as
 * stored: if one queued batch fails, so do all behind it, and the count falls back. */
#include "log/append.h"

#include <inttypes.h>

static int32_t sequence_after(int32_t sequence, int32_t count)
{
    return (int32_t)(((uint32_t)sequence + (uint32_t)count) & INT32_MAX);
}

bool lmq_append_attribute(struct lmq_append *append, int64_t producer_id)
{
    struct lmq_log *log = append->lane->log;
    if (!(append->source = lmq_source_get(&log->ledger, producer_id)))
        return false;
    append->source->pins++;
    lmq_log_count_growth(log);
    return true;
}

static int16_t epoch_of(const struct lmq_source *source)
{
    if (source->queued > 0)
        return source->queued_epoch;
    return source->epoch;
}

int32_t lmq_source_next_sequence(const struct lmq_source *source, int16_t epoch)
{
    if (epoch != epoch_of(source) || source->queued + source->recent_count == 0)
        return 0;
    if (source->queued > 0)
        return source->queued_sequence;
    const struct lmq_recent_batch *last = &source->recent[source->recent_count - 1];
    return sequence_after(last->sequence, last->count);
}

static struct lmq_append *first_copy_in(const struct lmq_list *list, const struct lmq_append *retry)
{
    LMQ_LIST_EACH (append, list, struct lmq_append, link)
        if (append->source == retry->source && append->batch.count == retry->batch.count &&
            append->batch.stamp.epoch == retry->batch.stamp.epoch &&
            append->batch.stamp.sequence == retry->batch.stamp.sequence)
            return append;
    return NULL;
}

/* Returns 1 if it is one, 0 if not, and LIBMQ_EABORTED if its first copy does not count. */
static int settle_as_retry(struct lmq_append *retry)
{
    const struct lmq_log *log = retry->lane->log;
    const struct lmq_source *source = retry->source;
    struct lmq_append *first = first_copy_in(&log->unsynced, retry);
    if (first || (source->queued > 0 && (first = first_copy_in(&log->queue, retry)))) {
        retry->is_retry = true;
        retry->charged = retry->overhead;
        lmq_budget_charge(log->budget, retry->charged);
        lmq_append_release(retry);
        lmq_list_push(&first->retries, &retry->link);
        return 1;
    }
    for (size_t i = 0; source->epoch == retry->batch.stamp.epoch && i < source->recent_count; i++) {
        const struct lmq_recent_batch *recent = &source->recent[i];
        if (recent->sequence == retry->batch.stamp.sequence &&
            recent->count == retry->batch.count) {
            const struct lmq_batch copy = {.base_offset = recent->offset,
                                           .producer_id = source->id,
                                           .attributes = LMQ_BATCH_TRANSACTIONAL};
            if (retry->batch.stamp.kind && lmq_log_aborted(log, &copy))
                return LIBMQ_EABORTED;
            retry->is_retry = true;
            retry->end.offset = recent->offset + recent->count;
            lmq_append_settle(retry, NULL);
            return 1;
        }
    }
    return 0;
}

int lmq_append_check_sequence(struct lmq_append *append, struct libmq_error *err)
{
    const struct lmq_source *source = append->source;
    const struct lmq_stamp *stamp = &append->batch.stamp;
    const char *name = append->lane->log->directory;
    /* A name's epochs wrap around, and are checked against the journal. */
    if (stamp->epoch < epoch_of(source) && source->id < LIBMQ_FIRST_NAMED_ID)
        return lmq_fail(err, LIBMQ_EFENCED,
                        "%s: the batch has epoch %d, but producer %" PRId64 " has gone on to %d",
                        name, stamp->epoch, source->id, epoch_of(source));
    const int32_t next = lmq_source_next_sequence(source, stamp->epoch);
    if (stamp->sequence == next)
        return 0;
    const int found = settle_as_retry(append);
    if (found == 1)
        return 1;
    if (source->queued + source->recent_count == 0)
        return lmq_fail(err, LIBMQ_ENOTFOUND,
                        "%s: the batch has sequence %" PRId32
                        ", but nothing is known here of producer %" PRId64
                        "; it must start from sequence 0",
                        name, stamp->sequence, source->id);
    if (found != 0)
        return lmq_fail(err, LIBMQ_ESEQUENCE,
                        "%s: the batch repeats one of an aborted transaction; send its records "
                        "anew, from sequence %" PRId32,
                        name, next);
    return lmq_fail(err, LIBMQ_ESEQUENCE,
                    "%s: the batch has sequence %" PRId32 ", but %" PRId32
                    " comes next from producer %" PRId64 ", and it repeats none of the last %d",
                    name, stamp->sequence, next, source->id, LMQ_RECENT_BATCHES);
}

void lmq_append_note_queued(struct lmq_append *append)
{
    struct lmq_source *source = append->source;
    const struct lmq_stamp *stamp = &append->batch.stamp;
    if (lmq_append_is_marker(append))
        return;
    append->is_queued = true;
    source->queued++;
    source->queued_epoch = stamp->epoch;
    source->queued_sequence = sequence_after(stamp->sequence, append->batch.count);
}

static void note_unqueued(struct lmq_append *append)
{
    append->source->queued -= append->is_queued;
    append->is_queued = false;
}

void lmq_append_note_written(struct lmq_append *append, int64_t offset)
{
    const struct lmq_builder *batch = &append->batch;
    note_unqueued(append);
    lmq_ledger_post(
        append->lane->log->ledger, append->source,
        &(struct lmq_posting){
            batch->stamp, {offset, offset + batch->count}, batch->size, append->commits});
}

void lmq_append_note_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    note_unqueued(append);
    append->source->pins--;
    for (struct lmq_append *retry;
         (retry = LMQ_LIST_POP(&append->retries, struct lmq_append, link));) {
        retry->end = append->end;
        lmq_append_settle(retry, failure);
    }
}
