/* Whole stores: opening, measuring, checking and copying. */
#include "survey.h"

static void make_store(int records, int partitions)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = partitions));
    fill(store, records);
    close_store(store);
}

static void close_with_partitions(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = size));
    fill(store, 10 * size);
    start();
    close_store(store);
    stop();
}

static void open_with_partitions(int size)
{
    make_store(10 * size, size);
    start();
    close_store(open_with_topic(NULL));
    stop();
}

static void list_metrics(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = size));
    struct libmq_metric *metrics;
    start();
    CALL(libmq_metrics, store, &metrics);
    libmq_free(metrics);
    stop();
    close_store(store);
}

static void verify(int size)
{
    struct libmq_finding *findings;
    make_store(size, 4);
    start();
    CALL(libmq_verify, "store", NULL, &findings);
    stop();
}

static void repair(int size)
{
    struct libmq_finding *findings;
    make_store(size, 4);
    start();
    CALL(libmq_repair, "store", NULL, &findings);
    stop();
}

static void back_up(int size)
{
    make_store(size, 4);
    start();
    CALL(libmq_backup, "store", "copy", NULL);
    stop();
}

static void move(int size)
{
    make_store(size, 4);
    start();
    CALL(libmq_move, "store", "t", "other", NULL);
    stop();
}

static void import(int size)
{
    const char *const path = "store/t-0/00000000000000000000.log";
    struct libmq_store *store;
    make_store(size, 1);
    CALL(libmq_open, "other", NULL, &store);
    CALL(libmq_topic_create, store, "t", NULL);
    start();
    CALL(libmq_import, store, "t", 0, &path, 1, NULL);
    stop();
    close_store(store);
}

static void send_beside_owner(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_store *sender;
    CALL(libmq_open, "store", OPTIONS(store, .mode = LIBMQ_OPEN_SENDER), &sender);
    start();
    fill(sender, size);
    CALL(libmq_sync, sender, "t", LIBMQ_FOREVER);
    stop();
    close_store(sender);
    close_store(store);
}

const struct survey_case store_cases[] = {
    {"store-close", "partitions", 500, close_with_partitions},
    {"store-open", "partitions", 500, open_with_partitions},
    {"store-metrics", "partitions", 1000, list_metrics},
    {"store-verify", "records", 400000, verify},
    {"store-repair", "records", 400000, repair},
    {"store-backup", "records", 400000, back_up},
    {"store-move", "records", 400000, move},
    {"store-import", "records", 200000, import},
    {"store-sender", "records", 200000, send_beside_owner},
    {0},
};
