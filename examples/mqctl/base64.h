/* Base64 as RFC 4648 has it: the standard alphabet, padded, on one line. */
#ifndef MQCTL_BASE64_H
#define MQCTL_BASE64_H

#include <stdbool.h>
#include <stddef.h>

/* Writes 4 characters for every 3 bytes or part of 3, with no NUL. Returns their end. */
char *base64_encode(char *text, const unsigned char *data, size_t size);

/* `data` has room for `length` bytes, and may be `text`. Returns false if it is not base64. */
bool base64_decode(const char *text, size_t length, unsigned char *data, size_t *size);

#endif
