#include "arguments.h"
#include "store.h"

#include <stdlib.h>
#include <string.h>

enum {
    FLAG_PARTITIONS,
    FLAG_SET
};

static enum status apply_setting(struct libmq_topic_options *options, const char *assignment)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return MISUSE("--set takes NAME=VALUE, not \"%s\"", assignment);
    char *name = strndup(assignment, (size_t)(equals - assignment));
    if (!name)
        return FAIL("out of memory");
    struct libmq_error err;
    const int rc = libmq_topic_options_set(options, name, equals + 1, &err);
    free(name);
    return check(rc, &err);
}

static enum status read_options(const struct arguments *arguments,
                                struct libmq_topic_options *options)
{
    int64_t partitions = 0;
    enum status status =
        flag_number(arguments, FLAG_PARTITIONS, 1, LIBMQ_MAX_PARTITIONS, &partitions);
    *options =
        (struct libmq_topic_options){.size = sizeof *options, .partitions = (int32_t)partitions};
    for (size_t i = 0; status == STATUS_OK && i < arguments->given_count; i++)
        if (arguments->given[i].flag == FLAG_SET)
            status = apply_setting(options, arguments->given[i].value);
    return status;
}

static enum status create(const struct arguments *arguments)
{
    const char *topic = arguments->operands[1];
    struct libmq_topic_options options;
    struct libmq_store *store = NULL;
    struct libmq_error err;

    enum status status = read_options(arguments, &options);
    /* Before the store is opened, since that may make it. */
    if (status == STATUS_OK)
        status = check(libmq_topic_check(topic, &options, &err), &err);
    if (status == STATUS_OK)
        status = store_open(arguments->operands[0], LIBMQ_OPEN_CREATE, &store);
    if (status == STATUS_OK)
        status = check(libmq_topic_create(store, topic, &options, &err), &err);
    return store_close(store, status);
}

const struct command create_command = {
    .name = "create",
    .summary = "make a topic, and the store if there is none",
    .details = "Makes a topic, and the store if there is none. Needs the store's lock.\n\n"
               "Settings, with their defaults:\n"
               "  durability=durable (or buffered)   partitioner=xxh3 (or murmur2)\n"
               "  max.message.bytes=16MiB            sync.interval.ms=1s\n"
               "  segment.bytes=256MiB               segment.ms=7d",
    .operands = {"STORE", "TOPIC"},
    .required_operands = 2,
    .flags =
        {
            [FLAG_PARTITIONS] = {"partitions", "N", .help = "how many partitions; 1 by default"},
            [FLAG_SET] = {"set", "NAME=VALUE", .help = "a setting; may be repeated",
                          .repeats = true},
        },
    .run = create,
};
