/* A log's time in flight. writer.c decides what it does next, and flight.c does it. */
#ifndef LMQ_LOG_FLIGHT_H
#define LMQ_LOG_FLIGHT_H

#include "log/append.h"

#define LMQ_MAX_PIECES 128
#define LMQ_PAD_PIECES 16

struct lmq_flight {
    struct lmq_log *log;
    struct lmq_segment *segment; /* pinned, once the log is prepared */
    struct lmq_request write;
    struct lmq_request sync;
    struct lmq_summary covered; /* by the sync */
    int64_t sync_began;
    int64_t overlap_bytes; /* written behind the sync */
    int64_t batch_bytes;   /* of the write, without its padding */
    uint32_t partial;      /* bytes of the first queued batch that are written */
    bool preparing;        /* or compressing; nothing else starts meanwhile */
    bool compressing;
    bool writing;
    bool syncing;
    bool has_written;
    bool gives_way;  /* to a starved log */
    bool overlapped; /* the write began during a sync, or while one was put off */
    bool sync_turn;  /* a write that began after the last sync has ended */
    struct iovec pieces[LMQ_MAX_PIECES + LMQ_PAD_PIECES];
};

static inline const struct lmq_append *lmq_first_queued(const struct lmq_log *log)
{
    return LMQ_LIST_FIRST(&log->queue, struct lmq_append, link);
}

/* A marker may use the reserve, since until it is written its transaction can't be trimmed. */
static inline bool lmq_may_draw(const struct lmq_log *log, const struct lmq_append *append)
{
    return log->is_internal || lmq_append_is_marker(append);
}

/* Whether it would take space that the reserve has given up. */
static inline bool lmq_must_wait_for_reserve(const struct lmq_log *log,
                                             const struct lmq_append *append)
{
    return log->engine->reserve.is_short && !lmq_may_draw(log, append);
}

/* Each starts a request, or `by_caller` carries it out, releasing the engine lock meanwhile. */
void lmq_flight_write(struct lmq_log *log, bool by_caller);
void lmq_flight_sync(struct lmq_log *log, bool by_caller);

/* For queued batches that could not be written. If the disk is full and another segment can be
 * dropped, they are tried again shortly. Else they are rejected, with a notice. */
void lmq_log_retry_or_reject(struct lmq_log *log, const struct libmq_error *cause);

#endif
