/* Stores a change to one queue's definition. New bindings also change what the topic's catch-all
 * queues take, so their definitions go in the same batch of the journal. */
#ifndef LMQ_QUEUE_AMEND_H
#define LMQ_QUEUE_AMEND_H

#include "queue/private.h"

/* Only one thread at a time may change definitions. It takes this turn first. */
LMQ_MAY_UNLOCK void lmq_queues_take_turn(struct lmq_queues *queues);
LMQ_LOCKED void lmq_queues_end_turn(struct lmq_queues *queues);

/* Gives the queue the settings of `definition` and these bindings. A NULL `definition` deletes the
 * queue. A queue that is not live yet is created, and is removed if that fails. The caller must
 * have the turn. */
LMQ_MAY_UNLOCK int lmq_queue_amend(struct lmq_queue *queue, struct lmq_topic *topic,
                                   const struct lmq_queue_definition *definition,
                                   const struct lmq_buffer *bindings, struct libmq_error *err);

#endif
