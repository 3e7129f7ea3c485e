/* This module limits memory and disk space. A producer waits when it reaches a limit.
 *
 * Disk space is counted in accounts: one for the store, and one for each topic. Either may have a
 * cap. A file counts in whole blocks, from before it is written until its last descriptor closes. A
 * batch claims its room when it is accepted, so a cap never refuses a write. Producers stop short
 * of a cap, to leave room for one rewrite and for commits. */
#ifndef LMQ_SPACE_SPACE_H
#define LMQ_SPACE_SPACE_H

#include "io/file.h"
#include "runtime/runtime.h"

struct lmq_space;   /* all of a store's limits */
struct lmq_account; /* the disk space of the store, or of one topic */
struct lmq_usage;   /* one partition's part in both */
struct lmq_budget;  /* a limit on memory */

#define LMQ_MIN_STORE_CAP (4 * LMQ_MIB)
#define LMQ_MIN_TOPIC_CAP LMQ_MIB
#define LMQ_MAX_CAP (LMQ_GIB << 20)

/* Returns NULL if there is no memory. */
struct lmq_space *lmq_space_new(struct lmq_runtime *runtime, uint64_t memory_bytes);
void lmq_space_free(struct lmq_space *space);

/* Sets the store's cap, or 0 for none. The journal's segments and the reserve are sized from the
 * cap and the disk. The store calls this once, when it has attached its directory. */
LMQ_UNLOCKED void lmq_space_open(struct lmq_space *space, int64_t cap);

/* These return 0 for no cap and for an unknown size. They are constant after lmq_space_open(),
 * except that a sender follows the owner's cap under the lock. */
int64_t lmq_space_cap(const struct lmq_space *space);
int64_t lmq_space_disk_size(const struct lmq_space *space);

/* The cleaner's callbacks. Each is called with the lock, and must not release it. */
struct lmq_space_listener {
    /* A cap is near, so the oldest records should be dropped. */
    void (*near_cap)(struct lmq_space_listener *listener);
    /* This account's cap has refused a batch, so every policy under it should free what it can. */
    void (*at_cap)(struct lmq_space_listener *listener, const struct lmq_account *account);
    /* Returns how many bytes of this account could be freed by dropping records. */
    int64_t (*droppable)(struct lmq_space_listener *listener, const struct lmq_account *account);
};

void lmq_space_listen(struct lmq_space *space, struct lmq_space_listener *listener);

/* ---- What files cost ---- */

/* This covers a partition's directory and manifest, one temporary copy, a roll, and its entry in
 * the checkpoint. */
#define LMQ_LOG_COST (36 * LMQ_KIB)
/* This covers a topic's entry in the catalogue and in the copies of that. */
#define LMQ_TOPIC_COST LMQ_KIB

/* A segment's cost includes its seal and index. A partition's cost is that of an empty one. */
int64_t lmq_file_cost(int64_t bytes);
int64_t lmq_segment_cost(int64_t bytes);
int64_t lmq_partition_cost(void);

/* A segment, a record, and all unwritten batches together may each take this much of a cap. */
static inline int64_t lmq_cap_share(int64_t cap)
{
    return cap / 16;
}

/* Returns the size of the journal's segments. `is_busy` says that a queue writes to it heavily. */
int64_t lmq_space_journal_segment_bytes(const struct lmq_space *space, bool is_busy);

/* Returns the most that each of the write-ahead log's two files takes. It is constant after
 * lmq_space_open(). */
int64_t lmq_space_wal_bytes(const struct lmq_space *space);

/* Returns the most that the records in the inbox may take. A cap keeps that much free for them. */
#define LMQ_MAX_INBOX_BYTES LMQ_GIB
int64_t lmq_space_inbox_bytes(const struct lmq_space *space);

/* ---- Accounts ---- */

struct lmq_account *lmq_space_account(struct lmq_space *space);

/* Makes a topic's account with one reference, or returns NULL. An open deleted segment keeps a
 * reference, since it may outlast its topic. Holding or dropping NULL does nothing. */
