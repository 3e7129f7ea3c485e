#include "snapshot.h"

#include "../mqctl/document.h"
#include "../mqctl/moment.h"

#include <stdlib.h>
#include <string.h>

/* Nothing here has an item for each partition, which would cost a large host too much. */
#define PREFIXES                                                                                   \
    "store_,queue_,group_members,group_lag,group_commits,topic_partitions,topic_records,"          \
    "topic_bytes,topic_produced,topic_read_bytes,topic_halted"

const char *const scope_names[SCOPES] = {"store", "topic", "group", "queue"};

static json_t *find_row(json_t *rows, const char *name, const struct libmq_metric *metric)
{
    json_t *row = json_object_get(rows, name);
    if (row)
        return row;
    row = json_pack("{s:o, s:s*}", "name", document_path(name), "topic",
                    *metric->queue ? metric->topic : NULL);
    return json_object_set_new_nocheck(rows, name, row) == 0 ? row : NULL;
}

/* A count that has fallen was reset, as by a restart, and gives no rate. */
static int add_rate(json_t *row, const json_t *before, const char *key, int64_t elapsed_ms)
{
    char name[96];
    if (!json_object_get(before, key) || figure(row, key) < figure(before, key) || elapsed_ms <= 0)
        return 0;
    snprintf(name, sizeof name, "%s_per_second", key);
    const double rise = (double)figure(row, key) - (double)figure(before, key);
    return json_object_set_new_nocheck(row, name, json_real(rise * 1000 / (double)elapsed_ms));
}

static int add_metric(struct snapshot *snapshot, const struct snapshot *before,
                      const struct libmq_metric *metric)
{
    const enum scope scope = *metric->queue   ? SCOPE_QUEUE
                             : *metric->group ? SCOPE_GROUP
                             : *metric->topic ? SCOPE_TOPIC
                                              : SCOPE_STORE;
    const char *const names[SCOPES] = {"", metric->topic, metric->group, metric->queue};
    const char *key = metric->name + strlen(scope_names[scope]) + 1;
    json_t *row = find_row(snapshot->rows[scope], names[scope], metric);
    if (!row ||
        (metric->known && json_object_set_new_nocheck(row, key, json_integer(metric->value))))
        return -1;
    const bool is_count = metric->kind == LIBMQ_COUNTER || strcmp(key, "produced_records") == 0;
    return before && is_count && metric->known
               ? add_rate(row, json_object_get(before->rows[scope], names[scope]), key,
                          snapshot->taken_ms - before->taken_ms)
               : 0;
}

static int read_metrics(struct handles *handles, enum handle_kind kind,
                        struct libmq_metric **metrics, struct libmq_error *err)
{
    struct libmq_store *store;
    int rc = handles_take(handles, kind, &store, err);
    if (rc != 0)
        return rc;
    rc = libmq_metrics_select(store, PREFIXES, metrics, err);
    handles_give_back(handles, kind);
    return rc;
}

struct snapshot *snapshot_take(struct handles *handles, const struct snapshot *before)
{
    struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    struct libmq_metric *metrics = NULL;
    if (!snapshot)
        return NULL;
    const int asked = read_metrics(handles, HANDLE_HOST, &metrics, NULL);
    if (asked != 0)
        snapshot->error.code = read_metrics(handles, HANDLE_FILES, &metrics, &snapshot->error);
    snapshot->host = asked == 0                 ? HOST_RUNNING
                     : asked == LIBMQ_ENOOWNER  ? HOST_STOPPED
                     : asked == LIBMQ_ETIMEDOUT ? HOST_SILENT
                                                : HOST_UNREACHABLE;
    snapshot->taken_ms = clock_ms(CLOCK_MONOTONIC);
    snapshot->references = 1;

    bool has_memory = true;
    for (size_t i = 0; i < SCOPES; i++)
        has_memory &= (snapshot->rows[i] = json_object()) != NULL;
    for (const struct libmq_metric *each = metrics; each && has_memory; each = each->next)
        has_memory = add_metric(snapshot, before, each) == 0;
    libmq_free(metrics);
    if (has_memory)
        return snapshot;
    snapshot_drop(snapshot);
    return NULL;
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    snapshot->references++;
    return snapshot;
}

void snapshot_drop(struct snapshot *snapshot)
{
    if (!snapshot || --snapshot->references > 0)
        return;
    for (size_t i = 0; i < SCOPES; i++)
        json_decref(snapshot->rows[i]);
    free(snapshot);
}
