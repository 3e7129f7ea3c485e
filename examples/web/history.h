/* A few figures from the snapshots of the last hour, for charts. Nothing here locks. */
#ifndef WEB_HISTORY_H
#define WEB_HISTORY_H

#include "snapshot.h"

#define HISTORY_STEP_MS 5000
#define HISTORY_POINTS 720

/* The figures of the subjects of one scope, at one moment. */
struct history_rows {
    size_t count;
    uint64_t *hashes; /* of their names */
    int64_t *figures; /* row by row; -1 where one is not known */
};

struct history_point {
    int64_t taken_ms;
    struct history_rows rows[SCOPES];
};

/* Zeroed, it is empty. */
struct history {
    struct history_point points[HISTORY_POINTS];
    size_t added; /* ever */
};

/* Does nothing until a step has passed since the last point. */
void history_add(struct history *history, const struct snapshot *snapshot);

/* Returns an object of arrays of the same length: "age_ms", oldest first, and each figure. */
json_t *history_describe(const struct history *history, enum scope scope, const char *name);

void history_free(struct history *history);

#endif
