/* The files of the store's write-ahead log, its checkpoint, and their replay.
 *
 * The log has two files, which take turns. A checkpoint starts by switching to the other file. Once
 * it is saved, the first file is free to be overwritten. The commit module decides what is written
 * and when. libmq(5) has the layout. */
#ifndef LMQ_WAL_WAL_H
#define LMQ_WAL_WAL_H

#include "format/checkpoint.h"
#include "space/space.h"

#define LMQ_WAL_NAME "libmq.wal"
#define LMQ_CHECKPOINT_NAME "libmq.checkpoint"
#define LMQ_LOCK_NAME "libmq.lock"
#define LMQ_JOURNAL_TOPIC "__journal"

#define LMQ_CATCHING_UP "the store is a follower that has yet to catch up with its leader"

/* ---- Recent batches ----
 *
 * A partition's recent batches are those that the write-ahead log has, and that may not be synced
 * in a segment yet. They are kept in memory, in the order of their offsets. Nothing here locks.
 * Other modules may read both structs, but change them only through these calls. */

struct lmq_recent_item {
    int64_t first;
    int64_t end;
    int64_t clock_ms; /* when it was first logged */
    int64_t position; /* the size of all batches that were added before it */
    uint32_t size;    /* 0 for offsets that were lost with a damaged frame */
    bool is_plain;    /* so it may be joined and compressed */
    struct lmq_extent bytes;
};

/* Zeroed, it is empty. */
struct lmq_recent {
    struct lmq_recent_item *items;
    size_t count;
    size_t dropped; /* items that come before `items` in their allocation */
    size_t capacity;
};

void lmq_recent_free(struct lmq_recent *recent);

/* Returns the memory of the items alone. Their extents count themselves. */
size_t lmq_recent_memory(const struct lmq_recent *recent);

/* Adds a copy of a batch to the end, and sets the item's position and bytes. `space` is as for
 * lmq_extent_copy(). Returns false if there is no memory. */
bool lmq_recent_add(struct lmq_recent *recent, struct lmq_space *space,
                    const struct lmq_recent_item *item, const uint8_t *data);

/* The same for an item of other recent batches, whose bytes it shares. */
bool lmq_recent_share(struct lmq_recent *recent, const struct lmq_recent_item *item);

static inline const uint8_t *lmq_recent_data(const struct lmq_recent_item *item)
{
    return lmq_extent_data(&item->bytes);
}

/* Moves batches out of the blocks that little else is left in. */
LMQ_LOCKED void lmq_recent_repack(struct lmq_recent *recent);

/* Returns the number of the first item that ends after `offset`, or the count of items. */
size_t lmq_recent_find(const struct lmq_recent *recent, int64_t offset);

/* Returns the size of the batches that end after `first`, and at or before `end`. */
int64_t lmq_recent_bytes(const struct lmq_recent *recent, int64_t first, int64_t end);

/* These drop the items that end at or before `offset`, and those that end after it. */
void lmq_recent_drop_before(struct lmq_recent *recent, int64_t offset);
void lmq_recent_drop_after(struct lmq_recent *recent, int64_t offset);

/* ---- Updates ----
 *
 * In a store with a role, all that a frame of the leader changes is one update. Every replica logs
 * it, and it takes effect once it is committed. Nothing here locks. Other modules may read both
 * structs, but change them only through these calls, and `seen_ns` directly. */

struct lmq_update {
    int64_t number;
    int64_t clock_ms; /* by the store's clock, when it was logged */
    int64_t seen_ns;  /* by the monotonic clock, when this leader first had it to send */
    size_t size;
    uint8_t entries[];
};

/* Updates with consecutive numbers. Zeroed, it is empty. */
struct lmq_updates {
    struct lmq_update **items; /* those from `first` up to `end` are in use */
    size_t first;
    size_t end;
    size_t capacity;
    size_t bytes; /* of memory */
};

/* Copies the entries. Returns NULL if there is no memory. */
struct lmq_update *lmq_update_new(int64_t number, int64_t clock_ms, struct lmq_input entries);

/* Frees one that was never added. Accepts NULL. */
void lmq_update_free(struct lmq_update *update);

static inline struct lmq_wal_decoder lmq_update_entries(const struct lmq_update *update)
{
    return (struct lmq_wal_decoder){.in = {update->entries, update->entries + update->size, false}};
}

void lmq_updates_free(struct lmq_updates *updates);

/* Reserving returns false if there is no memory. Adding takes over the update. */
bool lmq_updates_reserve(struct lmq_updates *updates);
void lmq_updates_add(struct lmq_updates *updates, struct lmq_update *update);

