/* A queue holds each partition from its floor on. A hold rises only once the journal is synced, or
 * a power cut could bring back a job whose record is gone.
 *
 * A job that waits for long is moved into the journal, if it keeps records from going. Near a cap,
 * where producers would wait as long as the job does, even a short wait is reason enough. */
#include "queue/paging.h"
#include "queue/survey.h"

#include <stdlib.h>

#define MAX_MOVE_BYTES (256 * LMQ_KIB)
/* A survey looks at every entry, so the moves that follow it are in proportion. */
#define ENTRIES_PER_MOVE ((size_t)8 * LMQ_STEP)

struct move {
    lmq_job_handle handles[LMQ_STEP];
    size_t count;
    int64_t freed_bytes; /* about, in the partition that gains most */
    struct lmq_buffer pairs;
};

LMQ_MAY_UNLOCK static int pack(struct lmq_queue *queue, const struct lmq_survey *all, size_t count,
                               lmq_job_handle *next, struct move *move, struct libmq_error *err)
{
    const int64_t now = lmq_queue_now(queue);
    const int64_t limit = LMQ_MIN(
        MAX_MOVE_BYTES,
        lmq_log_settings(lmq_journal_log(lmq_store_journal(queue->queues->store)))->segment_bytes /
            4);
    struct lmq_record_reader reader = {0};
    int rc = 0;
    while (rc >= 0 && *next <= queue->entries.last && move->count < LMQ_STEP &&
           (int64_t)move->pairs.size < limit) {
        const lmq_job_handle handle = (*next)++;
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        if ((size_t)entry->partition >= count ||
            !lmq_survey_wants_moved(queue, &all[entry->partition], entry, now))
            continue;
        struct lmq_job_entry copy = lmq_job_entry_copy(&queue->entries, handle);
        if ((rc = lmq_job_copy_fetch(queue, &copy, &reader, err)) == 1) {
            lmq_body_encode(lmq_job_entry_key(queue, &copy, LMQ_KIND_BODY), &reader.message,
                            &move->pairs);
            move->handles[move->count++] = handle;
            move->freed_bytes = LMQ_MAX(move->freed_bytes, all[copy.partition].freed_bytes);
        }
    }
    lmq_record_reader_free(&reader);
    return LMQ_MIN(rc, 0);
}

/* Gives the entry that the next of the move's records was made for; or NULL if that has finished
 * while the lock was released, so that its handle may have passed to another. */
static struct lmq_job_entry *next_entry(const struct lmq_queue *queue, lmq_job_handle handle,
                                        struct lmq_input *pairs)
{
    struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
    struct libmq_record record;
    struct lmq_queue_key key;
    if (!lmq_pair_take(pairs, &record) ||
        lmq_queue_key_decode(&(struct libmq_message){.key = record.key}, &key) != 0)
        return NULL;
    return entry->state != LMQ_JOB_FREE && entry->state != LMQ_JOB_BUCKET &&
                   entry->partition == key.partition && entry->offset == key.offset
               ? entry
               : NULL;
}

/* Nothing would delete the copy of a job that is gone already. */
static bool is_intact(const struct lmq_queue *queue, const struct move *move)
{
    struct lmq_input in = lmq_input_of((struct libmq_bytes){move->pairs.data, move->pairs.size});
    for (size_t i = 0; i < move->count; i++)
        if (!next_entry(queue, move->handles[i], &in))
            return false;
    return true;
}

static void mark_bodies(struct lmq_queue *queue, const struct move *move, int64_t first,
                        int64_t step)
{
    struct lmq_input in = lmq_input_of((struct libmq_bytes){move->pairs.data, move->pairs.size});
    for (size_t i = 0; i < move->count; i++) {
        struct lmq_job_entry *entry = next_entry(queue, move->handles[i], &in);
        if (entry)
            entry->body = first + (int64_t)i * step;
    }
}

/* In a full store, a move that frees more than it takes may use most of the room that is kept for
 * claims and acks. */
