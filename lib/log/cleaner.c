#include "log/cleaner.h"

#include "log/append.h"
#include "log/retention.h"

/* Each look at the timed logs walks them all. */
#define ALARM_GAP_MS 20
/* A consumer that commits every record must not cost a manifest for each. */
#define AFTER_COMMIT_MS 1000

static void post_sweep(struct lmq_engine *engine)
{
    struct lmq_cleaner *cleaner = &engine->cleaner;
    if (cleaner->running && (cleaner->due.first || cleaner->may_be_full))
        lmq_engine_post_chore(engine, &cleaner->sweep, 0);
}

static void set_alarm(struct lmq_engine *engine, int64_t due)
{
    struct lmq_job *alarm = &engine->cleaner.alarm;
    if (alarm->link.list && alarm->due <= due + ALARM_GAP_MS * LMQ_NS_PER_MS)
        return;
    lmq_list_remove(&alarm->link);
    const int64_t delay_ms = (due - lmq_engine_ticks(engine)) / LMQ_NS_PER_MS + 1;
    lmq_engine_post_chore(engine, alarm, LMQ_MAX(delay_ms, ALARM_GAP_MS));
}

void lmq_cleaner_call(struct lmq_log *log, int64_t delay_ms)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_cleaner *cleaner = &engine->cleaner;
    if (!log->tended.list || !cleaner->running || log->look.list == &cleaner->due)
        return;
    const int64_t now = lmq_engine_ticks(engine);
    const int64_t wanted = lmq_engine_deadline(engine, LMQ_MAX(delay_ms, 0));
    const int64_t at = LMQ_MAX(wanted, log->resting_until);
    if (at == LMQ_NEVER || (log->look.list && log->look_at <= at))
        return;
    log->look_at = at;
    lmq_list_remove(&log->look);
    lmq_list_push(at <= now ? &cleaner->due : &cleaner->timed, &log->look);
    if (at <= now)
        post_sweep(engine);
    else
        set_alarm(engine, at);
}

bool lmq_cleaner_has_passed(struct lmq_log *log, int64_t ms, int64_t period_ms)
{
    const int64_t left_ms = period_ms - LMQ_MAX(lmq_clock_now(&log->engine->clock) - ms, 0);
    if (left_ms > 0)
        lmq_cleaner_call(log, left_ms);
    return left_ms <= 0;
}

static void ring(struct lmq_job *job)
{
    struct lmq_engine *engine = LMQ_OWNER(job, struct lmq_engine, cleaner.alarm);
    struct lmq_cleaner *cleaner = &engine->cleaner;
    const int64_t now = lmq_engine_ticks(engine);
    int64_t first = LMQ_NEVER;
    for (struct lmq_link *link = cleaner->timed.first, *next; link; link = next) {
        const int64_t at = LMQ_OWNER(link, struct lmq_log, look)->look_at;
        next = link->next;
        if (at <= now) {
            lmq_list_remove(link);
            lmq_list_push(&cleaner->due, link);
        } else {
            first = LMQ_MIN(first, at);
        }
    }
    if (first != LMQ_NEVER)
        set_alarm(engine, first);
    post_sweep(engine);
}

void lmq_cleaner_note_commit(struct lmq_log *log)
{
    if (log->settings.until_committed)
        lmq_cleaner_call(log, lmq_log_is_pressed(log) ? 0 : AFTER_COMMIT_MS);
}

void lmq_cleaner_back_off(struct lmq_log *log, const struct libmq_error *failure)
{
    if (log->problem)
        return;
    if (!log->engine->closing)
        lmq_notice(log->engine, LIBMQ_LOG_WARNING, "cannot clean %s for now: %s", log->directory,
                   failure->message);
    log->resting_until = lmq_engine_deadline(log->engine, LMQ_CLEANER_RETRY_MS);
    lmq_list_remove(&log->look);
    lmq_cleaner_call(log, 0);
    lmq_space_wake(log->engine);
}

bool lmq_log_claim(struct lmq_log *log)
{
    log->is_contested = log->is_claimed;
    log->is_claimed = true;
    return !log->is_contested;
}

