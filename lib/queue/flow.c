/*   delayed -> blocked -> ready -> leased -> pledged -> finished
 *      ^                    ^         |
 *      +--------------------+---------+----> dead ----> finished
 */
#include "queue/board.h"

#include <stdlib.h>

/* Marks a key as taken even if nobody waits for it. */
#define TAKEN (UINT64_C(1) << 63)
#define MEMORY_RETRY_MS 100

static struct lmq_line waiting_for(const struct lmq_board *board, uint32_t key)
{
    const uint64_t value = lmq_map_get(&board->keys, key) & ~TAKEN;
    return (struct lmq_line){(lmq_ticket)(value >> 32), (lmq_ticket)value};
}

static void set_waiting(struct lmq_board *board, uint32_t key, struct lmq_line line)
{
    lmq_map_set(&board->keys, key, TAKEN | (uint64_t)line.first << 32 | line.last);
}

static struct lmq_line *ready_line(struct lmq_board *board, const struct lmq_task *task)
{
    return lmq_task_is_suspect(board, task) ? &board->suspects : &board->ready[task->priority];
}

static void make_ready(struct lmq_board *board, lmq_ticket ticket, bool first)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    lmq_task_set_state(&board->tasks, task, LMQ_TASK_READY);
    task->due = 0;
    if (lmq_task_is_stranded(board, task))
        return;
    (first ? lmq_line_push_front : lmq_line_push)(&board->tasks, ready_line(board, task), ticket);
    if (task->expires && task->expires < board->next_expiry) {
        board->next_expiry = task->expires;
        lmq_board_arm(board);
    }
    lmq_board_rouse(board, false);
}

void lmq_task_delay(struct lmq_board *board, lmq_ticket ticket)
{
    lmq_task_set_state(&board->tasks, lmq_task(&board->tasks, ticket), LMQ_TASK_DELAYED);
    lmq_heap_push(&board->tasks, ticket);
    if (board->tasks.heap[0] == ticket || board->tasks.dated_count == 1)
        lmq_board_arm(board);
}

bool lmq_task_take_key(struct lmq_board *board, struct lmq_task *task)
{
    if (task->key && !task->has_key && !lmq_map_get(&board->keys, task->key)) {
        set_waiting(board, task->key, (struct lmq_line){0});
        task->has_key = true;
    }
    return !task->key || task->has_key;
}

void lmq_task_offer(struct lmq_board *board, lmq_ticket ticket)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    /* Clocks count whole milliseconds, so only the next one is sure to be late enough. */
    if (task->due > 0 && task->due >= lmq_board_now(board)) {
        lmq_task_delay(board, ticket);
    } else if (lmq_task_take_key(board, task)) {
        make_ready(board, ticket, false);
    } else {
        struct lmq_line line = waiting_for(board, task->key);
        lmq_task_set_state(&board->tasks, task, LMQ_TASK_BLOCKED);
        lmq_line_push(&board->tasks, &line, ticket);
        set_waiting(board, task->key, line);
    }
}

static void pass_key(struct lmq_board *board, struct lmq_task *task)
{
    if (!task->has_key)
        return;
    struct lmq_line line = waiting_for(board, task->key);
    const lmq_ticket heir = lmq_line_pop(&board->tasks, &line);
    task->has_key = false;
    if (!heir) {
        lmq_map_set(&board->keys, task->key, 0);
        return;
    }
    set_waiting(board, task->key, line);
    lmq_task(&board->tasks, heir)->has_key = true;
    make_ready(board, heir, false);
}

void lmq_boards_acquit(struct lmq_boards *boards)
{
    boards->suspect = NULL;
    for (size_t i = 0; i < boards->by_name.count; i++) {
        struct lmq_board *board = boards->by_name.rows[i].item;
        if (board->suspects.first)
            lmq_board_rouse(board, false);
    }
}

/* What every change of a task starts with. */
static struct lmq_task *change(struct lmq_board *board, lmq_ticket ticket)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    lmq_task_touch(board, ticket);
    if (board->boards->suspect == task)
        lmq_boards_acquit(board->boards);
    return task;
}

