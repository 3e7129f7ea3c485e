/* Random records of every shape. A test draws them again from the same seed to check them. */
#ifndef TEST_SUPPORT_SAMPLE_H
#define TEST_SUPPORT_SAMPLE_H

#include "support/random.h"

#include <libmq.h>

struct sample {
    struct libmq_record record; /* points into the two below */
    struct libmq_header headers[6];
    uint8_t bytes[300];
};

void sample_draw(struct random *random, struct sample *sample);

/* Compares key, value, headers and timestamp, telling absent from empty. */
bool message_is(const struct libmq_message *message, const struct libmq_record *record);

/* Draws the next record, and compares the message with it. */
bool message_is_next(const struct libmq_message *message, struct random *random);

/* Appends what `seed` draws to partition 0 of "t", ending a batch at least every `run` records. */
void append_samples(struct libmq_store *store, uint64_t seed, int count, int run);

#endif
