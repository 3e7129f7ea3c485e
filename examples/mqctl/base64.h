/* Base64 as RFC 4648 has it: the standard alphabet, padded, on one line. */
#ifndef MQCTL_BASE64_H
#define MQCTL_BASE64_H

#include <stdbool.h>
#include <stddef.h>

/* Returns a string to free(), or NULL when out of memory. */
char *base64_encode(const unsigned char *data, size_t size);

/* `data` has room for `length` bytes. Returns false if the text is not base64. */
bool base64_decode(const char *text, size_t length, unsigned char *data, size_t *size);

#endif
