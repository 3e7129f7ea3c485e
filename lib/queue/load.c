/* Compaction leaves a queue's records in any order, so they are first gathered, and only then put
 * in their lines. */
#include "queue/board.h"

#include <inttypes.h>
#include <stdlib.h>

static int replay_charter(struct lmq_board *board, struct libmq_bytes value)
{
    struct lmq_charter charter = {0};
    const int rc = value.data ? lmq_charter_decode(value, &charter) : 0;
    lmq_charter_free(rc == 0 ? &board->charter : &charter);
    if (rc == 0)
        board->charter = charter;
    return rc;
}

static int replay_progress(struct lmq_feed *feed, struct libmq_bytes value)
{
    struct lmq_progress progress;
    const int rc = value.data ? lmq_progress_decode(value, &progress) : LIBMQ_ECORRUPT;
    if (rc == 0)
        feed->progress = progress;
    feed->has_progress |= rc == 0;
    return rc;
}

static int replay_seen(struct lmq_board *board, size_t slot, struct libmq_bytes value)
{
    struct lmq_seen seen = {0};
    const int rc = value.data ? lmq_seen_decode(value, &seen) : 0;
    return rc != 0 || lmq_ids_put(&board->ids, slot, &seen) ? rc : LIBMQ_ENOMEM;
}

static int load_job(struct lmq_board *board, struct lmq_task *task,
                    const struct lmq_job_record *job)
{
    static const enum lmq_task_state states[] = {
        [LMQ_FATE_WAITING] = LMQ_TASK_READY,      [LMQ_FATE_LEASED] = LMQ_TASK_LEASED,
        [LMQ_FATE_DEAD] = LMQ_TASK_DEAD,          [LMQ_FATE_DUPLICATE] = LMQ_TASK_DUPLICATE,
        [LMQ_FATE_COMPLETED] = LMQ_TASK_FINISHED, [LMQ_FATE_DEAD_LETTERED] = LMQ_TASK_FINISHED,
    };
    lmq_task_set_state(&board->tasks, task, states[job->fate]);
    lmq_task_set_priority(task, job->priority);
    task->expires = job->expires;
    task->key = job->key;
    task->attempts = job->attempts;
    task->excused = job->excused;
    task->bulk = job->bulk;
    if (task->state == LMQ_TASK_DEAD) {
        task->death = (uint8_t)job->death;
        task->reason = job->reason.size > 0 ? strndup(job->reason.data, job->reason.size) : NULL;
        return job->reason.size > 0 && !task->reason ? LIBMQ_ENOMEM : 0;
    }
    task->due = job->due;
    if (task->state == LMQ_TASK_FINISHED)
        /* A finished task has no other use for it. */
        task->death =
            job->fate == LMQ_FATE_COMPLETED ? LMQ_TALLY_COMPLETED : LMQ_TALLY_DEAD_LETTERED;
    else
        task->crashes = job->crashes;
    if (task->state == LMQ_TASK_READY && job->date)
        lmq_task_set_date(board, task, job->date);
    return 0;
}

static int replay_task(struct lmq_feed *feed, struct lmq_queue_key key,
                       const struct libmq_message *message)
{
    struct lmq_tasks *tasks = &feed->board->tasks;
    const bool is_job = key.kind == LMQ_KIND_JOB;
    struct lmq_job_record job = {.fate = LMQ_FATE_COMPLETED};
    int rc = is_job && message->value.data ? lmq_job_decode(message->value, &job) : 0;
    if (rc != 0)
        return rc;
    lmq_ticket ticket = (lmq_ticket)lmq_map_get(&feed->tickets, (uint64_t)key.offset);
    if (!ticket && (!lmq_map_reserve(&feed->tickets) ||
                    !(ticket = lmq_task_new(tasks, key.partition, key.offset))))
        return LIBMQ_ENOMEM;
    struct lmq_task *task = lmq_task(tasks, ticket);
    if (is_job) {
        task->is_stored = message->value.data;
        rc = load_job(feed->board, task, &job);
    } else {
        task->body = message->value.data ? message->offset + 1 : 0;
    }
    const bool is_gone = !task->is_stored && !task->body;
    lmq_map_set(&feed->tickets, (uint64_t)key.offset, is_gone ? 0 : ticket);
    if (is_gone)
        lmq_task_free(tasks, ticket);
    return rc;
}

static int replay(struct lmq_boards *boards, const struct libmq_message *message)
{
    struct lmq_queue_key key;
    const int rc = lmq_queue_key_decode(message, &key);
    struct lmq_board *board = rc == 0 && boards ? lmq_board_get(boards, key.queue) : NULL;
    if (!board)
        return rc != 0 ? rc : LIBMQ_ENOMEM;
    if (key.kind == LMQ_KIND_QUEUE)
        return replay_charter(board, message->value);
    if (key.kind == LMQ_KIND_SEEN)
        return replay_seen(board, (size_t)key.partition, message->value);
    if (!lmq_board_grow(board, (size_t)key.partition + 1))
        return LIBMQ_ENOMEM;
    struct lmq_feed *feed = board->feeds[key.partition];
    return key.kind == LMQ_KIND_PROGRESS ? replay_progress(feed, message->value)
                                         : replay_task(feed, key, message);
}

