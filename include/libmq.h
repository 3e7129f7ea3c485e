/* libmq: an embeddable message queue. libmq(7) is the tour; each call has a page in section 3.
 *
 * Errors     A call returns 0 or a negative LIBMQ_E* code. On failure it fills `err`, which may
 *            be NULL, and sets any handle or list that it would have returned to NULL.
 * Threads    A store is shared by threads. Any other handle is used by one thread at a time.
 * Closing    Handles close in any order, and closing NULL does nothing. Each must be closed.
 * Options    Set `size` to the struct's size. A zero field, or a NULL struct, means the default.
 * Timeouts   Milliseconds on a monotonic clock: 0 does not wait, LIBMQ_FOREVER has no limit.
 * Times      Milliseconds since 1970-01-01 UTC.
 * Lists      Linked through `next`, NULL when empty, and released whole with libmq_free().
 * Growth     Structs that the library hands out may gain fields at their end.
 */
#ifndef LIBMQ_H
#define LIBMQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LIBMQ_VERSION "0.1.0"

#define LIBMQ_FOREVER (-1)
#define LIBMQ_ANY_PARTITION (-1)  /* producing: by key, or spread evenly without one */
#define LIBMQ_ALL_PARTITIONS (-1) /* assigning, seeking and describing */
#define LIBMQ_OFFSET_END (-1)     /* after the last record */
#define LIBMQ_OFFSET_START (-2)   /* the earliest record held */
#define LIBMQ_OFFSET_NONE (-3)    /* reported where there is no offset */

#define LIBMQ_MAX_TOPIC_NAME 249
#define LIBMQ_MAX_GROUP_NAME 1024
#define LIBMQ_MAX_TOPICS 100000
#define LIBMQ_MAX_PARTITIONS 100000 /* of one topic */
#define LIBMQ_MAX_HEADERS 65535     /* of one record */

struct libmq_store;
struct libmq_producer;
struct libmq_consumer;
struct libmq_slice;
struct libmq_reader;
struct libmq_segment;

/* ---- Errors ---------------------------------------------------------------------------------- */

enum libmq_code {
    LIBMQ_EINVAL = -1,        /* a bad argument; nothing changed */
    LIBMQ_ENOMEM = -2,        /* out of memory */
    LIBMQ_EIO = -3,           /* a system call failed: see `system_error` */
    LIBMQ_ENOSPC = -4,        /* the disk or a quota is full */
    LIBMQ_ETIMEDOUT = -5,     /* the timeout passed first */
    LIBMQ_EAGAIN = -6,        /* call again when there is room to send, or more input */
    LIBMQ_EWOKEN = -7,        /* libmq_wakeup() ended the poll */
    LIBMQ_ECLOSED = -8,       /* the store is closed */
    LIBMQ_EFORKED = -9,       /* the handle belongs to the parent process */
    LIBMQ_ELOCKED = -10,      /* the store is open for writing elsewhere */
    LIBMQ_EREADONLY = -11,    /* the store was opened read-only */
    LIBMQ_ENOSTORE = -12,     /* the path holds no store */
    LIBMQ_EUNSUPPORTED = -13, /* a format version or feature that this build lacks */
    LIBMQ_ENOTOPIC = -14,     /* no such topic, or it was deleted */
    LIBMQ_ENOPARTITION = -15, /* the topic has no such partition */
    LIBMQ_ENOGROUP = -16,     /* no such group */
    LIBMQ_EEXIST = -17,       /* the topic exists, or exists with other settings */
    LIBMQ_ERANGE = -18,       /* the offset is not in [first_offset, end_offset] */
    LIBMQ_ETOOBIG = -19,      /* past a stated limit */
    LIBMQ_EFULL = -20,        /* no room for the record in time; it was not accepted */
    LIBMQ_ECORRUPT = -21,     /* damaged data; for records, [first_offset, end_offset) */
    LIBMQ_ENOTWRITTEN = -22,  /* the records were not stored, and never will be */
    LIBMQ_EUNKNOWN = -23,     /* the disk failed: they may or may not be stored */
    LIBMQ_ENOTOWNER = -24     /* this consumer does not hold the partition */
};

