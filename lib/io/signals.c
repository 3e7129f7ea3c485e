#include "io/signals.h"

#include "io/posix.h"

#include <time.h>

void lmq_signals_hold(struct lmq_signal_guard *guard)
{
    sigemptyset(&guard->swallows);
    sigaddset(&guard->swallows, SIGPIPE);
    sigaddset(&guard->swallows, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &guard->swallows, &guard->mask);

    /* Only a signal that the host blocks can be pending. */
    if (!sigismember(&guard->mask, SIGPIPE) && !sigismember(&guard->mask, SIGXFSZ))
        return;
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGPIPE))
        sigdelset(&guard->swallows, SIGPIPE);
    if (sigismember(&pending, SIGXFSZ))
        sigdelset(&guard->swallows, SIGXFSZ);
}

void lmq_signals_release(const struct lmq_signal_guard *guard, bool raised)
{
    const struct timespec no_wait = {0};
    int swallowed;
    if (raised)
        LMQ_SYSTEM(swallowed, sigtimedwait(&guard->swallows, NULL, &no_wait));
    pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
