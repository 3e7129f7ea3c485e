/* Compaction leaves a queue's records in any order, so they are first gathered, and only then put
 * in their lines. */
#include "queue/paging.h"

#include <inttypes.h>
#include <stdlib.h>

LMQ_LOCKED static int replay_definition(struct lmq_queue *queue, struct libmq_bytes value)
{
    struct lmq_queue_definition definition = {0};
    const int rc = value.data ? lmq_queue_definition_decode(value, &definition) : 0;
    lmq_queue_definition_free(rc == 0 ? &queue->definition : &definition);
    if (rc == 0)
        queue->definition = definition;
    return rc;
}

LMQ_LOCKED static int replay_progress(struct lmq_queue_partition *part, struct libmq_bytes value)
{
    struct lmq_progress progress;
    const int rc = value.data ? lmq_progress_decode(value, &progress) : LIBMQ_ECORRUPT;
    if (rc == 0) {
        progress.overflows = part->progress.overflows;
        progress.overflow_count = part->progress.overflow_count;
        progress.overflow_capacity = part->progress.overflow_capacity;
        part->progress = progress;
        part->queue->stored_bucket_digest = progress.bucket_digest;
        part->queue->downtime_ms = progress.downtime_ms;
    }
    part->has_progress |= rc == 0;
    return rc;
}

static int replay_overflows(struct lmq_queue_partition *part, struct libmq_bytes value)
{
    const int rc = lmq_overflows_decode(value, &part->progress);
    part->stored_overflows = lmq_overflows_digest(&part->progress);
    return rc;
}

static int replay_seen(struct lmq_queue *queue, size_t slot, struct libmq_bytes value)
{
    struct lmq_seen seen = {0};
    const int rc = value.data ? lmq_seen_decode(value, &seen) : 0;
    return rc != 0 || lmq_ids_put(&queue->ids, slot, &seen) ? rc : LIBMQ_ENOMEM;
}

LMQ_LOCKED static bool load_note(struct lmq_queue *queue, lmq_job_handle handle,
                                 const struct lmq_job_record *job)
{
    const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    struct lmq_job_notes *notes = &queue->entries.notes;
    lmq_note_remove(notes, entry);
    if (!lmq_job_entry_public_state(entry))
        return true;
    return (!job->id || lmq_note_set_id(notes, entry, handle, job->id)) &&
           (!job->has_failed ||
            lmq_note_set_failure(notes, entry, (uint8_t)job->death, job->reason));
}

/* Until the entries are put in their lines, a job that was ready has the state LMQ_JOB_BLOCKED. One
 * that may still have to wait for its due time has LMQ_JOB_READY. */
LMQ_LOCKED static int load_job(struct lmq_queue *queue, lmq_job_handle handle,
                               const struct lmq_job_record *job)
{
    static const enum lmq_job_entry_state states[] = {
        [LMQ_FATE_WAITING] = LMQ_JOB_READY,
        [LMQ_FATE_LEASED] = LMQ_JOB_LEASED,
        [LMQ_FATE_DEAD] = LMQ_JOB_DEAD,
        [LMQ_FATE_SKIPPED] = LMQ_JOB_SKIPPED,
        [LMQ_FATE_COMPLETED] = LMQ_JOB_FINISHED,
        [LMQ_FATE_DEAD_LETTERED] = LMQ_JOB_FINISHED,
        [LMQ_FATE_BACKLOGGED] = LMQ_JOB_BACKLOGGED,
    };
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    const bool was_ready = job->fate == LMQ_FATE_WAITING && job->is_ready;
    lmq_job_entry_set_state(&queue->entries, entry,
                            was_ready ? LMQ_JOB_BLOCKED : states[job->fate]);
    if (!load_note(queue, handle, job))
        return LIBMQ_ENOMEM;
    lmq_job_entry_set_priority(entry, job->priority);
    entry->expires = job->expires;
    entry->key = job->key;
    entry->attempts = job->attempts;
    entry->excused = job->excused;
    entry->bulk = job->bulk;
    if (entry->state == LMQ_JOB_DEAD) {
        entry->death = (uint8_t)job->death;
        entry->reason = job->reason.size > 0 ? strndup(job->reason.data, job->reason.size) : NULL;
        return job->reason.size > 0 && !entry->reason ? LIBMQ_ENOMEM : 0;
    }
    entry->due = job->due;
    if (entry->state == LMQ_JOB_FINISHED)
        /* A finished entry has no other use for it. */
        entry->death =
            job->fate == LMQ_FATE_COMPLETED ? LMQ_TALLY_COMPLETED : LMQ_TALLY_DEAD_LETTERED;
    else
        entry->crashes = job->crashes;
    if (entry->state == LMQ_JOB_READY && job->date)
        lmq_job_entry_set_date(queue, entry, job->date);
    return 0;
}

