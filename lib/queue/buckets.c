#include "queue/buckets.h"

#include "format/batch.h"

#include <stdlib.h>

struct lmq_bucket *lmq_bucket_find(const struct lmq_buckets *buckets, int64_t number)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are addresses. */
    return (struct lmq_bucket *)(uintptr_t)lmq_map_get(&buckets->by_number, (uint64_t)number);
}

/* The buckets of a generation are written one after another. */
static struct lmq_generation *generation_for(struct lmq_buckets *buckets, int64_t number)
{
    struct lmq_generation *generation =
        LMQ_OWNER(buckets->generations.last, struct lmq_generation, link);
    if (generation && generation->number == number)
        return generation;
    if ((generation = malloc(sizeof *generation))) {
        *generation = (struct lmq_generation){.number = number};
        lmq_list_push(&buckets->generations, &generation->link);
    }
    return generation;
}

static void free_if_empty(struct lmq_generation *generation)
{
    if (generation->buckets.first)
        return;
    lmq_list_remove(&generation->link);
    free(generation->parts);
    free(generation);
}

static bool note_in_generation(struct lmq_generation *generation,
                               const struct lmq_bucket_item *item)
{
    const size_t count = (size_t)item->partition + 1;
    if (!lmq_grow(&generation->parts, &generation->part_capacity, count, sizeof *generation->parts))
        return false;
    while (generation->part_count < count)
        generation->parts[generation->part_count++] =
            (struct lmq_generation_part){.first = INT64_MAX, .first_reference = INT64_MAX};
    struct lmq_generation_part *part = &generation->parts[item->partition];
    part->first = LMQ_MIN(part->first, item->offset);
    part->end = LMQ_MAX(part->end, item->offset + 1);
    if (!item->body.data) {
        part->first_reference = LMQ_MIN(part->first_reference, item->offset);
        part->references++;
        part->reference_bytes += (INT64_C(1) << item->job.bulk) + LMQ_BATCH_HEADER;
    }
    return true;
}

static int64_t time_of(const struct lmq_bucket_item *item)
{
    return item->job.date ? item->job.date : item->job.due;
}

static int note_items(struct lmq_bucket *bucket, struct lmq_input *in,
                      struct lmq_bucket_item *first)
{
    for (struct lmq_bucket_item item; lmq_bucket_take(in, &item); bucket->count++) {
        if (!note_in_generation(bucket->generation, &item))
            return LIBMQ_ENOMEM;
        if (bucket->count == 0)
            *first = item;
        if (item.job.priority != first->job.priority)
            return LIBMQ_ECORRUPT;
        bucket->references += !item.body.data;
        bucket->first = LMQ_MIN(bucket->first, item.offset);
        if (!item.body.data)
            bucket->first_reference = LMQ_MIN(bucket->first_reference, item.offset);
        bucket->span_ms = LMQ_MAX(bucket->span_ms, time_of(&item) - time_of(first));
        if (item.job.expires)
            bucket->least_ttl_ms = LMQ_MIN(bucket->least_ttl_ms, item.job.expires - item.job.due);
    }
    return lmq_input_done(in) && bucket->count > 0 ? 0 : LIBMQ_ECORRUPT;
}

int lmq_bucket_add(struct lmq_buckets *buckets, int64_t number, struct libmq_bytes value,
                   struct lmq_bucket **bucket, struct lmq_bucket_item *first)
{
    struct lmq_input in = lmq_input_of(value);
    struct lmq_generation *generation = generation_for(buckets, lmq_bucket_take_generation(&in));
    if (!generation)
        return LIBMQ_ENOMEM;
    struct lmq_bucket made = {.generation = generation,
                              .number = number,
                              .size = (int32_t)value.size,
                              .least_ttl_ms = INT64_MAX,
                              .first = INT64_MAX,
                              .first_reference = INT64_MAX};
    int rc = note_items(&made, &in, first);
    if (rc == 0 && (!lmq_map_reserve(&buckets->by_number) || !(*bucket = malloc(sizeof made))))
        rc = LIBMQ_ENOMEM;
    if (rc != 0) {
        free_if_empty(generation);
        return rc;
    }
    **bucket = made;
    lmq_list_push(&generation->buckets, &(*bucket)->link);
    generation->buckets_made++;
    generation->buckets_with_references += made.references > 0;
    lmq_map_set(&buckets->by_number, (uint64_t)number, (uintptr_t)*bucket);
    buckets->last_number = LMQ_MAX(buckets->last_number, number);
    buckets->job_count += made.count;
    buckets->bytes += made.size;
    buckets->digest ^= lmq_scatter((uint64_t)number);
    return 0;
}

void lmq_generation_narrow(struct lmq_generation *generation)
{
    int64_t first = INT64_MAX;
    int64_t first_reference = INT64_MAX;
    LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link) {
        first = LMQ_MIN(first, bucket->first);
        first_reference = LMQ_MIN(first_reference, bucket->first_reference);
    }
    for (size_t i = 0; i < generation->part_count; i++) {
        struct lmq_generation_part *part = &generation->parts[i];
        part->first = LMQ_MAX(part->first, first);
        part->first_reference = LMQ_MAX(part->first_reference, first_reference);
    }
}

void lmq_bucket_remove(struct lmq_buckets *buckets, struct lmq_bucket *bucket)
{
    lmq_map_set(&buckets->by_number, (uint64_t)bucket->number, 0);
    buckets->job_count -= bucket->count;
    buckets->bytes -= bucket->size;
    buckets->digest ^= lmq_scatter((uint64_t)bucket->number);
    buckets->room -= bucket->room;
    lmq_list_remove(&bucket->link);
    bucket->generation->buckets_with_references -= bucket->references > 0;
    free_if_empty(bucket->generation);
    free(bucket);
    if (!buckets->generations.first)
        lmq_map_free(&buckets->by_number);
}

void lmq_buckets_free(struct lmq_buckets *buckets)
{
    for (const struct lmq_generation *generation;
         (generation = LMQ_LIST_FIRST(&buckets->generations, struct lmq_generation, link));)
        lmq_bucket_remove(buckets, LMQ_LIST_FIRST(&generation->buckets, struct lmq_bucket, link));
    lmq_map_free(&buckets->by_number);
}
