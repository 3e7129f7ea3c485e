/* A partition's files: its segments, with their seals and indexes, and its manifest. libmq(5)
 * describes each file, and the order in which they change.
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
#define LMQ_PRODUCER_TABLE_NAME "ledger"
#define LMQ_SEGMENT_SUFFIX ".log"
#define LMQ_SEAL_SUFFIX ".seal"
#define LMQ_INDEX_SUFFIX ".index"

/* No file of libmq's own comes near this size. */
#define LMQ_MAX_METADATA_BYTES ((size_t)64 << 20)

/* A partition's directory is named TOPIC-PARTITION. For parsing, `topic` must have room for any
 * topic's name. */
struct lmq_path lmq_partition_directory(const char *topic, int32_t partition);
bool lmq_partition_name_parse(const char *name, char *topic, int32_t *partition);

struct lmq_path lmq_segment_path(const char *directory, int64_t base, const char *suffix);

/* Splits a file's name into its base offset and its suffix. Returns NULL if it has no offset. */
const char *lmq_segment_name_parse(const char *name, int64_t *base);

/* Returns an unused name for a file that keeps torn or damaged bytes. */
struct lmq_path lmq_aside_path(const struct lmq_files *files, int64_t offset, const char *suffix);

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

/* A deleted segment keeps its blocks while it is open, so it still counts against a cap. Between
 * these two calls, a background task frees each one as soon as it can. Stopping frees them all. */
LMQ_LOCKED void lmq_disk_start_freeing(struct lmq_disk *disk);
LMQ_MAY_UNLOCK void lmq_disk_stop_freeing(struct lmq_disk *disk);

/* Whether a deleted segment is likely to be freed in a moment, since only a read holds it. */
LMQ_LOCKED bool lmq_disk_is_freeing(const struct lmq_disk *disk);

/* Returns how much of this account is taken by deleted segments. */
int64_t lmq_disk_deleted_bytes(const struct lmq_disk *disk, const struct lmq_account *account);

/* ---- One partition's files ---- */

enum lmq_files_event {
    LMQ_FILES_RESIZED,  /* their cost has changed */
    LMQ_FILES_ROLLED,   /* and there is a new last segment */
    LMQ_FILES_REVISED,  /* and the start has moved, or segments were replaced */
    LMQ_FILES_SAVED,    /* lmq_files_saved() has changed */
    LMQ_FILES_UNDELETED /* lmq_files_finish_revision() should be called again later */
};

/* The log's callbacks. They are called with the lock, and must not release it. */
struct lmq_files_listener {
    void (*changed)(struct lmq_files_listener *listener, enum lmq_files_event event);
    /* After a failed sync the disk's contents are unknown, so nothing more may be appended. */
    void (*sync_failed)(struct lmq_files_listener *listener, int number);
    /* Whether a backup still needs the files of removed segments. */
    bool (*is_held)(struct lmq_files_listener *listener);
};

/* Everything that these fields point to must outlast the files. */
struct lmq_files_options {
    struct lmq_usage *usage;
    struct lmq_files_listener *listener;
    const char *topic;
    const char *directory;
    struct lmq_identity identity;
    int32_t partitioner; /* it is only passed on to the manifest */
    bool is_journal;     /* so a rewrite may use the reserve, and is not throttled */
};

/* The files have no segment until they are created or loaded. Returns NULL if there is no
 * memory. */
struct lmq_files *lmq_files_new(struct lmq_disk *disk, const struct lmq_files_options *options);
void lmq_files_free(struct lmq_files *files);

/* Drops every segment for good. If the files are being deleted, a segment that a slice still holds
 * goes on counting against the store's cap. */
LMQ_UNLOCKED void lmq_files_retire(struct lmq_files *files, bool are_deleted);

/* The files' lock guards changes to the manifest and the seals. The list of
 * segments and the start change under both this lock and the runtime lock, so either is enough to
 * read them. */
void lmq_files_lock(struct lmq_files *files);
void lmq_files_unlock(struct lmq_files *files);

size_t lmq_files_count(const struct lmq_files *files);
struct lmq_segment *lmq_files_segment(const struct lmq_files *files, size_t number);
const struct lmq_summary *lmq_files_summary(const struct lmq_files *files, size_t number);

/* Returns the number of the segment that holds `offset`, or 0 for an offset before them all. */
size_t lmq_files_number_of(const struct lmq_files *files, int64_t offset);

