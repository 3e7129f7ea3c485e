/* A copy of a store that may be in use. The journal is copied first, so that no commit names a
 * record that the copy lacks; the catalogue is written last, so that an unfinished copy is not a
 * store. */
#include "admin/admin.h"

#include "admin/cut.h"
#include "client/home.h"
#include "log/files.h"
#include "log/load.h"
#include "log/read.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#define MAX_HELD 64
#define MAX_TRIES 10

struct backup {
    struct libmq_store *source;
    struct lmq_engine engine; /* of the copy; it has no threads, and lends its logs their io */
    struct lmq_catalogue catalogue;
    struct lmq_meter meter;
    struct lmq_buffer window;
    struct lmq_cutter cutter;
    struct lmq_cut cut; /* of the log that it is at */
};

/* Returns LIBMQ_EAGAIN if the writer has deleted or rewritten the segment, and else says why it
 * can't be read at `offset`. */
static int explain(struct backup *backup, struct lmq_log *from, const struct lmq_segment *segment,
                   int64_t offset, struct libmq_error *err)
{
    struct lmq_run run;
    if (lmq_manifest_check(segment, from->directory) == -ESTALE)
        return LIBMQ_EAGAIN;
    const int rc = lmq_log_read(from, LIBMQ_READ_UNCOMMITTED, LMQ_MAX(offset, from->start),
                                &(struct lmq_place){0}, &backup->window, &run, err);
    return rc != 0 ? rc
                   : lmq_fail(err, LIBMQ_ECORRUPT, "%s can't be read whole; run mqctl verify",
                              from->directory);
}

static int copy_batches(struct backup *backup, struct lmq_scan *scan, struct lmq_segment *copy,
                        int fd, const char *path, struct libmq_error *err)
{
    int result;
    while ((result = lmq_scan_next(scan)) == 1) {
        const uint8_t *run = scan->data;
        const int64_t position = copy->summary.end.position;
        do
            lmq_segment_mark(copy, scan->at);
        while (lmq_scan_next_in_window(scan));
        copy->summary.end = scan->at;
        result = lmq_write_all(backup->engine.io, fd, run, (size_t)(scan->at.position - position),
                               position);
        if (result != 0)
            return lmq_io_check(result, "write the copy of", path, err);
        lmq_meter_advance(&backup->meter, scan->at.position - position);
    }
    return lmq_io_check(result, "read", path, err);
}

static int copy_segment(struct backup *backup, struct lmq_log *from, size_t number,
                        struct lmq_log *to, struct libmq_error *err)
{
    struct lmq_io *io = backup->engine.io;
    struct lmq_segment *segment = from->segments[number];
    const bool is_last = number + 1 == backup->cut.segment_count;
    const int64_t base = segment->summary.base;
    const int64_t end_offset =
        is_last ? backup->cut.last.end.offset : from->segments[number + 1]->summary.base;
    const struct lmq_path path = lmq_segment_path(to->directory, base, LMQ_SEGMENT_SUFFIX);
    int rc = lmq_log_add_segment(to, base, err);
    if (rc != 0)
        return rc;
    struct lmq_segment *copy = lmq_log_last(to);
    copy->summary = is_last ? backup->cut.last : segment->summary;
    copy->summary.end = lmq_first_mark(base);

    const int fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    const int source = end_offset > base ? lmq_segment_pin(segment, from->directory) : -1;
    struct lmq_scan scan;
    lmq_scan_start(&scan, from->engine->io, source, &backup->window, copy->summary.end,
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
    if (rc == 0 && !is_last)
        rc = lmq_seal_write(to, &copy->summary, err);
    if (rc == 0)
        lmq_index_save(to, copy, &copy->summary);
    return rc;
}

/* The files ahead are held open, or a writer that deletes faster than we sync would always win. */
static int copy_segments(struct backup *backup, struct lmq_log *from, struct lmq_log *to,
                         struct libmq_error *err)
{
    const size_t ahead = LMQ_MIN(MAX_HELD, from->engine->cache.limit / 2);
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
        if (rc == 0 && i < count && lmq_segment_pin(from->segments[i], from->directory) >= 0) {
            *place = from->segments[i];
            lmq_segment_hold(*place);
        }
    }
    return rc;
}

static void remove_copy(struct backup *backup, const char *topic, struct lmq_identity identity)
{
    lmq_partition_remove(backup->engine.io, NULL, topic, &identity, LMQ_REMOVE_IF_OURS, NULL);
}

static void remove_topic(struct backup *backup, const struct lmq_entry *entry)
{
    for (int32_t i = 0; i < entry->partitions; i++)
        remove_copy(backup, entry->name, (struct lmq_identity){entry->id, i});
}

/* Records that were removed only after the cut are still there in the copy. */
static void take_start(struct lmq_log *to, const struct lmq_log *from, int64_t end)
{
    to->start = LMQ_MIN(from->start, end);
    to->upkeep = from->upkeep;
    to->upkeep.swap = (struct lmq_summary){0};
    int64_t excess = from->start - to->start;
    to->upkeep.idle_head = LMQ_MAX(to->upkeep.idle_head - excess, 0);
    for (size_t i = 0; i < LMQ_CAUSES; i++) {
        const int64_t less = LMQ_MIN(excess, to->upkeep.removed[i]);
        to->upkeep.removed[i] -= less;
        excess -= less;
    }
}

