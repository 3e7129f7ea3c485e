/* A queue sees only what is synced, so no offset that it has stored is ever used again. */
#include "queue/board.h"

#include "base/checksum.h"
#include "log/append.h"

#include <inttypes.h>

/* With no more tasks or ids than this, the journal's room is not the queue's fault. */
#define FEW LMQ_STEP
/* New records gather this long, if no worker wants them sooner. */
#define SCAN_DELAY_MS 100
/* Under a cap, producers may be waiting for that. */
#define CAPPED_SCAN_DELAY_MS 2

void lmq_feed_wake(struct lmq_watch *watch)
{
    struct lmq_board *board = LMQ_OWNER(watch, struct lmq_feed, watch)->board;
    lmq_list_push(&board->behind, &watch->link);
    lmq_board_rouse(board, false);
    lmq_board_tend_in(board, lmq_board_engine(board)->space.cap > 0 ? CAPPED_SCAN_DELAY_MS
                                                                    : SCAN_DELAY_MS);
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

void lmq_feed_count_debt(struct lmq_feed *feed)
{
    feed->hold.head = lmq_log_readable(feed->log) ? feed->progress.head : INT64_MAX;
    lmq_log_count_debt(feed->log);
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
    if (!lmq_log_readable(log))
        return;
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        if (feed->progress.backlogs[i].count > 0 && feed->progress.backlogs[i].next < log->start)
            lmq_backlog_skip(feed, i, log->start);
    if (feed->progress.head < log->start)
        skip_at_head(feed, log->start);
}

/* ---- From a record to a task ---- */

/* A time of the calendar, by the store's clock. */
static int64_t by_our_clock(const struct lmq_board *board, int64_t time)
{
    const int64_t ms = LMQ_MIN(time, LMQ_MAX_TIME_MS) + board->skew_ms;
    return LMQ_MAX(ms, 1);
}

static int64_t sent_at(const struct lmq_board *board, const struct libmq_message *message,
                       const struct lmq_terms *terms)
{
    if (terms->sent > 0)
        return terms->sent;
    return message->timestamp > 0 ? by_our_clock(board, message->timestamp) : lmq_board_now(board);
}

int64_t lmq_board_expiry_of(const struct lmq_board *board, const struct libmq_message *message,
                            const struct lmq_terms *terms)
{
    if (terms->ttl_ms == 0)
        return 0;
    const int64_t earliest = sent_at(board, message, terms) + terms->delay_ms;
    const int64_t at = terms->at > 0 ? by_our_clock(board, terms->at) : 0;
    return LMQ_MAX(earliest, at) + terms->ttl_ms;
}

static uint8_t bulk_of(const struct libmq_message *message)
{
    const struct libmq_record record = lmq_record_of(message);
    return (uint8_t)(64 - __builtin_clzll(lmq_record_fields_size(&record) | 1));
}

bool lmq_feed_add_job(struct lmq_feed *feed, const struct libmq_message *message,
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
    task->expires = lmq_board_expiry_of(board, message, terms);
    if (lmq_terms_delay(terms)) {
        const int64_t after =
            terms->delay_ms > 0 ? sent_at(board, message, terms) + terms->delay_ms : 0;
        const int64_t at = terms->at > 0 ? by_our_clock(board, terms->at) : 0;
        task->due = LMQ_MAX(after, at);
        if (at > after)
            lmq_task_set_date(board, task, terms->at);
    }
    lmq_task_set_priority(task, terms->priority);
    task->bulk = bulk_of(message);
    task->key =
        has_key ? (uint32_t)lmq_xxh3(message->key.data, message->key.size, board->id) | 1 : 0;
    lmq_task_touch(board, ticket);
    if (task->due > 0) {
        lmq_task_delay(board, ticket);
        lmq_board_advance(board);
    } else {
        lmq_task_offer(board, ticket);
    }
    return true;
}

static bool add_duplicate(struct lmq_feed *feed, int64_t offset, uint8_t priority)
{
    struct lmq_tasks *tasks = &feed->board->tasks;
    const lmq_ticket ticket =
        lmq_map_reserve(&feed->tickets) ? lmq_task_new(tasks, feed->partition, offset) : 0;
    if (!ticket)
        return false;
    lmq_task_set_priority(lmq_task(tasks, ticket), priority);
    lmq_task_set_state(tasks, lmq_task(tasks, ticket), LMQ_TASK_DUPLICATE);
    lmq_task_touch(feed->board, ticket);
    lmq_map_set(&feed->tickets, (uint64_t)offset, ticket);
    lmq_backlog_count(feed, priority, 1);
    return true;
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
        terms.id.size == 0 || terms.is_resent
            ? 0
            : lmq_board_has_seen(board, terms.id,
                                 (struct lmq_seen){.sent = sent_at(board, message, &terms),
                                                   .offset = message->offset,
                                                   .partition = feed->partition});
    if (seen < 0 || (seen && !lmq_terms_delay(&terms) && backlog->count > 0 &&
                     !add_duplicate(feed, message->offset, terms.priority)))
        return false;
    feed->progress.tallies[LMQ_TALLY_DUPLICATES] += seen;
    if (seen)
        return true;
    if (lmq_terms_delay(&terms) || (board->backlogs[terms.priority] == 0 &&
                                    board->tasks.counts[LMQ_TASK_BLOCKED] < LMQ_MAX_BLOCKED &&
                                    board->tasks.counts[LMQ_TASK_READY] < LMQ_READY_AHEAD))
        return lmq_feed_add_job(feed, message, &terms);
    if (backlog->count == 0)
        *backlog = (struct lmq_backlog){.next = message->offset};
    lmq_backlog_note_expiry(backlog, lmq_board_expiry_of(board, message, &terms));
    lmq_backlog_count(feed, terms.priority, 1);
    return true;
}

int lmq_board_prepare_step(struct lmq_board *board, struct libmq_error *err)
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
    lmq_board_follow_calendar(feed->board);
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

bool lmq_board_may_add_tasks(const struct lmq_board *board)
{
    const struct lmq_tasks *tasks = &board->tasks;
    return tasks->last - tasks->counts[LMQ_TASK_FREE] <= FEW || lmq_board_has_spare_room(board, 0);
}

bool lmq_board_may_scan(const struct lmq_board *board)
{
    return board->behind.first &&
           (board->ids.slots.count <= FEW ? lmq_board_may_add_tasks(board)
                                          : lmq_board_has_spare_room(board, 0));
}

int64_t lmq_board_unseen(const struct lmq_board *board)
{
    int64_t count = 0;
    LMQ_LIST_EACH (feed, &board->behind, struct lmq_feed, watch.link)
        count += LMQ_MAX(end_of(feed) - feed->progress.head, 0);
    return count;
}

int lmq_board_scan(struct lmq_board *board, struct libmq_error *err)
{
    int rc = lmq_board_prepare_step(board, err);
    if (rc != 0 || !lmq_board_may_scan(board))
        return rc != 0 ? rc : LMQ_SCANNED_NONE;
    struct lmq_feed *feed = LMQ_LIST_FIRST(&board->behind, struct lmq_feed, watch.link);
    struct lmq_log *log = feed->log;
    const int64_t first = feed->progress.head;
    int64_t end = end_of(feed);
    if (end > log->synced.end.offset &&
        (first + LMQ_STEP <= log->synced.end.offset || lmq_writer_sync(log, end, NULL) != 0))
        end = LMQ_MIN(end_of(feed), log->synced.end.offset);
    if (first < end && (rc = scan_feed(feed, end, err)) == 0)
        lmq_board_doubt_floor(board);
    if (board->is_deleted)
        return lmq_board_check(board, err);
    board->scanned += feed->progress.head - first;
    board->is_cramped = false;
    lmq_feed_count_debt(feed);
    const bool is_behind = feed->progress.head < (log->problem ? end : end_of(feed));
    lmq_list_remove(&feed->watch.link);
    lmq_list_push(is_behind ? &board->behind : &log->watches, &feed->watch.link);
    return rc == 0 && is_behind && feed->progress.head >= end ? LMQ_SCANNED_ALL_THERE_WAS : rc;
}

int lmq_board_catch_up(struct lmq_board *board, struct libmq_error *err)
{
    for (size_t i = 0; i < board->feed_count && board->feeds[i]->log; i++) {
        const struct lmq_feed *feed = board->feeds[i];
        const int64_t end = board->is_deleted ? 0 : end_of(feed);
        while (feed->progress.head < end && feed->watch.link.list == &board->behind) {
            lmq_board_take_turn(board, &board->is_scanning);
            const int rc = lmq_board_scan(board, err);
            lmq_board_end_turn(board, &board->is_scanning);
            if (rc < 0 || rc == LMQ_SCANNED_NONE)
                return LMQ_MIN(rc, 0);
        }
    }
    return 0;
}