/* These return NULL if there is none. */
struct lmq_update *lmq_updates_oldest(const struct lmq_updates *updates);
struct lmq_update *lmq_updates_latest(const struct lmq_updates *updates);
struct lmq_update *lmq_updates_find(const struct lmq_updates *updates, int64_t number);

void lmq_updates_drop_oldest(struct lmq_updates *updates);
void lmq_updates_drop_after(struct lmq_updates *updates, int64_t number);

/* ---- Life cycle ---- */

struct lmq_wal;

/* Returns NULL if there is no memory. */
struct lmq_wal *lmq_wal_new(struct lmq_runtime *runtime, struct lmq_space *space);

/* Closes the files. With `shrinks`, they first give back the disk space that they do not use. */
LMQ_UNLOCKED void lmq_wal_close(struct lmq_wal *wal, bool shrinks);
void lmq_wal_free(struct lmq_wal *wal);

/* Removes the files and the checkpoint of a log that is no store's yet. */
void lmq_wal_remove(const struct lmq_wal *wal);

/* Whether this name in the store's directory is one of the log's or the checkpoint's. */
bool lmq_wal_owns_name(const char *name);

/* Whether a frame was ever written in the attached directory. */
bool lmq_wal_has_frames(struct lmq_io *io);

/* Gives the file for a header's sequence number. */
struct lmq_path lmq_wal_path(int64_t sequence);

/* ---- Replay ----
 *
 * A replay reads the checkpoint and the frames after it, and keeps in memory what they say. Each
 * partition then takes its own part. Opening after a crash and opening read-only are the same
 * replay. */

/* Damage is reported as findings, and is no error. */
LMQ_UNLOCKED int lmq_wal_replay(struct lmq_wal *wal, struct libmq_error *err);

/* For a read-only store: adds the frames that the writer has written since, and syncs them. */
LMQ_UNLOCKED int lmq_wal_follow(struct lmq_wal *wal, struct libmq_error *err);

/* This lock guards what the replay has found. The calls below need it, until the next heading. */
void lmq_wal_lock(struct lmq_wal *wal);
void lmq_wal_unlock(struct lmq_wal *wal);

bool lmq_wal_is_format1(const struct lmq_wal *wal);

/* Whether a writer was running at the time. A segment may then hold bytes that no frame confirms
 * yet, and a reader must leave them alone. */
bool lmq_wal_has_writer(const struct lmq_wal *wal);

/* Whether any frame was lost to damage. */
bool lmq_wal_has_lost_frames(const struct lmq_wal *wal);

/* Returns the latest reading of the store's clock in a frame, or 0. */
int64_t lmq_wal_clock(const struct lmq_wal *wal);

/* Counts the checkpoints that the replay has started from. */
uint64_t lmq_wal_restarts(const struct lmq_wal *wal);

/* Returns the store's place among its replicas. */
const struct lmq_replica *lmq_wal_replica(const struct lmq_wal *wal);

/* What the replay has found for one partition. */
struct lmq_tail {
    struct lmq_ends ends;
    struct lmq_recent batches;
    struct lmq_cleaned cleaned;
    bool is_discarded;   /* whatever its directory holds is void */
    bool end_is_unknown; /* it may have had records in frames that are lost with their summary */
};

/* Gives a partition's tail, which lasts while the lock is held. The caller drops the batches that
 * it has taken. `topic` is for a finding. */
LMQ_UNLOCKED int lmq_wal_tail(struct lmq_wal *wal, const struct lmq_identity *identity,
                              const char *topic, const char *directory, struct lmq_tail **tail,
                              struct libmq_error *err);

/* Returns the checkpoint's copy of the catalogue, which is empty if there is none to trust. */
const struct lmq_buffer *lmq_wal_catalogue(const struct lmq_wal *wal);

/* Applies the frames' changes to a decoded catalogue. Returns how many were newer than it, or
 * LIBMQ_ENOMEM with no message. */
int lmq_wal_apply_changes(const struct lmq_wal *wal, struct lmq_catalogue_file *file);

/* Returns a number that changes whenever either of those does. */
uint64_t lmq_wal_catalogue_stamp(const struct lmq_wal *wal);

/* ---- Reading one file ---- */

/* The caller zeroes this struct and sets the first three fields, and frees `window` afterwards. */
struct lmq_frame_scan {
    struct lmq_io *io;
    int fd;
    uint64_t salt;
    struct lmq_buffer window;
    int64_t window_position;
    struct lmq_frame frame; /* the last that was read. Its bytes last until the next read */
    const uint8_t *data;
};