void lmq_log_release(struct lmq_log *log)
{
    log->is_claimed = false;
    pthread_cond_broadcast(&log->engine->quiet);
    if (log->is_contested)
        lmq_cleaner_call(log, 0);
}

static bool is_under(const struct lmq_log *log, const struct lmq_space *space)
{
    return space == log->space || space == &log->engine->space;
}

static bool has_droppable(const struct lmq_log *log)
{
    return log->settings.when_full == LIBMQ_FULL_DROP_OLDEST && !log->problem &&
           (log->segment_count > 1 || log->segments[0]->summary.end.position > 0) &&
           log->segments[0]->summary.end.offset <= lmq_log_removable_end(log) &&
           log->resting_until <= lmq_engine_ticks(log->engine);
}

int64_t lmq_cleaner_droppable(const struct lmq_engine *engine, const struct lmq_space *space)
{
    int64_t bytes = lmq_ghosts_are_leaving(engine) ? lmq_ghosts_cost(engine, space) : 0;
    LMQ_LIST_EACH (log, &engine->cleaner.tended, struct lmq_log, tended)
        if (is_under(log, space) && has_droppable(log))
            bytes += log->cost - log->aside_cost - lmq_partition_cost();
    return bytes;
}

void lmq_cleaner_relieve(struct lmq_engine *engine)
{
    engine->cleaner.may_be_full = true;
    post_sweep(engine);
}

void lmq_cleaner_press(struct lmq_engine *engine, const struct lmq_space *space)
{
    LMQ_LIST_EACH (log, &engine->cleaner.tended, struct lmq_log, tended)
        if (is_under(log, space) && (log->settings.compacts || log->settings.until_committed))
            lmq_cleaner_call(log, 0);
    lmq_cleaner_relieve(engine);
}

/* The log with the oldest first segment. Unless a batch is waiting, or a finished segment would go
 * in its place, one that is still being written is spared. */
static struct lmq_log *victim_under(const struct lmq_engine *engine, const struct lmq_space *space,
                                    bool is_awaited)
{
    struct lmq_log *oldest = NULL;
    bool is_worth_it = is_awaited;
    LMQ_LIST_EACH (log, &engine->cleaner.tended, struct lmq_log, tended) {
        if (!is_under(log, space) || !has_droppable(log))
            continue;
        is_worth_it |= log->segment_count > 1;
        if (!oldest ||
            log->segments[0]->summary.last_append_ms < oldest->segments[0]->summary.last_append_ms)
            oldest = log;
    }
    return is_worth_it ? oldest : NULL;
}

static struct lmq_log *victim_for(const struct lmq_engine *engine, struct lmq_space *space)
{
    struct lmq_log *victim = lmq_space_is_pressed(space)
                                 ? victim_under(engine, space, lmq_space_is_blocked(space))
                                 : NULL;
    /* A batch that was refused, and does not wait, must not go on costing others their records. */
    if (!victim && (!engine->space_waiters.first || !lmq_space_is_blocked(space)))
        space->wanted = 0;
    return victim;
}

bool lmq_cleaner_free_disk(struct lmq_engine *engine)
{
    struct lmq_cleaner *cleaner = &engine->cleaner;
    const bool has_victim = victim_under(engine, &engine->space, true);
    if (!cleaner->running || (!has_victim && !lmq_ghosts_are_leaving(engine)))
        return false;
    cleaner->disk_is_full = cleaner->may_be_full = true;
    return lmq_engine_run_chore(engine, &cleaner->sweep);
}

static void drop_oldest(struct lmq_engine *engine)
{
    struct lmq_log *victim =
        engine->cleaner.disk_is_full ? victim_under(engine, &engine->space, true) : NULL;
    const struct lmq_space *tried = NULL;
    engine->cleaner.may_be_full = false;
    if (lmq_ghosts_are_leaving(engine))
        return;
    LMQ_LIST_EACH (log, &engine->cleaner.tended, struct lmq_log, tended) {
        if (!victim && log->space && log->space != tried)
            victim = victim_for(engine, log->space);
        tried = log->space;
    }
    if (!victim && !(victim = victim_for(engine, &engine->space)))
        return;

    /* A roll and a release both end in a look, which brings us back. */
    if (victim->segment_count == 1 || victim->unborn) {
        lmq_writer_ask_roll(victim);
    } else if (lmq_log_claim(victim)) {
        struct libmq_error failure;
        if (lmq_log_advance(victim, victim->segments[1]->summary.base, LMQ_DROPPED, &failure) != 0)
            lmq_cleaner_back_off(victim, &failure);
        lmq_log_release(victim);
        engine->cleaner.may_be_full = true;
    }
}