static bool leave_line(struct lmq_board *board, lmq_ticket ticket)
{
    struct lmq_tasks *tasks = &board->tasks;
    const struct lmq_task *task = lmq_task(tasks, ticket);
    if (task->state == LMQ_TASK_READY)
        return lmq_line_remove(tasks, &board->suspects, ticket) ||
               lmq_line_remove(tasks, &board->ready[task->priority], ticket);
    if (task->state == LMQ_TASK_DELAYED)
        return lmq_heap_remove(tasks, ticket);
    if (task->state == LMQ_TASK_DEAD)
        return lmq_line_remove(tasks, &board->doomed, ticket) ||
               lmq_line_remove(tasks, &board->dead, ticket);
    if (task->state != LMQ_TASK_BLOCKED)
        return false;
    struct lmq_line line = waiting_for(board, task->key);
    lmq_line_remove(tasks, &line, ticket);
    set_waiting(board, task->key, line);
    return true;
}

static void lease(struct lmq_board *board, lmq_ticket ticket)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    lmq_task_touch(board, ticket);
    lmq_task_set_state(&board->tasks, task, LMQ_TASK_LEASED);
    task->due = lmq_board_now(board);
}

bool lmq_task_take_back(struct lmq_board *board, lmq_ticket ticket)
{
    if (!leave_line(board, ticket))
        return false;
    lease(board, ticket);
    return true;
}

void lmq_task_release(struct lmq_board *board, lmq_ticket ticket)
{
    struct lmq_task *task = change(board, ticket);
    task->attempts = (uint16_t)LMQ_MAX(task->attempts - 1, 0);
    task->excused = LMQ_MIN(task->excused, task->attempts);
    make_ready(board, ticket, true);
}

void lmq_task_retry(struct lmq_board *board, lmq_ticket ticket)
{
    lmq_task_excuse_crashes(change(board, ticket));
    make_ready(board, ticket, false);
}

void lmq_task_fail(struct lmq_board *board, lmq_ticket ticket, enum lmq_death death,
                   int64_t delay_ms, const char *reason)
{
    struct lmq_task *task = change(board, ticket);
    lmq_task_excuse_crashes(task);
    if (lmq_task_is_out_of_attempts(board, task)) {
        lmq_task_kill(board, ticket, death, reason);
    } else if (delay_ms > 0) {
        task->due = lmq_board_now(board) + delay_ms;
        lmq_task_delay(board, ticket);
        lmq_board_doubt_floor(board);
    } else {
        make_ready(board, ticket, false);
    }
}

void lmq_task_kill(struct lmq_board *board, lmq_ticket ticket, enum lmq_death death,
                   const char *reason)
{
    struct lmq_task *task = change(board, ticket);
    lmq_task_set_state(&board->tasks, task, LMQ_TASK_DEAD);
    task->death = (uint8_t)death;
    /* Without memory or room for its reason, it is dead all the same. */
    task->reason = reason && lmq_board_has_spare_room(board, 0) ? strdup(reason) : NULL;
    pass_key(board, task);
    lmq_line_push(&board->tasks, &board->doomed, ticket);
    lmq_board_tend_in(board, 0);
    lmq_board_doubt_floor(board);
}

void lmq_task_finish(struct lmq_board *board, lmq_ticket ticket, enum lmq_tally tally)
{
    struct lmq_task *task = change(board, ticket);
    struct lmq_feed *feed = board->feeds[task->partition];
    if (task->state == LMQ_TASK_DUPLICATE)
        lmq_map_set(&feed->tickets, (uint64_t)task->offset, 0);
    lmq_task_set_state(&board->tasks, task, LMQ_TASK_FINISHED);
    pass_key(board, task);
    if (tally < LMQ_TALLIES)
        feed->progress.tallies[tally]++;
    lmq_feed_touch(feed);
    lmq_board_doubt_floor(board);
}

void lmq_task_lose(struct lmq_board *board, lmq_ticket ticket)
{
    const struct lmq_task *task = lmq_task(&board->tasks, ticket);
    lmq_feed_lose(board->feeds[task->partition], (struct lmq_range){task->offset, task->offset + 1},
                  1);
    lmq_task_finish(board, ticket, LMQ_TALLIES);
}

