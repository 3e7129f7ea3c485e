/* Many members, consumers and groups. */
#include "survey.h"

/* Each member joins and polls, and then all leave. There are as many partitions as members. */
static void join_and_leave(int size, enum libmq_durability durability)
{
    struct libmq_store *store =
        open_with_topic(OPTIONS(topic, .partitions = size, .durability = durability));
    struct libmq_consumer **members = pointers(size);
    const struct libmq_message *message;
    start();
    for (int i = 0; i < size; i++) {
        members[i] = subscribe(store, "g", "t");
        require(libmq_poll(members[i], 0, &message, &failure) == LIBMQ_ETIMEDOUT, "libmq_poll");
    }
    for (int i = 0; i < size; i++)
        CALL(libmq_consumer_close, members[i]);
    stop();
    close_store(store);
}

static void join_on_disk(int size)
{
    join_and_leave(size, LIBMQ_DURABLE);
}

static void join_in_memory(int size)
{
    join_and_leave(size, LIBMQ_MEMORY);
}

/* Each has read a backlog, and then waits. The memory is the figure to watch. */
static void idle_consumers(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    const struct libmq_message *message;
    fill(store, 2000);
    start();
    for (int i = 0; i < size; i++) {
        struct libmq_consumer *consumer = subscribe(store, NULL, "t");
        drain(consumer, 2000);
        require(libmq_poll(consumer, 0, &message, &failure) == LIBMQ_ETIMEDOUT, "libmq_poll");
    }
    stop();
    close_store(store);
}

static void commit(int size)
{
    struct libmq_store *store = open_with_topic(OPTIONS(topic, .partitions = size / 10));
    fill(store, size);
    struct libmq_consumer *consumer = subscribe(store, "g", "t");
    drain(consumer, 1);
    CALL(libmq_commit, consumer);
    start();
    for (int i = 1; i < size; i++) {
        drain(consumer, 1);
        CALL(libmq_commit, consumer);
    }
    stop();
    close_store(store);
}

static struct libmq_store *make_groups(int count)
{
    struct libmq_store *store = open_with_topic(NULL);
    for (int i = 0; i < count; i++)
        CALL(libmq_group_commit, store, numbered("g", i).text, &(struct libmq_offset){.topic = "t"},
             1);
    return store;
}

static void open_with_groups(int size)
{
    close_store(make_groups(size));
    start();
    close_store(open_with_topic(NULL));
    stop();
}

static void describe_reset_and_delete(int size)
{
    struct libmq_store *store = make_groups(size);
    start();
    for (int i = 0; i < size; i++) {
        const struct name group = numbered("g", i);
        struct libmq_position *positions;
        CALL(libmq_group_positions, store, group.text, &positions);
        libmq_free(positions);
        CALL(libmq_group_reset, store, group.text, NULL, LIBMQ_ALL_PARTITIONS, LIBMQ_OFFSET_END,
             NULL, NULL);
        CALL(libmq_group_delete, store, group.text);
    }
    stop();
    close_store(store);
}

static void name_producers(int size)
{
    struct libmq_store *store = open_with_topic(NULL);
    start();
    for (int i = 0; i < size; i++) {
        const struct libmq_record record = sample_record(&i);
        const struct name name = numbered("p", i);
        struct libmq_producer *producer;
        CALL(libmq_producer_open, store, OPTIONS(producer, .name = name.text), &producer);
        CALL(libmq_produce, producer, "t", 0, &record);
        CALL(libmq_producer_close, producer);
    }
    stop();
    close_store(store);
}

const struct survey_case group_cases[] = {
    {"group-join", "members", 100, join_on_disk},
    {"group-join-memory", "members", 100, join_in_memory},
    {"group-commit", "commits", 1000, commit},
    {"group-open", "groups", 10000, open_with_groups},
    {"group-reset-delete", "groups", 1000, describe_reset_and_delete},
    {"idle-consumers", "consumers", 300, idle_consumers},
    {"named-producers", "producers", 1000, name_producers},
    {0},
};
