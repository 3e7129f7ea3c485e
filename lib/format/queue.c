#include "format/queue.h"

#include "base/map.h"
#include "format/batch.h"
#include "format/terms.h"

#include <stdlib.h>

#define ID_BYTES 8
/* Sums of a few of these can't overflow. */
#define MAX_COUNT (INT64_MAX / 2 / LIBMQ_MAX_PARTITIONS / LMQ_PRIORITIES)
#define MS_PER_S 1000
#define MAX_DUE_MS (INT64_MAX / 2)

enum definition_flag {
    FLAG_ORDERED = 1,
    FLAG_CATCH_ALL = 2,
    FLAG_START_AT_END = 4,
    FLAG_UNIQUE_IDS = 8,
    FLAG_PAUSED = 16
};

/* These are added to a job's fate. */
enum job_flag {
    FLAG_READY = 8,
    FLAG_FAILED = 16,
    FLAG_HAS_ID = 32
};

/* An item of a progress record starts with a backlog's priority, or with one of these. */
enum item_tag {
    TAG_OVERFLOW_DIGEST = LMQ_PRIORITIES,
    TAG_CANCELLED,
    TAG_BUCKETS
};

struct key_bytes {
    uint8_t data[1 + ID_BYTES + 2 * LMQ_MAX_VARINT];
};

static bool has_offset(enum lmq_journal_kind kind)
{
    return kind == LMQ_KIND_JOB || kind == LMQ_KIND_BODY || kind == LMQ_KIND_BUCKET;
}

static struct libmq_bytes store_key(struct key_bytes *out, struct lmq_queue_key key)
{
    uint8_t *at = out->data + 1 + ID_BYTES;
    out->data[0] = (uint8_t)key.kind;
    lmq_store64(out->data + 1, key.queue);
    if (key.kind != LMQ_KIND_QUEUE)
        at = lmq_varint_store(at, key.partition);
    if (has_offset(key.kind) || key.offset != 0)
        at = lmq_varint_store(at, key.offset);
    return (struct libmq_bytes){out->data, (size_t)(at - out->data)};
}

static uint64_t take64(struct lmq_input *in)
{
    uint8_t bytes[sizeof(uint64_t)];
    lmq_take(in, bytes, sizeof bytes);
    return lmq_load64(bytes);
}

int lmq_queue_key_decode(const struct libmq_message *message, struct lmq_queue_key *key)
{
    struct lmq_input in = lmq_input_of(message->key);
    uint8_t kind;
    lmq_take(&in, &kind, sizeof kind);
    *key = (struct lmq_queue_key){.kind = kind, .queue = take64(&in)};
    if (kind != LMQ_KIND_QUEUE)
        key->partition = (int32_t)lmq_take_varint(
            &in, 0, (kind == LMQ_KIND_SEEN ? LIBMQ_MAX_DEDUPE_COUNT : LIBMQ_MAX_PARTITIONS) - 1);
    if (has_offset(kind))
        key->offset = lmq_take_varint(&in, 0, INT64_MAX - 2);
    else if (kind == LMQ_KIND_PROGRESS && in.at < in.end)
        key->offset = lmq_take_varint(&in, LMQ_KEY_OF_OVERFLOWS, LMQ_KEY_OF_STEPS);
    return lmq_input_done(&in) ? 0 : LIBMQ_ECORRUPT;
}

void lmq_queue_put(struct lmq_buffer *pairs, struct lmq_queue_key key, struct libmq_bytes value)
{
    struct key_bytes bytes;
    lmq_pair_put(pairs, &(struct libmq_record){.key = store_key(&bytes, key), .value = value});
}

static void put_between(struct lmq_buffer *pairs, struct lmq_queue_key key, const uint8_t *value,
                        const uint8_t *end)
{
    lmq_queue_put(pairs, key, (struct libmq_bytes){value, (size_t)(end - value)});
}

/* ---- Definitions ---- */

static void put_set(struct lmq_buffer *out, const struct lmq_buffer *set)
{
    lmq_put_varint(out, (int64_t)set->size);
    lmq_put(out, set->data, set->size);
}

