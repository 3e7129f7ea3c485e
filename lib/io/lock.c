/* The writer's lock: flock(2) on the store's directory, and on its lock file.
 *
 * The lock on the directory holds even if someone removes the file. The lock on the file is the one
 * that every release takes, and the one that a network file system passes to its server.
 *
 * A forked child inherits its parent's descriptors, and would keep their locks after the parent has
 * died. So both are opened by a thread that has a descriptor table of its own, which the host's
 * fork() does not copy. That thread makes raw system calls, since tools that track descriptors
 * assume one table for the process. */
#include "io/posix.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Headers from before Linux 5.9 lack these, though the kernel that runs the program may be newer.
 */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE (1U << 1)
#endif

/* A reader shares a lock for a few microseconds when it looks for a writer. */
#define MAX_WAITS_FOR_READERS 1000

struct lmq_store_lock {
    int root;
    const char *name;
    pthread_t thread;
    sem_t tried;
    sem_t released;
    int result; /* valid after `tried` */
};

static void await(sem_t *semaphore)
{
    int rc;
    LMQ_SYSTEM(rc, sem_wait(semaphore));
}

static int try_lock(int fd, int kind)
{
    int rc;
    LMQ_SYSTEM(rc, flock(fd, kind | LOCK_NB));
    return rc;
}

static bool is_locked_by_writer(int fd)
{
    const bool is_locked = try_lock(fd, LOCK_SH) != 0;
    flock(fd, LOCK_UN);
    return is_locked;
}

/* Returns a descriptor that holds the lock. */
static int open_and_lock(int root, const char *path, int flags)
{
    long opened;
    LMQ_SYSTEM(opened, syscall(SYS_openat, root, path, flags | O_CLOEXEC | O_NOCTTY));
    const int fd = (int)opened;
    if (fd < 0)
        return fd;
    int rc = try_lock(fd, LOCK_EX);
    for (int i = 0; rc == -EWOULDBLOCK && i < MAX_WAITS_FOR_READERS && !is_locked_by_writer(fd);
         i++) {
        nanosleep(&(struct timespec){0, LMQ_NS_PER_MS}, NULL);
        rc = try_lock(fd, LOCK_EX);
    }
    if (rc != 0)
        syscall(SYS_close, fd);
    return rc == 0 ? fd : rc == -EWOULDBLOCK ? -EBUSY : rc;
}

static void unlock_and_close(int fd)
{
    if (fd < 0)
        return;
    flock(fd, LOCK_UN);
    syscall(SYS_close, fd);
}

/* Leaves this thread with a table that has only `kept`. If the kernel or a sandbox refuses, the
 * thread goes on with the host's table. The locks then hold all the same, but a child inherits
 * them.
 */
static void leave_descriptor_table(unsigned kept)
{
    if (syscall(SYS_close_range, kept + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        syscall(SYS_close_range, 0U, kept - 1, 0U);
}

/* When the process is killed, this thread may end while others are still inside a write or a
 * rename. A mapping keeps the file's lock until the last of them has ended. */
static void *map_until_exit(int fd)
{
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
    if (mapping != MAP_FAILED)
        madvise(mapping, 1, MADV_DONTFORK);
    return mapping;
}

static void *hold(void *argument)
{
    struct lmq_store_lock *lock = argument;
    leave_descriptor_table((unsigned)lock->root);
    const int directory = open_and_lock(lock->root, ".", O_RDONLY | O_DIRECTORY);
    const int file = directory < 0 ? directory : open_and_lock(lock->root, lock->name, O_RDWR);
    void *mapping = file < 0 ? MAP_FAILED : map_until_exit(file);
    lock->result = file < 0 ? file : 0;
    sem_post(&lock->tried);

    await(&lock->released);
    if (mapping != MAP_FAILED)
        munmap(mapping, 1);
    unlock_and_close(file);
    unlock_and_close(directory);
    return NULL;
}

static void free_lock(struct lmq_store_lock *lock)
{
    sem_destroy(&lock->tried);
    sem_destroy(&lock->released);
    free(lock);
}

int lmq_store_lock_take(int root, const char *name, struct lmq_store_lock **taken)
{
    struct lmq_store_lock *lock = malloc(sizeof *lock);
    if (!lock)
        return -ENOMEM;
    *lock = (struct lmq_store_lock){.root = root, .name = name};
    sem_init(&lock->tried, 0, 0);
    sem_init(&lock->released, 0, 0);
    const int number = lmq_thread_start(&lock->thread, "libmq-lock", hold, lock);
    if (number != 0) {
        free_lock(lock);
        return -number;
    }
    await(&lock->tried);
    const int result = lock->result;
    if (result == 0)
        *taken = lock;
    else
        lmq_store_lock_release(lock);
    return result;
}

void lmq_store_lock_release(struct lmq_store_lock *lock)
{
    sem_post(&lock->released);
    lmq_thread_join(lock->thread);
    free_lock(lock);
}

bool lmq_path_is_locked(int root, const char *path)
{
    const int fd = lmq_open_at(root, path, O_RDONLY, 0);
    if (fd < 0)
        return fd != -ENOENT;
    const bool is_locked = is_locked_by_writer(fd);
    lmq_close(fd);
    return is_locked;
}

bool lmq_store_lock_is_held(int root, const char *name)
{
    return lmq_path_is_locked(root, ".") || lmq_path_is_locked(root, name);
}

void lmq_posix_set_hold(struct lmq_io *io, int fd, bool holds)
{
    (void)io;
    int rc;
    LMQ_SYSTEM(rc, flock(fd, holds ? LOCK_SH : LOCK_UN));
}

bool lmq_posix_is_held(struct lmq_io *io, int fd)
{
    (void)io;
    const int rc = try_lock(fd, LOCK_EX);
    flock(fd, LOCK_UN);
    return rc == -EWOULDBLOCK;
}
