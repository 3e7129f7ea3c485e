/* Writes records as JSON text. Jansson would take twenty times as long, since it builds a tree.
 * Each writer fills memory that the caller has sized, adds no NUL, and returns the end. */
#ifndef MQCTL_RECORD_JSON_H
#define MQCTL_RECORD_JSON_H

#include <libmq.h>

/* Of \u0000, the longest way to write a byte. */
#define RECORD_JSON_MAX_ESCAPE 6
/* For the punctuation, field names and numbers of one header, or of the record. */
#define RECORD_JSON_MAX_FRAME 256

/* Loses nothing: null if absent, a string if it is text, and else {"base64": "..."}. It needs
 * RECORD_JSON_MAX_ESCAPE for each byte, and RECORD_JSON_MAX_FRAME. */
char *record_json_put_bytes(char *at, struct libmq_bytes bytes);

/* The room that record_json_put() needs. */
uint64_t record_json_bound(const struct libmq_message *record);

/* An object of offset, timestamp, key, value and headers, after topic and partition if `has_place`.
 * A time that produce would doubt comes with its unit. It is UTF-8, so that text can be searched.
 */
char *record_json_put(char *at, const struct libmq_message *record, bool has_place);

#endif