int64_t lmq_files_start(const struct lmq_files *files);
const struct lmq_cleanup_state *lmq_files_cleanup(const struct lmq_files *files);

/* Whether the last segment has no file yet, since it follows a damaged one. */
bool lmq_files_last_is_pending(const struct lmq_files *files);

/* Whether the partition has no directory yet. It then has one empty segment, with no file. */
bool lmq_files_are_absent(const struct lmq_files *files);

/* Returns what the write-ahead log may say is synced, or NULL if there are no files. It never names
 * a segment that the manifest might yet forget. */
LMQ_LOCKED const struct lmq_summary *lmq_files_saved(const struct lmq_files *files);

/* These describe the last segment up to three different ends. Readers see only what is
 * acknowledged. */
const struct lmq_summary *lmq_files_written(const struct lmq_files *files);
const struct lmq_summary *lmq_files_synced(const struct lmq_files *files);
LMQ_LOCKED struct lmq_mark lmq_files_acknowledged(const struct lmq_files *files);

/* Returns the size of the acknowledged batches. */
LMQ_LOCKED int64_t lmq_files_bytes(const struct lmq_files *files);
/* The cost is what counts against a cap. It includes the aside cost, which is that of files with
 * torn or damaged bytes. */
LMQ_LOCKED int64_t lmq_files_cost(const struct lmq_files *files);
LMQ_LOCKED int64_t lmq_files_aside_cost(const struct lmq_files *files);

/* ---- Creating and removing them ---- */

/* Gives a new partition its empty segment, and no directory. Returns false if there is no memory.
 */
LMQ_UNLOCKED bool lmq_files_start_empty(struct lmq_files *files, int64_t start);

/* Makes the directory if it is absent. This needs the files' lock. */
LMQ_UNLOCKED int lmq_files_create(struct lmq_files *files, struct libmq_error *err);

/* Removes the directory with all that it holds, and makes an empty one that starts at `base`. No
 * segment may be loaded. This needs the files' lock. */
LMQ_UNLOCKED int lmq_files_start_afresh(struct lmq_files *files, int64_t base, int64_t sparse_end,
                                        struct libmq_error *err);

/* A backup writes the segments itself. It adds and describes each one with these calls. */
int lmq_files_add_segment(struct lmq_files *files, int64_t base, struct libmq_error *err);
void lmq_files_describe_last(struct lmq_files *files, const struct lmq_summary *summary);
/* Ends a backup's copy by writing a manifest, and syncing the directory. */
LMQ_UNLOCKED int lmq_files_finish_copy(struct lmq_files *files, int64_t start,
                                       const struct lmq_cleanup_state *cleanup,
                                       struct libmq_error *err);

/* Reads which partition a directory belongs to. `manifest` gets no list of segments. Returns
 * LIBMQ_ECORRUPT if the manifest can't be read. */
int lmq_directory_identify(struct lmq_io *io, const char *directory, struct lmq_manifest *manifest,
                           struct libmq_error *err);

enum lmq_removal {
    LMQ_REMOVE_IF_EMPTY, /* to undo a creation: records there would not be this topic's */
    LMQ_REMOVE_IF_OURS   /* to finish a deletion */
};

/* Removes a partition's directory, if it exists and `removal` allows. Unless `space` is NULL, large
 * files are freed in steps, so that the store's appends are not stalled. */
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
    LMQ_LOAD_ABSENT,  /* it has never had a record or a trim, so it has no files yet */
    LMQ_LOAD_MISSING, /* the directory is missing or empty */
    LMQ_LOAD_FOREIGN  /* it is another partition's */
};

#define LMQ_NO_LIMIT (INT64_MAX - 1)

/* What is known of a partition before its files are read. */
struct lmq_expectation {
    const struct lmq_summary *saved; /* of the last segment, as far as it was synced; or NULL */
    bool has_directory;              /* even if `saved` is NULL */
    int64_t limit;                   /* no batch is kept that ends past this and past `saved` */
};

/* Decides which segments there are. The caller must end the load even if this fails. */
LMQ_UNLOCKED int lmq_load_begin(struct lmq_files *files, const struct lmq_expectation *expectation,
                                struct lmq_load **load, enum lmq_load_fault *fault,
                                struct libmq_error *err);

/* Checks each segment, and recovers the last. All before the offset `synced_end` is known to have
 * been synced, so damage there is never taken for an unfinished write. */
LMQ_UNLOCKED int lmq_load_segments(struct lmq_load *load, int64_t synced_end,
                                   struct libmq_error *err);