struct lmq_account *lmq_account_new(struct lmq_space *space);
LMQ_LOCKED struct lmq_account *lmq_account_hold(struct lmq_account *account);
LMQ_LOCKED void lmq_account_drop(struct lmq_account *account);

/* A cap of 0 means that there is none. */
int64_t lmq_account_cap(const struct lmq_account *account);
LMQ_LOCKED int64_t lmq_account_used(const struct lmq_account *account);
LMQ_LOCKED void lmq_account_set_cap(struct lmq_account *account, int64_t cap);

/* Adds `bytes`, which may be negative, to the store's account, and to `topic` unless it is NULL. */
LMQ_LOCKED void lmq_space_add(struct lmq_space *space, struct lmq_account *topic, int64_t bytes);

/* Counts bytes of a deleted topic. They will soon be free, so no record is dropped for them. */
LMQ_LOCKED void lmq_space_add_deleting(struct lmq_space *space, int64_t bytes);

/* These are true if they hold for the store or for `topic`, which may be NULL. */
LMQ_LOCKED bool lmq_space_is_capped(const struct lmq_space *space, const struct lmq_account *topic);
LMQ_LOCKED bool lmq_space_is_near_cap(const struct lmq_space *space,
                                      const struct lmq_account *topic);

/* An account is near its cap when less than lmq_cap_share() is free. It is at its cap when a batch
 * did not fit. */
LMQ_LOCKED bool lmq_account_is_near_cap(const struct lmq_account *account);
LMQ_LOCKED bool lmq_account_is_at_cap(const struct lmq_account *account);

/* The cleaner calls this when it can drop nothing more from the account. Otherwise a refused batch
 * that no longer waits would cause records to be dropped later. */
LMQ_LOCKED void lmq_account_forget_refused(struct lmq_account *account);

/* Asks the cleaner to drop the oldest records, if a cap is near. */
LMQ_LOCKED void lmq_space_ask_for_room(struct lmq_space *space);

/* ---- One partition ---- */

/* `topic` is NULL for the journal. `name` is for messages, and must outlast the usage. */
struct lmq_usage *lmq_usage_new(struct lmq_space *space, struct lmq_account *topic,
                                const char *name);
void lmq_usage_free(struct lmq_usage *usage);

/* Returns the topic's account, or NULL for the journal. */
struct lmq_account *lmq_usage_account(const struct lmq_usage *usage);
bool lmq_usage_is_in(const struct lmq_usage *usage, const struct lmq_account *account);

/* `segment_bytes` is 0 for a partition in memory, whose batches claim no disk space. */
LMQ_LOCKED void lmq_usage_configure(struct lmq_usage *usage, enum libmq_when_full when_full,
                                    int64_t segment_bytes);

/* Says that the partition takes no more batches, which ends every wait for room in it. */
LMQ_LOCKED void lmq_usage_stop(struct lmq_usage *usage);

/* The stored bytes are what the partition's files cost. */
LMQ_LOCKED int64_t lmq_usage_stored(const struct lmq_usage *usage);
LMQ_LOCKED void lmq_usage_set_stored(struct lmq_usage *usage, int64_t bytes);

/* Takes bytes from the partition, but leaves them in the accounts. The caller must later subtract
 * them with lmq_space_add(). */
LMQ_LOCKED void lmq_usage_hand_over(struct lmq_usage *usage, int64_t bytes);

/* These count the claims of batches, and temporary files. `bytes` may be negative. */
LMQ_LOCKED void lmq_usage_add_claim(struct lmq_usage *usage, int64_t bytes);
LMQ_LOCKED void lmq_usage_add_temporary(struct lmq_usage *usage, int64_t bytes);

/* Says how many queues read the partition, and how many records they have yet to scan in all. Room
 * is kept for what the queues may write to the journal about those records. */
LMQ_LOCKED void lmq_usage_set_queues(struct lmq_usage *usage, uint32_t queues,
                                     int64_t unseen_records);

