/* Unfinished transactions: listing them, and what a read-only store makes of those whose writer has
 * died. Such a store knows an open transaction only by its records. */
#include "client/store.h"

#include "client/home.h"
#include "log/load.h"
#include "txn/name.h"

struct listing {
    const struct lmq_coordinator *coordinator;
    struct lmq_chain chain;
};

static const char *name_of(const struct lmq_coordinator *coordinator, int64_t id)
{
    for (size_t i = 0; id >= LIBMQ_FIRST_NAMED_ID && i < coordinator->names.count; i++) {
        const struct lmq_name *name = coordinator->names.rows[i].item;
        if (name->id == id)
            return name->text;
    }
    return "";
}

static void add(struct listing *listing, struct libmq_transaction_info given)
{
    const char *name = name_of(listing->coordinator, given.producer_id);
    struct libmq_transaction_info *info =
        lmq_chain_add(&listing->chain, sizeof *info, strlen(name) + strlen(given.label) + 2);
    if (!info)
        return;
    *info = given;
    info->label = lmq_chain_text(&listing->chain, given.label);
    info->producer = lmq_chain_text(&listing->chain, name);
}

static enum libmq_transaction_state state_of(const struct lmq_transaction *transaction)
{
    if (lmq_transaction_is_decided(transaction))
        return transaction->commits ? LIBMQ_TRANSACTION_COMMITTING : LIBMQ_TRANSACTION_ABORTING;
    if (transaction->stage == LMQ_IN_DOUBT)
        return LIBMQ_TRANSACTION_IN_DOUBT;
    return transaction->was_prepared ? LIBMQ_TRANSACTION_PREPARED : LIBMQ_TRANSACTION_OPEN;
}

/* The journal's record of the transaction that the source has open, or NULL. */
static const struct lmq_transaction *find_stored(const struct lmq_coordinator *coordinator,
                                                 const struct lmq_log *log,
                                                 const struct lmq_source *source)
{
    LMQ_LIST_EACH (stored, &coordinator->transactions, struct lmq_transaction, link) {
        const struct lmq_transaction_record *record = &stored->record;
        for (size_t i = 0; record->producer_id == source->id && i < record->part_count; i++)
            if (lmq_identity_equal(&record->parts[i].identity, &log->identity) &&
                lmq_part_covers(&record->parts[i], source))
                return stored;
    }
    return NULL;
}

/* Decides, as the next writer will, each open transaction that began before `end`. */
static int decide_abandoned(const struct libmq_store *store, struct lmq_log *log, int64_t end,
                            struct libmq_error *err)
{
    for (struct lmq_link *link = log->ledger ? log->ledger->open.first : NULL, *next; link;
         link = next) {
        struct lmq_source *source = LMQ_OWNER(link, struct lmq_source, open_link);
        const struct lmq_transaction *stored = find_stored(&store->coordinator, log, source);
        next = link->next;
        if (source->open.first >= end ||
            (stored ? !stored->commits : store->engine.journal_is_damaged))
            continue;
        if (!lmq_source_reserve(source))
            return lmq_fail_memory(err);
        lmq_source_conclude(log->ledger, source, stored != NULL);
    }
    lmq_log_wake_watches(log);
    return 0;
}

int lmq_follow_abandoned(struct libmq_store *store, struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_engine *engine = &store->engine;
    const int64_t end = log->visible.offset;
    lmq_unlock(engine);
    const bool has_writer = engine->io->is_locked(engine->io, LMQ_LOCK_NAME);
    lmq_lock(engine);
    if (has_writer)
        return 0;
    /* Whoever wrote the records before `end` is gone, so the journal has all that it decided. */
    int rc = lmq_follow_journal(store, err);
    /* A new writer may have deleted an outcome since, but only after it wrote the marker. */
    lmq_unlock(engine);
    rc = rc != 0 ? rc : lmq_log_follow(log, err);
    lmq_lock(engine);
    return rc != 0 ? rc : decide_abandoned(store, log, end, err);
}

static void add_open(struct listing *listing, const struct lmq_log *log,
                     const struct lmq_source *source)
{
    if (find_stored(listing->coordinator, log, source))
        return;
    for (struct libmq_transaction_info *info = listing->chain.first; info; info = info->next) {
        if (info->producer_id == source->id && info->state == LIBMQ_TRANSACTION_OPEN) {
            info->partitions++;
            return;
        }
    }
    add(listing, (struct libmq_transaction_info){.state = LIBMQ_TRANSACTION_OPEN,
                                                 .partitions = 1,
                                                 .label = "",
                                                 .producer_id = source->id,
                                                 .began = -1});
}

static int add_open_in(void *listing, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;
    if (log->ledger)
        LMQ_LIST_EACH (source, &log->ledger->open, struct lmq_source, open_link)
            add_open(listing, log, source);
    return 0;
}

int libmq_transaction_list(struct libmq_store *store, struct libmq_transaction_info **transactions,
                           struct libmq_error *err)
{
    if (!transactions)
        return lmq_fail_null(err, "transactions");
    *transactions = NULL;
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    struct listing listing = {.coordinator = &store->coordinator};
    rc = store->engine.read_only ? lmq_follow_everything(store, err) : 0;
    LMQ_LIST_EACH (one, &store->coordinator.transactions, struct lmq_transaction, link)
        if (one->stage != LMQ_ENDED)
            add(&listing,
                (struct libmq_transaction_info){
                    .state = state_of(one),
                    .partitions = LMQ_MAX(one->partitions, (int32_t)one->record.part_count),
                    .label = one->record.label,
                    .producer_id = one->record.producer_id,
                    .began = one->record.began_ms ? one->record.began_ms : -1,
                });
    if (store->engine.read_only)
        lmq_partitions_visit(store, add_open_in, &listing, NULL);
    return lmq_leave(store, lmq_chain_finish(&listing.chain, rc, transactions, err));
}
