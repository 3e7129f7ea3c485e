#include "producer/private.h"

#include <stdlib.h>

void lmq_producer_signal_room(struct libmq_producer *producer)
{
    lmq_events_signal(producer->options.events, &producer->room, LIBMQ_EVENT_ROOM,
                      producer->options.context);
}

void lmq_route_stop_waiting(struct lmq_route *route)
{
    const bool awaited_space = lmq_room_waiter_withdraw(&route->space_waiter);
    if (lmq_room_waiter_withdraw(&route->room_waiter) || awaited_space)
        lmq_producer_signal_room(route->producer);
}

LMQ_LOCKED static void free_route(struct lmq_route *route)
{
    struct libmq_producer *producer = route->producer;
    if (producer->last_buffer && producer->last_buffer->route == route)
        producer->last_buffer = NULL;
    for (int32_t i = 0; i < route->partitions; i++) {
        if (route->slots[i].buffer) {
            lmq_list_remove(&route->slots[i].buffer->failed_link);
            lmq_list_remove(&route->slots[i].buffer->open_link);
        }
        free(route->slots[i].buffer);
    }
    lmq_route_stop_waiting(route);
    lmq_list_remove(&route->link);
    lmq_list_remove(&route->stale);
    lmq_topic_count_producer(route->topic, false);
    lmq_topic_drop(route->topic);
    free(route->slots);
    free(route);
}

void lmq_routes_free(struct libmq_producer *producer)
{
    for (struct lmq_route *route;
         (route = LMQ_LIST_POP(&producer->all_routes, struct lmq_route, link));)
        free_route(route);
    lmq_table_free(&producer->routes);
}

/* Keyless records go only to partitions that the store owns, if it owns any. */
static bool takes_keyless(const struct lmq_route *route, int32_t partition)
{
    return route->slots[partition].is_owned || route->owned == 0;
}

static void stick_from(struct lmq_route *route, int32_t partition)
{
    for (route->sticky = partition; !takes_keyless(route, route->sticky);)
        route->sticky = (route->sticky + 1) % route->partitions;
}

LMQ_LOCKED static void copy_partitions(struct lmq_route *route)
{
    bool has_changed = false;
    for (; route->partitions < lmq_topic_partitions(route->topic); has_changed = true)
        route->slots[route->partitions++] = (struct lmq_route_slot){0};
    route->owned = 0;
    for (int32_t i = 0; i < route->partitions; i++) {
        const bool is_owned = lmq_topic_ownership(route->topic, i) == LMQ_OWNED;
        has_changed |= is_owned != route->slots[i].is_owned;
        route->slots[i].is_owned = is_owned;
        route->owned += is_owned;
    }
    if (!has_changed)
        return;
    /* The partitions share what comes from now on, and don't make up for the past. */
    for (int32_t i = 0; i < route->partitions; i++)
        route->slots[i].keyless_bytes = 0;
    route->keyless_bytes = 0;
    stick_from(route, route->sticky);
}

LMQ_LOCKED static bool copy_topic(struct lmq_route *route)
{
    const struct lmq_entry *entry = lmq_topic_entry(route->topic);
    if (!lmq_grow(&route->slots, &route->slot_capacity, (size_t)entry->partitions,
                  sizeof *route->slots))
        return false;
    copy_partitions(route);
    route->partitioner = (enum libmq_partitioner)entry->settings[LMQ_SETTING_PARTITIONER];
    const int64_t share =
        lmq_cap_share(lmq_policy_cap(entry, lmq_store_space(route->producer->handle.store)));
    const int64_t limit = entry->settings[LMQ_SETTING_MAX_MESSAGE_BYTES];
    route->is_limited_by_cap = share > 0 && share < limit;
    route->max_message_bytes = (size_t)(route->is_limited_by_cap ? share : limit);
    route->needs_key = lmq_entry_is_compacted(entry);
    route->uses_append_time =
        entry->settings[LMQ_SETTING_TIMESTAMP_TYPE] == LIBMQ_LOG_APPEND_TIME &&
        !route->producer->sender;
    /* A memory topic makes room a batch at a time, so each is a small part of it. */
    const int64_t part =
        lmq_entry_is_in_memory(entry)
            ? LMQ_MAX(entry->settings[LMQ_SETTING_MEMORY_BYTES] / 8 / entry->partitions, LMQ_KIB)
            : lmq_log_settings(lmq_topic_log(route->topic, 0))->segment_bytes;
    route->max_batch_bytes = (size_t)LMQ_MIN(LMQ_BLOCK_BYTES, part);
    if (route->producer->sender)
        route->max_batch_bytes = LMQ_MIN(route->max_batch_bytes,
                                         lmq_sender_max_batch_bytes(route->producer->sender) / 8);
    return true;
}

void lmq_routes_note_change(struct lmq_handle *handle, struct lmq_topic *topic)
{
    struct libmq_producer *producer = LMQ_OWNER(handle, struct libmq_producer, handle);
    struct lmq_route *route = lmq_table_find(&producer->routes, lmq_topic_name(topic));
    if (route && !route->stale.list)
        lmq_list_push(&producer->stale_routes, &route->stale);
}

