/* The calls of the simulated io interface. */
#include "sim/process.h"

#include "base/bytes.h"
#include "base/thread.h"
#include "support/shortage.h"
#include "support/test.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static struct sim_process *process_of(struct lmq_io *io)
{
    return (struct sim_process *)io;
}

static int admit(struct lmq_io *io, enum sim_call call)
{
    return sim_admit(process_of(io), call, SIM_ANY_SITE);
}

static struct sim_node *file_of(struct lmq_io *io, int fd)
{
    REQUIRE(fd >= 0 && fd < SIM_MAX_DESCRIPTORS && process_of(io)->files[fd]);
    return process_of(io)->files[fd];
}

/* Every change comes through here. */
static struct sim_disk *disk_to_change(struct lmq_io *io)
{
    REQUIRE(process_of(io)->writes);
    return &process_of(io)->sim->disk;
}

static int sim_attach(struct lmq_io *io, const char *path, bool create)
{
    struct sim_process *process = process_of(io);
    const int rc = admit(io, SIM_OPEN);
    if (rc != 0)
        return rc;
    struct sim_node *top = process->sim->disk.root;
    *stpncpy(process->path, path, sizeof process->path - 1) = '\0';
    if ((process->root = sim_find(top, path)))
        return 0;
    if (!create)
        return -ENOENT;
    return (process->root = sim_make(disk_to_change(io), top, path, true)) ? 0 : -ENOSPC;
}

static int sim_open_file(struct lmq_io *io, const char *path, enum lmq_open_how how)
{
    struct sim_process *process = process_of(io);
    struct sim *sim = process->sim;
    const int rc = admit(io, SIM_OPEN);
    if (rc != 0)
        return rc;
    const char *name;
    struct sim_node *directory = sim_parent(process->root, path, &name);
    struct sim_node *file = sim_find(process->root, path);
    if (!directory || (!file && how < LMQ_OPEN_CREATE))
        return -ENOENT;
    if (!file && !(file = sim_make(disk_to_change(io), directory, name, false)))
        return -ENOSPC;
    if (file->is_directory)
        return how == LMQ_OPEN_UNTRUSTED ? -ENXIO : -EISDIR;
    if (how == LMQ_OPEN_REPLACE)
        sim_file_truncate(disk_to_change(io), file, 0);
    if (io->reads_disk)
        sim_file_drop_cache(file);

    int fd = 0;
    while (fd < SIM_MAX_DESCRIPTORS && process->files[fd])
        fd++;
    if (fd == SIM_MAX_DESCRIPTORS)
        return -EMFILE;
    process->files[fd] = file;
    process->descriptor_end = LMQ_MAX(process->descriptor_end, fd + 1);
    file->opens++;
    sim->descriptors++;
    sim->most_descriptors = LMQ_MAX(sim->most_descriptors, sim->descriptors);
    return fd;
}

static void sim_close(struct lmq_io *io, int fd)
{
    struct sim_process *process = process_of(io);
    for (size_t i = 0; i < process->pending_count; i++)
        REQUIRE(process->pending[i].request->fd != fd);
    struct sim_node *file = file_of(io, fd);
    if (--file->opens == 0 && file->is_orphan) {
        process->sim->disk.used -= sim_node_space(file);
        file->is_orphan = false;
    }
    process->files[fd] = NULL;
    process->holds[fd] = false;
    if (process->is_sender && !process->dead)
        sim_notify(process->sim, file, LMQ_FILE_CLOSED);
    process->sim->descriptors--;
}

static bool sim_is_locked(struct lmq_io *io, const char *path)
{
    struct sim_process *process = process_of(io);
    (void)path;
    if (!process->writes && admit(io, SIM_READ) != 0)
        return true;
    LMQ_LIST_EACH (other, &process->sim->processes, struct sim_process, link)
        if (other->has_lock && !other->dead && other->root == process->root)
            return true;
    return false;
}

static int sim_lock(struct lmq_io *io, const char *path, long *holder)
{
    const int fd = sim_open_file(io, path, LMQ_OPEN_CREATE);
    if (fd < 0)
        return fd;
    sim_close(io, fd);
    *holder = 1;
    if (sim_is_locked(io, path))
        return -EBUSY;
    process_of(io)->has_lock = true;
    return 0;
}

static bool sim_is_replaced(struct lmq_io *io)
{
    const struct sim_process *process = process_of(io);
    const struct sim_node *named = sim_find(process->sim->disk.root, process->path);
    return !process->dead && named && named != process->root;
}

static bool sim_is_displaced(struct lmq_io *io, int fd, const char *path, int64_t size)
{
    if (process_of(io)->dead)
        return false;
    const struct sim_node *named = sim_find(process_of(io)->root, path);
    return !named || named->seen.size < (size_t)size || (fd >= 0 && named != file_of(io, fd));
}

