/* How batches get out of a log. Everything here is called without the engine lock, and sees only
 * what is acknowledged. Damage gives LIBMQ_ECORRUPT, with the offsets that it costs. */
#ifndef LMQ_LOG_READ_H
#define LMQ_LOG_READ_H

#include "log/log.h"

/* Where a reader's last run ended, which spares the next one a search. Zeroed, it is no help. */
struct lmq_place {
    int64_t segment_base;
    int64_t edition;
    struct lmq_mark mark;
};

/* Whole, verified batches inside a window. */
struct lmq_run {
    const uint8_t *data;
    size_t size;
};

/* Reads a run whose first batch holds `offset`. The run is empty at the end of the log, which for
 * committed records is the stable offset; and then aborted batches are hidden, as markers are. */
int lmq_log_read(struct lmq_log *log, enum libmq_isolation isolation, int64_t offset,
                 struct lmq_place *place, struct lmq_buffer *window, struct lmq_run *run,
                 struct libmq_error *err);

/* Finds the first record with at least this timestamp, or else the end. If damage may hide it, the
 * answer is where the damage starts, so that a reader hears of it. */
int lmq_log_find_time(struct lmq_log *log, enum libmq_isolation isolation, int64_t timestamp,
                      int64_t *offset, struct libmq_error *err);

/* How far a reader at `offset` is behind: in bytes from the start of its batch, and by the
 * timestamp of its next record, which is negative if there is none. */
int lmq_log_lag(struct lmq_log *log, int64_t offset, int64_t *bytes, int64_t *timestamp,
                struct libmq_error *err);

/* Whole batches in a file that stays open until lmq_span_release(). */
struct lmq_span {
    struct lmq_segment *segment;
    int fd;
    struct lmq_mark from;
    struct lmq_mark to;
    int64_t first_offset; /* what lies from here up to `from` is left out; `to` may be `from` */
    struct libmq_aborted *aborted; /* for the caller to free, also after a failure */
    size_t aborted_count;
    size_t aborted_capacity;
};

/* Finds a span that starts at `offset` or before, which must be before the end for its isolation.
 * `max_bytes` is filled in. Unless it must verify, or meets damage, a hole in the index or a
 * transaction, it reads only batch headers. */
int lmq_log_span(struct lmq_log *log, int64_t offset, const struct libmq_slice_options *options,
                 struct lmq_span *span, struct libmq_error *err);
void lmq_span_release(const struct lmq_span *span);

#endif
