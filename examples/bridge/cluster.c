/* librdkafka's handle, and the questions that the forwarder asks of the cluster. */
#include "parts.h"

#include <string.h>
#include <unistd.h>

enum api_key {
    API_PRODUCE = 0,
    API_VERSIONS = 18
};

/* A broker closes the connection, with no answer, at a request that is too large for it. librdkafka
 * would send that again for ever. In an outage no connection gets as far as a produce request, so
 * this count tells the two apart. */
static rd_kafka_resp_err_t count_disconnects(rd_kafka_t *kafka, int socket, const char *broker,
                                             int32_t broker_id, int16_t key, int16_t version,
                                             int32_t correlation_id, size_t size, int64_t rtt,
                                             rd_kafka_resp_err_t error, void *context)
{
    (void)kafka, (void)socket, (void)broker, (void)broker_id, (void)version;
    (void)correlation_id, (void)size, (void)rtt;
    struct forwarder *forwarder = context;
    if (key == API_VERSIONS && !error)
        forwarder->has_new_connection = true;
    /* One disconnect may fail several requests. */
    if (key == API_PRODUCE && error == RD_KAFKA_RESP_ERR__TRANSPORT &&
        atomic_exchange(&forwarder->has_new_connection, false))
        forwarder->disconnects++;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t watch_responses(rd_kafka_t *kafka, const rd_kafka_conf_t *conf,
                                           void *forwarder, char *why, size_t why_size)
{
    (void)conf;
    snprintf(why, why_size, "cannot watch the cluster's responses");
    return rd_kafka_interceptor_add_on_response_received(kafka, "mqbridge", count_disconnects,
                                                         forwarder);
}

/* Takes over `conf` if it succeeds. */
static rd_kafka_t *make_handle(struct forwarder *forwarder, rd_kafka_conf_t *conf)
{
    char why[512];
    rd_kafka_t *kafka =
        rd_kafka_new(forwarder->options.is_inbound ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER, conf,
                     why, sizeof why);
    if (!kafka)
        forwarder_fail(forwarder, "librdkafka refuses its settings: %s", why);
    return kafka;
}

bool cluster_try_settings(struct forwarder *forwarder)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(forwarder->conf);
    rd_kafka_conf_set(conf, "bootstrap.servers", "", NULL, 0);
    rd_kafka_t *kafka = make_handle(forwarder, conf);
    if (!kafka) {
        rd_kafka_conf_destroy(conf);
        return false;
    }
    rd_kafka_destroy_flags(kafka, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return true;
}

/* If librdkafka 2.0 refuses settings that have an interceptor, it frees part of them, so they can't
 * be destroyed. That is one reason why they are first tried without it. */
bool cluster_connect(struct forwarder *forwarder)
{
    if (forwarder->kafka)
        rd_kafka_destroy(forwarder->kafka);
    forwarder->disconnects = 0;
    rd_kafka_conf_t *conf = rd_kafka_conf_dup(forwarder->conf);
    rd_kafka_conf_interceptor_add_on_new(conf, "mqbridge", watch_responses, forwarder);
    forwarder->kafka = make_handle(forwarder, conf);
    return forwarder->kafka;
}

/* Decides whether to ask again after `error`. `*told` is the error that was last logged. */
static bool should_retry(struct forwarder *forwarder, const char *what, const char *name,
                         rd_kafka_resp_err_t error, rd_kafka_resp_err_t *told)
{
    char why[512];
    if (rd_kafka_fatal_error(forwarder->kafka, why, sizeof why))
        return forwarder_fail(forwarder, "%s", why);
    if (error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
        error == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
        error == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
        return forwarder_fail(forwarder, "the cluster refuses %s %s: %s", what, name,
                              rd_kafka_err2str(error));
    if (error != *told)
        forwarder_say(forwarder, "waiting for %s %s: %s", what, name, rd_kafka_err2str(error));
    *told = error;
    /* Polling a consumer here would take its messages. */
    if (forwarder->options.is_inbound)
        usleep(1000 * GLANCE_MS);
    else
        rd_kafka_poll(forwarder->kafka, GLANCE_MS);
    return !forwarder->is_stopping;
}

/* Returns false if librdkafka has not been told one. */
static bool copy_id(const struct forwarder *forwarder, char id[ID_BYTES])
{
    char *theirs = rd_kafka_clusterid(forwarder->kafka, 0);
    const bool is_known = theirs && *theirs;
    if (is_known)
        snprintf(id, ID_BYTES, "%s", theirs);
    rd_kafka_mem_free(forwarder->kafka, theirs);
    return is_known;
}

bool cluster_await_id(struct forwarder *forwarder)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t error, told = 0;
    while ((error = rd_kafka_metadata(forwarder->kafka, false, NULL, &metadata, QUESTION_MS)))
        if (!should_retry(forwarder, "the cluster at", forwarder->options.brokers, error, &told))
            return false;
    rd_kafka_metadata_destroy(metadata);
    /* The protocol lets a cluster have no id. */
    if (!copy_id(forwarder, forwarder->cluster_id))
        snprintf(forwarder->cluster_id, ID_BYTES, "%s", forwarder->options.brokers);
    return true;
}

bool cluster_is_unchanged(struct forwarder *forwarder)
{
    char id[ID_BYTES];
    return !copy_id(forwarder, id) || strcmp(id, forwarder->cluster_id) == 0 ||
           forwarder_fail(forwarder, "another cluster now answers at %s (id %s, not %s)",
                          forwarder->options.brokers, id, forwarder->cluster_id);
}

int32_t cluster_count_partitions(const struct forwarder *forwarder, const char *topic,
                                 rd_kafka_resp_err_t *error)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_topic_t *handle = rd_kafka_topic_new(forwarder->kafka, topic, NULL);
    int32_t count = 0;
    *error = handle ? rd_kafka_metadata(forwarder->kafka, false, handle, &metadata, QUESTION_MS)
                    : rd_kafka_last_error();
    if (handle && !*error) {
        *error = metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR__BAD_MSG;
        count = *error ? 0 : metadata->topics->partition_cnt;
        rd_kafka_metadata_destroy(metadata);
    }
    if (handle)
        rd_kafka_topic_destroy(handle);
    return count;
}

