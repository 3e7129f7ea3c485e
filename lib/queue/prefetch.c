#include "queue/private.h"

#include <stdlib.h>

/* A plan is made once so many records in a row have each needed a read, and more jobs are ready. */
#define SCATTERED_READS 8
#define LEAST_READY 64
/* A plan takes one pass over the log. So its memory grows with that of the entries, and the number
 * of passes does not. */
#define LEAST_BYTES (8 * LMQ_MIB)
#define BYTES_PER_ENTRY 16
/* So many entries are planned at one go. */
#define PLANNING_STEP 16384
/* For each job, besides its record: the plan, the map, and the headers of its copy. */
#define OVERHEAD_BYTES 160
/* A run holds few records that are larger, so copying them would save little. */
#define MAX_BULK 14
/* One claim makes no more reads for other jobs than this, so that it stays prompt. */
#define READS_AT_ONCE 16

struct lmq_planned_read {
    int64_t body;
    int64_t offset;
    int32_t partition;
    lmq_job_handle handle;
};

/* A batch of one record follows. A handle may by now belong to another job. */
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

static int compare(const void *left, const void *right)
{
    const struct lmq_planned_read *a = left, *b = right;
    if (a->body != b->body)
        return a->body < b->body ? -1 : 1;
    if (a->partition != b->partition)
        return a->partition < b->partition ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Without memory, the plan is only shorter. */
LMQ_MAY_UNLOCK static void make_plan(struct lmq_queue *queue, uint8_t priority)
{
    struct lmq_prefetch *prefetch = &queue->prefetch;
    size_t capacity = 0;
    const int64_t max_bytes = LMQ_MAX(LEAST_BYTES, (int64_t)queue->entries.last * BYTES_PER_ENTRY);
    int64_t bytes = 0;
    size_t seen = 0;
    for (lmq_job_handle handle = queue->ready[priority].first; handle && bytes < max_bytes;) {
        if (++seen % PLANNING_STEP == 0)
            lmq_let_others_in(lmq_queue_runtime(queue));
        if (queue->is_deleted)
            break;
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        if (entry->state != LMQ_JOB_READY ||
            !lmq_grow(&prefetch->plan, &capacity, prefetch->planned + 1, sizeof *prefetch->plan))
            break;
        if (entry->bulk <= MAX_BULK)
            prefetch->plan[prefetch->planned++] =
                (struct lmq_planned_read){entry->body, entry->offset, entry->partition, handle};
        bytes += OVERHEAD_BYTES + (INT64_C(1) << LMQ_MIN(entry->bulk, MAX_BULK));
        handle = entry->next;
    }
    struct lmq_planned_read *plan = prefetch->plan;
    const size_t count = prefetch->planned;
    lmq_unlock(lmq_queue_runtime(queue));
    if (count > 0)
        qsort(plan, count, sizeof *plan, compare);
    lmq_lock(lmq_queue_runtime(queue));
}

static void keep(struct lmq_prefetch *prefetch, const struct lmq_planned_read *read)
{
    const struct libmq_message *message = &prefetch->reader.message;
    const struct libmq_record record = lmq_record_of(message);
    const size_t fields_size = lmq_record_fields_size(&record);
    const size_t room = lmq_batch_size_of_one(fields_size);
    struct lmq_buffer *copies = &prefetch->copies;
    struct copy_header header = {read->offset, read->partition, 0};
    struct lmq_builder batch;
    if (!lmq_map_reserve(&prefetch->positions) ||
        !lmq_grow(&copies->data, &copies->capacity, copies->size + sizeof header + room, 1))
        return;
    lmq_builder_start(&batch, copies->data + copies->size + sizeof header, room,
                      message->timestamp);
    lmq_builder_add(&batch, &record, fields_size, message->timestamp);
    lmq_builder_finish(&batch);
    header.size = (uint32_t)batch.size;
    memcpy(copies->data + copies->size, &header, sizeof header);
    lmq_map_set(&prefetch->positions, read->handle, copies->size + 1);
    copies->size += sizeof header + batch.size;
}

/* After a failure, each job's own claim meets it again, and deals with it. */
LMQ_MAY_UNLOCK static void follow_plan(struct lmq_queue *queue)
{
    struct lmq_prefetch *prefetch = &queue->prefetch;
    for (int reads = 0; prefetch->done < prefetch->planned && reads < READS_AT_ONCE;) {
        const struct lmq_planned_read *read = &prefetch->plan[prefetch->done++];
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
    reader->message.value = (struct libmq_bytes){copy + sizeof header, header.size};
    return header.offset == entry->offset && header.partition == entry->partition &&
           lmq_record_reader_unwrap(reader);
}

int lmq_prefetch_fetch(struct lmq_queue *queue, lmq_job_handle handle,
                       struct lmq_record_reader *reader, struct libmq_error *err)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    queue->prefetch.claims++;
    if (find_copy(queue, handle, reader))
        return 1;
    if (reader->misses >= SCATTERED_READS && !queue->prefetch.is_busy)
        work_ahead(queue, entry->priority);
    return lmq_job_entry_fetch(queue, entry, reader, err);
}
