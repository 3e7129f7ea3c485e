#include "group/members.h"

#include <stdio.h>

struct libmq_store *group_scene(struct sim *sim, int32_t partitions, uint64_t records)
{
    struct libmq_store *store = scene_start(sim, 1, TOPIC_OPTIONS(.partitions = partitions));
    for (int32_t i = 0; records > 0 && i < partitions; i++)
        append_numbered(store, "t", i, 0, records, 8);
    return store;
}

struct libmq_consumer *join_group(struct libmq_store *store,
                                  const struct libmq_consumer_options *options, const char *topic)
{
    struct libmq_consumer *consumer;
    OK(libmq_consumer_open(store, options, &consumer, ERR));
    if (topic)
        OK(libmq_subscribe(consumer, topic, ERR));
    return consumer;
}

void leave_group(struct libmq_consumer *consumer)
{
    OK(libmq_consumer_close(consumer, ERR));
}

static void write_list(char *text, size_t size, const char *sign, const struct libmq_position *list)
{
    for (; list; list = list->next) {
        const size_t used = strlen(text);
        snprintf(text + used, size - used, "%s%s%s%d", used ? " " : "", sign, list->topic,
                 list->partition);
    }
}

void assert_holds(struct libmq_consumer *consumer, const char *expected)
{
    struct libmq_position *list;
    char held[256] = "";
    OK(libmq_consumer_positions(consumer, &list, ERR));
    write_list(held, sizeof held, "", list);
    libmq_free(list);
    ck_assert_str_eq(held, expected);
}

void hear(void *context, struct libmq_consumer *consumer, enum libmq_rebalance change,
          const struct libmq_position *partitions)
{
    static const char *const signs[] = {
        [LIBMQ_ASSIGNED] = "+", [LIBMQ_REVOKED] = "-", [LIBMQ_LOST] = "!"};
    struct listener *listener = context;
    write_list(listener->heard, sizeof listener->heard, signs[change], partitions);
    if (listener->then)
        listener->then(listener, consumer, change);
}

void assert_heard(struct listener *listener, const char *expected)
{
    ck_assert_str_eq(listener->heard, expected);
    listener->heard[0] = '\0';
}
