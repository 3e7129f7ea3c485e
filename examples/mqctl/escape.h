/* Keeps users' text from moving the cursor, or breaking a line, on the terminal that shows it. */
#ifndef MQCTL_ESCAPE_H
#define MQCTL_ESCAPE_H

#include <stddef.h>
#include <stdio.h>

enum escaping {
    ESCAPE_CONTROLS,   /* for prose, which may hold escapes already */
    ESCAPE_REVERSIBLY, /* backslashes too, so that two names never look alike */
    ESCAPE_QUOTED      /* and double quotes, for text that stands between them */
};

/* Writes `text`, with \xHH for each byte that is not printable UTF-8, and returns how many columns
 * that takes. With a NULL stream it only measures. */
size_t escape(FILE *stream, const char *text, enum escaping escaping);

/* The same for bytes that may include NUL. */
size_t escape_bytes(FILE *stream, const char *text, size_t left, enum escaping escaping);

/* The same as a string to free(), or NULL when out of memory. */
char *escape_copy(const char *text, enum escaping escaping);

#endif
