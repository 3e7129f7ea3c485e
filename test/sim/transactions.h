/* The workload and the model of a history with transactions. Workers consume from one topic, and
 * produce to three: one that keeps all, a compacted one, and one with retention. A remote
 * idempotent producer keeps retrying beside them.
 *
 * A transaction has a set of fates that it may have. Calls widen it, and their results, like every
 * record that is read, narrow it. If none is left, a promise is broken. */
#ifndef TEST_SIM_TRANSACTIONS_H
#define TEST_SIM_TRANSACTIONS_H

#include "sim/history.h"

#define TXN_MODEL_PARTITIONS 2
#define TXN_MODEL_WORKERS 3
#define TXN_MODEL_KEYS 5
#define TXN_MODEL_GROUP "g"

enum txn_model_topic {
    TXN_MODEL_KEPT,
    TXN_MODEL_COMPACTED,
    TXN_MODEL_EXPIRING,
    TXN_MODEL_INPUT,
    TXN_MODEL_TOPICS
};

extern const char *const txn_model_topics[TXN_MODEL_TOPICS];
extern const char *const txn_model_names[TXN_MODEL_WORKERS]; /* NULL for one with none */

enum fate {
    FATE_OPEN = 1,
    FATE_PREPARED = 2,
    FATE_COMMITTED = 4,
    FATE_ABORTED = 8
};

/* A transaction, or a remote batch. It is labelled with its number. */
struct txn {
    unsigned fates;
    size_t worker; /* TXN_MODEL_WORKERS for the remote producer */
};

struct txn_model_record {
    size_t txn;
    enum txn_model_topic topic;
    int32_t partition;
    int64_t offset;          /* -1 while that is unknown */
    int32_t input_partition; /* that it was made from, or -1 */
    int64_t input_offset;
    uint64_t seen_in; /* the last reading that gave it */
};

struct txn_model_worker {
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    size_t txn; /* or 0 */
    bool consumes;
};

struct txn_model {
    struct workload *workload;
    struct txn *txns; /* these two are by number, from 1 */
    size_t txn_count;
    struct txn_model_record *records;
    size_t record_count;
    uint64_t readings;

    bool has_topics;
    struct txn_model_worker workers[TXN_MODEL_WORKERS];
    struct libmq_producer *plain;
    size_t remote_record; /* the first of its latest batch, or 0 */
    int32_t remote_sequence;
};

void txn_model_init(struct txn_model *txn_model, struct workload *workload);
void txn_model_free(struct txn_model *txn_model);
void txn_model_step(struct txn_model *txn_model);

/* Closes its own handles. */
void txn_model_end(struct txn_model *txn_model);

/* ---- transactions_checks.c ---- */

/* Keeps those of a transaction's fates that are among `fates`. */
void txn_model_narrow(struct txn_model *txn_model, size_t txn, unsigned fates, const char *why);
void txn_model_place(struct txn_model *txn_model, uint64_t number, int64_t offset);

/* Reads part of a partition in a random way, which must give just what is committed. */
void txn_model_read(struct txn_model *txn_model);

/* Checks all that a store holds after recovery. */
void txn_model_audit(struct txn_model *txn_model);

#endif
