/* A pipeline of threads, in a store with no directory. Both groups get every square:
 *
 *   count --> "numbers" --> square --> "squares" --+--> add
 *                                                  +--> find the largest
 *
 * The topics are small, so a stage that gets ahead waits for the next. A record with no value ends
 * the stream.
 *
 *   cc pipeline.c -pthread $(pkg-config --cflags --libs libmq) -o pipeline && ./pipeline
 */
#include <inttypes.h>
#include <libmq.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LAST UINT64_C(100000)
#define TOPIC_BYTES (INT64_C(256) * 1024)

enum {
    SQUARE,
    ADD,
    LARGEST,
    STAGES
};

struct stage {
    const char *group;
    const char *input;
    const char *output; /* gets each new result; NULL at the end of the pipeline */
    uint64_t (*step)(uint64_t result, uint64_t number);
    uint64_t result;
    struct libmq_consumer *consumer;
    struct libmq_producer *producer;
    pthread_t thread;
};

static void die(const char *message)
{
    fprintf(stderr, "pipeline: %s\n", message);
    _Exit(EXIT_FAILURE); /* other threads are still running */
}

static void check(int rc, const struct libmq_error *err)
{
    if (rc != 0)
        die(err->message);
}

static uint64_t square(uint64_t result, uint64_t number)
{
    (void)result;
    return number * number;
}

static uint64_t add(uint64_t result, uint64_t number)
{
    return result + number;
}

static uint64_t larger(uint64_t result, uint64_t number)
{
    return number > result ? number : result;
}

/* A NULL `number` ends the stream. */
static void send_number(struct libmq_producer *producer, const char *topic, const uint64_t *number)
{
    const struct libmq_record record = {.value = {number, number ? sizeof *number : 0}};
    struct libmq_error err;
    check(libmq_produce(producer, topic, 0, &record, &err), &err);
}

static bool receive_number(struct libmq_consumer *consumer, uint64_t *number)
{
    const struct libmq_message *message;
    struct libmq_error err;
    check(libmq_poll(consumer, LIBMQ_FOREVER, &message, &err), &err);
    if (!message->value.data)
        return false;
    memcpy(number, message->value.data, sizeof *number); /* a value is not aligned */
    return true;
}

static void *run_stage(void *argument)
{
    struct stage *stage = argument;
    struct libmq_error err;
    uint64_t number;
    while (receive_number(stage->consumer, &number)) {
        stage->result = stage->step(stage->result, number);
        if (stage->output)
            send_number(stage->producer, stage->output, &stage->result);
    }
    if (stage->output)
        send_number(stage->producer, stage->output, NULL);
    check(libmq_producer_close(stage->producer, &err), &err);
    check(libmq_consumer_close(stage->consumer, &err), &err);
    return NULL;
}

/* It subscribes before its thread starts, and so before the first record: a memory topic keeps
 * nothing for a subscriber that comes after the others have polled. */
static void start_stage(struct libmq_store *store, struct stage *stage)
{
    const struct libmq_consumer_options options = {.size = sizeof options, .group = stage->group};
    struct libmq_error err;
    check(libmq_consumer_open(store, &options, &stage->consumer, &err), &err);
    check(libmq_subscribe(stage->consumer, stage->input, &err), &err);
    if (stage->output)
        check(libmq_producer_open(store, NULL, &stage->producer, &err), &err);
    if (pthread_create(&stage->thread, NULL, run_stage, stage) != 0)
        die("cannot start a thread");
}

static void count(struct libmq_store *store)
{
    struct libmq_producer *producer;
    struct libmq_error err;
    check(libmq_producer_open(store, NULL, &producer, &err), &err);
    for (uint64_t number = 1; number <= LAST; number++)
        send_number(producer, "numbers", &number);
    send_number(producer, "numbers", NULL);
    check(libmq_producer_close(producer, &err), &err);
}

int main(void)
{
    const struct libmq_topic_options topic = {
        .size = sizeof topic, .durability = LIBMQ_MEMORY, .memory_bytes = TOPIC_BYTES};
    struct stage stages[STAGES] = {
        [SQUARE] = {.group = "square", .input = "numbers", .output = "squares", .step = square},
        [ADD] = {.group = "add", .input = "squares", .step = add},
        [LARGEST] = {.group = "largest", .input = "squares", .step = larger},
    };
    struct libmq_store *store;
    struct libmq_error err;

    check(libmq_open(NULL, NULL, &store, &err), &err);
    check(libmq_topic_create(store, "numbers", &topic, &err), &err);
    check(libmq_topic_create(store, "squares", &topic, &err), &err);
    for (size_t i = 0; i < STAGES; i++)
        start_stage(store, &stages[i]);
    count(store);
    for (size_t i = 0; i < STAGES; i++)
        pthread_join(stages[i].thread, NULL);
    check(libmq_close(store, &err), &err);

    if (stages[ADD].result != LAST * (LAST + 1) * (2 * LAST + 1) / 6 ||
        stages[LARGEST].result != LAST * LAST)
        die("a record was lost, repeated or changed");
    printf("%" PRIu64 " squares: their sum is %" PRIu64 ", and the largest is %" PRIu64 "\n", LAST,
           stages[ADD].result, stages[LARGEST].result);
    return EXIT_SUCCESS;
}
