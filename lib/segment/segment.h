/* A partition's files: its segments, with their seals and indexes, its manifest and its durable
 * end. libmq(5) describes each file, and the order in which they change.
 *
 * A function that touches a file waits for the disk, and so is called without the runtime lock. */
#ifndef LMQ_SEGMENT_SEGMENT_H
#define LMQ_SEGMENT_SEGMENT_H

#include "format/batch.h"
#include "format/codec.h"
#include "format/partition.h"
#include "space/space.h"

struct lmq_disk;    /* what a store's partitions share: open descriptors, and deleted segments */
struct lmq_files;   /* one partition's files */
struct lmq_segment; /* one file of batches */

/* ---- Names ---- */

#define LMQ_MANIFEST_NAME "manifest"
#define LMQ_END_NAME "end"
#define LMQ_PRODUCER_TABLE_NAME "ledger"
#define LMQ_SEGMENT_SUFFIX ".log"
#define LMQ_SEAL_SUFFIX ".seal"
#define LMQ_INDEX_SUFFIX ".index"
#define LMQ_TORN_SUFFIX ".torn"
#define LMQ_DAMAGED_SUFFIX ".damaged"

/* No file of libmq's own comes near this size. */
#define LMQ_MAX_METADATA_BYTES ((size_t)64 << 20)

/* TOPIC-PARTITION, and the reverse. `topic` must have room for any topic's name. */
struct lmq_path lmq_partition_directory(const char *topic, int32_t partition);
bool lmq_partition_name_parse(const char *name, char *topic, int32_t *partition);

struct lmq_path lmq_segment_path(const char *directory, int64_t base, const char *suffix);

/* Splits a file's name into its base offset and its suffix. NULL if it starts with no offset. */
const char *lmq_segment_name_parse(const char *name, int64_t *base);

/* A name that is not yet taken, for bytes that are set aside. */
struct lmq_path lmq_aside_path(const struct lmq_files *files, int64_t offset, const char *suffix);

/* A number that changes with the contents of one of libmq's own files, or 0 if there is none. */
int lmq_stamp_read(struct lmq_io *io, const char *path, uint64_t *stamp, struct libmq_error *err);

/* ---- The disk ---- */

/* At most `max_open_files` segments keep a descriptor while they are not in use. Under a cap, a
 * slice may hold a deleted segment for `slice_timeout_ms`. Returns NULL if there is no memory. */
struct lmq_disk *lmq_disk_new(struct lmq_runtime *runtime, struct lmq_space *space,
                              uint32_t max_open_files, int64_t slice_timeout_ms);
void lmq_disk_free(struct lmq_disk *disk);

struct lmq_runtime *lmq_disk_runtime(const struct lmq_disk *disk);
struct lmq_space *lmq_disk_space(const struct lmq_disk *disk);
uint32_t lmq_disk_max_open_files(const struct lmq_disk *disk);
uint32_t lmq_disk_open_files(struct lmq_disk *disk);

/* A deleted segment keeps its blocks while it is open, so under a cap it goes on counting. Between
 * these two calls a background task frees each as soon as it can. The second frees them all. */
LMQ_LOCKED void lmq_disk_start_freeing(struct lmq_disk *disk);
LMQ_MAY_UNLOCK void lmq_disk_stop_freeing(struct lmq_disk *disk);

/* Whether a deleted segment is likely to be freed in a moment, since only a read holds it. */
LMQ_LOCKED bool lmq_disk_is_freeing(const struct lmq_disk *disk);

/* What deleted segments take of this account. */
int64_t lmq_disk_deleted_bytes(const struct lmq_disk *disk, const struct lmq_account *account);

/* ---- One partition's files ---- */

enum lmq_files_event {
    LMQ_FILES_RESIZED,        /* their cost has changed */
    LMQ_FILES_ROLLED,         /* and there is a new last segment */
    LMQ_FILES_REVISED,        /* and the start has moved, or segments were replaced */
    LMQ_FILES_DELETION_FAILED /* lmq_files_finish_revision() should be called again later */
};

