/* The public calls about replicas, and the two ends of the stream between them. The commit module
 * decides what is committed. This one only turns that into bytes, and back.
 *
 *   lead.c      taking and dropping a role
 *   stream.c    the leader's end              follower.c  the follower's end
 *   round.c     sending a round               copy.c      taking a round
 *   cut.c       a part of a batch             greeting.c  the first message of each end
 *
 * A follower that lacks more than the leader has in memory catches up in rounds. A round takes it
 * to the leader's commit point at the round's start, partition by partition and by offset.
 */
#ifndef LMQ_REPLICA_PRIVATE_H
#define LMQ_REPLICA_PRIVATE_H

#include "events/events.h"
#include "format/message.h"
#include "replica/replica.h"

/* lmq_enter(), for a store that may have a role. */
LMQ_ACQUIRES_IF_OK int lmq_enter_as_replica(struct libmq_store *store, struct libmq_error *err);

/* ---- round.c ---- */

/* Messages, and after them the batches of a span that lies in a file. */
struct lmq_outbox {
    struct lmq_channel channel;
    struct lmq_span span;
};

struct lmq_round;

/* Starts a round at the commit point, and puts its first message. Returns LIBMQ_EAGAIN while a
 * topic is changing. */
LMQ_LOCKED int lmq_round_begin(struct libmq_store *store, struct lmq_channel *out,
                               struct lmq_round **round, struct libmq_error *err);

/* Accepts NULL. */
LMQ_LOCKED void lmq_round_free(struct lmq_round *round);

int64_t lmq_round_update(const struct lmq_round *round);

/* Takes the follower's answer to the first message. Returns false if that is malformed. */
bool lmq_round_take_positions(struct lmq_round *round, struct lmq_input positions);
bool lmq_round_has_positions(const struct lmq_round *round);

/* Puts the next messages. Returns 1 if they are the last, and then sets `*is_whole`. */
LMQ_MAY_UNLOCK int lmq_round_step(struct lmq_round *round, struct lmq_outbox *out, bool *is_whole,
                                  struct libmq_error *err);

/* ---- copy.c ---- */

/* A follower's state during a round. It starts zeroed. */
struct lmq_copy {
    bool is_running;
    struct lmq_log *log; /* whose batches come now, or NULL */
    int64_t next;        /* their next offset */
    struct lmq_copying copying;
};

/* Takes one of a round's messages, and may put an answer. */
LMQ_MAY_UNLOCK int lmq_copy_take(struct lmq_copy *copy, struct libmq_store *store,
                                 struct lmq_message *message, struct lmq_channel *reply,
                                 struct libmq_error *err);

/* ---- What both ends put and take ---- */

static inline void lmq_put_identity(struct lmq_buffer *out, const struct lmq_identity *identity)
{
    lmq_put(out, &identity->topic, sizeof identity->topic);
    lmq_put_varint(out, identity->partition);
}

static inline void lmq_take_identity(struct lmq_input *in, struct lmq_identity *identity)
{
    lmq_take(in, &identity->topic, sizeof identity->topic);
    identity->partition = (int32_t)lmq_take_varint(in, 0, LIBMQ_MAX_PARTITIONS - 1);
}

/* The journal's id is zero, as in an update. */
static inline struct lmq_identity lmq_shared_identity(const struct lmq_log *log)
{
    return lmq_log_is_journal(log) ? (struct lmq_identity){0} : *lmq_log_identity(log);
}

/* greeting.c. HELLO and START both have the protocol's version, a random number, and the sender's
 * replica. */
LMQ_LOCKED int lmq_greeting_put(struct libmq_store *store, enum lmq_message_kind kind,
                                struct lmq_channel *out, struct libmq_error *err);
int lmq_greeting_take(struct lmq_message *message, struct lmq_replica *replica,
                      struct libmq_error *err);

#endif
