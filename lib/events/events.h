/* A queue of events has one descriptor for the host to poll. A post is embedded in the object that
 * it tells of, so posting can't fail, and nothing is posted twice. The calls that change a queue do
 * nothing if it is NULL. */
#ifndef LMQ_EVENTS_EVENTS_H
#define LMQ_EVENTS_EVENTS_H

#include "store/store.h"

/* The caller embeds this struct, and sets all but `link`. */
struct lmq_post {
    struct lmq_link link;
    enum libmq_event_kind kind;
    void *context;
    /* Either may be NULL. They are called with the lock, and must not release it. `take` fills in
     * more of the event, and `error` if it sets a status. It returns false if it has more to tell.
     * `discard` frees a post that is no longer needed. */
    bool (*take)(struct lmq_post *post, struct libmq_events *events, struct libmq_event *event,
                 struct libmq_error *error);
    void (*discard)(struct lmq_post *post, struct libmq_events *events);
};

/* Checks a queue that a handle's options name. */
int lmq_events_check(const struct libmq_events *events, const struct libmq_store *store,
                     struct libmq_error *err);
LMQ_LOCKED void lmq_events_hold(struct libmq_events *events);
LMQ_LOCKED void lmq_events_drop(struct libmq_events *events);

/* A closed queue discards the post at once. */
LMQ_LOCKED void lmq_events_post(struct libmq_events *events, struct lmq_post *post);
LMQ_LOCKED void lmq_events_withdraw(struct libmq_events *events, struct lmq_post *post);

/* Posts an event that has only a kind and a context. */
LMQ_LOCKED void lmq_events_signal(struct libmq_events *events, struct lmq_post *post,
                                  enum libmq_event_kind kind, void *context);

/* A `take` callback uses this to name a partition in the event. */
LMQ_LOCKED void lmq_events_name(struct libmq_events *events, struct lmq_topic *topic,
                                int32_t partition);

LMQ_LOCKED bool lmq_events_are_closed(const struct libmq_events *events);

/* Producers count here the memory of the acks that wait in the queue. */
LMQ_LOCKED size_t lmq_events_ack_bytes(const struct libmq_events *events);
LMQ_LOCKED void lmq_events_count_ack(struct libmq_events *events, size_t bytes, bool is_waiting);

#endif
