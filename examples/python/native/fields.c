#include "fields.h"

#include <math.h>

/* About 30,000 years. It keeps deadlines far from an overflow. */
#define MAX_SECONDS 1e12

static bool wrong_type(const char *name, const char *wanted, PyObject *object)
{
    PyErr_Format(PyExc_TypeError, "%s must be %s, not %s", name, wanted, Py_TYPE(object)->tp_name);
    return false;
}

static bool read_text(const char *name, PyObject *object, const char **out)
{
    Py_ssize_t size;
    if (!PyUnicode_Check(object))
        return wrong_type(name, "a str", object);
    if (!(*out = PyUnicode_AsUTF8AndSize(object, &size)))
        return false;
    if (strlen(*out) == (size_t)size)
        return true;
    raise_code(LIBMQ_EINVAL, "%s must not contain a NUL character", name);
    return false;
}

static bool read_integer(const char *name, PyObject *object, int64_t max, int64_t *out)
{
    int overflow;
    if (!PyIndex_Check(object))
        return wrong_type(name, "an int", object);
    *out = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (*out == -1 && PyErr_Occurred())
        return false;
    if (!overflow && *out >= -max && *out <= max)
        return true;
    raise_code(LIBMQ_EINVAL, "%s is out of range", name);
    return false;
}

/* Rounds up, so that a short time does not become 0. */
static bool read_seconds(const char *name, PyObject *object, int64_t *ms)
{
    if (!PyNumber_Check(object))
        return wrong_type(name, "a number of seconds", object);
    const double seconds = PyFloat_AsDouble(object);
    if (seconds >= 0) {
        *ms = seconds > MAX_SECONDS ? LIBMQ_FOREVER : (int64_t)ceil(seconds * 1000 - 1e-6);
        return true;
    }
    if (!PyErr_Occurred())
        raise_code(LIBMQ_EINVAL, "%s must be 0 seconds or more, not %g", name, seconds);
    return false;
}

static bool read_choice(const struct field *field, PyObject *object, int *out)
{
    const char *text;
    char known[128] = "";
    if (!read_text(field->name, object, &text))
        return false;
    for (*out = 0; field->choices[*out]; ++*out) {
        const char *choice = field->choices[*out];
        const size_t used = strlen(known);
        if (*choice && strcmp(text, choice) == 0)
            return true;
        if (*choice)
            snprintf(known + used, sizeof known - used, "%s\"%s\"", used ? ", " : "", choice);
    }
    raise_code(LIBMQ_EINVAL, "%s is \"%.100s\", but must be one of %s", field->name, text, known);
    return false;
}

struct texts {
    const char *const *items;
    size_t count;
};

static bool read_texts(const char *name, PyObject *object, PyObject *owner, struct texts *out)
{
    if (!PyTuple_Check(object))
        return wrong_type(name, "a tuple", object);
    const Py_ssize_t count = PyTuple_GET_SIZE(object);
    PyObject *array = PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)sizeof(char *));
    const bool is_kept = array && PyDict_SetItemString(owner, "", array) == 0;
    Py_XDECREF(array);
    if (!is_kept)
        return false;
    const char **items = (const char **)(void *)PyByteArray_AS_STRING(array);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_text(name, PyTuple_GET_ITEM(object, i), &items[i]))
            return false;
    *out = (struct texts){items, (size_t)count};
    return true;
}

/* The library takes 0 for the default, which is not what someone who writes 0 means. */
static bool read_number(const struct field *field, PyObject *object, void *out)
{
    const bool is_short = field->type == FIELD_INT32;
    int64_t number;
    if (field->type == FIELD_SECONDS
            ? !read_seconds(field->name, object, &number)
            : !read_integer(field->name, object, is_short ? INT32_MAX : INT64_MAX, &number))
        return false;
    if (number == 0) {
        raise_code(LIBMQ_EINVAL, "%s must not be 0; leave it out for the default", field->name);
        return false;
    }
    if (is_short)
        *(int32_t *)out = (int32_t)number;
    else
        *(int64_t *)out = number;
    return true;
}

static bool read_field(const struct field *field, PyObject *object, PyObject *owner, void *out)
{
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)out = object == Py_True;
        return PyBool_Check(object) || wrong_type(field->name, "True or False", object);
    case FIELD_OFFSET:
        return read_integer(field->name, object, INT64_MAX, out);
    case FIELD_TEXT:
        return read_text(field->name, object, out);
    case FIELD_TEXTS:
        return read_texts(field->name, object, owner, out);
    case FIELD_CHOICE:
        return read_choice(field, object, out);
    default:
        return read_number(field, object, out);
    }
}

