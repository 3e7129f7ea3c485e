/* A queue holds each partition from its floor on. A hold rises only once the journal is synced, or
 * a power cut could bring back a job whose record is gone.
 *
 * A job that waits for long is moved into the journal, if it keeps records from going. Near a cap,
 * where producers would wait as long as the job does, even a short wait is reason enough. */
#include "queue/board.h"

#include <stdlib.h>

#define LONG_WAIT_MS 60000
#define PRESSED_HOLD_MS 1000
#define MAX_MOVE_BYTES (256 * LMQ_KIB)

/* One partition's tasks that still need their records. */
struct census {
    int64_t busy_floor; /* of all but the parked */
    int64_t floor;
    int64_t parked;       /* of those before the next */
    int64_t parked_bytes; /* at most */
    int64_t goal;         /* where the log could start if they moved */
    int64_t freed_bytes;  /* about, by that */
    bool is_pressed;
};

struct move {
    lmq_ticket tickets[LMQ_STEP];
    size_t count;
    int64_t freed_bytes; /* about, in the partition that gains most */
    struct lmq_buffer pairs;
};

static bool needs_record(const struct lmq_board *board, const struct lmq_task *task)
{
    return task->state != LMQ_TASK_FREE && task->state != LMQ_TASK_FINISHED && task->body <= 0 &&
           board->feeds[task->partition]->log &&
           task->offset >= board->feeds[task->partition]->log->start;
}

static bool is_parked(const struct lmq_board *board, const struct lmq_task *task,
                      const struct census *census, int64_t now)
{
    switch (task->state) {
    case LMQ_TASK_DELAYED:
        return census->is_pressed || task->due - now > LONG_WAIT_MS;
    case LMQ_TASK_LEASED:
    case LMQ_TASK_PLEDGED:
        return census->is_pressed && now - task->due >= PRESSED_HOLD_MS;
    case LMQ_TASK_READY:
        return census->is_pressed && lmq_task_is_suspect(board, task);
    default:
        return task->state == LMQ_TASK_DEAD || task->state == LMQ_TASK_BLOCKED;
    }
}

/* About. */
static int64_t bytes_between(const struct lmq_log *log, int64_t first, int64_t end)
{
    double bytes = 0;
    for (size_t i = 0; i < log->segment_count && log->segments[i]->summary.base < end; i++) {
        const struct lmq_summary *segment = &log->segments[i]->summary;
        const int64_t shared = LMQ_MIN(end, segment->end.offset) - LMQ_MAX(first, segment->base);
        if (shared > 0)
            bytes += (double)segment->end.position * (double)shared /
                     (double)(segment->end.offset - segment->base);
    }
    return (int64_t)bytes;
}

static void take_census(const struct lmq_board *board, struct census *all, size_t count)
{
    const int64_t now = lmq_board_now(board);
    for (size_t i = 0; i < count; i++) {
        const struct lmq_progress *progress = &board->feeds[i]->progress;
        int64_t floor = progress->head;
        for (int k = 0; k < LMQ_PRIORITIES; k++)
            floor = progress->backlogs[k].count > 0 ? LMQ_MIN(floor, progress->backlogs[k].next)
                                                    : floor;
        all[i] = (struct census){.busy_floor = floor,
                                 .floor = floor,
                                 .is_pressed = lmq_log_is_pressed(board->feeds[i]->log)};
    }
    for (lmq_ticket ticket = 1; ticket <= board->tasks.last; ticket++) {
        const struct lmq_task *task = lmq_task(&board->tasks, ticket);
        if (!needs_record(board, task) || (size_t)task->partition >= count)
            continue;
        struct census *census = &all[task->partition];
        census->floor = LMQ_MIN(census->floor, task->offset);
        if (!is_parked(board, task, census, now)) {
            census->busy_floor = LMQ_MIN(census->busy_floor, task->offset);
        } else if (task->offset < board->feeds[task->partition]->log->unwanted_end) {
            census->parked++;
            census->parked_bytes += (INT64_C(1) << task->bulk) + LMQ_BATCH_HEADER;
        }
    }
    for (size_t i = 0; i < count; i++) {
        const int64_t goal = LMQ_MIN(all[i].busy_floor, board->feeds[i]->log->unwanted_end);
        all[i].freed_bytes = bytes_between(board->feeds[i]->log, all[i].floor, goal);
        /* Where most bytes are such jobs, moving them would free next to nothing. */
        const bool pays = all[i].parked < LMQ_STEP || all[i].parked <= (goal - all[i].floor) / 2 ||
                          all[i].parked_bytes <= all[i].freed_bytes / 2;
        all[i].goal = pays ? goal : 0;
    }
}

