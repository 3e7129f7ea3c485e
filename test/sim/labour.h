/* The workload and the model of a history with work queues. Three share one topic, whose records go
 * once they are done: an ordered one with a dead-letter topic, a plain one, and a catch-all. Only
 * the first two limit their leases.
 *
 * After each recovery, every job must be in just one place, unless it may have been finished. */
#ifndef TEST_SIM_LABOUR_H
#define TEST_SIM_LABOUR_H

#include "sim/history.h"

#define LABOUR_HELD 6
#define LABOUR_KEYS 4
#define LABOUR_ATTEMPTS 4

enum labour_queue {
    LABOUR_ORDERED,
    LABOUR_PLAIN,
    LABOUR_CATCH_ALL,
    LABOUR_QUEUES
};

extern const char *const labour_queues[LABOUR_QUEUES];

enum certainty {
    SURELY_NOT,
    PERHAPS,
    SURELY
};

/* What one queue owes for one record. */
struct duty {
    enum certainty is_taken;
    enum certainty is_finished;
    bool is_settled;      /* it must not come again before the next recovery */
    bool is_joint;        /* it is finished just if its output is there */
    bool may_be_dead;     /* or may have been, so that its turn has passed */
    int32_t attempts;     /* at least, unless the power is cut */
    int32_t claims;       /* that workers have got */
    int32_t failures;     /* that workers have reported since the last recovery or redrive */
    int32_t processes;    /* in which it was claimed */
    bool is_claimed_here; /* in this process */
    bool was_held_alone;  /* a worker that had no other running lease has claimed it alone */
    int64_t not_before;   /* in milliseconds of the machine */
    int sightings;
};

struct labour_record {
    uint8_t key;
    int32_t priority;
    bool is_delayed;
    bool expires;
    int outputs;
    struct duty duties[LABOUR_QUEUES];
};

struct labour_hand {
    struct libmq_worker *worker;
    const struct libmq_job *jobs[LABOUR_HELD];
    int64_t safe_until[LABOUR_HELD]; /* its lease lasts that long at least */
    int32_t claims[LABOUR_HELD];     /* of the job, up to this one */
    size_t count;
};

struct labour {
    struct workload *workload;
    struct labour_record *records; /* by number, from 1 */
    size_t record_count;
    bool has_queues;
    struct libmq_producer *producer;
    struct labour_hand hands[LABOUR_QUEUES];
    uint64_t claims;
    int32_t failed_claims[LABOUR_QUEUES]; /* each may have stored an attempt that nobody saw */
};

void labour_init(struct labour *labour, struct workload *workload);
void labour_free(struct labour *labour);
void labour_step(struct labour *labour);

/* Closes its own handles. */
void labour_end(struct labour *labour);

/* ---- labour_checks.c ---- */

/* Checks a job that has just been claimed, and is not yet in the hand. */
void labour_check_claim(struct labour *labour, enum labour_queue queue,
                        const struct libmq_job *job);

/* Checks all that a store holds after recovery. */
void labour_audit(struct labour *labour, bool lost_cache);

static inline int64_t labour_now(const struct labour *labour)
{
    return labour->workload->sim->now / 1000000;
}

#endif
