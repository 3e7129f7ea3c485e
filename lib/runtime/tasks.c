/* Posting and running tasks. Waiting is here too, since a stepped runtime runs tasks while it
 * waits.
 */
#include "runtime/private.h"

int64_t lmq_now_ns(const struct lmq_runtime *runtime)
{
    return runtime->options.io->now(runtime->options.io);
}

int64_t lmq_deadline(const struct lmq_runtime *runtime, int64_t timeout_ms)
{
    if (timeout_ms == 0 || timeout_ms == LIBMQ_NO_WAIT)
        return 0;
    if (timeout_ms < 0 || timeout_ms > INT64_MAX / 2 / LMQ_NS_PER_MS)
        return LMQ_NEVER;
    return lmq_now_ns(runtime) + timeout_ms * LMQ_NS_PER_MS;
}

static bool has_passed(const struct lmq_runtime *runtime, int64_t deadline)
{
    return deadline != LMQ_NEVER && lmq_now_ns(runtime) >= deadline;
}

/* Returns whether the task is now the first. */
static bool insert_by_due(const struct lmq_runtime *runtime, struct lmq_timer_heap *tasks,
                          struct lmq_task *task, int64_t delay_ns)
{
    if (lmq_task_is_posted(task))
        return false;
    lmq_timer_heap_add(tasks, &task->timer, lmq_now_ns(runtime) + delay_ns);
    return tasks->first == &task->timer;
}

static struct lmq_task *take_first(const struct lmq_timer_heap *tasks)
{
    struct lmq_task *task = LMQ_OWNER(tasks->first, struct lmq_task, timer);
    lmq_timer_heap_remove(&task->timer);
    return task;
}

struct sleeper {
    struct lmq_link link;
    pthread_cond_t *cond;
    lmq_cancelled_fn *cancelled; /* or NULL */
    void *context;
};

static void wake_sleepers(struct lmq_runtime *runtime)
{
    LMQ_LIST_EACH (sleeper, &runtime->sleepers, struct sleeper, link)
        pthread_cond_broadcast(sleeper->cond);
}

/* ---- The I/O thread ---- */

LMQ_LOCKED static void wake_io_thread(struct lmq_runtime *runtime)
{
    if (runtime->io_thread_sleeps) {
        runtime->io_thread_sleeps = false;
        runtime->queue->wake(runtime->queue);
    }
}

void lmq_task_post(struct lmq_runtime *runtime, struct lmq_task *task)
{
    if (lmq_task_is_posted(task))
        return;
    lmq_list_push(&runtime->tasks, &task->link);
    wake_io_thread(runtime);
}

void lmq_task_post_later(struct lmq_runtime *runtime, struct lmq_task *task, int64_t delay_ms)
{
    lmq_task_post_soon(runtime, task, delay_ms * LMQ_NS_PER_MS);
}

void lmq_task_post_soon(struct lmq_runtime *runtime, struct lmq_task *task, int64_t delay_ns)
{
    if (insert_by_due(runtime, &runtime->timers, task, delay_ns))
        wake_io_thread(runtime);
}

void lmq_runtime_submit(struct lmq_runtime *runtime, struct lmq_request *request)
{
    runtime->queue->submit(runtime->queue, request);
}

/* Runs the tasks that are due now. Those that they post wait until finished I/O has had a turn. */
LMQ_MAY_UNLOCK static bool run_tasks(struct lmq_runtime *runtime)
{
    while (has_passed(runtime, lmq_timer_heap_due(&runtime->timers)))
        lmq_list_push(&runtime->tasks, &take_first(&runtime->timers)->link);
    size_t count = 0;
    for (const struct lmq_link *link = runtime->tasks.first; link; link = link->next)
        count++;
    struct lmq_task *task;
    for (size_t i = 0; i < count && (task = LMQ_LIST_POP(&runtime->tasks, struct lmq_task, link));
         i++)
        task->run(task);
    return count > 0;
}

LMQ_MAY_UNLOCK static void await_requests(struct lmq_runtime *runtime, int64_t deadline)
{
    struct lmq_list done = {0};
    /* The next sync is started before the waiters of the last one are woken. */
    if (runtime->finished_bits) {
        lmq_unlock_without_waking(runtime);
        runtime->queue->wait(runtime->queue, 0, &done);
        lmq_lock(runtime);
    }
    deadline = runtime->tasks.first || done.first || runtime->stopping
                   ? 0
                   : LMQ_MIN(deadline, lmq_timer_heap_due(&runtime->timers));
    runtime->io_thread_sleeps = deadline > 0 && !runtime->options.stepped;
    lmq_unlock(runtime);
    runtime->queue->wait(runtime->queue, deadline, &done);
    lmq_lock(runtime);
    runtime->io_thread_sleeps = false;
    for (struct lmq_request *request; (request = LMQ_LIST_POP(&done, struct lmq_request, link));)
        request->done(request);
}

