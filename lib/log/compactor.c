/* A pass rereads all that is compacted already, so one is made only when at least as much is new.
 * That keeps the work in step with what is produced, and the log within twice what it must hold. */
#include "log/append.h"
#include "log/pass.h"

/* Less than this is not worth finishing a segment for. */
#define LEAST_ROLL_BYTES (4 * LMQ_MIB)
#define CONTESTED_DELAY_MS 2

/* The finished segments of a log, up to its first unfinished transaction or job. */
struct dirt {
    int64_t clean_bytes;
    int64_t bytes;
    int64_t first_append_ms;
};

static struct lmq_compactor *compactor_of(const struct lmq_log *log)
{
    return &log->engine->cleaner.compactors[log->is_internal];
}

static struct dirt measure(const struct lmq_log *log)
{
    struct dirt dirt = {0};
    for (size_t i = lmq_log_segment_at(log, lmq_log_cleanable_end(log)); i-- > 0;) {
        const struct lmq_summary *summary = &log->segments[i]->summary;
        const bool is_dirty = summary->end.offset > LMQ_MAX(log->upkeep.compacted_end, log->start);
        *(is_dirty ? &dirt.bytes : &dirt.clean_bytes) += summary->end.position;
        dirt.first_append_ms = is_dirty ? summary->first_append_ms : dirt.first_append_ms;
    }
    return dirt;
}

static bool has_ripe_tombstones(struct lmq_log *log)
{
    return log->upkeep.tombstones_end > 0 && lmq_log_may_purge(log) &&
           lmq_cleaner_has_passed(log, log->upkeep.tombstones_ms, log->settings.grace_ms);
}

static bool is_worth_a_pass(struct lmq_log *log, const struct dirt *dirt)
{
    return has_ripe_tombstones(log) ||
           (dirt->bytes > 0 &&
            (dirt->bytes >= dirt->clean_bytes || lmq_log_is_pressed(log) ||
             lmq_cleaner_has_passed(log, dirt->first_append_ms, log->settings.segment_ms)));
}

static void post(struct lmq_compactor *compactor, int64_t delay_ms)
{
    const bool has_work =
        compactor->log ? compactor->pass != NULL : compactor->queue.first && !compactor->callers;
    if (has_work && compactor->engine->cleaner.running)
        lmq_engine_post_chore(compactor->engine, &compactor->job, delay_ms);
}

void lmq_compactor_consider(struct lmq_log *log)
{
    struct lmq_compactor *compactor = compactor_of(log);
    const struct dirt dirt = measure(log);
    const struct lmq_summary *last = &lmq_log_last(log)->summary;
    if (log->dirty.list || compactor->log == log || log->is_unreadable ||
        lmq_log_has_unknown_holds(log))
        return;
    if (!log->unborn && is_worth_a_pass(log, &dirt)) {
        lmq_list_push(&compactor->queue, &log->dirty);
        post(compactor, 0);
    } else if (last->end.position > 0 && !log->is_internal &&
               (lmq_log_is_blocked(log) ||
                dirt.bytes + last->end.position >= LMQ_MAX(dirt.clean_bytes, LEAST_ROLL_BYTES) ||
                lmq_cleaner_has_passed(log, last->first_append_ms, log->settings.segment_ms))) {
        lmq_writer_ask_roll(log);
    }
}

static void leave(struct lmq_compactor *compactor)
{
    struct lmq_log *log = compactor->log;
    compactor->log = NULL;
    pthread_cond_broadcast(&compactor->engine->quiet);
    lmq_cleaner_call(log, 0);
    post(compactor, 0);
}

/* The log lasts until its pass ends, since lmq_compactor_abandon() waits for that. */
static void end_pass(struct lmq_compactor *compactor)
{
    struct lmq_pass *pass = compactor->pass;
    compactor->pass = NULL;
    lmq_pass_end(pass);
    leave(compactor);
}

static void run(struct lmq_job *job)
{
    struct lmq_compactor *compactor = (struct lmq_compactor *)job;
    struct libmq_error failure;
    int rc = 0;
    if (job->runs > 1 || (compactor->log ? !compactor->pass : compactor->callers > 0))
        return;
    if (!compactor->log) {
        if (!(compactor->log = LMQ_LIST_POP(&compactor->queue, struct lmq_log, dirty)))
            return;
        rc = lmq_pass_begin(compactor->log, LMQ_PASS_KEYS, &compactor->pass, &failure);
    }
    struct lmq_log *log = compactor->log;
    if (rc == 0 && ((rc = lmq_pass_step(compactor->pass, &failure)) == 1 || rc == LIBMQ_EAGAIN)) {
        post(compactor, rc == 1 ? 0 : CONTESTED_DELAY_MS);
        return;
    }
    /* Trying again would only find the same bytes. An internal log's next pass steps over them. */
    log->is_unreadable = (rc == LIBMQ_ECORRUPT && !log->is_internal) || rc == LIBMQ_EUNSUPPORTED;
    if (rc != 0)
        lmq_cleaner_back_off(log, &failure);
    end_pass(compactor);
}

static bool needs_pass(struct lmq_log *log, int64_t offset)
{
    const struct dirt dirt = measure(log);
    if (!log->settings.compacts)
        return false;
    if (offset == 0)
        return !log->is_unreadable && is_worth_a_pass(log, &dirt);
    return (dirt.bytes > 0 && log->upkeep.compacted_end < offset) || has_ripe_tombstones(log);
}

int lmq_log_compact(struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    struct lmq_compactor *compactor = compactor_of(log);
    compactor->callers++;
    while (compactor->log)
        lmq_engine_wait(log->engine, &log->engine->quiet, LMQ_NEVER);
    compactor->callers--;
    compactor->log = log;
    lmq_list_remove(&log->dirty);
    int rc = 0;
    /* Under a steady load there are always more tombstones, so the last pass is one too many. */
    for (int spare = 2; rc == 0 && spare > 0 && !log->problem && needs_pass(log, offset);
         spare -= log->upkeep.compacted_end >= offset)
        rc = lmq_pass_run(log, LMQ_PASS_KEYS, err);
    leave(compactor);
    return rc == 0 && log->problem ? lmq_log_fail(log, err) : rc;
}

void lmq_log_keep_up(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    struct libmq_error failure;
    if (log->problem || !engine->cleaner.running)
        return;
    const struct dirt dirt = measure(log);
    const int64_t allowed = lmq_log_is_pressed(log) ? 0 : dirt.clean_bytes;
    if (dirt.bytes > allowed + log->settings.segment_bytes &&
        log->resting_until <= lmq_engine_ticks(engine) && lmq_log_compact(log, 0, &failure) != 0)
        lmq_cleaner_back_off(log, &failure);
}

void lmq_compactor_abandon(struct lmq_compactor *compactor, const struct lmq_log *log)
{
    struct lmq_engine *engine = compactor->engine;
    if (!log)
        lmq_engine_cancel_chore(engine, &compactor->job);
    while (compactor->log && (!log || compactor->log == log)) {
        if (compactor->pass && compactor->job.runs == 0)
            end_pass(compactor);
        else
            lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    }
}

void lmq_compactor_init(struct lmq_compactor *compactor, struct lmq_engine *engine)
{
    *compactor = (struct lmq_compactor){.job.run = run, .engine = engine};
}
