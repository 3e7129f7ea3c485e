#include "txn/transaction.h"

#include "format/marker.h"
#include "txn/name.h"

#include <inttypes.h>
#include <stdlib.h>

#define RETRY_MS 200

static struct lmq_engine *engine_of(const struct lmq_transaction *transaction)
{
    return transaction->coordinator->engine;
}

static void set_timer(struct lmq_transaction *transaction, int64_t delay_ms)
{
    lmq_list_remove(&transaction->timer.link);
    lmq_engine_post_later(engine_of(transaction), &transaction->timer, delay_ms);
}

static void set_veto(const struct lmq_transaction *transaction, int veto)
{
    struct lmq_holder *holder = transaction->holder;
    if (holder && holder->veto != LIBMQ_EFENCED) {
        holder->veto = veto;
        holder->vetoed(holder);
    }
}

static void set_stage(struct lmq_transaction *transaction, enum lmq_stage stage)
{
    transaction->stage = stage;
    if (stage != LMQ_STORING && stage != LMQ_MARKING)
        pthread_cond_broadcast(&transaction->cond);
}

void lmq_transaction_drop(struct lmq_transaction *transaction)
{
    if (--transaction->references > 0)
        return;
    for (struct lmq_participant *participant;
         (participant = LMQ_LIST_POP(&transaction->participants, struct lmq_participant, link));)
        participant->destroy(participant);
    pthread_cond_destroy(&transaction->cond);
    lmq_buffer_free(&transaction->effects);
    free(transaction->record.parts);
    free(transaction);
}

static void drop_part(struct lmq_part *part)
{
    if (part->source) {
        part->source->is_enlisted = false;
        part->source->pins--;
    }
    lmq_list_remove(&part->link);
    part->transaction->coordinator->release(part->keeper);
    free(part);
}

static void finish_participants(const struct lmq_transaction *transaction, bool committed)
{
    LMQ_LIST_EACH (participant, &transaction->participants, struct lmq_participant, link)
        participant->finish(participant, committed);
}

void lmq_transaction_discard(struct lmq_transaction *transaction)
{
    if (!lmq_transaction_is_decided(transaction))
        finish_participants(transaction, false);
    for (struct lmq_part *part; (part = LMQ_LIST_POP(&transaction->parts, struct lmq_part, link));)
        drop_part(part);
    lmq_list_remove(&transaction->timer.link);
    lmq_list_remove(&transaction->link);
    lmq_transaction_drop(transaction);
}

/* ---- Markers ---- */

static void on_forgotten(struct lmq_journal_write *write, const struct libmq_error *failure)
{
    (void)failure;
    lmq_transaction_discard(LMQ_OWNER(write, struct lmq_transaction, write));
}

/* An outcome that outlasts this matches no open transaction at the next open, and goes then. */
static void end(struct lmq_transaction *transaction)
{
    const struct lmq_journal *journal = transaction->coordinator->journal;
    struct lmq_buffer pairs = {0};
    set_stage(transaction, LMQ_ENDED);
    if (transaction->record.outcome == LMQ_OUTCOME_NONE) {
        lmq_transaction_discard(transaction);
        return;
    }
    lmq_transaction_encode(&(struct lmq_transaction_record){.key = transaction->record.key},
                           &pairs);
    transaction->write = (struct lmq_journal_write){.is_lazy = true, .done = on_forgotten};
    if (lmq_journal_begin(journal, &transaction->write, &pairs, NULL) == 0)
        lmq_writer_kick(journal->log);
    else
        lmq_transaction_discard(transaction);
    lmq_buffer_free(&pairs);
}

static void end_round(struct lmq_transaction *transaction)
{
    bool may_succeed = false;
    LMQ_LIST_EACH (part, &transaction->parts, struct lmq_part, link)
        may_succeed |= !part->lane.log->problem || !transaction->commits;
    if (!transaction->parts.first) {
        end(transaction);
    } else if (may_succeed && transaction->rounds == 1) {
        /* A marker may fail only because records in front of it did. */
        set_timer(transaction, 0);
    } else {
        set_stage(transaction, LMQ_STALLED);
        if (may_succeed && !engine_of(transaction)->closing)
            set_timer(transaction, RETRY_MS);
    }
}

