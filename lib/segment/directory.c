/* Making and removing a partition's directory. The catalogue says which directories count. */
#include "segment/private.h"

#include <errno.h>
#include <stdlib.h>

int lmq_files_add_segment(struct lmq_files *files, int64_t base, struct libmq_error *err)
{
    if (!lmq_grow(&files->segments, &files->capacity, files->count + 1,
                  sizeof(struct lmq_segment *)) ||
        !(files->segments[files->count] = lmq_segment_new(files, base)))
        return lmq_fail_memory(err);
    files->count++;
    return 0;
}

void lmq_files_describe_last(struct lmq_files *files, const struct lmq_summary *summary)
{
    lmq_files_last(files)->summary = *summary;
}

LMQ_UNLOCKED static int write_first_metadata(struct lmq_files *files, struct libmq_error *err)
{
    struct lmq_io *io = files->io;
    struct lmq_buffer manifest = {0};
    struct lmq_buffer end = {0};
    files->saved = lmq_files_last(files)->summary;
    files->saved_sequence = 1;
    int rc = lmq_manifest_of(files, NULL, &manifest, err);
    if (rc == 0)
        rc = lmq_end_encode_file(&files->identity, &files->saved, &end, err);
    if (rc == 0)
        rc = lmq_file_write(io, lmq_path(files->directory, LMQ_MANIFEST_NAME).text, &manifest,
                            LMQ_SYNC_FIRST_MANIFEST, err);
    if (rc == 0)
        rc = lmq_file_write(io, lmq_path(files->directory, LMQ_END_NAME).text, &end,
                            LMQ_SYNC_FIRST_END, err);
    if (rc == 0)
        rc = lmq_directory_sync(io, files->directory, LMQ_SYNC_FIRST_NAMES, err);
    files->names_synced = files->prepared = rc == 0;
    lmq_lock(files->runtime);
    lmq_files_publish_end(files);
    lmq_files_recount(files, LMQ_FILES_RESIZED);
    lmq_unlock(files->runtime);
    lmq_buffer_free(&manifest);
    lmq_buffer_free(&end);
    return rc;
}

int lmq_files_finish_copy(struct lmq_files *files, int64_t start,
                          const struct lmq_cleanup_state *cleanup, struct libmq_error *err)
{
    files->start = start;
    files->cleanup = *cleanup;
    return write_first_metadata(files, err);
}

int lmq_files_create(struct lmq_files *files, int64_t start, bool may_exist,
                     struct libmq_error *err)
{
    struct lmq_io *io = files->io;
    const int made = io->make_directory(io, files->directory);
    int rc = made == -EEXIST && may_exist ? 0 : lmq_io_check(made, "create", files->directory, err);
    files->start = files->cleanup.removed[LMQ_TRIMMED] = start;
    if (rc == 0)
        rc = lmq_files_add_segment(files, start, err);
    if (rc == 0)
        rc = lmq_file_write(io, lmq_segment_path(files->directory, start, LMQ_SEGMENT_SUFFIX).text,
                            &(struct lmq_buffer){0}, LMQ_SYNC_FIRST_SEGMENT, err);
    return rc != 0 ? rc : write_first_metadata(files, err);
}

struct visit {
    struct lmq_space *space;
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

LMQ_UNLOCKED static int remove_file(void *context, const char *name)
{
    const struct visit *visit = context;
    const struct lmq_path path = lmq_path(visit->directory, name);
    const int fd = visit->space ? lmq_deletion_begin(visit->io, path.text) : -1;
    const int result = visit->io->remove(visit->io, path.text);
    lmq_deletion_finish(visit->io, visit->space, NULL, fd);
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

int lmq_partition_remove(struct lmq_io *io, struct lmq_space *space, const char *topic,
                         const struct lmq_identity *identity, enum lmq_removal removal,
                         struct libmq_error *err)
{
    const struct lmq_path directory = lmq_partition_directory(topic, identity->partition);
    struct visit visit = {space, io, directory.text};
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
