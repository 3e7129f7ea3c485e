/* Opening a store, and the calls that concern all of it. */
#include "fields.h"

#define STRUCT struct libmq_store_options
static const char *const modes[] = {"create", "existing", "read_only", "sender", NULL};
static const char *const backends[] = {"auto", "uring", "plain", NULL};
static const struct field option_fields[] = {
    CHOICE(mode, modes),        CHOICE(backend, backends),
    FIELD(memory_bytes, INT64), FIELD(max_open_files, INT32),
    FIELD(file_mode, INT32),    FIELD(max_bytes, INT64),
    SECONDS(request_timeout),   {0},
};
#undef STRUCT

static PyObject *store_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_store_options options = {.size = sizeof options};
    struct libmq_store *raw;
    struct libmq_error err;
    struct handle *store;
    PyObject *path, *given;
    char *text = NULL;
    if (!PyArg_ParseTuple(args, "OO", &path, &given) ||
        (path != Py_None && PyBytes_AsStringAndSize(path, &text, NULL) != 0) ||
        !read_options(given, option_fields, &options) || !(store = handle_new(STORE, NULL)))
        return NULL;
    WITHOUT_GIL(libmq_open(text, &options, &raw, &err));
    return handle_opened(store, raw, &err);
}

static int wait_for_sync(void *raw, int64_t timeout_ms, void *topic, struct libmq_error *err)
{
    return libmq_sync(raw, *(const char **)topic, timeout_ms, err);
}

static PyObject *store_sync(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    const char *topic;
    struct wait wait = {.call = wait_for_sync, .context = &topic};
    if (!PyArg_ParseTuple(args, "O&O&O&", as_store, &store, as_optional_name, &topic, as_timeout,
                          &wait.timeout_ms))
        return NULL;
    return handle_wait_for(store, &wait, "the records");
}

static PyObject *new_finding(const void *item)
{
#define STRUCT struct libmq_finding
    static const struct field fields[] = {FIELD(message, TEXT), FIELD(damage, BOOL), {0}};
#undef STRUCT
    return new_dict(item, fields);
}

static PyObject *recovery(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_finding *list;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_store, &store) || !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_recovery(raw, &list, &err));
    return finish_list(store, rc, &err, list, new_finding);
}

static PyObject *new_metric(const void *item)
{
#define STRUCT struct libmq_metric
    static const struct field fields[] = {
        FIELD(name, TEXT),  FIELD(value, INT64), FIELD(known, BOOL),      FIELD(topic, TEXT),
        FIELD(group, TEXT), FIELD(queue, TEXT),  FIELD(partition, INT32), {0},
    };
#undef STRUCT
    return new_dict(item, fields);
}

static PyObject *metrics(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_metric *list;
    struct libmq_error err;
    const char *prefixes;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&", as_store, &store, as_optional_name, &prefixes) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_metrics_select(raw, prefixes, &list, &err));
    return finish_list(store, rc, &err, list, new_metric);
}

/* Deletes a topic, a group or a queue. */
static PyObject *store_delete(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_error err;
    const char *what, *name;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&sO&", as_store, &store, &what, as_name, &name) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(strcmp(what, "topic") == 0   ? libmq_topic_delete(raw, name, &err)
                               : strcmp(what, "group") == 0 ? libmq_group_delete(raw, name, &err)
                                                            : libmq_queue_delete(raw, name, &err));
    return handle_finish(store, rc, &err);
}

PyMethodDef store_functions[] = {
    FUNCTION(store_open), FUNCTION(store_sync),   FUNCTION(recovery),
    FUNCTION(metrics),    FUNCTION(store_delete), {0},
};
