/* The queue on io_uring. The ring lives and dies on one thread: the kernel interrupts the waits of
 * any thread that has used a ring, and cancels its requests when it exits. */
#include "base/thread.h"
#include "io/io.h"

#include <errno.h>

#if !defined(LMQ_WITH_URING) || LMQ_WITH_URING

#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define RING_ENTRIES 128

struct uring {
    struct lmq_io_queue queue;
    struct lmq_io *io;
    struct io_uring ring;
    struct lmq_list backlog; /* not yet in the ring */
    int notifier;            /* an eventfd, for wakes */
    bool listening;          /* the ring has a poll of the notifier */
};

static void uring_submit(struct lmq_io_queue *queue, struct lmq_request *request)
{
    lmq_list_push(&((struct uring *)queue)->backlog, &request->link);
}

/* It does not wait for the disk, so any error is left for the sync to report. */
static void add_write_back(struct uring *uring, struct io_uring_sqe *write,
                           const struct lmq_request *request)
{
    struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);
    write->flags |= IOSQE_IO_LINK;
    io_uring_prep_sync_file_range(sqe, request->fd, 0, (uint64_t)request->position,
                                  SYNC_FILE_RANGE_WRITE);
    io_uring_sqe_set_data(sqe, uring);
}

static void fill_ring(struct uring *uring)
{
    struct io_uring_sqe *sqe;
    if (!uring->listening && (sqe = io_uring_get_sqe(&uring->ring))) {
        io_uring_prep_poll_add(sqe, uring->notifier, POLLIN);
        io_uring_sqe_set_data(sqe, NULL);
        uring->listening = true;
    }
    while (uring->backlog.first && io_uring_sq_space_left(&uring->ring) >= 2) {
        sqe = io_uring_get_sqe(&uring->ring);
        struct lmq_request *request = LMQ_LIST_POP(&uring->backlog, struct lmq_request, link);
        if (request->pieces)
            io_uring_prep_writev(sqe, request->fd, request->pieces, (unsigned)request->piece_count,
                                 (uint64_t)request->position);
        else
            io_uring_prep_fsync(sqe, request->fd, IORING_FSYNC_DATASYNC);
        io_uring_sqe_set_data(sqe, request);
        if (request->writes_back)
            add_write_back(uring, sqe, request);
    }
}

static void reap(struct uring *uring, struct lmq_list *done)
{
    struct io_uring_cqe *cqe;
    while (io_uring_peek_cqe(&uring->ring, &cqe) == 0) {
        struct lmq_request *request = io_uring_cqe_get_data(cqe);
        if (io_uring_cqe_get_data(cqe) == uring) {
            /* A write-back is only a hint. */
            io_uring_cqe_seen(&uring->ring, cqe);
            continue;
        }
        if (!request) {
            lmq_notifier_clear(uring->notifier);
            uring->listening = false;
        } else if (cqe->res == -EINTR || cqe->res == -EAGAIN || cqe->res == -ECANCELED) {
            /* It never ran, as when the kernel could not start a worker for it. */
            lmq_request_perform(uring->io, request);
            lmq_list_push(done, &request->link);
        } else {
            request->result = cqe->res;
            lmq_list_push(done, &request->link);
        }
        io_uring_cqe_seen(&uring->ring, cqe);
    }
}

static void uring_wait(struct lmq_io_queue *queue, int64_t deadline, struct lmq_list *done)
{
    struct uring *uring = (struct uring *)queue;
    fill_ring(uring);

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t left = deadline - (now.tv_sec * LMQ_NS_PER_S + now.tv_nsec);
    struct __kernel_timespec timeout = {left / LMQ_NS_PER_S, left % LMQ_NS_PER_S};
    struct io_uring_cqe *cqe;
    int rc;
    if (left <= 0 || uring->backlog.first || !uring->listening)
        rc = io_uring_submit(&uring->ring);
    else if (deadline == LMQ_NEVER)
        rc = io_uring_submit_and_wait(&uring->ring, 1);
    else
        rc = io_uring_submit_and_wait_timeout(&uring->ring, &cqe, 1, &timeout, NULL);

    /* The kernel is short of memory. The entries stay in the ring for the next call. */
    if (rc < 0 && rc != -ETIME && rc != -EINTR && rc != -EBUSY)
        nanosleep(&(struct timespec){.tv_nsec = LMQ_NS_PER_MS}, NULL);
    reap(uring, done);
}

static void uring_wake(struct lmq_io_queue *queue)
{
    lmq_notifier_set(((struct uring *)queue)->notifier);
}

static void uring_close(struct lmq_io_queue *queue)
{
    struct uring *uring = (struct uring *)queue;
    io_uring_queue_exit(&uring->ring);
    if (uring->notifier >= 0)
        lmq_notifier_close(uring->notifier);
    free(uring);
}

static int prepare(struct uring *uring)
{
    /* Before Linux 5.12 the workers are not our threads, and ignore our limits and signal mask. */
    if (!(uring->ring.features & IORING_FEAT_NATIVE_WORKERS))
        return -EOPNOTSUPP;
    int rc = io_uring_ring_dontfork(&uring->ring);
    if (rc != 0)
        return rc;
    const int ring = lmq_above_standard_streams(uring->ring.ring_fd);
    uring->ring.ring_fd = uring->ring.enter_ring_fd = ring;
    if (ring < 0)
        return ring;
    if ((uring->notifier = lmq_notifier_open()) < 0)
        return uring->notifier;
    /* A sandbox may allow the set-up and still refuse the first submission. */
    fill_ring(uring);
    rc = io_uring_submit(&uring->ring);
    return rc < 0 ? rc : 0;
}

int lmq_uring_open(struct lmq_io *io, struct lmq_io_queue **queue)
{
    struct uring *uring = calloc(1, sizeof *uring);
    if (!uring)
        return -ENOMEM;
    uring->queue = (struct lmq_io_queue){LIBMQ_BACKEND_URING, uring_submit, uring_wait, uring_wake,
                                         uring_close};
    uring->io = io;
    uring->notifier = -1;
    int rc = io_uring_queue_init(RING_ENTRIES, &uring->ring, 0);
    if (rc != 0)
        free(uring);
    else if ((rc = prepare(uring)) != 0)
        uring_close(&uring->queue);
    else
        *queue = &uring->queue;
    return rc;
}

#else

/* A build without liburing answers as a kernel without io_uring does. */
int lmq_uring_open(struct lmq_io *io, struct lmq_io_queue **queue)
{
    (void)io;
    (void)queue;
    return -ENOSYS;
}

#endif
