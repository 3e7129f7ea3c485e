/* What a queue does with no worker asking. Its tick, on the I/O thread, only moves entries from
 * state to state. All that may wait is left to one background task, which serves every queue in
 * turn. */
#include "queue/private.h"

#define MAX_STEPS 64
/* A queue is churning through the journal if it has had this many claims since it was maintained.
 */
#define CHURN_CLAIMS 32
#define CHURN_GAP_MS 100

LMQ_LOCKED static bool has_backlog(const struct lmq_queue *queue)
{
    int64_t count = 0;
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        count += queue->backlogs[i];
    return count > 0 || queue->overflowing.first;
}

LMQ_LOCKED static bool lacks_room(const struct lmq_queue *queue)
{
    return (queue->behind.first && !lmq_queue_may_scan(queue)) ||
           (has_backlog(queue) && !lmq_queue_may_add_entries(queue));
}

/* Ids give way only if no job is left whose end could make room. */
LMQ_MAY_UNLOCK static int seek_room(struct lmq_queue *queue, struct libmq_error *err)
{
    const bool has_made_some = lmq_journal_make_room(lmq_store_journal(queue->queues->store));
    if (lmq_queue_check(queue, NULL) != 0)
        return 0;
    if (!lacks_room(queue)) {
        lmq_queue_wake_workers(queue, false);
        lmq_queue_maintain_in(queue, 0);
        return 0;
    }
    lmq_queue_maintain_in(queue, LMQ_FLOOR_GAP_MS);
    if (has_made_some)
        return 0;
    if (lmq_queue_may_add_entries(queue) && queue->ids.slots.count > 0) {
        if (lmq_queue_top(queue) >= 0 || queue->leases.first || queue->floor_is_stale)
            return 0;
        lmq_queue_maintain_in(queue, 0);
        return lmq_queue_shed_ids(queue, err);
    }
    if (!queue->is_cramped)
        lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_WARNING,
                   "queue %s adds no new jobs until some are finished, as the store is at its cap",
                   lmq_quote(queue->definition.name).text);
    queue->is_cramped = true;
    return 0;
}

/* Keeps a few jobs of each priority ready, so that those which expire are seen to. */
LMQ_MAY_UNLOCK static int read_on(struct lmq_queue *queue, struct libmq_error *err)
{
    int rc = lmq_queue_attach(queue, queue->topic) ? 0 : lmq_fail_memory(err);
    for (int steps = 0; rc == 0 && steps < MAX_STEPS; steps++) {
        if (queue->next_expiry <= lmq_queue_now(queue) &&
            queue->entries.counts[LMQ_JOB_READY] <= LMQ_PRIORITIES * LMQ_STEP)
            lmq_queue_sweep(queue, false);
        const int hunger = queue->dead_to_move.first ? -1 : lmq_queue_hunger(queue);
        rc = hunger >= 0 ? lmq_queue_refill(queue, hunger, err) : lmq_queue_scan(queue, err);
    }
    if (rc == LMQ_SCANNED_SOME || rc == LMQ_SCANNED_ALL_THERE_WAS)
        lmq_queue_maintain_in(queue, rc == LMQ_SCANNED_SOME ? 0 : LMQ_CONTESTED_MS);
    if (rc != LMQ_SCANNED_NONE)
        return LMQ_MIN(rc, 0);
    lmq_record_reader_free(&queue->head_reader);
    lmq_record_reader_free(&queue->backlog_reader);
    rc = queue->behind.first ? 0 : lmq_queue_forget_old_ids(queue, err);
    return rc == 0 && lacks_room(queue) ? seek_room(queue, err) : rc;
}

