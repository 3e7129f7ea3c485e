#include "log/engine.h"

#include "base/bytes.h"
#include "base/error.h"

#include <stdatomic.h>
#include <stdio.h>

#define LOCK_SPINS 100

struct sleeper {
    struct lmq_link link;
    pthread_cond_t *cond;
    lmq_cancelled_fn *cancelled; /* or NULL */
    void *context;
};

void lmq_engine_init(struct lmq_engine *engine, struct lmq_io *io,
                     const struct libmq_store_options *options, bool stepped)
{
    *engine = (struct lmq_engine){
        .io = io,
        .read_only = options->mode == LIBMQ_OPEN_READ_ONLY,
        .stepped = stepped,
        .backend = options->backend,
        /* The other half is left to readers. */
        .max_flights = options->max_open_files / 2,
    };
    pthread_mutex_init(&engine->lock, NULL);
    pthread_mutex_init(&engine->reserve.lock, NULL);
    lmq_cond_init(&engine->quiet);
    lmq_cond_init(&engine->chore_bell);
    lmq_budget_init(&engine->budget, (uint64_t)options->memory_bytes);
    lmq_cache_init(&engine->cache, io, options->max_open_files, engine->read_only);
    lmq_reports_init(&engine->reports, options->log, options->context);
    lmq_clock_start(&engine->clock, io, (struct lmq_reading){0});
    lmq_cleaner_init(engine, options->slice_timeout_ms);
}

void lmq_engine_destroy(struct lmq_engine *engine)
{
    lmq_reports_free(&engine->reports);
    lmq_cache_destroy(&engine->cache);
    lmq_budget_release_spares(&engine->budget);
    pthread_cond_destroy(&engine->chore_bell);
    pthread_cond_destroy(&engine->quiet);
    pthread_mutex_destroy(&engine->reserve.lock);
    pthread_mutex_destroy(&engine->lock);
}

/* The lock is mostly held for far less time than a sleep and a wake-up take. */
void lmq_lock_contended(struct lmq_engine *engine)
{
    for (int i = 0; i < LOCK_SPINS; i++) {
        lmq_spin_pause();
        if (pthread_mutex_trylock(&engine->lock) == 0)
            return;
    }
    pthread_mutex_lock(&engine->lock);
}

void lmq_unlock_and_wake(struct lmq_engine *engine)
{
    const uint32_t bits = engine->due_bits;
    engine->due_bits = 0;
    engine->gong++;
    pthread_mutex_unlock(&engine->lock);
    lmq_futex_wake(&engine->gong, bits);
}

void lmq_vigil_keep(struct lmq_engine *engine, struct lmq_vigil *vigil, uint64_t turn)
{
    const uint32_t bit = UINT32_C(1) << turn % 32;
    vigil->bit = bit;
    lmq_unlock(engine);
    for (uint32_t seen; (seen = engine->gong, vigil->bit);)
        lmq_futex_wait(&engine->gong, seen, bit);
    lmq_lock(engine);
}

void lmq_vigil_end(struct lmq_engine *engine, struct lmq_vigil *vigil)
{
    if (vigil->bit)
        engine->due_bits |= atomic_exchange(&vigil->bit, 0);
}

/* For a thread that is about to release the lock in a wait, and so without lmq_unlock(). */
static void wake_vigils(struct lmq_engine *engine)
{
    if (engine->due_bits) {
        engine->gong++;
        lmq_futex_wake(&engine->gong, engine->due_bits);
        engine->due_bits = 0;
    }
}

static void sleep_on(struct lmq_engine *engine, pthread_cond_t *cond, int64_t deadline)
{
    wake_vigils(engine);
    lmq_cond_wait(cond, &engine->lock, deadline);
}

int64_t lmq_engine_deadline(const struct lmq_engine *engine, int64_t timeout_ms)
{
    if (timeout_ms == 0 || timeout_ms == LIBMQ_NO_WAIT)
        return 0;
    if (timeout_ms < 0 || timeout_ms > INT64_MAX / 2 / LMQ_NS_PER_MS)
        return LMQ_NEVER;
    return lmq_engine_ticks(engine) + timeout_ms * LMQ_NS_PER_MS;
}

