#include "format/ledger.h"

#include "base/bytes.h"
#include "base/error.h"

#include <stdlib.h>

#define MAGIC "LMQLEDGR"
#define MAX_HEAD_BYTES 128
#define MAX_SOURCE_BYTES 176
#define MAX_RANGE_BYTES (2 * LMQ_MAX_VARINT)

void lmq_ledger_free(struct lmq_ledger *ledger)
{
    if (!ledger)
        return;
    for (size_t i = 0; i < ledger->count; i++) {
        free(ledger->sources[i]->aborted);
        free(ledger->sources[i]);
    }
    free(ledger->sources);
    free(ledger);
}

int64_t lmq_ledger_size(const struct lmq_ledger *ledger)
{
    return MAX_HEAD_BYTES + (int64_t)ledger->count * MAX_SOURCE_BYTES +
           (int64_t)ledger->aborted_count * (int64_t)MAX_RANGE_BYTES;
}

static void put_range(struct lmq_buffer *out, struct lmq_range range, int64_t after)
{
    lmq_put_varint(out, range.first - after);
    lmq_put_varint(out, range.end - range.first);
}

static struct lmq_range take_range(struct lmq_input *in, int64_t after, int64_t end)
{
    const int64_t first = after + lmq_take_varint(in, 0, end - after);
    const int64_t span = lmq_take_varint(in, 1, end - first);
    return (struct lmq_range){first, in->failed ? first : first + span};
}

static void put_source(struct lmq_buffer *out, const struct lmq_source *source)
{
    lmq_put_varint(out, source->id);
    lmq_put_varint(out, source->epoch);
    lmq_put_varint(out, source->records);
    lmq_put_varint(out, (int64_t)source->recent_count);
    for (size_t i = 0; i < source->recent_count; i++) {
        lmq_put_varint(out, source->recent[i].sequence);
        lmq_put_varint(out, source->recent[i].count);
        lmq_put_varint(out, source->recent[i].offset);
    }
    int64_t after = 0;
    lmq_put_varint(out, (int64_t)source->aborted_count);
    for (size_t i = 0; i < source->aborted_count; after = source->aborted[i++].end)
        put_range(out, source->aborted[i], after);
    lmq_put_varint(out, source->open_records);
    if (source->open_records > 0)
        put_range(out, source->open, after);
}

/* False if there is no memory. */
static bool take_source(struct lmq_input *in, int64_t end, struct lmq_source *source)
{
    source->id = lmq_take_varint(in, 0, INT64_MAX);
    source->epoch = (int16_t)lmq_take_varint(in, INT16_MIN, INT16_MAX);
    source->records = lmq_take_varint(in, 0, end);
    source->recent_count = (size_t)lmq_take_varint(in, 0, LMQ_RECENT_BATCHES);
    for (size_t i = 0; i < source->recent_count; i++) {
        struct lmq_recent_batch *recent = &source->recent[i];
        recent->sequence = (int32_t)lmq_take_varint(in, INT32_MIN, INT32_MAX);
        recent->count = (int32_t)lmq_take_varint(in, 1, INT32_MAX);
        recent->offset = lmq_take_varint(in, 0, end - recent->count);
    }
    const size_t count = lmq_take_count(in);
    if (!lmq_grow(&source->aborted, &source->aborted_capacity, count, sizeof *source->aborted))
        return false;
    int64_t after = 0;
    for (; source->aborted_count < count; after = source->aborted[source->aborted_count++].end)
        source->aborted[source->aborted_count] = take_range(in, after, end);
    if ((source->open_records = lmq_take_varint(in, 0, end - source->records)) > 0)
        source->open = take_range(in, after, end);
    return true;
}

/* Those with a transaction come last, in the order of `open`. */
int lmq_ledger_encode(const struct lmq_identity *identity, const struct lmq_ledger *ledger,
                      struct lmq_buffer *out, struct libmq_error *err)
{
    lmq_identity_begin(out, MAGIC, identity);
    lmq_put_varint(out, ledger->end);
    lmq_put_varint(out, ledger->transactions_end);
    lmq_put_varint(out, ledger->records_end);
    lmq_put_varint(out, ledger->committed_end);
    lmq_put_varint(out, (int64_t)ledger->count);
    for (size_t i = 0; i < ledger->count; i++)
        if (ledger->sources[i]->open_records == 0)
            put_source(out, ledger->sources[i]);
    LMQ_LIST_EACH (source, &ledger->open, struct lmq_source, open_link)
        put_source(out, source);
    return lmq_envelope_end(out, err);
}

static int compare_ids(const void *a, const void *b)
{
    const int64_t first = (*(struct lmq_source *const *)a)->id;
    const int64_t second = (*(struct lmq_source *const *)b)->id;
    return (first > second) - (first < second);
}

static void count_in(struct lmq_input *in, struct lmq_ledger *ledger, struct lmq_source *source)
{
    const struct lmq_source *latest = LMQ_OWNER(ledger->open.last, struct lmq_source, open_link);
    ledger->aborted_count += source->aborted_count;
    if (source->aborted_count > 0)
        ledger->aborted_end =
            LMQ_MAX(ledger->aborted_end, source->aborted[source->aborted_count - 1].end);
    if (source->open_records > 0) {
        in->failed |= latest && latest->open.first >= source->open.first;
        lmq_list_push(&ledger->open, &source->open_link);
    }
}

static bool take_ledger(struct lmq_input *in, struct lmq_ledger *ledger)
{
    ledger->end = lmq_take_varint(in, 0, INT64_MAX - 1);
    ledger->transactions_end = lmq_take_varint(in, 0, ledger->end);
    ledger->records_end = lmq_take_varint(in, 0, ledger->transactions_end);
    ledger->committed_end = lmq_take_varint(in, 0, ledger->records_end);
    for (size_t left = lmq_take_count(in); left > 0 && !in->failed; left--) {
        struct lmq_source *source;
        if (!lmq_grow(&ledger->sources, &ledger->capacity, ledger->count + 1,
                      sizeof(struct lmq_source *)) ||
            !(source = calloc(1, sizeof *source)))
            return false;
        ledger->sources[ledger->count++] = source;
        if (!take_source(in, ledger->end, source))
            return false;
        count_in(in, ledger, source);
    }
    if (ledger->count > 0)
        qsort(ledger->sources, ledger->count, sizeof(struct lmq_source *), compare_ids);
    for (size_t i = 1; i < ledger->count; i++)
        in->failed |= ledger->sources[i - 1]->id == ledger->sources[i]->id;
    return true;
}

int lmq_ledger_decode(const uint8_t *data, size_t size, struct lmq_identity *identity,
                      struct lmq_ledger **ledger, struct libmq_error *err)
{
    struct lmq_input in;
    *ledger = NULL;
    int rc = lmq_identity_open(data, size, MAGIC, &in, identity, err);
    if (rc != 0)
        return rc;
    struct lmq_ledger *made = calloc(1, sizeof *made);
    rc = made && take_ledger(&in, made) ? lmq_envelope_close(&in, err) : lmq_fail_memory(err);
    if (rc == 0)
        *ledger = made;
    else
        lmq_ledger_free(made);
    return rc;
}
