/* What a store tells its work queues, and asks of them. The `queue` layer defines these. All need
 * the engine lock. */
#ifndef LMQ_CLIENT_ABOVE_H
#define LMQ_CLIENT_ABOVE_H

#include "client/store.h"
#include "format/terms.h"

/* The steps of an open, in order. The first and the third take a record of the journal, or of a
 * prepared transaction, and return a bare code. The last may release the lock. */
int lmq_queues_replay(struct libmq_store *store, const struct libmq_message *message);
void lmq_queues_vouch(struct libmq_store *store);
int lmq_queues_restore(struct libmq_store *store, struct lmq_transaction *transaction,
                       const struct libmq_message *message);
int lmq_queues_start(struct libmq_store *store, struct libmq_error *err);

/* The steps of a close: once calls have left, once transactions have ended, and once the journal is
 * closed. The first two may release the lock. */
void lmq_queues_stop(struct libmq_store *store);
void lmq_queues_finish(struct libmq_store *store);
void lmq_queues_free(struct libmq_store *store);

void lmq_queues_follow_topic(struct libmq_store *store, const struct lmq_topic *topic);

/* Has the topic's queues, or with NULL all, let go of every record that they can. May release the
 * lock. */
void lmq_queues_let_go(struct libmq_store *store, const struct lmq_topic *topic);

/* Refuses to add partitions to the topic if that could put an ordered queue's jobs out of order.
 * May release the lock. */
int lmq_queues_check_growth(const struct lmq_topic *topic, struct libmq_error *err);

/* Gives each queue's counts to `visit`, with no `options`. If a queue's records could not be read,
 * `is_current` is false, and the counts leave those records out. May release the lock. */
typedef void lmq_queue_visit_fn(void *context, const struct libmq_queue_info *queue,
                                bool is_current);
int lmq_queues_measure(struct libmq_store *store, lmq_queue_visit_fn *visit, void *context,
                       struct libmq_error *err);

/* Whether a record of the journal is of a queue that is gone. */
bool lmq_queues_disown(const struct libmq_store *store, const struct libmq_message *message);

/* Whether any queue would take a record that came now. */
bool lmq_topic_has_taker(const struct lmq_topic *topic, const struct lmq_terms *terms);

#endif
