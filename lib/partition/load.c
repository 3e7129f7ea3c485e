/* Loading a log's files together with its producer table, and following a writer's. */
#include "partition/private.h"

#include <errno.h>
#include <stdlib.h>

struct loading {
    struct lmq_log *log;
    struct lmq_tail *tail;
    struct lmq_load *load;
    int64_t files_end;
    struct lmq_producer_table *producers;
    bool producer_table_is_damaged;
};

void lmq_log_expect_synced(struct lmq_log *log, int64_t offset)
{
    log->expected_synced_end = LMQ_MAX(log->expected_synced_end, offset);
}

int64_t lmq_log_expected_synced_end(const struct lmq_log *log)
{
    return log->expected_synced_end;
}

LMQ_UNLOCKED static void report_producer_table(const struct lmq_log *log, const char *fault)
{
    const struct lmq_path path = lmq_path(log->name, LMQ_PRODUCER_TABLE_NAME);
    struct libmq_finding finding =
        lmq_finding(LIBMQ_FOUND_BAD_METADATA, log->topic, log->identity.partition);
    finding.file = path.text;
    lmq_report(log->runtime, finding,
               "%s%s; the segments were read in its place, so producers' counts and sequences "
               "leave out removed records",
               fault ? "" : path.text, fault ? fault : ": it is missing or out of date");
}

LMQ_UNLOCKED static int read_producer_table(struct loading *loading, struct libmq_error *err)
{
    struct libmq_error fault;
    const int found = lmq_producer_table_read(loading->log, &loading->producers, &fault);
    if (found != 0 && found != LIBMQ_ECORRUPT)
        return lmq_error_copy(err, &fault);
    /* A table that is newer than the manifest may have forgotten transactions in its segments. */
    const int rc =
        loading->producers || found != 0 ? lmq_load_check_current(loading->load, err) : 0;
    if (rc != 0 || found == 0)
        return rc;
    loading->producer_table_is_damaged = true;
    report_producer_table(loading->log, fault.message);
    if (!(loading->producers = calloc(1, sizeof *loading->producers)))
        return lmq_fail_memory(err);
    loading->producers->is_dirty = true;
    return 0;
}

LMQ_UNLOCKED static int catch_up_producer_table(struct loading *loading, struct libmq_error *err)
{
    const struct lmq_catch_up catch_up = {loading->log, &loading->producers};
    const int64_t saved_end = loading->producers ? loading->producers->end : 0;
    struct lmq_segment *segment;
    bool is_finished;
    bool is_old = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && (segment = lmq_load_segment(loading->load, i, &is_finished));
         i++) {
        struct lmq_summary summary = *lmq_segment_summary(segment);
        summary.end = lmq_segment_end(segment);
        is_old |=
            is_finished && summary.stamped_end > saved_end && !lmq_segment_fault(segment)->is_short;
        const struct lmq_segment *next = lmq_load_segment(loading->load, i + 1, &is_finished);
        rc = lmq_producer_table_catch_up(
            &catch_up, segment, lmq_first_mark(summary.base), &summary,
            next ? lmq_segment_summary(next)->base : summary.end.offset, err);
        loading->files_end = summary.end.offset;
    }

    /* A read-only log that is loaded again keeps the recent batches that it has. */
    struct lmq_recent recent = {0};
    lmq_lock(loading->log->runtime);
    if (rc == 0 && !lmq_log_share_recent(
                       loading->log, (struct lmq_range){loading->files_end, INT64_MAX}, &recent))
        rc = lmq_fail_memory(err);
    lmq_unlock(loading->log->runtime);
    rc = lmq_producer_table_take_shared(&catch_up, &recent, rc, err);
    if (rc == 0 && is_old && !loading->producer_table_is_damaged &&
        (rc = lmq_load_check_current(loading->load, err)) == 0)
        report_producer_table(loading->log, NULL);
    return rc;
}

