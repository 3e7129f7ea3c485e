/* From Kafka to the store. Records are appended as they come. Every so often the store is synced,
 * and only then are their offsets committed in the cluster. */
#include "parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct inbound {
    struct forwarder *forwarder;
    struct libmq_store *store;
    struct libmq_stats stats; /* for the store's id */
    struct libmq_producer *producer;
    /* The assigned partitions, each with the offset that should come next, if known. */
    rd_kafka_topic_partition_list_t *places;
    rd_kafka_topic_partition_list_t *ended; /* partitions that have been read to their end */
    bool is_reassigned;                     /* `places` is out of date */
    bool has_all;                           /* no other member of the group has a partition */
    bool needs_commit;
    bool must_stop;
    bool is_unsound;                  /* the store may lack records that `places` has passed */
    rd_kafka_resp_err_t commit_error; /* of the last commit */
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void empty_list(rd_kafka_topic_partition_list_t *list)
{
    while (list->cnt > 0)
        rd_kafka_topic_partition_list_del_by_idx(list, list->cnt - 1);
}

static rd_kafka_topic_partition_t *place_in(rd_kafka_topic_partition_list_t *list,
                                            const rd_kafka_message_t *message)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    rd_kafka_topic_partition_t *place =
        rd_kafka_topic_partition_list_find(list, topic, message->partition);
    return place ? place : rd_kafka_topic_partition_list_add(list, topic, message->partition);
}

/* Gives zeros for a partition that the store lacks. */
static int describe(const struct inbound *inbound, const rd_kafka_topic_partition_t *place,
                    struct libmq_partition_info *info, struct libmq_error *err)
{
    struct libmq_partition_info *found;
    const int rc =
        libmq_partition_describe(inbound->store, place->topic, place->partition, &found, err);
    *info = rc == 0 ? *found : (struct libmq_partition_info){0};
    libmq_free(found);
    return rc == LIBMQ_ENOTOPIC || rc == LIBMQ_ENOPARTITION ? 0 : rc;
}

/* ---- Commits ---- */

/* A buffered topic acknowledges before it syncs, and Kafka must not forget what a power cut can
 * take. */
static int sync_store(const struct inbound *inbound, struct libmq_error *err)
{
    const struct forwarder_options *options = &inbound->forwarder->options;
    int rc = libmq_flush(inbound->producer, LIBMQ_FOREVER, err);
    for (size_t i = 0; rc == 0 && i < options->topic_count; i++)
        if ((rc = libmq_sync(inbound->store, options->topics[i], LIBMQ_FOREVER, err)) ==
            LIBMQ_ENOTOPIC)
            rc = 0;
    return rc;
}

/* librdkafka frees the metadata with the list. */
static int attach_delivery(const struct inbound *inbound, rd_kafka_topic_partition_t *place,
                           struct libmq_error *err)
{
    struct libmq_partition_info info;
    const int rc = describe(inbound, place, &info, err);
    const struct delivery_text delivery =
        delivery_format(inbound->stats.id, place->partition, info.synced_offset);
    rd_kafka_mem_free(NULL, place->metadata);
    place->metadata_size = strlen(delivery.text);
    place->metadata = memcpy(rd_kafka_mem_malloc(NULL, place->metadata_size), delivery.text,
                             place->metadata_size);
    return rc;
}

/* It does not wait for the cluster. librdkafka's automatic commits can't carry a delivery before
 * version 2.1. */
static void commit(struct inbound *inbound)
{
    struct forwarder *forwarder = inbound->forwarder;
    struct libmq_error err;
    if (!inbound->needs_commit || inbound->is_unsound)
        return;
    int rc = sync_store(inbound, &err);
    for (int i = 0; rc == 0 && i < inbound->places->cnt; i++)
        rc = attach_delivery(inbound, &inbound->places->elems[i], &err);
    if (rc != 0)
        forwarder_fail(forwarder, "%s", err.message);
    if (rc != 0 || !cluster_is_unchanged(forwarder))
        inbound->is_unsound = inbound->must_stop = true;
    else if (rd_kafka_commit(forwarder->kafka, inbound->places, true) == 0)
        inbound->needs_commit = false;
}

