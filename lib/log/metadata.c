#include "format/catalogue.h"
#include "log/append.h"
#include "log/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct lmq_path lmq_partition_directory(const char *topic, int32_t partition)
{
    struct lmq_path path;
    snprintf(path.text, sizeof path.text, "%s-%" PRId32, topic, partition);
    return path;
}

bool lmq_partition_name_parse(const char *name, char *topic, int32_t *partition)
{
    const char *dash = strrchr(name, '-');
    if (!dash || dash - name > LIBMQ_MAX_TOPIC_NAME)
        return false;
    *stpncpy(topic, name, (size_t)(dash - name)) = '\0';
    const long number = strtol(dash + 1, NULL, 10);
    *partition = (int32_t)LMQ_MIN(number, LIBMQ_MAX_PARTITIONS - 1);
    return !lmq_topic_name_fault(topic) &&
           strcmp(lmq_partition_directory(topic, *partition).text, name) == 0;
}

struct lmq_path lmq_aside_path(const struct lmq_log *log, int64_t offset, const char *suffix)
{
    struct lmq_io *io = log->engine->io;
    for (unsigned number = 1;; number++) {
        char ending[24];
        snprintf(ending, sizeof ending, ".%u%s", number, suffix);
        const struct lmq_path path = lmq_segment_path(log->directory, offset, ending);
        if (io->size(io, path.text) < 0)
            return path;
    }
}

/* Frees the bytes, and names the file in a decoder's message. */
static int finish_reading(int rc, const char *path, struct lmq_buffer *bytes,
                          struct libmq_error *err)
{
    lmq_buffer_free(bytes);
    if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED)
        lmq_error_prefix(err, "%s", path);
    return rc;
}

int lmq_stamp_read(struct lmq_io *io, const char *path, uint64_t *stamp, struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    const int rc = lmq_file_read(io, path, LMQ_ENVELOPE_HEADER, &bytes, err);
    *stamp = bytes.size == LMQ_ENVELOPE_HEADER ? lmq_envelope_stamp(bytes.data) : 0;
    lmq_buffer_free(&bytes);
    return rc == LIBMQ_ECORRUPT ? 0 : rc;
}

int lmq_manifest_read(struct lmq_io *io, const char *directory, struct lmq_manifest *manifest,
                      uint64_t *stamp, struct libmq_error *err)
{
    const struct lmq_path path = lmq_path(directory, LMQ_MANIFEST_NAME);
    struct lmq_buffer bytes = {0};
    *manifest = (struct lmq_manifest){0};
    int rc = lmq_file_read(io, path.text, LMQ_MAX_METADATA_BYTES, &bytes, err);
    *stamp = bytes.size >= LMQ_ENVELOPE_HEADER ? lmq_envelope_stamp(bytes.data) : 0;
    if (rc == 0)
        rc = lmq_manifest_decode(bytes.data, bytes.size, manifest, err);
    return finish_reading(rc, path.text, &bytes, err);
}

int lmq_end_read(struct lmq_io *io, const char *directory, struct lmq_end *end, bool *is_whole,
                 struct libmq_error *err)
{
    const struct lmq_path path = lmq_path(directory, LMQ_END_NAME);
    struct lmq_buffer bytes = {0};
    int rc = lmq_file_read(io, path.text, 2 * (size_t)LMQ_END_SLOT_BYTES, &bytes, err);
    if (rc == 0)
        rc = lmq_end_decode(bytes.data, bytes.size, end, err);
    if (is_whole)
        *is_whole = rc == 0 && lmq_end_is_whole(bytes.data, bytes.size);
    return finish_reading(rc, path.text, &bytes, err);
}

int lmq_seal_read(struct lmq_io *io, const char *directory, int64_t base, struct lmq_seal *seal,
                  struct libmq_error *err)
{
    const struct lmq_path path = lmq_segment_path(directory, base, LMQ_SEAL_SUFFIX);
    struct lmq_buffer bytes = {0};
    int rc = lmq_file_read(io, path.text, LMQ_MAX_METADATA_BYTES, &bytes, err);
    if (rc == 0)
        rc = lmq_seal_decode(bytes.data, bytes.size, seal, err);
    return finish_reading(rc, path.text, &bytes, err);
}

