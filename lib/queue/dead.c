/* Dead letters leave and come back in transactions, through the public calls. */
#include "queue/board.h"

#include "client/producer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define REDRIVE_GROUP "libmq.redrive."
#define MAX_BYTES_AT_ONCE LMQ_MIB

struct carrier {
    struct lmq_board *board;
    char topic[LIBMQ_MAX_TOPIC_NAME + 1]; /* the dead-letter topic */
    struct libmq_producer *producer;
    struct lmq_dress dress;
    struct lmq_tap tap;
    size_t bytes;
    bool is_in_cycle; /* dead letters from that topic can come back to the queue's own */
    bool has_warned;
};

/* Called without the lock. */
static int carrier_open(struct carrier *carrier, int64_t timeout_ms, struct libmq_error *err)
{
    const struct libmq_producer_options options = {
        .size = sizeof options, .timeout_ms = timeout_ms, .transaction_timeout_ms = LIBMQ_FOREVER};
    return libmq_producer_open(carrier->board->boards->store, &options, &carrier->producer, err);
}

/* Likewise. */
static void carrier_close(struct carrier *carrier)
{
    libmq_transaction_abort(carrier->producer, NULL);
    libmq_producer_close(carrier->producer, NULL);
    free(carrier->dress.headers);
    lmq_tap_free(&carrier->tap);
}

/* Likewise. The message gets the carrier's headers. */
static int carry(struct carrier *carrier, const char *topic, int32_t partition,
                 const struct libmq_message *message, struct libmq_error *err)
{
    const struct libmq_record record = {
        message->key, message->value, carrier->dress.headers, carrier->dress.count, 0, NULL};
    carrier->bytes += lmq_record_fields_size(&record);
    return libmq_produce(carrier->producer, topic, partition, &record, err);
}

/* ---- Out ---- */

static int send_letter(struct carrier *carrier, const struct lmq_task *task,
                       struct libmq_error *err)
{
    struct lmq_board *board = carrier->board;
    struct lmq_dress *dress = &carrier->dress;
    const struct libmq_message *message = &carrier->tap.message;
    char name[sizeof board->charter.name];
    if (!lmq_dress_start(dress, message->headers, message->header_count, LMQ_TERM_ONLY))
        return lmq_fail_memory(err);
    lmq_dress_add_text(dress, LMQ_TERM_DEAD_QUEUE, memcpy(name, board->charter.name, sizeof name));
    lmq_dress_add_text(dress, LMQ_TERM_DEAD_TOPIC, board->topic->entry.name);
    lmq_dress_add_number(dress, LMQ_TERM_DEAD_PARTITION, task->partition);
    lmq_dress_add_number(dress, LMQ_TERM_DEAD_OFFSET, task->offset);
    lmq_dress_add_number(dress, LMQ_TERM_DEAD_ATTEMPTS, task->attempts);
    lmq_dress_add_text(dress, LMQ_TERM_DEAD_CAUSE, lmq_death_name(task->death));
    lmq_dress_add_text(dress, LMQ_TERM_DEAD_REASON, task->reason);
    lmq_unlock(lmq_board_engine(board));
    const int rc = carry(carrier, carrier->topic, LIBMQ_ANY_PARTITION, message, err);
    lmq_lock(lmq_board_engine(board));
    return rc;
}

static void reach(struct lmq_list *reached, const struct lmq_board *from)
{
    const struct lmq_topic *topic =
        lmq_catalogue_find(&from->boards->store->catalogue, from->charter.dead_letter_topic);
    if (!topic)
        return;
    LMQ_LIST_EACH (board, &topic->boards, struct lmq_board, sibling)
        if (!board->reached.list)
            lmq_list_push(reached, &board->reached);
}

/* Whether a chain of dead-letter topics, and of the queues on them, leads back to the queue. */
static bool is_in_cycle(const struct lmq_board *board)
{
    struct lmq_list reached = {0};
    reach(&reached, board);
    for (struct lmq_link *link = reached.first; link; link = link->next)
        reach(&reached, LMQ_OWNER(link, struct lmq_board, reached));
    const bool is_reached = board->reached.list;
    while (lmq_list_pop(&reached))
        continue;
    return is_reached;
}

