/* libmq's main job, timed and checked: threads produce, a group consumes half, the store reopens,
 * the group resumes, and one partition goes through a socket without being copied.
 *
 *   demo [DIRECTORY]    works in a new folder there, and removes it
 */
#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <libmq.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define TOPIC "readings"
#define SENSORS 4
#define READINGS 250000 /* from each sensor */
#define TOTAL ((int64_t)SENSORS * READINGS)

struct reading {
    int64_t sequence;
    char samples[92];
};

/* A thread that writes or sends one partition. */
struct worker {
    pthread_t thread;
    struct libmq_store *store;
    int32_t partition;
    int socket;
};

static char folder[4096];

static void require(bool holds, const char *problem)
{
    if (holds)
        return;
    fflush(stdout);
    fprintf(stderr, "demo: %s (see %s)\n", problem, folder);
    _Exit(EXIT_FAILURE);
}

/* Each call's failure ends the demo. A real host would return it, as hello.c does. */
static _Thread_local struct libmq_error err;

static void must(int rc)
{
    require(rc == 0, err.message);
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void print_step(const char *what, int64_t records, double start)
{
    const double took = seconds() - start;
    const double millions = (double)records / took / 1e6;
    printf("%-46s %7" PRId64 " records %6.0f ms %6.1f M/s %6.0f MB/s\n", what, records, took * 1e3,
           millions, millions * (double)sizeof(struct reading));
}

/* Fails unless this is the reading that comes next: none lost, repeated or out of order. */
static void verify(const struct libmq_message *message, int64_t *expected)
{
    struct reading reading;
    require(message->value.size == sizeof reading, "a record has the wrong size");
    memcpy(&reading, message->value.data, sizeof reading);
    require(reading.sequence == *expected && message->offset == *expected,
            "a record is out of sequence");
    ++*expected;
}

static void *run_sensor(void *argument)
{
    const struct worker *sensor = argument;
    struct libmq_producer *producer;
    struct reading reading = {0};
    const struct libmq_record record = {.value = {&reading, sizeof reading}};

    must(libmq_producer_open(sensor->store, NULL, &producer, &err));
    for (; reading.sequence < READINGS; reading.sequence++)
        must(libmq_produce(producer, TOPIC, sensor->partition, &record, &err));
    must(libmq_producer_close(producer, &err)); /* waits until all are on stable storage */
    return NULL;
}

static void produce(struct libmq_store *store)
{
    const struct libmq_topic_options options = {.size = sizeof options, .partitions = SENSORS};
    must(libmq_topic_create(store, TOPIC, &options, &err));

    const double start = seconds();
    struct worker sensors[SENSORS];
    for (int32_t i = 0; i < SENSORS; i++) {
        sensors[i] = (struct worker){.store = store, .partition = i};
        require(pthread_create(&sensors[i].thread, NULL, run_sensor, &sensors[i]) == 0,
                "cannot start a thread");
    }
    for (int32_t i = 0; i < SENSORS; i++)
        pthread_join(sensors[i].thread, NULL);
    print_step("Four threads produced and synced", TOTAL, start);
}

/* Reads half of all records, from wherever the group left off. */
static void consume_half(struct libmq_store *store, int64_t expected[SENSORS], const char *what)
{
    const struct libmq_consumer_options options = {.size = sizeof options, .group = "dashboard"};
    struct libmq_consumer *consumer;
    const double start = seconds();

    must(libmq_consumer_open(store, &options, &consumer, &err));
    must(libmq_subscribe(consumer, TOPIC, &err));
    for (int64_t i = 0; i < TOTAL / 2; i++) {
        const struct libmq_message *message;
        must(libmq_poll(consumer, 0, &message, &err));
        verify(message, &expected[message->partition]);
    }
    must(libmq_commit(consumer, &err));
    must(libmq_consumer_close(consumer, &err));
    print_step(what, TOTAL / 2, start);
}

static void *run_sender(void *argument)
{
    const struct worker *sender = argument;
    for (int64_t offset = 0; offset < READINGS;) {
        struct libmq_slice *slice;
        must(libmq_slice_open(sender->store, TOPIC, sender->partition, offset, 0, NULL, &slice,
                              &err));
        must(libmq_slice_send(slice, sender->socket, &err));
        offset = libmq_slice_describe(slice)->end_offset;
        libmq_slice_close(slice);
    }
    close(sender->socket);
    return NULL;
}

/* What the far end of a connection does. It needs no store. */
static void receive(int socket)
{
    static char buffer[256 * 1024];
    struct libmq_reader *reader;
    int64_t expected = 0;

    must(libmq_reader_open(NULL, &reader, &err));
    for (ssize_t size; (size = read(socket, buffer, sizeof buffer)) > 0;) {
        const struct libmq_message *message;
        int rc = libmq_reader_feed(reader, buffer, (size_t)size, &err);
        while (rc == 0 && (rc = libmq_reader_next(reader, &message, &err)) == 0)
            verify(message, &expected);
        require(rc == LIBMQ_EAGAIN, err.message);
    }
    require(expected == READINGS && libmq_reader_pending(reader) == 0, "the stream ended early");
    libmq_reader_close(reader);
}

static void send_partition(struct libmq_store *store)
{
    int sockets[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "cannot make a socket");
    const double start = seconds();
    struct worker sender = {.store = store, .partition = 0, .socket = sockets[0]};
    require(pthread_create(&sender.thread, NULL, run_sender, &sender) == 0,
            "cannot start a thread");
    receive(sockets[1]);
    pthread_join(sender.thread, NULL);
    close(sockets[1]);
    print_step("Slices went to a socket, whose reader verified", READINGS, start);
}

static struct libmq_store *open_store(const char *what)
{
    struct libmq_store *store;
    struct libmq_stats stats = {.size = sizeof stats};
    const double start = seconds();
    must(libmq_open(folder, NULL, &store, &err));
    must(libmq_store_stats(store, &stats, &err));
    printf("%s %s in %.1f ms, on %s\n", what, folder, (seconds() - start) * 1e3,
           stats.backend == LIBMQ_BACKEND_URING ? "io_uring" : "plain system calls");
    return store;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

int main(int argc, char **argv)
{
    const char *parent = argc > 1 ? argv[1] : ".";
    snprintf(folder, sizeof folder, "%s/demo-XXXXXX", parent);
    if (!mkdtemp(folder)) {
        fprintf(stderr, "demo: cannot make a folder in %s: %s\n", parent, strerror(errno));
        return EXIT_FAILURE;
    }
    int64_t expected[SENSORS] = {0};

    struct libmq_store *store = open_store("Created");
    produce(store);
    consume_half(store, expected, "A group consumed and committed");
    must(libmq_close(store, &err));

    store = open_store("Closed and reopened");
    consume_half(store, expected, "The group resumed, and consumed the remaining");
    send_partition(store);
    must(libmq_close(store, &err));

    require(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0, "cannot remove the store");
    puts("Every record arrived once, and in order.");
    return EXIT_SUCCESS;
}
