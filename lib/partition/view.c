#include "partition/view.h"

#include <errno.h>
#include <inttypes.h>

/* A walk that found this many marks is worth not repeating after a restart. */
#define SAVE_INDEX_AFTER_FINDING 4

LMQ_LOCKED static void choose_segment(struct lmq_view *view, int64_t offset)
{
    const struct lmq_files *files = view->log->files;
    const size_t at = lmq_files_number_of(files, offset);
    const bool is_last = at + 1 == lmq_files_count(files);
    view->segment = lmq_files_segment(files, at);
    view->summary = *lmq_segment_summary(view->segment);
    view->summary.end = is_last ? lmq_files_acknowledged(files) : lmq_segment_end(view->segment);
    view->next_offset = is_last ? view->summary.end.offset : lmq_files_summary(files, at + 1)->base;
    lmq_segment_hold(view->segment);
}

static int fail_lost_frame(const struct lmq_log *log, const struct lmq_recent_item *gap,
                           struct libmq_error *err)
{
    lmq_error_set(err, LIBMQ_ECORRUPT,
                  "%s: offsets %" PRId64 "-%" PRId64 " were lost with damage to the write-ahead "
                  "log; seek past them to %" PRId64 ", or run mqctl repair",
                  log->name, gap->first, gap->end - 1, gap->end);
    lmq_error_range(err, gap->first, gap->end);
    return lmq_log_name_in_error(log, LIBMQ_ECORRUPT, err);
}

LMQ_LOCKED static int copy_recent(struct lmq_view *view, int64_t offset, struct lmq_buffer *window,
                                  struct libmq_error *err)
{
    const struct lmq_log *log = view->log;
    const struct lmq_recent *recent = &log->recent;
    const struct lmq_recent_item *first = &recent->items[lmq_recent_find(recent, offset)];
    if (first->size == 0)
        return fail_lost_frame(log, first, err);
    const struct lmq_recent_item *last = first;
    while (last->end < log->high_watermark && last[1].size > 0 &&
           last[1].position + last[1].size - first->position <= LMQ_SCAN_WINDOW)
        last++;
    const size_t size = (size_t)(last->position + last->size - first->position);
    if (!lmq_buffer_reserve(window, size))
        return lmq_fail_memory(err);
    view->summary = (struct lmq_summary){.base = first->first,
                                         .end = {last->end, (int64_t)size, LMQ_UNKNOWN_TIMESTAMP},
                                         .generation = LMQ_RECENT_GENERATION,
                                         .stamped_end = last->end};
    view->next_offset = last->end;
    lmq_scan_start(&view->scan, lmq_log_io(log), -1, window, lmq_first_mark(first->first),
                   view->summary.end);
    for (const struct lmq_recent_item *item = first; item <= last; item++)
        memcpy(window->data + (item->position - first->position), lmq_recent_data(item),
               item->size);
    window->size = size;
    view->is_open = true;
    return 0;
}

LMQ_UNLOCKED static int choose(struct lmq_view *view, int64_t offset, struct lmq_buffer *window,
                               struct libmq_error *err)
{
    const struct lmq_log *log = view->log;
    lmq_lock(log->runtime);
    int rc = lmq_log_check_offset(log, offset, err);
    view->segment = NULL;
    view->is_open = false;
    view->restarts = log->restarts;
    if (rc == 0 && offset < lmq_files_acknowledged(log->files).offset)
        choose_segment(view, offset);
    else if (rc == 0 && offset < lmq_log_high_watermark(log))
        rc = copy_recent(view, offset, window, err);
    if (view->segment || view->is_open) {
        view->stable_offset = lmq_log_end(log, LIBMQ_READ_COMMITTED);
        view->has_transactions = log->producers && log->producers->transactions_end > offset &&
                                 view->summary.stamped_end > offset;
        view->has_aborted = view->has_transactions && log->producers->aborted_end > offset;
    }
    lmq_unlock(log->runtime);
    return rc;
}

static int fail_lost(const struct lmq_view *view, struct lmq_mark from, int64_t end_offset,
                     const char *how, struct libmq_error *err)
{
    const struct lmq_path path = lmq_segment_path("", view->summary.base, LMQ_SEGMENT_SUFFIX);
    lmq_error_set(err, LIBMQ_ECORRUPT,
                  "%s: offsets %" PRId64 "-%" PRId64 " are %s (%s, byte %" PRId64
                  "); seek past them to %" PRId64 ", restore the file, or run mqctl repair",
                  view->log->name, from.offset, end_offset - 1, how, path.text + 1, from.position,
                  end_offset);
    lmq_error_range(err, from.offset, end_offset);
    return lmq_log_name_in_error(view->log, LIBMQ_ECORRUPT, err);
}