void lmq_io_thread_step(struct lmq_runtime *runtime)
{
    run_tasks(runtime);
    await_requests(runtime, LMQ_NEVER);
}

/* ---- Background threads ---- */

static void *background_main(void *argument);

LMQ_LOCKED static bool has_idle_thread(const struct lmq_runtime *runtime)
{
    return runtime->busy_threads < runtime->thread_count;
}

/* Has a thread look at the first background task. If all are busy and the task is due, another is
 * started. If none can be started, the next call tries again. */
LMQ_LOCKED static void call_background_thread(struct lmq_runtime *runtime)
{
    const uint32_t count = runtime->thread_count;
    if (!runtime->background.first || runtime->options.stepped || runtime->stopping)
        return;
    if (has_idle_thread(runtime)) {
        pthread_cond_signal(&runtime->background_posted);
        return;
    }
    if (count < LMQ_MAX_BACKGROUND_THREADS + runtime->admitted_host_tasks &&
        ((count == 0 && !runtime->closing) ||
         has_passed(runtime, lmq_timer_heap_due(&runtime->background)))) {
        runtime->lacks_thread = lmq_thread_start(&runtime->threads[count], "libmq-tasks",
                                                 background_main, runtime) != 0;
        runtime->thread_count += !runtime->lacks_thread;
    }
    if (runtime->lacks_thread)
        wake_sleepers(runtime);
}

LMQ_MAY_UNLOCK static bool run_background_task(struct lmq_runtime *runtime, bool by_waiter)
{
    if (!has_passed(runtime, lmq_timer_heap_due(&runtime->background)))
        return false;
    struct lmq_task *task = take_first(&runtime->background);
    task->runs++;
    runtime->busy_threads += !by_waiter;
    if (has_passed(runtime, lmq_timer_heap_due(&runtime->background)))
        call_background_thread(runtime);
    task->run(task);
    runtime->busy_threads -= !by_waiter;
    task->runs--;
    lmq_signal_progress(runtime);
    /* A task that has posted itself again has called no thread, and a waiter may not come back. */
    if (by_waiter)
        call_background_thread(runtime);
    return true;
}

LMQ_MAY_UNLOCK static void sleep_on(struct lmq_runtime *runtime, pthread_cond_t *cond,
                                    int64_t deadline)
{
    lmq_wake_finished_waiters(runtime);
    lmq_cond_wait(cond, &runtime->lock, deadline);
}

LMQ_UNLOCKED static void *background_main(void *argument)
{
    struct lmq_runtime *runtime = argument;
    lmq_lock(runtime);
    while (!runtime->stopping)
        if (!run_background_task(runtime, false))
            sleep_on(runtime, &runtime->background_posted,
                     lmq_timer_heap_due(&runtime->background));
    lmq_unlock(runtime);
    return NULL;
}

void lmq_task_post_background(struct lmq_runtime *runtime, struct lmq_task *task, int64_t delay_ms)
{
    const bool is_new_and_due = !lmq_task_is_posted(task) && delay_ms == 0;
    const bool is_first =
        insert_by_due(runtime, &runtime->background, task, delay_ms * LMQ_NS_PER_MS);
    /* A task that is running needs no thread: the one that runs it looks at the heap next. A task
     * behind it in the heap does need one, though it is not the first. */
    if (((is_first || is_new_and_due) && task->runs == 0) || runtime->thread_count == 0)
        call_background_thread(runtime);
}

bool lmq_task_try_background(struct lmq_runtime *runtime, struct lmq_task *task)
{
    lmq_task_post_background(runtime, task, 0);
    if (runtime->thread_count == 0 && !runtime->options.stepped)
        lmq_task_withdraw(task);
    return lmq_task_is_posted(task);
}

bool lmq_host_task_post(struct lmq_runtime *runtime, struct lmq_task *task)
{
    if (runtime->admitted_host_tasks == LMQ_MAX_HOST_TASKS) {
        lmq_list_push(&runtime->host_tasks, &task->link);
        return true;
    }
    runtime->admitted_host_tasks++;
    const bool is_posted = lmq_task_try_background(runtime, task);
    runtime->admitted_host_tasks -= !is_posted;
    return is_posted;
}