static bool has_passed(const struct lmq_engine *engine, int64_t deadline)
{
    return deadline != LMQ_NEVER && lmq_engine_ticks(engine) >= deadline;
}

static int64_t first_due(const struct lmq_list *list)
{
    const struct lmq_job *job = LMQ_LIST_FIRST(list, struct lmq_job, link);
    return job ? job->due : LMQ_NEVER;
}

static void wake_io_thread(struct lmq_engine *engine)
{
    if (engine->asleep) {
        engine->asleep = false;
        engine->queue->wake(engine->queue);
    }
}

/* Runs the jobs that are there now; those they post wait until completions have had a turn. */
static bool run_jobs(struct lmq_engine *engine)
{
    while (has_passed(engine, first_due(&engine->timers)))
        lmq_list_push(&engine->jobs, lmq_list_pop(&engine->timers));
    size_t count = 0;
    for (const struct lmq_link *link = engine->jobs.first; link; link = link->next)
        count++;
    struct lmq_job *job;
    for (size_t i = 0; i < count && (job = LMQ_LIST_POP(&engine->jobs, struct lmq_job, link)); i++)
        job->run(job);
    return count > 0;
}

static void await_requests(struct lmq_engine *engine, int64_t deadline)
{
    struct lmq_list done = {0};
    if (engine->due_bits) {
        lmq_unlock_quietly(engine);
        engine->queue->wait(engine->queue, 0, &done);
        lmq_lock(engine);
    }
    deadline = engine->jobs.first || done.first || engine->stopping
                   ? 0
                   : LMQ_MIN(deadline, first_due(&engine->timers));
    engine->asleep = deadline > 0 && !engine->stepped;
    lmq_unlock(engine);
    engine->queue->wait(engine->queue, deadline, &done);
    lmq_lock(engine);
    engine->asleep = false;
    for (struct lmq_request *r; (r = LMQ_LIST_POP(&done, struct lmq_request, link));)
        r->done(r);
}

static void wake_sleepers(struct lmq_engine *engine)
{
    LMQ_LIST_EACH (sleeper, &engine->sleepers, struct sleeper, link)
        pthread_cond_broadcast(sleeper->cond);
}

static void *chore_main(void *argument);

/* Has a thread look at the first chore. Another is started for one that is due, if all are busy. If
 * there is none to be had, the next call tries again. */
static void call_chore_thread(struct lmq_engine *engine)
{
    const uint32_t count = engine->chore_thread_count;
    if (!engine->chores.first || engine->stepped || engine->stopping)
        return;
    if (lmq_engine_has_spare_thread(engine)) {
        pthread_cond_signal(&engine->chore_bell);
        return;
    }
    if (count < LMQ_MAX_CHORE_THREADS &&
        ((count == 0 && !engine->closing) || has_passed(engine, first_due(&engine->chores)))) {
        engine->lacks_thread = lmq_thread_start(&engine->chore_threads[count], "libmq-chores",
                                                chore_main, engine) != 0;
        engine->chore_thread_count += !engine->lacks_thread;
    }
    if (engine->lacks_thread)
        wake_sleepers(engine);
}

static bool run_chore(struct lmq_engine *engine, bool by_waiter)
{
    if (!has_passed(engine, first_due(&engine->chores)))
        return false;
    struct lmq_job *job = LMQ_LIST_POP(&engine->chores, struct lmq_job, link);
    job->runs++;
    engine->busy_chore_threads += !by_waiter;
    if (has_passed(engine, first_due(&engine->chores)))
        call_chore_thread(engine);
    job->run(job);
    engine->busy_chore_threads -= !by_waiter;
    job->runs--;
    pthread_cond_broadcast(&engine->quiet);
    /* A chore that has posted itself again has called no thread, and a waiter may not come back. */
    if (by_waiter)
        call_chore_thread(engine);
    return true;
}

