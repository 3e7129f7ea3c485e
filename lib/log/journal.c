#include "log/journal.h"

#include "format/decoder.h"
#include "format/journal.h"
#include "log/files.h"
#include "log/load.h"
#include "log/retention.h"

#include <inttypes.h>

#define BUSY_WAIT_MS 100
#define LAZY_SYNC_MS 1000
#define CHURN_FACTOR 4
/* What a record takes beside its key and value. */
#define RECORD_BYTES 16

static int apply(struct lmq_journal *journal, const struct libmq_message *message,
                 struct libmq_error *err)
{
    const int rc = journal->apply(journal, message);
    if (rc == 0 || rc == LIBMQ_ENOMEM)
        return rc == 0 ? 0 : lmq_fail_memory(err);
    lmq_error_set(err, rc, LMQ_JOURNAL_TOPIC "-0: record %" PRId64 " %s", message->offset,
                  rc == LIBMQ_ECORRUPT ? "is malformed" : "needs a newer libmq");
    lmq_error_range(err, message->offset, message->offset + 1);
    return rc;
}

static int replay_run(struct lmq_journal *journal, struct lmq_buffer *window,
                      struct libmq_error *err)
{
    struct lmq_run run;
    int rc = lmq_log_read(journal->log, LIBMQ_READ_UNCOMMITTED, journal->replayed, &journal->place,
                          window, &run, err);
    if (rc != 0)
        return rc;
    struct lmq_decoder decoder = {0};
    struct libmq_message message;
    enum lmq_decoded result = LMQ_DECODED_END;
    lmq_decoder_start(&decoder, run.data, run.size, journal->replayed);
    lmq_lock(journal->log->engine);
    while (rc == 0 && (result = lmq_decoder_next(&decoder, &message)) == LMQ_DECODED_MESSAGE) {
        rc = apply(journal, &message, err);
        lmq_decoder_forget(&decoder);
    }
    lmq_unlock(journal->log->engine);
    if (rc == 0 && result != LMQ_DECODED_END)
        rc = lmq_decoder_fail(&decoder, result, err);
    if (rc == 0)
        journal->replayed = decoder.offset;
    lmq_decoder_free(&decoder);
    return rc;
}

/* Returns whether there is more. */
static bool catch_up(struct lmq_journal *journal)
{
    const struct lmq_log *log = journal->log;
    lmq_lock(log->engine);
    /* A deletion that it has yet to read may be gone. All that still holds will come again. */
    if (log->upkeep.purged_end != journal->purged_end &&
        journal->replayed < log->upkeep.purged_end) {
        journal->clear(journal);
        journal->replayed = 0;
    }
    journal->purged_end = log->upkeep.purged_end;
    journal->replayed = LMQ_MAX(journal->replayed, log->start);
    const bool more = lmq_log_readable(log) && journal->replayed < log->visible.offset;
    lmq_unlock(log->engine);
    return more;
}

static void pass_damage(struct lmq_journal *journal, const struct libmq_error *failure)
{
    struct libmq_finding finding = lmq_finding(LIBMQ_FOUND_LOST_RECORDS, LMQ_JOURNAL_TOPIC, 0);
    finding.first_offset = failure->first_offset;
    finding.end_offset = failure->end_offset;
    lmq_report(journal->log->engine, finding,
               LMQ_JOURNAL_TOPIC "-0: records %" PRId64 "-%" PRId64
                                 " can't be read, so " LMQ_JOURNAL_LOSS,
               failure->first_offset, failure->end_offset - 1);
    journal->replayed = LMQ_MAX(failure->end_offset, journal->replayed + 1);
}

static int replay(struct lmq_journal *journal, struct libmq_error *err)
{
    struct lmq_buffer window = {0};
    struct libmq_error failure;
    int rc = 0;
    while ((rc == 0 || rc == LIBMQ_ECORRUPT) && catch_up(journal))
        if ((rc = replay_run(journal, &window, &failure)) == LIBMQ_ECORRUPT)
            pass_damage(journal, &failure);
    lmq_buffer_free(&window);
    return rc == 0 || rc == LIBMQ_ECORRUPT ? 0 : lmq_error_copy(err, &failure);
}

int lmq_journal_open(struct lmq_journal *journal, struct lmq_engine *engine,
                     const struct lmq_id *store, bool create, struct libmq_error *err)
{
    struct lmq_log *log = lmq_log_new(engine, LMQ_JOURNAL_TOPIC, &(struct lmq_identity){*store, 0});
    if (!log)
        return lmq_fail_memory(err);
    journal->log = log;
    log->is_internal = true;
    lmq_lock(engine);
    /* A reader that may have missed a tombstone starts again, so they need no grace. */
    lmq_log_configure(log,
                      (struct lmq_log_settings){.durable = true,
                                                .segment_bytes = lmq_internal_segment_bytes(engine),
                                                .segment_ms = INT64_MAX,
                                                .sync_interval_ms = LAZY_SYNC_MS,
                                                .compacts = true,
                                                .grace_ms = 1});
    lmq_unlock(engine);
    if (create)
        return lmq_log_create(log, 0, err);
    const int rc = lmq_log_load(log, err);
    return rc != 0 ? rc : replay(journal, err);
}