static int write_log(struct backup *backup, struct lmq_log *from, struct libmq_error *err)
{
    struct lmq_io *io = backup->engine.io;
    const struct lmq_buffer *ledger = &backup->cut.ledger;
    struct lmq_log *to = lmq_log_new(&backup->engine, from->topic, &from->identity);
    if (!to)
        return lmq_fail_memory(err);
    take_start(to, from, backup->cut.last.end.offset);
    to->partitioner = from->partitioner;
    int rc = lmq_io_check(io->make_directory(io, to->directory), "create the copy of",
                          to->directory, err);
    if (rc == 0 && (rc = copy_segments(backup, from, to, err)) == 0 && ledger->size > 0)
        rc = lmq_file_write(io, lmq_path(to->directory, LMQ_LEDGER_NAME).text, ledger,
                            LMQ_SYNC_LEDGER, err);
    if (rc == 0)
        rc = lmq_log_describe(to, err);
    lmq_log_retire(to);
    lmq_log_free(to);
    return rc;
}

static int try_log(struct backup *backup, struct lmq_log *from, struct libmq_error *err)
{
    int rc = lmq_log_follow(from, err);
    if (rc != 0 || from->problem)
        return rc != 0 ? rc : lmq_log_fail(from, err);
    if ((rc = lmq_cut_find(&backup->cutter, from, &backup->cut, err)) == 0)
        rc = write_log(backup, from, err);
    lmq_buffer_free(&backup->cut.ledger);
    return rc;
}

/* Old segments beside newly compacted ones could bring a deleted key back, so it starts again. */
static int copy_log(struct backup *backup, struct lmq_log *from, struct libmq_error *err)
{
    int rc;
    while ((rc = try_log(backup, from, err)) == LIBMQ_EAGAIN || rc == LIBMQ_ERANGE)
        remove_copy(backup, from->topic, from->identity);
    return rc;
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
        remove_topic(backup, &entry);
    return was_deleted ? 0 : rc;
}

static int copy_topics(struct backup *backup, bool compacted, struct libmq_error *err)
{
    const struct lmq_table *topics = &backup->source->catalogue.by_name;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < topics->count; i++) {
        const struct lmq_topic *topic = topics->rows[i].item;
        if (lmq_topic_exists(topic) && lmq_entry_is_compacted(&topic->entry) == compacted)
            rc = copy_topic(backup, topic, err);
    }
    return rc;
}

static int copy_store(struct backup *backup, struct libmq_error *err)
{
    struct lmq_io *io = backup->engine.io;
    struct lmq_catalogue *source = &backup->source->catalogue;
    int rc = lmq_cutter_start(&backup->cutter, backup->source, err);
    if (rc == 0)
        rc = copy_log(backup, backup->source->journal.log, err);
    backup->cutter.horizon = backup->source->journal.log->visible.offset;
    /* Compacted topics go first, to leave the writer less time to rewrite them past their cuts. */
    if (rc == 0 && (rc = lmq_catalogue_follow(source, err)) == 0 &&
        (rc = copy_topics(backup, true, err)) == 0)
        rc = copy_topics(backup, false, err);
    lmq_cutter_free(&backup->cutter);
    if (rc == 0)
        rc = lmq_directory_sync(io, ".", LMQ_SYNC_COPIED_NAMES, err);
    if (rc == 0)
        rc = lmq_catalogue_save(&backup->catalogue, err);
    if (rc == 0)
        return 0;

    io->remove(io, LMQ_CATALOGUE_NAME);
    for (size_t i = 0; i < backup->catalogue.by_name.count; i++)
        remove_topic(backup, &((struct lmq_topic *)backup->catalogue.by_name.rows[i].item)->stored);
    remove_copy(backup, LMQ_JOURNAL_TOPIC, (struct lmq_identity){source->store, 0});
    return rc;
}

static int copy_consistently(struct backup *backup, struct libmq_error *err)
{
    const struct lmq_catalogue *source = &backup->source->catalogue;
    int rc = LIBMQ_ESTALE;
    lmq_meter_start(&backup->meter, backup->source);
    for (int tries = 0; rc == LIBMQ_ESTALE && tries < MAX_TRIES; tries++) {
        backup->catalogue = (struct lmq_catalogue){
            .engine = &backup->engine, .store = source->store, .file_mode = source->file_mode};
        rc = copy_store(backup, err);
        lmq_catalogue_close(&backup->catalogue, NULL);
    }
    return rc != LIBMQ_ESTALE
               ? rc
               : lmq_fail(err, LIBMQ_EBUSY,
                          "the writer keeps compacting transactions that are newer than the copy; "
                          "try when it is less busy, or take a snapshot of the file system");
}

/* There it could be taken for a partition, or keep one from being deleted. */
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
        backup.engine.space.cap = backup.source->engine.space.cap;
        backup.engine.clock = backup.source->engine.clock;
        destination_io->file_mode = backup.source->catalogue.file_mode;
        if ((rc = check_not_in_a_store(destination_io, destination, err)) == 0 &&
            (rc = lmq_home_claim_empty(destination_io, destination, err)) == 0)
            rc = copy_consistently(&backup, err);
        if (rc != 0)
            lmq_error_prefix(err, "cannot back up to %s", lmq_quote(destination).text);
        lmq_engine_destroy(&backup.engine);
    }
    lmq_buffer_free(&backup.window);
    libmq_close(backup.source, NULL);
    destination_io->destroy(destination_io);
    return rc;
}
