/* Threads and processes, as a guest in someone else's. */
#ifndef LMQ_BASE_THREAD_H
#define LMQ_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Deadlines are nanoseconds on the monotonic clock. */
#define LMQ_NEVER INT64_MAX
#define LMQ_NS_PER_MS INT64_C(1000000)
#define LMQ_NS_PER_S INT64_C(1000000000)

/* Evaluates expressions that are, or may call, cancellation points. A host's pthread_cancel() must
 * not end a thread there, since the thread may hold a lock or be halfway through a change. */
#define LMQ_UNCANCELLED(...)                                                                       \
    do {                                                                                           \
        int cancel_state;                                                                          \
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);                             \
        __VA_ARGS__;                                                                               \
        pthread_setcancelstate(cancel_state, NULL);                                                \
    } while (0)

/* Starts a thread with every signal blocked, so that it takes none of the host's. Returns errno. */
int lmq_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
void lmq_thread_join(pthread_t thread);

void lmq_cond_init(pthread_cond_t *cond);

/* Only the second is a cancellation point. A thread that is cancelled in it has the mutex. */
void lmq_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);
void lmq_cond_wait_cancellable(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline);

/* Sleeps, unless `*word` is no longer `seen`, until a wake for one of `bits`, or for no reason. */
void lmq_futex_wait(const _Atomic uint32_t *word, uint32_t seen, uint32_t bits);

/* The word may have been freed. */
void lmq_futex_wake(const _Atomic uint32_t *word, uint32_t bits);

/* For a longer spin: it lets the awaited thread run, should that be on the same processor. */
void lmq_spin_yield(void);

/* Takes a cache line from any other core. On x86 the built-in would only share it. */
static inline void lmq_prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* For the body of a loop that spins. */
static inline void lmq_spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* A flag that reads true here and false in a forked child. NULL, with errno, on failure. */
bool *lmq_parent_flag_new(void);
void lmq_parent_flag_free(bool *flag);

#endif
