/* libmq: a message queue that runs inside your program.
 *
 * A store is a directory of topics. A topic has partitions, and each partition is a log of records
 * numbered by offset. A producer appends records, and a consumer reads them in order. A consumer
 * group shares out the partitions and commits (saves) how far it has read. A queue hands a topic's
 * records to workers as jobs, with retries. One process, the owner, has a store open for writing.
 * Other processes can read it, or produce to it as senders. Other machines can keep replicas of it.
 *
 * Start with libmq_open() and libmq_topic_ensure(). Write with libmq_produce() and libmq_flush().
 * Read with libmq_subscribe(), libmq_poll() and libmq_commit(), or run jobs with libmq_claim() and
 * libmq_job_ack(). libmq-tutorial(7) has whole programs, and each call's page lists all its errors.
 *
 * Errors     A call returns 0 or a negative LIBMQ_E* code. On failure it fills `err`, which may
 *            be NULL, and sets any handle or list that it would have returned to NULL.
 * Ownership  Arguments need not outlast the call, except callbacks, contexts and `events`.
 *            A const pointer that you get back belongs to libmq. Do not free it.
 * Lists      A list is your own copy, linked through `next` and NULL when empty. Release it with
 *            libmq_free().
 * Handles    Close every handle that you open, in any order. Closing NULL does nothing.
 * Threads    Threads may share a store. Use any other handle from one thread at a time.
 * Options    Zero the struct and set `size` to its sizeof. A zero field, or NULL options, selects
 *            the default.
 * Timeouts   Milliseconds on a monotonic clock: 0 does not wait, and LIBMQ_FOREVER has no limit.
 *            When a timeout passes, the call returns LIBMQ_ETIMEDOUT.
 * Times      Timestamps are milliseconds since 1970-01-01 UTC.
 * Offsets    A range includes its `first_offset` and excludes its `end_offset`.
 * ABI        Later releases may add fields to a struct that has a `size`, or that only libmq
 *            allocates and never in arrays. Other structs never change.
 */
#ifndef LIBMQ_H
#define LIBMQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LIBMQ_VERSION "0.2.0"

#define LIBMQ_FOREVER (-1)
#define LIBMQ_NO_WAIT (-2)       /* a timeout of 0, for options, where 0 means the default */
#define LIBMQ_BACK_OFF (-3)      /* for libmq_job_fail(): use the queue's growing retry delay */
#define LIBMQ_UNLIMITED (-1)     /* no limit, for options, where 0 means the default or no change */
#define LIBMQ_ANY_PARTITION (-1) /* producing: by key, or spread evenly without one */
#define LIBMQ_ALL_PARTITIONS (-1) /* assigning, seeking and describing */
#define LIBMQ_OFFSET_END (-1)     /* after the last record */
#define LIBMQ_OFFSET_START (-2)   /* the earliest record held */
#define LIBMQ_OFFSET_NONE (-3)    /* reported where there is no offset */

#define LIBMQ_MAX_TOPIC_NAME 249
#define LIBMQ_MAX_GROUP_NAME 1024
#define LIBMQ_MAX_MEMBER_NAME 255
#define LIBMQ_MAX_PRODUCER_NAME 255
#define LIBMQ_MAX_LABEL 255     /* of a prepared transaction */
#define LIBMQ_MAX_METADATA 4096 /* of one commit */
#define LIBMQ_MAX_TOPICS 100000
#define LIBMQ_MAX_PARTITIONS 100000 /* of one topic */
#define LIBMQ_MAX_HEADERS 65535     /* of one record */
#define LIBMQ_MAX_NAMED_PRODUCERS 100000
#define LIBMQ_MAX_TRANSACTION_PARTITIONS 10000 /* written to; the same limit for offsets */
#define LIBMQ_MAX_QUEUES 10000
#define LIBMQ_MAX_QUEUE_NAME 255
#define LIBMQ_MAX_BINDINGS 1024 /* of one queue or consumer */
#define LIBMQ_MAX_JOB_TEXT 255  /* of a binding, a routing key, an id or a reason */
#define LIBMQ_MAX_PRIORITY 9
#define LIBMQ_MAX_ATTEMPTS 10000
#define LIBMQ_MAX_DEDUPE_COUNT 1000000
#define LIBMQ_MAX_IN_SYNC 16 /* replicas */

/* Named producers get ids from this value up. */
#define LIBMQ_FIRST_NAMED_ID (INT64_C(1) << 62)

/* The store's owner keeps a sender's record in this topic if the record's own topic refuses it. */
#define LIBMQ_UNDELIVERED_TOPIC "libmq.undelivered"

struct libmq_store;
struct libmq_producer;
struct libmq_consumer;
struct libmq_slice;
struct libmq_reader;
struct libmq_segment;
struct libmq_events;
struct libmq_request;
struct libmq_worker;
struct libmq_stream;
struct libmq_follower;

/* ---- Errors ---------------------------------------------------------------------------------- */

enum libmq_code {
    LIBMQ_EINVAL = -1,        /* a bad argument; nothing changed */
    LIBMQ_ENOMEM = -2,        /* out of memory */
    LIBMQ_EIO = -3,           /* a system call failed: see `system_error` */
    LIBMQ_ENOSPC = -4,        /* the disk or a quota is full */
    LIBMQ_ETIMEDOUT = -5,     /* the timeout passed first */
    LIBMQ_EAGAIN = -6,        /* not ready: call again when there is room, input or an event */
    LIBMQ_EWOKEN = -7,        /* a wakeup call interrupted the poll or claim */
    LIBMQ_ECLOSED = -8,       /* the store is closed */
    LIBMQ_EFORKED = -9,       /* the handle belongs to the parent process */
    LIBMQ_ELOCKED = -10,      /* the store is open for writing elsewhere */
    LIBMQ_EREADONLY = -11,    /* the store was opened read-only */
    LIBMQ_ENOSTORE = -12,     /* the path holds no store */
    LIBMQ_EUNSUPPORTED = -13, /* a format version or feature that this build lacks */
    LIBMQ_ENOTOPIC = -14,     /* no such topic, or it was deleted */
    LIBMQ_ENOPARTITION = -15, /* the topic has no such partition */
    LIBMQ_ENOGROUP = -16,     /* no such group */
    LIBMQ_EEXIST = -17,       /* the topic, queue or label exists, or has other settings */
    LIBMQ_ERANGE = -18,       /* the offset is not in [first_offset, end_offset] */
    LIBMQ_ETOOBIG = -19,      /* a size or count exceeds its limit */
    LIBMQ_EFULL = -20,        /* no room for the record in time; it was not accepted */
    LIBMQ_ECORRUPT = -21,     /* damaged data; for records, [first_offset, end_offset) */
    LIBMQ_ENOTWRITTEN = -22,  /* the records were not stored, and never will be */
    LIBMQ_EUNKNOWN = -23,     /* a sync, leader or owner failed: the outcome is unknown */
    LIBMQ_ENOTOWNER = -24,    /* this consumer does not hold the partition */
    LIBMQ_ELOST = -25,        /* [first_offset, end_offset) was removed before you read it */
    LIBMQ_EBUSY = -26,        /* a group, a name or a partition is in use */
    LIBMQ_ESTALE = -27,       /* the group has changed, or a read-only handle must be reopened */
    LIBMQ_ECANCELED = -28,    /* the request was cancelled */
    LIBMQ_EEXPIRED = -29,     /* a job's lease ran out, or a slice outlived deleted records */
    LIBMQ_EFENCED = -30,      /* a newer producer or leader has taken this one's place */
    LIBMQ_EABORTED = -31,     /* the transaction was aborted */
    LIBMQ_ESEQUENCE = -32,    /* the batch leaves a gap in its producer's sequence */
    LIBMQ_ENOTFOUND = -33,    /* no such producer, prepared transaction or job */
    LIBMQ_ENOQUEUE = -34,     /* no such queue, or none that takes the record */
    LIBMQ_ENOOWNER = -35,     /* no process has the store open for writing, so nothing was done */
    LIBMQ_ENOTLEADER = -36,   /* this replica can't do that: it follows, or is not ready */
    LIBMQ_EDIVERGED = -37,    /* a follower has data that is not its leader's */
    LIBMQ_EMOVED = -38        /* another store owns the partition: see libmq_move() */
};

struct libmq_error {
    int code;
    int system_error;     /* the errno behind it, or 0 */
    int64_t first_offset; /* the offsets concerned; both are LIBMQ_OFFSET_NONE if there are none */
    int64_t end_offset;
    int32_t partition;  /* -1 unless the failure concerns one partition */
    char topic[252];    /* that partition's topic, or "" */
    char message[1024]; /* what failed, on what, and what to do */
};

/* Returns a static description of a code. `err->message` says more. */
const char *libmq_strerror(int code);

/* Returns the LIBMQ_VERSION of the running library, as a static string. */
const char *libmq_version(void);

/* Releases a whole list and all that it points to. Pass the first item, or NULL. */
void libmq_free(void *list);

/* ---- Stores ---------------------------------------------------------------------------------- */

enum libmq_open_mode {
    LIBMQ_OPEN_CREATE,    /* read and write; make the store if there is none */
    LIBMQ_OPEN_EXISTING,  /* read and write; LIBMQ_ENOSTORE if there is none */
    LIBMQ_OPEN_READ_ONLY, /* take no lock and change nothing; works beside the owner */
    /* Take no lock, and work through the store's inbox. Any number of processes can produce this
     * way, whether or not the store's owner is running. Calls that change or describe topics,
     * groups, queues and jobs are made by the owner. A sender can't consume. */
    LIBMQ_OPEN_SENDER
};

