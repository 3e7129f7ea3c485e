#include "queue/private.h"

#include <stdio.h>
#include <stdlib.h>

/* About what a job's record takes in the journal. */
#define JOB_RECORD_BYTES 30

void lmq_queues_clear(struct lmq_queues *queues)
{
    for (size_t i = queues->by_id.count; i-- > 0;)
        lmq_queue_remove(lmq_table_item(&queues->by_id, i));
    lmq_table_free(&queues->by_id);
    lmq_table_free(&queues->by_name);
}

struct lmq_queue *lmq_queue_get(struct lmq_queues *queues, uint64_t id)
{
    struct lmq_queue *queue = lmq_queue_by_id(queues, id);
    if (queue || !lmq_table_reserve(&queues->by_id, 1) || !(queue = malloc(sizeof *queue)))
        return queue;
    *queue = (struct lmq_queue){.queues = queues,
                                .id = id,
                                .id_text = lmq_queue_id_text(id),
                                .references = 1,
                                .tick.run = lmq_queue_on_tick,
                                .crowded_queue = LMQ_CROWDED_QUEUE,
                                .crowded_key = LMQ_CROWDED_KEY,
                                .paging = LMQ_PAGING_DEFAULTS,
                                .next_expiry = INT64_MAX,
                                .maintain_at = LMQ_NEVER};
    lmq_cond_init(&queue->cond);
    lmq_queue_follow_calendar(queue);
    lmq_table_add(&queues->by_id, queue->id_text.text, queue);
    return queue;
}

LMQ_LOCKED static void on_pressed(struct lmq_hold *hold)
{
    lmq_queue_doubt_floor(LMQ_OWNER(hold, struct lmq_queue_partition, hold)->queue);
}

bool lmq_queue_grow(struct lmq_queue *queue, size_t count)
{
    if (!lmq_grow(&queue->parts, &queue->part_capacity, count,
                  sizeof(struct lmq_queue_partition *)))
        return false;
    for (; queue->part_count < count; queue->part_count++) {
        struct lmq_queue_partition *part = queue->parts[queue->part_count] = malloc(sizeof *part);
        if (!part)
            return false;
        *part = (struct lmq_queue_partition){
            .queue = queue,
            .partition = (int32_t)queue->part_count,
            .watch.wake = lmq_queue_partition_wake,
            .hold = {.name = queue->definition.name, .pressed = on_pressed}};
    }
    return true;
}

LMQ_LOCKED static void attach_part(struct lmq_queue_partition *part)
{
    struct lmq_queue *queue = part->queue;

    struct lmq_progress *progress = &part->progress;
    part->log = lmq_topic_log(queue->topic, part->partition);
    if (!part->has_progress)
        progress->head = progress->floor =
            lmq_bindings_version_start(queue->definition.versions, part->partition);
    part->hold.offset = progress->floor;
    lmq_log_add_hold(part->log, &part->hold);
    lmq_list_push(&queue->behind, &part->watch.link);
    lmq_queue_partition_count_debt(part);
    for (int i = 0; i < LMQ_PRIORITIES && lmq_log_is_readable(part->log); i++)
        queue->backlogs[i] += progress->backlogs[i].count;
    if (progress->overflow_count > 0 && lmq_log_is_readable(part->log))
        lmq_list_push(&queue->overflowing, &part->overflowing);
    if (progress->unreported.end > progress->unreported.first)
        lmq_list_push(&queue->losses, &part->loss);
}

bool lmq_queue_attach(struct lmq_queue *queue, struct lmq_topic *topic)
{
    const size_t partitions = (size_t)lmq_topic_partitions(topic);
    if (!queue->topic) {
        queue->topic = topic;
        lmq_topic_hold(topic);
        snprintf(queue->address, sizeof queue->address, "%s/%s", lmq_topic_id_text(topic),
                 queue->id_text.text);
    }
    if (!lmq_queue_grow(queue, partitions))
        return false;
    for (size_t i = 0; i < partitions; i++)
        if (!queue->parts[i]->log)
            attach_part(queue->parts[i]);
    return true;
}

void lmq_queue_publish(struct lmq_queue *queue)
{
    struct lmq_link *before = lmq_topic_queues(queue->topic)->last;
    while (before &&
           LMQ_OWNER(before, struct lmq_queue, sibling)->definition.rank > queue->definition.rank)
        before = before->previous;
    lmq_list_insert(lmq_topic_queues(queue->topic), before, &queue->sibling);
    lmq_table_add(&queue->queues->by_name, queue->definition.name, queue);
    queue->is_live = true;
}

