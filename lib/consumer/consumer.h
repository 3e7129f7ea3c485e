/* Consumers. Other modules need them only for what a transaction consumes. */
#ifndef LMQ_CONSUMER_CONSUMER_H
#define LMQ_CONSUMER_CONSUMER_H

#include "events/events.h"

/* Stepping in adds the consumer to a call that has already entered the store. Leaving ends the call
 * for both, and returns `rc`. */
LMQ_LOCKED int lmq_consumer_step_in(struct libmq_consumer *consumer, struct libmq_error *err);
LMQ_RELEASES int lmq_consumer_leave(struct libmq_consumer *consumer, int rc);

/* Returns 0 if the consumer can take part in a transaction of this store. */
LMQ_LOCKED int lmq_consumer_check_joinable(const struct libmq_consumer *consumer,
                                           const struct libmq_store *store,
                                           struct libmq_error *err);

/* Checks a consumer that is about to join a transaction. It may have uncommitted messages from
 * before the producer's last abort. Their output may have been aborted, so the consumer is then
 * rewound, and this returns LIBMQ_EABORTED. */
LMQ_LOCKED int lmq_consumer_check_abort(struct libmq_consumer *consumer, uint64_t last_abort,
                                        struct libmq_error *err);

/* The input of a transaction: a consumer's positions, or offsets that the host gives. It lasts as
 * long as the transaction. */
struct lmq_txn_input;

/* `consumer` is NULL if the host acts for a group. Returns NULL if there is no memory. */
LMQ_LOCKED struct lmq_txn_input *lmq_txn_input_new(struct libmq_store *store,
                                                   struct lmq_transaction *transaction,
                                                   struct libmq_consumer *consumer);

/* Returns NULL if the input has no consumer, or that is closed or in a later transaction. */
LMQ_LOCKED struct libmq_consumer *lmq_txn_input_consumer(const struct lmq_txn_input *input);
bool lmq_txn_input_is_by_proxy(const struct lmq_txn_input *input);

/* These add offsets that the host has chosen. lmq_txn_input_add() steps into the consumer. */
LMQ_MAY_UNLOCK int lmq_txn_input_add(struct lmq_txn_input *input,
                                     const struct libmq_offset *offsets, size_t count,
                                     struct libmq_error *err);
LMQ_LOCKED int lmq_txn_input_add_by_proxy(struct lmq_txn_input *input, const char *group,
                                          const struct libmq_offset *offsets, size_t count,
                                          struct libmq_error *err);

/* A commit calls these two in order, after it has stepped into the consumer. This one takes the
 * consumer's positions unless offsets were chosen, and syncs the records before them. */
LMQ_MAY_UNLOCK int lmq_txn_input_complete(struct lmq_txn_input *input, struct libmq_error *err);
/* Checks that the consumer has lost no partition, and keeps the partitions from changing owners. */
LMQ_LOCKED int lmq_txn_input_hold(struct lmq_txn_input *input, struct libmq_error *err);

/* Discards input that has joined a transaction which was already aborted. */
LMQ_LOCKED void lmq_txn_input_abort(struct lmq_txn_input *input);

/* Moves the consumer back to its commits. Call this when the host is told of an abort. */
LMQ_LOCKED void lmq_txn_input_rewind(const struct lmq_txn_input *input);

#endif
