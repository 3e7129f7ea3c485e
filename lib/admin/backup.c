/* A backup copies a store that may be in use, as it was at one moment. That moment is one frame of
 * the write-ahead log, up to which a read-only store has replayed everything. The copy is a closed
 * store: its segments hold the recent batches too. Its catalogue is written last, so that an
 * unfinished copy is not a store.
 *
 * The inbox is copied before that moment, so a record is never missing from both. The writer keeps
 * the inbox's positions during a backup, so a record that is in both is not taken in again.
 *
 * The backup holds the writer's cleaner back. If the writer deletes or rewrites a segment all the
 * same, the backup starts again. */
#include "admin/admin.h"

#include "store/store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_TRIES 10
#define MAX_ROUNDS 10000
#define COMMIT_WAIT_MS 2000
#define COMMIT_POLL_MS 10

struct backup {
    struct libmq_store *source;
    struct lmq_io *io;     /* of the copy */
    struct lmq_disk *disk; /* likewise; its runtime has no threads */
    struct lmq_wal *wal;   /* likewise */
    struct lmq_wal_encoder checkpoint;
    struct lmq_id replica; /* the copy's own */
    struct lmq_meter meter;
    struct lmq_buffer window;
    bool has_loaded; /* a log's files, in this round of following */
};

/* ---- Finding the moment ---- */

LMQ_UNLOCKED static int catch_up(void *context, struct lmq_log *log, struct libmq_error *err)
{
    struct backup *backup = context;
    const int rc = lmq_log_catch_up(log, err);
    backup->has_loaded |= rc == 1;
    return LMQ_MIN(rc, 0);
}

LMQ_UNLOCKED static int follow(void *context, struct lmq_log *log, struct libmq_error *err)
{
    (void)context;
    return lmq_log_follow(log, err);
}

/* A log's files may be ahead of the replay just after they were loaded. So this follows the writer
 * until a round has loaded none. */
LMQ_UNLOCKED static int find_moment(struct backup *backup, struct libmq_error *err)
{
    struct lmq_catalogue *catalogue = lmq_store_catalogue(backup->source);
    int rc = 0;
    backup->has_loaded = true;
    for (int round = 0; rc == 0 && backup->has_loaded; round++) {
        rc = round < MAX_ROUNDS ? lmq_catalogue_follow(catalogue, err) : LIBMQ_EAGAIN;
        backup->has_loaded = false;
        if (rc == 0)
            rc = lmq_logs_visit(backup->source, catch_up, backup, err);
    }
    return rc;
}

/* ---- Copying ---- */

/* Returns LIBMQ_EAGAIN if the writer has deleted or rewritten the segment, and else says why it
 * can't be read at `offset`. */
LMQ_UNLOCKED static int explain(struct backup *backup, struct lmq_log *from,
                                const struct lmq_segment *segment, int64_t offset,
                                struct libmq_error *err)
{
    struct lmq_run run;
    if (segment && lmq_segment_is_stale(lmq_log_files(from), segment))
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

/* Adds the log's recent batches to the copy of its last segment. */
LMQ_UNLOCKED static int copy_recent(struct backup *backup, struct lmq_log *from,
                                    struct lmq_files *to, int fd, const char *path,
                                    struct libmq_error *err)
{
    lmq_lock(lmq_log_runtime(from));
    const struct lmq_recent *recent = lmq_log_recent(from);
    lmq_unlock(lmq_log_runtime(from));
    const int64_t position = lmq_files_written(to)->end.position;
    struct lmq_buffer bytes = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < recent->count; i++) {
        const struct lmq_recent_item *item = &recent->items[i];
        struct lmq_batch batch;
        if (item->size == 0 || !lmq_batch_parse(lmq_recent_data(item), &batch)) {
            rc = explain(backup, from, NULL, item->first, err);
            break;
        }
        lmq_put(&bytes, lmq_recent_data(item), item->size);
        lmq_lock(lmq_disk_runtime(backup->disk));
        lmq_files_append(to, &batch, item->clock_ms, item->clock_ms);
        lmq_unlock(lmq_disk_runtime(backup->disk));
        rc = bytes.failed ? lmq_fail_memory(err) : 0;
    }
    if (rc == 0) {
        lmq_meter_advance(&backup->meter, (int64_t)bytes.size);
        rc = lmq_io_check(lmq_write_all(backup->io, fd, bytes.data, bytes.size, position),
                          "write the copy of", path, err);
    }
    lmq_buffer_free(&bytes);
    return rc;
}

