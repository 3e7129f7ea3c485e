/* A host for the command-line tests. It changes a topic in ways that mqctl does not offer.
 *
 *   cli-host STORE TOPIC record TIMESTAMP    a record with headers, and with no key or value
 *   cli-host STORE TOPIC commit OFFSET       for the group "noted", with metadata
 */
#include <libmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int add_record(struct libmq_store *store, const char *topic, int64_t timestamp,
                      struct libmq_error *err)
{
    static const struct libmq_header headers[] = {
        {.name = {"colour", 6}, .value = {"red", 3}},
        {.name = {"absent", 6}},
    };
    const struct libmq_record record = {
        .headers = headers, .header_count = 2, .timestamp = timestamp};
    struct libmq_producer *producer;
    int rc = libmq_producer_open(store, NULL, &producer, err);
    if (rc == 0)
        rc = libmq_produce_sync(producer, topic, 0, &record, LIBMQ_FOREVER, NULL, err);
    libmq_producer_close(producer, NULL);
    return rc;
}

static int commit_with_note(struct libmq_store *store, const char *topic, int64_t number,
                            struct libmq_error *err)
{
    const struct libmq_consumer_options options = {.size = sizeof options, .group = "noted"};
    const struct libmq_offset offset = {.topic = topic, .offset = number, .metadata = "two\nlines"};
    struct libmq_consumer *consumer;
    int rc = libmq_consumer_open(store, &options, &consumer, err);
    if (rc == 0)
        rc = libmq_assign(consumer, topic, 0, err);
    if (rc == 0)
        rc = libmq_commit_offsets(consumer, &offset, 1, err);
    libmq_consumer_close(consumer, NULL);
    return rc;
}

static int act(struct libmq_store *store, const char *topic, const char *action, int64_t number,
               struct libmq_error *err)
{
    if (strcmp(action, "record") == 0)
        return add_record(store, topic, number, err);
    return commit_with_note(store, topic, number, err);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    const int64_t number = strtoll(argv[4], NULL, 10);
    struct libmq_store *store;
    struct libmq_error err;
    int rc = libmq_open(argv[1], NULL, &store, &err);
    if (rc == 0)
        rc = act(store, argv[2], argv[3], number, &err);
    if (rc == 0)
        rc = libmq_close(store, &err);
    else
        libmq_close(store, NULL);
    if (rc != 0)
        fprintf(stderr, "cli-host: %s\n", err.message);
    return rc != 0;
}
