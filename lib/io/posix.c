/* The io interface on Linux system calls. */
#include "base/thread.h"
#include "io/io.h"
#include "io/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define BULK_READ_BYTES 131072
#define HOLDER_DIGITS 11

struct posix {
    struct lmq_io io;
    int root;   /* so that the host may chdir */
    void *lock; /* the mapping that keeps the lock */
};

/* Repeats a call that a signal interrupts, and gives its result or a negative errno. */
#define SYSTEM(result, call)                                                                       \
    do {                                                                                           \
        (result) = (call);                                                                         \
        if ((result) < 0)                                                                          \
            (result) = -errno;                                                                     \
    } while ((result) == -EINTR)

static int root_of(const struct lmq_io *io)
{
    return ((const struct posix *)io)->root;
}

static mode_t directory_mode(const struct lmq_io *io)
{
    return io->file_mode | (io->file_mode & 0444) >> 2;
}

int lmq_above_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved;
    SYSTEM(moved, fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    close(fd);
    return moved;
}

static int open_at(int directory, const char *path, int flags, mode_t mode)
{
    int fd;
    SYSTEM(fd, openat(directory, path, flags | O_CLOEXEC | O_NOCTTY, mode));
    return lmq_above_standard_streams(fd);
}

static int posix_attach(struct lmq_io *io, const char *path, bool create)
{
    int root = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    if (root == -ENOENT && create) {
        SYSTEM(root, mkdir(path, directory_mode(io)));
        if (root == 0 || root == -EEXIST)
            root = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    }
    if (root < 0)
        return root;
    ((struct posix *)io)->root = root;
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
        SYSTEM(got, pread(fd, (char *)data + done, size - done, position + (int64_t)done));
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
    SYSTEM(written, pwritev(fd, pieces, count, position));
    lmq_signals_release(&guard, written == -EFBIG);
    return written;
}

/* It does not wait for the disk, so any error is left for the sync to report. */
static void posix_write_back(struct lmq_io *io, int fd, int64_t position)
{
    (void)io;
    sync_file_range(fd, position, 0, SYNC_FILE_RANGE_WRITE);
}

/* A descriptor would pass the lock on to forked children, who could keep it after our death. A
 * mapping holds the lock just as well, and can be withheld from them. */
static int keep_lock(struct posix *posix, int fd)
{
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED)
        return -errno;
    posix->lock = mapping;
    return madvise(mapping, 1, MADV_DONTFORK) == 0 ? 0 : -errno;
}

static int posix_lock(struct lmq_io *io, const char *path, long *holder)
{
    char text[HOLDER_DIGITS + 2] = {0};
    const int fd = open_at(root_of(io), path, O_RDWR | O_CREAT, io->file_mode);
    if (fd < 0)
        return fd;
    int rc;
    SYSTEM(rc, flock(fd, LOCK_EX | LOCK_NB));
    if (rc == -EWOULDBLOCK) {
        posix_read(io, fd, text, HOLDER_DIGITS, 0);
        *holder = strtol(text, NULL, 10);
    } else if (rc == 0 && (rc = keep_lock((struct posix *)io, fd)) == 0) {
        /* Only for the message above, so a full disk may refuse it. */
        snprintf(text, sizeof text, "%*d\n", HOLDER_DIGITS, (int)getpid());
        posix_write(io, fd, &(struct iovec){text, HOLDER_DIGITS + 1}, 1, 0);
    }
    close(fd);
    return rc;
}

static void posix_detach(struct lmq_io *io)
{
    struct posix *posix = (struct posix *)io;
    if (posix->lock)
        munmap(posix->lock, 1);
    if (posix->root >= 0)
        close(posix->root);
    posix->lock = NULL;
    posix->root = -1;
}

static void posix_destroy(struct lmq_io *io)
{
    posix_detach(io);
    free(io);
}

static int posix_open(struct lmq_io *io, const char *path, enum lmq_open_how how)
{
    static const int flags[] = {
        [LMQ_OPEN_READ] = O_RDONLY,
        [LMQ_OPEN_UPDATE] = O_RDWR,
        [LMQ_OPEN_CREATE] = O_RDWR | O_CREAT,
        [LMQ_OPEN_REPLACE] = O_RDWR | O_CREAT | O_TRUNC,
    };
    return open_at(root_of(io), path, flags[how], io->file_mode);
}

static void posix_close(struct lmq_io *io, int fd)
{
    (void)io;
    close(fd);
}

