/* The file that is to replace a run of finished segments. Its batches tile the same offsets: each
 * stretches over the gap behind it. These are called without the engine lock. */
#ifndef LMQ_LOG_DRAFT_H
#define LMQ_LOG_DRAFT_H

#include "format/codec.h"
#include "log/log.h"

struct lmq_draft {
    struct lmq_log *log;
    struct lmq_segment *segment; /* what is in `output` counts as written; NULL if none is open */
    int fd;
    int64_t cost;      /* in the accounts */
    bool ignores_caps; /* it was past one already, and this may be the way back */
    int64_t flushed;
    struct lmq_buffer output;

    /* The batch that is being filled, if it has records. It starts at the segment's end. */
    struct lmq_builder batch;
    struct lmq_buffer batch_bytes;
    enum lmq_codec codec;
};

int lmq_draft_open(struct lmq_draft *draft, struct lmq_log *log, int64_t base, int64_t edition,
                   struct libmq_error *err);

/* Adds a batch as it is, but for its producer. */
int lmq_draft_copy(struct lmq_draft *draft, const uint8_t *data, const struct lmq_batch *batch,
                   struct libmq_error *err);

/* Adds one record, under its own offset. */
int lmq_draft_add(struct lmq_draft *draft, const struct libmq_message *message,
                  enum lmq_codec codec, struct libmq_error *err);

/* Ends the batch that is being filled, if any, so that the next starts at `offset`. */
int lmq_draft_break(struct lmq_draft *draft, int64_t offset, struct libmq_error *err);

/* Makes it reach `end_offset`, and puts it on stable storage. */
int lmq_draft_finish(struct lmq_draft *draft, int64_t end_offset, struct libmq_error *err);

/* Deletes the file, unless `is_listed`: then the log has taken over its segment. */
void lmq_draft_close(struct lmq_draft *draft, bool is_listed);

#endif
