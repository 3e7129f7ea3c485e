#include "queue/amend.h"

#include "log/append.h"

#include <stdlib.h>

#define MAX_AMENDMENT_BYTES (16 * LMQ_MIB)

struct draft {
    struct lmq_board *board;
    struct lmq_charter charter; /* with no eras for a deletion */
};

struct amendment {
    struct lmq_board *board;
    struct lmq_topic *topic;
    const struct lmq_buffer *bindings; /* of that board; NULL for a deletion */
    struct draft *drafts;              /* the first is that board's */
    size_t count;
};

void lmq_boards_take_turn(struct lmq_boards *boards)
{
    while (boards->is_changing)
        lmq_engine_wait(&boards->store->engine, &boards->store->engine.quiet, LMQ_NEVER);
    boards->is_changing = true;
}

void lmq_boards_end_turn(struct lmq_boards *boards)
{
    boards->is_changing = false;
    pthread_cond_broadcast(&boards->store->engine.quiet);
}

static void add_set(struct lmq_buffer *to, const struct lmq_buffer *set)
{
    if (set)
        lmq_put(to, set->data, set->size);
}

/* Whether the queue has yet to read a record from before `next` began. */
static bool is_needed_before(const struct lmq_board *board, const struct lmq_era *next)
{
    for (size_t i = 0; i < board->feed_count; i++) {
        const struct lmq_progress *progress = &board->feeds[i]->progress;
        const int64_t start = lmq_era_start(next, (int32_t)i);
        for (int k = 0; k < LMQ_PRIORITIES; k++)
            if (progress->backlogs[k].count > 0 && progress->backlogs[k].next < start)
                return true;
        if (progress->head < start)
            return true;
    }
    return false;
}

static bool start_together(const struct lmq_era *a, const struct lmq_era *b)
{
    for (int32_t i = 0; (size_t)i < LMQ_MAX(a->start_count, b->start_count); i++)
        if (lmq_era_start(a, i) != lmq_era_start(b, i))
            return false;
    return true;
}

static bool copy_era(struct lmq_era *copy, const struct lmq_era *era)
{
    if (!(copy->starts = calloc(era->start_count + 1, sizeof *copy->starts)))
        return false;
    memcpy(copy->starts, era->starts, era->start_count * sizeof *copy->starts);
    copy->start_count = era->start_count;
    add_set(&copy->bindings, &era->bindings);
    add_set(&copy->others, &era->others);
    return !copy->bindings.failed && !copy->others.failed;
}

static bool make_era(const struct amendment *amendment, const struct draft *draft,
                     struct lmq_era *era)
{
    const struct lmq_topic *topic = amendment->topic;
    const struct lmq_board *board = draft->board;
    if (!(era->starts = calloc((size_t)topic->entry.partitions, sizeof *era->starts)))
        return false;
    for (; era->start_count < (size_t)topic->entry.partitions; era->start_count++) {
        const struct lmq_log *log = topic->logs[era->start_count];

        era->starts[era->start_count] =
            board->is_live || draft->charter.start_at_end ? lmq_log_safe_end(log) : log->start;
    }
    add_set(&era->bindings, board == amendment->board ? amendment->bindings
                                                      : &lmq_latest_era(&board->charter)->bindings);
    LMQ_LIST_EACH (other, &topic->boards, struct lmq_board, sibling)
        if (draft->charter.catch_all && other != board && other != amendment->board)
            add_set(&era->others, &lmq_latest_era(&other->charter)->bindings);
    if (board != amendment->board)
        add_set(&era->others, amendment->bindings);
    return !era->bindings.failed && !era->others.failed;
}