static int pack(struct lmq_board *board, const struct census *all, size_t count, struct move *move,
                struct libmq_error *err)
{
    const int64_t now = lmq_board_now(board);
    const int64_t limit =
        LMQ_MIN(MAX_MOVE_BYTES, board->boards->store->journal.log->settings.segment_bytes / 4);
    struct lmq_tap tap = {0};
    int rc = 0;
    for (lmq_ticket ticket = 1; rc >= 0 && ticket <= board->tasks.last && move->count < LMQ_STEP &&
                                (int64_t)move->pairs.size < limit;
         ticket++) {
        const struct lmq_task *task = lmq_task(&board->tasks, ticket);
        if (!needs_record(board, task) || (size_t)task->partition >= count ||
            !is_parked(board, task, &all[task->partition], now) ||
            task->offset >= all[task->partition].goal)
            continue;
        const struct lmq_task copy = *task;
        if ((rc = lmq_task_fetch(board, &copy, &tap, err)) == 1) {
            lmq_body_encode(lmq_task_key(board, &copy, LMQ_KIND_BODY), &tap.message, &move->pairs);
            move->tickets[move->count++] = ticket;
            move->freed_bytes = LMQ_MAX(move->freed_bytes, all[copy.partition].freed_bytes);
        }
    }
    lmq_tap_free(&tap);
    return LMQ_MIN(rc, 0);
}

/* Gives the task that the next of the move's records was made for; or NULL if that has finished
 * while the lock was released, so that its ticket may have passed to another. */
static struct lmq_task *next_task(const struct lmq_board *board, lmq_ticket ticket,
                                  struct lmq_input *pairs)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    struct libmq_record record;
    struct lmq_queue_key key;
    lmq_pair_take(pairs, &record);
    lmq_queue_key_decode(&(struct libmq_message){.key = record.key}, &key);
    return task->state != LMQ_TASK_FREE && task->partition == key.partition &&
                   task->offset == key.offset
               ? task
               : NULL;
}

/* Nothing would delete the copy of a job that is gone already. */
static bool is_intact(const struct lmq_board *board, const struct move *move)
{
    struct lmq_input in = lmq_input_of((struct libmq_bytes){move->pairs.data, move->pairs.size});
    for (size_t i = 0; i < move->count; i++)
        if (!next_task(board, move->tickets[i], &in))
            return false;
    return true;
}

static void mark_bodies(struct lmq_board *board, const struct move *move, int64_t first,
                        int64_t step)
{
    struct lmq_input in = lmq_input_of((struct libmq_bytes){move->pairs.data, move->pairs.size});
    for (size_t i = 0; i < move->count; i++) {
        struct lmq_task *task = next_task(board, move->tickets[i], &in);
        if (task)
            task->body = first + (int64_t)i * step;
    }
}

/* In a full store, a move that frees more than it takes may use most of the room that is kept for
 * claims and acks. May release the lock. */
static bool find_room(struct lmq_board *board, const struct move *move)
{
    const struct lmq_journal *journal = &board->boards->store->journal;
    const int64_t size = (int64_t)move->pairs.size;
    const int64_t least = size + journal->log->settings.segment_bytes / 2;
    if (lmq_board_has_spare_room(board, 2 * size))
        return true;
    if (move->freed_bytes < 2 * least || lmq_board_ticks(board) < board->squeeze_after)
        return false;
    if (!lmq_log_has_reserved_room(journal->log, least))
        lmq_journal_make_room(journal);
    if (lmq_log_has_reserved_room(journal->log, least))
        return !board->is_deleted;
    board->squeeze_after = lmq_engine_deadline(lmq_board_engine(board), LMQ_CLEANER_RETRY_MS);
    lmq_notice(lmq_board_engine(board), LIBMQ_LOG_WARNING,
               "a waiting job of queue %s keeps the store full, and there is no room to move it; "
               "finish or discard the job, or raise the cap",
               lmq_quote(board->charter.name).text);
    return false;
}

