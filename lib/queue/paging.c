/* A bucket's entry, and reading its jobs. */
#include "queue/paging.h"

#include <inttypes.h>

/* How much more room a job takes in the journal once it is paged in, and how much more its body
 * may take. */
#define JOB_ROOM 16
#define BODY_ROOM 96

int lmq_queue_add_bucket(struct lmq_queue *queue, int64_t number, struct libmq_bytes value,
                         struct lmq_bucket **bucket)
{
    struct lmq_bucket_item first;
    const int rc = lmq_bucket_add(&queue->buckets, number, value, bucket, &first);
    if (rc != 0)
        return rc;
    (*bucket)->handle = lmq_job_entry_new(&queue->entries, first.partition, first.offset);
    if (!(*bucket)->handle) {
        lmq_bucket_remove(&queue->buckets, *bucket);
        return LIBMQ_ENOMEM;
    }
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, (*bucket)->handle);
    lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_BUCKET);
    lmq_job_entry_set_priority(entry, first.job.priority);
    entry->bucket = number;
    entry->due = first.job.due;
    (*bucket)->date = first.job.date;
    return 0;
}

/* A store that producers have filled must still be able to work off its jobs. */
LMQ_LOCKED static void keep_room(struct lmq_queue *queue, struct lmq_bucket *bucket)
{
    struct lmq_space *space = lmq_store_space(queue->queues->store);
    if (lmq_space_cap(space) == 0 || lmq_runtime_is_passive(lmq_queue_runtime(queue)))
        return;
    bucket->room = (int64_t)bucket->count * JOB_ROOM +
                   (int64_t)(bucket->count - bucket->references) * BODY_ROOM;
    queue->buckets.room += bucket->room;
    lmq_space_add(space, NULL, bucket->room);
}

LMQ_LOCKED static void follow_steps(struct lmq_queue *queue, struct lmq_bucket *bucket,
                                    struct lmq_job_entry *first)
{
    struct lmq_job_entry last = {.due = first->due + bucket->span_ms};
    lmq_job_entry_replay_steps(queue, &last, bucket->date + bucket->span_ms, bucket->number);
    lmq_job_entry_replay_steps(queue, first, bucket->date, bucket->number);
    lmq_job_entry_mark_dated(queue, first);
    bucket->span_ms = last.due - first->due;
}

void lmq_queue_schedule_bucket(struct lmq_queue *queue, struct lmq_bucket *bucket)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, bucket->handle);
    if (bucket->date)
        follow_steps(queue, bucket, entry);
    else
        entry->due = LMQ_MAX(entry->due - queue->downtime_ms, 1);
    keep_room(queue, bucket);
    lmq_heap_push(&queue->entries, bucket->handle);
}

void lmq_queue_forget_bucket(struct lmq_queue *queue, struct lmq_bucket *bucket)
{
    lmq_space_add(lmq_store_space(queue->queues->store), NULL, -bucket->room);
    if (!lmq_runtime_is_passive(lmq_queue_runtime(queue)))
        lmq_journal_note_outdated(lmq_store_journal(queue->queues->store), bucket->size);
    lmq_heap_remove(&queue->entries, bucket->handle);
    lmq_job_entry_free(&queue->entries, bucket->handle);
    lmq_bucket_remove(&queue->buckets, bucket);
}

/* The bucket stays in the queue's digest, and keeps its jobs' records in the topic. So the next
 * open finds that it is missing, and reads those again. */
LMQ_LOCKED static void mark_unreadable(struct lmq_queue *queue, struct lmq_bucket *bucket)
{
    if (!bucket || bucket->is_unreadable)
        return;
    bucket->is_unreadable = true;
    bucket->generation->pins++;
    lmq_heap_remove(&queue->entries, bucket->handle);
    lmq_queue_arm(queue);
    if (!lmq_runtime_is_passive(lmq_queue_runtime(queue)))
        lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_ERROR,
                   LMQ_JOURNAL_TOPIC "-0: record %" PRId64 " is damaged, and has %" PRId32
                                     " delayed jobs of queue %s; reopen the store, so that the "
                                     "queue reads them from its topic again",
                   bucket->end - 1, bucket->count, lmq_quote(queue->definition.name).text);
}

static bool is_bucket(const struct libmq_message *message, int64_t number)
{
    struct lmq_queue_key key;
    return lmq_journal_kind(message) == LMQ_KIND_BUCKET && message->value.data &&
           lmq_queue_key_decode(message, &key) == 0 && key.offset == number;
}

int lmq_bucket_read(struct lmq_queue *queue, struct lmq_bucket_reader *reader, int64_t number,
                    int64_t end, struct libmq_error *err)
{
    struct lmq_log *log = lmq_journal_log(lmq_store_journal(queue->queues->store));
    struct libmq_error failure;
    const int found = lmq_record_reader_find(&reader->records, log, end - 1, end, &failure);
    reader->number = number;
    reader->end = end;
    reader->items = (struct lmq_input){0};
    if (queue->is_deleted)
        return lmq_queue_check(queue, err);
    if (found < 0 && found != LIBMQ_ECORRUPT && found != LIBMQ_ERANGE)
        return lmq_error_copy(err, &failure);
    if (found != 1 || !is_bucket(&reader->records.message, number)) {
        lmq_queue_note_missing_record(queue);
        mark_unreadable(queue, lmq_bucket_find(&queue->buckets, number));
        return 0;
    }
    reader->items = lmq_input_of(reader->records.message.value);
    lmq_bucket_take_generation(&reader->items);
    return 1;
}

bool lmq_bucket_next_job(const struct lmq_queue *queue, struct lmq_bucket_reader *reader,
                         struct lmq_job_entry *job)
{
    const struct lmq_bucket_item *item = &reader->item;
    /* See lmq_queue_page_in_stale(). */
    do {
        if (!lmq_bucket_take(&reader->items, &reader->item))
            return false;
    } while (!queue->parts[item->partition]->log ||
             item->offset >= queue->parts[item->partition]->progress.head);
    *job = (struct lmq_job_entry){.offset = item->offset,
                                  .due = item->job.due,
                                  .expires = item->job.expires,
                                  .body = item->body.data ? reader->end : 0,
                                  .bucket = reader->number,
                                  .partition = item->partition,
                                  .key = item->job.key,
                                  .attempts = item->job.attempts,
                                  .excused = item->job.excused,
                                  .state = LMQ_JOB_DELAYED,
                                  .bulk = item->job.bulk,
                                  .crashes = item->job.crashes};
    lmq_job_entry_set_priority(job, item->job.priority);
    if (item->job.date)
        lmq_job_entry_replay_steps(queue, job, item->job.date, reader->number);
    else
        job->due = LMQ_MAX(job->due - queue->downtime_ms, 1);
    return true;
}
