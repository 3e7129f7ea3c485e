#include "queue/search.h"

#include "queue/paging.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Records that may be jobs with no entry. */
struct stretch {
    const struct lmq_queue_partition *part;
    struct lmq_backlog backlog;
    struct lmq_range range;
    bool is_unscanned; /* it is past the head, and has no backlog */
};

/* A bucket, as it was when it was listed. */
struct listed_bucket {
    int64_t number;
    int64_t end;
    bool ends_generation;
};

struct listed_buckets {
    struct listed_bucket *all;
    size_t count;
    size_t capacity;
};

struct stretches {
    struct stretch *all;
    size_t count;
    size_t capacity;
};

int lmq_job_filter_read(struct libmq_job_filter *ours, const struct libmq_job_filter *theirs,
                        struct libmq_error *err)
{
    const int rc = theirs ? lmq_sized_read(ours, sizeof *ours, theirs, "libmq_job_filter", err)
                          : lmq_fail_null(err, "filter");
    if (rc != 0)
        return rc;
    if (!ours->by_offset && (ours->partition != 0 || ours->offset != 0))
        return lmq_fail(err, LIBMQ_EINVAL, "`partition` and `offset` need `by_offset`");
    if (!ours->id && !ours->by_offset)
        return lmq_fail(err, LIBMQ_EINVAL, "the filter needs an `id`, or `by_offset`");
    if (ours->id && (!*ours->id || strlen(ours->id) > LIBMQ_MAX_JOB_TEXT))
        return lmq_fail(err, LIBMQ_EINVAL, "a job's id has 1 to %d bytes", LIBMQ_MAX_JOB_TEXT);
    if (ours->partition < 0 || ours->offset < 0 || ours->offset == INT64_MAX)
        return lmq_fail(err, LIBMQ_EINVAL,
                        "no job can be at partition %" PRId32 ", offset %" PRId64, ours->partition,
                        ours->offset);
    return (unsigned)ours->state <= LIBMQ_JOB_DEAD
               ? 0
               : lmq_fail(err, LIBMQ_EINVAL, "`state` can't be %d: use a LIBMQ_JOB_* constant",
                          (int)ours->state);
}