LMQ_LOCKED static int replay_entry(struct lmq_queue_partition *part, struct lmq_queue_key key,
                                   const struct libmq_message *message)
{
    struct lmq_job_entries *entries = &part->queue->entries;
    struct lmq_job_directory *directory = &part->queue->directory;
    const bool is_job = key.kind == LMQ_KIND_JOB;
    struct lmq_job_record job = {.fate = LMQ_FATE_COMPLETED};
    int rc = is_job && message->value.data ? lmq_job_decode(message->value, &job) : 0;
    if (rc != 0)
        return rc;
    lmq_job_handle handle = lmq_job_directory_find(directory, entries, key.partition, key.offset);
    if (!handle && !(handle = lmq_job_directory_add(directory, entries, key.partition, key.offset)))
        return LIBMQ_ENOMEM;
    struct lmq_job_entry *entry = lmq_job_entry_at(entries, handle);
    if (is_job) {
        entry->is_stored = message->value.data;
        rc = load_job(part->queue, handle, &job);
    } else {
        entry->body = message->value.data ? message->offset + 1 : 0;
    }
    if (!entry->is_stored && !entry->body)
        lmq_job_directory_remove(directory, entries, handle);
    return rc;
}

LMQ_LOCKED static int replay_bucket(struct lmq_queue *queue, int64_t number,
                                    const struct libmq_message *message)
{
    struct lmq_bucket *bucket = lmq_bucket_find(&queue->buckets, number);
    if (bucket)
        lmq_queue_forget_bucket(queue, bucket);
    if (!message->value.data)
        return 0;
    const int rc = lmq_queue_add_bucket(queue, number, message->value, &bucket);
    if (rc != 0)
        return rc;
    bucket->end = message->offset + 1;
    return lmq_queue_grow(queue, bucket->generation->part_count) ? 0 : LIBMQ_ENOMEM;
}

LMQ_LOCKED static int replay(struct lmq_queues *queues, const struct libmq_message *message)
{
    struct lmq_queue_key key;
    const int rc = lmq_queue_key_decode(message, &key);
    struct lmq_queue *queue = rc == 0 && queues ? lmq_queue_get(queues, key.queue) : NULL;
    if (!queue)
        return rc != 0 ? rc : LIBMQ_ENOMEM;
    if (key.kind == LMQ_KIND_QUEUE)
        return replay_definition(queue, message->value);
    if (key.kind == LMQ_KIND_SEEN)
        return replay_seen(queue, (size_t)key.partition, message->value);
    if (key.kind == LMQ_KIND_BUCKET)
        return replay_bucket(queue, key.offset, message);
    if (key.kind == LMQ_KIND_PROGRESS && key.offset == LMQ_KEY_OF_STEPS)
        return lmq_calendar_steps_decode(message->value, &queue->steps);
    if (!lmq_queue_grow(queue, (size_t)key.partition + 1))
        return LIBMQ_ENOMEM;
    struct lmq_queue_partition *part = queue->parts[key.partition];
    if (key.kind != LMQ_KIND_PROGRESS)
        return replay_entry(part, key, message);
    return key.offset == LMQ_KEY_OF_OVERFLOWS ? replay_overflows(part, message->value)
                                              : replay_progress(part, message->value);
}

