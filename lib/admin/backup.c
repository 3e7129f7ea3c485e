/* A backup copies a store that may be in use. The journal is copied first, so that no commit names
 * a record that the copy lacks. The catalogue is written last, so that an unfinished copy is not a
 * store. */
#include "admin/admin.h"

#include "admin/cut.h"
#include "store/store.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_HELD 64
#define MAX_TRIES 10

struct backup {
    struct libmq_store *source;
    struct lmq_io *io;     /* of the copy */
    struct lmq_disk *disk; /* likewise; its runtime has no threads */
    struct lmq_catalogue_file catalogue;
    size_t catalogue_capacity;
    struct lmq_meter meter;
    struct lmq_buffer window;
    struct lmq_cutter cutter;
    struct lmq_cut cut; /* of the log that is being copied */
};

/* Returns LIBMQ_EAGAIN if the writer has deleted or rewritten the segment, and else says why it
 * can't be read at `offset`. */
LMQ_UNLOCKED static int explain(struct backup *backup, struct lmq_log *from,
                                const struct lmq_segment *segment, int64_t offset,
                                struct libmq_error *err)
{
    struct lmq_run run;
    if (lmq_segment_is_stale(lmq_log_files(from), segment))
        return LIBMQ_EAGAIN;
    const int rc =
        lmq_log_read(from, LIBMQ_READ_UNCOMMITTED, LMQ_MAX(offset, lmq_log_status(from).start),
                     &(struct lmq_place){0}, &backup->window, &run, err);
    return rc != 0 ? rc
                   : lmq_fail(err, LIBMQ_ECORRUPT, "%s can't be read whole; run mqctl verify",
                              lmq_log_name(from));
}

static int copy_batches(struct backup *backup, struct lmq_scan *scan, struct lmq_segment *copy,
                        int fd, const char *path, struct libmq_error *err)
{
    int result;
    for (int64_t position = 0; (result = lmq_scan_next(scan)) == 1; position = scan->at.position) {
        const uint8_t *run = scan->data;
        do
            lmq_segment_mark(copy, scan->at);
        while (lmq_scan_next_in_window(scan));
        result =
            lmq_write_all(backup->io, fd, run, (size_t)(scan->at.position - position), position);
        if (result != 0)
            return lmq_io_check(result, "write the copy of", path, err);
        lmq_meter_advance(&backup->meter, scan->at.position - position);
    }
    return lmq_io_check(result, "read", path, err);
}

LMQ_UNLOCKED static int copy_segment(struct backup *backup, struct lmq_log *from, size_t number,
                                     struct lmq_files *to, struct libmq_error *err)
{
    struct lmq_files *files = lmq_log_files(from);
    struct lmq_io *io = backup->io;
    struct lmq_segment *segment = lmq_files_segment(files, number);
    const bool is_last = number + 1 == backup->cut.segment_count;
    const int64_t base = lmq_segment_summary(segment)->base;
    const int64_t end_offset =
        is_last ? backup->cut.last.end.offset : lmq_files_summary(files, number + 1)->base;
    const struct lmq_path path = lmq_segment_path(lmq_log_name(from), base, LMQ_SEGMENT_SUFFIX);
    int rc = lmq_files_add_segment(to, base, err);
    if (rc != 0)
        return rc;
    struct lmq_segment *copy = lmq_files_segment(to, number);
    struct lmq_summary summary = is_last ? backup->cut.last : *lmq_segment_summary(segment);

    const int fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    const int source = end_offset > base ? lmq_segment_pin(files, segment) : -1;
    struct lmq_scan scan;
    lmq_scan_start(&scan, lmq_log_io(from), source, &backup->window, lmq_first_mark(base),
                   is_last ? backup->cut.last.end : lmq_segment_end(segment));
    if ((rc = lmq_io_check(fd, "create the copy of", path.text, err)) == 0 && source >= 0)
        rc = copy_batches(backup, &scan, copy, fd, path.text, err);
    if (source >= 0)
        lmq_segment_unpin(segment);
    if (rc == 0 && scan.at.offset < end_offset)
        rc = explain(backup, from, segment, scan.at.offset, err);
    if (rc == 0)
        rc = lmq_io_check(io->sync(io, fd, LMQ_SYNC_COPIED), "sync the copy of", path.text, err);
    if (fd >= 0)
        io->close(io, fd);
    summary.end = scan.at;
    lmq_files_describe_last(to, &summary);
    if (rc == 0 && !is_last)
        rc = lmq_seal_write(to, &summary, err);
    if (rc == 0)
        lmq_index_save(to, copy, &summary);
    return rc;
}

