/* The background threads, which here are real ones. */
#include "store/store.h"
#include "support/store.h"

#define PATIENCE_MS 10000

static struct lmq_runtime *runtime;
static int slow_starts;
static bool slow_may_end;
static bool quick_has_run;

static void run_slow(struct lmq_task *job)
{
    slow_starts++;
    lmq_signal_progress(runtime);
    while (job->runs == 1 && !slow_may_end)
        lmq_wait_for_progress(runtime, LMQ_NEVER);
}

static void run_quick(struct lmq_task *job)
{
    (void)job;
    quick_has_run = true;
}

/* As when a deletion is asked for again while it runs, and then an append needs a roll. */
TEST(a_background_task_does_not_wait_behind_one_that_is_both_running_and_posted)
{
    struct libmq_store *store;
    struct lmq_task slow = {.run = run_slow};
    struct lmq_task quick = {.run = run_quick};
    OK(libmq_open(NULL, NULL, &store, ERR));
    runtime = lmq_store_runtime(store);
    lmq_lock(runtime);
    lmq_task_post_background(runtime, &slow, 0);
    while (slow_starts == 0)
        lmq_wait_for_progress(runtime, LMQ_NEVER);
    lmq_task_post_background(runtime, &slow, 0);
    lmq_task_post_background(runtime, &quick, 0);
    const int64_t deadline = lmq_deadline(runtime, PATIENCE_MS);
    while (!quick_has_run && lmq_wait_for_progress(runtime, deadline))
        continue;
    ck_assert(quick_has_run);
    slow_may_end = true;
    lmq_signal_progress(runtime);
    lmq_task_cancel(runtime, &slow);
    lmq_unlock(runtime);
    OK(libmq_close(store, ERR));
}
