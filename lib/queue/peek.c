#include "queue/board.h"

#include <stdlib.h>

struct peek {
    struct lmq_board *board;
    struct lmq_chain *chain;
    size_t left;
    int64_t now;
    struct lmq_tap tap;
    struct lmq_task *tasks; /* copies, since the lock is released to read their records */
    size_t count;
    size_t capacity;
};

static bool is_in(const struct lmq_task *task, enum libmq_job_state state, int64_t now)
{
    static const enum libmq_job_state states[LMQ_TASK_STATES] = {
        [LMQ_TASK_READY] = LIBMQ_JOB_READY,     [LMQ_TASK_BLOCKED] = LIBMQ_JOB_READY,
        [LMQ_TASK_DELAYED] = LIBMQ_JOB_DELAYED, [LMQ_TASK_LEASED] = LIBMQ_JOB_LEASED,
        [LMQ_TASK_PLEDGED] = LIBMQ_JOB_LEASED,  [LMQ_TASK_DEAD] = LIBMQ_JOB_DEAD,
    };
    return states[task->state] == state &&
           (task->state != LMQ_TASK_BLOCKED || !lmq_has_expired(task->expires, now));
}

static int compare_tasks(const void *one, const void *other)
{
    const struct lmq_task *a = one;
    const struct lmq_task *b = other;
    if (a->state == LMQ_TASK_DELAYED && a->due != b->due)
        return a->due < b->due ? -1 : 1;
    if (a->priority != b->priority)
        return b->priority - a->priority;
    if (a->partition != b->partition)
        return a->partition - b->partition;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void keep_the_first(struct peek *peek)
{
    if (peek->count > 0)
        qsort(peek->tasks, peek->count, sizeof *peek->tasks, compare_tasks);
    peek->count = LMQ_MIN(peek->count, peek->left);
}

static bool choose(struct peek *peek, enum libmq_job_state state)
{
    const struct lmq_tasks *tasks = &peek->board->tasks;
    bool has_memory = true;
    for (lmq_ticket ticket = 1; has_memory && ticket <= tasks->last; ticket++) {
        if (!is_in(lmq_task(tasks, ticket), state, peek->now))
            continue;
        if (peek->count / 2 > peek->left)
            keep_the_first(peek);
        if ((has_memory =
                 lmq_grow(&peek->tasks, &peek->capacity, peek->count + 1, sizeof *peek->tasks)))
            peek->tasks[peek->count++] = *lmq_task(tasks, ticket);
    }
    keep_the_first(peek);
    for (size_t i = 0; state == LIBMQ_JOB_DEAD && i < peek->count; i++)
        if (peek->tasks[i].reason && !(peek->tasks[i].reason = strdup(peek->tasks[i].reason)))
            has_memory = false;
    return has_memory;
}

static int show(struct peek *peek, const struct lmq_task *task, struct libmq_error *err)
{
    struct lmq_lease *lease = lmq_lease_new(peek->board, task, &peek->tap.message);
    if (!lease)
        return lmq_fail_memory(err);
    lmq_chain_join(peek->chain, &(struct lmq_chain){.first = lease, .last = lease});
    peek->left--;
    return 0;
}

static int show_backlog(struct peek *peek, const struct lmq_feed *feed, int priority,
                        struct libmq_error *err)
{
    const struct libmq_message *message = &peek->tap.message;
    const int64_t end = feed->progress.head;
    struct lmq_backlog backlog = feed->progress.backlogs[priority];
    struct lmq_terms terms;
    int rc = 0;
    while (rc == 0 && peek->left > 0 && backlog.count > 0 &&
           (rc = lmq_tap_find(&peek->tap, feed->log, LMQ_MAX(backlog.next, feed->log->start), end,
                              err)) == 1) {
        const bool is_counted = lmq_backlog_has(feed, priority, message, &terms);
        struct lmq_task task = {.offset = message->offset, .partition = feed->partition};
        lmq_task_set_priority(&task, terms.priority);
        backlog.next = message->offset + 1;
        backlog.count -= is_counted;
        rc = is_counted && !lmq_map_get(&feed->tickets, (uint64_t)task.offset) &&
                     !lmq_has_expired(lmq_board_expiry_of(peek->board, message, &terms), peek->now)
                 ? show(peek, &task, err)
                 : 0;
    }
    return rc;
}

static int show_tasks(struct peek *peek, size_t *at, int least_priority, struct libmq_error *err)
{
    int rc = 0;
    for (; rc == 0 && peek->left > 0 && *at < peek->count &&
           peek->tasks[*at].priority >= least_priority;
         ++*at)
        if ((rc = lmq_task_fetch(peek->board, &peek->tasks[*at], &peek->tap, err)) == 1)
            rc = show(peek, &peek->tasks[*at], err);
    return rc;
}

int lmq_board_peek(struct lmq_board *board, enum libmq_job_state state, size_t limit,
                   struct lmq_chain *chain, struct libmq_error *err)
{
    struct peek peek = {.board = board, .chain = chain, .left = limit, .now = lmq_board_now(board)};
    size_t at = 0;
    /* No job may pass from a backlog to a task meanwhile, and so be missed. */
    lmq_board_take_turn(board, &board->is_scanning);
    int rc = choose(&peek, state) ? 0 : lmq_fail_memory(err);
    for (int priority = LIBMQ_MAX_PRIORITY; rc == 0 && state == LIBMQ_JOB_READY && priority >= 0;
         priority--) {
        rc = show_tasks(&peek, &at, priority, err);
        for (size_t i = 0; rc == 0 && i < board->feed_count && board->feeds[i]->log; i++)
            rc = show_backlog(&peek, board->feeds[i], priority, err);
    }
    lmq_board_end_turn(board, &board->is_scanning);
    if (rc == 0)
        rc = show_tasks(&peek, &at, 0, err);
    for (size_t i = 0; state == LIBMQ_JOB_DEAD && i < peek.count; i++)
        free(peek.tasks[i].reason);
    free(peek.tasks);
    lmq_tap_free(&peek.tap);
    return rc;
}
