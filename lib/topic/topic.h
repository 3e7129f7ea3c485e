/* A topic that is open: its entry in the catalogue, and a log for each partition. */
#ifndef LMQ_TOPIC_TOPIC_H
#define LMQ_TOPIC_TOPIC_H

#include "log/memory.h"
#include "topic/settings.h"

struct lmq_topic {
    /* Changed under both the store's `admin` and the engine lock. The name and id never change. */
    struct lmq_entry entry;
    struct lmq_log **logs;
    size_t log_count; /* runs ahead of entry.partitions while partitions are added */
    size_t log_capacity;
    bool deleted;

    struct lmq_memory memory; /* these two are under the engine lock, for memory topics */
    struct lmq_list subscriptions;
    struct lmq_space space; /* under it too, as are its work queues, oldest first */
    struct lmq_list boards;

    struct lmq_id_text id_text;
    struct lmq_entry stored; /* under `admin`: what the catalogue file says, intents included */
    uint32_t references;     /* these two are under the engine lock */
    uint32_t producers;      /* that are open, and have sent to it */
};

/* A topic with no partitions and one reference, or NULL. */
struct lmq_topic *lmq_topic_new(const struct lmq_entry *stored);

int lmq_fail_partition(const char *topic, int32_t partitions, int32_t partition,
                       struct libmq_error *err);

/* These need the engine lock. */
void lmq_topic_drop(struct lmq_topic *topic);
int lmq_topic_check_partition(const struct lmq_topic *topic, int32_t partition,
                              struct libmq_error *err);

/* Puts `stored` into effect. */
void lmq_topic_publish(struct lmq_topic *topic, struct lmq_engine *engine);

/* These are called without it. The first adds logs with no segments, up to `count`; the second
 * retires and frees those that were never published. */
int lmq_topic_add_logs(struct lmq_topic *topic, struct lmq_engine *engine, int32_t count,
                       struct libmq_error *err);
void lmq_topic_discard_logs(struct lmq_topic *topic);

#endif
