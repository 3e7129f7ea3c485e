/* What readers may get in a history with transactions, and what must hold after a recovery. */
#include "base/bytes.h"
#include "format/decoder.h"
#include "format/marker.h"
#include "sim/transactions.h"
#include "support/query.h"
#include "support/shortage.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_LISTED 64

/* One way through part of a partition. */
struct reading {
    struct txn_model *txn_model;
    enum txn_model_topic topic;
    int32_t partition;
    int64_t first;
    int64_t end;
};

#define VIOLATE(txn_model, ...) model_violate((txn_model)->workload->model, __VA_ARGS__)

static uint64_t below(struct txn_model *t, uint64_t bound)
{
    return random_below(&t->workload->random, bound);
}

void txn_model_narrow(struct txn_model *t, size_t txn, unsigned fates, const char *why)
{
    if (!(t->txns[txn].fates & fates))
        VIOLATE(t, "transaction %zu has fates %u, but must have one of %u: %s", txn,
                t->txns[txn].fates, fates, why);
    t->txns[txn].fates &= fates;
}

void txn_model_place(struct txn_model *t, uint64_t number, int64_t offset)
{
    struct txn_model_record *record = &t->records[number];
    if (record->offset >= 0 && record->offset != offset)
        VIOLATE(t, "duplicated: record %" PRIu64 " is at %" PRId64 " and at %" PRId64, number,
                record->offset, offset);
    record->offset = offset;
}

static struct reading start_reading(struct txn_model *t, enum txn_model_topic topic,
                                    int32_t partition, int64_t first)
{
    t->readings++;
    return (struct reading){t, topic, partition, first, first};
}

static void take(struct reading *r, const struct libmq_message *message)
{
    struct txn_model *t = r->txn_model;
    const uint64_t number = number_of(message->value);
    REQUIRE(number < t->record_count && t->records[number].topic == r->topic &&
            t->records[number].partition == r->partition);
    if (message->offset < r->end)
        VIOLATE(t, "record %" PRIu64 " came out of turn", number);
    txn_model_place(t, number, message->offset);
    txn_model_narrow(t, t->records[number].txn, FATE_COMMITTED, "a record of it was read");
    t->records[number].seen_in = t->readings;
    r->end = message->offset + 1;
}

/* A record whose offset nobody has learned yet may be the later one. */
static bool may_be_outdated(const struct txn_model *t, size_t number)
{
    const struct txn_model_record *record = &t->records[number];
    for (size_t other = number % TXN_MODEL_KEYS; other < t->record_count; other += TXN_MODEL_KEYS)
        if (other > 0 && t->records[other].topic == TXN_MODEL_COMPACTED &&
            t->records[other].partition == record->partition &&
            (t->records[other].offset < 0 || t->records[other].offset > record->offset) &&
            t->txns[t->records[other].txn].fates & FATE_COMMITTED)
            return true;
    return false;
}

/* What the reading has passed over was aborted, unless compaction explains it. */
static void end_reading(const struct reading *r, int64_t end)
{
    struct txn_model *t = r->txn_model;
    for (size_t number = 1; number < t->record_count; number++) {
        const struct txn_model_record *record = &t->records[number];
        if (record->topic != r->topic || record->partition != r->partition ||
            record->offset < r->first || record->offset >= end || record->seen_in == t->readings ||
            (r->topic == TXN_MODEL_COMPACTED && may_be_outdated(t, number)))
            continue;
        /* It has timed out, and its worker is yet to hear. */
        if (t->txns[record->txn].fates != FATE_OPEN)
            txn_model_narrow(t, record->txn, FATE_ABORTED, "a reader passed over a record of it");
    }
}

