/* A listing works on copies of entries, since it releases the lock to read their records. */
#include "queue/paging.h"

int lmq_job_copy_fetch(struct lmq_queue *queue, struct lmq_job_entry *copy,
                       struct lmq_record_reader *reader, struct libmq_error *err)
{
    const struct lmq_job_entry *original = lmq_job_entry_original(&queue->entries, copy);
    if (original && original->cached)
        return lmq_record_reader_take_body(reader, lmq_job_entry_cached(original), err);
    const int found = lmq_job_entry_fetch(queue, copy, reader, err);
    original = lmq_job_entry_original(&queue->entries, copy);
    if (found != 0 || !original || original->body == copy->body)
        return found;
    copy->body = original->body;
    return lmq_job_entry_fetch(queue, copy, reader, err);
}

struct failure {
    const char *cause; /* NULL if the job has not failed */
    char reason[LIBMQ_MAX_JOB_TEXT + 1];
};

static void set_failure(struct failure *failure, enum lmq_death cause, const char *reason,
                        size_t size)
{
    failure->cause = lmq_death_name(cause);
    if (size > 0)
        memcpy(failure->reason, reason, LMQ_MIN(size, LIBMQ_MAX_JOB_TEXT));
}

LMQ_LOCKED static void look_at_entry(const struct lmq_queue *queue,
                                     const struct lmq_job_entry *copy, struct failure *failure)
{
    const struct lmq_job_entry *original = lmq_job_entry_original(&queue->entries, copy);
    const struct lmq_job_note *note = lmq_note_of(&queue->entries.notes, original);
    const bool has_died = original && original->state == LMQ_JOB_DEAD;
    const char *reason = has_died ? original->reason : note ? note->reason : NULL;
    if (has_died || (note && note->has_failed))
        set_failure(failure, has_died ? original->death : note->cause, reason,
                    reason ? strlen(reason) : 0);
}

LMQ_MAY_UNLOCK static int look_in_bucket(struct lmq_queue *queue, const struct lmq_job_entry *copy,
                                         struct failure *failure, struct libmq_error *err)
{
    const struct lmq_bucket *bucket = lmq_bucket_find(&queue->buckets, copy->bucket);
    struct lmq_bucket_reader reader = {0};
    struct lmq_bucket_item item;
    const int rc = lmq_bucket_read(queue, &reader, bucket->number, bucket->end, err);
    if (rc == 1 &&
        lmq_record_reader_find_item(&reader.records, copy->partition, copy->offset, &item) &&
        item.job.has_failed)
        set_failure(failure, item.job.death, item.job.reason.data, item.job.reason.size);
    lmq_record_reader_free(&reader.records);
    return LMQ_MIN(rc, 0);
}

int lmq_job_copy_show(struct lmq_queue *queue, struct lmq_job_entry *copy,
                      struct lmq_record_reader *reader, struct lmq_chain *chain,
                      struct libmq_error *err)
{
    struct failure failure = {0};
    int rc = copy->bucket && copy->attempts > 0 ? look_in_bucket(queue, copy, &failure, err) : 0;
    if (rc != 0 || (rc = lmq_job_copy_fetch(queue, copy, reader, err)) != 1)
        return rc;
    look_at_entry(queue, copy, &failure);
    rc = lmq_job_show(queue, copy, &reader->message, failure.cause, failure.reason, chain, err);
    return rc == 0 ? 1 : rc;
}
