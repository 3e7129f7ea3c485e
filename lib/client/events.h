/* A queue of events. A post lives inside whatever it tells of, so posting can't fail, and nothing
 * is posted twice. Everything here needs the engine lock, and does nothing with a NULL queue. */
#ifndef LMQ_CLIENT_EVENTS_H
#define LMQ_CLIENT_EVENTS_H

#include "client/store.h"

struct lmq_post {
    struct lmq_link link;
    enum libmq_event_kind kind;
    void *context;
    /* Each may be NULL. The first fills in more of events->event, and events->error with a status;
     * it returns false if it has more to tell. The second frees a post that is done with. */
    bool (*take)(struct lmq_post *post, struct libmq_events *events);
    void (*discard)(struct lmq_post *post, struct libmq_events *events);
};

struct libmq_events {
    struct libmq_store *store;
    struct lmq_link link;
    int bell;
    uint32_t references;
    bool closed;
    struct lmq_list posts;
    struct lmq_list requests; /* that are not posted yet */
    size_t ack_bytes;
    struct lmq_post farewell;

    /* The event that was last taken, and what it points to. */
    struct libmq_event event;
    struct libmq_error error;
    struct lmq_topic *named;
};

/* For a queue that is named in options. */
int lmq_events_check(const struct libmq_events *events, const struct libmq_store *store,
                     struct libmq_error *err);
void lmq_events_hold(struct libmq_events *events);
void lmq_events_drop(struct libmq_events *events);

/* A closed queue discards the post at once. */
void lmq_events_post(struct libmq_events *events, struct lmq_post *post);
void lmq_events_withdraw(struct libmq_events *events, struct lmq_post *post);

/* Posts an event that has only a kind and a context. */
void lmq_events_signal(struct libmq_events *events, struct lmq_post *post,
                       enum libmq_event_kind kind, void *context);

/* For `take`: names a partition in the event. */
void lmq_events_name(struct libmq_events *events, struct lmq_topic *topic, int32_t partition);

/* Posts LIBMQ_EVENT_CLOSED to each of the store's queues. */
void lmq_events_farewell(struct libmq_store *store);

/* ---- request.c: these may release the lock ---- */

/* Ends every request of one queue with `status`; or of all the store's, with LIBMQ_ECLOSED. */
void lmq_requests_abort(struct libmq_events *events, int status);
void lmq_requests_end(struct libmq_store *store);

/* ---- slice.c ---- */

/* Checks them, and fills in the defaults. */
int lmq_slice_options_read(struct libmq_slice_options *ours,
                           const struct libmq_slice_options *theirs, struct libmq_error *err);

/* Makes a slice at `offset`, which is before the log's end. May release the lock. */
int lmq_slice_make(struct libmq_store *store, struct lmq_topic *topic, struct lmq_log *log,
                   int64_t offset, const struct libmq_slice_options *options,
                   struct libmq_slice **slice, struct libmq_error *err);

/* For a caller that has a reference of its own to the store. */
void lmq_slice_free(struct libmq_slice *slice);

#endif
