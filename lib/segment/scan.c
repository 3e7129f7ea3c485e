#include "segment/segment.h"

#include <errno.h>

void lmq_scan_start(struct lmq_scan *scan, struct lmq_io *io, int fd, struct lmq_buffer *window,
                    struct lmq_mark at, struct lmq_mark end)
{
    *scan = (struct lmq_scan){
        .io = io, .fd = fd, .at = at, .end = end, .window = window, .least_read = LMQ_SCAN_WINDOW};
    window->size = 0;
}

static const uint8_t *in_window(const struct lmq_scan *scan, int64_t position, size_t size)
{
    const int64_t skip = position - scan->window_position;
    if (skip < 0 || (uint64_t)skip + size > scan->window->size)
        return NULL;
    return scan->window->data + skip;
}

/* Reads until the window holds `size` bytes at `position`, or the file ends. The window grows only
 * as bytes arrive, so a damaged length can't claim more memory than the file has bytes. */
static int fill(struct lmq_scan *scan, int64_t position, size_t size)
{
    struct lmq_buffer *window = scan->window;
    if (in_window(scan, position, size))
        return 1;
    if (position != scan->window_position)
        window->size = 0;
    scan->window_position = position;

    const size_t left = (size_t)(scan->end.position - position);
    while (window->size < size) {
        const size_t wanted = LMQ_MAX(scan->least_read, LMQ_MIN(size, 4 * window->size));
        const size_t goal = LMQ_MIN(wanted, left);
        if (!lmq_buffer_reserve(window, goal))
            return -ENOMEM;
        const int64_t got = scan->io->read(scan->io, scan->fd, window->data + window->size,
                                           goal - window->size, position + (int64_t)window->size);
        if (got <= 0)
            return (int)got;
        window->size += (size_t)got;
    }
    return 1;
}

static bool starts_here(const struct lmq_scan *scan, const uint8_t *header, struct lmq_batch *batch)
{
    return lmq_batch_parse(header, batch) &&
           (scan->lenient || (batch->base_offset == scan->at.offset && batch->leader_epoch == 0)) &&
           batch->end_offset <= scan->end.offset &&
           batch->size <= scan->end.position - scan->at.position;
}

static void pass(struct lmq_scan *scan, const struct lmq_batch *batch, const uint8_t *data)
{
    scan->batch = *batch;
    scan->data = data;
    scan->at.offset = batch->end_offset;
    scan->at.position += batch->size;
    if (!(batch->attributes & LMQ_BATCH_CONTROL))
        scan->at.max_timestamp = LMQ_MAX(scan->at.max_timestamp, batch->max_timestamp);
    if (batch->producer_id >= 0)
        scan->stamped_end = batch->end_offset;
}

int lmq_scan_mend(struct lmq_scan *scan)
{
    const int64_t size = scan->end.position - scan->at.position;
    struct lmq_batch batch;
    if (size < LMQ_BATCH_HEADER || size > LMQ_MAX_BATCH_BYTES)
        return 0;
    scan->window->size = 0;
    const int result = fill(scan, scan->at.position, (size_t)size);
    if (result != 1)
        return result;
    uint8_t *data = scan->window->data;
    lmq_batch_reframe(data, (uint32_t)size, scan->at.offset);
    if (!lmq_batch_parse(data, &batch) || batch.end_offset != scan->end.offset ||
        !lmq_batch_intact(data, &batch))
        return 0;
    pass(scan, &batch, data);
    return 1;
}

static bool has_room_for_header(const struct lmq_scan *scan)
{
    return scan->end.position - scan->at.position >= LMQ_BATCH_HEADER;
}

bool lmq_scan_next_in_window(struct lmq_scan *scan)
{
    struct lmq_batch batch;
    const uint8_t *data = in_window(scan, scan->at.position, LMQ_BATCH_HEADER);
    if (!data || !starts_here(scan, data, &batch) ||
        !in_window(scan, scan->at.position, batch.size) || !lmq_batch_intact(data, &batch))
        return false;
    pass(scan, &batch, data);
    return true;
}

int lmq_scan_next(struct lmq_scan *scan)
{
    const int64_t position = scan->at.position;
    struct lmq_batch batch;
    int rc = has_room_for_header(scan) ? fill(scan, position, LMQ_BATCH_HEADER) : 0;
    if (rc == 1)
        rc = starts_here(scan, in_window(scan, position, LMQ_BATCH_HEADER), &batch);
    if (rc == 1)
        rc = fill(scan, position, batch.size);
    return rc == 1 ? lmq_scan_next_in_window(scan) : rc;
}

