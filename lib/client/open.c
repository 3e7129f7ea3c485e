/* A store's life cycle. A directory becomes a store when its catalogue is renamed into place;
 * whatever a crash leaves before that is recognised, and made again. */
#include "client/store.h"

#include "log/files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LOCK_NAME "libmq.lock"
#define DEFAULT_MEMORY_BYTES (64 * LMQ_MIB)
#define MIN_MEMORY_BYTES (256 * LMQ_KIB)
#define DEFAULT_OPEN_FILES 128
#define MIN_OPEN_FILES 4
#define PRIVATE_MODE 0600U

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
                        "`memory_bytes` can't be %" PRIu64 ": it is from 256 KiB to 1 PiB",
                        ours->memory_bytes);
    if (ours->max_open_files && ours->max_open_files < MIN_OPEN_FILES)
        return lmq_fail(err, LIBMQ_EINVAL, "`max_open_files` must be at least %d", MIN_OPEN_FILES);
    if (ours->file_mode && (ours->file_mode & ~0066U) != PRIVATE_MODE)
        return lmq_fail(
            err, LIBMQ_EINVAL,
            "`file_mode` can't be %#o: it is 0600 plus read or write bits for others, as in 0640",
            ours->file_mode);

    /* Most of the process's descriptors are left to the host. */
    const uint64_t fair_share = LMQ_MAX(io->descriptor_limit(io) / 4, MIN_OPEN_FILES);
    if (!ours->max_open_files)
        ours->max_open_files = (uint32_t)LMQ_MIN(DEFAULT_OPEN_FILES, fair_share);
    if (!ours->memory_bytes)
        ours->memory_bytes = DEFAULT_MEMORY_BYTES;
    return 0;
}

struct contents {
    bool has_catalogue;
    bool has_offsets;
    char foreign[256]; /* a name that is not left over from a creation, or "" */
};

static int note_entry(void *context, const char *name)
{
    struct contents *contents = context;
    if (strcmp(name, LMQ_OFFSETS_TOPIC "-0") == 0)
        contents->has_offsets = true;
    else if (strcmp(name, LMQ_CATALOGUE_NAME) == 0)
        contents->has_catalogue = true;
    else if (strcmp(name, LOCK_NAME) != 0 && strcmp(name, "lost+found") != 0 &&
             strcmp(name, LMQ_CATALOGUE_NAME LMQ_DRAFT_SUFFIX) != 0)
        snprintf(contents->foreign, sizeof contents->foreign, "%s", name);
    return 0;
}

static int fail_no_catalogue(struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_ECORRUPT, "its " LMQ_CATALOGUE_NAME " is missing; restore it");
}

/* Says whether the directory is a store. If it is not, and may not become one, that is an error. */
static int inspect(struct lmq_io *io, bool may_create, bool *is_store, struct libmq_error *err)
{
    struct contents contents = {0};
    int rc = 0;
    if (!(*is_store = io->size(io, LMQ_CATALOGUE_NAME) >= 0))
        rc = lmq_io_check(io->list(io, ".", note_entry, &contents), "list", "it", err);
    /* Another process may be creating it just now, and a listing can miss what arrives meanwhile.
     */
    if (rc != 0 ||
        (*is_store = *is_store || contents.has_catalogue || io->size(io, LMQ_CATALOGUE_NAME) >= 0))
        return rc;
    if (contents.foreign[0] && contents.has_offsets)
        return fail_no_catalogue(err);
    if (contents.foreign[0])
        return lmq_fail(
            err, LIBMQ_ENOSTORE, "it is not a libmq store, and holds other things, such as %s%s",
            lmq_quote(contents.foreign).text, may_create ? "; use a new or empty directory" : "");
    return may_create ? 0 : lmq_fail(err, LIBMQ_ENOSTORE, "the directory holds no libmq store");
}

