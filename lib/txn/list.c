/* Describing transactions and names. A read-only store knows an open transaction only by its
 * records. */
#include "txn/private.h"

struct listing {
    const struct lmq_coordinator *coordinator;
    struct lmq_chain *chain;
};

LMQ_LOCKED static const char *name_of(const struct lmq_coordinator *coordinator, int64_t id)
{
    for (size_t i = 0; id >= LIBMQ_FIRST_NAMED_ID && i < coordinator->names.count; i++) {
        const struct lmq_name *name = lmq_table_item(&coordinator->names, i);
        if (name->id == id)
            return name->text;
    }
    return "";
}

LMQ_LOCKED static void add(struct listing *listing, struct libmq_transaction_info given)
{
    const char *name = name_of(listing->coordinator, given.producer_id);
    struct libmq_transaction_info *info =
        lmq_chain_add(listing->chain, sizeof *info, strlen(name) + strlen(given.label) + 2);
    if (!info)
        return;
    *info = given;
    info->label = lmq_chain_text(listing->chain, given.label);
    info->producer = lmq_chain_text(listing->chain, name);
}

LMQ_LOCKED static enum libmq_transaction_state state_of(const struct lmq_transaction *transaction)
{
    if (lmq_transaction_is_decided(transaction))
        return transaction->commits ? LIBMQ_TRANSACTION_COMMITTING : LIBMQ_TRANSACTION_ABORTING;
    if (transaction->stage == LMQ_IN_DOUBT)
        return LIBMQ_TRANSACTION_IN_DOUBT;
    return transaction->was_prepared ? LIBMQ_TRANSACTION_PREPARED : LIBMQ_TRANSACTION_OPEN;
}

LMQ_LOCKED static void add_open(struct listing *listing, const struct lmq_log *log,
                                const struct lmq_producer_state *state)
{
    if (lmq_transaction_find_stored(listing->coordinator, log, state))
        return;
    for (struct libmq_transaction_info *info = listing->chain->first; info; info = info->next) {
        if (info->producer_id == state->id && info->state == LIBMQ_TRANSACTION_OPEN) {
            info->partitions++;
            return;
        }
    }
    add(listing, (struct libmq_transaction_info){.state = LIBMQ_TRANSACTION_OPEN,
                                                 .partitions = 1,
                                                 .label = "",
                                                 .producer_id = state->id,
                                                 .began = -1});
}

LMQ_LOCKED static int add_open_in(void *listing, struct lmq_log *log, struct libmq_error *err)
{
    (void)err;
    for (const struct lmq_producer_state *state = NULL; (state = lmq_log_next_open(log, state));)
        add_open(listing, log, state);
    return 0;
}

void lmq_transactions_list(const struct lmq_coordinator *coordinator, struct lmq_chain *chain)
{
    struct listing listing = {coordinator, chain};
    LMQ_LIST_EACH (one, &coordinator->transactions, struct lmq_transaction, link)
        if (one->stage != LMQ_ENDED)
            add(&listing,
                (struct libmq_transaction_info){
                    .state = state_of(one),
                    .partitions = LMQ_MAX(one->partitions, (int32_t)one->record.part_count),
                    .label = one->record.label,
                    .producer_id = one->record.producer_id,
                    .began = one->record.began_ms ? one->record.began_ms : -1,
                });
    if (lmq_runtime_is_passive(coordinator->runtime))
        lmq_partitions_visit(coordinator->catalogue, add_open_in, &listing, NULL);
}

void lmq_names_list(const struct lmq_coordinator *coordinator, struct lmq_chain *chain)
{
    for (size_t i = 0; i < coordinator->names.count; i++) {
        const struct lmq_name *name = lmq_table_item(&coordinator->names, i);
        struct libmq_producer_info *info =
            lmq_chain_add(chain, sizeof *info, strlen(name->text) + 1);
        if (info)
            *info = (struct libmq_producer_info){.name = lmq_chain_text(chain, name->text),
                                                 .id = name->id,
                                                 .epoch = name->epoch,
                                                 .last_transaction = name->last,
                                                 .transaction_timeout_ms = name->timeout_ms};
    }
}
