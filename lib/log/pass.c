#include "log/pass.h"

#include "format/decoder.h"
#include "log/draft.h"
#include "log/files.h"
#include "log/keymap.h"
#include "log/read.h"
#include "log/view.h"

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
    int64_t map_end;   /* the records before it are judged */
    int64_t purge_end; /* and the tombstones before this go */
    bool keeps_tombstone;
    struct lmq_keymap map;

    struct lmq_buffer window;
    struct lmq_place place;
    struct lmq_decoder decoder;

    /* While copying, it has the claim, and is to replace these segments. */
    struct lmq_draft draft;
    size_t first;
    size_t end;
    int64_t dropped;
};

/* The segments of an internal log stay as they are up to its last damage, for a repair to find. The
 * later ones are still compacted, so that commits don't fill the disk meanwhile. */
static int64_t first_rewritable(const struct lmq_log *log)
{
    if (log->damaged_end <= log->start)
        return log->start;
    const size_t next = lmq_log_segment_at(log, log->damaged_end - 1) + 1;
    return next < log->segment_count ? log->segments[next]->summary.base : log->visible.offset;
}

static int prepare_map(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct lmq_engine *engine = log->engine;
    const struct lmq_upkeep *upkeep = &log->upkeep;
    uint64_t seed;
    pass->offset = LMQ_MAX(log->start, upkeep->compacted_end);
    const size_t first_spared = lmq_log_segment_at(log, lmq_log_cleanable_end(log));
    pass->map_end = LMQ_MAX(log->segments[first_spared]->summary.base, upkeep->compacted_end);
    if (lmq_log_may_purge(log) &&
        lmq_clock_now(&engine->clock) - upkeep->tombstones_ms >= log->settings.grace_ms)
        pass->purge_end = upkeep->tombstones_end;
    const int rc =
        lmq_io_check(engine->io->random(engine->io, &seed, sizeof seed), "make", "a seed", err);
    const size_t max_bytes = (size_t)(engine->budget.limit / (log->is_internal ? 8 : 2));
    if (rc != 0 ||
        !lmq_keymap_init(&pass->map, LMQ_MAX(pass->map_end - pass->offset, 0), max_bytes, seed))
        return rc != 0 ? rc : lmq_fail_memory(err);
    engine->budget.in_maps += lmq_keymap_bytes(&pass->map);
    lmq_budget_charge(&engine->budget, lmq_keymap_bytes(&pass->map));
    return 0;
}

int lmq_pass_begin(struct lmq_log *log, enum lmq_pass_kind kind, struct lmq_pass **pass,
                   struct libmq_error *err)
{
    if (log->problem)
        return lmq_log_fail(log, err);
    if (!(*pass = malloc(sizeof **pass)))
        return lmq_fail_memory(err);
    **pass = (struct lmq_pass){.log = log,
                               .kind = kind,
                               .stage = kind == LMQ_PASS_KEYS ? MAPPING : OPENING,
                               .codec = log->settings.codec,
                               .offset = log->start};
    log->passes++;
    return kind == LMQ_PASS_KEYS ? prepare_map(*pass, err) : 0;
}

