/* Replaying the journal's transactions, and matching them with those that the partitions have open.
 */
#include "txn/private.h"

#include <inttypes.h>
#include <stdlib.h>

LMQ_LOCKED static struct lmq_transaction *find_key(const struct lmq_coordinator *coordinator,
                                                   uint64_t key)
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
    return transaction->effects.failed ? LIBMQ_ENOMEM : 0;
}

void lmq_coordinator_clear(struct lmq_coordinator *coordinator)
{
    for (struct lmq_transaction *transaction;
         (transaction = LMQ_LIST_POP(&coordinator->transactions, struct lmq_transaction, link));)
        lmq_transaction_discard(transaction);
    while (coordinator->names.count > 0)
        lmq_name_remove(coordinator,
                        lmq_table_item(&coordinator->names, coordinator->names.count - 1));
    lmq_table_free(&coordinator->names);
}

void lmq_transactions_expect_synced(const struct lmq_coordinator *coordinator)
{
    LMQ_LIST_EACH (transaction, &coordinator->transactions, struct lmq_transaction, link) {
        for (size_t i = 0; i < transaction->record.part_count; i++) {
            const struct lmq_stored_part *part = &transaction->record.parts[i];
            const struct lmq_topic *topic =
                lmq_catalogue_find_on_disk(coordinator->catalogue, &part->identity);
            if (topic)
                lmq_log_expect_synced(lmq_topic_log(topic, part->identity.partition),
                                      part->range.end);
        }
    }
}

LMQ_MAY_UNLOCK static void report(const struct lmq_log *log, const struct lmq_producer_state *state,
                                  const char *fate)
{
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_TRANSACTION, lmq_log_topic(log), lmq_log_partition(log));
    finding.first_offset = state->open.first;
    finding.end_offset = state->open.end;
    lmq_unlock(lmq_log_runtime(log));
    lmq_report(lmq_log_runtime(log), finding,
               "%s: the transaction with records in offsets %" PRId64 "-%" PRId64 " %s",
               lmq_log_name(log), finding.first_offset, finding.end_offset - 1, fate);
    lmq_lock(lmq_log_runtime(log));
}

LMQ_MAY_UNLOCK static int bind_part(struct lmq_coordinator *coordinator,
                                    struct lmq_transaction *transaction,
                                    const struct lmq_stored_part *part, struct libmq_error *err)
{
    struct lmq_topic *topic = lmq_catalogue_find_on_disk(coordinator->catalogue, &part->identity);
    if (!topic)
        return 0;
    struct lmq_log *log = lmq_topic_log(topic, part->identity.partition);
    const struct lmq_producer_state *state =
        lmq_log_find_producer(log, transaction->record.producer_id);
    const bool is_open =
        state && state->open_records > 0 && !state->is_enlisted && lmq_part_covers(part, state);

    /* Damage has aborted this part, so the others must not be committed without it. */
    if (!is_open && !lmq_log_problem(log) && !transaction->commits &&
        part->range.end > lmq_log_start(log))
        transaction->has_lost_part = true;
    if (is_open)
        report(log, state,
               transaction->commits ? "was committed, and is now finished"
                                    : "is prepared, and holds readers back until it is resolved");
    return is_open || lmq_log_problem(log) ? lmq_transaction_enlist(transaction, topic, log, err)
                                           : 0;
}

static int restore_effects(struct lmq_transaction *transaction, lmq_restore_fn *restore,
                           void *context, struct libmq_error *err)
{
    const struct lmq_buffer *effects = &transaction->effects;
    if (effects->size == 0)
        return 0;
    struct lmq_input in = {effects->data, effects->data + effects->size, false};
    struct libmq_record record;
    int rc = 0;
    while (rc == 0 && lmq_pair_take(&in, &record))
        rc = restore(context, transaction,
                     &(struct libmq_message){.key = record.key, .value = record.value});
    if (rc == LIBMQ_ENOMEM)
        return lmq_fail_memory(err);
    if (rc != 0 || in.failed)
        return lmq_fail(err, LIBMQ_EUNSUPPORTED, "prepared transaction %s needs a newer libmq",
                        lmq_quote(transaction->record.label).text);
    return 0;
}

/* Each open transaction that the journal lacks is taken for one of its own. Nothing says which
 * belong together, and since all of them are aborted, that does not matter. */