static void on_marker_settled(struct lmq_append *marker, const struct libmq_error *failure)
{
    struct lmq_part *part = LMQ_OWNER(marker, struct lmq_part, marker);
    struct lmq_transaction *transaction = part->transaction;
    part->lane.failed = false;
    if (!failure || part->lane.log->problem == LMQ_PROBLEM_DELETED)
        drop_part(part);
    if (--transaction->markers == 0)
        end_round(transaction);
}

/* A log that has stopped is left to the next open, which needs the outcome only of a commit. */
static bool needs_marker(const struct lmq_part *part)
{
    const enum lmq_problem problem = part->lane.log->problem;
    if (problem)
        return problem != LMQ_PROBLEM_DELETED && part->transaction->commits;
    return part->source->open_records > 0 || part->source->queued > 0;
}

static void write_marker(struct lmq_part *part)
{
    struct lmq_transaction *transaction = part->transaction;
    struct lmq_log *log = part->lane.log;
    struct lmq_append *marker = &part->marker;
    const int64_t decision = transaction->decision & INT32_MAX;
    if (log->problem || (!transaction->commits && !lmq_source_reserve(part->source)) ||
        !lmq_append_start(marker, &part->lane, LMQ_MARKER_BYTES,
                          log->engine->io->date(log->engine->io)))
        return;
    marker->codec = LMQ_CODEC_NONE;
    marker->durable = true;
    marker->commits = transaction->commits;
    marker->source = part->source;
    marker->source->pins++;
    marker->batch.stamp.producer_id = transaction->record.producer_id;
    marker->batch.stamp.epoch = transaction->record.epoch;
    lmq_marker_encode(&marker->batch, (struct lmq_marker){transaction->commits, (int32_t)decision});
    transaction->markers++;
    lmq_lane_enqueue(marker);
    lmq_writer_kick(log);
}

static void write_markers(struct lmq_transaction *transaction)
{
    lmq_list_remove(&transaction->timer.link);
    set_stage(transaction, LMQ_MARKING);
    transaction->rounds++;
    struct lmq_list unseen = {0};
    for (struct lmq_link *link; (link = lmq_list_pop(&transaction->parts));)
        lmq_list_push(&unseen, link);
    for (struct lmq_part *part; (part = LMQ_LIST_POP(&unseen, struct lmq_part, link));) {
        if (needs_marker(part)) {
            lmq_list_push(&transaction->parts, &part->link);
            write_marker(part);
        } else {
            drop_part(part);
        }
    }
    if (transaction->markers == 0)
        end_round(transaction);
}

static void decide(struct lmq_transaction *transaction, bool commits)
{
    transaction->commits = commits;
    set_veto(transaction, commits || transaction->was_prepared ? 0 : LIBMQ_EABORTED);
    finish_participants(transaction, commits);
    write_markers(transaction);
}

void lmq_transaction_resume(struct lmq_transaction *transaction)
{
    decide(transaction, true);
}

/* ---- While it is open ---- */

void lmq_transaction_doom(struct lmq_transaction *transaction, const struct libmq_error *cause)
{
    if (transaction->stage != LMQ_OPEN || transaction->failure.code != 0)
        return;
    transaction->failure = *cause;
    set_veto(transaction, LIBMQ_EABORTED);
    set_timer(transaction, 0);
}

void lmq_transaction_abort(struct lmq_transaction *transaction, const struct libmq_error *cause)
{
    if (transaction->stage != LMQ_OPEN)
        return;
    if (cause && transaction->failure.code == 0)
        transaction->failure = *cause;
    decide(transaction, false);
}

static void on_timer(struct lmq_job *job)
{
    struct lmq_transaction *transaction = LMQ_OWNER(job, struct lmq_transaction, timer);
    const struct lmq_name *name = transaction->holder ? transaction->holder->name : NULL;
    if (transaction->stage != LMQ_OPEN) {
        write_markers(transaction);
        return;
    }
    if (transaction->failure.code == 0) {
        lmq_error_set(&transaction->failure, LIBMQ_ETIMEDOUT,
                      "it stayed open for more than `transaction_timeout_ms`, %" PRId64,
                      transaction->timeout_ms);
        lmq_notice(engine_of(transaction), LIBMQ_LOG_WARNING,
                   "a transaction of %s%s has timed out, and is aborted",
                   name ? "producer " : "a producer with no name",
                   name ? lmq_quote(name->text).text : "");
    }
    lmq_transaction_abort(transaction, NULL);
}

