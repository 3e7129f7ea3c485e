/* The producer table's file is a snapshot. A load adds the later batches from the segments. The
 * table is saved before each roll, since only it remembers producers whose batches are removed. */
#include "format/marker.h"
#include "partition/private.h"

#include <errno.h>
#include <inttypes.h>

#define MAX_FILE_BYTES ((size_t)1 << 30)

int lmq_producer_table_read(const struct lmq_log *log, struct lmq_producer_table **producers,
                            struct libmq_error *err)
{
    struct lmq_io *io = lmq_log_io(log);
    const struct lmq_path path = lmq_path(log->name, LMQ_PRODUCER_TABLE_NAME);
    struct lmq_buffer bytes = {0};
    struct lmq_identity identity;
    *producers = NULL;
    const int64_t size = io->size(io, path.text);
    if (size < 0)
        return size == -ENOENT ? 0 : lmq_io_check(size, "look at", path.text, err);
    int rc = lmq_file_read(io, path.text, MAX_FILE_BYTES, &bytes, err);
    if (rc == 0 &&
        (rc = lmq_producer_table_decode(bytes.data, bytes.size, &identity, producers, err)) == 0 &&
        !lmq_identity_equal(&identity, &log->identity)) {
        lmq_producer_table_free(*producers);
        *producers = NULL;
        rc = lmq_fail(err, LIBMQ_ECORRUPT, "it is another partition's");
    }
    lmq_buffer_free(&bytes);
    if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED)
        lmq_error_prefix(err, "%s", path.text);
    return rc;
}

bool lmq_log_producers_are_unsaved(const struct lmq_log *log, int64_t bytes)
{
    const struct lmq_producer_table *producers = log->producers;
    return producers && producers->is_dirty &&
           (bytes == 0 ||
            producers->unsaved_bytes >= LMQ_MAX(bytes, lmq_producer_table_size(producers)));
}

void lmq_log_snapshot_producers(struct lmq_log *log)
{
    lmq_buffer_free(&log->snapshot);
    lmq_producer_table_encode(&log->identity, log->producers, &log->snapshot, NULL);
    log->snapshot_end = log->producers->end;
    log->has_snapshot = true;
    log->producers->is_dirty = false;
    log->producers->unsaved_bytes = 0;
}

int64_t lmq_log_snapshot_end(const struct lmq_log *log)
{
    return log->has_snapshot ? log->snapshot_end : -1;
}

void lmq_log_discard_snapshot(struct lmq_log *log)
{
    if (log->has_snapshot)
        log->producers->is_dirty = true;
    log->has_snapshot = false;
    lmq_buffer_free(&log->snapshot);
}

int lmq_producer_table_save(struct lmq_log *log, struct libmq_error *err)
{
    lmq_lock(log->runtime);
    const bool has_snapshot = log->has_snapshot;
    struct lmq_buffer bytes = log->snapshot;
    log->snapshot = (struct lmq_buffer){0};
    log->has_snapshot = false;
    lmq_unlock(log->runtime);
    if (!has_snapshot)
        return 0;

    const int rc = bytes.failed ? lmq_fail_memory(err)
                                : lmq_reserve_put(log->space, lmq_file_replace,
                                                  lmq_path(log->name, LMQ_PRODUCER_TABLE_NAME).text,
                                                  &bytes, LMQ_SYNC_PRODUCER_TABLE, err);
    lmq_buffer_free(&bytes);
    lmq_lock(log->runtime);
    log->producers->is_dirty |= rc != 0;
    lmq_unlock(log->runtime);
    return rc;
}

/* Lost offsets may have held the marker of any open transaction. If that marker was an abort, the
 * producer's next commit would expose the aborted records. So every open transaction counts as
 * aborted. */
LMQ_UNLOCKED static int pass_hole(const struct lmq_catch_up *catch_up, struct lmq_range hole)
{
    const struct lmq_log *log = catch_up->log;
    struct lmq_producer_table *producers = *catch_up->producers;
    while (producers && hole.end > LMQ_MAX(hole.first, producers->end) && producers->open.first) {
        struct lmq_producer_state *state =
            LMQ_LIST_FIRST(&producers->open, struct lmq_producer_state, open_link);
        struct libmq_finding finding =
            lmq_finding(LIBMQ_FOUND_TRANSACTION, log->topic, log->identity.partition);
        finding.first_offset = state->open.first;
        finding.end_offset = state->open.end;
        finding.damage = true;
        lmq_lock(log->runtime);
        const bool has_room = lmq_producer_state_reserve(state);
        if (has_room)
            lmq_producer_state_conclude(producers, state, false);
        lmq_unlock(log->runtime);
        if (!has_room)
            return -ENOMEM;
        lmq_report(log->runtime, finding,
                   "%s: the marker of a transaction may have been lost with offsets %" PRId64
                   "-%" PRId64 ", so its records in %" PRId64 "-%" PRId64 " count as aborted",
                   log->name, hole.first, hole.end - 1, finding.first_offset,
                   finding.end_offset - 1);
    }
    return 1;
}

