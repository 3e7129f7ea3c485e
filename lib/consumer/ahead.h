/* When a consumer has a backlog, a background thread reads and verifies the next runs while the
 * consumer decodes this one. Those runs are only a cache. If one is missing, stale or failed, the
 * consumer reads it itself. */
#ifndef LMQ_CONSUMER_AHEAD_H
#define LMQ_CONSUMER_AHEAD_H

#include "topic/topic.h"

#define LMQ_AHEAD_STREAMS 16

/* A fast consumer of small records gets all the runs, and any other gets a few. With only two, a
 * fast consumer and the background thread take turns to sleep. The scheduler then leaves both on
 * one core. */
#define LMQ_AHEAD_RUNS 8
#define LMQ_AHEAD_FEW_RUNS 2

/* A stream is a partition with a backlog. A fetch is one run of it. Either is unused while its
 * `topic` is NULL. */
struct lmq_stream {
    struct lmq_link link;
    struct lmq_topic *topic; /* a reference, which keeps the log */
    struct lmq_log *log;
    struct lmq_place place; /* where the next run starts */
};

struct lmq_fetch {
    struct lmq_stream stream;
    int64_t offset;
    struct lmq_buffer window;
    struct lmq_run run;
};

struct lmq_ahead {
    struct lmq_task task LMQ_GUARDED;
    struct lmq_runtime *runtime;
    enum libmq_isolation isolation;
    pthread_cond_t *cond;
    struct lmq_list turns LMQ_GUARDED;   /* of streams */
    struct lmq_list fetched LMQ_GUARDED; /* oldest first */
    struct lmq_fetch *reading LMQ_GUARDED;
    int64_t asked_at LMQ_GUARDED; /* for the latest run */
    bool is_fast LMQ_GUARDED;
    bool reading_in_vain LMQ_GUARDED;
    bool awaited LMQ_GUARDED;
    struct lmq_stream streams[LMQ_AHEAD_STREAMS] LMQ_GUARDED;
    struct lmq_fetch fetches[LMQ_AHEAD_RUNS] LMQ_GUARDED;
};

void lmq_ahead_init(struct lmq_ahead *ahead, struct lmq_runtime *runtime,
                    enum libmq_isolation isolation, pthread_cond_t *cond);

/* Returns the run if it was read ahead, and otherwise calls lmq_log_read(). */
LMQ_MAY_UNLOCK int lmq_ahead_read(struct lmq_ahead *ahead, struct lmq_topic *topic,
                                  struct lmq_log *log, int64_t offset, struct lmq_place *place,
                                  struct lmq_buffer *window, struct lmq_run *run,
                                  struct libmq_error *err);

/* Drops the stream and the runs of one log. */
LMQ_LOCKED void lmq_ahead_forget(struct lmq_ahead *ahead, const struct lmq_log *log);

/* Frees the memory that is not in use. */
LMQ_LOCKED void lmq_ahead_rest(struct lmq_ahead *ahead);

/* Every log must have been forgotten first. */
LMQ_MAY_UNLOCK void lmq_ahead_close(struct lmq_ahead *ahead);

#endif
