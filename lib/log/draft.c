#include "log/draft.h"

#include "log/files.h"
#include "log/pace.h"

/* It is synced this often. One large sync at the end would stall those of the appends. */
#define FLUSH_BYTES (512 * LMQ_KIB)

static struct lmq_path path_of(const struct lmq_draft *draft)
{
    return lmq_draft_path(draft->log->directory, &draft->segment->summary);
}

/* Only an internal log's rewrite is sure to be small, and to give back what it draws. */
static bool draws(const struct lmq_draft *draft, int rc)
{
    return draft->log->is_internal && lmq_reserve_draw(draft->log->engine, rc);
}

static int charge(struct lmq_draft *draft, int64_t bytes, struct libmq_error *err)
{
    struct lmq_log *log = draft->log;
    const int64_t more = lmq_segment_cost(bytes) - draft->cost;
    lmq_lock(log->engine);
    draft->ignores_caps |= draft->cost == 0 && !lmq_log_is_within_caps(log, 0);
    const bool fits = draft->ignores_caps || lmq_log_is_within_caps(log, more);
    if (fits) {
        draft->cost += more;
        lmq_log_count_draft(log, more);
    }
    lmq_unlock(log->engine);
    return fits ? 0
                : lmq_fail(err, LIBMQ_EFULL, "%s: a cap leaves no room to rewrite a segment",
                           log->directory);
}

int lmq_draft_open(struct lmq_draft *draft, struct lmq_log *log, int64_t base, int64_t edition,
                   struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    *draft = (struct lmq_draft){.log = log, .fd = -1};
    if (!(draft->segment = lmq_segment_new(&log->engine->cache, base)))
        return lmq_fail_memory(err);
    draft->segment->summary.edition = edition;
    draft->segment->may_be_draft = true;
    const struct lmq_path path = path_of(draft);
    int rc = charge(draft, 0, err);
    if (rc != 0)
        return rc;
    do
        draft->fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    while (draws(draft, rc = lmq_io_check(draft->fd, "create", path.text, err)));
    return rc;
}

static int flush(struct lmq_draft *draft, struct libmq_error *err)
{
    struct lmq_io *io = draft->log->engine->io;
    const struct lmq_path path = path_of(draft);
    struct lmq_buffer *output = &draft->output;
    int rc = charge(draft, draft->flushed + (int64_t)output->size, err);
    if (rc != 0)
        return rc;
    const struct lmq_step step = lmq_step_begin(draft->log->engine);
    do
        rc = lmq_io_check(lmq_write_all(io, draft->fd, output->data, output->size, draft->flushed),
                          "write", path.text, err);
    while (draws(draft, rc));
    draft->flushed += (int64_t)output->size;
    output->size = 0;
    if (rc == 0)
        rc = lmq_io_check(io->sync(io, draft->fd, LMQ_SYNC_DRAFT), "sync", path.text, err);
    /* Commits may be waiting for an internal log's rewrite. A byte may be rewritten a few times. */
    if (!draft->log->is_internal)
        lmq_step_end(draft->log->engine, &draft->log->space, step, FLUSH_BYTES / 4);
    return rc;
}

static int put(struct lmq_draft *draft, const uint8_t *data, struct libmq_error *err)
{
    struct lmq_summary *summary = &draft->segment->summary;
    struct lmq_batch batch = {0};
    lmq_batch_parse(data, &batch);
    lmq_put(&draft->output, data, batch.size);
    if (draft->output.failed)
        return lmq_fail_memory(err);
    if (batch.producer_id >= 0) {
        uint8_t *copy = draft->output.data + draft->output.size - batch.size;
        lmq_batch_set_stamp(copy, batch.size, LMQ_NO_STAMP);
        lmq_batch_parse(copy, &batch);
    }
    if (summary->end.position == 0)
        summary->head_crc = batch.crc;
    summary->end = (struct lmq_mark){batch.end_offset, summary->end.position + batch.size,
                                     LMQ_MAX(summary->end.max_timestamp, batch.max_timestamp)};
    lmq_segment_mark(draft->segment, summary->end);
    return draft->output.size >= FLUSH_BYTES ? flush(draft, err) : 0;
}

static int64_t end_of(const struct lmq_draft *draft)
{
    return draft->segment->summary.end.offset;
}

static int32_t span_to(const struct lmq_draft *draft, int64_t offset)
{
    return (int32_t)LMQ_MIN(offset - end_of(draft), INT32_MAX);
}