enum libmq_backend {
    LIBMQ_BACKEND_AUTO, /* io_uring where the kernel allows it, else plain */
    LIBMQ_BACKEND_URING,
    LIBMQ_BACKEND_PLAIN
};

enum libmq_log_level {
    LIBMQ_LOG_ERROR = 1,
    LIBMQ_LOG_WARNING,
    LIBMQ_LOG_INFO
};

/* Receives a log message, valid during the call. It must not call libmq on this store. It runs on
 * libmq's thread or inside open or close, or inside any call if the store is read-only or has no
 * directory. */
typedef void libmq_log_fn(void *context, enum libmq_log_level level, const char *message);

/* Runs inside a sender's call that needs the store's owner and finds none. It may start one, as by
 * opening the store for writing, and then returns true. It must not use the sender's handle. */
typedef bool libmq_no_owner_fn(void *context);

struct libmq_store_options {
    size_t size;
    enum libmq_open_mode mode; /* default LIBMQ_OPEN_CREATE */
    enum libmq_backend backend;
    /* Budget for records on their way to disk; default 64 MiB, minimum 256 KiB. */
    int64_t memory_bytes;
    /* Descriptors on segment files; default 128 or RLIMIT_NOFILE / 4 if less, minimum 4. */
    uint32_t max_open_files;
    uint32_t file_mode; /* mode of new files, less the umask; default the last one given, or 0600 */
    libmq_log_fn *log;
    void *context; /* for `log` and `no_owner` */
    /* The cap: a size limit on all files, from 4 MiB; default the last one given, or none. */
    int64_t max_bytes;
    /* How long a slice may keep a deleted file open under a cap; default 10,000. */
    int64_t slice_timeout_ms;
    /* How long a sender waits for the owner to begin a call; default 30,000. */
    int64_t request_timeout_ms;
    libmq_no_owner_fn *no_owner;
};

/* Opens the store in the directory `path`, recovering it after a crash. By default it creates a
 * missing store. With a NULL path the store has only LIBMQ_MEMORY topics. Returns LIBMQ_ELOCKED at
 * once if the store is already open for writing. */
int libmq_open(const char *path, const struct libmq_store_options *options,
               struct libmq_store **store, struct libmq_error *err);

/* Syncs every accepted record, wakes waiting calls and releases the store, even on failure. Check
 * the result. LIBMQ_ENOTWRITTEN reports lost records that no flush has reported. LIBMQ_EUNKNOWN
 * means that a sync failed or that the store's files were removed. */
int libmq_close(struct libmq_store *store, struct libmq_error *err);

/* A finding is one thing that recovery, libmq_verify() or libmq_repair() noticed or did. */
enum libmq_finding_kind {
    LIBMQ_FOUND_UNCLEAN_STOP = 1,  /* records were recovered after a crash */
    LIBMQ_FOUND_TORN_TAIL,         /* `bytes` of an unfinished write were cut */
    LIBMQ_FOUND_LOST_RECORDS,      /* [first_offset, end_offset) is damaged or missing */
    LIBMQ_FOUND_BAD_METADATA,      /* a file of libmq's own was damaged or missing */
    LIBMQ_FOUND_UNAVAILABLE,       /* the partition can't be written, or can't be used at all */
    LIBMQ_FOUND_STRAY,             /* a partition directory that belongs to no known topic */
    LIBMQ_FOUND_REWOUND,           /* a group's commit went from end_offset back to first_offset */
    LIBMQ_FOUND_UNFINISHED_CHANGE, /* a deletion was finished, or a creation undone */
    LIBMQ_FOUND_TRANSACTION        /* a transaction was aborted, finished or left prepared */
};

struct libmq_finding {
    struct libmq_finding *next;
    enum libmq_finding_kind kind;
    int32_t partition; /* or -1 */
    const char *topic; /* or "" */
    int64_t first_offset;
    int64_t end_offset;
    uint64_t bytes;
    const char *message;
    const char *file; /* path within the store, or "" */
    int64_t position; /* byte position in that file, or -1 */
    bool damage;      /* true for real damage, false for the normal traces of a crash */
};

/* Lists what libmq_open() found and did. The list is empty for an intact, cleanly closed store. */
int libmq_recovery(struct libmq_store *store, struct libmq_finding **findings,
                   struct libmq_error *err);

struct libmq_stats {
    size_t size;                /* set by the caller */
    enum libmq_backend backend; /* the one in use */
    uint32_t open_files;        /* descriptors on segments */
    const char *backend_reason; /* why it was chosen; valid until the store closes */
    uint64_t memory_bytes;      /* how much of the memory budget is in use */
    uint64_t bytes_written; /* these three count segments and the write-ahead log, since the open */
    uint64_t writes;
    uint64_t syncs;
    uint64_t disk_bytes;  /* the size of the store, as counted against its cap */
    int64_t max_bytes;    /* the cap, or LIBMQ_UNLIMITED */
    char id[40];          /* 32 hex digits, chosen at random when the store was made */
    uint64_t wal_bytes;   /* of the write-ahead log that an open after a crash would replay */
    uint64_t checkpoints; /* finished since the open */
    bool checkpointing;   /* a checkpoint is running */
    bool halted;          /* the write-ahead log has failed, so the store must be reopened */
};

/* Fills `*stats` with the store's current figures. Set `stats->size` first. */
int libmq_store_stats(struct libmq_store *store, struct libmq_stats *stats,
                      struct libmq_error *err);

enum libmq_metric_kind {
    LIBMQ_COUNTER = 1, /* it never falls while the store is open */
    LIBMQ_GAUGE
};

struct libmq_metric {
    struct libmq_metric *next;
    const char *name; /* starts with its scope: store_, topic_, partition_, group_ or queue_ */
    const char *help; /* a one-line description */
    enum libmq_metric_kind kind;
    int32_t partition; /* or -1 */
    const char *topic; /* or "" */
    const char *group; /* or "" */
    int64_t value;
    bool known;        /* false after a read error, or for what a read-only store can't see */
    const char *queue; /* or "" */
};

/* Lists every metric with its current value. Metrics with the same name are adjacent. */
int libmq_metrics(struct libmq_store *store, struct libmq_metric **metrics,
                  struct libmq_error *err);

/* Lists the metrics whose names start with any of the `prefixes`, such as "store_,group_lag". That
 * is much quicker in a store with many partitions. NULL chooses all. */
int libmq_metrics_select(struct libmq_store *store, const char *prefixes,
                         struct libmq_metric **metrics, struct libmq_error *err);

/* ---- Topics ---------------------------------------------------------------------------------- */

/* When a record is acknowledged (reported as stored), and what it then survives. */
enum libmq_durability {
    LIBMQ_DURABLE = 1, /* acknowledged once synced: survives a power cut */
    LIBMQ_BUFFERED,    /* acknowledged once in the page cache: survives a crash of the process */
    LIBMQ_MEMORY /* never on disk: a record is kept until every open subscriber has polled it */
};

/* What happens when a memory topic is full, or a topic or the store reaches its size limit. */
enum libmq_when_full {
    LIBMQ_FULL_BLOCK = 1,  /* the producer waits, up to its timeout */
    LIBMQ_FULL_REJECT,     /* the producer gets LIBMQ_EFULL at once */
    LIBMQ_FULL_DROP_OLDEST /* old records are dropped; consumers that miss them get LIBMQ_ELOST */
};

/* How a record's key chooses its partition. */
enum libmq_partitioner {
    LIBMQ_PARTITIONER_XXH3 = 1, /* with jump consistent hashing: new partitions move few keys */
    LIBMQ_PARTITIONER_MURMUR2   /* as Kafka's Java client */
};

enum libmq_cleanup {
    LIBMQ_CLEANUP_DELETE = 1,    /* retention removes the oldest records */
    LIBMQ_CLEANUP_COMPACT,       /* compaction keeps the latest record of each key */
    LIBMQ_CLEANUP_COMPACT_DELETE /* both */
};

enum libmq_compression {
    LIBMQ_COMPRESSION_NONE = 1,
    LIBMQ_COMPRESSION_GZIP,
    LIBMQ_COMPRESSION_SNAPPY,
    LIBMQ_COMPRESSION_LZ4,
    LIBMQ_COMPRESSION_ZSTD
};

enum libmq_timestamp_type {
    LIBMQ_CREATE_TIME = 1, /* a record keeps the timestamp that its producer gave it */
    LIBMQ_LOG_APPEND_TIME  /* it gets the time at which libmq accepts it */
};

/* A boolean option in which 0 means the default. A plain `true` is refused. */
enum libmq_switch {
    LIBMQ_ON = 2,
    LIBMQ_OFF = 3
};

/* Each comment gives the setting's name for libmq_topic_options_set(), then its default. */
struct libmq_topic_options {
    size_t size;
    int32_t partitions;                 /* how many; default 1 */
    enum libmq_durability durability;   /* durability: durable */
    enum libmq_partitioner partitioner; /* partitioner: xxh3; fixed at creation */
    int32_t max_message_bytes;          /* max.message.bytes: 16MiB of key, value and headers */
    int64_t segment_bytes;              /* segment.bytes: 256MiB */
    int64_t segment_ms;                 /* segment.ms: 7d */
    int64_t sync_interval_ms;           /* sync.interval.ms: 1s, for buffered topics */
    enum libmq_when_full when_full;     /* when.full: block */
    int64_t memory_bytes;               /* memory.bytes: 16MiB, for memory topics */
    int64_t max_bytes;                  /* max.bytes: unlimited; limits the topic's files */
    int64_t retention_ms;               /* retention.ms: unlimited; from the time of the append */
    int64_t retention_bytes;            /* retention.bytes: unlimited; of each partition */
    /* retention.committed: false. If on, removes records that every group has committed past. */
    enum libmq_switch retention_committed;
    enum libmq_cleanup cleanup;         /* cleanup.policy: delete */
    int64_t delete_retention_ms;        /* delete.retention.ms: 1d; tombstone lifetime */
    enum libmq_compression compression; /* compression.type: none */
    bool force; /* allows adding partitions to a topic that is compacted or has an ordered queue */