void lmq_pass_end(struct lmq_pass *pass)
{
    if (!pass)
        return;
    struct lmq_log *log = pass->log;
    const size_t charged = lmq_keymap_bytes(&pass->map);
    lmq_unlock(log->engine);
    lmq_draft_close(&pass->draft, false);
    lmq_keymap_free(&pass->map);
    lmq_buffer_free(&pass->window);
    lmq_decoder_free(&pass->decoder);
    lmq_lock(log->engine);
    log->engine->budget.in_maps -= charged;
    lmq_budget_refund(&log->engine->budget, charged);
    if (pass->stage == COPYING)
        lmq_log_release(log);
    log->passes--;
    pthread_cond_broadcast(&log->engine->quiet);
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

static bool keeps(struct lmq_pass *pass, const struct libmq_message *message)
{
    const struct lmq_log *log = pass->log;
    if (message->offset >= pass->map_end || !message->key.data)
        return true;
    if (lmq_keymap_get(&pass->map, message->key) > message->offset)
        return false;
    if (message->value.data)
        return !log->is_obsolete || !log->is_obsolete(log->owner, message);
    pass->keeps_tombstone |= message->offset >= pass->purge_end;
    return message->offset >= pass->purge_end;
}

static int map_run(struct lmq_pass *pass, const struct lmq_run *run, struct libmq_error *err)
{
    struct libmq_message message;
    int rc;
    lmq_decoder_start(&pass->decoder, run->data, run->size, pass->offset);
    while ((rc = next_record(pass, &message, err)) == 1) {
        if (message.offset >= pass->map_end ||
            (message.key.data && !lmq_keymap_put(&pass->map, message.key, message.offset))) {
            pass->offset = pass->map_end = LMQ_MIN(pass->map_end, message.offset);
            return 0;
        }
    }
    pass->offset = pass->decoder.offset;
    return rc;
}

static int probe_run(struct lmq_pass *pass, const struct lmq_run *run, struct libmq_error *err)
{
    struct libmq_message message;
    int rc;
    lmq_decoder_start(&pass->decoder, run->data, run->size, pass->offset);
    while ((rc = next_record(pass, &message, err)) == 1 && keeps(pass, &message))
        continue;
    if (rc == 1)
        pass->stage = OPENING;
    else
        pass->offset = pass->decoder.offset;
    return LMQ_MIN(rc, 0);
}

static int copy_batch(struct lmq_pass *pass, const uint8_t *data, const struct lmq_batch *batch,
                      struct libmq_error *err)
{
    const enum lmq_codec own = (enum lmq_codec)(batch->attributes & LMQ_BATCH_CODEC);
    struct libmq_message message;
    int32_t held = 0;
    int32_t kept = 0;
    int rc;
    if (batch->attributes & LMQ_BATCH_CONTROL) {
        pass->dropped += LMQ_MIN(batch->count, batch->end_offset - pass->offset);
        return 0;
    }
    lmq_decoder_start(&pass->decoder, data, batch->size, pass->offset);
    for (; (rc = next_record(pass, &message, err)) == 1; held++)
        kept += keeps(pass, &message);
    const bool stands_alone = kept >= OWN_BATCH_RECORDS || batch->size >= LMQ_BLOCK_BYTES / 4;
    if (rc == 0 && kept == batch->count && stands_alone)
        return lmq_draft_copy(&pass->draft, data, batch, err);

    if (rc == 0 && kept >= OWN_BATCH_RECORDS)
        rc = lmq_draft_break(&pass->draft, batch->base_offset, err);
    pass->dropped += held;
    lmq_decoder_start(&pass->decoder, data, kept ? batch->size : 0, pass->offset);
    while (rc == 0 && (rc = next_record(pass, &message, err)) == 1) {
        const bool stays = keeps(pass, &message);
        pass->dropped -= stays;
        rc =
            stays ? lmq_draft_add(&pass->draft, &message, pass->codec ? pass->codec : own, err) : 0;
    }
    return rc;
}

static int copy_run(struct lmq_pass *pass, const struct lmq_run *run, struct libmq_error *err)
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

static int read_on(struct lmq_pass *pass, run_fn *take, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct libmq_error failure;
    struct lmq_run run;
    lmq_unlock(log->engine);
    int rc = lmq_log_read(log, LIBMQ_READ_COMMITTED, pass->offset, &pass->place, &pass->window,
                          &run, &failure);
    if (rc == 0)
        rc = take(pass, &run, &failure);
    lmq_lock(log->engine);
    /* The next pass will start after it. */
    if (rc == LIBMQ_ECORRUPT && log->is_internal)
        lmq_log_note_damage(log, &failure);
    const bool was_overtaken = rc == LIBMQ_ERANGE && pass->offset < log->start;
    return rc == 0 || was_overtaken ? 0 : lmq_error_copy(err, &failure);
}

/* Whether a segment fits behind `bytes` of those from `first` on. One that spanned too long a time
 * would keep its oldest records past their retention. */
static bool can_join(const struct lmq_pass *pass, size_t first, int64_t bytes, size_t next)
{
    const struct lmq_log *log = pass->log;
    if (next + 1 >= log->segment_count)
        return false;
    const struct lmq_summary *summary = &log->segments[next]->summary;
    return summary->base < pass->map_end &&
           bytes + summary->end.position <= log->settings.segment_bytes &&
           (!log->settings.retention_ms ||
            summary->last_append_ms - log->segments[first]->summary.first_append_ms <=
                log->settings.segment_ms);
}

static bool may_hold_transactions(const struct lmq_log *log, size_t number)
{
    const struct lmq_summary *summary = &log->segments[number]->summary;
    return log->ledger && summary->stamped_end > 0 && log->ledger->transactions_end > summary->base;
}

static int probe(struct lmq_pass *pass, struct libmq_error *err)
{
    const size_t at = lmq_log_segment_at(pass->log, pass->offset);
    if (pass->offset >= pass->map_end)
        pass->stage = FINISHING;
    else if (may_hold_transactions(pass->log, at) ||
             can_join(pass, at, pass->log->segments[at]->summary.end.position, at + 1))
        pass->stage = OPENING;
    return pass->stage == PROBING ? read_on(pass, probe_run, err) : 0;
}

/* Also finishes a swap that a failure has left half made. */
static int claim(struct lmq_log *log, struct libmq_error *err)
{
    if ((log->is_contested && log->look.list) || !lmq_log_claim(log))
        return LIBMQ_EAGAIN;
    lmq_unlock(log->engine);
    pthread_mutex_lock(&log->files);
    const int rc = lmq_log_finish_swap(log, err);
    pthread_mutex_unlock(&log->files);
    lmq_lock(log->engine);
    if (rc != 0)
        lmq_log_release(log);
    return rc;
}

static int open_draft(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    int rc = claim(log, err);
    if (rc != 0)
        return rc;
    pass->first = lmq_log_segment_at(log, LMQ_MAX(pass->offset, log->start));
    pass->end = pass->first + 1;
    if (pass->end == log->segment_count || log->unborn ||
        log->segments[pass->end]->summary.base > lmq_log_cleanable_end(log)) {
        lmq_log_release(log);
        pass->stage = FINISHING;
        return 0;
    }
    const int64_t base = log->segments[pass->first]->summary.base;
    pass->stage = COPYING;
    pass->offset = base;
    pass->dropped = 0;
    lmq_unlock(log->engine);
    rc = lmq_draft_open(&pass->draft, log, base, log->upkeep.edition + 1, err);
    lmq_lock(log->engine);
    return rc;
}

static int swap(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    struct lmq_summary *summary = &pass->draft.segment->summary;
    struct lmq_change change = lmq_log_as_it_is(log);
    change.first = pass->first;
    change.end = pass->end;
    change.added = pass->draft.segment;
    summary->first_append_ms = log->segments[pass->first]->summary.first_append_ms;
    for (size_t i = pass->first; i < pass->end; i++)
        summary->last_append_ms =
            LMQ_MAX(summary->last_append_ms, log->segments[i]->summary.last_append_ms);
    change.upkeep.removed[LMQ_COMPACTED] += LMQ_MIN(pass->dropped, lmq_log_records(log));

    lmq_unlock(log->engine);
    int rc = lmq_draft_finish(&pass->draft, pass->offset, err);
    change.upkeep.swap = *summary;
    change.upkeep.edition = summary->edition;
    if (pass->dropped > 0)
        change.upkeep.sparse_end = LMQ_MAX(change.upkeep.sparse_end, pass->offset);
    change.upkeep.purged_end = LMQ_MAX(change.upkeep.purged_end, pass->purge_end);
    if (rc == 0)
        rc = lmq_log_revise(log, &change, err);
    lmq_draft_close(&pass->draft, log->upkeep.edition == change.upkeep.edition);
    lmq_lock(log->engine);
    lmq_log_release(log);
    pass->stage = pass->kind == LMQ_PASS_KEYS ? PROBING : FINISHING;
    return rc;
}

static int copy(struct lmq_pass *pass, struct libmq_error *err)
{
    const struct lmq_draft *draft = &pass->draft;
    if (pass->offset < pass->log->segments[pass->end]->summary.base)
        return read_on(pass, copy_run, err);
    const int64_t bytes =
        draft->segment->summary.end.position + (draft->batch.count ? draft->batch.size : 0);
    if (pass->log->is_contested || !can_join(pass, pass->first, bytes, pass->end))
        return swap(pass, err);
    pass->end++;
    return 0;
}

/* Saves how far the log is compacted, and starts the grace of the tombstones that are left. */
static int finish(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    int rc = claim(log, err);
    if (rc != 0)
        return rc;
    struct lmq_change change = lmq_log_as_it_is(log);
    change.upkeep.compacted_end = pass->map_end;
    if (change.upkeep.tombstones_end <= pass->purge_end) {
        change.upkeep.tombstones_end = pass->keeps_tombstone ? pass->map_end : 0;
        change.upkeep.tombstones_ms = lmq_clock_now(&log->engine->clock);
    }
    lmq_unlock(log->engine);
    rc = lmq_log_revise(log, &change, err);
    lmq_lock(log->engine);
    lmq_log_release(log);
    return rc;
}

int lmq_pass_step(struct lmq_pass *pass, struct libmq_error *err)
{
    struct lmq_log *log = pass->log;
    if (log->problem)
        return lmq_log_fail(log, err);
    if (log->engine->closing && !log->is_internal)
        return lmq_fail(err, LIBMQ_ECLOSED, "the store is closed");
    if (pass->kind == LMQ_PASS_KEYS && !log->settings.compacts)
        return 0;
    pass->offset = LMQ_MAX(pass->offset, first_rewritable(log));
    if (pass->stage == MAPPING && pass->offset >= pass->map_end) {
        pass->stage = PROBING;
        pass->offset = first_rewritable(log);
    }
    int rc = 0;
    switch (pass->stage) {
    case MAPPING:
        rc = read_on(pass, map_run, err);
        break;
    case PROBING:
        rc = probe(pass, err);
        break;
    case OPENING:
        rc = open_draft(pass, err);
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
            lmq_engine_wait(log->engine, &log->engine->quiet, lmq_engine_deadline(log->engine, 10));
        rc = 0;
    }
    lmq_pass_end(pass);
    return rc;
}