int lmq_manifest_check(const struct lmq_segment *segment, const char *directory)
{
    struct lmq_io *io = segment->cache->io;
    struct lmq_manifest manifest = {0};
    struct libmq_error failure;
    uint64_t stamp;
    int rc = lmq_stamp_read(io, lmq_path(directory, LMQ_MANIFEST_NAME).text, &stamp, &failure);
    if (rc == 0 && stamp == segment->manifest_stamp)
        return 0;
    if (rc == 0)
        rc = lmq_manifest_read(io, directory, &manifest, &stamp, &failure);
    const bool is_stale = rc == 0 && (manifest.upkeep.edition != segment->manifest_edition ||
                                      manifest.bases[0] > segment->summary.base);
    free(manifest.bases);
    /* Without a manifest the partition is being deleted, or is damaged, and others will say so. */
    if (rc == 0 || rc == LIBMQ_ECORRUPT || rc == LIBMQ_EUNSUPPORTED)
        return is_stale ? -ESTALE : 0;
    return failure.system_error ? -failure.system_error : -ENOMEM;
}

int lmq_manifest_of(const struct lmq_log *log, const struct lmq_change *change,
                    struct lmq_buffer *bytes, struct libmq_error *err)
{
    const struct lmq_change none = lmq_log_as_it_is(log);
    change = change ? change : &none;
    struct lmq_manifest manifest = {
        .identity = log->identity, .partitioner = log->partitioner, .upkeep = change->upkeep};
    manifest.bases = calloc(log->segment_count + 1, sizeof *manifest.bases);
    if (!manifest.bases)
        return lmq_fail_memory(err);
    for (size_t i = 0; i <= log->segment_count; i++) {
        if (i == change->first && change->added)
            manifest.bases[manifest.count++] = change->added->summary.base;
        if (i < log->segment_count && (i < change->first || i >= change->end))
            manifest.bases[manifest.count++] = log->segments[i]->summary.base;
    }
    manifest.start = LMQ_MAX(change->start, manifest.bases[0]);
    const int rc = lmq_manifest_encode(&manifest, bytes, err);
    free(manifest.bases);
    return rc;
}

int lmq_manifest_write(struct lmq_log *log, const struct lmq_change *change,
                       struct libmq_error *err)
{
    const struct lmq_path path = lmq_path(log->directory, LMQ_MANIFEST_NAME);
    struct lmq_buffer bytes = {0};
    int rc = lmq_manifest_of(log, change, &bytes, err);
    if (rc == 0)
        rc = lmq_reserve_put(log->engine, lmq_file_replace, path.text, &bytes, LMQ_SYNC_MANIFEST,
                             err);
    if (rc == 0)
        log->names_synced = log->manifest_stale = false;
    lmq_buffer_free(&bytes);
    return rc;
}

static int write_slot(struct lmq_io *io, const char *path, int64_t sequence,
                      const struct lmq_buffer *slot, struct libmq_error *err)
{
    const int fd = io->open(io, path, LMQ_OPEN_CREATE);
    int result = fd;
    if (fd >= 0) {
        result = lmq_write_all(io, fd, slot->data, slot->size, sequence % 2 * LMQ_END_SLOT_BYTES);
        if (result == 0)
            result = io->sync(io, fd, LMQ_SYNC_END);
        io->close(io, fd);
    }
    return lmq_io_check(result, "save", path, err);
}

int lmq_end_write(struct lmq_log *log, const struct lmq_summary *summary, struct libmq_error *err)
{
    /* After a failure the same slot is written again, so the other one stays sound. */
    const struct lmq_end end = {log->identity, log->saved_sequence + 1, *summary};
    struct lmq_buffer slot = {0};
    int rc = lmq_end_encode(&end, &slot, err);
    if (rc == 0)
        rc = write_slot(log->engine->io, lmq_path(log->directory, LMQ_END_NAME).text, end.sequence,
                        &slot, err);
    if (rc == 0) {
        log->saved = *summary;
        log->saved_sequence = end.sequence;
    }
    lmq_buffer_free(&slot);
    return rc;
}