    int64_t min_compaction_lag_ms; /* min.compaction.lag.ms: 0; younger records are not compacted */
    int64_t max_compaction_lag_ms; /* max.compaction.lag.ms: unlimited; older ones are due for it */
    enum libmq_timestamp_type timestamp_type; /* message.timestamp.type: CreateTime */
    bool dry_run;      /* the call says whether it would succeed, and changes nothing */
    const char *notes; /* your own text of up to 4,096 bytes, kept with the topic; "" removes it */
};

/* Sets one field from text, such as "segment.bytes" and "64MiB". Set `options->size` first. Returns
 * LIBMQ_EINVAL for an unknown name or a bad value. */
int libmq_topic_options_set(struct libmq_topic_options *options, const char *name,
                            const char *value, struct libmq_error *err);

/* Checks a topic's name and options without a store. A name is 1 to 249 of [A-Za-z0-9._-], is not
 * "." or "..", and does not start with "__". */
int libmq_topic_check(const char *topic, const struct libmq_topic_options *options,
                      struct libmq_error *err);

/* The next four calls are atomic, and return once the change is on stable storage. */

/* Creates a topic. Returns LIBMQ_EEXIST if there is one of that name. */
int libmq_topic_create(struct libmq_store *store, const char *topic,
                       const struct libmq_topic_options *options, struct libmq_error *err);

/* Creates the topic if it is missing. Returns LIBMQ_EEXIST if it exists with fewer partitions, or
 * differs in a setting that you gave. */
int libmq_topic_ensure(struct libmq_store *store, const char *topic,
                       const struct libmq_topic_options *options, struct libmq_error *err);

/* Changes the settings that are not zero in `options`. A larger `partitions` adds partitions. */
int libmq_topic_alter(struct libmq_store *store, const char *topic,
                      const struct libmq_topic_options *options, struct libmq_error *err);

/* Deletes the topic, its records, its queues and the offsets that groups committed on it. */
int libmq_topic_delete(struct libmq_store *store, const char *topic, struct libmq_error *err);

struct libmq_setting {
    const char *name;
    const char *value; /* as libmq_topic_options_set() takes it */
    bool is_default;
};

struct libmq_topic_info {
    struct libmq_topic_info *next;
    const char *name;
    const char *id; /* 32 hex digits; a re-created topic gets a new one */
    const struct libmq_topic_options *options; /* with every field filled */
    const struct libmq_setting *settings;      /* the options as text */
    size_t setting_count;
};

/* Lists every topic, sorted by name. */
int libmq_topic_list(struct libmq_store *store, struct libmq_topic_info **topics,
                     struct libmq_error *err);

/* Describes one topic, as a list of one item. */
int libmq_topic_describe(struct libmq_store *store, const char *topic,
                         struct libmq_topic_info **info, struct libmq_error *err);

struct libmq_partition_info {
    struct libmq_partition_info *next;
    int32_t partition;
    uint32_t segments;
    int64_t start_offset;  /* of the earliest record held */
    int64_t end_offset;    /* one past the last acknowledged record */
    int64_t synced_offset; /* one past the last record on stable storage */
    uint64_t bytes;
    const char *problem;   /* why the partition can't be written, or NULL */
    int64_t records;       /* number held, counting aborted ones and transaction markers */
    int64_t stable_offset; /* where the oldest unfinished transaction starts; else the end */
    bool has_transactions; /* some offsets may be transaction markers or aborted records */
    const char *moved;     /* says which other store has the partition; NULL if this one owns it */
};

/* Describes one partition, or LIBMQ_ALL_PARTITIONS in order. */
int libmq_partition_describe(struct libmq_store *store, const char *topic, int32_t partition,
                             struct libmq_partition_info **partitions, struct libmq_error *err);

/* Finds the offset of the first committed record whose timestamp is at least `timestamp`. If there
 * is none, gives the end of the partition, or the start of its oldest unfinished transaction. */
int libmq_offset_at_time(struct libmq_store *store, const char *topic, int32_t partition,
                         int64_t timestamp, int64_t *offset, struct libmq_error *err);

/* Waits until a buffered topic's acknowledged records are on stable storage. A NULL topic means all
 * topics. In a sender, waits until the owner has taken in the acknowledged records. */
int libmq_sync(struct libmq_store *store, const char *topic, int64_t timeout_ms,
               struct libmq_error *err);

/* Durably deletes the records before `offset` (or LIBMQ_OFFSET_END) in one partition or
 * LIBMQ_ALL_PARTITIONS. Returns LIBMQ_ERANGE, deleting nothing, if the offset is past the end of
 * any. Returns LIBMQ_EBUSY if an unfinished transaction or job needs the records. */
int libmq_trim(struct libmq_store *store, const char *topic, int32_t partition, int64_t offset,
               struct libmq_error *err);

/* Runs retention and compaction now, and waits for them. A NULL topic means all topics. Both also
 * run in the background without this call. */
int libmq_clean(struct libmq_store *store, const char *topic, struct libmq_error *err);

/* Appends the records in Kafka segment files to a topic, with new offsets, and waits until they are
 * acknowledged. Every file is checked first, so after LIBMQ_ECORRUPT nothing was stored. Sets
 * `*records`, unless NULL, to the number stored, even on failure. */
int libmq_import(struct libmq_store *store, const char *topic, int32_t partition,
                 const char *const *paths, size_t path_count, int64_t *records,
                 struct libmq_error *err);

/* ---- Records --------------------------------------------------------------------------------- */

/* A byte string with no terminator. NULL `data` means absent, which differs from empty. */
struct libmq_bytes {
    const void *data;
    size_t size;
};

struct libmq_header {
    struct libmq_bytes name; /* UTF-8; names that start with "libmq." are reserved */
    struct libmq_bytes value;
};

struct libmq_record_options {
    size_t size;
    uint64_t token;       /* your tag for the record's ack; default the record's number */
    bool keeps_timestamp; /* store a timestamp of 0 or -1 (none) as it is, for copies */

    /* The rest is for queues, and is stored in headers. */
    const char *routing_key; /* matched against queues' bindings; default the record's key */
    const char *id;          /* a queue drops the record if it recently saw this id */
    int64_t delay_ms;        /* delay the job for this long */
    int64_t deliver_at;      /* delay the job until this time */
    int64_t ttl_ms;          /* expire the job once it has been due for this long */
    int32_t priority;        /* 0 (the default) to 9; higher goes first */
    bool mandatory;          /* fail with LIBMQ_ENOQUEUE unless a queue takes the record */
};

/* A record to produce. libmq copies it before the call returns. */
struct libmq_record {
    struct libmq_bytes key;
    struct libmq_bytes value;
    const struct libmq_header *headers;
    size_t header_count;
    int64_t timestamp;                          /* 0 means now */
    const struct libmq_record_options *options; /* may be NULL */
};

/* A record that you have read. Its memory belongs to the handle that returned it. */
struct libmq_message {
    const char *topic;
    int32_t partition;
    int64_t offset;
    int64_t timestamp;
    struct libmq_bytes key;
    struct libmq_bytes value;
    const struct libmq_header *headers;
    size_t header_count;
};

enum libmq_isolation {
    LIBMQ_READ_COMMITTED,  /* the default: skip aborted transactions, wait for unfinished ones */
    LIBMQ_READ_UNCOMMITTED /* every acknowledged record */
};

/* ---- Producing ------------------------------------------------------------------------------- */

struct libmq_producer_options {
    size_t size;
    bool acks;          /* libmq_poll_ack() reports every record, not only those that failed */
    int64_t timeout_ms; /* how long to wait for room; default 30,000, or no wait with `events` */
    struct libmq_events *events; /* optional event queue for acks and LIBMQ_EVENT_ROOM */
    void *context;               /* comes back in those events */
    /* Optional name, 1 to 255 bytes. An older producer of this name then gets LIBMQ_EFENCED. */
    const char *name;
    int64_t transaction_timeout_ms; /* abort a transaction open this long; default 60,000 */

    /* These let a broker serve its clients across a restart. Both need a `name`. */
    bool track_outcome; /* store whether the last transaction committed; a begin then syncs */
    bool keep_epoch;    /* continue as the name's last producer, which must be closed */
};

/* Opens a producer, which can append to any topic. Give each thread its own. */
int libmq_producer_open(struct libmq_store *store, const struct libmq_producer_options *options,
                        struct libmq_producer **producer, struct libmq_error *err);

/* Aborts any open transaction, flushes and releases the producer, even if the flush fails. */
int libmq_producer_close(struct libmq_producer *producer, struct libmq_error *err);

/* Accepts a record for a partition, or LIBMQ_ANY_PARTITION, without waiting for the disk. Call
 * libmq_flush() to know that it is stored. One producer's records keep their order within a
 * partition. On failure this record was not accepted. After LIBMQ_EFULL, try again later. After
 * LIBMQ_ENOTWRITTEN or LIBMQ_EUNKNOWN, libmq_poll_ack() names any earlier records that failed
 * too. */
