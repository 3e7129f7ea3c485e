/* Writing the temporary file that is to replace a run of finished segments. */
#include "segment/private.h"

#include <stdlib.h>

/* The file is synced this often, since one large sync at the end would stall the appends' syncs. */
#define FLUSH_BYTES (512 * LMQ_KIB)

struct lmq_temp_segment {
    struct lmq_files *files;
    struct lmq_segment *segment; /* what is in `output` counts as written */
    int fd;
    int64_t cost;      /* in the accounts */
    bool ignores_caps; /* the partition was past a cap already, and this may be the way back */
    bool is_installed;
    int64_t flushed;
    struct lmq_buffer output;

    /* The batch that is being filled, if it has records. It starts at the segment's end. */
    struct lmq_builder batch;
    struct lmq_buffer batch_bytes;
    enum lmq_codec codec;
};

static struct lmq_path path_of(const struct lmq_temp_segment *temp)
{
    return lmq_temp_segment_path(temp->files->directory, &temp->segment->summary);
}

/* Only the journal's rewrite may use the reserve, since it is small and frees what it takes. */
LMQ_UNLOCKED static bool draws(const struct lmq_temp_segment *temp, int rc)
{
    return temp->files->is_journal && lmq_reserve_draw(temp->files->disk->space, rc);
}

LMQ_UNLOCKED static int charge(struct lmq_temp_segment *temp, int64_t bytes,
                               struct libmq_error *err)
{
    struct lmq_files *files = temp->files;
    const int64_t more = lmq_segment_cost(bytes) - temp->cost;
    lmq_lock(files->runtime);
    /* A cap keeps room for the journal's rewrite, unless the segment is from before the cap. */
    temp->ignores_caps |=
        files->is_journal || (temp->cost == 0 && !lmq_usage_is_within_caps(files->usage, 0));
    const bool fits = temp->ignores_caps || lmq_usage_is_within_caps(files->usage, more);
    if (fits) {
        temp->cost += more;
        lmq_usage_add_temporary(files->usage, more);
    }
    lmq_unlock(files->runtime);
    return fits ? 0
                : lmq_fail(err, LIBMQ_EFULL,
                           "%s: a cap leaves no room to rewrite a segment; trim the topic or raise "
                           "the cap",
                           files->directory);
}

/* Until it is removed, the file has the name of a draft. So an open cleans up after a crash. */
int lmq_files_open_scratch(const struct lmq_files *files)
{
    struct lmq_io *io = files->io;
    const struct lmq_path path = lmq_segment_path(files->directory, 0, ".keys" LMQ_TEMP_SUFFIX);
    const int fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    const int removed = fd < 0 ? 0 : io->remove(io, path.text);
    if (removed != 0)
        io->close(io, fd);
    return removed != 0 ? removed : fd;
}

int lmq_temp_segment_open(struct lmq_files *files, int64_t base, struct lmq_temp_segment **opened,
                          struct libmq_error *err)
{
    struct lmq_io *io = files->io;
    struct lmq_temp_segment *temp = *opened = malloc(sizeof *temp);
    if (!temp)
        return lmq_fail_memory(err);
    *temp = (struct lmq_temp_segment){
        .files = files, .fd = -1, .segment = lmq_segment_new(files, base)};
    if (!temp->segment)
        return lmq_fail_memory(err);
    temp->segment->summary.generation = files->cleanup.generation + 1;
    temp->segment->may_be_temp = true;
    const struct lmq_path path = path_of(temp);
    int rc = charge(temp, 0, err);
    if (rc != 0)
        return rc;
    do
        temp->fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    while (draws(temp, rc = lmq_io_check(temp->fd, "create", path.text, err)));
    return rc;
}