int lmq_scan_hop(struct lmq_scan *scan)
{
    uint8_t own[LMQ_BATCH_HEADER];
    if (!has_room_for_header(scan))
        return 0;
    const uint8_t *header = in_window(scan, scan->at.position, sizeof own);
    if (!header) {
        const int64_t got = scan->io->read(scan->io, scan->fd, own, sizeof own, scan->at.position);
        if (got != sizeof own)
            return got < 0 ? (int)got : 0;
        header = own;
    }
    struct lmq_batch batch;
    if (!starts_here(scan, header, &batch))
        return 0;
    pass(scan, &batch, NULL);
    return 1;
}

int lmq_scan_is_at_padding(struct lmq_scan *scan)
{
    for (int64_t position = scan->at.position, until; position < scan->end.position;
         position = until) {
        const int rc = fill(scan, position, 1);
        if (rc != 1)
            return rc;
        const uint8_t *data = in_window(scan, position, 1);
        until = LMQ_MIN(scan->end.position, scan->window_position + (int64_t)scan->window->size);
        /* The first byte is zero, and each equals the next. */
        if (*data != 0 || memcmp(data, data + 1, (size_t)(until - position - 1)) != 0)
            return 0;
    }
    return 1;
}

/* Finds the first header in [from, to) that could belong to a batch after the one at scan->at. */
static int find_header(struct lmq_scan *scan, int64_t from, int64_t to, struct lmq_mark *found)
{
    while (to - from >= LMQ_BATCH_HEADER) {
        const int rc = fill(scan, from, LMQ_BATCH_HEADER);
        if (rc != 1)
            return rc;
        const uint8_t *first = in_window(scan, from, LMQ_BATCH_HEADER);
        const int64_t until = LMQ_MIN(to, scan->window_position + (int64_t)scan->window->size);
        struct lmq_batch batch;
        const uint8_t *header = lmq_batch_search(first, first + (until - from), &batch);
        if (!header) {
            from = until - LMQ_BATCH_HEADER + 1;
            continue;
        }
        from += header - first;
        if (scan->lenient || (batch.leader_epoch == 0 && batch.base_offset > scan->at.offset)) {
            *found = (struct lmq_mark){batch.base_offset, from, scan->at.max_timestamp};
            return 1;
        }
        from++;
    }
    return 0;
}

/* Whether headers lead from `start` exactly to `anchor`. `*reached` is the last one on the way. */
static int leads_to(const struct lmq_scan *scan, struct lmq_mark start, struct lmq_mark anchor,
                    int64_t *reached)
{
    struct lmq_scan chain = *scan;
    chain.at = start;
    chain.end = anchor;
    *reached = start.position;
    for (;;) {
        const int64_t position = chain.at.position;
        const int rc = lmq_scan_hop(&chain);
        if (rc != 1)
            return rc;
        if (chain.at.position == anchor.position)
            return chain.at.offset == anchor.offset;
        *reached = position;
    }
}

/* Damage to records leaves their header sound, and the next header agrees with it. */
static int hop_over_records(struct lmq_scan *scan)
{
    struct lmq_scan trial = *scan;
    int rc = lmq_scan_hop(&trial);
    const struct lmq_mark after = trial.at;
    if (rc == 1 && (rc = lmq_scan_hop(&trial)) == 1)
        scan->at = after;
    return rc;
}

int lmq_scan_resume(struct lmq_scan *scan, struct lmq_mark anchor)
{
    int rc = hop_over_records(scan);
    /* A record's value may itself hold batches, so one that looks intact proves nothing. */
    for (int64_t reached = scan->at.position; rc == 0;) {
        struct lmq_mark found = anchor;
        if ((rc = find_header(scan, reached + 1, anchor.position, &found)) == 0)
            rc = 1;
        else if (rc == 1)
            rc = leads_to(scan, found, anchor, &reached);
        if (rc == 1)
            scan->at = found;
    }
    return rc;
}

int lmq_scan_search(struct lmq_scan *scan, int64_t position, int64_t last_offset)
{
    const struct lmq_mark damage = scan->at;
    struct lmq_mark found = damage;
    int rc = 0;
    for (; rc == 0; position = found.position + 1) {
        if ((rc = find_header(scan, position, scan->end.position, &found)) != 1)
            return rc;
        scan->at = found;
        rc = found.offset <= last_offset ? lmq_scan_next(scan) : 0;
        scan->at = rc == 1 ? found : damage;
    }
    return rc;
}

int lmq_scan_salvage(struct lmq_scan *scan, int64_t last_offset)
{
    const int rc = hop_over_records(scan);
    return rc != 0 ? rc : lmq_scan_search(scan, scan->at.position + 1, last_offset);
}
