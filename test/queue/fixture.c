#include "queue/fixture.h"

#include "queue/private.h"

#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>

struct sim sim;
struct libmq_store *store;
struct libmq_producer *producer;
struct libmq_worker *worker;

static char text[4096];

static char log_text[4096];

static void keep_message(void *context, enum libmq_log_level level, const char *message)
{
    const size_t size = strlen(log_text);
    (void)context;
    (void)level;
    snprintf(log_text + size, sizeof log_text - size, "%s\n", message);
}

const char *logged(void)
{
    sim_step(store);
    return log_text;
}

static void open_logging(void)
{
    OK(sim_open(&sim, STORE_OPTIONS(.log = keep_message), &store, ERR));
}

static void open_handles(void)
{
    log_text[0] = '\0';

    producer = open_producer(store);
    OK(libmq_worker_open(store, "q", NULL, &worker, ERR));
}

void fixture_open(const struct libmq_topic_options *topic, const struct libmq_queue_options *queue)
{
    sim_init(&sim, 1);
    open_logging();
    OK(libmq_topic_create(store, "t", topic, ERR));
    OK(libmq_topic_create(store, "dead", NULL, ERR));
    OK(libmq_queue_create(store, "q", "t", queue, ERR));
    open_handles();
}

struct lmq_queue *the_queue(void)
{
    return lmq_table_find(&lmq_store_queues(store)->by_name, "q");
}

int64_t date(void)
{
    return sim.date_offset_ms + sim.now / 1000000;
}

void fixture_close(void)
{
    OK(libmq_worker_close(worker, ERR));
    OK(libmq_producer_close(producer, ERR));
    scene_end(&sim, store);
}

void restart(int how)
{
    if (how != BY_CLOSE)
        (how == BY_KILL ? sim_kill : sim_cut_power)(&sim);
    const int rc = libmq_close(store, ERR);
    OK(how == BY_CLOSE ? rc : 0);
    libmq_worker_close(worker, NULL);
    libmq_producer_close(producer, NULL);
    sim_heal(&sim);
    open_logging();
    open_handles();
}

void send_with(const char *word, const struct libmq_record_options *options)
{
    const char *sign = strchr(word, '=');
    const struct libmq_record record = {
        .key = {sign ? word : NULL, sign ? (size_t)(sign - word) : 0},
        .value = bytes_of(word),
        .options = options};
    OK(libmq_produce_wait(producer, "t", LIBMQ_ANY_PARTITION, &record, LIBMQ_FOREVER, NULL, ERR));
}

static const char *add_word(struct libmq_bytes word)
{
    const size_t size = strlen(text);
    snprintf(text + size, sizeof text - size, "%s%.*s", size ? " " : "", (int)word.size,
             (const char *)word.data);
    return text;
}

const struct libmq_job *claim_word(const char *word)
{
    const struct libmq_job *job;
    text[0] = '\0';
    test_context("claiming %s", word);
    OK(libmq_claim(worker, 0, &job, ERR));
    ck_assert_str_eq(add_word(job->message->value), word);
    return job;
}

const char *work_off(const char *queue)
{
    struct libmq_worker *own;
    const struct libmq_job *job;
    int rc;
    text[0] = '\0';
    OK(libmq_worker_open(store, queue, NULL, &own, ERR));
    while ((rc = libmq_claim(own, 0, &job, ERR)) == 0) {
        add_word(job->message->value);
        OK(libmq_job_ack_async(own, job, ERR));
    }
    FAILS(LIBMQ_ETIMEDOUT, rc);
    OK(libmq_worker_close(own, ERR));
    return text;
}

uint64_t work_off_numbered(uint64_t first)
{
    const struct libmq_job *job;
    uint64_t next = first;
    int rc;
    while ((rc = libmq_claim(worker, 0, &job, ERR)) == 0) {
        REQUIRE(number_of(job->message->value) == next++);
        OK(libmq_job_ack_async(worker, job, ERR));
    }
    FAILS(LIBMQ_ETIMEDOUT, rc);
    return next - first;
}

const char *peek_words(struct libmq_store *from, enum libmq_job_state state)
{
    struct libmq_job *jobs;
    text[0] = '\0';
    OK(libmq_queue_peek(from, "q", state, 100, &jobs, ERR));
    for (const struct libmq_job *job = jobs; job; job = job->next)
        add_word(job->message->value);
    libmq_free(jobs);
    return text;
}

void send_numbered(uint64_t first, uint64_t count, const char *key)
{
    for (uint64_t number = first; number < first + count; number++) {
        uint8_t value[8];
        char id[24];
        numbered_value(number, value, sizeof value);
        snprintf(id, sizeof id, "%" PRIu64, number);
        const struct libmq_record record = {.key = {key, key ? strlen(key) : 0},
                                            .value = {value, sizeof value},
                                            .options = RECORD_OPTIONS(.id = id)};
        OK(libmq_produce(producer, "t", 0, &record, ERR));
    }
    OK(libmq_flush(producer, LIBMQ_FOREVER, ERR));
}

int64_t control_job(const struct libmq_job_filter *filter, enum libmq_job_action action)
{
    int64_t count;
    OK(libmq_job_control(store, "q", filter, action, &count, ERR));
    return count;
}

int64_t control_queue(enum libmq_queue_action action)
{
    int64_t count;
    OK(libmq_queue_control(store, "q", action, &count, ERR));
    return count;
}

struct libmq_store *open_reader(void)
{
    struct libmq_store *reader;
    OK(sim_open(&sim, STORE_OPTIONS(.mode = LIBMQ_OPEN_READ_ONLY), &reader, ERR));
    return reader;
}

const char *counts_of(struct libmq_store *from)
{
    const struct libmq_queue_info info = queue_info(from, "q");
    snprintf(text, sizeof text, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, info.ready,
             info.leased, info.delayed, info.dead);
    return text;
}

const char *header_of(const struct libmq_message *message, const char *name)
{
    text[0] = '\0';
    for (size_t i = 0; i < message->header_count; i++)
        if (bytes_are(message->headers[i].name, name))
            return add_word(message->headers[i].value);
    return "absent";
}

int64_t records_in_journal(void)
{
    for (int i = 0; i < 2; i++) {
        OK(libmq_clean(store, NULL, ERR));
        sim_run(store, 10);
    }
    return lmq_log_records(lmq_journal_log(lmq_store_journal(store)));
}