static int consume(struct reading *r, struct libmq_store *store, uint64_t most)
{
    const char *topic = txn_model_topics[r->topic];
    struct libmq_consumer *consumer;
    struct libmq_position *position = NULL;
    const struct libmq_message *message;
    OK(libmq_consumer_open(store, NULL, &consumer, ERR));
    int rc = libmq_assign(consumer, topic, r->partition, ERR);
    if (rc == 0)
        rc = libmq_seek(consumer, topic, r->partition, r->first, ERR);
    for (; rc == 0 && most > 0 && (rc = libmq_poll(consumer, 0, &message, ERR)) == 0; most--)
        take(r, message);
    if ((rc == 0 || rc == LIBMQ_ETIMEDOUT) &&
        (rc = libmq_consumer_positions(consumer, &position, ERR)) == 0) {
        r->end = position->offset;
        /* Retention may have moved it on, over nothing but what is hidden. */
        end_reading(r, r->end);
    }
    libmq_free(position);
    OK(libmq_consumer_close(consumer, ERR));
    return rc;
}

/* As a Kafka client does with a fetch's list of aborted transactions. */
static bool is_listed(const struct libmq_slice_info *info, bool *is_over, const uint8_t *data,
                      const struct lmq_batch *batch)
{
    bool commits;
    bool is_aborted = false;
    for (size_t i = 0; i < info->aborted_count; i++) {
        const bool has_begun = info->aborted[i].producer_id == batch->producer_id &&
                               info->aborted[i].first_offset < batch->end_offset;
        is_aborted |= has_begun && !is_over[i] && lmq_batch_kind(batch);
        is_over[i] |= has_begun && lmq_marker_decode(data, batch, &commits) && !commits;
    }
    return is_aborted;
}

static void take_slice(struct reading *r, const struct libmq_slice_info *info, const uint8_t *bytes,
                       bool raw)
{
    bool is_over[MAX_LISTED] = {0};
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    struct lmq_batch batch = {.end_offset = info->first_offset};
    REQUIRE(info->aborted_count <= (raw ? MAX_LISTED : 0));
    for (const uint8_t *at = bytes; at < bytes + info->bytes; at += batch.size) {
        const int64_t next = batch.end_offset;
        REQUIRE(lmq_batch_parse(at, &batch) && lmq_batch_intact(at, &batch) &&
                batch.base_offset == next && (raw || !(batch.attributes & LMQ_BATCH_CONTROL)));
        lmq_decoder_start(&decoder, at, is_listed(info, is_over, at, &batch) ? 0 : batch.size,
                          r->first);
        while (lmq_decoder_next(&decoder, &message) == LMQ_DECODED_MESSAGE)
            take(r, &message);
    }
    lmq_decoder_free(&decoder);
    REQUIRE(batch.end_offset == info->end_offset && info->end_offset > r->first);
    end_reading(r, info->end_offset);
}

static int read_slice(struct reading *r, struct libmq_store *store)
{
    struct txn_model *t = r->txn_model;
    const bool raw = below(t, 2);
    const bool verify = below(t, 3) == 0;
    struct libmq_slice *slice;
    int rc = libmq_slice_open(
        store, txn_model_topics[r->topic], r->partition, r->first, 0,
        SLICE_OPTIONS(.max_bytes = (int64_t)below(t, 4000), .raw = raw, .verify = verify), &slice,
        ERR);
    if (rc != 0)
        return rc == LIBMQ_ETIMEDOUT ? 0 : rc;
    const struct libmq_slice_info *info = libmq_slice_describe(slice);
    uint8_t *bytes = test_realloc(NULL, info->bytes);
    for (size_t size; rc == 0 && info->remaining > 0;)
        rc = libmq_slice_copy(slice, bytes + info->bytes - info->remaining, 50, &size, ERR);
    if (rc == 0)
        take_slice(r, info, bytes, raw);
    free(bytes);
    libmq_slice_close(slice);
    return rc;
}

/* A record's timestamp is its number. */
static int seek_by_time(struct reading *r, struct libmq_store *store, int64_t stable_offset)
{
    struct txn_model *t = r->txn_model;
    const size_t time = 1 + below(t, t->record_count);
    bool is_found = false;
    int64_t offset;
    const int rc = libmq_offset_at_time(store, txn_model_topics[r->topic], r->partition,
                                        (int64_t)time, &offset, ERR);
    for (size_t i = time; rc == 0 && r->topic == TXN_MODEL_KEPT && i < t->record_count; i++) {
        const struct txn_model_record *record = &t->records[i];
        const unsigned fates = t->txns[record->txn].fates;
        if (record->topic != r->topic || record->partition != r->partition)
            continue;
        is_found |= record->offset == offset && fates & FATE_COMMITTED;
        if (fates == FATE_COMMITTED && record->offset < offset)
            VIOLATE(t, "a time seek skipped record %zu", i);
    }
    if (rc == 0 && r->topic == TXN_MODEL_KEPT && !is_found && offset < stable_offset)
        VIOLATE(t, "a time seek gave %" PRId64 ", where nothing is committed", offset);
    return rc;
}

