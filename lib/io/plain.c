/* The queue on ordinary system calls, for where there is no io_uring. A few workers, started as
 * they are needed, let a write overlap a sync and partitions sync side by side. */
#include "base/thread.h"
#include "io/io.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_WORKERS 8

struct plain {
    struct lmq_io_queue queue;
    struct lmq_io *io;
    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_cond_t news;
    struct lmq_list waiting;
    struct lmq_list finished;
    size_t unfinished;
    size_t worker_count;
    pthread_t workers[MAX_WORKERS];
    bool woken;
    bool closing;
};

static void *work(void *argument)
{
    struct plain *plain = argument;
    struct lmq_io *io = plain->io;
    pthread_mutex_lock(&plain->lock);
    while (!plain->closing) {
        struct lmq_request *r = LMQ_LIST_POP(&plain->waiting, struct lmq_request, link);
        if (!r) {
            pthread_cond_wait(&plain->work, &plain->lock);
            continue;
        }
        pthread_mutex_unlock(&plain->lock);
        lmq_request_perform(io, r);
        pthread_mutex_lock(&plain->lock);
        plain->unfinished--;
        lmq_list_push(&plain->finished, &r->link);
        pthread_cond_signal(&plain->news);
    }
    pthread_mutex_unlock(&plain->lock);
    return NULL;
}

static int add_worker(struct plain *plain)
{
    const int number =
        lmq_thread_start(&plain->workers[plain->worker_count], "libmq-worker", work, plain);
    if (number == 0)
        plain->worker_count++;
    return -number;
}

static void plain_submit(struct lmq_io_queue *queue, struct lmq_request *request)
{
    struct plain *plain = (struct plain *)queue;
    pthread_mutex_lock(&plain->lock);
    lmq_list_push(&plain->waiting, &request->link);
    /* If no more threads are to be had, those that we have will get to it. */
    if (++plain->unfinished > plain->worker_count && plain->worker_count < MAX_WORKERS)
        add_worker(plain);
    pthread_mutex_unlock(&plain->lock);
    pthread_cond_signal(&plain->work);
}

static void plain_wait(struct lmq_io_queue *queue, int64_t deadline, struct lmq_list *done)
{
    struct plain *plain = (struct plain *)queue;
    pthread_mutex_lock(&plain->lock);
    if (!plain->finished.first && !plain->woken && deadline > 0)
        lmq_cond_wait(&plain->news, &plain->lock, deadline);
    plain->woken = false;
    for (struct lmq_link *link; (link = lmq_list_pop(&plain->finished));)
        lmq_list_push(done, link);
    pthread_mutex_unlock(&plain->lock);
}

static void plain_wake(struct lmq_io_queue *queue)
{
    struct plain *plain = (struct plain *)queue;
    pthread_mutex_lock(&plain->lock);
    plain->woken = true;
    pthread_cond_signal(&plain->news);
    pthread_mutex_unlock(&plain->lock);
}

static void plain_close(struct lmq_io_queue *queue)
{
    struct plain *plain = (struct plain *)queue;
    pthread_mutex_lock(&plain->lock);
    plain->closing = true;
    pthread_cond_broadcast(&plain->work);
    pthread_mutex_unlock(&plain->lock);
    for (size_t i = 0; i < plain->worker_count; i++)
        lmq_thread_join(plain->workers[i]);
    pthread_cond_destroy(&plain->work);
    pthread_cond_destroy(&plain->news);
    pthread_mutex_destroy(&plain->lock);
    free(plain);
}

int lmq_plain_open(struct lmq_io *io, struct lmq_io_queue **queue)
{
    struct plain *plain = calloc(1, sizeof *plain);
    if (!plain)
        return -ENOMEM;
    plain->queue = (struct lmq_io_queue){LIBMQ_BACKEND_PLAIN, plain_submit, plain_wait, plain_wake,
                                         plain_close};
    plain->io = io;
    pthread_mutex_init(&plain->lock, NULL);
    lmq_cond_init(&plain->work);
    lmq_cond_init(&plain->news);
    const int rc = add_worker(plain);
    if (rc != 0)
        plain_close(&plain->queue);
    else
        *queue = &plain->queue;
    return rc;
}
