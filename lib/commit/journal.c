/* Writing to the journal. */
#include "format/journal.h"
#include "commit/private.h"

/* What a record takes beside its key and value. */
#define RECORD_BYTES 16

struct lmq_journal_waiter {
    struct lmq_waiter sleeper;
    pthread_cond_t cond;
    struct libmq_error *err;
    int rc; /* positive until the write is done */
};

struct lmq_log *lmq_journal_log(const struct lmq_journal *journal)
{
    return journal->log;
}

struct lmq_committer *lmq_journal_committer(const struct lmq_journal *journal)
{
    return journal->committer;
}

bool lmq_journal_is_damaged(const struct lmq_journal *journal)
{
    return journal->log && lmq_log_is_damaged(journal->log);
}

void lmq_journal_set_busy(const struct lmq_journal *journal, bool is_busy)
{
    journal->committer->journal_is_busy = is_busy;
    lmq_log_set_segment_bytes(journal->log,
                              lmq_space_journal_segment_bytes(journal->committer->space, is_busy));
}

void lmq_journal_fit_segments(const struct lmq_journal *journal)
{
    struct lmq_space *space = journal->committer->space;
    const struct lmq_files *files = lmq_log_files(journal->log);
    int64_t largest = lmq_log_settings(journal->log)->segment_bytes;
    for (size_t i = 0; i < lmq_files_count(files); i++)
        largest = LMQ_MAX(largest, lmq_files_summary(files, i)->end.position);
    const int64_t bytes = lmq_usage_stored(lmq_log_usage(journal->log));
    lmq_unlock(journal->committer->runtime);
    lmq_reserve_fit_journal(space, bytes, largest);
    lmq_lock(journal->committer->runtime);
    lmq_journal_set_busy(journal, journal->committer->journal_is_busy);
}

bool lmq_journal_has_room(const struct lmq_journal *journal, int64_t bytes)
{
    return lmq_usage_has_journal_room(lmq_log_usage(journal->log),
                                      lmq_writer_of(journal->log)->queued_bytes, bytes);
}

LMQ_LOCKED static void on_settled(struct lmq_append *append, const struct libmq_error *failure)
{
    struct lmq_journal_write *write = LMQ_OWNER(append, struct lmq_journal_write, append);
    struct lmq_journal_waiter *waiter = write->waiter;
    if (waiter) {
        waiter->rc = failure ? lmq_error_copy(waiter->err, failure) : 0;
        pthread_cond_signal(&waiter->cond);
        lmq_committer_wake(lmq_writer_of(write->buffer.log)->committer, &waiter->sleeper);
    }
    if (write->done)
        write->done(write, failure);
}

int lmq_journal_make(const struct lmq_journal *journal, struct lmq_journal_write *write,
                     const struct lmq_buffer *pairs, struct libmq_error *err)
{
    struct lmq_log *log = journal->log;
    struct lmq_io *io = lmq_log_io(log);
    struct lmq_builder *batch = &write->append.batch;
    struct libmq_record record;
    if (lmq_log_problem(log))
        return lmq_log_fail(log, err);
    if (pairs->failed)
        return lmq_fail_memory(err);
    size_t capacity = LMQ_BATCH_HEADER + pairs->size;
    struct lmq_input in = {pairs->data, pairs->data + pairs->size, false};
    while (lmq_pair_take(&in, &record))
        capacity += RECORD_BYTES;
    /* A reader would take a larger batch for damage. */
    if (capacity > LMQ_MAX_BATCH_BYTES)
        return lmq_fail(
            err, LIBMQ_ETOOBIG,
            "%zu bytes are too many to store at once; commit fewer offsets, or less metadata",
            capacity);
    write->buffer = (struct lmq_partition_buffer){.log = log, .settled = on_settled};
    write->waiter = NULL;
    if (!lmq_append_start(&write->append, &write->buffer, capacity, io->date(io)))
        return lmq_fail_memory(err);
    write->append.durable = !write->is_lazy;
    /* Writes are never joined, so that damage to one batch costs one write. */
    write->append.is_plain = false;
    for (in.at = pairs->data; lmq_pair_take(&in, &record);)
        lmq_builder_add(batch, &record, lmq_record_fields_size(&record), batch->base_timestamp);
    lmq_builder_finish(batch);
    return 0;
}

int lmq_journal_enqueue(const struct lmq_journal *journal, struct lmq_journal_write *write,
                        const struct lmq_buffer *pairs, struct libmq_error *err)
{
    const int rc = lmq_journal_make(journal, write, pairs, err);
    if (rc != 0)
        return rc;
    lmq_partition_buffer_enqueue(&write->append);
    lmq_writer_hurry(journal->log);
    return 0;
}

void lmq_journal_start(const struct lmq_journal *journal)
{
    lmq_committer_kick(journal->committer);
}

void lmq_journal_hurry(struct lmq_journal_write *write)
{
    lmq_committer_drive(lmq_writer_of(write->buffer.log)->committer, &write->buffer.unsettled,
                        false);
}

int lmq_journal_await(struct lmq_journal_write *write, struct libmq_error *err)
{
    struct lmq_journal_waiter waiter = {.err = err, .rc = 1};
    lmq_cond_init(&waiter.cond);
    write->waiter = &waiter;
    lmq_committer_await(lmq_writer_of(write->buffer.log)->committer, &waiter.sleeper,
                        &write->buffer.unsettled);
    while (waiter.rc > 0)
        lmq_wait(lmq_log_runtime(write->buffer.log), &waiter.cond, LMQ_NEVER);
    write->waiter = NULL;
    pthread_cond_destroy(&waiter.cond);
    return waiter.rc;
}

int lmq_journal_store(const struct lmq_journal *journal, const struct lmq_buffer *pairs,
                      int64_t *end, struct libmq_error *err)
{
    struct lmq_journal_write write = {0};
    int rc = lmq_journal_enqueue(journal, &write, pairs, err);
    if (rc == 0)
        rc = lmq_journal_await(&write, err);
    if (end)
        *end = lmq_journal_write_end(&write);
    return rc;
}
