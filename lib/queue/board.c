#include "queue/board.h"

#include <stdio.h>
#include <stdlib.h>

struct lmq_boards *lmq_boards_of(struct libmq_store *store)
{
    if (!store->boards && (store->boards = malloc(sizeof *store->boards)))
        *store->boards = (struct lmq_boards){.store = store, .upkeep.run = lmq_boards_on_upkeep};
    return store->boards;
}

void lmq_boards_clear(struct lmq_boards *boards)
{
    for (size_t i = boards->by_id.count; i-- > 0;)
        lmq_board_remove(boards->by_id.rows[i].item);
    lmq_table_free(&boards->by_id);
    lmq_table_free(&boards->by_name);
}

static struct lmq_id_text text_of(uint64_t id)
{
    struct lmq_id wide = {{0}};
    lmq_store64(wide.bytes, id);
    struct lmq_id_text text = lmq_id_text(&wide);
    text.text[2 * sizeof id] = '\0';
    return text;
}

struct lmq_board *lmq_board_by_id(struct lmq_boards *boards, uint64_t id)
{
    if (!boards->latest || boards->latest->id != id)
        boards->latest = lmq_table_find(&boards->by_id, text_of(id).text);
    return boards->latest;
}

struct lmq_board *lmq_board_get(struct lmq_boards *boards, uint64_t id)
{
    struct lmq_board *board = lmq_board_by_id(boards, id);
    if (board || !lmq_table_reserve(&boards->by_id, 1) || !(board = malloc(sizeof *board)))
        return board;
    *board = (struct lmq_board){.boards = boards,
                                .id = id,
                                .id_text = text_of(id),
                                .references = 1,
                                .tick.run = lmq_board_on_tick,
                                .next_expiry = INT64_MAX,
                                .tend_at = LMQ_NEVER};
    lmq_cond_init(&board->cond);
    lmq_board_follow_calendar(board);
    lmq_table_add(&boards->by_id, board->id_text.text, board);
    return board;
}

int lmq_queue_name_check(const char *name, struct libmq_error *err)
{
    return lmq_name_check("queue", name, LIBMQ_MAX_QUEUE_NAME, err);
}

int lmq_board_find(const struct lmq_boards *boards, const char *name, struct lmq_board **board,
                   struct libmq_error *err)
{
    const int rc = lmq_queue_name_check(name, err);
    if (rc != 0)
        return rc;
    if (!(*board = boards ? lmq_table_find(&boards->by_name, name) : NULL))
        return lmq_fail(err, LIBMQ_ENOQUEUE, "there is no queue %s", lmq_quote(name).text);
    (*board)->references++;
    return 0;
}

void lmq_board_drop(struct lmq_board *board)
{
    if (--board->references > 0)
        return;
    for (size_t i = 0; i < board->feed_count; i++) {
        lmq_map_free(&board->feeds[i]->tickets);
        free(board->feeds[i]);
    }
    free(board->feeds);
    free(board->unreadable);
    free(board->ids.ring);
    lmq_map_free(&board->ids.slots);
    lmq_map_free(&board->keys);
    lmq_tasks_free(&board->tasks);
    lmq_tap_free(&board->head_tap);
    lmq_tap_free(&board->backlog_tap);
    lmq_buffer_free(&board->savings.pairs);
    lmq_charter_free(&board->charter);
    if (board->topic)
        lmq_topic_drop(board->topic);
    pthread_cond_destroy(&board->cond);
    free(board);
}

int lmq_board_enter(struct libmq_store *store, const char *name, struct lmq_board **board,
                    struct libmq_error *err)
{
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) != 0 ||
        (rc = lmq_board_find(store->boards, name, board, err)) != 0)
        lmq_leave(store, rc);
    return rc;
}

int lmq_board_leave(struct lmq_board *board, int rc)
{
    struct libmq_store *store = board->boards->store;
    lmq_board_drop(board);
    return lmq_leave(store, rc);
}

int lmq_board_check(const struct lmq_board *board, struct libmq_error *err)
{
    if (lmq_board_engine(board)->closing)
        return lmq_fail_closed(err);
    return board->is_deleted
               ? lmq_fail(err, LIBMQ_ENOQUEUE, "queue %s was deleted, or its topic was",
                          lmq_quote(board->charter.name).text)
               : 0;
}

static void on_pressed(struct lmq_hold *hold)
{
    lmq_board_doubt_floor(LMQ_OWNER(hold, struct lmq_feed, hold)->board);
}

bool lmq_board_grow(struct lmq_board *board, size_t count)
{
    if (!lmq_grow(&board->feeds, &board->feed_capacity, count, sizeof(struct lmq_feed *)))
        return false;
    for (; board->feed_count < count; board->feed_count++) {
        struct lmq_feed *feed = board->feeds[board->feed_count] = malloc(sizeof *feed);
        if (!feed)
            return false;
        *feed = (struct lmq_feed){.board = board,
                                  .partition = (int32_t)board->feed_count,
                                  .watch.wake = lmq_feed_wake,
                                  .hold = {.name = board->charter.name, .pressed = on_pressed}};
    }
    return true;
}

static void attach_feed(struct lmq_feed *feed)
{
    struct lmq_board *board = feed->board;

    struct lmq_progress *progress = &feed->progress;
    feed->log = board->topic->logs[feed->partition];
    if (!feed->has_progress)
        progress->head = progress->floor = lmq_era_start(board->charter.eras, feed->partition);
    feed->hold.offset = progress->floor;
    lmq_list_push(&feed->log->holds, &feed->hold.link);
    lmq_list_push(&board->behind, &feed->watch.link);
    lmq_feed_count_debt(feed);
    for (int i = 0; i < LMQ_PRIORITIES && lmq_log_readable(feed->log); i++)
        board->backlogs[i] += progress->backlogs[i].count;
    if (progress->unreported.end > progress->unreported.first)
        lmq_list_push(&board->losses, &feed->loss);
}

