#include "log/read.h"

#include "format/decoder.h"
#include "log/view.h"

/* A window that grew for a large record is given back once records are small again. */
static void shrink(struct lmq_buffer *window)
{
    if (window->capacity > 4 * LMQ_SCAN_WINDOW && window->size <= LMQ_SCAN_WINDOW)
        lmq_buffer_free(window);
}

/* False if another view is needed. */
static bool hide_aborted(const struct lmq_view *view, const struct lmq_run *run)
{
    uint8_t *window = view->scan.window->data;
    uint8_t *data = window + (run->data - window);
    struct lmq_batch batch;
    lmq_lock(view->log->engine);
    const bool is_current = lmq_view_is_current(view);
    for (size_t at = 0; is_current && at < run->size && lmq_batch_parse(data + at, &batch);
         at += batch.size)
        if (lmq_log_aborted(view->log, &batch))
            lmq_batch_hide(data + at);
    lmq_unlock(view->log->engine);
    return is_current;
}

static int read_run(struct lmq_view *view, enum libmq_isolation isolation, int64_t offset,
                    struct lmq_place *place, struct lmq_run *run, struct libmq_error *err)
{
    struct lmq_scan *scan = &view->scan;
    const struct lmq_summary *summary = &view->summary;
    if (place->segment_base == summary->base && place->edition == summary->edition &&
        place->mark.offset == offset)
        scan->at = place->mark;
    else if (offset > summary->base)
        scan->at = lmq_view_floor(view, LMQ_BY_OFFSET, offset);
    const int rc = lmq_view_walk(view, offset, INT64_MIN, err);
    if (rc != 0)
        return rc;
    *run = (struct lmq_run){scan->data, scan->batch.size};
    while (scan->at.offset < lmq_view_limit(view, isolation) && lmq_scan_next_in_window(scan))
        run->size += scan->batch.size;
    if (isolation == LIBMQ_READ_COMMITTED && view->has_aborted && !hide_aborted(view, run)) {
        *run = (struct lmq_run){0};
        return LIBMQ_EAGAIN;
    }
    *place = (struct lmq_place){summary->base, summary->edition, scan->at};
    return 0;
}

int lmq_log_read(struct lmq_log *log, enum libmq_isolation isolation, int64_t offset,
                 struct lmq_place *place, struct lmq_buffer *window, struct lmq_run *run,
                 struct libmq_error *err)
{
    struct lmq_view view;
    int rc;
    *run = (struct lmq_run){0};
    shrink(window);
    for (bool again = true; again; lmq_view_close(&view)) {
        if ((rc = lmq_view_open(&view, log, offset, window, err)) == 0 && view.segment &&
            offset < lmq_view_limit(&view, isolation))
            rc = read_run(&view, isolation, offset, place, run, err);
        again = rc == LIBMQ_EAGAIN || lmq_view_was_emptied(&view, rc);
    }
    if (rc == LIBMQ_ECORRUPT && log->is_internal) {
        lmq_lock(log->engine);
        lmq_log_note_damage(log, err);
        lmq_unlock(log->engine);
    }
    return rc;
}

/* Moves `*offset` past the segments that are whole and too old. False if that is all of them. */
static bool skip_older_segments(const struct lmq_log *log, int64_t timestamp, int64_t *offset)
{
    for (size_t i = 0; i + 1 < log->segment_count; i++) {
        const struct lmq_mark end = log->segments[i]->summary.end;
        const int64_t next = log->segments[i + 1]->summary.base;
        if (next > *offset && end.max_timestamp >= timestamp)
            return true;
        if (next > *offset && end.offset < next) {
            *offset = LMQ_MAX(*offset, end.offset);
            return true;
        }
        *offset = LMQ_MAX(*offset, next);
    }
    if (log->visible.max_timestamp < timestamp)
        *offset = log->visible.offset;
    return *offset < log->visible.offset;
}

