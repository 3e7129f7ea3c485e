/* A queue's changes go to the journal in order, one batch at a time. A batch has all that the
 * head or a backlog has passed since the last, so no crash can come between a cursor's move and the
 * entries that it made. */
#include "queue/private.h"

#include <assert.h>
#include <inttypes.h>

#define MAX_CHANGED_ENTRIES ((size_t)2 * LMQ_STEP)
/* What a record takes in a batch is less than twice what it takes as a pair. */
#define FRAMING 2
/* Changes that nobody waits for gather this long. */
#define LINGER_MS 10
#define MAX_KEPT_BYTES (64 * LMQ_KIB)
/* Another thread's write goes only to the page cache, which is quicker than a sleep. */
#define TRIES_BEFORE_SLEEP 4

LMQ_LOCKED static void count_change(struct lmq_queue *queue)
{
    if (queue->saving.changes++ == queue->saving.encoded)
        lmq_queue_maintain_in(queue, LINGER_MS);
}

void lmq_queue_partition_touch(struct lmq_queue_partition *part)
{
    if (!part->unsaved.list)
        lmq_list_push(&part->queue->saving.parts, &part->unsaved);
    count_change(part->queue);
}

LMQ_LOCKED static void add_to_line(struct lmq_queue *queue, struct lmq_line *line,
                                   lmq_job_handle handle)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    count_change(queue);
    if (entry->is_unsaved)
        return;
    entry->is_unsaved = true;
    entry->next_unsaved = 0;
    *(line->first ? &lmq_job_entry_at(&queue->entries, line->last)->next_unsaved : &line->first) =
        handle;
    line->last = handle;
    queue->saving.new_count += line == &queue->saving.new_entries;
}

void lmq_job_entry_touch(struct lmq_queue *queue, lmq_job_handle handle)
{
    struct lmq_save_state *saving = &queue->saving;
    const bool is_stored = lmq_job_entry_at(&queue->entries, handle)->is_stored;
    add_to_line(queue, is_stored ? &saving->changed_entries : &saving->new_entries, handle);
}

void lmq_job_entry_touch_at_once(struct lmq_queue *queue, lmq_job_handle handle)
{
    add_to_line(queue, &queue->saving.new_entries, handle);
}

void lmq_queue_save_bucket_change(struct lmq_queue *queue, struct lmq_buffer *pairs, int64_t *end)
{
    assert(queue->saving.bucket_pairs.size == 0 && !queue->saving.bucket_end);
    queue->saving.bucket_pairs = *pairs;
    queue->saving.bucket_end = end;
    *pairs = (struct lmq_buffer){0};
    /* The batch needs a progress record, for the digest of the buckets. */
    lmq_queue_partition_touch(queue->parts[0]);
}

struct lmq_job_record lmq_job_entry_record(const struct lmq_queue *queue,
                                           const struct lmq_job_entry *entry)
{
    static const enum lmq_fate fates[LMQ_JOB_STATES] = {
        [LMQ_JOB_LEASED] = LMQ_FATE_LEASED,
        [LMQ_JOB_IN_TRANSACTION] = LMQ_FATE_LEASED,
        [LMQ_JOB_DEAD] = LMQ_FATE_DEAD,
        [LMQ_JOB_SKIPPED] = LMQ_FATE_SKIPPED,
        [LMQ_JOB_BACKLOGGED] = LMQ_FATE_BACKLOGGED,
    };
    const struct lmq_job_note *note = lmq_note_of(&queue->entries.notes, entry);
    struct lmq_job_record job = {.fate = fates[entry->state],
                                 .priority = entry->priority,
                                 .bulk = entry->bulk,
                                 .attempts = entry->attempts,
                                 .key = entry->key,
                                 .expires = entry->expires,
                                 .id = note ? note->id : 0};
    if (entry->state == LMQ_JOB_DEAD) {
        job.death = entry->death;
        job.reason = (struct libmq_bytes){entry->reason, entry->reason ? strlen(entry->reason) : 0};
        return job;
    }
    job.crashes = entry->crashes;
    job.excused = entry->excused;
    job.due = entry->due;
    job.is_ready = lmq_job_entry_is_ready(entry) && !entry->keeps_turn;
    job.has_failed = note && note->has_failed;
    job.death = job.has_failed ? note->cause : 0;
    /* A reason is stored again with each claim, and must not take the room that is kept for those.
     */
    if (note && note->reason &&
        lmq_queue_has_spare_room(queue, FRAMING * (int64_t)queue->saving.pairs.size))
        job.reason = (struct libmq_bytes){note->reason, strlen(note->reason)};
    if (entry->is_dated)
        job.date = LMQ_MIN(LMQ_MAX(entry->due - queue->skew_ms, 1), LMQ_MAX_TIME_MS);
    return job;
}

