#include "format/producer_table.h"

#include "base/bytes.h"
#include "base/error.h"

#include <stdlib.h>

#define MAGIC "LMQLEDGR"
#define MAX_HEAD_BYTES 128
#define MAX_STATE_BYTES 176
#define MAX_RANGE_BYTES (2 * LMQ_MAX_VARINT)

void lmq_producer_table_free(struct lmq_producer_table *producers)
{
    if (!producers)
        return;
    for (size_t i = 0; i < producers->count; i++) {
        free(producers->states[i]->aborted);
        free(producers->states[i]);
    }
    free(producers->states);
    free(producers);
}

int64_t lmq_producer_table_size(const struct lmq_producer_table *producers)
{
    return MAX_HEAD_BYTES + (int64_t)producers->count * MAX_STATE_BYTES +
           (int64_t)producers->aborted_count * (int64_t)MAX_RANGE_BYTES;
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

static void put_state(struct lmq_buffer *out, const struct lmq_producer_state *state)
{
    lmq_put_varint(out, state->id);
    lmq_put_varint(out, state->epoch);
    lmq_put_varint(out, state->records);
    lmq_put_varint(out, (int64_t)state->recent_count);
    for (size_t i = 0; i < state->recent_count; i++) {
        lmq_put_varint(out, state->recent[i].sequence);
        lmq_put_varint(out, state->recent[i].count);
        lmq_put_varint(out, state->recent[i].offset);
    }
    int64_t after = 0;
    lmq_put_varint(out, (int64_t)state->aborted_count);
    for (size_t i = 0; i < state->aborted_count; after = state->aborted[i++].end)
        put_range(out, state->aborted[i], after);
    lmq_put_varint(out, state->open_records);
    if (state->open_records > 0)
        put_range(out, state->open, after);
}

/* False if there is no memory. */
static bool take_state(struct lmq_input *in, int64_t end, struct lmq_producer_state *state)
{
    state->id = lmq_take_varint(in, 0, INT64_MAX);
    state->epoch = (int16_t)lmq_take_varint(in, INT16_MIN, INT16_MAX);
    state->records = lmq_take_varint(in, 0, end);
    state->recent_count = (size_t)lmq_take_varint(in, 0, LMQ_RECENT_BATCHES);
    for (size_t i = 0; i < state->recent_count; i++) {
        struct lmq_recent_batch *recent = &state->recent[i];
        recent->sequence = (int32_t)lmq_take_varint(in, INT32_MIN, INT32_MAX);
        recent->count = (int32_t)lmq_take_varint(in, 1, INT32_MAX);
        recent->offset = lmq_take_varint(in, 0, end - recent->count);
    }
    const size_t count = lmq_take_count(in);
    if (!lmq_grow(&state->aborted, &state->aborted_capacity, count, sizeof *state->aborted))
        return false;
    int64_t after = 0;
    for (; state->aborted_count < count; after = state->aborted[state->aborted_count++].end)
        state->aborted[state->aborted_count] = take_range(in, after, end);
    if ((state->open_records = lmq_take_varint(in, 0, end - state->records)) > 0)
        state->open = take_range(in, after, end);
    return true;
}

/* Those with a transaction come last, in the order of `open`. */
int lmq_producer_table_encode(const struct lmq_identity *identity,
                              const struct lmq_producer_table *producers, struct lmq_buffer *out,
                              struct libmq_error *err)
{
    lmq_identity_begin(out, MAGIC, identity);
    lmq_put_varint(out, producers->end);
    lmq_put_varint(out, producers->transactions_end);
    lmq_put_varint(out, producers->records_end);
    lmq_put_varint(out, producers->committed_end);
    lmq_put_varint(out, (int64_t)producers->count);
    for (size_t i = 0; i < producers->count; i++)
        if (producers->states[i]->open_records == 0)
            put_state(out, producers->states[i]);
    LMQ_LIST_EACH (state, &producers->open, struct lmq_producer_state, open_link)
        put_state(out, state);
    return lmq_envelope_end(out, err);
}

static int compare_ids(const void *a, const void *b)
{
    const int64_t first = (*(struct lmq_producer_state *const *)a)->id;
    const int64_t second = (*(struct lmq_producer_state *const *)b)->id;
    return (first > second) - (first < second);
}

static void count_in(struct lmq_input *in, struct lmq_producer_table *producers,
                     struct lmq_producer_state *state)
{
    const struct lmq_producer_state *latest =
        LMQ_OWNER(producers->open.last, struct lmq_producer_state, open_link);
    producers->aborted_count += state->aborted_count;
    if (state->aborted_count > 0)
        producers->aborted_end =
            LMQ_MAX(producers->aborted_end, state->aborted[state->aborted_count - 1].end);
    if (state->open_records > 0) {
        in->failed |= latest && latest->open.first >= state->open.first;
        lmq_list_push(&producers->open, &state->open_link);
    }
}

static bool take_producer_table(struct lmq_input *in, struct lmq_producer_table *producers)
{
    producers->end = lmq_take_varint(in, 0, INT64_MAX - 1);
    producers->transactions_end = lmq_take_varint(in, 0, producers->end);
    producers->records_end = lmq_take_varint(in, 0, producers->transactions_end);
    producers->committed_end = lmq_take_varint(in, 0, producers->records_end);
    for (size_t left = lmq_take_count(in); left > 0 && !in->failed; left--) {
        struct lmq_producer_state *state;
        if (!lmq_grow(&producers->states, &producers->capacity, producers->count + 1,
                      sizeof(struct lmq_producer_state *)) ||
            !(state = calloc(1, sizeof *state)))
            return false;
        producers->states[producers->count++] = state;
        if (!take_state(in, producers->end, state))
            return false;
        count_in(in, producers, state);
    }
    if (producers->count > 0)
        qsort(producers->states, producers->count, sizeof(struct lmq_producer_state *),
              compare_ids);
    for (size_t i = 1; i < producers->count; i++)
        in->failed |= producers->states[i - 1]->id == producers->states[i]->id;
    return true;
}

int lmq_producer_table_decode(const uint8_t *data, size_t size, struct lmq_identity *identity,
                              struct lmq_producer_table **producers, struct libmq_error *err)
{
    struct lmq_input in;
    *producers = NULL;
    int rc = lmq_identity_open(data, size, MAGIC, &in, identity, err);
    if (rc != 0)
        return rc;
    struct lmq_producer_table *made = calloc(1, sizeof *made);
    rc = made && take_producer_table(&in, made) ? lmq_envelope_close(&in, err)
                                                : lmq_fail_memory(err);
    if (rc == 0)
        *producers = made;
    else
        lmq_producer_table_free(made);
    return rc;
}
