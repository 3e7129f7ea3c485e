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

/* libmq_queue_describe(), or with a NULL name libmq_queue_list(), inside a call. */
int lmq_queues_list(struct libmq_store *store, const char *name, struct libmq_queue_info **queues,
                    struct libmq_error *err);

/* Whether a record of the journal is of a queue that is gone. */
bool lmq_queues_disown(const struct libmq_store *store, const struct libmq_message *message);

/* Whether any queue would take a record that came now. */
bool lmq_topic_has_taker(const struct lmq_topic *topic, const struct lmq_terms *terms);

#endif
