/* One pass of compaction over a log's finished segments, in steps of one read each.
 *
 * It first finds which records are outdated (latest.h). Then it goes through the segments from the
 * oldest, and rewrites those that hold any. Small neighbours are joined on the way. Each rewrite
 * takes effect on its own, and loses only outdated records, so a crash may come between any two.
 *
 * A pass stops short of any unfinished transaction. A rewrite drops markers and aborted records,
 * and makes committed ones plain. It goes from the oldest, so no record outlives its marker.
 *
 * A tombstone goes in a later pass than the records that it deletes, once the grace period has run
 * from then. */
#include "cleaner/latest.h"
#include "format/decoder.h"

#include <stdlib.h>

/* A batch with this many records left stays a batch of its own. Smaller ones are joined. */
#define OWN_BATCH_RECORDS 32

enum stage {
    MAPPING,
    PROBING, /* looking for a reason to rewrite the segment at `offset` */
    OPENING, /* having found one */
    COPYING,
    FINISHING
};

struct lmq_pass {
    struct lmq_log *log;
    enum lmq_pass_kind kind;
    enum stage stage;
    enum lmq_codec codec;
    int64_t offset;
    int64_t purge_end; /* tombstones before this offset are removed */
    bool keeps_tombstone;
    struct lmq_latest latest; /* only records before its end may be removed */

    struct lmq_buffer window;
    struct lmq_place place;
    struct lmq_decoder decoder;

    /* While it copies, the pass has the log's claim. It will replace these segments. */
    struct lmq_temp_segment *temp;
    size_t first;
    size_t end;
    int64_t dropped;
    bool has_producers; /* a batch had a producer id, which its copy may lack */
};

bool lmq_log_may_purge(const struct lmq_log *log)
{
    return lmq_log_damaged_end(log) == 0 && !lmq_log_has_unknown_holds(log);
}

/* The segments of the journal stay as they are up to its last damage, for a repair to find. The
 * later ones are still compacted, so that commits don't fill the disk meanwhile. */
LMQ_LOCKED static int64_t first_rewritable(const struct lmq_log *log)
{
    struct lmq_files *files = lmq_log_files(log);
    if (lmq_log_damaged_end(log) <= lmq_log_start(log))
        return lmq_log_start(log);
    const size_t next = lmq_files_number_of(files, lmq_log_damaged_end(log) - 1) + 1;
    return next < lmq_files_count(files) ? lmq_files_summary(files, next)->base
                                         : lmq_log_high_watermark(log);
}

LMQ_LOCKED static int begin_mapping(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct lmq_files *files = lmq_log_files(log);
    const struct lmq_cleanup_state *cleanup = lmq_files_cleanup(files);
    const size_t first_spared = lmq_log_compactable_segments(log);
    pass->latest.first = first_rewritable(log);
    pass->latest.first_new = LMQ_MAX(pass->latest.first, cleanup->compacted_end);
    pass->latest.end =
        LMQ_MAX(lmq_files_summary(files, first_spared)->base, cleanup->compacted_end);
    if (lmq_log_may_purge(log) && lmq_clock_now(lmq_log_runtime(log)) - cleanup->tombstones_ms >=
                                      lmq_log_settings(log)->grace_ms)
        pass->purge_end = cleanup->tombstones_end;
    return lmq_latest_begin(&pass->latest, err);
}

int lmq_pass_begin(struct lmq_log *log, enum lmq_pass_kind kind, struct lmq_pass **pass,
                   struct libmq_error *err)
{
    if (lmq_log_problem(log))
        return lmq_log_fail(log, err);
    if (!(*pass = malloc(sizeof **pass)))
        return lmq_fail_memory(err);
    **pass = (struct lmq_pass){.log = log,
                               .kind = kind,
                               .stage = kind == LMQ_PASS_KEYS ? MAPPING : OPENING,
                               .codec = lmq_log_settings(log)->codec,
                               .offset = lmq_log_start(log),
                               .latest.log = log};
    lmq_cleaning_of(log)->passes++;
    return kind == LMQ_PASS_KEYS ? begin_mapping(*pass, err) : 0;
}

void lmq_pass_end(struct lmq_pass *pass)
{
    if (!pass)
        return;
    struct lmq_log *log = pass->log;
    struct lmq_runtime *runtime = lmq_log_runtime(log);
    lmq_latest_end(&pass->latest);
    lmq_unlock(runtime);
    lmq_temp_segment_close(pass->temp);
    lmq_buffer_free(&pass->window);
    lmq_decoder_free(&pass->decoder);
    lmq_lock(runtime);
    if (pass->stage == COPYING)
        lmq_log_release(log);
    lmq_cleaning_of(log)->passes--;
    lmq_signal_progress(runtime);
    free(pass);
}

