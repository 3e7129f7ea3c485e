/* Finds the bytes of a slice. A header is not covered by any CRC that we can check without reading
 * its records, so a boundary found by hopping counts only once the header there agrees with it. */
#include "log/read.h"
#include "log/view.h"

/* Hopping further than this means a hole in the index, which a full walk will fill. */
#define MAX_HOP_BYTES (2 * LMQ_INDEX_INTERVAL)

static int hop_to_start(struct lmq_view *view, int64_t offset, struct lmq_mark *from)
{
    struct lmq_scan *scan = &view->scan;
    const struct lmq_mark floor = scan->at = lmq_view_floor(view, LMQ_BY_OFFSET, offset);
    *from = floor;
    while (floor.offset < offset && scan->at.offset <= offset) {
        *from = scan->at;
        const int result = from->position - floor.position > MAX_HOP_BYTES ? 0 : lmq_scan_hop(scan);
        if (result != 1)
            return result;
    }
    return 1;
}

static int hop_to_end(struct lmq_view *view, int64_t max_bytes, struct lmq_span *span)
{
    struct lmq_scan *scan = &view->scan;
    const struct lmq_mark from = span->from;
    const int64_t limit = from.position + max_bytes;
    if (scan->end.position <= limit) {
        span->to = scan->end;
        return 1;
    }
    const struct lmq_mark floor = lmq_view_floor(view, LMQ_BY_POSITION, limit);
    span->to = scan->at = floor.position > from.position ? floor : from;
    if (span->to.position - from.position > max_bytes / 2)
        return 1;
    for (;;) {
        const struct lmq_mark here = scan->at;
        if (here.position > limit && span->to.position > from.position)
            return 1;
        const bool at_end = here.position == scan->end.position && here.offset == scan->end.offset;
        const int result = at_end ? 1 : lmq_scan_hop(scan);
        if (result != 1)
            return result < 0 ? result : span->to.position > from.position;
        span->to = here;
        if (at_end)
            return 1;
    }
}

static int verify_span(struct lmq_view *view, int64_t offset, int64_t max_bytes,
                       struct lmq_span *span, struct libmq_error *err)
{
    struct lmq_scan *scan = &view->scan;
    scan->at = lmq_view_floor(view, LMQ_BY_OFFSET, offset);
    const int rc = lmq_view_walk(view, offset, INT64_MIN, err);
    if (rc != 0)
        return rc;
    span->from = (struct lmq_mark){scan->batch.base_offset, scan->at.position - scan->batch.size,
                                   LMQ_UNKNOWN_TIMESTAMP};
    scan->end.position = LMQ_MIN(scan->end.position, span->from.position + max_bytes);
    int result;
    while ((result = lmq_scan_next(scan)) == 1)
        continue;
    span->to = scan->at;
    return result == 0 ? 0 : lmq_view_fail(view, result, err);
}

static int try_span(struct lmq_log *log, int64_t offset, int64_t max_bytes, bool verify,
                    struct lmq_span *span, struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct lmq_view view;
    int rc = lmq_view_open(&view, log, offset, &window, err);
    if (!view.segment)
        return rc != 0 ? rc : lmq_fail(err, LIBMQ_ETIMEDOUT, "%s: no new records", log->directory);

    int hopped = verify ? 0 : hop_to_start(&view, offset, &span->from);
    if (hopped == 1)
        hopped = hop_to_end(&view, max_bytes, span);
    /* Damage to a header's count could make a span that ends before the offset asked for. */
    if (hopped == 0 || (hopped == 1 && span->to.offset <= offset))
        rc = verify_span(&view, offset, max_bytes, span, err);
    else if (hopped < 0)
        rc = lmq_view_fail(&view, hopped, err);
    lmq_buffer_free(&window);
    if (rc != 0) {
        if (lmq_view_was_emptied(&view, rc))
            rc = LIBMQ_EAGAIN;
        lmq_view_close(&view);
        return rc;
    }
    lmq_index_remember(lmq_segment_index(view.segment), span->to);
    lmq_segment_index_done(view.segment);
    span->segment = view.segment;
    span->fd = view.scan.fd;
    return 0;
}

int lmq_log_span(struct lmq_log *log, int64_t offset, int64_t max_bytes, bool verify,
                 struct lmq_span *span, struct libmq_error *err)
{
    int rc;
    while ((rc = try_span(log, offset, max_bytes, verify, span, err)) == LIBMQ_EAGAIN)
        continue;
    return rc;
}

void lmq_span_release(const struct lmq_span *span)
{
    lmq_segment_unpin(span->segment);
    lmq_segment_drop(span->segment);
}
