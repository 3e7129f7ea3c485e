/* A read-only store keeps no boards. Each call here builds its own, and works on them as the writer
 * would, but stores nothing. */
#include "queue/board.h"

#include <stdlib.h>

struct inspection {
    struct libmq_store *store;
    struct lmq_boards *boards; /* may be NULL */
    struct lmq_boards snapshot;
};

static int begin(struct inspection *inspection, struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_engine *engine = &store->engine;
    *inspection = (struct inspection){store, store->boards, {.store = store}};
    if (!engine->read_only)
        return 0;
    /* Topics have room for one set of boards. */
    while (store->is_inspected)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    store->is_inspected = true;
    inspection->boards = &inspection->snapshot;
    return lmq_boards_snapshot(inspection->boards, err);
}

static void end(struct inspection *inspection)
{
    if (inspection->boards != &inspection->snapshot)
        return;
    lmq_boards_clear(&inspection->snapshot);
    inspection->store->is_inspected = false;
    pthread_cond_broadcast(&inspection->store->engine.quiet);
}

static int refresh(struct lmq_board *board, struct libmq_error *err)
{
    bool is_overtaken = false;
    const int rc =
        board->unreadable ? lmq_error_copy(err, board->unreadable) : lmq_board_catch_up(board, err);
    if (rc != 0 || board->is_deleted)
        return rc != 0 ? rc : lmq_board_check(board, err);
    lmq_board_take_turn(board, &board->is_scanning);
    for (size_t i = 0; i < board->feed_count && board->feeds[i]->log && !board->is_deleted; i++) {
        is_overtaken |= board->feeds[i]->progress.floor < board->feeds[i]->log->start;
        lmq_feed_follow_start(board->feeds[i]);
    }
    lmq_board_end_turn(board, &board->is_scanning);
    if (board->is_deleted)
        return lmq_board_check(board, err);
    lmq_board_follow_calendar(board);
    lmq_board_advance(board);
    if (is_overtaken || board->next_expiry <= lmq_board_now(board))
        lmq_board_sweep(board, is_overtaken);
    return 0;
}

/* ---- Counts ---- */

static int64_t tally(const struct lmq_board *board, enum lmq_tally which)
{
    int64_t sum = 0;
    for (size_t i = 0; i < board->feed_count; i++)
        sum += board->feeds[i]->progress.tallies[which];
    return sum;
}

static void count(const struct lmq_board *board, struct libmq_queue_info *info)
{
    const int64_t *counts = board->tasks.counts;
    int64_t backlog = -counts[LMQ_TASK_DUPLICATE];
    for (size_t i = 0; i < board->feed_count; i++)
        for (int k = 0; k < LMQ_PRIORITIES; k++)
            backlog += board->feeds[i]->progress.backlogs[k].count;
    if (!lmq_board_may_scan(board))
        backlog += lmq_board_unseen(board);
    info->ready = LMQ_MAX(backlog, 0) + counts[LMQ_TASK_READY] + counts[LMQ_TASK_BLOCKED];
    info->leased = counts[LMQ_TASK_LEASED] + counts[LMQ_TASK_PLEDGED];
    info->long_held = lmq_board_count_long_held(board);
    info->delayed = counts[LMQ_TASK_DELAYED];
    info->dead = counts[LMQ_TASK_DEAD];
    info->completed = tally(board, LMQ_TALLY_COMPLETED);
    info->dead_lettered = tally(board, LMQ_TALLY_DEAD_LETTERED);
    info->expired = tally(board, LMQ_TALLY_EXPIRED);
    info->duplicates = tally(board, LMQ_TALLY_DUPLICATES);
    info->forgotten_ids = lmq_board_engine(board)->read_only ? -1 : board->ids.forgotten;
    info->lost = tally(board, LMQ_TALLY_LOST);
    info->unmatched = tally(LMQ_LIST_FIRST(&board->topic->boards, struct lmq_board, sibling),
                            LMQ_TALLY_UNMATCHED);
}

/* Fills the names and counts, as far as they are known after a failure. */
static int measure(struct lmq_board *board, struct libmq_queue_info *info, struct libmq_error *err)
{
    struct lmq_board *oldest = LMQ_LIST_FIRST(&board->topic->boards, struct lmq_board, sibling);
    int64_t expired = 0;
    oldest->references++;
    if (oldest != board && !oldest->unreadable)
        lmq_board_catch_up(oldest, NULL);
    lmq_board_drop(oldest);
    int rc = refresh(board, err);
    *info =
        (struct libmq_queue_info){.name = board->charter.name, .topic = board->topic->entry.name};
    if (board->is_deleted)
        return lmq_board_check(board, err);
    count(board, info);
    if (rc == 0)
        rc = lmq_board_count_expired(board, &expired, err);
    info->ready = LMQ_MAX(info->ready - expired, 0);
    /* A job that was counted as expired may yet be dropped with its record, and count as lost. */
    info->expired = board->most_expired = LMQ_MAX(board->most_expired, info->expired + expired);
    return rc;
}

