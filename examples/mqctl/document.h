/* The parts of --json output. Whatever makes a value returns NULL when out of memory, and whatever
 * is given one owns it, and accepts NULL. */
#ifndef MQCTL_DOCUMENT_H
#define MQCTL_DOCUMENT_H

#include "output.h"

#include <jansson.h>

/* Loses nothing: null if absent, a string if it is text, and else {"base64": "..."}. */
json_t *document_bytes(struct libmq_bytes bytes);

json_t *document_path(const char *path);

/* The same, but null if it is empty. */
json_t *document_name(const char *name);

/* Always a string, escaped as on standard error. */
json_t *document_message(const char *message);

/* A negative number, which stands for none, becomes null. */
json_t *document_number(int64_t number);

/* What record_json_put() writes, without topic and partition. */
json_t *document_record(const struct libmq_message *record);

/* Returns the array, or releases it and returns NULL. */
json_t *document_append(json_t *array, json_t *item);

/* Returns the object, or releases it and returns NULL. */
json_t *document_set(json_t *object, const char *key, json_t *value);

/* Writes the value to standard output on one line, in ASCII, between the two texts. */
enum status document_print(const char *before, json_t *value, const char *after);

/* Writes a line of consume --json. */
enum status document_print_message(struct output *output, const struct libmq_message *message);

/* Prints {"store": ..., "error": ...}, and reports the failure too. */
enum status document_fail(const char *store, const struct libmq_error *err);

#endif
