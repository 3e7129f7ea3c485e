/* Cancelling and retrying chosen jobs. */
#include "queue/letters.h"
#include "queue/search.h"

#include <inttypes.h>

struct request {
    struct libmq_job_filter filter;
    bool retries;
    bool forces;
    int64_t found;
    int64_t changed;
};

/* Returns NULL while the job's claim or its transaction is in progress. */
LMQ_LOCKED static struct lmq_lease *lease_of(const struct lmq_queue *queue, lmq_job_handle handle)
{
    LMQ_LIST_EACH (lease, &queue->leases, struct lmq_lease, running)
        if (lease->handle == handle)
            return lease;
    return NULL;
}

LMQ_LOCKED static int refuse(const struct lmq_queue *queue, const struct lmq_job_entry *job,
                             int code, const char *why, struct libmq_error *err)
{
    const struct lmq_log *log = queue->parts[job->partition]->log;
    lmq_error_set(err, code, "%s: the job of queue %s at offset %" PRId64 " %s", lmq_log_name(log),
                  lmq_quote(queue->definition.name).text, job->offset, why);
    lmq_error_range(err, job->offset, job->offset + 1);
    return lmq_log_name_in_error(log, code, err);
}

LMQ_LOCKED static int check(const struct lmq_queue *queue, const struct request *request,
                            const struct lmq_job_entry *job, struct libmq_error *err)
{
    if (job->state == LMQ_JOB_IN_TRANSACTION)
        return refuse(queue, job, LIBMQ_EBUSY, "is in a transaction; commit or abort that first",
                      err);
    if (job->state == LMQ_JOB_LEASED && !request->forces)
        return refuse(queue, job, LIBMQ_EBUSY,
                      "is leased, so a worker may be running it; wait, or force the change", err);
    if (job->state == LMQ_JOB_LEASED && !lease_of(queue, job->next))
        return refuse(queue, job, LIBMQ_EBUSY, "is being claimed; try again", err);
    if (!request->retries && job->offset >= queue->parts[job->partition]->progress.head)
        return refuse(queue, job, LIBMQ_EFULL,
                      "can't be cancelled yet, as the store's cap leaves the queue no room to read "
                      "it; finish or purge other jobs, or raise the cap",
                      err);
    return 0;
}

/* Takes an entry from its line or its worker, whose calls then return LIBMQ_EEXPIRED. */
LMQ_LOCKED static int detach(struct lmq_queue *queue, const struct lmq_job_entry *job,
                             struct libmq_error *err)
{
    if (job->state == LMQ_JOB_LEASED)
        lmq_lease_end(lease_of(queue, job->next));
    else if (!lmq_job_entry_leave_line(queue, job->next) && job->state == LMQ_JOB_DEAD)
        return refuse(queue, job, LIBMQ_EBUSY, "is moving to the dead-letter topic; try again",
                      err);
    return 0;
}

/* These two return 1 if they have changed the job. */

LMQ_LOCKED static int cancel(struct lmq_queue *queue, const struct lmq_job_entry *job,
                             struct libmq_error *err)
{
    struct lmq_queue_partition *part = queue->parts[job->partition];
    if (job->state != LMQ_JOB_BACKLOGGED) {
        const int rc = detach(queue, job, err);
        if (rc == 0)
            lmq_job_entry_finish(queue, job->next, LMQ_TALLY_CANCELLED);
        return rc == 0 ? 1 : rc;
    }
    if (!lmq_backlog_mark_skipped(part, job))
        return lmq_fail_memory(err);
    part->progress.tallies[LMQ_TALLY_CANCELLED]++;
    lmq_queue_partition_touch(part);
    return 1;
}

LMQ_LOCKED static int retry(struct lmq_queue *queue, const struct lmq_job_entry *job,
                            struct libmq_error *err)
{
    if (lmq_job_entry_is_ready(job))
        return 0;
    const int rc =
        job->key && !lmq_map_reserve(&queue->keys) ? lmq_fail_memory(err) : detach(queue, job, err);
    if (rc != 0)
        return rc;
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, job->next);
    if (job->state == LMQ_JOB_DEAD) {
        lmq_job_entry_revive(queue, job->next);
    } else if (job->state == LMQ_JOB_LEASED) {
        lmq_job_entry_excuse(entry, 1);
        lmq_job_entry_retry(queue, job->next);
    } else {
        entry->due = 0;
        lmq_job_entry_touch(queue, job->next);
        lmq_job_entry_line_up(queue, job->next);
    }
    return 1;
}

