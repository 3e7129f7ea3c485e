#include "store.h"

#include <poll.h>

/* How long the store's owner may take to begin a request. */
#define CHANGE_TIMEOUT_MS 10000
#define VIEW_TIMEOUT_MS 2000
#define RETRY_MS 10

static void on_log(void *context, enum libmq_log_level level, const char *message)
{
    (void)context;
    if (level != LIBMQ_LOG_INFO)
        report("%s: %s", level == LIBMQ_LOG_ERROR ? "error" : "warning", message);
}

static int open_with(const char *path, struct libmq_store_options options,
                     struct libmq_store **store, struct libmq_error *err)
{
    options.size = sizeof options;
    options.log = on_log;
    return libmq_open(path, &options, store, err);
}

/* ---- Working through the store's owner ---- */

/* mqctl has at most one store open as a sender. */
static struct {
    const char *path;
    struct libmq_store *store;
    struct libmq_store *stand_in;
    bool has_lost_owner;
} sender;

/* The owner has gone in the middle of a command, so this process takes its place. */
static bool stand_in(void *context)
{
    struct libmq_error err;
    (void)context;
    const int rc = open_with(sender.path, (struct libmq_store_options){.mode = LIBMQ_OPEN_EXISTING},
                             &sender.stand_in, &err);
    if (rc != 0 && rc != LIBMQ_ELOCKED)
        report("%s", err.message);
    return rc == 0 || rc == LIBMQ_ELOCKED;
}

enum status store_stop_standing_in(void)
{
    struct libmq_error err;
    const int rc = libmq_close(sender.stand_in, &err);
    sender.stand_in = NULL;
    return check(rc, &err);
}

/* An owner that is creating the store has its lock a moment before anything can be sent. */
int store_try_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store,
                   struct libmq_error *err)
{
    const struct libmq_store_options as_sender = {
        .mode = LIBMQ_OPEN_SENDER, .request_timeout_ms = CHANGE_TIMEOUT_MS, .no_owner = stand_in};
    int rc;
    for (int waited_ms = 0;; waited_ms += RETRY_MS) {
        if ((rc = open_with(path, (struct libmq_store_options){.mode = mode}, store, err)) !=
            LIBMQ_ELOCKED)
            return rc;
        if ((rc = open_with(path, as_sender, store, err)) != LIBMQ_ENOSTORE ||
            waited_ms >= VIEW_TIMEOUT_MS)
            break;
        poll(NULL, 0, RETRY_MS);
    }
    sender.path = path;
    sender.store = *store;
    return rc;
}

bool store_is_sender(const struct libmq_store *store)
{
    return store && store == sender.store;
}

void store_await_delivery(struct libmq_store *store, const char *topic)
{
    struct libmq_error err;
    if (store_is_sender(store) && libmq_sync(store, topic, VIEW_TIMEOUT_MS, &err) != 0 &&
        err.code != LIBMQ_ENOTLEADER)
        report(
            "warning: the records are stored in the inbox, but may not be in their topic yet: %s",
            err.message);
}

/* ---- Opening ---- */

static bool note_no_owner(void *context)
{
    (void)context;
    sender.has_lost_owner = sender.store != NULL;
    return false;
}

enum status store_run(const struct arguments *arguments)
{
    enum status status;
    do {
        sender.has_lost_owner = false;
        status = arguments->command->run(arguments);
    } while (sender.has_lost_owner);
    return status;
}

/* An owner that does not answer, or an inbox that this user can't write to, leaves the files. */
int store_try_open_live(const char *path, struct libmq_store **store, struct libmq_error *err)
{
    const struct libmq_store_options as_sender = {.size = sizeof as_sender,
                                                  .mode = LIBMQ_OPEN_SENDER,
                                                  .request_timeout_ms = VIEW_TIMEOUT_MS,
                                                  .no_owner = note_no_owner};
    struct libmq_stats stats = {.size = sizeof stats};
    if (libmq_open(path, &as_sender, store, NULL) == 0 &&
        libmq_store_stats(*store, &stats, NULL) == 0) {
        sender.store = *store;
        return 0;
    }
    libmq_close(*store, NULL);
    return open_with(path, (struct libmq_store_options){.mode = LIBMQ_OPEN_READ_ONLY}, store, err);
}

static enum status explain(int rc, enum libmq_open_mode mode, const struct libmq_error *err)
{
    const enum status status = check(rc, err);
    if (rc == LIBMQ_ENOSTORE && mode != LIBMQ_OPEN_CREATE)
        report("check the path, or make a store with mqctl create");
    return status;
}

enum status store_open_live(const char *path, struct libmq_store **store)
{
    struct libmq_error err;
    return explain(store_try_open_live(path, store, &err), LIBMQ_OPEN_READ_ONLY, &err);
}

enum status store_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store)
{
    struct libmq_error err;
    const int rc = mode == LIBMQ_OPEN_READ_ONLY
                       ? open_with(path, (struct libmq_store_options){.mode = mode}, store, &err)
                       : store_try_open(path, mode, store, &err);
    return explain(rc, mode, &err);
}

enum status store_open_capped(const char *path, enum libmq_open_mode mode, int64_t max_bytes,
                              struct libmq_store **store)
{
    struct libmq_error err;
    if (max_bytes == 0)
        return store_open(path, mode, store);
    const int rc = open_with(
        path, (struct libmq_store_options){.mode = mode, .max_bytes = max_bytes}, store, &err);
    const enum status status = explain(rc, mode, &err);
    if (rc == LIBMQ_ELOCKED)
        report("a store's cap is set when it is opened for writing; stop the process that has it "
               "open, or give that the new cap");
    return status;
}

enum status store_require_on_disk(struct libmq_store *store, const char *topic)
{
    struct libmq_topic_info *info;
    struct libmq_error err;
    enum status status = check(libmq_topic_describe(store, topic, &info, &err), &err);
    if (status == STATUS_OK && info->options->durability == LIBMQ_MEMORY)
        status = FAIL("\"%s\" is a memory topic: its records and commits live only inside one "
                      "process, where mqctl can't reach them; use a durable or buffered topic",
                      topic);
    libmq_free(info);
    return status;
}

enum status store_close(struct libmq_store *store, enum status status)
{
    struct libmq_error err;
    const bool was_sender = store_is_sender(store);
    status = first_failure(status, check(libmq_close(store, &err), &err));
    if (was_sender) {
        status = first_failure(status, store_stop_standing_in());
        sender.store = NULL;
    }
    return status;
}
