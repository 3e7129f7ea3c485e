/* What the checkpoint and the frames say of each partition. */
#include "wal/private.h"

#include "base/checksum.h"
#include "format/marker.h"
#include "format1/format1.h"

#include <stdlib.h>

void lmq_found_clear(struct lmq_found *found)
{
    for (size_t i = 0; i < found->tail_count; i++) {
        lmq_recent_free(&found->tails[i]->tail.batches);
        lmq_recent_free(&found->tails[i]->carried);
        free(found->tails[i]);
    }
    free(found->tails);
    lmq_map_free(&found->tail_numbers);
    for (size_t i = 0; i < found->change_count; i++)
        lmq_entry_free_bytes(&found->changes[i].entry);
    free(found->changes);
    free(found->doubted);
    free(found->faults);
    free(found->unsynced);
    lmq_buffer_free(&found->catalogue);
    lmq_replica_free(&found->replica);
    lmq_updates_free(&found->updates);
    *found = (struct lmq_found){0};
}

static uint64_t hash_of(const struct lmq_identity *identity)
{
    return lmq_xxh3(&identity->topic, sizeof identity->topic, (uint64_t)identity->partition);
}

/* These two return a tail's number plus 1, or 0. */
static size_t find(const struct lmq_found *found, const struct lmq_identity *identity)
{
    size_t number = (size_t)lmq_map_get(&found->tail_numbers, hash_of(identity));
    while (number > 0 && !lmq_identity_equal(&found->tails[number - 1]->identity, identity))
        number = found->tails[number - 1]->same_hash;
    return number;
}

static size_t find_or_add(struct lmq_found *found, const struct lmq_identity *identity)
{
    const size_t number = find(found, identity);
    if (number > 0 || !lmq_map_reserve(&found->tail_numbers) ||
        !lmq_grow(&found->tails, &found->tail_capacity, found->tail_count + 1,
                  sizeof(struct lmq_found_tail *)))
        return number;
    struct lmq_found_tail *tail = malloc(sizeof *tail);
    if (!tail)
        return 0;
    *tail = (struct lmq_found_tail){
        .identity = *identity,
        .same_hash = (size_t)lmq_map_get(&found->tail_numbers, hash_of(identity))};
    found->tails[found->tail_count++] = tail;
    lmq_map_set(&found->tail_numbers, hash_of(identity), found->tail_count);
    return found->tail_count;
}

/* ---- Entries ---- */

/* The checkpoint's ends are taken after its first frames, so a frame may have older ones. */
static bool is_further(const struct lmq_summary *one, const struct lmq_summary *other)
{
    return one->base != other->base ? one->base > other->base
                                    : one->end.offset >= other->end.offset;
}

static void add_ends(struct lmq_tail *tail, const struct lmq_wal_entry *entry)
{
    tail->is_discarded = false;
    if (entry->ends.has_files &&
        (!tail->ends.has_files || is_further(&entry->ends.synced, &tail->ends.synced))) {
        tail->ends.has_files = true;
        tail->ends.synced = entry->ends.synced;
        lmq_recent_drop_before(&tail->batches, tail->ends.synced.end.offset);
    }
    /* An end below earlier batches says that a recovery has given them up. */
    tail->ends.large_end = entry->ends.large_end;
    tail->ends.end = entry->ends.end;
    lmq_recent_drop_after(&tail->batches, entry->ends.end);
}

int lmq_found_add_partition_entry(struct lmq_found *found, const struct lmq_wal_entry *entry,
                                  int64_t lsn)
{
    const size_t number = find_or_add(found, &entry->identity);
    if (number == 0)
        return LIBMQ_ENOMEM;
    struct lmq_found_tail *known = found->tails[number - 1];
    if (entry->kind == LMQ_WAL_CLEANED) {
        lmq_cleaned_raise(&known->tail.cleaned, &entry->cleaned);
        return 0;
    }
    known->lsn = lsn;
    if (entry->kind == LMQ_WAL_ENDS) {
        add_ends(&known->tail, entry);
        lmq_recent_drop_after(&known->carried, entry->ends.end);
        return 0;
    }
    lmq_recent_free(&known->tail.batches);
    lmq_recent_free(&known->carried);
    known->tail = (struct lmq_tail){.is_discarded = true};
    return 0;
}