int libmq_produce(struct libmq_producer *producer, const char *topic, int32_t partition,
                  const struct libmq_record *record, struct libmq_error *err);

/* Like libmq_produce() for each of `count` records in turn, but quicker. It stops at the first
 * failure, and sets `*accepted` to the number of records before that. */
int libmq_produce_many(struct libmq_producer *producer, const char *topic, int32_t partition,
                       const struct libmq_record *records, size_t count, size_t *accepted,
                       struct libmq_error *err);

/* Like libmq_produce(), for one encoded Kafka record batch (magic 2) and a numbered partition.
 * Returns LIBMQ_ECORRUPT if the batch is malformed. The batch gets one ack, with `token`. If it has
 * a producer id, a retry is not stored again and gets the first copy's offsets. */
int libmq_produce_batch(struct libmq_producer *producer, const char *topic, int32_t partition,
                        const void *batch, size_t size, uint64_t token, struct libmq_error *err);

/* Waits until every accepted record is acknowledged or has failed. Returns LIBMQ_ENOTWRITTEN or
 * LIBMQ_EUNKNOWN if any failed since the last flush, unless you already took its ack. After
 * LIBMQ_ETIMEDOUT the records are still on their way: do not resend them. */
int libmq_flush(struct libmq_producer *producer, int64_t timeout_ms, struct libmq_error *err);

/* The outcome of producing one record or batch. */
struct libmq_ack {
    uint64_t token; /* the record's token, or else its number in this producer, from 0 */
    const char *topic;
    int32_t partition; /* for a sender, the one that was asked for */
    int status;        /* 0, LIBMQ_ENOTWRITTEN or LIBMQ_EUNKNOWN */
    int64_t offset;    /* LIBMQ_OFFSET_NONE for a sender, or unless `status` is 0 */
    int32_t records;   /* 1, or the count for libmq_produce_batch() */
};

/* Produces one record and waits until it is acknowledged. `ack` may be NULL; *ack is valid until
 * the producer's next call. After LIBMQ_ETIMEDOUT the record is still on its way: do not resend
 * it. */
int libmq_produce_wait(struct libmq_producer *producer, const char *topic, int32_t partition,
                       const struct libmq_record *record, int64_t timeout_ms,
                       const struct libmq_ack **ack, struct libmq_error *err);

/* Takes the next ack, valid until the producer's next call. Check its `status`. Without the `acks`
 * option only failures are reported. Returns LIBMQ_ETIMEDOUT at once if no record is
 * outstanding. */
int libmq_poll_ack(struct libmq_producer *producer, int64_t timeout_ms,
                   const struct libmq_ack **ack, struct libmq_error *err);

/* Return the id and epoch in the producer's batches: -1 until it has a name or a transaction. */
int64_t libmq_producer_id(const struct libmq_producer *producer);
int16_t libmq_producer_epoch(const struct libmq_producer *producer);

/* Flushes, then counts the records ever stored under the producer's name in one partition or
 * LIBMQ_ALL_PARTITIONS, so that you can resume after a crash. Aborted records do not count. */
int libmq_producer_stored(struct libmq_producer *producer, const char *topic, int32_t partition,
                          int64_t *records, struct libmq_error *err);

enum libmq_last_transaction {
    LIBMQ_LAST_UNTRACKED,   /* the name's last producer did not have `track_outcome` */
    LIBMQ_LAST_NONE,        /* none has begun in this epoch */
    LIBMQ_LAST_UNCOMMITTED, /* it is unfinished, or was aborted */
    LIBMQ_LAST_COMMITTED
};

struct libmq_producer_info {
    struct libmq_producer_info *next;
    const char *name;
    int64_t id;
    int16_t epoch;
    enum libmq_last_transaction last_transaction;
    int64_t transaction_timeout_ms; /* of its last producer; 0 if untracked */
};

/* Lists the store's named producers, by name. */
int libmq_producer_list(struct libmq_store *store, struct libmq_producer_info **producers,
                        struct libmq_error *err);

/* Deletes a producer's name and counts, but not its records. Returns LIBMQ_EBUSY if it is in
 * use. */
int libmq_producer_forget(struct libmq_store *store, const char *name, struct libmq_error *err);

/* ---- Consuming ------------------------------------------------------------------------------- */

/* Where a consumer or a group has got to in one partition. */
struct libmq_position {
    struct libmq_position *next;
    const char *topic;
    int32_t partition;
    int64_t offset; /* the next to read; LIBMQ_OFFSET_NONE where a group has not committed */
    int64_t end_offset;
    int64_t lag;          /* how many offsets are left to read */
    int64_t lag_bytes;    /* their size; -1 except from libmq_group_positions() */
    int64_t lag_ms;       /* the age of the first of them; -1 likewise */
    const char *metadata; /* of the group's commit, or "" */
};

/* How a consumer group shares partitions among its members. */
enum libmq_assignor {
    LIBMQ_ASSIGN_STICKY,      /* the default: evenly, moving as few partitions as possible */
    LIBMQ_ASSIGN_RANGE,       /* each topic in consecutive runs of partitions */
    LIBMQ_ASSIGN_ROUND_ROBIN, /* the partitions of all topics, dealt in turn */
    LIBMQ_ASSIGN_CALLBACK,    /* by the `assign` function */
    LIBMQ_ASSIGN_HOST         /* only by libmq_group_assign() */
};

/* One consumer in a group. */
struct libmq_member {
    struct libmq_member *next;
    uint64_t id;
    const char *name;
    const char *const *topics; /* the topics that it subscribes to */
    size_t topic_count;
};

/* The assignment of one partition. Members are identified by libmq_consumer_id(). */
struct libmq_placement {
    struct libmq_placement *next;
    const char *topic;
    int32_t partition;
    uint64_t member; /* who should have it, or 0 for nobody */
    uint64_t owner;  /* who has it now, or 0 */
};

struct libmq_group_state {
    struct libmq_group_state *next; /* NULL */
    const char *name;
    uint64_t generation; /* rises as members, their topics or those topics' partitions change */
    enum libmq_assignor assignor;
    struct libmq_member *members;       /* sorted by id */
    struct libmq_placement *placements; /* of every partition that has a subscriber */
};

/* Assigns partitions by setting `member` in each placement. It runs inside a member's subscribe or
 * poll, and `group` is valid during the call. */
typedef void libmq_assign_fn(void *context, struct libmq_group_state *group);

enum libmq_rebalance {
    LIBMQ_ASSIGNED = 1, /* before the first message from these partitions */
    LIBMQ_REVOKED,      /* you lose them when the callback returns: finish and commit */
    LIBMQ_LOST          /* they are gone already: the member stalled, or the topic was deleted */
};

/* Tells a consumer which partitions it gains or loses. The list is valid during the call. It runs
 * inside a poll, a close or a change of topics, and may commit, seek and pause. */
typedef void libmq_rebalance_fn(void *context, struct libmq_consumer *consumer,
                                enum libmq_rebalance change,
                                const struct libmq_position *partitions);

struct libmq_consumer_options {
    size_t size;
    bool start_at_end; /* skip existing records, unless the group has committed on the topic */
    const char *group; /* 1 to 1,024 bytes; with NULL the consumer reads alone and can't commit */
    const char *name;  /* a label for this member, shown by libmq_group_describe() */
    enum libmq_assignor assignor;  /* default sticky; must be the same for every member */
    libmq_assign_fn *assign;       /* required with LIBMQ_ASSIGN_CALLBACK */
    libmq_rebalance_fn *rebalance; /* optional */
    struct libmq_events *events;   /* optional event queue for polls, commits and assignments */
    void *context;                 /* passed to both callbacks, and returned in events */
    int64_t auto_commit_ms;        /* commit earlier polls' messages this often; default never */
    /* Lose the partitions after this long with work to do but no call; default never. */
    int64_t stall_timeout_ms;
    int64_t spin_us;                /* busy-wait this long before a poll sleeps; default 0 */
    enum libmq_isolation isolation; /* default LIBMQ_READ_COMMITTED */
    const char *const *bindings;    /* routing-key patterns to filter by; default all records */
    size_t binding_count;
    /* On a memory topic that is full, miss the oldest records and do not hold producers up. A poll
     * then returns LIBMQ_ELOST with the offsets. Default off. */
    bool may_miss;
};

/* Opens a consumer. It reads nothing until you subscribe to a topic or assign a partition. */
int libmq_consumer_open(struct libmq_store *store, const struct libmq_consumer_options *options,
                        struct libmq_consumer **consumer, struct libmq_error *err);

/* Leaves the group, waits for pending commits and releases the consumer, even on failure. It
 * commits only if `auto_commit_ms` is set. */
int libmq_consumer_close(struct libmq_consumer *consumer, struct libmq_error *err);

/* Returns the consumer's member id in its group, or 0 if it has no group. */
uint64_t libmq_consumer_id(const struct libmq_consumer *consumer);

/* Starts reading a topic, including partitions added later. A group's subscribers share the
 * partitions. A partition moves to another member once its owner has committed all that it polled
 * there. With `rebalance` or `auto_commit_ms`, it moves in the owner's next poll. */
int libmq_subscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err);

/* Subscribes to every present and future topic whose whole name matches a POSIX extended regular
 * expression. The pattern replaces any earlier one, and NULL removes it. */
int libmq_subscribe_pattern(struct libmq_consumer *consumer, const char *pattern,
                            struct libmq_error *err);

