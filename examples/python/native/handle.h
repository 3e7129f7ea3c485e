/* A handle of the library, made safe for Python: it refuses use after a close or a fork, and
 * threads take turns on it. Threads share a store, as they do in the library.
 *
 * Lock order: a producer, and then a consumer or a worker. */
#ifndef HANDLE_H
#define HANDLE_H

#include "native.h"

/* A signal does not end a wait in the library. So a long wait is a series of waits of this length,
 * and Python's signal handlers run between them. */
#define WAIT_STEP_MS 100

enum kind {
    STORE,
    PRODUCER,
    CONSUMER,
    WORKER,
    EVENTS
};

struct handle {
    PyObject ob_base;
    enum kind kind;
    void *raw;            /* the library's handle; NULL once a close has begun */
    struct handle *store; /* keeps the store from the garbage collector; NULL in a store */
    unsigned fork_count;  /* of the process that opened it */

    PyThread_type_lock lock; /* held during a call, except on a store */
    unsigned long holder;    /* the thread that has the lock, or 0 */
    unsigned calls;          /* in progress on a store */
    unsigned contenders;     /* threads that have asked a waiting holder for the lock */
    bool woken;              /* the user has asked to end the current or next poll or claim */

    int64_t room_timeout_ms;  /* how long a producer waits for room */
    struct handle *consumer;  /* in a producer's open transaction, or NULL */
    bool is_prepared;         /* that transaction is, so the store may have resolved it */
    _Atomic unsigned reports; /* how often a producer's call has reported failed records */
};

bool handle_setup(PyObject *module);

/* Makes a handle that is not open yet. `store` is NULL for a store. */
struct handle *handle_new(enum kind kind, struct handle *store);

/* Ends a call that opened `raw` for a new handle. It leaves the store, and returns the handle or
 * raises `err`. */
PyObject *handle_opened(struct handle *handle, void *raw, const struct libmq_error *err);

/* Converters for PyArg_ParseTuple()'s "O&". Each gives a borrowed `struct handle *`. */
int as_store(PyObject *object, void *out);
int as_producer(PyObject *object, void *out);
int as_consumer(PyObject *object, void *out);
int as_worker(PyObject *object, void *out);
int as_events(PyObject *object, void *out);

/* Takes this thread's turn, and returns the library's handle, which is valid until it leaves. */
void *handle_enter(struct handle *handle);
void handle_leave(struct handle *handle);

/* Leaves, and returns None, or raises `err` if `rc` is not 0. */
PyObject *handle_finish(struct handle *handle, int rc, const struct libmq_error *err);

/* A commit or an abort changes the transaction's consumer, so this takes a turn on it too. It
 * sets `*consumer` to the consumer to leave afterwards, or to NULL. */
bool handle_enter_consumer_of(struct handle *producer, struct handle **consumer);

/* A call of the library that waits. It runs without the GIL, and is repeated after a timeout. */
struct wait {
    int (*call)(void *raw, int64_t timeout_ms, void *context, struct libmq_error *err);
    void *context;
    int64_t timeout_ms;
    bool is_wakeable; /* the user's wakeup ends it */
};

enum wait_result {
    WAIT_DONE, /* the caller has entered the handle, and must leave it */
    WAIT_TIMED_OUT,
    WAIT_FAILED
};

enum wait_result handle_wait(struct handle *handle, const struct wait *wait);

/* Waits for a flush or a sync. Returns None, or raises an error that names `what` on a timeout. */
PyObject *handle_wait_for(struct handle *handle, const struct wait *wait, const char *what);

int64_t monotonic_ms(void);

#endif