/* How their owner hears of changes. Both are called with the lock. */
struct lmq_files_listener {
    void (*changed)(struct lmq_files_listener *listener, enum lmq_files_event event);
    /* After this, nobody knows what the disk holds, so nothing more may be appended. */
    void (*sync_failed)(struct lmq_files_listener *listener, int number);
};

/* What these point to must outlast the files. */
struct lmq_files_options {
    struct lmq_usage *usage;
    struct lmq_files_listener *listener;
    const char *topic;
    const char *directory;
    struct lmq_identity identity;
    int32_t partitioner; /* it is only passed on to the manifest */
    bool is_journal;     /* so a rewrite may draw on the reserve, and does not give way */
};

/* They have no segment until they are created or loaded. Returns NULL if there is no memory. */
struct lmq_files *lmq_files_new(struct lmq_disk *disk, const struct lmq_files_options *options);
void lmq_files_free(struct lmq_files *files);

/* Lets go of every segment for good. If the files are being deleted, a segment that a slice still
 * holds goes on counting against the store's cap. */
LMQ_UNLOCKED void lmq_files_retire(struct lmq_files *files, bool are_deleted);

/* The lock for changes to the manifest, the seals and the durable end. The list of segments and the
 * start change under both this and the runtime lock, so either is enough to read them. */
void lmq_files_lock(struct lmq_files *files);
void lmq_files_unlock(struct lmq_files *files);

size_t lmq_files_count(const struct lmq_files *files);
struct lmq_segment *lmq_files_segment(const struct lmq_files *files, size_t number);
const struct lmq_summary *lmq_files_summary(const struct lmq_files *files, size_t number);

/* The number of the segment that holds `offset`, or else of the first. */
size_t lmq_files_number_of(const struct lmq_files *files, int64_t offset);

int64_t lmq_files_start(const struct lmq_files *files);
const struct lmq_cleanup_state *lmq_files_cleanup(const struct lmq_files *files);

/* Whether the last segment has no file yet, since it follows a damaged one. */
bool lmq_files_last_is_pending(const struct lmq_files *files);

/* The last segment, as far as it is written, as far as it is synced, and as far as it is
 * acknowledged. Readers see only what is acknowledged. */
const struct lmq_summary *lmq_files_written(const struct lmq_files *files);
const struct lmq_summary *lmq_files_synced(const struct lmq_files *files);
LMQ_LOCKED struct lmq_mark lmq_files_acknowledged(const struct lmq_files *files);

/* The size of the acknowledged batches; what the files cost under a cap; and how much of that is
 * for files that were set aside. */
LMQ_LOCKED int64_t lmq_files_bytes(const struct lmq_files *files);
LMQ_LOCKED int64_t lmq_files_cost(const struct lmq_files *files);
LMQ_LOCKED int64_t lmq_files_aside_cost(const struct lmq_files *files);

/* ---- Creating and removing them ---- */

/* Makes the directory of an empty partition. The caller syncs the store's directory. */
LMQ_UNLOCKED int lmq_files_create(struct lmq_files *files, int64_t start, bool may_exist,
                                  struct libmq_error *err);

/* For a backup, which writes the segments itself. The first adds one to the list. The second says
 * what it holds. The third writes a manifest and a durable end, and syncs the directory. */
int lmq_files_add_segment(struct lmq_files *files, int64_t base, struct libmq_error *err);
void lmq_files_describe_last(struct lmq_files *files, const struct lmq_summary *summary);
LMQ_UNLOCKED int lmq_files_finish_copy(struct lmq_files *files, int64_t start,
                                       const struct lmq_cleanup_state *cleanup,
                                       struct libmq_error *err);

/* Reads whose a directory is, from its manifest or else from its durable end. `manifest` gets no
 * list of segments. Returns LIBMQ_ECORRUPT if neither file says. */
int lmq_directory_identify(struct lmq_io *io, const char *directory, struct lmq_manifest *manifest,
                           struct libmq_error *err);

