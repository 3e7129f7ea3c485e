/* A copy of a store that may be in use. Commits are copied first, so that none names a record that
 * the copy lacks; the catalogue is written last, so that an unfinished copy is not a store. */
#include "admin/admin.h"

#include "client/home.h"
#include "log/files.h"
#include "log/load.h"
#include "log/read.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>

struct backup {
    struct libmq_store *source;
    struct lmq_engine engine; /* of the copy; it has no threads, and lends its logs their io */
    struct lmq_catalogue catalogue;
    struct lmq_meter meter;
    struct lmq_buffer window;
};

static void mark_run(struct lmq_segment *copy, const struct lmq_run *run)
{
    struct lmq_mark *end = &copy->summary.end;
    struct lmq_batch batch;
    for (size_t at = 0; at < run->size && lmq_batch_parse(run->data + at, &batch);
         at += batch.size) {
        *end = (struct lmq_mark){batch.end_offset, end->position + batch.size,
                                 LMQ_MAX(end->max_timestamp, batch.max_timestamp)};
        lmq_segment_mark(copy, *end);
    }
}

static int copy_segment(struct backup *backup, struct lmq_log *from, const struct lmq_log *to,
                        int64_t end_offset, struct libmq_error *err)
{
    struct lmq_io *io = backup->engine.io;
    struct lmq_segment *copy = lmq_log_last(to);
    const struct lmq_mark *end = &copy->summary.end;
    const struct lmq_path path =
        lmq_segment_path(to->directory, copy->summary.base, LMQ_SEGMENT_SUFFIX);
    const int fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    struct lmq_place place = {0};
    struct lmq_run run;
    int rc = lmq_io_check(fd, "create the copy of", path.text, err);
    while (rc == 0 && end->offset < end_offset &&
           (rc = lmq_log_read(from, end->offset, &place, &backup->window, &run, err)) == 0) {
        rc = lmq_io_check(lmq_write_all(io, fd, run.data, run.size, end->position),
                          "write the copy of", path.text, err);
        mark_run(copy, &run);
        lmq_meter_advance(&backup->meter, (int64_t)run.size);
    }
    if (rc == 0)
        rc = lmq_io_check(io->sync(io, fd, LMQ_SYNC_COPIED), "sync the copy of", path.text, err);
    if (fd >= 0)
        io->close(io, fd);
    return rc;
}

static int copy_segments(struct backup *backup, struct lmq_log *from, struct lmq_log *to,
                         struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < from->segment_count; i++) {
        const struct lmq_summary *summary = &from->segments[i]->summary;
        const bool is_last = i + 1 == from->segment_count;
        if ((rc = lmq_log_add_segment(to, summary->base, err)) != 0)
            break;
        struct lmq_segment *copy = lmq_log_last(to);
        copy->summary = *summary;
        copy->summary.end = lmq_first_mark(summary->base);
        rc =
            copy_segment(backup, from, to,
                         is_last ? from->visible.offset : from->segments[i + 1]->summary.base, err);
        if (rc == 0 && !is_last)
            rc = lmq_seal_write(to, &copy->summary, err);
        if (rc == 0)
            lmq_index_save(to, copy, &copy->summary);
    }
    return rc;
}

static int copy_log(struct backup *backup, struct lmq_log *from, struct libmq_error *err)
{
    struct lmq_io *io = backup->engine.io;
    int rc = lmq_log_follow(from, err);
    if (rc != 0 || from->problem)
        return rc != 0 ? rc : lmq_log_fail(from, err);
    struct lmq_log *to = lmq_log_new(&backup->engine, from->topic, &from->identity);
    if (!to)
        return lmq_fail_memory(err);
    to->start = from->start;
    to->partitioner = from->partitioner;
    rc = lmq_io_check(io->make_directory(io, to->directory), "create the copy of", to->directory,
                      err);
    if (rc == 0 && (rc = copy_segments(backup, from, to, err)) == 0)
        rc = lmq_log_describe(to, err);
    lmq_log_retire(to);
    lmq_log_free(to);
    return rc;
}

static void remove_copy(struct backup *backup, const char *topic, const struct lmq_id *id,
                        int32_t partitions)
{
    for (int32_t i = 0; i < partitions; i++)
        lmq_partition_remove(backup->engine.io, topic, &(struct lmq_identity){*id, i},
                             LMQ_REMOVE_IF_OURS, NULL);
}

/* The writer may trim it meanwhile; it is small, so the copy just starts again. */
static int copy_offsets(struct backup *backup, struct libmq_error *err)
{
    struct lmq_log *log = backup->source->offsets.log;
    for (;;) {
        const int rc = copy_log(backup, log, err);
        const int64_t start = log->start;
        if (rc != LIBMQ_ECORRUPT || lmq_log_follow(log, NULL) != 0 || log->start == start)
            return rc;
        remove_copy(backup, log->topic, &log->identity.topic, 1);
    }
}