/* A passive store keeps only which queues there are, so that a follower can compact its journal. */
int lmq_queues_replay(struct libmq_store *store, const struct libmq_message *message)
{
    struct lmq_queues *queues = lmq_store_queues(store);
    struct lmq_queue_key key;
    if (!lmq_runtime_is_passive(lmq_store_runtime(store)))
        return replay(queues, message);
    const int rc = lmq_queue_key_decode(message, &key);
    struct lmq_queue *queue =
        rc == 0 && key.kind == LMQ_KIND_QUEUE ? lmq_queue_get(queues, key.queue) : NULL;
    if (queue && !message->value.data)
        lmq_queue_remove(queue);
    return rc == 0 && key.kind == LMQ_KIND_QUEUE && !queue ? LIBMQ_ENOMEM : rc;
}

LMQ_LOCKED static struct lmq_topic *topic_of(const struct lmq_queue *queue)
{
    struct lmq_topic *topic = queue->definition.versions
                                  ? lmq_catalogue_find_id(lmq_store_catalogue(queue->queues->store),
                                                          &queue->definition.topic)
                                  : NULL;
    return topic && !lmq_entry_is_in_memory(lmq_topic_entry(topic)) ? topic : NULL;
}

void lmq_queues_expect_synced(struct libmq_store *store)
{
    for (size_t i = 0; i < lmq_store_queues(store)->by_id.count; i++) {
        const struct lmq_queue *queue = lmq_table_item(&lmq_store_queues(store)->by_id, i);
        const struct lmq_topic *topic = topic_of(queue);
        for (size_t k = 0;
             topic && k < LMQ_MIN(queue->part_count, (size_t)lmq_topic_partitions(topic)); k++)
            lmq_log_expect_synced(lmq_topic_log(topic, (int32_t)k), queue->parts[k]->progress.head);
    }
}

/* ---- After damage ---- */

/* Starts again from the floor, so that jobs come twice rather than never. */
LMQ_MAY_UNLOCK static void rewind_part(struct lmq_queue_partition *part)
{
    struct lmq_queue *queue = part->queue;
    struct lmq_progress *progress = &part->progress;
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_REWOUND, lmq_log_topic(part->log), part->partition);
    finding.first_offset = LMQ_MIN(LMQ_MAX(progress->floor, lmq_log_start(part->log)),
                                   lmq_log_high_watermark(part->log));
    finding.end_offset = progress->head;
    part->hold.offset = progress->floor = progress->head = finding.first_offset;
    lmq_queue_partition_count_debt(part);
    for (int i = 0; i < LMQ_PRIORITIES; i++) {
        queue->backlogs[i] -= progress->backlogs[i].count;
        progress->backlogs[i].count = 0;
    }
    progress->overflow_count = 0;
    progress->overflow_digest = 0;
    lmq_overflows_drop_empty(part);
    queue->saving.must_drain = true;
    lmq_queue_partition_touch(part);
    if (lmq_runtime_is_passive(lmq_log_runtime(part->log)))
        return;
    lmq_unlock(lmq_log_runtime(part->log));
    lmq_report(lmq_log_runtime(part->log), finding,
               "%s: queue %s has lost track of some jobs, so those from offset %" PRId64
               " will be delivered again",
               lmq_log_name(part->log), lmq_quote(queue->definition.name).text,
               finding.first_offset);
    lmq_lock(lmq_log_runtime(part->log));
}

static bool overflows_fit(const struct lmq_queue_partition *part)
{
    const struct lmq_progress *progress = &part->progress;
    for (size_t i = 0; i < progress->overflow_count; i++)
        if (progress->overflows[i].next < progress->floor ||
            progress->overflows[i].end > progress->head)
            return false;
    return part->stored_overflows == progress->overflow_digest;
}

/* A missing bucket may have had jobs of any partition. So each partition's own digest is spoilt,
 * which lasts until the partition can be read. */