LMQ_UNLOCKED static int copy_segment(struct backup *backup, struct lmq_log *from, size_t number,
                                     struct lmq_files *to, struct libmq_error *err)
{
    struct lmq_files *files = lmq_log_files(from);
    struct lmq_io *io = backup->io;
    struct lmq_segment *segment = lmq_files_segment(files, number);
    const bool is_last = number + 1 == lmq_files_count(files);
    struct lmq_summary summary = *lmq_segment_summary(segment);
    const int64_t base = summary.base;
    const int64_t end_offset =
        is_last ? summary.end.offset : lmq_files_summary(files, number + 1)->base;
    const struct lmq_path path = lmq_segment_path(lmq_log_name(from), base, LMQ_SEGMENT_SUFFIX);
    int rc = lmq_files_add_segment(to, base, err);
    if (rc != 0)
        return rc;
    struct lmq_segment *copy = lmq_files_segment(to, number);

    const int fd = io->open(io, path.text, LMQ_OPEN_REPLACE);
    const int source = end_offset > base ? lmq_segment_pin(files, segment) : -1;
    struct lmq_scan scan;
    lmq_scan_start(&scan, lmq_log_io(from), source, &backup->window, lmq_first_mark(base),
                   lmq_segment_end(segment));
    if ((rc = lmq_io_check(fd, "create the copy of", path.text, err)) == 0 && source >= 0)
        rc = copy_batches(backup, &scan, copy, fd, path.text, err);
    if (source >= 0)
        lmq_segment_unpin(segment);
    else if (rc == 0 && end_offset > base && source != -ENOENT && source != -ESTALE)
        rc = lmq_io_check(source, "open", path.text, err);
    if (rc == 0 && scan.at.offset < end_offset)
        rc = explain(backup, from, segment, scan.at.offset, err);
    summary.end = scan.at;
    lmq_files_describe_last(to, &summary);
    if (rc == 0 && is_last)
        rc = copy_recent(backup, from, to, fd, path.text, err);
    if (rc == 0)
        rc = lmq_io_check(io->sync(io, fd, LMQ_SYNC_COPIED), "sync the copy of", path.text, err);
    if (fd >= 0)
        io->close(io, fd);
    if (rc == 0 && !is_last)
        rc = lmq_seal_write(to, &summary, err);
    if (rc == 0)
        lmq_index_save(to, copy, lmq_files_written(to));
    return rc;
}

static int copy_producers(struct backup *backup, const struct lmq_log *from,
                          struct libmq_error *err)
{
    const struct lmq_producer_table *producers = lmq_log_producer_table(from);
    struct lmq_buffer bytes = {0};
    int rc =
        producers ? lmq_producer_table_encode(lmq_log_identity(from), producers, &bytes, err) : 0;
    if (rc == 0 && producers)
        rc = lmq_file_write(backup->io, lmq_path(lmq_log_name(from), LMQ_PRODUCER_TABLE_NAME).text,
                            &bytes, LMQ_SYNC_PRODUCER_TABLE, err);
    lmq_buffer_free(&bytes);
    return rc;
}

LMQ_UNLOCKED static int write_log(struct backup *backup, struct lmq_log *from, struct lmq_files *to,
                                  struct libmq_error *err)
{
    struct lmq_io *io = backup->io;
    const struct lmq_files *files = lmq_log_files(from);
    const char *directory = lmq_log_name(from);
    struct lmq_cleanup_state cleanup = *lmq_files_cleanup(files);
    cleanup.swap = (struct lmq_summary){0};
    int rc = lmq_io_check(io->make_directory(io, directory), "create the copy of", directory, err);
    for (size_t i = 0; rc == 0 && i < lmq_files_count(files); i++)
        rc = copy_segment(backup, from, i, to, err);
    if (rc != 0 || (rc = copy_producers(backup, from, err)) != 0)
        return rc;
    const struct lmq_summary *last = lmq_files_written(to);
    lmq_wal_put_ends(
        &backup->checkpoint, lmq_log_identity(from),
        &(struct lmq_ends){.has_files = true, .synced = *last, .end = last->end.offset});
    lmq_lock(lmq_log_runtime(from));
    if (lmq_log_lags_in_cleaning(from))
        lmq_wal_put_cleaned(&backup->checkpoint, lmq_log_identity(from),
                            lmq_log_leader_cleaned(from));
    lmq_unlock(lmq_log_runtime(from));
    return lmq_files_finish_copy(to, lmq_files_start(files), &cleanup, err);
}