/* Starts reading one partition, or LIBMQ_ALL_PARTITIONS that exist now, without sharing them with
 * the group. Returns LIBMQ_EINVAL if the consumer subscribes to the topic. */
int libmq_assign(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                 struct libmq_error *err);

/* Stops reading a topic, whether subscribed to or assigned. */
int libmq_unsubscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err);

/* Takes the next message, valid until the consumer's next poll, unsubscribe or close. The timeout
 * limits only the wait for new records. LIBMQ_ELOST reports records removed before you read them:
 * poll again. LIBMQ_ECORRUPT repeats until you seek that partition to err->end_offset. */
int libmq_poll(struct libmq_consumer *consumer, int64_t timeout_ms,
               const struct libmq_message **message, struct libmq_error *err);

/* Like libmq_poll(), but fills your array with 1 to `capacity` messages from one partition. */
int libmq_poll_many(struct libmq_consumer *consumer, int64_t timeout_ms,
                    const struct libmq_message **messages, size_t capacity, size_t *count,
                    struct libmq_error *err);

/* Makes the poll in progress, or else the next, return LIBMQ_EWOKEN. Any thread may call it, but
 * not a signal handler. */
int libmq_consumer_wakeup(struct libmq_consumer *consumer, struct libmq_error *err);

/* Sets the next offset to read, which may be LIBMQ_OFFSET_START or LIBMQ_OFFSET_END, in one
 * partition or LIBMQ_ALL_PARTITIONS that the consumer holds. On failure, such as LIBMQ_ERANGE or
 * LIBMQ_ENOTOWNER, no partition moves. */
int libmq_seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
               int64_t offset, struct libmq_error *err);

/* Like libmq_seek(), to the first record whose timestamp is at least `timestamp`. */
int libmq_seek_time(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                    int64_t timestamp, struct libmq_error *err);

/* Pause or resume reading one partition, or LIBMQ_ALL_PARTITIONS, that the consumer holds. Keep
 * polling while paused, so that the group can rebalance. A newly assigned partition is not
 * paused. */
int libmq_pause(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                struct libmq_error *err);
int libmq_resume(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                 struct libmq_error *err);

/* Saves the group's position after every message polled so far, and waits for stable storage.
 * Handle the messages first. After LIBMQ_ENOTOWNER nothing was saved, and the partition's new owner
 * reads them again. */
int libmq_commit(struct libmq_consumer *consumer, struct libmq_error *err);

struct libmq_offset {
    const char *topic;
    int32_t partition;
    int64_t offset;       /* the next to read */
    const char *metadata; /* any text, kept with the commit; may be NULL */
};

/* Like libmq_commit(), for offsets that you choose. If one is refused, none is stored. */
int libmq_commit_offsets(struct libmq_consumer *consumer, const struct libmq_offset *offsets,
                         size_t count, struct libmq_error *err);

/* Commits `offsets`, or with NULL the consumer's positions, without waiting. The outcome is an
 * event with `token`. Without `events`, the consumer's next commit or its close returns any
 * failure. */
int libmq_commit_async(struct libmq_consumer *consumer, const struct libmq_offset *offsets,
                       size_t count, uint64_t token, struct libmq_error *err);

enum libmq_progress {
    LIBMQ_CAUGHT_UP,         /* the consumer has polled everything in its partitions */
    LIBMQ_BEHIND,            /* a poll would not wait */
    LIBMQ_AWAITING_PARTITION /* a rebalance may still bring it a partition */
};

/* Says whether the consumer has caught up. A poll that times out does not prove that. */
int libmq_consumer_progress(struct libmq_consumer *consumer, enum libmq_progress *progress,
                            struct libmq_error *err);

/* Lists the partitions that the consumer holds, and where it is in each. */
int libmq_consumer_positions(struct libmq_consumer *consumer, struct libmq_position **positions,
                             struct libmq_error *err);

/* ---- Groups ---------------------------------------------------------------------------------- */

struct libmq_group_info {
    struct libmq_group_info *next;
    const char *name;
    uint32_t members; /* consumers open on this store handle; for a sender, on the owner's */
};

/* Lists, by name, the groups that have a member or a commit. */
int libmq_group_list(struct libmq_store *store, struct libmq_group_info **groups,
                     struct libmq_error *err);

/* Lists the committed offset and the lag for every partition of the group's topics. */
int libmq_group_positions(struct libmq_store *store, const char *group,
                          struct libmq_position **positions, struct libmq_error *err);

/* Gives the group's commit on one partition, as a list of one item, without reading the disk. Its
 * `offset` is LIBMQ_OFFSET_NONE if there is no commit, or no such group. */
int libmq_group_committed(struct libmq_store *store, const char *group, const char *topic,
                          int32_t partition, struct libmq_position **position,
                          struct libmq_error *err);

/* Gives the group's members and who has which partition. Release `*state` with libmq_free(). */
int libmq_group_describe(struct libmq_store *store, const char *group,
                         struct libmq_group_state **state, struct libmq_error *err);

/* Gives each listed partition to its `member`, and the rest to nobody. The group must use
 * LIBMQ_ASSIGN_HOST. After LIBMQ_ESTALE, `generation` is out of date: describe the group again. */
int libmq_group_assign(struct libmq_store *store, const char *group, uint64_t generation,
                       const struct libmq_placement *placements, struct libmq_error *err);

struct libmq_reset_options {
    size_t size;
    bool dry_run; /* change nothing; works on a read-only store too */
    bool by_time; /* `to` is a timestamp, as for libmq_offset_at_time() */
};

/* Moves a group's commits to the offset `to`, LIBMQ_OFFSET_START or LIBMQ_OFFSET_END, in one
 * partition or LIBMQ_ALL_PARTITIONS. A NULL topic means all its topics. Lists the new positions,
 * unless `positions` is NULL. Returns LIBMQ_EBUSY if the group has members. */
int libmq_group_reset(struct libmq_store *store, const char *group, const char *topic,
                      int32_t partition, int64_t to, const struct libmq_reset_options *options,
                      struct libmq_position **positions, struct libmq_error *err);

/* Durably commits offsets without checking who holds their partitions, as a broker needs to. An
 * offset of LIBMQ_OFFSET_NONE deletes the commit. If one is refused, none is stored. */
int libmq_group_commit(struct libmq_store *store, const char *group,
                       const struct libmq_offset *offsets, size_t count, struct libmq_error *err);

/* Deletes a group and its commits. Returns LIBMQ_EBUSY if it has members. */
int libmq_group_delete(struct libmq_store *store, const char *group, struct libmq_error *err);

/* ---- Transactions: records and offsets that count all together, or not at all ---------------- */

/* Begins a transaction, which includes every record that the producer accepts from now on. If
 * `consumer` is not NULL, committing also saves its positions, and aborting rewinds it to its last
 * commit. The consumer needs a group and no `auto_commit_ms`. */
int libmq_transaction_begin(struct libmq_producer *producer, struct libmq_consumer *consumer,
                            struct libmq_error *err);

/* Makes the transaction commit these offsets in place of the consumer's positions. NULL `offsets`
 * only adds the consumer. A transaction can have one consumer. */
int libmq_transaction_add_offsets(struct libmq_producer *producer, struct libmq_consumer *consumer,
                                  const struct libmq_offset *offsets, size_t count,
                                  struct libmq_error *err);

/* Makes the transaction commit a group's offsets without checking who holds their partitions, as a
 * broker needs to. The transaction must have no consumer. */
int libmq_transaction_add_group_offsets(struct libmq_producer *producer, const char *group,
                                        const struct libmq_offset *offsets, size_t count,
                                        struct libmq_error *err);

/* Commits the transaction, and waits until it is durable. After LIBMQ_EABORTED none of it took
 * effect, and you can begin again. After LIBMQ_EFENCED, close the producer. After LIBMQ_EUNKNOWN,
 * reopen the store to learn the outcome. */
int libmq_transaction_commit(struct libmq_producer *producer, struct libmq_error *err);

/* Discards the transaction. Also succeeds if there is none, or it was already aborted. */
int libmq_transaction_abort(struct libmq_producer *producer, struct libmq_error *err);

/* Prepares the transaction for two-phase commit, under a `label` of 1 to 255 bytes. It then
 * survives timeouts and restarts until you commit, abort or resolve it. */
int libmq_transaction_prepare(struct libmq_producer *producer, const char *label,
                              struct libmq_error *err);

/* Commits or aborts the prepared transaction with this label, or returns LIBMQ_ENOTFOUND. */
int libmq_transaction_resolve(struct libmq_store *store, const char *label, bool commit,
                              struct libmq_error *err);

enum libmq_transaction_state {
    LIBMQ_TRANSACTION_OPEN = 1,
    LIBMQ_TRANSACTION_PREPARED,
    LIBMQ_TRANSACTION_COMMITTING, /* these two are decided, but not yet fully written */
    LIBMQ_TRANSACTION_ABORTING,
    LIBMQ_TRANSACTION_IN_DOUBT /* outcome unknown: a sync failed, or the store is damaged */
};

struct libmq_transaction_info {
    struct libmq_transaction_info *next;
    enum libmq_transaction_state state;
    int32_t partitions;   /* how many it writes to */
    const char *label;    /* or "" */
    const char *producer; /* its name, or "" */
    int64_t producer_id;
    int64_t began; /* a timestamp; -1 for an open transaction on a read-only store */
};

