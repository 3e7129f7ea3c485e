/* A producer's life cycle. */
#include "producer/private.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_TIMEOUT_MS 30000
#define DEFAULT_TRANSACTION_TIMEOUT_MS 60000
#define MAX_TRANSACTION_TIMEOUT_MS INT64_C(31536000000)

LMQ_LOCKED static void on_store_closing(struct lmq_handle *handle)
{
    lmq_producer_collect((struct libmq_producer *)handle);
}

/* Few programs check what a producer's close returns, so the store's close says it too. */
LMQ_LOCKED static void keep_losses(const struct libmq_producer *producer)
{
    const int64_t lost = lmq_producer_lost_records(producer);

    if (lost > 0)
        lmq_store_keep_unreported(producer->handle.store, &producer->loss, lost);
}

LMQ_LOCKED static void on_store_closed(struct lmq_handle *handle)
{
    keep_losses((const struct libmq_producer *)handle);
}

static int read_options(struct libmq_producer_options *ours,
                        const struct libmq_producer_options *theirs, struct libmq_error *err)
{
    const int rc = lmq_sized_read(ours, sizeof *ours, theirs, "libmq_producer_options", err);
    if (rc == 0 && ours->timeout_ms < LIBMQ_NO_WAIT)
        return lmq_fail(err, LIBMQ_EINVAL,
                        "`timeout_ms` can't be %" PRId64
                        ": use milliseconds, LIBMQ_NO_WAIT or LIBMQ_FOREVER",
                        ours->timeout_ms);
    if (ours->timeout_ms == 0 || ours->timeout_ms == LIBMQ_NO_WAIT)
        ours->timeout_ms = ours->timeout_ms == 0 && !ours->events ? DEFAULT_TIMEOUT_MS : 0;
    if (rc == 0 && (ours->transaction_timeout_ms < LIBMQ_FOREVER ||
                    ours->transaction_timeout_ms > MAX_TRANSACTION_TIMEOUT_MS))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "`transaction_timeout_ms` can't be %" PRId64
                        ": use up to a year of milliseconds, or LIBMQ_FOREVER",
                        ours->transaction_timeout_ms);
    if (rc == 0 && !ours->name && (ours->track_outcome || ours->keep_epoch))
        return lmq_fail(err, LIBMQ_EINVAL, "`track_outcome` and `keep_epoch` need a `name`");
    if (ours->transaction_timeout_ms == 0)
        ours->transaction_timeout_ms = DEFAULT_TRANSACTION_TIMEOUT_MS;
    return rc == 0 && ours->name ? lmq_producer_name_check(ours->name, err) : rc;
}

static void on_vetoed(struct lmq_producer_identity *identity)
{
    if (identity->veto)
        lmq_handle_alert(&LMQ_OWNER(identity, struct libmq_producer, identity)->handle);
}

LMQ_RELEASES static void release(struct libmq_producer *producer)
{
    lmq_producer_identity_bequeath(lmq_store_coordinator(producer->handle.store),
                                   &producer->identity);
    lmq_name_give_up(lmq_store_coordinator(producer->handle.store), &producer->identity);
    lmq_events_withdraw(producer->options.events, &producer->room);
    lmq_events_drop(producer->options.events);
    lmq_handle_detach(&producer->handle);
    free(producer->option_headers.headers);
    free(producer);
}

int libmq_producer_open(struct libmq_store *store, const struct libmq_producer_options *options,
                        struct libmq_producer **producer, struct libmq_error *err)
{
    if (!producer)
        return lmq_fail_null(err, "producer");
    *producer = NULL;
    struct libmq_producer_options ours;
    int rc = read_options(&ours, options, err);
    if (rc != 0)
        return rc;
    rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_sender *sender = lmq_store_sender(store);
    if ((!sender && (rc = lmq_check_writable(store, err)) != 0) ||
        (ours.name && (rc = lmq_check_not_sender(store, "have named producers", err)) != 0) ||
        (rc = lmq_events_check(ours.events, store, err)) != 0)
        return lmq_leave(store, rc);
    if (ours.name && lmq_runtime_is_diskless(lmq_store_runtime(store)))
        return lmq_leave(store, lmq_fail(err, LIBMQ_EINVAL,
                                         "a store with no directory can't have named producers"));
    struct libmq_producer *made = calloc(1, sizeof *made);
    if (!made)
        return lmq_leave(store, lmq_fail_memory(err));
    made->options = ours;
    made->options.name = NULL;
    made->sender = sender;
    made->sink = sender ? lmq_sender_sink(sender) : NULL;
    made->identity = (struct lmq_producer_identity){.id = -1, .vetoed = on_vetoed};
    made->handle.store_closed = on_store_closed;
    made->handle.store_closing = on_store_closing;
    made->handle.topic_changed = lmq_routes_note_change;
    lmq_events_hold(ours.events);
    lmq_handle_attach(&made->handle, store);
    if (ours.name &&
        (rc = lmq_name_take(lmq_store_coordinator(store), &ours, &made->identity, err)) != 0) {
        lmq_error_prefix(err, "cannot open producer %s", lmq_quote(ours.name).text);
        release(made);
        lmq_lock(lmq_store_runtime(store));
    } else {
        *producer = made;
    }
    return lmq_leave(store, rc);
}

int libmq_producer_close(struct libmq_producer *producer, struct libmq_error *err)
{
    int rc = producer ? lmq_check_process(producer->handle.store, err) : 0;
    if (!producer || rc != 0)
        return rc;
    lmq_lock(lmq_store_runtime(producer->handle.store));
    lmq_producer_end_transaction(producer);
    lmq_producer_await(producer, LMQ_NEVER);
    keep_losses(producer);
    rc = lmq_producer_flush(producer, LIBMQ_FOREVER, err);
    lmq_pending_acks_free(producer);
    lmq_routes_free(producer);
    release(producer);
    return rc;
}

struct libmq_store *lmq_producer_store(const struct libmq_producer *producer)
{
    return producer->handle.store;
}

struct lmq_transaction *lmq_producer_transaction(const struct libmq_producer *producer)
{
    return producer->identity.transaction;
}
