#include "consumer/ahead.h"

#define FAST_RUN_NS LMQ_NS_PER_MS

LMQ_LOCKED static void release(struct lmq_stream *stream)
{
    lmq_list_remove(&stream->link);
    lmq_topic_drop(stream->topic);
    stream->topic = NULL;
    stream->log = NULL;
}

LMQ_LOCKED static void occupy(struct lmq_stream *stream, struct lmq_topic *topic,
                              struct lmq_log *log, struct lmq_place place)
{
    *stream = (struct lmq_stream){.topic = topic, .log = log, .place = place};
    lmq_topic_hold(topic);
}

static struct lmq_stream *find(const struct lmq_list *list, const struct lmq_log *log)
{
    LMQ_LIST_EACH (stream, list, struct lmq_stream, link)
        if (stream->log == log)
            return stream;
    return NULL;
}

LMQ_LOCKED static size_t depth_of(const struct lmq_ahead *ahead)
{
    bool is_deep = ahead->is_fast;
    LMQ_LIST_EACH (fetch, &ahead->fetched, struct lmq_fetch, stream.link)
        is_deep = is_deep && fetch->run.size <= LMQ_SCAN_WINDOW;
    return is_deep ? LMQ_AHEAD_RUNS : LMQ_AHEAD_FEW_RUNS;
}

LMQ_LOCKED static struct lmq_fetch *free_fetch(struct lmq_ahead *ahead)
{
    for (size_t i = 0, depth = depth_of(ahead); i < depth; i++)
        if (!ahead->fetches[i].stream.topic)
            return &ahead->fetches[i];
    return NULL;
}

LMQ_LOCKED static void post(struct lmq_ahead *ahead)
{
    if (ahead->turns.first && !ahead->reading && free_fetch(ahead) &&
        !lmq_runtime_is_closing(ahead->runtime))
        lmq_task_post_background(ahead->runtime, &ahead->task, 0);
}

/* Schedules reading ahead if the run that ended at `place` was full, and the log has more. */
LMQ_LOCKED static void follow(struct lmq_ahead *ahead, struct lmq_topic *topic, struct lmq_log *log,
                              struct lmq_place place, size_t run_size)
{
    if (run_size < LMQ_SCAN_WINDOW / 2 || run_size > LMQ_SCAN_WINDOW ||
        place.mark.offset >= lmq_log_end(log, ahead->isolation))
        return;
    for (struct lmq_stream *stream = ahead->streams; stream < ahead->streams + LMQ_AHEAD_STREAMS;
         stream++) {
        if (!stream->topic) {
            occupy(stream, topic, log, place);
            lmq_list_push(&ahead->turns, &stream->link);
            return;
        }
    }
}

LMQ_MAY_UNLOCK static void fetch_next(struct lmq_task *task)
{
    struct lmq_ahead *ahead = (struct lmq_ahead *)task;
    struct lmq_stream *turn = LMQ_LIST_FIRST(&ahead->turns, struct lmq_stream, link);
    struct lmq_fetch *fetch = free_fetch(ahead);
    if (turn && fetch) {
        struct lmq_stream *stream = &fetch->stream;
        occupy(stream, turn->topic, turn->log, turn->place);
        release(turn);
        fetch->offset = stream->place.mark.offset;
        ahead->reading = fetch;
        ahead->reading_in_vain = false;
        lmq_unlock(ahead->runtime);
        const int rc = lmq_log_read(stream->log, ahead->isolation, fetch->offset, &stream->place,
                                    &fetch->window, &fetch->run, NULL);
        lmq_lock(ahead->runtime);
        ahead->reading = NULL;
        if (rc == 0 && !ahead->reading_in_vain) {
            lmq_list_push(&ahead->fetched, &stream->link);
            follow(ahead, stream->topic, stream->log, stream->place, fetch->run.size);
        } else {
            release(stream);
        }
    }
    post(ahead);
    if (ahead->awaited)
        pthread_cond_signal(ahead->cond);
}

void lmq_ahead_init(struct lmq_ahead *ahead, struct lmq_runtime *runtime,
                    enum libmq_isolation isolation, pthread_cond_t *cond)
{
    *ahead = (struct lmq_ahead){
        .task.run = fetch_next, .runtime = runtime, .isolation = isolation, .cond = cond};
}

void lmq_ahead_forget(struct lmq_ahead *ahead, const struct lmq_log *log)
{
    for (struct lmq_stream *stream;
         (stream = find(&ahead->fetched, log)) || (stream = find(&ahead->turns, log));)
        release(stream);
    ahead->reading_in_vain |= ahead->reading && ahead->reading->stream.log == log;
}

/* A run is worth waiting for if it is being read, or if a background thread has only to wake up. */
LMQ_LOCKED static bool is_coming(const struct lmq_ahead *ahead, const struct lmq_log *log,
                                 int64_t offset)
{
    const struct lmq_runtime *runtime = ahead->runtime;
    const struct lmq_stream *turn = LMQ_LIST_FIRST(&ahead->turns, struct lmq_stream, link);
    if (ahead->reading)
        return ahead->reading->stream.log == log && ahead->reading->offset == offset;
    return turn && turn->log == log && turn->place.mark.offset == offset &&
           lmq_task_is_about_to_run(runtime, &ahead->task);
}

int lmq_ahead_read(struct lmq_ahead *ahead, struct lmq_topic *topic, struct lmq_log *log,
                   int64_t offset, struct lmq_place *place, struct lmq_buffer *window,
                   struct lmq_run *run, struct libmq_error *err)
{
    struct lmq_fetch *fetch;
    const int64_t now = lmq_now_ns(ahead->runtime);
    ahead->is_fast = now - ahead->asked_at < FAST_RUN_NS;
    ahead->asked_at = now;
    ahead->awaited = true;
    while (!(fetch = (struct lmq_fetch *)find(&ahead->fetched, log)) &&
           is_coming(ahead, log, offset))
        lmq_wait(ahead->runtime, ahead->cond, LMQ_NEVER);
    ahead->awaited = false;

    int rc = 0;
    if (fetch && fetch->offset == offset) {
        const struct lmq_buffer spent = *window;
        *window = fetch->window;
        *run = fetch->run;
        *place = fetch->stream.place;
        fetch->window = spent;
        if (spent.capacity > 2 * LMQ_SCAN_WINDOW)
            lmq_buffer_free(&fetch->window);
        release(&fetch->stream);
    } else {
        lmq_ahead_forget(ahead, log);
        lmq_unlock(ahead->runtime);
        rc = lmq_log_read(log, ahead->isolation, offset, place, window, run, err);
        lmq_lock(ahead->runtime);
        follow(ahead, topic, log, *place, run->size);
    }
    post(ahead);
    return rc;
}

void lmq_ahead_rest(struct lmq_ahead *ahead)
{
    for (size_t i = 0; i < LMQ_AHEAD_RUNS; i++)
        if (!ahead->fetches[i].stream.topic)
            lmq_buffer_free(&ahead->fetches[i].window);
}

void lmq_ahead_close(struct lmq_ahead *ahead)
{
    lmq_task_cancel(ahead->runtime, &ahead->task);
    lmq_ahead_rest(ahead);
}
