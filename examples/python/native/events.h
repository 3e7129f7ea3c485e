#ifndef EVENTS_H
#define EVENTS_H

#include "handle.h"

/* Begins to open a producer, consumer or worker. It makes the handle, and enters its store and
 * `events`, which is None or an event queue. */
struct handle *begin_open(enum kind kind, struct handle *store, PyObject *events,
                          struct libmq_store **raw_store, struct libmq_events **raw_events);

/* Ends what begin_open() began. `raw` is NULL after a failure. */
PyObject *finish_open(struct handle *handle, PyObject *events, void *raw,
                      const struct libmq_error *err);

#endif