int lmq_end_replace(struct lmq_log *log, const struct lmq_summary *summary, struct libmq_error *err)
{
    struct lmq_buffer bytes = {0};
    int rc = lmq_end_encode_file(&log->identity, summary, &bytes, err);
    if (rc == 0)
        rc = lmq_file_replace(log->engine->io, lmq_path(log->directory, LMQ_END_NAME).text, &bytes,
                              LMQ_SYNC_END, err);
    lmq_buffer_free(&bytes);
    if (rc != 0)
        return rc;
    log->saved = *summary;
    log->saved_sequence = 1;
    log->end_stale = log->names_synced = false;
    return lmq_log_sync_names(log, LMQ_SYNC_BEFORE_END, err);
}

int lmq_seal_write(const struct lmq_log *log, const struct lmq_summary *summary,
                   struct libmq_error *err)
{
    const struct lmq_path path = lmq_segment_path(log->directory, summary->base, LMQ_SEAL_SUFFIX);
    struct lmq_buffer bytes = {0};
    int rc = lmq_seal_encode(&(struct lmq_seal){log->identity, *summary}, &bytes, err);
    if (rc == 0)
        rc = lmq_reserve_put(log->engine, lmq_file_write, path.text, &bytes, LMQ_SYNC_SEAL, err);
    lmq_buffer_free(&bytes);
    return rc;
}

int lmq_log_sync_names(struct lmq_log *log, enum lmq_sync_site site, struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const int result = log->names_synced ? 0 : io->sync_directory(io, log->directory, site);
    log->names_synced = result == 0;
    /* With these the directory was never opened, so the sync was not tried. */
    if (result != 0 && result != -EMFILE && result != -ENFILE && result != -ENOMEM) {
        lmq_lock(log->engine);
        lmq_writer_halt(log, LMQ_PROBLEM_SYNC_FAILED, -result);
        lmq_unlock(log->engine);
    }
    return lmq_io_check(result, "sync the directory", log->directory, err);
}

void lmq_index_load(const struct lmq_log *log, struct lmq_segment *segment,
                    const struct lmq_summary *summary)
{
    const bool loaded = lmq_segment_index(segment)->loaded;
    lmq_segment_index_done(segment);
    if (loaded || summary->end.position < LMQ_INDEX_INTERVAL)
        return;

    const struct lmq_path path = lmq_segment_path(log->directory, summary->base, LMQ_INDEX_SUFFIX);
    struct lmq_buffer bytes = {0};
    struct lmq_index_file file = {0};
    if (lmq_file_read(log->engine->io, path.text, LMQ_MAX_METADATA_BYTES, &bytes, NULL) != 0 ||
        lmq_index_decode(bytes.data, bytes.size, &file, NULL) != 0 ||
        !lmq_identity_equal(&file.identity, &log->identity) || file.base != summary->base ||
        file.head_crc != summary->head_crc || file.edition != summary->edition)
        file.count = 0;
    while (file.count > 0 && (file.marks[file.count - 1].position > summary->end.position ||
                              file.marks[file.count - 1].offset > summary->end.offset))
        file.count--;

    struct lmq_index *index = lmq_segment_index(segment);
    lmq_index_merge(index, file.marks, file.count);
    index->loaded = true;
    lmq_segment_index_done(segment);
    free(file.marks);
    lmq_buffer_free(&bytes);
}

void lmq_index_save(const struct lmq_log *log, struct lmq_segment *segment,
                    const struct lmq_summary *synced)
{
    /* The pin keeps the cache from dropping the loaded marks before they are encoded. */
    if (synced->end.position < LMQ_INDEX_INTERVAL || lmq_segment_pin(segment, log->directory) < 0)
        return;
    lmq_index_load(log, segment, synced);

    struct lmq_buffer bytes = {0};
    struct lmq_index *index = lmq_segment_index(segment);
    /* A mark past the synced end would be false if a power cut took its batch. */
    const struct lmq_index_file file = {
        log->identity,    synced->base,
        synced->head_crc, synced->edition,
        index->marks,     lmq_index_rank(index, LMQ_BY_POSITION, synced->end.position)};
    const int rc = lmq_index_encode(&file, &bytes, NULL);
    index->saved_position = synced->end.position;
    lmq_segment_index_done(segment);

    const struct lmq_path path = lmq_segment_path(log->directory, synced->base, LMQ_INDEX_SUFFIX);
    if (rc == 0)
        lmq_file_replace(log->engine->io, path.text, &bytes, LMQ_SYNC_INDEX, NULL);
    lmq_buffer_free(&bytes);
    lmq_segment_unpin(segment);
}