LMQ_LOCKED static void check_buckets(struct lmq_queue *queue)
{
    const uint64_t difference = queue->stored_bucket_digest ^ queue->buckets.digest;
    for (size_t i = 0; difference != 0 && i < queue->part_count && queue->parts[i]->log; i++) {
        queue->parts[i]->progress.digest ^= lmq_scatter(difference);
        lmq_queue_partition_touch(queue->parts[i]);
    }
}

/* Each digest is 0 between the two loops, if it is right. */
LMQ_MAY_UNLOCK static void check_parts(struct lmq_queue *queue)
{
    for (int round = 0; round < 2; round++) {
        for (lmq_job_handle handle = 1; handle <= queue->entries.last; handle++) {
            const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
            if (entry->is_stored)
                queue->parts[entry->partition]->progress.digest ^=
                    lmq_scatter((uint64_t)entry->offset);
        }
        for (size_t i = 0; round == 0 && i < queue->part_count && queue->parts[i]->log; i++) {
            struct lmq_queue_partition *part = queue->parts[i];
            if (part->progress.digest == 0 && overflows_fit(part) &&
                (lmq_log_problem(part->log) ||
                 part->progress.head <= lmq_log_high_watermark(part->log)))
                continue;
            if (lmq_log_is_readable(part->log)) {
                part->progress.digest = 0;
                rewind_part(part);
            }
        }
    }
}

/* ---- Into their lines ---- */

static bool follows_long_downtime(const struct lmq_queues *queues)
{
    return lmq_clock_uncounted_ms(lmq_store_runtime(queues->store)) > 0;
}

static bool was_out(const struct lmq_job_entry *entry)
{
    return entry->attempts > 0;
}

static bool awaits_first_claim(const struct lmq_job_entry *entry)
{
    return !was_out(entry) &&
           (entry->state == LMQ_JOB_BLOCKED || entry->state == LMQ_JOB_BACKLOGGED);
}

/* Those that were out come first, since they have their keys. Those that were ready come last, so
 * that the delayed ones can be lined up among them. */
static int compare_turns(const void *one, const void *other, void *entries)
{
    const struct lmq_job_entry *a = lmq_job_entry_at(entries, *(const lmq_job_handle *)one);
    const struct lmq_job_entry *b = lmq_job_entry_at(entries, *(const lmq_job_handle *)other);
    if (was_out(a) != was_out(b))
        return was_out(b) - was_out(a);
    if (awaits_first_claim(a) != awaits_first_claim(b))
        return awaits_first_claim(a) - awaits_first_claim(b);
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->partition - b->partition;
}

/* `suspects` is how many the last process left out, in all of the store's queues. */
LMQ_LOCKED static void resume_job(struct lmq_queue *queue, lmq_job_handle handle, int64_t suspects)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    if (was_out(entry))
        lmq_job_entry_take_key(queue, entry);
    if (entry->state == LMQ_JOB_IN_TRANSACTION ||
        (entry->state == LMQ_JOB_LEASED && lmq_runtime_is_passive(lmq_queue_runtime(queue))))
        return;
    if (entry->state == LMQ_JOB_LEASED) {
        entry->due = 0;
        lmq_job_entry_note_failure(queue, entry, LMQ_DIED_CRASHED, NULL);
        lmq_job_entry_touch(queue, handle);
    } else if (entry->due > 0 && !entry->is_dated && follows_long_downtime(queue->queues)) {
        entry->due = lmq_queue_due_after_downtime(queue, entry->due);
        lmq_job_entry_touch(queue, handle);
    } else if (entry->is_dated && entry->expires && queue->has_moved_expiries) {
        /* The next open would otherwise start its time to live again. */
        lmq_job_entry_touch(queue, handle);
    }
    if (entry->state == LMQ_JOB_LEASED && lmq_job_entry_note_crash(queue, entry, suspects))
        lmq_job_entry_kill(queue, handle, LMQ_DIED_CRASHED, NULL);
    else if (entry->state == LMQ_JOB_BLOCKED || entry->state == LMQ_JOB_BACKLOGGED)
        lmq_job_entry_line_up(queue, handle);
    else if (entry->due > 0)
        lmq_job_entry_delay(queue, handle);
    else
        lmq_job_entry_offer(queue, handle);
}

