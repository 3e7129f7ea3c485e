/* The file is a snapshot. It is saved before each roll, so it alone remembers the producers whose
 * batches are removed; and whatever came after it is taken in again from the segments. */
#include "format/marker.h"
#include "log/files.h"
#include "log/scan.h"

#include <errno.h>
#include <inttypes.h>

#define MAX_FILE_BYTES ((size_t)1 << 30)
#define WORTH_SAVING_BYTES (4 * LMQ_MIB)

int lmq_ledger_read(const struct lmq_log *log, struct lmq_ledger **ledger, struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const struct lmq_path path = lmq_path(log->directory, LMQ_LEDGER_NAME);
    struct lmq_buffer bytes = {0};
    struct lmq_identity identity;
    *ledger = NULL;
    const int64_t size = io->size(io, path.text);
    if (size < 0)
        return size == -ENOENT ? 0 : lmq_io_check(size, "look at", path.text, err);
    int rc = lmq_file_read(io, path.text, MAX_FILE_BYTES, &bytes, err);
    if (rc == 0 && (rc = lmq_ledger_decode(bytes.data, bytes.size, &identity, ledger, err)) == 0 &&
        !lmq_identity_equal(&identity, &log->identity)) {
        lmq_ledger_free(*ledger);
        *ledger = NULL;
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "it is another partition's");
    }
    lmq_buffer_free(&bytes);
    if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED)
        lmq_error_prefix(err, "%s", path.text);
    return rc;
}

static bool is_due(const struct lmq_log *log, bool now)
{
    const struct lmq_ledger *ledger = log->ledger;
    return ledger && ledger->is_dirty && !log->problem && ledger->end <= log->synced.end.offset &&
           (now || ledger->unsaved_bytes >= LMQ_MAX(WORTH_SAVING_BYTES, lmq_ledger_size(ledger)));
}

int lmq_ledger_save(struct lmq_log *log, bool now, struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    lmq_lock(log->engine);
    if (!is_due(log, now)) {
        lmq_unlock(log->engine);
        return 0;
    }
    int rc = lmq_ledger_encode(&log->identity, log->ledger, &bytes, err);
    log->ledger->is_dirty = false;
    log->ledger->unsaved_bytes = 0;
    lmq_unlock(log->engine);
    if (rc == 0)
        rc = lmq_reserve_put(log->engine, lmq_file_replace,
                             lmq_path(log->directory, LMQ_LEDGER_NAME).text, &bytes,
                             LMQ_SYNC_LEDGER, err);
    lmq_buffer_free(&bytes);
    lmq_lock(log->engine);
    log->ledger->is_dirty |= rc != 0;
    lmq_unlock(log->engine);
    return rc;
}

/* Lost offsets may have held the marker of any transaction that is open. If that was an abort, the
 * producer's next commit would bring its records out, so they all count as aborted. */
static int pass_hole(const struct lmq_catch_up *catch_up, struct lmq_range hole)
{
    const struct lmq_log *log = catch_up->log;
    struct lmq_ledger *ledger = *catch_up->ledger;
    while (ledger && hole.end > LMQ_MAX(hole.first, ledger->end) && ledger->open.first) {
        struct lmq_source *source = LMQ_LIST_FIRST(&ledger->open, struct lmq_source, open_link);
        struct libmq_finding finding =
            lmq_finding(LIBMQ_FOUND_TRANSACTION, log->topic, log->identity.partition);
        finding.first_offset = source->open.first;
        finding.end_offset = source->open.end;
        finding.damage = true;
        lmq_lock(log->engine);
        const bool has_room = lmq_source_reserve(source);
        if (has_room)
            lmq_source_conclude(ledger, source, false);
        lmq_unlock(log->engine);
        if (!has_room)
            return -ENOMEM;
        lmq_report(log->engine, finding,
                   "%s: the marker of a transaction may have been lost with offsets %" PRId64
                   "-%" PRId64 ", so its records in %" PRId64 "-%" PRId64 " count as aborted",
                   log->directory, hole.first, hole.end - 1, finding.first_offset,
                   finding.end_offset - 1);
    }
    return 1;
}

/* A repair or a restored file may bring back batches that were never taken in. */
static int note_unseen(const struct lmq_catch_up *catch_up, struct lmq_range hole)
{
    hole.first = LMQ_MAX(hole.first, *catch_up->ledger ? (*catch_up->ledger)->end : 0);
    if (hole.first >= hole.end)
        return 1;
    lmq_lock(catch_up->log->engine);
    const bool has_room = lmq_ledger_post_unseen(catch_up->ledger, hole);
    lmq_unlock(catch_up->log->engine);
    return has_room ? 1 : -ENOMEM;
}

