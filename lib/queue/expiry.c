/* An expired job is removed when its turn nears. Until then it stays in its line or backlog, and a
 * listing has to find it there, so as not to call it ready. A backlog is read for that only once
 * its first expiry has passed. */
#include "queue/board.h"

#include <stdlib.h>

/* A backlog as it was when the count began. */
struct stretch {
    struct lmq_feed *feed;
    int priority;
    struct lmq_range range;
};

/* It reads on up to the head, so that it knows the backlog's first expiry afterwards. */
static int count_in(const struct stretch *stretch, int64_t now, struct lmq_tap *tap, int64_t *count,
                    struct libmq_error *err)
{
    struct lmq_feed *feed = stretch->feed;
    const struct libmq_message *message = &tap->message;
    struct lmq_backlog seen = {0};
    struct libmq_error failure;
    struct lmq_terms terms;
    for (int64_t offset = stretch->range.first, end; offset < (end = feed->progress.head);) {
        offset = LMQ_MAX(offset, feed->log->start);
        const int found = lmq_tap_find(tap, feed->log, offset, end, &failure);
        const int rc = lmq_board_check(feed->board, err);
        if (rc != 0)
            return rc;
        if (found < 0 && found != LIBMQ_ECORRUPT && offset >= feed->log->start)
            return lmq_error_copy(err, &failure);
        if (found != 1) {
            offset = found == 0
                         ? end
                         : LMQ_MAX(offset + 1, found == LIBMQ_ECORRUPT ? failure.end_offset : 0);
            continue;
        }
        offset = message->offset + 1;
        if (!lmq_backlog_has(feed, stretch->priority, message, &terms) ||
            lmq_map_get(&feed->tickets, (uint64_t)message->offset))
            continue;
        const int64_t expires = lmq_board_expiry_of(feed->board, message, &terms);
        lmq_backlog_note_expiry(&seen, expires);
        *count += message->offset < stretch->range.end && lmq_has_expired(expires, now);
    }
    feed->progress.backlogs[stretch->priority].first_expiry = seen.first_expiry;
    return 0;
}

static int64_t count_blocked(const struct lmq_tasks *tasks, int64_t now)
{
    int64_t count = 0;
    for (lmq_ticket ticket = 1; tasks->counts[LMQ_TASK_BLOCKED] > 0 && ticket <= tasks->last;
         ticket++) {
        const struct lmq_task *task = lmq_task(tasks, ticket);
        count += task->state == LMQ_TASK_BLOCKED && lmq_has_expired(task->expires, now);
    }
    return count;
}

int lmq_board_count_expired(struct lmq_board *board, int64_t *count, struct libmq_error *err)
{
    const int64_t now = lmq_board_now(board);
    struct stretch *stretches = NULL;
    size_t size = 0;
    size_t capacity = 0;
    int rc = 0;
    *count = count_blocked(&board->tasks, now);
    for (size_t i = 0; rc == 0 && i < board->feed_count && board->feeds[i]->log; i++) {
        struct lmq_feed *feed = board->feeds[i];
        for (int k = 0; rc == 0 && k < LMQ_PRIORITIES && lmq_log_readable(feed->log); k++) {
            const struct lmq_backlog *backlog = &feed->progress.backlogs[k];
            if (backlog->count == 0 || !lmq_has_expired(backlog->first_expiry, now))
                continue;
            if (lmq_grow(&stretches, &capacity, size + 1, sizeof *stretches))
                stretches[size++] = (struct stretch){feed, k, {backlog->next, feed->progress.head}};
            else
                rc = lmq_fail_memory(err);
        }
    }
    struct lmq_tap tap = {0};
    for (size_t i = 0; rc == 0 && i < size; i++)
        rc = count_in(&stretches[i], now, &tap, count, err);
    lmq_tap_free(&tap);
    free(stretches);
    return rc;
}
