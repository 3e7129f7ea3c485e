/* A producer's parts.
 *
 *   producer.c     opening and closing a producer
 *   record.c       checking a record, and adding the headers for its options
 *   route.c        choosing a record's partition buffer
 *   produce.c      putting a record into a batch, with no lock while the batch has room
 *   admit.c        finding room for a new or ready-made batch
 *   acks.c         reporting what became of each batch
 *   identity.c     giving batches the producer's id and sequence
 *   transaction.c  the public calls for transactions
 *   sending.c      what differs for a sender's producer
 *   bundle.c       storing records with a write to the journal
 */
#ifndef LMQ_PRODUCER_PRIVATE_H
#define LMQ_PRODUCER_PRIVATE_H

#include "producer/producer.h"

struct lmq_route;

struct lmq_producer_buffer {
    struct lmq_partition_buffer base;
    struct lmq_route *route;
    struct lmq_link failed_link;
    struct lmq_link open_link; /* listed if it has started a batch since the last flush */
    uint32_t next_capacity; /* follows the traffic, so that quiet partitions take little memory */
    uint64_t transaction;   /* the number of the last transaction that wrote here */
};

struct lmq_route_slot {
    struct lmq_producer_buffer *buffer; /* made on first use */
    int64_t keyless_bytes;
    bool is_owned;
};

/* The producer's own copy of what it needs to know of a topic. */
struct lmq_route {
    struct libmq_producer *producer;
    struct lmq_topic *topic;
    struct lmq_link link;
    struct lmq_link stale; /* its topic has changed, or is deleted */
    size_t pending_acks;   /* it outlives its topic while these name it */

    struct lmq_route_slot *slots; /* one for each partition */
    size_t slot_capacity;
    int32_t partitions;
    int32_t owned; /* how many of those the store owns */
    enum libmq_partitioner partitioner;
    size_t max_message_bytes;
    size_t max_batch_bytes;
    bool is_limited_by_cap; /* a cap sets the largest size of a record */
    bool needs_key;
    bool uses_append_time; /* never for a sender, since the owner dates its records */
    /* A sender's records all go through the first partition buffer, and so keep their order. The
     * owner chooses their partitions. This is where those in the open batch are to go. */
    struct lmq_destination destination;

    struct lmq_room_waiter room_waiter;
    struct lmq_room_waiter space_waiter;

    int32_t sticky; /* where keyless records go for now */
    size_t sticky_bytes;
    int64_t keyless_bytes;
};

/* A batch, from its first record until its outcome has been taken. */
struct lmq_pending_ack {
    struct lmq_append append;
    uint64_t first_token;
    uint64_t *tokens; /* NULL while they are consecutive */
    size_t token_capacity;
    int status;
    int32_t taken;
    bool reported;             /* a call has returned its failure */
    bool is_aborted;           /* it failed only because its transaction had been aborted */
    bool is_one_request;       /* a ready-made batch, with one token */
    bool has_append_time;      /* such a batch, whose largest timestamp libmq has set */
    struct lmq_link loss_link; /* on the producer's `losses` */

    /* These are set when the ack is posted as an event, which may outlast the producer. */
    struct lmq_post post;
    struct lmq_topic *topic;
    int32_t partition;
    int system_error;
    void *context;
};

struct libmq_producer {
    struct lmq_handle handle;
    struct lmq_route *last_route;
    uint64_t accepted;
    struct lmq_sender *sender;   /* the store's, or NULL */
    struct lmq_batch_sink *sink; /* the sender's, or `bundle`, or NULL */
    struct lmq_batch_sink bundle;
    struct lmq_atomic_write bundle_write;
    int64_t follow_after_ns; /* when a sender next looks for changes to the topics */

    struct lmq_table routes;
    struct libmq_producer_options options;
    struct libmq_ack ack;
    struct libmq_record with_headers; /* the latest record whose options added headers */
    struct lmq_option_headers option_headers;

    struct lmq_list all_routes LMQ_GUARDED;
    struct lmq_list stale_routes LMQ_GUARDED;
    struct lmq_producer_buffer *last_buffer LMQ_GUARDED;
    size_t unsettled LMQ_GUARDED;
    struct lmq_list pending_acks LMQ_GUARDED; /* settled, and waiting for libmq_poll_ack() */
    size_t pending_ack_bytes LMQ_GUARDED;
    bool wants_each LMQ_GUARDED; /* a call waits for any pending ack, not just for the last */

    struct lmq_pending_ack *awaited LMQ_GUARDED; /* by libmq_produce_wait(), until it is settled */
    struct libmq_error *awaited_err LMQ_GUARDED;
    struct lmq_waiter waiter;

    bool refusing LMQ_GUARDED; /* there is a failure that the caller has not heard of */

    /* The next flush fails if there are records in either of these. */
    struct lmq_list losses LMQ_GUARDED; /* failed pending acks whose acks have not all been taken */
    int64_t dropped_records LMQ_GUARDED; /* failed records whose pending acks were freed untaken */
    struct lmq_list failed_buffers LMQ_GUARDED;
    struct lmq_list open_buffers LMQ_GUARDED;

    struct lmq_producer_identity identity;
    uint64_t transactions LMQ_GUARDED;       /* how many it has begun */
    struct lmq_txn_input *input LMQ_GUARDED; /* of the producer's transaction, or NULL */

