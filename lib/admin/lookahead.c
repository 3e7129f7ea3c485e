#include "admin/lookahead.h"

#include "base/error.h"
#include "format/decoder.h"

#include <errno.h>

/* Applies the batch that the scan has just passed. */
static int apply(struct lmq_txn_tracker *tracker, const struct lmq_scan *scan, bool *aborted)
{
    const struct lmq_batch *batch = &scan->batch;
    const struct lmq_origin origin = {.position = scan->at.position - batch->size};
    if (lmq_txn_tracker_needs(batch))
        return lmq_txn_tracker_add_batch(tracker, batch->producer_id, origin, aborted, NULL);
    if (!(batch->attributes & LMQ_BATCH_CONTROL))
        return 0;
    struct lmq_decoder decoder = {.max_batch_bytes = LMQ_MAX_BATCH_BYTES, .wants_control = true};
    struct libmq_message marker;
    lmq_decoder_start(&decoder, scan->data, batch->size, 0);
    const enum lmq_decoded result = lmq_decoder_next(&decoder, &marker);
    const int rc = result == LMQ_DECODED_MESSAGE
                       ? lmq_txn_tracker_add_marker(tracker, batch->producer_id, &marker, NULL)
                   : result == LMQ_DECODED_END ? 0
                                               : lmq_decoder_fail(&decoder, result, NULL);
    lmq_decoder_free(&decoder);
    return rc;
}

/* It stops at anything that can't be read, since that may hide a marker. The dump reports the
 * cause when it gets there. */
static int read_ahead(struct lmq_lookahead *ahead, const struct lmq_scan *from)
{
    struct lmq_buffer window = {0};
    struct lmq_scan scan;
    bool aborted;
    lmq_lookahead_free(ahead);
    lmq_scan_start(&scan, from->io, from->fd, &window, from->at, from->end);
    scan.lenient = true;
    int rc = apply(&ahead->at_end, from, &aborted);
    int result = 0;
    while (rc == 0) {
        ahead->end_position = scan.at.position;
        if ((result = lmq_scan_next(&scan)) != 1)
            break;
        rc = apply(&ahead->at_end, &scan, &aborted);
    }
    lmq_buffer_free(&window);
    ahead->here.aborted = ahead->at_end.aborted;
    ahead->at_end.aborted = (struct lmq_buffer){0};
    return rc == LIBMQ_ENOMEM || result == -ENOMEM ? LIBMQ_ENOMEM : 0;
}

int lmq_lookahead_judge(struct lmq_lookahead *ahead, const struct lmq_scan *scan,
                        struct libmq_batch_info *info, struct libmq_error *err)
{
    const bool has_transaction = lmq_txn_tracker_needs(&scan->batch);
    if (info->position >= ahead->end_position && !has_transaction)
        return 0;
    /* Only memory can fail for a batch that the reading ahead has passed. */
    if ((info->position >= ahead->end_position && read_ahead(ahead, scan) != 0) ||
        apply(&ahead->here, scan, &info->aborted) != 0) {
        lmq_lookahead_free(ahead);
        return lmq_fail_memory(err);
    }
    const struct lmq_open_transaction *open =
        lmq_txn_tracker_find(&ahead->at_end, info->producer_id);
    info->undecided = has_transaction && open && open->origin.position <= info->position;
    return 0;
}

void lmq_lookahead_free(struct lmq_lookahead *ahead)
{
    lmq_txn_tracker_free(&ahead->at_end);
    lmq_txn_tracker_free(&ahead->here);
    *ahead = (struct lmq_lookahead){0};
}