LMQ_UNLOCKED static int copy_log(void *context, struct lmq_log *from, struct libmq_error *err)
{
    struct backup *backup = context;
    const struct lmq_log_status status = lmq_log_status(from);
    if (!status.problem && status.end == 0 && !lmq_log_is_journal(from))
        return 0;
    struct lmq_log *to = lmq_log_new(
        backup->disk, &(struct lmq_log_options){.topic = lmq_log_topic(from),
                                                .identity = *lmq_log_identity(from),
                                                .partitioner = lmq_log_partitioner(from)});
    if (!to)
        return lmq_fail_memory(err);
    const int rc = status.problem ? lmq_error_copy(err, &status.failure)
                                  : write_log(backup, from, lmq_log_files(to), err);
    lmq_log_retire(to, false);
    lmq_log_free(to);
    if (rc == 0 || lmq_log_is_journal(from))
        return rc;
    const struct lmq_id *topic = &lmq_log_identity(from)->topic;
    return lmq_catalogue_has_dropped(lmq_store_catalogue(backup->source), topic) ? LIBMQ_EAGAIN
                                                                                 : rc;
}

static int remove_copy(void *context, struct lmq_log *log, struct libmq_error *err)
{
    const struct backup *backup = context;
    (void)err;
    lmq_partition_remove(backup->io, NULL, lmq_log_topic(log), lmq_log_identity(log),
                         LMQ_REMOVE_IF_OURS, NULL);
    return 0;
}

/* A partition that a deletion has yet to remove is not copied, and its entry stays. */
LMQ_UNLOCKED static int encode_catalogue(const struct backup *backup, struct lmq_buffer *bytes,
                                         struct libmq_error *err)
{
    const struct lmq_catalogue *catalogue = lmq_store_catalogue(backup->source);
    struct lmq_runtime *runtime = lmq_store_runtime(backup->source);
    struct lmq_catalogue_file head = *lmq_catalogue_head(catalogue);
    head.revision = 1;
    head.lsn = 0;
    head.clock = lmq_clock_read(runtime);
    lmq_lock(runtime);
    const int rc = lmq_catalogue_encode_topics(catalogue, head, bytes, err);
    lmq_unlock(runtime);
    return rc;
}

/* The copy of a replica can follow the same leaders, but it is not the member that it was made
 * from.
 */
static void begin_checkpoint(struct backup *backup, const struct lmq_wal_cursor *start,
                             const struct lmq_buffer *catalogue)
{
    struct lmq_wal *source = lmq_committer_wal(lmq_store_committer(backup->source));
    lmq_wal_lock(source);
    struct lmq_replica replica = *lmq_wal_replica(source);
    replica.id = backup->replica;
    replica.last = replica.committed;
    lmq_wal_encoder_reset(&backup->checkpoint);
    lmq_wal_begin_checkpoint(&backup->checkpoint, start, &replica, catalogue);
    lmq_wal_unlock(source);
}

LMQ_UNLOCKED static int copy_store(struct backup *backup, const struct lmq_wal_cursor *start,
                                   struct libmq_error *err)
{
    struct lmq_buffer catalogue = {0};
    int rc = find_moment(backup, err);
    if (rc != 0)
        return rc;
    rc = encode_catalogue(backup, &catalogue, err);
    begin_checkpoint(backup, start, &catalogue);
    if (rc == 0 && (rc = lmq_logs_visit(backup->source, copy_log, backup, err)) == 0)
        rc = lmq_wal_save_checkpoint(backup->wal, &backup->checkpoint, &catalogue, err);
    lmq_buffer_free(&catalogue);
    if (rc != 0) {
        backup->io->remove(backup->io, LMQ_CATALOGUE_NAME);
        lmq_logs_visit(backup->source, remove_copy, backup, NULL);
    }
    return rc;
}

/* The release that writes format 1 syncs each file on its own, so it offers no one moment. */
static int check_format(const struct backup *backup, struct lmq_wal *source,
                        struct libmq_error *err)
{
    struct lmq_io *io = lmq_store_io(backup->source);
    lmq_wal_lock(source);
    const bool is_format1 = lmq_wal_is_format1(source);
    lmq_wal_unlock(source);
    if (is_format1 && io->is_locked(io, LMQ_LOCK_NAME))
        return lmq_fail(err, LIBMQ_EBUSY,
                        "an older release of libmq is writing to the store; use that release for "
                        "the backup, or stop it first");
    return 0;
}

/* A copy has no write-ahead log of its own, so it would hide what this one has lost. */
static int check_wal(const struct backup *backup, struct libmq_error *err)
{
    const struct libmq_finding *found =
        lmq_runtime_findings(lmq_store_runtime(backup->source))->first;
    for (; found; found = found->next)
        if (found->damage && found->file && lmq_wal_owns_name(found->file) &&
            strcmp(found->file, LMQ_CHECKPOINT_NAME) != 0)
            return lmq_fail(err, LIBMQ_ECORRUPT, "%s; run mqctl repair first", found->message);
    return 0;
}

