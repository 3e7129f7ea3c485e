/* Reads single records. It keeps the run of batches around the last record, since the next is
 * usually in the same run. */
#ifndef LMQ_QUEUE_RECORD_READER_H
#define LMQ_QUEUE_RECORD_READER_H

#include "format/bucket.h"
#include "format/decoder.h"
#include "store/store.h"

/* A zeroed reader is ready for use. */
struct lmq_record_reader {
    const struct lmq_log *log;
    struct lmq_buffer window;
    struct lmq_place place;
    struct lmq_run run;
    struct lmq_range range; /* of the run */
    uint32_t misses;        /* the latest records in a row that each needed a read */
    struct lmq_decoder decoder;
    struct lmq_decoder body_decoder;
    struct libmq_message message; /* the last that was found */
};

/* Returns 1 with the first committed record from `offset` up to `end`, or 0 if there is none. */
LMQ_MAY_UNLOCK int lmq_record_reader_find(struct lmq_record_reader *reader, struct lmq_log *log,
                                          int64_t offset, int64_t end, struct libmq_error *err);

/* For a job that was copied into the journal, replaces `message` with the job's own record. The
 * journal's record may be a bucket. Returns as the next call does. */
int lmq_record_reader_unwrap(struct lmq_record_reader *reader, int32_t partition, int64_t offset,
                             struct libmq_error *err);

/* Finds a job in the bucket that `message` is. */
bool lmq_record_reader_find_item(const struct lmq_record_reader *reader, int32_t partition,
                                 int64_t offset, struct lmq_bucket_item *item);

/* Sets `message` from what lmq_body_store() has encoded. Returns 1, 0 if that is malformed, or
 * LIBMQ_ENOMEM. */
int lmq_record_reader_take_body(struct lmq_record_reader *reader, struct libmq_bytes body,
                                struct libmq_error *err);

void lmq_record_reader_free(struct lmq_record_reader *reader);

#endif
