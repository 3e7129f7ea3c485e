/* Closing a store. */
#include "store/private.h"

LMQ_LOCKED static void end_requests(const struct libmq_store *store)
{
    /* The loop restarts after each request, since a queue of events may close while the lock is
     * released. */
    for (struct lmq_link *link = store->close_watches.first; link;) {
        struct lmq_close_watch *watch = LMQ_OWNER(link, struct lmq_close_watch, link);
        link = watch->end_request(watch) ? store->close_watches.first : link->next;
    }
}

/* A change of role uses the owner, so it must not overlap this or find the owner afterwards. */
LMQ_UNLOCKED static void stop_owner(struct libmq_store *store)
{
    lmq_lock(store->runtime);
    lmq_store_take_role_turn(store);
    struct lmq_owner *owner = store->owner;
    store->owner = NULL;
    lmq_store_end_role_turn(store);
    lmq_unlock(store->runtime);
    if (owner)
        store->owner_hooks->stop(owner);
}

/* Turns new calls away, and waits for the others and for every accepted record. Open
 * transactions are aborted. */
LMQ_UNLOCKED static void drain(struct libmq_store *store)
{
    struct lmq_runtime *runtime = store->runtime;
    lmq_lock(runtime);
    lmq_runtime_begin_closing(runtime);

    /* A call may have started an epoch or changed the in-sync set since the role was stopped. */
    lmq_committer_resign(store->committer, lmq_store_serves_as_leader(store));
    lmq_store_alert_handles(store);
    while (store->calls > 0)
        lmq_wait_for_progress(runtime, LMQ_NEVER);
    store->queue_hooks->stop(store);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        if (handle->store_closing)
            handle->store_closing(handle);
    if (store->sender)
        lmq_sender_stop(store->sender);
    lmq_committer_drain(store->committer);
    lmq_transactions_settle(store->coordinator, -1);
    lmq_committer_drain(store->committer);
    lmq_coordinator_clear(store->coordinator);
    store->queue_hooks->finish(store);
    lmq_committer_drain(store->committer);
    LMQ_LIST_EACH (handle, &store->handles, struct lmq_handle, link)
        if (handle->store_closed)
            handle->store_closed(handle);
    end_requests(store);
    lmq_unlock(runtime);
}

int libmq_close(struct libmq_store *store, struct libmq_error *err)
{
    int rc = store ? lmq_check_process(store, err) : 0;
    if (!store || rc != 0)
        return rc;
    struct lmq_runtime *runtime = store->runtime;
    lmq_role_stop(store);
    stop_owner(store);
    drain(store);
    lmq_cleaning_finish(store);
    lmq_lock(runtime);
    lmq_committer_stop(store->committer);
    const bool shrinks = !lmq_committer_status(store->committer).is_halted;
    lmq_unlock(runtime);
    rc = lmq_catalogue_close(store->catalogue, err);
    const int journal_rc = lmq_journal_close(store->journal, rc == 0 ? err : NULL);
    rc = rc != 0 ? rc : journal_rc;
    lmq_runtime_stop(runtime);
    lmq_wal_close(store->wal, shrinks);
    store->io->detach(store->io);

    lmq_lock(runtime);
    lmq_groups_clear(store->groups);
    store->queue_hooks->clear(store);
    LMQ_LIST_EACH (watch, &store->close_watches, struct lmq_close_watch, link)
        watch->closed(watch);
    lmq_notices_deliver(runtime);
    lmq_space_free_buffers(store->space);
    if (rc == 0 && store->unreported_records > 0)
        rc = lmq_fail_lost_records(err, store->unreported_records, &store->unreported);
    else if (rc == 0 && store->unreported.code != 0)
        rc = lmq_error_copy(err, &store->unreported);
    lmq_store_drop(store);
    return rc;
}
