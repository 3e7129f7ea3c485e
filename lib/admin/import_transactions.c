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
static bool find(const struct lmq_transactions *transactions, int64_t producer_id, size_t *index)
{
    size_t low = 0;
    for (size_t high = transactions->open_count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (transactions->open[middle].producer_id < producer_id)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < transactions->open_count && transactions->open[low].producer_id == producer_id;
}

static int begin(struct lmq_transactions *transactions, size_t index, int64_t producer_id,
                 struct lmq_origin origin, struct libmq_error *err)
{
    if (transactions->open_count == MAX_OPEN)
        return lmq_fail(err, LIBMQ_ETOOBIG, "more than %d transactions are open at once", MAX_OPEN);
    if (transactions->begun / CHAR_BIT == transactions->aborted.size)
        lmq_put(&transactions->aborted, &(uint8_t){0}, 1);
    if (transactions->aborted.failed ||
        !lmq_grow(&transactions->open, &transactions->open_capacity, transactions->open_count + 1,
                  sizeof *transactions->open))
        return lmq_fail_memory(err);
    struct lmq_open_transaction *slot = transactions->open + index;
    memmove(slot + 1, slot, (transactions->open_count++ - index) * sizeof *slot);
    *slot = (struct lmq_open_transaction){producer_id, transactions->begun++, origin};
    return 0;
}

int lmq_transactions_join(struct lmq_transactions *transactions, int64_t producer_id,
                          struct lmq_origin origin, bool *aborted, struct libmq_error *err)
{
    size_t index;
    if (!find(transactions, producer_id, &index)) {
        const int rc = begin(transactions, index, producer_id, origin, err);
        if (rc != 0)
            return rc;
    }
    const size_t number = transactions->open[index].number;
    *aborted = transactions->aborted.data[number / CHAR_BIT] >> number % CHAR_BIT & 1;
    return 0;
}

int lmq_transactions_mark(struct lmq_transactions *transactions, int64_t producer_id,
                          const struct libmq_message *marker, struct libmq_error *err)
{
    if (marker->key.size < MARKER_KEY_BYTES)
        return lmq_fail(err, LIBMQ_ECORRUPT, "a control record has no type");
    const uint16_t type = lmq_load16((const uint8_t *)marker->key.data + 2);
    size_t index;
    /* Other types are the brokers' own business. A marker outlives the records that it ended. */
    if ((type != MARKER_ABORT && type != MARKER_COMMIT) || !find(transactions, producer_id, &index))
        return 0;
    struct lmq_open_transaction *slot = transactions->open + index;
    if (type == MARKER_ABORT)
        transactions->aborted.data[slot->number / CHAR_BIT] |=
            (uint8_t)(1U << slot->number % CHAR_BIT);
    memmove(slot, slot + 1, (--transactions->open_count - index) * sizeof *slot);
    return 0;
}

const struct lmq_open_transaction *
lmq_transactions_oldest(const struct lmq_transactions *transactions)
{
    const struct lmq_open_transaction *oldest = NULL;
    for (size_t i = 0; i < transactions->open_count; i++)
        if (!oldest || transactions->open[i].number < oldest->number)
            oldest = &transactions->open[i];
    return oldest;
}

void lmq_transactions_free(struct lmq_transactions *transactions)
{
    free(transactions->open);
    lmq_buffer_free(&transactions->aborted);
}
