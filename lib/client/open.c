/* A store's life cycle. */
#include "client/store.h"

#include "client/above.h"
#include "client/events.h"
#include "client/home.h"
#include "log/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_MEMORY_BYTES (64 * LMQ_MIB)
#define MIN_MEMORY_BYTES (256 * LMQ_KIB)
#define DEFAULT_OPEN_FILES 128
#define MIN_OPEN_FILES 4
#define DEFAULT_SLICE_TIMEOUT_MS 10000
#define PRIVATE_MODE 0600U
#define MAX_TRIES 50

static int read_options(struct lmq_io *io, struct libmq_store_options *ours,
                        const struct libmq_store_options *theirs, struct libmq_error *err)
{
    const int rc = lmq_sized_read(ours, sizeof *ours, theirs, "libmq_store_options", err);
    if (rc != 0)
        return rc;
    if ((unsigned)ours->mode > LIBMQ_OPEN_READ_ONLY)
        return lmq_fail(err, LIBMQ_EINVAL, "`mode` can't be %d", (int)ours->mode);
    if ((unsigned)ours->backend > LIBMQ_BACKEND_PLAIN)
        return lmq_fail(err, LIBMQ_EINVAL, "`backend` can't be %d", (int)ours->backend);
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
    if (lmq_period_read("slice_timeout_ms", &ours->slice_timeout_ms, err) != 0)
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
    return 0;
}

static int open_journal(struct libmq_store *store, bool is_new, struct libmq_error *err)
{
    const int rc =
        lmq_journal_open(&store->journal, &store->engine, &store->catalogue.store, is_new, err);
    lmq_lock(&store->engine);
    lmq_offsets_end_replay(&store->offsets);
    if (rc == 0)
        lmq_outcomes_attach(store);
    if (rc == 0 && !lmq_log_readable(store->journal.log))
        lmq_log_note_damage(store->journal.log, &(struct libmq_error){0});
    lmq_unlock(&store->engine);
    return rc;
}

static int create(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_io *io = store->engine.io;
    struct lmq_catalogue *catalogue = &store->catalogue;
    catalogue->file_mode = io->file_mode;
    lmq_space_open(&store->engine, catalogue->new_max_bytes);
    int rc = lmq_home_found(io, err);
    if (rc == 0)
        rc = lmq_io_check(io->random(io, &catalogue->store, sizeof catalogue->store), "make",
                          "an id", err);
    if (rc == 0)
        rc = open_journal(store, true, err);
    if (rc == 0)
        rc = lmq_directory_sync(io, ".", LMQ_SYNC_OFFSETS_NAME, err);
    return rc != 0 ? rc : lmq_catalogue_save(catalogue, err);
}

static int load(struct libmq_store *store, const struct lmq_opening *opening, uint32_t file_mode,
                struct libmq_error *err)
{
    struct lmq_engine *engine = &store->engine;
    struct lmq_catalogue *catalogue = &store->catalogue;
    int rc =
        engine->read_only ? 0 : lmq_directory_sync(engine->io, ".", LMQ_SYNC_ROOT_AT_OPEN, err);
    if (rc == 0)
        rc = opening->read_catalogue(catalogue, err);
    if (rc != 0)
        return rc;
    const bool new_mode = file_mode && file_mode != catalogue->file_mode && !engine->read_only;
    engine->io->file_mode = catalogue->file_mode = new_mode ? file_mode : catalogue->file_mode;
    if ((rc = open_journal(store, false, err)) != 0)
        return rc;
    lmq_commits_vouch(store);
    lmq_outcomes_vouch(store);
    rc = lmq_catalogue_load_logs(catalogue, err);
    if (rc == 0) {
        lmq_store_count_downtime(store);
        rc = lmq_catalogue_recover(catalogue, err);
    }
    if (rc == 0 && !engine->read_only)
        rc = lmq_commits_rewind(store, err);
    const bool new_cap = engine->space.cap != catalogue->max_bytes;
    return rc == 0 && (new_mode || new_cap) ? lmq_catalogue_save(catalogue, err) : rc;
}

static int start(struct libmq_store *store, const struct lmq_opening *opening, const char *path,
                 const struct libmq_store_options *options, struct libmq_error *err)
{
    struct lmq_io *io = opening->io;
    bool is_store = false;
    io->file_mode = options->file_mode ? options->file_mode : PRIVATE_MODE;
    int rc = lmq_engine_start(&store->engine, err);
    if (rc != 0 || !path)
        return rc;
    /* A repair must find the files as it left them, so it cleans and resolves nothing. */
    const bool salvages = opening->read_catalogue != lmq_catalogue_read;
    store->catalogue.new_max_bytes = store->engine.read_only ? 0 : options->max_bytes;
    if ((rc = lmq_home_enter(io, path, options->mode, salvages, &is_store, err)) == 0)
        rc = is_store ? load(store, opening, options->file_mode, err) : create(store, err);
    if (rc == 0 && is_store && !salvages && !store->engine.read_only)
        rc = lmq_outcomes_recover(store, err);
    if (rc == 0 && store->engine.reports.findings.failed)
        rc = lmq_fail_memory(err);
    if (rc == 0 && !salvages && !store->engine.read_only)
        lmq_upkeep_start(store);
    return rc;
}

/* To a reader, a topic that comes or goes during the open looks like damage. */
static bool was_overtaken(const struct libmq_store *store, int rc)
{
    return store->engine.read_only && store->catalogue.stamp != 0 &&
           (rc != 0 || store->engine.reports.findings.first) &&
           lmq_catalogue_is_outdated(&store->catalogue);
}