void lmq_log_report_problem(struct lmq_log *log, enum lmq_problem problem, int number)
{
    struct libmq_error failure;
    lmq_lock(log->runtime);
    lmq_log_halt(log, problem, number);
    lmq_log_fail(log, &failure);
    lmq_log_wake_watches(log);
    lmq_unlock(log->runtime);
    lmq_report(log->runtime,
               lmq_finding(LIBMQ_FOUND_UNAVAILABLE, log->topic, log->identity.partition), "%s",
               failure.message);
}

/* The segments' batches count as acknowledged and synced, and replace the recent ones. */
LMQ_LOCKED static void publish_files(struct lmq_log *log)
{
    const int64_t end = lmq_files_written(log->files)->end.offset;
    if (end > log->written_end)
        log->written_end = log->high_watermark = log->synced_end = end;
    lmq_recent_drop_before(&log->recent, end);
    lmq_log_count_recent(log);
    lmq_log_wake_watches(log);
}

LMQ_UNLOCKED static void install(struct loading *loading)
{
    struct lmq_log *log = loading->log;
    struct lmq_producer_table *old_producer_table = log->producers;
    lmq_lock(log->runtime);
    log->producers = loading->producers;
    const int64_t known_end = LMQ_MAX(loading->files_end, log->written_end);

    /* A read-only log's start follows its end, as that takes in the tail. */
    const int unrecovered = lmq_load_install(
        loading->load,
        lmq_wal_has_writer(log->wal) ? known_end : lmq_tail_reach(loading->tail, known_end));
    publish_files(log);
    lmq_unlock(log->runtime);
    loading->producers = old_producer_table;
    if (unrecovered)
        lmq_log_report_problem(log, LMQ_PROBLEM_UNRECOVERED, unrecovered);
    if (!lmq_runtime_is_read_only(log->runtime))
        lmq_load_clean_up(loading->load);
}

/* Beside a running writer, the files may be ahead of the replay, and so prove nothing about it. */
static bool is_beside_writer(const struct lmq_log *log)
{
    return lmq_wal_has_writer(log->wal) && !lmq_wal_is_format1(log->wal);
}

LMQ_UNLOCKED static int load_contents(struct loading *loading, int64_t synced_end,
                                      struct libmq_error *err)
{
    int rc = read_producer_table(loading, err);

    /* The table is saved only when all its batches are synced. */
    if (loading->producers && !is_beside_writer(loading->log))
        synced_end = LMQ_MAX(synced_end, loading->producers->end);

    /* If the replay has batches, the synced ones may be among those. */
    if (rc == 0)
        rc = lmq_load_segments(loading->load, loading->tail->batches.count ? 0 : synced_end, err);
    if (rc != 0 || (rc = catch_up_producer_table(loading, err)) != 0)
        return rc;
    lmq_tail_allow_for_losses(loading->tail, loading->files_end,
                              loading->tail->batches.count ? synced_end : 0);
    install(loading);
    return 0;
}

/* Past the saved end, a writer keeps every intact batch. A reader beside it takes only those that a
 * frame confirms, since the writer may yet cut others. */
static struct lmq_expectation expect(const struct lmq_log *log, const struct lmq_tail *tail)
{
    const int64_t known_end =
        lmq_files_count(log->files) > 0 ? lmq_files_written(log->files)->end.offset : 0;
    return (struct lmq_expectation){
        .saved = tail->ends.has_files ? &tail->ends.synced : NULL,
        .has_directory = log->is_journal || lmq_wal_is_format1(log->wal),
        .limit = is_beside_writer(log) ? LMQ_MAX(tail->ends.large_end, known_end) : LMQ_NO_LIMIT,
    };
}

