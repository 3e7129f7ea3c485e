/* Turns Python's objects into records that the library can read without the GIL. */
#ifndef RECORDS_H
#define RECORDS_H

#include "native.h"

struct key_value {
    struct libmq_bytes key;
    struct libmq_bytes value;
};

/* Records that differ only in key and value. They borrow from the objects that they were read
 * from, which are immutable. Start with zeros, and end with records_free(). */
struct records {
    struct key_value *items;
    size_t count;
    struct libmq_record common;

    struct key_value only; /* `items`, if there is one record */
    struct libmq_record_options options;
    struct libmq_header *headers;
    PyObject *copies; /* a list of the bytes that were copied from mutable buffers, or NULL */
};

/* `headers` is None or a tuple of pairs, and `options` is None or a dictionary. */
bool records_read_one(struct records *records, PyObject *key, PyObject *value, PyObject *headers,
                      PyObject *options);

/* Each item of the tuple is a value, or a pair of a key and a value. */
bool records_read_many(struct records *records, PyObject *tuple);

void records_free(struct records *records);

#endif
