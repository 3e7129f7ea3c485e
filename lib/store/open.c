/* Making a store out of its parts, and opening it. */
#include "store/private.h"

#include "format1/format1.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_MEMORY_BYTES (64 * LMQ_MIB)
#define MIN_MEMORY_BYTES (256 * LMQ_KIB)
#define DEFAULT_OPEN_FILES 128
#define MIN_OPEN_FILES 4
#define DEFAULT_SLICE_TIMEOUT_MS 10000
#define DEFAULT_REQUEST_TIMEOUT_MS 30000
#define PRIVATE_MODE 0600U
#define MAX_TRIES 50

static int read_options(struct lmq_io *io, struct libmq_store_options *ours,
                        const struct libmq_store_options *theirs, struct libmq_error *err)
{
    const int rc = lmq_sized_read(ours, sizeof *ours, theirs, "libmq_store_options", err);
    if (rc != 0)
        return rc;
    if ((unsigned)ours->mode > LIBMQ_OPEN_SENDER)
        return lmq_fail(err, LIBMQ_EINVAL, "`mode` can't be %d: use a LIBMQ_OPEN_* constant",
                        (int)ours->mode);
    if ((unsigned)ours->backend > LIBMQ_BACKEND_PLAIN)
        return lmq_fail(err, LIBMQ_EINVAL, "`backend` can't be %d: use a LIBMQ_BACKEND_* constant",
                        (int)ours->backend);
    if (ours->memory_bytes &&
        (ours->memory_bytes < MIN_MEMORY_BYTES || ours->memory_bytes > LMQ_GIB << 20))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "`memory_bytes` can't be %" PRId64 ": it is from 256 KiB to 1 PiB",
                        ours->memory_bytes);
    if (ours->max_open_files && ours->max_open_files < MIN_OPEN_FILES)
        return lmq_fail(err, LIBMQ_EINVAL, "`max_open_files` must be at least %d", MIN_OPEN_FILES);
    if (ours->file_mode && (ours->file_mode & ~0066U) != PRIVATE_MODE)
        return lmq_fail(
            err, LIBMQ_EINVAL,
            "`file_mode` can't be %#o: it is 0600 plus read or write bits for others, as in 0640",
            ours->file_mode);
    if (ours->max_bytes != 0 && ours->max_bytes != LIBMQ_UNLIMITED &&
        (ours->max_bytes < LMQ_MIN_STORE_CAP || ours->max_bytes > LMQ_MAX_CAP))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "a store's cap can't be %" PRId64
                        " bytes: it is from 4 MiB to 1 PiB, or unlimited",
                        ours->max_bytes);
    if (lmq_period_read("slice_timeout_ms", &ours->slice_timeout_ms, err) != 0 ||
        lmq_period_read("request_timeout_ms", &ours->request_timeout_ms, err) != 0)
        return LIBMQ_EINVAL;

    /* Most of the process's descriptors are left to the host. */
    const uint64_t fair_share = LMQ_MAX(io->descriptor_limit(io) / 4, MIN_OPEN_FILES);
    if (!ours->max_open_files)
        ours->max_open_files = (uint32_t)LMQ_MIN(DEFAULT_OPEN_FILES, fair_share);
    ours->max_open_files = (uint32_t)LMQ_MIN(ours->max_open_files, 2 * fair_share);
    if (!ours->memory_bytes)
        ours->memory_bytes = DEFAULT_MEMORY_BYTES;
    if (!ours->slice_timeout_ms)
        ours->slice_timeout_ms = DEFAULT_SLICE_TIMEOUT_MS;
    if (!ours->request_timeout_ms)
        ours->request_timeout_ms = DEFAULT_REQUEST_TIMEOUT_MS;
    return 0;
}

LMQ_UNLOCKED static int open_journal(struct libmq_store *store, bool is_new,
                                     struct libmq_error *err)
{
    const int rc =
        lmq_journal_open(store->journal, &lmq_catalogue_head(store->catalogue)->store, is_new, err);
    lmq_lock(store->runtime);
    lmq_groups_end_replay(store->groups);
    lmq_unlock(store->runtime);
    return rc;
}

LMQ_UNLOCKED static int create(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_io *io = store->io;
    struct lmq_catalogue *catalogue = store->catalogue;
    int rc = lmq_store_directory_prepare(io, err);
    if (rc == 0)
        rc = lmq_catalogue_start_new(catalogue, err);
    if (rc == 0)
        rc = open_journal(store, true, err);
    return rc != 0 ? rc : lmq_catalogue_start_writing(catalogue, err);
}

