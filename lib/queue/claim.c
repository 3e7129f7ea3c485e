#include "queue/worker.h"

#include <inttypes.h>

/* With a job at hand, a claim looks no further than this for a more urgent one. With none, it
 * then sees whether it should end. */
#define MAX_STEPS_AHEAD 64
#define MAX_BYTES_AT_ONCE (16 * LMQ_MIB)

static int report_loss(struct lmq_board *board, struct libmq_error *err)
{
    struct lmq_feed *feed = LMQ_LIST_POP(&board->losses, struct lmq_feed, loss);
    const struct lmq_range range = feed->progress.unreported;
    lmq_error_set(err, LIBMQ_ELOST,
                  "%s: queue %s has lost jobs among offsets %" PRId64 "-%" PRId64
                  ", whose records were dropped or damaged",
                  feed->log->directory, lmq_quote(board->charter.name).text, range.first,
                  range.end - 1);
    lmq_error_range(err, range.first, range.end);
    feed->progress.unreported = (struct lmq_range){0};
    lmq_feed_touch(feed);
    return lmq_log_blame(feed->log, LIBMQ_ELOST, err);
}

/* Brings the most urgent job within reach. A failure to read matters only if there is no other. */
static int look_ahead(struct lmq_board *board, struct libmq_error *err)
{
    int rc = 0;
    for (int steps = 0; rc == 0 && !board->losses.first && steps < 2 * MAX_STEPS_AHEAD; steps++) {
        const int top = lmq_board_top(board);
        const int hunger = lmq_board_hunger(board);
        const bool scans = lmq_board_may_scan(board) && steps < MAX_STEPS_AHEAD &&
                           (top < 0 || !board->is_scanning);
        if (!scans && hunger <= top)
            break;
        if (board->is_scanning) {
            lmq_engine_wait(lmq_board_engine(board), &board->cond, LMQ_NEVER);
            continue;
        }
        board->is_scanning = true;
        rc = scans ? lmq_board_scan(board, err) : lmq_board_refill(board, hunger, err);
        if (rc != 0 && scans && hunger > top && lmq_board_refill(board, hunger, NULL) == 0)
            rc = LMQ_SCANNED_NONE;
        lmq_board_end_turn(board, &board->is_scanning);
    }
    const int top = lmq_board_top(board);
    return top >= 0 && top >= lmq_board_hunger(board) ? 0 : LMQ_MIN(rc, 0);
}

/* Returns 1 with a new lease at the end of the worker's, or 0 if the job is lost. */
static int hand_out(struct libmq_worker *worker, lmq_ticket ticket, struct libmq_error *err)
{
    struct lmq_board *board = worker->board;
    const struct lmq_task *task = lmq_task(&board->tasks, ticket);
    const int found = lmq_task_fetch(board, task, &worker->tap, err);
    struct lmq_lease *lease = found == 1 && lmq_map_reserve(&worker->held)
                                  ? lmq_lease_new(board, task, &worker->tap.message)
                                  : NULL;
    if (lease) {
        lease->ticket = lease->first_ticket = ticket;
        lmq_map_set(&worker->held, (uintptr_t)lease, 1);
        lmq_list_push(&worker->leases, &lease->held);
        return 1;
    }
    (found == 0 ? lmq_task_lose : lmq_task_release)(board, ticket);
    return found == 1 ? lmq_fail_memory(err) : found;
}

/* Returns 0 if it has none, or any. */
static int gather(struct libmq_worker *worker, const struct libmq_job **jobs, size_t capacity,
                  size_t *count, struct libmq_error *err)
{
    struct lmq_board *board = worker->board;
    int rc = 0;
    for (int64_t bytes = 0; rc >= 0 && *count < capacity && bytes < MAX_BYTES_AT_ONCE;) {
        const lmq_ticket ticket = (rc = look_ahead(board, err)) == 0 && !board->is_deleted
                                      ? lmq_board_take(board, *count == 0)
                                      : 0;
        if (!ticket)
            break;
        const bool goes_alone = lmq_task_goes_alone(board, lmq_task(&board->tasks, ticket));
        if ((rc = hand_out(worker, ticket, err)) != 1)
            continue;
        const struct lmq_lease *lease = LMQ_OWNER(worker->leases.last, struct lmq_lease, held);
        jobs[(*count)++] = &lease->job;
        bytes += goes_alone ? MAX_BYTES_AT_ONCE : (int64_t)lease->message.value.size;
    }
    return *count > 0 ? 0 : LMQ_MIN(rc, 0);
}

/* Starts the worker's last `count` leases. */
static void start_leases(struct libmq_worker *worker, size_t count)
{
    struct lmq_link *first = worker->leases.last;
    for (size_t left = count; left > 1; left--)
        first = first->previous;
    /* Of the earlier leases that still run, only the latest can have been alone until now. */
    struct lmq_lease *other = LMQ_OWNER(first->previous, struct lmq_lease, held);
    while (other && !other->ticket)
        other = LMQ_OWNER(other->held.previous, struct lmq_lease, held);
    if (other)
        other->is_alone = false;
    for (struct lmq_link *link = first; link; link = link->next) {
        struct lmq_lease *lease = LMQ_OWNER(link, struct lmq_lease, held);
        lease->is_alone = count == 1 && !other;
        lmq_lease_start(worker->board, lease, lmq_worker_lease_ms(worker));
    }
}