int lmq_queues_replay(struct libmq_store *store, const struct libmq_message *message)
{
    struct lmq_queue_key key;
    return store->engine.read_only ? lmq_queue_key_decode(message, &key)
                                   : replay(lmq_boards_of(store), message);
}

static struct lmq_topic *topic_of(const struct lmq_board *board)
{
    struct lmq_topic *topic =
        board->charter.eras
            ? lmq_catalogue_find_id(&board->boards->store->catalogue, &board->charter.topic)
            : NULL;
    return topic && !lmq_entry_is_in_memory(&topic->entry) ? topic : NULL;
}

void lmq_queues_vouch(struct libmq_store *store)
{
    for (size_t i = 0; store->boards && i < store->boards->by_id.count; i++) {
        const struct lmq_board *board = store->boards->by_id.rows[i].item;
        const struct lmq_topic *topic = topic_of(board);
        for (size_t k = 0; topic && k < LMQ_MIN(board->feed_count, (size_t)topic->entry.partitions);
             k++)
            topic->logs[k]->vouched =
                LMQ_MAX(topic->logs[k]->vouched, board->feeds[k]->progress.head);
    }
}

/* ---- After damage ---- */

/* Starts again from the floor, so that jobs come twice rather than never. */
static void rewind_feed(struct lmq_feed *feed)
{
    struct lmq_board *board = feed->board;
    struct lmq_progress *progress = &feed->progress;
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_REWOUND, feed->log->topic, feed->partition);
    finding.first_offset =
        LMQ_MIN(LMQ_MAX(progress->floor, feed->log->start), feed->log->visible.offset);
    finding.end_offset = progress->head;
    feed->hold.offset = progress->floor = progress->head = finding.first_offset;
    lmq_feed_count_debt(feed);
    for (int i = 0; i < LMQ_PRIORITIES; i++) {
        board->backlogs[i] -= progress->backlogs[i].count;
        progress->backlogs[i].count = 0;
    }
    board->savings.must_drain = true;
    lmq_feed_touch(feed);
    if (feed->log->engine->read_only)
        return;
    lmq_unlock(feed->log->engine);
    lmq_report(feed->log->engine, finding,
               "%s: queue %s has lost track of some jobs, so those from offset %" PRId64
               " come again",
               feed->log->directory, lmq_quote(board->charter.name).text, finding.first_offset);
    lmq_lock(feed->log->engine);
}

/* Each digest is 0 between the two loops, if it is right. */
static void check_feeds(struct lmq_board *board)
{
    for (int round = 0; round < 2; round++) {
        for (lmq_ticket ticket = 1; ticket <= board->tasks.last; ticket++) {
            const struct lmq_task *task = lmq_task(&board->tasks, ticket);
            if (task->is_stored)
                board->feeds[task->partition]->progress.digest ^=
                    lmq_scatter((uint64_t)task->offset);
        }
        for (size_t i = 0; round == 0 && i < board->feed_count && board->feeds[i]->log; i++) {
            struct lmq_feed *feed = board->feeds[i];
            if (feed->progress.digest == 0 &&
                (feed->log->problem || feed->progress.head <= feed->log->visible.offset))
                continue;
            if (lmq_log_readable(feed->log)) {
                feed->progress.digest = 0;
                rewind_feed(feed);
            }
        }
    }
}

/* ---- Into their lines ---- */

static bool was_out(const struct lmq_task *task)
{
    return task->attempts > 0;
}

/* Those that were out come first, since they have their keys. */
static int compare_turns(const void *one, const void *other, void *tasks)
{
    const struct lmq_task *a = lmq_task(tasks, *(const lmq_ticket *)one);
    const struct lmq_task *b = lmq_task(tasks, *(const lmq_ticket *)other);
    if (was_out(a) != was_out(b))
        return was_out(b) - was_out(a);
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->partition - b->partition;
}

/* `suspects` is how many the last process left out, in all of the store's queues. */
static void resume_job(struct lmq_board *board, lmq_ticket ticket, int64_t suspects)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    if (was_out(task))
        lmq_task_take_key(board, task);
    if (task->state == LMQ_TASK_PLEDGED ||
        (task->state == LMQ_TASK_LEASED && lmq_board_engine(board)->read_only))
        return;
    if (task->state == LMQ_TASK_LEASED) {
        task->due = 0;
        lmq_task_touch(board, ticket);
    }
    if (task->state == LMQ_TASK_LEASED && lmq_task_note_crash(board, task, suspects))
        lmq_task_kill(board, ticket, LMQ_DIED_CRASHED, NULL);
    else
        lmq_task_offer(board, ticket);
}