struct libmq_error {
    int code;
    int system_error;     /* the errno behind it, or 0 */
    int64_t first_offset; /* these two are LIBMQ_OFFSET_NONE unless `code` gives them a meaning */
    int64_t end_offset;
    int32_t partition;  /* -1 unless the failure concerns one partition */
    char topic[252];    /* that partition's topic, or "" */
    char message[1024]; /* what failed, on what, and what to do */
};

/* A fixed description of a code. */
const char *libmq_strerror(int code);

/* The LIBMQ_VERSION of the library that is running. */
const char *libmq_version(void);

/* Releases a list, given its first item. */
void libmq_free(void *list);

/* ---- Stores ---------------------------------------------------------------------------------- */

enum libmq_open_mode {
    LIBMQ_OPEN_CREATE,   /* read and write; make the store if there is none */
    LIBMQ_OPEN_EXISTING, /* read and write */
    LIBMQ_OPEN_READ_ONLY /* take no lock and change nothing; works beside a writer */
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

/* Runs on the library's thread, or inside open or close; for a read-only store, inside any call.
 * It must not call libmq on this store. */
typedef void libmq_log_fn(void *context, enum libmq_log_level level, const char *message);

struct libmq_store_options {
    size_t size;
    enum libmq_open_mode mode;
    enum libmq_backend backend;
    uint64_t memory_bytes;   /* for records on their way to disk: 64 MiB; at least 256 KiB */
    uint32_t max_open_files; /* on segments: 128, or a quarter of RLIMIT_NOFILE; at least 4 */
    uint32_t file_mode;      /* of new files, less the umask: 0600, or what the store last used */
    libmq_log_fn *log;
    void *log_context;
};

/* Opens the store in the directory `path`, and recovers it if it was not closed. */
int libmq_open(const char *path, const struct libmq_store_options *options,
               struct libmq_store **store, struct libmq_error *err);

/* Syncs every accepted record, wakes waiting calls and releases the store, even when it fails.
 * It fails if a sync did, or if records failed and no call but a close has said so. */
int libmq_close(struct libmq_store *store, struct libmq_error *err);

enum libmq_finding_kind {
    LIBMQ_FOUND_UNCLEAN_STOP = 1, /* records past the saved end were checked and kept */
    LIBMQ_FOUND_TORN_TAIL,        /* `bytes` of an unfinished write were cut */
    LIBMQ_FOUND_LOST_RECORDS,     /* [first_offset, end_offset) is damaged or missing */
    LIBMQ_FOUND_BAD_METADATA,     /* a file of libmq's own was damaged or missing */
    LIBMQ_FOUND_UNAVAILABLE,      /* the partition can't be written, or can't be used at all */
    LIBMQ_FOUND_STRAY,            /* a partition directory that the catalogue does not list */
    LIBMQ_FOUND_REWOUND,          /* a group's commit went from end_offset back to first_offset */
    LIBMQ_FOUND_UNFINISHED_CHANGE /* a deletion was finished, or a creation undone */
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
    const char *file; /* inside the store, or "" */
    int64_t position; /* in that file, or -1 */
    bool damage;      /* something is wrong, not just left by a crash */
};

/* Lists what libmq_open() found and did. Empty for a sound store that was closed. */
int libmq_recovery(struct libmq_store *store, struct libmq_finding **findings,
                   struct libmq_error *err);

struct libmq_stats {
    size_t size;                /* set by the caller */
    enum libmq_backend backend; /* the one in use */
    uint32_t open_files;        /* descriptors on segments */
    const char *backend_reason; /* why; valid until the store closes */
    uint64_t memory_bytes;      /* of the budget, in use now */
    uint64_t bytes_written;     /* these three count segments only, since the store was opened */
    uint64_t writes;
    uint64_t syncs;
};

int libmq_store_stats(struct libmq_store *store, struct libmq_stats *stats,
                      struct libmq_error *err);

/* ---- Topics ---------------------------------------------------------------------------------- */

enum libmq_durability {
    LIBMQ_DURABLE = 1, /* acknowledged once synced: survives a power cut */
    LIBMQ_BUFFERED     /* acknowledged once in the page cache: survives a crash of the process */
};

enum libmq_partitioner {
    LIBMQ_PARTITIONER_XXH3 = 1, /* with jump consistent hashing: new partitions move few keys */
    LIBMQ_PARTITIONER_MURMUR2   /* as Kafka's Java client */
};

/* Each comment gives the setting's text name and its default. */
struct libmq_topic_options {
    size_t size;
    int32_t partitions;                 /* 1 */
    enum libmq_durability durability;   /* durability: durable */
    enum libmq_partitioner partitioner; /* partitioner: xxh3; fixed at creation */
    int32_t max_message_bytes;          /* max.message.bytes: 16MiB of key, value and headers */
    int64_t segment_bytes;              /* segment.bytes: 256MiB */
    int64_t segment_ms;                 /* segment.ms: 7d */
    int64_t sync_interval_ms;           /* sync.interval.ms: 1s, for buffered topics */
};

/* Sets one field from its text form, such as "segment.bytes" and "64MiB". */
int libmq_topic_options_set(struct libmq_topic_options *options, const char *name,
                            const char *value, struct libmq_error *err);

/* A name is 1 to 249 of [A-Za-z0-9._-], is not "." or "..", and does not start with "__". */
int libmq_topic_check(const char *topic, const struct libmq_topic_options *options,
                      struct libmq_error *err);

/* Each of these four is on stable storage when it returns, and is whole or absent after a crash. */

int libmq_topic_create(struct libmq_store *store, const char *topic,
                       const struct libmq_topic_options *options, struct libmq_error *err);

/* Creates the topic, or accepts one that has the given settings and at least those partitions. */
int libmq_topic_ensure(struct libmq_store *store, const char *topic,
                       const struct libmq_topic_options *options, struct libmq_error *err);

/* Changes the fields that are not zero. A larger `partitions` adds partitions. */
int libmq_topic_alter(struct libmq_store *store, const char *topic,
                      const struct libmq_topic_options *options, struct libmq_error *err);

/* Deletes the topic, its records and the offsets that groups committed on it. */
int libmq_topic_delete(struct libmq_store *store, const char *topic, struct libmq_error *err);

struct libmq_setting {
    const char *name;
    const char *value; /* as libmq_topic_options_set() takes it */
};

struct libmq_topic_info {
    struct libmq_topic_info *next;
    const char *name;
    const char *id;                            /* 32 hex digits; new each time it is created */
    const struct libmq_topic_options *options; /* with every field filled */
    const struct libmq_setting *settings;      /* the same as text */
    size_t setting_count;
};

/* Lists every topic, by name. */
int libmq_topic_list(struct libmq_store *store, struct libmq_topic_info **topics,
                     struct libmq_error *err);

/* Gives a list of one. */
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
    const char *problem; /* why it takes no records, or NULL */
};