struct lmq_transaction *lmq_transaction_new(struct lmq_coordinator *coordinator,
                                            const struct lmq_transaction_record *record)
{
    struct lmq_transaction *transaction = malloc(sizeof *transaction);
    if (!transaction)
        return NULL;
    *transaction = (struct lmq_transaction){
        .coordinator = coordinator, .references = 1, .timer.run = on_timer, .record = *record};
    lmq_cond_init(&transaction->cond);
    lmq_list_push(&coordinator->transactions, &transaction->link);
    return transaction;
}

int lmq_transaction_begin(struct lmq_coordinator *coordinator, struct lmq_holder *holder,
                          int64_t timeout_ms, struct libmq_error *err)
{
    struct lmq_io *io = coordinator->engine->io;
    uint64_t draws[2];
    LMQ_LIST_EACH (other, &coordinator->transactions, struct lmq_transaction, link)
        if (other->record.producer_id == holder->id && other->stage <= LMQ_PREPARED)
            return lmq_fail(err, LIBMQ_EBUSY,
                            "the producer's transaction %s is prepared; resolve that first",
                            lmq_quote(other->record.label).text);
    const int rc = lmq_io_check(io->random(io, draws, sizeof draws), "make", "an id", err);
    if (rc != 0)
        return rc;
    const struct lmq_transaction_record record = {
        .key = draws[0],
        .producer_id = holder->id >= 0 ? holder->id : (int64_t)(draws[1] % LIBMQ_FIRST_NAMED_ID),
        .epoch = holder->epoch,
        .began_ms = io->date(io),
    };
    struct lmq_transaction *transaction = lmq_transaction_new(coordinator, &record);
    if (!transaction)
        return lmq_fail_memory(err);
    transaction->references++;
    transaction->holder = holder;
    holder->transaction = transaction;
    holder->id = record.producer_id;
    if ((transaction->timeout_ms = timeout_ms) != LIBMQ_FOREVER)
        set_timer(transaction, timeout_ms);
    return 0;
}

int lmq_transaction_enlist(struct lmq_transaction *transaction, struct lmq_log *log, void *keeper,
                           struct libmq_error *err)
{
    if (transaction->partitions == LIBMQ_MAX_TRANSACTION_PARTITIONS)
        return lmq_fail(err, LIBMQ_ETOOBIG, "a transaction writes to at most %d partitions",
                        LIBMQ_MAX_TRANSACTION_PARTITIONS);
    struct lmq_source *source =
        log->problem ? NULL : lmq_source_get(&log->ledger, transaction->record.producer_id);
    if (source && source->is_enlisted)
        return lmq_fail(err, LIBMQ_EBUSY,
                        "%s: the marker of the producer's last transaction is yet to be written",
                        log->directory);
    struct lmq_part *part = source || log->problem ? malloc(sizeof *part) : NULL;
    if (!part)
        return lmq_fail_memory(err);
    *part = (struct lmq_part){.lane = {.log = log, .settled = on_marker_settled},
                              .transaction = transaction,
                              .source = source,
                              .keeper = keeper};
    if (source) {
        source->is_enlisted = true;
        source->pins++;
    }
    lmq_list_push(&transaction->parts, &part->link);
    transaction->partitions++;
    return 0;
}

/* ---- Its record ---- */

static void on_stored(struct lmq_journal_write *write, const struct libmq_error *failure)
{
    struct lmq_transaction *transaction = LMQ_OWNER(write, struct lmq_transaction, write);
    if (failure) {
        transaction->failure = *failure;
        if (failure->code != LIBMQ_EUNKNOWN && !transaction->was_prepared)
            decide(transaction, false);
        else
            set_stage(transaction, failure->code == LIBMQ_EUNKNOWN ? LMQ_IN_DOUBT : LMQ_PREPARED);
        return;
    }
    transaction->record.outcome = transaction->goal;
    transaction->decision = write->append.end.offset - 1;
    if (transaction->goal != LMQ_OUTCOME_PREPARED) {
        decide(transaction, transaction->goal == LMQ_OUTCOME_COMMITTED);
        return;
    }
    transaction->was_prepared = true;
    set_veto(transaction, LIBMQ_EINVAL);
    set_stage(transaction, LMQ_PREPARED);
}

