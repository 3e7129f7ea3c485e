/* A queue sees only what is synced, so no offset that it has stored is ever used again. */
#include "queue/paging.h"

#include <inttypes.h>

/* New records gather this long, if no worker wants them sooner. */
#define SCAN_DELAY_MS 100
/* Under a cap, producers may be waiting for that. */
#define CAPPED_SCAN_DELAY_MS 2

void lmq_queue_partition_wake(struct lmq_watch *watch)
{
    struct lmq_queue *queue = LMQ_OWNER(watch, struct lmq_queue_partition, watch)->queue;
    lmq_list_push(&queue->behind, &watch->link);
    lmq_queue_wake_workers(queue, false);
    lmq_queue_maintain_in(queue, lmq_space_cap(lmq_store_space(queue->queues->store)) > 0
                                     ? CAPPED_SCAN_DELAY_MS
                                     : SCAN_DELAY_MS);
}

void lmq_queue_partition_count_debt(struct lmq_queue_partition *part)
{
    part->hold.head = lmq_log_is_readable(part->log) ? part->progress.head : INT64_MAX;
    lmq_log_note_holds(part->log);
}

LMQ_LOCKED static void skip_at_head(struct lmq_queue_partition *part, int64_t end)
{
    const struct lmq_range range = {part->progress.head, end};
    part->progress.head = end;
    lmq_queue_partition_lose(part, range, end - range.first);
    lmq_queue_partition_touch(part);
}

void lmq_queue_partition_follow_start(struct lmq_queue_partition *part)
{
    const struct lmq_log *log = part->log;
    if (!lmq_log_is_readable(log))
        return;
    for (size_t i = 0; i < lmq_progress_backlog_count(&part->progress); i++) {
        struct lmq_backlog *backlog = lmq_progress_backlog(&part->progress, i);
        if (backlog->count > 0 && backlog->next < lmq_log_start(log))
            lmq_backlog_skip(part, backlog, lmq_log_start(log));
    }
    if (part->progress.head < lmq_log_start(log))
        skip_at_head(part, lmq_log_start(log));
}

/* ---- From a record to an entry ---- */

/* A time of the calendar, by the store's clock. */
LMQ_LOCKED static int64_t by_our_clock(const struct lmq_queue *queue, int64_t time)
{
    const int64_t ms = LMQ_MIN(time, LMQ_MAX_TIME_MS) + queue->skew_ms;
    return LMQ_MAX(ms, 1);
}

LMQ_LOCKED static int64_t sent_at(const struct lmq_queue *queue,
                                  const struct libmq_message *message,
                                  const struct lmq_terms *terms)
{
    if (terms->sent > 0)
        return terms->sent;
    return message->timestamp > 0 ? by_our_clock(queue, message->timestamp) : lmq_queue_now(queue);
}

/* When a job's time to live starts, if it has no delay. A timestamp from before a long downtime
 * converts to a time far before its segment was begun. The job would then expire at once, so the
 * segment's last append stands in. */
LMQ_LOCKED static int64_t born_at(const struct lmq_queue_partition *part,
                                  const struct libmq_message *message,
                                  const struct lmq_terms *terms)
{
    const int64_t sent = sent_at(part->queue, message, terms);
    if (terms->sent > 0 || part->queue->skew_ms >= -LMQ_PLAUSIBLE_DOWNTIME_MS ||
        !lmq_log_is_readable(part->log) || message->offset < lmq_log_start(part->log))
        return sent;
    const struct lmq_files *files = lmq_log_files(part->log);
    const size_t number = lmq_files_number_of(files, message->offset);
    const struct lmq_summary segment = number + 1 < lmq_files_count(files)
                                           ? *lmq_files_summary(files, number)
                                           : lmq_log_last_summary(part->log);
    return sent < segment.first_append_ms - LMQ_DAY_MS
               ? LMQ_MAX(sent, LMQ_MIN(message->timestamp, segment.last_append_ms))
               : sent;
}

