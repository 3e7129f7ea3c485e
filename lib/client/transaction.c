/* The public calls that take a producer through a transaction. */
#include "client/pledge.h"
#include "client/producer.h"

/* What a transaction's record takes: beside its parts, and for each. */
#define RECORD_BYTES 512
#define PART_BYTES 48

static struct libmq_store *store_of(const struct libmq_producer *producer)
{
    return producer->handle.store;
}

static int enter(struct libmq_producer *producer, struct libmq_error *err)
{
    return producer ? lmq_enter(store_of(producer), err) : lmq_fail_null(err, "producer");
}

static int fail_none(struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_EINVAL, "the producer has no transaction; begin one first");
}

static int check_label(const char *label, struct libmq_error *err)
{
    return lmq_name_check("label", label, LIBMQ_MAX_LABEL, err);
}

/* The consumer's share of a call that is already inside the store. */
static int step_into(struct libmq_consumer *consumer, struct libmq_error *err)
{
    consumer->in_call = true;
    lmq_consumer_note_offset(consumer);
    return lmq_consumer_refresh(consumer, err);
}

static void let_go(struct libmq_producer *producer)
{
    const struct lmq_transaction *transaction = producer->holder.transaction;
    if (lmq_transaction_is_decided(transaction) && !transaction->commits)
        producer->last_abort = ++store_of(producer)->aborts;
    producer->pledge = NULL;
    lmq_holder_let_go(&producer->holder);
}

/* For a host that now hears that its transaction was aborted, which also answers for the records of
 * it that failed. */
static void let_go_of_aborted(struct libmq_producer *producer)
{
    lmq_producer_flush(producer, LIBMQ_FOREVER, NULL);
    if (producer->pledge)
        lmq_pledge_rewind(producer->pledge);
    let_go(producer);
}

/* Waits for the transaction, and says what became of it. It is let go unless it is prepared. */
static int conclude(struct libmq_producer *producer, struct libmq_error *err)
{
    struct lmq_transaction *transaction = producer->holder.transaction;
    lmq_transaction_await(transaction);
    if (lmq_transaction_is_decided(transaction) && !transaction->commits) {
        const int rc = lmq_holder_fail(&producer->holder, err);
        let_go_of_aborted(producer);
        return rc;
    }
    const int rc = transaction->failure.code != 0 ? lmq_error_copy(err, &transaction->failure) : 0;
    if (transaction->stage == LMQ_IN_DOUBT)
        lmq_error_prefix(err, "the transaction is in doubt until the store is reopened");
    if (transaction->stage != LMQ_PREPARED)
        let_go(producer);
    return rc;
}

/* Leaves the store, with the consumer brought up to what has happened. */
static int leave(struct libmq_producer *producer, struct libmq_consumer *consumer, int rc)
{
    if (!consumer)
        return lmq_leave(store_of(producer), rc);
    step_into(consumer, NULL);
    return lmq_consumer_leave(consumer, rc);
}

static struct libmq_consumer *consumer_of(const struct libmq_producer *producer)
{
    return producer->pledge ? producer->pledge->consumer : NULL;
}

static int check_can_begin(struct libmq_producer *producer, struct libmq_error *err)
{
    const struct lmq_transaction *last = producer->holder.transaction;
    if (store_of(producer)->engine.diskless)
        return lmq_fail(err, LIBMQ_EINVAL, "a store with no directory has no transactions");
    if (last && last->was_prepared && last->stage >= LMQ_IN_DOUBT)
        let_go(producer);
    else if (last && last->stage == LMQ_OPEN && !producer->holder.veto)
        return lmq_fail(err, LIBMQ_EINVAL, "the producer is in a transaction; end that first");
    else if (last && !last->was_prepared) {
        lmq_transaction_abort(producer->holder.transaction, NULL);
        return conclude(producer, err);
    }
    /* Its earlier records must not share a batch, or a fate, with the transaction's. */
    int rc = producer->holder.veto == LIBMQ_EFENCED
                 ? 0
                 : lmq_producer_flush(producer, LIBMQ_FOREVER, err);
    if (rc == 0 && producer->holder.veto == LIBMQ_EFENCED)
        rc = lmq_holder_fail(&producer->holder, err);
    return rc;
}

