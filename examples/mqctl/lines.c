#include "lines.h"

#include "stop.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_BYTES ((size_t)256 * 1024)
#define UTF8_BOM "\xef\xbb\xbf"
/* Enough to tell an encoding by. */
#define LEAD_BYTES 4

static bool is_text(unsigned char byte)
{
    return byte < 0x80 && (isprint(byte) || isspace(byte));
}

/* Without a byte order mark, wide text shows as ASCII with NULs in between. */
static bool is_wide(const unsigned char *data, size_t size)
{
    if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0))
        return true;
    if (size < LEAD_BYTES)
        return false;
    const size_t low = data[0] == 0;
    return memcmp(data, "\0\0\xfe\xff", LEAD_BYTES) == 0 ||
           (data[1 - low] == 0 && data[3 - low] == 0 && is_text(data[low]) &&
            is_text(data[2 + low]));
}

/* Wide text in any script shows by its line ends: a 16-bit unit that is an LF and a NUL. Other
 * characters can hold the byte of an LF too, so the first such byte is not enough to look at. */
static bool has_wide_line_end(const char *data, size_t size)
{
    for (size_t i = 0; i + 2 <= size; i += 2)
        if (memcmp(data + i, "\n\0", 2) == 0 || memcmp(data + i, "\0\n", 2) == 0)
            return true;
    return false;
}

/* Looks at the start of text input. Returns LINE_READY once lines can be taken. */
static enum line_result begin(struct lines *lines)
{
    const size_t size = lines->end;
    if (size == 0)
        return LINE_READY;
    const bool has_line = memchr(lines->buffer, '\n', size) != NULL;
    if (size < LEAD_BYTES && !has_line && !lines->input_ended)
        return LINE_INCOMPLETE;
    if (is_wide((const unsigned char *)lines->buffer, size))
        return LINE_WIDE_TEXT;
    if (size >= strlen(UTF8_BOM) && memcmp(lines->buffer, UTF8_BOM, strlen(UTF8_BOM)) == 0)
        lines->start = lines->searched = strlen(UTF8_BOM);
    lines->has_begun = true;
    return LINE_READY;
}

static enum line_result split(struct lines *lines, struct libmq_bytes *line)
{
    size_t size = lines->end - lines->start;
    if (size == 0)
        return lines->input_ended ? LINE_NONE_LEFT : LINE_INCOMPLETE;

    const char *first = lines->buffer + lines->start;
    const char *feed = memchr(lines->buffer + lines->searched, '\n', lines->end - lines->searched);
    if (feed) {
        size = (size_t)(feed - first);
        lines->start += size + 1;
        lines->has_line_end = true;
        if (size > 0 && first[size - 1] == '\r' && !lines->is_raw)
            size--;
    } else if (lines->input_ended) {
        lines->start = lines->end;
    } else {
        lines->searched = lines->end;
        /* A CR at the end may yet turn out to be half of a CRLF. */
        return size - (first[size - 1] == '\r') > lines->limit ? LINE_TOO_LONG : LINE_INCOMPLETE;
    }
    lines->searched = lines->start;
    *line = (struct libmq_bytes){first, size};
    return size > lines->limit ? LINE_TOO_LONG : LINE_READY;
}

enum line_result lines_next(struct lines *lines, struct libmq_bytes *line)
{
    if (lines->is_raw || lines->has_line_end)
        return split(lines, line);
    enum line_result result = lines->has_begun ? LINE_READY : begin(lines);
    if (result == LINE_READY)
        result = split(lines, line);
    if (lines->has_line_end && has_wide_line_end(lines->buffer, lines->end))
        return LINE_WIDE_TEXT;
    /* All of such a file would become one record. */
    if ((result == LINE_READY || result == LINE_TOO_LONG) && !lines->has_line_end &&
        memchr(lines->buffer, '\r', lines->end))
        return LINE_CR_ENDS;
    return result;
}

static bool make_room(struct lines *lines)
{
    if (lines->start > 0) {
        memmove(lines->buffer, lines->buffer + lines->start, lines->end - lines->start);
        lines->end -= lines->start;
        lines->searched -= lines->start;
        lines->start = 0;
    }
    if (lines->capacity - lines->end >= READ_BYTES)
        return true;
    const size_t capacity = MIN(2 * lines->end, lines->limit + 1) + READ_BYTES;
    char *buffer = realloc(lines->buffer, capacity);
    if (!buffer)
        return false;
    lines->buffer = buffer;
    lines->capacity = capacity;
    return true;
}

bool lines_can_read(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

enum status lines_read(struct lines *lines)
{
    if (!make_room(lines))
        return FAIL("out of memory");
    await_unless_stopped(STDIN_FILENO, POLLIN);
    if (stop_requested())
        return STATUS_OK;
    const ssize_t size = read(STDIN_FILENO, lines->buffer + lines->end, READ_BYTES);
    if (size < 0 && errno != EINTR && errno != EAGAIN)
        return FAIL("cannot read standard input: %s", strerror(errno));
    if (size > 0)
        lines->end += (size_t)size;
    lines->input_ended = size == 0;
    return STATUS_OK;
}

void lines_free(struct lines *lines)
{
    free(lines->buffer);
}