static int list_board(void *chain, struct lmq_board *board, struct libmq_error *err)
{
    struct libmq_queue_info info;
    const int rc = measure(board, &info, err);
    if (rc != 0)
        return rc;
    const struct lmq_charter *charter = &board->charter;
    const struct lmq_buffer *set = &lmq_latest_era(charter)->bindings;
    size_t binding_count = 0;
    for (size_t i = 0; i < set->size; i++)
        binding_count += set->data[i] == '\0';
    struct entry {
        struct libmq_queue_info info;
        struct libmq_queue_options options;
        const char *bindings[];
    } *entry = lmq_chain_add(chain, sizeof *entry + binding_count * sizeof(char *),
                             set->size + strlen(charter->name) + strlen(board->topic->entry.name) +
                                 strlen(charter->dead_letter_topic) + 3);
    if (!entry)
        return 0;
    entry->info = info;
    for (size_t i = 0, at = 0; i < binding_count; at += strlen(entry->bindings[i++]) + 1)
        entry->bindings[i] = lmq_chain_text(chain, (const char *)set->data + at);
    entry->options = (struct libmq_queue_options){
        .size = sizeof entry->options,
        .bindings = entry->bindings,
        .binding_count = binding_count,
        .dead_letter_topic = lmq_chain_text(chain, charter->dead_letter_topic),
        .lease_ms = charter->lease_ms,
        .backoff_ms = charter->backoff_ms,
        .max_backoff_ms = charter->max_backoff_ms,
        .dedupe_ms = charter->dedupe_ms,
        .max_attempts = charter->max_attempts,
        .dedupe_count = charter->dedupe_count,
        .ordered = charter->ordered,
        .catch_all = charter->catch_all,
        .start_at_end = charter->start_at_end,
    };
    entry->info.name = lmq_chain_text(chain, charter->name);
    entry->info.topic = lmq_chain_text(chain, board->topic->entry.name);
    entry->info.options = &entry->options;
    return 0;
}

typedef int visit_fn(void *context, struct lmq_board *board, struct libmq_error *err);

static int visit_one(const struct lmq_boards *boards, const char *name, visit_fn *visit,
                     void *context, struct libmq_error *err)
{
    struct lmq_board *board;
    int rc = lmq_board_find(boards, name, &board, err);
    if (rc == 0) {
        rc = visit(context, board, err);
        lmq_board_drop(board);
    }
    return rc;
}

/* Queues may come and go meanwhile. */
static int visit_all(const struct lmq_boards *boards, visit_fn *visit, void *context,
                     struct libmq_error *err)
{
    const struct lmq_table *table = &boards->by_name;
    char name[LIBMQ_MAX_QUEUE_NAME + 1] = "";
    int rc = 0;
    for (size_t i = 0; (rc == 0 || rc == LIBMQ_ENOQUEUE);) {
        for (i = LMQ_MIN(i, table->count); i > 0 && strcmp(table->rows[i - 1].name, name) > 0;)
            i--;
        while (i < table->count && strcmp(table->rows[i].name, name) <= 0)
            i++;
        if (i == table->count)
            return 0;
        memcpy(name, table->rows[i].name, strlen(table->rows[i].name) + 1);
        rc = visit_one(boards, name, visit, context, err);
    }
    return rc;
}

/* Visits one queue, or with a NULL name all. */
static int inspect(struct libmq_store *store, const char *name, visit_fn *visit, void *context,
                   struct libmq_error *err)
{
    struct inspection inspection;
    int rc = begin(&inspection, store, err);
    if (rc == 0 && name)
        rc = visit_one(inspection.boards, name, visit, context, err);
    else if (rc == 0 && inspection.boards)
        rc = visit_all(inspection.boards, visit, context, err);
    end(&inspection);
    return rc;
}

struct visitor {
    lmq_queue_visit_fn *visit;
    void *context;
};

static int pass_counts(void *context, struct lmq_board *board, struct libmq_error *err)
{
    const struct visitor *visitor = context;
    struct libmq_queue_info info;
    const int rc = measure(board, &info, err);
    if (rc == LIBMQ_ENOQUEUE || rc == LIBMQ_ECLOSED || rc == LIBMQ_ENOMEM)
        return rc;
    visitor->visit(visitor->context, &info, rc == 0);
    return 0;
}

int lmq_queues_measure(struct libmq_store *store, lmq_queue_visit_fn *visit, void *context,
                       struct libmq_error *err)
{
    return inspect(store, NULL, pass_counts, &(struct visitor){visit, context}, err);
}

static int list(struct libmq_store *store, const char *name, struct libmq_queue_info **queues,
                struct libmq_error *err)
{
    struct lmq_chain chain = {0};
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    rc = inspect(store, name, list_board, &chain, err);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, queues, err));
}

int libmq_queue_list(struct libmq_store *store, struct libmq_queue_info **queues,
                     struct libmq_error *err)
{
    if (!queues)
        return lmq_fail_null(err, "queues");
    *queues = NULL;
    return list(store, NULL, queues, err);
}

int libmq_queue_describe(struct libmq_store *store, const char *queue,
                         struct libmq_queue_info **info, struct libmq_error *err)
{
    if (!info)
        return lmq_fail_null(err, "info");
    *info = NULL;
    return queue ? list(store, queue, info, err) : lmq_fail_null(err, "queue");
}

int libmq_queue_peek(struct libmq_store *store, const char *queue, enum libmq_job_state state,
                     size_t limit, struct libmq_job **jobs, struct libmq_error *err)
{
    if (!jobs)
        return lmq_fail_null(err, "jobs");
    *jobs = NULL;
    if (state < LIBMQ_JOB_READY || state > LIBMQ_JOB_DEAD)
        return lmq_fail(err, LIBMQ_EINVAL, "`state` can't be %d", (int)state);
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct inspection inspection;
    struct lmq_chain chain = {0};
    struct lmq_board *board;
    if ((rc = begin(&inspection, store, err)) == 0 &&
        (rc = lmq_board_find(inspection.boards, queue, &board, err)) == 0) {
        if ((rc = refresh(board, err)) == 0)
            rc = lmq_board_peek(board, state, limit, &chain, err);
        lmq_board_drop(board);
    }
    end(&inspection);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, jobs, err));
}
