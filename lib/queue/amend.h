/* A change to one queue's charter, with what that does to the catch-alls on its topic. It is one
 * batch of the journal. Everything here needs the engine lock. */
#ifndef LMQ_QUEUE_AMEND_H
#define LMQ_QUEUE_AMEND_H

#include "queue/board.h"

/* The first waits for the turn at the charters. */
void lmq_boards_take_turn(struct lmq_boards *boards);
void lmq_boards_end_turn(struct lmq_boards *boards);

/* With that turn: gives the board the settings of `charter` and these bindings, or with a NULL
 * `charter` deletes it. A board that is not live is created, or else removed. Releases the lock. */
int lmq_board_amend(struct lmq_board *board, struct lmq_topic *topic,
                    const struct lmq_charter *charter, const struct lmq_buffer *bindings,
                    struct libmq_error *err);

#endif