LMQ_UNLOCKED static int try_load(struct lmq_log *log, struct lmq_tail *tail, int64_t synced_end,
                                 struct libmq_error *err)
{
    const struct lmq_expectation expectation = expect(log, tail);
    struct loading loading = {.log = log, .tail = tail};
    enum lmq_load_fault fault = LMQ_LOAD_SOUND;
    int rc = lmq_load_begin(log->files, &expectation, &loading.load, &fault, err);
    if (rc == 0 && fault == LMQ_LOAD_MISSING) {
        lmq_log_report_problem(log, LMQ_PROBLEM_MISSING, ENOENT);
    } else if (rc == 0 && fault == LMQ_LOAD_FOREIGN) {
        lmq_log_report_problem(log, LMQ_PROBLEM_FOREIGN, ESTALE);
    } else if (rc == 0 && fault == LMQ_LOAD_ABSENT) {
        lmq_tail_allow_for_losses(tail, 0, synced_end);
        rc = lmq_files_start_empty(log->files, 0) ? 0 : lmq_fail_memory(err);
    } else if (rc == 0) {
        rc = load_contents(&loading, synced_end, err);
    }
    rc = lmq_load_end(loading.load, rc);
    lmq_producer_table_free(loading.producers);
    return rc;
}

LMQ_UNLOCKED static enum lmq_problem read_problem(const struct lmq_log *log)
{
    lmq_lock(log->runtime);
    const enum lmq_problem problem = log->problem;
    lmq_unlock(log->runtime);
    return problem;
}

/* Finishes the removal of a log that a follower was starting afresh. */
LMQ_UNLOCKED static int load_void(struct lmq_log *log, struct libmq_error *err)
{
    if (lmq_runtime_is_read_only(log->runtime))
        return lmq_files_start_empty(log->files, 0) ? 0 : lmq_fail_memory(err);
    const int rc = lmq_wal_keep_frames(log->wal, err);
    return rc != 0 ? rc : lmq_files_start_afresh(log->files, 0, 0, err);
}

LMQ_UNLOCKED static int load(struct lmq_log *log, struct lmq_tail *tail, int64_t synced_end,
                             struct libmq_error *err)
{
    int rc;
    while ((rc = try_load(log, tail, is_beside_writer(log) ? 0 : synced_end, err)) == LIBMQ_EAGAIN)
        continue;
    log->has_loaded_files |= rc == 0 && !lmq_files_are_absent(log->files);
    return rc == 0 && read_problem(log) < LMQ_PROBLEM_MISSING ? lmq_log_take_tail(log, tail, err)
                                                              : rc;
}

/* If recovery has changed a log's end, a later replay must not go by the frames from before. */
LMQ_UNLOCKED static int finish_recovery(struct lmq_log *log, const struct lmq_tail *tail,
                                        const struct lmq_ends *replayed, struct libmq_error *err)
{
    if (read_problem(log))
        return lmq_log_keep_tail(log, tail, err);
    lmq_lock(log->runtime);
    if (log->written_end != replayed->end || replayed->large_end > 0)
        lmq_log_notify(log, LMQ_LOG_ENDS_MOVED);
    lmq_unlock(log->runtime);
    return 0;
}

/* Takes the locks, and gives the log's tail. The caller must call end_loading() whatever happens.
 */
LMQ_UNLOCKED static int begin_loading(struct lmq_log *log, struct lmq_tail **tail,
                                      struct libmq_error *err)
{
    lmq_files_lock(log->files);
    lmq_wal_lock(log->wal);
    return lmq_wal_tail(log->wal, &log->identity, log->topic, log->name, tail, err);
}

static int end_loading(struct lmq_log *log, int rc, struct libmq_error *err)
{
    lmq_wal_unlock(log->wal);
    lmq_files_unlock(log->files);
    return rc >= 0 ? rc : lmq_log_name_in_error(log, rc, err);
}

