/* A store-and-forward agent on a device that can spare 64 MiB. It lives through one simulated day,
 * in which its uplink comes and goes.
 *
 * Both topics keep a record until it has been forwarded. When an outage fills the store, the oldest
 * metrics make room, for newer metrics and for alarms alike. An alarm is never dropped.
 *
 *   cc forward.c $(pkg-config --cflags --libs libmq) -o forward && ./forward /tmp/agent
 */
#include <inttypes.h>
#include <libmq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAP_BYTES (INT64_C(64) << 20)
#define METRICS_PER_HOUR 6000
#define METRIC_BYTES 1000

/* The uplink in each hour: the store can bridge the first outage, but not the second. */
static const char uplink[] = "++---+--------------++-+";

static struct libmq_error err;
/* Dropping metrics is this agent's policy. Losing an alarm, as to a trim, is a failure. */
static bool has_lost_alarms;

static void check(int rc)
{
    if (rc != 0) {
        fprintf(stderr, "forward: %s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

static struct libmq_store *open_store(const char *path)
{
    const struct libmq_store_options options = {.size = sizeof options, .max_bytes = CAP_BYTES};
    const struct libmq_topic_options alarms = {.size = sizeof alarms,
                                               .retention_committed = LIBMQ_ON};
    const struct libmq_topic_options metrics = {.size = sizeof metrics,
                                                .retention_committed = LIBMQ_ON,
                                                .durability = LIBMQ_BUFFERED,
                                                .when_full = LIBMQ_FULL_DROP_OLDEST};
    struct libmq_store *store;
    check(libmq_open(path, &options, &store, &err));
    check(libmq_topic_ensure(store, "alarms", &alarms, &err));
    check(libmq_topic_ensure(store, "metrics", &metrics, &err));
    return store;
}

static struct libmq_consumer *subscribe(struct libmq_store *store, const char *topic)
{
    const struct libmq_consumer_options options = {.size = sizeof options, .group = "uplink"};
    struct libmq_consumer *consumer;
    check(libmq_consumer_open(store, &options, &consumer, &err));
    check(libmq_subscribe(consumer, topic, &err));
    return consumer;
}

static void record_hour(struct libmq_producer *producer, int hour)
{
    static const char reading[METRIC_BYTES];
    const struct libmq_record metric = {.value = {reading, sizeof reading}};
    for (int i = 0; i < METRICS_PER_HOUR; i++)
        check(libmq_produce(producer, "metrics", 0, &metric, &err));

    char text[32];
    snprintf(text, sizeof text, "overheated at %02d:00", hour);
    const struct libmq_record alarm = {.value = {text, strlen(text)}};
    check(libmq_produce(producer, "alarms", 0, &alarm, &err));
    check(libmq_flush(producer, LIBMQ_FOREVER, &err));
}

/* Stands in for the network, and for the control room at its far end. */
static void transmit(const struct libmq_message *message)
{
    if (strcmp(message->topic, "alarms") == 0)
        printf("  alarm: %.*s\n", (int)message->value.size, (const char *)message->value.data);
}

/* Sends the backlog, and returns its length. The commit comes last, so that a crash repeats records
 * and loses none. */
static int64_t forward(struct libmq_consumer *consumer)
{
    const struct libmq_message *message;
    int64_t sent = 0;
    for (int rc; (rc = libmq_poll(consumer, 0, &message, &err)) != LIBMQ_ETIMEDOUT;) {
        if (rc == LIBMQ_ELOST) {
            printf("  lost %" PRId64 " %s\n", err.end_offset - err.first_offset, err.topic);
            has_lost_alarms |= strcmp(err.topic, "alarms") == 0;
            continue;
        }
        check(rc);
        transmit(message);
        sent++;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("forward: cannot write to standard output, so nothing more is committed\n", stderr);
        exit(EXIT_FAILURE);
    }
    check(libmq_commit(consumer, &err));
    return sent;
}

static int64_t value_of(const struct libmq_metric *metric, const char *name)
{
    while (strcmp(metric->name, name) != 0)
        metric = metric->next;
    return metric->value;
}

static void print_totals(struct libmq_store *store)
{
    struct libmq_metric *totals;
    check(libmq_metrics(store, &totals, &err));
    printf("%" PRId64 " produced = %" PRId64 " held + %" PRId64 " removed, %" PRId64
           " of them dropped\n",
           value_of(totals, "store_produced_records"), value_of(totals, "store_records"),
           value_of(totals, "store_removed_records"), value_of(totals, "store_dropped_records"));
    libmq_free(totals);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: forward STORE\n", stderr);
        return 2;
    }
    struct libmq_store *store = open_store(argv[1]);
    struct libmq_consumer *alarms = subscribe(store, "alarms");
    struct libmq_consumer *metrics = subscribe(store, "metrics");
    struct libmq_producer *producer;
    check(libmq_producer_open(store, NULL, &producer, &err));

    for (int hour = 0; uplink[hour]; hour++) {
        const bool is_up = uplink[hour] == '+';
        record_hour(producer, hour);
        printf("%02d:00 the uplink is %s\n", hour, is_up ? "up" : "down");
        if (is_up) {
            forward(alarms); /* first, in case the uplink does not last */
            printf("  sent %" PRId64 " metrics\n", forward(metrics));
        }
    }
    print_totals(store);

    check(libmq_producer_close(producer, &err));
    check(libmq_consumer_close(alarms, &err));
    check(libmq_consumer_close(metrics, &err));
    check(libmq_close(store, &err));
    if (has_lost_alarms)
        fputs("forward: some alarms were deleted before they were sent\n", stderr);
    return has_lost_alarms ? EXIT_FAILURE : EXIT_SUCCESS;
}