void lmq_engine_step(struct lmq_engine *engine, int64_t deadline)
{
    const bool ran_jobs = run_jobs(engine);
    const bool ran_chore = run_chore(engine, false);
    await_requests(engine,
                   ran_jobs || ran_chore ? 0 : LMQ_MIN(deadline, first_due(&engine->chores)));
}

static int open_queue(struct lmq_engine *engine)
{
    struct lmq_io *io = engine->io;
    const bool automatic = engine->backend == LIBMQ_BACKEND_AUTO;
    snprintf(engine->backend_reason, sizeof engine->backend_reason, "%s",
             automatic ? "the default" : "chosen in the options");
    int rc = io->open_queue(io, automatic ? LIBMQ_BACKEND_URING : engine->backend, &engine->queue);
    if (rc != 0 && automatic) {
        snprintf(engine->backend_reason, sizeof engine->backend_reason,
                 "io_uring can't be set up: %s", strerror(-rc));
        lmq_notice(engine, LIBMQ_LOG_INFO, "using plain system calls, since %s",
                   engine->backend_reason);
        rc = io->open_queue(io, LIBMQ_BACKEND_PLAIN, &engine->queue);
    }
    if (rc == 0)
        engine->backend = engine->queue->backend;
    return rc;
}

static void *io_main(void *argument)
{
    struct lmq_engine *engine = argument;
    lmq_lock(engine);
    const int rc = engine->start_result = open_queue(engine);
    pthread_cond_broadcast(&engine->quiet);
    while (rc == 0 && !engine->stopping) {
        run_jobs(engine);
        await_requests(engine, LMQ_NEVER);
    }
    lmq_unlock(engine);
    if (rc == 0)
        engine->queue->close(engine->queue);
    return NULL;
}

static void *chore_main(void *argument)
{
    struct lmq_engine *engine = argument;
    lmq_lock(engine);
    while (!engine->stopping)
        if (!run_chore(engine, false))
            sleep_on(engine, &engine->chore_bell, first_due(&engine->chores));
    lmq_unlock(engine);
    return NULL;
}

static int start_io_thread(struct lmq_engine *engine, struct libmq_error *err)
{
    engine->start_result = 1;
    const int number = lmq_thread_start(&engine->io_thread, "libmq-io", io_main, engine);
    if (number != 0)
        return lmq_fail_system(err, number, "cannot start a thread");
    engine->has_io_thread = true;
    while (engine->start_result > 0)
        lmq_cond_wait(&engine->quiet, &engine->lock, LMQ_NEVER);
    return 0;
}

int lmq_engine_start(struct lmq_engine *engine, struct libmq_error *err)
{
    int rc = 0;
    lmq_lock(engine);
    if (engine->stepped) {
        engine->start_result = open_queue(engine);
    } else if (engine->read_only || engine->diskless) {
        engine->backend = LIBMQ_BACKEND_PLAIN;
        snprintf(engine->backend_reason, sizeof engine->backend_reason, "the store %s",
                 engine->diskless ? "has no directory" : "is read-only");
    } else {
        rc = start_io_thread(engine, err);
    }
    if (rc == 0 && engine->start_result != 0)
        rc = lmq_fail_system(err, -engine->start_result, "cannot set up %s",
                             engine->backend == LIBMQ_BACKEND_URING ? "io_uring" : "I/O workers");
    lmq_unlock(engine);
    return rc;
}

void lmq_engine_stop(struct lmq_engine *engine)
{
    lmq_lock(engine);
    engine->stopping = true;
    wake_io_thread(engine);
    pthread_cond_broadcast(&engine->chore_bell);
    lmq_unlock(engine);
    if (engine->has_io_thread)
        lmq_thread_join(engine->io_thread);
    else if (engine->queue)
        engine->queue->close(engine->queue);
    for (uint32_t i = 0; i < engine->chore_thread_count; i++)
        lmq_thread_join(engine->chore_threads[i]);
}

bool lmq_engine_wait(struct lmq_engine *engine, pthread_cond_t *cond, int64_t deadline)
{
    return lmq_engine_wait_cancellable(engine, cond, deadline, NULL, NULL);
}

