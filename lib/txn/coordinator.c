/* The store's transactions as a whole. */
#include "txn/private.h"

#include <stdlib.h>

struct lmq_coordinator *lmq_coordinator_new(const struct lmq_catalogue *catalogue,
                                            const struct lmq_journal *journal)
{
    struct lmq_coordinator *coordinator = malloc(sizeof *coordinator);
    if (coordinator)
        *coordinator = (struct lmq_coordinator){.runtime = lmq_catalogue_runtime(catalogue),
                                                .catalogue = catalogue,
                                                .journal = journal};
    return coordinator;
}

void lmq_coordinator_free(struct lmq_coordinator *coordinator)
{
    free(coordinator);
}

void lmq_producer_identity_bequeath(struct lmq_coordinator *coordinator,
                                    const struct lmq_producer_identity *identity)
{
    const struct lmq_transaction *transaction = identity->transaction;
    const bool has_unreported_abort =
        transaction && transaction->stage >= LMQ_MARKING && !transaction->commits;
    if (has_unreported_abort)
        coordinator->orphaned_abort = ++coordinator->aborts;
    coordinator->orphaned_abort = LMQ_MAX(coordinator->orphaned_abort, identity->last_abort);
}

void lmq_producer_identity_inherit(const struct lmq_coordinator *coordinator,
                                   struct lmq_producer_identity *identity)
{
    identity->last_abort = LMQ_MAX(identity->last_abort, coordinator->orphaned_abort);
}

uint64_t lmq_coordinator_aborts(const struct lmq_coordinator *coordinator)
{
    return coordinator->aborts;
}

bool lmq_part_covers(const struct lmq_stored_part *part, const struct lmq_producer_state *state)
{
    return state->open.first >= part->range.first && state->open.first < part->range.end;
}

const struct lmq_transaction *lmq_transaction_find_stored(const struct lmq_coordinator *coordinator,
                                                          const struct lmq_log *log,
                                                          const struct lmq_producer_state *state)
{
    LMQ_LIST_EACH (stored, &coordinator->transactions, struct lmq_transaction, link) {
        const struct lmq_transaction_record *record = &stored->record;
        for (size_t i = 0; record->producer_id == state->id && i < record->part_count; i++)
            if (lmq_identity_equal(&record->parts[i].identity, lmq_log_identity(log)) &&
                lmq_part_covers(&record->parts[i], state))
                return stored;
    }
    return NULL;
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

LMQ_LOCKED static struct lmq_transaction *first_unsettled(const struct lmq_coordinator *coordinator,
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
        lmq_transaction_hold(transaction);
        lmq_transaction_await(transaction);
        lmq_transaction_drop(transaction);
    }
}

int lmq_label_check(const char *label, struct libmq_error *err)
{
    return lmq_name_check("label", label, LIBMQ_MAX_LABEL, err);
}