/* Lists the transactions that are unfinished. */
int libmq_transaction_list(struct libmq_store *store, struct libmq_transaction_info **transactions,
                           struct libmq_error *err);

/* ---- Queues: a topic's records as jobs, for workers that compete ----------------------------- */

struct libmq_queue_options {
    size_t size;
    /* Routing-key patterns to accept: "*" matches one word and "#" any number. Default "#". */
    const char *const *bindings;
    size_t binding_count;
    /* The topic that dead jobs move to. By default, or with "", they stay in the queue. */
    const char *dead_letter_topic;
    int64_t lease_ms;       /* how long a claim lasts; default until the worker closes */
    int64_t backoff_ms;     /* first retry delay, doubled each time; default 1,000 */
    int64_t max_backoff_ms; /* longest retry delay, before jitter; default 900,000 */
    int64_t dedupe_ms;      /* how long a job's id is remembered; default 300,000 */
    int32_t max_attempts;   /* failures until a job is dead; default 5, or LIBMQ_UNLIMITED */

    /* These are fixed at creation. */
    int32_t dedupe_count; /* how many ids are remembered; default 100,000 */
    bool ordered;         /* run the jobs of each key one at a time, in order */
    bool catch_all;       /* take records that no other queue matches; drops the default "#" */
    bool start_at_end;    /* skip the records that are there already */

    bool force; /* create an ordered queue even if added partitions have moved some keys */

    uint32_t reserved; /* ignored */
    /* Fixed at creation. An id is taken while its job is in the queue, and not for `dedupe_ms`. */
    bool unique_ids;
};

/* The next four calls return once the change is on stable storage. */

/* Creates a queue on a topic that is on disk, or returns LIBMQ_EEXIST. A name is 1 to 255 bytes. */
int libmq_queue_create(struct libmq_store *store, const char *queue, const char *topic,
                       const struct libmq_queue_options *options, struct libmq_error *err);

/* Creates the queue if it is missing. Returns LIBMQ_EEXIST if it exists on another topic, or
 * differs in a setting that you gave. */
int libmq_queue_ensure(struct libmq_store *store, const char *queue, const char *topic,
                       const struct libmq_queue_options *options, struct libmq_error *err);

/* Changes the settings that are not zero in `options`. New bindings apply only to future
 * records. */
int libmq_queue_alter(struct libmq_store *store, const char *queue,
                      const struct libmq_queue_options *options, struct libmq_error *err);

/* Deletes the queue and its jobs. The topic keeps its records. */
int libmq_queue_delete(struct libmq_store *store, const char *queue, struct libmq_error *err);

struct libmq_queue_info {
    struct libmq_queue_info *next;
    const char *name;
    const char *topic;
    const struct libmq_queue_options *options; /* with every field filled */
    int64_t ready;                             /* these four count the jobs now in each state */
    int64_t leased;
    int64_t delayed;
    int64_t dead;
    int64_t completed; /* from here to `unmatched`: totals since creation */
    int64_t dead_lettered;
    int64_t expired;         /* jobs whose `ttl_ms` ran out */
    int64_t duplicates;      /* records dropped for a repeated id */
    int64_t lost;            /* jobs whose records were dropped or damaged; may overcount */
    int64_t unmatched;       /* the topic's records that no queue took */
    int64_t long_held;       /* leased jobs that were claimed over five minutes ago */
    int64_t forgotten_ids;   /* ids forgotten before `dedupe_ms`, since the open; -1 if read-only */
    int64_t cancelled;       /* jobs cancelled, purged or discarded, since creation */
    int64_t oldest_ready_ms; /* how long the oldest ready job has been ready; 0 if there is none */
    bool paused;
};

/* Lists every queue, by name. */
int libmq_queue_list(struct libmq_store *store, struct libmq_queue_info **queues,
                     struct libmq_error *err);

/* Describes one queue, as a list of one item. */
int libmq_queue_describe(struct libmq_store *store, const char *queue,
                         struct libmq_queue_info **info, struct libmq_error *err);

enum libmq_job_state {
    LIBMQ_JOB_READY = 1, /* waiting for a worker */
    LIBMQ_JOB_LEASED,    /* claimed by a worker */
    LIBMQ_JOB_DELAYED,   /* waiting for its delivery time or a retry */
    LIBMQ_JOB_DEAD       /* rejected or given up on, and not retried */
};

struct libmq_job {
    struct libmq_job *next;              /* a claim makes no list */
    const struct libmq_message *message; /* the record, less libmq's own job headers */
    struct libmq_bytes routing_key;
    struct libmq_bytes id;
    int32_t priority;
    int32_t attempts;   /* claims so far, including this one; may exceed `max_attempts` */
    int64_t due;        /* when a delayed job becomes ready; else 0 */
    const char *cause;  /* why it died or last failed, in one word; "" if not, or in a claim */
    const char *reason; /* as its worker gave it, or "" */
    int64_t since;      /* when a ready job became ready, or a leased one was claimed; else 0 */
    enum libmq_job_state state;
    bool dead_lettered; /* it is dead, and has moved to the dead-letter topic */
};

/* Lists up to `limit` jobs in one state, without claiming them. */
int libmq_queue_peek(struct libmq_store *store, const char *queue, enum libmq_job_state state,
                     size_t limit, struct libmq_job **jobs, struct libmq_error *err);

/* Retries the queue's dead jobs, including those in its dead-letter topic, with their attempts
 * reset. Sets `*count`, unless NULL, to their number. */
int libmq_queue_redrive(struct libmq_store *store, const char *queue, int64_t *count,
                        struct libmq_error *err);

/* Deletes the dead jobs that the queue holds. Sets `*count`, unless NULL, to their number. */
int libmq_queue_discard(struct libmq_store *store, const char *queue, int64_t *count,
                        struct libmq_error *err);

enum libmq_queue_action {
    LIBMQ_QUEUE_PAUSE = 1, /* hand out no more jobs; producers carry on */
    LIBMQ_QUEUE_RESUME,
    LIBMQ_QUEUE_PURGE /* delete the ready and delayed jobs */
};

/* Pauses, resumes or purges a queue, and waits for stable storage. Sets `*count`, unless NULL, to
 * the number of jobs deleted. */
int libmq_queue_control(struct libmq_store *store, const char *queue,
                        enum libmq_queue_action action, int64_t *count, struct libmq_error *err);

/* Chooses the jobs that match every field that is set. Give an id, an offset, or both. */
struct libmq_job_filter {
    size_t size;
    const char *id;
    bool by_offset; /* match the next two: where the job's record is in the queue's topic */
    int32_t partition;
    int64_t offset;
    enum libmq_job_state state; /* default any */
};

/* Lists the matching jobs that are unfinished, or wait in the dead-letter topic. Returns
 * LIBMQ_ENOTFOUND if there is none. */
int libmq_job_find(struct libmq_store *store, const char *queue,
                   const struct libmq_job_filter *filter, struct libmq_job **jobs,
                   struct libmq_error *err);

enum libmq_job_action {
    LIBMQ_JOB_CANCEL = 1,   /* delete it */
    LIBMQ_JOB_RETRY,        /* make it ready now; a dead job's attempts are reset */
    LIBMQ_JOB_FORCE_CANCEL, /* these two also take a job from the worker that holds it */
    LIBMQ_JOB_FORCE_RETRY
};

/* Cancels or retries the jobs that libmq_job_find() would list, and waits for stable storage. Sets
 * `*count`, unless NULL, to the number changed. Returns LIBMQ_EBUSY if one is leased. */
int libmq_job_control(struct libmq_store *store, const char *queue,
                      const struct libmq_job_filter *filter, enum libmq_job_action action,
                      int64_t *count, struct libmq_error *err);

struct libmq_worker_options {
    size_t size;
    uint32_t max_jobs;           /* how many jobs it may hold at once; default 256 */
    int64_t lease_ms;            /* how long a claim lasts; default the queue's */
    struct libmq_events *events; /* optional event queue for LIBMQ_EVENT_CLAIM */
    void *context;               /* comes back in those events */
};

/* Opens a worker, which claims jobs from one queue. Returns LIBMQ_ENOQUEUE if there is none. */
int libmq_worker_open(struct libmq_store *store, const char *queue,
                      const struct libmq_worker_options *options, struct libmq_worker **worker,
                      struct libmq_error *err);

/* Returns the worker's jobs to the queue, flushes, and releases the worker, even on failure. */
int libmq_worker_close(struct libmq_worker *worker, struct libmq_error *err);

/* Makes the claim in progress, or else the next, return LIBMQ_EWOKEN. Any thread may call it, but
 * not a signal handler. */
int libmq_worker_wakeup(struct libmq_worker *worker, struct libmq_error *err);

/* Waits until the worker's acks, releases, failures and rejections are on stable storage. */
int libmq_worker_flush(struct libmq_worker *worker, int64_t timeout_ms, struct libmq_error *err);

/* Takes the next job on a lease, and counts an attempt. The job is valid until you settle it, as
 * with libmq_job_ack(), or close the worker. The timeout limits only the wait for a job.
 * LIBMQ_EFULL means that the worker holds `max_jobs`, or the store is full. LIBMQ_ELOST reports
 * dropped or damaged jobs: claim again. */
int libmq_claim(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **job,
                struct libmq_error *err);

/* Like libmq_claim(), but fills your array with 1 to `capacity` jobs. */
int libmq_claim_many(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **jobs,
                     size_t capacity, size_t *count, struct libmq_error *err);

/* Makes the lease last `lease_ms` from now, or with 0 the worker's usual time. Returns
 * LIBMQ_EEXPIRED if it has already run out. */
