/* A board's changes go to the journal in order, one batch at a time. A batch has all that the
 * head or a backlog has passed since the last, so no crash can come between a cursor's move and the
 * tasks that it made. */
#include "queue/board.h"

#include "log/append.h"

#define MAX_CHANGED_TASKS ((size_t)2 * LMQ_STEP)
/* What a record takes in a batch is less than twice what it takes as a pair. */
#define FRAMING 2
/* Changes that nobody waits for gather this long. */
#define LINGER_MS 10
#define MAX_KEPT_BYTES (64 * LMQ_KIB)

static void count_change(struct lmq_board *board)
{
    if (board->savings.changes++ == board->savings.encoded)
        lmq_board_tend_in(board, LINGER_MS);
}

void lmq_feed_touch(struct lmq_feed *feed)
{
    if (!feed->unsaved.list)
        lmq_list_push(&feed->board->savings.feeds, &feed->unsaved);
    count_change(feed->board);
}

void lmq_task_touch(struct lmq_board *board, lmq_ticket ticket)
{
    struct lmq_savings *savings = &board->savings;
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    struct lmq_line *line = task->is_stored ? &savings->changed_tasks : &savings->new_tasks;
    count_change(board);
    if (task->is_unsaved)
        return;
    task->is_unsaved = true;
    task->next_unsaved = 0;
    *(line->first ? &lmq_task(&board->tasks, line->last)->next_unsaved : &line->first) = ticket;
    line->last = ticket;
    savings->new_count += !task->is_stored;
}

static struct lmq_job_record record_of(const struct lmq_board *board, const struct lmq_task *task)
{
    static const enum lmq_fate fates[LMQ_TASK_STATES] = {
        [LMQ_TASK_LEASED] = LMQ_FATE_LEASED,
        [LMQ_TASK_PLEDGED] = LMQ_FATE_LEASED,
        [LMQ_TASK_DEAD] = LMQ_FATE_DEAD,
        [LMQ_TASK_DUPLICATE] = LMQ_FATE_DUPLICATE,
    };
    struct lmq_job_record job = {.fate = fates[task->state],
                                 .priority = task->priority,
                                 .bulk = task->bulk,
                                 .attempts = task->attempts,
                                 .key = task->key,
                                 .expires = task->expires};
    if (task->state == LMQ_TASK_DEAD) {
        job.death = task->death;
        job.reason = (struct libmq_bytes){task->reason, task->reason ? strlen(task->reason) : 0};
        return job;
    }
    job.crashes = task->crashes;
    job.excused = task->excused;
    job.due = task->due;
    if (task->is_dated)
        job.date = LMQ_MIN(LMQ_MAX(task->due - board->skew_ms, 1), LMQ_MAX_TIME_MS);
    return job;
}

static void encode_task(const struct lmq_board *board, const struct lmq_task *task,
                        struct lmq_buffer *pairs)
{
    const struct lmq_queue_key key = lmq_task_key(board, task, LMQ_KIND_JOB);
    if (task->state != LMQ_TASK_FINISHED) {
        const struct lmq_job_record job = record_of(board, task);
        lmq_job_encode(key, &job, pairs);
        return;
    }
    if (task->is_stored)
        lmq_queue_put(pairs, key, (struct libmq_bytes){NULL, 0});
    if (task->body)
        lmq_queue_put(pairs, lmq_task_key(board, task, LMQ_KIND_BODY),
                      (struct libmq_bytes){NULL, 0});
}

/* Returns how many it has taken. */
static size_t encode_line(struct lmq_board *board, const struct lmq_line *line, size_t limit)
{
    size_t count = 0;
    for (lmq_ticket ticket = line->first; ticket && count < limit; count++) {
        const struct lmq_task *task = lmq_task(&board->tasks, ticket);
        encode_task(board, task, &board->savings.pairs);
        ticket = task->next_unsaved;
    }
    return count;
}

/* Done twice, this changes no digest. */
static void flip_digests(struct lmq_board *board, const struct lmq_line *line, size_t count)
{
    for (lmq_ticket ticket = line->first; count-- > 0;) {
        const struct lmq_task *task = lmq_task(&board->tasks, ticket);
        struct lmq_feed *feed = board->feeds[task->partition];
        if (task->is_stored == (task->state == LMQ_TASK_FINISHED)) {
            feed->progress.digest ^= lmq_scatter((uint64_t)task->offset);
            if (!feed->unsaved.list)
                lmq_list_push(&board->savings.feeds, &feed->unsaved);
        }
        ticket = task->next_unsaved;
    }
}

static void clear_line(struct lmq_board *board, struct lmq_line *line, size_t count)
{
    while (count-- > 0) {
        const lmq_ticket ticket = line->first;
        struct lmq_task *task = lmq_task(&board->tasks, ticket);
        line->first = task->next_unsaved;
        task->is_unsaved = false;
        task->is_stored = true;
        if (task->state == LMQ_TASK_FINISHED)
            lmq_task_free(&board->tasks, ticket);
    }
}

