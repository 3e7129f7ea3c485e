/* Reading runs of batches from a log on disk. */
#include "partition/view.h"

/* Four times this is a full batch, which then takes two reads. */
#define SHORT_READ_BYTES (16 * LMQ_KIB)

/* A window that grew for a large record is given back once records are small again. */
static void shrink(struct lmq_buffer *window)
{
    if (window->capacity > 4 * LMQ_SCAN_WINDOW && window->size <= LMQ_SCAN_WINDOW)
        lmq_buffer_free(window);
}

/* Returns false if the caller must open a new view. */
LMQ_UNLOCKED static bool hide_aborted(const struct lmq_view *view, const struct lmq_run *run)
{
    uint8_t *window = view->scan.window->data;
    uint8_t *data = window + (run->data - window);
    struct lmq_batch batch;
    lmq_lock(view->log->runtime);
    const bool is_current = lmq_view_is_current(view);
    for (size_t at = 0; is_current && at < run->size && lmq_batch_parse(data + at, &batch);
         at += batch.size)
        if (lmq_log_aborted(view->log, &batch))
            lmq_batch_hide(data + at);
    lmq_unlock(view->log->runtime);
    return is_current;
}

LMQ_UNLOCKED static int read_run(struct lmq_view *view, enum libmq_isolation isolation,
                                 int64_t offset, struct lmq_place *place, struct lmq_run *run,
                                 struct libmq_error *err)
{
    struct lmq_scan *scan = &view->scan;
    const struct lmq_summary *summary = &view->summary;
    if (place->segment_base == summary->base && place->generation == summary->generation &&
        place->mark.offset == offset && place->restarts == view->restarts)
        scan->at = place->mark;
    else if (offset > summary->base)
        scan->at = lmq_view_floor(view, LMQ_BY_OFFSET, offset);
    if (place->wants_one)
        scan->least_read = SHORT_READ_BYTES;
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
    *place =
        (struct lmq_place){summary->base, summary->generation, scan->at, view->restarts, false};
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
        if ((rc = lmq_view_open(&view, log, offset, window, err)) == 0 && view.is_open &&
            offset < lmq_view_limit(&view, isolation))
            rc = read_run(&view, isolation, offset, place, run, err);
        again = rc == LIBMQ_EAGAIN || lmq_view_was_emptied(&view, rc);
    }
    if (rc == LIBMQ_ECORRUPT && log->is_journal) {
        lmq_lock(log->runtime);
        lmq_log_note_damage(log, err->end_offset);
        lmq_unlock(log->runtime);
    }
    return rc;
}

enum lmq_decoded lmq_log_decode(const struct lmq_log *log, struct lmq_decoder *decoder,
                                struct libmq_message *message)
{
    lmq_decoder_forget(decoder);
    if (!decoder->bindings && !lmq_decoder_must_expand(decoder))
        return lmq_decoder_next(decoder, message);
    lmq_unlock(log->runtime);
    const enum lmq_decoded result = lmq_decoder_next(decoder, message);
    lmq_lock(log->runtime);
    return result;
}