LMQ_MAY_UNLOCK static bool find_room(struct lmq_queue *queue, const struct move *move)
{
    const struct lmq_journal *journal = lmq_store_journal(queue->queues->store);
    const int64_t size = (int64_t)move->pairs.size;
    const int64_t least = size + lmq_log_settings(lmq_journal_log(journal))->segment_bytes / 2;
    if (lmq_queue_has_spare_room(queue, 2 * size))
        return true;
    if (move->freed_bytes < 2 * least || lmq_queue_ticks(queue) < queue->squeeze_after)
        return false;
    if (!lmq_journal_has_room(journal, least))
        lmq_journal_make_room(journal);
    if (lmq_journal_has_room(journal, least))
        return !queue->is_deleted;
    queue->squeeze_after = lmq_deadline(lmq_queue_runtime(queue), LMQ_CLEANER_RETRY_MS);
    lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_WARNING,
               "a waiting job of queue %s keeps the store full, and there is no room to move it; "
               "finish or discard the job, or raise the cap",
               lmq_quote(queue->definition.name).text);
    return false;
}

/* Looks at the entries from `*next` on. Returns 1 if it has moved any, or should try again. */
LMQ_MAY_UNLOCK static int move_some(struct lmq_queue *queue, const struct lmq_survey *all,
                                    size_t count, lmq_job_handle *next, struct libmq_error *err)
{
    struct move move = {0};
    int64_t end;
    int rc = lmq_runtime_is_closing(lmq_queue_runtime(queue))
                 ? 0
                 : pack(queue, all, count, next, &move, err);
    if (rc == 0 && move.pairs.failed)
        rc = lmq_fail_memory(err);
    if (rc == 0 && move.count > 0 && find_room(queue, &move)) {
        if (is_intact(queue, &move)) {
            mark_bodies(queue, &move, LMQ_BODY_PENDING, 0);
            rc = lmq_journal_store(lmq_store_journal(queue->queues->store), &move.pairs, &end, err);
            mark_bodies(queue, &move, rc == 0 ? end - (int64_t)move.count + 1 : 0, rc == 0);
        }
        rc = rc == 0 ? 1 : rc;
    }
    lmq_buffer_free(&move.pairs);
    return rc;
}

/* Returns as move_some() does. */
LMQ_MAY_UNLOCK static int move_many(struct lmq_queue *queue, const struct lmq_survey *all,
                                    size_t count, struct libmq_error *err)
{
    lmq_job_handle next = 1;
    const int first = move_some(queue, all, count, &next, err);
    int rc = first;
    for (size_t left = queue->entries.last / ENTRIES_PER_MOVE;
         rc == 1 && left > 0 && !queue->is_deleted; left--)
        rc = move_some(queue, all, count, &next, err);
    return rc < 0 ? rc : first;
}

LMQ_LOCKED static void look_again_in(struct lmq_queue *queue, int64_t delay_ms)
{
    queue->floor_is_stale = true;
    queue->floor_after = lmq_deadline(lmq_queue_runtime(queue), delay_ms);
    lmq_queue_maintain_in(queue, delay_ms);
}

/* A job that is in a bucket is paged in to be moved. Returns as move_some() does. */
LMQ_MAY_UNLOCK static int page_in_some(struct lmq_queue *queue, const struct lmq_survey *all,
                                       size_t count, struct libmq_error *err)
{
    struct lmq_bucket *bucket = lmq_survey_next_bucket(queue, all, count);
    if (!bucket || lmq_queue_check(queue, NULL) != 0)
        return 0;
    if (queue->is_scanning) {
        look_again_in(queue, LMQ_CONTESTED_MS);
        return 0;
    }
    int rc = 0;
    queue->is_scanning = true;
    lmq_queue_page_out(queue);
    for (size_t left = queue->entries.last / ENTRIES_PER_MOVE + 1;
         rc == 0 && left > 0 && (bucket = lmq_survey_next_bucket(queue, all, count)); left--)
        rc = lmq_queue_page_in(queue, bucket, err);
    lmq_queue_end_turn(queue, &queue->is_scanning);
    return rc == 0 ? 1 : rc;
}

