/* Limits on memory and on the disk. Reaching one of them is what makes producers wait.
 *
 * Disk space is counted in accounts: one for the store, and one for each topic. Either may have a
 * cap. Every file counts, in whole blocks, from before it is written until its last descriptor
 * closes. A batch claims its room when it is accepted, so no write is ever refused because of a
 * cap. Producers stop short of a cap, which leaves room for one rewrite and for commits. */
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

/* Sets the store's cap, which may be 0 for none, and sizes what follows from that and from the
 * disk. It is called once, when the directory is attached. */
LMQ_UNLOCKED void lmq_space_open(struct lmq_space *space, int64_t cap);

/* These two don't change after that. Each is 0 if there is none, or it is unknown. */
int64_t lmq_space_cap(const struct lmq_space *space);
int64_t lmq_space_disk_size(const struct lmq_space *space);

/* How the cleaner hears that room is needed. Each is called with the lock. */
struct lmq_space_listener {
    /* A cap is near, so the oldest records should be dropped. */
    void (*near_cap)(struct lmq_space_listener *listener);
    /* This account's cap has stopped a batch, so every policy under it should free what it can. */
    void (*at_cap)(struct lmq_space_listener *listener, const struct lmq_account *account);
    /* How many bytes dropping could free in this account. */
    int64_t (*droppable)(struct lmq_space_listener *listener, const struct lmq_account *account);
};

void lmq_space_listen(struct lmq_space *space, struct lmq_space_listener *listener);

/* ---- What files cost ---- */

/* A partition's directory, manifest and durable end, a temporary copy of one, and one more roll. */
#define LMQ_LOG_COST (36 * LMQ_KIB)
/* A topic's entry in the catalogue, and in its temporary copy. */
#define LMQ_TOPIC_COST LMQ_KIB

/* A file of this size; a segment with its seal and index; and an empty partition. */
int64_t lmq_file_cost(int64_t bytes);
int64_t lmq_segment_cost(int64_t bytes);
int64_t lmq_partition_cost(void);

/* The most that a segment, a record, or all unwritten batches together may take of a cap. */
static inline int64_t lmq_cap_share(int64_t cap)
{
    return cap / 16;
}

/* The size of the journal's segments: as a rule, or while a queue writes to it heavily. */
int64_t lmq_space_journal_segment_bytes(const struct lmq_space *space, bool is_busy);

/* ---- Accounts ---- */

struct lmq_account *lmq_space_account(struct lmq_space *space);

/* A topic's account, with one reference, or NULL. A deleted segment that is still open keeps a
 * reference, since it may outlast its topic. The last two accept NULL. */
struct lmq_account *lmq_account_new(struct lmq_space *space);
LMQ_LOCKED struct lmq_account *lmq_account_hold(struct lmq_account *account);
LMQ_LOCKED void lmq_account_drop(struct lmq_account *account);

/* Its cap is 0 for none. */
int64_t lmq_account_cap(const struct lmq_account *account);
LMQ_LOCKED int64_t lmq_account_used(const struct lmq_account *account);
LMQ_LOCKED void lmq_account_set_cap(struct lmq_account *account, int64_t cap);

/* Counts more stored bytes, or fewer, in the store's account, and in `topic` unless that is NULL.
 */
LMQ_LOCKED void lmq_space_add(struct lmq_space *space, struct lmq_account *topic, int64_t bytes);

/* Counts bytes of a deleted topic that are about to be free. Nothing is dropped for their sake. */
LMQ_LOCKED void lmq_space_add_deleting(struct lmq_space *space, int64_t bytes);

/* Whether the store has a cap, or `topic` does; and whether either is near it. */
LMQ_LOCKED bool lmq_space_is_capped(const struct lmq_space *space, const struct lmq_account *topic);
LMQ_LOCKED bool lmq_space_is_near_cap(const struct lmq_space *space,
                                      const struct lmq_account *topic);

/* Whether this account is within one share of its cap; and whether its cap has stopped a batch. */
LMQ_LOCKED bool lmq_account_is_near_cap(const struct lmq_account *account);
LMQ_LOCKED bool lmq_account_is_at_cap(const struct lmq_account *account);

/* For an account from which nothing more can be dropped. A batch that was refused, and does not
 * wait, must not cost records later. */
LMQ_LOCKED void lmq_account_forget_refused(struct lmq_account *account);

/* Has the oldest records dropped, if a cap is near. */
LMQ_LOCKED void lmq_space_relieve(struct lmq_space *space);