/* A repair or a restored file may bring back batches that the table has never seen. */
LMQ_UNLOCKED static int note_unreadable(const struct lmq_catch_up *catch_up, struct lmq_range hole)
{
    hole.first = LMQ_MAX(hole.first, *catch_up->producers ? (*catch_up->producers)->end : 0);
    if (hole.first >= hole.end)
        return 1;
    lmq_lock(catch_up->log->runtime);
    const bool has_room =
        lmq_producer_table_add_unreadable(catch_up->log, catch_up->producers, hole);
    lmq_unlock(catch_up->log->runtime);
    return has_room ? 1 : -ENOMEM;
}

LMQ_UNLOCKED static int take_batch(const struct lmq_catch_up *catch_up,
                                   const struct lmq_batch *batch, const uint8_t *data)
{
    const struct lmq_range range = {batch->base_offset, batch->end_offset};
    bool commits = false;
    /* A repair puts an empty batch in place of what was lost. */
    if (batch->count == 0)
        return pass_hole(catch_up, range);
    if (batch->producer_id < 0 ||
        (*catch_up->producers && range.first < (*catch_up->producers)->end) ||
        (batch->attributes & LMQ_BATCH_CONTROL && !lmq_marker_decode(data, batch, &commits)))
        return 1;
    lmq_lock(catch_up->log->runtime);
    struct lmq_producer_state *state =
        lmq_producer_state_get(catch_up->log, catch_up->producers, batch->producer_id);
    const bool has_room = state && (!lmq_batch_kind(batch) || lmq_producer_state_reserve(state));
    if (has_room)
        lmq_producer_table_add(
            *catch_up->producers, state,
            &(struct lmq_batch_facts){lmq_batch_stamp(batch), range, batch->size, commits});
    lmq_unlock(catch_up->log->runtime);
    return has_room ? 1 : -ENOMEM;
}

LMQ_UNLOCKED static int pass_damage(const struct lmq_catch_up *catch_up, struct lmq_scan *scan)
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
        result = take_batch(catch_up, &trial.batch, trial.data);
    else if (result == 0 &&
             (result = scan->at.position == plain_end ? 1 : pass_hole(catch_up, hole)) == 1)
        result = note_unreadable(catch_up, hole);
    scan->window->size = 0;
    return result;
}

LMQ_UNLOCKED static int scan_segment(const struct lmq_catch_up *catch_up,
                                     struct lmq_segment *segment, struct lmq_mark from,
                                     const struct lmq_summary *summary)
{
    const struct lmq_log *log = catch_up->log;
    const int fd = lmq_segment_pin(log->files, segment);
    if (fd < 0)
        return fd;
    const int64_t known = *catch_up->producers ? (*catch_up->producers)->end : 0;
    if (known > from.offset) {
        const struct lmq_mark floor =
            lmq_segment_floor(log->files, segment, summary, LMQ_BY_OFFSET, known);
        from = floor.position > from.position ? floor : from;
    }
    struct lmq_buffer window = {0};
    struct lmq_scan scan;
    int result = 1;
    lmq_scan_start(&scan, lmq_log_io(log), fd, &window, from, summary->end);
    while (result >= 0 && scan.at.offset < summary->stamped_end &&
           scan.at.position < scan.end.position) {
        if ((result = lmq_scan_next(&scan)) >= 0)
            result = result == 1 ? take_batch(catch_up, &scan.batch, scan.data)
                                 : pass_damage(catch_up, &scan);
    }
    lmq_buffer_free(&window);
    lmq_segment_unpin(segment);
    return result;
}

int lmq_producer_table_catch_up(const struct lmq_catch_up *catch_up, struct lmq_segment *segment,
                                struct lmq_mark from, const struct lmq_summary *summary,
                                int64_t next_base, struct libmq_error *err)
{
    const int64_t known =
        LMQ_MAX(*catch_up->producers ? (*catch_up->producers)->end : 0, from.offset);
    int result = LMQ_MIN(summary->stamped_end, summary->end.offset) > known
                     ? scan_segment(catch_up, segment, from, summary)
                     : 0;
    const struct lmq_range hole = {summary->end.offset, next_base};
    if (result >= 0 && *catch_up->producers && (result = pass_hole(catch_up, hole)) == 1)
        result = note_unreadable(catch_up, hole);
    return lmq_io_check(
        result, "read",
        lmq_segment_path(catch_up->log->name, summary->base, LMQ_SEGMENT_SUFFIX).text, err);
}

bool lmq_producer_table_take_recent(const struct lmq_catch_up *catch_up,
                                    const struct lmq_recent_item *item, const uint8_t *data)
{
    const struct lmq_range range = {item->first, item->end};
    struct lmq_batch batch;
    if (data)
        return !lmq_batch_parse(data, &batch) || take_batch(catch_up, &batch, data) == 1;
    return !*catch_up->producers ||
           (pass_hole(catch_up, range) == 1 && note_unreadable(catch_up, range) == 1);
}

int lmq_producer_table_take_shared(const struct lmq_catch_up *catch_up, struct lmq_recent *shared,
                                   int rc, struct libmq_error *err)
{
    for (size_t i = 0; rc == 0 && i < shared->count; i++)
        if (!lmq_producer_table_take_recent(catch_up, &shared->items[i],
                                            lmq_recent_data(&shared->items[i])))
            rc = lmq_fail_memory(err);
    lmq_lock(catch_up->log->runtime);
    lmq_recent_free(shared);
    lmq_unlock(catch_up->log->runtime);
    return rc;
}
