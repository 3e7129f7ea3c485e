/* Delayed jobs in buckets, which format version 1 does not have. Each job's value is its offset.
 * The jobs are due in that order, many years from now. The later half wait for a date, and every
 * third is too large to be copied into its bucket. The calendar was then set forward once. */
#include "stored/recipes.h"

#include "queue/private.h"
#include "support/query.h"

#define JOBS 12
#define STEP_MS 3600000
#define CENTURY_MS (36500 * INT64_C(86400000))
#define YEAR_9000_MS INT64_C(221845392000000)

void make_v2_buckets(struct sim *sim)
{
    struct libmq_store *store = scene_start(sim, 1, NULL);
    struct libmq_producer *producer = open_producer(store);
    OK(libmq_queue_create(store, "q", "t", NULL, ERR));
    struct lmq_queue *queue = lmq_table_find(&lmq_store_queues(store)->by_name, "q");
    queue->paging.least_bytes = queue->paging.most_bytes = INT64_C(11) * LMQ_LEAST_WEIGHT;
    queue->paging.bucket_jobs = 4;
    for (int64_t i = 0; i < JOBS; i++) {
        uint8_t value[1100];
        const size_t size = i % 3 ? 8 : sizeof value;
        const bool is_dated = i >= JOBS / 2;
        numbered_value((uint64_t)i, value, size);
        const struct libmq_record record = {
            .value = {value, size},
            .options = RECORD_OPTIONS(.delay_ms = is_dated ? 0 : CENTURY_MS - JOBS + i,
                                      .deliver_at = is_dated ? YEAR_9000_MS + i : 0)};
        OK(libmq_produce(producer, "t", 0, &record, ERR));
    }
    OK(libmq_producer_close(producer, ERR));
    sim_run(store, 2000);
    sim->date_offset_ms += STEP_MS;
    sim_run(store, 2000);
    REQUIRE(queue->buckets.job_count == JOBS - 1 && queue->steps.count == 1);
    OK(libmq_close(store, ERR));
}
