/* Checking a batch that someone else has encoded, before it is stored. */
#ifndef LMQ_FORMAT_ADMIT_H
#define LMQ_FORMAT_ADMIT_H

#include "format/batch.h"

/* What a topic asks of its records. */
struct lmq_admission {
    size_t max_message_bytes; /* a whole batch may have 1 MiB more, also once it is expanded */
    bool needs_key;
};

/* The caller says in the error which record it was. */
int lmq_record_admit(const struct libmq_message *message, const struct lmq_admission *rules,
                     struct libmq_error *err);

/* The checks that need no copy: that the bytes claim to be just one batch, of magic 2. */
int lmq_batch_check_frame(const uint8_t *data, size_t size, struct libmq_error *err);

/* Checks everything else of the builder's `size` bytes, and fills in the rest of the builder.
 * Clears the offset and leader epoch, and mends the largest timestamp, which some clients leave
 * out. */
int lmq_batch_admit(struct lmq_builder *builder, const struct lmq_admission *rules,
                    struct libmq_error *err);

#endif