static int compare_places(const void *one, const void *other)
{
    const struct lmq_job_entry *a = one;
    const struct lmq_job_entry *b = other;
    if (a->partition != b->partition)
        return a->partition < b->partition ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void sort_from(struct lmq_search *search, size_t first)
{
    if (search->count > first)
        qsort(search->jobs + first, search->count - first, sizeof *search->jobs, compare_places);
}

static struct lmq_job_entry *job_at(const struct lmq_search *search,
                                    const struct lmq_job_entry *place)
{
    return search->count > 0
               ? bsearch(place, search->jobs, search->count, sizeof *place, compare_places)
               : NULL;
}

static bool add(struct lmq_search *search, struct lmq_job_entry job)
{
    if (!lmq_grow(&search->jobs, &search->capacity, search->count + 1, sizeof job))
        return false;
    search->jobs[search->count++] = job;
    return true;
}

static bool wants(const struct lmq_search *search, enum libmq_job_state state)
{
    return state && (!search->filter->state || search->filter->state == state);
}

static bool has_id(const struct lmq_search *search)
{
    const char *id = search->filter->id;
    return !id || lmq_bytes_say(lmq_term_find(&search->reader.message, LMQ_TERM_ID), id);
}

/* ---- Where to look. These keep the lock, so that no job is missed as it moves. ---- */

/* The hash of the filter's id, if the entries can be told by that. */
LMQ_LOCKED static uint64_t unique_id(const struct lmq_search *search)
{
    const char *id = search->filter->id;
    return lmq_queue_unique_id(search->queue, (struct libmq_bytes){id, id ? strlen(id) : 0});
}

/* A delayed job may be due by the time that it is resolved. */
static bool may_match(const struct lmq_search *search, const struct lmq_job_entry *job)
{
    const struct libmq_job_filter *filter = search->filter;
    if (filter->by_offset && (job->offset != filter->offset || job->partition != filter->partition))
        return false;
    return wants(search, lmq_job_entry_public_state(job)) ||
           (job->state == LMQ_JOB_DELAYED && wants(search, LIBMQ_JOB_READY));
}

/* Returns false if there is no memory. */
LMQ_LOCKED static bool consider(struct lmq_search *search, lmq_job_handle handle)
{
    const struct lmq_job_entries *entries = &search->queue->entries;
    return !may_match(search, lmq_job_entry_at(entries, handle)) ||
           add(search, lmq_job_entry_copy(entries, handle));
}

LMQ_LOCKED static bool list_entries(struct lmq_search *search)
{
    const struct lmq_job_entries *entries = &search->queue->entries;
    const uint64_t id = unique_id(search);
    bool has_memory = true;
    for (const struct lmq_job_note *note = id ? lmq_note_with_id(&entries->notes, id) : NULL;
         has_memory && note; note = note->same_id)
        has_memory = consider(search, note->handle);
    for (lmq_job_handle handle = 1; has_memory && !id && handle <= entries->last; handle++)
        has_memory = consider(search, handle);
    return has_memory;
}

/* A job with a unique id is never in a bucket. */
LMQ_LOCKED static bool may_have_match(const struct lmq_search *search,
                                      const struct lmq_generation *generation)
{
    const struct libmq_job_filter *filter = search->filter;
    if (unique_id(search) || !(wants(search, LIBMQ_JOB_READY) || wants(search, LIBMQ_JOB_DELAYED)))
        return false;
    return !filter->by_offset || ((size_t)filter->partition < generation->part_count &&
                                  filter->offset >= generation->parts[filter->partition].first &&
                                  filter->offset < generation->parts[filter->partition].end);
}

/* Lists the buckets that are written, and that the search has yet to read. */
LMQ_LOCKED static bool list_buckets(struct lmq_search *search, struct listed_buckets *listed)
{
    const struct lmq_queue *queue = search->queue;
    const int64_t last = queue->buckets.last_number - (queue->saving.bucket_end != NULL);
    LMQ_LIST_EACH (generation, &queue->buckets.generations, struct lmq_generation, link) {
        if (!may_have_match(search, generation))
            continue;
        LMQ_LIST_EACH (bucket, &generation->buckets, struct lmq_bucket, link) {
            if (bucket->number <= search->last_bucket || bucket->number > last)
                continue;
            if (!lmq_grow(&listed->all, &listed->capacity, listed->count + 1, sizeof *listed->all))
                return false;
            listed->all[listed->count++] =
                (struct listed_bucket){bucket->number, bucket->end, !bucket->link.next};
        }
    }
    search->last_bucket = last;
    /* The one that is left out may be paged in before the search has read it. */
    search->may_have_missed |= last < queue->buckets.last_number;
    return true;
}

static bool add_stretch(const struct libmq_job_filter *filter, struct stretches *stretches,
                        struct stretch stretch)
{
    if (filter->by_offset)
        stretch.range = (struct lmq_range){LMQ_MAX(stretch.range.first, filter->offset),
                                           LMQ_MIN(stretch.range.end, filter->offset + 1)};
    if (stretch.range.first >= stretch.range.end)
        return true;
    if (!lmq_grow(&stretches->all, &stretches->capacity, stretches->count + 1, sizeof stretch))
        return false;
    stretches->all[stretches->count++] = stretch;
    return true;
}

LMQ_LOCKED static bool list_stretches(const struct lmq_search *search,
                                      struct lmq_queue_partition *part, struct stretches *stretches)
{
    const struct libmq_job_filter *filter = search->filter;
    struct lmq_progress *progress = &part->progress;
    if (!part->log || !lmq_log_is_readable(part->log) || !wants(search, LIBMQ_JOB_READY) ||
        (filter->by_offset && filter->partition != part->partition))
        return true;
    for (size_t i = 0; i < lmq_progress_backlog_count(progress) && !unique_id(search); i++) {
        const struct lmq_backlog *backlog = lmq_progress_backlog(progress, i);
        const struct lmq_range range = {backlog->next, lmq_backlog_end(progress, backlog)};
        if (backlog->count > 0 &&
            !add_stretch(filter, stretches, (struct stretch){part, *backlog, range, false}))
            return false;
    }
    /* A cap may have left no room to scan these. */
    const struct lmq_range rest = {progress->head, lmq_log_end(part->log, LIBMQ_READ_COMMITTED)};
    return lmq_queue_may_scan(search->queue) ||
           add_stretch(filter, stretches,
                       (struct stretch){.part = part, .range = rest, .is_unscanned = true});
}

/* ---- Reading ---- */

/* Keeps those of the listed jobs that have the filter's id. They are read in the order of the log.
 */
LMQ_MAY_UNLOCK static int read_listed(struct lmq_search *search, struct libmq_error *err)
{
    struct lmq_queue *queue = search->queue;
    sort_from(search, search->matched);
    for (size_t i = search->matched; i < search->count; i++) {
        struct lmq_job_entry *job = &search->jobs[i];
        if (lmq_job_entry_is_stranded(queue, job))
            continue;
        const int found = lmq_job_copy_fetch(queue, job, &search->reader, err);
        if (found < 0)
            return found;
        search->may_have_missed |= !found && job->state == LMQ_JOB_DELAYED;
        if (found && has_id(search))
            search->jobs[search->matched++] = *job;
    }
    search->count = search->matched;
    return 0;
}

/* Lists the bucket's jobs, except those whose bodies show that they do not match. */
LMQ_MAY_UNLOCK static int read_bucket(struct lmq_search *search, const struct listed_bucket *bucket,
                                      struct lmq_bucket_reader *reader, struct libmq_error *err)
{
    int rc = lmq_bucket_read(search->queue, reader, bucket->number, bucket->end, err);
    search->may_have_missed |= rc == 0;
    for (struct lmq_job_entry job; rc >= 0 && lmq_bucket_next_job(search->queue, reader, &job);) {
        if (!may_match(search, &job))
            continue;
        rc = job.body ? lmq_record_reader_take_body(&search->reader, reader->item.body, err) : 1;
        if (rc == 1 && (!job.body || has_id(search)) && !add(search, job))
            rc = lmq_fail_memory(err);
    }
    return LMQ_MIN(rc, 0);
}

/* The records of one generation lie near each other, so they are read together. */
LMQ_MAY_UNLOCK static int read_buckets(struct lmq_search *search,
                                       const struct listed_buckets *listed, struct libmq_error *err)
{
    struct lmq_bucket_reader reader = {0};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < listed->count; i++)
        if ((rc = read_bucket(search, &listed->all[i], &reader, err)) == 0 &&
            listed->all[i].ends_generation)
            rc = read_listed(search, err);
    lmq_record_reader_free(&reader.records);
    return rc == 0 ? read_listed(search, err) : rc;
}

