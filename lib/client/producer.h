/* A producer's parts.
 *
 *   producer.c  its life cycle
 *   record.c    whether a record is sound, and the headers that its options add
 *   route.c     which lane a record takes
 *   produce.c   putting it into a batch; no lock is taken while that has room
 *   admit.c     finding room for a batch, ours or ready-made
 *   receipt.c   what became of the batches
 *   identity.c  whose they are
 *   transaction.c  which of them count together
 */
#ifndef LMQ_CLIENT_PRODUCER_H
#define LMQ_CLIENT_PRODUCER_H

#include "client/events.h"
#include "format/terms.h"

struct lmq_pledge;
struct lmq_route;

struct lmq_producer_lane {
    struct lmq_lane lane;
    struct lmq_route *route;
    struct lmq_link failed_link;
    struct lmq_link open_link; /* if it has started a batch since the last flush */
    size_t burst_bytes;        /* of those batches */
    bool flushes_bulk;         /* they were a bulk the time before */
    uint32_t next_capacity; /* follows the traffic, so that many quiet lanes take little memory */
    uint64_t transaction;   /* the number of the producer's latest that has enlisted it */
};

struct lmq_stop {
    struct lmq_producer_lane *lane; /* made on first use */
    int64_t keyless_bytes;
};

/* The producer's own copy of what it needs to know of a topic. */
struct lmq_route {
    struct libmq_producer *producer;
    struct lmq_topic *topic;
    struct lmq_link link;
    size_t receipts; /* it outlives its topic while these name it */

    struct lmq_stop *stops; /* one for each partition */
    size_t stop_capacity;
    int32_t partitions;
    enum libmq_partitioner partitioner;
    size_t max_message_bytes;
    size_t max_batch_bytes;
    bool is_limited_by_cap; /* in its records' size */
    bool needs_key;

    struct lmq_room_waiter room_waiter;
    struct lmq_space_waiter space_waiter;

    int32_t sticky; /* where keyless records go for now */
    size_t sticky_bytes;
    int64_t keyless_bytes;
};

/* A batch, from its first record until its outcome has been taken. */
struct lmq_receipt {
    struct lmq_append append;
    uint64_t first_token;
    uint64_t *tokens; /* NULL while they are consecutive */
    size_t token_capacity;
    int status;
    int32_t taken;
    bool reported;             /* a call has returned its failure */
    bool is_one_request;       /* a ready-made batch, with one token */
    struct lmq_link loss_link; /* on the producer's `losses` */

    /* Once it has gone to a queue of events, where it may outlast the producer. */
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

    struct lmq_table routes;
    struct libmq_producer_options options;
    struct libmq_ack ack;
    struct libmq_record dressed; /* the latest record whose options added headers */
    struct lmq_dress dress;

    /* Under the engine lock. */
    struct lmq_list all_routes;
    struct lmq_producer_lane *last_lane;
    size_t unsettled;
    struct lmq_list receipts; /* settled, and waiting for libmq_poll_ack() */
    size_t receipt_bytes;
    bool wants_each; /* a call waits for any receipt, not just for the last */

    struct lmq_receipt *awaited; /* by libmq_produce_wait(), until it is settled */
    struct libmq_error *awaited_err;
    struct lmq_vigil vigil;

    bool refusing; /* there is a failure that the caller has not heard of */

    /* The next flush fails if there are records in either of these. */
    struct lmq_list losses;  /* failed receipts whose acks have not all been taken */
    int64_t dropped_records; /* of those that were freed with acks left */
    struct lmq_list failed_lanes;
    struct lmq_list open_lanes;

    struct lmq_holder holder;
    uint64_t transactions;     /* begun */
    uint64_t last_abort;       /* the store's count of aborts, with its own latest; or 0 */
    struct lmq_pledge *pledge; /* of the holder's transaction, or NULL */

    struct lmq_post room;
    struct libmq_error failure; /* why it is refusing */
    struct libmq_error loss;    /* why the next flush fails */
};

/* ---- record.c ---- */

static inline bool lmq_bytes_are_sound(struct libmq_bytes bytes, size_t limit)
{
    return bytes.size <= (bytes.data ? limit : 0);
}

/* In place of a timestamp. */
#define LMQ_NOW INT64_MIN

/* A record as it is to be stored. */
struct lmq_wrapped {
    const struct libmq_record *record;
    uint64_t token;
    int64_t timestamp;
};

/* The whole check, for a record that is unusual or wrong. Its options may change the rest, and put
 * the producer's `dressed` in its place. */
int lmq_record_check(struct lmq_route *route, struct lmq_wrapped *wrapped, struct libmq_error *err);

/* ---- route.c ---- */

/* Finds the route, and attends to whatever has called for attention. Takes the lock if it must. */
int lmq_route_find(struct libmq_producer *producer, const char *topic, struct lmq_route **route,
                   struct libmq_error *err);

/* Moves keyless records on to the next partition that has not had more than its share. */
void lmq_route_unstick(struct lmq_route *route);

/* These need the lock. */
struct lmq_producer_lane *lmq_route_lane(struct lmq_route *route, int32_t partition);
void lmq_routes_free(struct libmq_producer *producer);

/* ---- admit.c; these need the lock ---- */

/* Waits for room, and gives a receipt whose batch has a buffer of `capacity`. */
int lmq_receipt_new(struct lmq_producer_lane *lane, size_t capacity, uint64_t token,
                    int64_t timestamp, int64_t timeout_ms, struct lmq_receipt **receipt,
                    struct libmq_error *err);

/* Tells the producer's events that there is room, if the route has been waiting for some. */
void lmq_route_stop_waiting(struct lmq_route *route);

/* ---- receipt.c; these need the lock ---- */

void lmq_receipt_settled(struct lmq_append *append, const struct libmq_error *failure);

void lmq_receipts_free(struct libmq_producer *producer);

/* For a producer that is about to wait: no batch of its is left open in memory, or put off. */
void lmq_producer_end_burst(struct libmq_producer *producer);

/* Returns the failure of earlier records, and lets the producer accept new ones. */
int lmq_producer_report(struct libmq_producer *producer, struct libmq_error *err);

/* How many records were accepted since the last flush and have failed, less those whose acks were
 * taken. */
int64_t lmq_producer_lost_records(const struct libmq_producer *producer);

/* Waits for every accepted record, and makes the producer accept new ones. */
void lmq_producer_await(struct libmq_producer *producer, int64_t deadline);

/* That, and then it returns the losses and forgets them. */
int lmq_producer_flush(struct libmq_producer *producer, int64_t timeout_ms,
                       struct libmq_error *err);

/* ---- identity.c and transaction.c; these need the lock, but for the first ---- */

int lmq_producer_name_check(const char *name, struct libmq_error *err);

/* Gives a new batch the producer's id and next sequence, if it is named or in a transaction; or
 * checks that a ready-made one may have the id that it has. */
int lmq_receipt_stamp(struct lmq_receipt *receipt, struct libmq_error *err);

/* Returns 0 if it has a transaction that takes more. */
int lmq_producer_check_open(const struct libmq_producer *producer, struct libmq_error *err);

/* For a close: aborts an open transaction, and leaves a prepared one. */
void lmq_producer_end_transaction(struct libmq_producer *producer);

#endif