/* Leaves a dead job in the queue. The log hears of the first in each transaction. */
static int keep(struct carrier *carrier, lmq_ticket ticket, const char *why)
{
    struct lmq_board *board = carrier->board;
    if (!carrier->has_warned)
        lmq_notice(lmq_board_engine(board), LIBMQ_LOG_WARNING, "queue %s keeps a dead job: %s",
                   lmq_quote(board->charter.name).text, why);
    carrier->has_warned = true;
    lmq_line_push(&board->tasks, &board->dead, ticket);
    return 0;
}

/* On failure the task is in no line. */
static int bury_one(struct carrier *carrier, lmq_ticket ticket, struct libmq_error *err)
{
    struct lmq_board *board = carrier->board;
    const struct lmq_task *task = lmq_task(&board->tasks, ticket);
    if (lmq_task_is_stranded(board, task)) {
        lmq_line_push(&board->tasks, &board->dead, ticket);
        return 0;
    }
    int rc = lmq_task_fetch(board, task, &carrier->tap, err);
    if (rc == 0)
        lmq_task_lose(board, ticket);
    if (rc != 1)
        return rc;
    if (carrier->is_in_cycle && lmq_term_find(&carrier->tap.message, LMQ_TERM_DEAD_QUEUE).data)
        return keep(carrier, ticket,
                    "it is a dead letter already, and the dead-letter topics form a cycle");
    if ((rc = send_letter(carrier, task, err)) == LIBMQ_EINVAL || rc == LIBMQ_ETOOBIG)
        return keep(carrier, ticket, err->message);
    if (rc == 0 && (rc = lmq_producer_check_open(carrier->producer, err)) == 0 &&
        !lmq_task_pledge(board, ticket, carrier->producer->holder.transaction))
        rc = lmq_fail_memory(err);
    return rc;
}

static int bury_some(struct carrier *carrier, struct libmq_error *err)
{
    struct lmq_board *board = carrier->board;
    struct lmq_line batch = {0};
    for (int i = 0; i < LMQ_STEP && board->doomed.first; i++)
        lmq_line_push(&board->tasks, &batch, lmq_line_pop(&board->tasks, &board->doomed));
    int rc = lmq_board_write(board, board->savings.changes, LMQ_NEVER, err);
    while (rc == 0 && batch.first && carrier->bytes < MAX_BYTES_AT_ONCE) {
        const lmq_ticket ticket = lmq_line_pop(&board->tasks, &batch);
        if ((rc = bury_one(carrier, ticket, err)) != 0)
            lmq_line_push_front(&board->tasks, &batch, ticket);
    }
    lmq_line_join(&board->tasks, &batch, &board->doomed);
    board->doomed = batch;
    /* A topic that is full may have had room for some. */
    return rc == LIBMQ_EFULL && carrier->producer->holder.transaction->participants.first ? 0 : rc;
}

int lmq_board_bury(struct lmq_board *board, struct libmq_error *err)
{
    struct lmq_engine *engine = lmq_board_engine(board);
    struct carrier carrier = {.board = board, .is_in_cycle = is_in_cycle(board)};
    memcpy(carrier.topic, board->charter.dead_letter_topic, sizeof carrier.topic);
    if (!lmq_catalogue_find(&board->boards->store->catalogue, carrier.topic)) {
        lmq_line_join(&board->tasks, &board->dead, &board->doomed);
        return 0;
    }
    lmq_unlock(engine);
    int rc = carrier_open(&carrier, LIBMQ_NO_WAIT, err);
    if (rc == 0 && (rc = libmq_transaction_begin(carrier.producer, NULL, err)) == 0) {
        lmq_lock(engine);
        rc = bury_some(&carrier, err);
        lmq_unlock(engine);
    }
    if (rc == 0)
        rc = libmq_transaction_commit(carrier.producer, err);
    carrier_close(&carrier);
    lmq_lock(engine);
    return rc;
}

/* ---- And back ---- */

static bool says(struct libmq_bytes value, const char *text)
{
    return value.size == strlen(text) && memcmp(value.data, text, value.size) == 0;
}