/* Describes one partition, or LIBMQ_ALL_PARTITIONS in order. */
int libmq_partition_describe(struct libmq_store *store, const char *topic, int32_t partition,
                             struct libmq_partition_info **partitions, struct libmq_error *err);

/* Finds the first record whose timestamp is at least `timestamp`; the end if there is none. */
int libmq_offset_at_time(struct libmq_store *store, const char *topic, int32_t partition,
                         int64_t timestamp, int64_t *offset, struct libmq_error *err);

/* ---- Records --------------------------------------------------------------------------------- */

/* `data == NULL` is absent, which differs from empty. */
struct libmq_bytes {
    const void *data;
    size_t size;
};

struct libmq_header {
    struct libmq_bytes name; /* UTF-8, with no terminator; those starting "libmq." are reserved */
    struct libmq_bytes value;
};

struct libmq_record_options {
    size_t size;
    uint64_t token; /* unless 0, comes back in the ack in place of the record's number */
};

/* What goes in. It is copied before the call returns. */
struct libmq_record {
    struct libmq_bytes key;
    struct libmq_bytes value;
    const struct libmq_header *headers;
    size_t header_count;
    int64_t timestamp; /* 0 means now; never negative */
    const struct libmq_record_options *options;
};

/* What comes out: a view into the buffer of the handle that returned it. */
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