static int remove_end_file(void *io, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;
    lmq_format1_end_remove(io, lmq_log_name(log));
    return 0;
}

/* The first checkpoint of a store in format 1 is its upgrade. On a disk too full for that, or for
 * recovery, the store still opens to be read. */
LMQ_UNLOCKED static int start_writing(struct libmq_store *store, struct libmq_error *err)
{
    lmq_wal_lock(store->wal);
    const bool upgrades = lmq_wal_is_format1(store->wal);
    lmq_wal_unlock(store->wal);
    const int rc = lmq_catalogue_start_writing(store->catalogue, err);
    if (rc != 0 || !upgrades)
        return rc == LIBMQ_ENOSPC ? 0 : rc;
    lmq_partitions_visit(store->catalogue, remove_end_file, store->io, NULL);
    remove_end_file(store->io, lmq_journal_log(store->journal), NULL);
    lmq_lock(store->runtime);
    lmq_notice(store->runtime, LIBMQ_LOG_WARNING,
               "the store was upgraded from format 1 to format 2, which older releases can't open");
    lmq_unlock(store->runtime);
    return 0;
}

/* Only the calendar can say how long the store was closed, and a wrong calendar would expire every
 * record. So a long downtime does not count, and records go on ageing from where they were. The
 * logs must be loaded, since their times show when the store was last in use. */
LMQ_UNLOCKED static void count_downtime(struct libmq_store *store)
{
    struct lmq_runtime *runtime = store->runtime;
    const int64_t length_ms = lmq_clock_uncounted_ms(runtime);
    const bool is_reader = lmq_runtime_is_read_only(runtime);
    /* A reader must agree with the writer on the time. A running writer has only been idle. */
    const bool counts = length_ms <= LMQ_PLAUSIBLE_DOWNTIME_MS ||
                        (is_reader && store->io->is_locked(store->io, LMQ_LOCK_NAME));
    lmq_clock_set(runtime, counts);
    if (counts || is_reader)
        return;
    lmq_lock(runtime);
    lmq_notice(runtime, LIBMQ_LOG_WARNING,
               "by the system clock, the store was closed for %" PRId64
               " days; since the clock may be wrong, those days do not count towards the age of "
               "its records",
               length_ms / LMQ_DAY_MS);
    lmq_unlock(runtime);
}

LMQ_UNLOCKED static int start_sending(struct libmq_store *store, struct libmq_error *err)
{
    lmq_wal_lock(store->wal);
    const bool is_format1 = lmq_wal_is_format1(store->wal);
    lmq_wal_unlock(store->wal);
    if (is_format1)
        return lmq_fail(err, LIBMQ_EUNSUPPORTED,
                        "it has format 1, which has no inbox; first open it for writing with this "
                        "release of libmq, which upgrades it");
    count_downtime(store);
    return lmq_sender_start(store->sender, err);
}

LMQ_UNLOCKED static int load(struct libmq_store *store, const struct lmq_opening *opening,
                             uint32_t file_mode, struct libmq_error *err)
{
    struct lmq_runtime *runtime = store->runtime;
    struct lmq_catalogue *catalogue = store->catalogue;
    const struct lmq_catalogue_file *head = lmq_catalogue_head(catalogue);
    int rc = lmq_runtime_is_read_only(runtime)
                 ? 0
                 : lmq_directory_sync(store->io, ".", LMQ_SYNC_ROOT_AT_OPEN, err);
    if (rc != 0 || (rc = lmq_wal_replay(store->wal, err)) != 0)
        return rc;
    lmq_wal_lock(store->wal);
    lmq_runtime_set_passive(runtime, lmq_wal_replica(store->wal)->has_role);
    lmq_wal_unlock(store->wal);
    if ((rc = opening->read_catalogue(catalogue, err)) != 0)
        return rc;
    const bool new_mode =
        file_mode && file_mode != head->file_mode && !lmq_runtime_is_read_only(runtime);
    lmq_catalogue_set_file_mode(catalogue, new_mode ? file_mode : head->file_mode);
    if (store->sender)
        return start_sending(store, err);
    if ((rc = open_journal(store, false, err)) != 0)
        return rc;
    lmq_recovery_expect_synced(store);
    rc = lmq_catalogue_load_logs(catalogue, err);
    if (rc != 0)
        return rc;
    count_downtime(store);
    if (lmq_runtime_is_read_only(runtime))
        return lmq_catalogue_recover(catalogue, err);
    lmq_cleaning_date_tails(store);
    const bool new_cap = lmq_space_cap(store->space) != head->max_bytes;
    if ((rc = start_writing(store, err)) != 0 || (rc = lmq_catalogue_recover(catalogue, err)) != 0)
        return rc;
    lmq_lock(runtime);
    rc = lmq_runtime_is_passive(runtime) ? lmq_role_resume(store, err)
                                         : lmq_groups_rewind(store->groups, err);
    lmq_unlock(runtime);
    return rc == 0 && (new_mode || new_cap) ? lmq_catalogue_save(catalogue, err) : rc;
}