/* The board's eras that are still needed, and then a new one, if its bindings have changed. */
static bool draft_eras(const struct amendment *amendment, struct draft *draft)
{
    const struct lmq_charter *old = &draft->board->charter;
    struct lmq_charter *charter = &draft->charter;
    struct lmq_era era = {0};
    bool has_memory = (charter->eras = calloc(old->era_count + 1, sizeof *charter->eras)) &&
                      make_era(amendment, draft, &era);
    const bool is_new = old->era_count == 0 ||
                        !lmq_buffer_equal(&era.bindings, &lmq_latest_era(old)->bindings) ||
                        !lmq_buffer_equal(&era.others, &lmq_latest_era(old)->others);
    for (size_t i = 0; has_memory && old->eras && i < old->era_count; i++) {
        const struct lmq_era *next = i + 1 < old->era_count ? &old->eras[i + 1]
                                     : is_new               ? &era
                                                            : NULL;
        if (!next || (is_needed_before(draft->board, next) && !start_together(&old->eras[i], next)))
            has_memory = copy_era(&charter->eras[charter->era_count++], &old->eras[i]);
    }
    if (has_memory && is_new)
        charter->eras[charter->era_count++] = era;
    else
        lmq_era_free(&era);
    return has_memory;
}

/* Scanning stops, so that no record past an era's start is judged by the one before. */
static int convene(struct amendment *amendment, const struct lmq_charter *charter,
                   struct libmq_error *err)
{
    size_t count = 1;
    LMQ_LIST_EACH (other, &amendment->topic->boards, struct lmq_board, sibling)
        count++;
    if (!(amendment->drafts = calloc(count, sizeof *amendment->drafts)))
        return lmq_fail_memory(err);
    amendment->drafts[amendment->count++] =
        (struct draft){amendment->board, charter ? *charter : amendment->board->charter};
    LMQ_LIST_EACH (other, &amendment->topic->boards, struct lmq_board, sibling)
        if (other->charter.catch_all && other != amendment->board)
            amendment->drafts[amendment->count++] = (struct draft){other, other->charter};
    for (struct draft *draft = amendment->drafts; draft < amendment->drafts + amendment->count;
         draft++) {
        draft->charter.eras = NULL;
        draft->charter.era_count = 0;
        draft->board->references++;
    }
    int rc = 0;
    for (size_t i = 0; i < amendment->count; i++) {
        struct lmq_board *board = amendment->drafts[i].board;
        lmq_board_take_turn(board, &board->is_scanning);
        /* An era goes only when the journal shows that it has been passed. */
        if (rc == 0 && (i > 0 || amendment->bindings))
            rc = lmq_board_write(board, board->savings.changes, LMQ_NEVER, err);
    }
    return rc;
}

static int encode(const struct amendment *amendment, struct lmq_buffer *pairs,
                  struct libmq_error *err)
{
    for (size_t i = 0; i < amendment->count; i++) {
        struct draft *draft = &amendment->drafts[i];
        if (i == 0 && !amendment->bindings)
            lmq_queue_put(pairs, (struct lmq_queue_key){LMQ_KIND_QUEUE, draft->board->id, 0, 0},
                          (struct libmq_bytes){NULL, 0});
        else if (draft_eras(amendment, draft))
            lmq_charter_encode(draft->board->id, &draft->charter, pairs);
        else
            return lmq_fail_memory(err);
    }
    return (int64_t)pairs->size <= MAX_AMENDMENT_BYTES
               ? 0
               : lmq_fail(err, LIBMQ_ETOOBIG,
                          "the bindings on topic \"%s\" have changed too often for the backlogs "
                          "there; work those off first",
                          amendment->topic->entry.name);
}

static int fail_topic_deleted(const struct lmq_topic *topic, struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_ENOTOPIC, "topic \"%s\" was deleted", topic->entry.name);
}

