/* The journal's records for producers and transactions. The last record with a key holds, and one
 * with no value deletes. Encoders add a key and a value to a buffer of such pairs; decoders return
 * LIBMQ_ECORRUPT. */
#ifndef LMQ_FORMAT_JOURNAL_H
#define LMQ_FORMAT_JOURNAL_H

#include "format/producer_table.h"

/* The first byte of a key. */
enum lmq_journal_kind {
    LMQ_KIND_COMMIT = 1,
    LMQ_KIND_NAME,
    LMQ_KIND_TRANSACTION,
    LMQ_KIND_QUEUE, /* these five are in queue.h */
    LMQ_KIND_PROGRESS,
    LMQ_KIND_JOB,
    LMQ_KIND_BODY,
    LMQ_KIND_SEEN,
    LMQ_KIND_INBOX, /* in inbox.h */
    LMQ_KIND_BUCKET /* in bucket.h */
};

static inline uint8_t lmq_journal_kind(const struct libmq_message *message)
{
    return message->key.size > 0 ? *(const uint8_t *)message->key.data : 0;
}

static inline bool lmq_is_of_queue(const struct libmq_message *message)
{
    const uint8_t kind = lmq_journal_kind(message);
    return (kind >= LMQ_KIND_QUEUE && kind <= LMQ_KIND_SEEN) || kind == LMQ_KIND_BUCKET;
}

/* The bytes must not be absent. */
static inline struct lmq_input lmq_input_of(struct libmq_bytes bytes)
{
    return (struct lmq_input){bytes.data, (const uint8_t *)bytes.data + bytes.size, false};
}

void lmq_pair_put(struct lmq_buffer *pairs, const struct libmq_record *record);

/* The same, taking over `value`. An empty one is absent. */
void lmq_pair_put_buffer(struct lmq_buffer *pairs, struct libmq_bytes key,
                         struct lmq_buffer *value);

/* Fills the key and value. False at the end, and if the input has failed. */
bool lmq_pair_take(struct lmq_input *pairs, struct libmq_record *record);

/* A named producer. A negative id stands for a deletion. */
struct lmq_name_record {
    char name[LIBMQ_MAX_PRODUCER_NAME + 1];
    int64_t id;
    int16_t epoch;
    enum libmq_last_transaction last; /* this and the next are stored only if it is tracked */
    int64_t timeout_ms;
};

void lmq_name_encode(const struct lmq_name_record *name, struct lmq_buffer *pairs);
int lmq_name_decode(const struct libmq_message *message, struct lmq_name_record *name);

enum lmq_outcome {
    LMQ_OUTCOME_NONE, /* a deletion */
    LMQ_OUTCOME_PREPARED,
    LMQ_OUTCOME_COMMITTED
};

/* A transaction's records in one partition. They are synced. */
struct lmq_stored_part {
    struct lmq_identity identity;
    struct lmq_range range;
};

struct lmq_transaction_record {
    uint64_t key;
    enum lmq_outcome outcome;
    int64_t producer_id;
    int16_t epoch;
    int64_t began_ms;
    char label[LIBMQ_MAX_LABEL + 1];
    struct lmq_stored_part *parts; /* the decoder allocates it, unless it fails */
    size_t part_count;
    struct libmq_bytes effects; /* of a prepared one: the pairs that a commit adds to the journal */
};

void lmq_transaction_encode(const struct lmq_transaction_record *transaction,
                            struct lmq_buffer *pairs);

/* May return LIBMQ_ENOMEM too. */
int lmq_transaction_decode(const struct libmq_message *message,
                           struct lmq_transaction_record *transaction);

#endif
