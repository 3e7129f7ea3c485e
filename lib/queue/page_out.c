/* From delayed entries to buckets.
 *
 * A bucket also gets the records of jobs that were moved to the journal. With room to spare it gets
 * copies of small records too, since those of one bucket lie scattered over the topic, and each
 * would cost the read of a whole batch. */
#include "queue/paging.h"

#include "base/pages.h"

#include <stdlib.h>

#define MAX_BUCKET_BYTES (32 * LMQ_KIB)

/* A delayed entry, as it was when it was chosen. */
struct choice {
    struct lmq_job_place place; /* first, for sorting */
    int64_t due;
    uint32_t body_start; /* in `bodies` */
    uint16_t body_size;  /* 0 if it was not read */
    uint8_t kind;        /* a bucket's jobs have one priority, and all or none have dates */
};

struct page_out {
    struct lmq_queue *queue;
    int64_t limit; /* on the weight of a generation, and on its bodies */
    int64_t generation;
    int64_t bucket_bytes;
    bool copies_small_records;
    struct choice *choices;
    size_t count;
    uint8_t *bodies;
    struct lmq_buffer value;
};

/* ---- Choosing ---- */

LMQ_LOCKED static bool wants_body(const struct page_out *out, const struct lmq_job_entry *entry)
{
    const bool fits = INT64_C(1) << entry->bulk <= out->bucket_bytes;
    return fits && (entry->body || (out->copies_small_records && entry->bulk <= LMQ_SMALL_BULK));
}

/* A job with a unique id, or one that has its key, must be known to the jobs that come later. */
LMQ_LOCKED static bool may_go(const struct lmq_queue *queue, const struct lmq_job_entry *entry,
                              bool has_body)
{
    if (entry->state != LMQ_JOB_DELAYED || entry->has_key || entry->is_unsaved ||
        entry->body == LMQ_BODY_PENDING)
        return false;
    const struct lmq_job_note *note = lmq_note_of(&queue->entries.notes, entry);
    const struct lmq_queue_partition *part = queue->parts[entry->partition];
    if ((note && note->id) || lmq_job_entry_is_stranded(queue, entry))
        return false;
    return has_body ||
           (!entry->body && entry->offset >= LMQ_MAX(part->move_end, lmq_log_start(part->log)));
}

/* Returns the weight of those that it has chosen. A moved job weighs as much as its body, so that
 * the bodies that are read also fit. */
LMQ_LOCKED static int64_t choose(struct page_out *out)
{
    const struct lmq_job_entries *entries = &out->queue->entries;
    lmq_job_handle *handle = &out->queue->paging.last_looked_at;
    int64_t weight = 0;
    out->count = 0;
    for (lmq_job_handle left = entries->last; left > 0 && weight < out->limit; left--) {
        *handle = *handle % entries->last + 1;
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, *handle);
        const bool has_body = wants_body(out, entry);
        if (!may_go(out->queue, entry, has_body))
            continue;
        out->choices[out->count++] =
            (struct choice){.place = {entry->body, entry->offset, entry->partition, *handle},
                            .due = entry->due,
                            .kind = (uint8_t)(2 * entry->priority + entry->is_dated)};
        weight += LMQ_MAX(lmq_job_entry_weight(entry), (int64_t)has_body << entry->bulk);
    }
    return weight;
}

/* Returns NULL if the job has finished since. */
static const struct lmq_job_entry *entry_of(const struct lmq_queue *queue,
                                            const struct choice *choice)
{
    return lmq_job_entry_original(&queue->entries,
                                  &(struct lmq_job_entry){.offset = choice->place.offset,
                                                          .partition = choice->place.partition,
                                                          .next = choice->place.handle});
}

static int compare_turns(const void *one, const void *other)
{
    const struct choice *a = one;
    const struct choice *b = other;
    if (a->kind != b->kind)
        return a->kind - b->kind;
    if (a->due != b->due)
        return a->due < b->due ? -1 : 1;
    if (a->place.offset != b->place.offset)
        return a->place.offset < b->place.offset ? -1 : 1;
    return a->place.partition - b->place.partition;
}