int lmq_journal_follow(struct lmq_journal *journal, struct libmq_error *err)
{
    const int rc = lmq_log_follow(journal->log, err);
    return rc != 0 ? rc : replay(journal, err);
}

int lmq_journal_close(struct lmq_journal *journal, struct libmq_error *err)
{
    if (!journal->log)
        return 0;
    const int rc = lmq_log_close(journal->log, err);
    lmq_log_free(journal->log);
    journal->log = NULL;
    return rc;
}

void lmq_journal_set_churning(const struct lmq_journal *journal, bool churns)
{
    const struct lmq_engine *engine = journal->log->engine;
    const int64_t usual = lmq_internal_segment_bytes(engine);
    const bool grows = churns && engine->space.cap == 0 &&
                       engine->reserve.size >= CHURN_FACTOR * usual &&
                       (engine->disk_size == 0 || engine->disk_size >= LMQ_GIB);
    journal->log->settings.segment_bytes = grows ? CHURN_FACTOR * usual : usual;
}

static void on_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_journal_write *write = LMQ_OWNER(append, struct lmq_journal_write, append);
    write->done(write, failure);
}

int lmq_journal_begin(const struct lmq_journal *journal, struct lmq_journal_write *write,
                      const struct lmq_buffer *pairs, struct libmq_error *err)
{
    struct lmq_log *log = journal->log;
    struct lmq_builder *batch = &write->append.batch;
    struct libmq_record record;
    if (log->problem || pairs->failed)
        return log->problem ? lmq_log_fail(log, err) : lmq_fail_memory(err);
    size_t capacity = LMQ_BATCH_HEADER + pairs->size;
    struct lmq_input in = {pairs->data, pairs->data + pairs->size, false};
    while (lmq_pair_take(&in, &record))
        capacity += RECORD_BYTES;
    write->lane = (struct lmq_lane){.log = log, .settled = on_settled};
    if (!lmq_append_start(&write->append, &write->lane, capacity,
                          log->engine->io->date(log->engine->io)))
        return lmq_fail_memory(err);
    write->append.durable = !write->is_lazy;
    for (in.at = pairs->data; lmq_pair_take(&in, &record);)
        lmq_builder_add(batch, &record, lmq_record_fields_size(&record), batch->base_timestamp);
    lmq_builder_finish(batch);
    lmq_lane_enqueue(&write->append);
    return 0;
}

struct awaited_write {
    struct lmq_journal_write write;
    struct libmq_error *err;
    int rc; /* positive until it is done */
};

static void on_awaited_done(struct lmq_journal_write *write, const struct libmq_error *failure)
{
    struct awaited_write *awaited = (struct awaited_write *)write;
    awaited->rc = failure ? lmq_error_copy(awaited->err, failure) : 0;
    pthread_cond_broadcast(&write->lane.log->engine->quiet);
}

int lmq_journal_store(const struct lmq_journal *journal, const struct lmq_buffer *pairs,
                      int64_t *end, struct libmq_error *err)
{
    struct lmq_engine *engine = journal->log->engine;
    struct awaited_write awaited = {.write.done = on_awaited_done, .err = err, .rc = 1};
    const int rc = lmq_journal_begin(journal, &awaited.write, pairs, err);
    if (rc != 0)
        return rc;
    lmq_writer_drive(&awaited.write.lane);
    while (awaited.rc > 0)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    if (end)
        *end = awaited.write.append.end.offset;
    return awaited.rc;
}

bool lmq_journal_make_room(const struct lmq_journal *journal)
{
    struct lmq_log *log = journal->log;
    const bool was_busy = log->queue.first || log->unsynced.first;
    const int64_t cost = log->cost;
    const int64_t end = log->visible.offset;
    struct libmq_error failure;
    /* Records on their way can't be compacted yet. Their sync ends the wait, unless they fail. */
    log->awaited++;
    if (was_busy)
        lmq_engine_wait(log->engine, &log->engine->quiet,
                        lmq_engine_deadline(log->engine, BUSY_WAIT_MS));
    log->awaited--;
    return lmq_log_clean(log, &failure) == 0 &&
           (was_busy || log->cost < cost || log->visible.offset > end);
}

int lmq_journal_await_room(const struct lmq_journal *journal, int64_t bytes,
                           struct libmq_error *err)
{
    lmq_log_keep_up(journal->log);
    while (!lmq_log_has_reserved_room(journal->log, bytes))
        if (!lmq_journal_make_room(journal))
            return lmq_fail(err, LIBMQ_EFULL,
                            "the journal has taken all the room that the store's cap leaves it; "
                            "trim a topic or delete a group");
    return 0;
}
