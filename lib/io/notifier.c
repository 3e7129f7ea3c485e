#include "io/io.h"
#include "io/posix.h"

#include <sys/eventfd.h>

int lmq_notifier_open(void)
{
    const int notifier = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return lmq_above_standard_streams(notifier < 0 ? -errno : notifier);
}

void lmq_notifier_set(int notifier)
{
    LMQ_UNCANCELLED(eventfd_write(notifier, 1));
}

void lmq_notifier_clear(int notifier)
{
    eventfd_t rings;
    LMQ_UNCANCELLED(eventfd_read(notifier, &rings));
}

void lmq_notifier_close(int notifier)
{
    lmq_close(notifier);
}
