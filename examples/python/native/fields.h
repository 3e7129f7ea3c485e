/* Converts between the library's structs and dictionaries, by tables of their fields. */
#ifndef FIELDS_H
#define FIELDS_H

#include "handle.h"

enum field_type {
    FIELD_BOOL,
    FIELD_INT32,
    FIELD_INT64,
    FIELD_OFFSET,  /* None for LIBMQ_OFFSET_NONE */
    FIELD_SECONDS, /* milliseconds in the struct; infinity for LIBMQ_FOREVER */
    FIELD_TEXT,
    FIELD_TEXTS,  /* an array of strings, followed by its length */
    FIELD_BYTES,  /* a struct libmq_bytes, as text */
    FIELD_CHOICE, /* an enum, as one of `choices` */
};

/* A table ends with an entry that has no name. */
struct field {
    const char *name;
    size_t offset;
    enum field_type type;
    const char *const *choices; /* indexed by value, with "" for a gap; NULL ends them */
};

/* These describe a member of the struct that the macro STRUCT names. */
// clang-format off
#define FIELD(member, type) {#member, offsetof(STRUCT, member), FIELD_##type, NULL}
#define SECONDS(name) {#name, offsetof(STRUCT, name##_ms), FIELD_SECONDS, NULL}
#define CHOICE(member, names) {#member, offsetof(STRUCT, member), FIELD_CHOICE, names}
// clang-format on

/* Sets the fields that `options` has and that are not None. The struct borrows strings from the
 * dictionary, which also gets the arrays that it needs, so nothing else may use the dictionary. */
bool read_options(PyObject *options, const struct field *fields, void *out);

PyObject *new_dict(const void *item, const struct field *fields);

/* Adds `value` to `dict`, and takes both references. Either may be NULL after a failure. */
PyObject *with_item(PyObject *dict, const char *name, PyObject *value);

/* Ends a call that gave a list: it leaves the handle, converts each item and frees the list. */
PyObject *finish_list(struct handle *handle, int rc, const struct libmq_error *err, void *list,
                      PyObject *(*convert)(const void *item));

/* Ends a call that gave a count. */
PyObject *finish_count(struct handle *handle, int rc, const struct libmq_error *err, int64_t count);

/* Bytes that are not UTF-8 become surrogates, as in file names. NULL gives None. */
PyObject *new_text(const char *text);
PyObject *new_sized_text(struct libmq_bytes text);

/* Converters for "O&". A timeout is seconds or None, and gives an int64_t. A partition is a number
 * or None, and gives an int32_t. */
int as_timeout(PyObject *object, void *out);
int as_partition(PyObject *object, void *out);
int as_name(PyObject *object, void *out);
int as_optional_name(PyObject *object, void *out);

#endif