/* ---- Producing ------------------------------------------------------------------------------- */

#define LIBMQ_NO_WAIT (-2) /* for a timeout in options, where 0 means the default */

struct libmq_producer_options {
    size_t size;
    bool acks;          /* libmq_poll_ack() reports every record, not only those that failed */
    int64_t timeout_ms; /* to wait for room in the memory budget: 30,000 */
};

int libmq_producer_open(struct libmq_store *store, const struct libmq_producer_options *options,
                        struct libmq_producer **producer, struct libmq_error *err);

/* Flushes, then releases the producer, even when the flush fails. */
int libmq_producer_close(struct libmq_producer *producer, struct libmq_error *err);

/* Accepts a record, without waiting for the disk. One producer's records keep their order within
 * a partition. On any failure this record was not accepted; LIBMQ_ENOTWRITTEN and LIBMQ_EUNKNOWN
 * may also concern earlier ones, which libmq_poll_ack() then names. */
int libmq_produce(struct libmq_producer *producer, const char *topic, int32_t partition,
                  const struct libmq_record *record, struct libmq_error *err);

/* Waits until every accepted record is acknowledged or has failed. After LIBMQ_ETIMEDOUT they are
 * still on their way. */
int libmq_flush(struct libmq_producer *producer, int64_t timeout_ms, struct libmq_error *err);

struct libmq_ack {
    uint64_t token; /* the record's, or else its number: a producer counts from 0 what it accepts */
    const char *topic;
    int32_t partition;
    int status;     /* 0, LIBMQ_ENOTWRITTEN or LIBMQ_EUNKNOWN */
    int64_t offset; /* LIBMQ_OFFSET_NONE unless `status` is 0 */
};

/* Produces one record and waits for it. `ack` may be NULL; *ack is valid until the producer's
 * next call. After LIBMQ_ETIMEDOUT the record is still on its way. */
int libmq_produce_sync(struct libmq_producer *producer, const char *topic, int32_t partition,
                       const struct libmq_record *record, int64_t timeout_ms,
                       const struct libmq_ack **ack, struct libmq_error *err);

/* Takes the next outcome, valid until the producer's next call. It returns LIBMQ_ETIMEDOUT at once
 * if no record is outstanding. Without the `acks` option there are only failures. */
int libmq_poll_ack(struct libmq_producer *producer, int64_t timeout_ms,
                   const struct libmq_ack **ack, struct libmq_error *err);

/* ---- Consuming ------------------------------------------------------------------------------- */

struct libmq_consumer_options {
    size_t size;
    bool start_at_end; /* where nothing is committed, skip the records that are there already */
    const char *group; /* any text of 1 to 1,024 bytes; NULL reads alone and can't commit */
};

int libmq_consumer_open(struct libmq_store *store, const struct libmq_consumer_options *options,
                        struct libmq_consumer **consumer, struct libmq_error *err);

/* Leaves the group and releases the consumer. It never commits. */
int libmq_consumer_close(struct libmq_consumer *consumer, struct libmq_error *err);

/* Adds a topic, with partitions that it gains later. A group's subscribers share its partitions;
 * one moves to another member once its owner has committed all that it polled from it. */
int libmq_subscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err);

/* Adds one partition, or LIBMQ_ALL_PARTITIONS as they are now, without sharing. A topic is either
 * subscribed to or assigned. */
int libmq_assign(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                 struct libmq_error *err);

/* Stops reading a topic, whether subscribed to or assigned. It never commits. */
int libmq_unsubscribe(struct libmq_consumer *consumer, const char *topic, struct libmq_error *err);

/* Takes the next message, valid until the consumer's next poll, unsubscribe or close. The timeout
 * bounds only the wait for new records. LIBMQ_ECORRUPT repeats until you seek to err->end_offset;
 * the other partitions go on meanwhile. */
