/* Checking a batch that someone else has encoded, before it is stored. */
#ifndef LMQ_FORMAT_ADMIT_H
#define LMQ_FORMAT_ADMIT_H

#include "format/batch.h"

/* The checks that need no copy: that the bytes claim to be just one batch, of magic 2. */
int lmq_batch_check_frame(const uint8_t *data, size_t size, struct libmq_error *err);

/* Checks everything else of the builder's `size` bytes, and fills in the rest of the builder.
 * Clears the offset and leader epoch, and mends the largest timestamp, which some clients leave
 * out. */
int lmq_batch_admit(struct lmq_builder *builder, size_t max_message_bytes, struct libmq_error *err);

#endif
