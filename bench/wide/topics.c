/* Many topics, partitions and segments. */
#include "survey.h"

static void create_topics(struct libmq_store *store, int count)
{
    for (int i = 0; i < count; i++)
        CALL(libmq_topic_create, store, numbered("t", i).text, NULL);
}

static void create(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    start();
    create_topics(store, size);
    stop();
    close_store(store);
}

static void create_beside_pattern(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_consumer *consumer;
    const struct libmq_message *message;
    CALL(libmq_consumer_open, store, NULL, &consumer);
    CALL(libmq_subscribe_pattern, consumer, "t[0-7].*");
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_topic_create, store, numbered("t", i).text, NULL);
        require(libmq_poll(consumer, 0, &message, &failure) == LIBMQ_ETIMEDOUT, "libmq_poll");
    }
    stop();
    close_store(store);
}

static void subscribe_to_each(int size, const char *group)
{
    struct libmq_store *store = open_with_topic(NULL);
    create_topics(store, size);
    start();
    struct libmq_consumer *consumer = subscribe(store, group, "t");
    for (int i = 0; i < size; i++)
        CALL(libmq_subscribe, consumer, numbered("t", i).text);
    CALL(libmq_consumer_close, consumer);
    stop();
    close_store(store);
}

static void subscribe_alone(int size)
{
    subscribe_to_each(size, NULL);
}

static void subscribe_in_group(int size)
{
    subscribe_to_each(size, "g");
}

static void alter_and_delete(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    create_topics(store, size);
    start();
    for (int i = 0; i < size; i++) {
        CALL(libmq_topic_alter, store, numbered("t", i).text, OPTIONS(topic, .partitions = 2));
        CALL(libmq_topic_delete, store, numbered("t", i).text);
    }
    stop();
    close_store(store);
}

static void list_and_describe(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    struct libmq_topic_info *topics;
    create_topics(store, size);
    start();
    CALL(libmq_topic_list, store, &topics);
    for (const struct libmq_topic_info *each = topics; each; each = each->next) {
        struct libmq_partition_info *partitions;
        CALL(libmq_partition_describe, store, each->name, LIBMQ_ALL_PARTITIONS, &partitions);
        libmq_free(partitions);
    }
    stop();
    close_store(store);
}

static void roll(int size)
{
    static const char value[1024];
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .segment_bytes = sizeof value));
    struct libmq_producer *producer = open_producer(store);
    start();
    for (int i = 0; i < size; i++)
        CALL(libmq_produce_wait, producer, "t", 0,
             &(struct libmq_record){.value = {value, sizeof value}}, LIBMQ_FOREVER, NULL);
    close_store(store);
    stop();
}

static void compact(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    fill(store, size);
    fill(store, size / 4);
    CALL(libmq_topic_alter, store, "t", OPTIONS(topic, .cleanup = LIBMQ_CLEANUP_COMPACT));
    start();
    CALL(libmq_clean, store, "t");
    stop();
    close_store(store);
}

static void trim(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    fill(store, size * 1000);
    start();
    for (int i = 1; i <= size; i++)
        CALL(libmq_trim, store, "t", 0, i * 1000);
    stop();
    close_store(store);
}

const struct survey_case topic_cases[] = {
    {"topic-create", "topics", 1000, create},
    {"topic-beside-pattern", "topics", 1000, create_beside_pattern},
    {"topic-subscribe", "topics", 1000, subscribe_alone},
    {"topic-subscribe-group", "topics", 1000, subscribe_in_group},
    {"topic-alter-delete", "topics", 1000, alter_and_delete},
    {"topic-list-describe", "topics", 1000, list_and_describe},
    {"roll", "segments", 2000, roll},
    {"compact", "keys", 1000000, compact},
    {"trim", "trims", 100, trim},
    {0},
};
