/* A queue sees only what is synced, so no offset that it has stored is ever used again. */
#include "queue/board.h"

#include "base/checksum.h"
#include "log/append.h"

#include <inttypes.h>

/* A backlog is left alone while this many jobs wait for their keys. */
#define MAX_BLOCKED 100000
/* With no more tasks than this, the journal's room is not the queue's fault. */
#define FEW_TASKS LMQ_STEP
#define READY_AHEAD 256
/* New records gather this long, if no worker wants them sooner. */
#define SCAN_DELAY_MS 100

void lmq_feed_wake(struct lmq_watch *watch)
{
    struct lmq_board *board = LMQ_OWNER(watch, struct lmq_feed, watch)->board;
    lmq_list_push(&board->behind, &watch->link);
    lmq_board_rouse(board, false);
    lmq_board_tend_in(board, SCAN_DELAY_MS);
}

void lmq_feed_lose(struct lmq_feed *feed, struct lmq_range range, int64_t count)
{
    struct lmq_range *unreported = &feed->progress.unreported;
    if (count <= 0)
        return;
    range.end = LMQ_MAX(range.end, range.first + 1);
    if (feed->loss.list) {
        range = (struct lmq_range){LMQ_MIN(range.first, unreported->first),
                                   LMQ_MAX(range.end, unreported->end)};
    } else {
        lmq_list_push(&feed->board->losses, &feed->loss);
        lmq_notice(feed->log->engine, LIBMQ_LOG_WARNING,
                   "%s: queue %s has lost jobs from offset %" PRId64, feed->log->directory,
                   lmq_quote(feed->board->charter.name).text, range.first);
        lmq_board_rouse(feed->board, false);
    }
    *unreported = range;
    feed->progress.tallies[LMQ_TALLY_LOST] += LMQ_MIN(count, INT32_MAX);
    lmq_feed_touch(feed);
}

static void count_in_backlog(struct lmq_feed *feed, int priority, int64_t count)
{
    feed->progress.backlogs[priority].count += count;
    feed->board->backlogs[priority] += count;
}

/* Which of the offsets were its jobs is not known, but it can't have more than are left. */
static void skip_in_backlog(struct lmq_feed *feed, int priority, int64_t end)
{
    struct lmq_backlog *backlog = &feed->progress.backlogs[priority];
    const struct lmq_range range = {backlog->next, LMQ_MIN(end, feed->progress.head)};
    const int64_t missing = LMQ_MAX(backlog->count - (feed->progress.head - range.end), 0);
    backlog->next = range.end;
    count_in_backlog(feed, priority, -missing);
    lmq_feed_lose(feed, range, missing);
    lmq_feed_touch(feed);
}

static void skip_at_head(struct lmq_feed *feed, int64_t end)
{
    const struct lmq_range range = {feed->progress.head, end};
    feed->progress.head = end;
    lmq_feed_lose(feed, range, end - range.first);
    lmq_feed_touch(feed);
}

void lmq_feed_follow_start(struct lmq_feed *feed)
{
    const struct lmq_log *log = feed->log;
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        if (feed->progress.backlogs[i].count > 0 && feed->progress.backlogs[i].next < log->start)
            skip_in_backlog(feed, i, log->start);
    if (feed->progress.head < log->start)
        skip_at_head(feed, log->start);
}

/* ---- From a record to a task ---- */

static bool is_delayed(const struct lmq_terms *terms)
{
    return terms->delay_ms > 0 || terms->at > 0;
}

/* A time of the calendar, by the store's clock. */
static int64_t by_our_clock(const struct lmq_board *board, int64_t time)
{
    const int64_t ms = LMQ_MIN(time, LMQ_MAX_TIME_MS) + lmq_boards_skew(board->boards);
    return LMQ_MAX(ms, 1);
}

static int64_t sent_at(const struct lmq_board *board, const struct libmq_message *message,
                       const struct lmq_terms *terms)
{
    if (terms->sent > 0)
        return terms->sent;
    return message->timestamp > 0 ? by_our_clock(board, message->timestamp) : lmq_board_now(board);
}

static bool add_job(struct lmq_feed *feed, const struct libmq_message *message,
                    const struct lmq_terms *terms)
{
    struct lmq_board *board = feed->board;
    const bool has_key = board->charter.ordered && message->key.data;
    const lmq_ticket ticket = !has_key || lmq_map_reserve(&board->keys)
                                  ? lmq_task_new(&board->tasks, feed->partition, message->offset)
                                  : 0;
    if (!ticket)
        return false;
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    if (is_delayed(terms) || terms->ttl_ms > 0) {
        const int64_t earliest = sent_at(board, message, terms) + terms->delay_ms;
        const int64_t at = terms->at > 0 ? by_our_clock(board, terms->at) : 0;
        task->due = is_delayed(terms) ? LMQ_MAX(earliest * (terms->delay_ms > 0), at) : 0;
        task->expires = terms->ttl_ms > 0 ? LMQ_MAX(earliest, at) + terms->ttl_ms : 0;
    }
    task->priority = terms->priority;
    task->key =
        has_key ? (uint32_t)lmq_xxh3(message->key.data, message->key.size, board->id) | 1 : 0;
    lmq_task_touch(board, ticket);
    lmq_task_offer(board, ticket);
    return true;
}

