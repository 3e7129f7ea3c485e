#ifndef WORKER_H
#define WORKER_H

#include "handle.h"

/* A claimed job. The library frees the job when it is settled or its worker closes, so the pointer
 * is used only during a turn on the worker. */
struct lease {
    PyObject ob_base;
    struct handle *worker;
    const struct libmq_job *job; /* NULL once it is settled */
};

bool worker_setup(PyObject *module);

/* A converter for "O&", which gives a borrowed `struct lease *`. */
int as_lease(PyObject *object, void *out);

/* Enters the job's worker, and returns the library's handle. Fails if the job is settled. */
void *lease_enter(struct lease *lease);

/* Ends a call that settles the job, as handle_finish() does. */
PyObject *lease_settled(struct lease *lease, int rc, const struct libmq_error *err);

#endif