LMQ_LOCKED static bool resume(struct lmq_queue *queue, lmq_job_handle handle, int64_t suspects)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    struct lmq_queue_partition *part = queue->parts[entry->partition];
    if (!lmq_heap_reserve(&queue->entries, entry->priority) ||
        (entry->key && !lmq_map_reserve(&queue->keys)))
        return false;
    if (entry->state == LMQ_JOB_BUCKET) {
        lmq_queue_schedule_bucket(queue, lmq_bucket_find(&queue->buckets, entry->bucket));
    } else if (entry->state == LMQ_JOB_FINISHED) {
        lmq_job_entry_finish(queue, handle, entry->is_stored ? entry->death : LMQ_TALLIES);
    } else if (entry->state != LMQ_JOB_IN_TRANSACTION &&
               (!part->log || entry->offset >= part->progress.head)) {
        lmq_job_entry_finish(queue, handle, LMQ_TALLIES);
    } else if (entry->state == LMQ_JOB_DEAD) {
        lmq_line_push(&queue->entries, &queue->dead_to_move, handle);
    } else if (!lmq_job_entry_is_in_backlog(entry) ||
               (entry->state == LMQ_JOB_BACKLOGGED && !lmq_backlogs_cover(part, entry))) {
        /* A backlog's move can be stored a batch before the changes to its entries are. */
        resume_job(queue, handle, suspects);
    } else if (lmq_map_reserve(&part->handles)) {
        lmq_map_set(&part->handles, (uint64_t)entry->offset, handle);
    } else {
        return false;
    }
    return true;
}

LMQ_LOCKED static void prepare_buckets(struct lmq_queue *queue)
{
    lmq_queue_resume_calendar(queue);
    if (queue->buckets.generations.first && follows_long_downtime(queue->queues)) {
        queue->downtime_ms += lmq_clock_uncounted_ms(lmq_queue_runtime(queue));
        lmq_queue_partition_touch(queue->parts[0]);
    }
    LMQ_LIST_EACH (generation, &queue->buckets.generations, struct lmq_generation, link) {
        for (size_t i = 0; i < generation->part_count; i++)
            generation->is_stale |= generation->parts[i].end >
                                    (queue->parts[i]->log ? queue->parts[i]->progress.head : 0);
        queue->paging.has_stale |= generation->is_stale;
    }
}

LMQ_LOCKED static bool arrange(struct lmq_queue *queue, int64_t suspects)
{
    struct lmq_job_entries *entries = &queue->entries;
    /* The store's clock may have moved up while its logs were loaded. */
    lmq_queue_follow_calendar(queue);
    lmq_job_directory_free(&queue->directory);
    prepare_buckets(queue);
    for (size_t i = 0; i < queue->part_count; i++) {
        struct lmq_queue_partition *part = queue->parts[i];
        part->end_at_open = part->log ? lmq_log_high_watermark(part->log) : 0;
    }
    lmq_job_handle *order = calloc((size_t)entries->last + 1, sizeof *order);
    size_t count = 0;
    if (!order)
        return false;
    for (lmq_job_handle handle = 1; handle <= entries->last; handle++)
        if (lmq_job_entry_at(entries, handle)->state != LMQ_JOB_FREE)
            order[count++] = handle;
    qsort_r(order, count, sizeof *order, compare_turns, entries);
    bool has_memory = lmq_ids_index(&queue->ids);
    for (size_t i = 0; has_memory && i < count; i++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(entries, order[i]);
        if (awaits_first_claim(entry))
            lmq_queue_line_up_before(queue, entry->due);
        has_memory = resume(queue, order[i], suspects);
    }
    free(order);
    queue->overdue = 0; /* so that it is noticed as new */
    if (has_memory)
        lmq_queue_line_up_due(queue);
    return has_memory;
}

