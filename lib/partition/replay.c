/* Adding to a loaded log the batches that the write-ahead log has for it. */
#include "partition/private.h"

#include <inttypes.h>

/* If lost frames may have held records of a partition, it skips this many offsets. A record takes
 * at least seven bytes, so no file of the log holds as many, unless they are compressed. */
#define SKIPPED_OFFSETS (INT64_C(1) << 28)

/* A gap before the end of the last large write is that write's bytes, which were never synced. The
 * partition then ends at the gap. Any other gap is damage, and the partition goes on after it. */
int64_t lmq_tail_reach(const struct lmq_tail *tail, int64_t at)
{
    const struct lmq_recent *batches = &tail->batches;
    for (size_t i = lmq_recent_find(batches, at); i < batches->count; i++) {
        if (batches->items[i].first > at && at < tail->ends.large_end)
            return at;
        at = batches->items[i].end;
    }
    return at < tail->ends.large_end ? at : LMQ_MAX(at, tail->ends.end);
}

void lmq_tail_allow_for_losses(struct lmq_tail *tail, int64_t at, int64_t synced_end)
{
    if (lmq_tail_reach(tail, at) < synced_end) {
        tail->ends.large_end = 0;
        tail->ends.end = LMQ_MAX(tail->ends.end, LMQ_MIN(synced_end, LMQ_NO_LIMIT));
    }
    if (!tail->end_is_unknown)
        return;
    const int64_t end = LMQ_MAX(at, tail->ends.end);
    tail->ends.large_end = 0;
    tail->ends.end = end + LMQ_MIN(SKIPPED_OFFSETS, LMQ_NO_LIMIT - end);
    tail->end_is_unknown = false;
}

LMQ_UNLOCKED static void report(const struct lmq_log *log, enum libmq_finding_kind kind,
                                struct lmq_range range, const char *fate)
{
    struct libmq_finding finding = lmq_finding(kind, log->topic, log->identity.partition);
    finding.first_offset = range.first;
    finding.end_offset = range.end;
    lmq_report(log->runtime, finding, "%s: offsets %" PRId64 "-%" PRId64 " %s", log->name,
               range.first, range.end - 1, fate);
}

LMQ_UNLOCKED static int add(struct lmq_log *log, struct lmq_recent_item item, const uint8_t *data,
                            struct libmq_error *err)
{
    const struct lmq_catch_up catch_up = {log, &log->producers};
    if (!lmq_producer_table_take_recent(&catch_up, &item, data))
        return lmq_fail_memory(err);
    lmq_lock(log->runtime);
    const bool is_added = lmq_log_stage(log, item, data);
    if (is_added)
        log->written_end = log->high_watermark = log->synced_end = item.end;
    lmq_unlock(log->runtime);
    return is_added ? 0 : lmq_fail_memory(err);
}

LMQ_UNLOCKED static int add_gap(struct lmq_log *log, struct lmq_range gap, struct libmq_error *err)
{
    /* The journal's replay reports its own. A running writer also leaves gaps when it removes
     * records. */
    if (!log->is_journal && (lmq_wal_has_lost_frames(log->wal) || !lmq_wal_has_writer(log->wal)))
        report(log, LIBMQ_FOUND_LOST_RECORDS, gap, "were lost with damage to the write-ahead log");
    return add(log,
               (struct lmq_recent_item){
                   .first = gap.first, .end = gap.end, .clock_ms = lmq_clock_now(log->runtime)},
               NULL, err);
}

LMQ_UNLOCKED static int64_t read_written_end(const struct lmq_log *log)
{
    lmq_lock(log->runtime);
    const int64_t end = log->written_end;
    lmq_unlock(log->runtime);
    return end;
}

int lmq_log_take_tail(struct lmq_log *log, struct lmq_tail *tail, struct libmq_error *err)
{
    const struct lmq_recent *batches = &tail->batches;
    const int64_t first = read_written_end(log);
    const int64_t end = lmq_tail_reach(tail, first);
    int64_t at = first;
    int rc = 0;
    const size_t first_number = lmq_recent_find(batches, first);
    for (size_t i = first_number; rc == 0 && i < batches->count && batches->items[i].end <= end;
         i++) {
        const struct lmq_recent_item *item = &batches->items[i];
        if (item->first < at)
            continue;
        if (item->first == at || (rc = add_gap(log, (struct lmq_range){at, item->first}, err)) == 0)
            rc = add(log, *item, lmq_recent_data(item), err);
        at = item->end;
    }
    if (rc == 0 && at > first && !lmq_runtime_is_read_only(log->runtime))
        report(log, LIBMQ_FOUND_UNCLEAN_STOP, (struct lmq_range){first, at},
               "were replayed from the write-ahead log");
    if (rc == 0 && at < end)
        rc = add_gap(log, (struct lmq_range){at, end}, err);
    if (rc == 0)
        lmq_recent_drop_before(&tail->batches, end);

    lmq_lock(log->runtime);
    lmq_files_follow_start(log->files, log->high_watermark);
    lmq_log_count_cost(log);
    if (log->written_end > first)
        lmq_log_wake_watches(log);
    lmq_unlock(log->runtime);
    return rc;
}

int lmq_log_keep_tail(struct lmq_log *log, const struct lmq_tail *tail, struct libmq_error *err)
{
    const struct lmq_recent *batches = &tail->batches;
    bool has_room = true;
    lmq_lock(log->runtime);
    for (size_t i = lmq_recent_find(batches, log->written_end); has_room && i < batches->count; i++)
        has_room = lmq_log_stage(log, batches->items[i], lmq_recent_data(&batches->items[i]));
    log->written_end = LMQ_MAX(log->written_end, tail->ends.end);
    log->large_end = tail->ends.large_end;
    lmq_unlock(log->runtime);
    return has_room ? 0 : lmq_fail_memory(err);
}