void lmq_queue_remove(struct lmq_queue *queue)
{
    struct lmq_queues *queues = queue->queues;
    if (queue->is_live)
        lmq_table_remove(&queues->by_name, queue->definition.name);
    lmq_table_remove(&queues->by_id, queue->id_text.text);
    queues->latest = NULL;
    lmq_space_add(lmq_store_space(queues->store), NULL, -queue->buckets.room);
    queue->is_live = false;
    queue->is_deleted = true;
    lmq_list_remove(&queue->sibling);
    lmq_list_remove(&queue->due);
    lmq_task_withdraw(&queue->tick);
    for (size_t i = 0; i < queue->part_count; i++) {
        struct lmq_queue_partition *part = queue->parts[i];
        lmq_list_remove(&part->watch.link);
        lmq_list_remove(&part->hold.link);
        if (part->log) {
            lmq_log_note_holds(part->log);
            lmq_cleaner_schedule(part->log, 0);
        }
    }
    if (queues->suspect_queue == queue)
        lmq_queues_release_suspect(queues);
    lmq_queue_wake_workers(queue, true);
    lmq_queue_drop(queue);
}

void lmq_queue_discard(struct lmq_queue *queue)
{
    int64_t bytes = queue->buckets.bytes;
    for (lmq_job_handle handle = 1; handle <= queue->entries.last; handle++) {
        const struct lmq_job_entry *entry = lmq_job_entry_at(&queue->entries, handle);
        if (lmq_job_entry_is_live(entry))
            bytes += JOB_RECORD_BYTES + ((int64_t)(entry->body > 0) << entry->bulk);
    }
    if (bytes > 0 && !lmq_runtime_is_passive(lmq_queue_runtime(queue)))
        lmq_journal_note_outdated(lmq_store_journal(queue->queues->store), bytes);
    lmq_queue_remove(queue);
}

/* ---- What the store tells ---- */

void lmq_queues_follow_topic(struct libmq_store *store, struct lmq_topic *topic)
{
    for (struct lmq_queue *queue;
         lmq_topic_is_deleted(topic) &&
         (queue = LMQ_LIST_FIRST(lmq_topic_queues(topic), struct lmq_queue, sibling));)
        lmq_queue_discard(queue);
    for (size_t i = 0; i < lmq_store_queues(store)->by_name.count; i++) {
        struct lmq_queue *queue = lmq_table_item(&lmq_store_queues(store)->by_name, i);
        if (queue->topic == topic) {
            lmq_queue_attach(queue, queue->topic);
            lmq_queue_wake_workers(queue, false);
        }
        if (queue->topic == topic ||
            strcmp(queue->definition.dead_letter_topic, lmq_topic_name(topic)) == 0)
            lmq_queue_retry_dead(queue);
    }
}

void lmq_queues_stop(struct libmq_store *store)
{
    struct lmq_queues *queues = lmq_store_queues(store);

    queues->is_running = false;
    lmq_task_cancel(lmq_store_runtime(store), &queues->maintenance);
    for (size_t i = 0; i < queues->by_name.count; i++)
        lmq_task_withdraw(&((struct lmq_queue *)lmq_table_item(&queues->by_name, i))->tick);
}

LMQ_MAY_UNLOCK static void finish(struct lmq_queue *queue)
{
    struct libmq_error failure;
    while (queue->leases.last)
        lmq_job_entry_release(
            queue, lmq_lease_end(LMQ_OWNER(queue->leases.last, struct lmq_lease, running)));
    /* Else a series of short-lived processes would never let a record go. */
    if (queue->floor_is_stale)
        lmq_queue_raise_floor(queue, NULL);
    if (lmq_queue_write(queue, queue->saving.changes, LMQ_NEVER, &failure) != 0 &&
        queue->has_promised)
        lmq_store_keep_unreported(queue->queues->store, &failure, 0);
}

void lmq_queues_finish(struct libmq_store *store)
{
    const struct lmq_queues *queues = lmq_store_queues(store);
    for (size_t i = 0; queues->has_started && i < queues->by_name.count; i++)
        finish(lmq_table_item(&queues->by_name, i));
}

void lmq_queues_close(struct libmq_store *store)
{
    lmq_queues_clear(lmq_store_queues(store));
}
