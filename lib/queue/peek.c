#include "queue/paging.h"

#include <stdlib.h>

struct peek {
    struct lmq_queue *queue;
    struct lmq_chain *chain;
    enum libmq_job_state state;
    size_t left;
    int64_t now;
    struct lmq_record_reader reader;
    struct lmq_job_entry *entries; /* copies, since the lock is released to read their records */
    size_t count;
    size_t capacity;
};

static bool is_in(const struct lmq_job_entry *entry, enum libmq_job_state state, int64_t now)
{
    return lmq_job_entry_public_state(entry) == state && !lmq_job_entry_is_in_backlog(entry) &&
           (entry->state != LMQ_JOB_BLOCKED || !lmq_has_expired(entry->expires, now));
}

static int compare_entries(const void *one, const void *other)
{
    const struct lmq_job_entry *a = one;
    const struct lmq_job_entry *b = other;
    if (a->state == LMQ_JOB_DELAYED && a->due != b->due)
        return a->due < b->due ? -1 : 1;
    if (a->priority != b->priority)
        return b->priority - a->priority;
    if (a->partition != b->partition)
        return a->partition - b->partition;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void keep_the_first(struct peek *peek)
{
    if (peek->count > 0)
        qsort(peek->entries, peek->count, sizeof *peek->entries, compare_entries);
    peek->count = LMQ_MIN(peek->count, peek->left);
}

/* Returns false if there is no memory. */
static bool consider(struct peek *peek, struct lmq_job_entry copy)
{
    lmq_job_entry_show_due(&copy, peek->now);
    if (!is_in(&copy, peek->state, peek->now))
        return true;
    if (peek->count / 2 > peek->left)
        keep_the_first(peek);
    if (!lmq_grow(&peek->entries, &peek->capacity, peek->count + 1, sizeof *peek->entries))
        return false;
    peek->entries[peek->count++] = copy;
    return true;
}

/* Ready jobs are listed by priority, and delayed ones by time. */
static int compare_buckets(const void *one, const void *other, void *context)
{
    const struct peek *peek = context;
    const struct lmq_job_entry *a = one;
    const struct lmq_job_entry *b = other;
    if (peek->state == LIBMQ_JOB_READY && a->priority != b->priority)
        return b->priority - a->priority;
    return lmq_job_entry_is_sooner(b, a) - lmq_job_entry_is_sooner(a, b);
}

/* Whether the listing is full, and no job of this bucket or a later one should take a place. */
static bool is_settled(struct peek *peek, const struct lmq_job_entry *bucket)
{
    if (peek->count < peek->left)
        return false;
    keep_the_first(peek);
    const struct lmq_job_entry *last = peek->count > 0 ? &peek->entries[peek->count - 1] : NULL;
    return !last || (peek->state == LIBMQ_JOB_READY ? last->priority >= bucket->priority
                                                    : lmq_job_entry_is_sooner(last, bucket));
}

/* Lists copies of the entries of the buckets that may have jobs in the wanted state. */
LMQ_LOCKED static size_t list_buckets(const struct peek *peek, struct lmq_job_entry *firsts)
{
    size_t count = 0;
    LMQ_LIST_EACH (generation, &peek->queue->buckets.generations, struct lmq_generation, link) {
        LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link) {
            firsts[count] = *lmq_job_entry_at(&peek->queue->entries, bucket->handle);
            const int64_t age = peek->now - firsts[count].due;
            count += peek->state == LIBMQ_JOB_READY ? age > 0 : bucket->span_ms >= age;
        }
    }
    return count;
}

LMQ_MAY_UNLOCK static int choose_from_buckets(struct peek *peek, struct libmq_error *err)
{
    struct lmq_queue *queue = peek->queue;
    struct lmq_bucket_reader reader = {0};
    struct lmq_job_entry *firsts = calloc(queue->buckets.by_number.count + 1, sizeof *firsts);
    if (!firsts)
        return lmq_fail_memory(err);
    const size_t count = list_buckets(peek, firsts);
    qsort_r(firsts, count, sizeof *firsts, compare_buckets, peek);
    int rc = lmq_queue_write_buckets(queue, err);
    for (size_t i = 0; rc >= 0 && i < count && !is_settled(peek, &firsts[i]); i++) {
        const struct lmq_bucket *bucket = lmq_bucket_find(&queue->buckets, firsts[i].bucket);
        rc = lmq_bucket_read(queue, &reader, bucket->number, bucket->end, err);
        for (struct lmq_job_entry job; rc == 1 && lmq_bucket_next_job(queue, &reader, &job);)
            rc = consider(peek, job) ? 1 : lmq_fail_memory(err);
    }
    lmq_record_reader_free(&reader.records);
    free(firsts);
    return LMQ_MIN(rc, 0);
}