/* Returns the segment with this number, or NULL past the last. */
struct lmq_segment *lmq_load_segment(const struct lmq_load *load, size_t number, bool *is_finished);

/* Puts the loaded segments in place. `end` is the partition's, with its recent batches. Returns the
 * errno that kept the last segment from being made safe for appends, or 0. */
LMQ_LOCKED int lmq_load_install(struct lmq_load *load, int64_t end);

/* A read-only store may read a manifest whose start is past the end that it knows. It calls this
 * when its end has moved. */
LMQ_LOCKED void lmq_files_follow_start(struct lmq_files *files, int64_t end);

/* Finishes or removes what a crash left half done. A read-only store must not call this. */
LMQ_UNLOCKED void lmq_load_clean_up(const struct lmq_load *load);

/* Returns LIBMQ_EAGAIN if the manifest has changed. A read-only store checks this before it reports
 * a fault, since the change may explain the fault. */
int lmq_load_check_current(const struct lmq_load *load, struct libmq_error *err);

/* Frees the load. Returns `rc`, or LIBMQ_EAGAIN if a change of the manifest explains that
 * failure. */
int lmq_load_end(struct lmq_load *load, int rc);

/* For a read-only store: whether the writer has changed the manifest since the load. */
enum lmq_manifest_state {
    LMQ_MANIFEST_SAME,
    LMQ_MANIFEST_CHANGED,
    LMQ_MANIFEST_GONE
};

int lmq_files_check_manifest(const struct lmq_files *files, enum lmq_manifest_state *state,
                             struct libmq_error *err);

/* While the manifest is the same, a read-only store follows the writer in two steps. The scan
 * checks and syncs the new batches, and gives the last segment's summary with them. Publishing that
 * summary makes them readable. */
LMQ_UNLOCKED int lmq_files_scan_tail(struct lmq_files *files,
                                     const struct lmq_expectation *expectation,
                                     struct lmq_summary *summary, struct libmq_error *err);
LMQ_LOCKED void lmq_files_publish_tail(struct lmq_files *files, const struct lmq_summary *summary);

/* Gives the batches that recovery kept the present time. Recovery could not date them, since the
 * clock had not yet observed every partition. */
LMQ_LOCKED void lmq_files_date_recovered_tail(struct lmq_files *files);

/* ---- Appending ---- */

/* Whether a write could start with no more than a pin of the last segment. */
LMQ_LOCKED bool lmq_files_are_ready(const struct lmq_files *files);

#define LMQ_NO_ROLL (-1)

/* Makes the files ready for a write, in a new segment from `next_base` unless that is LMQ_NO_ROLL.
 * The caller has the files' lock, and everything written is synced and acknowledged. */
LMQ_UNLOCKED int lmq_files_prepare(struct lmq_files *files, int64_t next_base,
                                   struct libmq_error *err);

/* Takes note of a batch that was written whole at the end of the last segment. Its records were
 * appended to the partition between the two times. */
LMQ_LOCKED void lmq_files_append(struct lmq_files *files, const struct lmq_batch *batch,
                                 int64_t first_ms, int64_t last_ms);
LMQ_LOCKED void lmq_files_note_synced(struct lmq_files *files, const struct lmq_summary *synced);
LMQ_LOCKED void lmq_files_acknowledge(struct lmq_files *files, struct lmq_mark end);

/* A write has failed, and may have left bytes up to `position`. They must be cut before the next.
 */
LMQ_LOCKED void lmq_files_note_failed_write(struct lmq_files *files, int64_t position);
LMQ_LOCKED bool lmq_files_have_failed_write(const struct lmq_files *files);

/* Whether the next open would miss the last segment, since it or a directory above it was removed
 * or replaced. Writes and syncs to such a file succeed. `fd` is its descriptor, or -1. */
LMQ_MAY_UNLOCK bool lmq_files_are_displaced(struct lmq_files *files, int fd);

/* Whether the last segment's index is worth saving. At a close, any new mark is. */
bool lmq_files_index_is_due(const struct lmq_files *files, bool closing);

/* Cuts the remains of a failed write, if there are any. This needs the files' lock. */
LMQ_UNLOCKED int lmq_files_cut_failed_write(struct lmq_files *files, struct libmq_error *err);

/* ---- Taking segments out, and putting a rewritten one in ----
 *
 * Only one thread at a time may make such a change, from reading the present state to the end. */

