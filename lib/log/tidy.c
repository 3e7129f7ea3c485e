/* Cleaning that a call asks for, and waits for. */
#include "log/retention.h"

#include "format/decoder.h"
#include "log/append.h"
#include "log/files.h"
#include "log/pass.h"
#include "log/read.h"

/* A trim copies what is left of a segment only to free at least this much, or a quarter of one. */
#define WORTH_FREEING_BYTES LMQ_MIB

static int await_claim(struct lmq_log *log, struct libmq_error *err)
{
    while (!log->problem && !lmq_log_claim(log))
        lmq_engine_wait(log->engine, &log->engine->quiet, LMQ_NEVER);
    return log->problem ? lmq_log_fail(log, err) : 0;
}

static int advance(struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    int rc = await_claim(log, err);
    if (rc == 0) {
        rc = lmq_log_advance(log, offset, LMQ_TRIMMED, err);
        /* An earlier try may have moved the start, and then failed to sync. */
        lmq_unlock(log->engine);
        rc = rc != 0 ? rc : lmq_log_finish_revision(log, err);
        lmq_lock(log->engine);
        lmq_log_release(log);
    }
    return rc;
}

static int retain(struct lmq_log *log, bool exactly, struct libmq_error *err)
{
    int rc = 0;
    /* The second turn deletes the segment that the first has had finished. */
    for (int turn = 0; rc == 0 && turn < 2 && (rc = await_claim(log, err)) == 0; turn++) {
        rc = lmq_log_retain(log, exactly, err);
        lmq_log_release(log);
        if (rc == 0 && log->roll_due)
            rc = lmq_writer_roll(log, err);
    }
    return rc;
}

/* The bytes of the first segment that hold nothing from the start on; at least 1 if it has any
 * record before the start. */
static int measure_head(struct lmq_log *log, int64_t *dead, struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct lmq_place place = {0};
    struct lmq_run run;
    const int64_t start = log->start;
    int64_t first = 0;
    int64_t timestamp = INT64_MIN;
    *dead = 0;
    if (start == log->segments[0]->summary.base)
        return 0;
    lmq_unlock(log->engine);
    int rc = lmq_log_read(log, LIBMQ_READ_UNCOMMITTED, start, &place, &window, &run, err);
    /* Where a rewrite has been, an empty batch may come first. */
    if (run.size > 0 && place.mark.position - (int64_t)run.size > LMQ_BATCH_HEADER)
        *dead = place.mark.position - (int64_t)run.size;
    else if (run.size > 0 &&
             (rc = lmq_first_record(run.data, run.size, &first, &timestamp, err)) == 1)
        *dead = first < start;
    lmq_buffer_free(&window);
    lmq_lock(log->engine);
    if (log->problem)
        return lmq_log_fail(log, err);
    return rc == LIBMQ_ERANGE ? 0 : LMQ_MIN(rc, 0);
}

/* Rewrites the first segment without what is before the start: if `always`, or if that pays. */
static int cut_head(struct lmq_log *log, bool always, struct libmq_error *err)
{
    int64_t dead = 0;
    int rc = log->problem ? lmq_log_fail(log, err) : measure_head(log, &dead, err);
    if (rc != 0 || dead == 0)
        return rc;
    const int64_t least = LMQ_MAX(LMQ_MIN(WORTH_FREEING_BYTES, log->settings.segment_bytes / 4),
                                  log->segments[0]->summary.end.position / 2);
    if (!always && dead < least)
        return 0;
    if (log->segment_count == 1 && (rc = lmq_writer_roll(log, err)) != 0)
        return rc;
    return lmq_pass_run(log, LMQ_PASS_HEAD, err);
}

int lmq_log_trim(struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    if (log->problem)
        return lmq_log_fail(log, err);
    const struct lmq_summary *last = &lmq_log_last(log)->summary;
    const bool takes_last = last->end.position > 0 && offset >= last->end.offset;
    int rc =
        takes_last || log->unborn ? lmq_writer_roll(log, err) : lmq_writer_sync(log, offset, err);
    if (rc == 0)
        rc = advance(log, offset, err);
    /* The records are gone either way, and their bytes will go with their segment. */
    if (rc == 0)
        cut_head(log, false, NULL);
    return rc;
}

int lmq_log_clean(struct lmq_log *log, struct libmq_error *err)
{
    const int64_t end = log->visible.offset;
    if (log->tended.list && lmq_log_has_unknown_holds(log))
        return lmq_log_fail_unknown_holds(log, err);
    int rc = log->problem ? lmq_log_fail(log, err) : lmq_writer_sync(log, end, err);
    if (rc == 0)
        rc = retain(log, true, err);
    if (rc == 0 && log->settings.compacts && end > LMQ_MAX(log->upkeep.compacted_end, log->start))
        rc = lmq_writer_roll(log, err);
    if (rc == 0 && log->settings.compacts)
        rc = lmq_log_compact(log, LMQ_MAX(end, 1), err);
    return rc != 0 ? rc : cut_head(log, true, err);
}

void lmq_log_tidy(struct lmq_log *log)
{
    if (log->tended.list && retain(log, false, NULL) == 0 && log->is_internal)
        lmq_log_compact(log, 0, NULL);
}
