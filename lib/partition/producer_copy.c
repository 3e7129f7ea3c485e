/* Passing a producer table to a follower.
 *
 * The follower learns of transactions from the batches that it copies. But only the leader's table
 * has the sequences and counts of producers whose batches were removed. */
#include "partition/private.h"

bool lmq_log_lacks_producers(const struct lmq_log *log)
{
    return log->lacks_producers;
}

void lmq_log_set_lacks_producers(struct lmq_log *log, bool lacks)
{
    log->lacks_producers = lacks;
}

/* Gives the last segment as far as it is acknowledged, and a copy of the batches after it. */
LMQ_UNLOCKED static bool copy_tail(struct lmq_log *log, int64_t end, struct lmq_summary *last,
                                   struct lmq_recent *copy)
{
    lmq_lock(log->runtime);
    *last = *lmq_files_written(log->files);
    last->end = lmq_files_acknowledged(log->files);
    const bool has_memory =
        lmq_log_share_recent(log, (struct lmq_range){last->end.offset, end}, copy);
    lmq_unlock(log->runtime);
    return has_memory;
}

/* Does what a load would do, but stops at `end`. This needs the files' lock. */
LMQ_UNLOCKED static int rebuild(const struct lmq_catch_up *catch_up, int64_t end,
                                struct libmq_error *err)
{
    struct lmq_log *log = catch_up->log;
    const size_t count = lmq_files_count(log->files);
    struct lmq_recent recent = {0};
    struct lmq_summary last;
    int rc = count > 0 ? lmq_producer_table_read(log, catch_up->producers, err) : LIBMQ_EAGAIN;
    if (rc != 0 || (*catch_up->producers && (*catch_up->producers)->end > end))
        return rc != 0 ? rc : LIBMQ_EAGAIN;
    if (!copy_tail(log, end, &last, &recent))
        rc = lmq_fail_memory(err);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        struct lmq_summary summary = i + 1 == count ? last : *lmq_files_summary(log->files, i);
        summary.stamped_end = LMQ_MIN(summary.stamped_end, end);
        rc = lmq_producer_table_catch_up(catch_up, lmq_files_segment(log->files, i),
                                         lmq_first_mark(summary.base), &summary, summary.end.offset,
                                         err);
    }
    return lmq_producer_table_take_shared(catch_up, &recent, rc, err);
}

/* The follower can't have learnt of such a transaction from its batches. */
LMQ_UNLOCKED static bool has_lost_open_records(struct lmq_log *log,
                                               const struct lmq_producer_table *producers)
{
    const struct lmq_producer_state *first =
        LMQ_LIST_FIRST(&producers->open, struct lmq_producer_state, open_link);
    lmq_lock(log->runtime);
    const bool has_lost = first && first->open.first < lmq_log_start(log);
    lmq_unlock(log->runtime);
    return has_lost;
}

int lmq_log_encode_producers_at(struct lmq_log *log, int64_t end, struct lmq_buffer *out,
                                struct libmq_error *err)
{
    struct lmq_producer_table *producers = NULL;
    lmq_files_lock(log->files);
    int rc = rebuild(&(struct lmq_catch_up){log, &producers}, end, err);
    lmq_files_unlock(log->files);
    if (rc == 0 && producers)
        rc = has_lost_open_records(log, producers)
                 ? LIBMQ_EAGAIN
                 : lmq_producer_table_encode(&log->identity, producers, out, err);
    lmq_producer_table_free(producers);
    return rc;
}

LMQ_LOCKED static int merge(struct lmq_log *log, const struct lmq_producer_table *theirs,
                            struct libmq_error *err)
{
    if (theirs->end > log->written_end)
        return lmq_fail(err, LIBMQ_ECORRUPT, "the producers of %s are ahead of its records",
                        log->name);
    for (size_t i = 0; i < theirs->count; i++) {
        const struct lmq_producer_state *from = theirs->states[i];
        struct lmq_producer_state *state = lmq_producer_state_get(log, &log->producers, from->id);
        if (!state)
            return lmq_fail_memory(err);
        state->epoch = from->epoch;
        state->records = from->records;
        state->recent_count = from->recent_count;
        memcpy(state->recent, from->recent, sizeof state->recent);
        log->producers->end = LMQ_MAX(log->producers->end, theirs->end);
        log->producers->is_dirty = true;
    }
    lmq_log_count_cost(log);
    return 0;
}

int lmq_log_adopt_producers(struct lmq_log *log, struct lmq_input table, struct libmq_error *err)
{
    struct lmq_producer_table *theirs = NULL;
    struct lmq_identity identity;
    if (table.at == table.end)
        return 0;
    int rc = lmq_producer_table_decode(table.at, (size_t)(table.end - table.at), &identity, &theirs,
                                       err);
    lmq_files_lock(log->files);
    lmq_lock(log->runtime);
    if (rc == 0)
        rc = merge(log, theirs, err);
    lmq_unlock(log->runtime);
    if (rc == 0 && (rc = lmq_log_save_producers(log, err)) == 0 &&
        !lmq_files_are_absent(log->files))
        rc = lmq_directory_sync(lmq_log_io(log), log->name, LMQ_SYNC_BEFORE_APPEND, err);
    lmq_files_unlock(log->files);
    lmq_producer_table_free(theirs);
    return rc;
}