static void on_commit(rd_kafka_t *kafka, rd_kafka_resp_err_t error,
                      rd_kafka_topic_partition_list_t *offsets, void *context)
{
    (void)kafka;
    struct inbound *inbound = ((struct forwarder *)context)->inbound;
    for (int i = 0; !error && offsets && i < offsets->cnt; i++)
        error = offsets->elems[i].err;
    if (!inbound || error == RD_KAFKA_RESP_ERR__NO_OFFSET)
        return;
    if (error && error != inbound->commit_error)
        forwarder_say(context, "a commit failed, so records may come twice: %s",
                      rd_kafka_err2str(error));
    inbound->commit_error = error;
    inbound->needs_commit |= error != RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* ---- Assignments ---- */

static void on_rebalance(rd_kafka_t *kafka, rd_kafka_resp_err_t change,
                         rd_kafka_topic_partition_list_t *partitions, void *context)
{
    struct inbound *inbound = ((struct forwarder *)context)->inbound;
    const bool is_given = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    const char *protocol = rd_kafka_rebalance_protocol(kafka);
    const bool is_cooperative = protocol && strcmp(protocol, "COOPERATIVE") == 0;
    if (inbound) {
        commit(inbound);
        empty_list(inbound->places);
        inbound->is_reassigned = is_given || is_cooperative;
    }
    if (is_cooperative)
        rd_kafka_error_destroy((is_given ? rd_kafka_incremental_assign
                                         : rd_kafka_incremental_unassign)(kafka, partitions));
    else
        rd_kafka_assign(kafka, is_given ? partitions : NULL);
}

void inbound_set_callbacks(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    rd_kafka_conf_set_offset_commit_cb(conf, on_commit);
}

/* Sets `*is_ours` if the commit's delivery names this store. */
static bool check_commit(const struct inbound *inbound, const rd_kafka_topic_partition_t *place,
                         bool *is_ours)
{
    struct forwarder *forwarder = inbound->forwarder;
    struct delivery delivery = {.partition = place->partition};
    struct libmq_error err;
    struct libmq_partition_info info;
    int64_t start_offset = RD_KAFKA_OFFSET_BEGINNING;
    const bool has_delivery = delivery_parse(place->metadata, place->metadata_size, &delivery);
    *is_ours |= has_delivery && strcmp(delivery.destination, inbound->stats.id) == 0;
    if (place->offset <= 0 || forwarder->options.resumes)
        return true;
    if (describe(inbound, place, &info, &err) != 0)
        return forwarder_fail(forwarder, "%s", err.message);
    if (has_delivery && !delivery_check_destination(forwarder, place->topic, place->partition,
                                                    &delivery, inbound->stats.id))
        return false;
    /* The cluster's offsets have gaps, so a commit with no delivery vouches for just one record. */
    if (!has_delivery && info.end_offset == 0) {
        if (!cluster_await_offset(forwarder, place->topic, place->partition, &start_offset))
            return false;
        delivery.end_offset = place->offset > start_offset;
    }
    return delivery_check_end(forwarder, place->topic, place->partition, &delivery,
                              info.end_offset);
}

/* Lists every partition of the topics that the cluster has. */
static bool list_partitions(const struct inbound *inbound, rd_kafka_topic_partition_list_t *list)
{
    struct forwarder *forwarder = inbound->forwarder;
    for (size_t i = 0; i < forwarder->options.topic_count; i++) {
        const char *topic = forwarder->options.topics[i];
        rd_kafka_resp_err_t error;
        int32_t count = cluster_count_partitions(forwarder, topic, &error);
        if (count == 0 && error != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART &&
            !cluster_await_partitions(forwarder, topic, &count))
            return false;
        if (count > 0 && !rd_kafka_topic_partition_list_find(list, topic, 0))
            rd_kafka_topic_partition_list_add_range(list, topic, 0, count - 1);
    }
    return true;
}

/* Checks the commits that the group will go on from. A group also shares its partitions among its
 * members, so of two stores that use one group, only the one with the deliverys may stay. */
static bool take_assignment(struct inbound *inbound)
{
    struct forwarder *forwarder = inbound->forwarder;
    rd_kafka_topic_partition_list_t *all = rd_kafka_topic_partition_list_new(1), *share = NULL;
    bool is_ours = false;
    bool is_well =
        list_partitions(inbound, all) && (all->cnt == 0 || cluster_await_commits(forwarder, all));
    for (int i = 0; is_well && i < all->cnt; i++)
        is_well = check_commit(inbound, &all->elems[i], &is_ours);
    rd_kafka_assignment(forwarder->kafka, &share);
    if (is_well && !is_ours && share && share->cnt < all->cnt)
        is_well = forwarder_fail(forwarder,
                                 "another member of group %s has some of the partitions; give each "
                                 "destination its own --group",
                                 forwarder->options.group);
    for (int i = 0; is_well && share && i < share->cnt; i++) {
        const rd_kafka_topic_partition_t *given = &share->elems[i];
        const rd_kafka_topic_partition_t *committed =
            rd_kafka_topic_partition_list_find(all, given->topic, given->partition);
        rd_kafka_topic_partition_list_add(inbound->places, given->topic, given->partition)->offset =
            committed ? committed->offset : RD_KAFKA_OFFSET_INVALID;
    }
    inbound->is_reassigned = false;
    inbound->has_all = is_well && inbound->places->cnt >= all->cnt;
    inbound->needs_commit = is_well;
    if (share)
        rd_kafka_topic_partition_list_destroy(share);
    rd_kafka_topic_partition_list_destroy(all);
    return is_well;
}

/* ---- Messages ---- */

/* Compaction and transactions leave gaps in the offsets too. Only a gap that lies before the start
 * of the cluster's partition is a loss. librdkafka knows that start from its last fetch. */
static void advance(struct inbound *inbound, const rd_kafka_message_t *message, int64_t next_offset)
{
    rd_kafka_topic_partition_t *place = place_in(inbound->places, message);
    int64_t start_offset, end_offset;
    if (place->offset >= 0 && message->offset > place->offset &&
        rd_kafka_get_watermark_offsets(inbound->forwarder->kafka, place->topic, place->partition,
                                       &start_offset, &end_offset) == 0 &&
        start_offset > place->offset)
        forwarder_note_loss(inbound->forwarder, place->topic, place->partition, place->offset,
                            start_offset < message->offset ? start_offset : message->offset);
    inbound->needs_commit |= place->offset != next_offset;
    place->offset = next_offset;
}

static bool fail_at(const struct inbound *inbound, const rd_kafka_message_t *message,
                    const char *why)
{
    return forwarder_fail(
        inbound->forwarder, "%s-%" PRId32 ": offset %" PRId64 " was not forwarded: %s",
        rd_kafka_topic_name(message->rkt), message->partition, message->offset, why);
}

static bool take_message(struct inbound *inbound, const rd_kafka_message_t *message)
{
    struct libmq_error err;
    const int rc =
        append_message(inbound->forwarder, inbound->store, inbound->producer, message, &err);
    if (rc == 0)
        advance(inbound, message, message->offset + 1);
    /* These two concern earlier records. */
    if (rc == LIBMQ_ENOTWRITTEN || rc == LIBMQ_EUNKNOWN) {
        inbound->is_unsound = true;
        return forwarder_fail(inbound->forwarder, "%s", err.message);
    }
    return rc == 0 || (rc != LIBMQ_EFULL && fail_at(inbound, message, err.message));
}

/* Returns false for what no retry will mend. */
static bool take_event(struct inbound *inbound, const rd_kafka_message_t *event)
{
    struct forwarder *forwarder = inbound->forwarder;
    const char *message = rd_kafka_message_errstr(event);
    char why[512];
    if (rd_kafka_fatal_error(forwarder->kafka, why, sizeof why))
        return forwarder_fail(forwarder, "%s", why);
    switch (event->err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        advance(inbound, event, event->offset);
        place_in(inbound->ended, event);
        return true;
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        if (forwarder->options.stops_at_end)
            return forwarder_fail(forwarder, "%s", message);
        break;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        return forwarder_fail(forwarder, "%s", message);
    /* After these three librdkafka would skip records. */
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    /* After these three it would ask for the same records for ever. */
    case RD_KAFKA_RESP_ERR_INVALID_MSG:
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
        return event->rkt ? fail_at(inbound, event, message)
                          : forwarder_fail(forwarder, "%s", message);
    default:
        break;
    }
    forwarder_say(forwarder, "%s", message);
    return true;
}

static bool has_caught_up(const struct inbound *inbound)
{
    const rd_kafka_topic_partition_list_t *places = inbound->places;
    bool has_ended = inbound->has_all && places->cnt > 0 && inbound->ended->cnt >= places->cnt;
    for (int i = 0; has_ended && i < places->cnt; i++)
        has_ended = rd_kafka_topic_partition_list_find(inbound->ended, places->elems[i].topic,
                                                       places->elems[i].partition);
    return has_ended;
}

static int64_t commit_interval_ms(const struct forwarder *forwarder)
{
    char value[32] = "";
    rd_kafka_conf_get(forwarder->conf, "auto.commit.interval.ms", value, &(size_t){sizeof value});
    return strtol(value, NULL, 10);
}

static void forward(struct inbound *inbound)
{
    struct forwarder *forwarder = inbound->forwarder;
    const int64_t interval_ms = commit_interval_ms(forwarder);
    int64_t commit_at = 0;
    while (!inbound->must_stop && !forwarder->is_stopping && !forwarder->has_caught_up) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(forwarder->kafka, GLANCE_MS);
        if ((inbound->is_reassigned && !take_assignment(inbound)) ||
            (message && !(message->err ? take_event : take_message)(inbound, message)))
            inbound->must_stop = true;
        if (message)
            rd_kafka_message_destroy(message);
        forwarder->has_caught_up = forwarder->options.stops_at_end && has_caught_up(inbound);
        if (inbound->needs_commit && now_ms() >= commit_at) {
            commit(inbound);
            commit_at = now_ms() + interval_ms;
        }
    }
    commit(inbound);
}