enum lmq_removal {
    LMQ_REMOVE_IF_EMPTY, /* to undo a creation: records there would not be this topic's */
    LMQ_REMOVE_IF_OURS   /* to finish a deletion */
};

/* Removes a partition's directory, if there is one and the condition holds. Unless `space` is NULL,
 * it frees large files in steps, which gives way to that store's appends. */
int lmq_partition_remove(struct lmq_io *io, struct lmq_space *space, const char *topic,
                         const struct lmq_identity *identity, enum lmq_removal removal,
                         struct libmq_error *err);

/* ---- Loading them ----
 *
 * The caller has the files' lock throughout, and takes these steps in order. Damage is reported as
 * findings, and is no error. LIBMQ_EAGAIN means that the writer of a read-only store has changed
 * the manifest meanwhile, so the load must start again. */

struct lmq_load;

enum lmq_load_fault {
    LMQ_LOAD_SOUND,
    LMQ_LOAD_MISSING, /* the directory is missing or empty */
    LMQ_LOAD_FOREIGN  /* it is another partition's */
};

/* Decides which segments there are. End the load even if this fails. */
LMQ_UNLOCKED int lmq_load_begin(struct lmq_files *files, struct lmq_load **load,
                                enum lmq_load_fault *fault, struct libmq_error *err);

/* Checks each segment, and recovers the last. All before the offset `synced_end` is known to have
 * been synced, so damage there is never taken for an unfinished write. */
LMQ_UNLOCKED int lmq_load_segments(struct lmq_load *load, int64_t synced_end,
                                   struct libmq_error *err);

/* The segment with this number, or NULL past the last. */
struct lmq_segment *lmq_load_segment(const struct lmq_load *load, size_t number, bool *is_finished);

/* Puts the loaded segments in place. Returns the errno that kept the last from being made safe for
 * appends, or 0. */
LMQ_LOCKED int lmq_load_install(struct lmq_load *load);

/* For a writer: finishes or removes what a crash left half done. */
LMQ_UNLOCKED void lmq_load_clean_up(const struct lmq_load *load);

/* Returns LIBMQ_EAGAIN if it must start again. A reader asks this before it reports a fault. */
int lmq_load_check_current(const struct lmq_load *load, struct libmq_error *err);

/* Frees it. Returns `rc`, or LIBMQ_EAGAIN if a change of the manifest explains that failure. */
int lmq_load_end(struct lmq_load *load, int rc);

/* For a read-only store: whether the writer has changed the manifest since the load. */
enum lmq_manifest_state {
    LMQ_MANIFEST_SAME,
    LMQ_MANIFEST_CHANGED,
    LMQ_MANIFEST_GONE
};

int lmq_files_check_manifest(const struct lmq_files *files, enum lmq_manifest_state *state,
                             struct libmq_error *err);

/* If it has not: the first checks and syncs the batches that were appended since, and gives the
 * last segment's summary with them. The second makes them readable. */
LMQ_UNLOCKED int lmq_files_scan_tail(struct lmq_files *files, struct lmq_summary *summary,
                                     struct libmq_error *err);
LMQ_LOCKED void lmq_files_publish_tail(struct lmq_files *files, const struct lmq_summary *summary);

/* Whether more is synced than the durable end says, or that file is damaged. */
LMQ_LOCKED bool lmq_files_end_is_behind(const struct lmq_files *files);

/* Dates the batches that recovery has kept. It ran before the clock had observed every partition.
 */
LMQ_LOCKED void lmq_files_date_recovered_tail(struct lmq_files *files);

/* ---- Appending ---- */

/* Whether a write could start with no more than a pin of the last segment. */
LMQ_LOCKED bool lmq_files_are_ready(const struct lmq_files *files);

/* With the files' lock, and nothing unsynced: makes them ready, with a new segment if `roll`. */
LMQ_UNLOCKED int lmq_files_prepare(struct lmq_files *files, bool roll, struct libmq_error *err);

