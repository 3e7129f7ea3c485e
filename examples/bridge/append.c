/* Turns a message from the cluster into a record in the store, with nothing changed. */
#include "parts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With the cluster's count and Kafka's partitioner, a key has the same partition on both sides. */
static int make_partition(struct libmq_store *store, const char *topic, int32_t partition,
                          int32_t count, bool is_new, struct libmq_error *err)
{
    const struct libmq_topic_options options = {
        .size = sizeof options,
        .partitions = count > partition ? count : partition + 1,
        .partitioner = is_new ? LIBMQ_PARTITIONER_MURMUR2 : 0,
        .force = !is_new};
    return (is_new ? libmq_topic_create : libmq_topic_alter)(store, topic, &options, err);
}

static int append(const struct forwarder *forwarder, struct libmq_store *store,
                  struct libmq_producer *producer, const rd_kafka_message_t *message,
                  const struct libmq_record *record, struct libmq_error *err)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    rd_kafka_resp_err_t ignored;
    int32_t count = 0;
    for (bool has_told = false;;) {
        int rc = libmq_produce(producer, topic, message->partition, record, err);
        if (rc == LIBMQ_ENOTOPIC || rc == LIBMQ_ENOPARTITION) {
            count = count > 0 ? count : cluster_count_partitions(forwarder, topic, &ignored);
            rc = make_partition(store, topic, message->partition, count, rc == LIBMQ_ENOTOPIC, err);
            if (rc == 0 || rc == LIBMQ_EEXIST)
                continue;
        }
        if (rc != LIBMQ_EFULL || forwarder->is_stopping)
            return rc;
        if (!has_told)
            forwarder_say(forwarder, "waiting: %s", err->message);
        has_told = true;
        usleep(1000 * GLANCE_MS);
    }
}

static int refuse(struct libmq_error *err, int code, const char *why)
{
    snprintf(err->message, sizeof err->message, "%s", why);
    return code;
}

/* librdkafka gives a name as a C string, with no length. But its search by name compares lengths,
 * so it does not find a header whose name goes on after a NUL. */
static bool is_name_whole(const rd_kafka_headers_t *theirs, const struct libmq_header *ours,
                          size_t index)
{
    const char *name = ours[index].name.data;
    const void *value;
    size_t size, namesakes = 0;
    /* If the value follows the terminator, no more of the name can. That spares most searches. */
    if (ours[index].value.data == name + ours[index].name.size + 1)
        return true;
    for (size_t i = 0; i < index; i++)
        namesakes += strcmp(ours[i].name.data, name) == 0;
    return rd_kafka_header_get(theirs, namesakes, name, &value, &size) == 0 &&
           value == ours[index].value.data;
}

/* The caller frees `*ours`, also after a failure. */
static int take_headers(const rd_kafka_message_t *message, struct libmq_header **ours,
                        size_t *count, struct libmq_error *err)
{
    rd_kafka_headers_t *theirs;
    const rd_kafka_resp_err_t error = rd_kafka_message_headers(message, &theirs);
    if (error == RD_KAFKA_RESP_ERR__NOENT)
        return 0;
    if (error)
        return refuse(err, LIBMQ_ECORRUPT, "its headers can't be read");
    *count = rd_kafka_header_cnt(theirs);
    if (!(*ours = calloc(*count + 1, sizeof **ours)))
        return refuse(err, LIBMQ_ENOMEM, "out of memory");
    for (size_t i = 0; i < *count; i++) {
        struct libmq_header *header = &(*ours)[i];
        const char *name;
        rd_kafka_header_get_all(theirs, i, &name, &header->value.data, &header->value.size);
        header->name = (struct libmq_bytes){name, strlen(name)};
        if (!is_name_whole(theirs, *ours, i))
            return refuse(err, LIBMQ_EINVAL,
                          "the name of a header has a NUL, and librdkafka would cut it there");
    }
    return 0;
}

int append_message(const struct forwarder *forwarder, struct libmq_store *store,
                   struct libmq_producer *producer, const rd_kafka_message_t *message,
                   struct libmq_error *err)
{
    const int64_t timestamp = rd_kafka_message_timestamp(message, NULL);
    const struct libmq_record_options options = {.size = sizeof options, .keeps_timestamp = true};
    struct libmq_record record = {.key = {message->key, message->key_len},
                                  .value = {message->payload, message->len},
                                  .timestamp = timestamp,
                                  /* A record with no options is checked faster. */
                                  .options = timestamp > 0 ? NULL : &options};
    struct libmq_header *headers = NULL;
    int rc = take_headers(message, &headers, &record.header_count, err);
    record.headers = headers;
    if (rc == 0)
        rc = append(forwarder, store, producer, message, &record, err);
    free(headers);
    return rc;
}