LMQ_MAY_UNLOCK static int start(struct lmq_queues *queues, struct libmq_error *err)
{
    const int64_t suspects = lmq_queues_count_suspects_out(queues);
    if (!lmq_table_reserve(&queues->by_name, queues->by_id.count))
        return lmq_fail_memory(err);
    for (size_t i = queues->by_id.count; i-- > 0;) {
        struct lmq_queue *queue = lmq_table_item(&queues->by_id, i);
        struct lmq_topic *topic = topic_of(queue);
        if (!topic) {
            lmq_queue_discard(queue);
            continue;
        }
        /* Damage has taken a deletion, and nothing says of which. */
        if (lmq_table_find(&queues->by_name, queue->definition.name))
            memcpy(queue->definition.name, queue->id_text.text, sizeof queue->id_text.text);
        if (!lmq_queue_attach(queue, topic))
            return lmq_fail_memory(err);
        lmq_queue_publish(queue);
        check_buckets(queue);
        check_parts(queue);
        if (!arrange(queue, suspects))
            return lmq_fail_memory(err);
    }
    return 0;
}

int lmq_queues_start(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_queues *queues = lmq_store_queues(store);
    const int rc = start(queues, err);
    if (rc != 0)
        return rc;
    queues->has_started = queues->is_running = true;
    for (size_t i = 0; i < queues->by_name.count; i++) {
        struct lmq_queue *queue = lmq_table_item(&queues->by_name, i);
        lmq_queue_retry_dead(queue);
        lmq_queue_arm(queue); /* for what became due while it was loaded */
    }
    /* Only this open knows of the downtime, so every delay that it shortens is stored now. */
    for (size_t i = 0; follows_long_downtime(queues) && i < queues->by_name.count; i++) {
        struct lmq_queue *queue = lmq_table_item(&queues->by_name, i);
        lmq_queue_catch_up(queue, NULL);
        lmq_queue_sync(queue, queue->saving.changes, LMQ_NEVER, NULL);
    }
    return 0;
}

/* ---- Beside a writer ---- */

struct snapshot {
    struct lmq_journal_listener listener;
    struct lmq_queues *queues;
};

LMQ_LOCKED static int apply(struct lmq_journal_listener *listener,
                            const struct libmq_message *message)
{
    return lmq_is_of_queue(message) ? replay(((struct snapshot *)listener)->queues, message) : 0;
}

LMQ_LOCKED static void clear(struct lmq_journal_listener *listener)
{
    lmq_queues_clear(((struct snapshot *)listener)->queues);
}

/* A topic that can't be read is a failure of its own queues only. */
LMQ_MAY_UNLOCK static int follow_topic(struct lmq_queue *queue, struct libmq_error *err)
{
    struct lmq_topic *topic = topic_of(queue);
    struct libmq_error failure;
    int rc = 0;
    if (!topic)
        return 0;
    lmq_topic_hold(topic);
    for (int32_t i = 0; rc == 0 && lmq_topic_exists(topic) && i < lmq_topic_partitions(topic); i++)
        rc = lmq_follow_log(queue->queues->store, lmq_topic_log(topic, i), &failure);
    lmq_topic_drop(topic);
    if (rc == 0)
        return 0;
    if (!(queue->unreadable = malloc(sizeof failure)))
        return lmq_fail_memory(err);
    *queue->unreadable = failure;
    return 0;
}

int lmq_queues_snapshot(struct lmq_queues *queues, struct libmq_error *err)
{
    struct libmq_store *store = queues->store;
    struct snapshot snapshot = {{.apply = apply, .clear = clear}, queues};
    lmq_unlock(lmq_store_runtime(store));
    lmq_store_lock_topics(store);
    int rc = lmq_journal_replay_to(lmq_store_journal(store), &snapshot.listener, err);
    lmq_store_unlock_topics(store);
    lmq_lock(lmq_store_runtime(store));
    if (rc != 0 || queues->by_id.count == 0)
        return rc;
    rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < queues->by_id.count; i++)
        rc = follow_topic(lmq_table_item(&queues->by_id, i), err);
    return rc != 0 ? rc : start(queues, err);
}
