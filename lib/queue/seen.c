/* The latest ids, in a ring. A slot is a key in the journal, so a new id replaces an old one there.
 */
#include "queue/board.h"

#include "base/checksum.h"

#include <stdlib.h>

bool lmq_ids_put(struct lmq_ids *ids, size_t slot, const struct lmq_seen *seen)
{
    if (!lmq_grow(&ids->ring, &ids->capacity, slot + 1, sizeof *ids->ring))
        return false;
    while (ids->size <= slot)
        ids->ring[ids->size++] = (struct lmq_seen){0};
    ids->ring[slot] = *seen;
    ids->serial = LMQ_MAX(ids->serial, seen->serial);
    return true;
}

static const struct lmq_seen *find(const struct lmq_ids *ids, uint64_t hash)
{
    const uint64_t slot = lmq_map_get(&ids->slots, hash);
    return slot ? &ids->ring[slot - 1] : NULL;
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

int lmq_board_has_seen(struct lmq_board *board, struct libmq_bytes id, struct lmq_seen record)
{
    struct lmq_ids *ids = &board->ids;
    uint32_t words[4];
    lmq_xxh3_128(id.data, id.size, board->id, words);
    memcpy(record.hash, words, sizeof words);
    const struct lmq_seen *first = find(ids, record.hash[0]);
    if (first && first->hash[1] == record.hash[1] &&
        llabs(record.sent - first->sent) < board->charter.dedupe_ms)
        return first->partition != record.partition || first->offset != record.offset;

    const size_t slot = (size_t)(ids->serial % board->charter.dedupe_count);
    const uint64_t evicted = slot < ids->size ? ids->ring[slot].hash[0] : 0;
    record.serial = ids->serial + 1;
    if (!lmq_map_reserve(&ids->slots) || !lmq_ids_put(ids, slot, &record))
        return LIBMQ_ENOMEM;
    if (lmq_map_get(&ids->slots, evicted) == slot + 1)
        lmq_map_set(&ids->slots, evicted, 0);
    lmq_map_set(&ids->slots, record.hash[0], slot + 1);
    return 0;
}
