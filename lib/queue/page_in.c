/* From buckets to delayed entries. */
#include "queue/paging.h"

/* One step of a refill pages in no more buckets than this, so that a claim stays prompt. */
#define BUCKETS_AT_ONCE 32

/* A job whose bucket has its body goes back to using its record in the topic, if that is held. */
LMQ_LOCKED static bool needs_body(const struct lmq_queue *queue, const struct lmq_job_entry *job)
{
    const struct lmq_queue_partition *part = queue->parts[job->partition];
    return job->body && (!lmq_log_is_readable(part->log) ||
                         job->offset < LMQ_MAX(part->progress.floor, lmq_log_start(part->log)));
}

/* Encodes a record for each body that is needed, and counts them. */
LMQ_LOCKED static int pack_bodies(const struct lmq_queue *queue, struct lmq_bucket_reader *reader,
                                  struct lmq_buffer *pairs, int64_t *count, struct libmq_error *err)
{
    struct lmq_job_entry job;
    int rc = 0;
    while (rc >= 0 && lmq_bucket_next_job(queue, reader, &job)) {
        if (!needs_body(queue, &job) ||
            (rc = lmq_record_reader_take_body(&reader->records, reader->item.body, err)) != 1)
            continue;
        lmq_body_encode(lmq_job_entry_key(queue, &job, LMQ_KIND_BODY), &reader->records.message,
                        pairs);
        ++*count;
    }
    return rc >= 0 && pairs->failed ? lmq_fail_memory(err) : LMQ_MIN(rc, 0);
}

/* The bodies that have been stored in the journal, in the order of their jobs. */
struct stored_bodies {
    struct lmq_input pairs;
    int64_t next; /* the `body` of the first that is left */
};

/* Returns the job's `body`, or 0 if it has none among those. */
static int64_t take_stored(struct stored_bodies *stored, const struct lmq_job_entry *job)
{
    struct lmq_input rest = stored->pairs;
    struct libmq_record record;
    struct lmq_queue_key key;
    if (!lmq_pair_take(&rest, &record) ||
        lmq_queue_key_decode(&(struct libmq_message){.key = record.key}, &key) != 0 ||
        key.partition != job->partition || key.offset != job->offset)
        return 0;
    stored->pairs = rest;
    return stored->next++;
}

/* Takes an entry for each job, before anything else changes. */
static bool reserve(struct lmq_job_entries *entries, int32_t count, struct lmq_line *line)
{
    lmq_job_handle handle = 1;
    for (int32_t i = 0; i < count && (handle = lmq_job_entry_new(entries, 0, 0)); i++)
        lmq_line_push(entries, line, handle);
    return handle;
}

LMQ_LOCKED static void restore(struct lmq_queue *queue, lmq_job_handle handle,
                               const struct lmq_job_entry *job, const struct lmq_bucket_item *item)
{
    struct lmq_job_entries *entries = &queue->entries;
    struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    *entry = *job;
    entry->state = LMQ_JOB_FINISHED;
    entry->bucket = 0;
    entry->keeps_turn = true;
    if (item->job.date)
        lmq_job_entry_mark_dated(queue, entry);
    /* Without memory for either of these, the job runs all the same. */
    if (item->job.has_failed)
        lmq_note_set_failure(&entries->notes, entry, (uint8_t)item->job.death, item->job.reason);
    if (item->body.data && entries->cached_bytes < LMQ_MAX_CACHED_BYTES)
        lmq_job_entry_cache(entries, entry, item->body);
    lmq_job_entry_touch(queue, handle);
    lmq_job_entry_delay(queue, handle);
}

LMQ_LOCKED static int replace(struct lmq_queue *queue, struct lmq_bucket *bucket,
                              struct lmq_bucket_reader *reader, struct stored_bodies stored,
                              struct libmq_error *err)
{
    struct lmq_job_entries *entries = &queue->entries;
    const struct lmq_job_entry *own = lmq_job_entry_at(entries, bucket->handle);
    const bool is_passive = lmq_runtime_is_passive(lmq_queue_runtime(queue));
    struct lmq_buffer pairs = {0};
    struct lmq_line spare = {0};
    struct lmq_job_entry job;
    lmq_queue_put(&pairs, lmq_bucket_key(queue, bucket->number), (struct libmq_bytes){NULL, 0});
    const bool has_memory = !pairs.failed && reserve(entries, bucket->count, &spare) &&
                            lmq_heap_reserve(entries, own->priority);
    while (has_memory && lmq_bucket_next_job(queue, reader, &job)) {
        /* A passive store can write no body, so it goes on reading the bucket's. */
        job.body = is_passive ? job.body : take_stored(&stored, &job);
        restore(queue, lmq_line_pop(entries, &spare), &job, &reader->item);
    }
    for (lmq_job_handle handle; (handle = lmq_line_pop(entries, &spare));)
        lmq_job_entry_free(entries, handle);
    if (!has_memory) {
        lmq_buffer_free(&pairs);
        return lmq_fail_memory(err);
    }
    lmq_queue_forget_bucket(queue, bucket);
    lmq_queue_save_bucket_change(queue, &pairs, NULL);
    return 0;
}

