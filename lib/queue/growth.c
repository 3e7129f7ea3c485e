/* New partitions move keys from one partition to another, and nothing stored says which of two
 * records in different partitions was sent first. So a topic with an ordered queue may grow only
 * while no job is on its way. */
#include "queue/board.h"

static bool has_unfinished_jobs(const struct lmq_board *board)
{
    const int64_t *counts = board->tasks.counts;
    int64_t count = counts[LMQ_TASK_READY] + counts[LMQ_TASK_BLOCKED] + counts[LMQ_TASK_DELAYED] +
                    counts[LMQ_TASK_LEASED] + counts[LMQ_TASK_PLEDGED];
    for (size_t i = 0; i < board->feed_count && board->feeds[i]->log; i++) {
        const struct lmq_progress *progress = &board->feeds[i]->progress;
        count += progress->head < board->feeds[i]->log->visible.offset;
        for (int k = 0; k < LMQ_PRIORITIES; k++)
            count += progress->backlogs[k].count;
    }
    return count > 0;
}

/* The first ordered queue on the topic whose rank is at least this. */
static struct lmq_board *next_ordered(const struct lmq_topic *topic, int64_t rank)
{
    LMQ_LIST_EACH (board, &topic->boards, struct lmq_board, sibling)
        if (board->charter.ordered && board->charter.rank >= rank)
            return board;
    return NULL;
}

int lmq_queues_check_growth(const struct lmq_topic *topic, struct libmq_error *err)
{
    /* Queues may come and go while the lock is released. */
    int64_t rank = 0;
    for (struct lmq_board *board; (board = next_ordered(topic, rank));) {
        rank = board->charter.rank + 1;
        board->references++;
        lmq_board_catch_up(board, NULL);
        lmq_board_drop(board);
    }
    LMQ_LIST_EACH (board, &topic->boards, struct lmq_board, sibling)
        if (board->charter.ordered && (topic->producers > 0 || has_unfinished_jobs(board)))
            return lmq_fail(err, LIBMQ_EBUSY,
                            "keys would move, and their new jobs could overtake the old ones in "
                            "the ordered queue %s; first close the topic's producers and finish "
                            "the queue's jobs, or force the change",
                            lmq_quote(board->charter.name).text);
    return 0;
}
