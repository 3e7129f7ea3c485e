/* One thread sends a cached log over loopback TCP, and another receives it.
 *
 * A receiver that decoded would set the pace, and hide any difference between senders. So each run
 * sends twice: first to a receiver that checks every record, then on the clock to one that counts
 * bytes. The clock stops when that one has them all. */
#include "run.h"

#include <libmq.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define RECEIVE_BYTES (256 * KIB)

struct receiver {
    int socket;
    struct libmq_reader *reader; /* NULL only counts */
    struct tally tally;
    uint64_t bytes;
    double finished;
    double cpu_seconds;
};

static void connect_loopback(int *sending, int *receiving)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int listener = (int)must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    must(bind(listener, (struct sockaddr *)&address, size), "bind");
    must(listen(listener, 1), "listen");
    must(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    *sending = (int)must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    /* Every kernel has it. BBR paces loopback with timers, and then sets the rate in some rounds.
     */
    must(setsockopt(*sending, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno"), "setsockopt");
    must(connect(*sending, (struct sockaddr *)&address, size), "connect");
    *receiving = (int)must(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");
    close(listener);
}

static void decode(struct receiver *self, const void *bytes, size_t size)
{
    const struct libmq_message *message;
    struct libmq_error err;
    int rc = libmq_reader_feed(self->reader, bytes, size, &err);
    while (rc == 0 && (rc = libmq_reader_next(self->reader, &message, &err)) == 0)
        tally_add(&self->tally, message->value.data, message->value.size);
    if (rc != LIBMQ_EAGAIN)
        die("%s: %s", self->tally.subject, err.message);
}

static void *receive(void *argument)
{
    struct receiver *self = argument;
    keep_to_cpu(SIDE_FAR);
    unsigned char *bytes = allocate(RECEIVE_BYTES, 1);
    size_t got;
    while ((got = (size_t)must(recv(self->socket, bytes, RECEIVE_BYTES, 0), "recv")) > 0) {
        self->bytes += got;
        if (self->reader)
            decode(self, bytes, got);
    }
    self->finished = seconds_on(CLOCK_MONOTONIC);
    free(bytes);
    self->cpu_seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

struct sender {
    const struct subject *subject;
    void *store;
    int socket;
    double started;
};

static void *transmit(void *argument)
{
    struct sender *self = argument;
    keep_to_cpu(SIDE_NEAR);
    self->started = seconds_on(CLOCK_MONOTONIC);
    self->subject->send(self->store, self->socket);
    close(self->socket);
    return NULL;
}

static struct sample transfer(const struct trial *trial, void *store, struct receiver *receiver)
{
    struct sender sender = {.subject = trial->subject, .store = store};
    connect_loopback(&sender.socket, &receiver->socket);
    /* The sender's share is all but the receiver's, so that a subject's own threads count. */
    const double cpu_before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    const pthread_t thread = start_thread(receive, receiver);
    pthread_join(start_thread(transmit, &sender), NULL);
    pthread_join(thread, NULL);
    const double cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    close(receiver->socket);
    return (struct sample){
        .seconds = receiver->finished - sender.started,
        .cpu_seconds = cpu_seconds - receiver->cpu_seconds,
        .records = trial->work.records,
        .bytes = receiver->bytes,
    };
}

struct sample run_send(const struct trial *trial)
{
    const struct subject *subject = trial->subject;
    void *store = subject->open(trial->directory.text, &trial->work);
    struct receiver checking = {.tally = tally_start(&trial->work, subject->name)};
    struct libmq_error err;
    if (libmq_reader_open(NULL, &checking.reader, &err) != 0)
        die("%s", err.message);
    transfer(trial, store, &checking);
    tally_finish(&checking.tally);
    libmq_reader_close(checking.reader);

    struct receiver counting = {0};
    level_the_field(trial, 0);
    const struct sample sample = transfer(trial, store, &counting);
    if (counting.bytes != checking.bytes)
        die("%s: sent %" PRIu64 " bytes of %" PRIu64, subject->name, counting.bytes,
            checking.bytes);
    subject->close(store);
    return sample;
}
