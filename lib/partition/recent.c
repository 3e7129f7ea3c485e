/* A log's recent batches, which the write-ahead log has, and its segments may not. */
#include "partition/private.h"

const struct lmq_recent *lmq_log_recent(const struct lmq_log *log)
{
    return &log->recent;
}

int64_t lmq_log_unspilled_bytes(const struct lmq_log *log)
{
    const int64_t first =
        lmq_files_count(log->files) ? lmq_files_written(log->files)->end.offset : 0;
    return lmq_recent_bytes(&log->recent, first, log->written_end);
}

const struct lmq_recent_item *lmq_log_first_unspilled(const struct lmq_log *log)
{
    const struct lmq_recent *recent = &log->recent;
    const size_t number = recent->count > 0 && lmq_files_count(log->files) > 0
                              ? lmq_recent_find(recent, lmq_files_written(log->files)->end.offset)
                              : recent->count;
    return number < recent->count && recent->items[number].end <= log->written_end
               ? &recent->items[number]
               : NULL;
}

struct lmq_summary lmq_log_last_summary(const struct lmq_log *log)
{
    struct lmq_summary summary = *lmq_files_written(log->files);
    const struct lmq_recent_item *first = lmq_log_first_unspilled(log);
    if (!first)
        return summary;
    if (summary.end.position == 0)
        summary.first_append_ms = first->clock_ms;
    summary.last_append_ms = log->recent.items[log->recent.count - 1].clock_ms;
    summary.end.position += lmq_log_unspilled_bytes(log);
    summary.end.offset = log->written_end;
    return summary;
}

void lmq_log_count_recent(struct lmq_log *log)
{
    const size_t before = log->recent_memory;
    log->recent_memory = lmq_recent_memory(&log->recent);
    lmq_budget_count_recent(log->budget, before, log->recent_memory);
}

bool lmq_log_stage(struct lmq_log *log, struct lmq_recent_item item, const uint8_t *data)
{
    const bool is_added = lmq_recent_add(&log->recent, log->space, &item, data);
    lmq_log_count_recent(log);
    return is_added;
}

void lmq_log_unstage(struct lmq_log *log)
{
    lmq_recent_drop_after(&log->recent, log->written_end);
    lmq_log_count_recent(log);
}

void lmq_log_repack(struct lmq_log *log)
{
    lmq_recent_repack(&log->recent);
}

bool lmq_log_share_recent(const struct lmq_log *log, struct lmq_range range,
                          struct lmq_recent *copy)
{
    const struct lmq_recent *recent = &log->recent;
    for (size_t i = lmq_recent_find(recent, range.first);
         i < recent->count && recent->items[i].end <= range.end; i++)
        if (!lmq_recent_share(copy, &recent->items[i]))
            return false;
    return true;
}
