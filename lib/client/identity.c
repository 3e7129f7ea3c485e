/* Whose a producer's batches are: stamping them, and the public calls about names. */
#include "client/producer.h"

#include "txn/name.h"

#include <inttypes.h>

/* How soon a wait notices that a predecessor's batch has failed. */
#define LOOK_MS 10

static struct lmq_transaction *open_transaction(const struct libmq_producer *producer)
{
    struct lmq_transaction *transaction = producer->holder.transaction;
    return transaction && transaction->stage == LMQ_OPEN ? transaction : NULL;
}

static int enlist(struct lmq_producer_lane *lane, struct lmq_transaction *transaction,
                  struct libmq_error *err)
{
    struct lmq_topic *topic = lane->route->topic;
    if (lane->lane.log->memory)
        return lmq_fail(err, LIBMQ_EINVAL,
                        "topic \"%s\" is in memory, so a transaction can't produce to it",
                        topic->entry.name);
    if (lane->transaction == lane->route->producer->transactions)
        return 0;
    const int rc = lmq_transaction_enlist(transaction, lane->lane.log, topic, err);
    if (rc == 0) {
        topic->references++;
        lane->transaction = lane->route->producer->transactions;
    }
    return rc;
}

static int check_theirs(const struct libmq_producer *producer, struct lmq_stamp stamp,
                        struct libmq_error *err)
{
    const struct lmq_holder *holder = &producer->holder;
    if (stamp.producer_id != holder->id &&
        (stamp.kind || stamp.producer_id >= LIBMQ_FIRST_NAMED_ID))
        return lmq_fail(err, LIBMQ_EINVAL,
                        "the batch is transactional or a name's, so it must go through the "
                        "producer with its id, %" PRId64,
                        stamp.producer_id);
    if (stamp.producer_id == holder->id && stamp.epoch != holder->epoch)
        return lmq_fail(err, LIBMQ_EFENCED, "the batch has epoch %d, but its producer has %d",
                        stamp.epoch, holder->epoch);
    if (!stamp.kind != !open_transaction(producer))
        return lmq_fail(err, LIBMQ_EINVAL, "the batch is%s transactional, but the producer %s",
                        stamp.kind ? "" : " not",
                        stamp.kind ? "has no open transaction" : "is in a transaction");
    return 0;
}

int lmq_receipt_stamp(struct lmq_receipt *receipt, struct libmq_error *err)
{
    struct lmq_append *append = &receipt->append;
    struct lmq_producer_lane *lane = (struct lmq_producer_lane *)append->lane;
    const struct libmq_producer *producer = lane->route->producer;
    const struct lmq_holder *holder = &producer->holder;
    struct lmq_transaction *transaction = open_transaction(producer);
    struct lmq_stamp *stamp = &append->batch.stamp;
    const bool is_theirs = stamp->producer_id >= 0;
    if (!is_theirs && !transaction && (!holder->name || lane->lane.log->memory))
        return 0;
    int rc = is_theirs ? check_theirs(producer, *stamp, err) : 0;
    if (rc != 0 || (transaction && (rc = enlist(lane, transaction, err)) != 0))
        return rc;
    if (!lmq_append_attribute(append, is_theirs ? stamp->producer_id : holder->id))
        return lmq_fail_memory(err);
    if (!is_theirs)
        *stamp =
            (struct lmq_stamp){holder->id, lmq_source_next_sequence(append->source, holder->epoch),
                               holder->epoch, transaction ? LMQ_BATCH_TRANSACTIONAL : 0};
    append->durable |= transaction != NULL;
    return 0;
}

int lmq_producer_name_check(const char *name, struct libmq_error *err)
{
    return lmq_name_check("producer", name, LIBMQ_MAX_PRODUCER_NAME, err);
}

int64_t libmq_producer_id(const struct libmq_producer *producer)
{
    return producer ? producer->holder.id : -1;
}

int16_t libmq_producer_epoch(const struct libmq_producer *producer)
{
    if (!producer || producer->holder.id < 0)
        return -1;
    return producer->holder.epoch;
}

