/* In a broker's log, a producer's transactional batches count only if the next marker with its id
 * says "commit". */
#include "admin/import.h"

#include "base/error.h"

#include <limits.h>
#include <stdlib.h>

#define MAX_OPEN 65536

/* A control record's key is a version and a type, of two bytes each. */
#define MARKER_KEY_BYTES 4
enum marker_type {
    MARKER_ABORT,
    MARKER_COMMIT
};

/* Sets `*index` to where the producer's open transaction is, or would go. */
static bool find(const struct lmq_txn_tracker *tracker, int64_t producer_id, size_t *index)
{
    size_t low = 0;
    for (size_t high = tracker->open_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (tracker->open[middle].producer_id < producer_id)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < tracker->open_count && tracker->open[low].producer_id == producer_id;
}

static int begin(struct lmq_txn_tracker *tracker, size_t index, int64_t producer_id,
                 struct lmq_origin origin, struct libmq_error *err)
{
    if (tracker->open_count == MAX_OPEN)
        return lmq_fail(err, LIBMQ_ETOOBIG, "more than %d transactions are open at once", MAX_OPEN);
    if (tracker->begun / CHAR_BIT == tracker->aborted.size)
        lmq_put(&tracker->aborted, &(uint8_t){0}, 1);
    if (tracker->aborted.failed || !lmq_grow(&tracker->open, &tracker->open_capacity,
                                             tracker->open_count + 1, sizeof *tracker->open))
        return lmq_fail_memory(err);
    struct lmq_open_transaction *slot = tracker->open + index;
    memmove(slot + 1, slot, (tracker->open_count++ - index) * sizeof *slot);
    *slot = (struct lmq_open_transaction){producer_id, tracker->begun++, origin};
    return 0;
}

/* Compaction may leave a batch with no records, and then remove its marker. */
bool lmq_txn_tracker_needs(const struct lmq_batch *batch)
{
    return batch->attributes & LMQ_BATCH_TRANSACTIONAL &&
           !(batch->attributes & LMQ_BATCH_CONTROL) && batch->count > 0;
}

int lmq_txn_tracker_add_batch(struct lmq_txn_tracker *tracker, int64_t producer_id,
                              struct lmq_origin origin, bool *aborted, struct libmq_error *err)
{
    size_t index;
    if (!find(tracker, producer_id, &index)) {
        const int rc = begin(tracker, index, producer_id, origin, err);
        if (rc != 0)
            return rc;
    }
    const size_t number = tracker->open[index].number;
    *aborted = tracker->aborted.data[number / CHAR_BIT] >> number % CHAR_BIT & 1;
    return 0;
}

int lmq_txn_tracker_add_marker(struct lmq_txn_tracker *tracker, int64_t producer_id,
                               const struct libmq_message *marker, struct libmq_error *err)
{
    if (marker->key.size < MARKER_KEY_BYTES)
        return lmq_fail(err, LIBMQ_ECORRUPT, "a control record has no type");
    const uint16_t type = lmq_load16((const uint8_t *)marker->key.data + 2);
    size_t index;
    /* Other types of control record concern only brokers. A marker may outlive its transaction's
     * records. */
    if ((type != MARKER_ABORT && type != MARKER_COMMIT) || !find(tracker, producer_id, &index))
        return 0;
    struct lmq_open_transaction *slot = tracker->open + index;
    if (type == MARKER_ABORT)
        tracker->aborted.data[slot->number / CHAR_BIT] |= (uint8_t)(1U << slot->number % CHAR_BIT);
    memmove(slot, slot + 1, (--tracker->open_count - index) * sizeof *slot);
    return 0;
}

const struct lmq_open_transaction *lmq_txn_tracker_find(const struct lmq_txn_tracker *tracker,
                                                        int64_t producer_id)
{
    size_t index;
    return find(tracker, producer_id, &index) ? &tracker->open[index] : NULL;
}

const struct lmq_open_transaction *lmq_txn_tracker_oldest(const struct lmq_txn_tracker *tracker)
{
    const struct lmq_open_transaction *oldest = NULL;
    for (size_t i = 0; i < tracker->open_count; i++)
        if (!oldest || tracker->open[i].number < oldest->number)
            oldest = &tracker->open[i];
    return oldest;
}

void lmq_txn_tracker_free(struct lmq_txn_tracker *tracker)
{
    free(tracker->open);
    lmq_buffer_free(&tracker->aborted);
}
