/* Defining, describing and trimming topics. */
#include "fields.h"

#define STRUCT struct libmq_topic_options
static const struct field option_fields[] = {FIELD(partitions, INT32), FIELD(force, BOOL), {0}};
#undef STRUCT

/* `settings` maps names to text, which the library parses. */
static bool read_settings(PyObject *settings, struct libmq_topic_options *options)
{
    PyObject *key, *item;
    for (Py_ssize_t at = 0; PyDict_Next(settings, &at, &key, &item);) {
        const char *name, *value;
        struct libmq_error err;
        if (!as_name(key, &name) || !as_name(item, &value))
            return false;
        if (libmq_topic_options_set(options, name, value, &err) != 0) {
            raise_error(&err);
            return false;
        }
    }
    return true;
}

static PyObject *topic_define(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct libmq_topic_options options = {.size = sizeof options};
    struct handle *store;
    struct libmq_error err;
    const char *how, *topic;
    PyObject *given, *settings;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&sO&OO!", as_store, &store, &how, as_name, &topic, &given,
                          &PyDict_Type, &settings) ||
        !read_options(given, option_fields, &options) || !read_settings(settings, &options) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc =
        WITHOUT_GIL(strcmp(how, "create") == 0   ? libmq_topic_create(raw, topic, &options, &err)
                    : strcmp(how, "ensure") == 0 ? libmq_topic_ensure(raw, topic, &options, &err)
                                                 : libmq_topic_alter(raw, topic, &options, &err));
    return handle_finish(store, rc, &err);
}

static PyObject *new_topic(const void *item)
{
    const struct libmq_topic_info *info = item;
    PyObject *settings = PyDict_New();
    for (size_t i = 0; settings && i < info->setting_count; i++)
        settings = with_item(settings, info->settings[i].name, new_text(info->settings[i].value));
    return settings ? Py_BuildValue("{sssssisN}", "name", info->name, "id", info->id, "partitions",
                                    info->options->partitions, "settings", settings)
                    : NULL;
}

static PyObject *topic_list(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_topic_info *list;
    struct libmq_error err;
    const char *topic;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&", as_store, &store, as_optional_name, &topic) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc = WITHOUT_GIL(topic ? libmq_topic_describe(raw, topic, &list, &err)
                                     : libmq_topic_list(raw, &list, &err));
    return finish_list(store, rc, &err, list, new_topic);
}

static PyObject *new_partition(const void *item)
{
#define STRUCT struct libmq_partition_info
    static const struct field fields[] = {
        FIELD(partition, INT32),
        FIELD(start_offset, INT64),
        FIELD(end_offset, INT64),
        FIELD(records, INT64),
        FIELD(bytes, INT64),
        FIELD(problem, TEXT),
        {0},
    };
#undef STRUCT
    return new_dict(item, fields);
}

static PyObject *partition_list(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_partition_info *list;
    struct libmq_error err;
    const char *topic;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&", as_store, &store, as_name, &topic) ||
        !(raw = handle_enter(store)))
        return NULL;
    const int rc =
        WITHOUT_GIL(libmq_partition_describe(raw, topic, LIBMQ_ALL_PARTITIONS, &list, &err));
    return finish_list(store, rc, &err, list, new_partition);
}

static PyObject *trim(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct handle *store;
    struct libmq_error err;
    const char *topic;
    int32_t partition;
    long long offset;
    void *raw;
    if (!PyArg_ParseTuple(args, "O&O&O&L", as_store, &store, as_name, &topic, as_partition,
                          &partition, &offset) ||
        !(raw = handle_enter(store)))
        return NULL;
    return handle_finish(store, WITHOUT_GIL(libmq_trim(raw, topic, partition, offset, &err)), &err);
}

PyMethodDef topic_functions[] = {
    FUNCTION(topic_define), FUNCTION(topic_list), FUNCTION(partition_list), FUNCTION(trim), {0},
};