/* A change to the manifest. `added` replaces the segments from number `first` up to `end`. */
struct lmq_change {
    size_t first;
    size_t end;
    struct lmq_segment *added; /* or NULL */
    int64_t start;
    struct lmq_cleanup_state cleanup;
};

struct lmq_change lmq_files_no_change(const struct lmq_files *files);

/* Makes the change. It may fail and yet have taken effect, so the caller must check the files. */
LMQ_UNLOCKED int lmq_files_revise(struct lmq_files *files, const struct lmq_change *wanted,
                                  struct libmq_error *err);

/* Finishes what a failed lmq_files_revise() has left undone, such as deleting files. */
LMQ_UNLOCKED int lmq_files_finish_revision(struct lmq_files *files, struct libmq_error *err);
LMQ_LOCKED bool lmq_files_have_undeleted(const struct lmq_files *files);

/* Renames into place the rewritten segment that the manifest announces, if there is one. */
LMQ_UNLOCKED int lmq_files_finish_swap(struct lmq_files *files, struct libmq_error *err);

/* Opens an empty file beside the segments, which has no name. Returns its descriptor or a negative
 * errno. */
int lmq_files_open_scratch(const struct lmq_files *files);

/* A temporary segment is a file that will replace a run of finished segments. It covers the same
 * offsets, since each of its batches is stretched over the gap behind it. */
struct lmq_temp_segment;

/* The caller must close the temporary segment even if this fails. */
LMQ_UNLOCKED int lmq_temp_segment_open(struct lmq_files *files, int64_t base,
                                       struct lmq_temp_segment **temp, struct libmq_error *err);

/* Adds a whole batch, and clears its producer id. */
LMQ_UNLOCKED int lmq_temp_segment_copy(struct lmq_temp_segment *temp, const uint8_t *data,
                                       const struct lmq_batch *batch, struct libmq_error *err);
/* Adds one record, which keeps its offset. */
LMQ_UNLOCKED int lmq_temp_segment_add(struct lmq_temp_segment *temp,
                                      const struct libmq_message *message, enum lmq_codec codec,
                                      struct libmq_error *err);

/* Ends the batch that is being filled, if any, so that the next starts at `offset`. */
LMQ_UNLOCKED int lmq_temp_segment_break(struct lmq_temp_segment *temp, int64_t offset,
                                        struct libmq_error *err);

int64_t lmq_temp_segment_bytes(const struct lmq_temp_segment *temp);

/* Extends the file to `end_offset` and syncs it. It then replaces the segments that `change`
 * names. */
LMQ_UNLOCKED int lmq_temp_segment_install(struct lmq_temp_segment *temp, int64_t end_offset,
                                          struct lmq_change change, struct libmq_error *err);

/* Deletes the file, unless it was installed. Accepts NULL. */
LMQ_UNLOCKED void lmq_temp_segment_close(struct lmq_temp_segment *temp);

/* ---- For a repair or a backup, which is the only user of its store ---- */

/* Rewrites a manifest that is damaged or out of date. */
LMQ_UNLOCKED int lmq_files_rewrite_metadata(struct lmq_files *files, struct libmq_error *err);

/* Writes the manifest with a new generation, so that the next load reads every segment again. */
LMQ_UNLOCKED int lmq_files_invalidate(struct lmq_files *files, struct libmq_error *err);

LMQ_UNLOCKED int lmq_seal_write(const struct lmq_files *files, const struct lmq_summary *summary,
                                struct libmq_error *err);

/* Writes a new seal and index for a segment whose file was rewritten. This needs the files'
 * lock. */
LMQ_UNLOCKED int lmq_segment_reseal(struct lmq_files *files, const struct lmq_summary *old,
                                    int64_t end_offset, struct libmq_error *err);

/* A file that is already gone is no error. */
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

/* Makes an empty segment with one reference, or returns NULL. It touches no file and no list. */
struct lmq_segment *lmq_segment_new(const struct lmq_files *files, int64_t base);
void lmq_segment_hold(struct lmq_segment *segment);
void lmq_segment_drop(struct lmq_segment *segment);

/* The last segment's summary grows under the runtime lock. */
const struct lmq_summary *lmq_segment_summary(const struct lmq_segment *segment);

/* Returns where the readable batches of a finished segment end. */
struct lmq_mark lmq_segment_end(const struct lmq_segment *segment);

/* Returns a descriptor that stays open until the unpin, or a negative errno. -ESTALE means that the
 * segment has been deleted or rewritten. */
