/* costs.c     what files cost           budget.c    the memory budget
 * room.c      whether a batch fits      reserve.c   disk space held back
 * accounts.c  counting what is stored   throttle.c  slowing cleaning for appends
 * space.c     life cycle                chunks.c    the memory of recent batches
 */
#ifndef LMQ_SPACE_PRIVATE_H
#define LMQ_SPACE_PRIVATE_H

#include "space/space.h"

/* The unit in which a file takes space. */
#define LMQ_DISK_BLOCK_BYTES 4096

/* Producers leave this many journal segments of room for commits. That covers the journal's growth
 * until it is compacted, plus one segment for the compaction. */
#define LMQ_JOURNAL_SEGMENTS 6

struct lmq_account {
    struct lmq_space *space;
    uint32_t references LMQ_GUARDED;
    int64_t cap; /* 0 for none. The store's is fixed; a topic's changes under the lock */
    int64_t for_commits LMQ_GUARDED;
    int64_t stored LMQ_GUARDED;
    int64_t deleting LMQ_GUARDED;  /* files of a deleted topic that are not gone yet */
    int64_t temporary LMQ_GUARDED; /* files that are being rewritten */
    int64_t claimed LMQ_GUARDED;   /* by batches that are yet to be written */
    int64_t wanted LMQ_GUARDED;    /* by the largest batch that did not fit */
};

struct lmq_usage {
    struct lmq_space *space;
    struct lmq_account *topic; /* or NULL */
    const char *name;
    enum libmq_when_full when_full LMQ_GUARDED; /* 0 until the partition is in use */
    bool is_stopped LMQ_GUARDED;
    uint32_t queues LMQ_GUARDED;
    int64_t segment_bytes LMQ_GUARDED;
    int64_t stored LMQ_GUARDED;
    int64_t excused LMQ_GUARDED;    /* see lmq_usage_excuse_journal() */
    int64_t for_queues LMQ_GUARDED; /* this partition's part of space->for_queues */
    int64_t producers;              /* and of space->producers */
};

struct lmq_budget {
    struct lmq_runtime *runtime;
    uint64_t limit LMQ_GUARDED;
    uint64_t used LMQ_GUARDED;
    uint64_t in_maps LMQ_GUARDED;        /* of that, by compaction */
    uint64_t in_recent LMQ_GUARDED;      /* and by recent batches */
    struct lmq_list waiters LMQ_GUARDED; /* served in order, so that a large record gets its turn */
    void *free_buffers LMQ_GUARDED;      /* each points to the next; they fit in the limit too */
    uint64_t free_bytes LMQ_GUARDED;
    lmq_evict_fn *evict LMQ_GUARDED; /* or NULL */
    void *evict_context LMQ_GUARDED;
};

struct lmq_space {
    struct lmq_runtime *runtime;
    struct lmq_space_listener *listener; /* or NULL */
    int64_t disk_size;
    int64_t wal_bytes;

    struct lmq_account account;
    int64_t for_queues LMQ_GUARDED; /* room kept for what queues will write about new records */
    struct lmq_list waiters LMQ_GUARDED;

    _Atomic int64_t producers; /* in all producer tables; a usage is freed without the lock */
    struct lmq_budget budget;
    struct lmq_chunk *filling LMQ_GUARDED; /* the one that recent batches go into, or NULL */
    struct lmq_task buffer_timer;
    bool reused_a_buffer LMQ_GUARDED; /* since that timer was set */

    pthread_mutex_t reserve_lock;
    int64_t reserve_goal;  /* 0 if the store has no reserve */
    int64_t least_reserve; /* the goal while the journal's segments are small */
    /* These three change under both `reserve_lock` and the runtime lock. Either is enough to read
     * them. */
    int64_t reserve_size;
    bool reserve_is_short;
    int64_t large_journal_segment; /* the size that the reserve has grown for; or 0 */

    struct lmq_disk_activity activity LMQ_GUARDED;
};

/* ---- room.c ---- */

/* Returns how much producers may still claim. The result is meaningful only under a cap. */
LMQ_LOCKED int64_t lmq_account_free_bytes(const struct lmq_account *account);

/* ---- reserve.c ---- */

/* Finds the reserve's file. It keeps what that has beyond `goal` if a large journal may need it. */
LMQ_UNLOCKED void lmq_reserve_open(struct lmq_space *space, int64_t goal);

#endif
