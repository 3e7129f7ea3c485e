#ifndef BROKER_TOPICS_H
#define BROKER_TOPICS_H

#include "request.h"

/* Of a topic that a client creates. Its partitioner is that of Kafka's Java client. */
struct libmq_topic_options topic_defaults(const struct broker *broker);

/* Gives 0 partitions with a failure. */
int topic_partitions(struct libmq_store *store, const char *topic, int32_t *partitions,
                     struct libmq_error *err);

/* The flag with which some requests end, after all that it applies to. */
bool only_validates(const struct request *request);

/* What became of one topic. Its message is empty with no code. */
struct verdict {
    enum kafka_code code;
    char message[sizeof((struct libmq_error *)0)->message];
};

/* These keep the first failure. For the second, `invalid` stands for LIBMQ_EINVAL. */
void verdict_refuse(struct verdict *verdict, enum kafka_code code, const char *message);
void verdict_note(struct verdict *verdict, int rc, const struct libmq_error *err,
                  enum kafka_code invalid);

void put_verdict(struct output *out, const struct verdict *verdict);

/* ---- configs.c ---- */

/* Sets one of Kafka's configs, or one of libmq's settings. A NULL value is its default. */
void config_set(struct libmq_topic_options *options, const char *name, const char *value,
                struct verdict *verdict);

#endif
