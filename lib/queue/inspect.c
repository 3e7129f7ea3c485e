/* A read-only store keeps no queues. Each call here builds its own, and works on them as the writer
 * would, but stores nothing. */
#include "queue/paging.h"
#include "queue/search.h"

#include <stdlib.h>

#define MAX_LISTING_TRIES 5

struct inspection {
    struct libmq_store *store;
    struct lmq_queues *queues; /* may be NULL */
    struct lmq_queues snapshot;
};

void lmq_queues_await_inspections(struct libmq_store *store)
{
    while (lmq_store_queues(store)->is_inspected)
        lmq_wait_for_progress(lmq_store_runtime(store), LMQ_NEVER);
}

LMQ_MAY_UNLOCK static int begin(struct inspection *inspection, struct libmq_store *store,
                                struct libmq_error *err)
{
    struct lmq_runtime *runtime = lmq_store_runtime(store);
    *inspection = (struct inspection){store, lmq_store_queues(store), {.store = store}};
    /* Topics have room for one set of queues. */
    lmq_queues_await_inspections(store);
    const int rc = lmq_check_serving(store, err);
    if (rc != 0 || !lmq_runtime_is_passive(runtime))
        return rc;
    lmq_store_queues(store)->is_inspected = true;
    inspection->queues = &inspection->snapshot;
    return lmq_queues_snapshot(inspection->queues, err);
}

LMQ_LOCKED static void end(struct inspection *inspection)
{
    if (inspection->queues != &inspection->snapshot)
        return;
    lmq_queues_clear(&inspection->snapshot);
    lmq_store_queues(inspection->store)->is_inspected = false;
    lmq_signal_progress(lmq_store_runtime(inspection->store));
}

int lmq_queue_refresh(struct lmq_queue *queue, struct libmq_error *err)
{
    bool is_overtaken = false;
    const int rc =
        queue->unreadable ? lmq_error_copy(err, queue->unreadable) : lmq_queue_catch_up(queue, err);
    if (rc != 0 || queue->is_deleted)
        return rc != 0 ? rc : lmq_queue_check(queue, err);
    lmq_queue_take_turn(queue, &queue->is_scanning);
    for (size_t i = 0; i < queue->part_count && queue->parts[i]->log && !queue->is_deleted; i++) {
        is_overtaken |= queue->parts[i]->progress.floor < lmq_log_start(queue->parts[i]->log);
        lmq_queue_partition_follow_start(queue->parts[i]);
    }
    lmq_queue_end_turn(queue, &queue->is_scanning);
    if (queue->is_deleted)
        return lmq_queue_check(queue, err);
    lmq_queue_follow_calendar(queue);
    lmq_queue_advance(queue);
    if (is_overtaken || queue->next_expiry <= lmq_queue_now(queue))
        lmq_queue_sweep(queue, is_overtaken);
    return 0;
}

/* ---- Counts ---- */

LMQ_LOCKED static int64_t tally(const struct lmq_queue *queue, enum lmq_tally which)
{
    int64_t sum = 0;
    for (size_t i = 0; i < queue->part_count; i++)
        sum += queue->parts[i]->progress.tallies[which];
    return sum;
}

LMQ_LOCKED static void count(const struct lmq_queue *queue, const struct lmq_overdue *overdue,
                             struct libmq_queue_info *info)
{
    const int64_t *counts = queue->entries.counts;
    int64_t backlog = -counts[LMQ_JOB_SKIPPED];
    for (size_t i = 0; i < queue->part_count; i++)
        for (size_t k = 0; k < lmq_progress_backlog_count(&queue->parts[i]->progress); k++)
            backlog += lmq_progress_backlog(&queue->parts[i]->progress, k)->count;
    if (!lmq_queue_may_scan(queue))
        backlog += lmq_queue_unseen(queue);
    info->ready =
        LMQ_MAX(backlog, 0) + counts[LMQ_JOB_READY] + counts[LMQ_JOB_BLOCKED] + overdue->count;
    info->leased = counts[LMQ_JOB_LEASED] + counts[LMQ_JOB_IN_TRANSACTION];
    info->long_held = lmq_queue_count_long_held(queue);
    info->delayed = counts[LMQ_JOB_DELAYED] + queue->buckets.job_count - overdue->count;
    info->dead = counts[LMQ_JOB_DEAD];
    info->completed = tally(queue, LMQ_TALLY_COMPLETED);
    info->dead_lettered = tally(queue, LMQ_TALLY_DEAD_LETTERED);
    info->expired = tally(queue, LMQ_TALLY_EXPIRED);
    info->duplicates = tally(queue, LMQ_TALLY_DUPLICATES);
    info->forgotten_ids =
        lmq_runtime_is_passive(lmq_queue_runtime(queue)) ? -1 : queue->ids.forgotten;
    info->cancelled = tally(queue, LMQ_TALLY_CANCELLED);
    info->paused = queue->definition.is_paused;
    info->lost = tally(queue, LMQ_TALLY_LOST);
    info->unmatched =
        tally(LMQ_LIST_FIRST(lmq_topic_queues(queue->topic), struct lmq_queue, sibling),
              LMQ_TALLY_UNMATCHED);
}