int lmq_segment_pin(const struct lmq_files *files, struct lmq_segment *segment);
/* Past the limit on open files, a reader gets -EMFILE rather than one of the process's last
 * descriptors. Appends need those. */
int lmq_segment_pin_to_read(const struct lmq_files *files, struct lmq_segment *segment);
void lmq_segment_unpin(struct lmq_segment *segment);

/* Whether the writer of a read-only store has deleted this segment, or rewritten any, since the
 * load. */
bool lmq_segment_is_stale(const struct lmq_files *files, const struct lmq_segment *segment);

/* Whether the segment was deleted, and then emptied because a slice held it for too long. */
bool lmq_segment_is_expired(const struct lmq_segment *segment);

/* The index is a sparse set of marks. A mark gives the offset and the position of a batch boundary.
 * Any subset of them is a valid index, and a reader that walks across a hole fills it. The index
 * file is only a cache, so these calls can't fail. Marks in the file that lie past `summary` are
 * ignored. */

enum lmq_index_key {
    LMQ_BY_OFFSET,
    LMQ_BY_POSITION,
    LMQ_BY_TIMESTAMP
};

/* The max_timestamp of a mark that was not reached through verified batches alone. */
#define LMQ_UNKNOWN_TIMESTAMP INT64_MAX

/* Returns the last mark before the summary's end whose key is at most `value`, or else the first
 * batch's. */
struct lmq_mark lmq_segment_floor(const struct lmq_files *files, struct lmq_segment *segment,
                                  const struct lmq_summary *summary, enum lmq_index_key key,
                                  int64_t value);

/* Returns the first mark after `position`, or else the summary's end. */
struct lmq_mark lmq_segment_mark_after(const struct lmq_files *files, struct lmq_segment *segment,
                                       const struct lmq_summary *summary, int64_t position);

/* Offers the index a mark, and returns whether it was kept. */
bool lmq_segment_mark(struct lmq_segment *segment, struct lmq_mark mark);

/* Remembers where a slice ended, since the next will start there. */
void lmq_segment_remember(struct lmq_segment *segment, struct lmq_mark mark);

/* Saves the marks that lie within `synced`. This needs the files' lock. */
void lmq_index_save(const struct lmq_files *files, struct lmq_segment *segment,
                    const struct lmq_summary *synced);

/* A segment remembers a few ranges that slices have verified, so that the next reader can skip
 * them. This returns the end of the range that holds `from`, or else `from`. Both calls ignore
 * ranges that were verified before `oldest_ns`. */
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
    size_t least_read; /* LMQ_SCAN_WINDOW, unless the caller lowers it */
    bool lenient;      /* for a file that may be Kafka's: any offsets and epochs will do */

    int64_t stamped_end; /* of the last batch passed that had a producer id, or 0 */

    /* The batch that was last passed. Its bytes last until the next read. */
    struct lmq_batch batch;
    const uint8_t *data;
};

void lmq_scan_start(struct lmq_scan *scan, struct lmq_io *io, int fd, struct lmq_buffer *window,
                    struct lmq_mark at, struct lmq_mark end);

/* Passes the next batch if it is whole and intact. A result of 0 before `end` means damage. */
int lmq_scan_next(struct lmq_scan *scan);

/* Does the same without reading, so that earlier batches stay in the window. */
bool lmq_scan_next_in_window(struct lmq_scan *scan);

/* Passes the next batch by its header alone, without verifying it. */
int lmq_scan_hop(struct lmq_scan *scan);

/* Whether there is nothing but zeros from here to the end. */
int lmq_scan_is_at_padding(struct lmq_scan *scan);

/* Moves from damage to the first batch that surely follows it, or else to `anchor`. The anchor is a
 * boundary that is known to be true. */
int lmq_scan_resume(struct lmq_scan *scan, struct lmq_mark anchor);

/* Passes everything up to `end`, if that is one batch that is damaged only outside its checksum.
 * The batch is mended in the window, so the caller must then start the scan again. */
int lmq_scan_mend(struct lmq_scan *scan);

/* Moves to the next intact batch that starts no later than `last_offset`. This is for a caller with
 * no anchor. */
int lmq_scan_salvage(struct lmq_scan *scan, int64_t last_offset);

/* Does the same from `position` on, and trusts nothing in the damaged header. */
int lmq_scan_search(struct lmq_scan *scan, int64_t position, int64_t last_offset);

#endif
