/* The io interface on Linux system calls. */
#include "io/posix.h"

#include "io/io.h"
#include "io/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define BULK_READ_BYTES 131072

/* With a 32-bit time_t, the calendar and fstat() fail from 2038 on. */
_Static_assert(sizeof(time_t) >= 8, "libmq needs a 64-bit time_t: build with -D_TIME_BITS=64 "
                                    "on glibc 2.34 or later, or with musl 1.2 or later");
#define HOLDER_DIGITS 11

struct posix {
    struct lmq_io io;
    int root;   /* so that the host may chdir */
    char *path; /* where that was found, with no links in it; or NULL */
    struct lmq_store_lock *lock;
    struct lmq_watcher *watcher;
    bool is_guest;     /* the store is another user's, */
    struct stat model; /* and new files must be like this one */
};

static int root_of(const struct lmq_io *io)
{
    return ((const struct posix *)io)->root;
}

static int posix_attach(struct lmq_io *io, const char *path, bool create)
{
    int root = lmq_open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    if (root == -ENOENT && create) {
        LMQ_SYSTEM(root, mkdir(path, lmq_directory_mode(io->file_mode)));
        if (root == 0 || root == -EEXIST)
            root = lmq_open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    }
    if (root < 0)
        return root;
    ((struct posix *)io)->root = root;
    ((struct posix *)io)->path = realpath(path, NULL);
    return 0;
}

static int64_t posix_read(struct lmq_io *io, int fd, void *data, size_t size, int64_t position)
{
    (void)io;
    size_t done = 0;
    /* This doubles the kernel's read-ahead. */
    if (size >= BULK_READ_BYTES)
        posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    while (done < size) {
        ssize_t got;
        LMQ_SYSTEM(got, pread(fd, (char *)data + done, size - done, position + (int64_t)done));
        if (got < 0)
            return got;
        if (got == 0)
            break;
        done += (size_t)got;
    }
    return (int64_t)done;
}

static int64_t posix_write(struct lmq_io *io, int fd, const struct iovec *pieces, int count,
                           int64_t position)
{
    (void)io;
    struct lmq_signal_guard guard;
    ssize_t written;
    lmq_signals_hold(&guard);
    LMQ_SYSTEM(written, pwritev(fd, pieces, count, position));
    lmq_signals_release(&guard, written == -EFBIG);
    return written;
}

/* It does not wait for the disk, so any error is left for the sync to report. */
static void posix_write_back(struct lmq_io *io, int fd, int64_t position)
{
    (void)io;
    LMQ_UNCANCELLED(sync_file_range(fd, position, 0, SYNC_FILE_RANGE_WRITE));
}

