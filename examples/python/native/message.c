#include "message.h"

#include "fields.h"

static PyTypeObject *message_type;

bool message_setup(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        {"topic", "The topic's name."},
        {"partition", "The partition's number."},
        {"offset", "The record's place in the partition."},
        {"timestamp", "Milliseconds since 1970."},
        {"key", "Bytes, or None if the record has no key."},
        {"value", "Bytes, or None if the record has no value."},
        {"headers", "A tuple of (name, value) pairs."},
        {0},
    };
    static PyStructSequence_Desc description = {
        "libmq.Message", "A record that was read. It is a copy, so it stays valid.", fields, 7};
    message_type = PyStructSequence_NewType(&description);
    return message_type && PyModule_AddType(module, message_type) == 0;
}

static PyObject *new_bytes(struct libmq_bytes bytes)
{
    return bytes.data ? PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.size)
                      : Py_NewRef(Py_None);
}

static PyObject *new_headers(const struct libmq_message *message)
{
    PyObject *headers = PyTuple_New((Py_ssize_t)message->header_count);
    for (size_t i = 0; headers && i < message->header_count; i++) {
        const struct libmq_header *header = &message->headers[i];
        PyObject *name = new_sized_text(header->name);
        PyObject *pair = name ? Py_BuildValue("NN", name, new_bytes(header->value)) : NULL;
        if (!pair || PyTuple_SetItem(headers, (Py_ssize_t)i, pair) != 0)
            Py_CLEAR(headers);
    }
    return headers;
}

static bool set(PyObject *message, Py_ssize_t index, PyObject *value)
{
    PyStructSequence_SetItem(message, index, value);
    return value;
}

PyObject *new_message(const struct libmq_message *message, PyObject *topic)
{
    PyObject *copy = PyStructSequence_New(message_type);
    if (copy && !(set(copy, 0, topic ? Py_NewRef(topic) : new_text(message->topic)) &&
                  set(copy, 1, PyLong_FromLong(message->partition)) &&
                  set(copy, 2, PyLong_FromLongLong(message->offset)) &&
                  set(copy, 3, PyLong_FromLongLong(message->timestamp)) &&
                  set(copy, 4, new_bytes(message->key)) &&
                  set(copy, 5, new_bytes(message->value)) && set(copy, 6, new_headers(message))))
        Py_CLEAR(copy);
    return copy;
}
