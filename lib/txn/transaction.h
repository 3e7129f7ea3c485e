/* Transactions. Everything here needs the engine lock.
 *
 *   sync the records; store the outcome; write a marker to each partition; delete the outcome
 *
 * The outcome is the point of no return, and shares its batch with what the participants commit.
 * An abort stores none, since a transaction with no outcome is aborted at the next open. But one
 * that was prepared must leave the journal before its first marker is written. */
#ifndef LMQ_TXN_TRANSACTION_H
#define LMQ_TXN_TRANSACTION_H

#include "base/table.h"
#include "format/journal.h"
#include "log/journal.h"

struct lmq_coordinator {
    struct lmq_engine *engine;
    struct lmq_journal *journal;
    struct lmq_table names;
    struct lmq_list transactions;
    void (*release)(void *keeper); /* lets go of what has kept a partition's log in memory */
};

/* A producer, as far as names and transactions go. */
struct lmq_holder {
    int64_t id; /* or -1 */
    int16_t epoch;
    struct lmq_name *name;               /* or NULL */
    struct lmq_transaction *transaction; /* a reference, until its host has heard how it ended */
    int veto;                            /* why it may not produce, or 0 */
    void (*vetoed)(struct lmq_holder *holder);
};

/* Whatever else takes effect with a transaction, through records in the journal. */
struct lmq_participant {
    struct lmq_link link;
    void (*encode)(const struct lmq_participant *participant, struct lmq_buffer *pairs);
    void (*finish)(struct lmq_participant *participant, bool committed); /* called once */
    void (*destroy)(struct lmq_participant *participant);
};

enum lmq_stage {
    LMQ_OPEN,
    LMQ_STORING, /* its record is on its way to the journal */
    LMQ_PREPARED,
    LMQ_IN_DOUBT,
    LMQ_MARKING, /* from here on, `commits` is final */
    LMQ_STALLED, /* a marker has failed, and is tried again from time to time */
    LMQ_ENDED
};

/* A transaction's share of one partition, until its marker is synced. */
struct lmq_part {
    struct lmq_lane lane;
    struct lmq_append marker;
    struct lmq_link link;
    struct lmq_transaction *transaction;
    struct lmq_source *source; /* pinned; NULL if the log is out of use */
    void *keeper;
};

struct lmq_transaction {
    struct lmq_coordinator *coordinator;
    struct lmq_link link;
    struct lmq_holder *holder; /* or NULL */
    uint32_t references;
    pthread_cond_t cond;
    struct lmq_job timer; /* for its timeout, and then for its markers */
    int64_t timeout_ms;

    enum lmq_stage stage;
    struct lmq_transaction_record record; /* `outcome` is what the journal has */
    struct lmq_buffer effects;            /* a copy of the record's, after a replay */
    struct lmq_journal_write write;
    enum lmq_outcome goal; /* of that write */
    int64_t decision;      /* the offset of its latest record in the journal, or 0 */
    bool was_prepared;
    bool commits;
    struct libmq_error failure; /* why it must abort, or its record was not stored; or code 0 */

    struct lmq_list parts;
    int32_t partitions;
    uint32_t markers; /* on their way */
    uint32_t rounds;  /* of writing them */
    struct lmq_list participants;
    int64_t job_bytes; /* the most that the records of its queues take */
};

/* An open one with no holder and no timeout, of which the coordinator has the one reference. */
struct lmq_transaction *lmq_transaction_new(struct lmq_coordinator *coordinator,
                                            const struct lmq_transaction_record *record);
void lmq_transaction_drop(struct lmq_transaction *transaction);

/* Takes it off the coordinator's list, and leaves the stored state as it is. */
void lmq_transaction_discard(struct lmq_transaction *transaction);

int lmq_transaction_begin(struct lmq_coordinator *coordinator, struct lmq_holder *holder,
                          int64_t timeout_ms, struct libmq_error *err);

/* Adds a partition, once. On success it takes over `keeper`. */
int lmq_transaction_enlist(struct lmq_transaction *transaction, struct lmq_log *log, void *keeper,
                           struct libmq_error *err);

/* These two do nothing unless it is open. The first only has it aborted soon, so it may be called
 * from the writer. `cause` may be NULL for the second. */
void lmq_transaction_doom(struct lmq_transaction *transaction, const struct libmq_error *cause);
void lmq_transaction_abort(struct lmq_transaction *transaction, const struct libmq_error *cause);

/* Starts to store an outcome, for one that is prepared, or open with all its records synced. */
void lmq_transaction_store(struct lmq_transaction *transaction, enum lmq_outcome outcome);

/* Starts on the markers of one that was replayed as committed. */
void lmq_transaction_resume(struct lmq_transaction *transaction);

/* Waits until it has come to rest. The caller has a reference. */
void lmq_transaction_await(struct lmq_transaction *transaction);

static inline bool lmq_transaction_is_decided(const struct lmq_transaction *transaction)
{
    return transaction->stage >= LMQ_MARKING;
}

/* Whether a stored part is the transaction that its producer has open in that partition. One that
 * starts elsewhere is the producer's next. */
static inline bool lmq_part_covers(const struct lmq_stored_part *part,
                                   const struct lmq_source *source)
{
    return source->open.first >= part->range.first && source->open.first < part->range.end;
}

/* Describes the holder's veto, and returns it. */
int lmq_holder_fail(const struct lmq_holder *holder, struct libmq_error *err);

/* Lets go of its transaction, which is at rest and not open. */
void lmq_holder_let_go(struct lmq_holder *holder);

/* ---- coordinator.c ---- */

/* Applies a record of the journal, and returns a bare code. */
int lmq_transaction_replay(struct lmq_coordinator *coordinator,
                           const struct libmq_message *message);

/* The transaction that is prepared under this label, or is being prepared or resolved; or NULL. */
struct lmq_transaction *lmq_transaction_find(const struct lmq_coordinator *coordinator,
                                             const char *label);

/* Aborts the open transactions of a producer, or with -1 of all, and waits until all of them are at
 * rest. */
void lmq_transactions_settle(struct lmq_coordinator *coordinator, int64_t producer_id);

/* Forgets every transaction and every name. */
void lmq_coordinator_clear(struct lmq_coordinator *coordinator);

#endif