/* Bodies are stored first. After a crash, an open deletes a body that has no job record. */
LMQ_MAY_UNLOCK static int store_bodies(struct lmq_queue *queue, struct lmq_bucket_reader *reader,
                                       struct lmq_buffer *pairs, struct stored_bodies *stored,
                                       struct libmq_error *err)
{
    const struct lmq_journal *journal = lmq_store_journal(queue->queues->store);
    int64_t count = 0;
    int64_t end = 0;
    int rc = pack_bodies(queue, reader, pairs, &count, err);
    if (rc != 0 || count == 0)
        return rc;
    if ((rc = lmq_journal_await_room(journal, 2 * (int64_t)pairs->size, err)) != 0 ||
        (rc = lmq_journal_store(journal, pairs, &end, err)) != 0)
        return rc;
    *stored = (struct stored_bodies){lmq_input_of((struct libmq_bytes){pairs->data, pairs->size}),
                                     end - count + 1};
    return lmq_queue_check(queue, err);
}

int lmq_queue_page_in(struct lmq_queue *queue, struct lmq_bucket *bucket, struct libmq_error *err)
{
    struct lmq_bucket_reader reader = {0};
    struct lmq_buffer pairs = {0};
    struct stored_bodies stored = {0};
    int rc = lmq_queue_write_all(queue, err);
    if (rc == 0 && (rc = lmq_bucket_read(queue, &reader, bucket->number, bucket->end, err)) == 1) {
        const struct lmq_input items = reader.items;
        /* The floor must not pass a job that was found not to need its body. */
        bucket->generation->pins++;
        rc = lmq_runtime_is_passive(lmq_queue_runtime(queue))
                 ? 0
                 : store_bodies(queue, &reader, &pairs, &stored, err);
        bucket->generation->pins--;
        reader.items = items;
        if (rc == 0)
            rc = replace(queue, bucket, &reader, stored, err);
    }
    lmq_buffer_free(&pairs);
    lmq_record_reader_free(&reader.records);
    return rc;
}

int lmq_queue_page_in_due(struct lmq_queue *queue, int priority, struct libmq_error *err)
{
    int rc = 0;
    lmq_queue_advance(queue);
    for (int i = 0; rc == 0 && i < BUCKETS_AT_ONCE && lmq_queue_is_overdue(queue, priority) &&
                    lmq_queue_wants_ready(queue, priority);
         i++) {
        const struct lmq_job_entry *first =
            lmq_job_entry_at(&queue->entries, lmq_heap_first(&queue->entries, priority));
        rc = lmq_queue_page_in(queue, lmq_bucket_find(&queue->buckets, first->bucket), err);
        lmq_queue_advance(queue);
    }
    return rc;
}

LMQ_LOCKED static struct lmq_bucket *first_stale(const struct lmq_queue *queue)
{
    LMQ_LIST_EACH (generation, &queue->buckets.generations, struct lmq_generation, link) {
        if (!generation->is_stale)
            continue;
        LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link)
            if (!bucket->is_unreadable)
                return bucket;
    }
    return NULL;
}

int lmq_queue_page_in_stale(struct lmq_queue *queue, struct libmq_error *err)
{
    int rc = 0;
    for (struct lmq_bucket *bucket;
         rc == 0 && queue->paging.has_stale && (bucket = first_stale(queue));)
        if ((rc = lmq_queue_page_in(queue, bucket, err)) == 0)
            lmq_queue_page_out(queue);
    queue->paging.has_stale = queue->paging.has_stale && rc != 0;
    return rc;
}

/* Deletes some of the buckets of the oldest generation. */
LMQ_LOCKED static int cancel_some(struct lmq_queue *queue, int64_t *count, struct libmq_error *err)
{
    const struct lmq_generation *generation =
        LMQ_LIST_FIRST(&queue->buckets.generations, struct lmq_generation, link);
    struct lmq_buffer pairs = {0};
    int taken = 0;
    LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link) {
        lmq_queue_put(&pairs, lmq_bucket_key(queue, bucket->number), (struct libmq_bytes){NULL, 0});
        if (++taken == LMQ_STEP)
            break;
    }
    if (pairs.failed) {
        lmq_buffer_free(&pairs);
        return lmq_fail_memory(err);
    }
    while (taken-- > 0) {
        struct lmq_bucket *bucket = LMQ_LIST_FIRST(&generation->buckets, struct lmq_bucket, link);
        queue->parts[0]->progress.tallies[LMQ_TALLY_CANCELLED] += bucket->count;
        *count += bucket->count;
        lmq_queue_forget_bucket(queue, bucket);
    }
    lmq_queue_save_bucket_change(queue, &pairs, NULL);
    return 0;
}

int lmq_queue_cancel_buckets(struct lmq_queue *queue, int64_t *count, struct libmq_error *err)
{
    int rc = 0;
    while (rc == 0 && queue->buckets.generations.first)
        if ((rc = lmq_queue_write_all(queue, err)) == 0)
            rc = cancel_some(queue, count, err);
    return rc;
}
