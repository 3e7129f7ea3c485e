#include "log/load.h"

#include "log/files.h"

#include <errno.h>
#include <stdlib.h>

/* A record takes at least seven bytes, and a segment has at most 1 GiB. */
#define MAX_RECORDS_IN_SEGMENT (INT64_C(1) << 28)

/* A log being put together, which takes the place of the old one only when it is whole. */
struct draft {
    struct lmq_log *log;
    struct lmq_layout layout;
    struct lmq_segment **segments;
    size_t count;
    struct lmq_tail tail;
    struct lmq_ledger *ledger;
    bool ledger_is_damaged;
};

static int read_stamp(const struct lmq_log *log, uint64_t *stamp, struct libmq_error *err)
{
    return lmq_stamp_read(log->engine->io, lmq_path(log->directory, LMQ_MANIFEST_NAME).text, stamp,
                          err);
}

static int check_current(const struct draft *draft, struct libmq_error *err)
{
    return lmq_layout_check_current(draft->log, &draft->layout, err);
}

/* Whether the file starts with an intact batch that is not the one that was written there. */
static int is_swapped(struct lmq_scan *scan, uint32_t head_crc)
{
    uint8_t header[LMQ_BATCH_HEADER];
    struct lmq_batch first;
    const int64_t got = scan->io->read(scan->io, scan->fd, header, sizeof header, 0);
    if (got != sizeof header || !lmq_batch_parse(header, &first) || first.crc == head_crc)
        return got < 0 ? (int)got : 0;
    scan->at = lmq_first_mark(first.base_offset);
    return lmq_scan_next(scan);
}

static int find_cut(const struct lmq_log *log, struct lmq_segment *segment, struct lmq_scan *scan)
{
    lmq_index_load(log, segment, &segment->summary);
    scan->at = lmq_index_floor(lmq_segment_index(segment), LMQ_BY_POSITION, scan->end.position,
                               segment->intact);
    lmq_segment_index_done(segment);
    int result;
    while ((result = lmq_scan_next(scan)) == 1)
        continue;
    segment->intact = scan->at;
    return result;
}

/* Notes whether the segment's file is missing, short, or another's. */
static int check_file(const struct lmq_log *log, struct lmq_segment *segment,
                      struct libmq_error *err)
{
    struct lmq_io *io = log->engine->io;
    const struct lmq_summary *summary = &segment->summary;
    const struct lmq_path path =
        lmq_segment_path(log->directory, summary->base, LMQ_SEGMENT_SUFFIX);
    const int fd = lmq_segment_open_file(segment, log->directory, LMQ_OPEN_READ);
    const int64_t size = fd < 0 ? fd : io->length(io, fd);
    segment->intact = lmq_first_mark(summary->base);
    segment->cut_short = size < summary->end.position;
    if (fd >= 0 && size < 0)
        io->close(io, fd);
    if (size < 0)
        return size == -ENOENT ? 0 : lmq_io_check(size, "open", path.text, err);

    struct lmq_buffer window = {0};
    struct lmq_scan scan;
    lmq_scan_start(&scan, io, fd, &window, segment->intact,
                   (struct lmq_mark){.offset = INT64_MAX, .position = size});
    int result = summary->end.position > 0 ? is_swapped(&scan, summary->head_crc) : 0;
    scan.end.offset = summary->end.offset;
    if (result == 1) {
        segment->cut_short = segment->swapped = true;
        segment->found_crc = scan.batch.crc;
        segment->found_base = scan.batch.base_offset;
    } else if (result == 0 && segment->cut_short)
        result = find_cut(log, segment, &scan);
    lmq_buffer_free(&window);
    io->close(io, fd);
    return lmq_io_check(result, "read", path.text, err);
}

static int read_seal(const struct lmq_log *log, int64_t base, int64_t next_base,
                     struct lmq_summary *summary, struct libmq_error *err)
{
    struct lmq_seal seal;
    const int rc = lmq_seal_read(log->engine->io, log->directory, base, &seal, err);
    if (rc != 0)
        return rc;
    if (!lmq_identity_equal(&seal.identity, &log->identity) || seal.summary.base != base ||
        seal.summary.end.offset > next_base)
        return lmq_fail(err, LIBMQ_ECORRUPT, "%s: it is another segment's",
                        lmq_segment_path(log->directory, base, LMQ_SEAL_SUFFIX).text);
    *summary = seal.summary;
    return 0;
}