static void interlude(void *context)
{
    struct workload *w = context;
    const struct libmq_error of_follower = test_error;
    if (random_below(&w->random, 2))
        sim_step(w->store);
    test_error = of_follower;
}

void txn_model_read(struct txn_model *t)
{
    struct workload *w = t->workload;
    const enum txn_model_topic topic = (enum txn_model_topic)below(t, TXN_MODEL_INPUT);
    const int32_t partition = (int32_t)below(t, TXN_MODEL_PARTITIONS);
    const struct libmq_partition_info info =
        any_partition_of(w->store, txn_model_topics[topic], partition);
    /* A failed sync leaves pages that look synced to another process. */
    const bool follows = below(t, 3) == 0 && !w->has_faults;
    struct reading r = start_reading(
        t, topic, partition,
        info.start_offset + (int64_t)below(t, (uint64_t)(info.end_offset - info.start_offset) + 1));
    w->sim->interlude = interlude;
    w->sim->interlude_context = w;
    int rc = follows && !w->follower
                 ? sim_open(w->sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &w->follower, ERR)
                 : 0;
    struct libmq_store *store = follows ? w->follower : w->store;
    const uint64_t way = below(t, 5);
    if (rc == 0)
        rc = way < 2   ? consume(&r, store, below(t, 40))
             : way < 4 ? read_slice(&r, store)
                       : seek_by_time(&r, store, info.stable_offset);
    w->sim->interlude = NULL;
    if (topic != TXN_MODEL_EXPIRING || (rc != LIBMQ_ERANGE && rc != LIBMQ_ELOST))
        workload_succeeded(w, rc);
}

/* ---- After a recovery ---- */

static void audit_prepared(struct txn_model *t)
{
    struct libmq_transaction_info *list;
    OK(libmq_transaction_list(t->workload->store, &list, ERR));
    for (size_t txn = 1; txn < t->txn_count; txn++) {
        const struct libmq_transaction_info *info = list;
        while (info && strtoul(info->label, NULL, 10) != txn)
            info = info->next;
        txn_model_narrow(t, txn, info ? FATE_PREPARED : ~(unsigned)FATE_PREPARED, "of the list");
    }
    for (const struct libmq_transaction_info *info = list; info; info = info->next)
        if (info->state != LIBMQ_TRANSACTION_PREPARED)
            VIOLATE(t, "recovery left a transaction in state %d", (int)info->state);
    libmq_free(list);
}

/* Records can share a frame with their commit, and so be committed with no ack that tells their
 * offsets. */
static void place_kept_records(struct txn_model *t)
{
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    OK(libmq_consumer_open(t->workload->store,
                           CONSUMER_OPTIONS(.isolation = LIBMQ_READ_UNCOMMITTED), &consumer, ERR));
    OK(libmq_subscribe(consumer, txn_model_topics[TXN_MODEL_KEPT], ERR));
    while (libmq_poll(consumer, 0, &message, ERR) == 0)
        txn_model_place(t, number_of(message->value), message->offset);
    OK(libmq_consumer_close(consumer, ERR));
}

