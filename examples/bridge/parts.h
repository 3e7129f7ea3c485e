/* What the files of the forwarder share. */
#ifndef BRIDGE_PARTS_H
#define BRIDGE_PARTS_H

#include "forwarder.h"

#include <librdkafka/rdkafka.h>
#include <stdatomic.h>

/* No wait is longer than this without a look at `is_stopping`. */
#define GLANCE_MS 100
/* How long one question to the cluster may take. */
#define QUESTION_MS 2000
/* How long a stop waits for the cluster. */
#define FAREWELL_MS 5000
#define ID_BYTES 256

struct forwarder {
    struct forwarder_options options;
    rd_kafka_conf_t *conf;
    rd_kafka_t *kafka;
    char *secrets; /* a line for each; or NULL */
    atomic_bool is_stopping;
    char cluster_id[ID_BYTES]; /* "" until the cluster has answered */
    bool has_failed;
    bool has_caught_up;
    struct inbound *inbound; /* while that runs, for librdkafka's callbacks */

    /* For a producer. librdkafka's threads write these. */
    atomic_bool has_new_connection;
    atomic_int disconnects; /* during a produce request, since the last delivery */
};

void forwarder_say(const struct forwarder *forwarder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Logs a line, and makes the run a failure. Returns false, for a caller that gives up. */
bool forwarder_fail(struct forwarder *forwarder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same for records that were deleted too soon. The caller goes on after them. */
void forwarder_note_loss(struct forwarder *forwarder, const char *topic, int32_t partition,
                         int64_t first_offset, int64_t end_offset);

/* ---- cluster.c ---- */

/* Finds out whether librdkafka accepts the settings. It connects to nothing. */
bool cluster_try_settings(struct forwarder *forwarder);

/* Makes librdkafka's handle, in place of any earlier one. */
bool cluster_connect(struct forwarder *forwarder);

/* Asks the cluster once. Gives 0, and sets `*error`, if it does not say. */
int32_t cluster_count_partitions(const struct forwarder *forwarder, const char *topic,
                                 rd_kafka_resp_err_t *error);

/* These four wait through an outage. They return false after a stop, or after a failure. */

bool cluster_await_id(struct forwarder *forwarder);
bool cluster_await_partitions(struct forwarder *forwarder, const char *topic, int32_t *count);

/* Replaces `*offset`, which is RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END, with a number. */
bool cluster_await_offset(struct forwarder *forwarder, const char *topic, int32_t partition,
                          int64_t *offset);

/* Fills in the group's commits. */
bool cluster_await_commits(struct forwarder *forwarder,
                           rd_kafka_topic_partition_list_t *partitions);

/* Returns false, having logged it, if another cluster now answers at the same address. */
bool cluster_is_unchanged(struct forwarder *forwarder);

/* ---- delivery.c ---- */

/* The metadata of each commit: where the records before the committed offset went. */
struct delivery {
    char destination[ID_BYTES]; /* the id of a cluster, or of a store */
    int32_t partition;          /* of the destination's topic, */
    int64_t end_offset;         /* which ended here or later */
};

struct delivery_text {
    char text[ID_BYTES + 64];
};

struct delivery_text delivery_format(const char *destination, int32_t partition,
                                     int64_t end_offset);

/* Returns false if the metadata is no delivery, as after a reset of the group. */
bool delivery_parse(const char *metadata, size_t size, struct delivery *delivery);

/* Each returns false, having logged why, if going on from the group's commit in this partition
 * would skip records that the destination lacks. */
bool delivery_check_destination(struct forwarder *forwarder, const char *topic, int32_t partition,
                                const struct delivery *delivery, const char *destination);
bool delivery_check_end(struct forwarder *forwarder, const char *topic, int32_t partition,
                        const struct delivery *delivery, int64_t end_offset);

/* ---- settings.c ---- */

/* Ours, and those of the file. */
bool settings_apply(struct forwarder *forwarder, rd_kafka_conf_t *conf);

void hide_secrets(const struct forwarder *forwarder, char *text);

/* ---- append.c ---- */

/* Gives the store a message from the cluster, and makes its topic and partition if need be. It
 * waits for room, so LIBMQ_EFULL means that the forwarder is stopping. */
int append_message(const struct forwarder *forwarder, struct libmq_store *store,
                   struct libmq_producer *producer, const rd_kafka_message_t *message,
                   struct libmq_error *err);

/* ---- outbound.c and inbound.c ---- */

void outbound_set_callbacks(rd_kafka_conf_t *conf);
void outbound_run(struct forwarder *forwarder, struct libmq_store *store);
void inbound_set_callbacks(rd_kafka_conf_t *conf);
void inbound_run(struct forwarder *forwarder, struct libmq_store *store);

#endif