LMQ_LOCKED static void encode_entry(const struct lmq_queue *queue,
                                    const struct lmq_job_entry *entry, struct lmq_buffer *pairs)
{
    const struct lmq_queue_key key = lmq_job_entry_key(queue, entry, LMQ_KIND_JOB);
    if (entry->state != LMQ_JOB_FINISHED) {
        const struct lmq_job_record job = lmq_job_entry_record(queue, entry);
        lmq_job_encode(key, &job, pairs);
        return;
    }
    if (entry->is_stored)
        lmq_queue_put(pairs, key, (struct libmq_bytes){NULL, 0});
    if (entry->body)
        lmq_queue_put(pairs, lmq_job_entry_key(queue, entry, LMQ_KIND_BODY),
                      (struct libmq_bytes){NULL, 0});
}

/* Returns how many it has taken. */
LMQ_LOCKED static size_t encode_line(struct lmq_queue *queue, const struct lmq_line *line,
                                     size_t limit)
{
    size_t count = 0;
    for (lmq_job_handle handle = line->first; handle && count < limit; count++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        encode_entry(queue, entry, &queue->saving.pairs);
        handle = entry->next_unsaved;
    }
    return count;
}

/* Done twice, this changes no digest. */
LMQ_LOCKED static void flip_digests(struct lmq_queue *queue, const struct lmq_line *line,
                                    size_t count)
{
    for (lmq_job_handle handle = line->first; count-- > 0;) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        struct lmq_queue_partition *part = queue->parts[entry->partition];
        if (entry->is_stored == (entry->state == LMQ_JOB_FINISHED)) {
            part->progress.digest ^= lmq_scatter((uint64_t)entry->offset);
            if (!part->unsaved.list)
                lmq_list_push(&queue->saving.parts, &part->unsaved);
        }
        handle = entry->next_unsaved;
    }
}

static void clear_line(struct lmq_queue *queue, struct lmq_line *line, size_t count)
{
    while (count-- > 0) {
        const lmq_job_handle handle = line->first;
        struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        line->first = entry->next_unsaved;
        entry->is_unsaved = false;
        entry->is_stored = true;
        if (entry->state == LMQ_JOB_FINISHED)
            lmq_job_entry_free(&queue->entries, handle);
    }
}

LMQ_LOCKED static void encode_progress(struct lmq_queue_partition *part, struct lmq_buffer *pairs)
{
    const struct lmq_queue_key key = {LMQ_KIND_PROGRESS, part->queue->id, part->partition, 0};
    const int64_t digest = lmq_overflows_digest(&part->progress);
    const bool has_changed = digest != part->stored_overflows;
    part->progress.bucket_digest = part->queue->buckets.digest;
    part->progress.downtime_ms = part->queue->downtime_ms;
    lmq_progress_encode(key, &part->progress, has_changed ? digest : part->progress.overflow_digest,
                        pairs);
    if (has_changed)
        lmq_overflows_encode(key, &part->progress, pairs);
}

static void clear_parts(struct lmq_list *parts)
{
    for (struct lmq_queue_partition *part;
         (part = LMQ_LIST_POP(parts, struct lmq_queue_partition, unsaved));) {
        const int64_t digest = lmq_overflows_digest(&part->progress);
        if (digest != part->stored_overflows)
            part->stored_overflows = part->progress.overflow_digest = digest;
    }
}

