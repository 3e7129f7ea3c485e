/* From the store to Kafka, in rounds: send some, wait for the cluster to acknowledge them, commit.
 */
#include "parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct route {
    const char *topic;
    int32_t partitions; /* in the cluster; 0 until it has said */
};

/* A record of this round. */
struct parcel {
    const char *topic;
    int32_t partition;
    int64_t offset;
    rd_kafka_resp_err_t outcome;
};

struct outbound {
    struct forwarder *forwarder;
    struct libmq_consumer *consumer;
    struct route *routes;
    struct parcel *parcels;
    size_t count;
};

void outbound_on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *forwarder)
{
    (void)kafka, (void)forwarder;
    ((struct parcel *)message->_private)->outcome = message->err;
}

static bool is_under_way(rd_kafka_resp_err_t outcome)
{
    return outcome == RD_KAFKA_RESP_ERR__IN_PROGRESS || outcome == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
           outcome == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;
}

/* Waits through an outage, but not for a topic that the cluster refuses outright. */
static rd_kafka_resp_err_t learn_partitions(const struct forwarder *forwarder, struct route *route)
{
    for (rd_kafka_resp_err_t error, told = 0; route->partitions == 0; told = error) {
        if (forwarder->is_stopping)
            return RD_KAFKA_RESP_ERR__IN_PROGRESS;
        if ((route->partitions = forwarder_count_partitions(forwarder, route->topic, &error)) > 0)
            break;
        if (error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
            error == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
            return error;
        if (error != told)
            forwarder_say(forwarder, "waiting for topic %s in the cluster: %s", route->topic,
                          rd_kafka_err2str(error));
        rd_kafka_poll(forwarder->kafka, GLANCE_MS);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* librdkafka takes no pointer to const, though it only copies. */
static void *loosely(const void *data)
{
    return (union {
               const void *given;
               void *taken;
           }){data}
        .taken;
}

static rd_kafka_resp_err_t hand_over(const struct forwarder *forwarder, const struct route *route,
                                     const struct libmq_message *message, struct parcel *parcel)
{
    rd_kafka_headers_t *headers = rd_kafka_headers_new(message->header_count);
    for (size_t i = 0; i < message->header_count; i++) {
        const struct libmq_header *header = &message->headers[i];
        rd_kafka_header_add(headers, header->name.data, (ssize_t)header->name.size,
                            header->value.data, (ssize_t)header->value.size);
    }
    const rd_kafka_vu_t fields[] = {
        {RD_KAFKA_VTYPE_TOPIC, {.cstr = route->topic}},
        {RD_KAFKA_VTYPE_PARTITION, {.i32 = message->partition % route->partitions}},
        {RD_KAFKA_VTYPE_KEY, {.mem = {loosely(message->key.data), message->key.size}}},
        {RD_KAFKA_VTYPE_VALUE, {.mem = {loosely(message->value.data), message->value.size}}},
        {RD_KAFKA_VTYPE_TIMESTAMP, {.i64 = message->timestamp}},
        {RD_KAFKA_VTYPE_HEADERS, {.headers = headers}},
        {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
        {RD_KAFKA_VTYPE_OPAQUE, {.ptr = parcel}},
    };
    rd_kafka_error_t *error =
        rd_kafka_produceva(forwarder->kafka, fields, sizeof fields / sizeof *fields);
    const rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    if (error) {
        rd_kafka_headers_destroy(headers);
        rd_kafka_error_destroy(error);
    }
    return code;
}

/* Returns whether librdkafka has taken it. */
static bool send_one(struct outbound *outbound, const struct libmq_message *message)
{
    const struct forwarder *forwarder = outbound->forwarder;
    struct route *route = outbound->routes;
    while (strcmp(route->topic, message->topic) != 0)
        route++;
    struct parcel *parcel = &outbound->parcels[outbound->count++];
    *parcel = (struct parcel){route->topic, message->partition, message->offset,
                              RD_KAFKA_RESP_ERR__IN_PROGRESS};
    rd_kafka_resp_err_t error = learn_partitions(forwarder, route);
    while (!error && (error = hand_over(forwarder, route, message, parcel)) ==
                         RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        rd_kafka_poll(forwarder->kafka, GLANCE_MS);
        error = forwarder->is_stopping ? RD_KAFKA_RESP_ERR__IN_PROGRESS : 0;
    }
    if (error)
        parcel->outcome = error;
    return !error;
}

/* Returns what its last poll did. */
static int send_round(struct outbound *outbound, struct libmq_error *err)
{
    const struct libmq_message *message;
    outbound->count = 0;
    for (size_t bytes = 0; outbound->count < ROUND_RECORDS && bytes < ROUND_BYTES;) {
        const int rc =
            libmq_poll(outbound->consumer, outbound->count > 0 ? 0 : GLANCE_MS, &message, err);
        if (rc != 0 || !send_one(outbound, message))
            return rc;
        bytes += message->key.size + message->value.size;
    }
    return 0;
}

static void await_round(const struct forwarder *forwarder)
{
    for (int left_ms = FAREWELL_MS; rd_kafka_flush(forwarder->kafka, GLANCE_MS) != 0;)
        if (forwarder->is_stopping && (left_ms -= GLANCE_MS) <= 0)
            rd_kafka_purge(forwarder->kafka, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
}

static bool report_refusal(const struct outbound *outbound)
{
    char why[512] = "";
    const bool is_fatal = rd_kafka_fatal_error(outbound->forwarder->kafka, why, sizeof why);
    for (size_t i = 0; i < outbound->count; i++) {
        const struct parcel *parcel = &outbound->parcels[i];
        if (parcel->outcome && !is_under_way(parcel->outcome))
            return forwarder_say(outbound->forwarder,
                                 "%s-%" PRId32 ": offset %" PRId64 " was not forwarded: %s",
                                 parcel->topic, parcel->partition, parcel->offset,
                                 is_fatal ? why : rd_kafka_err2str(parcel->outcome));
    }
    return !is_fatal || forwarder_say(outbound->forwarder, "%s", why);
}

/* Each partition is committed up to its first record that has no acknowledgement. */
static bool commit_round(const struct outbound *outbound)
{
    struct libmq_error err;
    int rc = 0;
    for (size_t i = outbound->count; rc == 0 && i-- > 0;) {
        const struct parcel *parcel = &outbound->parcels[i];
        if (parcel->outcome)
            rc = libmq_seek(outbound->consumer, parcel->topic, parcel->partition, parcel->offset,
                            &err);
    }
    return (rc == 0 && libmq_commit(outbound->consumer, &err) == 0) ||
           forwarder_say(outbound->forwarder, "%s", err.message);
}

static bool forward(struct outbound *outbound)
{
    const struct forwarder *forwarder = outbound->forwarder;
    struct libmq_error err;
    while (!forwarder->is_stopping) {
        const int rc = send_round(outbound, &err);
        await_round(forwarder);
        const bool is_committed = commit_round(outbound);
        if (!report_refusal(outbound) || !is_committed)
            return false;
        if (rc != 0 && rc != LIBMQ_ETIMEDOUT)
            forwarder_say(forwarder, "%s", err.message);
        if (rc != 0 && rc != LIBMQ_ETIMEDOUT && rc != LIBMQ_ELOST)
            return false;
        if (rc == LIBMQ_ETIMEDOUT && forwarder->options.stops_at_end)
            break;
    }
    return true;
}

bool outbound_run(struct forwarder *forwarder, struct libmq_store *store)
{
    const struct forwarder_options *options = &forwarder->options;
    const struct libmq_consumer_options of_consumer = {.size = sizeof of_consumer,
                                                       .group = options->group};
    struct outbound outbound = {.forwarder = forwarder,
                                .routes = calloc(options->topic_count + 1, sizeof(struct route)),
                                .parcels = calloc(ROUND_RECORDS, sizeof(struct parcel))};
    struct libmq_error err = {.message = "out of memory"};
    int rc = outbound.routes && outbound.parcels
                 ? libmq_consumer_open(store, &of_consumer, &outbound.consumer, &err)
                 : LIBMQ_ENOMEM;
    for (size_t i = 0; rc == 0 && i < options->topic_count; i++)
        rc =
            libmq_subscribe(outbound.consumer, outbound.routes[i].topic = options->topics[i], &err);
    const bool is_well = rc == 0 ? forward(&outbound) : forwarder_say(forwarder, "%s", err.message);
    libmq_consumer_close(outbound.consumer, NULL);
    free(outbound.routes);
    free(outbound.parcels);
    return is_well;
}
