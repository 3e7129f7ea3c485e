#include "cleaner/latest.h"

static bool start_map(struct lmq_latest *latest, size_t max_bytes)
{
    latest->stage = LMQ_LATEST_MAPPING;
    latest->offset = latest->first_new;
    return lmq_keymap_init(&latest->map, LMQ_MAX(latest->end - latest->offset, 0), max_bytes);
}

int lmq_latest_begin(struct lmq_latest *latest, struct libmq_error *err)
{
    struct lmq_io *io = lmq_log_io(latest->log);
    struct lmq_budget *budget = lmq_log_budget(latest->log);
    const int rc =
        lmq_io_check(io->random(io, &latest->seed, sizeof latest->seed), "make", "a seed", err);
    if (rc != 0)
        return rc;
    if (!start_map(latest,
                   (size_t)(lmq_budget_limit(budget) / (lmq_log_is_journal(latest->log) ? 8 : 2))))
        return lmq_fail_memory(err);
    latest->memory = lmq_keymap_bytes(&latest->map);
    lmq_budget_charge_map(budget, latest->memory);
    return 0;
}

LMQ_MAY_UNLOCK static void free_all(struct lmq_latest *latest)
{
    lmq_unlock(lmq_log_runtime(latest->log));
    lmq_keymap_free(&latest->map);
    lmq_outdated_close(latest->outdated);
    latest->outdated = NULL;
    lmq_lock(lmq_log_runtime(latest->log));
    lmq_usage_add_temporary(lmq_log_usage(latest->log), -latest->scratch);
    latest->scratch = 0;
}

void lmq_latest_end(struct lmq_latest *latest)
{
    free_all(latest);
    lmq_budget_refund_map(lmq_log_budget(latest->log), latest->memory);
}

bool lmq_latest_wants_records(const struct lmq_latest *latest)
{
    return (latest->stage == LMQ_LATEST_MAPPING || latest->stage == LMQ_LATEST_SPOOLING) &&
           latest->offset < latest->end;
}

bool lmq_latest_add(struct lmq_latest *latest, const struct libmq_message *message)
{
    int64_t outdated_end;
    latest->offset = message->offset;
    if (message->offset >= latest->end)
        return false;
    if (!message->key.data)
        return true;
    struct lmq_keyed record;
    lmq_keyed_set(&record, message, latest->seed);
    if (latest->outdated ? lmq_outdated_add(latest->outdated, &record) == 0
                         : lmq_keymap_put(&latest->map, &record, &outdated_end))
        return true;
    latest->stage = latest->outdated ? LMQ_LATEST_SPOOL_FAILED : LMQ_LATEST_MAP_IS_FULL;
    return false;
}

/* The scratch files must leave room for the rewrite that follows, and for producers meanwhile. */
LMQ_MAY_UNLOCK static bool has_room_to_spool(const struct lmq_log *log, int64_t bytes)
{
    struct lmq_io *io = lmq_log_io(log);
    lmq_unlock(lmq_log_runtime(log));
    const int64_t free_bytes = io->disk_room(io);
    lmq_lock(lmq_log_runtime(log));
    const struct lmq_usage *usage = lmq_log_usage(log);
    return bytes <= free_bytes / 2 &&
           lmq_usage_is_within_caps(usage, bytes + lmq_usage_cap(usage) / 4);
}

LMQ_MAY_UNLOCK static void start_spool(struct lmq_latest *latest)
{
    struct lmq_log *log = latest->log;
    const struct lmq_outdated_options options = {
        .io = lmq_log_io(log),
        .files = lmq_log_files(log),
        .offsets = {latest->first, latest->end},
        .records = LMQ_MIN(LMQ_MIN(lmq_log_records(log), latest->end - latest->first), LMQ_MAX_CAP),
        .memory = latest->memory};
    if (latest->has_tried_spool || !has_room_to_spool(log, lmq_outdated_cost(options.records))) {
        latest->end = latest->offset;
        latest->stage = LMQ_LATEST_DONE;
        return;
    }
    latest->has_tried_spool = true;
    latest->scratch = lmq_outdated_cost(options.records);
    lmq_usage_add_temporary(lmq_log_usage(log), latest->scratch);
    lmq_unlock(lmq_log_runtime(log));
    lmq_keymap_free(&latest->map);
    const int result = lmq_outdated_open(&options, &latest->outdated);
    lmq_lock(lmq_log_runtime(log));
    latest->stage = result == 0 ? LMQ_LATEST_SPOOLING : LMQ_LATEST_SPOOL_FAILED;
    latest->offset = latest->first;
}

LMQ_MAY_UNLOCK static void resolve(struct lmq_latest *latest)
{
    lmq_unlock(lmq_log_runtime(latest->log));
    const int result = lmq_outdated_resolve(latest->outdated);
    lmq_lock(lmq_log_runtime(latest->log));
    latest->stage = result == 1   ? LMQ_LATEST_RESOLVING
                    : result == 0 ? LMQ_LATEST_DONE
                                  : LMQ_LATEST_SPOOL_FAILED;
}

int lmq_latest_step(struct lmq_latest *latest, struct libmq_error *err)
{
    switch (latest->stage) {
    case LMQ_LATEST_MAP_IS_FULL:
        start_spool(latest);
        break;
    case LMQ_LATEST_SPOOLING:
    case LMQ_LATEST_RESOLVING:
        resolve(latest);
        break;
    case LMQ_LATEST_SPOOL_FAILED:
        free_all(latest);
        return start_map(latest, latest->memory) ? 0 : lmq_fail_memory(err);
    case LMQ_LATEST_MAPPING:
    case LMQ_LATEST_DONE:
        latest->stage = LMQ_LATEST_DONE;
        break;
    }
    return 0;
}

int lmq_latest_outdates(struct lmq_latest *latest, const struct libmq_message *message,
                        struct libmq_error *err)
{
    if (!latest->outdated) {
        struct lmq_keyed record;
        lmq_keyed_set(&record, message, latest->seed);
        return lmq_keymap_has_later(&latest->map, &record);
    }
    const int result = lmq_outdated_has(latest->outdated, message->offset);
    return result >= 0
               ? result
               : lmq_io_check(result, "read the scratch file of", lmq_log_name(latest->log), err);
}