LMQ_MAY_UNLOCK static int read_stretch(struct lmq_search *search, const struct stretch *stretch,
                                       struct libmq_error *err)
{
    const struct lmq_queue_partition *part = stretch->part;
    const struct libmq_message *message = &search->reader.message;
    int64_t offset = stretch->range.first;
    int rc;
    while ((rc = lmq_queue_read_next(part, &search->reader, &offset, stretch->range.end, err)) ==
           1) {
        struct lmq_terms terms;
        if (!has_id(search))
            continue;
        lmq_terms_read(message, &terms);
        if (stretch->is_unscanned
                ? !lmq_queue_takes(search->queue, part->partition, message->offset, &terms)
                : !lmq_backlog_has(part, &stretch->backlog, message, &terms))
            continue;
        struct lmq_job_entry job = {.offset = message->offset,
                                    .due = lmq_queue_ready_time_of(part, message, &terms),
                                    .expires = lmq_queue_expiry_of(part, message, &terms),
                                    .partition = part->partition,
                                    .key = lmq_queue_key_of(search->queue, message),
                                    .state = lmq_terms_delay(&terms) ? LMQ_JOB_DELAYED
                                                                     : LMQ_JOB_BACKLOGGED};
        lmq_job_entry_set_priority(&job, terms.priority);
        if (!add(search, job))
            return lmq_fail_memory(err);
    }
    return rc;
}

int lmq_search_read(struct lmq_search *search, struct libmq_error *err)
{
    const struct lmq_queue *queue = search->queue;
    const struct libmq_job_filter *filter = search->filter;
    struct stretches stretches = {0};
    if (filter->partition >= lmq_topic_partitions(queue->topic))
        return lmq_fail(err, LIBMQ_ENOPARTITION,
                        "topic \"%s\" of queue %s has no partition %" PRId32,
                        lmq_topic_name(queue->topic), lmq_quote(queue->definition.name).text,
                        filter->partition);
    struct listed_buckets buckets = {0};
    bool has_memory = list_entries(search) && list_buckets(search, &buckets);
    for (size_t i = 0; has_memory && i < queue->part_count; i++)
        has_memory = list_stretches(search, queue->parts[i], &stretches);
    int rc = has_memory ? read_listed(search, err) : lmq_fail_memory(err);
    if (rc == 0)
        rc = read_buckets(search, &buckets, err);
    for (size_t i = 0; rc == 0 && i < stretches.count; i++)
        rc = read_stretch(search, &stretches.all[i], err);
    search->matched = search->count;
    free(stretches.all);
    free(buckets.all);
    return rc;
}

