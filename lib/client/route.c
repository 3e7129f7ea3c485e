#include "client/producer.h"

#include <stdlib.h>

static void free_route(struct lmq_route *route)
{
    struct libmq_producer *producer = route->producer;
    if (producer->last_lane && producer->last_lane->route == route)
        producer->last_lane = NULL;
    for (int32_t i = 0; i < route->partitions; i++) {
        if (route->stops[i].lane) {
            lmq_list_remove(&route->stops[i].lane->failed_link);
            lmq_list_remove(&route->stops[i].lane->open_link);
        }
        free(route->stops[i].lane);
    }
    lmq_route_stop_waiting(route);
    lmq_list_remove(&route->link);
    route->topic->producers--;
    lmq_topic_drop(route->topic);
    free(route->stops);
    free(route);
}

void lmq_routes_free(struct libmq_producer *producer)
{
    for (struct lmq_route *route;
         (route = LMQ_LIST_POP(&producer->all_routes, struct lmq_route, link));)
        free_route(route);
    lmq_table_free(&producer->routes);
}

static bool copy_topic(struct lmq_route *route)
{
    const struct lmq_entry *entry = &route->topic->entry;
    if (!lmq_grow(&route->stops, &route->stop_capacity, (size_t)entry->partitions,
                  sizeof *route->stops))
        return false;
    /* New partitions share what comes from now on, and don't make up for the past. */
    if (entry->partitions > route->partitions) {
        for (int32_t i = 0; i < entry->partitions; i++)
            route->stops[i] =
                (struct lmq_stop){i < route->partitions ? route->stops[i].lane : NULL, 0};
        route->keyless_bytes = 0;
    }
    route->partitions = entry->partitions;
    route->partitioner = (enum libmq_partitioner)entry->settings[LMQ_SETTING_PARTITIONER];
    const int64_t share = lmq_cap_share(lmq_policy_cap(entry, route->topic->logs[0]->engine));
    const int64_t limit = entry->settings[LMQ_SETTING_MAX_MESSAGE_BYTES];
    route->is_limited_by_cap = share > 0 && share < limit;
    route->max_message_bytes = (size_t)(route->is_limited_by_cap ? share : limit);
    route->needs_key = lmq_entry_is_compacted(entry);
    /* A memory topic makes room a batch at a time, so each is a small part of it. */
    const int64_t part =
        lmq_entry_is_in_memory(entry)
            ? LMQ_MAX(entry->settings[LMQ_SETTING_MEMORY_BYTES] / 8 / entry->partitions, LMQ_KIB)
            : route->topic->logs[0]->settings.segment_bytes;
    route->max_batch_bytes = (size_t)LMQ_MIN(LMQ_BLOCK_BYTES, part);
    return true;
}

static int update_routes(struct libmq_producer *producer, struct libmq_error *err)
{
    producer->last_route = NULL;
    for (struct lmq_link *link = producer->all_routes.first, *next; link; link = next) {
        struct lmq_route *route = LMQ_OWNER(link, struct lmq_route, link);
        const char *name = route->topic->entry.name;
        next = link->next;
        if (!route->topic->deleted && !copy_topic(route))
            return lmq_fail_memory(err);
        if (route->topic->deleted && lmq_table_find(&producer->routes, name) == route)
            lmq_table_remove(&producer->routes, name);
        /* A caller who sends a failed record again passes the name that its ack points to. */
        if (route->topic->deleted && route->receipts == 0 && producer->ack.topic != name)
            free_route(route);
    }
    producer->handle.topics_changed = false;
    return 0;
}

static int add_route(struct libmq_producer *producer, const char *name, struct lmq_route **out,
                     struct libmq_error *err)
{
    struct libmq_store *store = producer->handle.store;
    struct lmq_io *io = store->engine.io;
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
    topic->producers++;
    if (!copy_topic(route) || !lmq_table_add(&producer->routes, topic->entry.name, route)) {
        free_route(route);
        return lmq_fail_memory(err);
    }
    /* Else producers that send a record or two would all pick the same partition. */
    uint32_t draw = 0;
    if (route->partitions > 1)
        io->random(io, &draw, sizeof draw);
    route->sticky = (int32_t)(draw % (uint32_t)route->partitions);
    *out = route;
    return 0;
}

int lmq_route_find(struct libmq_producer *producer, const char *topic, struct lmq_route **route,
                   struct libmq_error *err)
{
    struct lmq_handle *handle = &producer->handle;
    if (lmq_handle_is_calm(handle) && (*route = lmq_table_find(&producer->routes, topic))) {
        producer->last_route = *route;
        return 0;
    }
    int rc = lmq_enter(handle->store, err);
    if (rc != 0)
        return rc;
    if (producer->holder.veto)
        rc = lmq_holder_fail(&producer->holder, err);
    else if (producer->refusing)
        rc = lmq_producer_report(producer, err);
    else if (handle->topics_changed)
        rc = update_routes(producer, err);
    if (rc == 0) {
        atomic_store_explicit(&handle->attention, false, memory_order_relaxed);
        if (!(*route = lmq_table_find(&producer->routes, topic)))
            rc = add_route(producer, topic, route, err);
    }
    if (rc == 0)
        producer->last_route = *route;
    return lmq_leave(handle->store, rc);
}

void lmq_route_unstick(struct lmq_route *route)
{
    route->stops[route->sticky].keyless_bytes += (int64_t)route->sticky_bytes;
    route->keyless_bytes += (int64_t)route->sticky_bytes;
    route->sticky_bytes = 0;
    /* A slow partition's batches stay open longer, so plain turns would send it the most. */
    const int64_t average = route->keyless_bytes / route->partitions;
    do
        route->sticky = (route->sticky + 1) % route->partitions;
    while (route->stops[route->sticky].keyless_bytes > average);
}

struct lmq_producer_lane *lmq_route_lane(struct lmq_route *route, int32_t partition)
{
    struct lmq_producer_lane *lane = route->stops[partition].lane;
    if (lane || !(lane = calloc(1, sizeof *lane)))
        return lane;
    lane->lane.log = route->topic->logs[partition];
    lane->lane.settled = lmq_receipt_settled;
    lane->lane.veto = &route->producer->holder.veto;
    lane->route = route;
    return route->stops[partition].lane = lane;
}