static int begin(struct libmq_producer *producer, struct libmq_consumer *consumer,
                 struct libmq_error *err)
{
    struct libmq_store *store = store_of(producer);
    int rc = check_can_begin(producer, err);
    if (rc == 0 && producer->holder.transaction)
        rc = lmq_fail(err, LIBMQ_EBUSY,
                      "the producer's transaction %s is prepared; resolve that first",
                      lmq_quote(producer->holder.transaction->record.label).text);
    if (rc == 0 && consumer && (rc = lmq_pledge_check(consumer, store, err)) == 0)
        rc = lmq_consumer_check_abort(consumer, producer->last_abort, err);
    if (rc != 0 || (rc = lmq_transaction_begin(&store->coordinator, &producer->holder,
                                               producer->options.transaction_timeout_ms, err)) != 0)
        return rc;
    producer->transactions++;
    if (!consumer ||
        (producer->pledge = lmq_pledge_new(store, producer->holder.transaction, consumer)))
        return 0;
    lmq_transaction_abort(producer->holder.transaction, NULL);
    let_go(producer);
    return lmq_fail_memory(err);
}

int libmq_transaction_begin(struct libmq_producer *producer, struct libmq_consumer *consumer,
                            struct libmq_error *err)
{
    const int rc = enter(producer, err);
    return rc != 0 ? rc : lmq_leave(store_of(producer), begin(producer, consumer, err));
}

int lmq_producer_check_open(const struct libmq_producer *producer, struct libmq_error *err)
{
    const struct lmq_holder *holder = &producer->holder;
    if (holder->veto)
        return lmq_holder_fail(holder, err);
    return holder->transaction && holder->transaction->stage == LMQ_OPEN ? 0 : fail_none(err);
}

/* One that joins a transaction which has been aborted meanwhile must be rewound with it. */
static int bind(struct libmq_producer *producer, struct libmq_consumer *consumer,
                struct libmq_error *err)
{
    struct libmq_store *store = store_of(producer);
    struct lmq_transaction *transaction = producer->holder.transaction;
    const int verdict = lmq_producer_check_open(producer, err);
    if (verdict != 0 && (!transaction || transaction->was_prepared))
        return verdict;
    if (producer->pledge)
        return producer->pledge->consumer == consumer
                   ? verdict
                   : lmq_fail(err, LIBMQ_EINVAL, "the transaction has another consumer");
    const int rc = lmq_pledge_check(consumer, store, err);
    if (rc != 0)
        return rc;
    if (!(producer->pledge = lmq_pledge_new(store, transaction, consumer)))
        return lmq_fail_memory(err);
    struct libmq_error cause;
    if (lmq_transaction_is_decided(transaction))
        producer->pledge->participant.finish(&producer->pledge->participant, false);
    else if (lmq_consumer_check_abort(consumer, producer->last_abort, &cause) != 0)
        lmq_transaction_abort(transaction, &cause);
    return lmq_producer_check_open(producer, err);
}

int libmq_transaction_add_offsets(struct libmq_producer *producer, struct libmq_consumer *consumer,
                                  const struct libmq_offset *offsets, size_t count,
                                  struct libmq_error *err)
{
    int rc = consumer ? enter(producer, err) : lmq_fail_null(err, "consumer");
    if (rc != 0)
        return rc;
    if ((rc = bind(producer, consumer, err)) != 0 || !offsets)
        return lmq_leave(store_of(producer), rc);
    /* Even if these are refused, positions that the host did not choose must not stand in. */
    producer->pledge->is_chosen = true;
    if ((rc = step_into(consumer, err)) == 0)
        rc = lmq_pledge_add(producer->pledge, offsets, count, err);
    return lmq_consumer_leave(consumer, rc);
}

