/* What a queue does with no worker asking. Its tick, on the I/O thread, only moves tasks from state
 * to state. All that may wait is left to one chore, which serves every board in turn. */
#include "queue/board.h"

#define MAX_STEPS 64
#define CONTESTED_MS 10
#define SWEEP_GAP_MS 1000
#define FLOOR_GAP_MS 1000
/* Finding the floor walks every task. */
#define TASKS_PER_MS_OF_GAP 1000
#define MAX_TICK_MS INT64_C(86400000)
/* Nothing announces that the calendar was set, so it is read this often while a job waits for it.
 */
#define CALENDAR_GAP_MS 1000
/* A queue is churning through the journal if it has had this many claims since it was tended. */
#define CHURN_CLAIMS 32
#define CHURN_GAP_MS 100

/* The deadline for the end of a millisecond by the store's clock. */
static int64_t deadline_at(const struct lmq_board *board, int64_t time)
{
    if (time == INT64_MAX)
        return LMQ_NEVER;
    return lmq_board_ticks(board) +
           LMQ_MIN(LMQ_MAX(time + 1 - lmq_board_now(board), 0), MAX_TICK_MS) * LMQ_NS_PER_MS;
}

static int64_t sweep_at(const struct lmq_board *board)
{
    const int64_t expiry = deadline_at(board, board->next_expiry);
    return LMQ_MAX(expiry, board->sweep_after);
}

void lmq_board_arm(struct lmq_board *board)
{
    struct lmq_job *tick = &board->tick;
    if (!board->boards->is_running || !board->is_live)
        return;
    const int64_t of_calendar =
        board->tasks.dated_count > 0 ? lmq_board_now(board) + CALENDAR_GAP_MS : INT64_MAX;
    const int64_t of_delay = deadline_at(board, LMQ_MIN(lmq_heap_due(&board->tasks), of_calendar));
    const int64_t of_sweep = sweep_at(board);
    const int64_t of_lease = lmq_board_lease_deadline(board);
    const int64_t due = LMQ_MIN(LMQ_MIN(of_delay, of_sweep), LMQ_MIN(of_lease, board->tend_at));
    if (tick->link.list && due != LMQ_NEVER && tick->due <= due + LMQ_NS_PER_MS)
        return;
    lmq_list_remove(&tick->link);
    if (due != LMQ_NEVER) {
        const int64_t left = due - lmq_board_ticks(board);
        lmq_engine_post_later(lmq_board_engine(board), tick,
                              (LMQ_MAX(left, 0) + LMQ_NS_PER_MS - 1) / LMQ_NS_PER_MS);
    }
}

static void tend_at(struct lmq_board *board, int64_t deadline)
{
    if (deadline < board->tend_at) {
        board->tend_at = deadline;
        lmq_board_arm(board);
    }
}

void lmq_board_tend_in(struct lmq_board *board, int64_t delay_ms)
{
    tend_at(board, lmq_engine_deadline(lmq_board_engine(board), delay_ms));
}

static bool is_pressed(const struct lmq_board *board)
{
    return lmq_log_is_pressed(board->topic->logs[0]);
}

void lmq_board_doubt_floor(struct lmq_board *board)
{
    if (board->floor_is_stale && !is_pressed(board))
        return;
    if (!board->floor_is_stale)
        board->floor_after = lmq_engine_deadline(
            lmq_board_engine(board), FLOOR_GAP_MS + board->tasks.last / TASKS_PER_MS_OF_GAP);
    board->floor_is_stale = true;
    if (is_pressed(board)) {
        const int64_t soon = lmq_engine_deadline(lmq_board_engine(board), CONTESTED_MS);
        board->floor_after = LMQ_MIN(board->floor_after, soon);
    }
    tend_at(board, board->floor_after);
}

void lmq_board_retry_dead(struct lmq_board *board)
{
    lmq_line_join(&board->tasks, &board->doomed, &board->dead);
    board->bury_after = 0;
    lmq_board_tend_in(board, 0);
}

void lmq_board_on_tick(struct lmq_job *job)
{
    struct lmq_board *board = LMQ_OWNER(job, struct lmq_board, tick);
    lmq_board_advance(board);
    if (sweep_at(board) <= lmq_board_ticks(board)) {
        lmq_board_sweep(board, false);
        board->sweep_after = lmq_engine_deadline(lmq_board_engine(board), SWEEP_GAP_MS);
    }
    if (board->tend_at <= lmq_board_ticks(board)) {
        board->tend_at = LMQ_NEVER;
        if (!board->needy.list)
            lmq_list_push(&board->boards->needy, &board->needy);
        lmq_engine_post_chore(lmq_board_engine(board), &board->boards->upkeep, 0);
    }
    lmq_board_arm(board);
}

static bool has_backlog(const struct lmq_board *board)
{
    int64_t count = 0;
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        count += board->backlogs[i];
    return count > 0;
}

static bool lacks_room(const struct lmq_board *board)
{
    return (board->behind.first && !lmq_board_may_scan(board)) ||
           (has_backlog(board) && !lmq_board_may_add_tasks(board));
}

/* Ids give way only if no job is left whose end could make room. */
static int seek_room(struct lmq_board *board, struct libmq_error *err)
{
    const bool has_made_some = lmq_journal_make_room(&board->boards->store->journal);
    if (lmq_board_check(board, NULL) != 0)
        return 0;
    if (!lacks_room(board)) {
        lmq_board_rouse(board, false);
        lmq_board_tend_in(board, 0);
        return 0;
    }
    lmq_board_tend_in(board, FLOOR_GAP_MS);
    if (has_made_some)
        return 0;
    if (lmq_board_may_add_tasks(board)) {
        if (lmq_board_top(board) >= 0 || board->leases.first || board->floor_is_stale)
            return 0;
        lmq_board_tend_in(board, 0);
        return lmq_board_shed_ids(board, err);
    }
    if (!board->is_cramped)
        lmq_notice(lmq_board_engine(board), LIBMQ_LOG_WARNING,
                   "queue %s takes up no further job until some are finished, as the store is at "
                   "its cap",
                   lmq_quote(board->charter.name).text);
    board->is_cramped = true;
    return 0;
}

