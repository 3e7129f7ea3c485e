/* The last segment: readying it, saving its end, and rolling. A roll takes effect when the manifest
 * is renamed: before that a crash leaves files that recovery ignores or removes, and after it none
 * are missing. */
#include "log/append.h"
#include "log/files.h"

/* About 4 MiB of log. A crash loses the marks since the last save, and a seek must find them. */
#define SAVE_INDEX_AFTER_MARKS 64

static int pin(struct lmq_log *log, struct lmq_segment *segment, int *fd, struct libmq_error *err)
{
    *fd = lmq_segment_pin(segment, log->directory);
    if (*fd >= 0)
        return 0;
    const struct lmq_path path =
        lmq_segment_path(log->directory, segment->summary.base, LMQ_SEGMENT_SUFFIX);
    return lmq_io_check(*fd, "open", path.text, err);
}

/* Cuts padding, or the remains of a failed write. The cut is synced, or a power cut could mix those
 * remains with the next write. It comes before a first append too, since a killed writer may have
 * made a cut and not synced it. */
static int cut_excess(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    struct lmq_segment *last = lmq_log_last(log);
    int fd;
    int rc = pin(log, last, &fd, err);
    if (rc != 0)
        return rc;
    rc = lmq_io_check(io->truncate(io, fd, last->summary.end.position), "trim the last segment of",
                      log->directory, err);
    const int synced = rc == 0 ? io->sync(io, fd, LMQ_SYNC_EXCESS) : 0;
    lmq_segment_unpin(last);

    lmq_lock(log->engine);
    log->junk = rc != 0;
    log->padded_to = rc == 0 ? 0 : log->padded_to;
    lmq_log_count_growth(log);
    if (synced != 0)
        lmq_writer_halt(log, LMQ_PROBLEM_SYNC_FAILED, -synced);
    lmq_unlock(log->engine);
    return rc != 0 ? rc : lmq_io_check(synced, "sync", log->directory, err);
}

/* Seals `finished`, makes the file of `next`, and lists it. */
static int write_roll(struct lmq_log *log, struct lmq_segment *finished, struct lmq_segment *next,
                      struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const struct lmq_path path =
        lmq_segment_path(log->directory, next->summary.base, LMQ_SEGMENT_SUFFIX);
    int rc = lmq_ledger_save(log, true, err);
    if (rc != 0 || (rc = lmq_seal_write(log, &finished->summary, err)) != 0)
        return rc;
    if (!log->unborn)
        lmq_index_save(log, finished, &finished->summary);
    rc = lmq_reserve_put(log->engine, lmq_file_write, path.text, &(struct lmq_buffer){0},
                         LMQ_SYNC_NEXT_SEGMENT, err);
    log->names_synced = false;
    if (rc == 0)
        rc = lmq_log_sync_names(log, LMQ_SYNC_ROLLED_NAMES, err);
    struct lmq_change change = lmq_log_as_it_is(log);
    change.first = change.end = log->segment_count;
    change.added = log->unborn ? NULL : next;
    if (rc == 0)
        rc = lmq_manifest_write(log, &change, err);
    if (rc != 0)
        io->remove(io, path.text);
    return rc;
}

static int bear_last(struct lmq_log *log, struct libmq_error *err)
{
    const int rc = write_roll(log, log->segments[log->segment_count - 2], lmq_log_last(log), err);
    lmq_lock(log->engine);
    log->unborn = rc != 0;
    lmq_unlock(log->engine);
    return rc;
}

static int roll_over(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_segment *finished = lmq_log_last(log);
    lmq_lock(engine);
    const bool has_room = lmq_grow(&log->segments, &log->segment_capacity, log->segment_count + 1,
                                   sizeof(struct lmq_segment *));
    lmq_unlock(engine);
    struct lmq_segment *next =
        has_room ? lmq_segment_new(&engine->cache, finished->summary.end.offset) : NULL;
    if (!next)
        return lmq_fail_memory(err);

    const int rc = write_roll(log, finished, next, err);
    if (rc != 0) {
        lmq_segment_drop(next);
        return rc;
    }
    lmq_lock(engine);
    log->segments[log->segment_count++] = next;
    log->synced = next->summary;
    log->visible = next->summary.end;
    lmq_log_recount(log);
    lmq_cleaner_call(log, 0);
    lmq_unlock(engine);
    return 0;
}

