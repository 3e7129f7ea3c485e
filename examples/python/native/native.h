/* libmq._native: the calls of <libmq.h> as Python functions. The package's classes are built on it.
 *
 * Threads: every function here needs the GIL, which also guards the fields of a handle. The library
 * is given no callback, so none of its threads ever waits for the GIL.
 * Errors: a function that returns NULL or false has set a Python exception. */
#ifndef NATIVE_H
#define NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <libmq.h>

/* module.c */

/* Makes a call of the library while other Python threads run, and gives its result. */
#define WITHOUT_GIL(call) (release_gil(), take_gil(call))
void release_gil(void);
int take_gil(int result);

/* These raise the exception for a code of the library, and return NULL. */
PyObject *raise_error(const struct libmq_error *err);
PyObject *raise_code(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
PyObject *new_error(const struct libmq_error *err);

/* Each file has a table of its functions. libmq/_native.pyi gives their signatures. */
// clang-format off
#define FUNCTION(name) {#name, name, METH_VARARGS, NULL}
// clang-format on
extern PyMethodDef handle_functions[], store_functions[], topic_functions[], group_functions[],
    queue_functions[], producer_functions[], transaction_functions[], consumer_functions[],
    worker_functions[], event_functions[];

#endif
