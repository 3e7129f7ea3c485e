#include "store.h"

static void on_log(void *context, enum libmq_log_level level, const char *message)
{
    (void)context;
    if (level != LIBMQ_LOG_INFO)
        report("%s: %s", level == LIBMQ_LOG_ERROR ? "error" : "warning", message);
}

void store_explain_lock(void)
{
    report("this command changes the store, so it needs the lock; stop the other writer first");
}

enum status store_open(const char *path, enum libmq_open_mode mode, struct libmq_store **store)
{
    const struct libmq_store_options options = {
        .size = sizeof options, .mode = mode, .log = on_log};
    struct libmq_error err;
    const int rc = libmq_open(path, &options, store, &err);
    const enum status status = check(rc, &err);
    if (rc == LIBMQ_ELOCKED)
        store_explain_lock();
    else if (rc == LIBMQ_ENOSTORE && mode != LIBMQ_OPEN_CREATE)
        report("check the path, or make a store with mqctl create");
    return status;
}

enum status store_close(struct libmq_store *store, enum status status)
{
    struct libmq_error err;
    return first_failure(status, check(libmq_close(store, &err), &err));
}
