#include "log/log.h"

#include "log/append.h"
#include "log/files.h"
#include "log/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define UNKNOWN_HOLDS                                                                              \
    "the journal is damaged, and may have lost queues or groups, so no record is removed; create " \
    "any that are missing again, and then repair the store"
#define DISPLACED "its files, or the store's directory, were removed or replaced"

static void run_checkpoint(struct lmq_job *job)
{
    struct lmq_log *log = LMQ_OWNER(job, struct lmq_log, checkpoint);
    lmq_unlock(log->engine);
    lmq_log_checkpoint(log, false);
    lmq_lock(log->engine);
    lmq_cleaner_call(log, 0);
    if (log->engine->cleaner.running)
        log->engine->cleaner.check_clock(log->engine);
}

struct lmq_log *lmq_log_new(struct lmq_engine *engine, const char *topic,
                            const struct lmq_identity *identity)
{
    const struct lmq_path directory = lmq_partition_directory(topic, identity->partition);
    const size_t size = strlen(directory.text) + 1;
    struct lmq_log *log = malloc(sizeof *log + size);
    if (!log)
        return NULL;
    *log = (struct lmq_log){
        .engine = engine,
        .identity = *identity,
        .budget = &engine->budget,
        .topic = topic,
        .directory = memcpy(log + 1, directory.text, size),
        .checkpoint.run = run_checkpoint,
    };
    lmq_writer_init(log);
    pthread_mutex_init(&log->files, NULL);
    return log;
}

void lmq_log_free(struct lmq_log *log)
{
    pthread_mutex_destroy(&log->files);
    lmq_ledger_free(log->ledger);
    free(log);
}

static void let_go(const struct lmq_log *log, struct lmq_segment *segment)
{
    lmq_segment_retire(segment);
    if (!log->is_condemned || !lmq_segment_is_shared(segment)) {
        lmq_segment_drop(segment);
        return;
    }
    const int64_t cost = lmq_segment_cost(segment->summary.end.position);
    lmq_lock(log->engine);
    lmq_space_add(log->engine, NULL, cost, 0);
    lmq_ghost_add(log->engine, NULL, segment, cost);
    lmq_unlock(log->engine);
}

void lmq_log_retire(struct lmq_log *log)
{
    struct lmq_engine *engine = log->engine;
    lmq_lock(engine);
    lmq_writer_halt(log, LMQ_PROBLEM_DELETED, 0);
    while (log->flight)
        lmq_engine_wait(engine, &engine->quiet, LMQ_NEVER);
    lmq_cleaner_forget(log);
    lmq_engine_cancel_chore(engine, &log->preparation);
    lmq_list_remove(&log->pump.link);
    lmq_list_remove(&log->sync_timer.link);
    lmq_list_remove(&log->gather_timer.link);
    lmq_list_remove(&log->room_timer.link);
    lmq_engine_cancel_chore(engine, &log->checkpoint);
    lmq_log_wake_watches(log);
    lmq_memory_clear(log);
    lmq_unlock(engine);

    pthread_mutex_lock(&log->files);
    lmq_lock(engine);
    struct lmq_segment **segments = log->segments;
    const size_t count = log->segment_count;
    log->segments = NULL;
    log->segment_count = log->segment_capacity = 0;
    lmq_log_recount(log);
    LMQ_LIST_EACH (segment, &log->unlisted, struct lmq_segment, haunt)
        lmq_space_add(engine, log->space, -segment->cost, 0);
    lmq_space_wake(engine);
    lmq_unlock(engine);
    pthread_mutex_unlock(&log->files);
    for (size_t i = 0; i < count; i++)
        let_go(log, segments[i]);
    free(segments);
    while (log->unlisted.first)
        let_go(log, LMQ_LIST_POP(&log->unlisted, struct lmq_segment, haunt));
}

int lmq_log_close(struct lmq_log *log, struct libmq_error *err)
{
    int rc = 0;
    lmq_lock(log->engine);
    if (log->counters.writes > 0 && !log->problem)
        lmq_writer_check_place(log, -1);
    lmq_unlock(log->engine);
    if (!log->engine->read_only)
        lmq_log_checkpoint(log, true);
    lmq_lock(log->engine);
    if (lmq_log_has_lost_writes(log))
        rc = lmq_log_fail_unsynced(log, err);
    lmq_unlock(log->engine);
    lmq_log_retire(log);
    return rc;
}

void lmq_log_configure(struct lmq_log *log, struct lmq_log_settings settings)
{
    /* An open batch has the durability that it was opened with. */
    lmq_log_collect(log);
    log->sync_due |=
        log->sync_timer.link.list && settings.sync_interval_ms < log->settings.sync_interval_ms;
    log->settings = settings;
    lmq_cleaner_enlist(log);
    lmq_writer_kick(log);
}