int64_t lmq_queue_expiry_of(const struct lmq_queue_partition *part,
                            const struct libmq_message *message, const struct lmq_terms *terms)
{
    const struct lmq_queue *queue = part->queue;
    if (terms->ttl_ms == 0)
        return 0;
    const int64_t earliest = born_at(part, message, terms) + terms->delay_ms;
    const int64_t at = terms->at > 0 ? by_our_clock(queue, terms->at) : 0;
    return LMQ_MAX(earliest, at) + terms->ttl_ms;
}

int64_t lmq_queue_ready_time_of(const struct lmq_queue_partition *part,
                                const struct libmq_message *message, const struct lmq_terms *terms)
{
    const int64_t born = born_at(part, message, terms);
    const int64_t now = lmq_queue_now(part->queue);
    return LMQ_MAX(LMQ_MIN(born, now), 1);
}

static uint8_t bulk_of(const struct libmq_message *message)
{
    const struct libmq_record record = lmq_record_of(message);
    return (uint8_t)(64 - __builtin_clzll(lmq_record_fields_size(&record) | 1));
}

/* Makes an entry that is in no line yet. Returns 0 if there is no memory. */
LMQ_LOCKED static lmq_job_handle make_entry(struct lmq_queue_partition *part,
                                            const struct libmq_message *message,
                                            const struct lmq_terms *terms)
{
    struct lmq_queue *queue = part->queue;
    const uint32_t key = lmq_queue_key_of(queue, message);
    const uint64_t id = lmq_queue_unique_id(queue, terms->id);
    const lmq_job_handle handle =
        !key || lmq_map_reserve(&queue->keys)
            ? lmq_job_entry_new(&queue->entries, part->partition, message->offset)
            : 0;
    if (!handle)
        return 0;
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    if (!lmq_heap_reserve(&queue->entries, terms->priority) ||
        (id && !lmq_note_set_id(&queue->entries.notes, entry, handle, id))) {
        lmq_job_entry_free(&queue->entries, handle);
        return 0;
    }
    entry->due = lmq_terms_delay(terms) ? 0 : lmq_queue_ready_time_of(part, message, terms);
    entry->expires = lmq_queue_expiry_of(part, message, terms);
    lmq_job_entry_set_priority(entry, terms->priority);
    entry->bulk = bulk_of(message);
    entry->key = key;
    lmq_job_entry_touch(queue, handle);
    return handle;
}

bool lmq_queue_partition_add_job(struct lmq_queue_partition *part,
                                 const struct libmq_message *message, const struct lmq_terms *terms)
{
    struct lmq_queue *queue = part->queue;
    const lmq_job_handle handle = make_entry(part, message, terms);
    if (!handle)
        return false;
    if (!lmq_terms_delay(terms)) {
        lmq_job_entry_line_up(queue, handle);
        return true;
    }
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    int64_t after = terms->delay_ms > 0 ? sent_at(queue, message, terms) + terms->delay_ms : 0;
    /* A timestamp is a time of the calendar, so it has counted the downtime already. */
    if (after > 0 && terms->sent > 0 && message->offset < part->end_at_open)
        after = lmq_queue_due_after_downtime(queue, after);
    const int64_t at = terms->at > 0 ? by_our_clock(queue, terms->at) : 0;
    entry->due = LMQ_MAX(after, at);
    if (at > after)
        lmq_job_entry_set_date(queue, entry, terms->at);
    lmq_job_entry_delay(queue, handle);
    lmq_queue_advance(queue);
    return true;
}

/* A backlog has no way to know an id, so such a job has an entry from the start. */
LMQ_LOCKED static bool keep_id(struct lmq_queue_partition *part,
                               const struct libmq_message *message, const struct lmq_terms *terms)
{
    struct lmq_job_entries *entries = &part->queue->entries;
    if (!part->queue->definition.unique_ids || terms->id.size == 0)
        return true;
    const lmq_job_handle handle =
        lmq_map_reserve(&part->handles) ? make_entry(part, message, terms) : 0;
    if (!handle)
        return false;
    lmq_job_entry_set_state(entries, lmq_job_entry_at(entries, handle), LMQ_JOB_BACKLOGGED);
    lmq_map_set(&part->handles, (uint64_t)message->offset, handle);
    return true;
}