int lmq_draft_break(struct lmq_draft *draft, int64_t offset, struct libmq_error *err)
{
    struct lmq_builder *batch = &draft->batch;
    if (batch->count == 0)
        return 0;
    lmq_builder_finish_at(batch, end_of(draft), span_to(draft, offset));
    lmq_builder_compress(batch, draft->codec);
    batch->count = 0;
    return put(draft, batch->data, err);
}

/* Takes up every offset before `offset`, with empty batches if there is no other to stretch. */
static int reach(struct lmq_draft *draft, int64_t offset, struct libmq_error *err)
{
    int rc = lmq_draft_break(draft, offset, err);
    while (rc == 0 && end_of(draft) < offset) {
        uint8_t empty[LMQ_BATCH_HEADER];
        lmq_batch_make_empty(empty, end_of(draft), span_to(draft, offset));
        rc = put(draft, empty, err);
    }
    return rc;
}

int lmq_draft_copy(struct lmq_draft *draft, const uint8_t *data, const struct lmq_batch *batch,
                   struct libmq_error *err)
{
    const int rc = reach(draft, batch->base_offset, err);
    return rc != 0 ? rc : put(draft, data, err);
}

static bool add_to_batch(struct lmq_draft *draft, const struct libmq_message *message,
                         const struct libmq_record *record, size_t fields_size)
{
    struct lmq_builder *batch = &draft->batch;
    const int32_t count = batch->count;
    int64_t delta;
    if (message->offset - end_of(draft) >= INT32_MAX ||
        __builtin_sub_overflow(message->timestamp, batch->base_timestamp, &delta))
        return false;
    /* The builder numbers a record by the count so far. */
    batch->count = (int32_t)(message->offset - end_of(draft));
    const bool added = lmq_builder_add(batch, record, fields_size, message->timestamp);
    batch->count = count + added;
    return added;
}

int lmq_draft_add(struct lmq_draft *draft, const struct libmq_message *message,
                  enum lmq_codec codec, struct libmq_error *err)
{
    const struct libmq_record record = {.key = message->key,
                                        .value = message->value,
                                        .headers = message->headers,
                                        .header_count = message->header_count};
    const size_t fields_size = lmq_record_fields_size(&record);
    if (draft->batch.count > 0 && codec == draft->codec &&
        add_to_batch(draft, message, &record, fields_size))
        return 0;
    int rc = lmq_draft_break(draft, message->offset, err);
    if (rc == 0 && message->offset - end_of(draft) >= INT32_MAX)
        rc = reach(draft, message->offset, err);
    const size_t capacity =
        LMQ_MAX(lmq_batch_size_of_one(fields_size) + LMQ_MAX_VARINT, LMQ_BLOCK_BYTES);
    if (rc != 0 || !lmq_buffer_reserve(&draft->batch_bytes, capacity))
        return rc != 0 ? rc : lmq_fail_memory(err);
    lmq_builder_start(&draft->batch, draft->batch_bytes.data, capacity, message->timestamp);
    draft->codec = codec;
    add_to_batch(draft, message, &record, fields_size);
    return 0;
}

int lmq_draft_finish(struct lmq_draft *draft, int64_t end_offset, struct libmq_error *err)
{
    int rc = reach(draft, end_offset, err);
    if (rc == 0 && draft->output.size > 0)
        rc = flush(draft, err);
    if (rc != 0)
        return rc;
    struct lmq_log *log = draft->log;
    pthread_mutex_lock(&log->files);
    log->names_synced = false;
    rc = lmq_log_sync_names(log, LMQ_SYNC_DRAFT_NAME, err);
    pthread_mutex_unlock(&log->files);
    return rc;
}

void lmq_draft_close(struct lmq_draft *draft, bool is_listed)
{
    if (!draft->segment)
        return;
    struct lmq_log *log = draft->log;
    struct lmq_io *io = log->engine->io;
    if (draft->fd >= 0)
        io->close(io, draft->fd);
    if (!is_listed) {
        io->remove(io, path_of(draft).text);
        lmq_segment_drop(draft->segment);
    }
    lmq_buffer_free(&draft->output);
    lmq_buffer_free(&draft->batch_bytes);
    lmq_lock(log->engine);
    lmq_log_count_draft(log, -draft->cost);
    lmq_unlock(log->engine);
    *draft = (struct lmq_draft){0};
}
