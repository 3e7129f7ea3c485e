/* A partition's first segment may still hold records that were deleted. Only a file nearby says
 * where the live ones start: the manifest of a libmq partition, or a Kafka broker's checkpoint. */
#include "admin/foreign.h"

#include "io/file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* It is in the broker's log directory. After a version and a count, each on its own line, it has a
 * line "TOPIC PARTITION OFFSET" for each partition. */
#define KAFKA_CHECKPOINT "../log-start-offset-checkpoint"

/* `directory` is empty or ends with a slash. A missing file gives LIBMQ_ECORRUPT. */
static int read_nearby(struct lmq_io *io, const char *directory, const char *name,
                       struct lmq_buffer *contents, struct libmq_error *err)
{
    char path[PATH_MAX + sizeof KAFKA_CHECKPOINT];
    snprintf(path, sizeof path, "%s%s", directory, name);
    return lmq_file_read(io, path, LMQ_MAX_METADATA_BYTES, contents, err);
}

static int start_in_manifest(const struct lmq_buffer *contents, int64_t *start,
                             struct libmq_error *err)
{
    struct lmq_manifest manifest = {0};
    const int rc = lmq_manifest_decode(contents->data, contents->size, &manifest, err);
    if (rc == 0)
        *start = manifest.start;
    free(manifest.bases);
    return rc;
}

static int start_in_checkpoint(struct lmq_buffer *contents, const char *directory, int64_t *start,
                               struct libmq_error *err)
{
    /* The path may not spell out the partition's directory, as when it is the current one. */
    char path[PATH_MAX];
    if (!realpath(*directory ? directory : ".", path))
        return lmq_io_check(-errno, "resolve", lmq_quote(directory).text, err);
    char *name = strrchr(path, '/');
    char *dash = strrchr(name, '-');
    if (!dash)
        return 0;
    *name = '\n';
    *dash = ' ';
    lmq_put(contents, "", 1);
    if (contents->failed)
        return lmq_fail_memory(err);
    for (const char *at = (const char *)contents->data; (at = strstr(at, name)); at++)
        if (at[strlen(name)] == ' ')
            *start = LMQ_MAX(strtoll(at + strlen(name), NULL, 10), 0);
    return 0;
}

int lmq_foreign_start(struct lmq_io *io, const char *path, int64_t *start, struct libmq_error *err)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    int64_t base;
    const char *suffix = lmq_segment_name_parse(name, &base);
    *start = 0;
    if (!suffix || strcmp(suffix, LMQ_SEGMENT_SUFFIX) != 0)
        return 0;

    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%.*s", (int)(name - path), path);
    struct lmq_buffer contents = {0};
    struct libmq_error failure;
    int rc = read_nearby(io, directory, LMQ_MANIFEST_NAME, &contents, &failure);
    if (rc == 0)
        rc = start_in_manifest(&contents, start, &failure);
    else if (rc == LIBMQ_ECORRUPT &&
             (rc = read_nearby(io, directory, KAFKA_CHECKPOINT, &contents, &failure)) == 0)
        rc = start_in_checkpoint(&contents, directory, start, &failure);
    lmq_buffer_free(&contents);
    /* With no sound file to say otherwise, every record counts. */
    if (rc == 0 || rc == LIBMQ_ECORRUPT)
        return 0;
    if (err)
        *err = failure;
    lmq_error_prefix(err, "cannot tell where the partition of %s starts", lmq_quote(path).text);
    return rc;
}