/* A duplicate needs an entry only if it lies in the range of a backlog. */
LMQ_LOCKED static bool add_duplicate(struct lmq_queue_partition *part,
                                     const struct libmq_message *message,
                                     const struct lmq_terms *terms)
{
    struct lmq_job_entry record = {.offset = message->offset,
                                   .key = lmq_queue_key_of(part->queue, message)};
    struct lmq_backlog *backlog = &part->progress.backlogs[terms->priority];
    lmq_job_entry_set_priority(&record, terms->priority);
    if (backlog->count == 0)
        backlog = lmq_overflow_find(part, record.key, terms->priority);
    if (backlog && !lmq_terms_delay(terms)) {
        if (!lmq_backlog_mark_skipped(part, &record))
            return false;
        lmq_backlog_append(part, backlog, message->offset, 0);
    }
    lmq_queue_report_duplicate(part, message->offset, terms->id);
    return true;
}

/* Returns the backlog that a new job joins, or NULL if its turn is near. */
LMQ_LOCKED static struct lmq_backlog *
backlog_for(struct lmq_queue_partition *part, const struct libmq_message *message, uint8_t priority)
{
    const struct lmq_queue *queue = part->queue;
    struct lmq_backlog *backlog = &part->progress.backlogs[priority];
    if (queue->backlogs[priority] > 0 || lmq_queue_is_overdue(queue, priority) ||
        queue->entries.counts[LMQ_JOB_BLOCKED] >= LMQ_MAX_BLOCKED ||
        queue->entries.counts[LMQ_JOB_READY] >= LMQ_READY_AHEAD) {
        backlog->priority = priority;
        return backlog;
    }
    const uint32_t key = lmq_queue_key_of(queue, message);
    struct lmq_backlog *overflow = lmq_overflow_find(part, key, priority);
    return overflow ? overflow : lmq_overflow_start(part, key, priority);
}

/* If there is no memory, the same record can be given again. */
LMQ_LOCKED static bool take_in(struct lmq_queue_partition *part,
                               const struct libmq_message *message)
{
    struct lmq_queue *queue = part->queue;
    struct lmq_terms terms;
    lmq_terms_read(message, &terms);
    if (!lmq_queue_takes(queue, part->partition, message->offset, &terms)) {
        /* The topic's oldest queue counts for all. */
        part->progress.tallies[LMQ_TALLY_UNMATCHED] +=
            !queue->sibling.previous && !lmq_topic_has_taker(queue->topic, &terms);
        return true;
    }
    const int is_duplicate =
        terms.id.size == 0
            ? 0
            : lmq_queue_is_duplicate(queue, &terms,
                                     (struct lmq_seen){.sent = sent_at(queue, message, &terms),
                                                       .offset = message->offset,
                                                       .partition = part->partition});
    if (is_duplicate != 0)
        return is_duplicate > 0 && add_duplicate(part, message, &terms);
    struct lmq_backlog *backlog =
        lmq_terms_delay(&terms) ? NULL : backlog_for(part, message, terms.priority);
    if (!backlog)
        return lmq_queue_partition_add_job(part, message, &terms);
    if (!keep_id(part, message, &terms))
        return false;
    lmq_backlog_append(part, backlog, message->offset, lmq_queue_expiry_of(part, message, &terms));
    return true;
}

int lmq_queue_prepare_step(struct lmq_queue *queue, struct libmq_error *err)
{
    const struct lmq_save_state *saving = &queue->saving;
    const size_t unsaved =
        saving->new_count + (size_t)(queue->ids.serial - queue->ids.saved_serial);
    int rc = unsaved >= LMQ_STEP || saving->must_drain ? lmq_queue_write_all(queue, err) : 0;
    if (rc == 0 && (rc = lmq_queue_page_in_stale(queue, err)) == 0)
        lmq_queue_page_out(queue);
    return rc != 0 ? rc : lmq_queue_check(queue, err);
}

/* ---- At the head ---- */