/* Takes note of a batch that was written whole at the end of the last segment. */
LMQ_LOCKED void lmq_files_append(struct lmq_files *files, const struct lmq_builder *batch,
                                 int64_t clock_ms);

LMQ_LOCKED void lmq_files_note_synced(struct lmq_files *files, const struct lmq_summary *synced);
LMQ_LOCKED void lmq_files_acknowledge(struct lmq_files *files, struct lmq_mark end);

/* The last segment's file may hold zeros from its batches up to this position. */
LMQ_LOCKED int64_t lmq_files_padded_end(const struct lmq_files *files);
LMQ_LOCKED void lmq_files_note_padding(struct lmq_files *files, int64_t end);

/* A write at `position` has failed, and may have left bytes that must be cut before the next. */
LMQ_LOCKED void lmq_files_note_failed_write(struct lmq_files *files, int64_t position);
LMQ_LOCKED bool lmq_files_have_failed_write(const struct lmq_files *files);

/* Whether the next open would miss the last segment, since it or a directory above it was removed
 * or replaced. Writes and syncs to such a file succeed. `fd` is its descriptor, or -1. */
LMQ_MAY_UNLOCK bool lmq_files_are_displaced(struct lmq_files *files, int fd);

/* With the files' lock. The first saves how far they are synced, and the index if that is due. The
 * second cuts padding, or the remains of a failed write, if there is any. */
LMQ_UNLOCKED int lmq_files_save_end(struct lmq_files *files, bool closing, struct libmq_error *err);
LMQ_UNLOCKED int lmq_files_cut_padding(struct lmq_files *files, struct libmq_error *err);

/* ---- Taking segments out, and putting a rewritten one in ----
 *
 * Only one thread at a time may make such a change, from reading the present state to the end. */

/* What the manifest is to say: the segments from number `first` up to `end` give way to `added`. */
struct lmq_change {
    size_t first;
    size_t end;
    struct lmq_segment *added; /* or NULL */
    int64_t start;
    struct lmq_cleanup_state cleanup;
};

struct lmq_change lmq_files_no_change(const struct lmq_files *files);

/* Makes the change. It may fail and yet have taken effect, as the files then show. */
LMQ_UNLOCKED int lmq_files_revise(struct lmq_files *files, const struct lmq_change *wanted,
                                  struct libmq_error *err);

/* Does what such a failure has left undone; and whether that includes deleting files. */
LMQ_UNLOCKED int lmq_files_finish_revision(struct lmq_files *files, struct libmq_error *err);
LMQ_LOCKED bool lmq_files_have_undeleted(const struct lmq_files *files);

/* Only puts in place the rewritten segment that the manifest announces, if any. */
LMQ_UNLOCKED int lmq_files_finish_swap(struct lmq_files *files, struct libmq_error *err);

/* A temporary file that is to replace a run of finished segments. Its batches cover the same
 * offsets, since each stretches over the gap behind it. */
struct lmq_temp_segment;

/* Close it even if this fails. */
LMQ_UNLOCKED int lmq_temp_segment_open(struct lmq_files *files, int64_t base,
                                       struct lmq_temp_segment **temp, struct libmq_error *err);

/* Adds a batch as it is, but for its producer; or one record, under its own offset. */
LMQ_UNLOCKED int lmq_temp_segment_copy(struct lmq_temp_segment *temp, const uint8_t *data,
                                       const struct lmq_batch *batch, struct libmq_error *err);
LMQ_UNLOCKED int lmq_temp_segment_add(struct lmq_temp_segment *temp,
                                      const struct libmq_message *message, enum lmq_codec codec,
                                      struct libmq_error *err);

/* Ends the batch that is being filled, if any, so that the next starts at `offset`. */
LMQ_UNLOCKED int lmq_temp_segment_break(struct lmq_temp_segment *temp, int64_t offset,
                                        struct libmq_error *err);

int64_t lmq_temp_segment_bytes(const struct lmq_temp_segment *temp);

/* Makes it reach `end_offset`, syncs it, and puts it in place of the segments that `change` names.
 */