static int64_t end_of(const struct lmq_recent *recent)
{
    return recent->count ? recent->items[recent->count - 1].end : 0;
}

static void note_end(struct lmq_found_tail *found, int64_t end, int64_t lsn)
{
    found->tail.ends.end = LMQ_MAX(found->tail.ends.end, end);
    found->lsn = lsn;
}

static int add_batch(struct lmq_found_tail *found, const struct lmq_wal_entry *entry,
                     const struct lmq_frame *frame)
{
    const struct lmq_recent_item item = {.first = entry->batch.base_offset,
                                         .end = entry->batch.end_offset,
                                         .clock_ms = LMQ_MAX(frame->clock_ms - entry->age_ms, 0),
                                         .size = entry->batch.size,
                                         .is_plain = entry->is_plain};
    struct lmq_recent *batches = &found->tail.batches;
    note_end(found, item.end, frame->lsn);
    if (item.end <= found->tail.ends.synced.end.offset)
        return 0;
    if (item.first < end_of(batches)) {
        const bool is_new =
            item.end <= batches->items[0].first && item.first >= end_of(&found->carried);
        if (!is_new)
            return 0;
        batches = &found->carried;
    }
    return lmq_recent_add(batches, NULL, &item, entry->bytes.at) ? 0 : LIBMQ_ENOMEM;
}

static int add_summary(struct lmq_found *found, struct lmq_input summary, int64_t lsn)
{
    struct lmq_wal_decoder decoder = {.in = summary};
    struct lmq_wal_entry entry;
    int rc;
    while ((rc = lmq_wal_take(&decoder, &entry)) == 1) {
        const size_t number =
            entry.kind == LMQ_WAL_REACHED ? find_or_add(found, &entry.identity) : 0;
        if (number > 0)
            note_end(found->tails[number - 1], entry.ends.end, lsn);
        else if (entry.kind != LMQ_WAL_CHANGE)
            return entry.kind == LMQ_WAL_REACHED ? LIBMQ_ENOMEM : LIBMQ_ECORRUPT;
        else if ((rc = lmq_found_add_change(found, &entry.change, lsn)) != 0)
            return rc;
    }
    return rc;
}

/* The state of one frame's entries. */
struct walk {
    struct lmq_found *found;
    const struct lmq_frame *frame;
    bool needs_summary;
    size_t doubted; /* batches that are yet to come of a transaction in doubt */
};

static int take_batch(struct walk *walk, const struct lmq_wal_entry *entry)
{
    struct lmq_found *found = walk->found;
    const size_t number = find_or_add(found, &entry->identity);
    if (number == 0)
        return LIBMQ_ENOMEM;
    if (walk->doubted > 0) {
        if (!lmq_grow(&found->doubted, &found->doubted_capacity, found->doubted_count + 1,
                      sizeof *found->doubted))
            return LIBMQ_ENOMEM;
        found->doubted[found->doubted_count++] =
            (struct lmq_doubted_batch){number - 1, entry->batch.base_offset, --walk->doubted == 0};
    }
    const int rc = add_batch(found->tails[number - 1], entry, walk->frame);
    found->has_carried |= found->tails[number - 1]->carried.count > 0;
    return rc;
}