int lmq_log_load(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_tail *tail;
    if (!log->files)
        return 0;
    int rc = begin_loading(log, &tail, err);
    if (rc != 0)
        return end_loading(log, rc, err);

    /* A repair loads a log again, when the replay is over. */
    lmq_lock(log->runtime);
    if (!lmq_runtime_is_read_only(log->runtime) && lmq_files_count(log->files) > 0)
        tail->ends = lmq_log_ends(log);
    lmq_log_raise_cleaned(log, &tail->cleaned);
    lmq_unlock(log->runtime);
    const struct lmq_ends replayed = tail->ends;
    if (tail->is_discarded)
        return end_loading(log, load_void(log, err), err);
    rc = load(log, tail, log->expected_synced_end, err);
    if (rc == 0 && (!lmq_runtime_is_read_only(log->runtime) || read_problem(log)))
        rc = finish_recovery(log, tail, &replayed, err);
    return end_loading(log, rc, err);
}

/* ---- Following a writer ---- */

LMQ_UNLOCKED static int follow_segment(struct lmq_log *log, const struct lmq_tail *tail,
                                       struct libmq_error *err)
{
    struct lmq_segment *last = lmq_files_segment(log->files, lmq_files_count(log->files) - 1);
    const struct lmq_mark known = lmq_segment_summary(last)->end;
    const struct lmq_catch_up catch_up = {log, &log->producers};
    const struct lmq_expectation expectation = expect(log, tail);
    struct lmq_summary summary;
    int rc = lmq_files_scan_tail(log->files, &expectation, &summary, err);
    if (rc == 0)
        rc = lmq_producer_table_catch_up(&catch_up, last, known, &summary, summary.end.offset, err);
    if (rc == 0 && summary.end.offset > known.offset) {
        lmq_lock(log->runtime);
        lmq_files_publish_tail(log->files, &summary);
        publish_files(log);
        lmq_unlock(log->runtime);
    }
    return rc;
}

/* Whether the replay names a segment that the log has yet to load. */
static bool lacks_segment(const struct lmq_log *log, const struct lmq_tail *tail)
{
    const struct lmq_files *files = log->files;
    const int64_t base = lmq_files_written(files)->base;
    return tail->ends.has_files &&
           (lmq_files_are_absent(files) || tail->ends.synced.base > base ||
            (tail->ends.synced.base == base && lmq_files_last_is_pending(files)));
}

LMQ_UNLOCKED static int follow(struct lmq_log *log, struct lmq_tail *tail, bool checks_manifest,
                               struct libmq_error *err)
{
    enum lmq_manifest_state state = LMQ_MANIFEST_SAME;
    int rc = checks_manifest ? lmq_files_check_manifest(log->files, &state, err) : 0;
    if (rc != 0)
        return rc;
    if (state == LMQ_MANIFEST_SAME && !lacks_segment(log, tail)) {
        if (lmq_files_last_is_pending(log->files) || lmq_files_are_absent(log->files) ||
            (rc = follow_segment(log, tail, err)) == 0)
            return lmq_log_take_tail(log, tail, err);

        /* The segment's file may have gone since the first look, and then the manifest has changed.
         */
        lmq_files_check_manifest(log->files, &state, NULL);
        if (state != LMQ_MANIFEST_CHANGED)
            return rc;
    }
    return load(log, tail, lmq_files_written(log->files)->end.offset, err);
}

LMQ_UNLOCKED static int catch_up(struct lmq_log *log, bool checks_manifest, struct libmq_error *err)
{
    struct lmq_tail *tail;
    int rc = begin_loading(log, &tail, err);
    if (rc == 0 && read_problem(log) < LMQ_PROBLEM_MISSING)
        rc = follow(log, tail, checks_manifest, err);
    return end_loading(log, rc, err);
}

int lmq_log_catch_up(struct lmq_log *log, struct libmq_error *err)
{
    if (!log->files)
        return 0;
    const int rc = catch_up(log, false, err);
    lmq_files_lock(log->files);
    const bool has_loaded = log->has_loaded_files;
    log->has_loaded_files = false;
    lmq_files_unlock(log->files);
    return rc != 0 ? rc : has_loaded;
}

int lmq_log_follow(struct lmq_log *log, struct libmq_error *err)
{
    if (!log->files)
        return 0;
    const int rc = lmq_wal_follow(log->wal, err);
    return rc != 0 ? rc : catch_up(log, true, err);
}
