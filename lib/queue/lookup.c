/* Finding a queue, keeping it, and taking turns at it. */
#include "queue/private.h"

#include <stdlib.h>

struct lmq_id_text lmq_queue_id_text(uint64_t id)
{
    struct lmq_id wide = {{0}};
    lmq_store64(wide.bytes, id);
    struct lmq_id_text text = lmq_id_text(&wide);
    text.text[2 * sizeof id] = '\0';
    return text;
}

struct lmq_queue *lmq_queue_by_id(struct lmq_queues *queues, uint64_t id)
{
    if (!queues->latest || queues->latest->id != id)
        queues->latest = lmq_table_find(&queues->by_id, lmq_queue_id_text(id).text);
    return queues->latest;
}

int lmq_queue_name_check(const char *name, struct libmq_error *err)
{
    return lmq_name_check("queue", name, LIBMQ_MAX_QUEUE_NAME, err);
}

int lmq_queue_find(const struct lmq_queues *queues, const char *name, struct lmq_queue **queue,
                   struct libmq_error *err)
{
    const int rc = lmq_queue_name_check(name, err);
    if (rc != 0)
        return rc;
    if (!(*queue = queues ? lmq_table_find(&queues->by_name, name) : NULL))
        return lmq_fail(err, LIBMQ_ENOQUEUE, "there is no queue %s", lmq_quote(name).text);
    (*queue)->references++;
    return 0;
}

void lmq_queue_drop(struct lmq_queue *queue)
{
    if (--queue->references > 0)
        return;
    for (size_t i = 0; i < queue->part_count; i++) {
        lmq_map_free(&queue->parts[i]->handles);
        free(queue->parts[i]->progress.overflows);
        free(queue->parts[i]);
    }
    free(queue->parts);
    free(queue->unreadable);
    free(queue->ids.ring);
    lmq_map_free(&queue->ids.slots);
    lmq_map_free(&queue->keys);
    lmq_map_free(&queue->key_waiters);
    lmq_job_directory_free(&queue->directory);
    lmq_buckets_free(&queue->buckets);
    lmq_job_entries_free(&queue->entries);
    lmq_record_reader_free(&queue->head_reader);
    lmq_record_reader_free(&queue->backlog_reader);
    lmq_buffer_free(&queue->saving.pairs);
    lmq_buffer_free(&queue->saving.bucket_pairs);
    lmq_queue_definition_free(&queue->definition);
    if (queue->topic)
        lmq_topic_drop(queue->topic);
    pthread_cond_destroy(&queue->cond);
    free(queue);
}

int lmq_queue_enter(struct libmq_store *store, const char *name, struct lmq_queue **queue,
                    struct libmq_error *err)
{
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) != 0 ||
        (rc = lmq_queue_find(lmq_store_queues(store), name, queue, err)) != 0)
        lmq_leave(store, rc);
    return rc;
}

int lmq_queue_leave(struct lmq_queue *queue, int rc)
{
    struct libmq_store *store = queue->queues->store;
    lmq_queue_drop(queue);
    return lmq_leave(store, rc);
}

int lmq_queue_check(const struct lmq_queue *queue, struct libmq_error *err)
{
    if (lmq_runtime_is_closing(lmq_queue_runtime(queue)))
        return lmq_fail_closed(err);
    return queue->is_deleted
               ? lmq_fail(err, LIBMQ_ENOQUEUE, "queue %s was deleted, or its topic was",
                          lmq_quote(queue->definition.name).text)
               : 0;
}

void lmq_queue_take_turn(struct lmq_queue *queue, bool *flag)
{
    while (*flag)
        lmq_wait(lmq_queue_runtime(queue), &queue->cond, LMQ_NEVER);
    *flag = true;
}

void lmq_queue_end_turn(struct lmq_queue *queue, bool *flag)
{
    *flag = false;
    pthread_cond_broadcast(&queue->cond);
}

bool lmq_queues_is_obsolete(const struct libmq_store *store, const struct libmq_message *message)
{
    struct lmq_queue_key key;
    return lmq_queue_key_decode(message, &key) == 0 &&
           !lmq_queue_by_id(lmq_store_queues(store), key.queue);
}
