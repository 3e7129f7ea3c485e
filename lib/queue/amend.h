/* A change to one queue's definition, with what that does to the catch-alls on its topic. It is one
 * batch of the journal. Everything here needs the runtime lock. */
#ifndef LMQ_QUEUE_AMEND_H
#define LMQ_QUEUE_AMEND_H

#include "queue/private.h"

/* The first waits for the turn at the definitions. */
LMQ_MAY_UNLOCK void lmq_queues_take_turn(struct lmq_queues *queues);
LMQ_LOCKED void lmq_queues_end_turn(struct lmq_queues *queues);

/* With that turn: gives the queue the settings of `definition` and these bindings, or with a NULL
 * `definition` deletes it. A queue that is not live is created, or else removed. Releases the lock.
 */
LMQ_MAY_UNLOCK int lmq_queue_amend(struct lmq_queue *queue, struct lmq_topic *topic,
                                   const struct lmq_queue_definition *definition,
                                   const struct lmq_buffer *bindings, struct libmq_error *err);

#endif