/* Fills the names and counts, as far as they are known after a failure. */
LMQ_MAY_UNLOCK static int measure(struct lmq_queue *queue, struct libmq_queue_info *info,
                                  struct libmq_error *err)
{
    struct lmq_queue *oldest =
        LMQ_LIST_FIRST(lmq_topic_queues(queue->topic), struct lmq_queue, sibling);
    struct lmq_overdue overdue = {0};
    int64_t expired = 0;
    oldest->references++;
    if (oldest != queue && !oldest->unreadable)
        lmq_queue_catch_up(oldest, NULL);
    lmq_queue_drop(oldest);
    int rc = lmq_queue_refresh(queue, err);
    if (rc == 0) {
        lmq_queue_take_turn(queue, &queue->is_scanning);
        rc = lmq_queue_count_overdue(queue, &overdue, err);
        lmq_queue_end_turn(queue, &queue->is_scanning);
    }
    *info = (struct libmq_queue_info){.name = queue->definition.name,
                                      .topic = lmq_topic_name(queue->topic)};
    if (queue->is_deleted)
        return lmq_queue_check(queue, err);
    count(queue, &overdue, info);
    if (rc == 0)
        rc = lmq_queue_count_expired(queue, &expired, err);
    expired += overdue.expired;
    info->ready = LMQ_MAX(info->ready - expired, 0);
    if (rc == 0 && info->ready > 0)
        rc = lmq_queue_oldest_age(queue, overdue.oldest, &info->oldest_ready_ms, err);
    /* A job that was counted as expired may yet be dropped with its record, and count as lost. */
    info->expired = queue->most_expired = LMQ_MAX(queue->most_expired, info->expired + expired);
    return rc;
}

LMQ_MAY_UNLOCK static int list_queue(void *chain, struct lmq_queue *queue, struct libmq_error *err)
{
    struct libmq_queue_info info;
    const int rc = measure(queue, &info, err);
    if (rc != 0)
        return rc;
    const struct lmq_queue_definition *definition = &queue->definition;
    const struct lmq_buffer *set = &lmq_latest_version(definition)->bindings;
    size_t binding_count = 0;
    for (size_t i = 0; i < set->size; i++)
        binding_count += set->data[i] == '\0';
    struct entry {
        struct libmq_queue_info info;
        struct libmq_queue_options options;
        const char *bindings[];
    } *entry =
        lmq_chain_add(chain, sizeof *entry + binding_count * sizeof(char *),
                      set->size + strlen(definition->name) + strlen(lmq_topic_name(queue->topic)) +
                          strlen(definition->dead_letter_topic) + 3);
    if (!entry)
        return 0;
    entry->info = info;
    for (size_t i = 0, at = 0; i < binding_count; at += strlen(entry->bindings[i++]) + 1)
        entry->bindings[i] = lmq_chain_text(chain, (const char *)set->data + at);
    entry->options = (struct libmq_queue_options){
        .size = sizeof entry->options,
        .bindings = entry->bindings,
        .binding_count = binding_count,
        .dead_letter_topic = lmq_chain_text(chain, definition->dead_letter_topic),
        .lease_ms = definition->lease_ms,
        .backoff_ms = definition->backoff_ms,
        .max_backoff_ms = definition->max_backoff_ms,
        .dedupe_ms = definition->dedupe_ms,
        .max_attempts = definition->max_attempts,
        .dedupe_count = definition->dedupe_count,
        .ordered = definition->ordered,
        .catch_all = definition->catch_all,
        .start_at_end = definition->start_at_end,
        .unique_ids = definition->unique_ids,
    };
    entry->info.name = lmq_chain_text(chain, definition->name);
    entry->info.topic = lmq_chain_text(chain, lmq_topic_name(queue->topic));
    entry->info.options = &entry->options;
    return 0;
}