static void witness(const struct lmq_log *log, int64_t ms)
{
    if (!log->engine->read_only)
        lmq_clock_witness(&log->engine->clock, ms);
}

static int load_finished(struct draft *draft, struct lmq_segment *segment, int64_t next_base,
                         struct libmq_error *err)
{
    struct lmq_log *log = draft->log;
    const int64_t base = segment->summary.base;
    struct libmq_error fault;
    const struct lmq_summary *swap = &draft->layout.upkeep.swap;
    if ((segment->may_be_draft = swap->edition > 0 && swap->base == base))
        segment->summary = *swap;
    int rc = segment->may_be_draft ? 0 : read_seal(log, base, next_base, &segment->summary, &fault);
    if (rc == 0) {
        witness(log, segment->summary.last_append_ms);
        rc = check_file(log, segment, err);
    } else if (rc != LIBMQ_ECORRUPT) {
        return lmq_error_copy(err, &fault);
    } else if ((rc = check_current(draft, err)) == 0) {
        const struct lmq_path path = lmq_segment_path(log->directory, base, LMQ_SEAL_SUFFIX);
        struct libmq_finding finding =
            lmq_finding(LIBMQ_FOUND_BAD_METADATA, log->topic, log->identity.partition);
        finding.file = path.text;
        lmq_report(log->engine, finding, "%s; the segment was read in its place", fault.message);
        rc = lmq_summary_rebuild(log, segment, next_base, err);
        if (rc == 0 && segment->summary.end.offset == next_base && !log->engine->read_only)
            lmq_seal_write(log, &segment->summary, NULL);
    }
    const struct lmq_mark end = lmq_segment_end(segment);
    if (rc == 0 && end.offset < next_base && (rc = check_current(draft, err)) == 0)
        lmq_report_lost(log, base, end, next_base);
    return rc;
}

static int add_segment(struct draft *draft, int64_t base, struct libmq_error *err)
{
    struct lmq_segment *segment = lmq_segment_new(&draft->log->engine->cache, base);
    if (!segment)
        return lmq_fail_memory(err);
    segment->manifest_stamp = draft->layout.stamp;
    segment->manifest_edition = draft->layout.upkeep.edition;
    draft->segments[draft->count++] = segment;
    return 0;
}

/* Leaves a damaged last segment as it is, and plans a new one past every offset it may have had. */
static int step_past_damage(struct draft *draft, struct libmq_error *err)
{
    const struct lmq_segment *damaged = draft->segments[draft->count - 1];
    const struct lmq_mark end = lmq_segment_end(damaged);
    const int64_t known = LMQ_MAX(damaged->summary.end.offset, draft->tail.vouched);
    /* With no durable end either, nothing says how many records it had. */
    const int64_t at_least =
        damaged->cut_short && !draft->layout.has_end ? MAX_RECORDS_IN_SEGMENT : 1;
    const int64_t base = LMQ_MAX(known, damaged->summary.base +
                                            LMQ_MIN(at_least, INT64_MAX - damaged->summary.base));
    const int rc = check_current(draft, err);
    if (rc == 0 && end.offset < base)
        lmq_report_lost(draft->log, damaged->summary.base, end, base);
    return rc != 0 ? rc : add_segment(draft, base, err);
}

static int load_last(struct draft *draft, struct lmq_segment *segment, struct libmq_error *err)
{
    struct lmq_log *log = draft->log;
    const struct lmq_layout *layout = &draft->layout;
    struct lmq_summary sealed;
    if (layout->has_end && layout->end.summary.base == segment->summary.base)
        segment->summary = layout->end.summary;
    if (layout->manifest_stale &&
        read_seal(log, segment->summary.base, INT64_MAX - 1, &sealed, NULL) == 0 &&
        sealed.end.position > segment->summary.end.position)
        segment->summary = sealed;

    int rc = check_file(log, segment, err);
    draft->tail.summary = segment->summary;
    draft->tail.damaged = segment->cut_short;
    if (rc == 0 && !segment->cut_short)
        rc = lmq_tail_recover(log, segment, &draft->tail, err);
    segment->summary = draft->tail.summary;
    return rc == 0 && draft->tail.damaged ? step_past_damage(draft, err) : rc;
}

