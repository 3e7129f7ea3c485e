#include "parts.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define METADATA_MS 2000

bool forwarder_say(const struct forwarder *forwarder, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    hide_secrets(forwarder, line);
    if (forwarder->options.log)
        forwarder->options.log(forwarder->options.context, line);
    return false;
}

static void on_log(const rd_kafka_t *kafka, int level, const char *facility, const char *message)
{
    (void)level;
    /* librdkafka warns of that setting of ours at every start. */
    if (strcmp(facility, "CONFWARN") != 0 || !strstr(message, "enable.gapless.guarantee"))
        forwarder_say(rd_kafka_opaque(kafka), "%s", message);
}

int32_t forwarder_count_partitions(const struct forwarder *forwarder, const char *topic,
                                   rd_kafka_resp_err_t *error)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_topic_t *handle = rd_kafka_topic_new(forwarder->kafka, topic, NULL);
    int32_t count = 0;
    *error = handle ? rd_kafka_metadata(forwarder->kafka, false, handle, &metadata, METADATA_MS)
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

static bool connect_to_kafka(struct forwarder *forwarder)
{
    const bool is_inbound = forwarder->options.is_inbound;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    char why[512];
    rd_kafka_conf_set_opaque(conf, forwarder);
    rd_kafka_conf_set_log_cb(conf, on_log);
    if (!is_inbound)
        rd_kafka_conf_set_dr_msg_cb(conf, outbound_on_delivery);
    if (settings_apply(forwarder, conf) &&
        !(forwarder->kafka = rd_kafka_new(is_inbound ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER, conf,
                                          why, sizeof why)))
        forwarder_say(forwarder, "librdkafka refuses its settings: %s", why);
    if (!forwarder->kafka)
        rd_kafka_conf_destroy(conf);
    return forwarder->kafka;
}

struct forwarder *forwarder_open(const struct forwarder_options *options)
{
    struct forwarder *forwarder = calloc(1, sizeof *forwarder);
    struct libmq_error err;
    bool is_well = true;
    if (!forwarder) {
        forwarder_say(&(struct forwarder){.options = *options}, "out of memory");
        return NULL;
    }
    forwarder->options = *options;
    for (size_t i = 0; is_well && i < options->topic_count; i++)
        if (libmq_topic_check(options->topics[i], NULL, &err) != 0)
            is_well = forwarder_say(forwarder, "%s", err.message);
    if (is_well && connect_to_kafka(forwarder))
        return forwarder;
    forwarder_close(forwarder);
    return NULL;
}

bool forwarder_run(struct forwarder *forwarder, struct libmq_store *store)
{
    return (forwarder->options.is_inbound ? inbound_run : outbound_run)(forwarder, store);
}

void forwarder_stop(struct forwarder *forwarder)
{
    forwarder->is_stopping = true;
}

void forwarder_close(struct forwarder *forwarder)
{
    if (forwarder && forwarder->kafka)
        rd_kafka_destroy_flags(forwarder->kafka, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    if (forwarder)
        free(forwarder->secrets);
    free(forwarder);
}