LMQ_LOCKED static int64_t end_of(const struct lmq_queue_partition *part)
{
    return lmq_log_is_readable(part->log) ? lmq_log_end(part->log, LIBMQ_READ_COMMITTED) : 0;
}

LMQ_MAY_UNLOCK static int scan_part(struct lmq_queue_partition *part, int64_t end,
                                    struct libmq_error *err)
{
    struct lmq_record_reader *reader = &part->queue->head_reader;
    struct lmq_progress *progress = &part->progress;
    struct libmq_error failure;
    lmq_queue_partition_follow_start(part);
    lmq_overflows_drop_empty(part);
    lmq_queue_follow_calendar(part->queue);
    for (int i = 0; i < LMQ_STEP && progress->head < end && !part->queue->is_deleted; i++) {
        const int found = lmq_record_reader_find(reader, part->log, progress->head, end, &failure);
        if (found == LIBMQ_ECORRUPT)
            skip_at_head(part, LMQ_MAX(LMQ_MIN(failure.end_offset, end), progress->head + 1));
        else if (found < 0)
            return progress->head < lmq_log_start(part->log) ? 0 : lmq_error_copy(err, &failure);
        else if (found && !take_in(part, &reader->message))
            return lmq_fail_memory(err);
        else
            progress->head = found ? reader->message.offset + 1 : end;
        lmq_queue_partition_touch(part);
    }
    return 0;
}

int64_t lmq_queue_unseen(const struct lmq_queue *queue)
{
    int64_t count = 0;
    LMQ_LIST_EACH (part, &queue->behind, struct lmq_queue_partition, watch.link)
        count += LMQ_MAX(end_of(part) - part->progress.head, 0);
    return count;
}

int lmq_queue_scan(struct lmq_queue *queue, struct libmq_error *err)
{
    int rc = lmq_queue_prepare_step(queue, err);
    if (rc != 0 || !lmq_queue_may_scan(queue))
        return rc != 0 ? rc : LMQ_SCANNED_NONE;
    struct lmq_queue_partition *part =
        LMQ_LIST_FIRST(&queue->behind, struct lmq_queue_partition, watch.link);
    struct lmq_log *log = part->log;
    const int64_t first = part->progress.head;
    int64_t end = end_of(part);
    if (end > lmq_writer_durable_end(log) && (first + LMQ_STEP <= lmq_writer_durable_end(log) ||
                                              lmq_writer_sync(log, end, LMQ_NEVER, NULL) != 0))
        end = LMQ_MIN(end_of(part), lmq_writer_durable_end(log));
    if (first < end && (rc = scan_part(part, end, err)) == 0)
        lmq_queue_doubt_floor(queue);
    if (queue->is_deleted)
        return lmq_queue_check(queue, err);
    queue->scanned += part->progress.head - first;
    queue->is_cramped = false;
    lmq_queue_partition_count_debt(part);
    const bool is_behind = part->progress.head < (lmq_log_problem(log) ? end : end_of(part));
    lmq_list_remove(&part->watch.link);
    if (is_behind)
        lmq_list_push(&queue->behind, &part->watch.link);
    else
        lmq_log_watch(log, &part->watch);
    return rc == 0 && is_behind && part->progress.head >= end ? LMQ_SCANNED_ALL_THERE_WAS : rc;
}

int lmq_queue_catch_up(struct lmq_queue *queue, struct libmq_error *err)
{
    for (size_t i = 0; i < queue->part_count && queue->parts[i]->log; i++) {
        const struct lmq_queue_partition *part = queue->parts[i];
        const int64_t end = queue->is_deleted ? 0 : end_of(part);
        while (part->progress.head < end && part->watch.link.list == &queue->behind) {
            lmq_queue_take_turn(queue, &queue->is_scanning);
            const int rc = lmq_queue_scan(queue, err);
            lmq_queue_end_turn(queue, &queue->is_scanning);
            if (rc < 0 || rc == LMQ_SCANNED_NONE)
                return LMQ_MIN(rc, 0);
        }
    }
    return 0;
}