static int store(const struct amendment *amendment, struct libmq_error *err)
{
    struct lmq_board *board = amendment->board;
    const struct lmq_journal *journal = &board->boards->store->journal;
    struct lmq_buffer pairs = {0};
    int rc = amendment->topic->deleted ? fail_topic_deleted(amendment->topic, err)
                                       : encode(amendment, &pairs, err);
    if (rc == 0 && !board->is_live) {
        /* Its holds must be there from the moment that its start is chosen. */
        board->charter = amendment->drafts[0].charter;
        amendment->drafts[0].charter = (struct lmq_charter){0};
        if (!lmq_board_attach(board, amendment->topic) ||
            !lmq_table_reserve(&board->boards->by_name, 1))
            rc = lmq_fail_memory(err);
    }
    /* Deleting is the way out of a lack of room. */
    if (rc == 0 && amendment->bindings)
        rc = lmq_journal_await_room(journal, 2 * (int64_t)pairs.size, err);
    if (rc == 0)
        rc = lmq_journal_store(journal, &pairs, NULL, err);
    lmq_buffer_free(&pairs);
    return rc == 0 && amendment->topic->deleted ? fail_topic_deleted(amendment->topic, err) : rc;
}

/* The count of unmatched records passes to the queue that keeps it from now on. */
static void bequeath(const struct lmq_board *board)
{
    const struct lmq_board *heir = LMQ_OWNER(board->sibling.next, struct lmq_board, sibling);
    for (size_t i = 0;
         heir && !board->sibling.previous && i < LMQ_MIN(board->feed_count, heir->feed_count);
         i++) {
        heir->feeds[i]->progress.tallies[LMQ_TALLY_UNMATCHED] +=
            board->feeds[i]->progress.tallies[LMQ_TALLY_UNMATCHED];
        lmq_feed_touch(heir->feeds[i]);
    }
}

static void enact(const struct amendment *amendment)
{
    struct lmq_board *board = amendment->board;
    for (struct draft *draft = amendment->drafts; draft < amendment->drafts + amendment->count;
         draft++) {
        if (!draft->charter.eras)
            continue;
        const struct lmq_charter old = draft->board->charter;
        draft->board->charter = draft->charter;
        draft->charter = old;
    }
    if (!amendment->bindings) {
        bequeath(board);
        lmq_board_remove(board);
        return;
    }
    if (!board->is_live)
        lmq_board_publish(board);
    lmq_board_attach(board, amendment->topic);
    board->tend_at = LMQ_NEVER;
    lmq_board_retry_dead(board);
}

/* Records that have come so far are counted, and routed, by the bindings that were there for them.
 */
static void catch_up(struct lmq_topic *topic, size_t count)
{
    struct lmq_board *boards[2] = {0};
    struct lmq_link *link = topic->boards.first;
    for (size_t i = 0; i < count && link; i++, link = link->next)
        (boards[i] = LMQ_OWNER(link, struct lmq_board, sibling))->references++;
    for (size_t i = 0; i < count && boards[i]; i++) {
        lmq_board_catch_up(boards[i], NULL);
        lmq_board_write(boards[i], boards[i]->savings.changes, LMQ_NEVER, NULL);
        lmq_board_drop(boards[i]);
    }
    for (int32_t i = 0; i < topic->entry.partitions; i++)
        lmq_writer_sync(topic->logs[i], topic->logs[i]->visible.offset, NULL);
}

int lmq_board_amend(struct lmq_board *board, struct lmq_topic *topic,
                    const struct lmq_charter *charter, const struct lmq_buffer *bindings,
                    struct libmq_error *err)
{
    struct amendment amendment = {board, topic, charter ? bindings : NULL, NULL, 0};
    board->references++;
    catch_up(topic, !charter && !board->sibling.previous ? 2 : 1);
    int rc = convene(&amendment, charter, err);
    if (rc == 0 && (rc = store(&amendment, err)) == 0)
        enact(&amendment);
    else if (!board->is_live && !board->is_deleted)
        lmq_board_remove(board);
    for (struct draft *draft = amendment.drafts;
         draft && draft < amendment.drafts + amendment.count; draft++) {
        lmq_charter_free(&draft->charter);
        lmq_board_end_turn(draft->board, &draft->board->is_scanning);
        lmq_board_drop(draft->board);
    }
    free(amendment.drafts);
    lmq_board_drop(board);
    return rc;
}
