/* Slices. One holds its file open, so it outlasts the deletion of its topic and the store's close.
 */
#include "client/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_MAX_BYTES LMQ_MIB

struct libmq_slice {
    struct libmq_store *store;
    struct lmq_topic *topic;
    const struct lmq_log *log;
    struct lmq_span span;
    struct libmq_slice_info info;
};

struct waiter {
    struct lmq_watch watch;
    pthread_cond_t cond;
};

static void on_readable(struct lmq_watch *watch)
{
    pthread_cond_signal(&((struct waiter *)watch)->cond);
}

static int await_offset(const struct libmq_slice *slice, struct lmq_log *log, int64_t offset,
                        int64_t timeout_ms, struct libmq_error *err)
{
    struct libmq_store *store = slice->store;
    const int64_t deadline = lmq_engine_deadline(&store->engine, timeout_ms);
    struct waiter waiter = {.watch.wake = on_readable};
    int rc = 0;
    lmq_cond_init(&waiter.cond);
    while (rc == 0 && (rc = lmq_log_check_offset(log, offset, err)) == 0 &&
           offset == log->visible.offset) {
        lmq_list_push(&log->watches, &waiter.watch.link);
        const bool in_time =
            !store->engine.closing && lmq_store_wait(store, &waiter.cond, deadline);
        lmq_list_remove(&waiter.watch.link);
        if (store->engine.closing)
            rc = lmq_fail_closed(err);
        else if (!in_time)
            rc = lmq_fail(err, LIBMQ_ETIMEDOUT, "%s: no record arrived in time", log->directory);
        else
            rc = lmq_store_confirm(store, slice->topic, lmq_follow_log(log, err), err);
    }
    pthread_cond_destroy(&waiter.cond);
    return rc;
}

static int locate(struct libmq_slice *slice, int32_t partition, int64_t offset, int64_t timeout_ms,
                  const struct libmq_slice_options *options, struct libmq_error *err)
{
    int rc = lmq_topic_check_partition(slice->topic, partition, err);
    if (rc != 0)
        return rc;
    struct lmq_log *log = slice->topic->logs[partition];
    slice->log = log;
    if (offset < 0 || offset >= log->visible.offset)
        rc = lmq_follow_log(log, err);
    if (rc != 0 || (rc = lmq_log_resolve(log, &offset, err)) != 0 ||
        (rc = await_offset(slice, log, offset, timeout_ms, err)) != 0)
        return rc;
    const int64_t max_bytes = options->max_bytes
                                  ? (int64_t)LMQ_MIN(options->max_bytes, (uint64_t)LMQ_MAX_POSITION)
                                  : DEFAULT_MAX_BYTES;
    lmq_unlock(log->engine);
    rc = lmq_log_span(log, offset, max_bytes, options->verify, &slice->span, err);
    lmq_lock(log->engine);
    return rc;
}

int libmq_slice_open(struct libmq_store *store, const char *topic, int32_t partition,
                     int64_t offset, int64_t timeout_ms, const struct libmq_slice_options *options,
                     struct libmq_slice **slice, struct libmq_error *err)
{
    if (!slice)
        return lmq_fail_null(err, "slice");
    *slice = NULL;
    struct libmq_slice_options ours;
    struct libmq_slice found = {.store = store};
    int rc = lmq_sized_read(&ours, sizeof ours, options, "libmq_slice_options", err);
    if (rc != 0 || (rc = lmq_check_timeout(timeout_ms, err)) != 0 ||
        (rc = lmq_enter(store, err)) != 0)
        return rc;
    if ((rc = lmq_store_topic(store, topic, &found.topic, err)) != 0)
        return lmq_leave(store, rc);