/* ---- Records: these are called without the lock ---- */

/* Returns 1 with a message, or 0 at the end of the decoder's run. */
static int next_record(struct lmq_pass *pass, struct libmq_message *message,
                       struct libmq_error *err)
{
    lmq_decoder_forget(&pass->decoder);
    const enum lmq_decoded result = lmq_decoder_next(&pass->decoder, message);
    if (result == LMQ_DECODED_MESSAGE || result == LMQ_DECODED_END)
        return result == LMQ_DECODED_MESSAGE;
    return lmq_decoder_fail(&pass->decoder, result, err);
}

LMQ_UNLOCKED static bool is_obsolete(const struct lmq_log *log, const struct libmq_message *message)
{
    if (!lmq_log_is_journal(log))
        return false;
    struct lmq_cleaner_listener *listener = lmq_cleaning_of(log)->cleaner->listener;
    lmq_lock(lmq_log_runtime(log));
    /* With records of the journal lost, what this one belongs to may only seem to be gone. */
    const bool is_gone = !lmq_log_is_damaged(log) && listener->is_obsolete(listener, message);
    lmq_unlock(lmq_log_runtime(log));
    return is_gone;
}

/* Returns 1 if the record stays, or 0. */
LMQ_UNLOCKED static int keeps(struct lmq_pass *pass, const struct libmq_message *message,
                              struct libmq_error *err)
{
    if (message->offset >= pass->latest.end || !message->key.data)
        return 1;
    const int is_outdated = lmq_latest_outdates(&pass->latest, message, err);
    if (is_outdated != 0)
        return LMQ_MIN(is_outdated, 0);
    if (message->value.data)
        return !is_obsolete(pass->log, message);
    pass->keeps_tombstone |= message->offset >= pass->purge_end;
    return message->offset >= pass->purge_end;
}

static int map_run(struct lmq_pass *pass, const struct lmq_run *run, struct libmq_error *err)
{
    struct libmq_message message;
    int rc;
    lmq_decoder_start(&pass->decoder, run->data, run->size, pass->offset);
    while ((rc = next_record(pass, &message, err)) == 1)
        if (!lmq_latest_add(&pass->latest, &message))
            return 0;
    pass->latest.offset = pass->decoder.offset;
    return rc;
}

LMQ_UNLOCKED static int probe_run(struct lmq_pass *pass, const struct lmq_run *run,
                                  struct libmq_error *err)
{
    struct libmq_message message;
    int rc;
    lmq_decoder_start(&pass->decoder, run->data, run->size, pass->offset);
    while ((rc = next_record(pass, &message, err)) == 1) {
        if ((rc = keeps(pass, &message, err)) != 1) {
            pass->stage = OPENING;
            return rc;
        }
    }
    pass->offset = pass->decoder.offset;
    return rc;
}

LMQ_UNLOCKED static int copy_batch(struct lmq_pass *pass, const uint8_t *data,
                                   const struct lmq_batch *batch, struct libmq_error *err)
{
    const enum lmq_codec own = (enum lmq_codec)(batch->attributes & LMQ_BATCH_CODEC);
    struct libmq_message message;
    int32_t held = 0;
    int32_t kept = 0;
    int rc;
    pass->has_producers |= batch->producer_id >= 0;
    if (batch->attributes & LMQ_BATCH_CONTROL) {
        pass->dropped += LMQ_MIN(batch->count, batch->end_offset - pass->offset);
        return 0;
    }
    lmq_decoder_start(&pass->decoder, data, batch->size, pass->offset);
    for (; (rc = next_record(pass, &message, err)) == 1 && (rc = keeps(pass, &message, err)) >= 0;
         held++)
        kept += rc;
    const bool stands_alone = kept >= OWN_BATCH_RECORDS || batch->size >= LMQ_BLOCK_BYTES / 4;
    if (rc == 0 && kept == batch->count && stands_alone)
        return lmq_temp_segment_copy(pass->temp, data, batch, err);

    if (rc == 0 && kept >= OWN_BATCH_RECORDS)
        rc = lmq_temp_segment_break(pass->temp, batch->base_offset, err);
    pass->dropped += held;
    lmq_decoder_start(&pass->decoder, data, kept ? batch->size : 0, pass->offset);
    while (rc == 0 && (rc = next_record(pass, &message, err)) == 1) {
        if ((rc = keeps(pass, &message, err)) != 1)
            continue;
        pass->dropped--;
        rc = lmq_temp_segment_add(pass->temp, &message, pass->codec ? pass->codec : own, err);
    }
    return rc;
}