/* A finished segment that a read-only log has loaded before. `*at` is where to start looking. */
static struct lmq_segment *loaded_before(const struct lmq_log *log, int64_t base, size_t *at)
{
    const size_t unfinished = log->unborn ? 2 : 1;
    while (*at + unfinished < log->segment_count && log->segments[*at]->summary.base < base)
        ++*at;
    if (*at + unfinished >= log->segment_count || log->segments[*at]->summary.base != base)
        return NULL;
    lmq_segment_hold(log->segments[*at]);
    return log->segments[*at];
}

static int load_segments(struct draft *draft, struct libmq_error *err)
{
    const struct lmq_layout *layout = &draft->layout;
    draft->segments = calloc(layout->count + 1, sizeof(struct lmq_segment *));
    draft->count = 0;
    int rc = draft->segments ? 0 : lmq_fail_memory(err);
    /* After a rewrite, a name may stand for another file. */
    const bool may_reuse = layout->upkeep.edition == draft->log->upkeep.edition;
    if (layout->has_end)
        witness(draft->log, layout->end.summary.last_append_ms);
    witness(draft->log, layout->upkeep.tombstones_ms);
    for (size_t i = 0, at = 0; rc == 0 && i < layout->count; i++) {
        const bool is_last = i + 1 == layout->count;
        if (!is_last && may_reuse &&
            (draft->segments[i] = loaded_before(draft->log, layout->bases[i], &at)))
            draft->count++;
        else if ((rc = add_segment(draft, layout->bases[i], err)) == 0)
            rc = is_last ? load_last(draft, draft->segments[i], err)
                         : load_finished(draft, draft->segments[i], layout->bases[i + 1], err);
    }
    return rc;
}

static void report_ledger(const struct lmq_log *log, const char *fault)
{
    const struct lmq_path path = lmq_path(log->directory, LMQ_LEDGER_NAME);
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_BAD_METADATA, log->topic, log->identity.partition);
    finding.file = path.text;
    lmq_report(log->engine, finding,
               "%s%s; the segments were read in its place, which leaves out what was removed",
               fault ? "" : path.text, fault ? fault : ": it is missing or out of date");
}

static int read_ledger(struct draft *draft, struct libmq_error *err)
{
    struct libmq_error fault;
    const int found = lmq_ledger_read(draft->log, &draft->ledger, &fault);
    if (found != 0 && found != LIBMQ_ECORRUPT)
        return lmq_error_copy(err, &fault);
    /* It may have forgotten what only a newer manifest's segments are rid of. */
    const int rc = draft->ledger || found != 0 ? check_current(draft, err) : 0;
    if (rc == 0 && (draft->ledger_is_damaged = found != 0)) {
        report_ledger(draft->log, fault.message);
        if (!(draft->ledger = calloc(1, sizeof *draft->ledger)))
            return lmq_fail_memory(err);
        draft->ledger->is_dirty = true;
    }
    /* It is saved only when all that it has taken in is synced. */
    if (draft->ledger)
        draft->tail.vouched = LMQ_MAX(draft->tail.vouched, draft->ledger->end);
    return rc;
}

static int catch_up_ledger(struct draft *draft, struct libmq_error *err)
{
    struct lmq_catch_up catch_up = {.log = draft->log, .ledger = &draft->ledger};
    const int64_t saved_end = draft->ledger ? draft->ledger->end : 0;
    bool is_old = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < draft->count; i++) {
        struct lmq_segment *segment = draft->segments[i];
        struct lmq_summary summary = segment->summary;
        summary.end = lmq_segment_end(segment);
        is_old |=
            i + 1 < draft->layout.count && summary.stamped_end > saved_end && !segment->cut_short;
        rc = lmq_ledger_catch_up(
            &catch_up, segment, lmq_first_mark(summary.base), &summary,
            i + 1 < draft->count ? draft->segments[i + 1]->summary.base : summary.end.offset, err);
    }
    if (rc == 0 && is_old && !draft->ledger_is_damaged && (rc = check_current(draft, err)) == 0)
        report_ledger(draft->log, NULL);
    return rc;
}

