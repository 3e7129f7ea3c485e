/* The journal as the store sees it: replaying it, and at open, matching its transactions with the
 * ones that the partitions have open. */
#include "client/pledge.h"

#include "client/above.h"
#include "txn/name.h"

#include <inttypes.h>
#include <stdlib.h>

static int apply(struct lmq_journal *journal, const struct libmq_message *message)
{
    struct libmq_store *store = LMQ_OWNER(journal, struct libmq_store, journal);
    const uint8_t kind = lmq_journal_kind(message);
    if (lmq_is_of_queue(message))
        return lmq_queues_replay(store, message);
    if (kind == LMQ_KIND_NAME)
        return lmq_name_replay(&store->coordinator, message);
    if (kind == LMQ_KIND_TRANSACTION)
        return lmq_transaction_replay(&store->coordinator, message);
    return lmq_offsets_replay(&store->offsets, message);
}

static void clear(struct lmq_journal *journal)
{
    struct libmq_store *store = LMQ_OWNER(journal, struct libmq_store, journal);
    lmq_coordinator_clear(&store->coordinator);
    lmq_groups_clear(&store->offsets.groups);
}

/* A deleted topic or queue leaves no tombstones for what it had. */
static bool is_obsolete(void *owner, const struct libmq_message *message)
{
    struct libmq_store *store = owner;
    lmq_lock(&store->engine);
    const bool is_gone = !store->engine.journal_is_damaged &&
                         (lmq_is_of_queue(message) ? lmq_queues_disown(store, message)
                                                   : lmq_offsets_disown(&store->offsets, message));
    lmq_unlock(&store->engine);
    return is_gone;
}

void lmq_outcomes_attach(struct libmq_store *store)
{
    store->journal.log->is_obsolete = is_obsolete;
    store->journal.log->owner = store;
}

static void release_topic(void *topic)
{
    lmq_topic_drop(topic);
}

void lmq_outcomes_init(struct libmq_store *store)
{
    store->journal.apply = apply;
    store->journal.clear = clear;
    store->offsets.journal = &store->journal;
    store->coordinator = (struct lmq_coordinator){
        .engine = &store->engine, .journal = &store->journal, .release = release_topic};
}

static struct lmq_topic *topic_of(const struct libmq_store *store, struct lmq_identity identity)
{
    struct lmq_topic *topic = lmq_catalogue_find_id(&store->catalogue, &identity.topic);
    return topic && identity.partition < topic->entry.partitions &&
                   !lmq_entry_is_in_memory(&topic->entry)
               ? topic
               : NULL;
}

void lmq_outcomes_vouch(struct libmq_store *store)
{
    lmq_lock(&store->engine);
    LMQ_LIST_EACH (transaction, &store->coordinator.transactions, struct lmq_transaction, link) {
        for (size_t i = 0; i < transaction->record.part_count; i++) {
            const struct lmq_stored_part *part = &transaction->record.parts[i];
            const struct lmq_topic *topic = topic_of(store, part->identity);
            struct lmq_log *log = topic ? topic->logs[part->identity.partition] : NULL;
            if (log)
                log->vouched = LMQ_MAX(log->vouched, part->range.end);
        }
    }
    lmq_queues_vouch(store);
    lmq_unlock(&store->engine);
}

static void report(const struct lmq_log *log, const struct lmq_source *source, const char *fate)
{
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_TRANSACTION, log->topic, log->identity.partition);
    finding.first_offset = source->open.first;
    finding.end_offset = source->open.end;
    lmq_unlock(log->engine);
    lmq_report(log->engine, finding,
               "%s: the transaction with records in offsets %" PRId64 "-%" PRId64 " %s",
               log->directory, finding.first_offset, finding.end_offset - 1, fate);
    lmq_lock(log->engine);
}

static int enlist(struct lmq_transaction *transaction, struct lmq_topic *topic, struct lmq_log *log,
                  struct libmq_error *err)
{
    const int rc = lmq_transaction_enlist(transaction, log, topic, err);
    topic->references += rc == 0;
    return rc;
}

static int bind_part(struct libmq_store *store, struct lmq_transaction *transaction,
                     const struct lmq_stored_part *part, struct libmq_error *err)
{
    struct lmq_topic *topic = topic_of(store, part->identity);
    if (!topic)
        return 0;
    struct lmq_log *log = topic->logs[part->identity.partition];
    const struct lmq_source *source = lmq_source_find(log->ledger, transaction->record.producer_id);
    const bool is_open =
        source && source->open_records > 0 && !source->is_enlisted && lmq_part_covers(part, source);
    if (is_open)
        report(log, source,
               transaction->commits ? "was committed, and is now finished"
                                    : "is prepared, and holds readers back until it is resolved");
    return is_open || log->problem ? enlist(transaction, topic, log, err) : 0;
}

static int restore_commit(struct libmq_store *store, struct lmq_transaction *transaction,
                          struct lmq_pledge **pledge, const struct libmq_record *record)
{
    const struct libmq_message message = {.key = record->key, .value = record->value};
    char group[LIBMQ_MAX_GROUP_NAME + 1];
    struct lmq_commit commit;
    const int rc = lmq_commit_decode(&message, group, &commit);
    if (rc != 0 || !topic_of(store, (struct lmq_identity){commit.topic, commit.partition}))
        return rc;
    if (!*pledge && !(*pledge = lmq_pledge_new(store, transaction, NULL)))
        return LIBMQ_ENOMEM;
    return lmq_pledge_restore(*pledge, record);
}