LMQ_LOCKED static void encode_cursors(struct lmq_queue *queue)
{
    struct lmq_save_state *saving = &queue->saving;
    const struct lmq_ids *ids = &queue->ids;
    const int64_t count = queue->definition.dedupe_count;
    LMQ_LIST_EACH (part, &saving->parts, struct lmq_queue_partition, unsaved)
        encode_progress(part, &saving->pairs);
    if (saving->has_new_step)
        lmq_calendar_steps_encode(queue->id, &queue->steps, &saving->pairs);
    for (int64_t i = LMQ_MAX(ids->saved_serial, ids->serial - count); i < ids->serial; i++)
        lmq_seen_encode((struct lmq_queue_key){LMQ_KIND_SEEN, queue->id, (int32_t)(i % count), 0},
                        &ids->ring[i % count], &saving->pairs);
}

/* If there is no memory, nothing has changed. */
LMQ_LOCKED static bool encode(struct lmq_queue *queue)
{
    struct lmq_save_state *saving = &queue->saving;
    struct lmq_line *lines[] = {&saving->changed_entries, &saving->new_entries};
    const size_t counts[] = {encode_line(queue, lines[0], MAX_CHANGED_ENTRIES),
                             encode_line(queue, lines[1], SIZE_MAX)};
    for (size_t i = 0; i < LMQ_COUNT(counts); i++)
        flip_digests(queue, lines[i], counts[i]);
    encode_cursors(queue);
    lmq_put(&saving->pairs, saving->bucket_pairs.data, saving->bucket_pairs.size);
    if (saving->pairs.failed) {
        for (size_t i = 0; i < LMQ_COUNT(counts); i++)
            flip_digests(queue, lines[i], counts[i]);
        lmq_buffer_free(&saving->pairs);
        return false;
    }
    for (size_t i = 0; i < LMQ_COUNT(counts); i++)
        clear_line(queue, lines[i], counts[i]);
    clear_parts(&saving->parts);
    lmq_buffer_free(&saving->bucket_pairs);
    saving->new_count = 0;
    saving->has_new_step = false;
    queue->ids.saved_serial = queue->ids.serial;
    if (!saving->changed_entries.first)
        saving->encoded = saving->changes;
    return true;
}

LMQ_LOCKED static void count_as_written(struct lmq_queue *queue)
{
    struct lmq_save_state *saving = &queue->saving;
    if (saving->bucket_end && saving->bucket_pairs.size == 0) {
        *saving->bucket_end = saving->written_end;
        saving->bucket_end = NULL;
    }
    saving->written = saving->encoded;
    saving->must_drain = saving->must_drain && saving->written < saving->changes;
    queue->has_promised = queue->has_promised && saving->written < saving->changes;
    saving->pairs.size = 0;
    if (saving->pairs.capacity > MAX_KEPT_BYTES)
        lmq_buffer_free(&saving->pairs);
}

LMQ_LOCKED static void on_written(struct lmq_journal_write *write,
                                  const struct libmq_error *failure)
{
    struct lmq_queue *queue = LMQ_OWNER(write, struct lmq_queue, saving.write);
    struct lmq_save_state *saving = &queue->saving;
    if (failure) {
        saving->failures++;
        saving->failure = *failure;
    } else {
        saving->written_end = lmq_journal_write_end(write);
        count_as_written(queue);
    }
    lmq_queue_end_turn(queue, &saving->is_writing);
    lmq_queue_drop(queue);
}

/* It may return 0 with nothing started, after it has released the lock. */
LMQ_MAY_UNLOCK static int start_write(struct lmq_queue *queue, struct libmq_error *err)
{
    const struct lmq_journal *journal = lmq_store_journal(queue->queues->store);
    struct lmq_save_state *saving = &queue->saving;
    if (saving->pairs.size == 0 && !encode(queue))
        return lmq_fail_memory(err);
    if (saving->pairs.size == 0 ||
        lmq_runtime_is_passive(lmq_log_runtime(lmq_journal_log(journal)))) {
        count_as_written(queue);
        return 0;
    }
    const int64_t bytes = LMQ_BATCH_HEADER + FRAMING * (int64_t)saving->pairs.size;
    if (!lmq_log_problem(lmq_journal_log(journal)) && !lmq_journal_has_room(journal, bytes))
        return lmq_journal_await_room(journal, bytes, err);
    saving->write = (struct lmq_journal_write){.is_lazy = true, .done = on_written};
    const int rc = lmq_journal_enqueue(journal, &saving->write, &saving->pairs, err);
    if (rc != 0)
        return rc;
    saving->is_writing = true;
    queue->references++;
    lmq_journal_hurry(&saving->write);
    return 0;
}