/* Called with the engine lock. */
static void publish_end(struct lmq_log *log)
{
    log->synced = lmq_log_last(log)->summary;
    log->visible = log->synced.end;
    lmq_log_wake_watches(log);
}

/* Takes as much of it as can be true of these segments. Called with the engine lock. */
static void take_upkeep(struct lmq_log *log, const struct lmq_upkeep *stored)
{
    struct lmq_upkeep *upkeep = &log->upkeep;
    int64_t removed = 0;
    *upkeep = *stored;
    for (size_t i = 0; i < LMQ_CAUSES; i++)
        removed += upkeep->removed[i];
    if (removed > log->visible.offset)
        memset(upkeep->removed, 0, sizeof upkeep->removed);
    if (upkeep->compacted_end > lmq_log_last(log)->summary.base)
        upkeep->compacted_end = upkeep->tombstones_end = upkeep->purged_end = 0;
    /* A reader would take the next rewrite for a file that it knows, if they had one number. */
    const bool may_renumber = !log->engine->read_only && upkeep->swap.edition == 0;
    for (size_t i = 0; may_renumber && i < log->segment_count; i++)
        upkeep->edition = LMQ_MAX(upkeep->edition, log->segments[i]->summary.edition);
    /* The counts are lost with a manifest, but what is before the start is gone all the same. */
    upkeep->removed[LMQ_TRIMMED] += LMQ_MAX(lmq_log_records(log) - lmq_log_records_from(log, 0), 0);
}

/* Swaps the draft's segments with the log's. */
static void install(struct draft *draft)
{
    struct lmq_log *log = draft->log;
    const struct lmq_layout *layout = &draft->layout;
    struct lmq_segment **old = log->segments;
    const size_t old_count = log->segment_count;
    struct lmq_ledger *old_ledger = log->ledger;
    log->manifest_stamp = layout->stamp;
    log->manifest_stale = layout->manifest_stale;
    log->end_stale = !layout->has_end || !layout->end_is_whole;
    log->saved = layout->has_end ? layout->end.summary : (struct lmq_summary){0};
    log->saved_sequence = layout->has_end ? layout->end.sequence : 0;

    lmq_lock(log->engine);
    log->segments = draft->segments;
    log->segment_count = log->segment_capacity = draft->count;
    log->unborn = draft->tail.damaged;
    log->ledger = draft->ledger;
    lmq_ledger_prune(log);
    publish_end(log);
    log->start = LMQ_MIN(layout->start, log->visible.offset);
    take_upkeep(log, &layout->upkeep);
    lmq_log_recount(log);
    lmq_unlock(log->engine);
    draft->segments = old;
    draft->count = old_count;
    draft->ledger = old_ledger;
}

static void set_problem(struct lmq_log *log, enum lmq_problem problem, int number)
{
    struct libmq_error failure;
    lmq_lock(log->engine);
    log->problem = LMQ_MAX(log->problem, problem);
    log->problem_number = number;
    lmq_log_fail(log, &failure);
    lmq_log_wake_watches(log);
    lmq_unlock(log->engine);
    lmq_report(log->engine,
               lmq_finding(LIBMQ_FOUND_UNAVAILABLE, log->topic, log->identity.partition), "%s",
               failure.message);
}

static void finish_for_writing(const struct draft *draft)
{
    struct lmq_log *log = draft->log;
    /* The cleaner tries again, and meanwhile the segment is read under the name that it has. */
    lmq_log_finish_swap(log, NULL);
    /* That also makes durable a start which a killed writer had only just moved. */
    if (draft->layout.has_leftovers || log->start > log->segments[0]->summary.base)
        lmq_leftovers_remove(log);
    lmq_lock(log->engine);
    if (log->end_stale || log->synced.end.offset > log->saved.end.offset)
        lmq_engine_post_chore(log->engine, &log->checkpoint, LMQ_CHECKPOINT_DELAY_MS);
    lmq_unlock(log->engine);
}

