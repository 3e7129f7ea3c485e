#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <malloc.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WALK_DESCRIPTORS 8

static struct path scratch;
static struct path spent; /* the emptied files of earlier runs */

void die(const char *format, ...)
{
    /* Never unlocked: when many threads fail at once, one speaks and exits. */
    static pthread_mutex_t dying = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&dying);

    va_list arguments;
    va_start(arguments, format);
    fputs("mqbench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

long must(long result, const char *what)
{
    if (result < 0)
        die("%s: %s", what, strerror(errno));
    return result;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    const int rc = pthread_create(&thread, NULL, run, argument);
    if (rc != 0)
        die("cannot start a thread: %s", strerror(rc));
    return thread;
}

void keep_to_cpu(unsigned rank)
{
    cpu_set_t cpus;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "sched_getaffinity");
    const unsigned wanted = rank % (unsigned)CPU_COUNT(&cpus);
    unsigned seen = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && seen++ != wanted)
            CPU_CLR(cpu, &cpus);
    must(sched_setaffinity(0, sizeof cpus, &cpus), "sched_setaffinity");
}

double seconds_on(clockid_t clock)
{
    struct timespec now;
    must(clock_gettime(clock, &now), "clock_gettime");
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare_figures(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

void sort_figures(double *figures, size_t count)
{
    qsort(figures, count, sizeof *figures, compare_figures);
}

void touch_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        die("cannot touch %zu MiB of memory: %s; try --quick", bytes / MIB, strerror(errno));
    munmap(memory, bytes);
}

double heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

static double resident_peak(void)
{
    char status[8192] = "";
    const int fd = (int)must(open("/proc/self/status", O_RDONLY | O_CLOEXEC), "/proc/self/status");
    must(read(fd, status, sizeof status - 1), "/proc/self/status");
    close(fd);
    const char *line = strstr(status, "VmHWM:");
    if (!line)
        die("the kernel does not give the peak of resident memory");
    return strtod(line + strlen("VmHWM:"), NULL) * (double)KIB;
}

double resident_growth(void)
{
    static double start;
    const double growth = resident_peak() - start;
    malloc_trim(0);
    const int fd = (int)must(open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC), "clear_refs");
    must(write(fd, "5", 1), "resetting the peak of resident memory");
    close(fd);
    start = resident_peak();
    return growth;
}

void run_apart(void (*run)(void *state), void *state, size_t size)
{
    int status;
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(shared == MAP_FAILED ? -1 : fflush(stdout), "starting a process");
    const pid_t child = (pid_t)must(fork(), "fork");
    if (child == 0) {
        run(state);
        memcpy(shared, state, size);
        _exit(EXIT_SUCCESS);
    }
    must(waitpid(child, &status, 0), "waitpid");
    if (status != 0)
        die("a run has failed");
    memcpy(state, shared, size);
    munmap(shared, size);
}

struct path path_of(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path.text)
        die("the directory's name is too long");
    return path;
}

void settle(const char *directory)
{
    const int fd = (int)must(open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC), directory);
    must(syncfs(fd), directory);
    close(fd);
}

static int drop_file(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)walk;
    if (kind != FTW_F)
        return 0;
    const int fd = (int)must(open(path, O_RDONLY | O_CLOEXEC), path);
    errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    must(-errno, path);
    return close(fd);
}

void drop_from_cache(const char *directory)
{
    settle(directory);
    must(nftw(directory, drop_file, WALK_DESCRIPTORS, FTW_PHYS), directory);
}

static int remove_below_top(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    return walk->level > 0 ? remove(path) : 0;
}

static int remove_contents(const char *directory)
{
    return nftw(directory, remove_below_top, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

void empty_directory(const char *directory)
{
    must(remove_contents(directory), directory);
    settle(directory);
}

static int empty_file(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)walk;
    return kind == FTW_F && S_ISREG(status->st_mode) ? truncate(path, 0) : 0;
}

void retire_directory(const char *directory)
{
    static int count;
    must(nftw(directory, empty_file, WALK_DESCRIPTORS, FTW_PHYS), directory);
    must(rename(directory, path_of("%s/%d", spent.text, count++).text), directory);
    must(mkdir(directory, 0700), directory);
    settle(directory);
}

static void remove_directory(const char *directory)
{
    if (remove_contents(directory) != 0 || rmdir(directory) != 0)
        fprintf(stderr, "mqbench: cannot remove %s: %s\n", directory, strerror(errno));
}

static void remove_scratch(void)
{
    remove_directory(scratch.text);
    remove_directory(spent.text);
}

const char *make_scratch(const char *parent)
{
    scratch = path_of("%s/mqbench-XXXXXX", parent);
    if (!mkdtemp(scratch.text))
        die("cannot make a directory in %s: %s; choose another with --dir", parent,
            strerror(errno));
    spent = path_of("%s-spent", scratch.text);
    must(mkdir(spent.text, 0700), spent.text);
    atexit(remove_scratch);
    return scratch.text;
}
