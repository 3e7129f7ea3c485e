#include "handle.h"

#include <pthread.h>
#include <time.h>

/* Python exits with this too, if it can't flush sys.stdout. */
#define EXIT_NOT_FLUSHED 120

static const char *const kind_names[] = {"store", "producer", "consumer", "worker", "event queue"};
static PyTypeObject handle_type;
static unsigned fork_count;
static bool exit_must_fail;

static void count_fork(void)
{
    fork_count++;
    exit_must_fail = false;
}

static bool is_inherited(const struct handle *handle)
{
    return handle->fork_count != fork_count;
}

int64_t monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void let_others_run(void)
{
    const struct timespec pause = {.tv_nsec = 100000};
    WITHOUT_GIL(nanosleep(&pause, NULL));
}

/* ---- Taking turns ---- */

static bool check_open(const struct handle *handle)
{
    const char *name = kind_names[handle->kind];
    if (is_inherited(handle))
        raise_code(LIBMQ_EFORKED,
                   "the %s was opened before a fork, and belongs to the parent process; open the "
                   "store again here, with mode=\"sender\" if the parent has it open",
                   name);
    else if (!handle->raw)
        raise_code(LIBMQ_ECLOSED, "the %s is closed", name);
    return !is_inherited(handle) && handle->raw;
}

/* Ends the poll or claim in progress, or else the next. handle_wait() then starts it again. */
static void interrupt(const struct handle *handle)
{
    if (handle->raw && handle->kind == CONSUMER)
        libmq_consumer_wakeup(handle->raw, NULL);
    else if (handle->raw && handle->kind == WORKER)
        libmq_worker_wakeup(handle->raw, NULL);
}

static bool try_lock(struct handle *handle, int64_t timeout_ms)
{
    const bool locked =
        PyThread_acquire_lock(handle->lock, NOWAIT_LOCK) ||
        (timeout_ms > 0 && WITHOUT_GIL(PyThread_acquire_lock_timed(handle->lock, timeout_ms * 1000,
                                                                   0) == PY_LOCK_ACQUIRED));
    if (locked)
        handle->holder = PyThread_get_thread_ident();
    return locked;
}

/* A thread that waits for a message steps aside, so that another can commit, ack or close. */
static bool lock(struct handle *handle)
{
    if (try_lock(handle, 0))
        return true;
    if (handle->holder == PyThread_get_thread_ident()) {
        raise_code(LIBMQ_EBUSY, "a finalizer or signal handler used the %s inside a call on it",
                   kind_names[handle->kind]);
        return false;
    }
    bool locked = false;
    handle->contenders++;
    do
        interrupt(handle);
    while (!(locked = try_lock(handle, WAIT_STEP_MS)) && PyErr_CheckSignals() == 0 &&
           (!is_inherited(handle) || check_open(handle)));
    handle->contenders--;
    return locked;
}

void *handle_enter(struct handle *handle)
{
    if (!check_open(handle))
        return NULL;
    if (handle->kind == STORE)
        handle->calls++;
    else if (!lock(handle))
        return NULL;
    /* The thread that had the lock may have closed the handle. */
    if (!handle->raw) {
        handle_leave(handle);
        check_open(handle);
    }
    return handle->raw;
}

void handle_leave(struct handle *handle)
{
    if (handle->kind == STORE) {
        handle->calls--;
    } else {
        handle->holder = 0;
        PyThread_release_lock(handle->lock);
    }
}

PyObject *handle_finish(struct handle *handle, int rc, const struct libmq_error *err)
{
    handle_leave(handle);
    return rc == 0 ? Py_NewRef(Py_None) : raise_error(err);
}

bool handle_enter_consumer_of(struct handle *producer, struct handle **consumer)
{
    *consumer = producer->consumer;
    return !*consumer || lock(*consumer);
}

/* ---- Waiting ---- */

/* Makes one step of a wait, after its first. It does not interrupt the holder of the lock, or two
 * waiting threads would keep waking each other. Returns whether it has entered. */
static bool enter_again(struct handle *handle, int64_t timeout_ms)
{
    if (handle->contenders > 0) {
        let_others_run();
        return false;
    }
    if (!try_lock(handle, timeout_ms))
        return false;
    if (!handle->raw)
        handle_leave(handle);
    return handle->raw;
}

