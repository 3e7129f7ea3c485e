/* What the tests of memory topics, events and metrics share. Each fails the test if a call does. */
#ifndef TEST_CLIENT_FIXTURE_H
#define TEST_CLIENT_FIXTURE_H

#include "support/host.h"
#include "support/query.h"

#define VALUE_BYTES 100
#define SMALL_BOUND 16384

/* Runs once in a store with no directory, and once in "store". */
#define MEMORY_TEST(name) LOOP_TEST(name, 2)
#define OPEN_MEMORY(...)                                                                           \
    open_with(_i == 0 ? NULL : "store", TOPIC_OPTIONS(.durability = LIBMQ_MEMORY, __VA_ARGS__))

/* Runs once on a durable topic, and once on a memory topic. */
#define DURABILITY_TEST(name) LOOP_TEST(name, 2)
#define DURABILITY (_i == 0 ? LIBMQ_DURABLE : LIBMQ_MEMORY)

/* A store with a new topic "t". */
struct libmq_store *open_with(const char *path, const struct libmq_topic_options *topic);

struct libmq_producer *producer_with(struct libmq_store *store,
                                     const struct libmq_producer_options *options);

/* Subscribed to "t". */
struct libmq_consumer *consumer_with(struct libmq_store *store,
                                     const struct libmq_consumer_options *options);

/* Gives "t" a numbered record of VALUE_BYTES, and returns what the call did. */
int produce_number(struct libmq_producer *producer, int32_t partition, uint64_t number);

/* Produces to t-0, numbering from `first`, until LIBMQ_EFULL. Returns how many were accepted. */
int64_t fill(struct libmq_producer *producer, int64_t first);

struct libmq_events *open_events(struct libmq_store *store);
bool is_readable(const struct libmq_events *events);

/* Waits on the descriptor for the next event. The second passes over those of other kinds. */
const struct libmq_event *await_event(struct libmq_events *events);
const struct libmq_event *await_kind(struct libmq_events *events, enum libmq_event_kind kind);

#endif
