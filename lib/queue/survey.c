#include "queue/survey.h"

#define LONG_WAIT_MS 60000

LMQ_LOCKED static bool needs_record(const struct lmq_queue *queue,
                                    const struct lmq_job_entry *entry)
{
    return lmq_job_entry_is_live(entry) && entry->body <= 0 &&
           queue->parts[entry->partition]->log &&
           entry->offset >= lmq_log_start(queue->parts[entry->partition]->log);
}

LMQ_LOCKED static bool is_parked(const struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                 const struct lmq_survey *survey, int64_t now)
{
    switch (entry->state) {
    case LMQ_JOB_DELAYED:
    case LMQ_JOB_BUCKET:
        return entry->due - now > (survey->is_pressed ? -1 : LONG_WAIT_MS);
    case LMQ_JOB_LEASED:
    case LMQ_JOB_IN_TRANSACTION:
        return survey->is_pressed && now - entry->due >= LMQ_PRESSED_HOLD_MS;
    case LMQ_JOB_READY:
        return survey->is_pressed && lmq_job_entry_is_suspect(queue, entry);
    default:
        return entry->state == LMQ_JOB_DEAD || entry->state == LMQ_JOB_BLOCKED;
    }
}

bool lmq_survey_wants_moved(const struct lmq_queue *queue, const struct lmq_survey *survey,
                            const struct lmq_job_entry *entry, int64_t now)
{
    return needs_record(queue, entry) && is_parked(queue, entry, survey, now) &&
           entry->offset < survey->goal;
}

/* About. */
LMQ_LOCKED static int64_t bytes_between(const struct lmq_log *log, int64_t first, int64_t end)
{
    double bytes = 0;
    for (size_t i = 0; i < lmq_files_count(lmq_log_files(log)) &&
                       lmq_files_summary(lmq_log_files(log), i)->base < end;
         i++) {
        const struct lmq_summary *segment = lmq_files_summary(lmq_log_files(log), i);
        const int64_t shared = LMQ_MIN(end, segment->end.offset) - LMQ_MAX(first, segment->base);
        if (shared > 0)
            bytes += (double)segment->end.position * (double)shared /
                     (double)(segment->end.offset - segment->base);
    }
    const int64_t spilled_end = lmq_files_acknowledged(lmq_log_files(log)).offset;
    return (int64_t)bytes + lmq_recent_bytes(lmq_log_recent(log), LMQ_MAX(first, spilled_end), end);
}

LMQ_LOCKED static void add_entry(const struct lmq_queue *queue, const struct lmq_job_entry *entry,
                                 struct lmq_survey *survey, int64_t now)
{
    survey->entry_floor = LMQ_MIN(survey->entry_floor, entry->offset);
    if (!is_parked(queue, entry, survey, now)) {
        survey->busy_floor = LMQ_MIN(survey->busy_floor, entry->offset);
    } else if (entry->offset < lmq_log_unwanted_end(queue->parts[entry->partition]->log)) {
        survey->parked++;
        survey->parked_bytes += (INT64_C(1) << entry->bulk) + LMQ_BATCH_HEADER;
    }
}

/* Returns the entry of the generation's soonest bucket that has references, or NULL. */
LMQ_LOCKED static const struct lmq_job_entry *
soonest_with_references(const struct lmq_queue *queue, const struct lmq_generation *generation)
{
    const struct lmq_job_entry *soonest = NULL;
    if (generation->buckets_with_references == 0)
        return NULL;
    LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, bucket->handle);
        if (bucket->references > 0 && (!soonest || entry->due < soonest->due))
            soonest = entry;
    }
    return soonest;
}

/* A job whose bucket has its body still holds its record for as long as nothing wants that gone.
 * The job can then be found again if the bucket is damaged. */