int libmq_job_extend(struct libmq_worker *worker, const struct libmq_job *job, int64_t lease_ms,
                     struct libmq_error *err);

/* The next six calls settle a job. Do not use `job` afterwards, unless the call returned
 * LIBMQ_EINVAL. LIBMQ_EEXPIRED means that the lease had run out and nothing changed. A call that
 * finishes the job still succeeds after the lease, unless another worker has the job or it has left
 * the queue. */

/* Finishes the job, and waits until that is on stable storage. */
int libmq_job_ack(struct libmq_worker *worker, const struct libmq_job *job,
                  struct libmq_error *err);

/* Finishes the job without waiting for the disk. A crash in the next second may bring it back. */
int libmq_job_ack_async(struct libmq_worker *worker, const struct libmq_job *job,
                        struct libmq_error *err);

/* Returns the job to the queue without counting the attempt. Does not wait for the disk. */
int libmq_job_release(struct libmq_worker *worker, const struct libmq_job *job,
                      struct libmq_error *err);

/* Retries the job after `delay_ms`, or LIBMQ_BACK_OFF. After its last attempt the job is dead
 * instead. `reason` may be NULL. Does not wait for the disk. */
int libmq_job_fail(struct libmq_worker *worker, const struct libmq_job *job, int64_t delay_ms,
                   const char *reason, struct libmq_error *err);

/* Makes the job dead, with no more retries. `reason` may be NULL. Does not wait for the disk. */
int libmq_job_reject(struct libmq_worker *worker, const struct libmq_job *job, const char *reason,
                     struct libmq_error *err);

/* Finishes the job if the producer's transaction commits. An abort is a failed attempt. */
int libmq_transaction_add_job(struct libmq_producer *producer, struct libmq_worker *worker,
                              const struct libmq_job *job, struct libmq_error *err);

/* ---- Slices: stored bytes, straight to a descriptor ------------------------------------------ */

struct libmq_slice_options {
    size_t size;
    bool verify;       /* check the batches' checksums first */
    bool read_ahead;   /* load the bytes into the page cache, so that sending need not wait */
    int64_t max_bytes; /* default 1 MiB; a slice holds one batch even if that is larger */
    enum libmq_isolation isolation;
    bool raw;            /* keep transaction markers and aborted batches, as a Kafka broker does */
    int64_t reverify_ms; /* with `verify`, trust an earlier check for this long; default never */
    int64_t end_offset;  /* take no batch that starts at or after this; default none */
    bool skip_empty;     /* start at the first batch that has a record at or after the offset */
    int64_t min_timestamp; /* start no earlier than the partition's first record this new */
};

struct libmq_aborted {
    int64_t producer_id;
    int64_t first_offset; /* of the transaction, which may start before the slice */
};

struct libmq_slice_info {
    int64_t first_offset; /* of the first batch: at most the offset asked for */
    int64_t end_offset;   /* the one to ask for next */
    uint64_t bytes;
    uint64_t remaining;                  /* of those, not yet sent or copied */
    const struct libmq_aborted *aborted; /* aborted transactions, if `raw` and read-committed */
    size_t aborted_count;
};

/* Opens a slice: whole stored Kafka record batches, ready to send, from the batch that holds
 * `offset` (or LIBMQ_OFFSET_START or LIBMQ_OFFSET_END). At the end of the partition it waits for a
 * record, up to the timeout. Returns LIBMQ_ERANGE for an offset outside the partition. */
int libmq_slice_open(struct libmq_store *store, const char *topic, int32_t partition,
                     int64_t offset, int64_t timeout_ms, const struct libmq_slice_options *options,
                     struct libmq_slice **slice, struct libmq_error *err);

/* Releases the slice. This is safe while a socket is still sending its bytes. */
void libmq_slice_close(struct libmq_slice *slice);

/* Returns the slice's offsets and size. The struct stays valid and current until the slice
 * closes. */
const struct libmq_slice_info *libmq_slice_describe(const struct libmq_slice *slice);

/* Sends the rest of the slice to `fd`. After LIBMQ_EAGAIN, call again when `fd` is writable. After
 * LIBMQ_EEXPIRED the records were deleted: start a new stream. A closed peer gives LIBMQ_EIO, never
 * SIGPIPE. */
int libmq_slice_send(struct libmq_slice *slice, int fd, struct libmq_error *err);

/* Copies the slice's next bytes, up to `capacity`, into `buffer`. *copied is 0 at the end. */
int libmq_slice_copy(struct libmq_slice *slice, void *buffer, size_t capacity, size_t *copied,
                     struct libmq_error *err);

/* ---- Readers: the receiving side of slices --------------------------------------------------- */

struct libmq_reader_options {
    size_t size;
    int64_t first_offset;    /* skip earlier records; unless 0, refuse a stream that starts later */
    int64_t max_batch_bytes; /* refuse a larger batch; default 17 MiB */
};

/* Opens a reader, which verifies and decodes one partition's batches in order. It needs no
 * store. */
int libmq_reader_open(const struct libmq_reader_options *options, struct libmq_reader **reader,
                      struct libmq_error *err);

/* Releases the reader and its last message. */
void libmq_reader_close(struct libmq_reader *reader);

/* Gives the reader more bytes, which it copies. They may be split anywhere. */
int libmq_reader_feed(struct libmq_reader *reader, const void *data, size_t size,
                      struct libmq_error *err);

/* Takes the next message, with topic "" and partition -1, valid until the reader's next call. After
 * LIBMQ_EAGAIN, feed more bytes. After LIBMQ_ECORRUPT or LIBMQ_ETOOBIG, close the reader. */
int libmq_reader_next(struct libmq_reader *reader, const struct libmq_message **message,
                      struct libmq_error *err);

/* Counts bytes fed but not decoded. After LIBMQ_EAGAIN, nonzero means an incomplete batch. */
size_t libmq_reader_pending(const struct libmq_reader *reader);

/* ---- Events: one descriptor for your event loop ---------------------------------------------- */

enum libmq_event_kind {
    LIBMQ_EVENT_ACK = 1,    /* a record's or batch's outcome: token, topic, partition, offsets */
    LIBMQ_EVENT_ROOM,       /* a producer that got LIBMQ_EFULL can try again */
    LIBMQ_EVENT_POLL,       /* a consumer should poll, with a timeout of 0 */
    LIBMQ_EVENT_ASSIGNMENT, /* a consumer's partitions changed, or need assigning again */
    LIBMQ_EVENT_COMMIT,     /* the outcome of libmq_commit_async(): token */
    LIBMQ_EVENT_READABLE,   /* from libmq_request_readable(): token, topic, partition, offsets */
    LIBMQ_EVENT_SLICE,      /* from libmq_request_slice(): the same fields, and `slice` */
    LIBMQ_EVENT_CLOSED,     /* the store has closed, and no more will come */
    LIBMQ_EVENT_CLAIM,      /* a worker should claim, with a timeout of 0 */
    LIBMQ_EVENT_CALL,       /* the outcome of libmq_request_call(): token */
    LIBMQ_EVENT_STREAM      /* call libmq_stream_next(), with a timeout of 0 */
};

struct libmq_event {
    enum libmq_event_kind kind;
    int status;                      /* 0, or a LIBMQ_E* code */
    const struct libmq_error *error; /* details if `status` is not 0; else NULL */
    void *context;                   /* the producer's, consumer's, worker's, stream's or call's */
    uint64_t token;
    const char *topic;    /* or "" */
    int32_t partition;    /* or -1 */
    int64_t first_offset; /* these two may be LIBMQ_OFFSET_NONE */
    int64_t end_offset;
    struct libmq_slice *slice; /* NULL, or a slice that you must close */
    int64_t timestamp; /* in an ack: the time that LIBMQ_LOG_APPEND_TIME gave a ready-made batch;
                          else -1 */
};

/* Opens an event queue. Pass it in the options of any of the store's producers, consumers and
 * workers, on any threads. */
int libmq_events_open(struct libmq_store *store, struct libmq_events **events,
                      struct libmq_error *err);

/* Cancels requests and releases the queue. Fails if an unread event reported a failed write,
 * commit or call. */
int libmq_events_close(struct libmq_events *events, struct libmq_error *err);

/* Returns a descriptor that is readable while an event is waiting, or -1 for NULL. Poll it, but
 * never read or close it. */
int libmq_events_fd(const struct libmq_events *events);

/* Takes the next event, valid until the next is taken; LIBMQ_EAGAIN if there is none. */
int libmq_events_next(struct libmq_events *events, const struct libmq_event **event,
                      struct libmq_error *err);

/* The next three calls never wait for the disk. Each success leads to exactly one event, with
 * `token`. `request` may be NULL. Otherwise *request is valid until that event is taken. */

/* Asks for an event when the partition has committed data at or after `offset`. */
int libmq_request_readable(struct libmq_events *events, const char *topic, int32_t partition,
                           int64_t offset, uint64_t token, struct libmq_request **request,
                           struct libmq_error *err);

/* Asks for an event that carries a slice, as libmq_slice_open() would give with no timeout. */
int libmq_request_slice(struct libmq_events *events, const char *topic, int32_t partition,
                        int64_t offset, const struct libmq_slice_options *options, uint64_t token,
                        struct libmq_request **request, struct libmq_error *err);

/* Makes calls that wait for the disk, and returns 0 or a LIBMQ_E* code. It must not close the store
 * or the event queue. */
typedef int libmq_call_fn(void *context, struct libmq_error *err);