static void look_at(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    struct libmq_error failure;
    /* Finding what to drop walks every log, which must not follow each look at one. */
    engine->cleaner.may_be_full |= lmq_log_is_pressed(log);
    if (log->problem || !lmq_log_claim(log))
        return;
    engine->cleaner.check_clock(engine);
    if (lmq_log_retain(log, false, &failure) != 0)
        lmq_cleaner_back_off(log, &failure);
    else if (log->settings.compacts)
        lmq_compactor_consider(log);
    lmq_log_release(log);
}

static void sweep(struct lmq_job *job)
{
    struct lmq_engine *engine = LMQ_OWNER(job, struct lmq_engine, cleaner.sweep);
    struct lmq_cleaner *cleaner = &engine->cleaner;
    if (job->runs > 1)
        return;
    if (cleaner->due.first)
        look_at(LMQ_LIST_POP(&cleaner->due, struct lmq_log, look));
    /* What retention frees need not be dropped. */
    if (cleaner->may_be_full && cleaner->running &&
        (!cleaner->due.first || engine->space_waiters.first || cleaner->disk_is_full)) {
        drop_oldest(engine);
        /* A write that still finds no room asks again. */
        cleaner->disk_is_full = false;
    }
    post_sweep(engine);
}

void lmq_cleaner_enlist(struct lmq_log *log)
{
    const struct lmq_log_settings *settings = &log->settings;
    const bool has_policy = settings->retention_ms || settings->retention_bytes ||
                            settings->until_committed || settings->compacts ||
                            settings->when_full == LIBMQ_FULL_DROP_OLDEST;
    lmq_list_remove(&log->tended);
    lmq_list_remove(&log->look);
    if (!settings->compacts)
        lmq_list_remove(&log->dirty);
    log->is_contested = log->is_contested && log->is_claimed;
    if (has_policy && !log->memory && !log->engine->read_only)
        lmq_list_push(&log->engine->cleaner.tended, &log->tended);
    log->resting_until = 0;
    log->is_unreadable = false;
    lmq_cleaner_call(log, 0);
}

void lmq_cleaner_forget(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    lmq_list_remove(&log->tended);
    lmq_list_remove(&log->look);
    lmq_compactor_abandon(&engine->cleaner.compactors[log->is_internal], log);
    while (log->is_claimed || log->passes > 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    lmq_list_remove(&log->dirty);
}

void lmq_cleaner_init(struct lmq_engine *engine, int64_t slice_timeout_ms)
{
    struct lmq_cleaner *cleaner = &engine->cleaner;
    cleaner->sweep.run = sweep;
    cleaner->alarm.run = ring;
    cleaner->slice_timeout_ms = slice_timeout_ms;
    lmq_ghosts_init(engine);
    for (size_t i = 0; i < LMQ_COUNT(cleaner->compactors); i++)
        lmq_compactor_init(&cleaner->compactors[i], engine);
}

void lmq_cleaner_start(struct lmq_engine *engine)
{
    engine->cleaner.running = true;
    /* An internal log is looked at when it rolls, so most stores start no thread for this. */
    LMQ_LIST_EACH (log, &engine->cleaner.tended, struct lmq_log, tended)
        if (!log->is_internal)
            lmq_cleaner_call(log, 0);
}

void lmq_cleaner_stop(struct lmq_engine *engine)
{
    struct lmq_cleaner *cleaner = &engine->cleaner;
    cleaner->running = false;
    lmq_engine_cancel_chore(engine, &cleaner->sweep);
    lmq_engine_cancel_chore(engine, &cleaner->alarm);
    for (size_t i = 0; i < LMQ_COUNT(cleaner->compactors); i++)
        lmq_compactor_abandon(&cleaner->compactors[i], NULL);
    lmq_ghosts_clear(engine);
}
