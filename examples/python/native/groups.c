/* Consumer groups, and the positions of groups and consumers. */
#include "fields.h"

static PyObject *new_group(const void *item)
{
#define STRUCT struct libmq_group_info
    static const struct field fields[] = {FIELD(name, TEXT), FIELD(members, INT32), {0}};
#undef STRUCT
    return new_dict(item, fields);
}

static PyObject *new_position(const void *item)
{
#define STRUCT struct libmq_position
    static const struct field fields[] = {
        FIELD(topic, TEXT),       FIELD(partition, INT32), FIELD(offset, OFFSET),
        FIELD(end_offset, INT64), FIELD(lag, INT64),       {0},
    };
#undef STRUCT
    return new_dict(item, fields);
}

static PyObject *group_list(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_group_info *list;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_store, &store) || !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_group_list(raw, &list, &err));
    return finish_list(store, rc, &err, list, new_group);
}

static PyObject *group_positions(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_position *list;
    struct libmq_error err;
    const char *group;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&", as_store, &store, as_name, &group) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_group_positions(raw, group, &list, &err));
    return finish_list(store, rc, &err, list, new_position);
}

static PyObject *group_reset(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_position *list;
    struct libmq_error err;
    const char *group, *topic;
    int32_t partition;
    long long to;
    int by_time;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&O&O&Lp", as_store, &store, as_name, &group, as_optional_name,
                          &topic, as_partition, &partition, &to, &by_time) ||
        !(raw = handle_enter(store)))
        return NULL;
    const struct libmq_reset_options options = {.size = sizeof options, .by_time = by_time};
    const int rc =
        WITHOUT_GIL(libmq_group_reset(raw, group, topic, partition, to, &options, &list, &err));
    return finish_list(store, rc, &err, list, new_position);
}

static PyObject *consumer_positions(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *consumer;
    struct libmq_position *list;
    struct libmq_error err;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&", as_consumer, &consumer) || !(raw = handle_enter(consumer)))
        return NULL;
    const int rc = WITHOUT_GIL(libmq_consumer_positions(raw, &list, &err));
    return finish_list(consumer, rc, &err, list, new_position);
}

PyMethodDef group_functions[] = {
    FUNCTION(group_list),
    FUNCTION(group_positions),
    FUNCTION(group_reset),
    FUNCTION(consumer_positions),
    {0},
};