typedef int visit_fn(void *context, struct lmq_queue *queue, struct libmq_error *err);

LMQ_LOCKED static int visit_one(const struct lmq_queues *queues, const char *name, visit_fn *visit,
                                void *context, struct libmq_error *err)
{
    struct lmq_queue *queue;
    int rc = lmq_queue_find(queues, name, &queue, err);
    if (rc == 0) {
        rc = visit(context, queue, err);
        lmq_queue_drop(queue);
    }
    return rc;
}

/* Queues may come and go meanwhile. */
LMQ_LOCKED static int visit_all(const struct lmq_queues *queues, visit_fn *visit, void *context,
                                struct libmq_error *err)
{
    const struct lmq_table *table = &queues->by_name;
    char name[LIBMQ_MAX_QUEUE_NAME + 1] = "";
    int rc = 0;
    for (size_t i = 0; (rc == 0 || rc == LIBMQ_ENOQUEUE);) {
        for (i = LMQ_MIN(i, table->count); i > 0 && strcmp(lmq_table_name(table, i - 1), name) > 0;)
            i--;
        while (i < table->count && strcmp(lmq_table_name(table, i), name) <= 0)
            i++;
        if (i == table->count)
            return 0;
        memcpy(name, lmq_table_name(table, i), strlen(lmq_table_name(table, i)) + 1);
        rc = visit_one(queues, name, visit, context, err);
    }
    return rc;
}

/* Visits one queue, or with a NULL name all. */
LMQ_MAY_UNLOCK static int inspect(struct libmq_store *store, const char *name, visit_fn *visit,
                                  void *context, struct libmq_error *err)
{
    struct inspection inspection;
    int rc = begin(&inspection, store, err);
    if (rc == 0 && name)
        rc = visit_one(inspection.queues, name, visit, context, err);
    else if (rc == 0 && inspection.queues)
        rc = visit_all(inspection.queues, visit, context, err);
    end(&inspection);
    return rc;
}

struct visitor {
    lmq_queue_visit_fn *visit;
    void *context;
};

LMQ_MAY_UNLOCK static int pass_counts(void *context, struct lmq_queue *queue,
                                      struct libmq_error *err)
{
    const struct visitor *visitor = context;
    struct libmq_queue_info info;
    const int rc = measure(queue, &info, err);
    if (rc == LIBMQ_ENOQUEUE || rc == LIBMQ_ECLOSED || rc == LIBMQ_ENOMEM)
        return rc;
    visitor->visit(visitor->context, &info, rc == 0);
    return 0;
}

int lmq_queues_measure(struct libmq_store *store, lmq_queue_visit_fn *visit, void *context,
                       struct libmq_error *err)
{
    return inspect(store, NULL, pass_counts, &(struct visitor){visit, context}, err);
}

LMQ_UNLOCKED static int list(struct libmq_store *store, const char *name,
                             struct libmq_queue_info **infos, struct libmq_error *err)
{
    struct lmq_chain chain = {0};
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    rc = inspect(store, name, list_queue, &chain, err);
    return lmq_leave(store, lmq_chain_finish(&chain, rc, infos, err));
}

int libmq_queue_list(struct libmq_store *store, struct libmq_queue_info **queues,
                     struct libmq_error *err)
{
    if (!queues)
        return lmq_fail_null(err, "queues");
    *queues = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store, &(struct lmq_call){.kind = LMQ_CALL_QUEUE_LIST}, queues,
                                err);
    return list(store, NULL, queues, err);
}