LMQ_UNLOCKED int lmq_temp_segment_install(struct lmq_temp_segment *temp, int64_t end_offset,
                                          struct lmq_change change, struct libmq_error *err);

/* Deletes the file, unless it was installed. Accepts NULL. */
LMQ_UNLOCKED void lmq_temp_segment_close(struct lmq_temp_segment *temp);

/* ---- For a repair or a backup, which is the only user of its store ---- */

/* Rewrites a manifest or a durable end that is damaged or out of date. */
LMQ_UNLOCKED int lmq_files_rewrite_metadata(struct lmq_files *files, struct libmq_error *err);

/* Writes the manifest with a new generation, so that whoever loads it reads every segment anew. */
LMQ_UNLOCKED int lmq_files_invalidate(struct lmq_files *files, struct libmq_error *err);

LMQ_UNLOCKED int lmq_seal_write(const struct lmq_files *files, const struct lmq_summary *summary,
                                struct libmq_error *err);

/* With the files' lock: writes a new seal and index for a segment whose file has been rewritten. */
LMQ_UNLOCKED int lmq_segment_reseal(struct lmq_files *files, const struct lmq_summary *old,
                                    int64_t end_offset, struct libmq_error *err);

/* Accepts a file that is not there. */
int lmq_segment_file_remove(const struct lmq_files *files, int64_t base, const char *suffix,
                            struct libmq_error *err);

/* Opens the segment's file, and gives a descriptor for the caller to close, or a negative errno. */
int lmq_segment_open_file(const struct lmq_files *files, const struct lmq_segment *segment,
                          enum lmq_open_how how);

/* What the load found wrong with a segment's file. */
struct lmq_segment_fault {
    bool is_short;      /* it ends before the summary does */
    bool is_swapped;    /* and it is another segment's altogether, */
    uint32_t found_crc; /* whose first batch has these */
    int64_t found_base;
};

const struct lmq_segment_fault *lmq_segment_fault(const struct lmq_segment *segment);

/* ---- Reading a segment ---- */

/* An empty segment that is in no list, with one reference, or NULL. It touches no file. */
struct lmq_segment *lmq_segment_new(const struct lmq_files *files, int64_t base);
void lmq_segment_hold(struct lmq_segment *segment);
void lmq_segment_drop(struct lmq_segment *segment);

/* The last segment's summary grows under the runtime lock. */
const struct lmq_summary *lmq_segment_summary(const struct lmq_segment *segment);

/* Where the readable batches of a finished segment end. */
struct lmq_mark lmq_segment_end(const struct lmq_segment *segment);

/* Gives a descriptor that stays open until the unpin, or a negative errno. -ESTALE means that the
 * segment has been deleted or rewritten. The second is for readers. Past the limit on open files,
 * it gives -EMFILE rather than take one of the process's last descriptors, which appends need. */
int lmq_segment_pin(const struct lmq_files *files, struct lmq_segment *segment);
int lmq_segment_pin_to_read(const struct lmq_files *files, struct lmq_segment *segment);
void lmq_segment_unpin(struct lmq_segment *segment);

/* For a read-only store: whether the writer has deleted it, or rewritten any, since the load. */
bool lmq_segment_is_stale(const struct lmq_files *files, const struct lmq_segment *segment);

/* Whether it was deleted, and then emptied because a slice held it for too long. */
bool lmq_segment_is_expired(const struct lmq_segment *segment);

/* The index is a sparse set of marks. Each mark is a true fact about the segment, so any subset is
 * a valid index, and a reader that walks across a hole fills it. The index file is only a cache, so
 * none of these can fail. `summary` says how far that file's marks can be trusted. */

enum lmq_index_key {
    LMQ_BY_OFFSET,
    LMQ_BY_POSITION,
    LMQ_BY_TIMESTAMP
};

/* The max_timestamp of a mark that was not reached through verified batches alone. */
#define LMQ_UNKNOWN_TIMESTAMP INT64_MAX

/* The last mark before the summary's end with a key of at most `value`, or else the first batch's.
 */
