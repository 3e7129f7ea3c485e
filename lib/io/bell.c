#include "io/io.h"
#include "io/posix.h"

#include <sys/eventfd.h>

int lmq_bell_open(void)
{
    const int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return lmq_above_standard_streams(bell < 0 ? -errno : bell);
}

void lmq_bell_ring(int bell)
{
    LMQ_UNCANCELLED(eventfd_write(bell, 1));
}

void lmq_bell_hush(int bell)
{
    eventfd_t rings;
    LMQ_UNCANCELLED(eventfd_read(bell, &rings));
}

void lmq_bell_close(int bell)
{
    lmq_close(bell);
}