int libmq_queue_describe(struct libmq_store *store, const char *queue,
                         struct libmq_queue_info **info, struct libmq_error *err)
{
    if (!info)
        return lmq_fail_null(err, "info");
    *info = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(
            store, &(struct lmq_call){.kind = LMQ_CALL_QUEUE_DESCRIBE, .name = queue}, info, err);
    return queue ? list(store, queue, info, err) : lmq_fail_null(err, "queue");
}

/* ---- Jobs ---- */

struct query {
    enum libmq_job_state state; /* these two are for a peek */
    size_t limit;
    struct libmq_job_filter filter;
    struct lmq_chain chain;
};

/* Returns 1 if the queues were outdated, so that the result may lack some jobs. */
LMQ_MAY_UNLOCK static int try_query(struct libmq_store *store, const char *name, visit_fn *visit,
                                    struct query *query, struct libmq_error *err)
{
    struct inspection inspection;
    libmq_free(query->chain.first);
    query->chain = (struct lmq_chain){0};
    int rc = begin(&inspection, store, err);
    if (rc == 0)
        rc = visit_one(inspection.queues, name, visit, query, err);
    end(&inspection);
    return inspection.snapshot.is_outdated && (rc == 0 || rc == LIBMQ_ENOTFOUND) ? 1 : rc;
}

LMQ_UNLOCKED static int list_jobs(struct libmq_store *store, const char *name, visit_fn *visit,
                                  struct query *query, struct libmq_job **jobs,
                                  struct libmq_error *err)
{
    int rc = lmq_enter(store, err);
    if (rc != 0)
        return rc;
    int tries = 0;
    do
        rc = try_query(store, name, visit, query, err);
    while (rc == 1 && ++tries < MAX_LISTING_TRIES);
    if (rc == 1)
        rc = lmq_fail(err, LIBMQ_EBUSY,
                      "the store's writer keeps moving the jobs of queue %s as they are read; try "
                      "again",
                      lmq_quote(name).text);
    return lmq_leave(store, lmq_chain_finish(&query->chain, rc, jobs, err));
}

LMQ_MAY_UNLOCK static int peek_jobs(void *context, struct lmq_queue *queue, struct libmq_error *err)
{
    struct query *query = context;
    const int rc = lmq_queue_refresh(queue, err);
    return rc != 0 ? rc : lmq_queue_peek(queue, query->state, query->limit, &query->chain, err);
}

int libmq_queue_peek(struct libmq_store *store, const char *queue, enum libmq_job_state state,
                     size_t limit, struct libmq_job **jobs, struct libmq_error *err)
{
    if (!jobs)
        return lmq_fail_null(err, "jobs");
    *jobs = NULL;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(store,
                                &(struct lmq_call){.kind = LMQ_CALL_QUEUE_PEEK,
                                                   .name = queue,
                                                   .choice = (int32_t)state,
                                                   .number = (int64_t)limit},
                                jobs, err);
    if (state < LIBMQ_JOB_READY || state > LIBMQ_JOB_DEAD)
        return lmq_fail(err, LIBMQ_EINVAL, "`state` can't be %d: use a LIBMQ_JOB_* constant",
                        (int)state);
    struct query query = {.state = state, .limit = limit};
    return list_jobs(store, queue, peek_jobs, &query, jobs, err);
}

LMQ_MAY_UNLOCK static int find_jobs(void *context, struct lmq_queue *queue, struct libmq_error *err)
{
    struct query *query = context;
    const int rc = lmq_queue_refresh(queue, err);
    return rc != 0 ? rc : lmq_queue_find_jobs(queue, &query->filter, &query->chain, err);
}

int libmq_job_find(struct libmq_store *store, const char *queue,
                   const struct libmq_job_filter *filter, struct libmq_job **jobs,
                   struct libmq_error *err)
{
    struct query query = {0};
    if (!jobs)
        return lmq_fail_null(err, "jobs");
    *jobs = NULL;
    const int rc =
        queue ? lmq_job_filter_read(&query.filter, filter, err) : lmq_fail_null(err, "queue");
    if (rc != 0)
        return rc;
    if (lmq_is_sender(store))
        return lmq_ask_for_list(
            store,
            &(struct lmq_call){.kind = LMQ_CALL_JOB_FIND, .name = queue, .job_filter = filter},
            jobs, err);
    return list_jobs(store, queue, find_jobs, &query, jobs, err);
}