/* Deals with a task that is out of its line, if its record is gone or its time is up. */
static bool is_weeded_out(struct lmq_board *board, lmq_ticket ticket)
{
    const struct lmq_task *task = lmq_task(&board->tasks, ticket);
    struct lmq_feed *feed = board->feeds[task->partition];
    if (!task->body && task->offset < feed->log->start) {
        lmq_task_lose(board, ticket);
        return true;
    }
    if (task->state != LMQ_TASK_READY || !task->expires || task->expires > lmq_board_now(board))
        return false;
    feed->progress.tallies[LMQ_TALLY_EXPIRED]++;
    lmq_feed_touch(feed);
    if (board->charter.dead_letter_topic[0])
        lmq_task_kill(board, ticket, LMQ_DIED_EXPIRED, NULL);
    else
        lmq_task_finish(board, ticket, LMQ_TALLIES);
    return true;
}

int lmq_board_top(const struct lmq_board *board)
{
    int priority = LIBMQ_MAX_PRIORITY;
    if (board->suspects.first && !board->boards->suspect)
        return priority;
    while (priority >= 0 && !board->ready[priority].first)
        priority--;
    return priority;
}

lmq_ticket lmq_board_take(struct lmq_board *board, bool is_first)
{
    for (int top; (top = lmq_board_top(board)) >= 0 && top >= lmq_board_hunger(board);) {
        const bool is_suspected = board->suspects.first && !board->boards->suspect;
        struct lmq_line *line = is_suspected ? &board->suspects : &board->ready[top];
        struct lmq_task *task = lmq_task(&board->tasks, line->first);
        if (!is_first && (is_suspected || lmq_task_goes_alone(board, task)))
            break;
        const lmq_ticket ticket = lmq_line_pop(&board->tasks, line);
        if (is_weeded_out(board, ticket))
            continue;
        lease(board, ticket);
        task->attempts = (uint16_t)LMQ_MIN(task->attempts + 1, UINT16_MAX);
        if (is_suspected)
            board->boards->suspect = task;
        return ticket;
    }
    return 0;
}

void lmq_board_advance(struct lmq_board *board)
{
    struct lmq_tasks *tasks = &board->tasks;
    lmq_board_check_leases(board);
    if (tasks->dated_count > 0)
        lmq_board_follow_calendar(board);
    const int64_t now = tasks->heap_size > 0 ? lmq_board_now(board) : 0;
    while (lmq_heap_due(tasks) < now) {
        const lmq_ticket ticket = lmq_heap_pop(tasks);
        if (board->charter.ordered && !lmq_map_reserve(&board->keys))
            lmq_task(tasks, ticket)->due = now + MEMORY_RETRY_MS;
        lmq_task_offer(board, ticket);
    }
}

/* Weeding may add to the line, and those are looked at too. */
static void sweep_line(struct lmq_board *board, struct lmq_line *line)
{
    struct lmq_line kept = {0};
    for (lmq_ticket ticket; (ticket = lmq_line_pop(&board->tasks, line));) {
        const struct lmq_task *task = lmq_task(&board->tasks, ticket);
        if (is_weeded_out(board, ticket))
            continue;
        lmq_line_push(&board->tasks, &kept, ticket);
        if (task->state == LMQ_TASK_READY && task->expires)
            board->next_expiry = LMQ_MIN(board->next_expiry, task->expires);
    }
    *line = kept;
}

static void sweep_the_rest(struct lmq_board *board)
{
    struct lmq_tasks *tasks = &board->tasks;
    const size_t delayed = tasks->heap_size;
    tasks->heap_size = 0;
    for (size_t i = 0; i < delayed; i++)
        if (!is_weeded_out(board, tasks->heap[i]))
            lmq_heap_push(tasks, tasks->heap[i]);
    sweep_line(board, &board->dead);
    sweep_line(board, &board->doomed);
    for (lmq_ticket ticket = 1; ticket <= tasks->last; ticket++) {
        const struct lmq_task *task = lmq_task(tasks, ticket);
        if (task->state != LMQ_TASK_DUPLICATE)
            continue;
        const struct lmq_backlog *backlog =
            &board->feeds[task->partition]->progress.backlogs[task->priority];
        if (backlog->count == 0 || task->offset < backlog->next)
            lmq_task_finish(board, ticket, LMQ_TALLIES);
    }
}

void lmq_board_sweep(struct lmq_board *board, bool all)
{
    board->next_expiry = INT64_MAX;
    if (all)
        sweep_the_rest(board);
    sweep_line(board, &board->suspects);
    for (int i = 0; i < LMQ_PRIORITIES; i++)
        sweep_line(board, &board->ready[i]);
}