static int attach(struct lmq_io *io, const char *path, bool may_create, struct libmq_error *err)
{
    const int result = io->attach(io, path, may_create);
    if (result == -ENOTDIR)
        return lmq_fail(err, LIBMQ_ENOSTORE, "it is not a directory");
    if (result == -ENOENT)
        return lmq_fail(err, LIBMQ_ENOSTORE,
                        may_create ? "its parent directory does not exist" : "it does not exist");
    return lmq_io_check(result, may_create ? "open or create" : "open", "the directory", err);
}

static int lock(struct lmq_io *io, struct libmq_error *err)
{
    long holder = 0;
    const int result = io->lock(io, LOCK_NAME, &holder);
    if (result != -EWOULDBLOCK)
        return lmq_io_check(result, "lock", LOCK_NAME, err);
    char who[32] = "another process";
    if (holder > 0)
        snprintf(who, sizeof who, "process %ld", holder);
    return lmq_fail(
        err, LIBMQ_ELOCKED,
        "it is locked by %s, and has one writer at a time; it can still be opened read-only", who);
}

static int sync_lock_file(struct lmq_io *io, struct libmq_error *err)
{
    const int fd = io->open(io, LOCK_NAME, LMQ_OPEN_READ);
    const int result = fd < 0 ? fd : io->sync(io, fd, LMQ_SYNC_LOCK);
    if (fd >= 0)
        io->close(io, fd);
    return lmq_io_check(result, "sync", LOCK_NAME, err);
}

static int create(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_io *io = store->engine.io;
    struct lmq_catalogue *catalogue = &store->catalogue;
    catalogue->file_mode = io->file_mode;
    /* A parent that we may not read was not where we made the directory. */
    const int synced = io->sync_directory(io, "..", LMQ_SYNC_PARENT);
    int rc = synced == -EACCES ? 0 : lmq_io_check(synced, "sync", "its parent directory", err);
    if (rc == 0)
        rc = sync_lock_file(io, err);
    if (rc == 0)
        rc = lmq_io_check(io->random(io, &catalogue->store, sizeof catalogue->store), "make",
                          "an id", err);
    if (rc == 0)
        rc = lmq_partition_remove(io, LMQ_OFFSETS_TOPIC, &(struct lmq_identity){0},
                                  LMQ_REMOVE_IF_EMPTY, err);
    if (rc == 0 && io->size(io, LMQ_OFFSETS_TOPIC "-0") >= 0)
        rc = fail_no_catalogue(err);
    if (rc == 0)
        rc = lmq_offsets_open(&store->offsets, &store->engine, &catalogue->store, true, err);
    if (rc == 0)
        rc = lmq_directory_sync(io, ".", LMQ_SYNC_OFFSETS_NAME, err);
    return rc != 0 ? rc : lmq_catalogue_save(catalogue, err);
}

static int load(struct libmq_store *store, uint32_t file_mode, struct libmq_error *err)
{
    struct lmq_engine *engine = &store->engine;
    struct lmq_catalogue *catalogue = &store->catalogue;
    int rc =
        engine->read_only ? 0 : lmq_directory_sync(engine->io, ".", LMQ_SYNC_ROOT_AT_OPEN, err);
    if (rc == 0)
        rc = lmq_catalogue_read(catalogue, err);
    if (rc != 0)
        return rc;
    const bool new_mode = file_mode && file_mode != catalogue->file_mode && !engine->read_only;
    engine->io->file_mode = catalogue->file_mode = new_mode ? file_mode : catalogue->file_mode;
    if ((rc = lmq_offsets_open(&store->offsets, engine, &catalogue->store, false, err)) != 0)
        return rc;
    lmq_commits_vouch(store);
    rc = lmq_catalogue_load_logs(catalogue, err);
    if (rc == 0)
        rc = lmq_catalogue_recover(catalogue, err);
    if (rc == 0 && !engine->read_only)
        rc = lmq_commits_rewind(store, err);
    return rc == 0 && new_mode ? lmq_catalogue_save(catalogue, err) : rc;
}

