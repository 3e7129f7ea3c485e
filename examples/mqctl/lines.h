/* Splits standard input into lines, in memory bounded by the longest that is allowed. Reading is a
 * step of its own, so that the caller can do other work before it blocks. */
#ifndef MQCTL_LINES_H
#define MQCTL_LINES_H

#include "report.h"

/* Initialise with the first two alone. */
struct lines {
    size_t limit;   /* bytes in a line, without its end */
    bool is_raw;    /* the input is not text: only LF ends a line, and no other byte is special */
    bool has_begun; /* the encoding has been checked */
    bool has_line_end; /* an LF has been seen */
    char *buffer;
    size_t capacity;
    size_t start;    /* of the next line */
    size_t searched; /* no line ends before this */
    size_t end;
    bool input_ended;
};

enum line_result {
    LINE_READY,
    LINE_INCOMPLETE, /* call lines_read() */
    LINE_TOO_LONG,
    LINE_WIDE_TEXT, /* the input is UTF-16 or UTF-32 */
    LINE_CR_ENDS,   /* the input has CRs, and no LF */
    LINE_NONE_LEFT
};

/* Gives the line without its LF or CRLF, and the first without a UTF-8 byte order mark. It is valid
 * until lines_read(). */
enum line_result lines_next(struct lines *lines, struct libmq_bytes *line);

/* Whether lines_read() would return at once. */
bool lines_can_read(void);

/* Waits for more input, or for a request to stop. */
enum status lines_read(struct lines *lines);

void lines_free(struct lines *lines);

#endif
