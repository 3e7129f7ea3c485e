#include "../arguments.h"
#include "../document.h"
#include "../setting.h"
#include "../store.h"
#include "../table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* One that does not apply is left out, unless someone has set it and so expects an effect. */
static void add_setting(struct table *table, const struct libmq_setting *setting, const char *needs)
{
    if (needs && setting->is_default)
        return;
    table_text(table, setting->name);
    if (needs) {
        char text[160];
        snprintf(text, sizeof text, "%s (no effect without %s)", setting->value, needs);
        table_text(table, text);
    } else {
        table_text(table, setting->value);
    }
}

static enum status print_settings(const struct libmq_topic_info *topic, bool store_is_capped)
{
    struct table table = {.headings = {"SETTING", "VALUE"}};
    table_text(&table, "partitions");
    table_number(&table, topic->options->partitions);
    for (size_t i = 0; i < topic->setting_count; i++)
        add_setting(&table, &topic->settings[i],
                    setting_needs(&topic->settings[i], topic->options, store_is_capped));
    if (*topic->options->notes) {
        table_text(&table, "notes");
        table_text(&table, topic->options->notes);
    }
    return table_finish(&table, STATUS_OK);
}

static struct table tabulate(const struct libmq_partition_info *partitions)
{
    struct table table = {.headings = {"PARTITION", "START", "END", "RECORDS", "SEGMENTS", "BYTES",
                                       "STABLE", "PROBLEM"}};
    for (const struct libmq_partition_info *each = partitions; each; each = each->next) {
        table_number(&table, each->partition);
        table_number(&table, each->start_offset);
        table_number(&table, each->end_offset);
        table_number(&table, each->records);
        table_number(&table, each->segments);
        table_number(&table, (int64_t)each->bytes);
        table_number(&table, each->stable_offset);
        table_optional(&table, each->problem ? each->problem : each->moved);
    }
    return table;
}

static enum status print_text(const struct libmq_topic_info *topic,
                              const struct libmq_partition_info *partitions, bool store_is_capped)
{
    printf("Topic %s, id %s\n\n", topic->name, topic->id);
    const enum status status = print_settings(topic, store_is_capped);
    if (status != STATUS_OK)
        return status;
    putchar('\n');
    if (topic->options->durability == LIBMQ_MEMORY) {
        puts("Its records live only inside the host program, so its offsets and sizes can't be "
             "seen.");
        return STATUS_OK;
    }
    struct table table = tabulate(partitions);
    return table_finish(&table, STATUS_OK);
}

/* A size or a time becomes a number of bytes or milliseconds, unless it is unlimited. */
static json_t *describe_setting(const struct libmq_setting *setting,
                                const struct libmq_topic_options *options)
{
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"segment.bytes", options->segment_bytes},
        {"segment.ms", options->segment_ms},
        {"sync.interval.ms", options->sync_interval_ms},
        {"max.message.bytes", options->max_message_bytes},
        {"memory.bytes", options->memory_bytes},
        {"max.bytes", options->max_bytes},
        {"retention.ms", options->retention_ms},
        {"retention.bytes", options->retention_bytes},
        {"delete.retention.ms", options->delete_retention_ms},
        {"min.compaction.lag.ms",
         options->min_compaction_lag_ms > 0 ? options->min_compaction_lag_ms : 0},
        {"max.compaction.lag.ms", options->max_compaction_lag_ms},
    };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (strcmp(setting->name, numbers[i].name) == 0 && numbers[i].value != LIBMQ_UNLIMITED)
            return json_integer(numbers[i].value);
    if (strcmp(setting->name, "retention.committed") == 0)
        return json_boolean(options->retention_committed == LIBMQ_ON);
    return json_string(setting->value);
}

static json_t *describe_settings(const struct libmq_topic_info *topic)
{
    json_t *settings = json_pack("{s:i}", "partitions", topic->options->partitions);
    for (size_t i = 0; i < topic->setting_count; i++)
        settings = document_set(settings, topic->settings[i].name,
                                describe_setting(&topic->settings[i], topic->options));
    if (*topic->options->notes)
        settings = document_set(settings, "notes", json_string(topic->options->notes));
    return settings;
}

static enum status print_json(const struct libmq_topic_info *topic,
                              const struct libmq_partition_info *partitions,
                              const struct libmq_stats *stats)
{
    json_t *rows = json_null();
    if (topic->options->durability != LIBMQ_MEMORY) {
        struct table table = tabulate(partitions);
        rows = table_to_json(&table);
    }
    /* clang-format off */
    json_t *object = json_pack("{s:s, s:s, s:o, s:o, s:o, s:I}",
                               "topic", topic->name,
                               "id", topic->id,
                               "settings", describe_settings(topic),
                               "partitions", rows,
                               "store_max_bytes",
                               document_number(stats->max_bytes > 0 ? stats->max_bytes : -1),
                               "store_bytes", (json_int_t)stats->disk_bytes);
    /* clang-format on */
    return document_print("", object, "\n");
}

static enum status print_topic(struct libmq_store *store, const struct libmq_topic_info *topic,
                               const struct libmq_stats *stats, bool as_json)
{
    struct libmq_partition_info *partitions;
    struct libmq_error err;
    enum status status =
        check(libmq_partition_describe(store, topic->name, LIBMQ_ALL_PARTITIONS, &partitions, &err),
              &err);
    if (status == STATUS_OK)
        status = as_json ? print_json(topic, partitions, stats)
                         : print_text(topic, partitions, stats->max_bytes > 0);
    libmq_free(partitions);
    return status;
}

static enum status describe(const struct arguments *arguments)
{
    const char *name = arguments->operands[1];
    const bool as_json = flag_text(arguments, FLAG_LIST_JSON);
    struct libmq_store *store;
    struct libmq_topic_info *topics = NULL;
    struct libmq_stats stats = {.size = sizeof stats};
    struct libmq_error err;

    enum status status = store_open(arguments->operands[0], LIBMQ_OPEN_READ_ONLY, &store);
    if (status == STATUS_OK)
        status = check(name ? libmq_topic_describe(store, name, &topics, &err)
                            : libmq_topic_list(store, &topics, &err),
                       &err);
    if (status == STATUS_OK)
        status = check(libmq_store_stats(store, &stats, &err), &err);
    const bool is_capped = stats.max_bytes > 0;
    if (is_capped && !as_json)
        printf("The store is capped at %" PRId64 " bytes, and uses %" PRIu64 ".\n", stats.max_bytes,
               stats.disk_bytes);
    for (const struct libmq_topic_info *each = topics; each && status == STATUS_OK;
         each = each->next) {
        if ((each != topics || is_capped) && !as_json)
            putchar('\n');
        status = print_topic(store, each, &stats, as_json);
    }
    libmq_free(topics);
    return store_close(store, status);
}

const struct command describe_command = {
    .name = "describe",
    .summary = "show a topic's settings and partitions",
    .details = "Shows the settings and partitions of one topic, or of all. END is the offset\n"
               "that the next record will get, and STABLE where an unfinished transaction holds\n"
               "readers back. Settings that do not apply are left out. Works while the store\n"
               "is in use.",
    .operands = {"STORE", "TOPIC"},
    .required_operands = 1,
    .lists = true,
    .run = describe,
};