static void sim_detach(struct lmq_io *io)
{
    struct sim_process *process = process_of(io);
    process->has_lock = false;
    process->store = NULL;
    process->root = NULL;
}

static void sim_destroy(struct lmq_io *io)
{
    sim_detach(io);
    lmq_list_remove(&process_of(io)->link);
    free(io);
}

static int64_t sim_read(struct lmq_io *io, int fd, void *data, size_t size, int64_t position)
{
    const int rc = admit(io, SIM_READ);
    const struct sim_bytes *bytes = &file_of(io, fd)->seen;
    if (rc != 0 || (size_t)position >= bytes->size)
        return rc;
    size = LMQ_MIN(size, bytes->size - (size_t)position);
    memcpy(data, bytes->data + position, size);
    process_of(io)->sim->bytes_read += size;
    return (int64_t)size;
}

static size_t shorten(struct sim_process *process, size_t size)
{
    struct sim *sim = process->sim;
    struct sim_trap *trap = &sim->trap;
    if (trap->event == SIM_SHORT_THEN_FAIL && size > trap->keep_back && trap->after-- <= 0) {
        trap->event = SIM_NOTHING;
        process->next_write_fails = trap->number;
        return size - trap->keep_back;
    }
    if (size < 2 || !sim->short_write_odds || !random_one_in(&sim->random, sim->short_write_odds))
        return size;
    return 1 + random_below(&sim->random, size - 1);
}

static int64_t sim_write(struct lmq_io *io, int fd, const struct iovec *pieces, int count,
                         int64_t position)
{
    const struct sim *sim = process_of(io)->sim;
    if (sim->before_wal_file && position == 0 && pieces->iov_len >= 8 &&
        memcmp(pieces->iov_base, "LMQWALOG", 8) == 0)
        sim->before_wal_file(sim->wal_file_context);
    const int rc = admit(io, SIM_WRITE);
    if (rc != 0)
        return rc;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].iov_len;
    size = shorten(process_of(io), size);

    size_t done = 0;
    for (int i = 0; done < size; i++) {
        const size_t part = LMQ_MIN(pieces[i].iov_len, size - done);
        const size_t written = sim_file_write(disk_to_change(io), file_of(io, fd),
                                              pieces[i].iov_base, part, (size_t)position + done);
        done += written;
        if (process_of(io)->is_sender)
            sim_notify(process_of(io)->sim, file_of(io, fd), LMQ_FILE_CHANGED);
        if (written < part)
            return done > 0 ? (int64_t)done : -ENOSPC;
    }
    /* The kernel may write pages back at any time. That matters most when they are about to be
     * written again. */
    if (process_of(io)->next_write_fails && random_one_in(&process_of(io)->sim->random, 2))
        sim_file_sync(file_of(io, fd), sim_file_cover(disk_to_change(io), file_of(io, fd)));
    return (int64_t)done;
}

static int sim_truncate(struct lmq_io *io, int fd, int64_t size)
{
    const int rc = admit(io, SIM_NAMES);
    if (rc == 0)
        sim_file_truncate(disk_to_change(io), file_of(io, fd), (size_t)size);
    return rc;
}

static int sim_allocate(struct lmq_io *io, int fd, int64_t size)
{
    const struct sim_disk *disk = disk_to_change(io);
    const int rc = admit(io, SIM_NAMES);

    /* A file that was extended has its space already, if the disk had that much. */
    if (rc == 0 && size > 0 && file_of(io, fd)->seen.size >= (size_t)size)
        return disk->capacity && disk->used > disk->capacity ? -ENOSPC : 0;
    return rc != 0 || sim_file_allocate(disk_to_change(io), file_of(io, fd), (size_t)size)
               ? rc
               : -ENOSPC;
}

static int sim_set_aside(struct lmq_io *io, int fd, int64_t size)
{
    struct sim_node *file = file_of(io, fd);
    const int rc = admit(io, SIM_NAMES);
    return rc != 0 || sim_file_set_aside(disk_to_change(io), file,
                                         LMQ_MAX((size_t)size, file->set_aside))
               ? rc
               : -ENOSPC;
}

static void sim_set_hold(struct lmq_io *io, int fd, bool holds)
{
    REQUIRE(file_of(io, fd));
    process_of(io)->holds[fd] = holds;
}

static bool sim_is_held(struct lmq_io *io, int fd)
{
    const struct sim_node *file = file_of(io, fd);
    LMQ_LIST_EACH (other, &process_of(io)->sim->processes, struct sim_process, link)
        for (int i = 0; !other->dead && i < other->descriptor_end; i++)
            if (other->holds[i] && other->files[i] == file)
                return true;
    return false;
}

static int sim_watch(struct lmq_io *io, const char *path, struct lmq_directory_listener *listener)
{
    struct sim_process *process = process_of(io);
    *stpncpy(process->watched, path, sizeof process->watched - 1) = '\0';
    process->listener = listener;
    return 0;
}