/* No job leaves before its attempt is with the kernel, where a crash of the process can't take it.
 */
static int record_attempts(struct libmq_worker *worker, size_t *count, struct libmq_error *err)
{
    struct lmq_board *board = worker->board;
    const uint64_t changes = board->savings.changes;
    board->claim_count++;
    lmq_log_keep_up(board->boards->store->journal.log);
    int rc = lmq_board_write(board, changes, LMQ_NEVER, err);
    if (rc == 0 && (rc = lmq_board_check(board, err)) == 0)
        start_leases(worker, *count);
    for (; rc != 0 && *count > 0; --*count)
        lmq_worker_give_back(worker, LMQ_OWNER(worker->leases.last, struct lmq_lease, held));
    return rc;
}

static int attend(struct libmq_worker *worker, struct libmq_error *err)
{
    struct lmq_board *board = worker->board;
    const int rc = lmq_board_check(board, err);
    if (rc != 0)
        return rc;
    if (worker->woken) {
        worker->woken = false;
        return lmq_fail(err, LIBMQ_EWOKEN, "libmq_worker_wakeup() ended the claim");
    }
    if (worker->held.count >= worker->options.max_jobs)
        return lmq_fail(err, LIBMQ_EFULL,
                        "the worker holds its `max_jobs`, %" PRIu32 "; settle one first",
                        worker->options.max_jobs);
    lmq_board_advance(board);
    return board->losses.first ? report_loss(board, err) : 0;
}

/* Past its deadline, a claim still looks at as many records as were waiting when it first found no
 * job, so that "none is ready" is true. An event loop is called again instead. */
static bool is_overdue(const struct libmq_worker *worker, int64_t deadline, int64_t *goal)
{
    const struct lmq_board *board = worker->board;
    if (*goal < 0)
        *goal = board->scanned + lmq_board_unseen(board);
    return lmq_board_ticks(board) >= deadline && lmq_board_top(board) < 0 && !board->losses.first &&
           (worker->options.events || (board->scanned >= *goal && lmq_board_hunger(board) < 0));
}

static int fail_timed_out(struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_ETIMEDOUT, "no job was ready in time");
}

/* Every claim ends here, also one whose thread is cancelled while it waits. */
static void leave(void *context)
{
    struct libmq_worker *worker = context;
    lmq_list_remove(&worker->idle);
    if (worker->board->idlers.first && lmq_board_may_have_work(worker->board))
        lmq_board_rouse(worker->board, false);
    lmq_worker_listen(worker);
    lmq_leave(worker->handle.store, 0);
}

static int claim(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **jobs,
                 size_t capacity, size_t *count, struct libmq_error *err)
{
    struct lmq_board *board = worker->board;
    struct lmq_engine *engine = lmq_board_engine(board);
    const int64_t deadline = lmq_engine_deadline(engine, timeout_ms);
    int64_t goal = -1;
    int rc;
    lmq_list_remove(&worker->idle);
    while (
        (rc = attend(worker, err)) == 0 &&
        (rc = gather(worker, jobs, LMQ_MIN(capacity, worker->options.max_jobs - worker->held.count),
                     count, err)) == 0) {
        if (*count > 0)
            return record_attempts(worker, count, err);
        if (worker->woken || lmq_board_check(board, NULL) != 0)
            continue;
        if (lmq_board_may_have_work(board)) {
            if (is_overdue(worker, deadline, &goal))
                return fail_timed_out(err);
            continue;
        }
        lmq_tap_free(&worker->tap);
        lmq_list_push(&board->idlers, &worker->idle);
        const bool is_in_time =
            lmq_engine_wait_cancellable(engine, &worker->handle.cond, deadline, leave, worker);
        lmq_list_remove(&worker->idle);
        if (!is_in_time)
            return fail_timed_out(err);
    }
    return rc;
}

int libmq_claim_many(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **jobs,
                     size_t capacity, size_t *count, struct libmq_error *err)
{
    if (!jobs || !count)
        return lmq_fail_null(err, jobs ? "count" : "jobs");
    *count = 0;
    if (capacity == 0)
        return lmq_fail(err, LIBMQ_EINVAL, "`capacity` must be at least 1");
    int rc = lmq_check_timeout(timeout_ms, err);
    if (rc == 0 && (rc = lmq_worker_enter(worker, err)) == 0) {
        rc = claim(worker, timeout_ms, jobs, capacity, count, err);
        leave(worker);
    }
    jobs[0] = rc == 0 ? jobs[0] : NULL;
    return rc;
}

int libmq_claim(struct libmq_worker *worker, int64_t timeout_ms, const struct libmq_job **job,
                struct libmq_error *err)
{
    size_t count;
    return job ? libmq_claim_many(worker, timeout_ms, job, 1, &count, err)
               : lmq_fail_null(err, "job");
}