LMQ_MAY_UNLOCK static int choose(struct peek *peek, struct libmq_error *err)
{
    const struct lmq_job_entries *entries = &peek->queue->entries;
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++)
        if (!consider(peek, lmq_job_entry_copy(entries, handle)))
            return lmq_fail_memory(err);
    const int rc = peek->state == LIBMQ_JOB_READY || peek->state == LIBMQ_JOB_DELAYED
                       ? choose_from_buckets(peek, err)
                       : 0;
    keep_the_first(peek);
    return rc;
}

LMQ_MAY_UNLOCK static int show_backlog(struct peek *peek, const struct lmq_queue_partition *part,
                                       struct lmq_backlog backlog, struct libmq_error *err)
{
    const struct libmq_message *message = &peek->reader.message;
    const int64_t end = lmq_backlog_end(&part->progress, &backlog);
    struct lmq_terms terms;
    int rc = 0;
    while (rc == 0 && peek->left > 0 && backlog.count > 0 &&
           (rc = lmq_record_reader_find(&peek->reader, part->log,
                                        LMQ_MAX(backlog.next, lmq_log_start(part->log)), end,
                                        err)) == 1) {
        rc = 0;
        backlog.next = message->offset + 1;
        if (!lmq_backlog_has(part, &backlog, message, &terms))
            continue;
        struct lmq_job_entry entry = {.offset = message->offset,
                                      .due = lmq_queue_ready_time_of(part, message, &terms),
                                      .partition = part->partition,
                                      .state = LMQ_JOB_BACKLOGGED};
        lmq_job_entry_set_priority(&entry, terms.priority);
        backlog.count--;
        if (!lmq_backlog_is_skipped(part, entry.offset) &&
            !lmq_has_expired(lmq_queue_expiry_of(part, message, &terms), peek->now)) {
            peek->left--;
            rc = lmq_job_show(peek->queue, &entry, message, NULL, NULL, peek->chain, err);
        }
    }
    return rc;
}

/* The jobs of overflows are older than those of the main backlog. */
LMQ_MAY_UNLOCK static int show_backlogs(struct peek *peek, const struct lmq_queue_partition *part,
                                        int priority, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < part->progress.overflow_count; i++)
        if (part->progress.overflows[i].priority == priority)
            rc = show_backlog(peek, part, part->progress.overflows[i], err);
    return rc != 0 ? rc : show_backlog(peek, part, part->progress.backlogs[priority], err);
}

LMQ_MAY_UNLOCK static int show_entries(struct peek *peek, size_t *at, int least_priority,
                                       struct libmq_error *err)
{
    int rc = 0;
    for (; rc >= 0 && peek->left > 0 && *at < peek->count &&
           peek->entries[*at].priority >= least_priority;
         ++*at) {
        rc = lmq_job_copy_show(peek->queue, &peek->entries[*at], &peek->reader, peek->chain, err);
        peek->left -= rc == 1;
    }
    return LMQ_MIN(rc, 0);
}

int lmq_queue_peek(struct lmq_queue *queue, enum libmq_job_state state, size_t limit,
                   struct lmq_chain *chain, struct libmq_error *err)
{
    struct peek peek = {
        .queue = queue, .chain = chain, .state = state, .left = limit, .now = lmq_queue_now(queue)};
    size_t at = 0;
    /* No job may pass between an entry and a backlog or bucket meanwhile, and so be missed. */
    lmq_queue_take_turn(queue, &queue->is_scanning);
    int rc = choose(&peek, err);
    for (int priority = LIBMQ_MAX_PRIORITY; rc == 0 && state == LIBMQ_JOB_READY && priority >= 0;
         priority--) {
        rc = show_entries(&peek, &at, priority, err);
        for (size_t i = 0; rc == 0 && i < queue->part_count && queue->parts[i]->log; i++)
            rc = show_backlogs(&peek, queue->parts[i], priority, err);
    }
    if (rc == 0)
        rc = show_entries(&peek, &at, 0, err);
    lmq_queue_end_turn(queue, &queue->is_scanning);
    free(peek.entries);
    lmq_record_reader_free(&peek.reader);
    return rc;
}
