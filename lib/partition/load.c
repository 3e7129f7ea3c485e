/* Loading a log's files together with its producer table, and following a writer's. */
#include "partition/private.h"

#include <errno.h>
#include <stdlib.h>

struct loading {
    struct lmq_log *log;
    struct lmq_load *load;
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
               "%s%s; the segments were read in its place, which leaves out what was removed",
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
    struct lmq_catch_up catch_up = {.log = loading->log, .producers = &loading->producers};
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
    }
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

LMQ_UNLOCKED static void install(struct loading *loading)
{
    struct lmq_log *log = loading->log;
    struct lmq_producer_table *old_producer_table = log->producers;
    lmq_lock(log->runtime);
    log->producers = loading->producers;
    const int unrecovered = lmq_load_install(loading->load);
    lmq_log_wake_watches(log);
    lmq_unlock(log->runtime);
    loading->producers = old_producer_table;
    if (unrecovered)
        lmq_log_report_problem(log, LMQ_PROBLEM_UNRECOVERED, unrecovered);
    if (lmq_runtime_is_read_only(log->runtime))
        return;
    lmq_load_clean_up(loading->load);
    lmq_lock(log->runtime);
    if (lmq_files_end_is_behind(log->files))
        lmq_task_post_background(log->runtime, &log->checkpoint, LMQ_CHECKPOINT_DELAY_MS);
    lmq_unlock(log->runtime);
}

LMQ_UNLOCKED static int load_contents(struct loading *loading, int64_t synced_end,
                                      struct libmq_error *err)
{
    int rc = read_producer_table(loading, err);
    /* The table is saved only when all its batches are synced. */
    if (loading->producers)
        synced_end = LMQ_MAX(synced_end, loading->producers->end);
    if (rc == 0 && (rc = lmq_load_segments(loading->load, synced_end, err)) == 0 &&
        (rc = catch_up_producer_table(loading, err)) == 0)
        install(loading);
    return rc;
}

LMQ_UNLOCKED static int load(struct lmq_log *log, int64_t synced_end, struct libmq_error *err)
{
    int rc;
    do {
        struct loading loading = {.log = log};
        enum lmq_load_fault fault = LMQ_LOAD_SOUND;
        rc = lmq_load_begin(log->files, &loading.load, &fault, err);
        if (rc == 0 && fault == LMQ_LOAD_MISSING)
            lmq_log_report_problem(log, LMQ_PROBLEM_MISSING, ENOENT);
        else if (rc == 0 && fault == LMQ_LOAD_FOREIGN)
            lmq_log_report_problem(log, LMQ_PROBLEM_FOREIGN, ESTALE);
        else if (rc == 0)
            rc = load_contents(&loading, synced_end, err);
        rc = lmq_load_end(loading.load, rc);
        lmq_producer_table_free(loading.producers);
    } while (rc == LIBMQ_EAGAIN);
    return rc;
}

int lmq_log_load(struct lmq_log *log, struct libmq_error *err)
{
    if (!log->files)
        return 0;
    lmq_files_lock(log->files);
    const int rc = load(log, log->expected_synced_end, err);
    lmq_files_unlock(log->files);
    return rc == 0 ? 0 : lmq_log_name_in_error(log, rc, err);
}

LMQ_UNLOCKED static int follow_tail(struct lmq_log *log, struct libmq_error *err)
{
    struct lmq_segment *last = lmq_files_segment(log->files, lmq_files_count(log->files) - 1);
    const struct lmq_mark known = lmq_segment_summary(last)->end;
    struct lmq_catch_up catch_up = {.log = log, .producers = &log->producers};
    struct lmq_summary summary;
    int rc = lmq_files_scan_tail(log->files, &summary, err);
    if (rc == 0)
        rc = lmq_producer_table_catch_up(&catch_up, last, known, &summary, summary.end.offset, err);
    if (rc == 0 && summary.end.offset > known.offset) {
        lmq_lock(log->runtime);
        lmq_files_publish_tail(log->files, &summary);
        lmq_log_wake_watches(log);
        lmq_unlock(log->runtime);
    }
    return rc;
}

LMQ_UNLOCKED static int follow(struct lmq_log *log, int64_t synced_end, struct libmq_error *err)
{
    enum lmq_manifest_state state = LMQ_MANIFEST_SAME;
    int rc = lmq_files_check_manifest(log->files, &state, err);
    if (rc != 0 || state != LMQ_MANIFEST_SAME)
        return rc != 0 ? rc : load(log, synced_end, err);
    if (lmq_files_last_is_pending(log->files) || (rc = follow_tail(log, err)) == 0)
        return 0;
    /* The tail's file may have gone since the first look, and then the manifest has changed. */
    lmq_files_check_manifest(log->files, &state, NULL);
    return state == LMQ_MANIFEST_CHANGED ? load(log, synced_end, err) : rc;
}

int lmq_log_follow(struct lmq_log *log, struct libmq_error *err)
{
    if (!log->files)
        return 0;
    lmq_files_lock(log->files);
    lmq_lock(log->runtime);
    const bool is_readable = lmq_log_is_readable(log);
    const int64_t synced_end = lmq_log_high_watermark(log);
    lmq_unlock(log->runtime);
    const int rc = is_readable ? follow(log, synced_end, err) : 0;
    lmq_files_unlock(log->files);
    return rc == 0 ? 0 : lmq_log_name_in_error(log, rc, err);
}