LMQ_MAY_UNLOCK static void sort(struct page_out *out, int (*compare)(const void *, const void *))
{
    lmq_unlock(lmq_queue_runtime(out->queue));
    qsort(out->choices, out->count, sizeof *out->choices, compare);
    lmq_lock(lmq_queue_runtime(out->queue));
}

/* Stops at a failure. */
LMQ_MAY_UNLOCK static void read_bodies(struct page_out *out)
{
    struct lmq_queue *queue = out->queue;
    struct lmq_record_reader reader = {0};
    size_t size = 0;
    int found = 0;
    for (size_t i = 0; found >= 0 && i < out->count; i++) {
        struct choice *choice = &out->choices[i];
        const struct lmq_job_entry *entry = entry_of(queue, choice);
        if (!entry || !wants_body(out, entry))
            continue;
        struct lmq_job_entry copy = lmq_job_entry_copy(&queue->entries, choice->place.handle);
        if ((found = lmq_job_copy_fetch(queue, &copy, &reader, NULL)) != 1)
            continue;
        const size_t room = LMQ_MIN((size_t)out->limit - size, UINT16_MAX);
        choice->body_start = (uint32_t)size;
        choice->body_size = (uint16_t)lmq_body_store(out->bodies + size, room, &reader.message);
        size += choice->body_size;
        if (i % LMQ_STEP == 0)
            lmq_let_others_in(lmq_queue_runtime(queue));
    }
    lmq_record_reader_free(&reader);
}

/* ---- Writing ---- */

LMQ_LOCKED static void put_job(struct page_out *out, const struct choice *choice,
                               const struct lmq_job_entry *entry)
{
    struct lmq_bucket_item item = {.partition = entry->partition,
                                   .offset = entry->offset,
                                   .job = lmq_job_entry_record(out->queue, entry)};
    item.job.due = LMQ_MAX(item.job.due, 1) + (entry->is_dated ? 0 : out->queue->downtime_ms);
    if (choice->body_size > 0)
        item.body = (struct libmq_bytes){out->bodies + choice->body_start, choice->body_size};
    lmq_bucket_put(&out->value, &item);
}

/* Encodes a bucket of the choices from `first` on, and returns the end of those that it has looked
 * at. A choice that is left out loses its handle. */
LMQ_LOCKED static size_t fill(struct page_out *out, size_t first, size_t *count)
{
    size_t at = first;
    out->value.size = 0;
    lmq_bucket_begin(&out->value, out->generation);
    for (*count = 0;
         at < out->count && out->choices[at].kind == out->choices[first].kind &&
         *count < out->queue->paging.bucket_jobs && (int64_t)out->value.size < out->bucket_bytes;
         at++) {
        struct choice *choice = &out->choices[at];
        const struct lmq_job_entry *entry = entry_of(out->queue, choice);
        if (entry && entry->due == choice->due && entry->is_dated == choice->kind % 2 &&
            may_go(out->queue, entry, choice->body_size > 0)) {
            put_job(out, choice, entry);
            ++*count;
        } else {
            choice->place.handle = 0;
        }
    }
    return at;
}

/* Puts the encoded bucket in the place of its jobs' entries. */
LMQ_LOCKED static bool replace(struct page_out *out, size_t first, size_t end)
{
    struct lmq_queue *queue = out->queue;
    const struct libmq_bytes value = {out->value.data, out->value.size};
    const int64_t number = queue->buckets.last_number + 1;
    struct lmq_buffer pairs = {0};
    struct lmq_bucket *bucket;
    lmq_queue_put(&pairs, lmq_bucket_key(queue, number), value);
    /* The heap has room for the bucket's entry, since at least one other leaves it. */
    if (out->value.failed || pairs.failed ||
        lmq_queue_add_bucket(queue, number, value, &bucket) != 0) {
        lmq_buffer_free(&pairs);
        return false;
    }
    for (const struct choice *choice = out->choices + first; choice < out->choices + end;
         choice++) {
        if (!choice->place.handle)
            continue;
        lmq_heap_remove(&queue->entries, choice->place.handle);
        lmq_job_entry_set_state(&queue->entries,
                                lmq_job_entry_at(&queue->entries, choice->place.handle),
                                LMQ_JOB_FINISHED);
        lmq_job_entry_touch_at_once(queue, choice->place.handle);
    }
    lmq_queue_schedule_bucket(queue, bucket);
    lmq_queue_save_bucket_change(queue, &pairs, &bucket->end);
    return true;
}