    rc = lmq_store_confirm(store, found.topic,
                           locate(&found, partition, offset, timeout_ms, &ours, err), err);
    if (rc == 0 && !(*slice = malloc(sizeof **slice)))
        rc = lmq_fail_memory(err);
    if (rc != 0) {
        if (found.span.segment)
            lmq_span_release(&found.span);
        lmq_topic_drop(found.topic);
        return lmq_leave(store, rc);
    }
    const uint64_t bytes = (uint64_t)(found.span.to.position - found.span.from.position);
    found.info =
        (struct libmq_slice_info){found.span.from.offset, found.span.to.offset, bytes, bytes};
    **slice = found;
    store->references++;
    return lmq_leave(store, 0);
}

void libmq_slice_close(struct libmq_slice *slice)
{
    if (!slice || lmq_check_process(slice->store, NULL) != 0)
        return;
    lmq_span_release(&slice->span);
    lmq_lock(&slice->store->engine);
    lmq_topic_drop(slice->topic);
    lmq_store_drop(slice->store);
    free(slice);
}

const struct libmq_slice_info *libmq_slice_describe(const struct libmq_slice *slice)
{
    return slice ? &slice->info : NULL;
}

static int64_t position_of(const struct libmq_slice *slice)
{
    return slice->span.to.position - (int64_t)slice->info.remaining;
}

static int fail_short(const struct libmq_slice *slice, struct libmq_error *err)
{
    const struct libmq_slice_info *info = &slice->info;
    lmq_error_set(
        err, LIBMQ_ECORRUPT,
        "%s: the file that holds offsets %" PRId64 "-%" PRId64 " was cut short, at byte %" PRId64,
        slice->log->directory, info->first_offset, info->next_offset - 1, position_of(slice));
    lmq_error_range(err, info->first_offset, info->next_offset);
    return lmq_log_blame(slice->log, LIBMQ_ECORRUPT, err);
}

int libmq_slice_send(struct libmq_slice *slice, int fd, struct libmq_error *err)
{
    const int rc = slice ? lmq_check_process(slice->store, err) : lmq_fail_null(err, "slice");
    if (rc != 0)
        return rc;
    struct lmq_io *io = slice->store->engine.io;
    while (slice->info.remaining > 0) {
        const int64_t sent =
            io->send(io, fd, slice->span.fd, (size_t)slice->info.remaining, position_of(slice));
        if (sent == -EAGAIN)
            return lmq_fail(err, LIBMQ_EAGAIN,
                            "descriptor %d is full; call again when it is writable", fd);
        if (sent == -EINVAL)
            return lmq_fail_system(err, EINVAL,
                                   "sendfile can't write to descriptor %d, as with O_APPEND or a "
                                   "terminal; use libmq_slice_copy()",
                                   fd);
        if (sent < 0)
            return lmq_fail_system(err, (int)-sent, "cannot send from %s to descriptor %d",
                                   slice->log->directory, fd);
        if (sent == 0)
            return fail_short(slice, err);
        slice->info.remaining -= (uint64_t)sent;
    }
    return 0;
}

int libmq_slice_copy(struct libmq_slice *slice, void *buffer, size_t capacity, size_t *copied,
                     struct libmq_error *err)
{
    if (copied)
        *copied = 0;
    if (!slice || !buffer || !copied)
        return lmq_fail_null(err, !slice ? "slice" : !buffer ? "buffer" : "copied");
    if (capacity == 0)
        return lmq_fail(err, LIBMQ_EINVAL, "`capacity` must be at least 1");
    const int rc = lmq_check_process(slice->store, err);
    if (rc != 0 || slice->info.remaining == 0)
        return rc;
    struct lmq_io *io = slice->store->engine.io;
    const int64_t got =
        io->read(io, slice->span.fd, buffer, (size_t)LMQ_MIN(capacity, slice->info.remaining),
                 position_of(slice));
    if (got <= 0)
        return got == 0 ? fail_short(slice, err)
                        : lmq_io_check(got, "read", slice->log->directory, err);
    slice->info.remaining -= (uint64_t)got;
    *copied = (size_t)got;
    return 0;
}
