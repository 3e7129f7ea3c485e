#include "records.h"

#include "fields.h"

#define STRUCT struct libmq_record_options
static const struct field option_fields[] = {
    FIELD(token, INT64),
    FIELD(routing_key, TEXT),
    FIELD(id, TEXT),
    SECONDS(delay),
    FIELD(deliver_at, INT64),
    SECONDS(ttl),
    FIELD(priority, INT32),
    FIELD(mandatory, BOOL),
    FIELD(keeps_timestamp, BOOL),
    {0},
};
#undef STRUCT

#define STRUCT struct libmq_record
static const struct field record_fields[] = {FIELD(timestamp, OFFSET), {0}};
#undef STRUCT

/* Another thread could change a buffer while the library reads it, so this copies it. */
static PyObject *copy_buffer(struct records *records, PyObject *buffer)
{
    if (!records->copies && !(records->copies = PyList_New(0)))
        return NULL;
    PyObject *copy = PyBytes_FromObject(buffer);
    const bool is_kept = copy && PyList_Append(records->copies, copy) == 0;
    Py_XDECREF(copy);
    return is_kept ? copy : NULL;
}

static bool read_bytes(struct records *records, const char *what, PyObject *object,
                       struct libmq_bytes *out)
{
    Py_ssize_t size = 0;
    out->data = NULL;
    if (PyUnicode_Check(object)) {
        if (!(out->data = PyUnicode_AsUTF8AndSize(object, &size)))
            return false;
    } else if (PyObject_CheckBuffer(object)) {
        if (!PyBytes_Check(object) && !(object = copy_buffer(records, object)))
            return false;
        out->data = PyBytes_AS_STRING(object);
        size = PyBytes_GET_SIZE(object);
    } else if (object != Py_None) {
        PyErr_Format(PyExc_TypeError, "%s must be bytes, a str or None, not %s", what,
                     Py_TYPE(object)->tp_name);
        return false;
    }
    out->size = (size_t)size;
    return true;
}

static bool is_pair(PyObject *object)
{
    return PyTuple_Check(object) && PyTuple_GET_SIZE(object) == 2;
}

static bool read_headers(struct records *records, PyObject *tuple)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return false;
    if (!(records->headers = PyMem_Calloc((size_t)count, sizeof *records->headers))) {
        PyErr_NoMemory();
        return false;
    }
    records->common.headers = records->headers;
    records->common.header_count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *pair = PyTuple_GET_ITEM(tuple, i);
        struct libmq_header *header = &records->headers[i];
        if (!is_pair(pair)) {
            PyErr_SetString(PyExc_TypeError, "headers must be a mapping, or (name, value) tuples");
            return false;
        }
        if (!read_bytes(records, "a header's name", PyTuple_GET_ITEM(pair, 0), &header->name) ||
            !read_bytes(records, "a header's value", PyTuple_GET_ITEM(pair, 1), &header->value))
            return false;
    }
    return true;
}

bool records_read_one(struct records *records, PyObject *key, PyObject *value, PyObject *headers,
                      PyObject *options)
{
    records->items = &records->only;
    records->count = 1;
    if (options != Py_None) {
        records->options.size = sizeof records->options;
        records->common.options = &records->options;
        if (!read_options(options, option_fields, &records->options) ||
            !read_options(options, record_fields, &records->common))
            return false;
    }
    return read_bytes(records, "a key", key, &records->only.key) &&
           read_bytes(records, "a value", value, &records->only.value) &&
           (headers == Py_None || read_headers(records, headers));
}

bool records_read_many(struct records *records, PyObject *tuple)
{
    records->count = (size_t)PyTuple_GET_SIZE(tuple);
    if (!(records->items = PyMem_Calloc(records->count, sizeof *records->items))) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t i = 0; i < records->count; i++) {
        PyObject *value = PyTuple_GET_ITEM(tuple, (Py_ssize_t)i);
        if (is_pair(value)) {
            if (!read_bytes(records, "a key", PyTuple_GET_ITEM(value, 0), &records->items[i].key))
                return false;
            value = PyTuple_GET_ITEM(value, 1);
        }
        if (!read_bytes(records, "a value", value, &records->items[i].value))
            return false;
    }
    return true;
}

void records_free(struct records *records)
{
    if (records->items != &records->only)
        PyMem_Free(records->items);
    PyMem_Free(records->headers);
    Py_XDECREF(records->copies);
}