static int take_entry(struct walk *walk, const struct lmq_wal_entry *entry)
{
    struct lmq_found *found = walk->found;
    if (found->skips_records && entry->kind != LMQ_WAL_CHANGE && entry->kind != LMQ_WAL_SUMMARY)
        return 0;
    switch (entry->kind) {
    case LMQ_WAL_BATCH:
        return take_batch(walk, entry);
    case LMQ_WAL_ENDS:
    case LMQ_WAL_CLEANED:
    case LMQ_WAL_DISCARD:
        return lmq_found_add_partition_entry(found, entry, walk->frame->lsn);
    case LMQ_WAL_REPLICA:
    case LMQ_WAL_UPDATE:
        return 0;
    case LMQ_WAL_TRANSACTION:
        walk->doubted = found->lost_lsn >= LMQ_MAX(entry->first_lsn, 1) ? entry->count : 0;
        return 0;
    case LMQ_WAL_CHANGE:
        return lmq_found_add_change(found, &entry->change, walk->frame->lsn);
    case LMQ_WAL_SUMMARY:
        if (!walk->needs_summary)
            return 0;
        walk->needs_summary = false;
        return add_summary(found, entry->bytes, walk->frame->lsn - 1);
    default:
        return LIBMQ_ECORRUPT;
    }
}

int lmq_found_add_frame(struct lmq_found *found, const struct lmq_frame_scan *scan,
                        bool follows_loss)
{
    struct lmq_wal_decoder decoder = lmq_frame_entries(scan);
    struct walk walk = {found, &scan->frame, follows_loss, 0};
    struct lmq_wal_entry entry;
    int rc;
    while ((rc = lmq_wal_take(&decoder, &entry)) == 1 && (rc = take_entry(&walk, &entry)) == 0)
        continue;
    if (walk.needs_summary)
        found->unknown_lsn = scan->frame.lsn - 1;
    return rc == 0 && walk.doubted > 0 ? LIBMQ_ECORRUPT : rc;
}

/* A change to a topic is left out, since the frame that commits it repeats it. An LSN in an update
 * is the leader's, so any lost frame puts its transactions in doubt. */
int lmq_found_apply_update(struct lmq_found *found, const struct lmq_update *update, int64_t lsn)
{
    struct lmq_wal_decoder decoder = lmq_update_entries(update);
    struct walk walk = {found, &(struct lmq_frame){.lsn = lsn, .clock_ms = update->clock_ms}, false,
                        0};
    struct lmq_wal_entry entry = {0};
    int rc;
    while ((rc = lmq_wal_take(&decoder, &entry)) == 1) {
        if (lmq_id_is_zero(&entry.identity.topic))
            entry.identity.topic = found->cursor.file.store;
        entry.first_lsn = 1;
        if (entry.kind != LMQ_WAL_CHANGE && (rc = take_entry(&walk, &entry)) != 0)
            return rc;
    }
    return rc == 0 && walk.doubted > 0 ? LIBMQ_ECORRUPT : rc;
}

/* ---- Settling ---- */

static int merge_carried(struct lmq_found_tail *found)
{
    struct lmq_recent *batches = &found->tail.batches;
    for (size_t i = 0; i < batches->count; i++)
        if (batches->items[i].first >= end_of(&found->carried) &&
            !lmq_recent_share(&found->carried, &batches->items[i]))
            return LIBMQ_ENOMEM;
    lmq_recent_free(batches);
    *batches = found->carried;
    found->carried = (struct lmq_recent){0};
    lmq_recent_drop_after(batches, found->tail.ends.end);
    return 0;
}

static bool has_gap_before(const struct lmq_tail *tail, int64_t offset)
{
    const struct lmq_recent *batches = &tail->batches;
    int64_t at = LMQ_MAX(tail->ends.synced.end.offset, tail->ends.large_end);
    for (size_t i = lmq_recent_find(batches, at);
         at < offset && i < batches->count && batches->items[i].first <= at; i++)
        at = batches->items[i].end;
    return at < offset;
}