/* These count the producers that one partition remembers, and that all do together. */
LMQ_LOCKED void lmq_usage_set_producers(struct lmq_usage *usage, int64_t producers);
int64_t lmq_space_producers(const struct lmq_space *space);

/* Returns the smaller of the topic's cap and the store's, or 0 if neither has one. */
int64_t lmq_usage_cap(const struct lmq_usage *usage);

/* These check both the topic's account and the store's. */
LMQ_LOCKED bool lmq_usage_is_near_cap(const struct lmq_usage *usage);
LMQ_LOCKED bool lmq_usage_is_at_cap(const struct lmq_usage *usage);
LMQ_LOCKED bool lmq_usage_is_within_caps(const struct lmq_usage *usage, int64_t more);

/* For the journal: whether `bytes` more fit in the room that producers leave it. */
LMQ_LOCKED bool lmq_usage_has_journal_room(struct lmq_usage *usage, int64_t queued, int64_t bytes);

/* An open calls this. If the store is past its cap, the journal gets that room on top of its
 * present size, until the store is back under the cap. Working off jobs may be the way back. */
LMQ_LOCKED void lmq_usage_excuse_journal(struct lmq_usage *usage);

/* ---- Room for a batch ---- */

/* Returns how much disk space a batch of this size must claim. */
LMQ_LOCKED int64_t lmq_usage_claim_for(const struct lmq_usage *usage, size_t size);

/* Returns a batch size from `least` up to `wanted`, as large as the caps have room for. */
LMQ_LOCKED size_t lmq_usage_fit_batch(const struct lmq_usage *usage, size_t least, size_t wanted);

/* Whether the claim fits now. If it does not, the cleaner is asked to make room. */
LMQ_LOCKED bool lmq_usage_has_room(struct lmq_usage *usage, int64_t claim);

/* Whether the claim would fit if all droppable records were dropped. This drops nothing. */
LMQ_LOCKED bool lmq_usage_could_fit(const struct lmq_usage *usage, int64_t claim);

/* Waits until the claim fits. Under the reject policy it waits only while room is sure to be made.
 * Returns 0, LIBMQ_EFULL or LIBMQ_ECLOSED. The room lasts until the lock is released. */
LMQ_MAY_UNLOCK int lmq_usage_await_room(struct lmq_usage *usage, int64_t claim,
                                        pthread_cond_t *cond, int64_t deadline);

/* Says which cap has no room for `what`, and returns LIBMQ_EFULL. */
LMQ_LOCKED int lmq_usage_fail_full(const struct lmq_usage *usage, int64_t claim, const char *what,
                                   struct libmq_error *err);

/* A room waiter is notified once, when there is room. The caller embeds it, and sets only `notify`.
 * That is called with the lock, and must not release it. */
struct lmq_room_waiter {
    void (*notify)(struct lmq_room_waiter *waiter);
    struct lmq_link link;
    struct lmq_usage *usage;   /* set for a wait for disk space */
    struct lmq_budget *budget; /* set for a wait for memory */
    int64_t bytes;
    pthread_cond_t *cond; /* of a call that waits, in place of `notify` */
};

/* These leave a waiter that is already waiting as it is. */
void lmq_usage_watch(struct lmq_usage *usage, int64_t claim, struct lmq_room_waiter *waiter);
LMQ_LOCKED void lmq_budget_watch(struct lmq_budget *budget, size_t size,
                                 struct lmq_room_waiter *waiter);

/* Returns whether the waiter was waiting. */
LMQ_LOCKED bool lmq_room_waiter_withdraw(struct lmq_room_waiter *waiter);

/* Makes every waiter for disk space check again. */
LMQ_LOCKED void lmq_space_wake(struct lmq_space *space);
LMQ_LOCKED bool lmq_space_has_waiters(const struct lmq_space *space);

/* ---- Memory ---- */

/* The size of a full batch. Buffers of this size are reused, which spares their page faults. */
#define LMQ_BLOCK_BYTES 65536