LMQ_LOCKED static int update_routes(struct libmq_producer *producer, struct libmq_error *err)
{
    producer->last_route = NULL;
    for (struct lmq_link *link = producer->stale_routes.first, *next; link; link = next) {
        struct lmq_route *route = LMQ_OWNER(link, struct lmq_route, stale);
        const char *name = lmq_topic_name(route->topic);
        next = link->next;
        if (!lmq_topic_is_deleted(route->topic)) {
            if (!copy_topic(route))
                return lmq_fail_memory(err);
            lmq_list_remove(link);
            continue;
        }
        if (lmq_table_find(&producer->routes, name) == route)
            lmq_table_remove(&producer->routes, name);
        /* A caller who sends a failed record again passes the name that its ack points to. */
        if (route->pending_acks == 0 && producer->ack.topic != name)
            free_route(route);
    }
    lmq_handle_take_topics(&producer->handle);
    return 0;
}

LMQ_MAY_UNLOCK static int add_route(struct libmq_producer *producer, const char *name,
                                    struct lmq_route **out, struct libmq_error *err)
{
    struct libmq_store *store = producer->handle.store;
    struct lmq_io *io = lmq_store_io(store);
    struct lmq_topic *topic;
    const int rc = lmq_store_topic(store, name, &topic, err);
    if (rc != 0)
        return rc;
    struct lmq_route *route = malloc(sizeof *route);
    if (!route) {
        lmq_topic_drop(topic);
        return lmq_fail_memory(err);
    }
    *route = (struct lmq_route){.producer = producer, .topic = topic};
    lmq_list_push(&producer->all_routes, &route->link);
    lmq_topic_count_producer(topic, true);
    if (!copy_topic(route) || !lmq_table_add(&producer->routes, lmq_topic_name(topic), route)) {
        free_route(route);
        return lmq_fail_memory(err);
    }
    /* Else producers that send a record or two would all pick the same partition. */
    uint32_t draw = 0;
    if (route->partitions > 1)
        io->random(io, &draw, sizeof draw);
    stick_from(route, (int32_t)(draw % (uint32_t)route->partitions));
    *out = route;
    return 0;
}

int lmq_route_find(struct libmq_producer *producer, const char *topic, struct lmq_route **route,
                   struct libmq_error *err)
{
    struct lmq_handle *handle = &producer->handle;
    if (lmq_handle_may_skip_lock(handle) && (*route = lmq_table_find(&producer->routes, topic))) {
        producer->last_route = *route;
        return 0;
    }
    int rc = lmq_enter(handle->store, err);
    if (rc != 0)
        return rc;
    if (producer->identity.veto)
        rc = lmq_producer_identity_fail(&producer->identity, err);
    else if (producer->refusing)
        rc = lmq_producer_report(producer, err);
    else if (handle->topics_changed)
        rc = update_routes(producer, err);
    if (rc == 0) {
        lmq_handle_clear_flag(handle);
        if (!(*route = lmq_table_find(&producer->routes, topic)))
            rc = add_route(producer, topic, route, err);
    }
    if (rc == 0)
        producer->last_route = *route;
    return lmq_leave(handle->store, rc);
}

void lmq_route_unstick(struct lmq_route *route)
{
    route->slots[route->sticky].keyless_bytes += (int64_t)route->sticky_bytes;
    route->keyless_bytes += (int64_t)route->sticky_bytes;
    route->sticky_bytes = 0;
    /* A slow partition's batches stay open longer, so plain turns would send it the most. */
    const int64_t average =
        route->keyless_bytes / (route->owned > 0 ? route->owned : route->partitions);
    do
        stick_from(route, (route->sticky + 1) % route->partitions);
    while (route->slots[route->sticky].keyless_bytes > average);
}

struct lmq_producer_buffer *lmq_route_buffer(struct lmq_route *route, int32_t partition)
{
    struct lmq_producer_buffer *buffer = route->slots[partition].buffer;
    if (buffer || !(buffer = calloc(1, sizeof *buffer)))
        return buffer;
    buffer->base.log = lmq_topic_log(route->topic, partition);
    buffer->base.sink = route->producer->sink;
    buffer->base.settled = lmq_pending_ack_settled;
    buffer->base.veto = &route->producer->identity.veto;
    buffer->route = route;
    return route->slots[partition].buffer = buffer;
}

int lmq_producer_limits(struct libmq_producer *producer, const char *topic,
                        struct lmq_topic_limits *limits, struct libmq_error *err)
{
    struct lmq_route *route = NULL;
    const int rc = lmq_route_find(producer, topic, &route, err);
    if (rc == 0 && route)
        *limits = (struct lmq_topic_limits){route->partitions, route->partitioner,
                                            route->max_message_bytes, route->max_batch_bytes};
    return rc;
}