LMQ_UNLOCKED static int start(struct libmq_store *store, const struct lmq_opening *opening,
                              const char *path, const struct libmq_store_options *options,
                              struct libmq_error *err)
{
    struct lmq_io *io = opening->io;
    bool is_store = false;
    io->file_mode = options->file_mode ? options->file_mode : PRIVATE_MODE;
    int rc = lmq_runtime_start(store->runtime, err);
    if (rc != 0 || !path)
        return rc;
    /* A repair must find the files as it left them, so it cleans and resolves nothing. */
    const bool salvages = opening->read_catalogue != lmq_catalogue_read;

    if ((rc = lmq_store_directory_enter(io, path, options->mode, salvages, &is_store, err)) == 0)
        rc = is_store ? load(store, opening, options->file_mode, err) : create(store, err);
    if (rc == 0 && is_store && !salvages && !lmq_runtime_is_passive(store->runtime))
        rc = lmq_recovery_finish(store, err);
    /* Readers need the new skew, and the next open must not shorten the jobs' delays again. */
    if (rc == 0 && !salvages && !lmq_runtime_is_read_only(store->runtime) &&
        lmq_clock_uncounted_ms(store->runtime) > 0)
        lmq_catalogue_save(store->catalogue, NULL);
    if (rc == 0 && lmq_runtime_findings(store->runtime)->failed)
        rc = lmq_fail_memory(err);
    if (rc == 0 && !salvages && !lmq_runtime_is_read_only(store->runtime))
        lmq_cleaning_start(store);
    return rc;
}

/* To a read-only store, a topic that is created or deleted during the open looks like damage. */
LMQ_UNLOCKED static bool was_overtaken(const struct libmq_store *store, int rc)
{
    return lmq_runtime_is_read_only(store->runtime) &&
           (rc != 0 || lmq_runtime_findings(store->runtime)->first) &&
           lmq_catalogue_is_outdated(store->catalogue);
}

LMQ_LOCKED static void count_as_deleted(struct libmq_store *store, const struct lmq_log *log)
{
    lmq_counters_add(&store->of_deleted_topics, lmq_log_counters(log));
    for (size_t i = 0; i < LMQ_CAUSES; i++) {
        const int64_t more =
            lmq_log_removed(log)[i] + (i == LMQ_TRIMMED ? lmq_log_records(log) : 0);
        int64_t *sum = &store->removed_from_deleted_topics[i];
        *sum += LMQ_MIN(more, INT64_MAX - *sum);
    }
}

LMQ_LOCKED static void on_topic_changed(struct lmq_catalogue_listener *listener,
                                        struct lmq_topic *topic)
{
    struct libmq_store *store = LMQ_OWNER(listener, struct libmq_store, catalogue_listener);
    for (int32_t i = 0; lmq_topic_is_deleted(topic) && i < lmq_topic_partitions(topic); i++)
        count_as_deleted(store, lmq_topic_log(topic, i));
    if (lmq_topic_is_deleted(topic)) {
        lmq_groups_forget_topic(store->groups, lmq_topic_id(topic));
    } else if (store->handles.first) {
        lmq_groups_grow_topic(store->groups, lmq_topic_id(topic), lmq_topic_partitions(topic));
        lmq_store_enrol(store, topic);
    }
    store->queue_hooks->follow_topic(store, topic);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link) {
        if (handle->topic_changed)
            handle->topic_changed(handle, topic);
        lmq_handle_note_topics(handle);
    }
}