    struct lmq_post room;
    struct libmq_error failure LMQ_GUARDED; /* why it is refusing */
    struct libmq_error loss LMQ_GUARDED;    /* why the next flush fails */
};

/* ---- record.c ---- */

static inline bool lmq_bytes_are_sound(struct libmq_bytes bytes, size_t limit)
{
    return bytes.size <= (bytes.data ? limit : 0);
}

/* This timestamp stands for the current time. */
#define LMQ_NOW INT64_MIN

/* A record as it is to be stored. */
struct lmq_wrapped {
    const struct libmq_record *record;
    uint64_t token;
    int64_t timestamp;
    bool is_mandatory; /* a sender leaves that check to the owner */
};

/* Checks a record that the fast path did not accept. The record's options may change the token and
 * the timestamp. If they add headers, `record` is pointed at the producer's `with_headers`. */
LMQ_UNLOCKED int lmq_record_check(struct lmq_route *route, struct lmq_wrapped *wrapped,
                                  struct libmq_error *err);

/* ---- route.c ---- */

/* Finds a topic's route, and first deals with any alert on the producer's handle. It takes the lock
 * only if it must. */
LMQ_UNLOCKED int lmq_route_find(struct libmq_producer *producer, const char *topic,
                                struct lmq_route **route, struct libmq_error *err);

/* Moves keyless records on to the next partition that has not had more than its share. */
void lmq_route_unstick(struct lmq_route *route);

struct lmq_producer_buffer *lmq_route_buffer(struct lmq_route *route, int32_t partition);
LMQ_LOCKED void lmq_routes_free(struct libmq_producer *producer);

/* This is the `topic_changed` callback of the producer's handle. */
LMQ_LOCKED void lmq_routes_note_change(struct lmq_handle *handle, struct lmq_topic *topic);

/* These post an event which says that there is room. lmq_route_stop_waiting() does so only if the
 * route was waiting for room. */
LMQ_LOCKED void lmq_producer_signal_room(struct libmq_producer *producer);
LMQ_LOCKED void lmq_route_stop_waiting(struct lmq_route *route);

/* ---- sending.c ---- */

/* Looks for changes to the topics, after a refusal that may rest on an old view of them. Returns
 * whether there are any. */
LMQ_UNLOCKED bool lmq_sending_reconsider(struct libmq_producer *producer, int rc);

/* Closes the route's open batch if that has another destination. */
LMQ_UNLOCKED void lmq_sending_aim(struct lmq_route *route, struct lmq_destination destination);

/* Waits for room in the inbox. */
LMQ_MAY_UNLOCK int lmq_sending_await_room(struct lmq_producer_buffer *buffer, size_t capacity,
                                          int64_t deadline, struct libmq_error *err);

/* ---- admit.c ---- */

/* Tells the log's writer of a batch that was offered or enqueued, and whether anyone waits for it.
 */
LMQ_LOCKED void lmq_producer_note_batch(struct lmq_producer_buffer *buffer);

/* Waits for room, and makes a pending ack whose batch can hold `capacity` bytes. */
LMQ_MAY_UNLOCK int lmq_pending_ack_new(struct lmq_producer_buffer *buffer, size_t capacity,
                                       uint64_t token, int64_t timestamp, int64_t timeout_ms,
                                       struct lmq_pending_ack **pending, struct libmq_error *err);

/* ---- acks.c ---- */

LMQ_LOCKED void lmq_pending_ack_settled(struct lmq_append *append,
                                        const struct libmq_error *failure);

LMQ_LOCKED void lmq_pending_acks_free(struct libmq_producer *producer);

/* Closes the producer's open batches, and has them written without lingering. Call it before
 * waiting, and then kick or drive the committer. */
LMQ_LOCKED void lmq_producer_collect(struct libmq_producer *producer);

/* Starts to write the batches that were collected or hurried. With no deadline this thread may do
 * the work, and may sleep until `*unsettled` is 0. The caller must still wait for its own
 * condition. */
LMQ_MAY_UNLOCK void lmq_producer_drive(struct libmq_producer *producer, const size_t *unsettled,
                                       int64_t deadline);

/* Returns the failure of earlier records, and lets the producer accept new ones. */
LMQ_LOCKED int lmq_producer_report(struct libmq_producer *producer, struct libmq_error *err);

/* How many records were accepted since the last flush and have failed, less those whose acks were
 * taken. */
LMQ_LOCKED int64_t lmq_producer_lost_records(const struct libmq_producer *producer);

/* Waits for every accepted record, and makes the producer accept new ones. */
LMQ_MAY_UNLOCK void lmq_producer_await(struct libmq_producer *producer, int64_t deadline);

/* Waits as lmq_producer_await() does. It then reports the records that were lost since the last
 * flush, and forgets them. */
LMQ_MAY_UNLOCK int lmq_producer_flush(struct libmq_producer *producer, int64_t timeout_ms,
                                      struct libmq_error *err);

/* ---- identity.c and transaction.c ---- */

/* Gives a new batch the producer's id and next sequence, if the producer is named or in a
 * transaction. A ready-made batch that has an id keeps it, and this checks that the producer may
 * use that id. */
LMQ_LOCKED int lmq_pending_ack_stamp(struct lmq_pending_ack *pending, struct libmq_error *err);

/* Aborts the open transaction of a producer that is closing. A prepared transaction stays, so that
 * it can be resolved by its label. */
LMQ_MAY_UNLOCK void lmq_producer_end_transaction(struct libmq_producer *producer);

#endif
