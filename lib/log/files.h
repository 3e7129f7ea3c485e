/* The files around a log's segments, and the order in which they change. Every function here waits
 * for the disk, and is called without the engine lock. */
#ifndef LMQ_LOG_FILES_H
#define LMQ_LOG_FILES_H

#include "log/log.h"

#define LMQ_MANIFEST_NAME "manifest"
#define LMQ_END_NAME "end"

#define LMQ_CHECKPOINT_DELAY_MS 500

/* No file of our own comes near this. */
#define LMQ_MAX_METADATA_BYTES ((size_t)64 << 20)

struct lmq_path lmq_partition_directory(const char *topic, int32_t partition);

/* The reverse. `topic` has room for any topic's name. */
bool lmq_partition_name_parse(const char *name, char *topic, int32_t *partition);

/* A name that is not yet taken, for bytes that are set aside. */
struct lmq_path lmq_aside_path(const struct lmq_log *log, int64_t offset, const char *suffix);

/* ---- directory.c ---- */

/* Makes the directory of a new, empty log. The caller syncs the store's directory. */
int lmq_log_create(struct lmq_log *log, int64_t start, struct libmq_error *err);

/* Its two halves, for a log that is written by other means: the first adds a segment in memory; the
 * second writes a manifest and durable end for all that the segments hold, and syncs the directory.
 */
int lmq_log_add_segment(struct lmq_log *log, int64_t base, struct libmq_error *err);
int lmq_log_describe(struct lmq_log *log, struct libmq_error *err);

/* Reads whose it is from its manifest, less the bases, or else from its durable end. Returns
 * LIBMQ_ECORRUPT if neither says. */
int lmq_directory_identify(struct lmq_io *io, const char *directory, struct lmq_manifest *manifest,
                           struct libmq_error *err);

enum lmq_removal {
    LMQ_REMOVE_IF_EMPTY, /* undoing a creation: records there would not be ours */
    LMQ_REMOVE_IF_OURS   /* finishing a deletion */
};

/* Removes a partition's directory, if there is one and the condition holds. It gives way to the
 * appends of `engine`, unless that is NULL. */
int lmq_partition_remove(struct lmq_io *io, struct lmq_engine *engine, const char *topic,
                         const struct lmq_identity *identity, enum lmq_removal removal,
                         struct libmq_error *err);

/* ---- roll.c ---- */

/* Readies a log with nothing unsynced for appends, in a new segment if `roll`. Pins the segment. */
int lmq_log_prepare(struct lmq_log *log, bool roll, struct lmq_segment **segment, int *fd,
                    struct libmq_error *err);

/* Saves how far the log is synced. A failure costs only a longer scan at the next open. */
void lmq_log_checkpoint(struct lmq_log *log, bool closing);

/* Rewrites a manifest or durable end that is damaged or out of date, and syncs the directory. */
int lmq_log_finish_repair(struct lmq_log *log, struct libmq_error *err);

/* ---- revise.c ---- */

/* What the manifest is to say: the segments from number `first` up to `end` give way to `added`. */
struct lmq_change {
    size_t first;
    size_t end;
    struct lmq_segment *added; /* or NULL */
    int64_t start;
    struct lmq_upkeep upkeep;
};

/* No change. Needs either lock, or the claim. */
struct lmq_change lmq_log_as_it_is(const struct lmq_log *log);

/* With the claim: makes a change to the finished segments. It may fail and yet have taken effect,
 * as the log then shows. */
int lmq_log_revise(struct lmq_log *log, const struct lmq_change *wanted, struct libmq_error *err);

/* With the claim: does what such a failure has left undone. */
int lmq_log_finish_revision(struct lmq_log *log, struct libmq_error *err);

/* With `files`: puts in place the segment that the manifest announces, if any. */
int lmq_log_finish_swap(struct lmq_log *log, struct libmq_error *err);

/* Accepts a file that is not there. */
int lmq_segment_file_remove(const struct lmq_log *log, int64_t base, const char *suffix,
                            struct libmq_error *err);

/* ---- metadata.c: one file each. Readers return LIBMQ_ECORRUPT for a missing or damaged file, and
 * leave the identity to the caller. Writers need the log's `files` lock. ---- */

int lmq_manifest_read(struct lmq_io *io, const char *directory, struct lmq_manifest *manifest,
                      uint64_t *stamp, struct libmq_error *err);
int lmq_end_read(struct lmq_io *io, const char *directory, struct lmq_end *end, bool *is_whole,
                 struct libmq_error *err);
int lmq_seal_read(struct lmq_io *io, const char *directory, int64_t base, struct lmq_seal *seal,
                  struct libmq_error *err);

/* A number that changes with the contents of one of our files; 0 if there is none. */
int lmq_stamp_read(struct lmq_io *io, const char *path, uint64_t *stamp, struct libmq_error *err);

/* For a read-only store: -ESTALE if the writer has deleted the segment since it was loaded, or has
 * rewritten any; else 0, or the errno of a failure. */
int lmq_manifest_check(const struct lmq_segment *segment, const char *directory);

/* A NULL change lists the log as it is. */
int lmq_manifest_of(const struct lmq_log *log, const struct lmq_change *change,
                    struct lmq_buffer *bytes, struct libmq_error *err);
int lmq_manifest_write(struct lmq_log *log, const struct lmq_change *change,
                       struct libmq_error *err);
int lmq_end_write(struct lmq_log *log, const struct lmq_summary *summary, struct libmq_error *err);
int lmq_end_replace(struct lmq_log *log, const struct lmq_summary *summary,
                    struct libmq_error *err);
int lmq_seal_write(const struct lmq_log *log, const struct lmq_summary *summary,
                   struct libmq_error *err);

/* Syncs the directory if a name in it may not be durable. A failure of the sync halts the log. */
int lmq_log_sync_names(struct lmq_log *log, enum lmq_sync_site site, struct libmq_error *err);

/* Merges in the index file, unless that is done. The index is a cache, so neither can fail. The
 * summary says how far marks can be trusted. */
void lmq_index_load(const struct lmq_log *log, struct lmq_segment *segment,
                    const struct lmq_summary *summary);
void lmq_index_save(const struct lmq_log *log, struct lmq_segment *segment,
                    const struct lmq_summary *synced);

#endif
