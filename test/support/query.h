/* Short ways to ask a store or a consumer one thing. Each fails the test if the call does. */
#ifndef TEST_SUPPORT_QUERY_H
#define TEST_SUPPORT_QUERY_H

#include "support/store.h"

#define TEXT_RECORD(text) (&(struct libmq_record){.value = bytes_of(text)})

/* The store in "store", with a new topic "t". */
struct libmq_store *open_with_topic(enum libmq_backend backend, int32_t partitions);

struct libmq_stats stats_of(struct libmq_store *store);

/* These give a copy, without its pointers. Only the first accepts a partition with a problem. */
struct libmq_partition_info any_partition_of(struct libmq_store *store, const char *topic,
                                             int32_t partition);
struct libmq_partition_info partition_of(struct libmq_store *store, const char *topic,
                                         int32_t partition);
struct libmq_position commit_of(struct libmq_store *store, const char *group, int32_t partition);
struct libmq_queue_info queue_info(struct libmq_store *store, const char *queue);

/* The sum of every metric of this name, of which there must be one, and all known. */
int64_t metric_sum(struct libmq_store *store, const char *name);

enum libmq_progress progress_of(struct libmq_consumer *consumer);

/* A bit for each partition number that the consumer holds. */
uint64_t partitions_held(struct libmq_consumer *consumer);

/* Takes a message that must be there already. */
const struct libmq_message *next_message(struct libmq_consumer *consumer);

/* Takes all that are there, and counts them. */
int64_t drain(struct libmq_consumer *consumer);

#endif
