/* A consumer inside an epoll loop, beside a descriptor of the host's own: a timer. Each tick
 * produces a record, and the loop ends once the group has read and committed them all. It waits for
 * records, acks and commits only in epoll_wait(). A later run goes on from the commit.
 *
 *   cc event_loop.c $(pkg-config --cflags --libs libmq) -o event_loop && ./event_loop store
 */
#include <errno.h>
#include <inttypes.h>
#include <libmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define TOPIC "ticks"
#define TICKS 20
#define TICK_NS 1000000

/* The four counts are offsets. A record's value is the offset that it should get. */
struct host {
    struct libmq_events *events;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    int64_t produced;
    int64_t acknowledged;
    int64_t committed;
    int64_t goal;
};

static void die(const char *message)
{
    fprintf(stderr, "event_loop: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(int rc, const struct libmq_error *err)
{
    if (rc != 0)
        die(err->message);
}

static int must(int result)
{
    if (result < 0)
        die(strerror(errno));
    return result;
}

static void on_tick(struct host *host, int timer)
{
    uint64_t expirations;
    must((int)read(timer, &expirations, sizeof expirations));
    if (host->produced == host->goal)
        return;
    const struct libmq_record record = {.value = {&host->produced, sizeof host->produced}};
    struct libmq_error err;
    const int rc = libmq_produce(host->producer, TOPIC, 0, &record, &err);
    if (rc == LIBMQ_EFULL)
        return; /* the next tick tries again; a host with no timer waits for LIBMQ_EVENT_ROOM */
    check(rc, &err);
    host->produced++;
}

/* Polls until nothing is left, then starts a commit whose token says how far it reaches. */
static void on_records(struct host *host)
{
    const struct libmq_message *message;
    struct libmq_error err;
    int64_t reached = 0;
    int rc;
    while ((rc = libmq_poll(host->consumer, 0, &message, &err)) == 0) {
        if (message->value.size != sizeof message->offset ||
            memcmp(message->value.data, &message->offset, sizeof message->offset) != 0)
            die("a record was lost, repeated or changed");
        reached = message->offset + 1;
    }
    if (rc != LIBMQ_ETIMEDOUT)
        die(err.message);
    if (reached > 0)
        check(libmq_commit_async(host->consumer, NULL, 0, (uint64_t)reached, &err), &err);
}

static void on_events(struct host *host)
{
    const struct libmq_event *event;
    struct libmq_error err;
    int rc;
    while ((rc = libmq_events_next(host->events, &event, &err)) == 0) {
        check(event->status, event->error);
        if (event->kind == LIBMQ_EVENT_ACK)
            host->acknowledged = event->end_offset;
        else if (event->kind == LIBMQ_EVENT_POLL)
            on_records(host);
        else if (event->kind == LIBMQ_EVENT_COMMIT)
            host->committed = (int64_t)event->token;
    }
    if (rc != LIBMQ_EAGAIN)
        die(err.message);
}

static void watch(int epoll, int fd)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.fd = fd};
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest));
}

static void run_loop(struct host *host)
{
    const struct itimerspec period = {.it_value.tv_nsec = TICK_NS, .it_interval.tv_nsec = TICK_NS};
    const int timer = must(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    const int epoll = must(epoll_create1(EPOLL_CLOEXEC));
    must(timerfd_settime(timer, 0, &period, NULL));
    watch(epoll, timer);
    watch(epoll, libmq_events_fd(host->events));

    while (host->acknowledged < host->goal || host->committed < host->goal) {
        struct epoll_event ready;
        const int count = epoll_wait(epoll, &ready, 1, -1);
        if (count < 0 && errno == EINTR)
            continue;
        must(count);
        if (ready.data.fd == timer)
            on_tick(host, timer);
        else
            on_events(host);
    }
    close(epoll);
    close(timer);
}

static struct host open_host(struct libmq_store *store)
{
    struct libmq_partition_info *partition;
    struct libmq_error err;
    check(libmq_topic_ensure(store, TOPIC, NULL, &err), &err);
    check(libmq_partition_describe(store, TOPIC, 0, &partition, &err), &err);
    struct host host = {.produced = partition->end_offset, .goal = partition->end_offset + TICKS};
    libmq_free(partition);

    check(libmq_events_open(store, &host.events, &err), &err);
    const struct libmq_producer_options producing = {.size = sizeof producing,
                                                     .events = host.events};
    const struct libmq_consumer_options consuming = {
        .size = sizeof consuming, .group = "clock", .events = host.events};
    check(libmq_producer_open(store, &producing, &host.producer, &err), &err);
    check(libmq_consumer_open(store, &consuming, &host.consumer, &err), &err);
    check(libmq_subscribe(host.consumer, TOPIC, &err), &err);
    return host;
}

int main(int argc, char **argv)
{
    struct libmq_store *store;
    struct libmq_error err;
    check(libmq_open(argc > 1 ? argv[1] : "store", NULL, &store, &err), &err);
    struct host host = open_host(store);
    run_loop(&host);
    check(libmq_producer_close(host.producer, &err), &err);
    check(libmq_consumer_close(host.consumer, &err), &err);
    check(libmq_events_close(host.events, &err), &err);
    check(libmq_close(store, &err), &err);
    printf("%d ticks stored and read, and committed up to offset %" PRId64 "\n", TICKS,
           host.committed);
    return EXIT_SUCCESS;
}
