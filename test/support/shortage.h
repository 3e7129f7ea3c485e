/* Makes the Nth allocation, or the Nth start of a thread, fail. */
#ifndef TEST_SUPPORT_SHORTAGE_H
#define TEST_SUPPORT_SHORTAGE_H

#include <stdbool.h>
#include <stddef.h>

enum shortage {
    SHORTAGE_OF_MEMORY,
    SHORTAGE_OF_THREADS
};

/* The call after `successes` more fails, on whichever thread it comes. */
void shortage_arm(enum shortage kind, long successes);

/* The same, but every later call fails too, until the shortage is disarmed. */
void shortage_begin_after(enum shortage kind, long successes);

/* Returns whether the failure came about. */
bool shortage_disarm(enum shortage kind);

/* For the tests' own allocations, which never fail. */
void *test_realloc(void *memory, size_t size);

#endif