/* This budget covers all records on their way to disk. Each memory topic has a budget of its
 * own. */
struct lmq_budget *lmq_space_budget(struct lmq_space *space);
struct lmq_budget *lmq_budget_new(struct lmq_runtime *runtime);
void lmq_budget_free(struct lmq_budget *budget);

LMQ_LOCKED uint64_t lmq_budget_limit(const struct lmq_budget *budget);
LMQ_LOCKED uint64_t lmq_budget_used(const struct lmq_budget *budget);
LMQ_LOCKED void lmq_budget_set_limit(struct lmq_budget *budget, uint64_t limit);

/* Any size fits when no other record is on its way to disk, so that it can't wait forever. */
LMQ_LOCKED bool lmq_budget_fits(const struct lmq_budget *budget, size_t size);

/* Waits until `size` bytes fit. Returns 0, LIBMQ_EFULL, LIBMQ_ECLOSED, or LIBMQ_EAGAIN after
 * lmq_budget_dismiss(). The room lasts until the lock is released. */
LMQ_MAY_UNLOCK int lmq_budget_await(struct lmq_budget *budget, size_t size, pthread_cond_t *cond,
                                    int64_t timeout_ms);

/* Tries to free some of the budget for a waiter, and returns whether it got any further. It is
 * called with the lock, and must not release it. */
typedef bool lmq_evict_fn(void *context);
LMQ_LOCKED void lmq_budget_set_evictor(struct lmq_budget *budget, lmq_evict_fn *evict,
                                       void *context);

/* Evicts for as long as the first waiter does not fit. lmq_budget_await() does this itself. Call it
 * when more may have become evictable. */
LMQ_LOCKED void lmq_budget_evict(struct lmq_budget *budget);

/* Ends every wait, so that the waiters ask again under a new policy. */
void lmq_budget_dismiss(struct lmq_budget *budget);

/* Counts memory against the budget, whether or not it fits. */
LMQ_LOCKED void lmq_budget_charge(struct lmq_budget *budget, size_t size);
LMQ_LOCKED void lmq_budget_refund(struct lmq_budget *budget, size_t size);

/* Compaction's key map and the recent batches are counted apart, so that a record larger than the
 * budget need not wait for them. */
LMQ_LOCKED void lmq_budget_charge_map(struct lmq_budget *budget, size_t size);
LMQ_LOCKED void lmq_budget_refund_map(struct lmq_budget *budget, size_t size);
LMQ_LOCKED void lmq_budget_count_recent(struct lmq_budget *budget, size_t before, size_t after);

/* These return the memory that recent batches take, and the most that they may. */
LMQ_LOCKED uint64_t lmq_budget_recent(const struct lmq_budget *budget);
LMQ_LOCKED uint64_t lmq_budget_recent_limit(const struct lmq_budget *budget);

/* These allocate and free a batch's bytes. Buffers of LMQ_BLOCK_BYTES are kept for reuse, until
 * lmq_space_free_buffers() or until the store is idle. */
LMQ_LOCKED void *lmq_space_take_buffer(struct lmq_space *space, size_t size);
LMQ_LOCKED void lmq_space_give_buffer(struct lmq_space *space, void *buffer, size_t size);
LMQ_LOCKED void lmq_space_free_buffers(struct lmq_space *space);

/* The bytes of one recent batch. They never move, and their holder may read them without the
 * lock. A zeroed extent is empty. Other modules may read its size. */
struct lmq_extent {
    struct lmq_chunk *chunk;
    uint32_t size;
    uint16_t start;
};

/* Copies at least one byte into a new extent, which the caller holds. Returns false if there is no
 * memory. The bytes count as recent in the budget of `space`, and every call but lmq_extent_data()
 * then needs the lock. `space` may be NULL. */
bool lmq_extent_copy(struct lmq_extent *extent, struct lmq_space *space, const uint8_t *data,
                     uint32_t size);
uint8_t *lmq_extent_data(const struct lmq_extent *extent);
void lmq_extent_hold(const struct lmq_extent *extent);
void lmq_extent_drop(const struct lmq_extent *extent);