bool cluster_await_partitions(struct forwarder *forwarder, const char *topic, int32_t *count)
{
    rd_kafka_resp_err_t error, told = 0;
    while ((*count = cluster_count_partitions(forwarder, topic, &error)) == 0)
        if (!should_retry(forwarder, "topic", topic, error, &told))
            return false;
    return true;
}

static rd_kafka_resp_err_t first_error(const rd_kafka_topic_partition_list_t *partitions,
                                       rd_kafka_resp_err_t of_call)
{
    for (int i = 0; !of_call && i < partitions->cnt; i++)
        of_call = partitions->elems[i].err;
    return of_call;
}

bool cluster_await_offset(struct forwarder *forwarder, const char *topic, int32_t partition,
                          int64_t *offset)
{
    rd_kafka_resp_err_t error, told = 0;
    do {
        rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
        rd_kafka_topic_partition_list_add(list, topic, partition)->offset = *offset;
        error = first_error(list, rd_kafka_offsets_for_times(forwarder->kafka, list, QUESTION_MS));
        if (!error && list->elems->offset < 0)
            error = RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
        if (!error)
            *offset = list->elems->offset;
        rd_kafka_topic_partition_list_destroy(list);
    } while (error && should_retry(forwarder, "the offsets of topic", topic, error, &told));
    return !error;
}

bool cluster_await_commits(struct forwarder *forwarder, rd_kafka_topic_partition_list_t *partitions)
{
    rd_kafka_resp_err_t error, told = 0;
    while ((error = first_error(partitions,
                                rd_kafka_committed(forwarder->kafka, partitions, QUESTION_MS))))
        if (!should_retry(forwarder, "the commits of group", forwarder->options.group, error,
                          &told))
            return false;
    return true;
}
