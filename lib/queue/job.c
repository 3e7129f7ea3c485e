#include "queue/board.h"

#include <stdlib.h>

const char *lmq_death_name(enum lmq_death death)
{
    static const char *const names[] = {
        [LMQ_DIED_FAILED] = "failed",     [LMQ_DIED_REJECTED] = "rejected",
        [LMQ_DIED_TIMED_OUT] = "timeout", [LMQ_DIED_CRASHED] = "crashed",
        [LMQ_DIED_ABORTED] = "aborted",   [LMQ_DIED_EXPIRED] = "expired",
    };
    return names[death];
}

static int fetch(struct lmq_board *board, const struct lmq_task *task, struct lmq_tap *tap,
                 struct libmq_error *err)
{
    const bool is_moved = task->body > 0;
    struct lmq_log *log =
        is_moved ? board->boards->store->journal.log : board->feeds[task->partition]->log;
    const int64_t offset = is_moved ? task->body - 1 : task->offset;
    struct libmq_error failure;
    const int found = lmq_tap_find(tap, log, offset, offset + 1, &failure);
    if (board->is_deleted)
        return lmq_board_check(board, err);
    if (found >= 0)
        return found && (!is_moved || lmq_tap_unwrap(tap));
    /* A partition that is missing may yet be put back. */
    const bool is_lost =
        lmq_log_readable(log) && (found == LIBMQ_ECORRUPT || found == LIBMQ_ERANGE);
    return is_lost ? 0 : lmq_error_copy(err, &failure);
}

int lmq_task_fetch(struct lmq_board *board, const struct lmq_task *task, struct lmq_tap *tap,
                   struct libmq_error *err)
{
    const int64_t body = task->body;
    const int found = fetch(board, task, tap, err);
    /* The job may have been moved to the journal, and its record deleted, during the read. */
    return found == 0 && task->body != body ? fetch(board, task, tap, err) : found;
}

/* A worker that passed these on with the rest would steer its own records by mistake. */
static bool is_shown(const struct libmq_header *header)
{
    return lmq_term_of(header->name) >= LMQ_TERM_DEAD_QUEUE;
}

static struct libmq_bytes copy(uint8_t **spare, struct libmq_bytes bytes)
{
    if (!bytes.data)
        return bytes;
    bytes.data = memcpy(*spare, bytes.data, bytes.size);
    *spare += bytes.size;
    return bytes;
}

static const char *copy_text(uint8_t **spare, const char *text)
{
    return copy(spare, (struct libmq_bytes){text, strlen(text) + 1}).data;
}

struct lmq_lease *lmq_lease_new(const struct lmq_board *board, const struct lmq_task *task,
                                const struct libmq_message *message)
{
    const bool is_dead = task->state == LMQ_TASK_DEAD;
    const char *reason = is_dead && task->reason ? task->reason : "";
    const char *topic = board->topic->entry.name;
    size_t size = sizeof(struct lmq_lease) + message->header_count * sizeof *message->headers +
                  message->key.size + message->value.size + strlen(reason) + strlen(topic) + 2;
    for (size_t i = 0; i < message->header_count; i++)
        size += message->headers[i].name.size + message->headers[i].value.size;
    struct lmq_lease *lease = malloc(size);
    if (!lease)
        return NULL;

    struct libmq_header *headers = (struct libmq_header *)(lease + 1);
    uint8_t *spare = (uint8_t *)(headers + message->header_count);
    struct libmq_message *ours = &lease->message;
    struct lmq_terms terms;
    *lease = (struct lmq_lease){.self = lease, .was_in_crash = !is_dead && task->crashes > 0};
    *ours = (struct libmq_message){.partition = task->partition,
                                   .offset = task->offset,
                                   .timestamp = message->timestamp,
                                   .headers = headers,
                                   .header_count = message->header_count};
    ours->topic = copy_text(&spare, topic);
    ours->key = copy(&spare, message->key);
    ours->value = copy(&spare, message->value);
    for (size_t i = 0; i < message->header_count; i++) {
        headers[i].name = copy(&spare, message->headers[i].name);
        headers[i].value = copy(&spare, message->headers[i].value);
    }
    lmq_terms_read(ours, &terms);
    ours->header_count = 0;
    for (size_t i = 0; i < message->header_count; i++)
        if (is_shown(&headers[i]))
            headers[ours->header_count++] = headers[i];
    lease->job = (struct libmq_job){
        .message = ours,
        .routing_key = terms.route,
        .id = terms.id,
        .priority = task->priority,
        .attempts = task->attempts,
        .due = task->state == LMQ_TASK_DELAYED ? task->due - board->skew_ms : 0,
        .cause = is_dead ? lmq_death_name(task->death) : "",
        .reason = copy_text(&spare, reason),
    };
    return lease;
}