LMQ_MAY_UNLOCK static int adopt_orphans(void *context, struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_coordinator *coordinator = context;
    struct lmq_topic *topic =
        lmq_catalogue_find_on_disk(coordinator->catalogue, lmq_log_identity(log));
    /* A move has yet to copy the markers of a partition that is coming in. */
    if (lmq_log_problem(log) || lmq_topic_ownership(topic, lmq_log_partition(log)) == LMQ_INCOMING)
        return 0;
    for (const struct lmq_producer_state *state = NULL; (state = lmq_log_next_open(log, state));) {
        if (state->is_enlisted)
            continue;
        struct lmq_transaction *transaction = lmq_transaction_new(
            coordinator,
            &(struct lmq_transaction_record){.producer_id = state->id, .epoch = state->epoch});
        const int rc = transaction ? lmq_transaction_enlist(transaction, topic, log, err)
                                   : lmq_fail_memory(err);
        if (rc != 0)
            return rc;
        /* The lost records may have said that it was committed or prepared. */
        if (lmq_journal_is_damaged(coordinator->journal))
            transaction->stage = LMQ_IN_DOUBT;
        report(
            log, state,
            lmq_journal_is_damaged(coordinator->journal)
                ? "is in doubt, since the journal is damaged, and holds readers back until a repair"
                : "was left open, and is aborted");
    }
    return 0;
}

struct ids {
    int64_t *items;
    size_t count;
};

static bool has_lost_its_name(const void *context, const struct lmq_producer_state *state)
{
    const struct ids *ids = context;
    return state->id >= LIBMQ_FIRST_NAMED_ID &&
           !bsearch(&state->id, ids->items, ids->count, sizeof *ids->items, lmq_compare_int64);
}

static int purge_log(void *ids, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;

    lmq_log_purge_producers(log, has_lost_its_name, ids);
    return 0;
}

/* A partition may have been saved before a name was forgotten. */
LMQ_LOCKED static int purge_forgotten(struct lmq_coordinator *coordinator, struct libmq_error *err)
{
    const struct lmq_table *names = &coordinator->names;
    struct ids ids = {calloc(names->count + 1, sizeof *ids.items), names->count};
    if (!ids.items)
        return lmq_fail_memory(err);
    for (size_t i = 0; i < names->count; i++)
        ids.items[i] = ((const struct lmq_name *)lmq_table_item(names, i))->id;
    qsort(ids.items, ids.count, sizeof *ids.items, lmq_compare_int64);
    /* With a journal that can't be read, the names are not known to be gone. */
    if (!lmq_log_problem(lmq_journal_log(coordinator->journal)) &&
        !lmq_journal_is_damaged(coordinator->journal))
        lmq_partitions_visit(coordinator->catalogue, purge_log, &ids, NULL);
    free(ids.items);
    return 0;
}

LMQ_MAY_UNLOCK static int bind_all(struct lmq_coordinator *coordinator, lmq_restore_fn *restore,
                                   void *context, struct libmq_error *err)
{
    int rc = 0;
    LMQ_LIST_EACH (transaction, &coordinator->transactions, struct lmq_transaction, link) {
        for (size_t i = 0; rc == 0 && i < transaction->record.part_count; i++)
            rc = bind_part(coordinator, transaction, &transaction->record.parts[i], err);
        if (rc == 0)
            rc = restore_effects(transaction, restore, context, err);
    }
    /* Without the journal, any of them may have been committed or prepared. */
    if (rc == 0 && !lmq_log_problem(lmq_journal_log(coordinator->journal)))
        rc = lmq_partitions_visit(coordinator->catalogue, adopt_orphans, coordinator, err);
    return rc != 0 ? rc : purge_forgotten(coordinator, err);
}

int lmq_transactions_recover(struct lmq_coordinator *coordinator, lmq_restore_fn *restore,
                             void *context, struct libmq_error *err)
{
    const int rc = bind_all(coordinator, restore, context, err);
    if (rc != 0) {
        lmq_coordinator_clear(coordinator);
        return rc;
    }
    for (struct lmq_link *link = coordinator->transactions.first, *next; link; link = next) {
        struct lmq_transaction *transaction = LMQ_OWNER(link, struct lmq_transaction, link);
        next = link->next;
        if (transaction->commits)
            lmq_transaction_resume(transaction);
        else if (transaction->has_lost_part)
            lmq_transaction_store(transaction, LMQ_OUTCOME_NONE);
    }
    lmq_transactions_settle(coordinator, -1);
    return 0;
}

int lmq_transactions_decide_abandoned(const struct lmq_coordinator *coordinator,
                                      struct lmq_log *log, int64_t end, struct libmq_error *err)
{
    for (struct lmq_producer_state *state = lmq_log_next_open(log, NULL), *next; state;
         state = next) {
        const struct lmq_transaction *stored = lmq_transaction_find_stored(coordinator, log, state);
        const bool is_undecided =
            stored ? !stored->commits : lmq_journal_is_damaged(coordinator->journal);
        next = lmq_log_next_open(log, state);
        if (state->open.first >= end || is_undecided)
            continue;
        if (!lmq_producer_state_reserve(state))
            return lmq_fail_memory(err);
        lmq_log_conclude(log, state, stored != NULL);
    }
    lmq_log_wake_watches(log);
    return 0;
}