int libmq_poll(struct libmq_consumer *consumer, int64_t timeout_ms,
               const struct libmq_message **message, struct libmq_error *err);

/* The same for 1 to `capacity` messages, all from one partition. */
int libmq_poll_many(struct libmq_consumer *consumer, int64_t timeout_ms,
                    const struct libmq_message **messages, size_t capacity, size_t *count,
                    struct libmq_error *err);

/* Makes the poll in progress, or else the next, return LIBMQ_EWOKEN. Any thread may call it, but
 * not a signal handler. */
int libmq_wakeup(struct libmq_consumer *consumer, struct libmq_error *err);

/* Moves one held partition, or LIBMQ_ALL_PARTITIONS held of the topic, to an offset, to
 * LIBMQ_OFFSET_START or to LIBMQ_OFFSET_END. If it fails, none moves. */
int libmq_seek(struct libmq_consumer *consumer, const char *topic, int32_t partition,
               int64_t offset, struct libmq_error *err);

/* The same, to what libmq_offset_at_time() finds. */
int libmq_seek_time(struct libmq_consumer *consumer, const char *topic, int32_t partition,
                    int64_t timestamp, struct libmq_error *err);

/* Stores, durably, the next offset to read on each held partition. */
int libmq_commit(struct libmq_consumer *consumer, struct libmq_error *err);

enum libmq_progress {
    LIBMQ_CAUGHT_UP,         /* it has polled everything in its share */
    LIBMQ_BEHIND,            /* a poll would not wait */
    LIBMQ_AWAITING_PARTITION /* another member has yet to hand over part of its share */
};

int libmq_consumer_progress(struct libmq_consumer *consumer, enum libmq_progress *progress,
                            struct libmq_error *err);

struct libmq_position {
    struct libmq_position *next;
    const char *topic;
    int32_t partition;
    int64_t offset; /* the next to read; LIBMQ_OFFSET_NONE where a group has not committed */
    int64_t end_offset;
    int64_t lag; /* records from there, or from the start, to the end */
};

/* Lists the partitions that the consumer holds, and where it is in each. */
int libmq_consumer_positions(struct libmq_consumer *consumer, struct libmq_position **positions,
                             struct libmq_error *err);

/* ---- Groups ---------------------------------------------------------------------------------- */

struct libmq_group_info {
    struct libmq_group_info *next;
    const char *name;
    uint32_t members; /* consumers open on this store handle; another process's are not seen */
};

/* Lists, by name, the groups that have a member or a commit. */
int libmq_group_list(struct libmq_store *store, struct libmq_group_info **groups,
                     struct libmq_error *err);

/* Lists the committed offset and the lag for every partition of the group's topics. */
int libmq_group_positions(struct libmq_store *store, const char *group,
                          struct libmq_position **positions, struct libmq_error *err);

/* ---- Slices: stored bytes, straight to a descriptor ------------------------------------------ */

struct libmq_slice_options {
    size_t size;
    bool verify;        /* read the bytes and check them first */
    uint64_t max_bytes; /* 1 MiB; a slice holds one batch even if that is larger */
};

struct libmq_slice_info {
    int64_t first_offset; /* of the first batch: at most the offset asked for */
    int64_t next_offset;  /* to ask for next */
    uint64_t bytes;
    uint64_t remaining; /* of those, not yet sent or copied */
};

/* Pins a run of whole Kafka record batches that holds `offset`, which may be LIBMQ_OFFSET_START
 * or LIBMQ_OFFSET_END. At the end of the partition it waits for a record, up to the timeout. */
int libmq_slice_open(struct libmq_store *store, const char *topic, int32_t partition,
                     int64_t offset, int64_t timeout_ms, const struct libmq_slice_options *options,
                     struct libmq_slice **slice, struct libmq_error *err);

void libmq_slice_close(struct libmq_slice *slice);

/* Valid, and kept current, until the slice closes. */
const struct libmq_slice_info *libmq_slice_describe(const struct libmq_slice *slice);

/* Sends what remains with sendfile(2). LIBMQ_EAGAIN means that `fd` is full: call again when it
 * is writable. A closed peer is an error, never a SIGPIPE. */