/* Runs `call` on one of libmq's threads, and asks for an event with its result. This keeps a
 * commit, a claim or any other call from stalling your loop. Leave the handles that it uses alone
 * until the event. A store runs 16 at once, so that they share syncs, and begins the others in
 * order. */
int libmq_request_call(struct libmq_events *events, libmq_call_fn *call, void *context,
                       uint64_t token, struct libmq_request **request, struct libmq_error *err);

/* Ends a request with LIBMQ_ECANCELED, if it still waits for a record or its call has not begun. */
void libmq_request_cancel(struct libmq_request *request);

/* ---- Replicas: copies of a store on other machines ------------------------------------------- */

/* One replica is the leader, and takes all writes. Each atomic change that it makes is an update.
 * An update is committed, and its records are acknowledged, once every replica of the in-sync set
 * has synced it. You move the bytes between the replicas, and a coordinator such as etcd decides
 * which one leads. */

enum libmq_role {
    LIBMQ_STANDALONE = 1,
    LIBMQ_FOLLOWER, /* a store that has had a role always opens as a follower */
    LIBMQ_LEADER
};

struct libmq_epoch_info {
    struct libmq_epoch_info *next;
    int64_t epoch;
    int64_t first_update;
};

/* A follower, as its leader sees it. */
struct libmq_follower_info {
    struct libmq_follower_info *next;
    const char *id;
    bool is_connected;        /* it has a stream */
    bool is_awaited;          /* it is in the in-sync set that you gave the leader */
    bool is_caught_up;        /* it lacks only recent updates, so it may be added to that set */
    bool has_all_committed;   /* if it is awaited too, the coordinator may store it as in sync */
    int64_t confirmed_update; /* the last that it has synced, or -1 if that is not known */
    int64_t lag;              /* how many updates it has yet to confirm */
    int64_t lag_ms;           /* the age of the oldest of those, or -1 if that is not known */
};

struct libmq_replica_info {
    struct libmq_replica_info *next; /* always NULL */
    enum libmq_role role;            /* a read-only store can't tell a leader from a follower */
    bool is_ready;        /* a follower has caught up and may lead; a leader has taken over */
    const char *id;       /* of this replica: 32 hex digits. Damage, repair and backup change it */
    const char *store_id; /* which all its replicas share */
    int64_t epoch;        /* the highest that it has promised or led */
    int64_t last_update;
    int64_t committed_update;
    struct libmq_epoch_info *epochs;       /* oldest first */
    struct libmq_follower_info *followers; /* of a leader: those that are connected or awaited */
};

/* Describes the store's role, and a leader's followers. Release `*info` with libmq_free(). */
int libmq_replica_describe(struct libmq_store *store, struct libmq_replica_info **info,
                           struct libmq_error *err);

struct libmq_lead_options {
    size_t size;
    int64_t epoch; /* from 1; it must be higher than every earlier leader's */
    const char *const
        *in_sync; /* the ids of the replicas to wait for; this one's may be among them */
    size_t in_sync_count;
    size_t min_in_sync; /* with fewer, counting the leader, writes are refused; default 2 */
};

/* Makes the store the leader of a new epoch, or changes the in-sync set of the epoch that it leads.
 * It then waits until the leader has taken over, for which its followers need their streams. After
 * LIBMQ_ETIMEDOUT the store still leads. To step down, close it. */
int libmq_replica_lead(struct libmq_store *store, const struct libmq_lead_options *options,
                       int64_t timeout_ms, struct libmq_error *err);

/* Makes a replica a standalone store, with every update that it has. It can't follow again. */
int libmq_replica_detach(struct libmq_store *store, struct libmq_error *err);

struct libmq_stream_options {
    size_t size;
    struct libmq_events *events; /* gets LIBMQ_EVENT_STREAM when there is more to send */
    void *context;               /* for that event */
};

/* What to send to a follower next: `data`, and then the bytes of the file, if there is one. */
struct libmq_piece {
    const void *data;
    size_t size;
    int fd; /* for sendfile() or pread(), or -1; do not close it */
    int64_t position;
    uint64_t file_bytes;
};

/* Opens the leader's end of one connection to a follower. */
int libmq_replica_stream(struct libmq_store *store, const struct libmq_stream_options *options,
                         struct libmq_stream **stream, struct libmq_error *err);

/* Gives the next piece, which lasts until the next call. Any failure but LIBMQ_ETIMEDOUT ends the
 * stream. */
int libmq_stream_next(struct libmq_stream *stream, int64_t timeout_ms,
                      const struct libmq_piece **piece, struct libmq_error *err);

/* Takes the follower's replies, split anywhere. It never waits, and may be called while another
 * thread is in libmq_stream_next(). A failure ends the stream. */
int libmq_stream_confirm(struct libmq_stream *stream, const void *data, size_t size,
                         struct libmq_error *err);
void libmq_stream_close(struct libmq_stream *stream);

/* Makes an empty store a follower, or opens a follower's end of one connection to a leader. It
 * first stores a promise to refuse leaders of an epoch lower than `epoch`, which may be 0. */
int libmq_replica_follow(struct libmq_store *store, int64_t epoch, struct libmq_follower **follower,
                         struct libmq_error *err);

/* Takes the leader's bytes, split anywhere, and syncs them. Send `*reply` back; it may be empty,
 * and lasts until the next call. Start with a call that has no bytes. A failure ends the
 * connection. */
int libmq_follower_apply(struct libmq_follower *follower, const void *data, size_t size,
                         struct libmq_bytes *reply, struct libmq_error *err);
void libmq_follower_close(struct libmq_follower *follower);

/* ---- Maintenance: these take a store's path, not a handle ------------------------------------ */

/* Reports progress, on the calling thread, about once for each MiB. */
typedef void libmq_meter_fn(void *context, uint64_t done_bytes, uint64_t total_bytes);

struct libmq_maintenance_options {
    size_t size;
    bool dry_run; /* for a repair: take no lock, change nothing, and say what would be done */
    libmq_meter_fn *meter;
    void *context; /* for `meter` */
};

/* Checks every byte of the store, which may be in use, and lists findings. It returns 0 even if it
 * finds damage: check each finding's `damage`. */
int libmq_verify(const char *path, const struct libmq_maintenance_options *options,
                 struct libmq_finding **findings, struct libmq_error *err);

/* Repairs the store and lists findings, with `damage` set where damage remains. Intact records keep
 * their offsets, and readers skip the lost ones. Returns LIBMQ_ELOCKED if the store is open
 * for writing. */
int libmq_repair(const char *path, const struct libmq_maintenance_options *options,
                 struct libmq_finding **findings, struct libmq_error *err);

/* Copies the store, which may be in use, to a new or empty directory. The verified, synced copy has
 * every record and commit acknowledged before the call. To restore it, open it. Returns
 * LIBMQ_ECORRUPT if the store is damaged. */
int libmq_backup(const char *path, const char *destination,
                 const struct libmq_maintenance_options *options, struct libmq_error *err);

struct libmq_move_options {
    size_t size;
    bool one_partition; /* move only `partition`, and not the whole topic */
    bool force;         /* move it again, since the store that it has moved to is lost */
    int32_t partition;
    int64_t timeout_ms; /* how long to wait for its transactions to end; the default is 10 s */
    libmq_meter_fn *meter;
    void *context; /* for `meter` */
};

/* Moves a topic from the store at `path`, which may be in use, to the store at `destination`, which
 * must not be. It keeps its offsets, producers and commits. The source keeps its records, and
 * refuses new ones with LIBMQ_EMOVED. After a failure or a crash, call this again to finish. */
int libmq_move(const char *path, const char *topic, const char *destination,
               const struct libmq_move_options *options, struct libmq_error *err);

struct libmq_batch_info {
    int64_t position; /* byte position in the file */
    uint64_t bytes;
    const char *problem;  /* why these bytes are not an intact batch, or NULL */
    int64_t first_offset; /* LIBMQ_OFFSET_NONE, and the rest zero, if there is no header */
    int64_t end_offset;
    int64_t first_timestamp;
    int64_t max_timestamp;
    int32_t records;
    int32_t leader_epoch;
    uint32_t crc;
    uint32_t attributes; /* Kafka's: the codec is in the low three bits */
    int64_t producer_id; /* -1 if it has none */
    int32_t producer_epoch;
    int32_t sequence;
    int64_t start_offset; /* the partition's earliest offset, or 0 if unknown */
    bool aborted;         /* its transaction was aborted */
    bool undecided;       /* the file does not say how its transaction ends */

    /* These are set only in a write-ahead log file. Elsewhere they are 0, "" and -1. */
    int64_t lsn; /* the log sequence number of its frame */
    const char *topic;
    int32_t partition;
};

/* Opens a segment, any other file of Kafka record batches, or a write-ahead log file, to inspect
 * it. It needs no store. */
int libmq_segment_open(const char *path, struct libmq_segment **segment, struct libmq_error *err);

/* Closes the file and releases the handle. */
void libmq_segment_close(struct libmq_segment *segment);

/* Takes the next batch or damaged range, valid until the next is taken. *batch is NULL at the
 * end. */
int libmq_segment_next_batch(struct libmq_segment *segment, const struct libmq_batch_info **batch,
                             struct libmq_error *err);

/* Takes the current batch's next record, valid until the next call. *message is NULL after the
 * last. After LIBMQ_ECORRUPT, go on to the next batch. */
int libmq_segment_next_record(struct libmq_segment *segment, const struct libmq_message **message,
                              struct libmq_error *err);

#ifdef __cplusplus
}
#endif

#endif
