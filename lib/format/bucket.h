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
    struct libmq_bytes body;   /* its record, as lmq_body_put() encodes it; or absent */
};

void lmq_bucket_begin(struct lmq_buffer *value, int64_t generation);
void lmq_bucket_put(struct lmq_buffer *value, const struct lmq_bucket_item *item);

/* Takes the generation, which comes first. */
int64_t lmq_bucket_take_generation(struct lmq_input *in);

/* Returns false at the end, and if the input has failed. */
bool lmq_bucket_take(struct lmq_input *in, struct lmq_bucket_item *item);

/* Adds a record that is in no batch. lmq_decoder_take_bare() decodes it. */
void lmq_body_put(struct lmq_buffer *out, const struct libmq_message *message);

#endif