/* Each part is made from those before it. Returns false if there is no memory. */
static bool make_parts(struct libmq_store *store, const struct lmq_runtime_options *for_runtime,
                       const struct libmq_store_options *options)
{
    const int64_t max_bytes = for_runtime->read_only ? 0 : options->max_bytes;
    return (store->runtime = lmq_runtime_new(for_runtime)) &&
           (store->space = lmq_space_new(store->runtime, (uint64_t)options->memory_bytes)) &&
           (store->disk = lmq_disk_new(store->runtime, store->space, options->max_open_files,
                                       options->slice_timeout_ms)) &&
           (store->wal = lmq_wal_new(store->runtime, store->space)) &&
           (store->committer = lmq_committer_new(store->disk, store->wal)) &&
           (store->journal = lmq_journal_new(store->committer, &store->journal_listener)) &&
           (store->cleaner =
                lmq_cleaner_new(store->committer, store->journal, &store->cleaner_listener)) &&
           (store->catalogue =
                lmq_catalogue_new(store->committer, max_bytes, &store->catalogue_listener)) &&
           (store->coordinator = lmq_coordinator_new(store->catalogue, store->journal)) &&
           (store->groups = lmq_groups_new(store->catalogue, store->journal)) &&
           (store->queues = store->queue_hooks->create(store)) &&
           (!for_runtime->sends ||
            (store->sender = lmq_sender_new(store->runtime, store->space, store->wal, options)));
}

static int new_store(const struct lmq_opening *opening, bool diskless,
                     const struct libmq_store_options *options, struct libmq_store **out,
                     struct libmq_error *err)
{
    const struct lmq_runtime_options for_runtime = {
        .io = opening->io,
        .backend = options->backend,
        .read_only = options->mode >= LIBMQ_OPEN_READ_ONLY,
        .sends = options->mode == LIBMQ_OPEN_SENDER,
        .diskless = diskless,
        .stepped = opening->stepped,
        .log = options->log,
        .log_context = options->context,
    };
    bool *in_parent = lmq_parent_flag_new();
    if (!in_parent) {
        const int number = errno;
        return lmq_fail_system(err, number, "cannot guard against fork()");
    }
    struct libmq_store *store = *out = malloc(sizeof *store);
    if (!store) {
        lmq_parent_flag_free(in_parent);
        return lmq_fail_memory(err);
    }
    *store = (struct libmq_store){
        .io = opening->io,
        .queue_hooks = opening->queue_hooks,
        .owner_hooks = opening->owner_hooks,
        .catalogue_listener.changed = on_topic_changed,
        .in_parent = in_parent,
        .references = 1,
    };
    pthread_mutex_init(&store->topics_lock, NULL);
    lmq_cleaning_init(store);
    lmq_recovery_init(store);
    if (make_parts(store, &for_runtime, options)) {
        lmq_role_init(store);
        return 0;
    }
    lmq_store_free(store);
    return lmq_fail_memory(err);
}

LMQ_UNLOCKED static int try_open(const struct lmq_opening *opening, const char *path,
                                 const struct libmq_store_options *options, bool may_retry,
                                 struct libmq_store **out, struct libmq_error *err)
{
    struct libmq_store *store;
    int rc = new_store(opening, !path, options, &store, err);
    if (rc != 0)
        return rc;
    struct lmq_runtime *runtime = store->runtime;

    rc = start(store, opening, path, options, err);
    if (may_retry && was_overtaken(store, rc))
        rc = LIBMQ_EAGAIN;
    if (rc == 0 && path && store->owner_hooks && !lmq_runtime_is_read_only(runtime) &&
        !(store->owner = store->owner_hooks->start(store)))
        rc = lmq_fail_memory(err);

    lmq_lock(runtime);
    if (opening->read_catalogue == lmq_catalogue_read)
        lmq_runtime_require_catalogue(runtime);
    lmq_runtime_end_opening(runtime, rc == LIBMQ_EAGAIN);
    lmq_unlock(runtime);
    if (rc != 0) {
        libmq_close(store, NULL);
        lmq_error_prefix(err, "cannot open the store %s",
                         path ? lmq_quote(path).text : "in memory");
        return rc;
    }
    store->owns_io = true;
    *out = store;
    return 0;
}

int lmq_store_open(const struct lmq_opening *opening, const char *path,
                   const struct libmq_store_options *options, struct libmq_store **store,
                   struct libmq_error *err)
{
    struct libmq_store_options ours;
    *store = NULL;
    int rc = read_options(opening->io, &ours, options, err);
    if (rc == 0 && !path && ours.mode != LIBMQ_OPEN_CREATE)
        rc = lmq_fail_null(err, "path");
    if (rc == 0 && !path && ours.max_bytes > 0)
        rc = lmq_fail(err, LIBMQ_EINVAL, "a store with no directory has no files to cap");
    if (rc == 0 && path && !*path)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the path of the store is empty");
    for (int tries = 1; rc == 0 && !*store; tries++)
        if ((rc = try_open(opening, path, &ours, tries < MAX_TRIES, store, err)) == LIBMQ_EAGAIN)
            rc = 0;
    if (rc != 0)
        opening->io->destroy(opening->io);
    return rc;
}