bool lmq_board_attach(struct lmq_board *board, struct lmq_topic *topic)
{
    const size_t partitions = (size_t)topic->entry.partitions;
    if (!board->topic) {
        board->topic = topic;
        topic->references++;
        snprintf(board->address, sizeof board->address, "%s/%s", topic->id_text.text,
                 board->id_text.text);
    }
    if (!lmq_board_grow(board, partitions))
        return false;
    for (size_t i = 0; i < partitions; i++)
        if (!board->feeds[i]->log)
            attach_feed(board->feeds[i]);
    return true;
}

void lmq_board_publish(struct lmq_board *board)
{
    struct lmq_link *before = board->topic->boards.last;
    while (before &&
           LMQ_OWNER(before, struct lmq_board, sibling)->charter.rank > board->charter.rank)
        before = before->previous;
    lmq_list_insert(&board->topic->boards, before, &board->sibling);
    lmq_table_add(&board->boards->by_name, board->charter.name, board);
    board->is_live = true;
}

static bool has_task(const struct lmq_board *board, const struct lmq_task *task)
{
    for (lmq_ticket ticket = 1; ticket <= board->tasks.last; ticket++)
        if (lmq_task(&board->tasks, ticket) == task)
            return true;
    return false;
}

void lmq_board_remove(struct lmq_board *board)
{
    struct lmq_boards *boards = board->boards;
    if (board->is_live)
        lmq_table_remove(&boards->by_name, board->charter.name);
    lmq_table_remove(&boards->by_id, board->id_text.text);
    boards->latest = NULL;
    board->is_live = false;
    board->is_deleted = true;
    lmq_list_remove(&board->sibling);
    lmq_list_remove(&board->needy);
    lmq_list_remove(&board->tick.link);
    for (size_t i = 0; i < board->feed_count; i++) {
        struct lmq_feed *feed = board->feeds[i];
        lmq_list_remove(&feed->watch.link);
        lmq_list_remove(&feed->hold.link);
        if (feed->log) {
            lmq_log_count_debt(feed->log);
            lmq_cleaner_call(feed->log, 0);
        }
    }
    if (boards->suspect && has_task(board, boards->suspect))
        lmq_boards_acquit(boards);
    lmq_board_rouse(board, true);
    lmq_board_drop(board);
}

void lmq_board_take_turn(struct lmq_board *board, bool *flag)
{
    while (*flag)
        lmq_engine_wait(lmq_board_engine(board), &board->cond, LMQ_NEVER);
    *flag = true;
}

void lmq_board_end_turn(struct lmq_board *board, bool *flag)
{
    *flag = false;
    pthread_cond_broadcast(&board->cond);
}

/* ---- What the store tells ---- */

void lmq_queues_follow_topic(struct libmq_store *store, const struct lmq_topic *topic)
{
    for (struct lmq_board *board;
         topic->deleted && (board = LMQ_LIST_FIRST(&topic->boards, struct lmq_board, sibling));)
        lmq_board_remove(board);
    for (size_t i = 0; store->boards && i < store->boards->by_name.count; i++) {
        struct lmq_board *board = store->boards->by_name.rows[i].item;
        if (board->topic == topic) {
            lmq_board_attach(board, board->topic);
            lmq_board_rouse(board, false);
        }
        if (board->topic == topic ||
            strcmp(board->charter.dead_letter_topic, topic->entry.name) == 0)
            lmq_board_retry_dead(board);
    }
}

bool lmq_queues_disown(const struct libmq_store *store, const struct libmq_message *message)
{
    struct lmq_queue_key key;
    return lmq_queue_key_decode(message, &key) == 0 &&
           (!store->boards || !lmq_board_by_id(store->boards, key.queue));
}

void lmq_queues_stop(struct libmq_store *store)
{
    struct lmq_boards *boards = store->boards;
    if (!boards)
        return;
    boards->is_running = false;
    lmq_engine_cancel_chore(&store->engine, &boards->upkeep);
    for (size_t i = 0; i < boards->by_name.count; i++)
        lmq_list_remove(&((struct lmq_board *)boards->by_name.rows[i].item)->tick.link);
}

static void finish(struct lmq_board *board)
{
    struct libmq_error failure;
    while (board->leases.last)
        lmq_task_release(board,
                         lmq_lease_end(LMQ_OWNER(board->leases.last, struct lmq_lease, timed)));
    /* Else a series of short-lived processes would never let a record go. */
    if (board->floor_is_stale)
        lmq_board_raise_floor(board, NULL);
    if (lmq_board_write(board, board->savings.changes, LMQ_NEVER, &failure) != 0 &&
        board->has_promised)
        lmq_store_keep_unheard(board->boards->store, &failure);
}

void lmq_queues_finish(struct libmq_store *store)
{
    const struct lmq_boards *boards = store->boards;
    for (size_t i = 0; boards && boards->has_started && i < boards->by_name.count; i++)
        finish(boards->by_name.rows[i].item);
    lmq_writers_drain(&store->engine);
}

void lmq_queues_free(struct libmq_store *store)
{
    if (store->boards)
        lmq_boards_clear(store->boards);
}
