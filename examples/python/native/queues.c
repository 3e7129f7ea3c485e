/* Defining and managing queues, and looking at jobs without claiming them. */
#include "fields.h"
#include "message.h"

#define STRUCT struct libmq_queue_options
static const struct field option_fields[] = {
    FIELD(bindings, TEXTS),
    FIELD(dead_letter_topic, TEXT),
    SECONDS(lease),
    SECONDS(backoff),
    SECONDS(max_backoff),
    SECONDS(dedupe),
    FIELD(max_attempts, INT32),
    FIELD(dedupe_count, INT32),
    FIELD(ordered, BOOL),
    FIELD(catch_all, BOOL),
    FIELD(start_at_end, BOOL),
    FIELD(unique_ids, BOOL),
    {0},
};
#undef STRUCT

static const char *const states[] = {"", "ready", "leased", "delayed", "dead", NULL};

#define STRUCT struct libmq_job_filter
static const struct field filter_fields[] = {FIELD(id, TEXT), CHOICE(state, states), {0}};
#undef STRUCT

static PyObject *queue_define(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_queue_options options = {.size = sizeof options};
    struct handle *store;
    struct libmq_error err;
    const char *how, *queue, *topic;
    PyObject *given;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&sO&O&O", as_store, &store, &how, as_name, &queue,
                          as_optional_name, &topic, &given) ||
        !read_options(given, option_fields, &options) || !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(
        strcmp(how, "create") == 0   ? libmq_queue_create(raw, queue, topic, &options, &err)
        : strcmp(how, "ensure") == 0 ? libmq_queue_ensure(raw, queue, topic, &options, &err)
                                     : libmq_queue_alter(raw, queue, &options, &err));
    return handle_finish(store, rc, &err);
}

static PyObject *new_queue(const void *item)
{
#define STRUCT struct libmq_queue_info
    static const struct field fields[] = {
        FIELD(name, TEXT),     FIELD(topic, TEXT),       FIELD(paused, BOOL),
        FIELD(ready, INT64),   FIELD(leased, INT64),     FIELD(delayed, INT64),
        FIELD(dead, INT64),    FIELD(completed, INT64),  FIELD(dead_lettered, INT64),
        FIELD(expired, INT64), FIELD(duplicates, INT64), FIELD(cancelled, INT64),
        FIELD(lost, INT64),    FIELD(unmatched, INT64),  {0},
    };
#undef STRUCT
    const struct libmq_queue_info *info = item;
    PyObject *dict = new_dict(info, fields);
    return dict ? with_item(dict, "options", new_dict(info->options, option_fields)) : NULL;
}

static PyObject *queue_list(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_queue_info *list;
    struct libmq_error err;
    const char *queue;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&", as_store, &store, as_optional_name, &queue) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(queue ? libmq_queue_describe(raw, queue, &list, &err)
                                     : libmq_queue_list(raw, &list, &err));
    return finish_list(store, rc, &err, list, new_queue);
}

static PyObject *queue_control(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_error err;
    const char *queue;
    int action;
    int64_t count = 0;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&i", as_store, &store, as_name, &queue, &action) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc =
        WITHOUT_GIL(libmq_queue_control(raw, queue, (enum libmq_queue_action)action, &count, &err));
    return finish_count(store, rc, &err, count);
}

static PyObject *settle_dead_jobs(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_error err;
    const char *queue;
    int retry;
    int64_t count = 0;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&p", as_store, &store, as_name, &queue, &retry) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(retry ? libmq_queue_redrive(raw, queue, &count, &err)
                                     : libmq_queue_discard(raw, queue, &count, &err));
    return finish_count(store, rc, &err, count);
}

static PyObject *new_job_info(const void *item)
{
#define STRUCT struct libmq_job
    static const struct field fields[] = {
        CHOICE(state, states),      FIELD(id, BYTES),
        FIELD(routing_key, BYTES),  FIELD(priority, INT32),
        FIELD(attempts, INT32),     FIELD(due, INT64),
        FIELD(cause, TEXT),         FIELD(reason, TEXT),
        FIELD(dead_lettered, BOOL), {0},
    };
#undef STRUCT
    const struct libmq_job *job = item;
    PyObject *dict = new_dict(job, fields);
    return dict ? with_item(dict, "message",
                            job->message ? new_message(job->message, NULL) : Py_NewRef(Py_None))
                : NULL;
}

/* Lists the jobs that have an id, or else up to `limit` that are in a state. */
static PyObject *job_list(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_job_filter filter = {.size = sizeof filter};
    struct handle *store;
    struct libmq_job *list;
    struct libmq_error err;
    const char *queue;
    PyObject *given;
    Py_ssize_t limit;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&On", as_store, &store, as_name, &queue, &given, &limit) ||
        !read_options(given, filter_fields, &filter))
        return NULL;
    if (limit < 0)
        return raise_code(LIBMQ_EINVAL, "limit must not be negative");
    if (!(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(
        filter.id ? libmq_job_find(raw, queue, &filter, &list, &err)
                  : libmq_queue_peek(raw, queue, filter.state, (size_t)limit, &list, &err));
    return finish_list(store, rc, &err, list, new_job_info);
}

static PyObject *job_control(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_job_filter filter = {.size = sizeof filter};
    struct handle *store;
    struct libmq_error err;
    const char *queue;
    int action;
    int64_t count = 0;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&O&i", as_store, &store, as_name, &queue, as_name, &filter.id,
                          &action) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(
        libmq_job_control(raw, queue, &filter, (enum libmq_job_action)action, &count, &err));
    return finish_count(store, rc, &err, count);
}

PyMethodDef queue_functions[] = {
    FUNCTION(queue_define),
    FUNCTION(queue_list),
    FUNCTION(queue_control),
    FUNCTION(settle_dead_jobs),
    FUNCTION(job_list),
    FUNCTION(job_control),
    {0},
};
