/* A write for each claim would be most of the cost of a quick job. So while claims come fast, the
 * first attempts of the next jobs in line are recorded ahead, many to a write. A crash may then
 * count one that was never made; never the last, and never a job's second. */
#include "queue/board.h"

#define MAX_PRIMED 512U
#define LEAST_ATTEMPTS 3
/* Claims are fast while each write is this close to the last. */
#define FAST_MS 20
/* That many in a row come first, so that a short burst counts every attempt exactly. */
#define WARM_UP 64U

static bool is_fast(const struct lmq_board *board)
{
    return lmq_board_ticks(board) - board->primed_at < FAST_MS * LMQ_NS_PER_MS;
}

void lmq_board_prime(struct lmq_board *board)
{
    const int32_t max_attempts = board->charter.max_attempts;
    const int top = lmq_board_top(board);
    if (!is_fast(board))
        lmq_board_unprime(board, true);
    board->streak = is_fast(board) ? LMQ_MIN(board->streak + 1 + board->streak / WARM_UP * WARM_UP,
                                             WARM_UP + MAX_PRIMED)
                                   : 0;
    board->primed_at = lmq_board_ticks(board);
    if (board->streak <= WARM_UP || top < 0 || (max_attempts > 0 && max_attempts < LEAST_ATTEMPTS))
        return;
    lmq_journal_set_churning(&board->boards->store->journal, true);
    lmq_ticket ticket = board->ready[top].first;
    for (uint32_t left = board->streak - WARM_UP; ticket && left > 0 && board->primed < MAX_PRIMED;
         left--) {
        struct lmq_task *task = lmq_task(&board->tasks, ticket);
        if (task->attempts == 0 && !task->is_primed) {
            lmq_task_touch(board, ticket);
            task->is_primed = true;
            board->primed++;
        }
        ticket = task->next;
    }
    board->attempts_changes = board->savings.changes;
}

void lmq_board_unprime(struct lmq_board *board, bool now)
{
    if (board->streak > WARM_UP && !now && is_fast(board)) {
        lmq_board_tend_in(board, FAST_MS);
        return;
    }
    if (board->streak > WARM_UP)
        lmq_journal_set_churning(&board->boards->store->journal, false);
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        for (lmq_ticket ticket = board->ready[i].first; ticket && board->primed > 0;
             ticket = lmq_task(&board->tasks, ticket)->next)
            if (lmq_task(&board->tasks, ticket)->is_primed)
                lmq_task_touch(board, ticket);
}