static int copy_topic(struct backup *backup, const struct lmq_topic *topic, struct libmq_error *err)
{
    struct lmq_entry entry = topic->entry;
    struct lmq_topic *listed;
    int rc = 0;
    for (int32_t i = 0; rc == 0 && i < entry.partitions && !lmq_entry_is_in_memory(&entry); i++)
        rc = copy_log(backup, topic->logs[i], err);
    entry.directories = entry.partitions;
    const bool was_deleted = lmq_catalogue_has_dropped(&backup->source->catalogue, &entry.id);
    if (rc == 0 && !was_deleted)
        rc = lmq_catalogue_add(&backup->catalogue, &entry, &listed, err);
    if (rc != 0 || was_deleted)
        remove_copy(backup, entry.name, &entry.id, entry.partitions);
    return was_deleted ? 0 : rc;
}

static int copy_store(struct backup *backup, struct libmq_error *err)
{
    struct lmq_io *io = backup->engine.io;
    struct lmq_catalogue *source = &backup->source->catalogue;
    lmq_meter_start(&backup->meter, backup->source);
    int rc = copy_offsets(backup, err);
    if (rc == 0)
        rc = lmq_catalogue_follow(source, err);
    for (size_t i = 0; rc == 0 && i < source->by_name.count; i++)
        if (lmq_topic_exists(source->by_name.rows[i].item))
            rc = copy_topic(backup, source->by_name.rows[i].item, err);
    if (rc == 0)
        rc = lmq_directory_sync(io, ".", LMQ_SYNC_COPIED_NAMES, err);
    if (rc == 0)
        rc = lmq_catalogue_save(&backup->catalogue, err);
    if (rc == 0)
        return 0;

    io->remove(io, LMQ_CATALOGUE_NAME);
    for (size_t i = 0; i < backup->catalogue.by_name.count; i++) {
        const struct lmq_entry *entry =
            &((struct lmq_topic *)backup->catalogue.by_name.rows[i].item)->stored;
        remove_copy(backup, entry->name, &entry->id, entry->partitions);
    }
    remove_copy(backup, LMQ_OFFSETS_TOPIC, &source->store, 1);
    return rc;
}

/* There it could be taken for a partition. */
static int check_not_in_a_store(struct lmq_io *io, const char *destination, struct libmq_error *err)
{
    char parent[PATH_MAX];
    char catalogue[PATH_MAX + sizeof LMQ_CATALOGUE_NAME];
    snprintf(parent, sizeof parent, "%s", destination);
    snprintf(catalogue, sizeof catalogue, "%s/" LMQ_CATALOGUE_NAME, dirname(parent));
    return io->size(io, catalogue) < 0
               ? 0
               : lmq_fail(err, LIBMQ_EINVAL, "it is inside a store; use a directory elsewhere");
}

int lmq_backup(struct lmq_io *io, struct lmq_io *destination_io, const char *path,
               const char *destination, const struct libmq_maintenance_options *options,
               struct libmq_error *err)
{
    const struct libmq_store_options read_only = {.size = sizeof read_only,
                                                  .mode = LIBMQ_OPEN_READ_ONLY};
    struct backup backup = {0};
    int rc = lmq_store_open(&(struct lmq_opening){io, false, lmq_catalogue_read}, path, &read_only,
                            &backup.source, err);
    if (rc == 0)
        rc = destination ? lmq_meter_init(&backup.meter, options, err)
                         : lmq_fail_null(err, "destination");
    if (rc == 0 && backup.meter.options.dry_run)
        rc = lmq_fail(err, LIBMQ_EINVAL, "a backup has no dry run");
    if (rc == 0) {
        lmq_engine_init(&backup.engine, destination_io,
                        &(struct libmq_store_options){.max_open_files = 2}, true);
        backup.catalogue.engine = &backup.engine;
        backup.catalogue.store = backup.source->catalogue.store;
        backup.catalogue.file_mode = destination_io->file_mode = backup.source->catalogue.file_mode;
        if ((rc = check_not_in_a_store(destination_io, destination, err)) == 0 &&
            (rc = lmq_home_claim_empty(destination_io, destination, err)) == 0)
            rc = copy_store(&backup, err);
        if (rc != 0)
            lmq_error_prefix(err, "cannot back up to %s", lmq_quote(destination).text);
        lmq_catalogue_close(&backup.catalogue, NULL);
        lmq_engine_destroy(&backup.engine);
    }
    lmq_buffer_free(&backup.window);
    libmq_close(backup.source, NULL);
    destination_io->destroy(destination_io);
    return rc;
}
