#include "settings.h"

#include "setting.h"
#include "store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MIN_STORE_BYTES (INT64_C(4) << 20)

static enum status apply_setting(struct libmq_topic_options *options, const char *assignment)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return MISUSE("--set takes NAME=VALUE, not \"%s\"", assignment);
    char *name = strndup(assignment, (size_t)(equals - assignment));
    if (!name)
        return FAIL("out of memory");
    struct libmq_error err;
    const enum status status = check(setting_set(options, name, equals + 1, &err), &err);
    free(name);
    return status;
}

/* A size is written as for a topic's cap, but that one's limits are not the store's. */
static enum status read_cap(const char *text, int64_t *max_bytes)
{
    struct libmq_topic_options parsed = {.size = sizeof parsed};
    if (libmq_topic_options_set(&parsed, "max.bytes", text, NULL) != 0 ||
        (parsed.max_bytes != LIBMQ_UNLIMITED && parsed.max_bytes < MIN_STORE_BYTES))
        return MISUSE("--store-max-bytes takes a size from 4MiB up, such as 64MiB or 2GB, or "
                      "unlimited; not \"%s\"",
                      text);
    *max_bytes = parsed.max_bytes;
    return STATUS_OK;
}

enum status settings_read(const struct arguments *arguments, struct settings *settings)
{
    int64_t partitions = 0;
    enum status status =
        flag_number(arguments, FLAG_PARTITIONS, 1, LIBMQ_MAX_PARTITIONS, &partitions);
    *settings = (struct settings){
        .topic = {.size = sizeof settings->topic, .partitions = (int32_t)partitions}};
    for (size_t i = 0; status == STATUS_OK && i < arguments->given_count; i++) {
        const struct given_flag *given = &arguments->given[i];
        if (given->flag == FLAG_SET)
            status = apply_setting(&settings->topic, given->value);
        else if (given->flag == FLAG_STORE_MAX_BYTES)
            status = read_cap(given->value, &settings->store_max_bytes);
    }
    return status;
}

/* The library takes such a cap in silence, and then refuses records. */
static enum status warn_of_excess(struct libmq_store *store)
{
    struct libmq_stats stats = {.size = sizeof stats};
    struct libmq_error err;
    const int rc = libmq_store_stats(store, &stats, &err);
    if (rc == 0 && stats.disk_bytes > (uint64_t)stats.max_bytes)
        report("warning: the store uses %" PRIu64 " bytes, which is over its new cap; make room "
               "with mqctl trim or clean",
               stats.disk_bytes);
    return check(rc, &err);
}

/* Only an open can set a cap. */
static enum status set_cap(const char *path, int64_t max_bytes)
{
    struct libmq_store *store;
    enum status status = store_open_capped(path, LIBMQ_OPEN_EXISTING, max_bytes, &store);
    if (status == STATUS_OK && max_bytes > 0)
        status = warn_of_excess(store);
    return store_close(store, status);
}

/* Leaves *max_bytes alone if there is no store. */
static enum status read_current_cap(const char *path, int64_t *max_bytes)
{
    const struct libmq_store_options options = {.size = sizeof options,
                                                .mode = LIBMQ_OPEN_READ_ONLY};
    struct libmq_stats stats = {.size = sizeof stats};
    struct libmq_store *store;
    struct libmq_error err;
    int rc = libmq_open(path, &options, &store, &err);
    if (rc == 0 && (rc = libmq_store_stats(store, &stats, &err)) == 0)
        *max_bytes = stats.max_bytes;
    libmq_close(store, NULL);
    return rc == LIBMQ_ENOSTORE ? STATUS_OK : check(rc, &err);
}

/* A command that fails must leave the cap as it was. A lower cap can make topics drop records, so
 * it is set last. A higher one may be what the change needs, so it is set first, and taken back
 * after a failure. So is the cap of a new store, which has no records to drop. */
enum status settings_apply(const struct arguments *arguments, const struct settings *settings,
                           enum libmq_open_mode mode, settings_call *call)
{
    const char *path = arguments->operands[0];
    const char *topic = arguments->operands[1];
    const int64_t cap = settings->store_max_bytes;
    if (!topic)
        return set_cap(path, cap);

    /* Before the store is opened, since that may make it. */
    struct libmq_error err;
    enum status status = check(libmq_topic_check(topic, &settings->topic, &err), &err);
    int64_t old_cap = 0;
    if (status == STATUS_OK && cap != 0)
        status = read_current_cap(path, &old_cap);
    if (status != STATUS_OK)
        return status;
    const bool lowers = cap > 0 && (old_cap == LIBMQ_UNLIMITED || cap < old_cap);
    struct libmq_store *store;
    if ((status = store_open_capped(path, mode, lowers ? 0 : cap, &store)) != STATUS_OK)
        return status;
    status = check(call(store, topic, &settings->topic, &err), &err);
    const bool is_done = status == STATUS_OK;
    if (is_done && cap > 0 && !lowers)
        status = warn_of_excess(store);
    status = store_close(store, status);
    if (is_done && lowers)
        return first_failure(status, set_cap(path, cap));
    if (!is_done && cap != 0 && !lowers)
        set_cap(path, old_cap != 0 ? old_cap : LIBMQ_UNLIMITED);
    return status;
}
