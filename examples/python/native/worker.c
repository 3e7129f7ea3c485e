#include "worker.h"

#include "events.h"
#include "fields.h"
#include "message.h"

#define MAX_CLAIMED 1024

#define STRUCT struct libmq_worker_options
static const struct field option_fields[] = {FIELD(max_jobs, INT32), SECONDS(lease), {0}};
#undef STRUCT

static void deallocate_lease(PyObject *object)
{
    Py_DECREF(((struct lease *)object)->worker);
    PyObject_Free(object);
}

static PyTypeObject lease_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "libmq._native.Lease",
    .tp_basicsize = sizeof(struct lease),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate_lease,
};

bool worker_setup(PyObject *module)
{
    return PyModule_AddType(module, &lease_type) == 0;
}

int as_lease(PyObject *object, void *out)
{
    if (!Py_IS_TYPE(object, &lease_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a libmq job");
        return 0;
    }
    *(struct lease **)out = (struct lease *)object;
    return 1;
}

void *lease_enter(struct lease *lease)
{
    void *raw = handle_enter(lease->worker);
    if (!raw || lease->job)
        return raw;
    handle_leave(lease->worker);
    return raise_code(LIBMQ_EINVAL, "the job was already acked, failed, rejected or released");
}

PyObject *lease_settled(struct lease *lease, int rc, const struct libmq_error *err)
{
    if (rc != LIBMQ_EINVAL)
        lease->job = NULL;
    return handle_finish(lease->worker, rc, err);
}

static PyObject *worker_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_worker_options options = {.size = sizeof options};
    struct handle *store, *worker;
    struct libmq_store *raw_store;
    struct libmq_worker *raw;
    struct libmq_error err;
    PyObject *events, *given;
    const char *queue;
    if (!PyArg_ParseTuple(args, "O&OOO&", as_store, &store, &events, &given, as_name, &queue) ||
        !read_options(given, option_fields, &options) ||
        !(worker = begin_open(WORKER, store, events, &raw_store, &options.events)))
        return NULL;
    WITHOUT_GIL(libmq_worker_open(raw_store, queue, &options, &raw, &err));
    return finish_open(worker, events, raw, &err);
}

struct claiming {
    size_t capacity;
    size_t count;
    const struct libmq_job *jobs[MAX_CLAIMED];
};

static int wait_for_jobs(void *raw, int64_t timeout_ms, void *context, struct libmq_error *err)
{
    struct claiming *claiming = context;
    return libmq_claim_many(raw, timeout_ms, claiming->jobs, claiming->capacity, &claiming->count,
                            err);
}

static PyObject *new_claim(struct handle *worker, const struct libmq_job *job)
{
    struct lease *lease = PyObject_New(struct lease, &lease_type);
    if (!lease)
        return NULL;
    lease->worker = (struct handle *)Py_NewRef((PyObject *)worker);
    lease->job = job;
    return Py_BuildValue("NNNNii", lease, new_message(job->message, NULL), new_sized_text(job->id),
                         new_sized_text(job->routing_key), job->priority, job->attempts);
}

/* Returns a list of claimed jobs, which is empty after a timeout. */
static PyObject *claim(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *worker;
    struct claiming claiming;
    struct wait wait = {.call = wait_for_jobs, .context = &claiming, .is_wakeable = true};
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(args, "O&nO&", as_worker, &worker, &limit, as_timeout, &wait.timeout_ms))
        return NULL;
    if (limit < 1)
        return raise_code(LIBMQ_EINVAL, "limit must be 1 or more, not %zd", limit);
    claiming.capacity = (size_t)Py_MIN(limit, MAX_CLAIMED);
    const enum wait_result result = handle_wait(worker, &wait);
    if (result != WAIT_DONE)
        return result == WAIT_TIMED_OUT ? PyList_New(0) : NULL;
    PyObject *list = PyList_New((Py_ssize_t)claiming.count);
    for (size_t i = 0; list && i < claiming.count; i++) {
        PyObject *item = new_claim(worker, claiming.jobs[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    for (size_t i = 0; !list && i < claiming.count; i++)
        libmq_job_release(worker->raw, claiming.jobs[i], NULL);
    handle_leave(worker);
    return list;
}

static PyObject *job_ack(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct lease *lease;
    struct libmq_error err;
    int waits;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&p", as_lease, &lease, &waits) || !(raw = lease_enter(lease)))
        return NULL;
    const int rc = WITHOUT_GIL(waits ? libmq_job_ack(raw, lease->job, &err)
                                     : libmq_job_ack_async(raw, lease->job, &err));
    return lease_settled(lease, rc, &err);
}

/* Fails, rejects or releases the job. */
static PyObject *job_give_up(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct lease *lease;
    struct libmq_error err;
    const char *how, *reason = NULL;
    int64_t delay_ms = LIBMQ_BACK_OFF;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&s|O&O&", as_lease, &lease, &how, as_optional_name, &reason,
                          as_timeout, &delay_ms) ||
        !(raw = lease_enter(lease)))
        return NULL;
    const struct libmq_job *job = lease->job;
    const int rc =
        WITHOUT_GIL(strcmp(how, "fail") == 0     ? libmq_job_fail(raw, job, delay_ms, reason, &err)
                    : strcmp(how, "reject") == 0 ? libmq_job_reject(raw, job, reason, &err)
                                                 : libmq_job_release(raw, job, &err));
    return lease_settled(lease, rc, &err);
}

static PyObject *job_extend(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_worker_options options = {0};
    struct lease *lease;
    struct libmq_error err;
    PyObject *given;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O", as_lease, &lease, &given) ||
        !read_options(given, option_fields, &options) || !(raw = lease_enter(lease)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_job_extend(raw, lease->job, options.lease_ms, &err));
    return handle_finish(lease->worker, rc, &err);
}

static PyObject *is_settled(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct lease *lease;
    return PyArg_ParseTuple(args, "O&", as_lease, &lease) ? PyBool_FromLong(!lease->job) : NULL;
}

static int wait_for_flush(void *raw, int64_t timeout_ms, void *Py_UNUSED(context),
                          struct libmq_error *err)
{
    return libmq_worker_flush(raw, timeout_ms, err);
}

static PyObject *worker_flush(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *worker;
    struct wait wait = {.call = wait_for_flush};
    if (!PyArg_ParseTuple(args, "O&O&", as_worker, &worker, as_timeout, &wait.timeout_ms))
        return NULL;
    return handle_wait_for(worker, &wait, "the jobs' results");
}

PyMethodDef worker_functions[] = {
    FUNCTION(worker_open), FUNCTION(claim),      FUNCTION(job_ack),      FUNCTION(job_give_up),
    FUNCTION(job_extend),  FUNCTION(is_settled), FUNCTION(worker_flush), {0},
};
