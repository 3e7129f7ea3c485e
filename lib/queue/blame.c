/* Decides whether a job is to blame when its process crashes or its lease runs out. Both happen to
 * many jobs at once, most of which have done no harm, and some of which never started.
 *
 * No job dies of its first crash. A job that has been out in two crashes in a row, or in one with
 * at most one attempt left, is a suspect. A store lets out one suspect at a time, beside any number
 * of other jobs. A job dies of a crash only if it was the only suspect out. Once one of its
 * attempts ends in any other way, its crashes no longer count as attempts.
 *
 * A timeout counts as an attempt only if the worker held no other job during the lease. After one
 * that does not count, the job gets a claim to itself, so that the next one can. */
#include "queue/board.h"

#define SUSPICIOUS_CRASHES 2

static bool reaches_limit(const struct lmq_board *board, const struct lmq_task *task, int more)
{
    return board->charter.max_attempts > 0 &&
           task->attempts - task->excused + more >= board->charter.max_attempts;
}

bool lmq_task_is_out_of_attempts(const struct lmq_board *board, const struct lmq_task *task)
{
    return reaches_limit(board, task, 0);
}

/* `more` is 1 for a task whose next attempt is not counted yet. */
static bool is_suspect(const struct lmq_board *board, const struct lmq_task *task, int more)
{
    return task->crashes >= SUSPICIOUS_CRASHES ||
           (task->crashes > 0 && reaches_limit(board, task, more));
}

bool lmq_task_is_suspect(const struct lmq_board *board, const struct lmq_task *task)
{
    return is_suspect(board, task, 1);
}

static void excuse(struct lmq_task *task, int attempts)
{
    task->excused = (uint16_t)LMQ_MIN(task->excused + attempts, task->attempts);
}

void lmq_task_excuse_crashes(struct lmq_task *task)
{
    excuse(task, task->crashes);
    task->crashes = 0;
}

void lmq_task_time_out(struct lmq_board *board, lmq_ticket ticket, bool was_alone)
{
    if (was_alone) {
        lmq_task_fail(board, ticket, LMQ_DIED_TIMED_OUT, 0, NULL);
        return;
    }
    excuse(lmq_task(&board->tasks, ticket), 1);
    lmq_task_retry(board, ticket);
}

int64_t lmq_boards_count_suspects_out(const struct lmq_boards *boards)
{
    int64_t count = 0;
    for (size_t i = 0; i < boards->by_id.count; i++) {
        const struct lmq_board *board = boards->by_id.rows[i].item;
        for (lmq_ticket ticket = 1; ticket <= board->tasks.last; ticket++) {
            const struct lmq_task *task = lmq_task(&board->tasks, ticket);
            count += task->state == LMQ_TASK_LEASED && is_suspect(board, task, 0);
        }
    }
    return count;
}

bool lmq_task_note_crash(const struct lmq_board *board, struct lmq_task *task, int64_t suspects)
{
    const bool is_to_blame = suspects == 1 && is_suspect(board, task, 0);
    task->crashes = (uint8_t)LMQ_MIN(task->crashes + 1, UINT8_MAX);
    return is_to_blame && lmq_task_is_out_of_attempts(board, task);
}
