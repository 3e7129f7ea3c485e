/* The chore threads, which here are real ones. */
#include "client/store.h"
#include "support/store.h"

#define PATIENCE_MS 10000

static struct lmq_engine *engine;
static int slow_starts;
static bool slow_may_end;
static bool quick_has_run;

static void run_slow(struct lmq_job *job)
{
    slow_starts++;
    pthread_cond_broadcast(&engine->quiet);
    while (job->runs == 1 && !slow_may_end)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
}

static void run_quick(struct lmq_job *job)
{
    (void)job;
    quick_has_run = true;
}

/* As when a deletion is asked for again while it runs, and then an append needs a roll. */
TEST(a_chore_does_not_wait_behind_one_that_is_both_running_and_posted)
{
    struct libmq_store *store;
    struct lmq_job slow = {.run = run_slow};
    struct lmq_job quick = {.run = run_quick};
    OK(libmq_open(NULL, NULL, &store, ERR));
    engine = &store->engine;
    lmq_lock(engine);
    lmq_engine_post_chore(engine, &slow, 0);
    while (slow_starts == 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    lmq_engine_post_chore(engine, &slow, 0);
    lmq_engine_post_chore(engine, &quick, 0);
    const int64_t deadline = lmq_engine_deadline(engine, PATIENCE_MS);
    while (!quick_has_run && lmq_engine_wait(engine, &engine->quiet, deadline))
        continue;
    ck_assert(quick_has_run);
    slow_may_end = true;
    pthread_cond_broadcast(&engine->quiet);
    lmq_engine_cancel_chore(engine, &slow);
    lmq_unlock(engine);
    OK(libmq_close(store, ERR));
}
