#include "arguments.h"
#include "store.h"
#include "table.h"

#include <stdio.h>

static enum status print_settings(const struct libmq_topic_info *topic)
{
    struct table table = {.headings = {"SETTING", "VALUE"}};
    table_text(&table, "partitions");
    table_number(&table, topic->options->partitions);
    for (size_t i = 0; i < topic->setting_count; i++) {
        table_text(&table, topic->settings[i].name);
        table_text(&table, topic->settings[i].value);
    }
    return table_finish(&table, STATUS_OK);
}

static enum status print_partitions(const struct libmq_partition_info *partitions)
{
    struct table table = {
        .headings = {"PARTITION", "START", "END", "SEGMENTS", "BYTES", "PROBLEM"}};
    for (const struct libmq_partition_info *each = partitions; each; each = each->next) {
        table_number(&table, each->partition);
        table_number(&table, each->start_offset);
        table_number(&table, each->end_offset);
        table_number(&table, each->segments);
        table_number(&table, (int64_t)each->bytes);
        table_text(&table, each->problem ? each->problem : "-");
    }
    return table_finish(&table, STATUS_OK);
}

static enum status print_topic(struct libmq_store *store, const struct libmq_topic_info *topic)
{
    struct libmq_partition_info *partitions;
    struct libmq_error err;
    enum status status =
        check(libmq_partition_describe(store, topic->name, LIBMQ_ALL_PARTITIONS, &partitions, &err),
              &err);
    if (status == STATUS_OK) {
        printf("Topic %s, id %s\n\n", topic->name, topic->id);
        status = print_settings(topic);
    }
    if (status == STATUS_OK) {
        putchar('\n');
        if (topic->options->durability == LIBMQ_MEMORY)
            puts("Its records live only inside the host, so its offsets and sizes can't be seen.");
        else
            status = print_partitions(partitions);
    }
    libmq_free(partitions);
    return status;
}

static enum status describe(const struct arguments *arguments)
{
    const char *name = arguments->operands[1];
    struct libmq_store *store;
    struct libmq_topic_info *topics = NULL;
    struct libmq_error err;

    enum status status = store_open(arguments->operands[0], LIBMQ_OPEN_READ_ONLY, &store);
    if (status == STATUS_OK)
        status = check(name ? libmq_topic_describe(store, name, &topics, &err)
                            : libmq_topic_list(store, &topics, &err),
                       &err);
    for (const struct libmq_topic_info *each = topics; each && status == STATUS_OK;
         each = each->next) {
        if (each != topics)
            putchar('\n');
        status = print_topic(store, each);
    }
    libmq_free(topics);
    return store_close(store, status);
}

const struct command describe_command = {
    .name = "describe",
    .summary = "show a topic's settings and partitions",
    .details = "Shows the settings and partitions of one topic, or of all. END is the offset\n"
               "that the next record will get. Works beside a running host.",
    .operands = {"STORE", "TOPIC"},
    .required_operands = 1,
    .run = describe,
};
