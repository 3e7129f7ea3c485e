/* Records go to the producer without waiting, and their outcomes are collected between reads. At
 * the first failure no more are sent, so that the message can say exactly what is stored. */
#ifndef MQCTL_FEED_H
#define MQCTL_FEED_H

#include "output.h"

/* Lines that have something in common. */
struct tally {
    uint64_t count;
    uint64_t first_line;
};

/* Initialise the first three, then call feed_open(). */
struct feed {
    const char *topic;
    bool prints_acks;
    int64_t patience_ms; /* with a cap that stays reached */
    struct libmq_producer *producer;
    uint64_t accepted;
    bool has_waited;
    struct tally unwritten;
    struct tally unknown;
    struct output acks;
};

struct parcel {
    struct libmq_record record;
    bool is_undated; /* its timestamp of 0 or -1 is to be kept */
    int32_t partition;
    uint64_t line;
};

void tally_add(struct tally *tally, uint64_t line);

/* Says nothing if there are none. */
void tally_report(struct tally tally, const char *what);

enum status feed_open(struct feed *feed, struct libmq_store *store);

enum status feed_send(struct feed *feed, const struct parcel *parcel);

/* Takes outcomes until none is owed, or standard input has more. */
enum status feed_idle(struct feed *feed);

/* Waits for every outcome, closes the producer, and after a failure says how far it got. */
enum status feed_close(struct feed *feed, enum status status);

#endif
