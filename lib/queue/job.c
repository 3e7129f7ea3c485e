#include "queue/private.h"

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

LMQ_MAY_UNLOCK static int fetch(struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                struct lmq_record_reader *reader, struct libmq_error *err)
{
    const bool is_moved = entry->body > 0;
    struct lmq_log *log = is_moved ? lmq_journal_log(lmq_store_journal(queue->queues->store))
                                   : queue->parts[entry->partition]->log;
    const int64_t offset = is_moved ? entry->body - 1 : entry->offset;
    struct libmq_error failure;
    const int found = lmq_record_reader_find(reader, log, offset, offset + 1, &failure);
    if (queue->is_deleted)
        return lmq_queue_check(queue, err);
    if (found == 1 && is_moved)
        return lmq_record_reader_unwrap(reader, entry->partition, entry->offset, err);
    if (is_moved && (found == 0 || found == LIBMQ_ERANGE))
        lmq_queue_note_missing_record(queue);
    if (found >= 0)
        return found;
    /* A partition that is missing may yet be put back. */
    const bool is_lost =
        lmq_log_is_readable(log) && (found == LIBMQ_ECORRUPT || found == LIBMQ_ERANGE);
    return is_lost ? 0 : lmq_error_copy(err, &failure);
}

int lmq_job_entry_fetch(struct lmq_queue *queue, const struct lmq_job_entry *entry,
                        struct lmq_record_reader *reader, struct libmq_error *err)
{
    const int64_t body = entry->body;
    const int found = fetch(queue, entry, reader, err);
    /* The job may have been moved to the journal, and its record deleted, during the read. */
    return found == 0 && entry->body != body ? fetch(queue, entry, reader, err) : found;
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

enum libmq_job_state lmq_job_entry_public_state(const struct lmq_job_entry *entry)
{
    static const enum libmq_job_state states[LMQ_JOB_STATES] = {
        [LMQ_JOB_READY] = LIBMQ_JOB_READY,      [LMQ_JOB_BLOCKED] = LIBMQ_JOB_READY,
        [LMQ_JOB_BACKLOGGED] = LIBMQ_JOB_READY, [LMQ_JOB_DELAYED] = LIBMQ_JOB_DELAYED,
        [LMQ_JOB_LEASED] = LIBMQ_JOB_LEASED,    [LMQ_JOB_IN_TRANSACTION] = LIBMQ_JOB_LEASED,
        [LMQ_JOB_DEAD] = LIBMQ_JOB_DEAD,
    };
    return states[entry->state];
}

LMQ_LOCKED static struct lmq_lease *make(const struct lmq_queue *queue,
                                         const struct lmq_job_entry *entry,
                                         const struct libmq_message *message, const char *reason)
{
    const bool is_dead = entry->state == LMQ_JOB_DEAD;
    const bool is_delayed = entry->state == LMQ_JOB_DELAYED;
    const char *topic = lmq_topic_name(queue->topic);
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
    *lease = (struct lmq_lease){.self = lease, .was_in_crash = !is_dead && entry->crashes > 0};
    *ours = (struct libmq_message){.partition = entry->partition,
                                   .offset = entry->offset,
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
        .priority = entry->priority,
        .attempts = entry->attempts,
        .due = is_delayed ? entry->due - queue->skew_ms : 0,
        .cause = is_dead ? lmq_death_name(entry->death) : "",
        .reason = copy_text(&spare, reason),
        .since = is_dead || is_delayed || entry->due == 0 ? 0 : entry->due - queue->skew_ms,
        .state = lmq_job_entry_public_state(entry),
    };
    return lease;
}

struct lmq_lease *lmq_lease_new(const struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                const struct libmq_message *message)
{
    return make(queue, entry, message, "");
}

int lmq_job_show(const struct lmq_queue *queue, const struct lmq_job_entry *copy,
                 const struct libmq_message *message, const char *cause, const char *reason,
                 struct lmq_chain *chain, struct libmq_error *err)
{
    struct lmq_lease *lease = make(queue, copy, message, reason ? reason : "");
    if (!lease)
        return lmq_fail_memory(err);
    lease->job.cause = cause ? cause : lease->job.cause;
    lmq_chain_join(chain, &(struct lmq_chain){.first = lease, .last = lease});
    return 0;
}

int lmq_job_show_letter(const struct lmq_queue *queue, const struct libmq_message *letter,
                        struct lmq_chain *chain, struct libmq_error *err)
{
    const struct libmq_bytes cause = lmq_term_find(letter, LMQ_TERM_DEAD_CAUSE);
    const struct libmq_bytes said = lmq_term_find(letter, LMQ_TERM_DEAD_REASON);
    const int64_t attempts = lmq_term_number(letter, LMQ_TERM_DEAD_ATTEMPTS, UINT16_MAX);
    struct lmq_job_entry entry = {
        .offset = lmq_term_number(letter, LMQ_TERM_DEAD_OFFSET, INT64_MAX),
        .partition = (int32_t)lmq_term_number(letter, LMQ_TERM_DEAD_PARTITION, INT32_MAX),
        .attempts = (uint16_t)LMQ_MAX(attempts, 0),
        .state = LMQ_JOB_DEAD};
    char reason[LIBMQ_MAX_JOB_TEXT + 1] = "";
    struct lmq_terms terms;
    lmq_terms_read(letter, &terms);
    lmq_job_entry_set_priority(&entry, terms.priority);
    for (enum lmq_death death = LMQ_DIED_FAILED; death <= LMQ_DIED_EXPIRED; death++)
        if (lmq_bytes_say(cause, lmq_death_name(death)))
            entry.death = (uint8_t)death;
    if (said.size > 0)
        memcpy(reason, said.data, LMQ_MIN(said.size, LIBMQ_MAX_JOB_TEXT));
    struct lmq_lease *lease = make(queue, &entry, letter, reason);
    if (!lease)
        return lmq_fail_memory(err);
    lease->job.dead_lettered = true;
    lmq_chain_join(chain, &(struct lmq_chain){.first = lease, .last = lease});
    return 0;
}
