/* What both real queues owe the I/O thread. */
#include "base/thread.h"
#include "io/io.h"
#include "support/host.h"
#include "support/shortage.h"

#include <errno.h>
#include <stdlib.h>

/* More than a ring has entries. */
enum {
    REQUESTS = 1000
};

struct bench {
    struct lmq_io *io;
    struct lmq_io_queue *queue;
    int fd;
};

static struct bench set_up(enum libmq_backend backend)
{
    struct bench bench = {.io = lmq_posix_new()};
    struct lmq_io *io = bench.io;
    REQUIRE(io);
    io->file_mode = 0600;
    REQUIRE(io->attach(io, ".", false) == 0);
    REQUIRE((bench.fd = io->open(io, "file", LMQ_OPEN_CREATE)) >= 0);
    REQUIRE(io->open_queue(io, backend, &bench.queue) == 0);
    return bench;
}

static void tear_down(const struct bench *bench)
{
    bench->queue->close(bench->queue);
    bench->io->close(bench->io, bench->fd);
    bench->io->destroy(bench->io);
}

static void run(struct lmq_io_queue *queue, struct lmq_request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        queue->submit(queue, &requests[i]);
    for (size_t finished = 0; finished < count;) {
        struct lmq_list done = {0};
        queue->wait(queue, LMQ_NEVER, &done);
        while (lmq_list_pop(&done))
            REQUIRE(++finished <= count);
    }
}

BACKEND_TEST(a_flood_of_writes_and_syncs_all_finish)
{
    static struct iovec pieces[REQUESTS][2];
    static uint32_t words[REQUESTS];
    static uint32_t stored[REQUESTS + 1];
    struct lmq_request *requests = test_realloc(NULL, REQUESTS * sizeof *requests);
    const struct bench bench = set_up(BACKEND);
    for (uint32_t i = 0; i < REQUESTS; i++) {
        const bool is_sync = i % 100 == 0;
        words[i] = is_sync ? 0 : i * 0x01010101U;
        pieces[i][0] = (struct iovec){&words[i], 1};
        pieces[i][1] = (struct iovec){(char *)&words[i] + 1, 3};
        requests[i] = (struct lmq_request){.fd = bench.fd,
                                           .pieces = is_sync ? NULL : pieces[i],
                                           .piece_count = 2,
                                           .position = INT64_C(4) * i,
                                           .result = -1};
    }
    run(bench.queue, requests, REQUESTS);
    for (size_t i = 0; i < REQUESTS; i++)
        REQUIRE(requests[i].result == (requests[i].pieces ? 4 : 0));
    ck_assert_int_eq(bench.io->read(bench.io, bench.fd, stored, sizeof stored, 0), sizeof words);
    ck_assert_mem_eq(stored, words, sizeof words);
    free(requests);
    tear_down(&bench);
}

BACKEND_TEST(a_failed_request_gives_its_errno)
{
    const struct bench bench = set_up(BACKEND);
    char byte = 0;
    const int fd = bench.io->open(bench.io, "file", LMQ_OPEN_READ);
    struct lmq_request requests[] = {
        {.fd = fd, .pieces = &(struct iovec){&byte, 1}, .piece_count = 1}, {.fd = -1}};
    run(bench.queue, requests, 2);
    ck_assert_int_eq(requests[0].result, -EBADF);
    ck_assert_int_eq(requests[1].result, -EBADF);
    bench.io->close(bench.io, fd);
    tear_down(&bench);
}

static void *wake(void *argument)
{
    struct lmq_io_queue *queue = argument;
    queue->wake(queue);
    return NULL;
}

BACKEND_TEST(a_wait_ends_at_its_deadline_or_at_a_wake_from_before_or_during_it)
{
    const struct bench bench = set_up(BACKEND);
    struct lmq_io_queue *queue = bench.queue;
    struct lmq_list done = {0};
    queue->wait(queue, 0, &done);
    queue->wait(queue, bench.io->now(bench.io) + LMQ_NS_PER_MS, &done);
    for (int round = 0; round < 100; round++) {
        queue->wake(queue);
        queue->wait(queue, LMQ_NEVER, &done);
        const pthread_t thread = start_thread(wake, queue);
        queue->wait(queue, LMQ_NEVER, &done);
        join_thread(thread);
    }
    ck_assert_ptr_null(done.first);
    tear_down(&bench);
}