/* Replaces an extent of a space with a copy, if it keeps a mostly unused block from being freed. */
LMQ_LOCKED void lmq_extent_repack(struct lmq_extent *extent);

/* ---- The reserve ----
 *
 * A few files hold some of the disk back: one has blocks, and some empty ones have inodes. When the
 * disk is full, the reserve gives way a piece at a time to the small writes that get a store out of
 * that: commits, manifests and the catalogue. Records are written only while it is whole. */

#define LMQ_RESERVE_NAME "libmq.reserve"

/* The reserve is short when any piece of it has been given up. */
LMQ_LOCKED bool lmq_reserve_is_short(const struct lmq_space *space);
LMQ_LOCKED bool lmq_reserve_has_blocks(const struct lmq_space *space);

/* Grows the reserve to its full size, or as far as the disk allows. Only a lack of space fails. */
LMQ_UNLOCKED int lmq_reserve_refill(struct lmq_space *space, struct libmq_error *err);

/* Each segment costs the same syncs and files, so a journal of many bytes gets larger ones. On a
 * full disk the reserve must make room to rewrite any of them. This sizes the reserve for the
 * journal's `largest` segment, and if it can, for the segments that a journal of `bytes` should
 * have. lmq_space_journal_segment_bytes() then gives that size. */
LMQ_UNLOCKED void lmq_reserve_fit_journal(struct lmq_space *space, int64_t bytes, int64_t largest);

/* If `rc` is LIBMQ_ENOSPC, frees a piece of the reserve. Returns whether the write should be
 * retried. */
LMQ_UNLOCKED bool lmq_reserve_draw(struct lmq_space *space, int rc);

/* A sender frees a block and an inode with the first call, which returns whether it could. The
 * store's owner finds that out with the second. */
bool lmq_reserve_take_piece(struct lmq_io *io);
LMQ_UNLOCKED void lmq_reserve_recount(struct lmq_space *space);

/* `put` is lmq_file_write() or lmq_file_replace(), and is called without the lock. It is retried
 * for as long as a piece of the reserve can be freed. */
typedef int lmq_put_fn(struct lmq_io *io, const char *path, const struct lmq_buffer *contents,
                       enum lmq_sync_site site, struct libmq_error *err);
LMQ_UNLOCKED int lmq_reserve_put(struct lmq_space *space, lmq_put_fn *put, const char *path,
                                 const struct lmq_buffer *contents, enum lmq_sync_site site,
                                 struct libmq_error *err);

/* ---- The disk's time ----
 *
 * Cleaning shares the disk with appends, and a sync waits behind whatever the disk is doing. So
 * cleaning goes in small steps, and rests after each step that met a sync. It does not rest when
 * space is short, nor for so long that it would fall behind the appends. */

struct lmq_disk_activity {
    uint64_t bytes_written; /* of batches */
    uint64_t writes;
    uint64_t syncs;
    uint32_t running_syncs;
};

LMQ_LOCKED struct lmq_disk_activity lmq_space_activity(const struct lmq_space *space);

/* The writer reports its work with these. */
LMQ_LOCKED void lmq_space_note_write(struct lmq_space *space, int64_t bytes);
LMQ_LOCKED void lmq_space_note_sync_begun(struct lmq_space *space);
LMQ_LOCKED void lmq_space_note_sync_ended(struct lmq_space *space);

struct lmq_throttle_step {
    int64_t began_ns;
    struct lmq_disk_activity before;
};

/* These enclose one step of cleaning. The end rests if the step delayed a sync. The rest is over
 * once `bytes` have been appended, so that cleaning keeps up. `topic` may be NULL. */
LMQ_UNLOCKED struct lmq_throttle_step lmq_throttle_begin(struct lmq_space *space);
LMQ_UNLOCKED void lmq_throttle_end(struct lmq_space *space, const struct lmq_account *topic,
                                   struct lmq_throttle_step step, int64_t bytes);

#endif