static bool is_past_horizon(const struct lmq_catch_up *catch_up, struct lmq_marker marker)
{
    const uint32_t distance = ((uint32_t)marker.decision - (uint32_t)catch_up->horizon) & INT32_MAX;
    return catch_up->has_horizon && (marker.commits || marker.decision != 0) &&
           distance < INT32_MAX / 2;
}

static int take_batch(struct lmq_catch_up *catch_up, const struct lmq_scan *scan)
{
    const struct lmq_batch *batch = &scan->batch;
    const struct lmq_range range = {batch->base_offset, batch->end_offset};
    struct lmq_marker marker = {0};
    /* A repair puts an empty batch in place of what was lost. */
    if (batch->count == 0)
        return pass_hole(catch_up, range);
    if (batch->producer_id < 0 || (*catch_up->ledger && range.first < (*catch_up->ledger)->end) ||
        (batch->attributes & LMQ_BATCH_CONTROL && !lmq_marker_decode(scan->data, batch, &marker)))
        return 1;
    if ((catch_up->has_stopped = is_past_horizon(catch_up, marker)))
        return 1;
    lmq_lock(catch_up->log->engine);
    struct lmq_source *source = lmq_source_get(catch_up->ledger, batch->producer_id);
    const bool has_room = source && (!lmq_batch_kind(batch) || lmq_source_reserve(source));
    if (has_room)
        lmq_ledger_post(
            *catch_up->ledger, source,
            &(struct lmq_posting){lmq_batch_stamp(batch), range, batch->size, marker.commits});
    lmq_unlock(catch_up->log->engine);
    return has_room ? 1 : -ENOMEM;
}

static int pass_damage(struct lmq_catch_up *catch_up, struct lmq_scan *scan)
{
    const struct lmq_mark from = scan->at;
    struct lmq_scan trial = *scan;
    int result = lmq_scan_hop(&trial);
    const int64_t plain_end =
        result == 1 && trial.batch.size != LMQ_MARKER_BYTES ? trial.at.position : -1;
    if (result < 0 || (result = lmq_scan_resume(scan, scan->end)) < 0)
        return result;
    const struct lmq_range hole = {from.offset, scan->at.offset};
    lmq_scan_start(&trial, scan->io, scan->fd, scan->window, from, scan->at);
    result = lmq_scan_mend(&trial);
    if (result == 1)
        result = take_batch(catch_up, &trial);
    else if (result == 0 &&
             (result = scan->at.position == plain_end ? 1 : pass_hole(catch_up, hole)) == 1)
        result = note_unseen(catch_up, hole);
    scan->window->size = 0;
    return result;
}

static int scan_segment(struct lmq_catch_up *catch_up, struct lmq_segment *segment,
                        struct lmq_mark from, const struct lmq_summary *summary)
{
    const struct lmq_log *log = catch_up->log;
    const int fd = lmq_segment_pin(segment, log->directory);
    if (fd < 0)
        return fd;
    const int64_t known = *catch_up->ledger ? (*catch_up->ledger)->end : 0;
    if (known > from.offset) {
        lmq_index_load(log, segment, summary);
        from = lmq_index_floor(lmq_segment_index(segment), LMQ_BY_OFFSET, known, from);
        lmq_segment_index_done(segment);
    }
    struct lmq_buffer window = {0};
    struct lmq_scan scan;
    int result = 1;
    lmq_scan_start(&scan, log->engine->io, fd, &window, from, summary->end);
    while (result >= 0 && scan.at.offset < summary->stamped_end &&
           scan.at.position < scan.end.position && !catch_up->has_stopped) {
        catch_up->stop = scan.at;
        if ((result = lmq_scan_next(&scan)) >= 0)
            result = result == 1 ? take_batch(catch_up, &scan) : pass_damage(catch_up, &scan);
    }
    lmq_buffer_free(&window);
    lmq_segment_unpin(segment);
    return result;
}

int lmq_ledger_catch_up(struct lmq_catch_up *catch_up, struct lmq_segment *segment,
                        struct lmq_mark from, const struct lmq_summary *summary, int64_t next_base,
                        struct libmq_error *err)
{
    const int64_t known = LMQ_MAX(*catch_up->ledger ? (*catch_up->ledger)->end : 0, from.offset);
    int result = LMQ_MIN(summary->stamped_end, summary->end.offset) > known
                     ? scan_segment(catch_up, segment, from, summary)
                     : 0;
    const struct lmq_range hole = {summary->end.offset, next_base};
    if (result >= 0 && !catch_up->has_stopped && *catch_up->ledger &&
        (result = pass_hole(catch_up, hole)) == 1)
        result = note_unseen(catch_up, hole);
    return lmq_io_check(
        result, "read",
        lmq_segment_path(catch_up->log->directory, summary->base, LMQ_SEGMENT_SUFFIX).text, err);
}
