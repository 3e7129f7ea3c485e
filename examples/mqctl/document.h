/* The parts of --json output. Whatever makes a value returns NULL when out of memory, and whatever
 * is given one owns it, and accepts NULL. */
#ifndef MQCTL_DOCUMENT_H
#define MQCTL_DOCUMENT_H

#include "report.h"

#include <jansson.h>

/* Loses nothing: null if absent, a string if it is text, and else {"base64": "..."}. */
json_t *document_bytes(struct libmq_bytes bytes);

json_t *document_path(const char *path);

/* Always a string, escaped as on standard error. */
json_t *document_message(const char *message);

/* A negative number, which stands for none, becomes null. */
json_t *document_number(int64_t number);

/* Returns the array, or releases it and returns NULL. */
json_t *document_append(json_t *array, json_t *item);

/* Writes the value to standard output on one line, in ASCII, between the two texts. */
enum status document_print(const char *before, json_t *value, const char *after);

/* Prints {"store": ..., "error": ...}, and reports the failure too. */
enum status document_fail(const char *store, const struct libmq_error *err);

#endif