/* The next files are held open. Otherwise a writer that deletes faster than the copy syncs would
 * always force a restart. */
LMQ_UNLOCKED static int copy_segments(struct backup *backup, struct lmq_log *from,
                                      struct lmq_files *to, struct libmq_error *err)
{
    struct lmq_files *files = lmq_log_files(from);
    const size_t ahead =
        LMQ_MIN(MAX_HELD, lmq_disk_max_open_files(lmq_store_disk(backup->source)) / 2);
    struct lmq_segment *held[MAX_HELD] = {0};
    const size_t count = backup->cut.segment_count;
    int rc = 0;
    for (size_t i = 0; i < count + ahead; i++) {
        struct lmq_segment **place = &held[i % ahead];
        if (rc == 0 && i >= ahead)
            rc = copy_segment(backup, from, i - ahead, to, err);
        if (*place) {
            lmq_segment_unpin(*place);
            lmq_segment_drop(*place);
        }
        *place = NULL;
        if (rc == 0 && i < count && lmq_segment_pin(files, lmq_files_segment(files, i)) >= 0) {
            *place = lmq_files_segment(files, i);
            lmq_segment_hold(*place);
        }
    }
    return rc;
}

static void remove_copy(struct backup *backup, const char *topic, struct lmq_identity identity)
{
    lmq_partition_remove(backup->io, NULL, topic, &identity, LMQ_REMOVE_IF_OURS, NULL);
}

static void remove_topic(struct backup *backup, const struct lmq_entry *entry)
{
    for (int32_t i = 0; i < entry->partitions; i++)
        remove_copy(backup, entry->name, (struct lmq_identity){entry->id, i});
}

/* Records that were removed only after the cut are still there in the copy. */
LMQ_UNLOCKED static int finish_copy(struct lmq_files *to, const struct lmq_files *from, int64_t end,
                                    struct libmq_error *err)
{
    const int64_t start = LMQ_MIN(lmq_files_start(from), end);
    struct lmq_cleanup_state cleanup = *lmq_files_cleanup(from);
    int64_t excess = lmq_files_start(from) - start;
    cleanup.swap = (struct lmq_summary){0};
    cleanup.idle_head = LMQ_MAX(cleanup.idle_head - excess, 0);
    for (size_t i = 0; i < LMQ_CAUSES; i++) {
        const int64_t less = LMQ_MIN(excess, cleanup.removed[i]);
        cleanup.removed[i] -= less;
        excess -= less;
    }
    return lmq_files_finish_copy(to, start, &cleanup, err);
}

LMQ_UNLOCKED static int write_log(struct backup *backup, struct lmq_log *from,
                                  struct libmq_error *err)
{
    struct lmq_io *io = backup->io;
    const char *directory = lmq_log_name(from);
    const struct lmq_buffer *producers = &backup->cut.producers;
    const struct lmq_log_options options = {.topic = lmq_log_topic(from),
                                            .identity = *lmq_log_identity(from),
                                            .partitioner = lmq_log_partitioner(from)};
    struct lmq_log *to = lmq_log_new(backup->disk, &options);
    if (!to)
        return lmq_fail_memory(err);
    struct lmq_files *files = lmq_log_files(to);
    int rc = lmq_io_check(io->make_directory(io, directory), "create the copy of", directory, err);
    if (rc == 0 && (rc = copy_segments(backup, from, files, err)) == 0 && producers->size > 0)
        rc = lmq_file_write(io, lmq_path(directory, LMQ_PRODUCER_TABLE_NAME).text, producers,
                            LMQ_SYNC_PRODUCER_TABLE, err);
    if (rc == 0)
        rc = finish_copy(files, lmq_log_files(from), backup->cut.last.end.offset, err);
    lmq_log_retire(to, false);
    lmq_log_free(to);
    return rc;
}

LMQ_UNLOCKED static int try_log(struct backup *backup, struct lmq_log *from,
                                struct libmq_error *err)
{
    int rc = lmq_log_follow(from, err);
    const struct lmq_log_status status = lmq_log_status(from);
    if (rc != 0 || status.problem)
        return rc != 0 ? rc : lmq_error_copy(err, &status.failure);
    if ((rc = lmq_cut_find(&backup->cutter, from, &backup->cut, err)) == 0)
        rc = write_log(backup, from, err);
    lmq_buffer_free(&backup->cut.producers);
    return rc;
}