LMQ_UNLOCKED static int copy_run(struct lmq_pass *pass, const struct lmq_run *run,
                                 struct libmq_error *err)
{
    struct lmq_batch batch;
    int rc = 0;
    for (size_t at = 0; rc == 0 && at < run->size && lmq_batch_parse(run->data + at, &batch);
         at += batch.size) {
        rc = copy_batch(pass, run->data + at, &batch, err);
        pass->offset = batch.end_offset;
    }
    return rc;
}

/* ---- Stages ---- */

typedef int run_fn(struct lmq_pass *pass, const struct lmq_run *run, struct libmq_error *err);

LMQ_MAY_UNLOCK static int read_on(struct lmq_pass *pass, run_fn *take, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct libmq_error failure;
    struct lmq_run run;
    lmq_unlock(lmq_log_runtime(log));
    int rc = lmq_log_read(log, LIBMQ_READ_COMMITTED, pass->offset, &pass->place, &pass->window,
                          &run, &failure);
    if (rc == 0)
        rc = take(pass, &run, &failure);
    lmq_lock(lmq_log_runtime(log));
    /* The next pass will start after the damage. */
    if (rc == LIBMQ_ECORRUPT && lmq_log_is_journal(log))
        lmq_log_note_damage(log, failure.end_offset);
    const bool was_overtaken = rc == LIBMQ_ERANGE && pass->offset < lmq_log_start(log);
    return rc == 0 || was_overtaken ? 0 : lmq_error_copy(err, &failure);
}

LMQ_MAY_UNLOCK static int map(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_latest *latest = &pass->latest;
    const int64_t first = first_rewritable(pass->log);
    if (lmq_latest_wants_records(latest))
        pass->offset = latest->offset = LMQ_MAX(latest->offset, first);
    if (lmq_latest_wants_records(latest))
        return read_on(pass, map_run, err);
    if (latest->stage != LMQ_LATEST_DONE)
        return lmq_latest_step(latest, err);
    pass->stage = PROBING;
    pass->offset = first;
    return 0;
}

/* Whether a segment fits behind `bytes` of those from `first` on. One that spanned too long a time
 * would keep its oldest records past their retention. */
static bool can_join(const struct lmq_pass *pass, size_t first, int64_t bytes, size_t next)
{
    const struct lmq_log *log = pass->log;
    const struct lmq_log_settings *settings = lmq_log_settings(log);
    struct lmq_files *files = lmq_log_files(log);
    if (next + 1 >= lmq_files_count(files))
        return false;
    const struct lmq_summary *summary = lmq_files_summary(files, next);
    return summary->base < pass->latest.end &&
           bytes + summary->end.position <= settings->segment_bytes &&
           (!settings->retention_ms ||
            summary->last_append_ms - lmq_files_summary(files, first)->first_append_ms <=
                settings->segment_ms);
}

static bool may_hold_transactions(const struct lmq_log *log, size_t number)
{
    const struct lmq_summary *summary = lmq_files_summary(lmq_log_files(log), number);
    return lmq_log_producer_table(log) && summary->stamped_end > 0 &&
           lmq_log_producer_table(log)->transactions_end > summary->base;
}

LMQ_MAY_UNLOCK static int probe(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_files *files = lmq_log_files(pass->log);
    const size_t at = lmq_files_number_of(files, pass->offset);
    if (pass->offset >= pass->latest.end)
        pass->stage = FINISHING;
    else if (may_hold_transactions(pass->log, at) ||
             can_join(pass, at, lmq_files_summary(files, at)->end.position, at + 1))
        pass->stage = OPENING;
    return pass->stage == PROBING ? read_on(pass, probe_run, err) : 0;
}

/* Claims the log, and finishes any swap that a failure has left half made. */
LMQ_MAY_UNLOCK static int claim(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_cleaning *cleaning = lmq_cleaning_of(log);
    if ((cleaning->is_contested && (cleaning->due.list || cleaning->timed.heap)) ||
        !lmq_log_claim(log))
        return LIBMQ_EAGAIN;
    lmq_unlock(lmq_log_runtime(log));
    const int rc = lmq_files_finish_swap(lmq_log_files(log), err);
    lmq_lock(lmq_log_runtime(log));
    if (rc != 0)
        lmq_log_release(log);
    return rc;
}

LMQ_MAY_UNLOCK static int open_temp(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct lmq_files *files = lmq_log_files(log);
    int rc = claim(log, err);
    if (rc != 0)
        return rc;
    pass->first = lmq_files_number_of(files, LMQ_MAX(pass->offset, lmq_log_start(log)));
    pass->end = pass->first + 1;
    if (pass->end == lmq_files_count(files) || lmq_files_last_is_pending(files) ||
        lmq_files_summary(files, pass->end)->base > lmq_log_cleanable_end(log)) {
        lmq_log_release(log);
        pass->stage = FINISHING;
        return 0;
    }
    const int64_t base = lmq_files_summary(files, pass->first)->base;
    pass->stage = COPYING;
    pass->offset = base;
    pass->dropped = 0;
    pass->has_producers = false;
    lmq_unlock(lmq_log_runtime(log));
    rc = lmq_temp_segment_open(files, base, &pass->temp, err);
    lmq_lock(lmq_log_runtime(log));
    return rc;
}

