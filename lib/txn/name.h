/* Producers' names. A name keeps its id for good, and each producer that takes it has the next
 * epoch. Everything here needs the engine lock. */
#ifndef LMQ_TXN_NAME_H
#define LMQ_TXN_NAME_H

#include "txn/transaction.h"

struct lmq_name {
    int64_t id;
    int16_t epoch;
    bool is_listed;
    bool is_stored;
    uint32_t users;            /* producers, fenced ones too, and calls */
    struct lmq_holder *holder; /* the latest, or NULL */
    char text[];
};

/* Fences the name's producer, aborts what that has open, and stores a new epoch. Releases the lock
 * meanwhile. */
int lmq_name_take(struct lmq_coordinator *coordinator, const char *text, struct lmq_holder *holder,
                  struct libmq_error *err);

/* Accepts a holder with no name. */
void lmq_name_give_up(struct lmq_coordinator *coordinator, struct lmq_holder *holder);

/* Deletes it durably, releasing the lock meanwhile, and gives the id that it had. */
int lmq_name_forget(struct lmq_coordinator *coordinator, const char *text, int64_t *id,
                    struct libmq_error *err);

/* Takes it off the list. It lasts while it has users. */
void lmq_name_remove(struct lmq_coordinator *coordinator, struct lmq_name *name);

/* Applies a record of the journal, and returns a bare code. */
int lmq_name_replay(struct lmq_coordinator *coordinator, const struct libmq_message *message);

#endif