static int restore_effects(struct libmq_store *store, struct lmq_transaction *transaction,
                           struct libmq_error *err)
{
    const struct lmq_buffer *effects = &transaction->effects;
    if (effects->size == 0)
        return 0;
    struct lmq_pledge *pledge = NULL;
    struct lmq_input in = {effects->data, effects->data + effects->size, false};
    struct libmq_record record;
    int rc = 0;
    while (rc == 0 && lmq_pair_take(&in, &record)) {
        const struct libmq_message message = {.key = record.key, .value = record.value};
        rc = lmq_is_of_queue(&message) ? lmq_queues_restore(store, transaction, &message)
                                       : restore_commit(store, transaction, &pledge, &record);
    }
    if (rc == LIBMQ_ENOMEM)
        return lmq_fail_memory(err);
    return rc == 0 && !in.failed
               ? 0
               : lmq_fail(err, LIBMQ_EUNSUPPORTED, "prepared transaction %s needs a newer libmq",
                          lmq_quote(transaction->record.label).text);
}

/* Each is a transaction of its own: nothing says which belong together, and nothing need. */
static int adopt_orphans(void *context, struct lmq_log *log, struct libmq_error *err)
{
    struct libmq_store *store = context;
    if (!log->ledger || log->problem)
        return 0;
    LMQ_LIST_EACH (source, &log->ledger->open, struct lmq_source, open_link) {
        if (source->is_enlisted)
            continue;
        struct lmq_transaction *transaction = lmq_transaction_new(
            &store->coordinator,
            &(struct lmq_transaction_record){.producer_id = source->id, .epoch = source->epoch});
        const int rc = transaction ? enlist(transaction, topic_of(store, log->identity), log, err)
                                   : lmq_fail_memory(err);
        if (rc != 0)
            return rc;
        /* The lost records may have said that it was committed or prepared. */
        if (store->engine.journal_is_damaged)
            transaction->stage = LMQ_IN_DOUBT;
        report(
            log, source,
            store->engine.journal_is_damaged
                ? "is in doubt, since the journal is damaged, and holds readers back until a repair"
                : "was left open, and is aborted");
    }
    return 0;
}

struct ids {
    int64_t *items;
    size_t count;
};

static bool has_lost_its_name(const void *context, const struct lmq_source *source)
{
    const struct ids *ids = context;
    return source->id >= LIBMQ_FIRST_NAMED_ID &&
           !bsearch(&source->id, ids->items, ids->count, sizeof *ids->items, lmq_compare_int64);
}

static int purge_log(void *ids, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;
    if (log->ledger)
        lmq_ledger_purge(log->ledger, has_lost_its_name, ids);
    return 0;
}

/* A partition may have been saved before a name was forgotten. */
static int purge_forgotten(struct libmq_store *store, struct libmq_error *err)
{
    const struct lmq_table *names = &store->coordinator.names;
    struct ids ids = {calloc(names->count + 1, sizeof *ids.items), names->count};
    if (!ids.items)
        return lmq_fail_memory(err);
    for (size_t i = 0; i < names->count; i++)
        ids.items[i] = ((const struct lmq_name *)names->rows[i].item)->id;
    qsort(ids.items, ids.count, sizeof *ids.items, lmq_compare_int64);
    /* With a journal that can't be read, the names are not known to be gone. */
    if (!store->journal.log->problem && !store->engine.journal_is_damaged)
        lmq_partitions_visit(store, purge_log, &ids, NULL);
    free(ids.items);
    return 0;
}

static int bind_all(struct libmq_store *store, struct libmq_error *err)
{
    int rc = 0;
    LMQ_LIST_EACH (transaction, &store->coordinator.transactions, struct lmq_transaction, link) {
        for (size_t i = 0; rc == 0 && i < transaction->record.part_count; i++)
            rc = bind_part(store, transaction, &transaction->record.parts[i], err);
        if (rc == 0)
            rc = restore_effects(store, transaction, err);
    }
    /* Without the journal, any of them may have been committed or prepared. */
    if (rc == 0 && !store->journal.log->problem)
        rc = lmq_partitions_visit(store, adopt_orphans, store, err);
    return rc != 0 ? rc : purge_forgotten(store, err);
}

int lmq_outcomes_recover(struct libmq_store *store, struct libmq_error *err)
{
    struct lmq_coordinator *coordinator = &store->coordinator;
    lmq_lock(&store->engine);
    const int rc = bind_all(store, err);
    for (struct lmq_link *link = coordinator->transactions.first, *next; rc == 0 && link;
         link = next) {
        struct lmq_transaction *transaction = LMQ_OWNER(link, struct lmq_transaction, link);
        next = link->next;
        if (transaction->commits)
            lmq_transaction_resume(transaction);
    }
    if (rc == 0)
        lmq_transactions_settle(coordinator, -1);
    else
        lmq_coordinator_clear(coordinator);
    const int started = rc != 0 ? rc : lmq_queues_start(store, err);
    lmq_unlock(&store->engine);
    return started;
}
