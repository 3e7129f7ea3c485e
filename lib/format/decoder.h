/* Turns a run of whole batches, whose CRCs the caller has checked, into messages. A good CRC does
 * not make the records well formed, so every length is checked here. */
#ifndef LMQ_FORMAT_DECODER_H
#define LMQ_FORMAT_DECODER_H

#include "format/batch.h"

enum lmq_decoded {
    LMQ_DECODED_MESSAGE,
    LMQ_DECODED_END,
    LMQ_DECODED_CROWDED, /* call lmq_decoder_forget(), which ends earlier messages, and retry */
    LMQ_DECODED_MALFORMED,
    LMQ_DECODED_COMPRESSED,
    LMQ_DECODED_NO_MEMORY
};

struct lmq_decoder {
    const uint8_t *at; /* the next record, or the end of its batch */
    const uint8_t *batch_end;
    const uint8_t *run_end;
    struct lmq_batch batch;
    int32_t left;   /* records of the batch */
    int64_t offset; /* all before it were delivered, or are to be skipped */
    struct libmq_header *headers;
    size_t header_count; /* in use by messages handed out */
    size_t header_capacity;
};

/* Starts on a run, skipping records before `offset`. Messages from before stay valid. */
void lmq_decoder_start(struct lmq_decoder *decoder, const uint8_t *run, size_t size,
                       int64_t offset);
void lmq_decoder_free(struct lmq_decoder *decoder);

/* Fills all of `message` but topic and partition. A failure repeats on the next call. */
enum lmq_decoded lmq_decoder_next(struct lmq_decoder *decoder, struct libmq_message *message);

/* Says that the messages so far are no longer in use. */
static inline void lmq_decoder_forget(struct lmq_decoder *decoder)
{
    decoder->header_count = 0;
}

static inline size_t lmq_decoder_unread(const struct lmq_decoder *decoder)
{
    return (size_t)((uintptr_t)decoder->run_end - (uintptr_t)decoder->at);
}

/* Says that the unread bytes now start at `to`. */
void lmq_decoder_move(struct lmq_decoder *decoder, const uint8_t *to);

/* Describes one of the last three results, and returns its code. */
int lmq_decoder_fail(const struct lmq_decoder *decoder, enum lmq_decoded result,
                     struct libmq_error *err);

#endif