int lmq_log_prepare(struct lmq_log *log, bool roll, struct lmq_segment **segment, int *fd,
                    struct libmq_error *err)
{
    /* Most flights have nothing to prepare, and must not wait for a checkpoint's sync. */
    lmq_lock(log->engine);
    struct lmq_segment *last = lmq_log_last(log);
    const bool ready = log->prepared && !log->junk && !roll;
    /* XFS sets blocks aside past the end of a growing file, which a cap has not counted. */
    const bool is_capped = lmq_log_cap(log) > 0;
    lmq_unlock(log->engine);

    int rc = 0;
    if (!ready) {
        pthread_mutex_lock(&log->files);
        if (log->unborn)
            rc = bear_last(log, err);
        else if (log->junk || !log->prepared || (roll && (log->padded_to > 0 || is_capped)))
            rc = cut_excess(log, err);
        if (rc == 0 && roll)
            rc = roll_over(log, err);
        if (rc == 0 && log->manifest_stale)
            rc = lmq_manifest_write(log, NULL, err);
        if (rc == 0)
            rc = lmq_log_sync_names(log, LMQ_SYNC_BEFORE_APPEND, err);
        log->prepared = rc == 0;
        last = lmq_log_last(log);
        pthread_mutex_unlock(&log->files);
    }
    if (rc == 0 && (rc = pin(log, last, fd, err)) == 0)
        *segment = last;
    return rc;
}

static bool index_is_due(struct lmq_segment *segment, bool closing)
{
    const struct lmq_index *index = lmq_segment_index(segment);
    const size_t unsaved =
        index->count - lmq_index_rank(index, LMQ_BY_POSITION, index->saved_position);
    lmq_segment_index_done(segment);
    return unsaved >= (closing ? 1 : SAVE_INDEX_AFTER_MARKS);
}

void lmq_log_checkpoint(struct lmq_log *log, bool closing)
{
    struct lmq_engine *engine = log->engine;
    struct libmq_error failure;
    int rc = 0;
    pthread_mutex_lock(&log->files);
    lmq_lock(engine);
    const struct lmq_summary synced = log->synced;
    const bool usable = lmq_log_readable(log) && log->problem != LMQ_PROBLEM_DISPLACED &&
                        log->segment_count > 0 && !log->unborn;
    const bool has_excess = closing && (log->junk || log->padded_to > 0) && !log->problem;
    lmq_unlock(engine);

    const bool is_due = usable && (log->end_stale || synced.end.offset > log->saved.end.offset);
    /* The durable end must not name a segment that the manifest might yet forget. */
    if (is_due && synced.base != log->saved.base)
        rc = lmq_log_sync_names(log, LMQ_SYNC_BEFORE_END, &failure);
    /* A full disk may have no room for a new file, and still take a slot. */
    if (is_due && rc == 0 && (!log->end_stale || lmq_end_replace(log, &synced, NULL) != 0))
        rc = lmq_end_write(log, &synced, &failure);
    if (usable && index_is_due(lmq_log_last(log), closing))
        lmq_index_save(log, lmq_log_last(log), &synced);
    if (usable && rc == 0)
        rc = lmq_ledger_save(log, closing, &failure);
    if (usable && has_excess && rc == 0)
        rc = cut_excess(log, &failure);
    pthread_mutex_unlock(&log->files);

    if (rc != 0) {
        lmq_lock(engine);
        lmq_notice(engine, LIBMQ_LOG_WARNING, "%s; no record is at risk", failure.message);
        lmq_unlock(engine);
    }
}

int lmq_log_finish_repair(struct lmq_log *log, struct libmq_error *err)
{
    pthread_mutex_lock(&log->files);
    int rc = log->manifest_stale ? lmq_manifest_write(log, NULL, err) : 0;
    /* The durable end must not go on describing a segment that was rewritten. */
    if (rc == 0 && (log->end_stale || log->saved.base != log->synced.base) &&
        (rc = lmq_log_sync_names(log, LMQ_SYNC_BEFORE_END, err)) == 0)
        rc = lmq_end_replace(log, &log->synced, err);
    if (rc == 0)
        rc = lmq_ledger_save(log, true, err);
    pthread_mutex_unlock(&log->files);
    return rc != 0 ? rc
                   : lmq_directory_sync(log->engine->io, log->directory, LMQ_SYNC_REPAIRED, err);
}