LMQ_MAY_UNLOCK static int swap(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct lmq_change change = lmq_files_no_change(lmq_log_files(log));
    change.first = pass->first;
    change.end = pass->end;
    change.cleanup.removed[LMQ_COMPACTED] += LMQ_MIN(pass->dropped, lmq_log_records(log));
    if (pass->dropped > 0 || pass->has_producers)
        change.cleanup.sparse_end = LMQ_MAX(change.cleanup.sparse_end, pass->offset);
    change.cleanup.purged_end = LMQ_MAX(change.cleanup.purged_end, pass->purge_end);

    lmq_unlock(lmq_log_runtime(log));
    const int rc = lmq_temp_segment_install(pass->temp, pass->offset, change, err);
    lmq_temp_segment_close(pass->temp);
    pass->temp = NULL;
    lmq_lock(lmq_log_runtime(log));
    lmq_log_release(log);
    if (!lmq_log_is_journal(log))
        lmq_committer_erase_later(lmq_cleaning_of(log)->cleaner->committer);
    pass->stage = pass->kind == LMQ_PASS_KEYS ? PROBING : FINISHING;
    return rc;
}

LMQ_MAY_UNLOCK static int copy(struct lmq_pass *pass, struct libmq_error *err)
{
    if (pass->offset < lmq_files_summary(lmq_log_files(pass->log), pass->end)->base)
        return read_on(pass, copy_run, err);
    const int64_t bytes = lmq_temp_segment_bytes(pass->temp);
    if (lmq_cleaning_of(pass->log)->is_contested || !can_join(pass, pass->first, bytes, pass->end))
        return swap(pass, err);
    pass->end++;
    return 0;
}

/* Saves how far the log is compacted, and starts the grace of the tombstones that are left. */
LMQ_MAY_UNLOCK static int finish(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct lmq_runtime *runtime = lmq_log_runtime(log);
    int rc = claim(log, err);
    if (rc != 0)
        return rc;
    struct lmq_change change = lmq_files_no_change(lmq_log_files(log));
    change.cleanup.compacted_end = pass->latest.end;
    if (change.cleanup.tombstones_end <= pass->purge_end) {
        change.cleanup.tombstones_end = pass->keeps_tombstone ? pass->latest.end : 0;
        change.cleanup.tombstones_ms = lmq_clock_now(runtime);
    }
    lmq_unlock(runtime);
    rc = lmq_files_revise(lmq_log_files(log), &change, err);
    lmq_lock(runtime);
    /* A pass that had nothing new would get no further the next time. */
    if (pass->latest.end >= lmq_cleaning_of(log)->wanted_end ||
        pass->latest.end <= pass->latest.first_new)
        lmq_cleaning_of(log)->wanted_end = 0;
    lmq_log_release(log);
    return rc;
}

int lmq_pass_step(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    if (lmq_log_problem(log))
        return lmq_log_fail(log, err);
    if (lmq_runtime_is_closing(lmq_log_runtime(log)) && !lmq_log_is_journal(log))
        return lmq_fail(err, LIBMQ_ECLOSED, "the store is closed");
    if (pass->kind == LMQ_PASS_KEYS && !lmq_log_settings(log)->compacts)
        return 0;
    pass->offset = LMQ_MAX(pass->offset, first_rewritable(log));
    int rc = 0;
    switch (pass->stage) {
    case MAPPING:
        rc = map(pass, err);
        break;
    case PROBING:
        rc = probe(pass, err);
        break;
    case OPENING:
        rc = open_temp(pass, err);
        break;
    case COPYING:
        rc = copy(pass, err);
        break;
    case FINISHING:
        return pass->kind == LMQ_PASS_KEYS ? finish(pass, err) : 0;
    }
    return rc == 0 ? 1 : rc;
}

int lmq_pass_run(struct lmq_log *log, enum lmq_pass_kind kind, struct libmq_error *err)
{
    struct lmq_pass *pass = NULL;
    int rc = lmq_pass_begin(log, kind, &pass, err);
    while (pass && rc == 0 && ((rc = lmq_pass_step(pass, err)) == 1 || rc == LIBMQ_EAGAIN)) {
        if (rc == LIBMQ_EAGAIN)
            lmq_wait_for_progress(lmq_log_runtime(log), lmq_deadline(lmq_log_runtime(log), 10));
        rc = 0;
    }
    lmq_pass_end(pass);
    return rc;
}