int libmq_transaction_add_group_offsets(struct libmq_producer *producer, const char *group,
                                        const struct libmq_offset *offsets, size_t count,
                                        struct libmq_error *err)
{
    int rc = enter(producer, err);
    if (rc != 0)
        return rc;
    struct libmq_store *store = store_of(producer);
    if ((rc = lmq_producer_check_open(producer, err)) != 0)
        return lmq_leave(store, rc);
    if (producer->pledge && !producer->pledge->is_by_proxy)
        return lmq_leave(store, lmq_fail(err, LIBMQ_EINVAL, "the transaction has a consumer"));
    if (!producer->pledge &&
        !(producer->pledge = lmq_pledge_new(store, producer->holder.transaction, NULL)))
        return lmq_leave(store, lmq_fail_memory(err));
    producer->pledge->is_by_proxy = producer->pledge->is_chosen = true;
    return lmq_leave(store, lmq_pledge_add_by_proxy(producer->pledge, group, offsets, count, err));
}

/* Every wait comes before the last check, which must still hold when the record is queued. */
static int get_ready(struct libmq_producer *producer, struct libmq_error *err)
{
    const struct lmq_transaction *transaction = producer->holder.transaction;
    struct lmq_pledge *pledge = producer->pledge;
    int rc = consumer_of(producer) ? step_into(pledge->consumer, err) : 0;
    if (rc == 0 && (rc = lmq_producer_flush(producer, LIBMQ_FOREVER, err)) == 0 && pledge &&
        !producer->holder.veto)
        rc = lmq_pledge_complete(pledge, err);
    if (rc == 0)
        rc = lmq_journal_await_room(&store_of(producer)->journal,
                                    RECORD_BYTES + (int64_t)transaction->partitions * PART_BYTES +
                                        transaction->job_bytes +
                                        (pledge ? lmq_pledge_bytes(pledge) : 0),
                                    err);
    return rc;
}

static int fail_label_taken(const char *label, struct libmq_error *err)
{
    return lmq_fail(err, LIBMQ_EEXIST, "another prepared transaction has the label %s",
                    lmq_quote(label).text);
}

/* Takes an open transaction to the journal, or aborts it. `label` is NULL for a commit. */
static void seal(struct libmq_producer *producer, const char *label)
{
    struct lmq_transaction *transaction = producer->holder.transaction;
    struct libmq_error cause;
    int rc = get_ready(producer, &cause);
    if (rc == 0 && producer->holder.veto)
        rc = lmq_holder_fail(&producer->holder, &cause);
    if (rc == 0 && label && lmq_transaction_find(transaction->coordinator, label))
        rc = fail_label_taken(label, &cause);
    if (rc == 0 && producer->pledge)
        rc = lmq_pledge_hold(producer->pledge, &cause);
    if (rc != 0) {
        lmq_transaction_abort(transaction, &cause);
        return;
    }
    if (label)
        memcpy(transaction->record.label, label, strlen(label));
    lmq_transaction_store(transaction, label ? LMQ_OUTCOME_PREPARED : LMQ_OUTCOME_COMMITTED);
}

/* Fails unless there is a transaction that is still the producer's to end. */
static int check_can_end(struct libmq_producer *producer, struct libmq_error *err)
{
    struct lmq_transaction *transaction = producer->holder.transaction;
    if (transaction)
        lmq_transaction_await(transaction);
    if (producer->holder.veto == LIBMQ_EFENCED && (!transaction || transaction->was_prepared))
        return lmq_holder_fail(&producer->holder, err);
    return transaction ? 0 : fail_none(err);
}

