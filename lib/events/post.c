/* How other modules post events. */
#include "events/private.h"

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
        lmq_notifier_set(events->notifier);
    lmq_list_push(&events->posts, &post->link);
}

void lmq_events_withdraw(struct libmq_events *events, struct lmq_post *post)
{
    if (!events || !post->link.list)
        return;
    lmq_list_remove(&post->link);
    if (!events->posts.first)
        lmq_notifier_clear(events->notifier);
}

void lmq_events_signal(struct libmq_events *events, struct lmq_post *post,
                       enum libmq_event_kind kind, void *context)
{
    /* Handles that close after the store still alert one another. Their events are dropped, since
     * LIBMQ_EVENT_CLOSED must come last. */
    if (events && lmq_runtime_is_closing(lmq_store_runtime(events->store)) &&
        kind != LIBMQ_EVENT_CLOSED)
        return;
    post->kind = kind;
    post->context = context;
    lmq_events_post(events, post);
}

void lmq_events_name(struct libmq_events *events, struct lmq_topic *topic, int32_t partition)
{
    if (topic)
        lmq_topic_hold(topic);
    if (events->named)
        lmq_topic_drop(events->named);
    events->named = topic;
    events->event.topic = topic ? lmq_topic_name(topic) : "";
    events->event.partition = partition;
}

bool lmq_events_are_closed(const struct libmq_events *events)
{
    return events->closed;
}

size_t lmq_events_ack_bytes(const struct libmq_events *events)
{
    return events->ack_bytes;
}

void lmq_events_count_ack(struct libmq_events *events, size_t bytes, bool is_waiting)
{
    events->ack_bytes = is_waiting ? events->ack_bytes + bytes : events->ack_bytes - bytes;
}
