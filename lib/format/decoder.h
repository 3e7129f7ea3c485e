/* Turns a run of whole batches, whose CRCs the caller has checked, into messages. A good CRC does
 * not make the records well formed, so every length is checked here. A message points into the run,
 * or into the decoder if its batch is compressed. */
#ifndef LMQ_FORMAT_DECODER_H
#define LMQ_FORMAT_DECODER_H

#include "format/codec.h"

#define LMQ_DECODER_MARGIN 2048

enum lmq_decoded {
    LMQ_DECODED_MESSAGE,
    LMQ_DECODED_END,
    LMQ_DECODED_CROWDED, /* call lmq_decoder_forget(), which ends earlier messages, and retry */
    LMQ_DECODED_MALFORMED,
    LMQ_DECODED_NO_CODEC, /* with a codec that this build lacks */
    LMQ_DECODED_TOO_BIG,  /* it expands past `max_batch_bytes` */
    LMQ_DECODED_NO_MEMORY
};

struct lmq_decoder {
    const uint8_t *at; /* the next record, a compressed batch's first, or the end of the batch */
    const uint8_t *batch_end;
    const uint8_t *run_end;
    const uint8_t
        *quick_end; /* a record that starts before this has LMQ_DECODER_MARGIN readable bytes */
    struct lmq_batch batch;
    int32_t left;      /* records of the batch */
    int64_t min_delta; /* of the next one's offset */
    int64_t offset;    /* all before it were delivered, or are to be skipped */
    int64_t idle_from; /* there was nothing to deliver from here up to the next */
    int64_t idle_end;
    struct libmq_header *headers;
    size_t header_count; /* in use by messages handed out */
    bool plain_in_use;   /* likewise */
    size_t header_capacity;

    struct lmq_buffer plain; /* a compressed batch's records */
    const uint8_t *plain_at; /* the next of them; NULL until the batch is expanded */

    /* The caller may set these. */
    size_t max_batch_bytes; /* once expanded, with the header; with 0, no sound batch is too big */
    bool wants_control;     /* deliver the records of control batches too */
    const struct lmq_buffer *bindings; /* deliver only records that match one; or NULL */
};

/* Starts on a run, skipping records before `offset`. Messages from before stay valid. */
void lmq_decoder_start(struct lmq_decoder *decoder, const uint8_t *run, size_t size,
                       int64_t offset);
void lmq_decoder_free(struct lmq_decoder *decoder);

/* Fills all of `message` but topic and partition. A failure repeats on the next call. */
enum lmq_decoded lmq_decoder_next(struct lmq_decoder *decoder, struct libmq_message *message);

/* Decodes one record that is in no batch, and whose offset and timestamp count from 0. It ends the
 * decoder's run, and its earlier messages. */
enum lmq_decoded lmq_decoder_take_bare(struct lmq_decoder *decoder, struct libmq_bytes record,
                                       struct libmq_message *message);

/* Whether lmq_decoder_next() has a batch to expand first, which is too slow to do under a lock. */
bool lmq_decoder_must_expand(struct lmq_decoder *decoder);

/* Loads a varint of one or two bytes, still zigzagged. A longer one gives LMQ_LONG_VARINT or more.
 */
#define LMQ_LONG_VARINT 0x4000U
static inline const uint8_t *lmq_short_varint(const uint8_t *at, size_t *zigzag)
{
    if (at[0] < 0x80) {
        *zigzag = at[0];
        return at + 1;
    }
    *zigzag = at[0] + ((size_t)at[1] << 7) - 0x80;
    return at + 2;
}

static inline const uint8_t *lmq_short_field(const uint8_t *at, struct libmq_bytes *field,
                                             size_t *faults)
{
    size_t length;
    at = lmq_short_varint(at, &length);
    if (length == 1) {
        *field = (struct libmq_bytes){NULL, 0};
        return at;
    }
    *faults |= length | (length & 1) * LMQ_LONG_VARINT;
    *field = (struct libmq_bytes){at, length / 2};
    return at + length / 2;
}

/* lmq_decoder_next() for the usual record: small, with no headers, and not near the run's end, so
 * that its lengths can be checked after they are followed. False leaves the record to that. */
static inline __attribute__((always_inline)) bool lmq_decoder_quick(struct lmq_decoder *decoder,
                                                                    struct libmq_message *message)
{
    size_t length;
    size_t time;
    size_t index;
    if (decoder->at >= decoder->quick_end || decoder->left <= 1)
        return false;
    __builtin_prefetch(decoder->at + LMQ_DECODER_MARGIN / 2);
    __builtin_prefetch(decoder->at + LMQ_DECODER_MARGIN / 2 + 64);
    const uint8_t *at = lmq_short_varint(decoder->at, &length);
    if (length > 2 * (LMQ_DECODER_MARGIN - 16) || length & 1)
        return false;
    const uint8_t *end = at + length / 2;
    at = lmq_short_varint(lmq_short_varint(at + 1, &time), &index);
    size_t faults = time | index | (index & 1) * LMQ_LONG_VARINT;
    if ((at = lmq_short_field(at, &message->key, &faults)) >= end)
        return false;
    at = lmq_short_field(at, &message->value, &faults);
    const uint64_t offset = (uint64_t)decoder->batch.base_offset + index / 2;
    if (faults >= LMQ_LONG_VARINT || at + 1 != end || end > decoder->batch_end || *at != 0 ||
        offset != (uint64_t)decoder->offset ||
        decoder->offset > decoder->batch.end_offset - decoder->left)
        return false;

    message->offset = decoder->offset++;
    message->timestamp =
        (int64_t)((uint64_t)decoder->batch.base_timestamp + (time >> 1 ^ (0 - (time & 1))));
    message->headers = NULL;
    message->header_count = 0;
    decoder->at = end;
    decoder->left--;
    decoder->min_delta = (int64_t)(index / 2 + 1);
    return true;
}

/* The offset, less what it has passed over since its last message. */
static inline int64_t lmq_decoder_delivered(const struct lmq_decoder *decoder)
{
    return decoder->offset == decoder->idle_end ? decoder->idle_from : decoder->offset;
}

/* Passes over the records before a later offset. */
static inline void lmq_decoder_skip_to(struct lmq_decoder *decoder, int64_t offset)
{
    decoder->offset = offset;
}

/* Says that the messages so far are no longer in use. */
static inline void lmq_decoder_forget(struct lmq_decoder *decoder)
{
    decoder->header_count = 0;
    decoder->plain_in_use = false;
}

/* A compressed batch counts in full until its last record is out. */
static inline size_t lmq_decoder_unread(const struct lmq_decoder *decoder)
{
    return (size_t)((uintptr_t)decoder->run_end - (uintptr_t)decoder->at);
}

/* Says that the unread bytes now start at `to`. */
void lmq_decoder_move(struct lmq_decoder *decoder, const uint8_t *to);

/* Decodes a whole run, and returns what stopped it: LMQ_DECODED_END if nothing did. */
enum lmq_decoded lmq_decoder_check(struct lmq_decoder *decoder, const uint8_t *run, size_t size);

/* Finds the run's first record from `*offset` on whose timestamp is at least `*timestamp`, and
 * returns 1 with its own in both. If there is none it returns 0, with `*offset` past the run. */
int lmq_first_record(const uint8_t *run, size_t size, int64_t *offset, int64_t *timestamp,
                     struct libmq_error *err);

/* Describes one of the last four results, and returns its code. */
int lmq_decoder_fail(const struct lmq_decoder *decoder, enum lmq_decoded result,
                     struct libmq_error *err);

#endif
