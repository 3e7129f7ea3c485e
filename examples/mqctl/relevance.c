#include "relevance.h"

#include <string.h>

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
    const char *default_value;
    enum condition condition;
} rules[] = {
    {"segment.bytes", "256MiB", ON_DISK},       {"segment.ms", "7d", ON_DISK},
    {"sync.interval.ms", "1s", BUFFERED},       {"when.full", "block", BOUNDED},
    {"memory.bytes", "16MiB", IN_MEMORY},       {"max.bytes", "unlimited", ON_DISK},
    {"retention.ms", "unlimited", DELETING},    {"retention.bytes", "unlimited", DELETING},
    {"retention.committed", "false", DELETING}, {"cleanup.policy", "delete", ON_DISK},
    {"delete.retention.ms", "1d", COMPACTED},   {"compression.type", "none", ON_DISK},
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

struct relevance relevance_of(const struct libmq_setting *setting,
                              const struct libmq_topic_options *options, bool store_is_capped)
{
    for (const struct rule *rule = rules; rule < rules + sizeof rules / sizeof *rules; rule++)
        if (strcmp(rule->name, setting->name) == 0)
            return (struct relevance){find_lack(rule->condition, options, store_is_capped),
                                      strcmp(rule->default_value, setting->value) == 0};
    return (struct relevance){0};
}