static bool add_duplicate(struct lmq_feed *feed, int64_t offset, uint8_t priority)
{
    struct lmq_tasks *tasks = &feed->board->tasks;
    const lmq_ticket ticket =
        lmq_map_reserve(&feed->tickets) ? lmq_task_new(tasks, feed->partition, offset) : 0;
    if (!ticket)
        return false;
    lmq_task(tasks, ticket)->priority = priority;
    lmq_task_set_state(tasks, lmq_task(tasks, ticket), LMQ_TASK_DUPLICATE);
    lmq_task_touch(feed->board, ticket);
    lmq_map_set(&feed->tickets, (uint64_t)offset, ticket);
    count_in_backlog(feed, priority, 1);
    return true;
}

static bool has_room_for_tasks(const struct lmq_board *board)
{
    return board->tasks.counts[LMQ_TASK_BLOCKED] < MAX_BLOCKED;
}

/* If there is no memory, the same record can be given again. */
static bool take_in(struct lmq_feed *feed, const struct libmq_message *message)
{
    struct lmq_board *board = feed->board;
    struct lmq_terms terms;
    lmq_terms_read(message, &terms);
    if (!lmq_board_takes(board, feed->partition, message->offset, &terms)) {
        /* The topic's oldest queue counts for all. */
        feed->progress.tallies[LMQ_TALLY_UNMATCHED] +=
            !board->sibling.previous && !lmq_topic_has_taker(board->topic, &terms);
        return true;
    }
    struct lmq_backlog *backlog = &feed->progress.backlogs[terms.priority];
    const int seen =
        terms.id.size == 0
            ? 0
            : lmq_board_has_seen(board, terms.id,
                                 (struct lmq_seen){.sent = sent_at(board, message, &terms),
                                                   .offset = message->offset,
                                                   .partition = feed->partition});
    if (seen < 0 || (seen && !is_delayed(&terms) && backlog->count > 0 &&
                     !add_duplicate(feed, message->offset, terms.priority)))
        return false;
    feed->progress.tallies[LMQ_TALLY_DUPLICATES] += seen;
    if (seen)
        return true;
    if (is_delayed(&terms) || (board->backlogs[terms.priority] == 0 && has_room_for_tasks(board) &&
                               board->tasks.counts[LMQ_TASK_READY] < READY_AHEAD))
        return add_job(feed, message, &terms);
    backlog->next = backlog->count > 0 ? backlog->next : message->offset;
    count_in_backlog(feed, terms.priority, 1);
    return true;
}

/* Keeps a batch small. */
static int prepare_step(struct lmq_board *board, struct libmq_error *err)
{
    const struct lmq_savings *savings = &board->savings;
    const size_t unsaved =
        savings->new_count + (size_t)(board->ids.serial - board->ids.saved_serial);
    const int rc = unsaved >= LMQ_STEP || savings->must_drain
                       ? lmq_board_write(board, savings->changes, LMQ_NEVER, err)
                       : 0;
    return rc != 0 ? rc : lmq_board_check(board, err);
}

/* ---- At the head ---- */

static int64_t end_of(const struct lmq_feed *feed)
{
    return lmq_log_readable(feed->log) ? lmq_log_end(feed->log, LIBMQ_READ_COMMITTED) : 0;
}

static int scan_feed(struct lmq_feed *feed, int64_t end, struct libmq_error *err)
{
    struct lmq_tap *tap = &feed->board->head_tap;
    struct lmq_progress *progress = &feed->progress;
    struct libmq_error failure;
    lmq_feed_follow_start(feed);
    for (int i = 0; i < LMQ_STEP && progress->head < end && !feed->board->is_deleted; i++) {
        const int found = lmq_tap_find(tap, feed->log, progress->head, end, &failure);
        if (found == LIBMQ_ECORRUPT)
            skip_at_head(feed, LMQ_MAX(LMQ_MIN(failure.end_offset, end), progress->head + 1));
        else if (found < 0)
            return progress->head < feed->log->start ? 0 : lmq_error_copy(err, &failure);
        else if (found && !take_in(feed, &tap->message))
            return lmq_fail_memory(err);
        else
            progress->head = found ? tap->message.offset + 1 : end;
        lmq_feed_touch(feed);
    }
    return 0;
}