static bool resume(struct lmq_board *board, lmq_ticket ticket, int64_t suspects)
{
    struct lmq_task *task = lmq_task(&board->tasks, ticket);
    struct lmq_feed *feed = board->feeds[task->partition];
    if (task->key && !lmq_map_reserve(&board->keys))
        return false;
    if (task->state == LMQ_TASK_FINISHED) {
        lmq_task_finish(board, ticket, task->is_stored ? task->death : LMQ_TALLIES);
    } else if (task->state != LMQ_TASK_PLEDGED &&
               (!feed->log || task->offset >= feed->progress.head)) {
        lmq_task_finish(board, ticket, LMQ_TALLIES);
    } else if (task->state == LMQ_TASK_DEAD) {
        lmq_line_push(&board->tasks, &board->doomed, ticket);
    } else if (task->state != LMQ_TASK_DUPLICATE) {
        resume_job(board, ticket, suspects);
    } else if (lmq_map_reserve(&feed->tickets)) {
        lmq_map_set(&feed->tickets, (uint64_t)task->offset, ticket);
    } else {
        return false;
    }
    return true;
}

static bool arrange(struct lmq_board *board, int64_t suspects)
{
    struct lmq_tasks *tasks = &board->tasks;
    /* The store's clock may have moved up while its logs were loaded. */
    lmq_board_follow_calendar(board);
    for (size_t i = 0; i < board->feed_count; i++)
        lmq_map_free(&board->feeds[i]->tickets);
    lmq_ticket *order = calloc((size_t)tasks->last + 1, sizeof *order);
    size_t count = 0;
    if (!order)
        return false;
    for (lmq_ticket ticket = 1; ticket <= tasks->last; ticket++)
        if (lmq_task(tasks, ticket)->state != LMQ_TASK_FREE)
            order[count++] = ticket;
    qsort_r(order, count, sizeof *order, compare_turns, tasks);
    bool has_memory = lmq_ids_index(&board->ids);
    for (size_t i = 0; has_memory && i < count; i++)
        has_memory = resume(board, order[i], suspects);
    free(order);
    return has_memory;
}

static int start(struct lmq_boards *boards, struct libmq_error *err)
{
    const int64_t suspects = lmq_boards_count_suspects_out(boards);
    if (!lmq_table_reserve(&boards->by_name, boards->by_id.count))
        return lmq_fail_memory(err);
    for (size_t i = boards->by_id.count; i-- > 0;) {
        struct lmq_board *board = boards->by_id.rows[i].item;
        struct lmq_topic *topic = topic_of(board);
        if (!topic) {
            lmq_board_remove(board);
            continue;
        }
        /* Damage has taken a deletion, and nothing says of which. */
        if (lmq_table_find(&boards->by_name, board->charter.name))
            memcpy(board->charter.name, board->id_text.text, sizeof board->id_text.text);
        if (!lmq_board_attach(board, topic))
            return lmq_fail_memory(err);
        lmq_board_publish(board);
        check_feeds(board);
        if (!arrange(board, suspects))
            return lmq_fail_memory(err);
    }
    return 0;
}

int lmq_queues_start(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_boards *boards = store->boards;
    const int rc = boards ? start(boards, err) : 0;
    if (rc != 0 || !boards)
        return rc;
    boards->has_started = boards->is_running = true;
    for (size_t i = 0; i < boards->by_name.count; i++)
        lmq_board_retry_dead(boards->by_name.rows[i].item);
    return 0;
}

/* ---- Beside a writer ---- */

struct snapshot {
    struct lmq_journal journal;
    struct lmq_boards *boards;
};

static int apply(struct lmq_journal *journal, const struct libmq_message *message)
{
    return lmq_is_of_queue(message) ? replay(((struct snapshot *)journal)->boards, message) : 0;
}

static void clear(struct lmq_journal *journal)
{
    lmq_boards_clear(((struct snapshot *)journal)->boards);
}

/* A topic that can't be read is a failure of its own queues only. */
static int follow_topic(struct lmq_board *board, struct libmq_error *err)
{
    struct lmq_topic *topic = topic_of(board);
    struct libmq_error failure;
    int rc = 0;
    if (!topic)
        return 0;
    topic->references++;
    for (int32_t i = 0; rc == 0 && lmq_topic_exists(topic) && i < topic->entry.partitions; i++)
        rc = lmq_follow_log(topic->logs[i], &failure);
    lmq_topic_drop(topic);
    if (rc == 0)
        return 0;
    if (!(board->unreadable = malloc(sizeof failure)))
        return lmq_fail_memory(err);
    *board->unreadable = failure;
    return 0;
}

int lmq_boards_snapshot(struct lmq_boards *boards, struct libmq_error *err)
{
    struct libmq_store *store = boards->store;
    struct snapshot snapshot = {{.log = store->journal.log, .apply = apply, .clear = clear},
                                boards};
    lmq_unlock(&store->engine);
    pthread_mutex_lock(&store->admin);
    int rc = lmq_journal_follow(&snapshot.journal, err);
    pthread_mutex_unlock(&store->admin);
    lmq_lock(&store->engine);
    if (rc != 0 || boards->by_id.count == 0)
        return rc;
    rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < boards->by_id.count; i++)
        rc = follow_topic(boards->by_id.rows[i].item, err);
    return rc != 0 ? rc : start(boards, err);
}