int libmq_slice_send(struct libmq_slice *slice, int fd, struct libmq_error *err);

/* Copies up to `capacity` of what remains, as for TLS. *copied is 0 once nothing does. */
int libmq_slice_copy(struct libmq_slice *slice, void *buffer, size_t capacity, size_t *copied,
                     struct libmq_error *err);

/* ---- Readers: the receiving side of slices --------------------------------------------------- */

struct libmq_reader_options {
    size_t size;
    int64_t first_offset; /* skip records before it; unless 0, the stream must not start later */
    uint64_t max_batch_bytes; /* refuse a larger batch: 17 MiB, enough for a default topic */
};

/* A reader verifies and decodes one partition's batches, in order. It needs no store. */
int libmq_reader_open(const struct libmq_reader_options *options, struct libmq_reader **reader,
                      struct libmq_error *err);

void libmq_reader_close(struct libmq_reader *reader);

/* Copies in more bytes, split anywhere. */
int libmq_reader_feed(struct libmq_reader *reader, const void *data, size_t size,
                      struct libmq_error *err);

/* Takes the next message, with topic "" and partition -1, valid until the reader's next call.
 * LIBMQ_EAGAIN asks for more bytes. */
int libmq_reader_next(struct libmq_reader *reader, const struct libmq_message **message,
                      struct libmq_error *err);

/* Bytes fed and not yet decoded. After LIBMQ_EAGAIN, anything but 0 is part of a batch. */
size_t libmq_reader_pending(const struct libmq_reader *reader);

/* ---- Maintenance: these take a store's path, not a handle ------------------------------------ */

/* Runs on the calling thread, about once for each MiB. */
typedef void libmq_meter_fn(void *context, uint64_t done_bytes, uint64_t total_bytes);

struct libmq_maintenance_options {
    size_t size;
    bool dry_run; /* for a repair: take no lock, change nothing, and say what would be done */
    libmq_meter_fn *meter;
    void *meter_context;
};

/* Checks every byte of the store, beside a writer too. Damage is a finding, not a failure. */
int libmq_verify(const char *path, const struct libmq_maintenance_options *options,
                 struct libmq_finding **findings, struct libmq_error *err);

/* Keeps every intact batch, moves damaged bytes aside, and rebuilds the rest. Offsets stay as they
 * are, and lost ones are skipped from then on. It needs the lock. A finding has `damage` set only
 * if it is still there. */
int libmq_repair(const char *path, const struct libmq_maintenance_options *options,
                 struct libmq_finding **findings, struct libmq_error *err);

/* Copies the store, which may be in use, to a new or empty directory. The copy has every record
 * and commit that was acknowledged before the call, verified and on stable storage. */
int libmq_backup(const char *path, const char *destination,
                 const struct libmq_maintenance_options *options, struct libmq_error *err);

struct libmq_batch_info {
    int64_t position;
    uint64_t bytes;
    const char *problem;  /* why these bytes are no intact batch, or NULL */
    int64_t first_offset; /* LIBMQ_OFFSET_NONE, and the rest zero, if there is no header */
    int64_t end_offset;
    int64_t first_timestamp;
    int64_t max_timestamp;
    int32_t records;
    int32_t leader_epoch;
    uint32_t crc;
    uint32_t attributes; /* Kafka's: the codec is in the low three bits */
};

/* Reads any file of Kafka record batches, such as a segment, with no store around it. */
int libmq_segment_open(const char *path, struct libmq_segment **segment, struct libmq_error *err);

void libmq_segment_close(struct libmq_segment *segment);

/* Takes the next batch, or stretch of damage; NULL at the end of the file. */
int libmq_segment_next_batch(struct libmq_segment *segment, const struct libmq_batch_info **batch,
                             struct libmq_error *err);

/* Takes that batch's next record, valid until the next call; NULL after its last. */
int libmq_segment_next_record(struct libmq_segment *segment, const struct libmq_message **message,
                              struct libmq_error *err);

#ifdef __cplusplus
}
#endif

#endif