/* A log's copy starts again after a change, since old segments beside newly compacted ones could
 * bring a deleted key back. */
LMQ_UNLOCKED static int copy_log(struct backup *backup, struct lmq_log *from,
                                 struct libmq_error *err)
{
    int rc;
    while ((rc = try_log(backup, from, err)) == LIBMQ_EAGAIN || rc == LIBMQ_ERANGE)
        remove_copy(backup, lmq_log_topic(from), *lmq_log_identity(from));
    return rc;
}

LMQ_UNLOCKED static int copy_topic(struct backup *backup, const struct lmq_topic *topic,
                                   struct libmq_error *err)
{
    struct lmq_entry entry = *lmq_topic_entry(topic);
    struct lmq_catalogue_file *catalogue = &backup->catalogue;
    int rc = 0;
    for (int32_t i = 0; rc == 0 && i < entry.partitions && !lmq_entry_is_in_memory(&entry); i++)
        rc = copy_log(backup, lmq_topic_log(topic, i), err);
    entry.directories = entry.partitions;
    const bool was_deleted =
        lmq_catalogue_has_dropped(lmq_store_catalogue(backup->source), &entry.id);
    if (rc == 0 && !lmq_grow(&catalogue->entries, &backup->catalogue_capacity, catalogue->count + 1,
                             sizeof entry))
        rc = lmq_fail_memory(err);
    if (rc == 0 && !was_deleted)
        catalogue->entries[catalogue->count++] = entry;
    if (rc != 0 || was_deleted)
        remove_topic(backup, &entry);
    return was_deleted ? 0 : rc;
}

LMQ_UNLOCKED static int copy_topics(struct backup *backup, bool compacted, struct libmq_error *err)
{
    const struct lmq_table *topics = lmq_catalogue_topics(lmq_store_catalogue(backup->source));
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        const struct lmq_topic *topic = topics->rows[i].item;
        if (lmq_topic_exists(topic) && lmq_entry_is_compacted(lmq_topic_entry(topic)) == compacted)
            rc = copy_topic(backup, topic, err);
    }
    return rc;
}

static int write_catalogue(struct backup *backup, struct libmq_error *err)
{
    struct lmq_catalogue_file *catalogue = &backup->catalogue;
    struct lmq_buffer bytes = {0};
    if (catalogue->count > 0)
        qsort(catalogue->entries, catalogue->count, sizeof *catalogue->entries, lmq_entry_compare);
    catalogue->clock = lmq_clock_read(lmq_store_runtime(backup->source));
    int rc = lmq_catalogue_encode(catalogue, &bytes, err);
    if (rc == 0)
        rc = lmq_file_replace(backup->io, LMQ_CATALOGUE_NAME, &bytes, LMQ_SYNC_CATALOGUE, err);
    lmq_buffer_free(&bytes);
    return rc != 0 ? rc : lmq_directory_sync(backup->io, ".", LMQ_SYNC_CATALOGUE_NAME, err);
}

LMQ_UNLOCKED static int copy_store(struct backup *backup, struct libmq_error *err)
{
    struct lmq_io *io = backup->io;
    struct lmq_catalogue *source = lmq_store_catalogue(backup->source);
    struct lmq_log *journal = lmq_journal_log(lmq_store_journal(backup->source));
    int rc = lmq_cutter_start(&backup->cutter, backup->source, err);
    if (rc == 0)
        rc = copy_log(backup, journal, err);
    backup->cutter.horizon = lmq_log_status(journal).end;
    /* Compacted topics go first, to leave the writer less time to rewrite them past their cuts. */
    if (rc == 0 && (rc = lmq_catalogue_follow(source, err)) == 0 &&
        (rc = copy_topics(backup, true, err)) == 0)
        rc = copy_topics(backup, false, err);
    lmq_cutter_free(&backup->cutter);
    if (rc == 0)
        rc = lmq_directory_sync(io, ".", LMQ_SYNC_COPIED_NAMES, err);
    if (rc == 0)
        rc = write_catalogue(backup, err);
    if (rc == 0)
        return 0;

    io->remove(io, LMQ_CATALOGUE_NAME);
    for (size_t i = 0; i < backup->catalogue.count; i++)
        remove_topic(backup, &backup->catalogue.entries[i]);
    remove_copy(backup, LMQ_JOURNAL_TOPIC,
                (struct lmq_identity){lmq_catalogue_head(source)->store, 0});
    return rc;
}