static void audit_partition(struct txn_model *t, enum txn_model_topic topic, int32_t partition)
{
    const struct libmq_partition_info info =
        partition_of(t->workload->store, txn_model_topics[topic], partition);
    int64_t stable = info.end_offset;
    for (size_t number = 1; number < t->record_count; number++) {
        const struct txn_model_record *record = &t->records[number];
        if (record->topic != topic || record->partition != partition)
            continue;
        if (record->offset >= info.end_offset)
            txn_model_narrow(t, record->txn, FATE_ABORTED, "a record of it is lost");
        else if (t->txns[record->txn].fates == FATE_PREPARED)
            stable = LMQ_MIN(stable, record->offset);
    }
    struct reading r = start_reading(t, topic, partition, info.start_offset);
    const int rc = consume(&r, t->workload->store, UINT64_MAX);
    if (rc != 0 || r.end < stable || info.stable_offset != stable)
        VIOLATE(t, "%s-%d was read up to %" PRId64 " of %" PRId64 ", not %" PRId64 ": %s",
                txn_model_topics[topic], partition, r.end, info.stable_offset, stable,
                rc ? test_error.message : "");
}

/* A prepared transaction may hide the fate of those behind it. */
static bool has_doubts(const struct txn_model *t)
{
    for (size_t txn = 1; txn < t->txn_count; txn++)
        if (t->txns[txn].fates == (FATE_COMMITTED | FATE_ABORTED))
            return true;
    return false;
}

/* The committed output is made of each input before the group's commit, once. */
static void audit_input(struct txn_model *t, int32_t partition)
{
    struct libmq_position *positions;
    int64_t committed = 0;
    libmq_group_positions(t->workload->store, TXN_MODEL_GROUP, &positions, NULL);
    for (const struct libmq_position *p = positions; p; p = p->next)
        committed = p->partition == partition ? LMQ_MAX(p->offset, 0) : committed;
    libmq_free(positions);
    int64_t next = 0;
    for (size_t number = 1; number < t->record_count; number++) {
        const struct txn_model_record *record = &t->records[number];
        if (record->input_partition == partition && t->txns[record->txn].fates == FATE_COMMITTED &&
            record->input_offset != next++)
            VIOLATE(t, "input %" PRId64 " has an output in place of %" PRId64, record->input_offset,
                    next - 1);
    }
    if (next != committed)
        VIOLATE(t, "%" PRId64 " inputs have outputs, but the group is at %" PRId64, next,
                committed);
}

static void audit_progress(struct txn_model *t, size_t worker, enum txn_model_topic topic)
{
    struct libmq_producer *producer;
    int64_t expected = 0;
    int64_t found;
    for (size_t number = 1; number < t->record_count; number++) {
        const struct txn *txn = &t->txns[t->records[number].txn];
        expected += txn->worker == worker && txn->fates == FATE_COMMITTED &&
                    t->records[number].topic == topic;
    }
    OK(libmq_producer_open(t->workload->store, PRODUCER_OPTIONS(.name = txn_model_names[worker]),
                           &producer, ERR));
    const int rc =
        libmq_producer_stored(producer, txn_model_topics[topic], LIBMQ_ALL_PARTITIONS, &found, ERR);
    OK(rc == LIBMQ_EBUSY ? 0 : rc);
    if (rc == 0 && found != expected)
        VIOLATE(t, "a producer has got to %" PRId64 " in %s, not %" PRId64, found,
                txn_model_topics[topic], expected);
    OK(libmq_producer_close(producer, ERR));
}

void txn_model_audit(struct txn_model *t)
{
    if (!t->has_topics)
        return;
    audit_prepared(t);
    place_kept_records(t);
    for (int i = 0; i < TXN_MODEL_INPUT * TXN_MODEL_PARTITIONS; i++)
        audit_partition(t, (enum txn_model_topic)(i / TXN_MODEL_PARTITIONS),
                        i % TXN_MODEL_PARTITIONS);
    /* In the other topics, a policy may have removed such a record already. */
    for (size_t number = 1; number < t->record_count; number++)
        if (t->records[number].offset < 0 && t->records[number].topic == TXN_MODEL_KEPT &&
            t->txns[t->records[number].txn].worker < TXN_MODEL_WORKERS)
            txn_model_narrow(t, t->records[number].txn, FATE_ABORTED,
                             "a record of it has no offset");
    if (has_doubts(t))
        return;
    for (int32_t i = 0; i < TXN_MODEL_PARTITIONS; i++)
        audit_input(t, i);
    audit_progress(t, below(t, TXN_MODEL_WORKERS - 1),
                   (enum txn_model_topic)below(t, TXN_MODEL_INPUT));
}