static int advance(struct libmq_producer *producer, const char *label, struct libmq_error *err)
{
    int rc = enter(producer, err);
    if (rc != 0)
        return rc;
    struct libmq_consumer *consumer = consumer_of(producer);
    struct lmq_transaction *transaction = producer->holder.transaction;
    if ((rc = check_can_end(producer, err)) != 0)
        return lmq_leave(store_of(producer), rc);
    if (label && transaction->was_prepared)
        rc = lmq_fail(err, LIBMQ_EINVAL, "the transaction was prepared already");
    else if (label && lmq_transaction_find(transaction->coordinator, label))
        rc = fail_label_taken(label, err);
    else if (transaction->stage == LMQ_OPEN)
        seal(producer, label);
    else if (transaction->stage == LMQ_PREPARED)
        lmq_transaction_store(transaction, LMQ_OUTCOME_COMMITTED);
    return leave(producer, consumer, rc != 0 ? rc : conclude(producer, err));
}

int libmq_transaction_commit(struct libmq_producer *producer, struct libmq_error *err)
{
    return advance(producer, NULL, err);
}

int libmq_transaction_prepare(struct libmq_producer *producer, const char *label,
                              struct libmq_error *err)
{
    const int rc = check_label(label, err);
    return rc != 0 ? rc : advance(producer, label, err);
}

static int abort_own(struct libmq_producer *producer, struct libmq_error *err)
{
    struct lmq_transaction *transaction = producer->holder.transaction;
    int rc = transaction ? check_can_end(producer, err) : 0;
    if (rc != 0 || !transaction)
        return rc;
    if (transaction->stage == LMQ_PREPARED)
        lmq_transaction_store(transaction, LMQ_OUTCOME_NONE);
    lmq_transaction_abort(transaction, NULL);
    if ((rc = conclude(producer, err)) == 0)
        return lmq_fail(err, LIBMQ_EINVAL, "the transaction was committed, by its label");
    return rc == LIBMQ_EABORTED || rc == LIBMQ_EFENCED ? 0 : rc;
}

int libmq_transaction_abort(struct libmq_producer *producer, struct libmq_error *err)
{
    const int rc = enter(producer, err);
    if (rc != 0)
        return rc;
    struct libmq_consumer *consumer = consumer_of(producer);
    return leave(producer, consumer, abort_own(producer, err));
}

void lmq_producer_end_transaction(struct libmq_producer *producer)
{
    struct lmq_transaction *transaction = producer->holder.transaction;
    if (!transaction)
        return;
    lmq_transaction_abort(transaction, NULL);
    lmq_transaction_await(transaction);
    if (lmq_transaction_is_decided(transaction) && !transaction->was_prepared)
        let_go_of_aborted(producer);
    else
        let_go(producer);
}

int libmq_transaction_resolve(struct libmq_store *store, const char *label, bool commit,
                              struct libmq_error *err)
{
    int rc = check_label(label, err);
    if (rc != 0 || (rc = lmq_enter(store, err)) != 0)
        return rc;
    struct lmq_transaction *transaction = lmq_transaction_find(&store->coordinator, label);
    if ((rc = lmq_check_writable(store, err)) != 0)
        return lmq_leave(store, rc);
    if (transaction) {
        transaction->references++;
        lmq_transaction_await(transaction);
    }
    if (transaction && transaction->stage == LMQ_PREPARED) {
        lmq_transaction_store(transaction, commit ? LMQ_OUTCOME_COMMITTED : LMQ_OUTCOME_NONE);
        lmq_transaction_await(transaction);
        if (!lmq_transaction_is_decided(transaction))
            rc = lmq_error_copy(err, &transaction->failure);
        else if (transaction->commits != commit)
            rc = lmq_fail(err, LIBMQ_ENOTFOUND, "another call has resolved transaction %s",
                          lmq_quote(label).text);
    } else if (transaction && transaction->stage == LMQ_IN_DOUBT) {
        rc = lmq_error_copy(err, &transaction->failure);
    } else {
        rc = lmq_fail(err, LIBMQ_ENOTFOUND, "no prepared transaction has the label %s",
                      lmq_quote(label).text);
    }
    if (transaction)
        lmq_transaction_drop(transaction);
    return lmq_leave(store, rc);
}