LMQ_UNLOCKED static int copy_consistently(struct backup *backup, struct libmq_error *err)
{
    const struct lmq_catalogue_file *source =
        lmq_catalogue_head(lmq_store_catalogue(backup->source));
    int rc = LIBMQ_ESTALE;
    backup->catalogue =
        (struct lmq_catalogue_file){.store = source->store,
                                    .file_mode = source->file_mode,
                                    .revision = 1,
                                    .max_bytes = lmq_space_cap(lmq_store_space(backup->source))};
    lmq_meter_start(&backup->meter, backup->source);
    for (int tries = 0; rc == LIBMQ_ESTALE && tries < MAX_TRIES; tries++) {
        backup->catalogue.count = 0;
        rc = copy_store(backup, err);
    }
    free(backup->catalogue.entries);
    return rc != LIBMQ_ESTALE
               ? rc
               : lmq_fail(err, LIBMQ_EBUSY,
                          "the writer keeps compacting transactions that are newer than the copy; "
                          "try when it is less busy, or take a snapshot of the file system");
}

/* A copy inside a store could be taken for a partition, or keep one from being deleted. */
static int check_not_in_a_store(struct lmq_io *io, const char *destination, struct libmq_error *err)
{
    static const char *const steps[] = {"", "/.."};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", destination);
    const char *parent = dirname(path);
    for (size_t i = 0; i < LMQ_COUNT(steps); i++) {
        char catalogue[PATH_MAX + sizeof "/../" LMQ_CATALOGUE_NAME];
        snprintf(catalogue, sizeof catalogue, "%s%s/" LMQ_CATALOGUE_NAME, parent, steps[i]);
        if (io->size(io, catalogue) >= 0)
            return lmq_fail(err, LIBMQ_EINVAL, "it is inside a store; use a directory elsewhere");
    }
    return 0;
}

LMQ_UNLOCKED static int copy_to(struct backup *backup, const char *destination,
                                struct libmq_error *err)
{
    struct lmq_runtime *runtime =
        lmq_runtime_new(&(struct lmq_runtime_options){.io = backup->io, .stepped = true});
    struct lmq_space *space = runtime ? lmq_space_new(runtime, 0) : NULL;
    backup->disk = space ? lmq_disk_new(runtime, space, 2, 0) : NULL;
    backup->io->file_mode = lmq_catalogue_head(lmq_store_catalogue(backup->source))->file_mode;
    int rc =
        backup->disk ? check_not_in_a_store(backup->io, destination, err) : lmq_fail_memory(err);
    if (rc == 0 && (rc = lmq_store_directory_claim_empty(backup->io, destination, err)) == 0)
        rc = copy_consistently(backup, err);
    if (rc != 0)
        lmq_error_prefix(err, "cannot back up to %s", lmq_quote(destination).text);
    lmq_disk_free(backup->disk);
    lmq_space_free(space);
    lmq_runtime_free(runtime);
    return rc;
}

int lmq_backup(struct lmq_io *io, struct lmq_io *destination_io, const char *path,
               const char *destination, const struct libmq_maintenance_options *options,
               struct libmq_error *err)
{
    const struct libmq_store_options read_only = {.size = sizeof read_only,
                                                  .mode = LIBMQ_OPEN_READ_ONLY};
    struct backup backup = {.io = destination_io};
    int rc = lmq_store_open(&(struct lmq_opening){io, false, lmq_catalogue_read, &lmq_queue_hooks},
                            path, &read_only, &backup.source, err);
    if (rc == 0)
        rc = destination ? lmq_meter_init(&backup.meter, options, err)
                         : lmq_fail_null(err, "destination");
    if (rc == 0 && backup.meter.options.dry_run)
        rc = lmq_fail(err, LIBMQ_EINVAL, "a backup has no dry run");
    if (rc == 0)
        rc = copy_to(&backup, destination, err);
    lmq_buffer_free(&backup.window);
    libmq_close(backup.source, NULL);
    destination_io->destroy(destination_io);
    return rc;
}
