/* Decides whether a job is to blame when its process crashes or its lease runs out. Both happen to
 * many jobs at once, most of which have done no harm, and some of which never started.
 *
 * No job dies of its first crash. A job that has been out in two crashes in a row, or in one with
 * at most one attempt left, is a suspect. A store lets out one suspect at a time, beside any number
 * of other jobs. If a worker holds that suspect for long, the next one is let out too. A job dies
 * of a crash only if it was the only suspect out. Once one of its attempts ends in any other way,
 * its crashes no longer count as attempts.
 *
 * A timeout counts as an attempt only if the worker held no other job during the lease. After one
 * that does not count, the job gets a claim to itself, so that the next one can. */
#include "queue/private.h"

#define SUSPICIOUS_CRASHES 2
#define FIRST_WAIT_MS INT64_C(30000)
#define MAX_DOUBLINGS 10

LMQ_LOCKED static bool reaches_limit(const struct lmq_queue *queue,
                                     const struct lmq_job_entry *entry, int more)
{
    return queue->definition.max_attempts > 0 &&
           entry->attempts - entry->excused + more >= queue->definition.max_attempts;
}

bool lmq_job_entry_is_out_of_attempts(const struct lmq_queue *queue,
                                      const struct lmq_job_entry *entry)
{
    return reaches_limit(queue, entry, 0);
}

/* `more` is 1 for an entry whose next attempt is not counted yet. */
LMQ_LOCKED static bool is_suspect(const struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                  int more)
{
    return entry->crashes >= SUSPICIOUS_CRASHES ||
           (entry->crashes > 0 && reaches_limit(queue, entry, more));
}

bool lmq_job_entry_is_suspect(const struct lmq_queue *queue, const struct lmq_job_entry *entry)
{
    return is_suspect(queue, entry, 1);
}

/* A crash with two suspects out blames neither. So the wait doubles with each crash, until a slow
 * job has the time to finish before a harmful one is let out. */
int64_t lmq_job_entry_suspect_wait_ms(const struct lmq_job_entry *entry)
{
    const int further_crashes = LMQ_MAX(entry->crashes - SUSPICIOUS_CRASHES, 0);
    return FIRST_WAIT_MS << LMQ_MIN(further_crashes, MAX_DOUBLINGS);
}

void lmq_job_entry_excuse(struct lmq_job_entry *entry, int attempts)
{
    entry->excused = (uint16_t)LMQ_MIN(entry->excused + attempts, entry->attempts);
}

void lmq_job_entry_excuse_crashes(struct lmq_job_entry *entry)
{
    lmq_job_entry_excuse(entry, entry->crashes);
    entry->crashes = 0;
}

int64_t lmq_queues_count_suspects_out(const struct lmq_queues *queues)
{
    int64_t count = 0;
    for (size_t i = 0; i < queues->by_id.count; i++) {
        const struct lmq_queue *queue = lmq_table_item(&queues->by_id, i);
        for (lmq_job_handle handle = 1; handle <= queue->entries.last; handle++) {
            const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
            count += entry->state == LMQ_JOB_LEASED && is_suspect(queue, entry, 0);
        }
    }
    return count;
}

bool lmq_job_entry_note_crash(const struct lmq_queue *queue, struct lmq_job_entry *entry,
                              int64_t suspects)
{
    const bool is_to_blame = suspects == 1 && is_suspect(queue, entry, 0);
    entry->crashes = (uint8_t)LMQ_MIN(entry->crashes + 1, UINT8_MAX);
    return is_to_blame && lmq_job_entry_is_out_of_attempts(queue, entry);
}