/* A leader acknowledges an update a moment before a frame says that it is committed, and only then
 * can a backup see it. The wait has a limit, since an update may never be committed. */
LMQ_UNLOCKED static int await_commit_point(const struct backup *backup, struct lmq_wal *source,
                                           struct libmq_error *err)
{
    struct lmq_runtime *runtime = lmq_store_runtime(backup->source);
    struct lmq_io *io = lmq_store_io(backup->source);
    const int64_t deadline = lmq_deadline(runtime, COMMIT_WAIT_MS);
    int64_t goal = INT64_MAX;
    int rc;
    while ((rc = lmq_wal_follow(source, err)) == 0) {
        lmq_wal_lock(source);
        goal = LMQ_MIN(goal, lmq_wal_replica(source)->last);
        const bool is_recorded = lmq_wal_replica(source)->committed >= goal;
        lmq_wal_unlock(source);
        if (is_recorded || !io->is_locked(io, LMQ_LOCK_NAME) || lmq_now_ns(runtime) >= deadline)
            break;
        lmq_lock(runtime);
        lmq_wait_for_progress(runtime, lmq_deadline(runtime, COMMIT_POLL_MS));
        lmq_unlock(runtime);
    }
    return rc;
}

LMQ_UNLOCKED static int copy_at_one_moment(struct backup *backup, struct libmq_error *err)
{
    struct lmq_wal *source = lmq_committer_wal(lmq_store_committer(backup->source));
    struct lmq_wal_start start = {0};
    lmq_meter_start(&backup->meter, backup->source);
    lmq_wal_set_hold(source, true);
    int rc = check_format(backup, source, err);
    if (rc == 0 && (rc = check_wal(backup, err)) == 0)
        rc = lmq_wal_start(backup->wal,
                           &lmq_catalogue_head(lmq_store_catalogue(backup->source))->store, &start,
                           err);
    backup->replica = start.replica.id;
    if (rc == 0 && (rc = await_commit_point(backup, source, err)) == 0)
        rc = lmq_inbox_copy(lmq_store_io(backup->source), backup->io, err);
    bool is_done = false;
    for (int tries = 0; rc == 0 && !is_done && tries < MAX_TRIES; tries++) {
        /* The writer may have removed segments before the hold, or in spite of it. */
        if ((rc = lmq_catalogue_follow(lmq_store_catalogue(backup->source), err)) == 0 &&
            (rc = lmq_logs_visit(backup->source, follow, NULL, err)) == 0)
            rc = copy_store(backup, &start.cursor, err);
        is_done = rc == 0;
        rc = rc == LIBMQ_EAGAIN || rc == LIBMQ_ERANGE ? 0 : rc;
    }
    lmq_wal_set_hold(source, false);
    if (rc == 0 && !is_done)
        rc =
            lmq_fail(err, LIBMQ_EBUSY,
                     "the writer keeps removing records that the copy needs, as it does when it is "
                     "short of space; try later, or take a snapshot of the file system");
    if (rc != 0) {
        lmq_wal_remove(backup->wal);
        lmq_inbox_remove_copy(backup->io);
    }
    return rc;
}

LMQ_UNLOCKED static int copy_to(struct backup *backup, const char *destination,
                                struct libmq_error *err)
{
    struct lmq_runtime *runtime =
        lmq_runtime_new(&(struct lmq_runtime_options){.io = backup->io, .stepped = true});
    struct lmq_space *space = runtime ? lmq_space_new(runtime, 0) : NULL;
    backup->wal = space ? lmq_wal_new(runtime, space) : NULL;
    backup->disk = backup->wal ? lmq_disk_new(runtime, space, 2, 0) : NULL;
    backup->io->file_mode = lmq_catalogue_head(lmq_store_catalogue(backup->source))->file_mode;
    int rc = backup->disk ? lmq_check_not_in_a_store(backup->io, destination, err)
                          : lmq_fail_memory(err);
    if (rc == 0 && (rc = lmq_store_directory_claim_empty(backup->io, destination, err)) == 0)
        rc = copy_at_one_moment(backup, err);
    if (rc != 0)
        lmq_error_prefix(err, "cannot back up to %s", lmq_quote(destination).text);
    if (backup->wal)
        lmq_wal_close(backup->wal, false);
    lmq_buffer_free(&backup->checkpoint.out);
    lmq_wal_free(backup->wal);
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
    int rc =
        lmq_store_open(&(struct lmq_opening){io, false, lmq_catalogue_read, &lmq_queue_hooks, NULL},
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