size_t lmq_log_segment_at(const struct lmq_log *log, int64_t offset)
{
    size_t low = 0;
    size_t high = log->segment_count;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (log->segments[middle]->summary.base <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int64_t lmq_log_records(const struct lmq_log *log)
{
    int64_t records = log->visible.offset;
    for (size_t i = 0; i < LMQ_CAUSES; i++)
        records -= LMQ_MIN(log->upkeep.removed[i], records);
    return records;
}

int lmq_log_blame(const struct lmq_log *log, int code, struct libmq_error *err)
{
    lmq_error_place(err, log->topic, log->identity.partition);
    return code;
}

int lmq_log_fail(const struct lmq_log *log, struct libmq_error *err)
{
    const char *name = log->directory;
    const char *cause = strerror(log->problem_number);
    int rc;
    if (log->problem == LMQ_PROBLEM_SYNC_FAILED)
        rc = lmq_fail(err, LIBMQ_EIO,
                      "%s takes no records until the store is reopened, since a sync failed (%s)",
                      name, cause);
    else if (log->problem == LMQ_PROBLEM_DISPLACED)
        rc = lmq_fail(err, LIBMQ_EIO,
                      "%s takes no records until the store is reopened, since " DISPLACED, name);
    else if (log->problem == LMQ_PROBLEM_UNRECOVERED)
        rc = lmq_fail(err, LIBMQ_EIO,
                      "%s: recovery could not finish (%s); mend that and reopen the store", name,
                      cause);
    else if (log->problem == LMQ_PROBLEM_MISSING)
        rc = lmq_fail(err, LIBMQ_EIO,
                      "%s: its directory is missing or empty; restore it, repair the store, or "
                      "delete the topic",
                      name);
    else if (log->problem == LMQ_PROBLEM_FOREIGN)
        rc = lmq_fail(err, LIBMQ_EIO,
                      "%s: its directory holds the files of another partition, or of another topic "
                      "with this name; restore the right directory or catalogue",
                      name);
    else
        rc = lmq_fail(err, LIBMQ_ENOTOPIC, "topic \"%s\" was deleted", log->topic);
    if (err)
        err->system_error = log->problem_number;
    return lmq_log_blame(log, rc, err);
}

int lmq_log_fail_unsynced(const struct lmq_log *log, struct libmq_error *err)
{
    if (log->problem == LMQ_PROBLEM_DISPLACED)
        lmq_error_set(err, LIBMQ_EUNKNOWN,
                      "%s: " DISPLACED
                      ", so its records may be lost; it takes no more until the store is reopened",
                      log->directory);
    else
        lmq_error_set(
            err, LIBMQ_EUNKNOWN,
            "%s: a sync failed (%s), so its last records may or may not be stored; it takes "
            "no more until the store is reopened",
            log->directory, strerror(log->problem_number));
    if (err)
        err->system_error = log->problem_number;
    return lmq_log_blame(log, LIBMQ_EUNKNOWN, err);
}

int lmq_log_check_offset(const struct lmq_log *log, int64_t offset, struct libmq_error *err)
{
    if (!lmq_log_readable(log))
        return lmq_log_fail(log, err);
    if (offset >= log->start && offset <= log->visible.offset)
        return 0;
    lmq_error_set(err, LIBMQ_ERANGE,
                  "%s: offset %" PRId64 " is out of range; the partition starts at %" PRId64
                  " and ends at %" PRId64,
                  log->directory, offset, log->start, log->visible.offset);
    lmq_error_range(err, log->start, log->visible.offset);
    return lmq_log_blame(log, LIBMQ_ERANGE, err);
}

int lmq_log_resolve(const struct lmq_log *log, enum libmq_isolation isolation, int64_t *offset,
                    struct libmq_error *err)
{
    if (*offset == LIBMQ_OFFSET_START)
        *offset = log->start;
    else if (*offset == LIBMQ_OFFSET_END)
        *offset = lmq_log_end(log, isolation);
    return lmq_log_check_offset(log, *offset, err);
}

int64_t lmq_log_bytes(const struct lmq_log *log)
{
    int64_t bytes = log->visible.position + log->block_bytes;
    for (size_t i = 0; i + 1 < log->segment_count; i++)
        bytes += lmq_segment_end(log->segments[i]).position;
    return bytes;
}

void lmq_counters_add(struct lmq_log_counters *sum, const struct lmq_log_counters *more)
{
    sum->records += more->records;
    sum->bytes += more->bytes;
    sum->failed_records += more->failed_records;
    sum->bytes_read += more->bytes_read;
    sum->writes += more->writes;
    sum->syncs += more->syncs;
    lmq_histogram_merge(&sum->sync_us, &more->sync_us);
}

void lmq_log_wake_watches(struct lmq_log *log)
{
    /* A watch that finds nothing goes straight back on the log's list. */
    struct lmq_list due = {0};
    while (log->watches.first)
        lmq_list_push(&due, lmq_list_pop(&log->watches));
    for (struct lmq_watch *watch; (watch = LMQ_LIST_POP(&due, struct lmq_watch, link));)
        watch->wake(watch);
}

struct lmq_hold *lmq_log_first_hold(const struct lmq_log *log)
{
    struct lmq_hold *first = NULL;
    LMQ_LIST_EACH (hold, &log->holds, struct lmq_hold, link)
        first = !first || hold->offset < first->offset ? hold : first;
    return first;
}

int64_t lmq_log_cleanable_end(const struct lmq_log *log)
{
    if (lmq_log_has_unknown_holds(log))
        return log->start;
    const struct lmq_hold *hold = lmq_log_first_hold(log);
    const int64_t end = lmq_log_removable_end(log);
    return hold ? LMQ_MIN(end, LMQ_MAX(hold->offset, log->start)) : end;
}

int lmq_log_fail_unknown_holds(const struct lmq_log *log, struct libmq_error *err)
{
    return lmq_log_blame(log, lmq_fail(err, LIBMQ_ECORRUPT, "%s: " UNKNOWN_HOLDS, log->directory),
                         err);
}

void lmq_log_note_damage(struct lmq_log *log, const struct libmq_error *failure)
{
    if (!log->engine->journal_is_damaged && !log->engine->read_only)
        lmq_notice(log->engine, LIBMQ_LOG_ERROR, UNKNOWN_HOLDS);
    log->engine->journal_is_damaged = true;
    log->damaged_end = LMQ_MAX(log->damaged_end, failure->end_offset);
}