struct redrive {
    struct carrier carrier;
    char name[LIBMQ_MAX_QUEUE_NAME + 1];
    struct libmq_consumer *consumer;
    size_t max_bytes;           /* of a transaction */
    int64_t count;              /* of those that are committed */
    struct libmq_error refusal; /* of the first letter that had to stay */
};

/* Returns 1 if it was one of this queue's. */
static int return_letter(struct redrive *redrive, const struct libmq_message *message,
                         struct libmq_error *err)
{
    struct carrier *carrier = &redrive->carrier;
    const struct lmq_board *board = carrier->board;
    if (!says(lmq_term_find(message, LMQ_TERM_DEAD_QUEUE), redrive->name))
        return 0;
    if (!lmq_dress_start(&carrier->dress, message->headers, message->header_count, LMQ_TERM_ONLY))
        return lmq_fail_memory(err);
    lmq_dress_add_text(&carrier->dress, LMQ_TERM_ONLY, board->address);
    const int rc = carry(carrier, board->topic->entry.name, LIBMQ_ANY_PARTITION, message, err);
    if (rc != LIBMQ_ETOOBIG && rc != LIBMQ_EINVAL)
        return rc != 0 ? rc : 1;
    /* It goes to the end of its topic, for the next time, so that the others get past it. */
    if (redrive->refusal.code == 0)
        redrive->refusal = *err;
    const struct libmq_record again = lmq_record_of(message);
    return libmq_produce(carrier->producer, carrier->topic, message->partition, &again, err);
}

/* One transaction. Returns 1 if there may be more before `end`. */
static int return_some(struct redrive *redrive, const struct libmq_partition_info *partition,
                       struct libmq_error *err)
{
    struct libmq_producer *producer = redrive->carrier.producer;
    struct libmq_offset next = {redrive->carrier.topic, partition->partition,
                                partition->stable_offset, NULL};
    const struct libmq_message *message;
    int64_t count = 0;
    int rc = libmq_transaction_begin(producer, NULL, err);
    for (redrive->carrier.bytes = 0; rc >= 0;) {
        if ((rc = libmq_poll(redrive->consumer, 0, &message, err)) == LIBMQ_ELOST) {
            rc = 0;
            continue;
        }
        if (rc != 0 || message->offset >= partition->stable_offset)
            break;
        count += (rc = return_letter(redrive, message, err)) == 1;
        if (rc >= 0 && (count == LMQ_STEP || redrive->carrier.bytes >= redrive->max_bytes)) {
            next.offset = message->offset + 1;
            break;
        }
    }
    if ((rc < 0 && rc != LIBMQ_ETIMEDOUT) ||
        (rc = libmq_transaction_add_offsets(producer, redrive->consumer, &next, 1, err)) != 0 ||
        (rc = libmq_transaction_commit(producer, err)) != 0)
        return rc;
    redrive->count += count;
    return next.offset < partition->stable_offset;
}

/* Jobs that die again meanwhile are left for the next time. */
static int return_all(struct redrive *redrive, struct libmq_error *err)
{
    struct libmq_store *store = redrive->carrier.board->boards->store;
    const char *topic = redrive->carrier.topic;
    char group[sizeof REDRIVE_GROUP + LIBMQ_MAX_QUEUE_NAME];
    snprintf(group, sizeof group, REDRIVE_GROUP "%s", redrive->name);
    const struct libmq_consumer_options options = {.size = sizeof options, .group = group};
    struct libmq_partition_info *partitions;
    int rc = libmq_partition_describe(store, topic, LIBMQ_ALL_PARTITIONS, &partitions, err);
    if (rc == 0 && (rc = libmq_consumer_open(store, &options, &redrive->consumer, err)) == 0)
        rc = carrier_open(&redrive->carrier, 0, err);
    for (const struct libmq_partition_info *at = partitions; rc == 0 && at; at = at->next) {
        if (at->stable_offset == 0 ||
            (rc = libmq_assign(redrive->consumer, topic, at->partition, err)) != 0)
            continue;
        while ((rc = return_some(redrive, at, err)) == 1)
            continue;
        if (rc == 0)
            rc = libmq_unsubscribe(redrive->consumer, topic, err);
    }
    carrier_close(&redrive->carrier);
    libmq_consumer_close(redrive->consumer, NULL);
    libmq_free(partitions);
    return rc;
}