static void encode_cursors(struct lmq_board *board)
{
    struct lmq_savings *savings = &board->savings;
    const struct lmq_ids *ids = &board->ids;
    const int64_t count = board->charter.dedupe_count;
    LMQ_LIST_EACH (feed, &savings->feeds, struct lmq_feed, unsaved)
        lmq_progress_encode(
            (struct lmq_queue_key){LMQ_KIND_PROGRESS, board->id, feed->partition, 0},
            &feed->progress, &savings->pairs);
    for (int64_t i = LMQ_MAX(ids->saved_serial, ids->serial - count); i < ids->serial; i++)
        lmq_seen_encode((struct lmq_queue_key){LMQ_KIND_SEEN, board->id, (int32_t)(i % count), 0},
                        &ids->ring[i % count], &savings->pairs);
}

/* If there is no memory, nothing has changed. */
static bool encode(struct lmq_board *board)
{
    struct lmq_savings *savings = &board->savings;
    struct lmq_line *lines[] = {&savings->changed_tasks, &savings->new_tasks};
    const size_t counts[] = {encode_line(board, lines[0], MAX_CHANGED_TASKS),
                             encode_line(board, lines[1], SIZE_MAX)};
    for (size_t i = 0; i < LMQ_COUNT(counts); i++)
        flip_digests(board, lines[i], counts[i]);
    encode_cursors(board);
    if (savings->pairs.failed) {
        for (size_t i = 0; i < LMQ_COUNT(counts); i++)
            flip_digests(board, lines[i], counts[i]);
        lmq_buffer_free(&savings->pairs);
        return false;
    }
    for (size_t i = 0; i < LMQ_COUNT(counts); i++)
        clear_line(board, lines[i], counts[i]);
    while (lmq_list_pop(&savings->feeds))
        continue;
    savings->new_count = 0;
    board->ids.saved_serial = board->ids.serial;
    if (!savings->changed_tasks.first)
        savings->encoded = savings->changes;
    return true;
}

static void count_as_written(struct lmq_board *board)
{
    struct lmq_savings *savings = &board->savings;
    savings->written = savings->encoded;
    savings->must_drain = savings->must_drain && savings->written < savings->changes;
    board->has_promised = board->has_promised && savings->written < savings->changes;
    savings->pairs.size = 0;
    if (savings->pairs.capacity > MAX_KEPT_BYTES)
        lmq_buffer_free(&savings->pairs);
}

static void on_written(struct lmq_journal_write *write, const struct libmq_error *failure)
{
    struct lmq_board *board = LMQ_OWNER(write, struct lmq_board, savings.write);
    struct lmq_savings *savings = &board->savings;
    if (failure) {
        savings->failures++;
        savings->failure = *failure;
    } else {
        savings->written_end = write->append.end.offset;
        count_as_written(board);
    }
    lmq_board_end_turn(board, &savings->is_writing);
    lmq_board_drop(board);
}

/* It may return 0 with nothing started, after it has released the lock. */
static int start_write(struct lmq_board *board, struct libmq_error *err)
{
    const struct lmq_journal *journal = &board->boards->store->journal;
    struct lmq_savings *savings = &board->savings;
    if (savings->pairs.size == 0 && !encode(board))
        return lmq_fail_memory(err);
    if (savings->pairs.size == 0 || journal->log->engine->read_only) {
        count_as_written(board);
        return 0;
    }
    const int64_t bytes = LMQ_BATCH_HEADER + FRAMING * (int64_t)savings->pairs.size;
    if (!journal->log->problem && !lmq_log_has_reserved_room(journal->log, bytes))
        return lmq_journal_await_room(journal, bytes, err);
    savings->write = (struct lmq_journal_write){.is_lazy = true, .done = on_written};
    const int rc = lmq_journal_begin(journal, &savings->write, &savings->pairs, err);
    if (rc != 0)
        return rc;
    savings->is_writing = true;
    board->references++;
    lmq_writer_hurry(&savings->write.lane);
    return 0;
}

int lmq_board_write(struct lmq_board *board, uint64_t changes, int64_t deadline,
                    struct libmq_error *err)
{
    const struct lmq_savings *savings = &board->savings;
    const uint64_t failures = savings->failures;
    int rc = 0;
    while (rc == 0 && savings->written < changes && !board->is_deleted) {
        if (savings->failures != failures)
            rc = lmq_error_copy(err, &savings->failure);
        else if (!savings->is_writing)
            rc = start_write(board, err);
        else if (!lmq_engine_wait(lmq_board_engine(board), &board->cond, deadline))
            rc = lmq_fail(err, LIBMQ_ETIMEDOUT, "it is still on its way");
    }
    if (rc != 0)
        lmq_error_prefix(err, "the state of queue %s is not stored",
                         lmq_quote(board->charter.name).text);
    return rc;
}

int lmq_board_sync(struct lmq_board *board, uint64_t changes, int64_t deadline,
                   struct libmq_error *err)
{
    struct lmq_log *log = board->boards->store->journal.log;

    int rc = lmq_board_write(board, changes, deadline, err);
    const int64_t end = board->savings.written_end;
    if (rc != 0 || log->synced.end.offset >= end)
        return rc;
    rc = lmq_writer_sync_by(log, end, deadline, err);
    return rc != 0 && log->problem ? lmq_log_fail_unsynced(log, err) : rc;
}

bool lmq_board_has_spare_room(const struct lmq_board *board, int64_t bytes)
{
    const struct lmq_log *log = board->boards->store->journal.log;
    return log->engine->read_only ||
           lmq_log_has_reserved_room(log, bytes + 2 * log->settings.segment_bytes);
}
