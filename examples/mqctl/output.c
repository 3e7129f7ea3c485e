#include "output.h"

#include "stop.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* How long a reader may stall, once we have been asked to stop. */
#define PATIENCE_MS 1000

/* Returns how many bytes left, which may be none. */
static size_t write_some(struct output *output, const char *data, size_t size)
{
    if (stop_requested()) {
        if (poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, PATIENCE_MS) <= 0) {
            output->error = EINTR;
            return 0;
        }
        size = MIN(size, PIPE_BUF); /* more could block again */
    }
    const ssize_t written = write(STDOUT_FILENO, data, size);
    if (written >= 0)
        return (size_t)written;
    if (errno == EAGAIN)
        await_unless_stopped(STDOUT_FILENO, POLLOUT);
    else if (errno != EINTR)
        output->error = errno;
    return 0;
}

void output_flush(struct output *output)
{
    size_t done = 0;
    while (done < output->used && output->error == 0)
        done += write_some(output, output->buffer + done, output->used - done);
    output->written += done;
    output->used = 0;
}

void output_add(struct output *output, const void *data, size_t size)
{
    output->added += size;
    for (size_t done = 0; done < size;) {
        if (output->used == sizeof output->buffer)
            output_flush(output);
        const size_t part = MIN(size - done, sizeof output->buffer - output->used);
        memcpy(output->buffer + output->used, (const char *)data + done, part);
        output->used += part;
        done += part;
    }
}

/* By hand, since snprintf() would cost more than reading the record did. */
void output_add_number(struct output *output, int64_t number)
{
    char text[20];
    size_t start = sizeof text;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        text[--start] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (number < 0)
        text[--start] = '-';
    output_add(output, text + start, sizeof text - start);
}

void output_probe(struct output *output)
{
    /* With no events asked for, only an error or a hang-up is reported. */
    if (output->error == 0 && poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0)
        output->error = EPIPE;
}

enum status output_status(const struct output *output)
{
    if (output->error == 0)
        return STATUS_OK;
    return FAIL("cannot write to standard output: %s",
                output->error == EINTR ? "asked to stop, and its reader has stalled"
                                       : strerror(output->error));
}
