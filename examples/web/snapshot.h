/* The store's metrics at one moment, as rows of JSON. A snapshot never changes once it is made. */
#ifndef WEB_SNAPSHOT_H
#define WEB_SNAPSHOT_H

#include "handles.h"

#include <jansson.h>
#include <stdatomic.h>

enum scope {
    SCOPE_STORE,
    SCOPE_TOPIC,
    SCOPE_GROUP,
    SCOPE_QUEUE,
    SCOPES
};

/* "store", "topic", "group" and "queue". */
extern const char *const scope_names[SCOPES];

enum host_state {
    HOST_RUNNING,
    HOST_STOPPED,
    HOST_SILENT,     /* it has the store's lock, and did not answer in time */
    HOST_UNREACHABLE /* the inbox can't be used, so there may or may not be one */
};

struct snapshot {
    atomic_uint references;
    int64_t taken_ms; /* on the monotonic clock */
    enum host_state host;
    struct libmq_error error; /* with a code of 0 if the metrics could be read */

    /* Each maps a subject's name to its row, in the order of the names. The store's name is "". A
     * row has "name", and each known metric without its scope. A counter also has a rate since the
     * snapshot before, with "_per_second" added to its name. */
    json_t *rows[SCOPES];
};

/* Asks the host, or else reads the files. `before` may be NULL. Returns NULL when out of memory. */
struct snapshot *snapshot_take(struct handles *handles, const struct snapshot *before);

struct snapshot *snapshot_hold(struct snapshot *snapshot);
void snapshot_drop(struct snapshot *snapshot);

/* Returns a figure of a row, or 0 if it is not known. */
static inline int64_t figure(const json_t *row, const char *name)
{
    return json_integer_value(json_object_get(row, name));
}

#endif
