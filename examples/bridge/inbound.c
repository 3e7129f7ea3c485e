/* From Kafka to the store, in rounds: append some, flush, and only then give librdkafka their
 * offsets, which it commits in the background. */
#include "parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct inbound {
    struct forwarder *forwarder;
    struct libmq_store *store;
    struct libmq_producer *producer;
    rd_kafka_topic_partition_list_t *appended; /* in this round */
    rd_kafka_topic_partition_list_t *ended;    /* partitions that have been read to their end */
};

static rd_kafka_topic_partition_t *place_in(rd_kafka_topic_partition_list_t *list,
                                            const rd_kafka_message_t *message)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    rd_kafka_topic_partition_t *place =
        rd_kafka_topic_partition_list_find(list, topic, message->partition);
    return place ? place : rd_kafka_topic_partition_list_add(list, topic, message->partition);
}

static void forget_round(const struct inbound *inbound)
{
    while (inbound->appended->cnt > 0)
        rd_kafka_topic_partition_list_del_by_idx(inbound->appended, inbound->appended->cnt - 1);
}

/* With the cluster's count and Kafka's partitioner, a key has the same partition on both sides. */
static int make_partition(const struct inbound *inbound, const char *topic, int32_t partition,
                          int32_t count, bool is_new, struct libmq_error *err)
{
    const struct libmq_topic_options options = {
        .size = sizeof options,
        .partitions = count > partition ? count : partition + 1,
        .partitioner = is_new ? LIBMQ_PARTITIONER_MURMUR2 : 0,
        .force = !is_new};
    return (is_new ? libmq_topic_create : libmq_topic_alter)(inbound->store, topic, &options, err);
}

/* Waits for room, for a new partition too. So LIBMQ_EFULL means that it is stopping. */
static int append(const struct inbound *inbound, const rd_kafka_message_t *message,
                  const struct libmq_record *record, struct libmq_error *err)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    rd_kafka_resp_err_t ignored;
    int32_t count = 0;
    for (bool has_told = false;;) {
        int rc = libmq_produce(inbound->producer, topic, message->partition, record, err);
        if (rc == LIBMQ_ENOTOPIC || rc == LIBMQ_ENOPARTITION) {
            count =
                count > 0 ? count : forwarder_count_partitions(inbound->forwarder, topic, &ignored);
            rc = make_partition(inbound, topic, message->partition, count, rc == LIBMQ_ENOTOPIC,
                                err);
            if (rc == 0 || rc == LIBMQ_EEXIST)
                continue;
        }
        if (rc != LIBMQ_EFULL || inbound->forwarder->is_stopping)
            return rc;
        if (!has_told)
            forwarder_say(inbound->forwarder, "waiting: %s", err->message);
        has_told = true;
        usleep(1000 * GLANCE_MS);
    }
}

/* Gives false if there is no memory. */
static bool take_headers(const rd_kafka_headers_t *theirs, struct libmq_header **ours,
                         size_t *count)
{
    *count = theirs ? rd_kafka_header_cnt(theirs) : 0;
    *ours = *count > 0 ? calloc(*count, sizeof **ours) : NULL;
    for (size_t i = 0; *ours && i < *count; i++) {
        struct libmq_header *header = &(*ours)[i];
        const char *name;
        rd_kafka_header_get_all(theirs, i, &name, &header->value.data, &header->value.size);
        header->name = (struct libmq_bytes){name, strlen(name)};
    }
    return *ours || *count == 0;
}

static bool keep(const struct inbound *inbound, const rd_kafka_message_t *message)
{
    const int64_t timestamp = rd_kafka_message_timestamp(message, NULL);
    const struct libmq_record_options options = {.size = sizeof options, .keeps_timestamp = true};
    struct libmq_record record = {.key = {message->key, message->key_len},
                                  .value = {message->payload, message->len},
                                  .timestamp = timestamp >= 0 ? timestamp : -1,
                                  /* A record with no options is checked faster. */
                                  .options = timestamp > 0 ? NULL : &options};
    struct libmq_error err = {.message = "its headers can't be read"};
    rd_kafka_headers_t *theirs = NULL;
    struct libmq_header *headers = NULL;
    const rd_kafka_resp_err_t error = rd_kafka_message_headers(message, &theirs);
    int rc = LIBMQ_EINVAL;
    if ((!error || error == RD_KAFKA_RESP_ERR__NOENT) &&
        take_headers(theirs, &headers, &record.header_count)) {
        record.headers = headers;
        rc = append(inbound, message, &record, &err);
    }
    free(headers);
    if (rc == 0)
        place_in(inbound->appended, message)->offset = message->offset + 1;
    /* That concerns earlier records, and no flush will say so again. */
    if (rc == LIBMQ_ENOTWRITTEN || rc == LIBMQ_EUNKNOWN) {
        forget_round(inbound);
        return forwarder_say(inbound->forwarder, "%s", err.message);
    }
    return rc == 0 || rc == LIBMQ_EFULL ||
           forwarder_say(
               inbound->forwarder, "%s-%" PRId32 ": offset %" PRId64 " was not forwarded: %s",
               rd_kafka_topic_name(message->rkt), message->partition, message->offset, err.message);
}

