/* A transactional id is the name of a libmq producer, whose id and epoch its client uses. */
#ifndef BROKER_TRANSACTIONS_H
#define BROKER_TRANSACTIONS_H

#include "request.h"

struct transactor {
    const char *name;                /* first, for the tree */
    struct libmq_producer *producer; /* or NULL */
    bool is_on_errand;               /* which has the producer and the fields below to itself */
    bool is_open;
    bool has_committed; /* its last transaction, for a client that asks again */
    int32_t timeout_ms;
    int16_t asked_epoch; /* that its last InitProducerId came with, likewise; or -1 */

    LIST_ENTRY(transactor) committer;
    int64_t deadline; /* of the open transaction */
    void *commits;    /* a tree of the partitions that it has offsets for */
};

/* Takes a producer's id and epoch, for the transactional id in `request->name`. If they are not
 * current it gives NULL, and sets `request->code`. */
struct transactor *take_transactor(struct request *request);

/* For a produce request. */
enum kafka_code transactor_producer(const struct broker *broker, const char *name,
                                    struct libmq_producer **producer);

/* False if there is no memory. */
bool transactor_note_commit(struct broker *broker, struct transactor *transactor, const char *group,
                            const struct part *part);
bool is_commit_pending(const struct broker *broker, const char *group, const struct part *part);

void transactors_free(struct broker *broker);

#endif