void lmq_queue_definition_encode(uint64_t queue, const struct lmq_queue_definition *definition,
                                 struct lmq_buffer *pairs)
{
    struct key_bytes key;
    struct lmq_buffer out = {0};
    lmq_put_text(&out, definition->name);
    lmq_put_text(&out, definition->dead_letter_topic);
    lmq_put(&out, &definition->topic, sizeof definition->topic);
    lmq_put_varint(&out, definition->rank);
    lmq_put_varint(&out, definition->lease_ms);
    lmq_put_varint(&out, definition->backoff_ms);
    lmq_put_varint(&out, definition->max_backoff_ms);
    lmq_put_varint(&out, definition->dedupe_ms);
    lmq_put_varint(&out, definition->dedupe_count);
    lmq_put_varint(&out, definition->max_attempts);
    lmq_put_varint(
        &out, definition->ordered * FLAG_ORDERED | definition->catch_all * FLAG_CATCH_ALL |
                  definition->start_at_end * FLAG_START_AT_END |
                  definition->unique_ids * FLAG_UNIQUE_IDS | definition->is_paused * FLAG_PAUSED);
    lmq_put_varint(&out, (int64_t)definition->version_count);
    for (const struct lmq_bindings_version *version = definition->versions;
         version < definition->versions + definition->version_count; version++) {
        lmq_put_varint(&out, (int64_t)version->start_count);
        for (size_t i = 0; i < version->start_count; i++)
            lmq_put_varint(&out, version->starts[i]);
        put_set(&out, &version->bindings);
        put_set(&out, &version->others);
    }
    lmq_pair_put_buffer(pairs, store_key(&key, (struct lmq_queue_key){LMQ_KIND_QUEUE, queue, 0, 0}),
                        &out);
}

static bool take_set(struct lmq_input *in, struct lmq_buffer *set)
{
    const size_t size = lmq_take_count(in);
    if (!lmq_buffer_reserve(set, size))
        return false;
    if ((set->size = size) > 0) {
        lmq_take(in, set->data, size);
        in->failed |= set->data[size - 1] != '\0';
    }
    return true;
}

static bool take_version(struct lmq_input *in, struct lmq_bindings_version *version)
{
    version->start_count = lmq_take_count(in);
    if (!(version->starts = calloc(version->start_count + 1, sizeof *version->starts)))
        return false;
    for (size_t i = 0; i < version->start_count; i++)
        version->starts[i] = lmq_take_varint(in, 0, INT64_MAX - 1);
    return take_set(in, &version->bindings) && take_set(in, &version->others);
}

int lmq_queue_definition_decode(struct libmq_bytes value, struct lmq_queue_definition *definition)
{
    struct lmq_input in = lmq_input_of(value);
    *definition = (struct lmq_queue_definition){0};
    lmq_take_text(&in, definition->name, sizeof definition->name);
    lmq_take_text(&in, definition->dead_letter_topic, sizeof definition->dead_letter_topic);
    lmq_take(&in, &definition->topic, sizeof definition->topic);
    definition->rank = lmq_take_varint(&in, 0, INT64_MAX / 2);
    definition->lease_ms = lmq_take_varint(&in, 1, LMQ_MAX_PERIOD_MS);
    definition->backoff_ms = lmq_take_varint(&in, 1, LMQ_MAX_PERIOD_MS);
    definition->max_backoff_ms = lmq_take_varint(&in, 1, LMQ_MAX_PERIOD_MS);
    definition->dedupe_ms = lmq_take_varint(&in, 1, LMQ_MAX_PERIOD_MS);
    definition->dedupe_count = (int32_t)lmq_take_varint(&in, 1, LIBMQ_MAX_DEDUPE_COUNT);
    definition->max_attempts = (int32_t)lmq_take_varint(&in, LIBMQ_UNLIMITED, LIBMQ_MAX_ATTEMPTS);
    const int64_t flags = lmq_take_varint(&in, 0, 2 * FLAG_PAUSED - 1);
    definition->ordered = flags & FLAG_ORDERED;
    definition->catch_all = flags & FLAG_CATCH_ALL;
    definition->start_at_end = flags & FLAG_START_AT_END;
    definition->unique_ids = flags & FLAG_UNIQUE_IDS;
    definition->is_paused = flags & FLAG_PAUSED;
    const size_t count = lmq_take_count(&in);
    if (!(definition->versions = calloc(count + 1, sizeof *definition->versions)))
        return LIBMQ_ENOMEM;
    while (definition->version_count < count && !in.failed)
        if (!take_version(&in, &definition->versions[definition->version_count++]))
            return LIBMQ_ENOMEM;
    return lmq_input_done(&in) && count > 0 && definition->name[0] && definition->max_attempts != 0
               ? 0
               : LIBMQ_ECORRUPT;
}

void lmq_bindings_version_free(struct lmq_bindings_version *version)
{
    free(version->starts);
    lmq_buffer_free(&version->bindings);
    lmq_buffer_free(&version->others);
}

