/* The latest ids, in a ring. A slot is a key in the journal, so a new id replaces an old one there.
 */
#include "queue/private.h"

#include "base/checksum.h"

#include <inttypes.h>
#include <stdlib.h>

#define FORGET_GAP_MS 1000
#define CALM_GAP_MS 5000
#define WARNING_GAP_MS 60000
/* A tombstone, in a batch. */
#define TOMBSTONE_BYTES 64

bool lmq_ids_put(struct lmq_ids *ids, size_t slot, const struct lmq_seen *seen)
{
    if (!lmq_grow(&ids->ring, &ids->capacity, slot + 1, sizeof *ids->ring))
        return false;
    struct lmq_seen *ring = ids->ring;
    while (ids->size <= slot)
        ring[ids->size++] = (struct lmq_seen){0};
    ring[slot] = *seen;
    ids->serial = LMQ_MAX(ids->serial, seen->serial);
    return true;
}

static const struct lmq_seen *find(const struct lmq_ids *ids, uint64_t hash)
{
    const uint64_t slot = lmq_map_get(&ids->slots, hash);
    return slot && ids->ring ? &ids->ring[slot - 1] : NULL;
}

bool lmq_ids_index(struct lmq_ids *ids)
{
    for (size_t i = 0; i < ids->size; i++) {
        const struct lmq_seen *other = find(ids, ids->ring[i].hash[0]);
        if (!lmq_map_reserve(&ids->slots))
            return false;
        if (ids->ring[i].serial > (other ? other->serial : 0))
            lmq_map_set(&ids->slots, ids->ring[i].hash[0], i + 1);
    }
    ids->saved_serial = ids->serial;
    return true;
}

/* Counts an id that is forgotten at `now`, if it was still in force. */
LMQ_LOCKED static void note_forgotten(struct lmq_queue *queue, const struct lmq_seen *seen,
                                      int64_t now, const char *why)
{
    struct lmq_ids *ids = &queue->ids;
    if (seen->serial == 0 || now - seen->sent >= queue->definition.dedupe_ms)
        return;
    ids->forgotten++;
    if (lmq_queue_ticks(queue) < ids->warn_after)
        return;
    ids->warn_after = lmq_deadline(lmq_queue_runtime(queue), WARNING_GAP_MS);
    lmq_notice(lmq_queue_runtime(queue), LIBMQ_LOG_WARNING,
               "queue %s forgets ids before `dedupe_ms` is over, %" PRId64
               " so far, and may miss duplicates: %s",
               lmq_quote(queue->definition.name).text, ids->forgotten, why);
}

int lmq_queue_has_seen(struct lmq_queue *queue, struct libmq_bytes id, struct lmq_seen record)
{
    struct lmq_ids *ids = &queue->ids;
    uint32_t words[4];
    lmq_xxh3_128(id.data, id.size, queue->id, words);
    memcpy(record.hash, words, sizeof words);
    const struct lmq_seen *first = find(ids, record.hash[0]);
    if (first && first->hash[1] == record.hash[1] &&
        llabs(record.sent - first->sent) < queue->definition.dedupe_ms)
        return first->partition != record.partition || first->offset != record.offset;

    const size_t slot = (size_t)(ids->serial % queue->definition.dedupe_count);
    const struct lmq_seen evicted = slot < ids->size ? ids->ring[slot] : (struct lmq_seen){0};
    record.serial = ids->serial + 1;
    if (!lmq_map_reserve(&ids->slots) || !lmq_ids_put(ids, slot, &record))
        return LIBMQ_ENOMEM;
    if (lmq_map_get(&ids->slots, evicted.hash[0]) == slot + 1) {
        lmq_map_set(&ids->slots, evicted.hash[0], 0);
        note_forgotten(queue, &evicted, record.sent, "more arrive than `dedupe_count`");
    }
    lmq_map_set(&ids->slots, record.hash[0], slot + 1);
    return 0;
}

/* Forgets those that were sent before `time`, or came before `serial`. */
LMQ_MAY_UNLOCK static int forget(struct lmq_queue *queue, int64_t time, int64_t serial,
                                 struct libmq_error *err)
{
    const struct lmq_journal *journal = lmq_store_journal(queue->queues->store);
    struct lmq_ids *ids = &queue->ids;
    struct lmq_buffer pairs = {0};
    int rc = lmq_queue_write(queue, queue->saving.changes, LMQ_NEVER, err);
    for (size_t slot = 0; rc == 0 && slot < ids->size && lmq_queue_check(queue, NULL) == 0;) {
        int64_t count = 0;
        for (pairs.size = 0; slot < ids->size && count < LMQ_STEP; slot++) {
            struct lmq_seen *seen = &ids->ring[slot];
            if (seen->serial == 0 || (seen->sent >= time && seen->serial >= serial))
                continue;
            if (lmq_map_get(&ids->slots, seen->hash[0]) == slot + 1) {
                lmq_map_set(&ids->slots, seen->hash[0], 0);
                note_forgotten(queue, seen, lmq_queue_now(queue),
                               "the store's cap leaves no room for them");
            }
            *seen = (struct lmq_seen){0};
            lmq_queue_put(&pairs,
                          (struct lmq_queue_key){LMQ_KIND_SEEN, queue->id, (int32_t)slot, 0},
                          (struct libmq_bytes){NULL, 0});
            count++;
        }
        if (count > 0 && (rc = lmq_journal_await_room(journal, count * TOMBSTONE_BYTES, err)) == 0)
            rc = lmq_journal_store(journal, &pairs, NULL, err);
    }
    lmq_buffer_free(&pairs);
    return rc;
}

int lmq_queue_forget_old_ids(struct lmq_queue *queue, struct libmq_error *err)
{
    struct lmq_runtime *runtime = lmq_queue_runtime(queue);
    if (lmq_space_cap(lmq_store_space(queue->queues->store)) == 0 ||
        queue->ids.slots.count <= LMQ_STEP)
        return 0;
    const bool is_pressed = lmq_space_is_near_cap(lmq_store_space(queue->queues->store), NULL);
    lmq_queue_maintain_in(queue, is_pressed ? FORGET_GAP_MS : CALM_GAP_MS);
    if (!is_pressed || lmq_queue_ticks(queue) < queue->ids.forget_after)
        return 0;
    queue->ids.forget_after = lmq_deadline(runtime, FORGET_GAP_MS);
    const int rc = forget(queue, lmq_queue_now(queue) - queue->definition.dedupe_ms, 0, err);
    lmq_space_ask_for_room(lmq_store_space(queue->queues->store));
    return rc;
}

int lmq_queue_shed_ids(struct lmq_queue *queue, struct libmq_error *err)
{
    return forget(queue, INT64_MIN, queue->ids.serial - (int64_t)queue->ids.slots.count / 2, err);
}