LMQ_UNLOCKED static int flush(struct lmq_temp_segment *temp, struct libmq_error *err)
{
    struct lmq_io *io = temp->files->io;
    const struct lmq_path path = path_of(temp);
    struct lmq_buffer *output = &temp->output;
    int rc = charge(temp, temp->flushed + (int64_t)output->size, err);
    if (rc != 0)
        return rc;
    const struct lmq_throttle_step step = lmq_throttle_begin(temp->files->disk->space);
    do
        rc = lmq_io_check(lmq_write_all(io, temp->fd, output->data, output->size, temp->flushed),
                          "write", path.text, err);
    while (draws(temp, rc));
    temp->flushed += (int64_t)output->size;
    output->size = 0;
    if (rc == 0)
        rc = lmq_io_check(io->sync(io, temp->fd, LMQ_SYNC_TEMP), "sync", path.text, err);
    /* Commits may be waiting for the journal's rewrite, so that never rests. A byte may be
     * rewritten several times, so a step makes up for fewer bytes than it writes. */
    if (!temp->files->is_journal)
        lmq_throttle_end(temp->files->disk->space, lmq_usage_account(temp->files->usage), step,
                         FLUSH_BYTES / 4);
    return rc;
}

LMQ_UNLOCKED static int put(struct lmq_temp_segment *temp, const uint8_t *data,
                            struct libmq_error *err)
{
    struct lmq_summary *summary = &temp->segment->summary;
    struct lmq_batch batch = {0};
    lmq_batch_parse(data, &batch);
    lmq_put(&temp->output, data, batch.size);
    if (temp->output.failed)
        return lmq_fail_memory(err);
    if (batch.producer_id >= 0) {
        uint8_t *copy = temp->output.data + temp->output.size - batch.size;
        lmq_batch_set_stamp(copy, batch.size, LMQ_NO_STAMP);
        lmq_batch_parse(copy, &batch);
    }
    if (summary->end.position == 0)
        summary->head_crc = batch.crc;
    summary->end = (struct lmq_mark){batch.end_offset, summary->end.position + batch.size,
                                     LMQ_MAX(summary->end.max_timestamp, batch.max_timestamp)};
    lmq_segment_mark(temp->segment, summary->end);
    return temp->output.size >= FLUSH_BYTES ? flush(temp, err) : 0;
}

static int64_t end_of(const struct lmq_temp_segment *temp)
{
    return temp->segment->summary.end.offset;
}

static int32_t span_to(const struct lmq_temp_segment *temp, int64_t offset)
{
    return (int32_t)LMQ_MIN(offset - end_of(temp), INT32_MAX);
}

int lmq_temp_segment_break(struct lmq_temp_segment *temp, int64_t offset, struct libmq_error *err)
{
    struct lmq_builder *batch = &temp->batch;
    if (batch->count == 0)
        return 0;
    lmq_builder_finish_at(batch, end_of(temp), span_to(temp, offset));
    lmq_builder_compress(batch, temp->codec);
    batch->count = 0;
    return put(temp, batch->data, err);
}

/* Takes up every offset before `offset`, with empty batches if there is no other to stretch. */
LMQ_UNLOCKED static int reach(struct lmq_temp_segment *temp, int64_t offset,
                              struct libmq_error *err)
{
    int rc = lmq_temp_segment_break(temp, offset, err);
    while (rc == 0 && end_of(temp) < offset) {
        uint8_t empty[LMQ_BATCH_HEADER];
        lmq_batch_make_empty(empty, end_of(temp), span_to(temp, offset));
        rc = put(temp, empty, err);
    }
    return rc;
}

int lmq_temp_segment_copy(struct lmq_temp_segment *temp, const uint8_t *data,
                          const struct lmq_batch *batch, struct libmq_error *err)
{
    const int rc = reach(temp, batch->base_offset, err);
    return rc != 0 ? rc : put(temp, data, err);
}