/* Nothing changes unless every job passes its check. */
LMQ_LOCKED static int change_jobs(struct lmq_search *search, struct request *request,
                                  struct libmq_error *err)
{
    struct lmq_queue *queue = search->queue;
    int rc = 0;
    lmq_queue_advance(queue);
    lmq_search_resolve(search);
    request->found += (int64_t)search->count;
    for (size_t i = 0; rc == 0 && i < search->count; i++)
        rc = check(queue, request, &search->jobs[i], err);
    for (size_t i = 0; rc >= 0 && i < search->count; i++) {
        rc = request->retries ? retry(queue, &search->jobs[i], err)
                              : cancel(queue, &search->jobs[i], err);
        request->changed += rc == 1;
    }
    return LMQ_MIN(rc, 0);
}

LMQ_MAY_UNLOCK static int finish_search(struct lmq_search *search, struct request *request,
                                        struct libmq_error *err)
{
    struct lmq_queue *queue = search->queue;
    lmq_queue_take_turn(queue, &queue->is_scanning);
    int rc = lmq_search_catch_up(search, err);
    if (rc == 0 && (rc = lmq_search_page_in(search, err)) == 0 &&
        (rc = lmq_queue_check(queue, err)) == 0)
        rc = change_jobs(search, request, err);
    lmq_queue_end_turn(queue, &queue->is_scanning);
    return rc;
}

LMQ_MAY_UNLOCK static int change_letters(struct lmq_queue *queue, struct lmq_letters *letters,
                                         struct request *request, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < letters->count; i++) {
        rc = lmq_letter_settle(queue, letters, i, request->retries, err);
        request->found += rc == 1;
        request->changed += rc == 1;
    }
    return LMQ_MIN(rc, 0);
}

/* With the turn at maintaining, no job moves to the dead-letter topic, so each is found once. That
 * turn ends before letters return, since they may have to wait for room that maintenance frees. */
LMQ_MAY_UNLOCK static int serve(struct lmq_queue *queue, struct request *request,
                                struct libmq_error *err)
{
    struct lmq_search search = {.queue = queue, .filter = &request->filter};
    struct lmq_letters letters = {0};
    lmq_queue_take_turn(queue, &queue->is_redriving);
    int rc = lmq_queue_refresh(queue, err);
    if (rc == 0)
        rc = lmq_search_read(&search, err);
    lmq_queue_take_turn(queue, &queue->is_maintaining);
    if (rc == 0 && (rc = lmq_letters_find(queue, &request->filter, &letters, err)) == 0)
        rc = finish_search(&search, request, err);
    lmq_queue_end_turn(queue, &queue->is_maintaining);
    if (rc == 0 && (rc = change_letters(queue, &letters, request, err)) == 0 && request->found == 0)
        rc = lmq_search_fail(&search, err);
    lmq_queue_end_turn(queue, &queue->is_redriving);
    lmq_letters_free(&letters);
    lmq_search_free(&search);
    return rc;
}

int libmq_job_control(struct libmq_store *store, const char *queue,
                      const struct libmq_job_filter *filter, enum libmq_job_action action,
                      int64_t *count, struct libmq_error *err)
{
    struct request request = {
        .retries = action == LIBMQ_JOB_RETRY || action == LIBMQ_JOB_FORCE_RETRY,
        .forces = action == LIBMQ_JOB_FORCE_CANCEL || action == LIBMQ_JOB_FORCE_RETRY};
    struct lmq_queue *found;
    if (count)
        *count = 0;
    if (action < LIBMQ_JOB_CANCEL || action > LIBMQ_JOB_FORCE_RETRY)
        return lmq_fail(err, LIBMQ_EINVAL, "`action` can't be %d: use an enum libmq_job_action",
                        (int)action);
    int rc = lmq_job_filter_read(&request.filter, filter, err);
    if (rc != 0)
        return rc;
    if (lmq_is_sender(store))
        return lmq_ask_for_number(store,
                                  &(struct lmq_call){.kind = LMQ_CALL_JOB_CONTROL,
                                                     .name = queue,
                                                     .choice = (int32_t)action,
                                                     .job_filter = filter},
                                  count, err);
    rc = lmq_queue_enter(store, queue, &found, err);
    if (rc != 0)
        return rc;
    rc = serve(found, &request, err);
    const int synced =
        lmq_queue_sync(found, found->saving.changes, LMQ_NEVER, rc == 0 ? err : NULL);
    if (count)
        *count = request.changed;
    return lmq_queue_leave(found, rc != 0 ? rc : synced);
}
