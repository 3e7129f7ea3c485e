/* A bucket is one record of the journal that holds many delayed jobs of one priority, in the
 * order in which they are due. Its value is the number of its generation, and then its items.
 *
 * A long downtime makes delayed jobs due earlier. So that no bucket must be rewritten for that, an
 * item's due time is stored with the queue's total of such downtimes added, unless it has a
 * date. */
#ifndef LMQ_FORMAT_BUCKET_H
#define LMQ_FORMAT_BUCKET_H

#include "format/queue.h"

struct lmq_bucket_item {
    int32_t partition;
    int64_t offset;
    struct lmq_job_record job; /* it is waiting, is not ready, and has no unique id */
    struct libmq_bytes body;   /* its record, as lmq_body_store() encodes it; or absent */
};

void lmq_bucket_begin(struct lmq_buffer *value, int64_t generation);
void lmq_bucket_put(struct lmq_buffer *value, const struct lmq_bucket_item *item);

/* Takes the generation, which comes first. */
int64_t lmq_bucket_take_generation(struct lmq_input *in);

/* Returns false at the end, and if the input has failed. */
bool lmq_bucket_take(struct lmq_input *in, struct lmq_bucket_item *item);

/* Encodes a record that is in no batch, for lmq_decoder_take_bare(). Returns its size, or 0 if it
 * does not fit. */
size_t lmq_body_store(uint8_t *out, size_t capacity, const struct libmq_message *message);

#endif