void lmq_queue_definition_free(struct lmq_queue_definition *definition)
{
    while (definition->version_count > 0)
        lmq_bindings_version_free(&definition->versions[--definition->version_count]);
    free(definition->versions);
    definition->versions = NULL;
}

/* ---- Progress ---- */

int64_t lmq_progress_first_needed(const struct lmq_progress *progress)
{
    int64_t first = progress->head;
    for (size_t i = 0; i < lmq_progress_backlog_count(progress); i++) {
        const struct lmq_backlog *backlog =
            i < LMQ_PRIORITIES ? &progress->backlogs[i] : &progress->overflows[i - LMQ_PRIORITIES];
        if (backlog->count > 0)
            first = LMQ_MIN(first, backlog->next);
    }
    return first;
}

static uint8_t *store_entry(uint8_t *at, int priority, int64_t distance, int64_t number)
{
    return lmq_varint_store(lmq_varint_store(lmq_varint_store(at, priority), distance), number);
}

static int64_t expiry_seconds(const struct lmq_backlog *backlog)
{
    return backlog->first_expiry > 0
               ? LMQ_MIN(LMQ_MAX(backlog->first_expiry / MS_PER_S, 1), MAX_COUNT)
               : 0;
}

void lmq_progress_encode(struct lmq_queue_key key, const struct lmq_progress *progress,
                         int64_t overflow_digest, struct lmq_buffer *pairs)
{
    uint8_t value[2 * sizeof(uint64_t) + (9 + LMQ_TALLIES + 6 * LMQ_PRIORITIES) * LMQ_MAX_VARINT];
    lmq_store64(value, progress->digest);
    uint8_t *at = lmq_varint_store(value + sizeof(uint64_t), progress->head);
    at = lmq_varint_store(at, progress->head - progress->floor);
    at = lmq_varint_store(at, progress->unreported.first);
    at = lmq_varint_store(at, progress->unreported.end);
    for (size_t i = 0; i < LMQ_TALLY_CANCELLED; i++)
        at = lmq_varint_store(at, LMQ_MIN(progress->tallies[i], MAX_COUNT));
    for (int i = 0; i < LMQ_PRIORITIES; i++) {
        const struct lmq_backlog *backlog = &progress->backlogs[i];
        if (backlog->count == 0)
            continue;
        /* A reader that knows nothing of the first entry lets the second replace it. */
        if (backlog->first_expiry > 0)
            at = store_entry(at, i, 0, expiry_seconds(backlog));
        at = store_entry(at, i, progress->head - backlog->next, backlog->count);
    }
    if (overflow_digest != 0)
        at = lmq_varint_store(lmq_varint_store(at, TAG_OVERFLOW_DIGEST), overflow_digest);
    if (progress->tallies[LMQ_TALLY_CANCELLED] > 0)
        at = lmq_varint_store(lmq_varint_store(at, TAG_CANCELLED),
                              LMQ_MIN(progress->tallies[LMQ_TALLY_CANCELLED], MAX_COUNT));
    if (progress->bucket_digest != 0) {
        at = lmq_varint_store(lmq_varint_store(at, TAG_BUCKETS), progress->downtime_ms);
        lmq_store64(at, progress->bucket_digest);
        at += sizeof progress->bucket_digest;
    }
    put_between(pairs, key, value, at);
}

static void take_item(struct lmq_input *in, struct lmq_progress *progress)
{
    const int64_t tag = lmq_take_varint(in, 0, TAG_BUCKETS);
    if (tag == TAG_OVERFLOW_DIGEST) {
        progress->overflow_digest = lmq_take_varint(in, 1, INT64_MAX);
    } else if (tag == TAG_CANCELLED) {
        progress->tallies[LMQ_TALLY_CANCELLED] = lmq_take_varint(in, 0, MAX_COUNT);
    } else if (tag == TAG_BUCKETS) {
        progress->downtime_ms = lmq_take_varint(in, 0, MAX_DUE_MS / 2);
        progress->bucket_digest = take64(in);
    } else {
        struct lmq_backlog *backlog = &progress->backlogs[tag];
        backlog->priority = (uint8_t)tag;
        backlog->next = progress->head - lmq_take_varint(in, 0, progress->head - progress->floor);
        backlog->first_expiry = backlog->count * MS_PER_S;
        backlog->count = lmq_take_varint(in, 1, MAX_COUNT);
    }
}

