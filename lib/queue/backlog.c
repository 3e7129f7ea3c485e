/* A backlog is a count of the jobs of one priority, from an offset up to the head. */
#include "queue/board.h"

/* Counting again reads what is left, so a longer backlog learns of a loss only at its end. */
#define MAX_RECOUNT 1000000

void lmq_backlog_count(struct lmq_feed *feed, int priority, int64_t count)
{
    feed->progress.backlogs[priority].count += count;
    feed->board->backlogs[priority] += count;
}

bool lmq_backlog_has(const struct lmq_feed *feed, int priority, const struct libmq_message *message,
                     struct lmq_terms *terms)
{
    lmq_terms_read(message, terms);
    return terms->priority == priority && !lmq_terms_delay(terms) &&
           lmq_board_takes(feed->board, feed->partition, message->offset, terms);
}

int lmq_board_hunger(const struct lmq_board *board)
{
    int priority =
        board->tasks.counts[LMQ_TASK_BLOCKED] < LMQ_MAX_BLOCKED ? LIBMQ_MAX_PRIORITY : -1;
    while (priority >= 0 && (board->backlogs[priority] == 0 || board->ready[priority].first))
        priority--;
    return priority >= 0 && lmq_board_may_add_tasks(board) ? priority : -1;
}

/* The most that it can have from `offset` on. What can't be read counts, as it will be met again.
 */
static int64_t count_from(struct lmq_feed *feed, int priority, int64_t offset)
{
    struct lmq_tap *tap = &feed->board->backlog_tap;
    const int64_t head = feed->progress.head;
    struct libmq_error failure;
    struct lmq_terms terms;
    int64_t count = 0;
    int found = head - offset <= MAX_RECOUNT ? 1 : -1;
    while (found == 1 && (found = lmq_tap_find(tap, feed->log, offset, head, &failure)) == 1) {
        count += lmq_backlog_has(feed, priority, &tap->message, &terms);
        offset = tap->message.offset + 1;
    }
    return found < 0 ? count + head - offset : count;
}

void lmq_backlog_skip(struct lmq_feed *feed, int priority, int64_t end)
{
    struct lmq_backlog *backlog = &feed->progress.backlogs[priority];
    const int64_t head = feed->progress.head;
    const struct lmq_range range = {backlog->next, LMQ_MIN(end, head)};
    const bool has_all = backlog->count >= head - range.first;
    const int64_t left = has_all ? head - range.end : count_from(feed, priority, range.end);
    const int64_t missing = LMQ_MAX(backlog->count - left, 0);
    backlog->next = range.end;
    lmq_backlog_count(feed, priority, -missing);
    lmq_feed_lose(feed, range, missing);
    lmq_feed_touch(feed);
}

/* Some jobs never came, and nothing says where they were. */
static void write_off(struct lmq_feed *feed, int priority)
{
    const int64_t missing = feed->progress.backlogs[priority].count;
    lmq_backlog_count(feed, priority, -missing);
    lmq_feed_lose(feed, (struct lmq_range){0, feed->progress.head}, missing);
}

static bool draw(struct lmq_feed *feed, int priority, const struct libmq_message *message)
{
    struct lmq_terms terms;
    if (!lmq_backlog_has(feed, priority, message, &terms))
        return true;
    const lmq_ticket duplicate = (lmq_ticket)lmq_map_get(&feed->tickets, (uint64_t)message->offset);
    if (duplicate)
        lmq_task_finish(feed->board, duplicate, LMQ_TALLIES);
    else if (!lmq_feed_add_job(feed, message, &terms))
        return false;
    lmq_backlog_count(feed, priority, -1);
    return true;
}

static int refill_from(struct lmq_feed *feed, int priority, struct libmq_error *err)
{
    struct lmq_tap *tap = &feed->board->backlog_tap;
    struct lmq_backlog *backlog = &feed->progress.backlogs[priority];
    struct libmq_error failure;
    lmq_feed_follow_start(feed);
    lmq_board_follow_calendar(feed->board);
    for (int i = 0; i < LMQ_READY_AHEAD && backlog->count > 0 && !feed->board->is_deleted; i++) {
        const int found =
            lmq_tap_find(tap, feed->log, backlog->next, feed->progress.head, &failure);
        if (found == LIBMQ_ECORRUPT)
            lmq_backlog_skip(feed, priority, LMQ_MAX(failure.end_offset, backlog->next + 1));
        else if (found < 0)
            return backlog->next < feed->log->start ? 0 : lmq_error_copy(err, &failure);
        else if (!found)
            write_off(feed, priority);
        else if (!draw(feed, priority, &tap->message))
            return lmq_fail_memory(err);
        else
            backlog->next = tap->message.offset + 1;
        lmq_feed_touch(feed);
    }
    return 0;
}

int lmq_board_refill(struct lmq_board *board, int priority, struct libmq_error *err)
{
    const int rc = lmq_board_prepare_step(board, err);
    if (rc != 0 || board->backlogs[priority] == 0)
        return rc;
    struct lmq_feed *feed;
    do
        feed = board->feeds[board->turn = (board->turn + 1) % board->feed_count];
    while (feed->progress.backlogs[priority].count == 0 || !feed->log ||
           !lmq_log_readable(feed->log));
    return refill_from(feed, priority, err);
}
