/* Getting recent batches ready for their segment. Small ones are joined and compressed here, so
 * records that arrived one by one take no more room than those that arrived together. */
#include "commit/private.h"

#include <errno.h>

/* The most that one write takes, unless one batch is larger. */
#define MAX_SPILL_BYTES (512 * LMQ_KIB)

/* Shares the acknowledged batches that come next, as far as they belong in the last segment. */
LMQ_LOCKED static bool take_next(const struct lmq_writer *writer, struct lmq_recent *copy)
{
    const struct lmq_log *log = writer->log;
    const struct lmq_log_settings *settings = lmq_log_settings(log);
    const struct lmq_recent *recent = lmq_log_recent(log);
    const struct lmq_summary last = lmq_log_last_summary(log);
    const int64_t room = LMQ_MIN(
        MAX_SPILL_BYTES, settings->segment_bytes - lmq_files_written(writer->files)->end.position);
    const struct lmq_recent_item *first = lmq_log_first_unspilled(log);
    const struct lmq_recent_item *end = first + 1;
    int64_t size = first->size;
    for (; end < recent->items + recent->count && end->end <= lmq_spillable_end(writer) &&
           end->size > 0 && size + end->size <= room &&
           end->clock_ms - last.first_append_ms < settings->segment_ms;
         end++)
        size += end->size;
    return lmq_log_share_recent(log, (struct lmq_range){first->first, end[-1].end}, copy);
}

/* A producer numbers its batches, so those that have its id must stay as they are. */
static bool is_joinable(const struct lmq_recent *recent, size_t number, struct lmq_batch *batch)
{
    const struct lmq_recent_item *item = &recent->items[number];
    return lmq_batch_parse(lmq_recent_data(item), batch) && item->is_plain &&
           batch->producer_id < 0 && batch->attributes == 0;
}

/* Joins the batches from `first` on into the builder, as far as it has room. Returns how many. */
static size_t join_from(const struct lmq_recent *recent, size_t first, struct lmq_builder *builder)
{
    struct lmq_batch batch;
    size_t end = first;
    while (end < recent->count && is_joinable(recent, end, &batch) &&
           lmq_builder_join(builder, lmq_recent_data(&recent->items[end]), &batch))
        end++;
    return end - first;
}

static bool has_room_for_two(const struct lmq_recent *recent, size_t first)
{
    const struct lmq_recent_item *item = &recent->items[first];
    return first + 1 < recent->count && item->size + item[1].size <= LMQ_BLOCK_BYTES;
}

/* Adds one batch to `out`, made from the items from `first` on, and returns how many it took. The
 * batch is no larger than they are, and `out` has room for all the items that are left. */
static size_t put_next(const struct lmq_recent *recent, size_t first, enum lmq_codec codec,
                       struct lmq_buffer *out)
{
    const struct lmq_recent_item *item = &recent->items[first];
    const size_t left = (size_t)lmq_recent_bytes(recent, item->first, INT64_MAX);
    const size_t capacity = LMQ_MIN(left, LMQ_BLOCK_BYTES);
    struct lmq_batch batch = {0};
    struct lmq_builder builder;
    const bool is_first_joinable = is_joinable(recent, first, &batch);
    lmq_builder_start(&builder, out->data + out->size, capacity, batch.base_timestamp);
    size_t count = is_first_joinable && has_room_for_two(recent, first)
                       ? join_from(recent, first, &builder)
                       : 0;

    /* Records whose times lie far apart may take more room together. */
    if (count > 1 &&
        builder.size <= item[count - 1].position + item[count - 1].size - item->position) {
        lmq_builder_finish_at(&builder, item->first, builder.count);
    } else {
        count = 1;
        builder.size = builder.capacity = item->size;
        builder.stamp = lmq_batch_stamp(&batch);
        memcpy(builder.data, lmq_recent_data(item), item->size);
    }
    if (codec && item->is_plain)
        lmq_builder_compress(&builder, codec);
    out->size += builder.size;
    return count;
}

static bool put_all(const struct lmq_recent *recent, enum lmq_codec codec, struct lmq_buffer *out)
{
    if (!lmq_buffer_reserve(out, (size_t)lmq_recent_bytes(recent, 0, INT64_MAX)))
        return false;
    for (size_t i = 0; i < recent->count;)
        i += put_next(recent, i, codec, out);
    return true;
}

int lmq_spill_join(struct lmq_writer *writer, struct libmq_error *err)
{
    const enum lmq_codec codec = lmq_log_settings(writer->log)->codec;
    struct lmq_recent copy = {0};
    struct lmq_spill spill = {0};
    bool has_memory = take_next(writer, &copy);
    lmq_unlock(writer->runtime);
    if ((has_memory = has_memory && put_all(&copy, codec, &spill.batches))) {
        spill.first_ms = copy.items[0].clock_ms;
        spill.last_ms = copy.items[copy.count - 1].clock_ms;
    } else {
        lmq_buffer_free(&spill.batches);
    }
    lmq_lock(writer->runtime);
    lmq_recent_free(&copy);
    writer->active->spill = spill;
    return has_memory ? 0
                      : lmq_fail_system(err, ENOMEM, "cannot join the batches of %s",
                                        lmq_log_name(writer->log));
}
