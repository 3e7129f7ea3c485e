/* The workload and the model of a history with transactions. Workers consume from one topic, and
 * produce to three: one that keeps all, a compacted one, and one with retention. A remote
 * idempotent producer keeps retrying beside them.
 *
 * A transaction has a set of fates that it may have. Calls widen it, and their results, like every
 * record that is read, narrow it. If none is left, a promise is broken. */
#ifndef TEST_SIM_TRADE_H
#define TEST_SIM_TRADE_H

#include "sim/history.h"

#define TRADE_PARTITIONS 2
#define TRADE_WORKERS 3
#define TRADE_KEYS 5
#define TRADE_GROUP "g"

enum trade_topic {
    TRADE_KEPT,
    TRADE_COMPACTED,
    TRADE_EXPIRING,
    TRADE_INPUT,
    TRADE_TOPICS
};

extern const char *const trade_topics[TRADE_TOPICS];
extern const char *const trade_names[TRADE_WORKERS]; /* NULL for one with none */

enum fate {
    FATE_OPEN = 1,
    FATE_PREPARED = 2,
    FATE_COMMITTED = 4,
    FATE_ABORTED = 8
};

/* A transaction, or a remote batch. It is labelled with its number. */
struct deal {
    unsigned fates;
    size_t worker; /* TRADE_WORKERS for the remote producer */
};

struct trade_record {
    size_t deal;
    enum trade_topic topic;
    int32_t partition;
    int64_t offset;          /* -1 while that is unknown */
    int32_t input_partition; /* that it was made from, or -1 */
    int64_t input_offset;
    uint64_t seen_in; /* the last reading that gave it */
};

struct trade_worker {
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    size_t deal; /* or 0 */
    bool consumes;
};

struct trade {
    struct workload *workload;
    struct deal *deals; /* these two are by number, from 1 */
    size_t deal_count;
    struct trade_record *records;
    size_t record_count;
    uint64_t readings;

    bool has_topics;
    struct trade_worker workers[TRADE_WORKERS];
    struct libmq_producer *plain;
    size_t remote_record; /* the first of its latest batch, or 0 */
    int32_t remote_sequence;
};

void trade_init(struct trade *trade, struct workload *workload);
void trade_free(struct trade *trade);
void trade_step(struct trade *trade);

/* Closes its own handles. */
void trade_end(struct trade *trade);

/* ---- trade_checks.c ---- */

/* Keeps those of a deal's fates that are among `fates`. */
void trade_narrow(struct trade *trade, size_t deal, unsigned fates, const char *why);
void trade_place(struct trade *trade, uint64_t number, int64_t offset);

/* Reads part of a partition in a random way, which must give just what is committed. */
void trade_read(struct trade *trade);

/* Checks all that a store holds after recovery. */
void trade_audit(struct trade *trade);

#endif
