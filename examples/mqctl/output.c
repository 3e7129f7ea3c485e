#include "output.h"

#include "moment.h"
#include "stop.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a reader may stall, once we have been asked to stop. */
#define PATIENCE_MS 1000
/* No event says that a pipe is empty, so we look again after a pause that grows. */
#define MIN_PAUSE_NS 20000L
#define MAX_PAUSE_NS 20000000L

static int socket_option(int name)
{
    int value;
    return getsockopt(STDOUT_FILENO, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0
               ? value
               : -1;
}

enum status output_track_reader(struct output *output)
{
    struct stat file;
    if (fstat(STDOUT_FILENO, &file) != 0)
        return FAIL("cannot examine standard output: %s", strerror(errno));
    if (S_ISFIFO(file.st_mode))
        output->unread_ioctl = FIONREAD;
    if (!S_ISSOCK(file.st_mode))
        return STATUS_OK;
    if (socket_option(SO_DOMAIN) != AF_UNIX || socket_option(SO_TYPE) != SOCK_STREAM)
        return MISUSE("standard output is a network or datagram socket, which can't tell what its "
                      "reader has read, so a group could commit records that are lost; write to a "
                      "file or a pipe");
    output->unread_ioctl = SIOCOUTQ;
    return STATUS_OK;
}

/* Waits until the reader has read all that was written. Returns 0 or an errno. */
static int await_reader(const struct output *output)
{
    int64_t progress_ms = 0;
    bool has_left = false;
    int before = -1;
    for (long pause_ns = MIN_PAUSE_NS;; pause_ns = MIN(2 * pause_ns, MAX_PAUSE_NS)) {
        int unread;
        if (ioctl(STDOUT_FILENO, output->unread_ioctl, &unread) != 0)
            return errno;
        /* A socket that is closed discards its unread bytes, and leaves an error at our end. */
        if (unread == 0)
            return output->unread_ioctl == SIOCOUTQ && socket_option(SO_ERROR) != 0 ? EPIPE : 0;
        if (has_left)
            return EPIPE;
        if (unread != before || !stop_requested())
            progress_ms = clock_ms(CLOCK_MONOTONIC);
        else if (clock_ms(CLOCK_MONOTONIC) - progress_ms >= PATIENCE_MS)
            return EINTR;
        before = unread;
        has_left = ppoll(&(struct pollfd){.fd = STDOUT_FILENO}, 1,
                         &(struct timespec){.tv_nsec = pause_ns}, NULL) > 0;
    }
}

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

static void write_all(struct output *output, const char *data, size_t size)
{
    size_t done = 0;
    while (done < size && output->error == 0)
        done += write_some(output, data + done, size - done);
    output->written += done;
}

static void deliver(struct output *output, const char *data, size_t size)
{
    write_all(output, data, size);
    if (output->error == 0)
        output->error = await_reader(output);
}

/* An empty pipe proves too little, since head(1) reads a whole buffer and then uses one line of it.
 * So the last byte is written alone, after the rest has been read. A reader that comes back for
 * that byte wants the last record, and has been through the earlier ones. */
void output_flush(struct output *output)
{
    if (output->unread_ioctl && output->used > 0) {
        deliver(output, output->buffer, output->used - 1);
        deliver(output, output->buffer + output->used - 1, 1);
    } else {
        write_all(output, output->buffer, output->used);
    }
    output->used = 0;
}

/* Returns 0 or an errno. Our caller may have opened a file in a directory that we can't open, and
 * then only the file's own sync covers its name. */
static int sync_directory(void)
{
    char path[PATH_MAX];
    const int directory = realpath("/proc/self/fd/1", path)
                              ? open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                              : -1;
    if (directory < 0)
        return 0;
    const int number = fsync(directory) == 0 ? 0 : errno;
    close(directory);
    return number;
}

bool output_sync(struct output *output)
{
    /* EINVAL means that it is not a file. */
    int number = fdatasync(STDOUT_FILENO) == 0 ? 0 : errno;
    if (number == EINVAL)
        return true;
    if (number == 0 && !output->is_name_synced)
        number = sync_directory();
    output->is_name_synced = true;
    if (number != 0)
        output->error = number;
    return number == 0;
}

/* A full buffer is written only when more follows, so a flush always has the last byte. */
void output_add(struct output *output, const void *data, size_t size)
{
    output->added += size;
    for (size_t done = 0; done < size;) {
        if (output->used == sizeof output->buffer) {
            write_all(output, output->buffer, output->used);
            output->used = 0;
        }
        const size_t part = MIN(size - done, sizeof output->buffer - output->used);
        memcpy(output->buffer + output->used, (const char *)data + done, part);
        output->used += part;
        done += part;
    }
}

/* By hand, since snprintf() would cost more than reading the record did. */
char *output_format_number(char *at, int64_t number)
{
    char text[OUTPUT_MAX_NUMBER];
    size_t start = sizeof text;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        text[--start] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (number < 0)
        text[--start] = '-';
    return mempcpy(at, text + start, sizeof text - start);
}

void output_add_number(struct output *output, int64_t number)
{
    char text[OUTPUT_MAX_NUMBER];
    output_add(output, text, (size_t)(output_format_number(text, number) - text));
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
                output->error == EINTR ? "its reader had stalled when a signal stopped this command"
                                       : strerror(output->error));
}
