/* lock.c     the lock and its waiters        clock.c    the store's clock
 * tasks.c    running tasks, and waiting      notices.c  the log function and findings
 * runtime.c  life cycle and the I/O thread
 */
#ifndef LMQ_RUNTIME_PRIVATE_H
#define LMQ_RUNTIME_PRIVATE_H

#include "runtime/runtime.h"

#define LMQ_MAX_BACKGROUND_THREADS 8
#define LMQ_MAX_HOST_TASKS 16 /* that run at once; each may add a thread */

struct lmq_runtime {
    struct lmq_runtime_options options; /* `backend` becomes the one in use */
    _Atomic bool is_follower;
    _Atomic int64_t clock_origin_ms;
    _Atomic int64_t uncounted_ms; /* of downtime that the calendar shows */
    bool clock_is_set;
    bool needs_catalogue LMQ_GUARDED;
    /* This also keeps the fields above, which are read often, off the lock's cache line. */
    char backend_reason[160];

    pthread_mutex_t lock;
    _Atomic uint32_t wake_count;        /* futex word: incremented each time waiters are woken */
    uint32_t finished_bits LMQ_GUARDED; /* of the waiters to wake, once the lock is free */
    bool closing LMQ_GUARDED;
    bool stopping LMQ_GUARDED;
    pthread_cond_t progress;
    struct lmq_list sleepers LMQ_GUARDED; /* threads in lmq_wait() */

    struct lmq_io_queue *queue;
    int start_result LMQ_GUARDED; /* positive until the I/O thread has opened the queue */
    bool has_io_thread;
    bool io_thread_sleeps LMQ_GUARDED; /* so it must be woken to see a new task */
    pthread_t io_thread;
    struct lmq_list tasks LMQ_GUARDED;
    struct lmq_timer_heap timers LMQ_GUARDED;

    struct lmq_timer_heap background LMQ_GUARDED;
    pthread_cond_t background_posted;
    pthread_t threads[LMQ_MAX_BACKGROUND_THREADS + LMQ_MAX_HOST_TASKS];
    uint32_t thread_count LMQ_GUARDED;
    uint32_t busy_threads LMQ_GUARDED;
    bool lacks_thread LMQ_GUARDED;          /* a thread failed to start, so waiters run the tasks */
    struct lmq_list host_tasks LMQ_GUARDED; /* that wait for their turn */
    uint32_t admitted_host_tasks LMQ_GUARDED;

    bool is_open LMQ_GUARDED;
    struct lmq_list notices LMQ_GUARDED; /* they are delivered without the lock */
    size_t notice_count LMQ_GUARDED;
    struct lmq_task delivery;
    struct lmq_chain findings;
};

/* ---- lock.c ---- */

/* A condition wait releases the lock without lmq_unlock(), so a thread calls this before one. */
LMQ_LOCKED void lmq_wake_finished_waiters(struct lmq_runtime *runtime);

/* ---- tasks.c ---- */

/* One turn of the I/O thread: it runs the tasks that are due, and waits for I/O. */
LMQ_MAY_UNLOCK void lmq_io_thread_step(struct lmq_runtime *runtime);

/* Wakes the I/O thread and the background threads, so that they see `stopping`. */
LMQ_LOCKED void lmq_threads_wake(struct lmq_runtime *runtime);

/* ---- notices.c ---- */

LMQ_LOCKED void lmq_notices_drop(struct lmq_runtime *runtime);

#endif