struct lmq_mark lmq_segment_floor(const struct lmq_files *files, struct lmq_segment *segment,
                                  const struct lmq_summary *summary, enum lmq_index_key key,
                                  int64_t value);

/* The first mark after `position`, or else the summary's end. */
struct lmq_mark lmq_segment_mark_after(const struct lmq_files *files, struct lmq_segment *segment,
                                       const struct lmq_summary *summary, int64_t position);

/* Offers the index a mark, and returns whether it was kept. */
bool lmq_segment_mark(struct lmq_segment *segment, struct lmq_mark mark);

/* Remembers where a slice ended, since the next will start there. */
void lmq_segment_remember(struct lmq_segment *segment, struct lmq_mark mark);

/* With the files' lock: saves the marks that lie within `synced`. */
void lmq_index_save(const struct lmq_files *files, struct lmq_segment *segment,
                    const struct lmq_summary *synced);

/* A segment remembers a few ranges that slices have verified, so that the next reader need not. The
 * first gives the end of the one that holds `from`, or else `from`. Both ignore ranges that were
 * verified before `oldest_ns`. */
struct lmq_mark lmq_segment_verified_end(struct lmq_segment *segment, struct lmq_mark from,
                                         int64_t oldest_ns);
void lmq_segment_note_verified(struct lmq_segment *segment, int64_t from_position,
                               struct lmq_mark to, int64_t now_ns, int64_t oldest_ns);

/* ---- Walking over the batches of a file ----
 *
 * A partition's batches leave no gap between their offsets, and their leader epoch is 0. A scan
 * checks both, which covers the bytes that Kafka's CRC leaves out. Nothing here locks. Calls return
 * 1 for yes, 0 for no, or a negative errno. */

/* Four full batches: few system calls, and still inside the processor's cache. */
#define LMQ_SCAN_WINDOW (256 * LMQ_KIB)

/* The caller owns this struct, and may move `at` and `end` to other boundaries. */
struct lmq_scan {
    struct lmq_io *io;
    int fd;
    struct lmq_mark at;  /* where the next batch should start */
    struct lmq_mark end; /* no batch goes past its offset or its position */
    struct lmq_buffer *window;
    int64_t window_position;
    bool lenient; /* for a file that may be Kafka's: any offsets and epochs will do */

    int64_t stamped_end; /* of the last batch passed that had a producer id, or 0 */

    /* The batch that was last passed. Its bytes last until the next read. */
    struct lmq_batch batch;
    const uint8_t *data;
};

void lmq_scan_start(struct lmq_scan *scan, struct lmq_io *io, int fd, struct lmq_buffer *window,
                    struct lmq_mark at, struct lmq_mark end);

/* Passes the next batch if it is whole and intact. "No" before `end` means damage. */
int lmq_scan_next(struct lmq_scan *scan);

/* The same without reading, so that earlier batches stay in the window. */
bool lmq_scan_next_in_window(struct lmq_scan *scan);

/* Passes the next batch on the word of its header, reading nothing else. */
int lmq_scan_hop(struct lmq_scan *scan);

/* Whether there is nothing but zeros from here to the end. */
int lmq_scan_is_at_padding(struct lmq_scan *scan);

/* Moves from damage to the first batch that surely follows it; `anchor` if none does sooner. The
 * anchor is a boundary that is known to be true. */
int lmq_scan_resume(struct lmq_scan *scan, struct lmq_mark anchor);

/* Passes all from here to `end` if that is one batch, which is spoiled only outside its checksum.
 * It is mended in the window, so the scan must be started anew. */
int lmq_scan_mend(struct lmq_scan *scan);

/* With no anchor to trust: moves to the next intact batch that starts at `last_offset` at most. */
int lmq_scan_salvage(struct lmq_scan *scan, int64_t last_offset);

/* The same, trusting nothing of the damaged header, and looking from `position` on. */
int lmq_scan_search(struct lmq_scan *scan, int64_t position, int64_t last_offset);

#endif