LMQ_LOCKED static void add_generation(const struct lmq_queue *queue,
                                      const struct lmq_generation *generation,
                                      struct lmq_survey *all, size_t count, int64_t now)
{
    const struct lmq_job_entry *soonest = soonest_with_references(queue, generation);
    for (size_t i = 0; i < LMQ_MIN(count, generation->part_count); i++) {
        const struct lmq_generation_part *part = &generation->parts[i];
        const struct lmq_log *log = queue->parts[i]->log;
        const int64_t unwanted_end = LMQ_MAX(lmq_log_unwanted_end(log), lmq_log_start(log));
        const int64_t needed = generation->pins > 0 ? part->first
                               : soonest            ? part->first_reference
                                                    : INT64_MAX;
        all[i].floor = LMQ_MIN(all[i].floor, LMQ_MIN(needed, LMQ_MAX(part->first, unwanted_end)));
        if (needed >= unwanted_end)
            continue;
        if (generation->pins > 0 || !is_parked(queue, soonest, &all[i], now)) {
            all[i].busy_floor = LMQ_MIN(all[i].busy_floor, needed);
            continue;
        }
        const double share =
            (double)generation->buckets_with_references / (double)generation->buckets_made;
        all[i].parked += (int64_t)(share * (double)part->references);
        all[i].parked_bytes += (int64_t)(share * (double)part->reference_bytes);
    }
}

LMQ_LOCKED static void set_goal(struct lmq_queue_partition *part, struct lmq_survey *survey)
{
    const int64_t goal = LMQ_MIN(survey->busy_floor, lmq_log_unwanted_end(part->log));
    survey->floor = LMQ_MIN(survey->floor, survey->entry_floor);
    survey->freed_bytes = bytes_between(part->log, survey->floor, goal);
    /* Where most bytes are such jobs, moving them would free next to nothing. */
    const bool pays = survey->parked < LMQ_STEP || survey->parked <= (goal - survey->floor) / 2 ||
                      survey->parked_bytes <= survey->freed_bytes / 2;
    part->move_end = survey->goal = pays ? goal : 0;
}

void lmq_queue_survey(const struct lmq_queue *queue, struct lmq_survey *all, size_t count)
{
    const int64_t now = lmq_queue_now(queue);
    for (size_t i = 0; i < count; i++) {
        const int64_t floor = lmq_progress_first_needed(&queue->parts[i]->progress);
        all[i] = (struct lmq_survey){
            .floor = floor,
            .entry_floor = floor,
            .busy_floor = floor,
            .is_pressed = lmq_usage_is_near_cap(lmq_log_usage(queue->parts[i]->log))};
    }
    for (lmq_job_handle handle = 1; handle <= queue->entries.last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        if (needs_record(queue, entry) && (size_t)entry->partition < count)
            add_entry(queue, entry, &all[entry->partition], now);
    }
    LMQ_LIST_EACH (generation, &queue->buckets.generations, struct lmq_generation, link) {
        lmq_generation_narrow(generation);
        add_generation(queue, generation, all, count, now);
    }
    for (size_t i = 0; i < count; i++)
        set_goal(queue->parts[i], &all[i]);
}

LMQ_LOCKED static bool is_in_the_way(const struct lmq_queue *queue,
                                     const struct lmq_generation *generation,
                                     const struct lmq_survey *all, size_t count)
{
    for (size_t i = 0; i < LMQ_MIN(count, generation->part_count); i++) {
        const struct lmq_log *log = queue->parts[i]->log;
        const int64_t first = generation->parts[i].first_reference;
        if (lmq_log_is_readable(log) &&
            (first < lmq_log_start(log) ||
             (first < all[i].goal && all[i].entry_floor >= all[i].goal)))
            return true;
    }
    return false;
}

struct lmq_bucket *lmq_survey_next_bucket(const struct lmq_queue *queue,
                                          const struct lmq_survey *all, size_t count)
{
    LMQ_LIST_EACH (generation, &queue->buckets.generations, struct lmq_generation, link) {
        if (generation->buckets_with_references == 0 ||
            !is_in_the_way(queue, generation, all, count))
            continue;
        LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link)
            if (bucket->references > 0 && !bucket->is_unreadable)
                return bucket;
    }
    return NULL;
}
