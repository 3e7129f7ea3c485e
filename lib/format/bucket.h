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

#define LMQ_MAX_CALENDAR_STEPS 8

/* A time that the calendar was set. Buckets are not rewritten for that. The step is applied to a
 * dated job when its bucket is read. Times are by the store's clock. */
struct lmq_calendar_step {
    int64_t last_bucket; /* those with higher numbers were made after the step */
    int64_t after_ms;    /* the calendar had not been set by then; or 0 if that is unknown */
    int64_t seen_ms;     /* when the queue saw the step */
    int64_t skew_ms;     /* the store's clock minus the calendar, from then on */
};

struct lmq_calendar_steps {
    struct lmq_calendar_step items[LMQ_MAX_CALENDAR_STEPS]; /* the oldest first */
    size_t count;
};

void lmq_calendar_steps_encode(uint64_t queue, const struct lmq_calendar_steps *steps,
                               struct lmq_buffer *pairs);

/* An absent value means none. */
int lmq_calendar_steps_decode(struct libmq_bytes value, struct lmq_calendar_steps *steps);

#endif