bool lmq_board_may_grow(const struct lmq_board *board)
{
    const struct lmq_tasks *tasks = &board->tasks;
    return tasks->last - tasks->counts[LMQ_TASK_FREE] <= FEW_TASKS ||
           lmq_board_has_spare_room(board, 0);
}

int lmq_board_scan(struct lmq_board *board, struct libmq_error *err)
{
    int rc = prepare_step(board, err);
    struct lmq_feed *feed = LMQ_LIST_FIRST(&board->behind, struct lmq_feed, watch.link);
    if (rc != 0 || !feed || !lmq_board_may_grow(board))
        return rc != 0 ? rc : 1;
    struct lmq_log *log = feed->log;
    int64_t end = end_of(feed);
    if (end > log->synced.end.offset && lmq_writer_sync(log, end, NULL) != 0)
        end = LMQ_MIN(end_of(feed), log->synced.end.offset);
    if (feed->progress.head < end && (rc = scan_feed(feed, end, err)) == 0)
        lmq_board_doubt_floor(board);
    if (board->is_deleted)
        return lmq_board_check(board, err);
    const bool is_behind = feed->progress.head < (log->problem ? end : end_of(feed));
    lmq_list_remove(&feed->watch.link);
    lmq_list_push(is_behind ? &board->behind : &log->watches, &feed->watch.link);
    return rc;
}

int lmq_board_catch_up(struct lmq_board *board, struct libmq_error *err)
{
    int rc = 0;
    lmq_board_take_turn(board, &board->is_scanning);
    for (size_t i = 0; rc == 0 && i < board->feed_count && board->feeds[i]->log; i++) {
        struct lmq_feed *feed = board->feeds[i];
        const int64_t end = end_of(feed);
        while (rc == 0 && feed->progress.head < end && feed->watch.link.list == &board->behind)
            rc = lmq_board_scan(board, err);
    }
    lmq_board_end_turn(board, &board->is_scanning);
    return LMQ_MIN(rc, 0);
}

/* ---- In a backlog ---- */

int lmq_board_hunger(const struct lmq_board *board)
{
    int priority = has_room_for_tasks(board) ? LIBMQ_MAX_PRIORITY : -1;
    while (priority >= 0 && (board->backlogs[priority] == 0 || board->ready[priority].first))
        priority--;
    return priority;
}

bool lmq_backlog_has(const struct lmq_feed *feed, int priority, const struct libmq_message *message,
                     struct lmq_terms *terms)
{
    lmq_terms_read(message, terms);
    return terms->priority == priority && !is_delayed(terms) &&
           lmq_board_takes(feed->board, feed->partition, message->offset, terms);
}

static bool draw(struct lmq_feed *feed, int priority, const struct libmq_message *message)
{
    struct lmq_terms terms;
    if (!lmq_backlog_has(feed, priority, message, &terms))
        return true;
    const lmq_ticket duplicate = (lmq_ticket)lmq_map_get(&feed->tickets, (uint64_t)message->offset);
    if (duplicate)
        lmq_task_finish(feed->board, duplicate, LMQ_TALLIES);
    else if (!add_job(feed, message, &terms))
        return false;
    count_in_backlog(feed, priority, -1);
    return true;
}

static int refill_from(struct lmq_feed *feed, int priority, struct libmq_error *err)
{
    struct lmq_tap *tap = &feed->board->backlog_tap;
    struct lmq_backlog *backlog = &feed->progress.backlogs[priority];
    struct libmq_error failure;
    lmq_feed_follow_start(feed);
    for (int i = 0; i < READY_AHEAD && backlog->count > 0 && !feed->board->is_deleted; i++) {
        const int found = lmq_log_readable(feed->log) ? lmq_tap_find(tap, feed->log, backlog->next,
                                                                     feed->progress.head, &failure)
                                                      : lmq_log_fail(feed->log, &failure);
        if (found == LIBMQ_ECORRUPT && lmq_log_readable(feed->log))
            skip_in_backlog(feed, priority, LMQ_MAX(failure.end_offset, backlog->next + 1));
        else if (found < 0)
            return backlog->next < feed->log->start ? 0 : lmq_error_copy(err, &failure);
        else if (!found)
            skip_in_backlog(feed, priority, feed->progress.head);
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
    const int rc = prepare_step(board, err);
    if (rc != 0 || board->backlogs[priority] == 0)
        return rc;
    do
        board->turn = (board->turn + 1) % board->feed_count;
    while (board->feeds[board->turn]->progress.backlogs[priority].count == 0);
    return refill_from(board->feeds[board->turn], priority, err);
}
