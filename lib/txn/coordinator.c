/* The store's transactions as a whole. */
#include "txn/name.h"

#include <stdlib.h>

static struct lmq_transaction *find_key(const struct lmq_coordinator *coordinator, uint64_t key)
{
    for (struct lmq_link *link = coordinator->transactions.last; link; link = link->previous)
        if (LMQ_OWNER(link, struct lmq_transaction, link)->record.key == key)
            return LMQ_OWNER(link, struct lmq_transaction, link);
    return NULL;
}

int lmq_transaction_replay(struct lmq_coordinator *coordinator, const struct libmq_message *message)
{
    struct lmq_transaction_record record;
    const int rc = lmq_transaction_decode(message, &record);
    if (rc != 0)
        return rc;
    struct lmq_transaction *transaction = find_key(coordinator, record.key);
    if (transaction)
        lmq_transaction_discard(transaction);
    if (record.outcome == LMQ_OUTCOME_NONE)
        return 0;
    if (!(transaction = lmq_transaction_new(coordinator, &record))) {
        free(record.parts);
        return LIBMQ_ENOMEM;
    }
    if (record.effects.size > 0)
        lmq_put(&transaction->effects, record.effects.data, record.effects.size);
    transaction->record.effects = (struct libmq_bytes){NULL, 0};
    transaction->commits = record.outcome == LMQ_OUTCOME_COMMITTED;
    transaction->was_prepared = !transaction->commits;
    transaction->stage = transaction->commits ? LMQ_STALLED : LMQ_PREPARED;
    transaction->decision = message->offset;
    return transaction->effects.failed ? LIBMQ_ENOMEM : 0;
}

struct lmq_transaction *lmq_transaction_find(const struct lmq_coordinator *coordinator,
                                             const char *label)
{
    LMQ_LIST_EACH (transaction, &coordinator->transactions, struct lmq_transaction, link)
        if (!lmq_transaction_is_decided(transaction) &&
            strcmp(transaction->record.label, label) == 0)
            return transaction;
    return NULL;
}

static struct lmq_transaction *first_unsettled(const struct lmq_coordinator *coordinator,
                                               int64_t producer_id)
{
    LMQ_LIST_EACH (transaction, &coordinator->transactions, struct lmq_transaction, link)
        if ((producer_id < 0 || transaction->record.producer_id == producer_id) &&
            (transaction->stage <= LMQ_STORING || transaction->stage == LMQ_MARKING))
            return transaction;
    return NULL;
}

void lmq_transactions_settle(struct lmq_coordinator *coordinator, int64_t producer_id)
{
    /* All are started first, so that their markers share syncs. */
    for (struct lmq_link *link = coordinator->transactions.first, *next; link; link = next) {
        struct lmq_transaction *transaction = LMQ_OWNER(link, struct lmq_transaction, link);
        next = link->next;
        if (producer_id < 0 || transaction->record.producer_id == producer_id)
            lmq_transaction_abort(transaction, NULL);
    }
    for (struct lmq_transaction *transaction;
         (transaction = first_unsettled(coordinator, producer_id)) &&
         transaction->stage != LMQ_OPEN;) {
        transaction->references++;
        lmq_transaction_await(transaction);
        lmq_transaction_drop(transaction);
    }
}

void lmq_coordinator_clear(struct lmq_coordinator *coordinator)
{
    for (struct lmq_transaction *transaction;
         (transaction = LMQ_LIST_POP(&coordinator->transactions, struct lmq_transaction, link));)
        lmq_transaction_discard(transaction);
    while (coordinator->names.count > 0)
        lmq_name_remove(coordinator, coordinator->names.rows[coordinator->names.count - 1].item);
    lmq_table_free(&coordinator->names);
}
