/* Opening and closing descriptors. */
#include "io/io.h"
#include "io/posix.h"

#include <fcntl.h>
#include <unistd.h>

void lmq_close(int fd)
{
    LMQ_UNCANCELLED(close(fd));
}

int lmq_above_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved;
    LMQ_SYSTEM(moved, fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    lmq_close(fd);
    return moved;
}

int lmq_open_at(int directory, const char *path, int flags, mode_t mode)
{
    int fd;
    LMQ_SYSTEM(fd, openat(directory, path, flags | O_CLOEXEC | O_NOCTTY, mode));
    return lmq_above_standard_streams(fd);
}