/* A job that is out now, and in the way of a cap, may be worth moving soon. */
LMQ_LOCKED static void look_again_if_pressed(struct lmq_queue *queue, const struct lmq_survey *all,
                                             size_t count)
{
    const int64_t *counts = queue->entries.counts;
    bool is_in_the_way = false;
    for (size_t i = 0; i < count; i++)
        is_in_the_way |=
            all[i].is_pressed && all[i].floor < lmq_log_unwanted_end(queue->parts[i]->log);
    if (is_in_the_way && counts[LMQ_JOB_LEASED] + counts[LMQ_JOB_IN_TRANSACTION] > 0)
        look_again_in(queue, LMQ_PRESSED_HOLD_MS);
}

LMQ_MAY_UNLOCK static void drop_lost(struct lmq_queue *queue, size_t count)
{
    bool is_overtaken =
        queue->entries.counts[LMQ_JOB_SKIPPED] > 0 || queue->entries.counts[LMQ_JOB_BACKLOGGED] > 0;
    for (size_t i = 0; i < count; i++) {
        struct lmq_queue_partition *part = queue->parts[i];
        is_overtaken |= part->progress.floor < lmq_log_start(part->log);
        if (queue->is_scanning || queue->is_deleted)
            continue;
        queue->is_scanning = true;
        lmq_queue_partition_follow_start(part);
        lmq_queue_end_turn(queue, &queue->is_scanning);
    }
    if (is_overtaken)
        lmq_queue_sweep(queue, true);
}

LMQ_MAY_UNLOCK static int publish(struct lmq_queue *queue, const struct lmq_survey *all,
                                  size_t count, struct libmq_error *err)
{
    bool is_awaited = false;
    for (size_t i = 0; i < count; i++) {
        struct lmq_queue_partition *part = queue->parts[i];
        if (all[i].floor > part->progress.floor) {
            part->progress.floor = all[i].floor;
            lmq_queue_partition_touch(part);
        }
        is_awaited |= part->hold.offset < part->progress.floor;
    }
    const int rc = is_awaited ? lmq_queue_sync(queue, queue->saving.changes, LMQ_NEVER, err) : 0;
    for (size_t i = 0; rc == 0 && i < count; i++) {
        struct lmq_queue_partition *part = queue->parts[i];
        if (part->hold.offset < part->progress.floor) {
            part->hold.offset = part->progress.floor;
            lmq_cleaner_schedule(part->log, 0);
        }
    }
    return rc;
}

int lmq_queue_raise_floor(struct lmq_queue *queue, struct libmq_error *err)
{
    size_t count = 0;
    while (count < queue->part_count && queue->parts[count]->log)
        count++;
    struct lmq_survey *all = calloc(count + 1, sizeof *all);
    if (!all)
        return lmq_fail_memory(err);
    drop_lost(queue, count);
    if (queue->is_deleted) {
        free(all);
        return lmq_queue_check(queue, err);
    }
    lmq_queue_survey(queue, all, count);
    int moved = move_many(queue, all, count, err);
    lmq_queue_survey(queue, all, count);
    queue->floor_is_stale = false;
    look_again_if_pressed(queue, all, count);
    const int rc = publish(queue, all, count, moved < 0 ? NULL : err);
    if (moved == 0 && rc == 0)
        moved = page_in_some(queue, all, count, err);
    free(all);
    return moved < 0 || rc == 0 ? moved : rc;
}

LMQ_MAY_UNLOCK static void let_go(struct lmq_queue *queue)
{
    queue->references++;
    lmq_queue_catch_up(queue, NULL);
    lmq_queue_take_turn(queue, &queue->is_maintaining);
    while (lmq_queue_check(queue, NULL) == 0 && lmq_queue_raise_floor(queue, NULL) == 1)
        continue;
    lmq_queue_end_turn(queue, &queue->is_maintaining);
    lmq_queue_drop(queue);
}

bool lmq_queues_let_go(struct libmq_store *store, const struct lmq_topic *topic)
{
    for (size_t i = 0; i < lmq_store_queues(store)->by_name.count; i++) {
        struct lmq_queue *queue = lmq_table_item(&lmq_store_queues(store)->by_name, i);
        if (!topic || queue->topic == topic)
            let_go(queue);
    }
    return lmq_store_queues(store)->by_name.count > 0;
}