static bool list_parts(struct lmq_transaction *transaction)
{
    struct lmq_transaction_record *record = &transaction->record;
    if (!(record->parts = calloc((size_t)transaction->partitions + 1, sizeof *record->parts)))
        return false;
    LMQ_LIST_EACH (part, &transaction->parts, struct lmq_part, link)
        if (part->source && part->source->open_records > 0)
            record->parts[record->part_count++] =
                (struct lmq_stored_part){part->lane.log->identity, part->source->open};
    return true;
}

static void encode(struct lmq_transaction *transaction, struct lmq_buffer *pairs)
{
    struct lmq_buffer effects = {0};
    pairs->failed = !transaction->was_prepared && !list_parts(transaction);
    struct lmq_transaction_record record = transaction->record;
    record.outcome = transaction->goal;
    LMQ_LIST_EACH (participant, &transaction->participants, struct lmq_participant, link)
        if (record.outcome != LMQ_OUTCOME_NONE)
            participant->encode(participant,
                                record.outcome == LMQ_OUTCOME_PREPARED ? &effects : pairs);
    record.effects = (struct libmq_bytes){effects.data, effects.size};
    /* With nothing to commit, there is nothing to store. */
    if (pairs->size > 0 || record.part_count > 0 || record.label[0])
        lmq_transaction_encode(&record, pairs);
    pairs->failed |= effects.failed;
    lmq_buffer_free(&effects);
}

void lmq_transaction_store(struct lmq_transaction *transaction, enum lmq_outcome outcome)
{
    const struct lmq_journal *journal = transaction->coordinator->journal;
    struct lmq_buffer pairs = {0};
    struct libmq_error failure;
    lmq_list_remove(&transaction->timer.link);
    set_stage(transaction, LMQ_STORING);
    transaction->goal = outcome;
    transaction->failure.code = 0;
    transaction->write = (struct lmq_journal_write){.done = on_stored};
    encode(transaction, &pairs);
    if (pairs.size == 0 && !pairs.failed)
        decide(transaction, true);
    else if (lmq_journal_begin(journal, &transaction->write, &pairs, &failure) != 0)
        on_stored(&transaction->write, &failure);
    else
        lmq_writer_kick(journal->log);
    lmq_buffer_free(&pairs);
}

void lmq_transaction_await(struct lmq_transaction *transaction)
{
    while (transaction->stage == LMQ_STORING || transaction->stage == LMQ_MARKING)
        lmq_engine_wait(engine_of(transaction), &transaction->cond, LMQ_NEVER);
}

/* ---- Its holder ---- */

int lmq_holder_fail(const struct lmq_holder *holder, struct libmq_error *err)
{
    const struct lmq_transaction *transaction = holder->transaction;
    if (holder->veto == LIBMQ_EFENCED)
        return lmq_fail(err, LIBMQ_EFENCED,
                        "a later producer has taken the name %s; close this one",
                        lmq_quote(holder->name->text).text);
    if (holder->veto == LIBMQ_EINVAL)
        return lmq_fail(err, LIBMQ_EINVAL, "transaction %s is prepared, and takes nothing more",
                        lmq_quote(transaction->record.label).text);
    if (transaction->failure.code == 0)
        return lmq_fail(err, LIBMQ_EABORTED, "the transaction was aborted");
    lmq_error_copy(err, &transaction->failure);
    lmq_error_prefix(err, "the transaction was aborted");
    if (err)
        err->code = LIBMQ_EABORTED;
    return LIBMQ_EABORTED;
}

void lmq_holder_let_go(struct lmq_holder *holder)
{
    struct lmq_transaction *transaction = holder->transaction;
    set_veto(transaction, 0);
    transaction->holder = NULL;
    holder->transaction = NULL;
    lmq_transaction_drop(transaction);
}
