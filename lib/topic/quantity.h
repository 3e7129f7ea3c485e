/* Sizes and durations as people write them: "64MiB", "1.5 GB", "7d". */
#ifndef LMQ_TOPIC_QUANTITY_H
#define LMQ_TOPIC_QUANTITY_H

#include <stddef.h>
#include <stdint.h>

enum lmq_dimension {
    LMQ_BYTES,
    LMQ_MILLISECONDS
};

/* A bare number counts bytes or milliseconds. Returns NULL, or what is wrong with the text. */
const char *lmq_quantity_parse(const char *text, enum lmq_dimension dimension, int64_t *value);

/* Writes the value in the largest unit that keeps it whole. */
void lmq_quantity_format(int64_t value, enum lmq_dimension dimension, char *text, size_t capacity);

#endif
