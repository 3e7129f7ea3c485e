#include "queue/search.h"

#include "queue/letters.h"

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

static void sort(struct lmq_search *search)
{
    if (search->count > 0)
        qsort(search->jobs, search->count, sizeof *search->jobs, compare_places);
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

/* Returns false if there is no memory. */
LMQ_LOCKED static bool consider(struct lmq_search *search, lmq_job_handle handle)
{
    const struct libmq_job_filter *filter = search->filter;
    const struct lmq_job_entries *entries = &search->queue->entries;
    const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    return (filter->by_offset &&
            (entry->offset != filter->offset || entry->partition != filter->partition)) ||
           !wants(search, lmq_job_entry_public_state(entry)) ||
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

/* Returns 1 with the job's record in the search's reader, or 0 if that is gone. */
LMQ_MAY_UNLOCK static int fetch(struct lmq_search *search, struct lmq_job_entry *copy,
                                struct libmq_error *err)
{
    const int found = lmq_job_entry_fetch(search->queue, copy, &search->reader, err);
    const struct lmq_job_entry *original = lmq_job_entry_original(&search->queue->entries, copy);
    if (found != 0 || !original || original->body == copy->body)
        return found;
    copy->body = original->body;
    return lmq_job_entry_fetch(search->queue, copy, &search->reader, err);
}

/* Keeps the listed entries that have the filter's id. They are read in the order of the log. */
LMQ_MAY_UNLOCK static int read_entries(struct lmq_search *search, struct libmq_error *err)
{
    size_t kept = 0;
    sort(search);
    for (size_t i = 0; i < search->count; i++) {
        const int found = lmq_job_entry_is_stranded(search->queue, &search->jobs[i])
                              ? 0
                              : fetch(search, &search->jobs[i], err);
        if (found < 0)
            return found;
        if (found && has_id(search))
            search->jobs[kept++] = search->jobs[i];
    }
    search->count = kept;
    return 0;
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
    bool has_memory = list_entries(search);
    for (size_t i = 0; has_memory && i < queue->part_count; i++)
        has_memory = list_stretches(search, queue->parts[i], &stretches);
    int rc = has_memory ? read_entries(search, err) : lmq_fail_memory(err);
    for (size_t i = 0; rc == 0 && i < stretches.count; i++)
        rc = read_stretch(search, &stretches.all[i], err);
    free(stretches.all);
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
    sort(search);
    /* A job that has an entry while it is in a backlog may have been found twice. */
    for (size_t i = 0; i < search->count; i++) {
        struct lmq_job_entry job = search->jobs[i];
        if (lmq_job_entry_original(entries, &job)) {
            job = lmq_job_entry_copy(entries, job.next);
        } else {
            job.state = is_still_there(search, &job) ? LMQ_JOB_BACKLOGGED : LMQ_JOB_FINISHED;
            job.next = 0;
            lacks_entry = true;
        }
        if (kept == 0 || compare_places(&job, &search->jobs[kept - 1]) != 0)
            search->jobs[kept++] = job;
    }
    search->count = kept;
    for (lmq_job_handle handle = 1; lacks_entry && handle <= entries->last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
        struct lmq_job_entry *job = entry->state == LMQ_JOB_FREE || entry->state == LMQ_JOB_FINISHED
                                        ? NULL
                                        : job_at(search, entry);
        if (job)
            *job = lmq_job_entry_copy(entries, handle);
    }
    search->count = 0;
    for (size_t i = 0; i < kept; i++) {
        const struct lmq_job_entry *job = &search->jobs[i];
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

/* ---- Listing ---- */

/* A job may have been found in the queue just before it moved to the dead-letter topic. */
static bool is_listed(const struct lmq_chain *chain, const struct libmq_message *letter)
{
    const int64_t partition = lmq_term_number(letter, LMQ_TERM_DEAD_PARTITION, INT32_MAX);
    const int64_t offset = lmq_term_number(letter, LMQ_TERM_DEAD_OFFSET, INT64_MAX);
    for (const struct libmq_job *job = chain->first; job && !job->dead_lettered; job = job->next)
        if (job->message->partition == partition && job->message->offset == offset)
            return true;
    return false;
}

LMQ_MAY_UNLOCK static int show_letters(const struct lmq_search *search, struct lmq_chain *chain,
                                       struct libmq_error *err)
{
    struct lmq_letters letters = {0};
    const struct libmq_message *letter = &letters.reader.message;
    int rc = lmq_letters_find(search->queue, search->filter, &letters, err);
    for (size_t i = 0; rc == 0 && i < letters.count; i++)
        if ((rc = lmq_letter_fetch(&letters, i, err)) == 1)
            rc = is_listed(chain, letter) ? 0
                                          : lmq_job_show_letter(search->queue, letter, chain, err);
    lmq_letters_free(&letters);
    return rc;
}

int lmq_queue_find_jobs(struct lmq_queue *queue, const struct libmq_job_filter *filter,
                        struct lmq_chain *chain, struct libmq_error *err)
{
    struct lmq_search search = {.queue = queue, .filter = filter};
    int rc = lmq_search_read(&search, err);
    if (rc == 0)
        lmq_search_resolve(&search);
    for (size_t i = 0; rc == 0 && i < search.count; i++)
        if ((rc = fetch(&search, &search.jobs[i], err)) == 1)
            rc = lmq_job_show(queue, &search.jobs[i], &search.reader.message, chain, err);
    if (rc == 0 && (rc = show_letters(&search, chain, err)) == 0 && !chain->first)
        rc = lmq_search_fail(&search, err);
    lmq_search_free(&search);
    return rc;
}
