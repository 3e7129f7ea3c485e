#include "support/shortage.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The linker's --wrap chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);
__typeof__(__real_malloc) __wrap_malloc;
__typeof__(__real_calloc) __wrap_calloc;
__typeof__(__real_realloc) __wrap_realloc;
__typeof__(__real_pthread_create) __wrap_pthread_create;

/* Calls until the failure; 0 when none is due. */
static atomic_long countdowns[2];
static atomic_bool lasts[2];

void shortage_arm(enum shortage kind, long successes)
{
    countdowns[kind] = successes + 1;
}

void shortage_begin_after(enum shortage kind, long successes)
{
    shortage_arm(kind, successes);
    lasts[kind] = true;
}

bool shortage_disarm(enum shortage kind)
{
    lasts[kind] = false;
    return atomic_exchange(&countdowns[kind], 0) <= 0;
}

/* Relaxed, so that allocations give ThreadSanitizer no ordering that the library lacks. */
static bool fails(enum shortage kind)
{
    if (atomic_load_explicit(&countdowns[kind], memory_order_relaxed) <= 0)
        return atomic_load_explicit(&lasts[kind], memory_order_relaxed);
    return atomic_fetch_sub_explicit(&countdowns[kind], 1, memory_order_relaxed) == 1;
}

void *__wrap_malloc(size_t size)
{
    return fails(SHORTAGE_OF_MEMORY) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails(SHORTAGE_OF_MEMORY) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return fails(SHORTAGE_OF_MEMORY) ? NULL : __real_realloc(memory, size);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return fails(SHORTAGE_OF_THREADS) ? EAGAIN
                                      : __real_pthread_create(thread, attributes, run, argument);
}
/* NOLINTEND(bugprone-reserved-identifier) */

void *test_realloc(void *memory, size_t size)
{
    memory = __real_realloc(memory, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}
