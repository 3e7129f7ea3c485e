#include "log/view.h"

#include "log/files.h"
#include "log/load.h"

#include <errno.h>
#include <inttypes.h>

/* A walk that found this many marks is worth not repeating after a restart. */
#define SAVE_INDEX_AFTER_FINDING 4

static int choose_segment(struct lmq_view *view, int64_t offset, struct libmq_error *err)
{
    const struct lmq_log *log = view->log;
    lmq_lock(log->engine);
    const int rc = lmq_log_check_offset(log, offset, err);
    view->segment = NULL;
    if (rc == 0 && offset < log->visible.offset) {
        const size_t at = lmq_log_segment_at(log, offset);
        const bool is_last = at + 1 == log->segment_count;
        view->segment = log->segments[at];
        view->summary = view->segment->summary;
        view->summary.end = is_last ? log->visible : lmq_segment_end(view->segment);
        view->next_offset = is_last ? log->visible.offset : log->segments[at + 1]->summary.base;
        view->stable_offset = lmq_log_end(log, LIBMQ_READ_COMMITTED);
        view->has_transactions = log->ledger && log->ledger->transactions_end > offset &&
                                 view->summary.stamped_end > offset;
        view->has_aborted = view->has_transactions && log->ledger->aborted_end > offset;
        lmq_segment_hold(view->segment);
    }
    lmq_unlock(log->engine);
    return rc;
}

static int fail_lost(const struct lmq_view *view, struct lmq_mark from, int64_t end_offset,
                     const char *how, struct libmq_error *err)
{
    const struct lmq_path path = lmq_segment_path("", view->summary.base, LMQ_SEGMENT_SUFFIX);
    lmq_error_set(err, LIBMQ_ECORRUPT,
                  "%s: offsets %" PRId64 "-%" PRId64 " are %s (%s, byte %" PRId64
                  "); seek past them to %" PRId64 ", restore the file, or run mqctl repair",
                  view->log->directory, from.offset, end_offset - 1, how, path.text + 1,
                  from.position, end_offset);
    lmq_error_range(err, from.offset, end_offset);
    return lmq_log_blame(view->log, LIBMQ_ECORRUPT, err);
}

int lmq_view_fail(const struct lmq_view *view, int result, struct libmq_error *err)
{
    const struct lmq_path path =
        lmq_segment_path(view->log->directory, view->summary.base, LMQ_SEGMENT_SUFFIX);
    const char *hint = result == -EMFILE ? " until slices or other files are closed" : "";
    return lmq_log_blame(view->log,
                         lmq_fail_system(err, -result, "cannot read %s%s", path.text, hint), err);
}

int lmq_view_open(struct lmq_view *view, struct lmq_log *log, int64_t offset,
                  struct lmq_buffer *window, struct libmq_error *err)
{
    view->log = log;
    for (;;) {
        int rc = choose_segment(view, offset, err);
        if (!view->segment)
            return rc;
        const struct lmq_mark first = lmq_first_mark(view->summary.base);
        const struct lmq_mark end = view->summary.end;
        const int fd =
            offset < end.offset ? lmq_segment_pin_to_read(view->segment, log->directory) : -ENOENT;
        if (fd >= 0) {
            lmq_scan_start(&view->scan, log->engine->io, fd, window, first, end);
            return 0;
        }
        lmq_segment_drop(view->segment);
        view->segment = NULL;
        if (fd == -ENOENT)
            return fail_lost(view, offset < end.offset ? first : end, view->next_offset, "missing",
                             err);
        if (fd != -ESTALE)
            return lmq_view_fail(view, fd, err);
        if (log->engine->read_only && (rc = lmq_log_follow(log, err)) != 0)
            return rc;
    }
}

void lmq_view_close(const struct lmq_view *view)
{
    if (view->segment) {
        lmq_segment_unpin(view->segment);
        lmq_segment_drop(view->segment);
    }
}

bool lmq_view_was_emptied(const struct lmq_view *view, int rc)
{
    if (rc != LIBMQ_ECORRUPT || !view->segment)
        return false;
    if (!view->log->engine->read_only)
        return atomic_load(&view->segment->expired);
    return lmq_manifest_check(view->segment, view->log->directory) == -ESTALE &&
           lmq_log_follow(view->log, NULL) == 0;
}