/* Returns false for what no retry will mend. */
static bool hear(const struct inbound *inbound, const rd_kafka_message_t *event)
{
    const struct forwarder *forwarder = inbound->forwarder;
    char why[512];
    if (event->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        return place_in(inbound->ended, event);
    if (rd_kafka_fatal_error(forwarder->kafka, why, sizeof why))
        return forwarder_say(forwarder, "%s", why);
    forwarder_say(forwarder, "%s", rd_kafka_message_errstr(event));
    switch (event->err) {
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return !forwarder->options.stops_at_end;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    /* After these three librdkafka would skip records. */
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        return false;
    default:
        return true;
    }
}

static bool take_round(const struct inbound *inbound)
{
    const struct forwarder *forwarder = inbound->forwarder;
    bool is_well = true;
    size_t bytes = 0;
    for (int count = 0;
         is_well && count < ROUND_RECORDS && bytes < ROUND_BYTES && !forwarder->is_stopping;
         count++) {
        rd_kafka_message_t *message =
            rd_kafka_consumer_poll(forwarder->kafka, count ? 0 : GLANCE_MS);
        if (!message)
            break;
        is_well = (message->err ? hear : keep)(inbound, message);
        bytes += message->key_len + message->len;
        rd_kafka_message_destroy(message);
    }
    return is_well;
}

/* A buffered topic acknowledges before it syncs, and Kafka must not forget what a power cut can
 * take. */
static bool commit_round(const struct inbound *inbound)
{
    struct libmq_error err;
    int rc = libmq_flush(inbound->producer, LIBMQ_FOREVER, &err);
    for (int i = 0; rc == 0 && i < inbound->appended->cnt; i++)
        rc = libmq_sync(inbound->store, inbound->appended->elems[i].topic, LIBMQ_FOREVER, &err);
    /* That fails for a partition which has passed to another, whose records then come again. */
    if (rc == 0 && inbound->appended->cnt > 0)
        rd_kafka_offsets_store(inbound->forwarder->kafka, inbound->appended);
    forget_round(inbound);
    return rc == 0 || forwarder_say(inbound->forwarder, "%s", err.message);
}

static bool has_caught_up(const struct inbound *inbound)
{
    rd_kafka_topic_partition_list_t *share;
    if (rd_kafka_assignment(inbound->forwarder->kafka, &share) != 0)
        return false;
    bool has_all = share->cnt > 0;
    for (int i = 0; has_all && i < share->cnt; i++)
        has_all = rd_kafka_topic_partition_list_find(inbound->ended, share->elems[i].topic,
                                                     share->elems[i].partition);
    rd_kafka_topic_partition_list_destroy(share);
    return has_all;
}

static bool subscribe(const struct forwarder *forwarder)
{
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    for (size_t i = 0; i < forwarder->options.topic_count; i++)
        if (!rd_kafka_topic_partition_list_find(topics, forwarder->options.topics[i], -1))
            rd_kafka_topic_partition_list_add(topics, forwarder->options.topics[i], -1);
    rd_kafka_poll_set_consumer(forwarder->kafka);
    const rd_kafka_resp_err_t error = rd_kafka_subscribe(forwarder->kafka, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    return !error || forwarder_say(forwarder, "cannot subscribe: %s", rd_kafka_err2str(error));
}

/* Commits and leaves the group, unless the cluster is away. */
static void leave(const struct forwarder *forwarder)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(forwarder->kafka);
    rd_kafka_error_destroy(rd_kafka_consumer_close_queue(forwarder->kafka, queue));
    for (int left_ms = FAREWELL_MS; left_ms > 0 && !rd_kafka_consumer_closed(forwarder->kafka);
         left_ms -= GLANCE_MS)
        rd_kafka_event_destroy(rd_kafka_queue_poll(queue, GLANCE_MS));
    rd_kafka_queue_destroy(queue);
}

bool inbound_run(struct forwarder *forwarder, struct libmq_store *store)
{
    const struct libmq_producer_options options = {.size = sizeof options, .timeout_ms = GLANCE_MS};
    struct inbound inbound = {forwarder, store, NULL, rd_kafka_topic_partition_list_new(1),
                              rd_kafka_topic_partition_list_new(1)};
    struct libmq_error err;
    bool is_well = libmq_producer_open(store, &options, &inbound.producer, &err) == 0
                       ? subscribe(forwarder)
                       : forwarder_say(forwarder, "%s", err.message);
    while (is_well && !forwarder->is_stopping &&
           !(forwarder->options.stops_at_end && has_caught_up(&inbound))) {
        is_well = take_round(&inbound);
        is_well &= commit_round(&inbound);
    }
    leave(forwarder);
    libmq_producer_close(inbound.producer, NULL);
    rd_kafka_topic_partition_list_destroy(inbound.appended);
    rd_kafka_topic_partition_list_destroy(inbound.ended);
    return is_well;
}
