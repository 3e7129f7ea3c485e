/* Telling a consumer's host that a poll has something to do, and leaving a call. */
#include "consumer/private.h"

void lmq_consumer_watch_for_stall(struct libmq_consumer *consumer)
{
    const int64_t timeout_ms = consumer->options.stall_timeout_ms;
    if (timeout_ms > 0 && consumer->owes_poll && !consumer->in_call && !consumer->expired &&
        !lmq_runtime_is_closing(lmq_consumer_runtime(consumer)))
        lmq_task_post_background(lmq_consumer_runtime(consumer), &consumer->stall_timer,
                                 (timeout_ms + LMQ_STALL_TICKS - 1) / LMQ_STALL_TICKS);
}

void lmq_consumer_plan_commit(struct libmq_consumer *consumer)
{
    if (consumer->options.auto_commit_ms > 0 &&
        !lmq_runtime_is_closing(lmq_consumer_runtime(consumer)))
        lmq_task_post_background(lmq_consumer_runtime(consumer), &consumer->commit_timer,
                                 consumer->options.auto_commit_ms);
}

LMQ_LOCKED static void ask_for_poll(struct libmq_consumer *consumer)
{
    if (!consumer->in_call && !lmq_runtime_is_closing(lmq_consumer_runtime(consumer)))
        lmq_events_signal(consumer->options.events, &consumer->poll_post, LIBMQ_EVENT_POLL,
                          consumer->options.context);
    lmq_consumer_watch_for_stall(consumer);
}

void lmq_consumer_wake(struct libmq_consumer *consumer)
{
    consumer->owes_poll = true;
    atomic_store_explicit(&consumer->notified, true, memory_order_relaxed);
    pthread_cond_signal(&consumer->handle.cond);
    ask_for_poll(consumer);
}

int lmq_consumer_leave(struct libmq_consumer *consumer, int rc)
{
    consumer->in_call = false;
    consumer->quiet_ticks = 0;
    if (consumer->owes_poll)
        ask_for_poll(consumer);
    else
        lmq_events_withdraw(consumer->options.events, &consumer->poll_post);
    return lmq_leave(consumer->handle.store, rc);
}

void lmq_consumer_keep_alive(struct libmq_consumer *consumer, struct lmq_topic *topic,
                             struct lmq_block *block)
{
    lmq_block_drop(consumer->block);
    consumer->block = block;
    if (topic)
        lmq_topic_hold(topic);
    if (consumer->named)
        lmq_topic_drop(consumer->named);
    consumer->named = topic;
}
