/* mqsurvey times the library's calls at a usual size and at ten times that. Each case runs in a
 * process of its own, in an empty directory. It sets up what it needs, and then times its items
 * between start() and stop(). */
#ifndef WIDE_SURVEY_H
#define WIDE_SURVEY_H

#include <libmq.h>

#define OPTIONS(kind, ...)                                                                         \
    (&(struct libmq_##kind##_options){.size = sizeof(struct libmq_##kind##_options), __VA_ARGS__})

/* Makes a call with `err` added, and ends the case if it fails. */
#define CALL(function, ...) require((function)(__VA_ARGS__, &failure) == 0, #function)

struct survey_case {
    const char *name;
    const char *item; /* what the size counts */
    int size;
    void (*run)(int size);
};

/* Each list ends with a case that has no name. */
extern const struct survey_case record_cases[], topic_cases[], group_cases[], queue_cases[],
    store_cases[], crowd_cases[], event_cases[], transaction_cases[], call_cases[];

extern _Thread_local struct libmq_error failure;
void require(bool holds, const char *what);

void start(void);
void stop(void);

struct name {
    char text[32];
};

struct name numbered(const char *prefix, int number);

/* Numbers that look random, and are the same in each run. */
uint32_t scattered(int number);

/* Opens the store "store", and makes sure that it has the topic "t". `options` may be NULL. */
struct libmq_store *open_with_topic(const struct libmq_topic_options *options);
void close_store(struct libmq_store *store);

/* An array of `count` null pointers. It lasts until the next call. */
void *pointers(int count);

struct libmq_producer *open_producer(struct libmq_store *store);
struct libmq_consumer *subscribe(struct libmq_store *store, const char *group, const char *topic);

/* A record with the key `*number`, and a value of 20 to 180 bytes of text. */
struct libmq_record sample_record(const int *number);

/* Stores the sample records from 0 on in "t". */
void fill(struct libmq_store *store, int count);

/* Polls exactly this many messages. */
void drain(struct libmq_consumer *consumer, int count);

#endif