static void sim_unwatch(struct lmq_io *io)
{
    process_of(io)->listener = NULL;
}

static void sim_follow_owner(struct lmq_io *io, const char *path)
{
    (void)io;
    (void)path;
}

static uint64_t sim_file_size_limit(struct lmq_io *io)
{
    const struct sim *sim = process_of(io)->sim;
    return sim->wal_limit ? sim->wal_limit : UINT64_MAX;
}

static enum lmq_reach sim_reach(struct lmq_io *io, int fd)
{
    const struct sim_node *file = file_of(io, fd);
    return !file->is_orphan ? LMQ_REACH_NAMED : file->opens > 1 ? LMQ_REACH_SHARED : LMQ_REACH_OURS;
}

static int64_t sim_length(struct lmq_io *io, int fd)
{
    const int rc = admit(io, SIM_READ);
    return rc != 0 ? rc : (int64_t)file_of(io, fd)->seen.size;
}

static bool is_omitted(const struct sim *sim, enum lmq_sync_site site)
{
    return sim->omits_site && sim->omitted_site == site;
}

int sim_process_sync(struct sim_process *process, int fd, enum lmq_sync_site site,
                     struct sim_cover cover)
{
    struct sim_node *file = file_of(&process->io, fd);
    const int rc = sim_admit(process, SIM_SYNC, site);
    if (rc != 0 && !process->dead)
        sim_file_fail_sync(&process->sim->disk, file);
    else if (rc == 0 && !is_omitted(process->sim, site))
        sim_file_sync(file, cover);
    return rc;
}

static int sim_sync(struct lmq_io *io, int fd, enum lmq_sync_site site)
{
    struct sim_process *process = process_of(io);
    return sim_process_sync(process, fd, site,
                            sim_file_cover(&process->sim->disk, file_of(io, fd)));
}

/* Any page may reach the disk before its sync already. */
static void sim_write_back(struct lmq_io *io, int fd, int64_t position)
{
    (void)io;
    (void)fd;
    (void)position;
}

static int64_t sim_send_bytes(struct lmq_io *io, int to, const void *data, size_t size)
{
    (void)io;
    const int64_t sent = write(to, data, size);
    return sent < 0 ? -errno : sent;
}

static int64_t sim_send(struct lmq_io *io, int to, int fd, size_t size, int64_t position)
{
    uint8_t bytes[4096];
    const int64_t got = sim_read(io, fd, bytes, LMQ_MIN(size, sizeof bytes), position);
    return got > 0 ? sim_send_bytes(io, to, bytes, (size_t)got) : got;
}

static int64_t sim_size(struct lmq_io *io, const char *path)
{
    const int rc = admit(io, SIM_READ);
    if (rc != 0)
        return rc;
    const struct sim_node *node = sim_find(process_of(io)->root, path);
    return node ? (int64_t)(node->seen.size + node->allocated) : -ENOENT;
}

static int sim_rename_file(struct lmq_io *io, const char *from, const char *to)
{
    const int rc = admit(io, SIM_NAMES);
    struct sim_node *root = process_of(io)->root;
    if (rc != 0 || !sim_find(root, from))
        return rc != 0 ? rc : -ENOENT;
    struct sim_node *directory = sim_parent(root, from, &from);
    REQUIRE(sim_parent(root, to, &to) == directory);
    sim_rename(disk_to_change(io), directory, from, to);
    if (process_of(io)->is_sender)
        sim_notify(process_of(io)->sim, sim_find(directory, to), LMQ_FILE_CHANGED);
    return 0;
}

static int remove_node(struct lmq_io *io, const char *path, bool is_directory)
{
    const int rc = admit(io, SIM_NAMES);
    if (rc != 0)
        return rc;
    const struct sim_node *node = sim_find(process_of(io)->root, path);
    if (!node)
        return -ENOENT;
    if (node->is_directory != is_directory)
        return is_directory ? -ENOTDIR : -EISDIR;
    if (node->names.count > 0)
        return -ENOTEMPTY;
    const char *name;
    struct sim_node *directory = sim_parent(process_of(io)->root, path, &name);
    sim_unlink(disk_to_change(io), directory, name);
    return 0;
}

static int sim_remove(struct lmq_io *io, const char *path)
{
    return remove_node(io, path, false);
}

static int sim_remove_directory(struct lmq_io *io, const char *path)
{
    return remove_node(io, path, true);
}

static int sim_make_directory(struct lmq_io *io, const char *path)
{
    const int rc = admit(io, SIM_NAMES);
    struct sim_node *root = process_of(io)->root;
    if (rc != 0 || sim_find(root, path))
        return rc != 0 ? rc : -EEXIST;
    const char *name;
    struct sim_node *directory = sim_parent(root, path, &name);
    if (!directory)
        return -ENOENT;
    return sim_make(disk_to_change(io), directory, name, true) ? 0 : -ENOSPC;
}