/* Turns a commit marker into an abort marker, and hides a batch of the journal. */
static void revoke(struct lmq_recent *batches, int64_t offset)
{
    const size_t number = lmq_recent_find(batches, offset);
    struct lmq_batch batch;
    if (number == batches->count || batches->items[number].first != offset)
        return;
    uint8_t *data = lmq_extent_data(&batches->items[number].bytes);
    lmq_batch_parse(data, &batch);
    batches->items[number].is_plain = false;
    if (!(batch.attributes & LMQ_BATCH_CONTROL) || batch.size != LMQ_MARKER_BYTES) {
        lmq_batch_set_attributes(data, batch.size, batch.attributes | LMQ_BATCH_CONTROL);
        return;
    }
    struct lmq_builder marker;
    lmq_builder_start(&marker, data, batch.size, batch.base_timestamp);
    marker.stamp = lmq_batch_stamp(&batch);
    lmq_marker_encode(&marker, false);
    lmq_batch_set_base_offset(data, offset);
}

/* A partition aborts its open transactions at lost offsets. So a transaction that has lost offsets
 * in any partition is aborted in all of them. */
static void settle_transactions(struct lmq_found *found)
{
    bool has_gap = false;
    for (size_t i = 0, first = 0; i < found->doubted_count; i++) {
        const struct lmq_doubted_batch *batch = &found->doubted[i];
        has_gap |= has_gap_before(&found->tails[batch->tail]->tail, batch->offset);
        if (!batch->is_last)
            continue;
        for (; has_gap && first <= i; first++)
            revoke(&found->tails[found->doubted[first].tail]->tail.batches,
                   found->doubted[first].offset);
        first = i + 1;
        has_gap = false;
    }
    found->doubted_count = 0;
}

int lmq_found_settle(struct lmq_found *found)
{
    for (size_t i = 0; found->has_carried && i < found->tail_count; i++)
        if (found->tails[i]->carried.count > 0 && merge_carried(found->tails[i]) != 0)
            return LIBMQ_ENOMEM;
    found->has_carried = false;
    settle_transactions(found);
    return 0;
}

/* ---- Handing them out ---- */

LMQ_UNLOCKED static int read_format1_tail(struct lmq_wal *wal, const struct lmq_identity *identity,
                                          const char *topic, const char *directory,
                                          struct libmq_error *err)
{
    struct lmq_ends *ends = &wal->empty_tail.ends;
    struct libmq_error fault;
    const int rc = lmq_format1_end_read(wal->io, directory, identity, &ends->synced, &fault);
    ends->has_files = rc == 0;
    ends->end = ends->synced.end.offset;
    if (rc != LIBMQ_ECORRUPT)
        return rc == 0 ? 0 : lmq_error_copy(err, &fault);
    const struct lmq_path path = lmq_path(directory, LMQ_FORMAT1_END_NAME);
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_BAD_METADATA, topic, identity->partition);
    finding.file = path.text;
    lmq_report(wal->runtime, finding, "%s; the last segment is checked from its start",
               fault.message);
    return 0;
}

int lmq_wal_tail(struct lmq_wal *wal, const struct lmq_identity *identity, const char *topic,
                 const char *directory, struct lmq_tail **tail, struct libmq_error *err)
{
    struct lmq_found *found = &wal->found;
    if (!wal->is_whole)
        return lmq_fail(err, LIBMQ_EIO, "the write-ahead log could not be read; try again");
    *tail = &wal->empty_tail;
    wal->empty_tail = (struct lmq_tail){0};
    if (wal->is_format1)
        return read_format1_tail(wal, identity, topic, directory, err);

    const size_t number = found->unknown_lsn ? find_or_add(found, identity) : find(found, identity);
    if (number == 0)
        return found->unknown_lsn ? lmq_fail_memory(err) : 0;
    struct lmq_found_tail *known = found->tails[number - 1];
    known->tail.end_is_unknown |= known->lsn < found->unknown_lsn;
    known->lsn = LMQ_MAX(known->lsn, found->unknown_lsn);
    *tail = &known->tail;
    return 0;
}
