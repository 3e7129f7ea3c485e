/* ZeroMQ inproc, with no high-water mark to stop the sender and no I/O thread. It copies each
 * record in, as libmq does, and lends it out. Two threads use PAIR sockets, which route nothing.
 * Several senders use PUSH, and several readers SUB. */
#include "subject.h"

#ifdef PEER_MISSING
const struct subject subject_zeromq = {
    .name = "zeromq", .peer = true, .missing = "libzmq3-dev was not installed"};
#else

#include <stdlib.h>
#include <zmq.h>

#define ENDPOINT "inproc://" BENCH_TOPIC

struct link {
    void *context;
    const struct workload *work;
};

struct end {
    void *socket;
    const struct workload *work;
    zmq_msg_t message;
    unsigned unheard; /* readers whose subscriptions have yet to arrive */
};

static void check(bool succeeded)
{
    if (!succeeded)
        die("zeromq: %s", zmq_strerror(zmq_errno()));
}

static void *open_link(const char *directory, const struct workload *work)
{
    (void)directory;
    struct link *link = allocate(1, sizeof *link);
    *link = (struct link){zmq_ctx_new(), work};
    check(link->context && zmq_ctx_set(link->context, ZMQ_IO_THREADS, 0) == 0);
    return link;
}

static void close_link(void *handle)
{
    struct link *link = handle;
    check(zmq_ctx_term(link->context) == 0);
    free(link);
}

static int socket_type(const struct workload *work, enum side side)
{
    if (work->readers > 1)
        return side == SIDE_NEAR ? ZMQ_XPUB : ZMQ_SUB;
    if (work->threads > 1)
        return side == SIDE_NEAR ? ZMQ_PUSH : ZMQ_PULL;
    return ZMQ_PAIR;
}

static void *open_end(void *handle, enum side side)
{
    const struct link *link = handle;
    const int unlimited = 0;
    const int on = 1;
    const int type = socket_type(link->work, side);
    const enum side binder = link->work->threads > 1 ? SIDE_FAR : SIDE_NEAR;
    struct end *end = allocate(1, sizeof *end);
    end->work = link->work;
    end->socket = zmq_socket(link->context, type);
    check(end->socket != NULL);
    check(zmq_setsockopt(end->socket, ZMQ_SNDHWM, &unlimited, sizeof unlimited) == 0);
    check(zmq_setsockopt(end->socket, ZMQ_RCVHWM, &unlimited, sizeof unlimited) == 0);
    if (type == ZMQ_SUB)
        check(zmq_setsockopt(end->socket, ZMQ_SUBSCRIBE, "", 0) == 0);
    if (type == ZMQ_XPUB) {
        check(zmq_setsockopt(end->socket, ZMQ_XPUB_VERBOSE, &on, sizeof on) == 0);
        end->unheard = link->work->readers;
    }
    check((side == binder ? zmq_bind : zmq_connect)(end->socket, ENDPOINT) == 0);
    check(zmq_msg_init(&end->message) == 0);
    return end;
}

static void close_end(void *handle)
{
    struct end *end = handle;
    check(zmq_msg_close(&end->message) == 0);
    check(zmq_close(end->socket) == 0);
    free(end);
}

static void give(void *handle, uint64_t first, uint64_t stop)
{
    struct end *end = handle;
    for (; end->unheard > 0; end->unheard--)
        check(zmq_msg_recv(&end->message, end->socket, 0) >= 0);
    for (uint64_t number = first; number < stop; number++)
        check(zmq_send(end->socket, record_at(end->work, number), end->work->value_bytes, 0) >= 0);
}

static void take(void *handle, uint64_t count, struct tally *tally)
{
    struct end *end = handle;
    for (uint64_t i = 0; i < count; i++) {
        const int size = zmq_msg_recv(&end->message, end->socket, 0);
        check(size >= 0);
        tally_add(tally, zmq_msg_data(&end->message), (size_t)size);
    }
}

const struct subject subject_zeromq = {
    .name = "zeromq",
    .peer = true,
    .open = open_link,
    .close = close_link,
    .end_open = open_end,
    .end_close = close_end,
    .give = give,
    .take = take,
};
#endif
