/* What the benchmark needs of the machine. Any failure ends the program, since a run that went
 * wrong has no figure. */
#ifndef BENCH_SYSTEM_H
#define BENCH_SYSTEM_H

#include <limits.h>
#include <pthread.h>
#include <stddef.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct path {
    char text[PATH_MAX];
};

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Passes on the result of a system call, unless it is negative. */
long must(long result, const char *what);

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

pthread_t start_thread(void *(*run)(void *), void *argument);

/* Binds the calling thread to one of the CPUs that it may use, counting from 0 and round again. */
void keep_to_cpu(unsigned rank);

double seconds_on(clockid_t clock);

/* From least to most. */
void sort_figures(double *figures, size_t count);

/* Touches and frees memory. A virtual machine backs a page on its first use, which would otherwise
 * slow whichever subject grew the page cache first. */
void touch_memory(size_t bytes);

struct path path_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Removes what is in the directory, and waits for the disk, so that the next run doesn't. */
void empty_directory(const char *directory);

/* Empties it too, but deletes no file until the program ends. For a minute after a deletion, ext4
 * without a journal searches past the freed inodes, which would slow a later run's new files. */
void retire_directory(const char *directory);

/* Makes a directory in `parent` that is removed when the program exits. Call it once. */
const char *make_scratch(const char *parent);

/* Takes the files under the directory out of the page cache. */
void drop_from_cache(const char *directory);

/* What the heap holds. */
double heap_bytes(void);

/* The most that the process has had resident since the last call, over what it had then. */
double resident_growth(void);

/* Runs `run` in a process of its own, which ends with no tidying up, and brings back `*state`. */
void run_apart(void (*run)(void *state), void *state, size_t size);

/* Waits until the file system that holds the directory has nothing left to write. */
void settle(const char *directory);

#endif