/* These return 1 for an intact frame, 0 for none, or a negative errno. The first looks only at
 * `position`. The second moves `*position` on to the first frame that it finds. */
int lmq_frame_read(struct lmq_frame_scan *scan, int64_t position);
int lmq_frame_find(struct lmq_frame_scan *scan, int64_t *position);

static inline struct lmq_wal_decoder lmq_frame_entries(const struct lmq_frame_scan *scan)
{
    return (struct lmq_wal_decoder){
        .in = {scan->data + LMQ_FRAME_HEADER, scan->data + scan->frame.size, false}};
}

/* ---- Writing. One thread at a time may make each of these calls. ---- */

/* Where a writer goes on. */
struct lmq_wal_start {
    struct lmq_wal_cursor cursor;
    struct lmq_wal_cursor replayed_from;
    struct lmq_buffer summary;  /* of the last frame, for the next to repeat. The caller frees it */
    struct lmq_replica replica; /* and this too */
    struct lmq_updates updates; /* and these, which are not known to be committed */
    bool has_summary;           /* the replay has read the last frame */
    bool is_new;                /* no checkpoint names this log yet, so no frame may be written */
    bool has_older_file;        /* a checkpoint was cut off, so the other file is not free */
    bool is_damaged;            /* a checkpoint should free the files soon */
};

/* Makes the replayed frames durable. Call it, with the replay's lock, before removing files on
 * their word. */
LMQ_UNLOCKED int lmq_wal_keep_frames(struct lmq_wal *wal, struct libmq_error *err);

/* Makes the replayed frames durable, cuts a torn tail, and frees what the replay has found. If
 * there is no log to go on with, as in a new store, it makes one. */
LMQ_UNLOCKED int lmq_wal_start(struct lmq_wal *wal, const struct lmq_id *store,
                               struct lmq_wal_start *start, struct libmq_error *err);

/* Gives a replica a new id. If it has a lineage, that is new too, so no other replica will follow
 * it or take it as a follower. */
int lmq_replica_rename(struct lmq_io *io, struct lmq_replica *replica, struct libmq_error *err);

int lmq_wal_fd(const struct lmq_wal *wal, int64_t sequence);

/* Returns a file's length. Bytes within it are overwritten, which is quicker to sync. */
int64_t lmq_wal_length(const struct lmq_wal *wal, int64_t sequence);
void lmq_wal_note_written(struct lmq_wal *wal, int64_t sequence, int64_t end);

/* Both files have disk space set aside up to the same size. So if the disk fills, the batches of
 * one can still be copied into the other. Growing doubles that size, up to lmq_space_wal_bytes(),
 * and returns false if the disk has no room. */
LMQ_LOCKED int64_t lmq_wal_capacity(const struct lmq_wal *wal);
LMQ_UNLOCKED bool lmq_wal_grow(struct lmq_wal *wal);

/* Empties a free file, so that it keeps no copy of records. Returns 0 or a negative errno. */
LMQ_UNLOCKED int lmq_wal_erase(struct lmq_wal *wal, int64_t sequence);

/* Writes the synced mark in a file's header. If that fails, the older mark is still true. */
void lmq_wal_mark_synced(const struct lmq_wal *wal, const struct lmq_wal_header *file, int64_t lsn);

/* Whether the next open would miss this file. Writes and syncs to a removed file succeed. */
bool lmq_wal_is_displaced(const struct lmq_wal *wal, int64_t sequence, bool needs_catalogue);

/* Starts to encode a checkpoint. The caller then puts the ends of each partition that has any. */
void lmq_wal_begin_checkpoint(struct lmq_wal_encoder *checkpoint,
                              const struct lmq_wal_cursor *start, const struct lmq_replica *replica,
                              const struct lmq_buffer *catalogue);

/* Replaces the checkpoint's file, and then the catalogue's unless `catalogue` is NULL. */
LMQ_UNLOCKED int lmq_wal_save_checkpoint(struct lmq_wal *wal, struct lmq_wal_encoder *checkpoint,
                                         const struct lmq_buffer *catalogue,
                                         struct libmq_error *err);

/* ---- A backup's hold ----
 *
 * A backup asks the writer to delete and rewrite no segment, with a shared lock on the log's first
 * file. The writer may ignore it. */

void lmq_wal_set_hold(const struct lmq_wal *wal, bool holds);
bool lmq_wal_is_held(const struct lmq_wal *wal);

#endif
