#include "parts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void log_line(const struct forwarder *forwarder,
                                                           const char *format, va_list arguments)
{
    char line[2048];
    vsnprintf(line, sizeof line, format, arguments);
    hide_secrets(forwarder, line);
    if (forwarder->options.log)
        forwarder->options.log(forwarder->options.context, line);
}

void forwarder_say(const struct forwarder *forwarder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(forwarder, format, arguments);
    va_end(arguments);
}

bool forwarder_fail(struct forwarder *forwarder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(forwarder, format, arguments);
    va_end(arguments);
    forwarder->has_failed = true;
    return false;
}

void forwarder_note_loss(struct forwarder *forwarder, const char *topic, int32_t partition,
                         int64_t first_offset, int64_t end_offset)
{
    forwarder_fail(forwarder,
                   "%s-%" PRId32 ": offsets %" PRId64 "-%" PRId64
                   " were deleted before they were forwarded; going on after them",
                   topic, partition, first_offset, end_offset - 1);
}

static void on_log(const rd_kafka_t *kafka, int level, const char *facility, const char *message)
{
    (void)level;
    /* librdkafka warns of these two settings of ours at every start. */
    if (strcmp(facility, "CONFWARN") != 0 ||
        (!strstr(message, "enable.gapless.guarantee") && !strstr(message, "isolation.level")))
        forwarder_say(rd_kafka_opaque(kafka), "%s", message);
}

static bool configure(struct forwarder *forwarder)
{
    rd_kafka_conf_t *conf = forwarder->conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, forwarder);
    rd_kafka_conf_set_log_cb(conf, on_log);
    (forwarder->options.is_inbound ? inbound_set_callbacks : outbound_set_callbacks)(conf);
    return settings_apply(forwarder, conf);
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
            is_well = forwarder_fail(forwarder, "%s", err.message);
    if (is_well && configure(forwarder) && cluster_try_settings(forwarder))
        return forwarder;
    forwarder_close(forwarder);
    return NULL;
}

bool forwarder_run(struct forwarder *forwarder, struct libmq_store *store)
{
    if (cluster_connect(forwarder))
        (forwarder->options.is_inbound ? inbound_run : outbound_run)(forwarder, store);
    if (forwarder->options.stops_at_end && !forwarder->has_caught_up && !forwarder->has_failed)
        forwarder_fail(forwarder, "it was stopped before it had caught up");
    return !forwarder->has_failed;
}

void forwarder_stop(struct forwarder *forwarder)
{
    forwarder->is_stopping = true;
}

void forwarder_close(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    if (forwarder->kafka)
        rd_kafka_destroy_flags(forwarder->kafka, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    if (forwarder->conf)
        rd_kafka_conf_destroy(forwarder->conf);
    free(forwarder->secrets);
    free(forwarder);
}