int lmq_progress_decode(struct libmq_bytes value, struct lmq_progress *progress)
{
    struct lmq_input in = lmq_input_of(value);
    *progress = (struct lmq_progress){.digest = take64(&in)};
    const int64_t head = progress->head = lmq_take_varint(&in, 0, INT64_MAX - 1);
    progress->floor = head - lmq_take_varint(&in, 0, head);
    progress->unreported.first = lmq_take_varint(&in, 0, INT64_MAX - 1);
    progress->unreported.end = lmq_take_varint(&in, progress->unreported.first, INT64_MAX - 1);
    for (size_t i = 0; i < LMQ_TALLY_CANCELLED; i++)
        progress->tallies[i] = lmq_take_varint(&in, 0, MAX_COUNT);
    while (!in.failed && in.at < in.end)
        take_item(&in, progress);
    return lmq_input_done(&in) ? 0 : LIBMQ_ECORRUPT;
}

/* ---- Overflows ---- */

int64_t lmq_overflows_digest(const struct lmq_progress *progress)
{
    uint64_t digest = 0;
    bool has_any = false;
    for (size_t i = 0; i < progress->overflow_count; i++) {
        const struct lmq_backlog *overflow = &progress->overflows[i];
        if (overflow->count == 0)
            continue;
        has_any = true;
        digest = lmq_scatter(digest ^ (uint64_t)overflow->next);
        digest = lmq_scatter(digest ^ (uint64_t)overflow->end);
        digest = lmq_scatter(digest ^ (uint64_t)overflow->count);
    }
    return has_any ? (int64_t)(digest >> 2) + 1 : 0;
}

void lmq_overflows_encode(struct lmq_queue_key key, const struct lmq_progress *progress,
                          struct lmq_buffer *pairs)
{
    struct key_bytes bytes;
    struct lmq_buffer out = {0};
    for (size_t i = 0; i < progress->overflow_count; i++) {
        const struct lmq_backlog *overflow = &progress->overflows[i];
        const int64_t numbers[] = {overflow->next,  overflow->end - overflow->next,
                                   overflow->count, overflow->priority,
                                   overflow->key,   expiry_seconds(overflow)};
        for (size_t k = 0; overflow->count > 0 && k < LMQ_COUNT(numbers); k++)
            lmq_put_varint(&out, numbers[k]);
    }
    key.offset = LMQ_KEY_OF_OVERFLOWS;
    lmq_pair_put_buffer(pairs, store_key(&bytes, key), &out);
}

int lmq_overflows_decode(struct libmq_bytes value, struct lmq_progress *progress)
{
    progress->overflow_count = 0;
    if (!value.data)
        return 0;
    struct lmq_input in = lmq_input_of(value);
    while (!in.failed && in.at < in.end && progress->overflow_count < LMQ_MAX_OVERFLOWS) {
        struct lmq_backlog overflow = {.next = lmq_take_varint(&in, 0, INT64_MAX - 1)};
        overflow.end = overflow.next + lmq_take_varint(&in, 0, INT64_MAX - 1 - overflow.next);
        overflow.count = lmq_take_varint(&in, 1, MAX_COUNT / LMQ_MAX_OVERFLOWS);
        overflow.priority = (uint8_t)lmq_take_varint(&in, 0, LIBMQ_MAX_PRIORITY);
        overflow.key = (uint32_t)lmq_take_varint(&in, 1, UINT32_MAX);
        overflow.first_expiry = lmq_take_varint(&in, 0, MAX_COUNT) * MS_PER_S;
        if (!lmq_grow(&progress->overflows, &progress->overflow_capacity,
                      progress->overflow_count + 1, sizeof overflow))
            return LIBMQ_ENOMEM;
        progress->overflows[progress->overflow_count++] = overflow;
    }
    if (lmq_input_done(&in))
        return 0;
    progress->overflow_count = 0;
    return LIBMQ_ECORRUPT;
}

/* ---- Jobs ---- */

struct libmq_bytes lmq_job_store(uint8_t *value, const struct lmq_job_record *job)
{
    const int flags =
        job->is_ready * FLAG_READY | job->has_failed * FLAG_FAILED | (job->id ? FLAG_HAS_ID : 0);
    const int64_t numbers[] = {
        (int)job->fate | flags, job->death, job->priority, job->crashes, job->bulk,
        job->attempts,          job->key,   job->due,      job->expires};
    uint8_t *at = value;
    for (size_t i = 0; i < LMQ_COUNT(numbers); i++)
        at = lmq_varint_store(at, numbers[i]);
    if (job->id) {
        lmq_store64(at, job->id);
        at += sizeof job->id;
    }
    if (job->fate != LMQ_FATE_DEAD && (job->excused || job->date || job->reason.size > 0))
        at = lmq_varint_store(lmq_varint_store(at, job->excused), job->date);
    if (job->reason.size > 0)
        memcpy(at, job->reason.data, job->reason.size);
    return (struct libmq_bytes){value, (size_t)(at - value) + job->reason.size};
}

