/* Event queues, for libmq.aio. */
#include "events.h"

#include "fields.h"

/* One call takes at most this many events, so that the loop's other tasks get their turn. */
#define MAX_EVENTS 4096

struct handle *begin_open(enum kind kind, struct handle *store, PyObject *events,
                          struct libmq_store **raw_store, struct libmq_events **raw_events)
{
    struct handle *queue = NULL;
    if (events != Py_None && !as_events(events, &queue))
        return NULL;
    struct handle *handle = handle_new(kind, store);
    if (handle && (!queue || (*raw_events = handle_enter(queue)))) {
        if ((*raw_store = handle_enter(store)))
            return handle;
        if (queue)
            handle_leave(queue);
    }
    Py_XDECREF(handle);
    return NULL;
}

PyObject *finish_open(struct handle *handle, PyObject *events, void *raw,
                      const struct libmq_error *err)
{
    if (events != Py_None)
        handle_leave((struct handle *)events);
    return handle_opened(handle, raw, err);
}

static PyObject *events_open(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store, *events;
    struct libmq_store *raw_store;
    struct libmq_events *raw;
    struct libmq_error err;
    if (!PyArg_ParseTuple(args, "O&", as_store, &store) ||
        !(events = begin_open(EVENTS, store, Py_None, &raw_store, &raw)))
        return NULL;
    WITHOUT_GIL(libmq_events_open(raw_store, &raw, &err));
    return handle_opened(events, raw, &err);
}

static PyObject *events_fd(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *events;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_events, &events) || !(raw = handle_enter(events)))
        return NULL;
    return finish_count(events, 0, NULL, libmq_events_fd(raw));
}

static PyObject *new_event(const struct libmq_event *event)
{
    PyObject *error = event->error ? new_error(event->error) : Py_NewRef(Py_None);
    return error ? Py_BuildValue("iKiLN", (int)event->kind, (unsigned long long)event->token,
                                 event->partition, (long long)event->first_offset, error)
                 : NULL;
}

/* Takes the waiting events, or returns None if there is none. It leaves out the successful acks of
 * tokens below `first_token`, which nobody awaits. An event to poll or claim repeats, so it is the
 * last that one call takes. */
static PyObject *events_take(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *events;
    unsigned long long first_token;
    const struct libmq_event *event;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&K", as_events, &events, &first_token) ||
        !(raw = handle_enter(events)))
        return NULL;
    PyObject *list = PyList_New(0);
    int rc = 0;
    bool took_any = false;
    for (int i = 0; list && i < MAX_EVENTS && !(rc = libmq_events_next(raw, &event, &err)); i++) {
        took_any = true;
        if (event->kind == LIBMQ_EVENT_ACK && event->status == 0 && event->token < first_token)
            continue;
        PyObject *item = new_event(event);
        if (!item || PyList_Append(list, item) != 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
        if (event->kind == LIBMQ_EVENT_POLL || event->kind == LIBMQ_EVENT_CLAIM)
            break;
    }
    handle_leave(events);
    if (!list || took_any)
        return list;
    Py_DECREF(list);
    return rc == LIBMQ_EAGAIN ? Py_NewRef(Py_None) : raise_error(&err);
}

PyMethodDef event_functions[] = {
    FUNCTION(events_open),
    FUNCTION(events_fd),
    FUNCTION(events_take),
    {0},
};