static int64_t next_step(int64_t deadline)
{
    if (deadline == INT64_MAX)
        return WAIT_STEP_MS;
    const int64_t left = deadline - monotonic_ms();
    return left < 0 ? 0 : left < WAIT_STEP_MS ? left : WAIT_STEP_MS;
}

/* Runs without the GIL. A call that does not wait has no reason to step aside. */
static int wait_once(const struct wait *wait, void *raw, int64_t step_ms, struct libmq_error *err)
{
    int rc;
    do
        rc = wait->call(raw, step_ms, wait->context, err);
    while (rc == LIBMQ_EWOKEN && step_ms == 0);
    return rc;
}

enum wait_result handle_wait(struct handle *handle, const struct wait *wait)
{
    const int64_t deadline = wait->timeout_ms < 0 ? INT64_MAX : monotonic_ms() + wait->timeout_ms;
    for (bool has_tried = false; check_open(handle);) {
        if (wait->is_wakeable && handle->woken) {
            handle->woken = false;
            raise_code(LIBMQ_EWOKEN, "the %s was woken", kind_names[handle->kind]);
            break;
        }
        const bool must_enter = !has_tried || handle->kind == STORE;
        if (must_enter && !handle_enter(handle))
            break;
        int rc = LIBMQ_ETIMEDOUT;
        if (must_enter || enter_again(handle, next_step(deadline))) {
            struct libmq_error err;
            void *raw = handle->raw;
            /* The first try does not wait, so it is never in the way of another thread. */
            const int64_t step = has_tried || !wait->is_wakeable ? next_step(deadline) : 0;
            if ((rc = WITHOUT_GIL(wait_once(wait, raw, step, &err))) == 0)
                return WAIT_DONE;
            handle_leave(handle);
            if (rc != LIBMQ_ETIMEDOUT && rc != LIBMQ_EWOKEN) {
                raise_error(&err);
                break;
            }
        }
        if (PyErr_CheckSignals() != 0)
            break;
        has_tried |= rc == LIBMQ_ETIMEDOUT;
        if (rc == LIBMQ_ETIMEDOUT && next_step(deadline) == 0)
            return WAIT_TIMED_OUT;
    }
    return WAIT_FAILED;
}

PyObject *handle_wait_for(struct handle *handle, const struct wait *wait, const char *what)
{
    const enum wait_result result = handle_wait(handle, wait);
    if (result == WAIT_TIMED_OUT)
        return raise_code(LIBMQ_ETIMEDOUT, "%s are still on their way; wait again", what);
    return result == WAIT_DONE ? handle_finish(handle, 0, NULL) : NULL;
}

static PyObject *wakeup(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object;
    if (!PyArg_ParseTuple(args, "O!", &handle_type, &object))
        return NULL;
    struct handle *handle = (struct handle *)object;
    if (!check_open(handle))
        return NULL;
    handle->woken = true;
    interrupt(handle);
    Py_RETURN_NONE;
}

/* ---- Opening and closing ---- */

struct handle *handle_new(enum kind kind, struct handle *store)
{
    struct handle *handle = (struct handle *)PyType_GenericAlloc(&handle_type, 0);
    if (!handle)
        return NULL;
    handle->kind = kind;
    handle->fork_count = fork_count;
    handle->store = (struct handle *)Py_XNewRef((PyObject *)store);
    if (!(handle->lock = PyThread_allocate_lock())) {
        Py_DECREF(handle);
        PyErr_NoMemory();
        return NULL;
    }
    return handle;
}

PyObject *handle_opened(struct handle *handle, void *raw, const struct libmq_error *err)
{
    if (handle->store)
        handle_leave(handle->store);
    if ((handle->raw = raw))
        return (PyObject *)handle;
    Py_DECREF(handle);
    return raise_error(err);
}

static int close_raw(enum kind kind, void *raw, struct libmq_error *err)
{
    switch (kind) {
    case STORE:
        return libmq_close(raw, err);
    case PRODUCER:
        return libmq_producer_close(raw, err);
    case CONSUMER:
        return libmq_consumer_close(raw, err);
    case WORKER:
        return libmq_worker_close(raw, err);
    default:
        return libmq_events_close(raw, err);
    }
}