LMQ_MAY_UNLOCK static int look_after_the_rest(struct lmq_queue *queue, struct libmq_error *err)
{
    struct libmq_error failure;
    int rc = 0;
    if (queue->dead_to_move.first && queue->move_dead_after <= lmq_queue_ticks(queue) &&
        lmq_queue_move_dead(queue, &failure) != 0 && lmq_queue_check(queue, NULL) == 0) {
        lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_WARNING,
                   "queue %s keeps its dead jobs for now: %s",
                   lmq_quote(queue->definition.name).text, failure.message);
        queue->move_dead_after = lmq_deadline(lmq_queue_runtime(queue), LMQ_CLEANER_RETRY_MS);
    }
    if (queue->dead_to_move.first)
        lmq_queue_maintain_at(queue, queue->move_dead_after);
    else if (lmq_queue_hunger(queue) >= 0)
        lmq_queue_maintain_in(queue, LMQ_CONTESTED_MS);
    if (queue->floor_is_stale && queue->floor_after <= lmq_queue_ticks(queue) &&
        (rc = lmq_queue_raise_floor(queue, err)) != 0) {
        queue->floor_is_stale = true;
        queue->floor_after =
            rc == 1 ? 0 : lmq_deadline(lmq_queue_runtime(queue), LMQ_CLEANER_RETRY_MS);
    }
    if (queue->floor_is_stale)
        lmq_queue_maintain_at(queue, queue->floor_after);
    return LMQ_MIN(rc, 0);
}

/* It never waits for a turn: with no threads, whoever has that is waiting for this to return. */
LMQ_LOCKED static int with_turn(struct lmq_queue *queue, bool *turn,
                                int (*work)(struct lmq_queue *, struct libmq_error *),
                                struct libmq_error *err)
{
    if (*turn || lmq_queue_check(queue, NULL) != 0) {
        lmq_queue_maintain_in(queue, LMQ_CONTESTED_MS);
        return 0;
    }
    *turn = true;
    const int rc = work(queue, err);
    lmq_queue_end_turn(queue, turn);
    return rc;
}

LMQ_LOCKED static void size_journal(struct lmq_queue *queue)
{
    const bool is_churning = queue->claim_count >= CHURN_CLAIMS;
    if (is_churning || queue->is_churning)
        lmq_journal_set_busy(lmq_store_journal(queue->queues->store), is_churning);
    if (is_churning)
        lmq_queue_maintain_in(queue, CHURN_GAP_MS);
    queue->is_churning = is_churning;
    queue->claim_count = 0;
}

LMQ_MAY_UNLOCK static void maintain(struct lmq_queue *queue)
{
    struct lmq_job_entries *entries = &queue->entries;
    struct libmq_error failure;
    int rc = with_turn(queue, &queue->is_scanning, read_on, &failure);
    const int tended = with_turn(queue, &queue->is_maintaining, look_after_the_rest, &failure);
    size_journal(queue);
    const int written = lmq_queue_write(queue, queue->saving.changes, LMQ_NEVER, &failure);
    if ((rc != 0 || tended != 0 || written != 0) && lmq_queue_check(queue, NULL) == 0) {
        lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_WARNING,
                   "background work on queue %s failed: %s", lmq_quote(queue->definition.name).text,
                   failure.message);
        queue->maintain_at = LMQ_NEVER;
        if (!lmq_log_problem(lmq_journal_log(lmq_store_journal(queue->queues->store))))
            lmq_queue_maintain_in(queue, LMQ_CLEANER_RETRY_MS);
    }
    if (entries->counts[LMQ_JOB_FREE] == entries->last && !queue->is_maintaining)
        lmq_job_entries_free(entries);
}

void lmq_queues_on_maintenance(struct lmq_task *task)
{
    struct lmq_queues *queues = LMQ_OWNER(task, struct lmq_queues, maintenance);
    struct lmq_queue *queue = task->runs == 1 && queues->is_running
                                  ? LMQ_LIST_POP(&queues->due, struct lmq_queue, due)
                                  : NULL;
    if (!queue)
        return;
    queue->references++;
    maintain(queue);
    lmq_queue_drop(queue);
    if (queues->due.first && queues->is_running)
        lmq_task_post_background(lmq_store_runtime(queues->store), task, 0);
}
