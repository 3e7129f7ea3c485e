/* Pausing, resuming and purging a queue. */
#include "queue/amend.h"
#include "queue/paging.h"

/* A pause is part of the queue's stored definition. */
LMQ_MAY_UNLOCK static int store_pause(struct lmq_queue *queue, bool is_paused,
                                      struct libmq_error *err)
{
    const struct lmq_buffer *old = &lmq_latest_version(&queue->definition)->bindings;
    struct lmq_queue_definition definition = queue->definition;
    struct lmq_buffer bindings = {0};
    definition.is_paused = is_paused;
    lmq_put(&bindings, old->data, old->size);
    const int rc = bindings.failed
                       ? lmq_fail_memory(err)
                       : lmq_queue_amend(queue, queue->topic, &definition, &bindings, err);
    lmq_buffer_free(&bindings);
    return rc;
}

LMQ_MAY_UNLOCK static int set_paused(struct lmq_queue *queue, bool is_paused,
                                     struct libmq_error *err)
{
    lmq_queues_take_turn(queue->queues);
    int rc = lmq_queue_check(queue, err);
    if (rc == 0 && queue->definition.is_paused != is_paused)
        rc = store_pause(queue, is_paused, err);
    lmq_queues_end_turn(queue->queues);
    if (rc == 0 && !is_paused)
        lmq_queue_wake_workers(queue, true);
    return rc;
}

/* A backlog is only a count, so this reads no record. Returns how many jobs there were. */
LMQ_LOCKED static int64_t cancel_backlogs(struct lmq_queue *queue)
{
    int64_t total = 0;
    for (lmq_job_handle handle = 1; handle <= queue->entries.last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        struct lmq_queue_partition *part = queue->parts[entry->partition];
        if (!lmq_job_entry_is_in_backlog(entry))
            continue;
        if (entry->state == LMQ_JOB_SKIPPED && lmq_backlogs_cover(part, entry)) {
            part->progress.tallies[LMQ_TALLY_CANCELLED]--;
            total--;
        }
        lmq_job_entry_finish(queue, handle, LMQ_TALLIES);
    }
    for (size_t i = 0; i < queue->part_count; i++) {
        struct lmq_progress *progress = &queue->parts[i]->progress;
        int64_t count = 0;
        for (size_t k = 0; k < lmq_progress_backlog_count(progress); k++) {
            count += lmq_progress_backlog(progress, k)->count;
            lmq_progress_backlog(progress, k)->count = 0;
        }
        lmq_overflows_drop_empty(queue->parts[i]);
        progress->tallies[LMQ_TALLY_CANCELLED] =
            LMQ_MAX(progress->tallies[LMQ_TALLY_CANCELLED] + count, 0);
        if (count > 0)
            lmq_queue_partition_touch(queue->parts[i]);
        total += count;
    }
    memset(queue->backlogs, 0, sizeof queue->backlogs);
    lmq_queue_doubt_floor(queue);
    return LMQ_MAX(total, 0);
}

/* Listings have counted these jobs as expired already. Only the sum of a tally over the partitions
 * is ever shown, so it does not matter which partition's is corrected. */
LMQ_LOCKED static void recount_as_expired(struct lmq_queue *queue, int64_t count)
{
    for (size_t i = 0; count > 0 && i < queue->part_count; i++) {
        int64_t *tallies = queue->parts[i]->progress.tallies;
        const int64_t share = LMQ_MIN(count, tallies[LMQ_TALLY_CANCELLED]);
        if (share == 0)
            continue;
        tallies[LMQ_TALLY_CANCELLED] -= share;
        tallies[LMQ_TALLY_EXPIRED] += share;
        lmq_queue_partition_touch(queue->parts[i]);
        count -= share;
    }
}

/* It needs the turn at scanning, so that the backlogs stay as they were counted. */
LMQ_MAY_UNLOCK static int cancel_all(struct lmq_queue *queue, int64_t *count,
                                     struct libmq_error *err)
{
    struct lmq_overdue overdue;
    int64_t expired;
    int64_t deleted = 0;
    int rc = lmq_queue_count_overdue(queue, &overdue, err);
    if (rc != 0 || (rc = lmq_queue_count_expired(queue, &expired, err)) != 0)
        return rc;
    if ((rc = lmq_queue_cancel_buckets(queue, &deleted, err)) == 0 &&
        (rc = lmq_queue_check(queue, err)) == 0)
        deleted += cancel_backlogs(queue) + lmq_queue_cancel_waiting(queue);
    expired = rc == 0 ? LMQ_MIN(expired + overdue.expired, deleted) : 0;
    recount_as_expired(queue, expired);
    *count += deleted - expired;
    return rc;
}

/* Deletes the waiting jobs that the queue has room to scan. Returns 1 if there are more. */
LMQ_MAY_UNLOCK static int purge_some(struct lmq_queue *queue, int64_t *count,
                                     struct libmq_error *err)
{
    int rc = lmq_queue_refresh(queue, err);
    if (rc != 0)
        return rc;
    const bool has_more = !lmq_queue_may_scan(queue) && lmq_queue_unseen(queue) > 0;
    lmq_queue_take_turn(queue, &queue->is_scanning);
    if ((rc = lmq_queue_check(queue, err)) == 0)
        rc = cancel_all(queue, count, err);
    lmq_queue_end_turn(queue, &queue->is_scanning);
    if (rc == 0)
        rc = lmq_queue_sync(queue, queue->saving.changes, LMQ_NEVER, err);
    return rc == 0 ? has_more : rc;
}

/* Under a cap, each round frees the room that the next needs. */
LMQ_MAY_UNLOCK static int purge(struct lmq_queue *queue, int64_t *count, struct libmq_error *err)
{
    const int64_t goal = queue->scanned + lmq_queue_unseen(queue);
    int rc;
    while ((rc = purge_some(queue, count, err)) == 1 && queue->scanned < goal) {
        lmq_journal_make_room(lmq_store_journal(queue->queues->store));
        if (queue->behind.first && !lmq_queue_may_scan(queue))
            return lmq_fail(err, LIBMQ_EFULL,
                            "queue %s still has jobs, as the store's cap leaves it no room to read "
                            "them; discard its dead jobs, or raise the cap",
                            lmq_quote(queue->definition.name).text);
    }
    return LMQ_MIN(rc, 0);
}

int libmq_queue_control(struct libmq_store *store, const char *queue,
                        enum libmq_queue_action action, int64_t *count, struct libmq_error *err)
{
    struct lmq_queue *found;
    int64_t ours;
    count = count ? count : &ours;
    *count = 0;
    if (action < LIBMQ_QUEUE_PAUSE || action > LIBMQ_QUEUE_PURGE)
        return lmq_fail(err, LIBMQ_EINVAL, "`action` can't be %d: use an enum libmq_queue_action",
                        (int)action);
    if (lmq_is_sender(store))
        return lmq_ask_for_number(store,
                                  &(struct lmq_call){.kind = LMQ_CALL_QUEUE_CONTROL,
                                                     .name = queue,
                                                     .choice = (int32_t)action},
                                  count, err);
    const int rc = lmq_queue_enter(store, queue, &found, err);
    if (rc != 0)
        return rc;
    return lmq_queue_leave(found, action == LIBMQ_QUEUE_PURGE
                                      ? purge(found, count, err)
                                      : set_paused(found, action == LIBMQ_QUEUE_PAUSE, err));
}
