#include "lines.h"

#include "stop.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_BYTES ((size_t)256 * 1024)

enum line_result lines_next(struct lines *lines, struct libmq_bytes *line)
{
    size_t size = lines->end - lines->start;
    if (size == 0)
        return lines->input_ended ? LINE_NONE_LEFT : LINE_INCOMPLETE;

    const char *first = lines->buffer + lines->start;
    const char *feed = memchr(lines->buffer + lines->searched, '\n', lines->end - lines->searched);
    if (feed) {
        size = (size_t)(feed - first);
        lines->start += size + 1;
        if (size > 0 && first[size - 1] == '\r')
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
