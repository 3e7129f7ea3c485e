/* The one seam between libmq and the machine: files, clocks and chance. The tests put a simulated
 * disk here. Paths are relative to the store's directory, once it is attached. A failure is a
 * negative errno, and is never EINTR or a signal. Any thread may call, except where noted. */
#ifndef LMQ_IO_IO_H
#define LMQ_IO_IO_H

#include "base/list.h"

#include <libmq.h>
#include <sys/uio.h>

/* Each sync says why it is made, so that a test can leave out one kind and watch data get lost. */
enum lmq_sync_site {
    LMQ_SYNC_PARENT,          /* the store's own directory entry */
    LMQ_SYNC_LOCK,            /* the lock file, which a full disk could not make again */
    LMQ_SYNC_ROOT_AT_OPEN,    /* a checkpoint that a killed writer had only renamed */
    LMQ_SYNC_WAL_FILE,        /* the files of a new write-ahead log */
    LMQ_SYNC_WAL,             /* its frames */
    LMQ_SYNC_WAL_UNDONE,      /* the erasure of a frame whose write failed */
    LMQ_SYNC_WAL_KEPT,        /* the frames that recovery kept */
    LMQ_SYNC_WAL_FOLLOWED,    /* those that a read-only store is about to serve */
    LMQ_SYNC_CHECKPOINT,      /* its contents, before the rename */
    LMQ_SYNC_CHECKPOINT_NAME, /* the rename, before a file of the log is used again */
    LMQ_SYNC_CATALOGUE,       /* likewise */
    LMQ_SYNC_CATALOGUE_NAME,
    LMQ_SYNC_SWEEP,         /* the removal of partitions, before the catalogue forgets them */
    LMQ_SYNC_FIRST_SEGMENT, /* a new partition's two files, */
    LMQ_SYNC_FIRST_MANIFEST,
    LMQ_SYNC_FIRST_NAMES,   /* their directory entries, */
    LMQ_SYNC_NEW_PARTITION, /* and the entry of its directory */
    LMQ_SYNC_SEAL,          /* at a roll: the seal, */
    LMQ_SYNC_NEXT_SEGMENT,  /* the empty file, */
    LMQ_SYNC_ROLLED_NAMES,  /* and their entries, before the manifest lists them */
    LMQ_SYNC_MANIFEST,      /* its contents, before the rename */
    LMQ_SYNC_BEFORE_APPEND, /* the rename, ours or a killed writer's, before we build on it */
    LMQ_SYNC_BEFORE_TRIM,
    LMQ_SYNC_BEFORE_CLEAN_UP,
    LMQ_SYNC_TEMP,        /* a rewritten segment, */
    LMQ_SYNC_TEMP_NAME,   /* and its entry, before the manifest announces it */
    LMQ_SYNC_BEFORE_SWAP, /* that manifest, before the old file is replaced */
    LMQ_SYNC_SWAPPED,     /* the replacement, before the manifest ends the announcement */
    LMQ_SYNC_RECORDS,     /* a segment */
    LMQ_SYNC_EXCESS,      /* the cut of a failed write's remains */
    LMQ_SYNC_INDEX,
    LMQ_SYNC_PRODUCER_TABLE,
    LMQ_SYNC_TORN_COPY,
    LMQ_SYNC_TORN_COPY_NAME,
    LMQ_SYNC_RECOVERED,          /* a tail that recovery kept or cut */
    LMQ_SYNC_FOLLOWED,           /* a tail that a read-only store is about to serve */
    LMQ_SYNC_REWRITTEN,          /* a repair's new segment, */
    LMQ_SYNC_SET_ASIDE,          /* the damaged bytes, */
    LMQ_SYNC_UNSEALED,           /* the removal of the old seal, */
    LMQ_SYNC_REWRITTEN_NAME,     /* the rename, */
    LMQ_SYNC_REPAIRED,           /* and the names of what else it made */
    LMQ_SYNC_INBOX,              /* a sender's frame, */
    LMQ_SYNC_INBOX_FILE_NAME,    /* the entry of its file, */
    LMQ_SYNC_INBOX_NAME,         /* and that of the inbox */
    LMQ_SYNC_INBOX_REMOVAL,      /* of such a file, before the journal forgets it */
    LMQ_SYNC_COPIED_INBOX,       /* a backup's file of the inbox, */
    LMQ_SYNC_COPIED_INBOX_NAMES, /* the entries of those, */
    LMQ_SYNC_COPIED,             /* and its segment */
    LMQ_SYNC_SITES
};