static void count_as_deleted(struct libmq_store *store, const struct lmq_log *log)
{
    lmq_counters_add(&store->of_deleted_topics, &log->counters);
    for (size_t i = 0; i < LMQ_CAUSES; i++) {
        const int64_t more = log->upkeep.removed[i] + (i == LMQ_TRIMMED ? lmq_log_records(log) : 0);
        int64_t *sum = &store->removed_from_deleted_topics[i];
        *sum += LMQ_MIN(more, INT64_MAX - *sum);
    }
}

static void on_topic_changed(struct lmq_catalogue *catalogue, const struct lmq_topic *topic)
{
    struct libmq_store *store = LMQ_OWNER(catalogue, struct libmq_store, catalogue);
    for (int32_t i = 0; topic->deleted && i < topic->entry.partitions; i++)
        count_as_deleted(store, topic->logs[i]);
    if (topic->deleted) {
        lmq_groups_forget_topic(&store->offsets.groups, &topic->entry.id);
    } else if (store->handles.first) {
        lmq_groups_grow_topic(&store->offsets.groups, &topic->entry.id, topic->entry.partitions);
        lmq_upkeep_enrol(store, topic);
    }
    lmq_queues_follow_topic(store, topic);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link) {
        handle->topics_changed = true;
        lmq_handle_alert(handle);
    }
}

static int new_store(struct lmq_io *io, bool stepped, const struct libmq_store_options *options,
                     struct libmq_store **out, struct libmq_error *err)
{
    bool *in_parent = lmq_parent_flag_new();
    if (!in_parent) {
        const int number = errno;
        return lmq_fail_system(err, number, "cannot guard against fork()");
    }
    struct libmq_store *store = *out = calloc(1, sizeof *store);
    if (!store) {
        lmq_parent_flag_free(in_parent);
        return lmq_fail_memory(err);
    }
    lmq_engine_init(&store->engine, io, options, stepped);
    pthread_mutex_init(&store->admin, NULL);
    store->in_parent = in_parent;
    store->catalogue.engine = &store->engine;
    store->catalogue.changed = on_topic_changed;
    store->references = 1;
    lmq_upkeep_init(store);
    lmq_outcomes_init(store);
    return 0;
}

static int try_open(const struct lmq_opening *opening, const char *path,
                    const struct libmq_store_options *options, bool may_retry,
                    struct libmq_store **out, struct libmq_error *err)
{
    struct libmq_store *store;
    int rc = new_store(opening->io, opening->stepped, options, &store, err);
    if (rc != 0)
        return rc;
    struct lmq_engine *engine = &store->engine;
    engine->diskless = !path;
    rc = start(store, opening, path, options, err);
    if (may_retry && was_overtaken(store, rc))
        rc = LIBMQ_EAGAIN;

    lmq_lock(engine);
    if (rc == LIBMQ_EAGAIN)
        lmq_notices_drop(&engine->reports);
    lmq_notices_deliver(engine);
    engine->reports.opened = true;
    lmq_unlock(engine);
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

int libmq_open(const char *path, const struct libmq_store_options *options,
               struct libmq_store **store, struct libmq_error *err)
{
    if (!store)
        return lmq_fail_null(err, "store");
    *store = NULL;
    const struct lmq_opening opening = {lmq_posix_new(), false, lmq_catalogue_read};
    return opening.io ? lmq_store_open(&opening, path, options, store, err) : lmq_fail_memory(err);
}

/* Turns new calls away, and waits for the others and for every accepted record. Open
 * transactions are aborted. */
static void drain(struct libmq_store *store)
{
    struct lmq_engine *engine = &store->engine;
    lmq_lock(engine);
    lmq_engine_begin_closing(engine);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        lmq_handle_alert(handle);
    while (store->calls > 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    lmq_queues_stop(store);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        if (handle->store_closing)
            handle->store_closing(handle);
    lmq_writers_drain(engine);
    lmq_transactions_settle(&store->coordinator, -1);
    lmq_writers_drain(engine);
    lmq_coordinator_clear(&store->coordinator);
    lmq_queues_finish(store);
    /* So that many partitions save their ends side by side. */
    lmq_engine_hurry_chores(engine);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        if (handle->store_closed)
            handle->store_closed(handle);
    lmq_requests_end(store);
    lmq_unlock(engine);
}

int libmq_close(struct libmq_store *store, struct libmq_error *err)
{
    int rc = store ? lmq_check_process(store, err) : 0;
    if (!store || rc != 0)
        return rc;
    struct lmq_engine *engine = &store->engine;
    drain(store);
    lmq_upkeep_finish(store);
    rc = lmq_catalogue_close(&store->catalogue, err);
    const int journal_rc = lmq_journal_close(&store->journal, rc == 0 ? err : NULL);
    rc = rc != 0 ? rc : journal_rc;
    lmq_engine_stop(engine);
    engine->io->detach(engine->io);

    lmq_lock(engine);
    lmq_groups_clear(&store->offsets.groups);
    lmq_queues_free(store);
    lmq_events_farewell(store);
    lmq_notices_deliver(engine);
    lmq_budget_release_spares(&engine->budget);
    if (rc == 0 && store->unheard_records > 0)
        rc = lmq_fail_lost_records(err, store->unheard_records, &store->unheard);
    else if (rc == 0 && store->unheard.code != 0)
        rc = lmq_error_copy(err, &store->unheard);
    lmq_store_drop(store);
    return rc;
}
