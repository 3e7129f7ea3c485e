/* Watching the inbox, and the owner's life cycle. */
#include "owner/private.h"

#include <stdlib.h>

/* Ending a watch takes the kernel 10 ms or more. A store that is open only briefly is spared that.
 */
#define WATCH_DELAY_MS 100
#define WATCH_RETRY_MS 1000

LMQ_LOCKED static void ask_for_scan(struct lmq_owner *owner)
{
    owner->wants_scan = true;
    lmq_owner_post(owner, &owner->intake_task, 0);
}

LMQ_LOCKED static void on_scan_timer(struct lmq_task *task)
{
    ask_for_scan(LMQ_OWNER(task, struct lmq_owner, scan_timer));
}

LMQ_LOCKED static void on_retry_timer(struct lmq_task *task)
{
    struct lmq_owner *owner = LMQ_OWNER(task, struct lmq_owner, retry_timer);
    for (struct lmq_link *link; (link = lmq_list_pop(&owner->stalled));)
        lmq_list_push(&owner->due, link);
    lmq_owner_post(owner, &owner->intake_task, 0);
}

/* The kernel tells of a killed sender's close just before it releases the hold. So a later scan
 * looks again. */
LMQ_LOCKED static void note_file(struct lmq_owner *owner, struct lmq_inbox_name name,
                                 bool is_closed)
{
    if (name.kind == LMQ_INBOX_RECORDS && lmq_owner_takes_files(owner))
        lmq_owner_note_file(owner, name, is_closed);
    else if (name.kind == LMQ_INBOX_REQUEST || name.kind == LMQ_INBOX_DELIVERY)
        lmq_owner_note_request(owner, name);
    if (is_closed)
        lmq_owner_scan_later(owner);
}

LMQ_UNLOCKED static void on_changed(struct lmq_directory_listener *listener,
                                    enum lmq_change_kind kind, const char *text)
{
    struct lmq_owner *owner = LMQ_OWNER(listener, struct lmq_owner, listener);
    struct lmq_inbox_name name;
    const bool is_ours = lmq_inbox_name_parse(text, &name);
    lmq_lock(owner->runtime);
    if (kind == LMQ_DIRECTORY_GONE)
        lmq_owner_post(owner, &owner->watch_task, WATCH_DELAY_MS);
    else if (kind == LMQ_CHANGES_MISSED)
        ask_for_scan(owner);
    else if (is_ours)
        note_file(owner, name, kind == LMQ_FILE_CLOSED);
    lmq_unlock(owner->runtime);
}

static void stop_watching(struct lmq_owner *owner)
{
    if (owner->is_watching)
        owner->io->unwatch(owner->io);
    owner->is_watching = false;
}

/* Each try ends in a scan, so senders are served even while there is no watch. */
LMQ_MAY_UNLOCK static void on_watch_task(struct lmq_task *task)
{
    struct lmq_owner *owner = LMQ_OWNER(task, struct lmq_owner, watch_task);
    struct lmq_io *io = owner->io;
    if (task->runs > 1) {
        lmq_owner_post(owner, task, WATCH_DELAY_MS);
        return;
    }
    lmq_unlock(owner->runtime);
    stop_watching(owner);
    int result = lmq_inbox_make(io);
    if (result == 0)
        result = io->watch(io, LMQ_INBOX_NAME, &owner->listener);
    lmq_lock(owner->runtime);
    owner->is_watching = result == 0;
    if (result != 0 && !owner->has_warned)
        lmq_notice(owner->runtime, LIBMQ_LOG_WARNING,
                   "cannot watch " LMQ_INBOX_NAME
                   " with inotify (%s), so what other processes send may wait for a second",
                   strerror(-result));
    if ((owner->has_warned = result != 0))
        lmq_owner_post(owner, task, WATCH_RETRY_MS);
    ask_for_scan(owner);
}

LMQ_UNLOCKED static struct lmq_owner *start(struct libmq_store *store)
{
    struct lmq_owner *owner = malloc(sizeof *owner);
    if (!owner)
        return NULL;
    *owner = (struct lmq_owner){.store = store,
                                .runtime = lmq_store_runtime(store),
                                .io = lmq_store_io(store),
                                .listener.changed = on_changed,
                                .watch_task.run = on_watch_task,
                                .intake_task.run = lmq_owner_on_intake_task,
                                .retry_timer.run = on_retry_timer,
                                .scan_timer.run = on_scan_timer,
                                .serve_task.run = lmq_owner_on_serve_task};
    lmq_owner_abandon_requests(owner);
    lmq_lock(owner->runtime);
    lmq_owner_lower_fence(owner);
    lmq_owner_catch_up(owner, NULL, NULL);
    lmq_owner_post(owner, &owner->watch_task, WATCH_DELAY_MS);
    lmq_unlock(owner->runtime);
    return owner;
}

/* The requests that are running are finished and answered. The rest is left to the next owner. */
LMQ_UNLOCKED static void stop(struct lmq_owner *owner)
{
    struct lmq_task *const tasks[] = {&owner->watch_task,  &owner->serve_task, &owner->intake_task,
                                      &owner->retry_timer, &owner->scan_timer, NULL};
    lmq_lock(owner->runtime);
    owner->is_stopping = true;
    for (struct lmq_task *const *task = tasks; *task; task++)
        lmq_task_cancel(owner->runtime, *task);
    lmq_unlock(owner->runtime);
    stop_watching(owner);
    libmq_producer_close(owner->producer, NULL);
    lmq_lock(owner->runtime);
    while (owner->files.count > 0)
        lmq_owner_forget_file(owner, lmq_table_item(&owner->files, owner->files.count - 1));
    lmq_table_free(&owner->files);
    free(owner->deliveries.names);
    free(owner->requests.names);
    lmq_unlock(owner->runtime);
    lmq_decoder_free(&owner->decoder);
    free(owner->headers.headers);
    free(owner);
}

const struct lmq_owner_hooks lmq_owner_hooks = {start, stop, ask_for_scan, lmq_owner_pause,
                                                lmq_owner_resume};