enum lmq_open_how {
    LMQ_OPEN_READ,
    LMQ_OPEN_UNTRUSTED, /* to read; a link, or anything but a regular file, gives -ENXIO */
    LMQ_OPEN_UPDATE,
    LMQ_OPEN_CREATE, /* or update what is there */
    LMQ_OPEN_REPLACE /* or empty what is there */
};

/* Who else can get at an open file. */
enum lmq_reach {
    LMQ_REACH_NAMED,  /* it has a name somewhere */
    LMQ_REACH_SHARED, /* it has none, but may be open elsewhere */
    LMQ_REACH_OURS
};

/* An iovec has no const. */
static inline struct iovec lmq_piece(const void *data, size_t size)
{
    const union {
        const void *given;
        void *base;
    } bytes = {data};
    return (struct iovec){bytes.base, size};
}

/* A write or a sync that finishes later. Its descriptor and buffers must last until then. */
struct lmq_request {
    struct lmq_link link;
    int fd;
    const struct iovec *pieces; /* NULL for a sync */
    int piece_count;
    int64_t position;
    enum lmq_sync_site site;
    bool writes_back; /* a sync will follow, so the disk may as well start on these bytes */
    int64_t result;   /* bytes written, which may be short; 0 for a sync; or a negative errno */
    void (*done)(struct lmq_request *request); /* for the submitter's own use */
};

/* Requests finish in any order. One thread opens, uses and closes a queue; any may wake it. */
struct lmq_io_queue {
    enum libmq_backend backend;
    /* Never blocks or fails. The request starts by the next wait. */
    void (*submit)(struct lmq_io_queue *queue, struct lmq_request *request);
    /* Returns, with any finished requests in `done`, once there is one, or a wake, or `deadline`.
     */
    void (*wait)(struct lmq_io_queue *queue, int64_t deadline, struct lmq_list *done);
    void (*wake)(struct lmq_io_queue *queue);
    void (*close)(struct lmq_io_queue *queue);
};

enum lmq_change_kind {
    LMQ_FILE_CHANGED, /* it was written, or has got its name */
    LMQ_FILE_CLOSED,  /* by a process that had it open for writing */
    LMQ_CHANGES_MISSED,
    LMQ_DIRECTORY_GONE
};

/* The caller embeds this struct. `changed` is called on another thread, with no lock. */
struct lmq_directory_listener {
    void (*changed)(struct lmq_directory_listener *listener, enum lmq_change_kind kind,
                    const char *name);
};

/* Return 0 to go on, or a negative errno to stop with. */
typedef int lmq_visit_fn(void *context, const char *name);

struct lmq_io {
    uint32_t file_mode;  /* of new files; directories are searchable where that is readable */
    int64_t folio_bytes; /* the largest unit of the page cache */
    bool reads_disk;     /* a file is dropped from the page cache each time that it is opened */

    /* Finds the store's directory; `create` makes it, but not its parents. */
    int (*attach)(struct lmq_io *io, const char *path, bool create);
    /* Takes the writer's lock, or gives -EBUSY and the holder's process id, 0 if unknown. */
    int (*lock)(struct lmq_io *io, const char *path, long *holder);
    /* Has new files belong to whoever owns this one. Taking the lock does so too. */
    void (*follow_owner)(struct lmq_io *io, const char *path);
    /* Whether a writer may have that lock. */
    bool (*is_locked)(struct lmq_io *io, const char *path);
    /* Whether another directory now stands where the store's was found. */
    bool (*is_replaced)(struct lmq_io *io);
    /* Whether `path` is gone, has fewer than `size` bytes, or is not the file that `fd` has open.
     * `fd` may be -1. */
    bool (*is_displaced)(struct lmq_io *io, int fd, const char *path, int64_t size);
    /* Lets go of the directory and the lock. Open descriptors go on working. */
    void (*detach)(struct lmq_io *io);
    void (*destroy)(struct lmq_io *io);

