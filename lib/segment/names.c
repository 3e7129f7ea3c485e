/* The names of a partition's directory and files. */
#include "segment/private.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_DIGITS 20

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

struct lmq_path lmq_segment_path(const char *directory, int64_t base, const char *suffix)
{
    char name[NAME_DIGITS + 32];
    snprintf(name, sizeof name, "%0*" PRId64 "%s", NAME_DIGITS, base, suffix);
    return lmq_path(directory, name);
}

struct lmq_path lmq_temp_segment_path(const char *directory, const struct lmq_summary *summary)
{
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".%" PRId64 LMQ_TEMP_SUFFIX, summary->generation);
    return lmq_segment_path(directory, summary->base, suffix);
}

const char *lmq_segment_name_parse(const char *name, int64_t *base)
{
    if (strspn(name, "0123456789") != NAME_DIGITS)
        return NULL;
    *base = strtoll(name, NULL, 10);
    return *base == INT64_MAX ? NULL : name + NAME_DIGITS;
}

struct lmq_path lmq_aside_path(const struct lmq_files *files, int64_t offset, const char *suffix)
{
    struct lmq_io *io = files->io;
    for (unsigned number = 1;; number++) {
        char ending[24];
        snprintf(ending, sizeof ending, ".%u%s", number, suffix);
        const struct lmq_path path = lmq_segment_path(files->directory, offset, ending);
        if (io->size(io, path.text) < 0)
            return path;
    }
}