/* O_NONBLOCK keeps a FIFO from blocking the open, and does nothing to a regular file. */
static int open_regular(int root, const char *path)
{
    struct stat status;
    const int fd = lmq_open_at(root, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
        return fd == -ELOOP ? -ENXIO : fd;
    lmq_close(fd);
    return -ENXIO;
}

static int posix_open(struct lmq_io *io, const char *path, enum lmq_open_how how)
{
    const struct posix *posix = (const struct posix *)io;
    const int flags = how == LMQ_OPEN_READ      ? O_RDONLY
                      : how == LMQ_OPEN_REPLACE ? O_RDWR | O_TRUNC
                                                : O_RDWR;
    const bool creates = how == LMQ_OPEN_CREATE || how == LMQ_OPEN_REPLACE;
    const int fd =
        how == LMQ_OPEN_UNTRUSTED ? open_regular(posix->root, path)
        : creates && posix->is_guest
            ? lmq_create_like(&posix->model, posix->root, path, flags, io->file_mode)
            : lmq_open_at(posix->root, path, flags | (creates ? O_CREAT : 0), io->file_mode);
    if (fd >= 0 && io->reads_disk)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return fd;
}

static void posix_follow_owner(struct lmq_io *io, const char *path)
{
    struct posix *posix = (struct posix *)io;
    posix->is_guest =
        fstatat(posix->root, path, &posix->model, 0) == 0 && posix->model.st_uid != geteuid();
}

/* The lock file is never replaced, so it shows whose store this is. When root makes that file, it
 * goes to the owner of the directory. */
static int open_lock_file(struct posix *posix, const char *path)
{
    if (geteuid() == 0)
        posix_follow_owner(&posix->io, ".");
    const int fd = posix_open(&posix->io, path, LMQ_OPEN_CREATE);
    posix_follow_owner(&posix->io, path);
    return fd;
}

static int posix_lock(struct lmq_io *io, const char *path, long *holder)
{
    struct posix *posix = (struct posix *)io;
    char text[HOLDER_DIGITS + 2] = {0};
    const int fd = open_lock_file(posix, path);
    if (fd < 0)
        return fd;
    const int rc = lmq_store_lock_take(posix->root, path, &posix->lock);
    if (rc == -EBUSY) {
        posix_read(io, fd, text, HOLDER_DIGITS, 0);
        /* The file names the last writer. That may be long gone, if another program has the lock.
         */
        const pid_t last = (pid_t)strtol(text, NULL, 10);
        *holder =
            last > 0 && lmq_path_is_locked(posix->root, path) && getpgid(last) >= 0 ? last : 0;
    } else if (rc == 0) {
        /* Only for the message above, so a full disk may refuse it. */
        snprintf(text, sizeof text, "%*d\n", HOLDER_DIGITS, (int)getpid());
        posix_write(io, fd, &(struct iovec){text, HOLDER_DIGITS + 1}, 1, 0);
    }
    lmq_close(fd);
    return rc;
}

static bool posix_is_locked(struct lmq_io *io, const char *path)
{
    return lmq_store_lock_is_held(root_of(io), path);
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool posix_is_replaced(struct lmq_io *io)
{
    const struct posix *posix = (const struct posix *)io;
    struct stat ours;
    struct stat named;
    return posix->path && stat(posix->path, &named) == 0 && fstat(posix->root, &ours) == 0 &&
           !is_same_file(&ours, &named);
}

static bool posix_is_displaced(struct lmq_io *io, int fd, const char *path, int64_t size)
{
    struct stat ours;
    struct stat named;
    if (fstatat(root_of(io), path, &named, 0) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ESTALE;
    return named.st_size < size ||
           (fd >= 0 && fstat(fd, &ours) == 0 && !is_same_file(&ours, &named));
}

static void posix_detach(struct lmq_io *io)
{
    struct posix *posix = (struct posix *)io;
    if (posix->lock)
        lmq_store_lock_release(posix->lock);
    if (posix->root >= 0)
        lmq_close(posix->root);
    free(posix->path);
    posix->lock = NULL;
    posix->path = NULL;
    posix->root = -1;
}

static void posix_destroy(struct lmq_io *io)
{
    posix_detach(io);
    free(io);
}

static void posix_close_file(struct lmq_io *io, int fd)
{
    (void)io;
    lmq_close(fd);
}

static int posix_truncate(struct lmq_io *io, int fd, int64_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    int rc;
    lmq_signals_hold(&guard);
    LMQ_SYSTEM(rc, ftruncate(fd, size));
    lmq_signals_release(&guard, rc == -EFBIG);
    return rc;
}

static int posix_allocate(struct lmq_io *io, int fd, int64_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    int number;
    lmq_signals_hold(&guard);
    do
        LMQ_UNCANCELLED(number = posix_fallocate(fd, 0, size));
    while (number == EINTR);
    lmq_signals_release(&guard, number == EFBIG);
    return -number;
}

static int posix_set_aside(struct lmq_io *io, int fd, int64_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    int rc;
    lmq_signals_hold(&guard);
    LMQ_SYSTEM(rc, fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size));
    lmq_signals_release(&guard, rc == -EFBIG);
    return rc == -EOPNOTSUPP ? 0 : rc;
}

/* A write lease is granted only for a file's one descriptor. If it were broken in the moment that
 * it is held, the signal would be one that a host ignores. */
static enum lmq_reach posix_reach(struct lmq_io *io, int fd)
{
    (void)io;
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_nlink > 0)
        return LMQ_REACH_NAMED;
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
                   fcntl(fd, F_SETLEASE, F_UNLCK) == 0
               ? LMQ_REACH_OURS
               : LMQ_REACH_SHARED;
}

static int64_t posix_length(struct lmq_io *io, int fd)
{
    (void)io;
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_size : -errno;
}

static int posix_sync(struct lmq_io *io, int fd, enum lmq_sync_site site)
{
    (void)io;
    (void)site;
    int rc;
    LMQ_SYSTEM(rc, fdatasync(fd));
    return rc;
}

static int64_t posix_send(struct lmq_io *io, int to, int fd, size_t size, int64_t position)
{
    (void)io;
    struct lmq_signal_guard guard;
    off_t offset = position;
    ssize_t sent;
    lmq_signals_hold(&guard);
    LMQ_SYSTEM(sent, sendfile(to, fd, &offset, size));
    lmq_signals_release(&guard, sent != (ssize_t)size && sent != -EAGAIN);
    return sent;
}

static int64_t posix_send_bytes(struct lmq_io *io, int to, const void *data, size_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    ssize_t sent;
    lmq_signals_hold(&guard);
    LMQ_SYSTEM(sent, write(to, data, size));
    lmq_signals_release(&guard, sent != (ssize_t)size && sent != -EAGAIN);
    return sent;
}

static int64_t posix_size(struct lmq_io *io, const char *path)
{
    struct stat status;
    int rc;
    LMQ_SYSTEM(rc, fstatat(root_of(io), path, &status, 0));
    /* A pipe has no size, and to open it would wait for its writer. */
    return rc < 0 ? rc : S_ISFIFO(status.st_mode) ? -ESPIPE : status.st_size;
}

static int posix_rename(struct lmq_io *io, const char *from, const char *to)
{
    int rc;
    LMQ_SYSTEM(rc, renameat(root_of(io), from, root_of(io), to));
    return rc;
}

static int posix_remove(struct lmq_io *io, const char *path)
{
    int rc;
    LMQ_SYSTEM(rc, unlinkat(root_of(io), path, 0));
    return rc;
}

static int posix_make_directory(struct lmq_io *io, const char *path)
{
    const struct posix *posix = (const struct posix *)io;
    const mode_t mode = lmq_directory_mode(io->file_mode);
    if (posix->is_guest)
        return lmq_mkdir_like(&posix->model, posix->root, path, mode);
    int rc;
    LMQ_SYSTEM(rc, mkdirat(posix->root, path, mode));
    return rc;
}

static int posix_remove_directory(struct lmq_io *io, const char *path)
{
    int rc;
    LMQ_SYSTEM(rc, unlinkat(root_of(io), path, AT_REMOVEDIR));
    return rc;
}

static int posix_sync_directory(struct lmq_io *io, const char *path, enum lmq_sync_site site)
{
    (void)site;
    const int fd = lmq_open_at(root_of(io), path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    int rc;
    LMQ_SYSTEM(rc, fsync(fd));
    lmq_close(fd);
    return rc;
}

static int posix_list(struct lmq_io *io, const char *path, lmq_visit_fn *visit, void *context)
{
    const int fd = lmq_open_at(root_of(io), path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    DIR *directory = fdopendir(fd);
    if (!directory) {
        const int number = errno;
        lmq_close(fd);
        return -number;
    }
    int rc = 0;
    while (rc == 0) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            rc = -errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            rc = visit(context, entry->d_name);
    }
    LMQ_UNCANCELLED(closedir(directory)); /* a cancellation point in musl */
    return rc;
}

static int posix_watch(struct lmq_io *io, const char *path, struct lmq_directory_listener *listener)
{
    struct posix *posix = (struct posix *)io;
    char full[PATH_MAX];
    if (!posix->path || posix_is_replaced(io) ||
        snprintf(full, sizeof full, "%s/%s", posix->path, path) >= PATH_MAX)
        return -ESTALE;
    return lmq_watcher_open(full, listener, &posix->watcher);
}

static void posix_unwatch(struct lmq_io *io)
{
    lmq_watcher_close(((struct posix *)io)->watcher);
}

static int posix_open_queue(struct lmq_io *io, enum libmq_backend backend,
                            struct lmq_io_queue **queue)
{
    return backend == LIBMQ_BACKEND_URING ? lmq_uring_open(io, queue) : lmq_plain_open(io, queue);
}

static int64_t posix_now(struct lmq_io *io)
{
    (void)io;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * LMQ_NS_PER_S + time.tv_nsec;
}

static int64_t posix_date(struct lmq_io *io)
{
    (void)io;
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * INT64_C(1000) + (uint32_t)time.tv_nsec / 1000000U;
}

static int64_t posix_uptime(struct lmq_io *io)
{
    (void)io;
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * INT64_C(1000) + (uint32_t)time.tv_nsec / 1000000U;
}

static int posix_random(struct lmq_io *io, void *data, size_t size)
{
    (void)io;
    return getentropy(data, size) == 0 ? 0 : -errno;
}

static uint64_t posix_descriptor_limit(struct lmq_io *io)
{
    (void)io;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

static uint64_t posix_file_size_limit(struct lmq_io *io)
{
    (void)io;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}

static int64_t measure_disk(struct lmq_io *io, bool only_free)
{
    struct statvfs status;
    int64_t size;
    return fstatvfs(root_of(io), &status) == 0 &&
                   !__builtin_mul_overflow(only_free ? status.f_bavail : status.f_blocks,
                                           status.f_frsize, &size)
               ? size
               : 0;
}

static int64_t posix_disk_size(struct lmq_io *io)
{
    return measure_disk(io, false);
}

static int64_t posix_disk_room(struct lmq_io *io)
{
    return measure_disk(io, true);
}

struct lmq_io *lmq_posix_new(void)
{
    struct posix *posix = calloc(1, sizeof *posix);
    if (!posix)
        return NULL;
    posix->root = AT_FDCWD;
    posix->io = (struct lmq_io){
        .folio_bytes = sysconf(_SC_PAGESIZE) * sysconf(_SC_PAGESIZE) / 8,
        .attach = posix_attach,
        .lock = posix_lock,
        .follow_owner = posix_follow_owner,
        .is_locked = posix_is_locked,
        .is_replaced = posix_is_replaced,
        .is_displaced = posix_is_displaced,
        .detach = posix_detach,
        .destroy = posix_destroy,
        .open = posix_open,
        .close = posix_close_file,
        .read = posix_read,
        .write = posix_write,
        .write_back = posix_write_back,
        .truncate = posix_truncate,
        .allocate = posix_allocate,
        .set_aside = posix_set_aside,
        .set_hold = lmq_posix_set_hold,
        .is_held = lmq_posix_is_held,
        .length = posix_length,
        .reach = posix_reach,
        .sync = posix_sync,
        .send = posix_send,
        .send_bytes = posix_send_bytes,
        .size = posix_size,
        .rename = posix_rename,
        .remove = posix_remove,
        .make_directory = posix_make_directory,
        .remove_directory = posix_remove_directory,
        .sync_directory = posix_sync_directory,
        .list = posix_list,
        .watch = posix_watch,
        .unwatch = posix_unwatch,
        .open_queue = posix_open_queue,
        .now = posix_now,
        .date = posix_date,
        .uptime = posix_uptime,
        .random = posix_random,
        .descriptor_limit = posix_descriptor_limit,
        .file_size_limit = posix_file_size_limit,
        .disk_size = posix_disk_size,
        .disk_room = posix_disk_room,
    };
    return &posix->io;
}