static int revive(struct lmq_board *board, struct lmq_line *line, int64_t *count,
                  struct libmq_error *err)
{
    for (; line->first; ++*count) {
        if (board->charter.ordered && !lmq_map_reserve(&board->keys))
            return lmq_fail_memory(err);
        const lmq_ticket ticket = lmq_line_pop(&board->tasks, line);
        struct lmq_task *task = lmq_task(&board->tasks, ticket);
        lmq_task_set_state(&board->tasks, task, LMQ_TASK_READY);
        task->attempts = task->excused = 0;
        task->expires = 0;
        lmq_task_touch(board, ticket);
        lmq_task_offer(board, ticket);
    }
    return 0;
}

static int return_letters(struct lmq_board *board, int64_t *count, struct libmq_error *err)
{
    const int64_t cap = lmq_log_cap(board->topic->logs[0]);
    struct redrive redrive = {
        .carrier.board = board,
        .max_bytes = (size_t)LMQ_MIN(cap > 0 ? lmq_cap_share(cap) : INT64_MAX, MAX_BYTES_AT_ONCE)};
    struct libmq_error failure;
    memcpy(redrive.name, board->charter.name, sizeof redrive.name);
    memcpy(redrive.carrier.topic, board->charter.dead_letter_topic, sizeof redrive.carrier.topic);
    if (!lmq_catalogue_find(&board->boards->store->catalogue, redrive.carrier.topic))
        return 0;
    lmq_board_take_turn(board, &board->is_redriving);
    lmq_unlock(lmq_board_engine(board));
    const int rc = return_all(&redrive, &failure);
    lmq_lock(lmq_board_engine(board));
    lmq_board_end_turn(board, &board->is_redriving);
    *count += redrive.count;
    if (rc != 0 || redrive.refusal.code == 0)
        return rc == 0 ? 0 : lmq_error_copy(err, &failure);
    lmq_error_prefix(&redrive.refusal, "some letters stay in topic \"%s\"", redrive.carrier.topic);
    return lmq_error_copy(err, &redrive.refusal);
}

/* Letters may have to wait for room, which only tending frees. */
static int redrive_all(struct lmq_board *board, int64_t *count, struct libmq_error *err)
{
    lmq_line_join(&board->tasks, &board->dead, &board->doomed);
    int rc = revive(board, &board->dead, count, err);
    lmq_board_end_turn(board, &board->is_tending);
    if (rc == 0)
        rc = return_letters(board, count, err);
    lmq_board_take_turn(board, &board->is_tending);
    return rc;
}

static int discard_all(struct lmq_board *board, int64_t *count, struct libmq_error *err)
{
    (void)err;
    lmq_line_join(&board->tasks, &board->dead, &board->doomed);
    for (lmq_ticket ticket; (ticket = lmq_line_pop(&board->tasks, &board->dead)); ++*count)
        lmq_task_finish(board, ticket, LMQ_TALLIES);
    return 0;
}

static int with_the_dead(struct libmq_store *store, const char *queue,
                         int (*work)(struct lmq_board *, int64_t *, struct libmq_error *),
                         int64_t *count, struct libmq_error *err)
{
    struct lmq_board *board;
    int64_t ours;
    count = count ? count : &ours;
    *count = 0;
    int rc = lmq_board_enter(store, queue, &board, err);
    if (rc != 0)
        return rc;
    lmq_board_take_turn(board, &board->is_tending);
    lmq_board_advance(board);
    if ((rc = lmq_board_check(board, err)) == 0)
        rc = work(board, count, err);
    lmq_board_end_turn(board, &board->is_tending);
    const int synced =
        lmq_board_sync(board, board->savings.changes, LMQ_NEVER, rc == 0 ? err : NULL);
    return lmq_board_leave(board, rc != 0 ? rc : synced);
}

int libmq_queue_redrive(struct libmq_store *store, const char *queue, int64_t *count,
                        struct libmq_error *err)
{
    return with_the_dead(store, queue, redrive_all, count, err);
}

int libmq_queue_discard(struct libmq_store *store, const char *queue, int64_t *count,
                        struct libmq_error *err)
{
    return with_the_dead(store, queue, discard_all, count, err);
}