static bool add_to_batch(struct lmq_temp_segment *temp, const struct libmq_message *message,
                         const struct libmq_record *record, size_t fields_size)
{
    struct lmq_builder *batch = &temp->batch;
    const int64_t index = message->offset - end_of(temp);
    int64_t delta;
    return index < INT32_MAX &&
           !__builtin_sub_overflow(message->timestamp, batch->base_timestamp, &delta) &&
           lmq_builder_add_at(batch, (int32_t)index, record, fields_size, message->timestamp);
}

int lmq_temp_segment_add(struct lmq_temp_segment *temp, const struct libmq_message *message,
                         enum lmq_codec codec, struct libmq_error *err)
{
    const struct libmq_record record = {.key = message->key,
                                        .value = message->value,
                                        .headers = message->headers,
                                        .header_count = message->header_count};
    const size_t fields_size = lmq_record_fields_size(&record);
    if (temp->batch.count > 0 && codec == temp->codec &&
        add_to_batch(temp, message, &record, fields_size))
        return 0;
    int rc = lmq_temp_segment_break(temp, message->offset, err);
    if (rc == 0 && message->offset - end_of(temp) >= INT32_MAX)
        rc = reach(temp, message->offset, err);
    const size_t capacity =
        LMQ_MAX(lmq_batch_size_of_one(fields_size) + LMQ_MAX_VARINT, LMQ_BLOCK_BYTES);
    if (rc != 0 || !lmq_buffer_reserve(&temp->batch_bytes, capacity))
        return rc != 0 ? rc : lmq_fail_memory(err);
    lmq_builder_start(&temp->batch, temp->batch_bytes.data, capacity, message->timestamp);
    temp->codec = codec;
    add_to_batch(temp, message, &record, fields_size);
    return 0;
}

int64_t lmq_temp_segment_bytes(const struct lmq_temp_segment *temp)
{
    return temp->segment->summary.end.position + (temp->batch.count ? temp->batch.size : 0);
}

LMQ_UNLOCKED static int make_durable(struct lmq_temp_segment *temp, int64_t end_offset,
                                     struct libmq_error *err)
{
    int rc = reach(temp, end_offset, err);
    if (rc == 0 && temp->output.size > 0)
        rc = flush(temp, err);
    if (rc != 0)
        return rc;
    struct lmq_files *files = temp->files;
    lmq_files_lock(files);
    files->names_synced = false;
    rc = lmq_files_sync_names(files, LMQ_SYNC_TEMP_NAME, err);
    lmq_files_unlock(files);
    return rc;
}

int lmq_temp_segment_install(struct lmq_temp_segment *temp, int64_t end_offset,
                             struct lmq_change change, struct libmq_error *err)
{
    struct lmq_files *files = temp->files;
    struct lmq_summary *summary = &temp->segment->summary;
    lmq_lock(files->runtime);
    summary->first_append_ms = files->segments[change.first]->summary.first_append_ms;
    for (size_t i = change.first; i < change.end; i++)
        summary->last_append_ms =
            LMQ_MAX(summary->last_append_ms, files->segments[i]->summary.last_append_ms);
    lmq_unlock(files->runtime);
    int rc = make_durable(temp, end_offset, err);
    change.added = temp->segment;
    change.cleanup.swap = *summary;
    change.cleanup.generation = summary->generation;
    if (rc == 0)
        rc = lmq_files_revise(files, &change, err);
    temp->is_installed = files->cleanup.generation == change.cleanup.generation;
    return rc;
}

void lmq_temp_segment_close(struct lmq_temp_segment *temp)
{
    if (!temp)
        return;
    struct lmq_files *files = temp->files;
    if (temp->fd >= 0)
        files->io->close(files->io, temp->fd);
    if (temp->segment && !temp->is_installed) {
        files->io->remove(files->io, path_of(temp).text);
        lmq_segment_drop(temp->segment);
    }
    lmq_buffer_free(&temp->output);
    lmq_buffer_free(&temp->batch_bytes);
    lmq_lock(files->runtime);
    lmq_usage_add_temporary(files->usage, -temp->cost);
    lmq_unlock(files->runtime);
    free(temp);
}
