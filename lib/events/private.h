/* post.c     posting events                  events.c  the host's calls
 * request.c  requests that end in an event
 */
#ifndef LMQ_EVENTS_PRIVATE_H
#define LMQ_EVENTS_PRIVATE_H

#include "events/events.h"
#include "slice/slice.h"

struct libmq_events {
    struct libmq_store *store;
    struct lmq_close_watch close_watch;
    int notifier;
    uint32_t references LMQ_GUARDED;
    bool closed LMQ_GUARDED;
    struct lmq_list posts LMQ_GUARDED;
    struct lmq_list requests LMQ_GUARDED; /* that are not posted yet */
    size_t ack_bytes LMQ_GUARDED;
    struct lmq_post closed_post;

    /* The event that was last taken, and what it points to. */
    struct libmq_event event;
    struct libmq_error error;
    struct lmq_topic *named;
};

/* Ends the queue's first request with `status`, or waits for it to end. Returns false if there is
 * none. */
LMQ_MAY_UNLOCK bool lmq_events_end_request(struct libmq_events *events, int status);

#endif
