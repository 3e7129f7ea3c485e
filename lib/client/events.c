#include "client/events.h"

#include <stdlib.h>

int lmq_events_check(const struct libmq_events *events, const struct libmq_store *store,
                     struct libmq_error *err)
{
    return !events || events->store == store
               ? 0
               : lmq_fail(err, LIBMQ_EINVAL, "`events` belongs to another store");
}

void lmq_events_hold(struct libmq_events *events)
{
    if (events)
        events->references++;
}

void lmq_events_drop(struct libmq_events *events)
{
    if (events && --events->references == 0)
        free(events);
}

void lmq_events_post(struct libmq_events *events, struct lmq_post *post)
{
    if (!events || post->link.list)
        return;
    if (events->closed) {
        if (post->discard)
            post->discard(post, events);
        return;
    }
    if (!events->posts.first)
        lmq_bell_ring(events->bell);
    lmq_list_push(&events->posts, &post->link);
}

void lmq_events_withdraw(struct libmq_events *events, struct lmq_post *post)
{
    if (!events || !post->link.list)
        return;
    lmq_list_remove(&post->link);
    if (!events->posts.first)
        lmq_bell_hush(events->bell);
}

void lmq_events_signal(struct libmq_events *events, struct lmq_post *post,
                       enum libmq_event_kind kind, void *context)
{
    /* Handles that close after the store still stir one another, but the farewell is the last word.
     */
    if (events && events->store->engine.closing && kind != LIBMQ_EVENT_CLOSED)
        return;
    post->kind = kind;
    post->context = context;
    lmq_events_post(events, post);
}

void lmq_events_name(struct libmq_events *events, struct lmq_topic *topic, int32_t partition)
{
    if (topic)
        topic->references++;
    if (events->named)
        lmq_topic_drop(events->named);
    events->named = topic;
    events->event.topic = topic ? topic->entry.name : "";
    events->event.partition = partition;
}

void lmq_events_farewell(struct libmq_store *store)
{
    LMQ_LIST_EACH (events, &store->event_queues, struct libmq_events, link)
        lmq_events_signal(events, &events->farewell, LIBMQ_EVENT_CLOSED, NULL);
}

int libmq_events_open(struct libmq_store *store, struct libmq_events **events,
                      struct libmq_error *err)
{
    if (!events)
        return lmq_fail_null(err, "events");
    *events = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if (store->engine.read_only)
        return lmq_leave(
            store,
            lmq_fail(err, LIBMQ_EREADONLY,
                     "a read-only store has no events, since nothing tells it of new records"));
    const int bell = lmq_bell_open();
    if ((rc = lmq_io_check(bell, "make", "a descriptor for events", err)) != 0)
        return lmq_leave(store, rc);
    if (!(*events = malloc(sizeof **events))) {
        lmq_bell_close(bell);
        return lmq_leave(store, lmq_fail_memory(err));
    }
    **events = (struct libmq_events){.store = store, .bell = bell, .references = 1};
    lmq_list_push(&store->event_queues, &(*events)->link);
    store->references++;
    return lmq_leave(store, 0);
}

int libmq_events_fd(const struct libmq_events *events)
{
    return events ? events->bell : -1;
}

static const struct libmq_event *take(struct libmq_events *events)
{
    struct lmq_post *post = LMQ_LIST_FIRST(&events->posts, struct lmq_post, link);
    struct libmq_event *event = &events->event;
    if (!post)
        return NULL;
    *event = (struct libmq_event){
        .kind = post->kind,
        .context = post->context,
        .topic = "",
        .partition = -1,
        .first_offset = LIBMQ_OFFSET_NONE,
        .end_offset = LIBMQ_OFFSET_NONE,
    };
    if (!post->take || post->take(post, events)) {
        lmq_events_withdraw(events, post);
        if (post->discard)
            post->discard(post, events);
    }
    event->error = event->status != 0 ? &events->error : NULL;
    return event;
}

int libmq_events_next(struct libmq_events *events, const struct libmq_event **event,
                      struct libmq_error *err)
{
    if (event)
        *event = NULL;
    if (!events || !event)
        return lmq_fail_null(err, events ? "event" : "events");
    const int rc = lmq_check_process(events->store, err);
    if (rc != 0)
        return rc;
    lmq_lock(&events->store->engine);
    *event = take(events);
    lmq_unlock(&events->store->engine);
    return *event ? 0 : lmq_fail(err, LIBMQ_EAGAIN, "there is no event");
}

int libmq_events_close(struct libmq_events *events, struct libmq_error *err)
{
    int rc = events ? lmq_check_process(events->store, err) : 0;
    if (!events || rc != 0)
        return rc;
    struct libmq_store *store = events->store;
    lmq_lock(&store->engine);
    lmq_requests_abort(events, LIBMQ_ECANCELED);
    events->closed = true;
    for (const struct libmq_event *event; (event = take(events));) {
        lmq_slice_free(event->slice);
        if (event->error && (event->kind == LIBMQ_EVENT_ACK || event->kind == LIBMQ_EVENT_COMMIT)) {
            rc = lmq_error_copy(err, event->error);
            lmq_store_keep_unheard(store, event->error);
        }
    }
    lmq_events_name(events, NULL, -1);
    lmq_list_remove(&events->link);
    lmq_bell_close(events->bell);
    lmq_events_drop(events);
    lmq_store_drop(store);
    return rc;
}