/* Keeps a few jobs of each priority ready, so that those which expire are seen to. */
static int read_on(struct lmq_board *board, struct libmq_error *err)
{
    int rc = lmq_board_attach(board, board->topic) ? 0 : lmq_fail_memory(err);
    for (int steps = 0; rc == 0 && steps < MAX_STEPS; steps++) {
        if (board->next_expiry <= lmq_board_now(board) &&
            board->tasks.counts[LMQ_TASK_READY] <= LMQ_PRIORITIES * LMQ_STEP)
            lmq_board_sweep(board, false);
        const int hunger = board->doomed.first ? -1 : lmq_board_hunger(board);
        rc = hunger >= 0 ? lmq_board_refill(board, hunger, err) : lmq_board_scan(board, err);
    }
    if (rc == LMQ_SCANNED_SOME || rc == LMQ_SCANNED_ALL_THERE_WAS)
        lmq_board_tend_in(board, rc == LMQ_SCANNED_SOME ? 0 : CONTESTED_MS);
    if (rc != LMQ_SCANNED_NONE)
        return LMQ_MIN(rc, 0);
    lmq_tap_free(&board->head_tap);
    lmq_tap_free(&board->backlog_tap);
    rc = board->behind.first ? 0 : lmq_board_forget_old_ids(board, err);
    return rc == 0 && lacks_room(board) ? seek_room(board, err) : rc;
}

static int look_after_the_rest(struct lmq_board *board, struct libmq_error *err)
{
    struct libmq_error failure;
    int rc = 0;
    if (board->doomed.first && board->bury_after <= lmq_board_ticks(board) &&
        lmq_board_bury(board, &failure) != 0 && lmq_board_check(board, NULL) == 0) {
        lmq_notice(lmq_board_engine(board), LIBMQ_LOG_WARNING,
                   "queue %s keeps its dead jobs for now: %s", lmq_quote(board->charter.name).text,
                   failure.message);
        board->bury_after = lmq_engine_deadline(lmq_board_engine(board), LMQ_CLEANER_RETRY_MS);
    }
    if (board->doomed.first)
        tend_at(board, board->bury_after);
    else if (lmq_board_hunger(board) >= 0)
        lmq_board_tend_in(board, CONTESTED_MS);
    if (board->floor_is_stale && board->floor_after <= lmq_board_ticks(board) &&
        (rc = lmq_board_raise_floor(board, err)) != 0) {
        board->floor_is_stale = true;
        board->floor_after =
            rc == 1 ? 0 : lmq_engine_deadline(lmq_board_engine(board), LMQ_CLEANER_RETRY_MS);
    }
    if (board->floor_is_stale)
        tend_at(board, board->floor_after);
    return LMQ_MIN(rc, 0);
}

/* It never waits for a turn: with no threads, whoever has that is waiting for this to return. */
static int with_turn(struct lmq_board *board, bool *turn,
                     int (*work)(struct lmq_board *, struct libmq_error *), struct libmq_error *err)
{
    if (*turn || lmq_board_check(board, NULL) != 0) {
        lmq_board_tend_in(board, CONTESTED_MS);
        return 0;
    }
    *turn = true;
    const int rc = work(board, err);
    lmq_board_end_turn(board, turn);
    return rc;
}

static void size_journal(struct lmq_board *board)
{
    const bool is_churning = board->claim_count >= CHURN_CLAIMS;
    if (is_churning || board->is_churning)
        lmq_journal_set_churning(&board->boards->store->journal, is_churning);
    if (is_churning)
        lmq_board_tend_in(board, CHURN_GAP_MS);
    board->is_churning = is_churning;
    board->claim_count = 0;
}

static void tend(struct lmq_board *board)
{
    struct lmq_tasks *tasks = &board->tasks;
    struct libmq_error failure;
    int rc = with_turn(board, &board->is_scanning, read_on, &failure);
    const int tended = with_turn(board, &board->is_tending, look_after_the_rest, &failure);
    size_journal(board);
    const int written = lmq_board_write(board, board->savings.changes, LMQ_NEVER, &failure);
    if ((rc != 0 || tended != 0 || written != 0) && lmq_board_check(board, NULL) == 0) {
        lmq_notice(lmq_board_engine(board), LIBMQ_LOG_WARNING,
                   "cannot look after queue %s for now: %s", lmq_quote(board->charter.name).text,
                   failure.message);
        board->tend_at = LMQ_NEVER;
        if (!board->boards->store->journal.log->problem)
            lmq_board_tend_in(board, LMQ_CLEANER_RETRY_MS);
    }
    if (tasks->counts[LMQ_TASK_FREE] == tasks->last && !board->is_tending)
        lmq_tasks_free(tasks);
}

void lmq_boards_on_upkeep(struct lmq_job *job)
{
    struct lmq_boards *boards = LMQ_OWNER(job, struct lmq_boards, upkeep);
    struct lmq_board *board = job->runs == 1 && boards->is_running
                                  ? LMQ_LIST_POP(&boards->needy, struct lmq_board, needy)
                                  : NULL;
    if (!board)
        return;
    board->references++;
    tend(board);
    lmq_board_drop(board);
    if (boards->needy.first && boards->is_running)
        lmq_engine_post_chore(&boards->store->engine, job, 0);
}
