/* What the files of the forwarder share. */
#ifndef BRIDGE_PARTS_H
#define BRIDGE_PARTS_H

#include "forwarder.h"

#include <librdkafka/rdkafka.h>
#include <stdatomic.h>

/* No wait is longer than this without a look at `is_stopping`. */
#define GLANCE_MS 100
/* How long a stop waits for the cluster. */
#define FAREWELL_MS 5000
/* A round ends with a commit, so a crash repeats about this much. */
#define ROUND_RECORDS 20000
#define ROUND_BYTES (16 << 20)

struct forwarder {
    struct forwarder_options options;
    rd_kafka_t *kafka;
    char *secrets; /* a line for each; or NULL */
    atomic_bool is_stopping;
};

/* Logs a line. Returns false, for the sake of those that fail. */
bool forwarder_say(const struct forwarder *forwarder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Asks the cluster once. Gives 0, and sets `*error`, if it does not say. */
int32_t forwarder_count_partitions(const struct forwarder *forwarder, const char *topic,
                                   rd_kafka_resp_err_t *error);

/* ---- settings.c ---- */

/* Ours, and those of the file. */
bool settings_apply(struct forwarder *forwarder, rd_kafka_conf_t *conf);

void hide_secrets(const struct forwarder *forwarder, char *text);

/* ---- outbound.c and inbound.c ---- */

void outbound_on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *forwarder);
bool outbound_run(struct forwarder *forwarder, struct libmq_store *store);
bool inbound_run(struct forwarder *forwarder, struct libmq_store *store);

#endif
