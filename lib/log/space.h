/* Disk space under a cap: the store has one account, and each topic one of its own.
 *
 * Every file counts, in whole blocks, from before it is written until its last descriptor closes.
 * A batch claims its room when it is accepted, so a write is never refused for the cap's sake.
 * Producers stop short of the cap by a reserve, which is for one rewrite and for commits. */
#ifndef LMQ_LOG_SPACE_H
#define LMQ_LOG_SPACE_H

#include "base/bytes.h"
#include "base/list.h"

#include <libmq.h>
#include <pthread.h>

#define LMQ_MIN_STORE_CAP (4 * LMQ_MIB)
#define LMQ_MIN_TOPIC_CAP LMQ_MIB
#define LMQ_MAX_CAP (LMQ_GIB << 20)

/* A partition's directory, manifest and durable end, a draft of one, and one more roll. */
#define LMQ_LOG_COST (36 * LMQ_KIB)
/* A topic's entry in the catalogue, and in its draft. */
#define LMQ_TOPIC_COST LMQ_KIB

struct lmq_engine;
struct lmq_log;

struct lmq_space {
    int64_t cap; /* 0 for none */
    int64_t for_commits;
    int64_t stored;
    int64_t departing; /* of a deleted topic: no reason to drop, but not free yet */
    int64_t rewritten; /* so far, of drafts */
    int64_t pending;   /* claimed for what is yet to be written */
    int64_t owed;   /* for what queues may put in the journal about records that are new to them */
    int64_t wanted; /* by the largest batch that was kept waiting */
};

enum lmq_room {
    LMQ_ROOM_NOW,
    LMQ_ROOM_SOON, /* that depends on what is being written */
    LMQ_ROOM_NONE
};

struct lmq_space_waiter {
    struct lmq_link link;
    struct lmq_log *log;
    int64_t claim;
    pthread_cond_t *cond; /* of a call that waits; else it is taken off the list, and */
    void (*notify)(struct lmq_space_waiter *waiter); /* this is called */
};

/* The most that a segment, a record, or all that is pending may take of a cap. Needs no lock. */
static inline int64_t lmq_cap_share(int64_t cap)
{
    return cap / 16;
}

/* A segment with its seal and index. These three need no lock. */
int64_t lmq_segment_cost(int64_t bytes);
int64_t lmq_file_cost(int64_t bytes);

static inline int64_t lmq_partition_cost(void)
{
    return LMQ_LOG_COST + lmq_segment_cost(0);
}

/* Gives the store its cap, which may be 0, and sizes what follows from that and from the disk.
 * Called once, without the lock, when the directory is attached. */
void lmq_space_open(struct lmq_engine *engine, int64_t cap);

/* The size of an internal log's segments. */
int64_t lmq_internal_segment_bytes(const struct lmq_engine *engine);

/* Whether an internal log has room for `bytes` more, in what is kept from producers. */
bool lmq_log_has_reserved_room(const struct lmq_log *log, int64_t bytes);

void lmq_space_configure(struct lmq_engine *engine, struct lmq_space *space, int64_t cap);

/* Changes the store's account, and the topic's unless that is NULL. */
void lmq_space_add(struct lmq_engine *engine, struct lmq_space *topic, int64_t stored,
                   int64_t pending);

/* Whether it is within one share of stopping producers; and whether it has stopped one. */
bool lmq_space_is_pressed(const struct lmq_space *space);
bool lmq_space_is_blocked(const struct lmq_space *space);

/* The same, of either of the log's accounts. */
bool lmq_log_is_pressed(const struct lmq_log *log);
bool lmq_log_is_blocked(const struct lmq_log *log);

static inline int64_t lmq_space_used(const struct lmq_space *space)
{
    return space->stored + space->rewritten;
}

/* The smaller of the log's two caps, or 0. */
int64_t lmq_log_cap(const struct lmq_log *log);

/* Brings the accounts up to the log's files: the first after its last segment has changed, the
 * second after anything has. */
void lmq_log_count_growth(struct lmq_log *log);
void lmq_log_recount(struct lmq_log *log);

/* The same, after a hold has come or gone, or its head has moved. */
void lmq_log_count_debt(struct lmq_log *log);

/* What a batch of this size must claim. */
int64_t lmq_log_claim_for(const struct lmq_log *log, size_t size);

/* The size of a batch, from `least` up to `wanted`, that the last of the room under a cap may take.
 */
size_t lmq_log_fit_batch(const struct lmq_log *log, size_t least, size_t wanted);

/* Whether the claim fits now. If it does not, the cleaner is asked to make room. */
enum lmq_room lmq_log_room(struct lmq_log *log, int64_t claim);

/* Whether it would, with all dropped that may be. This asks for nothing. */
bool lmq_log_could_fit(const struct lmq_log *log, int64_t claim);

/* Waits until it fits. Unless the log's policy is to wait, it does so only while room is sure to be
 * made. Returns 0, LIBMQ_EFULL or LIBMQ_ECLOSED. The room lasts until the lock is released. */
int lmq_space_await(struct lmq_log *log, int64_t claim, pthread_cond_t *cond, int64_t deadline);

/* Has the waiter notified, once, when its claim fits. */
void lmq_space_watch(struct lmq_space_waiter *waiter);

/* Has every waiter look again. */
void lmq_space_wake(struct lmq_engine *engine);

/* Says which cap has no room for `what`, and returns LIBMQ_EFULL. */
int lmq_space_fail(const struct lmq_log *log, int64_t claim, const char *what,
                   struct libmq_error *err);

/* Counts more bytes of a draft, or fewer. */
void lmq_log_count_draft(struct lmq_log *log, int64_t bytes);

/* Whether the log's files are within its caps, with `more` bytes. */
bool lmq_log_is_within_caps(const struct lmq_log *log, int64_t more);

#endif
