/* How long a job is out. A lease that has run out stays with its worker until it is settled. */
#include "queue/board.h"

#include <inttypes.h>

#define LONG_HOLD_NS (LMQ_LONG_HOLD_MS * LMQ_NS_PER_MS)

static void set_deadline(struct lmq_board *board, struct lmq_lease *lease, int64_t deadline)
{
    lease->deadline = deadline;
    lmq_list_remove(&lease->timed);
    struct lmq_link *before = board->leases.last;
    while (before && LMQ_OWNER(before, struct lmq_lease, timed)->deadline > deadline)
        before = before->previous;
    lmq_list_insert(&board->leases, before, &lease->timed);
    if (!board->tick.link.list || board->tick.due > lmq_board_lease_deadline(board))
        lmq_board_arm(board);
}

void lmq_lease_start(struct lmq_board *board, struct lmq_lease *lease, int64_t lease_ms)
{
    lease->began = lmq_board_ticks(board);
    lmq_list_push(&board->recent, &lease->recent);
    set_deadline(board, lease, lease->began + lease_ms * LMQ_NS_PER_MS);
}

void lmq_lease_extend(struct lmq_board *board, struct lmq_lease *lease, int64_t lease_ms)
{
    set_deadline(board, lease, lmq_board_ticks(board) + lease_ms * LMQ_NS_PER_MS);
}

lmq_ticket lmq_lease_end(struct lmq_lease *lease)
{
    const lmq_ticket ticket = lease->ticket;
    lmq_list_remove(&lease->timed);
    lmq_list_remove(&lease->recent);
    lease->ticket = 0;
    return ticket;
}

void lmq_lease_regain(struct lmq_board *board, struct lmq_lease *lease, bool needs_key)
{
    if (lease->ticket || lease->first_ticket > board->tasks.last)
        return;
    struct lmq_task *task = lmq_task(&board->tasks, lease->first_ticket);
    if (task->partition != lease->message.partition || task->offset != lease->message.offset)
        return;
    const bool takes_key = needs_key && task->key && !task->has_key;
    if (takes_key && (lmq_map_get(&board->keys, task->key) || !lmq_map_reserve(&board->keys)))
        return;
    if (!lmq_task_take_back(board, lease->first_ticket))
        return;
    if (takes_key)
        lmq_task_take_key(board, task);
    lease->ticket = lease->first_ticket;
}

void lmq_board_check_leases(struct lmq_board *board)
{
    const int64_t now = board->leases.first ? lmq_board_ticks(board) : 0;
    struct lmq_lease *lease;
    while ((lease = LMQ_LIST_FIRST(&board->leases, struct lmq_lease, timed)) &&
           lease->deadline <= now)
        lmq_task_time_out(board, lmq_lease_end(lease), lease->is_alone);
    while ((lease = LMQ_LIST_FIRST(&board->recent, struct lmq_lease, recent)) &&
           lease->began + LONG_HOLD_NS <= now) {
        lmq_list_remove(&lease->recent);
        lmq_notice(lmq_board_engine(board), LIBMQ_LOG_WARNING,
                   "%s-%" PRId32 ": a worker of queue %s has held the job at offset %" PRId64
                   " for five minutes; if it is stuck, close the worker or set `lease_ms`",
                   lease->message.topic, lease->message.partition,
                   lmq_quote(board->charter.name).text, lease->message.offset);
    }
}

int64_t lmq_board_lease_deadline(const struct lmq_board *board)
{
    const struct lmq_lease *soonest = LMQ_LIST_FIRST(&board->leases, struct lmq_lease, timed);
    const struct lmq_lease *oldest = LMQ_LIST_FIRST(&board->recent, struct lmq_lease, recent);
    return LMQ_MIN(soonest ? soonest->deadline : LMQ_NEVER,
                   oldest ? oldest->began + LONG_HOLD_NS : LMQ_NEVER);
}

int64_t lmq_board_count_long_held(const struct lmq_board *board)
{
    const int64_t latest = lmq_board_now(board) - LMQ_LONG_HOLD_MS;
    int64_t count = 0;
    LMQ_LIST_EACH (lease, &board->leases, struct lmq_lease, timed)
        count += !lease->recent.list;
    /* A read-only store has no leases, but the journal has the time of each claim. */
    for (lmq_ticket ticket = 1; lmq_board_engine(board)->read_only && ticket <= board->tasks.last;
         ticket++) {
        const struct lmq_task *task = lmq_task(&board->tasks, ticket);
        count += task->state == LMQ_TASK_LEASED && task->due > 0 && task->due <= latest;
    }
    return count;
}