static int sim_sync_directory(struct lmq_io *io, const char *path, enum lmq_sync_site site)
{
    struct sim_process *process = process_of(io);
    const int rc = sim_admit(process, SIM_SYNC, site);
    if (rc != 0)
        return rc;
    struct sim_node *directory =
        strcmp(path, "..") == 0 ? process->sim->disk.root : sim_find(process->root, path);
    if (directory && !is_omitted(process->sim, site))
        sim_directory_sync(directory);
    return directory ? 0 : -ENOENT;
}

/* Backwards, so that nothing relies on the order; and by name, since the visitor may change it. */
static int sim_list(struct lmq_io *io, const char *path, lmq_visit_fn *visit, void *context)
{
    int rc = admit(io, SIM_READ);
    const struct sim_node *directory = rc == 0 ? sim_find(process_of(io)->root, path) : NULL;
    if (!directory || !directory->is_directory)
        return rc != 0 ? rc : directory ? -ENOTDIR : -ENOENT;
    const size_t count = directory->names.count;
    char(*names)[256] = test_realloc(NULL, count * sizeof *names);
    for (size_t i = 0; i < count; i++)
        *stpncpy(names[i], directory->names.items[i].name, sizeof *names - 1) = '\0';
    for (size_t i = count; rc == 0 && i-- > 0;)
        rc = visit(context, names[i]);
    free(names);
    return rc;
}

static int sim_open_queue(struct lmq_io *io, enum libmq_backend backend,
                          struct lmq_io_queue **queue)
{
    (void)backend;
    *queue = &process_of(io)->queue;
    return 0;
}

static int64_t sim_now(struct lmq_io *io)
{
    return process_of(io)->sim->now;
}

static int64_t sim_date(struct lmq_io *io)
{
    return process_of(io)->sim->date_offset_ms + sim_now(io) / LMQ_NS_PER_MS;
}

static int64_t sim_uptime(struct lmq_io *io)
{
    return sim_now(io) / LMQ_NS_PER_MS;
}

static int64_t sim_disk_size(struct lmq_io *io)
{
    return process_of(io)->sim->disk_size;
}

static int64_t sim_disk_room(struct lmq_io *io)
{
    const struct sim_disk *disk = &process_of(io)->sim->disk;
    return disk->capacity ? (int64_t)(disk->capacity - LMQ_MIN(disk->used, disk->capacity))
                          : INT64_MAX;
}

static int sim_random(struct lmq_io *io, void *data, size_t size)
{
    random_fill(&process_of(io)->sim->random, data, size);
    return 0;
}

static uint64_t sim_descriptor_limit(struct lmq_io *io)
{
    (void)io;
    return SIM_MAX_DESCRIPTORS;
}

struct lmq_io *sim_io(struct sim *sim, bool writes)
{
    struct sim_process *process = test_realloc(NULL, sizeof *process);
    *process = (struct sim_process){.sim = sim, .writes = writes, .root = sim->disk.root};
    process->io = (struct lmq_io){
        .folio_bytes = INT64_C(32) * SIM_SECTOR,
        .attach = sim_attach,
        .lock = sim_lock,
        .follow_owner = sim_follow_owner,
        .watch = sim_watch,
        .unwatch = sim_unwatch,
        .is_locked = sim_is_locked,
        .is_replaced = sim_is_replaced,
        .is_displaced = sim_is_displaced,
        .detach = sim_detach,
        .destroy = sim_destroy,
        .open = sim_open_file,
        .close = sim_close,
        .read = sim_read,
        .write = sim_write,
        .truncate = sim_truncate,
        .allocate = sim_allocate,
        .set_aside = sim_set_aside,
        .set_hold = sim_set_hold,
        .is_held = sim_is_held,
        .file_size_limit = sim_file_size_limit,
        .length = sim_length,
        .reach = sim_reach,
        .sync = sim_sync,
        .send = sim_send,
        .send_bytes = sim_send_bytes,
        .write_back = sim_write_back,
        .size = sim_size,
        .rename = sim_rename_file,
        .remove = sim_remove,
        .make_directory = sim_make_directory,
        .remove_directory = sim_remove_directory,
        .sync_directory = sim_sync_directory,
        .list = sim_list,
        .open_queue = sim_open_queue,
        .now = sim_now,
        .date = sim_date,
        .uptime = sim_uptime,
        .random = sim_random,
        .descriptor_limit = sim_descriptor_limit,
        .disk_size = sim_disk_size,
        .disk_room = sim_disk_room,
    };
    sim_queue_init(process);
    lmq_list_push(&sim->processes, &process->link);
    return &process->io;
}