/* ---- One partition ---- */

/* `topic` is NULL for the journal. `name` is for messages, and must outlast the usage. */
struct lmq_usage *lmq_usage_new(struct lmq_space *space, struct lmq_account *topic,
                                const char *name);
void lmq_usage_free(struct lmq_usage *usage);

/* The topic's account, or NULL; and whether the partition counts in this account. */
struct lmq_account *lmq_usage_account(const struct lmq_usage *usage);
bool lmq_usage_is_in(const struct lmq_usage *usage, const struct lmq_account *account);

LMQ_LOCKED void lmq_usage_configure(struct lmq_usage *usage, enum libmq_when_full when_full,
                                    int64_t segment_bytes);

/* For a partition that takes no more batches. Nobody waits for room in it from now on. */
LMQ_LOCKED void lmq_usage_stop(struct lmq_usage *usage);

/* What its files cost. */
LMQ_LOCKED int64_t lmq_usage_stored(const struct lmq_usage *usage);
LMQ_LOCKED void lmq_usage_set_stored(struct lmq_usage *usage, int64_t bytes);

/* Hands part of that over to the caller, who must give it back with lmq_space_add(). */
LMQ_LOCKED void lmq_usage_hand_over(struct lmq_usage *usage, int64_t bytes);

/* Count more, or fewer, bytes that batches have claimed, and bytes of a temporary file. */
LMQ_LOCKED void lmq_usage_add_claim(struct lmq_usage *usage, int64_t bytes);
LMQ_LOCKED void lmq_usage_add_temporary(struct lmq_usage *usage, int64_t bytes);

/* Says how many queues read it, and how many records they have yet to look at in all. Room is kept
 * for what they may write to the journal about those. */
LMQ_LOCKED void lmq_usage_set_queues(struct lmq_usage *usage, uint32_t queues,
                                     int64_t unseen_records);

/* The smaller of its two caps, or 0. */
int64_t lmq_usage_cap(const struct lmq_usage *usage);

/* Whether either of its accounts is near its cap; is at it; and has room for `more` bytes. */
LMQ_LOCKED bool lmq_usage_is_near_cap(const struct lmq_usage *usage);
LMQ_LOCKED bool lmq_usage_is_at_cap(const struct lmq_usage *usage);
LMQ_LOCKED bool lmq_usage_is_within_caps(const struct lmq_usage *usage, int64_t more);

/* For the journal: whether `bytes` more fit in the room that producers leave it. */
LMQ_LOCKED bool lmq_usage_has_journal_room(const struct lmq_usage *usage, int64_t queued,
                                           int64_t bytes);

/* ---- Room for a batch ---- */

/* What a batch of this size must claim. */
LMQ_LOCKED int64_t lmq_usage_claim_for(const struct lmq_usage *usage, size_t size);

/* The largest size of a batch, from `least` up to `wanted`, that the caps have room for. */
LMQ_LOCKED size_t lmq_usage_fit_batch(const struct lmq_usage *usage, size_t least, size_t wanted);

/* Whether the claim fits now. If it does not, the cleaner is asked to make room. */
LMQ_LOCKED bool lmq_usage_has_room(struct lmq_usage *usage, int64_t claim);

/* Whether it would fit with all dropped that may be. This asks for nothing. */
LMQ_LOCKED bool lmq_usage_could_fit(const struct lmq_usage *usage, int64_t claim);

/* Waits until it fits. If the policy is to reject, it waits only while room is sure to be made.
 * Returns 0, LIBMQ_EFULL or LIBMQ_ECLOSED. The room lasts until the lock is released. */
LMQ_MAY_UNLOCK int lmq_usage_await_room(struct lmq_usage *usage, int64_t claim,
                                        pthread_cond_t *cond, int64_t deadline);

/* Says which cap has no room for `what`, and returns LIBMQ_EFULL. */
LMQ_LOCKED int lmq_usage_fail_full(const struct lmq_usage *usage, int64_t claim, const char *what,
                                   struct libmq_error *err);

/* A wish to hear, once, that there is room. The caller embeds it, and sets only `notify`. */
struct lmq_room_waiter {
    void (*notify)(struct lmq_room_waiter *waiter); /* called with the lock */
    struct lmq_link link;
    struct lmq_usage *usage;   /* on the disk, */
    struct lmq_budget *budget; /* or in memory */
    int64_t bytes;
    pthread_cond_t *cond; /* of a call that waits, in place of `notify` */
};