static int start(struct libmq_store *store, const char *path,
                 const struct libmq_store_options *options, struct libmq_error *err)
{
    struct lmq_engine *engine = &store->engine;
    struct lmq_io *io = engine->io;
    const bool may_create = options->mode == LIBMQ_OPEN_CREATE;
    bool is_store = false;
    io->file_mode = options->file_mode ? options->file_mode : PRIVATE_MODE;
    int rc = lmq_engine_start(engine, err);
    if (rc == 0)
        rc = attach(io, path, may_create, err);
    /* Look before the lock, which makes a file, and again after it, when nothing can change. */
    if (rc == 0)
        rc = inspect(io, may_create, &is_store, err);
    if (rc == 0 && !engine->read_only && (rc = lock(io, err)) == 0)
        rc = inspect(io, may_create, &is_store, err);
    if (rc == 0)
        rc = is_store ? load(store, options->file_mode, err) : create(store, err);

    lmq_lock(engine);
    lmq_notices_deliver(engine);
    engine->reports.opened = true;
    lmq_unlock(engine);
    return rc == 0 && engine->reports.findings.failed ? lmq_fail_memory(err) : rc;
}

static void on_topic_changed(struct lmq_catalogue *catalogue, const struct lmq_topic *topic)
{
    struct libmq_store *store = LMQ_OWNER(catalogue, struct libmq_store, catalogue);
    if (topic->deleted)
        lmq_groups_forget_topic(&store->offsets.groups, &topic->entry.id);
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
    return 0;
}

int lmq_store_open(struct lmq_io *io, bool stepped, const char *path,
                   const struct libmq_store_options *options, struct libmq_store **store,
                   struct libmq_error *err)
{
    struct libmq_store_options ours;
    struct libmq_store *opened = NULL;
    int rc = path ? read_options(io, &ours, options, err) : lmq_fail_null(err, "path");
    if (rc == 0 && !*path)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the path of the store is empty");
    if (rc == 0)
        rc = new_store(io, stepped, &ours, &opened, err);
    if (rc != 0) {
        io->destroy(io);
    } else if ((rc = start(opened, path, &ours, err)) != 0) {
        lmq_error_prefix(err, "cannot open the store %s", lmq_quote(path).text);
        libmq_close(opened, NULL);
    }
    *store = rc == 0 ? opened : NULL;
    return rc;
}

int libmq_open(const char *path, const struct libmq_store_options *options,
               struct libmq_store **store, struct libmq_error *err)
{
    if (!store)
        return lmq_fail_null(err, "store");
    *store = NULL;
    struct lmq_io *io = lmq_posix_new();
    return io ? lmq_store_open(io, false, path, options, store, err) : lmq_fail_memory(err);
}

/* Turns new calls away, and waits for the others and for every accepted record. */
static void drain(struct libmq_store *store)
{
    struct lmq_engine *engine = &store->engine;
    lmq_lock(engine);
    lmq_engine_begin_closing(engine);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        lmq_handle_alert(handle);
    while (store->calls > 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    lmq_writers_drain(engine);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        if (handle->store_closed)
            handle->store_closed(handle);
    lmq_unlock(engine);
}

int libmq_close(struct libmq_store *store, struct libmq_error *err)
{
    int rc = store ? lmq_check_process(store, err) : 0;
    if (!store || rc != 0)
        return rc;
    struct lmq_engine *engine = &store->engine;
    drain(store);
    rc = lmq_catalogue_close(&store->catalogue, err);
    const int offsets_rc = lmq_offsets_close(&store->offsets, rc == 0 ? err : NULL);
    rc = rc != 0 ? rc : offsets_rc;
    lmq_engine_stop(engine);
    engine->io->detach(engine->io);

    lmq_lock(engine);
    lmq_notices_deliver(engine);
    lmq_budget_release_spares(&engine->budget);
    if (rc == 0 && store->unheard.code != 0)
        rc = lmq_error_copy(err, &store->unheard);
    lmq_store_drop(store);
    return rc;
}