/* What a fenced predecessor had queued is still written. The answer must also outlast a crash. */
static int count_in(struct lmq_log *log, int64_t id, int64_t *records, struct libmq_error *err)
{
    struct lmq_engine *engine = log->engine;
    struct lmq_source *source = lmq_source_find(log->ledger, id);
    if (log->memory)
        return lmq_fail(err, LIBMQ_EINVAL, "topic \"%s\" is in memory, and keeps no progress",
                        log->topic);
    if (!source)
        return log->problem ? lmq_log_fail(log, err) : 0;
    source->pins++;
    log->awaited++;
    while (source->queued > 0)
        lmq_engine_wait(engine, &engine->quiet, lmq_engine_deadline(engine, LOOK_MS));
    log->awaited--;
    int rc = lmq_writer_sync(log, log->ledger->end, err);
    if (rc == 0 && source->is_enlisted)
        rc = lmq_fail(err, LIBMQ_EBUSY, "%s: the producer has an unfinished transaction there",
                      log->directory);
    source->pins--;
    *records += source->records;
    return rc == 0 ? 0 : lmq_log_blame(log, rc, err);
}

static int count_progress(struct libmq_producer *producer, const struct lmq_topic *topic,
                          int32_t partition, int64_t *records, struct libmq_error *err)
{
    const struct lmq_holder *holder = &producer->holder;
    const bool all = partition == LIBMQ_ALL_PARTITIONS;
    int rc = all ? 0 : lmq_topic_check_partition(topic, partition, err);
    if (rc == 0 && !holder->name)
        rc = lmq_fail(err, LIBMQ_EINVAL, "a producer needs a `name` to have progress");
    if (rc == 0)
        rc = lmq_producer_flush(producer, LIBMQ_FOREVER, err);
    for (int32_t i = all ? 0 : partition;
         rc == 0 && i < topic->entry.partitions && (all || i == partition); i++)
        rc = count_in(topic->logs[i], holder->id, records, err);
    return rc == 0 && holder->veto == LIBMQ_EFENCED ? lmq_holder_fail(holder, err) : rc;
}

int libmq_producer_stored(struct libmq_producer *producer, const char *topic, int32_t partition,
                          int64_t *records, struct libmq_error *err)
{
    if (!producer || !records)
        return lmq_fail_null(err, producer ? "records" : "producer");
    struct libmq_store *store = producer->handle.store;
    struct lmq_topic *found;
    int64_t sum = 0;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    if ((rc = lmq_store_topic(store, topic, &found, err)) == 0) {
        rc = lmq_store_confirm(store, found, count_progress(producer, found, partition, &sum, err),
                               err);
        lmq_topic_drop(found);
    }
    if (rc == 0)
        *records = sum;
    return lmq_leave(store, rc);
}

int libmq_producer_list(struct libmq_store *store, struct libmq_producer_info **producers,
                        struct libmq_error *err)
{
    if (!producers)
        return lmq_fail_null(err, "producers");
    *producers = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct lmq_chain chain = {0};
    const struct lmq_table *names = &store->coordinator.names;
    rc = lmq_follow_journal(store, err);
    for (size_t i = 0; rc == 0 && i < names->count; i++) {
        const struct lmq_name *name = names->rows[i].item;
        struct libmq_producer_info *info =
            lmq_chain_add(&chain, sizeof *info, strlen(name->text) + 1);
        if (info)
            *info = (struct libmq_producer_info){
                .name = lmq_chain_text(&chain, name->text), .id = name->id, .epoch = name->epoch};
    }
    return lmq_leave(store, lmq_chain_finish(&chain, rc, producers, err));
}

static bool has_id(const void *id, const struct lmq_source *source)
{
    return source->id == *(const int64_t *)id;
}

static int forget_in(void *id, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;
    if (lmq_source_find(log->ledger, *(int64_t *)id))
        lmq_ledger_purge(log->ledger, has_id, id);
    return 0;
}

int libmq_producer_forget(struct libmq_store *store, const char *name, struct libmq_error *err)
{
    int64_t id = -1;
    int rc = lmq_producer_name_check(name, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    if ((rc = lmq_check_writable(store, err)) == 0 &&
        (rc = lmq_name_forget(&store->coordinator, name, &id, err)) == 0)
        lmq_partitions_visit(store, forget_in, &id, NULL);
    return lmq_leave(store, rc);
}