static int posix_truncate(struct lmq_io *io, int fd, int64_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    int rc;
    lmq_signals_hold(&guard);
    SYSTEM(rc, ftruncate(fd, size));
    lmq_signals_release(&guard, rc == -EFBIG);
    return rc;
}

static int posix_allocate(struct lmq_io *io, int fd, int64_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    int number;
    lmq_signals_hold(&guard);
    while ((number = posix_fallocate(fd, 0, size)) == EINTR)
        continue;
    lmq_signals_release(&guard, number == EFBIG);
    return -number;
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
    SYSTEM(rc, fdatasync(fd));
    return rc;
}

static int64_t posix_send(struct lmq_io *io, int to, int fd, size_t size, int64_t position)
{
    (void)io;
    struct lmq_signal_guard guard;
    off_t offset = position;
    ssize_t sent;
    lmq_signals_hold(&guard);
    SYSTEM(sent, sendfile(to, fd, &offset, size));
    lmq_signals_release(&guard, sent != (ssize_t)size && sent != -EAGAIN);
    return sent;
}

static int64_t posix_send_bytes(struct lmq_io *io, int to, const void *data, size_t size)
{
    (void)io;
    struct lmq_signal_guard guard;
    ssize_t sent;
    lmq_signals_hold(&guard);
    SYSTEM(sent, write(to, data, size));
    lmq_signals_release(&guard, sent != (ssize_t)size && sent != -EAGAIN);
    return sent;
}

static int64_t posix_size(struct lmq_io *io, const char *path)
{
    struct stat status;
    int rc;
    SYSTEM(rc, fstatat(root_of(io), path, &status, 0));
    /* A pipe has no size, and to open it would wait for its writer. */
    return rc < 0 ? rc : S_ISFIFO(status.st_mode) ? -ESPIPE : status.st_size;
}

static int posix_rename(struct lmq_io *io, const char *from, const char *to)
{
    int rc;
    SYSTEM(rc, renameat(root_of(io), from, root_of(io), to));
    return rc;
}

static int posix_remove(struct lmq_io *io, const char *path)
{
    int rc;
    SYSTEM(rc, unlinkat(root_of(io), path, 0));
    return rc;
}

static int posix_make_directory(struct lmq_io *io, const char *path)
{
    int rc;
    SYSTEM(rc, mkdirat(root_of(io), path, directory_mode(io)));
    return rc;
}

static int posix_remove_directory(struct lmq_io *io, const char *path)
{
    int rc;
    SYSTEM(rc, unlinkat(root_of(io), path, AT_REMOVEDIR));
    return rc;
}

static int posix_sync_directory(struct lmq_io *io, const char *path, enum lmq_sync_site site)
{
    (void)site;
    const int fd = open_at(root_of(io), path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    int rc;
    SYSTEM(rc, fsync(fd));
    close(fd);
    return rc;
}

static int posix_list(struct lmq_io *io, const char *path, lmq_visit_fn *visit, void *context)
{
    const int fd = open_at(root_of(io), path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    DIR *directory = fdopendir(fd);
    if (!directory) {
        const int number = errno;
        close(fd);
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
    closedir(directory);
    return rc;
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

static int64_t posix_disk_size(struct lmq_io *io)
{
    struct statvfs status;
    int64_t size;
    return fstatvfs(root_of(io), &status) == 0 &&
                   !__builtin_mul_overflow(status.f_blocks, status.f_frsize, &size)
               ? size
               : 0;
}

struct lmq_io *lmq_posix_new(void)
{
    struct posix *posix = malloc(sizeof *posix);
    if (!posix)
        return NULL;
    posix->root = AT_FDCWD;
    posix->lock = NULL;
    posix->io = (struct lmq_io){
        .folio_bytes = sysconf(_SC_PAGESIZE) * sysconf(_SC_PAGESIZE) / 8,
        .attach = posix_attach,
        .lock = posix_lock,
        .detach = posix_detach,
        .destroy = posix_destroy,
        .open = posix_open,
        .close = posix_close,
        .read = posix_read,
        .write = posix_write,
        .write_back = posix_write_back,
        .truncate = posix_truncate,
        .allocate = posix_allocate,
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
        .open_queue = posix_open_queue,
        .now = posix_now,
        .date = posix_date,
        .uptime = posix_uptime,
        .random = posix_random,
        .descriptor_limit = posix_descriptor_limit,
        .disk_size = posix_disk_size,
    };
    return &posix->io;
}