/* These leave a waiter that is already waiting as it is. */
void lmq_usage_watch(struct lmq_usage *usage, int64_t claim, struct lmq_room_waiter *waiter);
LMQ_LOCKED void lmq_budget_watch(struct lmq_budget *budget, size_t size,
                                 struct lmq_room_waiter *waiter);

/* Returns whether it was waiting. */
LMQ_LOCKED bool lmq_room_waiter_withdraw(struct lmq_room_waiter *waiter);

/* Has everyone who waits for room on the disk look again. */
LMQ_LOCKED void lmq_space_wake(struct lmq_space *space);
LMQ_LOCKED bool lmq_space_has_waiters(const struct lmq_space *space);

/* ---- Memory ---- */

/* The size of a full batch. Buffers of this size are reused, which spares their page faults. */
#define LMQ_BLOCK_BYTES 65536

/* The budget for all records on their way to disk. Each memory topic has one of its own. */
struct lmq_budget *lmq_space_budget(struct lmq_space *space);
struct lmq_budget *lmq_budget_new(struct lmq_runtime *runtime);
void lmq_budget_free(struct lmq_budget *budget);

LMQ_LOCKED uint64_t lmq_budget_limit(const struct lmq_budget *budget);
LMQ_LOCKED uint64_t lmq_budget_used(const struct lmq_budget *budget);
LMQ_LOCKED void lmq_budget_set_limit(struct lmq_budget *budget, uint64_t limit);

/* A size past the limit fits once no other record is there. */
LMQ_LOCKED bool lmq_budget_fits(const struct lmq_budget *budget, size_t size);

/* Waits until `size` bytes fit. Returns 0, LIBMQ_EFULL, LIBMQ_ECLOSED, or LIBMQ_EAGAIN if it was
 * dismissed. The room lasts until the lock is released. */
LMQ_MAY_UNLOCK int lmq_budget_await(struct lmq_budget *budget, size_t size, pthread_cond_t *cond,
                                    int64_t timeout_ms);

/* Sends every waiter away, to ask again. */
void lmq_budget_dismiss(struct lmq_budget *budget);

/* Counts memory against the budget, whether or not it fits. */
LMQ_LOCKED void lmq_budget_charge(struct lmq_budget *budget, size_t size);
LMQ_LOCKED void lmq_budget_refund(struct lmq_budget *budget, size_t size);

/* The same for compaction's map of keys, which a record larger than the budget need not wait for.
 */
LMQ_LOCKED void lmq_budget_charge_map(struct lmq_budget *budget, size_t size);
LMQ_LOCKED void lmq_budget_refund_map(struct lmq_budget *budget, size_t size);

/* malloc() and free() for a batch's bytes. The third frees the buffers that are kept for reuse. */
LMQ_LOCKED void *lmq_space_take_buffer(struct lmq_space *space, size_t size);
LMQ_LOCKED void lmq_space_give_buffer(struct lmq_space *space, void *buffer, size_t size);
LMQ_LOCKED void lmq_space_free_buffers(struct lmq_space *space);

/* ---- The reserve ----
 *
 * A few files hold some of the disk back: one has blocks, and some empty ones have inodes. When the
 * disk is full, the reserve gives way a piece at a time to the small writes that get a store out of
 * that: commits, manifests and the catalogue. Records are written only while it is whole. */

#define LMQ_RESERVE_NAME "libmq.reserve"

/* Whether it is not whole; and whether it has any blocks left. */
LMQ_LOCKED bool lmq_reserve_is_short(const struct lmq_space *space);
LMQ_LOCKED bool lmq_reserve_has_blocks(const struct lmq_space *space);

/* Makes it whole, or as large as the disk allows. Only a lack of space is a failure. */
LMQ_UNLOCKED int lmq_reserve_refill(struct lmq_space *space, struct libmq_error *err);

/* Whether a write that ended in `rc` lacked space, and some was freed for it to try again. */
LMQ_UNLOCKED bool lmq_reserve_draw(struct lmq_space *space, int rc);

/* Calls lmq_file_write() or lmq_file_replace(), drawing as much as it takes. */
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

/* The second rests if it should. The step has made up for `bytes` of appends. `topic` may be NULL.
 */
LMQ_UNLOCKED struct lmq_throttle_step lmq_throttle_begin(struct lmq_space *space);
LMQ_UNLOCKED void lmq_throttle_end(struct lmq_space *space, const struct lmq_account *topic,
                                   struct lmq_throttle_step step, int64_t bytes);

#endif
