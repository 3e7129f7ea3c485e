/* Making and removing a partition's directory. The catalogue says which ones count. */
#include "base/bytes.h"
#include "log/files.h"
#include "log/pace.h"

#include <errno.h>
#include <stdlib.h>

int lmq_log_add_segment(struct lmq_log *log, int64_t base, struct libmq_error *err)
{
    if (!lmq_grow(&log->segments, &log->segment_capacity, log->segment_count + 1,
                  sizeof(struct lmq_segment *)) ||
        !(log->segments[log->segment_count] = lmq_segment_new(&log->engine->cache, base)))
        return lmq_fail_memory(err);
    log->segment_count++;
    return 0;
}

int lmq_log_describe(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    struct lmq_buffer manifest = {0};
    struct lmq_buffer end = {0};
    log->saved = log->synced = lmq_log_last(log)->summary;
    log->saved_sequence = 1;
    log->visible = log->synced.end;
    int rc = lmq_manifest_of(log, NULL, &manifest, err);
    if (rc == 0)
        rc = lmq_end_encode_file(&log->identity, &log->saved, &end, err);
    if (rc == 0)
        rc = lmq_file_write(io, lmq_path(log->directory, LMQ_MANIFEST_NAME).text, &manifest,
                            LMQ_SYNC_FIRST_MANIFEST, err);
    if (rc == 0)
        rc = lmq_file_write(io, lmq_path(log->directory, LMQ_END_NAME).text, &end,
                            LMQ_SYNC_FIRST_END, err);
    if (rc == 0)
        rc = lmq_directory_sync(io, log->directory, LMQ_SYNC_FIRST_NAMES, err);
    log->names_synced = log->prepared = rc == 0;
    lmq_lock(log->engine);
    lmq_log_recount(log);
    lmq_unlock(log->engine);
    lmq_buffer_free(&manifest);
    lmq_buffer_free(&end);
    return rc;
}

int lmq_log_create(struct lmq_log *log, int64_t start, struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const int made = io->make_directory(io, log->directory);
    /* A repair may find the directory, with nothing of use in it. */
    int rc =
        made == -EEXIST && log->problem ? 0 : lmq_io_check(made, "create", log->directory, err);
    log->start = log->upkeep.removed[LMQ_TRIMMED] = start;
    if (rc == 0)
        rc = lmq_log_add_segment(log, start, err);
    if (rc == 0)
        rc = lmq_file_write(io, lmq_segment_path(log->directory, start, LMQ_SEGMENT_SUFFIX).text,
                            &(struct lmq_buffer){0}, LMQ_SYNC_FIRST_SEGMENT, err);
    return rc != 0 ? rc : lmq_log_describe(log, err);
}

struct visit {
    struct lmq_engine *engine;
    struct lmq_io *io;
    const char *directory;
};

static int refuse_records(void *context, const char *name)
{
    const struct visit *visit = context;
    if (strcmp(name, LMQ_MANIFEST_NAME) == 0 || strcmp(name, LMQ_END_NAME) == 0)
        return 0;
    int64_t base;
    if (!lmq_segment_name_parse(name, &base) || base != 0)
        return -ENOTEMPTY;
    const int64_t size = visit->io->size(visit->io, lmq_path(visit->directory, name).text);
    return size > 0 ? -ENOTEMPTY : (int)size;
}

static int remove_file(void *context, const char *name)
{
    const struct visit *visit = context;
    const struct lmq_path path = lmq_path(visit->directory, name);
    const int shredder = visit->engine ? lmq_shredder_open(visit->engine, path.text) : -1;
    const int result = visit->io->remove(visit->io, path.text);
    lmq_shredder_close(visit->engine, &(struct lmq_space *){NULL}, shredder);
    return result == -ENOENT ? 0 : result;
}

int lmq_directory_identify(struct lmq_io *io, const char *directory, struct lmq_manifest *manifest,
                           struct libmq_error *err)
{
    struct lmq_end end;
    uint64_t stamp;
    int rc = lmq_manifest_read(io, directory, manifest, &stamp, err);
    free(manifest->bases);
    if (rc == LIBMQ_ECORRUPT && (rc = lmq_end_read(io, directory, &end, NULL, err)) == 0)
        *manifest = (struct lmq_manifest){.identity = end.identity};
    return rc;
}

int lmq_partition_remove(struct lmq_io *io, struct lmq_engine *engine, const char *topic,
                         const struct lmq_identity *identity, enum lmq_removal removal,
                         struct libmq_error *err)
{
    const struct lmq_path directory = lmq_partition_directory(topic, identity->partition);
    struct visit visit = {engine, io, directory.text};
    int result = 0;
    if (removal == LMQ_REMOVE_IF_EMPTY) {
        result = io->list(io, directory.text, refuse_records, &visit);
        if (result == -ENOTEMPTY)
            return 0;
    } else {
        struct lmq_manifest manifest;
        const int rc = lmq_directory_identify(io, directory.text, &manifest, err);
        if (rc == 0 ? !lmq_identity_equal(&manifest.identity, identity) : rc != LIBMQ_ECORRUPT)
            return rc;
    }
    if (result == 0)
        result = io->list(io, directory.text, remove_file, &visit);
    if (result == 0)
        result = io->remove_directory(io, directory.text);
    return result == -ENOENT ? 0 : lmq_io_check(result, "remove", directory.text, err);
}