static void on_cancelled(void *argument)
{
    struct sleeper *sleeper = argument;
    lmq_list_remove(&sleeper->link);
    sleeper->cancelled(sleeper->context);
}

static void sleep_cancellable(struct lmq_engine *engine, struct sleeper *sleeper, int64_t deadline)
{
    wake_vigils(engine);
    pthread_cleanup_push(on_cancelled, sleeper);
    lmq_cond_wait_cancellable(sleeper->cond, &engine->lock, deadline);
    pthread_cleanup_pop(0);
}

bool lmq_engine_wait_cancellable(struct lmq_engine *engine, pthread_cond_t *cond, int64_t deadline,
                                 lmq_cancelled_fn *cancelled, void *context)
{
    if (has_passed(engine, deadline))
        return false;
    if (engine->stepped) {
        lmq_engine_step(engine, deadline);
        return true;
    }
    /* What it waits for may need a chore, and every chore thread may be waiting too. */
    if (engine->lacks_thread && !lmq_engine_has_spare_thread(engine)) {
        if (run_chore(engine, true))
            return true;
        deadline = LMQ_MIN(deadline, first_due(&engine->chores));
    }
    struct sleeper sleeper = {.cond = cond, .cancelled = cancelled, .context = context};
    lmq_list_push(&engine->sleepers, &sleeper.link);
    if (cancelled)
        sleep_cancellable(engine, &sleeper, deadline);
    else
        sleep_on(engine, cond, deadline);
    lmq_list_remove(&sleeper.link);
    return true;
}

void lmq_engine_begin_closing(struct lmq_engine *engine)
{
    engine->closing = true;
    wake_sleepers(engine);
}

void lmq_engine_post(struct lmq_engine *engine, struct lmq_job *job)
{
    if (job->link.list)
        return;
    lmq_list_push(&engine->jobs, &job->link);
    wake_io_thread(engine);
}

/* Returns whether the job is now the first. Most are due last, so the search starts there. */
static bool insert_by_due(struct lmq_engine *engine, struct lmq_list *list, struct lmq_job *job,
                          int64_t delay_ms)
{
    if (job->link.list)
        return false;
    job->due = lmq_engine_ticks(engine) + delay_ms * LMQ_NS_PER_MS;
    struct lmq_link *before = job->due < first_due(list) ? NULL : list->last;
    while (before && LMQ_OWNER(before, struct lmq_job, link)->due > job->due)
        before = before->previous;
    lmq_list_insert(list, before, &job->link);
    return !before;
}

void lmq_engine_post_later(struct lmq_engine *engine, struct lmq_job *job, int64_t delay_ms)
{
    if (insert_by_due(engine, &engine->timers, job, delay_ms))
        wake_io_thread(engine);
}

void lmq_engine_post_chore(struct lmq_engine *engine, struct lmq_job *job, int64_t delay_ms)
{
    const bool is_new_and_due = !job->link.list && delay_ms == 0;
    const bool is_first = insert_by_due(engine, &engine->chores, job, delay_ms);
    /* A chore that is running is taken up again by the thread that it is on. So no thread may have
     * been called for what is ahead of this one. */
    if (((is_first || is_new_and_due) && job->runs == 0) || engine->chore_thread_count == 0)
        call_chore_thread(engine);
}

bool lmq_engine_run_chore(struct lmq_engine *engine, struct lmq_job *job)
{
    lmq_engine_post_chore(engine, job, 0);
    if (engine->chore_thread_count == 0 && !engine->stepped)
        lmq_list_remove(&job->link);
    return job->link.list;
}

void lmq_engine_hurry_chores(struct lmq_engine *engine)
{
    LMQ_LIST_EACH (job, &engine->chores, struct lmq_job, link)
        job->due = 0;
    if (engine->chore_thread_count > 0)
        call_chore_thread(engine);
}

void lmq_engine_cancel_chore(struct lmq_engine *engine, struct lmq_job *job)
{
    lmq_list_remove(&job->link);
    while (job->runs > 0) {
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
        lmq_list_remove(&job->link);
    }
}
