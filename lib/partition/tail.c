/* The end of a log on disk: getting it ready for writes, taking note of them, and checkpoints. */
#include "partition/private.h"

LMQ_UNLOCKED static int prepare_files(struct lmq_log *log, bool roll, struct libmq_error *err)
{
    lmq_files_lock(log->files);
    /* The padding goes first, since on a full disk the producer table needs its room. */
    int rc = roll ? lmq_files_cut_padding(log->files, err) : 0;
    /* Once a finished segment is removed, only the saved table knows its producers. */
    if (rc == 0 && (roll || lmq_files_last_is_pending(log->files)))
        rc = lmq_producer_table_save(log, true, err);
    if (rc == 0)
        rc = lmq_files_prepare(log->files, roll, err);
    lmq_files_unlock(log->files);
    return rc;
}

int lmq_log_prepare(struct lmq_log *log, bool roll, struct lmq_segment **segment, int *fd,
                    struct libmq_error *err)
{
    /* Usually there is nothing to prepare. The files' lock is then avoided, since a checkpoint
     * holds it while it syncs. */
    const bool is_ready = !roll && lmq_files_are_ready(log->files);
    if (!is_ready) {
        lmq_unlock(log->runtime);
        const int rc = prepare_files(log, roll, err);
        lmq_lock(log->runtime);
        if (rc != 0)
            return rc;
    }
    struct lmq_segment *last = lmq_files_segment(log->files, lmq_files_count(log->files) - 1);
    const int64_t base = lmq_segment_summary(last)->base;
    lmq_unlock(log->runtime);
    *fd = lmq_segment_pin(log->files, last);
    lmq_lock(log->runtime);
    if (*fd < 0)
        return lmq_io_check(*fd, "open", lmq_segment_path(log->name, base, LMQ_SEGMENT_SUFFIX).text,
                            err);
    *segment = last;
    return 0;
}

struct lmq_mark lmq_log_append(struct lmq_log *log, const struct lmq_builder *batch,
                               struct lmq_producer_state *state, bool commits, int64_t clock_ms)
{
    const struct lmq_mark start = lmq_files_written(log->files)->end;
    lmq_files_append(log->files, batch, clock_ms);
    const struct lmq_mark end = lmq_files_written(log->files)->end;
    if (state)
        lmq_producer_table_add(log->producers, state,
                               &(struct lmq_batch_facts){
                                   batch->stamp, {start.offset, end.offset}, batch->size, commits});
    lmq_log_count_cost(log);
    if (start.position == 0)
        lmq_log_notify(log, LMQ_LOG_SEGMENT_BEGUN);
    return end;
}

void lmq_log_note_synced(struct lmq_log *log, const struct lmq_summary *synced)
{
    lmq_files_note_synced(log->files, synced);
    lmq_task_post_background(log->runtime, &log->checkpoint, LMQ_CHECKPOINT_DELAY_MS);
}

void lmq_log_checkpoint(struct lmq_log *log, bool closing)
{
    struct lmq_files *files = log->files;
    struct libmq_error failure;
    lmq_files_lock(files);
    lmq_lock(log->runtime);
    const bool is_usable = lmq_log_is_readable(log) && log->problem != LMQ_PROBLEM_DISPLACED &&
                           lmq_files_count(files) > 0 && !lmq_files_last_is_pending(files);
    const bool may_cut = closing && !log->problem;
    lmq_unlock(log->runtime);

    int rc = is_usable ? lmq_files_save_end(files, closing, &failure) : 0;
    if (is_usable && rc == 0)
        rc = lmq_producer_table_save(log, closing, &failure);
    if (is_usable && may_cut && rc == 0)
        rc = lmq_files_cut_padding(files, &failure);
    lmq_files_unlock(files);

    if (rc != 0) {
        lmq_lock(log->runtime);
        lmq_notice(log->runtime, LIBMQ_LOG_WARNING, "%s; no record is at risk", failure.message);
        lmq_unlock(log->runtime);
    }
}

int lmq_log_finish_repair(struct lmq_log *log, struct libmq_error *err)
{
    int rc = lmq_files_rewrite_metadata(log->files, err);
    lmq_files_lock(log->files);
    if (rc == 0)
        rc = lmq_producer_table_save(log, true, err);
    lmq_files_unlock(log->files);
    return rc != 0 ? rc : lmq_directory_sync(lmq_log_io(log), log->name, LMQ_SYNC_REPAIRED, err);
}