int lmq_view_fail(const struct lmq_view *view, int result, struct libmq_error *err)
{
    const struct lmq_path path =
        lmq_segment_path(view->log->name, view->summary.base, LMQ_SEGMENT_SUFFIX);
    const char *hint = result == -EMFILE ? " until slices or other files are closed" : "";
    return lmq_log_name_in_error(
        view->log, lmq_fail_system(err, -result, "cannot read %s%s", path.text, hint), err);
}

int lmq_view_open(struct lmq_view *view, struct lmq_log *log, int64_t offset,
                  struct lmq_buffer *window, struct libmq_error *err)
{
    view->log = log;
    for (;;) {
        int rc = choose(view, offset, window, err);
        if (!view->segment)
            return rc;
        const struct lmq_mark first = lmq_first_mark(view->summary.base);
        const struct lmq_mark end = view->summary.end;
        const int fd =
            offset < end.offset ? lmq_segment_pin_to_read(log->files, view->segment) : -ENOENT;
        if (fd >= 0) {
            lmq_scan_start(&view->scan, lmq_log_io(log), fd, window, first, end);
            view->is_open = true;
            return 0;
        }
        lmq_segment_drop(view->segment);
        view->segment = NULL;
        if (fd == -ENOENT)
            return fail_lost(view, offset < end.offset ? first : end, view->next_offset, "missing",
                             err);
        if (fd != -ESTALE)
            return lmq_view_fail(view, fd, err);
        if (lmq_runtime_is_read_only(log->runtime) && (rc = lmq_log_follow(log, err)) != 0)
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
    if (!lmq_runtime_is_read_only(view->log->runtime))
        return lmq_segment_is_expired(view->segment);
    return lmq_segment_is_stale(view->log->files, view->segment) &&
           lmq_log_follow(view->log, NULL) == 0;
}

bool lmq_view_is_current(const struct lmq_view *view)
{
    const struct lmq_log *log = view->log;
    if (!view->segment)
        return lmq_files_count(log->files) > 0 &&
               lmq_files_written(log->files)->base <= view->summary.base;
    return lmq_files_count(log->files) > 0 &&
           lmq_files_segment(log->files, lmq_files_number_of(log->files, view->summary.base)) ==
               view->segment;
}

int lmq_view_find_aborted(const struct lmq_view *view, int64_t *first_offset)
{
    if (!view->has_aborted || lmq_batch_kind(&view->scan.batch) != LMQ_BATCH_TRANSACTIONAL)
        return 0;
    lmq_lock(view->log->runtime);
    const struct lmq_range *aborted = lmq_log_aborted(view->log, &view->scan.batch);
    const int result = lmq_view_is_current(view) ? aborted != NULL : LIBMQ_EAGAIN;
    *first_offset = aborted ? aborted->first : 0;
    lmq_unlock(view->log->runtime);
    return result;
}

struct lmq_mark lmq_view_floor(const struct lmq_view *view, enum lmq_index_key key, int64_t value)
{
    if (!view->segment)
        return lmq_first_mark(view->summary.base);
    return lmq_segment_floor(view->log->files, view->segment, &view->summary, key, value);
}

/* The scan has stopped at damage. Moves past it, which is an error if `offset` is in it. */
static int pass_damage(struct lmq_view *view, int64_t offset, struct libmq_error *err)
{
    struct lmq_scan *scan = &view->scan;
    const struct lmq_mark damage = scan->at;
    const int result = lmq_scan_resume(
        scan, view->segment ? lmq_segment_mark_after(view->log->files, view->segment,
                                                     &view->summary, damage.position)
                            : scan->end);
    if (result < 0)
        return lmq_view_fail(view, result, err);
    const bool at_end = scan->at.position >= scan->end.position;
    if (!at_end && scan->at.offset <= offset)
        return 0;
    return fail_lost(view, damage, at_end ? view->next_offset : scan->at.offset, "damaged", err);
}

LMQ_UNLOCKED static void save_index(const struct lmq_view *view)
{
    struct lmq_log *log = view->log;
    lmq_files_lock(log->files);
    lmq_lock(log->runtime);
    const bool usable = lmq_log_is_readable(log) && lmq_view_is_current(view);
    const struct lmq_summary *last = lmq_files_synced(log->files);
    const struct lmq_summary synced =
        last->base == view->summary.base ? *last : *lmq_segment_summary(view->segment);
    lmq_unlock(log->runtime);
    if (usable)
        lmq_index_save(log->files, view->segment, &synced);
    lmq_files_unlock(log->files);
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
        } else if (view->segment && scan->at.max_timestamp != LMQ_UNKNOWN_TIMESTAMP) {
            found += lmq_segment_mark(view->segment, scan->at);
        }
    }
    if (found >= SAVE_INDEX_AFTER_FINDING && !lmq_runtime_is_read_only(view->log->runtime))
        save_index(view);
    return rc;
}
