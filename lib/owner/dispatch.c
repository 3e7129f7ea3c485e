/* Making the public call that a request names. */
#include "owner/private.h"

/* Any of the calls' lists. Each starts with `next`, and is released by libmq_free(). */
union list {
    void *any;
    struct libmq_position *positions;
    struct libmq_metric *metrics;
    struct libmq_partition_info *partitions;
    struct libmq_producer_info *producers;
    struct libmq_group_info *groups;
    struct libmq_group_state *state;
    struct libmq_transaction_info *transactions;
    struct libmq_queue_info *queues;
    struct libmq_job *jobs;
    struct libmq_replica_info *replica;
};

LMQ_UNLOCKED static int change(struct libmq_store *store, const struct lmq_call *call,
                               union list *list, struct lmq_answer *answer)
{
    struct libmq_error *err = &answer->error;
    const char *topic = call->topic;
    const char *name = call->name;
    switch (call->kind) {
    case LMQ_CALL_TOPIC_CREATE:
        return libmq_topic_create(store, topic, call->topic_options, err);
    case LMQ_CALL_TOPIC_ENSURE:
        return libmq_topic_ensure(store, topic, call->topic_options, err);
    case LMQ_CALL_TOPIC_ALTER:
        return libmq_topic_alter(store, topic, call->topic_options, err);
    case LMQ_CALL_TOPIC_DELETE:
        return libmq_topic_delete(store, topic, err);
    case LMQ_CALL_TRIM:
        return libmq_trim(store, topic, call->partition, call->number, err);
    case LMQ_CALL_CLEAN:
        return libmq_clean(store, topic, err);
    case LMQ_CALL_PRODUCER_FORGET:
        return libmq_producer_forget(store, name, err);
    case LMQ_CALL_GROUP_RESET:
        return libmq_group_reset(store, name, topic, call->partition, call->number,
                                 call->reset_options, &list->positions, err);
    case LMQ_CALL_GROUP_COMMIT:
        return libmq_group_commit(store, name, call->offsets, call->offset_count, err);
    case LMQ_CALL_GROUP_DELETE:
        return libmq_group_delete(store, name, err);
    case LMQ_CALL_TRANSACTION_RESOLVE:
        return libmq_transaction_resolve(store, name, call->choice != 0, err);
    case LMQ_CALL_QUEUE_CREATE:
        return libmq_queue_create(store, name, topic, call->queue_options, err);
    case LMQ_CALL_QUEUE_ENSURE:
        return libmq_queue_ensure(store, name, topic, call->queue_options, err);
    case LMQ_CALL_QUEUE_ALTER:
        return libmq_queue_alter(store, name, call->queue_options, err);
    case LMQ_CALL_QUEUE_DELETE:
        return libmq_queue_delete(store, name, err);
    case LMQ_CALL_QUEUE_REDRIVE:
        return libmq_queue_redrive(store, name, &answer->number, err);
    case LMQ_CALL_QUEUE_DISCARD:
        return libmq_queue_discard(store, name, &answer->number, err);
    case LMQ_CALL_QUEUE_CONTROL:
        return libmq_queue_control(store, name, (enum libmq_queue_action)call->choice,
                                   &answer->number, err);
    case LMQ_CALL_JOB_CONTROL:
        return libmq_job_control(store, name, call->job_filter, (enum libmq_job_action)call->choice,
                                 &answer->number, err);
    case LMQ_CALL_FREEZE:
        return lmq_store_freeze(store, topic, call->freeze, err);
    default:
        return lmq_fail(err, LIBMQ_EINVAL, "the request names no call");
    }
}

/* The calls that can safely be made twice. */
LMQ_UNLOCKED static int query(struct libmq_store *store, const struct lmq_call *call,
                              union list *list, struct lmq_answer *answer)
{
    struct libmq_error *err = &answer->error;
    const char *topic = call->topic;
    const char *name = call->name;
    switch (call->kind) {
    case LMQ_CALL_SYNC:
        return libmq_sync(store, topic, LIBMQ_FOREVER, err);
    case LMQ_CALL_STORE_STATS:
        answer->stats.size = sizeof answer->stats;
        return libmq_store_stats(store, &answer->stats, err);
    case LMQ_CALL_METRICS:
        return libmq_metrics_select(store, name, &list->metrics, err);
    case LMQ_CALL_PARTITION_DESCRIBE:
        return libmq_partition_describe(store, topic, call->partition, &list->partitions, err);
    case LMQ_CALL_OFFSET_AT_TIME:
        return libmq_offset_at_time(store, topic, call->partition, call->number, &answer->number,
                                    err);
    case LMQ_CALL_PRODUCER_LIST:
        return libmq_producer_list(store, &list->producers, err);
    case LMQ_CALL_GROUP_LIST:
        return libmq_group_list(store, &list->groups, err);
    case LMQ_CALL_GROUP_POSITIONS:
        return libmq_group_positions(store, name, &list->positions, err);
    case LMQ_CALL_GROUP_COMMITTED:
        return libmq_group_committed(store, name, topic, call->partition, &list->positions, err);
    case LMQ_CALL_GROUP_DESCRIBE:
        return libmq_group_describe(store, name, &list->state, err);
    case LMQ_CALL_TRANSACTION_LIST:
        return libmq_transaction_list(store, &list->transactions, err);
    case LMQ_CALL_QUEUE_LIST:
        return libmq_queue_list(store, &list->queues, err);
    case LMQ_CALL_QUEUE_DESCRIBE:
        return libmq_queue_describe(store, name, &list->queues, err);
    case LMQ_CALL_QUEUE_PEEK:
        return libmq_queue_peek(store, name, (enum libmq_job_state)call->choice,
                                (size_t)call->number, &list->jobs, err);
    case LMQ_CALL_JOB_FIND:
        return libmq_job_find(store, name, call->job_filter, &list->jobs, err);
    case LMQ_CALL_REPLICA_DESCRIBE:
        return libmq_replica_describe(store, &list->replica, err);
    default:
        return lmq_fail(err, LIBMQ_EINVAL, "the request names no call");
    }
}

int lmq_call_make(struct libmq_store *store, const struct lmq_call *call, struct lmq_answer *answer)
{
    union list list = {NULL};
    const int rc = call->kind < LMQ_CALL_SYNC ? change(store, call, &list, answer)
                                              : query(store, call, &list, answer);
    answer->list = list.any;
    return rc;
}
