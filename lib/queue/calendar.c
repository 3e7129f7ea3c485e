/* Tasks are due by the store's clock, which ignores changes to the calendar. A job with
 * `deliver_at` waits for a time of the calendar, so its task is moved whenever that is set. */
#include "queue/board.h"

#include <stdlib.h>

/* Two clocks are never read at quite the same moment. A smaller change than this is ignored, or
 * jobs for one time would be put out of order. */
#define JITTER_MS 10

/* A job that the change makes overdue could not have been claimed sooner, so it keeps its whole
 * time to live. */
static void move(const struct lmq_board *board, struct lmq_task *task, int64_t step_ms)
{
    const int64_t until_now = lmq_board_now(board) - task->due;
    if (task->expires)
        task->expires = LMQ_MAX(task->expires + LMQ_MAX(step_ms, LMQ_MIN(until_now, 0)), 1);
    task->due = LMQ_MAX(task->due + step_ms, 1);
}

void lmq_board_follow_calendar(struct lmq_board *board)
{
    struct lmq_io *io = lmq_board_engine(board)->io;
    struct lmq_tasks *tasks = &board->tasks;
    /* In this order, a pause between the two readings can only make a job late. */
    const int64_t date = io->date(io);
    const int64_t step_ms = lmq_board_now(board) - date - board->skew_ms;
    if (llabs(step_ms) <= JITTER_MS)
        return;
    board->skew_ms += step_ms;
    if (tasks->dated_count == 0)
        return;
    for (lmq_ticket ticket = 1; ticket <= tasks->last; ticket++)
        if (lmq_task(tasks, ticket)->is_dated)
            move(board, lmq_task(tasks, ticket), step_ms);
    lmq_heap_rebuild(tasks);
    lmq_board_arm(board);
}

void lmq_task_set_date(struct lmq_board *board, struct lmq_task *task, int64_t date)
{
    move(board, task, date + board->skew_ms - task->due);
    board->tasks.dated_count += !task->is_dated;
    task->is_dated = true;
}
