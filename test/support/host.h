/* What a host program does around the library: threads, child processes and limits. */
#ifndef TEST_SUPPORT_HOST_H
#define TEST_SUPPORT_HOST_H

#include "support/test.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/types.h>
#include <unistd.h>

/* Waits for something that gives no notice. If it never comes, the test's timeout ends the wait. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    usleep(200)

pthread_t start_thread(void *(*run)(void *), void *argument);
void join_thread(pthread_t thread);

/* Returns once at least `count` calls are asleep inside the store. */
void await_sleepers(struct libmq_store *store, size_t count);

/* Like fork(), but the child dies with the test. It must end with _exit(). */
pid_t start_child(void);

bool child_is_alive(pid_t child);

/* The first asserts that the child exits with 0; the second, that it was still alive. */
void join_child(pid_t child);
void kill_child(pid_t child);

/* Zeroed memory that children share with the test, until it ends. */
void *shared_memory(size_t size);

/* Sets the soft limit, and returns what it was. */
rlim_t set_limit(uint8_t resource, rlim_t limit);

/* As a container's profile does. It binds this test's process and no other. */
void refuse_system_call(uint32_t call, uint32_t number);

/* The same, but only if that argument, counted from 0, has any of the flags. */
void refuse_flags(uint32_t call, uint32_t argument, uint32_t flags, uint32_t number);

size_t count_descriptors(void);

/* Of the threads that the library has named. */
size_t count_library_threads(void);

#endif
