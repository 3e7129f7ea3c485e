/* A consumer's parts.
 *
 *   subscription.c   which partitions it holds
 *   poll.c           reading them in turn; no lock is taken within a run of batches
 *   position.c       seeking, committing, and saying where it is
 *
 * Everything here needs the engine lock.
 */
#ifndef LMQ_CLIENT_CONSUMER_H
#define LMQ_CLIENT_CONSUMER_H

#include "client/ahead.h"
#include "client/store.h"
#include "format/decoder.h"

struct lmq_subscription;

/* A partition that the consumer holds. Unless it is the current one, its watch is either on the
 * consumer's `ready` list or on its log. */
struct lmq_cursor {
    struct lmq_watch watch;
    struct lmq_subscription *subscription;
    struct lmq_log *log;
    int64_t offset;
    int64_t resume_offset; /* where another member would go on */
    uint32_t tenure;
    struct lmq_place place;
};

struct lmq_subscription {
    struct libmq_consumer *consumer;
    struct lmq_topic *topic;
    struct lmq_share *share;          /* NULL without a group */
    struct lmq_subscriber subscriber; /* on no list unless it shares partitions */
    bool assigned;
    struct lmq_cursor **cursors; /* by partition; NULL where not held */
    size_t cursor_capacity;
    int32_t partitions;
};

struct libmq_consumer {
    struct lmq_handle handle;
    struct lmq_decoder decoder; /* on the current cursor's run, else on an empty one */
    struct libmq_message message;
    struct lmq_cursor *current;
    struct lmq_topic *named; /* a reference to the topic whose name the messages point to */
    struct lmq_buffer window;
    struct libmq_message *messages;
    size_t message_capacity;

    struct lmq_member member;
    bool start_at_end;
    struct lmq_table subscriptions;
    struct lmq_list ready;
    struct lmq_ahead ahead;
    bool reassigned;
    bool has_deleted_topic;
    bool woken;
};

/* Enters the store, and brings the cursors up to date. */
int lmq_consumer_enter(struct libmq_consumer *consumer, struct libmq_error *err);
int lmq_consumer_refresh(struct libmq_consumer *consumer, struct libmq_error *err);

/* On a read-only store, looks for new records and topics, releasing the lock meanwhile. */
int lmq_consumer_follow(struct libmq_consumer *consumer, struct libmq_error *err);

/* Ends the current run, if any. Messages already handed out stay valid. */
void lmq_consumer_park(struct libmq_consumer *consumer);

int lmq_subscription_find(const struct libmq_consumer *consumer, const char *topic,
                          struct lmq_subscription **subscription, struct libmq_error *err);
void lmq_subscription_drop(struct lmq_subscription *subscription);

/* The group's seat for a cursor, or NULL without a group. */
struct lmq_seat *lmq_cursor_seat(const struct lmq_cursor *cursor);

/* The first keeps the partition from passing to another member. The second lets it pass, unless
 * the cursor has moved since the last commit. */
void lmq_cursor_claim(const struct lmq_cursor *cursor);
void lmq_cursor_relax(const struct lmq_cursor *cursor);

/* Puts the cursor last in line to be read. */
void lmq_cursor_requeue(struct lmq_cursor *cursor);

#endif