/* A bucket is written before its jobs' records are compacted away. */
LMQ_LOCKED static bool has_room(const struct page_out *out)
{
    return lmq_queue_has_spare_room(out->queue, 4 * out->bucket_bytes) &&
           !lmq_reserve_is_short(lmq_store_space(out->queue->queues->store));
}

/* Returns whether it has made any bucket, and met no failure. */
LMQ_MAY_UNLOCK static bool write_buckets(struct page_out *out)
{
    struct lmq_queue *queue = out->queue;
    out->generation = queue->buckets.last_number + 1;
    for (size_t first = 0, end, count; first < out->count; first = end) {
        if (lmq_queue_write_all(queue, NULL) != 0 || !has_room(out))
            return false;
        end = fill(out, first, &count);
        if (count > 0 && !replace(out, first, end))
            return false;
    }
    return lmq_queue_write_all(queue, NULL) == 0 && queue->buckets.last_number >= out->generation;
}

/* Returns whether it has made one. */
LMQ_MAY_UNLOCK static bool make_generation(struct page_out *out)
{
    const int64_t cap = lmq_space_cap(lmq_store_space(out->queue->queues->store));
    out->copies_small_records = lmq_queue_has_spare_room(out->queue, cap - cap / 4);
    if (lmq_queue_write_all(out->queue, NULL) != 0 || !has_room(out) ||
        choose(out) < out->limit / 2)
        return false;
    sort(out, lmq_job_place_compare);
    read_bodies(out);
    sort(out, compare_turns);
    return write_buckets(out);
}

/* ---- When ---- */

/* The queues that have many delayed entries share half of the memory budget. */
LMQ_LOCKED static int64_t limit_of(const struct lmq_queue *queue)
{
    const struct lmq_table *queues = &queue->queues->by_name;
    const uint64_t budget =
        lmq_budget_limit(lmq_space_budget(lmq_store_space(queue->queues->store)));
    const int64_t all = LMQ_MIN((int64_t)(budget / 2), queue->paging.most_bytes);
    int64_t sharers = 0;
    for (size_t i = 0; i < queues->count; i++) {
        const struct lmq_queue *other = lmq_table_item(queues, i);
        sharers += other->entries.delayed_bytes > other->paging.least_bytes;
    }
    return LMQ_MAX(all / LMQ_MAX(sharers, 1), queue->paging.least_bytes);
}

void lmq_queue_page_out(struct lmq_queue *queue)
{
    const struct lmq_journal *journal = lmq_store_journal(queue->queues->store);
    const int64_t *weight = &queue->entries.delayed_bytes;
    int64_t *kept = &queue->paging.kept_bytes;
    *kept = LMQ_MIN(*kept, *weight + *weight / 8);
    if (*weight <= queue->paging.least_bytes + *kept ||
        lmq_runtime_is_passive(lmq_queue_runtime(queue)))
        return;
    const int64_t limit = limit_of(queue);
    if (*weight <= limit + *kept)
        return;
    const size_t choices_size = (size_t)(limit / LMQ_LEAST_WEIGHT + 1) * sizeof(struct choice);
    struct page_out out = {
        .queue = queue,
        .limit = limit,
        .bucket_bytes = LMQ_MIN(MAX_BUCKET_BYTES,
                                lmq_log_settings(lmq_journal_log(journal))->segment_bytes / 8),
        .choices = lmq_pages_new(choices_size),
        .bodies = lmq_pages_new((size_t)limit)};
    /* A try looks at every entry. So after one fails, the next waits until there are many more. */
    while (*weight > limit + *kept)
        *kept = out.choices && out.bodies && make_generation(&out) ? 0 : *weight + *weight / 8;
    lmq_pages_free(out.choices, choices_size);
    lmq_pages_free(out.bodies, (size_t)limit);
    lmq_buffer_free(&out.value);
}