    int (*open)(struct lmq_io *io, const char *path, enum lmq_open_how how);
    void (*close)(struct lmq_io *io, int fd);
    /* Short only at the end of the file. */
    int64_t (*read)(struct lmq_io *io, int fd, void *data, size_t size, int64_t position);
    int64_t (*write)(struct lmq_io *io, int fd, const struct iovec *pieces, int count,
                     int64_t position);
    /* Has the disk start on what is written from `position` on. It is only a hint. */
    void (*write_back)(struct lmq_io *io, int fd, int64_t position);
    int (*truncate)(struct lmq_io *io, int fd, int64_t size);
    /* Makes the file this large, with its blocks taken from the disk. */
    int (*allocate)(struct lmq_io *io, int fd, int64_t size);
    /* Takes blocks for this size from the disk, but leaves the file's length as it is. A file
     * system that can't do so gives 0. Truncating the file frees them. */
    int (*set_aside)(struct lmq_io *io, int fd, int64_t size);
    /* A hold is a shared lock on a file. Checking for one does not wait. */
    void (*set_hold)(struct lmq_io *io, int fd, bool holds);
    bool (*is_held)(struct lmq_io *io, int fd);
    int64_t (*length)(struct lmq_io *io, int fd);
    enum lmq_reach (*reach)(struct lmq_io *io, int fd);
    int (*sync)(struct lmq_io *io, int fd, enum lmq_sync_site site);
    /* Sends up to `size` bytes to the host's descriptor `to`. */
    int64_t (*send)(struct lmq_io *io, int to, int fd, size_t size, int64_t position);

    int64_t (*send_bytes)(struct lmq_io *io, int to, const void *data, size_t size);

    int64_t (*size)(struct lmq_io *io, const char *path);
    int (*rename)(struct lmq_io *io, const char *from, const char *to);
    int (*remove)(struct lmq_io *io, const char *path);
    int (*make_directory)(struct lmq_io *io, const char *path);
    int (*remove_directory)(struct lmq_io *io, const char *path);
    int (*sync_directory)(struct lmq_io *io, const char *path, enum lmq_sync_site site);
    /* `visit` may remove the entry that it is given. */
    int (*list)(struct lmq_io *io, const char *path, lmq_visit_fn *visit, void *context);

    /* Reports changes in one directory, until the second call returns. */
    int (*watch)(struct lmq_io *io, const char *path, struct lmq_directory_listener *listener);
    void (*unwatch)(struct lmq_io *io);

    /* `backend` is not LIBMQ_BACKEND_AUTO. */
    int (*open_queue)(struct lmq_io *io, enum libmq_backend backend, struct lmq_io_queue **queue);

    int64_t (*now)(struct lmq_io *io);    /* monotonic nanoseconds */
    int64_t (*date)(struct lmq_io *io);   /* milliseconds since 1970, not negative */
    int64_t (*uptime)(struct lmq_io *io); /* monotonic milliseconds, which go on in a suspend */
    int (*random)(struct lmq_io *io, void *data, size_t size);
    uint64_t (*descriptor_limit)(struct lmq_io *io);
    uint64_t (*file_size_limit)(struct lmq_io *io);
    int64_t (*disk_size)(struct lmq_io *io); /* of the store's file system, or 0 */
    int64_t (*disk_room)(struct lmq_io *io); /* that is free there for this user, or 0 */
};

/* The real machine. NULL if there is no memory. */
struct lmq_io *lmq_posix_new(void);

/* Moves a new descriptor off 0, 1 and 2. If the host has closed a standard stream, its stray printf
 * or dup2 must not hit a file of ours. Passes a negative errno through. */
int lmq_above_standard_streams(int fd);

/* A descriptor that is readable from a ring until the next hush. */
int lmq_notifier_open(void);
void lmq_notifier_set(int notifier);
void lmq_notifier_clear(int notifier);
void lmq_notifier_close(int notifier);

/* Carries a request out on this thread. */
static inline void lmq_request_perform(struct lmq_io *io, struct lmq_request *request)
{
    request->result = request->pieces ? io->write(io, request->fd, request->pieces,
                                                  request->piece_count, request->position)
                                      : io->sync(io, request->fd, request->site);
    if (request->writes_back)
        io->write_back(io, request->fd, request->position);
}

int lmq_uring_open(struct lmq_io *io, struct lmq_io_queue **queue);

/* A queue whose worker threads call io->write and io->sync. */
int lmq_plain_open(struct lmq_io *io, struct lmq_io_queue **queue);

#endif
