/* The calls that no other case makes. mqbench times those of replicas. */
#include "survey.h"

#include <fcntl.h>
#include <unistd.h>

#define AT_ONCE 100
#define BATCH_RECORDS 20

static void produce_and_poll_many(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer;
    struct libmq_record records[AT_ONCE];
    const struct libmq_message *messages[AT_ONCE];
    int keys[AT_ONCE];
    size_t count;
    CALL(libmq_consumer_open, store, NULL, &consumer);
    CALL(libmq_assign, consumer, "t", 0);
    start();
    for (int first = 0; first < size; first += AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++) {
            keys[i] = first + i;
            records[i] = sample_record(&keys[i]);
        }
        CALL(libmq_produce_many, producer, "t", 0, records, AT_ONCE, &count);
    }
    CALL(libmq_producer_close, producer);
    for (int left = size; left > 0; left -= (int)count)
        CALL(libmq_poll_many, consumer, LIBMQ_FOREVER, messages, AT_ONCE, &count);
    stop();
    close_store(store);
}

/* Each ready-made batch is stored, and then all are sent from slices to /dev/null. */
static void produce_and_send_batches(int size)
{
    static char batch[BATCH_RECORDS * 256];
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_slice *slice;
    size_t bytes;
    const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    fill(store, BATCH_RECORDS);
    /* A producer's first batches are small. The slice takes just one, since it has to. */
    CALL(libmq_slice_open, store, "t", 0, 0, 0, OPTIONS(slice, .max_bytes = 1), &slice);
    const int64_t span = libmq_slice_describe(slice)->end_offset;
    CALL(libmq_slice_copy, slice, batch, sizeof batch, &bytes);
    libmq_slice_close(slice);
    start();
    for (int i = 0; i < size; i++)
        CALL(libmq_produce_batch, producer, "t", 0, batch, bytes, 0);
    CALL(libmq_producer_close, producer);
    for (int64_t offset = 0; offset < size * span; libmq_slice_close(slice)) {
        CALL(libmq_slice_open, store, "t", 0, offset, 0, NULL, &slice);
        CALL(libmq_slice_send, slice, sink);
        offset = libmq_slice_describe(slice)->end_offset;
    }
    stop();
    close(sink);
    close_store(store);
}

static void read_segment_file(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_segment *segment;
    const struct libmq_batch_info *batch;
    const struct libmq_message *message;
    int count = 0;
    fill(store, size);
    close_store(store);
    start();
    CALL(libmq_segment_open, "store/t-0/00000000000000000000.log", &segment);
    while (libmq_segment_next_batch(segment, &batch, NULL) == 0 && batch)
        while (libmq_segment_next_record(segment, &message, NULL) == 0 && message)
            count++;
    libmq_segment_close(segment);
    stop();
    require(count == size, "libmq_segment_next_record");
}

/* The log grows with the count of seeks. */
static void seek_by_time(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    for (int i = 0; i < size * 500; i++) {
        struct libmq_record record = sample_record(&i);
        record.timestamp = i + 1;
        CALL(libmq_produce, producer, "t", 0, &record);
    }
    CALL(libmq_producer_close, producer);
    struct libmq_consumer *consumer = subscribe(store, NULL, "t");
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_seek_time, consumer, "t", 0, 1 + scattered(i) % (uint32_t)(size * 500));
        drain(consumer, 1);
    }
    stop();
    close_store(store);
}

/* The host gives each member a partition of its own, ten times over. */
static void assign_by_host(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = size));
    struct libmq_consumer **members = pointers(size);
    for (int i = 0; i < size; i++) {
        CALL(libmq_consumer_open, store,
             OPTIONS(consumer, .group = "g", .assignor = LIBMQ_ASSIGN_HOST), &members[i]);
        CALL(libmq_subscribe, members[i], "t");
    }
    start();
    for (int round = 0; round < 10; round++) {
        struct libmq_group_state *state;
        CALL(libmq_group_describe, store, "g", &state);
        for (struct libmq_placement *each = state->placements; each; each = each->next)
            each->member = libmq_consumer_id(members[(each->partition + round) % size]);
        CALL(libmq_group_assign, store, "g", state->generation, state->placements);
        libmq_free(state);
    }
    stop();
}

static void commit_chosen_offsets(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer = subscribe(store, "g", "t");
    fill(store, size);
    drain(consumer, size);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_transaction_begin, producer, NULL);
        CALL(libmq_transaction_add_offsets, producer, consumer,
             &(struct libmq_offset){"t", 0, i + 1, NULL}, 1);
        CALL(libmq_transaction_commit, producer);
    }
    stop();
    close_store(store);
}

/* One producer writes to each topic as soon as that is made. */
static void produce_to_new_topics(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    start();
    for (int i = 0; i < size; i++) {
        const struct name topic = numbered("t", i);
        const struct libmq_record record = sample_record(&i);
        CALL(libmq_topic_create, store, topic.text, OPTIONS(topic, .durability = LIBMQ_MEMORY));
        CALL(libmq_produce, producer, topic.text, 0, &record);
    }
    stop();
}

/* Each round makes each of these calls once, in a store that has one topic for every 100 rounds. */
static void ask_and_wake(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_producer *producer = open_producer(store);
    struct libmq_consumer *consumer = subscribe(store, NULL, "t");
    struct libmq_topic_options options = {.size = sizeof options};
    struct libmq_stats stats = {.size = sizeof stats};
    struct libmq_worker *worker;
    struct libmq_reader *reader;
    struct libmq_finding *findings;
    struct libmq_metric *metrics;
    for (int i = 0; i < size / 100; i++)
        CALL(libmq_topic_create, store, numbered("t", i).text, NULL);
    CALL(libmq_queue_create, store, "q", "t", NULL);
    CALL(libmq_worker_open, store, "q", NULL, &worker);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_topic_options_set, &options, "retention.ms", "7d");
        CALL(libmq_topic_check, "t", &options);
        CALL(libmq_store_stats, store, &stats);
        CALL(libmq_consumer_wakeup, consumer);
        CALL(libmq_worker_wakeup, worker);
        CALL(libmq_recovery, store, &findings);
        libmq_free(findings);
        CALL(libmq_reader_open, NULL, &reader);
        require(libmq_reader_pending(reader) == 0 && libmq_producer_id(producer) < 0 &&
                    libmq_producer_epoch(producer) < 0 && *libmq_strerror(LIBMQ_EFULL) &&
                    libmq_version(),
                "the getters");
        libmq_reader_close(reader);
        if (i % (size / 10) != 0)
            continue;
        CALL(libmq_metrics_select, store, "store_", &metrics);
        libmq_free(metrics);
    }
    stop();
}

const struct survey_case call_cases[] = {
    {"call-many", "records", 400000, produce_and_poll_many},
    {"call-batches", "batches", 20000, produce_and_send_batches},
    {"call-segment-file", "records", 50000, read_segment_file},
    {"call-seek-time", "seeks", 1000, seek_by_time},
    {"call-group-assign", "members", 200, assign_by_host},
    {"call-add-offsets", "commits", 1000, commit_chosen_offsets},
    {"call-new-topics", "topics", 1000, produce_to_new_topics},
    {"call-small", "rounds", 20000, ask_and_wake},
    {0},
};