static bool subscribe(struct forwarder *forwarder)
{
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    for (size_t i = 0; i < forwarder->options.topic_count; i++)
        if (!rd_kafka_topic_partition_list_find(topics, forwarder->options.topics[i], -1))
            rd_kafka_topic_partition_list_add(topics, forwarder->options.topics[i], -1);
    const rd_kafka_resp_err_t error = rd_kafka_subscribe(forwarder->kafka, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return !error || forwarder_fail(forwarder, "cannot subscribe: %s", rd_kafka_err2str(error));
}

/* Waits for the last commit and leaves the group, unless the cluster is away. */
static void leave(const struct forwarder *forwarder)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(forwarder->kafka);
    rd_kafka_error_destroy(rd_kafka_consumer_close_queue(forwarder->kafka, queue));
    const int64_t deadline = now_ms() + FAREWELL_MS;
    while (!rd_kafka_consumer_closed(forwarder->kafka) && now_ms() < deadline) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(queue, GLANCE_MS);
        if (message)
            rd_kafka_message_destroy(message);
    }
    rd_kafka_queue_destroy(queue);
}

void inbound_run(struct forwarder *forwarder, struct libmq_store *store)
{
    const struct libmq_producer_options options = {.size = sizeof options, .timeout_ms = GLANCE_MS};
    struct inbound inbound = {.forwarder = forwarder,
                              .store = store,
                              .stats.size = sizeof inbound.stats,
                              .places = rd_kafka_topic_partition_list_new(1),
                              .ended = rd_kafka_topic_partition_list_new(1)};
    struct libmq_error err;
    forwarder->inbound = &inbound;
    rd_kafka_poll_set_consumer(forwarder->kafka);
    if (libmq_store_stats(store, &inbound.stats, &err) != 0 ||
        libmq_producer_open(store, &options, &inbound.producer, &err) != 0)
        forwarder_fail(forwarder, "%s", err.message);
    else if (cluster_await_id(forwarder) && subscribe(forwarder))
        forward(&inbound);
    leave(forwarder);
    forwarder->inbound = NULL;
    if (libmq_producer_close(inbound.producer, &err) != 0 && !inbound.is_unsound)
        forwarder_fail(forwarder, "%s", err.message);
    rd_kafka_topic_partition_list_destroy(inbound.places);
    rd_kafka_topic_partition_list_destroy(inbound.ended);
}
