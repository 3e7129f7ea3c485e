/* A consumer's part in a transaction: the offsets that it is to commit. From when the transaction
 * is stored until it is decided, they hold their seats as any commit on its way does, so no new
 * owner starts from an older one. Everything here needs the engine lock. */
#ifndef LMQ_CLIENT_PLEDGE_H
#define LMQ_CLIENT_PLEDGE_H

#include "client/consumer.h"

struct lmq_pledge {
    struct lmq_participant participant;
    struct libmq_store *store;
    struct libmq_consumer *consumer; /* or NULL, once it is closed or has gone on to another */
    struct lmq_plan plan;            /* each commit is a user of its share */
    bool is_chosen;                  /* else the consumer's positions are taken at the end */
    bool is_by_proxy;                /* it never had a consumer */
    bool holds_seats;
    bool is_over;
};

/* Returns 0 if the consumer can take part in a transaction of this store. */
int lmq_pledge_check(const struct libmq_consumer *consumer, const struct libmq_store *store,
                     struct libmq_error *err);

/* For a consumer that is about to join a transaction. If it has uncommitted messages from before
 * the producer's last abort, their output may have been in the aborted transaction. It is then
 * rewound, and this returns LIBMQ_EABORTED. */
int lmq_consumer_check_abort(struct libmq_consumer *consumer, uint64_t last_abort,
                             struct libmq_error *err);

/* Makes it a participant. `consumer` may be NULL. Returns NULL if there is no memory. */
struct lmq_pledge *lmq_pledge_new(struct libmq_store *store, struct lmq_transaction *transaction,
                                  struct libmq_consumer *consumer);

/* Inside a call of the consumer: adds chosen offsets. */
int lmq_pledge_add(struct lmq_pledge *pledge, const struct libmq_offset *offsets, size_t count,
                   struct libmq_error *err);

/* Inside a call of the consumer, if it is still there. The first completes the plan, and has the
 * records before its offsets synced, releasing the lock meanwhile. The second checks that the
 * consumer has lost nothing, and holds the seats. */
int lmq_pledge_complete(struct lmq_pledge *pledge, struct libmq_error *err);
int lmq_pledge_hold(struct lmq_pledge *pledge, struct libmq_error *err);

/* Adds offsets of any group, to one that is by proxy. */
int lmq_pledge_add_by_proxy(struct lmq_pledge *pledge, const char *group,
                            const struct libmq_offset *offsets, size_t count,
                            struct libmq_error *err);

/* The most that its records take. */
int64_t lmq_pledge_bytes(const struct lmq_pledge *pledge);

/* For a host that now hears of an abort: has the consumer start afresh from its commits. */
void lmq_pledge_rewind(const struct lmq_pledge *pledge);

/* Adds a commit from the record of a prepared transaction, and holds its seat. */
int lmq_pledge_restore(struct lmq_pledge *pledge, const struct libmq_record *record);

/* Does what the end of a transaction asks of the consumer. */
void lmq_consumer_follow_verdict(struct libmq_consumer *consumer);

/* ---- proxy.c ---- */

/* Each commit that the first two add is a user of its share, also after a failure, until the third.
 */
int lmq_plan_add_for(struct lmq_plan *plan, struct libmq_store *store, const char *group,
                     const struct lmq_log *log, int64_t offset, const char *metadata,
                     struct libmq_error *err);
int lmq_plan_by_proxy(struct libmq_store *store, const char *group,
                      const struct libmq_offset *offsets, size_t count, struct lmq_plan *plan,
                      struct libmq_error *err);
void lmq_plan_let_go(const struct lmq_plan *plan);

/* Stores such a plan if `rc` is 0, releasing the lock meanwhile, and then frees it. */
int lmq_plan_store(struct lmq_plan *plan, struct libmq_store *store, int rc,
                   struct libmq_error *err);

#endif
