/* web-host STORE [busy]: a small shop, for the tests of mqctl web and for its screenshot.
 *
 *   orders     6 partitions of JSON. Two members of "billing" read them; "analytics" lags
 *   telemetry  16 partitions of binary records
 *   emails     the queue "send", with one job that is dead, one to retry and one running
 *   invoices   the queue "render", whose one dead job has moved to "invoices.dead"
 *   sessions   a memory topic
 *
 * It prints "ready", and runs until its standard input ends. With "busy" it keeps on producing. */
#include <libmq.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOUR_MS 3600000
#define FIRST_ORDERS 600
#define TICK_MS 20
#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "%s\n", err.message), exit(1)))

static struct libmq_error err;
static struct libmq_store *store;
static struct libmq_producer *producer;

static void send_text(const char *topic, const char *key, const char *value, const char *id)
{
    static const struct libmq_header source = {{"source", 6}, {"checkout", 8}};
    const struct libmq_record_options options = {.size = sizeof options, .id = id};
    const struct libmq_record record = {
        {key, strlen(key)}, {value, strlen(value)}, &source, 1, 0, &options};
    CHECK(libmq_produce(producer, topic, LIBMQ_ANY_PARTITION, &record, &err));
}

static void send_order(unsigned number)
{
    static const char *const items[] = {"tea", "rice", "salt", "olive oil", "lentils"};
    const unsigned reading[] = {number, number * 2654435761U};
    char key[32];
    char value[160];
    snprintf(key, sizeof key, "customer-%u", number * 7 % 40);
    snprintf(value, sizeof value, "{\"order\":%u,\"item\":\"%s\",\"quantity\":%u,\"gift\":%s}",
             number, items[number % 5], 1 + number % 4, number % 3 ? "false" : "true");
    send_text("orders", key, value, NULL);
    CHECK(libmq_produce(producer, "telemetry", (int32_t)(number % 16),
                        &(struct libmq_record){.value = {reading, sizeof reading}}, &err));
}

static void make_topics(void)
{
    struct libmq_topic_options options = {.size = sizeof options, .partitions = 6};
    CHECK(libmq_topic_ensure(store, "orders", &options, &err));
    options.partitions = 16;
    CHECK(libmq_topic_ensure(store, "telemetry", &options, &err));
    options = (struct libmq_topic_options){.size = sizeof options, .durability = LIBMQ_MEMORY};
    CHECK(libmq_topic_ensure(store, "sessions", &options, &err));
    CHECK(libmq_topic_ensure(store, "emails", NULL, &err));
    CHECK(libmq_topic_ensure(store, "invoices", NULL, &err));
    CHECK(libmq_topic_ensure(store, "invoices.dead", NULL, &err));
    const struct libmq_queue_options queue = {.size = sizeof queue,
                                              .dead_letter_topic = "invoices.dead"};
    CHECK(libmq_queue_ensure(store, "send", "emails", NULL, &err));
    CHECK(libmq_queue_ensure(store, "render", "invoices", &queue, &err));
}

/* Returns the worker that holds the running job. */
static struct libmq_worker *make_jobs(void)
{
    static const char *const ids[] = {"welcome-1", "receipt-2", "receipt-3", "reminder-4",
                                      "reminder-5"};
    struct libmq_worker *worker;
    const struct libmq_job *job;
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++)
        send_text("emails", "customer-7", "{\"to\":\"someone@example.com\"}", ids[i]);
    send_text("invoices", "customer-7", "{\"invoice\":1}", "invoice-1");
    CHECK(libmq_flush(producer, LIBMQ_FOREVER, &err));

    CHECK(libmq_worker_open(store, "render", NULL, &worker, &err));
    CHECK(libmq_claim(worker, LIBMQ_FOREVER, &job, &err));
    CHECK(libmq_job_reject(worker, job, "the template is missing", &err));
    CHECK(libmq_worker_close(worker, &err));
    CHECK(libmq_worker_open(store, "send", NULL, &worker, &err));
    CHECK(libmq_claim(worker, LIBMQ_FOREVER, &job, &err));
    CHECK(libmq_job_reject(worker, job, "550 <b>no such mailbox</b>", &err));
    CHECK(libmq_claim(worker, LIBMQ_FOREVER, &job, &err));
    CHECK(libmq_job_fail(worker, job, HOUR_MS, "421 try again later", &err));
    CHECK(libmq_claim(worker, LIBMQ_FOREVER, &job, &err));
    CHECK(libmq_worker_flush(worker, LIBMQ_FOREVER, &err));
    return worker;
}

static struct libmq_consumer *join(const char *name)
{
    const struct libmq_consumer_options options = {
        .size = sizeof options, .group = "billing", .name = name};
    struct libmq_consumer *consumer;
    CHECK(libmq_consumer_open(store, &options, &consumer, &err));
    CHECK(libmq_subscribe(consumer, "orders", &err));
    return consumer;
}

static void consume(struct libmq_consumer *const members[2])
{
    const struct libmq_message *message;
    for (size_t i = 0; i < 2; i++) {
        while (libmq_poll(members[i], 0, &message, &err) == 0)
            continue;
        CHECK(libmq_commit(members[i], &err));
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    CHECK(libmq_open(argv[1], NULL, &store, &err));
    CHECK(libmq_producer_open(store, NULL, &producer, &err));
    make_topics();
    unsigned orders = 0;
    while (orders < FIRST_ORDERS)
        send_order(orders++);
    struct libmq_worker *worker = make_jobs();
    struct libmq_consumer *const members[] = {join("invoicer-a"), join("invoicer-b")};
    consume(members);
    consume(members);
    CHECK(libmq_group_reset(store, "analytics", "orders", LIBMQ_ALL_PARTITIONS, LIBMQ_OFFSET_START,
                            NULL, NULL, &err));
    puts("ready");
    fflush(stdout);

    /* The load rises and falls, so that the charts have something to show. */
    for (unsigned tick = 0;
         poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, argc > 2 ? TICK_MS : -1) == 0; tick++) {
        for (unsigned left = 40 + (unsigned)abs((int)(tick / 20 % 90) - 45) + tick / 170 * 7 % 23;
             left > 0; left--)
            send_order(orders++);
        consume(members);
    }
    CHECK(libmq_worker_close(worker, &err));
    CHECK(libmq_consumer_close(members[0], &err));
    CHECK(libmq_consumer_close(members[1], &err));
    CHECK(libmq_producer_close(producer, &err));
    CHECK(libmq_close(store, &err));
    return 0;
}