static PyObject *close_handle(struct handle *handle)
{
    struct handle *consumer;
    struct libmq_error err;
    /* In a child process the lock may be held by a thread that the fork did not copy. */
    if (is_inherited(handle))
        Py_RETURN_NONE;
    if (!lock(handle))
        return NULL;
    const bool entered = handle_enter_consumer_of(handle, &consumer);
    int rc = 0;
    if (entered) {
        void *raw = handle->raw;
        handle->raw = NULL;
        while (handle->calls > 0)
            let_others_run();
        rc = WITHOUT_GIL(close_raw(handle->kind, raw, &err));
        if (consumer)
            handle_leave(consumer);
    }
    handle->holder = 0;
    PyThread_release_lock(handle->lock);
    return !entered ? NULL : rc != 0 ? raise_error(&err) : Py_NewRef(Py_None);
}

static PyObject *close_function(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object;
    return PyArg_ParseTuple(args, "O!", &handle_type, &object)
               ? close_handle((struct handle *)object)
               : NULL;
}

static PyObject *is_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object;
    if (!PyArg_ParseTuple(args, "O!", &handle_type, &object))
        return NULL;
    const struct handle *handle = (struct handle *)object;
    return PyBool_FromLong(handle->raw && !is_inherited(handle));
}

/* For a loss that no caller can catch. */
static PyObject *fail_at_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    exit_must_fail = true;
    Py_RETURN_NONE;
}

/* Runs once the interpreter has been finalized. */
static void check_exit(void)
{
    if (exit_must_fail)
        exit(EXIT_NOT_FLUSHED);
}

/* A handle that is dropped while open is closed, as a file is. Nobody can catch a failure here, so
 * Python prints it, and the exit status shows it. */
static void finalize(PyObject *object)
{
    struct handle *handle = (struct handle *)object;
    if (!handle->raw || is_inherited(handle))
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = close_handle(handle);
    exit_must_fail |= !result && !handle->raw;
    if (!result || PyErr_ResourceWarning(NULL, 1, "unclosed libmq %s", kind_names[handle->kind]))
        PyErr_WriteUnraisable(object);
    Py_XDECREF(result);
    PyErr_Restore(type, value, traceback);
}

static void deallocate(PyObject *object)
{
    struct handle *handle = (struct handle *)object;
    if (PyObject_CallFinalizerFromDealloc(object) != 0)
        return;
    if (handle->lock)
        PyThread_free_lock(handle->lock);
    Py_XDECREF(handle->consumer);
    Py_XDECREF(handle->store);
    PyObject_Free(object);
}

static int as_kind(PyObject *object, enum kind kind, void *out)
{
    if (!Py_IS_TYPE(object, &handle_type) || ((struct handle *)object)->kind != kind) {
        PyErr_Format(PyExc_TypeError, "expected a libmq %s", kind_names[kind]);
        return 0;
    }
    *(struct handle **)out = (struct handle *)object;
    return 1;
}

int as_store(PyObject *object, void *out)
{
    return as_kind(object, STORE, out);
}

int as_producer(PyObject *object, void *out)
{
    return as_kind(object, PRODUCER, out);
}

int as_consumer(PyObject *object, void *out)
{
    return as_kind(object, CONSUMER, out);
}

int as_worker(PyObject *object, void *out)
{
    return as_kind(object, WORKER, out);
}

int as_events(PyObject *object, void *out)
{
    return as_kind(object, EVENTS, out);
}

static PyTypeObject handle_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "libmq._native.Handle",
    .tp_basicsize = sizeof(struct handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
    .tp_finalize = finalize,
};

bool handle_setup(PyObject *module)
{
    if (pthread_atfork(NULL, NULL, count_fork) != 0 || Py_AtExit(check_exit) != 0) {
        PyErr_NoMemory();
        return false;
    }
    return PyModule_AddType(module, &handle_type) == 0;
}

PyMethodDef handle_functions[] = {
    {"close", close_function, METH_VARARGS, NULL},
    FUNCTION(is_open),
    FUNCTION(fail_at_exit),
    FUNCTION(wakeup),
    {0},
};
