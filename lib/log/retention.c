#include "log/retention.h"

#include "format/decoder.h"
#include "log/append.h"
#include "log/files.h"
#include "log/read.h"
#include "log/view.h"

static int64_t count_in_batch(const uint8_t *data, const struct lmq_batch *batch, int64_t from,
                              int64_t to)
{
    if (batch->base_offset >= from && batch->end_offset <= to)
        return batch->count;
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    int64_t count = 0;
    lmq_decoder_start(&decoder, data, batch->size, from);
    for (; lmq_decoder_next(&decoder, &message) == LMQ_DECODED_MESSAGE && message.offset < to;
         count++)
        lmq_decoder_forget(&decoder);
    lmq_decoder_free(&decoder);
    return count;
}

/* Counts the records from the start up to `to`. Only below `sparse_end` can an offset have none.
 * Damaged records still count as held, so they count here. */
static int count_records(struct lmq_log *log, int64_t to, int64_t sparse_end, int64_t *count,
                         struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct lmq_place place = {0};
    struct libmq_error failure;
    int64_t at = log->start;
    int rc = 0;
    *count = 0;
    while (rc == 0 && at < LMQ_MIN(to, sparse_end)) {
        struct lmq_run run;
        struct lmq_batch batch;
        if ((rc = lmq_log_read(log, LIBMQ_READ_UNCOMMITTED, at, &place, &window, &run, &failure)) ==
            LIBMQ_ECORRUPT) {
            const int64_t end = LMQ_MIN(LMQ_MAX(failure.end_offset, at + 1), to);
            *count += end - at;
            at = end;
            rc = 0;
        }
        for (size_t i = 0; i < run.size && at < to && lmq_batch_parse(run.data + i, &batch);
             i += batch.size) {
            *count += count_in_batch(run.data + i, &batch, at, to);
            at = batch.end_offset;
        }
    }
    *count += LMQ_MAX(to - at, 0);
    lmq_buffer_free(&window);
    return rc == 0 ? 0 : lmq_error_copy(err, &failure);
}

int lmq_log_advance(struct lmq_log *log, int64_t offset, enum lmq_cause cause,
                    struct libmq_error *err)
{
    struct lmq_change change = lmq_log_as_it_is(log);
    change.start = LMQ_MAX(change.start, offset);
    change.first = change.end = 0;
    while (change.end + 1 < log->segment_count &&
           log->segments[change.end + 1]->summary.base <= change.start)
        change.end++;
    const bool moves = change.start > log->start || change.end > 0;
    if (!moves && !log->unlisted.first)
        return 0;

    if (change.start > log->start)
        change.upkeep.idle_head =
            LMQ_MAX(change.start - lmq_log_records_end(log, LIBMQ_READ_COMMITTED), 0);

    /* Records that only the counts know of, after a manifest was lost, go too. */
    const int64_t held = lmq_log_records(log);
    const int64_t least = held - lmq_log_records_from(log, change.start);
    int64_t count;
    lmq_unlock(log->engine);
    int rc = count_records(log, change.start, change.upkeep.sparse_end, &count, err);
    change.upkeep.removed[cause] += LMQ_MIN(LMQ_MAX(count, least), held);
    if (rc == 0)
        rc = moves ? lmq_log_revise(log, &change, err) : lmq_log_finish_revision(log, err);
    lmq_lock(log->engine);
    log->is_unreadable = log->is_unreadable && change.end == 0;
    return rc;
}

int lmq_log_write_off(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_change change = lmq_log_as_it_is(log);
    int64_t count;
    change.upkeep.sparse_end = log->visible.offset;
    const int rc = count_records(log, log->visible.offset, log->visible.offset, &count, err);
    change.upkeep.removed[LMQ_TRIMMED] += LMQ_MAX(lmq_log_records(log) - count, 0);
    return rc != 0 ? rc : lmq_log_revise(log, &change, err);
}

/* The offset that a segment's records are all before. */
static int64_t end_of(const struct lmq_log *log, size_t number)
{
    return number + 1 < log->segment_count ? log->segments[number + 1]->summary.base
                                           : log->segments[number]->summary.end.offset;
}

static int64_t expired_by_age(struct lmq_log *log)
{
    int64_t offset = 0;
    for (size_t i = 0; log->settings.retention_ms && i < log->segment_count; i++) {
        const struct lmq_summary *summary = &log->segments[i]->summary;
        if (summary->end.position > 0 &&
            !lmq_cleaner_has_passed(log, summary->last_append_ms, log->settings.retention_ms))
            break;
        offset = end_of(log, i);
    }
    return offset;
}

/* Also gives the bytes that are too many in the first segment that stays. */
static int64_t expired_by_size(const struct lmq_log *log, int64_t *excess)
{
    size_t kept = 0;
    *excess =
        log->settings.retention_bytes ? lmq_log_bytes(log) - log->settings.retention_bytes : 0;
    for (; *excess > 0 && kept + 1 < log->segment_count &&
           lmq_segment_end(log->segments[kept]).position <= *excess;
         kept++)
        *excess -= lmq_segment_end(log->segments[kept]).position;
    return log->segments[kept]->summary.base;
}

/* Moves `*offset`, a segment's base, to the batch that holds the byte at `position`. */
static int find_position(struct lmq_log *log, int64_t position, int64_t *offset,
                         struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct lmq_view view;
    const int64_t inside = LMQ_MAX(*offset, log->start);
    lmq_unlock(log->engine);
    const int rc = lmq_view_open(&view, log, inside, &window, err);
    if (view.segment && view.summary.base == *offset) {
        view.scan.at = lmq_view_floor(&view, LMQ_BY_POSITION, position);
        do
            *offset = view.scan.at.offset;
        while (lmq_scan_next(&view.scan) == 1 && view.scan.at.position <= position);
    }
    lmq_view_close(&view);
    lmq_buffer_free(&window);
    lmq_lock(log->engine);
    return rc;
}

static void press_holds(struct lmq_log *log, int64_t offset)
{
    const int64_t compactable_end = log->settings.compacts ? lmq_log_last(log)->summary.base : 0;
    log->unwanted_end = LMQ_MIN(LMQ_MAX(offset, compactable_end), log->visible.offset);
    LMQ_LIST_EACH (hold, &log->holds, struct lmq_hold, link)
        if (hold->offset < log->unwanted_end)
            hold->pressed(hold);
}

int lmq_log_retain(struct lmq_log *log, bool exactly, struct libmq_error *err)
{
    int64_t excess;
    int64_t offset = expired_by_size(log, &excess);
    int rc = exactly && excess > 0 ? find_position(log, excess, &offset, err) : 0;
    const int64_t by_age = expired_by_age(log);
    const int64_t by_commits =
        log->settings.until_committed ? log->engine->cleaner.committed(log) : 0;
    offset = LMQ_MAX(LMQ_MAX(offset, log->start), LMQ_MAX(by_age, by_commits));
    press_holds(log, offset);
    offset = LMQ_MIN(offset, lmq_log_cleanable_end(log));
    if (rc != 0)
        return rc;

    /* A start past the synced end would hide the records that take those offsets after a power
     * cut. */
    if (!log->unborn)
        rc = lmq_log_advance(log, LMQ_MIN(offset, lmq_log_safe_end(log)), LMQ_EXPIRED, err);
    const struct lmq_summary *last = &lmq_log_last(log)->summary;
    if (rc == 0 && (log->unborn ? offset > log->start || log->settings.compacts
                                : last->end.position > 0 && offset >= last->end.offset))
        lmq_writer_ask_roll(log);
    return rc;
}
