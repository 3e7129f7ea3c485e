#include "queue/private.h"

#include <stdlib.h>

/* A plan is made once so many records in a row have each needed a read, and more jobs are ready. */
#define SCATTERED_READS 8
#define LEAST_READY 64
/* A plan takes one pass over the log, and no more memory than this. */
#define MAX_PLAN_BYTES (8 * LMQ_MIB)
/* For each job, besides its record: the plan, the map, and the header of its copy. */
#define OVERHEAD_BYTES 96
/* A run holds few records that are larger, so copying them would save little. */
#define MAX_BULK 14
/* One claim makes no more reads for other jobs than this, so that it stays prompt. */
#define READS_AT_ONCE 16

/* The record follows, as lmq_body_store() encodes it. A handle may by now belong to another job. */
struct copy_header {
    int64_t offset;
    int32_t partition;
    uint32_t size;
};

void lmq_prefetch_clear(struct lmq_prefetch *prefetch)
{
    if (prefetch->is_busy)
        return;
    free(prefetch->plan);
    lmq_record_reader_free(&prefetch->reader);
    lmq_buffer_free(&prefetch->copies);
    lmq_map_free(&prefetch->positions);
    *prefetch = (struct lmq_prefetch){0};
}

/* Without memory, the plan is only shorter. */
LMQ_MAY_UNLOCK static void make_plan(struct lmq_queue *queue, uint8_t priority)
{
    struct lmq_prefetch *prefetch = &queue->prefetch;
    size_t capacity = 0;
    int64_t bytes = 0;
    for (lmq_job_handle handle = queue->ready[priority].first; handle && bytes < MAX_PLAN_BYTES;) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        if (!lmq_grow(&prefetch->plan, &capacity, prefetch->planned + 1, sizeof *prefetch->plan))
            break;
        if (entry->bulk <= MAX_BULK && !entry->cached)
            prefetch->plan[prefetch->planned++] =
                (struct lmq_job_place){entry->body, entry->offset, entry->partition, handle};
        bytes += OVERHEAD_BYTES + (INT64_C(1) << LMQ_MIN(entry->bulk, MAX_BULK));
        handle = entry->next;
    }
    struct lmq_job_place *plan = prefetch->plan;
    const size_t count = prefetch->planned;
    lmq_unlock(lmq_queue_runtime(queue));
    if (count > 0)
        qsort(plan, count, sizeof *plan, lmq_job_place_compare);
    lmq_lock(lmq_queue_runtime(queue));
}

static void keep(struct lmq_prefetch *prefetch, const struct lmq_job_place *read)
{
    struct lmq_buffer *copies = &prefetch->copies;
    struct copy_header header = {read->offset, read->partition, 0};
    const size_t room = (size_t)2 << MAX_BULK;
    if (!lmq_map_reserve(&prefetch->positions) ||
        !lmq_buffer_reserve(copies, copies->size + sizeof header + room))
        return;
    uint8_t *copy = copies->data + copies->size;
    header.size = (uint32_t)lmq_body_store(copy + sizeof header, room, &prefetch->reader.message);
    memcpy(copy, &header, sizeof header);
    lmq_map_set(&prefetch->positions, read->handle, copies->size + 1);
    copies->size += sizeof header + header.size;
}

/* After a failure, each job's own claim meets it again, and deals with it. */
LMQ_MAY_UNLOCK static void follow_plan(struct lmq_queue *queue)
{
    struct lmq_prefetch *prefetch = &queue->prefetch;
    for (int reads = 0; prefetch->done < prefetch->planned && reads < READS_AT_ONCE;) {
        const struct lmq_job_place *read = &prefetch->plan[prefetch->done++];
        const struct lmq_job_entry entry = {
            .offset = read->offset, .body = read->body, .partition = read->partition};
        const int found = lmq_job_entry_fetch(queue, &entry, &prefetch->reader, NULL);
        if (found == 1)
            keep(prefetch, read);
        else if (found < 0)
            prefetch->done = prefetch->planned;
        reads += found != 1 || prefetch->reader.misses > 0;
    }
}

LMQ_MAY_UNLOCK static void work_ahead(struct lmq_queue *queue, uint8_t priority)
{
    struct lmq_prefetch *prefetch = &queue->prefetch;
    /* A plan is not given up early for the sake of a few jobs that came later. */
    const bool is_spent = prefetch->claims >= prefetch->planned;
    if (is_spent)
        lmq_prefetch_clear(prefetch);
    prefetch->is_busy = true;
    if (is_spent && queue->entries.counts[LMQ_JOB_READY] >= LEAST_READY)
        make_plan(queue, priority);
    follow_plan(queue);
    prefetch->is_busy = false;
}

LMQ_LOCKED static bool find_copy(const struct lmq_queue *queue, lmq_job_handle handle,
                                 struct lmq_record_reader *reader)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    const struct lmq_log *log = queue->parts[entry->partition]->log;
    const uint64_t position = lmq_map_get(&queue->prefetch.positions, handle);
    struct copy_header header;
    if (!position ||
        (!entry->body && (!lmq_log_is_readable(log) || entry->offset < lmq_log_start(log))))
        return false;
    const uint8_t *copy = queue->prefetch.copies.data + (position - 1);
    memcpy(&header, copy, sizeof header);
    const struct libmq_bytes body = {copy + sizeof header, header.size};
    return header.offset == entry->offset && header.partition == entry->partition &&
           lmq_record_reader_take_body(reader, body, NULL) == 1;
}

int lmq_prefetch_fetch(struct lmq_queue *queue, lmq_job_handle handle,
                       struct lmq_record_reader *reader, struct libmq_error *err)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    queue->prefetch.claims++;
    if (entry->cached)
        return lmq_record_reader_take_body(reader, lmq_job_entry_cached(entry), err);
    if (find_copy(queue, handle, reader))
        return 1;
    if (reader->misses >= SCATTERED_READS && !queue->prefetch.is_busy)
        work_ahead(queue, entry->priority);
    return lmq_job_entry_fetch(queue, entry, reader, err);
}
