#include "setting.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIN_BARE_BYTES 1000000

/* Kafka's users write these settings with no unit. But a number that was meant in days, seconds or
 * gigabytes would delete nearly every record, so only what is plausible as it stands is taken. */
int setting_set(struct libmq_topic_options *options, const char *name, const char *value,
                struct libmq_error *err)
{
    char *end;
    const long long number = strtoll(value, &end, 10);
    const int rc = libmq_topic_options_set(options, name, value, err);
    if (rc != 0 || number <= 0 || end[strspn(end, " \t\r\n")] != '\0')
        return rc;
    if ((strcmp(name, "retention.ms") == 0 || strcmp(name, "delete.retention.ms") == 0) &&
        number % 1000 != 0)
        snprintf(err->message, sizeof err->message,
                 "%s=%lld could be meant in days or seconds, and it deletes records; give its "
                 "unit, as in %lldd, %llds or %lldms",
                 name, number, number, number, number);
    else if (strcmp(name, "retention.bytes") == 0 && number < MIN_BARE_BYTES)
        snprintf(err->message, sizeof err->message,
                 "%s=%lld could be meant in a larger unit, and it deletes records; give its "
                 "unit, as in %lldGiB, %lldMiB or %lldB",
                 name, number, number, number, number);
    else
        return 0;
    return err->code = LIBMQ_EINVAL;
}

enum condition {
    ON_DISK,
    IN_MEMORY,
    BUFFERED,
    BOUNDED,
    DELETING,
    COMPACTED
};

/* A setting that is not listed always applies. */
static const struct rule {
    const char *name;
    enum condition condition;
} rules[] = {
    {"segment.bytes", ON_DISK},           {"segment.ms", ON_DISK},
    {"sync.interval.ms", BUFFERED},       {"when.full", BOUNDED},
    {"memory.bytes", IN_MEMORY},          {"max.bytes", ON_DISK},
    {"retention.ms", DELETING},           {"retention.bytes", DELETING},
    {"retention.committed", DELETING},    {"cleanup.policy", ON_DISK},
    {"delete.retention.ms", COMPACTED},   {"compression.type", ON_DISK},
    {"min.compaction.lag.ms", COMPACTED}, {"max.compaction.lag.ms", COMPACTED},
};

static const char *find_lack(enum condition condition, const struct libmq_topic_options *options,
                             bool store_is_capped)
{
    if (options->durability == LIBMQ_MEMORY)
        return condition == IN_MEMORY || condition == BOUNDED ? NULL : "files";
    switch (condition) {
    case ON_DISK:
        break;
    case IN_MEMORY:
        return "durability=memory";
    case BUFFERED:
        return options->durability == LIBMQ_BUFFERED ? NULL : "durability=buffered";
    case BOUNDED:
        return store_is_capped || options->max_bytes != LIBMQ_UNLIMITED ? NULL : "a cap";
    case DELETING:
        return options->cleanup != LIBMQ_CLEANUP_COMPACT ? NULL : "cleanup.policy=compact,delete";
    case COMPACTED:
        return options->cleanup != LIBMQ_CLEANUP_DELETE ? NULL : "cleanup.policy=compact";
    }
    return NULL;
}

const char *setting_needs(const struct libmq_setting *setting,
                          const struct libmq_topic_options *options, bool store_is_capped)
{
    for (const struct rule *rule = rules; rule < rules + sizeof rules / sizeof *rules; rule++)
        if (strcmp(rule->name, setting->name) == 0)
            return find_lack(rule->condition, options, store_is_capped);
    return NULL;
}
