#include "history.h"

#include "../mqctl/document.h"
#include "../mqctl/moment.h"

#include <stdlib.h>
#include <sys/param.h>

/* This keeps the whole history under 110 MB, however large the store. */
#define MAX_SUBJECTS 2000
#define MAX_FIGURES 8

static const char *const figures[SCOPES][MAX_FIGURES] = {
    [SCOPE_STORE] = {"produced_records", "appended_bytes", "read_bytes", "disk_bytes", "syncs",
                     "sync_microseconds", "follower_lag_updates"},
    [SCOPE_TOPIC] = {"produced_records"},
    [SCOPE_GROUP] = {"lag_records"},
    [SCOPE_QUEUE] = {"ready_jobs", "delayed_jobs", "completed_jobs",
                     "oldest_ready_age_milliseconds"},
};

static size_t count_figures(enum scope scope)
{
    size_t count = 0;
    while (figures[scope][count])
        count++;
    return count;
}

/* FNV-1a. */
static uint64_t hash_of(const char *name)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    return hash;
}

static void free_point(const struct history_point *point)
{
    for (size_t i = 0; i < SCOPES; i++) {
        free(point->rows[i].hashes);
        free(point->rows[i].figures);
    }
}

/* Without the memory, the point has no rows. */
static struct history_rows copy_rows(json_t *rows, enum scope scope)
{
    const size_t count = MIN(json_object_size(rows), MAX_SUBJECTS);
    const size_t width = count_figures(scope);
    struct history_rows copy = {.hashes = calloc(count + 1, sizeof *copy.hashes),
                                .figures = calloc(count * width + 1, sizeof *copy.figures)};
    for (void *at = json_object_iter(rows); copy.hashes && copy.figures && copy.count < count;
         at = json_object_iter_next(rows, at), copy.count++) {
        const json_t *row = json_object_iter_value(at);
        copy.hashes[copy.count] = hash_of(json_object_iter_key(at));
        for (size_t i = 0; i < width; i++)
            copy.figures[copy.count * width + i] =
                json_object_get(row, figures[scope][i]) ? figure(row, figures[scope][i]) : -1;
    }
    return copy;
}

void history_add(struct history *history, const struct snapshot *snapshot)
{
    const struct history_point *last =
        &history->points[(history->added + HISTORY_POINTS - 1) % HISTORY_POINTS];
    if (history->added > 0 && snapshot->taken_ms - last->taken_ms < HISTORY_STEP_MS)
        return;
    struct history_point *point = &history->points[history->added++ % HISTORY_POINTS];
    free_point(point);
    point->taken_ms = snapshot->taken_ms;
    for (enum scope scope = 0; scope < SCOPES; scope++)
        point->rows[scope] = copy_rows(snapshot->rows[scope], scope);
}

static const int64_t *find_figures(const struct history_rows *rows, uint64_t hash, size_t width)
{
    for (size_t i = 0; i < rows->count; i++)
        if (rows->hashes[i] == hash)
            return &rows->figures[i * width];
    return NULL;
}

json_t *history_describe(const struct history *history, enum scope scope, const char *name)
{
    const size_t width = count_figures(scope);
    const int64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    json_t *ages = json_array();
    json_t *columns[MAX_FIGURES];
    for (size_t i = 0; i < width; i++)
        columns[i] = json_array();
    for (size_t n = history->added - MIN(history->added, HISTORY_POINTS); n < history->added; n++) {
        const struct history_point *point = &history->points[n % HISTORY_POINTS];
        if (now_ms - point->taken_ms > HISTORY_STEP_MS * HISTORY_POINTS)
            continue;
        const int64_t *found = find_figures(&point->rows[scope], hash_of(name), width);
        ages = document_append(ages, json_integer(now_ms - point->taken_ms));
        for (size_t i = 0; i < width; i++)
            columns[i] = document_append(columns[i], document_number(found ? found[i] : -1));
    }
    json_t *object = json_pack("{s:o}", "age_ms", ages);
    for (size_t i = 0; i < width; i++)
        object = document_set(object, figures[scope][i], columns[i]);
    return object;
}

void history_free(struct history *history)
{
    for (size_t i = 0; i < HISTORY_POINTS; i++)
        free_point(&history->points[i]);
}
