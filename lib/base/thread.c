#include "base/thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int lmq_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int number = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (number == 0)
        pthread_setname_np(*thread, name);
    return number;
}

void lmq_thread_join(pthread_t thread)
{
    LMQ_UNCANCELLED(pthread_join(thread, NULL));
}

void lmq_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

void lmq_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
    LMQ_UNCANCELLED(lmq_cond_wait_cancellable(cond, mutex, deadline));
}

/* A cancellation leaves this frame without a return, so AddressSanitizer would never take away the
 * guards around its variables. */
__attribute__((no_sanitize_address)) void
lmq_cond_wait_cancellable(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
    if (deadline == LMQ_NEVER) {
        pthread_cond_wait(cond, mutex);
        return;
    }
    const struct timespec until = {deadline / LMQ_NS_PER_S, deadline % LMQ_NS_PER_S};
    pthread_cond_timedwait(cond, mutex, &until);
}

void lmq_futex_wait(const _Atomic uint32_t *word, uint32_t seen, uint32_t bits)
{
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen, NULL, NULL, bits);
}

void lmq_futex_wake(const _Atomic uint32_t *word, uint32_t bits)
{
    syscall(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, INT32_MAX, NULL, NULL, bits);
}

void lmq_spin_yield(void)
{
    sched_yield();
}

bool *lmq_parent_flag_new(void)
{
    bool *flag =
        mmap(NULL, sizeof *flag, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (flag == MAP_FAILED)
        return NULL;
    if (madvise(flag, sizeof *flag, MADV_WIPEONFORK) != 0) {
        const int number = errno;
        lmq_parent_flag_free(flag);
        errno = number;
        return NULL;
    }
    *flag = true;
    return flag;
}

void lmq_parent_flag_free(bool *flag)
{
    munmap(flag, sizeof *flag);
}
