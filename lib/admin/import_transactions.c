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
static bool find(const struct lmq_fates *fates, int64_t producer_id, size_t *index)
{
    size_t low = 0;
    for (size_t high = fates->open_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (fates->open[middle].producer_id < producer_id)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < fates->open_count && fates->open[low].producer_id == producer_id;
}

static int begin(struct lmq_fates *fates, size_t index, int64_t producer_id,
                 struct lmq_origin origin, struct libmq_error *err)
{
    if (fates->open_count == MAX_OPEN)
        return lmq_fail(err, LIBMQ_ETOOBIG, "more than %d transactions are open at once", MAX_OPEN);
    if (fates->begun / CHAR_BIT == fates->aborted.size)
        lmq_put(&fates->aborted, &(uint8_t){0}, 1);
    if (fates->aborted.failed ||
        !lmq_grow(&fates->open, &fates->open_capacity, fates->open_count + 1, sizeof *fates->open))
        return lmq_fail_memory(err);
    struct lmq_open_transaction *slot = fates->open + index;
    memmove(slot + 1, slot, (fates->open_count++ - index) * sizeof *slot);
    *slot = (struct lmq_open_transaction){producer_id, fates->begun++, origin};
    return 0;
}

/* Compaction may leave a batch with no records, and then remove its marker. */
bool lmq_fates_concern(const struct lmq_batch *batch)
{
    return batch->attributes & LMQ_BATCH_TRANSACTIONAL &&
           !(batch->attributes & LMQ_BATCH_CONTROL) && batch->count > 0;
}

int lmq_fates_join(struct lmq_fates *fates, int64_t producer_id, struct lmq_origin origin,
                   bool *aborted, struct libmq_error *err)
{
    size_t index;
    if (!find(fates, producer_id, &index)) {
        const int rc = begin(fates, index, producer_id, origin, err);
        if (rc != 0)
            return rc;
    }
    const size_t number = fates->open[index].number;
    *aborted = fates->aborted.data[number / CHAR_BIT] >> number % CHAR_BIT & 1;
    return 0;
}

int lmq_fates_mark(struct lmq_fates *fates, int64_t producer_id, const struct libmq_message *marker,
                   struct libmq_error *err)
{
    if (marker->key.size < MARKER_KEY_BYTES)
        return lmq_fail(err, LIBMQ_ECORRUPT, "a control record has no type");
    const uint16_t type = lmq_load16((const uint8_t *)marker->key.data + 2);
    size_t index;
    /* Other types are the brokers' own business. A marker outlives the records that it ended. */
    if ((type != MARKER_ABORT && type != MARKER_COMMIT) || !find(fates, producer_id, &index))
        return 0;
    struct lmq_open_transaction *slot = fates->open + index;
    if (type == MARKER_ABORT)
        fates->aborted.data[slot->number / CHAR_BIT] |= (uint8_t)(1U << slot->number % CHAR_BIT);
    memmove(slot, slot + 1, (--fates->open_count - index) * sizeof *slot);
    return 0;
}

const struct lmq_open_transaction *lmq_fates_find(const struct lmq_fates *fates,
                                                  int64_t producer_id)
{
    size_t index;
    return find(fates, producer_id, &index) ? &fates->open[index] : NULL;
}

const struct lmq_open_transaction *lmq_fates_oldest(const struct lmq_fates *fates)
{
    const struct lmq_open_transaction *oldest = NULL;
    for (size_t i = 0; i < fates->open_count; i++)
        if (!oldest || fates->open[i].number < oldest->number)
            oldest = &fates->open[i];
    return oldest;
}

void lmq_fates_free(struct lmq_fates *fates)
{
    free(fates->open);
    lmq_buffer_free(&fates->aborted);
}
