/* A queue's part in a transaction. The outcome's batch marks its jobs as finished, and the queue
 * then deletes their records as it does any. Each was saved before it joined, so no older record of
 * it can come after that mark. */
#include "queue/private.h"

#include <stdlib.h>

#define JOB_BYTES 64

struct txn_jobs {
    struct lmq_participant participant;
    struct lmq_queue *queue;
    struct lmq_line entries;
    int64_t count;
};

static int64_t max_bytes(const struct lmq_participant *participant)
{
    return ((const struct txn_jobs *)participant)->count * JOB_BYTES;
}

static void encode(const struct lmq_participant *participant, struct lmq_buffer *pairs)
{
    const struct txn_jobs *txn_jobs = (const struct txn_jobs *)participant;
    for (lmq_job_handle handle = txn_jobs->entries.first; handle;) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&txn_jobs->queue->entries, handle);
        lmq_job_encode(lmq_job_entry_key(txn_jobs->queue, entry, LMQ_KIND_JOB),
                       &(struct lmq_job_record){.fate = entry->state == LMQ_JOB_DEAD
                                                            ? LMQ_FATE_DEAD_LETTERED
                                                            : LMQ_FATE_COMPLETED},
                       pairs);
        handle = entry->next;
    }
}

LMQ_LOCKED static void finish(struct lmq_participant *participant, bool committed)
{
    struct txn_jobs *txn_jobs = (struct txn_jobs *)participant;
    struct lmq_queue *queue = txn_jobs->queue;
    for (lmq_job_handle handle;
         queue->is_live && (handle = lmq_line_pop(&queue->entries, &txn_jobs->entries));) {
        const bool is_dead = lmq_job_entry_at(&queue->entries, handle)->state == LMQ_JOB_DEAD;
        if (committed)
            lmq_job_entry_finish(queue, handle,
                                 is_dead ? LMQ_TALLY_DEAD_LETTERED : LMQ_TALLY_COMPLETED);
        else if (is_dead)
            lmq_line_push(&queue->entries, &queue->dead_to_move, handle);
        else if (lmq_runtime_is_closing(lmq_queue_runtime(queue)))
            lmq_job_entry_release(queue, handle);
        else
            lmq_job_entry_fail(queue, handle, LMQ_DIED_ABORTED, 0, NULL);
    }
    txn_jobs->entries = (struct lmq_line){0};
    lmq_queue_drop(queue);
    txn_jobs->queue = NULL;
}

static void destroy(struct lmq_participant *participant)
{
    free(participant);
}

LMQ_LOCKED static struct txn_jobs *txn_jobs_of(struct lmq_queue *queue,
                                               struct lmq_transaction *transaction)
{
    LMQ_LIST_EACH (participant, lmq_transaction_participants(transaction), struct lmq_participant,
                   link)
        if (participant->encode == encode && ((struct txn_jobs *)participant)->queue == queue)
            return (struct txn_jobs *)participant;
    struct txn_jobs *txn_jobs = malloc(sizeof *txn_jobs);
    if (!txn_jobs)
        return NULL;
    *txn_jobs = (struct txn_jobs){.participant = {.max_bytes = max_bytes,
                                                  .encode = encode,
                                                  .finish = finish,
                                                  .destroy = destroy},
                                  .queue = queue};
    queue->references++;
    lmq_transaction_join(transaction, &txn_jobs->participant);
    return txn_jobs;
}

bool lmq_job_entry_join_transaction(struct lmq_queue *queue, lmq_job_handle handle,
                                    struct lmq_transaction *transaction)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    struct txn_jobs *txn_jobs = txn_jobs_of(queue, transaction);
    if (!txn_jobs)
        return false;
    if (entry->state != LMQ_JOB_DEAD)
        lmq_job_entry_set_state(&queue->entries, entry, LMQ_JOB_IN_TRANSACTION);
    lmq_line_push(&queue->entries, &txn_jobs->entries, handle);
    txn_jobs->count++;
    return true;
}

int lmq_queues_restore(struct libmq_store *store, struct lmq_transaction *transaction,
                       const struct libmq_message *message)
{
    struct lmq_queue_key key;
    const int rc = lmq_queue_key_decode(message, &key);
    struct lmq_queue *queue = rc == 0 && lmq_store_queues(store)
                                  ? lmq_queue_by_id(lmq_store_queues(store), key.queue)
                                  : NULL;
    if (!queue || key.kind != LMQ_KIND_JOB || (size_t)key.partition >= queue->part_count)
        return rc;
    const lmq_job_handle handle =
        lmq_job_directory_find(&queue->directory, &queue->entries, key.partition, key.offset);
    struct lmq_job_entry *entry = handle ? lmq_job_entry_at(&queue->entries, handle) : NULL;
    if (!entry || (entry->state != LMQ_JOB_READY && entry->state != LMQ_JOB_BLOCKED &&
                   entry->state != LMQ_JOB_LEASED))
        return 0;
    /* A close has given its attempt back. */
    entry->attempts =
        (uint16_t)LMQ_MIN(entry->attempts + (entry->state != LMQ_JOB_LEASED), UINT16_MAX);
    return lmq_job_entry_join_transaction(queue, handle, transaction) ? 0 : LIBMQ_ENOMEM;
}