/* Returns 1 if it has moved any, or should try again at once. */
static int move_some(struct lmq_board *board, const struct census *all, size_t count,
                     struct libmq_error *err)
{
    struct move move = {0};
    int64_t end;
    int rc = lmq_board_engine(board)->closing ? 0 : pack(board, all, count, &move, err);
    if (rc == 0 && move.pairs.failed)
        rc = lmq_fail_memory(err);
    if (rc == 0 && move.count > 0 && find_room(board, &move)) {
        if (is_intact(board, &move)) {
            mark_bodies(board, &move, LMQ_BODY_PENDING, 0);
            rc = lmq_journal_store(&board->boards->store->journal, &move.pairs, &end, err);
            mark_bodies(board, &move, rc == 0 ? end - (int64_t)move.count + 1 : 0, rc == 0);
        }
        rc = rc == 0 ? 1 : rc;
    }
    lmq_buffer_free(&move.pairs);
    return rc;
}

/* A job that is out now, and in the way of a cap, may be worth moving soon. */
static void look_again_if_pressed(struct lmq_board *board, const struct census *all, size_t count)
{
    const int64_t *counts = board->tasks.counts;
    bool is_in_the_way = false;
    for (size_t i = 0; i < count; i++)
        is_in_the_way |= all[i].is_pressed && all[i].floor < board->feeds[i]->log->unwanted_end;
    if (!is_in_the_way || counts[LMQ_TASK_LEASED] + counts[LMQ_TASK_PLEDGED] == 0)
        return;
    board->floor_is_stale = true;
    board->floor_after = lmq_engine_deadline(lmq_board_engine(board), PRESSED_HOLD_MS);
    lmq_board_tend_in(board, PRESSED_HOLD_MS);
}

static void weed(struct lmq_board *board, size_t count)
{
    bool is_overtaken = board->tasks.counts[LMQ_TASK_DUPLICATE] > 0;
    for (size_t i = 0; i < count; i++) {
        struct lmq_feed *feed = board->feeds[i];
        is_overtaken |= feed->progress.floor < feed->log->start;
        if (board->is_scanning || board->is_deleted)
            continue;
        board->is_scanning = true;
        lmq_feed_follow_start(feed);
        lmq_board_end_turn(board, &board->is_scanning);
    }
    if (is_overtaken)
        lmq_board_sweep(board, true);
}

static int publish(struct lmq_board *board, const struct census *all, size_t count,
                   struct libmq_error *err)
{
    bool is_awaited = false;
    for (size_t i = 0; i < count; i++) {
        struct lmq_feed *feed = board->feeds[i];
        if (all[i].floor > feed->progress.floor) {
            feed->progress.floor = all[i].floor;
            lmq_feed_touch(feed);
        }
        is_awaited |= feed->hold.offset < feed->progress.floor;
    }
    const int rc = is_awaited ? lmq_board_sync(board, board->savings.changes, LMQ_NEVER, err) : 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        struct lmq_feed *feed = board->feeds[i];
        if (feed->hold.offset < feed->progress.floor) {
            feed->hold.offset = feed->progress.floor;
            lmq_cleaner_call(feed->log, 0);
        }
    }
    return rc;
}

int lmq_board_raise_floor(struct lmq_board *board, struct libmq_error *err)
{
    size_t count = 0;
    while (count < board->feed_count && board->feeds[count]->log)
        count++;
    struct census *all = calloc(count + 1, sizeof *all);
    if (!all)
        return lmq_fail_memory(err);
    weed(board, count);
    if (board->is_deleted) {
        free(all);
        return lmq_board_check(board, err);
    }
    take_census(board, all, count);
    const int moved = move_some(board, all, count, err);
    take_census(board, all, count);
    board->floor_is_stale = false;
    look_again_if_pressed(board, all, count);
    const int rc = publish(board, all, count, moved < 0 ? NULL : err);
    free(all);
    return moved < 0 || rc == 0 ? moved : rc;
}

static void let_go(struct lmq_board *board)
{
    board->references++;
    lmq_board_catch_up(board, NULL);
    lmq_board_take_turn(board, &board->is_tending);
    while (lmq_board_check(board, NULL) == 0 && lmq_board_raise_floor(board, NULL) == 1)
        continue;
    lmq_board_end_turn(board, &board->is_tending);
    lmq_board_drop(board);
}

void lmq_queues_let_go(struct libmq_store *store, const struct lmq_topic *topic)
{
    for (size_t i = 0; store->boards && i < store->boards->by_name.count; i++) {
        struct lmq_board *board = store->boards->by_name.rows[i].item;
        if (!topic || board->topic == topic)
            let_go(board);
    }
}