bool read_options(PyObject *options, const struct field *fields, void *out)
{
    if (!PyDict_Check(options))
        return wrong_type("options", "a dict", options);
    for (const struct field *field = fields; field->name; field++) {
        PyObject *object = PyDict_GetItemString(options, field->name);
        if (object && object != Py_None &&
            !read_field(field, object, options, (char *)out + field->offset))
            return false;
    }
    return true;
}

int as_timeout(PyObject *object, void *out)
{
    *(int64_t *)out = LIBMQ_FOREVER;
    return object == Py_None || read_seconds("a timeout or delay", object, out);
}

int as_partition(PyObject *object, void *out)
{
    int64_t number = LIBMQ_ALL_PARTITIONS;
    if (object != Py_None && !read_integer("partition", object, INT32_MAX, &number))
        return 0;
    *(int32_t *)out = (int32_t)number;
    return 1;
}

int as_name(PyObject *object, void *out)
{
    return read_text("a name", object, out);
}

int as_optional_name(PyObject *object, void *out)
{
    *(const char **)out = NULL;
    return object == Py_None || as_name(object, out);
}

PyObject *new_sized_text(struct libmq_bytes text)
{
    return text.data ? PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "surrogateescape")
                     : Py_NewRef(Py_None);
}

PyObject *new_text(const char *text)
{
    return new_sized_text((struct libmq_bytes){text, text ? strlen(text) : 0});
}

static PyObject *new_texts(const struct texts *texts)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)texts->count);
    for (size_t i = 0; tuple && i < texts->count; i++) {
        PyObject *text = new_text(texts->items[i]);
        if (!text || PyTuple_SetItem(tuple, (Py_ssize_t)i, text) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *new_value(const struct field *field, const void *at)
{
    const int64_t *number = at;
    switch (field->type) {
    case FIELD_BOOL:
        return PyBool_FromLong(*(const bool *)at);
    case FIELD_INT32:
        return PyLong_FromLong(*(const int32_t *)at);
    case FIELD_OFFSET:
        return *number == LIBMQ_OFFSET_NONE ? Py_NewRef(Py_None) : PyLong_FromLongLong(*number);
    case FIELD_SECONDS:
        return PyFloat_FromDouble(*number < 0 ? HUGE_VAL : (double)*number / 1000);
    case FIELD_TEXT:
        return new_text(*(const char *const *)at);
    case FIELD_TEXTS:
        return new_texts(at);
    case FIELD_BYTES:
        return new_sized_text(*(const struct libmq_bytes *)at);
    case FIELD_CHOICE:
        /* The library is built into this module, so it has no value that the table lacks. */
        return new_text(field->choices[*(const int *)at]);
    default:
        return PyLong_FromLongLong(*number);
    }
}

PyObject *with_item(PyObject *dict, const char *name, PyObject *value)
{
    if (dict && (!value || PyDict_SetItemString(dict, name, value) != 0))
        Py_CLEAR(dict);
    Py_XDECREF(value);
    return dict;
}

PyObject *new_dict(const void *item, const struct field *fields)
{
    PyObject *dict = PyDict_New();
    for (const struct field *field = fields; dict && field->name; field++)
        dict = with_item(dict, field->name, new_value(field, (const char *)item + field->offset));
    return dict;
}

PyObject *finish_list(struct handle *handle, int rc, const struct libmq_error *err, void *list,
                      PyObject *(*convert)(const void *item))
{
    handle_leave(handle);
    PyObject *result = rc == 0 ? PyList_New(0) : raise_error(err);
    /* Every item of the library's lists starts with `next`. */
    for (const void *item = list; result && item; memcpy(&item, item, sizeof item)) {
        PyObject *object = convert(item);
        if (!object || PyList_Append(result, object) != 0)
            Py_CLEAR(result);
        Py_XDECREF(object);
    }
    libmq_free(list);
    return result;
}

PyObject *finish_count(struct handle *handle, int rc, const struct libmq_error *err, int64_t count)
{
    handle_leave(handle);
    return rc == 0 ? PyLong_FromLongLong(count) : raise_error(err);
}