/* Returns 1 with the answer, or 0 with `*offset` where a new view must go on. */
static int search_view(struct lmq_view *view, enum libmq_isolation isolation, int64_t timestamp,
                       int64_t *offset, struct libmq_error *err)
{
    const struct lmq_scan *scan = &view->scan;
    const struct lmq_mark by_time = lmq_view_floor(view, LMQ_BY_TIMESTAMP, timestamp - 1);
    const struct lmq_mark by_offset = lmq_view_floor(view, LMQ_BY_OFFSET, *offset);
    int rc = 0;
    view->scan.at = by_time.position > by_offset.position ? by_time : by_offset;
    while (rc == 0 && (rc = lmq_view_walk(view, *offset, timestamp, err)) == 0) {
        if (scan->batch.base_offset >= lmq_view_limit(view, isolation)) {
            *offset = LMQ_MAX(*offset, view->stable_offset);
            return 1;
        }
        if (isolation == LIBMQ_READ_COMMITTED)
            rc = lmq_view_find_aborted(view, &(int64_t){0});
        if (rc == 0)
            rc = lmq_first_record(scan->data, scan->batch.size, offset, &timestamp, err);
        else if (rc == 1)
            rc = 0;
    }
    return rc == LIBMQ_EAGAIN ? 0 : rc;
}

static int search_segment(struct lmq_log *log, enum libmq_isolation isolation, int64_t timestamp,
                          int64_t *offset, bool *found, struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct lmq_view view;
    int rc = lmq_view_open(&view, log, *offset, &window, err);
    if (view.segment) {
        rc = search_view(&view, isolation, timestamp, offset, err);
        *found = rc == 1;
        if (*found || lmq_view_was_emptied(&view, rc))
            rc = 0;
        /* The walk ran off the end of a sound segment: what was new enough is before the start. */
        if (rc == LIBMQ_ECORRUPT && err->first_offset == err->end_offset) {
            *offset = err->end_offset;
            rc = 0;
        }
    }
    lmq_view_close(&view);
    lmq_buffer_free(&window);
    return rc;
}

int lmq_log_find_time(struct lmq_log *log, enum libmq_isolation isolation, int64_t timestamp,
                      int64_t *offset, struct libmq_error *err)
{
    struct libmq_error failure;
    int64_t end = 0;
    int rc = 0;
    *offset = 0;
    for (bool found = false; rc == 0 && !found;) {
        lmq_lock(log->engine);
        *offset = LMQ_MAX(*offset, log->start);
        rc = lmq_log_check_offset(log, *offset, &failure);
        end = lmq_log_end(log, isolation);
        found = rc == 0 && (!skip_older_segments(log, timestamp, offset) || *offset >= end);
        lmq_unlock(log->engine);
        if (rc == 0 && !found)
            rc = search_segment(log, isolation, timestamp, offset, &found, &failure);
        /* Retention has overtaken it. */
        if (rc == LIBMQ_ERANGE && *offset < failure.first_offset)
            rc = 0;
    }
    if (rc == LIBMQ_ECORRUPT)
        *offset = LMQ_MAX(*offset, failure.first_offset);
    *offset = LMQ_MIN(*offset, end);
    return rc == 0 || rc == LIBMQ_ECORRUPT ? 0 : lmq_error_copy(err, &failure);
}

int lmq_log_lag(struct lmq_log *log, int64_t offset, int64_t *bytes, int64_t *timestamp,
                struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct lmq_place place = {0};
    struct lmq_run run;
    int rc;
    *timestamp = INT64_MIN;
    /* Compaction may have left a run with no record. */
    while (
        (rc = lmq_log_read(log, LIBMQ_READ_COMMITTED, offset, &place, &window, &run, err)) == 0 &&
        run.size > 0 && (rc = lmq_first_record(run.data, run.size, &offset, timestamp, err)) == 0)
        continue;
    lmq_buffer_free(&window);

    lmq_lock(log->engine);
    *bytes = run.size ? lmq_log_bytes(log) - place.mark.position + (int64_t)run.size : 0;
    for (size_t i = 0; run.size && i + 1 < log->segment_count &&
                       log->segments[i]->summary.base < place.segment_base;
         i++)
        *bytes -= lmq_segment_end(log->segments[i]).position;
    lmq_unlock(log->engine);
    return LMQ_MIN(rc, 0);
}