int lmq_queue_write(struct lmq_queue *queue, uint64_t changes, int64_t deadline,
                    struct libmq_error *err)
{
    const struct lmq_save_state *saving = &queue->saving;
    const uint64_t failures = saving->failures;
    int rc = 0;
    int tries = 0;
    while (rc == 0 && saving->written < changes && !queue->is_deleted) {
        if (saving->failures != failures)
            rc = lmq_error_copy(err, &saving->failure);
        else if (!saving->is_writing)
            rc = start_write(queue, err);
        else if (tries++ < TRIES_BEFORE_SLEEP)
            lmq_let_others_in(lmq_queue_runtime(queue));
        else if (!lmq_wait(lmq_queue_runtime(queue), &queue->cond, deadline))
            rc = lmq_fail(err, LIBMQ_ETIMEDOUT, "the write is still on its way; flush again");
    }
    if (rc != 0)
        lmq_error_prefix(err, "the state of queue %s is not stored",
                         lmq_quote(queue->definition.name).text);
    return rc;
}

int lmq_queue_write_all(struct lmq_queue *queue, struct libmq_error *err)
{
    const int rc = lmq_queue_write(queue, queue->saving.changes, LMQ_NEVER, err);
    return rc != 0 ? rc : lmq_queue_check(queue, err);
}

int lmq_queue_write_buckets(struct lmq_queue *queue, struct libmq_error *err)
{
    return queue->saving.bucket_end ? lmq_queue_write_all(queue, err) : 0;
}

int lmq_queue_sync(struct lmq_queue *queue, uint64_t changes, int64_t deadline,
                   struct libmq_error *err)
{
    struct lmq_log *log = lmq_journal_log(lmq_store_journal(queue->queues->store));

    int rc = lmq_queue_write(queue, changes, deadline, err);
    const int64_t end = queue->saving.written_end;
    if (rc != 0 || lmq_writer_durable_end(log) >= end)
        return rc;
    rc = lmq_writer_sync(log, end, deadline, err);
    return rc != 0 && lmq_log_problem(log) ? lmq_log_fail_unsynced(log, err) : rc;
}

bool lmq_queue_has_spare_room(const struct lmq_queue *queue, int64_t bytes)
{
    const struct lmq_log *log = lmq_journal_log(lmq_store_journal(queue->queues->store));
    return lmq_runtime_is_passive(lmq_log_runtime(log)) ||
           lmq_journal_has_room(lmq_store_journal(queue->queues->store),
                                bytes + 2 * lmq_log_settings(log)->segment_bytes);
}

/* A passive store's queues may be older than its logs. Only dropping removes the records of jobs
 * that are unfinished. */
LMQ_LOCKED static bool has_writer_finished(const struct lmq_log *log, struct lmq_range range)
{
    return lmq_runtime_is_passive(lmq_log_runtime(log)) && range.end <= lmq_log_start(log) &&
           lmq_log_removed(log)[LMQ_DROPPED] == 0;
}

void lmq_queue_partition_lose(struct lmq_queue_partition *part, struct lmq_range range,
                              int64_t count)
{
    struct lmq_range *unreported = &part->progress.unreported;
    range.end = LMQ_MAX(range.end, range.first + 1);
    if (count <= 0 || has_writer_finished(part->log, range))
        return;
    if (part->loss.list) {
        range = (struct lmq_range){LMQ_MIN(range.first, unreported->first),
                                   LMQ_MAX(range.end, unreported->end)};
    } else {
        lmq_list_push(&part->queue->losses, &part->loss);
        lmq_notice(lmq_log_runtime(part->log), LIBMQ_LOG_WARNING,
                   "%s: queue %s has lost jobs from offset %" PRId64, lmq_log_name(part->log),
                   lmq_quote(part->queue->definition.name).text, range.first);
        lmq_queue_wake_workers(part->queue, false);
    }
    *unreported = range;
    part->progress.tallies[LMQ_TALLY_LOST] += LMQ_MIN(count, INT32_MAX);
    lmq_queue_partition_touch(part);
}