bool lmq_view_is_current(const struct lmq_view *view)
{
    const struct lmq_log *log = view->log;
    return log->segment_count > 0 &&
           log->segments[lmq_log_segment_at(log, view->summary.base)] == view->segment;
}

int lmq_view_find_aborted(const struct lmq_view *view, int64_t *first_offset)
{
    if (!view->has_aborted || lmq_batch_kind(&view->scan.batch) != LMQ_BATCH_TRANSACTIONAL)
        return 0;
    lmq_lock(view->log->engine);
    const struct lmq_range *aborted = lmq_log_aborted(view->log, &view->scan.batch);
    const int result = lmq_view_is_current(view) ? aborted != NULL : LIBMQ_EAGAIN;
    *first_offset = aborted ? aborted->first : 0;
    lmq_unlock(view->log->engine);
    return result;
}

struct lmq_mark lmq_view_floor(const struct lmq_view *view, enum lmq_index_key key, int64_t value)
{
    const struct lmq_mark first = lmq_first_mark(view->summary.base);
    lmq_index_load(view->log, view->segment, &view->summary);
    const struct lmq_index *index = lmq_segment_index(view->segment);
    struct lmq_mark mark = lmq_index_floor(index, key, value, first);
    /* The writer's marks run ahead of what is readable. */
    if (mark.position >= view->summary.end.position)
        mark = lmq_index_floor(index, LMQ_BY_POSITION, view->summary.end.position - 1, first);
    lmq_segment_index_done(view->segment);
    return mark;
}

static struct lmq_mark anchor_after(const struct lmq_view *view, int64_t position)
{
    struct lmq_mark anchor = view->summary.end;
    lmq_index_load(view->log, view->segment, &view->summary);
    const struct lmq_index *index = lmq_segment_index(view->segment);
    const size_t rank = lmq_index_rank(index, LMQ_BY_POSITION, position);
    if (rank < index->count && index->marks[rank].position < anchor.position)
        anchor = index->marks[rank];
    lmq_segment_index_done(view->segment);
    return anchor;
}

/* The scan has stopped at damage. Moves past it, which is an error if `offset` is in it. */
static int pass_damage(struct lmq_view *view, int64_t offset, struct libmq_error *err)
{
    struct lmq_scan *scan = &view->scan;
    const struct lmq_mark damage = scan->at;
    const int result = lmq_scan_resume(scan, anchor_after(view, damage.position));
    if (result < 0)
        return lmq_view_fail(view, result, err);
    const bool at_end = scan->at.position >= scan->end.position;
    if (!at_end && scan->at.offset <= offset)
        return 0;
    return fail_lost(view, damage, at_end ? view->next_offset : scan->at.offset, "damaged", err);
}

static void save_index(const struct lmq_view *view)
{
    struct lmq_log *log = view->log;
    pthread_mutex_lock(&log->files);
    lmq_lock(log->engine);
    const bool usable = lmq_log_readable(log) && lmq_view_is_current(view);
    const struct lmq_summary synced =
        log->synced.base == view->summary.base ? log->synced : view->segment->summary;
    lmq_unlock(log->engine);
    if (usable)
        lmq_index_save(log, view->segment, &synced);
    pthread_mutex_unlock(&log->files);
}

int lmq_view_walk(struct lmq_view *view, int64_t offset, int64_t timestamp, struct libmq_error *err)
{
    struct lmq_scan *scan = &view->scan;
    size_t found = 0;
    int rc = 0;
    while (rc == 0) {
        const int result = lmq_scan_next(scan);
        if (result < 0) {
            rc = lmq_view_fail(view, result, err);
        } else if (result == 0) {
            rc = pass_damage(view, offset, err);
            scan->at.max_timestamp = LMQ_UNKNOWN_TIMESTAMP;
        } else if (scan->batch.end_offset > offset && scan->batch.max_timestamp >= timestamp) {
            break;
        } else if (scan->at.max_timestamp != LMQ_UNKNOWN_TIMESTAMP) {
            found += lmq_segment_mark(view->segment, scan->at);
        }
    }
    if (found >= SAVE_INDEX_AFTER_FINDING && !view->log->engine->read_only)
        save_index(view);
    return rc;
}
