/* A write past RLIMIT_FSIZE raises SIGXFSZ, and one to a closed peer SIGPIPE; either would kill the
 * host. Bracketing the call with these two leaves the thread's signals just as they were. */
#ifndef LMQ_IO_SIGNALS_H
#define LMQ_IO_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

struct lmq_signal_guard {
    sigset_t mask;     /* the thread's own */
    sigset_t swallows; /* those that were not pending already */
};

void lmq_signals_hold(struct lmq_signal_guard *guard);

/* `raised` says that the call failed or fell short, and so may have raised one. */
void lmq_signals_release(const struct lmq_signal_guard *guard, bool raised);

#endif