void lmq_host_task_end(struct lmq_runtime *runtime)
{
    struct lmq_task *next = LMQ_LIST_POP(&runtime->host_tasks, struct lmq_task, link);
    if (next)
        lmq_task_post_background(runtime, next, 0);
    else
        runtime->admitted_host_tasks--;
}

bool lmq_host_task_withdraw(struct lmq_runtime *runtime, struct lmq_task *task)
{
    const bool was_posted = lmq_task_is_posted(task);
    const bool was_admitted = task->timer.heap;
    lmq_task_withdraw(task);
    if (was_admitted)
        lmq_host_task_end(runtime);
    return was_posted;
}

bool lmq_task_is_about_to_run(const struct lmq_runtime *runtime, const struct lmq_task *task)
{
    return runtime->background.first == &task->timer && has_idle_thread(runtime);
}

void lmq_threads_wake(struct lmq_runtime *runtime)
{
    wake_io_thread(runtime);
    pthread_cond_broadcast(&runtime->background_posted);
}

void lmq_runtime_step(struct lmq_runtime *runtime, int64_t deadline)
{
    const bool ran_tasks = run_tasks(runtime);
    const bool ran_background = run_background_task(runtime, false);
    await_requests(runtime, ran_tasks || ran_background
                                ? 0
                                : LMQ_MIN(deadline, lmq_timer_heap_due(&runtime->background)));
}

/* ---- Waiting ---- */

static void on_cancelled(void *argument)
{
    struct sleeper *sleeper = argument;
    lmq_list_remove(&sleeper->link);
    sleeper->cancelled(sleeper->context);
}

LMQ_MAY_UNLOCK static void sleep_cancellable(struct lmq_runtime *runtime, struct sleeper *sleeper,
                                             int64_t deadline)
{
    lmq_wake_finished_waiters(runtime);
    pthread_cleanup_push(on_cancelled, sleeper);
    lmq_cond_wait_cancellable(sleeper->cond, &runtime->lock, deadline);
    pthread_cleanup_pop(0);
}

bool lmq_wait_cancellable(struct lmq_runtime *runtime, pthread_cond_t *cond, int64_t deadline,
                          lmq_cancelled_fn *cancelled, void *context)
{
    if (has_passed(runtime, deadline))
        return false;
    if (runtime->options.stepped) {
        lmq_runtime_step(runtime, deadline);
        return true;
    }
    /* What it waits for may need a background task, and every such thread may be waiting too. */
    if (runtime->lacks_thread && !has_idle_thread(runtime)) {
        if (run_background_task(runtime, true))
            return true;
        deadline = LMQ_MIN(deadline, lmq_timer_heap_due(&runtime->background));
    }
    struct sleeper sleeper = {.cond = cond, .cancelled = cancelled, .context = context};
    lmq_list_push(&runtime->sleepers, &sleeper.link);
    if (cancelled)
        sleep_cancellable(runtime, &sleeper, deadline);
    else
        sleep_on(runtime, cond, deadline);
    lmq_list_remove(&sleeper.link);
    return true;
}

bool lmq_wait(struct lmq_runtime *runtime, pthread_cond_t *cond, int64_t deadline)
{
    return lmq_wait_cancellable(runtime, cond, deadline, NULL, NULL);
}

bool lmq_wait_for_progress(struct lmq_runtime *runtime, int64_t deadline)
{
    return lmq_wait(runtime, &runtime->progress, deadline);
}

void lmq_signal_progress(struct lmq_runtime *runtime)
{
    pthread_cond_broadcast(&runtime->progress);
}

void lmq_task_cancel(struct lmq_runtime *runtime, struct lmq_task *task)
{
    lmq_task_withdraw(task);
    while (task->runs > 0) {
        lmq_wait_for_progress(runtime, LMQ_NEVER);
        lmq_task_withdraw(task);
    }
}

void lmq_runtime_begin_closing(struct lmq_runtime *runtime)
{
    runtime->closing = true;
    wake_sleepers(runtime);
}

size_t lmq_runtime_sleepers(const struct lmq_runtime *runtime)
{
    size_t count = 0;
    for (const struct lmq_link *link = runtime->sleepers.first; link; link = link->next)
        count++;
    return count;
}