int lmq_search_catch_up(struct lmq_search *search, struct libmq_error *err)
{
    struct listed_buckets buckets = {0};
    int rc = lmq_queue_write_buckets(search->queue, err);
    if (rc != 0 || (rc = lmq_queue_check(search->queue, err)) != 0)
        return rc;
    const bool has_memory =
        (!search->may_have_missed || list_entries(search)) && list_buckets(search, &buckets);
    rc = has_memory ? read_buckets(search, &buckets, err) : lmq_fail_memory(err);
    free(buckets.all);
    return rc;
}

int lmq_search_page_in(struct lmq_search *search, struct libmq_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < search->count; i++) {
        struct lmq_bucket *bucket =
            lmq_bucket_find(&search->queue->buckets, search->jobs[i].bucket);
        if (bucket)
            rc = lmq_queue_page_in(search->queue, bucket, err);
    }
    return rc;
}

/* ---- What has become of them ---- */

/* Decides on a record that has no entry now. */
LMQ_LOCKED static bool is_still_there(const struct lmq_search *search,
                                      const struct lmq_job_entry *job)
{
    struct lmq_queue_partition *part = search->queue->parts[job->partition];
    return job->offset >= part->progress.head ||
           (job->state == LMQ_JOB_BACKLOGGED && lmq_backlogs_cover(part, job));
}

void lmq_search_resolve(struct lmq_search *search)
{
    const struct lmq_job_entries *entries = &search->queue->entries;
    const int64_t now = lmq_queue_now(search->queue);
    size_t kept = 0;
    bool lacks_entry = false; /* some job does, unless it has got one since it was found */
    sort_from(search, 0);
    /* A job may have been found twice, as an entry and in a backlog or bucket. */
    for (size_t i = 0; i < search->count; i++) {
        struct lmq_job_entry job = search->jobs[i];
        const struct lmq_bucket *bucket = lmq_bucket_find(&search->queue->buckets, job.bucket);
        if (lmq_job_entry_original(entries, &job)) {
            job = lmq_job_entry_copy(entries, job.next);
        } else if (!bucket || bucket->is_unreadable) {
            job.state = is_still_there(search, &job) ? LMQ_JOB_BACKLOGGED : LMQ_JOB_FINISHED;
            job.next = 0;
            job.bucket = 0;
            lacks_entry = true;
        }
        if (kept == 0 || compare_places(&job, &search->jobs[kept - 1]) != 0)
            search->jobs[kept++] = job;
        else if (job.bucket)
            search->jobs[kept - 1] = job;
    }
    search->count = kept;
    for (lmq_job_handle handle = 1; lacks_entry && handle <= entries->last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        struct lmq_job_entry *job = lmq_job_entry_is_live(entry) ? job_at(search, entry) : NULL;
        if (job)
            *job = lmq_job_entry_copy(entries, handle);
    }
    search->count = 0;
    for (size_t i = 0; i < kept; i++) {
        struct lmq_job_entry *job = &search->jobs[i];
        lmq_job_entry_show_due(job, now);
        if (wants(search, lmq_job_entry_public_state(job)) &&
            !(lmq_job_entry_is_ready(job) && lmq_has_expired(job->expires, now)))
            search->jobs[search->count++] = *job;
    }
}

void lmq_search_free(struct lmq_search *search)
{
    lmq_record_reader_free(&search->reader);
    free(search->jobs);
}

int lmq_search_fail(const struct lmq_search *search, struct libmq_error *err)
{
    static const char *const states[] = {
        "unfinished", [LIBMQ_JOB_READY] = "ready", [LIBMQ_JOB_LEASED] = "leased",
        [LIBMQ_JOB_DELAYED] = "delayed", [LIBMQ_JOB_DEAD] = "dead"};
    const struct libmq_job_filter *filter = search->filter;
    const struct lmq_queue *queue = search->queue;
    const char *why = filter->state ? "" : "; it may have finished, or been cancelled or skipped";
    char place[64] = "";
    for (size_t i = 0; i < queue->part_count && queue->parts[i]->log; i++)
        if (!lmq_log_is_readable(queue->parts[i]->log))
            why = "; a partition of its topic can't be read, so run mqctl verify";
    if (filter->by_offset)
        snprintf(place, sizeof place, " at partition %" PRId32 ", offset %" PRId64,
                 filter->partition, filter->offset);
    return lmq_fail(err, LIBMQ_ENOTFOUND, "queue %s has no %s job%s%s%s%s",
                    lmq_quote(queue->definition.name).text, states[filter->state],
                    filter->id ? " with the id " : "", filter->id ? lmq_quote(filter->id).text : "",
                    place, why);
}