static int load_once(struct lmq_log *log, int64_t vouched, struct libmq_error *err)
{
    struct draft draft = {.log = log, .tail.vouched = LMQ_MIN(vouched, INT64_MAX - 1)};
    int rc = lmq_layout_read(log, &draft.layout, err);
    lmq_lock(log->engine);
    log->aside_cost = draft.layout.aside_cost;
    lmq_unlock(log->engine);
    if (rc == 0 && draft.layout.problem) {
        set_problem(log, draft.layout.problem,
                    draft.layout.problem == LMQ_PROBLEM_MISSING ? ENOENT : ESTALE);
    } else if (rc == 0 && (rc = read_ledger(&draft, err)) == 0 &&
               (rc = load_segments(&draft, err)) == 0 && (rc = catch_up_ledger(&draft, err)) == 0) {
        install(&draft);
        if (draft.tail.unrecovered)
            set_problem(log, LMQ_PROBLEM_UNRECOVERED, draft.tail.unrecovered);
        if (!log->engine->read_only)
            finish_for_writing(&draft);
    }
    if (rc != 0 && draft.layout.stamp != 0 && check_current(&draft, NULL) == LIBMQ_EAGAIN)
        rc = LIBMQ_EAGAIN;
    for (size_t i = 0; i < draft.count; i++)
        lmq_segment_drop(draft.segments[i]);
    free(draft.segments);
    lmq_ledger_free(draft.ledger);
    free(draft.layout.bases);
    return rc;
}

static int load(struct lmq_log *log, int64_t vouched, struct libmq_error *err)
{
    int rc;
    while ((rc = load_once(log, vouched, err)) == LIBMQ_EAGAIN)
        continue;
    return rc;
}

int lmq_log_load(struct lmq_log *log, struct libmq_error *err)
{
    if (log->memory)
        return 0;
    pthread_mutex_lock(&log->files);
    const int rc = load(log, log->vouched, err);
    pthread_mutex_unlock(&log->files);
    return rc == 0 ? 0 : lmq_log_blame(log, rc, err);
}

static int follow_tail(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_segment *last = lmq_log_last(log);
    struct lmq_tail tail = {.summary = last->summary};
    struct lmq_catch_up catch_up = {.log = log, .ledger = &log->ledger};
    int rc = lmq_tail_recover(log, last, &tail, err);
    if (rc == 0)
        rc = lmq_ledger_catch_up(&catch_up, last, last->summary.end, &tail.summary,
                                 tail.summary.end.offset, err);
    if (rc == 0 && tail.summary.end.offset > last->summary.end.offset) {
        lmq_lock(log->engine);
        /* Readers look at its base with no lock. */
        last->summary.end = tail.summary.end;
        last->summary.head_crc = tail.summary.head_crc;
        last->summary.stamped_end = tail.summary.stamped_end;
        last->summary.first_append_ms = tail.summary.first_append_ms;
        last->summary.last_append_ms = tail.summary.last_append_ms;
        publish_end(log);
        lmq_unlock(log->engine);
    }
    return rc;
}

int lmq_log_follow(struct lmq_log *log, struct libmq_error *err)
{
    uint64_t stamp = 0;
    pthread_mutex_lock(&log->files);
    lmq_lock(log->engine);
    const bool readable = lmq_log_readable(log) && !log->memory;
    lmq_unlock(log->engine);
    int rc = readable ? read_stamp(log, &stamp, err) : 0;
    /* The tail's file may be gone by the time that we look, and then the manifest has changed. */
    if (readable && rc == 0 && stamp == log->manifest_stamp && !log->unborn &&
        (rc = follow_tail(log, err)) != 0)
        read_stamp(log, &stamp, NULL);
    if (readable && stamp != log->manifest_stamp && (rc == 0 || stamp != 0))
        rc = load(log, log->visible.offset, err);
    pthread_mutex_unlock(&log->files);
    return rc == 0 ? 0 : lmq_log_blame(log, rc, err);
}