void lmq_job_encode(struct lmq_queue_key key, const struct lmq_job_record *job,
                    struct lmq_buffer *pairs)
{
    uint8_t value[LMQ_MAX_JOB_VALUE];
    lmq_queue_put(pairs, key, lmq_job_store(value, job));
}

int lmq_job_decode(struct libmq_bytes value, struct lmq_job_record *job)
{
    struct lmq_input in = lmq_input_of(value);
    const int64_t flags = lmq_take_varint(&in, 0, 2 * FLAG_HAS_ID - 1);
    job->fate = (enum lmq_fate)(flags % FLAG_READY);
    job->is_ready = flags & FLAG_READY;
    job->has_failed = flags & FLAG_FAILED;
    job->death = (enum lmq_death)lmq_take_varint(&in, 0, LMQ_DIED_EXPIRED);
    job->priority = (uint8_t)lmq_take_varint(&in, 0, LIBMQ_MAX_PRIORITY);
    job->crashes = (uint8_t)lmq_take_varint(&in, 0, UINT8_MAX);
    job->bulk = (uint8_t)lmq_take_varint(&in, 0, 32);
    job->attempts = (uint16_t)lmq_take_varint(&in, 0, UINT16_MAX);
    job->key = (uint32_t)lmq_take_varint(&in, 0, UINT32_MAX);
    job->due = lmq_take_varint(&in, 0, MAX_DUE_MS);
    job->expires = lmq_take_varint(&in, 0, MAX_DUE_MS);
    job->id = flags & FLAG_HAS_ID ? take64(&in) : 0;
    const bool has_more = job->fate != LMQ_FATE_DEAD && in.at < in.end;
    job->excused = has_more ? (uint16_t)lmq_take_varint(&in, 0, job->attempts) : 0;
    job->date = has_more ? lmq_take_varint(&in, 0, LMQ_MAX_TIME_MS) : 0;
    job->reason = (struct libmq_bytes){in.at, (size_t)(in.end - in.at)};
    return !in.failed && job->fate <= LMQ_FATE_BACKLOGGED && job->reason.size <= LIBMQ_MAX_JOB_TEXT
               ? 0
               : LIBMQ_ECORRUPT;
}

void lmq_body_encode(struct lmq_queue_key key, const struct libmq_message *message,
                     struct lmq_buffer *pairs)
{
    const struct libmq_record record = lmq_record_of(message);
    const size_t fields_size = lmq_record_fields_size(&record);
    const size_t size = lmq_batch_size_of_one(fields_size);
    struct lmq_builder batch;
    uint8_t *data = malloc(size);
    pairs->failed |= !data;
    if (!data)
        return;
    lmq_builder_start(&batch, data, size, message->timestamp);
    lmq_builder_add(&batch, &record, fields_size, message->timestamp);
    lmq_builder_finish(&batch);
    put_between(pairs, key, data, data + batch.size);
    free(data);
}

/* ---- Ids ---- */

void lmq_seen_encode(struct lmq_queue_key key, const struct lmq_seen *seen,
                     struct lmq_buffer *pairs)
{
    uint8_t value[sizeof seen->hash + 4 * LMQ_MAX_VARINT];
    lmq_store64(value, seen->hash[0]);
    lmq_store64(value + sizeof seen->hash[0], seen->hash[1]);
    uint8_t *at = lmq_varint_store(value + sizeof seen->hash, seen->serial);
    at = lmq_varint_store(at, seen->sent);
    at = lmq_varint_store(at, seen->partition);
    put_between(pairs, key, value, lmq_varint_store(at, seen->offset));
}

int lmq_seen_decode(struct libmq_bytes value, struct lmq_seen *seen)
{
    struct lmq_input in = lmq_input_of(value);
    seen->hash[0] = take64(&in);
    seen->hash[1] = take64(&in);
    seen->serial = lmq_take_varint(&in, 1, INT64_MAX / 2);
    seen->sent = lmq_take_varint(&in, 0, MAX_DUE_MS);
    seen->partition = (int32_t)lmq_take_varint(&in, 0, LIBMQ_MAX_PARTITIONS - 1);
    seen->offset = lmq_take_varint(&in, 0, INT64_MAX - 1);
    return lmq_input_done(&in) ? 0 : LIBMQ_ECORRUPT;
}
